"""Every model that is given a frame, by every kind of broken export and by the ordinary changes that must pass."""

import io
import pickle
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_val_score
from xgboost import XGBClassifier

from empulse_nb import actions, metrics, models, optimizers, records, uplift
from empulse_nb.rows.folds import make_folds

pytestmark = pytest.mark.filterwarnings("error:In many rows of X")
each = pytest.mark.parametrize
N = 600
COSTS = {"fp_cost": 1, "fn_cost": 2}
SEEDED = {"random_state": 0, **COSTS}
RNG = np.random.default_rng(0)
RAW = pd.DataFrame(
    {
        "bill": RNG.lognormal(6.5, 0.5, N).round(2),
        "tenure": RNG.integers(0, 700, N),
        "row": np.arange(N),
        "plan": RNG.choice(["basic", "plus", "gold"], N),
        "grade": pd.Categorical(RNG.choice(["A", "a", "07"], N)),
        "since": pd.Timestamp("2022-01-01") + pd.to_timedelta(RNG.integers(700, size=N), "D"),
        "claim": np.where(RNG.random(N) < 0.3, np.nan, RNG.gamma(2, 50, N).round(1)),
    }
)
NUMBERS = ["bill", "tenure", "row"]
Y = 1 * (RNG.random(N) < expit(3 * np.log(RAW.bill / 700) + 5 * (RAW.grade == "A") - 2.5))
TREATED = RNG.integers(2, size=N)


def auto():
    return models.AutoCSClassifier(candidates=["logit"], cv=2, **COSTS)


def risk_model():
    return models.AutoRiskClassifier(candidates=["logit"], cv=2)


def small_search():
    return optimizers.GeneticAlgorithmOptimizer(3, population_size=10, random_state=0)


MATRIX = metrics.CostMatrix().add_fp_cost(1).add_fn_cost(2)
READ_TABLES = {
    "xgboost": lambda: models.CSBoostClassifier(XGBClassifier(n_estimators=8, n_jobs=1), **COSTS),
    "lightgbm": lambda: models.CSBoostClassifier(LGBMClassifier(n_estimators=20, n_jobs=1, verbose=-1), **COSTS),
    "catboost": lambda: models.CSBoostClassifier(CatBoostClassifier(iterations=8, thread_count=1, verbose=0), **COSTS),
    "tree": lambda: models.CSTreeClassifier(max_depth=3, **SEEDED),
    "forest": lambda: models.CSForestClassifier(10, **SEEDED),
    "bagging": lambda: models.CSBaggingClassifier(n_estimators=4, **SEEDED),
    "proftree": lambda: models.ProfTreeClassifier(max_iter=20, population_size=20, **SEEDED),
    "auto": auto,
    "scorecard": lambda: models.ScorecardClassifier(**COSTS),
    "risk": risk_model,
    "overlap": lambda: records.WithinOverlap(auto(), otherwise=1),
    "bayes": lambda: actions.BayesPolicy(risk_model(), loss=MATRIX),
    "tree policy": lambda: actions.TreePolicy(2),
    "linear policy": actions.LinearPolicy,
    "uplift": lambda: uplift.UpliftPolicy(value=1, cv=2, random_state=0),
    "student": lambda: models.CSLogitClassifier(),
}
READ_NUMBERS = {
    "logit": lambda: models.CSLogitClassifier(**COSTS),
    "proflogit": lambda: models.ProfLogitClassifier(optimizer=small_search(), **COSTS),
    "minimax": lambda: models.ProfMEMPMClassifier(**COSTS),
    "symbolic": lambda: models.ProfSRClassifier(max_iter=2, population_size=20, n_tuned_programs=1, **SEEDED),
    "logit without identifier": lambda: models.CSLogitClassifier(**COSTS),
    "tree on numbers": READ_TABLES["tree"],
    "xgboost on numbers": READ_TABLES["xgboost"],
}
FOREIGN = {
    "rule": lambda: models.CSThresholdClassifier(LogisticRegression(), **COSTS),
    "rate": lambda: models.CSRateClassifier(LogisticRegression(), **COSTS),
    "bayes around logistic": lambda: actions.BayesPolicy(LogisticRegression(), loss=MATRIX),
}
READERS = READ_TABLES | READ_NUMBERS


