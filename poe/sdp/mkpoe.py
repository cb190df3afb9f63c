"""Multiple-kernel partial order embedding: a space made from features, which places new items."""

import logging
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from poe.answers import naming
from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances, compact
from poe.compute.arrays import to_host
from poe.compute.devices import Device
from poe.compute.slices import column_products, product
from poe.compute.solve_report import SolveReport
from poe.compute.workers import one_blas_thread
from poe.direct.kernel_weights.trial import KernelTrial, weighted_sum
from poe.fitting.estimator import fit_of
from poe.fitting.feature_estimator import FeatureEstimator
from poe.fitting.folds import folds_to_tune_on
from poe.fitting.placing.factors import mapped
from poe.fitting.placing.missing import on_featured_items
from poe.fitting.placing.views import Views
from poe.sdp import conic, low_rank, soft_margins
from poe.sdp.beta import ChosenBeta, FoldProblem, choose_beta
from poe.sdp.fit import KernelFit
from poe.sdp.problem import KernelProblem
from poe.sdp.soft_margins import Solved, SolveSettings
from poe.support.advice import advice
from poe.support.checks import (
    TooLargeError,
    require_choice,
    require_count,
    require_flag,
    require_memory,
    require_positive,
)
from poe_graphs import ConstraintGraph
from poe_kernels import LANDMARKS_FROM, FeatureMap, Kernel, is_used_as_vectors, sample_positions

log = logging.getLogger(__name__)

_LANDMARKS_IN_A_FOLD = 500
_MOST_LANDMARKS = 2000
_FEWEST_LANDMARKS = 1000
_FACTOR_SIZE = 12_000_000  # A large study gets fewer landmarks, so that a factor stays this size.
_USUAL_RANK = 32  # For judging the memory that a solve takes.
# Items. Features tie them together, so beta can be chosen on a share of a larger study.
_MOST_IN_A_FOLD = 30_000


class PosedProblem(NamedTuple):
    """A problem, the graph that it was made from, and the maps from features to its factors."""

    problem: KernelProblem
    graph: ConstraintGraph
    maps: dict[str, FeatureMap]


