"""What the estimators that take features share: placing new items, and finding their neighbours."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from poe.compute import geometry
from poe.fitting.estimator import Estimator, FitT, fit_of
from poe.fitting.map import Map
from poe.fitting.placing.catalogue import nearest_among, placed_alike
from poe.fitting.placing.linear_map import LinearMap, linear_map_of
from poe.fitting.placing.own_distances import KEEP
from poe.support.checks import require_count

_DRAWS = 200  # Of a new item's place, for the support of its neighbours.


class FeatureEstimator(Estimator[FitT]):
    """An estimator with ``kernels``."""

    def transform(self, features: Mapping[str, Any]) -> np.ndarray:
        """Coordinates for any items, on the same map as ``embedding_``.

        Parameters
        ----------
        features : mapping
            The items' features under the names of any of the kernels. Views that name their items
            are matched by name, and the rows follow the first kernel that does.

        Returns
        -------
        (items, dimension) array

        Examples
        --------
        >>> import poe
        >>> sizes = poe.Kernel([[1], [2], [4], [9]], "linear", items=["ant", "bee", "cat", "elk"])
        >>> answers = [("ant", "bee", "cat"), ("bee", "ant", "cat")]
        >>> model = poe.MKPOE({"size": sizes}, beta=10.0).fit(answers)
        >>> model.transform({"size": [[3.0], [5.0]]}).shape
        (2, 1)
        """
        return fit_of(self).placer.place(features).points

    def to_linear(self, keep: float = KEEP) -> LinearMap:
        """The map of unseen items as one matrix, which can be served without this package.

        It is for MKPOE and OrdinalEmbedding whose kernels are all ``linear`` or ``cosine``. A
        kernel that was no better than chance is left out.

        Parameters
        ----------
        keep : float
            From 0 to 1, the share of the squared distances that comes from the vectors as they are.
            A map of a few axes forgets whatever the answers did not ask about, and this keeps some
            of that. The two parts are scaled to the same mean over the fitted items. Several views
            count equally. With 0, the result is that of :meth:`transform` for any item that was not
            in the fit.

        Examples
        --------
        >>> import poe
        >>> sizes = poe.Kernel([[1], [2], [4], [9]], "linear", items=["ant", "bee", "cat", "elk"])
        >>> answers = [("ant", "bee", "cat"), ("bee", "ant", "cat")]
        >>> model = poe.MKPOE({"size": sizes}, beta=10.0).fit(answers)
        >>> np.allclose(model.to_linear(keep=0)([[3.0]]), model.transform({"size": [[3.0]]}))
        True
        """
        return linear_map_of(fit_of(self).placer, keep)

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
            The features of a catalogue to search instead of the known items, as for
            :meth:`transform`. An item is not its own neighbour. Both sides are placed by the views
            that they share. The catalogue is placed on every call, so give many queries at once.
        keep : float
            As for :meth:`to_linear`. It applies to a catalogue, where the model has such a matrix.

        Returns
        -------
        DataFrame
            ``item``, ``neighbor``, ``distance`` and ``support``, with ``count`` rows for each item,
            nearest first. Features place an item only roughly. The support is how often the
            neighbour stays among the ``count`` nearest when the item is moved by the errors that
            these features make on the known items. For OrdinalEmbedding the known items move too,
            each by as much as its place is uncertain. A catalogue's neighbours have no support,
            since nothing says how the errors of two unjudged items go together.

        Examples
        --------
        >>> import poe
        >>> sizes = poe.Kernel([[1], [2], [4], [9]], "linear", items=["ant", "bee", "cat", "elk"])
        >>> answers = [("ant", "bee", "cat"), ("bee", "ant", "cat")]
        >>> model = poe.MKPOE({"size": sizes}, beta=10.0).fit(answers)
        >>> model.neighbors_of({"size": [[5.0]]}, count=2)["neighbor"].tolist()
        ['cat', 'bee']
        """
        require_count("count", count)
        fit = fit_of(self)
        if among is not None:
            queries, catalogue = placed_alike(fit.placer, features, among)
            return nearest_among(fit.map, queries, catalogue, count, keep)

        placed = fit.placer.place(features)
        errors = fit.placer.regression.likely_errors(frozenset(placed.values), _DRAWS)
        by_item = [
            _nearest_known(fit.map, point, position, errors, count)
            for point, position in zip(placed.points, placed.own)
        ]
        columns = {
            "item": placed.labels.repeat([len(near.positions) for near in by_item]),
            "neighbor": fit.items[np.concatenate([near.positions for near in by_item])],
            "distance": np.concatenate([near.distances for near in by_item]),
            "support": np.concatenate([near.support for near in by_item]),
        }
        return pd.DataFrame(columns)


class _KnownNeighbours(NamedTuple):
    positions: np.ndarray
    distances: np.ndarray
    support: np.ndarray


def _nearest_known(
    fitted: Map, point: np.ndarray, own_position: int, errors: np.ndarray, count: int
) -> _KnownNeighbours:
    """To one point, which has each of the ``errors`` in turn."""
    [distances] = fitted.observer.distances_between(point[None], fitted.points)
    rivals = geometry.nearest(distances, own_position, geometry.rivals_for(count))
    nearest = rivals[:count]

    point_draws = point + errors
    rival_points = fitted.points[rivals]
    if fitted.variances is None:
        drawn = fitted.observer.distances_between(point_draws, rival_points)
    else:
        normal = np.random.default_rng(0).standard_normal((len(errors), *rival_points.shape))
        spreads = np.sqrt(fitted.variances[rivals, None] * fitted.points.var(axis=0))
        rival_draws = rival_points + normal * spreads
        drawn = np.linalg.norm(rival_draws - point_draws[:, None], axis=2)
    support = geometry.share_among_nearest(drawn, len(nearest))
    return _KnownNeighbours(nearest, distances[nearest], support)
