"""Where the items are, and what is believed about that beforehand.

A space turns parameters into points.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poe.compute.arrays import Array, cast, total
from poe.compute.devices import CPU, Device
from poe.compute.slices import is_small, summed
from poe.likelihood import loops
from poe.likelihood.asked_pairs import AskedPairs
from poe.likelihood.priors import Prior

_PINNED = 1e8  # The precision of an item that stays where it is.


@dataclass(frozen=True, eq=False)
class FreeSpace:
    """Every coordinate is free, at the price alpha tr(X' P X).

    Attributes
    ----------
    curvature : (n,)
        A guess at the second derivative of the answers' loss in each item's coordinates.
    moving : (n,) mask, optional
        Other items stay where they start.
    asked : optional
        P. Without it, P is the identity.
    """

    alpha: float
    curvature: np.ndarray
    moving: np.ndarray | None = None
    asked: AskedPairs | None = None
    device: Device = CPU

    def points(self, parameters: np.ndarray) -> np.ndarray:
        return parameters

    def parameters(self, points: np.ndarray) -> np.ndarray:
        return points

    def penalised(self, parameters: Array, by_points: Array) -> tuple[float, Array]:
        """The penalty, and the gradient in the parameters of it plus a loss.

        The loss's gradient is ``by_points``, which may have spare axes. The springs of the asked
        pairs are left to the objective, which visits those pairs anyway.
        """
        if is_small(parameters):
            return loops.penalised(parameters, self._prices, by_points)
        if not self.device.is_host:
            priced = cast(self._prices, parameters.dtype)[:, None] * parameters
            return float(total(priced * parameters)), by_points + 2 * priced
        gradient = np.empty_like(parameters)
        return summed(loops.penalise, parameters, self._prices, by_points, gradient), gradient

    def step_sizes(self) -> np.ndarray:
        """For each item, a guess at the inverse curvature of the objective."""
        sizes = 1 / (self.curvature + 2 * self.alpha * self._diagonal)
        return sizes if self.moving is None else sizes * self.moving

    def noise(self, dimension: int, rng: np.random.Generator) -> np.ndarray:
        """Draw axes from N(0, inv(K)). The prior is N(0, K), where here inv(K) = P."""
        if self.asked:
            return self.asked.noise(dimension, rng)
        return rng.standard_normal((len(self.curvature), dimension))

    def inverse_times(self, points: np.ndarray) -> np.ndarray:
        """inv(K) X."""
        pulled = self.asked.times(points) if self.asked else points
        return pulled if self.moving is None else pulled + _PINNED * ~self.moving[:, None] * points

    def inverse_diagonal(self) -> np.ndarray:
        """(n,) The diagonal of inv(K)."""
        return self._diagonal if self.moving is None else self._diagonal + _PINNED * ~self.moving

    @cached_property
    def _diagonal(self) -> np.ndarray:
        return self.asked.held + self.asked.loose if self.asked else np.ones(len(self.curvature))

    @cached_property
    def _prices(self) -> Array:
        return self.device.put(self.alpha * (self.asked.loose if self.asked else self._diagonal))


@dataclass(frozen=True, eq=False)
class FeatureSpace:
    """Features plus a free part, at the price alpha tr(X' inv(K) X).

    Its methods are those of FreeSpace.

    The price is far lower along the directions that the features favour. So X = S (V + U diag(gain
    - 1) U' V), where U holds those directions, and the gains even out the curvature in the
    parameters V.
    """

    alpha: float
    curvature: np.ndarray
    prior: Prior
    asked = None

    def points(self, parameters: np.ndarray) -> np.ndarray:
        return self._spread * self._scaled(parameters, self._gains)

    def parameters(self, points: np.ndarray) -> np.ndarray:
        return self._scaled(points / self._spread, 1 / self._gains)

    def penalised(self, parameters: np.ndarray, by_points: np.ndarray) -> tuple[float, np.ndarray]:
        basis = self.prior.single_precision_basis
        pulled = self._spread * by_points[:, : parameters.shape[1]]
        along, pulled_along = np.hsplit(basis.T @ np.hstack([parameters, pulled]), 2)
        discount = self._discounts * along
        full_price = np.sum(parameters * parameters, dtype=float)
        penalty = full_price - np.sum(discount * along, dtype=float)
        correction = basis @ ((self._gains - 1) * pulled_along - 2 * self.alpha * discount)
        return self.alpha * float(penalty), pulled + 2 * self.alpha * parameters + correction

    def step_sizes(self) -> np.ndarray:
        return 1 / (self.curvature * self._spread[:, 0] ** 2 + 2 * self.alpha)

    def noise(self, dimension: int, rng: np.random.Generator) -> np.ndarray:
        return self.prior.inverse_times(self.prior.draw(dimension, rng))

    def inverse_times(self, points: np.ndarray) -> np.ndarray:
        return self.prior.inverse_times(points)

    def inverse_diagonal(self) -> np.ndarray:
        return self.prior.inverse_diagonal

    def _scaled(self, values: np.ndarray, gains: np.ndarray) -> np.ndarray:
        basis = self.prior.single_precision_basis
        return values + basis @ ((gains - 1) * (basis.T @ values))

    @cached_property
    def _spread(self) -> np.ndarray:
        return self.prior.free_spread.astype(np.float32)

    @cached_property
    def _gains(self) -> np.ndarray:
        usual = np.mean(self.curvature * self._spread[:, 0] ** 2)
        variances = 1 + self.prior.spectrum.values**2
        gains = np.sqrt((usual + 2 * self.alpha) / (usual + 2 * self.alpha / variances))
        return gains.astype(np.float32)[:, None]

    @cached_property
    def _discounts(self) -> np.ndarray:
        """The share of the price that is taken off along each direction of U."""
        variances = 1 + self.prior.spectrum.values[:, None] ** 2
        return (1 - self._gains**2 / variances).astype(np.float32)
