"""What holds for every model at once: none escapes the shared checks, the invariances, or Ctrl-C."""

import inspect
import signal
import sys
from importlib import import_module
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conformance import Conformance
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from stored import make
from xgboost import DataIter

from empulse_nb import models

CLASSIFIERS = {name: model for name, model in make.estimators().items() if hasattr(models, type(model).__name__)}


def test_every_public_classifier_meets_the_shared_checks():
    tests = Path(__file__).parents[1]
    modules = [
        import_module(".".join(path.relative_to(tests).with_suffix("").parts))
        for path in tests.rglob("test_*.py")
        if "(Conformance)" in path.read_text() and path.parent.name not in ("across", "distributed")
    ]
    cases = [case for module in modules for name, case in vars(module).items() if name.startswith("Test")]
    covered = {type(case().make()).__name__ for case in cases if issubclass(case, Conformance)}
    assert import_module(
        "models.boosting.test_boost"
    ).test_b2boost_passes_sklearn_checks  # it takes no plain costs, and the risk model none
    assert {name for name in models.__all__ if name[0].isupper()} - covered == {
        "B2BoostClassifier",
        "AutoRiskClassifier",
    }


def problem(seed):
    """A table with ties and unscaled columns, its labels, and skewed costs for each row."""
    rng = np.random.default_rng(seed)
    n = rng.integers(80, 160)
    table = rng.normal(size=(n, 3)).round(rng.integers(1, 4))
    y = (table[:, 0] + rng.normal(size=n) > rng.uniform(-0.7, 0.7)).astype(int)
    return (
        table * 10.0 ** rng.integers(-1, 2, 3),
        y,
        {"fn_cost": rng.lognormal(1, 0.7, n), "fp_cost": rng.uniform(1, 5, n)},
    )


def scores(name, table, y, costs, on, pos_label=None):
    """The score of the event for the rows `on`, from a model trained on the rest of the arguments."""
    model = clone(CLASSIFIERS[name]).set_params(pos_label=pos_label)
    model.fit(table, y, **costs, **make.groups(model, np.asarray(table, float)))
    return model.predict_proba(on)[:, list(model.classes_).index(model.pos_label_)]


def each_model(*but):
    """Run a test on the models that take plain costs."""
    return pytest.mark.parametrize("name", [name for name in CLASSIFIERS if name not in ("B2BoostClassifier", *but)])


few, seeds = settings(max_examples=4), st.integers(0, 2**16)
CONTAINERS = [(np.ndarray.tolist,) * 2, (pd.DataFrame, pd.Series), (pl.DataFrame, pl.Series)]
LABELS = [("no", "yes"), ("stays", "leaves"), (False, True), (1, 0), (-1, 1), (7, 2)]


@each_model()
@few
@given(seeds, st.sampled_from(CONTAINERS), st.sampled_from(LABELS))
def test_containers_and_labels_change_nothing(name, seed, containers, labels):
    (table, y, costs), (frame, column) = problem(seed), containers
    held = {key: column(cost) for key, cost in costs.items()}
    got = scores(name, frame(table), column(np.array(labels)[y]), held, frame(table), labels[1])
    np.testing.assert_allclose(got, scores(name, table, y, costs, table), atol=1e-3)


@each_model("RobustCSClassifier")  # it judges each recorded cost on a scale whose zero matters; see its own tests
@few
@given(seeds, st.floats(-6, 6), st.floats(-10, 10))
def test_unit_of_money_and_costs_paid_either_way_change_nothing(name, seed, exponent, paid):
    table, y, costs = problem(seed)
    other = {"fn_cost": costs["fn_cost"] + paid, "tp_cost": paid, "fp_cost": costs["fp_cost"] + 1, "tn_cost": 1}
    got = scores(name, table, y, {key: cost * 10**exponent for key, cost in other.items()}, table)
    np.testing.assert_allclose(got, scores(name, table, y, costs, table), atol=1e-3)


DRAW_ROWS = "CSThresholdClassifier", "CSRateClassifier", "AutoCSClassifier", "BiasResamplingClassifier"
# In these, a row is one observation whatever its weight: in leaf sizes, resamples or tests against noise.
COUNT_ROWS = (
    *("BiasRelabelingClassifier", "RobustCSClassifier", "ProfTreeClassifier"),
    *("CSTreeClassifier", "CSForestClassifier", "CSBaggingClassifier"),
    *(name for name in CLASSIFIERS if name.startswith("CSBoost")),
)