@dataclass(eq=False, repr=False)
class MKPOE(FeatureEstimator[KernelFit]):
    """Multiple-kernel partial order embedding (McFee and Lanckriet, 2009 and 2011).

    Parameters
    ----------
    kernels : mapping from name to Kernel
    objective : {"margin", "variance"}
        ``variance`` spreads the items as far as ``cap`` allows (McFee and Lanckriet, 2009).
        ``margin`` only penalises violated constraints and complex maps (McFee and Lanckriet, 2011),
        and is quicker to solve.
    diagonal : bool
        Learn a weight for each item in each kernel, by a linear program, instead of a full matrix.
    beta : "auto" or float
        The price of a violated constraint. ``auto`` chooses it on held-out training items.
    gamma : float
        The price of a complex map.
    clean : bool
        Break cycles and reduce the graph before solving.
    solver : {"auto", "scs", "clarabel", "mosek"}
        ``auto`` is the low-rank solver, or HiGHS with ``diagonal``. The others are slow references.
    tol : float
        The relative gap between objective and bound at which to stop. The linear program is solved
        exactly.
    random_state : int or None
    n_components : int or None
        The most axes that the map may have. The problem is then solved at that rank, which is not
        convex: the bound still holds, but the gap need not close. With ``diagonal``, the leading
        axes of the whole solution are kept.
    cap : "paper" or float
        For ``variance``, the largest squared distance.
    missing : {"error", "drop"}
        What to do with answers that name an item without features, in ``fit`` and ``score``.
    max_iter : int
    combine : {"auto", "sum", "separate"}
        ``sum`` learns one matrix on a weighted sum of the kernels. The weights are judged first, on
        left-out items. ``separate`` is the papers' problem, with a matrix for each kernel. ``auto``
        is ``sum``, unless the matrices are diagonal or the objective is ``variance``.
    n_landmarks : "auto" or int
        With more items than this, each kernel is approximated through so many of them (Nystrom's
        method). ``auto`` takes 2,000, and down to 1,000 in very large studies. Up to 3,000 items, a
        kernel that they would approximate poorly stays exact. Linear and cosine kernels of up to
        4,096 features are always exact.
    n_jobs : int or None
        The number of threads. None uses every core.
    loss : {"auto", "logistic", "hinge"}
        What a constraint costs: ln(1 + exp(-z)), where z is the difference between its squared
        distances in margins, or the papers' slack. ``auto`` is ``logistic``, unless the matrices
        are diagonal or the objective is ``variance``.
    device : str
        ``auto`` takes a CUDA GPU that works once a study has 500,000 rows, and otherwise the CPU.
        The others are as for :class:`OrdinalEmbedding`. A GPU serves the ``margin`` objective with
        full matrices, under the low-rank solver.

    Attributes
    ----------
    kernel_weights_ : dict
        Each kernel's weight in the sum. They add up to 1, or are all 0 if no kernel helps. With
        separate matrices it is the kernel's share of the map's variance, which says how much it was
        used, and not whether it helps.
    combine_, loss_ : str
        What was used.
    feature_weights_ : dict
        For each linear kernel, a Series by feature: its share of what that kernel adds to squared
        distances.
    diagonal_weights_ : DataFrame
        With ``diagonal``, the diagonals of the learnt matrices: a row for each of ``items_``, and a
        column for each kernel. Most are 0. Each says how much the similarity to that item, in that
        kernel, counts in distances.
    beta_ : float
    graph_ : ConstraintGraph
        The constraints that were solved.
    items_ : (n,) names
        The items that the training answers name. Any other item with features can be scored.

    Examples
    --------
    >>> sizes = Kernel([[1], [2], [4], [9]], kind="linear", items=["ant", "bee", "cat", "elk"])
    >>> answers = [("ant", "bee", "cat"), ("bee", "ant", "cat")]
    >>> model = MKPOE({"size": sizes}, beta=10.0).fit(answers)
    >>> model.predict([("elk", "cat", "ant")]).tolist(), model.transform({"size": [[3.0]]}).shape
    ([True], (1, 1))
    """

    kernels: Mapping[str, Kernel] = field()  # It has no default here.
    objective: str = "margin"
    diagonal: bool = False
    beta: str | float = "auto"
    gamma: float = 1.0
    clean: bool = False
    solver: str = "auto"
    tol: float = 1e-3
    random_state: Any = None
    _: KW_ONLY
    n_components: int | None = None
    cap: str | float = "paper"
    missing: str = "error"
    max_iter: int = 20_000
    combine: str = "auto"
    n_landmarks: int | str = "auto"
    n_jobs: int | None = None
    loss: str = "auto"
    device: str = "auto"

    @property
    def method_name(self) -> str:
        return "mkpoe"

    @property
    def combine_(self) -> str:
        return fit_of(self).combine

    @property
    def loss_(self) -> str:
        return fit_of(self).loss

    @property
    def beta_(self) -> float:
        return fit_of(self).beta

    @property
    def graph_(self) -> ConstraintGraph:
        return fit_of(self).graph

    @property
    def kernel_weights_(self) -> dict[str, float]:
        return fit_of(self).kernel_weights

    @property
    def feature_weights_(self) -> dict[str, pd.Series]:
        return fit_of(self).feature_weights

    @property
    def diagonal_weights_(self) -> pd.DataFrame:
        weights = fit_of(self).diagonal_weights
        if weights is None:
            raise AttributeError(
                "Only an MKPOE that was fitted with diagonal=True, since release 0.3.0, has this."
            )
        return weights

    def _fit(self, answers: Comparisons) -> KernelFit:
        settings = SolveSettings(self.beta, self.solver, self.tol, self.max_iter, self.n_components)
        self._check_settings(settings)
        views = Views(self.kernels)
        rng = np.random.default_rng(self.random_state)
        answers = self.usable(answers)
        rows = on_featured_items(answers, self.kernels)
        device = settings.choose_device(self.device, len(rows), unserved=self._needing_the_hinge)
        size = self._require_size(views, len(rows.items), len(rows))

        weights = None
        junk: list[str] = []
        if self._combine == "sum":
            trial = KernelTrial.of(self.kernels, answers, self.n_jobs)
            weights = trial.shares_with_identity()
            junk = trial.junk
            del trial  # Its factors are large.
            views = Views({"sum": weighted_sum(self.kernels, weights)})

        job = f"MKPOE on {len(rows.items):,} items"
        with soft_margins.running_on(device, job, len(rows), size):
            chosen = ChosenBeta()
            if self.beta == "auto":
                chosen = self._choose_beta(views, answers, rng, device)
            log.info("Fitting the kernels")
            posed = self._pose(views, rows, rng, device)
            solved = settings.solve(posed.problem, chosen)
            with one_blas_thread():
                fit = self._fit_from(posed, solved)
        return replace(
            fit,
            report=_with_notes(solved, weights),
            kernel_weights=weights or fit.kernel_weights,
            junk=junk,
            device=device.name,
        )

    @property
    def _needing_the_hinge(self) -> str:
        """The setting that rules out the logistic loss, or nothing."""
        if self.diagonal:
            return advice("{diagonal=True}")
        return advice("{objective=variance}") if self.objective == "variance" else ""

    @property
    def _combine(self) -> str:
        usual = "separate" if self._needing_the_hinge else "sum"
        return usual if self.combine == "auto" else self.combine

    @property
    def _loss(self) -> str:
        usual = "hinge" if self._needing_the_hinge else "logistic"
        return usual if self.loss == "auto" else self.loss

    def _check_settings(self, settings: SolveSettings) -> None:
        require_choice("objective", self.objective, ("margin", "variance"))
        require_choice("solver", self.solver, ("auto", *conic.SOLVERS))
        require_choice("combine", self.combine, ("auto", "sum", "separate"))
        require_choice("loss", self.loss, ("auto", "logistic", "hinge"))
        require_choice("missing", self.missing, ("error", "drop"))
        require_flag("diagonal", self.diagonal)
        require_flag("clean", self.clean)
        require_positive("beta", self.beta, "auto")
        require_positive("gamma", self.gamma, zero=self.objective == "variance")
        require_positive("cap", self.cap, "paper")
        require_count("n_landmarks", self.n_landmarks, "auto", least=2)
        settings.check()
        if self.loss == "logistic" and self._needing_the_hinge:
            remedy = advice("Leave it out, or use {loss=hinge}.")
            raise ValueError(self._needing_the_hinge + " has only the hinge loss. " + remedy)

    def _require_size(self, views: Views, n_items: int, n_rows: int) -> float:
        """Refuse a study that is too large. Return the bytes that its factors and its map need."""
        if n_items > LANDMARKS_FROM:
            limit = f" is limited to {LANDMARKS_FROM:,} items, and there are {n_items:,}. "
            if views.has_identity:
                raise TooLargeError("The identity kernel" + limit + advice("Use {method=ordinal}."))
            if self.objective == "variance":
                remedy = advice("Use {objective=margin}.")
                raise TooLargeError(advice("{objective=variance}") + limit + remedy)

        size = self._factor_bytes(views, n_items)
        remedy = advice("Fit on a sample of the items, and place the rest with transform.")
        require_memory(size + 250.0 * n_rows, f"MKPOE on {n_items:,} items", remedy)
        return size + low_rank.memory_for(n_items, _USUAL_RANK)

    def _factor_bytes(self, views: Views, n_items: int) -> float:
        are_vectors = all(map(is_used_as_vectors, views.leaves.values()))
        if are_vectors and not views.has_identity and not self._needing_the_hinge:
            tables = [table.values for table in views.tables.values()]
            return 4.0 * n_items * sum(table.shape[1] * table.dtype.itemsize for table in tables)
        width = n_items
        if n_items > LANDMARKS_FROM:
            width = min(self._landmarks(n_items) or _FEWEST_LANDMARKS, n_items)
        n_copies = 4 * len(views.terms) + (16 if self.objective == "variance" else 4)
        return 8.0 * n_items * width * n_copies

    def _landmarks(self, n_items: int, is_fold: bool = False) -> int | None:
        """None where the problem needs every item for as long as that is possible."""
        if self._needing_the_hinge:
            return None
        if self.n_landmarks != "auto":
            return int(self.n_landmarks)
        if is_fold:
            return _LANDMARKS_IN_A_FOLD
        return int(np.clip(_FACTOR_SIZE // n_items, _FEWEST_LANDMARKS, _MOST_LANDMARKS))

    def _pose(
        self,
        views: Views,
        answers: Comparisons,
        rng: np.random.Generator,
        device: Device,
        *,
        is_fold: bool = False,
    ) -> PosedProblem:
        """With a beta of 1."""
        n_landmarks = self._landmarks(len(answers.items), is_fold)
        maps, factors, basis = views.fit(answers.items, n_landmarks)
        if self.diagonal and len(basis) > LANDMARKS_FROM:  # The program has a column for each.
            basis = sample_positions(len(basis), _FEWEST_LANDMARKS)

        graph = soft_margins.graph_of(answers, device)
        cap = None
        if self.clean or self.objective == "variance":
            acyclic = graph.break_cycles(random_state=rng)
            if self.objective == "variance":
                cap = acyclic.paper_cap() if self.cap == "paper" else float(self.cap)
            if self.clean:
                graph = acyclic.reduce()

        problem = KernelProblem.of(graph, factors, self._loss, self._loss == "logistic", device)
        problem = replace(
            problem, basis=basis, diagonal=bool(self.diagonal), gamma=float(self.gamma), cap=cap
        )
        return PosedProblem(problem, graph, maps)

    def _choose_beta(
        self, views: Views, answers: Comparisons, rng: np.random.Generator, device: Device
    ) -> ChosenBeta:
        folds = folds_to_tune_on(answers, by_item=bool(views.tables), rng=rng)
        if folds is None:
            return ChosenBeta()
        n_items = np.count_nonzero(appearances(folds.training[0]))
        if n_items > _MOST_IN_A_FOLD:
            folds = folds.using(max(_MOST_IN_A_FOLD / n_items, 1 / 16), seed=0)
        seeds = rng.integers(2**63, size=len(folds.training))

        def problem_of(number: int) -> FoldProblem:
            train = compact(folds.training[number])
            fold_rng = np.random.default_rng(seeds[number])
            posed = self._pose(views, train, fold_rng, device, is_fold=True)
            positions = np.flatnonzero(appearances(folds.tests[number]))
            tested = answers.items[positions]
            factors = mapped(posed.maps, views.stored(tested), naming.find(tested, train.items))
            return FoldProblem(posed.problem, factors, positions)

        with one_blas_thread() if len(seeds) > 1 else nullcontext():
            problems = device.for_each(problem_of, range(len(seeds)))
        return choose_beta(folds, problems, self.max_iter)

    def _fit_from(self, posed: PosedProblem, solved: Solved) -> KernelFit:
        """On principal axes, with each kernel's share of the variance for its weight."""
        problem = solved.problem
        points = problem.points(solved.solution.blocks)
        rotation = soft_margins.principal_rotation(points, self.n_components)

        # Each kernel has a block of the solution's axes.
        blocks = [to_host(block) for block in solved.solution.blocks]
        ends = np.cumsum([block.shape[1] for block in blocks])[:-1]
        maps = {}
        for name, block, turn in zip(posed.maps, blocks, np.split(rotation, ends)):
            maps[name] = posed.maps[name].followed_by(block @ turn)

        axis_squares = to_host(column_products(points, points))
        sizes = np.array([squares.sum() for squares in np.split(axis_squares, ends)])
        shares = sizes / sizes.sum() if sizes.any() else np.full(len(sizes), 1 / len(sizes))

        diagonals = None
        if self.diagonal:
            diagonals = np.zeros((len(points), len(maps)))
            diagonals[problem.basis] = solved.solution.diagonal.reshape(len(maps), -1).T

        return KernelFit(
            settings=self,
            items=posed.graph.items,
            points=to_host(product(points, rotation)),
            report=solved.report,
            total_variance=float(axis_squares.sum()) / len(points),
            graph=posed.graph,
            beta=problem.beta,
            is_untuned=solved.is_untuned,
            combine=self._combine,
            loss=self._loss,
            maps=maps,
            kernel_weights=dict(zip(maps, shares.tolist())),
            diagonals=diagonals,
        )


def _with_notes(solved: Solved, weights: dict[str, float] | None) -> SolveReport:
    """The solve's report, with what its bound does not cover."""
    notes = list(solved.report.notes)
    n_landmarks = len(solved.problem.basis)
    if n_landmarks < solved.problem.n_items:
        notes.append(
            f"The kernels are approximated through {n_landmarks:,} landmark items; "
            "the bound is for that approximation."
        )
    if weights and np.count_nonzero(list(weights.values())) > 1:
        notes.append("The kernel weights were learnt first, and the bound is for that fixed sum.")
    return replace(solved.report, notes=tuple(notes))
