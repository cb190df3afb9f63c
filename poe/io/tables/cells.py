"""Cells as names and as numbers, and names as cells that a spreadsheet will not run."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from poe.answers.naming import key
from poe.io.tables.formats.workbook import UNCALCULATED
from poe.io.tables.table import MISSING_MARKS, Table, as_text
from poe.support.checks import listing
from poe.support.files import PathLike

_FORMULA = re.compile(r"'*[=+\-@]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+([eE][+-]?\d+)?")
_FROM_SAVETXT = re.compile(r"-?\d\.\d{18}e\+(0\d|1[0-4])")  # As NumPy writes even whole numbers.
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[,.]\d{3}")
_SPREADSHEET_ERROR = re.compile(
    rf"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|SPILL!|CALC!)|{UNCALCULATED}"
)
_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DATE = re.compile(rf"\d{{4}}-\d\d-\d\d 00:00:00|\d\d?-{_MONTH}|{_MONTH}-\d\d")
# Quotes, the separators that a spreadsheet may be set to, and all that some program ends a line at.
_BREAKS_A_CELL = re.compile(r'[",;\t\n\r\v\f\x1c-\x1e\x85\u2028\u2029]')
_CELLS_AT_ONCE = 500_000


class Vocabulary:
    """Gives each name in a table a code, so that rows compare as integers. A blank cell is 0."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._codes = {"": 0}

    @property
    def names(self) -> np.ndarray:
        return np.array(list(self._codes), dtype=object)

    def add(self, cell: Any) -> int:
        return self._code(self.name(cell))

    def add_entry(self, entry: Any) -> int:
        """For one of several names in a cell. Only a whole cell has a guard against formulas."""
        return self._code(self._key(as_text(entry)))

    def name(self, cell: Any) -> str:
        return self._key(unguarded(as_text(cell)))

    def _code(self, name: str) -> int:
        return self._codes.setdefault(name, len(self._codes))

    def _key(self, text: str) -> str:
        if self.table.separator == ";" and _DECIMAL_COMMA.fullmatch(text):
            text = text.replace(",", ".")
        return key(str(float(text)) if _FROM_SAVETXT.fullmatch(text) else text)

    def column(self, place: int) -> np.ndarray:
        positions, values = distinct_cells(self.table.cells[place])
        codes = [*map(self.add, values), 0]  # A missing cell has the position -1.
        return np.array(codes, dtype=np.int32)[positions]


def unguarded(text: str) -> str:
    """A cell without the apostrophe that keeps a spreadsheet from running it."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def distinct_cells(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each cell's position among the distinct values (-1 if it is missing), and those values."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        if len(column.cat.categories) > len(column) + 1:
            column = column.cat.remove_unused_categories()
        return column.cat.codes.to_numpy(), column.cat.categories.tolist()
    if column.dtype == object:
        column = column.map(as_text)
    positions, values = pd.factorize(column)
    return positions, values.tolist()


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def could_be_number(text: str) -> bool:
    """With a decimal point or a decimal comma."""
    return is_number(text.replace(",", "."))


def numbers(
    table: Table, place: int, rows: np.ndarray | slice = slice(None), *, strict: bool = True
) -> np.ndarray:
    """A column's chosen rows as finite numbers. Another cell is an error, or NaN unless strict."""
    column = table.cells[place].iloc[rows]
    if column.dtype.kind in "biuf":
        values = column.to_numpy(dtype=float, na_value=np.nan)
    else:
        positions, cells = distinct_cells(column)
        texts = [as_text(cell).replace("−", "-") for cell in cells]
        if strict:
            _refuse_unclear_marks(table, place, rows, positions, texts)
        values = np.array([*map(_as_float, texts), np.nan])[positions]
    if strict:
        problem = "is not a number. Fill it in, or remove the row"
        refuse(table, place, rows, ~np.isfinite(values), problem)
    return values


def _as_float(text: str) -> float:
    if _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(",", ".")
    return float(text) if is_number(text) else np.nan


