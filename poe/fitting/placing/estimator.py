"""What the estimators that take features share: placing new items, and finding their neighbours."""

import weakref
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from poe.answers import naming
from poe.compute import geometry
from poe.fitting.estimator import Estimator, coordinate_frame
from poe.fitting.map import Map
from poe.fitting.placing.catalogue import nearest_among, placed_alike
from poe.fitting.placing.linear_map import LinearMap, linear_map_of
from poe.fitting.placing.own_distances import KEEP
from poe.fitting.placing.placer import NO_FEATURES, Placer
from poe.fitting.recipes import map_of
from poe.support.checks import require_count

_DRAWS = 200
# A placer takes a moment to make and can be made again, so it is neither saved nor pickled with its model.
_placers: weakref.WeakKeyDictionary[Estimator, Placer] = weakref.WeakKeyDictionary()


class FeatureEstimator(Estimator):
    """An estimator with ``kernels``."""

    kernels: Any
    _junk: Sequence[str] = ()  # As in Placer.
    _saved_state = Estimator._saved_state | {"junk": "_junk"}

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

    def to_linear(self, keep: float = KEEP) -> LinearMap:
        """The map of unseen items as one matrix, which can be served without this package.

        It is for MKPOE and OrdinalEmbedding whose kernels are all ``linear`` or ``cosine``. A kernel that was no
        better than chance is left out.

        Parameters
        ----------
        keep : float
            From 0 to 1, the share of the squared distances that comes from the vectors as they are. A map of a few
            axes forgets whatever the answers did not ask about, and this keeps some of that. The two parts are scaled
            to the same mean over the fitted items. Several views count equally. With 0, the result is that of
            :meth:`transform` for any item that was not in the fit.

        Returns
        -------
        LinearMap

        Examples
        --------
        >>> import poe
        >>> sizes = poe.Kernel([[1.0], [2.0], [4.0], [9.0]], kind="linear", items=["ant", "bee", "cat", "elk"])
        >>> model = poe.MKPOE({"size": sizes}, beta=10.0).fit([("ant", "bee", "cat"), ("bee", "ant", "cat")])
        >>> np.allclose(model.to_linear(keep=0)([[3.0]]), model.transform({"size": [[3.0]]}))
        True
        """
        return linear_map_of(placer_of(self), keep)

    def neighbors_of(
        self,
        features: Mapping[str, Any],
        count: int = 10,
        *,
        among: Mapping[str, Any] | None = None,
        keep: float = KEEP,
    ) -> pd.DataFrame:
        """The items that are nearest to some new ones, of the known items or of a catalogue.

        Parameters
        ----------
        features : mapping
            As for :meth:`transform`. Items without names are called 0, 1, 2...
        count : int
        among : mapping, optional
            The features of a catalogue to search instead of the known items, as for :meth:`transform`. An item is not
            its own neighbour. Both sides are placed by the views that they share. The catalogue is placed on every
            call, so give many queries at once.
        keep : float
            As for :meth:`to_linear`. It applies to a catalogue, where the model has such a matrix.

        Returns
        -------
        DataFrame
            ``item``, ``neighbor``, ``distance`` and ``support``, with ``count`` rows for each item, nearest first.
            Features place an item only roughly. The support is how often the neighbour stays among the ``count``
            nearest when the item is moved by the errors that these features make on the known items. For
            OrdinalEmbedding the known items move too, each by as much as its place is uncertain. A catalogue's
            neighbours have no support, since nothing says how the errors of two unjudged items go together.

        Examples
        --------
        >>> import poe
        >>> sizes = poe.Kernel([[1.0], [2.0], [4.0], [9.0]], kind="linear", items=["ant", "bee", "cat", "elk"])
        >>> model = poe.MKPOE({"size": sizes}, beta=10.0).fit([("ant", "bee", "cat"), ("bee", "ant", "cat")])
        >>> model.neighbors_of({"size": [[5.0]]}, count=2)["neighbor"].tolist()
        ['cat', 'bee']
        """
        require_count("count", count)
        if among is not None:
            queries, catalogue = placed_alike(placer_of(self), features, among)
            return nearest_among(self._map, queries, catalogue, count, keep)
        items, points, values, own = placer_of(self).place(features)
        errors = placer_of(self).regression.likely_errors(frozenset(values), _DRAWS)
        found = [
            _nearest(self._map, point, place, errors, count) for point, place in zip(points, own)
        ]
        places, distances, support = map(np.concatenate, zip(*found))
        names = (np.arange(len(points)) if items is None else items).repeat(
            [len(each[0]) for each in found]
        )
        return pd.DataFrame(
            {
                "item": names,
                "neighbor": self.items_[places],
                "distance": distances,
                "support": support,
            }
        )

    @property
    def _map(self) -> Map:
        if not self.kernels:
            return super()._map
        if self not in _placers or _placers[self].points is not self.embedding_:
            _placers[self] = replace(self._make_placer(), junk=self._junk)
        return replace(super()._map, placer=_placers[self])

    def _make_placer(self) -> Placer:
        raise NotImplementedError


def placer_of(model: Estimator) -> Placer:
    if (placer := map_of(model).placer) is None:
        raise ValueError(NO_FEATURES)
    return placer


def placed_frame(model: Estimator, features: Mapping[str, Any]) -> pd.DataFrame:
    """By item. Tables that name their items need not hold the same ones."""
    names, points, *_ = placer_of(model).place_all(features)
    return coordinate_frame(np.arange(len(points)) if names is None else names, points)


def only_item(features: Mapping[str, pd.DataFrame | pd.Series], item: Any) -> dict[str, Any]:
    """One item's row of each table that has it."""
    wanted = naming.as_array([item])
    names = {name: naming.distinct(table.index) for name, table in features.items()}
    rows = {
        name: naming.find(wanted, own)
        for name, own in names.items()
        if naming.find(wanted, own)[0] >= 0
    }
    if not rows:
        naming.locate(wanted, next(iter(names.values())), "an item of these features")
    return {name: features[name].iloc[row] for name, row in rows.items()}


def _nearest(
    fitted: Map, point: np.ndarray, own: int, errors: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    [distances] = fitted.observer.distances_between(point[None], fitted.points)
    rivals = geometry.nearest(distances, own, geometry.rivals_for(count))
    places, nearest = fitted.points[rivals], rivals[:count]
    if fitted.variances is None:
        drawn = fitted.observer.distances_between(point + errors, places)
    else:
        normal = np.random.default_rng(0).standard_normal((len(errors), *places.shape))
        places = places + normal * np.sqrt(
            fitted.variances[rivals, None] * fitted.points.var(axis=0)
        )
        drawn = np.linalg.norm(places - (point + errors)[:, None], axis=2)
    return nearest, distances[nearest], geometry.share_among_nearest(drawn, len(nearest))
