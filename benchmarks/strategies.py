"""A user's own matrix under each strategy: scoring with it, training on it, and calling its objectives directly."""

from collections.abc import Iterator
from functools import partial
from itertools import count, islice
from typing import Any

import numpy as np
import sympy as sp
from sympy import stats

from benchmarks.harness import OURS, Case, table
from benchmarks.metrics import scored

ACCEPT, VALUE, CLV = stats.Beta("accept", 6, 14), stats.Gamma("value", 8, 25), sp.Symbol("clv")
BENEFITS = {
    "known costs": 0.3 * CLV - 4,
    "one random variable": ACCEPT * CLV - 4,
    "two random variables": ACCEPT * (VALUE + CLV / 10) - 4,
    "a curved random cost": sp.sqrt(ACCEPT) * CLV - 4,
}
PER_ROW = "Cost", "Profit", "Savings", "LogCost", "EmpiricalMaxProfit", "EmpiricalMinCost", "AUEPC"


def metric(lib: Any, strategy: str, benefit: str = "known costs", **settings: Any) -> Any:
    matrix = lib.metrics.CostMatrix().add_tp_benefit(BENEFITS[benefit]).add_fp_cost(sp.Integer(11))
    return lib.metrics.Metric(matrix.add_fn_cost(CLV / 100), getattr(lib.metrics, strategy)(**settings))


def score(strategy: str, benefit: str, settings: dict[str, Any], n: int, lib: Any) -> Any:
    y, risk, clv = scored(n, "")
    return partial(metric(lib, strategy, benefit, **settings), y, risk, clv=clv if strategy in PER_ROW else 200.0)


def new_belief(method: str, lib: Any) -> Any:
    """Each call changes the distribution, so nothing that is kept between calls helps."""
    benefit = stats.Beta("accept", sp.Symbol("a"), 14) * 200 - 4
    matrix, fresh = lib.metrics.CostMatrix().add_tp_benefit(benefit).add_fp_cost(sp.Integer(11)), count()
    emp = lib.metrics.Metric(matrix, lib.metrics.MaxProfit(integration_method=method, random_state=0))
    return lambda: emp(*scored(1500, "")[:2], a=6.5 + next(fresh) / 1000)


def mixture(n: int, lib: Any) -> Any:
    parts = [lib.metrics.MixtureComponent(0.5, metric(lib, "MaxProfit"), {"clv": clv}) for clv in (100.0, 300.0)]
    return partial(lib.metrics.MixtureMetric(parts), *scored(n, "")[:2])


def cut_at_share(n: int, lib: Any) -> Any:
    return partial(lib.metrics.classification_threshold, *scored(n, "")[:2], 0.1)


def train(strategy: str, benefit: str, n: int, lib: Any) -> Any:
    X, y, _ = table(n, 20, seed=31)
    return partial(lib.models.CSLogitClassifier(loss=metric(lib, strategy, benefit)).fit, X, y, clv=200.0)


def profit(benefit: str, n: int, model: Any) -> float:
    X, y, _ = table(n, 20, seed=31)
    return metric(OURS, "MaxProfit", benefit)(y, X @ np.ravel(model.coef_), clv=200.0)


def logit_gradient(strategy: str, n: int, lib: Any) -> Any:
    X, y, _ = table(n, 20, seed=31)
    settings = {"C": 1.0, "l1_ratio": 0.5, "fit_intercept": True, "clv": 200.0}
    objective = metric(lib, strategy).strategy.logit_objective(np.c_[np.ones(n), X], y, **settings)
    return partial(objective.logit_loss_gradient, np.full(21, 0.1))


def boost_gradient(strategy: str, n: int, lib: Any) -> Any:
    y, risk, _ = scored(n, "")
    return partial(metric(lib, strategy).strategy.gradient_boost_objective, y, risk, clv=200.0)


def generations(lib: Any) -> Any:
    def search() -> float:
        steps = lib.optimizers.Generation(random_state=0).optimize(lambda w: -float(w @ w), [(-5, 5)] * 10)
        return [step.result.fun for step in islice(steps, 50)][-1]

    return search


def cases() -> Iterator[Case]:
    for n in (1500, 400_000):
        kinds: list[tuple[str, str, dict[str, Any]]] = [(name, "known costs", {}) for name in (*PER_ROW, "MinCost")]
        kinds += [("MaxProfit", benefit, {}) for benefit in BENEFITS]
        kinds += [
            ("MaxProfit", "one random variable", {"integration_method": method, "random_state": 0})
            for method in ("quad", "monte-carlo", "quasi-monte-carlo")
        ]
        for strategy, benefit, settings in kinds:
            name = f"{strategy}, {settings.get('integration_method', benefit)}, {n:,} rows"
            yield Case(name, partial(score, strategy, benefit, settings, n), 2, float, "value")
        yield Case(f"MixtureMetric, {n:,} rows", partial(mixture, n), 2, float, "value")
        yield Case(f"classification_threshold, {n:,} rows", partial(cut_at_share, n), 2, float, "value")
    for method in ("auto", "quad", "monte-carlo", "quasi-monte-carlo"):
        yield Case(f"MaxProfit, {method}, a new distribution in each call, 1,500 rows", partial(new_belief, method))
    for n in (1500, 50_000):
        for strategy, benefit in [("LogCost", "known costs"), *(("MaxProfit", b) for b in [*BENEFITS][:2])]:
            name, quality = f"CSLogit fit on {strategy}, {benefit}, {n:,} x 20", partial(profit, benefit, n)
            yield Case(name, partial(train, strategy, benefit, n), 2, quality, "maximum profit")
        for strategy in ("Cost", "LogCost", "MaxProfit"):
            yield Case(f"logit_objective of {strategy}, {n:,} x 20", partial(logit_gradient, strategy, n))
        for strategy in ("LogCost", "MaxProfit"):
            yield Case(f"gradient_boost_objective of {strategy}, {n:,} rows", partial(boost_gradient, strategy, n))
    yield Case("Generation, 50 steps in 10 dimensions", generations, 2, float, "best value")
