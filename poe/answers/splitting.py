"""The one splitter.

A map is for questions that nobody has asked, so all the answers to one question stay together.
"""

import math
from collections.abc import Sequence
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
# Past this many questions, folds that are drawn one by one are as good as equal, and quicker.
_EVEN_BY_CHANCE = 2_000_000
_GIANT = 0.2  # The share of the answers past which a group is too large for one fold of five.
# The share of test answers to questions that training asked. Chance alone gives a few.
_WORTH_SAYING = 0.05
# How many different questions show one set of items. In the other kinds, any can be the anchor.
_QUESTIONS_PER_SET = {TWO_WAY: 3, ODD_ONE_OUT: 1, MOST_CENTRAL: 1, RATING: 1}

# The ways to hold answers out, and how each is described.
PROTOCOLS = {
    "question": "whole trials are held out, and all the answers to one question stay together",
    "inferred": (
        "no trials are given, so rows that seem to come from one answer are held out together"
    ),
    "new question": (
        "whole trials are held out, and only the questions that training never asked are scored"
    ),
    "split trial": (
        "whole questions are held out, which splits the trials, "
        "as those share nearly all their questions"
    ),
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
        """What to train on and what to test, of its own questions or of the answers whose questions
        they are.
        """
        # Masks take far less memory than counts.
        if isinstance(study, Questions) and self.shares is None:
            return study.where(self.fold != number), study.where(self.scored(number))
        held = self.counts_in([number])
        train = study.with_counts(self.questions.counts - held)
        test = study.with_counts(held * self.scored(number))
        return train, test


def deal(
    questions: Questions, n_folds: int, rng: np.random.Generator, *, divide_counts: bool = True
) -> Deal:
    """Deal the questions at random.

    Only a design that holds out repeats has any counts to divide.
    """
    if _is_large(questions):
        return Deal(questions, "question", _deal_by_hashing(questions, n_folds, rng))
    protocol, units = _units_of(questions)
    fold = deal_units(units, n_folds, rng)
    if protocol != "repeat" or not divide_counts:
        return Deal(questions, protocol, fold)
    shared = questions.separable & (questions.counts > 1)
    fold[shared] = -1
    # Each answer falls on its own. Equal shares would make a fold's votes mirror those that it is
    # tested against.
    even = np.full(n_folds, 1 / n_folds)
    shares = rng.multinomial(questions.counts[shared].astype(np.int64), even)
    return Deal(questions, protocol, fold, shares)


def _is_large(questions: Questions) -> bool:
    return len(questions) > _EVEN_BY_CHANCE and questions.acts is None


def _deal_by_hashing(questions: Questions, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """A fold for each question, from a random hash of its code."""
    multiplier = rng.integers(2**63, dtype=np.uint64) | np.uint64(1)

    def fold_of(codes: np.ndarray) -> np.ndarray:
        hashes = (codes * multiplier) >> np.uint64(32)
        hashes %= np.uint64(n_folds)
        return hashes.astype(np.min_scalar_type(-n_folds))

    return mapped(fold_of, questions.codes())


def deal_raters(questions: Questions, n_folds: int, rng: np.random.Generator) -> Deal:
    rater = number_labels(np.asarray(questions.raters))
    return Deal(questions, "rater", deal_units(rater, n_folds, rng))


def units_with_groups(
    answers: Comparisons, groups: np.ndarray, by: str, n_folds: int
) -> np.ndarray:
    """For each row, the number of what must stay in one fold with it. ``groups`` numbers the rows.

    Groups that share an answer or a given trial are joined, as are those that share a rater if the
    folds are by rater. So are those that were asked one question, unless that overfills a fold.
    """
    if by == "row":
        return groups
    questions = answers.questions
    question_of_rows = np.concatenate(answers.question_of_rows())

    def joined(units: np.ndarray, by_question: np.ndarray) -> np.ndarray:
        return _linked(np.tile(units, 2), number_labels(by_question[question_of_rows]))[
            : len(units)
        ]

    units = joined(groups, np.arange(len(questions)))
    if by == "rater":
        return joined(units, np.asarray(questions.raters))
    if questions.trials is not None and questions.acts is not None:
        units = joined(units, questions.acts)
    _, usual_units = _units_of(questions)
    wider = joined(units, usual_units)
    most_rows = max(len(units) / n_folds, np.bincount(units, minlength=1).max())
    is_too_wide = np.bincount(wider, minlength=1).max() > most_rows
    return units if is_too_wide or len(np.unique(wider)) < n_folds else wider


def deal_items(answers: Comparisons, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """A fold for each item that a row names, and -1 for the others."""
    named = np.flatnonzero(are_named(answers.quadruplets, len(answers.items)))
    fold = np.full(len(answers.items), -1)
    fold[named] = deal_units(np.arange(len(named)), n_folds, rng)
    return fold


def _units_of(questions: Questions) -> tuple[str, np.ndarray]:
    """The protocol that suits a design, and for each question the number of what must stay in one
    fold with it.
    """
    question = number_questions(questions)
    acts = questions.acts
    if acts is not None and questions.has_inferred_trials:
        return "inferred", _whole_questions(questions, acts)
    n_distinct = int(question.max(initial=-1)) + 1
    trial = np.arange(len(questions)) if acts is None else acts
    if n_distinct == questions.n_asked:
        return "question", trial
    groups = question if acts is None else _linked(question, acts)
    is_chained = acts is not None and np.bincount(groups).max() > _GIANT * len(groups)
    has_no_other_way = is_chained or n_distinct < FEWEST_QUESTIONS
    if _needs_repeats(questions, n_distinct, has_no_other_way):
        return "repeat", trial
    if not is_chained:
        return "question", groups
    in_one_trial = pd.Series(trial).groupby(question).nunique() == 1
    if in_one_trial.sum() >= FEWEST_QUESTIONS:
        return "new question", trial
    return "split trial", question


def protocol_of(questions: Questions) -> str:
    """How :func:`deal` holds these questions out."""
    if _is_large(questions):
        return "question"
    protocol, _ = _units_of(questions)
    return protocol


def describe_overlap(splits: Sequence[tuple[Comparisons, Comparisons]]) -> str:
    """A sentence if many of the test rows compare pairs that the training rows compare too, or else
    nothing.
    """

    def codes(answers: Comparisons) -> np.ndarray:
        return Questions((Block.of_choices(TWO_WAY, answers.quadruplets),), answers.weights).codes()

    n_asked_before = 0.0
    n_tested = 0.0
    for train, test in splits:
        n_asked_before += test.weights @ pd.Index(codes(test)).isin(codes(train))
        n_tested += test.weights.sum()
    share = n_asked_before / (n_tested or 1.0)
    if share < _WORTH_SAYING:
        return ""
    return (
        f"Of the tested answers, {share:.0%} are to questions that training asked too, so the "
        "accuracy on new questions may be far lower, or at chance."
    )


def effective_size(questions: Questions) -> int:
    """About how many independent answers a test on these is worth.

    Repeats add little once a question has a few.
    """
    codes = np.sort(questions.codes(most=_EVEN_BY_CHANCE))
    n_distinct = 1 + int(np.count_nonzero(codes[1:] != codes[:-1]))
    return min(questions.n_asked, 4 * n_distinct)


def deal_units(units: np.ndarray, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """A fold for each entry, at random and in equal shares. A unit's entries stay together."""
    n_units = units.max(initial=-1) + 1
    fold = np.resize(np.arange(n_folds, dtype=np.min_scalar_type(-n_folds)), n_units)
    rng.shuffle(fold)
    return fold[units]


def error_factor(n_tested: int, n_folds: int) -> float:
    """By how much a standard error over several folds must grow, as if their answers were
    independent until then.

    An answer of one fold helps to predict another's, and that one helps to predict it. So the same
    luck counts twice, which can double the variance when every fold is tested.
    """
    return float(np.sqrt(1 + (n_tested - 1) / (n_folds - 1)))


def resample(questions: Questions, by: str, rng: np.random.Generator) -> np.ndarray:
    """Counts for a bootstrap replicate, which draws raters, acts of judging or single answers with
    replacement.
    """
    if by == "rater" and questions.raters is not None:
        unit = number_labels(questions.raters)
    elif by == "trial" and questions.acts is not None:
        unit = questions.acts
    elif questions.are_counts:
        shares = questions.counts / questions.n_asked
        return rng.multinomial(questions.n_asked, shares).astype(float)
    else:
        unit = np.arange(len(questions))
    n_units = unit.max() + 1
    times_drawn = np.bincount(rng.integers(n_units, size=n_units), minlength=n_units)
    return questions.counts * times_drawn[unit]


def tallied(questions: Questions) -> Questions:
    """Equal answers as one question with a count, in a fixed order, and with no raters.

    So counted, expanded and shuffled forms of a study are dealt alike, and give the same fit.
    Ratings, which belong to their rater, and trials of several questions stay as they are.
    """
    if not questions.separable.all() or any(block.kind == RATING for block in questions.blocks):
        return questions
    questions = questions.regrouped()
    blocks = []
    counts = []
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
    """The same number for questions that show the same items in the same roles, whatever the
    answer.
    """
    return number_labels(questions.codes())


def number_answers(questions: Questions) -> np.ndarray:
    """The same number for the same answer to the same question."""
    numbers = []
    start = 0
    for block in questions.blocks:
        in_block = _numbered(block, _in_fixed_order(block))
        numbers.append(start + in_block)
        start += in_block.max(initial=-1) + 1
    return np.concatenate(numbers)


def number_comparisons(answers: Comparisons) -> tuple[np.ndarray, np.ndarray]:
    """Number the rows by the two pairs that they compare.

    Also say whether each gives the first of the two answers.
    """
    pairs, ends = number_pairs(answers.quadruplets, len(answers.items))
    key = ends.min(axis=1).astype(np.int64) * len(pairs) + ends.max(axis=1)
    return _ranks(key), ends[:, 0] < ends[:, 1]


def undisputed(answers: Comparisons) -> np.ndarray:
    """A mask of the rows that no other row reverses."""
    comparison, forward = number_comparisons(answers)
    votes = np.bincount(2 * comparison + forward, answers.weights, 2 * comparison.max() + 2)
    return votes[2 * comparison + ~forward] == 0


def split_by_item(answers: Comparisons, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows to train on, which name no held-out item, and rows to test, in which only the anchor is
    held out.

    The anchor is the item that both pairs share. A row without one is tested if just one of its
    items is held out.
    """
    i, j, k, l = answers.quadruplets.T
    n_held = held[answers.quadruplets].sum(axis=1)
    is_first_shared = (i == k) | (i == l)
    has_anchor = is_first_shared | (j == k) | (j == l)
    anchor = np.where(is_first_shared, i, j)
    # A row names its anchor twice.
    is_tested = np.where(has_anchor, held[anchor] & (n_held == 2), n_held == 1)
    return n_held == 0, is_tested


def rows_alone(answers: Comparisons) -> Comparisons:
    """What is left of a question is not that question, so each row is tested on its own."""
    return replace(answers, trials=None)


def _whole_questions(rows: Questions, trial: np.ndarray) -> np.ndarray:
    """Number the rows by the items that their trial shows, so that all the answers to one question
    stay together.
    """
    shown = np.vstack([block.shown for block in rows.blocks])
    seen = pd.unique(((trial.astype(np.int64)[:, None] << 32) + shown).ravel())
    bits = np.random.PCG64(0).random_raw(shown.max() + 1)
    codes = np.zeros(trial.max() + 1, dtype=np.uint64)
    np.add.at(codes, seen >> 32, bits[seen & 0xFFFFFFFF])
    return number_labels(codes)[trial]


def _linked(question: np.ndarray, trial: np.ndarray) -> np.ndarray:
    """Number the groups of answers that a chain of shared questions and trials joins."""
    size = len(question)
    ones = np.ones(size, dtype=bool)
    links = sparse.coo_array((ones, (question, size + trial)), shape=(2 * size, 2 * size))
    _, component = connected_components(links, directed=False)
    return number_labels(component[question])


def _needs_repeats(questions: Questions, n_distinct: int, has_no_other_way: bool) -> bool:
    """Whether the design asks every possible question, and is MLDS's or cannot be tested on whole
    questions.
    """
    blocks = questions.blocks
    n_items = len(pd.unique(np.concatenate([block.shown.ravel() for block in blocks])))
    n_shown = len(set(blocks[0].shown[0].tolist()))
    n_sets = math.comb(n_items, n_shown)
    if n_distinct < n_sets:
        return False
    if all(map(_is_mlds, blocks)):
        return True
    n_roles = _QUESTIONS_PER_SET.get(blocks[0].kind, n_shown)
    return has_no_other_way and n_distinct >= n_sets * n_roles


def _is_mlds(block: Block) -> bool:
    return block.kind == TWO_WAY and bool(are_apart(block.shown.reshape(-1, 2, 2)).all())


def _numbered(block: Block, shown: np.ndarray) -> np.ndarray:
    """The same number for equal rows, in their sorted order."""
    rows = np.hstack([shown, block.ranks]) if block.kind in (GRID, RANKING) else shown
    # The columns are the digits of a key, which is renumbered whenever it would overflow.
    key = np.zeros(len(rows), dtype=np.int64)
    n_keys = 1
    for column in rows.T:
        base = int(column.max(initial=0)) + 1
        if n_keys * base >= 2**63:
            key = _ranks(key)
            n_keys = len(key)
        key = key * base + column
        n_keys *= base
    return _ranks(key)


def _ranks(keys: np.ndarray) -> np.ndarray:
    """Each key's position among the distinct keys, in order."""
    _, ranks = np.unique(keys, return_inverse=True)
    return ranks


def _in_fixed_order(block: Block) -> np.ndarray:
    """The items shown, sorted wherever their order means nothing."""
    shown = block.shown
    if block.kind == TWO_WAY:
        first = shown[:, ::2]
        second = shown[:, 1::2]
        pairs = np.stack([np.minimum(first, second), np.maximum(first, second)], axis=2)
        return pairs.reshape(-1, 4)
    if block.kind == ODD_ONE_OUT:
        return np.column_stack([np.sort(shown[:, :2]), shown[:, 2]])
    if block.kind == MOST_CENTRAL:
        return np.column_stack([shown[:, 0], np.sort(shown[:, 1:])])
    order = np.lexsort([shown[:, 1:], block.ranks])
    return np.column_stack([shown[:, 0], np.take_along_axis(shown[:, 1:], order, axis=1)])
