"""The constraints as the low-rank solver sees them: a penalty on each, which pulls on its pairs.

Distances are divided by ``unit`` and multipliers by ``force``, so that both are near 1. The
penalties' formulas are in penalties.py.
"""

from typing import Any, NamedTuple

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
from poe.sdp.problem import KernelProblem, KernelSolution

# In rebalancing, a kind of row has its part of the gap counted so many times over.
_FAVOUR_OF_HINGES = 3
_FAVOUR_OF_HINGES_UNDER_A_CAP = 10
_FAVOUR_OF_CAPS = 20
# One rebalancing multiplies a stiffness by a factor in this range.
_LEAST_FACTOR = 0.7
_MOST_FACTOR = 1.5
# It never takes the largest stiffness of a kind of row out of this range.
_LEAST_STIFFNESS = 1e-6
_MOST_STIFFNESS = 1e9


class GapEstimate(NamedTuple):
    """A quick version of the certificate, in the solver's units and with the sign of a cost.

    ``objective``, ``paid`` and ``violations`` are those of the map once it has been scaled as the
    certificate would scale it.
    """

    gap: float
    objective: float
    bound: float
    paid: float
    violations: Array


class HingeLagrangian:
    """The augmented Lagrangian of the hinge losses, and of a cap on every pair if there is one.

    Its rows are the hinges, followed by a cap for each of the ``capped_pairs``.

    Attributes
    ----------
    offsets : each row's e
    violations : each row's g = d(closer) - d(farther) + e, as it was last measured
    multipliers, stiffness, ceiling : each row's a, rho and beta w
    safety : how far past its margin each row aims
    state : a + rho (g + safety), which follows the map along a line
    distances : each pair's squared distance, as it was last measured
    """

    is_smooth = False

    def __init__(self, problem: KernelProblem, real: Any, start: KernelSolution | None) -> None:
        self.problem = problem
        self.real = real
        self.constraints = problem.constraints
        self.is_capped = problem.cap is not None
        self.n_hinges = len(problem.edges)
        self.hinges = slice(self.n_hinges)
        self.caps = slice(self.n_hinges, None)

        self.unit = problem.usual_distance
        self.force = problem.beta * float(problem.weights.mean())
        self.offsets = problem.margins / self.unit
        self.springs = None if problem.springs is None else cast(problem.springs / self.force, real)

        ceiling = problem.beta * problem.weights / self.force
        pressure = 1 / problem.n_items / self.force  # How hard the variance pushes each pair apart.
        if self.is_capped:
            stiffness = ceiling * min(3, 1e4 * pressure)
        elif self.is_smooth:
            stiffness = 1 / self.offsets
        else:
            stiffness = 1 * ceiling  # A copy, since it will change.
        self.stiffness = cast(stiffness, real)
        self.ceiling = cast(ceiling, real)
        self.cap_stiffness = 400 * pressure

        self.safety, self.multipliers = zeros((2, self.n_hinges), self.offsets)
        self.capped_pairs = np.empty((0, 2), dtype=np.int32)
        self.overshoot = 0.0
        if start is not None:
            self.multipliers = start.multipliers / self.force
            if self.is_capped:
                self._set_caps(start.capped_pairs, start.cap_multipliers / self.force)

    def solution(self, blocks: list[Array]) -> KernelSolution:
        multipliers = self.multipliers * self.force
        if not self.is_capped:
            return KernelSolution(blocks, multipliers)
        of_caps = multipliers[self.caps]
        is_pressed = of_caps > 0
        return KernelSolution(
            blocks,
            multipliers[self.hinges],
            capped_pairs=self.capped_pairs[is_pressed],
            cap_multipliers=of_caps[is_pressed],
        )

    def measure(self, X: Array) -> None:
        """Work out the distances afresh, so that rounding does not build up."""
        if self.is_capped:
            distances = all_distances(X)
            self.overshoot = recent_overshoot(distances, self.overshoot)
            pairs, multipliers = near_the_cap(
                distances, self.overshoot, self.capped_pairs, self.multipliers[self.caps]
            )
            self._set_caps(pairs, multipliers)
            first, second = self.constraints.ends.T
            self.distances = distances[first, second]
        else:
            self.distances = mapped(double, self.constraints.squares(X))
        self.violations = self.constraints.differences(self.distances)
        add_multiple(self.violations, 1.0, self.offsets)
        self._refresh_state()

    def paid(self) -> float:
        """What the constraints cost, as they were last measured."""
        separations = self.unit * (self.offsets - self.violations)
        return self.problem.paid(separations) / self.unit / self.force

    def slopes(self) -> Array:
        slopes, _ = penalties.slopes_and_bends(self.state, self.ceiling, self.is_smooth)
        return slopes

    def update_multipliers(self) -> None:
        self.multipliers = double(self.slopes())

    def stiffen(self, factor: float) -> None:
        self.cap_stiffness *= factor
        self.stiffness *= factor
        self._refresh_state()

    def pull_by(self, slopes: Array) -> Product:
        """The product with the Laplacian of these slopes, and of any springs."""
        pulls = self.constraints.pulls(cast(slopes, self.real))
        if self.springs is not None:
            add_multiple(pulls, 1.0, self.springs)
        return self.constraints.pairs.laplacian(pulls)

    def spring_energy(self, squares: Array) -> float:
        """What the springs cost at these squared distances."""
        return 0.0 if self.springs is None else float(dot(like(self.springs, squares), squares))

    def bends(self) -> Array:
        """For each pair, the sum of its penalties' second derivatives."""
        _, bends = penalties.slopes_and_bends(self.state, self.ceiling, self.is_smooth)
        return self.constraints.totals(self.stiffness * bends)

    def on_items(self, of_pairs: Array) -> Array:
        """The sum over each item's pairs."""
        sums = zeros(self.problem.n_items, of_pairs)
        self.constraints.pairs.add_to_ends(of_pairs, sums)
        return sums

    def advance(
        self, linear: Array, square: Array, linear_price: float, square_price: float
    ) -> float:
        """Move to the lowest point of a line, and return its t.

        The arguments are the coefficients of t and of t^2, in the pairs' squared distances and in
        the map's price.
        """
        g1 = self.constraints.differences(linear)
        g2 = self.constraints.differences(square)
        cost_linear = linear_price + self.spring_energy(linear)
        cost_square = square_price + self.spring_energy(square)
        return penalties.advance(
            self.state,
            self.stiffness,
            self.ceiling,
            self.is_smooth,
            g1,
            g2,
            cost_linear,
            cost_square,
        )

    def gap(self, price: float, lowest_eigenvalue: float) -> GapEstimate:
        """From the map's price, and the dual's lowest eigenvalue if that is negative, or else 0."""
        separations = self.offsets - self.violations
        ceiling = double(self.ceiling[self.hinges])
        gain = self._gain()
        if self.is_capped:
            scale = 1 / max(1.0, self.distances.max())
            bound = gain + lowest_eigenvalue * (self.problem.n_items - 1) / 2 / self.force
        else:
            scale = best_stretch(price, separations, self.offsets, ceiling)
            bound = gain / (1 - lowest_eigenvalue)
        violations = self.offsets - scale * separations
        paid = float(ceiling @ violations[self.hinges].clip(0))
        objective = paid + scale * price
        gap = relative_gap(objective, bound, self.problem.negligible / self.unit / self.force)
        return GapEstimate(gap, objective, bound, paid, violations)

    def rebalance(self, estimate: GapEstimate, tol: float) -> None:
        """Stiffen each kind of row while its part of the gap is the larger, and else soften it.

        The gap has two parts. The rows' part is what they cost beyond what their multipliers
        account for. The dual's part is what the bound loses to a negative eigenvalue. Stiffer
        penalties close the first, but make the descent slower, which widens the second. So each
        stiffness is multiplied by (favour * rows' part / dual's part)^(1/4), within limits.
        """
        if not self.distances.any():
            return
        if self.is_capped:
            # What the hinges lose when the map is shrunk to fit the cap is the cap's doing.
            unshrunk = double(self.ceiling[self.hinges]) @ self.violations[self.hinges].clip(0)
            of_caps = max(estimate.paid - unshrunk, 0.0)
            of_hinges = estimate.paid - of_caps
            self._rebalance_rows(self.hinges, of_hinges, _FAVOUR_OF_HINGES_UNDER_A_CAP, estimate)
            self._rebalance_rows(self.caps, of_caps, _FAVOUR_OF_CAPS, estimate)
            self.cap_stiffness = float(self.stiffness[-1])  # For the pairs that are held next.
            self._aim_past_the_margins(tol)
        else:
            self._rebalance_rows(self.hinges, estimate.paid, _FAVOUR_OF_HINGES, estimate)
        self._refresh_state()

    def _rebalance_rows(self, rows: slice, cost: float, favour: int, estimate: GapEstimate) -> None:
        gain = self._gain()
        rows_part = max(cost - float(self.multipliers[rows] @ estimate.violations[rows]), 0.0)
        if self.is_capped:
            # A huge part says only that the descent is behind, and stiffening would not help.
            rows_part = min(rows_part, 0.02 * (self.problem.n_items / self.force + abs(gain)))
        duals_part = max(gain - estimate.bound, 1e-12 * abs(estimate.objective), 1e-300)
        wanted = (favour * rows_part / duals_part) ** 0.25
        factor = float(np.clip(wanted, _LEAST_FACTOR, _MOST_FACTOR))
        if _LEAST_STIFFNESS < factor * float(self.stiffness[rows].max()) < _MOST_STIFFNESS:
            self.stiffness[rows] *= factor

    def _aim_past_the_margins(self, tol: float) -> None:
        """By as much as ``tol`` can afford, because a map under a cap cannot be stretched."""
        margins = self.offsets[self.hinges]
        worth_of_margins = self.multipliers[self.hinges] @ margins
        share = min(tol / 4 * abs(self._gain()) / (worth_of_margins + 1e-300), 0.5)
        self.safety[self.hinges] = margins * share

    def _gain(self) -> float:
        """a'e, less the caps' multipliers."""
        return float(self.multipliers @ self.offsets)

    def _refresh_state(self) -> None:
        def state(multipliers: Array, stiffness: Array, violations: Array, safety: Array) -> Array:
            return cast(multipliers + stiffness * (violations + safety), self.real)

        self.state = mapped(
            state, self.multipliers, self.stiffness, self.violations, self.safety, cost=4
        )

    def _set_caps(self, capped_pairs: np.ndarray, multipliers: np.ndarray) -> None:
        """Replace the rows after the hinges by a cap on each of these pairs."""
        problem = self.problem
        n_caps = len(capped_pairs)

        # The last pair is the farther one of every cap. Both its ends are one item, so its distance
        # is always 0.
        ends = np.vstack([problem.pairs, capped_pairs, [(0, 0)]], dtype=np.int32)
        closer = len(problem.pairs) + np.arange(n_caps)
        farther = np.full(n_caps, len(ends) - 1)
        edges = np.vstack([problem.edges, np.column_stack([closer, farther])], dtype=np.int32)
        self.constraints = Constraints(ends, edges, problem.n_items)
        self.capped_pairs = capped_pairs

        def with_caps(values: np.ndarray, of_caps: np.ndarray | float) -> np.ndarray:
            parts = [values[self.hinges], np.broadcast_to(of_caps, n_caps)]
            return np.concatenate(parts, dtype=values.dtype)

        self.multipliers = with_caps(self.multipliers, multipliers)
        self.offsets = with_caps(self.offsets, -1.0)
        self.safety = with_caps(self.safety, 0.0)
        self.stiffness = with_caps(self.stiffness, self.cap_stiffness)
        self.ceiling = with_caps(self.ceiling, np.inf)


class LogisticLagrangian(HingeLagrangian):
    """The logistic loss is smooth, and so is its own penalty. The multipliers are its slopes."""

    is_smooth = True

    def stiffen(self, factor: float) -> None:
        """Its stiffness is part of the loss, and so never changes."""

    def rebalance(self, estimate: GapEstimate, tol: float) -> None:
        """Its stiffness is part of the loss, and so never changes."""

    def gap(self, price: float, lowest_eigenvalue: float) -> GapEstimate:
        bound = self.problem.gain(self.force * self.multipliers / (1 - lowest_eigenvalue))
        paid = self.paid()
        objective = paid + price
        gap = relative_gap(objective * self.unit * self.force, bound)
        return GapEstimate(gap, objective, bound / self.unit / self.force, paid, self.violations)

    def _refresh_state(self) -> None:
        def state(violations: Array, margins: Array) -> Array:
            return cast(violations / margins - 1, self.real)

        self.state = mapped(state, self.violations, self.offsets, cost=4)
