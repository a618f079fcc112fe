"""What every wrapper owes the estimator inside it, and the risks that the decision rules give."""

import pickle
from typing import ClassVar

import imblearn.pipeline
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from catboost import CatBoostClassifier
from conformance import AMOUNT, X, Y
from imblearn.under_sampling import RandomUnderSampler
from pytest import approx
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from empulse_nb import models as m
from empulse_nb.metrics import max_profit_score
from empulse_nb.models.wrappers.calibration import Platt, TemperatureScaling

COSTS = {"fp_cost": 1.0, "fn_cost": 5.0}
TABLE = pd.DataFrame(X, columns=list("abcde"))
WORDS = np.array(["stay", "leave"])
GROUP = X[:, 1] > 0
RULES = pytest.mark.parametrize("rule", [m.CSThresholdClassifier, m.CSRateClassifier])
FAIR = [m.BiasReweighingClassifier, m.BiasResamplingClassifier, m.BiasRelabelingClassifier]


def threshold(inner, **settings):
    return m.CSThresholdClassifier(inner, **COSTS, **settings)


WRAPPERS = {
    "threshold": threshold,
    "rate": lambda inner: m.CSRateClassifier(inner, **COSTS),
    "own calibrator": lambda inner: threshold(inner, calibrator=CalibratedClassifierCV(cv=2)),
    "robust": lambda inner: m.RobustCSClassifier(threshold(inner)),
    "columns": lambda inner: m.WithCostColumns(threshold(inner), {}),
    **{kind.__name__: kind for kind in FAIR},
}
each_wrapper = pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)


def fit(model, X, y=Y, **params):
    return model.fit(X, y, **params, **({"sensitive_feature": GROUP} if type(model) in FAIR else {}))


def cat(**settings):
    return CatBoostClassifier(3, depth=2, verbose=0, thread_count=1, allow_writing_files=False, **settings)


def xgb(**settings):
    return xgboost.XGBClassifier(n_estimators=5, max_depth=2, n_jobs=1, **settings)


@each_wrapper
def test_every_method_checks_the_columns(wrap):
    model = fit(wrap(lightgbm.LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1)), TABLE)
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function", "predict_risk"):
        if hasattr(model, method):
            with pytest.raises(ValueError, match="order"):
                getattr(model, method)(TABLE[list("edcba")])


def test_dropped_cost_columns_do_not_hide_the_order_of_the_others():
    model = m.WithCostColumns(m.CSLogitClassifier(fp_cost=2), {"fn_cost": "amount"}, drop=True)
    model.fit(TABLE.assign(amount=AMOUNT), Y)
    with pytest.raises(ValueError, match="order"):
        model.predict(TABLE[list("edcba")])


@each_wrapper
@pytest.mark.parametrize("around", [lambda step: step, lambda step: make_pipeline(FunctionTransformer(), step)])
def test_catboost_with_named_categories(wrap, around):
    table = TABLE[["a"]].assign(kind=np.where(Y, "u", "v"))
    model = fit(clone(wrap(around(cat(cat_features=["kind"])))), table)
    assert np.mean(pickle.loads(pickle.dumps(model)).predict(table) == Y) > 0.9


def test_catboost_s_own_order_of_classes():
    for calibrator in ("sigmoid", None):
        model = threshold(cat(class_names=["stay", "leave"]), calibrator=calibrator, pos_label="leave")
        risk = model.fit(X, WORDS[Y]).predict_risk(X)
        assert risk[Y == 1].mean() > risk[Y == 0].mean() and np.array_equal(risk, model.predict_proba(X)[:, 0])


@pytest.mark.parametrize(
    "inner, cause",
    [(xgb(scale_pos_weight=9), "scale_pos_weight"), (cat(class_weights=[1, 9]), "class_weights")],
)
def test_class_weights_are_calibrated_away_or_refused(inner, cause):
    assert threshold(inner).fit(X, Y).predict_risk(X).mean() == approx(Y.mean(), abs=0.08)
    with pytest.raises(ValueError, match=cause):
        threshold(inner, calibrator=None).fit(X, Y)


