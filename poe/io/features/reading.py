"""Open a file of features."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from poe.io.tables import cells
from poe.io.tables.formats.arrays import as_frame, read_array
from poe.io.tables.keyed import ITEM_HEADERS
from poe.io.tables.names import read_names
from poe.io.tables.reading import read_table
from poe.io.tables.sources import only_source
from poe.io.tables.table import Table, as_text, word
from poe.support.advice import advice
from poe.support.checks import listing, warn
from poe.support.files import PathLike

_FEATURE = ("feature", "tag", "word", "term")
_COUNT = ("count", "value", "weight")


def read_features(
    path: PathLike, *, names: Any = None, sheet: str | None = None, encoding: str | None = None
) -> pd.DataFrame | pd.Series:
    """Read the features of items from a file, for :class:`poe.Kernel`.

    Parameters
    ----------
    path : str or Path
        A wide table (item, then numbers), a long table (item, feature, and optionally count), a table of (item, text),
        or a .npy or .mat matrix. A column of text among numbers is left out, with a warning.
    names : list or path, optional
        The names of a matrix's rows, as a list or as a file with one name on each line. By default they are read from
        ``names.txt`` beside the matrix. They also name the rows of a table that only numbers them.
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
        beside = Path(path).with_name("names.txt")
        if names is None and not beside.exists():
            raise ValueError(
                f"{path} has no names for its rows. "
                + advice("Give {names=}, or put names.txt beside it.")
            )
        values = read_array(source, sheet)
        values.attrs = {}
        return values.set_axis(
            _one_each(
                path,
                read_names(beside if names is None else names, encoding, len(values)),
                len(values),
            )
        )

    table = read_table(source, _recognise, sheet)
    table = _with_plain_header(table) if table.header is None else table
    place = _item_column(table)
    vocabulary = cells.Vocabulary(table)
    codes, header = vocabulary.column(place), table.header or []
    unnamed = np.flatnonzero(codes == 0)
    rows = np.setdiff1d(np.arange(len(codes)), unnamed[table.blank(unnamed)], assume_unique=True)
    cells.refuse(
        table,
        place,
        rows,
        codes[rows] == 0,
        "is where an item should be. Fill it in, or remove the row",
    )
    others = [
        column
        for column in range(len(header))
        if column != place and (header[column] or any(map(as_text, table.cells[column])))
    ]
    if not others or not len(rows):
        raise ValueError(
            f"{table.label} has no features: it needs a column of items and at least one more, with rows."
        )
    given_names, names = names, vocabulary.names
    cells.warn_about_names(table.label, names[np.unique(codes[rows])])
    by_word = {word(header[column]): column for column in others}
    feature = next((by_word[title] for title in _FEATURE if title in by_word), None)
    count = next((by_word[title] for title in _COUNT if title in by_word), None)
    if feature is not None and (count is not None or len(others) <= 2):
        if count is None:  # A third column is the count, unless it is text.
            numeric = (
                each
                for each in others
                if np.isfinite(cells.numbers(table, each, rows, strict=False)).any()
            )
            count = next((column for column in numeric if column != feature), None)
        return _long(table, rows, names[codes[rows]], feature, count)

    again = pd.Index(codes[rows]).duplicated()
    cells.refuse(
        table,
        place,
        rows,
        again,
        "has two rows. Keep one, or for a long table use the header item, feature, count",
    )
    index = pd.Index(names[codes[rows]], name="item")
    are_numbered = any(
        list(index) == [str(first + row) for row in range(len(rows))] for first in (0, 1)
    )
    if given_names is not None and are_numbered:
        listed = read_names(given_names, encoding, len(rows))
        index = (
            index if index.isin(listed.astype(str)).all() else _one_each(path, listed, len(rows))
        )
    are_words = (
        np.isnan(cells.numbers(table, column, rows, strict=False)).mean() > 0.5 for column in others
    )
    if ("text" in by_word and len(others) == 1) or (
        ("text" in by_word or len(others) == 1) and all(are_words)
    ):
        others = [by_word.get("text", others[0])]
        return pd.Series(
            [as_text(cell) for cell in table.cells[others[0]].iloc[rows]], index, name="text"
        )
    untitled = [column + 1 for column in others if not header[column]]
    if untitled:
        raise ValueError(
            f"{table.label}: column {listing(untitled)} has no header. Name it, or remove it."
        )
    wordy = [
        header[column]
        for column in others
        if table.cells[column].dtype.kind not in "biuf"
        and np.isnan(cells.numbers(table, column, rows, strict=False)).all()
    ]
    if len(wordy) == len(others):
        raise ValueError(
            f"{table.label}: the columns {listing(wordy)} hold no numbers. For texts, keep one, and call it text."
        )
    if wordy:
        message = f"{table.label}: the column {listing(wordy)} holds no numbers, and is left out."
        warn(message)
        others = [column for column in others if header[column] not in wordy]
    values = np.column_stack([cells.numbers(table, column, rows) for column in others])
    if word(index[-1]) in ("total", "sum") and np.allclose(
        values[:-1].sum(axis=0), values[-1], rtol=1e-3
    ):
        raise ValueError(
            f"{table.where(rows[-1])} is the total of the others, not an item. Remove it."
        )
    return pd.DataFrame(values, index, [vocabulary.name(header[column]) for column in others])


