"""How a rater sees the space."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist

from poe.compute import packing
from poe.compute.arrays import Array
from poe.compute.pairs import Pairs

USUAL_LAPSE = 0.02
Raters = np.ndarray | None  # Who answered each question.


@dataclass(frozen=True)
class SharedObserver:
    """Every rater sees the same Euclidean distances, and guesses a share ``lapse`` of answers."""

    lapse: float = USUAL_LAPSE

    @property
    def is_plain(self) -> bool:
        """Whether it is no subclass, so that the joined loop can stand in for its methods."""
        return type(self) is SharedObserver

    def pack(self, points: Array) -> Array:
        """The points in the form that the other methods take."""
        return packing.packed(points)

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
        """Return a lapse for each question, if raters have lapses of their own."""
        return None

    def squared_distances(self, packed: Array, pairs: Pairs, raters: Raters = None) -> Array:
        """Return a (pairs, questions) array."""
        return pairs.squares(packed)

    def distances_between(self, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Return a (points, others) array."""
        return cdist(points, others)

    def gradients(self, points: np.ndarray, ends: np.ndarray, raters: Raters = None) -> np.ndarray:
        """Return the gradient of each squared distance in the point of its first item.

        ``ends`` holds the (questions, pairs, 2) items.
        """
        return 2 * (points.take(ends[:, :, 0], axis=0) - points.take(ends[:, :, 1], axis=0))

    def add_gradient(
        self, packed: Array, pairs: Pairs, slopes: Array, total: Array, raters: Raters = None
    ) -> None:
        """Add to ``total`` the gradient that these slopes in the squared distances give."""
        pairs.add_gradient(packed, slopes, total)


SHARED = SharedObserver()


@dataclass(frozen=True)
class DotObserver(SharedObserver):
    """Items are alike by their dot product, and the squared distance is 2 (top - x_i . x_j).

    That is the Euclidean one if each item has an axis of its own, which brings its squared length
    up to ``top``.
    """

    top: float = field(kw_only=True)

    @classmethod
    def of(cls, points: np.ndarray) -> "DotObserver":
        """With the largest squared length among the points for its top."""
        return cls(top=float(np.sum(points**2, axis=1).max()))

    def scaled(self, factor: float) -> Self:
        return replace(self, top=self.top * factor**2)

    def squared_distances(
        self, packed: np.ndarray, pairs: Pairs, raters: Raters = None
    ) -> np.ndarray:
        shortfalls = self.top - np.einsum("na,na->n", packed, packed)
        squares = super().squared_distances(packed, pairs)
        squares = squares + shortfalls[pairs.shown.T[pairs.columns]].sum(axis=1)
        return np.maximum(squares, 0)

    def add_gradient(
        self, packed: Array, pairs: Pairs, slopes: Array, total: Array, raters: Raters = None
    ) -> None:
        """It takes ``top`` for a constant."""
        super().add_gradient(packed, pairs, slopes, total)
        by_item = np.zeros(len(packed))
        pairs.add_to_ends(slopes, by_item)
        total -= 2 * by_item.astype(packed.dtype)[:, None] * packed

    def distances_between(self, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        return np.sqrt(2 * np.maximum(self.top - points @ others.T, 0))


@dataclass(frozen=True, eq=False)
class SignedObserver(SharedObserver):
    """On a scale, a pair differs by its higher level's value less its lower level's.

    That difference may be negative.
    """

    place: np.ndarray = field(kw_only=True)  # Of each item, in the order of the levels.
    offset: float = field(kw_only=True)  # Added to every difference, so that none is negative.

    def of_items(self, place: np.ndarray) -> Self:
        return replace(self, place=self.place[place])

    def scaled(self, factor: float) -> Self:
        return replace(self, offset=self.offset * factor)

    def squared_distances(
        self, packed: np.ndarray, pairs: Pairs, raters: Raters = None
    ) -> np.ndarray:
        first, second = pairs.shown.T[pairs.columns.T]
        signs = np.sign(self.place[second] - self.place[first])
        return ((packed[second, 0] - packed[first, 0]) * signs + self.offset) ** 2
