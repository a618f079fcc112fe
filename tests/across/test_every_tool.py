"""Every tool, by every model, wrapping and form of costs: whatever makes gains feeds whatever uses them.

The expected values come from the bare model's own probabilities or effects, priced by hand.
"""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from xgboost import XGBClassifier

from empulse_nb import decisions, deploy, models, optimizers
from empulse_nb.actions import BayesPolicy, CostTable, LinearPolicy, TreePolicy
from empulse_nb.metrics import Cost, CostMatrix, MaxProfit, Metric
from empulse_nb.records import WithinOverlap
from empulse_nb.uplift import UpliftPolicy

each = pytest.mark.parametrize
N = 400
rng = np.random.default_rng(0)
X = pd.DataFrame({"usage": rng.normal(size=N), "clv": rng.uniform(2, 9, N)}, index=rng.permutation(N))
CLV = X.clv.to_numpy()
EVENT = rng.random(N) < expit(2 * X.usage.to_numpy() - 1.5)
Y = np.where(EVENT, "churn", "stay")  # the event sorts first
TREATED = rng.integers(0, 2, N)
BOUGHT = 1 * (rng.random(N) < 0.1 + 0.8 * TREATED * (X.usage.to_numpy() > 0))
TIME = pd.date_range("2026-01-02", periods=N, freq="864s")  # a hundred rows a day, from Friday to Monday

MATRIX = CostMatrix().add_fp_cost(1).add_fn_cost("clv")
FORMS = {
    "matrix": MATRIX,
    "metric": Metric(MATRIX, Cost()),
    "table": CostTable({"stay": {"stay": 0, "churn": "clv"}, "churn": {"stay": 1, "churn": 0}}),
    "table with named actions": CostTable({"leave": {"stay": 0, "churn": "clv"}, "call": {"stay": 1, "churn": 0}}),
}
RANKING = Metric(MATRIX, MaxProfit())  # the only strategy of the minimax machines
NAMED = {"pos_label": "churn"}
WITH_RISKS = {
    "rule": lambda loss: models.CSThresholdClassifier(LogisticRegression(), loss=loss, **NAMED),
    "auto": lambda loss: models.AutoCSClassifier(candidates=["logit"], cv=2, loss=loss, **NAMED),
    "scorecard": lambda loss: models.ScorecardClassifier(loss=loss, **NAMED),
    "robust rule": lambda loss: models.RobustCSClassifier(WITH_RISKS["rule"](loss), outlier_threshold=50),
    "overlap": lambda loss: WithinOverlap(WITH_RISKS["auto"](loss), otherwise="stay"),
    "policy": lambda loss: BayesPolicy(LogisticRegression(), cv=2, loss=loss, **NAMED),
}
SMALL = {"random_state": 0, **NAMED}
COST_TRAINED = {
    "logit": lambda loss: models.CSLogitClassifier(loss=loss, **NAMED),
    "proflogit": lambda loss: models.ProfLogitClassifier(
        optimizer=optimizers.GeneticAlgorithmOptimizer(3, population_size=10, random_state=0), loss=loss, **NAMED
    ),
    "boost": lambda loss: models.CSBoostClassifier(XGBClassifier(n_estimators=8, n_jobs=1), loss=loss, **NAMED),
    "tree": lambda loss: models.CSTreeClassifier(max_depth=3, loss=loss, **SMALL),
    "forest": lambda loss: models.CSForestClassifier(5, loss=loss, **SMALL),
    "bagging": lambda loss: models.CSBaggingClassifier(n_estimators=3, loss=loss, **SMALL),
    "proftree": lambda loss: models.ProfTreeClassifier(max_iter=5, population_size=10, loss=loss, **SMALL),
    "profsr": lambda loss: models.ProfSRClassifier(max_iter=5, population_size=60, loss=loss, **SMALL),
    "minimax": lambda loss: models.ProfMPMClassifier(loss=RANKING if loss is FORMS["metric"] else loss, **NAMED),
}
MAKERS = WITH_RISKS | COST_TRAINED
SOURCES = [*WITH_RISKS, "uplift"]


@cache
def fitted(name, form="metric"):
    if name == "uplift":
        return UpliftPolicy(Ridge(), price=1, cv=2).fit(X, BOUGHT, treatment=TREATED, value=CLV)
    return MAKERS[name](FORMS[form]).fit(X, Y, clv=CLV)


def keyword(name):
    return "value" if name == "uplift" else "clv"


@cache
def gain_by_hand(name):
    if name == "uplift":
        return CLV * np.ravel(fitted(name).effect(X)) - 1
    risk = fitted(name).predict_proba(X)[:, 0]
    return CLV * risk - (1 - risk)


def acts(labels):
    return np.isin(np.asarray(labels).astype(str), ["churn", "call", "1"])


def piped(model):
    return make_pipeline(FunctionTransformer().fit(X), model)


def searched(model):
    """A search that has run, and whose winner is this model."""
    search = GridSearchCV(clone(model), {})
    search.best_estimator_ = model
    return search


