"""MK-POE with full matrices: an augmented Lagrangian on the factors L_p, whose rank grows as the dual asks."""

import itertools
import logging
import time
from contextlib import nullcontext
from typing import Any

import numpy as np
from scipy import linalg
from sklearn.metrics.pairwise import euclidean_distances

from poe.solvers.convex import penalties
from poe.solvers.convex.certificate import best_stretch, certify
from poe.solvers.convex.kernel_problem import KernelProblem, Solution
from poe.solvers.convex.krylov import lowest_eigenpairs
from poe.solvers.geometry import squared_distances
from poe.solvers.quasi_newton import Memory
from poe.solvers.report import SolveReport, relative_gap
from poe.support.jobs import one_blas_thread

log = logging.getLogger(__name__)
_NEW_AXES = 16  # For each kernel in a round, or half as many as it has if that is more.
_MOST_ROUGH_STEPS = 300  # A solve that takes longer may be missing an axis, so from then on the dual is formed.
_KRYLOV_FROM = 28  # Columns of a factor for each new axis, from which the dual matrix is not formed.


def solve(
    problem: KernelProblem, tol: float, max_iter: int, start: Solution | None = None, *, proved: bool = True
) -> tuple[Solution, SolveReport]:
    """Alternate a few L-BFGS steps with an update of the multipliers, until the certificate's gap is within ``tol``.

    Without ``proved``, the solver's own estimate of the gap is enough, and the report has no bound.
    """
    began = time.perf_counter()
    with one_blas_thread() if problem.n_items < 1000 or problem.threads > 1 else nullcontext():
        run = Run(problem, np.float32 if tol >= 1e-4 else np.float64, start)
        iterations = 0
        for steps in itertools.count(20):
            run.is_rough &= iterations < _MOST_ROUGH_STEPS
            estimate, additions = run.review(tol)
            if estimate <= tol or iterations >= max_iter:
                proof = certify(problem, run.solution(), with_bound=proved)
                if not proved or proof.gap <= tol or iterations >= max_iter:
                    break
                if run.is_rough:  # Its search for new axes has missed one, and might go on missing it.
                    run.is_rough = False
                    estimate, additions = run.review(tol)
            log.info("Solving MK-POE: gap about %.1e after %d iterations", estimate, iterations)
            run.extend(additions)
            iterations += run.descend(min(steps, max_iter - iterations))
            run.update_multipliers()
    status = "optimal" if proof.gap <= tol else "stopped"
    seconds = time.perf_counter() - began
    return proof.solution, SolveReport("low-rank", status, proof.objective, proof.bound, proof.gap, iterations, seconds)


