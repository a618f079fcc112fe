"""Lists from a model and a table, within limits for each group, and to the last cent."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from empulse_nb import metrics, models
from empulse_nb.decisions import allocate, expected_gain, select, target_list

rng = np.random.default_rng(0)
X = pd.DataFrame({"a": rng.normal(size=300), "amount": rng.lognormal(2, 0.3, 300)}, index=np.arange(300) * 7)
Y = np.where(rng.random(300) < expit(2 * X.a - 1), "fraud", "legit")


def by_hand(risk, fp_cost, fn_cost):
    return np.asarray(risk * fn_cost - (1 - risk) * fp_cost)


def rule(**costs):
    return models.CSThresholdClassifier(LogisticRegression(), pos_label="fraud", **costs)


def test_a_risk_model_brings_its_event_and_costs_through_pipelines_and_searches():
    model = GridSearchCV(make_pipeline(StandardScaler(), rule(fp_cost=2, fn_cost=5)), {}, cv=2).fit(X, Y)
    risk = model.predict_proba(X)[:, 0]
    assert expected_gain(model, X) == pytest.approx(by_hand(risk, 2, 5))
    assert expected_gain(model, X, fn_cost=X.amount) == pytest.approx(by_hand(risk, 2, X.amount))
    assert expected_gain(model, X, loss=metrics.expected_cost_loss, fn_cost=9) == pytest.approx(9 * risk)
    table = target_list(model, X, top_k=3)
    assert table.index.tolist() == X.index[np.argsort(-risk)[:3]].tolist()
    assert table.risk.tolist() == pytest.approx(np.sort(risk)[:-4:-1])


def test_costs_per_row_are_asked_for_or_read_from_the_table():
    model = rule(fp_cost=2).fit(X, Y, fn_cost=X.amount)
    with pytest.raises(ValueError, match="fn_cost"):
        expected_gain(model, X)
    wrapped = models.WithCostColumns(rule(fp_cost=2), {"fn_cost": "amount"}).fit(X, Y)
    assert expected_gain(wrapped, X) == pytest.approx(by_hand(wrapped.predict_proba(X)[:, 0], 2, X.amount))


def test_a_plain_classifier_is_taken_at_its_word():
    for model in LogisticRegression(), CalibratedClassifierCV(LogisticRegression(class_weight="balanced"), cv=2):
        gain = expected_gain(model.fit(X, Y), X, pos_label="fraud", fp_cost=2, fn_cost=5)
        assert gain == pytest.approx(by_hand(model.predict_proba(X)[:, 0], 2, 5))
        with pytest.raises(ValueError, match="pos_label"):
            expected_gain(model, X, fp_cost=2, fn_cost=5)


@pytest.mark.parametrize("call", [expected_gain, target_list])
@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), models.CSLogitClassifier(fp_cost=2, fn_cost=5)),
        models.RobustCSClassifier(models.CSTreeClassifier(fp_cost=2, fn_cost=5)),
        LogisticRegression(class_weight="balanced"),
        LinearSVC(),
    ],
)
def test_a_model_without_risks_is_refused_with_the_way_out(call, model):
    with pytest.raises(ValueError, match="CalibratedClassifierCV"):
        call(model.fit(X, Y == "fraud"), X, fp_cost=2, fn_cost=5)


def test_a_model_with_gains_of_its_own_is_asked():
    class Uplift:
        def expected_gain(self, X, price):
            return X.a.to_numpy() - price

    assert target_list(Uplift(), X, price=1).gain.tolist() == sorted(X.a[X.a > 1] - 1, reverse=True)


def test_saturated_scores_are_refused_and_sharp_risks_are_not():
    z = rng.normal(size=3000)
    costs = {"fp_cost": 1, "fn_cost": 5}
    for scores in expit(30 * z - 15), (z > 1).astype(int):
        with pytest.raises(ValueError, match="nearly all 0 or 1"):
            target_list(scores, **costs)
        assert len(target_list(scores, check_risks=False, **costs))
    for risk in expit(10 * z), expit(3 * z - 18), expit(6 * z - 14), expit(3 * z + 18), z > 1:
        assert expected_gain(risk, **costs) == pytest.approx(by_hand(1.0 * risk, 1, 5))


def test_a_list_for_each_group():
    by = ["b", "a", "b", "a", "b"]
    table = target_list([0.5, 0.6, 0.9, 0.8, 0.7], fn_cost=10, spend=2, budget={"a": 2, "b": 5}, by=by)
    assert table.index.tolist() == [3, 2, 4] and table.group.tolist() == ["a", "b", "b"]
    assert table.total_gain.tolist() == [8, 9, 16] and table.total_spend.tolist() == [2, 2, 4]


@pytest.mark.parametrize("price, count", [(1.10, 100), (0.1, 3), (0.07, 2900), (19.99, 7)])
def test_a_budget_that_fits_to_the_cent_is_used_and_one_cent_less_is_not(price, count):
    gain = np.linspace(1, 2, 3000)
    unequal = np.r_[2 * price, np.full(2999, price)]
    for cents, expected in (0, count), (1, count - 1):
        budget = round(price * count - cents / 100, 2)
        for spend in price, unequal, unequal.astype(np.float32):
            assert select(gain, budget=budget, spend=spend).sum() == expected
            assert len(target_list(gain / 2, fn_cost=1, budget=budget, spend=spend)) == expected
            assert allocate(np.c_[0 * gain, gain], budget=budget, spend={1: spend}).action.sum() == expected
