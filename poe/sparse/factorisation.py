"""Sparse non-negative axes W that say what a map X says, in one of two ways.

    "dot":       W W' is near the similarities of the map, which are 0 for items far apart. An item
                 is then like another by the axes that both have, as in SPoSE and VICE.
    "distance":  W has the map's distances, and as little in it as it can.

With few answers, axes that are fitted to the answers directly learn their noise. A map's penalty
has averaged it out.
"""

from collections.abc import Callable, Iterable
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

# Past so many items, the others are placed by their similarity to the best placed.
_MOST_LANDMARKS = 3000
# So many items at a time have their similarities to the landmarks worked out.
_ITEMS_AT_ONCE = 5000
# The share of the pairs whose similarity is above 0.
_SHARE_ALIKE = 0.8
# An axis is dropped if its largest value is under this share of the largest of all.
_EMPTY_AXIS = 0.02
# The price of each unit on an axis, in log likelihood. It makes small values 0.
_PRICE = 1.5
# A pair's score is its dot product, less this constant, which no fitted length reaches.
_TOP = 200.0

LossAndGradient = Callable[[np.ndarray], tuple[float, np.ndarray]]


class Factoriser:
    """Finds the axes of one map. ``load`` says how well each item is placed."""

    def __init__(self, points: np.ndarray, load: np.ndarray, max_iter: int) -> None:
        self.points = (points - points.mean(axis=0)) / geometry.radius_of(points)
        self.max_iter = max_iter
        self.landmarks = np.sort(np.argsort(-load, kind="stable")[:_MOST_LANDMARKS])

    def by_dot(self, n_axes: int, rng: np.random.Generator, n_starts: int = 1) -> np.ndarray:
        """Symmetric non-negative matrix factorisation of the similarities."""
        similarities = self._similarities

        def loss(axes: np.ndarray) -> tuple[float, np.ndarray]:
            """|W W' - S|^2 / 4, less a constant."""
            gram = axes.T @ axes
            product = similarities @ axes.astype(np.float32)
            value = (np.sum(gram**2) - 2 * np.sum(product * axes)) / 4
            return value, axes @ gram - product

        axes = _best_of(loss, (self._start(n_axes, rng) for _ in range(n_starts)), self.max_iter)
        return axes if len(axes) == len(self.points) else self._extended(axes)

    def by_distance(
        self, n_axes: int, sparsity: float, rng: np.random.Generator, n_starts: int = 1
    ) -> np.ndarray:
        """Match the centred inner products, at the price ``sparsity`` times the sum of the axes."""
        points = self.points
        price = sparsity * len(points)

        def loss(axes: np.ndarray) -> tuple[float, np.ndarray]:
            """|C C' - X X'|^2 / 4 for the centred axes C, less a constant, plus the price."""
            centred = axes - axes.mean(axis=0)
            gram = centred.T @ centred
            across = points.T @ centred
            misfit = (np.sum(gram**2) - 2 * np.sum(across**2)) / 4
            return misfit + price * axes.sum(), centred @ gram - points @ across + price

        def draw_start() -> np.ndarray:
            """A start without structure would be flattened by the price before it found any."""
            directions = rng.standard_normal((points.shape[1], n_axes))
            return np.maximum(points @ directions, 0) * (2 / n_axes) ** 0.5

        return _best_of(loss, (draw_start() for _ in range(n_starts)), 2 * self.max_iter)

    @cached_property
    def _reach(self) -> float:
        """The distance at which similarity falls to 0, from a sample of up to 500 items."""
        stride = len(self.landmarks) // 500 + 1
        sample = self.points[self.landmarks[::stride]]
        return float(np.quantile(cdist(sample, sample), _SHARE_ALIKE)) or 1.0

    @cached_property
    def _similarities(self) -> np.ndarray:
        return self._similarities_of(self.landmarks)

    def _similarities_of(self, items: np.ndarray) -> np.ndarray:
        distances = cdist(self.points[items], self.points[self.landmarks])
        return np.maximum(1 - distances / self._reach, 0).astype(np.float32)

    def _start(self, n_axes: int, rng: np.random.Generator) -> np.ndarray:
        size = np.sqrt(self._similarities.mean() / n_axes)
        return rng.random((len(self.landmarks), n_axes)) * size

    def _extended(self, of_landmarks: np.ndarray) -> np.ndarray:
        """Every item's axes, by least squares on its similarities to the landmarks."""
        n_items = len(self.points)
        chunks = np.array_split(np.arange(n_items), n_items // _ITEMS_AT_ONCE + 1)
        products = np.vstack([self._similarities_of(chunk) @ of_landmarks for chunk in chunks])
        gram = of_landmarks.T @ of_landmarks

        def loss(axes: np.ndarray) -> tuple[float, np.ndarray]:
            fitted = axes @ gram
            return np.sum(axes * (fitted / 2 - products)), fitted - products

        return _minimise(loss, np.zeros_like(products), self.max_iter)


def refined(
    axes: np.ndarray, observations: Observations, stiffness: float, max_iter: int
) -> np.ndarray:
    """Fit dot products to the answers, at the price stiffness |W - c axes|^2 for the best c."""
    space = FreeSpace(0.0, observations.load)
    law = PowerLaw(2.0, 1.0)  # Under it, a pair's score is linear in its dot product.
    objective = Objective(observations, axes.shape[1], space, DotObserver(top=_TOP), law)

    def at_scale(scale: float) -> float:
        value, _ = objective(objective.start((scale * axes).astype(np.float32)))
        return value

    best_scale = optimize.minimize_scalar(at_scale, bounds=(0.1, 10), options={"xatol": 0.05}).x
    centre = axes * best_scale
    direction = centre / (np.linalg.norm(centre) or 1.0)
    of_likelihoods = objective.fitted_parameters(centre.astype(np.float32))
    unit = observations.unit

    def loss(axes: np.ndarray) -> tuple[float, np.ndarray]:
        parameters = np.concatenate([axes.ravel(), of_likelihoods], dtype=np.float32)
        value, gradient = objective(parameters)
        by_axes = gradient[: axes.size].reshape(axes.shape)
        away = axes - direction * np.sum(direction * axes)
        penalty = stiffness * np.sum(away**2) + _PRICE * axes.sum()
        return value / unit + penalty, by_axes / unit + 2 * stiffness * away + _PRICE

    return _minimise(loss, centre, max_iter, tolerance=1e-5)


def tidied(axes: np.ndarray) -> np.ndarray:
    """Without the axes that are empty, and with the largest first."""
    peaks = axes.max(axis=0)
    kept = axes[:, peaks >= _EMPTY_AXIS * peaks.max()]
    return kept[:, np.argsort(-kept.sum(axis=0), kind="stable")]


def _best_of(loss: LossAndGradient, starts: Iterable[np.ndarray], max_iter: int) -> np.ndarray:
    def value_at(axes: np.ndarray) -> float:
        value, _ = loss(axes)
        return value

    return min((_minimise(loss, start, max_iter) for start in starts), key=value_at)


def _minimise(
    loss: LossAndGradient, start: np.ndarray, max_iter: int, tolerance: float = 1e-8
) -> np.ndarray:
    """Over non-negative matrices.

    One short step is enough to stop L-BFGS-B, so it is started again until that gains nothing.
    """

    def flat_loss(vector: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(vector.reshape(start.shape))
        return float(value), gradient.ravel().astype(float)

    vector = start.ravel()
    value = np.inf
    steps_left = max_iter
    while steps_left > 0:
        result = optimize.minimize(
            flat_loss,
            vector,
            jac=True,
            bounds=optimize.Bounds(0),
            method="L-BFGS-B",
            options={"maxiter": steps_left, "maxcor": 5, "ftol": tolerance},
        )
        gain = value - result.fun
        vector = result.x
        value = result.fun
        steps_left -= result.nit + 1
        if gain <= 10 * tolerance * abs(value):
            break
    return vector.reshape(start.shape)
