"""Exports decide as `predict` does, on rows that their own check has not seen."""

import sqlite3

import duckdb
import numpy as np
import onnx
import pandas as pd
import polars as pl
import pytest
from export_cases import CASES, COSTS, FILLED, HOME, X, Y, assert_same, awkward, examples, fitted, text_table
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from empulse_nb import models
from empulse_nb.deploy import export, to_onnx, to_sql
from empulse_nb.deploy.graph import run_graph
from empulse_nb.deploy.sql import run_query

ENGINES = ["duckdb", "sqlite", "onnx"]
# Large queries are slow to plan, and add no operation that the small ones lack. `postgres.py` runs them all.
ONLY = dict.fromkeys(["network", "auto forest", "uplift of amounts", "hazards", "amounts", "overlap"], ("onnx",))
ONLY |= dict.fromkeys(["uplift", "capped amounts", "risks", "auto", "card within overlap"], ("sqlite", "onnx"))


def score(model, training, rows, engine):
    if engine == "onnx":
        graph = to_onnx(model, training)
        onnx.checker.check_model(graph, full_check=True)
        return run_graph(graph, rows)
    return run_query(to_sql(model, training, table="my table", dialect=engine), rows, "my table", engine)


@pytest.mark.parametrize(
    ("name", "engine"), [(name, engine) for name in CASES for engine in ENGINES if engine in ONLY.get(name, ENGINES)]
)
def test_new_rows_get_the_same_answers(name, engine):
    model = fitted(name)
    training = examples(name)[:200]
    rows = awkward(training.columns)
    result = score(model, training, rows, engine)
    assert_same(model, rows, result)
    assert result["decision"].nunique() > 1 or name == "constant"


@pytest.mark.parametrize("engine", ENGINES)
def test_unknown_values_are_counted_and_a_bad_cost_decides_nothing(engine):
    rows = X.dropna()[:6].reset_index(drop=True)
    rows.loc[1, [HOME, "branch"]] = "boat"
    rows.loc[2, ["income", "rate"]] = np.nan  # only the income had gaps in training
    rows.loc[3, "amount"] = np.nan
    rows.loc[4, "amount"] = -1.0
    rows.loc[5, "rate"] = np.inf
    result = score(fitted("scorecard"), X, rows, engine)
    assert result["unknown"].tolist() == [0, 2, 1, 1, 0, 1]
    assert result["decision"].isna().tolist() == result["gain"].isna().tolist() == [0, 0, 0, 1, 1, 0]
    assert result["risk"].notna().all() and result["points"].notna().all()


@pytest.mark.parametrize("engine", ENGINES)
def test_a_linear_model_does_not_decide_on_a_gap(engine):
    rows = FILLED[:2].assign(rate=[0.1, np.nan])
    decisions = score(fitted("logit"), FILLED, rows, engine)["decision"]
    assert decisions.replace("", None).isna().tolist() == [False, True]


@pytest.mark.parametrize("engine", ENGINES)
def test_numbers_and_dates_as_text_and_nullable_types(engine):
    model, table = text_table()
    assert_same(model, table, score(model, table, table, engine))


def test_arrays_polars_and_names_that_are_taken():
    model = models.CSTreeClassifier(**COSTS).fit(FILLED.to_numpy(), Y)
    assert [each.name for each in to_onnx(model, FILLED.to_numpy()).graph.input] == ["x0", "x1", "x2"]
    table = pl.DataFrame(
        {"decision": FILLED["rate"].to_numpy(), "v0": X["branch"].tolist(), "row": X["amount"].to_numpy()}
    )
    model = models.CSTreeClassifier(**COSTS).fit(table, Y)
    assert to_onnx(model, table).graph.output[0].name == "decision_"
    with duckdb.connect() as engine:
        engine.register("source", table.to_pandas().assign(key=range(len(X))))
        engine.execute("CREATE SCHEMA s; CREATE TABLE s.layer1 AS FROM source")
        result = engine.sql(to_sql(model, table, table="s.layer1", dialect="duckdb", keep=["key", "decision"])).df()
    assert list(result) == ["key", "decision", "decision_", "margin", "unknown"]
    assert result.sort_values("key")["decision_"].tolist() == model.predict(table).tolist()


def test_a_missing_column_is_an_error_in_sqlite():
    query = to_sql(fitted("logit"), FILLED, table="t", dialect="sqlite")
    with sqlite3.connect(":memory:") as connection, pytest.raises(sqlite3.OperationalError, match="rate"):
        FILLED.drop(columns="rate").to_sql("t", connection)
        connection.execute(query)


