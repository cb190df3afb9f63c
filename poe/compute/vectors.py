"""Arithmetic on long vectors, for code that does not know their size or their device.

Each operation takes tensors, or numpy's arrays on every core. It can also be called from compiled
code. So a function that is written with these alone can be ``compiled_when_small``, where Python
would cost more than the arithmetic.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
from numba.extending import overload

from poe.compute.arrays import Array, is_on_host
from poe.compute.slices import by_slices, is_small, summed
from poe_graphs import compiled

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled_when_small(*, brief: bool = True) -> Callable[[Function], Function]:
    """Run a function compiled if its first argument is small, and otherwise as it is written.

    A ``brief`` one keeps the GIL when compiled, since folds would otherwise queue for it.
    """

    def decorate(function: Function) -> Function:
        loop = compiled(vectorised=True, brief=brief)(function)

        @wraps(function)
        def run(vector: Array, *others: Any) -> Any:
            if is_small(vector):
                return loop(vector, *others)
            return function(vector, *others)

        return cast(Function, run)

    return decorate


def when_compiled(loop: Callable[..., Any]) -> Callable[[Function], Function]:
    """Compiled code that calls the function gets this loop in its place."""

    def register(function: Function) -> Function:
        @overload(function, strict=False, jit_options={"forceinline": True})
        def for_any_types(*_: Any) -> Callable[..., Any]:
            return lambda *arguments: loop(*arguments)

        return function

    return register


@compiled(vectorised=True)
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = first.dtype.type(0)
    for entry in range(len(first)):
        total += first[entry] * second[entry]
    return total


@when_compiled(_dot)
def dot(first: Array, second: Array) -> float:
    return summed(_dot, first, second) if is_on_host(first) else float(first @ second)


@compiled(vectorised=True)
def _largest_size(values: np.ndarray) -> np.float32:
    """The sizes of numbers are in the order of their bits, which compare as vectors."""
    bits = values.view(np.int32)
    largest = np.int32(0)
    for entry in range(len(bits)):
        largest = max(largest, np.int32(bits[entry] & 0x7FFFFFFF))
    return np.int32(largest).view(np.float32)


@when_compiled(_largest_size)
def largest_size(values: Array) -> float:
    """Return the largest absolute value, of values in single precision."""
    if is_on_host(values):
        return max(by_slices(_largest_size, values))
    return float(values.abs().max())


@compiled(vectorised=True)
def _add_multiple(total: np.ndarray, factor: float, term: np.ndarray) -> None:
    times = total.dtype.type(factor)
    for entry in range(len(total)):
        total[entry] += times * term[entry]


@when_compiled(_add_multiple)
def add_multiple(total: Array, factor: float, term: Array) -> None:
    """total += factor term"""
    if is_on_host(total):
        by_slices(lambda out, part: _add_multiple(out, factor, part), total, term)
    else:
        total.add_(term, alpha=factor)


@compiled(vectorised=True)
def _set_sum(result: np.ndarray, first: np.ndarray, factor: float, second: np.ndarray) -> None:
    times = result.dtype.type(factor)
    for entry in range(len(result)):
        result[entry] = first[entry] + times * second[entry]


@when_compiled(_set_sum)
def set_sum(result: Array, first: Array, factor: float, second: Array) -> None:
    """result = first + factor second"""
    if is_on_host(result):
        by_slices(lambda out, one, other: _set_sum(out, one, factor, other), result, first, second)
    else:
        result.copy_(first).add_(second, alpha=factor)


@compiled(vectorised=True)
def _set_product(result: np.ndarray, first: np.ndarray, factor: float, second: np.ndarray) -> None:
    times = result.dtype.type(factor)
    for entry in range(len(result)):
        result[entry] = first[entry] * times * second[entry]


@when_compiled(_set_product)
def set_product(result: Array, first: Array, factor: float, second: Array) -> None:
    """result = first factor second"""
    if is_on_host(result):
        by_slices(
            lambda out, one, other: _set_product(out, one, factor, other), result, first, second
        )
    else:
        result.copy_(first).mul_(second).mul_(factor)


@compiled(vectorised=True)
def _set_multiple(result: np.ndarray, factor: float, values: np.ndarray) -> None:
    times = result.dtype.type(factor)
    for entry in range(len(result)):
        result[entry] = times * values[entry]


@when_compiled(_set_multiple)
def set_multiple(result: Array, factor: float, values: Array) -> None:
    """result = factor values"""
    if is_on_host(result):
        by_slices(lambda out, part: _set_multiple(out, factor, part), result, values)
    else:
        result.copy_(values).mul_(factor)
