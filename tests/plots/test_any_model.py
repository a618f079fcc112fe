"""A display takes any form of the costs, and any wrapping of any model that has something to show."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from pytest import approx
from scipy.special import expit
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from empulse_nb import models, plots
from empulse_nb.actions import BayesPolicy, CostTable
from empulse_nb.metrics import CostMatrix
from empulse_nb.uplift import UpliftPolicy

rng = np.random.default_rng(0)
X = pd.DataFrame({"usage": rng.normal(size=300), "clv": rng.uniform(2, 9, 300), "home": rng.integers(0, 50, 300)})
EVENT = rng.random(300) < expit(2 * X.usage.to_numpy() - 1)
Y = np.where(EVENT, "churn", "stay")
FORMS = {
    "matrix": CostMatrix().add_fp_cost(1).add_fn_cost("clv"),
    "table": CostTable({"leave": {"stay": 0, "churn": "clv"}, "call": {"stay": 1, "churn": 0}}),
}


def draw(display, model, **options):
    return display.from_estimator(model, X, Y, ax=Figure().subplots(), **options)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", [models.CSThresholdClassifier, BayesPolicy])
def test_a_frozen_pipeline_shows_its_own_money(kind, form):
    step = kind(LogisticRegression(), loss=FORMS[form], pos_label="churn")
    model = FrozenEstimator(make_pipeline(StandardScaler(), step).fit(X, Y))
    risk = model.predict_proba(X)[:, 0]
    acts = risk * X.clv > 1 - risk
    profit = -np.where(EVENT, X.clv * ~acts, acts).sum()
    for options in {}, {"loss": FORMS[form]}:
        curve = draw(plots.ProfitCurveDisplay, model, clv="clv", groups="home", totals=True, **options)
        assert curve.gain[-1] == approx(np.where(EVENT, X.clv, -1).sum())
        worth = draw(plots.RocHullDisplay, model, clv=5, **options).worth
        assert worth == approx([EVENT.mean() - 1, 5 * EVENT.mean()])
    assert draw(plots.MoneyMatrixDisplay, model, clv="clv").profit.sum() == approx(profit)
    assert draw(plots.TornadoDisplay, model, clv="clv", totals=True).table.profit["clv"] == approx(profit)
    assert draw(plots.ReliabilityDisplay, model).table.eval("rows * risk").sum() == approx(risk.sum())

    draw(plots.ProfitCurveDisplay, model, clv=X.clv * EVENT)  # a ranking by risk is only paid
    with pytest.raises(ValueError, match="gives the label"):
        draw(plots.MoneyMatrixDisplay, model, clv=X.clv * EVENT)


def test_an_uplift_policy_is_sent_to_its_own_displays():
    policy = UpliftPolicy(Ridge(), value=5, cv=2).fit(X, EVENT, treatment=rng.integers(0, 2, 300))
    with pytest.raises(TypeError, match="uplift"):
        draw(plots.MoneyMatrixDisplay, policy, fp_cost=1, fn_cost=5, pos_label="churn")


def test_the_path_of_a_frozen_model_leaves_it_alone():
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, Y)
    before = model[-1].coef_.copy()
    assert np.ptp(draw(plots.RegularizationPathDisplay, FrozenEstimator(model), Cs=[0.01, 10]).coefs[:, 0]) > 0.5
    assert model[-1].C == 1 and np.array_equal(model[-1].coef_, before)
