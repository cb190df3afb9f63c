"""The pair operator in torch, with no custom kernel. Importing this file loads torch.

Every sum goes through ``embedding_bag`` or ``segment_reduce``, which add in a fixed order. On a GPU, ``index_add_`` and
sparse matrix products do not.
"""

import warnings
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from poe.compute.pairs import Product

_BAG = 256  # Entries that one group of threads sums. Without this limit, one popular item holds up the whole device.
_FEW_AXES = 3  # Up to so many, distances are as quick axis by axis as by a sampled product.
# The sampled product subtracts squared lengths, and loses about a millionth of the largest. Solvers measure in margins
# or in units of noise, so past this squared length that would show.
_WIDE = 1000.0


class TorchTally:
    """Sums values by their owners, for a fixed list of owners.

    Attributes
    ----------
    order : the entries, sorted by owner
    bags : where each bag of those starts, and where the last ends. No bag holds two owners' entries.
    """

    def __init__(self, owners: Tensor, n_owners: int) -> None:
        in_order, order = owners.sort(stable=True)
        every = torch.arange(n_owners + 1, device=owners.device, dtype=owners.dtype)
        self.starts = torch.searchsorted(in_order, every, out_int32=True)
        cuts = torch.arange(0, len(owners), _BAG, device=owners.device, dtype=torch.int32)
        self.order, self.bags = order.int(), torch.cat([self.starts, cuts]).sort().values
        self._bags_of_owners = torch.searchsorted(self.bags, self.starts)
        self._bags_of_owners[-1:].fill_(len(self.bags) - 1)

    def __call__(self, values: Tensor) -> Tensor:
        return self.of_sorted(values.index_select(0, self.order))

    def of_sorted(self, values: Tensor) -> Tensor:
        """For a vector that is in ``order`` already. As a column, it gets one thread for each bag."""
        of_bags = torch.segment_reduce(values[:, None], "sum", offsets=self.bags, unsafe=True)
        return self.of_bags(of_bags)[:, 0]

    def of_bags(self, sums: Tensor) -> Tensor:
        return torch.segment_reduce(sums, "sum", offsets=self._bags_of_owners, unsafe=True)


class TorchPairs:
    """Pairs on a torch device. Each index is built when it is first needed."""

    def __init__(self, shown: Tensor, columns: np.ndarray, n_items: int) -> None:
        self.shown, self.columns, self.n_items = shown, columns, n_items
        self._shape = len(columns), len(shown)
        self._first, self._second = (
            torch.cat([shown[:, column] for column in end]) for end in columns.T.tolist()
        )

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
            return 2 * self._sampled(points, direction), self._sampled(direction, direction).clamp_(
                min=0
            )
        linear, square = points.new_zeros(2, len(self._first))
        for own, moving in zip(points.T.contiguous(), direction.T.contiguous()):
            change = self._gaps(moving)
            linear.addcmul_(self._gaps(own), change, value=2)
            square.addcmul_(change, change)
        return linear.reshape(self._shape), square.reshape(self._shape)

    def laplacian(self, weights: Tensor) -> Product:
        by_item, (neighbours, pairs) = self._by_item, self._neighbours
        entries = weights.reshape(-1).index_select(0, pairs)
        degrees = by_item.of_sorted(entries)

        def times(points: Tensor) -> Tensor:
            if (
                points.ndim == 1
            ):  # A bag has a thread for each axis, so one vector would leave most of them idle.
                return degrees * points - by_item.of_sorted(
                    entries * points.index_select(0, neighbours)
                )
            if not points.shape[1]:
                return points
            options = {"mode": "sum", "per_sample_weights": entries, "include_last_offset": True}
            sums = torch.nn.functional.embedding_bag(
                neighbours, points.contiguous(), by_item.bags, **options
            )  # type: ignore[arg-type]
            return degrees[:, None] * points - by_item.of_bags(sums)

        return times

    def add_gradient(self, packed: Tensor, slopes: Tensor, total: Tensor) -> None:
        total.add_(self.laplacian(slopes)(packed), alpha=2)

    def add_to_ends(self, values: Tensor, total: Tensor) -> None:
        entries = values.reshape(-1).index_select(0, self._neighbours[1])
        total += self._by_item.of_sorted(entries.to(total.dtype))

    def end_products(self, factors: Tensor) -> Tensor:
        return (
            factors.index_select(0, self._first) * factors.index_select(0, self._second)
        ).reshape(self._shape)

    def _gaps(self, axis: Tensor) -> Tensor:
        return axis.index_select(0, self._first).sub_(axis.index_select(0, self._second))

    def _sampled(self, X: Tensor, V: Tensor) -> Tensor:
        """(x_i - x_j) . (v_i - v_j), as x_i . v_i + x_j . v_j - x_i . v_j - v_i . x_j."""
        own, ones = (X * V).sum(1, keepdim=True), X.new_ones(len(X), 1)
        left, right = ([-2 * X], [X]) if V is X else ([-X, -V], [V, X])
        padding = X.new_zeros(len(X), -(len(left) * X.shape[1] + 2) % 4)
        sides = (
            torch.cat([*left, own, ones, padding], 1),
            torch.cat([*right, ones, own, padding], 1).T,
        )
        pattern, places = self._pattern
        return (
            torch.sparse.sampled_addmm(pattern, *sides, beta=0)
            .values()
            .index_select(0, places)
            .reshape(self._shape)
        )

    @cached_property
    def _by_item(self) -> TorchTally:
        """Of each pair twice: once for its first item, and once for its second."""
        return TorchTally(torch.cat([self._first, self._second]), self.n_items)

    @cached_property
    def _neighbours(self) -> tuple[Tensor, Tensor]:
        """For those entries in order, the item at the other end, and the pair's place in the list."""
        order = self._by_item.order
        return torch.cat([self._second, self._first]).index_select(0, order), order % len(
            self._first
        )

    @cached_property
    def _pattern(self) -> tuple[Tensor, Tensor]:
        """The distinct pairs as a sparse matrix, and each pair's place among its entries.

        A pair is stored in the row of its less busy item, since one long row would hold up the whole device.
        """
        first, second, size = self._first, self._second, self.n_items
        load = self._by_item.starts.diff()
        is_lighter = load.index_select(0, first) <= load.index_select(0, second)
        keys = torch.where(is_lighter, first, second).long() * size + torch.where(
            is_lighter, second, first
        )
        keys, places = keys.unique(return_inverse=True)
        starts = torch.searchsorted(
            keys, size * torch.arange(size + 1, device=keys.device), out_int32=True
        )
        values = torch.zeros(len(keys), dtype=torch.float32, device=keys.device)
        with warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", "Sparse", UserWarning
            )  # That they are in beta, and are not checked.
            pattern = torch.sparse_csr_tensor(
                starts, (keys % size).int(), values, (size, size), device=keys.device
            )
        return pattern, places.int()


def _suits_sampling(points: Tensor) -> bool:
    """Double precision is for proofs, so it always gets exact distances."""
    if points.shape[1] <= _FEW_AXES or points.dtype != torch.float32:
        return False
    return float(points.square().sum(1).max()) < _WIDE
