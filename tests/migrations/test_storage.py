"""Everything public goes through skops and MLflow with the published list of types, and answers as before."""

import inspect
import io
import json
import pickle
import zipfile
from importlib import import_module

import lightgbm
import pandas as pd
import pytest
import skops.io
import sympy as sp
import xgboost
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skops.io.exceptions import UntrustedTypesFoundException
from stored import make
from stored.make import AMOUNT, COSTS, RAW, WORDS, X, Y
from sympy import stats

from empulse_nb import actions, distributed, metrics, models, optimizers, samplers, uplift
from empulse_nb.costs.expressions import unpack
from empulse_nb.migrations.names import MOVED
from empulse_nb.models import trusted_types
from empulse_nb.plumbing.formats import STEPS


def reopened(thing):
    return skops.io.loads(skops.io.dumps(thing), trusted=trusted_types())


def assert_same_answers(thing):
    assert make.answers(reopened(thing)) == make.answers(thing)


ESTIMATORS = make.estimators() | make.newer_estimators()
SCHEDULES = [
    optimizers.ConstantSchedule(0.1),
    optimizers.LinearSchedule(0.1, 0.01, 5),
    optimizers.ExponentialSchedule(0.1, 0.9),
    optimizers.StepSchedule(0.1, 2),
    optimizers.CosineAnnealingSchedule(0.1, 0.01, 5),
    optimizers.WarmupSchedule(2, optimizers.ConstantSchedule(0.1)),
]
OPTIMIZERS = [
    optimizers.LBFGSBOptimizer(),
    optimizers.ScipyOptimizer(),
    optimizers.RMSProp(max_iter=5),
    optimizers.Adam(max_iter=5),
    optimizers.GeneticAlgorithmOptimizer(3, population_size=10, random_state=0),
    optimizers.MemeticOptimizer(max_iter=2, population_size=10, random_state=0),
    *(optimizers.SGD(max_iter=5, lr_schedule=schedule) for schedule in SCHEDULES),
]
MIXTURE = metrics.MixtureMetric([metrics.MixtureComponent(1.0, metrics.expected_cost_loss, {})])
MEASURES = make.measures() | make.definitions() | {"mixture": MIXTURE}


def test_no_public_class_is_forgotten():
    abstract = {"BaseMetric", "MetricStrategy", "Optimizer", "Solver", "Schedule", "Sampler"}
    parts_of_a_fit = {"LogitObjective", "ElasticNetPenalty", "Generation", "LamarckianGeneration"}
    no_models = {"Capability", "Direction", "CampaignPlan", "CampaignResult"}
    things = [*ESTIMATORS.values(), *OPTIMIZERS, *SCHEDULES, *MEASURES.values(), *MIXTURE.components]
    things += [thing.strategy for thing in MEASURES.values() if isinstance(thing, metrics.Metric)]
    modules = (actions, distributed, metrics, models, optimizers, samplers, uplift)
    public = {name for module in modules for name in module.__all__ if inspect.isclass(getattr(module, name))}
    public = {name for name in public if not name.endswith("Display")}
    assert public - abstract - parts_of_a_fit - no_models <= {type(thing).__name__ for thing in things}


def test_every_listed_type_and_moved_name_exists():
    for path in trusted_types():
        module, _, name = path.rpartition(".")
        found = getattr(import_module(module), name)
        assert f"{found.__module__}.{found.__name__}" in trusted_types()  # a former name leads to a trusted type
    for _, path in STEPS:
        module, _, name = path.rpartition(".")
        assert getattr(import_module(module), name).__module__ == module
    for old, new in MOVED.items():
        if old.rpartition(".")[2].islower():
            assert import_module(f"empulse_nb.{new}").__file__


@pytest.mark.parametrize("name", ESTIMATORS)
def test_estimators_fitted_and_unfitted(name):
    fitted = make.fit(clone(ESTIMATORS[name]))
    assert_same_answers(fitted)
    assert make.answers(make.fit(reopened(ESTIMATORS[name]))) == make.answers(fitted)


