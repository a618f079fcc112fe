import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sympy as sp
from conformance import AMOUNT, Conformance, X, Y
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import HuberRegressor, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sympy.stats import Uniform

from empulse_nb.metrics import Cost, CostMatrix, Metric, MixtureMetric
from empulse_nb.models import B2BoostClassifier, CSLogitClassifier, CSThresholdClassifier, RobustCSClassifier
from empulse_nb.models.wrappers.robust import QuickHuberRegressor, clean_cost

EVENTS, OTHERS, ALL = np.flatnonzero(Y), np.flatnonzero(Y == 0), np.ones(len(Y))
LINEAR = 100 + 20 * X[:, 0] + np.random.default_rng(1).normal(size=len(Y))


def spoil(cost, rows, value=1e5):
    return np.where(np.isin(np.arange(len(cost)), rows), value, cost)


def robust(*args, loss=None, **settings):
    return RobustCSClassifier(CSLogitClassifier(loss=loss), *args, **settings)


class TestRobust(Conformance):
    def make(self):
        return robust()

    def test_pickle_holds_no_training_data(self):
        """`costs_` is there to be read, so only the features must be absent."""
        assert not any(data.tobytes() in pickle.dumps(self.fit()) for data in (X[0], X[:4, 0]))


@given(st.integers(0, 999), st.sampled_from([-1e-6, -1, 100, 1e9]))
def test_cleaning_ignores_order_and_the_units_of_money_features_and_weights(seed, unit):
    rng = np.random.default_rng(seed)
    cost = spoil(rng.lognormal(X[:, 0], 0.5), EVENTS[:3])
    weight = rng.integers(0, 3, len(Y))
    rows = rng.permutation(len(Y))
    plain = clean_cost(X, cost, 1.0 * weight)
    changed = clean_cost(X[rows] * [1, 1e5, 1e-5, 1, 1] + 20, unit * cost[rows], abs(unit) * weight[rows])
    assert plain.flagged[EVENTS[:3]].all()
    np.testing.assert_allclose(changed.cost / unit, plain.cost[rows], rtol=1e-3)


def test_weights_count_in_the_regression_but_not_as_evidence():
    weight = np.arange(len(Y)) % 3
    weighted = QuickHuberRegressor().fit(X, LINEAR, weight)
    assert weighted.coef_ == pytest.approx(QuickHuberRegressor().fit(X.repeat(weight, 0), LINEAR.repeat(weight)).coef_)
    assert clean_cost(X, spoil(LINEAR, [0]), np.where(np.arange(len(Y)) < 4, 50.0, 0)).estimator is None


@pytest.mark.parametrize("kind", ["uniform", "normal", "skewed", "mixed signs", "mostly zero", "fee", "formula"])
def test_clean_costs_stay(kind):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2000, 10)), rng.normal(size=2000)
    cost = {
        "uniform": rng.uniform(1, 50, 2000),
        "normal": 100 + 10 * z,
        "skewed": np.exp(3 + 1.5 * z),
        "mixed signs": 10 * z,
        "mostly zero": np.exp(z) * (rng.uniform(size=2000) < 0.15),
        "fee": np.maximum(np.exp(z), 2.5),
        "formula": (100 + 20 * x[:, 0]).round(),
    }[kind]
    assert clean_cost(x, cost, np.ones(2000)).flagged.mean() < 0.025
    assert clean_cost(x, spoil(cost, [7]), np.ones(2000)).cost[7] <= cost.max()


def test_large_errors_do_not_hide_smaller_ones():
    result = clean_cost(X, spoil(spoil(LINEAR, range(30), 1e3), [0], 1e12), ALL)
    assert result.flagged.tolist() == [True] * 30 + [False] * 210
    np.testing.assert_allclose(result.cost, LINEAR.clip(LINEAR[30:].min(), LINEAR[30:].max()), atol=6)


