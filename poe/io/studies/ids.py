"""Names for ids that are whole numbers."""

from typing import Any, NamedTuple

import numpy as np

from poe.answers import naming
from poe.io.tables.names import read_names
from poe.support.advice import advice
from poe.support.checks import listing, warn

_MOST_DIGITS = 18  # More may not fit in 64 bits.


class NameList(NamedTuple):
    """The option ``names``. It is read late, since the number of ids shows if it has a title."""

    source: Any  # A list, or the path of a file.
    encoding: str | None
    first_id: int | None

    def read(self, n_expected: int) -> np.ndarray:
        return read_names(self.source, self.encoding, n_expected)

    def look_up(self, texts: np.ndarray) -> np.ndarray:
        """The name of each id."""
        words = [text for text in texts if not text.isdecimal() or len(text) > _MOST_DIGITS]
        if words:
            raise ValueError(
                "A list of names needs ids that are whole numbers, but the answers have "
                f"{listing(words)}. To name only the rows of a matrix of features, put names.txt "
                "beside it."
            )
        ids = texts.astype(np.int64)
        names = self.read(int(np.ptp(ids)) + 1)
        first_id = self._first_id(ids.min(), ids.max(), names)
        keys = np.array([naming.key(name) for name in names], dtype=object)
        return keys[ids - first_id]

    def _first_id(self, lowest: int, highest: int, names: np.ndarray) -> int:
        candidates = [0, 1] if self.first_id is None else [self.first_id]
        fitting = [
            first for first in candidates if first <= lowest and highest < first + len(names)
        ]
        span = f"The ids run from {lowest} to {highest} and there are {len(names):,} names"
        if_title = f"If {listing(names[:1])} is a title, remove it"
        if not fitting:
            raise ValueError(
                f"{span}, so some id has no name. Give one name for every id, in order."
            )
        if len(fitting) > 1:
            raise ValueError(
                f"{span}, so the first name could be id 0 or 1. {if_title}. "
                + advice("Otherwise say which with {first_id=}.")
            )
        [first_id] = fitting
        if highest == first_id + len(names) - 2:
            warn(f"{span}, so the last is not used. {if_title}: it shifts every name.")
        return first_id
