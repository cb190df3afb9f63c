"""Constraints as the solvers compute with them: each compares two of a list of pairs."""

from functools import cached_property

import numpy as np

from poe.compute.arrays import Array
from poe.compute.devices import CPU, Device
from poe.compute.pairs import BOTH_ENDS, Pairs, Product, gaps_between
from poe.compute.vectors import add_multiple


class Constraints:
    """They are on one device. Each index is built when it is first needed.

    Attributes
    ----------
    ends : (pairs, 2) items
    edges : (constraints, 2)
        The closer and the farther pair, as positions in ``ends``.
    """

    def __init__(
        self, ends: np.ndarray, edges: np.ndarray, n_items: int, device: Device = CPU
    ) -> None:
        self.ends = ends
        self.edges = edges
        self.n_items = n_items
        self.device = device

    @cached_property
    def pairs(self) -> Pairs:
        return self.device.pairs(self.ends, BOTH_ENDS, self.n_items)

    def squares(self, points: Array) -> Array:
        """For each pair, its squared distance."""
        return self.pairs.squares(points)[0]

    def differences(self, of_pairs: Array) -> Array:
        """For each constraint, its closer pair's value less its farther pair's."""
        closer, farther = self._sides
        return gaps_between(of_pairs, closer, farther)

    def pulls(self, slopes: Array) -> Array:
        """For each pair, the slope in its squared distance, from the slopes in the differences."""
        closer, farther = self._tallies
        pulls = closer(slopes)
        add_multiple(pulls, -1.0, farther(slopes))
        return pulls

    def totals(self, values: Array) -> Array:
        """For each pair, the sum of the values of the constraints that have it on a side."""
        closer, farther = self._tallies
        return closer(values) + farther(values)

    @cached_property
    def _sides(self) -> list[Array]:
        """The closer pairs, and the farther pairs."""
        edges = self.device.put(self.edges)
        return [edges[:, side].ravel() for side in (0, 1)]

    @cached_property
    def _tallies(self) -> list[Product]:
        return [self.device.tally(side, len(self.ends)) for side in self._sides]
