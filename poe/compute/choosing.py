"""How ``device=`` chooses a device. torch is imported only once one of its devices is wanted."""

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
    """Return the device of this name, which must work.

    ``auto`` is a CUDA GPU that works if the job ``is_large`` enough to gain, and otherwise the CPU.

    ``unserved`` names anything about the job that only the CPU can do.
    """
    if not _NAMES.fullmatch(str(name)):  # A torch.device prints as its name.
        refuse("device", name, f"'auto', 'cpu', 'cuda', 'cuda:1' and so on, or {TORCH_CPU!r}")
    name = str(name)
    if name == "auto" and (unserved or not is_large):
        return CPU
    name = meaning_of(name)
    if name == "cpu" or (name == "auto" and not may_have_a_gpu()):
        return CPU
    if unserved:
        problem = advice("{device} does not serve ", device=name) + unserved + ". "
        raise UnservedError(problem + advice("Use {device=auto} or {device=cpu}."))
    if not _has_torch():
        problem = advice("{device} needs torch. ", device=name)
        raise ImportError(problem + "Run: pip install 'poe-embed[neural]'")
    from poe.compute.torch_device import TorchDevice, working_device

    device = working_device(name)
    if name == "auto" and device.type == "cpu":
        return CPU
    return TorchDevice(device)


@contextmanager
def in_place_of_auto(name: str) -> Iterator[None]:
    """Within it, ``auto`` means this device.

    A command's encoders and checks must not take a GPU other than the one that it was given.
    """
    _commands_device.append(name)
    try:
        yield
    finally:
        _commands_device.pop()


def meaning_of(name: Any) -> Any:
    """Return the name itself, unless it is ``auto`` and a command was given another."""
    is_auto = isinstance(name, str) and name == "auto"
    if is_auto and _commands_device:
        return _commands_device[-1]
    return name


def with_device(estimator: Any, name: str, title: str) -> Any:
    """Set the estimator to a device, unless it names its own.

    An estimator that has no such setting takes only the CPU.
    """
    if "device" not in estimator.get_params():
        choose_device(name, is_large=False, unserved=title)
    elif str(estimator.device) == "auto":
        return estimator.set_params(device=name)
    return estimator


def pairs_among(points: Array, shown: np.ndarray, columns: np.ndarray) -> Pairs:
    """Return a pair operator on the device of the points, for a single use."""
    return device_of(points).pairs(shown, columns, len(points))


def device_of(array: Array) -> Device:
    if is_on_host(array):
        return CPU
    from poe.compute.torch_device import TorchDevice

    return TorchDevice(array.device)


def _has_torch() -> bool:
    if "torch" in sys.modules:
        return sys.modules["torch"] is not None  # None blocks the import.
    return importlib.util.find_spec("torch") is not None


def may_have_a_gpu() -> bool:
    """Look for NVIDIA's driver first, since torch takes seconds to import."""
    if not _has_torch():
        return False
    if "torch" in sys.modules:
        return True
    try:
        ctypes.CDLL(_DRIVER)
    except OSError:
        return False
    return True
