"""The one table reader: it finds the header and the cells, and leaves their meaning to its callers."""

import numpy as np
import pandas as pd

from poe.io.tables.formats.arrays import read_array, read_r
from poe.io.tables.formats.delimited import read_delimited
from poe.io.tables.formats.records import read_records
from poe.io.tables.formats.workbook import read_workbook
from poe.io.tables.sources import R_FILES, Source
from poe.io.tables.table import TOP, Recogniser, Table, from_frame, is_blank


def read_table(
    source: Source | pd.DataFrame, recognise: Recogniser, sheet: str | None = None
) -> Table:
    if isinstance(source, pd.DataFrame):
        table = from_frame("The DataFrame", source, 0)
    elif source.suffix in (".xlsx", ".xlsm"):
        table = read_workbook(source, recognise, sheet)
    elif source.suffix in (".npy", ".npz", ".mat"):
        table = from_frame(source.label, read_array(source, sheet), 1)
    elif source.suffix in R_FILES:
        table = from_frame(source.label, read_r(source, sheet), 1)
    elif source.suffix in (".jsonl", ".ndjson", ".json"):
        table = read_records(source)
    elif source.suffix in (".xls", ".ods", ".numbers", ".parquet", ".sav", ".pkl", ".psydat"):
        raise ValueError(
            f"{source.label}: {source.suffix} files are not read. Save it as CSV or XLSX."
        )
    else:
        table = read_delimited(source, recognise)
    return _trimmed(table)


def _trimmed(table: Table) -> Table:
    """Drop empty columns at the edge, and refuse cells that lie under no title."""
    if table.cells.empty:
        raise ValueError(
            f"{table.label} has no rows{' below its header' if table.header else ''}: it is empty."
        )
    titled = max((place + 1 for place, title in enumerate(table.header or []) if title), default=0)
    width = table.cells.shape[1]
    while (
        width > max(titled, 1)
        and is_blank(table.cells[width - 1].head(TOP)).all()
        and is_blank(table.cells[width - 1]).all()
    ):
        width -= 1
    if table.header is not None and width > len(table.header):
        row = int(np.argmin(is_blank(table.cells[width - 1])))
        raise ValueError(
            f'{table.where(row)} has more cells than the header. A name that holds a separator goes in "quotes".'
        )
    table.header = table.header and table.header[:width]
    table.cells = table.cells.iloc[:, :width]
    if table.header is None:  # Spreadsheets are often started some columns in.
        while (
            table.cells.shape[1] > 1
            and not table.first_row()[0]
            and is_blank(table.cells.iloc[:, 0]).all()
        ):
            table.cells = table.cells.iloc[:, 1:].set_axis(range(table.cells.shape[1] - 1), axis=1)
    return table
