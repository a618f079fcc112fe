"""Greedy trees and their ensembles."""

import pickle
from typing import ClassVar

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from conformance import AMOUNT, Conformance, X, Y
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.special import expit
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from empulse_nb import metrics
from empulse_nb.actions import CostTable
from empulse_nb.datasets import load_churn_tv_subscriptions, load_upsell_bank_telemarketing
from empulse_nb.metrics.expected_cost import loss_from_gains
from empulse_nb.models import (
    CSBaggingClassifier,
    CSForestClassifier,
    CSLogitClassifier,
    CSThresholdClassifier,
    CSTreeClassifier,
    ProfSRClassifier,
    ProfTreeClassifier,
)
from empulse_nb.models.trees.bins import MISSING, bin_features

COSTS = {"fn_cost": AMOUNT, "fp_cost": 2.0}
GAIN = np.where(Y, AMOUNT, -2.0)
UNLIMITED = {"max_depth": None, "min_samples_leaf": 1, "min_impurity_decrease": 0}
CRITERIA = ["weighted_gini", "weighted_entropy", "cost", "gini", "entropy"]
HOLES = np.where(np.random.default_rng(3).random(X.shape) < 0.15, np.nan, X)


def tree(X=X, **settings):
    return CSTreeClassifier(**UNLIMITED | {"random_state": 0} | settings).fit(X, Y, **COSTS)


def forest(n=8, X=X, **settings):
    return CSForestClassifier(n, random_state=0, **settings).fit(X, Y, **COSTS)


class TestTree(Conformance):
    tolerance = 1e-9

    expected_failed_checks: ClassVar = {
        "check_sample_weight_equivalence_on_dense_data": "In leaf sizes and resamples, a row is one observation."
    }

    def make(self):
        return CSTreeClassifier(random_state=0)

    def test_weight_is_repetition(self):
        """It is so in totals only. As evidence a row counts once, or not at all at weight zero."""
        kept = np.random.default_rng(2).random(len(Y)) < 0.7
        self.assert_same(self.fit(sample_weight=3.0 * kept), self.fit(X[kept], Y[kept], fn_cost=AMOUNT[kept]))

    def test_nothing_jumps_at_a_whole_weight(self):
        whole, nearly = (self.fit(sample_weight=np.where(Y, 1, w), fn_cost=50 * AMOUNT) for w in (50, 50.0001))
        np.testing.assert_allclose(whole.predict_proba(X), nearly.predict_proba(X), atol=1e-5)

    def test_groups_follow_their_rows(self):
        groups = np.array([f"customer {i // 3}" for i in range(len(Y))])
        rows = np.random.default_rng(1).permutation(len(Y))
        self.assert_same(self.fit(X[rows], Y[rows], fn_cost=AMOUNT[rows], groups=groups[rows]), self.fit(groups=groups))
        for bad, message in [(groups[:9], "groups"), (pd.Series(groups)[::-1], "reindex")]:
            with pytest.raises(ValueError, match=message):
                self.fit(pd.DataFrame(X), groups=bad)


class TestForest(TestTree):
    def make(self):
        return CSForestClassifier(5, random_state=0)


class TestBagging(TestTree):
    def make(self):
        return CSBaggingClassifier(n_estimators=5, max_features=0.8, random_state=0)

    @pytest.mark.filterwarnings("ignore")
    def test_sklearn_checks(self):
        model = self.make().set_params(fp_cost=1.0, fn_cost=1.0, max_features=1.0)  # their accuracy needs both columns
        check_estimator(model, expected_failed_checks=self.expected_failed_checks)


def total_impurity(criterion, gain, y):
    P, N, share = gain.clip(0).sum(), -gain.clip(None, 0).sum(), y.mean()
    if min(P, N) == 0 or (criterion == "entropy" and share in (0, 1)):
        return 0.0
    return {
        "weighted_gini": lambda: 2 * P * N / (P + N),
        "weighted_entropy": lambda: -P * np.log2(P / (P + N)) - N * np.log2(N / (P + N)),
        "cost": lambda: min(P, N),
        "gini": lambda: len(y) * min(N * share**2, P * (1 - share) ** 2),
        "entropy": lambda: min(-N * np.log2(share), -P * np.log2(1 - share)),
    }[criterion]()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from(CRITERIA), st.integers(1, 4))
