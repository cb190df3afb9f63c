"""The extreme eigenvalues of a symmetric matrix that is known only by its products, by Lanczos's method.

Its estimate of the lowest is never too low, which is the wrong side for a proof. But after k steps from a random start,
the chance that it is too high by a share s of the spectrum's width is at most 1.648 sqrt(n) exp(-(2k - 1) sqrt(s)), and
likewise at the upper end (Kuczynski and Wozniakowski, 1992). So for a proof, that much is taken off.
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
_STRIDE, _MOST_STRIDES = 50, 400  # The steps between two looks at a limit, which share the risk.
_SHORT_STRIDE = 4  # For an estimate.


class _Tridiagonal(NamedTuple):
    """The matrix within the Krylov space so far. The last of ``beside`` is the length of what lies outside that."""

    diagonal: list[float]
    beside: list[float]
    is_exhausted: bool  # Then every eigenvalue has been found.

    def eigenvalue(self, place: int) -> tuple[float, float]:
        """The one at this place in order, and how far at most it is from one of the whole matrix."""
        place %= len(self.diagonal)
        [value], vector = linalg.eigh_tridiagonal(
            self.diagonal, self.beside[:-1], False, "i", (place, place)
        )
        return float(value), abs(float(vector[-1, 0])) * self.beside[-1]


def extreme_eigenvalue(
    times: Product, start: Array, tolerance: float, *, highest: bool = False
) -> float:
    """An estimate of the lowest or the highest, to a relative tolerance."""
    for found in _steps(times, start, _SHORT_STRIDE):
        value, error = found.eigenvalue(-1 if highest else 0)
        if error <= tolerance * abs(value):
            break
    return value


def lowest_eigenvalue_limit(
    times: Product, size: int, precision: float, device: Device = CPU, *, relative: float = 0.0
) -> float:
    """A lower limit, in double precision.

    It goes on until what must be taken off is within ``precision`` plus ``relative`` estimates, or for 20,000 steps.
    """
    exponent = math.log(2 * 1.648 * math.sqrt(size) * _MOST_STRIDES / RISK)
    start = device.put(np.random.default_rng(0).normal(size=size))
    for found in _steps(times, start, _STRIDE):
        lowest, highest = found.eigenvalue(0)[0], found.eigenvalue(-1)[0]
        share = 0.0 if found.is_exhausted else (exponent / (2 * len(found.diagonal) - 1)) ** 2
        error = share * (highest - lowest) / (1 - 2 * share)
        if error <= precision + relative * abs(lowest):
            break
    return lowest - error


def _steps(times: Product, start: Array, stride: int) -> Iterator[_Tridiagonal]:
    """After every so many steps, and once more if the space is exhausted."""
    xp = namespace(start)
    rounding = 50 * float(xp.finfo(start.dtype).eps)
    vector, previous = start / float(xp.linalg.norm(start)), xp.zeros_like(start)
    diagonal, beside = list[float](), list[float]()
    for step in range(1, _STRIDE * _MOST_STRIDES + 1):
        image = times(vector).ravel()
        add_multiple(image, -beside[-1] if beside else 0.0, previous)
        diagonal.append(float(dot(vector, image)))
        add_multiple(image, -diagonal[-1], vector)
        beside.append(math.sqrt(dot(image, image)))
        is_exhausted = beside[-1] <= rounding * abs(diagonal[-1])
        if is_exhausted or step % stride == 0:
            yield _Tridiagonal(diagonal, beside, is_exhausted)
        if is_exhausted:
            return
        vector, previous = previous, vector
        set_multiple(vector, 1 / beside[-1], image)
