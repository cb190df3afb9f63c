"""The pair operator: the two products on which every solver spends its time.

For a fixed list of pairs (i, j) they are the squared distances |x_i - x_j|^2, and Lap X, whose row
i is the sum over that item's pairs of weight (x_i - x_j). If the weights are a loss's slopes in the
squared distances, then 2 Lap X is its gradient. This file has them in compiled loops, and
torch_pairs.py has them in torch.

Both add in an order that the list alone fixes, so one seed gives one result on a device.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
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
_WORTH_AN_INDEX = 100_000  # Pairs, from which a product goes item by item on every core.
_MANY_PAIRS = 400_000  # From which a plain sum does too.


class Pairs(Protocol):
    """The pairs of some questions.

    A value for each is a (pairs, questions) array, and a pair may be repeated.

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
        """The same, by a way that suits any map, so that a GPU need not be asked its width."""

    def along(self, points: Array, direction: Array) -> tuple[Array, Array]:
        """The coefficients of t and t^2 in the squared distances of ``points + t direction``."""

    def laplacian(self, weights: Array) -> Product:
        """X -> Lap X, for a matrix or a vector in the precision of the weights."""

    def add_gradient(self, packed: Array, slopes: Array, total: Array) -> None:
        """Add 2 Lap X to a total of the same shape, within the caller's own thread."""

    def add_to_ends(self, values: Array, total: Array) -> None:
        """Add each pair's value to the totals of both its items."""

    def end_products(self, factors: Array) -> Array:
        """For each pair, the product of its two items' factors."""


class _Neighbours(NamedTuple):
    """Each pair twice, in the order of the items."""

    starts: np.ndarray  # Of each item's entries.
    items: np.ndarray  # For each entry, the item at the other end.
    pairs: np.ndarray  # For each entry, the pair's position in the list.
    chunks: list[slice]  # Of the items, with about equal numbers of pairs.


class _ByOwner(NamedTuple):
    order: np.ndarray  # A stable order of the entries, by their owners.
    owners: np.ndarray  # In that order.


class _TallyChunk(NamedTuple):
    owners: slice
    entries: slice  # Theirs, once the entries are sorted by owner.


