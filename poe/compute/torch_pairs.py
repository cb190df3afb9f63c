"""The pair operator in torch, with no custom kernel. Importing this file loads torch.

Every sum goes through ``embedding_bag`` or ``segment_reduce``, which add in a fixed order. On a
GPU, ``index_add_`` and sparse matrix products do not.
"""

import warnings
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from poe.compute.pairs import Product

# Entries that one group of threads sums. Without this limit, one popular item holds up the whole
# device.
_BAG = 256
_FEW_AXES = 3  # Up to so many, distances are as quick axis by axis as by a sampled product.
# The sampled product subtracts squared lengths, and loses about a millionth of the largest. Solvers
# measure in margins or in units of noise, so past this squared length that would show.
_WIDE = 1000.0


class _TorchNeighbours(NamedTuple):
    """Each pair twice, in the order of the items."""

    items: Tensor  # For each entry, the item at the other end.
    pairs: Tensor  # For each entry, the pair's position in the list.


class _PairPattern(NamedTuple):
    matrix: Tensor  # Sparse, with an entry for each distinct pair.
    entries: Tensor  # For each pair of the list, its entry in that.


class TorchTally:
    """Sums values by their owners, for a fixed list of owners.

    Attributes
    ----------
    order
        The entries, sorted by owner.
    starts
        Where each owner's entries start in that order, and where the last owner's end.
    bags
        Where each bag of entries starts, and where the last ends. No bag holds two owners' entries.
    """

    def __init__(self, owners: Tensor, n_owners: int) -> None:
        in_order, order = owners.sort(stable=True)
        every = torch.arange(n_owners + 1, device=owners.device, dtype=owners.dtype)
        self.starts = torch.searchsorted(in_order, every, out_int32=True)
        cuts = torch.arange(0, len(owners), _BAG, device=owners.device, dtype=torch.int32)
        self.order = order.int()
        self.bags = torch.cat([self.starts, cuts]).sort().values
        self._bags_of_owners = torch.searchsorted(self.bags, self.starts)
        self._bags_of_owners[-1:].fill_(len(self.bags) - 1)

    def __call__(self, values: Tensor) -> Tensor:
        return self.of_sorted(values.index_select(0, self.order))

    def of_sorted(self, values: Tensor) -> Tensor:
        """Sum a vector that is in ``order`` already. As a column, it gets a thread for each bag."""
        of_bags = torch.segment_reduce(values[:, None], "sum", offsets=self.bags, unsafe=True)
        return self.of_bags(of_bags)[:, 0]

    def of_bags(self, sums: Tensor) -> Tensor:
        return torch.segment_reduce(sums, "sum", offsets=self._bags_of_owners, unsafe=True)


