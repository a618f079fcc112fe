"""Each result from two worker processes is compared with that of one process."""

import faulthandler
import os
import pickle
import signal
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from conformance import Conformance
from dask.distributed import Client, LocalCluster
from lightgbm import LGBMClassifier
from models.boosting.test_boost import RowsAreEvidence
from sklearn.datasets import make_classification
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import scale
from xgboost import XGBClassifier

from empulse_nb import decisions, distributed
from empulse_nb import metrics as M
from empulse_nb.distributed import DaskCSBoostClassifier, DaskCSLogitClassifier, evaluate
from empulse_nb.distributed.dask_classifier import ClusterObjective
from empulse_nb.distributed.partitions import on_one_worker
from empulse_nb.models import CSBoostClassifier, CSLogitClassifier
from empulse_nb.optimizers import LBFGSBOptimizer
from empulse_nb.plumbing.checks import UnsupportedError

each = pytest.mark.parametrize

RNG = np.random.default_rng(0)
X, Y = make_classification(40_000, 4, n_redundant=0, n_clusters_per_class=1, weights=[0.8], flip_y=0.1, random_state=0)
X, Y = X[Y.argsort(kind="stable")] * [1, 1e3, 1e-2, 1] + [0, 0, 0, 1e4], np.sort(Y)  # most partitions hold one class
AMOUNT, WEIGHT = RNG.lognormal(2, 1, len(Y)), RNG.integers(0, 3, len(Y)) * (np.arange(len(Y)) >= 5000)
CHUNKS = ((5000, 0, 20_000, 14_000, 1000),)  # the first has no weight, and the second no rows
SMALL = slice(None, None, 40)
WIDER = np.c_[scale(X), scale(X) ** 2]  # too many numbers to be solved on one worker


def lazy(values, chunks=CHUNKS):
    return da.from_array(values, (*chunks, 2)[: values.ndim] if isinstance(chunks, tuple) else chunks)


@pytest.fixture(scope="module")
def cluster():
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    local = LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="2GB", silence_logs=50, **settings)
    # By default the cluster gives up a worker that is away 15 s after it was lost, and these tests lose it repeatedly.
    with local, dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}), Client(local, timeout=120) as client:
        yield client


@pytest.fixture
def client(cluster):
    faulthandler.dump_traceback_later(240, exit=True, file=2)  # a hang becomes a failure
    cluster.wait_for_workers(2, timeout=120)
    yield cluster
    faulthandler.cancel_dump_traceback_later()


class TestLogitInMemory(Conformance):
    def make(self):
        return DaskCSLogitClassifier()


class TestBoostInMemory(RowsAreEvidence):
    def make(self):
        return DaskCSBoostClassifier(XGBClassifier(n_estimators=10, max_depth=3, n_jobs=1))


@each("loss, weight", [(None, None), (M.expected_log_cost_loss, WEIGHT)])
@each("X", [X, WIDER], ids=["gathered", "spread"])
def test_logit_has_the_local_solution(client, X, loss, weight):
    settings = {"fp_cost": 3, "loss": loss, "C": 0.01, "l1_ratio": 0.5, "optimizer": LBFGSBOptimizer(tolerance=2e-5)}
    one = CSLogitClassifier(**settings).fit(X, Y, fn_cost=AMOUNT, sample_weight=weight)
    many = DaskCSLogitClassifier(**settings).fit(
        lazy(X), lazy(Y, 9000), fn_cost=lazy(AMOUNT, 7000), sample_weight=weight
    )
    assert many.result_.success and many.result_.fun == pytest.approx(one.result_.fun, rel=1e-5)
    np.testing.assert_allclose(many.predict_proba(lazy(X)).compute(), one.predict_proba(X), atol=2e-3)
    score = many.score(lazy(X), Y, fn_cost=lazy(AMOUNT), sample_weight=lazy(WEIGHT))
    assert score == pytest.approx(many.to_local().score(X, Y, fn_cost=AMOUNT, sample_weight=WEIGHT))


