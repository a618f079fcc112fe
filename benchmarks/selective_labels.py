"""Books with outcomes only for those approved: what each way of handling that earns and forecasts."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

from benchmarks.harness import Case
from empulse_nb.datasets import load_upsell_bank_telemarketing, make_loans
from empulse_nb.decisions import forecast
from empulse_nb.models import AutoCSClassifier, allow_drift
from empulse_nb.records import WithinOverlap

N = 6000  # applicants, and as many new ones
SEEDS = 1
# Whether there is a knock-out rule, how much the officer knows beyond the table, and the share approved at random
POLICIES = {
    "noisy score": (False, 0.0, 0.0),
    "knock-out rule": (True, 0.0, 0.0),
    "officer knew more": (False, 1.5, 0.0),
    "the same, 20% at random": (False, 1.5, 0.2),
}


def table(name: str, seed: int) -> tuple[pd.DataFrame, Any, Any]:
    """Features, events, and the rows that a knock-out rule would turn down."""
    if name == "loans":
        loans = make_loans(2 * N, random_state=seed)
        return loans.data, loans.target.to_numpy(), (loans.data["arrears"] == "open").to_numpy()
    bank = load_upsell_bank_telemarketing()
    X = bank.data.sample(2 * N, random_state=seed)
    return X, bank.target[X.index].to_numpy(), (X["previous"] > 0).to_numpy()


def trial(name: str, policy: str, seed: int) -> dict[str, float]:
    X, y, ruled_out = table(name, seed)
    has_rule, knowledge, explore = POLICIES[policy]
    rng = np.random.default_rng(seed)
    old, new = X.iloc[:N], X.iloc[N:]
    numbers = pd.get_dummies(old.select_dtypes(exclude="datetime")).to_numpy(float)
    score = HistGradientBoostingClassifier(max_iter=20, max_depth=2).fit(numbers, y[:N]).decision_function(numbers)
    score = score / score.std() + rng.normal(size=N) + knowledge * y[:N]
    chance = np.where((score < np.quantile(score, 0.7)) & ~(has_rule & ruled_out[:N]), 1.0, explore)
    seen = rng.uniform(size=N) < chance

    loss = 1 / y.mean() - 1  # so that lending to everybody earns nothing
    earned = np.where(y[N:], -loss, 1.0)
    auto = partial(AutoCSClassifier, fp_cost=1, fn_cost=loss, candidates=["logit", "shallow booster"])
    ours = WithinOverlap(auto(), otherwise=1).fit(old, np.where(seen, y[:N], np.nan), chance if explore else None)
    with allow_drift():
        accepts = auto().fit(old[seen], y[:N][seen])
        parcelled = rng.uniform(size=N) < 2 * accepts.predict_risk(old)  # rejects get twice their modelled risk
        models = {
            "accepts": accepts,
            "rejects as bad": auto().fit(old, np.where(seen, y[:N], 1)),
            "parcelling": auto().fit(old, np.where(seen, y[:N], parcelled)),
            "WithinOverlap": ours,
        }
        best = earned[auto().fit(old, y[:N]).predict(new) == 0].sum()
        found = {key: 100 * earned[model.predict(new) == 0].sum() / best for key, model in models.items()}
    promise = forecast(ours, new)
    gained = -earned[(ours.predict(new) == 1) & ours.in_overlap(new)].sum()
    covered = promise.low <= gained <= promise.high
    return found | {"forecast error": 100 * (promise[0] - gained) / best, "covered": 100.0 * covered}


def report() -> pd.DataFrame:
    rows = []
    for name in ("loans", "bank"):
        for policy in POLICIES:
            means = pd.DataFrame([trial(name, policy, seed) for seed in range(SEEDS)]).mean()
            rows.append({"table": name, "old policy": policy, **means.round().astype(int)})
    return pd.DataFrame(rows)


def _fit(n: int, _: Any) -> Callable[[], Any]:
    loans = make_loans(n)
    model = WithinOverlap(AutoCSClassifier(fp_cost=1, fn_cost=6), otherwise=1)
    return partial(model.fit, loans.data, loans.target.where(loans.approved))


def cases() -> Iterator[Case]:
    for n in (1000, 1_000_000):
        yield Case(f"WithinOverlap fit, {n:,} rows", partial(_fit, n), None)
