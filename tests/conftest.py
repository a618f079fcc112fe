import matplotlib
import numpy as np
import pytest
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def same_draws():
    """Trees and samplers without a `random_state` draw from NumPy's global state."""
    np.random.seed(0)  # noqa: NPY002
