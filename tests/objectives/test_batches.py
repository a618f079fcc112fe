"""Mini-batches and the design's kept product give what the plain computation gives."""

import pickle
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from empulse_nb.metrics import empc_score, expected_cost_loss, expected_log_cost_loss
from empulse_nb.objectives.logit_objective import Design, linear_objective
from empulse_nb.objectives.subsample import mini_batches

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 3))
Y = X[:, 0] + rng.normal(size=200) > 0.5
COSTS = {"tp_cost": 0.5, "tn_cost": -0.2, "fp_cost": 2.0, "fn_cost": rng.uniform(0, 9, 200)}
W = np.array([0.1, 1.0, -0.5, 0.3])


@pytest.mark.parametrize("weight", [None, rng.integers(0, 4, 200).astype(float)], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(
    ("metric", "costs"), [(expected_cost_loss, COSTS), (expected_log_cost_loss, COSTS), (empc_score, {})]
)
def test_a_batch_has_the_gradient_of_the_objective_on_its_rows(metric, costs, weight):
    objective = linear_objective(Design(X, True), metric.bind(Y, costs, weight), C=1.0, l1_ratio=0.5)
    for batch in islice(mini_batches(objective, len(X), 60, np.random.default_rng(1)), 3):
        expected = objective.with_indices(batch.rows).logit_gradient(W)
        np.testing.assert_allclose(batch.logit_gradient(W), expected, atol=1e-12)


def test_the_values_of_batches_average_to_the_loss():
    objective = linear_objective(Design(X, True), expected_cost_loss.bind(Y, COSTS), C=1.0, l1_ratio=0.5)
    batches = islice(mini_batches(objective, len(X), 150, np.random.default_rng(1)), 500)
    assert np.mean([batch.data_loss(W) for batch in batches]) == pytest.approx(objective.data_loss(W), rel=0.005)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(n_rows=st.integers(2, 30), share=st.floats(0.01, 0.99))
def test_a_batch_repeats_no_row_and_every_row_has_the_same_chance(n_rows, share):
    size = max(int(share * n_rows), 1)
    loss = expected_cost_loss.bind(Y[:n_rows], {"fp_cost": 1, "fn_cost": 3})
    objective = linear_objective(Design(X[:n_rows], True), loss, C=1.0, l1_ratio=1.0)
    drawn = [batch.rows for batch in islice(mini_batches(objective, n_rows, size, np.random.default_rng(0)), 1000)]
    assert all(len(set(rows)) == size for rows in drawn)
    np.testing.assert_allclose(np.bincount(np.ravel(drawn), minlength=n_rows) / 1000, size / n_rows, atol=0.07)


@pytest.mark.parametrize("intercept", [False, True])
def test_kept_margins_follow_the_weights_and_the_table(intercept):
    design = Design(X, intercept)
    weights = W[1 - intercept :].copy()
    design.margins(weights)[:] = 0  # a caller may change its margins
    np.testing.assert_allclose(design.margins(weights), np.asarray(design) @ weights)
    other = replace(design, X=X[::-1])
    np.testing.assert_allclose(other.margins(weights), np.asarray(other) @ weights)
    weights[-1] += 1
    np.testing.assert_allclose(other.margins(weights), np.asarray(other) @ weights)


def test_a_pickled_design_carries_no_other_table():
    empty = Design(X[:0], True)
    replace(empty, X=X).margins(W)
    assert len(pickle.dumps(empty)) < X.nbytes / 4
