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
    distances = np.empty(len(pairs))
    points = np.ascontiguousarray(points)  # Otherwise each take would copy them.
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
    if 0 in points.shape:
        return 0.0
    return max(by_slices(lambda rows: float(abs(rows).max()), points))


def rounding(total: np.ndarray, extent: float) -> np.ndarray:
    """How far two squared distances with this total can differ by rounding, at this extent."""
    return 1e-11 * total + 1e-22 * extent**2


def separations(points: np.ndarray, quadruplets: np.ndarray) -> np.ndarray:
    """d(k, l) - d(i, j) in squared distances.

    A difference that is only rounding is returned as the tie that it is.
    """
    closer = squared_distances(points, quadruplets[:, :2])
    farther = squared_distances(points, quadruplets[:, 2:])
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
    anchor = rng.integers(n_items, size=count)
    step = rng.integers(1, n_items, size=count)
    other_step = (step - 1 + rng.integers(1, n_items - 1, size=count)) % (n_items - 1) + 1
    closer = (anchor + step) % n_items
    farther = (anchor + other_step) % n_items
    return np.column_stack([anchor, closer, anchor, farther]).astype(np.int32)


def axis_signs(points: Array) -> np.ndarray:
    """Return signs that make each centred axis rise with the order of the items.

    An axis that neither rises nor falls gets its first clear value positive.
    """
    slope = beside(np.linspace(-1, 1, len(points))[:, None], points)
    trend = to_host(inner_products(points, slope))[:, 0]
    signs = np.sign(trend)
    for axis in np.flatnonzero(np.abs(trend) <= 1e-8 * extent_of(points)):
        values = to_host(points[:, axis])
        size = np.abs(values).max()
        if abs(trend[axis]) <= 1e-8 * size:
            signs[axis] = values[np.argmax(np.abs(values) > size / 3)]
    return np.where(signs < 0, -1.0, 1.0)


def principal_rotation(centred: Array) -> np.ndarray:
    """The rotation that puts the axes in order of variance, with their signs fixed."""
    _, axes = np.linalg.eigh(to_host(inner_products(centred, centred)))
    rotation = axes[:, ::-1].copy()
    return rotation * axis_signs(product(centred, rotation))


def principal_axes(points: Array) -> Array:
    """Centre the points and turn them onto their principal axes, in double precision."""
    centre = column_means(points)
    centred = mapped(lambda rows: double(rows) - centre, points, cost=4)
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
    points = with_width(points, width)
    target = with_width(target, width)
    source = points - points[matched].mean(axis=0)
    goal = target - target.mean(axis=0)
    rotation, overlap = linalg.orthogonal_procrustes(source[matched], goal)
    scale = overlap / (float(np.sum(source[matched] ** 2)) or 1.0)
    moved = source @ rotation * scale
    unmatched = float(np.sum((moved[matched] - goal) ** 2)) / (float(np.sum(goal**2)) or 1.0)
    return moved + target.mean(axis=0), unmatched


def aligned(
    points: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """As :func:`procrustes`, with a weight for each item, and on the target's axes alone.

    The scale leaves errors that do not follow the target. Least squares would shrink a noisy map,
    and so blame the outer items for the noise of all.
    """
    width = max(points.shape[1], target.shape[1])
    weights = np.ones(len(points)) if weights is None else weights
    middle = np.average(target, 0, weights)
    source = with_width(points - np.average(points, 0, weights), width)
    goal = with_width(target - middle, width)
    rotation, overlap = linalg.orthogonal_procrustes(weights[:, None] * source, goal)
    scale = float(weights @ np.sum(goal**2, axis=1)) / (overlap or 1.0)
    return source @ rotation[:, : target.shape[1]] * scale + middle


def nearest(distances: np.ndarray, itself: int, count: int) -> np.ndarray:
    """Return the nearest items in order, without the item ``itself`` or any at a NaN distance."""
    last = min(count, len(distances) - 1)
    order = np.flatnonzero(~(distances > np.partition(distances, last)[last]))
    order = order[np.argsort(distances[order], kind="stable")]
    return order[(order != itself) & ~np.isnan(distances[order])][:count]


def rivals_for(count: int) -> int:
    """How many of the nearest items have any real chance of being among the ``count`` nearest."""
    return 20 * (count + 10)


def share_among_nearest(distances: np.ndarray, count: int) -> np.ndarray:
    """For each of the first ``count`` columns, how often it is among a row's ``count`` least."""
    if not count:
        return np.zeros(0)
    last_of_nearest = np.partition(distances, count - 1, axis=1)[:, [count - 1]]
    return np.mean(distances[:, :count] <= last_of_nearest, axis=0)


def spread_out(points: np.ndarray, count: int) -> list[int]:
    """Points that cover the map: each is the farthest from those before it."""
    chosen = []
    distances = np.linalg.norm(points - points.mean(axis=0), axis=1)
    for _ in range(min(count, len(points))):
        chosen.append(int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(points - points[chosen[-1]], axis=1))
        distances[chosen] = -1
    return chosen


def rotation_onto(points: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The rotation or reflection that lays the points along the target's axes.

    Any further axes are principal ones.
    """
    centred = points - points.mean(axis=0)
    shared = min(points.shape[1], target.shape[1])
    goal = with_width(target - target.mean(axis=0), points.shape[1])
    rotation, _ = linalg.orthogonal_procrustes(centred, goal)
    if shared < points.shape[1]:
        further = rotation[:, shared:]
        rotation[:, shared:] = further @ principal_rotation(centred @ further)
    return rotation
