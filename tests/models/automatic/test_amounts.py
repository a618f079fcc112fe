"""An amount that is on record only for the rows that paid it is learned, decided on, and paid as recorded."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit, ndtr
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from empulse_nb.actions import BayesPolicy, CostTable
from empulse_nb.decisions import allocate, expected_gain, forecast, target_list
from empulse_nb.metrics import Cost, CostMatrix, Metric, expected_cost_loss
from empulse_nb.models import (
    AutoCSClassifier,
    AutoRiskClassifier,
    CSLogitClassifier,
    CSRateClassifier,
    CSThresholdClassifier,
    CSTreeClassifier,
    ScorecardClassifier,
    WithCostColumns,
    compare,
    distil,
    explain,
    top_reasons,
)
from empulse_nb.records import follow_up

STAMP = 12.0
SIGMA = 0.6
MAILING = CostMatrix().add_tp_benefit("gift").add_tp_cost("stamp").add_fp_cost("stamp").set_default(stamp=STAMP)


def donors(n, seed):
    """The features, who gave, the recorded gifts, and the true risks and mean gifts."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["loyal", "rich", "noise"], index=rng.permutation(n))
    risk = expit(X.loyal.to_numpy() - 1)
    mean = 40 * np.exp(0.8 * X.rich.to_numpy())
    gave = rng.random(n) < risk
    return X, gave, np.where(gave, mean * rng.lognormal(-(SIGMA**2) / 2, SIGMA, n), np.nan), risk, mean


X, GAVE, GIFT, _, _ = donors(2000, 0)
NEW, NEW_GAVE, NEW_GIFT, RISK, MEAN = donors(2000, 1)
MAKERS = {
    "auto": lambda loss=MAILING: AutoCSClassifier(loss=loss, candidates=["logit"]),
    "threshold": lambda loss=MAILING: CSThresholdClassifier(LogisticRegression(), loss=loss),
    "rate": lambda loss=MAILING: CSRateClassifier(LogisticRegression(), loss=loss),
    "policy": lambda loss=MAILING: BayesPolicy(LogisticRegression(), loss=loss),
}
rule = MAKERS["threshold"]


@pytest.fixture(scope="module", params=MAKERS)
def model(request):
    return MAKERS[request.param]().fit(X, GAVE, gift=GIFT)


def share_of_best(acts):
    gain = RISK * MEAN - STAMP
    return gain @ acts / gain.clip(0).sum()


def profit(acts):
    return np.mean(acts * (np.nan_to_num(NEW_GIFT) - STAMP))


def test_it_decides_without_the_amount_and_earns_nearly_all(model):
    assert share_of_best(model.predict(NEW)) > 0.97
    shown = model.expected_amounts(NEW)
    assert shown.index.equals(NEW.index) and np.median(np.abs(shown.gift / MEAN - 1)) < 0.1


def test_the_gain_is_risk_times_expected_amount(model):
    listed = target_list(model, NEW)
    np.testing.assert_allclose(listed.gain, listed.risk * listed.expected_gift - STAMP)
    assert set(listed.index) == set(NEW.index[model.predict(NEW)])
    assert (allocate(expected_gain(model, NEW)).action.to_numpy() == model.predict(NEW)).all()


@pytest.mark.parametrize("recorded", [NEW_GIFT, np.nan_to_num(NEW_GIFT)])
def test_score_decides_with_the_expectation_and_pays_the_record(model, recorded):
    assert model.score(NEW, NEW_GAVE, gift=recorded) == pytest.approx(profit(model.predict(NEW)))


def test_a_record_never_decides_but_a_full_column_does(model):
    assert (model.predict(NEW, gift=NEW_GIFT) == model.predict(NEW)).all()
    assert not model.predict(NEW, gift=np.ones(len(NEW))).any()


def test_new_prices_one_record_and_a_pickle(model):
    assert model.predict(NEW, stamp=40).sum() < model.predict(NEW).sum()
    again = pickle.loads(pickle.dumps(model))
    assert (again.predict(NEW[:20].to_dict("records")) == model.predict(NEW)[:20]).all()
    with pytest.raises(ValueError, match="same order"):
        model.expected_amounts(NEW[["rich", "loyal", "noise"]])


def test_reasons_include_the_amount(model):
    parts = explain(model, NEW, background=X[:300])
    assert parts.rich.corr(NEW.rich, method="spearman") > 0.95 and parts.noise.std() < 0.15 * parts.rich.std()
    assert (top_reasons(parts).reason_1[(NEW.rich > 1.5) & (NEW.loyal < 0)] == "rich").all()


