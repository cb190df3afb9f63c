"""The constraints, as the low-rank solver sees them: a penalty on each, which pulls on its two pairs.

Distances are divided by ``unit`` and multipliers by ``force``, so that both are near 1.
"""

from typing import Any

import numpy as np

from poe.compute.arrays import Array, cast, double, like, zeros
from poe.compute.pairs import Product
from poe.compute.slices import mapped
from poe.compute.solve_report import relative_gap
from poe.compute.vectors import add_multiple, dot
from poe.sdp import penalties
from poe.sdp.caps import all_distances, near_the_cap, recent_overshoot
from poe.sdp.certificate import best_stretch
from poe.sdp.constraints import Constraints
from poe.sdp.problem import KernelProblem, Solution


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
        self.offsets, ceiling = (
            problem.margins / self.unit,
            problem.beta * problem.weights / self.force,
        )
        stiffness = (
            1 / self.offsets if self.is_smooth else 1 * ceiling
        )  # A copy, since it will change.
        pressure = 1 / problem.n_items / self.force  # How hard the variance pushes each pair apart.
        if self.capped:
            stiffness = ceiling * min(3, 1e4 * pressure)
        self.stiffness, self.ceiling = cast(stiffness, real), cast(ceiling, real)
        self.cap_stiffness, self.constraints = 400 * pressure, problem.constraints
        self.springs = None if problem.springs is None else cast(problem.springs / self.force, real)
        self.safety, self.multipliers = zeros((2, self.n_hinges), self.offsets)
        self.capped_pairs = np.empty((0, 2), dtype=np.int32)
        if start is not None:
            self.multipliers = start.multipliers / self.force
        if start is not None and self.capped:
            self._set_caps(start.capped_pairs, start.cap_multipliers / self.force)

    def solution(self, blocks: list[Array]) -> Solution:
        multipliers = self.multipliers * self.force
        if not self.capped:
            return Solution(blocks, multipliers)
        hinges, caps = np.split(multipliers, [self.n_hinges])
        return Solution(blocks, hinges, self.capped_pairs[caps > 0], caps[caps > 0])

    def measure(self, X: Array) -> None:
        """Work out the distances afresh, so that rounding does not build up."""
        if self.capped:
            every = all_distances(X)
            self.overshoot = recent_overshoot(every, self.overshoot)
            self._set_caps(
                *near_the_cap(
                    every, self.overshoot, self.capped_pairs, self.multipliers[self.n_hinges :]
                )
            )
            self.distances = every[*self.constraints.ends.T]
        else:
            self.distances = mapped(double, self.constraints.squares(X))
        self.violations = self.constraints.differences(self.distances)
        add_multiple(self.violations, 1.0, self.offsets)
        self._aim()

    def paid(self) -> float:
        """What the constraints cost, as they were last measured."""
        return (
            self.problem.paid(self.unit * (self.offsets - self.violations)) / self.unit / self.force
        )

    def slopes(self) -> Array:
        return penalties.slopes_and_bends(self.state, self.ceiling, self.is_smooth)[0]

    def update_multipliers(self) -> None:
        self.multipliers = double(self.slopes())

    def stiffen(self, factor: float) -> None:
        self.cap_stiffness *= factor
        self.stiffness *= factor
        self._aim()

    def pull_by(self, slopes: Array) -> Product:
        """The product with the Laplacian of these slopes, and of any springs."""
        pulls = self.constraints.pulls(cast(slopes, self.real))
        if self.springs is not None:
            add_multiple(pulls, 1.0, self.springs)
        return self.constraints.pairs.laplacian(pulls)

    def stretching(self, squares: Array) -> float:
        """What the springs cost at these squared distances."""
        return 0.0 if self.springs is None else float(dot(like(self.springs, squares), squares))

    def bends(self) -> Array:
        """For each pair, the sum of its penalties' second derivatives."""
        bends = penalties.slopes_and_bends(self.state, self.ceiling, self.is_smooth)[1]
        return self.constraints.totals(self.stiffness * bends)

    def on_items(self, of_pairs: Array) -> Array:
        """The sum over each item's pairs."""
        sums = zeros(self.problem.n_items, of_pairs)
        self.constraints.pairs.add_to_ends(of_pairs, sums)
        return sums

    def advance(
        self, linear: Array, square: Array, linear_price: float, square_price: float
    ) -> float:
        """To the lowest point of a line, along which the distances and the map's price have these coefficients."""
        changes = self.constraints.differences(linear), self.constraints.differences(square)
        prices = linear_price + self.stretching(linear), square_price + self.stretching(square)
        return penalties.advance(
            self.state, self.stiffness, self.ceiling, self.is_smooth, *changes, *prices
        )

    def gap(self, price: float, least: float, tol: float) -> float:
        """Estimate the gap, from the price of the map and the dual's least eigenvalue. Also rebalance the penalties.

        Stiffer penalties close the gap that the constraints leave, but make the descent slower, which widens the
        dual's. So each kind of row is stiffened while its part is the larger, and softened otherwise.
        """
        hinges, caps = slice(self.n_hinges), slice(self.n_hinges, None)
        separations, ceiling = self.offsets - self.violations, double(self.ceiling[hinges])
        if self.capped:
            scale = 1 / max(1.0, self.distances.max())
        else:
            scale = best_stretch(price, separations, self.offsets, ceiling)
        violations = self.offsets - scale * separations
        paid = float(ceiling @ violations[hinges].clip(0))
        value = paid + scale * price
        gain = float(self.multipliers @ self.offsets)
        bound = (
            gain + least * (self.problem.n_items - 1) / 2 / self.force
            if self.capped
            else gain / (1 - least)
        )
        if self.distances.any():
            # What the hinges lose when the map is shrunk to fit the cap is the cap's doing.
            shrinking = (
                max(paid - ceiling @ self.violations[hinges].clip(0), 0.0) if self.capped else 0.0
            )
            kinds = (
                [(hinges, paid - shrinking, 10), (caps, shrinking, 20)]
                if self.capped
                else [(hinges, paid, 3)]
            )
            for rows, cost, favour in kinds:
                error = max(cost - float(self.multipliers[rows] @ violations[rows]), 0.0)
                if self.capped:  # A huge error says only that the descent is behind, and stiffening would not help.
                    error = min(error, 0.02 * (self.problem.n_items / self.force + abs(gain)))
                factor = float(
                    np.clip(
                        (favour * error / max(gain - bound, 1e-12 * abs(value), 1e-300)) ** 0.25,
                        0.7,
                        1.5,
                    )
                )
                if 1e-6 < factor * float(self.stiffness[rows].max()) < 1e9:
                    self.stiffness[rows] *= factor
            if self.capped:  # Under a cap nothing can be stretched, so aim past the margins by what tol can afford.
                spent = self.multipliers[hinges] @ self.offsets[hinges]
                self.safety[hinges] = self.offsets[hinges] * min(
                    tol / 4 * abs(gain) / (spent + 1e-300), 0.5
                )
                self.cap_stiffness = float(self.stiffness[-1])  # For the pairs that are held next.
            self._aim()
        return relative_gap(value, bound, self.problem.negligible / self.unit / self.force)

    def _aim(self) -> None:
        def state(multipliers: Array, stiffness: Array, violations: Array, safety: Array) -> Array:
            return cast(multipliers + stiffness * (violations + safety), self.real)

        self.state = mapped(
            state, self.multipliers, self.stiffness, self.violations, self.safety, cost=4
        )

    def _set_caps(self, capped_pairs: np.ndarray, multipliers: np.ndarray) -> None:
        """The rows are the hinges, and then a cap on each of these pairs."""
        problem, n_caps = self.problem, len(capped_pairs)

        def with_caps(values: np.ndarray, of_caps: Any) -> np.ndarray:
            return np.concatenate(
                [values[: self.n_hinges], np.broadcast_to(of_caps, n_caps)], dtype=values.dtype
            )

        # The last pair is the farther one of every cap. Both its ends are one item, so its distance is always 0.
        ends = np.vstack([problem.pairs, capped_pairs, [(0, 0)]], dtype=np.int32)
        caps = np.column_stack(
            [len(problem.pairs) + np.arange(n_caps), np.full(n_caps, len(ends) - 1)]
        )
        self.constraints = Constraints(
            ends, np.vstack([problem.edges, caps], dtype=np.int32), problem.n_items
        )
        self.capped_pairs, self.multipliers = capped_pairs, with_caps(self.multipliers, multipliers)
        self.offsets, self.safety = with_caps(self.offsets, -1.0), with_caps(self.safety, 0.0)
        self.stiffness, self.ceiling = (
            with_caps(self.stiffness, self.cap_stiffness),
            with_caps(self.ceiling, np.inf),
        )


class Logistic(Hinges):
    """The logistic loss is smooth, and so is its own penalty. The multipliers are just its slopes."""

    is_smooth = True

    def stiffen(self, factor: float) -> None:
        """Its stiffness is part of the loss."""

    def gap(self, price: float, least: float, tol: float) -> float:
        bound = self.problem.gain(self.force * self.multipliers / (1 - least))
        return relative_gap((self.paid() + price) * self.unit * self.force, bound)

    def _aim(self) -> None:
        self.state = mapped(
            lambda g, e: cast(g / e - 1, self.real), self.violations, self.offsets, cost=4
        )