@RULES
@pytest.mark.parametrize(
    "inner, cause",
    [
        (make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced")), "class_weight"),
        (FrozenEstimator(GridSearchCV(LogisticRegression(), {"class_weight": [{1: 9}]}).fit(X, Y)), "class_weight"),
        (GridSearchCV(LogisticRegression(), {"class_weight": ["balanced"]}, cv=2), "class_weight"),
        (
            imblearn.pipeline.make_pipeline(RandomUnderSampler(random_state=0), LogisticRegression()),
            "RandomUnderSampler",
        ),
        (m.CSLogitClassifier(), "trained on costs"),
        (m.BiasReweighingClassifier(LogisticRegression()), "BiasReweighingClassifier"),
    ],
)
def test_shifted_probabilities_decide_only_as_a_ranking(rule, inner, cause):
    with pytest.raises(ValueError, match=f"{cause}.*calibrator"):
        rule(inner, calibrator=None, **COSTS).fit(X, Y)
    ranking = rule(inner, calibrator=None, loss=max_profit_score, **COSTS).fit(X, Y)
    assert ranking.predict(X).any() and not hasattr(ranking, "predict_risk")


@each_wrapper
def test_xgboost_reads_sparse_and_dense_alike(wrap):
    dense = np.maximum(X, 0)
    with_zeros = sparse.csr_matrix(X)
    with_zeros.data = np.maximum(with_zeros.data, 0)
    forms = [dense, sparse.csr_matrix(dense), with_zeros]
    for trained_on in forms:
        model = fit(wrap(xgb()), trained_on)
        assert all(np.array_equal(model.predict_proba(form), model.predict_proba(dense)) for form in forms)
    assert with_zeros.nnz == X.size


@pytest.mark.parametrize("wrap", [threshold, m.BiasReweighingClassifier, m.BiasRelabelingClassifier])
def test_text_labels_in_an_evaluation_set(wrap):
    words = np.array(["no", "yes"])
    coded = fit(wrap(xgb(early_stopping_rounds=2)), X, eval_set=[(X[:50], Y[:50])], verbose=False)
    text = fit(wrap(xgb(early_stopping_rounds=2)), X, words[Y], eval_set=[(X[:50], words[Y[:50]])], verbose=False)
    assert np.array_equal(text.predict(X), words[coded.predict(X)])


class Grouped(LogisticRegression):
    def fit(self, X, y, sample_weight=None, groups=None):
        self.n_groups_ = len(set(groups))
        return super().fit(X, y, sample_weight)


@each_wrapper
def test_groups_reach_an_estimator_that_takes_them(wrap):
    model = fit(wrap(make_pipeline(StandardScaler(), Grouped())), X, groups=[f"id{i // 4}" for i in range(len(Y))])
    assert b"n_groups_" in pickle.dumps(model) and b"id7" not in pickle.dumps(model)
    with pytest.raises(ValueError, match=r"groups\.reindex"):
        fit(wrap(Grouped()), TABLE, groups=pd.Series(Y)[::-1])


@pytest.mark.parametrize(
    "settings", [{}, {"cv": GroupKFold(3)}, {"cv": ShuffleSplit(3)}, {"calibrator": CalibratedClassifierCV(cv=3)}]
)
@pytest.mark.parametrize("jitter", [0, 0.01])
def test_a_customer_s_rows_do_not_flatter_the_calibration(settings, jitter):
    rng = np.random.default_rng(0)
    who = rng.permutation(np.arange(len(Y)).repeat(4))
    rows = X[who] + jitter * rng.normal(size=(len(who), 5))
    groups = who if jitter or isinstance(settings.get("cv"), GroupKFold) else None
    model = threshold(KNeighborsClassifier(1), **settings).fit(rows, rng.permutation(Y)[who], groups=groups)
    assert model.predict_risk(rows).max() < 0.7


def test_a_wrapped_search_keeps_groups_together_and_stores_no_folds():
    who = np.random.default_rng(0).permutation(np.arange(len(Y)).repeat(4))
    noise = np.random.default_rng(1).permutation(Y)[who]
    model = threshold(GridSearchCV(KNeighborsClassifier(1), {}, cv=2)).fit(X[who], noise, groups=who)
    assert model.estimator_.estimator.best_score_ < 0.7 and model.estimator_.estimator.cv == 2


def test_folds_in_time_need_events_in_their_first_months():
    risk = threshold(LogisticRegression(), cv=TimeSeriesSplit(3)).fit(X, Y).predict_risk(X)
    assert risk[Y == 1].mean() > risk[Y == 0].mean()
    late = WORDS[np.where(np.arange(len(Y)) < 70, 0, Y)]
    with pytest.raises(ValueError, match=r"cv .*'leave'"):
        threshold(LogisticRegression(), cv=TimeSeriesSplit(3), pos_label="leave").fit(X, late)
    with pytest.raises(ValueError, match="cv holds out one class"):
        threshold(LogisticRegression(), cv=[(np.arange(100), 100 + np.flatnonzero(Y[100:]))]).fit(X, Y)


@pytest.mark.parametrize("calibrator", ["sigmoid", CalibratedClassifierCV(cv=TimeSeriesSplit(2))])
@RULES
def test_inner_folds_may_run_into_a_new_month(rule, calibrator):
    table = TABLE.assign(month=np.repeat(["Jan", "Feb", "Mar"], 80))
    inner = m.CSBoostClassifier(xgb())
    model = rule(inner, calibrator=calibrator, cv=TimeSeriesSplit(2), **COSTS).fit(table, Y)
    assert model.predict(table[:80]).any()  # CalibratedClassifierCV keeps its fold models, which all know January


class Recording(LogisticRegression):
    trained_on: ClassVar[list] = []

    def fit(self, X, y):
        self.trained_on.append(X[:, -1].tolist())
        return super().fit(X, y)


def test_listed_splits_are_used_as_they_are():
    month = np.tile([0.0, 1.0, 2.0], 80)[::-1]
    cv = [(np.flatnonzero(month < 2), np.flatnonzero(month == 2))]
    threshold(Recording(), cv=cv).fit(np.c_[X, month], Y, groups=np.arange(len(Y)) // 3)
    assert Recording.trained_on[-1] == month[month < 2].tolist()


def test_only_models_with_risks_have_predict_risk():
    rule = make_pipeline(StandardScaler(), threshold(LogisticRegression(), pos_label="leave"))
    wrapped = m.RobustCSClassifier(rule).fit(X, WORDS[Y])
    assert np.array_equal(wrapped.predict_risk(X), rule.fit(X, WORDS[Y]).predict_proba(X)[:, 0])
    trained_on_costs = m.CSLogitClassifier(**COSTS)
    assert hasattr(threshold(trained_on_costs), "predict_risk")
    for model in (
        m.RobustCSClassifier(trained_on_costs),
        m.BiasReweighingClassifier(LogisticRegression()),
        threshold(trained_on_costs, calibrator=None, loss=max_profit_score),
    ):
        assert not hasattr(model, "predict_risk") and not hasattr(model.fit(X, Y), "predict_risk")
    with pytest.raises(ValueError, match="pos_label"):
        m.CSThresholdClassifier(LogisticRegression(), fp_cost=1, fn_cost=1).fit(X, WORDS[Y]).predict_risk(X)


def undersampled():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40_000, 1))
    risk = expit(1.5 * x[:, 0] - 4)
    y = rng.random(len(x)) < risk
    kept = y | (rng.random(len(x)) < 0.1)
    return x, risk, x[kept], np.where(y[kept], "fraud", "legit")


