"""Choose the beta of MK-POE or soft POE, as a multiple of the least at which constraints matter."""

import logging
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from poe.answers.questions import TWO_WAY, capped, pairs_of
from poe.compute import geometry
from poe.compute.arrays import Array, like, to_host
from poe.compute.choosing import pairs_among
from poe.compute.krylov import lowest_eigenpairs
from poe.compute.lanczos import extreme_eigenvalue
from poe.compute.slices import columns, joined
from poe.compute.workers import one_blas_thread
from poe.fitting.held_out import STRUCTURE, Folds, Scores
from poe.fitting.map import Map
from poe.fitting.tuning import Tuning, tune
from poe.likelihood.observers import SHARED
from poe.sdp import diagonal, low_rank
from poe.sdp.lapack import lowest_dense_eigenpairs
from poe.sdp.problem import (
    Identity,
    KernelProblem,
    KernelSolution,
    dual_of,
    product,
    spectrum_of,
    transposed_product,
)

log = logging.getLogger(__name__)

# Multiples of the least beta: where the search starts, and what is used without a search.
_FIRST_MULTIPLE = 6.0
_UNTUNED = 24.0
# Doublings without a gain that end the search, without a cap and with one.
_LONGEST_PLATEAU = 5
_CAPPED_PLATEAU = 2
_MOST_STEPS = 400  # For each beta.
# For each beta. The map has settled by then, and further steps would only raise its bound.
_STEPS_UNDER_A_CAP = 40
# A higher rank is tried only while the map has fewer coordinates than there are constraints.
_AFFORDABLE_RANK = 100
_PATH_TOLERANCE = 2e-2
_SAMPLED_ROWS = 50_000  # For the accuracy in training.
_KRYLOV_FROM = 450  # Columns of a factor.
_KRYLOV_BLOCK = 32  # The leading columns, which start that method.


class FoldProblem(NamedTuple):
    """The problem of a fold's training answers, and each kernel's factor for its tested items.

    ``places`` are those items' positions among the study's, unless they are all of those.
    """

    problem: KernelProblem
    factors: list[Any]
    places: np.ndarray | None = None


class ChosenBeta(NamedTuple):
    """The best beta for a fold of so many answers, and whether they showed structure.

    It is empty if nothing was tuned.
    """

    beta: float | None = None
    n_answers: float = 0.0
    has_structure: bool | None = None

    def beta_for(self, problem: KernelProblem) -> float:
        """The same choice for another number of answers.

        The best beta keeps out the noise in the answers' pull, which grows as the root of their
        number.
        """
        problem = _without_heavy_rows(problem)
        if self.beta is None:
            return _UNTUNED * least_beta(problem)
        return self.beta * float(np.sqrt(self.n_answers / float(problem.weights.sum())))


class _BetaStep(NamedTuple):
    """What the search remembers of one beta."""

    solutions: list[KernelSolution]
    training_accuracy: float


class _SolvedFold(NamedTuple):
    solution: KernelSolution
    tested_map: Map
    training_accuracy: float


