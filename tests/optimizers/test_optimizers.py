import inspect
import pickle
import time
from itertools import count, islice

import numpy as np
import pytest
import sympy.stats as st
from conformance import AMOUNT, Conformance, X, Y
from hypothesis import given, settings
from hypothesis import strategies as draw
from pytest import approx
from scipy import sparse
from scipy.optimize import OptimizeResult, minimize
from scipy.special import expit
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV

import empulse_nb.metrics as M
import empulse_nb.optimizers as opt
from empulse_nb.metrics.strategy import Direction
from empulse_nb.models import CSLogitClassifier, ProfLogitClassifier
from empulse_nb.objectives.logit_objective import LogitObjective
from empulse_nb.optimizers.evolution import Iterate, run_loop
from empulse_nb.optimizers.population import population_scorer

each = pytest.mark.parametrize
COSTS = {"fn_cost": AMOUNT, "fp_cost": 2.0}
RAW = X * [1e4, 1e-4, 1, 30, 0.1] + [1e6, 0, 0, -500, 3]


def ga(max_iter=10, **more):
    return opt.GeneticAlgorithmOptimizer(max_iter, **{"population_size": 20, "random_state": 0} | more)


def memetic(**more):
    return opt.MemeticOptimizer(population_size=10, max_iter=3, **more)


def profit(model, table=X):
    return model.score(table, Y, fn_cost=AMOUNT)


class TestProfLogit(Conformance):
    def make(self):
        return ProfLogitClassifier(optimizer=ga(4))


class Bowl(LogitObjective):
    """(w − 1)² / 2 for each weight."""

    def data_loss_gradient(self, weights):
        return np.sum((weights - 1) ** 2) / 2, weights - 1


# ---- the loop


def test_the_loop_tells_why_it_stopped():
    falling = run_loop((Iterate(k, -k) for k in count()), 5, patience=2)
    assert (falling.x, falling.nit, falling.success, falling.loss_history) == (4, 5, False, [0, -1, -2, -3, -4])
    stalled = run_loop((Iterate(k, max(3 - k, 0)) for k in count()), 50, patience=2)
    assert (stalled.x, stalled.nit, stalled.success) == (3, 6, True)
    assert not run_loop((Iterate(k, 0, False) for k in count()), 50, patience=2).success
    slow = run_loop((Iterate(time.sleep(0.002) or k, -k) for k in count()), 10**6, max_time=0.001)
    assert "time limit" in slow.message and not slow.success


@each("optimizer", [opt.Adam(max_iter=7, verbose=True), ga(7, verbose=True)])
def test_verbose_shows_a_bar(optimizer, capsys):
    assert len(CSLogitClassifier(optimizer=optimizer).fit(X, Y, **COSTS).result_.loss_history) == 7
    assert "7/7" in capsys.readouterr().err


# ---- populations


def uncertain(variable, cell="tp_benefit"):
    matrix = getattr(M.CostMatrix().add_fp_cost(1).add_fn_cost("a"), f"add_{cell}")(variable)
    return M.Metric(matrix, M.MaxProfit())


METRICS = [
    (M.max_profit_score, "fn_cost", {"fp_cost": 2.0, "tn_cost": -1.0}),
    (M.Metric(M.CostMatrix().add_fp_cost("a").add_fn_cost(3), M.EmpiricalMaxProfit()), "a", {}),
    (M.empc_score, "clv", {"incentive_cost": 3}),
    (M.empcs_score, None, {}),
    (uncertain(st.Normal("z", 1, 2)), "a", {}),
    (uncertain(st.Gamma("z", 2, 3), "fp_cost"), "a", {}),
    (uncertain(st.Uniform("z", 0, 4) ** 2), "a", {}),
    (M.expected_cost_loss, "fn_cost", {"fp_cost": 2.0}),
    (M.expected_log_cost_loss, "fn_cost", {"fp_cost": 2.0}),
]


@each("metric, name, fixed", METRICS)
@settings(max_examples=20, derandomize=True, deadline=None)
@given(draw.integers(0, 999), draw.sampled_from([2, 9, 70, 900]), draw.booleans(), draw.booleans())
def test_a_population_is_scored_like_its_members(metric, name, fixed, seed, n, per_row, weighted):
    rng = np.random.default_rng(seed)
    y, weight = np.r_[True, False, rng.random(n - 2) < 0.3], np.r_[1.0, 2, rng.integers(0, 3, n - 2)]
    values = {name: rng.uniform(4, 30, n) if per_row else 12.0} if name else {}
    loss = metric.bind(y, fixed | values, weight if weighted else None)
    m = rng.normal(y, 1, n)
    margins = np.array([m, -m, m.round(), m.round(1), 0 * m, m + 1e-300, 1.0 * y, *([np.exp(5 * m)] * loss.ranking)])
    assert population_scorer(loss)(margins) == approx([loss.at_margin(m) for m in margins], rel=1e-9, abs=1e-9)
    margins[0, 0], margins[1, -1], margins[2, 0] = np.nan, np.inf, -np.inf
    assert np.all(population_scorer(loss)(margins)[:3] == np.inf)


