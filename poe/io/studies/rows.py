"""The rows of a table while it is being read."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from poe.io.tables.cells import Vocabulary
from poe.io.tables.table import Table

# By the position chosen, the order in which a block holds three items.
ORDERS = {
    "odd-one-out": [[1, 2, 0], [0, 2, 1], [0, 1, 2]],
    "most-central": [[0, 1, 2], [1, 0, 2], [2, 0, 1]],
}


class RowsInPlay:
    """The rows of a table that are still in play, and their items."""

    def __init__(self, items: np.ndarray) -> None:
        self.items, self.places = items, np.arange(len(items))
        self.choice = np.zeros(len(items), dtype=np.int16)
        self.left_out: Counter[str] = Counter()

    def drop(self, rows: Any, reason: str | None) -> None:
        if rows.any():
            self.items, self.places, self.choice = (
                self.items[~rows],
                self.places[~rows],
                self.choice[~rows],
            )
            if reason:
                self.left_out[reason] += int(rows.sum())

    def drop_blank(self, table: Table) -> None:
        """Empty rows are not rows, and are not counted."""
        blank = np.asarray(~self.items.any(axis=1))
        blank[blank] = table.blank(self.places[blank])
        self.drop(blank, None)

    def split_off(self, rows: np.ndarray, reason: str) -> "RowsInPlay":
        others = RowsInPlay(self.items[rows])
        others.places, others.choice = self.places[rows], self.choice[rows]
        self.drop(rows, reason)
        return others

    def restore(self, others: "RowsInPlay") -> None:
        """Put rows back in their places."""
        if len(others.places):
            at = np.searchsorted(self.places, others.places)
            self.items = np.insert(self.items, at, others.items, axis=0)
            self.places, self.choice = (
                np.insert(self.places, at, others.places),
                np.insert(self.choice, at, others.choice),
            )


def labels_in(
    table: Table, place: int, rows: np.ndarray | slice, whole: bool = False
) -> np.ndarray:
    """A column as names or, with ``whole``, as integers if they all are."""
    column = table.cells[place].iloc[rows]
    if whole and column.dtype.kind == "i":
        return column.to_numpy(dtype=np.int64)
    vocabulary = Vocabulary(replace(table, cells=column.to_frame()))
    codes = vocabulary.column(place)
    names, used = vocabulary.names, np.unique(codes)
    if whole and all(re.fullmatch(r"-?\d{1,18}", name) for name in names[used]):
        numbers = np.zeros(len(names), dtype=np.int64)
        numbers[used] = names[used].astype(np.int64)
        return numbers[codes]
    return names[codes]
