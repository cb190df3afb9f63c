"""Where the items are, and what is believed about that beforehand."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class FreeSpace:
    """Every coordinate is free, at the price alpha |X|^2. Items that are not ``moving`` stay where they start."""

    alpha: float
    moving: np.ndarray | None = None

    def penalty(self, points: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and the gradient."""
        return self.alpha * float(np.sum(points * points, dtype=float)), 2 * self.alpha * points

    def step_sizes(self, curvature: np.ndarray) -> np.ndarray:
        """For each item, a guess at the inverse curvature of the objective, from a guess at that of the answers."""
        sizes = 1 / (curvature + 2 * self.alpha)
        return sizes if self.moving is None else sizes * self.moving
