"""A torch device that works, and a clear refusal of a job that does not fit in it.

Importing this file loads torch.
"""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch

from poe.compute.arrays import Array, is_on_host, to_host
from poe.compute.devices import TORCH_CPU, Device
from poe.compute.torch_pairs import TorchPairs, TorchTally
from poe.support.advice import advice
from poe.support.checks import TooLargeError, warn
from poe_graphs import NumberedRows

_INSTALL = "install a build of torch for this GPU from pytorch.org."
_CPU_OR_DRIVER = advice("Use {device=cpu}, or check the driver and ") + _INSTALL
_MOST_PAIRS = 2**30 - 1  # Each has two entries, which are numbered in 32 bits.
# These are in the messages of torch's backends, which give no other sign.
_OUT_OF_MEMORY = ("out of memory", "ALLOC_FAILED", "can't allocate memory")


class TorchDevice(Device):
    is_host = False

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.name = TORCH_CPU if device.type == "cpu" else str(device)

    def put(self, array: Array) -> torch.Tensor:
        if not is_on_host(array):
            return array
        return torch.tensor(np.asarray(array, order="C"), device=self.device)

    def pairs(self, shown: Array, columns: np.ndarray, n_items: int) -> TorchPairs:
        n_pairs = len(shown) * len(columns)
        if n_pairs > _MOST_PAIRS:
            raise TooLargeError(
                f"These questions have {n_pairs:,} pairs, and a GPU takes at most {_MOST_PAIRS:,}. "
                + advice("Use {device=cpu}.")
            )
        return TorchPairs(self.put(shown).int(), columns, n_items)

    def tally(self, owners: Array, n_owners: int) -> TorchTally:
        return TorchTally(self.put(owners).int(), n_owners)

    def number_rows(self, quadruplets: np.ndarray, n_items: int) -> NumberedRows:
        ends = self.put(quadruplets).reshape(-1, 2)
        pairs, pair = _distinct(torch.minimum(*ends.T), torch.maximum(*ends.T), n_items)
        edges, edge = _distinct(pair[::2], pair[1::2], len(pairs))
        return NumberedRows(to_host(pairs), to_host(edges), to_host(edge))

    def require_memory(self, size: float, job: str, remedy: str) -> None:
        require_gpu_memory(self.device, size, job, remedy)

    @contextmanager
    def running(self, job: str, remedy: str) -> Iterator[None]:
        with own_modes(self.device), explain_out_of_memory(self.device, job, remedy):
            yield


def working_device(name: Any) -> torch.device:
    """Return the device of this name, which must work.

    ``auto`` is CUDA if there is a GPU that works, and otherwise the CPU.
    """
    if isinstance(name, str) and name == "auto":
        return _gpu_or_cpu()
    try:
        device = torch.device("cpu" if name == TORCH_CPU else name)
    except (RuntimeError, TypeError):
        rule = advice("{device} must be 'auto', 'cpu', 'cuda', 'torch-cpu' or another torch device")
        raise ValueError(rule + f", not {name!r}.") from None
    problem = _find_problem(device)
    if problem:
        rule = advice("{device} must be one that torch can use here")
        raise ValueError(rule + f", not {name!r}. " + problem)
    return device


def _gpu_or_cpu() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    problem = _find_problem(torch.device("cuda"))
    if problem:
        warn("The GPU cannot be used, so this runs on the CPU. " + problem, UserWarning)
        return torch.device("cpu")
    return torch.device("cuda")


def quickest_precision(device: torch.device) -> torch.dtype:
    """Return bfloat16 where the hardware has it. Elsewhere torch imitates it, which is slower."""
    is_native = False
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        is_native = major >= 8
    # An older torch lacks it.
    elif device.type == "cpu" and hasattr(torch.cpu, "get_capabilities"):
        features = torch.cpu.get_capabilities()
        is_native = any(features.get(name) for name in ("avx512_bf16", "amx_bf16"))
    return torch.bfloat16 if is_native else torch.float32