def test_every_node_takes_the_best_split_and_holds_its_money(seed, criterion, leaf):
    rng = np.random.default_rng(seed)
    table = np.where(rng.random((40, 3)) < 0.2, np.nan, rng.integers(0, 5, (40, 3)))
    y, amount = np.arange(40) % 3 == 0, rng.integers(1, 9, 40)
    gain = np.where(y, amount - 2.0, -2.0)  # some events are not worth acting on
    model = CSTreeClassifier(**UNLIMITED | {"criterion": criterion, "min_samples_leaf": leaf})
    grown = model.fit(table, y, fn_cost=amount, fp_cost=2, tp_cost=2).tree_
    inside = model.decision_path(table).toarray().T.astype(bool)

    def after(rows, left):
        return sum(total_impurity(criterion, gain[side], y[side]) for side in (rows & left, rows & ~left))

    for node, rows in enumerate(inside):
        assert (grown.gain[node], grown.events[node]) == approx((gain[rows].sum(), y[rows].sum()))
        assert grown.positive[node] == (gain[rows].sum() > 0)
        own = total_impurity(criterion, gain[rows], y[rows])
        assert grown.impurity[node] * rows.sum() == approx(own)
        sides = [(x <= t) | (np.isnan(x) & missing) for x in table.T for t in range(5) for missing in (False, True)]
        values = [after(rows, left) for left in sides if leaf <= (rows & left).sum() <= rows.sum() - leaf]
        if grown.feature[node] >= 0:
            assert after(rows, inside[grown.children_left[node]]) == approx(min(values))
        else:
            assert own == 0 or min(values, default=np.inf) > own


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("options", [{}, {"splitter": "random", "max_features": 2}, {"max_leaf_nodes": 9}])
def test_deep_trees_ignore_row_order_repetition_and_unit(criterion, options):
    weight = np.random.default_rng(0).integers(0, 4, len(Y))
    rows = np.random.default_rng(1).permutation(np.arange(len(Y)).repeat(weight))
    model = CSTreeClassifier(**UNLIMITED, criterion=criterion, random_state=0, **options)
    a = clone(model).fit(HOLES, Y, fn_cost=AMOUNT.round(), fp_cost=2, sample_weight=weight)
    b = clone(model).fit(HOLES[rows], Y[rows], fn_cost=AMOUNT.round()[rows] * 0.07, fp_cost=0.14)
    assert a.predict_proba(HOLES) == approx(b.predict_proba(HOLES)) and a.get_n_leaves() == b.get_n_leaves()
    assert np.array_equal(a.predict(HOLES), b.predict(HOLES))


@pytest.mark.parametrize(
    "limit", [{"max_depth": 3}, {"max_leaf_nodes": 7}, {"ccp_alpha": 0.01}, {"min_samples_split": 60}]
)
@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_equals_scikit_learn_on_the_weighted_problem(criterion, limit):
    options = {"min_samples_leaf": 8, **limit}  # and every row has its own stake, so that no two splits tie
    theirs = DecisionTreeClassifier(criterion=criterion, random_state=0, **options).fit(X, Y, sample_weight=AMOUNT)
    ours = CSTreeClassifier(**UNLIMITED | options, criterion=f"weighted_{criterion}")
    ours.fit(X, Y, fn_cost=AMOUNT, fp_cost=AMOUNT)
    assert ours.predict_proba(X) == approx(theirs.predict_proba(X), abs=1e-9)
    assert ours.feature_importances_ == approx(theirs.feature_importances_)
    assert (ours.get_depth(), ours.get_n_leaves()) == (theirs.get_depth(), theirs.get_n_leaves())


def test_pruning_path_equals_scikit_learn():
    theirs = DecisionTreeClassifier(min_samples_leaf=8).cost_complexity_pruning_path(X, Y, abs(GAIN))
    model = CSTreeClassifier(**UNLIMITED | {"min_samples_leaf": 8})
    ours = model.cost_complexity_pruning_path(X, Y, **COSTS)
    assert ours.ccp_alphas == approx(theirs.ccp_alphas) and ours.impurities == approx(theirs.impurities)
    assert model.set_params(ccp_alpha=ours.ccp_alphas[-1]).fit(X, Y, **COSTS).get_n_leaves() == 1


