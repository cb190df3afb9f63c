"""Exports that were made while a study grew, and so hold the same answers again."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from poe.io.studies.layouts import Plan
from poe.io.studies.rows import labels_in
from poe.io.tables.table import Table


@dataclass
class EarlierFiles:
    """The rows read so far. A row is known by its rater, and by its trial or else its place among that rater's."""

    tables: list[tuple[Table, Plan]] = field(
        default_factory=list
    )  # One file alone needs no work, so they wait here.
    names: set[int] = field(default_factory=set)
    contents: set[int] = field(default_factory=set)

    def without_copies(self, table: Table, plan: Plan, left_out: Counter[str]) -> Table:
        """A rater's rows are copies only if all that come again are the same. Otherwise this is a second session."""
        if "rater" not in plan.places or not {"trial", "seconds"} & set(plan.places):
            return table
        if not self.tables and not self.names:
            self.tables.append((table, plan))
            return table
        while self.tables:
            self._add(_identities(*self.tables.pop()))
        rows = _identities(table, plan)
        is_copy = rows["content"].isin(self.contents)
        is_copy &= ~(rows["name"].isin(self.names) & ~is_copy).groupby(rows["rater"]).transform(
            "any"
        )
        self._add(rows)
        left_out += Counter(
            {"saved in another file too": int(np.sum(~table.blank(np.flatnonzero(is_copy))))}
        )
        return replace(table, cells=table.cells[~is_copy.to_numpy()])

    def _add(self, rows: pd.DataFrame) -> None:
        self.names.update(rows["name"].tolist())
        self.contents.update(rows["content"].tolist())


def _identities(table: Table, plan: Plan) -> pd.DataFrame:
    """By row: its rater, and hashes of what names it and of all that it holds."""
    cells = pd.DataFrame(
        {
            place: column.to_numpy(float)
            if column.dtype.kind in "iuf" and place not in plan.used_columns
            else labels_in(table, place, slice(None))
            for place, column in table.cells.items()
            if table.header is None
            or table.header[place]  # An untitled column numbers the rows of its own file.
            or place in plan.used_columns
        }
    )
    rater = cells[plan.places["rater"]]
    trial = (
        cells[plan.places["trial"]] if "trial" in plan.places else rater.groupby(rater).cumcount()
    )
    name = pd.util.hash_pandas_object(pd.DataFrame({"rater": rater, "trial": trial}), index=False)
    content = pd.util.hash_pandas_object(cells.assign(name=name), index=False)
    return pd.DataFrame({"rater": rater, "name": name, "content": content})
