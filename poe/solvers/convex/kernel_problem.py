"""The problems of MK-POE and soft POE, as arrays.

With centred kernels K_p and W_p PSD, d(i, j) = sum_p (K_p[i] - K_p[j])' W_p (K_p[i] - K_p[j]). A constraint of weight w
and margin e has z = (d(k, l) - d(i, j)) / e, and the slack xi = e max(0, 1 - z). The logistic loss has
xi = e ln(1 + exp(-z)) in its place.

    margin:    minimise  gamma sum_p Tr(W_p K_p) + beta sum w xi
    variance:  maximise  sum_p [Tr(K_p W_p K_p) - gamma Tr(W_p K_p)] - beta sum w xi,   with every d <= cap

Soft POE is the margin problem on the identity kernel, with the weights w / e. Its penalty Tr(P A) is
gamma Tr(A) plus the sum of stiffness * d over springs on the pairs. The plain trace has gamma = 1 and no springs.

Here K_p = F_p F_p', where F_p has orthogonal columns, and F_p' W_p F_p = L_p L_p'. So the items' coordinates are the
blocks F_p L_p side by side, Tr(W_p K_p) = |L_p|^2 and Tr(K_p W_p K_p) = |F_p L_p|^2.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from scipy import sparse, special
from sklearn.utils import gen_batches

from poe.support.jobs import run_chunks

Result = TypeVar("Result")
_WORTH_A_THREAD, _DUAL_WORTH_A_THREAD = 500_000, 25_000  # Entries of the factors.
_BATCH = 5000  # Items.


@dataclass(frozen=True)
class Identity:
    """The factor of the identity kernel, which is never formed. Its block is the items' coordinates."""

    n_items: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_items, self.n_items

    @property
    def T(self) -> "Identity":
        return self

    def __matmul__(self, block: np.ndarray) -> np.ndarray:
        return block


def spectrum_of(factor: Any) -> np.ndarray:
    """The eigenvalues of its kernel."""
    if isinstance(factor, Identity):
        return np.ones(factor.n_items)
    return np.einsum("ij,ij->j", factor, factor, dtype=float)


def product(factor: Any, block: np.ndarray) -> np.ndarray:
    """F L. A factor in single precision is never copied whole into double."""
    if isinstance(factor, Identity):
        return block
    result = np.empty((len(factor), block.shape[1]))
    for rows in gen_batches(len(factor), _BATCH):
        np.matmul(factor[rows], block, out=result[rows])
    return result


def dual_of(factor: np.ndarray, laplacian: sparse.csr_array) -> np.ndarray:
    """F' Lap F, in double precision, and a few rows at a time."""
    dual = np.zeros((factor.shape[1],) * 2)
    for rows in gen_batches(len(factor), _BATCH):
        links = laplacian[rows]
        linked = np.unique(links.indices)
        links = links[:, linked]
        is_dense = links.nnz > np.prod(links.shape) / 20
        dual += factor[rows].T @ ((links.toarray() if is_dense else links) @ factor[linked])
    return dual


@dataclass(frozen=True, eq=False)
class Solution:
    """A point, and the multipliers that vouch for it."""

    blocks: list[np.ndarray]  # L_p
    multipliers: np.ndarray  # One for each constraint, from 0 to beta w.
    capped_pairs: np.ndarray = field(default_factory=lambda: np.empty((0, 2), dtype=np.int32))
    cap_multipliers: np.ndarray = field(default_factory=lambda: np.empty(0))
    diagonal: np.ndarray = field(default_factory=lambda: np.empty(0))  # Of the W_p, if they are diagonal.

    @property
    def rank(self) -> int:
        return sum(block.shape[1] for block in self.blocks)


