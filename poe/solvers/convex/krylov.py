"""The lowest eigenpairs of a symmetric matrix that is known only by its products, roughly and quickly."""

from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

Product = Callable[[np.ndarray], np.ndarray]
_DEGREE, _MOST_GROWTH = 20, 300
_DEPTH = 4  # Blocks in the Krylov space.


def lowest_eigenpairs(
    times: Product, start: np.ndarray, count: int, depth: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """By Rayleigh and Ritz's method, on the block Krylov space of ``start``. The values are never too low."""
    basis, images, block = start[:, :0], start[:, :0], start
    for _ in range(depth or _DEPTH):
        for _ in range(2):  # Twice, since once leaves rounding errors.
            block = _orthonormal(block - basis @ (basis.T @ block))
        basis, block = np.hstack([basis, block]), times(block) if block.size else block
        images = np.hstack([images, block])
    values, vectors = np.linalg.eigh(basis.T @ images)
    return values[:count], basis @ vectors[:, :count]


def filtered(times: Product, block: np.ndarray, edge: float) -> np.ndarray:
    """The block, times a Chebyshev polynomial of the matrix that damps all the eigenvalues above ``edge``.

    That tells apart eigenvalues which lie close together, at the cost of products alone.
    """
    operator = LinearOperator((len(block),) * 2, lambda x: times(x.reshape(-1, 1)), dtype=block.dtype)
    [top] = eigsh(operator, 1, which="LA", v0=block[:, -1], tol=0.03, ncv=12, return_eigenvectors=False)
    radius = 1.05 * max(float(top) - edge, abs(edge)) / 2
    centre = edge + radius
    previous, block = block, (times(block) - centre * block) / radius
    limit = _MOST_GROWTH * np.linalg.norm(previous[:, -1])
    for _ in range(_DEGREE - 1):
        if np.linalg.norm(block[:, -1]) > limit:  # One eigenvalue far below the rest would swamp them.
            break
        previous, block = block, (times(block) - centre * block) * (2 / radius) - previous
    return block


def _orthonormal(block: np.ndarray) -> np.ndarray:
    """A basis of the columns, less any direction that only rounding gave them."""
    block = block / (np.linalg.norm(block, axis=0) + np.float32(1e-30))
    sizes, rotation = np.linalg.eigh((block.T @ block).astype(float))
    kept = sizes > 1e-5
    return block @ (rotation[:, kept] / np.sqrt(sizes[kept])).astype(block.dtype)
