"""The savings and the fit time of a scorecard, beside optbinning's if that is installed."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

from benchmarks.harness import OURS, Case, savings, table
from benchmarks.real import sets
from empulse_nb.rows.values import take_rows


def fit_optbinning(frame: pd.DataFrame, y: Any) -> Any:
    """Its scorecard at the defaults, on the same scale."""
    optbinning = import_module("optbinning")
    levels = [name for name in frame if frame[name].dtype.kind not in "biuf"]
    process = optbinning.BinningProcess(list(frame.columns), categorical_variables=levels)
    scale = {"pdo": 20, "odds": 50, "scorecard_points": 600}
    card = optbinning.Scorecard(process, LogisticRegression(), scaling_method="pdo_odds", scaling_method_params=scale)
    return card.fit(frame, y)


def on_split(data: Any, seed: int) -> dict[str, float]:
    """Held-out savings under the Bayes rule, and the size of our card."""
    y = data.y
    train, test = train_test_split(np.arange(len(y)), test_size=0.4, stratify=y, random_state=seed)
    seen, new = data.frame.iloc[train], data.frame.iloc[test]
    costs = take_rows(data.costs, test)
    card = OURS.models.ScorecardClassifier().fit(seen, y[train], **take_rows(data.costs, train))
    found = {"Scorecard": savings(y[test], card.predict(new, **costs), costs)}
    if find_spec("optbinning"):
        risk = fit_optbinning(seen, y[train]).predict_proba(new)[:, 1]
        found["optbinning"] = savings(y[test], OURS.decisions.expected_gain(risk, **costs) > 0, costs)
    return found | {"bins a column": (len(card.points_) - 1) / len(card.card_.bins)}


def report() -> pd.DataFrame:
    """The mean over five splits, or two for large sets."""
    found = {
        name: pd.DataFrame(on_split(data, seed) for seed in range(5 if len(data.y) < 10_000 else 2)).mean()
        for name, data in sets().items()
    }
    results = pd.DataFrame(found).T
    results.loc["mean"] = results.mean()
    return results.round(3).round({"bins a column": 1}).rename_axis("set").reset_index()


def generated(n: int) -> tuple[pd.DataFrame, Any]:
    X, y, _ = table(n, 20)
    return pd.DataFrame(X).add_prefix("x"), y


def bank() -> tuple[pd.DataFrame, Any]:
    data = sets()["bank"]
    return data.frame, data.y


def fit(rows: Any, lib: Any) -> Any:
    return partial(lib.models.ScorecardClassifier(fn_cost=5, fp_cost=1).fit, *rows())


def fit_peer(rows: Any, lib: Any) -> Any:
    return partial(fit_optbinning, *rows())


def cases() -> Iterator[Case]:
    tables = {f"{n:,} x 20": partial(generated, n) for n in (1000, 1_000_000)} | {"bank marketing": bank}
    for name, rows in tables.items():
        yield Case(f"Scorecard fit, {name}", partial(fit, rows), None)
        if find_spec("optbinning"):
            yield Case(f"optbinning fit, {name}", partial(fit_peer, rows), None)
