"""Builds the teacher's kit from the tutorials. Not part of the installed package."""

from pathlib import Path

from website import NBS, ROOT

KIT = ROOT / "_course"
DOWNLOAD = "empulse_lessons.zip"


def lessons() -> list[Path]:
    """The tutorials, in order."""
    return sorted((NBS / "tutorials").glob("[0-9]*.ipynb"))
