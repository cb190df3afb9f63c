"""What a matrix's diagonal says: whether it is there at all, and which way the ratings run."""

import numpy as np
from scipy.stats import rankdata

from poe.io.studies.rating_cells import DIAGONAL, IS_RATING, NO_RATING, RatingCoding
from poe.support.advice import advice

# Of the share of comparisons with other cells that a diagonal wins.
_ORDINARY = 0.25  # It is so near a half for cells like any others.
_EXTREME = 0.1  # It is so near 0 or 1 for items compared with themselves.
_FEWEST_TO_SEE_ORDER = 6  # Rows.


def is_empty(cells: np.ndarray) -> bool:
    """Whether they are all padding, which is blank or zero."""
    return not np.nan_to_num(cells).any()


def is_symmetric(values: np.ndarray) -> bool:
    return np.allclose(values, values.T, rtol=1e-6, equal_nan=True)


def as_upper_triangle(values: np.ndarray) -> np.ndarray | None:
    """With NaN below the diagonal. It is None if both triangles are filled."""
    for turned in (values, values.T):
        if is_empty(np.tril(turned, -1)):
            return np.where(np.tri(len(values), k=-1, dtype=bool), np.nan, turned)
    return None


def has_diagonal(values: np.ndarray, higher_is_closer: bool) -> bool | None:
    """False for a triangle whose longest side compares different items, and None if in doubt.

    Where the items are in order, neighbours are the closest pairs, and so pass for a diagonal.
    """
    triangle = as_upper_triangle(values)
    if triangle is None:
        return True
    if len(values) < 3:
        return False
    diagonal = _given(np.diag(triangle))
    others = _given(_above(triangle, 0))
    if not len(others) or not diagonal.any():
        return True
    if np.abs(diagonal).max() < others.min() / 4:  # Nearly zero, as no neighbours are.
        return True
    closeness = triangle if higher_is_closer else -triangle
    wins = _share_won(closeness, 0)
    next_wins = _share_won(closeness, 1)
    if not np.ptp(diagonal):
        # Evenly spaced items have equal distances there too.
        may_be_steps = not higher_is_closer and wins == next_wins == 1 and len(values) > 3
        return None if may_be_steps else True
    if abs(wins - 0.5) <= _ORDINARY:
        return False
    is_unordered = len(values) >= _FEWEST_TO_SEE_ORDER and next_wins < 1 - _ORDINARY
    return True if wins > 1 - _EXTREME and is_unordered else None


def doubt_of_diagonal(label: str, size: int, coding: RatingCoding) -> ValueError:
    return ValueError(
        f"{label} is a triangle of {size:,} rows, and its longest side may be the diagonal or not. "
        f"If that side compares each of {size:,} items with itself, give "
        + coding.remedy([DIAGONAL], NO_RATING)
        + f". If it holds ratings of pairs, and there are {size + 1:,} items, give "
        + coding.remedy([DIAGONAL], IS_RATING)
        + "."
    )


def refuse_odd_diagonal(
    label: str, values: np.ndarray, coding: RatingCoding, *, higher_is_closer: bool, is_named: bool
) -> None:
    """An item is most like itself, so the diagonal should be the closest end of the scale."""
    diagonal = _given(np.diag(values))
    off_diagonal = _given(values[~np.eye(len(values), dtype=bool)])
    if not len(diagonal) or not len(off_diagonal):
        return
    typical = np.median(diagonal)
    if typical == 0 and np.mean(off_diagonal == 0) > _EXTREME:
        return  # Zeros are the padding.
    triangle = as_upper_triangle(values)
    others = off_diagonal if triangle is None else _given(_above(triangle, 0))
    if not len(others):
        return
    sign = 1 if higher_is_closer else -1
    share_closer = np.mean(sign * others > sign * typical)
    share_farther = np.mean(sign * others < sign * typical)
    ignore_it = coding.remedy([DIAGONAL], NO_RATING)

    if share_farther < _EXTREME and share_closer > 0.5:
        stated, other = "similarity", "dissimilarity"
        if not higher_is_closer:
            stated, other = other, stated
        raise ValueError(
            f"{label} is read as a {stated} matrix, but then its diagonal says that each item is "
            "least like itself. Give "
            + advice("{kind}", kind=f"{other}-matrix")
            + ". If the kind is right and the diagonal is only filled in, give "
            + ignore_it
            + "."
        )
    is_ordinary = np.ptp(diagonal) and min(share_closer, share_farther) >= _ORDINARY
    if is_ordinary and triangle is None and not is_named and not is_symmetric(values):
        raise ValueError(
            f"{label} is square, but it is not symmetric and its diagonal is like its other cells. "
            "If it is a matrix, with the same items in its rows and columns, give "
            + ignore_it
            + "."
        )


def _share_won(closeness: np.ndarray, offset: int) -> float:
    """How often a cell of this diagonal is closer than a cell above it. A tie counts half."""
    own = _given(np.diag(closeness, offset))
    others = _given(_above(closeness, offset))
    if not len(own) or not len(others):
        return 0.5
    ranks = rankdata(np.concatenate([own, others]))[: len(own)]
    return float((ranks.mean() - (len(own) + 1) / 2) / len(others))


def _above(values: np.ndarray, offset: int) -> np.ndarray:
    return values[np.triu_indices(len(values), offset + 1)]


def _given(cells: np.ndarray) -> np.ndarray:
    return cells[~np.isnan(cells)]
