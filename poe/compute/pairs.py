"""The pair operator: the two products on which every solver spends its time.

For a fixed list of pairs (i, j) they are the squared distances |x_i - x_j|^2, and Lap X, whose row i is the sum over
that item's pairs of weight (x_i - x_j). If the weights are a loss's slopes in the squared distances, then 2 Lap X is
its gradient. This file has them in compiled loops, and torch_pairs.py has them in torch.

Both add in an order that the list alone fixes, so one seed gives one result on a device.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from poe.compute import loops, packing
from poe.compute.arrays import Array, is_on_host
from poe.compute.primitives import AHEAD, LANES
from poe.compute.slices import by_slices, is_small, mapped
from poe.compute.workers import N_CHUNKS, run_chunks

Product = Callable[[Array], Array]
BOTH_ENDS = np.array([[0, 1]], dtype=np.int32)  # The columns of a plain list of pairs.
_WORTH_AN_INDEX, _MANY_PAIRS = 100_000, 400_000  # Pairs: for a product, and for a plain sum.


class Pairs(Protocol):
    """The pairs of some questions. A value for each is a (pairs, questions) array, and a pair may be repeated.

    Attributes
    ----------
    shown : (questions, items shown) positions among the items
    columns : (pairs, 2)
        Which of the items shown make each pair of a question.
    """

    shown: Array
    columns: np.ndarray

    def squares(self, points: Array) -> Array:
        """The squared distances."""

    def exact_squares(self, points: Array) -> Array:
        """The same, by a way that suits any map, so that a GPU need not be asked how wide this one is."""

    def along(self, points: Array, direction: Array) -> tuple[Array, Array]:
        """The coefficients of t and of t^2 in the squared distances of ``points + t direction``."""

    def laplacian(self, weights: Array) -> Product:
        """X -> Lap X, for a matrix or a vector in the precision of the weights."""

    def add_gradient(self, packed: Array, slopes: Array, total: Array) -> None:
        """Add 2 Lap X to a total of the same shape, within the caller's own thread."""

    def add_to_ends(self, values: Array, total: Array) -> None:
        """Add each pair's value to the totals of both its items."""

    def end_products(self, factors: Array) -> Array:
        """For each pair, the product of its two items' factors."""


class _Neighbours(NamedTuple):
    """Each pair twice, in the order of the items: the item at its other end, and its own place in the list."""

    starts: np.ndarray
    items: np.ndarray
    pairs: np.ndarray
    chunks: list[slice]  # Of the items, with about equal numbers of pairs.


