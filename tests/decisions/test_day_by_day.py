"""Pacing, and checks of the inputs."""

import numpy as np
import pandas as pd
import pytest
import skops.io
from scipy.special import factorial
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression

from empulse_nb.decisions import Pacer, check_inputs
from empulse_nb.decisions.input_checks import _shift
from empulse_nb.models import trusted_types

rng = np.random.default_rng(0)
TIME = pd.date_range("2026-10-19", periods=2000, freq="10min", tz="Europe/Brussels")  # the clocks go back
X = pd.DataFrame(rng.normal(size=(2000, 4)), columns=list("abcd"))
Y = X.a + rng.normal(size=2000) > 1
COSTS = {"fp_cost": 1, "fn_cost": 5}


def test_a_budget_holds_on_each_local_day_in_any_order_and_zone():
    gain = rng.lognormal(size=2000) - 1
    spend = rng.uniform(0, 3, 2000)
    pacer = Pacer(budget=12).fit(gain, time=TIME, spend=spend)
    acts = pacer.replay(gain, time=TIME, spend=spend)
    assert 8 < pd.Series(acts * spend).groupby(TIME.date).sum().max() <= 12
    stored = skops.io.loads(skops.io.dumps(pacer), trusted=trusted_types())
    backward = stored.replay(gain[::-1], time=TIME[::-1].tz_convert("UTC"), spend=spend[::-1])
    assert np.array_equal(backward[::-1], acts)
    with pytest.raises(ValueError, match="time zone"):
        pacer.threshold("2026-11-05 12:00", 0)


def test_a_small_team_gets_the_thresholds_of_dynamic_programming():
    """With exponential gains of mean 1 and m to come, c slots are worth log(1 + m + ... + m^c / c!)."""
    time = pd.date_range("2026-01-05", periods=200 * 480, freq="3min")
    pacer = Pacer(8).fit(np.random.default_rng(1).exponential(size=len(time)), time=time)
    for hour in (2, 12, 20):
        worth = np.log(np.cumsum((20.0 * (24 - hour)) ** np.arange(9) / factorial(np.arange(9))))
        asked = [pacer.threshold(f"2026-09-01 {hour:02}:00", 8 - free, seen=20 * hour) for free in range(1, 9)]
        assert asked == pytest.approx(np.diff(worth), rel=0.04)


@pytest.mark.parametrize("gain", [np.full(2000, 10.0), rng.choice([-1.0, 10, 100], 2000)], ids=["equal", "three"])
def test_tied_gains_fill_the_slots(gain):
    acts = Pacer(5).fit(gain, time=TIME).replay(gain, time=TIME)
    assert acts.sum() == 5 * 14 and gain[acts].min() == gain.max()


def test_without_a_positive_gain_to_learn_from_the_first_come_are_served():
    assert Pacer(5).fit(-np.ones(2000), time=TIME).replay(np.ones(2000), time=TIME)[:6].tolist() == [1] * 5 + [0]


@pytest.mark.parametrize("zone", ["Europe/Brussels", "Europe/London", "America/Chicago"])
def test_an_export_with_offsets_keeps_its_local_days_over_a_change_of_the_clocks(zone):
    time = pd.date_range("2026-10-12", periods=2000, freq="20min", tz=zone)
    text = [moment.isoformat() for moment in time]
    gain = rng.lognormal(size=2000)
    for past in (slice(500), slice(None)):  # summer alone, or both
        expected = Pacer(5).fit(gain[past], time=time[past]).replay(gain, time=time)
        assert np.array_equal(Pacer(5).fit(gain[past], time=text[past]).replay(gain, time=text), expected)


EVEN_ODDS = DummyClassifier().fit([[0], [0]], [0, 1])  # which takes any table


def payments(n, quarter):
    return pd.DataFrame(
        {
            "amount": rng.lognormal(size=n),
            "shop": [f"shop {k}" for k in rng.zipf(1.5, n).clip(0, 999)],
            "date": pd.Timestamp("2026") + pd.to_timedelta(90 * (quarter + rng.random(n)), unit="D"),
            "number": 10**7 * quarter + np.arange(n),
            "code": [f"q{quarter}x{k}" for k in range(n)],
            "month": 3 * quarter + rng.integers(0, 3, n),
        }
    )


def customers(n, quarter):
    own = np.arange(n).repeat(rng.geometric(1 / 6, n))
    table = {"income": rng.lognormal(size=n)[own], "region": rng.choice(list("NESW"), n)[own]}
    return pd.DataFrame(table | {"usage": rng.normal(size=len(own)), "customer_id": own + 10_000 * (quarter + 1)})


WORLDS = {
    "periods, dates, identifiers and rare levels": lambda: (payments(500, 0), payments(500, 1), {"period": "month"}),
    "a small reference": lambda: (payments(60, 0), payments(5000, 1), {"period": "month"}),
    "customers": lambda: (customers(200, 0), customers(100, 1), {}),
    "named groups": lambda: (customers(40, 0), customers(40, 1), {"groups": "customer_id"}),
    "customers without a name": lambda: (customers(200, 0).iloc[:, :3], customers(100, 1).iloc[:, :3], {}),
}


@pytest.mark.parametrize("world", WORLDS)
def test_a_stable_world_seldom_raises_an_alarm_and_a_dead_feed_does(world):
    alarms = 0
    for _ in range(10):
        old, new, settings = WORLDS[world]()
        alarms += check_inputs(EVEN_ODDS, new, reference=old, **settings, **COSTS).alarm.any()
    assert alarms <= 1
    dead = new.columns[0]
    report = check_inputs(EVEN_ODDS, new.assign(**{dead: 0.0}), reference=old, **settings, **COSTS)
    assert report.alarm[report.index.get_level_values("column") == dead].all()


def test_the_p_value_is_honest():
    old = rng.normal(size=(300, 200))
    p_values = [_shift(pd.Series(row[:150]), pd.Series(row[150:]), False, [None, None])["p_value"] for row in old]
    assert np.mean(np.less(p_values, 0.05)) <= 0.05


def test_money_rests_on_a_column_as_a_feature_and_as_a_cost():
    model = LogisticRegression().fit(X, Y)
    report = check_inputs(model, X.assign(a=np.nan), reference=X, **COSTS)
    assert report.alarm["a"] and report.gain_at_stake.idxmax() == "a"
    table = pd.DataFrame({"amount": np.tile([0.0, 10.0], 1000)})  # a review gains 4 or -1, and 1.5 at random
    for cost in ("amount", table.amount):
        report = check_inputs(EVEN_ODDS, table, reference=table, tp_cost=1, fp_cost=1, fn_cost=cost)
        assert report.gain_at_stake["amount"] == pytest.approx(1000 * (4 - 1.5), rel=0.1)
