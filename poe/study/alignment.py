"""Compare two maps of the same items."""

from typing import NamedTuple

import pandas as pd

from poe.answers import naming
from poe.compute import geometry
from poe.fitting.estimator import Estimator, coordinates_of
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
