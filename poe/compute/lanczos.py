"""Lanczos's method, for the extreme eigenvalues of a symmetric matrix known only by its products.

Its estimate of the lowest is never too low, which is the wrong side for a proof. But after k steps
from a random start, the chance that it is too high by a share s of the spectrum's width is at most
1.648 sqrt(n) exp(-(2k - 1) sqrt(s)), and likewise at the upper end (Kuczynski and Wozniakowski,
1992). So for a proof, that much is taken off.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg

from poe.compute.arrays import Array, namespace
from poe.compute.devices import CPU, Device
from poe.compute.pairs import Product
from poe.compute.vectors import add_multiple, dot, set_multiple

RISK = 1e-6  # The chance that a limit is wrong.
_STRIDE = 50  # The steps between two looks at a limit.
_MOST_STRIDES = 400  # So many looks share the risk.
_SHORT_STRIDE = 4  # For an estimate.


class _RitzValue(NamedTuple):
    value: float
    error: float  # How far at most it is from an eigenvalue of the whole matrix.


class _Tridiagonal(NamedTuple):
    """The matrix within the Krylov space so far."""

    diagonal: list[float]
    off_diagonal: list[float]  # The last entry is the length of what lies outside the space.
    is_exhausted: bool  # Then every eigenvalue has been found.

    def eigenvalue(self, *, highest: bool) -> _RitzValue:
        """Return its highest or its lowest."""
        rank = len(self.diagonal) - 1 if highest else 0
        [value], vector = linalg.eigh_tridiagonal(
            self.diagonal, self.off_diagonal[:-1], select="i", select_range=(rank, rank)
        )
        return _RitzValue(float(value), error=abs(float(vector[-1, 0])) * self.off_diagonal[-1])


def extreme_eigenvalue(
    times: Product, start: Array, tolerance: float, *, highest: bool = False
) -> float:
    """Estimate the lowest or the highest, to a relative tolerance."""
    for matrix in _steps(times, start, _SHORT_STRIDE):
        value, error = matrix.eigenvalue(highest=highest)
        if error <= tolerance * abs(value):
            break
    return value


def lowest_eigenvalue_limit(
    times: Product, size: int, precision: float, device: Device = CPU, *, relative: float = 0.0
) -> float:
    """Return a lower limit on the eigenvalues, in double precision.

    It goes on until what must be taken off is within ``precision`` plus ``relative`` estimates, or
    for 20,000 steps.
    """
    exponent = math.log(2 * 1.648 * math.sqrt(size) * _MOST_STRIDES / RISK)
    start = device.put(np.random.default_rng(0).normal(size=size))
    for matrix in _steps(times, start, _STRIDE):
        lowest = matrix.eigenvalue(highest=False).value
        highest = matrix.eigenvalue(highest=True).value
        share = 0.0 if matrix.is_exhausted else (exponent / (2 * len(matrix.diagonal) - 1)) ** 2
        error = share * (highest - lowest) / (1 - 2 * share)
        if error <= precision + relative * abs(lowest):
            break
    return lowest - error


def _steps(times: Product, start: Array, stride: int) -> Iterator[_Tridiagonal]:
    """Yield the matrix after every so many steps, and once more if the space is exhausted."""
    xp = namespace(start)
    rounding = 50 * float(xp.finfo(start.dtype).eps)
    vector = start / float(xp.linalg.norm(start))
    previous = xp.zeros_like(start)
    diagonal: list[float] = []
    off_diagonal: list[float] = []
    for step in range(1, _STRIDE * _MOST_STRIDES + 1):
        image = times(vector).ravel()
        add_multiple(image, -off_diagonal[-1] if off_diagonal else 0.0, previous)
        diagonal.append(float(dot(vector, image)))
        add_multiple(image, -diagonal[-1], vector)
        off_diagonal.append(math.sqrt(dot(image, image)))
        is_exhausted = off_diagonal[-1] <= rounding * abs(diagonal[-1])
        if is_exhausted or step % stride == 0:
            yield _Tridiagonal(diagonal, off_diagonal, is_exhausted)
        if is_exhausted:
            return
        vector, previous = previous, vector
        set_multiple(vector, 1 / off_diagonal[-1], image)
