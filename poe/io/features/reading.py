"""Open a table of features."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from poe.io.features import lists, unnamed_rows
from poe.io.features.unnamed_rows import OF_IDS, OF_ROW_NUMBERS, are_numbered
from poe.io.tables import cells
from poe.io.tables.formats.arrays import as_frame, read_array
from poe.io.tables.formats.frames import is_untitled, with_row_names
from poe.io.tables.keyed import ITEM_HEADERS, are_known, find_column
from poe.io.tables.names import read_names
from poe.io.tables.reading import only_table, read_frame, read_table, saved_frame
from poe.io.tables.sources import Source
from poe.io.tables.table import TOP, Table, as_text, word
from poe.support.advice import advice
from poe.support.checks import listing, require_memory, warn
from poe.support.files import PathLike

_FEATURE_HEADERS = ("feature", "tag", "word", "term")
_COUNT_HEADERS = ("count", "value", "weight")
_WAS_FIRST = re.compile(r"Unnamed: 0(\.\d+)?")  # pandas read it from the front of a file.
_TRUTHS = {"true": "1", "false": "0"}
_AMOUNT = re.compile(r"([$€£¥]?) ?[+-]?\d(?:[\d.,'\s]*\d)?\s?([%$€£¥]|°?[^\W\d_]{0,3})")


def read_features(
    path: Any, *, names: Any = None, sheet: str | None = None, encoding: str | None = None
) -> pd.DataFrame | pd.Series:
    """Read the features of items from a file or a table in memory, for :class:`poe.Kernel`.

    Parameters
    ----------
    path : str, Path, DataFrame or Arrow table
        A wide table (item, then numbers or vectors), a long table (item, feature, and optionally
        count), a table of (item, text) or (item, list of tags), or a .npy or .mat matrix. The items
        may be a DataFrame's index. A column of text among numbers is left out, with a warning.
    names : list or path, optional
        The names of a matrix's rows, as a list or as a file with one name on each line. By default
        they are read from ``names.txt`` beside the matrix. They also name the rows of a table that
        only numbers them, or that has no column of items.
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
    source = only_table(_as_table(path), encoding)
    if isinstance(source, pd.DataFrame):
        table = read_table(_with_items(source), _recognise_header)
        features = _features_in(table, names, encoding)
        if "encoder" in source.attrs:
            features.attrs = {"encoder": source.attrs["encoder"]}
        if source.columns.name == "feature" and isinstance(features, pd.DataFrame):
            features.columns.name = "feature"  # It marks counts, which an earlier reading gave.
        return features

    if source.suffix in (".npy", ".npz", ".mat"):
        matrix = read_array(source, sheet)
        matrix.attrs = {}
        return matrix.set_axis(_row_names(source, names, encoding, len(matrix)))
    if (frame := saved_frame(source, _recognise_header)) is not None:
        if _lacks_items(frame):
            frame.index = _row_names(source, names, encoding, len(frame))
            names = None
        return _features_in(
            read_frame(source.label, with_row_names(_with_items(frame)), first_row=1),
            names,
            encoding,
        )
    table = read_table(source, _recognise_header, sheet)
    unnamed_rows.refuse_row_for_header(table)
    if names is None and _needs_names(table) and Path(source.label).with_name("names.txt").exists():
        names = _names_beside(source.label)
    return _features_in(table, names, encoding)


def _needs_names(table: Table) -> bool:
    numbers = unnamed_rows.starting_with_numbers(table)
    return numbers is not None and unnamed_rows.starts_with_fractions(numbers)


def _as_table(source: Any) -> Any:
    if isinstance(source, pd.Series):
        return source.to_frame("value" if source.name is None else source.name).rename_axis("item")
    if isinstance(source, Mapping) and not any(word(title) in ITEM_HEADERS for title in source):
        raise ValueError(
            "A dict of columns needs one called 'item'. If its keys are the items, give it to "
            "poe.Kernel as it is."
        )
    return source


