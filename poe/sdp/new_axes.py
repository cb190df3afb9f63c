"""Find the directions in which one kernel's dual matrix is negative.

Each is an axis that would lower the objective.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from poe.compute import slices
from poe.compute.arrays import Array, cast, like, to_host, zeros
from poe.compute.krylov import beyond, filtered, lowest_eigenpairs
from poe.compute.pairs import Product
from poe.compute.slices import column_products, columns, inner_products, joined, mapped, normal
from poe.sdp.certificate import MOST_TO_DECOMPOSE
from poe.sdp.lapack import lowest_dense_eigenpairs
from poe.sdp.problem import Identity, KernelProblem, dual_of, product, transposed_product

# A round adds up to so many axes, or half as many as the kernel has if that is more.
_NEW_AXES = 16
# With so many columns of a factor for each new axis, a rough search does not form the dual.
_KRYLOV_FROM = 28
# The same, for the identity kernel.
_FILTER_FROM = 12
# The filter damps the dual's eigenvalues from here up.
_FILTER_EDGE = 0.03


class NewAxes(NamedTuple):
    """What a search found. ``lowest_eigenvalue`` is the dual's if that is negative, and else 0."""

    lowest_eigenvalue: float
    axes: Array


class SpringPenalty:
    """P, for a problem with springs, divided by the solver's unit of force."""

    def __init__(self, problem: KernelProblem, springs: Array, force: float, real: Any) -> None:
        self._problem = problem
        self._force = force
        self._springs = cast(springs / force, real)
        self.diagonal = zeros(problem.n_items, self._springs) + problem.gamma / force
        problem.constraints.pairs.add_to_ends(self._springs, self.diagonal)

    def within(self, vectors: Array) -> np.ndarray:
        """V' P V"""
        of_springs = to_host(inner_products(vectors, self._pull(vectors))).astype(float)
        gram = to_host(inner_products(vectors, vectors))
        return of_springs + self._problem.gamma / self._force * gram

    @cached_property
    def whitening(self) -> np.ndarray:
        """W, for which W' P W = I."""
        return linalg.inv(linalg.cholesky(self._problem.penalty.toarray() / self._force))

    @cached_property
    def _pull(self) -> Product:
        return self._problem.constraints.pairs.laplacian(self._springs)