def test_logit_on_a_middling_table_is_exactly_the_local_one(client):
    table, y = make_classification(12_000, 30, n_informative=8, weights=[0.8], flip_y=0.1, random_state=5)
    one = CSLogitClassifier(fp_cost=1, fn_cost=4).fit(table, y)
    many = DaskCSLogitClassifier(fp_cost=1, fn_cost=4).fit(lazy(table, ((500, 9000, 2500),)), y)
    np.testing.assert_allclose(many.coef_, one.coef_, atol=1e-6)


def test_logit_on_a_lopsided_table_finds_the_few_events(client):
    rare = (Y == 1) & (WIDER[:, 0] > np.quantile(WIDER[Y == 1, 0], 0.98))
    one = CSLogitClassifier(fp_cost=1, fn_cost=5).fit(WIDER, rare)
    many = DaskCSLogitClassifier(fp_cost=1, fn_cost=5).fit(lazy(WIDER), lazy(rare))
    assert many.result_.success and many.result_.fun == pytest.approx(one.result_.fun, rel=0.02)
    assert many.result_.fun < 0.95 * 5 * rare.mean()  # the cost of acting on nobody


def test_frames_text_labels_and_mixtures(client):
    rows = pd.DataFrame(X[SMALL], columns=list("abcd")).assign(y=np.where(Y[SMALL], "late", "paid"), cost=AMOUNT[SMALL])
    frame, kept = dd.from_pandas(rows, npartitions=20).reset_index(drop=True), rows[rows.cost > 2]
    frame, features = frame[frame.cost > 2], list("abcd")
    loss = M.MixtureMetric([M.MixtureComponent(0.5, M.expected_log_cost_loss, {"tp_cost": c}) for c in (0, -4)])
    settings = {"loss": loss, "pos_label": "late", "fit_intercept": False}
    one = CSLogitClassifier(**settings).fit(kept[features], kept.y, fn_cost=kept.cost, fp_cost=3)
    many = DaskCSLogitClassifier(fn_cost=frame.cost.repartition(npartitions=3), **settings)
    many.fit(frame[features], frame.y, fp_cost=3)
    np.testing.assert_allclose(many.coef_, one.coef_, rtol=1e-4)
    assert list(many.feature_names_in_) == features
    assert np.array_equal(many.predict(frame[features]).compute(), one.predict(kept[features]))
    with pytest.raises(ValueError, match="feature names"):
        many.predict(frame[features[::-1]])


def test_predictions_are_lazy_and_the_local_model_needs_no_dask(client):
    model = DaskCSLogitClassifier(fp_cost=3).fit(lazy(X[SMALL], 300), Y[SMALL], fn_cost=AMOUNT[SMALL])
    unreadable = lazy(X).map_blocks(lambda block: 1 / 0, meta=X[:0])
    assert model.predict(unreadable).shape == (len(Y),) and model.predict_proba(unreadable).shape == (len(Y), 2)
    assert type(model.to_local()) is CSLogitClassifier and b"dask" not in pickle.dumps(model.to_local()).lower()


def test_one_sided_costs_give_the_constant_model(client):
    with pytest.warns(UserWarning, match="both kinds of mistake"):
        model = DaskCSLogitClassifier(fn_cost=1).fit(lazy(X), lazy(Y))
    assert model.predict(lazy(X)).all().compute()


