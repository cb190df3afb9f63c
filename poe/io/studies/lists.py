"""Questions whose choices are a list in one cell, among the rows of other screens."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from poe.io.studies.layouts import TRIAD, Plan
from poe.io.studies.markup import MOST_CHOICES, listed, without_markup
from poe.io.studies.rows import NOT_A_TRIAL, RowsInPlay
from poe.io.tables import cells
from poe.io.tables.cells import Vocabulary
from poe.io.tables.table import Table, as_text
from poe.support.advice import advice
from poe.support.checks import listing


def as_triads(table: Table, plan: Plan, kind: str) -> tuple[Table, Plan]:
    """Give each of a list of three choices a column.

    The anchor is then a mere prompt, and the rows of other screens are empty.
    """
    positions, values = cells.distinct_cells(table.cells[plan.places["choices"]])
    triads = [_triad_in(as_text(value)) for value in [*values, ""]]
    places = range(table.width, table.width + 3)
    added = pd.DataFrame(np.array(triads, dtype=object)[positions], table.cells.index, places)
    header = [*(table.header or []), "choice 1", "choice 2", "choice 3"]
    table = replace(table, header=header, cells=pd.concat([table.cells, added], axis=1))
    roles = dict(zip(TRIAD, places)) | plan.places_without("anchor", "choices")
    return table, replace(plan, kind=kind, places=roles)


def _triad_in(text: str) -> list[str]:
    entries = listed(text) or []
    return list(map(without_markup, entries)) if len(entries) == 3 else ["", "", ""]


def choice_rows(table: Table, plan: Plan, vocabulary: Vocabulary) -> RowsInPlay:
    """Each trial's anchor and choices. A row with fewer choices than others ends in zeros."""

    @cache  # Markup is slow to parse, and the same items come again and again.
    def code_of(text: str) -> int:
        return vocabulary.add_entry(without_markup(text))

    # A missing cell has the position -1, and so takes the extra entry at the end.
    positions, values = cells.distinct_cells(table.cells[plan.places["anchor"]])
    anchor_codes = [code_of(cells.unguarded(as_text(value))) for value in values]
    anchors = np.array([*anchor_codes, 0])[positions]

    place = plan.places["choices"]
    positions, values = cells.distinct_cells(table.cells[place])
    parsed = [listed(cells.unguarded(as_text(value))) for value in [*values, ""]]
    is_broken = np.array([entries is None or len(entries) > MOST_CHOICES for entries in parsed])
    problem = 'is not a list such as ["a", "b"]'
    cells.refuse(table, place, slice(None), is_broken[positions], problem)
    lists = [entries or [] for entries in parsed]
    offered = np.zeros((len(lists), max(2, *map(len, lists))), dtype=np.int32)
    for number, entries in enumerate(lists):
        offered[number, : len(entries)] = [code_of(as_text(entry)) for entry in entries]

    rows = RowsInPlay(np.column_stack([anchors, offered[positions]]).astype(np.int32))
    rows.drop_blank(table)
    rows.drop(np.asarray(~rows.items[:, :3].all(axis=1)), NOT_A_TRIAL)
    _drop_screens_of_buttons(table, rows, vocabulary.names)
    return rows


def _drop_screens_of_buttons(table: Table, rows: RowsInPlay, names: np.ndarray) -> None:
    """The buttons of "Do you agree? Yes / No" are never an anchor, and meet no other choice."""
    sets_offered = np.unique(np.sort(rows.items[:, 1:], axis=1), axis=0)
    is_item = np.bincount(sets_offered.ravel(), minlength=len(names)) > 1
    is_item[rows.items[:, 0]] = True
    is_item[0] = False
    has_buttons = np.asarray(~is_item[rows.items[:, 1:]].any(axis=1))
    if len(sets_offered) == 1 and has_buttons.all() and len(has_buttons) > 1:
        buttons = listing([name for name in names[sets_offered[0]] if name])
        raise ValueError(
            f"{table.label}: the choices are {buttons} in every row, so they are keys or buttons. "
            + advice("Name the columns that hold the items with {columns=}.")
        )
    if has_buttons.size and has_buttons.mean() < 0.5:
        rows.drop(has_buttons, NOT_A_TRIAL)
