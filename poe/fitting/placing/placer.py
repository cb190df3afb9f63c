"""Give any item a place on a map, from the features that the kernels hold for it or that a user brings."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from poe.answers import naming
from poe.fitting.placing.regression import Regression, fit_views
from poe.fitting.placing.views import Views, mapped, terms_of, without
from poe.likelihood.priors import Prior, Weights
from poe.oenn.network import Network
from poe.support.advice import advice
from poe.support.checks import listing, warn
from poe_kernels import LINEAR_KINDS, FeatureMap, Kernel, batches

NO_FEATURES = advice(
    "This model was fitted without features, so it cannot place items by them. Fit it with {kernels}."
)


class Placed(NamedTuple):
    """Items that came with their features."""

    names: Any  # None if they have none.
    points: np.ndarray
    values: dict[str, Any]  # Their features, by table.
    own: np.ndarray  # Their places among the map's items. It is -1 for a new item, or a known name with other features.


@dataclass(frozen=True, eq=False)
class Placer:
    """By regression of the map on its features or, for MK-POE and OENN, by the function that was learnt.

    Attributes
    ----------
    order : the places among ``items`` of those that answers name, the most named first
    weights : by kernel, and the free share, if the map was fitted under a prior
    feature_maps : by kernel, for a learnt function. Their results are added up, or else are the inputs of a ``network``
    junk : the kernels that were no better than chance. Their features are accepted, and count for nothing.
    """

    kernels: Any
    items: np.ndarray
    points: np.ndarray
    order: np.ndarray
    weights: tuple[dict[str, Any], float] | None = None
    feature_maps: dict[str, FeatureMap] = field(default_factory=dict)
    non_negative: bool = False
    network: Network | None = None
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
        return Regression(
            self.useful_kernels, self.items[self.order], self.points[self.order], self.weights
        )

    @property
    def is_linear(self) -> bool:
        """Whether an unseen item's place is a matrix times its features."""
        has_linear_kernels = all(
            kernel.kind in LINEAR_KINDS for kernel in self.useful_views.leaves.values()
        )
        return has_linear_kernels and self.network is None and not self.non_negative

    def maps(self, tables: frozenset[str]) -> dict[str, FeatureMap]:
        """Those that read the features of an item which is in these tables."""
        return self.feature_maps if self._has_function_for(tables) else self.regression.maps(tables)

    def as_unseen(self, values: Mapping[str, Any]) -> np.ndarray:
        """The places that features in the training columns give, whatever answers said of the items."""
        if self._has_function_for(values):
            return self._learnt(values, np.full(next(iter(values.values())).shape[0], -1))
        return self._bounded(self.regression.place(values))

    def prior_of_fit(self, names: np.ndarray | None = None) -> Prior | None:
        """The prior that the map was fitted under, if any: over the items of ``order``, or over these."""
        if self.weights is None or names is None:
            return self.weights and self.regression.prior()
        views, (weights, free) = fit_views(self.useful_kernels, names).views, self.weights
        used = [name for name in views if name in weights]
        return Prior(
            [views[name] for name in used],
            Weights(np.array([weights[name] for name in used]), free),
        )

    def can_place(self, names: np.ndarray) -> np.ndarray:
        """A mask of the items that :meth:`place_stored` takes."""
        return self.views.has_all(names) if self.feature_maps else self.views.has_any(names)

    def place_stored(self, names: np.ndarray) -> np.ndarray:
        """Coordinates of items that the kernels hold, but the fit did not."""
        if self.feature_maps:
            remedy = "Leave out the answers that name them, or give their features (--features)."
            self.views.require_all(names, remedy)
            return self.as_unseen(self.views.stored(names))
        remedy = "Give their features (--features), or leave out the answers that name them (--missing drop)."
        naming.locate(
            names[~self.can_place(names)],
            self.items,
            "among this model's items or features",
            remedy,
        )
        return self._bounded(self.regression.place_stored(names))

    def place(self, features: Mapping[str, Any], *, as_unseen: bool = False) -> Placed:
        """From some of the tables, which describe the same items. ``as_unseen`` ignores what answers said of any."""
        tables = self.views.named_in(features)
        is_learnt = self._has_function_for(tables)
        terms = terms_of(self.feature_maps) if is_learnt else self.regression.terms(tables)
        names, values, place = self.read(features, terms)
        own, known = np.full(len(place), -1), np.flatnonzero(place >= 0)
        if len(known):
            known = known[
                self.views.are_stored(
                    names[known], {name: rows[known] for name, rows in values.items()}
                )
            ]
            own[known] = place[known]
        if is_learnt:
            return Placed(names, self._learnt(values, place), values, own)
        if not self.regression.is_informative(tables):
            warn(
                f"The features {listing(values)} say next to nothing about the map, so these places mean little."
            )
        points = self.as_unseen(values)
        if (
            not self.feature_maps and not as_unseen
        ):  # Answers have placed these, which features can only approximate.
            asked = np.isin(own, self.order)
            points[asked] = self.points[own[asked]]
        return Placed(names, points, values, own)

    def read(
        self, features: Mapping[str, Any], terms: Mapping[str, Any]
    ) -> tuple[Any, dict[str, Any], np.ndarray]:
        """Items' names, their features by table, and the places among the map's items of those with a known name."""
        names, values = self.views.given(features, terms, self.items[self.order])
        count = next(iter(values.values())).shape[0]
        return (
            names,
            values,
            np.full(count, -1) if names is None else naming.find(names, self.items),
        )

    def place_in_groups(
        self, features: Mapping[str, Any], *, as_unseen: bool = False
    ) -> Iterator[Placed]:
        """From tables that need not hold the same items. Each item is placed by those that it is in."""
        return (self.place(group, as_unseen=as_unseen) for group in alike_groups(features))

    def place_all(self, features: Mapping[str, Any], *, as_unseen: bool = False) -> Placed:
        """The same, joined in the order in which the tables name the items. If those differ, it has no ``values``."""
        groups = list(self.place_in_groups(features, as_unseen=as_unseen))
        if len(groups) == 1:
            return groups[0]
        names = np.concatenate([group.names.astype(object) for group in groups])
        everyone = pd.unique(
            np.concatenate([table.index.to_numpy(object) for table in features.values()])
        )
        order = naming.find(everyone, names)
        points, own = (
            np.vstack([group.points for group in groups]),
            np.concatenate([group.own for group in groups]),
        )
        return Placed(names[order], points[order], {}, own[order])

    def _has_function_for(self, tables: Collection[str]) -> bool:
        return bool(self.feature_maps) and self.needed_tables <= set(tables)

    def _learnt(self, values: Mapping[str, Any], places: np.ndarray) -> np.ndarray:
        points = []
        for batch, positions in zip(batches(values), batches({"places": places})):
            parts = mapped(self.feature_maps, batch, positions["places"])
            points.append(
                np.sum(parts, axis=0) if self.network is None else self.network(np.hstack(parts))
            )
        return np.vstack(points)

    def _bounded(self, points: np.ndarray) -> np.ndarray:
        return points.clip(0) if self.non_negative else points


def alike_groups(features: Any) -> list[Any]:
    """Split tables by item into groups in which every table holds the same items. Other features stay as they are."""
    tables = features.values() if isinstance(features, Mapping) else ()
    if not tables or not all(isinstance(table, pd.DataFrame | pd.Series) for table in tables):
        return [features]
    if all(table.index.equals(next(iter(tables)).index) for table in tables):
        return [features]
    names = {name: naming.distinct(table.index) for name, table in features.items()}
    everyone = naming.encode(np.concatenate([each.astype(object) for each in names.values()]))[0]
    rows = np.array([naming.find(everyone, each) for each in names.values()]).T
    groups = []
    for pattern in np.unique(rows >= 0, axis=0):
        places = rows[((rows >= 0) == pattern).all(axis=1)].T
        groups.append(
            {name: features[name].iloc[own] for name, own in zip(names, places) if own[0] >= 0}
        )
    return groups
