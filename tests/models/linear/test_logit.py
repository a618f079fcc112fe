import tracemalloc

import numpy as np
import pandas as pd
import pytest
from conformance import AMOUNT, Conformance, X, Y
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy import sparse
from scipy.optimize import OptimizeResult, minimize
from scipy.special import expit, softmax
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import scale

from empulse_nb.datasets import make_churn
from empulse_nb.metrics import Cost, CostMatrix, Metric, auepc_score, expected_log_cost_loss, max_profit_score
from empulse_nb.metrics.expected_cost import loss_from_gains
from empulse_nb.models import CSLogitClassifier
from empulse_nb.objectives.logit_objective import Design, LogitObjective
from empulse_nb.objectives.penalty import ElasticNetPenalty
from empulse_nb.optimizers import Adam, LBFGSBOptimizer, ScipyOptimizer

COSTS = {"fn_cost": AMOUNT, "fp_cost": 2.0}


class TestCSLogit(Conformance):
    def make(self):
        return CSLogitClassifier()


def objective(w, X, y, fn_cost, fp_cost, C=1.0, l1_ratio=1.0):
    s, strength = expit(w[0] + X @ w[1:]), np.where(y, fn_cost, fp_cost).mean() / (C * len(y))
    penalty = l1_ratio * abs(w[1:]).sum() + (1 - l1_ratio) / 2 * (w[1:] ** 2).sum()
    return np.where(y, (1 - s) * fn_cost, s * fp_cost).mean() + strength * penalty


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_the_objective_is_stated_on_the_users_columns(l1_ratio):
    raw = X * [1, 30, 0.1, 1, 5] + [0, 100, 0, -7, 0]
    model = CSLogitClassifier(C=0.5, l1_ratio=l1_ratio).fit(raw, Y, **COSTS)
    w, arguments = np.r_[model.intercept_, model.coef_], (raw, Y, AMOUNT, 2.0, 0.5, l1_ratio)
    assert model.result_.success and model.result_.fun == approx(objective(w, *arguments))
    assert minimize(objective, w, arguments, method="Nelder-Mead").fun > model.result_.fun * (1 - 1e-4)


def test_log_cost_with_equal_costs_is_logistic_regression():
    tight = LBFGSBOptimizer(tolerance=1e-7)
    model = CSLogitClassifier(loss=expected_log_cost_loss, l1_ratio=0, fp_cost=3, fn_cost=3, optimizer=tight)
    assert model.fit(X, Y).coef_ == approx(LogisticRegression(tol=1e-10).fit(X, Y).coef_[0], abs=1e-4)


@pytest.mark.parametrize("seed", [5, 9])
def test_a_lasso_search_that_stalls_still_reaches_the_optimum(seed):
    rows = make_churn(3000, random_state=seed).numeric()
    y = np.random.default_rng([1, seed]).random(3000) < rows.true_probability
    assert CSLogitClassifier(loss=expected_log_cost_loss).fit(scale(rows.data), y, **rows.costs).result_.success


def test_without_a_penalty_the_scale_of_columns_changes_nothing():
    raw = np.c_[X * [1e6, 1e-6, 1, 1, 1] + [0, 0, 1e9, 0, 0], np.full(len(Y), 0.1)]
    a, b = (CSLogitClassifier(C=np.inf).fit(table, Y, **COSTS).predict(table) for table in (X, raw))
    assert np.mean(a == b) > 0.99


@pytest.mark.parametrize("hold", [sparse.csr_array, sparse.csc_matrix, np.asfortranarray, np.float32])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_storage_does_not_matter(hold, fit_intercept):
    a, b = (CSLogitClassifier(fit_intercept=fit_intercept).fit(table, Y, **COSTS) for table in (X, hold(X)))
    assert b.decision_function(hold(X)) == approx(a.decision_function(X), abs=1e-3)
    assert b.decision_function(X) == approx(X @ b.coef_ + b.intercept_)


