"""MK-POE with full matrices, and soft POE: L-BFGS on the L_p, whose rank grows as the dual asks.

A round of :func:`solve` has four parts:

1. Review: estimate the gap, and find the directions in which a dual matrix is negative.
2. Add those directions as new axes.
3. Take a few L-BFGS steps on the Lagrangian.
4. Update the multipliers.

When the estimate is small enough, certificate.py has the last word.
"""

import itertools
import logging
import time
from typing import NamedTuple

import numpy as np

from poe.compute import slices
from poe.compute.arrays import Array, cast, double, like, namespace, to_host, zeros
from poe.compute.packing import side_by_side, zeros_like
from poe.compute.quasi_newton import Memory
from poe.compute.slices import (
    assign,
    by_slices,
    column_products,
    inner_products,
    joined,
    mapped,
    normal,
    summed,
)
from poe.compute.solve_report import SolveReport
from poe.compute.vectors import add_multiple, dot
from poe.compute.workers import one_blas_thread
from poe.sdp.certificate import Certificate, bound_is_random, certify, describe_bound
from poe.sdp.idle_axes import without_idle_axes
from poe.sdp.lagrangian import HingeLagrangian, LogisticLagrangian
from poe.sdp.new_axes import AxisSearch, NewAxes, SpringPenalty
from poe.sdp.problem import (
    Identity,
    KernelProblem,
    KernelSolution,
    product,
    spectrum_of,
    transposed_product,
)
from poe.support.advice import advice
from poe.support.checks import require_memory

log = logging.getLogger(__name__)

# The L-BFGS steps of the first round, by loss. Each later round takes one more.
_FIRST_STEPS = {"hinge": 20, "logistic": 12}
_REMEMBERED_STEPS = 5
# A smaller tolerance than this needs double precision.
_SINGLE_PRECISION_TOL = 1e-4
# From so many items, soft POE starts from a random map. Its variance is in margins.
_RANDOM_FROM = 1000
_RANDOM_AXES = 16
_RANDOM_VARIANCE = 0.1
# A solve that takes longer may be missing an axis, so from then on the dual is formed.
_MOST_ROUGH_STEPS = 300
# A hurried round ends at a step that gains less than this share of the tolerance.
_SLIGHT_STEP = 0.01
# A hurried solve ends at a round that gains less than this share of the tolerance.
_SLIGHT_ROUND = 0.25
# The descent and the search for new axes hold so many arrays of the size of the coordinates.
_ARRAYS = 32


def solve(
    problem: KernelProblem,
    tol: float,
    max_iter: int,
    start: KernelSolution | None = None,
    *,
    proved: bool = True,
) -> tuple[KernelSolution, SolveReport]:
    """Solve until the certificate's gap is within ``tol``.

    Without ``proved``, the solver's own estimate of the gap is enough, and the report has no bound.
    """
    began = time.perf_counter()
    with one_blas_thread():
        proof, iterations = _run_rounds(problem, tol, max_iter, start, proved)
    report = SolveReport(
        solver=problem.device.describe("low-rank"),
        status="optimal" if proof.gap <= tol else "stopped",
        objective=proof.objective,
        bound=proof.bound,
        gap=proof.gap,
        iterations=iterations,
        seconds=time.perf_counter() - began,
        notes=describe_bound(problem),
    )
    return proof.solution, report


def _run_rounds(
    problem: KernelProblem, tol: float, max_iter: int, start: KernelSolution | None, proved: bool
) -> tuple[Certificate, int]:
    """Return the last certificate, and the number of L-BFGS steps."""
    solver = LowRankSolver(problem, start, is_precise=tol < _SINGLE_PRECISION_TOL)
    has_features = not isinstance(problem.factors[0], Identity)
    # A bound from a random start is a little looser than the estimate.
    aim = tol / 2 if proved and bound_is_random(problem) else tol
    # With a kernel's factor each step is a long product, and a smooth loss shows when further steps
    # would be wasted.
    is_hurried = not proved and has_features and problem.loss == "logistic"

    steps_in_round = _FIRST_STEPS[problem.loss]
    iterations = 0
    if start is None and not has_features and problem.n_items >= _RANDOM_FROM:
        iterations += solver.start_at_random(min(steps_in_round, max_iter))

    has_settled = False
    while True:
        if iterations >= _MOST_ROUGH_STEPS:
            solver.is_rough = False
        is_out_of_steps = iterations >= max_iter
        if has_settled or (is_out_of_steps and not proved):
            review = AxesReview(gap=0.0, new_axes=[])
        else:
            review = solver.review(tol)

        if review.gap <= aim or is_out_of_steps:
            solution = without_idle_axes(problem, solver.solution())
            proof = certify(problem, solution, with_bound=proved, aim=tol)
            if not proved or proof.gap <= tol or is_out_of_steps:
                return proof, iterations
            if solver.is_rough:
                # Its search for new axes has missed one, and might go on missing it.
                solver.is_rough = False
                review = solver.review(tol)
        message = "Solving: gap about %.1e at rank %d, after %d iterations"
        log.info(message, review.gap, solver.rank, iterations)

        most_steps = min(steps_in_round, max_iter - iterations)
        if is_hurried:
            before = solver.objective()
            iterations += solver.run_round(review.new_axes, most_steps, _SLIGHT_STEP * tol * before)
            has_settled = solver.objective() > (1 - _SLIGHT_ROUND * tol) * before
        else:
            iterations += solver.run_round(review.new_axes, most_steps)
        steps_in_round += 1


