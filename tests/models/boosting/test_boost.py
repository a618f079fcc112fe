import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from conformance import AMOUNT, Conformance, X, Y
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier
from scipy import sparse
from scipy.special import expit
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.utils.estimator_checks import check_estimator
from xgboost import XGBClassifier

from empulse_nb import metrics as M
from empulse_nb.models import B2BoostClassifier, CSBoostClassifier
from empulse_nb.models.boosting.objective import cost_derivatives
from empulse_nb.plumbing.checks import UnsupportedError
from empulse_nb.recipes import generic_matrix
from empulse_nb.rows.folds import hold_out

each = pytest.mark.parametrize
every_booster, whole_table_boosters = each("name", ["xgb", "lgbm", "cat"]), each("name", ["xgb", "lgbm"])
COSTS = {"fn_cost": AMOUNT, "fp_cost": 2.0}


def booster(name, n=10, **settings):
    if name == "xgb":
        return XGBClassifier(n_estimators=n, max_depth=3, n_jobs=1, **settings)
    if name == "lgbm":
        return LGBMClassifier(n_estimators=n, learning_rate=0.3, n_jobs=1, verbose=-1, **settings)
    return CatBoostClassifier(iterations=n, depth=3, learning_rate=0.3, thread_count=1, verbose=0, **settings)


def margins(name, loss=None, **costs):
    return CSBoostClassifier(booster(name), loss=loss).fit(X, Y, **COSTS | costs).decision_function(X)


REPETITION = "check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"


EVIDENCE = dict.fromkeys(REPETITION, "A leaf's evidence counts a row once whatever its weight, but each repeated row.")


class RowsAreEvidence(Conformance):
    expected_failed_checks = EVIDENCE

    def test_weight_is_repetition(self):
        """In the objective a weight multiplies the row's costs. Its unit is nothing, and weight zero drops the row."""
        weight = np.random.default_rng(2).integers(0, 3, len(Y))
        kept = weight > 0
        dearer = self.fit(X[kept], Y[kept], fn_cost=(AMOUNT * weight)[kept], fp_cost=2.0 * weight[kept])
        self.assert_same(self.fit(sample_weight=weight), dearer)
        self.assert_same(self.fit(sample_weight=50 * weight), dearer)


class TestXGBoost(RowsAreEvidence):
    def make(self):
        return CSBoostClassifier(booster("xgb"))


class TestLightGBM(RowsAreEvidence):
    def make(self):
        return CSBoostClassifier(booster("lgbm", min_child_samples=0, min_data_in_bin=1, min_child_weight=0.5))


class TestCatBoost(RowsAreEvidence):
    expected_failed_checks = RowsAreEvidence.expected_failed_checks | {"check_dtype_object": "CatBoost reads objects."}

    def make(self):
        return CSBoostClassifier(booster("cat", bootstrap_type="No", random_strength=0, l2_leaf_reg=1e-9))


@given(st.floats(-200, 200), st.floats(-1e3, 1e3))
def test_derivatives_match_finite_differences(margin, gain):
    gradient, hessian = cost_derivatives(np.array([gain > 0]), np.array([margin]), np.array([abs(gain)]), abs(gain))
    slope = -gain * (expit(margin + 1e-5) - expit(margin - 1e-5)) / 2e-5
    assert (gradient[0], hessian[0]) == pytest.approx((slope, max(abs(slope), 0.05 * abs(gain))), rel=1e-4, abs=1e-7)


@every_booster
def test_log_cost_is_the_built_in_weighted_log_loss(name):
    weight = np.where(Y, AMOUNT, 2.0)
    own = {"allow_writing_files": False} if name == "cat" else {"min_child_weight": 2}
    own["reg_lambda"] = 3
    model = CSBoostClassifier(booster(name, **own), loss=M.expected_log_cost_loss).fit(X, Y, **COSTS)
    plain = booster(name, **own)
    expected = plain.fit(X, Y, sample_weight=weight * weight.sum() / (weight @ weight)).predict_proba(X)[:, 1]
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], expected, atol=1e-4)


@every_booster
def test_savings_trains_as_cost(name):
    assert np.array_equal(margins(name, M.expected_savings_score), margins(name))


@whole_table_boosters
@each("loss, parameters", [(M.max_profit_score, COSTS), (M.empc_score, {"clv": 100}), (M.empcs_score, {})])
def test_max_profit_is_learnt_and_predict_uses_its_cut(name, loss, parameters):
    model = CSBoostClassifier(booster(name), loss=loss).fit(X, Y, **parameters)
    linear = LogisticRegression().fit(X, Y).decision_function(X)
    margin, gain = model.decision_function(X), loss.bind(Y == 1, parameters).gain
    assert loss(Y, margin, **parameters) > loss(Y, linear, **parameters)
    assert gain @ model.predict(X) == pytest.approx(max(gain[margin >= level].sum() for level in margin))
    assert AMOUNT[:4].tobytes() not in pickle.dumps(model)


