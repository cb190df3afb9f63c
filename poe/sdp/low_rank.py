"""MK-POE with full matrices, and soft POE: L-BFGS on the factors L_p, whose rank grows as the dual asks."""

import itertools
import logging
import time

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
from poe.sdp.certificate import certify, describe_bound, without_idle_axes
from poe.sdp.lagrangian import Hinges, Logistic
from poe.sdp.new_axes import AxisSearch, Penalty
from poe.sdp.problem import (
    Identity,
    KernelProblem,
    Solution,
    product,
    spectrum_of,
    transposed_product,
)
from poe.support.advice import advice
from poe.support.checks import require_memory

log = logging.getLogger(__name__)
_FIRST_STEPS = {"hinge": 20, "logistic": 12}  # In the first round. Each later round takes one more.
_RANDOM_FROM, _RANDOM_AXES, _RANDOM_VARIANCE = (
    1000,
    16,
    0.1,
)  # Items; and the start that so many get, in margins.
_MOST_ROUGH_STEPS = (
    300  # A solve that takes longer may be missing an axis, so from then on the dual is formed.
)
# Shares of the tolerance. A hurried round ends at a step that gains less than the first, and a hurried solve at a
# round that gains less than the second.
_SLIGHT, _SETTLED = 0.01, 0.25
_ARRAYS = 32  # Of the size of the coordinates, that the descent and the search for new axes hold between them.


def solve(
    problem: KernelProblem,
    tol: float,
    max_iter: int,
    start: Solution | None = None,
    *,
    proved: bool = True,
) -> tuple[Solution, SolveReport]:
    """Alternate a few L-BFGS steps with an update of the multipliers, until the certificate's gap is within ``tol``.

    Without ``proved``, the solver's own estimate of the gap is enough, and the report has no bound.
    """
    began = time.perf_counter()
    with one_blas_thread():
        run = Run(problem, start, is_precise=tol < 1e-4)
        iterations, notes = 0, describe_bound(problem)
        aim = (
            tol / 2 if notes and proved else tol
        )  # Such a bound is a little looser than the estimate.
        # With a kernel's factor each step is a long product. A smooth loss shows when further steps would be wasted.
        is_hurried = (
            not proved
            and problem.loss == "logistic"
            and not isinstance(problem.factors[0], Identity)
        )
        has_settled = False
        if (
            start is None
            and isinstance(problem.factors[0], Identity)
            and problem.n_items >= _RANDOM_FROM
        ):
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
                if (
                    run.is_rough
                ):  # Its search for new axes has missed one, and might go on missing it.
                    run.is_rough = False
                    estimate, additions = run.review(tol)
            log.info(
                "Solving: gap about %.1e at rank %d, after %d iterations",
                estimate,
                run.rank,
                iterations,
            )
            before = run.objective() if is_hurried else np.inf
            run.extend(additions)
            least_gain = _SLIGHT * tol * before if is_hurried else -np.inf
            iterations += run.descend(min(steps, max_iter - iterations), least_gain)
            run.update_multipliers()
            has_settled = is_hurried and run.objective() > (1 - _SETTLED * tol) * before
    status = "optimal" if proof.gap <= tol else "stopped"
    seconds = time.perf_counter() - began
    return proof.solution, SolveReport(
        problem.device.describe("low-rank"), status, *proof[1:], iterations, seconds, notes
    )


def memory_for(n_items: int, rank: int, n_bytes: int = 4) -> float:
    """The bytes that a solve takes beside its constraints and factors, with so many for each number."""
    return float(_ARRAYS * n_items * rank * n_bytes)