def memory_for(n_items: int, rank: int, n_bytes: int = 4) -> float:
    """The bytes of a solve beside its constraints and factors, with so many for each number."""
    return float(_ARRAYS * n_items * rank * n_bytes)


class AxesReview(NamedTuple):
    """The estimated gap, and for each kernel the new columns that its block should have."""

    gap: float
    new_axes: list[Array]


class _BlockLayout:
    """Where each block lies in the one vector that L-BFGS moves, and its axes in the map."""

    def __init__(self, blocks: list[Array]) -> None:
        self.shapes = [block.shape for block in blocks]
        self.entries = _end_to_end([height * width for height, width in self.shapes])
        self.axes = _end_to_end([width for _, width in self.shapes])

    def blocks_of(self, vector: Array) -> list[Array]:
        """The blocks share the vector's memory, so they move when it does."""
        return [vector[entries].reshape(shape) for entries, shape in zip(self.entries, self.shapes)]


class LowRankSolver:
    """The blocks L_p and their Lagrangian, in the Lagrangian's units.

    In those units the solver lowers the sum of cost * L^2 over the blocks' entries, which is the
    map's *price*, plus the springs' energy and the penalties on the constraints. It works in single
    precision unless it ``is_precise``.

    Attributes
    ----------
    costs : for each kernel, a column with the cost of each row of its block
        That is gamma, less the kernel's eigenvalue for the variance objective.
    is_rough : whether new axes may be sought by Krylov's method, without forming the dual
    """

    def __init__(
        self, problem: KernelProblem, start: KernelSolution | None, *, is_precise: bool
    ) -> None:
        self.problem = problem
        self.is_capped = problem.cap is not None
        self.is_precise = is_precise
        self.is_rough = not self.is_capped and not is_precise

        xp = namespace(problem.weights)
        real = xp.float64 if is_precise else xp.float32
        kind = HingeLagrangian if problem.loss == "hinge" else LogisticLagrangian
        self.lagrangian = kind(problem, real, start)
        force = self.lagrangian.force
        self.springs = None
        if problem.springs is not None:
            self.springs = SpringPenalty(problem, problem.springs, force, real)

        self.spectra = [spectrum_of(factor) for factor in problem.factors]
        self.factors: list[Array] = [
            factor if isinstance(factor, Identity) else cast(factor, real)
            for factor in problem.factors
        ]
        self.costs: list[Array] = []
        self.searches: list[AxisSearch] = []
        for number, (factor, spectrum) in enumerate(zip(self.factors, self.spectra)):
            reward = spectrum if self.is_capped else np.zeros_like(spectrum)
            cost = (problem.gamma - reward) / force
            metric = np.sqrt(spectrum / force if self.is_capped else cost)
            self.costs.append(like(cost[:, None], self.lagrangian.ceiling))
            self.searches.append(AxisSearch(factor, spectrum, cost, metric, number, self.springs))

        if start is None:
            heights = [factor.shape[1] for factor in self.factors]
            self.blocks = [zeros((height, 0), self.lagrangian.ceiling) for height in heights]
        else:
            length = self.lagrangian.unit**0.5
            self.blocks = [
                mapped(lambda rows: cast(rows / length, real), block) for block in start.blocks
            ]
        self._measure()
        self.lagrangian.update_multipliers()

    @property
    def rank(self) -> int:
        return sum(block.shape[1] for block in self.blocks)

    def solution(self) -> KernelSolution:
        """In the problem's units, and in double precision."""
        length = self.lagrangian.unit**0.5
        blocks = [mapped(lambda rows: double(rows) * length, block) for block in self.blocks]
        return self.lagrangian.solution(blocks)

    def objective(self) -> float:
        """For the margin problem."""
        return self.lagrangian.paid() + self._price(self.blocks) + self._spring_energy()

    def start_at_random(self, most_steps: int) -> int:
        """Take a first round from a random map, and return the number of steps.

        At zero, the lowest eigenvectors of a large sparse dual each move one item, and so make poor
        first axes.
        """
        block = normal(np.random.default_rng(0), (self.problem.n_items, _RANDOM_AXES))
        spread = (_RANDOM_VARIANCE / _RANDOM_AXES) ** 0.5
        self.blocks[0] = like(block, self.lagrangian.ceiling) * spread
        self._measure()
        return self.run_round([], most_steps)

    def review(self, tol: float) -> AxesReview:
        """Find new axes, estimate the gap, and rebalance the penalties by that estimate."""
        by_kernel = self._find_new_axes(tol)
        lowest = min(new.lowest_eigenvalue for new in by_kernel)
        estimate = self.lagrangian.gap(self._price(self.blocks) + self._spring_energy(), lowest)
        self.lagrangian.rebalance(estimate, tol)
        return AxesReview(estimate.gap, [new.axes for new in by_kernel])

    def run_round(self, new_axes: list[Array], most_steps: int, least_gain: float = -np.inf) -> int:
        """Add the axes, descend, and update the multipliers. Return the number of steps."""
        self._add_axes(new_axes)
        n_steps = self._descend(most_steps, least_gain)
        self.lagrangian.update_multipliers()
        self._turn_to_principal_axes()
        return n_steps

    def _find_new_axes(self, tol: float) -> list[NewAxes]:
        """For each kernel, the directions along which the Lagrangian still falls."""
        pull = self.lagrangian.pull_by(self.lagrangian.multipliers)
        # A cap's dual is too ill conditioned for single precision.
        real = np.float64 if self.is_capped or self.is_precise else np.float32

        def of_kernel(number: int) -> NewAxes:
            return self.searches[number].find(self.blocks[number], pull, tol, self.is_rough, real)

        return self.problem.for_each_kernel(of_kernel, on_dual=True)

    def _add_axes(self, new_axes: list[Array]) -> None:
        """New axes change every distance linearly in their squared length, so a line sizes them."""
        n_new = sum(axes.shape[1] for axes in new_axes)
        if not n_new:
            return
        self._require_room(self.rank + n_new, new_axes[0].dtype.itemsize)
        V = self._points(new_axes)
        variance = float(column_products(V, V).sum()) / len(V)
        growth = self.lagrangian.constraints.squares(V) / variance
        t = self.lagrangian.advance(
            linear=growth,
            square=zeros(len(growth), growth),
            linear_price=self._price(new_axes) / variance,
            square_price=0.0,
        )
        stretch = (max(t, 1e-4) / variance) ** 0.5
        self.blocks = [
            joined([block, stretch * axes]) for block, axes in zip(self.blocks, new_axes)
        ]
        self._measure()

    def _require_room(self, rank: int, n_bytes: int) -> None:
        n_items = self.problem.n_items
        size = memory_for(n_items, rank, n_bytes)
        if size > 1e8 and self.problem.device.is_host:
            job = f"Raising the rank to {rank:,}, for {n_items:,} items,"
            require_memory(size, job, advice("Lower {beta}, which lowers the rank."))

    def _descend(self, most_steps: int, least_gain: float) -> int:
        """Take L-BFGS steps until one gains less than ``least_gain``. Return how many.

        X is the items' coordinates, and V is their velocity along the present line. X moves in step
        with the blocks, which saves a product with the factors.
        """
        if not self.rank:
            return 1
        layout = _BlockLayout(self.blocks)
        position = _flattened(self.blocks)
        self.blocks = layout.blocks_of(position)
        X = self._points(self.blocks)
        V = zeros_like(X)
        memory = Memory(self._inverse_curvature(X, layout), _REMEMBERED_STEPS)
        gradient = self._half_gradient(position, X, layout)

        for step in range(1, most_steps + 1):
            direction = memory.direction(gradient)
            moves = layout.blocks_of(direction)
            self._fill_velocity(V, moves, layout)
            t = self._line_search(X, V, moves)
            if t == 0:
                return step
            add_multiple(position, t, direction)
            add_multiple(X.reshape(-1), t, V.reshape(-1))
            gain = -t * dot(gradient, direction)
            if gain < least_gain:
                return step
            previous = gradient
            gradient = self._half_gradient(position, X, layout)
            memory.add(t, direction, previous, gradient)
        return most_steps

    def _half_gradient(self, position: Array, X: Array, layout: _BlockLayout) -> Array:
        """F' Lap X + cost L for each block, where Lap has the penalties' slopes for its weights."""
        pulled = self.lagrangian.pull_by(self.lagrangian.slopes())(X)
        gradient = namespace(position).empty_like(position)
        parts = layout.blocks_of(gradient)

        def of_kernel(number: int) -> None:
            on_block = transposed_product(self.factors[number], pulled[:, layout.axes[number]])
            by_slices(_add_price, parts[number], on_block, self.costs[number], self.blocks[number])

        self.problem.for_each_kernel(of_kernel)
        return gradient

    def _fill_velocity(self, V: Array, moves: list[Array], layout: _BlockLayout) -> None:
        """Write into V how the items move when the blocks make these moves."""

        def of_kernel(number: int) -> None:
            assign(V[:, layout.axes[number]], product(self.factors[number], moves[number]))

        self.problem.for_each_kernel(of_kernel)

    def _line_search(self, X: Array, V: Array, moves: list[Array]) -> float:
        """Move the penalties to the lowest point of X + t V, and return its t."""
        linear, square = self.lagrangian.constraints.pairs.along(X, V)
        return self.lagrangian.advance(
            linear=linear[0],
            square=square[0],
            linear_price=2 * self._price(moves, self.blocks),
            square_price=self._price(moves),
        )

    def _inverse_curvature(self, X: Array, layout: _BlockLayout) -> Array:
        """A diagonal guess at the inverse Hessian, from which L-BFGS starts.

        An entry's curvature is its cost, plus the kernel's eigenvalue times the penalties'
        stiffness along its axis.
        """
        lagrangian = self.lagrangian
        bends = lagrangian.bends()
        pull = lagrangian.constraints.pairs.laplacian(bends)
        pulled = pull(X)
        # The multipliers curve the objective even where no penalty bends.
        usual_pull = (4 * dot(lagrangian.multipliers, lagrangian.multipliers) / len(X)) ** 0.5
        floor = usual_pull + 1e-6 * float(lagrangian.stiffness.mean())

        def for_items(cost: Array, axes: slice) -> Array:
            loads = lagrangian.on_items(bends)[:, None]
            pulled_squares = pull(mapped(lambda rows: rows * rows, X))
            rest = abs(cost) if self.springs is None else self.springs.diagonal[:, None]
            rest = rest + floor * loads / (float(loads.mean()) or 1.0)
            return mapped(
                _item_inverse, X[:, axes], pulled[:, axes], pulled_squares[:, axes], rest, cost=4
            )

        def for_factor(cost: Array, axes: slice, spectrum: np.ndarray) -> Array:
            along = 4 * to_host(column_products(X[:, axes], pulled[:, axes])) / len(X) + floor
            return 1 / (abs(cost) + like(np.outer(spectrum, along), cost))

        parts = []
        for factor, cost, spectrum, axes in zip(
            self.factors, self.costs, self.spectra, layout.axes
        ):
            if isinstance(factor, Identity):
                parts.append(for_items(cost, axes))
            else:
                parts.append(for_factor(cost, axes, spectrum))
        return _flattened(parts)

    def _turn_to_principal_axes(self) -> None:
        """Also drop the axes that have shrunk to nothing."""
        for number, block in enumerate(self.problem.centred(self.blocks)):
            weighted = block * np.sqrt(self.spectra[number])[:, None] if self.is_capped else block
            gram = to_host(inner_products(weighted, weighted)).astype(float)
            sizes, rotation = np.linalg.eigh(gram)
            is_kept = sizes > 1e-7 * sizes.max(initial=0)
            self.blocks[number] = slices.product(block, like(rotation[:, is_kept], block))
        self._measure()

    def _measure(self) -> None:
        self.lagrangian.measure(self._points(self.blocks))

    def _spring_energy(self) -> float:
        return self.lagrangian.spring_energy(self.lagrangian.distances)

    def _price(self, blocks: list[Array], others: list[Array] | None = None) -> float:
        """The sum of cost L^2 over the blocks' entries, or of cost L M for two lists."""
        return sum(
            summed(_priced, block, other, cost, cost=2)
            for block, other, cost in zip(blocks, others or blocks, self.costs)
        )

    def _points(self, blocks: list[Array]) -> Array:
        return side_by_side([product(factor, block) for factor, block in zip(self.factors, blocks)])


def _end_to_end(lengths: list[int]) -> list[slice]:
    ends = itertools.accumulate(lengths, initial=0)
    return [slice(start, stop) for start, stop in itertools.pairwise(ends)]


def _flattened(blocks: list[Array]) -> Array:
    return namespace(blocks[0]).concatenate([block.reshape(-1) for block in blocks])


def _item_inverse(X: Array, pulled: Array, pulled_squares: Array, rest: Array) -> Array:
    """An item's own curvature is twice the sum of stiffness (x_i - x_j)^2 over its pairs."""
    return 1 / ((4 * X * pulled - 2 * pulled_squares).clip(0) + rest)


def _add_price(result: Array, pulled: Array, cost: Array, block: Array) -> None:
    result[:] = pulled + cost * block


def _priced(first: Array, second: Array, cost: Array) -> float:
    return float((cost * first).reshape(-1) @ second.reshape(-1))
