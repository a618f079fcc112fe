"""A list of dicts gives exactly what the frame of the same rows gives."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

from empulse_nb import actions, decisions, models, uplift
from empulse_nb.records import WithinOverlap
from empulse_nb.tables.reader import TableReader

RNG = np.random.default_rng(0)
N = 400
TABLE = pd.DataFrame(
    {
        "usage": np.where(RNG.random(N) < 0.1, np.nan, RNG.normal(size=N)),
        "plan": RNG.choice(["Gold", "basic", "free", None], N),
        "branch": pd.Categorical(RNG.choice([1, 2, 7], N)),
        "joined": pd.Timestamp("2021-01-01") + pd.to_timedelta(RNG.integers(0, 20_000, N), unit="h"),
        "amount": RNG.lognormal(1, 0.5, N),
    }
)
Y = RNG.random(N) < 0.15 + 0.6 * (TABLE["plan"] == "free")
ARM = RNG.choice(["none", "mail"], N)
COSTS = {"fp_cost": 1, "fn_cost": 2}
AUTO = {"candidates": ["logit", "shallow booster"], "cv": 2}
OFFERS = actions.CostTable({"wait": {False: 0, True: 4}, "call": {False: 1, True: 2}})
ENCODED = make_pipeline(make_column_transformer((OneHotEncoder(), ["branch"])), LogisticRegression())
MODELS = {
    "AutoCS": models.AutoCSClassifier(**AUTO, **COSTS),
    "AutoRisk": models.AutoRiskClassifier(**AUTO),
    "Scorecard": models.ScorecardClassifier(**COSTS),
    "CSTree": models.CSTreeClassifier(random_state=0, **COSTS),
    "CSForest": models.CSForestClassifier(5, random_state=0, **COSTS),
    "CSBoost": models.CSBoostClassifier(XGBClassifier(n_estimators=10, n_jobs=1), **COSTS),
    "rule": models.CSThresholdClassifier(ENCODED, random_state=0, **COSTS),
    "columns": models.WithCostColumns(models.AutoCSClassifier(fp_cost=1, **AUTO), {"fn_cost": "amount"}),
    "hidden columns": models.WithCostColumns(models.AutoCSClassifier(fp_cost=1, **AUTO), {"fn_cost": "amount"}, True),
    "BayesPolicy": actions.BayesPolicy(models.AutoRiskClassifier(**AUTO), loss=OFFERS),
    "BayesPolicy around a pipeline": actions.BayesPolicy(ENCODED, loss=OFFERS, random_state=0),
    "WithinOverlap": WithinOverlap(models.AutoCSClassifier(**AUTO, **COSTS), otherwise=True),
    "TreePolicy": actions.TreePolicy(2),
    "LinearPolicy": actions.LinearPolicy(),
    "UpliftPolicy": uplift.UpliftPolicy(control="none", value=-5, price=0.1, cv=2, random_state=0),
}


def fit(name, X):
    model = clone(MODELS[name])
    if name == "WithinOverlap":
        return model.fit(X, Y.astype("boolean").where(TABLE["branch"] != 7))
    if name == "UpliftPolicy":
        return model.fit(X, Y, treatment=ARM)
    return model.fit(
        X, pd.DataFrame({"wait": 0.0, "call": 3.0 * Y - 1}) if name in ("TreePolicy", "LinearPolicy") else Y
    )


def answers(model, X):
    methods = [method for method in ("predict", "predict_proba", "expected_gain") if hasattr(model, method)]
    return [np.asarray(getattr(model, method)(X)).tolist() for method in methods]


@pytest.mark.parametrize("name", MODELS)
def test_records_give_what_the_frame_gives(name):
    model = fit(name, TABLE)
    backwards = TABLE.iloc[:, ::-1].to_dict("records")
    for n in (1, 9, 150):
        assert answers(model, backwards[:n]) == answers(model, TABLE[:n])
    with pytest.raises(ValueError, match="plan"):
        model.predict(TABLE[:1].rename(columns={"plan": "Plan"}).to_dict("records"))
    with pytest.raises(TypeError, match=r"\[record\]"):
        model.predict(backwards[0])


@pytest.mark.parametrize("name", MODELS)
def test_training_on_records_is_training_on_their_frame(name):
    records = TABLE.to_dict("records")
    frame = pd.DataFrame(records)
    assert answers(fit(name, records), frame) == answers(fit(name, frame), frame)


def test_the_tools_take_records():
    model = fit("AutoCS", TABLE)
    records = TABLE.iloc[:, ::-1].to_dict("records")
    for tool in (
        lambda X: decisions.target_list(model, X, top_k=20, fn_cost="amount"),
        lambda X: models.explain(model, X[:5], background=X),
    ):
        pd.testing.assert_frame_equal(tool(records), tool(TABLE))


READER = TableReader().fit(TABLE)
GAPS = st.sampled_from([None, np.nan, pd.NA, pd.NaT, "", " ", "n/a"])
ZONES = st.sampled_from([None, dt.UTC, dt.timezone(dt.timedelta(hours=-5, minutes=-30))])
MOMENTS = st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2099, 1, 1), timezones=ZONES)
NUMBERS = st.floats() | st.integers(-(10**12), 10**12) | st.booleans()
SPELT = st.from_regex(r"-?[0-9]{1,10}([.,][0-9]{1,7})?", fullmatch=True)
CELLS = {
    "usage": NUMBERS | SPELT | st.sampled_from([Decimal("1.5"), np.float32(0.1), np.int8(3), dt.timedelta(1)]),
    "plan": st.sampled_from(["Gold", " GOLD ", "basic", "new", 3, True]),
    "branch": st.sampled_from([1, 2.0, "7", "07", 9, True, np.int64(2)]),
    "joined": MOMENTS | MOMENTS.map(str) | MOMENTS.map(dt.datetime.date) | st.sampled_from(["2024-02-30", 5, "1/2/24"]),
}


def outcome(X):
    try:
        return READER.read(X).values
    except ValueError as error:
        return str(error)


@settings(max_examples=300)
@given(st.one_of([st.tuples(st.just(name), cells | GAPS) for name, cells in CELLS.items()]))
def test_a_cell_is_read_or_refused_as_its_column_would_be(cell):
    name, value = cell
    records = [TABLE[:1].to_dict("records")[0] | {name: value}]
    np.testing.assert_equal(outcome(records), outcome(pd.DataFrame(records)))
