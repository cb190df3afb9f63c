"""The readings that a table of an unknown layout could have, judged by its columns alone."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from poe.io.studies.catalogue import ANCHOR_WORDS, PAIR
from poe.io.studies.columns import Columns
from poe.io.studies.headers import has_known_role
from poe.io.studies.layouts import MATRICES, RATED, RATER_HEADERS, TASKS, TRIAD, TRIAD_KINDS
from poe.io.studies.planning import LayoutOptions
from poe.io.studies.responses import SIDES
from poe.io.studies.titles import is_about_rater, kind_of_rating
from poe.io.tables.cells import is_number
from poe.io.tables.table import word

_MOST_CODES = 4  # A column with more values is no coded response.


def possible_readings(columns: Columns) -> Iterator[LayoutOptions]:
    """Those that give a role to every column that may hold items or responses."""
    if columns.is_matrix():
        yield from map(LayoutOptions, MATRICES)
        return
    items = [0, 1] if len(columns.places) == 3 and columns.ends_in_ratings() else columns.items
    items = items or _titled_pair(columns)
    rater = _rater(columns)
    varying = [
        place
        for place in columns.places
        if place not in (*items, rater) and columns.varies_by_question(place, items)
    ]
    naming = [place for place in varying if columns.names_some_of(place, items)]
    spare = [place for place in varying if not has_known_role(columns.title(place))]
    if len(items) == 2:
        yield from _as_ratings(columns, items, spare)
        return
    if len(items) == 3 and not spare:
        for order in itertools.permutations(items):
            yield _options(columns, "triplet", dict(zip(order, ("anchor", "closer", "farther"))))
    coded = [place for place in spare if len(columns.answers(place, items)) <= _MOST_CODES]
    responses = naming or coded
    if len(items) > 2 and len(responses) == 1:
        yield from _with_response(columns, items, responses[0], names_items=bool(naming))


def _titled_pair(columns: Columns) -> list[int]:
    """Two columns such as word1 and word2. Where few items come twice, only their titles tell."""
    titles = [word(columns.title(place)) for place in columns.places]
    couples = list(zip(PAIR["first"].split(), PAIR["second"].split()))
    for title in titles:
        if numbered := re.fullmatch(r"(.+)([1a])", title):
            couples.append((title, numbered[1] + ("2" if numbered[2] == "1" else "b")))
    found = {couple for couple in couples if set(couple) <= set(titles)}
    return [titles.index(title) for title in found.pop()] if len(found) == 1 else []


def _rater(columns: Columns) -> int | None:
    """A column with a usual title is best, then one whose title speaks of a rater."""
    titles = [word(columns.title(place)) for place in columns.places]
    usual = [titles.index(title) for title in RATER_HEADERS if title in titles]
    others = [place for place in columns.places if is_about_rater(columns.title(place))]
    return next(iter(usual + others), None)


def _as_ratings(columns: Columns, items: list[int], spare: list[int]) -> Iterator[LayoutOptions]:
    numeric = [place for place in spare if columns.holds_numbers(place)]
    titled = [place for place in columns.places if kind_of_rating(columns.title(place))]
    ratings = [place for place in titled if columns.holds_numbers(place)] or numeric
    if len(ratings) == 1:
        roles = dict(zip(items + ratings, ("first", "second", "rating")))
        for kind in RATED:
            yield _options(columns, kind, roles)


def _with_response(
    columns: Columns, items: list[int], response: int, *, names_items: bool
) -> Iterator[LayoutOptions]:
    values = sorted(columns.answers(response, items))
    titled_anchors = [place for place in items if _is_title_of_anchor(columns.title(place))]

    def reading(kind: str, roles: dict[int, str]) -> LayoutOptions:
        return _options(columns, kind, roles | {response: "response"})

    def both_ways(options: LayoutOptions, sides: tuple[str, str]) -> Iterator[LayoutOptions]:
        if names_items or all(word(value) in SIDES for value in values):
            yield options
            yield replace(options, differs_more=True)
        elif len(values) == 2:
            yield replace(options, coding=dict(zip(values, sides)))
            yield replace(options, coding=dict(zip(values, reversed(sides))))

    anchors = titled_anchors if len(titled_anchors) == 1 else items
    for anchor in anchors:
        others = [place for place in items if place != anchor]
        if len(items) == 3:
            left, right = others
            if columns.are_reversed(left, right, "left"):
                left, right = right, left
            triplet = reading("triplet", {anchor: "anchor", left: "left", right: "right"})
            yield from both_ways(triplet, ("left", "right"))
        elif names_items:
            for kind in TASKS:
                yield reading(kind, {anchor: "anchor"} | dict.fromkeys(others, "choices"))
    if len(items) == 4 and not names_items and not titled_anchors:
        yield from both_ways(reading("quadruplet", dict(zip(items, "ijkl"))), ("first", "second"))
    are_positions = len(values) == 3 and all(map(is_number, values))
    if len(items) == 3 and (names_items or are_positions):
        coding = None if names_items else dict(zip(sorted(values, key=float), TRIAD))
        for kind in TRIAD_KINDS:
            yield replace(reading(kind, dict(zip(items, TRIAD))), coding=coding)


def _is_title_of_anchor(title: str) -> bool:
    return any(mark in word(title) for mark in ANCHOR_WORDS)


def _options(columns: Columns, kind: str, roles: dict[int, str]) -> LayoutOptions:
    """With the columns by title, if each has one of its own, and otherwise in order."""
    rater = _rater(columns)
    if rater is not None and rater not in roles:
        roles = roles | {rater: "rater"}
    header = columns.table.header
    if header and all(header[place] and header.count(header[place]) == 1 for place in roles):
        titles: dict[str, list[str]] = {}
        for place, role in roles.items():
            titles.setdefault(role, []).append(header[place])
        return LayoutOptions(kind, {role: "+".join(titles[role]) for role in titles})
    in_order = [roles.get(place) for place in range(columns.table.width)]
    return LayoutOptions(kind, in_order, header=bool(header))
