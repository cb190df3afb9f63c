"""Whether a kernel says more about the answers than it does once its items are shuffled.

With Lap the Laplacian that pulls each closer pair together and pushes each farther pair apart, the answers pull on a
kernel K = F F' by the matrix F' Lap F. Its trace says how well the kernel's own distances follow the answers. Its norm
also shows features that only a learnt metric can use, as when queries and documents have columns of their own.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import euclidean_distances

from poe.solvers import geometry
from poe_graphs import number_pairs
from poe_kernels import choose_landmarks

N_SHUFFLES = 999  # A kernel must beat them all, which junk does once in a thousand times.
_ENOUGH_SHUFFLES, _BEYOND_DOUBT = 40, 12.0  # After so many, a lead of so many standard deviations settles it.
_POOL = 1500  # Items. In a larger study, the distances among so many stand for those of any pairs.
_LEADING = 128  # Columns of the factor, for the norm.


class Relevance(NamedTuple):
    """Whether a kernel beats its shuffles in any way, and whether its own distances already follow the answers."""

    is_relevant: bool
    is_ready: bool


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
        return abs(pushes @ pool.take(stand_ins[first] * len(pool) + stand_ins[second]))

    # Negatives that were mined with this very kernel can make it disagree with the answers, and it is still relevant.
    if _beats_shuffles(abs(agreement), shuffled_agreement, n_items):
        return Relevance(True, bool(agreement > 0))

    links = sparse.csr_array((pushes.astype(np.float32), (first, second)), shape=(n_items, n_items))
    laplacian = sparse.csgraph.laplacian(links + links.T).tocsr()
    leading = factor[:, :_LEADING].astype(np.float32)

    def pull(order: np.ndarray) -> float:
        shuffled = leading[order]
        return float(np.linalg.norm(shuffled.T @ (laplacian @ shuffled)))

    return Relevance(_beats_shuffles(pull(np.arange(n_items)), pull, n_items), False)


def _beats_shuffles(observed: float, statistic: Callable[[np.ndarray], float], n_items: int) -> bool:
    """The first shuffle that does as well ends the test, so junk takes only a few. Every kernel meets the same ones."""
    # The stream is unlike that of any small seed, from which a user may have drawn the features or the answers.
    rng, found = np.random.default_rng([N_SHUFFLES, n_items]), []
    for _ in range(N_SHUFFLES):
        found.append(statistic(rng.permutation(n_items)))
        if found[-1] >= observed * (1 - 1e-4):  # As an equal one may be after rounding.
            return False
        if len(found) == _ENOUGH_SHUFFLES and observed > np.mean(found) + _BEYOND_DOUBT * np.std(found):
            break
    return True
