"""Arithmetic and checks on matrices of features, whether dense or sparse."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

Matrix = Any  # A numpy array or a sparse one, for which SciPy has no types.
BATCH = 2000  # Items at a time.


def dense(values: Matrix) -> np.ndarray:
    return values.toarray() if sparse.issparse(values) else values


def column_ranges(values: Matrix) -> np.ndarray:
    """(2, columns): the least and the greatest value in each."""
    least = dense(values.min(axis=0)).ravel()
    greatest = dense(values.max(axis=0)).ravel()
    return np.array([least, greatest], dtype=float)


def column_moments(values: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and variance, in double precision, and with no copy of the whole table."""
    if sparse.issparse(values):
        mean = values.mean(axis=0)
        return mean, (values**2).mean(axis=0) - mean**2
    mean = values.mean(axis=0, dtype=float)
    batches = gen_batches(len(values), BATCH)
    squares = sum(np.sum((values[batch] - mean) ** 2, axis=0) for batch in batches)
    return mean, np.divide(squares, len(values))


def project(values: Matrix, weights: np.ndarray, normalize: bool) -> np.ndarray:
    """values @ weights, with each row first scaled to unit length if ``normalize``.

    A row of zeros stays as it is.
    """
    products = values @ weights
    if normalize:
        lengths = row_norms(values)
        products /= np.where(lengths > 0, lengths, 1.0)[:, None]
    return products


def require_kernel_matrix(
    matrix: np.ndarray, subject: str, names: np.ndarray | None = None
) -> None:
    """Refuse a square matrix that is not symmetric, or is clearly indefinite."""
    skew = np.abs(matrix - matrix.T)
    if skew.max() > 1e-5 * np.abs(matrix).max():
        first, second = divmod(int(skew.argmax()), len(skew))
        if names is not None:
            first, second = names[[first, second]]
        raise ValueError(
            f"{subject} is not symmetric, most of all for {first!r} and {second!r}. "
            "Use (K + K.T) / 2."
        )
    # Any part of a kernel is a kernel, so a large one is judged by a part.
    step = len(matrix) // 2000 + 1
    part = matrix[::step, ::step]
    part = part - part.mean(axis=0)
    spectrum = np.linalg.eigvalsh(part - part.mean(axis=1, keepdims=True))
    rounding = 1e-12 * np.abs(matrix).max() * len(part)
    if spectrum[0] < -2e-3 * spectrum[-1] - rounding:
        raise ValueError(
            f"{subject} is indefinite: centred, its eigenvalues run from {spectrum[0]:.3g} to "
            f"{spectrum[-1]:.3g}. It must hold similarities; for distances D, use "
            "exp(-D**2 / width)."
        )
