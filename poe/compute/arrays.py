"""What code needs in order to run on numpy's arrays and on torch's tensors alike.

The two libraries give most functions the same name and meaning. Such code calls those through
``namespace``, and the few that differ through this file. Nothing here imports torch: wherever there
is a tensor, it is loaded already.
"""

import sys
from typing import Any

import numpy as np

Array = Any  # A numpy array, or a tensor on any device.
_OF_THE_HOST = (np.ndarray, np.generic, float, int)


def is_on_host(array: Array) -> bool:
    """Whether it is numpy's, or a plain number."""
    return isinstance(array, _OF_THE_HOST)


def namespace(array: Array) -> Any:
    """Return the array's library, which is numpy or torch."""
    return np if is_on_host(array) else sys.modules["torch"]


def to_host(array: Array) -> np.ndarray:
    return array if is_on_host(array) else array.detach().cpu().numpy()


def beside(values: Array, other: Array) -> Array:
    """Put the values on the device of the other array. A plain number serves on any."""
    if is_on_host(other):
        return to_host(values)
    if isinstance(values, np.ndarray):
        return namespace(other).tensor(np.asarray(values, order="C"), device=other.device)
    return values


def like(values: Array, other: Array) -> Array:
    """Put the values on the device of the other array, in its precision."""
    return cast(beside(values, other), other.dtype)


def cast(array: Array, dtype: Any) -> Array:
    """Convert to a type of the array's own library, with no copy if it has that type."""
    if array.dtype == dtype:
        return array
    return array.astype(dtype) if is_on_host(array) else array.to(dtype)


def single(array: Array) -> Array:
    return cast(array, namespace(array).float32)


def double(array: Array) -> Array:
    return cast(array, namespace(array).float64)


def zeros(shape: int | tuple[int, ...], other: Array) -> Array:
    """Return zeros on the device of the other array, in its precision."""
    return namespace(other).zeros(shape, dtype=other.dtype, device=other.device)


def take(array: Array, rows: Array) -> Array:
    """``array[rows]`` for a list of rows, by each library's quickest way."""
    return array.take(rows, axis=0) if is_on_host(array) else array.index_select(0, rows)


def repeat(values: Array, times: int) -> Array:
    """Each entry of a vector, so many times in a row."""
    return namespace(values).broadcast_to(values[:, None], (len(values), times)).reshape(-1)


def total(array: Array, axis: int | None = None) -> Array:
    """The sum, in double precision."""
    return array.sum(axis=axis, dtype=namespace(array).float64)


def sigmoid(x: Array) -> Array:
    """In single precision, this is several times quicker than scipy's."""
    return 1 / (1 + namespace(x).exp((-x).clip(-40, 40)))


def softplus(x: Array) -> Array:
    """ln(1 + e^x)"""
    xp = namespace(x)
    # numpy's log1p is several times slower.
    return x.clip(0) + xp.log(1 + xp.exp(-abs(x).clip(None, 40)))
