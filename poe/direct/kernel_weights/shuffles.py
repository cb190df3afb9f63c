"""Whether a kernel says more about the answers than it does once its items are shuffled.

With Lap the Laplacian that pulls each closer pair together and pushes each farther pair apart, the
answers pull on a kernel K = F F' by the matrix F' Lap F. Its trace says how well the kernel's own
distances follow the answers. Its norm also shows features that only a learnt metric can use, as
when queries and documents have columns of their own.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import euclidean_distances

from poe.compute import geometry
from poe_graphs import number_pairs
from poe_kernels import sample_positions

_N_SHUFFLES = 999  # A kernel must beat them all, which junk does once in a thousand times.
_ENOUGH_SHUFFLES = 40  # After so many, a lead that is beyond doubt settles it.
_BEYOND_DOUBT = 12.0  # Standard deviations.
_PLAUSIBLE = 1.3  # Standard deviations, which junk reaches once in ten times.
# In a larger study, the distances among so many items stand for those of any pairs.
_POOL = 1500
_LEADING = 128  # Columns of the factor, for the norm.


class Relevance(NamedTuple):
    is_relevant: bool  # Whether the kernel beats its shuffles in any way.
    is_ready: bool  # Whether its own distances already follow the answers.
    # Whether those beat most shuffles, which a small study may be unable to go beyond.
    is_plausible: bool


def relevance_of(factor: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> Relevance:
    """For a factor whose leading columns come first, and weighted quadruplets of its items."""
    n_items = len(factor)
    pairs, ends = number_pairs(rows, n_items)
    closer, farther = (np.bincount(side, weights, len(pairs)) for side in ends.T)
    pushes = farther - closer
    first, second = pairs.T

    agreement = pushes @ geometry.squared_distances(factor, pairs)
    pool = euclidean_distances(factor[sample_positions(n_items, _POOL)], squared=True)

    def shuffled_agreement(order: np.ndarray) -> float:
        stand_ins = order % len(pool)
        return float(pushes @ pool.take(stand_ins[first] * len(pool) + stand_ins[second]))

    # Negatives that were mined with this very kernel can make it disagree with the answers, and it
    # is still relevant.
    if _beats_shuffles(abs(agreement), lambda order: abs(shuffled_agreement(order)), n_items):
        return Relevance(is_relevant=True, is_ready=bool(agreement > 0), is_plausible=True)

    links = sparse.csr_array((pushes.astype(np.float32), (first, second)), shape=(n_items, n_items))
    laplacian = sparse.csgraph.laplacian(links + links.T).tocsr()
    leading = factor[:, :_LEADING].astype(np.float32)

    def pull(order: np.ndarray) -> float:
        shuffled = leading[order]
        return float(np.linalg.norm(shuffled.T @ (laplacian @ shuffled)))

    orders = islice(_shuffles(n_items), _ENOUGH_SHUFFLES)
    by_chance = [shuffled_agreement(order) for order in orders]
    is_plausible = bool(agreement > np.mean(by_chance) + _PLAUSIBLE * np.std(by_chance))
    is_relevant = _beats_shuffles(pull(np.arange(n_items)), pull, n_items)
    return Relevance(is_relevant, is_ready=False, is_plausible=is_plausible)


def _shuffles(n_items: int) -> Iterator[np.ndarray]:
    """Every kernel meets the same ones.

    They are unlike those of a small seed, from which features may have come.
    """
    rng = np.random.default_rng([_N_SHUFFLES, n_items])
    return (rng.permutation(n_items) for _ in range(_N_SHUFFLES))


def _beats_shuffles(
    observed: float, statistic: Callable[[np.ndarray], float], n_items: int
) -> bool:
    """The first shuffle that does as well ends the test, so junk takes only a few."""
    by_chance = []
    for order in _shuffles(n_items):
        by_chance.append(statistic(order))
        if by_chance[-1] >= observed * (1 - 1e-4):  # As an equal one may be after rounding.
            return False
        if len(by_chance) == _ENOUGH_SHUFFLES:
            beyond_doubt = np.mean(by_chance) + _BEYOND_DOUBT * np.std(by_chance)
            if observed > beyond_doubt:
                break
    return True
