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
from scipy import sparse
from sklearn.utils import gen_batches

from poe.compute import slices
from poe.compute.arrays import Array, cast, like, namespace, softplus, to_host
from poe.compute.devices import CPU, Device
from poe.compute.pairs import BOTH_ENDS, Product
from poe.compute.slices import column_means, column_products, inner_products, joined, mapped, summed
from poe.compute.workers import run_chunks
from poe.sdp.constraints import Constraints

Result = TypeVar("Result")
_WORTH_A_THREAD, _DUAL_WORTH_A_THREAD = 500_000, 25_000  # Entries of the factors.
_MOST_ENTRIES, _FEWEST_COLUMNS = (
    1_000_000,
    64,
)  # Of a factor, that go through the pair operator at once.


@dataclass(frozen=True)
class Identity:
    """The factor of the identity kernel, which is never formed. Its block is the items' coordinates."""

    n_items: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_items, self.n_items


def spectrum_of(factor: Any) -> np.ndarray:
    """The eigenvalues of its kernel."""
    return (
        np.ones(factor.n_items)
        if isinstance(factor, Identity)
        else to_host(column_products(factor, factor))
    )


def product(factor: Any, block: Array) -> Array:
    """F L, in the precision of L."""
    return block if isinstance(factor, Identity) else slices.product(factor, block)


def transposed_product(factor: Any, points: Array) -> Array:
    """F' X, in the precision of X."""
    return points if isinstance(factor, Identity) else inner_products(factor, points)


