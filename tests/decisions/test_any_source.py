"""Lists, plans and forecasts take any model, vector or table that has a meaning, and agree with each other."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from empulse_nb.actions import BayesPolicy, CostTable
from empulse_nb.decisions import allocate, expected_gain, forecast, select, target_list
from empulse_nb.metrics import CostMatrix
from empulse_nb.models import CSThresholdClassifier

rng = np.random.default_rng(0)
N = 200
X = pd.DataFrame({"usage": rng.normal(size=N), "clv": rng.uniform(2, 9, N)}, index=rng.permutation(N))
X["branch"] = rng.integers(0, 3, N)
RISK = expit(2 * X.usage - 1)
EVENT = rng.random(N) < RISK.to_numpy()
GAIN = RISK * X.clv - (1 - RISK)
LEAVE = {"stay": 0, "churn": "clv"}
ACT = {"stay": 1, "churn": 0}
FORMS = {
    "matrix": CostMatrix().add_fp_cost(1).add_fn_cost("clv"),
    "named actions": CostTable({"leave": LEAVE, "call": ACT}),
    "labels": CostTable({"stay": LEAVE, "churn": ACT}),
    "labels, the event first": CostTable({"churn": ACT, "stay": LEAVE}),
}
OFFERS = CostTable({"none": {0: 0, 1: "clv"}, "text": {0: 0.2, 1: "0.2 + 0.7 * clv"}, "call": {0: 2, 1: 2}})


def test_a_vector_and_a_table_of_two_actions_are_the_same_problem():
    table = pd.DataFrame({"leave": X.usage, "call": X.usage + GAIN})
    limits = {"budget": 100, "spend": X.clv}
    chosen = select(GAIN, **limits)
    assert np.array_equal(select(table, **limits), chosen)
    plan = allocate(GAIN, **limits)
    assert plan.action.index.equals(X.index) and plan.gain == approx(GAIN[chosen].sum())
    assert allocate(table, **limits).gain == approx(plan.gain + X.usage.sum())
    assert allocate(GAIN, capacity={1: 7}).gain == approx(GAIN.nlargest(7).sum())
    with pytest.raises(ValueError, match="allocate"):
        select(table.assign(visit=0))
    with pytest.raises(ValueError, match="another order"):
        allocate(GAIN, budget=100, spend=X.clv.sort_index())


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_same_costs_gives_one_list_and_one_forecast(form):
    money = {"loss": FORMS[form], "clv": X.clv, "pos_label": "churn"}
    listed = target_list(RISK, top_k=20, **money)
    assert listed.index.equals(GAIN.nlargest(20).index) and list(listed)[:3] == ["risk", "gain", "spend"]
    mask = X.index.isin(listed.index)
    by_matrix = forecast(RISK, mask, fp_cost=1, fn_cost=X.clv)
    for acts in listed, mask, 1 * mask, np.where(mask, "churn", "stay"):
        assert forecast(RISK, acts, **money) == approx(by_matrix, rel=0.05)
        assert forecast(RISK, acts=acts, **money).estimate == approx(GAIN[mask].sum())
    assert forecast(RISK, **money).estimate == approx(GAIN.clip(lower=0).sum())


def test_several_actions_are_listed_within_a_budget_as_brute_force_would():
    risk = RISK.to_numpy()[:7]
    money = {"loss": OFFERS, "clv": X.clv.to_numpy()[:7] * 3}
    gain = expected_gain(risk, **money).to_numpy()
    plans = np.array(list(product(range(3), repeat=7)))
    earned = gain[np.arange(7), plans].sum(axis=1)
    spent = np.array([0, 0.2, 2])[plans].sum(axis=1)
    prices = {"text": 0.2, "call": 2}

    listed = target_list(risk, budget=3, spend=prices, **money)
    assert listed.gain.sum() == approx(earned[spent <= 3].max()) and set(listed.action) == {"text", "call"}
    assert listed.spend.tolist() == listed.action.map(prices).tolist()
    assert forecast(risk, listed, **money).estimate == approx(listed.gain.sum())
    with pytest.raises(ValueError, match="mask"):
        forecast(risk, risk > 0.2, loss=CostTable([[0, 1, 2], [9, 3, 2]]))
    assert target_list(risk, top_k=2, **money).gain.sum() == approx(earned[(plans > 0).sum(axis=1) <= 2].max())
    assert target_list(risk, budget=4, spend=2, **money).gain.sum() == approx(np.sort(gain.max(axis=1))[-2:].sum())
    with pytest.raises(ValueError, match="allocate"):
        target_list(risk, top_k=2, budget=3, spend=prices, **money)
    with pytest.raises(ValueError, match="allocate"):
        target_list(risk, budget=3, spend=prices | {"none": 1}, **money)


def test_columns_are_named_wherever_the_table_is_given():
    policy = FrozenEstimator(BayesPolicy(LogisticRegression(), loss=OFFERS, cv=2).fit(X, 1 * EVENT))
    listed = target_list(policy, X, clv="clv", budget=30, spend={"text": 0.2, "call": "clv"}, by="branch")
    plan = allocate(expected_gain(policy, X, clv=X.clv), budget=30, spend={"text": 0.2, "call": X.clv}, by=X.branch)
    assert listed.gain.sum() == approx(plan.gain) and listed.group.equals(X.branch[listed.index].rename("group"))
    found = forecast(policy, X, plan, clv="clv", groups="branch")
    assert found == forecast(policy, X, plan.action, clv=X.clv, groups=X.branch) and found.estimate == approx(plan.gain)


@pytest.mark.parametrize("labels", [(0, 1), (1, 0), ("stay", "churn"), (2, 5), (True, False)])
def test_a_model_forecasts_any_spelling_of_a_plan(labels):
    y = np.where(EVENT, labels[1], labels[0])
    model = CSThresholdClassifier(LogisticRegression(), fp_cost=1, fn_cost=3, pos_label=labels[1]).fit(X, y)
    gain = expected_gain(model, X)
    mask = select(gain, top_k=30)
    plans = [np.where(mask, labels[1], labels[0]), allocate(gain, capacity={1: 30})]
    if labels[1] is not False:  # a vector of the labels themselves is never a mask
        plans.append(mask)
    for acts in [*plans, target_list(model, X, top_k=30)]:
        assert forecast(model, X, acts) == approx(forecast(model.predict_risk(X), mask, fp_cost=1, fn_cost=3))
    assert forecast(model, X) == forecast(model, X, model.predict(X))


def test_a_list_that_does_not_single_out_the_rows_is_refused():
    costs = {"fp_cost": 1, "fn_cost": 3}
    twice = RISK.set_axis(X.index // 2)
    for listed_from, risk in (RISK, RISK.to_numpy()), (RISK.to_numpy(), RISK), (twice, twice), (RISK, RISK[:5]):
        with pytest.raises(ValueError, match="acts"):
            forecast(risk, target_list(listed_from, **costs), **costs)
    with pytest.raises(TypeError, match="Pass either"):
        forecast(RISK, X, RISK > 0.5, **costs)
