"""The card is the model: whoever adds it up by hand gets the risk and the decision."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import skops.io
from conformance import AMOUNT, Conformance, X, Y
from pytest import approx
from scipy.special import expit, logit

from empulse_nb import records
from empulse_nb.actions import BayesPolicy, CostTable
from empulse_nb.models import AutoCSClassifier, ScorecardClassifier, distil, explain, gain_kept, trusted_types
from empulse_nb.models.automatic.card_fitting import fit_card
from empulse_nb.uplift import UpliftPolicy

COSTS = {"fn_cost": 4, "fp_cost": 1}
EVIDENCE = "a row is one observation whatever its weight"


class TestScorecard(Conformance):
    expected_failed_checks = dict.fromkeys(
        [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")], EVIDENCE
    )

    def make(self):
        return ScorecardClassifier()

    def predict(self, model, X=X):
        return model.predict(X, fn_cost=AMOUNT)

    def test_weight_is_repetition(self):
        """A repeated row is more evidence than a heavy one, so only a weight of zero is exact."""
        kept = np.arange(len(Y)) % 3 > 0
        self.assert_same(self.fit(sample_weight=kept), self.fit(X[kept], Y[kept], fn_cost=AMOUNT[kept]))
        self.assert_same(self.fit(sample_weight=np.full(len(Y), 50.0)), self.fit())
        weight = 1 + 2 * Y
        risk = self.fit(sample_weight=weight).predict_risk(X)
        assert np.average(risk, weights=weight) == approx(np.average(Y, weights=weight), abs=0.005)


def loans(n=2000, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.integers(18, 80, n),
            "income": np.where(rng.random(n) < 0.15, np.nan, rng.lognormal(8, 0.5, n)),
            "home": rng.choice(["own", "<b>rent</b>", "free", None], n),
            "noise": rng.random(n),
        }
    )
    earns = np.log(table.income / 3000).fillna(-0.8)
    risk = expit(((table.age - 50) / 25) ** 2 - 1.5 * earns + (table.home == "<b>rent</b>") - 2.5).to_numpy()
    return table, 1 * (rng.random(n) < risk), risk


TABLE, BAD, RISK = loans()
NEW, _, NEW_RISK = loans(seed=1)


def by_hand(points, row):
    total = points["points"].iloc[0]
    for name, lines in points.iloc[1:].groupby("column"):
        value = row[name]
        if pd.isna(value):
            own = lines[lines["bin"] == "missing"]
        elif isinstance(value, str):
            own = lines[[isinstance(levels, tuple) and value in levels for levels in lines["levels"]]]
            own = own if len(own) else lines[lines["bin"].str.contains("any other")]
        else:
            own = lines[(lines["low"] <= value) & (value < lines["high"])]
        total += own["points"].item()
    return total


def check_adds_up(model, table=NEW):
    points = model.predict_points(table)
    assert points[:12] == approx([by_hand(model.points_, row) for _, row in table.head(12).iterrows()])
    odds = model.base_odds * 2 ** ((points - model.base_score) / model.pdo)
    assert model.predict_risk(table) == approx(1 / (1 + odds), rel=1e-10)
    if model.cutoff_ is not None:
        assert np.array_equal(model.predict(table) == model.pos_label_, points < model.cutoff_)


@pytest.mark.parametrize(
    "settings",
    [{}, {"base_rate": 0.03}, {"pdo": 0.5, "base_score": 0, "base_odds": 1}, {"max_bins": 3}, {"pos_label": 0}],
)
def test_the_card_adds_up(settings):
    model = ScorecardClassifier(**COSTS, **settings).fit(TABLE, BAD)
    awkward = NEW.copy()
    awkward.loc[0, ["home", "noise"]] = "boat", np.nan
    awkward.loc[1, "age"] = int(model.points_.query("column == 'age'")["high"].iloc[0])
    check_adds_up(model, awkward)
    sizes = model.points_.iloc[1:].groupby("column").size()
    assert sizes.max() <= model.max_bins and (model.points_["bin"] == "missing").sum() == 4


def test_risks_are_near_the_true_ones_in_whole_points():
    model = ScorecardClassifier(**COSTS).fit(TABLE, BAD)
    assert not (model.points_["points"] % 1).any()
    assert np.abs(model.predict_risk(NEW) - NEW_RISK).mean() < 0.04
    assert np.polyfit(logit(model.predict_risk(NEW)), logit(NEW_RISK), 1)[0] == approx(1, abs=0.15)
    assert model.points_.query("column == 'noise'")["points"].abs().max() < 10


def test_rare_events_are_calibrated():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(40_000, 3))
    log_odds = 2 * table[:, 0].clip(-2, 2) - 7
    model = ScorecardClassifier(fn_cost=200, fp_cost=1).fit(table, rng.random(len(table)) < expit(log_odds))
    top = table[:, 0] > 1.5
    assert model.predict_risk(table)[top].mean() == approx(expit(log_odds)[top].mean(), rel=0.2)


@pytest.mark.parametrize("direction", [1, -1])
def test_monotonic_holds_even_against_the_data(direction):
    model = ScorecardClassifier(monotonic={"age": direction, "income": direction}, **COSTS).fit(TABLE, BAD)
    for name in ("age", "income"):
        points = model.points_.query(f"column == {name!r} and bin != 'missing'")["points"]
        assert (direction * np.diff(points) < 0).all()


def test_repeating_customers_adds_no_confidence():
    rows = np.arange(300).repeat(8)
    once = ScorecardClassifier(**COSTS).fit(TABLE[:300], BAD[:300]).predict_risk(NEW)
    repeated = ScorecardClassifier(**COSTS).fit(TABLE.iloc[rows], BAD[rows], groups=rows).predict_risk(NEW)
    assert repeated.std() == approx(once.std(), rel=0.15) and np.abs(once - repeated).mean() < 0.03


def test_the_guard_keeps_the_card_exact(monkeypatch):
    def backwards(*args):
        card = fit_card(*args)
        return replace(card, points=[-3 * points for points in card.points])

    monkeypatch.setattr("empulse_nb.models.automatic.scorecard.fit_card", backwards)
    model = ScorecardClassifier(**COSTS).fit(TABLE, BAD)
    assert model.fallback_ == "shrinkage"
    assert model.score(TABLE, BAD) >= -min(4 * BAD.mean(), 1 - BAD.mean()) - 1e-12
    check_adds_up(model)


def test_printing():
    model = ScorecardClassifier(**COSTS)
    assert str(model) == repr(model)
    model.fit(TABLE.assign(since=pd.Timestamp("2020-01-01") + pd.to_timedelta(1000 * RISK.round(1), "D")), BAD)
    assert "<b>rent</b>" in str(model) and "before 2020-" in str(model)
    shown = model._repr_mimebundle_()["text/html"]
    assert "&lt;b&gt;rent" in shown and "<b>" not in shown


def test_storage_keeps_the_card_and_no_rare_text():
    table = TABLE.assign(home=TABLE.home.mask(TABLE.index < 4, "the old mill"))
    model = ScorecardClassifier(**COSTS).fit(table, BAD)
    assert b"old mill" not in pickle.dumps(model)
    assert str(skops.io.loads(skops.io.dumps(model), trusted=trusted_types())) == str(model)


def test_reasons_are_shortfalls_in_points():
    model = ScorecardClassifier(**COSTS).fit(TABLE, BAD)
    one = NEW.head(1).assign(home="own")
    other = one.assign(home="<b>rent</b>")
    lost = model.predict_points(one) - model.predict_points(other)
    assert explain(model, other, background=one).iloc[0].tolist() == approx([0, 0, lost[0] * np.log(2) / 20, 0])


TWO = CostTable({"approve": {0: 0, 1: "lost"}, "decline": {0: 1, 1: 0}})
BACKWARDS = CostTable({"decline": {0: 1, 1: 0}, "approve": {0: 0, 1: "lost"}})


@pytest.mark.parametrize("table", [None, TWO, BACKWARDS])
def test_a_student_keeps_its_teachers_risks_and_costs(table):
    name = "fn_cost" if table is None else "lost"
    costs = {name: 2 + TABLE.noise * 4}
    teacher = AutoCSClassifier(fp_cost=1, candidates=["logit"], cv=2)
    teacher = (teacher if table is None else BayesPolicy(ScorecardClassifier(), loss=table)).fit(TABLE, BAD, **costs)
    student = distil(teacher, TABLE, ScorecardClassifier(), **costs)
    assert student.gain_kept_ == gain_kept(teacher, TABLE, student, **costs) > 0.93
    assert np.abs(student.predict_risk(NEW) - teacher.predict_proba(NEW)[:, 1]).mean() < 0.03
    check_adds_up(student)


def test_a_policy_decides_on_the_cards_own_risks():
    policy = BayesPolicy(ScorecardClassifier(pdo=40), loss=TWO).fit(TABLE, BAD, lost=4)
    alone = ScorecardClassifier(pdo=40, **COSTS).fit(TABLE, BAD)
    assert np.array_equal(policy.estimator_.predict_points(NEW), alone.predict_points(NEW))
    assert np.array_equal(policy.predict(NEW) == "decline", alone.predict(NEW))


def test_open_loans_do_not_lower_the_risk():
    rng = np.random.default_rng(0)
    table, bad, risk = loans(6000)
    watched = rng.uniform(1, 24, len(bad))
    time = np.where(bad, rng.uniform(0, 12, len(bad)), np.inf)
    y = records.follow_up(np.where(time <= watched, time, np.nan), watched, horizon=12)
    for model in (ScorecardClassifier(**COSTS), BayesPolicy(ScorecardClassifier(), loss=TWO)):
        assert model.fit(table, y).predict_proba(table)[:, 1].mean() == approx(risk.mean(), abs=0.015)


@pytest.mark.parametrize("bad", [{"pdo": 0}, {"base_odds": -1}, {"base_score": np.nan}, {"max_bins": 2}])
def test_bad_settings_are_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        ScorecardClassifier(**COSTS, **bad).fit(TABLE, BAD)


def test_refusals():
    with pytest.raises(ValueError, match="too many for a scorecard"):
        ScorecardClassifier(**COSTS).fit(np.random.default_rng(0).random((300, 500)), BAD[:300])
    three = CostTable({"a": {0: 0, 1: 1, 2: 1}, "b": {0: 1, 1: 0, 2: 0}})
    with pytest.raises(ValueError, match="two classes"):
        BayesPolicy(ScorecardClassifier(), loss=three).fit(TABLE, np.arange(len(BAD)) % 3)
    uplift = UpliftPolicy(value=1, cv=2).fit(TABLE[:300], BAD[:300], treatment=np.arange(300) % 2)
    with pytest.raises(ValueError, match="TreePolicy"):
        distil(uplift, TABLE, ScorecardClassifier())
