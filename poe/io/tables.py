"""The one table reader: it finds the header and the separator, and leaves the meaning of cells to its callers."""

import csv
import io
import json
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from itertools import islice, product
from typing import Any

import numpy as np
import pandas as pd
import scipy.io

from poe.io.delimited import parse_rows
from poe.io.sources import Source, opening
from poe.support.checks import counted, listing

_SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars", " ": "spaces"}
_TOP = 50  # A header is looked for in this many rows.

# Given a row, which columns are names to be kept as text, or None if the row is not a header that the caller knows.
Recogniser = Callable[[list[str]], Collection[int] | None]


@dataclass
class Table:
    """Cells in columns 0, 1, 2..., indexed by row number as a spreadsheet shows it."""

    label: str
    header: list[str] | None  # None if no row was recognised: the cells then start at the first full row.
    cells: pd.DataFrame
    separator: str = ""
    notes: list[str] = field(default_factory=list)

    def where(self, row: int, column: int | None = None) -> str:
        title = "" if column is None else f", column {repr(self.header[column]) if self.header else column + 1}"
        return f"{self.label}, row {self.cells.index[row]}{title}"

    def first_row(self) -> list[str]:
        return [as_text(cell) for cell in self.cells.iloc[0]]

    def with_header(self) -> "Table":
        """Take the first row as the header."""
        return Table(self.label, self.first_row(), self.cells.iloc[1:], self.separator, self.notes)

    def blank(self, rows: np.ndarray) -> np.ndarray:
        """Which of the rows have nothing in any cell."""
        if not len(rows):
            return np.zeros(0, dtype=bool)
        return np.all([_blank(column) for _, column in self.cells.iloc[rows].items()], axis=0)


