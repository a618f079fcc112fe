"""Explaining, distilling, reporting and storing models. empulse has no such calls."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks.harness import Case, table


def fitted(name: str, lib: Any) -> Any:
    X, y, costs = table(5000, 20)
    settings = {}
    if name == "CSBoostClassifier":
        from xgboost import XGBClassifier

        settings = {"estimator": XGBClassifier(n_estimators=50, max_depth=3)}
    return getattr(lib.models, name)(**settings).fit(X, y, **costs)


def explain(name: str, n: int, lib: Any) -> Any:
    X = table(n, 20)[0]
    return partial(lib.models.explain, fitted(name, lib), X, background=X[:500])


def distil(n: int, lib: Any) -> Any:
    X, _, costs = table(n, 20)
    return partial(lib.models.distil, fitted("AutoCSClassifier", lib), X, lib.models.CSTreeClassifier(), **costs)


def page_to_sign(n: int, lib: Any) -> Any:
    X, y, costs = table(n, 20)
    return partial(lib.deploy.report, fitted("AutoCSClassifier", lib), X, y, **costs)


def round_trip(lib: Any) -> Any:
    import skops.io

    model = fitted("AutoCSClassifier", lib)
    return lambda: skops.io.loads(skops.io.dumps(model), trusted=lib.models.trusted_types())


def cases() -> Iterator[Case]:
    for name in ("CSLogitClassifier", "CSBoostClassifier", "CSForestClassifier", "AutoCSClassifier"):
        yield Case(f"explain {name}, 1,000 x 20", partial(explain, name, 1000), None)
    for name in ("CSLogitClassifier", "CSBoostClassifier"):
        yield Case(f"explain {name}, 1,000,000 x 20", partial(explain, name, 1_000_000), None)
    for n in (1000, 200_000):
        yield Case(f"distil AutoCS into a tree, {n:,} x 20", partial(distil, n), None)
        yield Case(f"report on AutoCS, {n:,} x 20", partial(page_to_sign, n), None)
    yield Case("AutoCSClassifier through skops and back", round_trip, None)
