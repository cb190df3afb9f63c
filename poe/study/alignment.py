"""Compare two maps of the same items."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from poe.answers import naming
from poe.compute import geometry
from poe.fitting.estimator import Estimator, coordinates_of, matched_coordinates
from poe.fitting.fit import Fit
from poe.fitting.map import coordinate_frame


class Alignment(NamedTuple):
    """The result of :func:`poe.align`.

    Attributes
    ----------
    coordinates : DataFrame
        The source's coordinates by item, after they were moved onto the target.
    distance : float
        The Procrustes distance, which is the share of the target's variance that is left unmatched.
    """

    coordinates: pd.DataFrame
    distance: float


def align(
    source: Estimator | Fit | pd.DataFrame, target: Estimator | Fit | pd.DataFrame
) -> Alignment:
    """Shift, rotate, reflect and scale one map onto another, matching their items by name.

    Parameters
    ----------
    source : a fitted estimator, or a DataFrame of coordinates by item
        The map to move. Items that the target lacks move with the rest.
    target : a fitted estimator, or a DataFrame of coordinates by item
        The map to match. If the dimensions differ, the smaller map gains axes of zeros.

    Returns
    -------
    Alignment

    Examples
    --------
    >>> first = pd.DataFrame([[0, 0], [1, 0], [0, 2]], index=["a", "b", "c"])
    >>> round(align(-3 * first.iloc[::-1], first).distance, 9)
    0.0
    """
    source = coordinates_of(source)
    target = coordinates_of(target)
    items = naming.distinct(source.index)
    in_target = naming.find(items, naming.distinct(target.index))
    is_shared = in_target >= 0
    if is_shared.sum() < 2:
        raise ValueError(
            "Alignment needs at least 2 items in common, "
            f"and these embeddings have {is_shared.sum()}."
        )
    shared_target = target.to_numpy(float)[in_target[is_shared]]
    moved, distance = geometry.procrustes(source.to_numpy(float), shared_target, is_shared)
    return Alignment(coordinate_frame(items, moved), distance)


class Plane(NamedTuple):
    """Two axes of a map.

    Attributes
    ----------
    coordinates : DataFrame
        By item.
    variance_share : float
        How much of the whole map's variance the two axes hold.
    n_aligned : int
        On how many axes the map was aligned.
    """

    coordinates: pd.DataFrame
    variance_share: float
    n_aligned: int


def shared_planes(maps: Mapping[str, pd.DataFrame], reference: str) -> dict[str, Plane]:
    """Each map's view of the plane of the reference's two principal axes.

    A map is turned on all its axes, and only then cut to two. Maps that agree can have different
    leading axes, so cutting first would show them as unrelated. The exception is a map that could
    be turned to match anything. It keeps only as many leading axes as the reference has.
    """
    target_points = geometry.principal_axes(maps[reference].to_numpy(float))
    target = coordinate_frame(maps[reference].index.to_numpy(), target_points)
    return {name: _plane_of(coordinates, target) for name, coordinates in maps.items()}


def _plane_of(coordinates: pd.DataFrame, target: pd.DataFrame) -> Plane:
    items = coordinates.index.to_numpy()
    points = geometry.principal_axes(coordinates.to_numpy(float))
    variances = points.var(axis=0)
    n_aligned = len(variances)
    if _can_match_anything(variances, len(items)):
        n_aligned = min(n_aligned, max(target.shape[1], 2))

    points = geometry.with_width(points, max(n_aligned, 2))
    positions, target_points = matched_coordinates(items, target)
    rotation = geometry.rotation_onto(points[positions], target_points)
    plane = points @ rotation[:, :2]
    variance_share = float(plane.var(axis=0).sum() / (variances.sum() or 1.0))
    return Plane(coordinate_frame(items, plane), variance_share, n_aligned)


def _can_match_anything(variances: np.ndarray, n_items: int) -> bool:
    """Whether it has nearly an axis for each item, all about as long, as hard POE's map has.

    Every picture of the items is then close to one of its planes, even if it was fitted to noise.
    """
    n_equal_axes = variances.sum() ** 2 / (np.sum(variances**2) or 1.0)
    return bool(n_equal_axes > n_items / 2)
