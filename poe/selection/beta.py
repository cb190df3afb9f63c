"""Choose MK-POE's beta on held-out items, as a multiple of the least that matters."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import eigsh

from poe.answers import splitting
from poe.answers.comparisons import Comparisons
from poe.model.observers import SHARED
from poe.selection.fitted_map import FittedMap
from poe.selection.held_out import N_FOLDS, Folds, Scores, simplest, walk
from poe.solvers.convex.kernel_problem import KernelProblem, Solution
from poe.solvers.convex.krylov import lowest_eigenpairs
from poe.support.jobs import one_blas_thread

log = logging.getLogger(__name__)
_PATH = 1.5 * 2.0 ** np.arange(12)
UNTUNED_MULTIPLE = float(_PATH[4])
_PATH_TOLERANCE = 2e-2
_ENOUGH_HELD_OUT = 5000
_KRYLOV_FROM, _BLOCK = 450, 32  # Columns of a factor, and of those the leading ones that start the search.


class FoldProblem(NamedTuple):
    """The problem of a fold's training answers, and each kernel's factor for all the study's items."""

    problem: KernelProblem
    factors: list[np.ndarray]


def folds_for(answers: Comparisons, by_item: bool, rng: np.random.Generator) -> Folds | None:
    """As many as give enough to test, or None if too few answers can be held out."""
    answers = answers[answers.weights > 0]
    if not by_item:
        return Folds.of(answers, rng, _ENOUGH_HELD_OUT, cap=False)
    fold, splits = splitting.deal_items(answers, N_FOLDS, rng), []
    for number in range(N_FOLDS):
        train, test = splitting.split_by_item(answers, fold == number)
        splits.append((answers[train], splitting.rows_alone(answers[test])))
        if sum(test.n_questions for _, test in splits) >= _ENOUGH_HELD_OUT:
            break
    return Folds.from_splits(splits, N_FOLDS, "item").if_enough()


def choose_multiple(
    folds: Folds, problems: list[FoldProblem], solve: Callable[[KernelProblem, float, Solution | None], Solution]
) -> float:
    """Walk up the path on all the folds at once, until they are predicted no better."""
    least = [least_beta(each.problem) for each in problems]
    solutions: list[Solution | None] = [None] * len(problems)

    def solved(_: Scores | None, multiple: float) -> Scores:
        maps = []
        for number, (problem, factors) in enumerate(problems):
            log.info("Choosing beta: %g times the least, on fold %d of %d", multiple, number + 1, len(problems))
            solution = solve(replace(problem, beta=multiple * least[number]), _PATH_TOLERANCE, solutions[number])
            points = np.hstack([factor @ block for factor, block in zip(factors, solution.blocks)])
            maps.append(FittedMap.numbered(points, SHARED))
            solutions[number] = solution
        return Scores(folds, maps, float(multiple), power=1.0)

    first = [solved(None, multiple) for multiple in _PATH[:2]]
    tried = first[:1] + walk(first[1], solved, _PATH[2:])
    # The final fit has more answers than a fold, and so bears a higher beta: take the last that predicts as well.
    return simplest(tried[::-1]).setting


def least_beta(problem: KernelProblem) -> float:
    """Where the constraints start to matter. For the margin objective, any smaller beta gives W = 0."""
    laplacian = problem.laplacian(Solution([], problem.weights))
    if problem.cap is not None:  # Here the constraints' pull is weighed against that of the variance, which is 1.
        guess = np.random.default_rng(0).normal(size=problem.n_items)
        return 1 / abs(eigsh(laplacian, 1, v0=guess, tol=1e-3)[0][0]) if laplacian.count_nonzero() else 1.0

    def strongest_pull(number: int) -> float:
        factor = problem.factors[number]
        if factor.shape[1] > _KRYLOV_FROM and not problem.diagonal:
            start = factor.T @ (laplacian @ factor[:, np.argsort(-np.einsum("ij,ij->j", factor, factor))[:_BLOCK]])
            lowest = lowest_eigenpairs(lambda some: factor.T @ (laplacian @ (factor @ some)), start, 1)[0]
            return -float(lowest.min(initial=0))
        dual, rows = factor.T @ (laplacian @ factor), factor[problem.basis]
        ratios = (
            np.sum(rows @ dual * rows, axis=1) / (np.sum(rows**2, axis=1) + 1e-300)
            if problem.diagonal
            else np.linalg.eigvalsh(dual)
        )
        return -float(ratios.min(initial=0.0))

    with one_blas_thread():
        pull = max(problem.for_each_kernel(strongest_pull))
    return problem.gamma / pull if pull > 0 else 1.0
