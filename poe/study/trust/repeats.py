"""Find the questions that were asked more than once, and judge whether they speak for the study."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from poe.answers import splitting
from poe.answers.comparisons import Comparisons
from poe.answers.flattening import is_flat
from poe.answers.purposes import CHOSEN, has_chosen, without
from poe.answers.questions import RATING, TWO_WAY, Questions, number_labels
from poe.compute import geometry
from poe.fitting.estimator import Estimator, fit_of
from poe.fitting.fit import Fit
from poe.fitting.held_out import Summary, held_out_squares
from poe.fitting.scoring import Sampling, chances_of_guessing
from poe.study.trust.ceiling import (
    FEWEST_QUESTIONS,
    FEWEST_REPEATS,
    MOST_OUTCOMES,
    NoiseCeiling,
    Votes,
    ceiling_of,
)
from poe.support.checks import counted

_FOLDS = 3
_CLEAR = 2.6  # Standard errors, which chance passes one time in a hundred.
_HARMLESS_BIAS = 0.01  # In the ceiling.


class Ceilings(NamedTuple):
    """``note`` says why there is none, or what to keep in mind. It may be empty."""

    by_row: NoiseCeiling | None
    by_kind: dict[str, NoiseCeiling]
    note: str

    @classmethod
    def unknown(cls, reason: str) -> Self:
        return cls(None, {}, reason)


class _Repeats(NamedTuple):
    """``position`` is each row's among the votes, or -1 if its comparison was made only once."""

    votes: Votes
    position: np.ndarray

    @property
    def is_repeated(self) -> np.ndarray:
        return self.position >= 0


def find_ceilings(
    answers: Comparisons,
    model: Estimator | Fit | None = None,
    n_jobs: int | None = None,
    seed: int = 0,
) -> Ceilings:
    """The noise ceilings by row, and for each kind of question.

    Given a direct fit to the answers, there are none unless the repeated questions are as hard as
    the others.
    """
    fit = None if model is None else fit_of(model)
    if len(answers) and not answers.questions.are_counts:
        return Ceilings.unknown("The weights are not counts, so repeats cannot be told.")
    if has_chosen(answers):
        # The other questions were drawn at random, and the fit's own figures are on all of them.
        return find_ceilings(without(answers, CHOSEN))

    rows = _first_ratings(answers) if answers.has_ratings else answers
    if not len(rows):
        return Ceilings.unknown(_on_too_few(0, answers))
    repeats = _repeated_comparisons(rows)
    if not repeats.votes.are_enough:
        return Ceilings.unknown(_on_too_few(len(repeats.votes.counts), answers))
    by_row = ceiling_of(repeats.votes)

    if fit is not None:
        doubt = _on_difficulty(rows, repeats, fit, n_jobs, seed) or _on_excess(by_row, fit)
        if doubt:
            repeated = counted(by_row.n_questions, f"repeated {_noun(rows)}")
            return Ceilings.unknown(f"The {repeated} are not a fair sample: {doubt}")

    by_kind = {TWO_WAY: by_row} if is_flat(answers.questions) else _by_kind(answers)
    held_out = _search_figures(fit) if fit is not None and fit.has_structure else None
    if held_out:
        by_row = by_row.given_reached(held_out.accuracy, held_out.standard_error)
        if len({block.kind for block in answers.questions.blocks}) == 1:
            accuracy = held_out.question_accuracy
            error = held_out.question_standard_error
            by_kind = {
                kind: ceiling.given_reached(accuracy, error) for kind, ceiling in by_kind.items()
            }
    return Ceilings(by_row, by_kind, _on_same_raters(rows, repeats))


def _search_figures(fit: Fit) -> Summary | None:
    """The held-out figures that its search found for its dimension."""
    return fit.search.summary_at(fit.dimension) if fit.search else None


# Counting the votes.


def _first_ratings(answers: Comparisons) -> Comparisons:
    """The rows from each rater's first rating of each pair.

    Rows that share a rating are not independent repeats.
    """
    questions = answers.questions
    pairs = np.sort(questions.blocks[0].shown, axis=1)
    is_first = ~pd.DataFrame(pairs).assign(rater=questions.raters).duplicated().to_numpy()
    rating, other_rating = answers.question_of_rows()
    return answers[is_first[rating] & is_first[other_rating]]


def _repeated_comparisons(answers: Comparisons) -> _Repeats:
    comparison, is_forward = splitting.number_comparisons(answers)
    n_comparisons = comparison.max() + 1
    counts = np.bincount(2 * comparison + is_forward, answers.weights, 2 * n_comparisons)
    counts = counts.reshape(-1, 2)
    is_repeated = counts.sum(axis=1) > 1
    n_repeated = is_repeated.sum()

    units = _independent_units(n_repeated)
    if n_repeated and not is_flat(answers.questions):
        # Comparisons from one question or rating go together.
        example_row = np.empty(n_comparisons, dtype=int)
        example_row[comparison] = np.arange(len(comparison))
        sources = np.array(answers.question_of_rows())[:, example_row[is_repeated]]
        units = splitting.number_questions(answers.questions)[sources]

    votes = Votes(counts[is_repeated], np.full(n_repeated, 2), units)
    position = np.where(is_repeated, np.cumsum(is_repeated) - 1, -1)
    return _Repeats(votes, position[comparison])


