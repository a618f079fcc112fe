"""Intervals and what-if questions under a cost table, and from risks in place of labels."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sympy.stats import Uniform

from empulse_nb.actions import CostTable
from empulse_nb.decisions import (
    bootstrap_difference,
    bootstrap_interval,
    decision_intervals,
    profit_distribution,
    sensitivity,
)
from empulse_nb.metrics import Cost, Metric, empcs_score
from empulse_nb.recipes import churn_matrix

LENDER = CostTable(
    {
        "approve": {"default": "loan", "late": "loan / 20", "repaid": 0},
        "refer": {"default": "fee + loan / 10", "late": "fee", "repaid": "fee"},
        "decline": {"default": 0, "late": "loan / 20", "repaid": "loan / 8"},
    }
).set_default(fee=10)


def loans(n, seed=0, shares=(0.4, 0.5, 3), skew=1):
    rng = np.random.default_rng(seed)
    proba = rng.dirichlet(shares, n)
    y = np.array(LENDER.outcomes)[(rng.random((n, 1)) > proba.cumsum(axis=1)).sum(axis=1)]
    loan = rng.lognormal(5, skew, n)
    return y, proba, LENDER.decide(proba, loan=loan), loan


def test_estimates_are_the_tables_own_and_every_route_gives_one_interval():
    y, proba, taken, loan = loans(400)
    options = {"loan": loan, "sample_weight": np.arange(400) % 3}
    shuffled = pd.DataFrame(proba, columns=LENDER.outcomes).iloc[:, ::-1]
    found = decision_intervals(
        y, {"names": pl.Series(taken), "risks": shuffled, "all": "refer"}, loss=LENDER, **options
    )
    profit, low, high, *savings = found.loc["names"]
    assert profit == pytest.approx(-LENDER(y, taken, **options))
    assert savings[0] == pytest.approx(LENDER.savings(y, taken, **options))
    assert found.profit["all"] == pytest.approx(-LENDER(y, ["refer"] * 400, **options))
    assert_allclose(found.loc["risks"], found.loc["names"])
    assert_allclose(bootstrap_interval(LENDER, y, taken, **options), [-profit, -high, -low])
    assert_allclose(bootstrap_interval(partial(LENDER.savings, **options), y, proba), savings)
    lead = bootstrap_difference(LENDER, y, taken, "refer", **options)
    assert lead.estimate == pytest.approx(found.profit["all"] - profit)
    assert bootstrap_difference(LENDER, y, taken, taken, **options) == (0, 0, 0)


def test_a_matrix_and_its_table_agree():
    rng = np.random.default_rng(0)
    risk = rng.beta(1, 4, 300)
    y = (rng.random(300) < risk).astype(int)
    acts = risk > 0.2
    clv = rng.lognormal(5, 1, 300)
    matrix = churn_matrix(uncertain=True)
    for call in (
        partial(decision_intervals, y, {"a": acts}),
        partial(sensitivity, y, acts),
        partial(profit_distribution, risk, acts),
    ):
        assert_allclose(call(loss=CostTable(matrix), clv=clv), call(loss=Metric(matrix, Cost()), clv=clv))


def test_copies_of_a_customer_add_no_evidence():
    y, _, taken, loan = loans(300)
    once = bootstrap_interval(LENDER, y, taken, loan=loan)
    copied = bootstrap_interval(
        LENDER, y.repeat(5), taken.repeat(5), loan=loan.repeat(5), groups=np.arange(300).repeat(5)
    )
    assert copied.high - copied.low == pytest.approx(once.high - once.low, rel=0.2)


def test_intervals_cover_when_defaults_are_rare_and_large():
    rare = {"shares": (0.03, 0.3, 3), "skew": 1.5}
    _, proba, taken, loan = loans(200_000, 999, **rare)
    truth = LENDER.expected(proba, loan=loan).min(axis=1).mean()
    covered = []
    for seed in range(80):
        y, _, taken, loan = loans(300, seed, **rare)
        found = bootstrap_interval(LENDER, y, taken, loan=loan, n_resamples=300)
        covered.append(found.low <= truth <= found.high)
    assert np.mean(covered) >= 0.9


def test_sensitivity_from_risks_is_that_of_both_outcomes_weighted_by_them():
    _, proba, taken, loan = loans(50)
    planned = sensitivity(proba, taken, loss=LENDER, loan=loan)
    spread = sensitivity(
        np.tile(LENDER.outcomes, 50), taken.repeat(3), loss=LENDER, loan=loan.repeat(3), sample_weight=proba.ravel()
    )
    assert_allclose(planned, spread)
    at_break_even = LENDER.expected_gain(proba, loan=loan, fee=planned.break_even["fee"])
    assert sum(at_break_even.at[row, action] for row, action in enumerate(taken)) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    ("acts", "pos_label"),
    [
        ([True, False], None),
        ([1, 0], "left"),
        ([True, False], "left"),
        (["left", "stayed"], "left"),
        ([0, 1], 0),
        ([1, 0], 2),
        ([2, 1], 2),
        ([0.5, 0.1], None),
    ],
)
def test_decisions_in_any_form_beside_risks(acts, pos_label):
    found = sensitivity(pd.Series([0.5, 0.1], dtype="Float64"), acts, pos_label=pos_label, fp_cost=2, fn_cost=10)
    assert found.profit["fp_cost"] == pytest.approx(-(0.5 * 2 + 0.1 * 10) / 2)
    assert found.break_even["fp_cost"] == pytest.approx(10)


def test_profit_distribution_of_a_table_and_of_a_mixture():
    table = CostTable({"wait": {"a": 0, "b": 0, "c": 0}, "go": {"a": 1, "b": -Uniform("u", 0, 8), "c": 3}})
    profits = profit_distribution([[0.25, 0.5, 0.25]], ["go"], loss=table)
    assert_allclose(np.quantile(profits, [0, 0.5, 1]), [-1, 1, 3], atol=0.01)
    expected = empcs_score.costs({}).mean(np.array([0.3, 0.6]), 1.0)
    assert profit_distribution([0.3, 0.6], [1, 1], loss=empcs_score).mean() == pytest.approx(-expected, abs=0.01)


def test_refusals_name_the_cause():
    y, proba, taken, loan = loans(20)
    with pytest.raises(ValueError, match="rule holds 'aprove'"):
        decision_intervals(y, {"rule": ["aprove"] * 20}, loss=LENDER, loan=loan)
    with pytest.raises(ValueError, match="rule has 19 values for 20 rows"):
        decision_intervals(y, {"rule": proba[1:]}, loss=LENDER, loan=loan)
    with pytest.raises(ValueError, match="another order"):
        bootstrap_interval(LENDER, pd.Series(y), pd.Series(taken)[::-1], loan=loan)
    with pytest.raises(ValueError, match="gives no score"):
        bootstrap_interval(LENDER.decide, y, taken, loan=loan)
    with pytest.raises(ValueError, match="Rename it"):
        sensitivity([0, 1], [0, 1], loss=CostTable([[0, "change"], [1, 0]]), change=0.5)
    with pytest.raises(ValueError, match="nearly all 0 or 1"):
        sensitivity([1e-9, 1 - 1e-9] * 50, [0, 1] * 50, fp_cost=1, fn_cost=1)
