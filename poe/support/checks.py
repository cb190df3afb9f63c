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
from typing import Any, NamedTuple, NoReturn

import numpy as np

from poe.support.advice import advice


class _CgroupFiles(NamedTuple):
    limit: str
    usage: str
    counter_prefix: str


_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_MOUNT = Path("/sys/fs/cgroup")
# By the name of the controller, which version 2 of cgroups leaves empty.
_CGROUP_FILES = {
    "": _CgroupFiles("memory.max", "memory.current", ""),
    "memory": _CgroupFiles("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 80


class AdvisingWarning(UserWarning):
    """The base of every warning whose message may be an Advice."""

    def __init__(self, *args: object) -> None:
        """Only ``words`` keeps the Advice, since pytest-xdist crashes on a subclass of str."""
        self.words = str(UserWarning(*args))
        plain = ["".join(arg) if isinstance(arg, str) else arg for arg in args]
        super().__init__(*plain)


class DataWarning(AdvisingWarning):
    """A warning that the input can be used, but that something in it should be checked.

    Examples
    --------
    >>> import warnings
    >>> import poe
    >>> triplets = [("cat", "dog", "car"), ("cat", "dog", "dog")]
    >>> with warnings.catch_warnings(record=True) as caught:
    ...     warnings.simplefilter("always", poe.DataWarning)
    ...     answers = poe.Comparisons.from_triplets(triplets)
    >>> print(caught[0].message)
    Left out: 1 row naming an item twice.
    """


class TooLargeError(ValueError):
    """A job is past a limit of the method or the machine.

    Where possible, it is refused before it starts.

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
    frame = sys._getframe()  # noqa: SLF001
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "poe":
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)


def listing(values: Collection[Any], most: int = 5) -> str:
    """The first few values, quoted, and how many more there are."""
    shown = ", ".join(quoted(value) for value in islice(values, most))
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def quoted(value: Any) -> str:
    text = repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= 150 else f"{text[:100]}...{text[-20:]}"


def counted(number: float | Sized, noun: str) -> str:
    """A number with its noun, as in '1 item' or '2,000 items'."""
    count = len(number) if isinstance(number, Sized) else number
    ending = "" if count == 1 else "s"
    return f"{count:,.10g} {noun}{ending}"


def describe_chance(level: float) -> str:
    """A probability as a percentage, as in '50%', '33.3%' or '0.0198%'."""
    return f"{100 * level:.3g}%" if level >= 1e-5 else "under 0.001%"


def refuse(name: str, value: Any, expected: str) -> NoReturn:
    """Say what a setting must be, on one line even if its value is a whole table."""
    subject = advice("{" + name + "}") if name.isidentifier() else name
    shown = " ".join(_brief.repr(value).splitlines())
    raise ValueError(subject + " must be " + expected + f", not {shown}.") from None


def require_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        refuse(name, value, f"one of {listing(choices, 20)}")


def require_count(name: str, value: Any, *words: str | None, least: int = 1) -> None:
    """Accept a whole number from ``least`` up, or one of the words."""
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not (is_whole and int(value) >= least):
        _require_word(name, value, words, f"a whole number of at least {least}")


def require_positive(name: str, value: Any, *words: str | None, zero: bool = False) -> None:
    """Accept a finite number above zero, or one of the words."""
    number = _as_number(value)
    if zero and not 0 <= number < np.inf:
        _require_word(name, value, words, "a number of at least 0")
    if not zero and not 0 < number < np.inf:
        _require_word(name, value, words, "a positive number")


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
    if not _as_number(value).is_integer():
        _require_word(name, value, (None,), "a whole number")


def require_memory(size: float, job: str, remedy: str) -> None:
    """Refuse a job that needs about ``size`` bytes, unless that much is free."""
    free = free_memory()
    if size > free:
        need = f" needs about {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. "
        raise TooLargeError(job + need + remedy)


def free_memory() -> int:
    """The bytes that this process can still take: the least that the machine, its container and its
    ulimit allow.
    """
    import psutil  # Not at the top, since the GPU benchmark must run with only torch and numpy.

    machine = psutil.virtual_memory()
    allowances = [machine.available]
    for folder, files in _cgroups():
        # Where no limit is set, the file is absent or says "max".
        with suppress(OSError, ValueError):
            limit = int((folder / files.limit).read_text())
            if limit < machine.total:
                allowances.append(limit - _held_by(folder, files))
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            allowances.append(limit - process.memory_info().vms)
    return max(min(allowances), 0)


@cache
def _cgroups() -> list[tuple[Path, _CgroupFiles]]:
    """This process's memory cgroups and those above them, of which a container may see only the top
    one.
    """
    cgroups = []
    with suppress(OSError, ValueError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controller, path = line.split(":", 2)
            if controller not in _CGROUP_FILES:
                continue
            innermost = Path(path.lstrip("/"))
            for cgroup in (innermost, *innermost.parents):
                cgroups.append((_CGROUP_MOUNT / controller / cgroup, _CGROUP_FILES[controller]))
    return cgroups


def _held_by(folder: Path, files: _CgroupFiles) -> int:
    """A cgroup's usage without its file cache, which the kernel gives up on demand.

    What it hides counts as 0.
    """
    held = 0
    with suppress(OSError, ValueError):
        held = int((folder / files.usage).read_text())
        counters = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
        active = int(counters.get(files.counter_prefix + "active_file", 0))
        inactive = int(counters.get(files.counter_prefix + "inactive_file", 0))
        held -= active + inactive
    return max(held, 0)


def _as_number(value: Any) -> float:
    """NaN for anything that is not a number within the range of a float."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        with suppress(OverflowError):
            return float(value)
    return np.nan


def _require_word(name: str, value: Any, words: tuple[str | None, ...], otherwise: str) -> None:
    """Refuse a value that is none of the words. ``otherwise`` says what else would have done."""
    if not (isinstance(value, str | None) and value in words):
        refuse(name, value, " or ".join([otherwise, *map(repr, words)]))
