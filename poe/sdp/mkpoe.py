"""Multiple-kernel partial order embedding: a space made from features, in which new items have a place."""

import logging
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from poe.answers import naming
from poe.answers.comparisons import Comparisons
from poe.answers.coverage import appearances, compact
from poe.compute.arrays import to_host
from poe.compute.devices import Device
from poe.compute.slices import column_products
from poe.compute.workers import one_blas_thread
from poe.direct.kernel_weights.trial import KernelTrial, weight_warnings, weighted_sum
from poe.fitting.placing.estimator import FeatureEstimator
from poe.fitting.placing.missing import usable, with_all_features
from poe.fitting.placing.placer import Placer
from poe.fitting.placing.views import Views, mapped, weights_on_columns
from poe.fitting.recipes import Recipe
from poe.sdp import conic, low_rank, soft_margins
from poe.sdp.beta import ChosenBeta, FoldProblem, choose_beta, folds_for
from poe.sdp.problem import KernelProblem, Solution, product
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
from poe_graphs import ConstraintGraph
from poe_kernels import (
    LANDMARKS_FROM,
    FeatureMap,
    Kernel,
    choose_landmarks,
    column_moments,
    is_used_as_vectors,
)

log = logging.getLogger(__name__)
# Landmarks: for choosing beta; at most; and at least, which a large study gets so that its factors stay this size.
_FOR_FOLDS, _MOST_LANDMARKS, _FEWEST_LANDMARKS, _FACTOR_SIZE = 500, 2000, 1000, 12_000_000
_USUAL_RANK = 32
_MOST_IN_A_FOLD = (
    30_000  # Items. Features tie them together, so beta can be chosen on a share of a larger study.
)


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
    combine : {"auto", "sum", "separate"}
        ``sum`` learns one matrix on a weighted sum of the kernels. The weights are judged first, on left-out items.
        ``separate`` is the papers' problem, with a matrix for each kernel. ``auto`` is ``sum``, unless the matrices
        are diagonal or the objective is ``variance``.
    n_landmarks : "auto" or int
        With more items than this, each kernel is approximated through so many of them (Nystrom's method). ``auto``
        takes 2,000, and down to 1,000 in very large studies. Up to 3,000 items, a kernel that they would approximate
        poorly stays exact. Linear and cosine kernels of up to 4,096 features are always exact.
    n_jobs : int or None
        The number of threads. None uses every core.
    loss : {"auto", "logistic", "hinge"}
        What a constraint costs: ln(1 + exp(-z)), where z is the difference between its squared distances in margins, or
        the papers' slack. ``auto`` is ``logistic``, unless the matrices are diagonal or the objective is ``variance``.
    device : str
        ``auto`` takes a CUDA GPU that works once a study has 500,000 rows, and otherwise the CPU. The others are as for
        :class:`OrdinalEmbedding`. A GPU serves the ``margin`` objective with full matrices, under the low-rank solver.

    Attributes
    ----------
    kernel_weights_ : dict
        Each kernel's weight in the sum. They add up to 1, or are all 0 if no kernel helps. With separate matrices it is
        the kernel's share of the map's variance, which says how much it was used, and not whether it helps.
    combine_, loss_ : str
        What was used.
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
    combine: str = "auto"
    n_landmarks: int | str = "auto"
    n_jobs: int | None = None
    loss: str = "auto"
    device: str = "auto"

    _saved_state = FeatureEstimator._saved_state | {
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
    def combine_(self) -> str:
        check_is_fitted(self)
        return self._combine

    @property
    def loss_(self) -> str:
        check_is_fitted(self)
        return self._loss

    @property
    def diagonal_weights_(self) -> pd.DataFrame:
        check_is_fitted(self)
        if self._diagonal is None:
            raise AttributeError(
                "Only an MKPOE that was fitted with diagonal=True, since release 0.3.0, has this."
            )
        return pd.DataFrame(
            self._diagonal, pd.Index(self.items_, name="item"), pd.Index(self._maps, name="kernel")
        )

    @property
    def feature_weights_(self) -> dict[str, pd.Series]:
        check_is_fitted(self)
        views, found = Views(self.kernels), {}
        for name in [name for name, kernel in views.leaves.items() if kernel.kind == "linear"]:
            variances = column_moments(views.sample(name, self.items_))[1]
            weights = weights_on_columns(self._maps, name, (len(variances), self.n_components_))
            sizes = variances * np.sum(weights**2, axis=1)
            shares = pd.Series(
                sizes / (sizes.sum() or 1.0), views.tables[name].columns, name="weight"
            )
            found[name] = shares.rename_axis("feature")
        return found

    def _make_placer(self) -> Placer:
        named = np.bincount(
            self.graph_.quadruplets.ravel(), self.graph_.weights.repeat(4), len(self.items_)
        )
        order = np.argsort(-named, kind="stable")
        return Placer(self.kernels, self.items_, self.embedding_, order, feature_maps=self._maps)

    def _turn(self, rotation: np.ndarray) -> None:
        self._maps = {name: own.followed_by(rotation) for name, own in self._maps.items()}
        super()._turn(rotation)

    def _recipe(self) -> Recipe:
        model = clone(self)
        if self._combine == "sum":  # A refit keeps the weights, as it keeps beta.
            kernels = {"sum": weighted_sum(self.kernels, self.kernel_weights_)}
            model.set_params(kernels=kernels, combine="separate")
        if self.solver != "auto" or self.diagonal:
            return soft_margins.recipe(model, self.beta_, self._device_for_refits)
        cost = 1 if self.objective == "margin" else 10
        return soft_margins.recipe(
            model,
            self.beta_,
            self._device_for_refits,
            cost / 3e4,
            cost * len(self.items_) ** 2 / 1e6,
        )

    def _warnings(self, answers: Comparisons) -> list[str]:
        usable(
            self, answers, with_warning=True
        )  # Features connect what answers do not, so groups need no warning.
        cause = "{beta} is too small beside {gamma}, or the features say nothing about the answers."
        messages = soft_margins.beta_warnings(self, cause)
        messages += weight_warnings(self.kernel_weights_)
        unused = [name for name, weight in self.kernel_weights_.items() if not weight]
        if unused and self._combine == "separate" and self.solve_report_.status == "converged":
            messages.append(
                f"Each axis comes from one kernel, and none is left for {listing(unused)}. So a weight of 0 need not "
                + advice(
                    "mean that a kernel is useless: raise {n_components}, or use {combine=sum}."
                )
            )
        return messages

    def _fit(self, answers: Comparisons) -> None:
        views, rng = self._checked_views(), np.random.default_rng(self.random_state)
        whole, answers = with_all_features(self, answers)
        device = soft_margins.choose_device_for(self, len(answers), self._needs_the_hinge)
        of_items = self._require_size(views, len(answers.items), len(answers))

        shares, self._junk = None, ()
        if self._combine == "sum":
            shares, self._junk = self._weigh_kernels(whole)
            views = Views({"sum": weighted_sum(self.kernels, shares)})
        with soft_margins.running_on(
            device, f"MKPOE on {len(answers.items):,} items", len(answers), of_items
        ):
            choice = (
                self._choose_beta(views, whole, rng, device)
                if self.beta == "auto"
                else ChosenBeta()
            )
            log.info("Fitting the kernels")
            maps, problem, graph = self._problem(views, answers, rng, device)
            problem, solution, report = soft_margins.solve(self, problem, choice)
            with one_blas_thread():
                self._keep(maps, problem, solution)
        if len(problem.basis) < problem.n_items:
            note = (
                f"The kernels are approximated through {len(problem.basis):,} landmark items; "
                "the bound is for that approximation."
            )
            report = replace(report, notes=(*report.notes, note))
        if shares and np.count_nonzero(list(shares.values())) > 1:
            note = "The kernel weights were learnt first, and the bound is for that fixed sum."
            report = replace(report, notes=(*report.notes, note))
        self.kernel_weights_, self._device = shares or self.kernel_weights_, device.name
        self.items_, self.graph_, self.beta_, self.solve_report_ = (
            answers.items,
            graph,
            problem.beta,
            report,
        )

    @property
    def _needs_the_hinge(self) -> str:
        """The setting that does, or nothing."""
        if self.diagonal:
            return advice("{diagonal=True}")
        return advice("{objective=variance}") if self.objective == "variance" else ""

    @property
    def _combine(self) -> str:
        usual = "separate" if self._needs_the_hinge else "sum"
        return usual if self.combine == "auto" else self.combine

    @property
    def _loss(self) -> str:
        usual = "hinge" if self._needs_the_hinge else "logistic"
        return usual if self.loss == "auto" else self.loss

    def _checked_views(self) -> Views:
        require_choice("objective", self.objective, ("margin", "variance"))
        require_choice("solver", self.solver, ("auto", *conic.SOLVERS))
        require_choice("combine", self.combine, ("auto", "sum", "separate"))
        require_choice("loss", self.loss, ("auto", "logistic", "hinge"))
        require_flag("diagonal", self.diagonal)
        require_flag("clean", self.clean)
        require_positive("beta", self.beta, "auto")
        require_positive("gamma", self.gamma, zero=self.objective == "variance")
        require_positive("cap", self.cap, "paper")
        require_count("n_landmarks", self.n_landmarks, "auto", least=2)
        soft_margins.require_settings(self)
        if self.loss == "logistic" and self._needs_the_hinge:
            raise ValueError(
                self._needs_the_hinge
                + advice(" has only the hinge loss. Leave it out, or use {loss=hinge}.")
            )
        return Views(self.kernels)

    def _require_size(self, views: Views, n_items: int, n_rows: int) -> float:
        """Refuse a study that is too large. Return the bytes that its factors and its map need."""
        identity = views.has_identity
        if n_items > LANDMARKS_FROM and (identity or self.objective == "variance"):
            what = "The identity kernel" if identity else advice("{objective=variance}")
            other = advice("Use {method=ordinal}." if identity else "Use {objective=margin}.")
            raise TooLargeError(
                what
                + f" is limited to {LANDMARKS_FROM:,} items, and there are {n_items:,}. "
                + other
            )
        width = (
            n_items
            if n_items <= LANDMARKS_FROM
            else min(self._landmarks(n_items) or _FEWEST_LANDMARKS, n_items)
        )
        size = (
            8.0 * n_items * width * (4 * len(views.terms) + 4 + 12 * (self.objective == "variance"))
        )
        if not (identity or self._needs_the_hinge) and all(
            map(is_used_as_vectors, views.leaves.values())
        ):
            row_bytes = sum(
                table.values.shape[1] * table.values.dtype.itemsize
                for table in views.tables.values()
            )
            size = 4.0 * n_items * row_bytes
        remedy = "Fit on a sample of the items, and place the rest with transform."
        require_memory(size + 250.0 * n_rows, f"MKPOE on {n_items:,} items", remedy)
        return size + low_rank.memory_for(n_items, _USUAL_RANK)

    def _problem(
        self,
        views: Views,
        answers: Comparisons,
        rng: np.random.Generator,
        device: Device,
        *,
        is_fold: bool = False,
    ) -> tuple[dict[str, FeatureMap], KernelProblem, ConstraintGraph]:
        maps, factors, basis = views.fit(
            answers.items, self._landmarks(len(answers.items), is_fold)
        )
        if (
            self.diagonal and len(basis) > LANDMARKS_FROM
        ):  # The linear program has a column for each.
            basis = choose_landmarks(len(basis), _FEWEST_LANDMARKS)
        graph, cap = soft_margins.graph_of(answers, device), None
        acyclic = (
            graph.break_cycles(random_state=rng)
            if self.clean or self.objective == "variance"
            else graph
        )
        if self.objective == "variance":
            cap = acyclic.paper_cap() if self.cap == "paper" else float(self.cap)
        graph = acyclic.reduce() if self.clean else graph
        problem = KernelProblem.of(graph, factors, self._loss, self._loss == "logistic", device)
        return (
            maps,
            replace(
                problem, basis=basis, diagonal=bool(self.diagonal), gamma=float(self.gamma), cap=cap
            ),
            graph,
        )

    def _landmarks(self, n_items: int, is_fold: bool = False) -> int | None:
        """None where the problem needs every item for as long as that is possible."""
        if self._needs_the_hinge:
            return None
        if self.n_landmarks != "auto":
            return int(self.n_landmarks)
        return (
            _FOR_FOLDS
            if is_fold
            else int(np.clip(_FACTOR_SIZE // n_items, _FEWEST_LANDMARKS, _MOST_LANDMARKS))
        )

    def _weigh_kernels(self, answers: Comparisons) -> tuple[dict[str, float], list[str]]:
        """Each kernel's share of the sum, and those that are junk."""
        trial = KernelTrial.of(self.kernels, answers, self.n_jobs)
        return trial.shares_with_identity(), trial.junk

    def _choose_beta(
        self, views: Views, answers: Comparisons, rng: np.random.Generator, device: Device
    ) -> ChosenBeta:
        folds = folds_for(answers, bool(views.tables), rng)
        if folds is None:
            return ChosenBeta()
        if (n_items := np.count_nonzero(appearances(folds.training[0]))) > _MOST_IN_A_FOLD:
            folds = folds.using(max(_MOST_IN_A_FOLD / n_items, 1 / 16), seed=0)
        seeds = rng.integers(2**63, size=len(folds.training))

        def problem_of(number: int) -> FoldProblem:
            train = compact(folds.training[number])
            maps, problem, _ = self._problem(
                views, train, np.random.default_rng(seeds[number]), device, is_fold=True
            )
            places = np.flatnonzero(appearances(folds.tests[number]))
            tested = answers.items[places]
            factors = mapped(maps, views.stored(tested), naming.find(tested, train.items))
            return FoldProblem(problem, factors, places)

        with one_blas_thread() if len(seeds) > 1 else nullcontext():
            problems = device.for_each(problem_of, range(len(seeds)))
        return choose_beta(folds, problems, self.max_iter)

    def _keep(
        self, maps: dict[str, FeatureMap], problem: KernelProblem, solution: Solution
    ) -> None:
        points, blocks = (
            problem.points(solution.blocks),
            [to_host(block) for block in solution.blocks],
        )
        rotation = soft_margins.principal_rotation(points, self.n_components)
        sizes = to_host(column_products(points, points))
        self._total_variance, self._diagonal = float(sizes.sum()) / len(points), None
        if self.diagonal:
            self._diagonal = np.zeros((len(points), len(maps)))
            self._diagonal[problem.basis] = solution.diagonal.reshape(len(maps), -1).T
        ends = np.cumsum([block.shape[1] for block in blocks])[:-1]
        shares = np.array([own.sum() for own in np.split(sizes, ends)])
        shares = shares / shares.sum() if shares.any() else np.full(len(shares), 1 / len(shares))
        turns = np.split(rotation, ends)
        self._maps = {
            name: maps[name].followed_by(block @ turn)
            for name, block, turn in zip(maps, blocks, turns)
        }
        self.embedding_, self.kernel_weights_ = (
            to_host(product(points, rotation)),
            dict(zip(maps, shares.tolist())),
        )
