"""Trees and ensembles on text, categories and dates."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from empulse_nb import models

COSTS = {"fp_cost": 1, "fn_cost": 3}
MODELS = {
    "tree": models.CSTreeClassifier(),
    "evolved": models.ProfTreeClassifier(max_iter=30, population_size=20, random_state=0),
    "forest": models.CSForestClassifier(10, random_state=0),
    "bag": models.CSBaggingClassifier(max_features=4, random_state=0),
}
every_model = pytest.mark.parametrize("name", MODELS)


def customers(seed=0, n=600):
    """Only the plan, the fourth column, says who leaves."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "customer": [f"C{number:05}" for number in rng.permutation(n)],
            "region": pd.Categorical(rng.choice(["north", "south", "east"], n)),
            "since": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n), "D"),
            "plan": rng.choice(["basic", "gold", "pro"], n),
            "usage": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
        }
    )
    return table, (table.plan == "gold").to_numpy()


X, Y = customers()
X_NEW, Y_NEW = customers(1)


@every_model
def test_everything_speaks_of_the_raw_columns(name):
    model = pickle.loads(pickle.dumps(clone(MODELS[name]).fit(X, Y, **COSTS)))
    assert np.array_equal(model.predict(X_NEW), Y_NEW)
    assert model.n_features_in_ == 5 and list(model.feature_names_in_) == list(model.columns_.index) == list(X)
    if name != "evolved":
        assert model.feature_importances_.shape == (5,) and model.feature_importances_.argmax() == 3
    terms = model._additive_terms(X_NEW, None)
    assert terms.shape == X_NEW.shape and abs(terms).sum(axis=0).argmax() == 3
    with pytest.raises(ValueError, match="order"):
        model.predict(X_NEW[list(X)[::-1]])


@pytest.mark.parametrize("name", ["tree", "evolved"])
def test_rules_name_levels_and_the_model_keeps_no_others(name):
    model = clone(MODELS[name]).fit(X, Y, **COSTS)
    assert model.rules().splitlines()[::2] == ["if plan is gold:", "if plan is not gold:"]
    assert model.rules(list("abcde")).startswith("if d is gold:")
    unnamed = clone(model).fit(X[["region", "plan"]].to_numpy(), Y, **COSTS)
    assert unnamed.rules().startswith("if x1 is gold:") and unnamed.rules(["a", "b"]).startswith("if b is gold:")
    assert b"north" not in pickle.dumps(model)


def test_rules_name_the_part_of_a_date():
    model = clone(MODELS["tree"]).fit(X, X.since > "2021-07-02", **COSTS)
    assert model.rules().startswith("if since (year) > 2021.5")
    assert model.rules(list("abcde")).startswith("if c (year) > 2021.5")


def test_a_level_cannot_pass_for_a_rule_or_for_mathematics():
    odd = X.replace({"gold": "$\\bad{:\n    act $"})
    model = clone(MODELS["tree"]).fit(odd, Y, **COSTS)
    assert len(model.rules().splitlines()) == 4
    model.plot().figure.canvas.draw()
    plt.close("all")


def test_the_opposite_of_a_level_called_true_is_not_called_false():
    answers = X.replace({"gold": "true", "basic": "false", "pro": "unknown"})
    assert "if plan is not True:" in clone(MODELS["tree"]).fit(answers, Y, **COSTS).rules()


def test_a_bag_draws_raw_columns_with_all_their_levels():
    bag = clone(MODELS["bag"]).set_params(max_features=2).fit(X, Y, **COSTS)
    encoded = bag.encoder_.to_frame(X)
    for member, drawn in zip(bag.estimators_, bag.estimators_features_):
        assert {name.split("=")[0].split(" (")[0] for name in member.feature_names_in_} == set(X.columns[drawn])
        assert np.array_equal(member.predict(encoded[member.feature_names_in_]), Y) == (3 in drawn)
        assert 3 not in drawn or member.rules().startswith("if plan is gold:")


def test_a_bag_of_models_that_take_no_missing_values():
    bag = models.CSBaggingClassifier(LogisticRegression(max_iter=500), 3, random_state=0).fit(X, Y, **COSTS)
    assert np.array_equal(bag.predict(X_NEW), Y_NEW)


def test_a_warm_start_keeps_the_levels_where_they_were():
    forest = models.CSForestClassifier(20, warm_start=True, oob_score=True, random_state=0).fit(X, Y, **COSTS)
    assert forest.oob_score_ == approx(0, abs=0.01)
    labels = forest.encoder_.labels_
    others = X_NEW.plan != "basic"
    forest.set_params(n_estimators=22, oob_score=False).fit(X_NEW[others], Y_NEW[others], **COSTS)
    assert forest.encoder_.labels_ == labels and np.array_equal(forest.predict(X), Y)


@every_model
def test_a_student_speaks_of_them_too(name):
    teacher = models.AutoCSClassifier(**COSTS).fit(X, Y)
    student = models.distil(teacher, X, MODELS[name])
    assert list(student.feature_names_in_) == list(X) and np.array_equal(student.predict(X_NEW), Y_NEW)
