"""Judge columns by what they hold.

Columns of items share their values, and a counter, a time or a rater does not.
"""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csgraph

from poe.io.studies.markup import listed
from poe.io.studies.responses import CODES, NO_CHOICE, SIDES, are_signed
from poe.io.studies.titles import words_of
from poe.io.studies.verdicts import Split, split_of
from poe.io.tables.cells import Vocabulary, could_be_number
from poe.io.tables.table import Table, as_text, size_of_triangle, word

MOST_ROWS = 5000
_MOST_COLUMNS = 300
_MOST_TO_LINK = 60  # Columns. Every two of them are compared.
_SHARED = 0.3  # Of each of two columns' cells, the share whose values must be in the other.
_FEWEST_TO_JUDGE = 20  # Rows.
_FEWEST_TO_COUNT = 8  # Rows.
_BY_CHANCE = 1e-3  # A pattern that is less likely than this is taken to be meant.
_CLEARLY = 3  # Standard errors.
# For a role, the words in a title that stand for it, and those that stand for its opposite.
_ROLE_WORDS = {
    "left": ("left l links gauche izquierda sinistra", "right r rechts droite derecha destra"),
    "closer": (
        "closer close near nearer similar picked chosen selected winner positive pos",
        "farther further far dissimilar rejected unchosen unselected loser negative neg not other",
    ),
}


class _Meetings(NamedTuple):
    """How often a column equals one of some others in its row, and how often it would by chance."""

    seen: float
    by_chance: float

    @property
    def are_as_by_chance(self) -> bool:
        """Two items of one question would hardly ever be the same."""
        return self.seen >= max(3, self.by_chance / 2)


