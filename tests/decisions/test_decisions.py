"""Selection against brute force, intervals against simulation, and sensitivity against algebra."""

import math
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import linprog
from sklearn.exceptions import UndefinedMetricWarning
from sympy.stats import Uniform

from empulse_nb import metrics as m
from empulse_nb.decisions import (
    bootstrap_difference,
    bootstrap_interval,
    decision_intervals,
    expected_gain,
    profit_distribution,
    select,
    sensitivity,
    target_list,
)
from empulse_nb.recipes import churn_matrix, generic_matrix

CHURN, UNSURE = m.Metric(churn_matrix(), m.Cost()), m.Metric(churn_matrix(uncertain=True), m.Cost())


def sample(n, seed=0):
    rng = np.random.default_rng(seed)
    risk = rng.uniform(0, 0.4, n)
    return rng.random(n) < risk, risk, 5 * rng.lognormal(-0.125, 0.5, n)


def test_expected_gain_by_hand():
    gain = expected_gain([0.5, 0.1], fp_cost=1, fn_cost=pl.Series([10, 5]), tp_cost=2)
    assert gain == pytest.approx([0.5 * 8 - 0.5, 0.1 * 3 - 0.9])
    assert expected_gain([1.0], loss=UNSURE) == pytest.approx([0.3 * 190 - 1])


small = st.integers(-2, 9).map(float) | st.floats(-1, 9).map(lambda x: round(x, 4))


@settings(max_examples=300)
@given(st.lists(st.tuples(small, st.integers(0, 40)), max_size=10), st.integers(0, 120), st.none() | st.integers(0, 6))
def test_select_equals_brute_force_in_any_row_order(rows, budget, k):
    gain, spend = np.array(rows, float).reshape(-1, 2).T
    lists = np.array(list(product([0, 1], repeat=len(rows))))
    allowed = (lists @ spend <= budget) & (lists.sum(axis=1) <= (99 if k is None else k))
    mask = select(gain, top_k=k, budget=budget, spend=spend)
    assert gain[mask].sum() == pytest.approx((lists @ gain)[allowed].max())
    assert spend[mask].sum() <= budget and (k is None or mask.sum() <= k) and (gain[mask] > 0).all()
    back = select(gain[::-1], top_k=k, budget=budget, spend=spend[::-1])[::-1]
    assert sorted(zip(gain[mask], spend[mask])) == sorted(zip(gain[back], spend[back]))


@pytest.mark.parametrize("k", [20, 45, 150])
@pytest.mark.parametrize("noise", [0, 5, 200])
def test_select_equals_dynamic_programming(k, noise):
    rng = np.random.default_rng(noise)
    spend = rng.integers(1, 60, 150)
    gain, best = spend + 10 + noise * rng.random(150), np.zeros((k + 1, 901))
    for g, s in zip(gain, spend):
        best[1:, s:] = np.maximum(best[1:, s:], best[:-1, :-s] + g)
    assert gain @ select(gain, top_k=k, budget=900, spend=spend) == pytest.approx(best[-1, -1])


@pytest.mark.parametrize("k", [None, 3000])
@pytest.mark.parametrize("proportional", [False, True])
def test_a_long_list_is_within_one_row_of_the_relaxation_and_has_no_room_left(k, proportional):
    gain, spend = np.random.default_rng(1).lognormal(size=(2, 12_000))
    gain = 2 * spend if proportional else gain
    mask = select(gain, top_k=k, budget=3500, spend=spend)
    limits = {"A_ub": [spend, np.ones(12_000)], "b_ub": [3500, k or 12_000], "options": {"presolve": False}}
    bound = 7000 if proportional else -linprog(-gain, **limits, bounds=(0, 1)).fun
    assert bound - gain.max() < gain @ mask <= bound + 1e-6
    assert mask.sum() == k or spend[~mask].min() > 3500 - spend @ mask >= 0


@given(st.integers(0, 10**6), st.sampled_from([1, 3, 50]), st.sampled_from([1e-7, 0.01, 0.1, 1e9 / 3]))
def test_rounding_never_overspends(seed, tiers, unit):
    rng = np.random.default_rng(seed)
    steps = rng.integers(1, tiers + 1, 60)
    spend, budget = steps * unit, steps[:20].sum() * unit
    mask = select(steps, budget=budget, spend=spend)
    assert math.fsum(spend[mask]) <= budget * (1 + 2e-14)
    assert steps @ mask == steps[:20].sum()


