"""Contributions add up to the margin, name raw columns, and are Shapley values where they claim to be."""

from itertools import combinations
from math import comb

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from catboost import CatBoostClassifier
from hypothesis import given, settings
from hypothesis import strategies as st
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from scipy import sparse
from scipy.special import logit
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from stored import make

from empulse_nb import actions, models, samplers
from empulse_nb.models import explain, top_reasons
from empulse_nb.models.tools import explanation

COSTS = {"fn_cost": 3.0, "fp_cost": 2.0}
RNG = np.random.default_rng(0)
N = 400
X = pd.DataFrame(RNG.normal(size=(N, 4)), columns=["a", "b", "c", "d"], index=np.arange(N)[::-1] * 2)
Y = (2 * X.a - X.b + X.a * X.c + RNG.logistic(size=N) > 0.5).to_numpy() * 1
RAW = X[["a"]].assign(
    plan=RNG.choice(["gold", "basic", "free", "old"], N, p=[0.4, 0.3, 0.28, 0.02]),
    plan_type=RNG.choice(["x", "y"], N),
    b=X.b.mask(RNG.random(N) < 0.1),
    note=RNG.choice(["late again", "paid late", "paid"], N),
)
THREE = np.array(["pays", "late", "defaults"])[np.digitize(X.a - X.b + RNG.normal(size=N), [-0.5, 1])]


@pytest.fixture
def no_sampling(monkeypatch):
    monkeypatch.setattr(explanation, "sampled_shapley", lambda *args: pytest.fail("It fell back on sampling."))


def shapley(margin, rows, background):
    """By the definition: a weighted sum over all subsets of the columns."""
    names = list(rows.columns)
    mine = rows.iloc[np.arange(len(rows)).repeat(len(background))].reset_index(drop=True)
    theirs = pd.concat([background] * len(rows), ignore_index=True)
    worth = {}
    for size in range(len(names) + 1):
        for known in combinations(names, size):
            mixed = theirs.assign(**{name: mine[name] for name in known})
            worth[frozenset(known)] = np.reshape(margin(mixed), (len(rows), -1)).mean(axis=1)
    shares = {
        name: sum((worth[s | {name}] - worth[s]) / comb(len(names) - 1, len(s)) for s in worth if name not in s)
        for name in names
    }
    return pd.DataFrame(shares, index=rows.index) / len(names)


def assert_shapley(model, table=X, margin=None, **options):
    rows, background = table.iloc[:12], table.iloc[20:50]
    expected = shapley(margin or model.decision_function, rows, background)
    pd.testing.assert_frame_equal(explain(model, rows, background=background, **options), expected, atol=1e-6)


def totals(parts):
    return parts.sum(axis=1).to_numpy() + parts.attrs["constant"]


def log_ratio(model, target, against):
    labels = model.classes_.tolist()
    return lambda X: np.log(model.predict_proba(X))[:, [labels.index(target), labels.index(against)]] @ [1, -1]


def rule(estimator, **settings):
    return models.CSThresholdClassifier(estimator, **COSTS, random_state=0, **settings)


LOGIT = models.CSLogitClassifier(**COSTS)
LINEAR = {
    "logit": LOGIT,
    "no intercept": models.CSLogitClassifier(fit_intercept=False, **COSTS),
    "minimax": models.ProfMPMClassifier(**COSTS),
    "plain": LogisticRegression(),
    "rule": rule(LogisticRegression(), base_rate=0.05),
    "uncalibrated rule": rule(LogisticRegression(), calibrator=None),
    "frozen": rule(FrozenEstimator(LogisticRegression().fit(X, Y))),
    "search": GridSearchCV(make_pipeline(pre.StandardScaler(), LOGIT), {"cslogitclassifier__C": [1, 9]}, cv=2),
    "sampler": make_sampling_pipeline(samplers.CostSensitiveSampler(**COSTS, random_state=0), LogisticRegression()),
    "selection": make_pipeline(SelectKBest(k=2), pre.SplineTransformer(), LogisticRegression()),
    "bins": make_pipeline(pre.KBinsDiscretizer(3, strategy="uniform"), LOGIT),
}


@pytest.mark.parametrize("name", LINEAR)
def test_linear_models_get_exact_shapley_values(name, no_sampling):
    assert_shapley(clone(LINEAR[name]).fit(X, Y))


