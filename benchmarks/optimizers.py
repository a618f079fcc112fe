"""Fitting linear models by evolution and by first-order steps."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import OURS, THEIRS, Case, table

COSTS = {"fn_cost": 12.0, "fp_cost": 2.0}  # the same for all rows, since empulse's MaxProfit averages them


def evolve(n_rows: int, name: str, settings: dict[str, Any], lib: Any) -> Any:
    X, y, _ = table(n_rows, 20, seed=11)
    model = lib.models.ProfLogitClassifier(optimizer=getattr(lib.optimizers, name)(**settings))
    return partial(model.fit, X, y, **COSTS)


def evolve_uncertain(lib: Any) -> Any:
    X, y, _ = table(2000, 20, seed=11)
    optimizer = lib.optimizers.GeneticAlgorithmOptimizer(max_iter=50, random_state=0)
    return partial(lib.models.ProfLogitClassifier(loss=lib.metrics.empc_score, optimizer=optimizer).fit, X, y)


def profit(n_rows: int, metric: str, costs: dict[str, float], model: Any) -> float:
    X, y, _ = table(n_rows, 20, seed=11)
    return getattr(OURS.metrics, metric)(y, X @ np.ravel(model.coef_), **costs)


def step(shape: tuple[int, int], name: str, settings: dict[str, Any], lib: Any) -> Any:
    X, y, costs = table(*shape, seed=11)
    return partial(lib.models.CSLogitClassifier(optimizer=getattr(lib.optimizers, name)(**settings)).fit, X, y, **costs)


def fewer_steps(shape: tuple[int, int], name: str, settings: dict[str, Any], lib: Any) -> Any:
    """Ours starts from a convex fit, so a twentieth of the steps takes it past where empulse ends."""
    return step(shape, name, settings if lib is THEIRS else settings | {"max_iter": 50}, lib)


def scheduled(lib: Any) -> Any:
    schedule = lib.optimizers.WarmupSchedule(50, lib.optimizers.CosineAnnealingSchedule(0.05, 1e-4, 450))
    return step((20_000, 20), "Adam", {"lr_schedule": schedule, "max_iter": 500}, lib)


def objective(model: Any) -> float:
    return model.result_.fun


def cases() -> Iterator[Case]:
    genetic = "GeneticAlgorithmOptimizer"
    for n_rows, label, name, settings, target in [
        (2000, "genetic", genetic, {"random_state": 0}, 10),
        (2000, "memetic", "MemeticOptimizer", {}, 10),
        (50_000, "genetic", genetic, {"random_state": 0}, 10),
        (50_000, "memetic", "MemeticOptimizer", {}, 10),
    ]:
        prepare, quality = partial(evolve, n_rows, name, settings), partial(profit, n_rows, "max_profit_score", COSTS)
        yield Case(f"ProfLogit fit, {label}, {n_rows:,} x 20", prepare, target, quality, "maximum profit")
    quality = partial(profit, 2000, "empc_score", {})
    yield Case("ProfLogit fit, EMPC, 50 generations, 2,000 x 20", evolve_uncertain, 2, quality, "EMPC")
    for name in ("SGD", "RMSProp", "Adam", "ScipyOptimizer"):
        for shape in ((2000, 20), (200_000, 50)):
            label = f"CSLogit fit, {name}, {shape[0]:,} x {shape[1]}"
            yield Case(label, partial(step, shape, name, {}), 2, objective, "objective")
    batches = partial(step, (200_000, 50), "Adam", {"batch_size": 256, "random_state": 0})
    yield Case("CSLogit fit, Adam in batches of 256, 200,000 x 50", batches, 2, objective, "objective")
    yield Case("CSLogit fit, Adam on a schedule, 20,000 x 20", scheduled, 2, objective, "objective")
    for name, label, shape, settings in [
        ("SGD", "SGD", (2000, 20), {}),
        ("Adam", "Adam", (2000, 20), {}),
        ("Adam", "Adam in batches of 256", (200_000, 50), {"batch_size": 256, "random_state": 0}),
    ]:
        label = f"CSLogit fit, {label}, 50 steps against 1,000, {shape[0]:,} x {shape[1]}"
        yield Case(label, partial(fewer_steps, shape, name, settings), 2, objective, "objective")
