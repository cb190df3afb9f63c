"""Lines that start with "# ", as NumPy writes its header and its footer."""

import re
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

from poe.io.tables.cells import could_be_number
from poe.io.tables.formats.lines import SEPARATORS, WHOLE_CELL, split_line
from poe.io.tables.table import Recogniser
from poe.support.checks import counted, listing

_MARKED = re.compile(rf"{WHOLE_CELL}|(?<![^\r\n])(#(?: [^\r\n]*)?)(?![^\r\n])")


class Body(NamedTuple):
    """The top of the table that is left without the marked lines."""

    separator: str
    rows: list[list[str]]  # None of them is empty.
    has_header: bool
    n_marked_above: int


class Uncommented(NamedTuple):
    text: str
    notes: list[str]
    has_titles: bool  # Whether its first row was a comment.


def has_marked_lines(text: str) -> bool:
    if "#" not in text:  # One character is found many times quicker than three.
        return False
    return text.startswith("# ") or "\n# " in text or "\r# " in text


def marked_lines(text: str) -> list[str]:
    return [found[1] for found in _MARKED.finditer(text) if found[1]]


def with_marked_lines(text: str, change: Callable[[str], str]) -> str:
    """With each such line changed. A line within a quoted cell is none."""
    return _MARKED.sub(lambda found: change(found[1]) if found[1] else found[0], text)


def without_comments(text: str, body: Body, recognise: Recogniser, label: str) -> Uncommented:
    """Comments become empty lines, so that the rows keep their numbers."""
    if not body.rows or len(body.rows[0]) < 2:
        return Uncommented(text, [], has_titles=False)
    marked = marked_lines(text)
    lines = [line if _may_be_row(line, body) else "" for line in marked]
    above = marked[: body.n_marked_above]
    header = None if body.has_header else _header_among(above, body, recognise, label)
    has_titles = header is not None and not lines[header]
    for number, line in enumerate(marked):
        titles = _titles_in(line, body, recognise)
        # Files that were joined keep their headers, which may be in different orders.
        is_below_header = number >= len(above) and (body.has_header or header is not None)
        if number == header or (is_below_header and _is_known(titles, recognise)):
            as_row = _as_header(line, titles, body) if recognise else body.separator.join(titles)
            lines[number] = lines[number] or as_row
    changed = iter(lines)
    n_skipped = lines.count("")
    notes = [f"{counted(n_skipped, 'comment')} skipped"] if n_skipped else []
    return Uncommented(with_marked_lines(text, lambda _: next(changed)), notes, has_titles)


def _header_among(
    lines: Sequence[str], body: Body, recognise: Recogniser, label: str
) -> int | None:
    """Which of the lines above the table has its titles: a known one, or else the last to fit."""
    fitting = {number: _titles_in(line, body, recognise) for number, line in enumerate(lines)}
    fitting = {number: titles for number, titles in fitting.items() if titles}
    known = [number for number, titles in fitting.items() if _is_known(titles, recognise)]
    if known:
        return known[0]
    for line in lines:
        if any(_is_known(split_line(line, separator), recognise) for separator in SEPARATORS):
            raise ValueError(
                f"{label} has {len(body.rows[0])} columns, and the comment {listing([line])} seems "
                "to name them. Keep just one title for each column in it, or remove it."
            )
    first, *second = (any(map(could_be_number, row)) for row in body.rows[:2])
    if any(second) and not first:  # The table has titles of its own.
        return None
    # Above names or a matrix, only the table's own separator shows that words are titles.
    if not first or recognise is None:
        return max((row for row in fitting if body.separator in lines[row][2:]), default=None)
    return max(fitting, default=None)


def _is_known(titles: list[str], recognise: Recogniser) -> bool:
    return bool(titles) and recognise is not None and recognise(titles) is not None


def _titles_in(line: str, body: Body, recognise: Recogniser) -> list[str]:
    """One for each column, or none. They may follow a colon, and have another separator."""
    width = len(body.rows[0])
    for form, separator in product((line.partition(": ")[2], line[2:]), SEPARATORS):
        titles = split_line(form, separator)
        if len(titles) == width and not all(map(could_be_number, titles)):
            return titles
    titles = split_line(line, body.separator)  # The mark itself may head the numbers of the rows.
    firsts = [row[0] for row in body.rows]
    are_numbered = all(map(str.isdecimal, firsts)) and len(set(firsts)) == len(firsts)
    return titles if len(titles) == width and (are_numbered or _is_known(titles, recognise)) else []


def _as_header(line: str, titles: list[str], body: Body) -> str:
    """A line that fits stays as it is, since "# of trials" may be a title."""
    if split_line(line, body.separator)[1:] == titles[1:] and ": " not in line:
        return line
    return body.separator.join(titles)


def _may_be_row(line: str, body: Body) -> bool:
    """Whether the mark may belong to the name of an item."""
    cells = split_line(line, body.separator)
    if any(cell.startswith("#") for row in body.rows[body.has_header :] for cell in row):
        return len(cells) == len(body.rows[0])
    starts_with_names = not all(could_be_number(row[0]) for row in body.rows[1:])
    return body.separator != " " and len(cells) == len(body.rows[0]) and starts_with_names
