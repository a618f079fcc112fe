"""Build the teacher's kit in _course/: students' notebooks and download, solutions, slides and the capstone's data."""

import argparse
import shutil

from course import KIT, lessons
from course.capstone import write_capstone
from course.download import build_download, build_wheel
from course.notebooks import build_notebooks
from course.slides import build_slides

parser = argparse.ArgumentParser(prog="python -m course", description=__doc__)
parser.add_argument("lessons", nargs="*", help="build only the lessons whose names hold one of these, such as 02")
parser.add_argument("--seed", type=int, default=0, help="chooses the capstone's customers; keep it from the students")
args = parser.parse_args()
chosen = [lesson for lesson in lessons() if not args.lessons or any(part in lesson.stem for part in args.lessons)]

shutil.rmtree(KIT, ignore_errors=True)
build_notebooks(chosen, KIT)
build_download(build_wheel(KIT / "students"), KIT)
build_slides(chosen, KIT)
write_capstone(KIT / "capstone", args.seed)
print(f"The kit for {len(chosen)} lessons is in {KIT.name}/.")
