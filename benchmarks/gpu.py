"""Check and time every solver on a GPU.

It runs from a checkout, and needs none of the general solvers or the readers. The exit status is
0 if everything passes, 1 if something fails, and 2 if the device cannot be used.
"""

import argparse
import sys
import traceback
import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from benchmarks import gpu_checks, gpu_solver_checks, gpu_targets, harness
from poe.compute.torch_device import TorchDevice, working_device

CPU_SIZE = 300


class Row(NamedTuple):
    work: str
    measured: str
    passed: bool


def checks(on_cuda):
    everywhere = gpu_checks.CHECKS | gpu_solver_checks.CHECKS
    if not on_cuda:
        return everywhere
    return everywhere | gpu_checks.CUDA_CHECKS | gpu_solver_checks.CUDA_CHECKS


def run(device, n_items):
    """One failure stops nothing else."""
    works = [
        (name, partial(check, device)) for name, check in checks(device.type == "cuda").items()
    ]
    for target in gpu_targets.TARGETS:
        name = f"{target.work}, {gpu_targets.size_of(target, n_items):,} items"
        measure = partial(
            gpu_targets.measure, target, TorchDevice(device).name, hardware(device), n_items
        )
        works.append((name, measure))
    if gpu_targets.has_pymde():
        name = f"PyMDE, the dimension given, {n_items:,} items"
        works.append((name, partial(gpu_targets.pymde, device, n_items)))
    rows = []
    for name, work in works:
        try:
            rows.append(Row(name, *work()))
        except Exception as error:
            traceback.print_exception(error)
            rows.append(Row(name, type(error).__name__, False))
        print(f"{name}: {rows[-1].measured}", file=sys.stderr, flush=True)
    return rows


def hardware(device):
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type.upper()


def format_rows(rows, device):
    cells = [
        (row.work, row.measured if row.passed else f"**failed**: {row.measured}") for row in rows
    ]
    setting = f"{hardware(device)}, torch {torch.__version__}, numpy {np.__version__}."
    return f"{harness.table(['Work', 'Measured'], cells)}\n\n{setting}"


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument(
        "--device", default="cuda", help="cuda, cuda:1 and so on, or torch-cpu; by default, cuda"
    )
    sizes = f"by default, {gpu_targets.FULL_SIZE:,} on a GPU and {CPU_SIZE} on the CPU"
    parser.add_argument("--items", type=int, help=sizes)
    options = parser.parse_args(arguments)
    if options.items is not None and options.items < 100:
        parser.error("--items must be at least 100")
    try:
        device = working_device(options.device)
    except ValueError as error:
        print(f"Nothing was run: {error}", file=sys.stderr)
        print("To run the same code without a GPU, add --device torch-cpu.", file=sys.stderr)
        return 2
    usual_size = CPU_SIZE if device.type == "cpu" else gpu_targets.FULL_SIZE
    with warnings.catch_warnings(action="ignore"):
        rows = run(device, options.items or usual_size)
    print(format_rows(rows, device))
    if failed := [row.work for row in rows if not row.passed]:
        print(f"Failed: {'; '.join(failed)}.", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
