"""Drop the axes that a solver leaves behind when it stops before they have shrunk to zero."""

from dataclasses import replace

import numpy as np

from poe.compute.vectors import add_multiple
from poe.sdp.problem import KernelProblem, KernelSolution, select_axes

_NEGLIGIBLE_COST = 1e-7  # As a share of the objective.


def without_idle_axes(problem: KernelProblem, solution: KernelSolution) -> KernelSolution:
    """Drop the shortest axes for as long as that costs nothing."""
    if problem.cap is not None or problem.diagonal:
        return solution
    points = problem.points(solution.blocks)
    prices = problem.axis_prices(solution.blocks)
    separations = problem.separations(points)
    is_kept = np.ones(len(prices), dtype=bool)
    least_cost = prices.sum() + problem.paid(separations)
    for axis in np.argsort(prices).tolist():
        add_multiple(separations, -1.0, problem.separations(points[:, axis : axis + 1]))
        cost = prices[is_kept].sum() - prices[axis] + problem.paid(separations)
        if cost > least_cost * (1 + _NEGLIGIBLE_COST):
            break
        is_kept[axis] = False
        least_cost = min(least_cost, cost)
    return replace(solution, blocks=select_axes(solution.blocks, is_kept))
