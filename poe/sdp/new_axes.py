"""Find the directions in which one kernel's dual matrix is negative. Each is an axis that would lower the objective."""

from functools import cached_property
from typing import Any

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

_NEW_AXES = 16  # In a round, or half as many as the kernel has if that is more.
# Columns of a factor for each new axis, from which the dual matrix is not formed; and the same for the identity.
_KRYLOV_FROM, _FILTER_FROM = 28, 12
_EDGE = 0.03  # The filter damps the dual's eigenvalues from here up.


class Penalty:
    """P, for a problem with springs, divided by the solver's unit of force."""

    def __init__(self, problem: KernelProblem, force: float, real: Any) -> None:
        self._problem, self._force, self._springs = (
            problem,
            force,
            cast(problem.springs / force, real),
        )  # type: ignore[operator]
        self.diagonal = zeros(problem.n_items, self._springs) + problem.gamma / force
        problem.constraints.pairs.add_to_ends(self._springs, self.diagonal)

    def within(self, vectors: Array) -> np.ndarray:
        """V' P V"""
        of_springs = to_host(inner_products(vectors, self._pull(vectors))).astype(float)
        return of_springs + self._problem.gamma / self._force * to_host(
            inner_products(vectors, vectors)
        )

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
        factor: Any,
        spectrum: np.ndarray,
        cost: np.ndarray,
        metric: np.ndarray,
        seed: int,
        penalty: Penalty | None,
    ) -> None:
        self.factor, self.spectrum, self.cost, self.metric, self.penalty = (
            factor,
            spectrum,
            cost,
            metric,
            penalty,
        )
        self.is_free, self.rng = isinstance(factor, Identity), np.random.default_rng(seed)
        self.earlier: list[Array] = []  # Any vectors from which the next search goes on.

    def find(
        self, block: Array, pull: Product, tol: float, is_rough: bool, real: Any
    ) -> tuple[float, Array]:
        """The least eigenvalue if it is negative, and the new axes. ``pull`` is the product with Lap.

        Unless the search ``is_rough``, it decomposes the matrix in the precision ``real`` wherever that is possible.
        """
        size, rank = block.shape
        if not size:
            return 0.0, block[:, :0]
        count = min(max(_NEW_AXES, rank // 2), size)
        is_rough |= self.is_free and size > MOST_TO_DECOMPOSE
        if is_rough and size >= (_FILTER_FROM if self.is_free else _KRYLOV_FROM) * count:
            values, vectors = self._roughly(block, pull, count)
        else:
            values, vectors = self._exactly(block, pull, count, real)
        # Where the present axes already span a direction, the descent will deal with it.
        metric = like(self.metric[:, None], block)
        span = _span(mapped(lambda some, own: some * own, block, metric))
        new = _outside(columns(vectors, values < -tol / 2), span)[:, : size - rank]
        return min(float(values[0]), 0.0), mapped(lambda some, own: some / own, new, metric)

    def _exactly(
        self, block: Array, pull: Product, count: int, real: Any
    ) -> tuple[np.ndarray, Array]:
        if self.is_free:
            dual = np.diag(self.cost) + to_host(
                pull(like(np.eye(len(block), dtype=np.float32), block))
            )
        else:
            dual = np.diag(self.cost) + dual_of(self.factor, pull, block.dtype)
        if self.penalty is None:
            values, vectors = lowest_dense_eigenpairs(
                (dual / np.outer(self.metric, self.metric)).astype(real), count
            )
            return values, like(vectors, block)
        whitening = self.penalty.whitening.astype(real)
        values, vectors = lowest_dense_eigenpairs(
            whitening.T @ dual.astype(real) @ whitening, count
        )
        return values, _of_length_one(like(whitening @ vectors, block))

    def _roughly(self, block: Array, pull: Product, count: int) -> tuple[np.ndarray, Array]:
        """Only without a cap. The cost is then one number, so the dual is the identity plus a multiple of F' Lap F."""

        def times(some: Array) -> Array:
            return transposed_product(self.factor, pull(product(self.factor, some)))

        cost, depth, span = float(self.cost[0]), None, _span(block)
        fresh = like(normal(self.rng, (len(block), count if self.is_free else _NEW_AXES)), block)
        if self.is_free:  # Its products are cheap, and its lowest eigenvalues lie close together.
            price = cost if self.penalty is None else float(self.penalty.diagonal.mean())
            guesses = beyond(joined([*self.earlier, fresh])[:, :count], span)
            guesses, depth = filtered(times, guesses, _EDGE * price - cost), 2
        else:
            guesses = joined([*self.earlier, fresh * like(self.spectrum[:, None] ** 0.25, block)])
        n_found = count + (block.shape[1] if self.is_free else _NEW_AXES)
        values, vectors = lowest_eigenpairs(times, joined([block, guesses]), n_found, depth)
        self.earlier, n_kept = (
            [_outside(vectors, span)[:, : _NEW_AXES // 2]],
            n_found if self.is_free else count,
        )
        if self.penalty is None:
            return 1 + values[:n_kept] / cost, vectors[:, :n_kept]
        values, mixtures = linalg.eigh(
            np.diag(cost + values.astype(float)), self.penalty.within(vectors)
        )
        return values, _of_length_one(slices.product(vectors, like(mixtures, vectors)))


def _of_length_one(vectors: Array) -> Array:
    lengths = like(column_products(vectors, vectors) ** 0.5, vectors)
    return mapped(lambda rows: rows / lengths, vectors)


def _span(block: Array) -> Array:
    """An orthonormal basis of its columns, without the directions in which it is very short."""
    sizes, rotation = np.linalg.eigh(to_host(inner_products(block, block)).astype(float))
    kept = sizes > 1e-3 * sizes.max(initial=0)
    return slices.product(block, like(rotation[:, kept] / np.sqrt(sizes[kept]), block))


def _outside(vectors: Array, span: Array) -> Array:
    """Those of the vectors that lie mostly outside the span of an orthonormal basis."""
    return columns(vectors, np.sum(to_host(inner_products(span, vectors)) ** 2, axis=0) < 0.5)
