"""Refusals and warnings that every layer words in the same way."""

import numbers
import reprlib
import sys
import warnings
from collections.abc import Collection, Sized
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from poe.support.advice import advice

_OWN_CGROUPS, _CGROUP_MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By the controller that names it (v2 has none): the files of a cgroup's limit and usage, and its counters' prefix.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 80


class DataWarning(UserWarning):
    """A warning that the input can be used, but that something in it should be checked.

    Examples
    --------
    >>> import warnings
    >>> import poe
    >>> with warnings.catch_warnings(record=True, action="always", category=poe.DataWarning) as caught:
    ...     answers = poe.Comparisons.from_triplets([("cat", "dog", "car"), ("cat", "dog", "dog")])
    >>> print(caught[0].message)
    Left out: 1 row naming an item twice.
    """

    def __init__(self, *args: object) -> None:
        """``args`` holds plain text, since pytest-xdist crashes on a warning that holds an Advice."""
        self._text = str(UserWarning(*args))
        super().__init__(*("".join(each) if isinstance(each, str) else each for each in args))

    def __str__(self) -> str:
        return self._text


class TooLargeError(ValueError):
    """A job is past a limit of the method or the machine. Where possible, it is refused before it starts.

    Examples
    --------
    >>> import poe
    >>> graph = poe.datasets.simulate_answers(range(30), 200, random_state=0).graph()
    >>> try:
    ...     poe.plot_graph(graph)
    ... except poe.TooLargeError:
    ...     print("Too many pairs to draw.")
    Too many pairs to draw.
    """


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """The warning points at the user's own line, however deep in the package it arises."""
    frame, level = sys._getframe(), 1  # noqa: SLF001
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "poe":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listing(values: Collection[Any], most: int = 5) -> str:
    """The first few values, quoted, and how many more there are."""
    texts = [
        repr(value.item() if isinstance(value, np.generic) else value)
        for value in islice(values, most)
    ]
    shown = ", ".join(
        text if len(text) <= 150 else f"{text[:100]}...{text[-20:]}" for text in texts
    )
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def counted(number: float | Sized, noun: str) -> str:
    """'1 item', '2,000 items'."""
    count = len(number) if isinstance(number, Sized) else number
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"


def describe_chance(level: float) -> str:
    """'50%', '33.3%', '0.0198%'."""
    return f"{100 * level:.3g}%" if level >= 1e-5 else "under 0.001%"


def refuse(name: str, value: Any, expected: str) -> NoReturn:
    """Say what a setting must be, on one line even if its value is a whole table."""
    subject = advice("{" + name + "}") if name.isidentifier() else name
    raise ValueError(
        subject + " must be " + expected + f", not {' '.join(_brief.repr(value).splitlines())}."
    ) from None


def require_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        refuse(name, value, f"one of {listing(choices, 20)}")


def require_count(name: str, value: Any, *words: str | None, least: int = 1) -> None:
    """Accept a whole number from ``least`` up, or one of the words."""
    valid = (
        isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= least
    )
    _require(name, value, words, valid, f"a whole number of at least {least}")


def require_positive(name: str, value: Any, *words: str | None, zero: bool = False) -> None:
    """Accept a finite number above zero, or one of the words."""
    number = _as_number(value)
    valid = number < np.inf and (number >= 0 if zero else number > 0)
    _require(name, value, words, valid, "a number of at least 0" if zero else "a positive number")


def require_flag(name: str, value: Any) -> None:
    """Accept True, False, 1 or 0. Any word would count as true, even 'no'."""
    if not (isinstance(value, numbers.Real | np.bool_) and value in (0, 1)):
        refuse(name, value, "True or False")


def require_seed(name: str, value: Any) -> None:
    """Accept whatever numpy can draw from, except True and False. Nothing is drawn."""
    if not isinstance(value, bool):
        with suppress(TypeError, ValueError):
            np.random.default_rng(value)
            return
    refuse(name, value, "a whole number of at least 0, a numpy Generator or RandomState, or None")


def require_workers(name: str, value: Any) -> None:
    """Accept None or any whole number, since negative ones count back from the number of cores."""
    _require(name, value, (None,), _as_number(value).is_integer(), "a whole number")


def require_memory(size: float, job: str, remedy: str) -> None:
    """Refuse a job that needs about ``size`` bytes, unless that much is free."""
    free = free_memory()
    if size > free:
        raise TooLargeError(
            job
            + f" needs about {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. "
            + remedy
        )


def free_memory() -> int:
    """The bytes that this process can still take: the least that the machine, its container and its ulimit allow."""
    import psutil  # Not at the top, since the GPU benchmark must run with only torch and numpy.

    machine = psutil.virtual_memory()
    rooms = [machine.available]
    for folder, controller in _cgroups():
        with suppress(
            OSError, ValueError
        ):  # No limit is set here: the file is absent, or says "max".
            limit = int((folder / _CGROUP_FILES[controller][0]).read_text())
            if limit < machine.total:
                rooms.append(limit - _held_by(folder, controller))
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            rooms.append(limit - process.memory_info().vms)
    return max(min(rooms), 0)


@cache
def _cgroups() -> list[tuple[Path, str]]:
    """This process's memory cgroups and those above them, of which a container may see only the top one."""
    found = []
    with suppress(OSError, ValueError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controller, path = line.split(":", 2)
            if controller in _CGROUP_FILES:
                own = Path(path.lstrip("/"))
                found += [
                    (_CGROUP_MOUNT / controller / each, controller) for each in (own, *own.parents)
                ]
    return found


def _held_by(folder: Path, controller: str) -> int:
    """A cgroup's usage without its file cache, which the kernel gives up on demand. What it hides counts as 0."""
    (_, usage, prefix), held = _CGROUP_FILES[controller], 0
    with suppress(OSError, ValueError):
        held = int((folder / usage).read_text())
        counters = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
        held -= sum(
            int(counters.get(prefix + name, 0)) for name in ("active_file", "inactive_file")
        )
    return max(held, 0)


def _as_number(value: Any) -> float:
    """NaN for anything that is not a number within the range of a float."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        with suppress(OverflowError):
            return float(value)
    return np.nan


def _require(
    name: str, value: Any, words: tuple[str | None, ...], valid: bool, expected: str
) -> None:
    if not valid and not (isinstance(value, str | None) and value in words):
        refuse(name, value, " or ".join([expected, *map(repr, words)]))