@pytest.mark.parametrize("optimizer", OPTIMIZERS, ids=lambda optimizer: type(optimizer).__name__)
def test_optimizers(optimizer):
    fitted = models.CSLogitClassifier(optimizer=optimizer, **COSTS).fit(X, Y)
    assert clone(reopened(fitted)).fit(X, Y).coef_.tolist() == fitted.coef_.tolist()


@pytest.mark.parametrize("name", MEASURES)
def test_metrics_and_costs(name):
    assert_same_answers(MEASURES[name])


def test_a_scorer():
    scorer = metrics.expected_savings_score.scorer(**COSTS)
    model = LogisticRegression().fit(X, Y)
    assert reopened(scorer)(model, X, Y) == scorer(model, X, Y)


@pytest.mark.parametrize("name", [name for name in ESTIMATORS if name.startswith("CSBoost")])
def test_boosters_on_raw_tables_and_in_wrappers(name):
    assert_same_answers(clone(ESTIMATORS[name]).set_params(pos_label="fraud").fit(RAW, WORDS))
    booster = ESTIMATORS[name].estimator
    assert_same_answers(
        models.CSThresholdClassifier(booster, calibrator="isotonic", cv=StratifiedKFold(2), **COSTS).fit(X, Y)
    )
    logged = metrics.Metric(metrics.CostMatrix().add_fn_cost(3).add_fp_cost(2), metrics.LogCost())
    assert_same_answers(models.RobustCSClassifier(models.CSBoostClassifier(booster, loss=logged)).fit(X, Y))


def test_trained_models_in_a_rule():
    for trained in [
        FrozenEstimator(LogisticRegression().fit(X, Y)),
        xgboost.train({"objective": "binary:logistic", "nthread": 1}, xgboost.DMatrix(X, Y), 3),
        lightgbm.train({"objective": "binary", "verbose": -1, "num_threads": 1}, lightgbm.Dataset(X, Y), 3),
    ]:
        assert_same_answers(models.CSThresholdClassifier(trained, **COSTS).fit(X, Y))


def test_models_trained_on_a_cluster():
    import dask.array as da
    from dask.distributed import Client

    on_lightgbm = distributed.DaskCSBoostClassifier(ESTIMATORS["CSBoostClassifier-LGBMClassifier"].estimator, **COSTS)
    with Client(processes=False, n_workers=1, threads_per_worker=1, dashboard_address=None):
        for model in (ESTIMATORS["DaskCSLogitClassifier"], ESTIMATORS["DaskCSBoostClassifier"], on_lightgbm):
            assert_same_answers(clone(model).fit(da.from_array(X, (60, -1)), da.from_array(Y, 60)))


def test_every_member_of_the_automatic_model():
    for name in import_module("empulse_nb.models.automatic.members").CANDIDATES:
        model = models.AutoCSClassifier(candidates=[name], cv=2, **COSTS).fit(RAW, Y)
        again = reopened(model)
        assert make.answers(again) == make.answers(model)
        pd.testing.assert_frame_equal(again.leaderboard_, model.leaderboard_)
        pd.testing.assert_frame_equal(again.columns_, model.columns_)


def test_a_distilled_model_and_a_pipeline():
    teacher = models.AutoCSClassifier(candidates=["logit"], cv=2, **COSTS).fit(RAW, Y)
    for student in (models.CSTreeClassifier(), actions.TreePolicy(1)):
        distilled = models.distil(teacher, RAW, student)
        assert reopened(distilled).score(RAW, Y) == distilled.score(RAW, Y)
    assert_same_answers(make_pipeline(StandardScaler(), models.CSLogitClassifier(**COSTS)).fit(X, Y))


def test_costs_in_pandas_columns():
    amount = pd.Series(AMOUNT, index=[f"c{row}" for row in range(len(Y))], name="amount")
    matrix = metrics.CostMatrix().add_fn_cost("amount").add_fp_cost(2).set_default(amount=amount)
    for model in [
        models.RobustCSClassifier(models.CSLogitClassifier(fn_cost=amount, fp_cost=2)),
        models.CSLogitClassifier(loss=metrics.Metric(matrix, metrics.Cost())),
    ]:
        fitted = clone(model).fit(X, Y)
        assert reopened(fitted).decision_function(X).tolist() == fitted.decision_function(X).tolist()
        with pytest.raises(ValueError, match="reindex"):
            reopened(model).fit(pd.DataFrame(X, amount.index[::-1]), Y)
    for again in (reopened, lambda thing: pickle.loads(pickle.dumps(thing))):
        pd.testing.assert_series_equal(again(models.CSLogitClassifier(fn_cost=amount)).fn_cost, amount)


