"""The link from rows back to the questions that they came from, which survives picking rows."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from poe.answers.flattening import Rows, names_an_item_twice
from poe.answers.questions import RATING, TWO_WAY, Questions, number_labels

NONE = -1


@dataclass(frozen=True, eq=False)
class Origins:
    """The questions that rows alone might not tell. A two-way choice is its own row, and needs no link.

    Attributes
    ----------
    origin, partner : (m,)
        Each row's question, or NONE. The two differ only for a row that compares two ratings.
    host : (q,)
        A question with no row, such as a tie, goes wherever this row of the same rater goes. NONE for the others.
    """

    questions: Questions
    origin: np.ndarray
    partner: np.ndarray
    host: np.ndarray

    @classmethod
    def link(
        cls, questions: Questions, rows: Rows, asked: np.ndarray, usable: np.ndarray
    ) -> "Origins":
        """``asked`` is each question's place in the input, and only ``usable`` rows may be hosts."""
        own_row = np.full(len(questions), np.nan)
        own_row[rows.partner[usable]] = own_row[rows.origin[usable]] = np.flatnonzero(usable)
        # A row from two ratings of one pair is about to be dropped, and must not take them with it.
        stays = usable | (rows.origin == rows.partner)
        host = np.full(len(questions), NONE)
        rowless = ~_touched(rows.origin[stays], rows.partner[stays], len(questions))
        if rowless.any():
            order = np.argsort(asked)
            rater = (
                np.zeros(len(order))
                if questions.raters is None
                else number_labels(questions.raters)[order]
            )
            nearest = pd.Series(own_row[order]).groupby(rater).ffill().groupby(rater).bfill()
            host[order] = np.where(rowless[order], nearest.fillna(NONE), NONE)
        linked = questions.for_each(
            [block.kind != TWO_WAY or block.undecided for block in questions.blocks]
        )
        kept = np.logical_and(linked, _are_sound(questions))
        return cls(questions, rows.origin, rows.partner, host).keeping(kept, slice(None))

    def of_rows(self, rows: np.ndarray, named: np.ndarray) -> "Origins":
        """For the rows at these positions, which name the items under the mask ``named``.

        A question stays if each of its rows is picked once, and a rating if any is. A tie stays if its host does and
        its items are still named, so that holding an item out holds out its ties too.
        """
        size, times = len(self.questions), np.bincount(rows, minlength=len(self.origin))
        if np.all(times == 1):
            return self.keeping(np.ones(size, dtype=bool), rows)
        is_rating = self.questions.for_each(
            [block.kind == RATING for block in self.questions.blocks]
        ).astype(bool)
        broken = _touched(self.origin[times != 1], self.partner[times != 1], size) & ~is_rating
        hosted = (np.append(times, 0)[self.host] > 0) & self.questions.naming_only(named)
        return self.keeping(
            (_touched(self.origin[rows], self.partner[rows], size) & ~broken) | hosted, rows
        )

    def recounted(self, counts: np.ndarray, rows: np.ndarray) -> "Origins":
        """With other counts, for the rows at these positions."""
        return replace(self, questions=replace(self.questions, counts=counts)).keeping(
            counts > 0, rows
        )

    def keeping(self, kept: np.ndarray, rows: np.ndarray | slice) -> "Origins":
        """The questions under a mask, for these rows. Rows of any other question lose their link."""
        # NONE indexes the extra last entry, and so maps to itself.
        number = np.append(np.where(kept, np.cumsum(kept) - 1, NONE), NONE)
        origin, new_row = number[self.origin[rows]], np.full(len(self.origin) + 1, NONE)
        new_row[:-1][rows] = np.arange(len(origin))
        return Origins(
            self.questions.where(kept), origin, number[self.partner[rows]], new_row[self.host[kept]]
        )


def _are_sound(questions: Questions) -> np.ndarray:
    """False for a tie that shows an item twice or has no valid count. Other questions are checked by their rows."""
    sound = np.ones(len(questions), dtype=bool)
    for block, span in questions.spans():
        if block.undecided:
            in_order, counts = np.sort(block.shown, axis=1), questions.counts[span]
            twice = (
                names_an_item_twice(block.shown)
                if block.kind == TWO_WAY
                else ~np.diff(in_order).all(axis=1)
            )
            sound[span] = ~twice & np.isfinite(counts) & (counts > 0)
    return sound


def _touched(origin: np.ndarray, partner: np.ndarray, n_questions: int) -> np.ndarray:
    """A mask of the questions that these rows came from."""
    touched = np.zeros(n_questions + 1, dtype=bool)
    touched[origin] = touched[partner] = True
    return touched[:-1]
