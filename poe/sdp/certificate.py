"""The objective and a true bound for any proposed solution of a KernelProblem.

Nothing here trusts the solver, and all of it is in double precision.
"""

from bisect import bisect_left
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from sklearn.metrics.pairwise import euclidean_distances

from poe.compute.arrays import Array, take
from poe.compute.lanczos import RISK, lowest_eigenvalue_limit
from poe.compute.slices import columns, mapped
from poe.compute.solve_report import relative_gap
from poe.compute.vectors import add_multiple
from poe.sdp.problem import Identity, KernelProblem, Solution, dual_of, spectrum_of

_NOTHING = 1e-7  # As a share of the objective.
_SPENT, _MOST_SPARE = (
    0.8,
    10,
)  # The share of the spare gap that the guess at a divisor uses, and its limit in aims.
MOST_TO_DECOMPOSE = 2000  # Items. With more, the identity kernel's dual matrix is never formed.


class Certificate(NamedTuple):
    solution: Solution  # Made feasible.
    objective: float
    bound: float
    gap: float


def certify(
    problem: KernelProblem, solution: Solution, *, with_bound: bool = True, aim: float = 1e-3
) -> Certificate:
    """Scale the point to fit the cap, or to its best size; clip the multipliers to their range; and value both.

    Where an eigenvalue is only estimated, no smaller gap than ``aim`` is sought.
    """
    solution = replace(solution, blocks=problem.centred(solution.blocks))
    points, prices = problem.points(solution.blocks), problem.beta * problem.weights
    complexity = float(problem.axis_prices(solution.blocks).sum())
    separations = problem.separations(points)
    if problem.loss == "logistic":
        scale = 1.0
    elif problem.cap is None:
        scale = best_stretch(complexity, separations, problem.margins, prices)
    else:
        scale = problem.cap / max(
            euclidean_distances(points, squared=True).max() if points.size else 0, problem.cap
        )
    solution = replace(
        solution,
        blocks=[mapped(lambda rows: scale**0.5 * rows, block) for block in solution.blocks],
        multipliers=solution.multipliers.clip(0).clip(None, prices),
        cap_multipliers=solution.cap_multipliers.clip(0),
        diagonal=scale * solution.diagonal,
    )
    cost = scale * complexity + problem.paid(scale * separations)
    objective = cost if problem.cap is None else scale * np.sum(points**2) - cost
    bound = _bound(problem, solution, objective, aim) if with_bound else np.nan
    return Certificate(
        solution, float(objective), bound, relative_gap(objective, bound, problem.negligible)
    )


def without_idle_axes(problem: KernelProblem, solution: Solution) -> Solution:
    """Drop the shortest axes for as long as that costs nothing. A solver stops before those have shrunk to zero."""
    if problem.cap is not None or problem.diagonal:
        return solution
    points, sizes = problem.points(solution.blocks), problem.axis_prices(solution.blocks)
    kept, left = np.ones(len(sizes), dtype=bool), problem.separations(points)
    least = sizes.sum() + problem.paid(left)
    for axis in np.argsort(sizes).tolist():
        add_multiple(left, -1.0, problem.separations(points[:, axis : axis + 1]))
        cost = sizes[kept].sum() - sizes[axis] + problem.paid(left)
        if cost > least * (1 + _NOTHING):
            break
        kept[axis], least = False, min(least, cost)
    by_kernel = np.split(kept, np.cumsum([block.shape[1] for block in solution.blocks])[:-1])
    return replace(
        solution, blocks=[columns(block, own) for block, own in zip(solution.blocks, by_kernel)]
    )


def describe_bound(problem: KernelProblem) -> tuple[str, ...]:
    """A note for the report, if the bound rests on a random start."""
    note = f"The bound rests on a Lanczos run from a random start, and fails with a probability under {RISK:g}."
    return (note,) if any(map(_is_too_large, problem.factors)) else ()


def _is_too_large(factor: Any) -> bool:
    return isinstance(factor, Identity) and factor.n_items > MOST_TO_DECOMPOSE


