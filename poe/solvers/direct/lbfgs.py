"""Optimise coordinates directly, by L-BFGS:   minimise  sum_r w_r loss(d(i, j), d(k, l)) + alpha |X|^2."""

import time
from dataclasses import dataclass

import numpy as np

from poe.model.losses import LOSSES
from poe.solvers.quasi_newton import Memory
from poe.solvers.report import SolveReport
from poe.support.jobs import run_chunks
from poe_graphs import compiled

_CHUNK = 20_000  # Rows whose distances and slopes stay in the cache together.
_PATIENCE = 5


@dataclass(frozen=True, eq=False)
class Objective:
    quadruplets: np.ndarray
    weights: np.ndarray
    loss: str
    alpha: float
    threads: int = 1

    def __call__(self, X: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and the gradient."""
        n_chunks = int(np.clip(len(self.weights) // max(2 * _CHUNK, 8 * len(X)), 1, 8))
        ends = np.linspace(0, len(self.weights), n_chunks + 1).astype(int)

        def lane(number: int) -> tuple[float, np.ndarray]:
            total, gradient = 0.0, np.zeros_like(X)
            for start in range(ends[number], ends[number + 1], _CHUNK):
                chunk = slice(start, min(start + _CHUNK, ends[number + 1]))
                rows, weights = self.quadruplets[chunk], self.weights[chunk].astype(X.dtype)
                rows.flags.writeable = False  # One type of array, so one compilation.
                a, b = np.empty((2, len(rows)), dtype=X.dtype)
                _measure(X, rows, a, b)
                values, slope_a, slope_b = LOSSES[self.loss](a, b, X.shape[1])
                total += float(np.sum(weights * values, dtype=float))
                _spread(X, rows, weights * slope_a, weights * slope_b, gradient)
            return total, gradient

        totals, gradients = zip(*run_chunks(lane, n_chunks, self.threads))
        return sum(totals) + self.alpha * float(np.sum(X * X, dtype=float)), 2 * sum(gradients, self.alpha * X)


def minimise(
    objective: Objective, start: np.ndarray, tol: float, max_iter: int, moving: np.ndarray | None = None
) -> tuple[np.ndarray, SolveReport]:
    """Stop when a few steps together gain less than ``tol`` of the objective. Items not ``moving`` are held still."""
    began = time.perf_counter()
    X = np.array(start, dtype=np.float32, order="C")
    sample = slice(None, None, len(objective.weights) // (100 * len(X)) + 1)
    load = sample.step * np.bincount(objective.quadruplets[sample].ravel(), objective.weights[sample].repeat(4), len(X))
    guess = 1 / (0.1 * (load + 0.05 * load.mean()) / X.shape[1] ** 0.5 + 2 * objective.alpha)
    memory = Memory(np.repeat(guess if moving is None else guess * moving, X.shape[1]).astype(np.float32), 8)
    value, gradient = objective(X)
    values, status, floor = [value], "stopped", 1e-3 * float(load.sum()) / 4
    while len(values) <= max_iter and status == "stopped":
        direction = memory.direction(gradient.ravel()).reshape(X.shape)
        slope = float(np.vdot(direction, gradient))
        step = min(1.0, (1 + float(np.abs(X).max())) / (float(np.abs(direction).max()) + 1e-30))
        for _ in range(20):
            value, reached = objective(moved := X + step * direction)
            if value < values[-1] + 1e-4 * step * slope:
                break
            step *= 0.3
        else:  # Nothing is left to gain in single precision.
            status = "converged"
            break
        memory.add((moved - X).ravel(), (reached - gradient).ravel())
        X, gradient = moved, reached
        values.append(value)
        if len(values) > _PATIENCE and values[-1 - _PATIENCE] - value < tol * max(value, floor):
            status = "converged"
    return X, SolveReport("l-bfgs", status, values[-1], None, None, len(values) - 1, time.perf_counter() - began)


@compiled(vectorised=True)
def _measure(X: np.ndarray, rows: np.ndarray, a: np.ndarray, b: np.ndarray) -> None:
    for row in range(len(rows)):
        i, j, k, l = np.uint32(rows[row, 0]), np.uint32(rows[row, 1]), np.uint32(rows[row, 2]), np.uint32(rows[row, 3])
        near = far = X.dtype.type(0)
        for axis in range(X.shape[1]):
            near += (X[i, axis] - X[j, axis]) ** 2
            far += (X[k, axis] - X[l, axis]) ** 2
        a[row], b[row] = near, far


@compiled(vectorised=True)
def _spread(
    X: np.ndarray, rows: np.ndarray, slope_a: np.ndarray, slope_b: np.ndarray, half_gradient: np.ndarray
) -> None:
    for row in range(len(rows)):
        for side in range(2):
            slope = slope_b[row] if side else slope_a[row]
            i, j = np.uint32(rows[row, 2 * side]), np.uint32(rows[row, 2 * side + 1])
            for axis in range(X.shape[1]):
                pull = slope * (X[i, axis] - X[j, axis])
                half_gradient[i, axis] += pull
                half_gradient[j, axis] -= pull
