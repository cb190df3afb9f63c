"""The tables of a comparison of methods, from each method's held-out scores."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from poe.fitting.fit import Fit
from poe.fitting.held_out import Scores
from poe.study.alignment import align
from poe.study.comparing.descriptions import name_of, proof_of

Z_95 = 1.96  # Half of a 95% interval, in standard errors.

_COLUMNS = [
    *("train_error", "train_low", "train_high"),
    *("test_error", "test_low", "test_high"),
    *("seconds", "dimension", "note"),
    *("question_accuracy", "question_low", "question_high", "chance"),
    *("behind_best", "behind_best_error", "gap"),
    *("plain_name", "label", "family", "proof"),
]


@dataclass(frozen=True, eq=False)
class MethodRun:
    """How one method did. One that did not run has only a note, which says why.

    Attributes
    ----------
    note
        It may be an Advice, which the command rewords.
    fit, seconds
        The fit to all the answers, and how long it took. The features' own distances have neither.
    """

    note: str
    scores: Scores | None = None
    fit: Fit | None = None
    seconds: float = np.nan


class ShareInterval(NamedTuple):
    """A share, such as an accuracy, and the ends of its interval, which stay between 0 and 1."""

    share: float
    low: float
    high: float

    @classmethod
    def around(cls, share: float, half_width: float) -> "ShareInterval":
        return cls(share, low=max(share - half_width, 0.0), high=min(share + half_width, 1.0))


def table_of_differences(runs: Mapping[str, MethodRun]) -> pd.DataFrame:
    """Each method's lead over each other one, on the same questions."""
    scores = {name: run.scores for name, run in runs.items() if run.scores is not None}
    rows = []
    for name, against in itertools.permutations(scores, 2):
        lead, error = scores[name].lead_over(scores[against])
        rows.append((name, against, lead, error, lead - Z_95 * error, lead + Z_95 * error))
    columns = ["method", "against", "difference", "standard_error", "low", "high"]
    return pd.DataFrame(rows, columns=columns).set_index(["method", "against"])


def table_of_methods(runs: Mapping[str, MethodRun], differences: pd.DataFrame) -> pd.DataFrame:
    """As MethodComparison describes its ``table``."""
    index = pd.Index(list(runs), name="method")
    table = pd.DataFrame([_cells(name, run) for name, run in runs.items()], index, _COLUMNS)
    table["gap"] = table["gap"].astype(float)
    # In a column of pandas' own strings, an Advice would lose the names of its settings.
    table["note"] = pd.Series([run.note for run in runs.values()], index, dtype=object)

    accuracies = table["question_accuracy"]
    table["behind_best"] = accuracies.max() - accuracies
    table["behind_best_error"] = np.where(accuracies.isna(), np.nan, 0.0)
    if len(differences):
        errors = differences.xs(accuracies.idxmax(), level="against")["standard_error"]
        table.loc[errors.index, "behind_best_error"] = errors
    return table


def table_of_distances(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """The Procrustes distance between each two maps."""
    rows = []
    for source in fits.values():
        rows.append([align(source, target).distance for target in fits.values()])
    return pd.DataFrame(rows, index=list(fits), columns=list(fits))


def _cells(name: str, run: MethodRun) -> dict[str, float | str | None]:
    cells: dict[str, float | str | None] = name_of(name, run.fit)._asdict()
    cells["proof"] = "" if run.fit is None else proof_of(run.fit)
    if run.scores is not None:
        cells |= _accuracy_cells(run.scores)
    if run.fit is not None:
        cells |= {"seconds": run.seconds, "dimension": run.fit.dimension, "gap": run.fit.report.gap}
    return cells


def _accuracy_cells(scores: Scores) -> dict[str, float]:
    held_out = scores.summary()
    train = _training_error(scores)
    test = ShareInterval.around(1 - held_out.accuracy, Z_95 * held_out.standard_error)
    whole = ShareInterval.around(
        held_out.question_accuracy, Z_95 * held_out.question_standard_error
    )
    return {
        "train_error": train.share,
        "train_low": train.low,
        "train_high": train.high,
        "test_error": test.share,
        "test_low": test.low,
        "test_high": test.high,
        "question_accuracy": whole.share,
        "question_low": whole.low,
        "question_high": whole.high,
        "chance": held_out.chance,
    }


def _training_error(scores: Scores) -> ShareInterval:
    """By row, with Student's interval over the folds. Repeats add no items, so do not narrow it."""
    errors = [
        1 - fold_map.row_accuracy(train)
        for fold_map, train in zip(scores.maps, scores.folds.training)
    ]
    n_folds = len(errors) / scores.folds.n_repeats
    half_width = stats.t.ppf(0.975, n_folds - 1) * np.std(errors, ddof=1) / np.sqrt(n_folds)
    return ShareInterval.around(float(np.mean(errors)), half_width)
