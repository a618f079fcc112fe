import numpy as np
import pandas as pd
import polars as pl
import pytest
from conformance import AMOUNT, Conformance, X, Y
from hypothesis import given
from hypothesis import strategies as st
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from empulse_nb.models import (
    BiasRelabelingClassifier,
    BiasResamplingClassifier,
    BiasReweighingClassifier,
    CSLogitClassifier,
)

GROUP = np.random.default_rng(3).uniform(size=len(Y)) < 0.3 + 0.4 * Y
KINDS = [BiasReweighingClassifier, BiasResamplingClassifier, BiasRelabelingClassifier]
each_kind = pytest.mark.parametrize("kind", KINDS)


def make(kind, estimator, **settings):
    return kind(estimator, **settings, **({"random_state": 0} if kind is BiasResamplingClassifier else {}))


class Spy(LogisticRegression):
    """Keeps what it was trained on. Its score is the first column."""

    def fit(self, X, y, sample_weight=None, tag=None):
        self.X_, self.y_, self.weight_, self.tag_ = np.asarray(X), y, sample_weight, tag
        return self

    def decision_function(self, X):
        return np.asarray(X)[:, 0]


class BiasConformance(Conformance):
    """The groups are read from X, so that they follow the rows. The wrapper has no costs of its own to set."""

    def make(self):
        return make(self.kind, CSLogitClassifier())

    def fit(self, X=X, y=Y, **costs):
        return super().fit(X, y, sensitive_feature=np.asarray(X, float)[:, 1] > 0, **costs)

    @pytest.mark.filterwarnings("ignore")
    @pytest.mark.parametrize("inner", [LogisticRegression(tol=1e-10), CSLogitClassifier(fp_cost=1, fn_cost=1)])
    def test_sklearn_checks(self, inner):
        check_estimator(make(self.kind, inner))

    def test_pos_label(self):
        model = self.make().set_params(pos_label="late")
        model.fit(X, np.array(["paid", "late"])[Y], sensitive_feature=X[:, 1] > 0, fn_cost=AMOUNT, fp_cost=2.0)
        assert np.array_equal(model.predict(X) == "late", self.fit().predict(X))

    def test_an_index_in_another_order_is_refused(self):
        table = pd.DataFrame(X)
        backwards = pd.Series(AMOUNT)[::-1]
        for name in ("fn_cost", "sample_weight", "sensitive_feature", "groups"):
            with pytest.raises(ValueError, match=f"{name}.reindex"):
                self.make().fit(table, Y, **{"fp_cost": 2.0, "fn_cost": 5.0, name: backwards})
        with pytest.raises(ValueError, match="reindex"):
            self.make().set_params(estimator__fn_cost=backwards).fit(table, Y, fp_cost=2.0)
        with pytest.raises(ValueError, match="reindex"):
            self.fit(table).score(table, Y, fn_cost=backwards)

    def test_routed_costs_follow_their_rows(self):
        a, b = np.arange(0, len(Y), 2), np.arange(1, len(Y), 2)
        with config_context(enable_metadata_routing=True):
            model = self.make().set_params(estimator__fp_cost=2.0).set_score_request(fn_cost=True)
            model.set_fit_request(fn_cost=True, sensitive_feature=True)
            params = {"fn_cost": AMOUNT, "sensitive_feature": X[:, 1] > 0}
            routed = cross_validate(model, X, Y, cv=[(a, b)], params=params, error_score="raise")["test_score"]
        assert routed == pytest.approx([self.fit(X[a], Y[a], fn_cost=AMOUNT[a]).score(X[b], Y[b], fn_cost=AMOUNT[b])])


class TestReweighing(BiasConformance):
    kind = BiasReweighingClassifier


class TestRelabeling(BiasConformance):
    kind = BiasRelabelingClassifier

    def test_weight_is_repetition(self):
        """A row of weight 2 cannot be half flipped, so the flipped weight agrees only to within one row."""
        weight = np.random.default_rng(2).integers(0, 3, len(Y))
        rows = np.arange(len(Y)).repeat(weight)
        weighted = self.kind(Spy()).fit(X, Y, sensitive_feature=GROUP, sample_weight=weight).estimator_.y_
        repeated = self.kind(Spy()).fit(X[rows], Y[rows], sensitive_feature=GROUP[rows]).estimator_.y_
        assert np.sum(weighted[rows] != repeated) <= 2 < np.sum(repeated != Y[rows])


class TestResampling(BiasConformance):
    kind = BiasResamplingClassifier
    test_row_order = test_weight_is_repetition = None  # a random draw depends on the positions of the rows


