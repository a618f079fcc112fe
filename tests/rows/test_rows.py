"""The one door for rows, and the one source of folds."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, ShuffleSplit, StratifiedKFold

from empulse_nb.datasets import make_churn
from empulse_nb.rows.folds import hold_out, make_folds
from empulse_nb.rows.frames import check_lined_up
from empulse_nb.rows.labels import read_labels
from empulse_nb.rows.values import as_vector

seeds = st.integers(0, 2**16)
SPLITS = [3, GroupKFold(3), StratifiedKFold(3, shuffle=True, random_state=0), ShuffleSplit(2, random_state=0)]


@given(seeds, st.sampled_from(SPLITS))
def test_no_group_is_on_both_sides(seed, cv):
    rng = np.random.default_rng(seed)
    who = rng.integers(60, size=200)
    X, y, weight = rng.normal(size=(200, 2)), rng.integers(3, size=200), rng.integers(3, size=200)
    names = pd.Series(who).map("customer {}".format)
    folds = make_folds(cv, X, y, groups=names, weight=weight, random_state=seed)
    for train, test in [*folds, hold_out(0.3, X, y, groups=names, random_state=seed)]:
        assert len(train) and len(test) and not set(who[train]) & set(who[test])
    assert all(weight[np.r_[train, test]].all() for train, test in folds)


@given(seeds, st.sampled_from([np.asarray, np.ndarray.tolist, pd.DataFrame, pl.DataFrame, sparse.csr_matrix]))
def test_copies_stay_together_and_every_row_is_tested_once(seed, container):
    rng = np.random.default_rng(seed)
    source = rng.integers(150, size=400)
    X, y = rng.normal(size=(150, 5))[source], (rng.random(150) < 0.3)[source]
    folds = make_folds(4, container(X), y)
    assert not any(set(source[train]) & set(source[test]) for train, test in folds)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(400))


@given(seeds, st.integers(2, 6))
def test_folds_are_stratified(seed, k):
    y = np.random.default_rng(seed).choice(3, 300, p=[0.8, 0.15, 0.05])
    counts = [np.bincount(y[test], minlength=3) for _, test in make_folds(k, np.arange(300)[:, None], y)]
    assert np.ptp(counts, axis=0).max() <= 1


def test_a_data_set_splits_by_group():
    data = make_churn(300)
    train, test = data.split(groups=data.data.age)
    assert not set(train.data.age) & set(test.data.age) and len(train.target) + len(test.target) == 300


@pytest.mark.parametrize("other, event", [("NO", "Yes"), ("n", "Y"), ("False", "TRUE"), ("9", "10"), ("0", "1")])
def test_text_that_names_its_event(other, event):
    for held in (list, np.array, pd.Series, pd.Categorical, pl.Series):
        events, _, found = read_labels(held([event, other]))
        assert found == event and events.tolist() == [True, False]


@pytest.mark.parametrize("labels", [["fraud", "legit"], ["yes", "Yes"], ["no", "true"], [b"a", b"b"], ["paid"]])
def test_other_text_needs_pos_label(labels):
    with pytest.raises(ValueError, match="pos_label"):
        read_labels(labels)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["a", "b", "b", "c"]),
        pd.date_range("2024-01-01", periods=4),
        pd.MultiIndex.from_product([[1, 2], ["x", "y"]]),
        pd.Index([1, None, 3, 4], dtype="Int64"),
    ],
)
def test_any_kind_of_index_in_another_order(index):
    column = pd.Series(range(4), index)
    check_lined_up({"X": column.to_frame(), "cost": column, "other rows": pd.Series(range(4), [10, 11, 12, 13])})
    with pytest.raises(ValueError, match="cost has the same index labels as X"):
        check_lined_up({"X": column.to_frame(), "nested": {"cost": column[::-1]}})


class ByMonth(KFold):
    """A user's own splitter in time."""

    def split(self, X, y=None, groups=None):
        yield np.flatnonzero(X[:, 0] < 4), np.flatnonzero(X[:, 0] >= 4)


@pytest.mark.parametrize("named", [True, False])
def test_splits_in_time_are_kept_in_a_file_sorted_by_customer(named):
    rng = np.random.default_rng(0)
    customer, month = np.array([(c, m) for c in range(100) for m in range(rng.integers(6), 6)]).T
    y = customer % 2
    late = month >= 4
    X = np.c_[4 * late, rng.normal(size=(100, 3))[customer]]  # a customer's rows are copies, too
    for cv in ([(~late, late)], PredefinedSplit(np.where(late, 0, -1)), ByMonth()):
        ((train, test),) = make_folds(cv, X, y, groups=customer if named else None)
        assert np.array_equal(train, np.flatnonzero(~late)) and np.array_equal(test, np.flatnonzero(late))


def test_a_fold_must_train_on_every_class():
    y = np.repeat(["a", "b", "c"], 20)
    X = np.arange(60.0)[:, None]
    with pytest.raises(ValueError, match="cv gives split 0 no training row of the class 'a'"):
        make_folds(KFold(3), X, y)
    assert len(make_folds(KFold(3), X, y, classes=False)) == 3
    assert len(make_folds(KFold(3), X, y, classes=np.arange(60) % 2)) == 3
    assert len(make_folds(KFold(2), X, y == "a", weight=1.0 * (y != "a"))) == 2  # no row of that class counts


@pytest.mark.parametrize("seed", range(10))
def test_default_folds_train_on_rare_classes(seed):
    X = np.arange(200.0)[:, None]
    assert len(make_folds(5, X, np.repeat([0, 1, 2], [197, 2, 1]), random_state=seed)) == 5
    groups = np.arange(200) // 20
    in_two_groups = np.where(np.arange(200) % 20 == 0, 0, np.where(groups < 2, 1, 2))
    assert len(make_folds(2, X, in_two_groups, groups=groups, random_state=seed)) == 2


def test_128_bit_integers_are_numbers():
    assert as_vector(pl.Series([1, 2], dtype=pl.Int128), "amount").tolist() == [1, 2]
