"""Ratings of pairs, from a table with a row for each, or from a matrix."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from poe.answers.naming import key
from poe.io.studies.layouts import Plan
from poe.io.studies.misreadings import warn_of_codes, warn_of_diagonal
from poe.io.studies.responses import NO_CHOICE
from poe.io.studies.rows import labels_in
from poe.io.tables import cells
from poe.io.tables.cells import Vocabulary
from poe.io.tables.table import Table, as_text, size_of_triangle, word
from poe.support.advice import advice
from poe.support.checks import require_memory


def rated_pairs(table: Table, plan: Plan, left_out: Counter[str]) -> pd.DataFrame:
    """``first``, ``second``, ``rating`` and perhaps ``rater``. A rating that was not given is NaN."""
    vocabulary = Vocabulary(table)
    pairs = np.column_stack([vocabulary.column(plan.places[role]) for role in ("first", "second")])
    others = np.flatnonzero(~pairs.any(axis=1))
    left_out += Counter({"not a trial": int(np.sum(~table.blank(others)))})
    rows = np.flatnonzero(pairs.any(axis=1))
    is_bad = cells.non_names(vocabulary.names) | (vocabulary.names == "")
    for role, column in zip(("first", "second"), pairs[rows].T):
        cells.refuse(
            table,
            plan.places[role],
            rows,
            is_bad[column],
            "is not a name. Fill it in, or remove the row",
        )
    frame = pd.DataFrame(vocabulary.names[pairs[rows]], columns=["first", "second"], dtype=object)
    frame["rating"] = _numbers(table, plan.places["rating"], rows, plan.coding)
    warn_of_codes(table, frame["rating"].to_numpy())
    return (
        frame.assign(rater=labels_in(table, plan.places["rater"], rows))
        if "rater" in plan.places
        else frame
    )


def matrix_pairs(table: Table, higher_is_closer: bool, coding: Any) -> tuple[pd.DataFrame, str]:
    """The same from a square matrix, which may have names along its top, its side or both. Also which cells count."""
    require_memory(
        80.0 * table.cells.size,
        f"Reading {table.label} as a matrix",
        "Give a row for each pair instead.",
    )
    if (
        table.cells.shape[1] == 2 and not (table.header or table.first_row())[0]
    ):  # R and pandas number the rows.
        table = replace(
            table,
            header=None,
            cells=table.cells.iloc[int(not table.header) :, [1]].set_axis([0], axis=1),
        )
    if table.about.get("holds_distances") or 1 in table.cells.shape:
        return _condensed_pairs(table, coding)
    rows = np.flatnonzero(~table.blank(np.arange(len(table.cells))))
    # Titles above the matrix fill a cell or two of their rows.
    while (
        len(rows) > table.cells.shape[1] > 3
        and sum(map(bool, map(as_text, table.cells.iloc[rows[0]]))) <= 2
    ):
        table.notes.append(f"row {table.cells.index[rows[0]]} taken for a title")
        rows = rows[1:]
    top, side, rows, places = _names_and_cells(table, rows)
    values = np.column_stack([_numbers(table, place, rows, coding) for place in places])
    if table.about.get("is_sparse"):
        values[values == 0] = np.nan
        table.notes.append("it is sparse, so its absent cells are missing")
    if len(stated := table.about.get("names", [])) == len(rows) and not side:
        side = list(map(key, stated))
    if (
        top and side and top[1:] == side[:-1] and top[0] not in side
    ):  # As R prints distances: one row and column short.
        top = side = [top[0], *side]
        values = np.pad(values, [(1, 0), (0, 1)], constant_values=np.nan)
    spellings = {f"v{name}": name for name in side} | {
        name.casefold(): name for name in side
    }  # R's titles are V1...
    top = [spellings.get(name.casefold(), name) if name not in side else name for name in top]
    if top and side and top != side:
        if sorted(top) != sorted(side):
            raise ValueError(
                f"{table.label}: the rows and the columns of the matrix name different items."
            )
        values = values[:, [top.index(name) for name in side]]
    names = np.array(side or top or list(map(str, range(len(rows)))), dtype=object)
    if len(set(names) - {""}) < len(names):
        raise ValueError(
            f"{table.label}: each row and column of the matrix needs a name of its own."
        )
    warn_of_codes(table, values)
    warn_of_diagonal(table, values, higher_is_closer)
    upper, lower = np.triu_indices(len(names), 1), np.triu_indices(len(names), 1)[::-1]
    if not np.nan_to_num(values[lower]).any() or np.allclose(
        values[upper], values[lower], rtol=1e-6, equal_nan=True
    ):
        halves, note = [upper], "its upper triangle"
    elif not np.nan_to_num(values[upper]).any():
        halves, note = [lower], "its lower triangle"
    else:
        halves, note = [upper, lower], "both triangles, as they differ"
    first, second = np.hstack(halves)
    frame = pd.DataFrame({"first": names[first], "second": names[second]}, dtype=object)
    return frame.assign(rating=values[first, second]), note + "; items numbered from 0" * (
        not side and not top
    )


def _condensed_pairs(table: Table, coding: Any) -> tuple[pd.DataFrame, str]:
    """From the upper triangle row by row, as SciPy, MATLAB and R keep it. Several rows are several raters'."""
    first = table.first_row()
    rows = np.flatnonzero(~table.blank(np.arange(len(table.cells))))
    is_title = not cells.is_number(first[0].replace(",", ".")) and word(first[0]) not in NO_CHOICE
    if len(first) == 1 and (
        is_title or (first == ["0"] and size_of_triangle(len(rows) - 1))
    ):  # pandas' title is 0.
        rows = rows[1:]
    values = np.column_stack([_numbers(table, place, rows, coding) for place in table.cells])
    values = values.T if values.shape[1] == 1 else values
    if not (size := size_of_triangle(values.shape[1])):
        raise ValueError(
            f"{table.label} has {values.shape[1]:,} values, but the pairs of n items are n (n - 1) / 2."
        )
    names = np.array([key(name) for name in table.about.get("names") or range(size)], dtype=object)
    if len(set(names)) != size or len(names) != size:
        raise ValueError(
            f"{table.label} has the distances of {size:,} items, but {len(set(names)):,} different names."
        )
    one, other = (np.tile(names[places], len(values)) for places in np.triu_indices(size, 1))
    frame = pd.DataFrame({"first": one, "second": other}, dtype=object).assign(
        rating=values.ravel()
    )
    if len(values) > 1:
        frame["rater"] = np.arange(1, len(values) + 1).astype(str).repeat(values.shape[1])
    note = "a condensed vector" + " for each rater" * (len(values) > 1)
    return frame, note + "; items numbered from 0" * (not table.about.get("names"))