def test_the_explained_margin_crosses_where_the_decision_changes():
    fitted = make_pipeline(StandardScaler(), CSThresholdClassifier(LogisticRegression(), fp_cost=STAMP))
    fitted.fit(X, GAVE, csthresholdclassifier__fn_cost=GIFT)
    parts = explain(fitted, NEW, background=X[:300])
    assert ((parts.sum(axis=1) + parts.attrs["constant"] > np.log(STAMP)) == fitted.predict(NEW)).all()


def test_the_leaderboard_reports_what_new_rows_earn():
    fitted = MAKERS["auto"]().fit(X, GAVE, gift=GIFT)
    board = fitted.leaderboard_.loc["blend"]
    assert board.profit_low < np.mean((RISK * MEAN - STAMP) * fitted.predict(NEW)) < board.profit_high


def test_the_forecast_has_the_variance_of_the_amounts():
    fitted = rule().fit(X, GAVE, gift=GIFT)
    acts = fitted.predict(NEW)
    p = fitted.predict_risk(NEW)[acts]
    m = fitted.expected_amounts(NEW).gift.to_numpy()[acts]
    variance = np.sum(p * m**2 * np.exp(SIGMA**2) - (p * m) ** 2) * (1 + 2 * len(NEW) / len(X))
    found = forecast(fitted, NEW)
    assert found.estimate == pytest.approx(np.sum(p * m - STAMP))
    assert found.high - found.low == pytest.approx(2 * 1.96 * variance**0.5, rel=0.12)
    assert tuple(forecast(fitted, NEW, np.zeros(len(NEW), bool))) == (0, 0, 0)
    weighted = forecast(fitted, NEW, sample_weight=np.full(len(NEW), 2), groups=np.arange(len(NEW)))
    assert weighted.high - weighted.low == pytest.approx(2 * (found.high - found.low), rel=0.05)


@pytest.mark.parametrize("cap", [30, 80])
def test_a_cap_and_a_deductible_match_the_lognormal_formula(cap):
    d = (np.log(cap / MEAN) - SIGMA**2 / 2) / SIGMA
    capped = MEAN * ndtr(d) + cap * ndtr(-d - SIGMA)
    for formula, truth in {"min(gift, cap)": capped, "max(gift - cap, 0)": MEAN - capped}.items():
        fitted = rule(CostMatrix().add_tp_benefit(formula).add_fp_cost("waste")).fit(
            X, GAVE, gift=GIFT, cap=50, waste=5
        )
        found = fitted.expected_gain(NEW, cap=cap, waste=0) / fitted.predict_risk(NEW)
        near = np.abs(np.log(MEAN / cap)) < 0.3  # where the cost of the mean is furthest off
        assert found[near].mean() == pytest.approx(truth[near].mean(), abs=0.06 * cap)


def test_two_amounts_that_move_together():
    share = np.clip(GIFT / (40 * np.exp(0.8 * X.rich.to_numpy())) / 3, 0, 1)
    loss = CostMatrix().add_tp_benefit("gift * share").add_fp_cost("waste").constrain("share", 0, 1)
    fitted = rule(loss).fit(X, GAVE, gift=GIFT, share=share, waste=5)
    found = (fitted.expected_gain(X, waste=0) / fitted.predict_risk(X))[GAVE].mean()
    assert found == pytest.approx(np.nanmean(GIFT * share), rel=0.07)
    assert found > 1.2 * np.nanmean(GIFT) * np.nanmean(share)


def test_each_outcome_has_its_own_amount():
    outcome = np.where(GAVE, np.where(np.arange(len(X)) % 2, "late", "default"), "repaid")
    table = CostTable(
        {"refuse": {"repaid": 30, "late": 0, "default": 0}, "lend": {"repaid": 0, "late": "lost", "default": "lost"}}
    )
    lost = GIFT * np.where(outcome == "late", 1, 5)
    policy = BayesPolicy(LogisticRegression(), loss=table).fit(X, outcome, lost=lost)
    shown = policy.expected_amounts(NEW)
    assert (shown["lost if default"] / shown["lost if late"]).median() == pytest.approx(5, rel=0.15)
    risk = policy.predict_risk(NEW)
    by_hand = 30 * risk.repaid - risk.late * shown["lost if late"] - risk.default * shown["lost if default"]
    np.testing.assert_allclose(policy.expected_gain(NEW).lend, by_hand)
    models = {"policy": BayesPolicy(LogisticRegression())}
    found = compare(models, X, outcome, loss=table, lost=lost, cv=2, reference=LogisticRegression()).profit
    assert found["policy"] == pytest.approx(found["calibrated Bayes rule"], rel=0.03)


