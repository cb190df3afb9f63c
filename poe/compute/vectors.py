"""Arithmetic on long vectors, for code that does not know their size or their device.

Each operation takes tensors, or numpy's arrays on every core. It can also be called from compiled code. So a function
that is written with these alone can be ``compiled_when_small``, where Python would cost more than the arithmetic.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import numpy as np
from numba.extending import overload

from poe.compute.arrays import Array, is_on_host
from poe.compute.slices import by_slices, is_small, summed
from poe_graphs import compiled

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled_when_small(*, brief: bool = True) -> Callable[[Function], Function]:
    """By the size of its first argument. A ``brief`` one then keeps the GIL, for which folds would otherwise queue."""

    def decorate(function: Function) -> Function:
        loop = compiled(vectorised=True, brief=brief)(function)

        @wraps(function)
        def run(vector: Array, *others: Any) -> Any:
            return (loop if is_small(vector) else function)(vector, *others)

        return run  # type: ignore[return-value]

    return decorate


def when_compiled(loop: Callable[..., Any]) -> Callable[[Function], Function]:
    """Compiled code that calls the function gets this loop in its place."""

    def register(function: Function) -> Function:
        overload(function, strict=False, jit_options={"forceinline": True})(
            lambda *_: lambda *given: loop(*given)
        )
        return function

    return register


@compiled(vectorised=True)
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = first.dtype.type(0)
    for place in range(len(first)):
        total += first[place] * second[place]
    return total


@when_compiled(_dot)
def dot(first: Array, second: Array) -> float:
    return summed(_dot, first, second) if is_on_host(first) else float(first @ second)


@compiled(vectorised=True)
def _largest_size(values: np.ndarray) -> np.float32:
    """The sizes of numbers are in the order of their bits, which compare as vectors."""
    bits, largest = values.view(np.int32), np.int32(0)
    for place in range(len(bits)):
        largest = max(largest, np.int32(bits[place] & 0x7FFFFFFF))
    return np.int32(largest).view(np.float32)


@when_compiled(_largest_size)
def largest_size(values: Array) -> float:
    """Of values in single precision."""
    return (
        max(by_slices(_largest_size, values)) if is_on_host(values) else float(values.abs().max())
    )


@compiled(vectorised=True)
def _add_multiple(total: np.ndarray, factor: float, term: np.ndarray) -> None:
    times = total.dtype.type(factor)
    for place in range(len(total)):
        total[place] += times * term[place]


@when_compiled(_add_multiple)
def add_multiple(total: Array, factor: float, term: Array) -> None:
    """total += factor term"""
    if is_on_host(total):
        by_slices(lambda own, part: _add_multiple(own, factor, part), total, term)
    else:
        total.add_(term, alpha=factor)


@compiled(vectorised=True)
def _set_sum(result: np.ndarray, first: np.ndarray, factor: float, second: np.ndarray) -> None:
    times = result.dtype.type(factor)
    for place in range(len(result)):
        result[place] = first[place] + times * second[place]


@when_compiled(_set_sum)
def set_sum(result: Array, first: Array, factor: float, second: Array) -> None:
    """result = first + factor second"""
    if is_on_host(result):
        by_slices(lambda own, one, other: _set_sum(own, one, factor, other), result, first, second)
    else:
        result.copy_(first).add_(second, alpha=factor)


@compiled(vectorised=True)
def _set_product(result: np.ndarray, first: np.ndarray, factor: float, second: np.ndarray) -> None:
    times = result.dtype.type(factor)
    for place in range(len(result)):
        result[place] = first[place] * times * second[place]


@when_compiled(_set_product)
def set_product(result: Array, first: Array, factor: float, second: Array) -> None:
    """result = first factor second"""
    if is_on_host(result):
        by_slices(
            lambda own, one, other: _set_product(own, one, factor, other), result, first, second
        )
    else:
        result.copy_(first).mul_(second).mul_(factor)


@compiled(vectorised=True)
def _set_multiple(result: np.ndarray, factor: float, values: np.ndarray) -> None:
    times = result.dtype.type(factor)
    for place in range(len(result)):
        result[place] = times * values[place]


@when_compiled(_set_multiple)
def set_multiple(result: Array, factor: float, values: Array) -> None:
    """result = factor values"""
    if is_on_host(result):
        by_slices(lambda own, part: _set_multiple(own, factor, part), result, values)
    else:
        result.copy_(values).mul_(factor)
