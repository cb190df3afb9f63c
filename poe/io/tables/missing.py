"""Whether a mark such as NA, ? or -1 is an item's name, or stands where an item is missing."""

import re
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
_FEWEST_IDS = 6  # Fewer numbers may be levels, such as -1 to 3.
_CODE = re.compile(r"-1|-9+|99+")
# What people type for a missing item. No format marks these, so they may be in any source.
_TYPED = re.compile(
    r"\?+|[-–—]+|missing|unknown|none|null|nan|n/?a|skip(ped)?|timeout|no[ _]?(response|answer)",
    re.IGNORECASE,
)
_FORMS = [re.compile(form) for form in (r"[A-Z]+", r"([^\W\d]|[ '-])*[^\W\d]", r"\W+")]


def refuse_missing_items(
    table: Table, places: Sequence[int], rows: np.ndarray, codes: np.ndarray, names: np.ndarray
) -> None:
    """``codes`` has a position in ``names`` for each of these rows and columns of the table."""
    is_mark = np.array([name in MISSING_MARKS or bool(_TYPED.fullmatch(name)) for name in names])
    is_code = np.array([bool(_CODE.fullmatch(name)) for name in names])
    if not (is_mark | is_code).any():
        return
    counts = np.column_stack([np.bincount(column, minlength=len(names)) for column in codes.T])
    is_shown = counts.any(axis=1) & (names != "")
    ids = names[is_shown & ~is_mark & ~is_code]
    is_mark[is_code] = [_may_be_code(float(code), ids) for code in names[is_code]]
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


def _may_be_code(code: float, ids: np.ndarray) -> bool:
    """Whether most other names are words, or all are ids from zero up and it cannot be one."""
    if sum(map(cells.is_number, ids)) < len(ids) / 2:
        return True
    if len(ids) < _FEWEST_IDS or not all(name.isdecimal() for name in ids):
        return False
    return code < 0 or code > 3 * max(map(float, ids))


def _seems_missing(mark: str, of_mark: np.ndarray, names: np.ndarray, of_names: np.ndarray) -> bool:
    """The counts say how often the mark, and each of the other names, stands in each column."""
    if mark in SURE_MARKS or all(map(cells.is_number, names)):
        return True
    if _CODE.fullmatch(mark):  # 999 may be a band, if 311 is one too.
        signs = {name.startswith("-") for name in filter(cells.is_number, names)}
        if mark.startswith("-") not in signs:
            return True
    counts = np.vstack([of_mark, of_names])
    # The answers, and not the design, may decide among the columns after the first.
    by_role = np.column_stack([counts[:, 0], counts[:, 1:].sum(axis=1)])
    # NA may be a name among AF and EU. Among words, it must show that it is one.
    form = next((form for form in _FORMS if form.fullmatch(mark)), None)
    has_fellows = form is not None and any(map(form.fullmatch, names))
    is_spelt_apart = not has_fellows or mark.casefold() == "missing"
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
    return advice("Leave those rows out with {where_not}. ", where_not=unwanted) + advice(
        "If it is a name, add {coding} to your options.", coding={mark: "item"}
    )
