"""Amounts that are known afterwards: the share of a fully informed model's profit, and the money reported.

Every case is a mailing. An event brings an amount, which is on record for the events of the training rows alone, and
acting has the price at which both blanket policies break even. The fully informed model knows each row's true risk
and mean amount in a generated case. On a real table it is AutoCS, given the amount of every row beforehand.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks import real
from empulse_nb.decisions import forecast
from empulse_nb.metrics import CostMatrix
from empulse_nb.models import AutoCSClassifier
from empulse_nb.plumbing.arrays import Array

N_TRAIN = 8000
N_TEST = 20_000


class Book(NamedTuple):
    X: pd.DataFrame
    y: Array
    amount: Array  # of every row, as if it were an event
    is_test: Array
    formula: str = "amount"  # what an event brings
    paid: Callable[[Array], Array] = np.asarray  # the same, as a function
    true_value: Array | None = None  # the true risk times the expectation of that


def _generated(kind: str, seed: int) -> Book:
    rng = np.random.default_rng(seed)
    n_train = 1500 if kind == "few events" else N_TRAIN
    n = n_train + N_TEST
    x = rng.normal(size=(n, 10))
    region = rng.integers(20, size=n)
    odds = x[:, :4] @ [0.8, -0.6, 0.4, 0.3] - 2.2
    log_mean = 4 + x[:, 4:7] @ [0.6, -0.4, 0.3]
    sigma = np.full(n, 0.7)
    formula, paid = "amount", np.asarray
    if kind == "likely events are small":
        log_mean -= 0.7 * (odds + 2.2)
    elif kind == "steps and regions":
        log_mean = 4 + 1.2 * (x[:, 4] > 0.5) + 0.5 * x[:, 5] * (x[:, 0] > 0) + rng.normal(0, 0.5, 20)[region]
    elif kind == "heavy tail":
        sigma[:] = 1.4
    elif kind == "share of a loan":
        log_mean = 4 + x[:, 4] + 0.3 * x[:, 5]
        x[:, 4] = np.exp(x[:, 4])
    elif kind == "a cap":
        formula, paid = "min(amount, 60)", lambda amount: np.minimum(amount, 60)
    elif kind == "a deductible":
        sigma = 0.3 + 0.9 * expit(2 * x[:, 7])
        formula, paid = "max(amount - 80, 0)", lambda amount: np.maximum(amount - 80, 0)

    def draw() -> Array:
        amount = np.exp(log_mean + sigma * rng.normal(size=n) - sigma**2 / 2)
        if kind == "many zeros":
            return amount * (rng.random(n) < expit(x[:, 7]))
        return amount - 45 if kind == "both signs" else amount

    true_value = expit(odds) * np.mean([paid(draw()) for _ in range(200)], axis=0)
    X = pd.DataFrame(x).add_prefix("x").assign(region=[f"r{k}" for k in region])
    return Book(X, rng.random(n) < expit(odds), draw(), np.arange(n) >= n_train, formula, paid, true_value)


KINDS = ["unrelated to risk", "likely events are small", "steps and regions", "heavy tail", "share of a loan"]
KINDS += ["few events", "many zeros", "both signs", "a cap", "a deductible"]
# The start of the name of the column that is hidden, to be the amount
HIDDEN = {
    "german": "credit_amount",
    "telco": "monthly",
    "taiwan": "bill_amt1",
    "iranian": "seconds_of_use",
    "bank": "balance",
}


def books(seed: int) -> Iterator[tuple[str, Book]]:
    """Every generated case, and every real table that is at hand."""
    for kind in KINDS:
        yield kind, _generated(kind, seed)
    for name, data in real.sets().items():
        for column in [each for each in data.frame if each.lower().startswith(HIDDEN.get(name, " "))][:1]:
            rows = np.random.default_rng(seed).permutation(len(data.y))[: 2 * N_TRAIN]
            amount = data.frame[column].to_numpy(float)[rows].clip(0)
            X = data.frame.drop(columns=column).iloc[rows]
            yield name, Book(X, data.y[rows] == 1, amount, np.arange(len(rows)) >= len(rows) // 2)


def _tweedie_peers(X: pd.DataFrame, train: Array, money: Array) -> dict[str, Array]:
    """Each peer's estimate of the money that each test row brings. The Tweedie loss takes no negative amounts."""
    numbers = pd.get_dummies(X).to_numpy(float)
    numbers = np.nan_to_num((numbers - np.nanmean(numbers, axis=0)) / (np.nanstd(numbers, axis=0) + 1e-12))
    models: dict[str, Any] = {}
    with suppress(ImportError):
        from lightgbm import LGBMRegressor

        settings = {"n_estimators": 150, "learning_rate": 0.04, "num_leaves": 8, "min_child_samples": 50}
        models["LightGBM Tweedie"] = LGBMRegressor(objective="tweedie", verbose=-1, n_jobs=1, **settings)
    with suppress(ImportError):
        from glum import GeneralizedLinearRegressor, TweedieDistribution

        models["glum Tweedie"] = GeneralizedLinearRegressor(family=TweedieDistribution(1.5), alpha=0.01, l1_ratio=0)
    target = money[train].clip(0)
    unit = target.mean()
    return {
        name: unit * each.fit(numbers[train], target / unit).predict(numbers[~train]) for name, each in models.items()
    }


def measure(book: Book) -> dict[str, float]:
    """Each method's percentage of the informed profit, and how ours reports, forecasts and takes its time."""
    test = book.is_test
    train = ~test
    money = book.y * book.paid(book.amount)
    price = money.mean()
    loss = CostMatrix().add_tp_benefit(book.formula).add_tp_cost(price).add_fp_cost(price)

    def fit(amount: Array) -> tuple[Any, float]:
        start = time.process_time()
        model = AutoCSClassifier(loss=loss, n_jobs=1).fit(book.X[train], book.y[train], amount=amount[train])
        return model, time.process_time() - start

    informed, plain_time = fit(book.amount)
    ours, our_time = fit(np.where(book.y, book.amount, np.nan))
    risk = informed.predict_risk(book.X[test])
    values = {"mean amount": risk * money[train & book.y].mean()} | _tweedie_peers(book.X, train, money)
    acts = {name: value > price for name, value in values.items()} | {"AutoCS": ours.predict(book.X[test])}
    if book.true_value is None:
        gain = money[test] - price
        best = gain @ informed.predict(book.X[test], amount=book.amount[test])
    else:
        gain = book.true_value[test] - price
        best = gain.clip(0).sum()
    earned = gain @ acts["AutoCS"]
    promised = forecast(ours, book.X[test])
    return {name: 100 * (gain @ each) / best for name, each in acts.items()} | {
        "leaderboard": 100 * ours.leaderboard_.loc["blend", "profit"] * test.sum() / earned,
        "forecast": 100 * promised.estimate / earned,
        "covered": 100.0 * (promised.low <= (money[test] - price) @ acts["AutoCS"] <= promised.high),
        "fit time": 100 * our_time / plain_time,
    }


def report(seeds: tuple[int, ...] = (0, 1)) -> pd.DataFrame:
    """The mean of `measure` over the seeds, for each case and over all."""
    measure(_generated("few events", 0))  # compiles the loops, which would count as time of a fit
    lines = [{"case": name} | measure(book) for seed in seeds for name, book in books(seed)]
    table = pd.DataFrame(lines).groupby("case", sort=False).mean()
    table.loc["mean"] = table.mean()
    return table.round().astype(int).reset_index()
