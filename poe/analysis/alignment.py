"""Compare two embeddings of the same items."""

from typing import NamedTuple

import pandas as pd

from poe.answers import naming
from poe.estimators.base import Estimator, coordinate_frame, coordinates_of
from poe.solvers import geometry


class Alignment(NamedTuple):
    """``coordinates`` by item, and the Procrustes ``distance``: the share of the target's variance left unmatched."""

    coordinates: pd.DataFrame
    distance: float


def align(source: Estimator | pd.DataFrame, target: Estimator | pd.DataFrame) -> Alignment:
    """Shift, rotate, reflect and scale one embedding onto another, matching their items by name.

    Each is a fitted model or a DataFrame of coordinates by item. Items that only the source has move with the rest.
    If the dimensions differ, the smaller gains axes of zeros.

    Examples
    --------
    >>> first = pd.DataFrame([[0, 0], [1, 0], [0, 2]], index=["a", "b", "c"])
    >>> round(align(-3 * first.iloc[::-1], first).distance, 9)
    0.0
    """
    source, target = coordinates_of(source), coordinates_of(target)
    items = naming.distinct(source.index)
    place = naming.find(items, naming.distinct(target.index))
    shared = place >= 0
    if shared.sum() < 2:
        raise ValueError(f"Alignment needs at least 2 items in common, and these embeddings have {shared.sum()}.")
    moved, distance = geometry.procrustes(source.to_numpy(float), target.to_numpy(float)[place[shared]], shared)
    return Alignment(coordinate_frame(items, moved), distance)
