"""OENN's rows in batches, and their loss through the pair operator. Importing this file loads torch."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from poe.answers.questions import TWO_WAY, pairs_of
from poe.compute.arrays import Array, namespace
from poe.compute.devices import Device
from poe.compute.pairs import Pairs
from poe.compute.slices import summed
from poe.likelihood.losses.row_losses import RowTerms
from poe.oenn.design import NetworkDesign

RowLoss = Callable[[Array, Array, int], RowTerms]


class Batch(NamedTuple):
    """Fixed before training, so that no step has to ask the device how many distinct items it holds."""

    items: (
        torch.Tensor | None
    )  # On the network's device. None for every item, so that the inputs need no copy.
    rows_on: Device  # It has the rest.
    pairs: Pairs  # Among ``items``.
    weights: Array
    stiffness: Array | None  # (2, size), scaled so that a batch stands for all the rows.


def batches_of(
    quadruplets: np.ndarray,
    weights: np.ndarray,
    stiffness: np.ndarray | None,
    design: NetworkDesign,
    rows_on: Device,
    device: torch.device,
    rng: np.random.Generator,
) -> list[Batch]:
    """Each distinct item of a batch goes through the network once."""
    count, batches = math.ceil(len(weights) / design.batch_size), []
    unit = weights.sum() / count
    for part in (
        np.array_split(rng.permutation(len(weights)), count) if count > 1 else [slice(None)]
    ):
        rows, items, n_items = quadruplets[part], None, design.n_items
        if count > 1:
            is_named = np.zeros(
                n_items, dtype=bool
            )  # A mask finds the distinct items without a sort.
            is_named[rows] = True
            if not is_named.all():
                rows, items = (
                    (np.cumsum(is_named) - 1)[rows],
                    torch.as_tensor(np.flatnonzero(is_named), device=device),
                )
                n_items = len(items)
        shares, springs = rows_on.put(np.divide(weights[part], unit, dtype=np.float32)), None
        if stiffness is not None:
            springs = rows_on.put(
                np.ascontiguousarray(stiffness[part].T * (count / design.n_items), dtype=np.float32)
            )
        batches.append(
            Batch(
                items, rows_on, rows_on.pairs(rows, pairs_of(TWO_WAY, 4), n_items), shares, springs
            )
        )
    return batches


def loss_of(points: torch.Tensor, batch: Batch, loss: RowLoss, alpha: float) -> torch.Tensor:
    """The mean loss of the rows, plus alpha times their springs' energy. It can be differentiated in the points."""
    return _ThroughPairs.apply(points, batch, loss, alpha)


class _ThroughPairs(torch.autograd.Function):
    """Autograd would scatter the gradient of every index, which is slower and on a GPU differs between runs."""

    @staticmethod
    def forward(
        context: Any, points: torch.Tensor, batch: Batch, loss: RowLoss, alpha: float
    ) -> torch.Tensor:
        value, gradient = _value_and_gradient(
            batch.rows_on.put(points.detach()), batch, loss, alpha
        )
        context.gradient = torch.as_tensor(gradient, device=points.device)
        return torch.as_tensor(value, dtype=points.dtype, device=points.device)

    @staticmethod
    def backward(context: Any, outer: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return outer * context.gradient, None, None, None


def _value_and_gradient(
    points: Array, batch: Batch, loss: RowLoss, alpha: float
) -> tuple[Array, Array]:
    """Nothing here waits for a GPU."""
    squares = batch.pairs.exact_squares(points)
    slopes = namespace(squares).empty_like(squares)

    def of_rows(near: Array, far: Array, weights: Array, by_near: Array, by_far: Array) -> Array:
        losses, near_slopes, far_slopes = loss(near, far, points.shape[1])
        by_near[:], by_far[:] = weights * near_slopes, weights * far_slopes
        return (weights * losses).sum()

    value = summed(of_rows, squares[0], squares[1], batch.weights, slopes[0], slopes[1], cost=8)
    if alpha and batch.stiffness is not None:
        prices = alpha * batch.stiffness
        value += (prices * squares).sum()
        slopes += prices
    return value, 2 * batch.pairs.laplacian(slopes)(points)
