"""Effects by segment and decile, and the view of overlap."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from empulse_nb.uplift import check_campaign, evaluate_policies, plan_campaign

rng = np.random.default_rng(0)
N = 3000
X = pd.DataFrame({"region": rng.choice(["north", "south"], N), "age": rng.integers(18, 80, N)}, rng.permutation(N))
TREATED = rng.random(N) < np.where(X.region == "north", 0.8, 0.4)
Y = rng.random(N) < 0.2 + 0.3 * (X.region == "north").to_numpy() * TREATED
MONEY = {"value": 10, "price": 1}


def test_a_segment_is_its_own_campaign():
    table = check_campaign(Y, TREATED, by=X.region, **MONEY).segments
    policies = evaluate_policies(Y, TREATED, {"all": True, "old": X.age > 50}, by=X.region.tolist(), **MONEY)
    for region in "north", "south":
        rows = (X.region == region).to_numpy()
        alone = check_campaign(Y[rows], TREATED[rows], **MONEY)
        assert table.effect[region] == pytest.approx(Y[rows & TREATED].mean() - Y[rows & ~TREATED].mean())
        assert table.loc[region, "profit":"effect_high"].tolist() == pytest.approx([*alone.profit, *alone.effect])
        assert table.effective_controls[region] == pytest.approx(np.sum(rows & ~TREATED))
        assert policies.profit[region, "all"] == pytest.approx(10 * table.effect[region] - 1)


@pytest.mark.parametrize("frame", [X, pl.DataFrame(X.to_dict("list"))])
def test_deciles_keep_ties_together_and_add_up(frame):
    result = check_campaign(Y, TREATED, X=frame, by="age", **MONEY)
    table = result.segments
    assert len(table) == 10 and table.index.is_non_overlapping_monotonic
    assert (table.treated + table.controls).tolist() == [X.age.between(i.left, i.right).sum() for i in table.index]
    assert table.profit.sum() == pytest.approx(result.profit.estimate)


def test_small_and_missing_segments():
    labels = np.array(["tiny"] * 4 + [None] * 500 + ["rest"] * (N - 504))
    ages = X.age.astype("Int64").mask(np.arange(N) < 500)
    for by in labels, ages:
        table = check_campaign(Y, TREATED, by=by, **MONEY).segments
        assert (table.treated + table.controls)[table.index.isna()].tolist() == [500]
    found = evaluate_policies(Y, TREATED, {"all": True}, by=labels, **MONEY)
    assert found.rows.sum() == N and found.profit.isna().tolist() == [False, True, False]
    with pytest.raises(ValueError, match="by has 3,000 values"):
        check_campaign(Y, TREATED, by=np.arange(N).astype(str), **MONEY)
    with pytest.raises(ValueError, match="another order"):
        check_campaign(pd.Series(Y, X.index), TREATED, by=X.region.sort_index(), **MONEY)


def test_the_overlap_of_a_plan():
    plan = plan_campaign(np.arange(N), capacity={1: 900}, random_state=0)
    table = check_campaign(Y, plan.action, propensity=plan.propensity, by="propensity", **MONEY).segments
    assert table.index.tolist() == [0, 0.9]
    assert table.loc[0.9, "treated":].tolist() == pytest.approx([900, 100, 100, 0.1])
    assert table.treated[0.0] == 0 and np.isnan(table.effect[0.0])


def test_the_intervals_of_deciles_hold_the_truth():
    held = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        score = rng.random(N)
        chance = 0.3 + 0.6 * score
        treated = rng.random(N) < chance
        bought = rng.random(N) < 0.1 + 0.4 * score + 0.2 * score * treated
        table = check_campaign(bought, treated, propensity=chance, by=score, value=1).segments
        held += list((table.effect_low < 0.2 * table.index.mid) & (table.effect_high > 0.2 * table.index.mid))
    assert 0.92 < np.mean(held) < 0.99
