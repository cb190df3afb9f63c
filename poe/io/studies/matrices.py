"""A square matrix or a triangle, however it is laid out, as its items and their ratings."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from poe.answers.naming import key
from poe.io.studies import diagonals
from poe.io.studies.diagonals import is_empty
from poe.io.studies.rating_cells import DIAGONAL, IS_RATING, NO_RATING, RatingCoding, read_ratings
from poe.io.studies.rating_codes import refuse_codes
from poe.io.tables.cells import Vocabulary, is_number
from poe.io.tables.table import Table, as_text


class Matrix(NamedTuple):
    """Its rows and columns are the same items. ``names`` is empty if the table has none."""

    names: list[str]
    values: np.ndarray


class _Grid(NamedTuple):
    """The names along the top and down the side are empty if the table has none."""

    top: list[str]
    side: list[str]
    values: np.ndarray
    is_counted: bool  # Whether a line above gives the number of items, as PHYLIP's does.


def read_matrix(table: Table, coding: RatingCoding, *, higher_is_closer: bool) -> Matrix:
    grid = _read_grid(table, coding)
    has_both_names = bool(grid.top and grid.side)
    if has_both_names:
        matrix = _aligned(grid, table.label)
    else:
        matrix = _squared(grid, table, coding, higher_is_closer)
    (first, second), _ = cells_to_use(matrix.values)
    ratings = matrix.values[first, second]
    refuse_codes(table.label, ratings, coding, higher_is_closer=higher_is_closer)

    # R and pandas number the rows and columns of any table, so numbers do not show a diagonal.
    is_named = has_both_names and not _only_count(matrix.names)
    if not is_named and _lacks_diagonal(matrix.values, table.label, coding, higher_is_closer):
        matrix = _with_another_item(matrix, table, coding)
        ratings = np.append(ratings, [np.diag(matrix.values, 1), np.diag(matrix.values, -1)])
        refuse_codes(table.label, ratings, coding, higher_is_closer=higher_is_closer)
    if len(matrix.values) < 3:
        raise _wrong_shape(table, len(matrix.values))
    if len(set(matrix.names) - {""}) < len(matrix.names):
        raise ValueError(
            f"{table.label}: each row and column of the matrix needs a name of its own."
        )
    if coding.meaning(DIAGONAL) != NO_RATING:
        diagonals.refuse_odd_diagonal(
            table.label, matrix.values, coding, higher_is_closer=higher_is_closer, is_named=is_named
        )
    return matrix


def cells_to_use(values: np.ndarray) -> tuple[np.ndarray, str]:
    """Their rows and columns, and a description. One triangle will do if the other adds nothing."""
    upper = np.triu_indices(len(values), 1)
    lower = upper[::-1]
    if is_empty(values[lower]) or diagonals.is_symmetric(values):
        return np.array(upper), "its upper triangle"
    if is_empty(values[upper]):
        return np.array(lower), "its lower triangle"
    return np.hstack([upper, lower]), "both triangles, as they differ"


def _read_grid(table: Table, coding: RatingCoding) -> _Grid:
    filled = table.filled_rows()
    below_titles = _rows_below_titles(table, filled)
    top, rows = _top_names(table, below_titles, coding)
    if len(rows) < 2 or table.width - len(rows) not in (0, 1, 2):
        raise _wrong_shape(table, len(rows))

    side = _side_names(table, rows)
    titles = filled[: len(filled) - len(below_titles)]
    is_counted = not top and any(_filled_cells(table, row) == [str(len(rows))] for row in titles)
    has_words = 2 * sum(map(coding.is_word, side)) > len(side)
    # The names of n items may stand over the n - 1 rows of a triangle.
    tops_triangle = all(top) and top[1:] != side and _has_blank_edge(table, rows)
    is_wide = table.width > len(rows) and not (top and tops_triangle)
    places = range(table.width)
    if has_words or is_wide or (is_counted and _could_be_ids(side)):
        places = places[1:]
        if top:
            top = top[1:] if top[-1] else top[:-1]  # R's write.table leaves out the corner.
    elif len(table.about.names) == len(rows):
        side = list(map(key, table.about.names))
    else:
        side = []
    values = np.column_stack([read_ratings(table, place, rows, coding) for place in places])
    if table.about.is_sparse:
        values[values == 0] = np.nan
        table.notes.append("it is sparse, so its absent cells are missing")
    return _without_spare_line(_Grid(top, side, values, is_counted))


def _without_spare_line(grid: _Grid) -> _Grid:
    """A triangle may be padded by one line too many, which makes its first line pass for names."""
    names = grid.top or grid.side
    is_square = grid.values.shape == (len(names), len(names))
    if (grid.top and grid.side) or not is_square or not all(map(is_number, names)):
        return grid
    lines = np.vstack([np.array(names, dtype=float), grid.values if grid.top else grid.values.T])
    if _could_be_ids(names) or not (is_empty(lines[0]) or is_empty(lines[-1])):
        return grid
    lines = lines[1:] if is_empty(lines[0]) else lines[:-1]
    return _Grid([], [], lines if grid.top else lines.T, grid.is_counted)


def _could_be_ids(names: list[str]) -> bool:
    return all(map(str.isdigit, names)) and len(set(names)) == len(names)


def _wrong_shape(table: Table, n_rows: int) -> ValueError:
    return ValueError(
        f"{table.label} has {n_rows:,} rows and {table.width:,} columns. A matrix needs a "
        "row and a column for each of at least three items. For a row for each pair, the kind "
        "is 'similarity' or 'dissimilarity'."
    )


def _rows_below_titles(table: Table, rows: np.ndarray) -> np.ndarray:
    """A title above the matrix fills a cell or two of its row. PHYLIP's is the number of items."""
    while len(rows) >= table.width >= 3:
        filled = _filled_cells(table, rows[0])
        is_spare = len(rows) > table.width > 3 and len(filled) <= 2
        may_be_tip = len(_filled_cells(table, rows[1])) == 2  # Of a triangle.
        is_count = filled == [str(len(rows) - 1)] and not may_be_tip
        if not is_spare and not is_count:
            break
        table.notes.append(f"row {table.cells.index[rows[0]]} taken for a title")
        rows = rows[1:]
    return rows


