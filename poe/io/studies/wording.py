"""How a study was read, in words."""

import numpy as np

from poe.answers.comparisons import Comparisons
from poe.answers.questions import MOST_CENTRAL, ODD_ONE_OUT, RATING, TWO_WAY
from poe.io.studies.layouts import Plan
from poe.io.tables.table import Table, word
from poe.support.checks import listing

_EXAMPLES = 2
_UNANSWERED_ORDERS = {
    ODD_ONE_OUT: "the odd one last",
    MOST_CENTRAL: "the most central first",
    "ranking": "the most like the anchor first",
}


def describe_plan(table: Table, plan: Plan, how: str = "", differs_more: bool = False) -> str:
    """``how`` says how the responses were understood, if there are any."""

    def title(place: int) -> str:
        return (
            table.header[plan.names_of.get(place, place)] if table.header else f"column {place + 1}"
        )

    roles = [
        role if word(title(place)) == role else f"{role} = {title(place)}"
        for role, place in plan.places.items()
    ]
    if plan.options:
        roles = [
            f"{len(plan.options)} options" if role.startswith("choices") else role for role in roles
        ]
    order = _UNANSWERED_ORDERS.get(plan.task or plan.kind)
    notes = [f"responses {'coded ' * ('=' in how)}{how}"] if how else [order] if order else []
    if how and plan.has_two_sides:
        meaning = (
            "the pair that is more alike"
            if plan.kind == "quadruplet"
            else "the one more like the anchor"
        )
        reversal = (
            ""
            if plan.is_series
            else "; if it is the one that differs more, give differs_more= (--differs-more)"
        )
        notes[0] += (
            ", taken for the one that differs more"
            if differs_more
            else f", taken for {meaning}{reversal}"
        )
    if ignored := [
        title
        for place, title in enumerate(table.header or [])
        if title and place not in plan.used_columns
    ]:
        notes.append(f"ignoring {listing(ignored, 4)}")
    return "; ".join([f"{plan.name} ({', '.join(roles)})", *notes, *table.notes])


def first_answers(answers: Comparisons) -> str:
    """A sentence in which a reader can see a reversal."""
    rows = np.arange(min(len(answers), 100))
    questions, said = answers.questions, []
    numbers = rows if answers.has_ratings else answers.question_of_rows()[0][rows]
    for row in np.sort(np.unique(numbers, return_index=True)[1])[:_EXAMPLES]:
        block, span = next(
            each for each in questions.spans() if answers.has_ratings or numbers[row] < each[1].stop
        )
        if block.kind == RATING:
            said.append(
                _in_words(TWO_WAY, answers.items[answers.quadruplets[row]].tolist(), np.zeros(0))
            )
        else:
            own = numbers[row] - span.start
            said.append(
                _in_words(block.kind, answers.items[block.shown[own]].tolist(), block.ranks[own])
            )
    return f" It starts: {'; '.join(said)}." if said else ""


def _in_words(kind: str, items: list[object], ranks: np.ndarray) -> str:
    first, *others = (name if len(name := str(item)) <= 60 else f"…{name[-59:]}" for item in items)
    if kind == ODD_ONE_OUT:
        return f"{others[1]} is the odd one beside {first} and {others[0]}"
    if kind == MOST_CENTRAL:
        return f"{first} is more central than {others[0]} and {others[1]}"
    if kind == TWO_WAY and first == others[1]:
        return f"{first} is more like {others[0]} than {others[2]}"
    if kind == TWO_WAY:
        return f"{first} and {others[0]} are more alike than {others[1]} and {others[2]}"
    best = [item for item, rank in zip(others, ranks) if rank == ranks[0]]
    return (
        f"{first} is more like {' and '.join(best[:4])} than {' or '.join(others[len(best) :][:4])}"
    )
