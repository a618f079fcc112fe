"""Every metric reads labels, predictions, indexes and weights in the same way."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import skops.io
import sympy as sp
import sympy.stats as st
from pytest import approx
from scipy import stats
from test_metric_values import CLV, NAMED, S, Y, arguments

from empulse_nb import metrics as M
from empulse_nb.recipes import churn_matrix, generic_matrix

each = pytest.mark.parametrize
ACTS = S > 0.5
COSTS = {"fp_cost": 1, "fn_cost": 5}
BACKWARDS = np.arange(50)[::-1]
LABELS = [(1, 0), ("legit", "fraud"), (2, 1), (True, False), (-1, 1)]  # the other label, and the event


@each("labels", LABELS)
@each("name", NAMED)
def test_predicted_labels_mean_acting_on_the_event(name, labels):
    score, labels = getattr(M, name), np.array(labels)
    expected = approx(score(Y, 1.0 * ACTS, **arguments(name)))
    given = arguments(name) | {"pos_label": labels[1].item()}
    assert score(labels[Y], labels[1 * ACTS], **given) == expected
    if labels.dtype != bool:
        assert score(labels[Y], ACTS, **given) == expected


@each("labels", LABELS)
def test_a_baseline_and_a_strategy_read_predicted_labels_too(labels):
    labels = np.array(labels)
    y, predicted, rival = labels[[1, 1, 0, 0, 0]], labels[[1, 1, 1, 0, 0]], labels[[1, 0, 0, 0, 0]]
    mixture = M.MixtureMetric([(1, M.expected_savings_score, {})])
    for savings in (M.savings_score, M.expected_savings_score, M.expected_savings_score.strategy.score, mixture):
        assert savings(y, predicted, baseline=rival, pos_label=labels[1].item(), **COSTS) == approx(1 - 1 / 5)


@each("name", NAMED)
def test_unnamed_events_and_reordered_indexes_are_refused(name):
    score = getattr(M, name)
    with pytest.raises(ValueError, match="pos_label"):
        score(np.where(Y, "fraud", "legit"), S, **arguments(name))
    with pytest.raises(ValueError, match="another order"):
        score(pd.Series(Y), pd.Series(S, BACKWARDS), **arguments(name))
    with pytest.raises(ValueError, match="another order"):
        score(pd.Series(Y), S, sample_weight=pd.Series(CLV, BACKWARDS), **arguments(name))


def test_held_values_and_direct_calls_are_lined_up_too():
    y, clv = pd.Series(Y), pd.Series(CLV, BACKWARDS)
    holding = M.Metric(churn_matrix().set_default(clv=clv), M.Cost())
    strategy = M.expected_cost_loss_churn.strategy
    calls = [
        lambda: holding(y, S),
        lambda: holding.strategy.score(y, S),
        lambda: M.MixtureMetric([(1, holding, {})])(y, S),
        lambda: M.MixtureMetric([(1, M.mpc_score, {"clv": clv})]).optimal_rate(y, S),
        lambda: M.MixtureMetric([(1, M.mpc_score, {})], {"clv": clv}).optimal_threshold(y, S),
        lambda: strategy.gradient(y, S, clv=clv),
        lambda: strategy.gradient_boost_objective(y, S, clv=clv),
        lambda: strategy.prepare_boost_objective(y, clv=clv),
        lambda: strategy.logit_objective(S[:, None], y, 1.0, 1.0, False, clv=clv),
        lambda: M.classification_threshold(y, clv, 0.5),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="another order"):
            call()


@each("scaled", [Y == 0, Y >= 0])
@each("name", NAMED)
def test_nothing_jumps_beside_a_whole_weight(name, scaled):
    whole, near = (
        getattr(M, name)(Y, S, sample_weight=np.where(scaled, w, 1), **arguments(name)) for w in (50, 50.0001)
    )
    assert near == approx(whole, rel=1e-4)


def test_auepc_does_not_jump_where_the_oracle_breaks_even():
    area = M.Metric(generic_matrix(), M.AUEPC())
    whole, near = (area(Y, S, fn_cost=1, fp_cost=3, sample_weight=np.full(50, w)) for w in (51, 51.0001))
    assert near == approx(whole)


@each("name", ["auepc_score", "lift_score"])
def test_weights_that_add_up_to_one_are_not_one_row(name):
    score = getattr(M, name)
    assert score(Y, S, sample_weight=np.full(50, 1 / 50), **arguments(name)) == approx(score(Y, S, **arguments(name)))


@each("name", [name for name in NAMED if not name.startswith(("h_", "net_"))])
def test_check_input_is_accepted(name):
    score = getattr(M, name)
    assert score(Y, S, check_input=False, **arguments(name)) == score(Y, S, **arguments(name))


def test_a_belief_for_each_row_is_integrated_on_a_coarse_grid_or_refused():
    rng = np.random.default_rng(0)
    y = rng.random(10_000) < 0.1
    score = rng.normal(size=len(y)) + y
    alpha = np.full(len(y), 6.0)
    assert M.empc_score(y, score, alpha=alpha) == approx(M.empc_score(y, score), rel=1e-4)
    with pytest.raises(ValueError, match="at most 131,072 rows"):
        M.empc_score(y.repeat(14), score.repeat(14), alpha=alpha.repeat(14))


def test_quadrature_gives_the_exact_rate():
    metric = M.Metric(churn_matrix(uncertain=True), M.MaxProfit("quad"))
    assert metric.optimal_rate([0, 1], [1, 1], clv=50) == approx(stats.beta(6, 14).sf(0.3), abs=1e-12)


def test_quadrature_of_a_curved_cost():
    metric = M.Metric(M.CostMatrix().add_tp_benefit(st.Uniform("u", 0, 2) ** 2).add_fp_cost(1), M.MaxProfit("quad"))
    assert metric([0, 1], [1, 1]) == approx((7 / 3 - 1) / 2 / 2, abs=1e-6)


def test_a_metric_shows_its_own_call_and_does_not_store_its_help():
    assert inspect.signature(M.empc_score).parameters["clv"].default == 200
    assert list(inspect.signature(M.Metric).parameters) == ["cost_matrix", "strategy"]
    assert b"Examples" not in pickle.dumps((M.empc_score, M.empcs_score))
    awkward = M.Metric(M.CostMatrix().add_fp_cost(sp.Symbol("lambda")), M.Cost())
    assert "parameters" in inspect.signature(awkward).parameters


def test_a_cluster_reads_predicted_labels_too():
    da = pytest.importorskip("dask.array")
    from dask.distributed import Client

    from empulse_nb.distributed import evaluate

    rival = S > 0.8
    expected = M.savings_score(Y, ACTS, baseline=rival, **COSTS)
    y, predicted, rival = (da.from_array(1 - column, 20) for column in (Y, ACTS, rival))
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with Client(processes=False, protocol="tcp", n_workers=1, threads_per_worker=1, **local):
        found = evaluate(M.expected_savings_score, y, predicted, baseline=rival, pos_label=0, **COSTS)
    assert found == approx(expected)


@each("name", ["expected_savings_score", "empc_score", "empcs_score", "auepc_score"])
def test_a_metric_round_trips_through_skops(name):
    metric = getattr(M, name)
    stored = skops.io.dumps(metric)
    opened = skops.io.loads(stored, trusted=skops.io.get_untrusted_types(data=stored))
    assert opened.direction is metric.direction
    assert opened(Y, S, **arguments(name)) == metric(Y, S, **arguments(name))
