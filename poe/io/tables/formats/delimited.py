"""Text whose cells are separated by commas, tabs, semicolons, bars or spaces."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Collection
from itertools import islice, product

import pandas as pd

from poe.io.tables.sources import Source
from poe.io.tables.table import TOP, Recogniser, Table, first_full, require_narrow, skipped_above
from poe.support.checks import TooLargeError, counted, require_memory, warn

_SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars", " ": "spaces"}
_LINE = re.compile(r"[^\r\n]+(\r\n|\r|\n)?|\r\n|\r|\n")
_PADDING = re.compile(r"(?<![,;\t])[,;\t]{100,}+(?=[\r\n]|\Z)")  # A spreadsheet's unused columns.
_MOST_CHARACTERS = 10_000_000  # In a line.
_ENOUGH_TO_JUDGE, _WIDE = 1_000_000, 1000  # Characters at the top; columns.


def read_delimited(source: Source, recognise: Recogniser) -> Table:
    (text, notes), label = source.decoded(), source.label
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(
            f"{label} has a NUL byte in line {line}, so it is damaged or not text. Save it as CSV in UTF-8."
        )
    if _PADDING.search(text[:_ENOUGH_TO_JUDGE]):
        text = _PADDING.sub("", text)
    if not text or text.isspace():
        raise ValueError(f"{label} is empty.")
    lines = _top_lines(text, label)
    separator, top, start, has_header = _find_table(
        [line.rstrip("\r\n") for line in lines], recognise
    )
    header, width, skip = (
        top[start] if has_header else None,
        max(1, *map(len, top[start:])),
        start + has_header,
    )
    require_narrow(width, label)
    if (
        width > _WIDE
        and sum(map(any, top)) == 1
        and len(lines) < TOP
        and sum(map(len, lines)) == len(text)
    ):
        raise ValueError(
            f"{label} is one line of {width:,} cells. Give each answer or item a line of its own."
        )
    if header and _has_row_names(header, top[skip:], lines[start]):
        header = ["", *header]
    # With semicolons a point may mark thousands, which cannot be seen once 1.200 has become a number.
    names = (recognise(header) if recognise and header and separator != ";" else None) or range(
        width
    )
    require_memory(
        4.0 * width * (text.count("\n") or text.count("\r")),
        f"Reading {label}",
        "Use a part of it.",
    )
    try:
        cells = _parse_rows(text[sum(map(len, lines[:skip])) :], separator, width, names)
    except pd.errors.ParserError as error:
        long = re.search(r"in line (\d+), saw", str(error))
        cause = (
            f", row {int(long[1]) + skip - 1} has too many cells"
            if long
            else " has a quotation mark that is never closed"
        )
        raise ValueError(
            f'{label}{cause}. A name that holds a separator goes in "quotes".'
        ) from None
    cells.index = pd.RangeIndex(skip + 1, skip + 1 + len(cells))
    if '"' in text and width > 2 and len(cells) + skip < text.rstrip("\r\n").count("\n") + 1:
        _warn_of_swallowed_rows(cells, separator, label)
    notes += [f"separated by {_SEPARATORS[separator]}"] * (separator != ",") + skipped_above(
        top[:start]
    )
    return Table(label, header, cells, separator, notes)


def _warn_of_swallowed_rows(cells: pd.DataFrame, separator: str, label: str) -> None:
    """Two stray quotation marks make one cell of all the lines between them."""
    for _, column in cells.select_dtypes(exclude="number").items():
        for cell in [cell for cell in column.unique() if "\n" in str(cell)]:
            lines = cell.split("\n")[1:]
            if sum(line.count(separator) == cells.shape[1] - 1 for line in lines) >= 0.8 * len(
                lines
            ):
                warn(
                    f"{label}, row {column.index[column == cell][0]}: a cell in quotation marks holds "
                    f"{counted(lines, 'more line')}, which look like rows but are not read as such. If the mark is a "
                    "stray one, remove it."
                )
                return


def _top_lines(text: str, label: str) -> list[str]:
    """Also refuse a line anywhere that is too long."""
    for place in range(
        _MOST_CHARACTERS, len(text), _MOST_CHARACTERS
    ):  # A longer line must cross one of these.
        start = max(
            place - _MOST_CHARACTERS,
            *(text.rfind(end, place - _MOST_CHARACTERS, place) + 1 for end in "\n\r"),
        )
        line = text[start : start + _MOST_CHARACTERS + 1]
        if len(line) > _MOST_CHARACTERS and "\n" not in line and "\r" not in line:
            raise TooLargeError(
                f"{label} has a line of over {_MOST_CHARACTERS:,} characters, which is the limit. "
                "Give each answer or item a line of its own."
            )
    lines = islice(_LINE.finditer(text), TOP)
    return [
        line[0]
        for number, line in enumerate(lines)
        if number < 3 or line.start() < _ENOUGH_TO_JUDGE
    ]


def _find_table(lines: list[str], recognise: Recogniser) -> tuple[str, list[list[str]], int, bool]:
    """The separator, the lines split by it, where the table starts, and whether it starts with a known header."""
    splits = {separator: [_split(line, separator) for line in lines] for separator in _SEPARATORS}
    # A title can hold a header's words, so spaces are tried as the separator only after all the others.
    for row, separator in sorted(
        product(range(len(lines)), splits), key=lambda place: place[1] == " "
    ):
        if recognise and recognise(splits[separator][row]) is not None:
            return separator, splits[separator], row, True

    def evenness(separator: str) -> float:
        """How many rows it splits alike. A table may be sparse, so its empty cells count too."""
        rows = splits[separator]
        widths = Counter(len(row) for row in rows if len(row) > 1 and any(row))
        return max([first_full(rows)[1], *widths.values()]) - 0.5 * (separator == " ")

    separator = max(splits, key=evenness)
    return separator, splits[separator], first_full(splits[separator])[0] if recognise else 0, False


def _split(line: str, separator: str) -> list[str]:
    line = line.replace("\t", " ").strip() if separator == " " else line
    try:
        return [
            cell.strip()
            for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        ]
    except csv.Error:  # One enormous cell: no header.
        return []


def _has_row_names(header: list[str], rows: list[list[str]], line: str) -> bool:
    """R's write.table starts every row with a name of its own, and gives that column no title."""
    rows = [row for row in rows if any(row)]
    names = {row[0] for row in rows}
    return (
        len(names) == len(rows) > 1
        and all(len(row) == len(header) + 1 and row[-1] for row in rows)
        and (line.startswith('"') or names == {str(number + 1) for number in range(len(rows))})
    )


def _parse_rows(text: str, separator: str, width: int, names: Collection[int]) -> pd.DataFrame:
    """The columns in ``names`` keep their spelling, as categories. A ParserError counts the first row as line 2."""
    # pandas may turn a column of categories into numbers, and so 007 into 7, unless one of them is a word.
    guard = separator.join("word" if place in names else "0" for place in range(width))
    content = f"{guard}\n{text}".encode(errors="replace")
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        return pd.read_csv(
            io.BytesIO(content),
            sep=r"\s+" if separator == " " else separator,
            header=None,
            dtype=dict.fromkeys(names, "category"),
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=b" " in content
            and b'"' in content,  # Only quotes need it, and it is slow.
        ).iloc[1:]
