"""The automatic models use free text where it helps, and store no words."""

import pickle

import numpy as np
import pandas as pd
import pytest
import skops.io

from empulse_nb.models import AutoRiskClassifier, explain
from empulse_nb.plumbing.formats import trusted_types

rng = np.random.default_rng(0)
WORDS = ["cancel", "upgrade", *(f"word{k}" for k in range(40))]
X = pd.DataFrame({name: [" ".join(rng.choice(WORDS, 8)) for _ in range(1500)] for name in ("note", "noise")})
TRUTH = np.where(X["note"].str.contains("cancel"), 1, 2 * X["note"].str.contains("upgrade"))
X = X.assign(age=rng.normal(size=1500), note=X["note"].mask(rng.uniform(size=1500) < 0.05))


@pytest.mark.parametrize("y", [TRUTH == 1, TRUTH])
def test_only_text_that_helps_is_used(y):
    model = AutoRiskClassifier(candidates=["logit"]).fit(X[:1000], y[:1000])
    assert model.columns_["read_as"].tolist() == ["sentences", "left out: identifier", "numbers"]
    assert model.score(X[1000:], y[1000:]) > 0.93
    assert b"cancel" not in pickle.dumps(model)
    copy = skops.io.loads(skops.io.dumps(model), trusted=trusted_types())
    assert np.allclose(copy.predict_proba(X[:5].to_dict("records")), model.predict_proba(X[:5]))
    assert explain(model, X[:50], background=X, target=y.max()).abs().mean().idxmax() == "note"
