"""Text whose cells are separated by commas, tabs, semicolons, bars or spaces."""

import io
import re
import warnings
from collections import Counter
from collections.abc import Collection
from itertools import dropwhile, islice, pairwise, product
from typing import NamedTuple

import pandas as pd

from poe.io.tables.formats import comments
from poe.io.tables.formats.lines import QUOTED, SEPARATORS, WHOLE_CELL, split_line
from poe.io.tables.sources import Source
from poe.io.tables.table import (
    MISSING_MARKS,
    TOP,
    Recogniser,
    Table,
    full_rows,
    require_narrow,
    skipped_above,
)
from poe.support.checks import TooLargeError, require_memory

_BREAK = re.compile(r"\r\n|\r|\n")
_LINE = re.compile(rf'(?:[^"\r\n]++|{WHOLE_CELL}|")++(?:\r\n|\r|\n)?|\r\n|\r|\n')
_PADDING = re.compile(r"(?<![,;\t])[,;\t]{100,}+(?=[\r\n]|\Z)")  # A spreadsheet's unused columns.
_MOST_CHARACTERS = 10_000_000  # In a line.
_ENOUGH_TO_JUDGE = 1_000_000  # Characters at the top.
_WIDEST_LONE_LINE = 1000  # Cells. With more, a file of one line is not taken for a table.
_SURELY_ROWS = 4  # So many lines do not all have the width of a row by chance.


class _Top(NamedTuple):
    """The first lines of a file, split into cells."""

    separator: str
    rows: list[list[str]]
    start: int  # The row in which the table starts.
    has_header: bool  # Whether that row is a known header.


def read_delimited(source: Source, recognise: Recogniser) -> Table:
    label = source.label
    text, notes = source.decoded()
    text = _cleaned(text, label)
    _refuse_long_lines(text, label)
    starts_with_comment = False
    if comments.has_marked_lines(text):
        body_top = _body_of(text, recognise)
        text, on_comments, starts_with_comment = comments.without_comments(
            text, body_top, recognise, label
        )
        notes += on_comments
    lines = _top_lines(text)
    top = _find_table(lines, recognise)
    width = max(1, *map(len, top.rows[top.start :]))
    if not recognise and _steps_in_width(top.rows)[-2:] == [1, 1]:
        last_line = _BREAK.split(text.rstrip())[-1]  # It is the longest of a triangle.
        width = max(width, len(split_line(last_line, top.separator)))
    require_narrow(width, label)
    is_all_seen = len(lines) < TOP and sum(map(len, lines)) == len(text)
    if width > _WIDEST_LONE_LINE and is_all_seen and sum(map(any, top.rows)) == 1:
        raise ValueError(
            f"{label} is one line of {width:,} cells. Give each answer or item a line of its own."
        )

    header = top.rows[top.start] if top.has_header else None
    n_above = top.start + 1 if top.has_header else top.start
    if header and _has_row_names(header, top.rows[n_above:], lines[top.start]):
        header = ["", *header]
    text_columns: Collection[int] = range(width)
    # With semicolons a point may mark thousands, which cannot be seen once 1.200 is a number.
    if recognise and header and top.separator != ";":
        text_columns = recognise(header) or text_columns

    n_lines = text.count("\n") or text.count("\r")
    require_memory(4.0 * width * n_lines, f"Reading {label}", "Use a part of it.")
    first_character = sum(map(len, lines[:n_above]))
    body = text[first_character:]
    is_missing = dict.fromkeys(_quoted_marks(body), False)
    if _quotes_all_text(lines[top.start : top.start + 2], top.separator):
        is_missing.setdefault("NA", True)
        if not is_missing["NA"]:  # Once the quotes are gone, the two cannot be told apart.
            body = _with_bare_na_empty(body, top.separator)
    try:
        cells = _parse_rows(body, top.separator, width, text_columns)
    except pd.errors.ParserError as error:
        raise ValueError(_explained(error, label, n_above)) from None
    cells.index = pd.RangeIndex(n_above + 1, n_above + 1 + len(cells))
    if '"' in text and len(cells) + n_above <= _count_breaks(text.rstrip("\r\n")):
        _refuse_swallowed_rows(text, first_character, top, cells, label)

    if top.separator != ",":
        notes.append(f"separated by {SEPARATORS[top.separator]}")
    notes += skipped_above(top.rows[: top.start])
    return Table(
        label,
        header,
        cells,
        top.separator,
        notes,
        is_missing=is_missing,
        starts_with_comment=starts_with_comment,
    )


