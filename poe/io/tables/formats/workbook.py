"""Excel workbooks. Only the cells that hold something are kept, so a stray one far away costs nothing."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from poe.io.tables.sources import Source, opening, require_small
from poe.io.tables.table import TOP, Recogniser, Table, as_text, first_full, skipped_above
from poe.support.advice import advice
from poe.support.checks import listing, require_memory

UNCALCULATED = "a formula that was never calculated"
_MOST_XML = 500_000_000  # Bytes. A full sheet of ten columns takes less.
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")
_WIDEST_GAP = 50  # Empty columns.

Columns = dict[int, dict[int, Any]]  # By column and then row, both from 1.


def read_workbook(source: Source, recognise: Recogniser, sheet: str | None) -> Table:
    with opening(source.label), warnings.catch_warnings(action="ignore", category=UserWarning):
        entries = zipfile.ZipFile(io.BytesIO(source.content)).infolist()
        require_small(
            sum(each.file_size for each in entries if "media/" not in each.filename),
            source.label,
            _MOST_XML,
        )
        book = _open(source, data_only=True)
        names = [page.title for page in book.worksheets]
        sheets = {
            name: _frame(_columns(source, book[name]), source.label)
            for name in names
            if sheet in (None, name)
        }
    tables = {}
    for name, cells in sheets.items():
        if not cells.empty:
            top = [[as_text(cell) for cell in row] for row in cells.head(TOP).to_numpy()]
            found = next(
                (
                    place
                    for place, row in enumerate(top)
                    if recognise and recognise(row) is not None
                ),
                None,
            )
            start = found if found is not None else first_full(top)[0] if recognise else 0
            notes = [f"sheet {name!r}"] * (len(names) > 1) + skipped_above(top[:start])
            header = None if found is None else top[found]
            tables[name] = Table(
                source.label, header, cells.iloc[start + (found is not None) :], "", notes
            )
    usable = [name for name, table in tables.items() if table.header] or list(tables)
    if len(usable) > 1 or sheet not in (None, *names):
        raise ValueError(
            f"{source.label} has the sheets {listing(names, 20)}. "
            + advice("Choose one with {sheet=}.")
        )
    if not usable:
        raise ValueError(f"{source.label} is empty.")
    return tables[usable[0]]


def _open(source: Source, *, data_only: bool) -> Any:
    import openpyxl

    return openpyxl.load_workbook(
        io.BytesIO(source.content), read_only=True, data_only=data_only, keep_links=False
    )


def _cells(page: Any) -> Iterator[Any]:
    """Those that the file lists."""
    page.reset_dimensions()
    return (cell for row in page.iter_rows() for cell in row if hasattr(cell, "row"))


def _columns(source: Source, page: Any) -> Columns:
    from openpyxl.utils import column_index_from_string

    columns: Columns = {}
    valueless = set()
    for cell in _cells(page):
        if cell.value not in (None, ""):
            columns.setdefault(cell.column, {})[cell.row] = cell.value
        elif cell.data_type == "n":  # A formula whose result is an empty text has another type.
            valueless.add((cell.column, cell.row))
    with page._get_source() as stream:  # noqa: SLF001  Read-only sheets do not list their merged cells.
        xml = stream.read()
    if valueless and _FORMULA.search(xml):
        for cell in _cells(_open(source, data_only=False)[page.title]):
            if cell.data_type == "f" and (cell.column, cell.row) in valueless:
                columns.setdefault(cell.column, {})[cell.row] = UNCALCULATED
    rows = np.unique([row for column in columns.values() for row in column])
    for letters, first, last in _MERGED.findall(xml):  # A merged cell stands for each of its rows.
        if int(first) in (column := columns.get(column_index_from_string(letters.decode()), {})):
            covered = rows[rows.searchsorted(int(first)) : rows.searchsorted(int(last), "right")]
            column |= dict.fromkeys(covered.tolist(), column[int(first)])
    return columns


def _frame(columns: Columns, label: str) -> pd.DataFrame:
    """Indexed by row number. Empty columns stay in their places, unless there are many in a row."""
    rows, kept = sorted({row for column in columns.values() for row in column}), [0]
    for number in sorted(columns):
        kept += range(kept[-1] + 1, number + 1) if number - kept[-1] <= _WIDEST_GAP else [number]
    require_memory(
        50.0 * len(rows) * len(kept), f"Reading {label}", "Save its table alone, as CSV."
    )
    cells = [[columns.get(number, {}).get(row, "") for number in kept[1:]] for row in rows]
    return pd.DataFrame(cells, rows, dtype=object)
