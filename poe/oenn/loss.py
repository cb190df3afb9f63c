"""OENN's rows in batches, and their loss through the pair operator. This file imports torch."""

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

# It takes the rows' near and far squared distances, and the map's dimension.
LossOfRows = Callable[[Array, Array, int], RowTerms]


class RowBatch(NamedTuple):
    """It is fixed before training, so that no step has to ask the device how many items it holds.

    Attributes
    ----------
    items : the distinct items, on the network's device
        None stands for every item, so that the inputs need no copy.
    rows_on : the device that has the rest
    pairs : the rows' pairs, among ``items``
    weights, stiffness : (rows,) and (2, rows), scaled so that a batch stands for all the rows
    """

    items: torch.Tensor | None
    rows_on: Device
    pairs: Pairs
    weights: Array
    stiffness: Array | None


def batches_of(
    quadruplets: np.ndarray,
    weights: np.ndarray,
    stiffness: np.ndarray | None,
    design: NetworkDesign,
    rows_on: Device,
    device: torch.device,
    rng: np.random.Generator,
) -> list[RowBatch]:
    """Each distinct item of a batch goes through the network once."""
    n_batches = math.ceil(len(weights) / design.batch_size)
    usual_weight = weights.sum() / n_batches

    def batch_of(chosen: np.ndarray | slice) -> RowBatch:
        rows = quadruplets[chosen]
        items = None
        if n_batches > 1:
            # A mask finds the distinct items without a sort.
            is_named = np.zeros(design.n_items, dtype=bool)
            is_named[rows] = True
            if not is_named.all():
                rows = (np.cumsum(is_named) - 1)[rows]
                items = torch.as_tensor(np.flatnonzero(is_named), device=device)
        n_items = design.n_items if items is None else len(items)
        shares = rows_on.put(np.divide(weights[chosen], usual_weight, dtype=np.float32))
        springs = None
        if stiffness is not None:
            scale = n_batches / design.n_items
            springs = rows_on.put(np.ascontiguousarray(stiffness[chosen].T * scale, np.float32))
        pairs = rows_on.pairs(rows, pairs_of(TWO_WAY, 4), n_items)
        return RowBatch(items, rows_on, pairs, shares, springs)

    if n_batches == 1:
        return [batch_of(slice(None))]
    return [batch_of(chosen) for chosen in np.array_split(rng.permutation(len(weights)), n_batches)]


def loss_of(points: torch.Tensor, batch: RowBatch, loss: LossOfRows, alpha: float) -> torch.Tensor:
    """The rows' mean loss, plus alpha times their springs' energy. Gradients pass through it."""
    return _ThroughPairs.apply(points, batch, loss, alpha)


class _ThroughPairs(torch.autograd.Function):
    """Autograd would scatter the gradient, which is slower and on a GPU differs between runs."""

    @staticmethod
    def forward(
        context: Any, points: torch.Tensor, batch: RowBatch, loss: LossOfRows, alpha: float
    ) -> torch.Tensor:
        with_rows = batch.rows_on.put(points.detach())
        value, gradient = _value_and_gradient(with_rows, batch, loss, alpha)
        context.gradient = torch.as_tensor(gradient, device=points.device)
        return torch.as_tensor(value, dtype=points.dtype, device=points.device)

    @staticmethod
    def backward(context: Any, outer: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return outer * context.gradient, None, None, None


def _value_and_gradient(
    points: Array, batch: RowBatch, loss: LossOfRows, alpha: float
) -> tuple[Array, Array]:
    """Nothing here waits for a GPU."""
    squares = batch.pairs.exact_squares(points)
    slopes = namespace(squares).empty_like(squares)

    def of_rows(near: Array, far: Array, weights: Array, by_near: Array, by_far: Array) -> Array:
        losses, near_slopes, far_slopes = loss(near, far, points.shape[1])
        by_near[:] = weights * near_slopes
        by_far[:] = weights * far_slopes
        return (weights * losses).sum()

    value = summed(of_rows, squares[0], squares[1], batch.weights, slopes[0], slopes[1], cost=8)
    if alpha and batch.stiffness is not None:
        prices = alpha * batch.stiffness
        value += (prices * squares).sum()
        slopes += prices
    return value, 2 * batch.pairs.laplacian(slopes)(points)
