"""Where a solver keeps its arrays, and which pair operator it gets."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import numpy as np

from poe.compute.arrays import Array, to_host
from poe.compute.pairs import CompiledPairs, CompiledTally, Pairs, Product
from poe.compute.workers import run_chunks
from poe_graphs import NumberedRows, number_rows

Result = TypeVar("Result")
TORCH_CPU = "torch-cpu"  # The GPU's code on the CPU, to check it.


class Device:
    """The host, with numpy and the compiled loops. torch_device.py has the other kind."""

    name = "cpu"
    is_host = True

    def put(self, array: Array) -> Array:
        """Return the array on this device, with no copy if it is here already."""
        return to_host(array)

    def pairs(self, shown: Array, columns: np.ndarray, n_items: int) -> Pairs:
        return CompiledPairs(shown, columns, n_items)

    def tally(self, owners: Array, n_owners: int) -> Product:
        """Return a function from a value for each entry of ``owners`` to each owner's sum."""
        return CompiledTally(owners, n_owners)

    def number_rows(self, quadruplets: np.ndarray, n_items: int) -> NumberedRows:
        """As :func:`poe_graphs.number_rows`."""
        return number_rows(quadruplets, n_items)

    def for_each(self, work: Callable[[Any], Result], things: Sequence[Any]) -> list[Result]:
        """Work on them side by side on the host. A GPU takes them in turn, since each fills it."""
        threads = None if self.is_host else 1
        return run_chunks(lambda number: work(things[number]), len(things), threads)

    def require_memory(self, size: float, job: str, remedy: str) -> None:
        """Refuse a job of about ``size`` bytes, if the device has its own memory and too little."""

    def running(self, job: str, remedy: str) -> AbstractContextManager[None]:
        """For the whole of a job, so that running out of memory gives one TooLargeError."""
        return nullcontext()

    def describe(self, solver: str) -> str:
        """A solver's name for its report."""
        return solver if self.is_host else f"{solver} on {self.name}"


CPU = Device()