@dataclass(frozen=True, eq=False)
class KernelProblem:
    factors: list[Any]  # F_p, each an array or Identity.
    basis: np.ndarray  # With a diagonal W_p, the items that have an entry on it.
    pairs: np.ndarray
    edges: np.ndarray  # Each constraint's closer and farther pair, as positions in ``pairs``.
    weights: np.ndarray
    margins: np.ndarray
    diagonal: bool
    gamma: float
    beta: float
    cap: float | None  # None for the margin objective.
    threads: int = 1
    loss: str = "hinge"
    springs: np.ndarray | None = None  # The stiffness on each of ``pairs``. Only the identity kernel may have them.

    @classmethod
    def of(cls, graph: Any, factors: list[Any], loss: str, threads: int, in_margins: bool) -> "KernelProblem":
        """The margin problem of a ConstraintGraph, with gamma and beta 1. ``in_margins`` prices xi / e, and not xi."""
        weights = graph.weights / graph.margins if in_margins else graph.weights
        arrays = np.arange(len(graph.items)), graph.pairs, graph.edges, weights, graph.margins
        return cls(factors, *arrays, False, 1.0, 1.0, None, threads, loss)

    def for_each_kernel(self, work: Callable[[int], Result], *, on_dual: bool = False) -> list[Result]:
        """``work`` gets the kernel's number. It is a product with the factor, or much longer work ``on_dual``."""
        size = sum(factor.shape[0] * factor.shape[1] for factor in self.factors)
        is_worthwhile = size > (_DUAL_WORTH_A_THREAD if on_dual else _WORTH_A_THREAD)
        return run_chunks(work, len(self.factors), self.threads if is_worthwhile else 1)

    @property
    def n_items(self) -> int:
        return int(self.factors[0].shape[0])

    @property
    def negligible(self) -> float:
        """The variance objective can be 0 at its optimum. A gap is relative to no less than this."""
        return 1e-4 * (self.cap or 0.0) * (self.n_items - 1) / 2

    @property
    def mean_price(self) -> float:
        """The mean of P's diagonal."""
        return self.gamma + (0.0 if self.springs is None else 2 * float(self.springs.sum()) / self.n_items)

    @cached_property
    def penalty(self) -> sparse.csr_array:
        """P, for the identity kernel."""
        on_items = self.gamma * sparse.eye_array(self.n_items, format="csr")
        return on_items if self.springs is None else on_items + self._laplacian_of(self.pairs, self.springs)

    def axis_prices(self, blocks: list[np.ndarray]) -> np.ndarray:
        """What each axis adds to the penalty."""
        if self.springs is not None:
            return np.sum(blocks[0] * (self.penalty @ blocks[0]), axis=0)
        return self.gamma * np.concatenate([np.sum(block**2, axis=0) for block in blocks])

    def points(self, blocks: list[np.ndarray]) -> np.ndarray:
        return np.hstack([product(factor, block) for factor, block in zip(self.factors, blocks)])

    def centred(self, blocks: list[np.ndarray]) -> list[np.ndarray]:
        """The other factors are centred already."""
        pairs = zip(self.factors, blocks)
        return [block - block.mean(axis=0) if isinstance(factor, Identity) else block for factor, block in pairs]

    def slacks(self, separations: np.ndarray) -> np.ndarray:
        """xi, from each constraint's d(k, l) - d(i, j)."""
        if self.loss == "hinge":
            return np.maximum(self.margins - separations, 0)
        return -self.margins * special.log_expit(separations / self.margins)

    def gain(self, multipliers: np.ndarray) -> float:
        """The least that beta sum w xi + sum a (d(k, l) - d(i, j)) can be, for multipliers a from 0 to beta w."""
        if self.loss == "hinge":
            return float(multipliers @ self.margins)
        prices = self.beta * self.weights
        shares = np.minimum(multipliers / prices, 1)
        return float((prices * self.margins) @ (special.entr(shares) + special.entr(1 - shares)))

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
        pairs = np.vstack([self.pairs, solution.capped_pairs], dtype=np.int32)
        return self._laplacian_of(pairs, np.concatenate([closer - farther, solution.cap_multipliers]))

    def _laplacian_of(self, pairs: np.ndarray, pulls: np.ndarray) -> sparse.csr_array:
        first, second = pairs.T
        used = pulls != 0
        links = sparse.csr_array((pulls[used], (first[used], second[used])), shape=(self.n_items,) * 2)
        links = links + links.T
        return sparse.csr_array(sparse.diags_array(links.sum(axis=1)) - links)
