"""What MK-POE and soft POE share: solving a KernelProblem as their settings ask, and what follows from that."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from poe.estimators.recipes import Recipe, ScaledRecipe
from poe.selection.beta import Choice
from poe.solvers import geometry
from poe.solvers.convex import conic, diagonal, fixed_rank, low_rank
from poe.solvers.convex.kernel_problem import KernelProblem, Solution
from poe.solvers.report import SolveReport
from poe.support.advice import advice
from poe.support.checks import refuse, require_count, require_positive

WHEN_STOPPED = "Raise {max_iter} or {tol}, or lower {beta}."
_MOST_BETA = 1e15
_UNTUNED = "There are too few answers to hold any out, so beta was not tuned."


def recipe(model: Any, beta: float, *costs: float) -> Recipe:
    return ScaledRecipe(clone(model).set_params(beta=beta, tol=max(model.tol, 1e-2)), *costs)  # type: ignore[arg-type]


def require_settings(model: Any) -> None:
    if not isinstance(model.beta, str | None) and model.beta > _MOST_BETA:
        refuse("beta", model.beta, f"at most {_MOST_BETA:g}, because fits use single precision")
    require_positive("tol", model.tol)
    require_count("n_components", model.n_components, None)
    require_count("max_iter", model.max_iter)


def solve(model: Any, problem: KernelProblem, choice: Choice) -> tuple[KernelProblem, Solution, SolveReport]:
    """At the model's beta, or for "auto" at the one that was chosen. The problem comes back with that beta."""
    is_auto = model.beta == "auto"
    problem = replace(problem, beta=choice.beta_for(problem) if is_auto else float(model.beta))
    solution, report = _at_any_rank(model, problem)
    if model.n_components and not problem.diagonal:
        if is_auto and solution.rank > model.n_components:
            # Few axes restrain the map by themselves, so each may be that much more complex.
            problem = replace(problem, beta=problem.beta * (solution.rank / model.n_components) ** 0.5)
            solution, report = _at_any_rank(model, problem)
        solution, report = fixed_rank.solve(problem, solution, report, model.n_components, model.tol, model.max_iter)
    if is_auto and choice.has_structure is None:
        report = replace(report, notes=(*report.notes, _UNTUNED))
    return problem, solution, report


def principal_rotation(points: np.ndarray, n_components: int | None) -> np.ndarray:
    """Onto so many principal axes, or onto all that have any variance."""
    rotation = geometry.principal_rotation(points) if points.size else np.zeros((0, 0))
    variance = np.sum((points @ rotation) ** 2, axis=0)
    return geometry.with_width(rotation, n_components or max(int(np.sum(variance > 1e-9 * variance.sum())), 1))


def beta_warnings(model: Any, why_one_point: str) -> list[str]:
    messages: list[str] = []
    if _UNTUNED in model.solve_report_.notes:
        messages.append(_UNTUNED + advice(" Set {beta} yourself, or collect more."))
    if not model.embedding_.any():
        messages.append("Every item is at one point: " + advice(why_one_point))
    return messages


def _at_any_rank(model: Any, problem: KernelProblem) -> tuple[Solution, SolveReport]:
    if model.solver != "auto":
        return conic.solve_soft(problem, model.solver, model.tol / 100)
    if problem.diagonal:
        return diagonal.solve(problem, 0.0, model.max_iter)
    return low_rank.solve(problem, model.tol, model.max_iter)
