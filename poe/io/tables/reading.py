"""The one table reader. It finds the header and the cells, and leaves their meaning to callers."""

from typing import Any

import numpy as np
import pandas as pd

from poe.io.tables.formats.arrays import read_array, read_r
from poe.io.tables.formats.arrow import read_arrow, with_parts_joined
from poe.io.tables.formats.delimited import read_delimited
from poe.io.tables.formats.frames import (
    frame_or_paths,
    has_telling_index,
    with_named_index,
    with_row_names,
)
from poe.io.tables.formats.records import read_records
from poe.io.tables.formats.workbook import read_workbook
from poe.io.tables.sources import ARROW_FILES, JSON_FILES, R_FILES, Source, sources
from poe.io.tables.table import TOP, Recogniser, Table, from_frame, is_blank


def only_table(source: Any, encoding: str | None = None) -> Source | pd.DataFrame:
    """The one table that is in memory, or under a path."""
    source = frame_or_paths(source)
    if isinstance(source, pd.DataFrame):
        return source
    files = with_parts_joined(sources(source, [], encoding))
    first = next(files, None)
    if first is None or next(files, None):
        found = "no files" if first is None else "several files"
        raise ValueError(f"{source} holds {found}, where one is expected.")
    return first


def read_table(
    source: Source | pd.DataFrame,
    recognise: Recogniser,
    sheet: str | None = None,
    *,
    has_row_names: bool = True,
) -> Table:
    """Unless the rows have names, as items do, an index without a title is left out."""
    if isinstance(source, pd.DataFrame):
        return _read_indexed("The DataFrame", source, first_row=0, has_row_names=has_row_names)
    if (frame := saved_frame(source, recognise)) is not None:
        return _read_indexed(source.label, frame, first_row=1, has_row_names=has_row_names)
    if source.suffix in (".xlsx", ".xlsm"):
        table = read_workbook(source, recognise, sheet)
    elif source.suffix in (".npy", ".npz", ".mat"):
        table = from_frame(source.label, read_array(source, sheet), first_row=1)
    elif source.suffix in R_FILES:
        table = from_frame(source.label, read_r(source, sheet), first_row=1)
    elif source.suffix in (".xls", ".ods", ".numbers", ".sav", ".pkl", ".psydat"):
        raise ValueError(
            f"{source.label}: {source.suffix} files are not read. Save it as CSV or XLSX."
        )
    else:
        table = read_delimited(source, recognise)
    return _trimmed(table)


def saved_frame(source: Source, recognise: Recogniser) -> pd.DataFrame | None:
    """None unless the file is of a format that keeps a DataFrame's types and index."""
    if source.suffix in ARROW_FILES:
        return read_arrow(source)
    return read_records(source, recognise) if source.suffix in JSON_FILES else None


def read_frame(label: str, frame: pd.DataFrame, first_row: int) -> Table:
    return _trimmed(from_frame(label, frame, first_row))


def _read_indexed(label: str, frame: pd.DataFrame, *, first_row: int, has_row_names: bool) -> Table:
    if has_row_names:
        return read_frame(label, with_row_names(frame), first_row)
    frame = with_named_index(frame)
    table = read_frame(label, frame, first_row)
    if has_telling_index(frame):
        table.notes.append("ignoring the index (if it holds raters, make it a column called rater)")
    return table


def _trimmed(table: Table) -> Table:
    """Drop empty columns at the edges, and refuse cells that lie under no title."""
    if table.cells.empty:
        below = " below its header" if table.header else ""
        raise ValueError(f"{table.label} has no rows{below}: it is empty.")

    titled = [place for place, title in enumerate(table.header or []) if title]
    last_titled = max(titled, default=0)
    last = table.width - 1
    while last > last_titled and _is_empty(table.cells[last]):
        last -= 1
    if table.header is not None and last >= len(table.header):
        row = int(np.argmin(is_blank(table.cells[last])))
        raise ValueError(
            f"{table.where(row)} has more cells than the header. A name that holds a separator "
            'goes in "quotes".'
        )
    table.cells = table.cells.iloc[:, : last + 1]

    if table.header is not None:
        table.header = table.header[: last + 1]
    else:
        # Spreadsheets are often started some columns in.
        while table.width > 1 and not table.first_row()[0] and _is_empty(table.cells[0]):
            table.cells = table.cells_after_first_column()
    return table


def _is_empty(column: pd.Series) -> bool:
    """The top is tried first, as that settles most columns quickly."""
    return bool(is_blank(column.head(TOP)).all() and is_blank(column).all())
