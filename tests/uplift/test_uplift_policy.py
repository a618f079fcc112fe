"""UpliftPolicy, on experiments whose effects are known."""

import gzip
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from stored import make

from empulse_nb.actions import CostTable, TreePolicy
from empulse_nb.metrics import Cost, CostMatrix, Metric
from empulse_nb.models import WithCostColumns, trusted_types
from empulse_nb.recipes import churn_matrix
from empulse_nb.uplift import UpliftPolicy, compare_policies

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
    assert policy.fallback_ is None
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
    assert not flat.effect_varies_ and flat.fallback_ == "blanket policy" and set(flat.predict(X)) == {arm}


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
    baseline, effects = model.response_model_.estimate(X, model.reader_.read(X))
    assert effects[:, 1].mean() == pytest.approx(0.4, abs=0.05)
    assert np.abs(baseline - BASE).mean() < 0.045


@pytest.mark.parametrize("sign", [1, -1])
def test_a_relative_lift_is_found_where_staff_chose_by_risk(sign):
    """With the sign -1, the lift is in the chance of a no."""
    slopes = []
    for draws in map(np.random.default_rng, range(5)):
        table = draws.normal(size=(3000, 5))
        risk = 0.7 * expit(1.2 * table[:, 0] - 0.5)
        chosen = draws.binomial(1, 0.05 + 0.9 * expit(1.5 * table[:, 0]))
        y = draws.binomial(1, risk * (1 + 0.3 * chosen))
        effect = UpliftPolicy().fit(table, y if sign > 0 else 1 - y, treatment=chosen).effect(table)[1]
        slopes.append(np.polyfit(risk, sign * effect, 1)[0])
    assert np.mean(slopes) == pytest.approx(0.3, abs=0.15)


def test_values_per_row_are_neither_stored_nor_averaged(policy):
    model = clone(policy).fit(X, Y, treatment=W, value=np.full(N, 100.0), price=45)
    assert model.loss_params_ == {"price": 45}
    with pytest.raises(ValueError, match=r"needs \['value'\]"):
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
        ({"X": X.assign(row=Y.argsort(kind="stable").argsort())}, "'row'"),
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


def test_a_yes_is_not_assumed_to_be_welcome():
    model = UpliftPolicy(price=5).fit(X, np.where(Y, "Yes", "No"), treatment=W)
    assert model.effect(X)[1].mean() > 0.1
    for choose in model.predict, model.expected_gain, lambda X: model.score(X, np.where(Y, "Yes", "No"), treatment=W):
        with pytest.raises(ValueError, match="value is missing"):
            choose(X)
    assert not model.predict(X, value=-100).any()


def test_every_form_of_money_gives_the_same_gains(policy):
    matrix = CostMatrix().add_fn_benefit("worth").add_tp_benefit("worth - 20").add_fp_cost(20)
    table = CostTable({0: {0: 0, 1: "-worth"}, 1: {0: 20, 1: "20 - worth"}})
    by_hand = X.b.to_numpy() * policy.effect(X)[1].to_numpy() - 20
    np.testing.assert_allclose(policy.expected_gain(X, value="b")[1], by_hand)
    for loss in matrix, Metric(matrix, Cost()), table:
        np.testing.assert_allclose(policy._expected_gains(X, {"worth": X.b}, loss).values[:, 1], by_hand)
    fitted = UpliftPolicy(loss=matrix).fit(X, Y, treatment=W)
    np.testing.assert_allclose(fitted.expected_gain(X, worth="b")[1], by_hand)
    np.testing.assert_allclose(fitted.set_params(loss=None, value="b", price=20).expected_gain(X)[1], by_hand)
    with pytest.warns(UserWarning, match="matrix of a classifier"):
        policy._expected_gains(X, {"clv": 200}, churn_matrix())