def test_long_and_wide_tables():
    rng = np.random.default_rng(0)
    table, y = rng.integers(0, 200, (30_000, 3)).astype(float), rng.random(30_000) < 0.4
    model = CSTreeClassifier(**UNLIMITED | {"min_samples_leaf": 3}, fp_cost=1, fn_cost=1.5).fit(table, y)
    assert model.tree_.n_node_samples[model.tree_.feature < 0].min() == 3
    leaf = model.apply(table)
    assert np.bincount(leaf, np.where(y, 1.5, -1))[leaf] == approx(model.tree_.gain[leaf])
    wide = np.c_[table[:300], np.zeros((300, 1000))]
    assert np.array_equal(
        clone(model).fit(wide, y[:300]).apply(wide), model.fit(wide[:, :3], y[:300]).apply(wide[:, :3])
    )


def test_cost_criterion_needs_a_strict_saving_by_default():
    grown = tree(criterion="cost", min_impurity_decrease=None).tree_
    inner = grown.feature >= 0
    assert inner.any() and (grown.positive[grown.children_left] != grown.positive[grown.children_right])[inner].all()


def test_one_giant_account_does_not_forbid_all_splits():
    amount = np.where(np.arange(len(Y)) == Y.argmax(), AMOUNT.sum(), AMOUNT)
    assert CSTreeClassifier().fit(X, Y, fn_cost=amount, fp_cost=2).get_n_leaves() > 1


def test_class_weight_multiplies_the_money():
    expected = CSTreeClassifier(**UNLIMITED).fit(X, Y, fn_cost=3 * AMOUNT, fp_cost=2)
    assert tree(class_weight={1: 3}).predict_proba(X) == approx(expected.predict_proba(X))
    even = CSTreeClassifier(class_weight="balanced").fit(X, Y, fn_cost=1, fp_cost=1)
    assert even.tree_.gain[0] == approx(0)


def test_fractional_weights_keep_the_money_and_have_no_unit():
    weight = np.random.default_rng(0).random(len(Y))
    for model in (CSTreeClassifier(), CSForestClassifier(3, random_state=0)):
        a, b = (clone(model).fit(X, Y, sample_weight=weight * k, **COSTS) for k in (1, 1e-6))
        assert a.predict_proba(X) == approx(b.predict_proba(X))
    assert CSTreeClassifier().fit(X, Y, sample_weight=weight, **COSTS).tree_.gain[0] == approx(GAIN @ weight)


@given(st.lists(st.floats(allow_infinity=False), min_size=1, max_size=30))
@settings(max_examples=60, derandomize=True, deadline=None)
def test_bins_keep_distinct_values_apart(values):
    column = np.array(values)
    codes, known = bin_features(column[:, None]).codes[0], ~np.isnan(column)
    assert np.array_equal(codes[known], np.unique(column[known], return_inverse=True)[1])
    assert (codes[~known] == MISSING).all()


def test_missing_values_can_be_the_signal():
    frame = pd.DataFrame({"income": np.where(Y, np.nan, X[:, 0]), "empty": np.nan})
    model = CSTreeClassifier(fp_cost=1, fn_cost=1).fit(frame, Y)
    assert np.array_equal(model.predict(frame), Y)
    assert model.rules().splitlines()[::2] == ["if income is missing:", "if income is known:"]


def test_unseen_missing_values_follow_the_majority():
    model = tree(max_depth=1)
    assert model.apply(np.full((1, 5), np.nan))[0] == np.bincount(model.apply(X)).argmax()


def test_rules_select_the_rows_and_money_that_they_state():
    frame = pd.DataFrame(X.round(2), columns=list("abcde"))
    lines = tree(frame, max_depth=4).rules().splitlines()
    for condition, outcome in zip(lines[::2], lines[1::2]):
        rows = frame.eval(condition[3:-1]).to_numpy()
        assert f"({rows.sum()} rows" in outcome and outcome.strip().startswith("act") == (GAIN[rows].sum() > 0)
        assert float(outcome.split()[-1][:-1].replace(",", "")) == approx(GAIN[rows].sum(), rel=0.01)