@each_model(*DRAW_ROWS, *COUNT_ROWS)  # their Conformance classes say why, and test what does hold
@few
@given(seeds)
def test_weights_are_repeated_rows_in_any_order(name, seed):
    (table, y, costs), rng = problem(seed), np.random.default_rng(seed)
    weight = rng.integers(0, 4, len(y))
    rows = rng.permutation(np.arange(len(y)).repeat(weight))
    got = scores(name, table[rows], y[rows], {key: cost[rows] for key, cost in costs.items()}, table[rows])
    np.testing.assert_allclose(got, scores(name, table, y, costs | {"sample_weight": weight}, table[rows]), atol=1e-3)


@each_model()
@pytest.mark.parametrize("seed", [0, 1])
def test_nothing_jumps_when_a_weight_is_not_whole(name, seed):
    table, y, costs = problem(seed)
    whole, nearly = (
        scores(
            name, table, y, {"fn_cost": 50 * costs["fn_cost"], "fp_cost": 2, "sample_weight": np.where(y, 1, w)}, table
        )
        for w in (50, 50.0001)
    )
    assert np.mean((whole > 0.5) != (nearly > 0.5)) <= 0.02


def refit(model, interrupt_at=None):
    """Fit on other rows and return the number of calls into the package. Send SIGINT at one of them."""
    calls, profiler = count(), sys.getprofile()

    def watch(frame, event, _):
        ours = event == "call" and frame.f_globals.get("__name__", "").startswith("empulse_nb")
        swallows = frame.f_code.co_flags & inspect.CO_GENERATOR  # Python ignores a signal while it closes one
        if ours and not swallows and next(calls) == interrupt_at:
            signal.raise_signal(signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.setprofile(watch)
    try:
        make.fit(model, make.X[:, 1:], np.array(["no", "yes"])[make.Y])
    finally:
        sys.setprofile(profiler)
        signal.signal(signal.SIGINT, handler)
    return next(calls)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_ctrl_c_leaves_the_earlier_fit(name):
    model = clone(CLASSIFIERS[name])
    if "n_jobs" in model.get_params():  # with more, the calls in this thread vary; test_threads.py interrupts those
        model.set_params(n_jobs=1)
    make.fit(model)
    before, calls = make.answers(model), refit(clone(model))
    for share in (0.3, 0.6, 0.8):
        with pytest.raises(KeyboardInterrupt):
            refit(model, int(share * calls))
        assert make.answers(model) == before


def test_ctrl_c_waits_until_xgboost_has_read_the_table(monkeypatch):
    """Raised inside this callback from C++, the interrupt would be lost or would abort the process."""
    model, read = clone(CLASSIFIERS["CSBoostClassifier-XGBClassifier"]), DataIter._next_wrapper
    monkeypatch.setattr(DataIter, "_next_wrapper", lambda *args: signal.raise_signal(signal.SIGINT) or read(*args))
    with pytest.raises(KeyboardInterrupt):
        refit(model)
    assert not hasattr(model, "classes_")


def test_ctrl_c_inside_catboosts_objective_is_still_an_interrupt(monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    model = clone(CLASSIFIERS["CSBoostClassifier-CatBoostClassifier"])
    monkeypatch.setattr("empulse_nb.models.boosting.libraries.CatBoostCost.calc_ders_range", interrupted)
    with pytest.raises(KeyboardInterrupt):
        refit(model)
    assert not hasattr(model, "classes_")


SEEDED = [name for name, model in CLASSIFIERS.items() if "random_state" in model.get_params(deep=False)]


@pytest.mark.parametrize("name", SEEDED)
@pytest.mark.parametrize("source", [np.random.default_rng, np.random.RandomState])
def test_either_kind_of_numpy_generator_is_a_seed(name, source):
    model = clone(CLASSIFIERS[name])
    if "validation_fraction" in model.get_params():
        model.set_params(validation_fraction=0.3)
    first, second = (make.answers(make.fit(clone(model).set_params(random_state=source(1)))) for _ in range(2))
    assert first == second
    with pytest.raises(ValueError, match="random_state='one' is not allowed"):
        make.fit(model.set_params(random_state="one"))
