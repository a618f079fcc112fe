"""Pacing, backtests, checks of the inputs and plans. empulse has none of these calls."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

from benchmarks.campaigns import planning
from benchmarks.harness import OURS, Case

STREAMS: dict[str, dict[str, Any]] = {
    "steady": {},
    "busy days": {"volume": 0.4},
    "rich nights": {"nights": 3.0},
    "quiet weekends": {"weekend": 0.4},
    "all three, 200 slots": {"volume": 0.4, "nights": 3.0, "weekend": 0.4, "slots": 200, "rows": 5000},
    "25 slots": {"volume": 0.2, "slots": 25},
    "8 slots": {"volume": 0.2, "slots": 8},
    "a budget": {"volume": 0.4, "nights": 3.0, "unequal": True},
}


def stream(
    days: int, rows: int = 2000, volume: float = 0.0, nights: float = 1.0, weekend: float = 1.0, seed: int = 0
) -> tuple[Any, pd.DatetimeIndex]:
    """Skewed gains that arrive mostly in the afternoon, over a change of the clocks."""
    rng = np.random.default_rng(seed)
    dates = pd.date_range("2026-02-16", periods=days)
    counts = rng.poisson(rows * rng.lognormal(0, volume, days) * np.where(dates.day_of_week > 4, weekend, 1))
    hour = (14 + rng.vonmises(0, 1, counts.sum()) * 12 / np.pi) % 24
    wall = dates.repeat(counts) + pd.to_timedelta(hour, unit="h")
    time = wall.tz_localize("Europe/Brussels", nonexistent="shift_forward", ambiguous=np.ones(len(wall), dtype=bool))
    gain = rng.lognormal(1.5, 1.3, len(hour)) * np.where((hour < 5) | (hour > 22), nights, 1) - 10
    order = time.argsort()
    return gain[order], time[order]


def best_possible(gain: Any, day: Any, slots: int) -> Any:
    """The decisions of dynamic programming that is told each day's number of rows, and the gains' true distribution."""
    levels = np.geomspace(1e-3, 1e6, 4000)
    excess = np.exp(1.5 + 1.3**2 / 2) * norm.sf((np.log(levels + 10) - 1.5) / 1.3 - 1.3)
    excess -= (levels + 10) * norm.sf((np.log(levels + 10) - 1.5) / 1.3)
    value = np.zeros(slots + 1)
    thresholds = []
    for _ in range(np.bincount(day).max()):
        thresholds.append(np.diff(value))
        value[1:] += np.interp(thresholds[-1], levels, excess)
    to_come = pd.Series(day).groupby(day).cumcount(ascending=False).to_numpy()
    free = np.full(day.max() + 1, slots)
    acts = np.zeros(len(gain), dtype=bool)
    for row in np.flatnonzero(gain > 0):
        acts[row] = free[day[row]] > 0 and gain[row] > thresholds[to_come[row]][free[day[row]] - 1]
        free[day[row]] -= acts[row]
    return acts


def shares_of_hindsight(slots: int = 100, unequal: bool = False, **world: Any) -> dict[str, float]:
    """What each rule earns on 60 days, after learning from the 28 before them."""
    gain, time = stream(88, **world)
    spend = np.random.default_rng(1).lognormal(0, 0.7, len(gain)) if unequal else np.ones(len(gain))
    day = pd.factorize(time.normalize())[0]
    past = day < 28
    new = ~past
    best = OURS.decisions.select(gain[new], budget=slots, spend=spend[new], by=day[new])

    def first_come(price: float) -> Any:
        wanted = gain[new] > price * spend[new]
        return wanted & (pd.Series(wanted * spend[new]).groupby(day[new]).cumsum().to_numpy() <= slots)

    rate = gain[past] / spend[past]
    order = np.argsort(-rate)
    shadow_price = max(rate[order][spend[past][order].cumsum().searchsorted(28 * slots)], 0)
    pacer = OURS.decisions.Pacer(budget=slots).fit(gain[past], time=time[past], spend=spend[past])
    rules = {
        "first come": first_come(0),
        "fixed shadow price": first_come(shadow_price),
        "Pacer": pacer.replay(gain[new], time=time[new], spend=spend[new]),
    }
    if not unequal and "nights" not in world:  # the recursion takes all rows to be alike
        rules["dynamic programming, told the volume"] = best_possible(gain[new], day[new], slots)
    return {name: gain[new] @ acts / (gain[new] @ best) for name, acts in rules.items()}


def report() -> pd.DataFrame:
    found = pd.DataFrame({name: shares_of_hindsight(**world) for name, world in STREAMS.items()}).T
    found.loc["mean"] = found.mean(skipna=False)
    return found.map("{:.1%}".format, na_action="ignore").fillna("").reset_index(names="stream")


def pacing(call: str, n: int, lib: Any) -> Any:
    gain, time = stream(20, n // 20)
    pacer = lib.decisions.Pacer(min(n // 200, 200)).fit(gain, time=time)
    if call == "threshold":
        return partial(pacer.threshold, time[len(time) // 3], 2, 20)
    return partial(getattr(pacer, call), gain, time=time)


def backtest(n: int, lib: Any) -> Any:
    data = lib.datasets.make_fraud(n, days=28)
    logit = LogisticRegression(solver="newton-cholesky")
    settings = {"time": data.data.time, "every": "W", "reference": logit, **data.costs}
    return partial(lib.models.backtest, [logit], data.data.drop(columns="time"), data.target, **settings)


def check_inputs(n: int, lib: Any) -> Any:
    train = lib.datasets.make_fraud(5000, random_state=1)
    model = lib.models.AutoCSClassifier(tp_cost=10, fp_cost=10, random_state=0)
    model.fit(train.data, train.target, fn_cost=train.data.amount)
    X = lib.datasets.make_fraud(n).data
    return partial(lib.decisions.check_inputs, model, X, reference=train.data, fn_cost="amount")


def cases() -> Iterator[Case]:
    yield Case("Pacer.threshold, one case", partial(pacing, "threshold", 100_000), None)
    for n in (1000, 1_000_000):
        yield Case(f"Pacer.fit, {n:,} rows", partial(pacing, "fit", n), None)
        yield Case(f"Pacer.replay, {n:,} rows", partial(pacing, "replay", n), None)
        yield Case(f"backtest of a logit over four weeks, {n:,} rows", partial(backtest, n), None)
        yield Case(f"check_inputs of AutoCS, {n:,} x 6", partial(check_inputs, n), None)
        yield Case(f"plan_campaign with three arms, {n:,} rows", partial(planning, n, 0.02), None)
