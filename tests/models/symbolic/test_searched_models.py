"""What ProfLogit, ProfTree, ProfSR and the minimax machines all owe: weak signals, sampling weights, plain gains."""

import pickle
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from empulse_nb import models
from empulse_nb.metrics import max_profit_score, savings_score
from empulse_nb.metrics.expected_cost import loss_from_gains
from empulse_nb.models.core.guard import lead_is_luck
from empulse_nb.optimizers import Generation

each = pytest.mark.parametrize
MODELS = {
    "ProfLogit": partial(models.ProfLogitClassifier, optimizer_params={"max_iter": 30}),
    "ProfTree": partial(models.ProfTreeClassifier, max_iter=100, population_size=40, random_state=0),
    "ProfSR": partial(models.ProfSRClassifier, max_iter=5, population_size=200, random_state=0),
    "ProfMPM": models.ProfMPMClassifier,
    "ProfMEMPM": models.ProfMEMPMClassifier,
}
every_model = each("make", MODELS.values(), ids=MODELS)


def draw(seed, n, slope, level):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 10))
    return X, (rng.random(n) < expit(slope * X[:, :4].sum(axis=1) / 2 + level)) * 1


@every_model
@each("n, slope, level, fn_cost", [(600, 0.7, -1, 10), (2000, 0.7, -3.2, 4), (1000, 0, -1.1, 4)])
def test_a_weak_signal_loses_next_to_nothing(make, n, slope, level, fn_cost):
    costs = {"fp_cost": 1, "fn_cost": fn_cost}
    X_new, y_new = draw(99, 20_000, slope, level)
    saved = []
    for seed in range(3):
        X, y = draw(seed, n, slope, level)
        model = make(**costs).fit(X, y)
        assert savings_score(y, model.predict(X), **costs) >= -1e-12
        saved.append(savings_score(y_new, model.predict(X_new), **costs))
    assert np.mean(saved) > -0.05


@every_model
def test_a_moderate_signal_is_still_used(make):
    X_new, y_new = draw(99, 20_000, 0.7, -1.5)
    model = make(fp_cost=1, fn_cost=4).fit(*draw(0, 1000, 0.7, -1.5))
    assert savings_score(y_new, model.predict(X_new), fp_cost=1, fn_cost=4) > 0.1


@each("fit_intercept", [True, False])
@each("event", [0, 1])
def test_a_lucky_line_keeps_its_ranking_and_follows_the_blanket_policy(fit_intercept, event):
    X, y = draw(0, 600, 0.7, -1)
    labels = y if event else 1 - y
    model = MODELS["ProfLogit"](fp_cost=1, fn_cost=10, fit_intercept=fit_intercept, pos_label=event).fit(X, labels)
    assert np.all(model.predict(X) == event)
    assert max_profit_score(y, model.predict_proba(X)[:, event], fp_cost=1, fn_cost=10) > model.score(X, labels)
    assert np.any(model.set_params(C=1000).fit(X, labels).predict(X) != event)


@every_model
def test_nothing_jumps_at_a_whole_weight_and_its_unit_is_no_evidence(make):
    X, y = draw(0, 30_000, 1.5, -5)
    kept = (y == 1) | (np.random.default_rng(1).random(len(y)) < 1 / 50)
    X_new, y_new = draw(2, 30_000, 1.5, -5)
    costs = {"fp_cost": 1, "fn_cost": 47.3}
    saved = []
    for weight in np.where(y[kept], 1, 50), np.where(y[kept], 1, 50.0001), np.where(y[kept], 0.02, 1):
        model = make(**costs).fit(X[kept], y[kept], sample_weight=weight)
        saved.append(savings_score(y_new, model.predict(X_new), **costs))
    assert min(saved) > 0.15
    assert saved[1] == pytest.approx(saved[0], abs=0.01)  # a search on a staircase can branch on a rounding error
    if isinstance(model, models.ProfLogitClassifier):  # its penalty is 1 / (C × total weight), so make that equal
        model.set_params(C=50 * model.C).fit(X[kept], y[kept], sample_weight=weight)
        saved[2] = savings_score(y_new, model.predict(X_new), **costs)
    assert saved[2] == pytest.approx(saved[0], abs=0.03)


def test_a_leaf_counts_rows_whatever_their_weight():
    X, y = draw(0, 300, 2, -1)
    model = MODELS["ProfTree"](fp_cost=1, fn_cost=2, alpha=0.0, min_samples_leaf=25)
    leaves = model.fit(X, y, sample_weight=np.full(300, 50)).apply(X)
    sizes = np.unique(leaves, return_counts=True)[1]
    assert len(sizes) > 2 and sizes.min() >= 25


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.floats(1e-3, 1e3), st.floats(1e-3, 1e3))
def test_luck_ignores_the_units_of_money_and_of_weight_and_which_action_is_which(seed, money, unit):
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=400)
    gain = 0.3 * signal + rng.normal(size=400) - 0.2
    weight = rng.uniform(0, 2, 400)
    expected = lead_is_luck(loss_from_gains(gain, weight), signal > 0.5, 1)
    assert lead_is_luck(loss_from_gains(money * gain, unit * weight), signal > 0.5, 1) == expected
    assert lead_is_luck(loss_from_gains(-gain, weight), signal <= 0.5, 1) == expected


@every_model
@each("form", ["cost", "log"])
def test_gains_alone_are_enough_to_train_on(make, form):
    X, y = draw(0, 400, 2, -1)
    gain = 3 * X[:, 5] - 1
    model = make(fp_cost=1, fn_cost=1).fit(X, y)
    model._fit(X, loss_from_gains(gain, np.full(400, 0.5), form))
    assert gain @ model.predict(X) > 0.95 * gain.clip(min=0).sum()


@every_model
def test_a_stored_model_does_not_grow_with_the_rows(make):
    sizes = []
    for n in (500, 5000):
        X, _ = draw(0, n, 1, 0)
        amount = np.random.default_rng(0).uniform(1, 9, n)
        model = make(fp_cost=2).fit(X, X[:, 0] > 0, fn_cost=amount, sample_weight=amount)
        sizes.append(len(pickle.dumps(model)))
    assert sizes[1] < sizes[0] + 1000


@each("machine", [models.ProfMPMClassifier, models.ProfMEMPMClassifier])
def test_a_minimax_cut_that_loses_moves_to_the_best_one_and_keeps_its_word(machine):
    X, y = draw(0, 10_000, 1.3, -3.5)
    model = machine(fp_cost=1, fn_cost=2).fit(X, y)
    assert model.score(X, y) == pytest.approx(max_profit_score(y, model.decision_function(X), fp_cost=1, fn_cost=2))
    stayers = model.decision_function(X[y == 0])
    assert model.alpha_0_ == pytest.approx(1 / (1 + stayers.var() / stayers.mean() ** 2), rel=1e-4)
    assert model.alpha_1_ == 0 and model.decision_function(X[y == 1]).mean() < 0


def test_a_generation_shows_its_bounds_and_its_elitism():
    search = next(Generation(elitism=0.1, random_state=0).optimize(sum, [(-1, 2), (0, 3)]))
    assert search.elitism_fraction == 0.1
    assert search.lower_bounds.tolist() == [-1, 0] and search.upper_bounds.tolist() == [2, 3]
