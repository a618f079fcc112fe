"""Put tables into the pages that hold the current figures."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

NBS = Path(__file__).parent.parent / "nbs"
SHOWN = {  # the cases of each group that the page lists
    "auto": r"^(AutoCS|HistGradientBoosting)",
    "scorecard": r"^(Scorecard|optbinning) fit",
    "metrics": r"^(empc_score, 1,100|(expected_cost_loss|empc_score|auepc_score), 950,000) rows$",
    "logit": r"(300 x 12|1,500 x 18|70,000 x 20), noisy|200,000 x 50, hard|bank, raw|, (german|tv), stand",
    "optimizers": r"genetic, 2,000|ProfLogit fit, EMPC|steps of Adam( in batches of 256)?,",
    "boost": r"fit, (XGBoost|LightGBM), 100,000",
    "trees": r"^CS(Tree|Forest of \d+) fit, (2,000|50,000)",
    "evolved": r"five fits, 2,000 x 20, per-row",
    "rules": r"Classifier fit, 100,000",
    "decisions": r"^allocate, 10,000|HiGHS|^(allocate|target_list|forecast|BudgetDisplay|.*5 policies), 1,000,000",
    "production": r"^explain (Auto|CSBoost.*1,000,000)|^report.*200,000",
    "daily": r"one case|^(Pacer.replay|backtest|check_inputs|plan_campaign).*1,000,000",
    "export": r".",
}


def figure(value: float, digits: int = 3) -> str:
    """A number to so many significant digits, without an exponent."""
    return (
        "" if pd.isna(value) else np.format_float_positional(round(value, 9) + 0.0, digits, fractional=False, trim="-")
    )


def speed_table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Measured cases as text, with the smallest speed-up first. Rows without a rival keep their order."""
    found = pd.DataFrame(rows).reindex(columns=[*{*rows[0], "empulse ms"}]).sort_values("ratio", kind="stable")

    def listed(results: dict[str, list[float]]) -> str:
        return "; ".join(f"{name} {' / '.join(figure(x, 4) for x in both)}" for name, both in results.items())

    has_rival = found["ratio"].notna().any()
    table = {
        "call": found["case"],
        "ours (ms)" if has_rival else "time (ms)": found["ours ms"].map(figure),
        "empulse (ms)": found["empulse ms"].map(figure),
        "speed-up": found["ratio"].map(figure),
        "result, ours / empulse" if has_rival else "result": found["results"].map(listed),
    }
    return pd.DataFrame({name: column for name, column in table.items() if (column != "").any()})


def with_mean(found: dict[str, Any], name: str) -> pd.DataFrame:
    table = pd.DataFrame(found).T
    table.loc["mean"] = table.mean()
    return table.round(3).rename_axis(name).reset_index()


def markdown(table: pd.DataFrame) -> str:
    rule = [":" + "-" * int(np.clip(table[name].astype(str).str.len().max(), 8, 40)) for name in table]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [table.columns, rule, *table.to_numpy()])


def spread(rows: list[dict[str, Any]]) -> str:
    """A sentence on the speed-ups of a whole group, of which the page shows a few."""
    ratios = pd.Series([row["ratio"] for row in rows]).dropna()
    if ratios.empty:
        return ""
    low, typical, high = (figure(ratio, 2) for ratio in ratios.quantile([0, 0.5, 1]))
    return f"All {len(ratios)} cases of this group: {low} to {high} times the speed of empulse; median {typical}."


def publish(place: str, *parts: str) -> None:
    """Replace what stands between the two markers of this name, on the performance page or in a chapter."""
    start = f"<!-- {place} -->"
    end = f"<!-- /{place} -->"
    block = "\n\n".join([start, *filter(None, parts), end])

    def filled(text: str) -> str:
        return re.sub(f"{start}.*{end}", lambda _: block, text, flags=re.S)

    page = NBS / "guide" / "06_performance.md"
    page.write_text(filled(page.read_text("utf-8")), "utf-8")
    for chapter in NBS.rglob("*.ipynb"):
        stored = chapter.read_text("utf-8")
        if start in stored:
            notebook = json.loads(stored)
            for cell in notebook["cells"]:
                cell["source"] = filled("".join(cell["source"])).splitlines(keepends=True)
            chapter.write_text(json.dumps(notebook, indent=1, ensure_ascii=False) + "\n", "utf-8")


def publish_times(group: str, rows: list[dict[str, Any]]) -> None:
    shown = [row for row in rows if re.search(SHOWN.get(group, "^$"), row["case"])]
    if shown:
        publish(f"{group} times", markdown(speed_table(shown)), spread(rows))