def _with_items(frame: pd.DataFrame) -> pd.DataFrame:
    """If nothing else names the rows, their numbers do, as in :class:`poe.Kernel`."""
    is_by_index = _lacks_items(frame) or _has_ids_in_a_range(frame)
    return frame.rename_axis("item") if is_by_index else frame


def _has_ids_in_a_range(frame: pd.DataFrame) -> bool:
    """An index such as 100, 101... names the items, unless a column of names or ids comes first."""
    index = frame.index
    if frame.empty or index.name is not None or not isinstance(index, pd.RangeIndex):
        return False
    is_titled = any(word(title) in ITEM_HEADERS for title in frame)
    starts_with_ids = OF_IDS.search(str(frame.columns[0])) is not None
    if is_titled or starts_with_ids or index.equals(pd.RangeIndex(len(frame))):
        return False
    return frame.iloc[:, 0].dtype.kind in "biuf"


def _lacks_items(frame: pd.DataFrame) -> bool:
    """Whether the index only counts the rows, and the first column is a feature too."""
    is_counted = isinstance(frame.index, pd.RangeIndex) and frame.index.name is None
    if not is_counted or frame.empty or any(word(title) in ITEM_HEADERS for title in frame):
        return False
    first = frame.iloc[:, 0]
    if first.dtype.kind == "f":
        return is_untitled(frame) or bool((first % 1 > 0).any())
    return first.map(lists.is_list).any() or (is_untitled(frame) and first.dtype.kind in "biu")


def _features_in(table: Table, names: Any, encoding: str | None) -> pd.DataFrame | pd.Series:
    if names is not None and (numbers := unnamed_rows.starting_with_numbers(table)):
        n_rows = len(numbers.filled_rows())
        listed = read_names(names, encoding, n_rows)
        if unnamed_rows.starts_with_feature(numbers, listed):
            table = unnamed_rows.with_items(numbers, _one_for_each_row(table.label, listed, n_rows))
    body = _FeatureTable.of(table)
    _settle_numbers_in_words(body)
    long_columns = _long_columns(body)
    if long_columns is not None:
        return _read_long(body, long_columns)

    index = _distinct_items(body)
    if names is not None and are_numbered(index):
        listed = read_names(names, encoding, len(index))
        if not index.isin(listed.astype(str)).all():  # Otherwise the numbers are the names.
            index = _one_for_each_row(table.label, listed, len(index))
    if len(body.columns) == 1 and lists.holds_tags(body.table, body.columns[0], body.rows):
        return _read_tags(body, body.columns[0], index)
    text_column = _text_column(body)
    if text_column is None:
        return _read_wide(body, index)
    return pd.Series(body.texts(text_column).tolist(), index, name="text")


class _FeatureTable(NamedTuple):
    """A table with a header, and the parts of it that hold something."""

    table: Table
    header: list[str]
    item_column: int
    columns: list[int]  # The others, unless they are empty.
    vector_columns: list[int]  # Those of them that hold lists of numbers.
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
        others = [column for column in others if not _numbers_rows(table, column, item_column)]
        columns = [column for column in others if header[column] or _has_cells(table, column)]
        if not columns or not len(rows):
            raise ValueError(
                f"{table.label} has no features: "
                "it needs a column of items and at least one more, with rows."
            )
        vector_columns = [column for column in columns if lists.holds_vectors(table, column, rows)]
        items = vocabulary.names[codes[rows]]
        return cls(table, header, item_column, columns, vector_columns, rows, items)

    def column_called(self, titles: tuple[str, ...]) -> int | None:
        """The column of features with the earliest of these titles."""
        by_title = {word(self.header[column]): column for column in self.columns}
        return next((by_title[title] for title in titles if title in by_title), None)

    def texts(self, column: int, most: int | None = None) -> np.ndarray:
        chosen = self.table.cells[column].iloc[self.rows[:most]]
        return np.array([as_text(cell) for cell in chosen], dtype=object)

    def numbers_or_nan(self, column: int) -> np.ndarray:
        return cells.numbers(self.table, column, self.rows, strict=False)


