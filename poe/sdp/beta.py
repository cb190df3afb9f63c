"""Choose the beta of MK-POE or soft POE, among multiples of the least at which the constraints matter."""

import logging
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from poe.answers.questions import TWO_WAY, capped, pairs_of
from poe.compute import geometry
from poe.compute.arrays import like, to_host
from poe.compute.choosing import pairs_among
from poe.compute.krylov import lowest_eigenpairs
from poe.compute.lanczos import extreme_eigenvalue
from poe.compute.slices import columns, joined
from poe.compute.workers import one_blas_thread
from poe.fitting.folds import folds_to_tune_on
from poe.fitting.held_out import STRUCTURE, Folds, Scores
from poe.fitting.map import Map
from poe.fitting.tuning import Tuning, tune
from poe.likelihood.observers import SHARED
from poe.sdp import diagonal, low_rank
from poe.sdp.lapack import lowest_dense_eigenpairs
from poe.sdp.problem import (
    Identity,
    KernelProblem,
    Solution,
    dual_of,
    product,
    spectrum_of,
    transposed_product,
)

log = logging.getLogger(__name__)
_FIRST_MULTIPLE, _UNTUNED = 6.0, 24.0  # Of the least beta.
_LONGEST_PLATEAU, _CAPPED_PLATEAU = 5, 2  # Doublings without a gain.
_MOST_STEPS = 400  # For each beta.
_AFFORDABLE_RANK = 100  # A higher one is tried only while the map has fewer coordinates than there are constraints.
_STEPS_UNDER_A_CAP = (
    40  # For each beta. The map has settled by then, and further steps would only raise its bound.
)
_PATH_TOLERANCE = 2e-2
_ENOUGH_TO_SAMPLE = 50_000
_KRYLOV_FROM, _BLOCK = (
    450,
    32,
)  # Columns of a factor, and of those the leading ones that start the search.


class FoldProblem(NamedTuple):
    """The problem of a fold's training answers, and each kernel's factor for the items that its test names.

    ``places`` are those items' positions among the study's, unless they are all of those.
    """

    problem: KernelProblem
    factors: list[Any]
    places: np.ndarray | None = None


folds_for = folds_to_tune_on


class ChosenBeta(NamedTuple):
    """The best beta for a fold of so many answers, and whether they showed structure. Empty if nothing was tuned."""

    beta: float | None = None
    n_answers: float = 0.0
    has_structure: bool | None = None

    def beta_for(self, problem: KernelProblem) -> float:
        """The best beta keeps out the noise in the answers' pull, which grows as the root of their number."""
        problem = _without_heavy_rows(problem)
        if self.beta is None:
            return _UNTUNED * least_beta(problem)
        return self.beta * float(np.sqrt(self.n_answers / float(problem.weights.sum())))


class _Step(NamedTuple):
    """What the search remembers of one beta."""

    solutions: list[Solution]
    training_accuracy: float


def choose_beta(folds: Folds, problems: list[FoldProblem], max_iter: int) -> ChosenBeta:
    """Double beta on all the folds at once, until it has begun to fit their noise.

    A step that predicts no better does not show that, since a plateau or a dip can come before the next axis enters.
    The sign is that the accuracy in training has run clearly further ahead of the held-out one, or that training has
    under half the errors. Without either, the search ends five doublings after the best.

    Under a cap the variance has opened every axis from the start, so there two steps without a gain end it.

    Held-out answers that are partly known would reward any beta, at a cost that grows with the rank. So each solve has
    a limit on its steps, and the search one on the rank.
    """
    first = problems[0].problem
    is_capped = first.cap is not None
    evened = [_without_heavy_rows(each.problem) for each in problems]
    least = [least_beta(each) for each in evened]
    most_rank = (
        np.inf
        if is_capped or first.diagonal
        else max(_AFFORDABLE_RANK, len(first.edges) / first.n_items)
    )

    def solve_fold(
        number: int, multiple: float, start: Solution | None
    ) -> tuple[Solution, Map, float]:
        problem, factors, places = problems[number]
        problem = replace(problem, beta=multiple * least[number])
        if problem.diagonal:
            solution = diagonal.solve(problem, _PATH_TOLERANCE, max_iter, start)[0]
        else:
            steps = _STEPS_UNDER_A_CAP * (1 if start else 2) if is_capped else _MOST_STEPS
            solution = low_rank.solve(
                problem, _PATH_TOLERANCE, min(max_iter, steps), start, proved=False
            )[0]
        points = tested = joined(
            [product(factor, block) for factor, block in zip(factors, solution.blocks)]
        )
        if places is not None:
            points = np.zeros((len(folds.tests[number].items), tested.shape[1]))
            points[places] = tested
        fitted = Map(np.arange(len(points)), points, SHARED, unit=geometry.radius_of(tested))
        return solution, fitted, _training_accuracy(evened[number], solution)

    def judged(near: Scores | None, multiple: float) -> Scores:
        log.info("Choosing beta: trying %.3g", multiple * least[0])
        starts = (
            near.setting.solutions if near and near.setting.solutions else [None] * len(problems)
        )
        with one_blas_thread():
            found = first.device.for_each(
                lambda fold: solve_fold(fold, multiple, starts[fold]), range(len(problems))
            )
        if near:
            near.setting.solutions.clear()  # Their multipliers take as much memory as the study.
        solutions, maps, accuracies = map(list, zip(*found))
        return Scores(folds, maps, _Step(solutions, float(np.mean(accuracies))), power=1.0)

    def is_past_best(best: Scores, last: Scores, n_failures: int) -> bool:
        return _fits_noise(best, last) or n_failures >= (
            _CAPPED_PLATEAU if is_capped else _LONGEST_PLATEAU
        )

    def may_loosen(last: Scores) -> bool:
        return last.points[0].shape[1] <= most_rank

    tuning = tune(
        _FIRST_MULTIPLE,
        judged(None, _FIRST_MULTIPLE),
        judged,
        2.0,
        is_past_best=is_past_best,
        may_loosen=may_loosen,
    )
    n_answers = float(np.mean([float(each.weights.sum()) for each in evened]))
    beta = _between_steps(tuning, first.loss) * float(np.median(least))
    return ChosenBeta(beta, n_answers, tuning.best.has_structure)


