"""Bundled, generated and downloaded data. Downloads come from a server on this machine, in files written here."""

import gzip
import hashlib
import io
import json
import pickle
import threading
import urllib.request
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from empulse_nb import datasets
from empulse_nb.datasets import download
from empulse_nb.datasets.download import SOURCES
from empulse_nb.lending import loan_parameters
from empulse_nb.metrics import Cost, Metric, cost_loss

pytestmark = pytest.mark.filterwarnings("ignore:Retry downloading", "ignore:A network error", "ignore:Invalid cache")
OFFLINE = [getattr(datasets, name) for name in datasets.__all__ if name.startswith(("load_", "make_"))]


@pytest.mark.parametrize("load", OFFLINE)
def test_backends_give_the_same_split(load):
    expected = load().numeric().split()[1]
    for backend, kind in (("pandas", pd.DataFrame), (pl, pl.DataFrame), ("pyarrow", pa.Table)):
        dataset = load(backend=backend)
        assert isinstance(dataset.data, kind)
        test = dataset.numeric().split()[1]
        assert_array_equal(test.data, expected.data)
        assert_array_equal(test.target, expected.target)


@pytest.mark.parametrize("load", OFFLINE)
def test_the_matrix_and_the_plain_costs_agree(load):
    test = pickle.loads(pickle.dumps(load())).split()[1]
    acts = np.arange(len(test.target)) % 2
    by_matrix = Metric(test.cost_matrix, Cost())(test.target, acts, **test.instance_costs)
    assert by_matrix == pytest.approx(cost_loss(test.target, acts, normalize=True, **test.costs))


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_a_split_keeps_each_row_whole(backend):
    whole = datasets.make_fraud(2000, backend=backend)
    parts = whole.split(0.25, random_state=3)

    def rows(d):
        assert_array_equal(d.data["amount"], d.instance_costs["amount"])
        return list(zip(d.instance_costs["amount"], np.asarray(d.target), d.true_probability))

    assert [len(part.target) for part in parts] == [1500, 500]
    assert sorted(rows(parts[0]) + rows(parts[1])) == sorted(rows(whole))


def test_a_split_keeps_a_campaign_whole():
    whole = datasets.make_campaign(2000, n_arms=3, assignment="risk")

    def rows(d):
        columns = [d.data[:, 0], d.target, d.treatment, d.money["value"], d.true_probability]
        return list(zip(*columns, *d.propensity.values(), *d.true_outcomes.values()))

    train, test = whole.numeric().split()
    assert sorted(rows(train) + rows(test)) == sorted(rows(whole.numeric()))
    train, test = datasets.load_insurance_take_up().numeric().split()
    assert len(test.groups) == len(test.target) and not set(train.groups) & set(test.groups)


@pytest.mark.parametrize("assignment", ["random", "risk"])
def test_generated_arms_follow_the_propensity(assignment):
    campaign = datasets.make_campaign(30_000, n_arms=3, holdout=0.2, assignment=assignment)
    for arm, chance in campaign.propensity.items():
        got = campaign.treatment == arm
        assert_array_equal(campaign.true_probability[got], campaign.true_outcomes[arm][got])
        for rows in np.array_split(np.argsort(chance, kind="stable"), 3):
            assert got[rows].mean() == pytest.approx(chance[rows].mean(), abs=0.02)


def test_changing_one_copy_leaves_the_next_alone():
    first = datasets.load_german_credit()
    first.cost_matrix.set_default(fn_cost=50)
    assert (first.costs["fn_cost"], datasets.load_german_credit().costs["fn_cost"]) == (50, 5)


@pytest.mark.parametrize("make", [datasets.make_campaign, datasets.make_churn, datasets.make_fraud])
def test_generated_labels_follow_the_true_probability(make):
    dataset = make(50_000, random_state=1)
    for rows in np.array_split(np.argsort(dataset.true_probability), 5):
        p = dataset.true_probability[rows]
        assert abs(dataset.target.to_numpy()[rows].sum() - p.sum()) < 4 * np.sqrt(p @ (1 - p))
    assert not make(50, random_state=1).data.equals(make(50, random_state=2).data)
    with pytest.raises(ValueError, match="n_samples"):
        make(0)


