"""How a study was read, in words."""

from collections.abc import Iterable

import numpy as np

from poe.answers.comparisons import Comparisons
from poe.answers.questions import MOST_CENTRAL, ODD_ONE_OUT, TWO_WAY
from poe.io.studies.layouts import Plan
from poe.io.studies.sessions import is_from_page, page_columns
from poe.io.tables.table import Table, as_text, word
from poe.support.advice import Advice, advice
from poe.support.checks import counted, listing

_TOP = 500  # Rows, which hold the first question whole.
_LONGEST_NAME = 60
# What the order of the items says, in a table without responses.
_ORDERS = {
    ODD_ONE_OUT: "the odd one last",
    MOST_CENTRAL: "the most central first",
    "ranking": "the most like the anchor first",
}


def joined(separator: str, messages: Iterable[str]) -> Advice:
    """As ``separator.join``, but any Advice among the messages keeps its parts."""
    pieces = [piece for message in messages for piece in (separator, message)]
    return Advice(*pieces[1:])


def describe_plan(table: Table, plan: Plan, how: str = "", differs_more: bool = False) -> str:
    """``how`` says how the responses were understood, if there are any."""
    roles = ", ".join(_describe_role(table, plan, role) for role in plan.places)
    notes = [f"{plan.name} ({roles})"]
    if how:
        notes.append(f"responses {how}" + _describe_direction(table, plan, differs_more))
    elif order := _ORDERS.get(plan.task or plan.kind):
        notes.append(order)
    used = plan.used_columns | page_columns(table, plan)
    ignored = [
        title for place, title in enumerate(table.header or []) if title and place not in used
    ]
    if ignored:
        notes.append(f"ignoring {listing(ignored, 4)}")
    if 0 not in used and _starts_with_untitled_names(table):
        notes.append("ignoring the first column, which has no title (call it rater if it is one)")
    return joined("; ", notes + table.notes)


def _starts_with_untitled_names(table: Table) -> bool:
    """As pandas saves an index without a name. One that only numbers the rows is no loss."""
    if not table.header or table.header[0]:
        return False
    cells = [text for text in map(as_text, table.cells[0].head(_TOP)) if text]
    return len(set(cells)) < len(cells) or not all(map(str.isdecimal, cells))


def _describe_role(table: Table, plan: Plan, role: str) -> str:
    if role == "choices" and plan.options:
        return f"{len(plan.options)} options"
    place = plan.places[role]
    if not table.header:
        return f"{role} = column {place + 1}"
    title = table.header[plan.names_of.get(place, place)]
    return role if word(title) == role else f"{role} = {title}"


def _describe_direction(table: Table, plan: Plan, differs_more: bool) -> str:
    """What a choice between two sides is taken to say."""
    if not plan.has_two_sides:
        return ""
    if differs_more:
        return ", taken for the one that differs more"
    if plan.kind == "quadruplet":
        direction = ", taken for the pair that is more alike"
    else:
        direction = ", taken for the one more like the anchor"
    if plan.is_series or is_from_page(table, plan):  # We know what these asked.
        return direction
    return direction + advice("; if it is the one that differs more, give {differs_more=True}")


def describe_size(answers: Comparisons) -> str:
    """It counts the answers as a report does, however many rows each one has."""
    size = f"{counted(answers.n_questions, 'answer')} on {counted(answers.items, 'item')}"
    if not answers.sample:
        return size
    return (
        f"{size}, and {counted(answers, 'comparison')} drawn at random from the "
        f"{answers.sample.n_implied:,} that they imply"
    )


def first_answers(answers: Comparisons) -> str:
    """A sentence in which a reader can see a reversal. It starts with a space, if there is one."""
    if not len(answers):
        return ""
    said = _ends_of_scale(answers) if answers.has_ratings else _first_question(answers[:_TOP])
    return f" It starts: {said}."


def _ends_of_scale(answers: Comparisons) -> str:
    """The closest pair and the farthest, by one rater. Near ratings look right either way round."""
    questions = answers.questions
    block = questions.blocks[0]
    if questions.raters is not None:
        first_rating, *_ = answers.question_of_rows()
        block = block[questions.raters == questions.raters[first_rating[0]]]
    ranks = block.ranks[:, 0]
    closest = block.shown[ranks.argmin()]
    is_other_pair = ~np.isin(block.shown, closest).all(axis=1)
    farthest = block.shown[np.where(is_other_pair, ranks, -1).argmax()]
    closer, farther = (
        " and ".join(_shortened(str(item)) for item in answers.items[pair])
        for pair in (closest, farthest)
    )
    return f"{closer} are more alike than {farther}"


def _first_question(answers: Comparisons) -> str:
    question_of_row, *_ = answers.question_of_rows()
    return _answer_in_words(answers, question_of_row[0])


def _answer_in_words(answers: Comparisons, question: int) -> str:
    block, span = next(
        (block, span) for block, span in answers.questions.spans() if question < span.stop
    )
    in_block = question - span.start
    return _in_words(
        block.kind, answers.items[block.shown[in_block]].tolist(), block.ranks[in_block]
    )


def _in_words(kind: str, items: list[object], ranks: np.ndarray) -> str:
    first, *others = (_shortened(str(item)) for item in items)
    if kind == ODD_ONE_OUT:
        return f"{others[1]} is the odd one beside {first} and {others[0]}"
    if kind == MOST_CENTRAL:
        return f"{first} is more central than {others[0]} and {others[1]}"
    if kind == TWO_WAY and first == others[1]:
        return f"{first} is more like {others[0]} than {others[2]}"
    if kind == TWO_WAY:
        return f"{first} and {others[0]} are more alike than {others[1]} and {others[2]}"
    best = [item for item, rank in zip(others, ranks) if rank == ranks[0]]
    rest = others[len(best) :]
    return f"{first} is more like {' and '.join(best[:4])} than {' or '.join(rest[:4])}"


def _shortened(name: str) -> str:
    """The end is kept, since that is where paths differ."""
    return name if len(name) <= _LONGEST_NAME else "…" + name[1 - _LONGEST_NAME :]
