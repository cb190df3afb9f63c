"""What the estimators that take features share: placing new items, and finding their neighbours."""

import weakref
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from poe.answers import naming
from poe.estimators.base import Estimator, coordinate_frame
from poe.estimators.placing import NO_FEATURES, Placer, alike_groups
from poe.estimators.recipes import map_of
from poe.selection.fitted_map import FittedMap
from poe.solvers import geometry
from poe.support.checks import require_count

_DRAWS = 200
# A placer takes a moment to make and can be made again, so it is neither saved nor pickled with its model.
_placers: weakref.WeakKeyDictionary[Estimator, Placer] = weakref.WeakKeyDictionary()


class FeatureEstimator(Estimator):
    """An estimator with ``kernels``."""

    kernels: Any

    def transform(self, features: Mapping[str, Any]) -> np.ndarray:
        """Coordinates for any items, on the same map as ``embedding_``.

        Parameters
        ----------
        features : mapping
            The items' features under the names of any of the kernels. Views that name their items are matched by
            name, and the rows follow the first kernel that does.

        Returns
        -------
        (items, dimension) array

        Examples
        --------
        >>> import poe
        >>> sizes = poe.Kernel([[1.0], [2.0], [4.0], [9.0]], kind="linear", items=["ant", "bee", "cat", "elk"])
        >>> model = poe.MKPOE({"size": sizes}, beta=10.0).fit([("ant", "bee", "cat"), ("bee", "ant", "cat")])
        >>> model.transform({"size": [[3.0], [5.0]]}).shape
        (2, 1)
        """
        return placer_of(self).place(features).points

    def neighbors_of(self, features: Mapping[str, Any], count: int = 10) -> pd.DataFrame:
        """The known items that are nearest to some new ones.

        Parameters
        ----------
        features : mapping
            As for :meth:`transform`. Items without names are called 0, 1, 2...
        count : int

        Returns
        -------
        DataFrame
            ``item``, ``neighbor``, ``distance`` and ``support``, with ``count`` rows for each item, nearest first.
            Features place an item only roughly. The support is how often the neighbour stays among the ``count``
            nearest when the item is moved by the errors that these features make on the known items. For
            OrdinalEmbedding the known items move too, each by as much as its place is uncertain.

        Examples
        --------
        >>> import poe
        >>> sizes = poe.Kernel([[1.0], [2.0], [4.0], [9.0]], kind="linear", items=["ant", "bee", "cat", "elk"])
        >>> model = poe.MKPOE({"size": sizes}, beta=10.0).fit([("ant", "bee", "cat"), ("bee", "ant", "cat")])
        >>> model.neighbors_of({"size": [[5.0]]}, count=2)["neighbor"].tolist()
        ['cat', 'bee']
        """
        require_count("count", count)
        items, points, values, own = placer_of(self).place(features)
        errors = placer_of(self).regression.likely_errors(frozenset(values), _DRAWS)
        found = [_nearest(self._map, point, place, errors, count) for point, place in zip(points, own)]
        places, distances, support = map(np.concatenate, zip(*found))
        names = (np.arange(len(points)) if items is None else items).repeat([len(each[0]) for each in found])
        return pd.DataFrame({"item": names, "neighbor": self.items_[places], "distance": distances, "support": support})

    @property
    def _map(self) -> FittedMap:
        if not self.kernels:
            return super()._map
        if self not in _placers or _placers[self].points is not self.embedding_:
            _placers[self] = self._make_placer()
        return replace(super()._map, placer=_placers[self])

    def _make_placer(self) -> Placer:
        raise NotImplementedError


def placer_of(model: Estimator) -> Placer:
    if (placer := map_of(model).placer) is None:
        raise ValueError(NO_FEATURES)
    return placer


def placed_frame(model: Estimator, features: Mapping[str, pd.DataFrame | pd.Series]) -> pd.DataFrame:
    """By item, for tables that need not hold the same items."""
    placed = pd.concat([coordinate_frame(*group[:2]) for group in placer_of(model).place_in_groups(features)])
    everyone = pd.unique(np.concatenate([table.index.to_numpy(object) for table in features.values()]))
    return placed.iloc[naming.find(everyone, placed.index.to_numpy(object))]


def neighbors_by_tables(
    model: FeatureEstimator, features: Mapping[str, pd.DataFrame | pd.Series], item: Any, count: int
) -> pd.DataFrame:
    """As ``neighbors_of``, for one item or for all, from tables that need not hold the same items."""
    if item is not None:
        wanted = naming.as_array([item])
        names = {name: naming.distinct(table.index) for name, table in features.items()}
        rows = {name: naming.find(wanted, own) for name, own in names.items() if naming.find(wanted, own)[0] >= 0}
        if not rows:
            naming.locate(wanted, next(iter(names.values())), "an item of these features")
        features = {name: features[name].iloc[row] for name, row in rows.items()}
    return pd.concat([model.neighbors_of(group, count) for group in alike_groups(features)], ignore_index=True)


def _nearest(
    fitted: FittedMap, point: np.ndarray, own: int, errors: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    [distances] = fitted.observer.distances_between(point[None], fitted.points)
    rivals = geometry.nearest(distances, own, geometry.rivals_for(count))
    places, nearest = fitted.points[rivals], rivals[:count]
    if fitted.variances is None:
        drawn = fitted.observer.distances_between(point + errors, places)
    else:
        normal = np.random.default_rng(0).standard_normal((len(errors), *places.shape))
        places = places + normal * np.sqrt(fitted.variances[rivals, None] * fitted.points.var(axis=0))
        drawn = np.linalg.norm(places - (point + errors)[:, None], axis=2)
    return nearest, distances[nearest], geometry.share_among_nearest(drawn, len(nearest))
