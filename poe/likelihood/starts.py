"""Where a direct fit starts."""

import numpy as np

from poe.compute import geometry
from poe.compute.arrays import Array, beside, like, single, to_host
from poe.compute.slices import column_means, inner_products, mapped, normal
from poe.likelihood.priors import Prior

_LEAST_AXIS = 0.15  # As a share of the longest.


def at_random(
    shape: tuple[int, int], rng: np.random.Generator, prior: Prior | None = None
) -> np.ndarray:
    """A small cloud, whose size does not depend on the dimension."""
    return _cloud(shape, rng, prior) * np.float32(0.3 / np.sqrt(shape[1]))


def in_order(place: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One dimension, with the items in a known order and roughly evenly spaced."""
    steps = np.cumsum(rng.uniform(0.5, 1.5, len(place)))
    return (8 * (steps - steps.mean()) / steps[-1]).astype(np.float32)[place, None]


def resized(
    points: Array, dimension: int, rng: np.random.Generator, prior: Prior | None = None
) -> Array:
    """Keep the leading axes of an earlier fit, and shake any that are new or have shrunk away.

    An axis of zeros is a saddle point, from which a solver creeps so slowly that it seems to have
    converged.
    """
    centre = like(column_means(points), points)
    centred = mapped(lambda rows: rows - centre, points, cost=4)
    sizes, rotation = np.linalg.eigh(to_host(inner_products(centred, centred)).astype(float))
    # LAPACK's signs can turn on the last bit, so each axis is made to rise with the items' order.
    ramp = like(np.linspace(-1, 1, len(points))[:, None], centred)
    trend = to_host(inner_products(centred, ramp))
    rotation *= np.where(trend.T @ rotation < 0, -1, 1)
    rotation = geometry.with_width(rotation[:, ::-1], dimension)
    [spread] = geometry.with_width(np.sqrt(sizes[None, ::-1].clip(0) / len(points)), dimension)
    shake = np.maximum(_LEAST_AXIS * max(spread.max(), 0.5) - spread, 0)
    cloud = beside(_cloud((len(points), dimension), rng, prior), points)
    rotation = like(rotation, cloud)
    shake = like(shake, cloud)
    return mapped(
        lambda rows, noise: single(rows) @ rotation + shake * noise, centred, cloud, cost=4
    )


def _cloud(shape: tuple[int, ...], rng: np.random.Generator, prior: Prior | None) -> np.ndarray:
    return prior.draw(shape[1], rng).astype(np.float32) if prior else normal(rng, shape)
