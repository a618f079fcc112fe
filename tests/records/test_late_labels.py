"""A follow-up goes wherever labels go, and never passes for plain labels."""

import pickle
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn import metrics as sk_metrics
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    StratifiedKFold,
    cross_val_predict,
    cross_val_score,
    train_test_split,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from empulse_nb import decisions, metrics, models, plots
from empulse_nb.actions import BayesPolicy, CostTable
from empulse_nb.records import follow_up
from empulse_nb.rows.censoring import as_follow_up, settle

COSTS = {"fn_cost": 4.0, "fp_cost": 1.0}
TABLE = CostTable([[0, 1], [4, 0]], outcomes=["repaid", "default"], actions=["lend", "refuse"])
LOGIT = {"candidates": ["logit"]}


def book(n, seed=0, new_channel=False):
    """Features, a follow-up by 12 months, the true risks and the final labels. The new channel is 5 months old."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(size=n), "b": rng.normal(size=n), "new": rng.random(n) < 0.3 * new_channel})
    hazard = np.exp(-1.7 + 0.8 * X["a"] + X["new"]).to_numpy()
    time = 12 * (rng.exponential(size=n) / hazard) ** (1 / 1.3)
    watched = rng.uniform(0, np.where(X["new"], 5, 18))
    y = follow_up(np.where(time <= watched, time, np.nan), watched, horizon=12)
    return X.astype(float), y, -np.expm1(-hazard), (time <= 12).astype(int)


X, Y, RISK, FINAL = book(900)
LABELS, WEIGHT = settle(Y)


@pytest.mark.parametrize(
    ("time", "watched", "horizon"),
    [
        ([2, None, 14], [3, 12, 20], 12),
        ([2, np.inf, 14], np.array([3, 12, 20]), np.int64(12)),
        (pd.array([2, None, 14], "Int64"), pd.Series([3, 12, 20], index=[7, 1, 4]), 12.0),
        (pl.Series([2, None, 14]), pl.Series([3, 12, 20]), 12),
        (np.ma.array([2, 0, 14], mask=[0, 1, 0]), (3, 12, 20), 12),
        (pd.to_timedelta([2, None, 14], "D"), pd.Series(pd.to_timedelta([72, 288, 480], "h")), pd.Timedelta(days=12)),
        ([timedelta(2), None, timedelta(14)], np.array([3, 12, 20], "m8[D]"), np.timedelta64(12, "D")),
        (pl.Series([timedelta(2), None, timedelta(14)]), pl.Series(map(timedelta, [3, 12, 20])), timedelta(12)),
    ],
)
def test_times_are_read_as_people_hold_them(time, watched, horizon):
    y = as_follow_up(follow_up(time, watched, horizon=horizon))
    assert (y.event.tolist(), y.end.tolist()) == ([True, False, False], [2, 12, 12])


@pytest.mark.parametrize(
    ("time", "watched", "horizon", "message"),
    [
        ([5, None], [3, 12], 12, "time is 5 at position 0, where watched is 3"),
        ([5, None], [None, 12], 12, "after the end of watching"),
        ([-1, None], [3, 12], 12, "time is negative"),
        ([None] * 500, [3] * 498 + [12] * 2, 12, "horizon=12 has been reached by 2 of the 500"),
        ([1, None], [3, 12], timedelta(12), "Only one of time and horizon"),
        ([1, None], pd.to_datetime(["2024", "2025"]), 12, "watched holds datetime"),
        ([True, False], [3, 12], 12, "time holds boolean"),
        ([1, None], [3, 12], 0, "horizon is 0"),
        ([1, None], [3, 12], "1y", "horizon is '1y'"),
        ([timedelta(1), None], [timedelta(400)] * 2, np.timedelta64(1, "Y"), "horizon is"),
        ([1, None], [3, 12, 12], 12, "watched has 3 values"),
        (pd.Series([1, None]), pd.Series([3, 12], index=[1, 0]), 12, "another order"),
    ],
)
def test_bad_times_are_refused_by_name(time, watched, horizon, message):
    with pytest.raises(ValueError, match=message):
        follow_up(time, watched, horizon=horizon)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9), st.integers(1, 3)), max_size=9))
def test_weights_are_what_open_rows_hand_on_to_those_that_outlast_them(rows):
    time, watched, weight = np.array([*rows, (9, 9, 1)], dtype=float).T
    time[time > watched] = np.nan
    y = follow_up(time, watched, horizon=6)
    expected = weight.copy()
    for row in sorted(np.flatnonzero(~y.settled), key=lambda row: watched[row]):
        heirs = y.end > watched[row]
        expected[heirs] *= 1 + expected[row] / expected[heirs].sum()
        expected[row] = 0
    assert settle(y, weight)[1] == pytest.approx(expected)
    assert settle(follow_up(time, np.fmin(time, watched), horizon=6), weight)[1] == pytest.approx(expected)


def _profit_curve(y, **options):
    return plots.ProfitCurveDisplay.compute(y, RISK, **COSTS, **options).gain.max()


@pytest.mark.parametrize(
    "judge",
    [
        lambda y, **options: metrics.expected_cost_loss(y, RISK, **COSTS, **options),
        lambda y, **options: metrics.savings_score(y, RISK > 0.2, **COSTS, **options),
        lambda y, **options: metrics.empc_score(y, RISK, **options),
        lambda y, **options: metrics.lift_score(y, RISK, **options),
        lambda y, **options: decisions.decision_intervals(y, {"a": RISK > 0.2}, **COSTS, **options).to_numpy(),
        lambda y, **options: tuple(decisions.bootstrap_interval(metrics.cost_loss, y, RISK > 0.2, **COSTS, **options)),
        _profit_curve,
    ],
)
def test_judging_multiplies_censoring_weights_into_the_callers(judge):
    own = np.arange(len(Y)) % 3 + 1.0
    assert judge(Y) == pytest.approx(judge(LABELS, sample_weight=WEIGHT))
    assert judge(Y, sample_weight=own) == pytest.approx(judge(LABELS, sample_weight=settle(Y, own)[1]))
    assert judge(Y) != pytest.approx(judge(LABELS))


@pytest.mark.parametrize(
    "model",
    [
        models.CSLogitClassifier(**COSTS),
        models.CSTreeClassifier(**COSTS, random_state=0),
        models.CSBoostClassifier(**COSTS),
        models.CSThresholdClassifier(LogisticRegression(), **COSTS),
        models.CSRateClassifier(LogisticRegression(), **COSTS),
        models.RobustCSClassifier(models.CSLogitClassifier(**COSTS)),
        BayesPolicy(LogisticRegression(), loss=CostTable([[0, 1], [4, 0]], outcomes=[0, 1], actions=[0, 1])),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_models_train_on_the_weights(model):
    late = clone(model).fit(X, Y)
    weighted = clone(model).fit(X, LABELS, sample_weight=WEIGHT)
    assert late.predict_proba(X) == pytest.approx(weighted.predict_proba(X))
    assert late.score(X, Y) == pytest.approx(weighted.score(X, LABELS, sample_weight=WEIGHT))


@pytest.mark.parametrize("hold", [lambda y: y, pd.Series, np.asarray, list])
def test_other_libraries_refuse_it(hold):
    y = hold(Y)
    for model in (LogisticRegression(), LinearRegression(), HistGradientBoostingClassifier(), RandomForestClassifier()):
        with pytest.raises((ValueError, TypeError)):
            model.fit(X, y)
    for metric in (sk_metrics.roc_auc_score, sk_metrics.accuracy_score, sk_metrics.mean_squared_error):
        with pytest.raises((ValueError, TypeError)):
            metric(y, LABELS)


def test_a_part_that_would_drop_the_weights_is_refused():
    with pytest.raises((ValueError, TypeError), match="sample_weight"):
        models.CSThresholdClassifier(KNeighborsClassifier(), **COSTS).fit(X, Y)


@pytest.mark.parametrize("hold", [lambda y: y, pd.Series, np.asarray])
def test_it_survives_splits_searches_and_pickling(hold):
    y = pickle.loads(pickle.dumps(hold(Y)))
    model = make_pipeline(StandardScaler(), models.CSLogitClassifier(**COSTS))
    second, first = next((KFold if hold is np.asarray else StratifiedKFold)(2).split(X, y))
    by_hand = clone(model).fit(X.iloc[second], Y[second]).score(X.iloc[first], Y[first])
    assert cross_val_score(model, X, y, cv=2, error_score="raise")[0] == pytest.approx(by_hand)
    scoring = metrics.expected_cost_loss.scorer(**COSTS)
    search = GridSearchCV(model, {"cslogitclassifier__C": [1.0]}, cv=2, scoring=scoring, error_score="raise").fit(X, y)
    assert search.cv_results_["split0_test_score"][0] == pytest.approx(by_hand)
    assert len(cross_val_predict(model, X, y, cv=2)) == len(X)
    train, _, y_train, _ = train_test_split(X, y, random_state=0)
    assert np.array_equal(as_follow_up(y_train).watched, Y.watched[train.index])


def test_a_column_of_a_frame_keeps_its_rows():
    frame = X.assign(y=Y).sample(frac=1, random_state=0)
    joined = pd.concat([frame.query("a > 0"), frame[frame["a"] <= 0]]).sort_index()
    assert joined.equals(X.assign(y=Y))
    assert frame["y"].where(frame["a"] > 0).isna().equals(frame["a"] <= 0)
    with pytest.raises(ValueError, match="another order"):
        models.CSLogitClassifier(**COSTS).fit(X, frame["y"])


def test_missing_labels_name_both_ways_out():
    missing = np.where(Y.settled, LABELS, np.nan)
    calls = [
        lambda: models.CSLogitClassifier(**COSTS).fit(X, missing),
        lambda: models.AutoCSClassifier(**COSTS).fit(X, pd.array(missing, "Int64")),
        lambda: models.AutoRiskClassifier().fit(X, missing),
        lambda: BayesPolicy(loss=TABLE).fit(X, missing),
        lambda: metrics.cost_loss(missing, LABELS, **COSTS),
        lambda: models.compare([LogisticRegression()], X, missing, **COSTS),
    ]
    for call in calls:
        with pytest.raises(ValueError, match=r"records\.follow_up.*records\.WithinOverlap"):
            call()
    with pytest.raises(ValueError, match=r"never observed at position 1.*WithinOverlap"):
        metrics.cost_loss(follow_up([1, None, None], [3, None, 12], horizon=12), [0, 0, 0], **COSTS)


def test_a_new_channel_is_priced_rightly():
    X, y, risk, _ = book(30_000, new_channel=True)
    new = X["new"] == 1
    model = models.AutoCSClassifier(**COSTS, **LOGIT).fit(X, y)
    assert model.predict_risk(X[new]).mean() == pytest.approx(risk[new].mean(), abs=0.03)
    assert model.predict_risk(X[~new]).mean() == pytest.approx(risk[~new].mean(), abs=0.02)
    weighted = models.AutoCSClassifier(**COSTS, **LOGIT).fit(X, settle(y)[0], sample_weight=settle(y)[1])
    assert weighted.predict_risk(X[new]).mean() > 0.8  # only its events are settled


def test_a_scorecard_prices_a_new_channel_too():
    X, y, risk, _ = book(10_000, new_channel=True)
    new = X["new"] == 1
    own = np.arange(len(X)) % 10 > 0
    for model in (
        models.ScorecardClassifier(**COSTS),
        BayesPolicy(models.ScorecardClassifier(), loss=TABLE, pos_label="default"),
    ):
        proba = model.fit(X, y, sample_weight=own).predict_proba(X[new])
        event = model.classes_.tolist().index(model.pos_label_)
        assert proba[:, event].mean() == pytest.approx(risk[new].mean(), abs=0.06)


def test_models_and_scores_on_weights_price_a_new_channel_too():
    X, y, risk, _ = book(20_000, new_channel=True)
    new = X["new"] == 1
    model = models.CSThresholdClassifier(LogisticRegression(), **COSTS).fit(X, y)
    assert model.predict_risk(X[new]).mean() == pytest.approx(risk[new].mean(), abs=0.04)
    earned = -np.where(model.predict(X), 1 - risk, 4 * risk).mean()
    assert model.score(X, y) == pytest.approx(earned, rel=0.03)
    assert metrics.expected_cost_loss.scorer(**COSTS)(model, X, y) == pytest.approx(model.score(X, y))
    with_loss = X.assign(loss=np.where(y.event, risk, np.nan))  # which is on record only afterwards
    assert settle(y, table=with_loss)[1] == pytest.approx(settle(y, table=X)[1])
    order = np.random.default_rng(0).permutation(len(X))
    assert model.score(X.iloc[order], y[order]) == pytest.approx(model.score(X, y))
    assert model.score(pl.DataFrame(X.to_dict("list")), y) == pytest.approx(model.score(X, y))


def test_a_book_that_is_sorted_by_date_gets_fair_folds():
    X, y, risk, _ = book(6000, new_channel=True)
    order = y.watched.argsort()
    X, y, risk = X.iloc[order], y[order], risk[order]
    scores = cross_val_score(models.CSLogitClassifier(**COSTS), X, y, cv=3, error_score="raise")
    assert scores == pytest.approx(-np.minimum(1 - risk, 4 * risk).mean(), rel=0.1)
    for held in (y, pd.Series(y)):
        half = as_follow_up(train_test_split(held, stratify=held, test_size=0.5, random_state=0)[0])
        assert half.event.mean() == pytest.approx(y.event.mean(), abs=0.004)
    with pytest.raises(ValueError, match="loop over the folds"):
        cross_val_predict(models.AutoRiskClassifier(), X, y, method="predict_proba")


def test_amounts_known_afterwards_are_learned_beside_hazards():
    X, y, risk, _ = book(6000)
    loss = 4 * np.exp(0.5 * X["b"].to_numpy())
    recorded = np.where(np.isnan(y.time), np.nan, loss)  # also for defaults after the horizon
    model = models.AutoCSClassifier(fp_cost=1, **LOGIT).fit(X, y, fn_cost=recorded)
    gain = risk * loss - (1 - risk)
    assert gain @ model.predict(X) > 0.97 * gain.clip(0).sum()
    earned = -np.mean(np.where(model.predict(X), 1 - risk, risk * loss))
    assert model.score(X, y, fn_cost=recorded) == pytest.approx(earned, rel=0.1)
    table = models.compare([model], X, y, cv=2, fn_cost=recorded, fp_cost=1)
    assert table.loc["AutoCSClassifier", "profit"] == pytest.approx(earned, rel=0.1)


def test_every_automatic_model_learns_the_same_hazards():
    auto = models.AutoRiskClassifier(**LOGIT, monotonic={"a": 1})
    risk = pickle.loads(pickle.dumps(clone(auto).fit(X, Y))).predict_risk(X)
    assert clone(auto).fit(X, Y).score(X, Y) == pytest.approx(np.average((risk > 0.5) == LABELS, weights=WEIGHT))
    opposite = clone(auto).set_params(pos_label=0, monotonic={"a": -1}).fit(X, Y)
    assert 1 - opposite.predict_risk(X) == pytest.approx(risk, abs=0.03)
    policy = BayesPolicy(auto, loss=TABLE, pos_label="default").fit(X, Y)
    assert policy.predict_risk(X)["default"].to_numpy() == pytest.approx(risk)
    assert policy.score(X, Y) == pytest.approx(
        -np.average(np.where(risk > 0.2, 1 - LABELS, 4 * LABELS), weights=WEIGHT)
    )
    wrapped = models.WithCostColumns(
        models.AutoCSClassifier(fp_cost=1, **auto.get_params()), {"fn_cost": "loss"}, drop=True
    )
    assert wrapped.fit(X.assign(loss=4.0), Y).predict_risk(X.assign(loss=4.0)) == pytest.approx(risk)
    assert len(models.explain(policy, X[:3], background=X[:20])) == 3


def test_compare_takes_a_table_with_named_outcomes():
    policy = BayesPolicy(models.AutoRiskClassifier(**LOGIT))
    named = models.compare([policy], X, Y, loss=TABLE, pos_label="default", cv=2)
    assert named.loc["always lend", "profit"] == pytest.approx(-4 * np.average(LABELS, weights=WEIGHT))
    assert named.loc["BayesPolicy", "profit"] > named.loc["always lend", "profit"]


def test_final_labels_give_the_plain_model():
    y = follow_up(np.where(FINAL, 3, np.nan), np.full(len(X), 12), horizon=12)
    model = models.AutoRiskClassifier(**LOGIT)
    assert clone(model).fit(X, y).predict_risk(X) == pytest.approx(model.fit(X, FINAL).predict_risk(X))


def test_compare_trains_each_model_in_its_own_way():
    X, y, _, _ = book(3000, new_channel=True)
    entries = {"hazards": models.AutoCSClassifier(**LOGIT), "foreign": LogisticRegression()}
    table = models.compare(entries, X, y, cv=2, reference=LogisticRegression(), **COSTS)
    labels, weight = settle(y, table=X)
    assert table.loc["nobody", "profit"] == pytest.approx(-4 * np.average(labels, weights=weight))
    assert table.loc["hazards", "profit"] > table.loc["nobody", "profit"]


@pytest.mark.parametrize("stops_at_event", [False, True])
def test_check_forecast_agrees_with_true_risks_only(stops_at_event):
    _, y, risk, _ = book(20_000, new_channel=True)
    quarter = y.watched // 3
    if stops_at_event:
        y = follow_up(y.time, np.fmin(y.time, y.watched), horizon=12)
    table = decisions.check_forecast(y, risk, risk > 0.2, **COSTS)
    assert not table["alarm"].any()
    assert table.loc[("all", "gain"), "expected"] == pytest.approx((5 * risk - 1)[risk > 0.2].sum())
    assert stops_at_event or not decisions.check_forecast(y, risk, risk > 0.2, period=quarter, **COSTS)["alarm"].any()
    too_low = expit(np.log(risk / (1 - risk + 1e-9)) - 0.5)
    assert decisions.check_forecast(y, too_low, risk > 0.2, **COSTS)["verdict"].iloc[0] == "risks too low"


def test_plots_take_it():
    model = models.CSThresholdClassifier(LogisticRegression(), **COSTS).fit(X, Y)
    drawn = plots.ProfitCurveDisplay.from_estimator(model, X, Y)
    assert drawn.gain == pytest.approx(
        plots.ProfitCurveDisplay.from_estimator(model, X, LABELS, sample_weight=WEIGHT).gain
    )
    for display in (
        plots.ReliabilityDisplay,
        plots.MoneyMatrixDisplay,
        plots.RocHullDisplay,
        plots.DecisionCurveDisplay,
    ):
        assert isinstance(display.from_estimator(model, X, Y), display)
    shown = plots.ForecastDisplay.from_predictions(Y, RISK, RISK > 0.2, **COSTS)
    assert shown.table.equals(decisions.check_forecast(Y, RISK, RISK > 0.2, **COSTS))
