"""MK-POE with full matrices, and soft POE: L-BFGS on the factors L_p, whose rank grows as the dual asks."""

import itertools
import logging
import time
from contextlib import nullcontext
from typing import Any

import numpy as np

from poe.solvers.convex.certificate import certify, describe_bound, without_idle_axes
from poe.solvers.convex.kernel_problem import Identity, KernelProblem, Solution, spectrum_of
from poe.solvers.convex.lagrangian import Hinges, Logistic, side_by_side
from poe.solvers.convex.new_axes import AxisSearch
from poe.solvers.quasi_newton import Memory
from poe.solvers.report import SolveReport
from poe.support.advice import advice
from poe.support.checks import require_memory
from poe.support.jobs import one_blas_thread

log = logging.getLogger(__name__)
_FIRST_STEPS = {"hinge": 20, "logistic": 12}  # In the first round. Each later round takes one more.
_RANDOM_FROM, _RANDOM_AXES, _RANDOM_VARIANCE = 1000, 16, 0.1  # Items; and the start that so many get, in margins.
_MOST_ROUGH_STEPS = 300  # A solve that takes longer may be missing an axis, so from then on the dual is formed.
# Shares of the tolerance. A hurried round ends at a step that gains less than the first, and a hurried solve at a
# round that gains less than the second.
_SLIGHT, _SETTLED = 0.01, 0.25
_ARRAYS = 32  # Of the size of the coordinates, that the descent and the search for new axes hold between them.


def solve(
    problem: KernelProblem, tol: float, max_iter: int, start: Solution | None = None, *, proved: bool = True
) -> tuple[Solution, SolveReport]:
    """Alternate a few L-BFGS steps with an update of the multipliers, until the certificate's gap is within ``tol``.

    Without ``proved``, the solver's own estimate of the gap is enough, and the report has no bound.
    """
    began = time.perf_counter()
    with one_blas_thread() if problem.n_items < 1000 or problem.threads > 1 else nullcontext():
        run = Run(problem, np.float32 if tol >= 1e-4 else np.float64, start)
        iterations, notes = 0, describe_bound(problem)
        aim = tol / 2 if notes and proved else tol  # Such a bound is a little looser than the estimate.
        # With a kernel's factor each step is a long product. A smooth loss shows when further steps would be wasted.
        is_hurried = not proved and problem.loss == "logistic" and not isinstance(problem.factors[0], Identity)
        has_settled = False
        if start is None and isinstance(problem.factors[0], Identity) and problem.n_items >= _RANDOM_FROM:
            iterations += run.start_at_random(min(_FIRST_STEPS[problem.loss], max_iter))
        for steps in itertools.count(_FIRST_STEPS[problem.loss]):
            run.is_rough &= iterations < _MOST_ROUGH_STEPS
            is_over = has_settled or (iterations >= max_iter and not proved)
            estimate, additions = (0.0, []) if is_over else run.review(tol)
            if estimate <= aim or iterations >= max_iter:
                solution = without_idle_axes(problem, run.solution())
                proof = certify(problem, solution, with_bound=proved, aim=tol)
                if not proved or proof.gap <= tol or iterations >= max_iter:
                    break
                if run.is_rough:  # Its search for new axes has missed one, and might go on missing it.
                    run.is_rough = False
                    estimate, additions = run.review(tol)
            log.info("Solving: gap about %.1e at rank %d, after %d iterations", estimate, run.rank, iterations)
            before = run.objective() if is_hurried else np.inf
            run.extend(additions)
            least_gain = _SLIGHT * tol * before if is_hurried else -np.inf
            iterations += run.descend(min(steps, max_iter - iterations), least_gain)
            run.update_multipliers()
            has_settled = is_hurried and run.objective() > (1 - _SETTLED * tol) * before
    status = "optimal" if proof.gap <= tol else "stopped"
    seconds = time.perf_counter() - began
    return proof.solution, SolveReport("low-rank", status, *proof[1:], iterations, seconds, notes)


def memory_for(n_items: int, rank: int, real: Any = np.float32) -> float:
    """The bytes that a solve takes beside its constraints and factors."""
    return float(_ARRAYS * n_items * rank * np.dtype(real).itemsize)


