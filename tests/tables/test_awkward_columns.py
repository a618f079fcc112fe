"""Columns as exports deliver them are read rightly or refused, never guessed at."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from empulse_nb import decisions, lending, metrics
from empulse_nb.rows.folds import read_groups
from empulse_nb.rows.frames import check_lined_up
from empulse_nb.rows.labels import read_classes, read_labels

each = pytest.mark.parametrize


@each("amount", [["1.000", "2.500"], pd.Series(["1.000", "2.500"]), pd.Series([1000, "2.500"])])
def test_money_as_text_is_refused_in_any_container(amount):
    with pytest.raises(ValueError, match="fn_cost must hold numbers"):
        metrics.expected_cost_loss([1, 1], [0, 0], fn_cost=amount)
    with pytest.raises(ValueError, match="spend must hold numbers"):
        decisions.select([5, 5], budget=10, spend=amount)


def test_numbers_held_as_objects_are_read():
    assert metrics.expected_cost_loss([1, 1], [0, 0], fn_cost=pd.Series([Decimal("1.5"), 2.5])) == 2


@each("read", [lambda y: read_labels(y, "a"), read_classes, lambda y: read_groups(y, 3)])
def test_a_gap_in_a_list_of_text_is_no_label(read):
    with pytest.raises(ValueError, match="missing"):
        read(["a", np.nan, "a"])
    read(["a", "nan", "a"])


def test_an_index_with_a_gap_is_compared_like_any_other():
    named = pd.Series([1, 2], pd.Index(["a", None], dtype="string"))
    check_lined_up({"named": named, "numbered": pd.Series([1, 2])})
    with pytest.raises(ValueError, match="another order"):
        check_lined_up({"named": named, "reversed": named[::-1]})


@each(
    "call, name",
    [
        (lambda: lending.annuity(0.05, -3), "months"),
        (lambda: lending.annuity(np.nan, 3), "yearly_rate"),
        (lambda: lending.loan_parameters([-5, 100], 0.1), "amount"),
        (lambda: lending.loan_parameters([], 0.1), "amount"),
        (lambda: lending.credit_line([1000, 2000], [0.1], 5000), "debt_ratio"),
        (lambda: lending.credit_line([1000], 0.1, -5), "cap"),
        (lambda: lending.loan_matrix().signature().resolve({"cl": 9, "fp_cost": 1, "lgd": 45}), "is 45"),
    ],
)
def test_a_loan_that_makes_no_sense_is_refused(call, name):
    with pytest.raises(ValueError, match=name):
        call()
