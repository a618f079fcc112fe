"""`compare` gives every model the same folds, prices and limits."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conformance import AMOUNT, X, Y
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as sampling_pipeline
from pytest import approx
from sklearn.ensemble import VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, KFold, RepeatedKFold, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from empulse_nb import models as m
from empulse_nb.metrics import Cost, CostMatrix, Metric, savings_score
from empulse_nb.samplers import BiasResampler, CostSensitiveSampler

FOLDS = list(KFold(2).split(X))
GROUP = np.random.default_rng(3).uniform(size=len(Y)) < 0.2 + 0.6 * Y
FROZEN = FrozenEstimator(LogisticRegression().fit(X, Y))
RISK = FROZEN.predict_proba(X)[:, 1]
RULE = m.CSThresholdClassifier(FROZEN, calibrator=None)
OLD = {"fp_cost": 1, "fn_cost": 1}


def compare(models, X=X, y=Y, **settings):
    defaults = {"cv": FOLDS, "reference": LogisticRegression(), "fp_cost": 2, "fn_cost": AMOUNT}
    return m.compare(models, X, y, **defaults | settings)


def profit(acts, fn_cost=AMOUNT):
    return -np.mean(np.where(Y, fn_cost * (1 - acts), 2 * acts))


def by_hand(train):
    return profit(np.concatenate([train(a).predict(X[b]) for a, b in FOLDS]))


@pytest.mark.parametrize("fn_cost", [20, AMOUNT])
@pytest.mark.parametrize("weight", [None, AMOUNT[::-1]])
def test_new_prices_reach_models_inside_searches_and_pipelines(fn_cost, weight):
    rule = m.CSThresholdClassifier(LogisticRegression(), **OLD)
    nested = make_pipeline("passthrough", make_pipeline(StandardScaler(with_mean=False, with_std=False), rule))
    models = {
        "plain": rule,
        "nested": nested,
        "searched": GridSearchCV(rule, {}, cv=2, error_score="raise"),
        "search of a pipeline": GridSearchCV(nested, {}, cv=2, error_score="raise"),
        "pipeline of a search": make_pipeline(GridSearchCV(rule, {}, cv=2, error_score="raise")),
    }
    table = compare(models, fn_cost=fn_cost, sample_weight=weight, groups=np.arange(len(Y)) // 2)
    assert table.profit[list(models)].to_numpy() == approx(table.profit["calibrated Bayes rule"])


def test_a_frozen_rule_decides_on_the_new_prices():
    frozen = FrozenEstimator(m.CSThresholdClassifier(FROZEN, calibrator=None, **OLD).fit(X, Y))
    assert compare({"m": frozen}).profit["m"] == approx(profit(RISK >= 2 / (2 + AMOUNT)))


def test_a_sampler_gets_its_costs():
    sampler = CostSensitiveSampler(random_state=0)
    expected = by_hand(
        lambda a: LogisticRegression().fit(*sampler.fit_resample(X[a], Y[a], fp_cost=2, fn_cost=AMOUNT[a]))
    )
    pipeline = sampling_pipeline(sampler, LogisticRegression())
    table = compare({"m": pipeline, "searched": GridSearchCV(pipeline, {}, cv=2, error_score="raise")})
    assert table.profit[["m", "searched"]].to_numpy() == approx(expected)


def test_fairness_gets_its_feature_and_costs_follow_sampled_rows():
    fair = m.BiasResamplingClassifier(m.CSLogitClassifier(), random_state=0)
    expected = by_hand(lambda a: fair.fit(X[a], Y[a], sensitive_feature=GROUP[a], fp_cost=2, fn_cost=AMOUNT[a]))
    models = {"wrapper": fair, "sampler": sampling_pipeline(BiasResampler(random_state=0), m.CSLogitClassifier())}
    assert compare(models, sensitive_feature=GROUP).profit[list(models)].to_numpy() == approx(expected)


@pytest.mark.parametrize(
    "model",
    [
        m.BiasReweighingClassifier(LogisticRegression()),
        sampling_pipeline(BiasResampler(), LogisticRegression()),
        VotingClassifier([("a", m.CSLogitClassifier(**OLD))]),
        m.CSLogitClassifier(loss=Metric(CostMatrix().add_fp_cost(1).add_fn_cost(1), Cost())),
        GridSearchCV(m.CSLogitClassifier(), {}, scoring=make_scorer(savings_score, **OLD)),
        m.CSLogitClassifier(pos_label=0),
    ],
)
def test_what_cannot_be_delivered_is_refused_by_name(model):
    with pytest.raises(ValueError, match="'my model'"):
        compare({"my model": model})


def test_a_hidden_model_with_the_same_prices_is_welcome():
    logit = m.CSLogitClassifier(fp_cost=2, fn_cost=5)
    table = compare({"bare": logit, "vote": VotingClassifier([("a", logit)])}, fn_cost=5)
    assert table.profit["vote"] == table.profit["bare"]


def test_made_up_rows_have_no_costs():
    with pytest.raises(ValueError, match="SMOTE makes new rows"):
        compare({"m": sampling_pipeline(SMOTE(), m.CSLogitClassifier())})


def test_text_labels_and_named_columns():
    booster = XGBClassifier(n_estimators=3, n_jobs=1)
    table = pd.DataFrame(X).add_prefix("x").assign(amount=AMOUNT)
    expected = compare({"m": booster}, table).profit["m"]
    for frame in (table, pl.DataFrame(table.to_dict("list"))):
        assert compare({"m": booster}, frame, np.array(["no", "yes"])[Y], fn_cost="amount").profit["m"] == expected
    for name in ("fn_cost", "groups", "by", "sensitive_feature"):
        with pytest.raises(ValueError, match=f"{name}.reindex"):
            compare({"m": booster}, table, **{name: pd.Series(AMOUNT)[::-1]})


@pytest.mark.parametrize("cv", [3, KFold(3, shuffle=True, random_state=0)])
@pytest.mark.parametrize("jitter", [0, 0.01])
def test_groups_and_copies_are_split_and_resampled_together(cv, jitter):
    rng = np.random.default_rng(0)
    noise = rng.permutation(Y)
    who = np.arange(len(Y)).repeat(6)
    rows = X[who] + jitter * rng.normal(size=(len(who), 5))
    nearest = KNeighborsClassifier(1)
    many = compare([nearest], rows, noise[who], cv=cv, groups=who if jitter else None, reference=nearest, fn_cost=5)
    once = compare([nearest], X, noise, cv=cv, fn_cost=5)
    assert many.savings.max() < 0.2
    assert (many.profit_high - many.profit_low)["nobody"] == approx(
        (once.profit_high - once.profit_low).nobody, rel=0.2
    )


def test_repeated_folds_are_no_new_evidence():
    once, often = (compare({}, cv=cv).loc["nobody"] for cv in (2, RepeatedKFold(n_splits=2, n_repeats=4)))
    assert often.profit_high - often.profit_low == approx(once.profit_high - once.profit_low, rel=0.2)


def best(priority, k):
    return (priority > 0) & (priority >= np.sort(priority)[-k])


@pytest.mark.parametrize("cv", [2, 7, RepeatedKFold(n_splits=3, n_repeats=2)])
@pytest.mark.parametrize("limit", [{"top_k": 20}, {"budget": 22, "spend": 1.1}])
def test_a_limit_is_for_the_whole_table(cv, limit):
    table = compare({"risks": RULE, "margins": FROZEN}, cv=cv, **limit)
    assert table.profit["risks"] == approx(profit(best(RISK * AMOUNT - 2 * (1 - RISK), 20)))
    assert table.profit["margins"] == approx(profit(best(RISK - 0.5, 20)))
    assert table.savings[["nobody", "everyone"]].max() == 0 < table.savings["risks"]


def test_a_limit_for_each_day():
    days = pd.Series(pd.date_range("2024-01-01", periods=8).repeat(30))
    gain = (RISK * AMOUNT - 2 * (1 - RISK)).reshape(8, 30)
    acts = np.concatenate([best(day, 2) for day in gain])
    assert compare({"m": RULE}, cv=5, top_k=2, by=days).profit["m"] == approx(profit(acts))
    later = -np.where(Y, AMOUNT * (1 - acts), 2 * acts)[60:].mean()
    assert compare({"m": RULE}, cv=TimeSeriesSplit(3), top_k=2, by=days).profit["m"] == approx(later)


def test_a_weighted_row_takes_as_many_places():
    weighted = compare({"m": RULE}, top_k=60, sample_weight=np.full(len(Y), 3))
    assert weighted.profit["m"] == approx(compare({"m": RULE}, top_k=20).profit["m"])


def test_a_limit_that_does_not_bind_changes_nothing():
    models = {"risks": RULE, "margins": m.CSLogitClassifier()}
    assert compare(models, top_k=len(Y)).profit.to_dict() == approx(compare(models).profit.to_dict())


@pytest.mark.parametrize("bad", [{"budget": 5}, {"spend": 1}, {"by": Y}, {"top_k": -1}, {"cv": 1}, {"groups": Y[:9]}])
def test_bad_settings(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        compare({}, **bad)
