"""Score a map on whole questions, with standard errors that allow for answers which belong together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from poe.answers.flattening import Rows, flatten, is_flat, names_an_item_twice
from poe.answers.questions import (
    MOST_CENTRAL,
    RATING,
    SINGLE_PAIR,
    TWO_WAY,
    Block,
    Questions,
    number_labels,
    pick,
)
from poe.compute import geometry
from poe.compute.arrays import Array, double, to_host
from poe.compute.choosing import pairs_among
from poe.compute.slices import mapped
from poe.likelihood.observers import Raters, SharedObserver

MOST_RATING_ROWS = 200_000


class MeanAndError(NamedTuple):
    """A mean over some questions, and its standard error."""

    mean: float
    error: float


@dataclass(frozen=True, eq=False)
class Sampling:
    """How some questions were sampled, which is what a standard error needs.

    Attributes
    ----------
    counts : (q,)
    groupings : list of (units, influence)
        Ways in which questions go together, each as two (q,) arrays. Those of one unit are not independent. The
        influence is how far each moves a total: its count, or the root of that if the count is of independent answers.
    n_units : int
        How many different questions or trials there are, whichever is fewer.
    """

    counts: np.ndarray
    groupings: list[tuple[np.ndarray, np.ndarray]]
    n_units: int

    @classmethod
    def of(
        cls, parts: list[Questions], protocol: str = "question", unseen: Sequence[np.ndarray] = ()
    ) -> "Sampling":
        """The answers of a trial go together, as do those to one question, and those of a held-out rater or item.

        For folds of items, ``unseen`` has a mask of each part's.
        """
        trials, factors = [], []
        for number, part in enumerate(parts):
            acts = np.arange(len(part)) if part.acts is None else part.acts
            rater = (
                np.zeros(len(part), dtype=int)
                if part.raters is None
                else number_labels(part.raters)
            )
            # A rating is scored against the others, and so moves their scores as much again as its own.
            # That is counted already if its unit holds all of its rater's ratings.
            rated = part.for_each([block.kind == RATING for block in part.blocks]).astype(bool)
            factors.append(1 + (rated & (np.bincount(acts)[acts] < np.bincount(rater)[rater])))
            trials.append(acts * len(parts) + number)
        whole, factor = sum(parts[1:], parts[0]), np.concatenate(factors)
        counts, separable = whole.counts, np.concatenate([part.separable for part in parts])
        groupings = [
            (np.concatenate(trials), factor * np.where(separable, np.sqrt(counts), counts))
        ]
        n_units, question = sum(part.n_acts for part in parts), number_labels(whole.codes())
        if (
            protocol != "repeat"
            and (n_distinct := int(question.max(initial=-1)) + 1) < whole.n_asked
        ):
            groupings.append((question, factor * counts))
            n_units = min(n_units, n_distinct)
        if protocol == "rater" and whole.raters is not None:
            groupings.append((number_labels(whole.raters), counts))
        if unseen:
            first_unseen = [
                block.shown[np.arange(len(block)), mask[block.shown].argmax(axis=1)]
                for part, mask in zip(parts, unseen)
                for block in part.blocks
            ]
            groupings.append((np.concatenate(first_unseen), counts))
        return cls(counts, groupings, n_units)

    def mean(self, values: np.ndarray, sizes: np.ndarray | float = 1.0) -> MeanAndError:
        """The mean, and the largest of its standard errors. With ``sizes``, each question counts as that many rows."""
        total = float(np.sum(self.counts * sizes))
        mean = float(np.sum(self.counts * sizes * values)) / total
        sums = [
            np.bincount(units, influence * sizes * (values - mean))
            for units, influence in self.groupings
        ]
        return MeanAndError(mean, max(float(np.linalg.norm(each)) for each in sums) / total)


class Scorer:
    """The questions that a map can be right or wrong about.

    A tie is neither, and is left out. A rating is scored by the share of its rater's other ratings that the map puts
    on the right side of it.

    Attributes
    ----------
    questions : Questions
    blocks : list of Block
        What is scored: the questions, or for ratings the two-way comparisons between them.
    weights, raters : lists
        For each of ``blocks``, how much each answer counts, and who gave it.
    """

    def __init__(self, questions: Questions, most_rating_rows: int = MOST_RATING_ROWS) -> None:
        decided = ~questions.for_each([block.undecided for block in questions.blocks]).astype(bool)
        questions = questions.where(decided & (questions.counts > 0)).regrouped()
        self._rating_rows: Rows | None = None
        if any(block.kind == RATING for block in questions.blocks):
            questions = self._with_rating_rows(questions, most_rating_rows)
        self.questions, self.blocks, self.weights = questions, list[Block](), list[np.ndarray]()
        self.raters: list[Raters] = []
        for block, span in questions.spans():
            if block.kind == RATING:
                rows, share = self.rows, questions.counts / self.n_rows_each / 2
                own = rows.origin != rows.partner
                self.blocks.append(Block.of_choices(TWO_WAY, rows.quadruplets[own]))
                self.weights.append(share[rows.origin[own]] + share[rows.partner[own]])
                self.raters.append(pick(questions.raters, rows.origin[own]))
            else:
                self.blocks.append(block)
                self.weights.append(questions.counts[span])
                self.raters.append(pick(questions.raters, span))

    @cached_property
    def rows(self) -> Rows:
        return self._rating_rows or flatten(self.questions)

    @cached_property
    def n_rows_each(self) -> np.ndarray:
        """How many rows each question gives. A row from two ratings is half of each."""
        return self._sum_rows(np.ones(len(self.rows.origin)))

    @cached_property
    def as_rows(self) -> "Scorer":
        """The same answers, with each of ``rows`` as a two-way question of its own."""
        if is_flat(self.questions):
            return self
        rows, questions = self.rows, self.questions
        block = Block.of_choices(TWO_WAY, rows.quadruplets)
        return Scorer(
            Questions((block,), rows.weights(questions.counts), pick(questions.raters, rows.origin))
        )

    def squared_distances(self, points: Array, observer: SharedObserver) -> list[Array]:
        """For each of ``blocks``, (pairs, questions), on the device of the points."""
        observer = observer.facing(self.questions.raters)
        packed = observer.pack(points)
        return [
            observer.squared_distances(
                packed, pairs_among(packed, block.shown, block.pairs), raters
            )
            for block, raters in zip(self.blocks, self.raters)
        ]

    def lapses(self, observer: SharedObserver) -> list[np.ndarray | None]:
        """For each of ``blocks``, those of its raters if they have their own."""
        observer = observer.facing(self.questions.raters)
        return [observer.lapse_of(raters) for raters in self.raters]

    def correct(self, points: Array, observer: SharedObserver) -> np.ndarray:
        """For each question, 1 if the map gives the whole answer. Where its distances are equal, the map guesses."""
        squares = map(to_host, self.squared_distances(mapped(double, points), observer))
        extent = geometry.extent_of(points)
        return self.by_question(
            [_correct_in(block, each, extent) for block, each in zip(self.blocks, squares)]
        )

    @cached_property
    def chances(self) -> np.ndarray:
        """For each question, how often a guess gives the whole answer."""
        return self.by_question([chances_of_guessing(block) for block in self.blocks])

    def by_question(self, of_blocks: list[np.ndarray]) -> np.ndarray:
        """One value for each question, from one for everything in ``blocks``."""
        parts = []
        for (block, span), values in zip(self.questions.spans(), of_blocks):
            if block.kind == RATING:
                of_rows = np.zeros(len(self.rows.origin))
                of_rows[self.rows.origin != self.rows.partner] = values
                values = self.mean_of_rows(of_rows)[span]
            parts.append(values)
        return np.concatenate(parts)

    def mean_of_rows(self, values: np.ndarray) -> np.ndarray:
        """For each question, the mean of a value that each of ``rows`` has."""
        return self._sum_rows(values) / self.n_rows_each

    def _sum_rows(self, values: np.ndarray) -> np.ndarray:
        size = len(self.questions)
        return (
            np.bincount(self.rows.origin, values, size)
            + np.bincount(self.rows.partner, values, size)
        ) / 2

    def _with_rating_rows(self, questions: Questions, most_rows: int) -> Questions:
        """Draw the rows once, and drop any rating that is in none."""
        rows = flatten(questions, most_rows)
        sound = ~names_an_item_twice(rows.quadruplets)
        kept = (
            np.bincount(
                np.append(rows.origin[sound], rows.partner[sound]), minlength=len(questions)
            )
            > 0
        )
        number = np.cumsum(kept) - 1
        self._rating_rows = Rows(
            rows.quadruplets[sound], number[rows.origin[sound]], number[rows.partner[sound]]
        )
        return questions.where(kept)


def chances_of_guessing(block: Block) -> np.ndarray:
    """For each question, how often a guess gives the whole answer."""
    return _share_of_orders(block.ranks, np.zeros(block.ranks.shape, dtype=np.int8))


def _correct_in(block: Block, squares: np.ndarray, extent: float) -> np.ndarray:
    """For (pairs, questions) squares. Where the first pair is singled out, only near ties need to be sorted."""
    if block.kind not in SINGLE_PAIR:
        return _correct(block.ranks, squares.T, extent)
    rival = squares[1:].max(axis=0) if block.kind == MOST_CENTRAL else squares[1:].min(axis=0)
    correct = (squares[0] > rival if block.kind == MOST_CENTRAL else squares[0] < rival).astype(
        float
    )
    near = np.flatnonzero(
        np.abs(squares[0] - rival) <= geometry.rounding(squares[0] + rival, extent)
    )
    correct[near] = _correct(block.ranks[near], squares.T[near], extent)
    return correct


def _correct(ranks: np.ndarray, squares: np.ndarray, extent: float) -> np.ndarray:
    """The chance that the pairs come in the order of their ranks, if those at equal distances are shuffled."""
    order = np.argsort(squares, axis=1)
    ranks, squares = (
        np.take_along_axis(ranks, order, axis=1),
        np.take_along_axis(squares, order, axis=1),
    )
    apart = np.diff(squares, axis=1) > geometry.rounding(squares[:, 1:] + squares[:, :-1], extent)
    correct = (np.diff(ranks, axis=1) >= 0).all(axis=1).astype(float)
    tied = ~apart.all(axis=1)
    if tied.any():
        levels = np.pad(apart[tied].cumsum(axis=1), [(0, 0), (1, 0)])
        ranks = np.take_along_axis(ranks[tied], np.lexsort([ranks[tied], levels]), axis=1)
        correct[tied] = (np.diff(ranks, axis=1) >= 0).all(axis=1) * _share_of_orders(ranks, levels)
    return correct


def _share_of_orders(ranks: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Of the shuffles within each level, the share that keeps the ranks in order. Equal ranks must be adjacent."""
    new_level = np.diff(levels, axis=1) != 0
    return np.exp(_log_orders(new_level | (np.diff(ranks, axis=1) != 0)) - _log_orders(new_level))


def _log_orders(breaks: np.ndarray) -> np.ndarray:
    """The log of the product of the factorials of the lengths of the runs between breaks."""
    place = np.arange(1, breaks.shape[1] + 1)
    return np.log(1 + place - np.maximum.accumulate(place * breaks, axis=1)).sum(axis=1)
