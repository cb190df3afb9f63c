"""OENN's network, in torch (Haghiri, Vankadara and von Luxburg, 2019).

    minimise  sum_r w_r max(0, |f(c_i) - f(c_j)| - |f(c_k) - f(c_l)| + 1)

over a network f with three ReLU layers, where c_i is item i's code.
The paper's equations 2 and 4 have this sign reversed.
"""

import logging
import math
import time
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch

from poe.solvers.network_design import OUTPUT_BLOCK
from poe.solvers.report import SolveReport
from poe.support.advice import advice

log = logging.getLogger(__name__)
_STEPS, _GAIN = 50, 0.03  # Training has stalled when this many steps lower the loss by less than this share.
_CUTS = 3


class _Batch(NamedTuple):
    """Fixed before training, so that no step has to ask the device how many distinct items it holds."""

    items: torch.Tensor | None  # None if it holds every item, so that the codes need no copy.
    rows: torch.Tensor  # (4, size) positions in ``items``.
    weights: torch.Tensor


def train(
    codes: np.ndarray,
    quadruplets: np.ndarray,
    weights: np.ndarray,
    sizes: list[int],
    *,
    batch_size: int,
    learning_rate: float,
    max_epochs: int,
    device: torch.device,
    rng: np.random.Generator,
    callback: Callable[[np.ndarray], None] | None = None,
) -> tuple[np.ndarray, SolveReport]:
    """Run Adam, cutting its rate whenever progress stalls, and stop when it stalls after the last cut.

    The host waits for the device only to read the loss, after 50 steps or more. ``callback`` then gets the points.
    """
    began = time.perf_counter()
    inputs = torch.tensor(codes, dtype=torch.float32, device=device)
    layers = [_layer(before, after, device, rng) for before, after in pairwise([codes.shape[1], *sizes])]
    batches = _batches(quadruplets, weights, len(codes), batch_size, device, rng)
    parameters = [tensor for layer in layers for tensor in layer]
    optimiser = torch.optim.Adam(parameters, learning_rate, betas=(0.9, 0.99), fused=device.type in ("cpu", "cuda"))
    span = math.ceil(_STEPS / len(batches))
    best, cuts, epochs, status = math.inf, 0, 0, "stopped"
    while epochs < max_epochs and status == "stopped":
        count = min(span, max_epochs - epochs)
        with torch.enable_grad():
            loss = float(sum(run_epoch(layers, inputs, batches, optimiser, rng) for _ in range(count))) / count
        epochs += count
        log.info("OENN epoch %d: loss %.4f", epochs, loss)
        if callback:
            callback(_points(layers, inputs))
        if not loss < best * (1 - _GAIN) - 1e-3:
            cuts += 1
            optimiser.param_groups[0]["lr"] *= 0.4
            status = "converged" if cuts > _CUTS else status
        best = min(best, loss)
    points = _points(layers, inputs)
    if not np.isfinite(points).all():
        raise ValueError(advice("The network diverged. Lower {learning_rate}."))
    return points, SolveReport(f"adam on {device.type}", status, loss, None, None, epochs, time.perf_counter() - began)


def run_epoch(
    layers: list[tuple[torch.Tensor, torch.Tensor]],
    inputs: torch.Tensor,
    batches: list[_Batch],
    optimiser: torch.optim.Optimizer,
    rng: np.random.Generator,
) -> torch.Tensor:
    """One pass over the batches, in which nothing waits for the device. Return the mean loss, still on it."""
    total = torch.zeros((), device=inputs.device)
    for number in rng.permutation(len(batches)):
        items, rows, weights = batches[number]
        points = _forward(layers, inputs if items is None else inputs.index_select(0, items))
        i, j, k, l = _gather(points, rows)
        near, far = (((first - second).square().sum(dim=1) + 1e-8).sqrt() for first, second in ((i, j), (k, l)))
        loss = weights @ (near - far + 1).relu()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        total += loss.detach()
    return total / len(batches)


def _gather(points: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """``points[rows]``, by the operation whose gradient is summed in a fixed order on this device.

    torch lists the gradient of index_select as nondeterministic on CUDA, and that of indexing as nondeterministic on
    the CPU. Choosing between them avoids torch.use_deterministic_algorithms, which acts on the whole process.
    """
    if points.device.type == "cpu":
        return points.index_select(0, rows.view(-1)).view(*rows.shape, -1)
    return points[rows]


def _points(layers: list[tuple[torch.Tensor, torch.Tensor]], inputs: torch.Tensor) -> np.ndarray:
    with torch.no_grad():
        return torch.cat([_forward(layers, block) for block in inputs.split(OUTPUT_BLOCK)]).cpu().numpy()


def _forward(layers: list[tuple[torch.Tensor, torch.Tensor]], signal: torch.Tensor) -> torch.Tensor:
    for matrix, bias in layers[:-1]:
        signal = torch.addmm(bias, signal, matrix).relu_()
    return torch.addmm(layers[-1][1], signal, layers[-1][0])


def _layer(
    before: int, after: int, device: torch.device, rng: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """Drawn from numpy, so that torch's global generator is left alone and every device starts alike."""
    draws = (rng.uniform(-1, 1, shape) * 2 / math.sqrt(before) for shape in ((before, after), after))
    matrix, bias = (torch.tensor(draw, dtype=torch.float32, device=device, requires_grad=True) for draw in draws)
    return matrix, bias


def _batches(
    quadruplets: np.ndarray,
    weights: np.ndarray,
    n_items: int,
    size: int,
    device: torch.device,
    rng: np.random.Generator,
) -> list[_Batch]:
    """Each distinct item of a batch goes through the network once."""
    parts = np.array_split(rng.permutation(len(weights)), math.ceil(len(weights) / size))
    unit, batches = weights.sum() / len(parts), []
    position = np.empty(n_items, dtype=np.int64)
    for part in parts:
        rows = np.ascontiguousarray(quadruplets[part].T)
        is_named = np.zeros(n_items, dtype=bool)  # A mask finds the distinct items without a sort.
        is_named[rows] = True
        items = np.flatnonzero(is_named)
        position[items] = np.arange(len(items))
        batches.append(
            _Batch(
                None if len(items) == n_items else torch.as_tensor(items, device=device),
                torch.as_tensor(position[rows], device=device),
                torch.as_tensor(weights[part] / unit, dtype=torch.float32, device=device),
            )
        )
    return batches
