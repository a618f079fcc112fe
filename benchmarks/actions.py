"""Policies for several actions, beside their rivals. A rival that is not installed is left out."""

import time
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits, make_classification
from sklearn.model_selection import train_test_split

from benchmarks.harness import Case, best_time
from benchmarks.page import with_mean
from benchmarks.real import sets
from empulse_nb.actions import BayesPolicy, CostTable, LinearPolicy, TreePolicy


def class_tables() -> dict[str, tuple[pd.DataFrame, Any]]:
    """Tables of 4 to 10 classes. In two of the real ones, a column of categories serves as the outcome."""
    real = sets()
    bank = real["bank"].frame.sample(4000, random_state=0)
    job = bank["job"].astype(str)
    german = real["german"].frame
    account = german.columns[german.columns.str.contains("checking")][0]
    X, y = make_classification(3000, 20, n_informative=8, n_classes=5, flip_y=0.1, random_state=0)
    return {
        "digits, 1,797 x 64, 10 classes": load_digits(return_X_y=True, as_frame=True),
        "bank jobs, 4,000 rows, 6 classes": (
            bank.drop(columns="job"),
            job.where(job.isin(job.value_counts().index[:5]), "other"),
        ),
        "German accounts, 1,000 rows, 4 classes": (german.drop(columns=account), german[account].astype(str)),
        "generated, 3,000 x 20, 5 classes": (pd.DataFrame(X), y),
    }


def rival_actions(X: Any, y: Any, new: Any, cost: Any) -> dict[str, Any]:
    """The actions of LightGBM under the Bayes rule, and of the reductions in the costsensitive package."""
    found = {}
    if find_spec("lightgbm"):
        from lightgbm import LGBMClassifier, LGBMRegressor

        settings = {"verbose": -1, "n_jobs": 1, "random_state": 0}
        found["LightGBM, Bayes rule"] = (LGBMClassifier(**settings).fit(X, y).predict_proba(new) @ cost).argmin(axis=1)
        if find_spec("costsensitive"):
            import costsensitive

            reductions = {
                "costsensitive, all pairs": costsensitive.WeightedAllPairs(LGBMClassifier(**settings), njobs=1),
                "costsensitive, regression": costsensitive.RegressionOneVsRest(LGBMRegressor(**settings), njobs=1),
            }
            for name, model in reductions.items():
                model.fit(X, cost[y])
                found[name] = model.predict(new)
    return found


def bayes_savings(frame: pd.DataFrame, labels: Any, seed: int) -> dict[str, float]:
    """Held-out savings under a random table, in which missing a rarer class costs more."""
    y, _ = pd.factorize(np.asarray(labels))
    shares = np.bincount(y) / len(y)
    cost = np.random.default_rng(seed).uniform(1, 10, (len(shares),) * 2) / np.sqrt(shares)[:, None]
    np.fill_diagonal(cost, 0)
    table = CostTable(cost)
    seen, new = train_test_split(np.arange(len(y)), test_size=0.4, stratify=y, random_state=seed)
    actions = {"BayesPolicy": BayesPolicy(loss=table).fit(frame.iloc[seen], y[seen]).predict(frame.iloc[new])}
    numbers = pd.get_dummies(frame).to_numpy(float)
    actions |= rival_actions(numbers[seen], y[seen], numbers[new], cost)
    return {name: table.savings(y[new], taken) for name, taken in actions.items()}


def campaign(n: int, kind: str, seed: int, width: int = 20) -> tuple[Any, Any, Any]:
    """The columns, the true gains of three actions, and those gains with noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, width))
    effects = {
        "smooth": (X[:, 0] + 0.5 * X[:, 1], X[:, 2] - X[:, 0]),
        "steps": (np.where(X[:, 0] > 0.3, 1, -1), np.where(X[:, 1] > 0.7, 2, -1)),
        "interaction": (np.sign(X[:, 0] * X[:, 1]), np.full(n, -0.2)),
    }
    true = np.column_stack([np.zeros(n), *effects[kind]])
    return X, true, true + 2 * rng.normal(size=true.shape)


def tree_results(kind: str) -> Iterator[tuple[str, dict[str, float]]]:
    """The processor time of a fit of depth 2 on 50,000 x 20, and its true gain on new rows."""
    X, _, gain = campaign(50_000, kind, 0)
    new, true, _ = campaign(50_000, kind, 1)
    trees = {"TreePolicy": TreePolicy(max_depth=2)}
    if find_spec("econml"):
        from econml.policy import PolicyTree

        trees["EconML"] = PolicyTree(max_depth=2, random_state=0)
        trees["EconML, honest=False"] = PolicyTree(max_depth=2, honest=False, random_state=0)
    trees["TreePolicy"].fit(X[:100], gain[:100])  # compiles
    seconds = {
        name: best_time(lambda tree=tree: tree.fit(X, gain), time.process_time)[0] for name, tree in trees.items()
    }
    yield (
        "gain per new row",
        {name: true[np.arange(len(new)), tree.predict(new)].mean() for name, tree in trees.items()},
    )
    yield "seconds", seconds


def bayes_table(n_splits: int = 3) -> pd.DataFrame:
    found = {
        name: pd.DataFrame(bayes_savings(*data, seed) for seed in range(n_splits)).mean()
        for name, data in class_tables().items()
    }
    return with_mean(found, "held-out savings")


def tree_table() -> pd.DataFrame:
    found = {f"{kind}: {what}": row for kind in ("smooth", "steps", "interaction") for what, row in tree_results(kind)}
    return pd.DataFrame(found).T.round(3).rename_axis("depth 2, 50,000 x 20").reset_index()


def report() -> tuple[pd.DataFrame, ...]:
    return bayes_table(), tree_table()


def cases() -> Iterator[Case]:
    def fitting(policy: Any, n: int, width: int = 20) -> Any:
        X, _, gain = campaign(n, "smooth", 0, width)
        return lambda: policy.fit(X, gain)

    for n in (1000, 50_000):
        for policy in (TreePolicy(max_depth=2), TreePolicy(), LinearPolicy()):
            yield Case(f"{policy!r}.fit, {n:,} x 20", lambda _, policy=policy, n=n: fitting(policy, n), target=None)
    for width in (100, 400, 1600):
        yield Case(f"TreePolicy().fit, 5,000 x {width}", lambda _, p=width: fitting(TreePolicy(), 5000, p), target=None)
