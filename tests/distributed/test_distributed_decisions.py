"""Rows, scoring and allocation on Dask, against one process and against the limits themselves."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from empulse_nb import decisions, distributed, metrics, models
from empulse_nb.actions import BayesPolicy, CostTable, LinearPolicy, TreePolicy
from empulse_nb.distributed import DaskCSLogitClassifier, allocation
from empulse_nb.plumbing.checks import UnsupportedError
from empulse_nb.uplift import UpliftPolicy

each = pytest.mark.parametrize

RNG = np.random.default_rng(0)
N = 600
ROWS = pd.DataFrame({"debt": RNG.normal(size=N), "age": RNG.normal(size=N)}, index=np.arange(N) + 1000)
ROWS["loan"] = RNG.integers(200, 3000, N).astype(float)
ROWS["outcome"] = np.where(2 * ROWS.debt + RNG.logistic(size=N) > 1, "default", "repaid")
ROWS["bad"] = 1 * (ROWS.outcome == "default")
FEATURES = ["debt", "age"]
FRAME = dd.from_pandas(ROWS, npartitions=3)
TABLE = CostTable(
    {
        "approve": {"repaid": 0, "default": "loan"},
        "refer": {"repaid": 150, "default": "150 + loan / 10"},
        "decline": {"repaid": "loan / 4", "default": 0},
    }
)


@pytest.fixture(scope="module", autouse=True)
def client():
    place = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, threads_per_worker=1, silence_logs=50, **place) as running:
        yield running


@pytest.fixture(scope="module")
def policy():
    return BayesPolicy(LogisticRegression(), loss=TABLE).fit(ROWS[FEATURES], ROWS.outcome)


def fitted_logit():
    return DaskCSLogitClassifier(fp_cost=300).fit(ROWS[FEATURES], ROWS.bad, fn_cost=ROWS.loan)


CALLS = {
    "fit": lambda loan, _: DaskCSLogitClassifier(fp_cost=300).fit(FRAME[FEATURES], FRAME.bad, fn_cost=loan),
    "score": lambda loan, _: fitted_logit().score(FRAME[FEATURES], ROWS.bad.to_numpy(), fn_cost=loan),
    "evaluate": lambda loan, _: distributed.evaluate(
        TABLE, FRAME.outcome, da.from_array(np.full(N, "refer"), chunks=N), loan=loan
    ),
    "predict": lambda loan, policy: distributed.predict(policy, FRAME[FEATURES], loan=loan).compute(),
    "select": lambda loan, _: distributed.select(FRAME.debt, budget=100, spend=loan),
    "allocate": lambda loan, _: distributed.allocate(FRAME[FEATURES], budget=100, spend={"age": loan}),
}


@each("call", CALLS)
@each("on_dask", [False, True])
def test_a_column_in_another_order_is_refused(call, on_dask, policy):
    loan = ROWS.loan.sort_values()
    with pytest.raises(ValueError, match="in another order"):
        CALLS[call](dd.from_pandas(loan, npartitions=2, sort=False) if on_dask else loan, policy)


def test_partitions_that_look_alike_are_checked_when_computed(policy):
    X = dd.from_pandas(ROWS[FEATURES], npartitions=3).clear_divisions()
    loan = dd.from_pandas(ROWS.loan[::-1], npartitions=3, sort=False)
    with pytest.raises(ValueError, match="other index labels"):
        distributed.predict(policy, X, loan=loan).compute()


def test_text_labels_need_an_event_only_if_it_matters():
    with pytest.raises(ValueError, match="pos_label"):
        DaskCSLogitClassifier(fp_cost=1, fn_cost=5).fit(FRAME[FEATURES], FRAME.outcome)
    with pytest.raises(ValueError, match="pos_label"):
        DaskCSLogitClassifier().fit(FRAME[FEATURES], FRAME.outcome, fp_cost=FRAME.loan / 9, fn_cost=FRAME.loan)
    model = DaskCSLogitClassifier(fp_cost=1, fn_cost=1).fit(FRAME[FEATURES], FRAME.outcome)
    wrong = model.predict(ROWS[FEATURES]) != ROWS.outcome
    assert model.score(FRAME[FEATURES], FRAME.outcome) == pytest.approx(-wrong.mean())
    with pytest.raises(ValueError, match="pos_label"):
        model.score(FRAME[FEATURES], FRAME.outcome, fp_cost=FRAME.loan / 9, fn_cost=FRAME.loan)


def test_a_parameter_with_a_lower_limit_may_be_a_column():
    matrix = metrics.CostMatrix().add_fn_cost("loan").add_fp_cost(300).constrain("loan", lower=100)
    model = DaskCSLogitClassifier(loss=metrics.Metric(matrix, metrics.Cost()))
    model.fit(FRAME[FEATURES], FRAME.bad, loan=FRAME.loan)
    np.testing.assert_allclose(model.coef_, fitted_logit().coef_, rtol=1e-3, atol=1e-6)
    with pytest.raises(ValueError, match="loan"):
        model.fit(FRAME[FEATURES], FRAME.bad, loan=FRAME.loan / 100)


def test_a_wide_table_of_noise_falls_back_on_the_blanket_policy():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(400, 120))
    y = rng.random(400) < 0.1
    model = DaskCSLogitClassifier(fp_cost=1, fn_cost=2).fit(da.from_array(X, chunks=(150, -1)), y)
    assert model.fallback_ == "blanket policy"
    assert not model.predict(rng.normal(size=(1000, 120))).any()


@each("loan", [FRAME.loan, ROWS.loan, da.from_array(ROWS.loan.to_numpy(), chunks=250), 900])
def test_a_policy_scores_as_one_process_does(policy, loan):
    own = ROWS.loan if np.ndim(loan) else loan
    decided = FRAME.assign(action=distributed.predict(policy, FRAME[FEATURES], loan=loan)).compute()
    assert decided.action.tolist() == policy.predict(ROWS[FEATURES], loan=own).tolist()
    gain = distributed.expected_gain(policy, FRAME[FEATURES], loan=loan).compute()
    pd.testing.assert_frame_equal(gain, policy.expected_gain(ROWS[FEATURES], loan=own), check_column_type=False)


def test_empty_partitions_and_repeated_index_labels(policy):
    parts = [ROWS[:0], ROWS[:0], ROWS[:250], ROWS[:0], ROWS[250:]]
    frame = dd.from_map(lambda k: parts[k].reset_index(drop=True), range(5))
    rows = frame.compute()
    decided = frame.assign(action=distributed.predict(policy, frame[FEATURES], loan=frame.loan)).compute()
    assert decided.action.tolist() == policy.predict(rows[FEATURES], loan=rows.loan).tolist()
    risk = distributed.predict_risk(policy, frame[FEATURES]).compute()
    pd.testing.assert_frame_equal(risk, policy.predict_risk(rows[FEATURES]), check_column_type=False)
    gain = distributed.expected_gain(policy, frame[FEATURES], loan=frame.loan)
    plan = distributed.allocate(gain, capacity={"refer": 20})
    one = decisions.allocate(gain.compute(), capacity={"refer": 20})
    assert plan.action.compute().index.equals(rows.index) and plan.gain == pytest.approx(one.gain)


def test_answers_are_assigned_to_their_own_rows_when_every_file_counts_from_zero(policy):
    frame = dd.from_map(lambda k: ROWS[200 * k : 200 * k + 200].reset_index(drop=True), range(3))
    one = decisions.allocate(policy.expected_gain(ROWS[FEATURES], loan=ROWS.loan), capacity={"refer": 20})
    gain = distributed.expected_gain(policy, frame[FEATURES], loan=frame.loan)
    frame = frame.assign(
        limited=distributed.allocate(gain, capacity={"refer": 20}).action,
        free=distributed.predict(policy, frame[FEATURES], loan=ROWS.loan.to_numpy()),
    )
    expected = ROWS.assign(limited=one.action, free=policy.predict(ROWS[FEATURES], loan=ROWS.loan))
    columns = ["debt", "limited", "free"]
    assert frame.compute()[columns].to_numpy().tolist() == expected[columns].to_numpy().tolist()
    assert frame.partitions[2].limited.compute().tolist() == expected.limited[400:].tolist()
    assert frame.tail().free.tolist() == expected.free.tail().tolist()
    assert frame.head().free.tolist() == expected.free.head().tolist()


def test_scoring_reads_nothing_until_it_is_computed(policy):
    unreadable = FRAME.map_partitions(lambda part: 1 / 0, meta=FRAME._meta)
    gain = distributed.expected_gain(policy, unreadable[FEATURES], loan=unreadable.loan)
    assert list(gain.columns) == TABLE.actions
    with pytest.raises(ValueError, match="trained on"):
        distributed.predict(policy, unreadable[FEATURES[::-1]], loan=1)


@each("learner", [TreePolicy(max_depth=1), LinearPolicy()], ids=["tree", "linear"])
def test_learnt_policies_score_a_table_with_text(learner):
    rows = ROWS[FEATURES].assign(region=np.where(ROWS.age > 0, "north", "south"))
    learner.fit(rows, TABLE.realised_gain(ROWS.outcome, loan=ROWS.loan))
    rows.loc[rows.index[:2], "region"] = "east"
    frame = dd.from_pandas(rows, npartitions=3)
    assert distributed.predict(learner, frame).compute().tolist() == learner.predict(rows).tolist()
    with pytest.raises(ValueError, match="no risks"):
        distributed.predict_risk(learner, frame)


def test_arrays_pipelines_and_wrappers(policy):
    X = ROWS[FEATURES].to_numpy()
    lazy = da.from_array(X, chunks=(250, 1))
    loan = da.from_array(ROWS.loan.to_numpy(), chunks=250)
    rule = models.CSThresholdClassifier(LogisticRegression(), pos_label="default", fp_cost=300, fn_cost=900)
    pipeline = make_pipeline(StandardScaler(), rule).fit(X, ROWS.outcome)
    risk = distributed.predict_risk(pipeline, lazy).compute()
    gain = risk * ROWS.loan.to_numpy() - (1 - risk) * 300
    np.testing.assert_allclose(distributed.expected_gain(pipeline, lazy, fn_cost=loan).compute(), gain)
    assert np.array_equal(distributed.predict(pipeline, lazy, fn_cost=loan).compute() == "default", gain > 0)

    columns = [*FEATURES, "loan"]
    wrapped = models.WithCostColumns(BayesPolicy(LogisticRegression(), loss=TABLE), {"loan": "loan"})
    wrapped.fit(ROWS[columns], ROWS.outcome)
    assert distributed.predict(wrapped, FRAME[columns]).compute().tolist() == wrapped.predict(ROWS[columns]).tolist()
    for name in ("expected_gain", "predict_risk"):
        got = getattr(distributed, name)(wrapped, FRAME[columns]).compute()
        pd.testing.assert_frame_equal(got, getattr(wrapped, name)(ROWS[columns]), check_column_type=False)


def test_models_that_would_mislead_are_refused():
    rate = models.CSRateClassifier(LogisticRegression(), fp_cost=1, fn_cost=3).fit(ROWS[FEATURES], ROWS.bad)
    with pytest.raises(UnsupportedError, match="ranks the rows"):
        distributed.predict(rate, FRAME[FEATURES])
    with pytest.raises(ValueError, match="trained on costs"):
        distributed.predict_risk(fitted_logit(), FRAME[FEATURES])


@each("metric", [TABLE, TABLE.savings], ids=["cost", "savings"])
def test_a_cost_table_is_evaluated_exactly(policy, metric):
    weight = np.arange(N) // 200 * 1.5  # the first partition has none
    actions = distributed.predict(policy, FRAME[FEATURES], loan=FRAME.loan)
    got = distributed.evaluate(metric, FRAME.outcome, actions, loan=FRAME.loan, sample_weight=weight)
    assert got == pytest.approx(metric(ROWS.outcome, actions.compute(), loan=ROWS.loan, sample_weight=weight))


def offers(kind, n=12_000):
    rng = np.random.default_rng(1)
    spend = np.array([0, 1.1, 5, 12]) * np.ones((n, 1))
    gain = np.sort(rng.lognormal(3, 1, n))[:, None] * rng.random((n, 4)) * [0, 0.1, 0.3, 0.6] - spend
    if kind == "identical":
        gain = np.array([0, 4.0, 15, 60]) * np.ones((n, 1))
    elif kind == "few kinds":
        gain = gain[np.arange(n) // 2000 * 2300]
    elif kind in ("own prices", "one ratio"):
        spend *= rng.lognormal(0, 1, (n, 1))
        gain = gain if kind == "own prices" else 2 * spend
    return gain, spend


@each(
    "kind, budget, calls",
    [
        ("plain", 9000, 300),
        ("identical", 9000, 300),
        ("few kinds", 9000, 300),
        ("one ratio", 9000, 300),
        ("own prices", 60, 2),
    ],
)
def test_allocation_keeps_the_limits_and_matches_one_process(kind, budget, calls, monkeypatch):
    def small_only(function, n_numbers, *arguments):
        assert n_numbers <= gain.size / 2
        return on_one_worker(function, n_numbers, *arguments)

    on_one_worker = allocation.on_one_worker
    monkeypatch.setattr(allocation, "on_one_worker", small_only)
    gain, spend = offers(kind)
    limits = {"budget": budget, "capacity": {3: calls}}
    lazy = da.from_array(gain, chunks=((5000, 0, 6900, 100), 2))
    plan = distributed.allocate(lazy, spend=da.from_array(spend, chunks=(7000, 4)), **limits)
    one = decisions.allocate(gain, spend=spend, **limits)
    chosen = np.arange(len(gain)), plan.action.compute().to_numpy()
    assert spend[chosen].sum() <= budget * (1 + 2e-14) and (chosen[1] == 3).sum() <= calls
    assert plan.gain == pytest.approx(gain[chosen].sum()) and plan.spend == pytest.approx(spend[chosen].sum())
    assert plan.gain >= one.gain * (1 - 1e-4) and plan.bound == pytest.approx(one.bound, rel=1e-4)


@given(st.integers(0, 10_000))
@settings(max_examples=3, deadline=None, derandomize=True)
def test_a_small_allocation_is_the_optimum(seed):
    rng = np.random.default_rng(seed)
    gain = pd.DataFrame(rng.integers(-5, 20, (12, 3)), columns=list("abc"))
    spend = pd.DataFrame(rng.integers(0, 6, (12, 2)), columns=list("cb"))
    limits = {"budget": rng.integers(30), "spend": spend, "capacity": {"c": int(rng.integers(5))}}
    plan = distributed.allocate(dd.from_pandas(gain, npartitions=2), **limits)
    assert plan.optimal and plan.gain == decisions.allocate(gain, **limits).gain


@each("n", [300, 5000])
def test_a_budget_of_110_buys_100_at_1_10(n):
    gain = da.linspace(1, 2, n, chunks=n // 2)
    assert distributed.select(gain, budget=110, spend=1.10).sum().compute() == 100
    assert distributed.select(gain, budget=110, spend=da.full(n, 1.10, dtype="float32")).sum().compute() == 100
    plan = distributed.allocate(da.stack([0 * gain, gain], axis=1), budget=110, spend={1: 1.10})
    assert plan.action.sum().compute() == 100


def test_limits_that_leave_no_slack_are_met_and_tighter_ones_refused():
    gain = da.from_array(offers("plain", 4000)[0][:, 1:], chunks=(1500, 3))
    limits = {"spend": {0: 1, 1: 5, 2: 12}, "capacity": {0: 1000, 1: 2000, 2: 1500}}
    plan = distributed.allocate(gain, budget=23_000, **limits)
    assert np.bincount(plan.action.compute()).tolist() == [1000, 2000, 1000]
    with pytest.raises(ValueError, match="spends 23,000"):
        distributed.allocate(gain, budget=22_999, **limits)


@each("by", [np.arange(N) % 7, np.where(ROWS.age > 1, "north", "south"), pd.date_range("2024", periods=6).repeat(100)])
def test_limits_within_groups(by):
    by = pd.Series(by, index=ROWS.index)
    lazy = dd.from_pandas(by, npartitions=2)
    budget = {label: 2000 * (k + 1) for k, label in enumerate(by.unique())}
    mask = distributed.select(FRAME.debt, budget=budget, spend=FRAME.loan, by=lazy)
    assert np.array_equal(mask.compute(), decisions.select(ROWS.debt, budget=budget, spend=ROWS.loan, by=by))
    plan = distributed.allocate(FRAME[FEATURES], capacity={"age": 9}, by=lazy)
    one = decisions.allocate(ROWS[FEATURES], capacity={"age": 9}, by=by)
    assert plan.action.compute().tolist() == one.action.tolist() and plan.gain == pytest.approx(one.gain)
    pd.testing.assert_frame_equal(plan.shadow_prices, one.shadow_prices, check_index_type=False)


@each(
    "arguments, message",
    [
        ({"budget": 5}, "needs spend"),
        ({"budget": 5, "by": FRAME.bad}, "needs spend"),
        ({"budget": 5, "spend": {"ages": 1}}, "Did you mean 'age'"),
        ({"budget": 5, "spend": FRAME[["debt"]]}, "no column for"),
        ({"budget": 5, "spend": {"age": FRAME.age}}, "negative"),
        ({"capacity": {"dept": 1}}, "Did you mean 'debt'"),
        ({"by": "bad"}, "column itself"),
        ({"by": FRAME.bad, "capacity": {"age": {0: 1}}}, "no limit for"),
    ],
)
def test_allocation_names_what_is_wrong(arguments, message):
    with pytest.raises(ValueError, match=message):
        distributed.allocate(FRAME[FEATURES], **arguments)


def test_an_uplift_policy_takes_a_column_inside_its_prices():
    arm = np.array(["none", "text", "call"])[np.arange(N) % 3]
    policy = UpliftPolicy(LinearRegression(), control="none")
    policy.fit(ROWS[FEATURES], ROWS.age + 3 * ROWS.debt * (arm == "call"), treatment=arm)
    lazy = {"value": 900, "price": {"text": 1, "call": FRAME.loan}}
    plain = {"value": 900, "price": {"text": 1, "call": ROWS.loan}}
    gain = distributed.expected_gain(policy, FRAME[FEATURES], **lazy).compute()
    pd.testing.assert_frame_equal(gain, policy.expected_gain(ROWS[FEATURES], **plain), check_column_type=False)
    arms = distributed.predict(policy, FRAME[FEATURES], **lazy).compute()
    assert arms.tolist() == policy.predict(ROWS[FEATURES], **plain).tolist()


def test_every_form_of_costs_and_the_name_of_a_column():
    matrix = metrics.CostMatrix().add_fp_cost(300).add_fn_cost("loan")
    columns = [*FEATURES, "loan"]
    rule = models.CSThresholdClassifier(LogisticRegression(), loss=matrix).fit(ROWS[columns], ROWS.bad)
    risk = rule.predict_risk(ROWS[columns])
    gain = risk * ROWS.loan.to_numpy() - (1 - risk) * 300
    assert np.array_equal(distributed.predict(rule, FRAME[columns], loan="loan").compute(), gain > 0)
    for loss in matrix, CostTable(matrix):
        of_model = distributed.expected_gain(rule, FRAME[columns], loss=loss, loan="loan")
        of_risks = distributed.expected_gain(da.from_array(risk, 250), loss=loss, loan=FRAME.loan)
        for found in of_model, of_risks:
            assert gain[distributed.select(found, top_k=50).compute()].sum() == pytest.approx(np.sort(gain)[-50:].sum())
            plan = distributed.allocate(found, budget=100, spend=2)
            assert plan.gain == pytest.approx(np.sort(gain)[-50:].sum()) and plan.action.sum().compute() == 50
        assert distributed.allocate(of_model, capacity={1: 5}).action.compute().index.equals(ROWS.index)
        recorded = FRAME.loan.where(FRAME.bad == 1)
        cost = distributed.evaluate(loss, FRAME.bad, da.zeros(N, dtype=int, chunks=250), loan=recorded)
        assert cost == pytest.approx((ROWS.loan * ROWS.bad).mean())


def test_risks_are_not_decided_by_a_cost_that_gives_the_label_away():
    costs = {"fp_cost": 100, "fn_cost": FRAME.loan * FRAME.bad}
    assert distributed.evaluate(metrics.cost_loss, FRAME.bad, da.ones(N), **costs) == 100 * (1 - ROWS.bad).sum()
    with pytest.raises(ValueError, match="gives the label"):
        distributed.evaluate(metrics.cost_loss, FRAME.bad, da.full(N, 0.3), **costs)


def test_partitions_of_a_sorted_training_table_are_scored():
    rows = ROWS[FEATURES].assign(age=ROWS.age.where(np.arange(N) >= 150))
    model = models.AutoCSClassifier(candidates=["logit"], fp_cost=1, fn_cost=2).fit(rows, ROWS.bad)
    found = distributed.predict(model, dd.from_pandas(rows, npartitions=4))
    assert np.array_equal(found.compute(), model.predict(rows))
    broken = dd.from_pandas(rows.assign(debt=np.nan), npartitions=2)
    with pytest.raises(ValueError, match="'debt'"):
        distributed.predict(model, broken).compute()
    with models.allow_drift():
        lazy = distributed.predict(model, broken)
    assert len(lazy.compute()) == N
