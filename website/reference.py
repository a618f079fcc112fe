"""The reference: a page for each public name, from its docstring as numpydoc reads it."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterable
from enum import Enum
from functools import cache
from typing import Any

from numpydoc.docscrape import NumpyDocString

import empulse_nb
from website import NBS, ROOT
from website.pages import fenced, markdown, split_title

# In the order of the work: describe, measure, train, decide. Where two share a name, the earlier one is meant.
_ORDER = (
    "metrics recipes lending models decisions actions uplift records deploy "
    "plots datasets optimizers samplers distributed"
)
MODULES = sorted(dir(empulse_nb), key=_ORDER.split().index)
STEPS = {
    "1. Describe the money": "metrics.CostMatrix actions.CostTable",
    "2. Learn": "models.AutoCSClassifier actions.BayesPolicy uplift.UpliftPolicy",
    "3. Get the gains": "decisions.expected_gain",
    "4. Choose": "decisions.target_list decisions.allocate",
    "5. Judge": "models.compare decisions.forecast uplift.check_campaign",
}
# The names that one needs only to write a strategy, an optimizer or a sampler of one's own
EXTENDING = re.compile(
    r"BaseMetric|MetricStrategy|Capability|Direction|Loss|LogitObjective|ElasticNetPenalty|objective_scale\w*"
    r"|Optimizer|Solver|Schedule|\w*Generation|Sampler"
)
# The names in `models` that are tools of this library, and no published method
TOOLS = re.compile(r"AutoRiskClassifier|WithCostColumns|[a-z_]+")


def _section(module: str, name: str) -> str:
    if EXTENDING.fullmatch(name):
        return "Extending"
    if module in ("optimizers", "samplers"):
        return "Methods of the literature"
    is_published = {"metrics": name != "Metric", "models": not TOOLS.fullmatch(name)}
    return "Methods of the literature" if is_published.get(module) else "More tools"


def public(module: str) -> dict[str, Any]:
    imported = getattr(empulse_nb, module)
    return {name: getattr(imported, name) for name in sorted(imported.__all__, key=str.lower)}


def address(module: str, name: str) -> str:
    return f"reference/{module}.{name}.md"


@cache
def _homes() -> dict[str, list[str]]:
    homes: dict[str, list[str]] = {}
    for module in MODULES:
        for name in public(module):
            homes.setdefault(name, []).append(module)
    return homes


def link_for(mention: str, page: str) -> str | None:
    """The reference page of a public name, written bare or after its module, as the given `page` means it."""
    module, _, name = mention.removeprefix("empulse_nb.").rpartition(".")
    homes = _homes().get(name, [])
    if module:
        return address(module, name) if module in homes else None
    own = [home for home in homes if re.search(rf"[_/]{home}[/.]", page)]
    meant = own or [home for home in homes if home != "distributed" or name[0].isupper()]  # `predict` is a method
    return address(meant[0], name) if meant else None


@cache
def _definitions() -> dict[str, dict[str, str]]:
    """For each top-level name, the modules that define it and the notebook that each comes from."""
    found: dict[str, dict[str, str]] = {}
    for path in sorted((ROOT / "empulse_nb").rglob("*.py")):
        text = path.read_text(encoding="utf-8")
        notebook = re.search(r"edit: \S*nbs/(\S+ipynb)", text)
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for node in ast.parse(text).body if notebook else []:
            for target in getattr(node, "targets", [getattr(node, "target", node)]):
                name = getattr(target, "id", getattr(target, "name", ""))
                found.setdefault(name, {})[module] = notebook[1]
    return found


def chapter(name: str, thing: Any) -> str:
    """The notebook that defines a public name."""
    places = _definitions()[name]
    return places.get(getattr(thing, "__module__", "")) or next(iter(places.values()))


class _Text(str):
    __repr__ = str.__str__


def signature(name: str, thing: Any) -> str:
    """How to call `thing`, with its defaults and its `*`, without annotations."""
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, BaseException | Enum)):
        return name
    parameters = []
    for parameter in inspect.signature(thing).parameters.values():
        default = parameter.default
        if inspect.isroutine(default):  # its repr would hold an address
            default = _Text(default.__name__)
        if parameter.name != "self":
            parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    return textwrap.fill(f"{name}{inspect.Signature(parameters)}", 88, subsequent_indent="    ", break_on_hyphens=False)


def _prose(lines: Iterable[str]) -> str:
    """Lines of a docstring as Markdown in which only backticks mean anything."""
    return re.sub(
        r"(``[^`]+``|`[^`]*`)|([<*$_\[@^~])", lambda found: found[1] or "\\" + found[2], "\n".join(lines)
    ).strip()


def _entries(entries: Iterable[Any]) -> str:
    listed = []
    for name, kind, lines in entries:
        term = " ".join(filter(None, [name and f"**`{name}`**", kind and f"[{_prose([kind])}]{{.kind}}"]))
        listed.append(f"{term}\n:   {textwrap.indent(_prose(lines), '    ').lstrip()}")
    return "\n\n".join(listed)


def _session(text: str) -> str:
    """Lines of a doctest as code that can be copied and run, with what it prints as comments."""
    lines = [line[4:] if re.match(r"(>>>|\.\.\.)( |$)", line) else f"# {line}" for line in text.splitlines()]
    return fenced("\n".join(lines), "python")


def _examples(lines: list[str]) -> str:
    paragraphs = re.split(r"\n\n+", "\n".join(lines))
    code = [re.sub(r" +# doctest:.*", "", text) for text in paragraphs]
    return "\n\n".join(_session(text) if text.startswith(">>>") else _prose([text]) for text in code)


def docstring(thing: Any, heading: str = "## {}") -> str:
    """The docstring as Markdown, with each section under a `heading`."""
    doc = NumpyDocString(inspect.getdoc(thing) or "")
    sections = {name: _entries(doc[name]) for name in ("Parameters", "Returns", "Yields", "Attributes", "Raises")}
    sections["See also"] = ", ".join(f"`{name}`" for names, _ in doc["See Also"] for name, _ in names)
    sections |= {name: _prose(doc[name]) for name in ("Notes", "References")}
    sections["Examples"] = _examples(doc["Examples"])
    parts = [_prose(doc["Summary"]), _prose(doc["Extended Summary"])]
    parts += [f"{heading.format(name)}\n\n{text}" for name, text in sections.items() if text]
    return "\n\n".join(filter(None, parts))


def members(cls: type) -> dict[str, Any]:
    """The public methods and properties that a class has from this package, inherited ones included."""
    found = {}
    for owner in reversed(cls.__mro__):
        for name, member in vars(owner).items():
            found.pop(name, None)
            ours = owner.__module__.startswith("empulse_nb.") and not re.fullmatch("_.*|set_.*_request", name)
            is_method = inspect.isroutine(member) and not inspect.isbuiltin(member)  # a default such as `print`
            if ours and (is_method or isinstance(member, property)):
                found[name] = getattr(owner, name)
    return dict(sorted(found.items(), key=lambda item: (item[0] != "fit", item[0])))


def _members(cls: type) -> list[str]:
    found = members(cls)
    properties = [(name, "", [inspect.getdoc(m) or ""]) for name, m in found.items() if isinstance(m, property)]
    parts = ["## Properties", _entries(properties)] if properties else []
    methods = {name: member for name, member in found.items() if not isinstance(member, property)}
    parts += ["## Methods"] if methods else []
    for name, method in methods.items():
        parts += [f"### {_prose([name])}", fenced(signature(name, method), "python"), docstring(method, "**{}**")]
    return parts


def entry(module: str, name: str, thing: Any) -> str:
    notebook = chapter(name, thing)
    title = name if _homes()[name][0] == module else f"{module}.{name}"
    parts = [
        f"# {_prose([title])}",
        f"> `from empulse_nb.{module} import {name}`",
        fenced(signature(name, thing), "python"),
    ]
    parts.append(f"Chapter: [{split_title(markdown(NBS / notebook))[0]}](../{notebook})")
    parts.append(docstring(thing))
    parts += _members(thing) if inspect.isclass(thing) else []
    return "\n\n".join(parts) + "\n"


def _listing(heading: str, places: Iterable[tuple[str, str]]) -> list[str]:
    """A heading, and under it each public name with the first paragraph of its docstring."""
    lines = []
    for module, name in places:
        summary = " ".join(docstring(public(module)[name]).partition("\n\n")[0].split())
        lines.append(f"[`{name}`]({address(module, name)})\n:   {summary}")
    return [heading, *lines] if lines else []


def _index() -> str:
    """Every public name once: the five steps, then the other tools, the published methods, and what extends them."""
    rest = [(module, name) for module in MODULES for name in public(module)]
    parts = ["# Reference\n\n> Every public name, with its parameters, an example and the chapter that derives it."]
    parts.append("## The five steps\n\nMost work needs only these.")
    for step, paths in STEPS.items():
        places = [place for path in paths.split() for place in rest if ".".join(place) == path]
        parts += _listing(f"### {step}", places)
        rest = [place for place in rest if place not in places]
    for section in ("More tools", "Methods of the literature", "Extending"):
        parts.append(f"## {section}")
        for module in MODULES:
            parts += _listing(f"### {module}", [p for p in rest if p[0] == module and _section(*p) == section])
    return "\n\n".join(parts) + "\n"


def sidebars() -> dict[str, list[str]]:
    """The pages of each module. One sidebar for them all would triple the time of a build."""
    return {module: [address(module, name) for name in public(module)] for module in MODULES}


def pages() -> dict[str, str]:
    """The text of an index of all public names, and of a page for each."""
    things = [(module, name, thing) for module in MODULES for name, thing in public(module).items()]
    return {"reference.md": _index()} | {
        address(module, name): entry(module, name, thing) for module, name, thing in things
    }
