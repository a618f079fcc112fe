"""Cost tables against brute force and the two-class library, and both kinds of definition as JSON."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st
from sympy import stats

from empulse_nb import recipes
from empulse_nb.actions import CostTable
from empulse_nb.metrics import Cost, CostMatrix, Metric, savings_score

seeds = st.integers(0, 2**16)


def lender():
    return (
        CostTable(
            {
                "approve": {"repaid": 0, "default": sp.Symbol("loan") * stats.Beta("lgd", 3, 1)},
                "refer": {"repaid": "f", "default": "f + loan / 10"},
                "decline": {"repaid": "max(loan / 5, 20)", "default": 0},
            }
        )
        .alias("fee", "f")
        .set_default(fee=40)
        .constrain("fee", 0)
    )


@given(seeds, st.integers(2, 5), st.integers(2, 5))
def test_money_equals_a_loop(seed, n_outcomes, n_actions):
    rng = np.random.default_rng(seed)
    fixed, slope = rng.integers(-9, 9, (2, n_outcomes, n_actions))
    slope[0, 0] = 10
    table = CostTable([[f"{a} + {b} * v" for a, b in zip(*row)] for row in zip(fixed, slope)])
    y, taken = rng.integers(n_outcomes, size=20), rng.integers(n_actions, size=20)
    v, weight, proba = rng.normal(size=20), rng.integers(1, 4, 20), rng.dirichlet(np.ones(n_outcomes), 20)
    cells = fixed + slope * v[:, None, None]
    paid = cells[np.arange(20), y]
    cost = np.average(paid[np.arange(20), taken], weights=weight)
    base = np.average(paid, axis=0, weights=weight).min()
    expected = np.einsum("nk,nka->na", proba, cells)
    assert table(y, taken, v=v, sample_weight=weight) == pytest.approx(cost)
    assert table.savings(y, taken, v=v, sample_weight=weight) == pytest.approx((base - cost) / abs(base))
    np.testing.assert_allclose(table.realised_gain(y, v=v), paid[:, :1] - paid, atol=1e-12)
    np.testing.assert_allclose(table.expected(proba, v=v), expected, atol=1e-12)
    assert np.array_equal(table.decide(proba, v=v), expected.argmin(axis=1))


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6)), min_size=2, max_size=5))
def test_risk_ranges_are_where_each_action_is_chosen(columns):
    table = CostTable(np.transpose(columns))
    risk = np.linspace(0, 1, 200)[1:-1] + 1e-5
    chosen, ranges = table.decide(risk), table.risk_ranges()
    for action, (low, high) in ranges.iterrows():
        assert np.array_equal(chosen == action, (low < risk) & (risk < high))
    assert not set(table.never_best()) & set(chosen)


@pytest.mark.parametrize("outcomes", [(0, 1), ("stay", "leave"), (1, 0)])
def test_a_matrix_converts_to_a_table(outcomes):
    matrix = recipes.churn_matrix(uncertain=True)
    table = CostTable.from_dict(matrix.to_table(outcomes).to_dict())
    y, acts, clv, labels = np.array([1, 1, 0, 0]), np.array([1, 0, 1, 0]), [100, 200, 300, 400], np.array(outcomes)
    assert table(labels[y], labels[acts], clv=clv) == pytest.approx(Metric(matrix, Cost())(y, acts, clv=clv))
    assert table.risk_ranges().loc[outcomes[1]].tolist() == pytest.approx([11 / 67, 1])
    plain = CostTable(Metric(recipes.generic_matrix(), Cost()))
    assert plain.savings(y, acts, fp_cost=1, fn_cost=5) == savings_score(y, acts, fp_cost=1, fn_cost=5)


def test_probabilities_are_matched_by_name():
    table, named = lender(), {"repaid": [0.9], "default": [0.1]}
    for proba in (pd.DataFrame(named), pl.DataFrame(named)):
        assert table.expected(proba, loan=1000).iloc[0].tolist() == pytest.approx([75, 50, 180])
    with pytest.raises(ValueError, match="'late'"):
        table.expected(pd.DataFrame({"repaid": [0.9], "late": [0.1]}), loan=1)
    with pytest.raises(ValueError, match="reindex"):
        table.realised(pd.Series(["repaid", "default"]), loan=pd.Series([1, 2], [1, 0]))


def test_labels_are_escaped():
    shown = CostTable({r"\input{x}": {"<b>": 0, "$": 1}, "b": {"<b>": 1, "$": 2}})._repr_latex_()
    assert r"\input" not in shown and "<b>" not in shown and "Never best" in shown


x = sp.Symbol("x")
DEFINITIONS = [
    *(make(uncertain=True) for make in (recipes.churn_matrix, recipes.acquisition_matrix, recipes.credit_matrix)),
    recipes.b2b_churn_matrix().set_default(clv=[100.0, 200.0]),
    CostMatrix().add_fn_cost("ceiling(x / 86400) * (x // 7 > 0.1 + 0.2) + abs(-x) ** 0.5").set_default(x=86400),
    CostMatrix().add_fp_cost(sp.Piecewise((1, x < 2), (x / 3, (x > 4) & (x < 9)), (sp.E, True))).set_default(x=5),
    CostMatrix().add_fn_cost(stats.FiniteRV("fine", {0: 0.75, 500: 0.25}) + stats.Poisson("calls", 3)),
    CostMatrix().add_fn_cost(sum(sp.Max(x, k) for k in range(120))).set_default(x=3),
    lender().set_default(loan=900),
]


def money(definition):
    table = definition if isinstance(definition, CostTable) else definition.to_table()
    return table.realised(table.outcomes).to_numpy()


def through_skops(thing):
    stored = skops.io.dumps(thing)
    return skops.io.loads(stored, trusted=skops.io.get_untrusted_types(data=stored))


@pytest.mark.parametrize("definition", DEFINITIONS, ids=range(len(DEFINITIONS)))
def test_round_trips(definition):
    data = json.loads(json.dumps(definition.to_dict(), allow_nan=False))
    for again in (type(definition).from_dict(data), pickle.loads(pickle.dumps(definition)), through_skops(definition)):
        np.testing.assert_allclose(money(again), money(definition), rtol=1e-14)
        assert again.to_dict() | {"costs": 0} == data | {"costs": 0}


@pytest.mark.parametrize(
    "change, message",
    [
        ({"version": 2}, "version"),
        ({"type": "CostTable"}, "not the dict"),
        ({"costs": {"tp_cost": "1"}}, "four cells"),
        ({"costs": dict.fromkeys(["tp_cost", "tn_cost", "fp_cost", "fn_cost"], "print(1)")}, "cannot be read"),
        ({"costs": dict.fromkeys(["tp_cost", "tn_cost", "fp_cost", "fn_cost"], "9**9**9")}, "cannot be read"),
        ({"priors": {"gamma": {"distribution": "Beta", "parameters": ["print(1)", 1]}}}, "cannot be read"),
        ({"priors": {"gama": {"distribution": "Beta", "parameters": [1, 1]}}}, "occurs in no cost"),
        ({"defaults": {"clv": "200"}}, "clv"),
        ({"limits": [{"name": "clv"}]}, "limit"),
    ],
)
def test_a_bad_file_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        CostMatrix.from_dict(recipes.churn_matrix(uncertain=True).to_dict() | change)


def test_a_python_rule_is_not_dropped_silently():
    with pytest.raises(ValueError, match="Python function"):
        lender().constrain(lambda values: values["loan"] > 0, message="Loans are positive.").to_dict()
