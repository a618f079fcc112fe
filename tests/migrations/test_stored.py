"""What was stored opens again, in another process and in a later version, and gives the same answers."""

import gzip
import json
import pickle
import subprocess
import sys
import traceback
from importlib import import_module

import pytest
import skops.io
from packaging.version import parse
from stored import make

from empulse_nb import actions, distributed, metrics, models, samplers, uplift

RECORDS = json.loads((make.FOLDER / "answers.json").read_text())
RECORDS |= {path.stem: json.loads(path.read_text()) for path in make.FOLDER.glob("*.json") if path.stem != "answers"}
RECORDS |= {
    f"{path.parent.name}/{path.stem}": json.loads(path.read_text()) for path in make.FOLDER.glob("format_*/*.json")
}
REOPEN = """
import json, pickle, sys
from stored.make import answers
print(json.dumps({name: answers(thing) for name, thing in pickle.load(sys.stdin.buffer).items()}))
"""


def test_everything_public_is_stored():
    modules = (models, samplers, distributed, actions)
    public = {name for module in modules for name in module.__all__ if name[0].isupper()}
    public |= {name for name in uplift.__all__ if name.endswith("Policy")}
    names = {name.rpartition("/")[2] for name in RECORDS}
    assert public - {"Sampler"} | make.measures().keys() <= {*names, *(name.split("-")[0] for name in names)}
    pickles = {path.relative_to(make.FOLDER).as_posix() for path in make.FOLDER.rglob("*.pkl*")}
    assert {path.partition(".")[0] for path in pickles} == RECORDS.keys()


def read(name):
    plain = make.FOLDER / f"{name}.pkl"
    return plain.read_bytes() if plain.exists() else gzip.decompress((make.FOLDER / f"{name}.pkl.gz").read_bytes())


OPEN = {
    "pickle": lambda name: pickle.loads(read(name)),
    "skops": lambda name: skops.io.load(make.FOLDER / f"{name}.skops", trusted=models.trusted_types()),
}
FILES = [(name, "pickle") for name in RECORDS] + [(name, "skops") for name in RECORDS if name.startswith("format_")]


def broke_inside(error, libraries):
    """Whether one of these libraries raised the error while unpickling an object of its own."""
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    if any(module.startswith("empulse_nb") for module in modules) or "empulse_nb" in str(error):
        return False
    return any(modules[-1].startswith(library) or library in str(error) for library in libraries)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize(("name", "way"), FILES)
def test_stored_file_gives_its_stored_answers(name, way):
    guests = RECORDS[name]["guests"]
    versions = {guest: (parse(import_module(guest).__version__), parse(then)) for guest, then in guests.items()}
    if any(now < then for now, then in versions.values()):
        pytest.skip(f"It holds objects of {guests}, which an older version may misread.")
    try:
        thing = OPEN[way](name)
    except Exception as error:
        if broke_inside(error, [guest for guest, (now, then) in versions.items() if now > then]):
            pytest.skip(f"It holds objects of {guests}, which a newer version refuses to open: {error}")
        raise
    assert make.answers(thing) == pytest.approx(RECORDS[name]["answers"], rel=1e-6, abs=1e-9)
    assert make.answers(pickle.loads(pickle.dumps(thing))) == make.answers(thing)


@pytest.mark.parametrize("kind", [metrics.CostMatrix, actions.CostTable])
def test_stored_json_gives_its_stored_answers(kind):
    name = f"format_2/{kind.__name__}"
    costs = kind.from_dict(json.loads((make.FOLDER / f"{name}.costs").read_text()))
    assert make.answers(costs) == pytest.approx(RECORDS[name]["answers"], rel=1e-6)


def test_what_an_earlier_release_trusted_stays_trusted():
    assert set((make.FOLDER / "format_2" / "trusted_types.txt").read_text().split()) <= set(models.trusted_types())


def test_our_own_breakage_is_no_reason_to_skip():
    for stored in [b"cempulse_nb.models.logit\nGone\n.", b"cempulse_nb.gone\nGone\n."]:
        with pytest.raises((AttributeError, ImportError)) as caught:
            pickle.loads(stored)
        assert not broke_inside(caught.value, ["xgboost"])


def test_fresh_pickles_open_in_a_new_process():
    things = make.examples()
    run = [sys.executable, "-c", f"import sys; sys.path.insert(1, {str(make.FOLDER.parent)!r}){REOPEN}"]
    output = subprocess.check_output(run, input=pickle.dumps(things), cwd=make.FOLDER.parents[1])
    assert json.loads(output) == {name: make.answers(thing) for name, thing in things.items()}
