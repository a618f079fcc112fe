"""Every booster reads the same values alike, in whatever table they come."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from test_boost import booster, each, every_booster

from empulse_nb import datasets
from empulse_nb.models import B2BoostClassifier, CSBoostClassifier, allow_drift

RNG = np.random.default_rng(0)
CODE = RNG.integers(0, 4, 400)
EVENT = CODE % 2 == 1
NOISE = RNG.normal(size=400)
REGION = pd.Series(np.array(["north", "south", "east", "west"])[CODE])
DAY = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(400 * EVENT + np.arange(400) % 300, unit="D"))
AMOUNT = pd.Series(1000.5 * EVENT + np.arange(400))


def table(column):
    return pd.DataFrame({"the_column": column, "noise": NOISE})


def fit(name, X, y=EVENT, **settings):
    return CSBoostClassifier(booster(name, **settings), fp_cost=1, fn_cost=2).fit(X, y)


@every_booster
@each("is_sparse", [True, False])
def test_sparse_and_dense_hold_the_same_values(name, is_sparse):
    dense = np.c_[EVENT * NOISE, CODE == 2, NOISE > 0]
    dense[::17, 1] = np.nan
    stored_zeros = sparse.csr_matrix(dense + 5)
    stored_zeros.data = dense.ravel().copy()
    model = fit(name, stored_zeros if is_sparse else dense)
    for same in (sparse.csr_matrix(dense), sparse.csc_array(dense), stored_zeros, pd.DataFrame(dense)):
        np.testing.assert_allclose(model.decision_function(same), model.decision_function(dense), atol=1e-6)
    assert np.mean(model.predict(dense) == EVENT) > 0.95


@every_booster
@each(
    "old, new",
    [
        (REGION, pd.Categorical(REGION, ["west", "south", "north", "east", "unused"])),
        (REGION.astype("category"), " " + REGION.str.upper()),
        (pd.Categorical(REGION, ["north", "east", "south", "west"], ordered=True), REGION.astype(object)),
        (pd.Categorical(CODE), CODE.astype(str)),
        (pd.Categorical(CODE.astype(str)), CODE * 1.0),
        (pd.Categorical(EVENT), EVENT),
        (pd.cut(pd.Series(EVENT * 1.0), 2),) * 2,
        (pd.Series(CODE).map("ééééé{}".format),) * 2,
        (REGION.mask(CODE == 1), REGION.mask(CODE == 1, " ")),
        (pd.array(EVENT, "boolean"), pd.Series(EVENT, dtype=object)),
        (AMOUNT.astype("Float64").mask(CODE == 1), AMOUNT.astype(str).mask(CODE == 1, "")),
        (AMOUNT.astype(str), AMOUNT.astype("float64[pyarrow]")),
        (DAY, DAY.astype(str)),
        (DAY.dt.date, DAY.dt.tz_localize("UTC").dt.as_unit("s")),
        (DAY - DAY.min(),) * 2,
    ],
)
def test_a_column_is_read_alike_in_any_type(name, old, new):
    model = fit(name, table(old))
    assert np.mean(model.predict(table(old)) == EVENT) > 0.97  # one bin may hold both classes
    np.testing.assert_allclose(model.decision_function(table(new)), model.decision_function(table(old)), atol=1e-6)


@every_booster
def test_frames_of_other_libraries(name):
    frame = table(REGION).assign(day=DAY[::-1].to_numpy(), flag=pd.array(NOISE > 0, "boolean"))
    frame.loc[3, ["the_column", "day", "flag"]] = None
    expected = fit(name, frame).decision_function(frame)
    polars = pl.from_pandas(frame).with_columns(pl.col("the_column").cast(pl.Categorical))
    for other in (polars, pa.Table.from_pandas(frame.astype({"the_column": "category"}))):
        np.testing.assert_allclose(fit(name, other).decision_function(other), expected, atol=1e-6)


@every_booster
def test_a_new_level_is_a_gap(name):
    model = fit(name, table(REGION))
    with allow_drift():
        assert np.array_equal(model.decision_function(table("abroad")), model.decision_function(table(np.nan)))
        assert np.array_equal(model.predict(table(REGION.mask(CODE == 0, "abroad")))[CODE > 0], EVENT[CODE > 0])


@every_booster
def test_any_column_name(name):
    frame = pd.DataFrame({"age<30": EVENT, "a b": NOISE, "a_b": NOISE, 'fee, "net": [€]{}': REGION, "": 1})
    assert np.array_equal(fit(name, frame).predict(frame), EVENT)


@every_booster
@each("rows_each", [1, 3, 25])
def test_no_customer_s_text_is_stored(name, rows_each):
    who = np.arange(2000) // rows_each
    frame = pd.DataFrame({"email": pd.Series(who).map("p{}@example.org".format), "odd": who % 2})
    for X in (frame, frame.astype({"email": "category"})):
        groups = who if rows_each == 3 else None  # or else the address predicts, and is refused
        model = CSBoostClassifier(booster(name), fp_cost=1, fn_cost=2).fit(X, frame.odd, groups=groups)
        assert b"example.org" not in pickle.dumps(model)
        assert np.array_equal(model.predict(X), frame.odd)


@each(
    "old, new",
    [
        (AMOUNT.astype(str).str.replace(".", ","),) * 2,
        (DAY.dt.strftime("%d/%m/%Y"),) * 2,
        (AMOUNT, AMOUNT.map("{:,.2f}".format)),
        (AMOUNT, DAY),
        (DAY, AMOUNT),
        (REGION, CODE),
        (pd.Series([[1]] * 400),) * 2,
    ],
)
def test_a_column_that_cannot_be_read_is_refused_by_name(old, new):
    with pytest.raises((ValueError, TypeError), match="the_column"):
        fit("xgb", table(old)).predict(table(new))


@each("columns", [["the_column"], [0]])
def test_catboost_s_own_categories_join_ours(columns):
    frame = table(np.where(CODE == 0, np.nan, CODE)).assign(text=REGION[::-1].to_numpy())
    named = fit("cat", frame, cat_features=columns)
    passed = CSBoostClassifier(booster("cat"), fp_cost=1, fn_cost=2).fit(
        frame, EVENT, fit_params={"cat_features": columns}
    )
    for model in (named, passed):
        assert model.estimator_.get_cat_feature_indices() == [0, 2]
        assert np.array_equal(model.predict(frame), EVENT)
    with pytest.raises(ValueError, match="cat_features"):
        fit("cat", frame, cat_features=["regoin"])


@every_booster
def test_the_library_s_own_frames(name):
    loans = datasets.load_german_credit()
    model = CSBoostClassifier(booster(name)).fit(loans.data, loans.target, **loans.costs)
    assert 0 < model.predict(loans.data).mean() < 1


def test_b2boost_checks_the_order_of_its_own_figures():
    with pytest.raises(ValueError, match="reindex"):
        B2BoostClassifier(clv=AMOUNT[::-1]).fit(table(CODE), EVENT)
