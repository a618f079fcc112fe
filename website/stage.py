"""Gather the pages that Quarto renders, with their links, and the sidebars."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

from course import DOWNLOAD, KIT
from empulse_nb import __version__
from website import NBS, ROOT, reference
from website.pages import in_prose, markdown, split_title

# A link, a heading, or code: only the last may become a link to the reference.
MENTION = re.compile(r"\[[^\]]*\]\([^)]*\)|^#.*|\*\*`[^`]+`\*\*|`([^`]+)`", re.M)
CITATION = re.compile(r"(?<![\w\\])@[a-z]+\d{4}")
WHOLE_KIT = "empulse_teachers_kit"
WHEEL = f"empulse_nb-{__version__}-py3-none-any.whl"
NOTES = "# Implementation notes\n\n> The rest of the source, folder by folder, for those who change the library.\n"


def reading_path() -> list[str]:
    """The pages of the chapters that teach a method, in the order of `reading_path.md`."""
    text = (NBS / "reading_path.md").read_text(encoding="utf-8")
    return [f"{name}.md" for name in re.findall(r"\]\((\d\d_[\w/]+)\.ipynb\)", text)]


def _linked(name: str, body: str) -> str:
    """A page with its links pointed at pages, and the first mention of each public name at the reference."""
    seen = {name}

    def link(found: re.Match[str]) -> str:
        if found[0].startswith("["):
            return re.sub(r"\]\(([^:)]*)\.ipynb", r"](\1.md", found[0])
        target = reference.link_for(found[1], name) if found[1] else None
        if target is None or target in seen:
            return found[0]
        seen.add(target)
        return f"[{found[0]}](/{target})"

    return in_prose(body, lambda prose: MENTION.sub(link, prose))


def _write(stage: Path, name: str, text: str) -> None:
    title, promise, body = split_title(text)
    head: dict[str, Any] = {"title": title, "subtitle": promise}
    bibliography = "../" * name.count("/") + "references.bib"
    if name == "guide/09_bibliography.md":
        head |= {"bibliography": bibliography, "nocite": "@*"}
    elif any(CITATION.search(prose) for prose in re.split(r"^```.*?^```", body, flags=re.M | re.S)):
        head["bibliography"] = bibliography
        body += "\n## References\n"
    if name.startswith("reference/"):
        head["toc-expand"] = True  # down to a class's methods
    if name in ("reference.md", "notes.md"):  # a search should find a name's own page
        head["search"] = False
    (stage / name).parent.mkdir(parents=True, exist_ok=True)
    (stage / name).write_text(
        f"---\n{json.dumps(head, ensure_ascii=False)}\n---\n\n{_linked(name, body)}", encoding="utf-8"
    )


def _opening_with(offer: str, text: str) -> str:
    """A page with a box of downloads below its title."""
    title, promise, body = split_title(text)
    return f"# {title}\n\n> {promise}\n\n::: offer\n{offer}\n:::\n{body}"


def _for_newcomers(text: str) -> str:
    """A page at the top of the site, opening with what a reader without a clone needs."""
    everything = f'<a href="course/{DOWNLOAD}" download>download the lessons</a> and run `python {DOWNLOAD}`'
    wheel = f'<a href="course/students/{WHEEL}" download>the package</a>'
    return _opening_with(f"You need no clone: {everything}, or download {wheel} and `pip install` that file.", text)


def _offer(notebook: Path, text: str) -> str:
    """A lesson's page, opening with its notebook and slides, and how to run it."""
    everything = f'<a href="../course/{DOWNLOAD}" download>Download the lessons</a> and run `python {DOWNLOAD}`.'
    alone = f'<a href="../course/students/{notebook.name}" download>this notebook</a>'
    wheel = f'<a href="../course/students/{WHEEL}" download>the package</a>'
    slides = f'<a href="../course/slides/{notebook.stem}.html">slides</a>'
    offer = f"{everything} On a hub or in Colab, upload {alone} and {wheel}. There are also {slides}."
    return _opening_with(offer, text)


