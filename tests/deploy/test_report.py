"""The page's numbers are those of a hand calculation, and it shows no customer and runs no text."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from empulse_nb import decisions, models, records, uplift
from empulse_nb.actions import BayesPolicy, CostTable, TreePolicy
from empulse_nb.deploy import report
from empulse_nb.metrics import CostMatrix

rng = np.random.default_rng(0)
N = 600
EVIL = "<script>$\\x</script>"
X = pd.DataFrame(
    {"debt": rng.normal(size=N), EVIL: rng.choice([EVIL, "b"], N), "loan": rng.uniform(2, 9, N)}, rng.permutation(N)
)
LOAN = X.loan.to_numpy()
BAD = rng.random(N) < expit(1.5 * X.debt.to_numpy() + (X[EVIL] == EVIL).to_numpy() - 2)
Y = np.where(BAD, "bad", "good")  # the event sorts first
SEX = rng.choice(["f", "m"], N)
TODAY = X.debt.to_numpy() > 1.5
WORTH = np.where(BAD, LOAN, -1)  # of declining
TABLE = CostTable(
    {"pass": {"good": 0, "bad": "loan"}, "refer": {"good": 0.7, "bad": 0.7}, "stop": {"good": 1, "bad": 0}}
)


@cache
def card():
    return models.ScorecardClassifier(fp_cost=1, pos_label="bad").fit(X, Y, fn_cost=LOAN)


@cache
def policy():
    return BayesPolicy(models.ScorecardClassifier(), loss=TABLE, pos_label="bad").fit(X, Y, loan=LOAN)


def test_a_classifier_by_hand(tmp_path):
    wider = X.assign(sex=SEX, rule=TODAY)
    page = report(card(), wider, Y, by=["sex", EVIL], today="rule", fn_cost="loan", title=EVIL, unit=EVIL)
    acts = card().predict(X, fn_cost=LOAN) == "bad"
    money = page.tables["earnings"]
    assert money["profit"].tolist() == approx([WORTH @ acts / N, WORTH @ TODAY / N, 0, WORTH.mean()])
    paired = decisions.bootstrap_difference(card().loss_, BAD, TODAY, acts, fn_cost=LOAN, fp_cost=1)
    assert money.loc["Today's rule", ["lead", "lead_low", "lead_high"]].tolist() == approx(list(paired), rel=0.1)
    own = SEX == "f"
    line = page.tables["by sex"].loc["f", ["cases", "act", "events", "missed", "false_alarms", "profit"]]
    shares = [acts[own], BAD[own], ~acts[own & BAD], acts[own & ~BAD], (WORTH * acts)[own]]
    assert line.tolist() == approx([own.sum(), *map(np.mean, shares)])
    assert page.tables["reasons"]["column"][0] == "debt" and "risks agree" in page.html
    assert "<script" not in page.html + page._repr_html_() and "&lt;script" in page.html
    assert page.save(tmp_path / "page.html").read_text(encoding="utf-8") == page.html


def test_without_outcomes_it_is_the_forecast():
    page = report(card(), pl.from_pandas(X), today=TODAY, fn_cost="loan")
    money = N * page.tables["earnings"]
    assert money.iloc[0, :3].tolist() == approx(list(decisions.forecast(card(), X, fn_cost=LOAN)))
    gain = card().expected_gain(X, fn_cost=LOAN)
    lead, low, high = money.loc["Today's rule"].iloc[3:]
    assert low < lead == approx(gain.clip(0).sum() - gain @ TODAY) and lead < high


def test_wrong_risks_are_called_out():
    shifted = models.ScorecardClassifier(fp_cost=1, fn_cost=4, base_rate=0.02).fit(X, BAD)
    assert "do not hold: in some bands they are too low" in report(shifted, X, BAD).html


@pytest.mark.parametrize("kind", ["bayes", "tree", "tree on gains", "columns"])
def test_policies_by_hand(kind):
    gains = TABLE.realised_gain(Y, loan=LOAN)
    model = policy()
    costs = {"loan": LOAN}
    if kind == "columns":
        model = models.WithCostColumns(
            BayesPolicy(models.ScorecardClassifier(), loss=TABLE, pos_label="bad"), {"loan": "loan"}
        ).fit(X, Y)
        costs = {}
    elif kind != "bayes":
        model = models.distil(model, X, TreePolicy(2), loan=LOAN)
    chosen = model.predict(X, **costs) if kind == "bayes" else model.predict(X)
    earned = gains.to_numpy()[np.arange(N), gains.columns.get_indexer(chosen)]
    page = (
        report(model, X, gains.to_numpy(), today="stop")
        if kind == "tree on gains"
        else report(model, X, Y, today="stop", **costs)
    )
    assert page.tables["earnings"]["lead"].tolist()[1:] == approx(
        (earned.mean() - gains.mean()[["stop", *gains]]).tolist()
    )


def test_an_experiment_is_judged_as_by_evaluate_policies():
    arm = np.random.default_rng(1).choice(["none", "mail"], N)
    bought = 1 * (np.random.default_rng(2).random(N) < 0.1 + 0.7 * (arm == "mail") * (X.debt > 0).to_numpy())
    model = uplift.UpliftPolicy(control="none", value=5, price={"mail": 1}, cv=2).fit(X, bought, treatment=arm)
    page = report(model, X, bought, treatment=arm, by=SEX)
    direct = uplift.evaluate_policies(bought, arm, {"": model.predict(X)}, X=X, control="none", value=5, price=1)
    assert page.tables["earnings"].iloc[0, :3].tolist() == approx(direct.iloc[0, :3].tolist())
    price = page.tables["figures"].loc["price of mail"]
    assert price["break_even"] == approx(1 + price["profit"] / (model.predict(X) == "mail").mean())
    with pytest.raises(ValueError, match="Pass treatment"):
        report(model, X, bought)


def test_a_foreign_model_with_weights():
    numbers = X[["debt"]].to_numpy()
    model = LogisticRegression().fit(numbers, BAD)
    weight = np.arange(N) % 3
    page = report(model, numbers, BAD, sample_weight=weight, fn_cost=LOAN, fp_cost=1, by=X.loan.to_numpy())
    assert page.tables["earnings"]["profit"].iloc[0] == approx(
        np.average(WORTH * model.predict(numbers), weights=weight)
    )
    assert page.tables["by group"]["cases"].sum() == weight.sum() and page.tables["by group"].index[0].startswith(
        "under"
    )
    with pytest.raises(ValueError, match="no costs"):
        report(model, numbers, BAD)


def test_no_customer_can_be_singled_out():
    team = np.array(["large"] * (N - 73) + ["middle"] * 40 + ["one_firm"] * 30 + ["tiny"] * 3)
    customer = np.where(team == "one_firm", -1, np.arange(N))
    by = {"team": team, "name": [f"person{i}" for i in range(N)]}
    page = report(card(), X, Y, by=by, groups=customer, fn_cost=LOAN)
    assert page.tables["by team"]["cases"].to_dict() == {"large": N - 73, "3 other groups together": 73}
    assert not any(text in page.html for text in ("tiny", "one_firm", "middle", "person"))
    with pytest.raises(ValueError, match="min_rows"):
        report(card(), X[:5], fn_cost=LOAN[:5])


@pytest.mark.parametrize("model", [card, policy])
def test_open_outcomes_are_weighted(model):
    rng = np.random.default_rng(3)
    watched = rng.uniform(1, 24, N)
    time = np.where(BAD, rng.uniform(0, 12, N), np.inf)
    y = records.follow_up(np.where(time <= watched, time, np.nan), watched, horizon=12)
    costs = {"fn_cost" if model is card else "loan": LOAN}
    page = report(model(), X, y, by=np.ones(N), **costs)
    assert page.tables["by group"]["events"].item() == approx(BAD.mean(), abs=0.03)
    assert page.tables["actions"]["cases"].sum() == N and "do not hold" not in page.html


def test_bad_input_is_named():
    for keywords, text in [
        ({"by": "sax"}, "by"),
        ({"today": "maybe"}, "today"),
        ({"by": pd.Series(SEX)}, "reindex"),
        ({"fn_costs": 1}, "fn_costs"),
        ({"fn_cost": np.where(BAD, LOAN, 0)}, "fn_cost"),
    ]:
        with pytest.raises(ValueError, match=text):
            report(card(), X, Y, **{"fn_cost": LOAN} | keywords)


def test_a_loan_book_with_late_labels_and_late_amounts():
    rng = np.random.default_rng(3)
    watched = rng.uniform(1, 24, N)
    time = np.where(BAD, rng.uniform(0, 12, N), np.inf)
    y = records.follow_up(np.where(time <= watched, time, np.nan), watched, horizon=12)
    lost = np.where(time <= watched, LOAN * rng.uniform(0.5, 1.5, N), np.nan)
    model = models.ScorecardClassifier(fp_cost=1).fit(X, y, fn_cost=lost)
    measured = report(model, X, y, fn_cost=lost, by=SEX, today=TODAY).tables["earnings"]
    assert measured["profit_low"].iloc[0] < WORTH @ model.predict(X) / N < measured["profit_high"].iloc[0]
    expected = report(model, X, by=SEX, today=TODAY).tables["earnings"]
    assert expected["profit"].iloc[0] == approx(model.expected_gain(X).clip(0).mean())


def test_whole_amounts_and_dates_are_cut_into_bands_and_codes_are_not():
    by = {"income": np.arange(N) * 70, "day": pd.Series(pd.date_range("2024", periods=N), X.index)}
    tables = report(card(), X, Y, by=by | {"branch": np.arange(N) % 25}, fn_cost=LOAN).tables
    assert tables["by income"].index[0].startswith("under") and tables["by day"].index[0].startswith("before 2024")
    assert [len(tables[f"by {name}"]) for name in ("income", "day", "branch")] == [5, 5, 25]


def test_formulas_use_the_given_words_and_a_limited_figure_is_noted():
    loss = CostMatrix().add_fn_cost("lgd * cl").add_fp_cost(1).constrain("lgd", 0, 1)
    model = models.ScorecardClassifier(loss=loss).fit(X, BAD, lgd=0.9, cl=LOAN)
    page = report(model, X, BAD, cl=LOAN, names={"cl": EVIL})
    assert f"{EVIL} × lgd" in page.tables["costs"]["formula"].tolist() and "<script" not in page.html
    assert page.html.count("moves by less than 20%") == 1 and "“lgd” moves by less" in page.html


def test_the_page_says_who_is_outside_the_overlap():
    model = records.WithinOverlap(models.ScorecardClassifier(fn_cost=5, fp_cost=1), otherwise=1)
    model.fit(X, np.where(X.debt < 1, BAD, np.nan))
    share = 1 - model.in_overlap(X).mean()
    assert f"Of the cases, {share:.0%} are unlike any" in repr(report(model, X)) and share > 0.1
    inner = records.WithinOverlap(models.ScorecardClassifier(fp_cost=1), otherwise=1)
    wrapped = models.WithCostColumns(inner, {"fn_cost": "loan"}).fit(X, np.where(X.debt < 1, BAD, np.nan))
    page = report(wrapped, X)
    assert f"Of the cases, {share:.0%} are unlike any" in repr(page) and "The card does not decide" in page.html
