"""The sizes of OENN's network, its codes, and the memory that training takes."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from poe.compute.workers import run_chunks

LEARNING_RATE, MAX_EPOCHS = 5e-3, 10_000
SPARE_AXES = 2
_LEAST_WIDTH = 64
_TILE = 64  # A GPU multiplies wide layers much faster if their width is a multiple of this.
# By optimiser, the fewest rows in a batch, and the rows for each item. A row costs far less than an item's way through
# the layers, so Muon takes nearly all. Adam needs the noise of the paper's small batches to leave a poor layout.
_BATCHES = {"muon": (30_000, 50), "adam": (5000, 3)}
_LARGE = 2000  # Items. With fewer, the layers take too little of a step for a lower precision to be worth its error.
_CODES_AT_ONCE = 1 << 20  # Four come from each draw of 64 bits.
_WORKSPACE = 0.2e9  # An allowance, in bytes, for the GPU's matrix library.


@dataclass(frozen=True)
class NetworkDesign:
    """OENN's settings, with a number in place of each ``auto``. ``inputs`` is "random", "binary" or "features"."""

    n_items: int
    n_components: int
    inputs: str
    n_inputs: int
    width: int
    batch_size: int

    @classmethod
    def choose(
        cls,
        n_items: int,
        n_components: int = 2,
        inputs: str = "random",
        n_inputs: int | str = "auto",
        width: int | str = "auto",
        batch_size: int | str = "auto",
        optimizer: str = "muon",
    ) -> Self:
        bits = math.ceil(math.log2(n_items))
        # Codes say nothing, so the weights must hold all n d coordinates. Short codes also take units to tell apart.
        to_memorise = 0 if inputs == "features" else int(1.5 * math.sqrt(n_items * n_components))
        enough = max(
            120 + 2 * n_components * bits if inputs == "binary" else _LEAST_WIDTH, to_memorise
        )
        width = _default(width, enough if enough < 8 * _TILE else _TILE * round(enough / _TILE))
        n_inputs = bits if inputs == "binary" else _default(n_inputs, width)
        fewest, for_an_item = _BATCHES[optimizer]
        batch_size = _default(batch_size, max(fewest, for_an_item * n_items))
        return cls(n_items, n_components, inputs, n_inputs, width, batch_size)

    def __str__(self) -> str:
        inputs = (
            f"{self.n_inputs:,} inputs from features"
            if self.has_features
            else f"codes of length {self.n_inputs}"
        )
        return f"Width {self.width}, {inputs}, batches of up to {self.batch_size:,}."

    @property
    def has_features(self) -> bool:
        return self.inputs == "features"

    def layer_sizes(self, n_spare: int = 0) -> list[int]:
        return [self.n_inputs, self.width, self.width, self.width, self.n_components + n_spare]

    @property
    def suits_half_precision(self) -> bool:
        return self.n_items >= _LARGE and not self.has_features

    def host_bytes(self, n_rows: int, *, on_gpu: bool) -> float:
        """Roughly the main memory of a fit. With a GPU, it only prepares the batches, the inputs and the weights."""
        data = 100.0 * n_rows + 6.0 * self.n_items * self.n_inputs + 8.0 * self._n_weights
        return data if on_gpu else data + self._training_bytes(n_rows, 4)

    def gpu_bytes(self, n_rows: int, precision_bytes: int) -> float:
        """Roughly the GPU memory of a fit whose hidden layers take so many bytes for a number."""
        to_sort_indices = 48.0 * min(n_rows, self.batch_size)
        return _WORKSPACE + to_sort_indices + self._training_bytes(n_rows, precision_bytes)

    def _training_bytes(self, n_rows: int, size: int) -> float:
        """The tensors of a step. Their peak is at the rows, or else in the backward pass of the last hidden layer."""
        n_batches, items = (
            math.ceil(n_rows / self.batch_size),
            min(self.n_items, 4 * self.batch_size),
        )
        batches = 93.0 * n_rows + 24.0 * n_batches * items
        inputs = (
            size * self.n_inputs * (self.n_items + items * (n_batches > 1))
        )  # A batch of some items copies theirs.
        weights = (
            20.0 * self._n_weights
        )  # With gradients, the optimiser's averages and its temporaries.
        activations = (3 * size + 4 * (size < 4)) * self.width * items
        at_rows = (
            90.0 * min(n_rows, self.batch_size) + 30.0 * (self.n_components + SPARE_AXES) * items
        )
        return (
            batches
            + inputs
            + weights
            + activations
            + max(at_rows, (8.0 if size == 4 else 4.0) * self.width * items)
        )

    @property
    def _n_weights(self) -> int:
        return self.width * (2 * self.width + self.n_inputs)


def draw_codes(kind: str, n_items: int, length: int, seed: int) -> np.ndarray:
    """(n_items, length), with mean 0 and variance 1.

    A saved model holds the seed in their place. numpy keeps a generator's raw bits the same in every release.
    """
    if (
        kind == "binary"
    ):  # Numbered at random, so that the order of the names cannot leak into the map.
        numbers = np.argsort(np.random.PCG64(seed).random_raw(n_items))
        return (2 * (numbers[:, None] >> np.arange(length) & 1) - 1).astype(np.float32)
    codes = np.empty(n_items * length, dtype=np.float32)

    def draw_chunk(number: int) -> None:
        own = codes[number * _CODES_AT_ONCE :][:_CODES_AT_ONCE]
        bits = (
            np.random.PCG64(seed)
            .advance(number * _CODES_AT_ONCE // 4)
            .random_raw(math.ceil(len(own) / 4))
        )
        numbers = bits.astype("<u8", copy=False).view("<i2")[: len(own)]
        np.multiply(numbers, np.float32(math.sqrt(3) / 2**15), out=own)

    run_chunks(draw_chunk, math.ceil(len(codes) / _CODES_AT_ONCE))
    return codes.reshape(n_items, length)


def _default(value: int | str, otherwise: int) -> int:
    return otherwise if value == "auto" else int(value)