def _names_and_cells(
    table: Table, rows: np.ndarray
) -> tuple[list[str], list[str], np.ndarray, range]:
    """The names along the top and the side, if any, and the rows and columns of the numbers."""
    name, width = Vocabulary(table).name, table.cells.shape[1]
    top = list(map(name, table.header or []))
    first = [name(cell) for cell in table.cells.iloc[rows[0]]] if len(rows) else []
    has_words = any(
        cell and not cells.is_number(cell) and word(cell) not in NO_CHOICE for cell in first[1:]
    )
    # Numbers can be names too: in an extra row, or under an empty corner with the same ones down the side.
    has_corner = first[:1] == [""] and first[1:] == [
        name(cell) for cell in table.cells[0].iloc[rows[1:]]
    ]
    if not top and (has_words or has_corner or len(rows) == width + 1):
        top, rows = first, rows[1:]
    if len(rows) < 3 or width - len(rows) not in (0, 1):
        raise ValueError(
            f"{table.label} has {len(rows):,} rows and {width:,} columns. A matrix needs a row and a column for "
            "each of at least three items. For a row for each pair, the kind is 'similarity' or 'dissimilarity'."
        )
    has_side = width > len(rows)
    if has_side and top:  # R's write.table leaves out the corner.
        top = top[1:] if top[-1] else top[:-1]
    side = [name(cell) for cell in table.cells[0].iloc[rows]] if has_side else []
    return top, side, rows, range(has_side, width)


def _numbers(table: Table, place: int, rows: np.ndarray, coding: Any) -> np.ndarray:
    """NaN where there is no rating, which a ``coding`` may say of any value."""
    if coding and not (
        isinstance(coding, Mapping) and set(coding.values()) <= {"unanswered", "undecided"}
    ):
        raise ValueError(
            advice(
                "For ratings, {coding} can only say which values are no rating, as in -1=unanswered."
            )
        )
    codes, values = cells.distinct_cells(table.cells[place].iloc[rows])
    absent = {key(code).casefold() for code in coding or ()}
    given = np.array(
        [
            *(
                word(text) not in NO_CHOICE and key(text).casefold() not in absent
                for text in map(as_text, values)
            ),
            False,
        ]
    )[codes]
    numbers = np.full(len(rows), np.nan)
    numbers[given] = cells.numbers(table, place, rows[given])
    return numbers
