"""MK-POE with diagonal W: a linear program, solved by generating the columns and rows that matter.

With x the diagonal and G_t a column of a kernel, a pair's distance is
sum_t x_t (G_t[i] - G_t[j])^2. HiGHS is given the dual, which has one row for each x_t in use, and a
variable for each constraint or cap that has been violated:

    maximise    a'e - cap sum(mu)
    subject to  cost_t + G_t' Lap(a, mu) G_t >= 0,   0 <= a <= beta w,   mu >= 0
"""

import importlib
import logging
import time
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import euclidean_distances

from poe.compute.solve_report import SolveReport, relative_gap
from poe.sdp.certificate import certify
from poe.sdp.problem import KernelProblem, KernelSolution

log = logging.getLogger(__name__)

# A smaller violation than this is taken for rounding.
_ROUNDING = 1e-8
# A start suggests so many columns.
_COLUMNS_FROM_A_START = 100
# A round may add so many columns and constraints, or more when many are in use.
_NEW_COLUMNS = 20
_NEW_CONSTRAINTS = 500
# Before this round, columns that no longer matter are let go. Later none is, so the search ends.
_PRUNE_UNTIL = 40
# An unused column no longer matters if its reduced cost is above this.
_PRICED_OUT = 0.02
# It stands in place of a constraint's number, for a variable that belongs to a cap.
_A_CAP = -1


class _Missing(NamedTuple):
    """What the restricted program most needs, and roughly the gap that it leaves."""

    columns: np.ndarray
    constraints: np.ndarray
    capped_pairs: np.ndarray
    reduced_costs: np.ndarray  # Of every column.
    gap: float

    @property
    def is_empty(self) -> bool:
        return not (len(self.columns) or len(self.constraints) or len(self.capped_pairs))


def solve(
    problem: KernelProblem, tol: float, max_iter: int, start: KernelSolution | None = None
) -> tuple[KernelSolution, SolveReport]:
    """``max_iter`` counts rounds of generation. A ``start`` only suggests where to look."""
    began = time.perf_counter()
    dual = _RestrictedDual(problem)
    if start is not None and dual.n_usable:
        dual.add_constraints(np.flatnonzero(start.multipliers))
        dual.add_caps(start.capped_pairs)
        dual.add_columns(np.argsort(dual.reduced_costs(start))[:_COLUMNS_FROM_A_START])

    solution = dual.solve()
    n_rounds = 0
    while n_rounds < max_iter and dual.n_usable:
        n_rounds += 1
        missing = dual.missing(solution)
        message = "Solving the linear program: round %d, %d columns, gap about %.1e"
        log.info(message, n_rounds, len(dual.columns), missing.gap)
        if missing.gap <= tol / 2 or missing.is_empty:
            break
        if n_rounds < _PRUNE_UNTIL:
            dual.prune(missing.reduced_costs)
        dual.add_constraints(missing.constraints)
        dual.add_caps(missing.capped_pairs)
        dual.add_columns(missing.columns)
        solution = dual.solve()

    proof = certify(problem, solution)
    report = SolveReport(
        solver="highs",
        status="optimal" if proof.gap <= max(tol, 1e-6) else "stopped",
        objective=proof.objective,
        bound=proof.bound,
        gap=proof.gap,
        iterations=n_rounds,
        seconds=time.perf_counter() - began,
        notes=(f"{solution.rank:,} of {dual.n_usable:,} diagonal weights are not zero.",),
    )
    return proof.solution, report


def _highest(scores: np.ndarray, count: int) -> np.ndarray:
    """Where the highest clearly positive scores are. Ties are not all taken from one end."""
    candidates = np.random.default_rng(0).permutation(np.flatnonzero(scores > _ROUNDING))
    return candidates[np.argsort(-scores[candidates], kind="stable")[:count]]


