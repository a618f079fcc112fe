"""The lessons follow their conventions and their prices, and checks and grading tell right from wrong."""

import ast
import inspect
import re
import shutil
from itertools import chain, repeat

import matplotlib.pyplot as plt
import nbformat
import pytest

from course import citations, lessons, slides
from course.book import asked, for_students, role
from course.grade import grade
from course.notebooks import build_notebooks
from empulse_nb.plumbing.exercises import NotYet
from website import NBS
from website.pages import SLIDE, cells

each_lesson = pytest.mark.parametrize("lesson", lessons(), ids=lambda path: path.stem)
NOTEBOOKS = [path for path in NBS.rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts]


def code_of(lesson, *roles):
    """The syntax trees of a lesson's cells of these roles."""
    return [ast.parse("".join(cell["source"])) for cell in cells(lesson) if role(cell) in roles]


def nodes(trees, kind):
    return [node for tree in trees for node in ast.walk(tree) if isinstance(node, kind)]


def prices(lesson):
    [cell] = code_of(lesson, "prices")
    return {line.targets[0].id: ast.literal_eval(line.value) for line in cell.body}


@each_lesson
def test_each_exercise_asks_for_new_names_and_its_check_explains_every_failure(lesson):
    found = cells(lesson)
    roles = [role(cell) for cell in found]
    solutions = [i for i, kind in enumerate(roles) if kind == "solution"]
    assert len(solutions) == roles.count("check") >= 2
    for i in solutions:
        assert roles[i - 1 : i + 2] == ["prose", "solution", "check"]
        question = "".join(found[i - 1]["source"])
        assert asked(found[i + 1]) and all(re.search(rf"`{name}[`(]", question) for name in asked(found[i + 1]))
    assert all(claim.msg for claim in nodes(code_of(lesson, "check"), ast.Assert))


@each_lesson
def test_a_lesson_names_its_prices_once_and_shows_no_assertion(lesson):
    shown = code_of(lesson, "code")
    assert nodes(shown, ast.Assert) == []
    names = nodes(shown, ast.Name)
    assert prices(lesson).keys() <= {name.id for name in names if isinstance(name.ctx, ast.Load)}
    assert not prices(lesson).keys() & {name.id for name in names if isinstance(name.ctx, ast.Store)}

    given = [(keyword.arg, keyword.value) for keyword in nodes(shown, ast.keyword)]
    for table in nodes(shown, ast.Dict):
        given += [(getattr(key, "value", None), value) for key, value in zip(table.keys, table.values)]
    for function in nodes(shown, ast.arguments):
        given += [(name.arg, value) for name, value in zip(function.args[::-1], function.defaults[::-1])]
    money = re.compile("|".join([".*_cost", ".*price", *prices(lesson)]))
    numbers = [(name, ast.unparse(value)) for name, value in given if re.fullmatch(r"-?[\d.]+", ast.unparse(value))]
    assert [(name, number) for name, number in numbers if money.fullmatch(str(name)) and float(number)] == []


def labelled(draw, **sliders):
    """Stands in for `interact`, which would swallow an error."""
    inspect.signature(draw).bind(**sliders)
    for name, slider in sliders.items():
        assert slider.description not in ("", name) and slider.style.description_width == "initial"


def verdict(notebook, answer, check):
    """What a check says of an answer. A wrong one leaves nothing behind."""
    before = dict(notebook)
    exec(answer, notebook)
    try:
        exec(check, notebook)
    except NotYet as error:
        notebook.clear()
        notebook.update(before)
        return str(error)
    return "Right"


