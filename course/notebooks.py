"""Turn each tutorial into a notebook with solutions, and let nbgrader make the students' copy from that."""

import re
import shutil
from itertools import pairwise
from pathlib import Path
from typing import Any

import nbformat
from nbgrader.apps import NbGraderAPI
from traitlets.config import Config

from course.book import GLOSSARY, for_students, role
from website.pages import Cell, split_directives

ASSIGNMENT = "lessons"


def nbgrader(kit: Path) -> NbGraderAPI:
    """nbgrader, working in the folder `grading` of a kit."""
    config = Config()
    config.CourseDirectory.root = str(kit.resolve() / "grading")
    config.CourseDirectory.course_id = "empulse_nb"
    config.ClearSolutions.code_stub = {"python": "# Your answer"}
    config.Execute.timeout = 120  # seconds for a cell
    return NbGraderAPI(config=config, log_level="ERROR")


def succeed(result: dict[str, Any]) -> None:
    """nbgrader reports a failure in its result, and raises nothing."""
    if not result["success"]:
        raise RuntimeError(f"nbgrader failed:\n{result.get('error')}\n{result['log']}")


def _standing_alone(prose: str) -> str:
    """Prose for a notebook that is handed out, with links only to what comes with it: lessons and the glossary."""
    prose = prose.replace(f"../guide/{GLOSSARY.stem}.ipynb", "glossary.ipynb")
    return re.sub(r"\[([^\]]*)\]\(\.\./[^)]*\)", r"\1", prose)


def handout(page: Path) -> Any:
    """The students' copy of a page, without its solutions."""
    notebook = for_students(page)
    notebook.cells = [cell for cell in notebook.cells if cell.metadata.get("tags") != ["solution"]]
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = _standing_alone(cell.source)
    return notebook


def tagged(notebook: Any, tag: str) -> list[Cell]:
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", [])]


def _mark(cell: Cell, name: str, *, answer: bool) -> None:
    """Tell nbgrader that a cell is an answer, or a check that is worth one point."""
    purpose = {"solution": True, "grade": False, "locked": False}
    if not answer:
        purpose = {"solution": False, "grade": True, "locked": True, "points": 1}
    cell["metadata"]["nbgrader"] = {"grade_id": name, "schema_version": 3, "task": False, **purpose}


def with_solutions(lesson: Path) -> Any:
    """The handout with its answers filled in, marked for nbgrader."""
    notebook = handout(lesson)
    written = nbformat.read(lesson, as_version=4).cells
    solved = [(cell, following) for cell, following in pairwise(written) if role(cell) == "solution"]
    exercises = zip(tagged(notebook, "answer"), tagged(notebook, "check"), solved, strict=True)
    for number, (answer, check, (solution, passed)) in enumerate(exercises, start=1):
        answer.source = split_directives(solution)[1]
        check.outputs = passed.outputs
        _mark(answer, f"answer_{number}", answer=True)
        _mark(check, f"exercise_{number}", answer=False)
    return notebook


def build_notebooks(lessons: list[Path], kit: Path) -> None:
    """Write `solutions/` and `students/` in the kit."""
    (kit / "solutions").mkdir(parents=True)
    for lesson in lessons:
        nbformat.write(with_solutions(lesson), kit / "solutions" / lesson.name)
    shutil.copytree(kit / "solutions", kit / "grading" / "source" / ASSIGNMENT)
    succeed(nbgrader(kit).generate_assignment(ASSIGNMENT))
    shutil.copytree(kit / "grading" / "release" / ASSIGNMENT, kit / "students")
    for lesson in lessons:  # nbgrader leaves the same words in every answer cell, and ours name the answer
        released = nbformat.read(kit / "students" / lesson.name, as_version=4)
        for answer, blank in zip(tagged(released, "answer"), tagged(handout(lesson), "answer"), strict=True):
            answer.source = blank.source
        nbformat.write(released, kit / "students" / lesson.name)
    for folder in ("students", "solutions"):
        nbformat.write(handout(GLOSSARY), kit / folder / "glossary.ipynb")
