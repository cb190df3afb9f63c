"""The reference solvers: McFee and Lanckriet's (2009) semidefinite programs, through cvxpy."""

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
from poe.sdp.certificate import certify
from poe.sdp.idle_axes import without_idle_axes
from poe.sdp.problem import Identity, KernelProblem, KernelSolution
from poe.support.advice import advice
from poe.support.checks import TooLargeError, require_memory

SOLVERS = ("scs", "clarabel", "mosek")
_MOST_ITEMS = 1000
# A kernel is written in its eigenbasis if its factor has no more entries than this.
_MOST_IN_EIGENBASIS = 2000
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

    # Beside a large cap, a solver's tolerance would swallow the margins. So A is measured in units
    # of the smallest margin, from the regular simplex whose distances all equal the cap.
    unit = margins.min()
    e = margins / unit
    cap_in_units = cap / unit
    ones = np.ones((n_items, n_items)) / n_items
    offset = cp.Variable((n_items, n_items), symmetric=True)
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
) -> tuple[KernelSolution, SolveReport]:
    """Any of the problems that :mod:`poe.sdp.problem` states."""
    _require_room_for(problem, solver)
    import cvxpy as cp

    capped_pairs = np.column_stack(np.triu_indices(problem.n_items if problem.cap else 0, 1))
    pairs = np.vstack([problem.pairs, capped_pairs])
    if problem.diagonal:
        terms = [_diagonal_terms(problem, pairs)]
    else:
        terms = [_full_terms(factor, pairs) for factor in problem.factors]
    d: Any = sum(term.distances for term in terms)
    variance = sum(term.variance for term in terms)
    complexity = sum(term.complexity for term in terms)

    unit = problem.usual_distance
    e = problem.margins / unit
    closer, farther = problem.edges.T
    if problem.loss == "hinge":
        xi: Any = cp.Variable(len(e), nonneg=True)
        margins = d[closer] + e <= d[farther] + xi
    else:
        separations = cp.Variable(len(e))
        xi = cp.multiply(e, cp.logistic(-separations / e))
        margins = d[closer] + separations <= d[farther]
    cost = problem.gamma * complexity + problem.beta * problem.weights @ xi
    if problem.springs is not None:
        cost += problem.springs @ d

    constraints = [margins]
    if problem.cap is None:
        objective = cp.Minimize(cost)
    else:
        objective = cp.Maximize(variance - cost)
        caps = d[len(problem.pairs) :] <= 1
        constraints.append(caps)
    for term in terms:
        constraints += term.constraints

    try:
        report = run(cp.Problem(objective, constraints), solver, accuracy, options)
    except SolverFailure as failure:
        # Even a claim of infeasibility is a failure, since the slacks can meet any constraint.
        remedy = advice(
            "This problem always has a solution. Use {solver=auto}, or a less extreme {beta}."
        )
        raise ValueError(describe_failure(solver, failure, remedy)) from failure

    solution = KernelSolution(
        blocks=[np.sqrt(unit) * block for term in terms for block in term.blocks()],
        multipliers=margins.dual_value,
        capped_pairs=capped_pairs,
        cap_multipliers=caps.dual_value if problem.cap else np.empty(0),
        diagonal=unit * terms[0].diagonal.value.clip(0) if problem.diagonal else np.empty(0),
    )
    proof = certify(problem, without_idle_axes(problem, solution))
    status = "optimal" if report.status == "optimal" or proof.gap <= 100 * accuracy else "stopped"
    return proof.solution, replace(
        report, status=status, objective=proof.objective, bound=proof.bound, gap=proof.gap
    )


def _require_room_for(problem: KernelProblem, solver: str) -> None:
    n_items = problem.n_items
    if not problem.diagonal:
        sides = [F.shape[1] if _in_eigenbasis(F) else n_items for F in problem.factors]
        require_size(solver, n_items, sides, _USE_AUTO)
        return
    require_size(solver, n_items, [], _USE_AUTO)
    n_capped = n_items * (n_items - 1) // 2 if problem.cap else 0
    n_rows = 2 * len(problem.edges) + len(problem.pairs) + n_capped
    n_entries = n_rows * len(problem.basis) * len(problem.factors)
    job = f"The whole linear program, with {n_entries:,} entries,"
    require_memory(100.0 * n_entries, job, _USE_AUTO)


class _KernelTerms(NamedTuple):
    """The cvxpy expressions that one variable adds to the program, and the way back to the L_p."""

    distances: Any  # Its part of each pair's d.
    variance: Any  # Tr(K W K)
    complexity: Any  # Tr(W K)
    constraints: list[Any]
    blocks: Callable[[], list[np.ndarray]]  # To be called once the program is solved.
    diagonal: Any = None  # The variable, if it is the diagonals of the W_p.


def _in_eigenbasis(F: np.ndarray | Identity) -> bool:
    return not isinstance(F, Identity) and F.size <= _MOST_IN_EIGENBASIS


