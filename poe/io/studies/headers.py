"""From a header, or from the roles that a user gives, to a plan."""

import fnmatch
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from poe.io.studies.catalogue import RESPONSE_HEADERS, SET_ASIDE, layouts_to_try
from poe.io.studies.layouts import (
    OPTIONAL_ROLES,
    PLAIN_KINDS,
    RATED,
    SHAPES,
    TASKS,
    Layout,
    Plan,
    are_enough_for,
)
from poe.io.tables.table import word
from poe.support.advice import advice
from poe.support.checks import listing

GIVEN = "the columns given"
_NAME_SUFFIXES = ("name", "filename", "label")
_ANY_SUFFIX = ("", "id", *_NAME_SUFFIXES)


def known_plan(header: Sequence[str], kind: str | None = None) -> Plan | None:
    """That of the first known layout that has a different column for each of its roles."""
    words = [word(title) for title in header]
    for layout in layouts_to_try(kind):
        matches = {role: _find(words, titles) for role, titles in layout.headers.items()}
        places = {role: place for role, place in matches.items() if place is not None}
        is_marked = set(layout.beside.split()) <= set(words) and _find(words, layout.unless) is None
        if is_marked and len(set(places.values())) == len(matches):
            return _plan_of_layout(layout, places, words)
    return None


def named_plan(header: Sequence[str], columns: Mapping[str, Any], kind: str | None) -> Plan | None:
    """The plan for a user's own columns, or None if the header lacks one.

    Other roles take their usual headers, unless they are given an empty one.
    """
    matches = {
        role: places_of(header, role, title)
        for role, title in columns.items()
        if title not in ("", None)
    }
    if not all(matches.values()):
        return None
    places = {role: matching[0] for role, matching in matches.items()}
    known = known_plan(header, kind)
    names_the_items = any(are_enough_for(any_kind, places) for any_kind in SHAPES)
    if known and not names_the_items:
        plan = replace(known, places=known.places | places)
    else:
        plan = _plan_of_roles(GIVEN, places, matches.get("choices", []), kind)
        plan = _completed(plan, [word(title) for title in header], OPTIONAL_ROLES)

    ignored = [role for role in columns if role in OPTIONAL_ROLES and role not in matches]
    if "response" in columns and "response" not in matches and not _needs_response(plan):
        ignored.append("response")
    if "importance" in matches and "weight" not in matches:
        ignored.append("weight")
    return replace(plan, places=plan.places_without(*ignored))


def _needs_response(plan: Plan) -> bool:
    """Whether the order of its items says nothing."""
    is_in_order = plan.task == "ranking" or not (plan.has("left") or plan.has("choices"))
    return plan.is_series or not is_in_order


def listed_plan(name: str, roles: Sequence[str | None], kind: str | None) -> Plan:
    """From each column's role, in order."""
    named = [role for role in roles if role and role != "choices"]
    if len(set(named)) < len(named):
        raise ValueError(f"Each role can have one column only, but got {listing(named, 20)}.")
    places = {role: roles.index(role) for role in roles if role}
    choices = [place for place, role in enumerate(roles) if role == "choices"]
    return _plan_of_roles(name, places, choices, kind)


def roles_in_order(kind: str, width: int) -> tuple[str, ...]:
    """Of a table with no header, and nothing but the question."""
    if kind in TASKS:
        return ("anchor",) + ("choices",) * max(width - 1, 2)
    return SHAPES[kind][0]


def places_of(header: Sequence[str], role: str, title: Any) -> list[int]:
    """The column with a title, or none.

    The choices may have several: a list, "a+b+c", or a pattern such as "stim*".
    """
    if role != "choices":
        return _titled(header, title)
    if not isinstance(title, str):
        return _all_titled(header, title)
    if title in header:
        return [header.index(title)]
    if "+" in title:
        return _all_titled(header, title.split("+"))
    if "*" in title:
        return [
            place
            for place, cell in enumerate(header)
            if fnmatch.fnmatchcase(cell.casefold(), title.casefold())
        ]
    return _titled(header, title)


