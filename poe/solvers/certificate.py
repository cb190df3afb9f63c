"""The objective and a true bound for any proposed solution of MK-POE. Nothing here trusts the solver."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg
from sklearn.metrics.pairwise import euclidean_distances

from poe.solvers.geometry import squared_distances
from poe.solvers.kernel_problem import KernelProblem, Solution
from poe.solvers.report import relative_gap


class Certificate(NamedTuple):
    solution: Solution  # Made feasible.
    objective: float
    bound: float

    @property
    def gap(self) -> float:
        return relative_gap(self.objective, self.bound)


def certify(problem: KernelProblem, solution: Solution) -> Certificate:
    """Shrink the point until it is within the cap, clip the multipliers to their range, and value both."""
    points, blocks = problem.points(solution.blocks), solution.blocks
    if problem.cap is not None and points.size:
        shrink = np.sqrt(problem.cap / max(euclidean_distances(points, squared=True).max(), problem.cap))
        points, blocks = points * shrink, [block * shrink for block in blocks]
    solution = replace(
        solution,
        blocks=blocks,
        multipliers=solution.multipliers.clip(0, problem.beta * problem.weights),
        cap_multipliers=solution.cap_multipliers.clip(0),
    )
    closer, farther = squared_distances(points, problem.pairs)[problem.edges].T
    slack = np.maximum(closer + problem.margins - farther, 0)
    cost = problem.gamma * sum(np.sum(block**2) for block in blocks) + problem.beta * problem.weights @ slack
    return Certificate(
        solution, float(cost if problem.cap is None else np.sum(points**2) - cost), _bound(problem, solution)
    )


def _bound(problem: KernelProblem, solution: Solution) -> float:
    """Weak duality, with multipliers a for the constraints and mu for the cap.

    margin: once a is scaled so that gamma I + F' Lap F is PSD for every kernel, no objective is below a'e.

    variance: no objective is above cap sum(mu) - a'e + t (n - 1) cap / 2. Here (n - 1) cap / 2 is the most variance
    that the cap allows, and t >= 0 is the least for which gamma I + F' Lap F - (1 - t) F'F is PSD for every kernel.

    With diagonal W, those matrices need be positive only along the basis items' rows of F.
    """
    laplacian = problem.laplacian(solution)
    operator = laplacian.toarray() if laplacian.nnz > problem.n_items**2 / 20 else laplacian
    least = np.inf
    for factor in (factor for factor in problem.factors if factor.shape[1]):
        spectrum = np.einsum("ij,ij->j", factor, factor)
        dual = factor.T @ (operator @ factor)
        metric = np.ones(len(spectrum))
        if problem.cap is not None:
            dual, metric = dual + np.diag(problem.gamma - spectrum), spectrum
        if problem.diagonal:
            rows = factor[problem.basis]
            sizes = rows**2 @ metric
            ratios = np.sum(rows @ dual * rows, axis=1)[sizes > 0] / sizes[sizes > 0]
        else:
            ratios = linalg.eigvalsh(dual / np.sqrt(np.outer(metric, metric)), subset_by_index=[0, 0])
        least = min(least, ratios.min(initial=np.inf))
    gain = float(solution.multipliers @ problem.margins)
    if problem.cap is None:
        return gain / max(1.0, -least / problem.gamma)
    return float(problem.cap * (solution.cap_multipliers.sum() + max(0.0, -least) * (problem.n_items - 1) / 2) - gain)
