"""For all items at once, the share of draws in which each neighbour stays among the nearest."""

import numpy as np
from scipy.spatial.distance import cdist

from poe.compute import geometry
from poe.compute.primitives import squared_gap
from poe.fitting.map import Map
from poe_graphs import compiled

# Draws times coordinates times rivals. Past this an item has fewer rivals.
_MOST_WORK = 2_000_000_000
_ITEMS_AT_ONCE = 500
_REGISTER = 4  # The coordinates that one instruction takes.


def in_whole_registers(draws: np.ndarray) -> np.ndarray:
    """In single precision, with axes of zeros to fill the last register."""
    draws = draws.astype(np.float32, copy=False)
    padding = [(0, 0), (0, 0), (0, -draws.shape[2] % _REGISTER)]
    return np.ascontiguousarray(np.pad(draws, padding))


def neighbor_supports(fitted: Map, draws: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """The support of each of ``nearest``, from draws that are :func:`in_whole_registers`."""
    n_items, count = nearest.shape
    affordable = max(_MOST_WORK // draws.size, 4 * count)
    n_rivals = min(geometry.rivals_for(count), n_items - 1, affordable)
    shares = np.empty(nearest.shape)
    for batch in np.array_split(np.arange(n_items), n_items // _ITEMS_AT_ONCE + 1):
        rivals = _rivals(fitted, batch, nearest[batch], n_others=n_rivals - count)
        shares[batch] = _shares_among_nearest(draws, batch, rivals, count)
    return shares


def _rivals(fitted: Map, batch: np.ndarray, nearest: np.ndarray, n_others: int) -> np.ndarray:
    """For each item, its nearest and then the next nearest. One that nothing links to it is -1."""
    distances = cdist(fitted.points[batch], fitted.points)
    is_linked = ~fitted.are_unlinked(batch)
    distances[~is_linked] = np.inf
    distances[np.arange(len(batch)), batch] = np.inf
    np.put_along_axis(distances, nearest, np.inf, axis=1)
    others = distances.argpartition(n_others, axis=1)[:, :n_others]

    nearest_is_linked = np.take_along_axis(is_linked, nearest, axis=1)
    other_is_linked = np.isfinite(np.take_along_axis(distances, others, axis=1))
    is_rival = np.hstack([nearest_is_linked, other_is_linked])
    return np.where(is_rival, np.hstack([nearest, others]), -1)


@compiled(vectorised=True)
def _shares_among_nearest(
    draws: np.ndarray, items: np.ndarray, rivals: np.ndarray, count: int
) -> np.ndarray:
    """For each item's first ``count`` rivals, how often it is among the ``count`` nearest.

    A rival of -1 is none.
    """
    shares = np.zeros((len(items), count))
    squares = np.empty(rivals.shape[1], dtype=np.float32)
    for points in draws:
        for row, item in enumerate(items):
            for column in range(len(squares)):
                total = np.float32(0)
                for axis in range(0, points.shape[1], _REGISTER):
                    total += squared_gap(points, item, rivals[row, column], axis, _REGISTER)
                squares[column] = total if rivals[row, column] >= 0 else np.float32(1e38)
            for column in range(count):
                square = squares[column]
                n_nearer = np.int32(0)
                for other in range(len(squares)):
                    n_nearer += np.int32(squares[other] < square)
                shares[row, column] += n_nearer < count
    return shares / len(draws)
