"""Experiments as people record them: coded outcomes, prices by arm, planned campaigns and long rankings."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.model_selection import GridSearchCV

from empulse_nb.ranking.curves import curve_pieces, trace_curve
from empulse_nb.uplift import UpliftPolicy, auuc_score, check_campaign, max_causal_profit_score, qini_score

rng = np.random.default_rng(0)
N = 400
X = pd.DataFrame(rng.normal(size=(N, 2)), columns=["a", "b"])
TREATED = rng.integers(0, 2, N)
Y = 1 * (rng.random(N) < 0.2 + 0.4 * TREATED)


@pytest.mark.parametrize("low, high", [(1, 2), (2, 4)])
def test_two_codes_need_a_value(low, high):
    coded = np.where(Y, high, low)
    policy = UpliftPolicy().fit(X, coded, treatment=TREATED)
    with pytest.raises(ValueError, match="value is missing"):
        policy.predict(X)
    with pytest.raises(ValueError, match="value is missing"):
        max_causal_profit_score(coded, X.a, treatment=TREATED)
    assert policy.predict(X, value=1).all()
    assert not policy.predict(X, value=-1).any()


def test_a_search_says_how_to_pass_prices_by_arm():
    search = GridSearchCV(UpliftPolicy(value=10), {}, cv=2, error_score="raise")
    with config_context(enable_metadata_routing=True), pytest.raises(ValueError, match="pass a DataFrame"):
        search.fit(X, Y, treatment=TREATED, price={1: np.ones(N)})


@pytest.mark.parametrize("stated", [False, True])
def test_a_campaign_may_hold_rows_that_could_never_be_treated(stated):
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"listed": rng.integers(0, 2, 3000), "noise": rng.normal(size=3000)})
    chance = 0.7 * rows.listed.to_numpy()
    treated = rng.random(3000) < chance
    y = rng.random(3000) < 0.1 + 0.4 * rows.listed + 0.2 * treated
    effect = check_campaign(y, treated, X=rows, propensity=chance if stated else None, value=1).effect
    among_listed = y[treated].mean() - y[~treated & (chance > 0)].mean()
    assert effect.estimate == pytest.approx(among_listed, abs=0.01)
    with pytest.raises(ValueError, match="no overlap"):  # those who could never be left alone
        check_campaign(y, ~treated, X=rows, value=1)


@pytest.mark.parametrize("measure", [qini_score, auuc_score])
def test_ranking_scores_check_the_chances_of_rows_with_weight(measure):
    with pytest.raises(ValueError, match="propensity gives the arm"):
        measure(Y, X.a, treatment=TREATED, propensity=0.9)
    kept = np.arange(N) >= 50
    weighted = measure(Y, X.a, treatment=TREATED, propensity=0.5 * kept, sample_weight=1.0 * kept)
    assert weighted == pytest.approx(measure(Y[kept], X.a[kept], treatment=TREATED[kept]))


@pytest.mark.parametrize("measure", [qini_score, auuc_score])
def test_a_ranking_of_several_pieces_scores_like_its_weighted_rows(measure):
    repeated = measure(Y.repeat(100), X.a.to_numpy().repeat(100), treatment=TREATED.repeat(100))
    assert repeated == pytest.approx(measure(Y, X.a, treatment=TREATED))


@pytest.mark.parametrize("size", [1, 7, N])
def test_pieces_join_up_to_the_curve(size):
    score = X.a.to_numpy().round(1)
    weight = X.b.abs().to_numpy()
    pieces = [np.vstack(piece) for piece in curve_pieces(score, Y, weight=weight, size=size)]
    joined = np.hstack([pieces[0], *(piece[:, 1:] for piece in pieces[1:])])
    np.testing.assert_allclose(joined, np.vstack(trace_curve(score, Y, weight=weight)))


def test_staff_who_select_on_an_interaction_make_no_effect():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(4000, 12))
    margin = 0.8 * rows[:, 0] + 0.5 * np.abs(rows[:, 1]) + 0.6 * rows[:, 2] * rows[:, 3]
    treated = rng.random(4000) < 1 / (1 + np.exp(-1.5 * margin))
    policy = UpliftPolicy().fit(rows, margin + rng.normal(size=4000), treatment=treated)
    assert abs(policy.effect(rows).mean().item()) < 0.08  # two standard errors
