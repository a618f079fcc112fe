"""Every public name and method has a complete NumPy-style docstring, and its example runs."""

import doctest
import inspect
import re
from enum import EnumType

import matplotlib.pyplot as plt
import pytest
from numpydoc.docscrape import NumpyDocString, get_doc_object
from numpydoc.validate import validate

import empulse_nb
from website.reference import members

PUBLIC = {
    f"{module}.{name}": getattr(getattr(empulse_nb, module), name)
    for module in dir(empulse_nb)
    for name in dir(getattr(empulse_nb, module))
}
# numpydoc's checks that are about layout or optional sections, not about what a reader needs.
IGNORED = {
    "GL01",
    "GL02",
    "ES01",
    "SA01",
    "SA04",
    "SS03",
    "SS05",
    "SS06",
    "PR03",
    "PR06",
    "PR08",
    "RT02",
    "RT04",
    "YD01",
}


MEMBERS = {  # each once, under the class that defines it
    getattr(member, "fget", member).__qualname__.replace("<lambda>", name): member
    for thing in PUBLIC.values()
    if inspect.isclass(thing)
    for name, member in members(thing).items()
}


def faults(thing, also_ignored=()):
    errors = validate(get_doc_object(thing))["errors"]
    return [message for code, message in errors if code not in {*IGNORED, *also_ignored}]


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_is_documented(name):
    thing = PUBLIC[name]
    assert thing.__doc__ and "%(" not in thing.__doc__
    sections = NumpyDocString(inspect.cleandoc(thing.__doc__))
    assert sections["Examples"]
    if isinstance(thing, EnumType):  # its signature is that of Python's own machinery
        assert faults(thing, also_ignored=["PR01", "PR02"]) == []
    elif inspect.isclass(thing) or inspect.isroutine(thing):
        assert faults(thing) == []
    else:  # a ready-made metric, whose parameters are those of its cost matrix
        listed = {each.strip() for parameter in sections["Parameters"] for each in parameter.name.split(",")}
        needed = {thing.signature.spoken(symbol) for symbol in thing.signature.names.values()}
        assert needed | {"y_true", "y_score", "sample_weight", "pos_label"} <= listed
        assert sections["Returns"]
    if hasattr(thing, "fit"):
        assert sections["Attributes"] or hasattr(thing, "fit_resample")


@pytest.mark.parametrize("name", MEMBERS)
def test_a_public_method_is_documented(name):
    member = MEMBERS[name]
    assert member.__doc__ and "%(" not in member.__doc__
    if not isinstance(member, property):
        assert faults(member, also_ignored=["EX01"]) == []


@pytest.mark.parametrize("name", [*PUBLIC, *(name for name, m in MEMBERS.items() if ">>>" in (m.__doc__ or ""))])
def test_its_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (PUBLIC | MEMBERS)[name].__doc__ or ""
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(example)
    plt.close("all")
    assert result.attempted and not result.failed


@pytest.mark.parametrize("module", dir(empulse_nb))
def test_completion_offers_the_public_names_only(module):
    module = getattr(empulse_nb, module)
    assert dir(module) == sorted(module.__all__) and module.__doc__


@pytest.mark.parametrize("name", [name for name, thing in PUBLIC.items() if callable(thing)])
def test_a_signature_is_readable(name):
    assert not re.search(r"numpy\.|_Supports|collections\.abc", str(inspect.signature(PUBLIC[name])))