def _fits_noise(best: Scores, last: Scores) -> bool:
    best_lead = best.setting.training_accuracy - best.row_accuracy()[0]
    fitted, (held_out, error) = last.setting.training_accuracy, last.row_accuracy()
    return fitted - held_out > best_lead + STRUCTURE * error or 1 - fitted < (1 - held_out) / 2


def _between_steps(tuning: Tuning, loss: str) -> float:
    """The best multiple, from a parabola through the best step and its neighbours.

    The hinge keeps all clear answers at one margin, so its log loss can favour too low a beta, at which whole axes
    vanish. So for the hinge, the parabola in accuracy is taken if that gives a higher one. That is not so for unseen
    items, which favour a higher beta than the known ones already.
    """
    multiple = tuning.between_steps()
    if loss == "hinge" and tuning.best.folds.protocol != "item":
        return max(multiple, tuning.between_steps(lambda scores: 1 - scores.row_accuracy()[0]))
    return multiple


def _without_heavy_rows(problem: KernelProblem) -> KernelProblem:
    """A few large weights or small margins pull hardest on a map at one point, but are met long before the rest."""
    return replace(problem, weights=capped(problem.weights))


def _training_accuracy(problem: KernelProblem, solution: Solution) -> float:
    some = slice(None, None, len(problem.edges) // _ENOUGH_TO_SAMPLE + 1)
    quadruplets = problem.pairs[problem.edges[some]].reshape(-1, 4)
    points = problem.points(solution.blocks)
    closer, farther = to_host(
        pairs_among(points, quadruplets, pairs_of(TWO_WAY, 4)).squares(points)
    )
    correct = geometry.correct(geometry.clear_difference(closer, farther, points))
    return float(np.average(correct, weights=to_host(problem.weights[some])))


def least_beta(problem: KernelProblem) -> float:
    """Where the constraints start to matter. For the margin objective, any smaller beta gives W = 0.

    Springs are taken for the multiple of the identity that has their trace, as they nearly are for random questions.
    """
    pulls = problem.constraints.pulls(problem.weights * (1.0 if problem.loss == "hinge" else 0.5))
    if not pulls.any():
        return 1.0
    pull = problem.constraints.pairs.laplacian(pulls)
    guess = problem.device.put(np.random.default_rng(0).normal(size=problem.n_items))
    if (
        problem.cap is not None
    ):  # Here the constraints' pull is weighed against that of the variance, which is 1.
        return 1 / max(
            abs(extreme_eigenvalue(pull, guess, 1e-3, highest=end)) for end in (False, True)
        )

    def strongest_pull(number: int) -> float:
        factor = problem.factors[number]
        if isinstance(factor, Identity):
            return -extreme_eigenvalue(pull, guess, 1e-3)
        own_pull = problem.constraints.pairs.laplacian(like(pulls, factor))
        if factor.shape[1] > _KRYLOV_FROM and not problem.diagonal:
            is_leading = np.argsort(np.argsort(-spectrum_of(factor))) < _BLOCK
            start = transposed_product(factor, own_pull(columns(factor, is_leading)))
            lowest = lowest_eigenpairs(
                lambda some: transposed_product(factor, own_pull(product(factor, some))), start, 1
            )
            return -float(lowest[0].min(initial=0))
        dual = dual_of(factor, own_pull, factor.dtype)
        if not problem.diagonal:
            return -float(lowest_dense_eigenpairs(dual, 1)[0].min(initial=0.0))
        rows = factor[problem.basis]
        ratios = np.sum(rows @ dual * rows, axis=1) / (np.sum(rows**2, axis=1) + 1e-300)
        return -float(ratios.min(initial=0.0))

    with one_blas_thread():
        strongest = max(problem.for_each_kernel(strongest_pull, on_dual=True))
    return problem.mean_price / strongest if strongest > 0 else 1.0
