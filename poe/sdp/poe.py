"""Partial order embedding: with hard margins that every consistent answer meets, or with soft ones."""

import logging
import math
import time
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal

import numpy as np

from poe.answers.comparisons import Comparisons
from poe.compute import geometry
from poe.compute.arrays import Array, to_host
from poe.compute.choosing import choose_device
from poe.compute.devices import CPU, Device
from poe.compute.slices import product
from poe.compute.solve_report import SolveReport, relative_gap
from poe.compute.workers import one_blas_thread
from poe.fitting.estimator import Estimator
from poe.fitting.map_warnings import structure_warnings
from poe.fitting.recipes import Recipe
from poe.likelihood.asked_pairs import AskedPairs
from poe.sdp import closed_form, conic, low_rank, soft_margins
from poe.sdp.beta import ChosenBeta, FoldProblem, choose_beta, folds_for
from poe.sdp.problem import Identity, KernelProblem
from poe.sdp.soft_margins import graph_of
from poe.support.advice import advice
from poe.support.checks import require_choice, require_memory, require_positive
from poe_graphs import ConstraintGraph

log = logging.getLogger(__name__)
_ROUNDING = (
    1e-6  # The share of a margin by which a constraint may fall short and still count as met.
)
_USUAL_RANK = 64
_ON_THE_TRACE = 0.01  # The share of the penalty that stays there. The cost of proving a bound rises as it falls.


