"""POE's hard problem: spread the items as far as every margin and a cap on distances allow.

    maximise  Tr(A)   over centred PSD Gram matrices A,
    subject to  d(i, j) + e <= d(k, l)  for each constraint,   and  d(i, j) <= cap  for each pair.

With H(i, j) the longest path from a pair in the constraint graph, no feasible distance is above
cap - H. From the tight cap up, those distances are Euclidean, and so are the optimum.
"""

import math
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from poe.compute import geometry
from poe.compute.arrays import Array
from poe.compute.solve_report import SolveReport, relative_gap
from poe.sdp import closed_form, conic
from poe.support.advice import advice
from poe_graphs import ConstraintGraph

_ROUNDING = 1e-6  # The share of a margin by which a constraint may fall short and count as met.
_MOST_FOR_CLARABEL = 60  # Items. SCS is quicker on more.


class HardSolution(NamedTuple):
    points: np.ndarray
    cap: float
    report: SolveReport


def solve(graph: ConstraintGraph, width: int, cap: str | float, solver: str) -> HardSolution:
    """The ``width`` leading axes, for an acyclic graph."""
    began = time.perf_counter()
    if solver == "constant_shift":
        solution = _by_constant_shift(graph, width)
    else:
        solution = _maximise(graph, width, cap, solver)
    points = geometry.with_width(solution.points * geometry.axis_signs(solution.points), width)

    report = solution.report
    met = share_met_by(points, graph)
    n_axes = len(graph.items) - 1
    if width < n_axes:
        notes = [*report.notes, f"The first {width} axes meet {met:.1%} of the margins."]
        if report.status != "stopped":
            notes.append(f"All {n_axes:,} axes meet every one.")
        report = replace(report, notes=tuple(notes))
    elif met < 1:
        note = f"Only {met:.2%} of the margins are met."
        report = replace(report, status="stopped", notes=(note,))
    return HardSolution(points, solution.cap, replace(report, seconds=time.perf_counter() - began))


def share_met(separations: Array, margins: Array) -> float:
    return int((separations >= margins * (1 - _ROUNDING)).sum()) / len(margins)


def share_met_by(points: np.ndarray, graph: ConstraintGraph) -> float:
    return share_met(geometry.separations(points, graph.quadruplets), graph.margins)


def _maximise(
    graph: ConstraintGraph, width: int, wanted_cap: str | float, solver: str
) -> HardSolution:
    n_items = len(graph.items)
    heights = closed_form.pair_matrix(n_items, graph.pairs, graph.heights())
    if wanted_cap == "paper":
        cap = graph.paper_cap()
        has_closed_form = True
    else:
        tight_cap = closed_form.least_base(heights)
        cap = tight_cap if wanted_cap == "tight" else float(wanted_cap)
        has_closed_form = cap >= tight_cap
    bound = closed_form.trace(heights, cap)
    if solver == "auto" and has_closed_form:
        report = SolveReport("closed form", "optimal", bound, bound, 0.0, 0, 0.0)
        return HardSolution(closed_form.coordinates(heights, cap, width), cap, report)

    if solver == "auto":
        solver = "clarabel" if n_items <= _MOST_FOR_CLARABEL else "scs"
    try:
        if cap < graph.diameter():
            raise conic.Infeasible("a chain of margins is longer than the cap")
        points, report = conic.solve_poe(n_items, graph.quadruplets, graph.margins, cap, solver)
    except conic.SolverFailure as failure:
        message = _explain(failure, solver, cap, closed_form.least_base(heights))
        raise ValueError(message) from failure
    return _checked(HardSolution(points, cap, report), graph, bound, has_closed_form)


def _checked(
    solution: HardSolution, graph: ConstraintGraph, bound: float, is_bound_tight: bool
) -> HardSolution:
    """Stretch away what a solver's tolerance left of a shortfall, and hold that to the cap."""
    points, cap, report = solution
    least_share = np.min(geometry.separations(points, graph.quadruplets) / graph.margins)
    if 0.99 < least_share < 1:
        points = points / np.sqrt(least_share)

    every_pair = np.column_stack(np.triu_indices(len(points), 1))
    widest = geometry.squared_distances(points, every_pair).max()
    objective = float(np.sum(points**2))
    met = share_met_by(points, graph)
    if met < 1 or widest > cap * (1 + 1e-4):
        note = f"{met:.2%} of the margins are met, with distances up to {widest / cap:.4f} caps."
        report = replace(report, status="stopped", notes=(note,))
    elif relative_gap(objective, bound) < 1e-6:
        report = replace(report, status="optimal")
    elif report.status == "optimal" and not is_bound_tight:
        bound = objective  # The solver has closed its own gap.
    report = replace(report, objective=objective, bound=bound, gap=relative_gap(objective, bound))
    return HardSolution(points, cap, report)


def _explain(failure: conic.SolverFailure, solver: str, cap: float, tight_cap: float) -> str:
    """From the tight cap up an embedding exists, whatever a solver says."""
    if cap >= tight_cap:
        remedy = advice("Use {solver=auto}, which is exact at this cap.")
        return conic.describe_failure(solver, failure, remedy)
    rounded_up = math.ceil(tight_cap * 1000 + 1e-6) / 1000
    what_works = advice("{cap} works, as does {cap=tight}.", cap=rounded_up)
    if isinstance(failure, conic.Infeasible):
        return (
            f"A cap of {cap:g} is infeasible: no embedding meets every margin within that squared "
            "distance. "
        ) + what_works
    remedy = advice(
        "An embedding may still exist at this cap: try {solver}. With {solver=auto}, ",
        solver="scs" if solver == "clarabel" else "clarabel",
    )
    return conic.describe_failure(solver, failure, remedy + what_works)


def _by_constant_shift(graph: ConstraintGraph, width: int) -> HardSolution:
    """The construction that shows that an embedding exists. It optimises nothing."""
    depths = closed_form.pair_matrix(len(graph.items), graph.pairs, -graph.depths())
    base = max(1.0, closed_form.least_base(depths))
    trace = closed_form.trace(depths, base)
    report = SolveReport("constant shift", "feasible", trace, None, None, 0, 0.0)
    return HardSolution(closed_form.coordinates(depths, base, width), graph.paper_cap(), report)
