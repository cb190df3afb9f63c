"""Distances, axes and alignment of coordinates."""

import numpy as np
from scipy import linalg

from poe.compute.arrays import Array, beside, double, to_host, zeros
from poe.compute.slices import (
    by_slices,
    column_means,
    column_variances,
    inner_products,
    mapped,
    product,
)


def squared_distances(points: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    distances, points = (
        np.empty(len(pairs)),
        np.ascontiguousarray(points),
    )  # Or each take would copy them.
    step = max(200_000 // max(points.shape[1], 1), 1)  # The differences stay in the cache.
    for start in range(0, len(pairs), step):
        chunk = pairs[start : start + step]
        difference = points.take(chunk[:, 0], axis=0) - points.take(chunk[:, 1], axis=0)
        distances[start : start + step] = np.einsum("ij,ij->i", difference, difference)
    return distances


def radius_of(points: Array) -> float:
    """The root mean square distance from the centre, or 1 if every point is there."""
    return float(column_variances(points).sum()) ** 0.5 or 1.0


def extent_of(points: Array) -> float:
    """The largest size of a coordinate."""
    return (
        max(by_slices(lambda some: float(abs(some).max()), points))
        if 0 not in points.shape
        else 0.0
    )


def rounding(total: np.ndarray, extent: float) -> np.ndarray:
    """How far two squared distances with this total can differ by rounding alone, in a map of this extent."""
    return 1e-11 * total + 1e-22 * extent**2


def separations(points: np.ndarray, quadruplets: np.ndarray) -> np.ndarray:
    """d(k, l) - d(i, j) in squared distances. A difference that is only rounding is returned as the tie that it is."""
    closer, farther = (
        squared_distances(points, quadruplets[:, :2]),
        squared_distances(points, quadruplets[:, 2:]),
    )
    return clear_difference(closer, farther, points)


def clear_difference(closer: np.ndarray, farther: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Turn ``farther`` into its lead over ``closer``, or 0 where that is only rounding."""
    noise = rounding(closer + farther, extent_of(points))
    farther -= closer
    farther[np.abs(farther) <= noise] = 0.0
    return farther


def correct(separation: np.ndarray) -> np.ndarray:
    """1 for a row that holds, 0 for one that does not, and a half for a tie."""
    return (np.sign(separation) + 1) / 2


def accuracy(points: np.ndarray, quadruplets: np.ndarray, weights: np.ndarray) -> float:
    return float(np.average(correct(separations(points, quadruplets)), weights=weights))


def random_triplets(n_items: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, 4) rows about three different items."""
    anchor, step = rng.integers(n_items, size=count), rng.integers(1, n_items, size=count)
    other_step = (step - 1 + rng.integers(1, n_items - 1, size=count)) % (n_items - 1) + 1
    return np.column_stack(
        [anchor, (anchor + step) % n_items, anchor, (anchor + other_step) % n_items]
    ).astype(np.int32)


def axis_signs(points: Array) -> np.ndarray:
    """Signs that make each centred axis rise with the order of the items, or else its first clear value positive."""
    slope = beside(np.linspace(-1, 1, len(points))[:, None], points)
    signs = np.sign(trend := to_host(inner_products(points, slope))[:, 0])
    for axis in np.flatnonzero(np.abs(trend) <= 1e-8 * extent_of(points)):
        values = to_host(points[:, axis])
        size = np.abs(values).max()
        if abs(trend[axis]) <= 1e-8 * size:
            signs[axis] = values[np.argmax(np.abs(values) > size / 3)]
    return np.where(signs < 0, -1.0, 1.0)


def principal_rotation(centred: Array) -> np.ndarray:
    """The rotation that puts the axes in order of variance, with their signs fixed."""
    rotation = np.linalg.eigh(to_host(inner_products(centred, centred)))[1][:, ::-1].copy()
    return rotation * axis_signs(product(centred, rotation))


def principal_axes(points: Array) -> Array:
    """In double precision."""
    centre = column_means(points)
    centred = mapped(lambda some: double(some) - centre, points, cost=4)
    return product(centred, principal_rotation(centred))


def with_width(points: Array, width: int) -> Array:
    """The first ``width`` axes, with axes of zeros added if there are too few."""
    resized = zeros((len(points), width), points)
    resized[:, : points.shape[1]] = points[:, :width]
    return resized


def factor_gram(gram: np.ndarray) -> np.ndarray:
    """Coordinates whose inner products are a PSD matrix, longest axis first."""
    values, vectors = np.linalg.eigh(gram)
    return (vectors * np.sqrt(values.clip(0)))[:, ::-1]


def procrustes(
    points: np.ndarray, target: np.ndarray, matched: np.ndarray | slice = slice(None)
) -> tuple[np.ndarray, float]:
    """Shift, rotate, reflect and scale ``points`` so that the ``matched`` ones lie on ``target``.

    Also return the share of the target's variance that is left unmatched.
    """
    width = max(points.shape[1], target.shape[1])
    points, target = with_width(points, width), with_width(target, width)
    source, goal = points - points[matched].mean(axis=0), target - target.mean(axis=0)
    rotation, overlap = linalg.orthogonal_procrustes(source[matched], goal)
    moved = source @ rotation * (overlap / (float(np.sum(source[matched] ** 2)) or 1.0))
    return moved + target.mean(axis=0), float(np.sum((moved[matched] - goal) ** 2)) / (
        float(np.sum(goal**2)) or 1.0
    )


def aligned(
    points: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """As :func:`procrustes`, with a weight for each item, and on the target's axes alone.

    The scale leaves errors that do not follow the target. Least squares would shrink a noisy map, and so blame the
    outer items for the noise of all.
    """
    width = max(points.shape[1], target.shape[1])
    weights = np.ones(len(points)) if weights is None else weights
    source, middle = (
        with_width(points - np.average(points, 0, weights), width),
        np.average(target, 0, weights),
    )
    weighted = weights[:, None] * source
    rotation, overlap = linalg.orthogonal_procrustes(
        weighted, goal := with_width(target - middle, width)
    )
    return (
        source
        @ rotation[:, : target.shape[1]]
        * (float(weights @ np.sum(goal**2, axis=1)) / (overlap or 1.0))
        + middle
    )


def nearest(distances: np.ndarray, own: int, count: int) -> np.ndarray:
    """The places of the smallest distances in order, without the item's ``own`` and without any that is NaN."""
    last = min(count, len(distances) - 1)
    order = np.flatnonzero(~(distances > np.partition(distances, last)[last]))
    order = order[np.argsort(distances[order], kind="stable")]
    return order[(order != own) & ~np.isnan(distances[order])][:count]


def rivals_for(count: int) -> int:
    """How many of the nearest items have any real chance of being among the ``count`` nearest."""
    return 20 * (count + 10)


def share_among_nearest(distances: np.ndarray, count: int) -> np.ndarray:
    """For the first ``count`` columns, the share of the rows in which each is among the ``count`` smallest."""
    if not count:
        return np.zeros(0)
    return np.mean(
        distances[:, :count] <= np.partition(distances, count - 1, axis=1)[:, [count - 1]], axis=0
    )


def spread_out(points: np.ndarray, count: int) -> list[int]:
    """Points that cover the map: each is the farthest from those before it."""
    chosen, distances = [], np.linalg.norm(points - points.mean(axis=0), axis=1)
    for _ in range(min(count, len(points))):
        chosen.append(int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(points - points[chosen[-1]], axis=1))
        distances[chosen] = -1
    return chosen


def rotation_onto(points: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The rotation or reflection that lays the points along the target's axes. Any further axes are principal ones."""
    centred, shared = points - points.mean(axis=0), min(points.shape[1], target.shape[1])
    rotation = linalg.orthogonal_procrustes(
        centred, with_width(target - target.mean(axis=0), points.shape[1])
    )[0]
    if shared < points.shape[1]:
        rotation[:, shared:] = rotation[:, shared:] @ principal_rotation(
            centred @ rotation[:, shared:]
        )
    return rotation
