"""Whether a kernel says more about the answers than it does once its items are shuffled.

With Lap the Laplacian that pulls each closer pair together and pushes each farther pair apart, the answers pull on a
kernel K = F F' by the matrix F' Lap F. Its trace says how well the kernel's own distances follow the answers. Its norm
also shows features that only a learnt metric can use, as when queries and documents have columns of their own.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import euclidean_distances

from poe.compute import geometry
from poe_graphs import number_pairs
from poe_kernels import choose_landmarks

_N_SHUFFLES = 999  # A kernel must beat them all, which junk does once in a thousand times.
_ENOUGH_SHUFFLES, _BEYOND_DOUBT = (
    40,
    12.0,
)  # After so many, a lead of so many standard deviations settles it.
_PLAUSIBLE = 1.3  # Standard deviations, which junk reaches once in ten times.
_POOL = 1500  # Items. In a larger study, the distances among so many stand for those of any pairs.
_LEADING = 128  # Columns of the factor, for the norm.


class Relevance(NamedTuple):
    is_relevant: bool  # Whether the kernel beats its shuffles in any way.
    is_ready: bool  # Whether its own distances already follow the answers.
    is_plausible: (
        bool  # Whether those beat most shuffles, which a small study may be unable to go beyond.
    )


def relevance_of(factor: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> Relevance:
    """For a factor whose leading columns come first, and weighted quadruplets of its items."""
    n_items = len(factor)
    pairs, ends = number_pairs(rows, n_items)
    closer, farther = (np.bincount(side, weights, len(pairs)) for side in ends.T)
    pushes = farther - closer
    first, second = pairs.T

    agreement = pushes @ geometry.squared_distances(factor, pairs)
    pool = euclidean_distances(factor[choose_landmarks(n_items, _POOL)], squared=True)

    def shuffled_agreement(order: np.ndarray) -> float:
        stand_ins = order % len(pool)
        return float(pushes @ pool.take(stand_ins[first] * len(pool) + stand_ins[second]))

    # Negatives that were mined with this very kernel can make it disagree with the answers, and it is still relevant.
    if _beats_shuffles(abs(agreement), lambda order: abs(shuffled_agreement(order)), n_items):
        return Relevance(True, bool(agreement > 0), True)

    links = sparse.csr_array((pushes.astype(np.float32), (first, second)), shape=(n_items, n_items))
    laplacian = sparse.csgraph.laplacian(links + links.T).tocsr()
    leading = factor[:, :_LEADING].astype(np.float32)

    def pull(order: np.ndarray) -> float:
        shuffled = leading[order]
        return float(np.linalg.norm(shuffled.T @ (laplacian @ shuffled)))

    some = [shuffled_agreement(order) for order in islice(_shuffles(n_items), _ENOUGH_SHUFFLES)]
    is_plausible = bool(agreement > np.mean(some) + _PLAUSIBLE * np.std(some))
    return Relevance(_beats_shuffles(pull(np.arange(n_items)), pull, n_items), False, is_plausible)


def _shuffles(n_items: int) -> Iterator[np.ndarray]:
    """Every kernel meets the same ones. They are unlike those of a small seed, from which features may have come."""
    rng = np.random.default_rng([_N_SHUFFLES, n_items])
    return (rng.permutation(n_items) for _ in range(_N_SHUFFLES))


def _beats_shuffles(
    observed: float, statistic: Callable[[np.ndarray], float], n_items: int
) -> bool:
    """The first shuffle that does as well ends the test, so junk takes only a few."""
    found = []
    for order in _shuffles(n_items):
        found.append(statistic(order))
        if found[-1] >= observed * (1 - 1e-4):  # As an equal one may be after rounding.
            return False
        if len(found) == _ENOUGH_SHUFFLES and observed > np.mean(found) + _BEYOND_DOUBT * np.std(
            found
        ):
            break
    return True