def test_the_amount_of_the_non_events_and_text_labels():
    labels = np.where(GAVE, "repaid", "default")
    fitted = CSThresholdClassifier(LogisticRegression(), fn_cost=STAMP, pos_label="default").fit(
        X, labels, fp_cost=GIFT
    )
    best = RISK * MEAN > (1 - RISK) * STAMP
    assert np.mean((fitted.predict(NEW) == "repaid") == best) > 0.95


@pytest.mark.parametrize(
    "change",
    [lambda a: -a, lambda a: a - 50, lambda a: a * (np.arange(len(a)) % 2), lambda a: 0 * a, lambda a: 0 * a + 7],
)
def test_zero_negative_and_constant_amounts_keep_their_total(change):
    fitted = CSThresholdClassifier(LogisticRegression(), fn_cost=50, fp_cost=9).fit(X, GAVE, tp_cost=change(GIFT))
    found = fitted.expected_amounts(X).tp_cost[GAVE]
    assert found.mean() == pytest.approx(np.nanmean(change(GIFT)), abs=2)
    assert np.isfinite(forecast(fitted, NEW)).all() and np.isfinite(explain(fitted, NEW, background=NEW)).all(axis=None)


def test_few_events_give_the_weighted_mean():
    weight = 1.0 + np.arange(60) % 3
    fitted = rule().fit(X[:60], GAVE[:60], gift=GIFT[:60], sample_weight=weight)
    paid = GAVE[:60]
    np.testing.assert_allclose(fitted.expected_amounts(NEW).gift, np.average(GIFT[:60][paid], weights=weight[paid]))


def test_the_unit_of_money_changes_nothing():
    euros = rule().fit(X, GAVE, gift=GIFT)
    cents = rule().fit(X, GAVE, gift=100 * GIFT, stamp=100 * STAMP)
    np.testing.assert_allclose(cents.expected_gain(NEW), 100 * euros.expected_gain(NEW), rtol=1e-3, atol=1)


def test_a_customer_with_many_rows_is_not_learned_by_heart():
    rng = np.random.default_rng(0)
    customer = np.arange(300).repeat(8)
    features = rng.normal(size=(300, 5))[customer] + rng.normal(0, 0.01, (2400, 5))
    gave = (rng.random(300) < 0.5)[customer]
    gift = np.where(gave, rng.lognormal(3, 1, 300)[customer], np.nan)
    found = rule().fit(features, gave, gift=gift, groups=customer).expected_amounts(features).gift
    assert np.log(found).std() < 0.25


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas])
def test_a_cost_column_is_hidden_and_not_needed(frame):
    train, test = frame(X.assign(gift=GIFT)), frame(NEW.assign(gift=NEW_GIFT))
    fitted = WithCostColumns(make_pipeline(StandardScaler(), rule()), {"gift": "gift"}).fit(train, GAVE)
    frozen = WithCostColumns(FrozenEstimator(fitted.estimator_), {"gift": "gift"}).fit(test, NEW_GAVE)
    for each in (fitted, frozen):
        acts = each.predict(frame(NEW))
        assert share_of_best(acts) > 0.97 and (acts == each.predict(test)).all()
        assert each.score(test, NEW_GAVE) == pytest.approx(profit(acts))
        assert forecast(each, frame(NEW)).estimate == pytest.approx(each.expected_gain(test).clip(0).sum())
        assert list(each.expected_amounts(test)) == ["gift"]
        parts = explain(each, test, background=test)
        assert parts.rich.std() > 0.5 and not parts.gift.any()


def test_a_scorer_agrees_with_score():
    table = X.assign(gift=GIFT, waste=np.linspace(5, 20, len(X)))
    columns = {"fn_cost": "gift", "fp_cost": "waste"}
    wrapped = WithCostColumns(CSThresholdClassifier(LogisticRegression()), columns)
    by_scorer = cross_val_score(wrapped, table, GAVE, cv=2, scoring=expected_cost_loss.scorer(columns=columns))
    np.testing.assert_allclose(by_scorer, cross_val_score(wrapped, table, GAVE, cv=2))
    bare = CSThresholdClassifier(LogisticRegression()).fit(X, GAVE, fn_cost=GIFT, fp_cost=table.waste)
    money = {"fn_cost": GIFT, "fp_cost": table.waste}
    assert expected_cost_loss.scorer()(bare, X, GAVE, **money) == pytest.approx(bare.score(X, GAVE, **money))


