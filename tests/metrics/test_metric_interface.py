"""Refusals, capabilities and the points of extension."""

import numpy as np
import pytest
import sympy as sp
import sympy.stats as st
from conformance import AMOUNT, X, Y
from pytest import approx
from scipy.optimize import approx_fprime

from empulse_nb import metrics as M
from empulse_nb.models import CSLogitClassifier
from empulse_nb.recipes import generic_matrix

y, s = [1, 0, 1], [0.9, 0.5, 0.2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fp_cost": np.nan}, "fp_cost is nan"),
        ({"fp_cost": "3"}, "fp_cost is '3'"),
        ({"fp_cost": None}, "fp_cost is None"),
        ({"fp_cost": [1, None, 2]}, "fp_cost is missing at position 1"),
        ({"fp_cost": np.ma.array([1, 2, 3], mask=[0, 1, 0])}, "position 1"),
        ({"fp_cost": [1]}, "fp_cost has 1 values for 3 rows"),
        ({"fp_cots": 1}, "Did you mean 'fp_cost'"),
        ({"baseline": "zero"}, "'baseline' is not a parameter"),
        ({"y_score": np.ones((3, 2))}, "y_score has shape"),
        ({"y_score": [3.0, 0, 0]}, "probabilities"),
        ({"y_true": [], "y_score": []}, "y_true is empty"),
        ({"pos_label": "yes"}, "not a label"),
        ({"sample_weight": [0, 0, 0]}, "all zero"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        M.expected_cost_loss(**{"y_true": y, "y_score": s, "fn_cost": 5} | change)


def test_a_metric_is_not_changed_through_its_matrix():
    matrix = M.CostMatrix().add_fp_cost("a").set_default(a=3)
    metric = M.Metric(matrix, M.Cost())
    for changed in (matrix, metric.cost_matrix):
        changed.add_fp_cost(100).set_default(a=9)
    assert metric(y, s) == approx(0.5) and metric.fp_cost == sp.Symbol("a")


def test_constraints_hold_for_aliases_and_can_be_skipped():
    with pytest.raises(ValueError, match=r"accept_rate is 1\.5"):
        M.mpc_score(y, s, gamma=[0.2, 1.5, 0.2])
    assert M.mpc_score(y, s, accept_rate=1.5, validate=False) == approx((2 * 284 - 11) / 3)


def test_thresholds_from_costs_alone():
    threshold = M.expected_cost_loss.optimal_threshold
    assert threshold([], [], fp_cost=1, fn_cost=[1, 3]) == approx([0.5, 0.25])
    with pytest.warns(UserWarning, match="clipped"):
        assert threshold([], [], tp_cost=10, fp_cost=10, fn_cost=[0, 5, 20]) == approx([1, 1, 0.5])
    with pytest.raises(ValueError, match="No threshold exists"):
        threshold([], [], tp_cost=1, fp_cost=1)


def test_an_uncertain_threshold_is_the_best_cut_on_average():
    assert M.empc_score.optimal_threshold(y, s, clv=40) == M.mpc_score.optimal_threshold(y, s, clv=40) == approx(0.7)


@pytest.mark.parametrize("strategy", [M.Cost, M.Savings, M.LogCost, M.MaxProfit, M.EmpiricalMaxProfit, M.AUEPC])
def test_capabilities_say_which_methods_answer(strategy):
    metric, costs = M.Metric(generic_matrix(), strategy()), {"tp_cost": 0, "tn_cost": 0, "fp_cost": 1, "fn_cost": 5}
    built = metric.strategy
    calls = {
        "optimal_threshold": lambda: metric.optimal_threshold(y, s, **costs),
        "optimal_rate": lambda: metric.optimal_rate(y, s, **costs),
        "logit_objective": lambda: built.logit_objective(np.eye(3), y, 1.0, 1.0, True, **costs)(np.ones(3))[1],
        "boost_objective": lambda: built.gradient_boost_objective(y, s, **costs),
        "precomputed_boost_objective": lambda: built.prepare_boost_objective(y, **costs),
    }
    for name, call in calls.items():
        if M.Capability(name) in metric.capabilities:
            assert np.isfinite(call()).all()
        else:
            with pytest.raises(NotImplementedError, match=strategy.__name__):
                call()


def test_soft_threshold_leaves_the_l1_part_to_the_proximal_step():
    features, w, costs = np.c_[np.ones(len(Y)), X], np.linspace(-1, 1, 6), {"a": 2.0, "b": AMOUNT}
    strategy = M.Metric(M.CostMatrix().add_fp_cost("a").add_fn_cost("b"), M.Cost()).strategy
    whole, soft = (strategy.logit_objective(features, Y, 0.1, 0.5, flag, True, **costs) for flag in (False, True))
    assert whole.logit_gradient(w) == approx(approx_fprime(w, whole.logit_loss), abs=1e-5)
    assert whole.logit_gradient(w) - soft.logit_gradient(w) == approx(soft.penalty.l1_weight * np.sign([0, *w[1:]]))


def test_three_random_variables_and_their_expectation():
    a, b, c = st.Uniform("a", 0, 2), st.Normal("b", 3, 1), st.Exponential("c", 0.5)
    metric = M.Metric(M.CostMatrix().add_fp_cost((a * b) ** 2 + c), M.Cost())
    assert metric([0], [1.0]) == approx(4 / 3 * 10 + 2, rel=1e-3)


class OwnProfit(M.MetricStrategy):
    def __init__(self):
        super().__init__("own profit", M.Direction.MAXIMIZE)

    def score(self, y_true, y_score, **parameters):
        return -self.costs(**parameters).mean(y_true, y_score)

    def gradient(self, y_true, y_score, **parameters):
        return self.costs(**parameters).gain(y_true)


class OwnObjective(OwnProfit):
    def logit_objective(self, features, y_true, C, l1_ratio, fit_intercept, **parameters):
        class Bowl(M.LogitObjective):
            def data_loss(self, weights):
                return np.sum((weights - parameters["fp_cost"]) ** 2)

            def data_gradient(self, weights):
                return 2 * (weights - parameters["fp_cost"])

        return Bowl()


def fit(loss):
    return CSLogitClassifier(loss=loss).fit(X, Y, fn_cost=AMOUNT, fp_cost=2)


def test_own_strategies_and_mixtures_train_a_logit():
    halves = M.MixtureMetric([M.MixtureComponent(0.5, M.expected_cost_loss, {})] * 2)
    for loss in (M.Metric(generic_matrix(), OwnProfit()), halves):
        assert fit(loss).coef_ == approx(fit(None).coef_, abs=1e-4)
    assert fit(M.Metric(generic_matrix(), OwnObjective())).coef_ == approx([2] * 5)


def test_a_mixture_passes_on_options_and_fixed_values():
    parts = [M.MixtureComponent(w, M.expected_savings_score, {"fp_cost": fp}) for w, fp in ((0.25, 1), ("w", 2))]
    each = [M.expected_savings_score(y, s, fn_cost=5, fp_cost=fp, baseline="zero") for fp in (1, 2)]
    mixed = M.MixtureMetric(parts)(y, s, fn_cost=5, fp_cost=99, w=2, baseline="zero")
    assert mixed == approx(np.dot([0.25, 2], each))
    assert M.MixtureMetric(parts).optimal_threshold([], [], fn_cost=5, w=0.75) == approx(1.75 / 6.75)


def test_a_rate_that_follows_from_costs_needs_no_labels():
    mixture = M.MixtureMetric([M.MixtureComponent(1, M.expected_cost_loss, {})])
    for metric in (M.expected_cost_loss, mixture):
        assert metric.optimal_rate([], s, fp_cost=1, fn_cost=[3, 3, 3]) == approx(2 / 3)
    with pytest.raises(ValueError, match="y_true is empty"):
        M.mpc_score.optimal_rate([], s)


def test_a_mixture_can_skip_its_constraints_for_a_threshold_too():
    mixture = M.MixtureMetric([M.MixtureComponent(1, M.mpc_score, {})])
    assert mixture.optimal_threshold(y, s, accept_rate=1.5, validate=False) == 0


def test_a_strategy_takes_the_names_of_its_metric():
    strategy = M.mpc_score.strategy
    assert strategy.score(y, s, accept_rate=0.5) == M.mpc_score(y, s, gamma=0.5)
    with pytest.raises(ValueError, match="Did you mean 'clv'"):
        strategy.score(y, s, clvv=3)
    with pytest.raises(ValueError, match=r"No value for \['b'\]"):
        M.Cost().build(0, 0, "a", "b").score(y, s, a=1)


def test_each_row_can_have_its_own_chance_of_a_yes():
    accepts = st.Bernoulli("accepts", sp.Symbol("p"), succ=-10, fail=2)
    matrix = M.CostMatrix().add_tp_cost(accepts).add_fp_cost(1)
    assert M.Metric(matrix, M.Cost())(y, [1, 0, 1], p=[0.5, 0, 0.25]) == approx((-4 - 1) / 3)
    assert M.Metric(matrix, M.MaxProfit())(y, s, p=0.25) == approx(0.25 * 19 / 3)


def test_the_bounds_of_a_mixture_hold_under_every_name():
    mixture = M.MixtureMetric([M.MixtureComponent(1, M.mpc_score, {})]).constrain("accept_rate", 0, 0.4)
    assert mixture(y, s, gamma=0.4) == M.mpc_score(y, s, gamma=0.4)
    with pytest.raises(ValueError, match=r"gamma is 0\.9"):
        mixture(y, s, gamma=0.9)


@pytest.mark.parametrize("cell", ["tp", "tn", "fp", "fn"])
def test_a_benefit_is_a_negative_cost_in_its_own_cell(cell):
    matrix = getattr(getattr(M.CostMatrix(), f"add_{cell}_cost")(5), f"add_{cell}_benefit")(2)
    assert (getattr(matrix, f"{cell}_cost"), getattr(matrix, f"{cell}_benefit"), sum(matrix.cells)) == (3, -3, 3)


def test_the_penalty_from_a_scale_and_for_more_rows():
    penalty = M.ElasticNetPenalty.from_scale(objective_scale=6, C=2, l1_ratio=1, fit_intercept=True, n_samples=3)
    weights = np.array([9.0, -4.0])
    assert (penalty.value(weights), penalty.with_n_samples(12).value(weights)) == approx((4, 1))


def test_only_losses_that_are_not_linear_in_the_score_need_a_fresh_boosting_gradient():
    strategies = M.Cost(), M.Savings(), M.LogCost(), M.MaxProfit()
    assert [strategy.requires_dynamic_boost_objective for strategy in strategies] == [False, False, True, True]
