"""Learning from the approved only, alone and together with late labels and late amounts."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from empulse_nb.actions import BayesPolicy, CostTable
from empulse_nb.datasets import make_loans
from empulse_nb.decisions import allocate, expected_gain, forecast, target_list
from empulse_nb.deploy import report, to_onnx
from empulse_nb.metrics import CostMatrix
from empulse_nb.models import AutoCSClassifier, AutoRiskClassifier, CSThresholdClassifier, compare, explain, top_reasons
from empulse_nb.plumbing.formats import trusted_types
from empulse_nb.records import WithinOverlap

BOOK = make_loans(3000)
NEW = make_loans(2000, random_state=1)
KNOCKED_OUT = (NEW.data["arrears"] == "open").to_numpy()
PRICES = {"fn_cost": 6, "fp_cost": 1}


def quick(**settings):
    return AutoCSClassifier(candidates=["logit"], **settings)


@pytest.fixture(scope="module")
def model():
    return WithinOverlap(quick(**PRICES), otherwise=1).fit(BOOK.data, BOOK.target.where(BOOK.approved))


def test_nothing_is_promised_outside(model):
    inside = model.in_overlap(NEW.data)
    refused = model.predict(NEW.data) == 1
    gain = expected_gain(model, NEW.data)
    assert not inside[KNOCKED_OUT].any() and refused[~inside].all()
    assert np.array_equal(gain > 0, refused) and np.allclose(gain[~inside], 0)
    assert len(target_list(model, NEW.data)) == refused.sum()
    assert np.allclose(forecast(model, NEW.data)[0], forecast(model.estimator_, NEW.data[inside])[0])


def test_a_rule_around_the_gate_is_refused(model):
    for outer in (CSThresholdClassifier, BayesPolicy):
        around = outer(FrozenEstimator(model), loss=CostMatrix().add_fn_cost(6).add_fp_cost(1))
        with pytest.raises(TypeError, match="inside the WithinOverlap"):
            around.fit(NEW.data, NEW.target)


def test_a_page_forecasts_no_blanket_rule_that_leaves_the_overlap(model):
    forecast_only = report(model, NEW.data[:600]).html
    measured = report(model, NEW.data[:600], NEW.target[:600]).html
    assert set(re.findall("Always “(.*?)”", forecast_only)) == {"act"}
    assert len(set(re.findall("Always “(.*?)”", measured))) == 2


def test_score_and_compare_count_the_same_money(model):
    refused = model.predict(NEW.data) == 1
    by_hand = -np.where(NEW.target, 6 * ~refused, refused).mean()
    assert model.score(NEW.data, NEW.target) == pytest.approx(by_hand)
    models = {"frozen": FrozenEstimator(model), "refitted": model}
    board = compare(models, NEW.data, NEW.target, cv=2, **PRICES)
    assert board.loc["frozen", "profit"] == pytest.approx(by_hand)


def test_the_reason_outside_is_the_knock_out_rule(model):
    reasons = top_reasons(explain(model, NEW.data, background=BOOK.data))["reason_1"]
    assert (reasons[KNOCKED_OUT] == "arrears").mean() > 0.8


@pytest.mark.parametrize("gap", [None, pd.NA])
def test_a_policy_with_text_labels(gap):
    table = CostTable({"refuse": {"repaid": 0, "default": 0}, "lend": {"repaid": -1, "default": 6}})
    y = pd.Series(np.where(BOOK.target, "default", "repaid"), dtype=object).where(BOOK.approved, gap)
    policy = BayesPolicy(AutoRiskClassifier(candidates=["logit"]), loss=table)
    model = WithinOverlap(policy, otherwise="refuse").fit(BOOK.data, y)
    lends = model.predict(NEW.data) == "lend"
    assert lends.any() and not lends[KNOCKED_OUT].any()
    assert np.array_equal(allocate(model.expected_gain(NEW.data)).action == "lend", lends)
    outcomes = np.where(NEW.target, "default", "repaid")
    assert model.score(NEW.data, outcomes) == pytest.approx((lends * np.where(NEW.target, -6, 1)).mean())


@pytest.mark.parametrize("knows", [0, 2])
def test_weights_are_used_if_the_officer_knew_more(knows):
    rng = np.random.default_rng(0)
    x, hidden = rng.normal(size=(2, 6000))
    y = x + knows * hidden + rng.logistic(size=6000) > 1
    chance = np.where(hidden < 0, 1, 0.2)
    recorded = np.where(rng.uniform(size=6000) < chance, y, np.nan)
    model = WithinOverlap(LogisticRegression(), otherwise=1).fit(x[:, None], recorded, chance)
    assert model.weighted_ == bool(knows)
    assert model.predict_proba(x[:, None])[:, 1].mean() == pytest.approx(y.mean(), abs=0.03)


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="otherwise='no'"):
        WithinOverlap(quick(**PRICES), otherwise="no").fit(BOOK.data, BOOK.target)
    with pytest.raises(ValueError, match="propensity is 0"):
        WithinOverlap(quick(**PRICES), otherwise=1).fit(BOOK.data, BOOK.target, BOOK.propensity)


@pytest.mark.parametrize("explore", [0, 0.2])
def test_all_three_troubles_together(explore):
    book = make_loans(8000, explore=explore)
    model = WithinOverlap(quick(loss=book.cost_matrix), otherwise=1)
    model.fit(book.data, book.recorded_target, book.propensity, **book.recorded_costs)
    known = {name: NEW.instance_costs[name] for name in ("cl", "fp_cost")}
    refused = model.predict(NEW.data, **known) == 1
    risk = NEW.true_probability
    worth = (1 - risk) * known["fp_cost"] - risk * known["cl"] * NEW.true_lgd
    assert worth[~refused].sum() > 0.85 * worth.clip(0).sum()
    promise = forecast(model, NEW.data, **known)
    assert promise.low < -worth[refused & model.in_overlap(NEW.data)].sum() < promise.high
    assert len(target_list(model, NEW.data, **known)) == refused.sum()
    assert model.score(NEW.data, NEW.recorded_target, **NEW.recorded_costs) < 0
    board = compare(
        {"ours": FrozenEstimator(model)}, NEW.data, NEW.target, cv=2, loss=NEW.cost_matrix, **NEW.instance_costs
    )
    assert board.loc["ours", "profit"] == pytest.approx(
        model.score(NEW.data, NEW.target, **NEW.instance_costs), rel=0.1
    )
    for copy in (pickle.loads(pickle.dumps(model)), skops.io.loads(skops.io.dumps(model), trusted=trusted_types())):
        assert np.array_equal(copy.predict(NEW.data, **known), refused)


def test_an_export_does_not_drop_the_gate(model):
    assert "in_overlap" in [output.name for output in to_onnx(model, BOOK.data).graph.output]  # it checks itself


def test_polars_and_truth_values():
    table = make_loans(3000, backend="polars").data
    y = pd.Series(BOOK.target == 1, dtype="boolean").where(BOOK.approved)
    model = WithinOverlap(quick(**PRICES), otherwise=True).fit(table, y)
    refused = model.predict(table)
    assert refused.dtype == bool and refused[~model.in_overlap(table)].all()
    assert model.predict(BOOK.data[:3].to_dict("records")).tolist() == refused[:3].tolist()


def test_the_overlap_model_can_be_chosen():
    loans = make_loans(600)
    y = loans.target.where(loans.approved)
    given = AutoRiskClassifier(candidates=["logit"], cv=2)
    model = WithinOverlap(given, otherwise=1, overlap_model=given).fit(loans.data, y)
    assert model.overlap_model_.weights_.index.tolist() == ["logit"] and not hasattr(given, "classes_")
    with pytest.raises(TypeError, match="overlap_model is a str"):
        model.set_params(overlap_model="logit").fit(loans.data, y)