@RULES
@pytest.mark.parametrize("when", ["at fit", "afterwards"])
def test_base_rate_undoes_undersampling(rule, when):
    x, risk, sample, labels = undersampled()
    model = rule(LogisticRegression(), pos_label="fraud", base_rate=risk.mean() if when == "at fit" else None, **COSTS)
    model.fit(sample, labels).set_params(base_rate=risk.mean())
    assert np.abs(model.predict_risk(x) - risk).mean() < 0.003
    assert expit(-model.decision_function(x)) == approx(model.predict_risk(x))
    assert np.mean((model.predict(x) == "fraud") == (risk > 1 / 6)) > 0.99


def test_a_learned_cut_knows_only_the_base_rate_of_fit():
    x, risk, sample, labels = undersampled()
    model = threshold(LogisticRegression(), loss=max_profit_score, pos_label="fraud", base_rate=risk.mean())
    assert np.mean((model.fit(sample, labels).predict(x) == "fraud") == (risk > 1 / 6)) > 0.97
    with pytest.raises(ValueError, match="base_rate"):
        model.set_params(base_rate=0.5).predict(x)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_a_native_booster(library):
    if library == "xgboost":
        booster = xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(TABLE, Y), 3)
        own = booster.predict(xgboost.DMatrix(TABLE))
    else:
        booster = lightgbm.train({"objective": "binary", "verbose": -1}, lightgbm.Dataset(TABLE, Y), 3)
        own = booster.predict(TABLE)
    for table in (TABLE, X, pl.DataFrame(TABLE.to_dict("list"))):
        model = clone(threshold(booster, calibrator=None, pos_label="leave")).fit(table, WORDS[Y])
        assert pickle.loads(pickle.dumps(model)).predict_risk(table) == approx(own)
    assert threshold(FrozenEstimator(booster)).fit(TABLE, Y).predict_risk(TABLE).mean() == approx(Y.mean(), abs=0.01)
    with pytest.raises(ValueError, match=r"order|mismatch"):
        threshold(booster).fit(TABLE[list("edcba")], Y)


