"""Pack the book, the package's wheel and the script that starts them into one zip, which Python can run."""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from course import DOWNLOAD
from course.book import write_book
from website import ROOT

BUILT_FROM = ("LICENSE", "README.md", "pyproject.toml", "settings.ini", "setup.py")


def build_wheel(folder: Path) -> Path:
    """Build the wheel in `folder`, from a copy of the sources so that no earlier build leaves files in it."""
    with TemporaryDirectory() as scratch:
        shutil.copytree(ROOT / "empulse_nb", Path(scratch) / "empulse_nb", ignore=shutil.ignore_patterns("__pycache__"))
        for name in BUILT_FROM:
            shutil.copy(ROOT / name, scratch)
        subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, scratch], check=True)
    return next(folder.glob("empulse_nb-*.whl"))


def build_download(wheel: Path, kit: Path) -> Path:
    """Write the students' one download in the kit."""
    with TemporaryDirectory() as scratch:
        stage = Path(scratch)
        write_book(stage)
        (stage / ".written.json").unlink()
        shutil.copy(wheel, stage)
        shutil.copy(ROOT / "LICENSE", stage)
        shutil.copy(Path(__file__).with_name("start.py"), stage / "__main__.py")
        return Path(shutil.make_archive(str((kit / DOWNLOAD).with_suffix("")), "zip", stage))
