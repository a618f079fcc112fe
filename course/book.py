"""Write the book as a student reads it in JupyterLab: `python -m course.book FOLDER`."""

import argparse
import ast
import hashlib
import json
import re
from functools import cache
from pathlib import Path
from typing import Any

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from course import lessons
from course.citations import bibliography, cited, reference_list, spelt_out
from website import NBS
from website.pages import SLIDE, Cell, fenced, folded, in_prose, split_directives, split_title

GLOSSARY = NBS / "guide" / "08_glossary.md"
BIBLIOGRAPHY = NBS / "guide" / "09_bibliography.md"
DEFINITION = re.compile(r"^(\S.*)\n: +", re.M)
KERNEL = {"kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"}}

INSTALL = """\
# On a school's hub or in Colab, upload the file empulse_nb-*.whl beside this notebook. This cell installs it.
from importlib.util import find_spec
from pathlib import Path

if find_spec("empulse_nb") is None:
    wheels = [*Path().glob("empulse_nb-*.whl"), *Path("..").glob("empulse_nb-*.whl")]
    if not wheels:
        raise FileNotFoundError("Upload empulse_nb-*.whl, which comes with the lessons, and run this cell again.")
    %pip install -q "{wheels[0]}[boosting,deploy]" ipywidgets"""


def role(cell: Cell) -> str:
    """What a cell is for: prose, prices, solution, check, hide (a claim that only CI runs), or other code."""
    if cell["cell_type"] != "code":
        return "prose"
    options, _ = split_directives(cell)
    if options.get("code-summary") == "Solution":
        return "solution"
    return next((name for name in ("prices", "check", "hide") if name in options), "code")


def asked(check: Cell) -> list[str]:
    """The names of an exercise's answers, which are the parameters of its check."""
    judge = ast.parse(split_directives(check)[1]).body[-1]
    return [parameter.arg for parameter in judge.args.args]


def _blank(solution: str, names: list[str]) -> str:
    """What an answer cell holds at first."""
    defined = [name for name in names if re.search(rf"^(def|class) {name}\b", solution, re.M)]
    heading = f"# Your answer: define {' and '.join(defined)}" if defined else "# Your answer"
    return "\n".join([heading, *(f"{name} = ..." for name in names if name not in defined)])


def _to_unfold(solution: str) -> Cell:
    """A solution as text, which cannot run."""
    return new_markdown_cell(folded("Solution", fenced(solution, "python"), "solution"))


def _exercise(solution: Cell, check: Cell, number: int) -> list[Cell]:
    """A cell for the answer, the check with its code collapsed, and the solution to unfold."""
    code = split_directives(solution)[1]
    answer = new_code_cell(_blank(code, asked(check)), metadata={"tags": ["answer"]})
    title = f"# @title Run this cell to check your answer to exercise {number}."  # Colab shows a title in place of code
    # With raises-exception, "Run All" goes on after an answer that is missing or wrong.
    metadata = {"tags": ["check", "raises-exception"], "jupyter": {"source_hidden": True}, "cellView": "form"}
    unfold = _to_unfold(code)
    unfold.metadata["tags"] = ["solution"]
    return [answer, new_code_cell(f"{title}\n{split_directives(check)[1]}", metadata=metadata), unfold]


@cache
def _glossary_terms() -> dict[str, list[str]]:
    """Each term, with the names that it goes by: those in its heading, and the phrases in italics in its entry."""
    entries = re.findall(f"{DEFINITION.pattern}(.*)", GLOSSARY.read_text(encoding="utf-8"), re.M)
    return {term: re.split(", | and ", term) + re.findall(r"\*(\w+[ -][\w -]+)\*", text) for term, text in entries}


def _footer(lesson: Path, prose: str) -> Cell:
    """Links to the terms that a lesson stresses or repeats, and to what comes next."""
    links = []
    for term, names in _glossary_terms().items():
        word = "|".join(re.escape(name).replace(r"\ ", r"\s") for name in names)
        stressed = re.search(rf"\*({word})s?\*|\A# .*\b({word})\b", prose, re.I)
        if stressed or len(re.findall(rf"\b({word})s?(?![\w-])", prose, re.I)) > 3:
            links.append(f"[{term}](../guide/{GLOSSARY.name}#{term.replace(' ', '-')})")
    later = lessons()[lessons().index(lesson) + 1 :]
    following = "the chapters of the [reading path](../reading_path.md)"
    if later:
        title, _, _ = split_title(nbformat.read(later[0], as_version=4).cells[0].source)
        following = f"[{title}]({later[0].name})"
    return new_markdown_cell(f"---\n\n**In the glossary:** {' · '.join(links)}\n\n**Next:** {following}")


