"""A lower limit on the lowest eigenvalue of a sparse symmetric matrix that is too large to decompose.

Lanczos's estimate is never too low, which is the wrong side for a proof. But after k steps from a random start, the
chance that it is too high by a share s of the spectrum's width is at most 1.648 sqrt(n) exp(-(2k - 1) sqrt(s)), and
likewise at the upper end (Kuczynski and Wozniakowski, 1992). So that much is taken off.
"""

import numpy as np
from scipy import linalg, sparse

from poe.support.jobs import run_chunks

RISK = 1e-6  # The chance that the limit is wrong.
_STRIDE, _MOST_STRIDES = 50, 400  # The steps between two looks at the estimate, which share the risk.


def lowest_eigenvalue_limit(
    matrix: sparse.csr_array, precision: float, threads: int = 1, *, relative: float = 0.0
) -> float:
    """Go on until what must be taken off is within ``precision`` plus ``relative`` estimates, or for 20,000 steps."""
    size = matrix.shape[0]
    parts = [matrix[rows[0] : rows[-1] + 1] for rows in np.array_split(np.arange(size), min(threads, size))]
    exponent = np.log(2 * 1.648 * np.sqrt(size) * _MOST_STRIDES / RISK)
    vector, previous = np.random.default_rng(0).normal(size=size), np.zeros(size)
    vector /= np.linalg.norm(vector)
    diagonal, beside, length = list[float](), list[float](), 0.0
    for step in range(1, _STRIDE * _MOST_STRIDES + 1):
        image = np.concatenate(run_chunks(lambda part: parts[part] @ vector, len(parts), threads))  # noqa: B023
        image -= length * previous
        diagonal.append(vector @ image)
        image -= diagonal[-1] * vector
        length = float(np.linalg.norm(image))
        is_exhausted = length <= 1e-14 * abs(diagonal[-1])  # Then every eigenvalue has been found.
        if is_exhausted or step % _STRIDE == 0:
            [lowest], [highest] = (linalg.eigvalsh_tridiagonal(diagonal, beside, "i", (k, k)) for k in (0, step - 1))
            share = 0.0 if is_exhausted else (exponent / (2 * step - 1)) ** 2
            error = share * (highest - lowest) / (1 - 2 * share)
            if error <= precision + relative * abs(lowest):
                break
        beside.append(length)
        vector, previous = image / length, vector
    return float(lowest - error)
