"""Exports that were made while a study grew, and so hold the same answers again."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from poe.io.studies.layouts import Plan
from poe.io.studies.rows import labels_in
from poe.io.tables.table import Table

SAVED_TWICE = "saved in another file too"


@dataclass
class EarlierFiles:
    """The rows read so far, as hashes.

    A row is named by its rater, and by its trial or else its position among that rater's rows.
    """

    # One file alone needs no hashing, so the first waits here for a second.
    waiting: tuple[Table, Plan] | None = None
    names: set[int] = field(default_factory=set)
    contents: set[int] = field(default_factory=set)

    def without_copies(self, table: Table, plan: Plan, left_out: Counter[str]) -> Table:
        """A rater's rows are copies only if all that come again are the same.

        Otherwise this is a second session.
        """
        if not (plan.has("rater", "trial") or plan.has("rater", "seconds")):
            return table
        if self.waiting:
            self._add(_identities(*self.waiting))
            self.waiting = None
        elif not self.names:
            self.waiting = table, plan
            return table
        rows = _identities(table, plan)
        is_same = rows["content"].isin(self.contents)
        has_changed = rows["name"].isin(self.names) & ~is_same
        is_new_session = has_changed.groupby(rows["rater"]).transform("any")
        is_copy = (is_same & ~is_new_session).to_numpy()
        self._add(rows)
        left_out += Counter({SAVED_TWICE: table.n_filled(np.flatnonzero(is_copy))})
        return replace(table, cells=table.cells[~is_copy])

    def _add(self, rows: pd.DataFrame) -> None:
        self.names.update(rows["name"].tolist())
        self.contents.update(rows["content"].tolist())


def _identities(table: Table, plan: Plan) -> pd.DataFrame:
    """By row: its rater, and hashes of what names it and of all that it holds."""
    columns = {}
    for place, column in table.cells.items():
        is_used = place in plan.used_columns
        if not is_used and table.header is not None and not table.header[place]:
            continue  # An untitled column numbers the rows of its own file.
        if not is_used and column.dtype.kind in "iuf":
            columns[place] = column.to_numpy(float)
        else:
            columns[place] = labels_in(table, place)
    cells = pd.DataFrame(columns)
    rater = cells[plan.places["rater"]]
    trial = cells[plan.places["trial"]] if plan.has("trial") else rater.groupby(rater).cumcount()
    name = pd.util.hash_pandas_object(pd.DataFrame({"rater": rater, "trial": trial}), index=False)
    content = pd.util.hash_pandas_object(cells.assign(name=name), index=False)
    return pd.DataFrame({"rater": rater, "name": name, "content": content})
