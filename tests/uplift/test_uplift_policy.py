"""UpliftPolicy, on experiments whose effects are known."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from empulse_nb.actions import CostTable, TreePolicy
from empulse_nb.models import trusted_types
from empulse_nb.uplift import UpliftPolicy

N = 2000
rng = np.random.default_rng(0)
X = pd.DataFrame({"a": rng.normal(size=N), "b": rng.normal(size=N), "plan": rng.choice(["basic", "plus"], N)})
X.index = X.index[::-1] + 7
BASE = 0.1 + 0.4 * expit(2 * X.a.to_numpy())
EFFECT = 0.4 * (X.plan == "plus").to_numpy()
W = rng.integers(2, size=N)
Y = rng.binomial(1, BASE + W * EFFECT)


@pytest.fixture(scope="module")
def policy():
    return UpliftPolicy(value=100, price=20).fit(X, Y, treatment=W)


def test_it_treats_those_whom_acting_changes(policy):
    assert np.mean(policy.predict(X) == (EFFECT > 0)) > 0.97
    assert policy.score(X, Y, treatment=W) == pytest.approx(0.5 * (40 - 20), abs=3)
    gain = policy.expected_gain(X)
    assert gain.index.equals(X.index) and list(gain) == [0, 1] and not gain[0].any()
    assert np.mean(TreePolicy(max_depth=1).fit(X, gain).predict(X) == (EFFECT > 0)) == 1


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.floats(-500, 500), st.floats(0, 50))
def test_gain_is_value_times_effect_less_price(policy, value, price):
    values = value * np.linspace(0.5, 2, N)
    gain = policy.expected_gain(X, value=values, price={1: price})[1]
    np.testing.assert_allclose(gain, values * policy.effect(X)[1] - price, atol=1e-9)


@pytest.mark.parametrize("effect, arm", [(0.0, 0), (0.3, 1)])
def test_a_flat_effect_gets_a_single_arm(effect, arm):
    y = np.random.default_rng(1).binomial(1, BASE + W * effect)
    flat = UpliftPolicy(value=100, price=10).fit(X, y, treatment=W)
    assert not flat.effect_varies_ and set(flat.predict(X)) == {arm}


def test_row_order_and_the_unit_of_an_amount_change_nothing():
    spend = Y * np.random.default_rng(1).lognormal(3, 0.7, N)
    order = np.random.default_rng(2).permutation(N)
    euros = UpliftPolicy().fit(X, spend, treatment=W).effect(X)
    cents = UpliftPolicy().fit(X.iloc[order], 100 * spend[order], treatment=W[order]).effect(X)
    np.testing.assert_allclose(cents / 100, euros, atol=0.01)
    assert euros[1][EFFECT > 0].mean() == pytest.approx(0.4 * np.exp(3 + 0.7**2 / 2), rel=0.3)


@pytest.mark.parametrize("order", [["bought", "left"], ["left", "bought"]])
def test_a_voucher_that_is_paid_when_used(order):
    costs = {"none": {"bought": -100, "left": 0}, "voucher": {"bought": "d - 100", "left": 0}}
    table = CostTable({arm: {outcome: cells[outcome] for outcome in order} for arm, cells in costs.items()})
    model = UpliftPolicy(control="none", loss=table, pos_label="bought")
    model.fit(X, np.where(Y, "bought", "left"), treatment=np.where(W, "voucher", "none"))
    truth = 70 * (BASE + EFFECT) - 100 * BASE
    assert np.abs(model.expected_gain(X, d=30).voucher - truth).mean() < 3
    assert model.effect(X).voucher.mean() == pytest.approx(0.2, abs=0.05)


def test_confounding_and_the_outcome_without_treatment():
    draws = np.random.default_rng(1)
    chosen = draws.binomial(1, expit(1.2 * X.a))
    model = UpliftPolicy().fit(X, draws.binomial(1, BASE + 0.4 * chosen), treatment=chosen)
    baseline, effects = model._estimate(X)
    assert effects[:, 1].mean() == pytest.approx(0.4, abs=0.05)
    assert np.abs(baseline - BASE).mean() < 0.045


def test_values_per_row_are_neither_stored_nor_averaged(policy):
    model = clone(policy).fit(X, Y, treatment=W, value=np.full(N, 100.0), price=45)
    assert model.loss_params_ == {"price": 45}
    with pytest.raises(ValueError, match="need 'value'"):
        model.predict(X)
    assert model.predict(X, value=50).sum() == 0
    with pytest.raises(ValueError, match="constructor would store"):
        UpliftPolicy(value=np.ones(N)).fit(X, Y, treatment=W)


def test_weights_say_whose_effect_counts():
    weight = np.where(EFFECT > 0, 9.0, 1.0)
    weight[:100] = 0
    model = UpliftPolicy().fit(np.ones((N, 1)), Y, treatment=W, sample_weight=weight)
    by_hand = np.average(Y, weights=weight * W) - np.average(Y, weights=weight * (1 - W))
    assert model.effect(np.ones((1, 1))).iloc[0, 0] == pytest.approx(by_hand, abs=0.005)


@pytest.mark.parametrize("cv", [TimeSeriesSplit(2), ShuffleSplit(2, random_state=0), GroupKFold(2)])
def test_any_splitter(cv):
    model = UpliftPolicy(value=100, price=20, cv=cv).fit(X, Y, treatment=W, groups=np.arange(N) // 2)
    assert np.mean(model.predict(X) == (EFFECT > 0)) > 0.95


def test_a_pipeline_on_the_raw_table_in_a_search():
    own = make_pipeline(make_column_transformer((OneHotEncoder(), ["plan"])), Ridge())
    search = GridSearchCV(UpliftPolicy(value=100, price=20, cv=2), {"estimator": [own]}, cv=2, error_score="raise")
    with sklearn.config_context(enable_metadata_routing=True):
        search.fit(X, Y, treatment=W, propensity={0: 0.5, 1: 0.5}, sample_weight=1 + np.arange(N) % 2)
    assert search.best_score_ == pytest.approx(10, abs=4)
    assert np.array_equal(search.predict(X), EFFECT > 0)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"X": X.assign(sent=W)}, "'sent' of X gives the treatment away"),
        ({"X": X.assign(opened=np.where(W * Y, X.a, np.nan))}, "'opened' of X gives the treatment away"),
        ({"treatment": (X.a + X.b > 0).to_numpy()}, "no overlap"),
        ({"treatment": np.arange(N) < 5}, "5 rows in the arm"),
        ({"groups": W}, "groups puts the arm"),
        ({"valeu": 3}, "'valeu' is no parameter"),
        ({"y": pd.Series(Y, X.index[::-1])}, "another order"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(policy, change, message):
    before = policy.effect(X)
    with pytest.raises(ValueError, match=message):
        policy.fit(**{"X": X, "y": Y, "treatment": W} | change)
    pd.testing.assert_frame_equal(policy.effect(X), before)


def test_a_classifier_is_refused():
    with pytest.raises(TypeError, match="no regressor"):
        UpliftPolicy(LogisticRegression()).fit(X, Y, treatment=W)


@pytest.mark.parametrize("y", [np.zeros(60), np.arange(60) == 3, np.arange(60.0)])
def test_tiny_experiments(y):
    assert np.isfinite(UpliftPolicy().fit(X[:60], y, treatment=np.arange(60) % 2).effect(X)).all(axis=None)


def test_storage(policy):
    skops = pytest.importorskip("skops.io")
    assert b"plus" not in pickle.dumps(policy)
    for copy in pickle.loads(pickle.dumps(policy)), skops.loads(skops.dumps(policy), trusted=trusted_types()):
        pd.testing.assert_frame_equal(copy.expected_gain(X), policy.expected_gain(X))
        assert not copy.set_params(price=90).predict(X).any()
