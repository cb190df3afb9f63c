"""The kernel weights that best predict left-out items, and how far other items would move them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, special, stats

from poe.compute import geometry
from poe.direct.kernel_weights.left_out import LeftOutRegression, OwnDistances, Predictor, Steadied
from poe.fitting.held_out import shows_structure
from poe.fitting.scoring import MeanAndError
from poe.likelihood.observers import USUAL_LAPSE
from poe.likelihood.priors import KernelFactor

_MOST_STEPS = 20
_MOST_HALVINGS = 6
_SETTLED = 3e-3  # The largest change of a weight in a step.
# Where two predictions differ on a few rows only, fewer degrees would give absurdly wide intervals.
_LEAST_FREEDOM = 4
_NUDGE = 1e-5  # For a derivative.
# A share of the curvature. It divides a weight evenly among copies, which the answers leave open.
_DAMPING = 1e-6


@dataclass(frozen=True, eq=False)
class Weighing:
    """A predictor at some parameters.

    The first ``n_kernels`` are the weights and the last is the slope.
    """

    predictor: Predictor
    parameters: np.ndarray
    n_kernels: int

    @classmethod
    def even(cls, predictor: Predictor, n_kernels: int) -> "Weighing":
        weights = np.full(n_kernels, 1 / n_kernels)
        return cls(predictor, np.append(weights, predictor.own_start), n_kernels)

    @property
    def weights(self) -> np.ndarray:
        return self.parameters[: self.n_kernels]

    @cached_property
    def separations(self) -> np.ndarray:
        return self.predictor.separations(self.parameters[:-1])

    @cached_property
    def chances(self) -> np.ndarray:
        """Of each row's answer."""
        log_odds = self.parameters[-1] * self.separations
        return USUAL_LAPSE / 2 + (1 - USUAL_LAPSE) * special.expit(log_odds)

    @cached_property
    def log_loss(self) -> float:
        return float(np.average(-np.log(self.chances), weights=self.predictor.weights))

    @cached_property
    def correct(self) -> np.ndarray:
        return geometry.correct(self.predictor.as_scored(self.parameters[:-1]).round(9))

    def best(self) -> "Weighing":
        """From here, by Fisher's scoring, with no parameter below 0."""
        return _descended(self, np.ones(self.n_kernels, dtype=bool))

    def best_with(self, is_used: np.ndarray) -> "Weighing":
        """The same with only the kernels under a mask."""
        parameters = self.parameters.copy()
        parameters[: self.n_kernels] = is_used / max(is_used.sum(), 1)
        start = replace(self, parameters=parameters)
        return _descended(start, is_used) if is_used.any() else start

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(count, kernels): the weights that studies of other items might give.

        Each minimises the quadratic model of the loss, after its gradient has moved as other items
        would move it. That is a bootstrap over items, which needs no refits.
        """
        model = _Quadratic.at(self, np.ones(self.n_kernels, dtype=bool))
        covariance = self.predictor.covariance(model.by_row)
        shifts = rng.multivariate_normal(
            np.zeros(len(covariance)), covariance, count, check_valid="ignore"
        )
        weights = np.array([model.minimum(shift)[: self.n_kernels] for shift in shifts])
        return weights / weights.sum(axis=1, keepdims=True)

    def interval(self, values: np.ndarray, level: float) -> tuple[float, float, float]:
        """The mean of a value for each row, and the ends of its interval over items."""
        mean, error = self.mean(values)
        freedom = max(self.predictor.freedom(values), _LEAST_FREEDOM)
        reach = error * float(stats.t.isf((1 - level) / 2, freedom))
        return mean, mean - reach, mean + reach

    def mean(self, values: np.ndarray) -> MeanAndError:
        """Of a value for each row, with its standard error over items."""
        mean = np.average(values, weights=self.predictor.weights)
        variance = self.predictor.covariance(values[:, None]).item()
        return MeanAndError(float(mean), float(np.sqrt(variance)))


class Judgment(NamedTuple):
    """The weighing that was ``fitted``, and its weights in the predictor that is ``scored``."""

    fitted: Weighing
    scored: Weighing

    @property
    def measures_every_kernel(self) -> bool:
        predictor = self.scored.predictor
        return not isinstance(predictor, OwnDistances) or bool(predictor.is_ready.all())


def judge(
    regression: LeftOutRegression | None, own: OwnDistances | None, n_kernels: int
) -> Judgment | None:
    """By whichever predictor does better, of those that measure every kernel.

    None if neither beats guessing.
    """
    judgments = []
    if own:
        by_own = Weighing.even(own, n_kernels).best()
        judgments.append(Judgment(fitted=by_own, scored=by_own))
    if regression:
        predictor = Steadied.of(regression, own) if own else regression
        fitted = Weighing.even(predictor, n_kernels).best()
        # The regression alone takes the weights, its two ridges and the slope.
        parameters = np.append(fitted.parameters[: n_kernels + 2], fitted.parameters[-1])
        judgments.append(Judgment(fitted, scored=Weighing(regression, parameters, n_kernels)))
    sound = [judgment for judgment in judgments if _beats_guessing(judgment.scored)]
    complete = [judgment for judgment in sound if judgment.measures_every_kernel]
    return min(complete or sound, key=lambda judgment: judgment.scored.log_loss, default=None)


def _beats_guessing(weighing: Weighing) -> bool:
    accuracy, error = weighing.mean(weighing.correct)
    return shows_structure(accuracy, error)


def chances_by_own_distances(
    factors: list[KernelFactor], rows: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Of each row's answer, under the best sum of these kernels as they are."""
    own = OwnDistances.of(
        factors, np.arange(len(factors[0].factor)), rows, weights, np.ones(len(factors), dtype=bool)
    )
    return Weighing.even(own, len(factors)).best().chances


