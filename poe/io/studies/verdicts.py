"""The values with which a column may say whether each row holds as written."""

from collections.abc import Collection
from typing import NamedTuple

from poe.io.studies.responses import CODES, NO_CHOICE, SIDES, UNANSWERED
from poe.io.studies.titles import truth_that_reverses
from poe.io.tables.table import word

_TRUTHS = {
    **dict.fromkeys(["1", "+1", "+", "true", "t", "yes", "y", "x", "*", "✓"], True),
    **dict.fromkeys(["0", "-1", "-", "−1", "−", "false", "f", "no", "n"], False),
}
_OPPOSITES = [{"a", "b"}, {"first", "second"}, {"closer", "farther"}]
_OPPOSITES += [{"pos", "neg"}, {"positive", "negative"}]


class Split(NamedTuple):
    """A column's values as two groups, each of one meaning. The second may be empty."""

    first: list[str]
    second: list[str]

    @property
    def is_verdict(self) -> bool:
        """Whether they look like a yes and a no, or like two orders such as AB and BA."""
        values = self.first + self.second
        marks = [value for value in values if not _is_blank(value)]
        words = set(map(word, marks))
        are_codes = set(marks) <= CODES or words <= set(SIDES) or words == {""}
        are_mirrored = len(marks) == 2 and marks[0] == marks[1][::-1]
        are_truths = all(truth_of(mark) is not None for mark in marks)
        names_reversal = any(map(truth_that_reverses, marks))
        return are_codes or are_mirrored or are_truths or names_reversal or words in _OPPOSITES


def truth_of(value: str) -> bool | None:
    return _TRUTHS.get(value.casefold())


def split_of(values: Collection[str]) -> Split | None:
    """None if they have more than two meanings, or none. "TRUE" and "yes" have the same.

    A blank is no answer beside two meanings. Beside one, it is the other.
    """
    blanks = sorted(filter(_is_blank, values))
    marks = [value for value in values if not word(value) or word(value) not in NO_CHOICE]
    marks = sorted(set(marks) - {""}, key=lambda mark: (mark == "+", mark), reverse=True)
    if len(worded := list(filter(word, marks))) > 1:
        marks = worded  # A dash among answers is none.
    meanings: dict[bool | str, list[str]] = {}
    # Two numbers, such as 0 and -1, never mean the same.
    n_numbers = sum(word(mark).isdecimal() for mark in marks)
    is_by_truth = n_numbers <= len({truth_of(mark) for mark in marks} - {None})
    for mark in marks:
        truth = truth_of(mark) if is_by_truth else None
        meanings.setdefault(mark if truth is None else truth, []).append(mark)
    groups = list(meanings.values())
    if len(groups) == 1:
        return Split(groups[0], blanks)
    return Split(*groups) if len(groups) == 2 else None


def _is_blank(value: str) -> bool:
    """Also NA and the like, as programs write a blank."""
    return not value or (bool(word(value)) and NO_CHOICE.get(word(value)) == UNANSWERED)
