"""What one tool alone does, which its layout cannot say as data."""

from dataclasses import replace

import numpy as np

from poe.io.studies.layouts import Plan
from poe.io.studies.markup import without_markup
from poe.io.studies.rows import RowsInPlay
from poe.io.tables.cells import Vocabulary
from poe.io.tables.table import Table, as_text
from poe.support.checks import listing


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
        if is_stray.mean() > 0.5 and len(np.unique([winners, losers])) <= 2:
            return  # The two columns hold codes for the sides.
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
        table.notes.append(f"in rows {listing(lines)} the winner {outcome}")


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
