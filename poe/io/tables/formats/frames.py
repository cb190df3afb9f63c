"""Tables that a program holds in memory, and the index of a DataFrame."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from poe.io.tables.formats.arrays import as_frame
from poe.io.tables.formats.arrow import from_arrow_stream
from poe.io.tables.keyed import ITEM_HEADERS
from poe.io.tables.table import word
from poe.support.checks import listing


def frame_or_paths(source: Any) -> Any:
    """A table in memory becomes a DataFrame. Paths stay as they are."""
    if isinstance(source, pd.DataFrame | str | os.PathLike) or hasattr(source, "read"):
        return source
    if sparse.issparse(source):
        frame = as_frame(source)
        frame.attrs["is_sparse"] = True
        return frame
    if isinstance(source, np.ndarray):
        return pd.DataFrame(source)
    if hasattr(source, "__arrow_c_stream__") and not isinstance(source, pd.Series):
        return from_arrow_stream(source)
    if isinstance(source, Mapping):
        return _from_columns(source)
    if not isinstance(source, Iterable):
        raise ValueError(f"Expected a path or a table, but got {listing([source])}.")
    entries = list(source)
    if all(isinstance(entry, str | os.PathLike) for entry in entries):
        return entries
    return _from_rows(entries)


def _from_columns(columns: Mapping[Any, Any]) -> pd.DataFrame:
    for title, column in columns.items():
        if isinstance(column, str | bytes) or not hasattr(column, "__len__"):
            raise ValueError(
                f"The column {title!r} is {listing([column])}, where a list should be. "
                "Give a list for each column, or a list with a dict for each row."
            )
    if len({len(column) for column in columns.values()}) > 1:
        lengths = {title: len(column) for title, column in columns.items()}
        shortest = min(lengths, key=lengths.__getitem__)
        longest = max(lengths, key=lengths.__getitem__)
        raise ValueError(
            f"The columns differ in length: {shortest!r} has {lengths[shortest]:,} values, and "
            f"{longest!r} has {lengths[longest]:,}."
        )
    frame = pd.DataFrame({title: _as_column(column) for title, column in columns.items()})
    if len({len(frame), *map(len, columns.values())}) > 1:
        raise ValueError("The columns are for different rows. Give them the same index or keys.")
    return frame


def _as_column(values: Any) -> Any:
    if hasattr(values, "to_pylist"):
        values = values.to_pylist()
    if isinstance(values, list | tuple | Mapping):
        return with_types(pd.Series(values, dtype=object))
    if isinstance(values, pd.Series):
        return values
    array = np.asarray(values)
    return list(array) if array.ndim > 1 else array


def _from_rows(rows: list[Any]) -> pd.DataFrame:
    are_records = isinstance(rows[0], Mapping)
    for number, row in enumerate(rows):
        if not isinstance(row, Mapping if are_records else list | tuple | np.ndarray):
            raise ValueError(
                f"Entry {number} of the list is {listing([row])}. Give only paths, or a dict for "
                "each row, or a tuple for each row."
            )
    return pd.DataFrame(rows, dtype=object).apply(with_types)


def with_types(column: pd.Series) -> pd.Series:
    """Whole numbers beside a missing value stay objects, since floats would round long ids."""
    return column if column.isna().any() else column.infer_objects()


def with_named_index(frame: pd.DataFrame) -> pd.DataFrame:
    """A level of the index that has a name is a column like any other."""
    titles = [title for title in frame.index.names if title is not None]
    missing = [title for title in titles if title not in frame.columns]
    if not missing or is_untitled(frame):
        return frame
    return frame.reset_index(level=missing)


def has_telling_index(frame: pd.DataFrame) -> bool:
    """Whether a level of the index that is no column does more than number the rows."""
    index = frame.index
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    unused = [level for level in levels if level.name is None or level.name not in frame.columns]
    return not all(pd.api.types.is_integer_dtype(level) and level.is_unique for level in unused)


def with_row_names(frame: pd.DataFrame) -> pd.DataFrame:
    """The index becomes the first column, unless it only counts the rows."""
    if frame.index.nlevels > 1 or has_item_column(frame):
        return with_named_index(frame)
    if isinstance(frame.index, pd.RangeIndex) and frame.index.name is None:
        return frame
    title = frame.index.name if word(frame.index.name) in ITEM_HEADERS else ""
    return frame.reset_index(names=title, allow_duplicates=True)


def has_item_column(frame: pd.DataFrame) -> bool:
    """Beside an index of names, a column called name or id is one more column, as in a matrix."""
    is_titled = any(word(title) in ITEM_HEADERS for title in frame.columns)
    is_numbered = pd.api.types.is_integer_dtype(frame.index) and frame.index.name is None
    return is_titled and (is_numbered or frame.index.name in frame.columns)


def is_untitled(frame: pd.DataFrame) -> bool:
    return [str(title) for title in frame.columns] == list(map(str, range(frame.shape[1])))
