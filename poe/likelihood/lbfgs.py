"""Minimise an objective by L-BFGS, in single precision."""

import time

import numpy as np

from poe.compute.arrays import Array, namespace, single
from poe.compute.quasi_newton import Memory
from poe.compute.solve_report import SolveReport
from poe.compute.vectors import compiled_when_small, dot, largest_size, set_sum
from poe.likelihood.objective import Objective
from poe.likelihood.observations import Observations
from poe.likelihood.rater_weights import RaterObjective
from poe.likelihood.spaces import FeatureSpace

PATIENCE, WARM_PATIENCE = 5, 3  # Steps. A start near the optimum has no plateau to cross.
_ROUGH_STEPS = 300
# The tolerance, most steps and patience from a warm start on many noisy answers. Later steps would mostly fit noise.
BRIEF_LIMITS = 7e-3, _ROUGH_STEPS, 2


# In a large study the last digits take most of the time and move no item visibly, so tolerances loosen with its size.
def rough_limits(observations: Observations) -> tuple[float, int]:
    """The tolerance and the most steps for a fit that is only compared with others, or leads to another."""
    return float(np.clip(observations.n_pairs * 1e-8, 3e-4, 2e-3)), _ROUGH_STEPS


def fine_tolerance(observations: Observations) -> float:
    """For a fit that the user gets."""
    return float(np.clip(observations.n_pairs * 1e-9, 1e-5, 2e-3))


def minimise(
    objective: Objective | RaterObjective,
    start: Array,
    tol: float,
    max_iter: int,
    patience: int = PATIENCE,
) -> tuple[Array, SolveReport]:
    """Coordinates from ``start``, on the device of the observations.

    They have converged when a few steps together gain less than ``tol`` a parameter.
    Chance alone moves a log likelihood by about a half for each parameter, so ``tol`` means the same at any size.
    Under a prior from features, far fewer are free than there are coordinates, and no more than there are questions.
    """
    began, device = time.perf_counter(), objective.observations.device
    vector = objective.start(single(device.put(start)))
    memory = Memory(objective.step_sizes(), 8)
    value, gradient = objective(vector)
    has_prior = isinstance(objective, Objective) and isinstance(objective.space, FeatureSpace)
    n_free = min(len(vector), len(objective.observations.questions)) if has_prior else len(vector)
    values, status, negligible = (
        [value],
        "stopped",
        tol * n_free * objective.observations.questions.usual_weight,
    )
    negligible *= patience / PATIENCE
    while len(values) <= max_iter and status == "stopped":
        direction, moved = memory.direction(gradient), namespace(vector).empty_like(vector)
        slope, step = _slope_and_first_step(vector, direction, gradient)
        for _ in range(20):
            _move(moved, vector, step, direction)
            value, reached = objective(moved)
            if value < values[-1] + 1e-4 * step * slope:
                break
            step *= 0.3
        else:  # Nothing is left to gain in single precision, unless the numbers have overflowed.
            status = "converged" if np.isfinite([values[-1], slope]).all() else "stopped"
            break
        memory.add(step, direction, gradient, reached)
        vector, gradient = moved, reached
        values.append(value)
        if len(values) > patience and values[-1 - patience] - value < negligible:
            status = "converged"
    seconds = time.perf_counter() - began
    report = SolveReport(
        device.describe("l-bfgs"), status, values[-1], None, None, len(values) - 1, seconds
    )
    return objective.points(vector), report


@compiled_when_small()
def _slope_and_first_step(vector: Array, direction: Array, gradient: Array) -> tuple[float, float]:
    """The step is 1, or less if it would move some parameter by much more than the size of the largest."""
    return dot(direction, gradient), min(
        1.0, (1 + largest_size(vector)) / (largest_size(direction) + 1e-30)
    )


@compiled_when_small()
def _move(moved: Array, vector: Array, step: float, direction: Array) -> None:
    set_sum(moved, vector, step, direction)
