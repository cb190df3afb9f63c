"""How ``device=`` chooses a device. torch is imported only once a device of its own is wanted."""

import ctypes
import importlib.util
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from poe.compute.arrays import Array, is_on_host
from poe.compute.devices import CPU, TORCH_CPU, Device
from poe.compute.pairs import Pairs
from poe.support.advice import advice
from poe.support.checks import refuse

_NAMES = re.compile(rf"auto|cpu|{TORCH_CPU}|cuda(:\d+)?")
_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_commands_device: list[str] = []  # While a command runs, what it was given.


class UnservedError(ValueError):
    """A device was named for a job that only the CPU can do."""


def choose_device(name: Any, *, is_large: bool, unserved: str = "") -> Device:
    """``auto`` is a CUDA GPU that works, if the job ``is_large`` enough to gain. Any other device must work.

    ``unserved`` names anything about the job that only the CPU can do.
    """
    given, name = name, str(name)  # A torch.device prints as its name.
    if not _NAMES.fullmatch(name):
        refuse("device", given, f"'auto', 'cpu', 'cuda', 'cuda:1' and so on, or {TORCH_CPU!r}")
    if name == "auto" and (unserved or not is_large):
        return CPU
    name = meaning_of(name)
    if name == "cpu" or (name == "auto" and not _may_have_a_gpu()):
        return CPU
    if unserved:
        remedy = advice("Use {device=auto} or {device=cpu}.")
        raise UnservedError(
            advice("{device} does not serve ", device=name) + unserved + ". " + remedy
        )
    if not _has_torch():
        raise ImportError(
            advice("{device} needs torch. ", device=name) + "Run: pip install 'poe-embed[neural]'"
        )
    from poe.compute.torch_device import TorchDevice, working_device

    found = working_device(name)
    return CPU if name == "auto" and found.type == "cpu" else TorchDevice(found)


@contextmanager
def in_place_of_auto(name: str) -> Iterator[None]:
    """For a command, whose encoders and checks must not take a GPU other than the one that it was given."""
    _commands_device.append(name)
    try:
        yield
    finally:
        _commands_device.pop()


def meaning_of(name: Any) -> Any:
    """The name itself, unless it is ``auto`` and a command was given another."""
    return (
        _commands_device[-1]
        if _commands_device and isinstance(name, str) and name == "auto"
        else name
    )


def with_device(estimator: Any, name: str, title: str) -> Any:
    """The estimator, set to a device unless it names its own. One that has no such setting takes only the CPU."""
    if "device" in estimator.get_params():
        return estimator.set_params(device=name) if str(estimator.device) == "auto" else estimator
    choose_device(name, is_large=False, unserved=title)
    return estimator


def pairs_among(points: Array, shown: np.ndarray, columns: np.ndarray) -> Pairs:
    """On the device of the points, for a single use."""
    return device_of(points).pairs(shown, columns, len(points))


def device_of(array: Array) -> Device:
    if is_on_host(array):
        return CPU
    from poe.compute.torch_device import TorchDevice

    return TorchDevice(array.device)


def _has_torch() -> bool:
    return (
        sys.modules["torch"] is not None
        if "torch" in sys.modules
        else importlib.util.find_spec("torch") is not None
    )


def _may_have_a_gpu() -> bool:
    """torch takes seconds to import, so a machine without NVIDIA's driver is not made to wait for its answer."""
    if not _has_torch():
        return False
    if "torch" in sys.modules:
        return True
    try:
        ctypes.CDLL(_DRIVER)
    except OSError:
        return False
    return True
