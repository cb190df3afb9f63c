"""Several positives or negatives for one anchor, in numbered columns or as a list in one cell."""

import itertools
import re
from dataclasses import replace

import numpy as np
import pandas as pd

from poe.io.studies.columns import MOST_ROWS, Columns
from poe.io.studies.layouts import Plan
from poe.io.studies.markup import listed, without_types
from poe.io.studies.misreadings import Doubt, naming, settle
from poe.io.tables.cells import could_be_number, refuse
from poe.io.tables.table import TOP, Table, as_text, word

_SEPARATORS = ("\n", "\t", "|", ";", ",", " ")  # The likelier to be part of a name, the later.
_BRACKETS = re.compile(r"c?[\[({](.*)[\])}]", re.DOTALL)  # As Python and R print a list.
_MOST_TO_JUDGE = 200  # Rows.
_FEWEST_TO_JUDGE = 10


def with_several_negatives(table: Table, plan: Plan) -> tuple[Table, Plan]:
    """Each positive beats each negative, and those have no order."""
    closer = plan.places["closer"]
    farther = plan.places["farther"]
    stems = [re.sub(r"\d+", "", title) for title in table.header_words()]
    of_negatives = [farther]
    if plan.layout and "farther" not in plan.stated:
        of_negatives = [place for place, stem in enumerate(stems) if stem == stems[farther]]
    positives = _as_lists(table, plan, "closer")
    negatives = _as_lists(table, plan, "farther")
    if len(of_negatives) == 1 and positives is None and negatives is None:
        return table, plan

    cells = table.cells.copy(deep=False)
    header = table.header
    if negatives is not None:
        by_position = list(itertools.zip_longest(*negatives))
        n_added = len(by_position) - 1
        added = [farther, *range(table.width, table.width + n_added)]
        cells[added] = pd.DataFrame(by_position, columns=cells.index, dtype=object).T
        of_negatives += added[1:]
        header = header and header + [header[farther]] * n_added
    if positives is not None:
        cells[closer] = positives
        cells = cells.explode(closer)
    table = replace(table, header=header, cells=cells)
    if len(of_negatives) == 1 and plan.has("response"):
        return table, plan
    plan = replace(
        plan,
        name="a positive and its negatives",
        places=plan.places_without("closer", "farther") | {"choices": closer},
        options=(closer, *of_negatives),
    )
    return table, plan


def _as_lists(table: Table, plan: Plan, role: str) -> pd.Series | None:
    """None unless the column holds lists. Among those, a bare name is a list of one."""
    place = plan.places[role]
    column = table.cells[place]
    top = [without_types(text) for text in map(as_text, column.iloc[:TOP]) if text]
    n_lists = sum(text.startswith("[") and listed(text) is not None for text in top)
    if n_lists > len(top) / 2:
        lists = [_as_list(as_text(cell)) for cell in column]
        is_broken = np.array([entries is None for entries in lists])
        problem = 'is not a list like the others. Write it as ["a", "b"]'
        refuse(table, place, slice(None), is_broken, problem)
        return pd.Series(lists, column.index)
    if separator := _separator(table, plan, role):
        title = table.title_or_number(place)
        table.notes.append(f"the cells of column {title!r} are lists, cut at {separator!r}")
        return pd.Series([_cut(as_text(cell), separator) for cell in column], column.index)
    return None


def _as_list(text: str) -> list[str] | None:
    if without_types(text).startswith("["):
        return listed(text)
    return [text] if text else []


def _cut(text: str, separator: str) -> list[str]:
    if bracketed := _BRACKETS.fullmatch(without_types(text)):
        pieces = [piece.strip().strip("'\"") for piece in bracketed[1].split(separator)]
    else:
        pieces = [piece.strip() for piece in text.split(separator)]
    return [piece for piece in pieces if piece]


def _separator(table: Table, plan: Plan, role: str) -> str | None:
    """What joins several names in a cell. It is None if the cells are names, as "Smith, J." is."""
    columns = Columns(table)
    place = plan.places[role]
    names = {item: columns.values(item) for item in plan.item_columns}
    anchors = set(map(as_text, table.cells[plan.places["anchor"]].iloc[:MOST_ROWS]))
    known = set().union(*names.values())
    cells = [text for text in map(as_text, table.cells[place].iloc[:_MOST_TO_JUDGE]) if text]
    fellow = plan.places["closer" if role == "farther" else "farther"]
    is_plural = word(columns.title(place)).endswith(("negatives", "positives", "negs"))
    if table.separator == ";" and not is_plural:  # There "2,5" is a number.
        cells = [cell for cell in cells if not could_be_number(cell)]
    for separator in _SEPARATORS:
        joined = [cell for cell in cells if separator in cell]
        if not joined or anchors.intersection(joined):
            continue
        is_usual = len(joined) > len(cells) / 2
        pieces = [piece for cell in joined for piece in _cut(cell, separator)]
        share_known = sum(piece in known for piece in pieces) / max(len(pieces), 1)
        is_in_fellow = any(separator in name for name in names[fellow])
        # The pieces are items that come elsewhere too.
        may_be_name = sum([separator == " ", is_in_fellow, not is_usual]) > 1
        if share_known >= (0.5 if is_usual else 0.9) and (is_plural or not may_be_name):
            return separator
        if not is_usual or is_in_fellow:
            continue
        # The pieces are new, so only the title and the look of the other items can tell.
        has_enough = len(cells) >= _FEWEST_TO_JUDGE
        are_words = not any(" " in piece for piece in pieces) and separator != " "
        if is_plural and (has_enough or are_words):
            return separator
        if has_enough and separator != " ":
            settle(table, plan, _doubt_of_lists(table, plan, role, joined[0]))
            return None
    return None


def _doubt_of_lists(table: Table, plan: Plan, role: str, example: str) -> Doubt:
    title = table.title_or_number(plan.places[role])
    cause = f"a cell such as {example[:60]!r} in column {title!r} may hold several items"
    plural = "negatives" if role == "farther" else "positives"
    remedy = f'If so, call the column {plural!r}, or write each list as ["a", "b"]. '
    as_names = naming(table, plan, {role: plan.places[role]})
    return Doubt(role, cause, remedy + "Give " + as_names + " if it is one name.")