class Run:
    """The solver's state. Distances are divided by ``unit`` and multipliers by ``force``, so that both are near 1."""

    def __init__(self, problem: KernelProblem, real: Any, start: Solution | None) -> None:
        self.problem, self.real, self.capped = problem, real, problem.cap is not None
        n_items, self.n_hinges = problem.n_items, len(problem.edges)
        self.is_rough = not self.capped and real is np.float32  # Whether new axes may be sought by Krylov's method.
        self.lowest = [np.empty((factor.shape[1], 0), dtype=real) for factor in problem.factors]
        self.rng = [np.random.default_rng(number) for number in range(len(problem.factors))]
        self.unit = problem.cap or float(problem.margins.mean())
        self.spectra = [np.einsum("ij,ij->j", factor, factor) for factor in problem.factors]
        # Dividing by this makes the largest eigenvalue 1, whatever the scale of a precomputed kernel.
        self.scales = [np.sqrt(spectrum.max(initial=1e-300)) for spectrum in self.spectra]
        self.force = problem.beta * float(problem.weights.mean())
        self.factors = [
            np.ascontiguousarray(factor / scale, dtype=real) for factor, scale in zip(problem.factors, self.scales)
        ]
        self.costs = [
            (problem.gamma - self.capped * spectrum) / scale**2 / self.force
            for spectrum, scale in zip(self.spectra, self.scales)
        ]
        self.spectra = [spectrum / scale**2 for spectrum, scale in zip(self.spectra, self.scales)]

        self.pairs, self.edges = problem.pairs, problem.edges
        self.offsets, ceiling = problem.margins / self.unit, problem.beta * problem.weights / self.force
        stiffness = ceiling
        if self.capped:
            self.pairs = np.column_stack(np.triu_indices(n_items, 1)).astype(np.int32)
            n_pairs = len(self.pairs)
            caps = np.column_stack([np.arange(n_pairs), np.full(n_pairs, n_pairs)])
            self.edges = np.vstack([self._pair_numbers(problem.pairs)[problem.edges], caps]).astype(np.int32)
            self.offsets = np.append(self.offsets, np.full(n_pairs, -1.0))
            pressure = 1 / n_items / self.force  # How hard the variance pushes each pair apart.
            stiffness = np.append(ceiling * min(3, 1e4 * pressure), np.full(n_pairs, 400 * pressure))
            ceiling = np.append(ceiling, np.full(n_pairs, np.inf))
        self.safety = np.zeros(len(self.offsets))
        self.stiffness, self.ceiling = stiffness.astype(real), ceiling.astype(real)
        self.blocks = [np.zeros((factor.shape[1], 0), dtype=real) for factor in self.factors]
        self.multipliers = np.zeros(len(self.edges))
        if start is not None:
            self.blocks = [
                (block * scale / np.sqrt(self.unit)).astype(real) for block, scale in zip(start.blocks, self.scales)
            ]
            self.multipliers[: self.n_hinges] = start.multipliers / self.force
            self.multipliers[self.n_hinges + self._pair_numbers(start.capped_pairs)] = (
                start.cap_multipliers / self.force
            )
        # One entry more than there are pairs: the farther "pair" of a cap, whose distance is always 0.
        self.linear, self.square, self.pulls = np.zeros((3, len(self.pairs) + 1), dtype=real)
        self.laplacian = np.zeros((n_items, n_items) if self.capped else (0, 0), dtype=real)
        self._measure()
        self.multipliers = self.state.clip(0, self.ceiling).astype(float)

    def solution(self) -> Solution:
        blocks = [block.astype(float) * np.sqrt(self.unit) / scale for block, scale in zip(self.blocks, self.scales)]
        hinges, caps = np.split(self.multipliers * self.force, [self.n_hinges])
        return Solution(blocks, hinges, self.pairs[np.flatnonzero(caps)], caps[caps > 0])

    def update_multipliers(self) -> None:
        self.multipliers = self.state.clip(0, self.ceiling).astype(float)
        for number, block in enumerate(self.blocks):  # Principal axes, without those that have shrunk to nothing.
            weighted = block * np.sqrt(self.spectra[number] if self.capped else 1.0)[..., None]
            sizes, rotation = np.linalg.eigh(weighted.T @ weighted)
            self.blocks[number] = (block @ rotation[:, sizes > 1e-7 * sizes.max(initial=0)]).astype(self.real)
        self._measure()

    def review(self, tol: float) -> tuple[float, list[np.ndarray]]:
        """Estimate the gap, and find new axes along which the Lagrangian still falls."""
        penalties.gather_pulls(self.edges, self.multipliers.astype(self.real), self.ceiling, self.pulls)

        def new_axes(number: int) -> tuple[float, np.ndarray]:
            block, spectrum, cost = self.blocks[number], self.spectra[number], self.costs[number]
            if not len(cost):
                return 0.0, block[:, :0]
            metric = np.sqrt(spectrum / self.force if self.capped else cost)
            values, vectors = self._lowest(number, metric, min(max(_NEW_AXES, block.shape[1] // 2), len(cost)))
            vectors = vectors[:, values < -tol / 2]
            # Where the present axes already span a direction, the descent will deal with it.
            span = linalg.orth(block * metric[:, None], rcond=3e-2) if block.size else block
            vectors = vectors[:, np.sum((span.T @ vectors) ** 2, axis=0) < 0.5][:, : len(cost) - block.shape[1]]
            return min(float(values[0]), 0.0), (vectors / metric[:, None]).astype(self.real)

        lowest, additions = zip(*self.problem.for_each_kernel(new_axes))
        return self._balance(min(lowest), tol), list(additions)

    def _lowest(self, number: int, metric: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The lowest eigenvalues of one kernel's dual matrix, and their vectors."""
        factor, cost = self.factors[number], self.costs[number]
        if not self.is_rough or len(cost) < _KRYLOV_FROM * count:
            dual = (factor.T @ self._pull(factor) + np.diag(cost)) / np.outer(metric, metric)
            dual = dual if self.capped else dual.astype(self.real)  # Under a cap it is too ill conditioned for that.
            values, vectors = linalg.eigh(dual, subset_by_index=[0, count - 1], check_finite=False)
            if len(values) < count:  # LAPACK can come back short when the range ends among equal eigenvalues.
                values, vectors = (part[..., :count] for part in np.linalg.eigh(dual))
            return values, vectors
        # Without a cap the cost is one number, so the dual is the identity plus a multiple of F' Lap F.
        earlier, size = self.lowest[number], (len(cost), _NEW_AXES)
        fresh = self.rng[number].standard_normal(size, np.float32) * self.spectra[number][:, None] ** 0.25
        start = np.hstack([self.blocks[number], earlier, fresh], dtype=self.real)
        values, vectors = lowest_eigenpairs(lambda some: factor.T @ self._pull(factor @ some), start, count + _NEW_AXES)
        self.lowest[number] = _outside(vectors, self.blocks[number])
        values, vectors = values[:count], vectors[:, :count]
        return 1 + values / cost[0], vectors

    def _balance(self, least: float, tol: float) -> float:
        """Split the gap by its causes, and return it.

        Stiffer penalties close the gap that the constraints leave, but make the descent slower, which widens the
        dual's. So each kind of row is stiffened while its part is the larger, and softened otherwise.
        """
        hinges, caps = slice(self.n_hinges), slice(self.n_hinges, None)
        price = sum(cost @ np.sum(block**2, axis=1) for cost, block in zip(self.costs, self.blocks))
        separations = self.offsets - self.violations
        if self.capped:
            scale = 1 / max(1.0, self.distances.max())
        else:
            scale = best_stretch(price, separations, self.offsets, self.ceiling)
        violations = self.offsets - scale * separations
        paid = self.ceiling[hinges] @ violations[hinges].clip(0)
        value = paid + scale * price
        gain = self.multipliers @ self.offsets
        bound = gain + least * (self.problem.n_items - 1) / 2 / self.force if self.capped else gain / (1 - least)
        if any(block.size for block in self.blocks):
            for rows, cost, favour in ((hinges, paid, 10 if self.capped else 3), (caps, 0.0, 20)):
                error = max(cost - self.multipliers[rows] @ violations[rows], 0.0)
                if self.capped:  # A huge error says only that the descent is behind, and stiffening would not help.
                    error = min(error, 0.02 * (self.problem.n_items / self.force + abs(gain)))
                factor = np.clip((favour * error / max(gain - bound, 1e-12 * abs(value))) ** 0.25, 0.7, 1.5)
                if 1e-6 < factor * np.max(self.stiffness[rows], initial=0) < 1e9:
                    self.stiffness[rows] *= factor
            if self.capped:  # Under a cap nothing can be stretched, so aim past the margins by what tol can afford.
                spent = self.multipliers[hinges] @ self.offsets[hinges]
                self.safety[hinges] = self.offsets[hinges] * min(tol / 4 * abs(gain) / (spent + 1e-300), 0.5)
            self._aim()
        return relative_gap(value, bound, self.problem.negligible / self.unit / self.force)

    def descend(self, most: int) -> int:
        """Take L-BFGS steps on the augmented Lagrangian, and return how many."""
        shapes = [block.shape for block in self.blocks]
        ends = np.cumsum([block.size for block in self.blocks])[:-1]
        axes = np.cumsum([0] + [shape[1] for shape in shapes])
        spans = [slice(first, last) for first, last in itertools.pairwise(axes)]

        def unpack(flat: np.ndarray) -> list[np.ndarray]:
            return [part.reshape(shape) for part, shape in zip(np.split(flat, ends), shapes)]

        def gradient() -> np.ndarray:
            penalties.gather_pulls(self.edges, self.state, self.ceiling, self.pulls)
            flat = np.empty_like(point)
            parts, pulled = unpack(flat), self._pull(X)
            self.problem.for_each_kernel(lambda p: np.matmul(self.factors[p].T, pulled[:, spans[p]], out=parts[p]))
            flat += cost * point
            return flat

        def move(parts: list[np.ndarray]) -> None:
            self.problem.for_each_kernel(lambda p: np.matmul(self.factors[p], parts[p], out=V[:, spans[p]]))

        point = np.concatenate([block.ravel() for block in self.blocks])
        if not len(point):
            return 1
        cost = np.concatenate([np.repeat(cost, shape[1]) for cost, shape in zip(self.costs, shapes)]).astype(self.real)
        self.blocks, X = unpack(point), self._points(self.blocks)
        V, memory, slope = np.zeros_like(X), Memory(self._inverse_curvature(X, spans), 5), gradient()
        for step in range(1, most + 1):
            direction = memory.direction(slope)
            move(unpack(direction))
            self._quadratics(X, V)
            priced = cost * direction
            t = self._advance(self.linear, self.square, 2 * float(priced @ point), float(priced @ direction))
            if t == 0:
                return step
            direction *= t
            point += direction
            V *= t
            X += V
            previous, slope = slope, gradient()
            memory.add(direction, slope - previous)
        return most

    def _inverse_curvature(self, X: np.ndarray, spans: list[slice]) -> np.ndarray:
        """A diagonal guess: the cost, plus the kernel's eigenvalue times the penalties' stiffness along each axis."""
        bending = self.stiffness * ((self.state > 0) & (self.state < self.ceiling))
        self.pulls[:] = np.bincount(self.edges.ravel(), bending.repeat(2), len(self.pulls))
        along = 4 * np.einsum("ij,ij->j", X, self._pull(X)) / len(X)
        along += np.sqrt(4 * np.sum(self.multipliers**2) / len(X)) + 1e-6 * self.stiffness.mean()
        parts = [
            1 / (np.abs(cost)[:, None] + np.outer(spectrum, along[span]))
            for cost, spectrum, span in zip(self.costs, self.spectra, spans)
        ]
        return np.concatenate([part.ravel() for part in parts]).astype(self.real)

    def extend(self, additions: list[np.ndarray]) -> None:
        """New axes change every distance linearly in t^2, so one line search sizes them."""
        if not any(block.size for block in additions):
            return
        V = self._points(additions)
        size = np.sqrt(np.sum(V**2) / len(V))
        V /= size
        self._quadratics(V, V)
        price = sum(cost @ np.sum(block**2, axis=1) for cost, block in zip(self.costs, additions)) / size**2
        t = self._advance(self.square, np.zeros_like(self.square), float(price), 0.0)
        stretch = self.real(np.sqrt(max(t, 1e-4)) / size)
        self.blocks = [np.hstack([block, stretch * more]) for block, more in zip(self.blocks, additions)]
        self._measure()

    def _advance(self, *along_line: Any) -> float:
        return penalties.advance(self.edges, self.state, self.stiffness, self.ceiling, *along_line)

    def _measure(self) -> None:
        """Work out the distances afresh, so that rounding does not build up."""
        X = self._points(self.blocks).astype(float)
        if self.capped and X.size:
            distances = euclidean_distances(X, squared=True)[self.pairs[:, 0], self.pairs[:, 1]]
        else:
            distances = squared_distances(X, self.pairs)
        self.distances = np.append(distances, 0.0)
        self.violations = self.distances[self.edges[:, 0]] - self.distances[self.edges[:, 1]] + self.offsets
        self._aim()

    def _aim(self) -> None:
        self.state = (self.multipliers + self.stiffness * (self.violations + self.safety)).astype(self.real)

    def _points(self, blocks: list[np.ndarray]) -> np.ndarray:
        """The coordinates, with axes of zeros added to fill the last vector register."""
        parts = [factor @ block for factor, block in zip(self.factors, blocks)]
        spare = -sum(part.shape[1] for part in parts) % 8
        return np.hstack([*parts, np.zeros((self.problem.n_items, spare), dtype=self.real)])

    def _quadratics(self, X: np.ndarray, V: np.ndarray) -> None:
        if self.capped:
            penalties.gram_quadratics(X @ V.T, V @ V.T, self.pairs, self.linear, self.square)
        else:
            penalties.pair_quadratics(X, V, self.pairs, self.linear, self.square)

    def _pull(self, X: np.ndarray) -> np.ndarray:
        if self.capped:
            penalties.fill_laplacian(self.pairs, self.pulls, self.laplacian)
            return self.laplacian @ X
        pulled = np.empty_like(X)
        penalties.pull_pairs(X, self.pairs, self.pulls, pulled)
        return pulled

    def _pair_numbers(self, pairs: np.ndarray) -> np.ndarray:
        """Positions in the list of all pairs."""
        first, second = pairs.astype(np.int64).T
        return first * (2 * self.problem.n_items - first - 3) // 2 + second - 1


def _outside(vectors: np.ndarray, block: np.ndarray) -> np.ndarray:
    """The first few of the vectors that the block's columns do not span. The next search goes on from them."""
    span = linalg.orth(block, rcond=3e-2) if block.size else block
    return vectors[:, np.sum((span.T @ vectors) ** 2, axis=0) < 0.5][:, : _NEW_AXES // 2]
