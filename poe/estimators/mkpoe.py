"""Multiple-kernel partial order embedding: a space made from features, in which new items have a place."""

import copy
import logging
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from poe.answers import naming
from poe.answers.comparisons import Comparisons
from poe.answers.coverage import compact
from poe.estimators import soft_margins
from poe.estimators.base import Estimator
from poe.estimators.featured import FeatureEstimator
from poe.estimators.placing import Placer
from poe.estimators.recipes import Recipe
from poe.estimators.regression import fit_views
from poe.estimators.views import Views, mapped, usable, with_all_features
from poe.selection.beta import Choice, FoldProblem, choose_beta, folds_for
from poe.selection.features import kernel_shares
from poe.solvers.convex import conic
from poe.solvers.convex.kernel_problem import KernelProblem, Solution
from poe.support.advice import advice
from poe.support.checks import (
    TooLargeError,
    listing,
    require_choice,
    require_count,
    require_flag,
    require_memory,
    require_positive,
)
from poe.support.jobs import one_blas_thread, run_chunks, thread_count
from poe_graphs import ConstraintGraph
from poe_kernels import LANDMARKS_FROM, FeatureMap, Kernel

log = logging.getLogger(__name__)
# Landmarks: for choosing beta; at most; and at least, which a large study gets so that its factors stay this size.
_FOR_FOLDS, _MOST_LANDMARKS, _FEWEST_LANDMARKS, _FACTOR_SIZE = 500, 2000, 1000, 12_000_000