def _bound(problem: KernelProblem, solution: Solution, objective: float, aim: float) -> float:
    """Weak duality, with multipliers a for the constraints and mu for the cap.

    margin: once a is scaled so that gamma I + F' Lap F is PSD for every kernel, no objective is below a'e. For the
    logistic loss that is beta sum w e H(a / beta w), where H is the binary entropy. For the identity kernel, that
    matrix is P + Lap.

    variance: no objective is above cap sum(mu) - a'e + t (n - 1) cap / 2. Here (n - 1) cap / 2 is the most variance
    that the cap allows, and t >= 0 is the least for which gamma I + F' Lap F - (1 - t) F'F is PSD for every kernel.

    With diagonal W, those matrices need be positive only along the basis items' rows of F.
    """
    if _is_too_large(problem.factors[0]):
        return problem.gain(solution.multipliers / _safe_divisor(problem, solution, objective, aim))

    def least_ratio(number: int) -> float:
        factor = problem.factors[number]
        if not factor.shape[1]:
            return np.inf
        if isinstance(factor, Identity):
            laplacian = problem.laplacian(solution).toarray()
            [lowest] = linalg.eigvalsh(laplacian, problem.penalty.toarray(), subset_by_index=(0, 0))
            return problem.gamma * float(lowest)
        spectrum, dual = (
            spectrum_of(factor),
            dual_of(factor, problem.pull(solution), solution.multipliers.dtype),
        )
        metric = np.ones(len(spectrum))
        if problem.cap is not None:
            dual, metric = dual + np.diag(problem.gamma - spectrum), spectrum
        if problem.diagonal:
            rows = factor[problem.basis]
            sizes = rows**2 @ metric
            ratios = np.sum(rows @ dual * rows, axis=1)[sizes > 0] / sizes[sizes > 0]
        else:
            ratios = np.linalg.eigvalsh(dual / np.sqrt(np.outer(metric, metric)))
        return float(ratios.min(initial=np.inf))

    least = min(problem.for_each_kernel(least_ratio, on_dual=True))
    if problem.cap is None:
        return problem.gain(solution.multipliers / max(1.0, -least / problem.gamma))
    gain = problem.gain(solution.multipliers)
    return float(
        problem.cap
        * (solution.cap_multipliers.sum() + max(0.0, -least) * (problem.n_items - 1) / 2)
        - gain
    )


def _safe_divisor(
    problem: KernelProblem, solution: Solution, objective: float, aim: float
) -> float:
    """An s for which P + Lap / s is PSD, with neither matrix decomposed.

    The first guess is about the largest s that still proves the aim. The larger it is, the further the lowest
    eigenvalue is above 0, and the sooner Lanczos's method shows that. If it shows only -e, then s (1 + e / gamma) will
    do, since no eigenvalue of P is below gamma.
    """
    gain = problem.gain(solution.multipliers)
    loss_rate = (gain - problem.gain(solution.multipliers / (1 + aim))) / aim
    spare = max(gain - (1 - aim) * objective, 0.0)
    guess = 1 + min(_SPENT * spare / max(loss_rate, 0.01 * objective), _MOST_SPARE * aim)
    pulls = problem.constraints.pulls(solution.multipliers / guess)
    laplacian = problem.constraints.pairs.laplacian(
        pulls if problem.springs is None else pulls + problem.springs
    )

    def dual(vector: Array) -> Array:
        image = laplacian(vector).ravel()
        add_multiple(image, problem.gamma, vector)
        return image

    lowest = lowest_eigenvalue_limit(dual, problem.n_items, 0.0, problem.device, relative=1.0)
    return guess * (1 + max(-lowest, 0.0) / problem.gamma)


def best_stretch(complexity: float, separations: Array, margins: Array, prices: Array) -> float:
    """The s >= 1 that minimises s complexity + sum price max(0, margin - s separation).

    At a high beta a slight stretch is much cheaper than a slight violation, which no descent removes exactly.
    """
    is_short, gains = separations < margins, prices * separations
    slope = complexity - float((gains * is_short).sum())
    if slope >= 0:
        return 1.0
    is_mendable = is_short & (separations > 0)
    stretches = margins[is_mendable] / separations[is_mendable]
    if not len(stretches):
        return 1.0
    order = stretches.argsort(stable=True)
    gains = take(gains[is_mendable], order)
    # A running sum would be plainer, but a GPU's differs between runs.
    last = bisect_left(
        range(len(order) - 1), 0.0, key=lambda place: slope + float(gains[: place + 1].sum())
    )
    return float(stretches[order[last]])
