"""The guide's table of which model trains on which strategy is true."""

from pathlib import Path

import pytest
from catboost import CatBoostClassifier
from conformance import X, Y
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from xgboost import XGBClassifier

from empulse_nb import metrics, models, optimizers
from empulse_nb.plumbing.checks import UnsupportedError
from empulse_nb.recipes import generic_matrix

PAGE = (Path(__file__).parents[2] / "nbs" / "guide" / "01_choosing.md").read_text(encoding="utf-8")
HEADER, _, *ROWS = [
    [cell.strip() for cell in line.strip("|").split("|")]
    for line in PAGE.partition("## What trains on what")[2].splitlines()
    if line.startswith("|")
]


def logits(*names, **settings):
    return [models.CSLogitClassifier(optimizer=getattr(optimizers, name)(max_iter=3, **settings)) for name in names]


MODELS = {
    "Logit with L-BFGS-B, SciPy, SGD, RMSProp, Adam or the memetic optimizer": logits(
        "LBFGSBOptimizer", "ScipyOptimizer", "SGD", "RMSProp", "Adam", "MemeticOptimizer"
    ),
    "Logit with the genetic optimizer, or SciPy without a gradient": [
        *logits("GeneticAlgorithmOptimizer"),
        *logits("ScipyOptimizer", method="Nelder-Mead", use_jacobian=False),
    ],
    "CSBoost on XGBoost or LightGBM": [
        models.CSBoostClassifier(XGBClassifier(n_estimators=5)),
        models.CSBoostClassifier(LGBMClassifier(n_estimators=5, verbose=-1)),
    ],
    "CSBoost on CatBoost": [models.CSBoostClassifier(CatBoostClassifier(iterations=5, verbose=0))],
    "CSTree, CSForest, CSBagging, AutoCS": [
        models.CSTreeClassifier(),
        models.CSForestClassifier(5, random_state=0),
        models.CSBaggingClassifier(n_estimators=5, random_state=0),
        models.AutoCSClassifier(candidates=["shallow booster"], cv=2),
    ],
    "ProfTree, ProfSR": [
        models.ProfTreeClassifier(max_iter=3, population_size=10, random_state=0),
        models.ProfSRClassifier(max_iter=2, population_size=40, random_state=0),
    ],
    "ProfMPM, ProfMEMPM": [models.ProfMPMClassifier(), models.ProfMEMPMClassifier()],
    "CSThreshold, CSRate": [
        models.CSThresholdClassifier(LogisticRegression()),
        models.CSRateClassifier(LogisticRegression()),
    ],
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
def test_which_model_trains_on_which_strategy(row):
    cells = [(name, answer) for names, answer in zip(HEADER[1:], row[1:], strict=True) for name in names.split(", ")]
    for model in MODELS[row[0]]:
        for name, answer in cells:
            loss = metrics.Metric(generic_matrix(), getattr(metrics, name)())
            model = clone(model).set_params(loss=loss, fp_cost=1, fn_cost=3)
            if answer == "yes":
                assert model.fit(X, Y).score(X, Y) > -min(3 * Y.mean(), 1 - Y.mean()), (model, name)
            else:
                with pytest.raises(UnsupportedError):
                    model.fit(X, Y)


def test_the_table_has_every_row():
    assert [row[0] for row in ROWS] == list(MODELS)
