"""The device and the precision that a network runs with, which move its vectors slightly."""

import sys
from typing import Any

from poe.compute.choosing import may_have_a_gpu, meaning_of
from poe.compute.devices import TORCH_CPU


def arithmetic_of(device: Any) -> str:
    """In a few words, for the cache. A device that was named must work.

    Until torch is loaded, its settings are the defaults, and a GPU's driver is taken to work.
    """
    device = meaning_of(device)
    if sys.modules.get("torch") is None and device in ("auto", "cpu", TORCH_CPU):
        return "cuda" if device == "auto" and may_have_a_gpu() else "cpu"

    import torch

    from poe.compute.torch_device import working_device

    words = [working_device(device).type]
    if _allows_tf32(torch.backends.cuda.matmul):
        words.append("with rounded products")
    if not _allows_tf32(getattr(torch.backends.cudnn, "conv", torch.backends.cudnn)):
        words.append("with exact convolutions")
    return " ".join(words)


def _allows_tf32(backend: Any) -> bool:
    """torch 2.9 renamed this setting."""
    precision = getattr(backend, "fp32_precision", None)
    return precision == "tf32" if precision else backend.allow_tf32
