"""Loan books in which most labels are not final: what each way of handling that earns and reports."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks import real
from benchmarks.harness import Case
from empulse_nb.decisions import check_forecast, decision_intervals
from empulse_nb.metrics import cost_loss
from empulse_nb.models import AutoCSClassifier, allow_drift
from empulse_nb.records import follow_up
from empulse_nb.rows.censoring import settle
from empulse_nb.rows.frames import table_beside

HORIZON = 12
SEEDS = 2


class Book(NamedTuple):
    """Loans with the month of their default, seen or not, and new applicants with their true risks or labels."""

    X: pd.DataFrame
    time: Any
    age: Any
    applicants: pd.DataFrame
    truth: Any
    risk: Any = None  # of the loans, if it is known

    @property
    def y(self) -> Any:
        return follow_up(np.where(self.time <= self.age, self.time, np.nan), self.age, horizon=HORIZON)

    @property
    def costs(self) -> dict[str, float]:
        """A good loan earns 1, and a default loses so much that lending to everybody earns nothing."""
        return {"tn_cost": -1.0, "fn_cost": 1 / self.truth.mean() - 1}

    def earned(self, refused: Any) -> float:
        return float(np.mean(~refused * (1 - self.truth / self.truth.mean())))


def ages(n: int, young: float, rng: np.random.Generator) -> Any:
    """The ages of a book that grows so fast that the share `young` has not reached the horizon."""
    return rng.exponential(-HORIZON / np.log(1 - young), n)


def generated(
    seed: int,
    young: float,
    shape: float = 1.0,
    channel: float = 0.0,
    timing: float = 0.0,
    curved: bool = False,
    n: int = 20_000,
) -> Book:
    """Weibull times to default. `channel` is the log hazard ratio of a channel that opened six months ago."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n + 20_000, 6)), columns=list("abcdef"))
    is_new = rng.random(len(X)) < (0.3 if channel else 0.0)
    X["channel"] = np.where(is_new, "app", rng.choice(["branch", "broker"], len(X)))
    margin = -2.4 + 0.7 * X["a"] - 0.5 * X["b"] + 0.3 * X["c"] + channel * is_new
    if curved:
        margin += 0.5 * X["a"] * X["d"] + 0.8 * (X["e"].abs() > 1) - 0.4
    hazard = np.exp(margin.to_numpy())
    own_shape = shape * np.exp(timing * np.sign(X["b"].to_numpy()))
    time = HORIZON * (rng.exponential(size=len(X)) / hazard) ** (1 / own_shape)
    age = np.where(is_new, rng.uniform(0, 6, len(X)), ages(len(X), young, rng))
    return Book(X[:n], time[:n], age[:n], X[n:], -np.expm1(-hazard[n:]), -np.expm1(-hazard[:n]))


def from_table(seed: int, X: pd.DataFrame, labels: Any) -> Book:
    """A real table's features and labels, with generated dates."""
    rng = np.random.default_rng(seed)
    time = np.where(labels, HORIZON * rng.beta(2, 2, len(X)), np.inf)
    past = rng.random(len(X)) < 0.65
    return Book(X[past], time[past], ages(past.sum(), 0.65, rng), X[~past], 1.0 * labels[~past])


def books() -> Iterator[tuple[str, Callable[[int], Book]]]:
    yield "65% young", partial(generated, young=0.65)
    yield "90% young", partial(generated, young=0.9)
    yield "late defaults", partial(generated, young=0.75, shape=2.0)
    yield "risky new channel", partial(generated, young=0.65, channel=0.9)
    yield "timing differs", partial(generated, young=0.75, timing=0.5)
    yield "curved risks", partial(generated, young=0.75, curved=True)
    for name, table in real.sets().items():
        if name in ("taiwan", "telco"):
            yield name, partial(from_table, X=pd.DataFrame(table.X).add_prefix("x"), labels=np.asarray(table.y) == 1)


def training_sets(book: Book) -> dict[str, tuple[Any, Any, Any]]:
    """The features, labels and weights of each way."""
    y = book.y
    mature = book.age >= HORIZON
    return {
        "informed": (book.X, 1 * (book.time <= HORIZON), None),
        "young as good": (book.X, 1 * y.event, None),
        "open rows dropped": (book.X[y.settled], 1 * y.event[y.settled], None),
        "mature only": (book.X[mature], 1 * y.event[mature], None),
        "censoring weights": (book.X, *settle(y)),
        "follow_up": (book.X, y, None),
    }


