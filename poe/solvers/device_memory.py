"""Refuse a job that does not fit in a GPU's memory, before it starts or when it runs out."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from poe.solvers.devices import free_gpu_memory, is_out_of_memory
from poe.support.checks import TooLargeError

if TYPE_CHECKING:
    import torch


def require_gpu_memory(device: "torch.device", size: float, job: str, remedy: str) -> None:
    """Refuse a job that needs about ``size`` bytes on a CUDA device, unless that much is free."""
    free = free_gpu_memory(device)
    if free is not None and size > free:
        lack = f" needs about {size / 1e9:,.1f} GB of GPU memory, and {free / 1e9:,.1f} GB is free on {device}. "
        raise TooLargeError(job + lack + remedy)


@contextmanager
def explain_out_of_memory(device: "torch.device", job: str, remedy: str) -> Iterator[None]:
    """Turn the device's ways of running out of memory into one TooLargeError."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        # A notebook keeps the last traceback, whose frames would hold the memory that a second try needs.
        traceback.clear_frames(error.__traceback__)
        raise TooLargeError(job + f" ran out of memory on {device}. " + remedy) from None
