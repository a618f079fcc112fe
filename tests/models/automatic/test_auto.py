"""The automatic models on raw, tiny and lopsided tables, and the comparison of models."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from conformance import AMOUNT, Conformance, X, Y
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from empulse_nb.actions import BayesPolicy
from empulse_nb.datasets import make_fraud
from empulse_nb.decisions import target_list
from empulse_nb.metrics import Cost, CostMatrix, Metric, cost_loss, empc_score
from empulse_nb.models import (
    AutoCSClassifier,
    AutoRiskClassifier,
    CSLogitClassifier,
    CSThresholdClassifier,
    WithCostColumns,
    compare,
    trusted_types,
)
from empulse_nb.tables.reader import TableReader

QUIET = pytest.mark.filterwarnings("error")
COSTS = {"fn_cost": AMOUNT, "fp_cost": 2.0}
FOLDS = list(KFold(3, shuffle=True, random_state=0).split(X))
BLIND = LogisticRegression()
RANDOM_FOLDS = "the folds are drawn by position, and each model is fitted on a fold"


class TestAuto(Conformance):
    expected_failed_checks = dict.fromkeys(
        [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")], RANDOM_FOLDS
    )

    def make(self):
        return AutoCSClassifier(candidates=["logit"], cv=2)

    def predict(self, model, X=X):
        return model.predict(X, fn_cost=AMOUNT)

    def test_row_order(self):
        """Other folds give another model, so only closeness can hold."""
        other = self.fit(X[::-1], Y[::-1], fn_cost=AMOUNT[::-1])
        assert np.abs(other.predict_proba(X) - self.fit().predict_proba(X)).mean() < 0.04

    def test_weight_is_repetition(self):
        """A repeated row can fall on both sides of a fold, so only a weight of zero is exact."""
        kept, weight = np.arange(len(Y)) % 3 > 0, 1 + 2 * Y
        self.assert_same(self.fit(sample_weight=kept), self.fit(X[kept], Y[kept], fn_cost=AMOUNT[kept]))
        risk = self.fit(sample_weight=weight).predict_proba(X)[:, 1]
        assert np.average(risk, weights=weight) == approx(np.average(Y, weights=weight), abs=0.03)


def raw_columns(n, seed):
    """A table whose signal hides in a level, a weekday, a gap and a number written as text."""
    rng = np.random.default_rng(seed)
    plan, day, size, gap = rng.integers(3, size=n), rng.integers(700, size=n), rng.normal(size=n), rng.random(n) < 0.3
    dates = [datetime.date(2024, 1, 1) + datetime.timedelta(int(d)) for d in day]
    columns = {
        "plan": [["basic", "plus", None][p] for p in plan],
        "day": dates,
        "size": [f"{s:.3f}" for s in size],
        "age": [None if g else i % 50 for i, g in enumerate(gap)],
        "id": [f"C{seed}-{i}" for i in range(n)],
        "empty": [None] * n,
    }
    return columns, expit(2 * (plan == 1) + 2 * (day % 7 > 4) + size + 2 * gap - 3)


@QUIET
def test_raw_frames_of_either_library():
    (columns, risk), (new, new_risk) = raw_columns(1200, 0), raw_columns(500, 1)
    y = np.random.default_rng(2).random(len(risk)) < risk
    frames = [(pd.DataFrame(c), pd.DataFrame(c).convert_dtypes(), pl.DataFrame(c)) for c in (columns, new)]
    expected = TableReader().fit(frames[0][0]).read(frames[1][0]).values
    for train, test in zip(*frames):
        np.testing.assert_array_equal(TableReader().fit(train).read(test).values, expected)
    model = AutoCSClassifier(fp_cost=1, fn_cost=3, cv=3).fit(frames[0][2], y)
    model = pickle.loads(pickle.dumps(model))
    assert np.abs(model.predict_proba(frames[1][0])[:, 1] - new_risk).mean() < 0.07
    assert not any(text in pickle.dumps(model) for text in (b"c0-17", b"C0-17", b"basic"))
    read_as = ["levels", "dates", "numbers", "numbers", "left out: identifier", "left out: constant"]
    assert model.columns_.read_as.tolist() == read_as
    strange = frames[1][0].head(1).assign(plan="gold", day=np.nan, size=np.inf, age=None)
    assert 0 < model.predict_proba(strange)[0, 1] < 1
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frames[1][0].iloc[:, ::-1])


def test_many_levels_are_learned_and_noise_is_not():
    rng = np.random.default_rng(0)
    shop = rng.integers(150, size=4000)
    y = rng.random(4000) < expit(1.5 * rng.normal(size=150)[shop] - 1)
    table = pd.DataFrame({"shop": shop, "noise": rng.integers(600, size=4000)}).astype("category")
    model = AutoCSClassifier(fp_cost=1, fn_cost=2, cv=2).fit(table[:3000], y[:3000])
    assert roc_auc_score(y[3000:], model.predict_proba(table[3000:])[:, 1]) > 0.75


@pytest.mark.parametrize(("n", "events"), [(2, 1), (5, 1), (12, 4), (1500, 3)])
@QUIET
def test_tiny_and_lopsided_tables_get_about_the_base_rate(n, events):
    table, y = np.random.default_rng(0).normal(size=(n, 3)), np.arange(n) < events
    model = AutoCSClassifier(fp_cost=1, fn_cost=5).fit(table, y)
    assert 0.4 < model.predict_proba(table)[:, 1].mean() / y.mean() < 2.5


@QUIET
def test_constant_features_give_the_base_rate():
    model = AutoCSClassifier(fp_cost=1, fn_cost=5, cv=2).fit(pd.DataFrame({"a": np.nan, "b": ["x"] * len(Y)}), Y)
    assert model.predict_proba(pd.DataFrame({"a": [1.0], "b": ["y"]}))[0, 1] == approx(Y.mean(), abs=0.01)


def test_the_whole_set_beats_a_shallow_booster_in_any_unit():
    train, test = make_fraud(12_000).numeric().split(0.8)
    model = AutoCSClassifier(cv=3).fit(train.data, train.target, **train.costs)
    assert len(model.leaderboard_) == 6
    assert model.leaderboard_.profit.is_monotonic_decreasing
    risk = HistGradientBoostingClassifier(max_depth=3).fit(train.data, train.target).predict_proba(test.data)[:, 1]
    acts = model.predict(test.data, **test.costs)
    assert cost_loss(test.target, acts, **test.costs) < cost_loss(test.target, risk, **test.costs)
    cents = AutoCSClassifier(cv=3).fit(train.data, train.target, **{k: 100 * v for k, v in train.costs.items()})
    assert cents.leaderboard_.savings.to_numpy() == approx(model.leaderboard_.savings.to_numpy())


def draw(n, seed=0, level=-1.0, slope=1.0):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(n, 4))
    risk = expit(slope * (table[:, 0] - table[:, 1]) + level)
    return table, 1 * (rng.random(n) < risk), risk


def logit_only(**settings):
    return AutoRiskClassifier(candidates=["logit"], **settings)


@pytest.mark.filterwarnings("ignore")
def test_the_risk_model_passes_sklearn_s_checks():
    check_estimator(logit_only(cv=2), expected_failed_checks=TestAuto.expected_failed_checks)


@QUIET
def test_several_classes_with_text_labels():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2500, 3))).add_prefix("x").assign(shop=rng.integers(20, size=2500))
    truth = softmax(np.column_stack([table.x0, table.x1**2 - 1, table.shop % 2 * 2 - 1, -table.x0]), axis=1)
    y = np.array(["a", "b", "c", "d"])[(truth.cumsum(axis=1) < rng.random((2500, 1))).sum(axis=1)]
    table = table.astype({"shop": "category"})
    model = AutoRiskClassifier(cv=2).fit(table[:2000], y[:2000])
    assert np.abs(model.predict_proba(table[2000:]) - truth[2000:]).mean() < 0.05
    unexplained = model.ensemble_.margins(model._read(table)) - model.ensemble_.contributions(model._read(table)).sum(
        axis=1
    )
    assert np.ptp(unexplained, axis=0).max() < 1e-8
    with pytest.raises(ValueError, match="pos_label"):
        model.predict_risk(table)


@pytest.mark.parametrize("name", ["logit", "shallow booster", "deep booster", "network", "forest"])
@settings(max_examples=3)
@given(st.integers(0, 2**16))
def test_monotonic_holds_against_the_data_and_contributions_add_up(name, seed):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(400, 3))
    y = np.where(
        rng.random(400) < expit(2 * np.sin(3 * table[:, 0]) + table[:, 0] * table[:, 2] - table[:, 1]), "a", "b"
    )
    table[::9, 0] = np.nan
    model = AutoRiskClassifier(candidates=[name], cv=2, monotonic={0: 1, 1: -1}, pos_label="a").fit(table, y)
    for column, direction in model.monotonic.items():
        grid = table[:20].repeat(40, axis=0)
        grid[:, column] = np.tile(np.linspace(-7, 7, 40), 20)
        grid[:, 1 - column] = np.nan_to_num(grid[:, 1 - column])
        assert (direction * np.diff(model.predict_risk(grid).reshape(20, 40))).min() >= -1e-15
    event, other = np.log(model.predict_proba(table)).T
    assert np.ptp(event - other - model._additive_terms(table, np.array([-1, 1])).sum(axis=1)) < 1e-8


def test_undersampling_is_undone_by_weights_or_by_the_base_rate():
    table, y, risk = draw(60_000, level=-5)
    kept = (y == 1) | (np.arange(len(y)) % 50 == 0)
    model = AutoCSClassifier(candidates=["logit"], fp_cost=1, fn_cost=50)
    for one_in in (50, 50.0001):
        model.fit(table[kept], y[kept], sample_weight=np.where(y[kept], 1, one_in))
        weighted, board = model.predict_risk(table), model.leaderboard_
        assert np.median(weighted / risk) == approx(1, abs=0.15)
    rate = np.average(y[kept], weights=np.where(y[kept], 1, one_in))
    model.fit(table[kept], y[kept]).set_params(base_rate=rate)
    assert model.predict_risk(table) == approx(weighted, rel=1e-3)
    assert np.array_equal(model.predict(table), model.predict_risk(table) > 1 / 51)
    assert model.fit(table[kept], y[kept]).leaderboard_.profit["blend"] == approx(board.profit["blend"], rel=0.01)


def test_very_small_risks_stay_small():
    table, y, risk = draw(40_000, level=-8, slope=1.5)
    assert np.median(AutoRiskClassifier().fit(table, y).predict_risk(table[risk < 1e-5])) < 1e-4


@pytest.mark.parametrize("how", ["groups", "splitter", "copies with a row number"])
def test_a_customer_s_other_rows_do_not_flatter_the_leaderboard(how):
    table, y, _ = draw(300, slope=0)
    who = np.arange(300).repeat(5)
    table = pd.DataFrame(table[who]).add_prefix("x").assign(row=range(1500), home=[f"street {i // 3}" for i in who])
    options = {}
    if how != "copies with a row number":
        table["x0"] += np.random.default_rng(1).normal(0, 0.01, 1500)
        options = {"groups": who}
    model = AutoCSClassifier(candidates=["deep booster", "forest"], fp_cost=1, fn_cost=3)
    model.set_params(cv=GroupKFold(3) if how == "splitter" else 3).fit(table, y[who], **options)
    assert model.leaderboard_.savings.max() < 0.15


def test_a_splitter_in_time_still_learns_from_the_latest_rows():
    table, y, _ = draw(1500)
    table[:, 3] = np.arange(1500) >= 1200
    y[1200:] = 1
    model = logit_only(cv=TimeSeriesSplit(2))
    assert model._fit(table, y).rows.tolist() == list(range(500, 1500))
    assert model.predict_risk(table[1200:]).mean() > y[:1200].mean() + 0.2


def test_held_out_risks_of_a_table_that_is_already_read():
    table, y, risk = draw(45_000)
    read = TableReader().fit_read(table)
    model = logit_only()
    held_out = model._fit(read, y, every_row=True)
    assert np.abs(held_out.probabilities["blend"][:, 1] - risk).mean() < 0.01
    assert np.array_equal(model.predict_risk(read.take(slice(9))), model.predict_risk(table[:9]))
    assert len(pickle.dumps(model)) < 50_000


@pytest.mark.parametrize("cv", [3, FOLDS[:1]])
def test_threads_change_nothing(cv):
    one, two = (AutoRiskClassifier(cv=cv, n_jobs=n_jobs).fit(X, Y).predict_proba(X) for n_jobs in (1, 2))
    assert np.array_equal(one, two)


@settings(max_examples=15)
@given(st.integers(0, 2**16), st.floats(1.5, 4))
def test_a_weak_signal_never_loses_on_the_training_rows(seed, fn_cost):
    table, y, _ = draw(200, seed, slope=0.1)
    model = AutoCSClassifier(candidates=["logit"], fp_cost=1, fn_cost=fn_cost).fit(table, y)
    assert model.score(table, y) >= -min(fn_cost * y.mean(), 1 - y.mean()) - 1e-12


@pytest.mark.parametrize("per_row", [False, True])
@pytest.mark.parametrize("event", ["a", "c"])
def test_shrinkage_is_one_rule_for_both_models_every_answer_and_nearby_prices(per_row, event):
    matrix = CostMatrix().add_fp_cost("fee").add_fn_cost("stake")
    fallbacks = set()
    for seed in range(10):
        table, y, _ = draw(200, seed, slope=0.1)
        stake = np.random.default_rng(seed).uniform(2, 6, 200) if per_row else 2 + seed / 5
        labels = np.where(y, event, "b")
        model = AutoCSClassifier(candidates=["logit"], loss=matrix, pos_label=event)
        acts = model.fit(table, labels, fee=1, stake=stake).predict(table, stake=stake) == event
        assert model.score(table, labels, stake=stake) >= -min(np.mean(stake * y), 1 - y.mean()) - 1e-12
        assert np.array_equal(model.predict(table, stake=stake, fee=1 + 1e-9) == event, acts)
        assert np.array_equal(model.expected_gain(table, stake=stake) > 0, acts)
        assert len(target_list(model, table, stake=stake)) == acts.sum()
        policy = BayesPolicy(logit_only(), loss=matrix, pos_label=event).fit(table, labels, fee=1, stake=stake)
        assert np.array_equal(policy.predict(table, stake=stake) == event, acts)
        assert policy.fallback_ == model.fallback_ == ("shrinkage" if model.shrinkage_ < 1 else None)
        fallbacks.add(model.fallback_)
    assert fallbacks == {None, "shrinkage"}


def test_shrinkage_at_an_extreme_price_leaves_the_risks_fit_for_others():
    table, y, _ = draw(2000, slope=2)
    y[np.argmin(table[:, 0] - table[:, 1])] = 1
    model = AutoCSClassifier(candidates=["logit"], fp_cost=1, fn_cost=1000).fit(table, y)
    assert model.fallback_ == "shrinkage"
    assert np.mean(model.predict(table, fn_cost=2) == (model.risk_model_.predict_risk(table) > 1 / 3)) > 0.998
    opened = skops.io.loads(skops.io.dumps(model), trusted=trusted_types())
    assert np.array_equal(opened.predict_proba(table), model.predict_proba(table))


def test_amounts_that_run_against_the_risk_do_not_lose_to_a_blanket_policy():
    table, y, _ = draw(600, slope=0)
    stake = np.where(y, 2.0, 4.0) + np.random.default_rng(0).uniform(-1, 1, 600)
    model = AutoCSClassifier(candidates=["logit"], fp_cost=1).fit(table, y, fn_cost=stake)
    assert model.score(table, y, fn_cost=stake) >= -min(np.mean(stake * y), 1 - y.mean()) - 1e-12


def test_the_leaderboard_refuses_a_cost_that_gives_the_label_away():
    with pytest.raises(ValueError, match="fn_cost is the same for all rows of one outcome"):
        AutoCSClassifier(candidates=["logit"], fp_cost=1).fit(X, Y, fn_cost=AMOUNT * Y)


@QUIET
def test_a_business_loss_and_cost_columns():
    table = pd.DataFrame(X).add_prefix("x").assign(value=20 * AMOUNT)
    model = WithCostColumns(AutoCSClassifier(loss=empc_score, candidates=["logit"]), {"clv": "value"}).fit(table, Y)
    assert model.score(table, Y) > 0


@pytest.mark.parametrize(
    "setting",
    [
        {"cv": 1},
        {"candidates": []},
        {"candidates": "logit"},
        {"candidates": ["forrest"]},
        {"monotonic": {"age": 1}},
        {"monotonic": {0: 2}},
        {"monotonic": [1]},
        {"base_rate": 2},
        {"n_jobs": 0},
    ],
)
def test_bad_settings(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        AutoCSClassifier(**setting).fit(X, Y, **COSTS)


def test_a_huge_sparse_table_is_refused():
    with pytest.raises(ValueError, match="50 million"):
        AutoCSClassifier().fit(sparse.csr_array((len(Y), 10**6)), Y, **COSTS)


def test_compare_counts_the_money_of_each_model_on_the_same_folds():
    table = pd.DataFrame(X).add_prefix("x").assign(amount=AMOUNT)
    scaled = make_pipeline(StandardScaler(), CSLogitClassifier(fp_cost=2))
    models = {"logit": scaled, "rule": CSThresholdClassifier(BLIND, fp_cost=2), "dummy": DummyClassifier()}
    found = compare(models, table, Y, cv=FOLDS, fn_cost="amount", fp_cost=2)
    for name in ("logit", "rule"):
        scores = cross_val_score(WithCostColumns(models[name], {"fn_cost": "amount"}), table, Y, cv=FOLDS)
        assert found.profit[name] == approx(scores.mean())
    assert found.profit["nobody"] == found.profit["dummy"] == approx(-np.mean(Y * AMOUNT))
    assert found.profit["everyone"] == approx(-2 * np.mean(1 - Y))
    assert found.savings.to_numpy() == approx(1 - found.profit.to_numpy() / found.profit[["nobody", "everyone"]].max())
    assert found.savings["calibrated Bayes rule"] > 0.2
    assert found.eval("profit_low < profit < profit_high and savings_low <= savings <= savings_high").all()
    assert found.fit_time["logit"] > 0 == found.fit_time["nobody"]


def test_compare_reads_a_loss_and_any_labels():
    loss = Metric(CostMatrix().add_fn_cost("a").add_fp_cost("f").alias({"amount": "a"}).set_default(f=2), Cost())
    expected = compare([CSLogitClassifier(), CSLogitClassifier()], X, Y, cv=3, reference=BLIND, **COSTS)
    models, y = [CSLogitClassifier(), CSLogitClassifier(loss=loss)], pl.Series(np.array(["paid", "late"])[Y])
    found = compare(models, pl.DataFrame(X), y, cv=3, reference=BLIND, loss=loss, pos_label="late", amount=list(AMOUNT))
    assert {"CSLogitClassifier 1", "CSLogitClassifier 2"} < set(found.index)
    pd.testing.assert_frame_equal(found.drop(columns="fit_time"), expected.drop(columns="fit_time"))


def test_compare_takes_any_splitter():
    def everyone(**options):
        return compare({}, X, Y, reference=BLIND, **COSTS, **options).loc["everyone"]

    once, repeated = everyone(cv=FOLDS), everyone(cv=FOLDS * 4)
    assert repeated.profit_high - repeated.profit_low == approx(once.profit_high - once.profit_low, rel=0.2)
    assert everyone(cv=TimeSeriesSplit(2)).profit == approx(-2 * np.mean(1 - Y[80:]))
    assert everyone(cv=GroupKFold(2), groups=np.arange(len(Y)) % 6).profit == approx(once.profit)
    assert everyone(cv=2, sample_weight=AMOUNT).profit == approx(-2 * np.average(1 - Y, weights=AMOUNT))


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        ({"nobody": BLIND}, {}, "baselines"),
        ({}, {"cv": 1}, "cv=1"),
        ({}, {"tp_costs": 1}, "Did you mean 'tp_cost'"),
        ([CSLogitClassifier(pos_label=0)], {}, "Pass pos_label"),
        ({"broken": LogisticRegression(C=-1)}, {}, "while comparing 'broken'"),
    ],
)
def test_compare_refuses(models, options, message):
    with pytest.raises(ValueError, match=message):
        compare(models, X, Y, **COSTS, **options)