@given(st.lists(st.floats(1, 1e6), min_size=1, max_size=5), st.floats(0, 1))
def test_loan_costs_scale_with_the_unit_of_money(amounts, rate):
    euros, cents = (loan_parameters(np.multiply(amounts, unit), rate)["fp_cost"] for unit in (1, 100))
    assert_allclose(100 * euros, cents, atol=1e-6)


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path not in self.server.files:
            return self.send_error(404)
        body = self.server.files[self.path]
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:-5] if self.server.hangs_up and "api" not in self.path else body)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    """A local server that answers every request made through urllib, whatever host it names."""
    server = HTTPServer(("127.0.0.1", 0), Publisher)
    server.files, server.requests, server.hangs_up = {}, [], False
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    class Redirect:
        def open(self, request, *args):
            path = urlsplit(getattr(request, "full_url", request)).path
            return direct.open(f"http://127.0.0.1:{server.server_port}{path}")

    monkeypatch.setattr(urllib.request, "_opener", Redirect())
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # the pause between retries
    monkeypatch.setenv("EMPULSE_DATA_HOME", str(tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.shutdown()
    server.server_close()


def as_openml(number, text, target):
    """The answers that OpenML gives for a table."""
    header, rows = text.split("\n", 1)
    kinds = {
        n: "numeric" if c.dtype.kind in "if" else "string"
        for n, c in pd.read_csv(io.StringIO(text), na_values="?").items()
    }
    kinds |= {target: "{-1,0,1}"} if target else {}
    arff = "".join(
        ["@relation t\n", *(f"@attribute {n} {kind}\n" for n, kind in kinds.items()), "@data\n", rows]
    ).encode()
    flags = {"is_ignore": "false", "is_row_identifier": "false", "number_of_missing_values": "0"}
    features = [
        {
            "index": i,
            "name": n,
            "data_type": "nominal" if n == target else kinds[n],
            "is_target": str(n == target).lower(),
        }
        | flags
        for i, n in enumerate(header.split(","))
    ]
    about = {"status": "active", "format": "ARFF", "description": "", "md5_checksum": hashlib.md5(arff).hexdigest()}
    about |= {"url": "http://127.0.0.1/data/v1/download/1", "file_id": "1"}
    answers = {
        number: {"data_set_description": about},
        f"features/{number}": {"data_features": {"feature": features}},
        f"qualities/{number}": {"data_qualities": {"quality": []}},
    }
    return {f"/api/v1/json/data/{k}": json.dumps(v).encode() for k, v in answers.items()} | {
        "/data/v1/download/1": arff
    }


def numbered(prefix, count, label, *rows):
    """A wide table in which only the first column and the label vary."""
    lines = [
        [*(f"{prefix}{i + 1}" for i in range(count)), label],
        *([first, *["1"] * (count - 1), y] for first, y in rows),
    ]
    return "".join(",".join(line) + "\n" for line in lines)


GERMAN = "{}\n1 1 1 1 400 {ones}1\n1 1 1 1 800 {ones}0\n".format(" ".join("abcdefghijklmnopqrstu"), ones="1 " * 15)
PAKDD = "AGE\tPERSONAL_NET_INCOME\tTARGET_LABEL_BAD=1\n30\t1000\t0\n40\t9000\t1\n50\tN\tN\n60\t100\t1\n"
TELCO = "customerID,MonthlyCharges,TotalCharges,Churn\na,10,5,No\nb,20,5,Yes\nc,30, ,No\n"
KAGGLE = "SeriousDlqin2yrs,DebtRatio,MonthlyIncome\n0,0.1,1000\n1,0.1,9000\n0,2,10\n0,0.1,?\n"
# For each set: a file with one non-event and one event, OpenML's target, the features kept, and fn_cost - tp_cost.
FILES = {
    "iranian_churn": ("Call  Failure,Customer Value,Churn\n8,100,0\n0,200,1\n", None, 1, [27.5, 56]),
    "telco_customer_churn": (TELCO, None, 2, [120, 240]),
    "kddcup09_churn": (numbered("Var", 230, "CHURN", ("?", "-1"), ("2", "1")), "CHURN", 230, 56),
    "south_german_credit": (GERMAN, None, 20, [300, 600]),
    "default_credit_card_clients": (numbered("x", 23, "y", ("400", "0"), ("800", "1")), "y", 23, [300, 600]),
    "home_equity": ("BAD,LOAN,JOB\n0,400,?\n1,800,Office\n", None, 2, [300, 600]),
    "give_me_some_credit": (KAGGLE, "SeriousDlqin2yrs", 2, [2250, 18750]),
    "credit_scoring_pakdd": (PAKDD, None, 2, [742.5, 6187.5]),
    "credit_card_fraud": ("V1,Amount,Class\n0.5,30,'0'\n0.1,70,'1'\n", "Class", 2, [20, 60]),
    "ieee_fraud_detection": ("TransactionID,isFraud,TransactionAmt\n1,0,30\n2,1,70\n", "isFraud", 1, [20, 60]),
    "kdd98": ("AGE,CONTROLN,TARGET_B,TARGET_D\n ,1,0,0\n60,2,1,10\n", None, 1, [-0.68, 9.32]),
}  # fmt: skip


@pytest.fixture
def publish(server, monkeypatch):
    """Put a set's file on the server, and return the function that fetches it."""

    def publish(key, text=None):
        source, text = SOURCES[key], text or FILES[key][0]
        if isinstance(source.location, int):
            server.files |= as_openml(source.location, text, FILES[key][1])
        else:
            body = gzip.compress(text.encode()) if source.filename.endswith(".gz") else text.encode()
            if source.member:
                with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
                    archive.writestr("readme.txt", "Not the table.")
                    archive.writestr(source.member, body)
                body = buffer.getvalue()
            server.files[urlsplit(source.location).path] = body
            monkeypatch.setitem(SOURCES, key, replace(source, sha256=hashlib.sha256(body).hexdigest()))
        return getattr(datasets, f"fetch_{key}")

    return publish


@pytest.mark.parametrize("key", SOURCES)
def test_each_set_is_downloaded_once_and_priced(key, publish, server):
    fetch = publish(key)
    dataset = fetch()
    assert dataset.target.tolist() == [0, 1]
    assert dataset.data.shape == (2, FILES[key][2])
    assert_allclose(dataset.costs["fn_cost"] - dataset.costs["tp_cost"], FILES[key][3])
    server.requests.clear()
    assert fetch().data.equals(dataset.data) and not server.requests
    assert pickle.loads(pickle.dumps(fetch)) is fetch


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_a_missing_category_stays_missing(backend, publish):
    dataset = publish("home_equity")(backend=backend).numeric()
    assert dataset.feature_names == ["loan", "job_Office"]
    assert dataset.data.tolist() == [[400, 0], [800, 1]]


@pytest.mark.parametrize("key", ["iranian_churn", "home_equity"])
class TestFailures:
    def test_an_interrupted_download_leaves_nothing(self, key, publish, server, tmp_path):
        fetch, server.hangs_up = publish(key), True
        with pytest.raises(OSError, match="Could not download"):
            fetch()
        assert not list(tmp_path.iterdir())
        server.hangs_up = False
        assert len(fetch().target) == 2

    def test_a_changed_file_is_refused(self, key, publish, server, tmp_path):
        fetch = publish(key)
        server.files[list(server.files)[-1]] += b"\n"
        with pytest.raises(OSError, match="checksum"):
            fetch()
        assert not list(tmp_path.iterdir())

    def test_an_absent_publisher_is_explained(self, key, server):
        with pytest.raises(OSError, match="Check the connection"):
            getattr(datasets, f"fetch_{key}")()

    def test_nothing_is_asked_for_in_vain(self, key, publish, server):
        with pytest.raises(OSError, match="download_if_missing=True"):
            publish(key)(download_if_missing=False)
        with pytest.raises(ValueError, match="backend"):
            publish(key)(backend="spark")
        assert not server.requests

    def test_another_layout_is_refused(self, key, publish):
        with pytest.raises(OSError, match="not laid out as expected"):
            publish(key, "a,b\n1,2\n")()


def test_a_damaged_cache_is_replaced(publish, tmp_path):
    fetch = publish("telco_customer_churn")
    (tmp_path / SOURCES["telco_customer_churn"].filename).write_text("half a fi")
    assert len(fetch().target) == 2


def test_the_argument_wins_over_the_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("EMPULSE_DATA_HOME", str(tmp_path / "a" / "b"))
    assert datasets.get_data_home() == tmp_path / "a" / "b"
    assert datasets.get_data_home(tmp_path / "c") == tmp_path / "c"
    assert (tmp_path / "a" / "b").is_dir() and (tmp_path / "c").is_dir()


def test_columns_whose_names_differ_only_in_a_dash_become_one():
    table = pd.DataFrame({"TransactionAmt": [10.0, 20, 30], "id_01": [0.0, None, 1], "id-01": [None, 5.0, None]})
    fraud = download.parse(SOURCES["ieee_fraud_detection"], table.assign(isFraud=[0, 1, None]))
    assert fraud.data.to_dict("list") == {"transaction_amt": [10, 20], "id_01": [0, 5]}
