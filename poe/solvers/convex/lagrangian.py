"""The constraints, as the low-rank solver sees them: a penalty on each, which pulls on its two pairs.

Distances are divided by ``unit`` and multipliers by ``force``, so that both are near 1.
"""

from itertools import pairwise
from typing import Any

import numpy as np

from poe.model.loops import aligned_zeros
from poe.model.primitives import LANES
from poe.solvers.convex import penalties
from poe.solvers.convex.caps import all_distances, near_the_cap, recent_overshoot
from poe.solvers.convex.certificate import best_stretch
from poe.solvers.convex.kernel_problem import KernelProblem, Solution
from poe.solvers.report import relative_gap
from poe.support.jobs import run_chunks

_PAIRS_IN_A_CHUNK, _MOST_CHUNKS = 50_000, 2


def side_by_side(parts: list[np.ndarray]) -> np.ndarray:
    """With axes of zeros added to fill the last vector register."""
    width = sum(part.shape[1] for part in parts)
    wide = aligned_zeros(parts[0], width + -width % LANES)
    np.concatenate(parts, axis=1, out=wide[:, :width])
    return wide


class Hinges:
    """The augmented Lagrangian of the hinge losses, and of a cap on every pair if there is one."""

    is_smooth = False

    def __init__(self, problem: KernelProblem, real: Any, start: Solution | None) -> None:
        self.problem, self.real, self.capped = problem, real, problem.cap is not None
        self.n_hinges, self.overshoot = len(problem.edges), 0.0
        self.unit, self.force = (
            problem.cap or float(problem.margins.mean()),
            problem.beta * float(problem.weights.mean()),
        )
        self.offsets, ceiling = problem.margins / self.unit, problem.beta * problem.weights / self.force
        stiffness = 1 / self.offsets if self.is_smooth else ceiling
        pressure = 1 / problem.n_items / self.force  # How hard the variance pushes each pair apart.
        if self.capped:
            stiffness = ceiling * min(3, 1e4 * pressure)
        self.stiffness, self.ceiling, self.cap_stiffness = stiffness.astype(real), ceiling.astype(real), 400 * pressure
        self.springs = None if problem.springs is None else (problem.springs / self.force).astype(real)
        self.safety, self.multipliers = np.zeros((2, self.n_hinges))
        if start is None:
            self._set_caps(np.empty((0, 2), dtype=np.int32), np.empty(0))
        else:
            self.multipliers = start.multipliers / self.force
            self._set_caps(start.capped_pairs, start.cap_multipliers / self.force)

    def solution(self, blocks: list[np.ndarray]) -> Solution:
        hinges, caps = np.split(self.multipliers * self.force, [self.n_hinges])
        return Solution(blocks, hinges, self.capped_pairs[caps > 0], caps[caps > 0])

    def measure(self, X: np.ndarray) -> None:
        """Work out the distances afresh, so that rounding does not build up."""
        if self.capped:
            every = all_distances(X)
            self.overshoot = recent_overshoot(every, self.overshoot)
            self._set_caps(*near_the_cap(every, self.overshoot, self.capped_pairs, self.multipliers[self.n_hinges :]))
            self.distances = np.append(every[self.pairs[:, 0], self.pairs[:, 1]], 0.0)
        else:
            self.follow(X, X)
            self.distances = self.square.astype(float)
        self.violations = self.distances[self.edges[:, 0]] - self.distances[self.edges[:, 1]] + self.offsets
        self._aim()

    def paid(self) -> float:
        """What the constraints cost, as they were last measured."""
        slacks = self.problem.slacks(self.unit * (self.offsets - self.violations))
        return float(self.problem.beta * self.problem.weights @ slacks) / self.unit / self.force

    def slopes(self) -> np.ndarray:
        return penalties.slopes_and_bends(self.state, self.ceiling, self.is_smooth)[0]

    def update_multipliers(self) -> None:
        self.multipliers = self.slopes().astype(float)

    def stiffen(self, factor: float) -> None:
        self.cap_stiffness *= factor
        self.stiffness *= factor
        self._aim()

    def pull_by(self, slopes: np.ndarray) -> None:
        """Make :meth:`pull` the product with the Laplacian of these slopes, and of any springs."""
        penalties.gather_pulls(self.edges, slopes.astype(self.real, copy=False), self.n_hinges, self.pulls)
        if self.springs is not None:
            self.pulls[:-1] += self.springs

    def stretching(self, squares: np.ndarray) -> float:
        """What the springs cost at these squared distances."""
        return 0.0 if self.springs is None else float(self.springs @ squares[:-1])

    def pull_by_bends(self) -> None:
        """Make :meth:`pull` the product with the Laplacian of the penalties' second derivatives."""
        bends = self.stiffness * penalties.slopes_and_bends(self.state, self.ceiling, self.is_smooth)[1]
        self.pulls[:] = np.bincount(self.edges.ravel(), bends.repeat(2), len(self.pulls))

    def pull_on_items(self) -> np.ndarray:
        """The sum over each item's pairs, where the mean item has 1."""
        sums = np.bincount(self.pairs.ravel(), self.pulls[:-1].repeat(2), self.problem.n_items)
        return sums / (sums.mean() or 1.0)

    def pull(self, X: np.ndarray) -> np.ndarray:
        wide = X if X.flags.c_contiguous and not X.shape[1] % LANES else side_by_side([X])

        def of_chunk(number: int) -> np.ndarray:
            chunk, pulled = self.chunks[number], aligned_zeros(wide, wide.shape[1])
            penalties.pull_pairs(wide, self.pairs[chunk], self.pulls[chunk], pulled)
            return pulled

        total, *others = run_chunks(of_chunk, len(self.chunks), self.problem.threads)
        for other in others:
            total += other
        return total[:, : X.shape[1]]

    def follow(self, X: np.ndarray, V: np.ndarray) -> None:
        """Find how each distance changes along the line X + t V."""

        def of_chunk(number: int) -> None:
            chunk = self.chunks[number]
            penalties.pair_quadratics(X, V, self.pairs[chunk], self.linear[chunk], self.square[chunk])

        run_chunks(of_chunk, len(self.chunks), self.problem.threads)

    def advance(self, *along_line: Any) -> float:
        return penalties.advance(self.edges, self.state, self.stiffness, self.ceiling, self.is_smooth, *along_line)

    def gap(self, price: float, least: float, tol: float) -> float:
        """Estimate the gap, from the price of the map and the dual's least eigenvalue. Also rebalance the penalties.

        Stiffer penalties close the gap that the constraints leave, but make the descent slower, which widens the
        dual's. So each kind of row is stiffened while its part is the larger, and softened otherwise.
        """
        hinges, caps = slice(self.n_hinges), slice(self.n_hinges, None)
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
        if self.distances.any():
            # What the hinges lose when the map is shrunk to fit the cap is the cap's doing.
            shrinking = max(paid - self.ceiling[hinges] @ self.violations[hinges].clip(0), 0.0) * self.capped
            for rows, cost, favour in ((hinges, paid - shrinking, 10 if self.capped else 3), (caps, shrinking, 20)):
                error = max(cost - self.multipliers[rows] @ violations[rows], 0.0)
                if self.capped:  # A huge error says only that the descent is behind, and stiffening would not help.
                    error = min(error, 0.02 * (self.problem.n_items / self.force + abs(gain)))
                factor = np.clip((favour * error / max(gain - bound, 1e-12 * abs(value))) ** 0.25, 0.7, 1.5)
                if 1e-6 < factor * np.max(self.stiffness[rows], initial=0) < 1e9:
                    self.stiffness[rows] *= factor
            if self.capped:  # Under a cap nothing can be stretched, so aim past the margins by what tol can afford.
                spent = self.multipliers[hinges] @ self.offsets[hinges]
                self.safety[hinges] = self.offsets[hinges] * min(tol / 4 * abs(gain) / (spent + 1e-300), 0.5)
                self.cap_stiffness = float(self.stiffness[-1])  # For the pairs that are held next.
            self._aim()
        return relative_gap(value, bound, self.problem.negligible / self.unit / self.force)

    def _aim(self) -> None:
        self.state = (self.multipliers + self.stiffness * (self.violations + self.safety)).astype(self.real)

    def _set_caps(self, capped_pairs: np.ndarray, multipliers: np.ndarray) -> None:
        """The rows are the hinges, and then a cap on each of these pairs."""
        problem, n_caps = self.problem, len(capped_pairs)

        def with_caps(values: np.ndarray, of_caps: Any) -> np.ndarray:
            return np.concatenate([values[: self.n_hinges], np.broadcast_to(of_caps, n_caps)], dtype=values.dtype)

        self.capped_pairs, self.pairs, self.edges = capped_pairs, problem.pairs, problem.edges
        if n_caps:
            self.pairs = np.vstack([problem.pairs, capped_pairs])
            caps = np.column_stack([len(problem.pairs) + np.arange(n_caps), np.full(n_caps, len(self.pairs))])
            self.edges = np.vstack([problem.edges, caps], dtype=np.int32)
            self.offsets, self.safety = with_caps(self.offsets, -1.0), with_caps(self.safety, 0.0)
            self.stiffness, self.ceiling = (
                with_caps(self.stiffness, self.cap_stiffness),
                with_caps(self.ceiling, np.inf),
            )
            self.multipliers = with_caps(self.multipliers, multipliers)
        # One entry more than there are pairs: the farther "pair" of a cap, whose distance is always 0.
        self.linear, self.square, self.pulls = np.zeros((3, len(self.pairs) + 1), dtype=self.real)
        ends = np.linspace(0, len(self.pairs), np.clip(len(self.pairs) // _PAIRS_IN_A_CHUNK, 1, _MOST_CHUNKS) + 1)
        self.chunks = [slice(int(first), int(last)) for first, last in pairwise(ends)]


class Logistic(Hinges):
    """The logistic loss is smooth, and so is its own penalty. The multipliers are just its slopes."""

    is_smooth = True

    def stiffen(self, factor: float) -> None:
        """Its stiffness is part of the loss."""

    def gap(self, price: float, least: float, tol: float) -> float:
        bound = self.problem.gain(self.force * self.multipliers / (1 - least))
        return relative_gap((self.paid() + price) * self.unit * self.force, bound)

    def _aim(self) -> None:
        self.state = (self.violations / self.offsets - 1).astype(self.real)
