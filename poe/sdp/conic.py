"""The semidefinite programs of McFee and Lanckriet (2009), through cvxpy. These are the reference solvers."""

import importlib.util
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from poe.compute.geometry import factor_gram
from poe.compute.solve_report import SolveReport
from poe.sdp.certificate import certify, without_idle_axes
from poe.sdp.problem import Identity, KernelProblem, Solution
from poe.support.advice import advice
from poe.support.checks import TooLargeError, require_memory

SOLVERS = ("scs", "clarabel", "mosek")
_MOST_ITEMS = 1000
_SCS_INTERRUPTED = -5  # scs.SIGINT
_NUMERICAL = "numerical trouble"
_USE_AUTO = advice("Use {solver=auto}.")


class SolverFailure(Exception):
    """A solver gave no solution. The argument is the reason, in a few words."""


class Infeasible(SolverFailure):
    """There is a proof that no point meets the constraints."""


def describe_failure(solver: str, failure: SolverFailure, remedy: str) -> str:
    return f"The solver {solver!r} failed ({failure}). " + remedy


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
    remedy = advice("Use {solver=auto} with {cap=tight} or more, which has a closed form.")
    require_size(solver, n_items, [n_items], remedy)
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


def solve_soft(
    problem: KernelProblem, solver: str, accuracy: float, options: dict[str, Any] | None = None
) -> tuple[Solution, SolveReport]:
    """Any of the problems that :mod:`poe.sdp.problem` states."""
    n_items = problem.n_items
    sides = (
        []
        if problem.diagonal
        else [F.shape[1] if _in_eigenbasis(F) else n_items for F in problem.factors]
    )
    require_size(solver, n_items, sides, _USE_AUTO)
    everyone = np.column_stack(np.triu_indices(n_items if problem.cap else 0, 1))
    pairs = np.vstack([problem.pairs, everyone])
    if problem.diagonal:
        entries = (2 * len(problem.edges) + len(pairs)) * len(problem.basis) * len(problem.factors)
        require_memory(
            100.0 * entries, f"The whole linear program, with {entries:,} entries,", _USE_AUTO
        )
    import cvxpy as cp

    unit = problem.cap or float(problem.margins.mean())
    views = (
        [_diagonal_view(problem, pairs)]
        if problem.diagonal
        else [_full_view(F, pairs) for F in problem.factors]
    )
    d: Any = sum(view.distances for view in views)
    variance = sum(view.variance for view in views)  # sum_p Tr(K_p W_p K_p)
    complexity = sum(view.complexity for view in views)  # sum_p Tr(W_p K_p)
    (closer, farther), e = problem.edges.T, problem.margins / unit
    if problem.loss == "hinge":
        xi: Any = cp.Variable(len(e), nonneg=True)
        constraints = [d[closer] + e <= d[farther] + xi]
    else:
        separations = cp.Variable(len(e))
        xi = cp.multiply(e, cp.logistic(-separations / e))
        constraints = [d[closer] + separations <= d[farther]]
    cost = problem.gamma * complexity + problem.beta * problem.weights @ xi
    if problem.springs is not None:
        cost += problem.springs @ d
    if problem.cap is None:
        objective = cp.Minimize(cost)
    else:
        objective = cp.Maximize(variance - cost)
        constraints.append(d[len(problem.pairs) :] <= 1)

    program = cp.Problem(objective, constraints + [rule for view in views for rule in view.rules])
    try:
        report = run(program, solver, accuracy, options)
    except (
        SolverFailure
    ) as failure:  # Even a claim of infeasibility is one, since the slacks can meet any constraint.
        remedy = advice(
            "This problem always has a solution. Use {solver=auto}, or a less extreme {beta}."
        )
        raise ValueError(describe_failure(solver, failure, remedy)) from failure
    blocks = [np.sqrt(unit) * block for view in views for block in view.blocks()]
    caps = constraints[1].dual_value if problem.cap else np.empty(0)
    diagonal = unit * views[0].diagonal.value.clip(0) if problem.diagonal else np.empty(0)
    solution = Solution(blocks, constraints[0].dual_value, everyone, caps, diagonal)
    proof = certify(problem, without_idle_axes(problem, solution))
    status = "optimal" if report.status == "optimal" or proof.gap <= 100 * accuracy else "stopped"
    return proof.solution, replace(
        report, status=status, objective=proof.objective, bound=proof.bound, gap=proof.gap
    )


class _View(NamedTuple):
    """What a kernel's variable adds to the problem, and how to get L_p back from it."""

    distances: Any
    variance: Any
    complexity: Any
    rules: list[Any]
    blocks: Callable[[], list[np.ndarray]]
    diagonal: Any = None


def _in_eigenbasis(F: Any) -> bool:
    return not isinstance(F, Identity) and F.size**2 <= 4e6


