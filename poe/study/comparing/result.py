"""What a comparison of methods found, as tables and in words."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from poe.answers.splitting import FEWEST_QUESTIONS
from poe.fitting.estimator import Estimator
from poe.fitting.held_out import shows_structure

RAW_FEATURES = (
    "raw-features"  # The row for the features' own distances, which no method has learnt.
)


@dataclass(frozen=True, eq=False, repr=False)
class MethodComparison:
    """The result of :func:`poe.compare`.

    Attributes
    ----------
    table : DataFrame
        By method: the held-out ``question_accuracy``, on whole questions, and its ``chance`` level; ``train_error``
        and ``test_error``, by row; for each of those three, the ``_low`` and ``_high`` ends of a 95% interval; the
        distance ``behind_best`` and its standard error, ``behind_best_error``; the ``seconds``, the ``dimension``
        and any duality ``gap`` of the fit to all the answers; and a ``note``, which says why if the method could not
        run. With folds of items, the row ``raw-features`` is for the features' own distances.
    distances : DataFrame
        Procrustes distances between the methods' maps, from 0 (the same) to 1.
    models : dict
        Each method that ran, fitted on all the answers.
    differences : DataFrame
        By ``method`` and the method that it is set ``against``: the ``difference`` in held-out accuracy on the same
        whole questions, its ``standard_error``, and the ``low`` and ``high`` ends of a 95% interval.
    protocol : str
        The size of the study, and how it was split.
    n_tested : int
        How many different questions were scored. With folds of items, each is a single row.

    Examples
    --------
    >>> import poe
    >>> answers = poe.datasets.simulate_answers(range(8), 400, noise=0.5, random_state=0)
    >>> result = poe.compare(answers, ["ordinal", "poe"], n_components=1, n_splits=2)
    >>> list(result.models), result.distances.shape
    (['ordinal', 'poe'], (2, 2))
    """

    table: pd.DataFrame
    distances: pd.DataFrame
    models: dict[str, Estimator]
    differences: pd.DataFrame = field(default_factory=pd.DataFrame)
    protocol: str = ""
    n_tested: int = FEWEST_QUESTIONS

    def __repr__(self) -> str:
        def cell(row: Any, name: str) -> str:
            low, high = (row[f"{name.partition('_')[0]}_{end}"] for end in ("low", "high"))
            return f"{row[name]:.3f} ({low:.3f} to {high:.3f})"

        rows = {
            name: {
                "held-out accuracy": cell(row, "question_accuracy"),
                "chance": f"{row.chance:.3f}",
                "row error, held out": cell(row, "test_error"),
                "row error, training": f"{row.train_error:.3f}",
                "seconds": "" if pd.isna(row.seconds) else as_seconds(row.seconds),
                "dimension": "" if pd.isna(row.dimension) else int(row.dimension),
                "gap": "" if pd.isna(row.get("gap")) else f"{row.gap:.1g}",
            }
            for name, row in self.table.dropna(subset="question_accuracy").iterrows()
        }
        parts = (
            [f"{self.protocol}\n{pd.DataFrame(rows).T.to_string()}".lstrip("\n")] if rows else []
        )
        parts += [f"{name}: {note}" for name, note in self.table["note"].items() if note]
        if can_be_ranked(self):
            lines = [
                f"{name}: {row.difference:+.3f} ({row.low:+.3f} to {row.high:+.3f})"
                + ", not a clear difference" * (not row.is_clear)
                for name, row in against_best(self).iterrows()
            ]
            parts.append(
                "\n".join(
                    [f"Accuracy against {ranked(self).index[0]}, on the same questions", *lines]
                )
            )
        if len(self.models) > 1:
            parts.append(f"Procrustes distances\n{self.distances.round(3).to_string()}")
        return "\n\n".join([*parts, " ".join(conclusion(self))])


def ranked(comparison: MethodComparison) -> pd.DataFrame:
    """The rows of the table that were scored, the best first."""
    scored = comparison.table.dropna(subset="question_accuracy")
    return scored.sort_values("question_accuracy", ascending=False, kind="stable")


def can_be_ranked(comparison: MethodComparison) -> bool:
    return len(comparison.differences) > 0 and comparison.n_tested >= FEWEST_QUESTIONS


def against_best(comparison: MethodComparison) -> pd.DataFrame:
    """The other rows' differences from the best, in order, and whether each ``is_clear``."""
    best, *others = ranked(comparison).index
    differences = comparison.differences.xs(best, level="against").loc[others]
    return differences.assign(is_clear=differences["high"] < 0)


def conclusion(comparison: MethodComparison) -> list[str]:
    """Which method is best, by how much, which cannot be told apart from it, and which did not run."""
    absent = comparison.table.index[comparison.table["question_accuracy"].isna()]
    return _of_those_run(comparison) + [f"Not run: {', '.join(absent)}."] * bool(len(absent))


def _of_those_run(comparison: MethodComparison) -> list[str]:
    table = ranked(comparison)
    if table.empty:
        return ["No method could run."]
    if comparison.n_tested < FEWEST_QUESTIONS:
        return [
            f"With {comparison.n_tested} questions, the methods cannot be ranked, and the intervals do not hold."
        ]
    best, own = table.index[0], table.iloc[0]
    figure = (
        f"{own.question_accuracy:.1%} of held-out questions, where guessing gets {own.chance:.1%}"
    )
    if not shows_structure(1 - own.test_error, (own.test_high - own.test_low) / (2 * 1.96)):
        return [
            f"No method predicts clearly better than guessing, so none is best. The highest gets {figure}."
        ]
    if len(table) == 1:
        return [f"{best} predicts {figure}."]
    others = against_best(comparison)
    equals, behind = others.index[~others["is_clear"]], others[others["is_clear"]]
    sentences = [f"{best} {'has the highest accuracy' if len(equals) else 'is best'}: {figure}."]
    if RAW_FEATURES in [best, *equals]:
        among = f"These answers cannot tell it apart from {', '.join(equals)}. " * bool(len(equals))
        sentences.append(f"{among}So learning adds nothing clear to the features' own distances.")
    elif len(equals):
        quickest = table.loc[[best, *equals], "seconds"].idxmin()
        sentences.append(
            f"These answers cannot tell it apart from {', '.join(equals)}. Of those, {quickest} is the quickest, at "
            f"{as_seconds(table['seconds'][quickest])} s."
        )
    if len(behind):
        lead, low, high = -100 * behind.iloc[0][["difference", "high", "low"]].astype(float)
        rest = f", and {', '.join(behind.index[1:])} by more" if len(behind) > 1 else ""
        sentences.append(
            f"{best} leads {behind.index[0]} by {lead:.1f} points (95% interval {low:.1f} to {high:.1f}){rest}."
        )
    return sentences


def as_seconds(seconds: float) -> str:
    return f"{seconds:,.0f}" if seconds >= 10 else f"{seconds:.2g}"
