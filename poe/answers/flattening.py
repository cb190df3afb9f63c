"""The one place where questions become rows, each of which says that one pair is closer than
another.
"""

from typing import Any, NamedTuple

import numpy as np

from poe.answers.questions import (
    MOST_CENTRAL,
    ODD_ONE_OUT,
    RATING,
    TWO_WAY,
    Block,
    Questions,
    number_labels,
)
from poe.answers.sampling import RatingsSampled
from poe.compute.slices import mapped
from poe.support.advice import worded
from poe.support.checks import require_memory

MOST_RATING_ROWS = 1_000_000
_BYTES_PER_ROW = 150.0  # At the peak, while rows are being made.

# Which of the items shown go into each row.
_ROWS = {
    TWO_WAY: [[0, 1, 2, 3]],
    ODD_ONE_OUT: [[0, 1, 0, 2], [1, 0, 1, 2]],
    MOST_CENTRAL: [[1, 0, 1, 2], [2, 0, 2, 1]],
}


class Rows(NamedTuple):
    """Rows, and the question that each came from.

    A row from two ratings names the second as its ``partner``.
    """

    quadruplets: np.ndarray
    origin: np.ndarray
    partner: np.ndarray  # For any other row, its origin again.

    def weights(self, counts: np.ndarray) -> np.ndarray:
        """Each row's weight, from each question's count."""
        of_partner = np.where(self.origin == self.partner, 1.0, counts[self.partner])
        return counts[self.origin] * of_partner


class _Ladder(NamedTuple):
    """Ratings by rater, from the farthest pair to the closest.

    In this order, a rating is closer than all of its rater's that come before its own rank.
    """

    order: np.ndarray
    first_of_rater: np.ndarray
    n_farther: np.ndarray

    @classmethod
    def of(cls, questions: Questions, block: Block, span: slice) -> "_Ladder":
        ranks = block.ranks[:, 0]
        if questions.raters is None:
            rater = np.zeros(len(block), dtype=int)
        else:
            rater = number_labels(questions.raters[span])
        order = np.lexsort([-ranks, rater])
        new_rater = np.diff(rater[order], prepend=-1) != 0
        new_rank = new_rater | (np.diff(ranks[order], prepend=-1) != 0)
        position = np.arange(len(order))
        first_of_rater = np.maximum.accumulate(np.where(new_rater, position, 0))
        n_farther = np.maximum.accumulate(np.where(new_rank, position, 0)) - first_of_rater
        return cls(order, first_of_rater, n_farther)


def flatten(
    questions: Questions, max_rows: int | None = MOST_RATING_ROWS, random_state: Any = 0
) -> Rows:
    """Every row that the answers imply.

    Ties imply none. Past ``max_rows`` rows from ratings, a sample is drawn.
    """
    no_questions = np.empty(0, dtype=np.int64)
    parts = [Rows(np.empty((0, 4), dtype=np.int32), no_questions, no_questions)]
    for block, span in questions.spans():
        if block.kind == RATING:
            rng = np.random.default_rng(random_state)
            closer, farther = _order_ratings(_Ladder.of(questions, block, span), max_rows, rng)
            rows = np.hstack([block.shown[closer], block.shown[farther]])
            parts.append(Rows(rows, span.start + closer, span.start + farther))
        elif not block.undecided:
            rows, origin = _flatten_block(block)
            parts.append(Rows(rows, span.start + origin, span.start + origin))
    return Rows(
        quadruplets=np.concatenate([part.quadruplets for part in parts]),
        origin=np.concatenate([part.origin for part in parts]),
        partner=np.concatenate([part.partner for part in parts]),
    )


def sample_of(
    questions: Questions, max_rows: int | None = MOST_RATING_ROWS
) -> RatingsSampled | None:
    """The sample that :func:`flatten` draws, or None if it makes every row."""
    totals = [
        int(_Ladder.of(questions, block, span).n_farther.sum())
        for block, span in questions.spans()
        if block.kind == RATING
    ]
    if max_rows is None or max(totals, default=0) <= max_rows:
        return None
    return RatingsSampled(sum(min(total, max_rows) for total in totals), sum(totals))


def weighted_rows(questions: Questions) -> tuple[np.ndarray, np.ndarray]:
    """The rows and their weights, with no copy where every question is one row already."""
    if is_flat(questions):
        return questions.blocks[0].shown, questions.counts
    rows = flatten(questions)
    return rows.quadruplets, rows.weights(questions.counts)


def is_flat(questions: Questions) -> bool:
    """Whether the questions are their own rows."""
    return [(block.kind, block.undecided) for block in questions.blocks] == [(TWO_WAY, False)]


def names_an_item_twice(quadruplets: np.ndarray) -> np.ndarray:
    """A mask of the rows that say nothing: a pair of one item, or the same pair on both sides."""

    def of_rows(rows: np.ndarray) -> np.ndarray:
        i, j, k, l = rows.T
        return (i == j) | (k == l) | ((i == k) & (j == l)) | ((i == l) & (j == k))

    return mapped(of_rows, quadruplets)


def require_sample_fits(total: int, limit: int | None) -> None:
    """Refuse to make more rows than memory holds."""
    size = total if limit is None else min(total, limit)
    remedy = worded("Draw a sample of them with max_rows=.", "Use fewer of them.")
    require_memory(_BYTES_PER_ROW * size, f"Making {size:,} comparisons", remedy)


def _flatten_block(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """The rows, and the question that each came from."""
    if block.kind in _ROWS:
        columns = _ROWS[block.kind]
        return block.shown[:, columns].reshape(-1, 4), np.arange(len(block)).repeat(len(columns))
    # A candidate is closer than every one from the first of a later rank to the last.
    n_candidates = block.ranks.shape[1]
    rank_ends = np.diff(block.ranks, append=-1) != 0
    next_rank = np.where(rank_ends, np.arange(1, n_candidates + 1), n_candidates)
    next_rank = np.minimum.accumulate(next_rank[:, ::-1], axis=1)[:, ::-1].ravel()
    n_rows = n_candidates - next_rank
    origin, closer = np.divmod(np.arange(len(n_rows)).repeat(n_rows), n_candidates)
    farther = np.arange(n_rows.sum()) - (np.cumsum(n_rows) - n_candidates).repeat(n_rows)
    anchor = block.shown[origin, 0]
    candidates = block.shown[:, 1:]
    columns_of_rows = [anchor, candidates[origin, closer], anchor, candidates[origin, farther]]
    return np.column_stack(columns_of_rows), origin


def _order_ratings(
    ladder: _Ladder, limit: int | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Positions of a closer and a farther rating by the same rater: all such couples, or a uniform
    sample.
    """
    order, first_of_rater, n_farther = ladder
    # Number the couples, rating after rating, and draw among the numbers.
    ends = np.cumsum(n_farther)
    total = int(n_farther.sum())
    require_sample_fits(total, limit)
    if limit is None or limit >= total:
        numbers = np.arange(total)
    else:
        numbers = np.sort(rng.choice(total, limit, replace=False))
    closer = np.searchsorted(ends, numbers, side="right")
    farther = first_of_rater[closer] + numbers - (ends - n_farther)[closer]
    return order[closer], order[farther]
