"""One loan book with all three troubles, through wrappers, searches and `compare`, against its known truth."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

from empulse_nb.actions import BayesPolicy
from empulse_nb.datasets import make_loans
from empulse_nb.decisions import forecast, target_list
from empulse_nb.deploy import to_onnx
from empulse_nb.metrics import CostMatrix
from empulse_nb.models import (
    AutoCSClassifier,
    AutoRiskClassifier,
    CSTreeClassifier,
    ScorecardClassifier,
    WithCostColumns,
    allow_drift,
    compare,
    distil,
    explain,
    top_reasons,
)
from empulse_nb.records import WithinOverlap

BOOK = make_loans(2500)
NEW = make_loans(600, random_state=1)
COLUMNS = {"cl": "amount", "fp_cost": "margin", "lgd": "lgd"}
KNOWN = {name: NEW.instance_costs[name] for name in ("cl", "fp_cost")}
PRICES = {"fn_cost": 6, "fp_cost": 1}


def quick(**settings):
    return AutoCSClassifier(candidates=["logit"], **settings)


def with_money(loans):
    return loans.data.assign(margin=loans.recorded_costs["fp_cost"], lgd=loans.recorded_costs["lgd"])


@pytest.fixture(scope="module")
def plain():
    model = WithinOverlap(quick(loss=BOOK.cost_matrix), otherwise=1)
    return model.fit(with_money(BOOK).drop(columns="lgd"), BOOK.recorded_target, **BOOK.recorded_costs)


@pytest.mark.parametrize("gate_is_inside", [True, False])
def test_cost_columns_and_the_gate_nest_either_way(plain, gate_is_inside):
    model = quick(loss=BOOK.cost_matrix)
    if gate_is_inside:
        model = WithCostColumns(WithinOverlap(model, otherwise=1), COLUMNS)
    else:
        model = WithinOverlap(WithCostColumns(model, COLUMNS), otherwise=1)
    model.fit(with_money(BOOK), BOOK.recorded_target)
    new = with_money(NEW).drop(columns="lgd")
    outside = ~plain.in_overlap(new)
    assert outside.any() and np.allclose(model.expected_gain(new)[outside], 0)
    assert np.allclose(model.expected_gain(new), plain.expected_gain(new, **KNOWN))
    assert model.expected_amounts(new).equals(plain.expected_amounts(new))
    assert np.array_equal(model.predict(new), plain.predict(new, **KNOWN))
    assert target_list(model, new).index.equals(target_list(plain, new, **KNOWN).index)
    assert tuple(forecast(model, new)) == pytest.approx(tuple(forecast(plain, new, **KNOWN)))
    assert model.score(with_money(NEW), NEW.recorded_target) == pytest.approx(
        plain.score(new, NEW.recorded_target, **NEW.recorded_costs)
    )
    refused = model.predict(new) == 1
    by_hand = np.where(NEW.target, ~refused * KNOWN["cl"] * NEW.instance_costs["lgd"], refused * KNOWN["fp_cost"])
    assert model.score(new.assign(lgd=NEW.instance_costs["lgd"]), NEW.target) == pytest.approx(-by_hand.mean())
    knocked_out = new[outside & (new["arrears"] == "open")][:5]
    parts = explain(model, knocked_out, background=new[:20])
    assert (top_reasons(parts)["reason_1"] == "arrears").mean() > 0.5
    assert (parts.sum(axis=1) + parts.attrs["constant"] > 0).all()
    costs = {"loss": NEW.cost_matrix, **COLUMNS}
    board = compare([model], with_money(BOOK), BOOK.recorded_target, cv=2, **costs)
    assert board["profit"][type(model).__name__] > board["profit"]["everyone"]
    assert "in_overlap" in [output.name for output in to_onnx(model, with_money(BOOK)[:200]).graph.output]


def test_compare_judges_a_book_as_it_is_recorded():
    book = make_loans(8000, explore=0.3)
    models = {
        "gated": WithinOverlap(quick(loss=book.cost_matrix), otherwise=1),
        "accepts": quick(loss=book.cost_matrix),
    }
    costs = {"loss": book.cost_matrix, **book.recorded_costs}
    table = compare(models, book.data, book.recorded_target, propensity=book.propensity, cv=2, **costs)
    lost = book.true_probability * costs["cl"] * book.true_lgd
    missed = (1 - book.true_probability) * costs["fp_cost"]
    for name, truth in {"nobody": lost, "everyone": missed, "gated": np.minimum(lost, missed)}.items():
        assert table.loc[name, "profit"] == pytest.approx(-truth.mean(), rel=0.12)


def test_compare_takes_gaps_only_beside_the_gate():
    y = BOOK.target.map({0: "no", 1: "yes"}).where(BOOK.approved)
    gated = WithinOverlap(quick(), otherwise="yes")
    table = compare([gated], BOOK.data, y, propensity=BOOK.approved / 2, cv=2, **PRICES)
    assert table.loc["nobody", "profit"] == pytest.approx(-6 * BOOK.target[BOOK.approved].mean())
    with pytest.raises(ValueError, match="propensity would be ignored"):
        compare([quick()], BOOK.data, BOOK.target, propensity=BOOK.propensity, **PRICES)


def test_searches_take_gaps_and_route_costs_and_chances():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=600)})
    chance = np.where(X["a"] < 0.5, 1, 0.4)
    y = np.where(rng.random(600) < chance, X["a"] + rng.normal(size=600) > 1, np.nan)
    per_row = {"propensity": chance, "fn_cost": rng.uniform(1, 9, 600)}
    model = WithinOverlap(quick(fp_cost=1), otherwise=1)
    test, train = next(KFold(2).split(X))[::-1]
    fitted = clone(model).fit(X.iloc[train], y[train], **{name: each[train] for name, each in per_row.items()})
    by_hand = fitted.score(X.iloc[test], y[test], **{name: each[test] for name, each in per_row.items()})
    with config_context(enable_metadata_routing=True):
        routed = clone(model).set_fit_request(fn_cost=True).set_score_request(fn_cost=True)
        assert cross_val_score(routed, X, y, cv=2, params=per_row, error_score="raise")[0] == pytest.approx(by_hand)
    wrapped = WithCostColumns(model, {"fn_cost": "loss"}, drop=True)
    search = GridSearchCV(wrapped, {"estimator__min_overlap": [0.05]}, cv=2, error_score="raise")
    with config_context(enable_metadata_routing=True):
        search.fit(X.assign(loss=per_row["fn_cost"]), y, propensity=chance)
    assert search.cv_results_["split0_test_score"][0] == pytest.approx(by_hand)
    assert 0.5 < cross_val_score(WithinOverlap(LogisticRegression(), otherwise=1), X, y, cv=2).mean() < 1


def test_a_distilled_scorecard_keeps_the_learned_amounts():
    teacher = quick(loss=BOOK.cost_matrix)
    teacher.fit(BOOK.data, BOOK.target, **BOOK.instance_costs | {"lgd": np.where(BOOK.target, BOOK.true_lgd, np.nan)})
    card = distil(teacher, NEW.data, ScorecardClassifier(), **KNOWN)
    assert card.expected_amounts(NEW.data).equals(teacher.expected_amounts(NEW.data))
    assert (card.predict(NEW.data, **KNOWN) == teacher.predict(NEW.data, **KNOWN)).mean() > 0.9
    priced = WithCostColumns(FrozenEstimator(card), {"cl": "amount", "fp_cost": "bureau_score"})
    assert to_onnx(priced.fit(NEW.data, NEW.target), NEW.data).graph.output  # it checks itself


@pytest.mark.parametrize("is_policy", [False, True])
def test_amounts_are_learned_from_held_out_scores_of_text(is_policy):
    rng = np.random.default_rng(0)
    angry = rng.random(3000) < 0.4
    filler = [" ".join(f"word{k}" for k in row) for row in rng.integers(1500, size=(3000, 12))]
    X = pd.DataFrame({"note": np.char.add(np.where(angry, "angry ", "calm "), filler)})
    y = rng.random(3000) < np.where(angry, 0.6, 0.2)
    amount = np.where(angry, 8.0, 2.0)
    loss = CostMatrix().add_fp_cost(1).add_fn_cost("claim")
    model = BayesPolicy(AutoRiskClassifier(candidates=["logit"]), loss=loss) if is_policy else quick(loss=loss)
    model.fit(X[:2000], y[:2000], claim=np.where(y, amount, np.nan)[:2000])
    expected = model.expected_amounts(X[2000:]).to_numpy().ravel()
    assert expected[y[2000:]].mean() == pytest.approx(amount[2000:][y[2000:]].mean(), rel=0.06)


def test_a_student_does_not_lose_the_gate(plain):
    X = with_money(BOOK).drop(columns="lgd")
    known = {"cl": "amount", "fp_cost": "margin"}
    with pytest.raises(ValueError, match="outside its overlap"):
        distil(plain, X, CSTreeClassifier(), **known)
    inside = plain.in_overlap(X)
    with allow_drift():
        student = distil(plain.estimator_, X[inside], CSTreeClassifier(max_depth=2), **known)
    gated = WithinOverlap(FrozenEstimator(student), otherwise=1).fit(X, BOOK.recorded_target)
    assert gated.predict(X)[~inside].all() and not gated.predict(X)[inside].all()