def dual_of(factor: Array, pull: Product, real: Any) -> np.ndarray:
    """F' Lap F, from the product with Lap in the precision ``real``, a few columns at a time."""
    n_items, width = factor.shape
    dual = np.zeros((width, width))
    for some in gen_batches(
        width, max(_MOST_ENTRIES // n_items // _FEWEST_COLUMNS, 1) * _FEWEST_COLUMNS
    ):
        columns = mapped(lambda rows: cast(rows, real), factor[:, some])
        dual[: some.stop, some] = to_host(inner_products(factor[:, : some.stop], pull(columns)))
        dual[some, : some.start] = dual[: some.start, some].T  # It is symmetric.
    return dual


@dataclass(frozen=True, eq=False)
class Solution:
    """A point, and the multipliers that vouch for it."""

    blocks: list[Array]  # L_p
    multipliers: Array  # One for each constraint, from 0 to beta w.
    capped_pairs: np.ndarray = field(default_factory=lambda: np.empty((0, 2), dtype=np.int32))
    cap_multipliers: np.ndarray = field(default_factory=lambda: np.empty(0))
    diagonal: np.ndarray = field(
        default_factory=lambda: np.empty(0)
    )  # Of the W_p, if they are diagonal.

    @property
    def rank(self) -> int:
        return sum(block.shape[1] for block in self.blocks)


@dataclass(frozen=True, eq=False)
class KernelProblem:
    """The factors, weights, margins and springs are on the device of ``constraints``, as are its solutions."""

    factors: list[Any]  # F_p, each an array or Identity.
    basis: np.ndarray  # With a diagonal W_p, the items that have an entry on it.
    constraints: Constraints
    weights: Array
    margins: Array
    diagonal: bool
    gamma: float
    beta: float
    cap: float | None  # None for the margin objective.
    loss: str = "hinge"
    springs: Array | None = (
        None  # The stiffness on each of the pairs. Only the identity kernel may have them.
    )

    @classmethod
    def of(
        cls, graph: Any, factors: list[Any], loss: str, in_margins: bool, device: Device = CPU
    ) -> "KernelProblem":
        """The margin problem of a ConstraintGraph, with gamma and beta 1. ``in_margins`` prices xi / e, and not xi."""
        n_items, weights, margins = (
            len(graph.items),
            device.put(graph.weights),
            device.put(graph.margins),
        )
        factors = [
            factor if isinstance(factor, Identity) else device.put(factor) for factor in factors
        ]
        constraints = Constraints(graph.pairs, graph.edges, n_items, device)
        weights = weights / margins if in_margins else weights
        return cls(
            factors, np.arange(n_items), constraints, weights, margins, False, 1.0, 1.0, None, loss
        )

    def for_each_kernel(
        self, work: Callable[[int], Result], *, on_dual: bool = False
    ) -> list[Result]:
        """``work`` gets the kernel's number. It is a product with the factor, or much longer work ``on_dual``."""
        size = sum(factor.shape[0] * factor.shape[1] for factor in self.factors)
        is_worthwhile = self.device.is_host and size > (
            _DUAL_WORTH_A_THREAD if on_dual else _WORTH_A_THREAD
        )
        return run_chunks(work, len(self.factors), None if is_worthwhile else 1)

    @property
    def device(self) -> Device:
        return self.constraints.device

    @property
    def pairs(self) -> np.ndarray:
        return self.constraints.ends

    @property
    def edges(self) -> np.ndarray:
        return self.constraints.edges

    @property
    def n_items(self) -> int:
        return self.constraints.n_items

    @property
    def negligible(self) -> float:
        """The variance objective can be 0 at its optimum. A gap is relative to no less than this."""
        return 1e-4 * (self.cap or 0.0) * (self.n_items - 1) / 2

    @property
    def mean_price(self) -> float:
        """The mean of P's diagonal."""
        return self.gamma + (
            0.0 if self.springs is None else 2 * float(self.springs.sum()) / self.n_items
        )

    @cached_property
    def penalty(self) -> sparse.csr_array:
        """P as a matrix on the host, for the identity kernel."""
        on_items = self.gamma * sparse.eye_array(self.n_items, format="csr")
        return (
            on_items
            if self.springs is None
            else on_items + self._laplacian_of(self.pairs, to_host(self.springs))
        )

    def axis_prices(self, blocks: list[Array]) -> np.ndarray:
        """What each axis adds to the penalty."""
        prices = self.gamma * np.concatenate(
            [to_host(column_products(block, block)) for block in blocks]
        )
        if self.springs is None:
            return prices
        return prices + to_host(
            column_products(blocks[0], self.constraints.pairs.laplacian(self.springs)(blocks[0]))
        )

    def points(self, blocks: list[Array]) -> Array:
        parts = [product(factor, block) for factor, block in zip(self.factors, blocks)]
        return parts[0] if len(parts) == 1 else joined(parts)

    def centred(self, blocks: list[Array]) -> list[Array]:
        """The other factors are centred already."""

        def without_mean(block: Array) -> Array:
            centre = like(column_means(block), block)
            return mapped(lambda rows: rows - centre, block)

        pairs = zip(self.factors, blocks)
        return [
            without_mean(block) if isinstance(factor, Identity) else block
            for factor, block in pairs
        ]

    def separations(self, points: Array) -> Array:
        """Each constraint's d(k, l) - d(i, j)."""
        return -self.constraints.differences(self.constraints.squares(points))

    def paid(self, separations: Array) -> float:
        """beta sum w xi"""

        def of_rows(separations: Array, weights: Array, margins: Array) -> float:
            if self.loss == "hinge":
                return float(weights @ (margins - separations).clip(0))
            return float(weights @ (margins * softplus(-separations / margins)))

        return self.beta * summed(of_rows, separations, self.weights, self.margins, cost=8)

    def gain(self, multipliers: Array) -> float:
        """The least that beta sum w xi + sum a (d(k, l) - d(i, j)) can be, for multipliers a from 0 to beta w."""

        def of_rows(multipliers: Array, weights: Array, margins: Array) -> float:
            if self.loss == "hinge":
                return float(multipliers @ margins)
            prices = self.beta * weights
            shares = (multipliers / prices).clip(None, 1)
            return float((prices * margins) @ (_entropy(shares) + _entropy(1 - shares)))

        return summed(of_rows, multipliers, self.weights, self.margins, cost=8)

    def columns(self) -> tuple[np.ndarray, np.ndarray]:
        """For diagonal W: the basis columns of every K_p side by side, and their entries on its diagonal."""
        anchors = [factor[self.basis] for factor in self.factors]
        return self.points([rows.T for rows in anchors]), np.concatenate(
            [np.sum(rows**2, axis=1) for rows in anchors]
        )

    def diagonal_blocks(self, diagonal: np.ndarray) -> list[np.ndarray]:
        """The L_p of a diagonal W, whose entries come in the order of :meth:`columns`."""
        parts = diagonal.reshape(len(self.factors), -1)
        return [
            factor[self.basis[part > 0]].T * np.sqrt(part[part > 0])
            for factor, part in zip(self.factors, parts)
        ]

    def pull(self, solution: Solution) -> Product:
        """X -> Lap X, such that Tr(X' Lap X) is the multipliers' sum of d(i, j) - d(k, l) and of capped distances."""
        of_constraints = self.constraints.pairs.laplacian(
            self.constraints.pulls(solution.multipliers)
        )
        if not len(solution.capped_pairs):
            return of_constraints
        of_caps = CPU.pairs(solution.capped_pairs, BOTH_ENDS, self.n_items).laplacian(
            solution.cap_multipliers
        )
        return lambda points: of_constraints(points) + of_caps(points)

    def laplacian(self, solution: Solution) -> sparse.csr_array:
        """That Lap as a matrix on the host."""
        pulls = np.concatenate(
            [to_host(self.constraints.pulls(solution.multipliers)), solution.cap_multipliers]
        )
        return self._laplacian_of(
            np.vstack([self.pairs, solution.capped_pairs], dtype=np.int32), pulls
        )

    def _laplacian_of(self, pairs: np.ndarray, pulls: np.ndarray) -> sparse.csr_array:
        first, second = pairs.T
        used = pulls != 0
        links = sparse.csr_array(
            (pulls[used], (first[used], second[used])), shape=(self.n_items,) * 2
        )
        links = links + links.T
        return sparse.csr_array(sparse.diags_array(links.sum(axis=1)) - links)


def _entropy(shares: Array) -> Array:
    """-p ln p, which is 0 at 0."""
    return -shares * namespace(shares).log(shares.clip(1e-300))
