"""The forecast of a campaign, and the check once labels arrive."""

from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sympy.stats import Beta, Uniform

from empulse_nb.actions import CostTable
from empulse_nb.decisions import check_forecast, forecast
from empulse_nb.inference.forecasting import as_summands
from empulse_nb.inference.monitoring import upper_limit
from empulse_nb.metrics import Cost, CostMatrix, Metric, MixtureMetric, empc_score

REVIEW = {"tp_cost": 1.1, "fp_cost": 1.1}


def assert_tails(found, futures, lumpy=False):
    """Each end is passed in 2.5% of the futures; in fewer only if the total takes few values."""
    for share in np.mean(futures < found.low), np.mean(futures > found.high):
        assert (0 if lumpy else 0.014) <= share <= 0.036


@pytest.mark.parametrize(
    ("n", "rate", "skew", "lumpy"),
    [(3, 0.3, 1, True), (20, 0.02, 2, True), (2000, 0.0005, 2, True), (200, 0.2, 2.5, False), (2000, 0.3, 1, False)],
)
def test_coverage_with_few_rows_rare_events_and_skewed_amounts(n, rate, skew, lumpy):
    rng = np.random.default_rng(n)
    risk = rng.beta(1, 1 / rate - 1, n)
    amount = rng.lognormal(3, skew, n)
    acts = np.arange(n) % 3 > 0
    found = forecast(risk, acts, fn_cost=amount, **REVIEW)
    assert found.estimate == pytest.approx(np.sum((risk * amount - 1.1)[acts]))
    assert_tails(found, ((rng.random((5000, acts.sum())) < risk[acts]) * amount[acts] - 1.1).sum(axis=1), lumpy)


@pytest.mark.parametrize("rate", [1e-5, 0.01, 0.5, 0.9999])
def test_equal_rows_give_the_binomial_quantiles(rate):
    count = stats.binom(200_000, rate)
    found = forecast(np.full(200_000, rate), np.ones(200_000, bool), fn_cost=1)
    assert_allclose(found[1:], count.ppf([0.025, 0.975]), atol=1.01 + 0.1 * count.std())


@pytest.mark.parametrize("cap", [None, 30])
def test_all_rows_share_one_draw_of_a_figure(cap):
    rng = np.random.default_rng(0)
    risk = rng.beta(2, 3, 500)
    amount = rng.lognormal(4, 1, 500)
    saved = Beta("g", 6, 14) * sp.Symbol("amount")
    loss = Metric(CostMatrix().add_tp_benefit(saved if cap is None else sp.Min(saved, cap)).add_fp_cost(2), Cost())
    events = rng.random((5000, 500)) < risk
    futures = np.where(events, np.minimum(rng.beta(6, 14, (5000, 1)) * amount, cap or np.inf), -2).sum(axis=1)
    found = forecast(risk, np.ones(500), loss=loss, amount=amount)
    assert found.estimate == pytest.approx(futures.mean(), rel=0.02)
    assert_tails(found, futures)


def test_a_mixture_draws_one_scenario_for_all_rows():
    plain = Metric(CostMatrix().add_fn_cost("lost"), Cost())
    either = MixtureMetric([(0.5, plain, {"lost": 1}), (0.5, plain, {"lost": 3})])
    assert_allclose(forecast([1.0] * 5, [1] * 5, loss=either), [10, 5, 15])


def test_a_table_whose_rare_outcome_is_the_dear_one():
    table = CostTable({"wait": {"a": 0, "b": 1, "c": 5000 * Uniform("u", 0.5, 1.5)}, "go": {"a": 1, "b": 0, "c": 0}})
    rng = np.random.default_rng(0)
    chances = [0.6, 0.3999, 0.0001]
    counts = rng.multinomial(20_000, chances, 20_000)
    futures = counts[:, 1] - counts[:, 0] + 5000 * rng.uniform(0.5, 1.5, 20_000) * counts[:, 2]
    proba = pl.DataFrame(dict(zip("abc", np.tile(chances, (20_000, 1)).T))).select("c", "a", "b")
    assert_tails(forecast(proba, "go", loss=table), futures)