def _full_view(F: Any, pairs: np.ndarray) -> _View:
    """In W_p every constraint is dense. A small kernel is written in M = F' W F, and a large one in A = K W K."""
    import cvxpy as cp

    if isinstance(
        F, Identity
    ):  # Only the trace tells a centred A from another, so the optimum is centred.
        A = cp.Variable(F.shape, PSD=True)
        return _View(
            distance(A, *pairs.T), cp.trace(A), cp.trace(A), [], lambda: [factor_gram(A.value)]
        )
    spectrum, (first, second) = np.sum(F**2, axis=0), pairs.T
    if not len(spectrum):
        return _View(cp.Constant(np.zeros(len(pairs))), 0, 0, [], lambda: [np.zeros((0, 0))])
    if _in_eigenbasis(F):
        M = cp.Variable((len(spectrum),) * 2, PSD=True)
        steps = F[first] - F[second]
        distances = cp.sum(cp.multiply(steps @ M, steps), axis=1)
        return _View(
            distances, spectrum @ cp.diag(M), cp.trace(M), [], lambda: [factor_gram(M.value)]
        )
    A = cp.Variable((len(F),) * 2, PSD=True)
    inverse = F / spectrum  # The pseudo-inverse of K is this times its transpose.
    null = linalg.null_space(F.T)
    complexity = cp.sum(cp.multiply(inverse @ inverse.T, A))
    return _View(
        distance(A, first, second),
        cp.trace(A),
        complexity,
        [A @ null == 0],
        lambda: [inverse.T @ factor_gram(A.value)],
    )


def _diagonal_view(problem: KernelProblem, pairs: np.ndarray) -> _View:
    import cvxpy as cp

    columns, diagonal = problem.columns()
    x = cp.Variable(len(diagonal), nonneg=True)
    distances = (columns[pairs[:, 0]] - columns[pairs[:, 1]]) ** 2 @ x
    variance = np.sum(columns**2, axis=0) @ x
    return _View(distances, variance, diagonal @ x, [], lambda: problem.diagonal_blocks(x.value), x)


def distance(A: Any, first: np.ndarray, second: np.ndarray) -> Any:
    """Squared distances from a cvxpy Gram matrix."""
    return A[first, first] + A[second, second] - 2 * A[first, second]


def require_size(solver: str, n_items: int, blocks: list[int], remedy: str) -> None:
    job = f"The solver {solver!r} on {n_items:,} items"
    if n_items > _MOST_ITEMS:
        raise TooLargeError(f"{job} is past its limit of {_MOST_ITEMS:,}. " + remedy)
    entries = sum(side * (side + 1) / 2 for side in blocks)
    # An interior-point method holds a dense block with that many rows and columns, and its factors.
    require_memory(5000 * entries + (0 if solver == "scs" else 40 * entries**2), job, remedy)


def run(
    problem: Any, solver: str, accuracy: float, options: dict[str, Any] | None = None
) -> SolveReport:
    """Solve with the named solver. Left to itself cvxpy picks MOSEK wherever it is installed, licensed or not."""
    import cvxpy as cp

    if solver == "mosek" and importlib.util.find_spec("mosek") is None:
        remedy = advice("Run: pip install 'poe-embed[mosek]', or use {solver=clarabel}.")
        raise ValueError("MOSEK is not installed. " + remedy)
    settings = (
        {"eps_abs": accuracy, "eps_rel": accuracy, "max_iters": 200_000} if solver == "scs" else {}
    )
    start = time.perf_counter()
    try:
        _solve(problem, solver, settings | (options or {}))
    except BaseException as error:
        if solver == "mosek" and "licen" in f"{error} {error.__cause__}".lower():
            remedy = advice("Put one in ~/mosek/mosek.lic, or use {solver=clarabel}.")
            raise ValueError("MOSEK is installed but has no valid licence. " + remedy) from error
        # Clarabel's panics, as when an eigendecomposition fails, are no Exception and have no class to import.
        if isinstance(error, cp.SolverError) or type(error).__module__ in ("pyo3_runtime", "mosek"):
            raise SolverFailure(_NUMERICAL) from error
        raise
    if (
        problem.status == cp.INFEASIBLE
    ):  # Only this status comes with a certificate. The inaccurate one is a guess.
        raise Infeasible(_NUMERICAL)
    if problem.status not in cp.settings.SOLUTION_PRESENT:
        raise SolverFailure("it stopped with neither a solution nor a proof")
    if not np.isfinite(problem.value):
        raise SolverFailure(_NUMERICAL)
    status = "optimal" if problem.status == cp.OPTIMAL else "stopped"
    iterations = int(problem.solver_stats.num_iters or 0)
    return SolveReport(
        solver, status, float(problem.value), None, None, iterations, time.perf_counter() - start
    )


def _solve(problem: Any, solver: str, settings: dict[str, Any]) -> None:
    """The steps of ``problem.solve``. SCS catches Ctrl-C itself, and cvxpy would report that as any other failure."""
    data, chain, inverse = problem.get_problem_data(solver.upper(), solver_opts=settings)
    try:
        found = chain.solve_via_data(problem, data, solver_opts=settings)
    except ValueError as error:  # SCS could not factorise the problem, or its numbers overflowed.
        raise SolverFailure(_NUMERICAL) from error
    if solver == "scs" and found["info"]["status_val"] == _SCS_INTERRUPTED:
        raise KeyboardInterrupt
    with warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Solution may be inaccurate"
        )  # The caller checks the coordinates.
        problem.unpack_results(found, chain, inverse)
