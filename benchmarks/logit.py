"""Fitting CSLogit on generated and on real tables. Local minima make one table say little, so each case has several."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.preprocessing import scale

from benchmarks import real
from benchmarks.harness import Case, part, savings, table

KINDS: dict[str, dict[str, Any]] = {
    "noisy": {},
    "easy": {"n_informative": 2, "weights": [0.5], "flip_y": 0.01},
    "hard": {"class_sep": 0.5, "flip_y": 0.1},
    "2% events": {"weights": [0.98], "flip_y": 0.002},
    "0.2% events": {"weights": [0.998], "flip_y": 0},
    "wide": {"n_informative": 20},
}
TABLES = [  # rows, columns, how many tables, and of which kinds
    (300, 12, 20, ["noisy", "hard"]),
    (1500, 18, 20, ["noisy", "easy"]),
    (3000, 22, 20, ["noisy", "easy", "hard", "2% events"]),
    (25_000, 28, 6, ["noisy", "easy"]),
    (70_000, 20, 6, ["noisy", "0.2% events"]),
    (200_000, 50, 2, ["noisy", "hard", "2% events"]),
    (3000, 500, 4, ["wide"]),
]


@lru_cache(maxsize=1)
def generated(n: int, width: int, count: int, kind: str) -> list[Any]:
    """Pairs of training and held-out rows."""
    tables = (table(n + min(10 * n, 60_000), width, seed=40 + seed, **KINDS[kind]) for seed in range(count))
    return [(part(*data, slice(n)), part(*data, slice(n, None))) for data in tables]


def resplit(data: real.Real, standardised: bool) -> list[Any]:
    X = scale(data.X) if standardised else data.X
    splits = StratifiedShuffleSplit(6, test_size=0.4, random_state=7)
    return [[part(X, data.y, data.costs, rows) for rows in pair] for pair in splits.split(X, data.y)]


def fit(pairs: Callable[[], list[Any]], lib: Any) -> Any:
    tables = [train for train, _ in pairs()]
    return lambda: [lib.models.CSLogitClassifier().fit(X, y, **costs) for X, y, costs in tables]


def results(pairs: Callable[[], list[Any]], models: list[Any]) -> dict[str, float]:
    saved = [savings(y, model.predict(X), costs) for model, (_, (X, y, costs)) in zip(models, pairs())]
    return {"objective": np.mean([model.result_.fun for model in models]), "held-out savings": np.mean(saved)}


def cases() -> Iterator[Case]:
    for n, width, count, kinds in TABLES:
        for kind in kinds:
            pairs = partial(generated, n, width, count, kind)
            yield Case(
                f"{count} CSLogit fits, {n:,} x {width}, {kind}", partial(fit, pairs), 2, partial(results, pairs)
            )
    for name, data in real.sets().items():
        for units in ("raw", "standardised"):
            pairs = partial(resplit, data, units == "standardised")
            yield Case(f"6 CSLogit fits, {name}, {units}", partial(fit, pairs), 2, partial(results, pairs))
