"""Sparse non-negative axes W that say what a map X says, in one of two ways.

    "dot":       W W' is near the similarities of the map, which are 0 for items far apart. An item is then like
                 another by the axes that both have, as in SPoSE and VICE.
    "distance":  W has the map's distances, and as little in it as it can.

With few answers, axes that are fitted to the answers directly learn their noise. A map's penalty has averaged it out.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import optimize
from scipy.spatial.distance import cdist

from poe.compute import geometry
from poe.likelihood.noise import PowerLaw
from poe.likelihood.objective import Objective
from poe.likelihood.observations import Observations
from poe.likelihood.observers import DotObserver
from poe.likelihood.spaces import FreeSpace

_MOST_LANDMARKS = (
    3000  # Past this, the other items are placed by their similarity to the best placed.
)
_ALIKE = 0.8  # The share of the pairs whose similarity is above 0.
_EMPTY = 0.02  # An axis is dropped if its largest value is under this share of the largest of all.
_PRICE = 1.5  # In log likelihood, of each unit on an axis. It makes small values 0.
_CHUNK, _TOP = 5000, 200.0

Function = Callable[[np.ndarray], tuple[float, np.ndarray]]


class Factoriser:
    """Of one map. ``load`` says how well each item is placed."""

    def __init__(self, points: np.ndarray, load: np.ndarray, max_iter: int) -> None:
        self.points, self.max_iter = (
            (points - points.mean(axis=0)) / geometry.radius_of(points),
            max_iter,
        )
        self.landmarks = np.sort(np.argsort(-load, kind="stable")[:_MOST_LANDMARKS])

    def by_dot(self, n_axes: int, rng: np.random.Generator, n_starts: int = 1) -> np.ndarray:
        """Symmetric non-negative matrix factorisation of the similarities."""
        similarities = self._similarities

        def loss(axes: np.ndarray) -> tuple[float, np.ndarray]:
            inner, product = axes.T @ axes, similarities @ axes.astype(np.float32)
            return (np.sum(inner**2) - 2 * np.sum(product * axes)) / 4, axes @ inner - product

        fits = [_minimise(loss, self._start(n_axes, rng), self.max_iter) for _ in range(n_starts)]
        axes = min(fits, key=lambda each: loss(each)[0])
        return axes if len(axes) == len(self.points) else self._extended(axes)

    def by_distance(
        self, n_axes: int, sparsity: float, rng: np.random.Generator, n_starts: int = 1
    ) -> np.ndarray:
        """Match the centred inner products, at the price ``sparsity`` times the sum of the axes."""
        points, price = self.points, sparsity * len(self.points)

        def loss(axes: np.ndarray) -> tuple[float, np.ndarray]:
            centred = axes - axes.mean(axis=0)
            inner, across = centred.T @ centred, points.T @ centred
            misfit = (np.sum(inner**2) - 2 * np.sum(across**2)) / 4
            return misfit + price * axes.sum(), centred @ inner - points @ across + price

        # A start that has no structure would be flattened by the price before it found any.
        starts = [
            np.maximum(points @ rng.standard_normal((points.shape[1], n_axes)), 0)
            for _ in range(n_starts)
        ]
        fits = [_minimise(loss, start * (2 / n_axes) ** 0.5, 2 * self.max_iter) for start in starts]
        return min(fits, key=lambda each: loss(each)[0])

    @cached_property
    def _reach(self) -> float:
        some = self.points[self.landmarks[:: len(self.landmarks) // 500 + 1]]
        return float(np.quantile(cdist(some, some), _ALIKE)) or 1.0

    @cached_property
    def _similarities(self) -> np.ndarray:
        return self._similarities_of(self.landmarks)

    def _similarities_of(self, items: np.ndarray) -> np.ndarray:
        distances = cdist(self.points[items], self.points[self.landmarks])
        return np.maximum(1 - distances / self._reach, 0).astype(np.float32)

    def _start(self, n_axes: int, rng: np.random.Generator) -> np.ndarray:
        return rng.random((len(self.landmarks), n_axes)) * np.sqrt(
            self._similarities.mean() / n_axes
        )

    def _extended(self, axes: np.ndarray) -> np.ndarray:
        chunks = np.array_split(np.arange(len(self.points)), len(self.points) // _CHUNK + 1)
        products, inner = (
            np.vstack([self._similarities_of(chunk) @ axes for chunk in chunks]),
            axes.T @ axes,
        )

        def loss(rows: np.ndarray) -> tuple[float, np.ndarray]:
            return np.sum(rows * (rows @ inner / 2 - products)), rows @ inner - products

        return _minimise(loss, np.zeros_like(products), self.max_iter)


def refined(
    axes: np.ndarray, observations: Observations, stiffness: float, max_iter: int
) -> np.ndarray:
    """Fit dot products to the answers themselves, at the price stiffness |W - c axes|^2, for the best factor c."""
    # Under this law a pair's score is its dot product, less a constant that no fitted length reaches.
    observer, law = DotObserver(top=_TOP), PowerLaw(2.0, 1.0)
    objective = Objective(
        observations, axes.shape[1], FreeSpace(0.0, observations.load), observer, law
    )

    def at_factor(factor: float) -> float:
        return objective(objective.start((factor * axes).astype(np.float32)))[0]

    centre = axes * optimize.minimize_scalar(at_factor, bounds=(0.1, 10), options={"xatol": 0.05}).x
    direction, unit = centre / (np.linalg.norm(centre) or 1.0), observations.unit
    of_likelihoods = objective.fitted_parameters(centre.astype(np.float32))

    def loss(axes: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = objective(
            np.concatenate([axes.ravel(), of_likelihoods], dtype=np.float32)
        )
        away = axes - direction * np.sum(direction * axes)
        by_axes = gradient[: axes.size].reshape(axes.shape)
        penalty = stiffness * np.sum(away**2) + _PRICE * axes.sum()
        return value / unit + penalty, by_axes / unit + 2 * stiffness * away + _PRICE

    return _minimise(loss, centre, max_iter, 1e-5)


def tidied(axes: np.ndarray) -> np.ndarray:
    """Without the axes that are empty, and with the largest first."""
    peaks = axes.max(axis=0)
    kept = axes[:, peaks >= _EMPTY * peaks.max()]
    return kept[:, np.argsort(-kept.sum(axis=0), kind="stable")]


def _minimise(
    loss: Function, start: np.ndarray, max_iter: int, tolerance: float = 1e-8
) -> np.ndarray:
    def flat(vector: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(vector.reshape(start.shape))
        return float(value), gradient.ravel().astype(float)

    vector, value = start.ravel(), np.inf
    while (
        max_iter > 0
    ):  # One short step is enough to stop L-BFGS-B, so it is started again until that gains nothing.
        options = {"maxiter": max_iter, "maxcor": 5, "ftol": tolerance}
        best = optimize.minimize(
            flat, vector, jac=True, bounds=optimize.Bounds(0), method="L-BFGS-B", options=options
        )
        gain, vector, value, max_iter = value - best.fun, best.x, best.fun, max_iter - best.nit - 1
        if gain <= 10 * tolerance * abs(value):
            break
    return vector.reshape(start.shape)
