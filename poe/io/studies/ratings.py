"""Ratings of pairs, from a table with a row for each, or from a matrix."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from poe.answers.naming import key
from poe.io.studies.layouts import Plan
from poe.io.studies.rating_checks import warn_of_codes, warn_of_diagonal
from poe.io.studies.responses import NO_CHOICE
from poe.io.studies.rows import NOT_A_TRIAL, labels_in
from poe.io.tables import cells
from poe.io.tables.cells import Vocabulary
from poe.io.tables.table import Table, as_text, size_of_triangle, word
from poe.support.advice import advice, worded
from poe.support.checks import require_memory

Coding = Mapping[str, str] | str | None
_NUMBERED = "; items numbered from 0"


class MatrixPairs(NamedTuple):
    pairs: pd.DataFrame  # As from ``rated_pairs``.
    cells_used: str  # In words, such as "its upper triangle".


class _Matrix(NamedTuple):
    """The names along the top and down the side are empty if the table has none."""

    top: list[str]
    side: list[str]
    values: np.ndarray


def rated_pairs(table: Table, plan: Plan, left_out: Counter[str]) -> pd.DataFrame:
    """The columns first, second, rating and perhaps rater. A rating that was not given is NaN."""
    vocabulary = Vocabulary(table)
    places = [plan.places["first"], plan.places["second"]]
    pairs = np.column_stack([vocabulary.column(place) for place in places])
    has_item = pairs.any(axis=1)
    left_out += Counter({NOT_A_TRIAL: table.n_filled(np.flatnonzero(~has_item))})
    rows = np.flatnonzero(has_item)
    is_bad = cells.non_names(vocabulary.names) | (vocabulary.names == "")
    for place, codes in zip(places, pairs[rows].T):
        problem = "is not a name. Fill it in, or remove the row"
        cells.refuse(table, place, rows, is_bad[codes], problem)
    frame = pd.DataFrame(vocabulary.names[pairs[rows]], columns=["first", "second"], dtype=object)
    frame["rating"] = _ratings(table, plan.places["rating"], rows, plan.coding)
    warn_of_codes(table, frame["rating"].to_numpy())
    if plan.has("rater"):
        frame["rater"] = labels_in(table, plan.places["rater"], rows)
    return frame


def matrix_pairs(table: Table, coding: Coding, *, higher_is_closer: bool) -> MatrixPairs:
    """From a condensed vector, or a square matrix that may have names along its top or side."""
    job = f"Reading {table.label} as a matrix"
    require_memory(80.0 * table.cells.size, job, "Give a row for each pair instead.")
    table = _without_numbers_beside_vector(table)
    if table.about.holds_distances or 1 in table.cells.shape:
        return _condensed_pairs(table, coding)

    matrix = _read_matrix(table, coding)
    names, values = _aligned(matrix, table.label)
    warn_of_codes(table, values)
    warn_of_diagonal(table, values, higher_is_closer)
    (first, second), cells_used = _cells_to_use(values)
    if not matrix.top and not matrix.side:
        cells_used += _NUMBERED
    pairs = pd.DataFrame({"first": names[first], "second": names[second]}, dtype=object)
    return MatrixPairs(pairs.assign(rating=values[first, second]), cells_used)


def _without_numbers_beside_vector(table: Table) -> Table:
    """R and pandas number the rows, in a column without a title."""
    if table.width != 2 or (table.header or table.first_row())[0]:
        return table
    vector = table.cells_after_first_column()
    return replace(table, header=None, cells=vector if table.header else vector.iloc[1:])


def _read_matrix(table: Table, coding: Coding) -> _Matrix:
    top, rows = _top_names(table, _rows_below_titles(table))
    if len(rows) < 3 or table.width - len(rows) not in (0, 1):
        raise ValueError(
            f"{table.label} has {len(rows):,} rows and {table.width:,} columns. A matrix needs a "
            "row and a column for each of at least three items. For a row for each pair, the kind "
            "is 'similarity' or 'dissimilarity'."
        )
    places = range(table.width)
    if table.width > len(rows):
        side = _side_names(table, rows)
        places = places[1:]
        if top:
            top = top[1:] if top[-1] else top[:-1]  # R's write.table leaves out the corner.
    elif len(table.about.names) == len(rows):
        side = list(map(key, table.about.names))
    else:
        side = []
    values = np.column_stack([_ratings(table, place, rows, coding) for place in places])
    if table.about.is_sparse:
        values[values == 0] = np.nan
        table.notes.append("it is sparse, so its absent cells are missing")

    if top and side and top[1:] == side[:-1] and top[0] not in side:
        # R prints distances one row and one column short.
        names = [top[0], *side]
        return _Matrix(names, names, np.pad(values, [(1, 0), (0, 1)], constant_values=np.nan))
    return _Matrix(top, side, values)


def _rows_below_titles(table: Table) -> np.ndarray:
    """A title above the matrix fills a cell or two of its row."""
    rows = table.filled_rows()
    while len(rows) > table.width > 3:
        n_filled = sum(bool(as_text(cell)) for cell in table.cells.iloc[rows[0]])
        if n_filled > 2:
            break
        table.notes.append(f"row {table.cells.index[rows[0]]} taken for a title")
        rows = rows[1:]
    return rows


def _top_names(table: Table, rows: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The names along the top, if there are any, and the rows below them."""
    name = Vocabulary(table).name
    if table.header:
        return list(map(name, table.header)), rows
    if not len(rows):
        return [], rows
    first = list(map(name, table.cells.iloc[rows[0]]))
    corner, *others = first
    has_words = any(not cells.is_number(cell) and word(cell) not in NO_CHOICE for cell in others)
    # Numbers can be names too: in an extra row, or beside an empty corner and again down the side.
    has_corner = corner == "" and others == _side_names(table, rows[1:])
    if has_words or has_corner or len(rows) == table.width + 1:
        return first, rows[1:]
    return [], rows