def _full_terms(F: np.ndarray | Identity, pairs: np.ndarray) -> _KernelTerms:
    """In W every constraint is dense.

    So a small kernel is written in M = F' W F, and a large one in A = K W K.
    """
    import cvxpy as cp

    first, second = pairs.T
    if isinstance(F, Identity):
        # Only the trace tells a centred A from another, so the optimum is centred.
        A = cp.Variable(F.shape, PSD=True)
        return _KernelTerms(
            distances=distance(A, first, second),
            variance=cp.trace(A),
            complexity=cp.trace(A),
            constraints=[],
            blocks=lambda: [factor_gram(A.value)],
        )

    n_items, rank = F.shape
    if not rank:
        return _KernelTerms(
            distances=cp.Constant(np.zeros(len(pairs))),
            variance=0,
            complexity=0,
            constraints=[],
            blocks=lambda: [np.zeros((0, 0))],
        )

    spectrum = np.sum(F**2, axis=0)
    if _in_eigenbasis(F):
        M = cp.Variable((rank, rank), PSD=True)
        steps = F[first] - F[second]
        return _KernelTerms(
            distances=cp.sum(cp.multiply(steps @ M, steps), axis=1),
            variance=spectrum @ cp.diag(M),
            complexity=cp.trace(M),
            constraints=[],
            blocks=lambda: [factor_gram(M.value)],
        )

    A = cp.Variable((n_items, n_items), PSD=True)
    inverse = F / spectrum  # The pseudo-inverse of K is this times its transpose.
    return _KernelTerms(
        distances=distance(A, first, second),
        variance=cp.trace(A),
        complexity=cp.sum(cp.multiply(inverse @ inverse.T, A)),
        constraints=[A @ linalg.null_space(F.T) == 0],
        blocks=lambda: [inverse.T @ factor_gram(A.value)],
    )


def _diagonal_terms(problem: KernelProblem, pairs: np.ndarray) -> _KernelTerms:
    """One variable holds the diagonals of all the W_p."""
    import cvxpy as cp

    columns, diagonal = problem.columns()
    first, second = pairs.T
    x = cp.Variable(len(diagonal), nonneg=True)
    return _KernelTerms(
        distances=(columns[first] - columns[second]) ** 2 @ x,
        variance=np.sum(columns**2, axis=0) @ x,
        complexity=diagonal @ x,
        constraints=[],
        blocks=lambda: problem.diagonal_blocks(x.value),
        diagonal=x,
    )


def distance(A: Any, first: np.ndarray, second: np.ndarray) -> Any:
    """Squared distances from a cvxpy Gram matrix."""
    return A[first, first] + A[second, second] - 2 * A[first, second]


def require_size(solver: str, n_items: int, sides: list[int], remedy: str) -> None:
    """Refuse a program that is too large. ``sides`` are those of its PSD variables."""
    job = f"The solver {solver!r} on {n_items:,} items"
    if n_items > _MOST_ITEMS:
        raise TooLargeError(f"{job} is past its limit of {_MOST_ITEMS:,}. " + remedy)
    n_entries = sum(side * (side + 1) / 2 for side in sides)
    n_bytes = 5000 * n_entries
    if solver != "scs":
        # An interior-point method holds a dense block with that many rows, and its factors.
        n_bytes += 40 * n_entries**2
    require_memory(n_bytes, job, remedy)


def run(
    problem: Any, solver: str, accuracy: float, options: dict[str, Any] | None = None
) -> SolveReport:
    """Solve with the named solver.

    Left to itself, cvxpy picks MOSEK wherever it is installed, licensed or not.
    """
    import cvxpy as cp

    if solver == "mosek" and importlib.util.find_spec("mosek") is None:
        remedy = advice("Run: pip install 'poe-embed[mosek]', or use {solver=clarabel}.")
        raise ValueError("MOSEK is not installed. " + remedy)
    settings: dict[str, Any] = {}
    if solver == "scs":
        settings = {"eps_abs": accuracy, "eps_rel": accuracy, "max_iters": 200_000}
    start = time.perf_counter()
    try:
        _solve(problem, solver, settings | (options or {}))
    except BaseException as error:
        if solver == "mosek" and "licen" in f"{error} {error.__cause__}".lower():
            remedy = advice("Put one in ~/mosek/mosek.lic, or use {solver=clarabel}.")
            raise ValueError("MOSEK is installed but has no valid licence. " + remedy) from error
        # Clarabel's panics, as when an eigendecomposition fails, are no Exception and have no class
        # to import.
        if isinstance(error, cp.SolverError) or type(error).__module__ in ("pyo3_runtime", "mosek"):
            raise SolverFailure(_NUMERICAL) from error
        raise
    # Only this status comes with a certificate. The inaccurate one is a guess.
    if problem.status == cp.INFEASIBLE:
        raise Infeasible(_NUMERICAL)
    if problem.status not in cp.settings.SOLUTION_PRESENT:
        raise SolverFailure("it stopped with neither a solution nor a proof")
    if not np.isfinite(problem.value):
        raise SolverFailure(_NUMERICAL)
    return SolveReport(
        solver=solver,
        status="optimal" if problem.status == cp.OPTIMAL else "stopped",
        objective=float(problem.value),
        bound=None,
        gap=None,
        iterations=int(problem.solver_stats.num_iters or 0),
        seconds=time.perf_counter() - start,
    )


def _solve(problem: Any, solver: str, settings: dict[str, Any]) -> None:
    """The steps of ``problem.solve``.

    SCS catches Ctrl-C itself, and cvxpy would report that as any other failure.
    """
    data, chain, inverse = problem.get_problem_data(solver.upper(), solver_opts=settings)
    try:
        outcome = chain.solve_via_data(problem, data, solver_opts=settings)
    except ValueError as error:  # SCS could not factorise the problem, or its numbers overflowed.
        raise SolverFailure(_NUMERICAL) from error
    if solver == "scs" and outcome["info"]["status_val"] == _SCS_INTERRUPTED:
        raise KeyboardInterrupt
    with warnings.catch_warnings():
        # The caller checks the coordinates.
        warnings.filterwarnings("ignore", "KernelSolution may be inaccurate")
        problem.unpack_results(outcome, chain, inverse)