@each(
    "model, changes, error, message",
    [
        (DaskCSLogitClassifier(), {"fn_cost": lazy(AMOUNT)[1:]}, ValueError, "fn_cost has 39999 values for 40000"),
        (DaskCSLogitClassifier(), {"fn_cost": lazy(AMOUNT * np.nan)}, ValueError, "fn_cost is missing"),
        (DaskCSLogitClassifier(), {"fn_costs": 1}, ValueError, "Did you mean 'fn_cost'"),
        (DaskCSLogitClassifier(), {"y": lazy(np.arange(len(Y)) // 15_000)}, ValueError, "binary"),
        (DaskCSLogitClassifier(), {"sample_weight": lazy(0 * WEIGHT)}, ValueError, "all zero"),
        (DaskCSLogitClassifier(loss=M.max_profit_score), {}, UnsupportedError, "ranks all rows"),
        (DaskCSBoostClassifier(loss=M.max_profit_score), {}, UnsupportedError, "ranks all rows"),
        (DaskCSBoostClassifier(CatBoostClassifier()), {}, UnsupportedError, "CatBoost cannot"),
        (DaskCSBoostClassifier(LGBMClassifier(), validation_fraction=0.1), {}, UnsupportedError, "Use XGBoost"),
        (DaskCSBoostClassifier(cv=3), {}, UnsupportedError, "cv cannot"),
        (DaskCSBoostClassifier(), {"fit_params": {"base_margin": lazy(AMOUNT)}}, UnsupportedError, "base_margin"),
        (DaskCSBoostClassifier(), {"fit_params": {"eval_set": [(X, Y)]}}, TypeError, "same way"),
    ],
)
def test_refusals_leave_the_model_unfitted(client, model, changes, error, message):
    with pytest.raises(error, match=message):
        model.fit(lazy(X), **{"y": lazy(Y), "fp_cost": 1, "fn_cost": 3} | changes)
    assert not hasattr(model, "classes_")


def test_a_step_too_large_for_one_worker_is_refused(client):
    with pytest.raises(MemoryError, match="memory_limit"):
        on_one_worker(print, 1e9)


def booster(name, n=8, **settings):
    if name == "xgb":
        return XGBClassifier(n_estimators=n, max_depth=3, n_jobs=1, **settings)
    return LGBMClassifier(n_estimators=n, num_leaves=6, n_jobs=1, verbose=-1, **settings)


COARSE = (X[SMALL] > np.median(X, axis=0)).astype(float)  # so that all workers choose the same bins


def one_class_each(client):
    """The coarse features, with all events on one worker and all other rows on the other."""
    blocks = zip((COARSE[Y[SMALL] == 0], COARSE[Y[SMALL] == 1]), client.nthreads())
    return da.concatenate(
        [da.from_delayed(client.scatter(b, workers=w, hash=False), b.shape, float) for b, w in blocks]
    )


@each("name", ["xgb", "lgbm"])
@each("loss", [None, M.expected_log_cost_loss])
def test_booster_grows_the_local_trees(client, name, loss):
    costs = {"fp_cost": 3, "sample_weight": WEIGHT[SMALL]}
    settings = {"min_child_samples": 0} if name == "lgbm" else {}
    one = CSBoostClassifier(booster(name, **settings), loss=loss).fit(COARSE, Y[SMALL], fn_cost=AMOUNT[SMALL], **costs)
    many = DaskCSBoostClassifier(booster(name, **settings), loss=loss)
    many.fit(one_class_each(client), lazy(Y[SMALL], 70), fn_cost=lazy(AMOUNT[SMALL], 400), **costs)
    expected = one.decision_function(COARSE)
    np.testing.assert_allclose(many.decision_function(lazy(COARSE, 300)).compute(), expected, atol=1e-4)
    local = pickle.loads(pickle.dumps(many.to_local()))
    np.testing.assert_allclose(local.decision_function(COARSE), expected, atol=1e-4)
    assert local.feature_importances_ == pytest.approx(one.feature_importances_, abs=1e-3)


@each("name, settings", [("xgb", {"enable_categorical": True}), ("lgbm", {"learning_rate": 0.5})])
def test_booster_takes_categories_and_gaps(client, name, settings):
    rows = pd.DataFrame({"kind": RNG.choice(list("abc"), 600), "size": RNG.choice([1, np.nan], 600)})
    y, frame = (rows.kind == "b") & rows["size"].isna(), dd.from_pandas(rows, npartitions=4)
    model = DaskCSBoostClassifier(booster(name, **settings), fp_cost=1, fn_cost=3)
    assert np.array_equal(model.fit(frame.categorize(), y).predict(frame).compute(), y)
    rows = rows.sort_values("kind").reset_index(drop=True).assign(email=[f"p{k}@example.org" for k in range(600)])
    y = (rows.kind == "b") & rows["size"].isna()
    text = dd.from_pandas(rows, npartitions=4)
    for frame in (text, text.astype({"kind": "category"})):  # each partition has other levels
        assert np.array_equal(model.fit(frame, y).predict(frame).compute(), y)
    assert b"example.org" not in pickle.dumps(model)


@each("name, argument", [("xgb", "xgb_model"), ("lgbm", "init_model")])
def test_booster_goes_on_from_where_it_stopped(client, name, argument):
    settings = {"loss": M.expected_log_cost_loss, "fp_cost": 1, "fn_cost": 2}
    first = CSBoostClassifier(booster(name), **settings).fit(COARSE, Y[SMALL])
    second = DaskCSBoostClassifier(booster(name, 1, learning_rate=1e-7), **settings)
    second.fit(lazy(COARSE, 300), Y[SMALL], fit_params={argument: first.estimator_})
    np.testing.assert_allclose(second.decision_function(COARSE), first.decision_function(COARSE), atol=1e-4)


@each("name", ["xgb", "lgbm"])
def test_booster_never_loses_on_its_training_rows(client, name):
    settings = {"base_score": 0.99} if name == "xgb" else {}
    model = DaskCSBoostClassifier(booster(name, 2, **settings), fp_cost=1, fn_cost=1).fit(lazy(COARSE, 300), Y[SMALL])
    assert model.score(COARSE, Y[SMALL]) >= -Y[SMALL].mean()


@each("named", [True, False])
def test_early_stopping_keeps_customers_and_copies_together(client, named):
    rng = np.random.default_rng(0)
    who = np.tile(np.arange(300), 4)  # each customer is in every partition
    table = rng.normal(size=(300, 4))[who] + named * 1e-3 * rng.normal(size=(1200, 4))
    y = (rng.random(300) < 0.5)[who]
    greedy = XGBClassifier(n_estimators=8, learning_rate=1, min_child_weight=0, reg_lambda=0, max_depth=10, n_jobs=1)
    model = DaskCSBoostClassifier(greedy, fp_cost=1, fn_cost=1, validation_fraction=0.3)
    model.fit(lazy(table, ((300,) * 4,)), y, groups=lazy(who, 500) if named else None, sample_weight=1.0 * (who > 9))
    assert model.validation_loss_.min() > 0.35  # nothing can be learnt, so the truth is 0.5


def test_early_stopping_watches_the_exact_cost(client):
    rows, own = slice(1, None, 40), {"fn_cost": AMOUNT[1::40], "fp_cost": 5}
    model = DaskCSBoostClassifier(
        booster("xgb", 200, early_stopping_rounds=2, learning_rate=1), validation_fraction=0.3
    )
    watched = [(lazy(X[rows], ((100, 900),)), Y[rows], own)]
    model.fit(lazy(X[SMALL], 250), Y[SMALL], fn_cost=AMOUNT[SMALL], fp_cost=3, fit_params={"eval_set": watched})
    cost, best = (
        M.expected_cost_loss(Y[rows], model.predict_proba(X[rows])[:, 1], **own),
        model.estimator_.best_iteration,
    )
    assert model.validation_loss_.shape == (2, best + 3) and model.validation_loss_[1].argmin() == best
    assert model.validation_loss_[0, best] == pytest.approx(cost, abs=1e-4)


SCORE = np.clip(0.3 * Y + RNG.random(len(Y)) * 0.7, 0, 1).round(4)
PLAIN = {"fn_cost": AMOUNT, "fp_cost": 3, "tn_cost": 0.5}
SAVINGS = M.MixtureMetric([M.MixtureComponent(0.5, M.expected_savings_score, {"tp_cost": c}) for c in (0, 2)])


@each(
    "metric, parameters",
    [
        *((metric, PLAIN) for metric in (M.expected_cost_loss, M.expected_log_cost_loss, M.max_profit_score, SAVINGS)),
        *((M.expected_savings_score, PLAIN | {"baseline": b}) for b in ("one", "prior", SCORE[::-1].copy())),
        *((metric, {"clv": 30 * AMOUNT}) for metric in (M.empc_score, M.empb_score, M.auepc_score)),
        (M.empc_score, {"alpha": 5}),
        (M.empcs_score, {}),
        (M.lift_score, {"fraction": 0.2}),
        (M.savings_score, PLAIN),
        (roc_auc_score, {}),
    ],
)
def test_metrics_are_exact(client, metric, parameters):
    spread = {name: lazy(value, 11_000) if np.ndim(value) else value for name, value in parameters.items()}
    got = evaluate(metric, lazy(Y, 15_000), lazy(SCORE), sample_weight=lazy(WEIGHT), **spread)
    assert got == pytest.approx(metric(Y, SCORE, sample_weight=WEIGHT, **parameters), rel=1e-9)


def test_a_coarse_maximum_profit_keeps_its_bound(client):
    labels, gain = np.where(Y, "late", "paid"), np.where(Y, AMOUNT, -3)
    got = evaluate(M.max_profit_score, labels, lazy(SCORE), pos_label="late", resolution=500, fn_cost=AMOUNT, fp_cost=3)
    exact = M.max_profit_score(Y, SCORE, fn_cost=AMOUNT, fp_cost=3)
    cuts = np.array(
        [gain @ (level <= SCORE) - Y @ AMOUNT for level in np.unique(SCORE[abs(SCORE - 0.5) < 0.25])]
    ) / len(Y)
    assert np.abs(cuts - got).min() < 1e-9  # the profit of a real cut
    assert exact - np.sort(abs(gain))[-4 * 80 :].sum() / len(Y) <= got <= exact + 1e-12


GAIN, SPEND = RNG.normal(5, 10, len(Y)).round(1), RNG.lognormal(0, 1, len(Y)) * (RNG.random(len(Y)) > 0.01)


@each(
    "limits",
    [
        {},
        {"top_k": 0},
        {"top_k": 9000},
        {"budget": 30_000, "spend": 3},
        {"budget": 30_000, "spend": 3, "top_k": 50},
        {"budget": 4000, "spend": SPEND, "top_k": 6000},
    ],
)
def test_selection_is_the_local_one(client, limits):
    got = distributed.select(lazy(GAIN), **limits, resolution=1000)
    assert np.array_equal(got.compute(), decisions.select(GAIN, **limits))


@each("budget", [0, 7000.5, 1e9])
def test_unequal_spend_keeps_the_budget_and_its_bound(client, budget):
    gain = distributed.expected_gain(lazy(SCORE), fn_cost=lazy(AMOUNT, 9000), fp_cost=3)
    got, gain = distributed.select(gain, budget=budget, spend=lazy(SPEND, 7000)).compute(), gain.compute()
    np.testing.assert_allclose(gain, SCORE * AMOUNT - 3 * (1 - SCORE))
    assert SPEND[got].sum() <= budget and (gain[got] > 0).all()
    assert gain @ got == pytest.approx(gain @ decisions.select(gain, budget=budget, spend=SPEND), abs=1)


def kill(client, worker):
    """End one of this cluster's own worker processes without warning. Its nanny starts another."""
    os.kill(client.run(os.getpid, workers=[worker])[worker], getattr(signal, "SIGKILL", signal.SIGTERM))
    while worker in client.nthreads():
        time.sleep(0.05)


def test_logit_survives_a_lost_worker(client, monkeypatch):
    def fit():
        return DaskCSLogitClassifier(fp_cost=3).fit(lazy(WIDER), lazy(Y), fn_cost=lazy(AMOUNT))

    def interrupted(self, weights):
        calls.append(weights)
        if len(calls) == 1:
            kill(client, min(client.nthreads()))
        return original(self, weights)

    expected, calls, original = fit(), [], ClusterObjective.data_loss_gradient
    monkeypatch.setattr(ClusterObjective, "data_loss_gradient", interrupted)
    np.testing.assert_allclose(fit().result_.x, expected.result_.x, rtol=1e-4)
    assert calls


@each("name", ["xgb", "lgbm"])
def test_a_booster_reports_a_lost_worker(client, name, tmp_path):
    from xgboost.callback import TrainingCallback

    class Crash(TrainingCallback):
        """Ends the first worker process that finishes a round."""

        def after_iteration(self, *_):
            try:
                (tmp_path / "crashed").touch(exist_ok=False)
            except FileExistsError:
                return False
            os._exit(1)

        __call__ = after_iteration

    model = DaskCSBoostClassifier(booster(name, 50, **{"callbacks": [Crash()]} if name == "xgb" else {}))
    fit_params = {} if name == "xgb" else {"callbacks": [Crash()]}
    workers = set(client.nthreads())
    with pytest.raises(RuntimeError, match="was lost"):
        model.fit(one_class_each(client), Y[SMALL], fn_cost=3, fp_cost=1, fit_params=fit_params)
    for survivor in workers & client.nthreads().keys():  # it may still be waiting for the other
        kill(client, survivor)
