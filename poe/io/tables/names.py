"""A list of names in a file, as people type it and as R and pandas write it."""

import csv
import os
import re
from typing import Any

import numpy as np

from poe.answers import naming
from poe.io.tables.sources import only_source
from poe.io.tables.table import word

_QUOTED = re.compile(r'"([^"]|"")*"')
_NUMBERED = re.compile(r'"?\d+"?[,;\t ]')
_TITLES = (
    "x",
    "v1",
    "0",
    "name",
    "names",
    "item",
    "items",
    "label",
    "labels",
    "stimulus",
    "stimuli",
    "filename",
)


def read_names(names: Any, encoding: str | None = None, count: int | None = None) -> np.ndarray:
    """From a list, or from a text file with one name on each line.

    ``count`` is how many there should be, if that is known.
    """
    if not isinstance(names, str | os.PathLike):
        return naming.distinct(names)
    source = only_source(names, encoding)
    lines = [line.strip() for line in source.text().rstrip().splitlines()]
    if not lines or not all(lines):
        number = lines.index("") + 1 if lines else 1
        raise ValueError(
            f"{names}, line {number} is empty. It needs one name on each line, in order."
        )
    lines = _without_title(lines, count)
    if source.suffix == ".csv" or all(map(_QUOTED.fullmatch, lines)):
        lines = [_unquoted(line) for line in lines]
    return naming.distinct([naming.key(line) for line in lines])


def _without_title(lines: list[str], count: int | None) -> list[str]:
    first, *rest = lines
    # R and pandas may number the rows, under an empty title.
    if re.match(r'("")?[,;]|"x"$', first) and rest and all(map(_NUMBERED.match, rest)):
        return [_NUMBERED.sub("", line, count=1) for line in rest]
    # R quotes every name, and its own title is x.
    if first in ('"x"', '"V1"') or (len(rest) == count and word(first) in _TITLES):
        return rest
    return lines


def _unquoted(line: str) -> str:
    return next(csv.reader([line]))[0] if _QUOTED.fullmatch(line) else line
