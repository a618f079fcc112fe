"""Shifted probabilities are refused wherever the shift hides, and a list or a comparison says what it acts with."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, KFold
from sklearn.naive_bayes import BernoulliNB, GaussianNB

from empulse_nb.actions import BayesPolicy, CostTable, TreePolicy
from empulse_nb.decisions import expected_gain, target_list
from empulse_nb.models import CSThresholdClassifier, compare

each = pytest.mark.parametrize
rng = np.random.default_rng(0)
X = rng.normal(size=(300, 2))
Y = 1 * (rng.random(300) < expit(2 * X[:, 0] - 2))
COSTS = {"fp_cost": 1, "fn_cost": 5}
LOGIT = LogisticRegression()
CALL = {0: 1, 1: 0}
LEAVE = {0: 0, 1: 5}


@each(
    "around",
    [
        lambda search: VotingClassifier([("search", search), ("gone", "drop")], voting="soft"),
        lambda search: BaggingClassifier(search, n_estimators=2, random_state=0),
        lambda search: StackingClassifier([("logit", LOGIT)], final_estimator=search, cv=2),
        FixedThresholdClassifier,
    ],
)
def test_class_weights_are_those_that_a_nested_search_chose(around):
    def fitted(start, chosen):
        return around(GridSearchCV(LogisticRegression(class_weight=start), {"class_weight": [chosen]}, cv=2)).fit(X, Y)

    with pytest.raises(ValueError, match="class_weight"):
        expected_gain(fitted(None, "balanced"), X, **COSTS)
    assert expected_gain(fitted("balanced", None), X, **COSTS).shape == (300,)


@each(
    "model",
    [
        GaussianNB(priors=[0.5, 0.5]),
        LinearDiscriminantAnalysis(priors=[0.5, 0.5]),
        QuadraticDiscriminantAnalysis(priors=np.array([0.3, 0.7])),
        BernoulliNB(class_prior=[0.5, 0.5]),
        BernoulliNB(fit_prior=False),
    ],
)
def test_stated_priors_give_no_risks(model):
    with pytest.raises(ValueError, match="prior"):
        expected_gain(model.fit(X, Y), X, **COSTS)
    assert expected_gain(type(model)().fit(X, Y), X, **COSTS).shape == (300,)


@pytest.mark.skipif(sklearn.__version__.startswith(("1.6.", "1.7.")), reason="no temperature scaling")
def test_temperature_scaling_does_not_undo_class_weights():
    weighted = LogisticRegression(class_weight="balanced")
    scaled = CalibratedClassifierCV(weighted, method="temperature").fit(X, Y)
    assert scaled.predict_proba(X)[:, 1].mean() > Y.mean() + 0.05
    with pytest.raises(ValueError, match="class_weight"):
        expected_gain(scaled, X, **COSTS)
    rule = CSThresholdClassifier(weighted, calibrator=CalibratedClassifierCV(method="temperature"), **COSTS)
    with pytest.raises(ValueError, match="class_weight"):
        rule.fit(X, Y)
    for sound in {"estimator": LOGIT}, {"estimator": weighted, "calibrator__method": "sigmoid"}:
        assert rule.set_params(**sound).fit(X, Y).predict_risk(X).mean() == pytest.approx(Y.mean(), abs=0.03)


def test_a_learned_policy_points_to_its_teacher():
    with pytest.raises(ValueError, match="the model whose gains it learned"):
        expected_gain(TreePolicy(max_depth=1).fit(X, X[:, 0]), X)


def test_a_list_names_the_second_of_two_actions():
    for table, action, row in ({"leave": LEAVE, "call": CALL}, "call", 1), ({"call": CALL, "leave": LEAVE}, "leave", 0):
        assert target_list([0.1, 0.9], loss=CostTable(table)).action.to_dict() == {row: action}


def test_compare_refuses_the_active_action_first_where_order_matters():
    backward = {"loss": CostTable({"call": CALL, "leave": LEAVE}), "cv": 2, "reference": LOGIT}
    for model, limit in (LOGIT, {}), (BayesPolicy(LOGIT), {"top_k": 20}):
        with pytest.raises(ValueError, match="List 'leave' first"):
            compare([model], X, Y, **backward, **limit)
    forward = backward | {"loss": CostTable({"leave": LEAVE, "call": CALL})}
    profits = [compare([BayesPolicy(LOGIT)], X, Y, **order).profit.to_dict() for order in (forward, backward)]
    assert profits[0] == pytest.approx(profits[1])


def test_compare_prices_a_plain_classifier_of_three_outcomes():
    y = np.digitize(X[:, 0] + X[:, 1] ** 2, [0, 1.5])
    table = CostTable({"leave": {0: 0, 1: 2, 2: 6}, "call": {0: 2, 1: 1, 2: 1}})
    costs = np.array([[0, 2], [2, 1], [6, 1]])
    paid = []
    for train, test in KFold(2).split(X):
        proba = LogisticRegression().fit(X[train], y[train]).predict_proba(X[test])
        paid.extend(costs[y[test], (proba @ costs).argmin(axis=1)])
    found = compare({"plain": LOGIT}, X, y, loss=table, cv=KFold(2), reference=LOGIT)
    assert found.profit["plain"] == pytest.approx(-np.mean(paid))


def test_compare_trains_a_policy_on_rows_that_are_shuffled_within_folds():
    frame = pd.DataFrame(X, columns=["a", "b"], index=np.arange(300) ^ 1)
    options = {"cv": KFold(2), "reference": LOGIT, **COSTS}
    tables = [compare([TreePolicy(max_depth=1)], rows, Y, **options) for rows in (frame, X)]
    assert tables[0].profit.to_dict() == pytest.approx(tables[1].profit.to_dict())