@contextmanager
def own_modes(device: torch.device) -> Iterator[None]:
    """With gradients and without autocast, whatever modes the caller is in."""
    has_autocast = torch.amp.autocast_mode.is_autocast_available(device.type)
    no_autocast = torch.autocast(device.type, enabled=False) if has_autocast else nullcontext()
    with torch.inference_mode(False), torch.enable_grad(), no_autocast:
        yield


def free_gpu_memory(device: torch.device) -> int | None:
    """The bytes that torch can still take on a CUDA device, with those in its own cache.

    None for other devices.
    """
    if device.type != "cuda":
        return None
    cached = torch.cuda.memory_reserved(device.index) - torch.cuda.memory_allocated(device.index)
    free, _ = torch.cuda.mem_get_info(device.index)
    return free + cached


def require_gpu_memory(device: torch.device, size: float, job: str, remedy: str) -> None:
    """Refuse a job that needs about ``size`` bytes on a CUDA device, unless that much is free."""
    free = free_gpu_memory(device)
    if free is not None and size > free:
        need = f" needs about {size / 1e9:,.1f} GB of GPU memory"
        raise TooLargeError(
            job + need + f", and {free / 1e9:,.1f} GB is free on {device}. " + remedy
        )


@contextmanager
def explain_out_of_memory(device: torch.device, job: str, remedy: str) -> Iterator[None]:
    """Turn the device's ways of running out of memory into one TooLargeError."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        # A notebook keeps the last traceback, whose frames would hold the memory that a second try
        # needs.
        traceback.clear_frames(error.__traceback__)
        raise TooLargeError(job + f" ran out of memory on {device}. " + remedy) from None


def is_out_of_memory(error: Exception) -> bool:
    """Only torch's own allocator raises OutOfMemoryError.

    The driver, cuBLAS, cuDNN and MPS raise RuntimeError.
    """
    return isinstance(error, RuntimeError) and any(sign in str(error) for sign in _OUT_OF_MEMORY)


def _distinct(
    first: torch.Tensor, second: torch.Tensor, size: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the distinct couples of numbers below ``size`` in order, and each one's row there."""
    keys, places = (first.long() * size + second).unique(return_inverse=True)
    return torch.stack([keys // size, keys % size], dim=1).int(), places.int()


def _find_problem(device: torch.device) -> str | None:
    """Why the device cannot be used and what to do about it, or None if it works."""
    if device.type == "cuda":
        if not torch.cuda.is_available():
            return "torch finds no CUDA device. " + _CPU_OR_DRIVER
        count = torch.cuda.device_count()
        if (device.index or 0) >= count:
            remedy = advice("Use that one, or {device=cpu}.")
            return f"The last CUDA device is 'cuda:{count - 1}'. " + remedy
    try:
        _try_arithmetic(device)
    except Exception as error:  # Each backend fails with a type of its own.
        return _explain_failure(device, error)
    return None


def _explain_failure(device: torch.device, error: Exception) -> str:
    if is_out_of_memory(error):
        remedy = advice("Stop the other programs that use it, or use {device=cpu}.")
        return "Its memory is full. " + remedy
    if "no kernel image" in str(error):
        remedy = advice("Use {device=cpu}, or ") + _INSTALL
        return f"torch {torch.__version__} has no kernels for this GPU. " + remedy
    if device.type != "cuda":
        remedy = advice("Use {device=auto} or 'cpu'.")
        return f"torch cannot compute on {device.type!r} on this machine. " + remedy
    first_line, _, _ = str(error).strip().partition("\n")
    return f"torch reports: {first_line.rstrip('.')}. " + _CPU_OR_DRIVER


def _try_arithmetic(device: torch.device) -> None:
    """Allocating is not enough: a missing kernel shows only when it is run and its result read."""
    matrix = torch.ones((2, 2), dtype=torch.float32, device=device)
    (matrix @ matrix).relu().cpu()
