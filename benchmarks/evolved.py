"""ProfTree and ProfSR.

Savings are those of each model's ranking, cut where it earns most on the training rows. That is our `predict`, and
kinder to empulse than its own.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import Case, part, table
from empulse_nb.metrics import max_profit_score, savings_score

TABLES = [table(40_000, 20, seed=seed) for seed in range(11, 16)]
HELD_OUT = slice(-20_000, None)


def rows_of(k: int, rows: slice, per_row: bool = True) -> tuple[Any, Any, dict[str, Any]]:
    X, y, costs = part(*TABLES[k], rows)
    return X, y, costs if per_row else costs | {"fn_cost": 12.0}


def fit(name: str, n: int, per_row: bool, options: dict[str, Any], lib: Any) -> Any:
    """Five tables, because one evolution says little."""
    make = partial(getattr(lib.models, f"{name}Classifier"), random_state=0, **options)
    return lambda: [make().fit(X, y, **costs) for X, y, costs in (rows_of(k, slice(n), per_row) for k in range(5))]


def savings(n: int, per_row: bool, rows: slice, models: list[Any]) -> float:
    def of(k: int, model: Any) -> float:
        X, y, costs = rows_of(k, slice(n), per_row)
        cut = max_profit_score.optimal_threshold(y, model.predict_proba(X)[:, 1], **costs)
        X, y, costs = rows_of(k, rows, per_row)
        return savings_score(y, model.predict_proba(X)[:, 1] > cut, **costs)

    return float(np.mean([of(k, model) for k, model in enumerate(models)]))


def predict(name: str, n: int, lib: Any) -> Any:
    model = getattr(lib.models, f"{name}Classifier")(random_state=0, max_iter=200 if name == "ProfTree" else 10)
    X, y, costs = rows_of(0, slice(2000))
    return partial(model.fit(X, y, **costs).predict, np.resize(TABLES[0][0], (n, 20)))


def cases() -> Iterator[Case]:
    for name, short in [("ProfTree", 200), ("ProfSR", 10)]:
        for n, per_row, options in [(2000, False, {}), (2000, True, {}), (20_000, True, {"max_iter": short})]:
            title = f"{name}, five fits, {n:,} x 20, {'per-row' if per_row else 'fixed'} costs"
            title += f", {short} generations" * bool(options)
            quality = partial(savings, n, per_row, HELD_OUT)
            yield Case(title, partial(fit, name, n, per_row, options), 2, quality, "held-out savings")
        for n in (1, 100_000):
            yield Case(f"{name} predict, {n:,} x 20", partial(predict, name, n))
    unpruned, quality = partial(fit, "ProfTree", 2000, True, {"alpha": 0.0}), partial(savings, 2000, True, slice(2000))
    yield Case("ProfTree, five fits, 2,000 x 20, alpha=0", unpruned, 2, quality, "training savings")
