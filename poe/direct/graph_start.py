"""A start that is unfolded already: classical scaling of steps in the graph of the asked pairs.

Where questions are about neighbours, a random start folds the map, and nothing in the answers pulls
it open again. Steps are counted from a few landmarks alone (Brandes and Pich, 2007), so the cost
grows with the number of pairs.
"""

from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from poe.compute import geometry
from poe.likelihood.asked_pairs import AskedPairs, centred_by_group
from poe_graphs import compiled

_LANDMARKS = 32
_SMOOTHING = 5  # Rounds.
# The length of a usual spring. A sheet that has to grow buckles, and one that shrinks stays flat.
_STRETCHED = 10.0
# The axes are kept, since a search asks for several dimensions.
_axes: WeakKeyDictionary[AskedPairs, np.ndarray] = WeakKeyDictionary()


def from_graph(asked: AskedPairs, dimension: int) -> np.ndarray:
    """For a local design."""
    if asked not in _axes:
        _axes[asked] = _scaled_steps(asked.sample(), asked.groups)
    points = geometry.with_width(_axes[asked], dimension)
    usual_length = np.sqrt(2 * asked.stretch(points).sum())
    return points * np.float32(_STRETCHED / (usual_length or 1.0))


def _scaled_steps(links: sparse.csr_array, group: np.ndarray) -> np.ndarray:
    """Groups that nothing links all lie around the centre."""
    squares = _steps_from_landmarks(links) ** 2
    products = squares - squares.mean(axis=1, keepdims=True)
    products = centred_by_group(products, group, np.ones(len(group)))
    products = _smoothed(links, products)  # Whole steps are coarse.
    axes = geometry.principal_axes(products)
    lengths = np.linalg.norm(axes, axis=0)
    return (axes / np.sqrt(lengths + 1e-6 * lengths[0] + 1e-30)).astype(np.float32)


def _smoothed(links: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    """In each round, every item's values move half way to the mean of its linked items'."""
    degrees = links.sum(axis=1)[:, None] + np.float32(1e-30)
    for _ in range(_SMOOTHING):
        values = (values + links @ values / degrees) / 2
    return values


def _steps_from_landmarks(links: sparse.csr_array) -> np.ndarray:
    """(n, landmarks): the steps to each.

    A landmark is the farthest item from those before it. An item out of reach is as far as any.
    """
    is_asked = np.diff(links.indptr) > 0
    columns = []
    to_nearest = np.where(is_asked, np.inf, 0)
    for _ in range(min(_LANDMARKS, is_asked.sum())):
        steps = _steps_from(to_nearest.argmax(), links.indptr, links.indices)
        to_nearest = np.minimum(to_nearest, steps)
        is_reached = np.isfinite(steps)
        columns.append(np.where(is_reached, steps, steps[is_reached].max()))
    return np.column_stack(columns)


@compiled()
def _steps_from(first: int, starts: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Breadth first. scipy counts steps only by Dijkstra's method, which is many times slower."""
    n_items = len(starts) - 1
    steps = np.full(n_items, np.inf, dtype=np.float32)
    steps[first] = 0
    queue = np.empty(n_items, dtype=np.int64)
    queue[0] = first
    n_visited = 0
    n_found = 1
    while n_visited < n_found:
        item = queue[n_visited]
        n_visited += 1
        for neighbour in neighbours[starts[item] : starts[item + 1]]:
            if steps[neighbour] == np.inf:
                steps[neighbour] = steps[item] + 1
                queue[n_found] = neighbour
                n_found += 1
    return steps
