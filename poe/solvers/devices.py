"""Choose a torch device that works, and ask it about its memory. torch is imported on first use."""

import warnings
from typing import TYPE_CHECKING, Any

from poe.support.advice import advice

if TYPE_CHECKING:
    import torch

_INSTALL = "install a build of torch for this GPU from pytorch.org."
_CPU_OR_DRIVER = advice("Use {device=cpu}, or check the driver and ") + _INSTALL


def choose_device(name: Any) -> "torch.device":
    """``auto`` is CUDA if there is a GPU that works, and otherwise the CPU. Any other device must work."""
    import torch

    if isinstance(name, str) and name == "auto":
        if not torch.cuda.is_available():
            return torch.device("cpu")
        if problem := _find_problem(torch.device("cuda")):
            warnings.warn("The GPU cannot be used, so this runs on the CPU. " + problem, stacklevel=2)
            return torch.device("cpu")
        return torch.device("cuda")
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        raise ValueError(
            advice("{device} must be 'auto', 'cpu', 'cuda' or another torch device, not ") + f"{name!r}."
        ) from None
    if problem := _find_problem(device):
        raise ValueError(advice("{device} must be one that torch can use here, not ") + f"{name!r}. " + problem)
    return device


def free_gpu_memory(device: "torch.device") -> int | None:
    """The bytes that torch can still take on a CUDA device, with those in its own cache. None for other devices."""
    import torch

    if device.type != "cuda":
        return None
    cached = torch.cuda.memory_reserved(device.index) - torch.cuda.memory_allocated(device.index)
    return torch.cuda.mem_get_info(device.index)[0] + cached


def is_out_of_memory(error: Exception) -> bool:
    """Only torch's own allocator raises OutOfMemoryError. The driver, cuBLAS, cuDNN and MPS raise RuntimeError."""
    return isinstance(error, RuntimeError) and any(sign in str(error) for sign in ("out of memory", "ALLOC_FAILED"))


def _find_problem(device: "torch.device") -> str | None:
    """Why the device cannot be used and what to do about it, or None if it works."""
    import torch

    if device.type == "cuda":
        if not torch.cuda.is_available():
            return "torch finds no CUDA device. " + _CPU_OR_DRIVER
        if (device.index or 0) >= (count := torch.cuda.device_count()):
            return f"The last CUDA device is 'cuda:{count - 1}'. " + advice("Use that one, or {device=cpu}.")
    try:
        _try_arithmetic(device)
    except Exception as error:  # Each backend fails with a type of its own.
        if is_out_of_memory(error):
            return advice("Its memory is full. Stop the other programs that use it, or use {device=cpu}.")
        if "no kernel image" in str(error):
            return (
                f"torch {torch.__version__} has no kernels for this GPU. " + advice("Use {device=cpu}, or ") + _INSTALL
            )
        if device.type != "cuda":
            return f"torch cannot compute on {device.type!r} on this machine. " + advice("Use {device=auto} or 'cpu'.")
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        return f"torch reports: {reason}. " + _CPU_OR_DRIVER
    return None


def _try_arithmetic(device: "torch.device") -> None:
    """Allocating is not enough: missing kernels show only when one is run and its result is read."""
    import torch

    matrix = torch.ones((2, 2), dtype=torch.float32, device=device)
    (matrix @ matrix).relu().cpu()