class Columns:
    """The top of a table, with its cells coded as names. A column is known by its place."""

    def __init__(self, table: Table, n_rows: int | None = MOST_ROWS) -> None:
        self.table = table
        self.vocabulary = Vocabulary(replace(table, cells=table.cells.iloc[:n_rows]))
        self.places = range(min(table.width, _MOST_COLUMNS))
        self._codes: dict[int, np.ndarray] = {}

    def codes(self, place: int) -> np.ndarray:
        if place not in self._codes:
            self._codes[place] = self.vocabulary.column(place)
        return self._codes[place]

    def values(self, place: int) -> set[str]:
        used = np.unique(self._filled(place))
        return set(self.vocabulary.names[used])

    def numbers(self, place: int) -> np.ndarray:
        """Of its filled cells, with NaN for any that is no number."""
        return self.as_numbers(self._filled(place))

    def as_numbers(self, codes: np.ndarray) -> np.ndarray:
        numbers: np.ndarray = pd.to_numeric(self.vocabulary.names, errors="coerce").astype(float)
        return numbers[codes]

    def answers(self, place: int, items: Sequence[int] = ()) -> set[str]:
        """A column's values in the rows that have these items, less those that mean no answer."""
        used = np.unique(self._in_trials(place, items))
        values = self.vocabulary.names[used]
        answers = {value for value in values if word(value) not in NO_CHOICE}
        # A dash among answers is none, but + and - may be all that a column holds.
        signs = {value for value in values if value and not word(value)}
        return signs if len(signs) > 1 and not answers else answers

    def split(self, place: int, items: Sequence[int]) -> Split | None:
        """A column's values in the rows that have these items, if they have two meanings or one."""
        return split_of(self.vocabulary.names[np.unique(self._in_trials(place, items))].tolist())

    def share_of(self, values: list[str], place: int, items: Sequence[int]) -> float:
        """Of the rows that have these items, the share with one of these values."""
        return float(np.isin(self.vocabulary.names[self._in_trials(place, items)], values).mean())

    def first_values(self, place: int) -> list[str]:
        """Shortened, for a message."""
        used = pd.unique(self._filled(place))
        return [
            name if len(name) <= 30 else f"{name[:27]}..." for name in self.vocabulary.names[used]
        ]

    def title(self, place: int) -> str:
        return self.table.header[place] if self.table.header else ""

    @cached_property
    def items(self) -> list[int]:
        """The largest set of columns that hold items, or none."""
        varied = [
            place
            for place in self.places
            if len(np.unique(self.codes(place))) > 1 and not self.is_counter(place)
        ]
        candidates = [place for place in varied if not self.is_coded(place)]
        groups = [self._without_strays(group) for group in self._groups_that_share(candidates)]
        largest = max(groups, key=lambda group: min(len(group), 5), default=[])
        items = self._with_numbered_fellows(largest)
        return items if len(items) > 1 else []

    def strangers(self, places: list[int]) -> list[int]:
        """Those of some columns that seem not to hold items.

        Few rows, or ever new items, leave that open.
        """
        filled = [self._filled(place) for place in places]
        n_values = [len(np.unique(codes)) for codes in filled]
        are_ever_new = all(count > len(codes) / 2 for count, codes in zip(n_values, filled))
        if min(map(len, filled)) < _FEWEST_TO_JUDGE or are_ever_new:
            return []

        def is_stranger(number: int, place: int) -> bool:
            if self.is_counter(place) and n_values[number] > 2 * min(n_values):
                return True
            of_others = np.concatenate(filled[:number] + filled[number + 1 :])
            if np.isin(filled[number], of_others).mean() < _SHARED / 3:
                return True
            return self.is_coded(place) and min(n_values[:number] + n_values[number + 1 :]) > 5

        return [place for number, place in enumerate(places) if is_stranger(number, place)]

    def ends_in_ratings(self) -> bool:
        """For three columns. Items seldom come twice in a row, but a rating may equal an id."""
        first, second, third = map(self.codes, range(3))
        if len(third) < _FEWEST_TO_JUDGE / 2 or not all(map(could_be_number, self.values(2))):
            return False
        meetings = self._meetings(2, [0, 1])
        if meetings.are_as_by_chance and meetings.seen >= 10 * np.sum(first == second):
            return True
        return self._share(0, 1) and not self._share(1, 2) and not self._share(0, 2)

    def is_matrix(self) -> bool:
        """Whether it is a square of numbers, perhaps with names down its side, or a triangle's."""
        n_rows, width = self.table.cells.shape
        if 1 in (n_rows, width):
            has_shape = size_of_triangle(n_rows * width) is not None
        else:
            has_shape = n_rows > 2 and width - n_rows in (0, 1)
        return has_shape and self.holds_numbers(self.places[-1])

    def holds_numbers(self, place: int) -> bool:
        return all(map(could_be_number, self.answers(place)))

    def varies_by_question(self, place: int, items: list[int]) -> bool:
        """As a response does, and a counter, a constant or a rater's block of rows does not."""
        codes = self._in_trials(place, items)
        if len(self.answers(place, items)) < 2 or self.is_counter(place):
            return False
        if len(codes) < _FEWEST_TO_JUDGE / 2:
            return True
        changes_by_chance = 1 - np.sum((np.bincount(codes) / len(codes)) ** 2)
        return bool(np.mean(codes[1:] != codes[:-1]) > changes_by_chance / 3)

    def is_signed(self, place: int) -> bool:
        """Whether it holds numbers of both signs, perhaps in lists."""
        cells = [(listed(cell) or []) if "[" in cell else [cell] for cell in self.answers(place)]
        return are_signed([as_text(entry) for entries in cells for entry in entries])

    def take_turns_to_lead(self, one: int, other: int) -> bool:
        """Whether each of two columns of numbers is the greater in some row."""
        first, second = self.as_numbers(np.array([self.codes(one), self.codes(other)]))
        return bool(np.any(first > second) and np.any(first < second))

    def splits_into_opposites(self, place: int, items: list[int]) -> bool:
        """Whether pairs that are the closer beside one of its two meanings are the farther beside
        the other. ``items`` are the columns of triplets or quadruplets, in order.
        """
        split = self.split(place, items)
        if split is None or len(items) not in (3, 4):
            return False
        shown = np.column_stack([self.codes(item) for item in items]).astype(np.int64)
        pairs = np.sort(shown[:, [[0, 1], [0, 2]] if len(items) == 3 else [[0, 1], [2, 3]]])
        _, pair_of = np.unique(
            pairs[..., 0] * (shown.max() + 1) + pairs[..., 1], return_inverse=True
        )
        pair_of = pair_of.reshape(-1, 2)
        cells = self.vocabulary.names[self.codes(place)]

        net_wins = []
        times_shown = []
        for values in split:
            sides = pair_of[np.isin(cells, values) & shown.all(axis=1)].T
            wins, losses = (np.bincount(side, minlength=pair_of.max() + 1) for side in sides)
            net_wins.append(wins - losses)
            times_shown.append(wins + losses)
        error = np.sqrt(np.dot(*times_shown))  # If every answer were a guess.
        return bool(np.dot(*net_wins) < -_CLEARLY * error)

    def always_repeats(self, place: int, others: list[int]) -> bool:
        """Whether it is a copy of one of these columns."""
        is_filled = self.codes(place) > 0
        return any((self.codes(other) == self.codes(place))[is_filled].all() for other in others)

    def describes(self, place: int, subject: int) -> bool:
        """Whether each value of ``subject`` always has the same one here, in many rows."""
        subjects = self.codes(subject)
        n_subjects = len(np.unique(subjects))
        n_couples = np.unique([subjects, self.codes(place)], axis=1).shape[1]
        return n_couples == n_subjects and len(subjects) - n_subjects >= _FEWEST_TO_JUDGE

    def are_reversed(self, first: int, second: int, role: str) -> bool:
        """Whether their titles give the role ("left" or "closer") to the second, not the first."""
        return self._leaning(first, role) < self._leaning(second, role)

    def is_coded(self, place: int) -> bool:
        """Whether it holds two or three codes or sides, and nothing else."""
        values = self.answers(place)
        if not 1 < len(values) <= 3:
            return False
        return values <= CODES or all(word(value) in SIDES for value in values)

    def is_counter(self, place: int) -> bool:
        """Whether its cells nearly always go up by one."""
        steps = np.diff(self.numbers(place))
        return len(steps) + 1 >= _FEWEST_TO_COUNT and bool(np.mean(steps == 1) >= 0.85)

    def numbers_the_rows(self, place: int, within: int | None) -> bool:
        """Also if it starts again, as for each value of ``within``, or rows were moved or lost."""
        numbers = self.as_numbers(self.codes(place))
        is_number = np.isfinite(numbers)
        numbers = numbers[is_number]
        if len(numbers) < _FEWEST_TO_COUNT or not np.all(numbers % 1 == 0):
            return False
        goes_up = np.diff(numbers) == 1
        starts_again = numbers[1:] == numbers.min()
        if self.is_counter(place) or (np.all(goes_up | starts_again) and goes_up.mean() > 0.7):
            return True
        # Counts often come twice. Row numbers never do, although they leave few gaps.
        groups = np.zeros_like(self.codes(place)) if within is None else self.codes(within)
        groups = groups[is_number]
        if pd.MultiIndex.from_arrays([groups, numbers]).has_duplicates:
            return False
        n_possible = np.ptp(numbers) + 1
        n_earlier = pd.Series(groups).groupby(groups).cumcount().to_numpy()
        is_dense = n_possible <= 4 * (n_earlier.max() + 1)
        return bool(is_dense and np.prod(1 - n_earlier / n_possible) < _BY_CHANCE)

    def surely_names_some_of(self, place: int, others: list[int]) -> bool:
        """Among few rows or few items, a block or a rater may be numbered like one by chance."""
        if not self.names_some_of(place, others):
            return False
        if not self.holds_numbers(place):
            return True
        n_rows = len(self._filled(place))
        chance = min(self._meetings(place, others).by_chance / n_rows, 1)
        return chance < 0.8 and chance**n_rows < _BY_CHANCE

    def names_some_of(self, place: int, others: list[int]) -> bool:
        """Whether its cells name one of their row's items, or list some of them or their titles."""
        if self._names_one_of(place, others):
            return True
        names = self.vocabulary.names
        titles = {self.title(other) for other in others}
        has_several = False
        were_offered = []
        for row in np.flatnonzero(self.codes(place))[:20]:
            entries = {as_text(entry) for entry in listed(names[self.codes(place)[row]]) or []}
            offered = {names[self.codes(other)[row]] for other in others}
            has_several |= len(entries) > 1
            were_offered.append(entries <= offered | titles)
        return has_several and bool(np.mean(were_offered) >= 0.9)

    def _names_one_of(self, place: int, others: list[int]) -> bool:
        """Whether it nearly always repeats one of these cells, and not always the same one."""
        codes = self.codes(place)
        equals = [self.codes(other) == codes for other in others]
        matches = np.reshape(equals, (len(others), len(codes)))[:, codes > 0]
        return (
            matches.size > 0
            and matches.any(axis=0).mean() >= 0.9
            and matches.mean(axis=1).max() < 1
        )

    def _filled(self, place: int) -> np.ndarray:
        codes = self.codes(place)
        filled: np.ndarray = codes[codes > 0]
        return filled

    def _in_trials(self, place: int, items: Sequence[int]) -> np.ndarray:
        """A column's codes, in the rows that show items."""
        codes = self.codes(place)
        if items:
            codes = codes[np.all([self.codes(item) > 0 for item in items[:3]], axis=0)]
        return codes

    def _share(self, one: int, other: int) -> bool:
        """Whether two columns draw on the same values."""
        first = self._filled(one)
        second = self._filled(other)
        if not len(first) or not len(second):
            return False
        return bool(
            np.isin(first, second).mean() >= _SHARED and np.isin(second, first).mean() >= _SHARED
        )

    def _groups_that_share(self, places: list[int]) -> list[list[int]]:
        links = np.zeros((len(places), len(places)), dtype=bool)
        for one, other in itertools.combinations(range(min(len(places), _MOST_TO_LINK)), 2):
            links[one, other] = self._share(places[one], places[other])
        n_groups, group_of = csgraph.connected_components(links, directed=False)
        groups: list[list[int]] = [[] for _ in range(n_groups)]
        for place, group in zip(places, group_of):
            groups[group].append(place)
        return groups

    def _with_numbered_fellows(self, items: list[int]) -> list[int]:
        """With few rows, stim1 may share too little with stim2 and stim3 to be found by that."""
        stems = [word(self.title(place)).rstrip("0123456789") for place in self.places]
        n_with_stem = Counter(stems[place] for place in items if stems[place])
        return [place for place in self.places if place in items or n_with_stem[stems[place]] > 1]

    def _without_strays(self, places: list[int]) -> list[int]:
        """Less a response, which repeats an item of its row, and a rater numbered like an item."""
        for place in places[::-1]:
            others = [other for other in places if other != place]
            if len(others) < 3:
                continue
            codes = self.codes(place)
            comes_in_runs = np.mean(codes[1:] == codes[:-1]) > 0.8
            is_rater = comes_in_runs and self._meetings(place, others).are_as_by_chance
            if is_rater or self._names_one_of(place, others):
                places = others
        return places

    def _meetings(self, place: int, others: list[int]) -> _Meetings:
        codes = self.codes(place)
        n_codes = max(int(self.codes(column).max()) for column in (place, *others)) + 1

        def counts(column: int) -> np.ndarray:
            return np.bincount(self.codes(column), minlength=n_codes)[1:]

        seen = sum(np.sum((self.codes(other) == codes) & (codes > 0)) for other in others)
        by_chance = sum(counts(place) @ counts(other) for other in others) / len(codes)
        return _Meetings(float(seen), float(by_chance))

    def _leaning(self, place: int, role: str) -> int:
        """1 if a column's title stands for the role, -1 if for its opposite, and otherwise 0."""
        words = words_of(self.title(place))
        agreeing, opposing = _ROLE_WORDS[role]
        if words.intersection(opposing.split()):
            return -1
        return 1 if words.intersection(agreeing.split()) else 0
