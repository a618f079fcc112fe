"""Cost strings are arithmetic, and nothing else gets in."""

import numpy as np
import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as hs

from empulse_nb.costs.expressions import as_expression
from empulse_nb.metrics import Cost, CostMatrix, Metric

NAMES = {"gamma": 0.5, "beta": 2.0, "E": 3.0, "N": 7.0, "S": 1.5, "I": 4.0, "pi": 0.25}
formulas = hs.recursive(
    hs.sampled_from([*NAMES, "2", "0.1", "1e3"]),
    lambda inner: (
        hs.builds(str.format, hs.sampled_from(["({} + {})", "({} - {})", "({} * {})", "max({}, {})"]), inner, inner)
        | hs.builds(str.format, hs.sampled_from(["(-{})", "abs({})", "({} / N)", "({} ** 2)", "({} > E)"]), inner)
    ),
    max_leaves=4,
)


def value(term, **parameters):
    metric = Metric(CostMatrix().add_fp_cost(term).add_fn_cost(1), Cost())
    return metric([0], [1.0], **{name: parameters[name] for name in metric.parameter_names})


@given(formulas.filter(lambda text: text.count(">") < 2))
def test_text_means_what_python_means_by_it(text):
    assert value(text, **NAMES) == pytest.approx(float(eval(text, dict(NAMES))))


@pytest.mark.parametrize(
    "text",
    [
        *("print(1) or 1", "__import__('os')", "a.b", "a[0]", "'a'", "lambda: 1", "[a]", "a if b else c", "f'{a}'"),
        *("", "a b", "a # + b", "a\0", "1j", "None", "a < b < c", "max()", "log(a, b, c)", "exp(x=1)", "1,5"),
        "(a == (b != 2))",
        *("1/0", "a/0", "1e999", "log(0)", "sqrt(-1)", "(-8)**0.5"),
        *("9**9**9", "exp(exp(exp(9)))", "((2*a)**9999)**9999", "exp(9999*log(9999*a))", "floor(9**999)"),
        *("(" * 300 + "a" + ")" * 300, "-" * 1500 + "a", "a**" * 50 + "a", "a+" * 5000 + "a"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="cannot be read"):
        as_expression(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("abs(exp((1e-308 + a) ^ (2 - 10000)))", np.e),  # SymPy would expand these powers in complex numbers
        ("1 ^ (a**9999 * 9 ** (a**9999))", 1),
        ("log(max(min(1, a), 9999))", np.log(9999)),  # a drops out
        ("(-a) ** 7", -1),
        ("ln(2 * a) + tanh(a) + Rational(1, 2) + 7 * a // 2", np.log(2) + np.tanh(1) + 0.5 + 3),
    ],
)
def test_awkward_formulas_are_computed(text, expected):
    assert value(text, a=1) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["lambda", "a b", "x); print(1", "numpy", "maximum"])
def test_symbol_names_never_reach_generated_code(name):
    assert value(sp.Max(2 * sp.Symbol(name), 1), **{name: 4}) == 8


def test_symbol_names_are_escaped_in_latex():
    shown = CostMatrix().add_fp_cost(sp.Symbol(r"$}\input{x}<b>"))._repr_latex_()
    assert r"\input" not in shown and "<b>" not in shown and shown.count("$") - shown.count(r"\$") == 4


STEPS = [
    "ceiling(a / {k})",
    "floor(a / {k})",
    "a // {k}",
    "(a / {k} >= 3)",
    "floor((a + {k}) / {k} * 0.1 * 10)",
    "a // 0.1",
]


@given(hs.sampled_from(STEPS), hs.sampled_from([49, 107, 30_000, 86_400, 0.07]), hs.integers(1, 12))
def test_a_step_falls_where_python_puts_it(text, k, multiple):
    text, a = text.format(k=k), float(multiple * k)
    assert value(text, a=a) == value(text, a=[a]) == eval(text, {"a": a, "floor": np.floor, "ceiling": np.ceil})


def test_a_step_built_in_sympy_divides_last():
    assert value(sp.floor(sp.Symbol("a") / 49), a=49) == 1


def test_a_comma_between_digits_is_ambiguous_only_in_a_number():
    assert value("max(a1,2) + min(a1, 2, 500)", a1=3) == 5
    with pytest.raises(ValueError, match="1,000"):
        as_expression("max(a, 1,000.5)")


def test_a_matrix_shows_its_defaults():
    matrix = CostMatrix().add_fp_cost("f * v").alias("fee", "f").set_default(fee=2.5, v=[1, 2, 3])
    assert repr(matrix).endswith(".set_default(fee=2.5, v=<3 values>)") and "2.5" in matrix._repr_latex_()


def test_a_divisor_that_vanishes_is_refused_when_it_is_computed():
    with pytest.raises(ValueError, match="cannot be computed"):
        value("(a // 9 ** (b - 1e9)) ** c", a=1, b=1, c=1)
