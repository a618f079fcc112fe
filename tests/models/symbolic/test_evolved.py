"""ProfTree and ProfSR."""

import itertools
import pickle
import random

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from conformance import AMOUNT, Conformance, X, Y
from hypothesis import given, settings
from hypothesis import strategies as st

from empulse_nb import metrics
from empulse_nb.models import ProfSRClassifier, ProfTreeClassifier
from empulse_nb.models.symbolic.profsr import Scorer, Search
from empulse_nb.models.symbolic.programs import FUNCTIONS, Breeder, Program
from empulse_nb.models.trees.bins import bin_features
from empulse_nb.models.trees.proftree import Limits, as_tree, tree_breeder, tree_scorer
from empulse_nb.models.trees.tree_genes import LEAF
from empulse_nb.optimizers.evolution import Population
from empulse_nb.recipes import generic_matrix

each = pytest.mark.parametrize
quick = settings(max_examples=30, deadline=None, derandomize=True)
COSTS = {"fn_cost": AMOUNT, "fp_cost": 2.0}
GAIN = np.where(Y, AMOUNT, -2.0)


def tree(**options):
    return ProfTreeClassifier(**{"max_iter": 60, "population_size": 30, "random_state": 0} | options)


def formula(**options):
    return ProfSRClassifier(
        **{"max_iter": 5, "population_size": 60, "n_tuned_programs": 2, "random_state": 0} | options
    )


class TestProfTree(Conformance):
    expected_failed_checks = {  # noqa: RUF012
        "check_sample_weight_equivalence_on_dense_data": "leaf sizes and the price of a node count rows, not weights"
    }

    def test_weight_is_repetition(self):
        """In the objective, that is: with the price given and no limit on rows, both find the best stump."""
        weight = np.random.default_rng(2).integers(0, 3, len(Y))
        rows = np.arange(len(Y)).repeat(weight)
        options = {"alpha": 0.001, "max_depth": 1, "min_samples_leaf": 1, "min_samples_split": 2, "max_iter": 300}
        weighted = tree(**options).fit(X, Y, sample_weight=weight, **COSTS)
        self.assert_same(weighted, tree(**options).fit(X[rows], Y[rows], fn_cost=AMOUNT[rows], fp_cost=2.0))

    def make(self):
        return tree(min_samples_leaf=2, min_samples_split=4)


class TestProfSR(Conformance):
    def make(self):
        return formula()


class Brier(metrics.MetricStrategy):
    """A user's strategy, with nothing but a score."""

    def __init__(self):
        super().__init__("brier", metrics.Direction.MINIMIZE)

    def score(self, y_true, y_score, **parameters):
        return np.mean((y_true - y_score) ** 2)


STRATEGIES = ["Cost", "Profit", "Savings", "LogCost", "MaxProfit", "MinCost", "EmpiricalMaxProfit", "AUEPC"]
LOSSES = {name: (metrics.Metric(generic_matrix(), getattr(metrics, name)()), COSTS) for name in STRATEGIES} | {
    "own": (metrics.Metric(generic_matrix(), Brier()), COSTS),
    "random": (metrics.empc_score, {}),
    "random, per row": (metrics.empc_score, {"clv": 40 * AMOUNT}),
    "mixture": (metrics.empcs_score, {}),
}


@each("make", [tree, formula])
class TestBoth:
    @each("name", LOSSES)
    def test_any_strategy_beats_the_best_constant(self, make, name):
        metric, parameters = LOSSES[name]
        model, loss = make(loss=metric).fit(X, Y, **parameters), metric.bind(Y == 1, parameters)
        constant = min(loss.at_margin(np.full(len(Y), margin)) for margin in (-20.0, 0.0, 20.0))
        assert loss.at_margin(model.decision_function(X)) < constant

    def test_predict_is_the_best_cut_of_its_ranking(self, make):
        model = make().fit(X, Y, **COSTS)
        score = model.decision_function(X)
        assert GAIN @ model.predict(X) == pytest.approx(max(GAIN[score >= level].sum() for level in score))
        assert [model.predict(row[None])[0] for row in X[:20]] == model.predict(X)[:20].tolist()

    @each("name", ["MaxProfit", "Cost", "AUEPC"])
    def test_threads_change_nothing(self, make, name):
        one, two = (make(loss=LOSSES[name][0], max_iter=10, n_jobs=n).fit(X, Y, **COSTS) for n in (1, 2))
        assert np.array_equal(one.decision_function(X), two.decision_function(X))

    def test_units_of_the_columns_change_nothing(self, make):
        raw = X * [1e6, 1e-6, 3.7, 1, 50] + [1e7, 0, -2000, 1e4, 0]
        assert np.array_equal(make().fit(raw, Y, **COSTS).predict(raw), make().fit(X, Y, **COSTS).predict(X))

    def test_constant_columns_give_the_cheaper_constant(self, make):
        flat = np.full((len(Y), 2), 0.1)
        assert make().fit(flat, Y, fn_cost=9.0, fp_cost=1.0).predict(flat).all()
        assert not make().fit(flat, Y, fn_cost=1.0, fp_cost=9.0).predict(flat).any()

    def test_patience(self, make):
        assert make(patience=3, tolerance=10.0, max_iter=50).fit(X, Y, **COSTS).n_iter_ == 4
        assert make(patience=None, max_iter=7).fit(X, Y, **COSTS).n_iter_ == 7

    def test_every_bad_setting_is_named(self, make):
        others = {"loss", "cache_samples", "pos_label", "tp_cost", "tn_cost", "fp_cost", "fn_cost"}
        for name, bad in itertools.product(make().get_params().keys() - others, [-1.5, "x", np.nan]):
            with pytest.raises(ValueError, match=name):
                make(**{name: bad}).fit(X, Y, **COSTS)


