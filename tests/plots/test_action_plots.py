"""The displays of several actions and of a running campaign."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from empulse_nb import decisions, metrics, models, plots
from empulse_nb.actions import BayesPolicy, CostTable, TreePolicy

# Each of these labels would break matplotlib's mathematics, or vanish from a legend.
TABLE = CostTable(
    {
        "_pass": {"$a^$": 0, "b": 1, "c": "loan"},
        "$look^$": {"$a^$": 1, "b": 1, "c": 2},
        "stop": {"$a^$": 4, "b": 2, "c": 0},
        "waste": {"$a^$": 9, "b": 9, "c": 9},
    }
)
rng = np.random.default_rng(0)
X = pd.DataFrame({"x": rng.normal(size=300), "loan": rng.uniform(5, 20, 300)})
Y = np.array(TABLE.outcomes)[np.digitize(X.x + rng.normal(size=300), [0, 1])]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def legend(shown):
    shown.figure_.canvas.draw()
    return [text.get_text().strip() for text in shown.ax_.get_legend().get_texts()]


def test_the_triangle_holds_the_bayes_decisions():
    shown = plots.ActionRegionsDisplay.from_costs(TABLE, loan=10)
    for line, column in (7, 30), (100, 201), (301, 222), (11, 380):
        top = shown.y[line]
        right = shown.x[column] - top / 2
        assert shown.actions[shown.winner[line, column]] == TABLE.decide([[1 - right - top, right, top]], loan=10)[0]
    assert shown.winner[-1, 0] == -1
    assert legend(shown) == ["_pass", r"\$look^\$", "stop", "waste (not best here)"]


def test_regions_end_at_the_threshold_whichever_outcome_is_the_event():
    table = CostTable({"pass": {"bad": "amount", "good": 0}, "review": {"bad": 5, "good": 5}})
    matrix = metrics.CostMatrix().add_fn_cost("amount").add_tp_cost(5).add_fp_cost(5)
    for loss, event in (table, "bad"), (matrix, None):
        shown = plots.ActionRegionsDisplay.from_costs(
            loss, against="amount", amount=X.loan * 10, pos_label=event, max_risk=0.2
        )
        assert_allclose(shown.x[shown.winner.argmax(axis=1)], 5 / shown.y, atol=0.001)
    shown = plots.ActionRegionsDisplay.from_costs(fp_cost=1, fn_cost=4)
    assert shown.x[shown.winner.argmax()] == pytest.approx(0.2, abs=0.003)


def test_the_money_matrix_of_a_policy_adds_up_to_its_score():
    policy = make_pipeline(StandardScaler(), BayesPolicy(LogisticRegression(), loss=TABLE)).fit(X, Y)
    taken = policy.predict(X, loan=X.loan)
    shown = plots.MoneyMatrixDisplay.from_estimator(policy, X, Y, loan=X.loan, totals=False)
    assert shown.profit.sum() == pytest.approx(-300 * TABLE(Y, taken, loan=X.loan))
    assert shown.rows.tolist() == [[np.sum((taken == a) & (k == Y)) for k in TABLE.outcomes] for a in TABLE.actions]
    shown.figure_.canvas.draw()
    with pytest.raises(ValueError, match="shows one event"):
        plots.ProfitCurveDisplay.from_estimator(policy, X, Y, loan=X.loan)


def test_other_policies_and_displays_take_a_table():
    columns = models.WithCostColumns(BayesPolicy(LogisticRegression(), loss=TABLE), {"loan": "loan"}).fit(X, Y)
    tree = TreePolicy(max_depth=1).fit(X, TABLE.realised_gain(Y, loan=X.loan))
    for policy, options in (columns, {}), (tree, {"loss": TABLE, "loan": X.loan}):
        shown = plots.TornadoDisplay.from_estimator(policy, X, Y, **options)
        assert shown.table.profit["loan"] == pytest.approx(-TABLE(Y, policy.predict(X), loan=X.loan))
    shown = plots.ComparisonDisplay.from_predictions(Y, {"all": "stop"}, loss=TABLE, loan=X.loan, totals=True)
    assert shown.table.profit["all"] == pytest.approx(-TABLE.realised(Y, loan=X.loan)["stop"].sum())


def test_a_large_money_matrix_has_a_colour_bar_in_place_of_numbers():
    shown = plots.MoneyMatrixDisplay.from_predictions(np.arange(30), np.zeros(30, int), loss=CostTable(1 - np.eye(30)))
    assert shown.profit[0].tolist() == [0] + [-1] * 29
    assert not shown.ax_.texts and len(shown.figure_.axes) == 2


def test_the_budget_curve_starts_at_the_least_that_can_be_spent():
    gain = pl.DataFrame({"letter": [1.0, 1, 1], "call": [9.0, 5, 0]})
    shown = plots.BudgetDisplay.from_gains(gain, spend={"letter": 1, "call": 3}, totals=False)
    assert shown.table.index[[0, -1]].tolist() == [3, 7]
    assert shown.table.gain.iloc[[0, -1]].tolist() == [3, 15]
    assert shown.table.shadow_price.iloc[1] == pytest.approx(8 / 2)
    assert shown.rows.iloc[-1].to_dict() == {"letter": 1, "call": 2}
    assert shown.ax_.lines[0].get_ydata()[-1] == 5


def test_reliability_counts_weights_and_leaves_out_treated_rows():
    y = ["bad", "good", "bad", "good", None, "good"]
    options = {"sample_weight": [1, 3, 1, 1, 1, 1], "treated": [0, 0, 0, 0, 0, 1], "pos_label": "bad"}
    table = plots.ReliabilityDisplay.compute(y, [0.2, 0.2, 0.6, 0.6, 0.6, 0.6], **options).table
    assert_allclose(table[["rows", "risk", "observed"]], [[2, 0.2, 0.25], [2, 0.6, 0.5]])


def test_the_forecast_display_holds_the_check():
    proba = LogisticRegression().fit(X, Y).predict_proba(X)
    options = {"loss": TABLE, "loan": X.loan, "period": np.where(X.index < 100, "$1^$", "2")}
    shown = plots.ForecastDisplay.from_predictions(Y, proba, proba, totals=False, **options)
    pd.testing.assert_frame_equal(shown.table, decisions.check_forecast(Y, proba, proba, **options))
    assert list(shown.reliability) == TABLE.outcomes
    assert_allclose(shown.ax_.lines[0].get_ydata(), shown.table.actual.xs("gain", level="check") / [100, 200])
    assert "forecast" in legend(shown)
    unlabelled = plots.ForecastDisplay.from_predictions([None] * 300, proba, proba, **options)
    assert not unlabelled.reliability and "forecast" in legend(unlabelled)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.ActionRegionsDisplay.from_costs(CostTable(1 - np.eye(4))), "4 outcomes"),
        (lambda: plots.ActionRegionsDisplay.from_costs(TABLE, loan=X.loan), "against='loan'"),
        (lambda: plots.ActionRegionsDisplay.from_costs(TABLE, against="loan", loan=(1, 2)), "both axes"),
        (lambda: plots.ActionRegionsDisplay.from_costs(against="fn_cost", fn_cost=3), "needs a range"),
        (lambda: plots.BudgetDisplay.from_gains(X, spend={"loan": X.loan[::-1]}), "another order"),
        (lambda: plots.BudgetDisplay.from_gains(X, spend=None), "spend"),
        (lambda: plots.BudgetDisplay.from_gains(X, spend={"x": 1}, budgets=[-1]), "budget"),
        (lambda: plots.ReliabilityDisplay.from_predictions([0, 1], [0.2, 0.3], treated=True), "No row has a label"),
        (lambda: plots.ReliabilityDisplay.from_predictions(X.x > 0, X.loan[::-1] / 20), "another order"),
    ],
)
def test_bad_input_opens_no_figure(call, message):
    with pytest.raises(ValueError, match=message):
        call()
    assert not plt.get_fignums()
