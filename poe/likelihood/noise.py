"""The noise law: how a pair's distance D becomes its score s.

A higher score means a closer pair, and the noise on s is fixed.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from poe.compute.arrays import Array, is_on_host
from poe.compute.slices import column_variances
from poe.likelihood.loops import SMOOTH, power_law, power_scores

USUAL_DISTANCE = 5.0  # Between two items of a fitted map. It is the pivot until there is a map.


class PairScores(NamedTuple):
    values: Array
    slopes: Array  # In the squared distances.


@dataclass(frozen=True)
class PowerLaw:
    """s = -R (D / R)^p / p.

    At p = 1 all distances are judged equally well, and below 1 long ones are judged worse.

    R, the ``pivot``, is a typical distance. The slope there is -1 for any p, so the penalty means
    the same under each. D^2 is raised by SMOOTH first, which keeps the slope finite where two items
    meet.
    """

    power: float = 1.0
    pivot: float = 1.0

    @classmethod
    def around(cls, points: Array, power: float) -> "PowerLaw":
        """Return the law whose pivot is the root mean square distance between these points."""
        mean_square = 2 * float(column_variances(points).sum())
        return cls(power, pivot=float(np.sqrt(mean_square + SMOOTH)))

    @property
    def factor(self) -> float:
        return self.pivot ** (1 - self.power)

    def scores(self, squares: Array) -> PairScores:
        """Turn squared distances into scores."""
        if not is_on_host(squares):
            return PairScores(*power_law(squares, self.power, self.factor, float))
        scores = np.empty_like(squares)
        slopes = np.empty_like(squares)
        real = squares.dtype.type
        power_scores(
            squares.ravel(), real(self.power), real(self.factor), scores.ravel(), slopes.ravel()
        )
        return PairScores(scores, slopes)


class NoLaw:
    """For the losses that are functions of the squared distances themselves."""

    def scores(self, squares: Array) -> PairScores:
        return PairScores(squares, 1.0)
