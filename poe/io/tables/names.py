"""A list of names in a file, as people type it and as R and pandas write it."""

import csv
import os
import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from poe.answers import naming
from poe.io.tables.sources import only_source
from poe.io.tables.table import word

_QUOTED = re.compile(r'"([^"]|"")*"')
_NUMBERED = re.compile(r'"?\d+"?[,;\t ]')
_ID = re.compile(r"\d{1,18}")
_COMMENT = re.compile(r"#+(\s|$)")
_NUMBER_SIGN = re.compile(r"#\s+\d")  # As in "# 7", which may be a name.
_DIGITS = re.compile(r"\d+")
_TITLE = re.compile(
    r"(item|stimulus|file|image|object)?(name|label)s?|items?|stimulus|stimuli|x|v1|0"
)
_ID_TITLE = re.compile(r"(item|stim(ulus)?|image|object)?(id|index|idx|no|number|code)")


class Listed(NamedTuple):
    names: np.ndarray
    had_title: bool  # Whether one was recognised, and skipped.
    ids: np.ndarray | None = None  # In rising order, if the file gives each name one.


def read_names(names: Any, encoding: str | None = None, count: int | None = None) -> np.ndarray:
    """From a list, or from a text file with one name on each line, or an id and a name.

    ``count`` is how many there must at least be, if that is known.
    """
    return read_list(names, encoding, count).names


def read_list(names: Any, encoding: str | None, count: int | None) -> Listed:
    if not isinstance(names, str | os.PathLike):
        return Listed(naming.distinct(names), had_title=False)
    source = only_source(names, encoding)
    # Not splitlines, which also breaks at characters that a name may hold.
    lines = [line.strip() for line in re.split(r"\r\n|\r|\n", source.text().rstrip())]
    comments = _comments(lines, count)
    for place, line in enumerate(lines):
        if not line and place not in comments:
            raise ValueError(
                f"{names}, line {place + 1} is empty. It needs one name on each line, in order."
            )
    lines = [line for place, line in enumerate(lines) if place not in comments]
    for separator in "\t,; ":
        if by_id := _as_table(lines, separator, source.label):
            return by_id
    below = _without_title(lines, count)
    if source.suffix == ".csv" or all(map(_QUOTED.fullmatch, below)):
        below = [_unquoted(line) for line in below]
    listed = naming.distinct([naming.key(line) for line in below])
    return Listed(listed, had_title=len(below) < len(lines))


def _comments(lines: list[str], count: int | None) -> set[int]:
    """The places of the lines that start with "# ", and of empty ones beside them.

    #ff0000 is a name, and so is a lone # among other names.
    """
    places: set[int] = set()
    are_no_names = [not line or bool(_COMMENT.match(line)) for line in lines]
    for is_no_name, run in groupby(range(len(lines)), key=are_no_names.__getitem__):
        block = list(run)
        text = "".join(lines[place] for place in block)
        if is_no_name and text and (text != "#" or block[0] == 0):
            places.update(block)
    if len(lines) - len(places) < (count or 1):
        places = {place for place in places if not _NUMBER_SIGN.match(lines[place])}
    return places if len(places) < len(lines) else set()


def _as_table(lines: list[str], separator: str, label: str) -> Listed | None:
    """None unless there is a column of ids. The row numbers of R and pandas are none."""
    if len(lines) < 3 or not all(separator in line for line in lines):
        return None
    rows = [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines]
    titles = [word(cell) for cell in rows[0]]
    titled_ids = [place for place, title in enumerate(titles) if _ID_TITLE.fullmatch(title)]
    id_place = titled_ids[0] if titled_ids else 0
    has_title = not _ID.fullmatch(rows[0][id_place].strip())
    if len(titles) < 2 or not (titled_ids or (titles[0] and separator != " ")):
        return None
    rows = rows[1:] if has_title else rows
    if len(titles) == 2 and id_place == 0:  # A name may hold the separator.
        rows = [[row[0], separator.join(row[1:])] for row in rows]
    if not all(len(row) == len(titles) and _ID.fullmatch(row[id_place].strip()) for row in rows):
        return None
    ids = np.array([int(row[id_place]) for row in rows])
    others = [place for place, title in enumerate(titles) if place != id_place]
    if not has_title and all(row[1][:1].isdecimal() for row in rows):
        return None  # As in 1,5 and 1,2-dioxane.
    if len(np.unique(ids)) < len(ids):
        if titled_ids:
            raise ValueError(f"{label} has an id twice. Give each id one name.")
        return None
    name_places = [place for place in others if has_title and _TITLE.fullmatch(titles[place])]
    if len(name_places or others) > 1:
        if "name" not in titles:
            raise ValueError(f"{label} has several columns. Call two of them 'id' and 'name'.")
        name_places = [titles.index("name")]
    name_place = (name_places or others)[0]
    order = ids.argsort()
    names = naming.distinct([naming.key(rows[row][name_place]) for row in order])
    return Listed(names, has_title, ids[order])


def _without_title(lines: list[str], count: int | None) -> list[str]:
    first, *rest = lines
    # R and pandas may number the rows, under an empty title.
    if re.match(r'("")?[,;]|"x"$', first) and rest and all(map(_NUMBERED.match, rest)):
        return [_NUMBERED.sub("", line, count=1) for line in rest]
    # R quotes every name, and its own title is x.
    if first in ('"x"', '"V1"'):
        return rest
    is_title = _TITLE.fullmatch(word(first)) and not starts_a_series(lines)
    return rest if is_title and len(rest) >= (count or 1) else lines


def starts_a_series(names: Sequence[Any]) -> bool:
    """Whether the first two are of one pattern, which a title would not be.

    They may be single letters, differ only in a number, or be files of one kind.
    """
    if len(names) < 2:
        return True
    first, second = (str(name) for name in names[:2])
    are_letters = all(len(name) == 1 and name.isalpha() for name in (first, second))
    are_numbered = _DIGITS.sub("0", first) == _DIGITS.sub("0", second)
    ending = PurePath(first).suffix
    return are_letters or are_numbered or (bool(ending) and second.endswith(ending))


def _unquoted(line: str) -> str:
    return next(csv.reader([line]))[0] if _QUOTED.fullmatch(line) else line