def table_for(name):
    if name.endswith("without identifier"):
        return RAW[["bill", "tenure"]]
    return RAW if name in READ_TABLES else RAW[NUMBERS]


def fit(name, X, y=Y):
    model = (READERS | FOREIGN)[name]()
    if name == "uplift":
        return model.fit(X, y, treatment=TREATED)
    if name == "overlap":
        return model.fit(X, np.where(np.arange(len(y)) % 5, y, np.nan))
    if name == "student":
        return models.distil(auto().fit(X, y), X, model)
    return model.fit(X, 3.0 * y - 1) if name.endswith("policy") else model.fit(X, y)


@cache
def fitted(name):
    return fit(name, table_for(name))


def answers(model, X):
    return model.predict_proba(X)[:, 1] if hasattr(model, "predict_proba") else np.asarray(model.predict(X), float)


def cases(changes):
    """Each model with each change to a column that it reads."""
    pairs = [(name, change) for name in READERS for change in changes if changes[change][0] in table_for(name)]
    return each("name, change", pairs)


MOST = np.arange(N) > 20
BROKEN = {
    "emptied": ("bill", np.nan),
    "nearly emptied": ("bill", RAW.bill.mask(MOST)),
    "blank": ("bill", " "),
    "decimal commas": ("bill", RAW.bill.astype(str).str.replace(".", ",")),
    "thousands commas": ("bill", RAW.bill.map("{:,.2f}".format)),
    "currency": ("bill", RAW.bill.map("€{}".format)),
    "words for numbers": ("bill", RAW.plan),
    "words for numbers with gaps": ("claim", RAW.plan),
    "open ends": ("tenure", RAW.tenure.astype(str).mask(RAW.tenure < 20, "<20")),
    "durations for numbers": ("tenure", pd.to_timedelta(RAW.tenure, "D")),
    "dates for numbers": ("tenure", RAW.since),
    "numbers for dates": ("since", RAW.tenure + 44_000),
    "day first": ("since", RAW.since.dt.strftime("%d/%m/%Y")),
    "no dates": ("since", pd.NaT),
    "no levels": ("plan", None),
    "translated": ("plan", RAW.plan.map({"basic": "Basis", "plus": "Mehr", "gold": "Gold"})),
    "one new level": ("plan", "other"),
    "codes for levels": ("plan", RAW.plan.factorize()[0]),
}
SAME = {
    "numbers as text": ("bill", RAW.bill.astype(str)),
    "nullable": ("tenure", RAW.tenure.astype("Int64")),
    "whole floats": ("tenure", RAW.tenure * 1.0),
    "new row numbers": ("row", RAW.row + 10**6),
    "no row numbers": ("row", np.nan),
    "row numbers as text": ("row", RAW.row.map("C{}".format)),
    "capitals and spaces": ("plan", " " + RAW.plan.str.upper()),
    "text as a category": ("plan", pd.Categorical(RAW.plan, ["unused", "plus", "gold", "basic"])),
    "a category as text": ("grade", RAW.grade.astype(str).replace("07", "7")),
    "dates as text": ("since", RAW.since.dt.strftime("%Y-%m-%dT%H:%M:%SZ")),
    "marked gaps": ("claim", RAW.claim.astype(object).fillna("N/A")),
}


def changed(name, column, values):
    return table_for(name).assign(**{column: values})


@cases(BROKEN)
def test_a_broken_column_is_refused_by_name(name, change):
    column, values = BROKEN[change]
    with pytest.raises(ValueError, match=f"'{column}'"):
        fitted(name).predict(changed(name, column, values))


@cases(SAME)
def test_another_spelling_gives_the_same_answers(name, change):
    model = fitted(name)
    np.testing.assert_allclose(answers(model, changed(name, *SAME[change])), answers(model, table_for(name)), atol=1e-6)