def _one_each(path: PathLike, names: np.ndarray, n_rows: int) -> pd.Index:
    if len(names) != n_rows:
        raise ValueError(f"{path} has {n_rows:,} rows, but there are {len(names):,} names.")
    return pd.Index(names, name="item")


def _recognise(row: list[str]) -> list[int] | None:
    words = [word(title) for title in row]
    # pandas and R leave the cell above the names empty.
    untitled = len(row) > 1 and not row[0] and all(row[1:])
    if words == ["item"]:  # So that a lone column is not split at the spaces in its names.
        return [0]
    if not untitled and (not set(words) & set(ITEM_HEADERS) or sum(map(bool, row)) < 2):
        return None
    return [
        place
        for place, title in enumerate(words)
        if title in (*ITEM_HEADERS, *_FEATURE, "text") or not place
    ]


def _with_plain_header(table: Table) -> Table:
    """Without the word "item" to go by, the first row is a header unless it looks like features."""
    first = table.first_row()
    numeric = len(first) > 1 and all(cells.is_number(cell.replace(",", ".")) for cell in first[1:])
    measured = any(
        re.fullmatch(r"-?\d+[.,]\d*[1-9]", as_text(cell)) for cell in table.cells[0].head(50)
    )
    if (first[0] and numeric) or measured or len(first[-1].split()) > 3:
        raise ValueError(
            f"{table.label} needs a header whose first cell is 'item'. It starts with {listing(first, 3)}."
        )
    return table.with_header()


def _item_column(table: Table) -> int:
    words = [word(title) for title in table.header or []]
    return next((words.index(title) for title in ITEM_HEADERS if title in words), 0)


def _long(
    table: Table, rows: np.ndarray, items: np.ndarray, feature: int, count: int | None
) -> pd.DataFrame:
    """Rows that repeat an item and a feature add up."""
    vocabulary = cells.Vocabulary(table)
    codes = vocabulary.column(feature)[rows]
    cells.refuse(
        table,
        feature,
        rows,
        codes == 0,
        "is where a feature should be. Fill it in, or remove the row",
    )
    (row, names), (column, titles) = (
        pd.factorize(items),
        pd.factorize(vocabulary.names[codes], sort=True),
    )
    counts = sparse.csc_array(
        (np.ones(len(rows)) if count is None else cells.numbers(table, count, rows), (row, column))
    )
    index, columns = pd.Index(names, name="item"), pd.Index(titles, name="feature")
    return as_frame(counts).set_axis(index).set_axis(columns, axis=1)
