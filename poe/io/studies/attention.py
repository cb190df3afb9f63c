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
    """A question has a right answer if a column gives one, or if the anchor is itself among the options.

    Where a column says that a question is a check, so has one that shows any item twice.
    """
    expected, items = np.zeros(len(rows.places), dtype=np.int32), rows.items
    if "purpose" in plan.places and plan.kind in ORDERS:
        for one, other, odd in ORDERS["odd-one-out"]:
            right = odd if plan.kind == "odd-one-out" else one
            expected = np.where(items[:, one] == items[:, other], items[:, right], expected)
    if "purpose" in plan.places and plan.kind == "quadruplet":
        items = np.where(
            items[:, ::2] == items[:, 1::2], items[:, ::2], -1
        )  # Each pair's item, if it has only one.
        expected = items.max(axis=1).clip(0)
    if plan.kind == "triplet":
        offered = (rows.items.T[1:] == rows.items[:, 0]).sum(axis=0, dtype=np.int16) == 1
        expected[offered] = rows.items[offered, 0]
    if "expected" in plan.places and plan.kind != "quadruplet":
        stated = vocabulary.column(plan.places["expected"])[rows.places]
        stray = (stated > 0) & (rows.items != stated[:, None]).all(axis=1)
        problem = "is not one of the items offered. It should name the right answer"
        cells.refuse(table, plan.places["expected"], rows.places, stray, problem)
        expected = np.where(stated > 0, stated, expected)
    checks = np.flatnonzero(expected)
    choice = rows.choice[checks]
    chosen = np.where(choice == UNDECIDED, 0, items[checks, choice + (plan.kind == "triplet")])
    raters = (
        labels_in(table, plan.places["rater"], rows.places[checks])
        if "rater" in plan.places
        else None
    )
    return pd.DataFrame({"rater": raters, "passed": chosen == expected[checks]})