class _RestrictedDual:
    """The dual, with only some of the kernels' columns, the constraints and the caps.

    The columns are scaled to unit variance. Distances are divided by ``unit``, and multipliers by
    ``force``.

    Attributes
    ----------
    features : (items, usable columns), the G_t that are not all zero
    columns, amounts : the G_t that are in use, and their x_t. Each is a row to HiGHS.
    constraint_of : for each variable, the number of its constraint, or _A_CAP
    quadruplets : for each variable, its two pairs. A cap's second pair is (0, 0).
    value : the optimum that was last found
    """

    def __init__(self, problem: KernelProblem) -> None:
        self.problem = problem
        features, diagonal = problem.columns()
        variance = np.mean(features**2, axis=0)
        self.n_entries = len(variance)
        self.usable = np.flatnonzero(variance > 0)
        self.n_usable = len(self.usable)
        self.variance = variance[self.usable]
        self.features = features[:, self.usable] / np.sqrt(self.variance)

        penalty = problem.gamma * diagonal[self.usable] / self.variance
        if problem.cap is None:
            self.costs = penalty
            self.cost_unit = penalty
        else:
            self.costs = penalty - problem.n_items
            self.cost_unit = np.full(self.n_usable, float(problem.n_items))
        usual_cost = float(np.median(self.cost_unit)) if self.n_usable else 1.0
        self.force = min(problem.beta * float(problem.weights.mean()), usual_cost)
        self.unit = problem.usual_distance

        self.columns = np.empty(0, dtype=int)
        self.amounts = np.empty(0)
        self.has_constraint = np.zeros(len(problem.edges), dtype=bool)
        self.constraint_of = np.empty(0, dtype=int)
        self.quadruplets = np.empty((0, 4), dtype=np.int32)
        self.value = 0.0

        # It is imported on first use, as no other solver needs it.
        self.highs = importlib.import_module("highspy").Highs()
        self.highs.setOptionValue("output_flag", False)
        self.highs.setOptionValue("presolve", "off")
        self.highs.setOptionValue("simplex_scale_strategy", 0)

    def solve(self) -> KernelSolution:
        variables = np.zeros(len(self.constraint_of))
        if len(variables):
            self.highs.run()
            optimum = self.highs.getSolution()
            variables = np.array(optimum.col_value) * self.force
            self.amounts = np.array(optimum.row_dual).clip(0) * self.unit
            self.value = -self.highs.getObjectiveValue() * self.force * self.unit

        diagonal = np.zeros(self.n_entries)
        diagonal[self.usable[self.columns]] = self.amounts / self.variance[self.columns]
        is_cap = self.constraint_of == _A_CAP
        multipliers = np.zeros(len(self.has_constraint))
        multipliers[self.constraint_of[~is_cap]] = variables[~is_cap]
        is_pressed = is_cap & (variables > 0)
        return KernelSolution(
            blocks=self.problem.diagonal_blocks(diagonal),
            multipliers=multipliers,
            capped_pairs=self.quadruplets[is_pressed, :2],
            cap_multipliers=variables[is_pressed],
            diagonal=diagonal,
        )

    def missing(self, solution: KernelSolution) -> _Missing:
        """The columns that would improve the last solution, and what it violates."""
        problem = self.problem
        is_used = self.amounts > 0
        points = self.features[:, self.columns[is_used]] * np.sqrt(self.amounts[is_used])
        shortfalls = (problem.margins - problem.separations(points)) / self.unit
        shortfalls[self.has_constraint] = 0.0
        unpaid = problem.beta * problem.weights @ shortfalls.clip(0) * self.unit
        capped_pairs, excess = self._beyond_cap(points)
        reduced_costs = self.reduced_costs(solution)
        gap = relative_gap(self.value + unpaid, self.value) + excess - min(reduced_costs.min(), 0.0)

        columns = _highest(-reduced_costs, max(_NEW_COLUMNS, len(self.columns) // 3))
        return _Missing(
            columns=columns[~np.isin(columns, self.columns)],
            constraints=_highest(shortfalls, max(_NEW_CONSTRAINTS, len(self.constraint_of) // 2)),
            capped_pairs=capped_pairs,
            reduced_costs=reduced_costs,
            gap=gap,
        )

    def reduced_costs(self, solution: KernelSolution) -> np.ndarray:
        """cost_t + G_t' Lap G_t. A column for which it is negative would improve the objective."""
        pulled = self.problem.laplacian(solution) @ self.features
        return (self.costs + np.einsum("ij,ij->j", self.features, pulled)) / self.cost_unit

    def add_constraints(self, constraints: np.ndarray) -> None:
        problem = self.problem
        self.has_constraint[constraints] = True
        self._add_variables(
            constraint_of=constraints,
            quadruplets=problem.pairs[problem.edges[constraints]].reshape(-1, 4),
            costs=-problem.margins[constraints] / self.unit,
            ceilings=problem.beta * problem.weights[constraints] / self.force,
        )

    def add_caps(self, pairs: np.ndarray) -> None:
        pairs = self._not_yet_capped(pairs)
        self._add_variables(
            constraint_of=np.full(len(pairs), _A_CAP),
            quadruplets=np.pad(pairs, [(0, 0), (0, 2)]),
            costs=np.ones(len(pairs)),
            ceilings=np.full(len(pairs), np.inf),
        )

    def add_columns(self, columns: np.ndarray) -> None:
        if self.problem.cap is not None:
            # Until its widest pair is capped, a column could grow without limit.
            features = self.features[:, columns]
            self.add_caps(np.column_stack([features.argmin(axis=0), features.argmax(axis=0)]))
        rows = sparse.csr_array(self._coefficients(self.quadruplets, columns).T)
        lower = -self.costs[columns] / self.force
        upper = np.full(len(columns), np.inf)
        starts = rows.indptr[:-1]
        self.highs.addRows(len(columns), lower, upper, rows.nnz, starts, rows.indices, rows.data)
        self.columns = np.append(self.columns, columns)
        self.amounts = np.append(self.amounts, np.zeros(len(columns)))

    def prune(self, reduced_costs: np.ndarray) -> None:
        """Let go of columns that are priced well out."""
        is_idle = (reduced_costs[self.columns] > _PRICED_OUT) & (self.amounts == 0)
        self.highs.deleteRows(int(is_idle.sum()), np.flatnonzero(is_idle).astype(np.int32))
        self.columns = self.columns[~is_idle]
        self.amounts = self.amounts[~is_idle]

    def _beyond_cap(self, points: np.ndarray) -> tuple[np.ndarray, float]:
        """Each item's farthest pair if that is beyond the cap, and the largest excess, in caps."""
        if self.problem.cap is None or not points.size:
            return np.empty((0, 2), dtype=np.int32), 0.0
        excess = euclidean_distances(points, squared=True) / self.problem.cap - 1
        items = np.flatnonzero(excess.max(axis=1) > _ROUNDING)
        pairs = np.column_stack([items, excess.argmax(axis=1)[items]])
        return self._not_yet_capped(pairs), max(float(excess.max()), 0.0)

    def _not_yet_capped(self, pairs: np.ndarray) -> np.ndarray:
        capped = self.quadruplets[self.constraint_of == _A_CAP, :2]
        known = {tuple(pair) for pair in capped.tolist()}
        wanted = {tuple(pair) for pair in np.sort(pairs).tolist()}
        return np.array(sorted(wanted - known), dtype=np.int32).reshape(-1, 2)

    def _add_variables(
        self,
        constraint_of: np.ndarray,
        quadruplets: np.ndarray,
        costs: np.ndarray,
        ceilings: np.ndarray,
    ) -> None:
        count = len(constraint_of)
        block = sparse.csr_array(self._coefficients(quadruplets, self.columns))
        floors = np.zeros(count)
        starts = block.indptr[:-1]
        self.highs.addCols(
            count, costs, floors, ceilings, block.nnz, starts, block.indices, block.data
        )
        self.constraint_of = np.append(self.constraint_of, constraint_of)
        self.quadruplets = np.vstack([self.quadruplets, quadruplets])

    def _coefficients(self, quadruplets: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """What a unit of each column adds to each quadruplet's d(i, j) - d(k, l)."""
        i, j, k, l = self.features[:, columns][quadruplets.T]
        return (i - j) ** 2 - (k - l) ** 2