def _by_kind(answers: Comparisons) -> dict[str, NoiseCeiling]:
    """The ceilings for whole questions. Ties are left out, as they are of an accuracy."""
    questions = answers.questions.regrouped()
    block_kinds = [None if block.undecided else block.kind for block in questions.blocks]
    kinds = questions.for_each(block_kinds)
    ceilings = {}
    for kind in dict.fromkeys(kinds):
        if kind in (None, RATING):
            continue
        votes = _repeated_questions(questions.where(kinds == kind))
        if votes and votes.are_enough:
            ceilings[kind] = ceiling_of(votes)
    return ceilings


def _repeated_questions(questions: Questions) -> Votes | None:
    """The votes on questions of one kind, or None if none was repeated."""
    chances = np.concatenate([chances_of_guessing(block) for block in questions.blocks])
    n_outcomes = np.round(1 / chances)
    columns = {
        "question": splitting.number_questions(questions),
        "answer": splitting.number_answers(questions),
        "count": questions.counts,
        "n_outcomes": n_outcomes,
    }
    table = pd.DataFrame(columns)[n_outcomes <= MOST_OUTCOMES]
    table = table[table.groupby("question")["count"].transform("sum") > 1]
    if table.empty:
        return None

    by_answer = table.groupby(["question", "answer"], as_index=False)
    tally = by_answer.agg({"count": "sum", "n_outcomes": "first"})
    by_question = tally.groupby("question")
    sizes = by_question["n_outcomes"].first().to_numpy(int)
    counts = np.zeros((len(sizes), sizes.max()))
    counts[number_labels(tally["question"].to_numpy()), by_question.cumcount()] = tally["count"]
    return Votes(counts, sizes, _independent_units(len(sizes)))


def _independent_units(n_questions: int) -> np.ndarray:
    return np.tile(np.arange(n_questions), (2, 1))


# Reasons for doubt. Each is empty if it does not apply.


def _noun(answers: Comparisons) -> str:
    is_two_way = all(block.kind == TWO_WAY for block in answers.questions.blocks)
    return "question" if is_two_way else "comparison"


def _on_too_few(n_repeated: int, answers: Comparisons) -> str:
    noun = _noun(answers)
    return (
        f"There are too few repeats: {counted(n_repeated, noun)} came more than once. "
        f"It takes {FEWEST_REPEATS} repeats, spread over at least {FEWEST_QUESTIONS} {noun}s."
    )


def _on_difficulty(
    answers: Comparisons, repeats: _Repeats, fit: Fit, n_jobs: int | None, seed: int
) -> str:
    """Maps that have seen neither may predict the repeated rows better or worse than the others."""
    is_repeated = repeats.is_repeated
    repeated_share = float(np.average(is_repeated, weights=answers.weights))
    if repeated_share >= 1 - 10 * _HARMLESS_BIAS or answers.has_ratings:
        return ""

    question = splitting.number_questions(answers.questions)
    fold = splitting.deal_units(question, _FOLDS, np.random.default_rng(seed))
    closer, farther = held_out_squares(fit.recipe(), answers, fold, seed, n_jobs)
    correct = geometry.correct(farther - closer)
    question_of_rows, _ = answers.question_of_rows()
    units = question[question_of_rows]

    def accuracy_and_error(is_counted: np.ndarray) -> tuple[float, float]:
        weights = answers.weights[is_counted]
        return Sampling(weights, [(units[is_counted], weights)], 0).mean(correct[is_counted])

    on_repeated, repeated_error = accuracy_and_error(is_repeated)
    on_others, others_error = accuracy_and_error(~is_repeated)
    clear_gap = _CLEAR * np.hypot(repeated_error, others_error)
    harmless_gap = _HARMLESS_BIAS / (1 - repeated_share)
    if abs(on_repeated - on_others) > max(clear_gap, harmless_gap):
        return (
            f"a map that has not seen them predicts {on_repeated:.1%} of them, and "
            f"{on_others:.1%} of the others."
        )
    return ""


def _on_excess(ceiling: NoiseCeiling, fit: Fit) -> str:
    """The map may predict better than the repeats allow."""
    held_out = _search_figures(fit)
    if held_out and held_out.accuracy - _CLEAR * held_out.standard_error > ceiling.high:
        return (
            f"they allow {ceiling.high:.1%} at most, and the map predicts "
            f"{held_out.accuracy:.1%} of all answers."
        )
    return ""


def _on_same_raters(answers: Comparisons, repeats: _Repeats) -> str:
    """People agree with themselves more than with each other."""
    if answers.raters is None:
        return ""
    rater = number_labels(answers.raters)
    n_raters = rater.max() + 1
    if n_raters == 1:
        return ""
    is_repeated = repeats.is_repeated
    n_comparisons = len(repeats.votes.counts)
    voters = repeats.position[is_repeated].astype(np.int64) * n_raters + rater[is_repeated]
    n_repeats = answers.weights[is_repeated].sum() - n_comparisons
    n_repeats_by_others = len(pd.unique(voters)) - n_comparisons
    if n_repeats_by_others >= n_repeats / 2:
        return ""
    return (
        "Most repeats are by the same rater, so one map for all the raters may have a lower "
        "ceiling."
    )
