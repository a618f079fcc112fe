"""Students of AutoCS, beside the same models trained on labels."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from benchmarks.harness import savings
from benchmarks.page import with_mean
from benchmarks.real import sets
from empulse_nb.models import AutoCSClassifier, CSLogitClassifier, CSTreeClassifier, distil
from empulse_nb.rows.values import take_rows


def distilled_savings(data: Any, seed: int) -> dict[str, float]:
    """Held-out savings of each student, trained on labels and by AutoCS. At most 8,000 rows train."""
    rows = np.arange(len(data.y))
    size = min(8000, int(0.6 * len(rows)))
    seen, new = train_test_split(rows, train_size=size, stratify=data.y, random_state=seed)
    costs = take_rows(data.costs, seen)
    new_costs = take_rows(data.costs, new)
    X = StandardScaler().fit(data.X[seen]).transform(data.X)
    teacher = AutoCSClassifier().fit(X[seen], data.y[seen], **costs)
    acts = {"AutoCS": teacher.predict(X[new], **new_costs)}
    students = {"CSTree": CSTreeClassifier(), "depth 4": CSTreeClassifier(max_depth=4), "CSLogit": CSLogitClassifier()}
    for name, student in students.items():
        acts[name] = student.fit(X[seen], data.y[seen], **costs).predict(X[new])
        acts[f"{name}, distilled"] = distil(teacher, X[seen], student, **costs).predict(X[new])
    return {name: savings(data.y[new], taken, new_costs) for name, taken in acts.items()}


def report(n_splits: int = 3) -> pd.DataFrame:
    found = {
        name: pd.DataFrame(distilled_savings(data, seed) for seed in range(n_splits)).mean()
        for name, data in sets().items()
    }
    return with_mean(found, "held-out savings")
