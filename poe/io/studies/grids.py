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
from poe.support.advice import advice, worded

_NO_OPTION = -1


def put_chosen_first(
    table: Table, plan: Plan, vocabulary: Vocabulary, rows: RowsInPlay
) -> np.ndarray:
    """Return how many were chosen, for each row of the table.

    Without a response, the options are in order already.
    """
    options = rows.items[:, 1:]
    if plan.has("response"):
        ranks, rows.choice = _ranks(table, plan, rows.positions, options, vocabulary)
    else:
        ranks = np.where(options > 0, np.arange(options.shape[1]), PASSED_OVER)
    n_chosen = np.zeros(len(table.cells), dtype=int)
    n_chosen[rows.positions] = np.sum(ranks < PASSED_OVER, axis=1)
    if plan.task != RANKING:
        # In an attention check the anchor is among the options, and leads if it is chosen.
        ranks = np.where((options == rows.items[:, :1]) & (ranks < PASSED_OVER), -1, ranks)
    rows.items[:, 1:] = np.take_along_axis(options, np.lexsort([options == 0, ranks]), axis=1)
    return n_chosen


def grid_blocks(rows: RowsInPlay, n_chosen: np.ndarray, *, is_ranked: bool) -> Asked:
    """The questions, sorted by how many options were shown and chosen.

    Where none was chosen, the rater could not tell.
    """
    asked = []
    widths = np.count_nonzero(rows.items, axis=1)
    for width, count in np.unique(np.column_stack([widths, n_chosen]), axis=0):
        questions = np.flatnonzero((widths == width) & (n_chosen == count))
        shown = rows.items[questions, :width]
        if is_ranked and count > 1 and width > 3:
            block = Block.of_rankings(shown, count)
        else:
            block = Block.of_grids(shown, min(count, 1) if is_ranked else count)
        asked.append((block, questions))
    return asked


class _OptionFinder:
    """An entry of a response may be a code, the item chosen, or the title of its column."""

    def __init__(self, table: Table, plan: Plan, vocabulary: Vocabulary, n_options: int) -> None:
        self.vocabulary = vocabulary
        coding = plan.coding if isinstance(plan.coding, dict) else {}
        by_meaning = {f"choice{option + 1}": option for option in range(n_options)}
        self.by_code = {
            word(code): by_meaning.get(word(meaning), _NO_OPTION)
            for code, meaning in coding.items()
        }
        titles = [table.header[place] for place in plan.options] if table.header else []
        self.by_title = {word(title): option for option, title in enumerate(titles)}

    def find(self, entry: object, offered: list[int]) -> int:
        """The position of the option that an entry stands for, among the items offered."""
        item = self.vocabulary.add_entry(entry)
        if item not in offered:
            item = self.vocabulary.add_entry(without_markup(entry))
        letters = word(entry)
        if letters in self.by_code:
            return self.by_code[letters]
        if item in offered:
            return offered.index(item)
        return self.by_title.get(letters, _NO_OPTION)


def _ranks(
    table: Table, plan: Plan, rows: np.ndarray, options: np.ndarray, vocabulary: Vocabulary
) -> tuple[np.ndarray, np.ndarray]:
    """Each option's rank in its row's response. Also by row 0, or why nothing was chosen."""
    place = plan.places["response"]
    finder = _OptionFinder(table, plan, vocabulary, n_options=options.shape[1])
    ranks = np.full(options.shape, PASSED_OVER)
    choice = np.zeros(len(rows), dtype=np.int16)
    is_bad = np.zeros(len(rows), dtype=bool)
    may_be_positions = False
    responses = map(as_text, table.cells[place].iloc[rows])
    for row, (response, offered) in enumerate(zip(responses, options.tolist())):
        is_one_item = bool(response) and vocabulary.add(response) in offered
        if not is_one_item and word(response) in NO_CHOICE:
            choice[row] = NO_CHOICE[word(response)]
            continue
        text = cells.unguarded(response)
        entries = [text] if is_one_item else listed(text) or []
        chosen = [finder.find(entry, offered) for entry in entries]
        unknown = [entry for entry, option in zip(entries, chosen) if option == _NO_OPTION]
        may_be_positions |= any(word(entry).isdecimal() for entry in unknown)
        chose_all = len(chosen) >= np.count_nonzero(offered) and plan.task != RANKING
        if chose_all or unknown or not chosen or not all(offered[option] for option in chosen):
            is_bad[row] = True
        else:
            # Written backwards, an option that is named twice keeps its first rank.
            ranks[row, chosen[::-1]] = np.arange(len(chosen))[::-1]
    cells.refuse(table, place, rows, is_bad, _problem(plan.task, may_be_positions))
    if plan.task == RANKING:
        choice[choice < 0] = UNANSWERED
    return ranks, choice


def _problem(task: str, may_be_positions: bool) -> str:
    if task == RANKING:
        wanted = "the options, the most like the anchor first"
    else:
        wanted = "some but not all of the options"
    problem = f"should name {wanted}, with semicolons between them. Correct it"
    if may_be_positions:
        problem += advice(". If these are positions, say so with {coding=}, as in ")
        problem += worded("{1: 'choice1', 2: 'choice2'}", "1=choice1,2=choice2")
    return problem
