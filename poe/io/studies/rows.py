"""The rows of a table while it is being read."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np

from poe.io.tables.cells import Vocabulary
from poe.io.tables.table import Table

NOT_A_TRIAL = "not a trial"
# By the position chosen, the order in which a block holds three items.
ORDERS = {
    "odd-one-out": [[1, 2, 0], [0, 2, 1], [0, 1, 2]],
    "most-central": [[0, 1, 2], [1, 0, 2], [2, 0, 1]],
}


class RowsInPlay:
    """The rows of a table that are still in play.

    ``items`` has the codes of each row's items, ``positions`` says where the row stands in the
    table, and ``choice`` which option was chosen. ``left_out`` counts the other rows by reason.
    """

    def __init__(self, items: np.ndarray) -> None:
        self.items = items
        self.positions = np.arange(len(items))
        self.choice = np.zeros(len(items), dtype=np.int16)
        self.left_out: Counter[str] = Counter()

    def drop(self, mask: np.ndarray, reason: str | None) -> None:
        """Without a reason, they are not counted."""
        if not mask.any():
            return
        self.items = self.items[~mask]
        self.positions = self.positions[~mask]
        self.choice = self.choice[~mask]
        if reason:
            self.left_out[reason] += int(mask.sum())

    def drop_blank(self, table: Table) -> None:
        """Empty rows are not rows, and are not counted."""
        is_blank = np.asarray(~self.items.any(axis=1))
        is_blank[is_blank] = table.blank(self.positions[is_blank])
        self.drop(is_blank, reason=None)

    def split_off(self, mask: np.ndarray, reason: str) -> "RowsInPlay":
        """Drop some rows, and return them."""
        others = RowsInPlay(self.items[mask])
        others.positions = self.positions[mask]
        others.choice = self.choice[mask]
        self.drop(mask, reason)
        return others

    def restore(self, others: "RowsInPlay") -> None:
        """Put rows back where they stood."""
        if len(others.positions):
            gaps = np.searchsorted(self.positions, others.positions)
            self.items = np.insert(self.items, gaps, others.items, axis=0)
            self.positions = np.insert(self.positions, gaps, others.positions)
            self.choice = np.insert(self.choice, gaps, others.choice)


def labels_in(
    table: Table, place: int, rows: np.ndarray | slice = slice(None), *, whole: bool = False
) -> np.ndarray:
    """A column as names or, with ``whole``, as integers if they all are."""
    column = table.cells[place].iloc[rows]
    if whole and column.dtype.kind == "i":
        return column.to_numpy(dtype=np.int64)
    vocabulary = Vocabulary(replace(table, cells=column.to_frame()))
    codes = vocabulary.column(place)
    names = vocabulary.names
    used = np.unique(codes)
    if whole and all(re.fullmatch(r"-?\d{1,18}", name) for name in names[used]):
        numbers = np.zeros(len(names), dtype=np.int64)
        numbers[used] = names[used].astype(np.int64)
        return numbers[codes]
    return names[codes]
