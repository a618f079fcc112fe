"""Write README.md, build the site in _docs/ with Quarto, and fail if anything in it is broken."""

import argparse
import shutil
import sys

from course import lessons
from website import NBS, ROOT, check, quarto
from website.pages import readme
from website.stage import stage_kit, stage_site

STAGE = ROOT / "_proc"
SITE = ROOT / "_docs"

parser = argparse.ArgumentParser(prog="python -m website", description=__doc__)
parser.add_argument("pages", nargs="*", help="build only these, unchecked, for a quick look: 09_metrics/02_metric")
args = parser.parse_args()

landing = readme(NBS / "index.ipynb")
if (ROOT / "README.md").read_text(encoding="utf-8") != landing:
    (ROOT / "README.md").write_text(landing, encoding="utf-8")
for folder in (STAGE, SITE):
    shutil.rmtree(folder, ignore_errors=True)
stage_site(STAGE, lessons())
if not args.pages:
    stage_kit(STAGE / "course")
for target in [f"{page}.md" for page in args.pages] or ["."]:
    quarto(STAGE, target)
shutil.move(STAGE / "_site", SITE)
if not args.pages:
    found = check.problems(SITE)
    if found:
        sys.exit("\n".join([*found, f"The site has {len(found)} problems."]))
print(f"The site is in {SITE.name}/. Serve it with: python -m http.server -d {SITE.name} -b 127.0.0.1")