def test_a_rare_name_in_the_examples_stays_out():
    rows = X.assign(branch=["Ann Example", *X["branch"][1:]])
    assert "ann example" not in to_sql(fitted("auto"), rows, table="t", dialect="duckdb").lower()
    assert b"ann example" not in to_onnx(fitted("auto"), rows).SerializeToString().lower()


class Contrary(models.CSTreeClassifier):
    def predict(self, X):
        return 1 - super().predict(X)


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (LogisticRegression(), "LogisticRegression cannot be exported.*distil"),
        (Contrary(**COSTS), "Contrary cannot"),
        (models.CSThresholdClassifier(LogisticRegression(), **COSTS), "LogisticRegression cannot"),
        (models.CSRateClassifier(models.CSLogitClassifier(**COSTS)), "CSRateClassifier.*CSThresholdClassifier"),
        (make_pipeline(StandardScaler(), models.CSLogitClassifier(**COSTS)), "StandardScaler cannot"),
    ],
)
def test_other_models_are_refused_by_name(model, named):
    with pytest.raises(ValueError, match=named):
        to_onnx(model.fit(FILLED, Y), FILLED)


def test_bad_input_is_refused(monkeypatch):
    model = fitted("auto")
    with pytest.raises(NotFittedError):
        to_onnx(models.CSTreeClassifier(), X)
    with pytest.raises(ValueError, match=r"'branch' of X lacks 1 of the levels.*training table"):
        to_onnx(model, X[X["branch"] != "b3"])
    with pytest.raises(ValueError, match="those that fit had"):
        to_onnx(model, X.iloc[:, ::-1])
    with pytest.raises(ValueError, match="dialect='oracle'"):
        to_sql(model, X, table="t", dialect="oracle")
    with pytest.raises(ValueError, match="table=''"):
        to_sql(model, X, table="", dialect="duckdb")
    with pytest.raises(ValueError, match="WithCostColumns"):
        to_onnx(models.ScorecardClassifier(fp_cost=50).fit(X, Y, fn_cost=X["amount"]), X)
    monkeypatch.setattr(export, "MOST_SQL", 10_000)
    with pytest.raises(ValueError, match=r"limit is 10,000.*to_onnx"):
        to_sql(model, X, table="t", dialect="postgres")
    with pytest.raises(ValueError, match="overlap_model="):
        to_sql(fitted("card within overlap"), X, table="t", dialect="postgres")


@pytest.mark.parametrize("method", ["predict", "predict_risk"])
def test_an_export_that_differs_is_withheld(monkeypatch, method):
    model = fitted("scorecard")
    right = getattr(model, method)
    monkeypatch.setattr(model, method, lambda rows: np.where(np.arange(len(rows)) == 7, 1 - right(rows), right(rows)))
    for call in (lambda: to_onnx(model, X), lambda: to_sql(model, X, table="t", dialect="sqlite")):
        with pytest.raises(ValueError, match="in 1 of 900 rows of X, first at position 7"):
            call()


def test_the_examples_are_left_alone():
    rows = X.copy()
    to_sql(fitted("tree"), rows, table="t", dialect="sqlite")
    pd.testing.assert_frame_equal(rows, X)


def test_free_text_is_refused_by_name():
    rng = np.random.default_rng(0)
    sentence = "the customer called about a late bill and was told to wait for our new offer next week"
    words = sentence.split()
    notes = [" ".join([*rng.choice(words, 9), "angry" if event else "content"]) for event in Y]
    table = FILLED.assign(note=notes)
    model = models.AutoCSClassifier(candidates=["logit"], cv=2, **COSTS).fit(table, Y)
    with pytest.raises(ValueError, match="Column 'note', which is read as sentences, cannot be exported"):
        to_onnx(model, table)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_scorecard_needs_no_examples_of_its_levels(engine):
    table = X.assign(town=[f"t{k}" for k in np.random.default_rng(0).zipf(1.3, len(X)).clip(max=200)])
    model = models.ScorecardClassifier(**COSTS).fit(table, Y)
    assert_same(model, table, score(model, table.dropna()[:2], table, engine))


def test_the_examples_may_hold_the_kept_columns():
    options = {"table": "t", "dialect": "sqlite", "keep": ["id", "rate"]}
    with_key = X.assign(id=np.arange(len(X)))
    assert to_sql(fitted("scorecard"), with_key, **options) == to_sql(fitted("scorecard"), X, **options)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_linear_student_reads_the_raw_table(engine):
    student = models.distil(fitted("auto"), X, models.CSLogitClassifier())
    assert_same(student, awkward(X.columns), score(student, X, awkward(X.columns), engine))
    assert list(export.features_of(student, X.assign(id=1), ["id", "branch"])) == list(X)