def test_prices_by_row_and_arm():
    arm = np.arange(N) % 3
    prices = pd.DataFrame({2: X.b**2, 1: X.a**2})
    model = UpliftPolicy(Ridge(), value=100, cv=2)
    with sklearn.config_context(enable_metadata_routing=True):
        params = {"treatment": arm, "price": prices}
        assert np.isfinite(cross_val_score(model, X[["a"]], Y, cv=2, params=params, error_score="raise")).all()
    model.fit(X[["a"]], Y, treatment=arm)
    by_hand = 100 * model.effect(X[["a"]]) - prices
    for price in prices, dict(prices.items()), pl.DataFrame({"2": X.b.to_numpy() ** 2, "1": X.a.to_numpy() ** 2}):
        np.testing.assert_allclose(model.expected_gain(X[["a"]], price=price)[[1, 2]], by_hand[[1, 2]])


def test_a_value_that_is_known_afterwards_is_refused_in_a_score(policy):
    with pytest.raises(ValueError, match="gives the label away"):
        policy.score(X, Y, treatment=W, value=np.where(Y, 100 + X.a, 100))


@pytest.mark.parametrize(
    ("share", "amounts", "copies"), [(0.5, True, 1), (0.9, True, 1), (0.9, False, 1), (0.5, True, 4)]
)
def test_rare_purchases_are_no_evidence_that_an_effect_varies(share, amounts, copies):
    fooled = 0
    for draws in map(np.random.default_rng, range(5)):
        table, treated = draws.normal(size=(3000, 3)), draws.random(3000) < share
        y = (draws.random(3000) < 0.01) * (draws.lognormal(4, 1, 3000) if amounts else 1)
        rows = np.arange(3000).repeat(copies)
        fooled += UpliftPolicy(cv=2).fit(table[rows], y[rows], treatment=treated[rows]).effect_varies_
    assert fooled <= 1


class TestTotals:
    @staticmethod
    def draws(model, table, arm=1, weight=None, groups=None):
        plan = np.full(len(table), arm)
        return model._expected_gains(table, {}).draw_totals(plan, weight, groups, 20_000, np.random.default_rng(0))

    @pytest.mark.parametrize("copies", [1, 3])
    def test_treating_everyone_has_the_error_of_a_difference_of_means(self, copies):
        rows = np.arange(N).repeat(copies)
        model = UpliftPolicy(value=100, price=3).fit(np.ones((len(rows), 1)), Y[rows], treatment=W[rows], groups=rows)
        arms = [Y[arm == W] for arm in (0, 1)]
        error = sum(y.var() / len(y) for y in arms)
        noise = sum(y.var() for y in arms)
        draws = self.draws(model, np.ones((500, 1)))
        assert draws.mean() == pytest.approx(500 * (100 * (arms[1].mean() - arms[0].mean()) - 3), rel=0.01)
        assert draws.std() == pytest.approx(100 * np.sqrt(500**2 * error + 500 * noise), rel=0.03)

    def test_the_control_gains_exactly_nothing_and_a_weight_is_a_group_of_copies(self, policy):
        assert not self.draws(policy, X, arm=0).any()
        rows = np.arange(N).repeat(2)
        np.testing.assert_allclose(
            self.draws(policy, X, weight=np.full(N, 2.0)), self.draws(policy, X.iloc[rows], groups=rows)
        )

    def test_a_policy_of_format_2_has_no_interval(self):
        stored = pickle.loads(gzip.decompress((make.FOLDER / "format_2/UpliftPolicy.pkl.gz").read_bytes()))
        assert stored.fallback_ == (None if stored.effect_varies_ else "blanket policy")
        with pytest.raises(ValueError, match="refit"):
            self.draws(stored, make.experiment()[0])


def test_a_policy_that_reads_its_value_from_a_column_is_stored_and_compared():
    skops = pytest.importorskip("skops.io")
    table = X.assign(clv=100 + X.b)
    model = WithCostColumns(UpliftPolicy(price=20, cv=2), {"value": "clv"}).fit(table, Y, treatment=W)
    copy = skops.loads(skops.dumps(model), trusted=trusted_types())
    assert np.array_equal(copy.predict(table), model.predict(table))
    found = compare_policies({"wrapped": model}, table, Y, treatment=W, cv=2, value="clv")
    assert found.profit["wrapped"] == pytest.approx(10, abs=3)
