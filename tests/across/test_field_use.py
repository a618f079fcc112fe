"""Use off the tutorials' path, where several parts of the library meet."""

import pickle

import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from scipy.special import expit
from sklearn import config_context
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from xgboost import XGBClassifier

from empulse_nb import actions, metrics, models
from empulse_nb.tables.identifiers import levels_identify, numbers_identify

COSTS = {"fp_cost": 1, "fn_cost": 4}


def draw(n=400, seed=0, slope=1.5, level=-1.5, width=3):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, width))).add_prefix("x")
    risk = expit(level + slope * (X.x0 - X.x1 / 2)).to_numpy()
    return X, (rng.random(n) < risk).astype(int), risk


def true_savings(acts, risk, fn_cost):
    blanket = min(fn_cost * risk.mean(), 1 - risk.mean())
    return 1 - np.where(acts, 1 - risk, fn_cost * risk).mean() / blanket


def risk_model(**settings):
    return models.AutoRiskClassifier(candidates=["logit"], random_state=0, **settings)


def booster():
    return models.CSBoostClassifier(XGBClassifier(n_estimators=20), **COSTS)


# ---- The event, named on one part only


@pytest.mark.parametrize("event, other", [(0, 1), ("fraud", "legit")])
@pytest.mark.parametrize("inside", ["risk model", "frozen model", "search"])
def test_a_rule_takes_the_event_of_the_model_inside(inside, event, other):
    X, y, risk = draw()
    labels = np.where(y, event, other)
    tree = models.CSTreeClassifier(pos_label=event, **COSTS)
    inner = {
        "risk model": lambda: risk_model(pos_label=event),
        "frozen model": lambda: FrozenEstimator(tree.fit(X, labels)),
        "search": lambda: GridSearchCV(tree, {"max_depth": [3]}, cv=2),
    }[inside]()
    rule = models.CSThresholdClassifier(inner, random_state=0, **COSTS).fit(X, labels)
    assert rule.pos_label_ == event
    assert true_savings(rule.predict(X) == event, risk, 4) > 0.2


def test_a_risk_model_takes_the_event_of_its_wrapper():
    X, y, risk = draw()
    fair = models.BiasReweighingClassifier(risk_model(), pos_label=0).fit(X, 1 - y, sensitive_feature=X.x2 > 0)
    assert np.abs(fair.predict_risk(X) - risk).mean() < 0.06


def test_compare_ranks_a_risk_model_by_the_risk_of_the_event():
    X, y, _ = draw()
    settings = {"cv": 2, "top_k": 60, "reference": LogisticRegression(), **COSTS}
    usual = models.compare({"risks": risk_model()}, X, y, **settings)
    flipped = models.compare({"risks": risk_model()}, X, 1 - y, pos_label=0, **settings)
    assert flipped.profit["risks"] == pytest.approx(usual.profit["risks"], abs=0.03)


def test_compare_takes_the_event_that_its_models_name():
    X, y, _ = draw()
    labels = np.where(y, "fraud", "legit")
    settings = {"cv": 2, "reference": LogisticRegression(), **COSTS}
    trees = {event: models.CSTreeClassifier(pos_label=event) for event in ("fraud", "legit")}
    found = models.compare([trees["fraud"]], X, labels, **settings)
    told = models.compare([trees["fraud"]], X, labels, pos_label="fraud", **settings)
    pd.testing.assert_series_equal(found.profit, told.profit)
    with pytest.raises(ValueError, match="pos_label"):
        models.compare(trees, X, labels, **settings)


# ---- A search inside a wrapper


