"""Read a table of class labels, or of a taxonomy with a column for each level."""

import re
from collections.abc import Mapping, Sequence
from functools import cmp_to_key
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from poe.io.studies.filters import column_called
from poe.io.tables import cells
from poe.io.tables.keyed import ITEM_HEADERS, are_known, find_column, named_rows, recogniser_of
from poe.io.tables.reading import read_table
from poe.io.tables.sources import Source
from poe.io.tables.table import Table
from poe.support.advice import advice, worded
from poe.support.checks import listing

UNLABELLED = "without a label"
_CLASS_HEADERS = ("class", "label", "category")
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


def open_labels(source: Source | pd.DataFrame, header: bool | None, sheet: str | None) -> Table:
    recognise = recogniser_of((*ITEM_HEADERS, *_CLASS_HEADERS))
    table = read_table(source, (lambda row: None) if header is False else recognise, sheet)
    if table.header is not None or header is False:
        return table
    # A label comes again below its first row, and a title does not.
    texts = table.cells.map(cells.Vocabulary(table).name)
    comes_again = (texts.iloc[1:] == texts.iloc[0]).any() & (texts.iloc[0] != "")
    return table if comes_again.any() and header is None else table.with_header()


def read_labels(table: Table, columns: Mapping[str, Any] | Sequence[str | None] | None) -> Labels:
    vocabulary = cells.Vocabulary(table)
    codes = np.column_stack([vocabulary.column(place) for place in range(table.cells.shape[1])])
    known = np.where(are_known(vocabulary.names)[codes], codes, np.nan)
    filled = pd.DataFrame(known[~table.blank(np.arange(len(codes)))])
    item, levels = _given_columns(table, columns) if columns else _found_columns(table, filled)
    rows, names = named_rows(table, item)

    paths = filled[levels].set_axis(names)
    for broad, narrow in pairwise(levels):
        is_gap = (paths[broad].isna() & paths[narrow].notna()).to_numpy()
        cells.refuse(
            table,
            broad,
            rows,
            is_gap,
            "is above a narrower label. Give every row its broader labels too",
        )
    for place in levels:
        cells.warn_about_names(
            table.label, vocabulary.names[paths[place].dropna().unique().astype(int)], "classes"
        )
    is_labelled = paths[levels[0]].notna()
    # An item whose labels end early hangs from its last one, beside the narrower classes.
    own_class = pd.Series(-1.0 - np.arange(len(paths)), names)
    paths = paths.apply(lambda level: level.fillna(own_class))[is_labelled]

    titles = " > ".join(_title(table, place) for place in levels)
    reading = f"{'class labels' if len(levels) == 1 else 'a taxonomy'} (item = {_title(table, item)}, labels = {titles})"
    if unused := [_title(table, place) for place in filled if place not in (item, *levels)]:
        reading += f"; not used: {listing(unused)}"
    return Labels(paths, int(np.sum(~is_labelled)), "; ".join([reading, *table.notes]))


def _found_columns(table: Table, filled: pd.DataFrame) -> tuple[int, list[int]]:
    """That of the items, and the levels from the broadest, in whatever order the file has them."""
    n_labels, n_given = filled.nunique(), filled.count()
    item = find_column(table, ITEM_HEADERS)
    if item is None:
        has_title = pd.Series([bool(title) for title in table.header or [""] * len(n_labels)])
        item = int(
            (2 * n_labels + has_title).idxmax()
        )  # pandas and R number the rows in a column without a title.
    others = [place for place in filled if place != item]
    # A column that gives every item the same value, or each its own, puts no items together.
    levels = [place for place in others if 1 < n_labels[place] < n_given[place]]
    if not levels:
        raise ValueError(
            f"{table.label} has no column of labels. That needs two classes or more, one of them with two items."
        )

    # Where labels end early, a narrow level may have the fewest. So two levels are compared on the rows that have both.
    def breadth(first: int, second: int) -> int:
        both = filled[[first, second]].dropna().nunique()
        return int(both[first] - both[second] or n_given[second] - n_given[first])

    levels.sort(key=cmp_to_key(breadth))
    for broad, narrow in pairwise(levels):
        if filled.groupby(narrow)[broad].nunique().max() > 1:
            first, second = (listing([_title(table, place)]) for place in (narrow, broad))
            raise ValueError(
                f"{table.label}: one label in the column {first} comes under several in {second}, so the two may not "
                "be levels of one taxonomy. " + _NAME_THE_COLUMNS
            )
    return item, levels


def _given_columns(
    table: Table, columns: Mapping[str, Any] | Sequence[str | None]
) -> tuple[int, list[int]]:
    if isinstance(columns, Mapping):
        places = {
            role: column_called(table, title, advice("{columns=}"))
            for role, title in columns.items()
        }
    else:
        places = {role: place for place, role in enumerate(columns) if role}
    levels = sorted(
        (role for role in places if _LEVEL.fullmatch(role)), key=lambda role: (len(role), role)
    )
    is_whole = (
        levels and set(places) == {"item", *levels} and max(places.values()) < table.cells.shape[1]
    )
    if not is_whole or len(set(places.values())) < len(places):
        raise ValueError(
            f"{table.label} needs a column of items, and one for each level of labels. "
            + _NAME_THE_COLUMNS
        )
    return places["item"], [places[role] for role in levels]


def _title(table: Table, place: int) -> str:
    return (table.header[place] if table.header else "") or f"column {place + 1}"
