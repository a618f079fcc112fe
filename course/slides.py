"""Make reveal.js slides from the slide comments in a tutorial, and the figures that it stores."""

import json
import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from course.book import role
from website import NBS, quarto
from website.pages import SLIDE, Cell, cells, fenced, markdown, output_markdown, split_directives, split_title

SETTINGS = {
    "project": {"type": "website"},  # so that all decks share one copy of reveal.js
    "website": {"search": False},
    "bibliography": "references.bib",
    "suppress-bibliography": True,
    "format": {
        "revealjs": {
            "css": "slides.css",
            "width": 1280,
            "height": 720,
            "slide-number": True,
            "code-overflow": "wrap",
            "code-line-numbers": False,
            "html-math-method": "mathml",  # needs no network
            "html-table-processing": "none",
        }
    },
}


def _filled(body: str, above: Cell | None, title: str, figures: Path) -> str:
    """A slide with `[output]` and `[code]` replaced by those of the code cell above it."""
    if above is not None:
        shown = "\n\n".join(output_markdown(output, figures, title) for output in above["outputs"])
        body = re.sub(r"^\[output\]$", lambda _: f"\n{shown}\n", body, flags=re.M)
        body = re.sub(r"^\[code\]$", lambda _: f"\n{fenced(split_directives(above)[1], 'python')}\n", body, flags=re.M)
    return body.strip()


def deck(lesson: Path, figures: Path) -> str:
    """The slides of a lesson, as Quarto Markdown."""
    title, promise, _ = split_title(markdown(lesson))
    parts = [f"---\n{json.dumps({'title': title, 'subtitle': promise}, ensure_ascii=False)}\n---"]
    above = None
    for cell in cells(lesson):
        if cell["cell_type"] == "code":
            above = above if role(cell) == "hide" else cell
            continue
        for heading, body in SLIDE.findall("".join(cell["source"])):
            parts.append(f"## {heading}\n\n{_filled(body, above, heading, figures)}")
    return "\n\n".join(parts) + "\n"


def build_slides(lessons: list[Path], kit: Path) -> None:
    """Write `slides/` in the kit."""
    with TemporaryDirectory() as scratch:
        stage = Path(scratch)
        (stage / "_quarto.yml").write_text(json.dumps(SETTINGS), encoding="utf-8")
        shutil.copy(Path(__file__).with_name("slides.css"), stage)
        shutil.copy(NBS / "references.bib", stage)
        for lesson in lessons:
            (stage / f"{lesson.stem}.md").write_text(deck(lesson, stage), encoding="utf-8")
        quarto(stage)
        shutil.copytree(stage / "_site", kit / "slides", ignore=shutil.ignore_patterns("index.html"))