def test_drawing_shows_names_literally_and_has_a_limit():
    model = tree(max_depth=3)
    ax = model.plot([r"$\bad{ in $"] * 5)
    ax.figure.canvas.draw()
    assert sum("acting gains" in text.get_text() for text in ax.texts) == model.get_n_leaves()
    assert sum("splits further" in text.get_text() for text in model.plot(max_depth=1).texts) == 2
    plt.close("all")
    huge = CSTreeClassifier(**UNLIMITED, fp_cost=1, fn_cost=1).fit(np.arange(200)[:, None], np.arange(200) % 2)
    with pytest.raises(ValueError, match="max_depth"):
        huge.plot()


@pytest.mark.parametrize("model", [tree, forest])
def test_predictions_do_not_depend_on_the_layout_or_the_batch(model):
    fitted, many = model(X=HOLES), np.tile(HOLES, (1800, 1))
    expected = fitted.predict_proba(HOLES)
    assert np.array_equal(fitted.predict_proba(many)[-len(Y) :], expected)
    assert np.array_equal(fitted.predict_proba(np.asfortranarray(HOLES)), expected)
    for bad in (np.full((1, 5), np.inf), X[:, :4], X[:0]):
        with pytest.raises(ValueError):
            fitted.predict(bad)


@pytest.mark.parametrize(
    "setting",
    [
        {"criterion": "mse"}, {"max_depth": 0}, {"min_samples_leaf": 1.5}, {"min_samples_split": 1},
        {"max_features": "all"}, {"max_leaf_nodes": 1}, {"ccp_alpha": -1}, {"min_impurity_decrease": -1},
        {"min_weight_fraction_leaf": 0.6}, {"class_weight": {7: 1}}, {"class_weight": "even"}, {"max_samples": 0},
        {"combination": "stacking"}, {"shrinkage": -1},
        {"n_estimators": 0}, {"oob_score": True, "bootstrap": False},
    ],
    ids=str,
)  # fmt: skip
def test_bad_settings_are_named_and_change_nothing(setting):
    model = forest(2)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=next(iter(setting))):
        model.set_params(**setting).fit(X, Y, **COSTS)
    assert np.array_equal(model.predict_proba(X), before)


def test_members_are_the_trees_of_their_samples():
    model = forest(3, max_features=None, max_samples=0.5)
    for member, rows in zip(model.estimators_, model.estimators_samples_):
        alone = clone(member).fit(X[rows], Y[rows], fn_cost=AMOUNT[rows], fp_cost=2)
        assert len(rows) == 120 and member.predict_proba(X[rows]) == approx(alone.predict_proba(X[rows]))
        assert member.score(X[rows], Y[rows], fn_cost=AMOUNT[rows]) == alone.score(
            X[rows], Y[rows], fn_cost=AMOUNT[rows]
        )
    paths, starts = model.decision_path(X)
    assert (paths[np.arange(len(Y))[:, None], model.apply(X) + starts[:-1]].toarray() == 1).all()


def test_without_replacement_no_row_repeats():
    assert all(len(set(rows)) == 100 for rows in forest(2, bootstrap=False, max_samples=100).estimators_samples_)


def test_majority_and_weighted_votes():
    plain, weighted = (forest(combination=name) for name in ("majority_voting", "weighted_voting"))
    votes = np.array([member.predict(X) for member in plain.estimators_])
    assert plain.predict_proba(X)[:, 1] == approx(votes.mean(axis=0))
    assert (votes.mean(axis=0) == 0.5).any() and np.array_equal(plain.predict(X), votes.mean(axis=0) > 0.5)
    losses = []
    for member, drawn in zip(weighted.estimators_, weighted.estimators_samples_):
        rows = np.setdiff1d(np.arange(len(Y)), drawn)
        score = member.predict_proba(X[rows])[:, 1]
        losses.append(np.where(Y[rows], AMOUNT[rows] * (1 - score), 2 * score).mean())
    lead = max(losses) - np.array(losses)
    assert weighted.predict_proba(X)[:, 1] == approx(lead @ votes / lead.sum())


def test_out_of_bag_omits_rows_that_every_member_drew():
    with pytest.warns(UserWarning, match="n_estimators"):
        model = forest(1, oob_score=accuracy_score)
    rows = np.setdiff1d(np.arange(len(Y)), model.estimators_samples_[0])
    assert model.oob_score_ == np.mean(model.predict(X[rows]) == Y[rows])
    assert model.oob_decision_function_[rows] == approx(model.predict_proba(X[rows]))
    assert np.isnan(np.delete(model.oob_decision_function_, rows, axis=0)).all()
    assert not hasattr(model.set_params(oob_score=False).fit(X, Y, **COSTS), "oob_score_")


