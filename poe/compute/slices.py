"""Array code on every core. A large numpy array is cut into slices of rows for the threads.

The slices depend on the array's size alone, so a result does not depend on the number of threads.
They are also short enough for their temporary arrays to stay in the cache. A tensor is never cut,
as its device has its own threads.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np

from poe.compute.arrays import Array, beside, double, is_on_host, like, namespace, total
from poe.compute.workers import N_CHUNKS, run_chunks

Result = TypeVar("Result")
LARGE = 1 << 19  # Entries, from which one pass over an array takes longer than handing it out does.
_size = attrgetter("size")
_SLICE = 1 << 18  # Entries, at most.
# A matrix product does so many in the time that a pass takes for one entry.
_PRODUCTS_IN_AN_ENTRY = 16


def is_small(array: Array, cost: float = 1.0) -> bool:
    """Whether it is numpy's, and not worth cutting.

    ``cost`` is the work for each entry, in plain passes.
    """
    return isinstance(array, np.ndarray) and array.size * cost < LARGE


def cut(length: int, count: int = N_CHUNKS) -> list[slice]:
    """So many slices of nearly equal length."""
    ends = [length * number // count for number in range(count + 1)]
    return [slice(start, stop) for start, stop in pairwise(ends)]


def by_slices(work: Callable[..., Result], *arrays: Array, cost: float = 1.0) -> list[Result]:
    """The results of ``work`` on the same rows of all the arrays, for each slice."""
    if not _are_worth_cutting(arrays, cost):
        return [work(*arrays)]
    count = N_CHUNKS * math.ceil(max(array.size for array in arrays) / _SLICE / N_CHUNKS)
    slices = cut(len(arrays[0]), min(count, len(arrays[0])))

    def of_slice(number: int) -> Result:
        return work(*(array[slices[number]] for array in arrays))

    return run_chunks(of_slice, len(slices))


def summed(work: Callable[..., Any], *arrays: Array, cost: float = 1.0) -> Any:
    """``work(*arrays)``, where that is a sum over their rows."""
    if not _are_worth_cutting(arrays, cost):
        return work(*arrays)
    first, *others = by_slices(work, *arrays, cost=cost)
    return sum(others, first)


def mapped(work: Callable[..., Array], *arrays: Array, cost: float = 1.0) -> Array:
    """``work(*arrays)``, where each row of the result comes from that row of the arrays."""
    if not _are_worth_cutting(arrays, cost):
        return work(*arrays)
    example = work(*(array[:1] for array in arrays))
    result = np.empty((len(arrays[0]), *example.shape[1:]), dtype=example.dtype)

    def fill(rows: np.ndarray, *parts: np.ndarray) -> None:
        rows[:] = work(*parts)

    by_slices(fill, result, *arrays, cost=cost)
    return result


def selected(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """``values[mask]``"""
    if is_small(mask):
        return values[mask]
    slices = cut(len(mask))
    ends = np.cumsum([0] + [np.count_nonzero(mask[rows]) for rows in slices])
    result = np.empty((ends[-1], *values.shape[1:]), dtype=values.dtype)

    def fill(number: int) -> None:
        rows = slices[number]
        result[ends[number] : ends[number + 1]] = values[rows][mask[rows]]

    run_chunks(fill, len(slices))
    return result


def joined(parts: list[Array]) -> Array:
    """Matrices, side by side."""
    return mapped(lambda *rows: namespace(rows[0]).hstack(rows), *parts)


def columns(matrix: Array, kept: np.ndarray) -> Array:
    """``matrix[:, kept]``, for a mask."""
    positions = beside(np.flatnonzero(kept), matrix)
    if not is_on_host(matrix):
        return matrix.index_select(1, positions)
    return mapped(lambda rows: rows.take(positions, axis=1), matrix)


def assign(target: Array, values: Array) -> None:
    """``target[:] = values``"""

    def fill(rows: Array, part: Array) -> None:
        rows[:] = part

    by_slices(fill, target, values)


def product(tall: Array, small: Array) -> Array:
    """``tall @ small``, in the precision of ``small``.

    The host never copies all of ``tall`` into another.
    """
    small = beside(small, tall)
    return mapped(lambda rows: like(rows, small) @ small, tall, cost=_cost_of_product(small))


def inner_products(first: Array, second: Array) -> Array:
    """``first.T @ second`` for two tall matrices, in the precision of ``second``."""
    if is_small(first, _cost_of_product(second)) or not is_on_host(first):
        return like(first, second).T @ second
    slices = cut(len(first))

    def of_slice(number: int) -> np.ndarray:
        return like(first[slices[number]], second).T @ second[slices[number]]

    return sum(run_chunks(of_slice, len(slices)))


def column_means(points: Array) -> Array:
    """Return the mean of each column, in double precision."""
    return summed(lambda rows: total(rows, axis=0), points, cost=4) / len(points)


def column_products(first: Array, second: Array) -> Array:
    """The diagonal of ``first.T @ second``, in double precision."""
    return summed(lambda one, other: total(one * other, axis=0), first, second, cost=4)


def column_variances(points: Array) -> Array:
    """Return the variance of each column, in double precision."""
    centre = column_means(points)

    def of_rows(rows: Array) -> Array:
        gaps = double(rows) - centre
        return (gaps * gaps).sum(axis=0)

    return summed(of_rows, points, cost=4) / len(points)


def normal(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Standard normal numbers in single precision.

    They are drawn by numpy, so that every device starts alike.
    """
    numbers = np.empty(shape, dtype=np.float32)
    if is_small(numbers):
        return rng.standard_normal(dtype=np.float32, out=numbers)
    slices = cut(len(numbers))
    seeds = rng.integers(2**63, size=N_CHUNKS)

    def draw(number: int) -> None:
        generator = np.random.default_rng(seeds[number])
        generator.standard_normal(dtype=np.float32, out=numbers[slices[number]])

    run_chunks(draw, N_CHUNKS)
    return numbers


def _are_worth_cutting(arrays: tuple[Array, ...], cost: float) -> bool:
    return isinstance(arrays[0], np.ndarray) and max(map(_size, arrays)) * cost >= LARGE


def _cost_of_product(matrix: Array) -> float:
    return max(matrix.shape[1] / _PRODUCTS_IN_AN_ENTRY, 1) if matrix.ndim == 2 else 1