class Run:
    """The solver's state, in the units of its ``rows``. It is in single precision unless it ``is_precise``."""

    def __init__(self, problem: KernelProblem, start: Solution | None, *, is_precise: bool) -> None:
        xp = namespace(problem.weights)
        self.problem, self.capped, self.is_precise = problem, problem.cap is not None, is_precise
        self.real = real = xp.float64 if is_precise else xp.float32
        self.rows = rows = (Hinges if problem.loss == "hinge" else Logistic)(problem, real, start)
        self.is_rough = (
            not self.capped and not is_precise
        )  # Whether new axes may be sought by Krylov's method.
        self.spectra = list(map(spectrum_of, problem.factors))
        self.factors = [
            factor if isinstance(factor, Identity) else cast(factor, real)
            for factor in problem.factors
        ]
        costs = [(problem.gamma - self.capped * spectrum) / rows.force for spectrum in self.spectra]
        self.costs = [like(cost[:, None], rows.ceiling) for cost in costs]
        self.penalty = None if problem.springs is None else Penalty(problem, rows.force, real)
        metrics = [
            np.sqrt(own / rows.force if self.capped else cost)
            for own, cost in zip(self.spectra, costs)
        ]
        self.searches = [
            AxisSearch(*own, seed, self.penalty)
            for seed, own in enumerate(zip(self.factors, self.spectra, costs, metrics))
        ]
        self.blocks = [zeros((factor.shape[1], 0), rows.ceiling) for factor in self.factors]
        if start is not None:
            self.blocks = [
                mapped(lambda some: cast(some / rows.unit**0.5, real), block)
                for block in start.blocks
            ]
        rows.measure(self._points(self.blocks))
        rows.update_multipliers()

    @property
    def rank(self) -> int:
        return sum(block.shape[1] for block in self.blocks)

    def solution(self) -> Solution:
        root = self.rows.unit**0.5
        return self.rows.solution(
            [mapped(lambda some: double(some) * root, block) for block in self.blocks]
        )

    def objective(self) -> float:
        """For the margin problem."""
        return (
            self.rows.paid() + self._price(self.blocks) + self.rows.stretching(self.rows.distances)
        )

    def start_at_random(self, steps: int) -> int:
        """At zero, the lowest eigenvectors of a large sparse dual each move one item, and so make poor first axes."""
        block = normal(np.random.default_rng(0), (self.problem.n_items, _RANDOM_AXES))
        self.blocks[0] = like(block, self.rows.ceiling) * (_RANDOM_VARIANCE / _RANDOM_AXES) ** 0.5
        self.rows.measure(self._points(self.blocks))
        steps = self.descend(steps)
        self.update_multipliers()
        return steps

    def update_multipliers(self) -> None:
        self.rows.update_multipliers()
        for number, block in enumerate(self.problem.centred(self.blocks)):
            # Principal axes, without those that have shrunk to nothing.
            weighted = block * np.sqrt(self.spectra[number])[:, None] if self.capped else block
            sizes, rotation = np.linalg.eigh(
                to_host(inner_products(weighted, weighted)).astype(float)
            )
            self.blocks[number] = slices.product(
                block, like(rotation[:, sizes > 1e-7 * sizes.max(initial=0)], block)
            )
        self.rows.measure(self._points(self.blocks))

    def review(self, tol: float) -> tuple[float, list[Array]]:
        """Estimate the gap, and find new axes along which the Lagrangian still falls."""
        pull = self.rows.pull_by(self.rows.multipliers)
        real = (
            np.float64 if self.capped or self.is_precise else np.float32
        )  # A cap's dual is too ill conditioned for less.
        given = pull, tol, self.is_rough, real
        found = self.problem.for_each_kernel(
            lambda p: self.searches[p].find(self.blocks[p], *given), on_dual=True
        )
        lowest, additions = zip(*found)
        price = self._price(self.blocks) + self.rows.stretching(self.rows.distances)
        return self.rows.gap(price, min(lowest), tol), list(additions)

    def descend(self, most: int, least_gain: float = -np.inf) -> int:
        """Take L-BFGS steps on the penalised objective until one gains less than ``least_gain``. Return how many."""
        if not self.rank:
            return 1
        xp, shapes = namespace(self.blocks[0]), [block.shape for block in self.blocks]
        ends = list(itertools.accumulate((height * width for height, width in shapes), initial=0))
        axes = itertools.accumulate((width for _, width in shapes), initial=0)
        spans = [slice(first, last) for first, last in itertools.pairwise(axes)]

        def unpack(flat: Array) -> list[Array]:
            return [
                flat[first:last].reshape(shape)
                for first, last, shape in zip(ends, ends[1:], shapes)
            ]

        def gradient() -> Array:
            """Half of it."""
            pulled, flat = self.rows.pull_by(self.rows.slopes())(X), xp.empty_like(point)
            parts = unpack(flat)

            def of_kernel(p: int) -> None:
                on_block = transposed_product(self.factors[p], pulled[:, spans[p]])
                by_slices(_add_price, parts[p], on_block, self.costs[p], self.blocks[p])

            self.problem.for_each_kernel(of_kernel)
            return flat

        def follow(moves: list[Array]) -> tuple[Array, Array]:
            """Each pair's squared distance along the line on which the blocks make these moves."""
            self.problem.for_each_kernel(
                lambda p: assign(V[:, spans[p]], product(self.factors[p], moves[p]))
            )
            linear, square = self.rows.constraints.pairs.along(X, V)
            return linear[0], square[0]

        point = xp.concatenate([block.reshape(-1) for block in self.blocks])
        self.blocks, X = unpack(point), self._points(self.blocks)
        V, memory, slope = zeros_like(X), Memory(self._inverse_curvature(X, spans), 5), gradient()
        for step in range(1, most + 1):
            direction = memory.direction(slope)
            moves = unpack(direction)
            t = self.rows.advance(
                *follow(moves), 2 * self._price(moves, self.blocks), self._price(moves)
            )
            if t == 0:
                return step
            add_multiple(point, t, direction)
            add_multiple(X.reshape(-1), t, V.reshape(-1))
            if -t * dot(slope, direction) < least_gain:
                return step
            previous, slope = slope, gradient()
            memory.add(t, direction, previous, slope)
        return most

    def _inverse_curvature(self, X: Array, spans: list[slice]) -> Array:
        """A diagonal guess: the cost, plus the kernel's eigenvalue times the penalties' stiffness along each axis."""
        rows, bends = self.rows, self.rows.bends()
        pull = rows.constraints.pairs.laplacian(bends)
        pulled, parts = pull(X), []
        typical = (4 * dot(rows.multipliers, rows.multipliers) / len(X)) ** 0.5 + 1e-6 * float(
            rows.stiffness.mean()
        )

        def of_items(X: Array, pulled: Array, of_squares: Array, rest: Array) -> Array:
            """Each item's own: twice the sum of stiffness (x_i - x_j)^2 over its pairs."""
            return 1 / ((4 * X * pulled - 2 * of_squares).clip(0) + rest)

        for factor, cost, spectrum, span in zip(self.factors, self.costs, self.spectra, spans):
            if isinstance(factor, Identity):
                loads, of_squares = (
                    rows.on_items(bends)[:, None],
                    pull(mapped(lambda some: some * some, X)),
                )
                rest = abs(cost) if self.penalty is None else self.penalty.diagonal[:, None]
                rest = rest + typical * loads / (float(loads.mean()) or 1.0)
                parts.append(
                    mapped(of_items, X[:, span], pulled[:, span], of_squares[:, span], rest, cost=4)
                )
            else:
                along = 4 * to_host(column_products(X[:, span], pulled[:, span])) / len(X) + typical
                parts.append(1 / (abs(cost) + like(np.outer(spectrum, along), cost)))
        return namespace(X).concatenate([part.reshape(-1) for part in parts])

    def extend(self, additions: list[Array]) -> None:
        """New axes change every distance linearly in t^2, so one line search sizes them."""
        n_new, n_items = sum(block.shape[1] for block in additions), self.problem.n_items
        if not n_new:
            return
        size = memory_for(n_items, self.rank + n_new, additions[0].dtype.itemsize)
        if size > 1e8 and self.problem.device.is_host:
            job = f"Raising the rank to {self.rank + n_new:,}, for {n_items:,} items,"
            require_memory(size, job, advice("Lower {beta}, which lowers the rank."))
        V = self._points(additions)
        variance = float(column_products(V, V).sum()) / len(V)
        square = self.rows.constraints.squares(V) / variance
        t = self.rows.advance(
            square, zeros(len(square), square), self._price(additions) / variance, 0.0
        )
        stretch = (max(t, 1e-4) / variance) ** 0.5
        self.blocks = [
            joined([block, stretch * more]) for block, more in zip(self.blocks, additions)
        ]
        self.rows.measure(self._points(self.blocks))

    def _price(self, blocks: list[Array], others: list[Array] | None = None) -> float:
        """The sum of cost L^2 over the blocks' entries, or of cost L M for two lists."""
        return sum(
            summed(_priced, *each, cost=2) for each in zip(blocks, others or blocks, self.costs)
        )

    def _points(self, blocks: list[Array]) -> Array:
        return side_by_side([product(factor, block) for factor, block in zip(self.factors, blocks)])


def _add_price(result: Array, pulled: Array, cost: Array, block: Array) -> None:
    result[:] = pulled + cost * block


def _priced(first: Array, second: Array, cost: Array) -> float:
    return float((cost * first).reshape(-1) @ second.reshape(-1))
