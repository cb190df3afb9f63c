"""Read a table of class labels, or of a taxonomy with a column for each level."""

import re
from collections.abc import Mapping, Sequence
from functools import cmp_to_key
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from poe.io.studies.filters import column_called
from poe.io.studies.wording import joined
from poe.io.tables import cells
from poe.io.tables.keyed import (
    ITEM_HEADERS,
    are_known,
    find_column,
    first_cells_come_again,
    named_rows,
    recogniser_of,
)
from poe.io.tables.reading import read_table
from poe.io.tables.sources import Source
from poe.io.tables.table import Table
from poe.support.advice import advice, worded
from poe.support.checks import listing

UNLABELLED = "without a label"
_CLASS_HEADERS = ("class", "label", "category")
_LONGEST_SYMBOL = 2  # In such labels as a and A, or Aa and AA, the case is meant.
_LEVEL = re.compile(r"class|level[1-9]\d*")
_NAME_THE_COLUMNS = (
    advice("Name the columns with {columns=}, as in ")
    + worded("{'item': 'file', 'class': 'genre'}", "item=file,class=genre")
    + ". For a taxonomy, the roles are item, level1, level2 and so on, from the broadest."
)


class Labels(NamedTuple):
    """``paths`` has a row for each item and a column for each level, from the broadest."""

    paths: pd.DataFrame
    n_unlabelled: int
    reading: str


class _LabelColumns(NamedTuple):
    item: int
    levels: list[int]  # From the broadest.


def open_labels(source: Source | pd.DataFrame, header: bool | None, sheet: str | None) -> Table:
    if header is False:
        return read_table(source, lambda row: None, sheet)
    recognise = recogniser_of((*ITEM_HEADERS, *_CLASS_HEADERS))
    table = read_table(source, recognise, sheet)
    if table.header is not None:
        return table
    is_headless = header is None and first_cells_come_again(table).any()
    return table if is_headless else table.with_header()


def read_labels(table: Table, columns: Mapping[str, Any] | Sequence[str | None] | None) -> Labels:
    vocabulary = cells.Vocabulary(table)
    codes = np.column_stack([vocabulary.column(place) for place in range(table.width)])
    known = np.where(are_known(vocabulary.names)[codes], codes, np.nan)
    filled = pd.DataFrame(known[table.filled_rows()])
    item, levels = _given_columns(table, columns) if columns else _found_columns(table, filled)
    rows, names = named_rows(table, item)

    paths = filled[levels].set_axis(names)
    for broad, narrow in pairwise(levels):
        is_gap = (paths[broad].isna() & paths[narrow].notna()).to_numpy()
        problem = "is above a narrower label. Give every row its broader labels too"
        cells.refuse(table, broad, rows, is_gap, problem)
    reading = _describe(table, item, levels)
    for place in levels:
        classes = vocabulary.names[paths[place].dropna().unique().astype(int)]
        if not columns:
            _refuse_misspelt_classes(table, classes, _LabelColumns(item, levels))
        reading = joined("; ", [reading, *cells.notes_on_names(classes, "classes")])
    is_labelled = paths[levels[0]].notna()
    # An item whose labels end early hangs from its last one, beside the narrower classes.
    own_class = pd.Series(-1.0 - np.arange(len(paths)), names)
    paths = paths.apply(lambda level: level.fillna(own_class))[is_labelled]
    return Labels(paths, int(np.sum(~is_labelled)), reading)


def _refuse_misspelt_classes(table: Table, classes: np.ndarray, found: _LabelColumns) -> None:
    """A class that is spelt in two ways would put its own items apart."""
    for spellings in cells.spelt_alike(classes):
        if min(map(len, spellings)) > _LONGEST_SYMBOL:
            places = {f"level{number}": place for number, place in enumerate(found.levels, 1)}
            columns = {"item": table.title_or_number(found.item)}
            columns |= {role: table.title_or_number(place) for role, place in places.items()}
            raise ValueError(
                f"{table.label}: the labels {listing(spellings)} are spelt almost alike. If they "
                "are one class, spell them the same. "
                + advice(
                    "If they differ, give {columns}, to read them as written.", columns=columns
                )
            )


def _describe(table: Table, item: int, levels: list[int]) -> str:
    what = "class labels" if len(levels) == 1 else "a taxonomy"
    titles = " > ".join(_title(table, place) for place in levels)
    notes = [f"{what} (item = {_title(table, item)}, labels = {titles})"]
    unused = [_title(table, place) for place in range(table.width) if place not in (item, *levels)]
    if unused:
        notes.append(f"not used: {listing(unused)}")
    return joined("; ", notes + table.notes)


def _found_columns(table: Table, filled: pd.DataFrame) -> _LabelColumns:
    """In whatever order the file has them."""
    n_labels = filled.nunique()
    n_given = filled.count()
    item = find_column(table, ITEM_HEADERS)
    if item is None:
        # It has the most values. A title breaks a tie, as pandas and R number rows under none.
        has_title = pd.Series([bool(title) for title in table.header or [""] * len(n_labels)])
        item = int((2 * n_labels + has_title).idxmax())
    others = [place for place in filled if place != item]
    # A column that gives every item the same value, or each its own, puts no items together.
    levels = [place for place in others if 1 < n_labels[place] < n_given[place]]
    if not levels:
        raise ValueError(
            f"{table.label} has no column of labels. That needs two classes or more, one of them "
            "with two items."
        )

    # Where labels end early, a narrow level may have the fewest. So two levels are compared on
    # the rows that have both.
    def breadth(first: int, second: int) -> int:
        both = filled[[first, second]].dropna().nunique()
        return int(both[first] - both[second] or n_given[second] - n_given[first])

    levels.sort(key=cmp_to_key(breadth))
    for broad, narrow in pairwise(levels):
        if filled.groupby(narrow)[broad].nunique().max() > 1:
            raise ValueError(
                f"{table.label}: one label in the column {listing([_title(table, narrow)])} comes "
                f"under several in {listing([_title(table, broad)])}, so the two may not be levels "
                "of one taxonomy. " + _NAME_THE_COLUMNS
            )
    return _LabelColumns(item, levels)


def _given_columns(
    table: Table, columns: Mapping[str, Any] | Sequence[str | None]
) -> _LabelColumns:
    if isinstance(columns, Mapping):
        option = advice("{columns=}")
        places = {role: column_called(table, title, option) for role, title in columns.items()}
    else:
        places = {role: place for place, role in enumerate(columns) if role}
    levels = [role for role in places if _LEVEL.fullmatch(role)]
    levels.sort(key=lambda role: (len(role), role))  # So level10 comes after level9.
    has_the_roles = bool(levels) and set(places) == {"item", *levels}
    are_distinct = len(set(places.values())) == len(places)
    if not (has_the_roles and are_distinct and max(places.values()) < table.width):
        raise ValueError(
            f"{table.label} needs a column of items, and one for each level of labels. "
            + _NAME_THE_COLUMNS
        )
    return _LabelColumns(places["item"], [places[role] for role in levels])


def _title(table: Table, place: int) -> str:
    if table.header and table.header[place]:
        return table.header[place]
    return f"column {place + 1}"