def test_threads_and_warm_starts_give_the_same_forest():
    options = {"combination": "weighted_voting", "oob_score": True}
    whole, half = forest(30, **options), forest(10, warm_start=True, n_jobs=2)
    half = pickle.loads(pickle.dumps(half)).set_params(n_estimators=30, **options).fit(X, Y, **COSTS)
    many = np.tile(X, (40, 1))
    assert np.array_equal(half.predict_proba(many), whole.predict_proba(many)) and half.oob_score_ == whole.oob_score_
    with pytest.raises(ValueError, match="same rows"):
        half.set_params(n_estimators=31).fit(X + X**2, Y, **COSTS)
    with pytest.raises(ValueError, match="cannot remove"):
        half.set_params(n_estimators=5).fit(X, Y, **COSTS)


def test_bagged_trees_take_their_own_columns():
    frame = pd.DataFrame(HOLES, columns=list("abcde"))
    model = CSBaggingClassifier(max_features=3, bootstrap_features=True, combination="majority_voting", random_state=0)
    members = zip(model.fit(HOLES, Y, **COSTS).estimators_, model.estimators_features_)
    assert model.predict_proba(HOLES)[:, 1] == approx(np.mean([m.predict(HOLES[:, own]) for m, own in members], axis=0))
    model.set_params(bootstrap_features=False).fit(frame, Y, **COSTS)
    assert list(model.estimators_[0].feature_names_in_) == list(frame.columns[model.estimators_features_[0]])


MATRIX = metrics.CostMatrix().add_fn_cost("amount").add_fp_cost("fee").set_default(fee=2)


@pytest.mark.parametrize("inner, outer", [(True, False), (False, True), (True, True)])
def test_a_bagged_cost_model_gets_the_costs_wherever_the_loss_is(inner, outer):
    loss, labels = metrics.Metric(MATRIX, metrics.Cost()), np.array(["paid", "late"])[Y]
    base = make_pipeline(StandardScaler(), CSLogitClassifier(loss=loss if inner else None, pos_label="late"))
    model = CSBaggingClassifier(base, 1, loss=loss if outer else None, bootstrap=False).fit(X, labels, amount=AMOUNT)
    alone = CSLogitClassifier(pos_label="late").fit(StandardScaler().fit_transform(X), labels, **COSTS)
    assert model.predict_proba(X) == approx(alone.predict_proba(StandardScaler().fit_transform(X)), abs=1e-4)


def test_a_bagged_plain_model_gets_the_weighted_problem():
    model = CSBaggingClassifier(LogisticRegression(), 1, bootstrap=False).fit(X, Y, **COSTS)
    alone = LogisticRegression().fit(X, Y, sample_weight=abs(GAIN) / abs(GAIN).mean())
    assert model.predict_proba(X) == approx(alone.predict_proba(X)) and not hasattr(model, "feature_importances_")


def test_a_bagged_decision_rule_votes_with_its_decision_and_not_its_risk():
    rule = CSThresholdClassifier(LogisticRegression(), fn_cost=9, fp_cost=1)
    model = CSBaggingClassifier(rule, 1, random_state=0).fit(X, Y)
    assert np.array_equal(model.predict(X), model.estimators_[0].predict(X))


@pytest.mark.parametrize("strategy", ["Savings", "LogCost", "MaxProfit", "EmpiricalMaxProfit", "AUEPC"])
def test_every_strategy_grows_the_trees_of_its_matrix(strategy):
    loss = metrics.Metric(MATRIX, getattr(metrics, strategy)())
    model = CSForestClassifier(8, loss=loss, combination="weighted_voting", random_state=0).fit(X, Y, amount=AMOUNT)
    assert np.array_equal(model.apply(X), forest().apply(X))
    assert model.estimator_weights_.min() == 0 and model.estimator_weights_.sum() == approx(1)