class FirstColumn(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return np.column_stack([1 - X[:, 0], X[:, 0]])


def test_very_small_risks_stay_small_and_exact_zeros_are_not_believed():
    rng = np.random.default_rng(0)
    risk = expit(2 * rng.normal(size=(100_000, 1)) - 8)
    y = rng.random(len(risk)) < risk[:, 0]
    model = threshold(FrozenEstimator(FirstColumn().fit(risk, y))).fit(risk, y)
    assert 3e-7 < model.predict_risk(np.array([[1e-6]]))[0] < 3e-6
    assert threshold(RandomForestClassifier(5, random_state=0)).fit(X, Y).predict_risk(X).min() > 0.01


def test_platt_s_curve_does_not_depend_on_the_unit_of_weight():
    weight = np.where(Y, 1.0, 50.0)
    curves = [Platt().fit(X[:, 0], Y == 1, unit * weight).predict(X[:, 0]) for unit in (1, 1e-4, 1e4)]
    assert curves[1] == approx(curves[0]) and curves[2] == approx(curves[0])
    assert np.average(curves[0], weights=weight) == approx(np.average(Y, weights=weight), rel=0.02)


def test_temperature_scaling_of_two_classes_is_platt_scaling():
    margin = LogisticRegression().fit(X, Y).decision_function(X)
    proba = softmax(np.c_[0 * margin, margin], axis=1)
    expected = Platt().fit(margin, Y == 1, AMOUNT).predict(margin)
    assert TemperatureScaling().fit(proba, Y, AMOUNT).predict(proba)[:, 1] == approx(expected, abs=1e-4)


def test_temperature_scaling_of_a_class_that_no_row_has():
    proba = np.insert(LogisticRegression().fit(X, Y).predict_proba(X), 1, 0, axis=1)
    assert TemperatureScaling().fit(proba, 2 * Y).predict(proba).mean(axis=0) == approx([0.7, 0, 0.3], abs=0.04)


@each_wrapper
def test_a_stored_wrapper_does_not_grow_with_the_rows(wrap):
    def size(repeats):
        rows = np.tile(X, (repeats, 1))
        rows = rows + np.random.default_rng(0).normal(size=rows.shape)
        model = wrap(LogisticRegression()).fit(rows, np.tile(Y, repeats), groups=np.arange(len(rows)) // 2)
        return len(pickle.dumps(model))

    assert size(10) < size(1) + 100