def test_a_large_table_is_fitted_well_without_being_copied():
    table, y = make_classification(120_000, 40, n_informative=10, weights=[0.9], random_state=0)
    table, model = table * 100 + 5000, CSLogitClassifier(fp_cost=1, fn_cost=5)
    tracemalloc.start()
    result = model.fit(table, y).result_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.nbytes / 2
    assert result.success and result.fun == approx(objective(result.x, table, y, 5, 1))
    bayes = LogisticRegression().fit((table - 5000) / 100, y).predict_proba((table - 5000) / 100)[:, 1] > 1 / 6
    assert result.fun < np.where(y, 5 * ~bayes, bayes).mean()
    assert np.array_equal(model.set_params(n_jobs=2).fit(table, y).result_.x, result.x)


@pytest.mark.parametrize(
    ("n_rows", "width", "events"), [(12_000, 30, 0.2), (40_000, 10, 0.004), (600_000, 8, 0.3)],
    ids=["whole", "imbalanced", "three subsamples"],
)  # fmt: skip
def test_every_route_ends_level_whatever_the_order_and_the_unit(n_rows, width, events):
    table, y = make_classification(n_rows, width, n_informative=4, weights=[1 - events], flip_y=0, random_state=3)
    amount, rows = np.random.default_rng(0).lognormal(1.5, 1, n_rows), np.random.default_rng(1).permutation(n_rows)
    model = CSLogitClassifier(l1_ratio=0).fit(table, y, fn_cost=amount, fp_cost=1)
    w, stake = np.r_[model.intercept_, model.coef_], np.where(y, amount, -1)
    s = expit(model.decision_function(table))
    gradient = (model.coef_ * abs(stake).mean() - (stake * s * (1 - s)) @ (table - table.mean(axis=0))) / n_rows
    assert model.result_.success and abs(gradient / table.std(axis=0)).max() < 1e-4 * abs(stake).mean()
    assert model.result_.fun == approx(objective(w, table, y, amount, 1, l1_ratio=0), rel=1e-9)
    assert model.result_.fun < 0.95 * min(np.mean(y * amount), np.mean(1 - y))  # off both plateaus
    other = CSLogitClassifier(l1_ratio=0).fit(table[rows], y[rows], fn_cost=1e30 * amount[rows], fp_cost=1e30)
    assert np.mean(other.predict(table) != model.predict(table)) < 1e-4


def test_failure_is_reported():
    with pytest.warns(ConvergenceWarning, match="iteration limit"):
        assert not CSLogitClassifier(optimizer=LBFGSBOptimizer(max_iter=1)).fit(X, Y, **COSTS).result_.success
    with pytest.raises(ValueError, match="no gradient"):
        CSLogitClassifier(loss=auepc_score).fit(X, Y, clv=1000)
    with pytest.raises(ValueError, match="split_variable"):
        CSLogitClassifier(l1_ratio=0, optimizer=LBFGSBOptimizer(split_variable=True)).fit(X, Y, **COSTS)


def test_a_losses_own_symbols_are_routed_to_other_processes():
    loss = Metric(CostMatrix().add_fp_cost(2).add_fn_cost("C").alias("amount", "C"), Cost())
    with config_context(enable_metadata_routing=True):
        model = CSLogitClassifier(loss=loss).set_fit_request(amount=True).set_score_request(amount=True)
        one, two = (cross_val_score(model, X, Y, cv=2, params={"amount": AMOUNT}, n_jobs=n) for n in (1, 2))
    assert two == approx(one)


