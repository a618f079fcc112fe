"""WithCostColumns answers as the model inside it does, and wrappers take every form of the same costs."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from empulse_nb import decisions
from empulse_nb import models as m
from empulse_nb.actions import BayesPolicy, CostTable
from empulse_nb.metrics import Cost, CostMatrix, Metric
from empulse_nb.samplers import CostSensitiveSampler
from empulse_nb.uplift import UpliftPolicy

each = pytest.mark.parametrize
rng = np.random.default_rng(0)
N = 600
X = pd.DataFrame({"a": rng.normal(size=N), "clv": rng.uniform(2, 9, N)}, index=rng.permutation(N))
Y = 1 * (rng.random(N) < expit(1.5 * X.a.to_numpy() - 1))
ARM = rng.integers(0, 2, N)
BOUGHT = 1 * (rng.random(N) < 0.2 + 0.6 * ARM * (X.a.to_numpy() > 0))
MATRIX = CostMatrix().add_fp_cost(1).add_fn_cost("clv")
MODELS = {
    "trained": m.CSLogitClassifier(loss=MATRIX),
    "rule": m.CSThresholdClassifier(LogisticRegression(), loss=MATRIX),
    "policy": BayesPolicy(LogisticRegression(), loss=MATRIX),
    "uplift": UpliftPolicy(Ridge(), price=1, cv=2),
}


def task(name):
    """The name of the money, the outcomes, and the other keywords of fit and score."""
    return ("value", BOUGHT, {"treatment": ARM}) if name == "uplift" else ("clv", Y, {})


@cache
def bare(name):
    keyword, y, more = task(name)
    return clone(MODELS[name]).fit(X, y, **more, **{keyword: X.clv})


def piped(model):
    return make_pipeline(FunctionTransformer().fit(X), model)


WRAPPINGS = {
    "bare": lambda model: model,
    "pipeline": piped,
    "search": lambda model: GridSearchCV(piped(model), {}, cv=2, error_score="raise"),
    "frozen": lambda model: FrozenEstimator(piped(model)),
}


@each("wrapping", WRAPPINGS)
@each("name", MODELS)
def test_it_answers_as_the_model_inside(name, wrapping):
    keyword, y, more = task(name)
    model = bare(name)
    money = {keyword: X.clv}
    found = m.WithCostColumns(WRAPPINGS[wrapping](model), {keyword: "clv"}).fit(X, y, **more)
    found = pickle.loads(pickle.dumps(found))
    assert np.array_equal(found.predict(X), model.predict(X, **({} if name == "trained" else money)))
    assert found.score(X, y, **more) == approx(model.score(X, y, **more, **money))
    assert is_classifier(found) == is_classifier(model)
    for method in ("expected_gain", "predict_risk", "predict_proba", "effect", "classes_", "arms_"):
        assert hasattr(found, method) == hasattr(model, method)
    if name != "trained":
        assert np.allclose(found.expected_gain(X), model.expected_gain(X, **money))
        assert np.allclose(decisions.expected_gain(found, X), decisions.expected_gain(model, X, **money))
        assert np.allclose(found.expected_gain(X, **{keyword: 3}), model.expected_gain(X, **{keyword: 3}))


@each("name", MODELS)
def test_it_is_explained_and_distilled_without_its_dropped_column(name):
    keyword, y, more = task(name)
    found = m.WithCostColumns(MODELS[name], {keyword: "clv"}, drop=True).fit(X, y, **more)
    reasons = m.explain(found, X[:5], background=X[:20])
    assert not reasons.clv.any()
    assert np.allclose(reasons.a, m.explain(found.estimator_, X[["a"]][:5], background=X[["a"]][:20]).a)
    if name != "trained":
        assert np.mean(m.distil(found, X, m.CSTreeClassifier()).predict(X) == found.predict(X)) > 0.9


def test_another_loss_reads_only_the_columns_that_it_names():
    found = m.WithCostColumns(MODELS["rule"], {"clv": "clv"}).fit(X, Y)
    risk = found.predict_risk(X)
    doubled = CostMatrix().add_fn_cost("2 * clv")
    assert np.allclose(decisions.expected_gain(found, X, loss=doubled), 2 * X.clv * risk)
    assert np.allclose(decisions.expected_gain(found, X, loss=CostMatrix().add_fn_cost(4)), 4 * risk)


def test_prices_by_arm_come_from_columns_also_in_a_search():
    offer = np.array(["none", "text", "call"])[rng.integers(0, 3, N)]
    table = X.assign(rate=X.clv / 50, wage=X.clv / 10)
    policy = UpliftPolicy(Ridge(), control="none", value=10, cv=2)
    found = m.WithCostColumns(policy, {"price": {"text": "rate", "call": "wage"}}, drop=True)
    gain = found.fit(table, BOUGHT, treatment=offer).expected_gain(table)
    assert gain.index.equals(X.index) and np.allclose(gain.call, 10 * found.effect(table).call - table.wage)
    inside = clone(found).set_params(estimator=GridSearchCV(policy, {}, cv=GroupKFold(2), error_score="raise"))
    assert np.isfinite(inside.fit(table, BOUGHT, treatment=offer, groups=np.arange(N) // 2).estimator_.best_score_)
    with config_context(enable_metadata_routing=True):
        scores = cross_val_score(found, table, BOUGHT, cv=2, params={"treatment": offer}, error_score="raise")
    assert np.isfinite(scores).all()


def test_a_missing_or_unusable_cost_is_named():
    with pytest.raises(ValueError, match=r"predict needs \['clv'\]"):
        m.WithCostColumns(MODELS["rule"], {}).fit(X, Y, clv=X.clv).predict(X)
    with pytest.raises(TypeError, match=r"frozen.*clv"):
        m.WithCostColumns(FrozenEstimator(bare("rule")), {}).fit(X, Y, clv=3)


@each("wrap", [m.RobustCSClassifier, m.BiasReweighingClassifier])
def test_a_training_wrapper_has_the_gains_of_its_model(wrap):
    rule = m.CSThresholdClassifier(LogisticRegression(), fp_cost=1)
    found = wrap(GridSearchCV(rule, {"fn_cost": [4]}, cv=2) if wrap is m.BiasReweighingClassifier else rule)
    found.fit(X, Y, **({"fn_cost": 4} if wrap is m.RobustCSClassifier else {}))
    risk = found.predict_risk(X)
    assert np.allclose(decisions.expected_gain(found, X), 4 * risk - (1 - risk))


WORDS = np.array(["stay", "leave"])
FORMS = {
    "matrix": (MATRIX, "leave"),
    "metric": (Metric(MATRIX, Cost()), "leave"),
    "labels": (CostTable({"stay": {"stay": 0, "leave": "clv"}, "leave": {"stay": 1, "leave": 0}}), None),
    "actions": (CostTable({"wait": {"stay": 0, "leave": "clv"}, "call": {"stay": 1, "leave": 0}}), "leave"),
}
USERS = {
    "threshold": lambda **money: m.CSThresholdClassifier(LogisticRegression(), **money),
    "rate": lambda **money: m.CSRateClassifier(LogisticRegression(), **money),
    "robust": lambda **money: m.RobustCSClassifier(m.CSLogitClassifier(**money), detect_outliers_for="clv"),
    "parity": lambda **money: m.BiasResamplingClassifier(m.CSLogitClassifier(**money)),
    "columns": lambda **money: m.WithCostColumns(m.CSLogitClassifier(**money), {}),
}
GROUPS = np.arange(N) // 3


@each("form", FORMS)
@each("user", USERS)
def test_every_wrapper_takes_every_form_of_costs(user, form):
    loss, event = FORMS[form]
    booked = X.clv.to_numpy() * np.where(np.arange(N) == Y.argmax(), 1000, 1)
    found = USERS[user](loss=loss, pos_label=event).fit(X, WORDS[Y], clv=booked, groups=GROUPS)
    expected = USERS[user](loss=MATRIX).fit(X, Y, clv=booked, groups=GROUPS)
    assert found.score(X, WORDS[Y], clv=X.clv) == approx(expected.score(X, Y, clv=X.clv))
    if user == "robust":
        assert found.outlier_masks_["clv"][Y.argmax()]


@each("form", FORMS)
def test_the_sampler_takes_every_form_of_costs(form):
    loss, event = FORMS[form]
    found = CostSensitiveSampler(loss=loss, pos_label=event, random_state=0).fit(X, WORDS[Y], clv=X.clv, groups=GROUPS)
    expected = CostSensitiveSampler(fp_cost=1, random_state=0).fit(X, Y, fn_cost=X.clv, groups=GROUPS)
    assert np.array_equal(found.sample_indices_, expected.sample_indices_)


def test_a_column_may_be_empty_where_it_only_prices_rows_that_never_pay_it():
    recorded = X.assign(clv=X.clv.where(Y == 1))
    trained = m.WithCostColumns(MODELS["trained"], {"clv": "clv"}, drop=True)
    assert trained.fit(recorded, Y).score(recorded, Y) == approx(trained.fit(X, Y).score(X, Y))
    rule = m.WithCostColumns(MODELS["rule"], {"clv": "clv"}, drop=True)
    assert np.array_equal(rule.fit(recorded, Y).predict(recorded), rule.predict(X.drop(columns="clv")))  # it is learned
    with pytest.raises(ValueError, match="Column 'clv'"):
        rule.fit(X, Y).predict(recorded)
