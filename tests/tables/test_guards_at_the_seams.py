"""The reader's rules in folds, on small tables, on arrays and around the estimators of other libraries."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, StackingClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold, TunedThresholdClassifierCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from empulse_nb import actions, metrics, models
from empulse_nb.rows.folds import find_copies
from empulse_nb.tables.identifiers import find_identifiers
from empulse_nb.tables.reader import TableReader

each = pytest.mark.parametrize
N = 600
COSTS = {"fp_cost": 1, "fn_cost": 2}
RNG = np.random.default_rng(0)
X = pd.DataFrame({"bill": RNG.normal(size=N), "days": RNG.integers(40, size=N) * 1.0})
Y = 1 * (X.bill + RNG.normal(size=N) > 0.5).to_numpy()
MATRIX = metrics.CostMatrix().add_fp_cost(1).add_fn_cost(2)


def tree():
    return models.CSTreeClassifier(max_depth=3, **COSTS)


def booster():
    return models.CSBoostClassifier(XGBClassifier(n_estimators=5, n_jobs=1), **COSTS)


def foreign():
    return HistGradientBoostingClassifier(max_iter=3)


def rule(estimator):
    return models.CSThresholdClassifier(estimator, **COSTS)


WRAPPERS = {
    "rule": lambda: rule(foreign()),
    "rate": lambda: models.CSRateClassifier(foreign(), **COSTS),
    "imputer": lambda: rule(make_pipeline(SimpleImputer(), foreign())),
    "bayes": lambda: actions.BayesPolicy(foreign(), loss=MATRIX, cv=2),
}
TAKE_GAPS = WRAPPERS | {"tree": tree, "booster": booster, "forest": lambda: models.CSForestClassifier(3, **COSTS)}


@each(
    "around",
    [
        CalibratedClassifierCV,
        TunedThresholdClassifierCV,
        lambda model, cv: StackingClassifier([("it", model)], cv=cv),
    ],
)
def test_the_folds_of_scikit_learn_meet_a_new_month(around):
    table = X.assign(month=np.repeat(["Jan", "Feb", "Mar"], N // 3))
    fitted = around(tree(), cv=KFold(3)).fit(table, Y)
    with pytest.raises(ValueError, match="'month'"):
        fitted.predict(table.assign(month="Jul"))


@each("make", [tree, booster])
def test_a_stray_cell_in_one_fold_is_judged_with_the_whole_table(make):
    table = X.assign(children=["3+", *RNG.choice(["0", "1", "2"], N - 1)])
    assert np.isfinite(models.compare({"it": make()}, table, Y, cv=2, reference=tree(), **COSTS).savings["it"])
    assert np.isfinite(cross_val_score(make(), table, Y, cv=2, error_score="raise")).all()
    with pytest.raises(ValueError, match="'children'"):
        make().fit(table[1:], Y[1:]).predict(table)
    with pytest.raises(ValueError, match="'house'"):  # as a fit on the whole table is
        rule(make()).fit(X.assign(house=["3B", *X.days[1:].astype(str)]), Y)


@each("make", [tree, booster])
@pytest.mark.filterwarnings("ignore")
def test_twenty_rows_do_not_rule_out_ordinary_ones(make):
    for rng in map(np.random.default_rng, range(20)):
        table = X.assign(town=rng.zipf(1.6, N).astype(str).astype(object) + "x", days=X.days.mask(rng.random(N) < 0.25))
        assert len(make().fit(table[:20], Y[:20]).predict(table[20:])) == N - 20


@each("name", TAKE_GAPS)
@each("form", [pd.DataFrame, np.asarray])
def test_an_emptied_column_never_passes_in_silence(name, form):
    some_gaps = X.assign(days=X.days.mask(np.arange(N) % 50 == 0))
    model = TAKE_GAPS[name]().fit(form(some_gaps), Y)
    model = skops.io.loads(skops.io.dumps(pickle.loads(pickle.dumps(model))), skops_types(model))
    with pytest.raises(ValueError, match=r"Column (0|'bill') of X is empty"):
        model.predict(form(X.assign(bill=np.nan)))
    with pytest.warns(UserWarning, match=r"Column (1|'days') of X is empty") as caught:
        model.predict(form(X.assign(days=np.nan)))
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        model.predict(form(some_gaps[::50]))
        with models.allow_drift():
            model.predict(form(X * np.nan))


def skops_types(model):
    found = skops.io.get_untrusted_types(data=skops.io.dumps(model))
    return [*models.trusted_types(), *(name for name in found if not name.startswith("empulse_nb"))]


def test_a_foreign_estimator_s_categories_are_watched_for_gaps_only():
    table = X.assign(plan=pd.Categorical(RNG.choice(["a", "b"], N)))
    model = rule(foreign()).fit(table, Y)
    model.predict(table.assign(plan=pd.Categorical(["c"] * N)))
    with pytest.raises(ValueError, match="'plan' of X is empty"):
        model.predict(table.assign(plan=table.plan.mask(Y >= 0)))


def test_a_column_that_a_pipeline_drops_may_be_empty():
    model = rule(make_pipeline(make_column_transformer((StandardScaler(), ["bill"])), foreign())).fit(X, Y)
    assert np.array_equal(model.predict(X.assign(days=np.nan)), model.predict(X))


@each("name", TAKE_GAPS)
def test_a_duration_in_place_of_days_is_refused_by_name(name):
    model = TAKE_GAPS[name]().fit(X, Y)
    durations = pd.to_timedelta(X.days, "D")
    for column in (durations, durations.astype(object)):
        with pytest.raises(ValueError, match="'days' of X holds durations"):
            model.predict(X.assign(days=column))


def test_durations_held_as_objects_are_durations():
    typed = X.assign(days=pd.to_timedelta(X.days.mask(Y == 1), "D"))
    table = TableReader().fit_read(typed.astype({"days": object}))
    np.testing.assert_array_equal(table.values[:, 1], 86400 * X.days.mask(Y == 1))
    np.testing.assert_array_equal(table.reader.read(typed).values, table.values)


@each("model", [models.CSLogitClassifier, models.ProfMPMClassifier])
def test_a_model_on_numbers_does_not_merge_declared_levels(model):
    with pytest.raises(ValueError, match="'code' of X holds levels"):
        model(**COSTS).fit(X.assign(code=pd.Categorical(np.where(Y, "01", "1"))), Y)
    assert model(**COSTS).fit(X.astype({"days": "category"}), Y).columns_.read_as["days"] == "numbers"


@each("declare", [pd.Categorical, lambda rank: pd.Categorical(rank.map("r{:04.0f}".format), ordered=True)])
def test_a_rank_declared_as_a_category_is_not_dropped_in_silence(declare):
    rank = X.bill.rank()
    with pytest.raises(ValueError, match=r"'rank' of X looks like an identifier.*\+ 0\.5"):
        tree().fit(X.assign(rank=declare(rank)), Y)
    assert find_identifiers(X.assign(rank=declare(rank)), target=RNG.permutation(Y)) == [2]


@each("step", [1, 10**6])
@each("dtype", ["int64", "Int64", str])
def test_numbers_of_eighteen_digits_are_identifiers(step, dtype):
    table = X.assign(it=pd.Series(10**17 + step * np.arange(N)).astype(dtype))
    assert find_identifiers(table, target=Y) == [2]
    with pytest.raises(ValueError, match="'it' of X looks like an identifier"):
        find_identifiers(table, target=np.sort(Y))


@each("grouped", [False, True])
def test_the_row_number_of_a_bootstrapped_file_is_found(grouped):
    rows = np.sort(RNG.integers(N, size=N))
    groups = RNG.integers(30, size=N)[rows] if grouped else None
    with pytest.raises(ValueError, match="'it' of X looks like an identifier"):
        tree().fit(X.assign(it=range(N)).iloc[rows], np.sort(Y)[rows], groups=groups)


def test_a_row_number_that_cannot_be_left_out_is_tested_in_short_stretches():
    by_month = np.sort(Y.reshape(20, -1)).ravel()
    table = X.assign(it=range(N))
    scaled = make_pipeline(StandardScaler(), tree())
    with pytest.raises(ValueError, match="'it' of X looks like an identifier"):
        rule(scaled).fit(table, by_month)
    with pytest.raises(ValueError, match="'it' of X looks like an identifier"):
        models.compare([scaled], table, by_month, **COSTS)
    assert rule(tree()).fit(table, by_month).columns_.read_as["it"] == "left out: identifier"
    assert all(find_identifiers(table, None, RNG.permutation(Y), stays=True) == [2] for _ in range(20))


@each("n, copies", [(20, 2), (20, 3), (30, 2), (40, 5)])
def test_copies_are_found_in_a_small_table_behind_a_row_number(n, copies):
    original = np.arange(n).repeat(copies)
    for table in (X.iloc[original], X.iloc[original].assign(row=range(n * copies))):
        assert np.array_equal(find_copies(table, Y[original]), original)
