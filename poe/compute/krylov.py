"""Rough and quick lowest eigenpairs of a symmetric matrix that is known only by its products."""

import numpy as np

from poe.compute.arrays import Array, like, namespace, to_host
from poe.compute.lanczos import extreme_eigenvalue
from poe.compute.pairs import Product
from poe.compute.slices import inner_products, joined, mapped, product

_DEGREE = 20  # Of the filter's polynomial, at most.
_MOST_GROWTH = 300  # Of a column under the filter.
_DEPTH = 4  # Blocks in the Krylov space.


def lowest_eigenpairs(
    times: Product, start: Array, count: int, depth: int | None = None
) -> tuple[np.ndarray, Array]:
    """Apply Rayleigh and Ritz's method to the block Krylov space of ``start``.

    The values are never too low.
    """
    basis = start[:, :0]
    images = start[:, :0]
    block = start
    for _ in range(depth or _DEPTH):
        for _ in range(2):  # Twice, since once leaves rounding errors.
            block = _orthonormal(beyond(block, basis))
        basis = joined([basis, block])
        if block.shape[1]:
            block = times(block)
        images = joined([images, block])
    values, vectors = np.linalg.eigh(to_host(inner_products(basis, images)))
    return values[:count], product(basis, vectors[:, :count])


def filtered(times: Product, block: Array, edge: float) -> Array:
    """Multiply the block by a Chebyshev polynomial that damps the eigenvalues above ``edge``.

    That tells apart eigenvalues which lie close together, at the cost of products alone.
    """
    norm = namespace(block).linalg.norm
    top = extreme_eigenvalue(times, block[:, -1], 0.03, highest=True)
    radius = 1.05 * max(top - edge, abs(edge)) / 2
    centre = edge + radius

    def first_term(image: Array, current: Array) -> Array:
        return (image - centre * current) / radius

    def next_term(image: Array, current: Array, before: Array) -> Array:
        return (image - centre * current) * (2 / radius) - before

    previous = block
    block = mapped(first_term, times(block), block)
    limit = _MOST_GROWTH * float(norm(previous[:, -1]))
    for _ in range(_DEGREE - 1):
        if float(norm(block[:, -1])) > limit:  # One eigenvalue far below the rest would swamp them.
            break
        following = mapped(next_term, times(block), block, previous, cost=4)
        previous = block
        block = following
    return block


def beyond(block: Array, basis: Array) -> Array:
    """The part of the block that lies outside the span of an orthonormal basis."""
    if not basis.shape[1]:
        return block
    shares = inner_products(basis, block)
    return mapped(lambda rows, basis_rows: rows - basis_rows @ shares, block, basis, cost=4)


def _orthonormal(block: Array) -> Array:
    """A basis of the columns, less any direction that only rounding gave them."""
    products = to_host(inner_products(block, block)).astype(float)
    lengths = np.sqrt(products.diagonal()) + 1e-30
    sizes, rotation = np.linalg.eigh(products / np.outer(lengths, lengths))
    kept = sizes > 1e-5
    mixing = rotation[:, kept] / np.sqrt(sizes[kept]) / lengths[:, None]
    return product(block, like(mixing, block))
