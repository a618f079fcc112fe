"""The pages that the site is built from, and the check that fails its build."""

import json
import re

import pytest

from course import DOWNLOAD, lessons
from website import NBS, ROOT, check, pages, reference, stage

PUBLIC = [(module, name, thing) for module in reference.MODULES for name, thing in reference.public(module).items()]


def test_every_public_name_has_a_page_that_links_to_a_chapter_that_has_it():
    written = reference.pages()
    for module, name, _ in PUBLIC:
        page = reference.address(module, name)
        assert f"({page})" in written["reference.md"]
        notebook = re.search(r"Chapter: .*?\]\(\.\./(.*?)\)", written[page])[1]
        assert name in pages.markdown(NBS / notebook)


def test_every_linked_page_is_on_the_site_and_the_ways_in_offer_the_downloads(tmp_path):
    stage.stage_site(tmp_path, lessons())
    for page in tmp_path.rglob("*.md"):
        for link in re.findall(r"\]\(([\w./]+\.md)", page.read_text(encoding="utf-8")):
            assert (tmp_path / link[1:] if link.startswith("/") else page.parent / link).exists(), (page, link)
    for name in ("index.md", "learn.md"):
        text = (tmp_path / name).read_text(encoding="utf-8")
        assert f'"course/{DOWNLOAD}"' in text and stage.WHEEL in text


def test_a_name_in_two_modules_links_to_the_one_that_the_page_is_about():
    assert reference.link_for("select", "tutorials/08_case_churn.md") == "reference/decisions.select.md"
    assert reference.link_for("select", "17_distributed/08_selection.md") == "reference/distributed.select.md"
    assert reference.link_for("distributed.select", "index.md") == "reference/distributed.select.md"
    assert reference.link_for("np.select", "index.md") is None


def test_the_name_of_a_method_does_not_lead_to_dask():
    methods = {name for _, _, thing in PUBLIC if isinstance(thing, type) for name in reference.members(thing)}
    assert not [name for name in methods if "distributed" in (reference.link_for(name, "index.md") or "")]
    assert reference.link_for("predict", "21_distributed/03_dask_scoring.md") == "reference/distributed.predict.md"


def test_an_example_can_be_copied_and_no_code_is_escaped():
    written = reference.pages()
    assert "\nround(empc_score(" in written["reference/metrics.empc_score.md"]
    assert not [name for name, text in written.items() if re.search(r"^>>>|``[^`\n]*\\_", text, re.M)]


def test_a_signature_keeps_its_star_and_a_docstring_its_sections():
    def score(y: list, *, cost: float = 1.0) -> float:
        """Costs <b>$5</b> in `a_b`.

        Parameters
        ----------
        y : list
            The labels.
        """

    assert reference.signature("score", score) == "score(y, *, cost=1.0)"
    assert reference.docstring(score) == (
        "Costs \\<b>\\$5\\</b> in `a_b`.\n\n## Parameters\n\n**`y`** [list]{.kind}\n:   The labels."
    )


def test_the_readme_is_up_to_date():
    assert (ROOT / "README.md").read_text(encoding="utf-8") == pages.readme(NBS / "index.ipynb"), "Run `make docs`."


def notebook(folder, *cells):
    code = [{"cell_type": "code", "source": [source], "outputs": [{"text": [shown]}]} for source, shown in cells]
    title = {"cell_type": "markdown", "source": ["# T\n\n[a](b.ipynb) [c](https://example.org) [d](#e)"]}
    (folder / "n.ipynb").write_text(json.dumps({"cells": [title, *code]}))
    return folder / "n.ipynb"


def test_a_solution_is_folded_with_its_answer_and_hidden_cells_are_gone(tmp_path):
    solution = "#| code-fold: true\n#| code-summary: Solution\nprint(6 * 7)"
    text = pages.markdown(notebook(tmp_path, ("#| hide\nsecret()", "unseen"), (solution, "42")), tmp_path)
    assert re.search(r"<summary>Solution</summary>.*print\(6 \* 7\).*42.*</details>", text, re.S)
    assert not re.search(r"secret|unseen|#\|", text)


def test_the_readme_lifts_relative_links_only(tmp_path):
    text = pages.readme(notebook(tmp_path, ("f[0](x)", "")))
    assert "[a](nbs/b.ipynb) [c](https://example.org) [d](#e)" in text and "f[0](x)" in text


@pytest.mark.parametrize(
    ("markup", "complaint"),
    [
        ('<a href="a/b.html#here"></a><a href="#"></a><a href="https://example.org"></a>', None),
        ('<a href="a/c.html">', "broken link"),
        ('<img src="gone.png">', "broken link"),
        ('<a href="/a/b.html">', "broken link"),  # the site may be served from a subfolder
        ('<a href="a/b.html#there">', "missing anchor"),
        ('<script src="https://example.org/x.js"></script>', "from the network"),
        (r'<span class="math inline">$\nonsense$</span>', "could not typeset"),
    ],
)
def test_the_check_finds_what_is_broken(tmp_path, markup, complaint):
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "b.html").write_text('<h2 id="here"></h2><a href="../">')
    (tmp_path / "index.html").write_text(markup)
    assert [complaint in problem for problem in check.problems(tmp_path)] == ([True] if complaint else [])