@dataclass(eq=False, repr=False)
class MKPOE(FeatureEstimator):
    """Multiple-kernel partial order embedding (McFee and Lanckriet, 2009 and 2011).

    Parameters
    ----------
    kernels : mapping from name to Kernel
    objective : {"margin", "variance"}
        ``variance`` spreads the items as far as ``cap`` allows (McFee and Lanckriet, 2009). ``margin`` only penalises
        violated constraints and complex maps (McFee and Lanckriet, 2011), and is quicker to solve.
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
        The relative gap between objective and bound at which to stop. The linear program is solved exactly.
    random_state : int or None
    n_components : int or None
        The most axes that the map may have. The problem is then solved at that rank, which is not convex: the bound
        still holds, but the gap need not close. With ``diagonal``, the leading axes of the whole solution are kept.
    cap : "paper" or float
        For ``variance``, the largest squared distance.
    missing : {"error", "drop"}
        What to do with answers that name an item without features, in ``fit`` and ``score``.
    max_iter : int
    combine : {"separate", "sum"}
        ``separate`` is the papers' problem, with a matrix for each kernel. ``sum`` learns one matrix on a weighted sum
        of the kernels, so that an axis can draw on all of them. The weights are learnt first, from the answers.
    n_landmarks : "auto" or int
        With more items than this, each kernel is approximated through so many of them (Nystrom's method). ``auto``
        takes 2,000, and down to 1,000 in very large studies. Up to 3,000 items, a kernel that they would approximate
        poorly stays exact.
    n_jobs : int or None
        How many kernels are worked on at once. None uses every core.
    loss : {"hinge", "logistic"}
        What a constraint costs: the papers' slack, or ln(1 + exp(-z)), where z is the difference between its squared
        distances in margins. ``logistic`` is for the ``margin`` objective with full matrices.

    Attributes
    ----------
    kernel_weights_ : dict
        Each kernel's share of the embedding's variance or, with ``combine="sum"``, of the sum.
    feature_weights_ : dict
        For each linear kernel, a Series by feature: its share of what that kernel adds to squared distances.
    diagonal_weights_ : DataFrame
        With ``diagonal``, the diagonals of the learnt matrices: a row for each of ``items_``, and a column for each
        kernel. Most are 0. Each says how much the similarity to that item, in that kernel, counts in distances.
    beta_ : float
    graph_ : ConstraintGraph
        The constraints that were solved.
    items_ : (n,) names
        The items that the training answers name. Any other item with features can be scored.

    Examples
    --------
    >>> sizes = Kernel([[1.0], [2.0], [4.0], [9.0]], kind="linear", items=["ant", "bee", "cat", "elk"])
    >>> model = MKPOE({"size": sizes}, beta=10.0).fit([("ant", "bee", "cat"), ("bee", "ant", "cat")])
    >>> model.predict([("elk", "cat", "ant")]).tolist(), model.transform({"size": [[3.0]]}).shape
    ([True], (1, 1))
    """

    kernels: Mapping[str, Kernel]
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
    combine: str = "separate"
    n_landmarks: int | str = "auto"
    n_jobs: int | None = None
    loss: str = "hinge"

    _saved_state = Estimator._saved_state | {
        "maps": "_maps",
        "kernel_weights": "kernel_weights_",
        "graph": "graph_",
        "beta": "beta_",
        "total_variance": "_total_variance",
        "diagonal": "_diagonal",
    }
    kernel_weights_: dict[str, float] = field(init=False)
    _maps: dict[str, FeatureMap] = field(init=False)
    _diagonal: np.ndarray | None = field(default=None, init=False)
    _when_stopped = soft_margins.WHEN_STOPPED

    @property
    def diagonal_weights_(self) -> pd.DataFrame:
        check_is_fitted(self)
        if self._diagonal is None:
            raise AttributeError("Only an MKPOE that was fitted with diagonal=True, since release 0.3.0, has this.")
        return pd.DataFrame(self._diagonal, pd.Index(self.items_, name="item"), pd.Index(self._maps, name="kernel"))

    @property
    def feature_weights_(self) -> dict[str, pd.Series]:
        check_is_fitted(self)
        tables, found = Views(self.kernels).tables, {}
        for feature_map in self._maps.values():
            for name, (weight, function) in feature_map.terms.items():
                if function.kind == "linear":
                    sizes = np.zeros(tables[name].values.shape[1])
                    sizes[function.columns] = np.sum(
                        (weight * function.linear_map() @ feature_map.projection) ** 2, axis=1
                    )
                    found[name] = pd.Series(
                        sizes / (sizes.sum() or 1.0), tables[name].columns, name="weight"
                    ).rename_axis("feature")
        return found

    def _make_placer(self) -> Placer:
        named = np.bincount(self.graph_.quadruplets.ravel(), self.graph_.weights.repeat(4), len(self.items_))
        order = np.argsort(-named, kind="stable")
        return Placer(self.kernels, self.items_, self.embedding_, order, feature_maps=self._maps)

    def _turn(self, rotation: np.ndarray) -> None:
        self._maps = {name: own.followed_by(rotation) for name, own in self._maps.items()}
        super()._turn(rotation)

    def _recipe(self) -> Recipe:
        if self.solver != "auto" or self.diagonal:
            return soft_margins.recipe(self)
        cost = 1 if self.objective == "margin" else 10
        return soft_margins.recipe(self, cost / 3e4, cost * len(self.items_) ** 2 / 1e6)

    def _warnings(self, answers: Comparisons) -> list[str]:
        usable(self, answers, with_warning=True)  # Features connect what answers do not, so groups need no warning.
        cause = "{beta} is too small beside {gamma}, or the features say nothing about the answers."
        messages = soft_margins.beta_warnings(self, cause)
        unused = [name for name, weight in self.kernel_weights_.items() if not weight]
        if unused and self.combine == "separate" and self.solve_report_.status == "converged":
            messages.append(
                f"Each axis comes from one kernel, and none is left for {listing(unused)}. So a weight of 0 need not "
                + advice("mean that a kernel is useless: raise {n_components}, or use {combine=sum}.")
            )
        return messages

    def _fit(self, answers: Comparisons) -> None:
        views, rng = self._checked_views(), np.random.default_rng(self.random_state)
        whole, answers = with_all_features(self, answers)
        self._require_size(views, len(answers.items), len(answers))

        shares = None
        if self.combine == "sum":
            shares, weights = self._learn_sum(whole, answers.items, copy.deepcopy(rng))
            views = Views({"sum": Kernel.sum(self.kernels, weights)})
        choice = self._choose_beta(views, whole, answers.items, rng) if self.beta == "auto" else Choice()
        log.info("Fitting the kernels")
        maps, problem, graph = self._problem(views, answers, rng)
        problem, solution, report = soft_margins.solve(self, problem, choice)
        if len(problem.basis) < problem.n_items:
            note = (
                f"The kernels are approximated through {len(problem.basis):,} landmark items; "
                "the bound is for that approximation."
            )
            report = replace(report, notes=(*report.notes, note))
        if shares and len(shares) > 1:
            note = "The kernel weights were learnt first, and the bound is for that fixed sum."
            report = replace(report, notes=(*report.notes, note))
        self._keep(maps, problem, solution)
        self.kernel_weights_ = shares or self.kernel_weights_
        self.items_, self.graph_, self.beta_, self.solve_report_ = answers.items, graph, problem.beta, report

    def _checked_views(self) -> Views:
        require_choice("objective", self.objective, ("margin", "variance"))
        require_choice("solver", self.solver, ("auto", *conic.SOLVERS))
        require_choice("combine", self.combine, ("separate", "sum"))
        require_flag("diagonal", self.diagonal)
        require_flag("clean", self.clean)
        require_positive("beta", self.beta, "auto")
        require_positive("gamma", self.gamma, zero=self.objective == "variance")
        require_positive("cap", self.cap, "paper")
        require_count("n_landmarks", self.n_landmarks, "auto", least=2)
        soft_margins.require_settings(self)
        if self.loss == "logistic" and (self.diagonal or self.objective == "variance"):
            other = advice("{diagonal=True}" if self.diagonal else "{objective=variance}")
            raise ValueError(other + advice(" has only the hinge loss. Leave it out, or use {loss=hinge}."))
        return Views(self.kernels)

    def _require_size(self, views: Views, n_items: int, n_rows: int) -> None:
        identity = views.has_identity
        if n_items > LANDMARKS_FROM and (identity or self.objective == "variance"):
            what = "The identity kernel" if identity else advice("{objective=variance}")
            remedy = advice("Use {method=ordinal}." if identity else "Use {objective=margin}.")
            raise TooLargeError(what + f" is limited to {LANDMARKS_FROM:,} items, and there are {n_items:,}. " + remedy)
        width = n_items if n_items <= LANDMARKS_FROM else min(self._landmarks(n_items) or _FEWEST_LANDMARKS, n_items)
        size = 8.0 * n_items * width * (4 * len(views.terms) + 4 + 12 * (self.objective == "variance")) + 250.0 * n_rows
        require_memory(
            size, f"MKPOE on {n_items:,} items", "Fit on a sample of the items, and place the rest with transform."
        )

    def _problem(
        self, views: Views, answers: Comparisons, rng: np.random.Generator, *, is_fold: bool = False
    ) -> tuple[dict[str, FeatureMap], KernelProblem, ConstraintGraph]:
        # With one kernel, the matrix products use the cores instead.
        threads = thread_count(self.n_jobs) if len(views.terms) > 1 else 1
        with one_blas_thread() if threads > 1 else nullcontext():
            maps, factors, basis = views.fit(answers.items, self._landmarks(len(answers.items), is_fold), threads)
        graph, cap = answers.graph(), None
        acyclic = graph.break_cycles(random_state=rng) if self.clean or self.objective == "variance" else graph
        if self.objective == "variance":
            cap = acyclic.paper_cap() if self.cap == "paper" else float(self.cap)
        graph = acyclic.reduce() if self.clean else graph
        problem = KernelProblem.of(graph, factors, self.loss, threads, self.loss == "logistic")
        return (
            maps,
            replace(problem, basis=basis, diagonal=bool(self.diagonal), gamma=float(self.gamma), cap=cap),
            graph,
        )

    def _landmarks(self, n_items: int, is_fold: bool = False) -> int | None:
        """None where the problem needs every item for as long as that is possible."""
        if self.diagonal or self.objective == "variance":
            return None
        if self.n_landmarks != "auto":
            return int(self.n_landmarks)
        return _FOR_FOLDS if is_fold else int(np.clip(_FACTOR_SIZE // n_items, _FEWEST_LANDMARKS, _MOST_LANDMARKS))

    def _learn_sum(
        self, answers: Comparisons, items: np.ndarray, rng: np.random.Generator
    ) -> tuple[dict[str, float], dict[str, float]]:
        """Each kernel's share of the sum, and the weight that gives it that share. An identity gets the free part's."""
        fitted = fit_views(self.kernels, items)
        shares = dict.fromkeys(self.kernels, 1.0)
        if len(self.kernels) > 1 and fitted.views:
            place = naming.find(answers.items, items)
            questions = answers.questions.where(
                answers.questions.naming_only(place >= 0) & (answers.questions.counts > 0)
            )
            learnt, free = kernel_shares(list(fitted.views.values()), questions.renumbered(place), len(items), rng)
            by_name = dict(zip(fitted.views, learnt.tolist()))
            shares = {
                name: by_name.get(name, 0.0 if Views({name: kernel}).tables else free)
                for name, kernel in self.kernels.items()
            }
        shares = {name: share / sum(shares.values()) for name, share in shares.items()}
        return shares, {name: share * fitted.scales.get(name, 1.0) for name, share in shares.items()}

    def _choose_beta(self, views: Views, answers: Comparisons, items: np.ndarray, rng: np.random.Generator) -> Choice:
        folds = folds_for(answers, bool(views.tables), rng)
        if folds is None:
            return Choice()
        place, stored = naming.find(answers.items, items), views.stored(items)
        threads, seeds = thread_count(self.n_jobs), rng.integers(2**63, size=len(folds.training))

        def problem_of(number: int) -> FoldProblem:
            train = compact(folds.training[number])
            maps, problem, _ = self._problem(views, train, np.random.default_rng(seeds[number]), is_fold=True)
            factors = mapped(maps, stored, naming.find(items, train.items))
            return FoldProblem(problem, [factor[place] for factor in factors])

        with one_blas_thread() if len(seeds) > 1 else nullcontext():
            problems = run_chunks(problem_of, len(seeds), threads)
        return choose_beta(folds, problems, self.max_iter, threads)

    def _keep(self, maps: dict[str, FeatureMap], problem: KernelProblem, solution: Solution) -> None:
        points = problem.points(solution.blocks)
        rotation = soft_margins.principal_rotation(points, self.n_components)
        self._total_variance, self._diagonal = float(np.sum(points**2)) / len(points), None
        if self.diagonal:
            self._diagonal = np.zeros((len(points), len(maps)))
            self._diagonal[problem.basis] = solution.diagonal.reshape(len(maps), -1).T
        shares = np.array([np.sum((factor @ block) ** 2) for factor, block in zip(problem.factors, solution.blocks)])
        shares = shares / shares.sum() if shares.any() else np.full(len(shares), 1 / len(shares))
        turns = np.split(rotation, np.cumsum([block.shape[1] for block in solution.blocks])[:-1])
        self._maps = {
            name: maps[name].followed_by(block @ turn) for name, block, turn in zip(maps, solution.blocks, turns)
        }
        self.embedding_, self.kernel_weights_ = points @ rotation, dict(zip(maps, shares.tolist()))
