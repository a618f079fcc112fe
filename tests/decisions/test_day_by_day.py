"""Pacing, and checks of the inputs."""

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.linear_model import LogisticRegression

from empulse_nb.decisions import Pacer, check_inputs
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


def test_a_stable_world_seldom_raises_an_alarm():
    model = LogisticRegression().fit(X, Y)
    batches = [pd.DataFrame(rng.normal(size=(2, 300, 4))[0], columns=X.columns) for _ in range(20)]
    assert sum(check_inputs(model, batch, reference=X, **COSTS).alarm.any() for batch in batches) <= 2
    report = check_inputs(model, batches[0].assign(a=np.nan), reference=X, **COSTS)
    assert report.alarm["a"] and report.gain_at_stake.idxmax() == "a"
