"""How time and peak memory grow with ten times the rows, and what a second thread gives."""

import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

from scipy.special import expit

from benchmarks.harness import best_time, part, table
from empulse_nb import decisions, metrics, models, optimizers


def fit(model: Any, X: Any, y: Any, costs: dict[str, Any]) -> Any:
    return partial(model.fit, X, y, **costs)


def evolving(n_jobs: int = 1) -> dict[str, Any]:
    """Models whose searches run for a fixed number of generations."""
    genetic = optimizers.GeneticAlgorithmOptimizer(max_iter=60, random_state=0, n_jobs=n_jobs)
    return {
        "CSForest of 20": models.CSForestClassifier(20, random_state=0, n_jobs=n_jobs),
        "ProfLogit, 60 generations": models.ProfLogitClassifier(optimizer=genetic),
        "ProfTree, 30 generations": models.ProfTreeClassifier(max_iter=30, random_state=0, n_jobs=n_jobs),
        "ProfSR, 5 generations": models.ProfSRClassifier(max_iter=5, random_state=0, n_jobs=n_jobs),
    }


CALLS: dict[str, tuple[int, int, Callable[..., Any]]] = {  # the usual numbers of rows and columns, and the call
    "empc_score": (1_000_000, 4, lambda X, y, costs: partial(metrics.empc_score, y, expit(X[:, 0]))),
    "auepc_score": (1_000_000, 4, lambda X, y, c: partial(metrics.auepc_score, y, X[:, 0], clv=100 * c["fn_cost"])),
    "select": (1_000_000, 4, lambda X, y, c: partial(decisions.select, X[:, 0], budget=len(y), spend=c["fn_cost"])),
    "CSLogit": (200_000, 20, partial(fit, models.CSLogitClassifier())),
    "RobustCS": (200_000, 20, partial(fit, models.RobustCSClassifier(models.CSLogitClassifier()))),
    "CSTree": (200_000, 20, partial(fit, models.CSTreeClassifier())),
} | {name: (20_000, 20, partial(fit, model)) for name, model in evolving().items()}


def measure(call: Callable[[], Any]) -> tuple[float, float]:
    """Seconds, and the peak of what Python and NumPy allocate in MB."""
    seconds = best_time(call, time.perf_counter)[0]
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return seconds, peak


def report() -> list[dict[str, str]]:
    rows, threaded = [], evolving(n_jobs=2)
    for name, (n, width, prepare) in CALLS.items():
        data = table(10 * n, width)
        (time_1, peak_1), (time_10, peak_10) = (measure(prepare(*part(*data, slice(size)))) for size in (n, 10 * n))
        two = best_time(fit(threaded[name], *data), time.perf_counter)[0] if name in threaded else None
        rows.append(
            {
                "call": name,
                "rows": f"{n:,} → {10 * n:,}",
                "time (s)": f"{time_1:.3g} → {time_10:.3g} ({time_10 / time_1:.1f}x)",
                "peak memory (MB)": f"{peak_1:.0f} → {peak_10:.0f} ({peak_10 / peak_1:.1f}x)",
                "two threads, at the larger size": f"{time_10 / two:.2f}x" if two else "",
            }
        )
    return rows
