"""How a rater sees the space."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from poe.model import loops

USUAL_LAPSE = 0.02
Raters = np.ndarray | None  # Who answered each question.


@dataclass(frozen=True)
class SharedObserver:
    """Every rater sees the same Euclidean distances, and guesses on a share ``lapse`` of the questions."""

    lapse: float = USUAL_LAPSE

    @property
    def is_plain(self) -> bool:
        """Whether its distances and lapse are just these, so that the joined loop can stand in for its methods."""
        return type(self) is SharedObserver

    def pack(self, points: np.ndarray) -> np.ndarray:
        """The points in the form that the other methods take: padded with axes of zeros to fill whole registers."""
        return loops.padded(np.require(points, requirements=["C", "W"]))

    def facing(self, raters: Raters) -> "SharedObserver":
        """The observer for questions that these raters answered."""
        return self

    def of_items(self, place: np.ndarray) -> Self:
        """The observer for another list of items, which have these places in its own."""
        return self

    def scaled(self, factor: float) -> Self:
        """The observer for the points times a factor."""
        return self

    def lapse_of(self, raters: Raters) -> np.ndarray | None:
        """For each question, if raters have lapses of their own."""
        return None

    def squared_distances(
        self, packed: np.ndarray, shown: np.ndarray, pairs: np.ndarray, raters: Raters = None
    ) -> np.ndarray:
        """(pairs, questions), for the items ``shown`` in each question and the columns that make each pair."""
        squares = np.empty((len(pairs), len(shown)), dtype=packed.dtype)
        loops.measure(packed, as_read_only(shown), pairs, squares)
        return squares

    def distances_between(self, some: np.ndarray, others: np.ndarray) -> np.ndarray:
        """(some, others)"""
        return cdist(some, others)

    def gradients(self, points: np.ndarray, ends: np.ndarray, raters: Raters = None) -> np.ndarray:
        """For (questions, pairs, 2) items, the gradient of each squared distance in the place of its first item."""
        return 2 * (points.take(ends[:, :, 0], axis=0) - points.take(ends[:, :, 1], axis=0))

    def add_gradient(
        self,
        packed: np.ndarray,
        shown: np.ndarray,
        pairs: np.ndarray,
        slopes: np.ndarray,
        total: np.ndarray,
        raters: Raters = None,
    ) -> None:
        """Add to ``total`` the gradient of a function that has these slopes in the squared distances."""
        loops.spread(packed, as_read_only(shown), pairs, slopes, total)


SHARED = SharedObserver()


@dataclass(frozen=True)
class DotObserver(SharedObserver):
    """Items are alike by their dot product, and the squared distance is 2 (top - x_i . x_j).

    That is the Euclidean one if each item has an axis of its own, which brings its squared length up to ``top``.
    """

    top: float = field(kw_only=True)

    @classmethod
    def of(cls, points: np.ndarray) -> "DotObserver":
        """With the largest squared length among the points for its top."""
        return cls(top=float(np.sum(points**2, axis=1).max()))

    def scaled(self, factor: float) -> Self:
        return replace(self, top=self.top * factor**2)

    def squared_distances(
        self, packed: np.ndarray, shown: np.ndarray, pairs: np.ndarray, raters: Raters = None
    ) -> np.ndarray:
        own = self.top - np.einsum("na,na->n", packed, packed)
        return np.maximum(super().squared_distances(packed, shown, pairs) + own[shown.T[pairs]].sum(axis=1), 0)

    def add_gradient(
        self,
        packed: np.ndarray,
        shown: np.ndarray,
        pairs: np.ndarray,
        slopes: np.ndarray,
        total: np.ndarray,
        raters: Raters = None,
    ) -> None:
        """It takes ``top`` for a constant."""
        super().add_gradient(packed, shown, pairs, slopes, total)
        by_item = sum(np.bincount(shown.T[end].ravel(), slopes.ravel(), len(packed)) for end in pairs.T)
        total -= 2 * np.asarray(by_item, dtype=packed.dtype)[:, None] * packed

    def distances_between(self, some: np.ndarray, others: np.ndarray) -> np.ndarray:
        return np.sqrt(2 * np.maximum(self.top - some @ others.T, 0))


@dataclass(frozen=True, eq=False)
class SignedObserver(SharedObserver):
    """On a scale, a pair differs by its higher level's value less its lower level's, which may be negative."""

    place: np.ndarray = field(kw_only=True)  # Of each item, in the order of the levels.
    offset: float = field(kw_only=True)  # Added to every difference, so that none is negative.

    def of_items(self, place: np.ndarray) -> Self:
        return replace(self, place=self.place[place])

    def scaled(self, factor: float) -> Self:
        return replace(self, offset=self.offset * factor)

    def squared_distances(
        self, packed: np.ndarray, shown: np.ndarray, pairs: np.ndarray, raters: Raters = None
    ) -> np.ndarray:
        first, second = shown.T[pairs.T]
        signs = np.sign(self.place[second] - self.place[first])
        return ((packed[second, 0] - packed[first, 0]) * signs + self.offset) ** 2


def as_read_only(values: np.ndarray) -> np.ndarray:
    """One type of array, so one compilation."""
    view = np.ascontiguousarray(values, dtype=np.int32).view()
    view.flags.writeable = False
    return view
