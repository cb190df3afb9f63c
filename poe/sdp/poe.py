"""Partial order embedding: with hard margins that every consistent answer meets, or soft ones."""

import logging
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

import numpy as np

from poe.answers.comparisons import Comparisons
from poe.compute.arrays import to_host
from poe.compute.choosing import choose_device
from poe.compute.devices import CPU, Device
from poe.compute.slices import product
from poe.compute.workers import one_blas_thread
from poe.fitting.estimator import Estimator, fit_of
from poe.fitting.folds import folds_to_tune_on
from poe.likelihood.asked_pairs import AskedPairs
from poe.sdp import closed_form, conic, hard_margins, low_rank, soft_margins
from poe.sdp.beta import ChosenBeta, FoldProblem, choose_beta
from poe.sdp.fit import HardFit, POEFit, SoftFit
from poe.sdp.problem import Identity, KernelProblem
from poe.sdp.soft_margins import SolveSettings, graph_of
from poe.support.advice import advice
from poe.support.checks import require_choice, require_memory, require_positive
from poe_graphs import ConstraintGraph

log = logging.getLogger(__name__)

_USUAL_RANK = 64  # For judging the memory that a solve takes.
# The share of the penalty that stays on the trace. The cost of proving a bound rises as it falls.
_ON_THE_TRACE = 0.01