def has_known_role(title: str) -> bool:
    """Whether it is a title for a rater, a time or the like."""
    usual_headers = " ".join(OPTIONAL_ROLES.values()).split()
    return word(title) in usual_headers or word(title) in SET_ASIDE


def _titled(header: Sequence[str], title: Any) -> list[int]:
    """The column with exactly this title, or else with its letters, or else none."""
    if str(title) in header:
        return [header.index(str(title))]
    words = [word(cell) for cell in header]
    return [words.index(word(title))] if word(title) in words else []


def _all_titled(header: Sequence[str], titles: Sequence[Any]) -> list[int]:
    matches = [_titled(header, title) for title in titles]
    return [place for [place] in matches] if all(matches) else []


def _plan_of_layout(layout: Layout, places: dict[str, int], words: list[str]) -> Plan:
    options: list[int] = []
    if layout.options:
        numbered = re.compile(rf"{layout.options}\d+(name)?")
        options = [place for place, title in enumerate(words) if numbered.fullmatch(title)]
    plan = Plan(
        layout.name,
        layout.kind,
        places,
        coding=layout.coding,
        is_series=layout.is_series,
        options=tuple(options),
        task=layout.task,
        guesses_response=layout.guesses_response,
        layout=layout,
    )
    if layout.is_settled:
        return _completed(plan, words, OPTIONAL_ROLES)
    # A response may still reverse columns that are already in order, so it is never ignored.
    responses = f"{RESPONSE_HEADERS} clicks ranking order" if layout.task else RESPONSE_HEADERS
    return _completed(plan, words, {"response": responses} | OPTIONAL_ROLES)


def _plan_of_roles(name: str, places: dict[str, int], choices: list[int], kind: str | None) -> Plan:
    kinds = [kind] if kind else [*PLAIN_KINDS, *RATED]
    fitting = [candidate for candidate in kinds if are_enough_for(candidate, places)]
    if not fitting:
        shapes = [shape for candidate in kinds for shape in SHAPES[candidate]]
        wanted = "; or ".join(", ".join(shape) for shape in dict.fromkeys(shapes))
        raise ValueError(f"The columns must include {wanted}. Got {listing(places, 20)}.")
    if len(fitting) > 1 or (len(choices) > 1 and kind is None):
        possible = " or ".join(TASKS if choices else fitting)
        raise ValueError(advice("Say which question was asked, with {kind=}: ") + f"{possible}.")
    shows_options = "left" in places or "choices" in places
    shows_answer = "response" in places or "closer" in places or kind == "ranking"
    if shows_options and not shows_answer:
        raise ValueError(
            "The columns show what was offered but not what was chosen. "
            "Name a 'response' column too."
        )
    options = tuple(choices) if len(choices) > 1 else ()
    return Plan(name, "", places, options=options).as_kind(fitting[0])


def _completed(plan: Plan, words: list[str], optional: Mapping[str, str]) -> Plan:
    """With the optional roles that the header has, and the names that stand beside ids."""
    places = dict(plan.places)
    for role, titles in optional.items():
        place = _find(words, titles, suffixes=[""])
        if role not in places and place is not None and place not in places.values():
            places[role] = place
    names_of = {}
    for role, place in places.items():
        if role not in (*OPTIONAL_ROLES, "rating"):
            of_names = _find(words, words[place].removesuffix("id"), _NAME_SUFFIXES)
            if of_names is not None:
                names_of[place] = of_names
    return replace(plan, places=places, names_of=names_of)


def _find(words: list[str], titles: str, suffixes: Sequence[str] = _ANY_SUFFIX) -> int | None:
    """The column with the earliest of some titles, which have spaces between them."""
    for title in titles.split():
        for suffix in suffixes:
            if title + suffix in words:
                return words.index(title + suffix)
    return None