@dataclass(frozen=True, eq=False)
class _BetaSearch:
    """For each fold: its problem, the same without heavy rows, and the least beta of that."""

    folds: Folds
    problems: list[FoldProblem]
    evened: list[KernelProblem]
    least_betas: list[float]
    max_iter: int

    def judged(self, near: Scores[_BetaStep] | None, multiple: float) -> Scores[_BetaStep]:
        """Solve every fold at a multiple of its least beta, from any solutions of ``near``."""
        log.info("Choosing beta: trying %.3g", multiple * self.least_betas[0])
        starts = near.setting.solutions if near else []

        def solve(number: int) -> _SolvedFold:
            return self._solved(number, multiple, starts[number] if starts else None)

        with one_blas_thread():
            solved = self._problem.device.for_each(solve, range(len(self.problems)))
        starts.clear()  # Their multipliers take as much memory as the study.
        step = _BetaStep(
            solutions=[fold.solution for fold in solved],
            training_accuracy=float(np.mean([fold.training_accuracy for fold in solved])),
        )
        return Scores(self.folds, [fold.tested_map for fold in solved], step, power=1.0)

    def is_past_best(
        self, best: Scores[_BetaStep], last: Scores[_BetaStep], n_failures: int
    ) -> bool:
        plateau = _LONGEST_PLATEAU if self._problem.cap is None else _CAPPED_PLATEAU
        return _fits_noise(best, last) or n_failures >= plateau

    def may_loosen(self, last: Scores[_BetaStep]) -> bool:
        problem = self._problem
        if problem.cap is not None or problem.diagonal:
            return True
        rank = last.points[0].shape[1]
        return rank <= max(_AFFORDABLE_RANK, len(problem.edges) / problem.n_items)

    @property
    def _problem(self) -> KernelProblem:
        """The first fold's, which stands for all in what they share."""
        return self.problems[0].problem

    def _solved(self, number: int, multiple: float, start: KernelSolution | None) -> _SolvedFold:
        problem, factors, places = self.problems[number]
        problem = replace(problem, beta=multiple * self.least_betas[number])
        solution = _solve_roughly(problem, self.max_iter, start)
        tested = joined([product(factor, block) for factor, block in zip(factors, solution.blocks)])
        points = tested
        if places is not None:
            points = np.zeros((len(self.folds.tests[number].items), tested.shape[1]))
            points[places] = tested
        tested_map = Map(np.arange(len(points)), points, SHARED, unit=geometry.radius_of(tested))
        return _SolvedFold(solution, tested_map, _training_accuracy(self.evened[number], solution))


def choose_beta(folds: Folds, problems: list[FoldProblem], max_iter: int) -> ChosenBeta:
    """Double beta on all the folds at once, until it has begun to fit their noise.

    A step that predicts no better does not show that, since a plateau or a dip can come before the
    next axis enters. The sign is that the accuracy in training has run clearly further ahead of the
    held-out one, or that training has under half the errors. Without either, the search ends five
    doublings after the best.

    Under a cap the variance has opened every axis from the start, so there two steps without a gain
    end it.

    Held-out answers that are partly known would reward any beta, at a cost that grows with the
    rank. So each solve has a limit on its steps, and the search one on the rank.
    """
    evened = [_without_heavy_rows(fold.problem) for fold in problems]
    least_betas = [least_beta(problem) for problem in evened]
    search = _BetaSearch(folds, problems, evened, least_betas, max_iter)
    tuning = tune(
        _FIRST_MULTIPLE,
        search.judged(None, _FIRST_MULTIPLE),
        judge=search.judged,
        loosening=2.0,
        is_past_best=search.is_past_best,
        may_loosen=search.may_loosen,
    )
    n_answers = float(np.mean([float(problem.weights.sum()) for problem in evened]))
    beta = _between_steps(tuning, problems[0].problem.loss) * float(np.median(least_betas))
    return ChosenBeta(beta, n_answers, tuning.best.has_structure)


def _solve_roughly(
    problem: KernelProblem, max_iter: int, start: KernelSolution | None
) -> KernelSolution:
    if problem.diagonal:
        solution, *_ = diagonal.solve(problem, _PATH_TOLERANCE, max_iter, start)
        return solution
    n_steps = _MOST_STEPS
    if problem.cap is not None:
        n_steps = _STEPS_UNDER_A_CAP if start else 2 * _STEPS_UNDER_A_CAP
    solution, *_ = low_rank.solve(
        problem, _PATH_TOLERANCE, min(max_iter, n_steps), start, proved=False
    )
    return solution


def _fits_noise(best: Scores[_BetaStep], last: Scores[_BetaStep]) -> bool:
    lead_at_best = best.setting.training_accuracy - best.row_accuracy().mean
    in_training = last.setting.training_accuracy
    held_out, error = last.row_accuracy()
    has_run_ahead = in_training - held_out > lead_at_best + STRUCTURE * error
    has_half_the_errors = 1 - in_training < (1 - held_out) / 2
    return has_run_ahead or has_half_the_errors


