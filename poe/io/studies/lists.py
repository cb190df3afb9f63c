"""Questions whose choices are a list in one cell, among the rows of an experiment's other screens."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from poe.io.studies.layouts import TRIAD, Plan
from poe.io.studies.markup import MOST_CHOICES, listed, without_markup
from poe.io.studies.rows import RowsInPlay
from poe.io.tables import cells
from poe.io.tables.cells import Vocabulary
from poe.io.tables.table import Table, as_text
from poe.support.advice import advice
from poe.support.checks import listing


def as_triads(table: Table, plan: Plan, kind: str) -> tuple[Table, Plan]:
    """Give each of a list of three choices a column. The anchor is then a mere prompt, and other screens are empty."""
    codes, values = cells.distinct_cells(table.cells[plan.places["choices"]])
    lists = [listed(as_text(value)) or [] for value in values]
    triads = [
        list(map(without_markup, entries)) if len(entries) == 3 else [""] * 3 for entries in lists
    ]
    width, spread = table.cells.shape[1], np.array([*triads, [""] * 3], dtype=object)[codes]
    added = pd.DataFrame(spread, table.cells.index, range(width, width + 3))
    places = {
        role: place for role, place in plan.places.items() if role not in ("anchor", "choices")
    }
    header = [*(table.header or []), *(f"choice {number}" for number in (1, 2, 3))]
    table = replace(table, header=header, cells=pd.concat([table.cells, added], axis=1))
    return table, replace(plan, kind=kind, places=dict(zip(TRIAD, added.columns)) | places)


def choice_rows(table: Table, anchor: int, choices: int, vocabulary: Vocabulary) -> RowsInPlay:
    """An anchor and a list of choices in one cell, among the rows of an experiment's other screens."""
    known: dict[str, int] = {}

    def add(cell: Any) -> int:
        if (text := as_text(cell)) not in known:
            known[text] = vocabulary.add(without_markup(text))
        return known[text]

    codes, values = cells.distinct_cells(table.cells[anchor])
    anchors = np.array([*map(add, values), 0])[codes]
    codes, values = cells.distinct_cells(table.cells[choices])
    lists = [listed(as_text(value)) for value in values]
    is_broken = np.array(
        [*(entries is None or len(entries) > MOST_CHOICES for entries in lists), False]
    )
    cells.refuse(table, choices, slice(None), is_broken[codes], 'is not a list such as ["a", "b"]')
    offered = np.zeros(
        (len(lists) + 1, max([2, *(len(entries or []) for entries in lists)])), dtype=np.int32
    )
    for number, entries in enumerate(lists):
        offered[number, : len(entries or [])] = list(map(add, entries or []))
    rows = RowsInPlay(np.column_stack([anchors, offered[codes]]).astype(np.int32))
    rows.drop_blank(table)
    rows.drop(~rows.items[:, :3].all(axis=1), "not a trial")

    # A screen such as "Do you agree? Yes / No" has buttons that are never an anchor, and never meet another choice.
    questions = np.unique(np.sort(rows.items[:, 1:], axis=1), axis=0)
    meetings = np.bincount(questions.ravel(), minlength=len(vocabulary.names))
    meetings[rows.items[:, 0]], meetings[0] = 2, 0
    buttons = np.asarray((meetings[rows.items[:, 1:]] <= 1).all(axis=1))
    if len(questions) == 1 and buttons.all() and len(buttons) > 1:
        labels = listing([name for name in vocabulary.names[questions[0]] if name])
        raise ValueError(
            f"{table.label}: the choices are {labels} in every row, so they are keys or buttons. "
            + advice("Name the columns that hold the items with {columns=}.")
        )
    if buttons.size and buttons.mean() < 0.5:
        rows.drop(buttons, "not a trial")
    return rows
