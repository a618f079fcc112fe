"""Write a notebook, with its stored outputs, as Markdown. Nothing is executed."""

import ast
import base64
import hashlib
import html
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

Cell = dict[str, Any]

DIRECTIVE = re.compile(r"^#\| *([\w-]+):? *(.*)\n?", re.M)
FENCE = re.compile(r"(^```.*?^```+$)", re.M | re.S)
SLIDE = re.compile(r"\n*<!-- slide: *(.*?)\n(.*?)-->", re.S)  # a lecturer's slide, which readers do not see
SLIDER = '<p class="slider">This slider runs in the notebook, not on this page.</p>'


def cells(notebook: Path) -> list[Cell]:
    return json.loads(notebook.read_text(encoding="utf-8"))["cells"]


def split_directives(cell: Cell) -> tuple[dict[str, str], str]:
    """A code cell's `#|` options, and its code without them."""
    source = "".join(cell["source"])
    return dict(DIRECTIVE.findall(source)), DIRECTIVE.sub("", source).strip()


def fenced(text: str, language: str = "") -> str:
    ticks = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{ticks}{language}\n{text.rstrip()}\n{ticks}"


def folded(summary: str, body: str, kind: str) -> str:
    return f'<details class="{kind}"><summary>{html.escape(summary)}</summary>\n\n{body}\n\n</details>'


def in_prose(text: str, change: Callable[[str], str]) -> str:
    """Apply `change` to the parts of `text` that are outside code fences."""
    return "".join(part if i % 2 else change(part) for i, part in enumerate(FENCE.split(text)))


def _figure(encoded: str, folder: Path, description: str) -> str:
    image = base64.b64decode(encoded)
    name = f"{hashlib.sha256(image).hexdigest()[:12]}.png"
    (folder / name).write_bytes(image)
    return f'![]({name}){{fig-alt="{html.escape(description)}"}}'


def output_markdown(output: dict[str, Any], figures: Path | None, description: str) -> str:
    """One stored output. Without a folder for `figures`, only what reads well as plain Markdown is kept."""
    forms = output.get("data", {"text/plain": output.get("text", "")})
    data = {kind: "".join(value) for kind, value in forms.items()}
    if any("widget" in kind for kind in data):
        return ""
    if "image/png" in data:
        return _figure(data["image/png"], figures, description) if figures else ""
    typeset = data.get("text/latex") or data.get("text/markdown")
    if typeset:
        return typeset
    markup = data.get("image/svg+xml") or data.get("text/html")
    if figures and markup and "<script" not in markup:
        markup = re.sub(r"<style scoped>.*?</style>", "", markup, flags=re.S)
        return fenced(f'<div class="output">{markup}</div>', "{=html}")
    text = re.sub(r"\x1b\[[0-9;]*m", "", data.get("text/plain", ""))
    return fenced(text, "{.output}" if figures else "text") if text.strip() else ""


def _without_sections(code: str) -> str:
    """Code with each docstring cut before its NumPy sections, which the reference shows better."""
    return re.sub(r'\n\n +(?:\w[\w ]*\n +-{4,}|%\(\w+\)s)\n.*?"""', '"""', code, flags=re.S)


def _source(options: dict[str, str], code: str) -> str:
    """`exports` shows its source and `export` folds it."""
    if options.get("echo") == "false":
        return ""
    if "exports" in options:
        return f"::: exported\n{fenced(_without_sections(code), 'python')}\n:::"
    if "export" not in options:
        return fenced(code, "python")
    nodes = ast.parse(code).body
    names = ", ".join(node.name for node in nodes if hasattr(node, "name"))
    if all(isinstance(node, ast.Import | ast.ImportFrom) for node in nodes):
        summary = "Imports"
    else:
        summary = f"Source of {names}" if names else "Source"
    return folded(summary, fenced(_without_sections(code), "python"), "exported")


def _code(cell: Cell, figures: Path | None, heading: str) -> str:
    """A code cell and its outputs. `code-fold` folds both."""
    options, code = split_directives(cell)
    if not code or "hide" in options or options.get("include") == "false":
        return ""
    if options.get("eval") == "false" and "ipywidgets" in code:
        return SLIDER
    parts = [_source(options, code)]
    if options.get("output") != "false":
        description = options.get("fig-alt", f"Figure: {heading}").strip('"')
        parts += [output_markdown(output, figures, description) for output in cell["outputs"]]
    body = "\n\n".join(filter(None, parts))
    if "check" in options:
        return folded("Check", body, "exported")
    if "code-fold" in options:
        return folded(options.get("code-summary", "Code").strip('"'), body, "solution")
    return body


def markdown(notebook: Path, figures: Path | None = None) -> str:
    """The whole notebook. Figures are written into the folder `figures`."""
    parts = []
    heading = ""
    for cell in cells(notebook):
        if cell["cell_type"] == "code":
            parts.append(_code(cell, figures, heading))
        else:
            parts.append(SLIDE.sub("", "".join(cell["source"])))
            heading = [heading, *re.findall(r"^#+ (.*)", parts[-1], re.M)][-1]
    return "\n\n".join(filter(None, parts)) + "\n"


def split_title(text: str) -> tuple[str, str, str]:
    """A page's title, the quoted promise below it, and the rest."""
    found = re.match(r"# (.*)\n+((?:>.*\n)*)", text)
    if not found:
        raise ValueError(f"A page must begin with '# Title', but this one begins {text[:60]!r}.")
    promise = " ".join(line.lstrip("> ") for line in found[2].splitlines())
    unlinked = re.sub(r"\[([^\]]*)\]\([^)]*\)", r"\1", promise)  # it is also listed on pages in other folders
    return found[1], unlinked, text[found.end() :]


def readme(notebook: Path) -> str:
    """The landing page as README.md, whose links start one folder higher."""

    def lifted(prose: str) -> str:
        return re.sub(r"\]\((?![a-z]+:|#)", "](nbs/", prose)

    return f"{in_prose(markdown(notebook), lifted)}\n<!-- Written by `make docs` from nbs/index.ipynb. -->\n"
