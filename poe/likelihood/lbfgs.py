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

PATIENCE = 5  # Steps over which a gain is measured.
WARM_PATIENCE = 3  # A start near the optimum has no plateau to cross.
_ROUGH_STEPS = 300
# The tolerance, most steps and patience from a warm start on many noisy answers. Later steps would
# mostly fit noise.
BRIEF_LIMITS = (7e-3, _ROUGH_STEPS, 2)

_REMEMBERED_STEPS = 8
_MOST_BACKTRACKS = 20
_BACKTRACK = 0.3  # What is left of a step that was too long.
_ENOUGH_DECREASE = 1e-4  # As a share of what the slope promises, in Armijo's rule.


def rough_limits(observations: Observations) -> tuple[float, int]:
    """Return the tolerance and the most steps for a fit that is only compared, or leads to another.

    In a large study the last digits take most of the time and move no item visibly, so tolerances
    loosen with its size.
    """
    return float(np.clip(observations.n_pairs * 1e-8, 3e-4, 2e-3)), _ROUGH_STEPS


def fine_tolerance(observations: Observations) -> float:
    """Return the tolerance for a fit that the user gets."""
    return float(np.clip(observations.n_pairs * 1e-9, 1e-5, 2e-3))


def minimise(
    objective: Objective | RaterObjective,
    start: Array,
    tol: float,
    max_iter: int,
    patience: int = PATIENCE,
) -> tuple[Array, SolveReport]:
    """Return the coordinates reached from ``start``, on the observations' device, and a report.

    They have converged when a few steps together gain less than ``tol`` a parameter. Chance alone
    moves a log likelihood by about a half for each parameter, so ``tol`` means the same at any
    size.
    """
    began = time.perf_counter()
    device = objective.observations.device
    vector = objective.start(single(device.put(start)))
    memory = Memory(objective.step_sizes(), _REMEMBERED_STEPS)
    value, gradient = objective(vector)
    values = [value]
    usual_weight = objective.observations.questions.usual_weight
    negligible = tol * _count_free(objective, vector) * usual_weight
    negligible *= patience / PATIENCE

    has_converged = False
    while len(values) <= max_iter and not has_converged:
        direction = memory.direction(gradient)
        moved = namespace(vector).empty_like(vector)
        slope, step = _slope_and_first_step(vector, direction, gradient)
        for _ in range(_MOST_BACKTRACKS):
            _move(moved, vector, step, direction)
            value, new_gradient = objective(moved)
            if value < values[-1] + _ENOUGH_DECREASE * step * slope:
                break
            step *= _BACKTRACK
        else:  # Nothing is left to gain in single precision, unless the numbers have overflowed.
            has_converged = bool(np.isfinite([values[-1], slope]).all())
            break
        memory.add(step, direction, gradient, new_gradient)
        vector = moved
        gradient = new_gradient
        values.append(value)
        has_converged = len(values) > patience and values[-1 - patience] - value < negligible

    report = SolveReport(
        solver=device.describe("l-bfgs"),
        status="converged" if has_converged else "stopped",
        objective=values[-1],
        bound=None,
        gap=None,
        iterations=len(values) - 1,
        seconds=time.perf_counter() - began,
    )
    return objective.points(vector), report


def _count_free(objective: Objective | RaterObjective, vector: Array) -> int:
    """Count the parameters that are free.

    Under a prior from features, far fewer are free than there are coordinates, and no more than
    there are questions.
    """
    if isinstance(objective, Objective) and isinstance(objective.space, FeatureSpace):
        return min(len(vector), len(objective.observations.questions))
    return len(vector)


@compiled_when_small()
def _slope_and_first_step(vector: Array, direction: Array, gradient: Array) -> tuple[float, float]:
    """The step is 1, unless that would move a parameter by much more than the largest one."""
    slope = dot(direction, gradient)
    longest_step = (1 + largest_size(vector)) / (largest_size(direction) + 1e-30)
    return slope, min(1.0, longest_step)


@compiled_when_small()
def _move(moved: Array, vector: Array, step: float, direction: Array) -> None:
    set_sum(moved, vector, step, direction)
