"""A KernelProblem with the ranks of the W_p adding up to a given number. It is not convex, so the optimum is local."""

import time
from dataclasses import replace

import numpy as np

from poe.compute.arrays import beside, to_host
from poe.compute.slices import columns, inner_products
from poe.compute.solve_report import SolveReport, relative_gap
from poe.compute.workers import one_blas_thread
from poe.sdp.certificate import Certificate, certify
from poe.sdp.low_rank import Run
from poe.sdp.problem import KernelProblem, Solution, product

_STEPS, _PATIENCE = 30, 6  # In a round; and the rounds without a gain after which to stop.
_STIFFENING = 2  # After each such round. Without convexity, soft penalties swing about the optimum.
_ROUGH = 1e-2


def solve(
    problem: KernelProblem,
    full: Solution,
    report: SolveReport,
    rank: int,
    tol: float,
    max_iter: int,
) -> tuple[Solution, SolveReport]:
    """From the solution and the report of the convex problem, whose bound holds at every rank.

    Few axes trap a solver, so the weakest are dropped a few at a time, and the others take over their work.
    """
    began, solution, steps = time.perf_counter(), full, 0
    with one_blas_thread():
        while (width := solution.rank) > rank:
            width = max(2 * width // 3, rank)
            proof, taken, settled = _descend(
                problem,
                _leading(problem, solution, width),
                tol if width == rank else _ROUGH,
                max_iter,
            )
            solution, steps = proof.solution, steps + taken
    if solution is full:
        return full, report
    gap = (
        None
        if report.bound is None
        else relative_gap(proof.objective, report.bound, problem.negligible)
    )
    side = "lower" if problem.cap is None else "upper"
    note = (
        f"The rank is held to {rank}, which makes the problem non-convex. The {side} bound is that of the problem at "
        "any rank, so the gap also holds the price of the missing axes."
    )
    status = "converged" if settled and report.status != "stopped" else "stopped"
    return solution, replace(
        report,
        status="optimal" if gap is not None and gap <= tol else status,
        objective=proof.objective,
        gap=gap,
        iterations=report.iterations + steps,
        seconds=report.seconds + time.perf_counter() - began,
        notes=(*report.notes, note),
    )


def _leading(problem: KernelProblem, solution: Solution, width: int) -> Solution:
    """Of all the kernels' principal axes, those with the most variance."""
    blocks, variances = [], []
    for factor, block in zip(problem.factors, solution.blocks):
        points = product(factor, block)
        sizes, rotation = np.linalg.eigh(to_host(inner_products(points, points)))
        blocks.append(block @ beside(rotation, block))
        variances.append(sizes)
    place = np.argsort(np.argsort(-np.concatenate(variances), kind="stable"))
    kept = np.split(place < width, np.cumsum([len(sizes) for sizes in variances])[:-1])
    return replace(solution, blocks=[columns(block, own) for block, own in zip(blocks, kept)])


def _descend(
    problem: KernelProblem, start: Solution, tol: float, max_iter: int
) -> tuple[Certificate, int, bool]:
    """The best point found, the steps taken, and whether it had stopped improving."""
    run, best, steps, idle = (
        Run(problem, start, is_precise=True),
        certify(problem, start, with_bound=False),
        0,
        0,
    )
    sign = 1 if problem.cap is None else -1
    while idle < _PATIENCE and steps < max_iter:
        steps += run.descend(min(_STEPS, max_iter - steps))
        run.update_multipliers()
        proof = certify(problem, run.solution(), with_bound=False)
        gain = sign * (best.objective - proof.objective)
        idle = 0 if gain > tol * max(abs(best.objective), problem.negligible) / 10 else idle + 1
        best = proof if gain > 0 else best
        if idle:
            run.rows.stiffen(_STIFFENING)
    return best, steps, idle == _PATIENCE
