"""Refusals and warnings that every layer words in the same way."""

import numbers
from collections.abc import Collection, Sized
from itertools import islice
from typing import Any

import numpy as np
import psutil


class DataWarning(UserWarning):
    """The input was usable, but something in it deserves a look."""


class TooLargeError(ValueError):
    """A job was refused before it started, because it is past a limit of the method or the machine."""


def listing(values: Collection[Any], most: int = 5) -> str:
    """The first few values, quoted, and how many more there are."""
    shown = ", ".join(repr(value.item() if isinstance(value, np.generic) else value) for value in islice(values, most))
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def counted(number: float | Sized, noun: str) -> str:
    """'1 item', '2,000 items'."""
    count = len(number) if isinstance(number, Sized) else number
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"


def describe_chance(level: float) -> str:
    """'50%', '33.3%', '0.0198%'."""
    return f"{100 * level:.3g}%" if level >= 1e-5 else "under 0.001%"


def require_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {listing(choices, 20)}, not {value!r}.")


def require_count(name: str, value: Any, *words: str | None, least: int = 1) -> None:
    """Accept a whole number from ``least`` up, or one of the words."""
    valid = isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= least
    _require(name, value, words, valid, f"a whole number of at least {least}")


def require_positive(name: str, value: Any, *words: str | None, zero: bool = False) -> None:
    """Accept a finite number above zero, or one of the words."""
    number = float(value) if isinstance(value, numbers.Real) and not isinstance(value, bool) else np.nan
    valid = number < np.inf and (number >= 0 if zero else number > 0)
    _require(name, value, words, valid, "a number of at least 0" if zero else "a positive number")


def require_memory(size: float, job: str, remedy: str) -> None:
    """Refuse a job that needs about ``size`` bytes, unless that much is free."""
    free = psutil.virtual_memory().available
    if size > free:
        raise TooLargeError(
            f"{job} needs about {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. {remedy}"
        )


def _require(name: str, value: Any, words: tuple[str | None, ...], valid: bool, expected: str) -> None:
    if not valid and not (isinstance(value, str | None) and value in words):
        raise ValueError(f"{name} must be {' or '.join([expected, *map(repr, words)])}, not {value!r}.")
