"""Wrappers inside one another: costs, keywords and the event's label reach the model that needs them."""

import numpy as np
import pytest
from conformance import AMOUNT, X, Y
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from empulse_nb import models as m
from empulse_nb.metrics import Cost, CostMatrix, Metric

GROUP = X[:, 0] + np.random.default_rng(0).normal(size=len(X)) > 0
TABLE, COLUMNS = np.column_stack([X, AMOUNT]), {"fn_cost": X.shape[1]}
COSTS = {"fp_cost": 1.0, "fn_cost": 5.0}


def same(a, b, rows=X):
    return np.allclose(a.predict_proba(rows), b.predict_proba(rows))


@pytest.mark.parametrize("outer", [m.CSThresholdClassifier, lambda inner: m.CSBaggingClassifier(inner, random_state=0)])
def test_a_bias_wrapper_around_a_plain_classifier_is_a_plain_classifier(outer):
    plain, wrapped = LogisticRegression(), m.BiasReweighingClassifier(LogisticRegression())
    assert same(outer(wrapped).fit(X, Y, **COSTS), outer(plain).fit(X, Y, **COSTS))
    with pytest.raises(TypeError, match="takes no costs"):
        m.RobustCSClassifier(wrapped).fit(X, Y, **COSTS)


@pytest.mark.parametrize(
    "outer", [m.RobustCSClassifier, m.CSThresholdClassifier, m.CSBaggingClassifier, m.BiasReweighingClassifier]
)
def test_cost_columns_cannot_hide_inside_a_wrapper(outer):
    with pytest.raises(TypeError, match=f"Put WithCostColumns around {outer.__name__}"):
        outer(m.WithCostColumns(m.CSLogitClassifier(**COSTS), COLUMNS)).fit(TABLE, Y)


def test_cost_columns_hand_on_other_keywords():
    fair = m.BiasReweighingClassifier(m.CSLogitClassifier(fp_cost=5))
    found = m.WithCostColumns(fair, COLUMNS).fit(TABLE, Y, sensitive_feature=GROUP)
    assert same(found, fair.fit(TABLE, Y, sensitive_feature=GROUP, fn_cost=AMOUNT), TABLE)
    with pytest.raises(ValueError, match="Did you mean 'fp_cost'"):
        found.fit(TABLE, Y, fp_costs=1)


def test_a_rule_hands_on_the_keywords_of_its_estimator():
    fair = m.BiasReweighingClassifier(LogisticRegression())
    rule = m.CSThresholdClassifier(fair, **COSTS).fit(X, Y, sensitive_feature=GROUP.tolist())
    assert same(rule.estimator_.estimator, fair.fit(X, Y, sensitive_feature=GROUP))
    pipeline, weights = make_pipeline(StandardScaler(), LogisticRegression()), {"standardscaler__sample_weight": AMOUNT}
    rule = m.CSRateClassifier(pipeline, **COSTS).fit(X, Y, **weights)
    assert same(rule.estimator_.estimator, pipeline.fit(X, Y, **weights))


def test_the_event_reaches_a_model_behind_a_calibrator():
    rule = m.CSThresholdClassifier(m.CSLogitClassifier(), calibrator=CalibratedClassifierCV(cv=2), **COSTS)
    expected = rule.fit(X, Y).predict(X)
    assert np.array_equal(rule.set_params(pos_label="a").fit(X, np.where(Y, "a", "b")).predict(X) == "a", expected)


@pytest.mark.parametrize("between", [lambda model: model, m.RobustCSClassifier])
def test_costs_in_a_constructor_follow_resampled_rows(between):
    def fit(own, call):
        model = m.BiasResamplingClassifier(between(m.CSLogitClassifier(fp_cost=5, **own)), random_state=0)
        return model.fit(X, Y, sensitive_feature=GROUP, **call)

    assert same(fit({"fn_cost": AMOUNT}, {}), fit({}, {"fn_cost": AMOUNT}))


def test_the_loss_of_a_bag_overrides_one_deep_inside():
    loss = Metric(CostMatrix().add_fn_cost("a").add_fp_cost("b"), Cost())
    nested, bare = (
        m.CSBaggingClassifier(member, 2, loss=loss, random_state=0).fit(X, Y, a=5, b=1)
        for member in (m.RobustCSClassifier(m.CSLogitClassifier(loss=loss)), m.CSLogitClassifier())
    )
    assert same(nested, bare)


def test_a_bag_refuses_members_that_could_never_predict():
    bag = m.CSBaggingClassifier(m.CSThresholdClassifier(LogisticRegression()), 2, fp_cost=5)
    with pytest.raises(TypeError, match="around the bag"):
        bag.fit(X, Y, fn_cost=AMOUNT)
    assert set(bag.fit(X, Y, fn_cost=10).predict(X)) == {0, 1}


def test_a_tree_takes_check_input():
    tree = m.CSTreeClassifier(**COSTS).fit(X, Y)
    assert np.array_equal(tree.predict(X, check_input=False), tree.predict_proba(X, check_input=False).argmax(axis=1))


def test_compare_hands_no_costs_to_a_wrapped_plain_classifier():
    models = {"plain": LogisticRegression(), "wrapped": m.BiasReweighingClassifier(LogisticRegression())}
    with pytest.warns(UserWarning, match="one group"):
        table = m.compare(models, X, Y, cv=2, reference=LogisticRegression(), sensitive_feature=0 * Y, **COSTS)
    assert table.profit["wrapped"] == table.profit["plain"]