@each("name", [name for name in LOSSES if name not in ("AUEPC", "own", "random, per row")])
def test_inherited_leaves_add_up_to_the_metric(name):
    rng, holes = np.random.default_rng(0), np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X)
    loss = LOSSES[name][0].bind(Y == 1, LOSSES[name][1], rng.integers(1, 4, len(Y)).astype(float))
    bins = bin_features(holes, loss.weight)
    judge = tree_scorer(loss, bins.codes, 0.0, Limits(5, 3.0, 8.0))
    breed = tree_breeder(bins, np.array([2, 4, 1, 1, 1]), rng)
    trees = np.full((12, 15, 2), (LEAF, np.nan), np.float32)
    bare = judge(trees)[0]
    for _ in range(40):
        alive = np.isfinite(judge(children := breed(Population(trees, np.zeros(12)))))
        trees[alive] = children[alive]
    margins = [(grown := as_tree(genes, bins, holes, loss)).look_up(holes, grown.margin) for genes in trees]
    expected = np.array([loss.at_margin(m) for m in [np.full(len(Y), grown.margin[0]), *margins]]) / loss.scale
    assert loss.additive and np.ptp(expected) > 0.01
    np.testing.assert_allclose(judge(trees) - bare, expected[1:] - expected[0], atol=2e-4)


@quick
@given(st.integers(1, 6), st.integers(1, 40), st.integers(2, 100), st.integers(0, 99))
def test_tree_keeps_its_limits(depth, leaf, split, seed):
    limits = {"max_depth": depth, "min_samples_leaf": leaf, "min_samples_split": split}
    grown = tree(alpha=0.0, random_state=seed, **limits).fit(X, Y, **COSTS).tree_
    assert grown.max_depth <= depth and grown.n_node_samples.min() >= leaf
    assert (grown.n_node_samples[grown.feature >= 0] >= split).all()


def test_stump_is_the_best_of_all():
    coarse = X.round(1)
    best = max(max(GAIN @ (x <= t), 0) + max(GAIN @ (x > t), 0) for x in coarse.T for t in set(x))
    assert GAIN @ tree(max_depth=1, max_iter=300).fit(coarse, Y, **COSTS).predict(coarse) == pytest.approx(best)


def test_tree_stops_growing_at_128_leaves():
    rng = np.random.default_rng(0)
    noise, y = rng.normal(size=(3000, 3)), rng.integers(2, size=3000)
    free = {"alpha": 0.0, "max_depth": None, "min_samples_leaf": 1, "min_samples_split": 2, "grow_rate": 2.0}
    model = tree(max_iter=1500, patience=None, population_size=4, **free).fit(noise, y, fn_cost=1.0, fp_cost=1.0)
    assert 100 < model.get_n_leaves() <= 128


def test_tree_learns_from_missing_values():
    column = np.where(Y, np.nan, X[:, 0].round())[:, None]
    model = tree().fit(column, Y, **COSTS)
    assert np.array_equal(model.predict(column), Y) and "x0 is missing" in model.rules()


@quick
@given(st.integers(0, 10**6))
def test_sympy_computes_what_a_program_computes(seed):
    genes = Breeder(list(FUNCTIONS), range(5), (-1, 1), 0.3, (2, 4), "grow", 12, random.Random(seed)).formula()
    names, raw = ["a b", "lambda", "E", "N", "x.1"], X[:20] + 2020
    program = Program(genes, {j: (name, 2020.5, 1.5) for j, name in enumerate(names)}, 0.3, 2.0)
    margin = program.margin(raw)
    with np.errstate(all="ignore"):
        by_sympy = sp.lambdify([*map(sp.Symbol, names)], program.to_sympy(), dummify=True)(*raw.T) + np.zeros(20)
    np.testing.assert_allclose(by_sympy[abs(margin) < 1e4], margin[abs(margin) < 1e4], rtol=1e-5, atol=1e-6)


