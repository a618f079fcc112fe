"""What UpliftPolicy earns, beside EconML and causalml if they are installed.

Real experiments are read from the folder named by EMPULSE_NB_REFERENCE_DATA, if it holds them.
"""

import os
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression

from empulse_nb.plumbing.arrays import Array
from empulse_nb.uplift import UpliftPolicy

SEEDS = range(1000, 1010)
VARYING = ["driven away", "unrelated to risk", "values per row", "chosen by staff", "three arms"]
STAFF = ["weak slopes", "a segment", "in the log-odds", "follows the risk"]
FLAT = ["no effect", "constant effect"]
Effects = Callable[[Any, Array, Array, Any], Array]  # from X, y, arm and new rows, the effect of each arm but the first


def ours(X: Any, y: Array, arm: Array, new: Any) -> Array:
    return UpliftPolicy().fit(X, y, treatment=arm).effect(new).to_numpy()


def dr_learner(X: Array, y: Array, arm: Array, new: Array) -> Array:
    from econml.dr import DRLearner

    model = DRLearner(model_propensity=LogisticRegression(), model_regression=LinearRegression(), cv=3, random_state=0)
    return model.fit(y, arm, X=X).const_marginal_effect(new).reshape(len(new), -1)


def x_learner(X: Array, y: Array, arm: Array, new: Array) -> Array:
    from causalml.inference.meta import BaseXRegressor
    from xgboost import XGBRegressor

    booster = XGBRegressor(n_estimators=40, max_depth=3, learning_rate=0.1, min_child_weight=50, max_bin=32, n_jobs=1)
    propensity = LogisticRegression().fit(X, arm)

    def against_control(rows: Array) -> dict[int, Array]:
        chances = propensity.predict_proba(rows)
        return {k: chances[:, k] / (chances[:, k] + chances[:, 0]) for k in range(1, chances.shape[1])}

    model = BaseXRegressor(booster, control_name=0)
    model.fit(X=X, treatment=arm, y=y, p=against_control(X))
    return model.predict(X=new, p=against_control(new))


def methods() -> dict[str, Effects]:
    peers = {"econml": ("EconML DRLearner", dr_learner), "causalml": ("causalml X-learner, regularised", x_learner)}
    return {"UpliftPolicy": ours} | dict(peer for library, peer in peers.items() if find_spec(library))


def scenario(name: str, n: int, seed: int, width: int = 10) -> tuple[Array, Array, Array, Array, Array, Array]:
    """Return X, the outcomes, the arms, each row's true effects, its value, and the prices of the arms."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, width))
    x = X.T
    margin = -1 + 0.8 * x[0] - 0.5 * x[1] + 0.3 * x[2] * x[3]
    risk = expit(margin)
    effects, prices = {
        "driven away": ([0.08 - 0.24 * (x[3] > 0.2) * (x[6] > -0.2)], [3]),
        "unrelated to risk": ([0.24 * expit(2 * x[6] + 1.5 * x[7]) - 0.06], [6]),
        "values per row": ([expit(margin + 0.3 + 0.4 * x[7] + 0.3 * (x[2] > 0)) - risk], [6]),
        "chosen by staff": ([0.05 + 0.1 * np.tanh(x[6]) + 0.04 * x[1]], [5]),
        "three arms": ([0.05 + 0.06 * x[6], 0.01 + 0.14 * (x[7] > 0) + 0.03 * x[2]], [3, 7]),
        "no effect": ([np.zeros(n)], [3]),
        "constant effect": ([np.full(n, 0.06)], [3]),
    }[name]
    chances = (risk[:, None] + np.column_stack([np.zeros(n), *effects])).clip(0, 1)
    arm = rng.binomial(1, expit(margin + 1)) if name == "chosen by staff" else rng.integers(len(prices) + 1, size=n)
    y = rng.binomial(1, chances[np.arange(n), arm]).astype(float)
    value = 100 * rng.lognormal(-0.3, 0.8, (n, 1)) if name == "values per row" else np.full((n, 1), 100.0)
    return X, y, arm, chances[:, 1:] - chances[:, :1], value, np.array(prices)


def staff_scenario(name: str, n: int, seed: int) -> tuple[Array, Array, Array, Array, Array, Array]:
    """The same, for weak effects where staff select strongly on a risk that bends, steps and interacts."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 10))
    x = X.T
    margin = -1 + 0.7 * x[0] + 0.25 * (x[1] ** 2 - 1) - 0.4 * x[2] * x[3] + 0.7 * (x[4] > 0.2) - 0.3
    risk = expit(margin)
    effect, price = {
        "weak slopes": (0.05 + 0.06 * x[6] - 0.03 * x[7], 5),
        "a segment": (-0.02 + 0.16 * (x[6] < -0.1), 5),
        "in the log-odds": (expit(margin + 0.3 + 0.4 * x[7]) - risk, 6),
        "follows the risk": (-0.04 + 0.3 * risk, 5),
    }[name]
    treated = (risk + effect).clip(0, 1)
    arm = rng.binomial(1, 0.05 + 0.9 * expit(1.8 * (margin + 1)))
    y = rng.binomial(1, np.where(arm, treated, risk)).astype(float)
    return X, y, arm, (treated - risk)[:, None], np.full((n, 1), 100.0), np.array([price])


