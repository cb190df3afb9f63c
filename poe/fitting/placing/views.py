"""The tables of features in a set of kernels, matched to items by name."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from poe.answers import naming
from poe.compute.workers import one_blas_thread, run_chunks, using_threads
from poe.fitting.placing.encoder_checks import compare_encoders, require_encoded
from poe.fitting.placing.factors import (
    mapped,
)
from poe.fitting.placing.new_features import NewFeatures, in_one_order, warn_of_strangers
from poe.support.checks import counted, listing, refuse
from poe_kernels import (
    BATCH,
    LANDMARKS_FROM,
    FeatureMap,
    Features,
    Kernel,
    Similarity,
    as_features,
    fit_feature_map,
    is_used_as_vectors,
    sample_positions,
)

_SAME_FEATURES = 1e-3  # Two rows are the same if they differ by at most this share of their size.


class FittedKernels(NamedTuple):
    """Each kernel's feature map and factor, and the smallest basis among them."""

    maps: dict[str, FeatureMap]
    factors: list[np.ndarray]
    basis: np.ndarray


class Views:
    """Every table of features in a set of kernels, by the name under which new items supply it.

    Attributes
    ----------
    terms : by kernel, the weight and the kernel of each of its terms, by name
    tables : by table, its features
    items : by table, the names of its rows
    leaves : by table, the kernel that reads it
    has_identity : whether some term is the identity kernel, which has no table
    """

    def __init__(self, kernels: Any) -> None:
        require_kernels(kernels)
        self.terms = {name: kernel.named_terms(name) for name, kernel in kernels.items()}
        self.tables: dict[str, Features] = {}
        self.items: dict[str, np.ndarray] = {}
        self.leaves: dict[str, Kernel] = {}
        self.has_identity = False
        for terms in self.terms.values():
            for name, (_, kernel) in terms.items():
                self._add(name, kernel)

    def presence(self, items: np.ndarray) -> np.ndarray:
        """(items, tables): whether each item is in each table."""
        by_table = [naming.find(items, known) >= 0 for known in self.items.values()]
        return np.array(by_table, dtype=bool).reshape(len(by_table), len(items)).T

    def has_all(self, items: np.ndarray) -> np.ndarray:
        return np.asarray(self.presence(items).all(axis=1))

    def has_any(self, items: np.ndarray) -> np.ndarray:
        return np.asarray(self.presence(items).any(axis=1))

    def require_all(self, items: np.ndarray, remedy: str) -> None:
        """Refuse items that some table lacks."""
        faults = []
        for name, is_present in zip(self.tables, self.presence(items).T):
            absent = items[~is_present]
            if len(absent):
                faults.append(f"{name!r} has none for {counted(absent, 'item')}: {listing(absent)}")
        if faults:
            raise ValueError(f"Some items have no features. {'; '.join(faults)}. " + remedy)

    def fit(self, items: np.ndarray, n_landmarks: int | None = None) -> FittedKernels:
        """Learn each kernel from these items alone."""
        terms_by_kernel = list(self.terms.values())

        def fit_one(number: int) -> tuple[FeatureMap, np.ndarray, np.ndarray]:
            terms = terms_by_kernel[number]
            # An identity kernel has no table, so its rows are the items' own positions.
            rows = {name: naming.find(items, self.items.get(name, items)) for name in terms}
            return fit_feature_map(terms, rows, n_landmarks, run_chunks)

        # One kernel's work is a few large decompositions, which BLAS shares out itself. Several
        # kernels, or many vectors in batches, are shared out by our own threads instead.
        is_batched = len(items) > 4 * BATCH and all(map(is_used_as_vectors, self.leaves.values()))
        has_many_chunks = len(terms_by_kernel) > 1 or is_batched
        with one_blas_thread() if has_many_chunks else using_threads(1):
            maps, factors, bases = zip(*run_chunks(fit_one, len(terms_by_kernel)))
        return FittedKernels(dict(zip(self.terms, maps)), list(factors), min(bases, key=len))

    def stored(self, items: np.ndarray, tables: Iterable[str] | None = None) -> dict[str, Any]:
        """The kernels' own features of some items, in all the tables or those named."""
        return {
            name: self.tables[name].values[naming.find(items, self.items[name])]
            for name in tables or self.tables
        }

    def are_stored(self, items: np.ndarray, values: Mapping[str, Any]) -> np.ndarray:
        """A mask of the items that the kernels hold under the same name, with the same features."""
        are_same = np.all([naming.find(items, self.items[name]) >= 0 for name in values], axis=0)
        for name, stored in self.stored(items, values).items():
            are_same &= _row_sizes(values[name] - stored) <= _SAME_FEATURES * _row_sizes(stored)
        return are_same

    def by_tables(self, items: np.ndarray) -> Iterator[tuple[np.ndarray, list[str]]]:
        """Group the items by the tables that they are in, and yield each group's mask and tables.

        Items that are in no table are left out.
        """
        presence = self.presence(items)
        if not presence.size:
            return
        for pattern in np.unique(presence, axis=0):
            tables = [name for name, is_present in zip(self.tables, pattern) if is_present]
            if tables:
                yield (presence == pattern).all(axis=1), tables

    def named_in(self, features: Any) -> frozenset[str]:
        """The tables that these features are for."""
        if not self.tables:
            raise ValueError(
                "With only the identity kernel there are no features by which to place new items."
            )
        supplied = list(features) if isinstance(features, Mapping) else []
        absent = [name for name in self.tables if name not in supplied]
        unknown = [name for name in supplied if name not in self.tables and name not in self.terms]
        may_be_misspelt = bool(absent and unknown)
        if len(absent) == len(self.tables) or may_be_misspelt:
            fault = f"Features are missing for {listing(absent)}"
            if unknown:
                fault += f", and the model has none called {listing(unknown)}"
            raise ValueError(
                f"{fault}. Give a mapping with any of the keys {listing(self.tables, 20)}."
            )
        return frozenset(self.tables) - set(absent)

    def sample(self, name: str, items: np.ndarray) -> Any:
        """One table's features of those of the items that it has, or of some if they are many."""
        rows = naming.find(items, self.items[name])
        rows = rows[rows >= 0]
        return self.tables[name].values[rows[sample_positions(len(rows), LANDMARKS_FROM)]]

    def read_new(
        self, features: Any, terms: Mapping[str, Similarity], training: np.ndarray
    ) -> NewFeatures:
        """Read and check what a user gives for new items.

        ``terms`` are the kernel functions that were fitted to the ``training`` items.
        """
        values = {}
        names = {}
        for view in self.tables:
            if view not in features:
                continue
            require_encoded(view, self.leaves[view].encoder, features[view])
            compare_encoders(view, self.leaves[view].encoder, features[view])
            term = terms.get(view)
            try:
                table = _table_of(features[view])
                columns = term.columns if term else np.arange(0)
                values[view] = table.like(self.tables[view], columns)
                if table.items is not None:
                    names[view] = naming.distinct(table.items)
                if term:
                    warn_of_strangers(view, table, values[view], term, self.sample(view, training))
            except ValueError as error:
                raise ValueError(f"In the features {view!r}: {str(error).rstrip('.')}.") from None
        return in_one_order(values, names)

    def _add(self, name: str, kernel: Kernel) -> None:
        if kernel.table is None:
            self.has_identity = True
            return
        if name in self.tables and self.tables[name] is not kernel.table:
            raise ValueError(f"Two different kernels are called {name!r}. Rename one.")
        try:
            self.items[name] = naming.distinct(kernel.items)
        except ValueError as error:
            raise ValueError(f"In the features {name!r}: {error}") from None
        self.tables[name] = kernel.table
        self.leaves[name] = kernel


