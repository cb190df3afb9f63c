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
    """From a list, or a text file with one on each line. ``count`` is how many there should be, if that is known."""
    if not isinstance(names, str | os.PathLike):
        return naming.distinct(names)
    source = only_source(names, encoding)
    lines = [line.strip() for line in source.text().rstrip().splitlines()]
    if not lines or not all(lines):
        raise ValueError(
            f"{names}, line {[*lines, ''].index('') + 1} is empty. It needs one name on each line, in order."
        )
    # R and pandas may number the rows, under an empty title. R quotes every name, and its own title is x.
    if re.match(r'("")?[,;]|"x"$', lines[0]) and lines[1:] and all(map(_NUMBERED.match, lines[1:])):
        lines = [_NUMBERED.sub("", line, count=1) for line in lines[1:]]
    elif lines[0] in ('"x"', '"V1"') or (len(lines) - 1 == count and word(lines[0]) in _TITLES):
        lines = lines[1:]
    if source.suffix == ".csv" or all(map(_QUOTED.fullmatch, lines)):
        lines = [next(csv.reader([line]))[0] if _QUOTED.fullmatch(line) else line for line in lines]
    return naming.distinct([naming.key(line) for line in lines])