def _lesson_cells(lesson: Path, written: list[Cell]) -> list[Cell]:
    """A lesson without what is there for CI, and with its exercises left to do."""
    kept = []
    number = 0
    for cell, following in zip(written, [*written[1:], None]):
        if role(cell) == "solution":
            number += 1
            kept += _exercise(cell, following, number)
        elif role(cell) == "prose":
            kept.append(cell)
        elif role(cell) in ("prices", "code"):
            heading = "# The lesson's figures. Change one, then run all cells. The text keeps to the original ones.\n"
            cell.source = (heading if role(cell) == "prices" else "") + split_directives(cell)[1]
            kept.append(cell)
    first_code = next(i for i, cell in enumerate(kept) if cell.cell_type == "code")
    kept.insert(first_code, new_code_cell(INSTALL, metadata={"tags": ["install"]}))
    prose = "\n".join(SLIDE.sub("", cell.source) for cell in written if role(cell) == "prose")
    return [*kept, _footer(lesson, prose)]


def _chapter_cells(written: list[Cell]) -> list[Cell]:
    """A chapter with a cell for each answer, above a solution that does not run."""
    kept = []
    for cell in written:
        if role(cell) == "solution":
            kept += [new_code_cell("# Your answer"), _to_unfold(split_directives(cell)[1])]
        else:
            kept.append(cell)
    return kept


def _for_jupyter(prose: str) -> str:
    """Prose without what only Quarto can show, and with its links to pages pointed at their notebooks."""
    prose = DEFINITION.sub(r"### \1\n\n", spelt_out(prose))
    prose = re.sub(r"^:::.*\n?", "", prose, flags=re.M)
    return re.sub(r"\]\(([\w./]+)\.md\b", r"](\1.ipynb", prose)


def for_students(page: Path) -> Any:
    """A notebook or Markdown page of `nbs/`, as a notebook to read and work in."""
    if page.suffix == ".md":  # JupyterLab would open it in a text editor
        cells = [new_markdown_cell(page.read_text(encoding="utf-8"))]
    else:
        written = nbformat.read(page, as_version=4).cells
        cells = _lesson_cells(page, written) if page in lessons() else _chapter_cells(written)

    prose = [cell for cell in cells if cell.cell_type == "markdown"]
    keys = sorted(bibliography()) if page == BIBLIOGRAPHY else cited("\n".join(cell.source for cell in prose))
    for cell in prose:
        cell.source = in_prose(SLIDE.sub("", cell.source), _for_jupyter).strip()
    if keys:
        before_footer = len(cells) - 1 if page in lessons() else len(cells)
        cells.insert(before_footer, new_markdown_cell(reference_list(keys)))
    cells = [cell for cell in cells if cell.source]
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
    return new_notebook(cells=cells, metadata=KERNEL)


def pages() -> list[Path]:
    """Every notebook and Markdown page of the book."""
    found = [path for path in NBS.rglob("*") if path.suffix in (".ipynb", ".md")]
    return sorted(path for path in found if ".ipynb_checkpoints" not in path.parts)


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def write_book(folder: Path) -> list[Path]:
    """Write or update the book in `folder`. Return the notebooks that hold a student's work, which are left alone."""
    record = folder / ".written.json"
    written = json.loads(record.read_text(encoding="utf-8")) if record.exists() else {}
    worked_in = []
    for page in pages():
        name = page.relative_to(NBS).with_suffix(".ipynb").as_posix()
        target = folder / name
        if target.exists() and _digest(target) != written.get(name):
            worked_in.append(target)
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        nbformat.write(for_students(page), target)
        written[name] = _digest(target)
    record.write_text(json.dumps(written), encoding="utf-8")
    return worked_in


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m course.book", description=__doc__)
    parser.add_argument("folder", type=Path)
    for notebook in write_book(parser.parse_args().folder):
        print(f"Kept your work in {notebook}. Delete it to get a fresh copy.")
