"""Partial order embedding: every consistent answer is honoured exactly."""

import logging
import math
import time
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

import numpy as np

from poe.answers.comparisons import Comparisons
from poe.estimators.base import Estimator
from poe.estimators.recipes import Recipe
from poe.solvers import geometry
from poe.solvers.convex import closed_form, conic
from poe.solvers.report import SolveReport, relative_gap
from poe.support.advice import advice
from poe.support.checks import require_choice, require_count, require_memory, require_positive
from poe_graphs import ConstraintGraph

log = logging.getLogger(__name__)
_ROUNDING = 1e-6  # The share of a margin by which a constraint may fall short and still count as met.


@dataclass(eq=False, repr=False)
class POE(Estimator):
    """Partial order embedding (McFee and Lanckriet, 2009).

    Contradictory answers are dropped, and the items are spread as far as the remaining ones and a cap on distances
    allow. Hard constraints fit noise: to predict human answers, use :class:`OrdinalEmbedding`.

    Parameters
    ----------
    n_components : int or None
        How many leading axes to keep. The margins are guaranteed only with all n - 1, which None keeps.
    cap : "paper", "tight" or float
        The largest squared distance. ``tight`` is the smallest cap that has a closed form.
    solver : {"auto", "scs", "clarabel", "mosek", "constant_shift"}
        ``auto`` uses the closed form wherever it holds. ``constant_shift`` is the construction with which McFee and
        Lanckriet (2009) show that an embedding exists. It meets every margin, optimises nothing and ignores ``cap``.
    random_state : int or None
    cycles : {"auto", "exact", "random"}
        How to break cycles; see :meth:`ConstraintGraph.break_cycles`.

    Attributes
    ----------
    graph_ : ConstraintGraph
        The constraints that were solved: acyclic and reduced.
    cap_ : float
    margins_met_ : float
        The share of ``graph_`` that ``embedding_`` meets, measured on its coordinates.

    Examples
    --------
    >>> model = POE().fit([("cat", "dog", "car"), ("car", "bus", "cat")])
    >>> model.margins_met_, model.predict([("cat", "dog", "car")]).tolist()
    (1.0, [True])
    """

    n_components: int | None = None
    cap: str | float = "paper"
    solver: str = "auto"
    random_state: Any = None
    _: KW_ONLY
    cycles: Literal["auto", "exact", "random"] = "auto"

    _saved_state = Estimator._saved_state | {"graph": "graph_", "cap": "cap_", "margins_met": "margins_met_"}
    _when_stopped = "Use {cap=tight} or more with {solver=auto}, which is exact, or try {solver=clarabel}."

    def _recipe(self) -> Recipe:
        recipe = super()._recipe()
        if self.solver != "auto" or self.solve_report_.iterations:  # Only the closed form is cheap.
            return recipe
        return replace(recipe, seconds_per_row=1e-5, overhead=len(self.items_) * self.n_components_**2 / 1e9 + 0.05)

    @property
    def _total_variance(self) -> float:  # type: ignore[override]
        return self.solve_report_.objective / len(self.items_)  # The objective is the trace of the Gram matrix.

    def _fit(self, answers: Comparisons) -> None:
        require_count("n_components", self.n_components, None)
        require_positive("cap", self.cap, "paper", "tight")
        require_choice("solver", self.solver, ("auto", *conic.SOLVERS, "constant_shift"))
        require_choice("cycles", self.cycles, ("auto", "exact", "random"))
        n_items = len(answers.items)
        width = self.n_components or n_items - 1
        size = 40.0 * n_items * (n_items if closed_form.is_dense_job(n_items, width) else 2 * width)
        size += 16.0 * n_items * width + 300.0 * len(answers)
        remedy = advice("Set {n_components} to a few axes, or use {method=ordinal}.")
        require_memory(size, f"POE on {n_items:,} items with {width:,} axes", remedy)

        log.info("Breaking cycles and reducing the graph")
        graph = answers.graph().break_cycles(self.cycles, random_state=self.random_state).reduce()
        log.info("Solving for %s constraints", f"{len(graph):,}")
        start = time.perf_counter()
        points, self.cap_, report = (_shift if self.solver == "constant_shift" else self._maximise)(graph, width)

        self.embedding_ = geometry.with_width(points * geometry.axis_signs(points), width)
        self.items_, self.graph_ = answers.items, graph
        self.margins_met_ = _share_met(self.embedding_, graph)
        if width < n_items - 1:
            notes = [f"The first {width} axes meet {self.margins_met_:.1%} of the margins."]
            if report.status != "stopped":
                notes.append(f"All {n_items - 1:,} axes meet every one.")
            report = replace(report, notes=(*report.notes, *notes))
        elif self.margins_met_ < 1:
            report = replace(report, status="stopped", notes=(f"Only {self.margins_met_:.2%} of the margins are met.",))
        self.solve_report_ = replace(report, seconds=time.perf_counter() - start)

    def _maximise(self, graph: ConstraintGraph, width: int) -> tuple[np.ndarray, float, SolveReport]:
        n_items = len(graph.items)
        heights = closed_form.pair_matrix(n_items, graph.pairs, graph.heights())
        tight = 0.0 if self.cap == "paper" else closed_form.least_base(heights)
        cap = graph.paper_cap() if self.cap == "paper" else tight if self.cap == "tight" else float(self.cap)
        bound = closed_form.trace(heights, cap)  # No feasible distance is above cap - H, whatever the cap.
        if self.solver == "auto" and cap >= tight:
            report = SolveReport("closed form", "optimal", bound, bound, 0.0, 0, 0.0)
            return closed_form.coordinates(heights, cap, width), cap, report

        solver = self.solver if self.solver != "auto" else "clarabel" if n_items <= 60 else "scs"
        try:
            if cap < graph.diameter():
                raise conic.Infeasible("a chain of margins is longer than the cap")
            points, report = conic.solve_poe(n_items, graph.quadruplets, graph.margins, cap, solver)
        except conic.SolverFailure as failure:
            raise ValueError(_explain(failure, solver, cap, closed_form.least_base(heights))) from failure
        # Stretch away what the solver's tolerance left of a shortfall, and then hold the result to the cap.
        least = np.min(geometry.separations(points, graph.quadruplets) / graph.margins)
        points = points / np.sqrt(least) if 0.99 < least < 1 else points
        widest = geometry.squared_distances(points, np.column_stack(np.triu_indices(n_items, 1))).max()
        objective = float(np.sum(points**2))
        if _share_met(points, graph) < 1 or widest > cap * (1 + 1e-4):
            note = (
                f"{_share_met(points, graph):.2%} of the margins are met, with distances up to {widest / cap:.4f} caps."
            )
            report = replace(report, status="stopped", notes=(note,))
        elif relative_gap(objective, bound) < 1e-6:
            report = replace(report, status="optimal")
        elif report.status == "optimal" and cap < tight:
            bound = objective  # The solver has closed its own gap; the closed form's bound is loose here.
        return points, cap, replace(report, objective=objective, bound=bound, gap=relative_gap(objective, bound))


