"""Multiple-kernel partial order embedding: a space made from features, in which new items have a place."""

import logging
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.sparse.linalg import eigsh
from sklearn.utils.validation import check_is_fitted

from poe.answers import naming, splitting
from poe.answers.comparisons import Comparisons
from poe.estimators.base import Estimator
from poe.estimators.views import Views, mapped
from poe.solvers import calibration, geometry
from poe.solvers.convex import conic, diagonal, low_rank
from poe.solvers.convex.kernel_problem import KernelProblem, Solution
from poe.solvers.report import SolveReport
from poe.support.checks import (
    DataWarning,
    TooLargeError,
    counted,
    listing,
    require_choice,
    require_count,
    require_memory,
    require_positive,
)
from poe_graphs import ConstraintGraph
from poe_kernels import LANDMARKS_FROM, FeatureMap, Kernel

log = logging.getLogger(__name__)
_PATH = 1.5 * 2.0 ** np.arange(12)  # Multiples of the least beta that matters.
_PATH_TOL = 2e-2


class MKPOE(Estimator):
    """Multiple-kernel partial order embedding (McFee and Lanckriet, 2009 and 2011).

    Parameters
    ----------
    kernels : mapping from name to Kernel
    objective : {"margin", "variance"}
        ``variance`` is the slides' problem, and ``margin`` the later one, which is quicker to solve.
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
        How many leading axes to keep. None keeps all that have any variance.
    cap : "paper" or float
        For ``variance``, the largest squared distance.
    missing : {"error", "drop"}
        What to do with answers that name an item without features, in ``fit`` and ``score``.
    max_iter : int

    Attributes
    ----------
    kernel_weights_ : dict
        Each kernel's share of the embedding's variance.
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

    saved_state = Estimator.saved_state | {
        "maps": "_maps",
        "kernel_weights": "kernel_weights_",
        "graph": "graph_",
        "beta": "beta_",
    }
    _when_stopped = "Raise max_iter or tol, or lower beta."

    def __init__(
        self,
        kernels: Mapping[str, Kernel],
        objective: str = "margin",
        diagonal: bool = False,
        beta: str | float = "auto",
        gamma: float = 1.0,
        clean: bool = False,
        solver: str = "auto",
        tol: float = 1e-3,
        random_state: Any = None,
        *,
        n_components: int | None = None,
        cap: str | float = "paper",
        missing: str = "error",
        max_iter: int = 20_000,
    ) -> None:
        self.kernels = kernels
        self.objective = objective
        self.diagonal = diagonal
        self.beta = beta
        self.gamma = gamma
        self.clean = clean
        self.solver = solver
        self.tol = tol
        self.random_state = random_state
        self.n_components = n_components
        self.cap = cap
        self.missing = missing
        self.max_iter = max_iter

    def transform(self, features: Mapping[str, Any]) -> np.ndarray:
        """Coordinates for any items, from their features under each kernel's name.

        Views that name their items are matched by name, and the rows follow the first kernel that does.
        """
        return self.named_transform(features)[1]

    def named_transform(self, features: Mapping[str, Any]) -> tuple[Any, np.ndarray]:
        check_is_fitted(self)
        items, values = Views(self.kernels).given(features, self._maps)
        count = next(iter(values.values())).shape[0]
        positions = np.full(count, -1) if items is None else naming.find(items, self.items_)
        return items, np.sum(mapped(self._maps, values, positions), axis=0)

    def coordinates(self, names: np.ndarray) -> np.ndarray:
        place, views = naming.find(names, self.items_), Views(self.kernels)
        points, new = self.embedding_[place], place < 0
        if new.any():
            _require_features(views, names[new], "Leave out the answers that name them.")
            points[new] = np.sum(mapped(self._maps, views.stored(names[new]), place[new]), axis=0)
        return points

    def settled(self, seed: int) -> Self:
        return super().settled(seed).set_params(beta=self.beta_, tol=max(self.tol, 1e-2))

    def usable(self, answers: Comparisons, *, warn: bool = False) -> Comparisons:
        return answers[Views(self.kernels).usable_rows(answers, warn=warn)] if self.missing == "drop" else answers

    def _warn_about(self, answers: Comparisons) -> None:
        self.usable(answers, warn=True)  # Features connect what answers do not, so groups need no warning.
        if not self.embedding_.any():
            message = (
                "Every item is at one point: beta is too small beside gamma, "
                "or the features say nothing about the answers."
            )
            warnings.warn(message, DataWarning, stacklevel=3)

    def _fit(self, answers: Comparisons) -> None:
        views, rng = self._checked_views(), np.random.default_rng(self.random_state)
        answers = self.usable(answers)._compact()
        remedy = "Add their features, or leave their answers out with missing='drop' (--missing drop)."
        _require_features(views, answers.items, remedy)
        self._require_size(views, len(answers.items), len(answers))

        multiple = self._choose_multiple(views, answers, rng) if self.beta == "auto" else None
        log.info("Fitting the kernels")
        maps, problem, graph = self._problem(views, answers, rng)
        problem = replace(problem, beta=float(self.beta) if multiple is None else multiple * _least_beta(problem))
        if self.solver == "auto":
            solution, report = self._solve(problem, 0.0 if self.diagonal else self.tol, None)
        else:
            solution, report = conic.solve_mkpoe(problem, self.solver, self.tol / 100)
        if len(problem.basis) < problem.n_items:
            note = (
                f"The kernels are approximated through {len(problem.basis):,} landmark items; "
                "the bound is for that approximation."
            )
            report = replace(report, notes=(*report.notes, note))
        self._keep(maps, problem, solution)
        self.items_, self.graph_, self.beta_, self.solve_report_ = answers.items, graph, problem.beta, report

    def _checked_views(self) -> Views:
        require_choice("objective", self.objective, ("margin", "variance"))
        require_choice("solver", self.solver, ("auto", *conic.SOLVERS))
        require_choice("missing", self.missing, ("error", "drop"))
        require_positive("beta", self.beta, "auto")
        require_positive("gamma", self.gamma, zero=self.objective == "variance")
        require_positive("tol", self.tol)
        require_positive("cap", self.cap, "paper")
        require_count("n_components", self.n_components, None)
        require_count("max_iter", self.max_iter)
        return Views(self.kernels)

    def _require_size(self, views: Views, n_items: int, n_rows: int) -> None:
        identity = any(kernel.kind == "identity" for terms in views.terms.values() for _, kernel in terms.values())
        if n_items > LANDMARKS_FROM and (identity or self.objective == "variance"):
            what, remedy = (
                ("The identity kernel", "OrdinalEmbedding")
                if identity
                else ("objective='variance'", "objective='margin'")
            )
            raise TooLargeError(
                f"{what} is limited to {LANDMARKS_FROM:,} items, and there are {n_items:,}. Use {remedy}."
            )
        width = n_items if n_items <= LANDMARKS_FROM else 1000
        size = 8.0 * n_items * width * (4 * len(views.terms) + 4 + 12 * (self.objective == "variance")) + 250.0 * n_rows
        require_memory(
            size, f"MKPOE on {n_items:,} items", "Fit on a sample of the items, and place the rest with transform."
        )

    def _problem(
        self, views: Views, answers: Comparisons, rng: np.random.Generator
    ) -> tuple[dict[str, FeatureMap], KernelProblem, ConstraintGraph]:
        maps, factors, basis = views.fit(answers.items)
        graph, cap = answers.graph(), None
        acyclic = graph.break_cycles(random_state=rng) if self.clean or self.objective == "variance" else graph
        if self.objective == "variance":
            cap = acyclic.paper_cap() if self.cap == "paper" else float(self.cap)
        graph = acyclic.reduce() if self.clean else graph
        arrays = graph.pairs, graph.edges, graph.weights, graph.margins
        return maps, KernelProblem(factors, basis, *arrays, bool(self.diagonal), float(self.gamma), 1.0, cap), graph

    def _solve(self, problem: KernelProblem, tol: float, start: Solution | None) -> tuple[Solution, SolveReport]:
        return (diagonal if self.diagonal else low_rank).solve(problem, tol, self.max_iter, start)

    def _choose_multiple(self, views: Views, answers: Comparisons, rng: np.random.Generator) -> float:
        """Walk up the path on a few folds at once, until the held-out items are predicted no better."""
        by_item = bool(views.tables) and len(answers.items) >= 15
        fold = splitting.deal(np.arange(len(answers.items)) if by_item else answers._units("trial"), 5, rng)
        trials, tested = [], 0
        for number in range(5):
            train, test = (
                splitting.split_by_item(answers, fold == number) if by_item else (fold != number, fold == number)
            )
            if train.any() and test.any() and tested < 5000:
                seen = answers[train]._compact()
                maps, problem, _ = self._problem(views, seen, rng)
                factors = mapped(maps, views.stored(answers.items), naming.find(answers.items, seen.items))
                trials.append((problem, _least_beta(problem), factors, answers[test]))
                tested += int(test.sum())
        if tested < 30:
            return float(_PATH[4])
        starts: list[Solution | None] = [None] * len(trials)
        weights = np.concatenate([test.weights for *_, test in trials])
        losses: list[float] = []
        for multiple in _PATH:
            leads = []
            for number, (problem, least, factors, test) in enumerate(trials):
                log.info("Choosing beta: step %d, fold %d of %d", len(losses) + 1, number + 1, len(trials))
                solution = self._solve(replace(problem, beta=multiple * least), _PATH_TOL, starts[number])[0]
                points = np.hstack([factor @ block for factor, block in zip(factors, solution.blocks)])
                leads.append(calibration.leads(points, test.quadruplets))
                starts[number] = solution
            # Log loss varies smoothly along the path, where accuracy jumps about.
            lead = np.concatenate(leads)
            losses.append(
                np.average(-np.log(calibration.chances(lead, *calibration.calibrate(lead, weights))), weights=weights)
            )
            if len(losses) > 2 and losses[-1] > min(losses[:-1]) - 1e-3:
                break
        log.debug("Held-out log loss along the path: %s", np.round(losses, 4))
        # The final fit has more answers than a fold, and so bears a higher beta: take the last that is level with the
        # best.
        return float(_PATH[np.flatnonzero(np.array(losses) <= 1.01 * min(losses))[-1]])

    def _keep(self, maps: dict[str, FeatureMap], problem: KernelProblem, solution: Solution) -> None:
        points = problem.points(solution.blocks)
        rotation = geometry.principal_rotation(points) if points.size else np.zeros((0, 0))
        variance = np.sum((points @ rotation) ** 2, axis=0)
        width = self.n_components or max(int(np.sum(variance > 1e-9 * variance.sum())), 1)
        rotation = geometry.with_width(rotation, width)
        shares = np.array([np.sum((factor @ block) ** 2) for factor, block in zip(problem.factors, solution.blocks)])
        shares = shares / shares.sum() if shares.any() else np.full(len(shares), 1 / len(shares))
        turns = np.split(rotation, np.cumsum([block.shape[1] for block in solution.blocks])[:-1])
        self._maps = {
            name: maps[name].followed_by(block @ turn) for name, block, turn in zip(maps, solution.blocks, turns)
        }
        self.embedding_, self.kernel_weights_ = points @ rotation, dict(zip(maps, shares.tolist()))


def _require_features(views: Views, items: np.ndarray, remedy: str) -> None:
    faults = [
        f"{name!r} has none for {counted(mask.sum(), 'item')}: {listing(items[mask])}"
        for name, mask in views.lacking(items).items()
    ]
    if faults:
        raise ValueError(f"Some items have no features. {'; '.join(faults)}. {remedy}")


def _least_beta(problem: KernelProblem) -> float:
    """Where the constraints start to matter. For the margin objective, any smaller beta gives W = 0."""
    laplacian = problem.laplacian(Solution([], problem.weights))
    if problem.cap is not None:  # Here the constraints' pull is weighed against that of the variance, which is 1.
        guess = np.random.default_rng(0).normal(size=problem.n_items)
        return 1 / abs(eigsh(laplacian, 1, v0=guess, tol=1e-3)[0][0]) if laplacian.count_nonzero() else 1.0
    pulls = [0.0]
    for factor in (factor for factor in problem.factors if factor.shape[1]):
        dual, rows = factor.T @ (laplacian @ factor), factor[problem.basis]
        ratios = (
            np.sum(rows @ dual * rows, axis=1) / (np.sum(rows**2, axis=1) + 1e-300)
            if problem.diagonal
            else np.linalg.eigvalsh(dual)
        )
        pulls.append(-ratios.min())
    return problem.gamma / max(pulls) if max(pulls) > 0 else 1.0
