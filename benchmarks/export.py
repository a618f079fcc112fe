"""Exports beside orbital (SQL) and skl2onnx, on boosters of 100 trees of depth 3. Both peers are optional.

They take only scikit-learn's models, so theirs is a GradientBoostingClassifier and ours a CSBoostClassifier. A row is
wrong if its decision differs from that of its own model in Python, or its score by more than 1e-4. The columns have
two decimals, as prices and rates do.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import OURS, Case, table

N_COLUMNS = 20
N_TRAINED = 5000


@cache
def data() -> tuple[pd.DataFrame, Any]:
    X, y, _ = table(1_000_000, N_COLUMNS)
    return pd.DataFrame(X.round(2), columns=[f"x{j}" for j in range(N_COLUMNS)]), y


@cache
def model(side: str) -> Any:
    from sklearn.ensemble import GradientBoostingClassifier
    from sklearn.pipeline import Pipeline
    from xgboost import XGBClassifier

    X, y = data()
    if side == "ours":
        settings = {"min_child_weight": 0, "gamma": 0, "reg_lambda": 1, "learning_rate": 0.1}  # so that trees are full
        booster = XGBClassifier(n_estimators=100, max_depth=3, **settings)
        return OURS.models.CSBoostClassifier(booster, fp_cost=1, fn_cost=5).fit(X[:N_TRAINED], y[:N_TRAINED])
    booster = GradientBoostingClassifier(n_estimators=100, max_depth=3, random_state=0)
    return Pipeline([("booster", booster)]).fit(X[:N_TRAINED], y[:N_TRAINED])


@cache
def query(side: str) -> str:
    X = data()[0][:N_TRAINED]
    if side == "ours":
        return OURS.deploy.to_sql(model(side), X, table="scored", dialect="duckdb")
    import orbital
    import orbital.types

    parsed = orbital.parse_pipeline(model(side), features={name: orbital.types.DoubleColumnType() for name in X})
    return orbital.export_sql("scored", parsed, dialect="duckdb")


def in_duckdb(side: str, n: int, _: Any) -> Callable[[], Any]:
    import duckdb

    engine = duckdb.connect(config={"threads": 1})
    engine.register("given", data()[0][:n])
    engine.execute("CREATE TABLE scored AS FROM given")
    text = query(side)
    names = ["decision", "margin"] if side == "ours" else ["output_label", "output_probability.1"]
    return lambda: engine.execute(text).df()[names].to_numpy(float).T


def in_onnxruntime(side: str, n: int, _: Any) -> Callable[[], Any]:
    import onnxruntime

    X = data()[0]
    if side == "ours":
        graph = OURS.deploy.to_onnx(model(side), X[:N_TRAINED])
        feeds = {name: column.to_numpy()[:, None].copy() for name, column in X[:n].items()}
        names = ["decision", "margin"]
    else:
        from skl2onnx import to_onnx

        feeds = {"X": np.ascontiguousarray(X[:n], np.float32)}
        graph = to_onnx(model(side)[-1], feeds["X"][:1], options={"zipmap": False})
        names = ["label", "probabilities"]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    return partial(session.run, names, feeds)


def wrong_rows(side: str, result: Any) -> int:
    decision, score = result
    X = data()[0][: len(decision)]
    expected = model(side).decision_function(X) if side == "ours" else model(side).predict_proba(X)[:, 1]
    score = score.reshape(len(X), -1)[:, -1]
    return int(((decision != model(side).predict(X)) | (np.abs(score - expected) > 1e-4)).sum())


def cases() -> Iterator[Case]:
    for ours, peer, engine, sizes in [
        ("to_sql", "orbital", in_duckdb, (1000, 1_000_000)),
        ("to_onnx", "skl2onnx", in_onnxruntime, (1, 1000, 1_000_000)),
    ]:
        for n in sizes:
            for name, side in [(ours, "ours"), (peer, "theirs")][: 2 if find_spec(peer) else 1]:
                rows = f"{n:,} rows" if n > 1 else "one row"
                yield Case(f"{name}, {rows}", partial(engine, side, n), None, partial(wrong_rows, side), "wrong rows")