def test_replacements_keep_the_sign_of_the_cost():
    cost, row = np.maximum(10 + 10 * X[:, 0], 0.1), X[:, 0].argmin()
    for sign in (1, -1):
        for error in (1e4, -9999):
            assert 0 < sign * clean_cost(X, sign * spoil(cost, [row], error), ALL).cost[row] < 2


def test_error_in_a_constant_cost():
    assert clean_cost(X, spoil(5 * ALL, [3]), ALL).cost == pytest.approx(5)


def test_a_class_with_other_amounts_is_not_all_outliers():
    cost = spoil(np.where(Y, 100 + AMOUNT, AMOUNT), OTHERS[:1])
    assert np.flatnonzero(clean_cost(X, cost, 1.0 * Y).flagged).tolist() == [OTHERS[0]]


def test_gaps_text_sparse_and_wide_features():
    cost, gaps = spoil(LINEAR, [0]), np.where(np.arange(len(Y))[:, None] % 9 == 1, [0, np.nan, 0, 0, 0], 0) + X
    frame = pd.DataFrame(gaps, dtype="Float64").assign(city=pd.Categorical(np.where(Y, "a", "b")), note="text")
    for table in (gaps, frame, sparse.coo_array(gaps), pl.DataFrame(X).with_columns(note=pl.lit("text"))):
        assert clean_cost(table, cost, ALL).cost[0] == pytest.approx(LINEAR[0], abs=3)
    wide = sparse.eye(len(Y), 100_000)
    assert clean_cost(wide, cost, ALL).cost[0] == pytest.approx(np.median(LINEAR), abs=3)


def test_fitted_attributes_and_choice_of_costs():
    costs = {"fn_cost": spoil(AMOUNT, EVENTS[:1]), "fp_cost": spoil(AMOUNT, OTHERS[:1])}
    model = robust(detect_outliers_for=["fp_cost"]).fit(X, Y, **costs)
    assert {k: np.flatnonzero(v).tolist() for k, v in model.outlier_masks_.items() if v.any()} == {
        "fp_cost": [OTHERS[0]]
    }
    assert [k for k, v in model.outlier_estimators_.items() if isinstance(v, HuberRegressor)] == ["fp_cost"]
    assert np.array_equal(model.costs_["fn_cost"], costs["fn_cost"]) and model.costs_["tp_cost"] == 0
    assert not np.shares_memory(model.costs_["fn_cost"], costs["fn_cost"])
    level = model.outlier_estimators_["fp_cost"].predict(X)[OTHERS[0]]
    assert model.costs_["fp_cost"][OTHERS[0]] == pytest.approx(model.outlier_knees_["fp_cost"] * np.sinh(level))
    assert np.array_equal(model.estimator_.coef_, CSLogitClassifier().fit(X, Y, **model.costs_).coef_)


@pytest.mark.parametrize("regressor", [HuberRegressor(epsilon=2), GradientBoostingRegressor(loss="absolute_error")])
def test_own_regressor(regressor):
    model = robust(regressor).fit(X, Y, fp_cost=spoil(LINEAR, OTHERS[:3]), fn_cost=200)
    assert type(model.outlier_estimators_["fp_cost"]) is type(regressor) and not hasattr(regressor, "n_features_in_")
    assert model.costs_["fp_cost"].max() <= LINEAR.max() and model.outlier_masks_["fp_cost"].mean() < 0.06


def test_pipeline_with_categories_inherits_its_costs():
    frame = pd.DataFrame({"x": X[:, 0], "kind": np.where(X[:, 1] > 0, "a", "b")})
    encode = make_column_transformer((OneHotEncoder(), ["kind"]), remainder=StandardScaler())
    model = RobustCSClassifier(make_pipeline(encode, CSLogitClassifier(fp_cost=80)))
    model.fit(frame, Y, fn_cost=spoil(LINEAR, EVENTS[:1]))
    assert model.estimator_[-1].loss_params_ == {"fp_cost": 80}
    assert model.costs_["fn_cost"][EVENTS[0]] == pytest.approx(LINEAR[EVENTS[0]], abs=3)


