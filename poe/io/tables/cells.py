"""Cells as names and as numbers, and names as cells that a spreadsheet will not run."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from poe.answers.naming import key
from poe.io.tables.formats.workbook import UNCALCULATED
from poe.io.tables.table import Table, as_text
from poe.support.checks import listing, warn
from poe.support.files import PathLike

_FORMULA = re.compile(r"'*[=+\-@]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[,.]\d{3}")
_SPREADSHEET_ERROR = re.compile(
    rf"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|SPILL!|CALC!)|{UNCALCULATED}"
)
_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DATE = re.compile(rf"\d{{4}}-\d\d-\d\d 00:00:00|\d\d?-{_MONTH}|{_MONTH}-\d\d")


class Vocabulary:
    """Gives each name in a table a code, so that rows compare as integers. A blank cell is 0."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._codes = {"": 0}

    @property
    def names(self) -> np.ndarray:
        return np.array(list(self._codes), dtype=object)

    def add(self, cell: Any) -> int:
        return self._codes.setdefault(self.name(cell), len(self._codes))

    def name(self, cell: Any) -> str:
        text = as_text(cell)
        if text.startswith("'") and _FORMULA.match(text):
            text = text[1:]
        if self.table.separator == ";" and _DECIMAL_COMMA.fullmatch(text):
            text = text.replace(",", ".")
        return key(text)

    def column(self, place: int) -> np.ndarray:
        positions, values = distinct_cells(self.table.cells[place])
        codes = [*map(self.add, values), 0]  # A missing cell has the position -1.
        return np.array(codes, dtype=np.int32)[positions]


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


def warn_about_names(label: str, names: Iterable[str], noun: str = "items") -> None:
    """Warn of names that may be one name misspelt, a date, or a mark for a missing value."""
    spellings = defaultdict(list)
    for name in names:
        folded = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        spellings[folded].append(name)

    alike = [" / ".join(group) for group in spellings.values() if len(group) > 1]
    if alike:
        warn(
            f"{label}: names that differ only in case, width or a final stop are kept as "
            f"different {noun}: {listing(alike)}."
        )

    dates = [name for group in spellings.values() for name in group if _DATE.fullmatch(name)]
    if dates:
        warn(
            f"{label}: a spreadsheet may have turned a name into the date {listing(dates)}. "
            "Format it as text."
        )

    words = [folded for folded in spellings if not is_number(folded)]
    marks = {"nan", "n/a", "null"}
    if len(words) == 1:  # Among other words, Na may well be a name.
        marks.add("na")
    missing = [spellings[folded][0] for folded in words if folded in marks]
    if missing:
        warn(
            f"{label}: {listing(missing)} is kept as an item's name. If it marks a missing value, "
            "remove those rows."
        )


def write_csv(frame: pd.DataFrame, path: PathLike | None = None) -> str | None:
    """Write a table whose text stays text in a spreadsheet, and which reads back unchanged."""

    def guard(cell: Any) -> Any:
        if isinstance(cell, str) and _FORMULA.match(cell) and not is_number(cell):
            return f"'{cell}"
        return cell

    columns = [
        column if column.dtype.kind in "biuf" else column.map(guard) for _, column in frame.items()
    ]
    guarded = pd.concat(columns, axis=1).rename(columns=guard)
    return guarded.to_csv(path, index=False, encoding="utf-8", lineterminator="\n")
