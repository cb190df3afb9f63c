"""What one tool alone does, which its layout cannot say as data."""

import numpy as np

from poe.studies.rows import RowsInPlay
from poe.support.checks import listing, warn
from poe.tables.cells import Vocabulary
from poe.tables.table import Table, word


def admit_stray_winners(table: Table, vocabulary: Vocabulary, rows: RowsInPlay, winners: np.ndarray) -> None:
    """Salmon can log a winner that was not offered. It beats the item in the column ``loser``, or the right one."""
    stray = (rows.items[:, 1] != winners) & (rows.items[:, 2] != winners) & np.isin(winners, rows.items)
    if 0 < stray.sum() <= len(winners) / 100:  # More than a glitch: the column means something else.
        titles = [word(title) for title in table.header or []]
        losers = vocabulary.column(titles.index("loser"))[rows.places] if "loser" in titles else rows.items[:, 2]
        winning_side = np.where(losers == rows.items[:, 1], 2, 1)
        rows.items[stray, winning_side[stray]] = winners[stray]
        note = (
            f"in rows {listing(table.cells.index[rows.places[stray]])} the winner was not offered, "
            f"and is read as beating {'the loser that Salmon names' if 'loser' in titles else 'the right item'}"
        )
        table.notes.append(note)
        warn(f"{table.label}: {note}.")
