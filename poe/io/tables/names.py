"""A list of names in a file, as people type it and as R and pandas write it."""

import csv
import os
import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from poe.answers import naming
from poe.io.tables.sources import only_source
from poe.io.tables.table import word

_QUOTED = re.compile(r'"([^"]|"")*"')
_NUMBERED = re.compile(r'"?\d+"?[,;\t ]')
_DIGITS = re.compile(r"\d+")
_TITLE = re.compile(
    r"(item|stimulus|file|image|object)?(name|label)s?|items?|stimulus|stimuli|x|v1|0"
)


class Listed(NamedTuple):
    names: np.ndarray
    had_title: bool  # Whether one was recognised, and skipped.


def read_names(names: Any, encoding: str | None = None, count: int | None = None) -> np.ndarray:
    """From a list, or from a text file with one name on each line.

    ``count`` is how many there must at least be, if that is known.
    """
    return read_list(names, encoding, count).names


def read_list(names: Any, encoding: str | None, count: int | None) -> Listed:
    if not isinstance(names, str | os.PathLike):
        return Listed(naming.distinct(names), had_title=False)
    source = only_source(names, encoding)
    # Not splitlines, which also breaks at characters that a name may hold.
    lines = [line.strip() for line in re.split(r"\r\n|\r|\n", source.text().rstrip())]
    if not all(lines):
        number = lines.index("") + 1
        raise ValueError(
            f"{names}, line {number} is empty. It needs one name on each line, in order."
        )
    below = _without_title(lines, count)
    if source.suffix == ".csv" or all(map(_QUOTED.fullmatch, below)):
        below = [_unquoted(line) for line in below]
    listed = naming.distinct([naming.key(line) for line in below])
    return Listed(listed, had_title=len(below) < len(lines))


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