@each_lesson
@pytest.mark.filterwarnings("ignore:More than 20 figures")
def test_a_student_changes_the_prices_runs_all_and_works_the_exercises(lesson, monkeypatch):
    """One run of the student's copy serves for all of this. `nbdev_test` runs the original prices and the claims."""
    monkeypatch.setattr("ipywidgets.interact", labelled)
    factors = chain([1.5], repeat(0.9))
    changed = "\n".join(f"{name} = {price * factor}" for (name, price), factor in zip(prices(lesson).items(), factors))
    written = iter([cell for cell in cells(lesson) if role(cell) in ("solution", "check")])
    notebook = {"__name__": "__main__"}
    for cell in for_students(lesson).cells:
        tags = cell.metadata.get("tags", [])
        if cell.cell_type != "code" or "install" in tags:
            continue
        if "answer" in tags:
            blank = cell.source
        elif "check" in tags:
            solution, check = next(written), next(written)
            assert not cell.outputs
            for nothing in ("", blank):
                assert verdict(notebook, nothing, cell.source).startswith("No answer yet")
            for nonsense in ("None", "'text'", "-12345", "float('nan')", "[]"):
                answer = " = ".join([*asked(check), nonsense])
                assert re.match(r"Not yet\W+\w", verdict(notebook, answer, cell.source)), answer
            mistakes = re.findall(r"^#\| wrong: (.*)", "".join(check["source"]), re.M)
            said = [verdict(notebook, mistake, cell.source) for mistake in mistakes]
            print(*said, sep="\n")
            assert said and all(re.match(r"Not yet\. (?!Using)\S", message) for message in said), said
            assert len({re.sub(r"[-\d.,]+", "", message) for message in said}) == len(said), said
            assert verdict(notebook, "".join(solution["source"]), cell.source) == "Right"
        else:
            exec(changed if cell.source.startswith("# The lesson's figures") else cell.source, notebook)
            if "Slider(" in cell.source:  # its range must allow for any price
                exec(cell.source, notebook | {name: price / 1000 for name, price in prices(lesson).items()})
    plt.close("all")
    assert next(written, None) is None
    assert all(notebook[name] != price for name, price in prices(lesson).items())


@each_lesson
def test_each_lesson_has_slides_with_figures_and_few_words(lesson, tmp_path):
    written = [found for cell in cells(lesson) for found in SLIDE.findall("".join(cell["source"]))]
    deck = slides.deck(lesson, tmp_path)
    assert len(written) >= 6 and "![](" in deck and "[output]" not in deck
    assert [
        title for title, body in written if len(re.findall("[A-Za-z]{2,}", re.sub(r"\$.*?\$", "", body))) > 70
    ] == []


def test_no_assertion_keeps_a_table_from_showing():
    """Jupyter shows only the last expression of a cell."""
    for page in [*lessons(), *NBS.glob("guide/*.ipynb")]:
        for cell in code_of(page, "code"):
            assert [type(line) for line in cell.body[-2:]] != [ast.Expr, ast.Assert], page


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
    lesson, kit = lessons()[0], tmp_path / "kit"
    build_notebooks([lesson], kit)
    blank, solved = (nbformat.read(kit / folder / lesson.name, 4) for folder in ("students", "solutions"))
    answers = [i for i, cell in enumerate(blank.cells) if cell.metadata.get("nbgrader", {}).get("solution")]
    assert answers and all(re.fullmatch(r"# Your answer(\n\w+ = \.\.\.)+", blank.cells[i].source) for i in answers)
    assert not any("<summary>Solution" in cell.source for cell in blank.cells)
    assert not any(cell.get("outputs") for cell in blank.cells)

    for student in ("right", "wrong"):
        (tmp_path / "class" / student).mkdir(parents=True)
    shutil.copy(kit / "solutions" / lesson.name, tmp_path / "class" / "right")
    blank.cells[answers[0]].source = solved.cells[answers[0]].source
    blank.cells[answers[1] + 1].source = "pass"  # rewriting a check earns nothing
    nbformat.write(blank, tmp_path / "class" / "wrong" / lesson.name)
    points = grade(tmp_path / "class", kit).set_index("student").points
    assert points.to_dict() == {"right": len(answers), "wrong": 1}
