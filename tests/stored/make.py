"""Small estimators, samplers and metrics to store, and the questions that they must answer in the same way ever after.

The files beside this one stand for what users have on disk, and are never written again. To add one, call `store`
with release 0.2.0, or `store_with_skops` with a later one, and name its format. Files that end in .costs hold the
JSON of `to_dict`.

The promise covers our own classes and attributes. A booster, a scikit-learn estimator or a pandas table inside one of
our models is stored under its own library's rules, so the wrappers here hold our own models wherever they can.
"""

import gzip
import json
import pickle
import zipfile
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge
from sympy import Symbol
from sympy.stats import Beta

from empulse_nb import distributed, metrics, models, optimizers, samplers

FOLDER = Path(__file__).resolve().parent

# Written out as formulas, since a library may change what a seed draws.
ROWS = np.arange(120)
X = np.sin(np.outer(ROWS + 1, [1.0, 2.3, 3.7])).round(3)
Y = (X[:, 0] + X[:, 1] / 2 + 0.7 * np.sin(ROWS**2) > 0.3).astype(int)
SCORE, AMOUNT = (X[:, 0] + 1.1) / 2.2, 1.0 + ROWS % 7
COSTS = {"fn_cost": 3.0, "fp_cost": 2.0}
PARAMETERS = COSTS | {"clv": 100 * AMOUNT, "amount": AMOUNT, "contribution": 7000.0}
WORDS = np.array(["legit", "fraud"])[Y]
GAINS = pd.DataFrame({"wait": 0.0, "call": 3.0 * Y - 1, "visit": 2 * X[:, 2] - 0.5})
RAW = pd.DataFrame(
    {
        "usage": np.where(ROWS % 11 == 0, np.nan, X[:, 0]),
        "plan": np.where(X[:, 1] > 0.3, "Gold", np.where(ROWS % 2, "basic", "Basic")),
        "region": pd.Categorical(np.array(["north", "south", "east"])[ROWS % 3]),
        "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta((400 * X[:, 2]).round(), unit="D"),
        "balance": (100 * X[:, 1]).round(1).astype(str),
        "row": ROWS,
    }
)

# Columns that release 0.3.0 read by other rules than today's.
AGE = (45 + 35 * X[:, 0]).astype(int)
NOTES = pd.DataFrame({"note": [f"{'wants out' if y else 'all fine'} at call {row}" for row, y in zip(ROWS, Y)]})
ODD = pd.DataFrame(
    {
        "grade": pd.Categorical(np.where(X[:, 1] > 0.5, "A", np.where(X[:, 1] > -0.3, "b", "a"))),
        "branch": pd.Categorical(np.where(X[:, 0] > 0.6, "01", np.where(X[:, 0] > -0.2, "2", "1"))),
        "town": np.where(np.sin(ROWS**2) > 0.2, "Köln", np.where(ROWS % 2, "STRASSE ", "Straße")),
        "shop": np.where(ROWS % 3, np.where(Y, "big", "mid"), np.char.add("kiosk ", (ROWS % 39).astype(str))),
        "age": np.where(AGE < 20, "<20", np.where(AGE > 70, "70+", AGE.astype(str))),
        "tenure": pd.to_timedelta((300 + 200 * X[:, 2]).round(), unit="D"),
        "member": pd.Categorical(np.sin(ROWS**2) < -0.5),
        "rank": X[:, 0].argsort(kind="stable").argsort(),
    }
)


