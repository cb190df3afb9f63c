"""Whether the first row is a header or an answer, in a table whose titles are not known."""

import re
from dataclasses import replace

import numpy as np

from poe.io.studies.catalogue import PLAIN_HEADERS
from poe.io.studies.columns import Columns
from poe.io.studies.layouts import RATED
from poe.io.tables.cells import could_be_number, is_number
from poe.io.tables.table import Table, has_empty_corner, word
from poe.support.advice import advice
from poe.support.checks import counted, listing

_MOST_TO_COMPARE = 30  # Cells of the first row.
_FEWEST_TO_DOUBT = 30  # Rows. A shorter table was probably typed, and may well start with 0, 1, 2.
_CELLS_TO_MEET_ALL = 5  # For each item. An item is then absent by chance less than once in 100.


def with_any_header(
    table: Table, header: bool | None, kind: str | None, *, has_roles: bool
) -> Table:
    """Take the first row for a header if the user says so, or if it does not look like data.

    ``has_roles`` says whether the user has listed the role of each column.
    """
    if table.header is None and table.starts_with_comment:
        return replace(table, cells=table.cells[1:]) if header is False else table.with_header()
    if table.header is not None or header is False:
        return table
    first = table.first_row()
    has_row_names = has_empty_corner(first)
    if header or (has_row_names and not has_roles) or _starts_with_stand_ins(table, kind):
        if not _are_stand_ins(first):
            return table.with_header()
        table = _without_later_stand_ins(table, kind).with_header()
        # Beside roles the titles say nothing, and an answer that equals them must stay.
        return replace(table, header=None) if has_roles else table
    if _starts_with_data(table, kind):
        return table
    if has_roles and not has_row_names:
        raise ValueError(_describe_doubt(table))
    return table.with_header()


def without_stand_ins(table: Table) -> Table:
    """Less the row numbers that pandas and R write, and their titles such as 0 or V1."""
    if not table.header:
        return table
    titles = table.header
    are_stand_ins = _are_stand_ins(titles)
    if titles[0] in ("", "Unnamed: 0") and _has_row_numbers(table):
        are_stand_ins = all(re.fullmatch(r"[VX]?\d+", title) for title in titles[1:])
        table = replace(
            table,
            header=titles[1:],
            cells=table.cells_after_first_column(),
            notes=[*table.notes, "its first column numbers the rows"],
        )
    if not are_stand_ins:
        return table
    return replace(table, header=None, notes=[*table.notes, "its first row numbers the columns"])


def _has_row_numbers(table: Table) -> bool:
    are_distinct = not table.cells[0].duplicated().any()
    return are_distinct and all(map(str.isdecimal, Columns(table).values(0)))


def _are_stand_ins(row: list[str]) -> bool:
    """As pandas and R head columns that have no titles."""
    from_pandas = [str(place) for place in range(len(row))]
    from_r = [f"V{place + 1}" for place in range(len(row))]
    return len(row) > 2 and row in (from_pandas, from_r)


def _starts_with_stand_ins(table: Table, kind: str | None) -> bool:
    """Such a row, as 0, 1, 2, could also be an answer. If the others cannot tell, it is refused."""
    first = table.first_row()
    if has_empty_corner(first):
        return _are_stand_ins(first[1:])
    # An array holds numbers, and a DataFrame counts its rows from 0. Neither has titles in a row.
    is_from_text = table.cells[0].dtype.kind not in "biuf" and table.cells.index[0] > 0
    if not is_from_text or not _are_stand_ins(first) or len(table.cells) < 2:
        return False

    columns = Columns(table, n_rows=None)
    codes = _item_codes(columns, kind)
    if _starts_with_no_answer(columns, codes):
        return True
    is_typed = len(codes) <= _FEWEST_TO_DOUBT and np.isin(codes[0], codes[1:]).any()
    if is_typed or _starts_a_sorted_list(columns, codes):
        return False
    raise ValueError(_describe_doubt(table))


def _without_later_stand_ins(table: Table, kind: str | None) -> Table:
    """Files that were joined keep their titles. Such a row stays if it may be an answer."""
    columns = Columns(table, n_rows=None)
    cells = np.column_stack([columns.codes(place) for place in columns.places])
    is_repeat = (cells == cells[0]).all(axis=1)
    is_repeat[0] = False
    if not is_repeat.any():
        return table
    rows = f"{counted(int(is_repeat.sum()), 'row')} like the header"
    if not _starts_with_no_answer(columns, _item_codes(columns, kind)):
        note = f"{rows} kept, since other answers name those items too"
        return replace(table, notes=[*table.notes, note])
    return replace(table, cells=table.cells[~is_repeat], notes=[*table.notes, f"{rows} skipped"])


def _item_codes(columns: Columns, kind: str | None) -> np.ndarray:
    places = columns.places[:2] if kind in RATED else columns.places
    return np.column_stack([columns.codes(place) for place in places])


def _starts_with_no_answer(columns: Columns, codes: np.ndarray) -> bool:
    """Whether the first row names items that the rows unlike it show to be none."""
    others = codes[(codes != codes[0]).any(axis=1)]
    if not len(others):
        return False
    names = columns.vocabulary.names
    names_below = np.unique(others)
    if any(map(is_number, names[names_below])) != is_number(names[codes[0, 0]]):
        return True
    is_absent = ~np.isin(codes[0], names_below)
    would_come_again = others.size >= _CELLS_TO_MEET_ALL * len(names_below)
    counts_from_zero = columns.is_counter(0) and columns.numbers(0)[1] == 1
    return bool(is_absent.any() and would_come_again and not counts_from_zero)


def _starts_a_sorted_list(columns: Columns, codes: np.ndarray) -> bool:
    """As where all the questions are listed in turn, and 0, 1, 3 follows 0, 1, 2."""
    numbers = columns.as_numbers(codes)
    n_shared = len(np.intersect1d(codes[0], codes[1]))
    is_sorted = any(
        np.mean(np.diff(key) >= 0) > 0.9 for key in (numbers[:, 0], numbers.min(axis=1))
    )
    return is_sorted and n_shared == codes.shape[1] - 1


def _starts_with_data(table: Table, kind: str | None) -> bool:
    """A header's words do not come again in other rows. An answer's names do, or are numbers."""
    first = table.first_row()[:_MOST_TO_COMPARE]
    if all(map(is_number, first)):
        return True
    if sum(word(cell) in PLAIN_HEADERS and len(cell) > 1 for cell in first) >= 2:
        return False
    if kind in RATED and len(first) == 3:
        return could_be_number(first[2])

    columns = Columns(table, n_rows=None)
    codes = np.column_stack([columns.codes(place) for place in range(len(first))])
    other_rows = codes[(codes != codes[0]).any(axis=1)]
    is_filled = codes[0] > 0
    comes_again = np.isin(codes[0], other_rows)
    # A title may come again by chance, as "left" does. But in columns where nearly all cells come
    # again, most of an answer's will.
    comes_twice = np.bincount(other_rows.ravel(), minlength=1)[other_rows] > 1
    mostly_repeats = is_filled & (comes_twice.sum(axis=0) >= max(0.95 * len(other_rows), 20))
    if len(first) > 3 and mostly_repeats.sum() > 2:
        return bool(comes_again[mostly_repeats].mean() > 0.5)
    comes_again = comes_again[is_filled]
    return bool(comes_again.any() and (comes_again.mean() > 0.5 or len(codes) < 200))


def _describe_doubt(table: Table) -> str:
    return (
        f"{table.label} starts with {listing(table.first_row(), 8)}, which may be a header or an "
        "answer. " + advice("Say which with {header=True} or {header=False}.")
    )