@pytest.mark.parametrize("load", [load_upsell_bank_telemarketing, load_churn_tv_subscriptions])
def test_defaults_save_money_on_held_out_rows(load):
    train, test = load().numeric().split()
    for model in (CSTreeClassifier(), CSForestClassifier(20, random_state=0), CSBaggingClassifier(random_state=0)):
        acts = model.fit(train.data, train.target, **train.costs).predict(test.data)
        assert metrics.savings_score(test.target, acts, **test.costs) > 0.1


def test_a_frame_must_keep_its_columns():
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = tree(frame)
    assert np.array_equal(model.predict(frame), tree().predict(X))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("edcba")])
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(X)


MODELS = {
    "tree": CSTreeClassifier(),
    "forest": CSForestClassifier(20, random_state=0),
    "bagging": CSBaggingClassifier(random_state=0),
}


def draw(seed, n, slope, level):
    """Features, labels and true risks."""
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(n, 8))
    risk = expit(slope * table[:, :4].sum(axis=1) / 2 + level)
    return table, rng.random(n) < risk, risk


def expected_savings(acts, risk, fn_cost):
    return 1 - np.where(acts, 1 - risk, fn_cost * risk).sum() / min((1 - risk).sum(), fn_cost * risk.sum())


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    "n, slope, level, fn_cost",
    [(3000, 0.7, -3.2, 4), (3000, 0.7, -0.95, 10), (1000, 0, -2, 5), (50_000, 0.5, -6.3, 100)],
)
def test_a_weak_signal_or_rare_events_stay_near_the_blanket_policy(name, n, slope, level, fn_cost):
    table, y, _ = draw(0, n, slope, level)
    new, _, risk = draw(1, 10_000, slope, level)
    model = clone(MODELS[name]).fit(table, y, fp_cost=1, fn_cost=fn_cost)
    assert expected_savings(model.predict(new), risk, fn_cost) > -0.03


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("named", [True, False])
def test_repeated_customers_are_no_more_evidence(name, named):
    table, y, _ = draw(0, 400, 0, -1.8)
    new, _, risk = draw(1, 5000, 0, -1.8)
    customer = np.arange(400).repeat(5)
    visits = table[customer] + named * np.random.default_rng(0).normal(0, 0.01, (2000, 8))
    model = clone(MODELS[name]).set_params(**({} if name == "tree" else {"oob_score": True, "n_estimators": 30}))
    model.fit(visits, y[customer], fp_cost=1, fn_cost=4, groups=customer if named else None)
    assert expected_savings(model.predict(new), risk, 4) > -0.03
    if name != "tree":
        assert model.oob_score_ < -0.9 * 4 * y.mean()
        times = np.bincount(model.estimators_samples_[0], minlength=2000).reshape(400, 5)
        assert (times == times[:, :1]).all()


EVERY_MODEL = MODELS | {
    "ProfTree": ProfTreeClassifier(max_iter=40, population_size=20, random_state=0),
    "ProfSR": ProfSRClassifier(max_iter=2, population_size=60, random_state=0),
}


@pytest.mark.parametrize("name", EVERY_MODEL)
@pytest.mark.parametrize("named", [True, False])
def test_noise_in_ten_copies_is_still_noise_and_the_model_says_so(name, named):
    new, _, risk = draw(99, 3000, 0, -2)
    customer = np.arange(150).repeat(10)
    saved = []
    fallbacks = []
    for seed in range(3):
        table, y, _ = draw(seed, 150, 0, -2)
        visits = table[customer] + named * np.random.default_rng(0).normal(0, 0.01, (1500, 8))
        model = clone(EVERY_MODEL[name])
        model.fit(visits, y[customer], fp_cost=1, fn_cost=4, groups=customer if named else None)
        saved.append(expected_savings(model.predict(new), risk, 4))
        fallbacks.append(model.fallback_)
    assert np.mean(saved) > -0.05
    assert ("shrinkage" if name in ("forest", "bagging") else "blanket policy") in fallbacks


@pytest.mark.parametrize("name", EVERY_MODEL)
@pytest.mark.parametrize("kind", ["copies", "few large groups", "discrete"])
def test_real_evidence_still_counts(name, kind):
    table, y, risk = draw(0, 3000, 1.4, -2)
    rows = np.arange(600).repeat(5) if kind == "copies" else np.arange(3000)
    table = np.sign(table[:, :4]) if kind == "discrete" else table
    groups = rows % 6 if kind == "few large groups" else None
    model = clone(EVERY_MODEL[name]).fit(table[rows], y[rows], fp_cost=1, fn_cost=4, groups=groups)
    assert model.fallback_ is None and expected_savings(model.predict(table), risk, 4) > 0.15