def _explain(failure: conic.SolverFailure, solver: str, cap: float, tight: float) -> str:
    """From the ``tight`` cap up an embedding exists, whatever a solver says."""
    if cap >= tight:
        return conic.describe_failure(solver, failure, advice("Use {solver=auto}, which is exact at this cap."))
    works = advice("{cap} works, as does {cap=tight}.", cap=math.ceil(tight * 1000 + 1e-6) / 1000)
    if isinstance(failure, conic.Infeasible):
        return f"A cap of {cap:g} is infeasible: no embedding meets every margin within that squared distance. " + works
    other = "scs" if solver == "clarabel" else "clarabel"
    remedy = (
        advice("An embedding may still exist at this cap: try {solver}. With {solver=auto}, ", solver=other) + works
    )
    return conic.describe_failure(solver, failure, remedy)


def _shift(graph: ConstraintGraph, width: int) -> tuple[np.ndarray, float, SolveReport]:
    depths = closed_form.pair_matrix(len(graph.items), graph.pairs, -graph.depths())
    base = max(1.0, closed_form.least_base(depths))
    report = SolveReport("constant shift", "feasible", closed_form.trace(depths, base), None, None, 0, 0.0)
    return closed_form.coordinates(depths, base, width), graph.paper_cap(), report


def _share_met(points: np.ndarray, graph: ConstraintGraph) -> float:
    return float(np.mean(geometry.separations(points, graph.quadruplets) >= graph.margins * (1 - _ROUNDING)))
