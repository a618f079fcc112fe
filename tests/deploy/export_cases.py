"""Fitted models of every kind that can be exported, and awkward rows for them. `postgres.py` uses them too."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import sympy as sp
import sympy.stats
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV

from empulse_nb import actions, models, records, uplift
from empulse_nb.metrics import CostMatrix

COSTS = {"fp_cost": 1, "fn_cost": 2}
HOME = 'home "as told"; --'
HOMES = ["own", "Rent", "o'Brien's {0}", "KÖLN", "a.b\\", "Straße"]
NUMBERS = ["income", "rate", "amount"]


def make_table(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": rng.lognormal(3, 0.6, n).round(1),
            "rate": rng.integers(-3, 9, n) / 10,
            HOME: rng.choice(HOMES, n),
            "branch": rng.choice([f"b{k}" for k in range(16)], n),
            "grade": pd.Categorical(rng.choice(["a", "A", "b"], n)),
            "term": pd.Categorical(rng.choice([12, 36, 60], n)),
            "insured": rng.random(n) < 0.4,
            "opened": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 200, n) * 77, unit="h"),
            "amount": rng.choice([50.0, 120.0, 300.0, 999.5], n),
        }
    )
    z = 3 * X["rate"] - X["income"] / 15 + 1.5 * X[HOME].isin(HOMES[1:4]) + (X["grade"] == "A") - X["insured"]
    z += X["branch"].isin(["b1", "b7", "b12"]) * 1.5 + (X["opened"].dt.month > 6) + (X["term"] == 36) - 1.5
    X.loc[rng.random(n) < 0.1, "income"] = np.nan
    X.loc[rng.random(n) < 0.05, HOME] = None
    return X, z.to_numpy() + rng.logistic(size=n)


X, Z = make_table(900, 0)
Y = (Z > 0).astype(int)
TEXT = np.where(Y, "bad", "good's")
THREE = np.array(["paid", "late", "lost"])[np.digitize(Z, [-0.5, 1])]
FILLED = X[NUMBERS].fillna(20.0)


def awkward(columns):
    """New rows with gaps, unseen levels, other spellings, and values on and beside those of training."""
    new, _ = make_table(300, 1)
    new["income"] = np.concatenate(
        [np.nextafter(X["income"][:100], side) for side in (-np.inf, X["income"][:100], np.inf)]
    )
    new.loc[:40, "rate"] = new["rate"][:41].astype(np.float32).astype(float)
    new.loc[41:80, "rate"] += 0.05
    new.loc[::9, HOME] = np.resize(["boat", " RENT\t", "", "köln", "STRASSE", "aXb\\", "  "], 34)
    new.loc[::11, "branch"] = None
    new["grade"] = new["grade"].cat.add_categories(["B", "z"])
    new.loc[::7, "grade"] = np.resize(["B", "z", None], 43)
    new.loc[::13, "opened"] = pd.NaT
    return new[NUMBERS].fillna(20.0) if list(columns) == NUMBERS else new[list(columns)]


def boosted(library, **settings):
    if library == "xgboost":
        from xgboost import XGBClassifier as Booster
    elif library == "lightgbm":
        from lightgbm import LGBMClassifier as Booster

        settings |= {"verbose": -1, "min_data_per_group": 5}
    else:
        from catboost import CatBoostClassifier as Booster

        settings |= {"verbose": 0, "allow_writing_files": False, "max_ctr_complexity": 3}
    return models.CSBoostClassifier(Booster(n_estimators=15, max_depth=4, **settings), **COSTS)


def auto(*candidates, **settings):
    return models.AutoCSClassifier(candidates=candidates, cv=2, **settings)


def risks():
    return models.AutoRiskClassifier(candidates=["logit"], cv=2)


def loan_costs():
    share = sympy.stats.Beta("share", 6, 4)
    matrix = CostMatrix().add_fn_cost(share * sp.Symbol("amount")).constrain("amount", 0)
    return matrix.add_fp_cost(
        "min(amount / 3, 90) + 5 * (amount >= 120) + amount // 0.1 / 1000 + sqrt(amount) + log(fee)"
    )


def three_actions():
    return actions.CostTable(
        {
            "wait": {"paid": 0, "late": "amount / 10", "lost": "amount"},
            "it's a call": {"paid": 30, "late": 30, "lost": "30 + amount / 2"},
            "sell": dict.fromkeys(["paid", "late", "lost"], "0.45 * amount"),
        }
    )


def with_amount(model, **options):
    return models.WithCostColumns(model, {"amount": "amount"}, **options)


def experiment(policy, binary):
    table, z = make_table(3000, 2)
    rng = np.random.default_rng(0)
    arm = rng.choice(["none", "mail", "call"], len(z))
    z = z / 2 + (arm == "mail") * 6 * (table["rate"] - 0.2) + (arm == "call") * 3 * (table["insured"] - 0.4)
    return policy.fit(table, (z > 0).astype(int) if binary else z, treatment=arm)


def with_late(model, name):
    """The model, fitted with an amount that is on record for events only."""
    loss = X["amount"] * np.random.default_rng(0).lognormal(-1, 0.5, len(X))
    return model.fit(X, Y, **{name: loss.where(Y == 1)})


def late_labels():
    rng = np.random.default_rng(0)
    time = rng.exponential(12 * np.exp(-Z / 2))
    watched = rng.uniform(1, 20, len(Z))
    return records.follow_up(np.where(time <= watched, time, np.nan), watched, horizon=12)


def card_on_records():
    """A lender's model, with late labels, a learned loss, and no outcome for those who were turned down."""
    rng = np.random.default_rng(0)
    watched = np.where(X["rate"] < 0.6, rng.uniform(1, 20, len(Z)), np.nan)
    time = rng.exponential(12 * np.exp(-Z / 2))
    y = records.follow_up(np.where(time <= watched, time, np.nan), watched, horizon=12)
    loss = (X["amount"] * rng.lognormal(-1, 0.5, len(Z))).where(time <= np.minimum(watched, 12))
    card = models.ScorecardClassifier(fp_cost=40)
    model = records.WithinOverlap(card, otherwise=1, overlap_model=risks(), min_overlap=0.2)
    return model.fit(X, y, fn_cost=loss)