def estimators():
    """Each classifier and sampler, small, seeded and unfitted."""
    from catboost import CatBoostClassifier
    from lightgbm import LGBMClassifier
    from xgboost import XGBClassifier

    logit, seed = models.CSLogitClassifier(**COSTS), {"random_state": 0}
    xgboost = XGBClassifier(n_estimators=4, max_depth=2, n_jobs=1)
    boosters = [
        xgboost,
        LGBMClassifier(n_estimators=4, num_leaves=4, learning_rate=0.5, n_jobs=1, verbose=-1),
        CatBoostClassifier(iterations=4, depth=2, thread_count=1, verbose=0),
    ]
    others = [
        models.CSLogitClassifier(**COSTS),
        models.ProfLogitClassifier(
            optimizer=optimizers.GeneticAlgorithmOptimizer(3, population_size=10, **seed), **COSTS
        ),
        models.B2BoostClassifier(xgboost),
        models.RobustCSClassifier(logit),
        models.CSThresholdClassifier(LogisticRegression(), **COSTS, **seed),
        models.CSRateClassifier(LogisticRegression(), **COSTS, **seed),
        models.WithCostColumns(logit, {}),
        models.CSTreeClassifier(max_depth=3, **COSTS, **seed),
        models.CSForestClassifier(3, max_depth=3, n_jobs=2, **COSTS, **seed),
        models.CSBaggingClassifier(n_estimators=3, **COSTS, **seed),
        models.ProfTreeClassifier(max_iter=10, population_size=10, **COSTS, **seed),
        models.ProfSRClassifier(max_iter=3, population_size=30, n_tuned_programs=1, **COSTS, **seed),
        models.BiasRelabelingClassifier(logit),
        models.BiasResamplingClassifier(logit, **seed),
        models.BiasReweighingClassifier(logit),
        models.ProfMEMPMClassifier(**COSTS),
        models.ProfMPMClassifier(**COSTS),
        models.AutoCSClassifier(candidates=["logit"], cv=2, **COSTS),
        distributed.DaskCSLogitClassifier(**COSTS),
        distributed.DaskCSBoostClassifier(xgboost, **COSTS),
        samplers.CostSensitiveSampler(**COSTS, **seed),
        samplers.BiasResampler(**seed),
        samplers.BiasRelabler(logit),
    ]
    return {type(model).__name__: model for model in others} | {
        f"CSBoostClassifier-{type(booster).__name__}": models.CSBoostClassifier(booster, **COSTS)
        for booster in boosters
    }


def definitions():
    """A cost matrix and a cost table, each with a prior."""
    from empulse_nb.actions import CostTable

    caught = Beta("caught", 8, 2)
    amount = Symbol("amount")
    table = {"allow": {0: 0, 1: amount}, "review": {0: 0.5, 1: 0.5 + (1 - caught) * amount}, "block": {0: 3, 1: 0}}
    return {"CostMatrix": measures()["Metric-Cost"].cost_matrix, "CostTable": CostTable(table).set_default(amount=4)}


def newer_estimators():
    """Those that came after format 1."""
    from empulse_nb import actions, uplift

    table = definitions()["CostTable"]
    automatic = models.AutoRiskClassifier(candidates=["logit"], cv=2)
    return {
        "AutoRiskClassifier": automatic,
        "ScorecardClassifier": models.ScorecardClassifier(**COSTS),
        "BayesPolicy": actions.BayesPolicy(automatic, loss=table),
        "BayesPolicy-own": actions.BayesPolicy(models.CSLogitClassifier(**COSTS), loss=table, random_state=0),
        "TreePolicy": actions.TreePolicy(2),
        "LinearPolicy": actions.LinearPolicy(),
        "UpliftPolicy": uplift.UpliftPolicy(control="none", price={"mail": 0.2, "call": 1}, cv=2, random_state=0),
        "UpliftPolicy-own": uplift.UpliftPolicy(Ridge(), control="none", value=2, price=1, cv=2, random_state=0),
    }


def measures():
    """Each named metric, and a user's own matrix under each strategy."""
    matrix = (
        metrics.CostMatrix()
        .add_tp_benefit(Beta("accept", 6, 14) * Symbol("v"))
        .add_tp_cost("contact")
        .add_fp_cost("contact + v / 10")
        .add_fn_cost("v / 4")
        .alias("clv", "v")
        .set_default(contact=15)
    )
    public = {name: getattr(metrics, name) for name in metrics.__all__}
    named = {name: metric for name, metric in public.items() if isinstance(metric, metrics.BaseMetric)}
    strategies = [kind for kind in public.values() if metrics.MetricStrategy in getattr(kind, "__mro__", ())[1:]]
    return named | {f"Metric-{kind.__name__}": metrics.Metric(matrix, kind()) for kind in strategies}


def groups(model, X=X):
    return {"sensitive_feature": X[:, 1] > 0} if type(model).__name__.startswith("Bias") else {}


