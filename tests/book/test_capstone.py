"""The capstone's traps cost money, a sound solution avoids them, and lists are priced as the brief says."""

import re

import numpy as np
import pandas as pd
import pytest

from course import capstone
from course.capstone import BUDGET, mark, write_capstone
from empulse_nb.decisions import select
from empulse_nb.models import AutoRiskClassifier
from website import NBS


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capstone")
    write_capstone(folder)
    return folder


def read(folder, name):
    return pd.read_csv(next(folder.glob(f"*/{name}.csv")))


def hand_in(folder, customers):
    pd.DataFrame({"customer_id": customers}).to_csv(folder / "list.csv", index=False)
    return mark(folder / "list.csv", folder)


def solve(folder, *, drop_leak=True, weigh=True, group=True):
    """The marks of a solution, and its forecast as a multiple of what it is expected to earn."""
    history = read(folder, "history")
    coming = read(folder, "next_month")
    columns = coming.columns.drop(["customer_id", "retention_calls"] if drop_leak else "customer_id")
    model = AutoRiskClassifier(cv=2, n_jobs=1).fit(
        history[columns],
        history.left,
        sample_weight=np.where(history.left == "yes", 1, 5) if weigh else None,
        groups=history.customer_id if group else None,
    )
    spend = 5 + coming.monthly_fee
    gain = 0.3 * coming.value * model.predict_proba(coming[columns])[:, 1] - spend
    chosen = select(gain, budget=BUDGET, spend=spend)
    marks = hand_in(folder, coming.customer_id[chosen])
    return marks, gain[chosen].sum() / max(marks["expected"], 1)


def test_a_sound_solution_earns_what_it_forecasts(folder):
    marks, forecast = solve(folder)
    assert marks["share"] > 0.92 and 0.8 < forecast < 1.2


def test_the_leaking_column_loses_nearly_everything(folder):
    marks, _ = solve(folder, drop_leak=False)
    assert marks["share"] < 0.3


@pytest.mark.parametrize("step", ["weigh", "group"])
def test_ignoring_the_sample_or_the_customers_earns_less_and_promises_more(folder, step):
    marks, forecast = solve(folder, **{step: False})
    assert marks["share"] < 0.92 and forecast > 1.5


def test_the_scale_runs_from_nobody_to_the_best_list(folder):
    truth = read(folder, "outcomes")
    spend = 5 + truth.monthly_fee
    per_euro = 0.3 * truth.value * truth.risk / spend
    assert hand_in(folder, [])["share"] == 0
    assert hand_in(folder, truth.customer_id)["share"] < 0
    assert 0.995 < hand_in(folder, truth.customer_id[per_euro.sort_values(ascending=False).index])["share"] <= 1
    assert hand_in(folder, truth.customer_id[truth.risk.sort_values(ascending=False).index])["share"] < 0.9


def test_a_list_is_priced_from_its_top_until_the_budget_runs_out(tmp_path):
    (tmp_path / "marking").mkdir()
    truth = {
        "customer_id": [1, 2, 3],
        "monthly_fee": [19_995, 9_995, 5],
        "value": [200_000, 100_000, 1000],
        "risk": [0.5, 0.4, 0.5],
        "left": ["yes", "no", "no"],
    }
    pd.DataFrame(truth).to_csv(tmp_path / "marking" / "outcomes.csv", index=False)
    marks = hand_in(tmp_path, [2, 1, 3])
    by_hand = {"sent": 2, "spend": 30_000, "expected": 10_000 + 2000, "realised": 40_000 - 10_000, "best": 12_000}
    assert {name: marks[name] for name in by_hand} == pytest.approx(by_hand)


@pytest.mark.parametrize(
    "customers, message",
    [([200_000, 7], "7 is not in next_month"), (["Ann"], "Ann is not in"), ([200_001] * 2, "200001 is listed twice")],
)
def test_a_bad_list_is_refused_by_name(folder, customers, message):
    with pytest.raises(ValueError, match=message):
        hand_in(folder, customers)


def test_the_command_marks_the_good_lists_and_names_the_bad(folder, monkeypatch, capsys):
    (folder / "ann.csv").write_text("customer_id\n200000\n")
    (folder / "bo.csv").write_text("id\n200000\n")
    monkeypatch.setattr("sys.argv", ["", str(folder / "bo.csv"), str(folder / "ann.csv"), "--folder", str(folder)])
    with pytest.raises(SystemExit, match="1"):
        capstone.main()
    printed = capsys.readouterr()
    assert "ann.csv" in printed.out and "bo.csv: The list needs a column customer_id" in printed.err


def test_students_get_no_outcomes_and_the_seed_fixes_the_data(folder, tmp_path):
    history = read(folder, "history")
    coming = read(folder, "next_month")
    assert set(history) - set(coming) == {"left"} and "risk" not in history
    assert not coming.customer_id.isin(history.customer_id).any()
    for seed in (0, 1):
        write_capstone(tmp_path, seed)
        assert read(tmp_path, "history").equals(history) == (seed == 0)


def test_the_brief_states_the_figures_and_columns_of_the_data(folder):
    brief = (NBS / "teaching" / "04_capstone.md").read_text(encoding="utf-8")
    figures = [f"{BUDGET:,} euros", f"{capstone.POSTAGE} euros", f"{capstone.NEW_CUSTOMERS:,}"]
    figures += [f"{capstone.ACCEPT_RATE:.0%}", f"{capstone.STAYERS_KEPT:.0%}"]
    assert [figure for figure in figures if figure not in brief] == []
    assert set(read(folder, "history")) <= set(re.findall(r"`(\w+)`", brief))
