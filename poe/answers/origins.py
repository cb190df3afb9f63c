"""The link from rows back to the questions that they came from, which survives picking rows."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from poe.answers.flattening import Rows, names_an_item_twice
from poe.answers.questions import RATING, TWO_WAY, Questions, number_labels

NONE = -1


@dataclass(frozen=True, eq=False)
class Origins:
    """The questions that rows alone might not tell.

    A two-way choice is its own row, and needs no link.

    Attributes
    ----------
    origin, partner : (m,)
        Each row's question, or NONE. The two differ only for a row that compares two ratings.
    host : (q,)
        A question with no row, such as a tie, goes wherever this row of the same rater goes. NONE
        for the others.
    """

    questions: Questions
    origin: np.ndarray
    partner: np.ndarray
    host: np.ndarray

    @classmethod
    def link(
        cls, questions: Questions, rows: Rows, asked: np.ndarray, usable: np.ndarray
    ) -> "Origins":
        """Link rows to their questions.

        ``asked`` is each question's place in the input, and only ``usable`` rows may be hosts.
        """
        host = _find_hosts(questions, rows, asked, usable)
        needs_link = questions.for_each(
            [block.kind != TWO_WAY or block.undecided for block in questions.blocks]
        )
        kept = np.logical_and(needs_link, _are_sound(questions))
        return cls(questions, rows.origin, rows.partner, host).keeping(kept, slice(None))

    def of_rows(self, rows: np.ndarray, named: np.ndarray) -> "Origins":
        """For the rows at these positions, which name the items under the mask ``named``.

        A question stays if each of its rows is picked once, and a rating if any is. A tie stays if
        its host does and its items are still named, so that holding an item out holds out its ties
        too.
        """
        n_questions = len(self.questions)
        times_picked = np.bincount(rows, minlength=len(self.origin))
        if np.all(times_picked == 1):
            return self.keeping(np.ones(n_questions, dtype=bool), rows)

        block_is_rating = [block.kind == RATING for block in self.questions.blocks]
        is_rating = self.questions.for_each(block_is_rating).astype(bool)
        not_once = times_picked != 1
        broken = _touched(self.origin[not_once], self.partner[not_once], n_questions) & ~is_rating
        picked = _touched(self.origin[rows], self.partner[rows], n_questions)
        # NONE indexes the extra last entry.
        has_host = np.append(times_picked, 0)[self.host] > 0
        hosted = has_host & self.questions.naming_only(named)
        return self.keeping((picked & ~broken) | hosted, rows)

    def recounted(self, counts: np.ndarray, rows: np.ndarray) -> "Origins":
        """With other counts, for the rows at these positions."""
        questions = replace(self.questions, counts=counts)
        return replace(self, questions=questions).keeping(counts > 0, rows)

    def keeping(self, kept: np.ndarray, rows: np.ndarray | slice) -> "Origins":
        """The questions under a mask, for these rows.

        Rows of any other question lose their link.
        """
        # NONE indexes the extra last entry, and so maps to itself.
        number = np.append(np.where(kept, np.cumsum(kept) - 1, NONE), NONE)
        origin = number[self.origin[rows]]
        partner = number[self.partner[rows]]
        new_row = np.full(len(self.origin) + 1, NONE)
        new_row[:-1][rows] = np.arange(len(origin))
        return Origins(self.questions.where(kept), origin, partner, new_row[self.host[kept]])


def _find_hosts(
    questions: Questions, rows: Rows, asked: np.ndarray, usable: np.ndarray
) -> np.ndarray:
    """For each question with no row, the row that its rater gave last before it, or else first
    after it.
    """
    # A row from two ratings of one pair is about to be dropped, and must not take them with it.
    stays = usable | (rows.origin == rows.partner)
    rowless = ~_touched(rows.origin[stays], rows.partner[stays], len(questions))
    host = np.full(len(questions), NONE)
    if not rowless.any():
        return host

    row_of_question = np.full(len(questions), np.nan)
    row_of_question[rows.partner[usable]] = np.flatnonzero(usable)
    row_of_question[rows.origin[usable]] = np.flatnonzero(usable)
    order = np.argsort(asked)
    if questions.raters is None:
        rater = np.zeros(len(order), dtype=int)
    else:
        rater = number_labels(questions.raters)[order]
    nearest = pd.Series(row_of_question[order]).groupby(rater).ffill().groupby(rater).bfill()
    host[order] = np.where(rowless[order], nearest.fillna(NONE), NONE)
    return host


def _are_sound(questions: Questions) -> np.ndarray:
    """False for a tie that shows an item twice or has no valid count.

    Other questions are checked by their rows.
    """
    sound = np.ones(len(questions), dtype=bool)
    for block, span in questions.spans():
        if not block.undecided:
            continue
        if block.kind == TWO_WAY:
            twice = names_an_item_twice(block.shown)
        else:
            twice = np.count_nonzero(np.diff(np.sort(block.shown, axis=1)) == 0, axis=1) > 0
        counts = questions.counts[span]
        sound[span] = ~twice & np.isfinite(counts) & (counts > 0)
    return sound


def _touched(origin: np.ndarray, partner: np.ndarray, n_questions: int) -> np.ndarray:
    """A mask of the questions that these rows came from."""
    touched = np.zeros(n_questions + 1, dtype=bool)
    touched[origin] = touched[partner] = True
    return touched[:-1]
