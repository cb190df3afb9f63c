"""Decide how a table is to be read, and warn where the options that were given seem wrong."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from poe.io.studies import headers
from poe.io.studies.catalogue import PLAIN_HEADERS
from poe.io.studies.columns import Columns
from poe.io.studies.layouts import KINDS, RATED, ROLES, SHAPES, TRIAD_KINDS, Plan
from poe.io.studies.lists import as_triads
from poe.io.studies.misreadings import warn_of_columns
from poe.io.studies.sessions import is_from_page
from poe.io.tables.cells import could_be_number, is_number
from poe.io.tables.table import Table, has_empty_corner, word
from poe.support.advice import advice
from poe.support.checks import listing, refuse, require_choice, warn

_MOST_TO_COMPARE = 30  # Cells of the first row.
_FEWEST_TO_DOUBT = 30  # Rows. In a longer table, a first answer of 0, 1, 2 is worth a warning.


class UnknownLayoutError(ValueError):
    def __init__(self, table: Table) -> None:
        super().__init__(f"{table.label} is not a known layout.")
        self.table = table


@dataclass(frozen=True)
class LayoutOptions:
    """The options of ``read_comparisons`` that describe a layout, as given or as suggested."""

    kind: str | None = None
    columns: Mapping[str, Any] | Sequence[str | None] | None = None
    coding: Mapping[str, str] | str | None = None
    header: bool | None = None
    differs_more: bool = False

    def check(self) -> None:
        """Refuse what could fit no table of questions or ratings."""
        if self.kind is not None:
            require_choice("kind", self.kind, KINDS)
        if isinstance(self.columns, str):
            expected = "a mapping from role to header, or a list of roles in the file's order"
            refuse("columns", self.columns, expected)
        for role in filter(None, self.columns or []):
            require_choice("A column's role", role, ROLES)

    def recognise(self, row: list[str]) -> set[int] | None:
        """The table reader's ``Recogniser``."""
        plan = _plan_by_header(row, self)
        return plan.text_columns if plan else None


def plan_table(table: Table, options: LayoutOptions) -> tuple[Table, Plan]:
    """The plan, and the table in the form that the plan describes."""
    plan = _plan_by_header(table.header, options) if table.header else None
    if plan is None:
        table, plan = _plan_by_position(table, options)
    elif options.kind in TRIAD_KINDS and plan.has("choices") and not plan.options:
        table, plan = as_triads(table, plan, options.kind)
    elif options.kind not in (None, plan.kind, plan.task):
        if plan.shape not in SHAPES[options.kind]:
            raise ValueError(
                f"{table.label} has the columns of {plan.name}, which do not fit kind "
                f"{options.kind!r}."
            )
        plan = plan.as_kind(options.kind)

    _require_columns_of_task(table, plan)
    _refuse_twin_titles(table, plan, options)
    _refuse_idle_options(table, plan, options)
    if plan.layout and plan.layout.prepare and not options.columns:
        table, plan = plan.layout.prepare(table, plan)
    if not (plan.is_series or is_from_page(table, plan) or plan.has_choices_in_one_cell):
        warn_of_columns(table, plan, are_given=bool(options.columns))
    if options.coding is not None:
        plan = replace(plan, coding=options.coding, layout=None)
    return table, plan


def _require_columns_of_task(table: Table, plan: Plan) -> None:
    if plan.task == "k-of-n" and not plan.has("response"):
        remedy = advice("Name a 'response' with {columns=}.")
        raise ValueError(f"{table.label} does not say which were chosen. " + remedy)
    if plan.task and len(plan.options) == 1:
        raise ValueError(f"{table.label} has one column of options. It needs at least two.")


def _refuse_twin_titles(table: Table, plan: Plan, options: LayoutOptions) -> None:
    """Two titles with the same letters are ambiguous, unless the user has spelt one exactly."""
    if not table.header or isinstance(options.columns, Sequence):
        return
    words = table.header_words()
    named = options.columns or {}
    for role, place in plan.places.items():
        twins = [title for title, letters in zip(table.header, words) if letters == words[place]]
        if words[place] and len(twins) > 1 and twins.count(named.get(role, "")) != 1:
            problem = f"{table.label} has two columns called {words[place]!r}."
            remedy = advice(", or name it with {columns=}") if len(set(twins)) > 1 else ""
            raise ValueError(f"{problem} Keep one as the {role}" + remedy + ".")


def _refuse_idle_options(table: Table, plan: Plan, options: LayoutOptions) -> None:
    """An option that would change nothing shows that the user expects another reading."""
    if options.coding is not None and not (plan.has("response") or plan.has("rating")):
        remedy = advice("Name one with {columns=}.")
        raise ValueError(f"A coding was given, but {table.label} has no response column. " + remedy)
    has_built_in_coding = plan.is_series and options.coding is None
    if options.differs_more and (has_built_in_coding or not plan.has_two_sides):
        if plan.is_series:
            reason = "its responses are taken so already"
        else:
            reason = "it has no response between two sides"
        raise ValueError(advice("Leave out {differs_more=}") + f" for {table.label}: {reason}.")