def word(title: Any) -> str:
    """A header without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(title).casefold())


def as_text(cell: Any) -> str:
    if isinstance(cell, list | tuple | np.ndarray):
        return json.dumps([as_text(part) for part in cell])
    return "" if cell is None or pd.isna(cell) is True else str(cell).strip()


def read_table(source: Source | pd.DataFrame, recognise: Recogniser, sheet: str | None = None) -> Table:
    if isinstance(source, pd.DataFrame):
        table = _from_frame("The DataFrame", source, 0)
    elif source.suffix in (".xlsx", ".xlsm"):
        table = _from_workbook(source, recognise, sheet)
    elif source.suffix in (".npy", ".mat"):
        table = _from_frame(source.label, pd.DataFrame(read_array(source, sheet)), 1)
    elif source.suffix in (".jsonl", ".ndjson", ".json"):
        text = source.text().strip()
        with opening(source.label):
            records = (
                json.loads(text)
                if source.suffix == ".json" and text.startswith("[")
                else [json.loads(line) for line in text.split("\n") if line.strip()]
            )
            frame = pd.DataFrame(records, dtype=object)
        table = _from_frame(source.label, frame, 1)
    elif source.suffix in (".xls", ".ods", ".numbers", ".parquet", ".sav", ".rds", ".rdata", ".pkl", ".npz"):
        raise ValueError(f"{source.label}: {source.suffix} files are not read. Save it as CSV or XLSX.")
    else:
        table = _from_text(source, recognise)
    return _trimmed(table)


def read_array(source: Source, variable: str | None = None) -> np.ndarray:
    """The matrix in a .npy file, or the one in a MATLAB file."""
    with opening(source.label):
        if source.suffix == ".npy":
            found = {"": np.load(io.BytesIO(source.content), allow_pickle=False)}
        else:
            try:
                found = scipy.io.loadmat(io.BytesIO(source.content))
            except (NotImplementedError, IndexError, scipy.io.matlab.MatReadError):
                raise ValueError("it is not a MATLAB file of version 7 or older (save with '-v7')") from None
    tables = {name: value for name, value in found.items() if np.ndim(value) == 2 and value.dtype.kind in "biufU"}
    if source.suffix == ".npy" and tables:
        return tables[""]
    wide = [name for name, value in tables.items() if value.shape[1] > 1]
    name = variable or ("triplets" if "triplets" in tables else wide[0] if len(wide) == 1 else None)
    if name not in tables:
        choice = (
            f"Choose among {listing(tables)} with sheet= (--sheet)."
            if tables
            else "It needs one row for each answer or item."
        )
        raise ValueError(f"{source.label} does not hold one plain matrix. {choice}")
    return tables[name]


def _from_frame(label: str, frame: pd.DataFrame, first: int) -> Table:
    header = [str(title) for title in frame.columns]
    cells = frame.set_axis(range(frame.shape[1]), axis=1).set_axis(range(first, first + len(frame)))
    if header == [str(place) for place in range(len(header))]:
        return Table(label, None, cells)
    return Table(label, header, cells)


def _from_workbook(source: Source, recognise: Recogniser, sheet: str | None) -> Table:
    with opening(source.label):
        sheets = pd.read_excel(
            io.BytesIO(source.content), None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    tables = {}
    for name, cells in sheets.items():
        if not cells.empty:
            cells.index += 1
            top = [[as_text(cell) for cell in row] for row in cells.head(_TOP).to_numpy()]
            found = next((place for place, row in enumerate(top) if recognise(row) is not None), None)
            start = _first_full(top)[0] if found is None else found
            notes = [f"sheet {name!r}"] * (len(sheets) > 1) + _above(top[:start])
            header = None if found is None else top[found]
            tables[name] = Table(source.label, header, cells.iloc[start + (found is not None) :], "", notes)
    if not tables:
        raise ValueError(f"{source.label} is empty.")
    usable = [sheet] if sheet else [name for name, table in tables.items() if table.header] or list(tables)
    if len(usable) > 1 or usable[0] not in tables:
        raise ValueError(f"{source.label} has the sheets {listing(tables, 20)}. Choose one with sheet= (--sheet).")
    return tables[usable[0]]


def _from_text(source: Source, recognise: Recogniser) -> Table:
    text = source.text()
    if not text or text.isspace():
        raise ValueError(f"{source.label} is empty.")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(
            f"{source.label} has a NUL byte in line {line}, so it is damaged or not text. Save it as CSV in UTF-8."
        )
    lines = [line[0] for line in islice(re.finditer(r"[^\r\n]+(\r\n|\r|\n)?|\r\n|\r|\n", text), _TOP)]
    separator, top, start, has_header = _find_table([line.rstrip("\r\n") for line in lines], recognise)
    header, width, skip = top[start] if has_header else None, max(map(len, top[start:])), start + has_header
    # With semicolons a point may mark thousands, which cannot be seen once 1.200 has become a number.
    names = (recognise(header) if header and separator != ";" else None) or range(width)
    try:
        cells = parse_rows(text, sum(map(len, lines[:skip])), separator, width, names)
    except pd.errors.ParserError as error:
        long = re.search(r"in line (\d+), saw", str(error))
        cause = (
            f", row {int(long[1]) + skip - 1} has too many cells"
            if long
            else " has a quotation mark that is never closed"
        )
        raise ValueError(f'{source.label}{cause}. A name that holds a separator goes in "quotes".') from None
    cells.index = pd.RangeIndex(skip + 1, skip + 1 + len(cells))
    notes = [f"separated by {_SEPARATORS[separator]}"] * (separator != ",") + _above(top[:start])
    return Table(source.label, header, cells, separator, notes)


def _find_table(lines: list[str], recognise: Recogniser) -> tuple[str, list[list[str]], int, bool]:
    """The separator, the lines split by it, where the table starts, and whether it starts with a known header."""
    splits = {separator: [_split(line, separator) for line in lines] for separator in _SEPARATORS}
    # A title can hold a header's words, so spaces are tried as the separator only after all the others.
    for row, separator in sorted(product(range(len(lines)), splits), key=lambda place: place[1] == " "):
        if recognise(splits[separator][row]) is not None:
            return separator, splits[separator], row, True
    separator = max(splits, key=lambda mark: _first_full(splits[mark])[1] - 0.5 * (mark == " "))
    return separator, splits[separator], _first_full(splits[separator])[0], False


def _split(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == " " else line
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:  # One enormous cell: no header.
        return []


def _first_full(rows: list[list[str]]) -> tuple[int, int]:
    """The first row as full as most are, and how many such rows there are if they have several cells."""
    filled = np.array([sum(map(bool, row)) for row in rows])
    if filled.max() < 2:
        return int(filled.argmax()), 0
    usual = np.bincount(filled[filled > 1]).argmax()
    return int(np.argmax(filled >= usual)), int(np.sum(filled == usual))


def _above(rows: list[list[str]]) -> list[str]:
    count = sum(any(row) for row in rows)
    return [f"{counted(count, 'line')} above the table skipped"] if count else []


def _blank(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "biuf":
        return column.isna().to_numpy()
    return (column.isna() | (column.astype(str).str.strip() == "")).to_numpy()


def _trimmed(table: Table) -> Table:
    """Drop empty columns at the edge, and refuse cells that lie under no title."""
    if table.cells.empty:
        raise ValueError(f"{table.label} has no rows{' below its header' if table.header else ''}: it is empty.")
    titled = max((place + 1 for place, title in enumerate(table.header or []) if title), default=0)
    width = table.cells.shape[1]
    while (
        width > max(titled, 1)
        and _blank(table.cells[width - 1].head(_TOP)).all()
        and _blank(table.cells[width - 1]).all()
    ):
        width -= 1
    if table.header is not None and width > len(table.header):
        row = int(np.argmin(_blank(table.cells[width - 1])))
        raise ValueError(
            f'{table.where(row)} has more cells than the header. A name that holds a separator goes in "quotes".'
        )
    table.header = table.header and table.header[:width]
    table.cells = table.cells.iloc[:, :width]
    if table.header is None:  # Spreadsheets are often started some columns in.
        while table.cells.shape[1] > 1 and not table.first_row()[0] and _blank(table.cells.iloc[:, 0]).all():
            table.cells = table.cells.iloc[:, 1:].set_axis(range(table.cells.shape[1] - 1), axis=1)
    return table