class Linear(M.MetricStrategy):
    """Expected cost, as a user would write it."""

    def __init__(self):
        super().__init__("linear", M.Direction.MINIMIZE)

    def score(self, y_true, y_score, sample_weight=None, **parameters):
        return self.costs(**parameters).mean(y_true, y_score, sample_weight)


class WithGradient(Linear):
    def gradient(self, y_true, y_score, **parameters):
        return -self.costs(**parameters).gain(y_true)


class WithDerivatives(Linear):
    def gradient_boost_objective(self, y_true, y_score, **parameters):
        gain = self.costs(**parameters).gain(y_true)
        gradient = -gain * expit(y_score) * expit(-y_score) / np.abs(gain).mean()
        return gradient, np.abs(gradient)


class WithConstant(Linear):
    def prepare_boost_objective(self, y_true, **parameters):
        return -self.costs(**parameters).gain(y_true) * np.where(y_true, 3, 1)


@each("strategy", [WithGradient(), WithDerivatives()])
def test_own_derivatives_train_like_cost(strategy):
    def fit(loss):
        model = CSBoostClassifier(booster("xgb", base_score=0.5), loss=loss)
        return model.fit(X, Y, **COSTS).decision_function(X)

    np.testing.assert_allclose(fit(M.Metric(generic_matrix(), strategy)), fit(None), atol=1e-4)


@every_booster
def test_own_constant_is_the_gain(name):
    own = margins(name, M.Metric(generic_matrix(), WithConstant()))
    np.testing.assert_allclose(own, margins(name, fn_cost=3 * AMOUNT), atol=1e-5)


def mixture(metric, *tp_costs):
    return M.MixtureMetric([M.MixtureComponent(0.5, metric, {"tp_cost": cost}) for cost in tp_costs])


@every_booster
@each("metric", [M.expected_cost_loss, M.expected_log_cost_loss])
def test_mixture_trains_as_its_mean_costs(name, metric):
    np.testing.assert_allclose(margins(name, mixture(metric, 0, -4)), margins(name, metric, tp_cost=-2), atol=1e-5)


@whole_table_boosters
def test_log_cost_scenarios_that_disagree_pull_both_ways(name):
    x, y = np.tile([0.0, 1.0], 100)[:, None], np.arange(200) < 100
    model = CSBoostClassifier(booster(name, 60), loss=mixture(M.expected_log_cost_loss, -4, 2)).fit(x, y, fp_cost=1)
    assert model.predict_proba(x)[:, 1] == pytest.approx(2 / (2 + 1 + 1), abs=0.01)


@each("name, loss", [("xgb", M.auepc_score), ("lgbm", M.empb_score), ("cat", M.mpc_score)])
def test_unsupported_losses_are_refused(name, loss):
    with pytest.raises(UnsupportedError, match="Use Cost"):
        CSBoostClassifier(booster(name), loss=loss).fit(X, Y, clv=200)


@each(
    "name, loss",
    [(name, loss) for name in ("xgb", "lgbm", "cat") for loss in (M.expected_cost_loss, M.expected_log_cost_loss)]
    + [("xgb", M.max_profit_score), ("lgbm", M.max_profit_score)],
)
def test_each_evaluation_set_is_watched_with_its_own_costs(name, loss):
    labels, weight = np.array(["no", "yes"]), np.arange(40) % 3
    own = [{"fn_cost": AMOUNT[160:200], "tp_cost": 3}, {"fn_cost": 9, "fp_cost": 1, "sample_weight": weight}]
    sets = [(X[160:200], labels[Y[160:200]], own[0]), (X[200:], labels[Y[200:]], own[1])]
    model = CSBoostClassifier(booster(name, **{"use_best_model": False} if name == "cat" else {}), loss=loss, fp_cost=2)
    model.fit(X[:160], labels[Y[:160]], fn_cost=AMOUNT[:160], fit_params={"eval_set": sets})
    expected = [loss(y, model.predict_proba(x)[:, 1], **{"fp_cost": 2} | costs) for x, y, costs in sets]
    assert model.validation_loss_[:, -1] == pytest.approx(loss.strategy.sign * np.array(expected), abs=1e-4)


@every_booster
def test_validation_fraction_splits_the_costs_and_keeps_the_best_round(name):
    model = CSBoostClassifier(booster(name, 300, early_stopping_rounds=3), validation_fraction=0.3).fit(X, Y, **COSTS)
    _, held = hold_out(0.3, X, Y, random_state=0)
    cost = M.expected_cost_loss(Y[held], model.predict_proba(X[held])[:, 1], fn_cost=AMOUNT[held], fp_cost=2)
    assert model.validation_loss_.shape[1] < 300
    assert cost == pytest.approx(model.validation_loss_.min(), abs=1e-4)


