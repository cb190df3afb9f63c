"""MK-POE with diagonal W: a linear program, solved by generating the few columns and rows that matter.

With x the diagonal and G_t a column of a kernel, a pair's distance is sum_t x_t (G_t[i] - G_t[j])^2. HiGHS is given
the dual, which has one row for each x_t in use, and a variable for each constraint or cap that has been violated:

    maximise  a'e - cap sum(mu)   subject to   cost_t + G_t' Lap(a, mu) G_t >= 0,   0 <= a <= beta w,   mu >= 0
"""

import importlib
import logging
import time

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import euclidean_distances

from poe.compute.solve_report import SolveReport, relative_gap
from poe.sdp.certificate import certify
from poe.sdp.problem import KernelProblem, Solution

log = logging.getLogger(__name__)
_EXACT = 1e-8


def solve(
    problem: KernelProblem, tol: float, max_iter: int, start: Solution | None = None
) -> tuple[Solution, SolveReport]:
    """``max_iter`` counts rounds of generation. A ``start`` only suggests where to look."""
    began = time.perf_counter()
    dual = _Dual(problem)
    if start is not None and dual.n_columns:
        dual.add_constraints(np.flatnonzero(start.multipliers))
        dual.add_caps(start.capped_pairs)
        dual.add_columns(np.argsort(dual.prices(start))[:100])
    solution, rounds = dual.solve(), 0
    while rounds < max_iter and dual.n_columns:
        rounds += 1
        points = dual.points()
        slack = (problem.margins - problem.separations(points)) / dual.unit
        prices = dual.prices(solution)
        crossing, excess = dual.beyond_cap(points)
        waiting = np.where(dual.has_constraint, 0.0, slack)
        missing = problem.beta * problem.weights @ waiting.clip(0) * dual.unit
        error = relative_gap(dual.value + missing, dual.value) + excess - min(prices.min(), 0.0)
        log.info(
            "Solving the linear program: round %d, %d columns, gap about %.1e",
            rounds,
            len(dual.columns),
            error,
        )
        columns = _most(-prices, max(20, len(dual.columns) // 3))
        constraints = _most(waiting, max(500, len(dual.rows) // 2))
        columns = columns[~np.isin(columns, dual.columns)]
        if error <= tol / 2 or not (len(columns) or len(constraints) or len(crossing)):
            break
        if (
            rounds < 40
        ):  # Early on, what has stopped mattering is let go. Later nothing is, so the search must end.
            dual.prune(prices)
        dual.add_constraints(constraints)
        dual.add_caps(crossing)
        dual.add_columns(columns)
        solution = dual.solve()
    proof = certify(problem, solution)
    status = "optimal" if proof.gap <= max(tol, 1e-6) else "stopped"
    note = f"{solution.rank:,} of {dual.n_columns:,} diagonal weights are not zero."
    report = SolveReport(
        "highs",
        status,
        proof.objective,
        proof.bound,
        proof.gap,
        rounds,
        time.perf_counter() - began,
        (note,),
    )
    return proof.solution, report


def _most(scores: np.ndarray, count: int) -> np.ndarray:
    """Positions of the highest scores that are clearly positive. Ties are spread out, not taken from one end."""
    found = np.random.default_rng(0).permutation(np.flatnonzero(scores > _EXACT))
    return found[np.argsort(-scores[found], kind="stable")[:count]]


class _Dual:
    """The restricted dual, scaled: columns to unit variance, distances by ``unit`` and multipliers by ``force``."""

    def __init__(self, problem: KernelProblem) -> None:
        self.problem = problem
        features, diagonal = problem.columns()
        variance = np.mean(features**2, axis=0)
        self.usable = np.flatnonzero(variance > 0)
        self.n_entries, self.variance, self.n_columns = (
            len(variance),
            variance[self.usable],
            len(self.usable),
        )
        self.features = features[:, self.usable] / np.sqrt(self.variance)
        self.unit = problem.cap or float(problem.margins.mean())
        penalty = problem.gamma * diagonal[self.usable] / self.variance
        self.costs = penalty - (problem.cap is not None) * problem.n_items
        self.price_unit = (
            penalty if problem.cap is None else np.full(self.n_columns, float(problem.n_items))
        )
        self.force = min(
            problem.beta * float(problem.weights.mean()),
            float(np.median(self.price_unit)) if self.n_columns else 1.0,
        )
        self.has_constraint = np.zeros(len(problem.edges), dtype=bool)
        self.columns, self.amounts, self.value = np.empty(0, dtype=int), np.empty(0), 0.0
        # For each variable, its constraint or -1 for a cap, and its two pairs. A cap's second pair is (0, 0).
        self.rows, self.quadruplets = np.empty(0, dtype=int), np.empty((0, 4), dtype=np.int32)
        self.highs = importlib.import_module(
            "highspy"
        ).Highs()  # On first use, as no other solver needs it.
        for option, value in {
            "output_flag": False,
            "presolve": "off",
            "simplex_scale_strategy": 0,
        }.items():
            self.highs.setOptionValue(option, value)

    def solve(self) -> Solution:
        forces = np.zeros(len(self.rows))
        if len(self.rows):
            self.highs.run()
            found = self.highs.getSolution()
            forces, self.amounts = (
                np.array(found.col_value) * self.force,
                np.array(found.row_dual).clip(0) * self.unit,
            )
            self.value = -self.highs.getObjectiveValue() * self.force * self.unit
        diagonal, multipliers, caps = (
            np.zeros(self.n_entries),
            np.zeros(len(self.has_constraint)),
            self.rows < 0,
        )
        diagonal[self.usable[self.columns]] = self.amounts / self.variance[self.columns]
        multipliers[self.rows[~caps]] = forces[~caps]
        pressed = caps & (forces > 0)
        blocks = self.problem.diagonal_blocks(diagonal)
        return Solution(
            blocks, multipliers, self.quadruplets[pressed, :2], forces[pressed], diagonal
        )

    def points(self) -> np.ndarray:
        return self.features[:, self.columns[self.amounts > 0]] * np.sqrt(
            self.amounts[self.amounts > 0]
        )

    def prices(self, solution: Solution) -> np.ndarray:
        """Each column's reduced cost. One that is negative would improve the objective."""
        pulled = self.problem.laplacian(solution) @ self.features
        return (self.costs + np.einsum("ij,ij->j", self.features, pulled)) / self.price_unit

    def beyond_cap(self, points: np.ndarray) -> tuple[np.ndarray, float]:
        """For each item with a partner beyond the cap, the farthest; and the largest excess, as a share of the cap."""
        if self.problem.cap is None or not points.size:
            return np.empty((0, 2), dtype=np.int32), 0.0
        excess = euclidean_distances(points, squared=True) / self.problem.cap - 1
        items = np.flatnonzero(excess.max(axis=1) > _EXACT)
        return self._new_caps(np.column_stack([items, excess.argmax(axis=1)[items]])), max(
            float(excess.max()), 0.0
        )

    def add_constraints(self, rows: np.ndarray) -> None:
        self.has_constraint[rows] = True
        ceilings = self.problem.beta * self.problem.weights[rows] / self.force
        quadruplets = self.problem.pairs[self.problem.edges[rows]].reshape(-1, 4)
        self._add_variables(rows, quadruplets, -self.problem.margins[rows] / self.unit, ceilings)

    def add_caps(self, pairs: np.ndarray) -> None:
        pairs = self._new_caps(pairs)
        self._add_variables(
            np.full(len(pairs), -1),
            np.pad(pairs, [(0, 0), (0, 2)]),
            np.ones(len(pairs)),
            np.full(len(pairs), np.inf),
        )

    def add_columns(self, columns: np.ndarray) -> None:
        if (
            self.problem.cap is not None
        ):  # Until its widest pair is capped, a column could grow without limit.
            self.add_caps(
                np.column_stack(
                    [
                        self.features[:, columns].argmin(axis=0),
                        self.features[:, columns].argmax(axis=0),
                    ]
                )
            )
        block = sparse.csr_array(self._coefficients(self.quadruplets, columns).T)
        limits = -self.costs[columns] / self.force, np.full(len(columns), np.inf)
        self.highs.addRows(
            len(columns), *limits, block.nnz, block.indptr[:-1], block.indices, block.data
        )
        self.columns, self.amounts = (
            np.append(self.columns, columns),
            np.append(self.amounts, np.zeros(len(columns))),
        )

    def prune(self, prices: np.ndarray) -> None:
        """Let go of columns that are priced well out."""
        idle = (prices[self.columns] > 0.02) & (self.amounts == 0)
        self.highs.deleteRows(int(idle.sum()), np.flatnonzero(idle).astype(np.int32))
        self.columns, self.amounts = self.columns[~idle], self.amounts[~idle]

    def _new_caps(self, pairs: np.ndarray) -> np.ndarray:
        known = set(map(tuple, self.quadruplets[self.rows < 0, :2].tolist()))
        return np.array(
            sorted(set(map(tuple, np.sort(pairs).tolist())) - known), dtype=np.int32
        ).reshape(-1, 2)

    def _add_variables(
        self, rows: np.ndarray, quadruplets: np.ndarray, costs: np.ndarray, ceilings: np.ndarray
    ) -> None:
        block = sparse.csr_array(self._coefficients(quadruplets, self.columns))
        self.highs.addCols(
            len(rows),
            costs,
            np.zeros(len(rows)),
            ceilings,
            block.nnz,
            block.indptr[:-1],
            block.indices,
            block.data,
        )
        self.rows, self.quadruplets = (
            np.append(self.rows, rows),
            np.vstack([self.quadruplets, quadruplets]),
        )

    def _coefficients(self, quadruplets: np.ndarray, columns: np.ndarray) -> np.ndarray:
        i, j, k, l = self.features[:, columns][quadruplets.T]
        return (i - j) ** 2 - (k - l) ** 2