def _filled_cells(table: Table, row: int) -> list[str]:
    return list(filter(None, map(as_text, table.cells.iloc[row])))


def _has_blank_edge(table: Table, rows: np.ndarray) -> bool:
    edges = (table.cells[place].iloc[rows] for place in (0, table.width - 1))
    return any(not any(map(as_text, edge)) for edge in edges)


def _top_names(
    table: Table, rows: np.ndarray, coding: RatingCoding
) -> tuple[list[str], np.ndarray]:
    """The names along the top, if there are any, and the rows below them."""
    name = Vocabulary(table).name
    if table.header:
        return list(map(name, table.header)), rows
    if not len(rows):
        return [], rows
    first = list(map(name, table.cells.iloc[rows[0]]))
    corner, *others = first
    has_words = 2 * sum(map(coding.is_word, others)) >= len(others)
    # Numbers can be names too: in an extra row, or beside an empty corner and again down the side.
    side = _side_names(table, rows[1:])
    has_corner = corner == "" and (
        others == side or others[1:] == side[:-1] or others[:-1] == side[1:]
    )
    if has_words or (has_corner and all(others)) or len(rows) == table.width + 1:
        return first, rows[1:]
    return [], rows


def _side_names(table: Table, rows: np.ndarray) -> list[str]:
    return list(map(Vocabulary(table).name, table.cells[0].iloc[rows]))


def _aligned(grid: _Grid, label: str) -> Matrix:
    """By the names of both the rows and the columns."""
    top, side, values, _ = grid
    # The top may differ in case, and R writes V1 for 1.
    spellings = {f"v{name}": name for name in side} | {name.casefold(): name for name in side}
    top = [name if name in side else spellings.get(name.casefold(), name) for name in top]
    if top == side:
        return Matrix(side, _right_aligned(values))
    if sorted(top) == sorted(side):
        return Matrix(side, values[:, [top.index(name) for name in side]])
    # A triangle without its diagonal needs no row for one item, and no column for another.
    for names in (top, side, top[:1] + side, side + top[-1:]):
        parts = (names, names[1:], names[:-1])
        if top in parts and side in parts and len(set(names)) == len(names):
            if top == names[1:]:
                values = _right_aligned(values)
            frame = pd.DataFrame(values, index=side, columns=top)
            return Matrix(names, _right_aligned(frame.reindex(names, columns=names).to_numpy()))
    raise ValueError(f"{label}: the rows and the columns of the matrix name different items.")


