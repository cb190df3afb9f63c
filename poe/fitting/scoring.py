"""Score a map on whole questions, with standard errors that allow for answers that go together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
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


class Grouping(NamedTuple):
    """One way in which questions go together. Those of one unit are not independent.

    Attributes
    ----------
    units : (q,)
    influence : (q,)
        How far each question moves a total. That is its count, or the root of that if the count is
        of independent answers.
    """

    units: np.ndarray
    influence: np.ndarray


@dataclass(frozen=True, eq=False)
class Sampling:
    """How some questions were sampled, which is what a standard error needs.

    Attributes
    ----------
    counts : (q,)
    groupings : list of Grouping
    n_units : int
        How many different questions or trials there are, whichever is fewer.
    """

    counts: np.ndarray
    groupings: Sequence[tuple[np.ndarray, np.ndarray]]
    n_units: int

    @classmethod
    def of(
        cls,
        parts: list[Questions],
        protocol: str = "question",
        unseen: Sequence[np.ndarray] = (),
        n_repeats: int = 1,
    ) -> "Sampling":
        """Answers go together by trial, by question, and by any held-out rater or item.

        For folds of items, ``unseen`` has a mask of each part's held-out items. If the parts come
        from ``n_repeats`` deals, a question or an item is one unit however often it was tested.
        """
        whole = sum(parts[1:], parts[0])
        counts = whole.counts
        leverage = np.concatenate([_leverage(part) for part in parts])
        is_separable = np.concatenate([part.separable for part in parts])
        trials = [_trials_of(part) * len(parts) + number for number, part in enumerate(parts)]
        influence = leverage * np.where(is_separable, np.sqrt(counts), counts)
        trial_numbers = np.concatenate(trials)
        if n_repeats > 1:
            # Each part numbers its own trials. So a trial of several questions is taken to be the
            # same in every repeat, and its variance must not fall with their number.
            is_in_company = np.bincount(trial_numbers)[trial_numbers] > 1
            influence = influence * np.where(is_in_company, np.sqrt(n_repeats), 1.0)
        groupings = [Grouping(trial_numbers, influence)]
        n_units = sum(part.n_acts for part in parts)

        question_numbers = number_labels(whole.codes())
        n_distinct = int(question_numbers.max(initial=-1)) + 1
        if protocol != "repeat" and n_distinct < whole.n_asked:
            groupings.append(Grouping(question_numbers, leverage * counts))
            n_units = min(n_units, n_distinct)
        if protocol == "rater" and whole.raters is not None:
            groupings.append(Grouping(number_labels(whole.raters), counts))
        if unseen:
            items = [_first_unseen(part, is_unseen) for part, is_unseen in zip(parts, unseen)]
            groupings.append(Grouping(np.concatenate(items), counts))
        return cls(counts, groupings, n_units)

    def by_units(self, units: np.ndarray) -> "Sampling":
        """The same questions, where those of one unit go together and no others do."""
        return replace(self, groupings=[Grouping(units, self.counts)])

    def mean(self, values: np.ndarray, sizes: np.ndarray | float = 1.0) -> MeanAndError:
        """The mean, and the largest of its standard errors under the groupings.

        With ``sizes``, each question counts as that many rows.
        """
        total = float(np.sum(self.counts * sizes))
        mean = float(np.sum(self.counts * sizes * values)) / total
        errors_of_total = []
        for units, influence in self.groupings:
            deviation_by_unit = np.bincount(units, influence * sizes * (values - mean))
            errors_of_total.append(float(np.linalg.norm(deviation_by_unit)))
        return MeanAndError(mean, max(errors_of_total) / total)


def _trials_of(questions: Questions) -> np.ndarray:
    return np.arange(len(questions)) if questions.acts is None else questions.acts


def _leverage(questions: Questions) -> np.ndarray:
    """For each question, 2 if it also moves the scores outside its trial, and otherwise 1.

    A rating is scored against the others, and so moves their scores as much again as its own. That
    is counted already if its trial holds all of its rater's ratings.
    """
    trials = _trials_of(questions)
    if questions.raters is None:
        raters = np.zeros(len(questions), dtype=int)
    else:
        raters = number_labels(questions.raters)
    has_other_trials = np.bincount(trials)[trials] < np.bincount(raters)[raters]
    is_rating = questions.for_each([block.kind == RATING for block in questions.blocks])
    return np.where(is_rating.astype(bool) & has_other_trials, 2, 1)


def _first_unseen(questions: Questions, is_unseen: np.ndarray) -> np.ndarray:
    """For each question, the first held-out item that it shows."""
    items = []
    for block in questions.blocks:
        columns = is_unseen[block.shown].argmax(axis=1)
        items.append(block.shown[np.arange(len(block)), columns])
    return np.concatenate(items)


class Scorer:
    """The questions that a map can be right or wrong about.

    A tie is neither, and is left out. A rating is scored by the share of its rater's other ratings
    that the map puts on the right side of it.

    Attributes
    ----------
    questions : Questions
    blocks : list of Block
        What is scored: the questions, or for ratings the two-way comparisons between them.
    weights, raters : lists
        For each of ``blocks``, how much each answer counts, and who gave it.
    """

    def __init__(self, questions: Questions, most_rating_rows: int = MOST_RATING_ROWS) -> None:
        is_tie = questions.for_each([block.undecided for block in questions.blocks]).astype(bool)
        questions = questions.where(~is_tie & (questions.counts > 0)).regrouped()
        self._rating_rows: Rows | None = None
        if any(block.kind == RATING for block in questions.blocks):
            questions, self._rating_rows = _with_rating_rows(questions, most_rating_rows)
        self.questions = questions
        self.blocks: list[Block] = []
        self.weights: list[np.ndarray] = []
        self.raters: list[Raters] = []
        for block, span in questions.spans():
            if block.kind == RATING:
                self._add_comparisons_of_ratings()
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
        block = Block.of_choices(TWO_WAY, self.rows.quadruplets)
        weights = self.rows.weights(self.questions.counts)
        raters = pick(self.questions.raters, self.rows.origin)
        return Scorer(Questions((block,), weights, raters))

    def squared_distances(self, points: Array, observer: SharedObserver) -> list[Array]:
        """For each of ``blocks``, (pairs, questions), on the device of the points."""
        observer = observer.facing(self.questions.raters)
        packed = observer.pack(points)
        squares = []
        for block, raters in zip(self.blocks, self.raters):
            pairs = pairs_among(packed, block.shown, block.pairs)
            squares.append(observer.squared_distances(packed, pairs, raters))
        return squares

    def lapses(self, observer: SharedObserver) -> list[np.ndarray | None]:
        """For each of ``blocks``, the lapses of its raters if they have their own."""
        observer = observer.facing(self.questions.raters)
        return [observer.lapse_of(raters) for raters in self.raters]

    def correct(self, points: Array, observer: SharedObserver) -> np.ndarray:
        """For each question, 1 if the map gives the whole answer. At equal distances it guesses."""
        squares_by_block = self.squared_distances(mapped(double, points), observer)
        extent = geometry.extent_of(points)
        by_block = [
            _correct_in(block, to_host(squares), extent)
            for block, squares in zip(self.blocks, squares_by_block)
        ]
        return self.by_question(by_block)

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
                of_rows[self._compares_ratings] = values
                values = self.mean_of_rows(of_rows)[span]
            parts.append(values)
        return np.concatenate(parts)

    def mean_of_rows(self, values: np.ndarray) -> np.ndarray:
        """For each question, the mean of a value that each of ``rows`` has."""
        return self._sum_rows(values) / self.n_rows_each

    @property
    def _compares_ratings(self) -> np.ndarray:
        """A mask of the ``rows`` that come from two ratings."""
        return self.rows.origin != self.rows.partner

    def _add_comparisons_of_ratings(self) -> None:
        """Each rating's count is divided evenly among its rows."""
        rows = self.rows
        compares_ratings = self._compares_ratings
        origin = rows.origin[compares_ratings]
        partner = rows.partner[compares_ratings]
        share = self.questions.counts / self.n_rows_each / 2
        self.blocks.append(Block.of_choices(TWO_WAY, rows.quadruplets[compares_ratings]))
        self.weights.append(share[origin] + share[partner])
        self.raters.append(pick(self.questions.raters, origin))

    def _sum_rows(self, values: np.ndarray) -> np.ndarray:
        sums = np.bincount(self.rows.origin, values, len(self.questions))
        sums = sums + np.bincount(self.rows.partner, values, len(self.questions))
        return sums / 2


