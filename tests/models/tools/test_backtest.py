"""Backtests, against money that is counted by hand."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from empulse_nb.actions import BayesPolicy, CostTable
from empulse_nb.decisions import Pacer, allocate
from empulse_nb.models import BiasReweighingClassifier, CSLogitClassifier, CSThresholdClassifier, backtest
from empulse_nb.records import follow_up

each = pytest.mark.parametrize
N = 1500
rng = np.random.default_rng(0)
TIME = pd.date_range("2026-10-12", periods=N, freq="20min", tz="Europe/Brussels")  # the clocks go back
X = pd.DataFrame({"a": rng.normal(size=N), "amount": rng.uniform(2, 9, N)})
AMOUNT = X.amount.to_numpy()
Y = 1 * (rng.random(N) < expit(2 * X.a.to_numpy() - 1.5))
LOGIT = LogisticRegression().fit(X, Y)
RISK = LOGIT.predict_proba(X)[:, 1]
RULE = FrozenEstimator(CSThresholdClassifier(LogisticRegression(), calibrator=None).fit(X, Y))
LAST = pd.Timestamp("2026-10-26", tz="Europe/Brussels")
NEW = TIME >= LAST
REALISED = np.where(Y, AMOUNT, 0) - 1
EXPECTED = RISK * AMOUNT - 1
COSTS = {"tp_cost": 1, "fp_cost": 1, "fn_cost": "amount"}


def run(models, X=X, y=Y, **changes):
    return backtest(models, X, y, **{"time": TIME, "every": "W", "reference": LOGIT, **COSTS, **changes})


def money(table, name):
    return table.loc[(LAST, name), ["earned", "forecast"]].tolist()


def test_it_trains_on_the_labels_that_had_arrived_and_forecasts_the_same_decisions():
    known = TIME + pd.Timedelta(days=3)
    weight = rng.uniform(1, 3, N)
    table = run({"m": LOGIT, "scores": CSLogitClassifier()}, known_at=known, sample_weight=weight)
    past = known < LAST
    risk = LogisticRegression().fit(X[past], Y[past], weight[past]).predict_proba(X)[:, 1]
    acts = weight * NEW * (risk > 0.5)
    assert money(table, "m") == approx([acts @ REALISED, acts @ (risk * AMOUNT - 1)], rel=1e-3)
    assert np.isnan(table.forecast[LAST, "scores"])
    assert table.earned[LAST, "m"] == approx((table.profit[LAST, "m"] - table.profit[LAST, "nobody"]) * (weight @ NEW))


@each("limit", [{"top_k": 5}, {"capacity": {1: 5}}, {"budget": 20, "spend": "amount"}], ids=str)
def test_a_paced_limit_is_spent_as_a_pacer_would(limit):
    past, now = (AMOUNT[~NEW], AMOUNT[NEW]) if "budget" in limit else (None, None)
    pacer = Pacer(budget=20) if "budget" in limit else Pacer(5)
    acts = pacer.fit(EXPECTED[~NEW], time=TIME[~NEW], spend=past).replay(EXPECTED[NEW], time=TIME[NEW], spend=now)
    assert money(run({"m": RULE}, pace="D", **limit), "m") == approx([acts @ REALISED[NEW], acts @ EXPECTED[NEW]])


def test_several_actions_share_a_capacity_in_each_period():
    loss = CostTable({"pass": {0: 0, 1: "amount"}, "review": {0: 1, 1: 1}, "block": {0: 3, 1: 0}})
    policy = FrozenEstimator(BayesPolicy(LogisticRegression(), loss=loss, cv=2).fit(X, Y, amount=AMOUNT))
    settings = {"loss": loss, "amount": "amount", "capacity": {"review": 20}, "reference": LOGIT}
    table = backtest({"m": policy}, X, Y, time=TIME, every="W", **settings)
    plan = allocate(policy.expected_gain(X[NEW], amount=AMOUNT[NEW]), capacity={"review": 20})
    blocked = np.where(Y, AMOUNT, -3)[NEW] @ (plan.action == "block")
    assert money(table, "m") == approx([blocked + REALISED[NEW] @ (plan.action == "review"), plan.gain])


def test_a_sensitive_feature_reaches_its_model():
    fair = {"fair": BiasReweighingClassifier(LogisticRegression())}
    assert run(fair, sensitive_feature=1 * (AMOUNT > 5)).earned[LAST, "fair"] > 0
    with pytest.raises(ValueError, match="Pass sensitive_feature"):
        run(fair)


@each("limit", [{}, {"top_k": 5, "pace": "D"}, {"top_k": 30, "groups": "card"}], ids=str)
def test_neither_the_order_nor_the_form_of_the_file_matters(limit):
    rows = X.assign(card=np.arange(N) % 200 % 37, time=TIME.tz_convert("UTC").floor("h").tz_convert(TIME.tz), y=Y)
    shuffled = rows.sample(frac=1, random_state=0)
    exported = shuffled.assign(time=[moment.isoformat() for moment in shuffled.time])
    in_polars = pl.DataFrame({name: exported[name].tolist() for name in exported})
    zoned = in_polars.with_columns(pl.col("time").str.to_datetime(time_zone="UTC").dt.convert_time_zone(str(TIME.tz)))
    first, *others = (
        run({}, table[["a", "amount", "card", "time"]], table["y"], time="time", **limit).drop(columns="fit_time")
        for table in (rows, shuffled, exported, zoned)
    )
    for other in others:
        assert np.allclose(first, other, equal_nan=True)
        assert first.index.tolist() == other.index.tolist()


def test_a_sparse_table_and_an_empty_week():
    kept = TIME.isocalendar().week.to_numpy() != 43
    table = run({"m": LOGIT}, sparse.csr_array(X[kept]), Y[kept], time=TIME[kept], fn_cost=AMOUNT[kept])
    assert table.index.unique("period").tolist() == [LAST]


def test_a_period_of_one_row_has_money_and_no_interval():
    n = np.count_nonzero(~NEW) + 1
    row = run({}, X[:n], Y[:n], time=TIME[:n]).loc[LAST, "everyone"]
    assert row.earned == approx(REALISED[n - 1]) and row.profit == approx(-1) and np.isnan(row.profit_low)


def test_a_period_with_no_labels_yet_is_left_out():
    with pytest.warns(UserWarning, match="too few labels had arrived"):
        table = run({}, known_at=TIME.where(~NEW))
    assert table.index.unique("period").max() < LAST


class Spy(ClassifierMixin, BaseEstimator):
    """Keeps the number of events that it was shown, and the share of the weight that they had."""

    shown = []  # noqa: RUF012

    def fit(self, X, y, sample_weight):
        self.shown.append((y @ (sample_weight > 0), np.average(y, weights=sample_weight)))
        self.classes_ = np.array([0, 1])
        return self

    def predict(self, X):
        return np.ones(len(X), dtype=int)


def test_a_follow_up_is_wound_back_to_each_refit():
    delay = np.where(Y, rng.uniform(0, 1, N), np.nan)
    age = ((LAST - TIME) / pd.Timedelta(days=1)).to_numpy()
    table = run({"spy": Spy()}, y=follow_up(delay, age + 30, horizon=5))
    events, share = Spy.shown[-1]
    assert events == np.sum(delay < age)
    assert share == approx(Y[~NEW].mean(), abs=0.01)  # the settled rows alone would overstate it by a third
    assert table.earned[LAST, "spy"] == approx(REALISED[NEW].sum())
    with pytest.raises(ValueError, match="durations or days"):
        run({}, y=follow_up(delay / 30, (age + 30) / 30, horizon=0.1))


@each(
    ("changes", "cause"),
    [
        ({"time": TIME.where(np.arange(N) != 7)}, "time is missing at position 7"),
        ({"known_at": TIME + pd.Timedelta(days=60)}, "Check known_at"),
        ({"every": "Y"}, "shorten every"),
        ({"pace": "D"}, "pace needs"),
        ({"pace": "M", "top_k": 3}, "divides every"),
        ({"confidence": 2}, "confidence"),
        ({"time": [f"2026-01-01T10:00+0{k % 3}:00" for k in range(N)]}, "no one time zone"),
    ],
)
def test_what_cannot_be_backtested_is_refused_with_its_cause(changes, cause):
    with pytest.raises(ValueError, match=cause):
        run({}, **changes)
