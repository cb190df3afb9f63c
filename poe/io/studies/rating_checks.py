"""Ratings that can be read, but perhaps not as their author meant."""

import numpy as np

from poe.io.tables.table import Table
from poe.support.advice import advice
from poe.support.checks import warn


def warn_of_diagonal(table: Table, values: np.ndarray, higher_is_closer: bool) -> None:
    """An item is most like itself. Zeros on the diagonal beside an empty triangle are padding."""
    diagonal = np.diag(values)
    others = values[~np.eye(len(values), dtype=bool)]
    others = others[np.isfinite(others)]
    if not np.isfinite(diagonal).all() or not len(others):
        return
    typical = np.median(diagonal)
    if higher_is_closer and diagonal.max() < others.min():
        warn(
            f"{table.label} is read as similarities, but its diagonal is lowest, as with "
            "dissimilarities."
        )
    elif not higher_is_closer and typical > np.quantile(others, 0.9) - 1e-12 > others.min():
        warn(
            f"{table.label} is read as dissimilarities, but its diagonal is highest, as with "
            "similarities."
        )
    elif np.ptp(diagonal) and np.quantile(others, 0.25) <= typical <= np.quantile(others, 0.75):
        warn(
            f"{table.label} is read as a matrix, but its diagonal is like its other cells. Is it "
            "one? A triangle that has neither its diagonal nor names loses an item."
        )


def warn_of_codes(table: Table, ratings: np.ndarray) -> None:
    """A value such as -1 or 99, far from all the others, usually means that there is no rating."""
    values = np.unique(ratings[np.isfinite(ratings)])
    if len(values) <= 2:
        return
    lowest, next_lowest = values[:2]
    next_highest, highest = values[-2:]
    if lowest in (-1, -9, -99, -999) and next_lowest >= 0 and next_lowest > lowest + 1:
        code = int(lowest)
    elif highest in (99, 999, 9999) and next_highest < highest / 3:
        code = int(highest)
    else:
        return
    remedy = advice("If it means that there is none, give {coding}.", coding={code: "unanswered"})
    warn(f"{table.label}: {code} is read as a rating. " + remedy)