@pytest.mark.parametrize(
    "one_hot", [{}, {"drop": "first"}, {"drop": "if_binary", "min_frequency": 0.3}, {"sparse_output": False}]
)
def test_encoded_columns_return_to_their_raw_ones(one_hot, no_sampling):
    numbers = make_pipeline(SimpleImputer(add_indicator=True), pre.StandardScaler())
    prepare = make_column_transformer(
        (pre.OneHotEncoder(**one_hot), ["plan_type", "plan"]),
        (CountVectorizer(), "note"),
        (numbers, make_column_selector("^b$")),
        remainder="passthrough",
        sparse_threshold=1,
    )
    model = make_pipeline(prepare, LOGIT).fit(RAW, Y)
    assert_shapley(model, RAW)
    assert_shapley(model, RAW[RAW.columns[::-1]].assign(unused=1))
    assert_shapley(rule(make_pipeline(prepare, LogisticRegression())).fit(RAW, Y), RAW)


@pytest.mark.parametrize("step", [PCA(3), pre.PolynomialFeatures(2)])
def test_sampling_is_exact_up_to_pairs(step):
    assert_shapley(make_pipeline(step, LogisticRegression()).fit(X, Y))


@pytest.mark.parametrize("model", [GaussianNB(), CalibratedClassifierCV(cv=2), make_pipeline(pre.Normalizer(), LOGIT)])
def test_sampling_is_close_for_any_model(model):
    model = clone(model).fit(X, Y)
    margin = getattr(model, "decision_function", log_ratio(model, 1, 0))
    parts = explain(model, X[:12], background=X[20:30])
    expected = shapley(margin, X[:12], X[20:30])
    assert np.abs(parts - expected).mean().mean() < 0.05 * expected.abs().mean().mean()
    assert totals(parts) == pytest.approx(margin(X[:12]))


def test_sampling_keeps_categories_and_gaps():
    table = RAW.drop(columns="note").astype({"plan": "category", "plan_type": "category"})
    model = HistGradientBoostingClassifier(max_iter=5, max_depth=2).fit(table, Y)
    assert_shapley(model, table)


@pytest.mark.parametrize("name", [name for name, model in make.estimators().items() if hasattr(model, "predict")])
def test_every_classifier_adds_up_towards_the_event(name):
    model = make.estimators()[name]
    if "pos_label" not in model.get_params():
        model.set_params(estimator__pos_label="fraud")
    else:
        model.set_params(pos_label="fraud")
    make.fit(model, y=make.WORDS)
    parts = explain(model, make.X[:30], background=make.X[30:])
    second = model.decision_function if hasattr(model, "decision_function") else log_ratio(model, "legit", "fraud")
    assert totals(parts) == pytest.approx(-second(make.X[:30]), abs=1e-6)
    assert parts.attrs["constant"] == pytest.approx(-second(make.X[30:]).mean(), abs=1e-6)
    alone = explain(model, make.X[[7]], background=make.X[30:])
    assert alone.iloc[0].tolist() == pytest.approx(parts.iloc[7].tolist(), abs=1e-5)


def boosters(depth):
    return [
        xgboost.XGBClassifier(n_estimators=15, max_depth=depth, n_jobs=1),
        lightgbm.LGBMClassifier(n_estimators=15, max_depth=depth, n_jobs=1, verbose=-1),
        CatBoostClassifier(iterations=15, depth=depth, thread_count=1, verbose=0, allow_writing_files=False),
    ]


@pytest.mark.parametrize("library", range(3))
def test_boosted_stumps_get_shapley_values(library, no_sampling):
    rows, background = X[:12], X[20:50]
    plain = boosters(1)[library].fit(X, Y)
    native = [plain.get_booster() if library == 0 else plain.booster_] if library < 2 else []
    for model in [plain, *(rule(each).fit(X, Y) for each in [boosters(1)[library], *native])]:
        expected = shapley(log_ratio(model, 1, 0), rows, background)
        pd.testing.assert_frame_equal(explain(model, rows, background=background), expected, atol=1e-4)
    trained = models.CSBoostClassifier(boosters(1)[library], **COSTS).fit(RAW, Y)
    expected = shapley(trained.decision_function, RAW[:12], RAW[20:50])
    pd.testing.assert_frame_equal(explain(trained, RAW[:12], background=RAW[20:50]), expected, atol=1e-4)


def test_deep_boosters_keep_their_own_contributions():
    model = boosters(4)[1].fit(X, Y)
    own = model.predict(X, pred_contrib=True)[:, :-1]
    np.testing.assert_allclose(explain(model, X[:50], background=X[50:]), own[:50] - own[50:].mean(axis=0), atol=1e-9)


def test_linear_leaves_are_sampled():
    model = lightgbm.LGBMClassifier(n_estimators=3, max_depth=1, linear_tree=True, verbose=-1).fit(X, Y)
    assert_shapley(model, margin=log_ratio(model, 1, 0))


BENT = {
    "tree": models.CSTreeClassifier(**COSTS),
    "forest": models.CSForestClassifier(20, random_state=0, **COSTS),
    "votes": models.CSForestClassifier(20, combination="majority_voting", random_state=0, **COSTS),
    "bag": models.CSBaggingClassifier(n_estimators=20, bootstrap_features=True, random_state=0, **COSTS),
    "isotonic": rule(LogisticRegression(), calibrator="isotonic"),
    "automatic": models.AutoCSClassifier(cv=2, base_rate=0.1, **COSTS),
}


