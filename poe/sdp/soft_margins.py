"""What MK-POE and soft POE share: solving a KernelProblem as their settings ask."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from poe.answers.comparisons import Comparisons
from poe.compute import geometry
from poe.compute.arrays import Array, to_host
from poe.compute.choosing import choose_device
from poe.compute.devices import Device
from poe.compute.slices import column_products, product
from poe.compute.solve_report import SolveReport
from poe.sdp import conic, diagonal, fixed_rank, low_rank
from poe.sdp.beta import ChosenBeta
from poe.sdp.notices import UNTUNED
from poe.sdp.problem import KernelProblem, KernelSolution
from poe.support.advice import advice
from poe.support.checks import refuse, require_count, require_positive
from poe_graphs import ConstraintGraph

_MOST_BETA = 1e15
# A smaller solve takes the CPU about as long as torch and CUDA take to start.
_ROWS_FOR_A_GPU = 500_000
_GPU_BYTES_FOR_A_ROW = 400.0


class Solved(NamedTuple):
    """A problem at the beta that was used. That ``is_untuned`` if too few answers could choose."""

    problem: KernelProblem
    solution: KernelSolution
    report: SolveReport
    is_untuned: bool


@dataclass(frozen=True)
class SolveSettings:
    """Those of POE and MKPOE that say how a problem is solved."""

    beta: str | float | None
    solver: str
    tol: float
    max_iter: int
    n_components: int | None

    def check(self) -> None:
        if not isinstance(self.beta, str | None) and self.beta > _MOST_BETA:
            refuse("beta", self.beta, f"at most {_MOST_BETA:g}, because fits use single precision")
        require_positive("tol", self.tol)
        require_count("n_components", self.n_components, None)
        require_count("max_iter", self.max_iter)

    def choose_device(self, wanted: str, n_rows: int, unserved: str = "") -> Device:
        """A GPU serves the margin problems, under the low-rank solver."""
        if not unserved and self.solver != "auto":
            unserved = advice("{solver}", solver=self.solver)
        return choose_device(wanted, is_large=n_rows >= _ROWS_FOR_A_GPU, unserved=unserved)

    def solve(self, problem: KernelProblem, chosen: ChosenBeta) -> Solved:
        """At the beta that was given, or for "auto" at the one that was chosen."""
        assert self.beta is not None
        is_auto = self.beta == "auto"
        problem = replace(problem, beta=chosen.beta_for(problem) if is_auto else float(self.beta))
        solution, report = self._at_any_rank(problem)

        rank = self.n_components
        if rank and not problem.diagonal:
            if is_auto and solution.rank > rank:
                # Few axes restrain the map by themselves, so each may be that much more complex.
                problem = replace(problem, beta=problem.beta * (solution.rank / rank) ** 0.5)
                solution, report = self._at_any_rank(problem)
            solution, report = fixed_rank.solve(
                problem, solution, report, rank, self.tol, self.max_iter
            )

        is_untuned = is_auto and chosen.has_structure is None
        if is_untuned:
            report = replace(report, notes=(*report.notes, UNTUNED))
        return Solved(problem, solution, report, is_untuned)

    def _at_any_rank(self, problem: KernelProblem) -> tuple[KernelSolution, SolveReport]:
        if self.solver != "auto":
            return conic.solve_soft(problem, self.solver, self.tol / 100)
        if problem.diagonal:
            return diagonal.solve(problem, 0.0, self.max_iter)
        return low_rank.solve(problem, self.tol, self.max_iter)


def graph_of(answers: Comparisons, device: Device) -> ConstraintGraph:
    """``answers.graph()``, sorted on the device."""
    return ConstraintGraph.from_rows(
        answers.items, answers.quadruplets, answers.weights, answers.margins, device.number_rows
    )


def running_on(
    device: Device, job: str, n_rows: int, other_bytes: float
) -> AbstractContextManager[None]:
    """Refuse a job that a GPU's memory cannot hold."""
    remedy = advice("Use {device=cpu}.")
    device.require_memory(_GPU_BYTES_FOR_A_ROW * n_rows + other_bytes, job, remedy)
    return device.running(job, remedy)


def principal_rotation(points: Array, n_components: int | None) -> np.ndarray:
    """Onto so many principal axes, or onto all that have any variance."""
    rotation = geometry.principal_rotation(points) if points.shape[1] else np.zeros((0, 0))
    axes = product(points, rotation)
    variances = to_host(column_products(axes, axes))
    n_with_variance = int(np.sum(variances > 1e-9 * variances.sum()))
    return geometry.with_width(rotation, n_components or max(n_with_variance, 1))