def _squared(grid: _Grid, table: Table, coding: RatingCoding, higher_is_closer: bool) -> Matrix:
    """From names along one edge at most. A name with no ratings beside it is a triangle's tip."""
    names = grid.top or grid.side
    values = grid.values
    if values.shape[0] == values.shape[1]:
        return Matrix(names, _right_aligned(values))

    lines = values if grid.side else values.T  # One for each name.
    is_first_bare, is_last_bare = np.isnan(lines[[0, -1]]).all(axis=1)
    if not names or len(lines) != lines.shape[1] + 1 or not (is_first_bare or is_last_bare):
        raise _wrong_shape(table, len(values))
    core = lines[1:] if is_first_bare else lines[:-1]
    core = _right_aligned(core if grid.side else core.T)
    stated = coding.meaning(DIAGONAL)
    is_whole = diagonals.as_upper_triangle(core) is None or stated == NO_RATING
    is_open = not stated and not grid.is_counted
    if is_whole or (is_open and diagonals.has_diagonal(core, higher_is_closer)):
        table.notes.append(f"{names[0 if is_first_bare else -1]!r} taken for a title")
        return Matrix(names[1:] if is_first_bare else names[:-1], core)
    table.notes.append("it has no diagonal")
    return Matrix(names, _with_diagonal(core))


def _right_aligned(values: np.ndarray) -> np.ndarray:
    """An upper triangle may be written with every row starting at the left edge."""
    size = len(values)
    if values.shape != (size, size) or diagonals.is_symmetric(values):
        return values
    mirrored = values[:, ::-1]
    row_ends = np.diag(mirrored)[:-1]
    ends_are_filled = 2 * np.count_nonzero(np.nan_to_num(row_ends)) > len(row_ends)
    if not is_empty(np.tril(mirrored, -1)) or not ends_are_filled:
        return values
    return np.array([np.roll(row, number) for number, row in enumerate(values)])


def _lacks_diagonal(
    values: np.ndarray, label: str, coding: RatingCoding, higher_is_closer: bool
) -> bool:
    if diagonals.as_upper_triangle(values) is None or np.isnan(np.diag(values)).all():
        return False
    if stated := coding.meaning(DIAGONAL):
        return stated == IS_RATING
    has_diagonal = diagonals.has_diagonal(values, higher_is_closer)
    if has_diagonal is None:
        raise diagonals.doubt_of_diagonal(label, len(values), coding)
    return not has_diagonal


def _with_another_item(matrix: Matrix, table: Table, coding: RatingCoding) -> Matrix:
    """A triangle without its diagonal has one item more than it has rows."""
    names, triangle = matrix
    if not _only_count(names):
        raise ValueError(
            f"{table.label} looks like a triangle without its diagonal, which has "
            f"{len(names) + 1:,} items, but it names {len(names):,}. Add the other name, in a row "
            "or column of its own. If its longest side compares each item with itself, give "
            + coding.remedy([DIAGONAL], NO_RATING)
            + "."
        )
    table.notes.append("it has no diagonal, so there is one item more than it has rows")
    if names:
        last = names[-1].removeprefix("V")
        names = [*names, names[-1].replace(last, str(int(last) + 1))]
    return Matrix(names, _with_diagonal(triangle))


def _with_diagonal(triangle: np.ndarray) -> np.ndarray:
    """The triangle in a square that is one larger, with NaN in all its other cells."""
    is_upper = is_empty(np.tril(triangle, -1))
    size = len(triangle)
    square = np.full((size + 1, size + 1), np.nan)
    rows, columns = np.triu_indices(size)
    if is_upper:
        square[rows, columns + 1] = triangle[rows, columns]
    else:
        square[columns + 1, rows] = triangle[columns, rows]
    return square


def _only_count(names: list[str]) -> bool:
    """As 0, 1, 2... and R's V1, V2... do, and as no names at all do."""
    numbers = [name.removeprefix("V") for name in names]
    return any(numbers == [str(first + step) for step in range(len(names))] for first in (0, 1))
