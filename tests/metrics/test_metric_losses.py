"""What a loss says about itself is true, and training follows a subclass's own methods."""

import numpy as np
import pytest
from conformance import AMOUNT, X, Y
from pytest import approx
from scipy.optimize import approx_fprime
from scipy.special import expit

from empulse_nb import metrics as M
from empulse_nb.metrics.expected_cost import loss_from_gains
from empulse_nb.models import CSBoostClassifier, CSLogitClassifier
from empulse_nb.optimizers.population import population_scorer
from empulse_nb.recipes import generic_matrix

each = pytest.mark.parametrize
EVENTS = Y == 1
COSTS = {"fp_cost": 2.0, "fn_cost": AMOUNT}
MARGINS = np.random.default_rng(0).normal(size=(3, len(Y)))
WEIGHT = np.arange(len(Y)) % 3 + 0.5
STRATEGIES = [M.Cost, M.Profit, M.Savings, M.LogCost, M.MaxProfit, M.EmpiricalMaxProfit, M.AUEPC]
METRICS = [M.Metric(generic_matrix(), strategy()) for strategy in STRATEGIES]
METRICS += [M.MixtureMetric([(0.5, m, {"tp_cost": -1}), (0.5, m, {"tp_cost": 5})]) for m in METRICS[2:5]]


@each("metric", METRICS)
def test_a_loss_describes_itself_truly(metric):
    loss = metric.bind(EVENTS, COSTS, WEIGHT)
    values = np.array([loss.at_margin(margin) for margin in MARGINS])
    assert population_scorer(loss)(MARGINS) == approx(values)
    assert sum(share * population_scorer(part)(MARGINS) for share, part in loss.components) == approx(values)
    assert population_scorer(loss.take(slice(10)).joined([loss.take(slice(10, None))]))(MARGINS) == approx(values)
    assert loss.has_gradient == metric.empty_loss.has_gradient == (M.Capability.LOGIT_OBJECTIVE in metric.capabilities)
    if loss.form:
        plain = loss_from_gains(loss.gain, WEIGHT, loss.form)
        assert np.diff(population_scorer(plain)(MARGINS)) == approx(np.diff(values))
    lines = loss.gain_lines()
    if lines:
        best = max(0, lines.gains[0, np.argsort(-MARGINS[0])].cumsum().max())
        assert lines.idle - best / WEIGHT.sum() == approx(values[0])


def test_a_loss_from_gains_is_the_regret():
    loss = loss_from_gains([5, -2, 1, 0], np.array([1.0, 2, 1, 1]))
    assert loss.value(np.array([1.0, 1, 0, 1])) == approx((2 * 2 + 1) / 5)
    assert loss.best_cut(np.array([4.0, 3, 2, 1])) == (4, 5)
    assert loss.costs.gain(loss.y).tolist() == [5, -2, 1, 0]
    assert loss.take([1, 2]).weighted_gain.tolist() == [-4, 1]
    assert not loss.take([1]).joined([loss]).labelled


@each("metric", METRICS[:4])
def test_the_gradient_is_the_slope_of_the_score(metric):
    score = expit(MARGINS[0])
    numerical = len(Y) * approx_fprime(score, lambda s: metric(Y, s, **COSTS))
    assert metric.strategy.gradient(Y, score, **COSTS) == approx(numerical, rel=1e-3, abs=1e-3)


class Rescored(M.Cost):
    def score(self, y_true, y_score, sample_weight=None, **parameters):
        return super().score(y_true, y_score, sample_weight=sample_weight, **parameters | {"fp_cost": 2})


class Regraded(Rescored):
    def gradient(self, y_true, y_score, **parameters):
        return super().gradient(y_true, y_score, **parameters | {"fp_cost": 2})


@each("model", [CSLogitClassifier, CSBoostClassifier])
@each("mixed", [False, True])
def test_training_follows_a_subclass_or_refuses_it_by_name(model, mixed):
    def acts(strategy):
        metric = M.Metric(generic_matrix(), strategy)
        loss = M.MixtureMetric([(1, metric, {})]) if mixed else metric
        return model(loss=loss).fit(X, Y, fp_cost=1, fn_cost=5).predict(X).sum()

    assert acts(Regraded()) < acts(M.Cost())
    with pytest.raises(ValueError, match="Rescored"):
        acts(Rescored())


def test_overriding_a_threshold_leaves_training_alone():
    class Fixed(M.Cost):
        def optimal_threshold(self, y_true, y_score, **parameters):
            return 0.25

    own, plain = (M.Metric(generic_matrix(), strategy).bind(EVENTS, COSTS) for strategy in (Fixed(), M.Cost()))
    assert own.threshold(MARGINS[0]) == 0.25 and own.form == "cost" and not own.takes_weights
    assert own.derivatives(MARGINS[0])[1] == approx(plain.derivatives(MARGINS[0])[1])
