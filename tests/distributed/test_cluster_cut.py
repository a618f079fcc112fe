import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client
from scipy.optimize import OptimizeResult

from empulse_nb.actions import CostTable
from empulse_nb.distributed import DaskCSBoostClassifier, DaskCSLogitClassifier, dask_classifier
from empulse_nb.metrics import CostMatrix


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
@pytest.mark.parametrize("room", [0, 10**6], ids=["in bins", "on one worker"])
def test_a_linear_model_on_a_cluster_does_not_lose_to_a_blanket_policy(client, intercept, expected, room, monkeypatch):
    monkeypatch.setattr(dask_classifier, "worker_room", lambda: room)
    X = da.arange(1.0, 7, chunks=2)[:, None]
    y = np.array([0, 0, 0, 0, 1, 1])
    spread = np.arange(1.0, 7).std()
    standardised = np.array([intercept + 3.5, spread])  # the margin is intercept + x
    model = DaskCSLogitClassifier(optimize_fn=lambda *_: OptimizeResult(x=standardised))
    assert model.fit(X, y, fp_cost=1, fn_cost=5).predict(X).compute().tolist() == expected
    assert model.fallback_ == ("best cut" if intercept == -50 else None)


both_models = pytest.mark.parametrize("make", [DaskCSLogitClassifier, DaskCSBoostClassifier])


@both_models
@pytest.mark.parametrize("named", [True, False], ids=["groups", "copies"])
def test_noise_on_a_cluster_gets_the_blanket_policy(client, make, named):
    rng = np.random.default_rng(0)
    customer = np.tile(np.arange(300), 4)
    X = rng.normal(size=(300, 20))[customer] + named * 0.01 * rng.normal(size=(1200, 20))
    y = (rng.random(300) < 0.3)[customer]
    groups = da.from_array(customer, chunks=700) if named else None
    model = make(fp_cost=1, fn_cost=5).fit(da.from_array(X, chunks=(400, -1)), y, groups=groups)
    assert model.fallback_ == "blanket policy"
    assert model.predict(rng.normal(size=(1000, 20))).mean() > 0.99


@both_models
def test_a_cluster_takes_every_form_of_costs(client, make):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = np.where(X[:, 0] + rng.normal(0, 0.5, 300) > 0, "fraud", "legit")
    amount = rng.uniform(1, 5, 300)
    lazy = da.from_array(X, chunks=(100, -1))
    expected = make(fp_cost=1, pos_label="fraud").fit(lazy, y, fn_cost=amount).predict(X)
    matrix = CostMatrix().add_fp_cost(1).add_fn_cost("amount")
    table = CostTable({"legit": {"legit": 0, "fraud": "amount"}, "fraud": {"legit": 1, "fraud": 0}})
    for model in make(loss=matrix, pos_label="fraud"), make(loss=table):
        assert np.array_equal(model.fit(lazy, y, amount=amount).predict(X), expected)


@both_models
def test_a_cluster_reads_a_sorted_frame_as_one_process_does(client, make):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": np.sort(rng.normal(size=900)), "customer_id": rng.permutation(900)})
    y = (rows.x + rng.normal(0, 0.5, 900) > 0).to_numpy()
    model = make(fp_cost=1, fn_cost=2).fit(dd.from_pandas(rows, npartitions=3), y)
    assert model.columns_.equals(make(fp_cost=1, fn_cost=2).fit(rows, y).columns_)
    assert np.mean(model.predict(dd.from_pandas(rows, npartitions=9)).compute() == y) > 0.8
    with pytest.raises(ValueError, match="customer_id"):
        model.fit(dd.from_pandas(rows.assign(customer_id=np.arange(900)), npartitions=3), y)
