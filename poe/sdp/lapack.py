"""The lowest eigenpairs of a dense symmetric matrix, with the GIL released.

scipy's ``eigh`` holds it, so that folds and kernels would take turns. numpy's finds all, in three times as long.
"""

import ctypes

import numpy as np
from numba.extending import get_cython_function_address

_REALS, _INTEGERS = (
    40,
    10,
)  # Of workspace, for each row. LAPACK needs 26 and 10, and is quicker with more of the first.


def lowest_dense_eigenpairs(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """In single precision if the matrix is, and otherwise in double."""
    if count >= len(matrix):
        return np.linalg.eigh(matrix)
    real, name = (np.float32, "ssyevr") if matrix.dtype == np.float32 else (np.float64, "dsyevr")
    size, copy, zero = len(matrix), np.array(matrix, real, order="F"), np.zeros(1, real)
    values, vectors = np.empty(size, real), np.empty((size, count), real, order="F")
    support, n_found, fault = (
        np.empty(2 * size, np.intc),
        np.zeros(1, np.intc),
        np.zeros(1, np.intc),
    )
    reals, integers = np.empty(_REALS * size, real), np.empty(_INTEGERS * size, np.intc)
    problem = b"V", b"I", b"L", size, copy, size, zero, zero, 1, count, zero
    results = n_found, values, vectors, size, support
    _call(name, *problem, *results, reals, len(reals), integers, len(integers), fault)
    if (
        fault[0] or n_found[0] < count
    ):  # It can come back short when the range ends among equal eigenvalues.
        values, vectors = np.linalg.eigh(matrix)
    return values[:count], vectors[:, :count]


def _call(name: str, *arguments: bytes | int | np.ndarray) -> None:
    """Fortran takes every argument by its address."""
    arrays = [
        np.array(each, np.intc) if isinstance(each, int) else np.asarray(each) for each in arguments
    ]
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arrays))
    signature(get_cython_function_address("scipy.linalg.cython_lapack", name))(
        *(each.ctypes.data for each in arrays)
    )
