"""A student learns a teacher's expected gains, and takes over its labels and costs."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from scipy.special import expit
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from empulse_nb import models
from empulse_nb.actions import BayesPolicy, CostTable, LinearPolicy, TreePolicy
from empulse_nb.metrics import CostMatrix, LogCost, Metric
from empulse_nb.models import (
    AutoCSClassifier,
    AutoRiskClassifier,
    CSLogitClassifier,
    CSThresholdClassifier,
    CSTreeClassifier,
    WithCostColumns,
    distil,
    gain_kept,
)
from empulse_nb.optimizers import GeneticAlgorithmOptimizer

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(600, 3)), columns=["calls", "tenure", "noise"])
Y = np.where(rng.random(600) < expit(2 * X.calls - X.tenure - 1.5), "churn", "stay")  # the event sorts first
VALUE = pd.Series(rng.lognormal(1.5, 0.3, 600))
COSTS = {"fp_cost": 1, "fn_cost": 4}
TABLE = CostTable({"stay": {"churn": 4, "stay": 0}, "churn": {"churn": 0, "stay": 1}})


def rule(**costs):
    return CSThresholdClassifier(LogisticRegression(), pos_label="churn", **costs)


TEACHER = rule(**COSTS).fit(X, Y)


def profit(actions, fn_cost=4):
    return -np.mean(np.where(actions == "churn", Y == "stay", (Y == "churn") * fn_cost))


@pytest.mark.parametrize(
    "student",
    [
        CSTreeClassifier(),
        CSLogitClassifier(**COSTS),
        CSLogitClassifier(loss=Metric(CostMatrix().add_fp_cost(1).add_fn_cost(4), LogCost())),
        models.CSForestClassifier(n_estimators=5, random_state=0),
        models.CSBaggingClassifier(n_estimators=5, random_state=0),
        models.CSBoostClassifier(),
        models.ProfLogitClassifier(optimizer=GeneticAlgorithmOptimizer(max_iter=20, random_state=0)),
        models.ProfTreeClassifier(max_iter=20, random_state=0),
        models.ProfSRClassifier(max_iter=5, random_state=0),
        models.ProfMEMPMClassifier(),
        make_pipeline(StandardScaler(), SelectKBest(k=2), CSLogitClassifier()),
        TreePolicy(),
        make_pipeline(StandardScaler(), LinearPolicy()),
    ],
    ids=lambda student: type(student).__name__,
)
def test_any_student_keeps_the_labels_the_costs_and_most_of_the_gain(student):
    before = pickle.dumps(student)
    taught = pickle.loads(pickle.dumps(distil(TEACHER, X, student)))
    assert pickle.dumps(student) == before
    assert taught.classes_.tolist() == ["churn", "stay"]
    assert taught.score(X, Y) == approx(profit(taught.predict(X)))
    assert gain_kept(TEACHER, X, taught) > 0.8


@pytest.mark.parametrize(
    "teacher",
    [
        AutoCSClassifier(candidates=["logit"], pos_label="churn", **COSTS),
        GridSearchCV(make_pipeline(StandardScaler(), rule(**COSTS)), {}, cv=2),
        FrozenEstimator(TEACHER),
        BayesPolicy(LogisticRegression(), loss=TABLE),
        BayesPolicy(LogisticRegression(), loss=CostMatrix().add_fp_cost(1).add_fn_cost(4), pos_label="churn"),
    ],
)
@pytest.mark.parametrize("student", [CSLogitClassifier(), LinearPolicy()])
def test_any_teacher_with_risks_teaches_the_same(teacher, student):
    taught = distil(clone(teacher).fit(X, Y), X, student)
    assert np.mean(taught.predict(X) == TEACHER.predict(X)) > 0.97
    assert taught.score(X, Y) == approx(profit(taught.predict(X)))


def test_the_share_kept_by_hand():
    tree = distil(TEACHER, X, CSTreeClassifier(max_depth=1))
    gain = 5 * TEACHER.predict_risk(X) - 1
    blanket = max(gain.sum(), 0)
    assert tree.gain_kept_ == approx((gain @ (tree.predict(X) == "churn") - blanket) / (gain.clip(0).sum() - blanket))
    assert tree.tree_.gain[0] == approx(gain.sum())
    assert gain_kept(TEACHER, X, TEACHER) == 1


def test_costs_come_from_the_call_then_the_teacher_then_the_student():
    expected = distil(TEACHER, X, CSTreeClassifier()).rules()
    assert (
        distil(rule(fp_cost=1, fn_cost=9).fit(X, Y), X, CSTreeClassifier(fn_cost=7, fp_cost=1), fn_cost=4).rules()
        == expected
    )
    assert distil(rule().fit(X, Y), X, CSTreeClassifier(**COSTS)).rules() == expected
    assert distil(pickle.loads(pickle.dumps(rule().fit(X, Y))), X, CSTreeClassifier(**COSTS)).rules() == expected
    risks = AutoRiskClassifier(candidates=["logit"], pos_label="churn").fit(X, Y)
    assert distil(risks, X, CSTreeClassifier(), **COSTS).rules() == distil(risks, X, CSTreeClassifier(**COSTS)).rules()


@pytest.mark.parametrize("student", [CSTreeClassifier(), TreePolicy(2)])
def test_costs_per_row_come_from_columns_and_are_not_kept(student):
    raw = X.assign(value=VALUE)
    teacher = WithCostColumns(rule(fp_cost=1), {"fn_cost": "value"}, drop=True).fit(raw, Y)
    taught = distil(teacher, raw, student)
    assert taught.rules() == distil(TEACHER, X, student, fn_cost=VALUE).rules() or "value" in taught.rules()
    assert taught.score(raw, Y, fn_cost=VALUE) == approx(profit(taught.predict(raw), VALUE))
    with pytest.raises(ValueError, match="fn_cost"):
        taught.score(raw, Y)


@pytest.mark.parametrize("student", [CSTreeClassifier(max_depth=2), CSLogitClassifier(), TreePolicy(2)])
def test_a_student_takes_the_raw_table_of_its_teacher(student):
    raw = pd.DataFrame({"plan": np.where(X.calls > 0, "Basic", "Gold"), "tenure": X.tenure.mask(X.noise > 1)})
    teacher = AutoCSClassifier(candidates=["logit"], pos_label="churn", **COSTS).fit(raw, Y)
    taught = distil(teacher, raw, student)
    assert taught.gain_kept_ > 0.9
    assert (taught.predict(pl.from_pandas(raw)) == taught.predict(raw)).all()
    assert not hasattr(taught, "rules") or "plan is " in taught.rules()
    with pytest.raises(ValueError, match="same order"):
        taught.predict(raw[["tenure", "plan"]])


def test_a_refit_forgets_the_teacher():
    raw = X.assign(plan=np.where(X.calls > 0, "basic", "gold"))
    teacher = AutoCSClassifier(candidates=["logit"], pos_label="churn", **COSTS).fit(raw, Y)
    tree = distil(teacher, raw, CSTreeClassifier()).fit(X, Y == "churn", **COSTS)
    policy = distil(teacher, raw, TreePolicy(1)).fit(X, X.calls)
    assert len(tree.predict(X)) == len(X) and not hasattr(tree, "gain_kept_") and not hasattr(policy, "loss_")


def test_several_actions_need_a_policy_as_the_student():
    table = CostTable(
        {"wait": {"churn": 9, "stay": 0}, "text": {"churn": 5, "stay": 1}, "call": {"churn": 0, "stay": 5}}
    )
    teacher = BayesPolicy(LogisticRegression(), loss=table).fit(X, Y)
    taught = distil(teacher, X, LinearPolicy())
    assert taught.gain_kept_ > 0.98
    assert taught.score(X, Y) == approx(-table(Y, taught.predict(X)))
    with pytest.raises(ValueError, match="Use a TreePolicy"):
        distil(teacher, X, CSTreeClassifier())


def test_anything_with_expected_gain_can_teach():
    class Oracle:
        def expected_gain(self, X):
            return X.calls - 0.5

    assert (distil(Oracle(), X, CSTreeClassifier()).predict(X) == (X.calls > 0.5)).mean() > 0.99


@pytest.mark.parametrize(
    ("teacher", "student", "costs", "message"),
    [
        (CSLogitClassifier(pos_label="churn", **COSTS).fit(X, Y), CSTreeClassifier(), {}, "not a risk"),
        (LogisticRegression(class_weight="balanced").fit(X, Y), CSTreeClassifier(), COSTS, "class_weight"),
        (rule(), CSTreeClassifier(), COSTS, "not fitted"),
        (rule().fit(X, Y), CSTreeClassifier(), {}, "No costs"),
        (TEACHER, LogisticRegression(), {}, "cannot learn from gains"),
        (TEACHER, rule(), {}, "cannot learn from gains"),
        (TEACHER, CSTreeClassifier(fp_cost=1, fn_cost=9), {}, "other costs"),
        (TEACHER, CSTreeClassifier(pos_label="stay"), {}, "the event is 'churn'"),
        (TEACHER, CSTreeClassifier(), {"fn_cots": 3}, "Did you mean 'fn_cost'"),
        (TEACHER, CSTreeClassifier(), {"fn_cost": VALUE[::-1]}, "another order"),
    ],
)
def test_what_cannot_work_is_refused(teacher, student, costs, message):
    with pytest.raises((ValueError, TypeError), match=message):
        distil(teacher, X, student, **costs)
