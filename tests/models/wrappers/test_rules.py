"""Calibration, the two decision rules, and costs read from columns."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conformance import AMOUNT, Conformance, X, Y
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import sparse
from scipy.special import expit
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

from empulse_nb.datasets import load_german_credit
from empulse_nb.metrics import Cost, CostMatrix, Metric, auepc_score, empb_score, empcs_score, max_profit_score
from empulse_nb.models import (
    CSLogitClassifier,
    CSRateClassifier,
    CSThresholdClassifier,
    RobustCSClassifier,
    WithCostColumns,
)
from empulse_nb.models.wrappers.calibration import Platt
from empulse_nb.models.wrappers.decision_rules import lowest_selected
from empulse_nb.rows.folds import stratified_folds

RULES = pytest.mark.parametrize("rule", [CSThresholdClassifier, CSRateClassifier])
FOLDS = "a repeated row can fall on both sides of a fold, and a weighted one cannot"
WEIGHT_CHECKS = {f"check_sample_weight_equivalence_on_{kind}_data": FOLDS for kind in ("dense", "sparse")}
BATCH_CHECKS = dict.fromkeys(
    ["check_methods_subset_invariance", "check_classifiers_train", "check_classifiers_classes"],
    "a rate ranks the batch, so predict is not the more probable class of each row",
)
FROZEN = FrozenEstimator(LogisticRegression().fit(X, Y))
LOAN = Metric(CostMatrix().add_fn_cost("lgd * a").add_fp_cost("f").alias({"amount": "a"}).set_default(lgd=1), Cost())
TABLE = pd.DataFrame(X, columns=list("abcde"), index=np.arange(len(Y))[::-1]).assign(amount=AMOUNT)


class RuleConformance(Conformance):
    def predict(self, model, X=X):
        return model.predict(X, fn_cost=AMOUNT)


class TestThreshold(RuleConformance):
    """Random folds depend on the rows' positions, so these two cases hold where no folds are drawn."""

    expected_failed_checks = WEIGHT_CHECKS

    def make(self):
        return CSThresholdClassifier(LogisticRegression(tol=1e-6))

    def test_row_order(self):
        a, b = (CSThresholdClassifier(FROZEN).fit(X[::step], Y[::step]) for step in (1, -1))
        self.assert_same(a, b)

    @pytest.mark.parametrize("calibrator, tolerance", [("sigmoid", 0.005), ("isotonic", 1e-9)])
    def test_weight_is_repetition(self, calibrator, tolerance):
        """Platt's softened labels count observations, and a repeated row is two."""
        model = CSThresholdClassifier(FROZEN, calibrator=calibrator)
        weight = np.arange(len(Y)) % 3
        self.tolerance = tolerance
        self.assert_same(clone(model).fit(X, Y, sample_weight=weight), model.fit(X.repeat(weight, 0), Y.repeat(weight)))


class TestRate(RuleConformance):
    expected_failed_checks = BATCH_CHECKS | WEIGHT_CHECKS

    def make(self):
        return CSRateClassifier(LogisticRegression(tol=1e-6), calibrator=None)


class TestCostColumns(Conformance):
    def make(self):
        return WithCostColumns(CSLogitClassifier(), {})

    @pytest.mark.filterwarnings("ignore")
    def test_sklearn_checks(self):
        self.make = lambda: Flat(CSLogitClassifier(), {})
        super().test_sklearn_checks()

    def test_an_index_in_another_order_is_refused(self):
        self.make = lambda: Flat(CSLogitClassifier(), {})
        super().test_an_index_in_another_order_is_refused()

    def test_routed_costs_follow_their_rows(self):
        self.make = lambda: Flat(CSLogitClassifier(), {})
        super().test_routed_costs_follow_their_rows()


class Flat(WithCostColumns):
    """Sends the costs that the shared cases set on a model to the estimator inside."""

    def set_params(self, **params):
        return super().set_params(**{"estimator__" * k.endswith("_cost") + k: v for k, v in params.items()})


@given(st.lists(st.booleans(), min_size=2, max_size=30), st.integers(2, 5))
def test_folds_hold_each_row_out_once_and_train_on_both_classes(labels, k):
    y = np.array([True, False, *labels])
    folds = list(stratified_folds(y, k, 0, None))
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(y)))
    assert all(0 < y[train].mean() < 1 for train, _ in folds)
    assert all(min(y.sum(), (~y).sum()) == 1 or not set(train) & set(test) for train, test in folds)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e6, 1e8), (1e-6, 0)])
