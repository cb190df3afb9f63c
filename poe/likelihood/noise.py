"""The noise law: how a pair's distance D becomes its score s. Higher is closer, and the noise on s is fixed."""

from dataclasses import dataclass

import numpy as np

from poe.compute.arrays import Array, is_on_host
from poe.compute.slices import column_variances
from poe.likelihood.loops import SMOOTH, power_law, power_scores

USUAL_DISTANCE = 5.0  # Between two items of a fitted map. It is the pivot until there is a map.


@dataclass(frozen=True)
class PowerLaw:
    """s = -R (D / R)^p / p. At p = 1 all distances are judged equally well, and below 1 long ones are judged worse.

    R, the ``pivot``, is a typical distance. The slope there is -1 for any p, so the penalty means the same under each.
    D^2 is raised by SMOOTH first, which keeps the slope finite where two items meet.
    """

    power: float = 1.0
    pivot: float = 1.0

    @classmethod
    def around(cls, points: Array, power: float) -> "PowerLaw":
        """Pivoted on the root mean square distance between these points."""
        return cls(power, float(np.sqrt(2 * float(column_variances(points).sum()) + SMOOTH)))

    @property
    def factor(self) -> float:
        return self.pivot ** (1 - self.power)

    def scores(self, squares: Array) -> tuple[Array, Array]:
        """From squared distances, the scores and their slopes."""
        if not is_on_host(squares):
            return power_law(squares, self.power, self.factor, float)
        scores, slopes = np.empty_like(squares), np.empty_like(squares)
        real = squares.dtype.type
        power_scores(
            squares.ravel(), real(self.power), real(self.factor), scores.ravel(), slopes.ravel()
        )
        return scores, slopes


class NoLaw:
    """For the losses that are functions of the squared distances themselves."""

    def scores(self, squares: Array) -> tuple[Array, float]:
        return squares, 1.0