@each("pos_label", [0, 1])
def test_formula_of_every_front_member_is_the_decision_function(pos_label):
    model, symbols = formula(pos_label=pos_label).fit(X, Y, **COSTS), sp.symbols("x:5")
    lengths, losses, _ = zip(*model.pareto_front_)
    assert len(lengths) > 2 and (np.diff(lengths) > 0).all() and (np.diff(losses) < 0).all()
    loss = metrics.max_profit_score.bind(pos_label == Y, COSTS)
    for length, value, program in model.pareto_front_:
        score = model.select_program(length).decision_function(X)
        assert loss.at_margin(score if pos_label else -score) == pytest.approx(value)
        np.testing.assert_allclose(sp.lambdify(symbols, model.to_sympy())(*X.T), score, rtol=1e-7, atol=1e-9)
        np.testing.assert_allclose(sp.lambdify(symbols, sp.sympify(model.formula_))(*X.T), score, rtol=0.01, atol=0.01)
        np.testing.assert_allclose((program.execute(X) - model.score_center_) / model.score_scale_, score)
    assert pickle.loads(pickle.dumps(model.to_sympy())) == model.to_sympy()


def test_names_are_escaped():
    table = pd.DataFrame({r"<b>$\input{x}_%": X[:, 0]})
    shown = formula().fit(table, X[:, 0] > 0, **COSTS)._repr_mimebundle_()["text/latex"]
    assert "<b>" not in shown and r"\input" not in shown and r"\$" in shown and r"\%" in shown


@each("init_method", ["grow", "full", "half_and_half"])
def test_formula_keeps_to_its_genes(init_method):
    options = {"function_set": ["sub", "max", "sin"], "const_range": None, "max_length": 7, "init_method": init_method}
    for length, _, program in formula(**options).fit(X, Y, **COSTS).pareto_front_:
        assert length <= 7 and all(gene in options["function_set"] or type(gene) is tuple for gene in program.genes)


def test_subsamples_are_checked_on_the_rows_left_out():
    model = formula(max_samples=0.5).fit(X, Y, **COSTS)
    assert np.isfinite(model.run_details_["best_oob_fitness"]).all()
    assert {len(column) for column in model.run_details_.values()} == {model.n_iter_}
    chosen = next(point for point in model.pareto_front_ if point.program is model.program_)
    assert chosen.loss == pytest.approx(-model.score(X, Y, fn_cost=AMOUNT))


def test_parsimony_time_limit_and_tuning():
    assert formula(parsimony_coefficient=1.0).fit(X, Y, **COSTS).program_.length_ == 1
    assert formula(max_time=1e-9).fit(X, Y, **COSTS).n_iter_ == 1
    plain, tuned = (formula(loss=LOSSES["Cost"][0], n_tuned_programs=n).fit(X, Y, **COSTS) for n in (0, 5))
    assert tuned.run_details_["best_fitness"][-1] < plain.run_details_["best_fitness"][-1]


def test_noise_is_found_out_under_a_cost_too():
    noise = np.random.default_rng(0).normal(size=X.shape)
    model = formula(loss=LOSSES["Cost"][0]).fit(noise, Y, fn_cost=(1 - Y.mean()) / Y.mean(), fp_cost=1.0)
    assert model.fallback_ == "blanket policy" and np.ptp(model.predict(noise)) == 0


def test_each_formula_of_the_front_reports_its_own_fallback():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(600, 3))
    y = np.where(rng.random(600) < 0.7, table[:, 0] * table[:, 1] > 0.3, rng.random(600) < 0.3)
    model = formula().fit(table, y, fn_cost=2.0, fp_cost=1.0)
    assert model.fallback_ is None and np.ptp(model.predict(table) * 1) == 1
    assert model.select_program(1).fallback_ == "blanket policy" and np.ptp(model.predict(table) * 1) == 0


def test_a_subsample_takes_groups_whole():
    search = Search(Scorer(X.T, LOSSES["Cost"][0].bind(Y == 1, COSTS), 1.0), None, None, 2, 0.0, 0.5, None)
    search.rng = np.random.default_rng(0)
    search.units = np.arange(len(Y)) // 4
    search._evaluate([((0,),)])
    is_drawn = np.isin(X[:, 0], search.current.table[0]).reshape(-1, 4)
    assert is_drawn.mean() == 0.5 and (is_drawn == is_drawn[:, :1]).all()