# ---- schedules and first-order methods


@each(
    "schedule, values",
    [
        (opt.ConstantSchedule(2), [2, 2, 2, 2, 2]),
        (opt.LinearSchedule(1, 4, 4), [1, 2, 3, 4, 4]),
        (opt.ExponentialSchedule(1, 2, max_value=5), [1, 2, 4, 5, 5]),
        (opt.StepSchedule(8, 2, gamma=0.5, min_value=3), [8, 8, 4, 4, 3]),
        (opt.CosineAnnealingSchedule(5, 1, 3), [5, 4, 2, 1, 1]),
        (opt.CosineAnnealingSchedule(5, 1, 3, cycle=True), [5, 4, 2, 5, 4]),
        (opt.WarmupSchedule(2, opt.LinearSchedule(4, 0, 3)), [2, 4, 4, 2, 0]),
    ],
)
def test_schedules(schedule, values):
    assert list(map(pickle.loads(pickle.dumps(schedule)), range(5))) == approx(values)


@each(
    "optimizer, after_two_steps",
    [
        (opt.SGD(0.1), 0.19),
        (opt.SGD(0.1, momentum=0.5), 0.1 + 0.1 * (0.5 + 0.9)),
        (opt.SGD(0.1, momentum=0.5, dampening=0.5), 0.05 + 0.1 * (0.25 + 0.475)),
        (opt.SGD(0.1, momentum=0.5, nesterov=True), 0.15 + 0.1 * (0.85 + 0.5 * 1.35)),
        (opt.SGD(9.0, lr_schedule=opt.LinearSchedule(0.1, 0.2, 2)), 0.1 + 0.2 * 0.9),
        (opt.RMSProp(0.1, alpha=0.75), 0.2 + 0.08 / np.sqrt(0.1875 + 0.16)),
        (opt.Adam(0.1, 0.5, 0.5), 0.1 + 0.1 * (0.7 / 0.75) / np.sqrt(0.655 / 0.75)),
        (opt.Adam(0.1, 0.5, 0.5, amsgrad=True), 0.1 + 0.1 * 0.7 / 0.75),
    ],
)
def test_steps_match_a_hand_calculation(optimizer, after_two_steps):
    assert optimizer.set_params(max_iter=3)(Bowl(), np.ones((5, 1))).x == approx([after_two_steps])


@each("optimizer", [opt.SGD(0.5, 0.9), opt.SGD(0.5, 0.9, True), opt.RMSProp(max_iter=400), opt.Adam(0.03)])
def test_first_order_methods_find_the_lasso_of_a_convex_loss(optimizer):
    model = CSLogitClassifier(loss=M.expected_log_cost_loss, C=0.05)
    exact, found = clone(model).fit(X, Y, **COSTS), model.set_params(optimizer=optimizer).fit(X, Y, **COSTS)
    assert found.result_.fun == approx(exact.result_.fun, rel=1e-4)
    assert 0 in exact.coef_ and np.array_equal(found.coef_ == 0, exact.coef_ == 0)


def test_success_needs_a_stationary_point():
    assert opt.SGD(0.9)(Bowl(), np.ones((5, 2))).success
    assert not opt.SGD(1e-9)(Bowl(), np.ones((5, 2))).success
    with np.errstate(all="ignore"):
        wild = opt.SGD(1e6)(Bowl(), np.ones((5, 2)))
    assert not wild.success and "finite" in wild.message and wild.fun == 1


def test_batches_follow_the_seed_and_skip_rows_without_weight():
    def fit(seed):
        model = CSLogitClassifier(optimizer=opt.Adam(0.05, batch_size=2, max_iter=30, random_state=seed))
        return model.fit(X, Y, sample_weight=np.arange(len(Y)) % 4 == 0, **COSTS).coef_

    assert np.array_equal(fit(1), fit(np.random.default_rng(1))) and not np.array_equal(fit(1), fit(2))
    assert np.array_equal(fit(np.random.RandomState(0)), fit(np.random.RandomState(0)))


