"""For a table whose layout is unknown: a reading or two that were tried and hold up, or else just what the table holds.

A wrong suggestion does more harm than none, since people follow it.
"""

import itertools
import logging
import shlex
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from poe.answers.comparisons import Comparisons
from poe.direct.search import FIXED, Search, first_alpha
from poe.fitting.held_out import NO_WORSE, shows_structure
from poe.io.studies.columns import Columns
from poe.io.studies.layouts import (
    ANCHOR_WORDS,
    LACKING,
    MATRICES,
    RATED,
    TRIAD,
    TRIAD_KINDS,
    has_known_role,
)
from poe.io.studies.responses import SIDES
from poe.io.tables.cells import is_number
from poe.io.tables.table import Table, word
from poe.likelihood.objective import Setting
from poe.support.advice import advice, worded
from poe.support.checks import DataWarning, counted, listing

log = logging.getLogger(__name__)
Options = dict[str, Any]  # Of read_comparisons.
_MOST_OFFERED, _MOST_SHOWN, _MOST_CODES = 2, 20, 4
_MOST_ROWS = 20_000
_ENOUGH_QUESTIONS, _ENOUGH_EACH = (
    100,
    5,
)  # In all and for each item, for a lack of structure to mean something.
_DIMENSION = 4


def unknown_layout(table: Table, read: Callable[..., Comparisons]) -> str:
    """``read`` is read_comparisons."""
    start, words = (
        f"{table.label} is not a known layout.",
        {word(title) for title in table.header or []},
    )
    log.info("Trying some readings of %s", table.label)
    if offered := _those_that_hold(table, list(_readings(Columns(table))), read):
        lines = [f"  {_as_flags(options)}\n      {meaning}" for options, meaning in offered]
        lead = "This reading fits" if len(offered) == 1 else "These readings fit"
        end = "Check that against what you asked" + worded(
            ". In Python, --kind is kind=, and so on.", "."
        )
        return f"{start} {lead} it:\n" + "\n".join(lines) + "\n" + end
    of_tool = "".join(f" {remedy}" for marks, remedy in LACKING.items() if set(marks) <= words)
    columns, width = Columns(table), table.cells.shape[1]
    lines = [
        f"  {columns.title(place) or place + 1}: {listing(columns.first_values(place), 3)}"
        for place in columns.places[:_MOST_SHOWN]
    ]
    lines += [f"  and {counted(width - _MOST_SHOWN, 'more column')}"] * (width > _MOST_SHOWN)
    return (
        f"{start} I cannot tell how to read it.{of_tool} Its columns hold:\n" + "\n".join(lines) + "\n"
        + advice("Say what was asked with {kind=}, and give the columns their roles with {columns=}. The roles are ")
        + "anchor with closer and farther, left and right, or choices; i, j, k, l; first, second and third or rating; "
        "and response, rater, trial and weight. "
        + advice("For a table of each item's class, give {kind=labels}. ")
        + advice("If the first row is an answer, give {header=False}. " if table.header and width <= 5 else "")
        + 'See "Other layouts" in docs/formats.md, which also has recipes to reshape a table, such as one with a '
        "column for each rater or with counts of votes."
    )  # fmt: skip


def _readings(columns: Columns) -> Iterator[Options]:
    """Those that give a role to every column that may hold items or responses."""
    if columns.is_matrix():
        yield from ({"kind": kind} for kind in MATRICES)
        return
    items = [0, 1] if len(columns.places) == 3 and columns.ends_in_ratings() else columns.items
    spare = [
        place
        for place in columns.places
        if place not in items and columns.varies_by_question(place, items)
    ]
    naming = [place for place in spare if columns.names_some_of(place, items)]
    spare = [place for place in spare if not has_known_role(columns.title(place))]
    if len(items) == 2:
        rated = [
            place
            for place in spare
            if all(is_number(each.replace(",", ".")) for each in columns.answers(place))
        ]
        if len(rated) == 1:
            yield from (
                _options(columns, kind, {items[0]: "first", items[1]: "second", rated[0]: "rating"})
                for kind in RATED
            )
        return
    responses = naming or [
        place for place in spare if len(columns.answers(place, items)) <= _MOST_CODES
    ]
    if len(items) == 3 and not spare:
        for order in itertools.permutations(items):
            yield _options(columns, "triplet", dict(zip(order, ("anchor", "closer", "farther"))))
    if len(items) > 2 and len(responses) == 1:
        yield from _with_response(columns, items, responses[0], is_naming=bool(naming))


