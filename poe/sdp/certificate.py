"""The objective of any proposed solution of MK-POE or soft POE, and a true bound on the optimum.

Nothing here trusts the solver, and all of it is in double precision. problem.py states the problems
and their symbols. The bound is weak duality, and is computed in :func:`dual_bound`.

Give each constraint a multiplier a from 0 to beta w, and each capped pair a multiplier mu >= 0. Let
Lap be the Laplacian that has the weight a on a constraint's closer pair, -a on its farther pair and
mu on a capped pair. Since beta w xi >= a (e + d(i, j) - d(k, l)), every choice of the W_p has

    margin objective    >=  a'e + sum_p Tr(W_p [gamma K_p + K_p Lap K_p])
    variance objective  <=  cap sum(mu) - a'e - sum_p Tr(W_p [gamma K_p + K_p Lap K_p - K_p K_p])

If the matrices in square brackets are PSD, no trace is negative, and what is left is a bound. With
K = F F', the first of them is PSD when gamma I + F' Lap F is, and the second when
gamma I + F' Lap F - F'F is. These are the *dual matrices*. A solver's multipliers leave them a
little short of PSD, so each bound gives up as much as the lowest eigenvalue demands.

For the logistic loss, a'e becomes beta sum w e H(a / beta w), where H is the binary entropy.
``KernelProblem.gain`` gives either. For the identity kernel with springs, the dual matrix is
P + Lap.
"""

from bisect import bisect_left
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg
from sklearn.metrics.pairwise import euclidean_distances

from poe.compute.arrays import Array, take
from poe.compute.lanczos import RISK, lowest_eigenvalue_limit
from poe.compute.slices import mapped
from poe.compute.solve_report import relative_gap
from poe.compute.vectors import add_multiple
from poe.sdp.problem import Identity, KernelProblem, KernelSolution, dual_of, spectrum_of

# With more items than this, the identity kernel's dual matrix is never formed.
MOST_TO_DECOMPOSE = 2000
# The first guess at a safe divisor uses up this share of the gap that is to spare.
_SPARE_GAP_USED = 0.8
# That guess is above 1 by at most so many times the gap that is aimed at.
_MOST_AIMS = 10


class Certificate(NamedTuple):
    """A solution that has been made feasible. The optimum lies between objective and bound."""

    solution: KernelSolution
    objective: float
    bound: float
    gap: float


def certify(
    problem: KernelProblem, solution: KernelSolution, *, with_bound: bool = True, aim: float = 1e-3
) -> Certificate:
    """Scale the point to fit the cap or to its best size, clip the multipliers, and value both.

    Where an eigenvalue is only estimated, no smaller gap than ``aim`` is sought.
    """
    solution = replace(solution, blocks=problem.centred(solution.blocks))
    points = problem.points(solution.blocks)
    prices = problem.beta * problem.weights
    complexity = float(problem.axis_prices(solution.blocks).sum())  # gamma sum_p Tr(W_p K_p)
    separations = problem.separations(points)

    if problem.loss == "logistic":
        scale = 1.0
    elif problem.cap is None:
        scale = best_stretch(complexity, separations, problem.margins, prices)
    else:
        widest = euclidean_distances(points, squared=True).max() if points.size else 0
        scale = problem.cap / max(widest, problem.cap)
    feasible = replace(
        solution,
        blocks=[mapped(lambda rows: scale**0.5 * rows, block) for block in solution.blocks],
        multipliers=solution.multipliers.clip(0).clip(None, prices),
        cap_multipliers=solution.cap_multipliers.clip(0),
        diagonal=scale * solution.diagonal,
    )
    del solution  # Its blocks are as large as the map.

    cost = scale * complexity + problem.paid(scale * separations)
    objective = cost if problem.cap is None else scale * np.sum(points**2) - cost
    bound = dual_bound(problem, feasible, objective, aim) if with_bound else np.nan
    gap = relative_gap(objective, bound, problem.negligible)
    return Certificate(feasible, float(objective), bound, gap)


def dual_bound(
    problem: KernelProblem, solution: KernelSolution, objective: float, aim: float
) -> float:
    """A value that no feasible point can beat, from multipliers that are within their range."""
    if problem.cap is None:
        return _margin_bound(problem, solution, objective, aim)
    return _variance_bound(problem, solution, problem.cap)


def _margin_bound(
    problem: KernelProblem, solution: KernelSolution, objective: float, aim: float
) -> float:
    """No objective is below a'e / s, where s >= 1 makes every gamma I + F' Lap F / s PSD."""
    if _is_too_large(problem.factors[0]):
        divisor = _safe_divisor(problem, solution, objective, aim)
    else:
        divisor = max(1.0, -_lowest_eigenvalue(problem, solution) / problem.gamma)
    return problem.gain(solution.multipliers / divisor)


def _variance_bound(problem: KernelProblem, solution: KernelSolution, cap: float) -> float:
    """No objective is above cap sum(mu) - a'e + t (n - 1) cap / 2.

    Here (n - 1) cap / 2 is the most variance that the cap allows, and t >= 0 is the least for which
    gamma I + F' Lap F - (1 - t) F'F is PSD for every kernel.
    """
    t = max(0.0, -_lowest_eigenvalue(problem, solution))
    in_caps = solution.cap_multipliers.sum() + t * (problem.n_items - 1) / 2
    return float(cap * in_caps - problem.gain(solution.multipliers))