def require_kernels(kernels: Any) -> None:
    members = list(kernels.values()) if isinstance(kernels, Mapping) else []
    if not members or not all(isinstance(member, Kernel) for member in members):
        wanted = "a mapping from names to poe.Kernel objects, as in {'tags': poe.Kernel(features)}"
        refuse("kernels", kernels, wanted)


def without(kernels: Mapping[str, Kernel], names: Collection[str]) -> dict[str, Kernel]:
    return {name: kernel for name, kernel in kernels.items() if name not in names}


def own_coordinates(
    kernels: Mapping[str, Kernel], training: np.ndarray, items: np.ndarray
) -> np.ndarray:
    """Of the items in the kernels' own space.

    That space is scaled on the training items, and owes nothing to answers.
    """
    views = Views(kernels)
    maps = views.fit(training).maps
    return np.hstack(mapped(maps, views.stored(items), positions=naming.find(items, training)))


def _table_of(features: Any) -> Features:
    if not isinstance(features, Kernel):
        return as_features(features, copy=False)
    if features.table is None:
        raise ValueError("This kernel has no table of its own. Give the features themselves")
    return features.table


def _row_sizes(values: Any) -> np.ndarray:
    """The sum of the absolute values in each row of a dense or sparse table."""
    return np.asarray(abs(values).sum(axis=1, dtype=float)).ravel()
