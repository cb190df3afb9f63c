"""Names for ids that are whole numbers."""

import os
import unicodedata
from typing import Any, NamedTuple

import numpy as np

from poe.answers import naming
from poe.io.tables.names import read_list, read_names, starts_a_series
from poe.support.advice import advice
from poe.support.checks import listing

_MOST_DIGITS = 18  # More may not fit in 64 bits.
_LONG_LIST = 100  # A title would hardly come before so many names in the alphabet.
_ENOUGH_FOR_ORDER = 10  # Names. Further down, programs sort punctuation in different ways.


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
        start = min(ids.min(), 1) if self.first_id is None else self.first_id
        listed = read_list(self.source, self.encoding, int(ids.max() - start) + 1)
        keys = np.array([naming.key(name) for name in listed.names], dtype=object)
        if listed.ids is not None:
            return keys[self._positions(ids, listed.ids)]
        first_id = self._first_id(ids.min(), ids.max(), listed.names, had_title=listed.had_title)
        return keys[ids - first_id]

    def _positions(self, ids: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Among the ids of a table of names. A first id renumbers those."""
        if self.first_id is not None:
            known = known - known[0] + self.first_id
        unnamed = np.setdiff1d(ids, known)
        if not len(unnamed):
            return np.searchsorted(known, ids)
        remedy = "Give one name for every id."
        if np.isin(ids - ids.min(), known - known[0]).all():
            remedy = advice(
                "If the answers only count from another number, give {first_id}.",
                first_id=int(ids.min()),
            )
        raise ValueError(
            f"{self.source} has no name for the id {listing(unnamed.tolist())}. Its ids run from "
            f"{known[0]} to {known[-1]}. " + remedy
        )

    def _first_id(self, lowest: int, highest: int, names: np.ndarray, *, had_title: bool) -> int:
        candidates = [0, 1] if self.first_id is None else [self.first_id]
        fitting = [
            first for first in candidates if first <= lowest and highest < first + len(names)
        ]
        span = f"The ids run from {lowest} to {highest} and there are {len(names):,} names"
        if not fitting:
            raise ValueError(
                f"{span}, so some id has no name. Give one name for every id, in order."
            )
        if self.first_id is None:
            self._refuse_comments(names, int(highest - min(lowest, 1)) + 1, span)
        first_id = fitting[0]
        first = listing(names[:1])
        if len(fitting) > 1:
            raise ValueError(
                f"{span}, so the first name could be id 0 or 1. If {first} is a title, remove it. "
                + advice("Otherwise say which with {first_id=}.")
            )
        n_unused = first_id + len(names) - 1 - highest
        if self.first_id is None and not had_title and self._may_have_title(names, n_unused):
            raise ValueError(
                f"{span}, so {first} may be a title, which would shift every name. "
                + advice("If it is, give {first_id}. ", first_id=first_id - 1)
                + advice("If it is the first item, give {first_id}.", first_id=first_id)
            )
        return first_id

    def _refuse_comments(self, names: np.ndarray, n_needed: int, span: str) -> None:
        """Lines such as #birds may be comments, if there are just so many names too many."""
        marked = [name for name in map(str, names[:-1]) if name.startswith("#")]
        is_file = isinstance(self.source, str | os.PathLike)
        if is_file and set(marked) - {names[0]} and len(names) - len(marked) == n_needed:
            raise ValueError(
                f"{span}, so {listing(marked)} may be no names, which would shift the others. "
                "Remove such a line, or write a comment as '# text'. "
                + advice("If every line is a name, give the first one's id with {first_id=}.")
            )

    def _may_have_title(self, names: np.ndarray, n_unused: int) -> bool:
        """A title looks just like a last name that is not used."""
        if not n_unused or names.dtype != object or starts_a_series(names[:2].tolist()):
            return False
        if n_unused == 1:
            return len(names) < _LONG_LIST or not _start_in_order(names)
        # The study asks about only a part of the names.
        return isinstance(self.source, str | os.PathLike) and not _start_in_order(names)


def _start_in_order(names: np.ndarray) -> bool:
    """Whether the first name has its place in the alphabet, and the look of the next ones."""
    first, *others = (str(name) for name in names[:_ENOUGH_FOR_ORDER])
    top = [name.casefold() for name in (first, *others)]
    starts_alike = unicodedata.category(first[0]) == unicodedata.category(others[0][0])
    is_lone_phrase = " " in first and not any(" " in str(name) for name in names[1:])
    return top == sorted(top) and starts_alike and not is_lone_phrase