class CompiledPairs:
    """Pairs on the host, on every core."""

    def __init__(self, shown: np.ndarray, columns: np.ndarray, n_items: int) -> None:
        self.shown = as_read_only(shown)
        self.columns = columns
        self.n_items = n_items
        self._shape = (len(columns), len(shown))
        self._size = len(columns) * len(shown)

    def squares(self, points: np.ndarray) -> np.ndarray:
        packed = packing.packed(points)
        squares = np.empty(self._shape, dtype=points.dtype)
        if is_small(squares, _cost(packed)):
            loops.measure(packed, self.shown, self.columns, squares)
            return squares
        for pair in range(len(self.columns)):
            work = partial(_measure_pair, packed, self.columns[pair : pair + 1])
            by_slices(work, self.shown, squares[pair], cost=_cost(packed))
        return squares

    exact_squares = squares

    def along(self, points: np.ndarray, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        X = packing.packed(points, LANES)
        V = packing.packed(direction, LANES)
        linear, square = np.empty((2, *self._shape), dtype=points.dtype)
        for pair, (first, second) in enumerate(self.columns.tolist()):
            work = partial(_follow_pair, X, V, first, second)
            by_slices(work, self.shown, linear[pair], square[pair], cost=2 * _cost(X))
        return linear, square

    def laplacian(self, weights: np.ndarray) -> Product:
        """A short list is not worth an index by item, so each pair adds to both its ends."""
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
                loop = loops.pull_on_line
                packed = np.ascontiguousarray(points)
                total = np.empty_like(points)
            else:
                loop = loops.pull_on_items
                packed = packing.packed(points, LANES)
                total = packing.empty_like(packed)

            def of_chunk(number: int) -> None:
                first = chunks[number].start
                last = chunks[number].stop
                loop(packed, first, starts[first : last + 1], neighbours, entries, total)

            run_chunks(of_chunk, len(chunks))
            return total if points.ndim == 1 else total[:, : points.shape[1]]

        return times

    @cached_property
    def _neighbours(self) -> _Neighbours:
        ends = self.shown.T[self.columns.T].reshape(2, -1)
        order, items = _by_owner(ends.ravel())
        others = gathered(ends[::-1].ravel(), order)
        return _Neighbours(
            starts=np.searchsorted(items, np.arange(self.n_items + 1, dtype=items.dtype)),
            items=np.pad(others, (0, AHEAD)),  # Prefetching reads so far past the last.
            pairs=mapped(lambda entries: entries % self._size, order),
            chunks=_even_runs(items, self.n_items),
        )


class CompiledTally:
    """Sums values by their owners, for a fixed list of owners."""

    def __init__(self, owners: np.ndarray, n_owners: int) -> None:
        self.owners = as_read_only(owners)
        self.n_owners = n_owners

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if len(values) < _MANY_PAIRS:
            total = np.zeros(self.n_owners, dtype=values.dtype)
            loops.add_to_owners(self.owners, np.ascontiguousarray(values), total)
            return total
        order, owners = self._sorted
        chunks = self._chunks
        in_order = gathered(values, order)
        total = np.empty(self.n_owners, dtype=values.dtype)

        def of_chunk(number: int) -> None:
            chunk = chunks[number]
            total[chunk.owners] = 0
            loops.add_to_owners(owners[chunk.entries], in_order[chunk.entries], total)

        run_chunks(of_chunk, len(chunks))
        return total

    @cached_property
    def _sorted(self) -> _ByOwner:
        order, owners = _by_owner(self.owners)
        return _ByOwner(order, as_read_only(owners))

    @cached_property
    def _chunks(self) -> list[_TallyChunk]:
        owners = self._sorted.owners
        chunks = []
        for run in _even_runs(owners, self.n_owners):
            first, last = np.searchsorted(owners, np.array([run.start, run.stop], np.int32))
            chunks.append(_TallyChunk(run, entries=slice(first, last)))
        return chunks


def gathered(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """``values[places]``, for vectors."""
    values = np.ascontiguousarray(values)
    result = np.empty(len(places), dtype=values.dtype)
    by_slices(partial(loops.gather, values), as_read_only(places), result, cost=4)
    return result


def gaps_between(values: Array, first: Array, second: Array) -> Array:
    """``values[first] - values[second]``, for vectors."""
    if not is_on_host(values):
        return values.index_select(0, first) - values.index_select(0, second)
    values = np.ascontiguousarray(values)
    result = np.empty(len(first), dtype=values.dtype)
    by_slices(partial(loops.gather_gaps, values), first, second, result, cost=2)
    return result


def as_read_only(values: np.ndarray) -> np.ndarray:
    """Positions as one type of array, so that a loop over them is compiled once."""
    if values.dtype == np.int32 and values.flags.c_contiguous and not values.flags.writeable:
        return values
    read_only = np.ascontiguousarray(values, dtype=np.int32).view()
    read_only.flags.writeable = False
    return read_only


def _measure_pair(
    packed: np.ndarray, columns: np.ndarray, shown: np.ndarray, squares: np.ndarray
) -> None:
    loops.measure(packed, shown, columns, squares[None])


def _follow_pair(
    X: np.ndarray,
    V: np.ndarray,
    first: int,
    second: int,
    shown: np.ndarray,
    linear: np.ndarray,
    square: np.ndarray,
) -> None:
    loops.follow(X, V, shown, first, second, linear, square)


def _cost(packed: np.ndarray) -> float:
    """The cost of one pair's distance, in plain passes over a vector."""
    return 2 + packed.shape[1] / 8


def _by_owner(owners: np.ndarray) -> _ByOwner:
    """A plain sort is the quickest, so each key holds an owner above its entry's position."""

    def add_owners(keys: np.ndarray, owners: np.ndarray) -> None:
        keys += owners.astype(np.int64) << 32

    keys = np.arange(len(owners), dtype=np.int64)
    by_slices(add_owners, keys, owners)
    keys.sort()
    return _ByOwner(
        order=mapped(lambda part: part.astype(np.int32), keys),
        owners=mapped(lambda part: (part >> 32).astype(np.int32), keys),
    )


def _even_runs(owners: np.ndarray, n_owners: int) -> list[slice]:
    """From the entries' sorted owners, runs of owners with about equal numbers of entries.

    A hub is never cut.
    """
    count = 2 * N_CHUNKS if len(owners) >= 2 * _MANY_PAIRS else 4
    cuts = owners[np.arange(1, count) * len(owners) // count].tolist()
    return [slice(first, last) for first, last in pairwise([0, *cuts, n_owners])]


def into_chunks(parts: Sequence[Pairs], n_bytes: int) -> list[slice]:
    """Cut the list into runs with about equal numbers of pairs. A GPU takes them all as one."""
    ends = np.cumsum([0] + [len(part.shown) * len(part.columns) for part in parts])
    count = 1
    if parts and is_on_host(parts[0].shown):
        count = packing.count_chunks(int(ends[-1]), n_bytes)
    middles = (ends[:-1] + ends[1:]) / 2
    cuts = np.searchsorted(middles, np.arange(1, count) * ends[-1] / count).tolist()
    runs = [slice(first, last) for first, last in pairwise([0, *cuts, len(parts)]) if last > first]
    return runs or [slice(0)]