WRAPPERS = {
    "rule": lambda inner: models.CSThresholdClassifier(inner, random_state=0),
    "robust": models.RobustCSClassifier,
    "fair": models.BiasReweighingClassifier,
    "columns": lambda inner: models.WithCostColumns(inner, {"fn_cost": "amount"}),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_costs_pass_through_a_search_in_both_directions(wrapper):
    X, y, _ = draw()
    X["amount"] = np.random.default_rng(0).lognormal(1.4, 0.3, len(X))
    tree = models.CSTreeClassifier(fp_cost=1, max_depth=2)
    extra = {"sensitive_feature": X.x2 > 0} if wrapper == "fair" else {}
    scores = []
    for inner in (tree, GridSearchCV(tree, {"max_depth": [2]}, cv=2, error_score="raise")):
        model = WRAPPERS[wrapper](inner).fit(X, y, fn_cost=X.amount, **extra)
        scores.append(model.score(X, y, fn_cost=X.amount))
        table = models.compare({"m": model}, X, y, cv=2, fp_cost=2, fn_cost="amount", **extra)
        scores.append(table.profit["m"])
    assert scores[2:] == pytest.approx(scores[:2])


def test_a_search_over_costs_keeps_the_costs_that_it_tries():
    X, y, _ = draw()
    search = GridSearchCV(models.CSTreeClassifier(fp_cost=1), {"fn_cost": [7]}, cv=2)
    fair = models.BiasResamplingClassifier(search).fit(X, y, sensitive_feature=X.x2 > 0)
    assert fair.estimator_.best_estimator_.loss_params_["fn_cost"] == 7


# ---- Metadata routing


@pytest.mark.parametrize(
    "model",
    [
        models.CSTreeClassifier(**COSTS),
        models.CSThresholdClassifier(LogisticRegression(), **COSTS),
        models.RobustCSClassifier(models.CSTreeClassifier(), **COSTS),
        booster(),
        risk_model(),
        actions.TreePolicy(max_depth=1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_routed_groups_need_no_request(model):
    X, y, _ = draw()
    target = np.column_stack([0 * y, 5.0 * y - 1]) if isinstance(model, actions.TreePolicy) else y
    with config_context(enable_metadata_routing=True):
        assert model.get_metadata_routing().consumes("fit", ["groups"]) == {"groups"}
        scores = cross_val_score(model, X, target, cv=GroupKFold(2), params={"groups": np.arange(400) // 4})
    assert np.isfinite(scores).all()


def test_a_sensitive_feature_is_routed_through_an_outer_wrapper():
    X, y, _ = draw()
    fair = models.BiasReweighingClassifier(models.CSTreeClassifier(fp_cost=1))
    model = models.WithCostColumns(fair, {"fn_cost": "amount"})
    settings = {"cv": 2, "params": {"sensitive_feature": X.x2 > 0}, "error_score": "raise"}
    plain = cross_validate(model, X.assign(amount=4.0), y, **settings)
    with config_context(enable_metadata_routing=True):
        routed = cross_validate(model.set_fit_request(sensitive_feature=True), X.assign(amount=4.0), y, **settings)
    assert routed["test_score"] == pytest.approx(plain["test_score"])


# ---- Identifiers, and next month's export


@pytest.mark.parametrize("seed", range(5))
def test_customer_numbers_that_recur_are_told_from_measurements(seed):
    rng = np.random.default_rng(seed)
    members = 1000.0 + np.arange(500)
    months = np.where(rng.random(500) < 0.7, 12, rng.integers(1, 12, 500))
    assert numbers_identify("member", members.repeat(months))
    assert numbers_identify("member", rng.choice(3000, 500, replace=False).repeat(6) * 1.0)
    assert numbers_identify("member", members.repeat(rng.geometric(0.4, 500)))
    assert levels_identify("member", months)
    for n in (300, 1000, 5000):
        for values in (rng.integers(0, 365, n), rng.normal(650, 60, n), rng.lognormal(6, 1, n), rng.exponential(90, n)):
            values = values.round() * 1.0
            assert not numbers_identify("amount", values)
            assert not numbers_identify("amount", values.repeat(6))
            assert not levels_identify("town", np.unique(values, return_counts=True)[1])


@pytest.mark.parametrize("make", [booster, lambda: models.AutoCSClassifier(candidates=["logit"], **COSTS)])
@pytest.mark.parametrize("rows_each", [1, 4])
@pytest.mark.parametrize("kind", [int, str])
def test_a_number_in_an_export_sorted_by_outcome_is_not_learnt(make, rows_each, kind):
    X, y, _ = draw(800)
    order = np.argsort(y, kind="stable")
    member = (np.arange(800) // rows_each).astype(kind)
    with pytest.raises(ValueError, match="'member' of X looks like an identifier"):
        make().fit(X.iloc[order].assign(member=member), y[order])
    model = make().fit(X.assign(member=member), y)
    new, _, risk = draw(1000, seed=1)
    assert true_savings(model.predict(new.assign(member=np.arange(800, 1800).astype(kind))), risk, 4) > 0.25


@pytest.mark.parametrize("column, gap", [("x0", np.nan), ("x0", None), ("x0", " ")])
def test_a_booster_refuses_a_column_that_arrives_empty(column, gap):
    X, y, _ = draw()
    X = X.assign(x2=X.x2.where(X.x2 > -1))
    model = booster().fit(X, y)
    with pytest.raises(ValueError, match=f"'{column}' of X is empty"):
        model.predict(X.assign(**{column: gap}))
    assert len(model.predict(X[:3].assign(**{column: gap}))) == 3
    assert len(model.predict(X.assign(x2=np.nan))) == len(X)  # training saw gaps there


@pytest.mark.parametrize("kind", ["rule", "policy"])
def test_xgboost_in_a_wrapper_knows_levels_beyond_ascii_in_any_order(kind):
    X, y, _ = draw()
    towns = ["Köln", "Berlin", "München"]
    X["x0"] = pd.Categorical.from_codes(np.digitize(X.x0, [-0.3, 0.6]), towns)
    inner = XGBClassifier(n_estimators=5, max_depth=2, enable_categorical=True)
    table = actions.CostTable([[0, 1], [4, 0]], outcomes=[0, 1], actions=[0, 1])
    model = models.CSThresholdClassifier(inner, **COSTS) if kind == "rule" else actions.BayesPolicy(inner, loss=table)
    expected = model.fit(X, y).predict(X)
    reordered = X.assign(x0=X.x0.cat.reorder_categories(towns[::-1]))
    assert (model.predict(reordered) == expected).all()
    assert list(reordered.x0.cat.categories) == towns[::-1]
    south = X.x0 == "München"
    assert (model.predict(X[south].assign(x0=pd.Categorical(X.x0[south].tolist()))) == expected[south]).all()


def test_a_wrapped_sampler_does_not_store_which_rows_it_kept():
    rule = models.CSThresholdClassifier(make_pipeline(RandomUnderSampler(), LogisticRegression()), **COSTS)
    small, large = (len(pickle.dumps(rule.fit(*draw(n)[:2]))) for n in (400, 4000))
    assert large < small + 100


# ---- Weak signals


def test_a_booster_under_log_cost_stays_near_the_blanket_policy():
    X, y, _ = draw(3000, slope=0.25, level=-0.95, width=8)
    new, _, risk = draw(5000, seed=1, slope=0.25, level=-0.95, width=8)
    model = models.CSBoostClassifier(loss=metrics.expected_log_cost_loss).fit(X, y, fp_cost=1, fn_cost=10)
    assert true_savings(model.predict(new), risk, 10) > -0.06


def test_proftree_under_expected_cost_stays_near_the_blanket_policy():
    X, y, _ = draw(1500, slope=0.25, level=-2, width=8)
    new, _, risk = draw(5000, seed=1, slope=0.25, level=-2, width=8)
    model = models.ProfTreeClassifier(loss=metrics.expected_cost_loss, max_iter=100, random_state=0, **COSTS).fit(X, y)
    assert true_savings(model.predict(new), risk, 4) > -0.02


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("n, width, weight", [(400, 90, 1), (900, 200, 30)])
def test_a_logit_on_wide_noise_stays_with_the_blanket_policy(n, width, weight):
    X, y, _ = draw(n, slope=0, level=-1, width=width)
    new, _, _ = draw(500, seed=1, width=width)
    model = models.CSLogitClassifier(fp_cost=1, fn_cost=weight).fit(X, y, sample_weight=np.where(y, 1, weight))
    assert model.predict(new).mean() < 0.02
