"""How well a map predicts some answers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from poe.answers.comparisons import Comparisons
from poe.fitting.map import NO_CALIBRATION, Map
from poe.fitting.scoring import Sampling, Scorer
from poe.support.checks import counted


@dataclass(frozen=True)
class Evaluation:
    """The result of ``model.evaluate(answers)``. Printing it gives the figures in words.

    Attributes
    ----------
    accuracy : float
        The share of whole questions that the model answers as they were answered: the same odd one,
        the same chosen set, the same ranking. A rating scores the share of its rater's other
        ratings that are on the right side of it.
    chance : float
        The accuracy of guessing: a half for a triplet, a third for an odd-one-out, 1 / 24 for a
        ranking of four.
    standard_error : float
        Of ``accuracy``, for these raters. Answers from one trial, or to one question, are not taken
        to be independent.
    n_questions : int
        How many were scored. A tie, such as "cannot tell", is not.
    row_accuracy : float
        The share of rows that hold, which is ``model.score(answers)``. Guessing gets a half.
    log_loss : float or None
        The mean, over questions, of minus the natural log of the answer's probability. None if the
        model was saved without a calibration.

    Examples
    --------
    >>> import poe
    >>> answers = poe.Comparisons.from_odd_one_out([("cat", "dog", "car"), ("car", "bus", "cat")])
    >>> result = poe.POE().fit(answers).evaluate(answers)
    >>> result.accuracy, round(result.chance, 3), result.n_questions
    (1.0, 0.333, 2)
    """

    accuracy: float
    chance: float
    standard_error: float
    n_questions: int
    row_accuracy: float
    log_loss: float | None

    def __str__(self) -> str:
        if self.log_loss is None:
            on_log_loss = f"There is no log loss. {NO_CALIBRATION}"
        else:
            on_log_loss = f"Log loss {self.log_loss:.4f}."
        return (
            f"Accuracy {self.accuracy:.4f} on {counted(self.n_questions, 'question')} "
            f"(standard error {self.standard_error:.4f}), where guessing gets {self.chance:.4g}. "
            f"By row: {self.row_accuracy:.4f}. {on_log_loss}"
        )


def evaluate(fitted: Map, answers: Comparisons) -> Evaluation:
    require_answers(answers)
    aligned = fitted.over(answers)
    scorer = Scorer(answers.questions)
    sampling = Sampling.of([scorer.questions])
    accuracy = sampling.mean(scorer.correct(aligned.points, aligned.observer))
    log_losses = aligned.log_losses(scorer)
    return Evaluation(
        accuracy=accuracy.mean,
        chance=float(np.average(scorer.chances, weights=sampling.counts)),
        standard_error=accuracy.error,
        n_questions=scorer.questions.n_asked,
        row_accuracy=aligned.row_accuracy(answers),
        log_loss=None if log_losses is None else sampling.mean(log_losses).mean,
    )


def contradicted(fitted: Map, answers: Comparisons, count: int) -> pd.DataFrame:
    """The rows that the map contradicts most, by name."""
    aligned = fitted.over(answers)
    closer, farther = np.sqrt(aligned.squares(answers))
    excess = closer - farther
    wrong = np.flatnonzero((aligned.separations(answers) < 0) & (answers.weights > 0))
    worst = wrong[np.argsort(-excess[wrong], kind="stable")[:count]]
    return answers[worst].to_frame().drop(columns="margin").assign(excess=excess[worst])


def require_answers(answers: Comparisons) -> None:
    if not answers.weights.any():
        raise ValueError(
            "There are no comparisons to work with: every row was left out or has a weight of 0."
        )
