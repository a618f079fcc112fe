"""Fitting the decision rules around a logistic regression, and deciding with them."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from sklearn.linear_model import LogisticRegression

from benchmarks.harness import Case, table
from empulse_nb.metrics import savings_score

COSTS = {"fp_cost": 1.0, "fn_cost": 5.0}


def fit(name: str, n: int, lib: Any) -> Any:
    X, y, _ = table(2 * n, 20)
    return partial(getattr(lib.models, name)(LogisticRegression(), **COSTS).fit, X[:n], y[:n])


def held_out(n: int, model: Any) -> float:
    X, y, _ = table(2 * n, 20)
    return savings_score(y[n:], model.predict(X[n:]), **COSTS)


def predict(name: str, rows: int, per_row: bool, lib: Any) -> Any:
    X, y, costs = table(100_000, 20)
    model = getattr(lib.models, name)(LogisticRegression(), **COSTS).fit(X[:5000], y[:5000])
    return partial(model.predict, X[:rows], **({"fn_cost": costs["fn_cost"][:rows]} if per_row else {}))


def alone(method: str, n: int, lib: Any) -> Any:
    X, y, _ = table(2 * max(n, 1000), 20)
    model = LogisticRegression().fit(X, y)
    return partial(model.fit, X[:n], y[:n]) if method == "fit" else partial(model.predict_proba, X[:n])


def cases() -> Iterator[Case]:
    for n in (2000, 100_000):
        yield Case(f"the regression alone, fit, {n:,} x 20", partial(alone, "fit", n), None)
    for n in (1, 100_000):
        yield Case(f"the regression alone, predict_proba, {n:,} x 20", partial(alone, "predict_proba", n), None)
    for name in ("CSThresholdClassifier", "CSRateClassifier"):
        for n in (2000, 100_000):
            yield Case(f"{name} fit, {n:,} x 20", partial(fit, name, n), 1, partial(held_out, n), "held-out savings")
        for rows, per_row in ((1, False), (100_000, False), (100_000, True)):
            label = f"{name} predict, {rows:,} x 20" + ", per-row costs" * per_row
            yield Case(label, partial(predict, name, rows, per_row))
