"""The problems of MK-POE and soft POE, as arrays. certificate.py bounds their optimum.

With centred kernels K_p and W_p PSD,

    d(i, j) = sum_p (K_p[i] - K_p[j])' W_p (K_p[i] - K_p[j])

A constraint of weight w and margin e has z = (d(k, l) - d(i, j)) / e, and the slack
xi = e max(0, 1 - z). The logistic loss has xi = e ln(1 + exp(-z)) in its place.

    margin:    minimise  gamma sum_p Tr(W_p K_p) + beta sum w xi
    variance:  maximise  sum_p [Tr(K_p W_p K_p) - gamma Tr(W_p K_p)] - beta sum w xi,
               with every d <= cap

Soft POE is the margin problem on the identity kernel, with the weights w / e. Its penalty Tr(P A)
is gamma Tr(A) plus the sum of stiffness * d over springs on the pairs. The plain trace has
gamma = 1 and no springs.

Here K_p = F_p F_p', where the factor F_p has orthogonal columns, and F_p' W_p F_p = L_p L_p'. The
L_p are called blocks. So the items' coordinates are the F_p L_p side by side, and

    Tr(W_p K_p) = |L_p|^2,    Tr(K_p W_p K_p) = |F_p L_p|^2
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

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
from poe_graphs import ConstraintGraph

T = TypeVar("T")

# With more entries than this in the factors, each kernel's product is worth a thread.
_WORTH_A_THREAD = 500_000
# Work on a dual matrix is much longer, so it is worth a thread sooner.
_DUAL_WORTH_A_THREAD = 25_000
# A factor goes through the pair operator in strips of about so many entries.
_STRIP_ENTRIES = 1_000_000
# The width of a strip is a multiple of this.
_STRIP_COLUMNS = 64


@dataclass(frozen=True)
class Identity:
    """The identity kernel's factor, which is never formed. Its block is the items' coordinates."""

    n_items: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_items, self.n_items


def spectrum_of(factor: Array | Identity) -> np.ndarray:
    """The eigenvalues of its kernel."""
    if isinstance(factor, Identity):
        return np.ones(factor.n_items)
    return to_host(column_products(factor, factor))


def product(factor: Array | Identity, block: Array) -> Array:
    """F L, in the precision of L."""
    return block if isinstance(factor, Identity) else slices.product(factor, block)


def transposed_product(factor: Array | Identity, points: Array) -> Array:
    """F' X, in the precision of X."""
    return points if isinstance(factor, Identity) else inner_products(factor, points)


