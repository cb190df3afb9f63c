"""Small tables of what is known about the items or the raters."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from poe.io.studies.layouts import RATER_HEADERS
from poe.io.tables import cells
from poe.io.tables.keyed import (
    ITEM_HEADERS,
    are_known,
    find_column,
    first_cells_come_again,
    named_rows,
    recogniser_of,
)
from poe.io.tables.reading import only_table, read_table
from poe.io.tables.table import Table, as_text, word
from poe.support.checks import listing
from poe.support.files import PathLike

_GROUP_HEADERS = ("group", "label", "condition")
_LEVEL_HEADERS = ("level", "levels", "physicallevel", "value")
_STIMULUS_HEADERS = (*ITEM_HEADERS, "stimulus")


def read_labels(path: PathLike, encoding: str | None = None) -> pd.Series:
    """A class for each item, from a table of items and one other column."""
    table = _open_by_item(path, encoding)
    item_column = find_column(table, ITEM_HEADERS) or 0
    label_column = _value_column(table, item_column, "item and label")
    return _labels_by_name(table, item_column, label_column)


def read_groups(path: PathLike, encoding: str | None = None) -> pd.Series:
    """A label for each rater, from a table of raters and one other column or one called group."""
    rater_headers = (*RATER_HEADERS, *ITEM_HEADERS)
    recognise = recogniser_of((*rater_headers, *_GROUP_HEADERS))
    table = read_table(only_table(path, encoding), recognise)
    if table.header is None and not first_cells_come_again(table)[-1]:
        table = table.with_header()

    rater_column = find_column(table, rater_headers)
    if rater_column is None:
        rater_column = 1 if find_column(table, _GROUP_HEADERS) == 0 else 0
    group_column = _value_column(table, rater_column, "rater and group", _GROUP_HEADERS)
    return _labels_by_name(table, rater_column, group_column, are_groups=True)


def read_levels(path: PathLike, encoding: str | None = None) -> pd.Series | list[float]:
    """From a table of item and level, or from one column of levels in the order of the ids."""
    table = read_table(only_table(path, encoding), _recognise_levels)
    if table.header is None:
        if _may_be_decimal_commas(table):
            raise ValueError(
                f"{table.label} may hold one level on each line with a decimal comma, or an item "
                "and its level. Write decimal points, or add the header item,level."
            )
        first_level = table.first_row()[-1]
        if not cells.is_number(first_level.replace(",", ".")):
            table = table.with_header()

    if table.cells.shape[1] == 1:
        rows = np.flatnonzero(~table.blank(np.arange(len(table.cells))))
        return cells.numbers(table, 0, rows).tolist()
    item_column = find_column(table, _STIMULUS_HEADERS) or 0
    rows, items = named_rows(table, item_column)
    level_column = _value_column(table, item_column, "item and level", _LEVEL_HEADERS)
    return pd.Series(cells.numbers(table, level_column, rows), items)


def read_properties(path: PathLike, encoding: str | None = None) -> pd.DataFrame:
    """By item, columns of numbers or of classes. An empty cell, or NA, is a missing value."""
    table = _open_by_item(path, encoding)
    item_column = find_column(table, ITEM_HEADERS) or 0
    rows, items = named_rows(table, item_column)
    properties = []
    for column, title in enumerate(table.header or []):
        texts = np.array([as_text(cell) for cell in table.cells[column].iloc[rows]], dtype=object)
        known = are_known(texts)
        if column == item_column or not known.any():
            continue
        are_numbers = np.isfinite(cells.numbers(table, column, rows[known], strict=False))
        if are_numbers.mean() > 0.5:
            values = cells.numbers(table, column, rows[known])
        else:
            values = texts[known]
        name = title or f"column {column + 1}"
        properties.append(pd.Series(values, items[known], name=name).reindex(items))
    if not properties:
        raise ValueError(
            f"{table.label} has no properties: it needs a column of items and at least one more."
        )
    return pd.concat(properties, axis=1)


def _open_by_item(path: PathLike, encoding: str | None) -> Table:
    """A table whose first row is its header, if no other row is known to be."""
    table = read_table(only_table(path, encoding), recogniser_of(ITEM_HEADERS))
    return table.with_header() if table.header is None else table


def _recognise_levels(row: list[str]) -> range | None:
    is_header = any(word(cell) in (*_STIMULUS_HEADERS, *_LEVEL_HEADERS) for cell in row)
    return range(len(row)) if is_header else None


def _may_be_decimal_commas(table: Table) -> bool:
    """Whether it is whole numbers around a comma, where the first do not count up as ids would."""
    if table.separator != "," or table.cells.shape[1] != 2:
        return False
    before = [as_text(cell) for cell in table.cells[0]]
    after = [as_text(cell) for cell in table.cells[1]]
    if not all(cell.isdecimal() for cell in before + after if cell):
        return False
    steps = np.diff([int(cell) for cell in before if cell])
    return not all(after) or bool(np.any(steps != 1))


def _value_column(table: Table, name_column: int, wanted: str, titles: Collection[str] = ()) -> int:
    """The other one of two columns, or else the one with one of these titles."""
    n_columns = table.cells.shape[1]
    if n_columns == 2:
        return 1 - name_column
    column = find_column(table, titles)
    if column is None or column == name_column:
        header = f": {listing(table.header, 8)}" if table.header else ""
        raise ValueError(f"{table.label} needs two columns, {wanted}, but has {n_columns}{header}.")
    return column


def _labels_by_name(
    table: Table, name_column: int, label_column: int, *, are_groups: bool = False
) -> pd.Series:
    """From the rows that have both."""
    vocabulary = cells.Vocabulary(table)
    name_codes = vocabulary.column(name_column)
    label_codes = vocabulary.column(label_column)
    rows = np.flatnonzero((name_codes > 0) & (label_codes > 0))
    are_repeats = pd.Index(name_codes[rows]).duplicated()
    cells.refuse(table, name_column, rows, are_repeats, "has two rows. Keep one")
    if are_groups:
        # NA is how R writes that a rater has no group.
        rows = rows[are_known(vocabulary.names[label_codes[rows]])]
    labels = pd.Series(vocabulary.names[label_codes[rows]], vocabulary.names[name_codes[rows]])
    return _in_one_spelling(labels) if are_groups else labels


def _in_one_spelling(groups: pd.Series) -> pd.Series:
    """Female and female are one group, which goes by its commonest spelling."""
    spellings = cells.spelt_alike(groups.value_counts().index)
    return groups.replace({other: usual for usual, *others in spellings for other in others})
