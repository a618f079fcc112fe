"""The linear models and the boosters stay near the blanket policy on noise, and only there."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from scipy.special import expit
from xgboost import XGBClassifier

from empulse_nb import metrics, models
from empulse_nb.actions import CostTable
from empulse_nb.models.boosting import csboost
from empulse_nb.models.core.guard import lead_is_clear, lead_is_luck, loses_when_held_out

each = pytest.mark.parametrize
MODELS = {
    "CSLogit": models.CSLogitClassifier,
    "ProfLogit": partial(models.ProfLogitClassifier, optimizer_params={"max_iter": 30}),
    "MPM": models.ProfMPMClassifier,
    "MEMPM": models.ProfMEMPMClassifier,
    "XGBoost": partial(models.CSBoostClassifier, XGBClassifier(n_jobs=1)),
    "LightGBM": partial(models.CSBoostClassifier, LGBMClassifier(n_jobs=1, verbose=-1)),
    "CatBoost": partial(models.CSBoostClassifier, CatBoostClassifier(iterations=40, thread_count=1, verbose=0)),
}
every_model = each("make", MODELS.values(), ids=MODELS)
RISK = expit(-0.8)
NEW = np.random.default_rng(99).normal(size=(3000, 12))


def draw(n, strength=0.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 12))
    return X, rng.random(n) < expit(strength * X[:, 0] - 0.8)


def cost_on_noise(make, fn_cost, rows, seed):
    X, y = draw(250, seed=seed)
    rng = np.random.default_rng(1)
    given = {"fn_cost": fn_cost}
    if rows in ("copies", "numbered copies", "groups"):
        customer = np.arange(250).repeat(6)
        X, y = X[customer], y[customer]
    if rows == "groups":
        X = X + 0.01 * rng.normal(size=X.shape)
        given["groups"] = customer
    if rows == "numbered copies":
        X[:, -1] = np.arange(len(X)) - len(X) // 2
    if rows == "costs per row":
        given["fn_cost"] = fn_cost * rng.lognormal(-0.125, 0.5, 250)
    return np.where(make(fp_cost=1).fit(X, y, **given).predict(NEW), 1 - RISK, fn_cost * RISK).mean()


@every_model
@each("rows", ["distinct", "copies", "numbered copies", "groups", "costs per row"])
def test_noise_costs_about_as_much_as_the_blanket_policy(make, rows):
    """Any test is fooled by a sample now and then, so one of the four may be."""
    ratios = [
        cost_on_noise(make, fn_cost, rows, seed) / min(1 - RISK, fn_cost * RISK)
        for seed, fn_cost in enumerate([0.8, 1.2, 4, 8], start=20)
    ]
    assert sorted(ratios)[-2] < 1.02


@every_model
def test_a_signal_is_kept_and_a_refit_forgets_the_fallback(make):
    model = make(fp_cost=1, fn_cost=4).fit(*draw(250, seed=1))
    assert model.fallback_ is not None
    assert model.fit(*draw(600, strength=2)).fallback_ is None
    assert np.mean(model.predict(NEW) == (expit(2 * NEW[:, 0] - 0.8) > 0.2)) > 0.8


@every_model
def test_every_form_of_costs_gives_the_same_decisions(make):
    X, y = draw(200, strength=2)
    amount = np.random.default_rng(1).uniform(1, 5, 200)
    matrix = metrics.CostMatrix().add_fp_cost(1).add_fn_cost("amount")
    table = CostTable({"leave": {0: 0, 1: "amount"}, "act": {0: 1, 1: 0}})
    plain = make(fp_cost=1).fit(X, 1 * y, fn_cost=amount)
    for loss in matrix, table, metrics.Metric(matrix, plain.loss_.strategy):
        assert np.array_equal(make(loss=loss).fit(X, 1 * y, amount=amount).predict(X), plain.predict(X))


@each("loss", [None, metrics.expected_log_cost_loss, metrics.max_profit_score])
@each("name", ["XGBoost", "LightGBM"])
def test_a_booster_falls_back_under_any_loss_and_with_early_stopping(name, loss):
    for fraction in None, 0.25:
        model = MODELS[name](fp_cost=1, fn_cost=6, loss=loss, validation_fraction=fraction).fit(*draw(600))
        assert model.predict(NEW).mean() > 0.97


def test_b2boost_calls_nobody_on_noise():
    assert models.B2BoostClassifier(clv=150).fit(*draw(600)).predict(NEW).mean() < 0.01


@each("name", ["XGBoost", "LightGBM", "CatBoost"])
def test_a_clear_signal_is_not_cross_validated(name, monkeypatch):
    monkeypatch.setattr(csboost, "validated_cut", None)
    MODELS[name](fp_cost=1, fn_cost=2).fit(*draw(3000, strength=2.5))


@each("rate", ["learning_rate", "eta"])
@each(
    "booster",
    [XGBClassifier, partial(LGBMClassifier, verbose=-1), partial(CatBoostClassifier, thread_count=1, verbose=0)],
    ids=["XGBoost", "LightGBM", "CatBoost"],
)
def test_the_folds_get_fewer_and_longer_steps(booster, rate):
    estimator = booster(n_estimators=50, max_depth=2, **{rate: 0.1})
    fitted = models.CSBoostClassifier(estimator, fp_cost=1, fn_cost=2).fit(*draw(200, strength=2)).estimator_
    settings = csboost.backend_of(fitted).quick_copy(fitted).get_params()
    assert (settings["n_estimators"], settings["learning_rate"]) == pytest.approx((20, 0.25))
    assert "eta" not in settings


def test_copies_give_the_leaves_no_more_evidence():
    X, y = draw(200, strength=2)
    once, copied = (MODELS["XGBoost"](fp_cost=1, fn_cost=2).fit(X.repeat(k, 0), y.repeat(k)) for k in (1, 4))
    np.testing.assert_allclose(copied.decision_function(X), once.decision_function(X), atol=1e-3)


def test_the_check_leaves_no_trace_in_callbacks_or_output(capfd):
    calls = []
    counting = {"callbacks": [lambda _: calls.append(1)]}
    model = MODELS["LightGBM"](fp_cost=1, fn_cost=5).fit(*draw(300), fit_params=counting)
    assert model.fallback_ == "blanket policy" and len(calls) == 100
    loud = CatBoostClassifier(iterations=20, thread_count=1)
    models.CSBoostClassifier(loud, fp_cost=1, fn_cost=5).fit(*draw(300))
    assert capfd.readouterr().out.count("learn:") == 20


def test_a_row_is_one_observation_whatever_its_weight():
    """So a weight is as much evidence as a price, and a row without any is none."""
    rng = np.random.default_rng(0)
    y = rng.random(400) < 0.3
    weight = rng.choice([0.0, 1, 1000], 400, p=[0.1, 0.85, 0.05])
    weighted = metrics.expected_cost_loss.bind(y, {"fn_cost": 1, "fp_cost": 1}, weight)
    kept = weight > 0
    priced = metrics.expected_cost_loss.bind(y[kept], {"fn_cost": weight[kept], "fp_cost": weight[kept]})
    light_events = y & (weight == 1)
    for acts in light_events, y & (rng.random(400) < 0.3), y:
        for n_parameters in np.geomspace(0.001, 100, 40):
            for test in lead_is_clear, lead_is_luck:
                assert test(weighted, acts, n_parameters) == test(priced, acts[kept], n_parameters)


def test_held_out_rows_judge_several_actions():
    gain = np.random.default_rng(0).normal(size=(90, 3))
    assert not loses_when_held_out(gain, lambda train, test: gain[test].argmax(axis=1))
    assert loses_when_held_out(gain, lambda train, test: gain[test].argmin(axis=1))


@every_model
def test_an_identifier_is_left_out(make):
    X, y = draw(300, strength=2)
    frame = pd.DataFrame(X[:, :2], columns=["a", "b"]).assign(customer_id=np.arange(300))
    model = make(fp_cost=1, fn_cost=2).fit(frame, y)
    assert (model.coef_ if hasattr(model, "coef_") else model.feature_importances_)[-1] == 0
    assert len(model.columns_) == 3
