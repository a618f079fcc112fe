import numpy as np
import pytest
from conformance import Conformance, X, Y
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import differential_evolution

from empulse_nb.metrics import empc_score, expected_cost_loss
from empulse_nb.models import ProfMEMPMClassifier, ProfMPMClassifier

MACHINES = pytest.mark.parametrize("machine", [ProfMPMClassifier, ProfMEMPMClassifier])
COSTS = {"fp_cost": 1, "fn_cost": 2}


class TestMPM(Conformance):
    def make(self):
        return ProfMPMClassifier()


class TestMEMPM(Conformance):
    def make(self):
        return ProfMEMPMClassifier()


class TestPenalisedMEMPM(Conformance):
    expected_failed_checks = {  # noqa: RUF012
        "check_sample_weight_equivalence_on_dense_data": "SLSQP gives six digits, and the check asks for seven"
    }

    def make(self):
        return ProfMEMPMClassifier(lambda_reg=0.01, penalty="l1")


def test_hand_example():
    """Means 2 and 6, deviations 3 and 1: a cut at 5 is one deviation from each."""
    model = ProfMPMClassifier(**COSTS, ridge_penalty=0).fit([[-1], [5], [5], [7]], [0, 0, 1, 1])
    assert [*model.coef_, model.intercept_, model.alpha_0_, model.alpha_1_] == pytest.approx([0.25, -1.25, 0.5, 0.5])


@MACHINES
@pytest.mark.parametrize("penalty, strength", [("l2", 0), ("l2", 0.05), ("l1", 0.05)])
def test_matches_a_global_search(machine, penalty, strength):
    x = X[:, :2] * [1, 5] + np.outer(Y, [2, 3])
    stakes = np.array([np.sum(1 - Y), 2 * Y.sum()]) / np.sum(1 + Y)

    def objective(line):
        scores = [sign * (x[label == Y] @ line[:2] + line[2]) for label, sign in ((0, -1), (1, 1))]
        margins = np.array([s.mean(axis=0) for s in scores])
        error = 1 / (1 + (margins / [s.std(axis=0) for s in scores]) ** 2)
        charge = np.abs(line[:2]).sum(axis=0) if penalty == "l1" else (line[:2] ** 2).sum(axis=0) / 2
        short = np.maximum((strength > 0) - margins, 0).sum(axis=0)
        return (error.max(axis=0) if machine is ProfMPMClassifier else stakes @ error) + strength * charge + 10 * short

    best = differential_evolution(objective, [(-4, 4)] * 3, seed=0, tol=1e-6, vectorized=True, updating="deferred")
    model = machine(**COSTS, penalty=penalty, lambda_reg=strength).fit(x, Y)
    assert objective(np.r_[model.coef_, model.intercept_]) == pytest.approx(best.fun, abs=1e-4)
    assert model.result_.success and model.result_.fun == pytest.approx(best.fun, abs=1e-4)


@MACHINES
@given(seed=st.integers(0, 999))
def test_guarantees_hold_on_the_training_rows(machine, seed):
    x = np.random.default_rng(seed).lognormal(np.outer(Y, [1, 2, 0]), 1)
    model = machine(**COSTS).fit(x, Y)
    right = model.predict(x) == Y
    assert right[Y == 1].mean() >= model.alpha_1_ and right[Y == 0].mean() >= model.alpha_0_


@MACHINES
def test_units_repeated_and_constant_columns(machine):
    x = np.c_[X * [1e-6, 1e6, 1, 1, 1] + [0, 0, 1e7, 0, 0], X[:, 3], np.full(len(Y), 0.1)]
    expected = machine(**COSTS).fit(X, Y).decision_function(X)
    np.testing.assert_allclose(machine(**COSTS, ridge_penalty=0).fit(x, Y).decision_function(x), expected, atol=1e-4)
    np.testing.assert_allclose(machine(**COSTS).fit(x, Y).decision_function(x), expected, atol=1e-4)


@MACHINES
@pytest.mark.parametrize("strength", [0, 0.1])
def test_separable_and_indistinguishable_classes(machine, strength):
    model = machine(**COSTS, lambda_reg=strength)
    assert model.fit([[0], [0], [1], [1]], [0, 0, 1, 1]).predict([[0], [1]]).tolist() == [0, 1]
    assert model.fit([[0], [1], [0], [1]], [0, 0, 1, 1]).predict([[0], [1]]).tolist() == [1, 1]


def test_only_the_mempm_follows_the_costs():
    cheap, dear = (ProfMEMPMClassifier(fp_cost=1, fn_cost=c).fit(X + Y[:, None], Y) for c in (1, 5))
    assert dear.alpha_1_ > cheap.alpha_1_ and dear.alpha_0_ < cheap.alpha_0_
    cheap, dear = (ProfMPMClassifier(fp_cost=1, fn_cost=c).fit(X, Y) for c in (1, 5))
    assert cheap.coef_ == pytest.approx(dear.coef_)


def test_random_costs_count_by_their_mean():
    expected = ProfMEMPMClassifier(tp_cost=-(0.3 * 190 - 1), fp_cost=11).fit(X, Y).coef_
    assert ProfMEMPMClassifier(loss=empc_score).fit(X, Y).coef_ == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    "bad", [{"penalty": "l0"}, {"lambda_reg": -1}, {"ridge_penalty": -1}, {"loss": expected_cost_loss}]
)
def test_bad_settings(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        ProfMPMClassifier(**bad).fit(X, Y, **COSTS)


def test_too_many_columns():
    with pytest.raises(ValueError, match="limit is 3000"):
        ProfMPMClassifier(**COSTS).fit(np.eye(4, 3001), [0, 0, 1, 1])