class _LongColumns(NamedTuple):
    """Where a long table has its features and their counts. Without counts, each row counts 1."""

    feature: int
    counts: int | None


def _row_names(source: Source, names: Any, encoding: str | None, n_rows: int) -> pd.Index:
    if names is None:
        names = _names_beside(source.label)
    return _one_for_each_row(source.label, read_names(names, encoding, n_rows), n_rows)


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
    if is_item_with_numbers or is_item_with_text or has_fractions_for_names or _needs_names(table):
        raise ValueError(
            f"{table.label} needs a header whose first cell is 'item'. "
            f"It starts with {listing(first, 3)}. "
            + advice("If no column has the items, name the rows with {names=}.")
        )
    return table.with_header()


def _is_fraction(cell: Any) -> bool:
    return re.fullmatch(r"-?\d+[.,]\d*[1-9]", as_text(cell)) is not None


def _numbers_rows(table: Table, column: int, item_column: int) -> bool:
    """Whether it is an index that pandas or R saved in front of the items.

    ``set_index`` moves the items in front of it.
    """
    title = str(table.title_or_number(column))
    if not OF_ROW_NUMBERS.fullmatch(title):
        return False
    texts = [text for text in map(as_text, table.cells[column]) if text]
    if column > item_column and not _WAS_FIRST.fullmatch(title):
        return bool(title) and texts == [str(row) for row in range(len(table.cells))]
    return all(map(str.isdecimal, texts))


def _has_cells(table: Table, column: int) -> bool:
    return any(map(as_text, table.cells[column]))


def _long_columns(body: _FeatureTable) -> _LongColumns | None:
    """None unless the table is long, with a row for each item and feature."""
    feature = body.column_called(_FEATURE_HEADERS)
    if feature is None or body.vector_columns or lists.holds_tags(body.table, feature, body.rows):
        return None
    has_one_row_each = pd.Index(body.items).is_unique
    if has_one_row_each and len(body.columns) > 2 and not _is_mostly_words(body, feature):
        return None  # It counts words, and "word" or "tag" is one of them.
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
    if columns.counts is None:
        counts = np.ones(len(body.rows))
    else:
        counts = cells.numbers(body.table, columns.counts, body.rows)
    return _count_table(counts, item_numbers, pd.Index(items, name="item"), vocabulary.names[codes])


def _count_table(
    counts: np.ndarray, item_numbers: np.ndarray, items: pd.Index, features: np.ndarray
) -> pd.DataFrame:
    """Each count has its item's number and its feature."""
    feature_numbers, titles = pd.factorize(features, sort=True)
    shape = (len(items), len(titles))
    frame = as_frame(sparse.csc_array((counts, (item_numbers, feature_numbers)), shape=shape))
    return frame.set_axis(items).set_axis(pd.Index(titles, name="feature"), axis=1)


def _distinct_items(body: _FeatureTable) -> pd.Index:
    index = pd.Index(body.items, name="item")
    fault = "has two rows. Keep one, or for a long table use the header item, feature, count"
    cells.refuse(body.table, body.item_column, body.rows, index.duplicated(), fault)
    return index


def _text_column(body: _FeatureTable) -> int | None:
    """None unless the table holds a text for each item."""
    if body.vector_columns:
        return None
    titled = body.column_called(("text",))
    if len(body.columns) == 1:
        [only] = body.columns
        return only if only == titled or _is_mostly_words(body, only) else None
    if titled is not None and all(_is_mostly_words(body, column) for column in body.columns):
        return titled
    return None


def _is_mostly_words(body: _FeatureTable, column: int) -> bool:
    if body.table.cells[column].dtype.kind in "biuf":
        return False
    is_known = are_known(body.texts(column))
    return bool(is_known.any() and np.isnan(body.numbers_or_nan(column))[is_known].mean() > 0.5)