def test_weights_are_repeated_rows_on_a_middling_table():
    table, y = make_classification(12_000, 30, n_informative=8, weights=[0.8], flip_y=0.1, random_state=5)
    weight = np.random.default_rng(0).integers(0, 3, len(y))
    rows = np.arange(len(y)).repeat(weight)
    table[weight == 0] = np.finfo(np.float32).min  # rows that do not count may hold anything
    weighted = CSLogitClassifier(fp_cost=1, fn_cost=4).fit(table, y, sample_weight=weight)
    assert weighted.coef_ == approx(CSLogitClassifier(fp_cost=1, fn_cost=4).fit(table[rows], y[rows]).coef_, abs=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_the_lasso_drops_columns_from_a_ranking(seed):
    table, y = make_classification(2000, 30, n_informative=5, n_redundant=0, weights=[0.8], random_state=seed)
    model = CSLogitClassifier(loss=max_profit_score, C=0.03).fit(table, y, fp_cost=1, fn_cost=4)
    assert 0 < np.count_nonzero(model.coef_) <= 10


# ---- The optimum, the cut, and other sources of gains


def small_table(seed, width=8):
    table, y = make_classification(300, width, n_informative=4, weights=[0.8], flip_y=0.1, random_state=seed)
    return table, y, np.random.default_rng(seed).lognormal(2, 1, 300)


@pytest.mark.parametrize("seed", range(4))
def test_many_starts_are_no_worse_than_random_restarts(seed):
    table, y, amount = small_table(seed)
    arguments = (table, y, amount, 2.0, 3.0, 0.0)
    starts = np.random.default_rng(0).normal(size=(8, 9))
    by_chance = min(minimize(objective, start, arguments).fun for start in starts)
    model = CSLogitClassifier(C=3, l1_ratio=0, optimizer_params={"n_starts": 20})
    model.fit(table, y, fn_cost=amount, fp_cost=2)
    assert model.result_.fun <= by_chance * (1 + 1e-4)
    assert model.result_.loss_history[-1] == approx(model.result_.fun)


@pytest.mark.parametrize("seed", range(8))
def test_an_irrelevant_column_does_not_raise_the_objective(seed):
    table, y, amount = small_table(seed)
    wider = np.c_[table, np.random.default_rng(100 + seed).normal(size=300)]
    before, after = (CSLogitClassifier().fit(t, y, fn_cost=amount, fp_cost=2).result_.fun for t in (table, wider))
    assert after <= before * (1 + 1e-4)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.sampled_from([1, 100, 1e4, np.inf]))