@pytest.mark.parametrize("name", BENT)
def test_other_models_agree_with_shapley_values_in_the_main(name, no_sampling):
    table = X.assign(d=0.0)
    model = clone(BENT[name]).fit(table, Y)

    def margin(X):
        return logit(model.predict_proba(X)[:, 1].clip(1e-16, 1 - 1e-16))

    parts = explain(model, table[:40], background=table[100:140])
    expected = shapley(margin, table[:40], table[100:140])
    least = 0.75 if name == "votes" else 0.85  # a unanimous vote has a margin far beyond all others
    assert np.corrcoef(parts.to_numpy().ravel(), expected.to_numpy().ravel())[0, 1] > least
    assert not parts.d.any()
    assert totals(parts) == pytest.approx(margin(table[:40]), rel=0.02, abs=1e-6)


def test_a_large_background_still_adds_up(no_sampling):
    model = clone(BENT["forest"]).fit(X, Y)
    background = pd.concat([X] * 6)
    parts = explain(model, X, background=background)
    assert totals(parts) == pytest.approx(model.decision_function(X))
    assert parts.attrs["constant"] == pytest.approx(model.decision_function(X).mean(), abs=0.02)


def test_the_automatic_model_names_raw_columns(no_sampling):
    model = models.AutoCSClassifier(cv=2, pos_label="fraud", **COSTS).fit(make.RAW, make.WORDS)
    parts = explain(model, make.RAW, background=make.RAW)
    assert list(parts) == list(make.RAW) and not parts.row.any()
    assert totals(parts) == pytest.approx(logit(model.predict_risk(make.RAW)))
    assert parts.abs().mean().idxmax() == "usage"


def test_a_selection_full_of_gaps_is_no_changed_export():
    model = models.AutoCSClassifier(candidates=["logit"], cv=2, **COSTS).fit(RAW, Y)
    gappy = RAW[RAW.b.isna()]
    parts = explain(model, gappy, background=RAW)
    pd.testing.assert_frame_equal(parts, explain(model, RAW, background=RAW).loc[gappy.index], atol=1e-6)
    assert (model.predict(gappy) == model.predict(RAW)[RAW.b.isna()]).all()
    emptied = RAW.assign(a=np.nan)  # training saw no gap there
    with pytest.raises(ValueError, match="empty"):
        explain(model, emptied, background=emptied)
    with pytest.raises(ValueError, match="empty"):
        model.predict(emptied)


def test_a_distilled_model_names_raw_columns(no_sampling):
    teacher = models.AutoCSClassifier(candidates=["logit"], cv=2, **COSTS).fit(RAW, Y)
    student = models.distil(teacher, RAW, models.CSLogitClassifier())
    assert_shapley(student, RAW)


@pytest.mark.parametrize("drop", [False, True])
def test_cost_columns(drop, no_sampling):
    table = X.assign(b=X.b.abs() + 1)
    model = models.WithCostColumns(models.CSLogitClassifier(fp_cost=2), {"fn_cost": "b"}, drop=drop).fit(table, Y)
    assert_shapley(model, table)


def test_a_constant_model_has_no_reasons():
    with pytest.warns(UserWarning):
        model = models.CSTreeClassifier(fp_cost=1).fit(X, Y)
    parts = explain(model, X, background=X)
    assert not parts.any(axis=None) and top_reasons(parts).isna().all(axis=None)


def test_containers():
    model = clone(LOGIT).fit(X.to_numpy(), Y)
    expected = explain(model, X.to_numpy(), background=X.to_numpy()[:9])
    for convert in (np.ndarray.tolist, sparse.csr_array, np.float32):
        got = explain(model, convert(X.to_numpy()), background=convert(X.to_numpy()[:9]))
        pd.testing.assert_frame_equal(got, expected, atol=1e-4)
    for model in (clone(LOGIT).fit(X, Y), GaussianNB().fit(X, Y)):
        expected = explain(model, X[:5], background=X[:9])
        for table in (pl.from_pandas(X), X.astype("Float64")):
            np.testing.assert_allclose(explain(model, table[:5], background=table[:9]), expected)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, N - 1), st.integers(1, 30))
def test_any_background_gives_the_textbook_formula(start, size):
    model = LINEAR["frozen"].estimator
    background = X[start : start + size]
    expected = (X[:5] - background.mean()) * model.coef_[0]
    pd.testing.assert_frame_equal(explain(model, X[:5], background=background), expected, atol=1e-8)


