"""The semidefinite programs as the slides state them, through cvxpy. These are the reference solvers."""

import importlib.util
import time
import warnings
from typing import Any

import numpy as np

from poe._checks import TooLargeError, require_memory
from poe.solvers.geometry import factor_gram
from poe.solvers.report import SolveReport

SOLVERS = ("scs", "clarabel", "mosek")
_MOST_ITEMS = 1000


class Infeasible(Exception):
    """No point meets the constraints."""


def solve_poe(
    n_items: int, quadruplets: np.ndarray, margins: np.ndarray, cap: float, solver: str
) -> tuple[np.ndarray, SolveReport]:
    """Coordinates that solve

        maximise    Tr(A)
        subject to  d(i, j) + e <= d(k, l)    for each comparison
                    d(i, j) <= cap            for each pair
                    A 1 = 0,  A PSD

    where d(i, j) = A[i, i] + A[j, j] - 2 A[i, j].
    """
    require_size(solver, n_items, [n_items], "Use solver='auto' with cap='tight' or more, which has a closed form.")
    import cvxpy as cp

    # Beside a large cap, a solver's tolerance would swallow the margins. So A is measured in units of the smallest
    # margin, from the regular simplex whose distances all equal the cap.
    unit, ones = margins.min(), np.ones((n_items, n_items)) / n_items
    offset = cp.Variable((n_items, n_items), symmetric=True)
    e, cap_in_units = margins / unit, cap / unit
    A = cap_in_units / 2 * (np.eye(n_items) - ones) + offset
    i, j, k, l = quadruplets.T
    problem = cp.Problem(
        cp.Maximize(cp.trace(A)),
        [
            distance(A, i, j) + e <= distance(A, k, l),
            distance(A, *np.triu_indices(n_items, 1)) <= cap_in_units,
            cp.sum(A, axis=1) == 0,
            A / cap_in_units + ones >> 0,  # With A 1 = 0 this is A PSD, but has an interior.
        ],
    )
    report = run(problem, solver, 1e-8)
    return factor_gram(unit * A.value)[:, :-1], report


def distance(A: Any, first: np.ndarray, second: np.ndarray) -> Any:
    """Squared distances from a cvxpy Gram matrix."""
    return A[first, first] + A[second, second] - 2 * A[first, second]


def require_size(solver: str, n_items: int, blocks: list[int], remedy: str) -> None:
    job = f"The solver {solver!r} on {n_items:,} items"
    if n_items > _MOST_ITEMS:
        raise TooLargeError(f"{job} is past its limit of {_MOST_ITEMS:,}. {remedy}")
    entries = sum(side * (side + 1) / 2 for side in blocks)
    # An interior-point method holds a dense block with that many rows and columns, and its factors.
    require_memory(5000 * entries + (0 if solver == "scs" else 40 * entries**2), job, remedy)


def run(problem: Any, solver: str, tolerance: float) -> SolveReport:
    """Solve with the named solver. Left to itself cvxpy picks MOSEK wherever it is installed, licensed or not."""
    import cvxpy as cp

    if solver == "mosek" and importlib.util.find_spec("mosek") is None:
        raise ValueError("MOSEK is not installed. Run: pip install 'poe-embed[mosek]', or use solver='clarabel'.")
    options = {"eps_abs": tolerance, "eps_rel": tolerance, "max_iters": 200_000} if solver == "scs" else {}
    start = time.perf_counter()
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Solution may be inaccurate")  # The caller checks the coordinates.
            problem.solve(solver=solver.upper(), **options)
    except Exception as error:
        if solver == "mosek" and "licen" in f"{error} {error.__cause__}".lower():
            raise ValueError(
                "MOSEK is installed but has no valid licence. Put one in ~/mosek/mosek.lic, or use solver='clarabel'."
            ) from error
        if isinstance(error, cp.SolverError):
            raise Infeasible from error
        raise
    if problem.status not in cp.settings.SOLUTION_PRESENT:
        raise Infeasible
    status = "optimal" if problem.status == cp.OPTIMAL else "stopped"
    iterations = int(problem.solver_stats.num_iters or 0)
    return SolveReport(solver, status, float(problem.value), None, None, iterations, time.perf_counter() - start)
