"""The kernel functions, with the statistics that each learns from the training items."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import additive_chi2_kernel, euclidean_distances
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from poe_kernels.features import column_ranges, dense
from poe_kernels.kernel import Kernel, require_kernel_matrix

LINEAR_KINDS = (
    "linear",
    "cosine",
)  # Their values are linear in the features, or in those scaled to unit length.
BATCH = 2000  # Items at a time.
_CORPUS = 50  # From this many items, the statistics of words are worth using.
_FEWEST_TO_JUDGE, _LONELIER = (
    10,
    2.0,
)  # Items; a multiple of the longest distance from one of them to its nearest.
_FAR, _OUTLYING, _FEW_KNOWN = 1e-3, 10.0, 0.1


@dataclass(frozen=True, eq=False)
class Similarity:
    """A kernel function between any items and a fixed basis of training items.

    A linear kind may have no basis. It then gives the vectors themselves, whose dot products are the kernel.
    The identity kernel's one feature is an item's position among the training items, or -1.
    """

    kind: str
    columns: np.ndarray  # The features that it uses.
    shift: np.ndarray | None = None
    factor: np.ndarray | None = None
    basis: Any = None
    width: float = 1.0
    smoothing: np.ndarray | None = None
    function: Callable[..., Any] | None = None

    @classmethod
    def fit(
        cls, kernel: Kernel, values: Any, rows: np.ndarray, basis: np.ndarray | None
    ) -> "Similarity":
        """Learn from the training items' ``values``, which are ``rows`` of the kernel's features."""
        kind = kernel.kind
        if kind == "precomputed":
            return cls(kind, rows[basis])
        if kind == "identity":
            return cls(kind, np.arange(1), basis=basis)
        if kind == "function":
            given = cls(kind, np.arange(values.shape[1]), basis=dense(values[basis]).astype(float))
            given = replace(given, function=kernel.function)
            require_kernel_matrix(given(given.basis), "The result of the kernel's function")
            return given
        low, high = column_ranges(values)
        size = np.maximum(np.abs(low), np.abs(high))
        columns = np.flatnonzero(
            high - low > 1e-13 * size if kind in ("linear", "rbf") else size > 0
        )
        if (
            kind == "cosine" and kernel.table and not kernel.table.counted
        ):  # A vector's length takes in all of it.
            columns = np.arange(values.shape[1])
        corpus = kind == "tfidf" and len(rows) >= _CORPUS
        if corpus:  # A word that one item alone has links it to nothing, yet dilutes the rest.
            columns = np.flatnonzero((values > 0).sum(axis=0) > 1)
        shift, factor = None, None
        if kind == "tfidf":
            factor = 1 + np.log((1 + len(rows)) / (1 + (values > 0).sum(axis=0)[columns]))
        elif kind in ("linear", "rbf"):
            mean, variance = column_moments(values)
            # Shifting changes neither kernel once it is centred. It saves digits, but would fill a sparse matrix.
            shift = None if sparse.issparse(values) else mean[columns]
            factor = (
                np.maximum(variance, (1e-14 * size) ** 2)[columns] ** -0.5
                if kernel.standardize
                else None
            )
        function = cls(kind, columns, shift, factor)
        if basis is None:
            return function
        of_basis = values[basis]
        function = replace(function, basis=function._prepared(function.used(of_basis)))
        if kind in ("rbf", "chi2") and len(columns):
            sample = function.basis[:: len(basis) // 1000 + 1]
            function = replace(
                function, width=kernel.bandwidth * (float(function.distances(sample).mean()) or 1.0)
            )
        if corpus:
            # Sparse counts are noisy. The centred kernel to the power 1.5 favours the themes that many items share.
            square = function(of_basis)
            square -= square.mean(axis=0)
            spectrum, vectors = np.linalg.eigh(square - square.mean(axis=1, keepdims=True))
            function = replace(
                function, smoothing=vectors * np.sqrt(spectrum * (spectrum > 1e-10)) @ vectors.T
            )
        return function

    @property
    def gives_vectors(self) -> bool:
        return self.kind in LINEAR_KINDS and self.basis is None

    def __call__(self, values: Any) -> np.ndarray:
        """(items, basis) kernel values, or without a basis (items, columns) vectors."""
        values = self.used(values)
        if self.gives_vectors:
            return dense(self._prepared(values))
        if self.function is not None:
            return _checked_call(self.function, dense(values), self.basis)
        if self.kind == "precomputed":
            return dense(values)
        if self.kind == "identity":
            return (values == self.basis).astype(float)
        if not len(self.columns):
            return np.zeros((values.shape[0], self.basis.shape[0]))
        if self.kind in ("rbf", "chi2"):
            return np.exp(self.distances(self._prepared(values)) / -self.width)
        products = safe_sparse_dot(self._prepared(values), self.basis.T, dense_output=True)
        if self.smoothing is None:
            return products
        return (products - self.basis @ self.basis.mean(axis=0)) @ self.smoothing

    def used(self, values: Any) -> Any:
        """The columns that it reads, in double precision."""
        is_all = np.array_equal(self.columns, np.arange(values.shape[1]))
        return (values if is_all else values[:, self.columns]).astype(float, copy=False)

    def times(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For a kind in LINEAR_KINDS, weights and a bias that give self(x) @ matrix from the columns that it reads."""
        if not len(self.columns):
            return np.zeros((0, matrix.shape[1])), np.zeros(matrix.shape[1])
        weights = matrix if self.gives_vectors else self.basis.T @ matrix
        weights = weights * (1.0 if self.factor is None else self.factor[:, None])
        return weights, np.zeros(matrix.shape[1]) if self.shift is None else -self.shift @ weights

    def are_unfamiliar(self, values: Any, n_given: np.ndarray, known: Any) -> np.ndarray:
        """A mask of the items that it can say next to nothing about. Each came with ``n_given`` non-zero features.

        ``known`` holds the features of some training items.
        """
        used = self.used(values)
        if not len(self.columns) or self.kind in ("precomputed", "identity", "function"):
            return np.zeros(values.shape[0], dtype=bool)
        if self.kind == "rbf":  # Far from every training item, as in other units.
            return self(values).max(axis=1) < _FAR
        if self.kind == "cosine" and not sparse.issparse(known) and len(known) >= _FEWEST_TO_JUDGE:
            # Half as like any training item as those are like each other, or far from all, where all point one way.
            known = self._prepared(self.used(known))
            among = known[:: len(known) // 500 + 1] @ known.T
            usual = np.partition(among, -2, axis=1)[:, -2]
            nearest = (self._prepared(used) @ known.T).max(axis=1)
            is_unlike = (nearest < np.quantile(usual, 0.05) / 2) & (len(known) >= _CORPUS / 2)
            return is_unlike | (1 - nearest > _LONELIER**2 * (1 - usual.min()) + 1e-6)
        if self.kind == "linear" and not sparse.issparse(
            known
        ):  # Here 0 is a value like any other.
            usual = np.linalg.norm(self._prepared(self.used(known)), axis=1).max()
            return np.linalg.norm(self._prepared(used), axis=1) > _OUTLYING * usual
        n_known = np.asarray((used != 0).sum(axis=1)).ravel()
        return (n_known == 0) | ((n_known < _FEW_KNOWN * n_given) & (n_known < 3))

    def _prepared(self, values: Any) -> Any:
        if not len(self.columns):
            return values
        if self.kind in ("tfidf", "chi2") and values.min() < 0:
            raise ValueError(
                f"The {self.kind} kernel is for counts, but some features are negative."
            )
        if self.kind == "tfidf":
            values = sparse.csr_array(values).log1p()
        if self.shift is not None:
            values = dense(values) - self.shift
        if self.factor is not None:
            values = values * self.factor
        if self.kind in ("tfidf", "cosine", "chi2"):
            lengths = np.ravel(values.sum(axis=1)) if self.kind == "chi2" else row_norms(values)
            values = values * (1 / np.where(lengths > 0, lengths, 1.0))[:, None]
        return sparse.csr_array(values) if sparse.issparse(values) else values

    def distances(self, prepared: Any) -> np.ndarray:
        if self.kind == "rbf":
            return euclidean_distances(prepared, self.basis, squared=True)
        return -additive_chi2_kernel(np.array(dense(prepared)), np.array(dense(self.basis)))


def project(values: Any, weights: np.ndarray, normalize: bool) -> np.ndarray:
    """values @ weights, with each row first scaled to unit length if ``normalize``. A row of zeros stays as it is."""
    products = values @ weights
    if normalize:
        lengths = row_norms(values)
        products /= np.where(lengths > 0, lengths, 1.0)[:, None]
    return products


def column_moments(values: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and variance, in double precision, and with no copy of the whole table."""
    if sparse.issparse(values):
        mean = values.mean(axis=0)
        return mean, (values**2).mean(axis=0) - mean**2
    mean = values.mean(axis=0, dtype=float)
    squares = sum(
        np.sum((values[batch] - mean) ** 2, axis=0) for batch in gen_batches(len(values), BATCH)
    )
    return mean, np.divide(squares, len(values))


def _checked_call(
    function: Callable[..., Any], first: np.ndarray, second: np.ndarray
) -> np.ndarray:
    matrix = np.array(dense(function(first.copy(), second.copy())), dtype=float)
    if matrix.shape != (len(first), len(second)):
        raise ValueError(
            f"A kernel's function must compare each row of one array with each row of another. Given {len(first):,} "
            f"and {len(second):,} rows, it returned the shape {matrix.shape}."
        )
    if not np.isfinite(matrix).all():
        raise ValueError(
            "The kernel's function returned NaN or infinity. It must return finite similarities."
        )
    return matrix
