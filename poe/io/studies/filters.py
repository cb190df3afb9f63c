"""Options that pick rows by the value in one column."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from poe.io.studies.catalogue import SET_ASIDE
from poe.io.tables.cells import Vocabulary
from poe.io.tables.table import Table, word
from poe.support.advice import advice
from poe.support.checks import listing

FILTERED = "filtered out"


@dataclass
class RowTest:
    """The values wanted in some columns. It remembers what it meets in all of a study's files."""

    option: str  # As a message names it.
    wanted: Mapping[Any, Any] | None
    met: dict[Any, set[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.wanted, Mapping | None):
            raise ValueError(
                self.option + f" takes a mapping from a column to its values, not {self.wanted!r}."
            )

    def matches(self, table: Table) -> list[np.ndarray]:
        """For each column, a mask of the rows that hold one of its values, in any case."""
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


class RowFilter:
    """The options ``where`` and ``where_not``."""

    def __init__(
        self, where: Mapping[Any, Any] | None, where_not: Mapping[Any, Any] | None
    ) -> None:
        self.keep = RowTest(advice("{where=}"), where)
        self.drop = RowTest(advice("{where_not=}"), where_not)

    def apply(self, table: Table, left_out: Counter[str]) -> Table:
        """The rows that pass, less any that a tool has marked as not to be used."""
        failures = [~mask for mask in self.keep.matches(table)] + self.drop.matches(table)
        is_gone = np.zeros(len(table.cells), dtype=bool)
        for reason, masks in ({FILTERED: failures} | self._set_aside(table)).items():
            if masks:
                rows = np.flatnonzero(np.any(masks, axis=0) & ~is_gone)
                left_out += Counter({reason: table.n_filled(rows)})
                is_gone[rows] = True
        return replace(table, cells=table.cells[~is_gone]) if is_gone.any() else table

    def require_all_met(self, label: str) -> None:
        self.keep.require_all_met(label)
        self.drop.require_all_met(label)

    def _set_aside(self, table: Table) -> dict[str, list[np.ndarray]]:
        """By reason, the rows that a tool has marked. A filter on that column overrides this."""
        filtered = {word(title) for test in (self.keep, self.drop) for title in test.wanted or {}}
        marked = {}
        for title in table.header or []:
            if word(title) in SET_ASIDE and word(title) not in filtered:
                value, reason = SET_ASIDE[word(title)]
                marked[reason] = RowTest("", {title: value}).matches(table)
        return marked


def column_called(table: Table, title: Any, option: str) -> int:
    """By its title, or without a header by its number from 1."""
    titles = table.header or [str(place + 1) for place in range(table.width)]
    if str(title) in titles:
        return titles.index(str(title))
    words = list(map(word, titles))
    if word(title) not in words:
        problem = f"{table.label} has no column {title!r}, which " + option + " names."
        raise ValueError(problem + f" It has {listing(titles, 30)}.")
    return words.index(word(title))


def _folded(values: Any, vocabulary: Vocabulary) -> list[str]:
    if not pd.api.types.is_list_like(values):
        values = [values]
    return [vocabulary.name(value).casefold() for value in values]