def _plan_by_header(row: list[str], options: LayoutOptions) -> Plan | None:
    if options.header is False or isinstance(options.columns, Sequence):
        return None
    if options.columns:
        return headers.named_plan(row, options.columns, options.kind)
    return headers.known_plan(row, options.kind)


def _plan_by_position(table: Table, options: LayoutOptions) -> tuple[Table, Plan]:
    if isinstance(options.columns, Mapping):
        raise ValueError(_describe_absent(table, options.columns))
    table = _with_any_header(table, options)
    roles: Sequence[str | None]
    if options.columns:
        if len(options.columns) != table.width:
            raise ValueError(
                f"{table.label} has {table.width} columns, but {len(options.columns)} roles were "
                "given. Leave a blank for each to ignore."
            )
        roles = list(options.columns)
        name = headers.GIVEN
    else:
        unnumbered = _without_row_numbers(table)
        roles = headers.roles_in_order(options.kind or "triplet", unnumbered.width)
        if not _may_be_in_order(unnumbered, roles, options):
            raise UnknownLayoutError(table)
        table = unnumbered
        if options.kind:
            name = "columns in order"
        else:
            name = "three columns with no header, assumed to be in order"
    try:
        return table, headers.listed_plan(name, roles, options.kind)
    except ValueError as error:
        raise ValueError(f"{table.label}: " + str(error)) from None


def _describe_absent(table: Table, columns: Mapping[str, Any]) -> str:
    titles = table.header or table.first_row()
    absent = [
        title
        for role, title in columns.items()
        if title and not headers.places_of(titles, role, title)
    ]
    return f"{table.label} has no column {listing(absent)}. Its header is {listing(titles, 30)}."


def _with_any_header(table: Table, options: LayoutOptions) -> Table:
    """Take the first row for a header if the user says so, or if it does not look like data."""
    if table.header is not None:
        return table
    if options.header or has_empty_corner(table.first_row()):
        return table.with_header()
    if options.header is not None:
        return table
    if not _starts_with_data(table, options.kind):
        if options.columns:
            raise ValueError(
                f"{table.label} starts with {listing(table.first_row(), 8)}, which may be a header "
                "or an answer. " + advice("Say which with {header=True} or {header=False}.")
            )
        return table.with_header()
    if len(table.cells) > _FEWEST_TO_DOUBT and _may_be_numbered(table):
        warn(
            f"{table.label} starts with 0, 1, 2, which is read as an answer. If it is pandas' "
            "header, remove it. " + advice("If not, {header=False} says so.")
        )
    return table


def _may_be_in_order(table: Table, roles: Sequence[str | None], options: LayoutOptions) -> bool:
    """Whether the columns can be taken to have these roles, though nothing names them."""
    may_be_titled = options.kind and (options.header or "rating" in roles)
    if table.width != len(roles) or (table.header is not None and not may_be_titled):
        return False
    if options.kind is not None:
        return True
    columns = Columns(table)
    return not (columns.ends_in_ratings() or columns.strangers([0, 1, 2]))


def _starts_with_data(table: Table, kind: str | None) -> bool:
    """A header's words do not come again in other rows. An answer's names do, or are numbers."""
    first = table.first_row()[:_MOST_TO_COMPARE]
    if all(map(is_number, first)) and not _may_be_numbered(table):
        return True
    if sum(word(cell) in PLAIN_HEADERS and len(cell) > 1 for cell in first) >= 2:
        return False
    if kind in RATED and len(first) == 3:
        return could_be_number(first[2])

    columns = Columns(table, n_rows=None)
    codes = np.column_stack([columns.codes(place) for place in range(len(first))])
    other_rows = codes[(codes != codes[0]).any(axis=1)]
    is_filled = codes[0] > 0
    comes_again = np.isin(codes[0], other_rows)
    # A title may come again by chance, as "left" does. But in columns where nearly all cells come
    # again, most of an answer's will.
    comes_twice = np.bincount(other_rows.ravel(), minlength=1)[other_rows] > 1
    mostly_repeats = is_filled & (comes_twice.sum(axis=0) >= max(0.95 * len(other_rows), 20))
    if len(first) > 3 and mostly_repeats.sum() > 2:
        return bool(comes_again[mostly_repeats].mean() > 0.5)
    comes_again = comes_again[is_filled]
    return bool(comes_again.any() and (comes_again.mean() > 0.5 or len(codes) < 200))


def _may_be_numbered(table: Table) -> bool:
    """As pandas heads columns that have no titles."""
    return (
        not table.header
        and table.first_row() == ["0", "1", "2"]
        and bool(table.separator)
        and len(table.cells) > 1
    )


def _without_row_numbers(table: Table) -> Table:
    """Those that pandas and R write. Their stand-in titles, such as 0 or V1, are no header."""
    if not table.header or table.header[0] not in ("", "Unnamed: 0"):
        return table
    if table.cells[0].duplicated().any() or not all(map(str.isdecimal, Columns(table).values(0))):
        return table
    titles = table.header[1:]
    are_stand_ins = all(re.fullmatch(r"[VX]?\d+", title) for title in titles)
    return replace(
        table,
        header=None if are_stand_ins else titles,
        cells=table.cells_after_first_column(),
        notes=[*table.notes, "its first column numbers the rows"],
    )
