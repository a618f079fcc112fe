"""The time that AutoCS and `compare` take, and the savings of AutoCS beside its rivals."""

from collections.abc import Iterator
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import OURS, THEIRS, Case, part, savings, table
from empulse_nb.rows.values import take_rows

RIVALS = ["CSLogitClassifier", "CSBoostClassifier", "CSTreeClassifier", "CSForestClassifier"]


def autogluon_risk(seen: pd.DataFrame, y: Any, new: pd.DataFrame) -> Any:
    """AutoGluon's default preset on the log loss, with ten seconds to fit."""
    tabular = import_module("autogluon.tabular")
    with TemporaryDirectory() as folder:
        predictor = tabular.TabularPredictor("event", eval_metric="log_loss", path=folder, verbosity=0)
        predictor.fit(seen.assign(event=y), time_limit=10)
        return predictor.predict_proba(new)[1].to_numpy()


def rival_risks(frame: pd.DataFrame, X: Any, y: Any, train: Any, test: Any) -> dict[str, Any]:
    """The held-out risks of cost-blind models. AutoGluon is left out if it is not installed."""
    from catboost import CatBoostClassifier

    boosters = {
        "booster": HistGradientBoostingClassifier(max_depth=3, random_state=0),
        "CatBoost": CatBoostClassifier(verbose=0, allow_writing_files=False),
    }
    risks = {name: model.fit(X[train], y[train]).predict_proba(X[test])[:, 1] for name, model in boosters.items()}
    if find_spec("autogluon"):
        risks["AutoGluon"] = autogluon_risk(frame.iloc[train], y[train], frame.iloc[test])
    return risks


def on_split(data: Any, seed: int) -> dict[str, float]:
    """Held-out savings of AutoCS, of risk models under the Bayes rule, and of empulse's models."""
    y = data.y
    train, test = train_test_split(np.arange(len(y)), test_size=0.4, stratify=y, random_state=seed)
    X = StandardScaler().fit(data.X[train]).transform(data.X)
    seen = take_rows(data.costs, train)
    new = take_rows(data.costs, test)
    auto = OURS.models.AutoCSClassifier().fit(data.frame.iloc[train], y[train], **seen)
    decisions = {"AutoCS": auto.predict(data.frame.iloc[test], **new)}
    for name, risk in rival_risks(data.frame, X, y, train, test).items():
        decisions[name] = OURS.decisions.expected_gain(risk, **new) > 0
    for name in RIVALS:
        rival = getattr(THEIRS.models, name)()
        if "random_state" in rival.get_params():
            rival.set_params(random_state=0)
        decisions[name.removesuffix("Classifier")] = rival.fit(X[train], y[train], **seen).predict(X[test])
    return {name: savings(y[test], acts, new) for name, acts in decisions.items()}


def report() -> pd.DataFrame:
    """The mean over two splits, or one for large sets, and the best of empulse's models on each set."""
    from benchmarks.real import sets

    found = {
        name: pd.DataFrame(on_split(data, seed) for seed in range(2 if len(data.y) < 5000 else 1)).mean()
        for name, data in sets().items()
    }
    results = pd.DataFrame(found).T
    results["best of empulse"] = results[[name.removesuffix("Classifier") for name in RIVALS]].max(axis=1)
    results.loc["mean"] = results.mean()
    return results.round(3).rename_axis("set").reset_index()


def fit(n: int, width: int, lib: Any) -> Any:
    X, y, costs = table(2 * n, width)
    return partial(lib.models.AutoCSClassifier().fit, X[:n], y[:n], **take_rows(costs, slice(n)))


def held_out(n: int, width: int, model: Any) -> float:
    X, y, costs = table(2 * n, width)
    costs = take_rows(costs, slice(n, None))
    return savings(y[n:], model.predict(X[n:], **costs), costs)


def fit_booster(lib: Any) -> Any:
    """The yardstick for time: one default booster of scikit-learn."""
    X, y, _ = table(200_000, 40)
    return partial(HistGradientBoostingClassifier(random_state=0).fit, X[:100_000], y[:100_000])


def booster_savings(model: Any) -> float:
    X, y, costs = part(*table(200_000, 40), slice(100_000, None))
    return savings(y, OURS.decisions.expected_gain(model.predict_proba(X)[:, 1], **costs) > 0, costs)


def fit_raw(lib: Any) -> Any:
    """A frame in which a quarter of the columns are levels, and one is a date written as text."""
    X, y, costs = table(20_000, 20)
    frame = pd.DataFrame(X).add_prefix("x")
    for name in frame.columns[:5]:
        frame[name] = frame[name].round().map("level {}".format)
    frame["x5"] = pd.to_datetime(19_000 + (100 * frame["x5"]).round(), unit="D").astype(str)
    return partial(lib.models.AutoCSClassifier().fit, frame, y, **costs)


@cache
def fitted() -> tuple[Any, Any]:
    return fit(100_000, 40, OURS)(), fit_booster(OURS)()


def predict(rows: int, lib: Any) -> Any:
    X, _, costs = part(*table(200_000, 40), slice(-rows, None))
    return partial(fitted()[0].predict, X, **costs)


def predict_booster(rows: int, lib: Any) -> Any:
    return partial(fitted()[1].predict_proba, table(200_000, 40)[0][-rows:])


def fit_in_threads(lib: Any) -> Any:
    X, y, costs = part(*table(200_000, 40), slice(100_000))
    return partial(lib.models.AutoCSClassifier(n_jobs=2).fit, X, y, **costs)


def predict_record(lib: Any) -> Any:
    """One loan application as a service receives it, with its amount among the keys."""
    loans = lib.datasets.load_german_credit()
    X = loans.data.assign(at_stake=np.linspace(2, 8, len(loans.data)))
    model = lib.models.WithCostColumns(lib.models.AutoCSClassifier(fp_cost=1), {"fn_cost": "at_stake"}, drop=True)
    return partial(model.fit(X, loans.target).predict, X[:1].to_dict("records"))


def comparison(lib: Any) -> Any:
    X, y, costs = table(5000, 20)
    return partial(lib.models.compare, [lib.models.CSLogitClassifier()], X, y, **costs)


def cases() -> Iterator[Case]:
    for n, width in ((1000, 20), (20_000, 50), (100_000, 40)):
        name = f"AutoCS fit, {n:,} x {width}"
        yield Case(name, partial(fit, n, width), None, partial(held_out, n, width), "held-out savings")
    yield Case("HistGradientBoosting fit, 100,000 x 40", fit_booster, None, booster_savings, "held-out savings")
    yield Case("AutoCS fit, 20,000 x 20 with text and dates", fit_raw, None)
    yield Case("AutoCS fit on two cores, 100,000 x 40", fit_in_threads, None)
    yield Case("AutoCS predict, one raw record with its amount", predict_record, None)
    for rows in (1, 40_000):
        yield Case(f"AutoCS predict, {rows:,} x 40", partial(predict, rows), None)
        yield Case(f"HistGradientBoosting predict, {rows:,} x 40", partial(predict_booster, rows), None)
    yield Case("compare, CSLogit, 5,000 x 20", comparison, None)
