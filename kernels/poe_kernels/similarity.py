"""A kernel function that has been fitted to training items."""

from dataclasses import dataclass

import numpy as np

from poe_kernels.kernel import Kernel
from poe_kernels.kinds import KINDS, Kind, Statistics, TrainingFeatures
from poe_kernels.matrices import Matrix, dense


@dataclass(frozen=True, eq=False)
class Similarity(Statistics):
    """A kernel function between any items and a fixed basis of training items.

    A linear kind may have no basis. It then gives the vectors themselves, whose dot products are
    the kernel.
    """

    @classmethod
    def fit(
        cls, kernel: Kernel, values: Matrix, rows: np.ndarray, basis: np.ndarray | None
    ) -> "Similarity":
        """Learn from the training items' ``values``, which are ``rows`` of all the features."""
        training = TrainingFeatures(
            values,
            rows,
            basis,
            are_counts=kernel.table is not None and kernel.table.counted,
            bandwidth=kernel.bandwidth,
            standardize=kernel.standardize,
            function=kernel.function,
        )
        return cls(**vars(KINDS[kernel.kind].fit(training)))

    @property
    def gives_vectors(self) -> bool:
        return self._kind().is_linear and self.basis is None

    def __call__(self, values: Matrix) -> np.ndarray:
        """(items, basis) kernel values, or without a basis (items, columns) vectors."""
        kind = self._kind()
        if self.gives_vectors:
            return dense(kind.prepared(self, self.used(values)))
        return kind.compare(self, self.used(values))

    def times(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For a linear kind, weights on its columns and a bias that give self(x) @ matrix."""
        no_bias = np.zeros(matrix.shape[1])
        if not len(self.columns):
            return np.zeros((0, matrix.shape[1])), no_bias
        weights = matrix if self.gives_vectors else self.basis.T @ matrix
        weights = weights * (1.0 if self.factor is None else self.factor[:, None])
        bias = no_bias if self.shift is None else -self.shift @ weights
        return weights, bias

    def are_unfamiliar(self, values: Matrix, n_given: np.ndarray, known: Matrix) -> np.ndarray:
        """A mask of the items that it can say next to nothing about, as its kind judges them."""
        if not len(self.columns):
            return np.zeros(values.shape[0], dtype=bool)
        return self._kind().are_unfamiliar(self, self.used(values), n_given, known)

    def _kind(self) -> Kind:
        if self.kind not in KINDS:
            raise ValueError(
                f"This model was saved with a kernel of the kind {self.kind!r}, which this release "
                "does not have. Use the release that saved it."
            )
        return KINDS[self.kind]