TABLE = actions.CostTable(
    {"lend": {"pays": -1, "late": 1, "defaults": 5}, "refuse": {"pays": 0, "late": 0, "defaults": 0}}
)


@pytest.mark.parametrize(
    "estimator", [LogisticRegression(), boosters(1)[1], models.AutoRiskClassifier(candidates=["logit"])]
)
def test_a_bayes_policy_is_explained_by_outcome(estimator, no_sampling):
    shares = {"pays": 0.8, "late": 0.15, "defaults": 0.05}
    policy = actions.BayesPolicy(estimator, loss=TABLE, cv=2, base_rate=shares).fit(X, THREE)
    assert_shapley(policy, margin=log_ratio(policy, "defaults", "late"), target="defaults")
    wrapped = models.WithCostColumns(policy, {}).fit(X, THREE)
    assert_shapley(wrapped, margin=log_ratio(wrapped, "pays", "defaults"), target="pays", against="defaults")
    with pytest.raises(ValueError, match="target"):
        explain(policy, X, background=X)


GAINS = pd.DataFrame({"wait": 0.0, "call": X.a + (RAW.plan == "gold"), "visit": -X.b - 0.5})


def test_a_linear_policy_is_explained_by_action(no_sampling):
    policy = actions.LinearPolicy().fit(RAW, GAINS)
    assert_shapley(policy, RAW, lambda X: policy.decision_function(X) @ [0, -1, 1], target="visit", against="call")


def test_a_tree_policy_is_explained_in_money(no_sampling):
    policy = actions.TreePolicy(2).fit(RAW, GAINS[["wait", "call"]])
    in_leaf = GAINS.call.groupby(policy.apply(RAW)).transform("mean")
    parts = explain(policy, RAW, background=RAW)
    assert totals(parts) == pytest.approx(in_leaf.to_numpy())
    assert parts.attrs["constant"] == pytest.approx(GAINS.call.mean())
    assert parts.abs().mean().idxmax() == "a"


def test_an_uplift_policy_is_explained_by_arm():
    policy = make.fit(make.newer_estimators()["UpliftPolicy"])
    parts = explain(policy, make.X[:20], background=make.X[20:], target="call")
    assert totals(parts) == pytest.approx(policy.effect(make.X[:20])["call"].to_numpy())
    assert parts.abs().mean().idxmin() == 1  # that column moves the outcome, and not the effect


@pytest.mark.parametrize("pos_label", [0, 1])
def test_monotonic_holds_exactly(pos_label):
    table = RAW.assign(c=X.c)
    wavy = (np.sin(3 * X.b) + X.a + X.a * X.b + RNG.logistic(size=N) / 2 > 0).to_numpy() * 1
    model = models.AutoCSClassifier(cv=2, monotonic={"b": 1, "a": -1}, base_rate=0.1, pos_label=pos_label, **COSTS)
    model.fit(table, wavy)
    grid = np.r_[-1e6, np.linspace(-4, 4, 41), 1e6]
    rows = table.iloc[np.arange(60).repeat(len(grid))]
    for column, sign in model.monotonic.items():
        risk = model.predict_risk(rows.assign(**{column: np.tile(grid, 60)})).reshape(60, -1)
        assert (sign * np.diff(risk)).min() >= -1e-15


def test_top_reasons():
    parts = pd.DataFrame({"a": [1.0, -1.0], "b": [2.0, 0.0], "c": [-3.0, 0.5]}, index=["p", "q"])
    assert top_reasons(parts, 2).to_dict("index") == {
        "p": {"reason_1": "b", "reason_2": "a"},
        "q": {"reason_1": "c", "reason_2": None},
    }
    assert top_reasons(-parts, 4).loc["p"].tolist() == ["c", None, None, None]


def test_bad_input_names_the_way_out():
    model = clone(LOGIT).fit(X, Y)
    words = LogisticRegression().fit(X, np.array(["legit", "fraud"])[Y])
    wide = np.tile(X, 100)
    for call, message in [
        (lambda: explain(model, X, background=X[X.columns[::-1]]), "same columns"),
        (lambda: explain(model, X[X.columns[::-1]], background=X[X.columns[::-1]]), "order"),
        (lambda: explain(model, X, background=X[:0]), "background has shape"),
        (lambda: explain(model, X.iloc[0], background=X), "one row"),
        (lambda: explain(model, X, background=X, target=2), "Choose from"),
        (lambda: explain(model, X, background=X, against=1), "different"),
        (lambda: explain(words, X, background=X), "target"),
        (lambda: explain(GaussianNB().fit(wide, Y), wide, background=wide), "too many"),
        (lambda: top_reasons(X, 0), "n="),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(NotFittedError):
        explain(models.CSLogitClassifier(), X, background=X)
    assert totals(explain(words, X, background=X, target="fraud")) == pytest.approx(-words.decision_function(X))