def test_a_small_fit_ignores_order_unit_and_how_copies_are_stated(seed, C):
    table, y, amount = small_table(seed)
    rng = np.random.default_rng(seed)
    weight = rng.integers(0, 15, 300)
    rows = rng.permutation(np.arange(300).repeat(weight))
    weighted = CSLogitClassifier(C=C).fit(table, y, fn_cost=amount, fp_cost=2, sample_weight=weight)
    repeated = CSLogitClassifier(C=C).fit(table[rows], y[rows], fn_cost=100 * amount[rows], fp_cost=200)
    assert repeated.coef_ == approx(weighted.coef_, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("optimizer", [None, Adam(0.02, max_iter=40)])
def test_weights_are_repeated_rows_on_a_subsampled_table(optimizer):
    table, y = make_classification(40_000, 10, n_informative=4, weights=[0.98], flip_y=0.002, random_state=3)
    weight = np.random.default_rng(0).integers(1, 4, len(y))
    rows = np.arange(len(y)).repeat(weight)
    model = CSLogitClassifier(fp_cost=1, fn_cost=4, optimizer=optimizer)
    assert clone(model).fit(table, y, sample_weight=weight).coef_ == approx(
        model.fit(table[rows], y[rows]).coef_, rel=1e-4, abs=1e-6
    )


def test_nothing_jumps_between_whole_and_broken_weights():
    whole, broken = (CSLogitClassifier().fit(X, Y, sample_weight=np.where(Y, 1, w), **COSTS) for w in (5, 5.0001))
    assert broken.coef_ == approx(whole.coef_, rel=0.01, abs=0.01)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_a_losing_boundary_is_moved_and_the_result_is_kept(fit_intercept):
    weights = np.array([-50.0, 1.0] if fit_intercept else [1.0])
    table, y = np.arange(1.0, 7)[:, None], [0, 0, 0, 0, 1, 1]
    fp_cost = 1 if fit_intercept else 10  # so that acting on nobody, or on everyone, is the worse blanket policy
    model = CSLogitClassifier(fit_intercept=fit_intercept, optimize_fn=lambda *_: OptimizeResult(x=weights))
    model.fit(table, y, fp_cost=fp_cost, fn_cost=5)
    assert model.predict(table).tolist() == y and np.array_equal(model.result_.x, weights)
    assert model.fallback_ == "best cut"


@pytest.mark.parametrize("optimizer", [None, Adam(0.05, max_iter=50), ScipyOptimizer()])
def test_a_loss_from_gains_trains_the_same_model(optimizer):
    model = CSLogitClassifier(optimizer=optimizer).fit(X, Y, **COSTS)
    expected = model.coef_
    del model.loss_
    model._fit(X, loss_from_gains(np.where(Y, AMOUNT, -2.0)))
    assert model.coef_ == approx(expected, abs=1e-3)


def test_mini_batches_scale_a_column_that_their_subsample_misses():
    table, y = make_classification(40_000, 4, weights=[0.8], random_state=0)
    table = np.c_[table, np.zeros(len(y))]
    table[7, -1] = 1e6
    design = Design(table, intercept=True)
    assert design.standardized(rows=np.arange(100, 2100)).units[-1] == approx(table[:, -1].std())
    model = CSLogitClassifier(fp_cost=1, fn_cost=4, optimizer=Adam(0.05, batch_size=256, max_iter=100, random_state=0))
    assert model.fit(table, y).result_.fun < 1.05 * CSLogitClassifier(fp_cost=1, fn_cost=4).fit(table, y).result_.fun


def test_the_design_penalty_and_solver_serve_a_matrix_of_weights():
    table, label = make_classification(300, 4, n_informative=4, n_redundant=0, n_classes=3, random_state=0)
    design = Design(table * [1, 10, 0.1, 1], intercept=True).standardized()

    class Softmax(LogitObjective):
        penalty = ElasticNetPenalty(1.0, 0.0, 1.0, 300, start_coef=3, units=np.repeat(design.units, 3))

        def data_loss_gradient(self, weights):
            score = softmax(design.margins(weights.reshape(-1, 3).T), axis=0)
            slope = (score - np.eye(3)[label].T) / 300
            return -np.log(score[label, np.arange(300)]).mean(), design.weight_gradient(slope).T.ravel()

    found = LBFGSBOptimizer(tolerance=1e-7).solve(Softmax(), 15)
    expected = LogisticRegression(tol=1e-10, max_iter=5000).fit(table * [1, 10, 0.1, 1], label)
    assert design.to_user(found.x.reshape(-1, 3).T)[:, 1:] == approx(expected.coef_, abs=1e-3)


def test_a_penalty_refuses_costs_in_another_order():
    costs = {"tp_benefit": 0, "tn_benefit": 0, "fp_cost": 1, "fn_cost": pd.Series(AMOUNT)[::-1]}
    with pytest.raises(ValueError, match="reindex"):
        ElasticNetPenalty.from_costs(y_true=pd.Series(Y), **costs, C=1, l1_ratio=1, fit_intercept=True, n_samples=9)


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("fn_cost", [3.0, 1 / 3])
def test_a_wide_table_of_noise_loses_nothing_on_new_rows(hold, fn_cost):
    rng = np.random.default_rng(0)
    table, y = rng.normal(size=(3600, 200)), rng.random(3600) < 0.5
    model = CSLogitClassifier(fp_cost=1, fn_cost=fn_cost).fit(hold(table[:600]), y[:600])
    assert model.fallback_ == "blanket policy"
    assert np.all(model.predict(table[600:]) == (fn_cost > 1))
    assert model.result_.fun == approx(objective(model.result_.x, table[:600], y[:600], fn_cost, 1))


@pytest.mark.filterwarnings("error")
def test_a_wide_table_with_a_signal_keeps_its_model():
    table = np.random.default_rng(0).normal(size=(3600, 200))
    y = table[:, 0] > 0
    model = CSLogitClassifier(fp_cost=1, fn_cost=3).fit(table[:600], y[:600])
    assert np.mean(model.predict(table[600:]) == y[600:]) > 0.9
