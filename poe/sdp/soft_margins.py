"""What MK-POE and soft POE share: solving a KernelProblem as their settings ask, and what follows from that."""

from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from poe.answers.comparisons import Comparisons
from poe.compute import geometry
from poe.compute.arrays import Array, to_host
from poe.compute.choosing import choose_device
from poe.compute.devices import Device
from poe.compute.slices import column_products, product
from poe.compute.solve_report import SolveReport
from poe.fitting.recipes import Recipe, ScaledRecipe
from poe.sdp import conic, diagonal, fixed_rank, low_rank
from poe.sdp.beta import ChosenBeta
from poe.sdp.problem import KernelProblem, Solution
from poe.support.advice import advice
from poe.support.checks import refuse, require_count, require_positive
from poe_graphs import ConstraintGraph

WHEN_STOPPED = "Raise {max_iter} or {tol}, or lower {beta}."
_MOST_BETA = 1e15
_ROWS_FOR_A_GPU = (
    500_000  # A smaller solve takes the CPU about as long as torch and CUDA take to start.
)
_GPU_BYTES_FOR_A_ROW = 400.0
_UNTUNED = "There are too few answers to hold any out, so beta was not tuned."


def recipe(model: Any, beta: float, device: str, *costs: float) -> Recipe:
    return ScaledRecipe(
        clone(model).set_params(beta=beta, tol=max(model.tol, 1e-2), device=device), *costs
    )  # type: ignore[arg-type]


def require_settings(model: Any) -> None:
    if not isinstance(model.beta, str | None) and model.beta > _MOST_BETA:
        refuse("beta", model.beta, f"at most {_MOST_BETA:g}, because fits use single precision")
    require_positive("tol", model.tol)
    require_count("n_components", model.n_components, None)
    require_count("max_iter", model.max_iter)


def choose_device_for(model: Any, n_rows: int, unserved: str = "") -> Device:
    """A GPU serves the margin problems, under the low-rank solver."""
    if not unserved and model.solver != "auto":
        unserved = advice("{solver}", solver=model.solver)
    return choose_device(model.device, is_large=n_rows >= _ROWS_FOR_A_GPU, unserved=unserved)


def graph_of(answers: Comparisons, device: Device) -> ConstraintGraph:
    """``answers.graph()``, sorted on the device."""
    rows = answers.quadruplets, answers.weights, answers.margins
    return ConstraintGraph.from_rows(answers.items, *rows, device.number_rows)


def running_on(
    device: Device, job: str, n_rows: int, other_bytes: float
) -> AbstractContextManager[None]:
    """Refuse a job that a GPU's memory cannot hold."""
    remedy = advice("Use {device=cpu}.")
    device.require_memory(_GPU_BYTES_FOR_A_ROW * n_rows + other_bytes, job, remedy)
    return device.running(job, remedy)


def solve(
    model: Any, problem: KernelProblem, choice: ChosenBeta
) -> tuple[KernelProblem, Solution, SolveReport]:
    """At the model's beta, or for "auto" at the one that was chosen. The problem comes back with that beta."""
    is_auto = model.beta == "auto"
    problem = replace(problem, beta=choice.beta_for(problem) if is_auto else float(model.beta))
    solution, report = _at_any_rank(model, problem)
    if model.n_components and not problem.diagonal:
        if is_auto and solution.rank > model.n_components:
            # Few axes restrain the map by themselves, so each may be that much more complex.
            problem = replace(
                problem, beta=problem.beta * (solution.rank / model.n_components) ** 0.5
            )
            solution, report = _at_any_rank(model, problem)
        solution, report = fixed_rank.solve(
            problem, solution, report, model.n_components, model.tol, model.max_iter
        )
    if is_auto and choice.has_structure is None:
        report = replace(report, notes=(*report.notes, _UNTUNED))
    return problem, solution, report


def principal_rotation(points: Array, n_components: int | None) -> np.ndarray:
    """Onto so many principal axes, or onto all that have any variance."""
    rotation = geometry.principal_rotation(points) if points.shape[1] else np.zeros((0, 0))
    axes = product(points, rotation)
    variance = to_host(column_products(axes, axes))
    return geometry.with_width(
        rotation, n_components or max(int(np.sum(variance > 1e-9 * variance.sum())), 1)
    )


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