def test_the_alpha_schedule_reaches_the_objective():
    objective, seen = Bowl(), []
    objective.set_alpha = seen.append
    opt.SGD(alpha_schedule=opt.LinearSchedule(1, 3, 3), max_iter=3)(objective, np.ones((5, 1)))
    assert seen == [1, 2, 3]


def test_subsamples_lose_nothing_on_a_large_table():
    table, y = make_classification(40_000, 6, weights=[0.8], random_state=0)
    model = CSLogitClassifier(fp_cost=1, fn_cost=4, loss=M.expected_log_cost_loss)
    exact = model.set_params(optimizer=opt.LBFGSBOptimizer(tolerance=1e-7)).fit(table, y).result_.fun
    result = model.set_params(optimizer=opt.Adam(0.05, max_iter=200)).fit(table, y).result_
    assert result.fun == approx(exact, rel=1e-3) and result.fun >= exact * (1 - 1e-6)


def test_nested_settings_can_be_searched():
    model = CSLogitClassifier(fp_cost=1, fn_cost=3, optimizer=opt.SGD(lr_schedule=opt.ConstantSchedule(0), max_iter=9))
    search = GridSearchCV(model, {"optimizer__lr_schedule__value": [0.5]}, cv=2, error_score="raise").fit(X, Y)
    assert (search.best_estimator_.optimizer.lr_schedule.value, model.optimizer.lr_schedule.value) == (0.5, 0)


@each(
    "name, make",
    [
        ("momentum", lambda: opt.SGD(momentum=1)),
        ("nesterov", lambda: opt.SGD(nesterov=True)),
        ("batch_size", lambda: opt.Adam().set_params(batch_size=2.5)),
        ("lr_schedule", lambda: opt.Adam(lr_schedule=0.1)),
        ("lr_schedule", lambda: opt.Adam(lr_schedule=lambda step: np.nan)),
        ("random_state", lambda: ga(random_state="seven")),
        ("population_size", lambda: ga(population_size=3)),
        ("population_size", lambda: ga(population_size=10**9)),
        ("bounds", lambda: ga(bounds=[(0, 1), (2,)])),
        ("bounds", lambda: ga(bounds=(0, np.inf))),
        ("optimizer", lambda: memetic(optimizer="newton")),
        ("max_iter", lambda: opt.ScipyOptimizer(max_iter=0)),
    ],
)
def test_bad_settings_are_named(name, make):
    with pytest.raises((ValueError, TypeError), match=name):
        CSLogitClassifier(optimizer=make()).fit(X, Y, **COSTS)


# ---- SciPy and plain functions


@each("method", ["BFGS", "CG", "Newton-CG", "TNC", "SLSQP", "trust-constr", "Nelder-Mead"])
def test_scipy_methods_agree_with_lbfgsb(method):
    model = CSLogitClassifier(loss=M.expected_log_cost_loss, l1_ratio=0)
    exact = clone(model).fit(RAW, Y, **COSTS).result_.fun
    model.set_params(optimizer=opt.ScipyOptimizer(method, use_jacobian=method != "Nelder-Mead"))
    assert model.fit(RAW, Y, **COSTS).result_.fun == approx(exact, rel=1e-4)


def by_scipy(objective, X, **kwargs):
    return minimize(objective, np.zeros(X.shape[1]), method="L-BFGS-B", **kwargs)


@each("params", [None, {"jac": True}])
def test_optimize_fn_with_and_without_a_gradient(params):
    model = CSLogitClassifier(loss=M.expected_log_cost_loss, l1_ratio=0)
    exact = clone(model).fit(X, Y, **COSTS).coef_
    model.set_params(optimize_fn=by_scipy, optimizer_params=params).fit(X, Y, **COSTS)
    assert pickle.loads(pickle.dumps(model)).coef_ == approx(exact, abs=5e-3)
    assert X[0].tobytes() not in pickle.dumps(model)


def test_optimizer_params_alone_reach_the_default_optimizer():
    assert ProfLogitClassifier(optimizer_params={"max_iter": 3}).fit(X, Y, **COSTS).n_iter_ == 3
    assert ProfLogitClassifier.default_optimizer.max_iter == 1000
    with pytest.raises(ValueError, match="one or the other"):
        CSLogitClassifier(optimizer=ga(), optimize_fn=by_scipy).fit(X, Y, **COSTS)
    for answer in (None, OptimizeResult(x=np.zeros(2)), OptimizeResult(x=np.full(6, np.nan))):
        with pytest.raises(ValueError, match="6 finite numbers"):
            CSLogitClassifier(optimize_fn=lambda *_, answer=answer: answer).fit(X, Y, **COSTS)