@dataclass(eq=False, repr=False)
class POE(Estimator[POEFit]):
    """Partial order embedding (McFee and Lanckriet, 2009).

    Without a ``beta``, this is the paper's hard problem. Contradictory answers are dropped, and the
    items are spread as far as the remaining ones and a cap on distances allow. That fits noise, and
    so predicts human answers poorly.

    With a ``beta``, it is soft POE, which suits noisy answers. Over centred PSD Gram matrices A, it
    minimises Tr(P A) + beta sum w loss((d(k, l) - d(i, j)) / e), where d is a squared distance, w a
    weight and e a margin. Nothing is dropped, there is no cap, and the dimension is the rank of A.
    ``solve_report_`` bounds the optimum.

    Parameters
    ----------
    n_components : int or None
        For the hard problem, how many leading axes to keep. The margins are guaranteed only with
        all n - 1, which None keeps. With a ``beta``, the most axes that the map may have. The
        problem is then solved at that rank, which is not convex: the bound still holds, but the gap
        need not close.
    cap : "paper", "tight" or float
        The largest squared distance. ``tight`` is the smallest cap that has a closed form.
    solver : {"auto", "scs", "clarabel", "mosek", "constant_shift"}
        ``auto`` uses the closed form wherever it holds. ``constant_shift`` is the construction with
        which McFee and Lanckriet (2009) show that an embedding exists. It meets every margin,
        optimises nothing and ignores ``cap``. With a ``beta``, ``auto`` is the low-rank solver, and
        the three general ones are slow references.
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
        With a ``beta``, what P is. ``pairs`` penalises the squared distances of the pairs that were
        asked about. ``trace`` is the plain problem, with P = I. It folds the map if the questions
        were about neighbours.
    device : str
        With a ``beta``, ``auto`` takes a CUDA GPU that works once a study has 500,000 rows, and
        otherwise the CPU. The others are as for :class:`OrdinalEmbedding`. A GPU serves neither the
        hard problem nor the general solvers.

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

    @property
    def method_name(self) -> str:
        return "soft-poe" if self.beta else "poe"

    @property
    def graph_(self) -> ConstraintGraph:
        return fit_of(self).graph

    @property
    def cap_(self) -> float | None:
        return fit_of(self).cap

    @property
    def beta_(self) -> float | None:
        return fit_of(self).beta

    @property
    def margins_met_(self) -> float:
        return fit_of(self).margins_met

    def _fit(self, answers: Comparisons) -> POEFit:
        require_positive("beta", self.beta, "auto", None)
        require_positive("cap", self.cap, "paper", "tight")
        require_choice("solver", self.solver, ("auto", *conic.SOLVERS, "constant_shift"))
        require_choice("cycles", self.cycles, ("auto", "exact", "random"))
        require_choice("penalty", self.penalty, ("pairs", "trace"))
        require_choice("loss", self.loss, ("logistic", "hinge"))
        settings = SolveSettings(self.beta, self.solver, self.tol, self.max_iter, self.n_components)
        settings.check()
        return self._fit_hard(answers) if self.beta is None else self._fit_soft(answers, settings)

    def _fit_hard(self, answers: Comparisons) -> HardFit:
        device = choose_device(self.device, is_large=False, unserved="POE's hard problem")
        n_items = len(answers.items)
        width = self.n_components or n_items - 1
        n_columns = n_items if closed_form.is_dense_job(n_items, width) else 2 * width
        size = 40.0 * n_items * n_columns + 16.0 * n_items * width + 300.0 * len(answers)
        remedy = advice("Set {n_components} to a few axes, or use {method=ordinal}.")
        require_memory(size, f"POE on {n_items:,} items with {width:,} axes", remedy)

        log.info("Breaking cycles and reducing the graph")
        whole = answers.graph_of_rows()
        graph = whole.break_cycles(self.cycles, random_state=self.random_state).reduce()
        log.info("Solving for %s constraints", f"{len(graph):,}")
        solution = hard_margins.solve(graph, width, self.cap, self.solver)
        return HardFit(
            settings=self,
            items=answers.items,
            points=solution.points,
            report=solution.report,
            graph=graph,
            cap=solution.cap,
            margins_met=hard_margins.share_met_by(solution.points, graph),
            total_variance=solution.report.objective / n_items,  # That is the Gram matrix's trace.
            device=device.name,
        )

    def _fit_soft(self, answers: Comparisons, settings: SolveSettings) -> SoftFit:
        self._refuse_hard_settings()
        n_items = len(answers.items)
        device = settings.choose_device(self.device, len(answers))
        job = f"Soft POE on {n_items:,} items"
        solver_bytes = low_rank.memory_for(n_items, _USUAL_RANK)
        host_bytes = 400.0 * len(answers) + (solver_bytes if device.is_host else 0)
        require_memory(host_bytes, job, advice("Use {method=ordinal}."))
        if self.solver != "auto":  # Now, and not after the search for beta.
            conic.require_size(self.solver, n_items, [n_items], advice("Use {solver=auto}."))

        with soft_margins.running_on(device, job, len(answers), solver_bytes), one_blas_thread():
            chosen = self._choose_beta(answers, device) if self.beta == "auto" else ChosenBeta()
            graph = graph_of(answers, device)
            problem = soft_problem(answers, graph, self.loss, self.penalty, device)
            solved = settings.solve(problem, chosen)
            [points] = solved.solution.blocks
            points = product(points, soft_margins.principal_rotation(points, self.n_components))
            separations = solved.problem.separations(points)
            return SoftFit(
                settings=self,
                items=answers.items,
                points=to_host(points),
                report=solved.report,
                graph=graph,
                beta=solved.problem.beta,
                is_untuned=solved.is_untuned,
                margins_met=hard_margins.share_met(separations, solved.problem.margins),
                penalty=self.penalty,
                has_structure=chosen.has_structure,
                device=device.name,
            )

    def _choose_beta(self, answers: Comparisons, device: Device) -> ChosenBeta:
        rng = np.random.default_rng(self.random_state)
        folds = folds_to_tune_on(answers, by_item=False, rng=rng)
        if folds is None:
            return ChosenBeta()

        def problem_of(train: Comparisons) -> FoldProblem:
            problem = soft_problem(train, graph_of(train, device), self.loss, self.penalty, device)
            return FoldProblem(problem, problem.factors)

        return choose_beta(folds, device.for_each(problem_of, folds.training), self.max_iter)

    def _refuse_hard_settings(self) -> None:
        if self.cap != "paper":
            setting = advice("{cap}", cap=self.cap)
        elif self.cycles != "auto":
            setting = advice("{cycles}", cycles=self.cycles)
        elif self.solver == "constant_shift":
            setting = advice("{solver=constant_shift}")
        else:
            return
        reason = advice("With a {beta}, no cycle is broken and there is no cap.")
        raise ValueError(setting + " is for the hard problem. " + reason + " Leave one out.")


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
