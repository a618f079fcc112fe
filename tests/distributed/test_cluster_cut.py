import dask.array as da
import numpy as np
import pytest
from dask.distributed import Client
from scipy.optimize import OptimizeResult

from empulse_nb.distributed import DaskCSLogitClassifier


@pytest.fixture(scope="module")
def client():
    settings = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, threads_per_worker=1, **settings) as running:
        yield running


@pytest.mark.parametrize(
    "intercept, expected",
    [(-50.0, [0, 0, 0, 0, 1, 1]), (-3.5, [0, 0, 0, 1, 1, 1])],
    ids=["a losing boundary is moved", "a winning one stays"],
)
def test_a_linear_model_on_a_cluster_does_not_lose_to_a_blanket_policy(client, intercept, expected):
    X = da.arange(1.0, 7, chunks=2)[:, None]
    y = np.array([0, 0, 0, 0, 1, 1])
    spread = np.arange(1.0, 7).std()
    standardised = np.array([intercept + 3.5, spread])  # the margin is intercept + x
    model = DaskCSLogitClassifier(optimize_fn=lambda *_: OptimizeResult(x=standardised))
    assert model.fit(X, y, fp_cost=1, fn_cost=5).predict(X).compute().tolist() == expected
