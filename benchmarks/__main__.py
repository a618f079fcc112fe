"""Run the benchmarks on one thread each, and print them with the smallest speed-up first."""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", POLARS_MAX_THREADS="1")

import argparse
import importlib
import pkgutil
import time
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks import page
from benchmarks.harness import run


def time_cases(name: str, module: Any, args: argparse.Namespace) -> None:
    clock = time.process_time if args.cpu else time.perf_counter
    rows = [run(case, clock) for case in getattr(module, "cases", list)() if args.k in case.name]
    if rows:
        print(page.speed_table(rows).to_string(index=False), page.spread(rows), sep="\n", end="\n\n", flush=True)
    if rows and args.write:
        page.publish_times(name, rows)


def report(name: str, module: Any, args: argparse.Namespace) -> None:
    with warnings.catch_warnings(action="ignore"):
        found = module.report()
    tables = [pd.DataFrame(table) for table in (found if isinstance(found, tuple) else [found])]
    for table in tables:
        print(table.to_string(index=False), end="\n\n", flush=True)
    if args.write:
        page.publish(name, *map(page.markdown, tables))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", help="such as metrics or logit; all by default")
    parser.add_argument("-k", default="", help="only the timed cases whose name holds this text")
    parser.add_argument("--only", choices=["times", "reports"], help="the timed cases, or the other tables")
    parser.add_argument("--cpu", action="store_true", help="count processor time: a rough reading on a busy machine")
    parser.add_argument("--write", action="store_true", help="replace these groups' tables in the book")
    args = parser.parse_args()
    if args.write and (args.k or args.cpu):
        parser.error("--write publishes whole groups in wall time; drop -k and --cpu")

    every = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]) if module.name[0] != "_"]
    for name in args.groups or every:
        module = importlib.import_module(f"benchmarks.{name}")
        if args.only != "reports":
            time_cases(name, module, args)
        if args.only != "times" and hasattr(module, "report") and not args.k:
            report(name, module, args)


if __name__ == "__main__":
    main()
