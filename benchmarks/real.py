"""Real data for held-out comparisons.

The three bundled sets are always there. Five more are read from the folder named by EMPULSE_NB_REFERENCE_DATA,
if it holds copies under the names in COPIES. Nothing is downloaded.
"""

import os
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from empulse_nb import datasets
from empulse_nb.datasets.download import SOURCES, parse, read_table
from empulse_nb.plumbing.arrays import Array, Value

COPIES = {
    "iranian": ("iranian_churn", "iranian_churn.csv.gz"),
    "telco": ("telco_customer_churn", "telco_churn.csv.gz"),
    "taiwan": ("default_credit_card_clients", "default_credit_card.csv.gz"),
    "south_german": ("south_german_credit", "south_german_credit.asc.gz"),  # the same loans as "german"
    "fraud": ("credit_card_fraud", "credit_card_fraud_sample.csv.gz"),
}


class Real(NamedTuple):
    X: Array  # numeric and unscaled, with one column for each category
    y: Array
    frame: pd.DataFrame  # the features as published
    costs: dict[str, Value]  # tp_cost, tn_cost, fp_cost and fn_cost


def sets() -> dict[str, Real]:
    """Every real set that is at hand, by a short name."""
    found = {
        "bank": datasets.load_upsell_bank_telemarketing(),
        "tv": datasets.load_churn_tv_subscriptions(),
        "german": datasets.load_german_credit(),
    }
    if folder := os.environ.get("EMPULSE_NB_REFERENCE_DATA"):
        present = os.listdir(folder)
        for name, (key, file) in COPIES.items():
            if file in present:
                table = read_table(SOURCES[key], Path(folder, file))
                found[name] = parse(SOURCES[key], table.drop(columns="ID", errors="ignore"))  # OpenML has no row number
    return {name: Real(d.numeric().data, d.target.to_numpy(copy=True), d.data, d.costs) for name, d in found.items()}
