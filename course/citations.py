"""Spell citations out for notebooks, which Jupyter shows without Quarto."""

import re
from functools import cache

from website import NBS

CITATION = re.compile(r"\[(@[^\]]+)\]|(?<!\w)@([a-z]+\d{4}\w*)")


@cache
def bibliography() -> dict[str, dict[str, str]]:
    """The fields of each entry of `references.bib`, which has one field on each line."""
    text = (NBS / "references.bib").read_text(encoding="utf-8")
    entries = re.findall(r"^@\w+\{(\w+),\n(.*?)^\}", text, re.M | re.S)
    return {
        key: {name: re.sub(r"[{}\\]", "", value) for name, value in re.findall(r"^ +(\w+) = \{(.*)\},?$", body, re.M)}
        for key, body in entries
    }


def _authors(key: str) -> str:
    surnames = [name.partition(",")[0] for name in bibliography()[key]["author"].split(" and ")]
    many = len(surnames) > 2 or surnames[-1] == "others"
    return f"{surnames[0]} et al." if many else " and ".join(surnames)


def spelt_out(text: str) -> str:
    """`[@elkan2001]` as "(Elkan, 2001)", and `@elkan2001` as "Elkan (2001)"."""

    def spell(found: re.Match[str]) -> str:
        if found[2]:
            return f"{_authors(found[2])} ({bibliography()[found[2]]['year']})"
        inside = re.sub(r"@(\w+)", lambda key: f"{_authors(key[1])}, {bibliography()[key[1]]['year']}", found[1])
        return f"({inside})"

    return CITATION.sub(spell, text)


def cited(text: str) -> list[str]:
    """The keys that `text` cites, sorted."""
    return sorted({key for found in CITATION.finditer(text) for key in re.findall(r"@(\w+)", found[0])})


def reference_list(keys: list[str]) -> str:
    lines = []
    for key in keys:
        entry = bibliography()[key]
        venue = next(
            (entry[field] for field in ("journal", "booktitle", "publisher", "howpublished") if field in entry), ""
        )
        line = f"- {_authors(key)} ({entry['year']}). {entry.get('title', 'Working paper')}."
        line += f" *{venue}*." if venue else ""
        lines.append(f"{line} <https://doi.org/{entry['doi']}>" if "doi" in entry else line)
    return "## References\n\n" + "\n".join(lines)
