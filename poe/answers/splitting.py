"""The one splitter. A map is for questions that nobody has asked, so all the answers to one question stay together."""

import math
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from poe.answers.comparisons import Comparisons
from poe.answers.questions import (
    GRID,
    MOST_CENTRAL,
    ODD_ONE_OUT,
    RANKING,
    RATING,
    TWO_WAY,
    Block,
    Questions,
    are_named,
    number_labels,
)
from poe.answers.series import are_apart
from poe.compute.slices import mapped
from poe_graphs import number_pairs

FEWEST_QUESTIONS = 30  # With fewer different ones, held-out answers cannot choose or test anything.
_EVEN_BY_CHANCE = 2_000_000  # Questions. Past this, folds that are drawn one by one are as good as equal, and quicker.
_GIANT = 0.2  # The share of the answers past which a group is too large for one fold of five.
_WORTH_SAYING = (
    0.05  # The share of test answers to questions that training asked. Chance alone gives a few.
)

# The ways to hold answers out, and how each is described.
PROTOCOLS = {
    "question": "whole trials are held out, and all the answers to one question stay together",
    "inferred": "no trials are given, so rows that seem to come from one answer are held out together",
    "new question": "whole trials are held out, and only the questions that training never asked are scored",
    "split trial": "whole questions are held out, which splits the trials, as those share nearly all their questions",
    "repeat": "repeats are held out, as the design asks every possible question",
    "rater": "whole raters are held out",
    "row": "single rows are held out",
    "item": "items are held out, and only undisputed rows with an unseen anchor are tested",
}

Study = TypeVar("Study", Questions, Comparisons)


@dataclass(frozen=True, eq=False)
class Deal:
    """Questions, dealt into folds.

    Attributes
    ----------
    protocol : one of PROTOCOLS
    fold : (q,)
        Each question's fold, or -1 if its count is shared among them.
    shares : (shared questions, folds), or None
    """

    questions: Questions
    protocol: str
    fold: np.ndarray
    shares: np.ndarray | None = None

    def counts_in(self, numbers: np.ndarray | list[int]) -> np.ndarray:
        """How much of each question's count these folds hold."""
        counts = self.questions.counts * np.isin(self.fold, numbers)
        if self.shares is not None:
            counts[self.fold < 0] = self.shares[:, numbers].sum(axis=1)
        return counts

    def scored(self, number: int) -> np.ndarray:
        """A mask of the questions that may be scored when this fold is held out."""
        if self.protocol != "new question":
            return (self.fold == number) | (self.fold < 0)
        codes = self.questions.codes()
        return ~pd.Index(codes).isin(codes[self.fold != number])

    def split(self, study: Study, number: int) -> tuple[Study, Study]:
        """What to train on and what to test, of its own questions or of the answers whose questions they are."""
        if (
            isinstance(study, Questions) and self.shares is None
        ):  # Masks take far less memory than counts.
            return study.where(self.fold != number), study.where(self.scored(number))
        held = self.counts_in([number])
        return study.with_counts(self.questions.counts - held), study.with_counts(
            held * self.scored(number)
        )


def deal(
    questions: Questions, n_folds: int, rng: np.random.Generator, *, divide_counts: bool = True
) -> Deal:
    """Deal the questions at random. Only a design that holds out repeats has any counts to divide."""
    if len(questions) > _EVEN_BY_CHANCE and questions.acts is None:
        factor = rng.integers(2**63, dtype=np.uint64) | np.uint64(1)

        def fold_of(codes: np.ndarray) -> np.ndarray:
            return ((codes * factor >> np.uint64(32)) % np.uint64(n_folds)).astype(
                np.min_scalar_type(-n_folds)
            )

        return Deal(questions, "question", mapped(fold_of, questions.codes()))
    protocol, units = units_of(questions)
    fold = deal_units(units, n_folds, rng)
    if protocol != "repeat" or not divide_counts:
        return Deal(questions, protocol, fold)
    shared = questions.separable & (questions.counts > 1)
    fold[shared] = -1
    # Each answer falls on its own. Equal shares would make a fold's votes mirror those that it is tested against.
    shares = rng.multinomial(
        questions.counts[shared].astype(np.int64), np.full(n_folds, 1 / n_folds)
    )
    return Deal(questions, protocol, fold, shares)


def deal_raters(questions: Questions, n_folds: int, rng: np.random.Generator) -> Deal:
    return Deal(
        questions, "rater", deal_units(number_labels(np.asarray(questions.raters)), n_folds, rng)
    )


