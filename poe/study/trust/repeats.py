"""Find the questions that were asked more than once, and judge whether they can speak for the study."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from poe.answers import splitting
from poe.answers.comparisons import Comparisons
from poe.answers.flattening import is_flat
from poe.answers.purposes import CHOSEN, has_chosen, without
from poe.answers.questions import RATING, TWO_WAY, number_labels
from poe.compute import geometry
from poe.direct.estimator import OrdinalEmbedding
from poe.fitting.accessors import recipe_of
from poe.fitting.held_out import held_out_squares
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
_HARMLESS = 0.01  # A bias in the ceiling.


class Ceilings(NamedTuple):
    """``note`` says why there is none, or what to keep in mind. It may be empty."""

    by_row: NoiseCeiling | None
    by_kind: dict[str, NoiseCeiling]
    note: str


def find_ceilings(
    answers: Comparisons,
    model: OrdinalEmbedding | None = None,
    n_jobs: int | None = None,
    seed: int = 0,
) -> Ceilings:
    """With a model of the answers, there are none unless the repeated questions are as hard as the others."""
    if len(answers) and not answers.questions.are_counts:
        return Ceilings(None, {}, "The weights are not counts, so repeats cannot be told.")
    if has_chosen(
        answers
    ):  # Its other questions were drawn at random, and the model's own figures are on all of them.
        return find_ceilings(without(answers, CHOSEN))
    rows = _first_ratings(answers) if answers.has_ratings else answers
    comparison, votes = _votes_by_comparison(rows) if len(rows) else (np.empty(0, dtype=int), None)
    if votes is None or not votes.are_enough:
        n_repeated, noun = 0 if votes is None else len(votes.counts), _noun(answers)
        note = f"There are too few repeats: {counted(n_repeated, noun)} came more than once. "
        note += (
            f"It takes {FEWEST_REPEATS} repeats, spread over at least {FEWEST_QUESTIONS} {noun}s."
        )
        return Ceilings(None, {}, note)
    by_row = ceiling_of(votes)
    if model is not None and (
        doubt := _unfairness(rows, comparison >= 0, by_row, model, n_jobs, seed)
    ):
        return Ceilings(None, {}, doubt)
    by_kind = {TWO_WAY: by_row} if is_flat(answers.questions) else _by_kind(answers)
    if (
        model is not None
        and model.has_structure_
        and model.n_components_ in model.validation_.index
    ):
        held_out = model.validation_.loc[model.n_components_]
        by_row = by_row.given_reached(held_out.accuracy, held_out.standard_error)
        if len({block.kind for block in answers.questions.blocks}) == 1:
            reached = held_out.question_accuracy, held_out.question_standard_error
            by_kind = {kind: ceiling.given_reached(*reached) for kind, ceiling in by_kind.items()}
    return Ceilings(by_row, by_kind, _within_raters(rows, comparison))


def _noun(answers: Comparisons) -> str:
    return (
        "question"
        if all(block.kind == TWO_WAY for block in answers.questions.blocks)
        else "comparison"
    )


def _votes_by_comparison(answers: Comparisons) -> tuple[np.ndarray, Votes]:
    """Each row's place among the votes, or -1 if its comparison was made once."""
    comparison, forward = splitting.number_comparisons(answers)
    counts = np.bincount(
        2 * comparison + forward, answers.weights, 2 * comparison.max() + 2
    ).reshape(-1, 2)
    repeated = counts.sum(axis=1) > 1
    units = np.tile(np.arange(repeated.sum()), (2, 1))
    if repeated.any() and not is_flat(
        answers.questions
    ):  # Comparisons from one question or rating go together.
        example = np.empty(len(counts), dtype=int)
        example[comparison] = np.arange(len(comparison))
        units = splitting.number_questions(answers.questions)[
            np.array(answers.question_of_rows())[:, example[repeated]]
        ]
    place = np.where(repeated, np.cumsum(repeated) - 1, -1)
    return place[comparison], Votes(counts[repeated], np.full(repeated.sum(), 2), units)


