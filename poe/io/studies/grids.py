"""Responses that name several of the options offered, as a set or in order."""

import numpy as np

from poe.answers.inputs import Asked
from poe.answers.questions import PASSED_OVER, RANKING, Block
from poe.io.studies.layouts import Plan
from poe.io.studies.markup import listed, without_markup
from poe.io.studies.responses import NO_CHOICE, UNANSWERED
from poe.io.studies.rows import RowsInPlay
from poe.io.tables import cells
from poe.io.tables.cells import Vocabulary
from poe.io.tables.table import Table, as_text, word
from poe.support.advice import advice


def put_chosen_first(
    table: Table, plan: Plan, vocabulary: Vocabulary, rows: RowsInPlay
) -> np.ndarray:
    """Return how many were chosen, for each row of the table. Without a response, the options are in order already."""
    options, n_chosen = rows.items[:, 1:], np.zeros(len(table.cells), dtype=int)
    ranks = np.where(options > 0, np.arange(options.shape[1]), PASSED_OVER)
    if "response" in plan.places:
        ranks, rows.choice = _ranks(table, plan, rows.places, options, vocabulary)
    n_chosen[rows.places] = np.sum(ranks < PASSED_OVER, axis=1)
    if (
        plan.task != RANKING
    ):  # In an attention check the anchor is among the options, and leads if it is chosen.
        ranks = np.where((options == rows.items[:, :1]) & (ranks < PASSED_OVER), -1, ranks)
    rows.items[:, 1:] = np.take_along_axis(options, np.lexsort([options == 0, ranks]), axis=1)
    return n_chosen


def grid_blocks(rows: RowsInPlay, n_chosen: np.ndarray, is_ranked: bool) -> Asked:
    """The questions, sorted by how many options were shown and chosen. With none, the rater could not tell."""
    asked, widths = [], np.count_nonzero(rows.items, axis=1)
    for width, count in np.unique(np.column_stack([widths, n_chosen]), axis=0):
        places = np.flatnonzero((widths == width) & (n_chosen == count))
        shown = rows.items[places, :width]
        if is_ranked and count > 1 and width > 3:
            block = Block.of_rankings(shown, count)
        else:
            block = Block.of_grids(shown, min(count, 1) if is_ranked else count)
        asked.append((block, places))
    return asked


def _ranks(
    table: Table, plan: Plan, rows: np.ndarray, options: np.ndarray, vocabulary: Vocabulary
) -> tuple[np.ndarray, np.ndarray]:
    """Each option's place in its row's response. Also 0 for a row with any choice, or why it has none.

    A response lists the items chosen, the titles of their columns, or codes that the coding explains.
    """
    place, coding = plan.places["response"], plan.coding if isinstance(plan.coding, dict) else {}
    positions = {
        word(table.header[column]): number
        for number, column in enumerate(plan.options)
        if table.header
    }
    numbered = {f"choice{number + 1}": number for number in range(options.shape[1])}
    coded = {word(code): numbered.get(word(meaning), -1) for code, meaning in coding.items()}
    ranks, state = np.full(options.shape, PASSED_OVER), np.zeros(len(rows), dtype=np.int16)
    is_bad, has_numbers = np.zeros(len(rows), dtype=bool), False
    for number, (text, own) in enumerate(
        zip(map(as_text, table.cells[place].iloc[rows]), options.tolist())
    ):
        is_one = bool(text) and vocabulary.add(text) in own
        if not is_one and word(text) in NO_CHOICE:
            state[number] = NO_CHOICE[word(text)]
            continue
        chosen = []
        for entry in [text] if is_one else listed(text) or []:
            item = (
                vocabulary.add(without_markup(entry))
                if vocabulary.add(entry) not in own
                else vocabulary.add(entry)
            )
            chosen.append(
                coded.get(
                    word(entry), own.index(item) if item in own else positions.get(word(entry), -1)
                )
            )
            has_numbers |= chosen[-1] < 0 and word(entry).isdecimal()
        is_all = len(chosen) >= np.count_nonzero(own) and plan.task != RANKING
        is_bad[number] = (
            is_all or not chosen or min(chosen) < 0 or not all(own[each] for each in chosen)
        )
        if not is_bad[number]:
            ranks[number, chosen[::-1]] = np.arange(len(chosen))[::-1]
    wanted = (
        "the options, the most like the anchor first"
        if plan.task == RANKING
        else "some but not all of the options"
    )
    problem = f"should name {wanted}, with semicolons between them. Correct it"
    if has_numbers:
        problem += advice(
            ". If these are positions, say so with {coding=}, as in 1=choice1,2=choice2"
        )
    cells.refuse(table, place, rows, is_bad, problem)
    if plan.task == RANKING:
        state[state < 0] = UNANSWERED
    return ranks, state