@pytest.mark.parametrize("name", ["a", "amount"])
@pytest.mark.parametrize("mixture", [False, True])
def test_marked_symbols(name, mixture):
    matrix = CostMatrix().add_fn_cost(Uniform("u", 0, sp.Symbol("a"))).add_fp_cost("b").alias("amount", "a")
    loss = Metric(matrix.mark_outlier_sensitive("a"), Cost())
    loss = MixtureMetric([(0.5, loss, {}), (0.5, loss, {"b": 3})]) if mixture else loss
    amount = spoil(np.where(Y, LINEAR, 1e4 * AMOUNT), EVENTS[:1], 5e4)  # an error among events only
    model = robust(loss=loss).fit(X, Y, b=spoil(AMOUNT, OTHERS[:1], 500), **{name: amount})
    (cleaned,) = model.costs_.values()
    assert cleaned[EVENTS[0]] == pytest.approx(LINEAR[EVENTS[0]], abs=3)


def test_unmarked_loss_warns():
    with pytest.warns(UserWarning, match="mark_outlier_sensitive"):
        robust(loss=Metric(CostMatrix().add_fn_cost("a").add_fp_cost(2), Cost())).fit(X, Y, a=AMOUNT)


@pytest.mark.parametrize("bad", [{"outlier_threshold": 0}, {"detect_outliers_for": "clv"}, {"outlier_estimator": "x"}])
def test_bad_settings(bad):
    with pytest.raises((ValueError, TypeError), match=next(iter(bad))):
        robust(**bad).fit(X, Y, fn_cost=AMOUNT, fp_cost=1)


def test_around_a_booster_with_gaps_and_fit_params():
    gaps, clv = np.where(X > 2, np.nan, X), spoil(5 * LINEAR, EVENTS[:1])
    model = RobustCSClassifier(B2BoostClassifier()).fit(gaps, Y, clv=clv, fit_params={"verbose": False})
    assert model.outlier_masks_["clv"][EVENTS[0]]
    expected = B2BoostClassifier().fit(gaps, Y, clv=model.costs_["clv"])
    assert np.array_equal(model.predict_proba(gaps), expected.predict_proba(gaps))


def test_costs_reach_a_rule_that_needs_them_to_predict():
    model = RobustCSClassifier(CSThresholdClassifier(LogisticRegression(), calibrator=None, fp_cost=2))
    risk = model.fit(X, Y, fn_cost=AMOUNT).predict_proba(X)[:, 1]
    assert np.array_equal(model.predict(X, fn_cost=AMOUNT), risk > 2 / (2 + AMOUNT))
    assert model.score(X, Y, fn_cost=AMOUNT) == model.estimator_.score(X, Y, fn_cost=AMOUNT)


def test_a_cost_may_be_missing_where_it_is_not_paid():
    booked = spoil(LINEAR, EVENTS[:1])
    missing = robust().fit(X, Y, fp_cost=80, fn_cost=np.where(Y, booked, np.nan))
    assert missing.outlier_masks_["fn_cost"][EVENTS[0]] and np.isnan(missing.costs_["fn_cost"][OTHERS]).all()
    filled = robust().fit(X, Y, fp_cost=80, fn_cost=booked)
    assert missing.predict_proba(X) == pytest.approx(filled.predict_proba(X))


def test_the_unit_of_money_changes_nothing_even_with_borderline_rows():
    fn_cost = np.random.default_rng(34).lognormal(1, 0.7, len(Y))
    euros, cents = (robust(outlier_threshold=1.5).fit(X, Y, fn_cost=k * fn_cost, fp_cost=k * AMOUNT) for k in (1, 100))
    assert euros.outlier_masks_["fn_cost"].any()
    assert cents.predict_proba(X) == pytest.approx(euros.predict_proba(X), abs=1e-4)
