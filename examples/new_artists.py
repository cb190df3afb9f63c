"""Place artists that nobody was asked about, and see which features make that possible.

With no argument this uses a simulated survey. Or give it a folder like aset400's, which has answers.csv, tags.csv,
listeners.csv and folds.csv.
"""

import sys
from pathlib import Path

import pandas as pd
from sklearn.model_selection import cross_val_score

import poe

if len(sys.argv) > 1:
    folder = Path(sys.argv[1])
    answers = poe.read_comparisons(folder / "answers.csv")
    features = {name: poe.read_features(folder / f"{name}.csv") for name in ("tags", "listeners")}
    folds = poe.ItemKFold(
        folds=pd.read_csv(folder / "folds.csv", dtype={"item": str}, index_col="item")["fold"]
    )
else:
    sample = poe.datasets.simulate_artists()
    answers, features, folds = sample.answers, sample.features, poe.ItemKFold(3)

model = poe.MKPOE(
    {name: poe.Kernel(values, "tfidf") for name, values in features.items()},
    missing="drop",
    random_state=0,
)
print(f"Accuracy for unseen artists: {cross_val_score(model, answers, cv=folds).mean():.3f}")
importance = poe.kernel_importance(model.kernels, answers)
print(importance.round(3), importance.attrs["conclusion"], sep="\n")