def _lowest_eigenvalue(problem: KernelProblem, solution: KernelSolution) -> float:
    """The lowest among all the kernels, of the matrix that the objective's bound depends on.

    For the margin objective that is F' Lap F. For the variance objective it is
    gamma I + F' Lap F - F'F, relative to F'F.
    """

    def of_kernel(number: int) -> float:
        factor = problem.factors[number]
        if not factor.shape[1]:
            return np.inf
        if isinstance(factor, Identity):
            return _lowest_for_the_identity(problem, solution)
        return _lowest_for_a_factor(problem, solution, factor)

    return min(problem.for_each_kernel(of_kernel, on_dual=True))


def _lowest_for_the_identity(problem: KernelProblem, solution: KernelSolution) -> float:
    """Of Lap, relative to P / gamma. Without springs, that is I."""
    laplacian = problem.laplacian(solution).toarray()
    [lowest] = linalg.eigvalsh(laplacian, problem.penalty.toarray(), subset_by_index=(0, 0))
    return problem.gamma * float(lowest)


def _lowest_for_a_factor(problem: KernelProblem, solution: KernelSolution, factor: Array) -> float:
    spectrum = spectrum_of(factor)  # The diagonal of F'F, which has nothing off it.
    matrix = dual_of(factor, problem.pull(solution), solution.multipliers.dtype)
    if problem.cap is None:
        metric = np.ones(len(spectrum))
    else:
        matrix = matrix + np.diag(problem.gamma - spectrum)
        metric = spectrum

    if problem.diagonal:
        # A diagonal W needs the matrix to be positive only along the basis items' rows of F.
        directions = factor[problem.basis]
        sizes = directions**2 @ metric
        along = np.sum(directions @ matrix * directions, axis=1)
        ratios = along[sizes > 0] / sizes[sizes > 0]
    else:
        ratios = np.linalg.eigvalsh(matrix / np.sqrt(np.outer(metric, metric)))
    return float(ratios.min(initial=np.inf))


def _safe_divisor(
    problem: KernelProblem, solution: KernelSolution, objective: float, aim: float
) -> float:
    """An s for which P + Lap / s is PSD, with neither matrix decomposed.

    The first guess is about the largest s that still proves the aim. The larger it is, the further
    the lowest eigenvalue is above 0, and the sooner Lanczos's method shows that. If it shows only
    -e, then s (1 + e / gamma) will do, since no eigenvalue of P is below gamma.
    """
    gain = problem.gain(solution.multipliers)
    # How fast the gain falls as s grows from 1. The floor keeps a flat gain from allowing any s.
    slope = (gain - problem.gain(solution.multipliers / (1 + aim))) / aim
    slope = max(slope, 0.01 * objective)
    spare_gain = max(gain - (1 - aim) * objective, 0.0)
    affordable_growth = _SPARE_GAP_USED * spare_gain / slope
    guess = 1 + min(affordable_growth, _MOST_AIMS * aim)

    pulls = problem.constraints.pulls(solution.multipliers / guess)
    if problem.springs is not None:
        pulls = pulls + problem.springs
    laplacian = problem.constraints.pairs.laplacian(pulls)

    def dual_times(vector: Array) -> Array:
        image = laplacian(vector).ravel()
        add_multiple(image, problem.gamma, vector)
        return image

    lowest = lowest_eigenvalue_limit(dual_times, problem.n_items, 0.0, problem.device, relative=1.0)
    return guess * (1 + max(-lowest, 0.0) / problem.gamma)


def describe_bound(problem: KernelProblem) -> tuple[str, ...]:
    """A note for the report, if the bound rests on a random start."""
    if not bound_is_random(problem):
        return ()
    note = (
        "The bound rests on a Lanczos run from a random start, "
        f"and fails with a probability under {RISK:g}."
    )
    return (note,)


def bound_is_random(problem: KernelProblem) -> bool:
    return any(_is_too_large(factor) for factor in problem.factors)


def _is_too_large(factor: Array | Identity) -> bool:
    return isinstance(factor, Identity) and factor.n_items > MOST_TO_DECOMPOSE


def best_stretch(complexity: float, separations: Array, margins: Array, prices: Array) -> float:
    """The s >= 1 that minimises s complexity + sum price max(0, margin - s separation).

    At a high beta a slight stretch is much cheaper than a slight violation, which no descent
    removes exactly.
    """
    is_short = separations < margins
    gains = prices * separations
    slope = complexity - float((gains * is_short).sum())
    if slope >= 0:
        return 1.0

    # The cost is linear in s, but for a corner wherever one more margin comes to be met.
    is_mendable = is_short & (separations > 0)
    corners = margins[is_mendable] / separations[is_mendable]
    if not len(corners):
        return 1.0
    order = corners.argsort(stable=True)
    gains = take(gains[is_mendable], order)

    def slope_after(corner: int) -> float:
        """A running sum would be plainer, but a GPU's differs between runs."""
        return slope + float(gains[: corner + 1].sum())

    best = bisect_left(range(len(order) - 1), 0.0, key=slope_after)
    return float(corners[order[best]])
