"""Give any item a place on a map, from features that the kernels hold or that a user brings."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from poe.answers import naming
from poe.fitting.placing.factors import mapped, terms_of
from poe.fitting.placing.kernel_factors import completed_factors
from poe.fitting.placing.regression import PriorWeights, Regression, count_of
from poe.fitting.placing.views import Views, without
from poe.likelihood.priors import Prior
from poe.support.advice import advice
from poe.support.checks import listing, warn
from poe_kernels import LINEAR_KINDS, FeatureMap, Kernel, Similarity, batches

NO_FEATURES = advice(
    "This model was fitted without features, so it cannot place items by them. "
    "Fit it with {kernels}."
)


class ReadFeatures(NamedTuple):
    """The features that a user brought for some items."""

    names: np.ndarray | None  # None if the items have none.
    values: dict[str, Any]  # By view, in the training columns.
    positions: np.ndarray  # Of the items with these names among the map's, or -1.


class Placed(NamedTuple):
    """Items that came with their features.

    ``own`` has their positions among the map's items. It is -1 for a new item, and for a known name
    that came with other features.
    """

    names: np.ndarray | None
    points: np.ndarray
    values: dict[str, Any]
    own: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        """Their names, or else their numbers."""
        return np.arange(len(self.points)) if self.names is None else self.names


@dataclass(frozen=True, eq=False)
class Placer:
    """By regression of the map on its features or, for MK-POE and OENN, by the learnt function.

    Attributes
    ----------
    order
        The positions among ``items`` of those that answers name, the most named first.
    weights
        Of the prior, if the map was fitted under one.
    feature_maps
        By kernel, for a learnt function. Their results are added up, or else are the inputs of a
        ``network``.
    junk
        The kernels that were no better than chance. Their features are accepted, and count for
        nothing.
    """

    kernels: Mapping[str, Kernel]
    items: np.ndarray
    points: np.ndarray
    order: np.ndarray
    weights: PriorWeights | None = None
    feature_maps: dict[str, FeatureMap] = field(default_factory=dict)
    non_negative: bool = False
    network: Callable[[np.ndarray], np.ndarray] | None = None
    junk: Collection[str] = ()

    @cached_property
    def views(self) -> Views:
        return Views(self.kernels)

    @property
    def useful_kernels(self) -> dict[str, Kernel]:
        return without(self.kernels, self.junk)

    @cached_property
    def useful_views(self) -> Views:
        return Views(self.useful_kernels)

    @property
    def needed_tables(self) -> set[str]:
        """Those that a learnt function reads."""
        return set(terms_of(self.feature_maps)) & set(self.views.tables)

    @cached_property
    def regression(self) -> Regression:
        asked = self.items[self.order]
        return Regression(self.useful_kernels, asked, self.points[self.order], self.weights)

    @property
    def is_linear(self) -> bool:
        """Whether an unseen item's place is a matrix times its features."""
        kernels = self.useful_views.leaves.values()
        has_linear_kernels = all(kernel.kind in LINEAR_KINDS for kernel in kernels)
        return has_linear_kernels and self.network is None and not self.non_negative

    def maps(self, tables: frozenset[str]) -> dict[str, FeatureMap]:
        """Those that read the features of an item which is in these tables."""
        return self.feature_maps if self._has_function_for(tables) else self.regression.maps(tables)

    def as_unseen(self, values: Mapping[str, Any]) -> np.ndarray:
        """The points that features in the training columns give, whatever answers said."""
        if self._has_function_for(values):
            return self._by_function(values, np.full(count_of(values), -1))
        return self._bounded(self.regression.place(values))

    def prior_of_fit(self, names: np.ndarray | None = None) -> Prior | None:
        """That under which the map was fitted, if any: over the asked items, or over these."""
        if self.weights is None:
            return None
        if names is None:
            return self.regression.prior()
        factors = completed_factors(self.useful_kernels, names).by_kernel
        used = [name for name in factors if name in self.weights.by_kernel]
        return Prior([factors[name] for name in used], self.weights.of_kernels(used))

    def can_place(self, names: np.ndarray) -> np.ndarray:
        """A mask of the items that :meth:`place_stored` takes."""
        return self.views.has_all(names) if self.feature_maps else self.views.has_any(names)

    def place_stored(self, names: np.ndarray) -> np.ndarray:
        """Coordinates of items that the kernels hold, but the fit did not."""
        if self.feature_maps:
            remedy = advice(
                "Leave out the answers that name them, or give their features ({kernels})."
            )
            self.views.require_all(names, remedy)
            return self.as_unseen(self.views.stored(names))
        remedy = advice("Give their features ({kernels}), or leave out the answers that name them.")
        unplaceable = names[~self.can_place(names)]
        naming.locate(unplaceable, self.items, "among this model's items or features", remedy)
        return self._bounded(self.regression.place_stored(names))

    def place(self, features: Mapping[str, Any], *, as_unseen: bool = False) -> Placed:
        """From some of the tables, which describe the same items.

        ``as_unseen`` ignores what answers said of any of them.
        """
        tables = self.views.named_in(features)
        has_function = self._has_function_for(tables)
        terms = terms_of(self.feature_maps) if has_function else self.regression.terms(tables)
        new = self.read(features, terms)
        own = self._own_positions(new)
        if has_function:
            return Placed(new.names, self._by_function(new.values, new.positions), new.values, own)

        if not self.regression.is_informative(tables):
            warn(
                f"The features {listing(new.values)} say next to nothing about the map, "
                "so these places mean little."
            )
        points = self.as_unseen(new.values)
        if not self.feature_maps and not as_unseen:
            # Answers have placed these items, which features can only approximate.
            is_asked = np.isin(own, self.order)
            points[is_asked] = self.points[own[is_asked]]
        return Placed(new.names, points, new.values, own)

    def read(self, features: Mapping[str, Any], terms: Mapping[str, Similarity]) -> ReadFeatures:
        names, values = self.views.read_new(features, terms, self.items[self.order])
        if names is None:
            return ReadFeatures(None, values, np.full(count_of(values), -1))
        return ReadFeatures(names, values, naming.find(names, self.items))

    def place_in_groups(
        self, features: Mapping[str, Any], *, as_unseen: bool = False
    ) -> Iterator[Placed]:
        """From tables that need not hold the same items. Each item is placed by those it is in."""
        return (self.place(group, as_unseen=as_unseen) for group in alike_groups(features))

    def place_all(self, features: Mapping[str, Any], *, as_unseen: bool = False) -> Placed:
        """The same, in the order in which the tables name the items.

        If the tables hold different items, the result has no ``values``.
        """
        groups = list(self.place_in_groups(features, as_unseen=as_unseen))
        if len(groups) == 1:
            return groups[0]
        names = np.concatenate([group.labels.astype(object) for group in groups])
        points = np.vstack([group.points for group in groups])
        own = np.concatenate([group.own for group in groups])
        in_tables = np.concatenate([table.index.to_numpy(object) for table in features.values()])
        order = naming.find(pd.unique(in_tables), names)
        return Placed(names[order], points[order], {}, own[order])

    def _own_positions(self, new: ReadFeatures) -> np.ndarray:
        """As ``Placed.own``."""
        own = np.full(len(new.positions), -1)
        namesakes = np.flatnonzero(new.positions >= 0)
        if new.names is not None and len(namesakes):
            their_values = {name: rows[namesakes] for name, rows in new.values.items()}
            known = namesakes[self.views.are_stored(new.names[namesakes], their_values)]
            own[known] = new.positions[known]
        return own

    def _has_function_for(self, tables: Collection[str]) -> bool:
        return bool(self.feature_maps) and self.needed_tables <= set(tables)

    def _by_function(self, values: Mapping[str, Any], positions: np.ndarray) -> np.ndarray:
        points = []
        for batch, of_batch in zip(batches(values), batches({"positions": positions})):
            parts = mapped(self.feature_maps, batch, of_batch["positions"])
            if self.network is None:
                points.append(np.sum(parts, axis=0))
            else:
                points.append(self.network(np.hstack(parts)))
        return np.vstack(points)

    def _bounded(self, points: np.ndarray) -> np.ndarray:
        return points.clip(0) if self.non_negative else points