def test_copies_change_neither_the_bar_nor_the_price_of_a_node():
    table, y, _ = draw(0, 90, 3, -1)  # too few rows to be smoothed, so nothing is random
    rows = np.arange(90).repeat(10)
    for model in (CSTreeClassifier(), EVERY_MODEL["ProfTree"]):
        once, copied = (clone(model).fit(table[r], y[r], fp_cost=1, fn_cost=2) for r in (slice(None), rows))
        assert once.get_n_leaves() == copied.get_n_leaves() > 1
        assert once.predict_proba(table) == approx(copied.predict_proba(table))


def test_a_tree_that_is_not_tested_reports_no_fallback():
    table, y, _ = draw(0, 150, 0, -2)
    model = CSTreeClassifier(fp_cost=1, fn_cost=4).fit(table, y)
    assert model.fallback_ == "blanket policy"
    assert model.set_params(min_impurity_decrease=0.9).fit(table, y).fallback_ is None and model.get_n_leaves() == 1


@pytest.mark.parametrize("name", [*EVERY_MODEL, "bagged logit"])
def test_every_form_of_loss_gives_the_same_model(name):
    table = CostTable({"lend": {"paid": 0, "late": "amount"}, "refuse": {"paid": 2, "late": 0}})
    labels = np.array(["paid", "late"])[Y]
    inner = CSLogitClassifier(loss=metrics.CostMatrix().add_fn_cost("other"))  # the bag's loss overrides it
    model = EVERY_MODEL.get(name, CSBaggingClassifier(inner, 2, random_state=0))
    strategy = model.default_loss.strategy
    scores = [
        clone(model).set_params(loss=loss, pos_label="late").fit(X, labels, amount=AMOUNT).predict_proba(X)
        for loss in (MATRIX, metrics.Metric(MATRIX, strategy), table)
    ]
    assert scores[0] == approx(scores[1]) and scores[0] == approx(scores[2])


@pytest.mark.parametrize("name", MODELS)
def test_undersampled_rows_with_their_weights_save_money(name):
    table, y, _ = draw(0, 50_000, 2, -5.5)
    kept = y | (np.arange(len(y)) % 50 == 0)
    new, _, risk = draw(1, 20_000, 2, -5.5)
    model = clone(MODELS[name]).fit(table[kept], y[kept], fp_cost=1, fn_cost=20, sample_weight=np.where(y, 1, 50)[kept])
    assert expected_savings(model.predict(new), risk, 20) > 0.2


def test_a_leaf_is_sized_in_rows_and_a_weight_fraction_in_weight():
    weight = np.where(Y, 1.0, 50.0)
    model = CSTreeClassifier(**UNLIMITED | {"min_samples_leaf": 20}, fn_cost=50, fp_cost=1)
    leaf = model.fit(X, Y, sample_weight=weight).apply(X)
    assert model.get_n_leaves() > 2 and np.bincount(leaf)[leaf].min() >= 20
    assert np.array_equal(model.tree_.n_node_samples[leaf], np.bincount(leaf)[leaf])
    leaf = model.set_params(min_samples_leaf=1, min_weight_fraction_leaf=0.1).fit(X, Y, sample_weight=weight).apply(X)
    assert model.get_n_leaves() > 2 and np.bincount(leaf, weight)[leaf].min() >= 0.1 * weight.sum()


def test_the_default_tree_holds_the_real_money_and_needs_no_seed():
    model = CSTreeClassifier().fit(X, Y, **COSTS)
    leaf = model.apply(X)
    share = np.bincount(leaf, GAIN.clip(0))[leaf] / np.bincount(leaf, abs(GAIN))[leaf]
    assert model.get_n_leaves() > 1 and model.predict_proba(X)[:, 1] == approx(share)
    assert clone(model).fit(X, Y, **COSTS).rules() == model.rules()


@pytest.mark.parametrize("name", MODELS)
def test_a_rule_without_noise_is_found(name):
    table = np.random.default_rng(0).integers(0, 10, (600, 6))
    y = (table[:, 0] > 4) & (table[:, 1] > 2)
    assert np.array_equal(clone(MODELS[name]).fit(table, y, fp_cost=1, fn_cost=3).predict(table), y)