class AxisSearch:
    """For the dual matrix F' Lap F + diag(cost), whose rows and columns are divided by ``metric``.

    With springs, Lap includes them, and the eigenvalues are relative to the whole ``penalty``.
    """

    def __init__(
        self,
        factor: Array,
        spectrum: np.ndarray,
        cost: np.ndarray,
        metric: np.ndarray,
        seed: int,
        penalty: SpringPenalty | None,
    ) -> None:
        self.factor = factor
        self.spectrum = spectrum
        self.cost = cost
        self.metric = metric
        self.penalty = penalty
        self.is_identity = isinstance(factor, Identity)
        self.rng = np.random.default_rng(seed)
        self.earlier: list[Array] = []  # Any vectors from which the next search goes on.

    def find(self, block: Array, pull: Product, tol: float, is_rough: bool, real: Any) -> NewAxes:
        """The axes to add to this block. ``pull`` is the product with Lap.

        Unless the search ``is_rough``, it decomposes the matrix in the precision ``real`` wherever
        that is possible.
        """
        size, rank = block.shape
        if not size:
            return NewAxes(0.0, block[:, :0])
        count = min(max(_NEW_AXES, rank // 2), size)
        is_too_large = self.is_identity and size > MOST_TO_DECOMPOSE
        columns_for_an_axis = _FILTER_FROM if self.is_identity else _KRYLOV_FROM
        if (is_rough or is_too_large) and size >= columns_for_an_axis * count:
            values, vectors = self._roughly(block, pull, count)
        else:
            values, vectors = self._exactly(block, pull, count, real)

        # Where the present axes already span a direction, the descent will deal with it.
        metric = like(self.metric[:, None], block)
        span = _span(mapped(lambda rows, scales: rows * scales, block, metric))
        new = _outside(columns(vectors, values < -tol / 2), span)[:, : size - rank]
        axes = mapped(lambda rows, scales: rows / scales, new, metric)
        return NewAxes(min(float(values[0]), 0.0), axes)

    def _exactly(
        self, block: Array, pull: Product, count: int, real: Any
    ) -> tuple[np.ndarray, Array]:
        """The lowest eigenvalues and their vectors, from the whole matrix."""
        dual = np.diag(self.cost) + self._projected_laplacian(block, pull)
        if self.penalty is None:
            dual = (dual / np.outer(self.metric, self.metric)).astype(real)
            values, vectors = lowest_dense_eigenpairs(dual, count)
            return values, like(vectors, block)
        whitening = self.penalty.whitening.astype(real)
        dual = whitening.T @ dual.astype(real) @ whitening
        values, vectors = lowest_dense_eigenpairs(dual, count)
        return values, _of_length_one(like(whitening @ vectors, block))

    def _projected_laplacian(self, block: Array, pull: Product) -> np.ndarray:
        """F' Lap F, in the precision of the block."""
        if self.is_identity:
            return to_host(pull(like(np.eye(len(block), dtype=np.float32), block)))
        return dual_of(self.factor, pull, block.dtype)

    def _roughly(self, block: Array, pull: Product, count: int) -> tuple[np.ndarray, Array]:
        """The same from products alone, which serves only without a cap.

        The cost is then one number, so the dual is the identity plus a multiple of F' Lap F.
        """

        def times(vectors: Array) -> Array:
            return transposed_product(self.factor, pull(product(self.factor, vectors)))

        cost = float(self.cost[0])
        span = _span(block)
        if self.is_identity:
            # Its products are cheap, and its lowest eigenvalues lie close together.
            fresh = like(normal(self.rng, (len(block), count)), block)
            price = cost if self.penalty is None else float(self.penalty.diagonal.mean())
            guesses = beyond(joined([*self.earlier, fresh])[:, :count], span)
            guesses = filtered(times, guesses, _FILTER_EDGE * price - cost)
            depth = 2
            n_sought = count + block.shape[1]
            n_kept = n_sought
        else:
            fresh = like(normal(self.rng, (len(block), _NEW_AXES)), block)
            guesses = joined([*self.earlier, fresh * like(self.spectrum[:, None] ** 0.25, block)])
            depth = None
            n_sought = count + _NEW_AXES
            n_kept = count
        values, vectors = lowest_eigenpairs(times, joined([block, guesses]), n_sought, depth)
        self.earlier = [_outside(vectors, span)[:, : _NEW_AXES // 2]]

        if self.penalty is None:
            return 1 + values[:n_kept] / cost, vectors[:, :n_kept]
        dual = np.diag(cost + values.astype(float))
        values, mixtures = linalg.eigh(dual, self.penalty.within(vectors))
        return values, _of_length_one(slices.product(vectors, like(mixtures, vectors)))


def _of_length_one(vectors: Array) -> Array:
    lengths = like(column_products(vectors, vectors) ** 0.5, vectors)
    return mapped(lambda rows: rows / lengths, vectors)


def _span(block: Array) -> Array:
    """An orthonormal basis of its columns, without the directions in which it is very short."""
    sizes, rotation = np.linalg.eigh(to_host(inner_products(block, block)).astype(float))
    is_kept = sizes > 1e-3 * sizes.max(initial=0)
    return slices.product(block, like(rotation[:, is_kept] / np.sqrt(sizes[is_kept]), block))


def _outside(vectors: Array, span: Array) -> Array:
    """Those of the vectors that lie mostly outside the span of an orthonormal basis."""
    shares_inside = np.sum(to_host(inner_products(span, vectors)) ** 2, axis=0)
    return columns(vectors, shares_inside < 0.5)