def _by_kind(answers: Comparisons) -> dict[str, NoiseCeiling]:
    """For whole questions. Ties are left out, as they are of an accuracy."""
    questions, found = answers.questions.regrouped(), {}
    kinds = questions.for_each(
        [None if block.undecided else block.kind for block in questions.blocks]
    )
    for kind in dict.fromkeys(kind for kind in kinds if kind not in (None, RATING)):
        own = questions.where(kinds == kind)
        n_outcomes = np.round(
            1 / np.concatenate([chances_of_guessing(block) for block in own.blocks])
        )
        table = pd.DataFrame(
            {"question": splitting.number_questions(own), "answer": splitting.number_answers(own)}
        )
        table = table.assign(count=own.counts, n_outcomes=n_outcomes)[n_outcomes <= MOST_OUTCOMES]
        table = table[table.groupby("question")["count"].transform("sum") > 1]
        if table.empty:
            continue
        table = table.groupby(["question", "answer"], as_index=False).agg(
            {"count": "sum", "n_outcomes": "first"}
        )
        question, sizes = (
            number_labels(table["question"].to_numpy()),
            table.groupby("question")["n_outcomes"].first(),
        )
        counts = np.zeros((len(sizes), int(sizes.max())))
        counts[question, table.groupby("question").cumcount()] = table["count"]
        if (
            votes := Votes(counts, sizes.to_numpy(int), np.tile(np.arange(len(sizes)), (2, 1)))
        ).are_enough:
            found[kind] = ceiling_of(votes)
    return found


def _unfairness(
    answers: Comparisons,
    is_repeated: np.ndarray,
    ceiling: NoiseCeiling,
    model: OrdinalEmbedding,
    n_jobs: int | None,
    seed: int,
) -> str:
    """A sentence if maps predict the repeated rows better or worse than the others, having seen neither."""
    share, noun = float(np.average(is_repeated, weights=answers.weights)), _noun(answers)
    start = f"The {counted(ceiling.n_questions, f'repeated {noun}')} are not a fair sample: "
    if share < 1 - 10 * _HARMLESS and not answers.has_ratings:
        question = splitting.number_questions(answers.questions)
        fold = splitting.deal_units(question, _FOLDS, np.random.default_rng(seed))
        closer, farther = held_out_squares(recipe_of(model), answers, fold, seed, n_jobs)
        correct = geometry.correct(farther - closer)
        weights = answers.weights
        units = question[answers.question_of_rows()[0]]
        (repeated, error), (others, other_error) = (
            Sampling(weights[part], [(units[part], weights[part])], 0).mean(correct[part])
            for part in (is_repeated, ~is_repeated)
        )
        if abs(repeated - others) > max(
            _CLEAR * np.hypot(error, other_error), _HARMLESS / (1 - share)
        ):
            return f"{start}a map that has not seen them predicts {repeated:.1%} of them, and {others:.1%} of the others."
    if model.n_components_ in model.validation_.index:
        accuracy, error = model.validation_.loc[model.n_components_, ["accuracy", "standard_error"]]
        if accuracy - _CLEAR * error > ceiling.high:
            return f"{start}they allow {ceiling.high:.1%} at most, and the map predicts {accuracy:.1%} of all answers."
    return ""


def _within_raters(answers: Comparisons, comparison: np.ndarray) -> str:
    """People agree with themselves more than with each other."""
    if answers.raters is None or (rater := number_labels(answers.raters)).max() == 0:
        return ""
    repeated = comparison >= 0
    n_comparisons, n_answers = comparison.max() + 1, answers.weights[repeated].sum()
    n_voters = len(
        pd.unique(comparison[repeated].astype(np.int64) * (rater.max() + 1) + rater[repeated])
    )
    if n_voters - n_comparisons >= (n_answers - n_comparisons) / 2:
        return ""
    return "Most repeats are by the same rater, so one map for all the raters may have a lower ceiling."


def _first_ratings(answers: Comparisons) -> Comparisons:
    """The rows from each rater's first rating of each pair. Rows that share a rating are not independent repeats."""
    questions = answers.questions
    pairs = pd.DataFrame(np.sort(questions.blocks[0].shown, axis=1)).assign(rater=questions.raters)
    return answers[
        (~pairs.duplicated().to_numpy())[np.array(answers.question_of_rows())].all(axis=0)
    ]
