import matplotlib
import numpy as np
import pytest
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# `make quick` leaves out what needs a cluster, a server or a subprocess, and the checks that repeat for every model.
SLOW_FOLDERS = {"distributed", "book", "migrations"}
SLOW_CLASSES = ("Conformance",)


def pytest_collection_modifyitems(items):
    for item in items:
        repeats = any(kind.__name__ in SLOW_CLASSES for kind in getattr(getattr(item, "cls", None), "__mro__", ()))
        if not repeats and item.path.parent.name not in SLOW_FOLDERS and item.path.stem != "test_reliability":
            item.add_marker(pytest.mark.quick)


@pytest.fixture(autouse=True)
def same_draws():
    """Trees and samplers without a `random_state` draw from NumPy's global state."""
    np.random.seed(0)  # noqa: NPY002
