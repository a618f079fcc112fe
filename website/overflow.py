"""Open the built site in a browser, and fail if a page or a slide does not fit, or a search misses its page."""

import argparse
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import Page, sync_playwright
from playwright.sync_api import TimeoutError as BrowserTimeout

from website import ROOT
from website.stage import reading_path

SITE = ROOT / "_docs"
HOST = "http://localhost"
SEARCHES = {
    "churn budget": "case_churn",
    "uplift budget": "uplift",
    "fraud threshold": "fraud",
    "CostMatrix": "CostMatrix",
}
VIEWS = {"desktop": (1280, "screen"), "phone": (390, "screen"), "print": (720, "print")}

# Code must never be cut off. A table or a formula may scroll on a narrow screen, where a shadow shows that it does.
PAGE_FAULTS = """() => {
  const wide = element => element.scrollWidth > element.clientWidth + 2;
  const faults = wide(document.documentElement) ? ["the page is wider than the window"] : [];
  for (const element of document.querySelectorAll("main div.sourceCode, main pre.sourceCode, #TOC a"))
    if (wide(element)) faults.push("cut off: " + element.textContent.trim().slice(0, 50));
  if (innerWidth > 1000)
    for (const formula of document.querySelectorAll("main math[display=block]"))
      if (wide(formula)) faults.push("a formula scrolls: " + formula.textContent.slice(0, 50));
  if (innerWidth > 1000)
    for (const table of document.querySelectorAll("main table.table"))
      if (wide(table)) faults.push("a table hides a column: " + table.textContent.trim().slice(0, 50));
  return faults;
}"""
SLIDE_FAULTS = """() => Reveal.getSlides().flatMap((slide, number) => {
  Reveal.slide(number);
  const tall = slide.scrollHeight > Reveal.getConfig().height + 5;
  const wide = [slide, ...slide.querySelectorAll("pre, div.sourceCode")].some(e => e.scrollWidth > e.clientWidth + 5);
  const scrolls = [...slide.querySelectorAll("pre code")].some(e => e.scrollHeight > e.clientHeight + 5);
  return tall || wide || scrolls ? [`slide ${number + 1} does not fit`] : [];
})"""


def page_faults(tab: Page, path: Path) -> list[str]:
    tab.goto(path.as_uri())
    tab.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    found = []
    for view, (width, media) in VIEWS.items():
        tab.set_viewport_size({"width": width, "height": 800})
        tab.emulate_media(media=media)
        found += [f"{view}: {fault}" for fault in tab.evaluate(PAGE_FAULTS)]
    return found


def slide_faults(tab: Page, path: Path) -> list[str]:
    tab.set_viewport_size({"width": 1280, "height": 720})
    tab.emulate_media(media="screen")
    tab.goto(path.as_uri())
    tab.wait_for_function("Reveal.isReady()")
    return tab.evaluate(SLIDE_FAULTS)


def search_faults(tab: Page) -> list[str]:
    """Type each query into the search box. A browser lets it read its index from a server only, so we play one."""
    tab.route(f"{HOST}/**", lambda route: route.fulfill(path=SITE / urlsplit(route.request.url).path.lstrip("/")))
    tab.set_viewport_size({"width": 1280, "height": 800})
    found = []
    for query, page in SEARCHES.items():
        tab.goto(f"{HOST}/index.html")
        tab.click("#quarto-search button")
        tab.locator(".aa-Input").fill(query)
        with suppress(BrowserTimeout):
            tab.wait_for_selector(".search-result-link", timeout=10_000)
        links = tab.locator(".search-result-link").evaluate_all("links => links.map(link => link.href)")
        if not any(page in link for link in links[:5]):
            found.append(f"A search for {query!r} does not lead with {page}, but {links[:5]}")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m website.overflow", description=__doc__)
    parser.add_argument("--all", action="store_true", help="also the implementation notes and the whole reference")
    args = parser.parse_args()
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if browser is None:
        sys.exit("This needs Chromium or Chrome on PATH.")
    patterns = ["*.html", "tutorials/*.html", "teaching/*.html", "guide/*.html", "reference/*Auto*.html"]
    patterns += [name.replace(".md", ".html") for name in reading_path()]
    patterns += ["[0-9]*/**/*.html", "reference/*.html"] if args.all else []
    pages = sorted({path for pattern in patterns for path in SITE.glob(pattern)})
    slides = sorted(SITE.glob("course/slides/*.html"))
    found = []
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=browser).new_page()
        for path in pages + slides:
            faults = slide_faults(tab, path) if path in slides else page_faults(tab, path)
            found += [f"{path.relative_to(SITE)}: {fault}" for fault in faults]
        found += search_faults(tab) if pages else []
    if found or not pages:
        sys.exit("\n".join(found) or "There is no site. Run `make docs` first.")
    print(f"{len(pages)} pages and {len(slides)} sets of slides fit.")


if __name__ == "__main__":
    main()
