"""The best accuracy that any model could reach, judged from repeated questions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from poe.answers import splitting
from poe.answers.comparisons import Comparisons

_FEWEST_REPEATED = 20


@dataclass(frozen=True)
class NoiseCeiling:
    """How often a model that knew every question's likelier answer would be right.

    Attributes
    ----------
    estimate : float
    low, high : float
        What the agreement alone allows, whatever the mix of plain and close questions.
    agreement : float
        How often two answers to one question agree. No answer is compared with itself.
    n_questions : int
        How many questions were asked more than once.
    """

    estimate: float
    low: float
    high: float
    agreement: float
    n_questions: int


def noise_ceiling(answers: Comparisons) -> NoiseCeiling | None:
    """None if too few questions were repeated, or if the weights are not counts.

    A question whose likelier answer has chance p gives two agreeing answers with chance A = p^2 + (1 - p)^2. So the
    mean of p lies between the mean of A and (1 + sqrt(2 A - 1)) / 2. Where it lies depends on how p varies among the
    questions, which is fitted to the vote counts: p = sigmoid(|z|), with z from a mixture of centred normals.
    """
    if np.any(answers.weights != np.round(answers.weights)):
        return None
    if answers.has_ratings and not len(answers := _first_ratings(answers)):
        return None
    question, forward = splitting.number_comparisons(answers)
    votes = np.bincount(2 * question + forward, answers.weights, 2 * question.max() + 2).reshape(-1, 2)
    votes = np.sort(votes[votes.sum(axis=1) > 1])
    if len(votes) < _FEWEST_REPEATED:
        return None
    asked = votes.sum(axis=1)
    agreement = float(np.mean(np.sum(votes * (votes - 1), axis=1) / (asked * (asked - 1))))
    low, high = max(agreement, 0.5), (1 + np.sqrt(max(2 * agreement - 1, 0))) / 2

    patterns, counts = np.unique(votes, axis=0, return_counts=True)
    # Each column is one family of questions: quantiles of |z| for one spread, or one p for all, as when raters lapse.
    quantiles = stats.halfnorm.ppf((np.arange(60) + 0.5) / 60)
    spreads = np.outer(quantiles, np.geomspace(0.1, 40, 60))
    families = [spreads, np.broadcast_to(np.linspace(0, 6, 120), (60, 120))] if np.mean(asked > 3) > 0.2 else [spreads]
    chances = stats.logistic.cdf(np.hstack(families))
    few, many = patterns.T[:, :, None, None]
    likelihood = (
        np.array(
            [
                (stats.binom.pmf(a, a + b, chances) + stats.binom.pmf(b, a + b, chances)).mean(axis=0)
                for a, b in zip(few, many)
            ]
        )
        + 1e-300
    )
    mixture = np.full(chances.shape[1], 1e-4)
    mixture[np.argmax(counts @ np.log(likelihood))] = (
        1  # Start from the best single family; mix only as the votes demand.
    )
    for _ in range(200):
        mixture *= (counts / (likelihood @ mixture)) @ likelihood / counts.sum()
    estimate = float(np.clip(chances.mean(axis=0) @ mixture, low, high))
    return NoiseCeiling(estimate, low, float(high), agreement, len(votes))


def _first_ratings(answers: Comparisons) -> Comparisons:
    """The rows from each rater's first rating of each pair. Rows that share a rating are not independent repeats."""
    questions = answers.questions
    pairs = pd.DataFrame(np.sort(questions.blocks[0].shown, axis=1)).assign(rater=questions.raters)
    return answers[(~pairs.duplicated().to_numpy())[np.array(answers.question_of_rows())].all(axis=0)]
