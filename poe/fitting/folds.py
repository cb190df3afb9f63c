"""Folds that hold out whole items or groups, or that come from a splitter's splits.

The usual folds, which hold out questions, come from ``Folds.of``.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from poe.answers import splitting
from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances
from poe.answers.purposes import to_score
from poe.answers.questions import Questions, number_labels
from poe.fitting.held_out import N_FOLDS, Folds
from poe.fitting.scoring import MeanAndError

_ENOUGH_TO_TUNE = 5000  # Held-out questions.
_FEWEST_ITEMS_TO_HOLD_OUT = 15
_MOST_LEVERAGE = 0.5  # An item that is in every question would otherwise divide by zero.


class AnswerSplit(NamedTuple):
    """The answers that one fold trains on, and those that it is tested on."""

    train: Comparisons
    test: Comparisons


class RowSplit(NamedTuple):
    """The positions of the rows that one fold trains on, and of those that it is tested on."""

    train: np.ndarray
    test: np.ndarray

    def of(self, answers: Comparisons) -> AnswerSplit:
        """Picking rows breaks up their questions, so each test row becomes a question itself."""
        return AnswerSplit(answers[self.train], splitting.rows_alone(answers[self.test]))


@dataclass(frozen=True, eq=False)
class ItemDeal:
    """Items, dealt into folds.

    A fold trains on the rows that name none of its items. It is tested on the rows in which only
    the anchor is one of them.

    Attributes
    ----------
    fold : (n,)
        Each item's fold. Rows that name an item whose fold is -1 are not used.
    """

    answers: Comparisons
    fold: np.ndarray
    n_folds: int

    @classmethod
    def at_random(cls, answers: Comparisons, n_folds: int, rng: np.random.Generator) -> "ItemDeal":
        return cls(answers, splitting.deal_items(answers, n_folds, rng), n_folds)

    def rows(self, number: int, *, undisputed_only: bool = False) -> RowSplit:
        """With ``undisputed_only``, a row that another row reverses is not tested."""
        is_train, is_test = splitting.split_by_item(self.answers, self.fold == number)
        if undisputed_only:
            is_test = is_test & self._is_undisputed
        return RowSplit(
            train=np.flatnonzero(is_train & self._is_usable),
            test=np.flatnonzero(is_test & self._is_usable),
        )

    def split(self, number: int, *, undisputed_only: bool = False) -> AnswerSplit:
        return self.rows(number, undisputed_only=undisputed_only).of(self.answers)

    def folds(self, enough: int | None = None) -> Folds:
        """As many folds as give ``enough`` questions to test, or all of them."""
        splits = []
        n_tested = 0
        for number in range(self.n_folds):
            split = self.split(number)
            splits.append(split)
            n_tested += split.test.n_questions
            if enough is not None and n_tested >= enough:
                break
        return Folds.from_splits(splits, self.n_folds, "item")

    @cached_property
    def _is_usable(self) -> np.ndarray:
        has_fold = self.fold >= 0
        return has_fold[self.answers.quadruplets].all(axis=1)

    @cached_property
    def _is_undisputed(self) -> np.ndarray:
        return splitting.undisputed(self.answers)


class PooledFolds(Folds):
    """The folds of one or more deals of a study's items, with errors over studies of other items.

    An item's luck touches every question that shows it, whether it is held out or is one of the
    options. Repeats average away the luck of the deal, but none of that.
    """

    @classmethod
    def of_repeats(cls, repeats: Sequence[Folds]) -> "PooledFolds":
        first = repeats[0]
        return cls(
            training=[train for folds in repeats for train in folds.training],
            tests=[test for folds in repeats for test in folds.tests],
            scorers=[scorer for folds in repeats for scorer in folds.scorers],
            n_folds=first.n_folds,
            protocol=first.protocol,
            share=first.share,
            numbers=[number for folds in repeats for number in folds.numbers],
            n_repeats=len(repeats),
        )

    def mean(self, values: np.ndarray, *, by_row: bool = False) -> MeanAndError:
        """The error is the larger of the usual one and the one over items."""
        mean, usual_error = super().mean(values, by_row=by_row)
        weights = self.sampling.counts
        if by_row:
            weights = weights * np.concatenate([scorer.n_rows_each for scorer in self.scorers])
        shares = weights / weights.sum()
        return MeanAndError(mean, max(usual_error, self._error_over_items(values - mean, shares)))

    def _error_over_items(self, residuals: np.ndarray, shares: np.ndarray) -> float:
        """The jackknife's, from the squared moves of the mean as each item is left out.

        That counts a question's own luck once for each item that it shows. It should count twice,
        as it does in all folds that train on each other, so the rest is taken off.
        """
        deviations = shares * residuals
        leverages = np.minimum(self._shown @ shares, _MOST_LEVERAGE)
        moves = (self._shown @ deviations) / (1 - leverages)
        own_luck = np.bincount(self._question_numbers, deviations)[self._question_numbers]
        times_too_many = self._shown.sum(axis=0) - 2
        variance = moves @ moves - np.sum(times_too_many * deviations * own_luck)
        return float(np.sqrt(max(variance, 0.0))) * _students_factor(moves)

    @cached_property
    def _questions(self) -> Questions:
        first, *others = (scorer.questions for scorer in self.scorers)
        return sum(others, first)

    @cached_property
    def _question_numbers(self) -> np.ndarray:
        """A question has the same number in every fold that tests it."""
        return number_labels(self._questions.codes())

    @cached_property
    def _shown(self) -> sparse.csr_array:
        """(items, tested questions): 1 where the question shows the item."""
        blocks = self._questions.blocks
        items = np.concatenate([block.shown.ravel() for block in blocks])
        widths = self._questions.for_each([block.shown.shape[1] for block in blocks])
        questions = np.repeat(np.arange(len(widths)), widths.astype(int))
        times_shown = sparse.csr_array((np.ones(len(items)), (items, questions)))
        return times_shown.sign()


def _students_factor(moves: np.ndarray) -> float:
    """How much wider a 95% interval must be if a few items make most of its variance.

    The degrees of freedom are Satterthwaite's. For normal moves, they are about their number.
    """
    fourth_powers = np.sum(moves**4)
    if not fourth_powers:
        return 1.0
    freedom = 3 * np.sum(moves**2) ** 2 / fourth_powers
    return float(special.stdtrit(freedom, 0.975) / special.ndtri(0.975))


def folds_to_tune_on(answers: Comparisons, by_item: bool, rng: np.random.Generator) -> Folds | None:
    """As many folds as give enough to choose a penalty by, or None if too few can be held out.

    With ``by_item`` they hold out items, unless the study has too few of those.
    """
    answers = answers[answers.weights > 0]
    if by_item and np.count_nonzero(appearances(answers)) >= _FEWEST_ITEMS_TO_HOLD_OUT:
        return ItemDeal.at_random(answers, N_FOLDS, rng).folds(_ENOUGH_TO_TUNE).if_enough()
    return Folds.of(answers, rng, _ENOUGH_TO_TUNE, cap=False)


def folds_of_groups(questions: Questions, groups: np.ndarray, rng: np.random.Generator) -> Folds:
    """Folds that hold out whole groups of questions. ``groups`` numbers each question's group."""
    deal = splitting.Deal(questions, "question", splitting.deal_units(groups, N_FOLDS, rng))
    return Folds.from_deal(deal, questions, N_FOLDS)


