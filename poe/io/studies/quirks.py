"""What one tool alone does, which its layout cannot say as data."""

import itertools
import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from poe.io.studies.markup import listed, without_markup
from poe.io.studies.rows import RowsInPlay
from poe.io.tables.cells import Vocabulary, refuse
from poe.io.tables.table import TOP, Table, as_text, word
from poe.support.checks import listing, warn


def admit_stray_winners(
    table: Table, vocabulary: Vocabulary, rows: RowsInPlay, winners: np.ndarray
) -> None:
    """Salmon can log a winner that was not offered. It beats the item in the column ``loser``, or the right one."""
    titles, is_item = (
        [word(title).removesuffix("id") for title in table.header or []],
        np.isin(winners, rows.items),
    )
    stray = (rows.items[:, 1] != winners) & (rows.items[:, 2] != winners) & is_item
    if "loser" in titles:
        losers = vocabulary.column(titles.index("loser"))[rows.places]
        stray = (
            (stray | ((rows.items[:, 1] != losers) & (rows.items[:, 2] != losers)))
            & is_item
            & (losers > 0)
        )
    elif stray.sum() <= len(winners) / 100:  # More than a glitch: the column means something else.
        losers = rows.items[:, 2]
    else:
        return
    if stray.any():
        wins_on_right = (losers == rows.items[:, 1]) | (winners == rows.items[:, 2])
        rows.items[stray, 1:] = np.where(wins_on_right, [losers, winners], [winners, losers]).T[
            stray
        ]
        note = (
            f"in rows {listing(table.cells.index[rows.places[stray]])} the winner was not offered"
            + (
                " beside the loser, and is read as beating it"
                if "loser" in titles
                else ", and is read as beating the right item"
            )
        )
        table.notes.append(note)
        warn(f"{table.label}: {note}.")


def with_whole_file_names(table: Table, plan: Any) -> tuple[Table, Any]:
    """Salmon cuts a file's name at a space, but its markup has the whole."""
    titles, cells = [word(title) for title in table.header or []], table.cells.copy(deep=False)
    for place in plan.names_of.values():
        stem = titles[place].removesuffix("filename")
        for markup in [
            titles.index(stem + end) for end in ("html", "object") if stem + end in titles
        ][:1]:
            texts = cells[markup].map(as_text).astype(object)
            whole = texts.map(
                {text: without_markup(text).rpartition("/")[2] for text in texts.unique()}
            )
            cells[place] = whole.where(
                texts.str.contains("src=") & whole.str.contains(" "), cells[place].astype(object)
            )
    return replace(table, cells=cells), plan


def with_several_negatives(table: Table, plan: Any) -> tuple[Table, Any]:
    """In numbered columns or in a list. Each positive beats each negative, and the negatives have no order."""
    stems = [re.sub(r"\d+", "", word(title)) for title in table.header or []]
    places = [place for place, stem in enumerate(stems) if stem == stems[plan.places["farther"]]]
    positives, negatives = (_as_lists(table, plan.places[role]) for role in ("closer", "farther"))
    if "response" in plan.places or (len(places) == 1 and positives is None and negatives is None):
        return table, plan
    cells, header = table.cells.copy(deep=False), list(table.header or [])
    if negatives is not None:
        spread = pd.DataFrame(
            list(itertools.zip_longest(*negatives)), columns=cells.index, dtype=object
        ).T
        places = [plan.places["farther"], *range(len(header), len(header) + spread.shape[1] - 1)]
        cells[places], header = spread, header + [header[places[0]]] * (len(places) - 1)
    if positives is not None:
        cells[plan.places["closer"]] = positives
        cells = cells.explode(plan.places["closer"])
    roles = {
        role: place for role, place in plan.places.items() if role not in ("closer", "farther")
    }
    options = (plan.places["closer"], *places)
    plan = replace(
        plan,
        name="a positive and its negatives",
        places=roles | {"choices": options[0]},
        options=options,
    )
    return replace(table, header=header, cells=cells), plan


def _as_lists(table: Table, place: int) -> pd.Series | None:
    """None unless most of the first cells are lists. Among those, a bare name is a list of one."""
    column = table.cells[place]
    first = [text for text in map(as_text, column.iloc[:TOP]) if text]
    if sum(text.startswith("[") and listed(text) is not None for text in first) <= len(first) / 2:
        return None
    lists = [
        listed(text) if text.startswith("[") else [text] if text else []
        for text in map(as_text, column)
    ]
    is_broken = np.array([each is None for each in lists])
    refuse(
        table,
        place,
        np.arange(len(lists)),
        is_broken,
        'is not a list like the others. Write it as ["a", "b"]',
    )
    return pd.Series(lists, column.index)
