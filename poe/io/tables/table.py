"""A table of cells, whatever kind of file it came from."""

import json
import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from poe.support.checks import TooLargeError, counted

TOP = 50  # A header is looked for in this many rows.
MOST_COLUMNS = 50_000

# Given a row, which columns are names to be kept as text, or None if the row is not a header that the caller knows.
# A caller that has none wants every row from the first, as for a matrix.
Recogniser = Callable[[list[str]], Collection[int] | None] | None


@dataclass
class Table:
    """Cells in columns 0, 1, 2..., indexed by row number as a spreadsheet shows it."""

    label: str
    header: (
        list[str] | None
    )  # None if no row was recognised: the cells then start at the first full row.
    cells: pd.DataFrame
    separator: str = ""
    notes: list[str] = field(default_factory=list)
    about: dict[Any, Any] = field(
        default_factory=dict
    )  # What a file says of its matrix, as in formats/arrays.py.

    def where(self, row: int, column: int | None = None) -> str:
        title = (
            ""
            if column is None
            else f", column {repr(self.header[column]) if self.header else column + 1}"
        )
        return f"{self.label}, row {self.cells.index[row]}{title}"

    def first_row(self) -> list[str]:
        return [as_text(cell) for cell in self.cells.iloc[0]]

    def with_header(self) -> "Table":
        """Take the first row as the header."""
        return Table(self.label, self.first_row(), self.cells.iloc[1:], self.separator, self.notes)

    def blank(self, rows: np.ndarray) -> np.ndarray:
        """Which of the rows have nothing in any cell."""
        if not len(rows):
            return np.zeros(0, dtype=bool)
        return np.all([is_blank(column) for _, column in self.cells.iloc[rows].items()], axis=0)


def word(title: Any) -> str:
    """A header without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(title).casefold())


def as_text(cell: Any) -> str:
    if isinstance(cell, list | tuple | np.ndarray):
        return json.dumps(
            [part if isinstance(part, list | dict) else as_text(part) for part in cell], default=str
        )
    return "" if cell is None or pd.isna(cell) is True else str(cell).strip()


def require_narrow(width: int, label: str) -> None:
    if width > MOST_COLUMNS:
        raise TooLargeError(
            f"{label} has {width:,} columns, and the limit is {MOST_COLUMNS:,}. Give each answer or item a line of its "
            "own. Wider features go in a .npy file, or in a long table of item, feature and count."
        )


def from_frame(label: str, frame: pd.DataFrame, first: int) -> Table:
    require_narrow(frame.shape[1], label)
    header = [str(title) for title in frame.columns]
    cells = frame.set_axis(range(frame.shape[1]), axis=1).set_axis(range(first, first + len(frame)))
    if header == [str(place) for place in range(len(header))]:
        return Table(label, None, cells, about=frame.attrs)
    return Table(label, header, cells, about=frame.attrs)


def first_full(rows: list[list[str]]) -> tuple[int, int]:
    """The first row as full as most are, and how many such rows there are if they have several cells."""
    filled = np.array([sum(map(bool, row)) for row in rows])
    if filled.max() < 2:
        return int(filled.argmax()), 0
    usual = np.bincount(filled[filled > 1]).argmax()
    is_header = [len(row) == usual and has_empty_corner(row) for row in rows]
    return int(np.argmax((filled >= usual) | is_header)), int(np.sum(filled == usual))


def has_empty_corner(row: list[str]) -> bool:
    """As in a header from pandas or R, which give the column of row names no title."""
    return len(row) > 2 and not row[0] and all(row[1:])


def skipped_above(rows: list[list[str]]) -> list[str]:
    count = sum(any(row) for row in rows)
    return [f"{counted(count, 'line')} above the table skipped"] if count else []


def is_blank(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "biuf":
        return column.isna().to_numpy()
    return (column.isna() | (column.astype(str).str.strip() == "")).to_numpy()


def size_of_triangle(n_pairs: int) -> int | None:
    """How many items have so many pairs, if three or more do."""
    size = (1 + math.isqrt(1 + 8 * n_pairs)) // 2
    return size if size > 2 and size * (size - 1) == 2 * n_pairs else None
