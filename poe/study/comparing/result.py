"""What a comparison of methods found, as tables and in words."""

from dataclasses import dataclass, field

import pandas as pd

from poe.answers.splitting import FEWEST_QUESTIONS
from poe.fitting.estimator import Estimator
from poe.fitting.held_out import shows_structure
from poe.study.comparing.tables import Z_95

# The row for the features' own distances, which no method has learnt.
RAW_FEATURES = "raw-features"


@dataclass(frozen=True, eq=False, repr=False)
class MethodComparison:
    """The result of :func:`poe.compare`.

    Attributes
    ----------
    table : DataFrame
        A row for each method. ``question_accuracy`` is held out and on whole questions, and
        ``chance`` is its chance level. ``train_error`` and ``test_error`` are by row. Each of those
        three has the ``_low`` and ``_high`` ends of a 95% interval. The distance ``behind_best``
        has the standard error ``behind_best_error``. The ``seconds``, the ``dimension`` and any
        duality ``gap`` are those of the fit to all the answers. The ``note`` says why, if the
        method could not run. With folds of items, the row ``raw-features`` is for the features' own
        distances.
    distances : DataFrame
        Procrustes distances between the methods' maps, from 0 (the same) to 1.
    models : dict
        Each method that ran, fitted on all the answers.
    differences : DataFrame
        By ``method`` and the method that it is set ``against``: the ``difference`` in held-out
        accuracy on the same whole questions, its ``standard_error``, and the ``low`` and ``high``
        ends of a 95% interval.
    protocol : str
        The size of the study, and how it was split.
    n_tested : int
        How many different questions were scored. With folds of items, each is a single row.
    """

    table: pd.DataFrame
    distances: pd.DataFrame
    models: dict[str, Estimator]
    differences: pd.DataFrame = field(default_factory=pd.DataFrame)
    protocol: str = ""
    n_tested: int = FEWEST_QUESTIONS

    def __repr__(self) -> str:
        paragraphs = []
        scored = self.table.dropna(subset="question_accuracy")
        if len(scored):
            rows = {name: _printed_cells(row) for name, row in scored.iterrows()}
            paragraphs.append(f"{self.protocol}\n{pd.DataFrame(rows).T.to_string()}".lstrip("\n"))
        paragraphs += [f"{name}: {note}" for name, note in self.table["note"].items() if note]
        if can_be_ranked(self):
            paragraphs.append(_printed_differences(self))
        if len(self.models) > 1:
            paragraphs.append(f"Procrustes distances\n{self.distances.round(3).to_string()}")
        paragraphs.append(" ".join(conclusion(self)))
        return "\n\n".join(paragraphs)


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
    """Which method is best, by how much, which cannot be told from it, and which did not run."""
    sentences = _on_those_run(comparison)
    not_run = comparison.table.index[comparison.table["question_accuracy"].isna()]
    if len(not_run):
        sentences.append(f"Not run: {', '.join(not_run)}.")
    return sentences


def as_seconds(seconds: float) -> str:
    return f"{seconds:,.0f}" if seconds >= 10 else f"{seconds:.2g}"


def _on_those_run(comparison: MethodComparison) -> list[str]:
    table = ranked(comparison)
    if table.empty:
        return ["No method could run."]
    if comparison.n_tested < FEWEST_QUESTIONS:
        return [
            f"With {comparison.n_tested} questions, the methods cannot be ranked, "
            "and the intervals do not hold."
        ]

    best = table.index[0]
    of_best = table.iloc[0]
    figure = (
        f"{of_best.question_accuracy:.1%} of held-out questions, "
        f"where guessing gets {of_best.chance:.1%}"
    )
    standard_error = (of_best.test_high - of_best.test_low) / (2 * Z_95)
    if not shows_structure(1 - of_best.test_error, standard_error):
        return [
            "No method predicts clearly better than guessing, so none is best. "
            f"The highest gets {figure}."
        ]
    if len(table) == 1:
        return [f"{best} predicts {figure}."]

    others = against_best(comparison)
    equals = list(others.index[~others["is_clear"]])
    behind = others[others["is_clear"]]
    standing = "has the highest accuracy" if equals else "is best"
    sentences = [f"{best} {standing}: {figure}."]
    if equals or best == RAW_FEATURES:
        sentences.append(_on_equals(best, equals, table["seconds"]))
    if len(behind):
        sentences.append(_on_lead(best, behind))
    return sentences


def _on_equals(best: str, equals: list[str], seconds: pd.Series) -> str:
    text = f"These answers cannot tell it apart from {', '.join(equals)}. " if equals else ""
    leaders = [best, *equals]
    if RAW_FEATURES in leaders:
        return f"{text}So learning adds nothing clear to the features' own distances."
    quickest = seconds[leaders].idxmin()
    return f"{text}Of those, {quickest} is the quickest, at {as_seconds(seconds[quickest])} s."


def _on_lead(best: str, behind: pd.DataFrame) -> str:
    runner_up, *rest = behind.index
    # The differences are negative, so the ends of their interval change places.
    lead, low, high = -100 * behind.iloc[0][["difference", "high", "low"]].astype(float)
    text = f"{best} leads {runner_up} by {lead:.1f} points (95% interval {low:.1f} to {high:.1f})"
    if rest:
        text += f", and {', '.join(rest)} by more"
    return f"{text}."


def _printed_cells(row: pd.Series) -> dict[str, str | int]:
    def with_interval(share: float, low: float, high: float) -> str:
        return f"{share:.3f} ({low:.3f} to {high:.3f})"

    accuracy = with_interval(row.question_accuracy, row.question_low, row.question_high)
    return {
        "held-out accuracy": accuracy,
        "chance": f"{row.chance:.3f}",
        "row error, held out": with_interval(row.test_error, row.test_low, row.test_high),
        "row error, training": f"{row.train_error:.3f}",
        "seconds": "" if pd.isna(row.seconds) else as_seconds(row.seconds),
        "dimension": "" if pd.isna(row.dimension) else int(row.dimension),
        "gap": "" if pd.isna(row.get("gap")) else f"{row.gap:.1g}",
    }


def _printed_differences(comparison: MethodComparison) -> str:
    lines = [f"Accuracy against {ranked(comparison).index[0]}, on the same questions"]
    for name, row in against_best(comparison).iterrows():
        line = f"{name}: {row.difference:+.3f} ({row.low:+.3f} to {row.high:+.3f})"
        lines.append(line if row.is_clear else f"{line}, not a clear difference")
    return "\n".join(lines)