# ---- evolution


def test_generation_maximises_within_its_bounds():
    lines = []
    search = opt.Generation(random_state=0, verbose=True, logging_fn=lines.append)
    for state in islice(search.optimize(lambda w: -abs(w - [0.3, 5]).sum(), [(0, 1), (1, 2)]), 80):
        assert np.all((state.population >= [0, 1]) & (state.population <= [1, 2]))
    assert search.fitness == approx(-abs(search.population - [0.3, 5]).sum(axis=1))
    assert search.result.x == approx([0.3, 2], abs=0.03) and len(lines) == len(search.fx_best) == 80


@each("rule", ["adam", "sgd"])
def test_lamarckian_members_keep_what_they_learn(rule):
    search = opt.LamarckianGeneration(Bowl(), optimizer=rule, local_steps=200, lr=0.1, random_state=0)
    assert next(search.optimize(lambda w: 0.0, [(-3, 3), (-3, 0)])).population == approx(
        np.tile([1, 0], (20, 1)), abs=0.01
    )


@each("optimizer", [ga(), memetic(), opt.Adam(0.02, max_iter=50), opt.ScipyOptimizer("Powell", use_jacobian=False)])
def test_a_ranking_ignores_units_and_is_not_flattened(optimizer):
    plain, raw = (ProfLogitClassifier(optimizer=optimizer).fit(table, Y, **COSTS) for table in (X, RAW))
    assert profit(raw, RAW) == approx(profit(plain), rel=0.05)  # on a staircase, rounding can change the path
    assert raw.decision_function(RAW).std() > 1
    assert profit(plain) == approx(M.max_profit_score(Y, plain.decision_function(X), **COSTS))


def test_evolution_matches_a_search_of_all_directions():
    angles = np.linspace(0, 2 * np.pi, 1500)
    best = max(M.max_profit_score(Y, X[:, :2] @ [np.cos(a), np.sin(a)], **COSTS) for a in angles)
    assert profit(ProfLogitClassifier(C=np.inf).fit(X[:, :2], Y, **COSTS), X[:, :2]) >= best - 1e-9


def test_a_strong_penalty_picks_a_feature_and_does_not_flatten():
    model = ProfLogitClassifier(C=0.03, optimizer=ga(200)).fit(X, Y, **COSTS)
    size = np.sort(abs(model.coef_ * X.std(axis=0)))
    assert model.decision_function(X).std() == approx(2) and size[:-1].sum() < 0.2 * size[-1]


@each("model", [CSLogitClassifier, ProfLogitClassifier])
@each("bounds", [(-0.5, 0.5), (0, 2), (1, 3)])
@each("make", [ga, memetic])
def test_bounds_hold_on_the_users_columns(model, bounds, make):
    fitted = model(optimizer=make(bounds=bounds)).fit(X * [3, 0.3, 1, 1, 1] + 0.2, Y, **COSTS)
    assert bounds[0] <= fitted.result_.x.min() and fitted.result_.x.max() <= bounds[1]
    assert fitted.result_.x[1:] == approx(fitted.coef_)


@each("make", [ga, memetic])
def test_threads_and_sparse_storage_change_nothing(make):
    table, y = make_classification(20_000, 5, random_state=0)
    model = ProfLogitClassifier(fp_cost=1, fn_cost=2, optimizer=make().set_params(population_size=70, max_iter=2))
    one = clone(model).fit(table, y).coef_
    assert np.array_equal(clone(model).set_params(n_jobs=2).fit(table, y).coef_, one)
    assert model.fit(sparse.csr_array(table), y).coef_ == approx(one, abs=0.05)


@each("metric", [M.auepc_score, M.empb_score, M.empc_score])
def test_any_ranking_loss_beats_logistic_regression_on_its_own_terms(metric):
    model = ProfLogitClassifier(loss=metric, optimizer=ga(15)).fit(X, Y, clv=AMOUNT * 30)
    blind = CSLogitClassifier(loss=M.expected_log_cost_loss, fp_cost=1, fn_cost=1).fit(X, Y)
    ours, theirs = (metric(Y, m.decision_function(X), clv=AMOUNT * 30) for m in (model, blind))
    assert ours >= theirs


class Brier(M.MetricStrategy):
    def __init__(self):
        super().__init__("brier", Direction.MINIMIZE)

    def score(self, y_true, y_score, **parameters):
        return np.mean((y_true - y_score) ** 2)


