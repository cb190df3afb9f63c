"""What one tool alone does, which its layout cannot say as data."""

import itertools
import re
from dataclasses import replace

import numpy as np
import pandas as pd

from poe.io.studies.layouts import Plan
from poe.io.studies.markup import listed, without_markup
from poe.io.studies.rows import RowsInPlay
from poe.io.tables.cells import Vocabulary, refuse
from poe.io.tables.table import TOP, Table, as_text
from poe.support.checks import listing, warn


def admit_stray_winners(
    table: Table, vocabulary: Vocabulary, rows: RowsInPlay, winners: np.ndarray
) -> None:
    """Salmon can log a winner that was not offered.

    It beats the item in the column ``loser``, or else the right one.
    """
    titles = [title.removesuffix("id") for title in table.header_words()]
    left = rows.items[:, 1]
    right = rows.items[:, 2]
    is_item = np.isin(winners, rows.items)
    is_stray = (left != winners) & (right != winners) & is_item
    if "loser" in titles:
        losers = vocabulary.column(titles.index("loser"))[rows.positions]
        has_stray_loser = (left != losers) & (right != losers) & is_item
        is_stray = (is_stray | has_stray_loser) & (losers > 0)
        outcome = "was not offered beside the loser, and is read as beating it"
    elif is_stray.sum() <= len(winners) / 100:
        losers = right
        outcome = "was not offered, and is read as beating the right item"
    else:
        return  # This is more than a glitch: the column means something else.
    if is_stray.any():
        wins_on_right = (losers == left) | (winners == right)
        sides = np.where(wins_on_right, [losers, winners], [winners, losers]).T
        rows.items[is_stray, 1:] = sides[is_stray]
        lines = table.cells.index[rows.positions[is_stray]]
        note = f"in rows {listing(lines)} the winner {outcome}"
        table.notes.append(note)
        warn(f"{table.label}: {note}.")


def with_whole_file_names(table: Table, plan: Plan) -> tuple[Table, Plan]:
    """Salmon cuts a file's name at a space, but its markup has the whole."""
    titles = table.header_words()
    cells = table.cells.copy(deep=False)
    for place in plan.names_of.values():
        stem = titles[place].removesuffix("filename")
        markup_titles = [title for title in (f"{stem}html", f"{stem}object") if title in titles]
        if not markup_titles:
            continue
        markup = cells[titles.index(markup_titles[0])].map(as_text).astype(object)
        whole = markup.map({text: without_markup(text).split("/")[-1] for text in markup.unique()})
        was_cut = markup.str.contains("src=") & whole.str.contains(" ")
        cells[place] = whole.where(was_cut, cells[place].astype(object))
    return replace(table, cells=cells), plan


def with_several_negatives(table: Table, plan: Plan) -> tuple[Table, Plan]:
    """In numbered columns or a list. Each positive beats each negative, and those have no order."""
    closer = plan.places["closer"]
    farther = plan.places["farther"]
    stems = [re.sub(r"\d+", "", title) for title in table.header_words()]
    of_negatives = [place for place, stem in enumerate(stems) if stem == stems[farther]]
    positives = _as_lists(table, closer)
    negatives = _as_lists(table, farther)
    is_plain = len(of_negatives) == 1 and positives is None and negatives is None
    if plan.has("response") or is_plain:
        return table, plan

    cells = table.cells.copy(deep=False)
    header = list(table.header or [])
    if negatives is not None:
        by_position = list(itertools.zip_longest(*negatives))
        n_added = len(by_position) - 1
        of_negatives = [farther, *range(len(header), len(header) + n_added)]
        cells[of_negatives] = pd.DataFrame(by_position, columns=cells.index, dtype=object).T
        header += [header[farther]] * n_added
    if positives is not None:
        cells[closer] = positives
        cells = cells.explode(closer)
    plan = replace(
        plan,
        name="a positive and its negatives",
        places=plan.places_without("closer", "farther") | {"choices": closer},
        options=(closer, *of_negatives),
    )
    return replace(table, header=header, cells=cells), plan


def _as_lists(table: Table, place: int) -> pd.Series | None:
    """None unless most of the first cells are lists. Among those, a bare name is a list of one."""
    column = table.cells[place]
    top = [text for text in map(as_text, column.iloc[:TOP]) if text]
    n_lists = sum(text.startswith("[") and listed(text) is not None for text in top)
    if n_lists <= len(top) / 2:
        return None
    lists = [_as_list(as_text(cell)) for cell in column]
    is_broken = np.array([entries is None for entries in lists])
    problem = 'is not a list like the others. Write it as ["a", "b"]'
    refuse(table, place, slice(None), is_broken, problem)
    return pd.Series(lists, column.index)


def _as_list(text: str) -> list[str] | None:
    if text.startswith("["):
        return listed(text)
    return [text] if text else []
