"""Every interval resamples groups whole, counts a row once, and covers when losses are few and skewed."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss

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
from empulse_nb.plots import ProfitCurveDisplay
from empulse_nb.recipes import generic_matrix

rng = np.random.default_rng(0)
RISK = rng.uniform(0, 0.5, 200)
Y = rng.random(200) < RISK
AMOUNT = rng.lognormal(1.5, 0.5, 200)
PROFIT = m.Metric(generic_matrix(), m.Profit())


def band(y, risk, **options):
    shown = ProfitCurveDisplay.compute(y, risk.round(1), **options)
    return shown.gain[2], shown.low[2], shown.high[2]


def brier(y, risk, fp_cost, fn_cost, **options):
    return bootstrap_interval(brier_score_loss, y, risk, n_resamples=20, **options)


INTERVALS = {
    "decisions": lambda y, risk, **options: decision_intervals(y, {0: risk}, **options).iloc[0].tolist(),
    "savings": lambda y, risk, **options: bootstrap_interval(m.savings_score, y, risk, **options),
    "difference": lambda y, risk, **options: bootstrap_difference(PROFIT, y, risk, risk > 0.4, **options),
    "maximum": lambda y, risk, **options: bootstrap_interval(m.max_profit_score, y, risk, n_resamples=20, **options),
    "black box": brier,
    "band": band,
}


@pytest.mark.parametrize("interval", INTERVALS.values(), ids=INTERVALS)
def test_copies_in_a_group_are_no_more_evidence(interval):
    rows = np.arange(200).repeat(5)
    grouped = interval(Y[rows], RISK[rows], fp_cost=1, fn_cost=AMOUNT[rows], groups=[f"c{row:03}" for row in rows])
    assert grouped == pytest.approx(interval(Y, RISK, fp_cost=1, fn_cost=AMOUNT), rel=0.02)


@pytest.mark.parametrize("interval", INTERVALS.values(), ids=INTERVALS)
def test_a_row_is_one_observation_whatever_its_weight(interval):
    def weighted(weight):
        return interval(Y, RISK, fp_cost=1, fn_cost=50 * AMOUNT, sample_weight=weight)

    assert weighted(np.where(Y, 1, 50)) == pytest.approx(weighted(np.where(Y, 1, 50.0001)), rel=1e-3)
    assert weighted(np.full(200, 50)) == pytest.approx(weighted(None))


@pytest.mark.parametrize(
    "n, missed, skew, one_in",
    [(100, 3, 2, 1), (2000, 12, 2, 1), (2000, 0.3, 1, 1), (1000, 60, 2, 1), (20_000, 12, 1, 50)],
)
def test_coverage_with_few_skewed_losses(n, missed, skew, one_in):
    """A tenth of the rows is flagged, and 30% of those are frauds of 50 on average. A rival flags a tenth more."""
    rate = missed / (0.9 * n)
    cost = 0.9 * rate * 50 + 0.1 * 0.7
    baseline = min(50 * (0.9 * rate + 0.03), 0.9 * (1 - rate) + 0.07)
    truths = np.array([-cost, 1 - cost / baseline, 0.1 * (1 - rate) - 0.1 * rate * 50])
    hits = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        rank = rng.random(n)
        y = rng.random(n) < np.where(rank < 0.1, 0.3, rate)
        kept = y | (rng.random(n) < 1 / one_in)
        y = y[kept]
        flagged = rank[kept] < 0.1
        amount = 50 * rng.lognormal(-(skew**2) / 2, skew, len(y))
        options = {"fp_cost": 1, "fn_cost": amount, "sample_weight": np.where(y, 1, one_in), "n_resamples": 200}
        row = decision_intervals(y, {0: flagged}, random_state=seed, **options).to_numpy().reshape(2, 3)
        lead = bootstrap_difference(PROFIT, y, flagged, rank[kept] < 0.2, random_state=seed, **options)
        _, low, high = np.vstack([row, lead]).T
        hits.append((low <= truths) & (truths <= high))
    assert np.mean(hits, axis=0).min() >= 0.9


def test_the_same_risks_give_the_same_money_by_every_route():
    costs = {"fp_cost": 1, "fn_cost": AMOUNT}
    row = decision_intervals(Y, {0: RISK}, loss=PROFIT, **costs).iloc[0].tolist()
    acts = RISK * AMOUNT > 1 - RISK
    assert row[0] == pytest.approx(-np.where(acts, ~Y, Y * AMOUNT).mean())
    assert bootstrap_interval(PROFIT, Y, RISK, **costs) == pytest.approx(row[:3])
    assert bootstrap_interval(m.savings_score, Y, RISK, **costs) == pytest.approx(row[3:])
    total, low, high = bootstrap_interval(m.cost_loss, Y, RISK, **costs)
    assert [-total / 200, -high / 200, -low / 200] == pytest.approx(row[:3])
    assert bootstrap_interval(PROFIT, Y, RISK, randomised=True, **costs).estimate == pytest.approx(
        PROFIT(Y, RISK, **costs)
    )


@pytest.mark.parametrize("metric", [m.savings_score, m.expected_savings_score])
@pytest.mark.parametrize("baseline", ["zero_one", "zero", "one", "prior", RISK**2])
def test_the_estimate_is_the_metric_for_any_baseline(metric, baseline):
    options = {"fp_cost": 1, "fn_cost": AMOUNT, "baseline": baseline, "sample_weight": np.arange(200) % 3}
    assert bootstrap_interval(metric, Y, RISK, **options).estimate == pytest.approx(metric(Y, RISK, **options))


def test_savings_against_a_named_policy():
    table = decision_intervals(Y, {"a": RISK, "b": RISK > 0.4}, baseline="b", fp_cost=1, fn_cost=5)
    assert table.savings.tolist() == pytest.approx([1 - table.profit["a"] / table.profit["b"], 0])


CALLS = {
    "decision_intervals": lambda y, said, **options: decision_intervals(y, {"m": said}, **options),
    "bootstrap_interval": lambda y, said, **options: bootstrap_interval(PROFIT, y, said, **options),
    "bootstrap_difference": lambda y, said, **options: bootstrap_difference(m.cost_loss, y, said, y, **options),
    "sensitivity": sensitivity,
    "profit_distribution": lambda y, said, **options: profit_distribution(y, said, loss=PROFIT, n_draws=2, **options),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_labels_of_any_kind_and_rows_in_another_order(call):
    acts = RISK > 0.2
    costs = {"fp_cost": 1, "fn_cost": pd.Series(AMOUNT)}
    expected = call(Y, acts, **costs)
    for event, other in (0, 1), ("fraud", "legit"):
        found = call(np.where(Y, event, other), np.where(acts, event, other), pos_label=event, **costs)
        np.testing.assert_allclose(found, expected)
    with pytest.raises(ValueError, match="another order"):
        call(pd.Series(Y)[::-1], acts, **costs)


def test_risks_and_costs_in_another_order_are_refused():
    risk = pd.Series(RISK)
    for call in expected_gain, target_list:
        with pytest.raises(ValueError, match="another order"):
            call(risk, fp_cost=1, fn_cost=risk[::-1])
    with pytest.raises(ValueError, match="another order"):
        select(risk, top_k=1, by=risk[::-1])
