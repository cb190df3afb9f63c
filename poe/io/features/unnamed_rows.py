"""A table of numbers that has no column of items, as NumPy saves one."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from poe.io.tables import cells
from poe.io.tables.keyed import ITEM_HEADERS, are_known, find_column
from poe.io.tables.table import Table, as_text
from poe.support.advice import advice

OF_IDS = re.compile(r"[\W_][iI][dD]$|[a-z]I[dD]$")  # As track_id or trackId.
OF_ROW_NUMBERS = re.compile(r"|index|level_0|Unnamed: \d+(\.\d+)?")  # As pandas heads them.


def starting_with_numbers(table: Table) -> Table | None:
    """With a header, if its first column has numbers that no title calls items. Otherwise None."""
    if table.header is None:
        first = table.first_row()
        numbered = [str(place) for place in range(table.width)]
        if first != numbered and all(map(cells.could_be_number, _known(first))):
            table = replace(table, header=numbered)
        else:
            table = table.with_header()
    title, *others = table.header or [""]
    is_of_items = OF_IDS.search(title) or OF_ROW_NUMBERS.fullmatch(title)
    if is_of_items or find_column(table, ITEM_HEADERS) is not None:
        return None
    texts = _first_column(table)
    if 2 * sum(map(cells.could_be_number, texts)) <= len(texts):
        return None
    return replace(table, header=[title.removeprefix("# "), *others])


def starts_with_fractions(table: Table) -> bool:
    numbers = cells.numbers(table, 0, table.filled_rows(), strict=False)
    return bool(np.any(numbers > np.floor(numbers)))


def refuse_row_for_header(table: Table) -> None:
    """A row of numbers that lacks its first looks like a header from pandas or R."""
    corner, *titles = table.header or ["item"]
    is_from_text = bool(table.separator)
    if corner or not is_from_text or are_numbered(pd.Index(titles)):
        return
    if all(map(cells.could_be_number, titles)) and starts_with_fractions(table):
        raise ValueError(
            f"{table.label}, row {table.cells.index[0] - 1} starts with an empty cell. Fill it in. "
            "If that row is the header, write 'item' there."
        )


def starts_with_feature(table: Table, names: np.ndarray) -> bool:
    """Whether the first column is a feature, given these names. If it may be ids, it is refused."""
    vocabulary = cells.Vocabulary(table)
    rows = table.filled_rows()
    codes = vocabulary.column(0)[rows]
    values = pd.Index(vocabulary.names[codes])
    are_named = values.isin(names.astype(str))
    if starts_with_fractions(table):
        return not are_named.all()
    if len(rows) != len(names):
        return False
    if 2 * values.nunique() <= len(values) or not (values.is_unique or are_named.any()):
        return True
    if are_named.any() or are_numbered(values):
        return False
    raise ValueError(
        f"{table.label}: the first column may be a feature, or the ids of the items. "
        + advice("If it has ids, call it 'item'. If not, add a column 'item' in place of {names=}.")
    )


def with_items(table: Table, items: pd.Index) -> Table:
    """With one item in front of each row that is not blank."""
    filled = table.cells.iloc[table.filled_rows()]
    named = pd.concat([pd.Series(items, filled.index, dtype=object), filled], axis=1)
    header = ["item", *(table.header or [])]
    return replace(table, header=header, cells=named.set_axis(range(table.width + 1), axis=1))


def are_numbered(index: pd.Index) -> bool:
    """Whether the names only count the rows, from 0 or from 1."""
    numbers = [str(number) for number in range(len(index) + 1)]
    return list(index) in (numbers[:-1], numbers[1:])


def _first_column(table: Table) -> np.ndarray:
    return _known([as_text(cell) for cell in table.cells[0]])


def _known(texts: list[str]) -> np.ndarray:
    array = np.array(texts, dtype=object)
    return np.asarray(array[are_known(array)])
