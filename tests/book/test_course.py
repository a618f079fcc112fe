"""The lessons follow the kit's conventions, students get no answers, and grading tells right from wrong."""

import re
import shutil

import nbformat
import pytest

from course import citations, lessons, slides
from course.grade import grade
from course.notebooks import build_notebooks
from website import NBS
from website.pages import SLIDE, cells, split_directives

each_lesson = pytest.mark.parametrize("lesson", lessons(), ids=lambda path: path.stem)
NOTEBOOKS = [path for path in NBS.rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts]


def role(cell):
    if cell["cell_type"] != "code":
        return "prose"
    options, _ = split_directives(cell)
    return "solution" if options.get("code-summary") == "Solution" else "check" if "check" in options else "code"


@each_lesson
def test_each_exercise_has_a_solution_and_a_check_that_needs_it(lesson):
    found = cells(lesson)
    roles = [role(cell) for cell in found]
    solutions = [i for i, kind in enumerate(roles) if kind == "solution"]
    assert len(solutions) == roles.count("check") >= 2
    for i in solutions:
        assert roles[i - 1 : i + 2] == ["prose", "solution", "check"]
        question, answer, check = ("".join(cell["source"]) for cell in found[i - 1 : i + 2])
        given = "\n".join("".join(cell["source"]) for cell in found[:i] if role(cell) == "code")
        asked = [name for name in re.findall(r"`(\w+)[`(]", question) if re.search(rf"\b{name}\b", answer)]
        unset = [name for name in asked if not re.search(rf"^(def |class )?{name}\b", given, re.M)]
        assert "assert" in check and any(re.search(rf"\b{name}\b", check) for name in unset), question


@each_lesson
def test_each_lesson_has_slides_with_figures_and_few_words(lesson, tmp_path):
    written = [found for cell in cells(lesson) for found in SLIDE.findall("".join(cell["source"]))]
    deck = slides.deck(lesson, tmp_path)
    assert len(written) >= 6 and "![](" in deck and "[output]" not in deck
    assert [
        title for title, body in written if len(re.findall("[A-Za-z]{2,}", re.sub(r"\$.*?\$", "", body))) > 70
    ] == []


def test_no_solution_shows_when_a_notebook_is_opened():
    hidden = {"outputs_hidden": True, "source_hidden": True}
    solutions = [(path, cell) for path in NOTEBOOKS for cell in cells(path) if role(cell) == "solution"]
    assert {path.name for path, cell in solutions if cell["metadata"].get("jupyter") != hidden} == set()


def test_every_citation_is_in_the_bibliography_and_every_entry_is_cited():
    prose = [path.read_text(encoding="utf-8") for path in NBS.rglob("*.md")]
    prose += ["".join(cell["source"]) for path in NOTEBOOKS for cell in cells(path) if role(cell) == "prose"]
    assert set(citations.cited("\n".join(prose))) == citations.bibliography().keys()
    assert citations.spelt_out("@elkan2001 says so [@elkan2001].") == "Elkan (2001) says so (Elkan, 2001)."


def test_students_get_no_answers_and_grading_tells_right_from_wrong(tmp_path):
    lesson, kit = lessons()[1], tmp_path / "kit"
    build_notebooks([lesson], kit)
    blank, solved = (nbformat.read(kit / folder / lesson.name, 4) for folder in ("students", "solutions"))
    answers = [i for i, cell in enumerate(blank.cells) if cell.metadata.get("nbgrader", {}).get("solution")]
    assert answers and {blank.cells[i].source for i in answers} == {"# Your answer"}
    assert not any(cell.get("outputs") for cell in blank.cells)

    for student in ("right", "wrong"):
        (tmp_path / "class" / student).mkdir(parents=True)
    shutil.copy(kit / "solutions" / lesson.name, tmp_path / "class" / "right")
    blank.cells[answers[0]].source = solved.cells[answers[0]].source
    blank.cells[answers[1] + 1].source = "pass"  # rewriting a check earns nothing
    nbformat.write(blank, tmp_path / "class" / "wrong" / lesson.name)
    points = grade(tmp_path / "class", kit).set_index("student").points
    assert points.to_dict() == {"right": len(answers), "wrong": 1}