def _descended(point: Weighing, is_used: np.ndarray) -> Weighing:
    for _ in range(_MOST_STEPS):
        step = _Quadratic.at(point, is_used).minimum() - point.parameters
        tries = (_moved(point, step / 2**halvings) for halvings in range(_MOST_HALVINGS))
        lower = next((moved for moved in tries if moved.log_loss < point.log_loss), None)
        if lower is None:
            break
        change = np.abs(lower.parameters - point.parameters) / np.maximum(point.parameters, 1)
        point = lower
        if change[: point.n_kernels].max() < _SETTLED and change.max() < 10 * _SETTLED:
            break
    return point


def _moved(point: Weighing, step: np.ndarray) -> Weighing:
    parameters = point.parameters + step
    parameters[: point.n_kernels] /= parameters[: point.n_kernels].sum()
    return replace(point, parameters=parameters)


@dataclass(frozen=True, eq=False)
class _Quadratic:
    """The loss near some parameters, as a function of those that are free.

    Attributes
    ----------
    by_row : (rows, free), the gradient of each row's loss
    root : the upper Cholesky factor of the curvature
    """

    centre: np.ndarray
    free: np.ndarray
    by_row: np.ndarray
    gradient: np.ndarray
    root: np.ndarray

    @classmethod
    def at(cls, point: Weighing, is_used: np.ndarray) -> "_Quadratic":
        predictor = point.predictor
        centre = point.parameters
        chances = point.chances
        is_free = np.ones(len(centre), dtype=bool)
        is_free[: point.n_kernels] = is_used
        free = np.flatnonzero(is_free)

        # The derivatives are by finite differences, but for that in the slope, which comes last.
        directions = np.eye(len(centre) - 1)[free[:-1]]
        nudged = [predictor.separations(centre[:-1] + _NUDGE * unit) for unit in directions]
        by_others = centre[-1] * (nudged - point.separations) / _NUDGE
        of_log_odds = np.vstack([by_others, point.separations]).T
        rise = (chances - USUAL_LAPSE / 2) * (1 - USUAL_LAPSE / 2 - chances) / (1 - USUAL_LAPSE)
        of_chances = rise[:, None] * of_log_odds

        shares = predictor.weights / predictor.weights.sum()
        by_row = -of_chances / chances[:, None]
        curvature = of_chances.T @ (of_chances * (shares / (chances * (1 - chances)))[:, None])
        size = np.trace(curvature) + 1e-12
        is_weight = free < point.n_kernels
        curvature += 100 * size * np.outer(is_weight, is_weight)  # The weights keep their sum.
        curvature += _DAMPING * size * np.diag(1 / np.maximum(centre[free], 1) ** 2)
        return cls(centre, free, by_row, shares @ by_row, linalg.cholesky(curvature))

    def minimum(self, shift: np.ndarray | float = 0.0) -> np.ndarray:
        """The parameters of 0 or more at which it is least, after a ``shift`` of its gradient."""
        gradient = self.gradient + shift
        whitened = linalg.solve_triangular(self.root, gradient, trans="T")
        target = self.root @ self.centre[self.free] - whitened
        parameters = self.centre.copy()
        parameters[self.free], _ = optimize.nnls(self.root, target)
        return parameters