def _with_rating_rows(questions: Questions, most_rows: int) -> tuple[Questions, Rows]:
    """Draw the rows once, and drop any rating that is in none."""
    rows = flatten(questions, most_rows)
    is_sound = ~names_an_item_twice(rows.quadruplets)
    origin = rows.origin[is_sound]
    partner = rows.partner[is_sound]
    is_kept = np.bincount(np.append(origin, partner), minlength=len(questions)) > 0
    new_number = np.cumsum(is_kept) - 1
    kept_rows = Rows(rows.quadruplets[is_sound], new_number[origin], new_number[partner])
    return questions.where(is_kept), kept_rows


def chances_of_guessing(block: Block) -> np.ndarray:
    """For each question, how often a guess gives the whole answer."""
    return _share_of_orders(block.ranks, levels=np.zeros(block.ranks.shape, dtype=np.int8))


def _correct_in(block: Block, squares: np.ndarray, extent: float) -> np.ndarray:
    """From (pairs, questions) squares. If one pair is singled out, only near ties need sorting."""
    if block.kind not in SINGLE_PAIR:
        return _correct_by_sorting(block.ranks, squares.T, extent)
    chosen = squares[0]
    if block.kind == MOST_CENTRAL:
        rival = squares[1:].max(axis=0)
        correct = (chosen > rival).astype(float)
    else:
        rival = squares[1:].min(axis=0)
        correct = (chosen < rival).astype(float)
    near_ties = np.flatnonzero(np.abs(chosen - rival) <= geometry.rounding(chosen + rival, extent))
    correct[near_ties] = _correct_by_sorting(block.ranks[near_ties], squares.T[near_ties], extent)
    return correct


