"""`metric.scorer()` against money counted by hand, inside scikit-learn's tools."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, TunedThresholdClassifierCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from empulse_nb import metrics as M
from empulse_nb.models import CSLogitClassifier, CSThresholdClassifier, WithCostColumns
from empulse_nb.recipes import fraud_matrix

each = pytest.mark.parametrize
RNG = np.random.default_rng(0)
X = pd.DataFrame({"signal": RNG.normal(size=300), "amount": RNG.lognormal(1.5, 0.6, 300)})
Y = 1 * (X.signal + RNG.normal(size=300) > 1).to_numpy()
AMOUNT = X.amount.to_numpy()
WEIGHT = RNG.uniform(1, 3, 300)
SCORER = M.expected_cost_loss.scorer(columns={"fn_cost": "amount"}, fp_cost=2)


def profit(acts, rows=slice(None), weight=None):
    cost = np.where(acts, 2 * (1 - Y[rows]), (AMOUNT * Y)[rows])
    return -np.average(cost, weights=None if weight is None else weight[rows])


@each("labels", [(0, 1), (1, 0), ("legit", "fraud")])
def test_sign_and_response_follow_the_strategy_and_the_event(labels):
    y, event = np.array(labels)[Y], labels[1]
    model = LogisticRegression().fit(X, y)
    risk = model.predict_proba(X)[:, list(model.classes_).index(event)]
    costs = {"fp_cost": 2, "fn_cost": 5}
    expected = {
        M.expected_cost_loss: -M.cost_loss(Y, risk > 0.5, normalize=True, **costs),
        M.expected_savings_score: M.savings_score(Y, risk > 0.5, **costs),
        M.expected_log_cost_loss: -M.expected_log_cost_loss(Y, risk, **costs),
        M.max_profit_score: M.max_profit_score(Y, risk, **costs),
    }
    for metric, value in expected.items():
        assert pickle.loads(pickle.dumps(metric.scorer(pos_label=event, **costs)))(model, X, y) == approx(value)
    assert M.empcs_score.scorer(pos_label=event, roi=0.1)(model, X, y) == approx(M.empcs_score(Y, risk, roi=0.1))


def test_the_event_is_the_models_own_or_must_be_named():
    y = np.where(Y, "fraud", "legit")
    model = make_pipeline(StandardScaler(), CSLogitClassifier(fp_cost=2, fn_cost=5, pos_label="fraud")).fit(X, y)
    assert SCORER(model, X, y) == approx(profit(model.predict(X) == "fraud"))
    with pytest.raises(ValueError, match="pos_label"):
        SCORER(LogisticRegression().fit(X, y), X, y)


@each("table, column", [(pl.DataFrame(X.to_dict("list")), "amount"), (X.to_numpy(), 1)])
def test_columns_of_other_tables(table, column):
    model = LogisticRegression().fit(table, Y)
    scorer = M.expected_cost_loss.scorer(columns={"fn_cost": column, "sample_weight": column}, fp_cost=2)
    assert scorer(model, table, Y) == approx(profit(model.predict(table), weight=AMOUNT))


@each("routing", [False, True])
def test_a_rule_gets_the_costs_that_it_lacks_and_keeps_its_own(routing):
    rule = CSThresholdClassifier(LogisticRegression(), fp_cost=4)
    piped = make_pipeline(StandardScaler(), rule).fit(X, Y, csthresholdclassifier__fn_cost=AMOUNT)
    waiting = CSThresholdClassifier(LogisticRegression()).fit(X, Y)
    reading = WithCostColumns(rule, {"fn_cost": "amount"}).fit(X, Y)
    decisions = [piped.predict(X, fn_cost=AMOUNT), waiting.predict(X, fp_cost=2, fn_cost=AMOUNT), reading.predict(X)]
    with config_context(enable_metadata_routing=routing):
        for model, acts in zip([piped, waiting, reading], decisions):
            assert SCORER(model, X, Y) == approx(profit(acts))


@each("routing", [False, True])
@each("several", [False, True])
def test_a_search_weighs_each_fold_with_its_own_rows(routing, several):
    expected = []
    for train, test in KFold(2).split(X):
        model = LogisticRegression().fit(X.iloc[train], Y[train], sample_weight=WEIGHT[train])
        expected.append(profit(model.predict(X.iloc[test]), test, WEIGHT))
    scoring = {"score": SCORER, "empc": M.empc_score.scorer()} if several else SCORER
    with config_context(enable_metadata_routing=routing):
        model = LogisticRegression().set_fit_request(sample_weight=True) if routing else LogisticRegression()
        search = GridSearchCV(model, {}, scoring=scoring, cv=KFold(2), refit=False, error_score="raise")
        assert search.fit(X, Y, sample_weight=WEIGHT).cv_results_["mean_test_score"] == approx([np.mean(expected)])


def test_costs_for_fit_reach_the_scorer_or_are_missed_aloud():
    def run(model, scorer):
        found = cross_validate(model, X, Y, scoring=scorer, cv=2, params={"fn_cost": AMOUNT}, error_score="raise")
        return found["test_score"]

    expected = run(CSLogitClassifier(fp_cost=2), SCORER)
    with config_context(enable_metadata_routing=True):
        model = CSLogitClassifier(fp_cost=2).set_fit_request(fn_cost=True)
        assert run(model, M.expected_cost_loss.scorer(fp_cost=2)) == approx(expected)
        assert run(model, SCORER) == approx(expected)
    with pytest.raises(ValueError, match="the scorer has none"):
        run(CSLogitClassifier(fp_cost=2), M.expected_cost_loss.scorer(fp_cost=2))


def test_it_tunes_a_threshold():
    scorer = M.expected_cost_loss.scorer(fp_cost=1, fn_cost=4)
    tuned = TunedThresholdClassifierCV(LogisticRegression(), scoring=scorer, cv=2).fit(X, Y)
    assert tuned.best_threshold_ == approx(0.2, abs=0.12)
    with pytest.raises(ValueError, match="columns cannot be read"):
        TunedThresholdClassifierCV(LogisticRegression(), scoring=SCORER, cv=2).fit(X, Y)


@each(
    "settings, message",
    [
        ({"amount": AMOUNT}, "would not follow the rows"),
        ({"amout": 3}, "Did you mean 'amount'"),
        ({"columns": {"amount": "amout"}}, "X has no column 'amout'"),
        ({"columns": {"amount": "amount"}, "amount": 3}, "Give each once"),
        ({"amount": 3, "pos_label": 2}, "pos_label=2"),
        ({"response_method": "proba"}, "response_method"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(ValueError, match=message):
        M.Metric(fraud_matrix(), M.Cost()).scorer(**settings)(LogisticRegression().fit(X, Y), X, Y)
