"""For a table whose layout is unknown, the options that would read it. Only columns that hold items are suggested."""

import shlex

from poe.studies.columns import Columns
from poe.studies.layouts import A_RATER_A_ROW, ANCHOR_WORDS, LACKING, TRIAD
from poe.studies.responses import readings
from poe.support.advice import advice, worded
from poe.support.checks import counted, listing
from poe.tables.cells import is_number
from poe.tables.table import Table, word

_EITHER = "--kind similarity if a higher number means more alike, or --kind dissimilarity"
_KIND_IN_PYTHON = worded(" (kind= in Python).", ".")


def unknown_layout(table: Table) -> str:
    """Say what was found, and give the options for each way in which it could be read."""
    columns, titles, width = Columns(table), table.header, table.cells.shape[1]
    found = f"the header {listing(titles, 12)}" if titles else f"{counted(width, 'column')} and no header"
    message = f"{table.label} has {found}, which is not a known layout. " + _remedy(columns)
    if titles and width <= 5 and not columns.responses(columns.items) and len(table.cells) < 200:
        message += "\nIf the first row is an answer, give " + worded("header=False (--no-header).", "--no-header.")
    return message


def _remedy(columns: Columns) -> str:
    table, items = columns.table, columns.items
    words, width = {word(title) for title in table.header or []}, table.cells.shape[1]
    for signs, remedy in A_RATER_A_ROW.items():
        if set(signs) <= words and not columns.responses(items):
            return remedy
    if _is_square(columns):
        return "It looks like a matrix. Add --kind dissimilarity-matrix, or similarity-matrix" + _KIND_IN_PYTHON
    if width == 3 and (columns.ends_in_ratings() or (len(items) == 2 and items == [0, 1])):
        return f"It looks like pairs with a rating. Add {_EITHER}" + _KIND_IN_PYTHON
    for shape in (("anchor", "closer", "farther"), ("i", "j", "k", "l"), ("anchor", "left", "right", "response")):
        if len(lacking := set(shape) - words) == 1 and not (len(items) >= 3 and columns.responses(items)):
            return f"The column {listing(lacking)} is missing. " + advice(
                "Add it, or name the columns with {columns=}."
            )
    if not table.header and width >= 12 and width % 3 == 0 and (len(items) != 3 or len(table.cells) < 3 * width):
        return advice(
            "If each line holds many answers, reshape it so that each answer has a line: rater, anchor, closer, "
            "farther. If each line is an anchor and its ranking, add {kind=ranking}."
        )
    if not items and width >= 4 and len(table.cells) < 10:  # Too few rows to share anything.
        items = [place for place in columns.places if not columns.is_coded(place)]
        items = items if len(items) in (3, 4) and len(items) < width else []
    if len(items) >= 3:
        return _of_items(columns, items)
    for marks, remedy in LACKING.items():
        if set(marks) <= words:
            return remedy
    if len(items) == 2 and (rated := [place for place in columns.places if _are_ratings(columns, place, items)]):
        option = _option(columns, dict(zip([*items, rated[-1]], ("first", "second", "rating"))))
        return f"If these are pairs with a rating, give {option} and {_EITHER}."
    return advice(
        "No three columns share their values, as columns of items do. Known headers include anchor, closer, farther "
        "and i, j, k, l. Name the columns with {columns=}, as in anchor=A,closer=B,farther=C."
    )


