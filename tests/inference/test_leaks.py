"""A cost that gives the label away may pay for decisions, but never make them."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from empulse_nb import decisions, metrics, plots
from empulse_nb.actions import CostTable

rng = np.random.default_rng(0)
Y = 1 * (rng.random(300) < 0.2)
RISK = rng.uniform(0.1, 0.3, 300)
AMOUNT = rng.gamma(8, 4, 300)
MATRIX = metrics.CostMatrix().add_fp_cost(5).add_tp_cost(5).add_fn_cost("amount")
FORMS = [MATRIX, metrics.Metric(MATRIX, metrics.Savings()), CostTable(MATRIX)]
PARTLY = np.where(np.arange(300) < 100, np.nan, Y)
FEW = {"n_resamples": 20}
CALLS = {
    "intervals": lambda said, **money: decisions.decision_intervals(Y, {"model": said}, **FEW, **money),
    "bootstrap": lambda said, loss, amount: decisions.bootstrap_interval(loss, Y, said, **FEW, amount=amount),
    "difference": lambda said, loss, amount: decisions.bootstrap_difference(loss, Y, Y, said, **FEW, amount=amount),
    "cost_loss": lambda said, loss, amount: decisions.bootstrap_interval(
        metrics.cost_loss, Y, said, **FEW, fp_cost=5, fn_cost=amount
    ),
    "sensitivity": lambda said, **money: decisions.sensitivity(Y, said, **money),
    "distribution": lambda said, **money: decisions.profit_distribution(Y, said, n_draws=5, **money),
    "check": lambda said, **money: decisions.check_forecast(PARTLY, RISK, said, **money),
    "money matrix": lambda said, **money: plots.MoneyMatrixDisplay.compute(Y, said, **money),
    "comparison": lambda said, **money: plots.ComparisonDisplay.from_predictions(
        Y, {"model": said}, ax=Figure().subplots(), **FEW, **money
    ),
}


@pytest.mark.parametrize("loss", FORMS, ids=["matrix", "metric", "table"])
@pytest.mark.parametrize("name", CALLS)
def test_a_recorded_amount_pays_for_decisions_and_makes_none(name, loss):
    call = CALLS[name]
    call(RISK, loss=loss, amount=AMOUNT)
    call(1 * (RISK > 0.2), loss=loss, amount=AMOUNT * Y)
    with pytest.raises(ValueError, match="gives the label away"):
        call(RISK, loss=loss, amount=AMOUNT * Y)


def test_scores_that_are_chances_of_acting_are_only_paid():
    found = decisions.bootstrap_interval(metrics.expected_cost_loss, Y, RISK, fp_cost=5, fn_cost=AMOUNT * Y, **FEW)
    assert found.estimate == pytest.approx(np.mean((1 - RISK) * AMOUNT * Y + 5 * RISK * (1 - Y)))


@pytest.mark.parametrize("loss", FORMS, ids=["matrix", "metric", "table"])
def test_an_amount_may_be_missing_where_it_was_not_paid(loss):
    acts = 1 * (RISK > 0.2)
    money = {"loss": loss, "amount": np.where(Y, AMOUNT, np.nan)}
    profit = -np.mean(np.where(acts, 5, AMOUNT * Y))
    found = decisions.decision_intervals(Y, {"rule": acts}, **money).loc["rule"]
    complete = decisions.decision_intervals(Y, {"rule": acts}, loss=loss, amount=AMOUNT).loc["rule"]
    assert found.profit == pytest.approx(profit) and found.tolist() == pytest.approx(complete.tolist(), abs=0.15)
    assert decisions.profit_distribution(Y, acts, n_draws=2, **money) == pytest.approx(profit)
    line = decisions.sensitivity(Y, acts, **money).loc["amount"]
    assert (line.value, line.profit) == pytest.approx((AMOUNT[Y == 1].mean(), profit))
    assert line.break_even == pytest.approx(line.value * 5 * acts.sum() / (AMOUNT * Y * acts).sum())
    assert plots.ProfitCurveDisplay.compute(Y, RISK, **money).gain[-1] == pytest.approx(np.mean(AMOUNT * Y) - 5)
    assert np.asarray(decisions.expected_gain(Y, **money)).sum() == pytest.approx(np.sum(AMOUNT * Y - 5))
    for name in CALLS.keys() - {"check"}:
        CALLS[name](acts, **money)
        with pytest.raises(ValueError, match="missing"):
            CALLS[name](RISK, **money)
    with pytest.raises(ValueError, match="missing"):
        decisions.forecast(RISK, acts, **money)
    with pytest.raises(ValueError, match="missing"):
        decisions.decision_intervals(1 - Y, {"rule": acts}, **money)


def test_unnamed_probabilities_are_refused_against_a_table_in_another_order():
    outcomes = ["low", "medium", "high"]
    table = CostTable([[0, 10], [40, 10], [500, 300]], outcomes=outcomes, actions=["ignore", "check"])
    proba = np.array([[0.98, 0.01, 0.01], [0.01, 0.01, 0.98]])
    y = ["low", "high"]
    calls = [
        lambda p: decisions.target_list(p, loss=table),
        lambda p: decisions.forecast(p, "check", loss=table),
        lambda p: decisions.decision_intervals(y, {"rule": p}, loss=table, **FEW),
        lambda p: decisions.profit_distribution(p, "check", loss=table, n_draws=1),
        lambda p: decisions.check_forecast(y, p, "check", loss=table),
    ]
    for call in calls:
        call(pd.DataFrame(proba, columns=outcomes))
        with pytest.raises(ValueError, match="order"):
            call(proba)


def test_predicted_labels_are_not_guessed_to_mean_the_second_action():
    table = CostTable({"decline": {0: 0, 1: 0}, "approve": {0: -1, 1: 9}})
    with pytest.raises(ValueError, match="approve"):
        decisions.decision_intervals(Y, {"rule": Y}, loss=table, **FEW)