def _refuse_unclear_marks(
    table: Table, place: int, rows: np.ndarray | slice, positions: np.ndarray, texts: list[str]
) -> None:
    """Semicolons go with decimal commas, and any other separator with decimal points.

    The other mark is taken for a decimal one too, unless it may separate thousands.
    """
    usual_mark = "," if table.separator == ";" else "."
    other_mark = "." if table.separator == ";" else ","
    used = [texts[position] for position in np.unique(positions[positions >= 0])]
    unusual = [text for text in used if other_mark in text and could_be_number(text)]
    if not unusual:
        return
    has_both_marks = any(usual_mark in text for text in used)
    if has_both_marks or all(map(_THOUSANDS.fullmatch, unusual)):
        problem = (
            "could have decimals or thousands. Save the numbers with decimal points, "
            "commas between the cells and no thousands separator"
        )
        refuse(table, place, rows, positions == texts.index(unusual[0]), problem)


def refuse(
    table: Table, place: int, rows: np.ndarray | slice, bad: np.ndarray, problem: str
) -> None:
    """Raise an error about the first of the chosen rows that is bad, if any is."""
    if not bad.any():
        return
    row = int(np.arange(len(table.cells))[rows][bad.argmax()])
    cell = table.cells[place].iloc[row]
    if as_text(cell):
        shown = repr(as_text(cell))
    elif isinstance(cell, str):
        shown = "an empty cell"
    else:
        shown = "NaN"
    others = f" {bad.sum() - 1:,} more rows have the same fault." if bad.sum() > 1 else ""
    raise ValueError(f"{table.where(row, place)}: {shown} " + problem + f".{others}")


def non_names(names: np.ndarray) -> np.ndarray:
    """Mark what is surely a missing value: a spreadsheet's error, or NaN among numbers."""
    is_nan = np.isin(names, ["NaN", "nan"])
    is_among_numbers = is_nan.any() and all(map(is_number, names[~is_nan]))
    is_error = [_SPREADSHEET_ERROR.fullmatch(name) is not None for name in names]
    return (is_nan & is_among_numbers) | np.array(is_error, dtype=bool)


def spelt_alike(names: Iterable[str]) -> list[list[str]]:
    """The sets of names that differ only in case, width or a final full stop."""
    spellings = defaultdict(list)
    for name in names:
        folded = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        spellings[folded].append(name)
    return [group for group in spellings.values() if len(group) > 1]


def notes_on_names(names: Collection[str], noun: str = "items") -> list[str]:
    """Of names that are kept as written, but may not be meant so. Each answer still holds."""
    notes = []
    if alike := [" / ".join(group) for group in spelt_alike(names)]:
        notes.append(f"kept as different {noun}, though spelt almost alike: {listing(alike)}")
    if dates := [name for name in names if _DATE.fullmatch(name)]:
        notes.append(f"kept as names, though a spreadsheet may have made the date {listing(dates)}")
    if marks := [name for name in names if name in MISSING_MARKS]:
        notes.append(f"kept as names, and not taken for missing values: {listing(marks)}")
    return notes


def write_csv(frame: pd.DataFrame, path: PathLike | None = None) -> str | None:
    """Write a table whose text stays text in a spreadsheet, and which reads back unchanged.

    Without a path, the text is returned.
    """
    if path is None:
        return "".join(_csv_pieces(frame))
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        file.writelines(_csv_pieces(frame))
    return None


def _csv_pieces(frame: pd.DataFrame) -> Iterator[str]:
    """pandas cannot be told which cells to quote, and leaves a carriage return bare."""
    yield ",".join(map(_written, frame.columns)) + "\n"
    n_rows = _CELLS_AT_ONCE // frame.shape[1] + 1
    for start in range(0, len(frame), n_rows):
        part = frame.iloc[start : start + n_rows]
        columns = [_written_column(column) for _, column in part.items()]
        yield "".join(",".join(row) + "\n" for row in zip(*columns))


def _written_column(column: pd.Series) -> list[str]:
    if column.dtype == object:  # Its cells may be of mixed types, and 1 would be taken for True.
        column = column.astype(str).where(column.notna())
    positions, values = pd.factorize(column)
    if column.dtype.kind in "biuf":
        texts = values.to_numpy().astype(str).tolist()
    else:
        texts = [_written(value) for value in values.tolist()]
    return np.array([*texts, ""], dtype=object)[positions].tolist()  # A missing cell is at -1.


def _written(cell: Any) -> str:
    text = str(cell)
    bare = text.strip()  # As it will be read.
    if _FORMULA.match(bare) and not is_number(bare):
        text = f"'{bare}"
    if _BREAKS_A_CELL.search(text) or text in MISSING_MARKS:
        return '"' + text.replace('"', '""') + '"'
    return text