def experiment():
    """Features, arms, and an amount that mail moves along a line and a call moves in one corner."""
    rows = np.arange(1500)
    table = np.sin(np.outer(rows + 1, [1.0, 2.3, 3.7])).round(3)
    arm = np.array(["none", "mail", "call"])[rows % 3]
    in_corner = (table[:, 0] > 0) & (table[:, 2] > 0)
    return table, arm, table[:, 1] + (arm == "mail") * table[:, 0] + 3 * (arm == "call") * in_corner + np.sin(rows**2)


def fit(model, X=X, y=Y):
    if type(model).__name__ == "UpliftPolicy":
        table, arm, amount = experiment()
        return model.fit(table, amount if model.estimator is None else amount > 0.5, treatment=arm)
    if getattr(model, "learns_from_gains", False):
        return model.fit(X, GAINS)
    return model.fit(X, y, **groups(model, X))


def examples():
    """Everything that is stored, by name."""
    return {name: fit(model) for name, model in estimators().items()} | measures()


def answers(thing):
    """What a fitted estimator, a sampler, a metric or costs say about the rows above, as a list of numbers."""
    if type(thing).__name__ == "CostTable":
        return [thing(Y, thing.decide(SCORE, amount=AMOUNT), amount=AMOUNT), thing(Y, thing.decide(SCORE))]
    if type(thing).__name__ == "Pacer":
        return [thing.threshold("2026-04-01 12:00+00:00", used, seen=100) for used in (0, 5, 9)]
    if isinstance(thing, metrics.CostMatrix):
        thing = metrics.Metric(thing, metrics.Cost())
    if isinstance(thing, metrics.BaseMetric):
        parameters = {name: value for name, value in PARAMETERS.items() if name in thing.parameter_names}
        return [thing(Y, SCORE, **parameters)]
    if hasattr(thing, "fit_resample"):
        table, y = thing.fit_resample(X, Y, **groups(thing))
        return [len(y), *map(float, y @ table)]
    names = getattr(getattr(thing, "encoder_", None), "feature_names_in_", getattr(thing, "feature_names_in_", None))
    table = X if names is None else RAW.join(ODD).join(NOTES)[names]
    if hasattr(thing, "arms_"):
        return thing.expected_gain(table[:12]).to_numpy().ravel().tolist()
    if hasattr(thing, "actions_"):
        chosen = [thing.actions_.tolist().index(action) for action in thing.predict(table)[:12]]
        return [thing.score(table, Y if hasattr(thing, "classes_") else GAINS), *chosen]
    y = WORDS if "fraud" in thing.classes_.tolist() else Y
    acts = thing.predict(table) == thing.classes_[1]
    late = dict.fromkeys(getattr(thing, "late_params_", ()), AMOUNT)
    return [thing.score(table, y, **late), *(1 * acts[:12]).tolist(), *thing.predict_proba(table)[:12, 1].tolist()]


def guests(thing):
    """The version of each other library that has an estimator or a table inside `thing`."""
    stored, libraries = pickle.dumps(thing), ["sklearn", "pandas", "xgboost", "lightgbm", "catboost"]
    return {name: import_module(name).__version__ for name in libraries if f"{name}.".encode() in stored}


def store_with_skops(name, thing, stored_format):
    """Add fixtures of format 2 or later: a pickle, a skops file, for costs their JSON, and today's answers."""
    import skops.io

    folder = FOLDER / f"format_{stored_format}"
    store(name, thing, folder)
    skops.io.dump(thing, folder / f"{name}.skops", compression=zipfile.ZIP_DEFLATED)
    if hasattr(thing, "to_dict"):
        (folder / f"{name}.costs").write_text(json.dumps(thing.to_dict(), indent=2) + "\n")


def store(name, thing, folder=FOLDER):
    """Add a fixture: the pickle, and beside it today's answers."""
    record = {"guests": guests(thing), "answers": answers(thing)}
    with open(folder / f"{name}.pkl.gz", "xb") as file:
        file.write(gzip.compress(pickle.dumps(thing, protocol=5), mtime=0))
    (folder / f"{name}.json").write_text(json.dumps(record) + "\n")
