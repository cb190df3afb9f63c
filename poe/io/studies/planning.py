"""Decide how a table is to be read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from poe.answers.naming import key
from poe.io.studies import headers
from poe.io.studies.columns import Columns
from poe.io.studies.details import with_raters_filled_down
from poe.io.studies.filters import column_called
from poe.io.studies.first_rows import with_any_header, without_stand_ins
from poe.io.studies.layouts import KINDS, ROLES, SHAPES, TRIAD_KINDS, Plan
from poe.io.studies.lists import as_triads
from poe.io.studies.misreadings import check_columns
from poe.io.studies.negatives import with_several_negatives
from poe.io.studies.sessions import is_from_page
from poe.io.tables.table import Table
from poe.support.advice import advice
from poe.support.checks import listing, refuse, require_choice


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
    swap: Mapping[Any, Any] | None = None
    is_guess: bool = False  # Ours, and so not believed where the table casts doubt on it.

    def check(self) -> None:
        """Refuse what could fit no table of questions or ratings."""
        if self.kind is not None:
            require_choice("kind", self.kind, KINDS)
        if isinstance(self.columns, str):
            expected = "a mapping from role to header, or a list of roles in the file's order"
            refuse("columns", self.columns, expected)
        for role in filter(None, self.columns or []):
            require_choice("A column's role", role, ROLES)

    def stated(self) -> frozenset[str]:
        """The roles whose column the user has named or ruled out, and "kind" if that is given."""
        if self.is_guess:
            return frozenset()
        roles = ROLES if isinstance(self.columns, Sequence) else self.columns or ()
        return frozenset([*roles, "kind"] if self.kind else roles)

    def recognise(self, row: list[str]) -> set[int] | None:
        """The table reader's ``Recogniser``."""
        plan = _plan_by_header(row, self)
        return plan.text_columns if plan else None


def plan_table(table: Table, options: LayoutOptions) -> tuple[Table, Plan]:
    """The plan, and the table in the form that the plan describes."""
    table, options = _with_stated_items(table, options)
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
    swapped_by = [column_called(table, title, advice("{swap=}")) for title in options.swap or {}]
    plan = replace(plan, stated=options.stated(), swapped_by=tuple(swapped_by))
    if plan.layout and plan.layout.prepare:
        table, plan = plan.layout.prepare(table, plan)
    if plan.shape == ("anchor", "closer", "farther"):
        table, plan = with_several_negatives(table, plan)
    if plan.has("rater"):
        table = with_raters_filled_down(table, plan.places["rater"])
    if not (plan.is_series or is_from_page(table, plan) or plan.has_choices_in_one_cell):
        check_columns(table, plan)
    if options.coding is not None:
        plan = replace(plan, coding=options.coding, layout=None)
    return table, plan


def _with_stated_items(table: Table, options: LayoutOptions) -> tuple[Table, LayoutOptions]:
    """A coding may say that a mark such as NA is an item. The rest of it is about responses."""
    coding = options.coding
    if not isinstance(coding, Mapping) or "item" not in coding.values():
        return table, options
    items = {key(value): False for value, meaning in coding.items() if meaning == "item"}
    rest = {value: meaning for value, meaning in coding.items() if meaning != "item"}
    table = replace(table, is_missing=table.is_missing | items)
    return table, replace(options, coding=rest or None)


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
    table = with_any_header(table, options.header, options.kind, has_roles=bool(options.columns))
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
        unnumbered = without_stand_ins(table)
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


def _may_be_in_order(table: Table, roles: Sequence[str | None], options: LayoutOptions) -> bool:
    """Whether the columns can be taken to have these roles, though nothing names them."""
    may_be_titled = options.kind and (options.header or "rating" in roles)
    if table.width != len(roles) or (table.header is not None and not may_be_titled):
        return False
    if options.kind is not None:
        return True
    columns = Columns(table)
    return not (columns.ends_in_ratings() or columns.strangers([0, 1, 2]))
