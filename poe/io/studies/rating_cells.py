"""Cells as ratings, and what a coding says of them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from poe.answers.naming import key
from poe.io.studies.responses import NO_CHOICE
from poe.io.tables import cells
from poe.io.tables.table import Table, as_text, word
from poe.support.advice import advice, worded

Coding = Mapping[Any, str] | str | None
IS_RATING = "rating"
NO_RATING = "unanswered"
DIAGONAL = "diagonal"  # In a coding, it stands for a matrix's diagonal.
_INFINITY = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)


@dataclass(frozen=True)
class RatingCoding:
    """The values that the user has said are ratings, or are none."""

    stated: Mapping[Any, str]

    @classmethod
    def of(cls, coding: Coding) -> "RatingCoding":
        meanings = {IS_RATING, NO_RATING, "undecided"}
        if isinstance(coding, str) or not set((coding or {}).values()) <= meanings:
            raise ValueError(
                advice("For ratings, {coding} can only say whether a value is a rating, as in ")
                + worded("{-1: 'unanswered', 99: 'rating'}.", "-1=unanswered,99=rating.")
            )
        return cls(coding or {})

    def meaning(self, value: Any) -> str | None:
        """IS_RATING or NO_RATING, if that was stated."""
        for code, meaning in self.stated.items():
            if _value_of(code) == _value_of(value):
                return IS_RATING if meaning == IS_RATING else NO_RATING
        return None

    def remedy(self, values: Iterable[Any], meaning: str) -> str:
        """The option that says this of the values, and keeps what was stated before."""
        coding = {str(code): said for code, said in self.stated.items()}
        return advice("{coding}", coding=coding | dict.fromkeys(values, meaning))

    def is_absent(self, text: str) -> bool:
        return word(text) in NO_CHOICE or self.meaning(text) == NO_RATING

    def is_word(self, text: str) -> bool:
        """Whether a cell is neither a number nor a mark for a missing one."""
        return isinstance(_value_of(text), str) and not self.is_absent(text)


def read_ratings(table: Table, place: int, rows: np.ndarray, coding: RatingCoding) -> np.ndarray:
    """A column's chosen rows as finite numbers, with NaN where there is no rating."""
    positions, values = cells.distinct_cells(table.cells[place].iloc[rows])
    texts = [as_text(value) for value in values]
    # A missing cell has the position -1.
    is_rated = np.array([*(not coding.is_absent(text) for text in texts), False])[positions]
    ratings = np.full(len(rows), np.nan)
    ratings[is_rated] = cells.numbers(table, place, rows[is_rated], strict=False)
    is_finite = np.isfinite(ratings)
    ratings[is_finite] = cells.numbers(table, place, rows[is_finite])

    for position in np.unique(positions[is_rated & ~is_finite]):
        text = texts[position]
        is_infinite = _INFINITY.fullmatch(text) is not None
        if is_infinite and coding.meaning(text) == IS_RATING:
            ratings[positions == position] = np.nan_to_num(float(text))  # Only order matters.
            continue
        problem = "is not a number. If it means that there is no rating, give "
        problem += coding.remedy([text], NO_RATING)
        if is_infinite:
            problem += ". If it is the end of the scale, give " + coding.remedy([text], IS_RATING)
        cells.refuse(table, place, rows, positions == position, problem)
    return ratings


def _value_of(cell: Any) -> float | str:
    """So that -1, "-1.00" and "-1,0" are one value."""
    text = key(cell).replace("−", "-")
    if cells.could_be_number(text) or _INFINITY.fullmatch(text):
        return float(text.replace(",", "."))
    return text.casefold()