@pytest.mark.parametrize("name", MODELS)
def test_expected_gains_teach_more_than_labels(name):
    table, y, risk = draw(0, 2000, 0.7, -2)
    new, _, new_risk = draw(1, 10_000, 0.7, -2)
    model = clone(MODELS[name]).fit(table, y, fp_cost=1, fn_cost=4)
    from_labels = expected_savings(model.predict(new), new_risk, 4)
    model._fit(table, loss_from_gains(4 * risk - (1 - risk)))
    assert name != "tree" or "events" not in model.rules()
    best = expected_savings(new_risk > 0.2, new_risk, 4)
    assert expected_savings(model.predict(new), new_risk, 4) > max(from_labels, 0.6 * best)


@pytest.mark.parametrize("combination", ["pooling", "majority_voting", "weighted_voting"])
def test_bagged_poor_models_do_not_lose_on_the_training_rows(combination):
    member = DummyClassifier(strategy="constant", constant=1)
    model = CSBaggingClassifier(member, 3, combination=combination, random_state=0).fit(X, Y, fn_cost=1, fp_cost=1)
    assert (
        model.fallback_ == "best cut"
        and model.cut_ > 0
        and not model.predict(X).any()
        and (model.predict_proba(X)[:, 1] <= 0.5).all()
    )


@pytest.mark.parametrize("kind", [CSForestClassifier, CSBaggingClassifier])
def test_a_stored_ensemble_does_not_grow_with_the_rows(kind):
    def stored(n):
        table, y, risk = draw(0, n, 2, -1)
        model = kind(n_estimators=2, max_samples=20, random_state=0, fp_cost=1, fn_cost=2)
        return pickle.dumps(model.fit(table, y, sample_weight=1 + risk, groups=np.arange(n) // 2))

    assert len(stored(20_000)) < 1.5 * len(stored(500))


def test_samples_are_not_stored_but_can_be_found_again():
    model = forest(3)
    opened = pickle.loads(pickle.dumps(model))
    with pytest.raises(AttributeError, match="warm_start"):
        _ = opened.estimators_samples_
    opened.set_params(warm_start=True).fit(X, Y, **COSTS)
    assert np.array_equal(opened.estimators_samples_, model.estimators_samples_)
    assert np.array_equal(opened.predict_proba(X), model.predict_proba(X))


def test_shrinkage_by_hand():
    table = np.array([[0], [0], [0], [1]])
    model = CSForestClassifier(1, bootstrap=False, shrinkage=1, fp_cost=2, fn_cost=2).fit(table, [0, 0, 0, 1])
    gain = np.array([(-6 - 1) / 4, (2 - 1) / 2])  # the root gains -1 a row, and every stake is 2
    assert model.predict_proba([[0], [1]])[:, 1] == approx((1 + gain / 2) / 2)


@pytest.mark.parametrize("separator", ["_", "="])
def test_one_hot_columns_read_as_categories(separator):
    rng = np.random.default_rng(0)
    raw = pd.DataFrame({"has_card": rng.integers(0, 2, 80), "has_loan": rng.integers(0, 2, 80)})
    raw["pay_plan"] = rng.choice(["basic", "gold_plus", "pro"], 80)
    y = (raw.pay_plan == "gold_plus") & (raw.has_loan == 0)
    model = CSTreeClassifier(**UNLIMITED, fp_cost=1, fn_cost=2).fit(pd.get_dummies(raw, prefix_sep=separator), y)
    first, outcome, *_ = model.rules().splitlines()
    assert set(first[3:-1].split(" and ")) == {"pay_plan is gold_plus", "has_loan is false"}
    assert outcome == f"    act ({y.sum()} rows, 100% events; acting gains +2 per row, in all +{2 * y.sum()})"


def test_contributions_add_up_to_the_margin():
    model = tree(HOLES, max_depth=4, min_samples_leaf=10)
    grown = model.tree_
    parts = grown.contributions(HOLES, grown.margin)
    assert grown.margin[0] + parts.sum(axis=1) == approx(model.decision_function(HOLES))
    assert np.flatnonzero(parts.any(axis=0)).tolist() == sorted(set(grown.feature) - {-2})
