"""The sizes of OENN's network, its codes, and the memory that training takes."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from poe.compute.workers import run_chunks


class _BatchRule(NamedTuple):
    fewest_rows: int
    rows_for_an_item: int


LEARNING_RATE = 5e-3
MAX_EPOCHS = 10_000
SPARE_AXES = 2
_LEAST_WIDTH = 64
# A GPU multiplies wide layers much faster if their width is a multiple of this.
_TILE = 64
# A row costs far less than an item's way through the layers, so Muon takes nearly all. Adam needs
# the noise of the paper's small batches to leave a poor layout.
_BATCH_RULES = {
    "muon": _BatchRule(fewest_rows=30_000, rows_for_an_item=50),
    "adam": _BatchRule(fewest_rows=5000, rows_for_an_item=3),
}
# With fewer items, the layers take too little of a step for half precision to be worth its error.
_ITEMS_FOR_HALF_PRECISION = 2000
_CODES_AT_ONCE = 1 << 20
# A draw of 64 bits gives so many numbers of 16 bits.
_CODES_IN_A_DRAW = 4
# An allowance for the GPU's matrix library.
_WORKSPACE_BYTES = 0.2e9


@dataclass(frozen=True)
class NetworkDesign:
    """OENN's settings, with a number in place of each ``auto``.

    ``inputs`` is "random", "binary" or "features".
    """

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
        if width == "auto":
            width = _usual_width(n_items, n_components, inputs)
        if inputs == "binary":
            n_inputs = _bits_to_number(n_items)
        elif n_inputs == "auto":
            n_inputs = width
        if batch_size == "auto":
            rule = _BATCH_RULES[optimizer]
            batch_size = max(rule.fewest_rows, rule.rows_for_an_item * n_items)
        return cls(n_items, n_components, inputs, int(n_inputs), int(width), int(batch_size))

    def __str__(self) -> str:
        if self.has_features:
            inputs = f"{self.n_inputs:,} inputs from features"
        else:
            inputs = f"codes of length {self.n_inputs}"
        return f"Width {self.width}, {inputs}, batches of up to {self.batch_size:,}."

    @property
    def has_features(self) -> bool:
        return self.inputs == "features"

    def layer_sizes(self, n_spare: int = 0) -> list[int]:
        return [self.n_inputs, self.width, self.width, self.width, self.n_components + n_spare]

    @property
    def suits_half_precision(self) -> bool:
        return self.n_items >= _ITEMS_FOR_HALF_PRECISION and not self.has_features

    def host_bytes(self, n_rows: int, *, on_gpu: bool) -> float:
        """Roughly the main memory of a fit. For a GPU, it prepares batches, inputs and weights."""
        data = 100.0 * n_rows + 6.0 * self.n_items * self.n_inputs + 8.0 * self._n_weights
        return data if on_gpu else data + self._training_bytes(n_rows, 4)

    def gpu_bytes(self, n_rows: int, precision_bytes: int) -> float:
        """Roughly the GPU memory of a fit whose hidden layers take so many bytes for a number."""
        to_sort_indices = 48.0 * min(n_rows, self.batch_size)
        return _WORKSPACE_BYTES + to_sort_indices + self._training_bytes(n_rows, precision_bytes)

    def _training_bytes(self, n_rows: int, precision_bytes: int) -> float:
        """The tensors of a step.

        Their peak is at the rows, or else in the backward pass of the last hidden layer.
        """
        n_batches = math.ceil(n_rows / self.batch_size)
        batch_rows = min(n_rows, self.batch_size)
        batch_items = min(self.n_items, 4 * self.batch_size)
        is_half_precision = precision_bytes < 4

        batches = 93.0 * n_rows + 24.0 * n_batches * batch_items
        copied_items = batch_items if n_batches > 1 else 0  # A batch of some items copies theirs.
        inputs = precision_bytes * self.n_inputs * (self.n_items + copied_items)
        # The weights come with gradients, the optimiser's averages and its temporaries.
        weights = 20.0 * self._n_weights
        bytes_for_a_unit = 3 * precision_bytes
        if is_half_precision:
            bytes_for_a_unit += 4  # The last layer takes a copy in float32.
        activations = bytes_for_a_unit * self.width * batch_items

        at_rows = 90.0 * batch_rows + 30.0 * (self.n_components + SPARE_AXES) * batch_items
        in_backward_pass = (4.0 if is_half_precision else 8.0) * self.width * batch_items
        return batches + inputs + weights + activations + max(at_rows, in_backward_pass)

    @property
    def _n_weights(self) -> int:
        return self.width * (2 * self.width + self.n_inputs)


def _bits_to_number(n_items: int) -> int:
    return math.ceil(math.log2(n_items))


def _usual_width(n_items: int, n_components: int, inputs: str) -> int:
    width = _LEAST_WIDTH
    if inputs == "binary":
        # Short codes take more units to tell apart.
        width = 120 + 2 * n_components * _bits_to_number(n_items)
    if inputs != "features":
        # Codes say nothing, so the weights must hold all n d coordinates.
        width = max(width, int(1.5 * math.sqrt(n_items * n_components)))
    return width if width < 8 * _TILE else _TILE * round(width / _TILE)


def draw_codes(kind: str, n_items: int, length: int, seed: int) -> np.ndarray:
    """(n_items, length), with mean 0 and variance 1.

    A saved model holds the seed in their place. numpy keeps a generator's raw bits the same in
    every release.
    """
    if kind == "binary":
        return _binary_codes(n_items, length, seed)
    return _uniform_codes(n_items, length, seed)


def _binary_codes(n_items: int, length: int, seed: int) -> np.ndarray:
    """The items are numbered at random, so that the order of the names cannot leak into the map."""
    numbers = np.argsort(np.random.PCG64(seed).random_raw(n_items))
    signs = 2 * ((numbers[:, None] >> np.arange(length)) & 1) - 1
    return signs.astype(np.float32)


def _uniform_codes(n_items: int, length: int, seed: int) -> np.ndarray:
    codes = np.empty(n_items * length, dtype=np.float32)

    def draw_chunk(number: int) -> None:
        start = number * _CODES_AT_ONCE
        chunk = codes[start : start + _CODES_AT_ONCE]
        generator = np.random.PCG64(seed).advance(start // _CODES_IN_A_DRAW)
        bits = generator.random_raw(math.ceil(len(chunk) / _CODES_IN_A_DRAW))
        numbers = bits.astype("<u8", copy=False).view("<i2")[: len(chunk)]
        np.multiply(numbers, np.float32(math.sqrt(3) / 2**15), out=chunk)

    run_chunks(draw_chunk, math.ceil(len(codes) / _CODES_AT_ONCE))
    return codes.reshape(n_items, length)
