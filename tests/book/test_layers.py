"""The book reads in order: a module imports only from earlier chapters."""

import ast
import re
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path.read_text(encoding="utf-8")
    for path in (ROOT / "empulse_nb").rglob("*.py")
}
CHAPTERS = {name: found[1] for name, text in SOURCES.items() if (found := re.search(r"edit: \S*nbs/(\S+ipynb)", text))}


@pytest.mark.parametrize("module", sorted(CHAPTERS))
def test_imports_come_from_earlier_chapters(module):
    nodes = [node for node in ast.walk(ast.parse(SOURCES[module])) if isinstance(node, ast.ImportFrom)]
    names = [resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0]) for node in nodes]
    used = [CHAPTERS.get(name, CHAPTERS.get(f"{name}.__init__", "")) for name in names]
    if module.endswith("__init__"):  # a list of public names may gather its whole folder
        assert all(chapter[:2] <= CHAPTERS[module][:2] for chapter in used)
    else:
        assert all(chapter < CHAPTERS[module] for chapter in used)


@pytest.mark.parametrize("module", sorted(set(CHAPTERS) - {"empulse_nb.__init__", "empulse_nb.__main__"}))
def test_notebooks_mirror_the_package(module):
    *packages, name = module.split(".")[1:]
    unnumbered = [part[3:] for part in CHAPTERS[module].removesuffix(".ipynb").split("/")]
    assert unnumbered == [*packages, packages[-1] if name == "__init__" else name]


def test_a_file_name_means_one_thing():
    names = [module.rpartition(".")[2] for module in CHAPTERS if not module.endswith("__init__")]
    assert {name for name in names if names.count(name) > 1} == set()


def test_only_the_view_looks_inside_a_search():
    assert [name for name in CHAPTERS if "best_estimator_" in SOURCES[name]] == ["empulse_nb.estimators.view"]


def test_a_rename_in_sklearn_breaks_no_import():
    code = (
        "import sklearn.calibration, sklearn.compose, sklearn.ensemble, sklearn.feature_selection, sklearn.frozen, "
        "sklearn.impute, sklearn.linear_model, sklearn.discriminant_analysis, sklearn.utils as utils\n"
        "del utils._param_validation.InvalidParameterError, utils._safe_indexing\n"
        "from empulse_nb import actions, models, plots, uplift\n"
        "print(models.CSLogitClassifier(fp_cost=1, fn_cost=1).fit([[-1], [1]] * 20, [0, 1] * 20).predict([[1]]))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).strip() == "[1]"


def test_private_sklearn_is_imported_in_one_place():
    private = r"sklearn\S*\._|sklearn\S* import _|_get_metadata_request|\._metadata_request"
    assert [name for name, text in SOURCES.items() if name in CHAPTERS and re.search(private, text)] == [
        "empulse_nb.plumbing.sklearn_private"
    ]


def test_heavy_libraries_wait_until_they_are_needed():
    heavy = {"numba", "matplotlib", "xgboost", "lightgbm", "catboost", "imblearn", "dask", "nbdev", "fastcore"}
    code = "import sys, empulse_nb.plots, empulse_nb.models; print(*sys.modules)"
    assert not heavy & set(subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).split())


def test_the_package_is_light_and_knows_its_version():
    code = "import sys, empulse_nb; print(empulse_nb.__version__, 'numpy' in sys.modules, bool(empulse_nb.__doc__))"
    version = re.search(r"^version = (.*)", (ROOT / "settings.ini").read_text(), re.M)[1]
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).split() == [
        version,
        "False",
        "True",
    ]
