"""Small tables of what is known about the items or the raters."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from poe.io.studies.layouts import RATER_HEADERS
from poe.io.tables import cells
from poe.io.tables.keyed import ITEM_HEADERS, are_known, find_column, named_rows, recogniser_of
from poe.io.tables.reading import read_table
from poe.io.tables.sources import Source, only_source
from poe.io.tables.table import Table, as_text, word
from poe.support.checks import listing
from poe.support.files import PathLike

_GROUP_HEADERS = ("group", "label", "condition")
_LEVEL_HEADERS = ("level", "levels", "physicallevel", "value")


def read_labels(path: PathLike, encoding: str | None = None) -> pd.Series:
    """A class for each item, from a table of items and one other column."""
    return _column(*_keyed(only_source(path, encoding), ITEM_HEADERS), "item and label")


def read_groups(path: PathLike, encoding: str | None = None) -> pd.Series:
    """A label for each rater, from a table of raters and one other column, or with a column called group."""
    return _column(
        *_keyed(only_source(path, encoding), (*RATER_HEADERS, *ITEM_HEADERS), _GROUP_HEADERS),
        "rater and group",
        _GROUP_HEADERS,
    )


def read_levels(path: PathLike, encoding: str | None = None) -> pd.Series | list[float]:
    """From a table of item and level, or from one column of levels in the order of the ids."""
    table = read_table(
        only_source(path, encoding),
        lambda row: range(len(row)) if any(map(_is_level_header, row)) else None,
    )
    if (
        table.separator == ","
        and table.header is None
        and table.cells.shape[1] == 2
        and _may_be_decimals(table)
    ):
        raise ValueError(
            f"{table.label} may hold one level on each line with a decimal comma, or an item and its level. Write "
            "decimal points, or add the header item,level."
        )
    if table.header is None and not cells.is_number(table.first_row()[-1].replace(",", ".")):
        table = table.with_header()
    rows = np.flatnonzero(~table.blank(np.arange(len(table.cells))))
    if table.cells.shape[1] == 1:
        return cells.numbers(table, 0, rows).tolist()
    place = find_column(table, (*ITEM_HEADERS, "stimulus")) or 0
    rows, names = named_rows(table, place)
    return pd.Series(
        cells.numbers(table, _other(table, place, "item and level", _LEVEL_HEADERS), rows), names
    )


def read_properties(path: PathLike, encoding: str | None = None) -> pd.DataFrame:
    """By item, columns of numbers or of classes. An empty cell, or NA, is a missing value."""
    table, place = _keyed(only_source(path, encoding), ITEM_HEADERS)
    (rows, names), columns = named_rows(table, place), []
    for column, title in enumerate(table.header or []):
        texts = np.array([as_text(cell) for cell in table.cells[column].iloc[rows]], dtype=object)
        given = are_known(texts)
        if column == place or not given.any():
            continue
        if np.isfinite(cells.numbers(table, column, rows[given], strict=False)).mean() > 0.5:
            values = pd.Series(cells.numbers(table, column, rows[given]), names[given])
        else:
            values = pd.Series(texts[given], names[given])
        columns.append(values.rename(title or f"column {column + 1}").reindex(names))
    if not columns:
        raise ValueError(
            f"{table.label} has no properties: it needs a column of items and at least one more."
        )
    return pd.concat(columns, axis=1)


def _may_be_decimals(table: Table) -> bool:
    """Whole numbers on both sides of the comma, of which the first do not count up as ids would."""
    first, second = ([as_text(cell) for cell in table.cells[place]] for place in (0, 1))
    if not all(cell.isdecimal() for cell in first + second if cell):
        return False
    return not all(second) or np.any(np.diff([int(cell) for cell in first if cell]) != 1).item()


def _is_level_header(cell: str) -> bool:
    return word(cell) in (*ITEM_HEADERS, *_LEVEL_HEADERS, "stimulus")


def _keyed(
    source: Source, titles: Collection[str], others: Collection[str] = ()
) -> tuple[Table, int]:
    """A table with a header, and its column of names: the one that has such a title, or the first without another."""
    table = read_table(source, recogniser_of((*titles, *others)))
    if table.header is None:
        # Labels come again below their first row, and a title does not.
        if others and table.cells.iloc[1:, -1].map(as_text).eq(table.first_row()[-1]).any():
            return table, 0
        table = table.with_header()
    place = find_column(table, titles)
    return table, int(find_column(table, others) == 0) if place is None else place


def _other(table: Table, place: int, wanted: str, titles: Collection[str]) -> int:
    if table.cells.shape[1] == 2:
        return 1 - place
    if (found := find_column(table, titles)) in (None, place):
        header = f": {listing(table.header, 8)}" if table.header else ""
        raise ValueError(
            f"{table.label} needs two columns, {wanted}, but has {table.cells.shape[1]}{header}."
        )
    return found


def _column(table: Table, place: int, wanted: str, titles: Collection[str] = ()) -> pd.Series:
    vocabulary, other = cells.Vocabulary(table), _other(table, place, wanted, titles)
    names, labels = vocabulary.column(place), vocabulary.column(other)
    rows = np.flatnonzero((names > 0) & (labels > 0))
    cells.refuse(table, place, rows, pd.Index(names[rows]).duplicated(), "has two rows. Keep one")
    if titles:  # Groups, among which NA is how R writes that a rater has none.
        rows = rows[are_known(vocabulary.names[labels[rows]])]
        cells.warn_about_names(table.label, vocabulary.names[np.unique(labels[rows])], "groups")
    return pd.Series(vocabulary.names[labels[rows]], vocabulary.names[names[rows]])
