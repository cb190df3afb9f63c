"""MK-POE's two problems, as arrays.

With centred kernels K_p and W_p PSD, d(i, j) = sum_p (K_p[i] - K_p[j])' W_p (K_p[i] - K_p[j]), and a constraint of
weight w and margin e has the slack xi = max(0, d(i, j) + e - d(k, l)).

    margin:    minimise  gamma sum_p Tr(W_p K_p) + beta sum w xi
    variance:  maximise  sum_p [Tr(K_p W_p K_p) - gamma Tr(W_p K_p)] - beta sum w xi,   with every d <= cap

Here K_p = F_p F_p', where F_p has orthogonal columns, and F_p' W_p F_p = L_p L_p'. So the items' coordinates are the
blocks F_p L_p side by side, Tr(W_p K_p) = |L_p|^2 and Tr(K_p W_p K_p) = |F_p L_p|^2.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
from scipy import sparse

from poe.support.jobs import run_chunks

Result = TypeVar("Result")
_WORTH_A_THREAD = 500_000  # Entries of the factors.


@dataclass(frozen=True, eq=False)
class Solution:
    """A point, and the multipliers that vouch for it."""

    blocks: list[np.ndarray]  # L_p
    multipliers: np.ndarray  # One for each constraint, from 0 to beta w.
    capped_pairs: np.ndarray = field(default_factory=lambda: np.empty((0, 2), dtype=np.int32))
    cap_multipliers: np.ndarray = field(default_factory=lambda: np.empty(0))


@dataclass(frozen=True, eq=False)
class KernelProblem:
    factors: list[np.ndarray]  # F_p
    basis: np.ndarray  # With a diagonal W_p, the items that have an entry on it.
    pairs: np.ndarray
    edges: np.ndarray  # Each constraint's closer and farther pair, as positions in ``pairs``.
    weights: np.ndarray
    margins: np.ndarray
    diagonal: bool
    gamma: float
    beta: float
    cap: float | None  # None for the margin objective.
    threads: int = 1  # Each takes whole kernels.

    def for_each_kernel(self, work: Callable[[int], Result]) -> list[Result]:
        """``work`` gets the kernel's number."""
        is_worthwhile = sum(factor.size for factor in self.factors) > _WORTH_A_THREAD
        return run_chunks(work, len(self.factors), self.threads if is_worthwhile else 1)

    @property
    def n_items(self) -> int:
        return len(self.factors[0])

    @property
    def negligible(self) -> float:
        """The variance objective can be 0 at its optimum. A gap is relative to no less than this."""
        return 1e-4 * (self.cap or 0.0) * (self.n_items - 1) / 2

    def points(self, blocks: list[np.ndarray]) -> np.ndarray:
        return np.hstack([factor @ block for factor, block in zip(self.factors, blocks)])

    def columns(self) -> tuple[np.ndarray, np.ndarray]:
        """For diagonal W: the basis columns of every K_p side by side, and their entries on its diagonal."""
        anchors = [factor[self.basis] for factor in self.factors]
        return self.points([rows.T for rows in anchors]), np.concatenate([np.sum(rows**2, axis=1) for rows in anchors])

    def diagonal_blocks(self, diagonal: np.ndarray) -> list[np.ndarray]:
        """The L_p of a diagonal W, whose entries come in the order of :meth:`columns`."""
        parts = diagonal.reshape(len(self.factors), -1)
        return [factor[self.basis[part > 0]].T * np.sqrt(part[part > 0]) for factor, part in zip(self.factors, parts)]

    def laplacian(self, solution: Solution) -> sparse.csr_array:
        """Lap, such that Tr(X' Lap X) is the multipliers' sum of d(i, j) - d(k, l) and of the capped distances."""
        closer, farther = (np.bincount(ends, solution.multipliers, len(self.pairs)) for ends in self.edges.T)
        first, second = np.vstack([self.pairs, solution.capped_pairs]).T
        pulls = np.concatenate([closer - farther, solution.cap_multipliers])
        used = pulls != 0
        links = sparse.csr_array((pulls[used], (first[used], second[used])), shape=(self.n_items,) * 2)
        links = links + links.T
        return sparse.csr_array(sparse.diags_array(links.sum(axis=1)) - links)