@each("name", READERS)
def test_other_containers_give_the_same_answers(name):
    model, X = fitted(name), table_for(name)
    polars = pl.from_pandas(X)
    from_csv = pd.read_csv(io.StringIO(X.to_csv(index=False)))
    for same in (from_csv, polars, polars.with_columns(pl.col("tenure").cast(pl.Int128))):
        np.testing.assert_allclose(answers(model, same), answers(model, X), atol=1e-6)
    with pytest.raises(ValueError, match="'tenure'"):
        model.predict(polars[:1].with_columns(pl.duration(days="tenure").alias("tenure")))


@each("name", READERS | FOREIGN)
def test_a_lazy_frame_is_refused_with_the_way_out(name):
    lazy = pl.from_pandas(table_for(name)).lazy()
    for call in (lambda: fit(name, lazy), lambda: fitted(name).predict(lazy)):
        with pytest.raises(TypeError, match="collect"):
            call()


@each("name", READERS | FOREIGN)
def test_renamed_reordered_and_missing_columns_are_refused(name):
    X = table_for(name)
    for other in (X.rename(columns={"bill": "Bill"}), X[X.columns[::-1]], X.drop(columns="bill"), X.assign(more=1)):
        with pytest.raises(ValueError, match="feature names"):
            fitted(name).predict(other)


@each("name", READ_TABLES)
def test_rows_of_a_kind_that_training_held_are_scored_in_any_batch(name):
    model = fitted(name)
    expected = answers(model, RAW)
    never_claimed = np.flatnonzero(RAW.claim.isna())
    for rows in ([0], np.tile(never_claimed, 20), np.flatnonzero(RAW.plan == "gold"), RAW.bill.argsort()[-50:]):
        np.testing.assert_allclose(answers(model, RAW.iloc[rows]), expected[rows], atol=1e-6)


@each("name", READ_TABLES)
def test_a_few_odd_rows_pass_and_the_guard_can_be_switched_off(name):
    model = fitted(name)
    few = np.arange(N) % 10 == 0
    model.predict(RAW.assign(bill=RAW.bill.mask(few), plan=RAW.plan.mask(few, "new")))
    broken = RAW.assign(bill=np.nan, plan="new")
    model.predict(broken[:1])
    with models.allow_drift():
        assert len(model.predict(broken)) == N
    with pytest.raises(ValueError, match="allow_drift"):
        model.predict(broken)


@each("name", READERS)
def test_cents_for_euros_give_one_warning(name):
    with pytest.warns(UserWarning, match=r"\['bill'\] lie far outside") as caught:
        fitted(name).predict(changed(name, "bill", 100 * RAW.bill))
    assert len(caught) == 1
    fitted(name).predict(changed(name, "bill", 1.3 * RAW.bill))


@each("name", READERS)
def test_a_model_shows_how_it_read_each_column(name):
    expected = ["numbers", "numbers", "left out: identifier", "levels", "levels", "dates", "numbers"]
    assert fitted(name).columns_.read_as.to_dict() == dict(zip(table_for(name), expected))


def test_a_rule_shows_how_its_model_read_each_column():
    rule = models.CSThresholdClassifier(READ_TABLES["tree"](), **COSTS).fit(RAW, pl.Series(Y, dtype=pl.Int128))
    assert rule.columns_.equals(fitted("tree").columns_)


def test_a_table_without_a_feature_says_what_became_of_its_columns():
    with pytest.raises(ValueError, match="'email': 'left out: identifier'"), pytest.warns(match="Every column"):
        fit("tree", pd.DataFrame({"email": RAW.row.map("{}@example.org".format), "country": "NL"}))


@each("name", READERS)
def test_a_stored_model_reads_alike(name):
    model, X = fitted(name), table_for(name)
    for copy in (pickle.loads(pickle.dumps(model)), skops.io.loads(skops.io.dumps(model), models.trusted_types())):
        assert np.array_equal(answers(copy, X), answers(model, X))
        with pytest.raises(ValueError, match="'bill'"):
            copy.predict(X.assign(bill=" "))


@each("name", [name for name in READ_TABLES if name != "uplift"])
def test_declared_categories_stay_apart(name):
    acts = pd.Series(np.asarray(fitted(name).predict(RAW), float)).groupby(RAW.grade, observed=True).mean()
    assert acts["A"] - acts["a"] > 0.5