def with_control(gains: Array) -> Array:
    return np.column_stack([np.zeros(len(gains)), gains])


def result(method: Effects, name: str, n: int, seed: int) -> float:
    """The percentage of the oracle's extra profit; for a flat effect, the money lost per 100 rows."""
    X, y, arm, effects, value, prices = (staff_scenario if name in STAFF else scenario)(name, n + 10_000, seed)
    gains = with_control(value[n:] * effects[n:] - prices)
    chosen = with_control(value[n:] * method(X[:n], y[:n], arm[:n], X[n:]) - prices).argmax(axis=1)
    single_arm = gains.mean(axis=0).max()
    extra = gains[np.arange(len(gains)), chosen].mean() - single_arm
    return -100 * extra if name in FLAT else 100 * extra / (gains.max(axis=1).mean() - single_arm)


def spelt(results: Any) -> str:
    return f"{np.mean(results) + 0:.1f} ± {np.std(results, ddof=1) / len(results) ** 0.5:.1f}"


def generated(title: str, names: list[str], n: int) -> pd.DataFrame:
    rows = []
    for label, method in methods().items():
        results = np.array([[result(method, name, n, seed) for seed in SEEDS] for name in names])
        by_name = {name: round(own.mean()) for name, own in zip(names, results)}
        rows.append({f"{title}, {n:,} rows": label, **by_name, "mean": spelt(results.mean(axis=0))})
    return pd.DataFrame(rows)


EXPERIMENTS = {  # the column of arms, that of outcomes, other columns to drop, the value, and the price of each arm
    "starbucks": ("Promotion", "purchase", ["ID", "part"], 10, {"No": 0, "Yes": 0.15}),
    "information": ("TREATMENT", "PURCHASE", ["UNIQUE_ID", "part"], 100, {0: 0, 1: 1}),
    "welfare": ("D", "Y", [], -10, {0: 0, 1: 3.3}),
    "hillstrom": (
        "segment",
        "visit",
        ["conversion", "spend"],
        5,
        {"No E-Mail": 0, "Mens E-Mail": 0.3, "Womens E-Mail": 0.3},
    ),
    "gotv": ("messages", "primary2006", [], 10, {"Control": 0, "Civic Duty": 0.3, "Hawthorne": 0.3, "Neighbors": 0.8}),
}


