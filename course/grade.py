"""Run each student's notebooks, and give a point for each check that passes: `make grade SUBMISSIONS=folder`.

This runs the students' code. Do it in an account or a container that holds nothing of value.
"""

import argparse
import shutil
from pathlib import Path

import pandas as pd

from course import KIT
from course.notebooks import ASSIGNMENT, nbgrader


def _hand_in(folder: Path, target: Path, known: set[str]) -> list[Path]:
    """Copy a student's notebooks to where nbgrader looks. Return those that are no lesson."""
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir(parents=True)
    notebooks = sorted(folder.glob("*.ipynb"))
    for notebook in notebooks:
        if notebook.name in known:
            shutil.copy(notebook, target)
    return [notebook for notebook in notebooks if notebook.name not in known]


def grade(submissions: Path, kit: Path = KIT) -> pd.DataFrame:
    """The points of each student and lesson, given one folder of notebooks for each student."""
    students = sorted(folder for folder in submissions.iterdir() if folder.is_dir() and folder.name[0] != ".")
    if not students:
        raise ValueError(f"{submissions} holds no folders. Put each student's notebooks in a folder of their own.")
    grader = nbgrader(kit)
    known = {notebook.name for notebook in (kit / "students").glob("[0-9]*.ipynb")}
    rows = []
    for number, folder in enumerate(students):
        student = f"student{number}"  # nbgrader reads a name as a pattern
        target = kit / "grading" / "submitted" / student / ASSIGNMENT
        for stray in _hand_in(folder, target, known):
            rows.append({"student": folder.name, "lesson": stray.stem, "remark": "no lesson has this name"})
        handed_in = sorted(notebook.stem for notebook in target.iterdir())
        if not handed_in:
            rows.append({"student": folder.name, "remark": "no lesson was handed in"})
        elif not grader.autograde(ASSIGNMENT, student)["success"]:
            rows.append({"student": folder.name, "remark": "a notebook could not be read; grade by hand"})
        else:
            with grader.gradebook as book:
                for lesson in handed_in:
                    result = book.find_submission_notebook(lesson, ASSIGNMENT, student)
                    rows.append(
                        {"student": folder.name, "lesson": lesson, "points": result.score, "out_of": result.max_score}
                    )
    return pd.DataFrame(rows, columns=["student", "lesson", "points", "out_of", "remark"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m course.grade", description=__doc__)
    parser.add_argument("submissions", type=Path, help="a folder that holds one folder for each student")
    args = parser.parse_args()
    if not (KIT / "grading").exists():
        parser.error("there is no kit yet; run `make course` first")
    grades = grade(args.submissions)
    grades.to_csv(args.submissions / "grades.csv", index=False)
    print(grades.to_string(index=False, na_rep=""), f"\n\nSaved as {args.submissions / 'grades.csv'}")
