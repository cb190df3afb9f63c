"""Stochastic passes over many rows.

A row pulls by how far it falls short of a margin of 1, up to a limit.

Where the rows are nearly consistent, they make a map much sooner than L-BFGS does. The margin stays
at 1 while the coordinates are stretched round by round, so that in the end only near misses pull.

Once few rows matter, threads screen all of them for those that do, and the passes visit that
shortlist alone. Threads that move items at the same time never share one, so the result does not
depend on their number.
"""

import logging
from typing import NamedTuple

import numpy as np

from poe.compute.geometry import principal_axes
from poe.compute.packing import packed
from poe.compute.primitives import AHEAD, LANES, add_pull, prefetch, squared_gap
from poe.compute.workers import run_chunks
from poe.direct.waves import RowBlock, Wave, in_waves
from poe_graphs import compiled

log = logging.getLogger(__name__)
_RATE = 0.15
_STRETCH = 1.3
_MOST_RATE = 0.35  # More would overshoot the row's own margin.
_MOST_SHORTFALL = 2.0  # A row that fails by more pulls no harder, as under the logistic loss.
_REACH = 2.0  # A row that holds by more margins than this is left off the shortlist.
_REPEATS = 3  # Passes over one shortlist.
_SAMPLE = 2000  # Rows that tell whether a shortlist would be short.
_SHORT = 0.4  # The share of the rows under which a shortlist saves time.


class _Round(NamedTuple):
    """It stretches the map by a factor, and then passes over the rows at a rate."""

    stretch: float
    rate: float


def lay_out(
    rows: np.ndarray, weights: np.ndarray, start: np.ndarray, rng: np.random.Generator, threads: int
) -> np.ndarray:
    """From a random start, coordinates with one axis fewer.

    The spare axis lets a twisted map turn over, which it could not do in its own dimension.
    """
    waves = in_waves(rows, weights, len(start), rng, threads)
    settling = _Round(stretch=1.0, rate=0.1)
    growing = _Round(_STRETCH, _RATE)
    cooling = [_Round(stretch=1.0, rate=rate) for rate in np.geomspace(_RATE, 0.01, 4)]
    wide = _moved(start, waves, threads, [settling] * 4 + [growing] * 4)
    return _moved(principal_axes(wide)[:, :-1], waves, threads, [growing] * 10 + cooling)


def _moved(start: np.ndarray, waves: list[Wave], threads: int, rounds: list[_Round]) -> np.ndarray:
    X = np.array(start, dtype=np.float32, order="C")
    X = packed(X) if X.shape[1] > LANES // 2 else X
    blocks = [block for wave in waves for block in wave]
    sample = np.concatenate([block.rows[: _SAMPLE // len(blocks) + 1] for block in blocks])
    for stretch, rate in rounds:
        log.info("Stochastic passes: the map is %.3g margins wide", X[:1000, 0].std())
        X *= stretch
        is_sparse = len(_screen(X, sample, _REACH)) < _SHORT * len(sample)
        for wave in _shortlist(X, waves, threads) * _REPEATS if is_sparse else waves:
            _pass_together(X, wave, rate, threads)
    return X[:, : start.shape[1]].copy()


def _pass_together(X: np.ndarray, wave: Wave, rate: float, threads: int) -> None:
    run_chunks(lambda number: _pass(X, *wave[number], np.float32(rate)), len(wave), threads)


def _shortlist(X: np.ndarray, waves: list[Wave], threads: int) -> list[Wave]:
    def screened(block: RowBlock) -> RowBlock:
        return block.take(_screen(X, block.rows, _REACH))

    return run_chunks(
        lambda number: [screened(block) for block in waves[number]], len(waves), threads
    )


@compiled(vectorised=True, inline=True)
def _look_ahead(X: np.ndarray, rows: np.ndarray, row: int) -> None:
    later = min(row + AHEAD, len(rows) - 1)
    for column in range(4):
        prefetch(X, rows[later, column])


@compiled(vectorised=True, inline=True)
def _items_of(rows: np.ndarray, row: int) -> tuple:
    """Unsigned, so that indexing by them needs no test for a negative position."""
    i = np.uint32(rows[row, 0])
    j = np.uint32(rows[row, 1])
    k = np.uint32(rows[row, 2])
    l = np.uint32(rows[row, 3])
    return i, j, k, l


@compiled(vectorised=True, inline=True)
def _lengths(X: np.ndarray, i: int, j: int, k: int, l: int, width: int) -> tuple[float, float]:
    near = far = np.float32(1e-12)
    if width % LANES == 0:
        for axis in range(0, width, LANES):
            near += squared_gap(X, i, j, axis, LANES)
            far += squared_gap(X, k, l, axis, LANES)
    else:
        for axis in range(width):
            near += (X[i, axis] - X[j, axis]) ** 2
            far += (X[k, axis] - X[l, axis]) ** 2
    return np.sqrt(near), np.sqrt(far)


@compiled(vectorised=True, inline=True)
def _screen_at(X: np.ndarray, rows: np.ndarray, reach: float, width: int) -> np.ndarray:
    shortlist = np.empty(len(rows), dtype=np.int32)
    count = 0
    for row in range(len(rows)):
        _look_ahead(X, rows, row)
        i, j, k, l = _items_of(rows, row)
        near, far = _lengths(X, i, j, k, l, width)
        # This has no branch, so that the loads of many rows overlap.
        shortlist[count] = row
        count += far - near < reach
    return shortlist[:count]


@compiled(vectorised=True, inline=True)
def _pass_at(X: np.ndarray, rows: np.ndarray, shares: np.ndarray, rate: float, width: int) -> None:
    for row in range(len(rows)):
        _look_ahead(X, rows, row)
        i, j, k, l = _items_of(rows, row)
        near, far = _lengths(X, i, j, k, l, width)
        shortfall = min(max(near + np.float32(1) - far, np.float32(0)), np.float32(_MOST_SHORTFALL))
        move = min(rate * shares[min(row, len(shares) - 1)], np.float32(_MOST_RATE)) * shortfall
        inward = min(move / near, np.float32(0.5))
        outward = move / far
        if width % LANES == 0:
            for axis in range(0, width, LANES):
                add_pull(X, -inward, X, i, j, axis, LANES)
                add_pull(X, outward, X, k, l, axis, LANES)
            continue
        for axis in range(width):
            pull = inward * (X[i, axis] - X[j, axis])
            push = outward * (X[k, axis] - X[l, axis])
            X[i, axis] -= pull
            X[j, axis] += pull
            X[k, axis] += push
            X[l, axis] -= push


# In two and three dimensions, a width that the compiler knows makes the loops twice as quick.
@compiled(vectorised=True)
def _screen(X: np.ndarray, rows: np.ndarray, reach: float) -> np.ndarray:
    if X.shape[1] == 2:
        return _screen_at(X, rows, reach, 2)
    if X.shape[1] == 3:
        return _screen_at(X, rows, reach, 3)
    return _screen_at(X, rows, reach, X.shape[1])


@compiled(vectorised=True)
def _pass(X: np.ndarray, rows: np.ndarray, shares: np.ndarray, rate: float) -> None:
    if X.shape[1] == 2:
        _pass_at(X, rows, shares, rate, 2)
    elif X.shape[1] == 3:
        _pass_at(X, rows, shares, rate, 3)
    else:
        _pass_at(X, rows, shares, rate, X.shape[1])