class OwnObjective(Brier):
    def logit_value_objective(self, features, y_true, C, l1_ratio, fit_intercept, **parameters):
        return Bowl()


def test_a_strategy_needs_only_a_score_and_may_bring_its_objective():
    matrix = M.CostMatrix().add_fp_cost(1).add_fn_cost(1)
    model = ProfLogitClassifier(loss=M.Metric(matrix, Brier()), C=np.inf, optimizer=ga(60)).fit(X, Y)
    exact = minimize(lambda w: np.mean((Y - expit(w[0] + X @ w[1:])) ** 2), np.zeros(6)).fun
    assert model.result_.fun == approx(exact, rel=0.03)
    model.set_params(loss=M.Metric(matrix, OwnObjective()), optimizer=ga(300))
    assert model.fit(X, Y).result_.x == approx(np.ones(6), abs=0.15)
    with pytest.raises(ValueError, match="no gradient"):
        model.set_params(optimizer=memetic()).fit(X, Y)


def test_a_strategy_that_takes_no_weights_is_never_shown_a_subsample():
    table, y = make_classification(40_000, 4, random_state=0)
    loss = M.Metric(M.CostMatrix().add_fp_cost(1).add_fn_cost(1), Brier())
    assert ProfLogitClassifier(loss=loss, optimizer=ga(1)).fit(table, y).result_.fun < 0.25  # that of a coin


@pytest.mark.filterwarnings("error")
def test_lbfgsb_on_maximum_profit_is_no_worse_than_its_convex_start():
    model = CSLogitClassifier(loss=M.max_profit_score).fit(RAW, Y, **COSTS)
    convex = CSLogitClassifier(loss=M.expected_log_cost_loss).fit(X, Y, **COSTS)
    assert profit(model, RAW) >= profit(convex) and model.decision_function(RAW).std() > 1
    assert model.result_.success


@each("optimizer", [opt.LBFGSBOptimizer(), ga(), memetic(), opt.ScipyOptimizer("Powell", use_jacobian=False)])
def test_the_history_of_a_ranking_ends_at_the_users_objective(optimizer):
    model = ProfLogitClassifier(optimizer=optimizer).fit(RAW, Y, **COSTS)
    penalty = np.where(Y, AMOUNT, 2.0).mean() / len(Y) * abs(model.coef_).sum()
    expected = approx(penalty - profit(model, RAW), rel=1e-6)
    assert model.result_.fun == expected and model.result_.loss_history[-1] == expected


def test_settings_can_be_passed_by_position():
    loop, breeding = "lr_schedule alpha_schedule batch_size random_state", "crossover_rate mutation_rate elitism"
    for kind, names in {
        opt.SGD: f"lr momentum nesterov dampening {loop} max_iter tolerance patience",
        opt.Generation: f"population_size {breeding} verbose logging_fn random_state n_jobs",
        opt.MemeticOptimizer: f"bounds population_size max_iter patience tol {breeding} local_steps lr optimizer",
        opt.LamarckianGeneration: "grad_objective local_steps lr optimizer beta1 beta2 eps grad_clip",
    }.items():
        assert " ".join(inspect.signature(kind).parameters).startswith(names)
    made = opt.GeneticAlgorithmOptimizer(5, 0.1, 2, (0, 1), 10, 0.7, 0.2, 0.3, 9)
    assert (made.crossover_rate, made.elitism, made.random_state, made.n_jobs) == (0.7, 0.3, 9, 1)


def test_the_genetic_search_stops_after_a_run_of_small_gains():
    class Creeping(LogitObjective):
        calls = 0

        def data_loss(self, weights):
            self.calls += 1
            return -self.calls / 100  # a generation of 20 gains at most 0.2

    result = ga(50, tolerance=0.25, patience=5)(Creeping(), np.ones((5, 2)))
    assert result.success and result.nit == 6 and result.loss_history[0] - result.fun > 0.25
    assert ga(12, tolerance=0, patience=2)(Bowl(), np.ones((5, 1))).nit == 12
    assert opt.MemeticOptimizer(None, 10, 50, 5, 1e9)(Bowl(), np.ones((5, 1))).nit == 5


def test_a_callback_does_not_lose_the_start_on_unscaled_columns():
    exact = CSLogitClassifier().fit(RAW, Y, **COSTS)
    watched = CSLogitClassifier(optimizer=opt.ScipyOptimizer(callback=lambda weights: None)).fit(RAW, Y, **COSTS)
    assert profit(watched, RAW) == approx(profit(exact, RAW), rel=0.2)