def folds_of_answer_splits(answers: Comparisons, splits: Sequence[AnswerSplit], by: str) -> Folds:
    """From splits that hold out a "trial", "rater", "row" or "item", as ``by`` says.

    Questions that were chosen for being hard are not tested, if the study also has random ones.
    """
    protocol = splitting.protocol_of(answers.questions) if by == "trial" else by
    return Folds.from_splits(splits, len(splits), protocol).on_random_questions(answers)


def folds_of_row_splits(
    answers: Comparisons, splits: Sequence[RowSplit], *, by_item: bool
) -> Folds:
    """From the splits of any scikit-learn splitter, but tested on whole questions.

    The test rows of a fold of items are only the easier parts of some questions. So with
    ``by_item``, a fold is tested on every question that gave its training no row.
    """
    training = [answers[split.train] for split in splits]
    tests = _whole_questions(answers, splits, by_item=by_item)
    has_unseen = any(map(_names_an_unseen_item, training, tests))
    protocol = "item" if has_unseen else "question"
    return Folds.from_splits(zip(training, tests), max(len(splits), 2), protocol)


def _names_an_unseen_item(train: Comparisons, test: Comparisons) -> bool:
    return bool(np.any((appearances(train) == 0) & (appearances(test) > 0)))


def _whole_questions(
    answers: Comparisons, splits: Sequence[RowSplit], *, by_item: bool
) -> list[Comparisons]:
    """For each split of the rows, the questions to test."""
    is_in_use = np.zeros(len(answers.items), dtype=bool)
    for split in splits:
        is_in_use[answers.quadruplets[split.train]] = True
        is_in_use[answers.quadruplets[split.test]] = True
    is_usable = answers.questions.naming_only(is_in_use)
    question_of_rows = np.array(answers.question_of_rows())
    counts = answers.questions.counts

    tests = []
    for split in splits:
        is_tested = np.zeros(len(counts), dtype=bool)
        is_tested[question_of_rows if by_item else question_of_rows[:, split.test]] = True
        is_tested[question_of_rows[:, split.train]] = False
        is_tested &= is_usable
        if is_tested.any():
            test = answers.with_counts(counts * is_tested)
        else:
            test = splitting.rows_alone(answers[split.test])
        tests.append(to_score(answers, test))
    return tests
