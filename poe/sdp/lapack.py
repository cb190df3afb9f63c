"""The lowest eigenpairs of a dense symmetric matrix, with the GIL released.

scipy's ``eigh`` holds it, so that folds and kernels would take turns. numpy's finds all the
eigenpairs, in three times as long.
"""

import ctypes

import numpy as np
from numba.extending import get_cython_function_address

# The workspace for each row. LAPACK needs 26 reals and 10 integers, and is quicker with more reals.
_REALS = 40
_INTEGERS = 10


def lowest_dense_eigenpairs(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """In single precision if the matrix is, and otherwise in double."""
    size = len(matrix)
    if count >= size:
        return np.linalg.eigh(matrix)
    is_single = matrix.dtype == np.float32
    real = np.float32 if is_single else np.float64
    values = np.empty(size, real)
    vectors = np.empty((size, count), real, order="F")
    n_found = np.zeros(1, np.intc)
    fault = np.zeros(1, np.intc)
    zero = np.zeros(1, real)
    _call(
        "ssyevr" if is_single else "dsyevr",
        jobz=b"V",
        range=b"I",
        uplo=b"L",
        n=size,
        a=np.array(matrix, real, order="F"),
        lda=size,
        vl=zero,
        vu=zero,
        il=1,
        iu=count,
        abstol=zero,
        m=n_found,
        w=values,
        z=vectors,
        ldz=size,
        isuppz=np.empty(2 * size, np.intc),
        work=np.empty(_REALS * size, real),
        lwork=_REALS * size,
        iwork=np.empty(_INTEGERS * size, np.intc),
        liwork=_INTEGERS * size,
        info=fault,
    )
    # It can come back short when the range ends among equal eigenvalues.
    if fault[0] or n_found[0] < count:
        values, vectors = np.linalg.eigh(matrix)
    return values[:count], vectors[:, :count]


def _call(routine: str, **arguments: bytes | int | np.ndarray) -> None:
    """The arguments have LAPACK's names, and must be in its order. Fortran takes addresses."""
    arrays = [
        np.array(argument, np.intc) if isinstance(argument, int) else np.asarray(argument)
        for argument in arguments.values()
    ]
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p for _ in arrays])
    function = signature(get_cython_function_address("scipy.linalg.cython_lapack", routine))
    function(*[array.ctypes.data for array in arrays])
