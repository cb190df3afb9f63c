"""What every likelihood has."""

from typing import NamedTuple

import numpy as np

from poe.answers.questions import Block

Lapse = float | np.ndarray  # The share of guesses: one for all the questions, or one for each.


class Terms(NamedTuple):
    """Each question's loss, and the slopes of the sum of count * loss."""

    losses: np.ndarray  # (questions,)
    slopes: np.ndarray  # (pairs, questions), in the scores
    lapse_slope: float
    parameter_slopes: np.ndarray | float = 0.0


class Likelihood:
    """How the scores of a question's pairs become its answer. It knows nothing of coordinates.

    Attributes
    ----------
    curvature : (parameters,)
        A guess at the loss's second derivative in each of the likelihood's own parameters, if it
        has any.
    """

    curvature = np.empty(0)

    def start(self, scores: np.ndarray) -> np.ndarray:
        """Return first values for the parameters, given the scores of the first block."""
        return np.empty(0)

    def __call__(
        self,
        block: Block,
        scores: np.ndarray,
        counts: np.ndarray,
        lapse: Lapse,
        parameters: np.ndarray,
    ) -> Terms:
        """Return the terms of a block of questions, from their (pairs, questions) scores."""
        raise NotImplementedError