@pytest.mark.parametrize("limit", [{}, {"top_k": 500}])
def test_compare_learns_in_each_fold(limit):
    models = {"own loss": rule(), "plain": rule(None), "logit": CSLogitClassifier()}
    models |= {"risks": AutoRiskClassifier(candidates=["logit"])} if limit else {}
    settings = {"loss": MAILING, "gift": "gift", "cv": 2, "reference": LogisticRegression()}
    found = compare(models, X.assign(gift=GIFT), GAVE, **settings, **limit).profit[list(models)]
    assert np.ptp(found) < 0.1 * found.max() and found.max() < 1.3 * (RISK * MEAN - STAMP).clip(0).mean()


def test_a_student_learns_the_expected_gains():
    student = distil(rule().fit(X, GAVE, gift=GIFT), X, CSTreeClassifier())
    assert share_of_best(student.predict(NEW)) > 0.9


@pytest.mark.parametrize("name", MAKERS)
def test_labels_that_come_late(name):
    rng = np.random.default_rng(0)
    time = np.where(GAVE, rng.uniform(0, 12, len(X)), np.nan)
    watched = rng.uniform(2, 24, len(X))
    seen = time <= watched
    y = follow_up(np.where(seen, time, np.nan), watched, horizon=12)
    fitted = MAKERS[name]().fit(X, y, gift=np.where(seen, GIFT, np.nan))
    assert share_of_best(fitted.predict(NEW)) > 0.96
    assert fitted.score(X, y, gift=np.where(seen, GIFT, np.nan)) == pytest.approx(profit(fitted.predict(NEW)), rel=0.3)


@pytest.mark.parametrize("name", MAKERS)
def test_what_is_refused(name):
    with pytest.raises(ValueError, match="'copy' of X is gift itself"):
        MAKERS[name]().fit(X.assign(copy=np.nan_to_num(GIFT)), GAVE, gift=GIFT)
    with pytest.raises(ValueError, match="on a row whose outcome pays it"):
        MAKERS[name]().fit(X, GAVE, gift=np.where(np.arange(len(X)) < 20, np.nan, GIFT))


def test_a_leak_and_a_stray_gap_are_told_the_way():
    with pytest.raises(ValueError, match=r"gives the label away.*pass NaN on the rows that did not pay it"):
        MAKERS["auto"]().fit(X, GAVE, gift=np.nan_to_num(GIFT))
    with pytest.raises(ValueError, match="gift is missing at position"):
        MAKERS["auto"]().fit(NEW, NEW_GAVE, gift=np.where(np.arange(len(NEW)) == NEW_GAVE.argmin(), np.nan, MEAN))


def test_a_scorecard_learns_its_amount_too():
    assert share_of_best(ScorecardClassifier(loss=MAILING).fit(X, GAVE, gift=GIFT).predict(NEW)) > 0.95


@pytest.mark.parametrize("name", ["threshold", "policy"])
def test_a_rule_of_the_costs_binds_records_and_not_expectations(name):
    loss = CostMatrix().add_tp_benefit("gift").add_fp_cost("waste")
    loss.constrain(lambda p: p["gift"] <= p["waste"], message="too large")
    fitted = MAKERS[name](loss).fit(X, GAVE, gift=GIFT, waste=np.nanmax(GIFT))
    assert forecast(fitted, NEW, waste=20).estimate > 0 and fitted.predict(NEW, waste=20).any()
    with pytest.raises(ValueError, match="too large"):
        fitted.score(NEW, NEW_GAVE, gift=NEW_GIFT, waste=20)


def test_a_scorer_reads_the_named_actions_of_a_policy():
    table = CostTable({"skip": {False: 0, True: 0}, "mail": {False: STAMP, True: f"{STAMP} - gift"}})
    policy = BayesPolicy(LogisticRegression(), loss=table).fit(X, GAVE, gift=GIFT)
    found = Metric(MAILING, Cost()).scorer()(policy, NEW, NEW_GAVE, gift=NEW_GIFT)
    assert found == pytest.approx(profit(policy.predict(NEW) == "mail"))


def test_a_list_of_documents_is_one_column():
    documents = np.where(X.rich > 0, "large house", "small flat").tolist()
    fitted = CSThresholdClassifier(make_pipeline(CountVectorizer(), LogisticRegression()), fp_cost=STAMP)
    found = fitted.fit(documents, GAVE, fn_cost=GIFT).expected_amounts(["large house"]).fn_cost[0]
    assert found == pytest.approx(np.nanmean(GIFT[X.rich > 0]), rel=0.05)
