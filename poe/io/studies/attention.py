"""Questions that have a right answer, and who gave it."""

import numpy as np
import pandas as pd

from poe.io.studies.layouts import Plan
from poe.io.studies.responses import UNDECIDED
from poe.io.studies.rows import ORDERS, RowsInPlay, labels_in
from poe.io.tables import cells
from poe.io.tables.cells import Vocabulary
from poe.io.tables.table import Table


def attention_checks(
    table: Table, plan: Plan, vocabulary: Vocabulary, rows: RowsInPlay
) -> pd.DataFrame:
    """A question has a right answer if a column gives one, or if the anchor is among the options.

    Where a column says that a question is a check, so has one that shows any item twice.
    """
    items = rows.items
    expected = np.zeros(len(rows.positions), dtype=np.int32)  # It is 0 without a right answer.
    if plan.has("purpose") and plan.kind in ORDERS:
        for one, other, odd in ORDERS["odd-one-out"]:
            right = odd if plan.kind == "odd-one-out" else one
            expected = np.where(items[:, one] == items[:, other], items[:, right], expected)
    if plan.has("purpose") and plan.kind == "quadruplet":
        # A pair stands for its item if it shows one item twice, and is otherwise -1.
        items = np.where(items[:, ::2] == items[:, 1::2], items[:, ::2], -1)
        expected = items.max(axis=1).clip(0)
    if plan.kind == "triplet":
        offers_anchor = (items.T[1:] == items[:, 0]).sum(axis=0, dtype=np.int16) == 1
        expected[offers_anchor] = items[offers_anchor, 0]
    if plan.has("expected") and plan.kind != "quadruplet":
        stated = _stated_answers(table, plan.places["expected"], vocabulary, rows)
        expected = np.where(stated > 0, stated, expected)

    checks = np.flatnonzero(expected)
    choice = rows.choice[checks]
    first_option = 1 if plan.kind == "triplet" else 0
    chosen = np.where(choice == UNDECIDED, 0, items[checks, first_option + choice])
    raters = None
    if plan.has("rater"):
        raters = labels_in(table, plan.places["rater"], rows.positions[checks])
    return pd.DataFrame({"rater": raters, "passed": chosen == expected[checks]})


def _stated_answers(
    table: Table, place: int, vocabulary: Vocabulary, rows: RowsInPlay
) -> np.ndarray:
    stated = vocabulary.column(place)[rows.positions]
    is_stray = (stated > 0) & (rows.items != stated[:, None]).all(axis=1)
    problem = "is not one of the items offered. It should name the right answer"
    cells.refuse(table, place, rows.positions, is_stray, problem)
    return stated
