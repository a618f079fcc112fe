import importlib
import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conformance import AMOUNT, X, Y
from imblearn.pipeline import make_pipeline
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_validate
from sklearn.utils import get_tags

from empulse_nb.metrics import Cost, CostMatrix, Metric
from empulse_nb.samplers import BiasRelabler, BiasResampler, CostSensitiveSampler

GROUP = np.random.default_rng(3).uniform(size=len(Y)) < 0.3 + 0.4 * Y
LOSS = Metric(CostMatrix().add_fn_cost("a").add_tp_cost(3).add_fp_cost(3).alias("amount", "a"), Cost())
each_sampler = pytest.mark.parametrize(
    "sampler, params",
    [
        (CostSensitiveSampler(fp_cost=2, random_state=0), {"fn_cost": AMOUNT}),
        (CostSensitiveSampler("oversampling", loss=LOSS), {"amount": AMOUNT}),
        (BiasResampler(random_state=0), {"sensitive_feature": GROUP}),
        (BiasRelabler(LogisticRegression()), {"sensitive_feature": GROUP}),
    ],
)


@each_sampler
def test_routing_in_a_pipeline(sampler, params):
    a, b = np.arange(0, len(Y), 2), np.arange(1, len(Y), 2)
    by_hand = LogisticRegression().fit(*clone(sampler).fit_resample(X[a], Y[a], **{k: v[a] for k, v in params.items()}))
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(
            clone(sampler).set_fit_resample_request(**dict.fromkeys(params, True)), LogisticRegression()
        )
        (routed,) = cross_validate(pipeline, X, Y, cv=[(a, b)], params=params, return_estimator=True)["estimator"]
    assert np.array_equal(pickle.loads(pickle.dumps(routed)).predict_proba(X), by_hand.predict_proba(X))


@each_sampler
def test_containers_and_labels_are_kept(sampler, params):
    rows, labels = clone(sampler).fit_resample(X, Y, **params)
    text, index = np.array(["no", "yes"]), np.arange(len(Y))[::-1]
    for table, y in [
        (X.tolist(), text[Y].tolist()),
        (sparse.csr_array(X), text[Y]),
        (pd.DataFrame(X, index), pd.Series(text[Y], index, "category")),
        (pl.DataFrame(X), pl.Series(text[Y])),
    ]:
        got, got_y = clone(sampler).fit_resample(table, y, **params)
        assert (type(got), type(got_y)) == (type(table), type(y))
        assert np.array_equal(got.toarray() if sparse.issparse(got) else got, rows)
        assert list(got_y) == list(text[labels]) and list(y) == list(text[Y])
        assert not isinstance(y, pd.Series) or (got.index.equals(got_y.index) and got_y.dtype == y.dtype)


@pytest.mark.parametrize("unit", [1, 0.07, 1e9])
def test_oversampling_by_hand(unit):
    """The median stake is 10, so the shares are 0.3, 0, 1, 1 and 1."""
    sampler = CostSensitiveSampler("oversampling", percentile_threshold=0.5, fp_cost=99, pos_label="late")
    sampler.fit(X[:5], ["late"] * 3 + ["paid"] * 2, fn_cost=unit * np.array([3, 0, 50, 7, 7]), fp_cost=10 * unit)
    assert np.bincount(sampler.sample_indices_).tolist() == [3, 0, 10, 10, 10]


def test_rejection_keeps_rows_in_proportion():
    y = np.arange(20_000) % 2
    _, kept = CostSensitiveSampler(fp_cost=1, fn_cost=2, random_state=0).fit_resample(
        y[:, None], y, sample_weight=1 + y
    )
    assert kept.sum() == 10_000 and np.sum(kept == 0) == pytest.approx(2500, rel=0.06)


def test_rows_are_labelled_with_their_cheaper_decision():
    sampler = CostSensitiveSampler("oversampling", loss=LOSS)
    _, labels = sampler.fit_resample(X, Y, amount=AMOUNT)
    assert np.array_equal(labels, (Y & (AMOUNT > 3))[sampler.sample_indices_])


def test_a_zero_quantile_falls_back_on_the_largest_stake():
    sampler = CostSensitiveSampler("oversampling", percentile_threshold=0.1)
    sampler.fit(X[:4], [0, 0, 1, 1], fp_cost=[0, 1, 0, 0], fn_cost=[0, 0, 0, 2])
    assert np.bincount(sampler.sample_indices_).tolist() == [0, 5, 0, 10]


def test_bias_samplers_without_a_feature_change_nothing():
    for sampler in (BiasResampler(), BiasRelabler(LogisticRegression())):
        with pytest.warns(UserWarning, match="set_fit_resample_request"):
            assert all(map(np.array_equal, sampler.fit_resample(X, Y), (X, Y)))


def test_bad_input():
    for bad in ({"method": "rejection"}, {"oversampling_norm": 1e-12}, {"percentile_threshold": 97.5}):
        with pytest.raises(ValueError, match=next(iter(bad))):
            CostSensitiveSampler("oversampling", fp_cost=1, fn_cost=1).set_params(**bad).fit_resample(X, Y)
    with pytest.raises(ValueError, match="Did you mean 'fn_cost'"):
        CostSensitiveSampler(fp_cost=1).fit_resample(X, Y, fn_costs=1)
    with pytest.warns(UserWarning, match="both kinds of mistake"):
        CostSensitiveSampler(fp_cost=1).fit_resample(X, Y)


def test_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "imblearn.base", None)
    for name in [name for name in sys.modules if name.startswith("empulse_nb.samplers")]:
        monkeypatch.delitem(sys.modules, name)
    with pytest.raises(ImportError, match=r'pip install "\.\[sampling\]"'):
        importlib.import_module("empulse_nb.samplers")


@each_sampler
def test_rows_in_another_order_are_refused(sampler, params):
    for name, values in (params | {"groups": np.arange(len(Y))}).items():
        with pytest.raises(ValueError, match=f"{name}.reindex"):
            clone(sampler).fit_resample(pd.DataFrame(X), Y, **params | {name: pd.Series(values)[::-1]})


@each_sampler
def test_text_labels(sampler, params):
    words = np.array(["legit", "fraud"])
    expected = words[clone(sampler).fit_resample(X, Y, **params)[1]]
    named = clone(sampler).set_params(pos_label="fraud")
    assert np.array_equal(named.fit_resample(X, words[Y], **params)[1], expected)
    if isinstance(sampler, CostSensitiveSampler):
        with pytest.raises(ValueError, match="pos_label"):
            clone(sampler).fit_resample(X, words[Y], **params)
    else:
        assert sorted(clone(sampler).fit_resample(X, words[Y], **params)[1]) == sorted(expected)


@each_sampler
def test_tags_tell_the_truth(sampler, params):
    fitted = clone(sampler).fit(X, Y, **params)
    assert get_tags(fitted).sampler_tags.sample_indices == hasattr(fitted, "sample_indices_")


def test_rejection_keeps_a_customer_whole():
    who = np.arange(len(Y)).repeat(3)
    sampler = CostSensitiveSampler(fp_cost=1, fn_cost=3, random_state=0).fit(X[who], Y[who], groups=who)
    assert set(np.bincount(who[sampler.sample_indices_])) == {0, 3}
