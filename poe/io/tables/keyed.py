"""Tables with one row for each item or rater."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from poe.io.tables import cells
from poe.io.tables.table import Recogniser, Table, word

ITEM_HEADERS = ("item", "itemid", "itemname", "name", "id")
_UNKNOWN = ("", "na", "n/a", "nan", "#n/a")


def recogniser_of(titles: Collection[str]) -> Recogniser:
    """For a header with one of these titles, or with an untitled first column as in R or pandas."""

    def recognise(row: list[str]) -> range | None:
        is_untitled = len(row) > 1 and not row[0] and all(row[1:])
        is_titled = sum(map(bool, row)) > 1 and any(word(cell) in titles for cell in row)
        return range(len(row)) if is_titled or is_untitled else None

    return recognise


def find_column(table: Table, titles: Collection[str]) -> int | None:
    """The one with the earliest of these titles."""
    words = table.header_words()
    return next((words.index(title) for title in titles if title in words), None)


def named_rows(table: Table, place: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are not blank, and their names."""
    vocabulary = cells.Vocabulary(table)
    codes = vocabulary.column(place)
    rows = table.filled_rows()
    problem = "is where a name should be. Fill it in, or remove the row"
    cells.refuse(table, place, rows, codes[rows] == 0, problem)
    cells.refuse(table, place, rows, pd.Index(codes[rows]).duplicated(), "has two rows. Keep one")
    return rows, vocabulary.names[codes[rows]]


def are_known(texts: np.ndarray) -> np.ndarray:
    """A mask of the cells that are neither empty nor a mark for a missing value."""
    return np.array([text.strip().casefold() not in _UNKNOWN for text in texts], dtype=bool)


def first_cells_come_again(table: Table) -> np.ndarray:
    """By column, whether its first cell comes again below. A label does, and a title does not."""
    texts = table.cells.map(cells.Vocabulary(table).name)
    first_row = texts.iloc[0]
    return ((texts.iloc[1:] == first_row).any() & (first_row != "")).to_numpy()
