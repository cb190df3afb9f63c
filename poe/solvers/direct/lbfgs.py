"""Minimise an objective by L-BFGS, in single precision."""

import time

import numpy as np

from poe.model.objective import Objective, Observations
from poe.model.rater_weights import RaterObjective
from poe.model.spaces import FeatureSpace
from poe.solvers.quasi_newton import Memory
from poe.solvers.report import SolveReport
from poe_graphs import compiled

PATIENCE, WARM_PATIENCE = 5, 3  # Steps. A start near the optimum has no plateau to cross.
_ROUGH_STEPS = 300
# The tolerance, most steps and patience after stochastic passes have crossed it. Later steps would mostly fit noise.
BRIEF_LIMITS = 7e-3, _ROUGH_STEPS, 2


# In a large study the last digits take most of the time and move no item visibly, so tolerances loosen with its size.
def rough_limits(observations: Observations) -> tuple[float, int]:
    """The tolerance and the most steps for a fit that is only compared with others, or leads to another."""
    return float(np.clip(observations.n_pairs * 1e-8, 3e-4, 2e-3)), _ROUGH_STEPS


def fine_tolerance(observations: Observations) -> float:
    """For a fit that the user gets."""
    return float(np.clip(observations.n_pairs * 1e-9, 1e-5, 2e-3))


def minimise(
    objective: Objective | RaterObjective, start: np.ndarray, tol: float, max_iter: int, patience: int = PATIENCE
) -> tuple[np.ndarray, SolveReport]:
    """Coordinates from ``start``. They have converged when a few steps together gain less than ``tol`` a parameter.

    Chance alone moves a log likelihood by about a half for each parameter, so ``tol`` means the same at any size.
    Under a prior from features, far fewer are free than there are coordinates, and no more than there are questions.
    """
    began = time.perf_counter()
    vector = objective.start(np.asarray(start, dtype=np.float32))
    memory = Memory(objective.step_sizes(), 8)
    value, gradient = objective(vector)
    has_prior = isinstance(objective, Objective) and isinstance(objective.space, FeatureSpace)
    n_free = min(len(vector), len(objective.observations.questions)) if has_prior else len(vector)
    values, status, negligible = [value], "stopped", tol * n_free * objective.observations.questions.usual_weight
    negligible *= patience / PATIENCE
    while len(values) <= max_iter and status == "stopped":
        direction = memory.direction(gradient)
        slope, step = _slope_and_first_step(vector, direction, gradient)
        for _ in range(20):
            value, reached = objective(moved := _plus(vector, step, direction))
            if value < values[-1] + 1e-4 * step * slope:
                break
            step *= 0.3
        else:  # Nothing is left to gain in single precision, unless the numbers have overflowed.
            status = "converged" if np.isfinite([values[-1], slope]).all() else "stopped"
            break
        memory.add(_plus(moved, -1.0, vector), _plus(reached, -1.0, gradient))
        vector, gradient = moved, reached
        values.append(value)
        if len(values) > patience and values[-1 - patience] - value < negligible:
            status = "converged"
    report = SolveReport("l-bfgs", status, values[-1], None, None, len(values) - 1, time.perf_counter() - began)
    return objective.points(vector), report


# numpy would give up the GIL at every operation, and folds that are fitted side by side would queue for it.
@compiled(vectorised=True, brief=True)
def _slope_and_first_step(vector: np.ndarray, direction: np.ndarray, gradient: np.ndarray) -> tuple[float, float]:
    """The step is 1, or less if it would move some parameter by much more than the size of the largest."""
    slope = vector.dtype.type(0)
    for place in range(len(vector)):
        slope += direction[place] * gradient[place]
    return slope, min(1.0, (1 + _largest_size(vector)) / (_largest_size(direction) + 1e-30))


@compiled(vectorised=True)
def _largest_size(values: np.ndarray) -> np.float32:
    """Of single-precision values. Their sizes are in the order of their bits, which compare as vectors."""
    bits, largest = values.view(np.int32), np.int32(0)
    for place in range(len(bits)):
        largest = max(largest, np.int32(bits[place] & 0x7FFFFFFF))
    return np.int32(largest).view(np.float32)


@compiled(vectorised=True, brief=True)
def _plus(vector: np.ndarray, factor: float, other: np.ndarray) -> np.ndarray:
    total, times = np.empty_like(vector), vector.dtype.type(factor)
    for place in range(len(vector)):
        total[place] = vector[place] + times * other[place]
    return total
