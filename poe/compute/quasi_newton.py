"""L-BFGS search directions, for solvers that run their own line search."""

import numpy as np

from poe.compute.arrays import Array, namespace
from poe.compute.vectors import (
    add_multiple,
    compiled_when_small,
    dot,
    set_multiple,
    set_product,
    set_sum,
)


class Memory:
    """The last few steps and changes of gradient, over a diagonal guess at the inverse Hessian."""

    def __init__(self, guess: Array, size: int = 6) -> None:
        xp = namespace(guess)
        n_slots = size + 1  # The next step is written to the spare one, and kept if it is curved.
        self.guess = guess
        self.count = 0
        self.scale = 1.0
        vectors = xp.empty((2 * n_slots + 1, len(guess)), dtype=guess.dtype, device=guess.device)
        self.steps = vectors[:n_slots]
        self.changes = vectors[n_slots:-1]
        self.scratch = vectors[-1]
        self.inverse_curvatures = np.empty(n_slots)
        # Where the function is flat to rounding, the products of so small a change would underflow,
        # and then divide.
        self.least_curvature = float(xp.finfo(guess.dtype).tiny) ** 0.5

    def add(self, length: float, direction: Array, old_gradient: Array, gradient: Array) -> None:
        """Record a step of ``length`` times the direction.

        It replaces the oldest, if the function curves upwards along it.
        """
        slot = self.count % len(self.steps)
        step = self.steps[slot]
        change = self.changes[slot]
        curvature, weighted_square = _write(
            direction, length, old_gradient, gradient, step, change, self.scratch, self.guess
        )
        if curvature > self.least_curvature and weighted_square > 0:
            self.inverse_curvatures[slot] = 1 / curvature
            self.scale = curvature / weighted_square
            self.count += 1

    def direction(self, gradient: Array) -> Array:
        direction = namespace(gradient).empty_like(gradient)
        _two_loops(
            gradient,
            self.guess,
            self.scale,
            self.steps,
            self.changes,
            self.inverse_curvatures,
            self.count,
            self.scratch,
            direction,
        )
        return direction


@compiled_when_small()
def _write(
    direction: Array,
    length: float,
    old_gradient: Array,
    gradient: Array,
    step: Array,
    change: Array,
    scratch: Array,
    guess: Array,
) -> tuple[float, float]:
    """Fill in the step s and the change y. Return s'y and y' diag(guess) y."""
    set_multiple(step, length, direction)
    set_sum(change, gradient, -1.0, old_gradient)
    set_product(scratch, guess, 1.0, change)
    return dot(step, change), dot(scratch, change)


@compiled_when_small()
def _two_loops(
    gradient: Array,
    guess: Array,
    scale: float,
    steps: Array,
    changes: Array,
    inverse_curvatures: np.ndarray,
    count: int,
    rest: Array,
    direction: Array,
) -> None:
    """Fill in the direction (Nocedal, 1980)."""
    n_slots = len(steps)
    n_held = min(count, n_slots - 1)
    shares = np.empty(n_slots)
    set_multiple(rest, 1.0, gradient)
    for age in range(n_held):
        slot = (count - 1 - age) % n_slots
        shares[slot] = inverse_curvatures[slot] * dot(steps[slot], rest)
        add_multiple(rest, -shares[slot], changes[slot])
    set_product(direction, guess, -scale, rest)
    for age in range(n_held - 1, -1, -1):
        slot = (count - 1 - age) % n_slots
        share = shares[slot] + inverse_curvatures[slot] * dot(changes[slot], direction)
        add_multiple(direction, -share, steps[slot])
