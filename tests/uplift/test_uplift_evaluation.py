"""Judging policies and campaigns: money by hand, invariances, coverage and refusals."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from empulse_nb.actions import CostTable
from empulse_nb.datasets import make_campaign
from empulse_nb.metrics import empc_score
from empulse_nb.recipes import churn_matrix
from empulse_nb.uplift import (
    CausalProfitCurveDisplay,
    UpliftPolicy,
    auuc_score,
    check_campaign,
    compare_policies,
    evaluate_policies,
    holdout_size,
    max_causal_profit_score,
    qini_score,
)

RNG = np.random.default_rng(0)
N = 600
SCORE = RNG.normal(size=N).round(1)
TREATED = RNG.integers(2, size=N)
Y = 1 * (RNG.random(N) < 0.3 + 0.3 * TREATED * (SCORE > 0))
MONEY = {"value": 50, "price": 3}


def policy_profit(y, score, **options):
    policies = {"top": score > 0 if hasattr(score, "shape") else np.array(score) > 0}
    return evaluate_policies(y, policies=policies, **MONEY, **options).profit["top"]


def campaign_profit(y, score, **options):
    return check_campaign(y, **MONEY, **options).profit.estimate


def peak(y, score, **options):
    return max_causal_profit_score(y, score, **MONEY, **options)


every_measure = pytest.mark.parametrize("measure", [qini_score, auuc_score, peak, policy_profit, campaign_profit])


@every_measure
def test_the_order_and_the_container_of_the_rows_change_nothing(measure):
    expected = pytest.approx(measure(Y, SCORE, treatment=TREATED))
    assert measure(2 * Y - 1, SCORE, treatment=TREATED) == expected
    order = np.lexsort([Y, TREATED])
    assert measure(Y[order], SCORE[order], treatment=TREATED[order]) == expected
    bought = np.where(Y, "bought", "did not")
    arm = np.where(TREATED, "call", "none")
    for column in (list, pd.Series, pl.Series, lambda values: pd.Series(values).convert_dtypes()):
        labels = {"control": "none", "pos_label": "bought"}
        assert measure(column(bought), column(SCORE), treatment=column(arm), **labels) == expected


@every_measure
@pytest.mark.parametrize("chance", [None, 0.5 + 0.1 * np.tanh(SCORE)])
def test_a_weight_is_a_repeated_row(measure, chance):
    weight = np.arange(N) % 3
    rows = np.arange(N).repeat(weight)
    repeated = measure(
        Y[rows], SCORE[rows], treatment=TREATED[rows], propensity=None if chance is None else chance[rows]
    )
    assert measure(Y, SCORE, treatment=TREATED, propensity=chance, sample_weight=weight) == pytest.approx(repeated)


@every_measure
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"treatment": pd.Series(TREATED)[::-1]}, "another order"),
        ({"treatment": np.where(TREATED, "a", "b")}, "Pass control"),
        ({"treatment": np.ones(N)}, "treatment holds only"),
        ({"treatment": TREATED[1:]}, "treatment has 599"),
        ({"propensity": 1.0 * TREATED}, "no overlap"),
        ({"sample_weight": TREATED}, "sample_weight is zero on every row of the arm 0"),
    ],
)
def test_a_bad_record_is_refused_by_name(measure, change, message):
    with pytest.raises(ValueError, match=message):
        measure(pd.Series(Y), SCORE, **{"treatment": TREATED} | change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"treatment": 1 * (np.arange(N) > 9)}, "10 rows in the arm 0"),
        ({"propensity": 0.9}, "propensity gives the arm"),
        ({"groups": TREATED * 9 + np.arange(N) % 3}, "has 3 groups"),
        ({"price": 3 * TREATED}, "what was paid"),
        ({"value": 50 * Y}, "value is the same for all rows of one outcome"),
        ({"prize": 3}, "'prize' is no parameter"),
        ({"X": pd.DataFrame({"score": SCORE, "code": TREATED})}, "'code' of X gives the treatment away"),
        ({"X": SCORE[1:, None]}, "X has 599 rows"),
        ({"loss": CostTable([[0, 1], [-9, -8]])}, "loss is given together"),
    ],
)
def test_what_would_give_wrong_money_is_refused(change, message):
    arguments = {"treatment": TREATED, **MONEY} | change
    with pytest.raises(ValueError, match=message):
        evaluate_policies(Y, policies={"all": 1}, **arguments)
    with pytest.raises(ValueError, match=message):
        check_campaign(Y, **arguments)


class TestRankings:
    @settings(max_examples=60, deadline=None, derandomize=True)
    @given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 5), st.booleans()), max_size=25))
    def test_the_areas_match_brute_force(self, rows):
        y, score, treated = np.array([*rows, (1, 2, True), (0, 3, False)]).T
        points = [(0, 0, 0)]
        for level in np.unique(score)[::-1]:
            of_treated, of_controls = (y[(score >= level) & (treated == arm)] for arm in (1, 0))
            effect = of_treated.mean() - of_controls.mean() if len(of_treated) and len(of_controls) else 0
            k = np.count_nonzero(score >= level)
            points.append((k, len(of_treated) * effect, k * effect))
        share, qini, uplift = np.array(points).T / len(y)

        def area(height):
            return np.diff(share) @ (height[1:] + height[:-1]) / 2

        assert qini_score(y, score, treatment=treated) == pytest.approx(area(qini) - qini[-1] / 2, abs=1e-12)
        assert auuc_score(y, score, treatment=treated) == pytest.approx(area(uplift), abs=1e-12)

    def test_a_constant_score_and_a_constant_propensity_add_nothing(self):
        assert qini_score(Y, np.ones(N), treatment=TREATED) == 0
        plain = qini_score(Y, SCORE, treatment=TREATED)
        assert qini_score(Y, SCORE, treatment=TREATED, propensity=0.5) == pytest.approx(plain)

    def test_one_of_several_arms_is_named(self):
        arm = np.where(SCORE % 0.2 < 0.05, 2, TREATED)
        with pytest.raises(ValueError, match=r"arm must name .* \[1, 2\]"):
            qini_score(Y, SCORE, treatment=arm)
        effect = Y[arm == 2].mean() - Y[arm == 0].mean()
        assert auuc_score(Y, np.ones(N), treatment=arm, arm=2) == pytest.approx(effect / 2)

    def test_the_curve_ends_at_treating_everyone_and_scales_to_totals(self):
        curve = CausalProfitCurveDisplay.compute(Y, SCORE, treatment=TREATED, **MONEY)
        total = CausalProfitCurveDisplay.compute(Y, SCORE, treatment=TREATED, totals=True, **MONEY)
        table = evaluate_policies(Y, TREATED, {"all": 1, "peak": curve.threshold < SCORE}, **MONEY)
        assert_allclose([curve.gain[-1], curve.gain[curve.best]], table.profit)
        assert_allclose([curve.low[-1], curve.high[-1]], table.iloc[0, 1:3].astype(float), atol=0.1)
        assert_allclose([total.gain, total.low], [N * curve.gain, N * curve.low])


class TestPolicies:
    def test_single_arms_earn_the_difference_of_means(self):
        d = make_campaign(3000, n_arms=3)
        means = d.target.groupby(d.treatment).mean()
        expected = 900 * (means - means["none"]) - pd.Series({"none": 0, **d.price})
        table = evaluate_policies(
            d.target, d.treatment, {arm: arm for arm in means.index}, control="none", value=900, price=d.price
        )
        assert_allclose(table.profit, expected[table.index])
        assert_allclose(table.difference, table.profit - expected.max(), atol=1e-9)
        assert set(table.best_arm) == {expected.idxmax()}

    def test_a_table_may_call_its_parameters_value_and_price(self):
        table = CostTable({0: {0: 0, 1: "-value"}, 1: {0: "price", 1: "price - value"}})
        policies = pl.DataFrame({"top": SCORE > 0})
        money = {"value": 50 + np.abs(SCORE), "price": 3}
        plain = evaluate_policies(Y, TREATED, policies, **money)
        pd.testing.assert_frame_equal(evaluate_policies(Y, TREATED, policies, loss=table, **money), plain, atol=0.1)

    def test_copies_in_a_group_are_no_new_evidence(self):
        rows = np.arange(N).repeat(5)
        once = evaluate_policies(Y, TREATED, {"all": 1}, **MONEY)
        grouped = evaluate_policies(Y[rows], TREATED[rows], {"all": 1}, groups=rows, **MONEY)
        pd.testing.assert_frame_equal(grouped, once, atol=0.1)

    def test_features_remove_confounding(self):
        d = make_campaign(6000, assignment="risk")
        gain = d.money["value"] * (d.true_outcomes["voucher"] - d.true_outcomes["none"]) - 10
        for X, covers in [(None, False), (d.data, True)]:
            found = evaluate_policies(d.target, d.treatment, {"all": "voucher"}, X=X, **d.money).iloc[0]
            assert (found.profit_low < gain.mean() < found.profit_high) == covers
            total = check_campaign(d.target, d.treatment, X=X, **d.money).profit
            assert (total.low < gain[d.treatment == "voucher"].sum() < total.high) == covers

    @pytest.mark.parametrize(("skew", "group_size"), [(0, 1), (1.5, 1), (0, 10)])
    def test_intervals_cover(self, skew, group_size):
        rng = np.random.default_rng(1)
        groups = np.arange(400) // group_size
        treated = groups % 4 > 0
        held = []
        for _ in range(200):
            chance = rng.uniform(0, 0.6, 400)[groups] + 0.1 * treated
            y = (rng.random(400) < chance) * rng.lognormal(-(skew**2) / 2, skew, 400)
            found = evaluate_policies(y, treated, {"all": True}, groups=groups, value=1).iloc[0]
            held.append(found.profit_low <= 0.1 <= found.profit_high)
        assert 0.92 <= np.mean(held) <= 0.99

    @pytest.mark.parametrize(
        ("policy", "message"),
        [("cal", "holds 'cal'"), (SCORE, "Choose from"), ([1] * 5, "5 values"), ([None] * N, "missing")],
    )
    def test_a_bad_policy_is_named(self, policy, message):
        with pytest.raises(ValueError, match=rf"policies\['mine'\].*{message}"):
            evaluate_policies(Y, TREATED, {"mine": policy}, **MONEY)

    def test_a_policy_in_another_order_is_refused(self):
        with pytest.raises(ValueError, match="another order"):
            evaluate_policies(pd.Series(Y), TREATED, {"mine": pd.Series(TREATED)[::-1]})


def counted(left_of_holdout, left_of_treated):
    left = np.r_[np.arange(200) < left_of_holdout, np.arange(800) < left_of_treated]
    return left, np.arange(1000) >= 200


class TestCampaign:
    def test_by_hand_whether_y_marks_leaving_or_staying(self):
        left, called = counted(60, 120)
        for result in (
            check_campaign(left, called, value=-200, price=10),
            check_campaign(~left, called, value=200, price=10),
        ):
            assert result.profit.estimate == pytest.approx(120 * 200 - 800 * 10)
            assert result.accept_rate.estimate == pytest.approx(0.5)
            prior = stats.beta(result.alpha, result.beta)
            assert prior.mean() == pytest.approx(0.5)
            assert prior.std() == pytest.approx(0.5 * np.sqrt(0.7 / 60 + 0.85 / 120), rel=0.1)

    @pytest.mark.parametrize("left_of_treated", [0, 120, 239])
    def test_the_prior_goes_into_the_churn_metrics(self, left_of_treated):
        result = check_campaign(*counted(60, left_of_treated), value=-200)
        rate = result.alpha / (result.alpha + result.beta)
        assert rate == pytest.approx(1 - left_of_treated / 240, abs=0.003)
        churn_matrix(uncertain=True).set_default(**result.prior)
        perfect = empc_score([1, 0], [1, 0], contact_cost=0, **result.prior)
        assert perfect == pytest.approx(rate * 190 / 2, rel=1e-3)

    @pytest.mark.parametrize(
        ("leavers", "message"), [((60, 240), "kept nobody"), ((60, 400), "kept nobody"), ((0, 9), "no accept rate")]
    )
    def test_no_effect_gives_no_prior(self, leavers, message):
        result = check_campaign(*counted(*leavers), value=-200, price=1)
        assert result.profit.low < result.profit.estimate < 0
        with pytest.raises(ValueError, match=message):
            empc_score(Y, SCORE, **result.prior)

    def test_one_leaver_in_the_holdout_sets_no_lower_limit(self):
        assert check_campaign(*counted(1, 2), value=-200).accept_rate.low < -5

    def test_money_is_required(self):
        with pytest.raises(ValueError, match="value is missing"):
            check_campaign(Y, TREATED)

    def test_each_arm_pays_its_own_price(self):
        arm = np.arange(N) % 3
        amount = Y * np.abs(SCORE)
        result = check_campaign(amount, arm, value=2, price={1: 1, 2: 5})
        assert result.profit.estimate == pytest.approx(2 * (amount[arm > 0].sum() - 2 * amount[arm == 0].sum()) - 1200)
        assert np.isnan(result.accept_rate.estimate)

    def test_the_holdout_has_about_the_promised_power(self):
        money = {"value": -100, "price": 4}
        treated = np.arange(500) >= holdout_size(500, rate=0.4, effect=-0.2, **money)
        rng = np.random.default_rng(0)
        outcomes = rng.random((150, 500)) < 0.4 - 0.2 * treated
        assert 0.72 < np.mean([check_campaign(y, treated, **money).profit.low > 0 for y in outcomes]) < 0.9

    def test_the_rows_that_a_refusal_asks_for_are_enough(self):
        with pytest.raises(ValueError, match="It takes about") as refusal:
            holdout_size(1000, std=30, skewness=0, effect=1)
        needed = int(str(refusal.value).split("about ")[1].split()[0].replace(",", ""))
        assert needed == pytest.approx(4 * (2.8 * 30) ** 2, rel=0.03)
        assert holdout_size(needed, std=30, skewness=0, effect=1) <= needed / 2

    @pytest.mark.parametrize(
        ("settings", "message"),
        [
            ({"effect": 0.1}, "either rate"),
            ({"effect": 2, "rate": 0.1}, "no rate"),
            ({"effect": 0, "rate": 0.1}, "no gain"),
            ({"effect": -0.1, "rate": 0.3, "value": 200, "price": 1}, "negative value"),
            ({"effect": 0.1, "rate": 0.3, "price": 1}, "without value"),
        ],
    )
    def test_an_impossible_plan_is_refused(self, settings, message):
        with pytest.raises(ValueError, match=message):
            holdout_size(10_000, **settings)


class Memoriser(BaseEstimator):
    """Treats the rows whose training outcome would flatter it, and rows that it has not seen by their score."""

    def __init__(self, control=None, value=1.0, price=0.0, loss=None):
        self.control = control
        self.value = value
        self.price = price
        self.loss = loss

    def fit(self, X, y, *, treatment, **params):
        self.arms_ = [0, 1]
        self.lucky_ = dict(zip(X[:, 1], y == treatment))
        return self

    def expected_gain(self, X, value=None):
        gain = (self.value if value is None else value) * 0.3 * (X[:, 0] > 0) - self.price
        return np.column_stack([0 * gain, gain])

    def predict(self, X, **params):
        fresh = self.expected_gain(X, **params).argmax(axis=1)
        return [int(self.lucky_.get(key, arm)) for key, arm in zip(X[:, 1], fresh)]


class TestComparison:
    X = np.column_stack([SCORE, np.random.default_rng(1).random(N)])

    def test_choices_are_held_out_and_the_baselines_are_there(self):
        table = compare_policies({"mine": Memoriser(**MONEY)}, self.X, Y, treatment=TREATED, cv=3)
        assert list(table.index) == ["mine", "by risk", "best arm in training", "all: 0", "all: 1"]
        plain = evaluate_policies(Y, TREATED, {"mine": SCORE > 0, "all: 1": 1}, **MONEY)
        assert_allclose(table.profit[plain.index], plain.profit, atol=0.5)

    def test_the_money_of_the_call_reaches_the_models_and_leaves_them_alone(self):
        model = Memoriser(value=50, price=1000)
        table = compare_policies({"m": model}, self.X, Y, treatment=TREATED, cv=2, price=3, value=np.full(N, 50))
        assert table.profit["m"] > 3 and model.price == 1000
        with pytest.raises(ValueError, match="differ in their price"):
            compare_policies({"a": model, "b": Memoriser(price=2)}, self.X, Y, treatment=TREATED)

    def test_only_held_out_rows_count(self):
        price = np.where(np.arange(N) < 200, 1000, 1)  # the first 200 rows only ever train
        table = compare_policies({}, self.X, Y, treatment=TREATED, cv=TimeSeriesSplit(2), value=50, price=price)
        assert table.profit["all: 1"] > 0 and table.profit["best arm in training"] == 0

    def test_targeting_by_risk_finds_an_effect_that_follows_the_risk(self):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(3000, 2))
        treated = rng.integers(2, size=3000)
        stays = rng.random(3000) < np.where(X[:, 0] > 0, 0.9, 0.3 + 0.4 * treated)
        table = compare_policies({}, X, stays, treatment=treated, cv=3, value=100, price=20)
        assert table.profit["by risk"] == pytest.approx(10, abs=2) and table.difference_low["by risk"] > 0

    def test_the_curve_takes_the_money_of_a_fitted_policy(self):
        model = Memoriser(**MONEY).fit(self.X, Y, treatment=TREATED)
        shown = CausalProfitCurveDisplay.from_estimator(model, self.X, Y, treatment=TREATED, ax=Figure().subplots())
        assert_allclose(shown.gain[1:], evaluate_policies(Y, TREATED, {0: SCORE > 0, 1: 1}, X=self.X, **MONEY).profit)

    @pytest.mark.parametrize("by_table", [False, True])
    def test_an_uplift_policy_is_judged_in_its_own_money_and_for_its_own_event(self, by_table):
        y = np.where(Y, "bought", "not")
        table = CostTable({0: {"not": 0, "bought": "-worth"}, 1: {"not": 3, "bought": "3 - worth"}})
        model = UpliftPolicy(loss=table) if by_table else UpliftPolicy(price=3, pos_label="bought")
        money = {"worth" if by_table else "value": 50}
        everyone = 50 * (Y[TREATED == 1].mean() - Y[TREATED == 0].mean()) - 3
        found = compare_policies({"uplift": model}, self.X, y, treatment=TREATED, propensity=0.5, cv=2, **money)
        assert found.profit["all: 1"] == pytest.approx(everyone, abs=0.5) and found.profit["uplift"] > 0
        model.fit(self.X, y, treatment=TREATED, **money)
        shown = CausalProfitCurveDisplay.from_estimator(model, self.X, y, treatment=TREATED, ax=Figure().subplots())
        assert shown.gain[-1] == pytest.approx(everyone, abs=0.5)

    @pytest.mark.parametrize("limit", [{"top_k": 60}, {"capacity": {1: 60}}, {"budget": 180, "spend": 3}])
    def test_limits_hold_for_models_and_baselines(self, limit):
        table = compare_policies({"m": Memoriser()}, self.X, Y, treatment=TREATED, cv=2, value=1e-9, price=-1, **limit)
        assert_allclose(table.profit[["m", "by risk", "best arm in training", "all: 1"]], 60 / N, atol=0.004)

    def test_under_a_limit_a_policy_takes_its_largest_gains(self):
        X = pd.DataFrame({"score": SCORE, "other": self.X[:, 1], "subsidy": -100 * self.X[:, 1]})
        models = {"uplift": UpliftPolicy(cv=2)}
        table = compare_policies(models, X, Y, treatment=TREATED, cv=2, value=1e-9, price="subsidy", top_k=60)
        assert table.profit["uplift"] == pytest.approx(np.sort(-X.subsidy)[-60:].sum() / N, rel=0.02)
        assert table.difference["uplift"] == pytest.approx(table.profit["uplift"] - table.profit["all: 1"])

    def test_a_policy_may_end_a_pipeline(self):
        model = make_pipeline(StandardScaler(with_mean=False), Memoriser(**MONEY))
        assert compare_policies({"m": model}, self.X, Y, treatment=TREATED, cv=2).profit["m"] > 3
        fitted = UpliftPolicy(cv=2, **MONEY).fit(self.X, Y, treatment=TREATED)
        bare, frozen = (
            CausalProfitCurveDisplay.from_estimator(each, self.X, Y, treatment=TREATED, ax=Figure().subplots()).gain
            for each in (fitted, FrozenEstimator(fitted))
        )
        assert_allclose(frozen, bare)

    def test_a_new_month_in_a_fold_is_scored(self):
        X = pd.DataFrame({"score": SCORE, "month": np.repeat(["jan", "feb", "mar"], N // 3)})
        table = compare_policies({"uplift": UpliftPolicy()}, X, Y, treatment=TREATED, cv=TimeSeriesSplit(2), **MONEY)
        assert table.profit["uplift"] > 0

    def test_the_best_arm_in_training_is_covered_when_arms_are_level(self):
        rng = np.random.default_rng(0)
        held = []
        for _ in range(40):
            table = compare_policies({}, np.ones((200, 1)), rng.normal(size=200), treatment=np.arange(200) % 4)
            held.append(table.profit_low["best arm in training"] <= 0 <= table.profit_high["best arm in training"])
        assert np.mean(held) >= 0.92


def test_whatever_chooses_needs_the_value_of_a_yes():
    for choose in (
        lambda: evaluate_policies(Y, TREATED, {"all": 1}, price=1),
        lambda: compare_policies({"uplift": UpliftPolicy()}, SCORE[:, None], Y, treatment=TREATED),
        lambda: max_causal_profit_score(Y, SCORE, treatment=TREATED),
    ):
        with pytest.raises(ValueError, match="value is missing"):
            choose()


class TestStores:
    @staticmethod
    def experiment(n_stores, seed):
        rng = np.random.default_rng(seed)
        store = np.arange(n_stores).repeat(60)
        treated = rng.permutation(np.arange(n_stores) % 2)[store]
        X = pd.DataFrame(rng.normal(size=(n_stores, 4))[store]).assign(age=rng.normal(size=len(store)))
        return X.rename(columns=str), 1 * (rng.random(len(store)) < 0.2 + 0.1 * treated), treated, store

    @pytest.mark.parametrize(("n_stores", "propensity"), [(12, 0.5), (20, None), (40, None)])
    def test_columns_may_describe_the_stores(self, n_stores, propensity):
        X, y, treated, store = self.experiment(n_stores, seed=n_stores)
        profit = check_campaign(y, treated, X=X, groups=store, propensity=propensity, value=100).profit
        assert profit.low < 10 * treated.sum() < profit.high
        assert not UpliftPolicy().fit(X, y, treatment=treated, groups=store, propensity=propensity).effect_varies_

    @pytest.mark.parametrize("n_stores", [12, 40])
    def test_a_column_from_afterwards_is_still_refused(self, n_stores):
        X, y, treated, store = self.experiment(n_stores, seed=0)
        for code in treated, treated * (X.age > 0):
            with pytest.raises(ValueError, match="'code' of X gives the treatment away"):
                check_campaign(y, treated, X=X.assign(code=code), groups=store, propensity=0.5, value=100)


class TestPlannedCampaign:
    """Each kind of customer has its own offer, and its own share held out. Counts are exact, so profits are too."""

    sent = np.repeat(["call", "none", "text", "none"], [900, 100, 1200, 800])
    is_new = np.arange(3000) < 1000
    left = np.concatenate([np.arange(n) < k for n, k in [(900, 360), (100, 60), (1200, 180), (800, 160)]])
    chance = np.where(is_new, 0.9, 0.6)
    truth = 400 * (900 * 0.2 + 1200 * 0.05) - 900 * 15 - 1200

    def profit(self, **given):
        money = {"control": "none", "value": -400, "price": {"call": 15, "text": 1}}
        return check_campaign(self.left, self.sent, **money, **given).profit.estimate

    def test_the_true_chances_give_the_true_profit(self):
        logged = {"none": 1 - self.chance, "call": self.chance * self.is_new, "text": self.chance * ~self.is_new}
        for propensity in logged, pd.DataFrame(logged), self.chance:
            assert self.profit(propensity=propensity) == pytest.approx(self.truth)
        for propensity in logged, None:
            assert self.profit(X=self.is_new[:, None], propensity=propensity) == pytest.approx(self.truth, rel=0.05)

    def test_unknown_or_impossible_chances_are_refused(self):
        with pytest.raises(ValueError, match="Pass propensity"):
            self.profit()
        with pytest.raises(ValueError, match="no chance of its own arm"):
            self.profit(propensity={"none": 1 - self.chance, "call": self.chance, "text": 0})
        with pytest.raises(ValueError, match="no overlap"):
            self.profit(propensity=np.where(self.is_new, 1.0, 0.6))
