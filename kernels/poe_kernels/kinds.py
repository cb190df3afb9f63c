"""The kinds of kernel. Each is one class, and all that differs between them is in this file.

To add a kind, write its class here and list it in ``KINDS`` at the end. Most need one method:

    class Laplacian(DistanceKind):
        name = "laplacian"
        can_standardize = True

        def distances(self, prepared: Matrix, basis: Matrix) -> np.ndarray:
            return sklearn.metrics.pairwise.manhattan_distances(prepared, basis)

A kind holds no state. What it learns goes into ``Statistics``, which is saved with the model.
Centring, scaling, landmarks and new items are handled in fitting.py, alike for every kind.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics.pairwise import additive_chi2_kernel, euclidean_distances
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from poe_kernels.features import Features, column_names
from poe_kernels.matrices import (
    Matrix,
    column_moments,
    column_ranges,
    dense,
    require_kernel_matrix,
)


@dataclass(frozen=True)
class TrainingFeatures:
    """What a kind learns from: the training items, and the kernel's settings."""

    values: Matrix
    rows: np.ndarray  # Where the training items stand among all that have features.
    basis: np.ndarray | None  # The training items that others are compared with, by position.
    are_counts: bool
    bandwidth: float
    standardize: bool
    function: Callable[..., Any] | None


@dataclass(frozen=True, eq=False)
class Statistics:
    """What a kind has learnt from the training items."""

    kind: str
    columns: np.ndarray  # The features that it uses.
    shift: np.ndarray | None = None  # Taken from each of them.
    factor: np.ndarray | None = None  # What each is then multiplied by.
    basis: Matrix = None  # The prepared features of the items that others are compared with.
    width: float = 1.0
    smoothing: np.ndarray | None = None
    function: Callable[..., Any] | None = None

    def used(self, values: Matrix) -> Matrix:
        """The columns that it reads, in double precision."""
        if not np.array_equal(self.columns, np.arange(values.shape[1])):
            values = values[:, self.columns]
        return values.astype(float, copy=False)


class Kind(ABC):
    """A way to compare items. ``used`` always means the columns that ``Statistics.used`` picks."""

    name: str
    # Whether its values are linear in the features, or in those scaled to unit length.
    is_linear = False
    # Whether it scales each item's features to unit length.
    has_unit_length = False
    # Whether it refuses negative features.
    needs_counts = False
    # Whether shifting a column leaves the centred kernel as it is, so that ``standardize`` applies.
    can_standardize = False

    def checked(self, table: Features) -> Features:
        """The features that a Kernel keeps. Raise a ValueError if they do not suit the kind."""
        return table

    @abstractmethod
    def fit(self, training: TrainingFeatures) -> Statistics:
        """Learn all that ``compare`` needs."""

    def prepared(self, learnt: Statistics, used: Matrix) -> Matrix:
        """The features in the form in which they are compared."""
        return used

    @abstractmethod
    def compare(self, learnt: Statistics, used: Matrix) -> np.ndarray:
        """(items, basis) kernel values."""

    def are_unfamiliar(
        self, learnt: Statistics, used: Matrix, n_given: np.ndarray, known: Matrix
    ) -> np.ndarray:
        """A mask of the items that it can say next to nothing about.

        Each came with ``n_given`` non-zero features. ``known`` holds the features of some training
        items.
        """
        return np.zeros(used.shape[0], dtype=bool)


class VectorKind(Kind):
    """A kind that makes a vector of each item's features. By default it takes dot products."""

    # An item is unfamiliar if training had fewer of its features than both of these.
    FEW_KNOWN = 3
    FEW_KNOWN_SHARE = 0.1

    def fit(self, training: TrainingFeatures) -> Statistics:
        learnt = self.fit_columns(training)
        if training.basis is None:
            return learnt
        used = learnt.used(training.values[training.basis])
        return replace(learnt, basis=self.prepared(learnt, used))

    def fit_columns(self, training: TrainingFeatures) -> Statistics:
        """Choose the columns that say anything, and their shifts and scales."""
        low, high = column_ranges(training.values)
        size = np.maximum(np.abs(low), np.abs(high))
        if not self.can_standardize:
            return Statistics(self.name, np.flatnonzero(size > 0))

        columns = np.flatnonzero(high - low > 1e-13 * size)
        mean, variance = column_moments(training.values)
        # A shift saves digits, but would fill a sparse matrix.
        shift = None if sparse.issparse(training.values) else mean[columns]
        factor = None
        if training.standardize:
            factor = np.maximum(variance, (1e-14 * size) ** 2)[columns] ** -0.5
        return Statistics(self.name, columns, shift, factor)

    def prepared(self, learnt: Statistics, used: Matrix) -> Matrix:
        if not len(learnt.columns):
            return used
        if self.needs_counts and used.min() < 0:
            raise ValueError(
                f"The {self.name} kernel is for counts, but some features are negative."
            )
        vectors = self.transformed(used)
        if learnt.shift is not None:
            vectors = dense(vectors) - learnt.shift
        if learnt.factor is not None:
            vectors = vectors * learnt.factor
        if self.has_unit_length:
            lengths = self.lengths(vectors)
            vectors = vectors * (1 / np.where(lengths > 0, lengths, 1.0))[:, None]
        return sparse.csr_array(vectors) if sparse.issparse(vectors) else vectors

    def transformed(self, used: Matrix) -> Matrix:
        """The features before they are shifted and scaled."""
        return used

    def lengths(self, vectors: Matrix) -> np.ndarray:
        return row_norms(vectors)

    def compare(self, learnt: Statistics, used: Matrix) -> np.ndarray:
        if not len(learnt.columns):
            return np.zeros((used.shape[0], learnt.basis.shape[0]))
        return self.similarities(learnt, self.prepared(learnt, used))

    def similarities(self, learnt: Statistics, prepared: Matrix) -> np.ndarray:
        """(items, basis) kernel values, from prepared vectors."""
        return safe_sparse_dot(prepared, learnt.basis.T, dense_output=True)

    def are_unfamiliar(
        self, learnt: Statistics, used: Matrix, n_given: np.ndarray, known: Matrix
    ) -> np.ndarray:
        """The rule for counts and sparse features, where 0 means that a feature is absent."""
        n_known = np.asarray((used != 0).sum(axis=1)).ravel()
        are_few = (n_known < self.FEW_KNOWN_SHARE * n_given) & (n_known < self.FEW_KNOWN)
        return (n_known == 0) | are_few