class TorchPairs:
    """Pairs on a torch device. Each index is built when it is first needed."""

    def __init__(self, shown: Tensor, columns: np.ndarray, n_items: int) -> None:
        self.shown = shown
        self.columns = columns
        self.n_items = n_items
        self._shape = len(columns), len(shown)
        firsts, seconds = columns.T.tolist()
        self._first = torch.cat([shown[:, column] for column in firsts])
        self._second = torch.cat([shown[:, column] for column in seconds])

    def squares(self, points: Tensor) -> Tensor:
        if not _suits_sampling(points):
            return self.exact_squares(points)
        return self._sampled(points, points).clamp_(min=0)

    def exact_squares(self, points: Tensor) -> Tensor:
        """Axis by axis. Unlike :meth:`squares`, it never waits for the device."""
        total = points.new_zeros(len(self._first))
        for axis in points.T.contiguous():
            gaps = self._gaps(axis)
            total.addcmul_(gaps, gaps)
        return total.reshape(self._shape)

    def along(self, points: Tensor, direction: Tensor) -> tuple[Tensor, Tensor]:
        if _suits_sampling(points) and _suits_sampling(direction):
            linear = 2 * self._sampled(points, direction)
            return linear, self._sampled(direction, direction).clamp_(min=0)
        linear, square = points.new_zeros(2, len(self._first))
        for axis, moving in zip(points.T.contiguous(), direction.T.contiguous()):
            change = self._gaps(moving)
            linear.addcmul_(self._gaps(axis), change, value=2)
            square.addcmul_(change, change)
        return linear.reshape(self._shape), square.reshape(self._shape)

    def laplacian(self, weights: Tensor) -> Product:
        by_item = self._by_item
        neighbours, pairs = self._neighbours
        entries = weights.reshape(-1).index_select(0, pairs)
        degrees = by_item.of_sorted(entries)

        def times(points: Tensor) -> Tensor:
            # A bag has a thread for each axis, so one vector would leave most of them idle.
            if points.ndim == 1:
                sums = by_item.of_sorted(entries * points.index_select(0, neighbours))
                return degrees * points - sums
            if not points.shape[1]:
                return points
            sums = torch.nn.functional.embedding_bag(
                neighbours,
                points.contiguous(),
                by_item.bags,
                mode="sum",
                per_sample_weights=entries,
                include_last_offset=True,
            )
            return degrees[:, None] * points - by_item.of_bags(sums)

        return times

    def add_gradient(self, packed: Tensor, slopes: Tensor, total: Tensor) -> None:
        total.add_(self.laplacian(slopes)(packed), alpha=2)

    def add_to_ends(self, values: Tensor, total: Tensor) -> None:
        entries = values.reshape(-1).index_select(0, self._neighbours.pairs)
        total += self._by_item.of_sorted(entries.to(total.dtype))

    def end_products(self, factors: Tensor) -> Tensor:
        products = factors.index_select(0, self._first) * factors.index_select(0, self._second)
        return products.reshape(self._shape)

    def _gaps(self, axis: Tensor) -> Tensor:
        return axis.index_select(0, self._first).sub_(axis.index_select(0, self._second))

    def _sampled(self, X: Tensor, V: Tensor) -> Tensor:
        """(x_i - x_j) . (v_i - v_j), as x_i . v_i + x_j . v_j - x_i . v_j - v_i . x_j."""
        dots = (X * V).sum(1, keepdim=True)
        ones = X.new_ones(len(X), 1)
        if V is X:
            left_parts = [-2 * X]
            right_parts = [X]
        else:
            left_parts = [-X, -V]
            right_parts = [V, X]
        padding = X.new_zeros(len(X), -(len(left_parts) * X.shape[1] + 2) % 4)
        left = torch.cat([*left_parts, dots, ones, padding], 1)
        right = torch.cat([*right_parts, ones, dots, padding], 1)
        pattern = self._pattern
        distinct = torch.sparse.sampled_addmm(pattern.matrix, left, right.T, beta=0).values()
        return distinct.index_select(0, pattern.entries).reshape(self._shape)

    @cached_property
    def _by_item(self) -> TorchTally:
        """It has each pair twice: once for its first item, and once for its second."""
        return TorchTally(torch.cat([self._first, self._second]), self.n_items)

    @cached_property
    def _neighbours(self) -> _TorchNeighbours:
        order = self._by_item.order
        return _TorchNeighbours(
            items=torch.cat([self._second, self._first]).index_select(0, order),
            pairs=order % len(self._first),
        )

    @cached_property
    def _pattern(self) -> _PairPattern:
        """A pair is stored in the row of its less busy item, as a long row holds up the device."""
        first = self._first
        second = self._second
        size = self.n_items
        load = self._by_item.starts.diff()
        is_lighter = load.index_select(0, first) <= load.index_select(0, second)
        keys = torch.where(is_lighter, first, second).long() * size
        keys = keys + torch.where(is_lighter, second, first)
        keys, entries = keys.unique(return_inverse=True)
        first_keys = size * torch.arange(size + 1, device=keys.device)
        starts = torch.searchsorted(keys, first_keys, out_int32=True)
        values = torch.zeros(len(keys), dtype=torch.float32, device=keys.device)
        with warnings.catch_warnings():
            # torch warns that sparse tensors are in beta, and are not checked.
            warnings.filterwarnings("ignore", "Sparse", UserWarning)
            matrix = torch.sparse_csr_tensor(
                starts, (keys % size).int(), values, (size, size), device=keys.device
            )
        return _PairPattern(matrix, entries.int())


def _suits_sampling(points: Tensor) -> bool:
    """Double precision is for proofs, so it always gets exact distances."""
    if points.shape[1] <= _FEW_AXES or points.dtype != torch.float32:
        return False
    return float(points.square().sum(1).max()) < _WIDE