def _between_steps(tuning: Tuning[_BetaStep], loss: str) -> float:
    """The best multiple, from a parabola through the best step and its neighbours.

    The hinge keeps all clear answers at one margin, so its log loss can favour too low a beta, at
    which whole axes vanish. So for the hinge, the parabola in accuracy is taken if that gives a
    higher one. That is not so for unseen items, which favour a higher beta than the known ones
    already.
    """
    multiple = tuning.between_steps()
    if loss == "hinge" and tuning.best.folds.protocol != "item":
        return max(multiple, tuning.between_steps(lambda scores: 1 - scores.row_accuracy().mean))
    return multiple


def _without_heavy_rows(problem: KernelProblem) -> KernelProblem:
    """Cap the weights.

    A few large weights or small margins pull hardest on a map at one point, but are met long before
    the rest.
    """
    return replace(problem, weights=capped(problem.weights))


def _training_accuracy(problem: KernelProblem, solution: KernelSolution) -> float:
    sample = slice(None, None, len(problem.edges) // _SAMPLED_ROWS + 1)
    quadruplets = problem.pairs[problem.edges[sample]].reshape(-1, 4)
    points = problem.points(solution.blocks)
    pairs = pairs_among(points, quadruplets, pairs_of(TWO_WAY, 4))
    closer, farther = to_host(pairs.squares(points))
    correct = geometry.correct(geometry.clear_difference(closer, farther, points))
    return float(np.average(correct, weights=to_host(problem.weights[sample])))


def least_beta(problem: KernelProblem) -> float:
    """Where the constraints start to matter.

    For the margin objective, any smaller beta gives W = 0.

    Springs are taken for the multiple of the identity that has their trace, as they nearly are for
    random questions.
    """
    pulls = problem.constraints.pulls(problem.weights * (1.0 if problem.loss == "hinge" else 0.5))
    if not pulls.any():
        return 1.0
    pull = problem.constraints.pairs.laplacian(pulls)
    guess = problem.device.put(np.random.default_rng(0).normal(size=problem.n_items))
    if problem.cap is not None:
        # Here the constraints' pull is weighed against that of the variance, which is 1.
        lowest = extreme_eigenvalue(pull, guess, 1e-3, highest=False)
        highest = extreme_eigenvalue(pull, guess, 1e-3, highest=True)
        return 1 / max(abs(lowest), abs(highest))

    def strongest_pull(number: int) -> float:
        factor = problem.factors[number]
        if isinstance(factor, Identity):
            return -extreme_eigenvalue(pull, guess, 1e-3)
        return -float(_pulls_on_factor(problem, factor, pulls).min(initial=0.0))

    with one_blas_thread():
        strongest = max(problem.for_each_kernel(strongest_pull, on_dual=True))
    return problem.mean_price / strongest if strongest > 0 else 1.0


def _pulls_on_factor(problem: KernelProblem, factor: Array, pulls: Array) -> np.ndarray:
    """The lowest eigenvalue of F' Lap F. For a diagonal W, its quotient along each basis item."""
    pull = problem.constraints.pairs.laplacian(like(pulls, factor))
    if factor.shape[1] > _KRYLOV_FROM and not problem.diagonal:

        def dual_times(vectors: Array) -> Array:
            return transposed_product(factor, pull(product(factor, vectors)))

        is_leading = np.argsort(np.argsort(-spectrum_of(factor))) < _KRYLOV_BLOCK
        start = transposed_product(factor, pull(columns(factor, is_leading)))
        eigenvalues, *_ = lowest_eigenpairs(dual_times, start, 1)
        return eigenvalues
    dual = dual_of(factor, pull, factor.dtype)
    if not problem.diagonal:
        eigenvalues, *_ = lowest_dense_eigenpairs(dual, 1)
        return eigenvalues
    rows = factor[problem.basis]
    return np.sum(rows @ dual * rows, axis=1) / (np.sum(rows**2, axis=1) + 1e-300)
