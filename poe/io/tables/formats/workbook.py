"""Excel workbooks. Only filled cells are kept, so a stray one far away costs nothing."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from poe.io.tables.sources import Source, opening, require_small
from poe.io.tables.table import TOP, Recogniser, Table, as_text, full_rows, skipped_above
from poe.support.advice import advice
from poe.support.checks import listing, require_memory

UNCALCULATED = "a formula that was never calculated"
_MOST_XML = 500_000_000  # Bytes. A full sheet of ten columns takes less.
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+)(\d+):[A-Z]+(\d+)"')
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >]")
_WIDEST_GAP = 50  # Empty columns.

_SheetCells = dict[int, dict[int, Any]]  # By column and then row, both from 1.


def read_workbook(source: Source, recognise: Recogniser, sheet: str | None) -> Table:
    with opening(source.label), warnings.catch_warnings(action="ignore", category=UserWarning):
        entries = zipfile.ZipFile(io.BytesIO(source.content)).infolist()
        size = sum(entry.file_size for entry in entries if "media/" not in entry.filename)
        require_small(size, source.label, _MOST_XML)
        book = _open(source, data_only=True)
        names = [page.title for page in book.worksheets]
        frames = {
            name: _frame(_filled_cells(source, book[name]), source.label)
            for name in names
            if sheet in (None, name)
        }
    tables = {}
    for name, cells in frames.items():
        if not cells.empty:
            notes = [f"sheet {name!r}"] if len(names) > 1 else []
            tables[name] = _find_table(cells, recognise, source.label, notes)
    usable = [name for name, table in tables.items() if table.header] or list(tables)
    if len(usable) > 1 or sheet not in (None, *names):
        raise ValueError(
            f"{source.label} has the sheets {listing(names, 20)}. "
            + advice("Choose one with {sheet=}.")
        )
    if not usable:
        raise ValueError(f"{source.label} is empty.")
    return tables[usable[0]]


def _find_table(cells: pd.DataFrame, recognise: Recogniser, label: str, notes: list[str]) -> Table:
    if not recognise:
        return Table(label, None, cells, notes=notes)
    top = [[as_text(cell) for cell in row] for row in cells.head(TOP).to_numpy()]
    for start, row in enumerate(top):
        if recognise(row) is not None:
            below = cells.iloc[start + 1 :]
            return Table(label, row, below, notes=notes + skipped_above(top[:start]))
    start = full_rows(top).first
    return Table(label, None, cells.iloc[start:], notes=notes + skipped_above(top[:start]))


def _open(source: Source, *, data_only: bool) -> Any:
    import openpyxl

    return openpyxl.load_workbook(
        io.BytesIO(source.content), read_only=True, data_only=data_only, keep_links=False
    )


def _cells(page: Any) -> Iterator[Any]:
    """Those that the file lists."""
    page.reset_dimensions()
    return (cell for row in page.iter_rows() for cell in row if hasattr(cell, "row"))


def _filled_cells(source: Source, page: Any) -> _SheetCells:
    columns: _SheetCells = {}
    valueless = set()
    for cell in _cells(page):
        if cell.value not in (None, ""):
            columns.setdefault(cell.column, {})[cell.row] = cell.value
        elif cell.data_type == "n":  # A formula whose result is an empty text has another type.
            valueless.add((cell.column, cell.row))
    # Read-only sheets do not list their merged cells.
    with page._get_source() as stream:  # noqa: SLF001
        xml = stream.read()
    if valueless and _FORMULA.search(xml):
        for cell in _cells(_open(source, data_only=False)[page.title]):
            if cell.data_type == "f" and (cell.column, cell.row) in valueless:
                columns.setdefault(cell.column, {})[cell.row] = UNCALCULATED
    _fill_merged(columns, xml)
    return columns


def _fill_merged(columns: _SheetCells, xml: bytes) -> None:
    """A merged cell stands for each of its rows."""
    from openpyxl.utils import column_index_from_string

    rows = np.unique([row for column in columns.values() for row in column])
    for letters, first, last in _MERGED.findall(xml):
        column = columns.get(column_index_from_string(letters.decode()), {})
        if int(first) in column:
            covered = rows[rows.searchsorted(int(first)) : rows.searchsorted(int(last), "right")]
            column |= dict.fromkeys(covered.tolist(), column[int(first)])


def _frame(columns: _SheetCells, label: str) -> pd.DataFrame:
    """Indexed by row number. Empty columns stay in their places, unless there are many in a row."""
    rows = sorted({row for column in columns.values() for row in column})
    kept: list[int] = []
    previous = 0
    for number in sorted(columns):
        if number - previous <= _WIDEST_GAP:
            kept += range(previous + 1, number)
        kept.append(number)
        previous = number
    n_bytes = 50.0 * len(rows) * (len(kept) + 1)
    require_memory(n_bytes, f"Reading {label}", "Save its table alone, as CSV.")
    cells = [[columns.get(number, {}).get(row, "") for number in kept] for row in rows]
    return pd.DataFrame(cells, rows, dtype=object)
