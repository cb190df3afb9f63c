"""Decide how a table is to be read, and warn where the options that were given seem wrong."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from poe.io.studies import layouts
from poe.io.studies.columns import Columns
from poe.io.studies.layouts import Plan
from poe.io.studies.lists import as_triads
from poe.io.studies.misreadings import warn_of_columns
from poe.io.studies.sessions import is_from_page
from poe.io.tables.cells import is_number
from poe.io.tables.table import Table, has_empty_corner, word
from poe.support.advice import advice, worded
from poe.support.checks import listing, refuse, require_choice, warn

_MOST_TO_COMPARE = 30  # Cells of the first row.


class UnknownLayoutError(ValueError):
    def __init__(self, table: Table) -> None:
        super().__init__(f"{table.label} is not a known layout.")
        self.table = table


@dataclass(frozen=True)
class Request:
    """What the user said about the layout."""

    kind: str | None
    columns: Mapping[str, Any] | Sequence[str | None] | None
    coding: Mapping[str, str] | str | None
    header: bool | None
    differs_more: bool = False

    def __post_init__(self) -> None:
        if self.kind is not None:
            require_choice("kind", self.kind, layouts.KINDS)
        if isinstance(self.columns, str):
            refuse(
                "columns",
                self.columns,
                "a mapping from role to header, or a list of roles in the file's order",
            )
        layouts.require_roles([role for role in self.columns or [] if role])

    def recognise(self, row: list[str]) -> set[int] | None:
        plan = self._by_header(row)
        return plan.text_columns if plan else None

    def plan(self, table: Table) -> tuple[Table, Plan]:
        plan = self._by_header(table.header) if table.header else None
        if plan is None:
            table, plan = self._by_position(table)
        elif self.kind in layouts.TRIAD_KINDS and "choices" in plan.places and not plan.options:
            table, plan = as_triads(table, plan, self.kind)
        elif self.kind not in (None, plan.kind, plan.task):
            if plan.shape not in layouts.SHAPES[self.kind]:
                raise ValueError(
                    f"{table.label} has the columns of {plan.name}, which do not fit kind {self.kind!r}."
                )
            plan = plan.as_kind(self.kind)
        if plan.task == "k-of-n" and "response" not in plan.places:
            raise ValueError(
                f"{table.label} does not say which were chosen. "
                + advice("Name a 'response' with {columns=}.")
            )
        if plan.task and len(plan.options) == 1:
            raise ValueError(f"{table.label} has one column of options. It needs at least two.")
        words = [word(title) for title in table.header or []]
        for role, place in (
            plan.places.items() if words and not isinstance(self.columns, Sequence) else ()
        ):
            alike = [
                title
                for title, own in zip(table.header or [], words)
                if own and own == words[place]
            ]
            if len(alike) > 1 and alike.count(dict(self.columns or {}).get(role, "")) != 1:  # type: ignore[arg-type]
                remedy = advice(", or name it with {columns=}") if len(set(alike)) > 1 else ""
                raise ValueError(
                    f"{table.label} has two columns called {words[place]!r}. Keep one as the {role}"
                    + remedy
                    + "."
                )
        if self.coding is not None and not {"response", "rating"} & set(plan.places):
            raise ValueError(
                f"A coding was given, but {table.label} has no response column. "
                + advice("Name one with {columns=}.")
            )
        if self.differs_more and (
            not plan.has_two_sides or (plan.is_series and self.coding is None)
        ):
            reason = (
                "its responses are taken so already"
                if plan.is_series
                else "it has no response between two sides"
            )
            raise ValueError(advice("Leave out {differs_more=}") + f" for {table.label}: {reason}.")
        if plan.layout and plan.layout.prepare and not self.columns:
            table, plan = plan.layout.prepare(table, plan)
        if (
            not plan.is_series
            and not is_from_page(table, plan)
            and ("choices" not in plan.shape or plan.options)
        ):
            warn_of_columns(table, plan, are_given=bool(self.columns))
        return table, plan if self.coding is None else replace(
            plan, coding=self.coding, layout=None
        )

    def _by_header(self, row: list[str]) -> Plan | None:
        if self.header is False or isinstance(self.columns, Sequence):
            return None
        return (
            layouts.named_plan(row, self.columns, self.kind)
            if self.columns
            else layouts.known_plan(row, self.kind)
        )

    def _by_position(self, table: Table) -> tuple[Table, Plan]:
        if isinstance(self.columns, Mapping):
            titles = table.header or table.first_row()
            absent = [
                title
                for role, title in self.columns.items()
                if title and not layouts.places_of(titles, role, title)
            ]
            raise ValueError(
                f"{table.label} has no column {listing(absent)}. Its header is {listing(titles, 30)}."
            )
        if table.header is None and has_empty_corner(table.first_row()):
            table = table.with_header()
        if table.header is None and (
            self.header or (self.header is None and not self._starts_with_data(table))
        ):
            table = table.with_header()
            if self.columns and self.header is None:
                raise ValueError(
                    f"{table.label} starts with {listing(table.header or [], 8)}, which may be a header or an answer. "
                    "Say which with "
                    + worded(
                        "header=True (--header) or header=False (--no-header).",
                        "--header or --no-header.",
                    )
                )
        elif (
            self.header is None and len(table.cells) > _MOST_TO_COMPARE and _may_be_numbered(table)
        ):
            warn(
                f"{table.label} starts with 0, 1, 2, which is read as an answer. If it is pandas' header, remove it. "
                + worded("If not, header=False says so.", "If not, --no-header says so.")
            )
        whole, table = table, table if self.columns else _without_row_numbers(table)
        width = table.cells.shape[1]
        in_order = layouts.roles_in_order(self.kind or "triplet", width)
        may_be_titled = self.kind and (self.header or "rating" in in_order)
        if self.columns:
            if len(self.columns) != width:
                raise ValueError(
                    f"{table.label} has {width} columns, but {len(self.columns)} roles were given. "
                    "Leave a blank for each to ignore."
                )
            roles, name = list(self.columns), "the columns given"
        elif (table.header is None or may_be_titled) and width == len(in_order):
            roles = list(in_order)
            name = (
                "columns in order"
                if self.kind
                else "three columns with no header, assumed to be in order"
            )
            if self.kind is None and (
                (columns := Columns(table)).ends_in_ratings() or columns.strangers([0, 1, 2])
            ):
                raise UnknownLayoutError(whole)
        else:
            raise UnknownLayoutError(whole)
        try:
            return table, layouts.listed_plan(name, roles, self.kind)
        except ValueError as error:
            raise ValueError(f"{table.label}: " + str(error)) from None

    def _starts_with_data(self, table: Table) -> bool:
        """A header's words do not come again in other rows. An answer's names do, or are numbers."""
        first = table.first_row()[:_MOST_TO_COMPARE]
        if all(map(is_number, first)) and not _may_be_numbered(table):
            return True
        if sum(word(cell) in layouts.KNOWN_HEADERS and len(cell) > 1 for cell in first) >= 2:
            return False
        if self.kind in layouts.RATED and len(first) == 3:
            return is_number(first[2].replace(",", "."))
        columns = Columns(table, None)
        codes = np.column_stack([columns.codes(place) for place in range(len(first))])
        below = codes[(codes != codes[0]).any(axis=1)]
        again, comes_twice = (
            np.isin(codes[0], below),
            np.bincount(below.ravel(), minlength=1)[below] > 1,
        )
        # A title may come again by chance, as "left" does. Where nearly all cells do, most of an answer's will.
        mostly_repeats = (codes[0] > 0) & (comes_twice.sum(axis=0) >= max(0.95 * len(below), 20))
        if len(first) > 3 and mostly_repeats.sum() > 2:
            return bool(again[mostly_repeats].mean() > 0.5)
        again = again[codes[0] > 0]
        return bool(again.any() and (again.mean() > 0.5 or len(codes) < 200))


def _may_be_numbered(table: Table) -> bool:
    """As pandas heads columns that have no titles."""
    return (
        not table.header
        and table.first_row() == ["0", "1", "2"]
        and bool(table.separator)
        and len(table.cells) > 1
    )


def _without_row_numbers(table: Table) -> Table:
    """Those that pandas and R write. Their titles for columns that have none, such as 0 or V1, are no header."""
    if (
        not table.header
        or table.header[0] not in ("", "Unnamed: 0")
        or table.cells[0].duplicated().any()
    ):
        return table
    if not all(map(str.isdecimal, Columns(table).values(0))):
        return table
    header = (
        None
        if all(re.fullmatch(r"[VX]?\d+", title) for title in table.header[1:])
        else table.header[1:]
    )
    cells = table.cells.iloc[:, 1:].set_axis(range(table.cells.shape[1] - 1), axis=1)
    return replace(
        table, header=header, cells=cells, notes=[*table.notes, "its first column numbers the rows"]
    )
