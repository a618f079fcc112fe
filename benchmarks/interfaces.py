"""One model through each way of calling it: containers, awkward tables, prediction and a search."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV

from benchmarks.harness import Case, part, savings, table

HOLDERS = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "float32": np.float32, "heavy ties": np.round}
TABLES: dict[str, Any] = dict.fromkeys(HOLDERS, (60_000, 24, {})) | {
    "0.2% events": (60_000, 24, {"weights": [0.998], "flip_y": 0}),
    "wide": (3000, 600, {"n_informative": 20}),
}


@cache
def halves(kind: str) -> list[tuple[Any, Any, dict[str, Any]]]:
    n, width, options = TABLES[kind]
    data = table(2 * n, width, seed=23, **options)
    parts = (part(*data, rows) for rows in (np.s_[:n], np.s_[n:]))
    return [(HOLDERS.get(kind, np.asarray)(X), y, costs) for X, y, costs in parts]


def fit(model: str, kind: str, lib: Any) -> Any:
    X, y, costs = halves(kind)[0]
    return partial(getattr(lib.models, f"{model}Classifier")().fit, X, y, **costs)


def held_out(kind: str, model: Any) -> float:
    X, y, costs = halves(kind)[1]
    return savings(y, model.predict(X), costs)


@cache
def scattered() -> tuple[Any, Any]:
    X = sparse.random_array((100_000, 2000), density=0.005, format="csr", rng=0)
    return X, X @ np.random.default_rng(0).normal(size=2000) > 2


def fit_sparse(lib: Any) -> Any:
    return partial(lib.models.CSLogitClassifier(fp_cost=1, fn_cost=5).fit, *scattered())


def fit_from_columns(lib: Any) -> Any:
    X, y, costs = halves("pandas")[0]
    model = lib.models.WithCostColumns(lib.models.CSLogitClassifier(fp_cost=2), {"fn_cost": "amount"}, drop=True)
    return partial(model.fit, X.add_prefix("x").assign(amount=costs["fn_cost"]), y)


def predict(method: str, kind: str, n_rows: int, lib: Any) -> Any:
    hold = HOLDERS.get(kind, np.asarray)
    X, y, costs = table(2000, 24)
    model = lib.models.CSLogitClassifier().fit(hold(X), y, **costs)
    return partial(getattr(model, method), hold(np.resize(X, (n_rows, 24))))


def search(lib: Any) -> Any:
    X, y, _ = table(5000, 24, seed=23)
    scorer = make_scorer(lib.metrics.empc_score, response_method="predict_proba")
    grid = GridSearchCV(lib.models.CSLogitClassifier(fp_cost=11, tp_cost=-56), {"C": [0.1, 1, 10]}, scoring=scorer)
    return partial(grid.fit, X, y)


def cases() -> Iterator[Case]:
    for kind, (n, width, _) in TABLES.items():
        for model in ("CSLogit", "CSTree") if kind in HOLDERS else ("CSTree",):  # see logit.py for the others
            name = f"{model} fit, {n:,} x {width}, {kind}"
            yield Case(name, partial(fit, model, kind), 2, partial(held_out, kind), "held-out savings")
    yield Case("CSLogit fit, 100,000 x 2,000, sparse", fit_sparse, None)
    yield Case(
        "CSLogit predict, 100,000 x 2,000, sparse", lambda lib: partial(fit_sparse(lib)().predict, scattered()[0]), None
    )
    yield Case("WithCostColumns(CSLogit) fit, 60,000 x 24, pandas", fit_from_columns, None)
    for kind in ("NumPy", "pandas", "polars", "float32"):
        for n_rows in (1, 1_000_000):
            yield Case(f"CSLogit predict, {n_rows:,} x 24, {kind}", partial(predict, "predict", kind, n_rows))
    for n_rows in (1, 1_000_000):
        yield Case(f"CSLogit predict_proba, {n_rows:,} x 24", partial(predict, "predict_proba", "NumPy", n_rows))
    yield Case("GridSearchCV of CSLogit on EMPC, 5,000 x 24", search, 2, lambda grid: grid.best_score_, "EMPC")
