"""OENN's network, in torch (Haghiri, Vankadara and von Luxburg, 2019).

    minimise  sum_r w_r max(0, |f(c_i) - f(c_j)| - |f(c_k) - f(c_l)| + 1)

over a network f with three ReLU layers, where c_i is item i's code.
The paper's equations 2 and 4 have this sign reversed.
"""

import logging
import math
import time
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch

from poe.solvers.report import SolveReport

log = logging.getLogger(__name__)
_STEPS, _GAIN = 50, 0.03  # Training has stalled when this many steps lower the loss by less than this share.
_CUTS = 3


class _Batch(NamedTuple):
    """Fixed before training, so that no step has to ask the device how many distinct items it holds."""

    items: torch.Tensor
    rows: torch.Tensor  # (4, size) positions in ``items``.
    weights: torch.Tensor


def choose_device(name: str) -> torch.device:
    try:
        device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
    except (RuntimeError, TypeError):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or another torch device, not {name!r}.") from None
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ValueError("torch finds no CUDA device here. Use device='auto' or 'cpu'.")
    return device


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
) -> tuple[np.ndarray, SolveReport]:
    """Run Adam, cutting its rate whenever progress stalls, and stop when it stalls after the last cut."""
    began = time.perf_counter()
    inputs = torch.tensor(codes, dtype=torch.float32, device=device)
    layers = [_layer(before, after, device, rng) for before, after in pairwise([codes.shape[1], *sizes])]
    batches = _batches(quadruplets, weights, batch_size, device, rng)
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
        if not loss < best * (1 - _GAIN) - 1e-3:
            cuts += 1
            optimiser.param_groups[0]["lr"] *= 0.4
            status = "converged" if cuts > _CUTS else status
        best = min(best, loss)
    with torch.no_grad():
        points = torch.cat([_forward(layers, block) for block in inputs.split(50_000)]).cpu().numpy()
    if not np.isfinite(points).all():
        raise ValueError("The network diverged. Lower learning_rate.")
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
        i, j, k, l = _forward(layers, inputs[items]).index_select(0, rows.view(-1)).view(4, len(weights), -1)
        near, far = (((first - second).square().sum(dim=1) + 1e-8).sqrt() for first, second in ((i, j), (k, l)))
        loss = weights @ (near - far + 1).relu()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        total += loss.detach()
    return total / len(batches)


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
    quadruplets: np.ndarray, weights: np.ndarray, size: int, device: torch.device, rng: np.random.Generator
) -> list[_Batch]:
    """Each distinct item of a batch goes through the network once."""
    parts = np.array_split(rng.permutation(len(weights)), math.ceil(len(weights) / size))
    unit, batches = weights.sum() / len(parts), []
    for part in parts:
        items, rows = np.unique(quadruplets[part].T, return_inverse=True)
        arrays = (
            items.astype(np.int64),
            np.ascontiguousarray(rows.reshape(4, -1)),
            (weights[part] / unit).astype(np.float32),
        )
        batches.append(_Batch(*(torch.from_numpy(array).to(device) for array in arrays)))
    return batches