WRAPPINGS = {
    "bare": lambda model: model,
    "pipeline": piped,
    "frozen": FrozenEstimator,
    "search of a pipeline": lambda model: searched(piped(model)),
    "frozen search": lambda model: FrozenEstimator(searched(model)),
    "pipeline of a frozen pipeline": lambda model: piped(FrozenEstimator(piped(model))),
}


@cache
def with_columns(name):
    if name == "uplift":
        return models.WithCostColumns(clone(fitted(name)), {"value": "clv"}).fit(X, BOUGHT, treatment=TREATED)
    return models.WithCostColumns(piped(clone(fitted(name))), {"clv": "clv"}).fit(X, Y)


def sources():
    """Each model that gives gains, in each wrapping, with the costs that its call then needs."""
    for name in SOURCES:
        for wrapping in [*WRAPPINGS, "cost columns", "frozen cost columns"]:
            yield pytest.param(name, wrapping, id=f"{name}, {wrapping}")


def source(name, wrapping):
    if wrapping in WRAPPINGS:
        return WRAPPINGS[wrapping](fitted(name)), {keyword(name): "clv"}
    model = with_columns(name)
    return FrozenEstimator(piped(model)) if "frozen" in wrapping else model, {}


@each(("name", "wrapping"), list(sources()))
class TestUsersOfGains:
    def test_a_list(self, name, wrapping):
        model, costs = source(name, wrapping)
        best = np.argsort(-gain_by_hand(name))[:40]
        found = decisions.target_list(model, X, top_k=40, **costs)
        assert set(found.index) == set(X.index[best]) and found.gain.sum() == approx(gain_by_hand(name)[best].sum())

    def test_a_selection_and_a_plan(self, name, wrapping):
        model, costs = source(name, wrapping)
        gain = gain_by_hand(name)
        gains = decisions.expected_gain(model, X, **costs)
        second = gains.columns[1] if np.ndim(gains) == 2 else 1
        assert gain[np.asarray(decisions.select(gains, top_k=40))].sum() == approx(np.sort(gain)[-40:].sum())
        assert decisions.allocate(gains, capacity={second: 40}).gain == approx(np.sort(gain)[-40:].sum())

    def test_a_forecast(self, name, wrapping):
        model, costs = source(name, wrapping)
        found = decisions.forecast(model, X, **costs)
        assert found.low < found.estimate == approx(gain_by_hand(name).clip(0).sum()) and found.high > found.estimate

    def test_a_pacer(self, name, wrapping):
        model, costs = source(name, wrapping)
        gains = decisions.expected_gain(model, X, **costs)
        gain = gain_by_hand(name)
        paced = decisions.Pacer(10).fit(gains, time=TIME).replay(gains, time=TIME)
        assert np.bincount(TIME.day, paced).max() == 10
        assert gain @ paced > 0.85 * gain @ decisions.select(gain, top_k=10, by=TIME.day)

    def test_a_check_of_the_inputs(self, name, wrapping):
        model, costs = source(name, wrapping)
        found = decisions.check_inputs(model, X.assign(usage=0.0), reference=X, **costs)
        assert found.alarm.tolist() == [True, False]
        assert 0.2 < found.gain_at_stake["usage"] / gain_by_hand(name).clip(0).sum() < 0.8

    def test_a_student(self, name, wrapping):
        model, costs = source(name, wrapping)
        gain = gain_by_hand(name)
        for student in (models.CSTreeClassifier(max_depth=3), TreePolicy(2)):
            assert gain @ acts(models.distil(model, X, student, **costs).predict(X)) > 0.9 * gain.clip(0).sum()

    def test_reasons(self, name, wrapping):
        model, _ = source(name, wrapping)
        bare = fitted(name)
        margin = np.ravel(bare.effect(X)) if name == "uplift" else -np.diff(np.log(bare.predict_proba(X)))[:, 0]
        parts = models.explain(model, X[:3], background=X[:20])
        assert parts.sum(axis=1).to_numpy() + parts.attrs["constant"] == approx(margin[:3], abs=1e-6)


@each("name", SOURCES)
def test_a_model_decides_as_its_gains_say(name):
    assert np.array_equal(acts(fitted(name).predict(X, **{keyword(name): CLV})), gain_by_hand(name) > 0)
    assert np.array_equal(acts(with_columns(name).predict(X)), gain_by_hand(name) > 0)


@each("form", FORMS)
@each("name", MAKERS)
def test_every_model_takes_every_form_of_costs(name, form):
    model = fitted(name, form)
    # A metric brings its own strategy. A matrix or a table leaves that to the model.
    same = fitted(name, "metric" if form == "metric" else "matrix")
    costs = {"clv": CLV} if name in WITH_RISKS else {}
    decided = acts(model.predict(X, **costs))
    assert np.array_equal(decided, acts(same.predict(X, **costs)))
    assert model.score(X, Y, clv=CLV) == approx(-np.mean(np.where(EVENT, CLV * ~decided, decided)))
    assert model.fallback_ in (None, "best cut", "shrinkage", "blanket policy")