@each("name", READ_TABLES)
@each("low, high", [("<25", "65+"), ("young", "old")])
def test_two_open_ends_never_become_one_gap(name, low, high):
    age = RAW.tenure // 10 + 10
    with pytest.raises(ValueError, match="'age'"):
        fit(name, RAW.assign(age=age.astype(str).mask(age < 25, low).mask(age >= 65, high)))


# ---- Identifiers


@each("name", READERS | FOREIGN)
def test_an_identifier_that_predicts_is_refused_with_both_ways_out(name):
    X = table_for(name)
    by_outcome = np.argsort(Y.to_numpy(), kind="stable").argsort()
    for values in (by_outcome, 1.6e9 + 3600.0 * by_outcome, RAW.bill.rank(method="first")):
        with pytest.raises(ValueError, match=r"'row' of X looks like an identifier.*drop it.*\+ 0\.5"):
            fit(name, X.assign(row=values))


@each("name", READERS)
def test_a_declared_rank_and_ordinary_whole_numbers_are_kept(name):
    cents = (100 * RAW.bill).round().astype(int)
    X = pd.DataFrame({"rank": RAW.bill.rank(method="first") + 0.5, "spend_per_card_id": cents, "days": RAW.tenure})
    assert set(fit(name, X).columns_.read_as) == {"numbers"}


@each("name", ["logit", "proflogit", "minimax"])
def test_a_linear_model_gives_an_identifier_the_weight_zero(name):
    coef = np.ravel(fitted(name).coef_)
    assert len(coef) == 3 and coef[0] != 0 and coef[2] == 0


def test_a_model_on_numbers_names_a_column_of_text():
    with pytest.raises(ValueError, match="'plan' of X holds levels"):
        fit("logit", RAW)
    assert fit("logit", RAW[NUMBERS].assign(row=RAW.row.map("C{}".format))).coef_.ravel()[2] == 0


# ---- Folds


@each("name", ["xgboost", "tree", "auto"])
def test_folds_of_one_table_run_forward_into_a_new_month(name):
    X = RAW.assign(month=np.repeat(["Jan", "Feb", "Mar", "Apr", "May", "Jun"], N // 6))
    folds = TimeSeriesSplit(2)
    make = READ_TABLES[name]
    assert np.isfinite(cross_val_score(make(), X, Y, cv=folds, error_score="raise")).all()
    assert np.isfinite(models.compare({name: make()}, X, Y, cv=folds, **COSTS).savings[name])
    models.CSThresholdClassifier(make(), cv=folds, **COSTS).fit(X, Y)
    search = GridSearchCV(make(), {"fn_cost": [2]}, cv=folds, error_score="raise").fit(X, Y)
    with pytest.raises(ValueError, match="'month'"):
        search.predict(X.assign(month="Jul"))


@each("name", [name for name in READERS | FOREIGN if name != "uplift"])
def test_a_row_number_beside_copies_of_noise_is_not_refused(name):
    rng = np.random.default_rng(1)
    copies = pd.DataFrame(rng.normal(size=(120, 2)).repeat(10, axis=0), columns=["a", "b"])
    fit(name, copies.assign(row=range(1200)), 1 * (rng.random(120) < 0.4).repeat(10))


@each("numbers", [np.arange(400), np.arange(400.0), [f"order {i}" for i in range(400)]])
def test_copies_behind_a_row_number_stay_in_one_fold(numbers):
    rng = np.random.default_rng(0)
    original = np.arange(40).repeat(10)
    X = pd.DataFrame(rng.normal(size=(40, 5))[original]).assign(row=numbers)
    for train, test in make_folds(4, X, (rng.random(40) < 0.4)[original]):
        assert set(original[train]).isdisjoint(original[test])


@each("name, argument", [("xgboost", "xgb_model"), ("lightgbm", "init_model")])
@each("level", ["#0123456789ab", "li\\xe8ge"])
def test_training_does_not_continue_on_levels_that_it_cannot_match(name, argument, level):
    X = RAW[["bill"]].assign(town=np.where(Y, level, "gent"))  # as release 0.3.0 named a hashed level, and "Liège"
    earlier = fit(name, X).estimator_
    with pytest.raises(ValueError, match=r"levels of 'town'.*from the start"):
        READERS[name]().fit(X, Y, fit_params={argument: earlier})