def test_ties_go_to_the_cheaper_row_and_free_rows_are_taken():
    assert select([5, 5, 5], top_k=2, spend=[3, 2, 2]).tolist() == [False, True, True]
    assert select([5, 1, 0, -1], budget=0, spend=[1, 0, 0, 0]).tolist() == [False, True, False, False]
    assert select([5, 1], budget=np.inf, spend=[1, 2]).all()


def test_target_list_keeps_the_index_and_adds_up():
    risk = pd.Series([0.5, 0.9, 0.01, 0.6], index=[7, 3, 9, 3])
    table = target_list(risk, fp_cost=1, fn_cost=10, budget=5, spend=pd.Series([1, 4, 1, 4]))
    assert table.index.tolist() == [7, 3]
    assert table.to_numpy() == pytest.approx(np.array([[0.5, 4.5, 1, 4.5, 1], [0.9, 8.9, 4, 13.4, 5]]))
    assert target_list(list(risk), fp_cost=1, fn_cost=10).index.tolist() == [1, 3, 0]
    assert target_list(risk, fp_cost=1, fn_cost=10, top_k=0).empty


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: select([1, np.nan]), "gain is missing"),
        (lambda: select([1], top_k=0.5), "top_k"),
        (lambda: select([1], budget=-1, spend=1), "budget"),
        (lambda: select([1], budget=1), "needs spend"),
        (lambda: select([1], budget=1, spend=-1), "spend is negative"),
        (lambda: select([1], budget=1, spend=[1, 2]), "spend has 2"),
        (lambda: expected_gain([0.5]), "No costs"),
        (lambda: expected_gain([2], fp_cost=1), "probabilities"),
        (lambda: expected_gain([0.5], fp_cots=1), "Did you mean 'fp_cost'"),
        (lambda: bootstrap_interval(m.cost_loss, [0, 1], [0, 1], fp_cost=1, confidence=95), "confidence"),
        (lambda: bootstrap_interval(m.cost_loss, [0, 1], [0, 1], fp_cost=[1, 2, 3]), "fp_cost has 3"),
        (lambda: decision_intervals([0, 1], [0, 1], fp_cost=1), "dict"),
        (lambda: decision_intervals([0, 1], {"mine": [0]}, fp_cost=1), "mine has 1"),
        (lambda: sensitivity([0, 1], [0, 1], loss=CHURN, ranges={"cvl": (1, 2)}), "Did you mean 'clv'"),
        (lambda: sensitivity([0, 1], [0, 1], loss=CHURN, ranges={"accept_rate": (0, 2)}), "accept_rate is 2"),
        (lambda: m.h_measure_score([0, 1], [0, 1], severity_ratio=0), "severity_ratio"),
        (lambda: m.net_benefit_score([0, 1], [0, 1], threshold=1), "threshold"),
        (lambda: m.net_benefit_score([0, 1], [0, 3], threshold=0.5), "probabilities"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_coverage_of_profit_and_savings():
    """Acting above 0.2 costs 0.6 per row, and acting on everyone 0.8."""
    hits = []
    for seed in range(400):
        y, risk, amount = sample(500, seed)
        row = decision_intervals(y, {0: risk > 0.2}, fp_cost=1, fn_cost=amount, n_resamples=500).iloc[0]
        hits.append([row.profit_low <= -0.6 <= row.profit_high, row.savings_low <= 0.25 <= row.savings_high])
    assert np.mean(hits, axis=0) == pytest.approx([0.96, 0.96], abs=0.03)


def test_coverage_of_any_metric_and_of_a_difference():
    """The risk itself as a chance of acting costs 0.8 + 0.2 − 6 E[p²] = 0.88 per row."""
    hits = []
    for seed in range(150):
        y, risk, amount = sample(300, seed)
        options = {"fp_cost": 1, "fn_cost": amount, "n_resamples": 100, "confidence": 0.8, "random_state": seed}
        one = bootstrap_interval(m.expected_cost_loss, y, risk, **options)
        two = bootstrap_difference(m.expected_cost_loss, y, risk, risk > 0.2, **options)
        hits.append([one.low <= 0.88 <= one.high, two.low <= 0.28 <= two.high])
    assert np.mean(hits, axis=0) == pytest.approx([0.85, 0.85], abs=0.08)


def test_piles_give_the_standard_error_of_the_rows():
    y, risk, amount = sample(50_000)
    paid = np.where(risk > 0.2, ~y, y * amount)
    row = decision_intervals(y, {0: risk > 0.2}, fp_cost=1, fn_cost=amount, n_resamples=2000).iloc[0]
    assert row.profit == pytest.approx(-paid.mean())
    assert row.savings == pytest.approx(m.savings_score(y, risk > 0.2, fp_cost=1, fn_cost=amount))
    assert row.profit_high - row.profit_low == pytest.approx(2 * 1.96 * stats.sem(paid), rel=0.08)


@pytest.mark.parametrize("weight", [None, np.arange(80) % 3, np.linspace(0, 2, 80)])
def test_per_row_values_follow_their_rows_by_every_route(weight):
    y, risk, amount = sample(80)
    options = {"n_resamples": 50, "sample_weight": weight}
    expected = bootstrap_interval(m.expected_cost_loss, y, risk, fp_cost=1, fn_cost=amount, **options)
    assert expected.estimate == pytest.approx(
        m.expected_cost_loss(y, risk, fp_cost=1, fn_cost=amount, sample_weight=weight)
    )

    class Own(m.Cost):
        def score(self, y_true, y_score, sample_weight=None, **parameters):
            return self.costs(**parameters).mean(y_true, y_score, sample_weight)

    matrix = generic_matrix().set_default(fp_cost=1, fn_cost=amount)
    assert bootstrap_interval(m.Metric(matrix, m.Cost()), y, risk, randomised=True, **options) == pytest.approx(
        expected
    )
    black_box = bootstrap_interval(
        lambda *rows, **costs: m.expected_cost_loss(*rows, **costs), y, risk, fp_cost=1, fn_cost=amount, **options
    )
    assert bootstrap_interval(m.Metric(matrix, Own()), y, risk, **options) == pytest.approx(black_box)
    text, shuffled = pl.Series(np.where(y, "a", "b")), pd.Series(amount, index=np.arange(80)[::-1])
    options |= {"pos_label": "a", "fp_cost": 1, "fn_cost": shuffled}
    assert bootstrap_interval(m.expected_cost_loss.score, text, list(risk), **options) == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
def test_degenerate_intervals():
    y, risk, _ = sample(50)
    assert bootstrap_difference(m.mpc_score, y, risk, risk, n_resamples=20) == (0, 0, 0)
    assert np.isfinite(bootstrap_interval(m.h_measure_score, [0, 0, 0, 0, 0, 1], risk[:6], n_resamples=50)).all()
    row = decision_intervals(y, {0: y}, loss=CHURN).iloc[0]
    assert row.iloc[:3].gt(0).all() and row.iloc[3:].isna().all()
    lone = np.arange(50) == 0
    row = decision_intervals(lone, {0: lone}, fp_cost=1, fn_cost=5).iloc[0]
    assert row.savings_low < 0.5 and row.savings == row.savings_high == 1


Y, ACTS = np.array([1, 1, 0, 0, 1]), np.array([1, 1, 1, 0, 0])


def test_profit_distribution_is_the_image_of_the_prior():
    levels = [0.05, 0.5, 0.95]
    profits = profit_distribution(Y, ACTS, loss=UNSURE, clv=[110, 310, 50, 50, 50])
    assert np.quantile(profits, levels) == pytest.approx((stats.beta(6, 14).ppf(levels) * 400 - 13) / 5, abs=0.02)
    assert profit_distribution(Y, ACTS, loss=CHURN, n_draws=3) == pytest.approx([-CHURN(Y, ACTS)] * 3)


@pytest.mark.parametrize("n_draws", [5, 4000])
def test_profit_distribution_with_two_variables_and_a_prior_for_each_row(n_draws):
    u, v = Uniform("u", 0, sp.Symbol("top")), Uniform("v", 0, 1)
    metric = m.Metric(m.CostMatrix().add_tp_benefit(u * v).add_fn_cost(v**2), m.Cost())
    options = {"top": [1, 2, 3, 4, 5], "sample_weight": [2, 1, 1, 1, 3]}
    profits = profit_distribution(Y, ACTS, loss=metric, n_draws=n_draws, **options)
    assert profits.shape == (n_draws,) and profits.mean() == pytest.approx(
        -metric(Y, ACTS, **options), abs=0.3 / n_draws**0.5
    )


def test_profit_distribution_of_a_mixture():
    profits = profit_distribution(Y, ACTS, loss=m.empcs_score, roi=0.5)
    assert np.mean(np.isclose(profits, -0.1)) == pytest.approx(0.55, abs=0.02)
    assert np.mean(np.isclose(profits, 0.3)) == pytest.approx(0.1, abs=0.02)
    assert sensitivity(Y, ACTS, loss=m.empcs_score).break_even["roi"] == pytest.approx(2 * 0.275)


def test_sensitivity_by_algebra():
    """The decisions earn 2 γ (clv − d) − d − 3 f in all."""
    table = sensitivity(Y, ACTS, loss=CHURN, accept_rate=0.9, clv=[100, 300, 50, 50, 0])
    assert table.index[0] == "clv" and table.high["accept_rate"] == pytest.approx(1)
    assert table.loc["clv", ["value", "profit_at_low"]].tolist() == pytest.approx([100, (1.8 * 150 - 13) / 5])
    expected = {
        "accept_rate": 13 / 380,
        "clv": (13 / 1.8 + 10) / 2,
        "incentive_cost": 357 / 2.8,
        "contact_cost": 332 / 3,
    }
    assert table.break_even.to_dict() == pytest.approx(expected)
    assert sensitivity(Y, ACTS, loss=UNSURE).break_even["alpha"] == pytest.approx(14 * 13 / 367)
    assert sensitivity(Y, ACTS, fp_cost=1, fn_cost=5).break_even["fn_cost"] == pytest.approx(0.5)


def test_no_break_even_beyond_the_limits_or_at_a_pole():
    assert np.isnan(sensitivity(Y, ACTS, loss=CHURN, clv=11).break_even["accept_rate"])
    pole = m.Metric(m.CostMatrix().add_tp_benefit("1 / (x - 0.3)"), m.Cost())
    assert np.isnan(sensitivity(Y, ACTS, loss=pole, x=1).break_even["x"])


@given(st.integers(0, 10**6), st.none() | st.floats(0.1, 10))
def test_h_measure_equals_numerical_integration(seed, ratio):
    rng = np.random.default_rng(seed)
    y, weight = np.r_[0, 1, rng.integers(2, size=18)], rng.integers(1, 4, 20)
    score, c = rng.integers(6, size=20) + y, (np.arange(4000) + 0.5) / 4000
    mass = stats.beta.pdf(c, 2, 1 + 1 / (ratio or (weight @ y) / (weight @ (1 - y))))
    loss = [c * (weight @ ((score >= t) & (y == 0))) + (1 - c) * (weight @ ((score < t) & (y == 1))) for t in range(8)]
    expected = 1 - mass @ np.min(loss, axis=0) / (mass @ np.minimum(loss[0], loss[-1]))
    found = m.h_measure_score(np.where(y, "a", "b"), score, severity_ratio=ratio, sample_weight=weight, pos_label="a")
    assert found == pytest.approx(expected, abs=1e-5)


def test_h_measure_at_its_ends():
    assert [m.h_measure_score(Y, s) for s in (Y, -Y, 0 * Y)] == pytest.approx([1, 0, 0])
    with pytest.warns(UndefinedMetricWarning):
        assert np.isnan(m.h_measure_score([0, 0], [0.1, 0.2]))


def test_net_benefit_by_hand():
    risk = [0.9, 0.25, 0.25, 0.1, 0.2]
    assert m.net_benefit_score(Y, risk, threshold=0.25) == pytest.approx((2 - 1 / 3) / 5)
    assert m.net_benefit_score(Y, risk, threshold=0.25, sample_weight=[1, 1, 3, 1, 1]) == pytest.approx(1 / 7)
    assert m.net_benefit_score(Y, risk, threshold=0) == pytest.approx(0.6)


def test_values_per_row_follow_their_rows_wherever_they_were_given():
    y, risk, amount = sample(100)
    run = partial(bootstrap_interval, y_true=y, y_score=risk, n_resamples=30)
    assert run(partial(m.cost_loss, fn_cost=amount), fp_cost=1) == run(m.cost_loss, fn_cost=amount, fp_cost=1)
    remembers = m.Metric(churn_matrix().set_default(clv=40 * amount), m.MaxProfit())
    assert run(remembers.optimal_rate) == run(m.mpc_score.optimal_rate, clv=40 * amount)

    class Doubled(m.Cost):
        def score(self, y_true, y_score, **parameters):
            return 2 * super().score(y_true, y_score, **parameters)

    with pytest.raises(ValueError, match="cannot be resampled"):
        run(m.MixtureMetric([(1, m.Metric(generic_matrix(), Doubled()), {"fn_cost": amount})]))
