"""Allocation against brute force, an integer solver and the linear relaxation."""

from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from empulse_nb.decisions import allocate, select


def campaign(n, seed=0, kinds=None):
    rng = np.random.default_rng(seed)
    spend = np.array([0, 1, 10, 25]) * rng.uniform(0.5, 1.5, (n, 4))
    gain = rng.lognormal(4.5, 0.8, (n, 1)) * [0, 0.1, 0.3, 0.5] * rng.uniform(0.5, 1.5, (n, 4)) - spend
    rows = np.arange(n) if kinds is None else np.sort(rng.integers(kinds, size=n))
    return gain[rows], spend[rows]


def solver_optimum(gain, spend, budget, capacity, integral):
    n, m = gain.shape
    uses = [spend.ravel(), *(np.tile(np.arange(m) == action, n) for action in capacity)]
    within = LinearConstraint(np.array(uses), ub=[budget, *capacity.values()])
    one_each = LinearConstraint(sparse.kron(sparse.eye(n), np.ones((1, m))), 1, 1)
    options = {"integrality": int(integral), "bounds": Bounds(0, 1), "options": {"mip_rel_gap": 0}}
    return -milp(-gain.ravel(), constraints=[within, one_each], **options).fun


def check_limits(plan, gain, spend, budget, capacity):
    cells = np.arange(len(gain)), plan.action.to_numpy()
    assert plan.gain == pytest.approx(gain[cells].sum()) and plan.gain <= plan.bound
    assert spend[cells].sum() <= budget * (1 + 2e-14)
    assert all((plan.action == action).sum() <= most for action, most in capacity.items())


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(1, 4), st.sampled_from([2, 4, 1000]), st.booleans())
def test_small_tables_equal_brute_force(seed, n, m, levels, has_free_action):
    rng = np.random.default_rng(seed)
    gain = rng.integers(-levels // 2, levels, (n, m))
    spend = rng.integers(0, levels, (n, m))
    if has_free_action:
        spend[:, 0] = 0
    budget = rng.integers(0, n * levels // 2 + 1)
    capacity = {action: rng.integers(n + 1) for action in range(has_free_action, m) if rng.random() < 0.6}
    plans = np.array(list(product(range(m), repeat=n)))
    allowed = spend[np.arange(n), plans].sum(axis=1) <= budget
    for action, most in capacity.items():
        allowed &= (plans == action).sum(axis=1) <= most
    if not allowed.any():
        with pytest.raises(ValueError, match=r"cannot be met|has room for"):
            allocate(gain, budget=budget, spend=spend, capacity=capacity)
        return
    plan = allocate(gain, budget=budget, spend=spend, capacity=capacity)
    check_limits(plan, gain, spend, budget, capacity)
    assert plan.gain == gain[np.arange(n), plans].sum(axis=1)[allowed].max() and plan.optimal


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([None, 3]), st.floats(0.2, 8))
def test_middling_tables_equal_the_integer_solver(seed, kinds, per_row):
    gain, spend = campaign(60, seed, kinds)
    limits = {"budget": 60 * per_row, "capacity": {2: 15, 3: 4}}
    plan = allocate(gain, spend=spend, **limits)
    check_limits(plan, gain, spend, **limits)
    assert plan.gain == pytest.approx(solver_optimum(gain, spend, **limits, integral=True))
    assert plan.bound == pytest.approx(solver_optimum(gain, spend, **limits, integral=False), rel=1e-5)


@pytest.mark.parametrize("kinds", [None, 1, 2, 7, 200])
@pytest.mark.parametrize("unit", [1e-6, 1, 1e9])
def test_long_tables_come_within_a_row_of_the_bound_in_any_unit(kinds, unit):
    gain, spend = np.multiply(campaign(12_000, 1, kinds), unit)
    limits = {"budget": 60_000 * unit, "capacity": {3: 500}}
    plan = allocate(gain, spend=spend, **limits)
    check_limits(plan, gain, spend, **limits)
    euro, call = plan.shadow_prices
    dual = euro * limits["budget"] + call * 500 + (gain - euro * spend - [0, 0, 0, call]).max(axis=1).sum()
    assert plan.bound == pytest.approx(dual) and plan.gain > 0.9999 * dual


def test_identical_rows_fill_every_limit():
    gain = pd.DataFrame({"none": np.zeros(5000), "text": 3.0, "call": 20.0})
    plan = allocate(gain, budget=110 + 7 * 5, spend={"text": 1.10, "call": 5}, capacity={"call": 7})
    assert plan.action.value_counts().to_dict() == {"none": 4893, "text": 100, "call": 7}
    assert plan.shadow_prices.to_dict() == pytest.approx({"budget": 3 / 1.1, "call": 20 - 5 * 3 / 1.1})


def test_a_shadow_price_is_what_one_more_place_earns():
    gain, _ = campaign(200)
    capacity = {1: 0, 2: 30, 3: 10}
    plan = allocate(gain, capacity=capacity)
    for action, most in capacity.items():
        more = allocate(gain, capacity=capacity | {action: most + 1})
        assert plan.shadow_prices[action] == pytest.approx(more.gain - plan.gain)


def test_frames_are_matched_by_name_and_keep_their_index():
    gain, spend = campaign(50)
    names = ["none", "text", "voucher", "call"]
    expected = allocate(gain, budget=200, spend=spend, capacity={3: 2}).action.map(dict(enumerate(names))).tolist()
    frames = [pd.DataFrame(table, columns=names, index=np.arange(50)[::-1]) for table in (gain, spend)]
    limits = {"budget": 200, "capacity": {"call": 2}}
    plan = allocate(frames[0], spend=frames[1][names[:0:-1]], **limits)
    assert plan.action.tolist() == expected and plan.action.index.equals(frames[0].index)
    polars_gain, polars_spend = (pl.DataFrame(table, schema=names, orient="row") for table in (gain, spend))
    assert allocate(polars_gain, spend=polars_spend.select(names[::-1]), **limits).action.tolist() == expected
    with pytest.raises(ValueError, match="another order"):
        allocate(frames[0], spend=frames[1].sort_index(), **limits)


def test_each_group_is_a_problem_of_its_own():
    gain, spend = campaign(90)
    days = pd.date_range("2030-01-01", periods=3)
    by = pd.Series(days[np.arange(90) % 3])
    budgets = pd.Series([50, 100, 0], index=days)[::-1]
    calls = {"2030-01-01": 1, "2030-01-02": 0, "2030-01-03": 5}
    plan = allocate(gain, budget=budgets, spend=spend, capacity={3: calls}, by=by)
    mask = select(gain[:, 2], budget=budgets, spend=spend[:, 2], top_k=6, by=by)
    for day, most in zip(days, calls.values()):
        rows = (by == day).to_numpy()
        alone = allocate(gain[rows], budget=budgets[day], spend=spend[rows], capacity={3: most})
        assert plan.action[rows].tolist() == alone.action.tolist()
        assert plan.shadow_prices.loc[day].tolist() == alone.shadow_prices.tolist()
        assert (mask[rows] == select(gain[rows, 2], budget=budgets[day], spend=spend[rows, 2], top_k=6)).all()


def test_no_rows_and_no_limits():
    assert allocate(np.zeros((0, 2)), budget=1, spend={1: 1}).action.empty
    assert allocate([[0, 0, -1], [0, 2, 3]]).action.tolist() == [0, 2]


GAIN = pd.DataFrame({"approve": [0.0, 0], "refer": [1.0, 2]})


@pytest.mark.parametrize(
    "options, message",
    [
        ({"capacity": {"refre": 1}}, "Did you mean 'refer'"),
        ({"capacity": {"refer": 0.5}}, "integer"),
        ({"capacity": 1}, "dict"),
        ({"capacity": {"refer": 1, "approve": 0}}, "room for 1 of the 2"),
        ({"capacity": {"refer": 0, "approve": 0}, "by": ["a", "b"]}, "in group 'a'"),
        ({"capacity": {"refer": {"a": 1}}, "by": ["a", "b"]}, r"no limit for \['b'\]"),
        ({"budget": 1}, "needs spend"),
        ({"budget": {"a": 1}, "spend": {"refer": 1}}, "by is missing"),
        ({"budget": 1, "spend": {"refer": -1}}, "negative"),
        ({"budget": 1, "spend": {"refer": [1, np.nan]}}, "missing"),
        ({"budget": 1, "spend": GAIN[["approve"]]}, r"no column for \['refer'\]"),
        ({"budget": 1, "spend": np.ones((2, 3))}, "3 columns"),
        ({"budget": 1, "spend": {"approve": 1, "refer": 2}}, "budget 1 cannot be met: the cheapest plan spends 2"),
        ({"budget": 1, "spend": {"refer": 2}, "capacity": {"approve": 1}}, "within capacity {'approve': 1}"),
    ],
)
def test_bad_input_and_impossible_limits_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        allocate(GAIN, **options)