class DistanceKind(VectorKind):
    """exp(-distance / width), where the width is the bandwidth times the mean distance."""

    # An item with no kernel value above this is far from every training item, as in other units.
    FAR = 1e-3

    @abstractmethod
    def distances(self, prepared: Matrix, basis: Matrix) -> np.ndarray:
        """(items, basis) distances."""

    def fit(self, training: TrainingFeatures) -> Statistics:
        learnt = super().fit(training)
        if learnt.basis is None or not len(learnt.columns):
            return learnt
        sample = learnt.basis[:: learnt.basis.shape[0] // 1000 + 1]
        mean_distance = float(self.distances(sample, learnt.basis).mean())
        return replace(learnt, width=training.bandwidth * (mean_distance or 1.0))

    def similarities(self, learnt: Statistics, prepared: Matrix) -> np.ndarray:
        return np.exp(self.distances(prepared, learnt.basis) / -learnt.width)

    def are_unfamiliar(
        self, learnt: Statistics, used: Matrix, n_given: np.ndarray, known: Matrix
    ) -> np.ndarray:
        if self.needs_counts:
            return super().are_unfamiliar(learnt, used, n_given, known)
        return self.compare(learnt, used).max(axis=1) < self.FAR


class Linear(VectorKind):
    name = "linear"
    is_linear = True
    can_standardize = True

    # An item is unfamiliar if it is this many times as far out as any training item.
    OUTLYING = 10.0

    def are_unfamiliar(
        self, learnt: Statistics, used: Matrix, n_given: np.ndarray, known: Matrix
    ) -> np.ndarray:
        if sparse.issparse(known):
            return super().are_unfamiliar(learnt, used, n_given, known)
        # In a dense table, 0 is a value like any other.
        farthest = np.linalg.norm(self.prepared(learnt, learnt.used(known)), axis=1).max()
        return np.linalg.norm(self.prepared(learnt, used), axis=1) > self.OUTLYING * farthest


class Cosine(VectorKind):
    name = "cosine"
    is_linear = True
    has_unit_length = True

    # The training items needed to call an item lonely, and to call it unlike them.
    FEWEST_FOR_LONELY = 10
    FEWEST_FOR_UNLIKE = 25
    # A multiple of the longest distance from a training item to its nearest.
    LONELIER = 2.0

    def fit_columns(self, training: TrainingFeatures) -> Statistics:
        if training.are_counts:
            return super().fit_columns(training)
        # A vector's length takes in all of it.
        return Statistics(self.name, np.arange(training.values.shape[1]))

    def are_unfamiliar(
        self, learnt: Statistics, used: Matrix, n_given: np.ndarray, known: Matrix
    ) -> np.ndarray:
        if sparse.issparse(known) or len(known) < self.FEWEST_FOR_LONELY:
            return super().are_unfamiliar(learnt, used, n_given, known)
        known = self.prepared(learnt, learnt.used(known))
        among_known = known[:: len(known) // 500 + 1] @ known.T
        usual = np.partition(among_known, -2, axis=1)[:, -2]
        nearest = (self.prepared(learnt, used) @ known.T).max(axis=1)

        # Far from every training item, even where those all point one way.
        is_lonely = 1 - nearest > self.LONELIER**2 * (1 - usual.min()) + 1e-6
        if len(known) < self.FEWEST_FOR_UNLIKE:
            return is_lonely
        # Half as like any training item as those are like each other.
        return is_lonely | (nearest < np.quantile(usual, 0.05) / 2)


class Tfidf(VectorKind):
    name = "tfidf"
    needs_counts = True
    has_unit_length = True

    # From this many items, the statistics of words are worth using.
    CORPUS = 50

    def fit_columns(self, training: TrainingFeatures) -> Statistics:
        n_items = len(training.rows)
        n_having = (training.values > 0).sum(axis=0)
        if n_items >= self.CORPUS:
            # A word that one item alone has links it to nothing, yet dilutes the rest.
            columns = np.flatnonzero(n_having > 1)
        else:
            columns = super().fit_columns(training).columns
        idf = 1 + np.log((1 + n_items) / (1 + n_having[columns]))
        return Statistics(self.name, columns, factor=idf)

    def fit(self, training: TrainingFeatures) -> Statistics:
        learnt = super().fit(training)
        if training.basis is None or len(training.rows) < self.CORPUS:
            return learnt
        # Sparse counts are noisy. The centred kernel to the power 1.5 favours the themes that many
        # items share.
        square = self.compare(learnt, learnt.used(training.values[training.basis]))
        square -= square.mean(axis=0)
        spectrum, vectors = np.linalg.eigh(square - square.mean(axis=1, keepdims=True))
        roots = np.sqrt(spectrum * (spectrum > 1e-10))
        return replace(learnt, smoothing=vectors * roots @ vectors.T)

    def transformed(self, used: Matrix) -> Matrix:
        return sparse.csr_array(used).log1p()

    def similarities(self, learnt: Statistics, prepared: Matrix) -> np.ndarray:
        products = super().similarities(learnt, prepared)
        if learnt.smoothing is None:
            return products
        return (products - learnt.basis @ learnt.basis.mean(axis=0)) @ learnt.smoothing


class Rbf(DistanceKind):
    name = "rbf"
    can_standardize = True

    def distances(self, prepared: Matrix, basis: Matrix) -> np.ndarray:
        return euclidean_distances(prepared, basis, squared=True)


class Chi2(DistanceKind):
    name = "chi2"
    needs_counts = True
    has_unit_length = True

    def lengths(self, vectors: Matrix) -> np.ndarray:
        return np.ravel(vectors.sum(axis=1))

    def distances(self, prepared: Matrix, basis: Matrix) -> np.ndarray:
        return -additive_chi2_kernel(np.array(dense(prepared)), np.array(dense(basis)))


class Precomputed(Kind):
    """The features are the kernel values themselves."""

    name = "precomputed"

    def checked(self, table: Features) -> Features:
        """A square kernel matrix, with its columns in the order of its rows."""
        matrix = dense(table.values).astype(float, copy=False)
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(
                "A precomputed kernel needs a row and a column for each item, "
                f"but has shape {matrix.shape}."
            )
        names = None if table.items is None else column_names(pd.Index(table.items))
        if names is not None and table.columns is not None and set(names) == set(table.columns):
            matrix = matrix[:, pd.Index(table.columns).get_indexer(names)]
        require_kernel_matrix(matrix, "The precomputed kernel", names)
        return Features((matrix + matrix.T) / 2, table.items, names)

    def fit(self, training: TrainingFeatures) -> Statistics:
        return Statistics(self.name, training.rows[training.basis])

    def compare(self, learnt: Statistics, used: Matrix) -> np.ndarray:
        return dense(used)


class IdentityKind(Kind):
    """Each item is like itself alone. Its one feature is its position in training, or -1."""

    name = "identity"

    def fit(self, training: TrainingFeatures) -> Statistics:
        return Statistics(self.name, np.arange(1), basis=training.basis)

    def compare(self, learnt: Statistics, used: Matrix) -> np.ndarray:
        return (used == learnt.basis).astype(float)


class UsersFunction(Kind):
    """A function that the user passes in place of a kind's name."""

    name = "function"

    def fit(self, training: TrainingFeatures) -> Statistics:
        columns = np.arange(training.values.shape[1])
        basis = dense(training.values[training.basis]).astype(float)
        learnt = Statistics(self.name, columns, basis=basis, function=training.function)
        require_kernel_matrix(self.compare(learnt, basis), "The result of the kernel's function")
        return learnt

    def compare(self, learnt: Statistics, used: Matrix) -> np.ndarray:
        assert learnt.function is not None
        # It gets copies, in case it changes its arguments.
        returned = learnt.function(dense(used).copy(), learnt.basis.copy())
        matrix = np.array(dense(returned), dtype=float)
        if matrix.shape != (used.shape[0], len(learnt.basis)):
            raise ValueError(
                "A kernel's function must compare each row of one array with each row of another. "
                f"Given {used.shape[0]:,} and {len(learnt.basis):,} rows, "
                f"it returned the shape {matrix.shape}."
            )
        if not np.isfinite(matrix).all():
            raise ValueError(
                "The kernel's function returned NaN or infinity. "
                "It must return finite similarities."
            )
        return matrix


KINDS: dict[str, Kind] = {
    kind.name: kind
    for kind in (
        Linear(),
        Cosine(),
        Tfidf(),
        Rbf(),
        Chi2(),
        Precomputed(),
        IdentityKind(),
        UsersFunction(),
    )
}
LINEAR_KINDS = tuple(name for name, kind in KINDS.items() if kind.is_linear)
# The linear kinds that first scale each vector to unit length.
NORMALISING_KINDS = tuple(name for name in LINEAR_KINDS if KINDS[name].has_unit_length)