def test_groups_share_their_outcomes_and_a_weight_is_a_group_of_copies():
    rng = np.random.default_rng(0)
    risk = rng.beta(1, 3, 600)
    amount = rng.lognormal(3, 1, 600)
    customer = rng.integers(100, size=600)
    futures = ((rng.random((5000, 100))[:, customer] < risk) * amount - 1.1).sum(axis=1)
    assert_tails(forecast(risk, np.ones(600), groups=customer.astype(str), fn_cost=amount, **REVIEW), futures)
    copies = rng.integers(4, size=600)
    weighted = forecast(risk, np.ones(600), sample_weight=copies, fn_cost=amount, **REVIEW)
    rows = np.arange(600).repeat(copies)
    assert_allclose(
        forecast(risk[rows], np.ones(len(rows)), groups=rows, fn_cost=amount[rows], **REVIEW), weighted, rtol=0.02
    )


def test_row_order_and_the_unit_of_money_change_nothing():
    rng = np.random.default_rng(0)
    risk = rng.beta(1, 3, 900)
    amount = rng.lognormal(3, 1, 900)
    euros = forecast(risk, risk, fn_cost=amount, fp_cost=2)
    assert_allclose(forecast(risk[::-1], risk[::-1], fn_cost=100 * amount[::-1], fp_cost=200), 100 * np.array(euros))


def test_nothing_uncertain_gives_no_width():
    assert forecast([0.2, 0.4], [False, False], loss=empc_score, groups=[1, 2]) == (0, 0, 0)
    assert forecast([0, 1], [True, True], fp_cost=2, fn_cost=5) == (3, 3, 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"risk": [1e-9, 1 - 1e-9] * 50, "acts": [0, 1] * 50}, "nearly all 0 or 1"),
        ({"risk": [0.2, 1.4]}, "risk runs from"),
        ({"risk": [0.2, np.nan]}, "risk is missing"),
        ({"risk": [], "acts": []}, "risk is empty"),
        ({"acts": [1]}, "acts has 1 values for 2 rows"),
        ({"acts": ["call", "wait"]}, "Pass pos_label"),
        ({"acts": [True, None]}, "acts has missing"),
        ({"confidence": 95}, "confidence"),
        ({"fn_cots": 1}, "Did you mean 'fn_cost'"),
        ({"risk": pd.Series([0.2, 0.4]), "acts": pd.Series([0, 1])[::-1]}, "another order"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(ValueError, match=message):
        forecast(**{"risk": [0.2, 0.4], "acts": [0, 1], "fp_cost": 1} | change)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.floats(0, 1), st.integers(-500, 500)), min_size=1, max_size=8), st.floats(1e-6, 0.3))
def test_a_limit_is_passed_no_more_often_than_it_says(rows, tail):
    risk, amount = np.array(rows).T
    summands = as_summands(np.array([1 - risk, risk]), np.array([[0 * amount, amount]]), None)
    futures = np.array(list(product([0, 1], repeat=len(rows))))
    chance = np.where(futures, risk, 1 - risk).prod(axis=1)
    assert chance[futures @ amount > upper_limit(summands, summands.money[0], tail) + 1e-9].sum() <= tail


def months(seed, n_periods, n=300, drift=1.0):
    rng = np.random.default_rng(seed)
    period = np.arange(n_periods).repeat(n)
    risk = rng.beta(1, 9, len(period))
    y = rng.random(len(period)) < risk * np.where(period == n_periods - 1, drift, 1)
    return {
        "y_true": y,
        "risk": risk,
        "acts": risk > 0.1,
        "period": period,
        "fp_cost": 2,
        "fn_cost": rng.lognormal(3, 2, len(y)),
    }


