"""The wait before a first result, in a new process."""

import os
import subprocess
import sys
import tempfile

SETUP = "import numpy as np; X = np.random.default_rng(0).normal(size=(500, 5)); y = X[:, 0] + X[:, 1] ** 2 > 1"
FIT = """from empulse_nb import models
for name in {}:
    getattr(models, name + "Classifier")(fp_cost=1, fn_cost=3).fit(X, y).predict(X)"""
FIRST = {
    "first EMPC": "from empulse_nb.metrics import empc_score; empc_score(y, X[:, 0])",
    "first CSLogit": FIT.format(["CSLogit"]),
    "first CSTree": FIT.format(["CSTree"]),
    "first AutoCS": FIT.format(["AutoCS"]),
    "first ProfLogit": FIT.format(["ProfLogit"]),
    "every model that has a kernel": FIT.format(["CSTree", "CSForest", "ProfLogit", "ProfTree", "ProfSR"]),
}


def seconds(code: str, before: str, **environment: str) -> float:
    script = f"import time\n{before}\nstart = time.perf_counter()\n{code}\nprint(time.perf_counter() - start)"
    return float(subprocess.check_output([sys.executable, "-c", script], env=os.environ | environment))


def report() -> list[dict[str, str]]:
    rows = []
    for package in ("empulse_nb", "empulse"):
        added = min(seconds(f"import {package}.models", "import sklearn.linear_model") for _ in range(5))
        rows.append((f"import {package}.models after sklearn.linear_model", "", f"{added:.2f}"))
    for name, code in FIRST.items():
        with tempfile.TemporaryDirectory() as empty:
            rows.append(
                (f"{name}, imports included", *(f"{seconds(code, SETUP, NUMBA_CACHE_DIR=empty):.2f}" for _ in range(2)))
            )
    return [dict(zip(("what", "new installation (s)", "later runs (s)"), row)) for row in rows]
