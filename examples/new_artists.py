"""Place artists that nobody was asked about, and see which features make that possible.

With no argument this uses a simulated survey. Or give it a folder like aset400's, which has
answers.csv, tags.csv, listeners.csv and folds.csv.
"""

import sys
import warnings
from pathlib import Path

import pandas as pd
from sklearn.model_selection import cross_val_score

import poe

# Show a warning as a sentence, without the line of code that gave it.
warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)

if len(sys.argv) > 1:
    folder = Path(sys.argv[1])
    answers = poe.read_comparisons(folder / "answers.csv")
    features = {name: poe.read_features(folder / f"{name}.csv") for name in ("tags", "listeners")}
    fixed = pd.read_csv(folder / "folds.csv", dtype={"item": str}, index_col="item")
    folds = poe.ItemKFold(folds=fixed["fold"])
else:
    sample = poe.datasets.simulate_artists()
    answers = sample.answers
    features = sample.features
    folds = poe.ItemKFold(3)

kernels = {name: poe.Kernel(view, "tfidf") for name, view in features.items()}
model = poe.MKPOE(kernels, missing="drop", random_state=0)

# Each fold holds out whole artists, which the model then places by their features.
scores = cross_val_score(model, answers, cv=folds)
print(f"Accuracy for unseen artists: {scores.mean():.3f}")
print("As in the paper, that counts only the comparisons that nobody answered the other way.")

importance = poe.kernel_importance(kernels, answers)
print(importance.round(3))
print(importance.attrs["conclusion"])