def test_platt_agrees_with_scikit_learn_on_any_scale(scale, shift):
    score = FROZEN.decision_function(X) * scale + shift
    expected = CalibratedClassifierCV(FROZEN).fit(X, Y).predict_proba(X)[:, 1]
    assert Platt().fit(score, Y == 1).predict(score) == approx(expected, abs=1e-4)


@given(st.lists(st.integers(-5, 5), min_size=4, max_size=4))
@pytest.mark.filterwarnings("ignore")
def test_threshold_takes_the_cheaper_decision_for_costs_of_any_sign(cells):
    tp, tn, fn, fp = cells
    costs = {"tp_cost": tp, "tn_cost": tn, "fn_cost": fn, "fp_cost": fp}
    model = CSThresholdClassifier(FROZEN).fit(X, Y, **costs)
    p = model.predict_proba(X)[:, 1]
    act, leave = p * tp + (1 - p) * fp, p * fn + (1 - p) * tn
    assert np.where(model.predict(X), act, leave) == approx(np.minimum(act, leave))


@RULES
def test_costs_may_wait_for_predict(rule):
    model = rule(LogisticRegression(), loss=LOAN).fit(X, Y, f=2)
    assert model.decision_ is None
    assert np.array_equal(model.predict(X, amount=AMOUNT), model.predict_proba(X)[:, 1] > 2 / (2 + AMOUNT))
    with pytest.raises(ValueError, match="amount"):
        model.predict(X)
    with pytest.raises(ValueError, match="No costs"):
        rule(FROZEN).fit(X, Y).predict(X)


@RULES
def test_per_row_costs_are_asked_for_again(rule):
    with pytest.raises(ValueError, match="predict needs"):
        rule(FROZEN).fit(X, Y, fn_cost=AMOUNT, fp_cost=2).predict(X)


@RULES
@pytest.mark.parametrize("loss", [None, max_profit_score])
def test_score_values_the_rule_that_predict_applies(rule, loss):
    model = rule(LogisticRegression(), loss=loss).fit(X[:150], Y[:150], fn_cost=4, fp_cost=1)
    acts = model.predict(X[150:])
    assert model.score(X[150:], Y[150:]) == approx(-np.mean(np.where(Y[150:], 4 - 4 * acts, acts)))


def test_rate_takes_its_share_rounded_up():
    model = CSRateClassifier(FROZEN, fp_cost=1, fn_cost=3).fit(X, Y)
    p = model.predict_proba(X)[:, 1]
    assert model.rate_ == np.mean(p >= 0.25) == model.predict(X).mean()
    for m in (30, 50, 111):
        assert set(np.flatnonzero(model.predict(X[:m]))) == set(np.argsort(-p[:m])[: int(np.ceil(model.rate_ * m))])
    for rows in ([0], [1], range(7), [0] * 99, [1] * 99):  # too few to rank, or all tied
        assert np.array_equal(model.predict(X[rows]), p[rows] >= 0.25)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=40), st.floats(0, 1))
def test_the_list_ends_at_the_nearest_boundary(scores, rate):
    score = np.array(scores, float)
    wanted = np.ceil(rate * len(score) * (1 - 1e-12))
    sizes = sorted({0, *(np.sum(score >= level) for level in score)})
    assert np.sum(score >= lowest_selected(score, rate)) == min(sizes, key=lambda size: abs(size - wanted))


@pytest.mark.parametrize("rate, count", [(0, 0), (0.05, 12), (1, 240)])
def test_a_given_rate(rate, count):
    model = CSRateClassifier(LinearSVC(), calibrator=None, rate=rate, fp_cost=1).fit(X, Y, fn_cost=AMOUNT)
    acts = model.predict(X)
    assert set(np.flatnonzero(acts)) == set(np.argsort(-model.decision_function(X))[:count])
    assert np.mean([model.predict(row[None])[0] for row in X] == acts) > 0.95
    assert model.score(X, Y, fn_cost=AMOUNT) == approx(-np.mean(np.where(Y, AMOUNT * (1 - acts), acts)))
    with pytest.raises(ValueError, match="rate is given"):
        model.predict(X, fn_cost=AMOUNT)


@pytest.mark.parametrize("rule, loss", [(CSRateClassifier, None), (CSThresholdClassifier, max_profit_score)])
@pytest.mark.parametrize("seed", range(6))
def test_a_learned_cut_never_loses_on_noise(rule, loss, seed):
    y = np.random.default_rng(seed).random(len(Y)) < 0.2
    model = rule(LogisticRegression(), calibrator=None, loss=loss, fp_cost=1, fn_cost=3.5).fit(X, y)
    assert model.score(X, y) >= -min(3.5 * y.mean(), 1 - y.mean()) - 1e-12


