"""Judge columns by what they hold. Columns of items share their values, and a counter, a time or a rater does not."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csgraph

from poe.io.studies.markup import listed
from poe.io.studies.responses import CODES, NO_CHOICE, SIDES
from poe.io.tables.cells import Vocabulary, is_number
from poe.io.tables.table import Table, as_text, size_of_triangle, word

_MOST_ROWS, _MOST_COLUMNS = 5000, 300
_SHARED = 0.3  # Of each of two columns' cells, the share whose values must be in the other.
_FEWEST_TO_JUDGE = 20  # Rows.
_CODE_TITLES = (
    "",
    "label",
    "y",
    "correct",
    "flipped",
    "swapped",
)  # Under these, codes may reverse a row.
_RESPONSE_WORDS = re.compile(
    "resp|answer|choice|chosen|select|winner|key|button|click|pick|vote|eval|rank|agree"
    "|antwort|réponse|reponse|risposta"
)
# Words in a title that say that a column has this role, and those that say that it has the opposite one.
_ROLE_WORDS = {
    "left": ("left l links gauche izquierda sinistra", "right r rechts droite derecha destra"),
    "closer": (
        "closer close near nearer similar picked chosen selected winner positive pos",
        "farther further far dissimilar rejected unchosen unselected loser negative neg not other",
    ),
}


class Columns:
    """The top of a table, with its cells numbered as names."""

    def __init__(self, table: Table, n_rows: int | None = _MOST_ROWS) -> None:
        self.table, self._coded = table, dict[int, np.ndarray]()
        top = table.cells.iloc[:n_rows]
        self.vocabulary, self.places = (
            Vocabulary(replace(table, cells=top)),
            range(min(top.shape[1], _MOST_COLUMNS)),
        )

    def codes(self, place: int) -> np.ndarray:
        if place not in self._coded:
            self._coded[place] = self.vocabulary.column(place)
        return self._coded[place]

    def values(self, place: int) -> set[str]:
        used = np.unique(self.codes(place))
        return set(self.vocabulary.names[used[used > 0]])

    def title(self, place: int) -> str:
        return self.table.header[place] if self.table.header else ""

    def share(self, one: int, other: int) -> bool:
        first, second = (codes[codes > 0] for codes in (self.codes(one), self.codes(other)))
        return min(len(first), len(second)) > 0 and all(
            np.isin(own, theirs).mean() >= _SHARED
            for own, theirs in ((first, second), (second, first))
        )

    @cached_property
    def items(self) -> list[int]:
        """The largest set of columns that hold items, or none. One that repeats an item of its row is a response."""
        varied = [
            place
            for place in self.places
            if len(np.unique(self.codes(place))) > 1 and not self.is_counter(place)
        ]
        varied = [place for place in varied if not self.is_coded(place)]
        links = np.zeros((len(varied), len(varied)), dtype=bool)
        for (row, one), (column, other) in itertools.combinations(enumerate(varied[:60]), 2):
            links[row, column] = self.share(one, other)
        group = csgraph.connected_components(links, directed=False)[1]
        sets = [
            [place for place, own in zip(varied, group) if own == number]
            for number in np.unique(group)
        ]
        found = max(
            (self._without_strays(places) for places in sets),
            key=lambda places: min(len(places), 5),
            default=[],
        )
        # With few rows, stim1 may share too little to be told from what stim2 and stim3 hold.
        stems = [word(self.title(place)).rstrip("0123456789") for place in self.places]
        numbered = {
            stems[place]
            for place in found
            if stems[place] and [stems[each] for each in found].count(stems[place]) > 1
        }
        found = sorted({*found, *(place for place in self.places if stems[place] in numbered)})
        return found if len(found) > 1 else []

    def strangers(self, places: list[int]) -> list[int]:
        """Those of some columns that seem not to hold items. Few rows, or ever new items, leave that open."""
        filled = [codes[codes > 0] for codes in map(self.codes, places)]
        if min(map(len, filled)) < _FEWEST_TO_JUDGE or all(
            len(np.unique(each)) > len(each) / 2 for each in filled
        ):
            return []
        return [
            place
            for place, own in zip(places, filled)
            if (
                self.is_counter(place)
                and len(np.unique(own)) > 2 * min(len(np.unique(each)) for each in filled)
            )
            or np.isin(own, np.concatenate([each for each in filled if each is not own])).mean()
            < _SHARED / 3
            or (
                self.is_coded(place)
                and min(len(np.unique(each)) for each in filled if each is not own) > 5
            )
        ]

    def ends_in_ratings(self) -> bool:
        """For three columns: items seldom come twice in a row, but a rating equals an id as often as chance has it."""
        first, second, third = map(self.codes, range(3))
        if len(third) < _FEWEST_TO_JUDGE / 2 or not all(
            is_number(value.replace(",", ".")) for value in self.values(2)
        ):
            return False
        meetings = self._meetings(2, [0, 1])
        meets_by_chance = meetings[0] >= max(3, meetings[1] / 2, 10 * np.sum(first == second))
        return bool(
            meets_by_chance or (self.share(0, 1) and not self.share(1, 2) and not self.share(0, 2))
        )

    def is_matrix(self) -> bool:
        """Whether it is a square of numbers, perhaps with names down its side, or as many numbers as a triangle has."""
        n_rows, width = self.table.cells.shape
        has_shape = (
            size_of_triangle(n_rows * width)
            if 1 in (n_rows, width)
            else n_rows > 2 and width - n_rows in (0, 1)
        )
        return bool(has_shape) and all(
            is_number(each.replace(",", ".")) for each in self.answers(self.places[-1])
        )

    def varies_by_question(self, place: int, items: list[int]) -> bool:
        """As a response does, and a counter, a constant or a rater's block of rows does not."""
        codes = self.codes(place)[self._are_trials(items)]
        if len(self.answers(place, items)) < 2 or self.is_counter(place):
            return False
        by_chance = 1 - np.sum((np.bincount(codes) / len(codes)) ** 2)
        return len(codes) < _FEWEST_TO_JUDGE / 2 or bool(
            np.mean(codes[1:] != codes[:-1]) > by_chance / 3
        )

    def looks_like_response(self, place: int, items: list[int]) -> bool:
        """By more than its holding two values, as a column of conditions does too."""
        title, few = word(self.title(place)), 1 < len(self.values(place)) < 200
        is_titled = bool(_RESPONSE_WORDS.search(title)) and not re.search(
            "time|start|duration|rt$|^responseid$", title
        )
        is_bare_code = self.is_coded(place) and title in _CODE_TITLES
        return (is_titled and few) or self.names_some_of(place, items) or is_bare_code

    def leaning(self, place: int, role: str) -> int:
        """1 if a column's title says "left" (or "closer"), -1 if it says the opposite, and 0 if it says neither."""
        words = {
            each.casefold()
            for each in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", self.title(place))
        }
        agrees, opposes = (bool(words & set(each.split())) for each in _ROLE_WORDS[role])
        return -1 if opposes else int(agrees)

    def are_reversed(self, first: int, second: int, role: str) -> bool:
        """Whether their titles say that the second column, and not the first, is the left (or the closer) one."""
        return self.leaning(first, role) < self.leaning(second, role)

    def answers(self, place: int, items: Sequence[int] = ()) -> set[str]:
        """A column's values in the rows that have these items, less those that say that there is no answer."""
        codes = np.unique(self.codes(place)[self._are_trials(items)])
        return {value for value in self.vocabulary.names[codes] if word(value) not in NO_CHOICE}

    def first_values(self, place: int) -> list[str]:
        codes = pd.unique(self.codes(place))
        return [
            name if len(name) <= 30 else f"{name[:27]}..."
            for name in self.vocabulary.names[codes[codes > 0]]
        ]

    def is_coded(self, place: int) -> bool:
        """Whether it holds two or three codes or sides, and nothing else."""
        values = self.answers(place)
        return 1 < len(values) <= 3 and (
            values <= CODES or {word(value) for value in values} <= set(SIDES)
        )

    def is_counter(self, place: int) -> bool:
        codes = self.codes(place)
        numbers = pd.to_numeric(self.vocabulary.names, errors="coerce").astype(float)[
            codes[codes > 0]
        ]
        return len(numbers) >= 8 and np.mean(numbers[1:] == numbers[:-1] + 1) >= 0.85

    def names_one_of(self, place: int, others: list[int]) -> bool:
        """Whether it nearly always repeats one of these cells of its row, and not always the same one."""
        codes = self.codes(place)
        matches = np.reshape(
            [self.codes(other) == codes for other in others], (len(others), len(codes))
        )[:, codes > 0]
        return (
            matches.size > 0
            and matches.any(axis=0).mean() >= 0.9
            and matches.mean(axis=1).max() < 1
        )

    def names_some_of(self, place: int, others: list[int]) -> bool:
        """Whether its cells name one of their rows' items, or list some of those or of their titles."""
        if self.names_one_of(place, others):
            return True
        shown = [self.codes(other) for other in others]
        names, rows = self.vocabulary.names, np.flatnonzero(self.codes(place))[:20]
        lists = [
            {as_text(entry) for entry in listed(names[self.codes(place)[row]]) or []}
            for row in rows
        ]
        offered = [
            {*(names[codes[row]] for codes in shown), *map(self.title, others)} for row in rows
        ]
        return (
            any(len(own) > 1 for own in lists)
            and np.mean(list(map(set.issubset, lists, offered))).item() >= 0.9
        )

    def _are_trials(self, items: Sequence[int]) -> Any:
        return (
            np.all([self.codes(place) > 0 for place in items[:3]], axis=0) if items else slice(None)
        )

    def _meetings(self, place: int, others: list[int]) -> tuple[float, float]:
        """How often a column equals one of some others in its row, and how often it would by chance."""
        own = self.codes(place)
        size = max(int(self.codes(each).max()) for each in (place, *others)) + 1
        counts = np.bincount(own, minlength=size)[1:]
        by_chance = sum(
            counts @ np.bincount(self.codes(other), minlength=size)[1:] for other in others
        ) / len(own)
        return float(
            sum(np.sum((self.codes(other) == own) & (own > 0)) for other in others)
        ), float(by_chance)

    def _without_strays(self, places: list[int]) -> list[int]:
        """Less a response, and less a rater whose numbers happen to be those of items."""
        for place in places[::-1]:
            others = [other for other in places if other != place]
            if len(others) >= 3:
                (met, by_chance), codes = self._meetings(place, others), self.codes(place)
                comes_in_runs = np.mean(codes[1:] == codes[:-1]) > 0.8 and met >= max(
                    3, by_chance / 2
                )
                places = others if comes_in_runs or self.names_one_of(place, others) else places
        return places
