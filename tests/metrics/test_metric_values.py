"""Metric values against brute force, and the invariances that every metric shares."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sympy as sp
import sympy.stats as st
from hypothesis import given
from hypothesis import strategies as hs
from pytest import approx
from scipy import stats

from empulse_nb import metrics as M
from empulse_nb.costs.priors import compile_prior, quantile_grid
from empulse_nb.recipes import generic_matrix

pytestmark = pytest.mark.filterwarnings("ignore:(Savings are|Lift is) undefined", "ignore:The threshold was clipped")
IN_MONEY = [M.Cost, M.Profit, M.LogCost, M.MaxProfit, M.MinCost, M.EmpiricalMaxProfit, M.EmpiricalMinCost]
STRATEGIES = [*IN_MONEY, M.Savings, M.AUEPC]
GENERIC = {strategy: M.Metric(generic_matrix(), strategy()) for strategy in STRATEGIES}
NAMED = [name for name in M.__all__ if name.endswith("_score") or "_loss" in name]


@hs.composite
def problems(draw):
    """Few rows, many ties, and costs of any sign that may differ per row."""
    n = draw(hs.integers(1, 9))

    def column(low, high):
        return hs.lists(hs.integers(low, high), min_size=n, max_size=n).map(np.array)

    cost = hs.integers(-6, 6) | column(-6, 6) if draw(hs.booleans()) else hs.integers(-6, 6)
    costs = {name: draw(cost) for name in ("tp_cost", "tn_cost", "fp_cost", "fn_cost")}
    return draw(column(0, 1)), draw(column(0, 4)) / 4, costs


def profit(y, acts, tp_cost=0, tn_cost=0, fp_cost=0, fn_cost=0):
    return -np.mean(np.where(y, np.where(acts, tp_cost, fn_cost), np.where(acts, fp_cost, tn_cost)), axis=-1)


def take(costs, rows):
    return {name: value[rows] if np.ndim(value) else value for name, value in costs.items()}


@given(problems())
def test_best_cut_is_the_smallest_most_profitable_one(problem):
    y, s, costs = problem
    cuts = s >= np.r_[np.inf, np.unique(s)[::-1]][:, None]
    profits = profit(y, cuts, **costs)
    best = cuts[np.argmax(profits > profits.max() - 1e-9)]
    for strategy, expected in ((M.MaxProfit, profits.max()), (M.EmpiricalMaxProfit, profits.max() - profits[0])):
        metric = GENERIC[strategy]
        threshold = metric.optimal_threshold(y, s, **costs)
        assert metric(y, s, **costs) == approx(expected)
        assert metric.optimal_rate(y, s, **costs) == approx(best.mean())
        assert np.array_equal(s > threshold, best) and np.array_equal(s >= threshold, best)


@pytest.mark.parametrize("strategy", STRATEGIES)
@given(problems(), hs.randoms(use_true_random=False))
def test_row_order_weights_and_units(strategy, problem, random):
    (y, s, costs), metric = problem, GENERIC[strategy]
    weight = np.array([1, *random.choices(range(3), k=len(y) - 1)])
    rows = np.arange(len(y)).repeat(weight)
    random.shuffle(rows)
    value = metric(y, s, sample_weight=weight, **costs)
    assert metric(y[rows], s[rows], **take(costs, rows)) == approx(value, nan_ok=True)
    in_cents = metric(y, s, sample_weight=weight, **{name: 100 * cost for name, cost in costs.items()})
    assert in_cents == approx(value * (100 if strategy in IN_MONEY else 1), nan_ok=True, abs=1e-9)


@pytest.mark.parametrize("strategy", STRATEGIES[:-2] + STRATEGIES[-1:])
@given(problems())
def test_a_cost_paid_either_way_only_shifts_absolute_metrics(strategy, problem):
    (y, s, costs), metric = problem, GENERIC[strategy]
    shift = 3 * metric.strategy.sign * (strategy in (M.Cost, M.Profit, M.MaxProfit, M.MinCost))
    assert metric(y, s, **{name: cost + 3 for name, cost in costs.items()}) == approx(metric(y, s, **costs) + shift)


def _uncertain(variable, method="auto"):
    matrix = M.CostMatrix()
    for cell in ("tp", "tn", "fp", "fn"):
        getattr(matrix, f"add_{cell}_cost")(sp.Symbol(f"{cell}_cost") + variable * sp.Symbol(f"{cell}_slope"))
    return M.Metric(matrix, M.MaxProfit(method, n_mc_samples_exp=11))


UNCERTAIN = [
    (_uncertain(st.Normal("g", 0.5, 2)), stats.norm(0.5, 2)),
    (_uncertain(st.Beta("g", 2, 3)), stats.beta(2, 3)),
    (_uncertain(st.Gamma("g", 3, 0.5), "quad"), stats.gamma(3, scale=0.5)),
    (_uncertain(st.Bernoulli("g", 0.25)), stats.bernoulli(0.25)),
]


@pytest.mark.parametrize(("metric", "law"), UNCERTAIN)
@given(problems(), hs.lists(hs.integers(-3, 3), min_size=4, max_size=4))
def test_expected_max_profit_with_any_signs(metric, law, problem, slopes):
    y, s, costs = problem
    g = law.ppf((np.arange(4000) + 0.5) / 4000)[:, None, None]
    drawn = {name: cost + g * slope for (name, cost), slope in zip(costs.items(), slopes)}
    expected = profit(y, s >= np.r_[np.inf, s][:, None], **drawn).max(axis=1).mean()
    slope_names = [name.replace("cost", "slope") for name in costs]
    assert metric(y, s, **costs, **dict(zip(slope_names, slopes))) == approx(expected, abs=3e-3)


@pytest.mark.parametrize("shape", ["smooth", "ties", "ties and strays", "outlier", "backwards", "constant"])
@pytest.mark.parametrize("weighted", [False, True])
def test_shortcuts_for_long_rankings_change_nothing(shape, weighted):
    rng = np.random.default_rng(0)
    y, clv = rng.random(70_000) < 0.2, rng.lognormal(5, 1, 70_000)
    s = rng.normal(size=len(y)) + y
    s = {
        "ties": s.round(1),
        "ties and strays": np.where(clv > 600, s, s.round()),
        "outlier": np.r_[1e12, s[1:]],
        "backwards": -s,
        "constant": 0 * s,
    }.get(shape, s)
    weight = rng.integers(0, 3, len(y)) if weighted else None
    w = np.ones(len(y)) if weight is None else weight

    def along_ranking(column):
        return np.r_[0, pd.Series(column * w).groupby(-s).sum().cumsum()] / w.sum()

    tp, fp = along_ranking(y), along_ranking(~y)
    assert M.mpc_score(y, s, sample_weight=weight) == approx(max(56 * tp - 11 * fp))
    gain = np.where(y, 0.285 * clv - 15, -0.05 * clv - 15)
    assert M.empb_score(y, s, clv=clv, sample_weight=weight) == approx(along_ranking(gain).max())
    gammas = stats.beta(6, 14).ppf((np.arange(400) + 0.5) / 400)
    expected = np.mean([((190 * gamma - 1) * tp - 11 * fp).max() for gamma in gammas])
    assert M.empc_score(y, s, sample_weight=weight) == approx(expected, rel=2e-3)
    p = stats.rankdata(s) / len(s)
    expected = np.average(np.where(y, (1 - p) * clv, 2 * p), weights=weight)
    assert M.expected_cost_loss(y, p, fn_cost=clv, fp_cost=2, sample_weight=weight) == approx(expected)


@given(problems())
def test_auepc_follows_its_definition(problem):
    y, s, costs = problem
    gain = np.where(y, costs["fn_cost"] - costs["tp_cost"], costs["tn_cost"] - costs["fp_cost"])
    model = pd.Series(gain).groupby(s).transform("mean").to_numpy()[np.argsort(-s)].cumsum()
    oracle = np.sort(gain)[::-1].cumsum()
    ratio = model[oracle > 0] / oracle[oracle > 0]
    expected = np.trapezoid(ratio) / (len(ratio) - 1) if len(ratio) > 1 else ratio.sum()
    assert GENERIC[M.AUEPC](y, s, **costs) == approx(expected)
    assert M.Metric(generic_matrix(), M.AUEPC(False))(y, s, **costs) == approx(np.trapezoid(ratio) / len(y))


RNG = np.random.default_rng(1)
Y, S, CLV = RNG.integers(0, 2, 50), RNG.random(50).round(1), RNG.uniform(100, 900, 50)


def arguments(name, clv=CLV):
    if name.startswith(("empb", "auepc")):
        return {"clv": clv}
    if name.startswith("net_benefit"):
        return {"threshold": 0.25}
    plain = name in ("cost_loss", "savings_score") or "fn_cost" in getattr(getattr(M, name), "parameter_names", ())
    return {"fn_cost": clv, "fp_cost": 300} if plain else {}


@pytest.mark.parametrize("name", NAMED)
def test_named_scores_take_data_as_people_hold_it(name):
    score, index = getattr(M, name), np.arange(50) + 100
    expected = approx(score(Y, S, **arguments(name)))
    assert np.isfinite(expected.expected)
    assert score(Y.tolist(), S.tolist(), **arguments(name, CLV.tolist())) == expected
    assert score(pd.Series(Y, dtype="Int64"), pd.Series(S, index), **arguments(name, pd.Series(CLV, index))) == expected
    assert score(pl.Series(Y == 1), pl.Series(S), **arguments(name, pl.Series(CLV))) == expected
    assert score(np.where(Y, "yes", "no"), S[:, None], **arguments(name, CLV[:, None])) == expected
    assert score(pd.Series(np.where(Y, "a", "b"), dtype="category"), S, pos_label="a", **arguments(name)) == expected
    rows = np.arange(50).repeat(weight := np.arange(50) % 3)[::-1]
    repeated = score(Y[rows], S[rows], **arguments(name, CLV[rows]))
    assert score(Y, S, sample_weight=weight, **arguments(name)) == approx(repeated)


def test_named_scores_open_in_a_new_process():
    calls = [(getattr(M, name), arguments(name)) for name in NAMED]
    code = "import pickle, sys; y, s, calls = pickle.load(sys.stdin.buffer); print(*(f(y, s, **k) for f, k in calls))"
    printed = subprocess.run([sys.executable, "-c", code], input=pickle.dumps((Y, S, calls)), capture_output=True)
    assert list(map(float, printed.stdout.split())) == [score(Y, S, **given) for score, given in calls]


def test_threads_share_one_metric():
    matrix = M.CostMatrix().add_tp_benefit(st.Beta("fresh", 3, 5) * sp.Symbol("worth")).add_fp_cost(11)
    metric, worths = M.Metric(matrix, M.MaxProfit()), range(20, 220)
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda worth: metric(Y, S, worth=worth), worths))
    assert together == [metric(Y, S, worth=worth) for worth in worths]


@pytest.mark.parametrize(
    ("y_true", "y_pred", "pos_label"),
    [
        ([1, 1, 0], [1, 0, 1], None),
        ([2, 2, 1], [2, 1, 2], None),
        ([2, 2, 1], [True, False, True], None),
        ([1, 1, -1], [1.0, -1.0, 1.0], None),
        ([0, 0, 1], [0, 1, 0], 0),
        (["a", "a", "b"], ["a", "b", "a"], "a"),
        (["b", "b", "a"], [1, 0, 1], "b"),
        ([1, 1, 0], [1.0, 0.1, 0.2], None),
    ],
)
def test_cost_loss_reads_every_form_of_prediction(y_true, y_pred, pos_label):
    assert M.cost_loss(y_true, y_pred, fn_cost=5, fp_cost=1, pos_label=pos_label) == 6


@pytest.mark.parametrize("scale", [0.1, 0.7, 3.3])
def test_a_tie_between_cuts_does_not_hang_on_the_scale_of_the_weights(scale):
    matrix = M.CostMatrix().add_tp_benefit((st.Bernoulli("b", 0.3) + 1) * st.Die("d", 2)).add_fp_cost(1)
    y, score = [1, 0, 1, 0, 0, 1, 0, 0, 0], -np.arange(9)
    rate = M.Metric(matrix, M.MaxProfit()).optimal_rate(y, score, sample_weight=np.full(9, scale))
    assert rate == approx((0.35 * 1 + 0.5 * 3 + 0.15 * 6) / 9, abs=1e-3)  # the benefit is 1, 2 or 4


@pytest.mark.parametrize("method", ["quad", "monte-carlo"])
@pytest.mark.parametrize("a", [0.1, 0.5, 1.0, 6.0, 1e6])
def test_quantiles_on_a_grid_are_those_of_scipy(method, a):
    (u,), _ = quantile_grid(1, method, 13)
    inner = (u > 1e-9) & (u < 1 - 1e-9)  # beyond, u itself has lost its digits
    pairs = [(st.Gamma("g", a, 3), stats.gamma(a, scale=3))]
    pairs += [(st.Beta("b", a, b), stats.beta(a, b)) for b in (0.5, 14.0, 1e5)]
    for variable, law in pairs:
        found = compile_prior(variable, [])().ppf(u)
        assert law.support()[0] <= found.min() and found.max() <= law.support()[1]
        np.testing.assert_allclose(found[inner], law.ppf(u[inner]), rtol=0, atol=5e-6 * law.std())