def _for_teachers(text: str) -> str:
    """A teaching page, opening with the whole kit, and with the deck beside each lesson that a table names."""
    kit = f'<a href="../course/{WHOLE_KIT}.zip" download>Download the whole kit</a>'
    offer = f"{kit}: handouts, solutions, slides, the capstone's data and the package."
    deck = r'\1 (<a href="../course/slides/\2.html">slides</a>)'
    return _opening_with(offer, re.sub(r"(\| \[[^\]]*\]\(\.\./tutorials/(\w+)\.ipynb\))", deck, text))


def stage_kit(folder: Path) -> None:
    """Put what the pages link to in the `folder`: handouts, slides, the students' download and the whole kit."""
    for part in ("students", "slides"):
        shutil.copytree(KIT / part, folder / part)
    shutil.copy(KIT / DOWNLOAD, folder)
    shutil.make_archive(str(folder / WHOLE_KIT), "zip", KIT)


def _lists_names(notebook: Path) -> bool:
    """Whether a notebook only opens a folder. The reference stands in for those, but for two that say more."""
    return notebook.name.startswith("00_") and notebook.stem not in ("00_migrations", "00_tools")


def _read_pages(stage: Path, lessons: list[Path]) -> dict[str, str]:
    pages = {}
    for path in sorted(NBS.rglob("*")):
        name = path.relative_to(NBS).with_suffix(".md").as_posix()
        if path.suffix == ".md":
            text = path.read_text(encoding="utf-8")
            pages[name] = _for_teachers(text) if name.startswith("teaching/") else text
        elif path.suffix == ".ipynb" and ".ipynb_checkpoints" not in path.parts and not _lists_names(path):
            text = markdown(path, (stage / name).parent)
            pages[name] = _offer(path, text) if path in lessons else text
    return pages


def _listing(heading: str, names: list[str], pages: dict[str, str]) -> str:
    return heading + "".join("\n[{1}]({0})\n:   {2}\n".format(name, *split_title(pages[name])) for name in names)


def _notes(pages: dict[str, str]) -> str:
    """The page that lists the chapters off the reading path."""
    taught = reading_path()
    folders: dict[str, list[str]] = {}
    for name in pages:
        if re.match(r"\d\d_", name) and name not in taught:
            folder = " / ".join(part[3:] for part in name.split("/")[:-1]) or "package"
            folders.setdefault(folder, []).append(name)
    return NOTES + "".join(_listing(f"\n## {folder}\n", names, pages) for folder, names in folders.items())


def stage_site(stage: Path, lessons: list[Path]) -> None:
    """Fill the folder `stage` with everything that Quarto renders."""
    shutil.copytree(NBS, stage, ignore=shutil.ignore_patterns("*.ipynb", ".*"), dirs_exist_ok=True)
    shutil.copy(ROOT / "website" / "site.css", stage)
    shutil.copy(ROOT / "_quarto.yml", stage)
    script = (ROOT / "website" / "search.js").read_text(encoding="utf-8")
    (stage / "_search.html").write_text(f"<script>\n{script}</script>\n", encoding="utf-8")
    pages = _read_pages(stage, lessons)
    learn, teach, guide = (
        [name for name in pages if name.startswith(f"{f}/")] for f in ("tutorials", "teaching", "guide")
    )
    pages["learn.md"] = _listing("# Lessons\n\n> Each runs alone and offline. Start with the first.\n", learn, pages)
    pages["guide.md"] = _listing("# Guide\n\n> Short pages to look things up in.\n", guide, pages)
    pages["notes.md"] = _notes(pages)
    for name in ("index.md", "learn.md"):
        pages[name] = _for_newcomers(pages[name])
    for name, text in (pages | reference.pages()).items():
        _write(stage, name, text)
    # The notes have an index page instead.
    sidebars = {
        "Learn": ["learn.md", *learn],
        "Teach": teach,
        "Guide": ["guide.md", *guide],
        "Chapters": ["reading_path.md", *reading_path()],
        **reference.sidebars(),
    }
    listed = [{"title": title, "collapse-level": 1, "contents": contents} for title, contents in sidebars.items()]
    (stage / "sidebar.yml").write_text(json.dumps({"website": {"sidebar": listed}}), encoding="utf-8")
