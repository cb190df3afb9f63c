"""Holds ``device="torch-cpu"`` to a GPU's rules.

Unlike the meta device it has values, so solvers can finish.
"""

import weakref
from contextlib import contextmanager

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

# On CUDA, these can give other last bits on every run.
UNSTEADY = (
    "index_add",
    "index_put",
    "index_reduce",
    "scatter",
    "cumsum",
    "bincount",
    "histc",
    "put_",
    "_sparse_mm",
)
PRODUCTS = ("mv", "mm", "addmm", "addmv")


class Record:
    def __init__(self):
        # The number of entries of each array that crossed to the host, or to the device.
        self.read = []
        self.sent = []
        self.operations = set()
        self.live = {}
        self.peak = 0


def _leaves(values):
    for each in values:
        if isinstance(each, list | tuple):
            yield from _leaves(each)
        else:
            yield each


class _Transfers(TorchFunctionMode):
    """An array reaches the host only by ``.cpu()``, and the device only by ``torch.tensor``."""

    def __init__(self, record):
        super().__init__()
        self.record = record
        self.on_host = None

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        kwargs = kwargs or {}
        if name == "cpu":
            self.record.read.append(args[0].numel())
            self.on_host = args[0].clone()
            return self.on_host
        if name == "__array__" or (name == "numpy" and args[0] is not self.on_host):
            raise AssertionError("numpy reads a tensor that is on the device")
        arrays = [
            each
            for each in _leaves([*args, *kwargs.values()])
            if isinstance(each, np.ndarray) and each.ndim
        ]
        if arrays and name != "tensor":
            raise AssertionError(f"{name} is given an array that is on the host")
        self.record.sent += [each.size for each in arrays]
        return function(*args, **kwargs)


class _Operations(TorchDispatchMode):
    def __init__(self, record):
        super().__init__()
        self.record = record

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.__name__.partition(".")[0]
        result = function(*args, **kwargs or {})
        tensors = [each for each in _leaves([*args, result]) if isinstance(each, torch.Tensor)]
        if any(each.is_meta for each in tensors):
            raise AssertionError(f"{name} makes a tensor without naming the device")
        if name.startswith(UNSTEADY) or (
            name in PRODUCTS and any(each.layout != torch.strided for each in tensors)
        ):
            raise AssertionError(f"{name} differs between runs on a GPU")
        self.record.operations.add(name)
        for storage in (each.untyped_storage() for each in tensors if each.layout == torch.strided):
            if id(storage) not in self.record.live:
                self.record.live[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self.record.live.pop, id(storage))
                self.record.peak = max(self.record.peak, sum(self.record.live.values()))
        return result


@contextmanager
def strict_cpu():
    record = Record()
    with torch.device("meta"), _Transfers(record), _Operations(record):
        yield record
