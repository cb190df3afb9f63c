"""OENN's network as plain arrays, which can be saved and applied without torch."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

BLOCK = 20_000  # Items that go through a trained network at a time.


@dataclass(frozen=True, eq=False)
class Network:
    """f(x) = layers(x) + x L, where every layer but the last ends in a ReLU.

    Attributes
    ----------
    matrices, biases : for each layer, (before, after) and (after,)
    linear : (inputs, dimension) or None
        L, the linear path beside the layers.
    """

    matrices: list[np.ndarray]
    biases: list[np.ndarray]
    linear: np.ndarray | None

    @classmethod
    def at_random(
        cls, sizes: list[int], rng: np.random.Generator, *, with_linear_path: bool
    ) -> Self:
        """numpy draws it, which leaves torch's generator alone and starts every device alike."""

        def draw(shape: tuple[int, ...], fan_in: int) -> np.ndarray:
            return (2 * rng.random(shape, dtype=np.float32) - 1) * (2 / math.sqrt(fan_in))

        matrices = [draw((before, after), fan_in=before) for before, after in pairwise(sizes)]
        biases = [draw((after,), fan_in=before) for before, after in pairwise(sizes)]
        if not with_linear_path:
            return cls(matrices, biases, None)
        matrices[-1] /= 10  # The linear path leads, and the layers learn what it leaves.
        linear = 0.2 * rng.standard_normal((sizes[0], sizes[-1]), dtype=np.float32)
        return cls(matrices, biases, linear)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        starts = range(0, len(inputs), BLOCK)
        return np.vstack([self._apply(inputs[start : start + BLOCK]) for start in starts])

    def moved(self, rotation: np.ndarray, centre: np.ndarray | float = 0.0) -> Self:
        """The network x -> (f(x) - centre) @ rotation."""
        return replace(
            self,
            matrices=[*self.matrices[:-1], self.matrices[-1] @ rotation],
            biases=[*self.biases[:-1], (self.biases[-1] - centre) @ rotation],
            linear=None if self.linear is None else self.linear @ rotation,
        )

    def _apply(self, inputs: np.ndarray) -> np.ndarray:
        signal = inputs
        for matrix, bias in zip(self.matrices[:-1], self.biases):
            signal = np.maximum(signal @ matrix + bias, 0)
        points = signal @ self.matrices[-1] + self.biases[-1]
        return points if self.linear is None else points + inputs @ self.linear