def _of_items(columns: Columns, items: list[int]) -> str:
    responses, shown = columns.responses(items), listing([columns.title(each) or each + 1 for each in items], 8)
    response = dict.fromkeys(responses[:1], "response")
    if not response:  # Keys can have any names, so the column with the fewest values is a candidate too.
        few = [place for place in columns.places if place not in items and 1 < len(columns.answers(place)) <= 3]
        response = dict.fromkeys(few[-1:] if len(few) == 1 and not columns.table.header else [], "response")
    else:
        few = []
    anchor = _anchor_among(columns, items, responses[:1])
    lines = [
        f"The items seem to be in the columns {shown}. Give the options that apply (columns= and so on in Python)."
    ]
    if len(items) == 4 and anchor is None:
        lines.append(_way(columns, "Which of two pairs is more alike", dict(zip(items, "ijkl")), response, TRIAD[:2]))
    if len(items) >= 4:
        roles = {each: "anchor" if each == (items[0] if anchor is None else anchor) else "choices" for each in items}
        option = _option(columns, roles | response)
        lines.append(f"A ranking, or with --kind k-of-n a choice among them: --kind ranking {option}")
        if all(map(columns.numbered_like, response)):
            lines[-1] = (
                "If the choices stand in order, the most like the anchor first: --kind ranking "
                f"{_option(columns, roles)}\nIf other columns hold their ranks, first put the items in that order."
            )
        return "\n".join(lines)
    notes: list[str] = []
    for first in [anchor] if anchor is not None else items[:2] if columns.table.header else items[:1]:
        one, other = (each for each in items if each != first)
        sides = ("left", "right") if response else ("closer", "farther")
        one, other = (other, one) if columns.are_reversed(one, other, sides[0]) else (one, other)
        roles = {first: "anchor", one: sides[0], other: sides[1]}
        question = f"Which is more like the item in column {listing([columns.title(first) or first + 1])}"
        lines.append(_way(columns, question, roles, response, ("left", "right")))
        if columns.leaning(one, sides[0]) == columns.leaning(other, sides[0]) and not notes:
            notes.append(f"The titles do not say which is {sides[0]} and which {sides[1]}. Exchange them if need be.")
    if not response and few and columns.table.header:
        candidates = listing([columns.title(place) for place in few])
        notes.append(f"If {candidates} holds the response, give it that role, and the items the roles left and right.")
    if anchor is None and not any(len(columns.answers(place)) == 2 for place in response):
        question = "The odd one out, or with --kind most-central the most central"
        lines.insert(1, _way(columns, question, dict(zip(items, TRIAD)), response, TRIAD, "--kind odd-one-out "))
    if not columns.table.header and columns.table.cells.shape[1] > len(items) + len(response):
        lines.append("A blank role is ignored. It could be rater, trial or weight.")
    if response:
        lines.append("If the response is the one that differs more, add --differs-more.")
    return "\n".join([*lines, *notes])


def _anchor_among(columns: Columns, items: list[int], responses: list[int]) -> int | None:
    """By its title, or as the one of three that is left when the others are titled as opposites, or as A and B."""
    titles = [word(columns.title(each)) for each in items]
    if titled := [each for each, title in zip(items, titles) if any(mark in title for mark in ANCHOR_WORDS)]:
        return titled[0]
    if sorted(titles) == ["a", "b", "x"]:
        return items[titles.index("x")]
    for role in ("left", "closer"):
        if sorted(leanings := [columns.leaning(each, role) for each in items]) == [-1, 0, 1]:
            sides = [each for each, leaning in zip(items, leanings) if leaning]
            # Between a left and a right one, it may be the middle of three that were all on offer.
            is_offered = any(
                columns.names_one_of(each, items) and not columns.names_one_of(each, sides) for each in responses
            )
            return None if is_offered else items[leanings.index(0)]
    return None


def _way(
    columns: Columns,
    question: str,
    roles: dict[int, str],
    response: dict[int, str],
    sides: tuple[str, ...],
    kind: str = "",
) -> str:
    text = f"{question}: {kind}{_option(columns, roles | response)}"
    for place in response:
        values = columns.answers(place)
        is_clear = columns.names_one_of(place, list(roles)) or {word(value) for value in values} <= set(sides)
        if not is_clear and len(values) <= len(sides) + 1:
            text += f"\n  Its responses are ambiguous, so add one coding:{readings(values, sides)}"
    return text


def _option(columns: Columns, roles: dict[int, str]) -> str:
    if not columns.table.header or not all(map(columns.title, roles)):
        listed = ",".join(roles.get(place, "") for place in range(columns.table.cells.shape[1]))
        return f"--columns {listed}{' --header' * bool(columns.table.header)}"
    titles = {role: "+".join(columns.title(each) for each in roles if roles[each] == role) for role in roles.values()}
    parts = [f'"{role}={title}"' if "," in title else f"{role}={title}" for role, title in titles.items()]
    return f"--columns {shlex.quote(','.join(parts))}"


def _are_ratings(columns: Columns, place: int, items: list[int]) -> bool:
    values = columns.answers(place)
    return place not in items and len(values) > 2 and all(map(is_number, values)) and not columns.is_counter(place)


def _is_square(columns: Columns) -> bool:
    """Whether it has as many rows as columns of numbers, and one value all along its diagonal."""
    n_rows, width = columns.table.cells.shape
    if n_rows < 3 or width - n_rows not in (0, 1) or width > len(columns.places):
        return False
    diagonal = {int(columns.codes(place + width - n_rows)[place]) for place in range(n_rows)}
    return len(diagonal) == 1 and all(is_number(value.replace(",", ".")) for value in columns.answers(width - 1))
