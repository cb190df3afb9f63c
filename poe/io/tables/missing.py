"""Whether a mark such as R's NA is an item's name, or stands where an item is missing."""

from collections.abc import Sequence

import numpy as np
from scipy.special import kl_div

from poe.io.tables import cells
from poe.io.tables.table import MISSING_MARKS, SURE_MARKS, Table
from poe.support.advice import advice
from poe.support.checks import counted

_FEWEST_TO_JUDGE = 20  # Rows.
_BEYOND_CHANCE = 9  # A deviance of three standard errors.
_BEYOND_OTHERS = 2  # Designs are often uneven, so it must also stray this much more than any name.


def refuse_missing_items(
    table: Table, places: Sequence[int], rows: np.ndarray, codes: np.ndarray, names: np.ndarray
) -> None:
    """``codes`` has a position in ``names`` for each of these rows and columns of the table."""
    is_mark = np.array([name in MISSING_MARKS for name in names])
    if not is_mark.any():
        return
    counts = np.column_stack([np.bincount(column, minlength=len(names)) for column in codes.T])
    is_shown = counts.any(axis=1) & (names != "")
    is_name = is_shown & ~is_mark
    for code in np.flatnonzero(is_shown & is_mark):
        mark = names[code]
        seems_missing = _seems_missing(mark, counts[code], names[is_name], counts[is_name])
        if table.is_missing.get(mark, seems_missing):
            is_met = codes == code
            first_row, first_column = np.argwhere(is_met)[0].tolist()
            columns = [place for place, count in zip(places, counts[code]) if count]
            raise ValueError(
                f"{table.where(rows[first_row], places[first_column])}: {mark!r} seems to mark a "
                f"missing item, in {counted(int(is_met.any(axis=1).sum()), 'row')}. "
                + _remedy(table, columns, mark)
            )


def _seems_missing(mark: str, of_mark: np.ndarray, names: np.ndarray, of_names: np.ndarray) -> bool:
    """The counts say how often the mark, and each of the other names, stands in each column."""
    if mark in SURE_MARKS or all(map(cells.is_number, names)):
        return True
    counts = np.vstack([of_mark, of_names])
    # The answers, and not the design, may decide among the columns after the first.
    by_role = np.column_stack([counts[:, 0], counts[:, 1:].sum(axis=1)])
    # NA may be a name among AF and EU. Among words, it must show that it is one.
    is_spelt_apart = mark.isupper() and not any(name.isalpha() and name.isupper() for name in names)
    if is_spelt_apart and not by_role[0].all() and counts[:, 0].sum() >= _FEWEST_TO_JUDGE:
        return True
    return _stands_apart(by_role)


def _stands_apart(by_role: np.ndarray) -> bool:
    """Whether the first is shown far more or less often than any other, or in other roles."""
    totals = by_role.sum(axis=1, keepdims=True)
    shares = by_role.sum(axis=0) / by_role.sum()
    for found, expected in ((totals, totals[1:].mean()), (by_role, totals * shares)):
        mark, *others = 2 * kl_div(found, expected).sum(axis=1)  # Poisson's deviance.
        if mark > max(_BEYOND_CHANCE, _BEYOND_OTHERS * max(others)):
            return True
    return False


def _remedy(table: Table, places: list[int], mark: str) -> str:
    unwanted = {table.title_or_number(place): mark for place in places}
    return (
        advice("Leave those rows out with {where_not}. ", where_not=unwanted)
        + f'If it is a name, write it in quotation marks in a CSV file: "{mark}".'
    )
