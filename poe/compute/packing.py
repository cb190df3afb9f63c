"""Points in the form that the pair operator reads quickest, and sums of it over many chunks."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from poe.compute import loops
from poe.compute.arrays import Array, is_on_host, namespace
from poe.compute.primitives import LANES
from poe.compute.slices import by_slices, is_small, mapped
from poe.compute.workers import N_CHUNKS, sum_chunks

Result = TypeVar("Result")
_WORTH_A_CHUNK = 80_000  # Pairs.
# Of a chunk's own copy of the sum. A larger copy would cost too much beside the chunk's work.
_BYTES_FOR_A_PAIR = 16
USUAL_ROW = 32  # Bytes, for an item in a sum.


def packed(points: Array, least_width: int = 2) -> Array:
    """On the host, add axes of zeros to fill whole registers.

    Points that have that form already are not copied.
    """
    if not is_on_host(points):
        return points.contiguous()
    width = _padded(max(points.shape[1], least_width))
    if not points.flags.carray:  # One type of array, so one compilation.
        points = mapped(np.ndarray.copy, points)
    if width == points.shape[1] and _is_aligned(points):
        return points
    if is_small(points):
        return loops.padded(points, width)
    result = _aligned_empty(len(points), width, points.dtype)
    by_slices(loops.copy_padded, points, result)
    return result


def side_by_side(parts: list[Array]) -> Array:
    """A new matrix of all their axes, packed for lines as well as for points."""
    if not is_on_host(parts[0]):
        return namespace(parts[0]).hstack(parts)
    width = sum(part.shape[1] for part in parts)
    wide = _aligned_empty(len(parts[0]), _padded(max(width, LANES)), parts[0].dtype)

    def fill(rows: np.ndarray, *rows_of_parts: np.ndarray) -> None:
        rows[:, width:] = 0
        np.concatenate(rows_of_parts, axis=1, out=rows[:, :width])

    by_slices(fill, wide, *parts)
    return wide


def empty_like(points: np.ndarray) -> np.ndarray:
    """Return an aligned array of the same shape as some packed points."""
    return _aligned_empty(len(points), points.shape[1], points.dtype)


def zeros_like(points: Array) -> Array:
    """Return zeros shaped like some packed points, or like a vector with a number for each item."""
    if not is_on_host(points) or points.ndim == 1:
        return namespace(points).zeros_like(points)
    if is_small(points):
        return loops.aligned_zeros(points, points.shape[1])
    result = empty_like(points)
    result.fill(0)
    return result


def count_chunks(n_pairs: int, n_bytes: int) -> int:
    """Count the chunks for :func:`accumulate`, where the sum takes so many bytes.

    The count is a power of two, as most numbers of cores are.
    """
    count = n_pairs // max(_WORTH_A_CHUNK, n_bytes // _BYTES_FOR_A_PAIR)
    return min(2 ** max(count.bit_length() - 1, 0), N_CHUNKS)


def accumulate(
    add: Callable[[int, Array], Result], n_chunks: int, like: Array
) -> tuple[Array, list[Result]]:
    """Sum what ``add(chunk, total)`` adds to a total of zeros, and list what it returns.

    Each chunk has a total of its own, so that no two threads write to one item. Only a few are
    alive at a time.
    """
    if n_chunks == 1:
        total = zeros_like(like)
        return total, [add(0, total)]
    results: dict[int, Result] = {}
    spare: list[np.ndarray] = []

    def of_chunk(number: int) -> np.ndarray:
        try:
            total = spare.pop()  # Fresh memory would have to be mapped first.
        except IndexError:
            total = zeros_like(like)
        results[number] = add(number, total)
        return total

    def join(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        loops.move_into(one.reshape(-1), other.reshape(-1))
        spare.append(other)
        return one

    total = sum_chunks(of_chunk, n_chunks, join)
    return total, [results[number] for number in range(n_chunks)]


def _padded(width: int) -> int:
    """A row then fills whole cache lines, or a simple share of one."""
    if width <= 2:
        return 2
    if width <= 4:
        return 4
    if width <= 8:
        return 8
    return width + -width % 16


def _aligned_empty(n_items: int, width: int, dtype: np.dtype) -> np.ndarray:
    return loops.aligned(np.empty(n_items * width + loops.CACHE_LINE, dtype), n_items, width)


def _is_aligned(points: np.ndarray) -> bool:
    """A small map stays in the cache wherever it starts."""
    return points.size <= loops.IN_CACHE or points.ctypes.data % loops.CACHE_LINE == 0