def _read_tags(body: _FeatureTable, column: int, index: pd.Index) -> pd.DataFrame:
    tags, item_numbers = lists.tags(body.table, column, body.rows)
    return _count_table(np.ones(len(tags)), item_numbers, index, tags)


def _read_wide(body: _FeatureTable, index: pd.Index) -> pd.DataFrame:
    table = body.table
    untitled = [column + 1 for column in body.columns if not body.header[column]]
    if untitled:
        raise ValueError(
            f"{table.label}: column {listing(untitled)} has no header. Name it, or remove it."
        )
    job = f"Reading {table.label}"
    require_memory(16.0 * len(index) * len(body.columns), job, "Use fewer features.")
    blocks = _blocks_of_numbers(body)
    values = np.column_stack(list(blocks.values()))
    is_called_total = word(index[-1]) in ("total", "sum")
    if is_called_total and np.allclose(values[:-1].sum(axis=0), values[-1], rtol=1e-3):
        raise ValueError(
            f"{table.where(body.rows[-1])} is the total of the others, not an item. Remove it."
        )
    return pd.DataFrame(values, index, _titles(body, blocks), copy=False)


def _blocks_of_numbers(body: _FeatureTable) -> dict[int, np.ndarray]:
    """By column, its numbers or its vectors. Columns of text are left out, with a warning."""
    table = body.table
    blocks = {}
    for column in body.columns:
        if column in body.vector_columns:
            blocks[column] = lists.vectors(table, column, body.rows)
        elif not _has_no_numbers(body, column):
            blocks[column] = cells.numbers(table, column, body.rows)
    wordy = [body.header[column] for column in body.columns if column not in blocks]
    if not blocks:
        raise ValueError(
            f"{table.label}: the columns {listing(wordy)} hold no numbers. "
            "For texts, keep one, and call it text."
        )
    if wordy:
        warn(f"{table.label}: the column {listing(wordy)} holds no numbers, and is left out.")
    return blocks


def _titles(body: _FeatureTable, blocks: dict[int, np.ndarray]) -> list[str] | None:
    """The entries of a lone vector are only numbered, as those of a matrix are."""
    if len(blocks) == 1 and body.vector_columns:
        return None
    vocabulary = cells.Vocabulary(body.table)
    titles = []
    for column, block in blocks.items():
        title = vocabulary.name(body.header[column])
        if column in body.vector_columns:
            titles += [f"{title}_{entry}" for entry in range(block.shape[1])]
        else:
            titles.append(title)
    return titles


def _has_no_numbers(body: _FeatureTable, column: int) -> bool:
    if body.table.cells[column].dtype.kind in "biuf":
        return False
    return bool(np.isnan(body.numbers_or_nan(column)).all())


def _settle_numbers_in_words(body: _FeatureTable) -> None:
    """Read TRUE and FALSE as 1 and 0, and refuse amounts with a unit. Neither is text."""
    table = body.table
    for column in body.columns:
        if table.cells[column].dtype.kind in "biuf" or column in body.vector_columns:
            continue
        if word(body.header[column]) in (*_FEATURE_HEADERS, "text"):
            continue
        top = body.texts(column, TOP)
        top = top[are_known(top)]
        if 2 * sum(text.casefold() in _TRUTHS for text in top) > len(top):
            texts = table.cells[column].map(as_text).astype(object)
            table.cells[column] = texts.map(lambda text: _TRUTHS.get(text.casefold(), text))
        elif _are_amounts(top):
            is_amount = np.isnan(body.numbers_or_nan(column)) & are_known(body.texts(column))
            problem = "is not a plain number. Keep only the numbers, or remove the column"
            cells.refuse(table, column, body.rows, is_amount, problem)


def _are_amounts(texts: np.ndarray) -> bool:
    """Whether most are numbers with one unit, as in 3 kg, 45% or $1,200.50."""
    matches = [_AMOUNT.fullmatch(text) for text in texts if not cells.could_be_number(text)]
    units = Counter(match.groups() for match in matches if match)
    return 2 * max(units.values(), default=0) > len(texts)
