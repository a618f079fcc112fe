"""Probabilities in an unclear order, amounts that are missing, and amounts that give the label away."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from scipy.special import expit
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from empulse_nb import metrics, models
from empulse_nb.actions import BayesPolicy, CostTable, TreePolicy
from empulse_nb.datasets import Dataset
from empulse_nb.metrics import Cost, CostMatrix, Metric, MixtureMetric, cost_loss, savings_score
from empulse_nb.metrics.pricing import as_table, check_known_beforehand

each = pytest.mark.parametrize
rng = np.random.default_rng(0)
X = rng.normal(size=(400, 2))
RISK = expit(2 * X[:, 0] - 1)
Y = rng.random(400) < RISK
AMOUNT = rng.uniform(2, 9, 400)
MISSING = np.where(Y, AMOUNT, np.nan)
MATRIX = CostMatrix().add_fp_cost(2).add_fn_cost("amount")
COST = Metric(MATRIX, Cost())

LEVELS = ["low", "medium", "high"]
GRID = [[0, 10, 50], [40, 10, 50], [500, 300, 50]]
FRAME = pd.DataFrame(GRID, LEVELS, ["ignore", "check", "repair"])
PROBA = np.array([[0.98, 0.01, 0.01], [0.01, 0.01, 0.98]])
KEPT = {
    "as made": lambda table: table,
    "pickled": lambda table: pickle.loads(pickle.dumps(table)),
    "as data": lambda table: CostTable.from_dict(json.loads(json.dumps(table.to_dict()))),
    "in a policy": as_table,
}


@each("kept", KEPT)
@each("table", [CostTable(GRID, outcomes=LEVELS, actions=list(FRAME)), CostTable(FRAME), CostTable(FRAME.to_dict())])
def test_probabilities_need_names_if_the_outcomes_were_not_given_sorted(table, kept):
    table = KEPT[kept](table)
    for method in table.decide, table.expected, table.expected_gain:
        for unnamed in PROBA, PROBA.tolist(), pd.DataFrame(PROBA):
            with pytest.raises(ValueError, match=r"order.*named columns"):
                method(unnamed)
    for named in pd.DataFrame(PROBA, columns=LEVELS), pl.DataFrame(PROBA, LEVELS):
        assert table.decide(named).tolist() == ["ignore", "repair"]


def test_probabilities_need_no_names_where_no_order_competes():
    assert CostTable(FRAME.sort_index()).decide(PROBA[:, [2, 0, 1]]).tolist() == ["ignore", "repair"]
    assert CostTable(GRID[::-1], outcomes=[2, 1, 0], actions=list("abc")).decide(pd.DataFrame(PROBA))[1] == "c"
    assert MATRIX.to_table(["stay", "churn"]).decide([0.9], amount=5).tolist() == ["churn"]
    assert as_table(MATRIX, ["churn", "stay"], "churn").decide([[0.9, 0.1]], amount=5).tolist() == ["churn"]


SPELLINGS = {
    "nan": MISSING,
    "None": [amount if event else None for amount, event in zip(AMOUNT, Y)],
    "NA": pd.Series(MISSING).astype("Float64"),
    "NA in a list": [amount if event else pd.NA for amount, event in zip(AMOUNT, Y)],
    "null": pl.Series(MISSING, nan_to_null=True),
    "masked": np.ma.array(AMOUNT, mask=~Y),
}
STRATEGIES = [Cost, metrics.Savings, metrics.LogCost, metrics.MaxProfit, metrics.EmpiricalMaxProfit, metrics.AUEPC]
TABLE = MATRIX.to_table()
PRICED = {
    **{kind.__name__: lambda amount, kind=kind: Metric(MATRIX, kind())(Y, RISK, amount=amount) for kind in STRATEGIES},
    "mixture": lambda amount: MixtureMetric([(0.5, COST, {}), (0.5, COST, {"amount": 3})])(Y, RISK, amount=amount),
    "default": lambda amount: Metric(COST.cost_matrix.set_default(amount=amount), Cost())(Y, RISK),
    "strategy": lambda amount: COST.strategy.score(Y, RISK, amount=amount),
    "cut": lambda amount: Metric(MATRIX, metrics.MaxProfit()).optimal_threshold(Y, RISK, amount=amount),
    "cost_loss": lambda amount: cost_loss(Y, RISK > 0.3, fp_cost=2, fn_cost=amount),
    "savings_score": lambda amount: savings_score(Y, RISK > 0.3, fp_cost=2, fn_cost=amount, baseline=RISK > 0.9),
    "table": lambda amount: TABLE(Y, RISK > 0.3, amount=amount),
    "table savings": lambda amount: TABLE.savings(Y, RISK > 0.3, amount=amount),
    "realised": lambda amount: TABLE.realised_gain(Y, amount=amount).to_numpy(),
    "training": lambda amount: models.CSLogitClassifier(loss=COST).fit(X, Y, amount=amount).coef_,
}


@each("use", PRICED)
def test_an_amount_that_is_only_paid_matters_only_where_it_is_paid(use):
    for amount in [*SPELLINGS.values(), AMOUNT * Y]:
        assert PRICED[use](amount) == approx(PRICED[use](AMOUNT))
    with pytest.raises(ValueError, match=r"(amount|fn_cost) is missing at position \d+, on a row whose outcome pays"):
        PRICED[use](np.where(Y, np.nan, AMOUNT))


def test_limits_hold_for_the_values_that_are_there():
    matrix = COST.cost_matrix.constrain("amount", 2, 9).constrain(lambda v: v["amount"] != 5, message="not five")
    metric = Metric(matrix.constrain(lambda v: v["amount"] > 1, message="too small"), Cost())
    assert metric([0, 0], [1, 0], amount=[None, None]) == 1
    assert metric([0, 1], [1, 0], amount=[None, 4]) == 3
    for amount, cause in (10, "amount is 10"), (5, "not five"), (np.inf, "infinite"), ("4", "numbers only"):
        with pytest.raises(ValueError, match=cause):
            metric([0, 1], [1, 0], amount=[None, amount])


def scored(model, amount):
    fitted = model.fit(X, Y, amount=AMOUNT)
    return COST.scorer()(FrozenEstimator(make_pipeline(StandardScaler().fit(X), fitted)), X, Y, amount=amount)


DECIDED = {
    "cost_loss": lambda amount: cost_loss(Y, RISK, fp_cost=2, fn_cost=amount),
    "savings_score": lambda amount: savings_score(Y, RISK, fp_cost=2, fn_cost=amount),
    "baseline": lambda amount: savings_score(Y, RISK > 0.3, fp_cost=2, fn_cost=amount, baseline=RISK),
    "threshold": lambda amount: COST.optimal_threshold(Y, RISK, amount=amount),
    "rate": lambda amount: COST.optimal_rate(Y, RISK, amount=amount),
    "strategy": lambda amount: COST.strategy.optimal_rate(Y, RISK, amount=amount),
    "mixture": lambda amount: MixtureMetric([(1.0, COST, {})]).optimal_threshold(Y, RISK, amount=amount),
    "rule": lambda amount: scored(models.CSThresholdClassifier(LogisticRegression(), loss=COST), amount),
    "policy": lambda amount: scored(BayesPolicy(LogisticRegression(), loss=COST), amount),
}


@each("use", DECIDED)
def test_an_amount_that_decides_must_be_known_beforehand(use):
    assert np.isfinite(DECIDED[use](AMOUNT)).all()
    with pytest.raises(ValueError, match=r"(amount|fn_cost) is the same for all rows of one outcome"):
        DECIDED[use](AMOUNT * Y)
    with pytest.raises(ValueError, match=r"(amount|fn_cost) is missing") as error:
        DECIDED[use](MISSING)
    assert "zero" not in str(error.value) and "Fill" not in str(error.value)


def test_a_scorer_sees_the_columns_with_which_a_model_decides():
    table = pd.DataFrame({"x": X[:, 0], "amount": AMOUNT})
    scorer = COST.scorer(columns={"amount": "amount"})
    rule = models.CSThresholdClassifier(LogisticRegression(), loss=COST)
    rule = models.WithCostColumns(rule, {"amount": "amount"}, drop=True).fit(table, Y)
    trained = models.WithCostColumns(models.CSLogitClassifier(loss=COST), {"amount": "amount"}, drop=True).fit(table, Y)
    assert scorer(trained, table.assign(amount=AMOUNT * Y), Y) == approx(scorer(trained, table, Y))
    with pytest.raises(ValueError, match="gives the label away"):
        scorer(rule, table.assign(amount=AMOUNT * Y), Y)


@each("actions", [["leave", "call"], ["call", "leave"]])
def test_a_scorer_prices_a_policy_that_names_its_actions(actions):
    cells = {"leave": {0: 0, 1: "amount"}, "call": {0: 2, 1: 0}}
    table = CostTable({action: cells[action] for action in actions})
    policy = BayesPolicy(LogisticRegression(), loss=table).fit(X, 1 * Y, amount=AMOUNT)
    paid = table(Y, policy.predict(X, amount=AMOUNT), amount=AMOUNT)
    assert COST.scorer()(policy, X, 1 * Y, amount=AMOUNT) == approx(-paid)
    with pytest.raises(ValueError, match="own score"):  # gains do not say which action is meant for events
        COST.scorer()(TreePolicy(max_depth=1).fit(X, table.realised_gain(Y, amount=AMOUNT)), X, Y, amount=AMOUNT)
    learned = TreePolicy(max_depth=1).fit(X, Y * AMOUNT - 2 * ~Y)
    assert COST.scorer()(learned, X, 1 * Y, amount=AMOUNT) == approx(-TABLE(Y, learned.predict(X), amount=AMOUNT))


@each("labels", [Y, ~Y, 1 * ~Y, np.where(~Y, "yes", "no")], ids=["rare", "common", "numbers", "words"])
@each("constant", [0, 5.5])
def test_any_constant_on_the_non_events_is_a_leak(labels, constant):
    events = np.isin(labels.astype(str), ["True", "1", "yes"])
    with pytest.raises(ValueError, match="fn_cost"):
        check_known_beforehand(None, {"fn_cost": np.where(events, AMOUNT * (X[:, 1] > 0), constant)}, labels)


def with_strays(amount, n, value):
    return np.where(~Y & (np.cumsum(~Y) <= n), value, amount)


BLURRED = {
    "one stray": with_strays(AMOUNT * Y, 1, 4),
    "a huge stray": with_strays(AMOUNT * Y, 1, 1e12),
    "five strays": with_strays(AMOUNT * Y, 5, AMOUNT),
    "a stray, and events that cost nothing": with_strays(AMOUNT * Y * (X[:, 1] > 0), 1, 4),
    "residue": AMOUNT * Y + 1e-13 * X[:, 1],
    "residue and a huge event": np.where(Y & (Y.cumsum() == 1), 1e12, AMOUNT * Y) + 1e-13 * X[:, 1],
    "single precision": AMOUNT - (AMOUNT * ~Y).astype(np.float32),
    "residue on the events": AMOUNT * ~Y + 1e-13 * X[:, 1],
}


@each("name", BLURRED)
@each("unit", [1e-9, 1, 1e9])
def test_strays_and_rounding_hide_no_leak(name, unit):
    with pytest.raises(ValueError, match="gives the label away"):
        check_known_beforehand(None, {"fn_cost": unit * BLURRED[name]}, Y)


@each(
    ("n", "event_rate", "among_events", "among_others"),
    [
        (12, 0.5, 0.5, 0.5),
        (30, 0.2, 0.1, 0.1),
        (400, 0.3, 0.02, 0.02),
        (1000, 0.5, 0.3, 0.03),
        (1000, 0.2, 0.8, 0.1),
        (20_000, 0.1, 0.05, 0.001),
        (20_000, 0.005, 1, 0.02),
    ],
)
def test_an_amount_that_is_mostly_zero_is_no_leak(n, event_rate, among_events, among_others):
    for draws in map(np.random.default_rng, range(20)):
        y = draws.random(n) < event_rate
        is_positive = draws.random(n) < np.where(y, among_events, among_others)
        check_known_beforehand(None, {"fn_cost": is_positive * draws.lognormal(3, 2, n)}, y)


def test_ordinary_amounts_are_no_leaks():
    on_the_basic_plan = Y | (X[:, 1] > -0.5)
    for amount in np.full(400, 3.0), AMOUNT + 5 * Y, np.where(on_the_basic_plan, 3, 9), AMOUNT * ~on_the_basic_plan:
        check_known_beforehand(None, {"fn_cost": amount, "fp_cost": AMOUNT}, Y)
    paid_either_way = COST.cost_matrix.add_tp_cost("damage").add_fn_cost("damage")
    check_known_beforehand(paid_either_way, {"amount": AMOUNT, "damage": AMOUNT * Y}, Y)
    check_known_beforehand(None, {"fn_cost": AMOUNT}, np.zeros(400))


@each("loss", [MATRIX, COST, TABLE, CostTable({"leave": {0: 0, 1: "amount"}, "call": {0: 2, 1: 0}})])
def test_a_data_set_works_out_every_form_of_costs(loss):
    costs = Dataset(X, 1 * Y, loss, {"amount": AMOUNT}, ["a", "b"], ["no", "yes"], "", "").costs
    assert costs["fp_cost"] == 2 and np.array_equal(costs["fn_cost"], AMOUNT)
