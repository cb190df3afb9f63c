"""A KernelProblem with the ranks of the W_p adding up to a given number.

That problem is not convex, so the optimum is local.
"""

import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from poe.compute.arrays import beside, to_host
from poe.compute.slices import inner_products
from poe.compute.solve_report import SolveReport, relative_gap
from poe.compute.workers import one_blas_thread
from poe.sdp.certificate import Certificate, certify
from poe.sdp.low_rank import LowRankSolver
from poe.sdp.problem import KernelProblem, KernelSolution, product, select_axes

_STEPS_IN_A_ROUND = 30
# A descent ends after so many rounds in a row without a gain.
_PATIENCE = 6
# Without convexity, soft penalties swing about the optimum. So each such round stiffens them.
_STIFFENING = 2
# The tolerance at the ranks on the way, which only give the next rank its start.
_ROUGH_TOL = 1e-2


class _Descent(NamedTuple):
    """What a descent at one rank found."""

    best: Certificate
    n_steps: int
    has_settled: bool  # Whether it had stopped improving.
    has_strayed: bool  # Whether it ended at a worse point than its best.
    stiffening: float  # Of the penalties, in the round that found the best point.


def solve(
    problem: KernelProblem,
    full: KernelSolution,
    report: SolveReport,
    rank: int,
    tol: float,
    max_iter: int,
) -> tuple[KernelSolution, SolveReport]:
    """From the solution and the report of the convex problem, whose bound holds at every rank.

    Few axes trap a solver, so the weakest are dropped a few at a time, and the others take over
    their work.
    """
    if full.rank <= rank:
        return full, report
    began = time.perf_counter()
    solution = full
    n_steps = 0
    with one_blas_thread():
        while solution.rank > rank:
            width = max(2 * solution.rank // 3, rank)
            start = _leading_axes(problem, solution, width)
            if width == rank:
                descent = _descend_to_rest(problem, start, tol, max_iter)
            else:
                descent = _descend(problem, start, _ROUGH_TOL, max_iter)
            solution = descent.best.solution
            n_steps += descent.n_steps

    objective = descent.best.objective
    gap = None
    if report.bound is not None:
        gap = relative_gap(objective, report.bound, problem.negligible)
    if gap is not None and gap <= tol:
        status = "optimal"
    elif descent.has_settled and report.status != "stopped":
        status = "converged"
    else:
        status = "stopped"
    side = "lower" if problem.cap is None else "upper"
    note = (
        f"The rank is held to {rank}, which makes the problem non-convex. The {side} bound is that "
        "of the problem at any rank, so the gap also holds the price of the missing axes."
    )
    return solution, replace(
        report,
        status=status,
        objective=objective,
        gap=gap,
        iterations=report.iterations + n_steps,
        seconds=report.seconds + time.perf_counter() - began,
        notes=(*report.notes, note),
    )


def _leading_axes(problem: KernelProblem, solution: KernelSolution, width: int) -> KernelSolution:
    """Of all the kernels' principal axes, those with the most variance."""
    blocks = []
    variances = []
    for factor, block in zip(problem.factors, solution.blocks):
        points = product(factor, block)
        sizes, rotation = np.linalg.eigh(to_host(inner_products(points, points)))
        blocks.append(block @ beside(rotation, block))
        variances.append(sizes)
    largest_first = np.argsort(-np.concatenate(variances), kind="stable")
    is_kept = np.argsort(largest_first) < width
    return replace(solution, blocks=select_axes(blocks, is_kept))


def _descend_to_rest(
    problem: KernelProblem, start: KernelSolution, tol: float, max_iter: int
) -> _Descent:
    """Descend until the solver comes to rest at the best point that it has found.

    Soft penalties can swing it out of one basin and into a worse one. Its best point is then one
    that it only passed, and no optimum. So it goes back there, under stiffer penalties.
    """
    descent = _descend(problem, start, tol, max_iter)
    while descent.has_settled and descent.has_strayed:
        again = _descend(
            problem,
            descent.best.solution,
            tol,
            max_iter - descent.n_steps,
            stiffening=_STIFFENING * descent.stiffening,
        )
        descent = again._replace(n_steps=descent.n_steps + again.n_steps)
    return descent


def _descend(
    problem: KernelProblem,
    start: KernelSolution,
    tol: float,
    max_iter: int,
    stiffening: float = 1.0,
) -> _Descent:
    """Run rounds until several in a row have failed to improve on the best point."""
    solver = LowRankSolver(problem, start, is_precise=True)
    if stiffening > 1:
        solver.lagrangian.stiffen(stiffening)
    best = certify(problem, start, with_bound=False)
    stiffening_at_best = stiffening
    sign = 1 if problem.cap is None else -1
    n_steps = 0
    idle_rounds = 0
    has_strayed = False
    while idle_rounds < _PATIENCE and n_steps < max_iter:
        n_steps += solver.run_round([], min(_STEPS_IN_A_ROUND, max_iter - n_steps))
        latest = certify(problem, solver.solution(), with_bound=False)
        gain = sign * (best.objective - latest.objective)
        tolerance = tol * max(abs(best.objective), problem.negligible)
        has_strayed = gain < -tolerance
        if gain > 0:
            best = latest
            stiffening_at_best = stiffening
        if gain > tolerance / 10:
            idle_rounds = 0
        else:
            idle_rounds += 1
            stiffening *= _STIFFENING
            solver.lagrangian.stiffen(_STIFFENING)
    has_settled = idle_rounds == _PATIENCE
    return _Descent(best, n_steps, has_settled, has_strayed, stiffening_at_best)