def _correct_by_sorting(ranks: np.ndarray, squares: np.ndarray, extent: float) -> np.ndarray:
    """The chance that the pairs come in the order of their ranks, if equal ones are shuffled."""
    order = np.argsort(squares, axis=1)
    ranks = np.take_along_axis(ranks, order, axis=1)
    squares = np.take_along_axis(squares, order, axis=1)
    apart = np.diff(squares, axis=1) > geometry.rounding(squares[:, 1:] + squares[:, :-1], extent)
    correct = _is_in_order(ranks).astype(float)
    has_tie = ~apart.all(axis=1)
    if has_tie.any():
        # Pairs at one distance share a level. Within a level, they are put in their best order.
        levels = np.pad(apart[has_tie].cumsum(axis=1), [(0, 0), (1, 0)])
        ranks = ranks[has_tie]
        ranks = np.take_along_axis(ranks, np.lexsort([ranks, levels]), axis=1)
        correct[has_tie] = _is_in_order(ranks) * _share_of_orders(ranks, levels)
    return correct


def _is_in_order(ranks: np.ndarray) -> np.ndarray:
    return np.all(np.diff(ranks, axis=1) >= 0, axis=1)


def _share_of_orders(ranks: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Of the shuffles within each level, the share that keeps the ranks in order.

    Equal ranks must be adjacent.
    """
    is_new_level = np.diff(levels, axis=1) != 0
    is_new_rank = np.diff(ranks, axis=1) != 0
    return np.exp(_log_orders(is_new_level | is_new_rank) - _log_orders(is_new_level))


def _log_orders(breaks: np.ndarray) -> np.ndarray:
    """The log of the product of the factorials of the lengths of the runs between breaks."""
    position = np.arange(1, breaks.shape[1] + 1)
    length_so_far = 1 + position - np.maximum.accumulate(position * breaks, axis=1)
    return np.log(length_so_far).sum(axis=1)