@each_kind
@given(seed=st.integers(0, 999), weighted=st.booleans())
def test_training_rates_are_equal(kind, seed, weighted):
    rng = np.random.default_rng(seed)
    group = rng.uniform(size=len(Y)) < np.where(Y, *rng.uniform(0.3, 0.7, 2))
    weight = 1.0 + (Y & group) if weighted else None
    seen = make(kind, Spy()).fit(np.c_[X, group], Y, sensitive_feature=group, sample_weight=weight).estimator_
    weight = np.ones(len(seen.y_)) if seen.weight_ is None else seen.weight_
    rates = [np.average(seen.y_[rows], weights=weight[rows]) for rows in (seen.X_[:, -1] == g for g in (0, 1))]
    assert rates[0] == pytest.approx(rates[1], abs=1e-12 if kind is BiasReweighingClassifier else 0.03)


@each_kind
def test_spellings_of_the_groups(kind):
    def fitted(feature, **settings):
        model = make(kind, make_pipeline(StandardScaler(), LogisticRegression()), **settings)
        return model.fit(X, Y, sensitive_feature=feature).predict_proba(X)

    expected, text = fitted(GROUP), np.where(GROUP, "m", "f")
    assert not np.allclose(fitted(None), expected)
    for feature in (
        text.tolist(),
        pd.Series(text, np.arange(len(Y))[::-1], "category"),
        pl.Series(GROUP),
        GROUP[:, None],
    ):
        assert np.array_equal(fitted(feature), expected)
    assert np.array_equal(fitted(20 + 40 * GROUP + AMOUNT, transform_feature=lambda age: age > 40), expected)
    assert np.array_equal(fitted(GROUP, strategy="demographic parity"), expected)


@each_kind
def test_plain_fit_without_two_groups(kind):
    model, plain = make(kind, LogisticRegression()), LogisticRegression().fit(X, Y)
    assert model.fit(X, Y).score(X, Y) == plain.score(X, Y)
    with pytest.warns(UserWarning, match="one group"):
        assert np.array_equal(model.fit(X, Y, sensitive_feature=["a"] * len(Y)).estimator_.coef_, plain.coef_)


def test_an_empty_cell_warns():
    with pytest.warns(UserWarning, match="parity cannot be reached"):
        model = BiasReweighingClassifier(Spy()).fit(X, Y, sensitive_feature=GROUP & (Y == 1))
    assert np.isfinite(model.estimator_.weight_).all()


def test_own_strategies():
    def seen(kind, answer):
        return (
            make(kind, Spy(), strategy=lambda y, g: answer).fit(X, Y, sensitive_feature=GROUP, tag=X[:, 0]).estimator_
        )

    assert np.array_equal(seen(BiasReweighingClassifier, AMOUNT).weight_, AMOUNT)
    resampled = seen(BiasResamplingClassifier, [[1, 0], [2, 1]])
    assert len(resampled.y_) == np.where(Y, 2 - GROUP, 1 - GROUP).sum()
    assert np.array_equal(resampled.tag_, resampled.X_[:, 0])
    lowest, highest = np.where(Y & GROUP, X[:, 0], 99).argmin(), np.where(Y | GROUP, -99, X[:, 0]).argmax()
    assert set(np.flatnonzero(seen(BiasRelabelingClassifier, 1).y_ != Y)) == {lowest, highest}


@each_kind
def test_bad_input(kind):
    for feature in (AMOUNT, GROUP[:9], np.where(GROUP, np.nan, 1), [None, *GROUP[1:]], X):
        with pytest.raises(ValueError, match="sensitive_feature"):
            make(kind, Spy()).fit(X, Y, sensitive_feature=feature)
    for strategy in ("parity", lambda y, g: [1, np.nan]):
        with pytest.raises(ValueError, match="strategy"):
            make(kind, Spy(), strategy=strategy).fit(X, Y, sensitive_feature=GROUP)


@each_kind
def test_parity_needs_no_pos_label(kind):
    words = np.array(["legit", "fraud"])
    model = make(kind, LogisticRegression()).fit(X, words[Y], sensitive_feature=GROUP)
    named = make(kind, LogisticRegression(), pos_label="legit").fit(X, words[Y], sensitive_feature=GROUP)
    assert np.array_equal(model.predict(X), named.predict(X))
    with pytest.raises(ValueError, match="pos_label"):
        model.score(X, words[Y], fp_cost=1, fn_cost=5)
    with pytest.raises(ValueError, match="pos_label"):
        make(kind, Spy(), strategy=lambda y, g: 1).fit(X, words[Y], sensitive_feature=GROUP)


def test_resampling_takes_customers_whole():
    who = np.arange(len(Y)).repeat(4)
    model = make(BiasResamplingClassifier, Spy()).fit(X[who], Y[who], sensitive_feature=GROUP[who], groups=who, tag=who)
    assert np.count_nonzero(np.bincount(model.estimator_.tag_) % 4) <= 4  # the last one of each cell
