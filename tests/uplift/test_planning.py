"""A planned campaign keeps its limits and its chances, and goes into the check and the next fit as it is."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from empulse_nb.decisions import allocate, forecast
from empulse_nb.uplift import UpliftPolicy, check_campaign, evaluate_policies, plan_campaign


def offers(n, seed=0):
    rng = np.random.default_rng(seed)
    index = rng.permutation(n) + 100
    gain = pd.DataFrame({"none": 0.0, "text": rng.normal(1, 3, n), "call": rng.normal(2, 9, n)}, index=index)
    return gain, {"text": 1.0, "call": rng.uniform(3, 9, n)}


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.floats(0, 0.6), st.sampled_from([0, 0.05, 0.3]), st.integers(1, 3), st.integers(15, 40))
def test_no_draw_breaks_a_limit(seed, holdout, explore, group_size, calls):
    gain, spend = offers(1200, seed)
    limits = {"budget": 400.5, "spend": spend, "capacity": {"call": calls, "text": 200}}
    groups = np.arange(1200) // group_size
    plan = plan_campaign(gain, **limits, holdout=holdout, explore=explore, groups=groups, random_state=seed)
    called = plan.action == "call"
    assert plan.spend == pytest.approx(called @ spend["call"] + sum(plan.action == "text"))
    assert plan.spend <= 400.5 and called.sum() <= calls and sum(plan.action == "text") <= 200
    assert plan.propensity.sum(axis=1).to_numpy() == pytest.approx(1)
    assert plan.propensity["none"].min() >= holdout


@pytest.mark.parametrize("groups", [None, np.arange(60) // 2])
def test_the_propensities_are_the_frequencies(groups):
    gain, _ = offers(60)
    options = {"capacity": {"call": 20}, "holdout": 0.3, "explore": 0.2, "groups": groups}
    plans = [plan_campaign(gain, **options, random_state=seed) for seed in range(200)]
    chances = plans[0].propensity
    assert all(plan.propensity.equals(chances) for plan in plans)
    surprise = np.mean([plan.action.to_numpy()[:, None] == chances.columns.to_numpy() for plan in plans], 0) - chances
    z = (surprise / np.sqrt(chances * (1 - chances) / 200)).to_numpy()
    assert np.abs(z).max() < 4 and 0.8 < z.std() < 1.2


def test_the_limits_are_filled_and_the_holdout_costs_little():
    gain, spend = offers(10_000)
    limits = {"budget": 5000, "spend": spend, "capacity": {"call": 400}}
    plan = plan_campaign(gain, **limits, random_state=0)
    best = allocate(gain, **limits)
    assert plan.spend > 4980 and sum(plan.action == "call") >= 397
    assert plan.gain == pytest.approx(best.gain - plan.holdout_cost, rel=0.01)
    assert plan.gain > 0.94 * best.gain
    assert plan.action.index.equals(gain.index) and plan.propensity.index.equals(gain.index)
    assert plan_campaign(pl.from_pandas(gain), **limits, holdout=0).gain == pytest.approx(best.gain)


def test_a_list_of_several_blocks_keeps_its_capacity_and_its_chances():
    plan = plan_campaign(np.arange(100_000), capacity={1: 45_000}, random_state=0)
    treated = plan.action.to_numpy().reshape(10, -1).mean(axis=1)
    assert plan.action.sum() == 45_000
    assert treated == pytest.approx([0] * 5 + [0.9] * 5, abs=0.01)


def test_one_price_uses_the_whole_budget():
    assert plan_campaign(np.arange(500), budget=9.0, spend=0.1, random_state=0).action.sum() == 90


def test_a_group_is_held_out_whole():
    household = np.arange(900) % 300
    plan = plan_campaign(np.ones(900), groups=household, random_state=0)
    assert plan.action.groupby(household).nunique().max() == 1 and plan.action.sum() == 810


def test_the_standard_error_is_that_of_the_check():
    rng = np.random.default_rng(0)
    plan = plan_campaign(rng.normal(size=8000), capacity={1: 3000}, explore=0.05, random_state=0)
    effect = check_campaign(rng.normal(0, 7, 8000), plan.action, propensity=plan.propensity, value=1).effect
    assert effect.high - effect.low == pytest.approx(2 * 1.96 * 7 * plan.standard_error, rel=0.15)


@pytest.mark.parametrize("explore, estimator", [(0, None), (0, Ridge()), (0.1, None)])
def test_the_check_and_the_next_fit_take_the_plan(explore, estimator):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(3000, 2)), columns=["a", "b"])
    gain = pd.DataFrame({"none": 0, "text": X.a, "call": X.b, "visit": -1})
    plan = plan_campaign(gain, capacity={"visit": 0}, holdout=0.2, explore=explore, random_state=0)
    effect = plan.action.map({"none": 0, "text": 1, "call": 2})
    y = X.a + effect + rng.normal(size=3000)
    money = {"control": "none", "value": 1, "price": {"text": 0.5, "call": 0.5, "visit": 9}}
    profit = check_campaign(y, plan.action, X=X, propensity=plan.propensity, **money).profit
    assert profit.low < np.sum(effect - 0.5 * (effect > 0)) < profit.high
    policy = UpliftPolicy(estimator, **money).fit(X, y, treatment=plan.action, propensity=plan.propensity)
    assert policy.effect(X).mean().to_dict() == pytest.approx({"call": 2, "text": 1}, abs=0.25)
    assert set(policy.predict(X)) == {"call"} and np.isfinite(forecast(policy, X).low)
    if not explore:
        with pytest.raises(ValueError, match="no overlap"):
            evaluate_policies(y, plan.action, {"all": "call"}, propensity=plan.propensity, **money)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"holdout": 1}, "holdout"),
        ({"holdout": 0.5, "explore": 0.5}, "add up to 1"),
        ({"budget": 5}, "budget needs spend"),
        ({"capacity": {"none": 5}}, "is the control"),
        ({"capacity": {"cal": 5}}, "no action"),
        ({"groups": [1, 2]}, "groups"),
        ({"groups": pd.Series(range(30), range(100, 130))}, "another order"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        plan_campaign(offers(30)[0], **options)
