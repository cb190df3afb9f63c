"""Refuse a table that can be read, but perhaps not as its author meant.

Each doubt is about the role of a column. A user who has named that role's column is believed.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from poe.io.studies.columns import MOST_ROWS, Columns
from poe.io.studies.layouts import RATED, TRIAD_KINDS, Plan
from poe.io.studies.responses import BY_SIGN, CODES, NO_CHOICE, SIDES
from poe.io.studies.rows import RowsInPlay, labels_in
from poe.io.studies.titles import (
    is_about_accuracy,
    is_about_choice,
    is_about_label,
    is_about_margin,
    kind_of_rating,
    may_be_label,
    truth_that_reverses,
    words_of,
)
from poe.io.studies.verdicts import Split, truth_of
from poe.io.studies.wording import joined
from poe.io.tables.cells import distinct_cells
from poe.io.tables.table import Table, word
from poe.support.advice import advice
from poe.support.checks import listing

_FEWEST_TO_JUDGE = 30  # Rows.
_MOST_CODES = 3  # Two sides and a tie.
_LIGHTEST_RATER = 5  # A column of reliabilities stays below this, and one of kilograms does not.
_MOST_ERRORS = 1 / 3  # Raters who are wrong more often are close to guessing.


class Doubt(NamedTuple):
    role: str  # Or "kind". Stating it settles the doubt.
    cause: str
    remedy: str


def settle(table: Table, plan: Plan, doubt: Doubt) -> None:
    """Refuse the table, unless the user has already said how to read it."""
    if doubt.role not in plan.stated:
        raise ValueError(f"{table.label}: {doubt.cause}. " + doubt.remedy)
    table.notes.append(f"as you asked, although {doubt.cause}")


def check_columns(table: Table, plan: Plan) -> None:
    """Before the responses are read."""
    columns = Columns(table)
    checks = (_items_that_are_none, _contradicted_titles, _unused_responses, _stray_weights)
    for check in checks:
        for doubt in check(columns, plan):
            settle(table, plan, doubt)


def check_choices(table: Table, plan: Plan, rows: RowsInPlay) -> None:
    """Once the responses are read."""
    if not plan.has("response"):
        return
    for check in (_hidden_anchor, _rival_responses):
        for doubt in check(table, plan, rows):
            settle(table, plan, doubt)


def _items_that_are_none(columns: Columns, plan: Plan) -> Iterator[Doubt]:
    """Items may come from pools of their own, as queries do. So that alone proves nothing."""
    table = columns.table
    strangers = columns.strangers(plan.item_columns)
    stands_out = len(strangers) == 1 and len(plan.item_columns) > 2
    for role, place in plan.places.items():
        if place not in strangers:
            continue
        is_suspect = role != "anchor" and columns.is_coded(place)
        if not plan.layout:  # No title vouches for it.
            is_suspect |= columns.is_counter(place) or (role != "anchor" and stands_out)
        cause = f"the column {_title(table, place)!r} shares next to no values with the other items"
        if is_suspect:
            remedy = (
                advice("It may be a counter, a time or a response, so use {columns=} to give each ")
                + "column its role. "
                + _give(naming(table, plan, {role: place}), "if it does hold items")
            )
            yield Doubt(role, cause, remedy)
        elif role != "anchor":
            table.notes.append(cause)


def _contradicted_titles(columns: Columns, plan: Plan) -> Iterator[Doubt]:
    table = columns.table
    for role, opposite in (("left", "right"), ("closer", "farther")):
        if not plan.has(role, opposite):
            continue
        first = plan.places[role]
        second = plan.places[opposite]
        if columns.are_reversed(first, second, role):
            cause = (
                f"{_title(table, first)!r} would be {role}, and {_title(table, second)!r} "
                f"{opposite}, which their names contradict"
            )
            swapped = naming(table, plan, {role: second, opposite: first})
            yield Doubt(role, cause, _give(swapped, "to follow the names"))
    if plan.kind in RATED:
        place = plan.places["rating"]
        titled_kind = kind_of_rating(columns.title(place))
        if titled_kind not in (None, plan.kind):
            cause = f"the title {columns.title(place)!r} does not fit a {plan.kind}"
            remedy = _give(advice("{kind}", kind=titled_kind), "to follow the title")
            remedy += " " + _give(naming(table, plan, {"rating": place}), "if the title misleads")
            yield Doubt("rating", cause, remedy)


def _unused_responses(columns: Columns, plan: Plan) -> Iterator[Doubt]:
    """Without a response, the order of the items is the answer. Another column may deny that."""
    if plan.has("response") or plan.has("rating") or (plan.layout and plan.layout.is_settled):
        return
    table = columns.table
    spare = _spare(columns, plan)
    unset: dict[str, None] = {}
    margin = plan.places.get("margin")  # No true margin is negative.
    if margin is not None and "margin" not in plan.stated and columns.is_signed(margin):
        spare.append(margin)
        unset = {"margin": None}
    columns = _with_rare_rows(columns, spare)
    to_ignore = _give(
        naming(table, plan, {"response": None, **unset}), "if the items are already in order"
    )
    votes = [place for place in spare if words_of(columns.title(place)) & {"vote", "votes"}]
    if len(votes) > 1 and columns.take_turns_to_lead(*votes[:2]):
        titles = listing([columns.title(place) for place in votes])
        remedy = "See the recipe for counts of votes in docs/formats.md. " + to_ignore
        yield Doubt("response", f"the columns {titles} hold votes for both sides", remedy)
    for place in spare:
        if not _may_reverse_rows(columns, plan, place):
            continue
        cause = f"the column {_title(table, place)!r} may say that some rows are reversed"
        to_use = naming(table, plan, {"response": place, **unset})
        remedies = [
            _give(
                to_use + advice(" with {coding}", coding=coding),
                f"if {_rows_reversed_by(coding)} are reversed",
            )
            for coding in _possible_codings(columns, plan, place)
        ]
        remedies = remedies or [_give(to_use, "if it does")]
        yield Doubt("response", cause, joined(" ", [*remedies, to_ignore]))


def _with_rare_rows(columns: Columns, places: list[int]) -> Columns:
    """In a long table that is sorted by its labels, the top does not show them all."""
    table = columns.table
    if len(table.cells) <= MOST_ROWS:
        return columns
    rows = list(range(MOST_ROWS))
    tests = (is_about_choice, is_about_label, is_about_margin, is_about_accuracy)
    for place in places:
        if any(test(columns.title(place)) for test in tests):
            codes, _ = distinct_cells(table.cells[place])
            rows += np.unique(codes, return_index=True)[1][:_MOST_CODES].tolist()
            if table.cells[place].dtype.kind in "if":
                values = table.cells[place].fillna(0)
                rows += [int(values.argmin()), int(values.argmax())]
    return Columns(replace(table, cells=table.cells.iloc[np.unique(rows)]), n_rows=None)


def _may_reverse_rows(columns: Columns, plan: Plan, place: int) -> bool:
    title = columns.title(place)
    items = plan.item_columns
    names_the_rows = place == 0 and not title  # As pandas and R write them.
    if names_the_rows or columns.always_repeats(place, items):
        return False
    values = columns.answers(place, items)
    if is_about_accuracy(title):
        return _accuracy_reverses_rows(columns, plan, place)
    if len(values) > 1 and columns.surely_names_some_of(place, items):
        return True
    if plan.shape[1] == "closer" and values and set(map(word, values)) <= set(SIDES):
        return False  # It says where the closer item was shown.
    split = columns.split(place, items)
    if split and not split.second:  # Every row says the same.
        truth = truth_of(split.first[0])
        return truth is not None and truth == truth_that_reverses(title)

    is_verdict = columns.is_coded(place) or bool(split and split.is_verdict)
    is_signed = columns.is_signed(place)
    if is_about_choice(title):
        has_form = 1 < len(values) <= _MOST_CODES or is_signed
    elif is_about_label(title):
        has_form = is_verdict or is_signed or bool(split and truth_that_reverses(title))
    elif is_about_margin(title) and is_signed:
        has_form = True
    else:  # The title says nothing, so the answers must.
        has_form = is_verdict and may_be_label(title) and _contradicts(columns, plan, place)
    subjects = [plan.places[role] for role in ("anchor", "rater") if plan.has(role)]
    if has_form and any(columns.describes(place, subject) for subject in subjects):
        # The sides may have been swapped for some of the raters.
        return bool(truth_that_reverses(title)) and _contradicts(columns, plan, place)
    return has_form


def _accuracy_reverses_rows(columns: Columns, plan: Plan, place: int) -> bool:
    """A positive is the experimenter's answer, so a rater who was not correct chose the negative.

    Under any other title the items should be in the order that the rater gave. Wrong answers then
    contradict the right ones too, so only their number casts doubt on that.
    """
    items = plan.item_columns
    split = columns.split(place, items)
    is_verdict = bool(split and split.second and split.is_verdict)
    if word(columns.title(items[1])).startswith("pos"):
        return is_verdict or columns.is_coded(place)
    if split is None or not is_verdict:
        return False
    rarer_share = min(columns.share_of(values, place, items) for values in split)
    return rarer_share > _MOST_ERRORS and _contradicts(columns, plan, place)


def _contradicts(columns: Columns, plan: Plan, place: int) -> bool:
    """Whether the rows on one side of a column contradict those on its other side."""
    is_in_order = plan.shape[1] in ("closer", "j")
    return is_in_order and columns.splits_into_opposites(place, plan.item_columns)


def _possible_codings(columns: Columns, plan: Plan, place: int) -> list[dict[str, str]]:
    """Both ways round, or none. A column that never varies has only the one that reverses it."""
    if plan.kind in TRIAD_KINDS or plan.options:
        return []
    items = plan.item_columns
    holds, reverses = ("first", "second") if plan.kind == "quadruplet" else ("closer", "farther")
    answers = columns.answers(place, items)
    split = columns.split(place, items)
    tie = {}
    if answers == {"1", "0", "-1"}:
        split = Split(["1"], ["-1"])
        tie = {"0": "undecided"}
    elif columns.is_signed(place) and not answers <= CODES:
        positive, negative = BY_SIGN
        split = Split([positive], [negative])
    elif split is None or columns.surely_names_some_of(place, items):
        return []
    return [
        dict.fromkeys(kept, holds) | dict.fromkeys(turned, reverses) | tie
        for kept, turned in (split, split[::-1])
        if turned
    ]


def _rows_reversed_by(coding: dict[str, str]) -> str:
    values = [value for value, meaning in coding.items() if meaning in ("farther", "second")]
    cells = [repr(value) if value else "an empty cell" for value in values]
    return f"the rows with {' or '.join(cells)}"


def _stray_weights(columns: Columns, plan: Plan) -> Iterator[Doubt]:
    """A column called count may number the rows, and one called weight may be in kilograms."""
    if not plan.has("weight") or plan.kind in RATED:
        return
    place = plan.places["weight"]
    rater = plan.places.get("rater")
    if columns.numbers_the_rows(place, within=rater):
        sign = "counts the rows"
    elif rater is not None and columns.describes(place, rater) and _are_heavy(columns, place):
        sign = "seems to describe the raters"
    else:
        return
    table = columns.table
    remedy = _give(naming(table, plan, {"weight": None}), "to ignore it") + " "
    remedy += _give(naming(table, plan, {"weight": place}), "if it counts each row's answers")
    yield Doubt("weight", f"the column of weights, {_title(table, place)!r}, {sign}", remedy)


def _are_heavy(columns: Columns, place: int) -> bool:
    weights = columns.numbers(place)
    return len(np.unique(weights)) > 1 and bool(weights.min() > _LIGHTEST_RATER)


def _hidden_anchor(table: Table, plan: Plan, rows: RowsInPlay) -> Iterator[Doubt]:
    """Of three items that were all on offer, each position is chosen now and then."""
    if plan.kind not in TRIAD_KINDS or len(rows.choice) < _FEWEST_TO_JUDGE:
        return
    response = plan.places["response"]
    titles_say_kind = plan.has("purpose") or re.search("odd|cent", word(_title(table, response)))
    shares = np.bincount(rows.choice[rows.choice >= 0], minlength=3) / len(rows.choice)
    if shares.min() > 0 or np.median(shares) <= 0.15 or titles_say_kind:
        return
    anchor = plan.item_columns[shares.argmin()]
    left, right = (place for place in plan.item_columns if place != anchor)
    roles = {"anchor": anchor, "left": left, "right": right, "response": response}
    titles = {role: _title(table, place) for role, place in roles.items()}
    remedy = advice("Give {columns}", columns=titles)
    is_decided = rows.choice >= 0
    codes = labels_in(table, response, rows.positions[is_decided])
    is_left = rows.choice[is_decided] == plan.item_columns.index(left)
    coding = dict(zip(codes, np.where(is_left, "left", "right").tolist()))
    if len(coding) == 2:
        remedy += advice(" with {coding}", coding=coding)
    remedy += advice(" if it is an anchor, or {kind} if all three were offered.", kind=plan.kind)
    yield Doubt("kind", f"the item in column {titles['anchor']!r} is never chosen", remedy)


def _rival_responses(table: Table, plan: Plan, rows: RowsInPlay) -> Iterator[Doubt]:
    """The title "answer" may stand over the right answers, beside the keys that were pressed."""
    if not plan.guesses_response:
        return
    columns = Columns(table, n_rows=None)
    response = plan.places["response"]
    may_be_key = word(columns.title(response)) == "answer"
    is_decided = rows.choice >= 0
    choice = rows.choice[is_decided]
    for place in _spare(columns, plan):
        title = columns.title(place)
        if not is_about_choice(title) or is_about_accuracy(title) or word(title) == "answer":
            continue
        codes = columns.codes(place)[rows.positions[is_decided]]
        names = columns.vocabulary.names
        answers = [code for code in np.unique(codes) if word(names[code]) not in NO_CHOICE]
        are_sides = all(word(names[code]) in SIDES for code in answers)
        if len(answers) != 2 or not (may_be_key or are_sides):
            continue
        first, second = (set(choice[codes == code]) for code in answers)
        if first & second:
            cause = (
                f"{columns.title(response)!r} and {title!r} both look like the response, and they "
                "disagree"
            )
            either, other = (naming(table, plan, {"response": one}) for one in (response, place))
            yield Doubt("response", cause, _give(either + " or " + other, "to say which it is"))


def _spare(columns: Columns, plan: Plan) -> list[int]:
    used = plan.used_columns
    return [place for place in columns.places if place not in used]


def _give(options: str, purpose: str) -> str:
    """The options do not end the sentence, lest its full stop be pasted with them."""
    return "Give " + options + f" {purpose}."


def naming(table: Table, plan: Plan, changes: Mapping[str, int | None]) -> str:
    """The whole option that gives these roles these columns, or none, and keeps the others."""
    places = {**plan.places, **changes}
    titles = table.header or []
    used = [place for place in places.values() if place is not None]
    if not titles or not all(titles[place] for place in used):
        roles = dict.fromkeys(plan.options, "choices")
        roles |= {place: role for role, place in places.items() if place is not None}
        in_order = [roles.get(place) for place in range(table.width)]
        return advice("{columns} and {header=True}" if titles else "{columns}", columns=in_order)

    named = {role: "" if place is None else titles[place] for role, place in places.items()}
    if plan.options:
        named["choices"] = "+".join(titles[place] for place in plan.options)
    if plan.layout:  # It finds the others again.
        named = {role: named[role] for role in named if role in plan.stated or role in changes}
    ignored = [role for role in plan.stated if role not in places and role != "kind"]
    return advice("{columns}", columns=named | dict.fromkeys(sorted(ignored), ""))


def _title(table: Table, place: int) -> str | int:
    """A column with an empty title goes by its number too."""
    return table.title_or_number(place) or place + 1