def cox_risks(book: Book) -> Any:
    from lifelines import CoxPHFitter

    columns = pd.get_dummies(pd.concat([book.X, book.applicants]), drop_first=True, dtype=float)
    columns = columns.fillna(columns.median())
    past = columns[: len(book.X)].assign(end=book.y.end, event=book.y.event)
    model = CoxPHFitter(penalizer=1e-3).fit(past, "end", "event")
    return 1 - model.predict_survival_function(columns[len(book.X) :], times=[HORIZON]).to_numpy()[0]


def trial(book: Book) -> dict[str, dict[str, float]]:
    """For each way, the profit per applicant that it earns, reports on its leaderboard, and forecasts."""
    results = {}
    for way, (X, y, weight) in training_sets(book).items():
        model = AutoCSClassifier(**book.costs).fit(X, y, sample_weight=weight)
        with allow_drift():  # mature rows hold none of a new channel
            risk = model.predict_risk(book.applicants)
        refused = risk > book.truth.mean()
        earned = book.earned(refused)
        results[way] = {
            "earned": earned,
            "reported": model.leaderboard_.loc["blend", "profit"],
            "forecast": np.mean(~refused * (1 - risk / book.truth.mean())),
        }
    if find_spec("lifelines"):
        results["lifelines' Cox"] = {"earned": book.earned(cox_risks(book) > book.truth.mean())}
    return results


def money() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Earnings in percent of the informed model's, by book; and what is reported in percent of what is earned."""
    trials = {(name, seed): pd.DataFrame(trial(make(seed))).T for name, make in books() for seed in range(SEEDS)}
    means = pd.concat(trials, names=["book", "seed", "way"]).groupby(["book", "way"], sort=False).mean()
    earned = means["earned"].unstack(sort=False)
    shares = 100 * earned.div(earned.pop("informed"), axis=0)
    claims = 100 * means[["reported", "forecast"]].div(means["earned"], axis=0).dropna()
    ranges = claims.groupby("way", sort=False).agg(lambda x: f"{x.mean():.0f} ({x.min():.0f} to {x.max():.0f})")
    return shares.round(1).reset_index(), ranges.reset_index()


def coverage(n_books: int = 100) -> pd.DataFrame:
    """For the best policy: how often its 95% interval holds the truth, and `check_forecast` doubts true risks."""
    lines = []
    for name, options in {
        "65% young": {"young": 0.65},
        "90% young, late defaults": {"young": 0.9, "shape": 2.0},
        "risky new channel": {"young": 0.65, "channel": 0.9},
    }.items():
        found = []
        for seed in range(n_books):
            book = generated(seed, n=5000, **options)
            refused = book.risk > book.truth.mean()
            truth = book.earned(book.truth > book.truth.mean())
            covers = []
            for table in (None, table_beside(book.X, book.y)):  # as in decision_intervals, and as in compare
                labels, weight = settle(book.y, table=table)
                best = decision_intervals(labels, {"best": refused}, sample_weight=weight, **book.costs).loc["best"]
                covers.append(best["profit_low"] <= truth <= best["profit_high"])
            alarms = check_forecast(book.y, book.risk, refused, **book.costs)["alarm"]
            found.append([*covers, alarms.any()])
        lines.append([name, *np.round(100 * np.mean(found, axis=0))])
    return pd.DataFrame(lines, columns=["book", "interval covers (%)", "with the table (%)", "false alarms (%)"])


def report() -> tuple[pd.DataFrame, ...]:
    return *money(), coverage()


def _fit(n: int, young: float, late: bool, _: Any) -> Callable[[], Any]:
    book = generated(0, young, n=n)
    return partial(AutoCSClassifier(**book.costs).fit, book.X, book.y if late else book.time <= HORIZON)


def _price(n: int, _: Any) -> Callable[[], Any]:
    book = generated(0, 0.65, n=n)
    return partial(cost_loss, book.y, book.risk > 0.1, **book.costs)


def cases() -> Iterator[Case]:
    for n in (1000, 1_000_000):
        yield Case(f"AutoCS fit, final labels, {n:,} rows", partial(_fit, n, 0.65, False), None)
        for young in (0.05, 0.65):
            yield Case(f"AutoCS fit, {young:.0%} young, {n:,} rows", partial(_fit, n, young, True), None)
        yield Case(f"cost_loss, 65% young, {n:,} rows", partial(_price, n), None)
        if find_spec("lifelines") and n == 1000:
            yield Case(f"lifelines' Cox, {n:,} rows", lambda _, n=n: partial(cox_risks, generated(0, 0.65, n=n)), None)