@RULES
@pytest.mark.parametrize("calibrator", ["sigmoid", "isotonic", None, CalibratedClassifierCV(cv=2)])
def test_a_model_that_memorises_noise_is_found_out(rule, calibrator):
    """On its own rows one neighbour is always right, and would promise a profit from every event."""
    noise = np.random.default_rng(0).permutation(Y)
    model = rule(KNeighborsClassifier(1), calibrator=calibrator, loss=max_profit_score)
    assert model.fit(X, noise, tp_cost=-1, fp_cost=5).predict(X).mean() < 0.03


def test_risk_is_calibrated_around_class_weights_on_a_large_table():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40_000, 1))
    risk = expit(x[:, 0] - 1.5)
    model = CSThresholdClassifier(LogisticRegression(class_weight="balanced")).fit(x, rng.random(len(x)) < risk)
    assert model.predict_proba(x)[:, 1] == approx(risk, abs=0.025)


@RULES
def test_ranking_losses_keep_their_cut(rule):
    for loss, parameters in ((empb_score, {"clv": 30 * AMOUNT}), (empcs_score, {})):
        model = rule(LinearSVC(), calibrator=None, loss=loss).fit(X, Y, **parameters)
        assert 0 < model.predict(X).mean() < 1
        assert np.isfinite(model.score(X, Y, **parameters))
    with pytest.raises(ValueError, match="no best one"):
        rule(FROZEN, loss=auepc_score).fit(X, Y, clv=30 * AMOUNT)


def test_prefitted_models():
    model = CSThresholdClassifier(FROZEN, calibrator=None, fp_cost=1, fn_cost=3).fit(X[:20], Y[:20])
    assert model.threshold_ == 0.25
    assert np.array_equal(model.predict_proba(X), FROZEN.predict_proba(X))
    with pytest.warns(UserWarning, match="FrozenEstimator"):
        CSThresholdClassifier(FROZEN.estimator).fit(X, Y)
    with pytest.raises(ValueError, match="same labels"):
        model.fit(X, Y + 1)


def test_a_cost_trained_pipeline_inside_gets_its_costs_in_every_fold():
    inner = make_pipeline(StandardScaler(), CSLogitClassifier(fp_cost=2))
    model = CSThresholdClassifier(inner).fit(X, Y, fn_cost=AMOUNT)
    assert model.loss_params_ == {"fp_cost": 2}
    assert model.predict_proba(X)[:, 1].mean() == approx(Y.mean(), abs=0.03)
    inner[-1].set_params(fn_cost=AMOUNT)
    assert np.array_equal(CSThresholdClassifier(inner).fit(X, Y).predict_proba(X), model.predict_proba(X))


def test_xgboost_takes_text_labels():
    booster = pytest.importorskip("xgboost").XGBClassifier(n_estimators=5, n_jobs=1)
    model, labels = CSThresholdClassifier(booster, fp_cost=1, fn_cost=3), np.array(["no", "yes"])
    assert np.array_equal(clone(model).fit(X, labels[Y]).predict(X), labels[model.fit(X, Y).predict(X)])