def dual_of(factor: Array, pull: Product, real: Any) -> np.ndarray:
    """F' Lap F, from the product with Lap in the precision ``real``, a few columns at a time."""
    n_items, width = factor.shape
    strip_width = max(_STRIP_ENTRIES // n_items // _STRIP_COLUMNS, 1) * _STRIP_COLUMNS
    dual = np.zeros((width, width))
    for strip in gen_batches(width, strip_width):
        columns = mapped(lambda rows: cast(rows, real), factor[:, strip])
        dual[: strip.stop, strip] = to_host(inner_products(factor[:, : strip.stop], pull(columns)))
        dual[strip, : strip.start] = dual[: strip.start, strip].T  # It is symmetric.
    return dual


def select_axes(blocks: list[Array], is_kept: np.ndarray) -> list[Array]:
    """The blocks with only some of their columns. The mask covers all of them, side by side."""
    widths = [block.shape[1] for block in blocks]
    masks = np.split(is_kept, np.cumsum(widths)[:-1])
    return [slices.columns(block, mask) for block, mask in zip(blocks, masks)]


@dataclass(frozen=True, eq=False)
class KernelSolution:
    """A point of a KernelProblem, and the multipliers that vouch for it.

    Attributes
    ----------
    blocks : the L_p
    multipliers : for each constraint, a number from 0 to beta w
    capped_pairs, cap_multipliers : the pairs whose cap has a multiplier, and those multipliers
    diagonal : the diagonals of the W_p end to end, if the W_p are diagonal
    """

    blocks: list[Array]
    multipliers: Array
    capped_pairs: np.ndarray = field(default_factory=lambda: np.empty((0, 2), dtype=np.int32))
    cap_multipliers: np.ndarray = field(default_factory=lambda: np.empty(0))
    diagonal: np.ndarray = field(default_factory=lambda: np.empty(0))

    @property
    def rank(self) -> int:
        return sum(block.shape[1] for block in self.blocks)


class BasisColumns(NamedTuple):
    """The basis items' columns of every K_p side by side, and the entry K_p[t, t] of each."""

    columns: np.ndarray
    diagonal: np.ndarray


@dataclass(frozen=True, eq=False)
class KernelProblem:
    """One of the problems above. Its arrays and its solutions are on the device of ``constraints``.

    Attributes
    ----------
    factors : the F_p, each an array or Identity
    basis : with diagonal W_p, the items that have an entry on the diagonal
    weights, margins : w and e, for each constraint
    diagonal : whether the W_p must be diagonal
    cap : the largest squared distance, or None for the margin objective
    springs : the stiffness on each of the pairs, which only the identity kernel may have
    """

    factors: list[Array]
    basis: np.ndarray
    constraints: Constraints
    weights: Array
    margins: Array
    diagonal: bool
    gamma: float
    beta: float
    cap: float | None
    loss: str = "hinge"
    springs: Array | None = None

    @classmethod
    def of(
        cls,
        graph: ConstraintGraph,
        factors: list[Array],
        loss: str,
        in_margins: bool,
        device: Device = CPU,
    ) -> "KernelProblem":
        """The margin problem, with gamma and beta 1. ``in_margins`` prices xi / e, and not xi."""
        n_items = len(graph.items)
        weights = device.put(graph.weights)
        margins = device.put(graph.margins)
        factors = [
            factor if isinstance(factor, Identity) else device.put(factor) for factor in factors
        ]
        return cls(
            factors=factors,
            basis=np.arange(n_items),
            constraints=Constraints(graph.pairs, graph.edges, n_items, device),
            weights=weights / margins if in_margins else weights,
            margins=margins,
            diagonal=False,
            gamma=1.0,
            beta=1.0,
            cap=None,
            loss=loss,
        )

    def for_each_kernel(self, work: Callable[[int], T], *, on_dual: bool = False) -> list[T]:
        """Call ``work`` with each kernel's number, in threads if they are worth it.

        The work is a product with the kernel's factor, or much longer work ``on_dual``.
        """
        n_entries = sum(factor.shape[0] * factor.shape[1] for factor in self.factors)
        threshold = _DUAL_WORTH_A_THREAD if on_dual else _WORTH_A_THREAD
        uses_threads = self.device.is_host and n_entries > threshold
        return run_chunks(work, len(self.factors), None if uses_threads else 1)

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
        """The least that a gap is relative to, since the variance objective's optimum can be 0."""
        return 1e-4 * (self.cap or 0.0) * (self.n_items - 1) / 2

    @property
    def usual_distance(self) -> float:
        """The unit in which the solvers measure squared distances: the cap, or the mean margin."""
        return self.cap or float(self.margins.mean())

    @property
    def mean_price(self) -> float:
        """The mean of P's diagonal."""
        if self.springs is None:
            return self.gamma
        return self.gamma + 2 * float(self.springs.sum()) / self.n_items

    @cached_property
    def penalty(self) -> sparse.csr_array:
        """P as a matrix on the host, for the identity kernel."""
        on_items = self.gamma * sparse.eye_array(self.n_items, format="csr")
        if self.springs is None:
            return on_items
        return on_items + self._laplacian_of(self.pairs, to_host(self.springs))

    def axis_prices(self, blocks: list[Array]) -> np.ndarray:
        """What each axis adds to the penalty."""
        squared_lengths = [to_host(column_products(block, block)) for block in blocks]
        prices = self.gamma * np.concatenate(squared_lengths)
        if self.springs is None:
            return prices
        points = blocks[0]
        pulled = self.constraints.pairs.laplacian(self.springs)(points)
        return prices + to_host(column_products(points, pulled))

    def points(self, blocks: list[Array]) -> Array:
        parts = [product(factor, block) for factor, block in zip(self.factors, blocks)]
        return parts[0] if len(parts) == 1 else joined(parts)

    def centred(self, blocks: list[Array]) -> list[Array]:
        """Only the identity's block needs this, since the other factors are centred already."""
        return [
            _without_mean(block) if isinstance(factor, Identity) else block
            for factor, block in zip(self.factors, blocks)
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
        """The least that beta sum w xi + sum a (d(k, l) - d(i, j)) can be, for a from 0 to beta w.

        For the hinge that is a'e. For the logistic loss it is beta sum w e H(a / beta w), where H
        is the binary entropy.
        """

        def of_rows(multipliers: Array, weights: Array, margins: Array) -> float:
            if self.loss == "hinge":
                return float(multipliers @ margins)
            prices = self.beta * weights
            shares = (multipliers / prices).clip(None, 1)
            return float((prices * margins) @ (_entropy(shares) + _entropy(1 - shares)))

        return summed(of_rows, multipliers, self.weights, self.margins, cost=8)

    def columns(self) -> BasisColumns:
        """For diagonal W_p, the column that each entry of their diagonals weighs."""
        basis_rows = [factor[self.basis] for factor in self.factors]
        columns = self.points([rows.T for rows in basis_rows])
        diagonal = np.concatenate([np.sum(rows**2, axis=1) for rows in basis_rows])
        return BasisColumns(columns, diagonal)

    def diagonal_blocks(self, diagonal: np.ndarray) -> list[np.ndarray]:
        """The L_p of diagonal W_p, whose entries come in the order of :meth:`columns`."""
        blocks = []
        for factor, entries in zip(self.factors, diagonal.reshape(len(self.factors), -1)):
            is_used = entries > 0
            blocks.append(factor[self.basis[is_used]].T * np.sqrt(entries[is_used]))
        return blocks

    def pull(self, solution: KernelSolution) -> Product:
        """X -> Lap X, where Tr(X' Lap X) = sum a (d(i, j) - d(k, l)) + sum mu d.

        The a are the constraints' multipliers, and the mu are those of the capped pairs.
        """
        pulls = self.constraints.pulls(solution.multipliers)
        of_constraints = self.constraints.pairs.laplacian(pulls)
        if not len(solution.capped_pairs):
            return of_constraints
        capped_pairs = CPU.pairs(solution.capped_pairs, BOTH_ENDS, self.n_items)
        of_caps = capped_pairs.laplacian(solution.cap_multipliers)
        return lambda points: of_constraints(points) + of_caps(points)

    def laplacian(self, solution: KernelSolution) -> sparse.csr_array:
        """The Lap of :meth:`pull`, as a matrix on the host."""
        pulls = to_host(self.constraints.pulls(solution.multipliers))
        pulls = np.concatenate([pulls, solution.cap_multipliers])
        pairs = np.vstack([self.pairs, solution.capped_pairs], dtype=np.int32)
        return self._laplacian_of(pairs, pulls)

    def _laplacian_of(self, pairs: np.ndarray, pulls: np.ndarray) -> sparse.csr_array:
        first, second = pairs.T
        is_used = pulls != 0
        shape = (self.n_items, self.n_items)
        links = sparse.csr_array((pulls[is_used], (first[is_used], second[is_used])), shape=shape)
        links = links + links.T
        return sparse.csr_array(sparse.diags_array(links.sum(axis=1)) - links)


def _without_mean(block: Array) -> Array:
    centre = like(column_means(block), block)
    return mapped(lambda rows: rows - centre, block)


def _entropy(shares: Array) -> Array:
    """-p ln p, which is 0 at 0."""
    return -shares * namespace(shares).log(shares.clip(1e-300))
