"""Find the directions in which one kernel's dual matrix is negative. Each is an axis that would lower the objective."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.utils import gen_batches

from poe.solvers.convex.certificate import MOST_TO_DECOMPOSE
from poe.solvers.convex.kernel_problem import Identity
from poe.solvers.convex.krylov import Product, filtered, lowest_eigenpairs
from poe.solvers.convex.lapack import lowest_dense_eigenpairs

_NEW_AXES = 16  # In a round, or half as many as the kernel has if that is more.
# Columns of a factor for each new axis, from which the dual matrix is not formed; and the same for the identity.
_KRYLOV_FROM, _FILTER_FROM = 28, 12
_MOST_ENTRIES = 10_000_000  # Of a factor, that are multiplied at once.
_EDGE = 0.03  # The filter damps the dual's eigenvalues from here up.


class AxisSearch:
    """For the dual matrix F' Lap F + diag(cost), whose rows and columns are divided by ``metric``.

    With springs, Lap includes them, and the eigenvalues are relative to the whole ``penalty`` P.
    """

    def __init__(
        self,
        factor: Any,
        spectrum: np.ndarray,
        cost: np.ndarray,
        metric: np.ndarray,
        seed: int,
        penalty: sparse.csr_array | None,
    ) -> None:
        self.penalty = penalty
        self.factor, self.spectrum, self.cost, self.metric = factor, spectrum, cost, metric
        self.is_free, self.rng = isinstance(factor, Identity), np.random.default_rng(seed)
        self.earlier = np.empty((len(cost), 0), dtype=np.float32)  # The next search goes on from these.

    def find(self, block: np.ndarray, pull: Product, tol: float, is_rough: bool, real: Any) -> tuple[float, np.ndarray]:
        """The least eigenvalue if it is negative, and the new axes. ``pull`` is the product with Lap.

        Unless the search ``is_rough``, it forms the matrix in the precision ``real`` wherever that is possible.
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
        new = _outside(vectors[:, values < -tol / 2], block * self.metric[:, None])[:, : size - rank]
        return min(float(values[0]), 0.0), (new / self.metric[:, None]).astype(block.dtype)

    def _exactly(self, block: np.ndarray, pull: Product, count: int, real: Any) -> tuple[np.ndarray, np.ndarray]:
        factor = np.eye(len(block), dtype=block.dtype) if self.is_free else self.factor
        columns = gen_batches(factor.shape[1], max(_MOST_ENTRIES // len(factor), _NEW_AXES) // _NEW_AXES * _NEW_AXES)
        dual = np.diag(self.cost)
        for some in columns:  # It is symmetric, so the blocks above the diagonal give those below.
            dual[: some.stop, some] += factor[:, : some.stop].T @ pull(factor[:, some])
            dual[some, : some.start] = dual[: some.start, some].T
        if self.penalty is None:
            return lowest_dense_eigenpairs((dual / np.outer(self.metric, self.metric)).astype(real), count)
        values, vectors = lowest_dense_eigenpairs(self._whitening.T @ dual.astype(real) @ self._whitening, count)
        return values, _of_length_one(self._whitening @ vectors)

    @cached_property
    def _whitening(self) -> np.ndarray:
        """W, for which W' P W = I."""
        assert self.penalty is not None
        return linalg.inv(linalg.cholesky(self.penalty.toarray().astype(float))).astype(self.penalty.dtype)

    def _roughly(self, block: np.ndarray, pull: Product, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Only without a cap. The cost is then one number, so the dual is the identity plus a multiple of F' Lap F."""

        def times(some: np.ndarray) -> np.ndarray:
            return self.factor.T @ pull(self.factor @ some)

        cost, depth, size = float(self.cost[0]), None, (len(block), count if self.is_free else _NEW_AXES)
        fresh = self.rng.standard_normal(size, np.float32) * self.spectrum[:, None] ** 0.25
        guesses = np.hstack([self.earlier, fresh], dtype=block.dtype)
        if self.is_free:  # Its products are cheap, and its lowest eigenvalues lie close together.
            span, guesses = _span(block), guesses[:, :count]
            price = cost if self.penalty is None else float(self.penalty.diagonal().mean())
            guesses, depth = filtered(times, guesses - span @ (span.T @ guesses), _EDGE * price - cost), 2
        n_found = count + (block.shape[1] if self.is_free else _NEW_AXES)
        values, vectors = lowest_eigenpairs(times, np.hstack([block, guesses]), n_found, depth)
        self.earlier, n_kept = _outside(vectors, block)[:, : _NEW_AXES // 2], n_found if self.is_free else count
        if self.penalty is None:
            return 1 + values[:n_kept] / cost, vectors[:, :n_kept]
        prices = (vectors.T @ (self.penalty @ vectors)).astype(float)
        values, mixtures = linalg.eigh(np.diag(cost + values.astype(float)), prices)
        return values, _of_length_one(vectors @ mixtures.astype(vectors.dtype))


def _of_length_one(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=0)


def _span(block: np.ndarray) -> np.ndarray:
    """An orthonormal basis of its columns, without the directions in which it is very short."""
    sizes, rotation = np.linalg.eigh((block.T @ block).astype(float))
    kept = sizes > 1e-3 * sizes.max(initial=0)
    return block @ (rotation[:, kept] / np.sqrt(sizes[kept])).astype(block.dtype)


def _outside(vectors: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Those of the vectors that the block's columns do not span."""
    return vectors[:, np.sum((_span(block).T @ vectors) ** 2, axis=0) < 0.5]