@each("name, settings", [("xgb", {"enable_categorical": True}), ("lgbm", {}), ("cat", {"cat_features": ["kind"]})])
def test_categories_and_gaps(name, settings):
    kind, gap = np.arange(400) % 2 == 0, np.arange(400) % 5 < 2
    frame = pd.DataFrame({"kind": pd.Categorical(np.where(kind, "u", "v")), "size": np.where(gap, np.nan, 1), "x": 0.0})
    frame, y = frame.astype({"size": "Int64"}), kind & gap
    model = CSBoostClassifier(booster(name, 30, **settings), fp_cost=1, fn_cost=2, validation_fraction=0.2)
    assert np.array_equal(clone(model).fit(frame, y).predict(frame), y)
    importances = model.fit(frame, y).feature_importances_
    assert importances.sum() == pytest.approx(1) and importances[:2].all() and not importances[2]


@every_booster
def test_sparse_features(name):
    model = CSBoostClassifier(booster(name)).fit(sparse.coo_array(X), Y, **COSTS)
    np.testing.assert_allclose(model.decision_function(sparse.csr_matrix(X)), margins(name), atol=1e-5)


def test_catboost_writes_files_only_when_asked(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    margins("cat")
    assert not list(tmp_path.iterdir())
    CSBoostClassifier(booster("cat", train_dir="log")).fit(X, Y, **COSTS)
    assert [path.name for path in tmp_path.iterdir()] == ["log"]


@each(
    "settings, fit_params, message",
    [
        ({"estimator": LogisticRegression()}, {}, "Pass an instance"),
        ({"estimator": LGBMClassifier(class_weight="balanced")}, {}, "class_weight"),
        ({"estimator": LGBMClassifier(is_unbalance=True)}, {}, "is_unbalance"),
        ({"validation_fraction": 1}, {}, "validation_fraction"),
        ({}, {"sample_weight": AMOUNT}, "fit itself"),
        ({}, {"eval_set": [(X, Y)]}, r"eval_set needs \['fn_cost'\].*Write each set"),
        ({}, {"eval_set": (X, Y + 1, COSTS)}, "labels"),
        ({}, {"eval_set": [(X, Y, {"fn_cost": 0, "fp_cost": 0})]}, "no money"),
    ],
)
def test_bad_input(settings, fit_params, message):
    with pytest.raises((TypeError, ValueError), match=message):
        CSBoostClassifier(**settings).fit(X, Y, fit_params=fit_params, **COSTS)


def test_missing_xgboost_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[boosting\]"'):
        CSBoostClassifier().fit(X, Y, **COSTS)


def test_b2boost_is_csboost_on_the_churn_costs():
    clv = 100 * AMOUNT
    model = B2BoostClassifier(booster("xgb"), accept_rate=0.9, contact_cost=5).fit(X, Y, clv=clv, accept_rate=0.4)
    expected = margins("xgb", fn_cost=0, tp_cost=5 - 0.4 * 0.95 * clv, fp_cost=0.05 * clv + 5)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore")
def test_b2boost_passes_sklearn_checks():
    unnamed = {"check_classifiers_classes": "Its costs are not symmetric, so text labels need pos_label."}
    check_estimator(B2BoostClassifier(booster("xgb")), expected_failed_checks=EVIDENCE | unnamed)


def test_one_enormous_cost_does_not_stop_learning():
    x, y = np.arange(200.0)[:, None], np.arange(200) >= 100
    costs = {"fn_cost": np.where(x[:, 0] == 150, 300, 1), "fp_cost": 1}
    assert np.array_equal(CSBoostClassifier(booster("xgb", 30)).fit(x, y, **costs).predict(x), y)


@each("name, setting", [("cat", {"objective": "Logloss"}), ("lgbm", {"application": "binary"})])
def test_an_objective_under_another_name_is_replaced_too(name, setting):
    model = CSBoostClassifier(booster(name, **setting)).fit(X, Y, **COSTS)
    assert np.array_equal(model.decision_function(X), margins(name))


def test_a_stopping_rule_under_another_name_is_kept():
    def rounds(**rule):
        model = CSBoostClassifier(booster("cat", 200, **rule), validation_fraction=0.3)
        return model.fit(X, Y, **COSTS).validation_loss_.shape[1]

    assert rounds(od_type="Iter", od_wait=2) == rounds(early_stopping_rounds=2) < rounds()


@each("share, y", [(0.001, Y), (0.999, Y), (0.3, np.arange(len(Y)) == 0)])
def test_too_few_rows_to_hold_out(share, y):
    with pytest.raises(ValueError, match="validation_fraction"):
        CSBoostClassifier(booster("xgb"), validation_fraction=share).fit(X, y, **COSTS)
