"""A cost that gives the label away may pay for decisions, but never make them."""

import numpy as np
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
