"""Qini scores, policy evaluation, and how often the intervals hold the truth. empulse has none of these calls.

`python -m benchmarks.campaigns` prints the table of coverage, which takes about five minutes, and times the Qini
score against causalml's if that is installed.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.harness import OURS, Case, best_time


@dataclass
class Design:
    """One kind of experiment."""

    n: int = 2000
    holdout: float = 0.5
    level: float = -0.5  # the log-odds of a purchase
    skew: float = 0.0  # if not zero, a purchase has a log-normal amount with this sigma
    group_size: int = 1  # groups are assigned whole, and share part of their outcome
    confounded: bool = False
    known: bool = True  # whether the propensity is passed; if not, X is
    runs: int = 500


DESIGNS = {
    "2,000 rows, half treated": Design(),
    "200 rows": Design(n=200),
    "holdout of 5%": Design(holdout=0.05),
    "holdout of 5%, 4% buy": Design(n=4000, holdout=0.05, level=-3.6),
    "skewed amounts": Design(skew=1.5),
    "skewed amounts, holdout of 5%": Design(skew=1.5, holdout=0.05),
    "skewed amounts, all buy, holdout of 5%": Design(skew=1.0, holdout=0.05, level=20),
    "200 groups of 10": Design(group_size=10),
    "40 groups of 50": Design(group_size=50),
    "200 groups of 10, holdout of 10%": Design(group_size=10, holdout=0.1),
    "confounded, propensity given": Design(confounded=True),
    "confounded, from X": Design(confounded=True, known=False, runs=200),
    "confounded, groups of 5, from X": Design(confounded=True, known=False, group_size=5, runs=200),
}
MONEY = {"value": 100, "price": 2}


def draw(design: Design, seed: int) -> tuple[Any, Any, Any, dict[str, Any], Any]:
    """Return the features, outcomes, arms, further arguments, and each row's true gain."""
    rng = np.random.default_rng(seed)
    group = np.arange(design.n) // design.group_size
    n_groups = group[-1] + 1
    X = rng.normal(size=(design.n, 4))
    X[:, 0] = rng.normal(size=n_groups)[group]
    chance = expit(X[:, 0]) if design.confounded else np.full(design.n, 1 - design.holdout)
    treated = rng.random(n_groups)[group] < chance
    margin = design.level + 0.7 * X[:, 0] + 0.5 * rng.normal(size=n_groups)[group]
    without = expit(margin)
    with_it = expit(margin + 0.2 + 0.4 * X[:, 1])
    y = rng.random(design.n) < np.where(treated, with_it, without)
    y = y * rng.lognormal(-(design.skew**2) / 2, design.skew, design.n)
    given: dict[str, Any] = {"groups": group if design.group_size > 1 else None}
    if design.confounded:
        given |= {"propensity": chance} if design.known else {"X": X}
    return X, y, treated, given, MONEY["value"] * (with_it - without) - MONEY["price"]


def coverage(design: Design) -> dict[str, float]:
    """How often each 95% interval holds the truth."""
    X, _, _, _, gain = draw(replace(design, n=500_000), 0)
    of_rule = np.mean(gain * (X[:, 1] > 0))
    held = []
    for seed in range(1, design.runs + 1):
        X, y, treated, given, true_gain = draw(design, seed)
        policies = {"all": True, "rule": X[:, 1] > 0}
        table = OURS.uplift.evaluate_policies(y, treated, policies, random_state=seed, **given, **MONEY)
        total = OURS.uplift.check_campaign(y, treated, random_state=seed, **given, **MONEY).profit
        truths = {
            "treat all": (gain.mean(), table.profit_low["all"], table.profit_high["all"]),
            "a rule": (of_rule, table.profit_low["rule"], table.profit_high["rule"]),
            "its lead": (of_rule - max(gain.mean(), 0), table.difference_low["rule"], table.difference_high["rule"]),
            "campaign total": (true_gain[treated].sum(), total.low, total.high),
        }
        held.append({name: low <= truth <= high for name, (truth, low, high) in truths.items()})
    return pd.DataFrame(held).mean().to_dict()


def ranked(n: int) -> tuple[Any, Any, Any]:
    rng = np.random.default_rng(0)
    return rng.integers(2, size=n), rng.normal(size=n), rng.integers(2, size=n)


def qini(n: int, lib: Any) -> Any:
    y, score, treated = ranked(n)
    return lambda: lib.uplift.qini_score(y, score, treatment=treated)


def evaluation(n: int, lib: Any) -> Any:
    y, score, treated = ranked(n)
    return lambda: lib.uplift.evaluate_policies(y, treated, {"rule": score > 0}, **MONEY)


def planning(n: int, explore: float, lib: Any) -> Any:
    rng = np.random.default_rng(0)
    gain = pd.DataFrame({"none": 0.0, "text": rng.normal(1, 3, n), "call": rng.normal(2, 9, n)})
    limits = {"budget": n / 2, "spend": {"text": 1, "call": rng.uniform(3, 9, n)}, "capacity": {"call": n // 25}}
    return lambda: lib.uplift.plan_campaign(gain, **limits, explore=explore, random_state=0)


def deciles(n: int, lib: Any) -> Any:
    y, score, treated = ranked(n)
    return lambda: lib.uplift.check_campaign(y, treated, by=score, **MONEY)


def cases() -> Iterator[Case]:
    for n in (1000, 10**6):
        yield Case(f"plan_campaign, {n:,} rows", partial(planning, n, 0.0), target=None)
        yield Case(f"check_campaign by decile, {n:,} rows", partial(deciles, n), target=None)
    yield Case("qini_score, 1,000,000 rows", partial(qini, 10**6), target=None)
    yield Case("evaluate_policies, 1,000,000 rows", partial(evaluation, 10**6), target=None)


def against_causalml() -> str:
    from causalml.metrics import qini_score

    frame = pd.DataFrame(dict(zip(["y", "model", "w"], ranked(10**6))))
    theirs, _ = best_time(lambda: qini_score(frame), time.process_time)
    ours, _ = best_time(qini(10**6, OURS), time.process_time)
    return f"Qini on a million rows: {ours * 1000:.0f} ms, causalml {theirs * 1000:.0f} ms, {theirs / ours:.1f}x"


def main() -> None:
    if find_spec("causalml"):
        print(against_causalml(), end="\n\n")
    print("| Coverage of 95% intervals | Runs | Treat all | A rule | Its lead over the best arm | Campaign total |")
    print("|:--|--:|--:|--:|--:|--:|")
    for name, design in DESIGNS.items():
        shares = " | ".join(f"{share:.1%}" for share in coverage(design).values())
        print(f"| {name} | {design.runs} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
