"""`python -m empulse_nb` saves money with the core dependencies alone."""

import re
import subprocess
import sys
from pathlib import Path

OPTIONAL = "nbdev fastcore IPython xgboost lightgbm catboost imblearn dask distributed polars pyarrow ipywidgets"
RUN = f"""
import runpy, sys

class Refuse:
    def find_spec(self, name, *_):
        if name in {OPTIONAL.split()}:
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, Refuse())
runpy.run_module("empulse_nb", run_name="__main__")
"""


def test_using_the_costs_beats_ignoring_them():
    output = subprocess.check_output(
        [sys.executable, "-W", "error", "-c", RUN], text=True, cwd=Path(__file__).parents[2]
    )
    rows = re.findall(r"([\d,]+) +(-?[\d.]+)%", output)
    nobody, everyone, blind, bayes, trained = costs = [int(cost.replace(",", "")) for cost, _ in rows]
    assert f"priced on {everyone:,} others" in output  # one euro a call
    assert max(bayes, trained) < 0.6 * min(nobody, everyone, blind)
    for cost, (_, savings) in zip(costs, rows):
        assert abs(100 * (1 - cost / min(nobody, everyone)) - float(savings)) < 0.06