@dataclass(eq=False, repr=False)
class POE(Estimator):
    """Partial order embedding (McFee and Lanckriet, 2009).

    Without a ``beta``, this is the paper's hard problem. Contradictory answers are dropped, and the items are spread
    as far as the remaining ones and a cap on distances allow. That fits noise, and so predicts human answers poorly.

    With a ``beta``, it is soft POE, which suits noisy answers. Over centred PSD Gram matrices A, it minimises
    Tr(P A) + beta sum w loss((d(k, l) - d(i, j)) / e), where d is a squared distance, w a weight and e a margin.
    Nothing is dropped, there is no cap, and the dimension is the rank of A. ``solve_report_`` bounds the optimum.

    Parameters
    ----------
    n_components : int or None
        For the hard problem, how many leading axes to keep. The margins are guaranteed only with all n - 1, which None
        keeps. With a ``beta``, the most axes that the map may have. The problem is then solved at that rank, which is
        not convex: the bound still holds, but the gap need not close.
    cap : "paper", "tight" or float
        The largest squared distance. ``tight`` is the smallest cap that has a closed form.
    solver : {"auto", "scs", "clarabel", "mosek", "constant_shift"}
        ``auto`` uses the closed form wherever it holds. ``constant_shift`` is the construction with which McFee and
        Lanckriet (2009) show that an embedding exists. It meets every margin, optimises nothing and ignores ``cap``.
        With a ``beta``, ``auto`` is the low-rank solver, and the three general ones are slow references.
    random_state : int or None
    cycles : {"auto", "exact", "random"}
        How the hard problem breaks cycles; see :meth:`ConstraintGraph.break_cycles`.
    beta : None, "auto" or float
        The price of a violated constraint. ``auto`` chooses it on held-out questions.
    loss : {"logistic", "hinge"}
        With a ``beta``: ln(1 + exp(-z)), or max(0, 1 - z).
    tol : float
        With a ``beta``, the relative gap between objective and bound at which to stop.
    max_iter : int
    n_jobs : int or None
        The number of threads. None uses every core.
    penalty : {"pairs", "trace"}
        With a ``beta``, what P is. ``pairs`` penalises the squared distances of the pairs that were asked about.
        ``trace`` is the plain problem, with P = I. It folds the map if the questions were about neighbours.
    device : str
        With a ``beta``, ``auto`` takes a CUDA GPU that works once a study has 500,000 rows, and otherwise the CPU. The
        others are as for :class:`OrdinalEmbedding`. A GPU serves neither the hard problem nor the general solvers.

    Attributes
    ----------
    graph_ : ConstraintGraph
        The constraints that were solved: acyclic and reduced or, with a ``beta``, all of them.
    cap_, beta_ : float or None
        The hard problem has only the first, and the soft one only the second.
    margins_met_ : float
        The share of ``graph_`` that ``embedding_`` meets, measured on its coordinates.

    Examples
    --------
    >>> model = POE().fit([("cat", "dog", "car"), ("car", "bus", "cat")])
    >>> model.margins_met_, model.predict([("cat", "dog", "car")]).tolist()
    (1.0, [True])
    >>> import poe
    >>> answers = poe.datasets.simulate_answers(range(8), 400, noise=0.5, random_state=0)
    >>> POE(beta="auto", random_state=0).fit(answers).solve_report_.status
    'optimal'
    """

    n_components: int | None = None
    cap: str | float = "paper"
    solver: str = "auto"
    random_state: Any = None
    _: KW_ONLY
    cycles: Literal["auto", "exact", "random"] = "auto"
    beta: str | float | None = None
    loss: str = "logistic"
    tol: float = 1e-3
    max_iter: int = 20_000
    n_jobs: int | None = None
    penalty: str = "pairs"
    device: str = "auto"

    beta_: float | None = field(default=None, init=False)
    cap_: float | None = field(init=False)
    _has_structure: bool | None = field(default=None, init=False)
    _saved_state = Estimator._saved_state | {
        "graph": "graph_",
        "cap": "cap_",
        "margins_met": "margins_met_",
        "beta": "beta_",
        "has_structure": "_has_structure",
    }

    @property
    def _when_stopped(self) -> str:  # type: ignore[override]
        hard = (
            "Use {cap=tight} or more with {solver=auto}, which is exact, or try {solver=clarabel}."
        )
        return soft_margins.WHEN_STOPPED if self.beta_ else hard

    @property
    def _total_variance(self) -> float:  # type: ignore[override]
        """The hard problem's objective is the trace of the Gram matrix. The soft problem keeps all its axes."""
        return 0.0 if self.beta_ else self.solve_report_.objective / len(self.items_)

    def _recipe(self) -> Recipe:
        if self.beta_:
            per_row = (self.n_components_ + 10) / (1e7 if self.loss == "logistic" else 2e6)
            return soft_margins.recipe(
                self,
                self.beta_,
                self._device_for_refits,
                per_row if self.solver == "auto" else np.inf,
                0.05,
            )
        recipe = super()._recipe()
        if self.solver != "auto" or self.solve_report_.iterations:  # Only the closed form is cheap.
            return recipe
        return replace(
            recipe,
            seconds_per_row=1e-5,
            overhead=len(self.items_) * self.n_components_**2 / 1e9 + 0.05,
        )

    def _warnings(self, answers: Comparisons) -> list[str]:
        messages = super()._warnings(answers)
        if self.beta is None and self.loss == "hinge":
            messages.append(
                advice("Without a {beta}, this is the hard problem, and {loss} has no effect.")
            )
        if self.beta_:
            messages += soft_margins.beta_warnings(
                self, "{beta} is too small or {tol} too large, or the answers cancel out."
            )
        return messages + structure_warnings(self._has_structure is not False)

    def _fit(self, answers: Comparisons) -> None:
        require_positive("beta", self.beta, "auto", None)
        require_positive("cap", self.cap, "paper", "tight")
        require_choice("solver", self.solver, ("auto", *conic.SOLVERS, "constant_shift"))
        require_choice("cycles", self.cycles, ("auto", "exact", "random"))
        require_choice("penalty", self.penalty, ("pairs", "trace"))
        require_choice("loss", self.loss, ("logistic", "hinge"))
        soft_margins.require_settings(self)
        self.cap_ = self.beta_ = self._has_structure = None
        if self.beta is None:
            self._fit_hard(answers)
        else:
            self._fit_soft(answers)

    def _fit_soft(self, answers: Comparisons) -> None:
        self._require_soft_settings()
        n_items, device = len(answers.items), soft_margins.choose_device_for(self, len(answers))
        job, of_solver = f"Soft POE on {n_items:,} items", low_rank.memory_for(n_items, _USUAL_RANK)
        require_memory(
            of_solver * device.is_host + 400.0 * len(answers), job, advice("Use {method=ordinal}.")
        )
        if self.solver != "auto":  # Now, and not after the search for beta.
            conic.require_size(self.solver, n_items, [n_items], advice("Use {solver=auto}."))
        with soft_margins.running_on(device, job, len(answers), of_solver), one_blas_thread():
            choice = self._choose_beta(answers, device) if self.beta == "auto" else ChosenBeta()
            graph = graph_of(answers, device)
            problem = soft_problem(answers, graph, self.loss, self.penalty, device)
            problem, solution, self.solve_report_ = soft_margins.solve(self, problem, choice)
            [points] = solution.blocks
            points = product(points, soft_margins.principal_rotation(points, self.n_components))
            self.embedding_, self.margins_met_ = (
                to_host(points),
                _share_met(problem.separations(points), problem.margins),
            )
        self.items_, self.graph_, self.beta_ = answers.items, graph, problem.beta
        self._penalty, self._device, self._has_structure = (
            self.penalty,
            device.name,
            choice.has_structure,
        )

    def _choose_beta(self, answers: Comparisons, device: Device) -> ChosenBeta:
        folds = folds_for(answers, False, np.random.default_rng(self.random_state))
        if folds is None:
            return ChosenBeta()

        def problem_of(train: Comparisons) -> FoldProblem:
            problem = soft_problem(train, graph_of(train, device), self.loss, self.penalty, device)
            return FoldProblem(problem, problem.factors)

        return choose_beta(folds, device.for_each(problem_of, folds.training), self.max_iter)

    def _require_soft_settings(self) -> None:
        of_hard = {
            "cap": self.cap != "paper",
            "cycles": self.cycles != "auto",
            "solver": self.solver == "constant_shift",
        }
        for name in (name for name, is_given in of_hard.items() if is_given):
            raise ValueError(
                advice("{" + name + "}", **{name: getattr(self, name)})
                + advice(
                    " is for the hard problem. With a {beta}, no cycle is broken and there is no cap. Leave one out."
                )
            )

    def _fit_hard(self, answers: Comparisons) -> None:
        self._device = choose_device(
            self.device, is_large=False, unserved="POE's hard problem"
        ).name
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
        points, self.cap_, report = (_shift if self.solver == "constant_shift" else self._maximise)(
            graph, width
        )

        self.embedding_ = geometry.with_width(points * geometry.axis_signs(points), width)
        self.items_, self.graph_ = answers.items, graph
        self.margins_met_ = _share_met(
            geometry.separations(self.embedding_, graph.quadruplets), graph.margins
        )
        if width < n_items - 1:
            notes = [f"The first {width} axes meet {self.margins_met_:.1%} of the margins."]
            if report.status != "stopped":
                notes.append(f"All {n_items - 1:,} axes meet every one.")
            report = replace(report, notes=(*report.notes, *notes))
        elif self.margins_met_ < 1:
            report = replace(
                report,
                status="stopped",
                notes=(f"Only {self.margins_met_:.2%} of the margins are met.",),
            )
        self.solve_report_ = replace(report, seconds=time.perf_counter() - start)

    def _maximise(
        self, graph: ConstraintGraph, width: int
    ) -> tuple[np.ndarray, float, SolveReport]:
        n_items = len(graph.items)
        heights = closed_form.pair_matrix(n_items, graph.pairs, graph.heights())
        tight = 0.0 if self.cap == "paper" else closed_form.least_base(heights)
        cap = (
            graph.paper_cap()
            if self.cap == "paper"
            else tight
            if self.cap == "tight"
            else float(self.cap)
        )
        bound = closed_form.trace(
            heights, cap
        )  # No feasible distance is above cap - H, whatever the cap.
        if self.solver == "auto" and cap >= tight:
            report = SolveReport("closed form", "optimal", bound, bound, 0.0, 0, 0.0)
            return closed_form.coordinates(heights, cap, width), cap, report

        solver = self.solver if self.solver != "auto" else "clarabel" if n_items <= 60 else "scs"
        try:
            if cap < graph.diameter():
                raise conic.Infeasible("a chain of margins is longer than the cap")
            points, report = conic.solve_poe(n_items, graph.quadruplets, graph.margins, cap, solver)
        except conic.SolverFailure as failure:
            raise ValueError(
                _explain(failure, solver, cap, closed_form.least_base(heights))
            ) from failure
        # Stretch away what the solver's tolerance left of a shortfall, and then hold the result to the cap.
        least = np.min(geometry.separations(points, graph.quadruplets) / graph.margins)
        points = points / np.sqrt(least) if 0.99 < least < 1 else points
        widest = geometry.squared_distances(
            points, np.column_stack(np.triu_indices(n_items, 1))
        ).max()
        objective = float(np.sum(points**2))
        share_met = _share_met(geometry.separations(points, graph.quadruplets), graph.margins)
        if share_met < 1 or widest > cap * (1 + 1e-4):
            note = f"{share_met:.2%} of the margins are met, with distances up to {widest / cap:.4f} caps."
            report = replace(report, status="stopped", notes=(note,))
        elif relative_gap(objective, bound) < 1e-6:
            report = replace(report, status="optimal")
        elif report.status == "optimal" and cap < tight:
            bound = objective  # The solver has closed its own gap; the closed form's bound is loose here.
        return (
            points,
            cap,
            replace(report, objective=objective, bound=bound, gap=relative_gap(objective, bound)),
        )