@each("form", FORMS)
@each("name", [*WITH_RISKS, "plain classifier"])
def test_a_loss_replaces_the_costs_of_any_model(name, form):
    model = LogisticRegression().fit(X, Y) if name == "plain classifier" else fitted(name)
    risk = model.predict_proba(X)[:, 0]
    found = decisions.target_list(FrozenEstimator(model), X, loss=FORMS[form], clv=20, **NAMED)
    assert found.gain.sum() == approx((20 * risk - (1 - risk)).clip(0).sum())


@each("form", FORMS)
def test_every_function_of_risks_takes_every_form_of_costs(form):
    risk = expit(2 * X.usage.to_numpy() - 1.5)
    gain = CLV * risk - (1 - risk)
    money = {"loss": FORMS[form], "clv": CLV, **NAMED}
    profit = -np.mean(np.where(EVENT, CLV * (gain <= 0), gain > 0))
    assert decisions.target_list(risk, **money).gain.sum() == approx(gain.clip(0).sum())
    assert decisions.forecast(risk, risk, **money).estimate == approx(gain.clip(0).sum())
    assert decisions.decision_intervals(Y, {"rule": risk}, n_resamples=20, **money).profit["rule"] == approx(profit)
    assert decisions.sensitivity(Y, risk, **money).profit["clv"] == approx(profit)


@each("wrapping", WRAPPINGS)
@each("name", COST_TRAINED)
def test_decision_scores_are_never_priced_as_risks(name, wrapping):
    model = WRAPPINGS[wrapping](fitted(name))
    for tool in (decisions.expected_gain, decisions.target_list, decisions.forecast):
        with pytest.raises(ValueError, match="not a risk"):
            tool(model, X, clv=CLV)
    with pytest.raises(ValueError, match="not a risk"):
        models.distil(model, X, models.CSTreeClassifier(), clv=CLV)


@each("name", COST_TRAINED)
def test_every_cost_trained_model_can_be_a_student(name):
    student = models.distil(fitted("rule"), X, COST_TRAINED[name](None), clv="clv")
    gain = gain_by_hand("rule")
    assert gain @ acts(student.predict(X)) > 0.8 * gain.clip(0).sum()


@each("limit", [{}, {"top_k": 40}, {"budget": 200, "spend": "clv"}], ids=["free", "top_k", "budget"])
@each("form", FORMS)
def test_one_comparison_holds_every_model(form, limit):
    frozen = FrozenEstimator(piped(fitted("rule")))
    rivals = {name: MAKERS[name](FORMS[form]) for name in [*WITH_RISKS, "logit", "tree"]}
    rivals |= {"frozen": frozen, "columns": clone(with_columns("policy")), "learned": LinearPolicy()}
    settings = {"cv": KFold(2), "reference": LogisticRegression(), "loss": FORMS[form], "clv": "clv"}
    profit = models.compare(rivals, X, Y, **settings, **NAMED, **limit).profit

    gain = gain_by_hand("rule")
    chosen = decisions.select(gain, **{name: CLV if value == "clv" else value for name, value in limit.items()})
    assert profit["frozen"] == approx(-np.mean(np.where(EVENT, CLV * ~chosen, chosen)))
    assert profit["columns"] == approx(profit["policy"]) and profit["robust rule"] == approx(profit["rule"])
    assert profit[list(rivals)].min() > profit.drop([*rivals, "calibrated Bayes rule"]).max()


@each("limit", [{}, {"top_k": 10, "pace": "D"}], ids=["free", "paced"])
@each("form", FORMS)
def test_one_backtest_holds_every_model(form, limit):
    rivals = {name: MAKERS[name](FORMS[form]) for name in [*WITH_RISKS, "logit", "tree"]}
    rivals |= {
        "frozen": FrozenEstimator(piped(fitted("rule"))),
        "plain": LogisticRegression(),
        "learned": LinearPolicy(),
    }
    settings = {"time": TIME, "every": "W", "reference": LogisticRegression(), "loss": FORMS[form], "clv": "clv"}
    found = models.backtest(rivals, X, Y, **settings, **NAMED, **limit).droplevel("period")

    gain = gain_by_hand("rule")
    chosen = gain[300:] > 0
    if "pace" in limit:
        chosen = decisions.Pacer(10).fit(gain[:300], time=TIME[:300]).replay(gain[300:], time=TIME[300:])
    assert found.earned["frozen"] == approx(chosen @ np.where(EVENT, CLV, -1)[300:])
    assert found.forecast["frozen"] == approx(chosen @ gain[300:])
    assert found.earned[list(rivals)].min() > 0
    assert found.forecast[[*WITH_RISKS, "plain"]].min() > 0 and found.forecast[["logit", "tree"]].isna().all()


@pytest.mark.parametrize("name", [*MAKERS, "uplift"])
def test_every_model_is_exported_or_refused_by_name(name):
    model = FrozenEstimator(piped(with_columns(name)))
    try:
        graph = deploy.to_onnx(model, X)  # which checks itself against predict
    except ValueError as error:
        assert re.search("(LogisticRegression|CSRateClassifier|ProfSRClassifier|of your own).* cannot be", str(error))
    else:
        assert graph.graph.output[0].name == "decision"