def test_one_event_and_sparse_features():
    model = CSThresholdClassifier(LogisticRegression()).fit(sparse.coo_array(X), np.arange(len(Y)) == 3)
    assert 0 < model.predict_proba(X)[:, 1].mean() < 0.02


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (CSThresholdClassifier(LogisticRegression(), calibrator="sigmod"), "Did you mean 'sigmoid'"),
        (CSThresholdClassifier(StandardScaler()), "Pass a classifier"),
        (CSThresholdClassifier(FrozenEstimator(LogisticRegression())), "no labels yet"),
        (CSRateClassifier(LinearSVC(), calibrator=None), "no predict_proba"),
        (CSThresholdClassifier(LinearSVC(), calibrator=None), "no predict_proba"),
        (WithCostColumns(LogisticRegression(), {"fn_cost": "amount"}), "CSThresholdClassifier"),
        (WithCostColumns(CSLogitClassifier(), {"fn_costs": "amount"}), "Did you mean 'fn_cost'"),
        (WithCostColumns(CSLogitClassifier(), {"tp_cost": "amont"}), "Did you mean 'amount'"),
        (WithCostColumns(CSLogitClassifier(), ["amount"]), "Pass a dict"),
    ],
)
def test_bad_settings(model, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model.fit(TABLE, Y, fp_cost=1, fn_cost=2).predict(TABLE)


def test_german_credit_does_as_well_as_scikit_learns_tuned_threshold():
    """Its cost-sensitive example gains -209 on 250 rows at the 0.5 cut, and -143 after tuning."""
    data, gains = load_german_credit(), []
    numbers = list(data.data.select_dtypes("number"))
    encode = make_column_transformer((StandardScaler(), numbers), remainder=OneHotEncoder(handle_unknown="ignore"))
    for seed in range(10):
        train, test = data.split(0.25, random_state=seed)
        model = CSThresholdClassifier(make_pipeline(encode, LogisticRegression()), fp_cost=1, fn_cost=5)
        model.fit(train.data, train.target)
        decisions = model.predict(test.data), model.predict_proba(test.data)[:, 1] > 0.5
        gains.append([-np.where(test.target, 5 - 5 * acts, acts).sum() for acts in decisions])
    ours, at_half = np.mean(gains, axis=0)
    assert ours > -143 - 5
    assert at_half < -175  # what refusing everyone gains


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("last", [CSLogitClassifier(fp_cost=2), CSThresholdClassifier(LogisticRegression(), fp_cost=2)])
def test_cost_columns_are_read_before_any_transformer(last, routing):
    folds, by_hand = list(KFold(2).split(X)), []
    for a, b in folds:
        scaled = StandardScaler().fit(X[a]).transform(X)
        by_hand.append(clone(last).fit(scaled[a], Y[a], fn_cost=AMOUNT[a]).score(scaled[b], Y[b], fn_cost=AMOUNT[b]))
    nested = make_pipeline(StandardScaler(), make_pipeline(last))
    for table, column in ((TABLE, "amount"), (pl.DataFrame(TABLE.to_dict("list")), "amount"), (TABLE.to_numpy(), 5)):
        with config_context(enable_metadata_routing=routing):
            model = WithCostColumns(nested, {"fn_cost": column}, drop=True)
            assert cross_val_score(model, table, Y, cv=folds, error_score="raise") == approx(by_hand)


def test_cost_columns_tune_for_money_and_survive_saving():
    model = WithCostColumns(CSThresholdClassifier(LogisticRegression(), loss=LOAN), {"amount": "amount"})
    search = GridSearchCV(model, {"estimator__estimator__fit_intercept": [False, True]}, cv=2, error_score="raise").fit(
        TABLE, Y, f=2
    )
    saved = pickle.loads(pickle.dumps(search.best_estimator_))
    p = saved.predict_proba(TABLE)[:, 1]
    assert np.array_equal(saved.predict(TABLE), p > 2 / (2 + AMOUNT))
    assert np.array_equal(saved.predict(TABLE, a=6), p > 0.25)  # the call wins, under either name


def test_a_cost_trained_model_predicts_without_its_dropped_column():
    model = WithCostColumns(CSLogitClassifier(fp_cost=2), {"fn_cost": "amount"}, drop=True).fit(TABLE, Y)
    assert np.array_equal(model.predict(TABLE.drop(columns="amount")), model.predict(TABLE))
    assert "amount" in TABLE


@RULES
@pytest.mark.parametrize("rows", [slice(None), X[:, 0] > 0, slice(9)], ids=["all", "drifted", "few"])
@pytest.mark.parametrize("calibrator", ["sigmoid", "isotonic"])
def test_a_hair_in_a_price_changes_no_decision(rule, rows, calibrator):
    model = rule(LogisticRegression(), calibrator=calibrator, fp_cost=1.1, fn_cost=3.07).fit(X, Y)
    for price in (3.07, 3.07 + 1e-9, 3.07 - 1e-9):
        assert np.array_equal(model.predict(X[rows], fn_cost=price), model.predict(X[rows]))


@pytest.mark.parametrize("price", [0.2, 1, 8, 1000])
def test_new_prices_set_the_share_that_would_have_paid_in_training(price):
    model = CSRateClassifier(FROZEN, fp_cost=1, fn_cost=3).fit(X, Y)
    pays = model.predict_risk(X) >= 1 / (1 + price)
    for rows in (X, X[X[:, 0] > 0]):
        assert model.predict(rows, fn_cost=price).mean() == approx(pays.mean(), abs=0.02)
    assert np.array_equal(model.predict(X[:9], fn_cost=price), pays[:9])


@pytest.mark.parametrize("rule, loss", [(CSRateClassifier, None), (CSThresholdClassifier, max_profit_score)])
def test_a_rule_says_when_it_fell_back(rule, loss):
    """The one fold holds out the first half, where the clue works. In the larger rest it points the other way."""
    clue = np.tile([0.0, 1.0], 150)[:, None]
    y = np.where(np.arange(300) < 100, clue[:, 0], (1 - clue[:, 0]) * (np.arange(300) % 4 == 0))
    half = np.arange(100)
    fixed = FixedLogit()
    model = rule(fixed, loss=loss, cv=[(half + 100, half)], fp_cost=2, fn_cost=1).fit(clue, y)
    assert model.fallback_ == "best cut" and not model.predict(clue).any()
    assert RobustCSClassifier(model).fit(clue, y).fallback_ == WithCostColumns(model, {}).fit(clue, y).fallback_
    assert RobustCSClassifier(model).fit(clue, y).fallback_ == "best cut"
    assert model.set_params(cv=3).fit(clue, clue[:, 0]).fallback_ is None


class FixedLogit(LogisticRegression):
    def decision_function(self, X):
        return X[:, 0]


def test_a_cost_that_gives_the_label_away_decides_nothing():
    leak = AMOUNT * Y
    table = TABLE.assign(amount=leak)
    threshold = CSThresholdClassifier(FROZEN, fp_cost=2)
    rule = CSThresholdClassifier(LogisticRegression(), fp_cost=2)
    trained = CSLogitClassifier(fp_cost=2)
    for call in [
        lambda: threshold.fit(X, Y, fn_cost=leak).score(X, Y, fn_cost=leak),
        lambda: CSRateClassifier(FROZEN, fp_cost=2).fit(X, Y, fn_cost=leak),
        lambda: RobustCSClassifier(threshold).fit(X, Y, fn_cost=leak).score(X, Y, fn_cost=leak),
        lambda: WithCostColumns(rule, {"fn_cost": "amount"}, drop=True).fit(table, Y),
        lambda: WithCostColumns(rule, {"fn_cost": "amount"}).fit(TABLE, Y).score(table, Y),
        lambda: WithCostColumns(trained, {"fn_cost": "amount"}).fit(table, Y),
    ]:
        with pytest.raises(ValueError, match=r"fn_cost.*gives the label away"):
            call()
    hidden = WithCostColumns(trained, {"fn_cost": "amount"}, drop=True)
    assert hidden.fit(table, Y).score(table, Y) == approx(hidden.fit(TABLE, Y).score(TABLE, Y))
    given_rate = CSRateClassifier(FROZEN, rate=0.2, fp_cost=2).fit(X, Y, fn_cost=leak)
    assert given_rate.score(X, Y, fn_cost=leak) == approx(given_rate.score(X, Y, fn_cost=AMOUNT))


@pytest.mark.parametrize("calibrator", ["sigmoid", "isotonic"])
@pytest.mark.parametrize("rule", [CSThresholdClassifier, CSRateClassifier])
@pytest.mark.parametrize(("event", "base_rate"), [(1, None), (0, 0.4)])
def test_the_bayes_rule_never_loses_on_its_training_rows(rule, calibrator, event, base_rate):
    fallbacks = set()
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(120, 1))
        y = rng.integers(2, size=120)
        costs = {"fn_cost": rng.uniform(0.8, 1.6, 120), "fp_cost": 1.0}
        model = rule(LogisticRegression(), calibrator=calibrator, pos_label=event, base_rate=base_rate)
        acts = model.fit(X, y, **costs).predict(X, **costs) == event
        gain = np.where(y == event, costs["fn_cost"], -1)
        if base_rate is not None:
            share = np.mean(y == event)
            gain *= np.where(y == event, base_rate / share, (1 - base_rate) / (1 - share))
        assert gain @ acts >= max(gain.sum(), 0) - 1e-9
        risk = model.predict_risk(X)
        np.testing.assert_allclose(model.expected_gain(X, **costs), risk * costs["fn_cost"] - (1 - risk), atol=1e-12)
        assert np.array_equal(acts, risk * costs["fn_cost"] >= 1 - risk)
        assert (model.shrinkage_ < 1) == (model.fallback_ == "shrinkage")
        fallbacks.add(model.fallback_)
        assert model.set_params(calibrator=None).fit(X, y, **costs).shrinkage_ == 1
    assert "shrinkage" in fallbacks