def soft_problem(
    answers: Comparisons, graph: ConstraintGraph, loss: str, penalty: str, device: Device = CPU
) -> KernelProblem:
    """For some answers and their graph, with a beta of 1."""
    n_items = len(answers.items)
    problem = KernelProblem.of(graph, [Identity(n_items)], loss, True, device)
    if penalty == "trace":
        return problem
    asked = AskedPairs.of_questions(answers.questions, n_items, device=device)
    springs = asked.stiffness_of(problem.constraints.pairs.shown)
    return replace(problem, gamma=_ON_THE_TRACE, springs=(1 - _ON_THE_TRACE) * springs)


def _explain(failure: conic.SolverFailure, solver: str, cap: float, tight: float) -> str:
    """From the ``tight`` cap up an embedding exists, whatever a solver says."""
    if cap >= tight:
        return conic.describe_failure(
            solver, failure, advice("Use {solver=auto}, which is exact at this cap.")
        )
    works = advice("{cap} works, as does {cap=tight}.", cap=math.ceil(tight * 1000 + 1e-6) / 1000)
    if isinstance(failure, conic.Infeasible):
        return (
            f"A cap of {cap:g} is infeasible: no embedding meets every margin within that squared distance. "
            + works
        )
    other = "scs" if solver == "clarabel" else "clarabel"
    remedy = (
        advice(
            "An embedding may still exist at this cap: try {solver}. With {solver=auto}, ",
            solver=other,
        )
        + works
    )
    return conic.describe_failure(solver, failure, remedy)


def _shift(graph: ConstraintGraph, width: int) -> tuple[np.ndarray, float, SolveReport]:
    depths = closed_form.pair_matrix(len(graph.items), graph.pairs, -graph.depths())
    base = max(1.0, closed_form.least_base(depths))
    report = SolveReport(
        "constant shift", "feasible", closed_form.trace(depths, base), None, None, 0, 0.0
    )
    return closed_form.coordinates(depths, base, width), graph.paper_cap(), report


def _share_met(separations: Array, margins: Array) -> float:
    return int((separations >= margins * (1 - _ROUNDING)).sum()) / len(margins)