def _quoted_marks(text: str) -> set[str]:
    """The marks for a missing value that stand in quotation marks, and so are names."""
    if '"' not in text:  # One character is found many times quicker than a word.
        return set()
    return {mark for mark in MISSING_MARKS if f'"{mark}"' in text}


def _cleaned(text: str, label: str) -> str:
    """Without a spreadsheet's padding. Text that is damaged or empty is refused."""
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(
            f"{label} has a NUL byte in line {line}, so it is damaged or not text. "
            "Save it as CSV in UTF-8."
        )
    if _PADDING.search(text[:_ENOUGH_TO_JUDGE]):
        text = _PADDING.sub("", text)
    if not text or text.isspace():
        raise ValueError(f"{label} is empty.")
    return text


def _explained(error: pd.errors.ParserError, label: str, n_above: int) -> str:
    remedy = 'A name that holds a separator goes in "quotes".'
    if long_line := re.search(r"in line (\d+), saw", str(error)):
        return f"{label}, row {int(long_line[1]) + n_above - 1} has too many cells. {remedy}"
    return f"{label} has a quotation mark that is never closed. {remedy}"


def _count_breaks(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")


def _refuse_swallowed_rows(
    text: str, first_character: int, top: _Top, cells: pd.DataFrame, label: str
) -> None:
    """Two stray quotation marks make one cell of all the lines between them.

    Each of those lines has the width of a row, where a true cell's lines are only parts of one.
    """
    separator = top.separator
    widths = {len(row) for row in top.rows[top.start :] if len(row) > 1}
    columns = cells.select_dtypes(exclude="number").items()
    known = {str(cell).strip() for _, column in columns for cell in column.unique()} - {""}

    def is_row(line: str) -> bool:
        unquoted = line.replace('"', "")
        return any(len(split_line(form, separator)) in widths for form in (line, unquoted))

    for cell in re.compile(_at_start_of_cell(separator) + QUOTED).finditer(text, first_character):
        inside = _BREAK.split(cell[0].lstrip(" ")[1:-1])
        if len(inside) == 1 or cell[0].count(separator) < min(widths, default=2) - 1:
            continue
        lines = [line for line in _lines_around(text, cell) if line.strip()]
        if sum(map(is_row, lines)) < 0.8 * len(lines):
            continue
        pieces = {piece for line in inside for piece in split_line(line, separator)}
        if len(lines) >= _SURELY_ROWS or len(pieces & known) > 1:
            first = _count_breaks(text[: cell.start()]) + 1
            raise ValueError(
                f"{label}: a quotation mark in line {first:,} is not closed until line "
                f"{first + len(inside) - 1:,}, so {len(lines):,} rows would be read as one. "
                'Remove the stray marks. A name that holds one, such as 12", is written "12""".'
            )


def _at_start_of_cell(separator: str) -> str:
    """A pattern. Spaces before a quotation mark are skipped."""
    spaces = "" if separator == " " else " *+"
    return rf"(?<![^{re.escape(separator)}\r\n]){spaces}"


def _lines_around(text: str, cell: re.Match[str]) -> list[str]:
    """The whole lines that a quoted cell touches, without its opening mark."""
    start = cell.start()
    while start > 0 and text[start - 1] not in "\r\n":
        start -= 1
    next_break = _BREAK.search(text, cell.end())
    end = next_break.start() if next_break else len(text)
    return _BREAK.split(text[start : cell.start()] + text[cell.start() : end].replace('"', "", 1))


def _quotes_all_text(first_lines: list[str], separator: str) -> bool:
    """As R does. Its NA is then a missing value if it is bare, and a name if it is quoted."""
    all_quoted = rf"{QUOTED}(?:{re.escape(separator)}{QUOTED})++"
    return bool(re.fullmatch(all_quoted, first_lines[0].strip())) and '"' in first_lines[-1]


def _with_bare_na_empty(text: str, separator: str) -> str:
    edge = rf"[^{re.escape(separator)}\r\n]"
    return re.sub(rf"({QUOTED})|(?<!{edge})NA(?!{edge})", lambda cell: cell[1] or '""', text)


def _refuse_long_lines(text: str, label: str) -> None:
    # A line that is too long must cross one of these marks.
    for mark in range(_MOST_CHARACTERS, len(text), _MOST_CHARACTERS):
        previous_mark = mark - _MOST_CHARACTERS
        last_break = max(text.rfind(end, previous_mark, mark) for end in "\n\r")
        start = max(previous_mark, last_break + 1)
        line = text[start : start + _MOST_CHARACTERS + 1]
        if len(line) > _MOST_CHARACTERS and "\n" not in line and "\r" not in line:
            raise TooLargeError(
                f"{label} has a line of over {_MOST_CHARACTERS:,} characters, which is the limit. "
                "Give each answer or item a line of its own."
            )


def _top_lines(text: str) -> list[str]:
    """With their line endings. There are fewer if they are very long."""
    lines = islice(_LINE.finditer(text), TOP)
    return [
        line.group()
        for number, line in enumerate(lines)
        if number < 3 or line.start() < _ENOUGH_TO_JUDGE
    ]


def _find_table(lines: list[str], recognise: Recogniser) -> _Top:
    lines = [line.rstrip("\r\n") for line in lines]
    splits = {
        separator: [split_line(line, separator) for line in lines] for separator in SEPARATORS
    }
    if recognise:
        # A title can hold a header's words, so spaces are tried only after all other separators.
        for separators in (",\t;|", " "):
            for row, separator in product(range(len(lines)), separators):
                if recognise(splits[separator][row]) is not None:
                    return _Top(separator, splits[separator], start=row, has_header=True)

    def evenness(separator: str) -> float:
        """How many rows it splits alike. A table may be sparse, so its empty cells count too."""
        rows = splits[separator]
        widths = Counter(len(row) for row in rows if len(row) > 1 and any(row))
        n_alike: float = max([full_rows(rows).n_rows, *widths.values()])
        if not recognise:  # A matrix may be a triangle, whose rows grow or shrink by one cell.
            steps = _steps_in_width(rows)
            n_steps = max(steps.count(1), steps.count(-1))
            # Decimal commas grow with the rows too, so commas lose a tie.
            n_stepped = n_steps + (0.75 if separator == "," else 1)
            n_alike = max(n_alike, n_stepped if n_steps > 1 else 0)
        return n_alike - 0.5 if separator == " " else n_alike  # Spaces lose a tie.

    separator = max(splits, key=evenness)
    start = full_rows(splits[separator]).first if recognise else 0
    return _Top(separator, splits[separator], start=start, has_header=False)


def _body_of(text: str, recognise: Recogniser) -> comments.Body:
    lines = _top_lines(text)
    top = _find_table(_top_lines(comments.with_marked_lines(text, lambda _: " ")), recognise)
    rows = [row for row in top.rows[top.start :] if any(row)]
    n_above = len(top.rows) - len(list(dropwhile(lambda row: not any(row), top.rows[top.start :])))
    n_marked = len(comments.marked_lines("".join(lines[:n_above])))
    return comments.Body(top.separator, rows, top.has_header, n_marked)


def _steps_in_width(rows: list[list[str]]) -> list[int]:
    widths = [len(row) for row in rows if any(row)]
    return [after - before for before, after in pairwise(widths)]


def _has_row_names(header: list[str], rows: list[list[str]], line: str) -> bool:
    """R's write.table starts every row with a name of its own, and gives that column no title."""
    rows = [row for row in rows if any(row)]
    names = {row[0] for row in rows}
    return (
        len(names) == len(rows) > 1
        and all(len(row) == len(header) + 1 and row[-1] for row in rows)
        and (line.startswith('"') or names == {str(number + 1) for number in range(len(rows))})
    )


def _parse_rows(
    text: str, separator: str, width: int, text_columns: Collection[int]
) -> pd.DataFrame:
    """Text columns keep their spelling, as categories. A ParserError calls the first row line 2."""
    # pandas may turn categories into numbers, and so 007 into 7, unless one of them is a word.
    guard_row = separator.join("word" if place in text_columns else "0" for place in range(width))
    content = f"{guard_row}\n{text}".encode(errors="replace")
    # Skipping spaces is slow, and only quotes need it.
    skips_spaces = b" " in content and b'"' in content
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        cells = pd.read_csv(
            io.BytesIO(content),
            sep=r"\s+" if separator == " " else separator,
            header=None,
            dtype=dict.fromkeys(text_columns, "category"),
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=skips_spaces,
        )
    return cells.iloc[1:]