class Run:
    """The solver's state, in the units of its ``rows``."""

    def __init__(self, problem: KernelProblem, real: Any, start: Solution | None) -> None:
        self.problem, self.real, self.capped = problem, real, problem.cap is not None
        self.rows = rows = (Hinges if problem.loss == "hinge" else Logistic)(problem, real, start)
        self.is_rough = not self.capped and real is np.float32  # Whether new axes may be sought by Krylov's method.
        self.spectra = list(map(spectrum_of, problem.factors))
        self.factors: list[Any] = [
            factor if isinstance(factor, Identity) else np.ascontiguousarray(factor, dtype=real)
            for factor in problem.factors
        ]
        self.costs = [(problem.gamma - self.capped * spectrum) / rows.force for spectrum in self.spectra]
        self.penalty = None if problem.springs is None else (problem.penalty / rows.force).astype(real)
        self.searches = [
            AxisSearch(
                factor, spectrum, cost, np.sqrt(spectrum / rows.force if self.capped else cost), number, self.penalty
            )
            for number, (factor, spectrum, cost) in enumerate(zip(self.factors, self.spectra, self.costs))
        ]
        self.blocks = [np.zeros((factor.shape[1], 0), dtype=real) for factor in self.factors]
        if start is not None:
            self.blocks = [(block / np.sqrt(rows.unit)).astype(real) for block in start.blocks]
        rows.measure(self._points(self.blocks))
        rows.update_multipliers()

    @property
    def rank(self) -> int:
        return sum(block.shape[1] for block in self.blocks)

    def solution(self) -> Solution:
        root = np.sqrt(self.rows.unit)
        return self.rows.solution([block.astype(float) * root for block in self.blocks])

    def objective(self) -> float:
        """For the margin problem."""
        return self.rows.paid() + self._price(self.blocks) + self.rows.stretching(self.rows.distances)

    def start_at_random(self, steps: int) -> int:
        """At zero, the lowest eigenvectors of a large sparse dual each move one item, and so make poor first axes."""
        block = np.random.default_rng(0).normal(size=(self.problem.n_items, _RANDOM_AXES))
        self.blocks[0] = (block * np.sqrt(_RANDOM_VARIANCE / _RANDOM_AXES)).astype(self.real)
        self.rows.measure(self._points(self.blocks))
        steps = self.descend(steps)
        self.update_multipliers()
        return steps

    def update_multipliers(self) -> None:
        self.rows.update_multipliers()
        for number, block in enumerate(self.problem.centred(self.blocks)):
            # Principal axes, without those that have shrunk to nothing.
            weighted = block * np.sqrt(self.spectra[number])[:, None] if self.capped else block
            sizes, rotation = np.linalg.eigh((weighted.T @ weighted).astype(float))
            self.blocks[number] = block @ rotation[:, sizes > 1e-7 * sizes.max(initial=0)].astype(self.real)
        self.rows.measure(self._points(self.blocks))

    def review(self, tol: float) -> tuple[float, list[np.ndarray]]:
        """Estimate the gap, and find new axes along which the Lagrangian still falls."""
        self.rows.pull_by(self.rows.multipliers)
        real = np.float64 if self.capped else self.real  # Under a cap the dual is too ill conditioned for less.
        given = self.rows.pull, tol, self.is_rough, real
        found = self.problem.for_each_kernel(lambda p: self.searches[p].find(self.blocks[p], *given), on_dual=True)
        lowest, additions = zip(*found)
        price = self._price(self.blocks) + self.rows.stretching(self.rows.distances)
        return self.rows.gap(price, min(lowest), tol), list(additions)

    def descend(self, most: int, least_gain: float = -np.inf) -> int:
        """Take L-BFGS steps on the penalised objective until one gains less than ``least_gain``. Return how many."""
        shapes = [block.shape for block in self.blocks]
        ends = list(itertools.accumulate((block.size for block in self.blocks), initial=0))
        axes = np.cumsum([0] + [shape[1] for shape in shapes])
        spans = [slice(first, last) for first, last in itertools.pairwise(axes)]

        def unpack(flat: np.ndarray) -> list[np.ndarray]:
            return [flat[first:last].reshape(shape) for first, last, shape in zip(ends, ends[1:], shapes)]

        def gradient() -> np.ndarray:
            self.rows.pull_by(self.rows.slopes())
            pulled = self.rows.pull(X)
            parts = self.problem.for_each_kernel(lambda p: (self.factors[p].T @ pulled[:, spans[p]]).ravel())
            return np.concatenate(parts) + cost * point

        def move(number: int) -> None:
            V[:, spans[number]] = self.factors[number] @ parts[number]

        point = np.concatenate([block.ravel() for block in self.blocks])
        if not len(point):
            return 1
        cost = np.concatenate([np.repeat(cost, shape[1]) for cost, shape in zip(self.costs, shapes)]).astype(self.real)
        self.blocks, X = unpack(point), self._points(self.blocks)
        V, memory, slope = side_by_side([0 * X]), Memory(self._inverse_curvature(X, spans), 5), gradient()
        for step in range(1, most + 1):
            direction = memory.direction(slope)
            parts = unpack(direction)
            self.problem.for_each_kernel(move)
            self.rows.follow(X, V)
            priced = cost * direction
            linear_price = 2 * float(priced @ point) + self.rows.stretching(self.rows.linear)
            square_price = float(priced @ direction) + self.rows.stretching(self.rows.square)
            t = self.rows.advance(self.rows.linear, self.rows.square, linear_price, square_price)
            if t == 0:
                return step
            direction *= t
            gain = -float(slope @ direction)
            point += direction
            V *= t
            X += V
            if gain < least_gain:
                return step
            previous, slope = slope, gradient()
            memory.add(direction, slope - previous)
        return most

    def _inverse_curvature(self, X: np.ndarray, spans: list[slice]) -> np.ndarray:
        """A diagonal guess: the cost, plus the kernel's eigenvalue times the penalties' stiffness along each axis."""
        self.rows.pull_by_bends()
        pulled = self.rows.pull(X)
        typical = float(np.sqrt(4 * np.sum(self.rows.multipliers**2) / len(X)) + 1e-6 * self.rows.stiffness.mean())
        along, parts = 4 * np.einsum("ij,ij->j", X, pulled) / len(X) + typical, []
        for factor, cost, spectrum, span in zip(self.factors, self.costs, self.spectra, spans):
            if isinstance(
                factor, Identity
            ):  # Each item's own: twice the sum of stiffness (x_i - x_j)^2 over its pairs.
                own = (4 * X * pulled - 2 * self.rows.pull(X * X))[:, span].clip(0)
                bending = own + typical * self.rows.pull_on_items()[:, None]
                cost = cost if self.penalty is None else self.penalty.diagonal()
            else:
                bending = np.outer(spectrum, along[span])
            parts.append(1 / (np.abs(cost)[:, None] + bending))
        return np.concatenate([part.ravel() for part in parts]).astype(self.real)

    def extend(self, additions: list[np.ndarray]) -> None:
        """New axes change every distance linearly in t^2, so one line search sizes them."""
        if not any(block.size for block in additions):
            return
        rank, n_items = self.rank + sum(block.shape[1] for block in additions), self.problem.n_items
        if (size := memory_for(n_items, rank, self.real)) > 1e8:
            job = f"Raising the rank to {rank:,}, for {n_items:,} items,"
            require_memory(size, job, advice("Lower {beta}, which lowers the rank."))
        V = self._points(additions)
        size = np.sqrt(np.sum(V**2) / len(V))
        V /= size
        self.rows.follow(V, V)
        square = self.rows.square
        price = self._price(additions) / size**2 + self.rows.stretching(square)
        t = self.rows.advance(square, np.zeros_like(square), price, 0.0)
        stretch = self.real(np.sqrt(max(t, 1e-4)) / size)
        self.blocks = [np.hstack([block, stretch * more]) for block, more in zip(self.blocks, additions)]
        self.rows.measure(self._points(self.blocks))

    def _price(self, blocks: list[np.ndarray]) -> float:
        return float(sum(cost @ np.sum(block**2, axis=1) for cost, block in zip(self.costs, blocks)))

    def _points(self, blocks: list[np.ndarray]) -> np.ndarray:
        return side_by_side([factor @ block for factor, block in zip(self.factors, blocks)])