def by_risk(numbers: Array, y: Array, worth: Array, train: Array, test: Array) -> Array:
    """One arm for one end of a ranking by the expected outcome. The training rows choose the arm, end and cut."""
    risk = LinearRegression().fit(numbers[train], y[train]).predict(numbers)
    gains = worth[train] - worth[train, :1]
    rules = [end * risk >= cut for end in (1, -1) for cut in np.quantile(end * risk[train], np.arange(20) / 20)]
    earned = np.array([treated[train] @ gains for treated in rules])
    rule, arm = np.unravel_index(earned.argmax(), earned.shape)
    return arm * rules[rule][test]


def in_proportion(X: Array, y: Array, arm: Array, new: Array) -> Array:
    """Each arm's mean effect, spread over the rows in proportion to their risk."""
    means = np.bincount(arm, y) / np.bincount(arm)
    risk = LogisticRegression(max_iter=1000).fit(X, y).predict_proba(new)[:, 1]
    return np.outer(risk / y.mean(), means[1:] - means[0])


def real(path: Path) -> dict[str, str]:
    """Each method's money per 100 held-out rows over the best single arm, by doubly robust scores."""
    name = path.name.removesuffix(".csv.gz")
    arms, outcome, dropped, value, price = EXPERIMENTS[name]
    table = pd.read_csv(path).drop(columns=dropped, errors="ignore")
    arm = pd.Index(list(price)).get_indexer(table.pop(arms))
    y = table.pop(outcome).to_numpy(float)
    numbers = pd.get_dummies(table, dtype=float)
    numbers = ((numbers - numbers.mean()) / numbers.std()).fillna(0).to_numpy()
    prices = np.array(list(price.values()))
    got = np.eye(len(prices))[arm]
    residual = y - LinearRegression().fit(numbers, y).predict(numbers)
    means = residual @ got / got.sum(axis=0)
    worth = value * (means + got / got.mean(axis=0) * (residual[:, None] - means)) - prices
    row = {"over the best single arm, per 100 rows": name}
    for label, method in {**methods(), "targeting by risk": None, "in proportion to risk": in_proportion}.items():
        X = table.iloc if method is ours else numbers
        extras = []
        for seed in SEEDS:
            train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [min(len(y) // 2, 20_000)])
            if method is None:
                chosen = by_risk(numbers, y, worth, train, test)
            else:
                effects = method(X[train], y[train], arm[train], X[test])
                chosen = with_control(value * effects - prices[1:]).argmax(axis=1)
            extras.append(100 * (worth[test, chosen] - worth[test, worth.mean(axis=0).argmax()]).mean())
        row[label] = spelt(extras)
    return row


def earnings() -> list[pd.DataFrame]:
    """The tables that do not depend on the machine."""
    tables = [generated("% of the oracle's extra profit", VARYING, n) for n in (5000, 20_000)]
    tables.append(generated("the same % under strong selection", STAFF, 5000))
    tables.append(generated("lost per 100 rows", FLAT, 5000))
    folder = os.environ.get("EMPULSE_NB_REFERENCE_DATA")
    paths = [Path(folder, f"{name}.csv.gz") for name in EXPERIMENTS] if folder else []
    rows = [real(path) for path in paths if path.exists()]
    return [*tables, pd.DataFrame(rows)] if rows else tables


def fit_times() -> pd.DataFrame:
    X, y, arm, *_ = scenario("driven away", 50_000, 0, width=20)
    fits = {"UpliftPolicy": lambda: UpliftPolicy().fit(X, y, treatment=arm)}
    if find_spec("econml"):
        from econml.dml import CausalForestDML

        forest = CausalForestDML(
            model_y=LinearRegression(), model_t=LogisticRegression(), discrete_treatment=True, n_jobs=1, random_state=0
        )
        fits["EconML CausalForestDML"] = lambda: forest.fit(y, arm, X=X)
    rows = []
    for label, fit in fits.items():
        start = time.perf_counter()
        fit()
        rows.append({"fit, 50,000 x 20": label, "seconds": round(time.perf_counter() - start, 1)})
    return pd.DataFrame(rows)


def report() -> tuple[pd.DataFrame, ...]:
    return (*earnings(), fit_times())