def alike_groups(features: Any) -> list[Any]:
    """Split tables by item, into groups in which every table holds the same items.

    Features that are not all pandas tables stay as they are.
    """
    tables = list(features.values()) if isinstance(features, Mapping) else []
    if not tables or not all(isinstance(table, pd.DataFrame | pd.Series) for table in tables):
        return [features]
    if all(table.index.equals(tables[0].index) for table in tables):
        return [features]

    items_of_tables = [naming.distinct(table.index) for table in tables]
    everyone, _ = naming.encode(np.concatenate([items.astype(object) for items in items_of_tables]))
    rows = np.array([naming.find(everyone, items) for items in items_of_tables]).T
    is_in_table = rows >= 0
    groups = []
    for pattern in np.unique(is_in_table, axis=0):
        rows_of_group = rows[(is_in_table == pattern).all(axis=1)]
        group = {
            name: features[name].iloc[rows_of_group[:, column]]
            for column, name in enumerate(features)
            if pattern[column]
        }
        groups.append(group)
    return groups


def only_item(features: Mapping[str, pd.DataFrame | pd.Series], item: Any) -> dict[str, Any]:
    """One item's row of each table that has it."""
    wanted = naming.as_array([item])
    rows = {}
    for name, table in features.items():
        position = naming.find(wanted, naming.distinct(table.index))
        if position[0] >= 0:
            rows[name] = table.iloc[position]
    if not rows:
        first_table = next(iter(features.values()))
        naming.locate(wanted, naming.distinct(first_table.index), "an item of these features")
    return rows
