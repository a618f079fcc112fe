"""`make lab` and the download serve a copy of the book that reads well, in an environment that can run it."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from configparser import ConfigParser
from contextlib import suppress
from importlib.metadata import packages_distributions
from itertools import pairwise
from pathlib import Path
from unittest.mock import Mock

import nbformat
import pytest
from IPython.core.inputtransformer2 import TransformerManager

from course import DOWNLOAD, citations, lessons, start
from course.book import INSTALL, pages, role, write_book
from course.download import build_download
from website import NBS, ROOT
from website.pages import FENCE, cells


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    """The students' download, unpacked. An empty file stands in for the wheel, which takes a network to build."""
    kit = tmp_path_factory.mktemp("kit")
    wheel = kit / "empulse_nb-1-py3-none-any.whl"
    wheel.touch()
    return start.unpack(build_download(wheel, kit))


def prose(path):
    """The text of a notebook, outside code fences."""
    return "\n".join(FENCE.sub("", "".join(cell["source"])) for cell in cells(path) if role(cell) == "prose")


def test_the_real_command_serves_the_chapters_and_opens_the_tutorials(tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    options = f"--no-browser --allow-root --ip=127.0.0.1 --port={port} --IdentityProvider.token=test"
    command = ["make", "lab", "-o", ".venv/has-lab", f"BIN={Path(sys.executable).parent}", f"LAB_OPTIONS={options}"]
    command.append(f"LAB={tmp_path / 'book'}")
    settings = {"JUPYTER_RUNTIME_DIR": str(tmp_path), "JUPYTER_CONFIG_DIR": str(tmp_path)}
    server = subprocess.Popen(command, cwd=ROOT, env=os.environ | settings, start_new_session=True)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(path):
        return direct.open(f"http://127.0.0.1:{port}/{path}token=test", timeout=30)

    try:
        for _ in range(600):
            with suppress(OSError):
                get("api/status?")
                break
            assert server.poll() is None
            time.sleep(0.1)
        assert "/lab/tree/tutorials" in get("?").url
        for page in ("tutorials/01_quick_start.ipynb", "05_costs/01_gain.ipynb", "guide/01_choosing.ipynb"):
            assert json.load(get(f"api/contents/{page}?content=0&"))["path"] == page
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def test_every_link_between_pages_leads_to_a_file():
    texts = {path: path.read_text(encoding="utf-8") for path in NBS.rglob("*.md")}
    for path in NBS.rglob("*.ipynb"):
        if ".ipynb_checkpoints" not in path.parts:
            texts[path] = "\n".join("".join(cell["source"]) for cell in cells(path))
    links = [(path, link) for path, text in texts.items() for link in re.findall(r"\]\(([\w./]+\.(?:ipynb|md))", text)]
    assert [(str(path.relative_to(NBS)), link) for path, link in links if not (path.parent / link).exists()] == []


def test_the_lab_extra_has_what_the_notebooks_import():
    settings = ConfigParser()
    settings.read(ROOT / "settings.ini", encoding="utf-8")
    keys = ["requirements", *(f"{extra}_requirements" for extra in ("lab", "boosting", "sampling", "dask", "deploy"))]
    declared = {re.match(r"[\w-]+", line)[0] for key in keys for line in settings["DEFAULT"][key].split()}
    declared |= {"distributed", "ipython", "threadpoolctl"}  # these come with Dask, JupyterLab and scikit-learn
    code = "\n".join(
        "".join(cell["source"]) for path in NBS.rglob("*.ipynb") for cell in cells(path) if cell["cell_type"] == "code"
    )
    imported = set(re.findall(r"^\s*import (\w+)", code, re.M) + re.findall(r"^\s*from (\w+)[\w.]* import", code, re.M))
    providers = packages_distributions()
    others = imported - set(sys.stdlib_module_names) - {"empulse_nb"}
    assert [name for name in others if not {each.lower() for each in providers[name]} & declared] == []


def test_the_copy_has_nothing_that_only_quarto_shows_and_no_solution_that_runs(book):
    for path in book.rglob("*.ipynb"):
        text = prose(path)
        assert not citations.cited(text) and not re.search(r"^:::|^: |<!-- slide", text, re.M), path
        assert not {"solution", "check"} & {role(cell) for cell in cells(path)}, path
        source = NBS / path.relative_to(book)
        if source.exists():
            assert ("## References" in text) == bool(citations.cited(prose(source))), path
            assert text.count("<summary>Solution") == [role(cell) for cell in cells(source)].count("solution"), path


def test_every_link_of_the_copy_leads_to_a_notebook_and_every_term_to_its_heading(book):
    for path in book.rglob("*.ipynb"):
        for link, anchor in re.findall(r"\]\(([\w./]+\.(?:ipynb|md))#?([^)]*)\)", prose(path)):
            assert (path.parent / link).exists(), (path, link)
            if "glossary" in link and anchor:
                headings = re.findall(r"^### (.*)", prose(path.parent / link), re.M)
                assert anchor in [heading.replace(" ", "-") for heading in headings]
    for lesson, following in pairwise([*lessons(), Path("../reading_path.ipynb")]):
        footer = "".join(cells(book / "tutorials" / lesson.name)[-1]["source"])
        assert "glossary.ipynb#" in footer and f"{following.name})" in footer


@pytest.mark.parametrize(
    ("lesson", "linked", "not_linked"),
    [
        ("01_quick_start", ["Risk", "Bayes minimum risk"], []),
        ("03_writing_a_cost_matrix", ["Cost matrix, cost table"], []),  # in its title
        ("06_train_or_decide", ["Bayes minimum risk"], []),  # as the Bayes decision
        ("17_loan_book", ["Censoring"], ["Cut"]),  # a cut-off is no cut
    ],
)
def test_a_lesson_links_to_its_terms_under_any_of_their_names(book, lesson, linked, not_linked):
    footer = "".join(cells(book / "tutorials" / f"{lesson}.ipynb")[-1]["source"])
    assert [term for term in linked + not_linked if f"[{term}]" in footer] == linked


def test_every_file_that_the_text_names_exists():
    for page in pages():
        text = prose(page) if page.suffix == ".ipynb" else page.read_text(encoding="utf-8")
        named = re.findall(r"`((?:tests|course|website|benchmarks|nbs|\.ci)/[\w./]*)`", text)
        assert [name for name in named if not (ROOT / name).exists()] == [], page


def test_opening_the_lab_again_keeps_a_students_work_and_updates_the_rest(tmp_path, monkeypatch):
    monkeypatch.setattr("course.book.pages", lambda: lessons()[:2])
    write_book(tmp_path)
    worked_in, untouched = sorted(tmp_path.glob("tutorials/*.ipynb"))
    notebook = nbformat.read(worked_in, as_version=4)
    notebook.cells[-2].source = "my answer"
    nbformat.write(notebook, worked_in)
    monkeypatch.setattr("course.book.INSTALL", "a later version")
    assert write_book(tmp_path) == [worked_in]
    assert "my answer" in worked_in.read_text(encoding="utf-8")
    assert "a later version" in untouched.read_text(encoding="utf-8")


@pytest.mark.skipif(os.name == "nt", reason="the stand-in for Python is a shell script")
def test_the_one_command_unpacks_keeps_work_and_opens_the_tutorials(book, tmp_path):
    folder = tmp_path / book.name
    python = folder / ".venv" / "bin" / "python"
    python.parent.mkdir(parents=True)
    python.write_text('#!/bin/sh\necho "$@"\n')
    python.chmod(0o755)
    (folder / ".venv" / "has-empulse_nb-1-py3-none-any").touch()
    (folder / "index.ipynb").write_text("my work")
    (tmp_path / DOWNLOAD).write_bytes(book.with_name(DOWNLOAD).read_bytes())
    for target in (DOWNLOAD, folder.name):  # a browser may have unpacked it
        called = subprocess.check_output([sys.executable, target, "--no-browser"], cwd=tmp_path, text=True)
        assert f"root_dir={folder.resolve()} --LabApp.default_url=/lab/tree/tutorials --no-browser" in called
    assert (folder / "tutorials" / lessons()[0].name).exists() and (folder / "index.ipynb").read_text() == "my work"


def test_the_install_cell_installs_only_what_is_missing_and_asks_for_the_wheel(tmp_path, monkeypatch):
    code = TransformerManager().transform_cell(INSTALL)
    shell = Mock()
    monkeypatch.chdir(tmp_path)
    exec(code, {"get_ipython": lambda: shell})
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(FileNotFoundError, match="Upload empulse_nb"):
        exec(code, {"get_ipython": lambda: shell})
    shell.run_line_magic.assert_not_called()
    (tmp_path / "empulse_nb-1-py3-none-any.whl").touch()
    exec(code, {"get_ipython": lambda: shell})
    shell.run_line_magic.assert_called_once()
