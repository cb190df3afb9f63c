"""Options that pick rows by the value in one column."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from poe.io.studies.layouts import SET_ASIDE
from poe.io.tables.cells import Vocabulary
from poe.io.tables.table import Table, word
from poe.support.checks import listing

FILTERED = "filtered out"


@dataclass
class RowTest:
    """By column, some values. It remembers which of them it has met, over all the files of a study."""

    option: str  # As a message names it.
    wanted: Mapping[Any, Any] | None
    met: dict[Any, set[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.wanted, Mapping | None):
            raise ValueError(
                self.option + f" takes a mapping from a column to its values, not {self.wanted!r}."
            )

    def matches(self, table: Table) -> list[np.ndarray]:
        """For each column, a mask of the rows that hold one of its values. Case does not matter."""
        masks = []
        for title, values in (self.wanted or {}).items():
            vocabulary = Vocabulary(table)
            codes = vocabulary.column(column_called(table, title, self.option))
            names = np.array([name.casefold() for name in vocabulary.names], dtype=object)
            self.met.setdefault(title, set()).update(names[np.unique(codes)])
            masks.append(np.isin(names, _folded(values, vocabulary))[codes])
        return masks

    def require_all_met(self, label: str) -> None:
        """A value that no row holds is most likely misspelt."""
        for title, values in (self.wanted or {}).items():
            folded = _folded(values, Vocabulary(Table("", None, pd.DataFrame())))
            if title in self.met and not set(folded) & self.met[title]:
                raise ValueError(
                    f"{label}: no row has {listing(folded)} in the column {title!r}, as "
                    + self.option
                    + f" expects. It holds {listing(sorted(self.met[title]), 8)}."
                )


def filtered(table: Table, keep: RowTest, drop: RowTest, left_out: Counter[str]) -> Table:
    """The rows that pass, less any that a tool has marked as not to be used, unless a filter names that column."""
    asked = {word(title) for test in (keep, drop) for title in test.wanted or {}}
    reasons = {FILTERED: [*(~mask for mask in keep.matches(table)), *drop.matches(table)]}
    for title in table.header or []:
        if word(title) in SET_ASIDE.keys() - asked:
            value, reason = SET_ASIDE[word(title)]
            reasons[reason] = RowTest("", {title: value}).matches(table)
    gone = np.zeros(len(table.cells), dtype=bool)
    for reason, masks in reasons.items():
        rows = np.flatnonzero(np.any(masks, axis=0) & ~gone) if masks else np.zeros(0, dtype=int)
        left_out += Counter({reason: int(np.sum(~table.blank(rows)))})
        gone[rows] = True
    return replace(table, cells=table.cells[~gone]) if gone.any() else table


def _folded(values: Any, vocabulary: Vocabulary) -> list[str]:
    return [
        vocabulary.name(value).casefold()
        for value in (values if pd.api.types.is_list_like(values) else [values])
    ]


def column_called(table: Table, title: Any, option: str) -> int:
    """By its title, or without a header by its number from 1."""
    titles = table.header or [str(place + 1) for place in range(table.cells.shape[1])]
    if str(title) in titles:
        return titles.index(str(title))
    if word(title) not in (words := [word(each) for each in titles]):
        raise ValueError(
            f"{table.label} has no column {title!r}, which "
            + option
            + f" names. It has {listing(titles, 30)}."
        )
    return words.index(word(title))
