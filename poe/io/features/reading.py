"""Open a file of features."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from poe.io.tables import cells
from poe.io.tables.formats.arrays import as_frame, read_array
from poe.io.tables.keyed import ITEM_HEADERS, find_column
from poe.io.tables.names import read_names
from poe.io.tables.reading import read_table
from poe.io.tables.sources import only_source
from poe.io.tables.table import Table, as_text, word
from poe.support.advice import advice
from poe.support.checks import listing, warn
from poe.support.files import PathLike

_FEATURE_HEADERS = ("feature", "tag", "word", "term")
_COUNT_HEADERS = ("count", "value", "weight")


def read_features(
    path: PathLike, *, names: Any = None, sheet: str | None = None, encoding: str | None = None
) -> pd.DataFrame | pd.Series:
    """Read the features of items from a file, for :class:`poe.Kernel`.

    Parameters
    ----------
    path : str or Path
        A wide table (item, then numbers), a long table (item, feature, and optionally count), a
        table of (item, text), or a .npy or .mat matrix. A column of text among numbers is left out,
        with a warning.
    names : list or path, optional
        The names of a matrix's rows, as a list or as a file with one name on each line. By default
        they are read from ``names.txt`` beside the matrix. They also name the rows of a table that
        only numbers them.
    sheet : str, optional
        Which worksheet, or which MATLAB variable, to read.
    encoding : str, optional
        As for :func:`read_comparisons`.

    Returns
    -------
    DataFrame or Series, by item
        Numbers give a DataFrame, and texts give a Series.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     with Path(folder, "sizes.csv").open("w") as file:
    ...         print("item,mass,legs", "cat,4,4", "hen,2,2", sep="\\n", file=file)
    ...     read_features(file.name).loc["hen"].to_dict()
    {'mass': 2.0, 'legs': 2.0}
    """
    source = only_source(path, encoding)
    if source.suffix in (".npy", ".npz", ".mat"):
        if names is None:
            names = _names_beside(path)
        matrix = read_array(source, sheet)
        matrix.attrs = {}
        listed = read_names(names, encoding, len(matrix))
        return matrix.set_axis(_one_for_each_row(path, listed, len(matrix)))

    body = _FeatureTable.of(read_table(source, _recognise_header, sheet))
    long_columns = _long_columns(body)
    if long_columns is not None:
        return _read_long(body, long_columns)

    index = _distinct_items(body)
    if names is not None and _are_numbered(index):
        listed = read_names(names, encoding, len(index))
        if not index.isin(listed.astype(str)).all():  # Otherwise the numbers are the names.
            index = _one_for_each_row(path, listed, len(index))
    text_column = _text_column(body)
    if text_column is None:
        return _read_wide(body, index)
    texts = body.table.cells[text_column].iloc[body.rows]
    return pd.Series([as_text(cell) for cell in texts], index, name="text")


class _FeatureTable(NamedTuple):
    """A table with a header, and the parts of it that hold something."""

    table: Table
    header: list[str]
    item_column: int
    columns: list[int]  # The others, unless they are empty.
    rows: np.ndarray  # Those that are not blank.
    items: np.ndarray  # The name in each of those rows.

    @classmethod
    def of(cls, table: Table) -> "_FeatureTable":
        if table.header is None:
            table = _with_plain_header(table)
        header = table.header or []
        item_column = find_column(table, ITEM_HEADERS) or 0
        vocabulary = cells.Vocabulary(table)
        codes = vocabulary.column(item_column)

        unnamed = np.flatnonzero(codes == 0)
        blank = unnamed[table.blank(unnamed)]
        rows = np.setdiff1d(np.arange(len(codes)), blank, assume_unique=True)
        fault = "is where an item should be. Fill it in, or remove the row"
        cells.refuse(table, item_column, rows, codes[rows] == 0, fault)

        others = [column for column in range(len(header)) if column != item_column]
        columns = [column for column in others if header[column] or _has_cells(table, column)]
        if not columns or not len(rows):
            raise ValueError(
                f"{table.label} has no features: "
                "it needs a column of items and at least one more, with rows."
            )
        names = vocabulary.names
        cells.warn_about_names(table.label, names[np.unique(codes[rows])])
        return cls(table, header, item_column, columns, rows, names[codes[rows]])

    def column_called(self, titles: tuple[str, ...]) -> int | None:
        """The column of features with the earliest of these titles."""
        by_title = {word(self.header[column]): column for column in self.columns}
        return next((by_title[title] for title in titles if title in by_title), None)

    def numbers_or_nan(self, column: int) -> np.ndarray:
        return cells.numbers(self.table, column, self.rows, strict=False)


class _LongColumns(NamedTuple):
    """Where a long table has its features and their counts. Without counts, each row counts 1."""

    feature: int
    counts: int | None


def _names_beside(path: PathLike) -> Path:
    beside = Path(path).with_name("names.txt")
    if not beside.exists():
        remedy = advice("Give {names=}, or put names.txt beside it.")
        raise ValueError(f"{path} has no names for its rows. " + remedy)
    return beside


def _one_for_each_row(path: PathLike, names: np.ndarray, n_rows: int) -> pd.Index:
    if len(names) != n_rows:
        raise ValueError(f"{path} has {n_rows:,} rows, but there are {len(names):,} names.")
    return pd.Index(names, name="item")


def _recognise_header(row: list[str]) -> list[int] | None:
    """If this row is a header, the columns that hold text."""
    words = [word(title) for title in row]
    if words == ["item"]:  # So that a lone column is not split at the spaces in its names.
        return [0]
    # pandas and R leave the cell above the names empty.
    is_untitled = len(row) > 1 and not row[0] and all(row[1:])
    is_titled = any(title in ITEM_HEADERS for title in words) and sum(map(bool, row)) > 1
    if not (is_untitled or is_titled):
        return None
    text_titles = (*ITEM_HEADERS, *_FEATURE_HEADERS, "text")
    return [column for column, title in enumerate(words) if column == 0 or title in text_titles]


def _with_plain_header(table: Table) -> Table:
    """Without the word "item" to go by, the first row is a header unless it looks like features."""
    first = table.first_row()
    are_numbers = [cells.is_number(cell.replace(",", ".")) for cell in first[1:]]
    is_item_with_numbers = len(first) > 1 and first[0] != "" and all(are_numbers)
    is_item_with_text = len(first[-1].split()) > 3
    has_fractions_for_names = any(_is_fraction(cell) for cell in table.cells[0].head(50))
    if is_item_with_numbers or is_item_with_text or has_fractions_for_names:
        raise ValueError(
            f"{table.label} needs a header whose first cell is 'item'. "
            f"It starts with {listing(first, 3)}."
        )
    return table.with_header()


def _is_fraction(cell: Any) -> bool:
    return re.fullmatch(r"-?\d+[.,]\d*[1-9]", as_text(cell)) is not None


def _has_cells(table: Table, column: int) -> bool:
    return any(map(as_text, table.cells[column]))


def _long_columns(body: _FeatureTable) -> _LongColumns | None:
    """None unless the table is long, with a row for each item and feature."""
    feature = body.column_called(_FEATURE_HEADERS)
    if feature is None:
        return None
    counts = body.column_called(_COUNT_HEADERS)
    if counts is not None:
        return _LongColumns(feature, counts)
    if len(body.columns) > 2:
        return None
    for column in body.columns:  # A third column holds the counts, unless it is text.
        if column != feature and np.isfinite(body.numbers_or_nan(column)).any():
            return _LongColumns(feature, counts=column)
    return _LongColumns(feature, counts=None)


def _read_long(body: _FeatureTable, columns: _LongColumns) -> pd.DataFrame:
    """Rows that repeat an item and a feature add up."""
    vocabulary = cells.Vocabulary(body.table)
    codes = vocabulary.column(columns.feature)[body.rows]
    fault = "is where a feature should be. Fill it in, or remove the row"
    cells.refuse(body.table, columns.feature, body.rows, codes == 0, fault)

    item_numbers, items = pd.factorize(body.items)
    feature_numbers, features = pd.factorize(vocabulary.names[codes], sort=True)
    if columns.counts is None:
        counts = np.ones(len(body.rows))
    else:
        counts = cells.numbers(body.table, columns.counts, body.rows)
    frame = as_frame(sparse.csc_array((counts, (item_numbers, feature_numbers))))
    frame = frame.set_axis(pd.Index(items, name="item"))
    return frame.set_axis(pd.Index(features, name="feature"), axis=1)


def _distinct_items(body: _FeatureTable) -> pd.Index:
    index = pd.Index(body.items, name="item")
    fault = "has two rows. Keep one, or for a long table use the header item, feature, count"
    cells.refuse(body.table, body.item_column, body.rows, index.duplicated(), fault)
    return index


def _are_numbered(index: pd.Index) -> bool:
    """Whether the names only count the rows, from 0 or from 1."""
    numbers = [str(number) for number in range(len(index) + 1)]
    return list(index) in (numbers[:-1], numbers[1:])


def _text_column(body: _FeatureTable) -> int | None:
    """None unless the table holds a text for each item."""
    titled = body.column_called(("text",))
    if len(body.columns) == 1:
        [only] = body.columns
        return only if only == titled or _is_mostly_words(body, only) else None
    if titled is not None and all(_is_mostly_words(body, column) for column in body.columns):
        return titled
    return None


def _is_mostly_words(body: _FeatureTable, column: int) -> bool:
    return bool(np.isnan(body.numbers_or_nan(column)).mean() > 0.5)


def _read_wide(body: _FeatureTable, index: pd.Index) -> pd.DataFrame:
    table = body.table
    untitled = [column + 1 for column in body.columns if not body.header[column]]
    if untitled:
        raise ValueError(
            f"{table.label}: column {listing(untitled)} has no header. Name it, or remove it."
        )
    columns = _columns_of_numbers(body)
    values = np.column_stack([cells.numbers(table, column, body.rows) for column in columns])
    is_called_total = word(index[-1]) in ("total", "sum")
    if is_called_total and np.allclose(values[:-1].sum(axis=0), values[-1], rtol=1e-3):
        raise ValueError(
            f"{table.where(body.rows[-1])} is the total of the others, not an item. Remove it."
        )
    vocabulary = cells.Vocabulary(table)
    return pd.DataFrame(values, index, [vocabulary.name(body.header[column]) for column in columns])


def _columns_of_numbers(body: _FeatureTable) -> list[int]:
    """The others are left out, with a warning."""
    label = body.table.label
    wordy = [body.header[column] for column in body.columns if _has_no_numbers(body, column)]
    if len(wordy) == len(body.columns):
        raise ValueError(
            f"{label}: the columns {listing(wordy)} hold no numbers. "
            "For texts, keep one, and call it text."
        )
    if wordy:
        warn(f"{label}: the column {listing(wordy)} holds no numbers, and is left out.")
    return [column for column in body.columns if body.header[column] not in wordy]


def _has_no_numbers(body: _FeatureTable, column: int) -> bool:
    if body.table.cells[column].dtype.kind in "biuf":
        return False
    return bool(np.isnan(body.numbers_or_nan(column)).all())
