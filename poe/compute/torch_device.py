"""A torch device that works, and a clear refusal of a job that does not fit in it. Importing this file loads torch."""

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
_OUT_OF_MEMORY = "out of memory", "ALLOC_FAILED", "can't allocate memory"


class TorchDevice(Device):
    is_host = False

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.name = TORCH_CPU if device.type == "cpu" else str(device)

    def put(self, array: Array) -> torch.Tensor:
        return (
            torch.tensor(np.asarray(array, order="C"), device=self.device)
            if is_on_host(array)
            else array
        )

    def pairs(self, shown: Array, columns: np.ndarray, n_items: int) -> TorchPairs:
        if (n_pairs := len(shown) * len(columns)) > _MOST_PAIRS:
            limit = (
                f"These questions have {n_pairs:,} pairs, and a GPU takes at most {_MOST_PAIRS:,}. "
            )
            raise TooLargeError(limit + advice("Use {device=cpu}."))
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
    """``auto`` is CUDA if there is a GPU that works, and otherwise the CPU. Any other device must work."""
    if isinstance(name, str) and name == "auto":
        if not torch.cuda.is_available():
            return torch.device("cpu")
        if problem := _find_problem(torch.device("cuda")):
            warn("The GPU cannot be used, so this runs on the CPU. " + problem, UserWarning)
            return torch.device("cpu")
        return torch.device("cuda")
    try:
        device = torch.device("cpu" if name == TORCH_CPU else name)
    except (RuntimeError, TypeError):
        raise ValueError(
            advice(
                "{device} must be 'auto', 'cpu', 'cuda', 'torch-cpu' or another torch device, not "
            )
            + f"{name!r}."
        ) from None
    if problem := _find_problem(device):
        raise ValueError(
            advice("{device} must be one that torch can use here, not ") + f"{name!r}. " + problem
        )
    return device


def quickest_precision(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has instructions for it. Elsewhere torch imitates it, which is slower."""
    if device.type == "cuda":
        is_native = torch.cuda.get_device_capability(device)[0] >= 8
    else:  # An older torch cannot say what its CPU has.
        features: dict[str, bool] = (
            getattr(torch.cpu, "get_capabilities", dict)() if device.type == "cpu" else {}
        )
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
    """The bytes that torch can still take on a CUDA device, with those in its own cache. None for other devices."""
    if device.type != "cuda":
        return None
    cached = torch.cuda.memory_reserved(device.index) - torch.cuda.memory_allocated(device.index)
    return torch.cuda.mem_get_info(device.index)[0] + cached


def require_gpu_memory(device: torch.device, size: float, job: str, remedy: str) -> None:
    """Refuse a job that needs about ``size`` bytes on a CUDA device, unless that much is free."""
    free = free_gpu_memory(device)
    if free is not None and size > free:
        lack = f" needs about {size / 1e9:,.1f} GB of GPU memory, and {free / 1e9:,.1f} GB is free on {device}. "
        raise TooLargeError(job + lack + remedy)


@contextmanager
def explain_out_of_memory(device: torch.device, job: str, remedy: str) -> Iterator[None]:
    """Turn the device's ways of running out of memory into one TooLargeError."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        # A notebook keeps the last traceback, whose frames would hold the memory that a second try needs.
        traceback.clear_frames(error.__traceback__)
        raise TooLargeError(job + f" ran out of memory on {device}. " + remedy) from None


def is_out_of_memory(error: Exception) -> bool:
    """Only torch's own allocator raises OutOfMemoryError. The driver, cuBLAS, cuDNN and MPS raise RuntimeError."""
    return isinstance(error, RuntimeError) and any(sign in str(error) for sign in _OUT_OF_MEMORY)


def _distinct(
    first: torch.Tensor, second: torch.Tensor, size: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """The distinct couples of numbers below ``size``, in order, and each couple's position among them."""
    keys, places = (first.long() * size + second).unique(return_inverse=True)
    return torch.stack([keys // size, keys % size], dim=1).int(), places.int()


def _find_problem(device: torch.device) -> str | None:
    """Why the device cannot be used and what to do about it, or None if it works."""
    if device.type == "cuda":
        if not torch.cuda.is_available():
            return "torch finds no CUDA device. " + _CPU_OR_DRIVER
        if (device.index or 0) >= (count := torch.cuda.device_count()):
            return f"The last CUDA device is 'cuda:{count - 1}'. " + advice(
                "Use that one, or {device=cpu}."
            )
    try:
        _try_arithmetic(device)
    except Exception as error:  # Each backend fails with a type of its own.
        if is_out_of_memory(error):
            return advice(
                "Its memory is full. Stop the other programs that use it, or use {device=cpu}."
            )
        if "no kernel image" in str(error):
            return (
                f"torch {torch.__version__} has no kernels for this GPU. "
                + advice("Use {device=cpu}, or ")
                + _INSTALL
            )
        if device.type != "cuda":
            return f"torch cannot compute on {device.type!r} on this machine. " + advice(
                "Use {device=auto} or 'cpu'."
            )
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        return f"torch reports: {reason}. " + _CPU_OR_DRIVER
    return None


def _try_arithmetic(device: torch.device) -> None:
    """Allocating is not enough: missing kernels show only when one is run and its result is read."""
    matrix = torch.ones((2, 2), dtype=torch.float32, device=device)
    (matrix @ matrix).relu().cpu()
