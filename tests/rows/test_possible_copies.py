"""The quick search for copies may merge too many rows, but must never miss a copy."""

import numpy as np
import pytest
from scipy import sparse

from empulse_nb.rows.folds import possible_copies


@pytest.mark.parametrize("hold", [np.ascontiguousarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_copies_share_a_number_wherever_they_stand(hold, dtype):
    for rng in map(np.random.default_rng, range(50)):
        X = rng.normal(size=(rng.integers(50, 4000), rng.integers(2, 60))).astype(dtype)
        original = rng.permutation(np.arange(len(X)).repeat(3))
        numbers = possible_copies(hold(X[original]))[original.argsort()].reshape(-1, 3)
        assert (numbers == numbers[:, :1]).all()