class CompiledPairs:
    """Pairs on the host, on every core."""

    def __init__(self, shown: np.ndarray, columns: np.ndarray, n_items: int) -> None:
        self.shown, self.columns, self.n_items = as_read_only(shown), columns, n_items
        self._shape, self._size = (len(columns), len(shown)), len(columns) * len(shown)

    def squares(self, points: np.ndarray) -> np.ndarray:
        packed, squares = packing.packed(points), np.empty(self._shape, dtype=points.dtype)
        if is_small(squares, _cost(packed)):
            loops.measure(packed, self.shown, self.columns, squares)
            return squares
        for pair, own in enumerate(squares):
            ends = self.columns[pair : pair + 1]
            work = lambda part, shown, ends=ends: loops.measure(packed, shown, ends, part[None])  # noqa: E731
            by_slices(work, own, self.shown, cost=_cost(packed))
        return squares

    exact_squares = squares

    def along(self, points: np.ndarray, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        X, V = packing.packed(points, LANES), packing.packed(direction, LANES)
        linear, square = np.empty((2, *self._shape), dtype=points.dtype)
        for pair, (first, second) in enumerate(self.columns.tolist()):
            work = lambda a, b, shown, i=first, j=second: loops.follow(X, V, shown, i, j, a, b)  # noqa: E731
            by_slices(work, linear[pair], square[pair], self.shown, cost=2 * _cost(X))
        return linear, square

    def laplacian(self, weights: np.ndarray) -> Product:
        """A short list is not worth an index by item, so each of its pairs adds to both its ends."""
        if self._size >= _WORTH_AN_INDEX:
            return self._by_item(weights.reshape(-1))
        halves = weights.reshape(self._shape) / 2

        def times(points: np.ndarray) -> np.ndarray:
            matrix = points[:, None] if points.ndim == 1 else points
            packed = packing.packed(matrix)
            total = packing.zeros_like(packed)
            self.add_gradient(packed, halves, total)
            return total[:, 0] if points.ndim == 1 else total[:, : points.shape[1]]

        return times

    def add_gradient(self, packed: np.ndarray, slopes: np.ndarray, total: np.ndarray) -> None:
        loops.spread(packed, self.shown, self.columns, slopes, total)

    def add_to_ends(self, values: np.ndarray, total: np.ndarray) -> None:
        loops.add_to_ends(self.shown, self.columns, values.reshape(self._shape), total)

    def end_products(self, factors: np.ndarray) -> np.ndarray:
        products = np.empty(self._shape, dtype=factors.dtype)
        loops.multiply_ends(self.shown, self.columns, factors, products)
        return products

    def _by_item(self, weights: np.ndarray) -> Product:
        """It visits each pair from both ends, so that a thread writes only to its own items."""
        starts, neighbours, pairs, chunks = self._neighbours
        entries = gathered(weights, pairs)

        def times(points: np.ndarray) -> np.ndarray:
            if points.ndim == 1:
                loop, packed, total = (
                    loops.pull_on_line,
                    np.ascontiguousarray(points),
                    np.empty_like(points),
                )
            else:
                loop, packed = loops.pull_on_items, packing.packed(points, LANES)
                total = packing.empty_like(packed)

            def of_chunk(number: int) -> None:
                first, last = chunks[number].start, chunks[number].stop
                loop(packed, first, starts[first : last + 1], neighbours, entries, total)

            run_chunks(of_chunk, len(chunks))
            return total if points.ndim == 1 else total[:, : points.shape[1]]

        return times

    @cached_property
    def _neighbours(self) -> _Neighbours:
        ends = self.shown.T[self.columns.T].reshape(2, -1)
        order, items = _by_owner(ends.ravel())
        starts = np.searchsorted(items, np.arange(self.n_items + 1, dtype=items.dtype))
        others = gathered(ends[::-1].ravel(), order)
        chunks = _even_runs(items, self.n_items)
        return _Neighbours(
            starts,
            np.pad(others, (0, AHEAD)),
            mapped(lambda some: some % self._size, order),
            chunks,
        )


class CompiledTally:
    """Sums values by their owners, for a fixed list of owners."""

    def __init__(self, owners: np.ndarray, n_owners: int) -> None:
        self.owners, self.n_owners = as_read_only(owners), n_owners

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if len(values) < _MANY_PAIRS:
            total = np.zeros(self.n_owners, dtype=values.dtype)
            loops.add_to_owners(self.owners, np.ascontiguousarray(values), total)
            return total
        order, owners, chunks = self._sorted
        in_order, total = gathered(values, order), np.empty(self.n_owners, dtype=values.dtype)

        def of_chunk(number: int) -> None:
            own, entries = chunks[number]
            total[own] = 0
            loops.add_to_owners(owners[entries], in_order[entries], total)

        run_chunks(of_chunk, len(chunks))
        return total

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray, list[tuple[slice, slice]]]:
        """The order of the entries by owner, their owners in that order, and runs of owners with their entries."""
        order, owners = _by_owner(self.owners)
        runs = _even_runs(owners, self.n_owners)
        chunks = [
            (run, slice(*np.searchsorted(owners, np.array([run.start, run.stop], np.int32))))
            for run in runs
        ]
        return order, as_read_only(owners), chunks


def gathered(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """``values[places]``, for vectors."""
    values, result = np.ascontiguousarray(values), np.empty(len(places), dtype=values.dtype)
    by_slices(
        lambda some, part: loops.gather(values, some, part), as_read_only(places), result, cost=4
    )
    return result


def gaps_between(values: Array, first: Array, second: Array) -> Array:
    """``values[first] - values[second]``, for vectors."""
    if not is_on_host(values):
        return values.index_select(0, first) - values.index_select(0, second)
    values, result = np.ascontiguousarray(values), np.empty(len(first), dtype=values.dtype)
    by_slices(lambda *parts: loops.gather_gaps(values, *parts), first, second, result, cost=2)
    return result


def as_read_only(values: np.ndarray) -> np.ndarray:
    """Positions as one type of array, so that a loop over them is compiled once."""
    if values.dtype == np.int32 and values.flags.c_contiguous and not values.flags.writeable:
        return values
    view = np.ascontiguousarray(values, dtype=np.int32).view()
    view.flags.writeable = False
    return view


def _cost(packed: np.ndarray) -> float:
    """Of one pair's distance, in plain passes over a vector."""
    return 2 + packed.shape[1] / 8


def _by_owner(owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A stable order of the entries by their owners, and the owners in that order. A plain sort is the quickest."""
    keys = np.arange(len(owners), dtype=np.int64)
    by_slices(lambda own, some: np.add(own, some.astype(np.int64) << 32, out=own), keys, owners)
    keys.sort()
    return mapped(lambda some: some.astype(np.int32), keys), mapped(
        lambda some: (some >> 32).astype(np.int32), keys
    )


def _even_runs(owners: np.ndarray, n_owners: int) -> list[slice]:
    """From the entries' sorted owners, runs of owners with about equal numbers of entries. A hub is never cut."""
    count = 2 * N_CHUNKS if len(owners) >= 2 * _MANY_PAIRS else 4
    cuts = owners[np.arange(1, count) * len(owners) // count].tolist()
    return [slice(first, last) for first, last in pairwise([0, *cuts, n_owners])]