def deal_items(answers: Comparisons, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """A fold for each item that a row names, and -1 for the others."""
    named, fold = (
        np.flatnonzero(are_named(answers.quadruplets, len(answers.items))),
        np.full(len(answers.items), -1),
    )
    fold[named] = deal_units(np.arange(len(named)), n_folds, rng)
    return fold


def units_of(questions: Questions) -> tuple[str, np.ndarray]:
    """The protocol that suits a design, and for each question the number of what must stay in one fold with it."""
    question, acts = number_questions(questions), questions.acts
    if acts is not None and questions.has_inferred_trials:
        return "inferred", _whole_questions(questions, acts)
    n_distinct = int(question.max(initial=-1)) + 1
    trial = np.arange(len(questions)) if acts is None else acts
    if n_distinct == questions.n_asked:
        return "question", trial
    groups = question if acts is None else _linked(question, acts)
    is_chained = acts is not None and np.bincount(groups).max() > _GIANT * len(groups)
    if _needs_repeats(questions, n_distinct, is_chained or n_distinct < FEWEST_QUESTIONS):
        return "repeat", trial
    if not is_chained:
        return "question", groups
    in_one_trial = pd.Series(trial).groupby(question).nunique() == 1
    return (
        ("new question", trial)
        if in_one_trial.sum() >= FEWEST_QUESTIONS
        else ("split trial", question)
    )


def protocol_of(questions: Questions) -> str:
    """How :func:`deal` holds these questions out."""
    is_large = len(questions) > _EVEN_BY_CHANCE and questions.acts is None
    return "question" if is_large else units_of(questions)[0]


def describe_overlap(splits: list[tuple[Comparisons, Comparisons]]) -> str:
    """A sentence if many of the test rows compare pairs that the training rows compare too, or else nothing."""

    def codes(answers: Comparisons) -> np.ndarray:
        return Questions((Block.of_choices(TWO_WAY, answers.quadruplets),), answers.weights).codes()

    asked = sum(test.weights @ pd.Index(codes(test)).isin(codes(train)) for train, test in splits)
    share = asked / (sum(test.weights.sum() for _, test in splits) or 1.0)
    if share < _WORTH_SAYING:
        return ""
    return (
        f"Of the tested answers, {share:.0%} are to questions that training asked too, so the accuracy on new "
        "questions may be far lower, or at chance."
    )


def effective_size(questions: Questions) -> int:
    """About how many independent answers a test on these is worth. Repeats add little once a question has a few."""
    codes = np.sort(questions.codes(most=_EVEN_BY_CHANCE))
    return min(questions.n_asked, 4 * (1 + int(np.count_nonzero(codes[1:] != codes[:-1]))))


def deal_units(units: np.ndarray, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """A fold for each entry, at random and in equal shares, keeping the entries of a unit together."""
    fold = np.resize(
        np.arange(n_folds, dtype=np.min_scalar_type(-n_folds)), units.max(initial=-1) + 1
    )
    rng.shuffle(fold)
    return fold[units]


def error_factor(n_tested: int, n_folds: int) -> float:
    """By how much a standard error over several folds must grow, as if their answers were independent until then.

    An answer of one fold helps to predict another's, and that one helps to predict it. So the same luck counts twice,
    which can double the variance when every fold is tested.
    """
    return float(np.sqrt(1 + (n_tested - 1) / (n_folds - 1)))


def resample(questions: Questions, by: str, rng: np.random.Generator) -> np.ndarray:
    """Counts for a bootstrap replicate, which draws raters, acts of judging or single answers with replacement."""
    unit = (
        number_labels(questions.raters) if by == "rater" and questions.raters is not None else None
    )
    unit = questions.acts if by == "trial" else unit
    if unit is None and questions.are_counts:
        return rng.multinomial(questions.n_asked, questions.counts / questions.n_asked).astype(
            float
        )
    unit = np.arange(len(questions)) if unit is None else unit
    size = unit.max() + 1
    return questions.counts * np.bincount(rng.integers(size, size=size), minlength=size)[unit]


def tallied(questions: Questions) -> Questions:
    """Equal answers as one question with a count, in a fixed order, and with no raters.

    So counted, expanded and shuffled forms of a study are dealt alike, and give the same fit. Ratings, which belong to
    their rater, and trials of several questions stay as they are.
    """
    if not questions.separable.all() or any(block.kind == RATING for block in questions.blocks):
        return questions
    questions, blocks, counts = questions.regrouped(), [], []
    for block, span in questions.spans():
        shown = _in_fixed_order(block)
        number = _numbered(block, shown)
        example = np.empty(number.max() + 1, dtype=int)
        example[number] = np.arange(len(number))
        blocks.append(replace(block, shown=shown)[example])
        counts.append(np.bincount(number, questions.counts[span]))
    return as_separate(Questions(tuple(blocks), np.concatenate(counts)))


def as_separate(questions: Questions) -> Questions:
    """With no raters, and each question a trial of its own, so that none are inferred."""
    return Questions(questions.blocks, questions.counts, trials=np.arange(len(questions)))


def number_questions(questions: Questions) -> np.ndarray:
    """The same number for questions that show the same items in the same roles, whatever the answer."""
    return number_labels(questions.codes())


def number_answers(questions: Questions) -> np.ndarray:
    """The same number for the same answer to the same question."""
    numbers = [_numbered(block, _in_fixed_order(block)) for block in questions.blocks]
    starts = np.cumsum([0, *(each.max(initial=-1) + 1 for each in numbers)])
    return np.concatenate([start + each for start, each in zip(starts, numbers)])


def number_comparisons(answers: Comparisons) -> tuple[np.ndarray, np.ndarray]:
    """Number the rows by the two pairs that they compare. Also say whether each gives the first of the two answers."""
    pairs, ends = number_pairs(answers.quadruplets, len(answers.items))
    key = ends.min(axis=1).astype(np.int64) * len(pairs) + ends.max(axis=1)
    return np.unique(key, return_inverse=True)[1], ends[:, 0] < ends[:, 1]


def undisputed(answers: Comparisons) -> np.ndarray:
    """A mask of the rows that no other row reverses."""
    comparison, forward = number_comparisons(answers)
    votes = np.bincount(2 * comparison + forward, answers.weights, 2 * comparison.max() + 2)
    return votes[2 * comparison + ~forward] == 0


def split_by_item(answers: Comparisons, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows to train on, which name no held-out item, and rows to test, in which only the anchor is held out.

    The anchor is the item that both pairs share. A row without one is tested if just one of its items is held out.
    """
    i, j, k, l = answers.quadruplets.T
    count = held[answers.quadruplets].sum(axis=1)
    has_anchor, anchor = (
        (i == k) | (i == l) | (j == k) | (j == l),
        np.where((i == k) | (i == l), i, j),
    )
    return count == 0, np.where(has_anchor, held[anchor] & (count == 2), count == 1)


def rows_alone(answers: Comparisons) -> Comparisons:
    """What is left of a question is not that question, so each row is tested as a two-way choice."""
    return replace(answers, trials=None)


def _whole_questions(rows: Questions, trial: np.ndarray) -> np.ndarray:
    """Number the rows by the items that their trial shows, so that all the answers to one question stay together."""
    shown = np.vstack([block.shown for block in rows.blocks])
    seen = pd.unique(((trial.astype(np.int64)[:, None] << 32) + shown).ravel())
    bits = np.random.PCG64(0).random_raw(shown.max() + 1)
    codes = np.zeros(trial.max() + 1, dtype=np.uint64)
    np.add.at(codes, seen >> 32, bits[seen & 0xFFFFFFFF])
    return number_labels(codes)[trial]


def _linked(question: np.ndarray, trial: np.ndarray) -> np.ndarray:
    """Number the groups of answers that a chain of shared questions and trials joins."""
    size = len(question)
    links = sparse.coo_array(
        (np.ones(size, dtype=bool), (question, size + trial)), shape=(2 * size, 2 * size)
    )
    return number_labels(connected_components(links, directed=False)[1][question])


def _needs_repeats(questions: Questions, n_distinct: int, has_no_other_way: bool) -> bool:
    """Whether the design asks every possible question, and is MLDS's or cannot be tested on whole questions."""
    block = questions.blocks[0]
    n_items = len(pd.unique(np.concatenate([each.shown.ravel() for each in questions.blocks])))
    n_shown = len(set(block.shown[0].tolist()))
    n_sets = math.comb(n_items, n_shown)
    if n_distinct < n_sets:
        return False
    if all(
        each.kind == TWO_WAY and are_apart(each.shown.reshape(-1, 2, 2)).all()
        for each in questions.blocks
    ):
        return True
    n_roles = {TWO_WAY: 3, ODD_ONE_OUT: 1, MOST_CENTRAL: 1, RATING: 1}.get(block.kind, n_shown)
    return has_no_other_way and n_distinct >= n_sets * n_roles


def _numbered(block: Block, shown: np.ndarray) -> np.ndarray:
    """The same number for equal rows, in their sorted order."""
    key, size = np.zeros(len(shown), dtype=np.int64), 1
    for column in (np.hstack([shown, block.ranks]) if block.kind in (GRID, RANKING) else shown).T:
        base = int(column.max(initial=0)) + 1
        if size * base >= 2**63:
            key, size = np.unique(key, return_inverse=True)[1], len(key)
        key, size = key * base + column, size * base
    return np.unique(key, return_inverse=True)[1]


def _in_fixed_order(block: Block) -> np.ndarray:
    """The items shown, sorted wherever their order means nothing."""
    shown = block.shown
    if block.kind == TWO_WAY:
        first, second = shown[:, ::2], shown[:, 1::2]
        return np.stack([np.minimum(first, second), np.maximum(first, second)], axis=2).reshape(
            -1, 4
        )
    if block.kind == ODD_ONE_OUT:
        return np.column_stack([np.sort(shown[:, :2]), shown[:, 2]])
    if block.kind == MOST_CENTRAL:
        return np.column_stack([shown[:, 0], np.sort(shown[:, 1:])])
    order = np.lexsort([shown[:, 1:], block.ranks])
    return np.column_stack([shown[:, 0], np.take_along_axis(shown[:, 1:], order, axis=1)])