def _with_response(
    columns: Columns, items: list[int], place: int, *, is_naming: bool
) -> Iterator[Options]:
    codes, response = sorted(columns.answers(place, items)), {place: "response"}
    titled = [
        each for each in items if any(mark in word(columns.title(each)) for mark in ANCHOR_WORDS)
    ]

    def between(sides: tuple[str, str], options: Options) -> Iterator[Options]:
        if is_naming or {word(code) for code in codes} <= set(SIDES):
            yield from (options, options | {"differs_more": True})
        elif len(codes) == 2:
            yield from (
                options | {"coding": dict(zip(codes, order))} for order in (sides, sides[::-1])
            )

    for anchor in titled if len(titled) == 1 else items:
        others = [each for each in items if each != anchor]
        if len(items) == 3:
            sides = others[::-1] if columns.are_reversed(others[0], others[1], "left") else others
            roles = {anchor: "anchor", sides[0]: "left", sides[1]: "right"}
            yield from between(("left", "right"), _options(columns, "triplet", roles | response))
        elif is_naming:
            roles = {anchor: "anchor"} | dict.fromkeys(others, "choices") | response
            yield from (_options(columns, kind, roles) for kind in ("k-of-n", "ranking"))
    if len(items) == 4 and not is_naming and not titled:
        yield from between(
            ("first", "second"),
            _options(columns, "quadruplet", dict(zip(items, "ijkl")) | response),
        )
    if len(items) == 3 and (is_naming or (len(codes) == 3 and all(map(is_number, codes)))):
        coding = {} if is_naming else {"coding": dict(zip(sorted(codes, key=float), TRIAD))}
        yield from (
            _options(columns, kind, dict(zip(items, TRIAD)) | response) | coding
            for kind in TRIAD_KINDS
        )


def _options(columns: Columns, kind: str, roles: dict[int, str]) -> Options:
    header = columns.table.header
    if header and all(header[place] and header.count(header[place]) == 1 for place in roles):
        titles = {
            role: "+".join(header[place] for place in roles if roles[place] == role)
            for role in roles.values()
        }
        return {"kind": kind, "columns": titles}
    in_order = [roles.get(place) for place in range(columns.table.cells.shape[1])]
    return {"kind": kind, "columns": in_order, "header": bool(header)}


def _those_that_hold(
    table: Table, readings: list[Options], read: Callable[..., Comparisons]
) -> list[tuple[Options, str]]:
    """The readings that predict their own held-out answers best, each with what it means. None if several do."""
    frame = (
        table.cells[:_MOST_ROWS]
        .set_axis(table.header or range(table.cells.shape[1]), axis=1)
        .reset_index(drop=True)
    )
    tried = []
    for options in readings:
        with warnings.catch_warnings(record=True, action="always", category=DataWarning) as caught:
            try:
                answers = read(frame, **options)
            except ValueError:
                continue
        if all(
            "rows used; left out" in str(each.message)
            for each in caught
            if each.category is DataWarning
        ):
            tried.append((options, answers, *_held_out_accuracy(answers)))
    if tested := [each for each in tried if shows_structure(*each[2:])]:
        best = max(tested, key=lambda each: each[2])
        tried = [
            each for each in tried if best[2] - each[2] <= NO_WORSE * np.hypot(best[3], each[3])
        ]
        tried.sort(key=lambda each: -each[2])
    elif any(
        each[1].n_questions >= max(_ENOUGH_QUESTIONS, _ENOUGH_EACH * len(each[1].items))
        for each in tried
    ):
        return []
    return [
        (
            options,
            answers.reading[answers.reading.rindex("It starts: ") :]
            + (
                f" A map predicts {accuracy:.0%} of held-out comparisons."
                if tested
                else " There are too few to test."
            ),
        )
        for options, answers, accuracy, _ in (tried if len(tried) <= _MOST_OFFERED else [])
    ]


def _held_out_accuracy(answers: Comparisons) -> tuple[float, float]:
    """By row, from one quick fit to each fold, with its standard error. It is chance if too few can be held out."""
    questions, n_items = answers.questions, len(answers.items)
    search = Search.open(questions, n_items, "logistic", FIXED, None, np.random.default_rng(0), 1)
    setting = Setting(min(_DIMENSION, n_items - 1), 4 * first_alpha(questions, n_items))
    return search.first(setting).row_accuracy() if search else (0.5, 0.0)


def _as_flags(options: Options) -> str:
    words = ["--kind", options["kind"]]
    for name in ("columns", "coding"):
        if isinstance(given := options.get(name), dict):
            parts = [f"{key}={value}" for key, value in given.items()]
            words.append(
                f"--{name}="
                + shlex.quote(",".join(f'"{part}"' if "," in part else part for part in parts))
            )
        elif given:
            words.append(f"--{name}=" + ",".join(role or "" for role in given))
    words += [("--no-header", "--header")[options["header"]]] if "header" in options else []
    return " ".join(words + ["--differs-more"] * ("differs_more" in options)).replace(
        "--columns=", "--columns "
    )
