"""A table of cells, whatever kind of file it came from."""

import json
import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from poe.support.checks import TooLargeError, counted

TOP = 50  # A header is looked for in this many rows.
MOST_COLUMNS = 50_000
# What programs write for a missing value. The first few are hardly ever names.
SURE_MARKS = frozenset(["<NA>", "N/A", "n/a", "NaN", "\\N"])
MISSING_MARKS = SURE_MARKS | {"NA", "nan", "NULL", "null", "None", "undefined", "."}

# Given a row, it says which columns hold names that must stay text. It gives None if the row is not
# a header that it knows. A caller without one wants every row from the first, as for a matrix.
Recogniser = Callable[[list[str]], Collection[int] | None] | None


class MatrixFacts(NamedTuple):
    """What a file of NumPy, MATLAB or R says of its matrix, beside the cells."""

    is_sparse: bool = False
    holds_distances: bool = False  # As condensed vectors.
    names: Sequence[Any] = ()  # Of the items.


class FullRows(NamedTuple):
    """The rows that have as many filled cells as most do."""

    first: int
    n_rows: int  # It is 0 unless they have several cells.


@dataclass
class Table:
    """Cells in columns 0, 1, 2..., indexed by row number as a spreadsheet shows it.

    A column's number is called its place. ``header`` is None if no row was recognised as one, and
    the cells then start at the first full row. ``notes`` tell the user how the table was read.
    ``is_missing`` has the marks such as NA that the source itself shows to be missing, or text.
    """

    label: str
    header: list[str] | None
    cells: pd.DataFrame
    separator: str = ""
    notes: list[str] = field(default_factory=list)
    about: MatrixFacts = field(default_factory=MatrixFacts)
    is_missing: dict[str, bool] = field(default_factory=dict)
    starts_with_comment: bool = False  # Its first row is then titles or prose, and never data.

    @property
    def width(self) -> int:
        return self.cells.shape[1]

    def title_or_number(self, place: int) -> str | int:
        """What a message calls a column."""
        return self.header[place] if self.header else place + 1

    def header_words(self) -> list[str]:
        return [word(title) for title in self.header or []]

    def where(self, row: int, column: int | None = None) -> str:
        location = f"{self.label}, row {self.cells.index[row]}"
        if column is None:
            return location
        return f"{location}, column {self.title_or_number(column)!r}"

    def first_row(self) -> list[str]:
        return [as_text(cell) for cell in self.cells.iloc[0]]

    def with_header(self) -> "Table":
        """Take the first row as the header."""
        return replace(
            self, header=self.first_row(), cells=self.cells.iloc[1:], about=MatrixFacts()
        )

    def blank(self, rows: np.ndarray) -> np.ndarray:
        """Which of the rows have nothing in any cell."""
        if not len(rows):
            return np.zeros(0, dtype=bool)
        return np.all([is_blank(column) for _, column in self.cells.iloc[rows].items()], axis=0)

    def n_filled(self, rows: np.ndarray) -> int:
        """How many of the rows are not blank. Only those are counted when rows are left out."""
        return int(np.sum(~self.blank(rows)))

    def filled_rows(self) -> np.ndarray:
        """The positions of the rows that are not blank."""
        return np.flatnonzero(~self.blank(np.arange(len(self.cells))))

    def cells_after_first_column(self) -> pd.DataFrame:
        return self.cells.iloc[:, 1:].set_axis(range(self.width - 1), axis=1)


def word(title: Any) -> str:
    """A header without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(title).casefold())


def as_text(cell: Any) -> str:
    if isinstance(cell, list | tuple | np.ndarray):
        entries = [entry if isinstance(entry, list | dict) else as_text(entry) for entry in cell]
        return json.dumps(entries, default=str)
    if cell is None or pd.isna(cell) is True:
        return ""
    return str(cell).strip()


def require_narrow(width: int, label: str) -> None:
    if width > MOST_COLUMNS:
        raise TooLargeError(
            f"{label} has {width:,} columns, and the limit is {MOST_COLUMNS:,}. Give each answer "
            "or item a line of its own. Wider features go in a .npy file, or in a long table of "
            "item, feature and count."
        )


def from_frame(label: str, frame: pd.DataFrame, first_row: int) -> Table:
    """``first_row`` is the number that messages give to the first row."""
    n_rows, width = frame.shape
    require_narrow(width, label)
    cells = frame.set_axis(range(width), axis=1).set_axis(range(first_row, first_row + n_rows))
    about = MatrixFacts(
        is_sparse=frame.attrs.get("is_sparse", False),
        holds_distances=frame.attrs.get("holds_distances", False),
        names=frame.attrs.get("names", ()),
    )
    titles = [str(title) for title in frame.columns]
    is_untitled = titles == [str(place) for place in range(width)]
    # A frame has missing values of its own, so its text is text.
    is_missing = dict.fromkeys(MISSING_MARKS, False)
    return Table(label, None if is_untitled else titles, cells, about=about, is_missing=is_missing)


def full_rows(rows: list[list[str]]) -> FullRows:
    n_filled = np.array([sum(map(bool, row)) for row in rows])
    if n_filled.max() < 2:
        return FullRows(first=int(n_filled.argmax()), n_rows=0)
    usual = np.bincount(n_filled[n_filled > 1]).argmax()
    is_header = [len(row) == usual and has_empty_corner(row) for row in rows]
    first = int(np.argmax((n_filled >= usual) | is_header))
    while first and not is_header[first] and _belongs_to(rows[first - 1], rows[first:]):
        first -= 1
    return FullRows(first=first, n_rows=int(np.sum(n_filled == usual)))


def _belongs_to(row: list[str], below: list[list[str]]) -> bool:
    """Whether a row with empty cells is one of the table's, such as an answer without a note.

    Unlike a title, it has cells like those below it, apart from the numbers in them.
    """
    filled = [cell for cell in row if cell]
    if len(filled) < 3 or len(row) < len(below[0]) - 1:
        return False
    forms_below = set(map(_without_numbers, chain.from_iterable(below)))
    return sum(_without_numbers(cell) in forms_below for cell in filled) > len(filled) / 2


def _without_numbers(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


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
