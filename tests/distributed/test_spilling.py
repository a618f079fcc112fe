"""Dask keeps a task's arguments for as long as it may have to run it again, so they must not hold on to a partition."""

import weakref

import numpy as np

from empulse_nb.distributed.dask_classifier import _loss_and_gradient
from empulse_nb.distributed.partitions import Part
from empulse_nb.metrics import expected_cost_loss
from empulse_nb.objectives.logit_objective import Design
from empulse_nb.objectives.penalty import ElasticNetPenalty


def test_a_task_lets_go_of_its_partition():
    X = np.random.default_rng(0).normal(size=(100, 3))
    loss = expected_cost_loss.bind(X[:, 0] > 0, {"fp_cost": 1, "fn_cost": 3})
    arguments = {"design": Design(np.empty((0, 3)), True), "penalty": ElasticNetPenalty(1, 1, loss.scale, 100, True)}
    _loss_and_gradient(Part(X, loss), np.zeros(4), **arguments)
    partition = weakref.ref(X)
    del X
    assert partition() is None
