"""The displays hold the right numbers, read any model, and draw whatever they are given."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from empulse_nb import decisions, metrics, models, plots

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(300, 2)), columns=["_a", "$b^$"]).assign(amount=rng.lognormal(2, 0.3, 300))
RISK = stats.logistic.cdf(2 * X["_a"] - 1).round(2)
Y = (rng.random(300) < RISK).astype(int)
TEXT, COSTS = np.where(Y, "bad", "good"), {"fp_cost": 2.0, "fn_cost": 5.0}
SCORED = [plots.ProfitCurveDisplay, plots.RocHullDisplay, plots.CostCurveDisplay, plots.DecisionCurveDisplay]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("display", [*SCORED, plots.MoneyMatrixDisplay, plots.TornadoDisplay])
def test_estimator_and_predictions_agree_and_any_name_draws(display):
    last = models.CSThresholdClassifier(LogisticRegression(), pos_label="bad", **COSTS)
    model = make_pipeline(StandardScaler(), last).fit(X, TEXT)
    said = model.predict(X) == "bad" if display.firm else model.predict_proba(X)[:, 0]
    first = display.from_estimator(model, X, TEXT, name="_$x^$", unit="$^$")
    second = display.compute(Y, said, **({} if display is plots.DecisionCurveDisplay else COSTS))
    for name, value in vars(second).items():
        np.testing.assert_array_equal(getattr(first, name), value)
    first.figure_.canvas.draw()


@pytest.mark.parametrize("display", SCORED)
def test_models_share_an_axis(display):
    costs = {} if display is plots.DecisionCurveDisplay else COSTS
    ax = display.from_predictions(Y, RISK, name="_one", **costs).ax_
    assert display.from_predictions(Y, RISK**2, name="two", ax=ax, **costs).ax_ is ax
    a, b = (line for line in ax.lines if line.get_gid() == "model")
    assert a.get_color() != b.get_color() and a.get_linestyle() != b.get_linestyle()
    labels = [text.get_text() for text in ax.get_legend().texts]
    assert len(set(labels)) == len(labels) and any("_one" in label for label in labels)


def test_profit_curve_by_brute_force():
    gain, weight = np.where(Y, X.amount, -2), np.arange(300) % 3
    options = {"fp_cost": 2, "fn_cost": X.amount, "sample_weight": weight, "budget": 400, "spend": X.amount}
    shown = plots.ProfitCurveDisplay.compute(Y, RISK, **options)
    earned = np.array([(gain * (t <= RISK)).repeat(weight) for t in [2, *np.unique(RISK)[::-1]]])
    assert shown.gain == pytest.approx(earned.mean(axis=1))
    assert np.average(gain * (shown.threshold < RISK), weights=weight) == pytest.approx(shown.gain.max())
    within = [weight @ (t <= RISK) for t in RISK if (weight * X.amount) @ (t <= RISK) <= 400]
    assert shown.affordable == pytest.approx(max(within) / 300)


def test_a_long_curve_is_thinned_and_keeps_its_optimum():
    score = rng.random(60_000)
    y = rng.random(60_000) < score
    shown = plots.ProfitCurveDisplay.compute(y, score, tp_cost=-1, fp_cost=2)
    assert len(shown.gain) <= 1001
    assert shown.gain[shown.best] == pytest.approx(metrics.max_profit_score(y, score, tp_cost=-1, fp_cost=2))


def test_hull_and_cost_curve_give_the_maximum_profit():
    shown = plots.CostCurveDisplay.compute(Y, RISK, **COSTS)
    least, stakes = -metrics.max_profit_score(Y, RISK, **COSTS), 5 * Y.mean() + 2 * (1 - Y.mean())
    assert 5 * Y.mean() - (shown.worth @ shown.hull).max() == pytest.approx(least)
    assert np.interp(5 * Y.mean() / stakes, *shown.corners) * stakes == pytest.approx(least)


def test_decision_curve_and_money_matrix_by_hand():
    y, risk = [1, 1, 0, 0, 0], [0.9, 0.2, 0.5, 0.5, 0.1]
    curve = plots.DecisionCurveDisplay.compute(y, risk, thresholds=[0.5, 0.2])
    assert [*curve.net_benefit, *curve.everyone] == pytest.approx([0.3, -0.2, 0.25, -0.2])
    matrix = plots.MoneyMatrixDisplay.compute(y, [1, 0, 1, 1, 0], tp_cost=-3, fp_cost=[0, 0, 1, 4, 9], fn_cost=7)
    assert matrix.profit.tolist() == [[3, -5], [-7, 0]] and matrix.rows.tolist() == [[1, 2], [1, 1]]


def test_scores_point_at_the_event_whatever_the_model():
    for model in LinearSVC(), GridSearchCV(LogisticRegression(), {"C": [1]}, cv=2):
        shown = plots.RocHullDisplay.from_estimator(model.fit(X, TEXT), X, TEXT, pos_label="bad")
        assert np.trapezoid(*shown.curve[::-1]) > 0.8


def test_per_row_costs_are_asked_for_or_read_from_columns():
    model = models.CSThresholdClassifier(LogisticRegression()).fit(X, Y, fp_cost=2, fn_cost=X.amount)
    with pytest.raises(ValueError, match="Pass fn_cost="):
        plots.ProfitCurveDisplay.from_estimator(model, X, Y)
    assert plots.RocHullDisplay.from_estimator(model, X, Y).worth is None
    shown = plots.MoneyMatrixDisplay.from_estimator(model, X, Y, fn_cost=X.amount)
    assert shown.profit.sum() == pytest.approx(300 * model.score(X, Y, fn_cost=X.amount))
    wrapped = models.WithCostColumns(model, {"fn_cost": "amount"}).fit(X, Y, fp_cost=2)
    assert plots.MoneyMatrixDisplay.from_estimator(wrapped, X, Y).profit == pytest.approx(shown.profit)
    assert plots.CostCurveDisplay.from_estimator(wrapped, X, Y).worth is None


def test_comparison_draws_the_best_on_top():
    table = pd.DataFrame({"savings": [0.3, 0.1], "savings_low": [0.2, 0], "savings_high": 0.4, "fit_time": [2, 0]})
    shown = plots.ComparisonDisplay.from_table(table.set_axis(["$a^$", "b"]), measure="savings")
    shown.figure_.canvas.draw()
    assert shown.ax_.collections[0].get_segments()[-1].tolist() == [[0.2, 1], [0.4, 1]]
    with pytest.raises(ValueError, match="lacks the columns"):
        plots.ComparisonDisplay.from_table(table)


def test_training_displays():
    amount = X.amount.to_numpy() * np.where(np.arange(300) == Y.argmax(), 1000, 1)
    robust = models.RobustCSClassifier(models.CSLogitClassifier()).fit(X, Y, fp_cost=2, fn_cost=amount)
    shown = plots.OutlierDisplay.from_estimator(robust, fn_cost=amount)
    assert shown.given[Y.argmax()] > 100 * shown.used[Y.argmax()] and shown.flagged[Y.argmax()]
    assert plots.ConvergenceDisplay.from_estimator(robust).history[-1] == pytest.approx(robust.estimator_.result_.fun)
    model = models.CSLogitClassifier()
    path = plots.RegularizationPathDisplay.from_estimator(model, X, Y, Cs=[0.5, 1e-4], **COSTS)
    path.figure_.canvas.draw()
    assert model.C == 1 and path.feature_names == list(X) and not path.coefs[0].any()
    assert path.coefs[1] == pytest.approx(model.set_params(C=0.5).fit(X, Y, **COSTS).coef_)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: plots.ProfitCurveDisplay.from_predictions(Y, RISK), "No costs"),
        (lambda: plots.ProfitCurveDisplay.from_estimator(LinearSVC(), X, Y), "not fitted"),
        (lambda: plots.RocHullDisplay.from_predictions([0, 0], [0, 1]), "one class"),
        (lambda: plots.DecisionCurveDisplay.from_predictions(Y, RISK, thresholds=[1]), "thresholds"),
        (lambda: plots.ConvergenceDisplay.from_estimator(LinearSVC()), "has no result_"),
        (lambda: plots.RegularizationPathDisplay.from_estimator(StandardScaler(), X, Y), "has no C"),
    ],
)
def test_bad_input_opens_no_figure(call, message):
    with pytest.raises(ValueError, match=message):
        call()
    assert not plt.get_fignums()


def test_a_shared_cost_in_the_call_joins_those_that_the_model_remembers():
    model = models.CSLogitClassifier(fp_cost=2).fit(X, Y, fn_cost=X["amount"])
    assert plots.RocHullDisplay.from_estimator(model, X, Y).worth is None
    worth = plots.RocHullDisplay.from_estimator(model, X, Y, fn_cost=5).worth
    assert worth == pytest.approx([-2 * (1 - Y.mean()), 5 * Y.mean()])


def fitted(loss):
    return models.CSLogitClassifier(loss=loss).fit(X, Y)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("loss", lambda loss: decisions.expected_gain(RISK, loss=loss)),
        ("spend", lambda loss: decisions.target_list(RISK, loss=loss, spend=3)),
        ("confidence", lambda loss: decisions.bootstrap_interval(loss, Y, RISK, confidence=0.5)),
        ("confidence", lambda loss: decisions.bootstrap_difference(loss.score, Y, RISK, Y, confidence=0.5)),
        ("confidence", lambda loss: decisions.decision_intervals(Y, {"a": RISK}, loss=loss, confidence=0.5)),
        ("n_draws", lambda loss: decisions.profit_distribution(Y, RISK, loss=loss, n_draws=3)),
        ("change", lambda loss: plots.TornadoDisplay.from_predictions(Y, RISK, loss=loss, change=3)),
        ("budget", lambda loss: plots.ProfitCurveDisplay.from_predictions(Y, RISK, loss=loss, budget=3, spend=1)),
        ("name", lambda loss: plots.MoneyMatrixDisplay.from_predictions(Y, RISK, loss=loss, name=3)),
        ("measure", lambda loss: plots.ComparisonDisplay.from_predictions(Y, {"a": RISK}, loss=loss)),
        ("spend", lambda loss: plots.ProfitCurveDisplay.from_estimator(fitted(loss), X, Y)),
        ("loss", lambda loss: plots.RocHullDisplay.from_estimator(fitted(loss), X, Y)),
        ("Cs", lambda loss: plots.RegularizationPathDisplay.from_estimator(fitted(loss), X, Y, Cs=[1])),
        ("confidence", lambda loss: models.compare([], X, Y, loss=loss, confidence=0.5)),
        ("reference", lambda loss: models.compare([fitted(loss)], X, Y, **COSTS)),
    ],
)
def test_a_parameter_named_like_an_option_is_refused(name, call):
    matrix = metrics.CostMatrix().add_fp_cost(name).add_fn_cost(5).set_default(**{name: 2})
    with pytest.raises(ValueError, match=f"named '{name}'.*Rename it"):
        call(metrics.Metric(matrix, metrics.Cost()))


@pytest.mark.parametrize("groups", [None, np.arange(300) // 4])
def test_the_band_is_the_interval_of_the_cut(groups):
    options = {"fp_cost": 2, "tp_cost": -X.amount, "sample_weight": np.arange(300) % 3, "groups": groups}
    shown = plots.ProfitCurveDisplay.compute(Y, RISK, **options)
    row = decisions.decision_intervals(Y, {0: shown.threshold < RISK}, **options).iloc[0]
    at_best = [values[shown.best] for values in (shown.gain, shown.low, shown.high)]
    assert at_best == pytest.approx(row.iloc[:3].tolist(), rel=0.02)
    assert (shown.low <= shown.gain + 1e-12).all() and (shown.gain <= shown.high + 1e-12).all()


def test_a_budget_that_fits_to_the_cent_is_marked_there():
    shown = plots.ProfitCurveDisplay.compute(Y, np.arange(300.0), budget=110, spend=1.10, **COSTS)
    assert shown.affordable == pytest.approx(100 / 300)


@pytest.mark.parametrize(
    "display, said, money",
    [
        (plots.ProfitCurveDisplay, RISK, lambda shown: np.array([shown.gain, shown.low, shown.high])),
        (plots.RocHullDisplay, RISK, lambda shown: shown.worth),
        (plots.TornadoDisplay, RISK, lambda shown: shown.table.filter(like="profit").to_numpy()),
        (plots.ComparisonDisplay, {"a": RISK}, lambda shown: shown.table.filter(like="profit").to_numpy()),
    ],
)
def test_totals_count_the_weights(display, said, money):
    options = COSTS | {"sample_weight": np.arange(300) % 5}
    per_row = display.from_predictions(Y, said, **options)
    in_total = display.from_predictions(Y, said, totals=True, **options)
    assert money(in_total) == pytest.approx(600 * money(per_row))
    assert "in total" in in_total.ax_.get_xlabel() + in_total.ax_.get_ylabel() + in_total.ax_.get_title()


@pytest.mark.parametrize("display", [*SCORED, plots.MoneyMatrixDisplay, plots.TornadoDisplay])
def test_rows_come_through_the_one_door(display):
    costs = {} if display is plots.DecisionCurveDisplay else COSTS
    model = LogisticRegression().fit(X, 1 - Y)
    said = model.predict(X) == 0 if display.firm else model.predict_proba(X)[:, 0]
    shown = display.from_estimator(model, X, 1 - Y, pos_label=0, **costs)
    for name, value in vars(display.compute(Y, said, **costs)).items():
        np.testing.assert_array_equal(getattr(shown, name), value)
    with pytest.raises(ValueError, match="another order"):
        display.from_estimator(model, X, pd.Series(Y)[::-1], **costs)
    with pytest.raises(ValueError, match="another order"):
        display.compute(pd.Series(Y), pd.Series(said)[::-1], **costs)
    with pytest.raises(ValueError, match="pos_label"):
        display.compute(TEXT, said, **costs)


def test_what_would_mislead_is_refused():
    model = models.CSLogitClassifier(**COSTS).fit(X, Y)
    with pytest.raises(ValueError, match="not a risk"):
        plots.DecisionCurveDisplay.from_estimator(model, X, Y)
    with pytest.raises(ValueError, match="costs are for the event 1"):
        plots.MoneyMatrixDisplay.from_estimator(model, X, Y, pos_label=0)
