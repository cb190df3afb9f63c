"""Decide how a table is to be read, or say what has to be known first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from poe.io import layouts
from poe.io.cells import Vocabulary, is_number
from poe.io.layouts import Plan
from poe.io.responses import CODES, readings
from poe.io.tables import Table, word
from poe.support.checks import listing, require_choice


@dataclass(frozen=True)
class Request:
    """What the user said about the layout."""

    kind: str | None
    columns: Mapping[str, str] | Sequence[str | None] | None
    coding: Mapping[str, str] | str | None
    header: bool | None

    def __post_init__(self) -> None:
        if self.kind is not None:
            require_choice("kind", self.kind, layouts.KINDS)
        if isinstance(self.columns, str):
            raise ValueError("columns must be a mapping from role to header, or a list of roles in the file's order.")
        layouts.require_roles([role for role in self.columns or [] if role])

    def recognise(self, row: list[str]) -> set[int] | None:
        plan = self._by_header(row)
        return plan.text_columns if plan else None

    def plan(self, table: Table) -> tuple[Table, Plan]:
        plan = self._by_header(table.header) if table.header else None
        if plan is None:
            table, plan = self._by_position(table)
        elif self.kind not in (None, plan.kind):
            if layouts.SHAPES[self.kind] != layouts.SHAPES[plan.kind]:
                raise ValueError(f"{table.label} has the columns of {plan.name}, which do not fit kind {self.kind!r}.")
            plan = replace(plan, kind=self.kind)
        words = [word(title) for title in table.header or []]
        for role, place in plan.places.items():
            if words and words[place] and words.count(words[place]) > 1 and not isinstance(self.columns, Sequence):
                raise ValueError(f"{table.label} has two columns called {words[place]!r}. Keep one as the {role}.")
        if self.coding is not None and "response" not in plan.places:
            raise ValueError(f"A coding was given, but {table.label} has no response column. Name one with columns=.")
        return table, plan if self.coding is None else replace(plan, coding=self.coding)

    def _by_header(self, row: list[str]) -> Plan | None:
        if self.header is False or isinstance(self.columns, Sequence):
            return None
        return layouts.named_plan(row, self.columns, self.kind) if self.columns else layouts.known_plan(row)

    def _by_position(self, table: Table) -> tuple[Table, Plan]:
        width = table.cells.shape[1]
        if isinstance(self.columns, Mapping):
            titles = table.header or table.first_row()
            absent = [title for title in self.columns.values() if word(title) not in map(word, titles)]
            raise ValueError(f"{table.label} has no column {listing(absent)}. Its header is {listing(titles, 30)}.")
        if table.header is None and (self.header or (self.header is None and not _starts_with_data(table))):
            table = table.with_header()
            if self.columns and self.header is None:
                raise ValueError(
                    f"{table.label} starts with {listing(table.header or [], 8)}, which may be a header or an answer. "
                    "Say which with header=True or header=False (--header, --no-header)."
                )
        if self.columns:
            if len(self.columns) != width:
                raise ValueError(
                    f"{table.label} has {width} columns, but {len(self.columns)} roles were given. "
                    "Leave a blank for each to ignore."
                )
            roles, name = list(self.columns), "the columns given"
        elif (table.header is None or (self.header and self.kind)) and width == (4 if self.kind == "quadruplet" else 3):
            roles = list(layouts.SHAPES[self.kind or "triplet"][0])
            name = "columns in order" if self.kind else "three columns with no header, assumed to be in order"
            if self.kind is None and not _are_items(table):
                raise ValueError(_unknown(table))
        else:
            raise ValueError(_unknown(table))
        places = {role: place for place, role in enumerate(roles) if role}
        return table, Plan(name, layouts.kind_of([role for role in roles if role], self.kind), places, {})


def _starts_with_data(table: Table) -> bool:
    """A header's words do not come again in other rows. An answer's names do, or are numbers."""
    first = table.first_row()
    numbered = first == ["0", "1", "2"] and table.separator and len(table.cells) > 1  # As pandas heads unnamed columns.
    if all(map(is_number, first)) and not numbered:
        return True
    if sum(word(cell) in layouts.KNOWN_HEADERS and len(cell) > 1 for cell in first) >= 2:
        return False
    vocabulary = Vocabulary(table)
    codes = np.column_stack([vocabulary.column(place) for place in table.cells])
    others = codes[(codes != codes[0]).any(axis=1)]
    return bool(
        np.isin(codes[0][codes[0] > 0], others).mean() > 0.5
        or (len(codes) < 200 and np.isin(codes[0][codes[0] > 0], others).any())
    )


def _are_items(table: Table) -> bool:
    """Whether the last of three columns holds items, rather than a response or a rating."""
    vocabulary = Vocabulary(table)
    _, second, third = (np.unique(vocabulary.column(place)) for place in range(3))
    return len(table.cells) < 20 or (np.isin(third, second).mean() > 0.1 and not (len(third) <= 2 and len(second) > 5))


def _unknown(table: Table) -> str:
    """Say what was found, and give the options for each way in which it could be read."""
    width, titles = table.cells.shape[1], table.header
    vocabulary = Vocabulary(table)
    codes = [np.unique(vocabulary.column(place)) for place in range(width)]
    values = [set(vocabulary.names[column]) - {""} for column in codes]
    coded = [place for place in range(width) if len(values[place]) > 1 and values[place] <= CODES]
    found = f"the header {listing(titles, 12)}" if titles else f"{width} column{'s' * (width != 1)} and no header"
    message = f"{table.label} has {found}, which is not a known layout."
    words = {word(title) for title in titles or []}
    for shape in (("anchor", "closer", "farther"), ("i", "j", "k", "l"), ("anchor", "left", "right", "response")):
        if len(set(shape) - words) == 1 and not (coded and shape[0] == "i"):
            return (
                f"{message} The column {listing(set(shape) - words)} is missing. Add it, "
                "or name the columns with columns= (--columns)."
            )
    if coded and width >= 4:
        others = sorted(sorted(set(range(width)) - set(coded), key=lambda place: -len(values[place]))[:3])
        roles = dict(zip([*others, coded[-1]], ("anchor", "left", "right", "response")))
        named = (
            ",".join(f"{role}={titles[place]}" for place, role in roles.items())
            if titles
            else ",".join(roles.get(place, "") for place in range(width))
        )
        return (
            f"{message} Column {repr(titles[coded[-1]]) if titles else coded[-1] + 1} looks like a response, and is "
            f"ambiguous. If the items are as in --columns '{named}' (columns= in Python), add the coding that applies:"
            f"{readings(values[coded[-1]], ('left', 'right'))}\nIf it counts votes, give it the role 'weight'."
        )
    advice = "Name the columns with columns= (--columns), as in anchor=A,closer=B,farther=C"
    if not titles:
        advice = "List the columns' roles in order with columns= (--columns), as in rater,anchor,closer,farther"
    if width in (3, 4):
        advice += f", or pass kind= (--kind {'triplet' if width == 3 else 'quadruplet'}) if they are items in order"
    start = " If the first row is an answer, pass header=False (--no-header)." if titles else ""
    return f"{message} Known headers include anchor, closer, farther and i, j, k, l. {advice}.{start}"
