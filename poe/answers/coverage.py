"""How the rows cover the items."""

import numpy as np
import pandas as pd

from poe.answers.comparisons import Comparisons
from poe.answers.questions import are_named, is_constant
from poe.compute import packing
from poe.compute.components import number_components
from poe.compute.pairs import as_read_only
from poe.compute.slices import cut, mapped
from poe_graphs import compiled

_WHOLE_ROW = np.array([[0, 1], [0, 2], [0, 3]], dtype=np.int32)  # Columns that link all its items.
# The variance, as a share of the map's, past which answers have said less about an item than the
# prior does.
_UNPLACED = 0.5


def appearances(answers: Comparisons) -> np.ndarray:
    """For each item, how many rows name it.

    Weights count, but the scale of importances does not.
    """
    weights = _as_numbers(answers.weights)
    rows = as_read_only(answers.quadruplets)
    n_items = len(answers.items)
    slices = cut(len(rows), packing.count_chunks(len(rows), 8 * n_items))

    def add(chunk: int, total: np.ndarray) -> None:
        chunk_weights = weights if len(weights) == 1 else weights[slices[chunk]]
        _add_appearances(rows[slices[chunk]], chunk_weights, total)

    totals, _ = packing.accumulate(add, len(slices), np.zeros(n_items))
    are_counts = np.all(weights == np.round(weights))
    return totals if are_counts else totals / answers.questions.unit


def are_thin(counts: np.ndarray, dimension: int, variances: np.ndarray | None) -> np.ndarray:
    """A mask of the items in fewer than d log2 n rows, or whose own variance is over half the
    map's.
    """
    in_few_rows = counts < dimension * np.log2(len(counts))
    return in_few_rows if variances is None else in_few_rows | (variances > _UNPLACED)


def count_raters(answers: Comparisons) -> int | None:
    """How many raters there are, or None if the answers name none."""
    return None if answers.raters is None else len(pd.unique(answers.raters))


def require_raters(answers: Comparisons, job: str) -> None:
    """Refuse answers that name no raters. ``job`` is plural, as in "Groups"."""
    if answers.raters is None:
        raise ValueError(
            f"{job} need to know who gave each answer, and these answers name no raters. "
            "Add a column called rater, or give one file for each rater."
        )


def number_groups(answers: Comparisons) -> np.ndarray:
    """For each item, the place of the first item that a chain of answers links it to.

    In a connected study, 0.
    """
    n_items = len(answers.items)
    return number_components([(answers.quadruplets, _WHOLE_ROW, answers.weights)], n_items, n_items)


def share_no_items(answers: Comparisons) -> bool:
    """Whether nearly every question is about items of its own, however often it was asked."""
    n_groups = len(np.unique(number_groups(answers)[appearances(answers) > 0]))
    return n_groups > 1 and n_groups >= 0.9 * len(pd.unique(answers.questions.codes()))


def connected_groups(answers: Comparisons) -> list[np.ndarray]:
    """The items of each group that answers connect, largest first.

    An item in no answer is a group of one.
    """
    group = number_groups(answers)
    if not group.any():
        return [answers.items]
    order = np.argsort(group, kind="stable")
    starts = np.flatnonzero(np.diff(group[order])) + 1
    return sorted(np.split(answers.items[order], starts), key=len, reverse=True)


def compact(answers: Comparisons) -> Comparisons:
    """The rows alone, without those that weigh nothing and without the items that no row names."""
    if not answers.weights.all():
        answers = answers[answers.weights > 0]
    named = are_named(answers.quadruplets, len(answers.items))
    position = np.cumsum(named, dtype=np.int32) - np.int32(1)
    quadruplets = answers.quadruplets if named.all() else mapped(position.take, answers.quadruplets)
    return Comparisons(
        answers.items[named],
        quadruplets,
        answers.weights,
        answers.margins,
        answers.raters,
        answers.trials,
    )


def _as_numbers(weights: np.ndarray) -> np.ndarray:
    """The weights as one type of array, so that the loop compiles once.

    Equal weights stay one number.
    """
    if is_constant(weights):
        weights = weights[:1]
    view = np.ascontiguousarray(weights, dtype=float).view()
    view.flags.writeable = False
    return view


@compiled()
def _add_appearances(rows: np.ndarray, weights: np.ndarray, total: np.ndarray) -> None:
    for row in range(len(rows)):
        i = rows[row, 0]
        j = rows[row, 1]
        weight = weights[min(row, len(weights) - 1)]
        total[i] += weight
        total[j] += weight
        for item in (rows[row, 2], rows[row, 3]):
            if item != i and item != j:
                total[item] += weight