GAINS = pd.DataFrame({"wait": 0.0, "call": Z, "sell": 2 * Z - 2})
CASES = {
    "logit": lambda: models.CSLogitClassifier(**COSTS, pos_label="bad").fit(FILLED, TEXT),
    "minimax": lambda: models.ProfMEMPMClassifier(**COSTS).fit(FILLED, Y),
    "constant": lambda: models.CSLogitClassifier(fp_cost=1).fit(FILLED, Y),
    "tree": lambda: models.CSTreeClassifier(**COSTS).fit(X, Y == 1),
    "forest": lambda: models.CSForestClassifier(n_estimators=8, random_state=0, **COSTS).fit(X, Y),
    "xgboost": lambda: boosted("xgboost").fit(X, Y),
    "lightgbm": lambda: boosted("lightgbm").fit(X, Y),
    "catboost": lambda: boosted("catboost").fit(X, Y),
    "searched": lambda: GridSearchCV(models.CSTreeClassifier(**COSTS), {"max_depth": [2, 4]}, cv=2).fit(X, Y),
    "scorecard": lambda: with_amount(models.ScorecardClassifier(loss=loan_costs(), base_rate=0.3)).fit(X, Y, fee=9),
    "auto": lambda: auto("logit", "shallow booster", **COSTS, base_rate=0.2, pos_label="bad").fit(X, TEXT),
    "network": lambda: auto("network", **COSTS).fit(X, Y),
    "auto forest": lambda: auto("forest", **COSTS).fit(X, Y),
    "risks": lambda: risks().fit(X, THREE),
    "hazards": lambda: auto("logit", **COSTS).fit(X, late_labels()),
    "amounts": lambda: with_late(auto("logit", fp_cost=40), "fn_cost"),
    "capped amounts": lambda: with_late(
        auto("logit", loss=CostMatrix().add_fn_cost("min(loss, 150)").add_fp_cost(40)), "loss"
    ),
    "overlap": lambda: records.WithinOverlap(
        with_amount(auto("logit", loss=loan_costs())), otherwise=1, min_overlap=0.2
    ).fit(X, np.where(X["rate"] < 0.6, Y, np.nan), fee=9),
    "card within overlap": card_on_records,
    "platt": lambda: models.CSThresholdClassifier(boosted("xgboost"), base_rate=0.2).fit(X, Y),
    "isotonic": lambda: models.CSThresholdClassifier(
        FrozenEstimator(fitted("forest")), calibrator="isotonic", **COSTS
    ).fit(X, Y),
    "bayes": lambda: with_amount(actions.BayesPolicy(risks(), loss=three_actions()), drop=True).fit(X, THREE),
    "bayes on a booster": lambda: actions.BayesPolicy(
        boosted("lightgbm"), loss=actions.CostTable({"no": {0: 0, 1: 2}, "yes": {0: 1, 1: 1}}), cv=2
    ).fit(X, Y),
    "tree policy": lambda: actions.TreePolicy().fit(X, GAINS),
    "linear policy": lambda: actions.LinearPolicy().fit(X, GAINS),
    "uplift": lambda: experiment(
        uplift.UpliftPolicy(control="none", value="amount", price={"mail": 5, "call": 9}), True
    ),
    "uplift of amounts": lambda: experiment(uplift.UpliftPolicy(control="none", price=0.3), False),
}


@cache
def fitted(name):
    with warnings.catch_warnings(action="ignore"):
        return CASES[name]()


def examples(name):
    """The training rows of a model, in the columns that it takes."""
    return X[list(fitted(name).feature_names_in_)] if name not in ("logit", "minimax", "constant") else FILLED


@cache
def text_table():
    """A model and its table, with numbers and dates as text, nullable types and a reversed index."""
    table = X.drop(columns=["grade", "term"]).convert_dtypes().set_axis(np.arange(len(X))[::-1])
    table["income"] = X["income"].map(str).replace("nan", "n/a").to_numpy()
    table["opened"] = X["opened"].dt.strftime("%Y-%m-%dT%H:%M:%S" + "+02:00").to_numpy()
    table.loc[::10, "insured"] = None
    model = models.AutoCSClassifier(candidates=["logit"], cv=2, **COSTS).fit(table, Y)
    return model, table


def assert_same(model, rows, result):
    """Compare what an engine made of `rows` with what the model says."""
    with models.allow_drift():
        assert result["decision"].tolist() == model.predict(rows).tolist()
        for kind, method in {"risk": "predict_risk", "gain": "expected_gain", "margin": "decision_function"}.items():
            found = result.filter(regex=f"^{kind}").to_numpy(float)
            if found.size and hasattr(model, method):
                expected = np.asarray(getattr(model, method)(rows)).reshape(found.shape)
                np.testing.assert_allclose(found, expected, atol=2e-6 * np.abs(expected).max())