def test_false_alarms_stay_within_their_budget_over_many_periods():
    assert np.mean([check_forecast(**months(seed, 18), confidence=0.7).alarm.any() for seed in range(20)]) <= 0.3


def test_drift_is_found_in_its_period_and_earlier_verdicts_stand():
    data = months(0, 4, n=3000, drift=0.5)
    report = check_forecast(**data, treated=False)
    assert report.groupby("period").alarm.any().tolist() == [False, False, False, True]
    assert report.verdict[3, "events, acted on"] == "risks too high"
    earlier = {name: value[:9000] if np.ndim(value) else value for name, value in data.items()}
    pd.testing.assert_frame_equal(check_forecast(**earlier, treated=False), report.iloc[:9])


@pytest.mark.parametrize("column", [list, pd.Series, pl.Series, lambda values: pd.Series(values, dtype="string")])
def test_the_totals_by_hand_with_text_labels_and_gaps(column):
    y = column(["bad", "good", None, "bad", "good"])
    acts = ["bad", "bad", "bad", "good", "good"]
    options = {"pos_label": "bad", "sample_weight": [2, 1, 1, 1, 3], "fp_cost": 1, "fn_cost": 10}
    report = check_forecast(y, [0.5, 0.4, 0.9, 0.1, 0.2], acts, **options).loc["all"]
    assert_allclose(report.expected, [0.7, 1.4, 2 * 4.5 + 3.4])
    assert report.actual.tolist() == [1, 2, 19]
    assert report.unchecked.tolist() == [0, 1, 1]


def test_treated_rows_are_left_out_and_otherwise_doubted():
    data = months(0, 1, n=5000)
    data["y_true"] = data["y_true"] & ~data["acts"]
    assert check_forecast(**data).verdict[0, "gain"] == "below forecast, or acting changed the outcome"
    assert check_forecast(**data, treated=data["acts"]).verdict.tolist() == ["agrees", *["no trusted labels"] * 2]
    assert not check_forecast(**data | {"y_true": np.full(5000, np.nan)}).rows.any()
    with pytest.raises(ValueError, match="treated holds"):
        check_forecast(**data, treated=data["risk"])


def test_copies_of_a_customer_raise_no_alarm_with_groups():
    data = {name: np.repeat(value, 40) if np.ndim(value) else value for name, value in months(1, 3, n=100).items()}
    assert check_forecast(**data).alarm.any()
    assert not check_forecast(**data, groups=np.arange(300).repeat(40)).alarm.any()


def test_a_table_is_checked_for_each_outcome_in_the_order_of_its_periods():
    table = CostTable({"wait": {"a": 0, "b": 1, "c": 9}, "go": {"a": 1, "b": 1, "c": 1}})
    month = pd.Series(pd.Categorical(["Feb"] * 300 + ["Jan"] * 300, ["Jan", "Feb", "Mar"]))
    y = list("abb" * 100 + "abc" * 100)
    report = check_forecast(y, np.full((600, 3), 1 / 3), "go", loss=table, period=month, treated=False)
    assert report.index.get_level_values("period").unique().tolist() == ["Jan", "Feb"]
    alarms = {("Feb", "b, other actions"): "risks too low", ("Feb", "c, other actions"): "risks too high"}
    assert report.verdict[report.alarm].to_dict() == alarms | {("Feb", "gain"): "below forecast"}


@pytest.mark.parametrize(
    "y", [["yes", "", "no"], np.ma.array([1, 1, 0], mask=[0, 1, 0]), [1, np.nan, 0], pl.Series([True, None, False])]
)
def test_a_gap_of_any_kind_is_no_label(y):
    report = check_forecast(y, [0.5] * 3, [True] * 3, fp_cost=1, fn_cost=4)
    assert report.loc[("all", "gain"), ["unchecked", "actual"]].tolist() == [1, 3]
