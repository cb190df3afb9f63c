"""Judge columns by what they hold. Columns of items share their values, and a counter, a time or a rater does not."""

import itertools
import re
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csgraph

from poe.studies.lists import listed
from poe.studies.responses import CODES, NO_CHOICE, SIDES
from poe.tables.cells import Vocabulary, is_number
from poe.tables.table import Table, as_text, word

_MOST_ROWS, _MOST_COLUMNS = 5000, 300
_SHARED = 0.3  # Of each of two columns' cells, the share whose values must be in the other.
_FEWEST_TO_JUDGE = 20  # Rows.
_RESPONSE_WORDS = re.compile(
    "resp|answer|choice|chosen|select|winner|key|button|click|pick|vote|eval|rank|antwort|réponse|reponse|risposta"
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
        self.vocabulary, self.places = Vocabulary(replace(table, cells=top)), range(min(top.shape[1], _MOST_COLUMNS))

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
            np.isin(own, theirs).mean() >= _SHARED for own, theirs in ((first, second), (second, first))
        )

    @cached_property
    def items(self) -> list[int]:
        """The largest set of columns that hold items, or none. One that repeats an item of its row is a response."""
        varied = [
            place for place in self.places if len(np.unique(self.codes(place))) > 1 and not self.is_counter(place)
        ]
        varied = [place for place in varied if not self.is_coded(place)]
        links = np.zeros((len(varied), len(varied)), dtype=bool)
        for (row, one), (column, other) in itertools.combinations(enumerate(varied[:60]), 2):
            links[row, column] = self.share(one, other)
        group = csgraph.connected_components(links, directed=False)[1]
        sets = [[place for place, own in zip(varied, group) if own == number] for number in np.unique(group)]
        found = max(
            (self._without_strays(places) for places in sets), key=lambda places: min(len(places), 5), default=[]
        )
        # With few rows, stim1 may share too little to be told from what stim2 and stim3 hold.
        stems = [word(self.title(place)).rstrip("0123456789") for place in self.places]
        numbered = {
            stems[place] for place in found if stems[place] and [stems[each] for each in found].count(stems[place]) > 1
        }
        found = sorted({*found, *(place for place in self.places if stems[place] in numbered)})
        return found if len(found) > 1 else []

    def strangers(self, places: list[int]) -> list[int]:
        """Those of some columns that seem not to hold items. Few rows, or ever new items, leave that open."""
        filled = [codes[codes > 0] for codes in map(self.codes, places)]
        if min(map(len, filled)) < _FEWEST_TO_JUDGE or all(len(np.unique(each)) > len(each) / 2 for each in filled):
            return []
        return [
            place
            for place, own in zip(places, filled)
            if (self.is_counter(place) and len(np.unique(own)) > 2 * min(len(np.unique(each)) for each in filled))
            or np.isin(own, np.concatenate([each for each in filled if each is not own])).mean() < _SHARED / 3
            or (self.is_coded(place) and min(len(np.unique(each)) for each in filled if each is not own) > 5)
        ]

    def ends_in_ratings(self) -> bool:
        """For three columns: items seldom come twice in a row, but a rating equals an id as often as chance has it."""
        first, second, third = map(self.codes, range(3))
        if len(third) < _FEWEST_TO_JUDGE / 2 or not all(is_number(value.replace(",", ".")) for value in self.values(2)):
            return False
        meetings = self._meetings(2, [0, 1])
        meets_by_chance = meetings[0] >= max(3, meetings[1] / 2, 10 * np.sum(first == second))
        return bool(meets_by_chance or (self.share(0, 1) and not self.share(1, 2) and not self.share(0, 2)))

    def responses(self, items: list[int]) -> list[int]:
        """The other columns that could hold the answer, the likeliest first."""
        scores = {
            place: 4 * (self.names_one_of(place, items) or self._lists_some_of(place, items))
            + 2 * self._is_titled_a_response(place) * (1 < len(self.values(place)) < 200)
            + self.is_coded(place)
            + 0.5 * (1 < len(self.answers(place)) <= 3)
            for place in self.places
            if place not in items and not self._are_times(place)
        }
        return sorted((place for place in scores if scores[place] >= 1), key=lambda place: (-scores[place], -place))

    def looks_like_response(self, place: int, items: list[int]) -> bool:
        """By more than its holding two values, as a column of conditions does too."""
        names_items = self.names_one_of(place, items) or self._lists_some_of(place, items)
        return self._is_titled_a_response(place) or names_items or (self.is_coded(place) and not self.title(place))

    def numbered_like(self, place: int) -> list[int]:
        """The other columns whose titles differ from this one's only by a number, as rank2 does from rank1."""
        stems = [word(self.title(each)).rstrip("0123456789") for each in self.places]
        return [each for each in self.places if each != place and stems[place] and stems[each] == stems[place]]

    def leaning(self, place: int, role: str) -> int:
        """1 if a column's title says "left" (or "closer"), -1 if it says the opposite, and 0 if it says neither."""
        words = {each.casefold() for each in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", self.title(place))}
        agrees, opposes = (bool(words & set(each.split())) for each in _ROLE_WORDS[role])
        return -1 if opposes else int(agrees)

    def are_reversed(self, first: int, second: int, role: str) -> bool:
        """Whether their titles say that the second column, and not the first, is the left (or the closer) one."""
        return self.leaning(first, role) < self.leaning(second, role)

    def answers(self, place: int) -> set[str]:
        """A column's values, less those that say that there is no answer."""
        return {value for value in self.values(place) if word(value) not in NO_CHOICE}

    def is_coded(self, place: int) -> bool:
        """Whether it holds two or three codes or sides, and nothing else."""
        values = self.answers(place)
        return 1 < len(values) <= 3 and (values <= CODES or {word(value) for value in values} <= set(SIDES))

    def is_counter(self, place: int) -> bool:
        codes = self.codes(place)
        numbers = pd.to_numeric(self.vocabulary.names, errors="coerce").astype(float)[codes[codes > 0]]
        return len(numbers) >= 8 and np.mean(numbers[1:] == numbers[:-1] + 1) >= 0.85

    def names_one_of(self, place: int, others: list[int]) -> bool:
        """Whether it nearly always repeats one of these cells of its row, and not always the same one."""
        codes = self.codes(place)
        matches = np.reshape([self.codes(other) == codes for other in others], (len(others), len(codes)))[:, codes > 0]
        return matches.size > 0 and matches.any(axis=0).mean() >= 0.9 and matches.mean(axis=1).max() < 1

    def _is_titled_a_response(self, place: int) -> bool:
        title = word(self.title(place))
        return bool(_RESPONSE_WORDS.search(title)) and title != "responseid"

    def _lists_some_of(self, place: int, others: list[int]) -> bool:
        """Whether its cells are lists of their rows' items."""
        names, rows = self.vocabulary.names, np.flatnonzero(self.codes(place))[:20]
        lists = [{as_text(entry) for entry in listed(names[self.codes(place)[row]]) or []} for row in rows]
        offered = [{names[self.codes(other)[row]] for other in others} for row in rows]
        return any(len(own) > 1 for own in lists) and np.mean(list(map(set.issubset, lists, offered))).item() >= 0.9

    def _are_times(self, place: int) -> bool:
        title = self.title(place)
        is_timing = any(each in word(title) for each in ("time", "start", "duration"))
        return is_timing or (word(title).endswith("rt") and all(map(is_number, self.answers(place))))

    def _meetings(self, place: int, others: list[int]) -> tuple[float, float]:
        """How often a column equals one of some others in its row, and how often it would by chance."""
        own = self.codes(place)
        size = max(int(self.codes(each).max()) for each in (place, *others)) + 1
        counts = np.bincount(own, minlength=size)[1:]
        by_chance = sum(counts @ np.bincount(self.codes(other), minlength=size)[1:] for other in others) / len(own)
        return float(sum(np.sum((self.codes(other) == own) & (own > 0)) for other in others)), float(by_chance)

    def _without_strays(self, places: list[int]) -> list[int]:
        """Less a response, and less a rater whose numbers happen to be those of items."""
        for place in places[::-1]:
            others = [other for other in places if other != place]
            if len(others) >= 3:
                (met, by_chance), codes = self._meetings(place, others), self.codes(place)
                comes_in_runs = np.mean(codes[1:] == codes[:-1]) > 0.8 and met >= max(3, by_chance / 2)
                places = others if comes_in_runs or self.names_one_of(place, others) else places
        return places
