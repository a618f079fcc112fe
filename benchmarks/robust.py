"""RobustCS around CSLogit, with one training cost in fifty entered in cents."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Case, table
from empulse_nb.metrics import savings_score


def problem(n: int, p: int) -> tuple[Any, Any]:
    """A call that trains a library's model on spoilt costs, and the savings of a model on clean held-out rows."""
    X, y, costs = table(n + 20_000, p, seed=11)
    amount = costs["fn_cost"]
    spoilt = amount[:n] * np.where(np.arange(n) % 50, 1, 100)

    def fit(lib: Any) -> Any:
        model = lib.models.RobustCSClassifier(lib.models.CSLogitClassifier())
        return partial(model.fit, X[:n], y[:n], fn_cost=spoilt, fp_cost=2.0)

    return fit, lambda model: savings_score(y[n:], model.predict(X[n:]), fn_cost=amount[n:], fp_cost=2.0)


def predict(fit: Any, n: int, lib: Any) -> Any:
    return partial(fit(lib)().predict, table(max(n, 10), 20)[0][:n])


def cases() -> Iterator[Case]:
    for n, p in [(2000, 20), (200_000, 50)]:
        fit, savings = problem(n, p)
        yield Case(f"RobustCS fit, {n:,} x {p}", fit, 2, savings, "held-out savings")
    for n in (1, 100_000):
        yield Case(f"RobustCS predict, {n:,} x 20", partial(predict, problem(2000, 20)[0], n))
