"""Where a booster starts, when it stops, what it stores, and how much it believes."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier
from conformance import X, Y
from scipy.special import expit
from sklearn.model_selection import TimeSeriesSplit
from test_boost import COSTS, booster, each, every_booster, whole_table_boosters

from empulse_nb import metrics as M
from empulse_nb.metrics.expected_cost import loss_from_gains
from empulse_nb.models import CSBoostClassifier
from empulse_nb.rows.folds import hold_out

LOG = M.expected_log_cost_loss
FLAT = {"fp_cost": 1, "fn_cost": 1.2}
WARM_START = {"xgb": "xgb_model", "lgbm": "init_model", "cat": "init_model"}
ROW_START = {"xgb": "base_margin", "lgbm": "init_score", "cat": "baseline"}
FRAME = pd.DataFrame(X).add_prefix("x").assign(x0=pd.Categorical(np.array(list("abcd"))[2 * Y + (X[:, 0] > 0)][::-1]))
FRAME.loc[::2, "x0"] = np.where(Y, "c", "b")[::2]


def saved(name, model, folder):
    path = str(folder / "booster.json" if name == "xgb" else folder / "booster")
    (model.estimator_.booster_ if name == "lgbm" else model.estimator_).save_model(path)
    return path


def margins_of_file(name, path, table):
    if name == "xgb":
        return xgboost.Booster(model_file=path).inplace_predict(table, predict_type="margin")
    if name == "lgbm":
        return lightgbm.Booster(model_file=path).predict(table, raw_score=True)
    return CatBoostClassifier().load_model(path).predict(table, prediction_type="RawFormulaVal")


@each(
    "name, loss, settings",
    [(name, loss, {}) for name in WARM_START for loss in (None, LOG)]
    + [(name, M.max_profit_score, {}) for name in ("xgb", "lgbm")]
    + [("xgb", LOG, {"booster": "dart", "rate_drop": 0.3}), ("lgbm", LOG, {"linear_tree": True})],
)
def test_the_booster_and_its_file_give_the_model_s_margins(name, loss, settings, tmp_path):
    model = CSBoostClassifier(
        booster(name, 40, early_stopping_rounds=2, **settings), loss=loss, validation_fraction=0.3
    )
    margin = model.fit(FRAME, Y, **FLAT).decision_function(FRAME)
    np.testing.assert_allclose(margins_of_file(name, saved(name, model, tmp_path), FRAME), margin, atol=1e-5)
    np.testing.assert_allclose(model.estimator_.predict_proba(FRAME)[:, 1], expit(margin), atol=1e-5)
    assert b"empulse_nb" not in pickle.dumps(model.estimator_)
    if "linear_tree" not in settings:  # for which LightGBM has no SHAP values
        assert np.ptp(model._margin_terms(FRAME).sum(axis=1) - margin) < 1e-4


@every_booster
@each("from_file", [False, True])
def test_a_warm_start_goes_on_from_the_model_s_margins(name, from_file, tmp_path):
    table = FRAME.assign(x0=FRAME.x0.cat.codes) if name == "cat" else FRAME
    first = CSBoostClassifier(booster(name, 60, early_stopping_rounds=2), loss=LOG, validation_fraction=0.3, **FLAT)
    before = first.fit(table, Y).decision_function(table)
    params = {WARM_START[name]: saved(name, first, tmp_path) if from_file else first.estimator_}
    later = (FRAME.x0 != "a").to_numpy()  # so that the other levels would get other codes
    idle = CSBoostClassifier(booster(name, 1).set_params(learning_rate=1e-5), loss=LOG, **FLAT)
    idle.fit(table[later], Y[later], fit_params=params)
    np.testing.assert_allclose(idle.decision_function(table), before, atol=1e-3)
    busy = CSBoostClassifier(booster(name), loss=LOG, **FLAT).fit(table, Y, fit_params=params)
    assert LOG(Y, busy.predict_proba(table)[:, 1], **FLAT) < LOG(Y, expit(before), **FLAT)
    assert np.array_equal(first.decision_function(table), before)
    assert busy.feature_importances_.sum() == pytest.approx(1)
    assert np.ptp(busy._margin_terms(table).sum(axis=1) - busy.decision_function(table)) < 1e-4
    stopped = CSBoostClassifier(booster(name), loss=LOG, validation_fraction=0.3, **FLAT)
    stopped = pickle.loads(pickle.dumps(stopped.fit(table, Y, fit_params=params)))
    _, held = hold_out(0.3, table, Y)
    held_out_loss = LOG(Y[held], stopped.predict_proba(table)[held, 1], **FLAT)
    assert stopped.validation_loss_.min() == pytest.approx(held_out_loss, abs=1e-4)


def test_catboost_cannot_continue_on_categories():
    model = CSBoostClassifier(booster("cat"), **FLAT).fit(FRAME, Y)
    with pytest.raises(ValueError, match="init_model"):
        model.fit(FRAME, Y, fit_params={"init_model": model.estimator_})


@every_booster
@each("start", [np.full(len(Y), -1.5), X[:, 0]], ids=["constant", "per row"])
def test_starting_margins_reach_the_evaluation_sets(name, start):
    key, constant = ROW_START[name], np.ptp(start) == 0
    model = CSBoostClassifier(booster(name, **{"use_best_model": False} if name == "cat" else {}), loss=LOG, **FLAT)
    model.fit(X[:160], Y[:160], fit_params={key: start[:160], "eval_set": [(X[160:], Y[160:], {key: start[160:]})]})
    margin = model.decision_function(X[160:]) + (0 if constant else start[160:])
    assert model.validation_loss_[0, -1] == pytest.approx(LOG(Y[160:], expit(margin), **FLAT), abs=1e-4)
    if not constant:
        with pytest.raises(ValueError, match=key):
            model.predict(X)
        with pytest.raises(ValueError, match=key):
            model.fit(X, Y, fit_params={key: start, "eval_set": [(X, Y)]})


@every_booster
def test_a_splitter_stops_on_its_last_split(name):
    key, start = ROW_START[name], X[:, 0]
    split = CSBoostClassifier(booster(name), cv=TimeSeriesSplit(3), **FLAT).fit(X, Y, fit_params={key: start})
    by_hand = {key: start[:180], "eval_set": [(X[180:], Y[180:], {key: start[180:]})]}
    expected = CSBoostClassifier(booster(name), **FLAT).fit(X[:180], Y[:180], fit_params=by_hand)
    np.testing.assert_allclose(split.validation_loss_, expected.validation_loss_)


@whole_table_boosters
def test_a_stopping_callback_is_the_user_s_rule(name):
    if name == "xgb":
        rule = xgboost.callback.EarlyStopping(rounds=35, metric_name="auc", maximize=True)
        estimator, params = booster(name, 400, callbacks=[rule]), {}
    else:
        estimator, params = booster(name, 400), {"callbacks": [lightgbm.early_stopping(35, verbose=False)]}
    model = CSBoostClassifier(estimator, loss=LOG, validation_fraction=0.3, **FLAT)
    history = model.fit(X, Y, fit_params=params).validation_loss_[0]
    assert len(history) - 1 - history.argmin() == 35


@each("named", [True, False])
@each("settings", [{"validation_fraction": 0.3}, {"cv": 3}])
def test_early_stopping_keeps_customers_and_copies_together(named, settings):
    rng = np.random.default_rng(0)
    who = np.arange(300).repeat(6)
    table = rng.normal(size=(300, 4))[who] + named * 1e-3 * rng.normal(size=(1800, 4))
    model = CSBoostClassifier(fp_cost=1, fn_cost=1, **settings)
    model.fit(table, (rng.random(300) < 0.5)[who], groups=who if named else None)
    assert model.validation_loss_.min() > 0.4  # nothing can be learnt, so the truth is 0.5


@each(
    "name, setting",
    [
        ("xgb", {"num_class": 2}),
        ("lgbm", {"boosting": "random_forest"}),
        ("lgbm", {"pos_subsample": 0.5}),
        ("lgbm", {"sigmoid": 2}),
        ("lgbm", {"boosting_type": "dart"}),
        ("cat", {"class_names": [1, 0]}),
        ("cat", {"auto_class_weights": "Balanced"}),
        ("cat", {"target_border": 0.5}),
        ("cat", {"eval_fraction": 0.2}),
    ],
)
def test_settings_that_cannot_serve_are_refused_by_name(name, setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        CSBoostClassifier(booster(name, **setting), validation_fraction=0.3).fit(X, Y, **COSTS)


@each("loss", [None, LOG])
def test_xgboost_as_a_forest(loss):
    x = np.repeat([[0.0], [1.0]], [2000, 100], axis=0)
    y = np.r_[np.zeros(2000), np.arange(100) < 30]
    forest = booster("xgb", 1, num_parallel_tree=5, learning_rate=1, subsample=0.8)
    for fn_cost, expected in [(1.5, [0, 0]), (4, [0, 1])]:
        assert (
            list(CSBoostClassifier(forest, loss=loss).fit(x, y, fp_cost=1, fn_cost=fn_cost).predict(x[[0, -1]]))
            == expected
        )
    with pytest.raises(ValueError, match="XGBRFClassifier"):
        CSBoostClassifier(xgboost.XGBRFClassifier(), loss=loss).fit(X, Y, **COSTS)


@every_booster
def test_a_bad_start_does_not_lose_to_the_blanket_policy(name):
    model = CSBoostClassifier(booster(name, 2), fp_cost=1, fn_cost=1).fit(X, Y, fit_params={ROW_START[name]: 4.0})
    assert model.score(X, Y) >= -Y.mean()


@every_booster
@each("form", ["cost", "log"])
def test_it_trains_on_gains_alone(name, form):
    model = CSBoostClassifier(booster(name, 30))
    model._fit(X, loss_from_gains(X[:, 0], form=form))
    assert np.mean((model._margin(X) > 0) == (X[:, 0] > 0)) > 0.95


@whole_table_boosters
def test_a_weak_signal_loses_next_to_nothing(name):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(12_000, 10))
    risk = expit(0.3 * table[:, :4].sum(axis=1) - 1)
    estimator = None if name == "xgb" else lightgbm.LGBMClassifier(n_jobs=1, verbose=-1)
    model = CSBoostClassifier(estimator, fp_cost=1, fn_cost=10).fit(table[:2000], rng.random(2000) < risk[:2000])
    cost = np.where(model.predict(table), 1 - risk, 10 * risk)[2000:].mean()
    assert cost < 1.05 * (1 - risk[2000:]).mean()


@every_booster
def test_rows_of_small_stake_are_learnt_too(name):
    x = np.repeat([[0.0], [1.0]], 100, axis=0)
    gain = np.r_[np.full(100, -25.0), np.tile([555.0, -115.0], 50)]
    model = CSBoostClassifier(booster(name, 100)).fit(x, gain > 0, fp_cost=abs(gain), fn_cost=abs(gain))
    assert list(model.predict(x[[0, -1]])) == [0, 1]


@each("n, events", [(8, 4), (20, 3), (20_000, 10)])
def test_tiny_tables_and_rare_events_are_learnt(n, events):
    y = np.arange(n) < events
    assert np.array_equal(CSBoostClassifier(fp_cost=1, fn_cost=2).fit(1.0 * y[:, None], y).predict(1.0 * y[:, None]), y)