def _side_names(table: Table, rows: np.ndarray) -> list[str]:
    return list(map(Vocabulary(table).name, table.cells[0].iloc[rows]))


def _aligned(matrix: _Matrix, label: str) -> tuple[np.ndarray, np.ndarray]:
    """The items' names, and the values with their columns in the order of their rows."""
    top, side, values = matrix
    # The top may differ in case, and R writes V1 for 1.
    spellings = {f"v{name}": name for name in side} | {name.casefold(): name for name in side}
    top = [name if name in side else spellings.get(name.casefold(), name) for name in top]
    if top and side and top != side:
        if sorted(top) != sorted(side):
            raise ValueError(
                f"{label}: the rows and the columns of the matrix name different items."
            )
        values = values[:, [top.index(name) for name in side]]
    names = side or top or [str(number) for number in range(len(values))]
    if len(set(names) - {""}) < len(names):
        raise ValueError(f"{label}: each row and column of the matrix needs a name of its own.")
    return np.array(names, dtype=object), values


def _cells_to_use(values: np.ndarray) -> tuple[np.ndarray, str]:
    """Their rows and columns, and a description. One triangle will do if the other adds nothing."""
    upper = np.triu_indices(len(values), 1)
    lower = upper[::-1]
    if not np.nan_to_num(values[lower]).any():
        return np.array(upper), "its upper triangle"
    if np.allclose(values[upper], values[lower], rtol=1e-6, equal_nan=True):
        return np.array(upper), "its upper triangle"
    if not np.nan_to_num(values[upper]).any():
        return np.array(lower), "its lower triangle"
    return np.hstack([upper, lower]), "both triangles, as they differ"


def _condensed_pairs(table: Table, coding: Coding) -> MatrixPairs:
    """From the upper triangle row by row, as SciPy, MATLAB and R keep it.

    Several rows are several raters'.
    """
    rows = table.filled_rows()
    if _vector_has_title(table, len(rows)):
        rows = rows[1:]
    values = np.column_stack([_ratings(table, place, rows, coding) for place in table.cells])
    if values.shape[1] == 1:
        values = values.T
    n_raters, n_pairs = values.shape
    n_items = size_of_triangle(n_pairs)
    if not n_items:
        raise ValueError(
            f"{table.label} has {n_pairs:,} values, but the pairs of n items are n (n - 1) / 2."
        )
    names = np.array([key(name) for name in table.about.names or range(n_items)], dtype=object)
    if len(set(names)) != n_items or len(names) != n_items:
        raise ValueError(
            f"{table.label} has the distances of {n_items:,} items, but {len(set(names)):,} "
            "different names."
        )
    first, second = (np.tile(names[ends], n_raters) for ends in np.triu_indices(n_items, 1))
    pairs = pd.DataFrame({"first": first, "second": second}, dtype=object)
    pairs["rating"] = values.ravel()
    cells_used = "a condensed vector"
    if n_raters > 1:
        pairs["rater"] = np.arange(1, n_raters + 1).astype(str).repeat(n_pairs)
        cells_used += " for each rater"
    if not table.about.names:
        cells_used += _NUMBERED
    return MatrixPairs(pairs, cells_used)


def _vector_has_title(table: Table, n_rows: int) -> bool:
    first, *others = table.first_row()
    if others:
        return False
    if first == "0":  # That is pandas' title.
        return size_of_triangle(n_rows - 1) is not None
    return not cells.could_be_number(first) and word(first) not in NO_CHOICE


def _ratings(table: Table, place: int, rows: np.ndarray, coding: Coding) -> np.ndarray:
    """NaN where there is no rating, which a ``coding`` may say of any value."""
    if coding and not (
        isinstance(coding, Mapping) and set(coding.values()) <= {"unanswered", "undecided"}
    ):
        raise ValueError(
            advice("For ratings, {coding} can only say which values are no rating, as in ")
            + worded("{-1: 'unanswered'}.", "-1=unanswered.")
        )
    positions, values = cells.distinct_cells(table.cells[place].iloc[rows])
    absent = {key(value).casefold() for value in coding or ()}
    are_ratings = [
        word(text) not in NO_CHOICE and key(text).casefold() not in absent
        for text in map(as_text, values)
    ]
    is_rated = np.array([*are_ratings, False])[positions]
    ratings = np.full(len(rows), np.nan)
    ratings[is_rated] = cells.numbers(table, place, rows[is_rated])
    return ratings
