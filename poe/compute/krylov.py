"""The lowest eigenpairs of a symmetric matrix that is known only by its products, roughly and quickly."""

import numpy as np

from poe.compute.arrays import Array, like, namespace, to_host
from poe.compute.lanczos import extreme_eigenvalue
from poe.compute.pairs import Product
from poe.compute.slices import inner_products, joined, mapped, product

_DEGREE, _MOST_GROWTH = 20, 300
_DEPTH = 4  # Blocks in the Krylov space.


def lowest_eigenpairs(
    times: Product, start: Array, count: int, depth: int | None = None
) -> tuple[np.ndarray, Array]:
    """By Rayleigh and Ritz's method, on the block Krylov space of ``start``. The values are never too low."""
    basis, images, block = start[:, :0], start[:, :0], start
    for _ in range(depth or _DEPTH):
        for _ in range(2):  # Twice, since once leaves rounding errors.
            block = _orthonormal(beyond(block, basis))
        basis, block = joined([basis, block]), times(block) if block.shape[1] else block
        images = joined([images, block])
    values, vectors = np.linalg.eigh(to_host(inner_products(basis, images)))
    return values[:count], product(basis, vectors[:, :count])


def filtered(times: Product, block: Array, edge: float) -> Array:
    """The block, times a Chebyshev polynomial of the matrix that damps all the eigenvalues above ``edge``.

    That tells apart eigenvalues which lie close together, at the cost of products alone.
    """
    norm = namespace(block).linalg.norm
    top = extreme_eigenvalue(times, block[:, -1], 0.03, highest=True)
    radius = 1.05 * max(top - edge, abs(edge)) / 2
    centre = edge + radius

    def next_term(image: Array, own: Array, before: Array) -> Array:
        return (image - centre * own) * (2 / radius) - before

    previous, block = (
        block,
        mapped(lambda image, own: (image - centre * own) / radius, times(block), block),
    )
    limit = _MOST_GROWTH * float(norm(previous[:, -1]))
    for _ in range(_DEGREE - 1):
        if float(norm(block[:, -1])) > limit:  # One eigenvalue far below the rest would swamp them.
            break
        previous, block = block, mapped(next_term, times(block), block, previous, cost=4)
    return block


def beyond(block: Array, basis: Array) -> Array:
    """The part of the block that lies outside the span of an orthonormal basis."""
    if not basis.shape[1]:
        return block
    shares = inner_products(basis, block)
    return mapped(lambda own, rows: own - rows @ shares, block, basis, cost=4)


def _orthonormal(block: Array) -> Array:
    """A basis of the columns, less any direction that only rounding gave them."""
    products = to_host(inner_products(block, block)).astype(float)
    lengths = np.sqrt(products.diagonal()) + 1e-30
    sizes, rotation = np.linalg.eigh(products / np.outer(lengths, lengths))
    kept = sizes > 1e-5
    return product(block, like(rotation[:, kept] / np.sqrt(sizes[kept]) / lengths[:, None], block))
