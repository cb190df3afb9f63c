"""L-BFGS search directions, for solvers that run their own line search."""

import numpy as np

from poe_graphs import compiled


class Memory:
    """The last few steps and changes of gradient, over a diagonal guess at the inverse Hessian."""

    def __init__(self, guess: np.ndarray, size: int = 6) -> None:
        self.guess, self.count = guess, 0
        self.steps, self.changes = np.empty((2, size, len(guess)), dtype=guess.dtype)
        self.inverse_curvatures = np.empty(size)

    def add(self, step: np.ndarray, change: np.ndarray) -> None:
        self.count += _keep(step, change, self.steps, self.changes, self.inverse_curvatures, self.count)

    def direction(self, gradient: np.ndarray) -> np.ndarray:
        return _two_loops(gradient, self.guess, self.steps, self.changes, self.inverse_curvatures, self.count)


@compiled(vectorised=True, brief=True)
def _keep(
    step: np.ndarray,
    change: np.ndarray,
    steps: np.ndarray,
    changes: np.ndarray,
    inverse_curvatures: np.ndarray,
    count: int,
) -> bool:
    """Write a step over the oldest, if the function curves upwards along it."""
    curvature, slot = _dot(step, change), count % len(steps)
    # Where the function is flat to rounding, the products of so small a change would underflow, and then divide.
    is_curved = curvature > np.sqrt(np.finfo(step.dtype).tiny)
    if is_curved:
        inverse_curvatures[slot] = 1 / curvature
        for place in range(len(step)):
            steps[slot, place], changes[slot, place] = step[place], change[place]
    return is_curved


@compiled(vectorised=True, brief=True)
def _two_loops(
    gradient: np.ndarray,
    guess: np.ndarray,
    steps: np.ndarray,
    changes: np.ndarray,
    inverse_curvatures: np.ndarray,
    count: int,
) -> np.ndarray:
    q = np.empty_like(gradient)
    for place in range(len(q)):
        q[place] = -gradient[place]
    size, real = len(steps), q.dtype.type
    held = min(count, size)
    shares = np.empty(size)
    for age in range(held):
        slot = (count - 1 - age) % size
        shares[slot] = inverse_curvatures[slot] * _dot(steps[slot], q)
        _add(q, real(-shares[slot]), changes[slot])
    scale = real(1)
    if held:
        slot = (count - 1) % size
        total = real(0)
        for place in range(len(q)):
            total += changes[slot, place] * guess[place] * changes[slot, place]
        scale = real(1 / (inverse_curvatures[slot] * total))
    for place in range(len(q)):
        q[place] *= scale * guess[place]
    for age in range(held - 1, -1, -1):
        slot = (count - 1 - age) % size
        _add(q, real(shares[slot] - inverse_curvatures[slot] * _dot(changes[slot], q)), steps[slot])
    return q


@compiled(vectorised=True)
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = first.dtype.type(0)
    for place in range(len(first)):
        total += first[place] * second[place]
    return total


@compiled(vectorised=True)
def _add(total: np.ndarray, factor: float, term: np.ndarray) -> None:
    for place in range(len(total)):
        total[place] += factor * term[place]
