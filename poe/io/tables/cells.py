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
_COMMA = re.compile(r"[+-]?\d+,\d+([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[,.]\d{3}")
_SPREADSHEET_ERROR = re.compile(
    rf"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!|SPILL!|CALC!)|{UNCALCULATED}"
)
_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_DATE = re.compile(rf"\d{{4}}-\d\d-\d\d 00:00:00|\d\d?-{_MONTH}|{_MONTH}-\d\d")


class Vocabulary:
    """Numbers the names in a table's columns, so that rows are compared as integers. A blank cell is 0."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._number = {"": 0}

    @property
    def names(self) -> np.ndarray:
        return np.array(list(self._number), dtype=object)

    def add(self, cell: Any) -> int:
        return self._number.setdefault(self.name(cell), len(self._number))

    def name(self, cell: Any) -> str:
        text = as_text(cell)
        if text.startswith("'") and _FORMULA.match(text):
            text = text[1:]
        if self.table.separator == ";" and _COMMA.fullmatch(text):
            text = text.replace(",", ".")
        return key(text)

    def column(self, place: int) -> np.ndarray:
        codes, values = distinct_cells(self.table.cells[place])
        return np.array([*map(self.add, values), 0], dtype=np.int32)[codes]


def distinct_cells(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each cell's position among the distinct values, or -1 where it is missing, and those values."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = (
            column.cat.remove_unused_categories()
            if len(column.cat.categories) > len(column) + 1
            else column
        )
        return column.cat.codes.to_numpy(), column.cat.categories.tolist()
    codes, values = pd.factorize(column.map(as_text) if column.dtype == object else column)
    return codes, values.tolist()


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def numbers(
    table: Table, place: int, rows: np.ndarray | slice = slice(None), *, strict: bool = True
) -> np.ndarray:
    """A column's chosen rows as finite numbers. Any other cell is an error, or NaN if not ``strict``."""
    column = table.cells[place].iloc[rows]
    if column.dtype.kind in "biuf":
        values = column.to_numpy(dtype=float, na_value=np.nan)
    else:
        codes, cells = distinct_cells(column)
        texts = [as_text(cell).replace("−", "-") for cell in cells]
        used = [texts[code] for code in np.unique(codes[codes >= 0])]
        # Semicolons go with decimal commas, and any other separator with decimal points.
        usual, unusual = ",." if table.separator == ";" else ".,"
        odd = [text for text in used if unusual in text and is_number(text.replace(",", "."))]
        if (
            strict
            and odd
            and (any(usual in text for text in used) or all(map(_THOUSANDS.fullmatch, odd)))
        ):
            problem = (
                "could have decimals or thousands. Save the numbers with decimal points, "
                "commas between the cells and no thousands separator"
            )
            refuse(table, place, rows, codes == texts.index(odd[0]), problem)
        texts = [text.replace(",", ".") if _COMMA.fullmatch(text) else text for text in texts]
        values = np.array(
            [*(float(text) if is_number(text) else np.nan for text in texts), np.nan]
        )[codes]
    if strict:
        refuse(
            table,
            place,
            rows,
            ~np.isfinite(values),
            "is not a number. Fill it in, or remove the row",
        )
    return values


def refuse(
    table: Table, place: int, rows: np.ndarray | slice, bad: np.ndarray, problem: str
) -> None:
    """Raise an error about the first of the chosen rows that is bad, if any is."""
    if bad.any():
        row = int(np.arange(len(table.cells))[rows][bad.argmax()])
        cell = table.cells[place].iloc[row]
        shown = (
            repr(as_text(cell))
            if as_text(cell)
            else "an empty cell"
            if isinstance(cell, str)
            else "NaN"
        )
        others = f" {bad.sum() - 1:,} more rows have the same fault." if bad.sum() > 1 else ""
        raise ValueError(f"{table.where(row, place)}: {shown} " + problem + f".{others}")


def non_names(names: np.ndarray) -> np.ndarray:
    """Mark what is surely a missing value rather than a name: a spreadsheet's error, or NaN among numbers."""
    nan = np.isin(names, ["NaN", "nan"])
    among_numbers = nan.any() and all(map(is_number, names[~nan]))
    return (nan & among_numbers) | np.array(
        [_SPREADSHEET_ERROR.fullmatch(name) is not None for name in names], dtype=bool
    )


def warn_about_names(label: str, names: Iterable[str], noun: str = "items") -> None:
    spellings = defaultdict(list)
    for name in names:
        spellings[unicodedata.normalize("NFKC", name).casefold().rstrip(".")].append(name)
    alike = [" / ".join(group) for group in spellings.values() if len(group) > 1]
    if alike:
        message = (
            f"{label}: names that differ only in case, width or a final stop are kept as different {noun}: "
            f"{listing(alike)}."
        )
        warn(message)
    if dates := [name for group in spellings.values() for name in group if _DATE.fullmatch(name)]:
        message = f"{label}: a spreadsheet may have turned a name into the date {listing(dates)}. Format it as text."
        warn(message)
    words = [name for name in spellings if not is_number(name)]
    missing = [
        name
        for name in words
        if name in ("nan", "n/a", "null") or (name == "na" and len(words) == 1)
    ]
    if missing:
        shown = listing([spellings[name][0] for name in missing])
        message = f"{label}: {shown} is kept as an item's name. If it marks a missing value, remove those rows."
        warn(message)


def write_csv(frame: pd.DataFrame, path: PathLike | None = None) -> str | None:
    """Write a table whose text stays text in a spreadsheet, and which the readers here take back unchanged."""

    def guard(cell: Any) -> Any:
        return (
            f"'{cell}"
            if isinstance(cell, str) and _FORMULA.match(cell) and not is_number(cell)
            else cell
        )

    columns = [
        column if column.dtype.kind in "biuf" else column.map(guard) for _, column in frame.items()
    ]
    guarded = pd.concat(columns, axis=1).rename(columns=guard)
    return guarded.to_csv(path, index=False, encoding="utf-8", lineterminator="\n")
