"""Ratings of pairs, from a table with a row for each, or from a matrix."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from poe.answers.naming import key
from poe.io.studies.layouts import Plan
from poe.io.studies.matrices import cells_to_use, read_matrix
from poe.io.studies.rating_cells import Coding, RatingCoding, read_ratings
from poe.io.studies.rating_codes import refuse_codes
from poe.io.studies.rows import NOT_A_TRIAL, labels_in
from poe.io.tables import cells
from poe.io.tables.cells import Vocabulary
from poe.io.tables.missing import refuse_missing_items
from poe.io.tables.table import Table, size_of_triangle
from poe.support.checks import require_memory

_NUMBERED = "; items numbered from 0"


class MatrixPairs(NamedTuple):
    pairs: pd.DataFrame  # As from ``rated_pairs``.
    cells_used: str  # In words, such as "its upper triangle".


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
    refuse_missing_items(table, places, rows, pairs[rows], vocabulary.names)
    frame = pd.DataFrame(vocabulary.names[pairs[rows]], columns=["first", "second"], dtype=object)
    coding = RatingCoding.of(plan.coding)
    ratings = read_ratings(table, plan.places["rating"], rows, coding)
    refuse_codes(table.label, ratings, coding, higher_is_closer=plan.kind == "similarity")
    frame["rating"] = ratings
    if plan.has("rater"):
        frame["rater"] = labels_in(table, plan.places["rater"], rows)
    return frame


def matrix_pairs(table: Table, coding: Coding, *, higher_is_closer: bool) -> MatrixPairs:
    """From a condensed vector, or a square matrix that may have names along its top or side."""
    job = f"Reading {table.label} as a matrix"
    require_memory(80.0 * table.cells.size, job, "Give a row for each pair instead.")
    table = _without_numbers_beside_vector(table)
    stated = RatingCoding.of(coding)
    if table.about.holds_distances or 1 in table.cells.shape:
        condensed = _condensed_pairs(table, stated)
        ratings = condensed.pairs["rating"].to_numpy()
        refuse_codes(table.label, ratings, stated, higher_is_closer=higher_is_closer)
        return condensed

    matrix = read_matrix(table, stated, higher_is_closer=higher_is_closer)
    values = matrix.values
    names = np.array(matrix.names or list(map(str, range(len(values)))), dtype=object)
    (first, second), cells_used = cells_to_use(values)
    if not matrix.names:
        cells_used += _NUMBERED
    pairs = pd.DataFrame({"first": names[first], "second": names[second]}, dtype=object)
    return MatrixPairs(pairs.assign(rating=values[first, second]), cells_used)


def _without_numbers_beside_vector(table: Table) -> Table:
    """R and pandas number the rows, in a column without a title."""
    if table.width != 2 or (table.header or table.first_row())[0]:
        return table
    vector = table.cells_after_first_column()
    return replace(table, header=None, cells=vector if table.header else vector.iloc[1:])


def _condensed_pairs(table: Table, coding: RatingCoding) -> MatrixPairs:
    """From the upper triangle row by row, as SciPy, MATLAB and R keep it.

    Several rows are several raters'.
    """
    rows = table.filled_rows()
    if _vector_has_title(table, len(rows), coding):
        rows = rows[1:]
    values = np.column_stack([read_ratings(table, place, rows, coding) for place in table.cells])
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


def _vector_has_title(table: Table, n_rows: int, coding: RatingCoding) -> bool:
    first, *others = table.first_row()
    if others:
        return False
    if first == "0":  # That is pandas' title.
        return size_of_triangle(n_rows - 1) is not None
    return coding.is_word(first)
