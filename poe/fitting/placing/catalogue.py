"""Search a catalogue of items that nobody has judged."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils import gen_batches

from poe.answers import naming
from poe.compute import geometry
from poe.fitting.map import Map
from poe.fitting.placing.own_distances import OwnVectors, own_vectors, require_keep
from poe.fitting.placing.placer import Placer
from poe.support.checks import listing, refuse, require_count

_SAME_PLACE = 1e-4  # Of the distance from the centre. Vectors in single precision differ by less.
_MOST_DISTANCES, _BATCH = (
    20_000_000,
    2000,
)  # Held at once; and the catalogue's items that are prepared at once.


@dataclass(frozen=True, eq=False)
class Entries:
    """Queries, or a catalogue. ``vectors`` has their features in each table that holds all of them."""

    names: pd.Index
    points: np.ndarray
    vectors: dict[str, Any]

    @classmethod
    def of(cls, placer: Placer, features: Mapping[str, Any]) -> "Entries":
        """Placed by their features alone. Otherwise a query would not find its own copy."""
        placed = placer.place_all(features, as_unseen=True)
        names = np.arange(len(placed.points)) if placed.names is None else placed.names
        return cls(pd.Index(names), placed.points, placed.values)

    @classmethod
    def known(cls, fitted: Map, names: np.ndarray) -> "Entries":
        """Items that the model can place as it stands."""
        views = fitted.placer.views
        tables = [name for name, has in zip(views.tables, views.presence(names).all(axis=0)) if has]
        return cls(
            pd.Index(names),
            fitted.coordinates(names),
            views.stored(names, tables) if tables else {},
        )

    def __getitem__(self, rows: Any) -> "Entries":
        return Entries(
            self.names[rows],
            self.points[rows],
            {name: own[rows] for name, own in self.vectors.items()},
        )


def placed_alike(placer: Placer, queries: Any, catalogue: Any) -> tuple[Entries, Entries]:
    """Both by the views that they share, if there are any."""
    views = placer.views
    if not isinstance(catalogue, Mapping):
        wanted = f"a mapping from a view's name, {listing(views.tables)}, to its features"
        refuse("among", type(catalogue).__name__, wanted)
    shared = views.named_in(queries) & views.named_in(catalogue)
    if shared:
        queries = {name: queries[name] for name in queries if name in shared}
        catalogue = {name: catalogue[name] for name in catalogue if name in shared}
    return Entries.of(placer, queries), Entries.of(placer, catalogue)


def nearest_among(
    fitted: Map, queries: Entries, catalogue: Entries, count: int, keep: float
) -> pd.DataFrame:
    """For each query, the nearest items of the catalogue."""
    require_count("count", count)
    require_keep(keep)
    namesakes = naming.find(queries.names.to_numpy(), catalogue.names.to_numpy())
    if len(queries.names) != len(catalogue.names) and queries.names.equals(
        pd.RangeIndex(len(queries.names))
    ):
        namesakes[:] = -1  # Their numbers are not the catalogue's.
    found = []
    for point, namesake, distances in zip(
        queries.points, namesakes, _distances(fitted, queries, catalogue, keep)
    ):
        # Items that came without names are numbered, so a name alone does not show that two are one.
        is_own = np.linalg.norm(catalogue.points[namesake] - point) <= _SAME_PLACE * np.linalg.norm(
            point
        )
        nearest = geometry.nearest(distances, namesake if is_own else -1, count)
        found.append((nearest, distances[nearest]))
    places, distances = map(np.concatenate, zip(*found))
    names = queries.names.repeat([len(nearest) for nearest, _ in found])
    return pd.DataFrame({"item": names, "neighbor": catalogue.names[places], "distance": distances})


def _distances(
    fitted: Map, queries: Entries, catalogue: Entries, keep: float
) -> Iterator[np.ndarray]:
    """From each query in turn to the whole catalogue."""
    own = _own_vectors(fitted.placer, queries, catalogue, keep)
    n_items = len(catalogue.names)
    for some in gen_batches(len(queries.names), _MOST_DISTANCES // n_items + 1):
        distances = fitted.observer.distances_between(queries.points[some], catalogue.points)
        if own:
            distances **= 2
            distances *= 1 - keep
            for name, prepared in own.items():
                asked = prepared(queries.vectors[name][some])
                for items in gen_batches(n_items, _BATCH):
                    offered = prepared(catalogue.vectors[name][items])
                    distances[:, items] += euclidean_distances(asked, offered, squared=True)
            np.sqrt(distances, out=distances)
        yield from distances


def _own_vectors(
    placer: Placer, queries: Entries, catalogue: Entries, keep: float
) -> dict[str, OwnVectors]:
    """Of the views in which both sides have vectors. There are none unless the map is linear in them."""
    tables = [name for name in queries.vectors if name in catalogue.vectors]
    if not (keep and tables and placer.is_linear):
        return {}
    return own_vectors(placer, tables, keep)