def test_boolean_labels_as_keys():
    table = actions.CostTable({False: {False: 0, True: 3}, True: {False: 2, True: 0}})
    policy = actions.BayesPolicy(LogisticRegression(), loss=table, base_rate={False: 0.8, True: 0.2}).fit(X, Y == 1)
    again = reopened(policy)
    pd.testing.assert_frame_equal(again.expected_gain(X), policy.expected_gain(X))
    assert again.score(X, Y == 1) == policy.score(X, Y == 1)


X_SYMBOL = sp.Symbol("x")
PRIORS = [
    stats.Gamma("v", 2, 3),
    stats.Uniform("v", 1, 4),
    stats.Normal("v", 5, 1),
    stats.LogNormal("v", 1, 0.2),
    stats.Triangular("v", 1, 5, 2),
    stats.Poisson("v", 3),
    stats.Binomial("v", 5, 0.5),
    stats.FiniteRV("v", {1: 0.5, 4: 0.5}),
    stats.ContinuousRV(X_SYMBOL, X_SYMBOL / 2, sp.Interval(0, 2)),
    sp.Piecewise((5, (sp.Symbol("amount") < 3) | (sp.Symbol("amount") > 6)), (sp.sqrt(sp.Symbol("amount")), True)),
]


@pytest.mark.parametrize("cost", PRIORS, ids=range(len(PRIORS)))
def test_priors_and_formulas(cost):
    assert_same_answers(metrics.Metric(metrics.CostMatrix().add_fn_cost(cost).add_fp_cost(1), metrics.Cost()))


def test_a_stored_name_stays_a_name(capsys):
    stored = skops.io.dumps(metrics.Metric(metrics.CostMatrix().add_fn_cost("2 * price"), metrics.Cost()))
    edited = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(stored)) as old, zipfile.ZipFile(edited, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"price", b"print(42)"))
    metric = skops.io.loads(edited.getvalue(), trusted=trusted_types())
    assert metric([1], [0], **{"print(42)": 3}) == 6
    assert not capsys.readouterr().out


def test_a_stored_formula_holds_only_arithmetic_and_priors():
    name = ["symbol", "print(42)", {}]
    limits = ["node", "sympy.core.containers", "Tuple", [name, ["fraction", 1, 1], ["fraction", 2, 1]]]
    for packed in [
        ["text", "print(42)"],
        ["node", "sympy.core.function", "Function", [name]],
        ["node", "sympy.core.function", "Lambda", [name, ["fraction", 1, 2]]],
        ["node", "sympy.concrete.summations", "Sum", [name, limits]],
        ["node", "builtins", "print", [name]],
    ]:
        with pytest.raises(ValueError, match="no formula"):
            unpack(json.loads(json.dumps(packed)))


def test_other_types_are_left_for_the_user_to_trust():
    model = models.BiasReweighingClassifier(LogisticRegression(), transform_feature=json.loads)
    with pytest.raises(UntrustedTypesFoundException, match=r"json\.loads"):
        reopened(model)


@pytest.mark.parametrize("name", ["AutoCSClassifier", "CSBoostClassifier-XGBClassifier", "BayesPolicy"])
def test_mlflow_saves_and_loads_in_its_default_format(name, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    import mlflow.pyfunc
    import mlflow.sklearn

    model = make.fit(clone(ESTIMATORS[name]), RAW)
    folder = tmp_path / "model"
    mlflow.sklearn.save_model(model, folder, skops_trusted_types=trusted_types(), pip_requirements=["empulse_nb"])
    assert (folder / "model.skops").exists()
    assert make.answers(mlflow.sklearn.load_model(folder)) == make.answers(model)
    assert mlflow.pyfunc.load_model(folder).predict(RAW).tolist() == model.predict(RAW).tolist()
