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
from poe_kernels import BATCH

_SAME_PLACE = 1e-4  # Of the distance from the centre. Vectors in single precision differ by less.
_MOST_DISTANCES = 20_000_000  # Held at once.


@dataclass(frozen=True, eq=False)
class Entries:
    """Queries, or a catalogue. ``vectors`` has their features in each table that holds them all."""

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
        views = fitted.required_placer.views
        are_complete = np.asarray(views.presence(names).all(axis=0))
        tables = [name for name, is_complete in zip(views.tables, are_complete) if is_complete]
        points = fitted.coordinates(names)
        vectors = views.stored(names, tables) if tables else {}
        return cls(pd.Index(names), points, vectors)

    def __getitem__(self, rows: Any) -> "Entries":
        vectors = {name: table[rows] for name, table in self.vectors.items()}
        return Entries(self.names[rows], self.points[rows], vectors)


def placed_alike(placer: Placer, queries: Any, catalogue: Any) -> tuple[Entries, Entries]:
    """Place both by the views that they share, if there are any."""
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
    own_rows = _own_rows(queries, catalogue)
    neighbours = []
    neighbour_distances = []
    for own_row, distances in zip(own_rows, _distances(fitted, queries, catalogue, keep)):
        nearest = geometry.nearest(distances, own_row, count)
        neighbours.append(nearest)
        neighbour_distances.append(distances[nearest])
    return pd.DataFrame(
        {
            "item": queries.names.repeat([len(nearest) for nearest in neighbours]),
            "neighbor": catalogue.names[np.concatenate(neighbours)],
            "distance": np.concatenate(neighbour_distances),
        }
    )


def _own_rows(queries: Entries, catalogue: Entries) -> np.ndarray:
    """The row at which each query is itself in the catalogue, or -1."""
    n_queries = len(queries.names)
    are_numbered = queries.names.equals(pd.RangeIndex(n_queries))
    if are_numbered and n_queries != len(catalogue.names):
        return np.full(n_queries, -1)  # Their numbers are not the catalogue's.
    namesakes = naming.find(queries.names.to_numpy(), catalogue.names.to_numpy())
    # Items that came without names are numbered, so a name alone does not show that two are one.
    gaps = np.linalg.norm(catalogue.points[namesakes] - queries.points, axis=1)
    are_same = gaps <= _SAME_PLACE * np.linalg.norm(queries.points, axis=1)
    return np.where(are_same, namesakes, -1)


def _distances(
    fitted: Map, queries: Entries, catalogue: Entries, keep: float
) -> Iterator[np.ndarray]:
    """From each query in turn to the whole catalogue."""
    mixed_views = _mixed_views(fitted.required_placer, queries, catalogue, keep)
    n_items = len(catalogue.names)
    for query_rows in gen_batches(len(queries.names), _MOST_DISTANCES // n_items + 1):
        distances = fitted.observer.distances_between(queries.points[query_rows], catalogue.points)
        if mixed_views:
            distances **= 2
            distances *= 1 - keep
            for name, prepare in mixed_views.items():
                asked = prepare(queries.vectors[name][query_rows])
                for items in gen_batches(n_items, BATCH):
                    offered = prepare(catalogue.vectors[name][items])
                    distances[:, items] += euclidean_distances(asked, offered, squared=True)
            np.sqrt(distances, out=distances)
        yield from distances


def _mixed_views(
    placer: Placer, queries: Entries, catalogue: Entries, keep: float
) -> dict[str, OwnVectors]:
    """The views in which both sides have vectors. There are none unless the map is linear."""
    tables = [name for name in queries.vectors if name in catalogue.vectors]
    if keep > 0 and tables and placer.is_linear:
        return own_vectors(placer, tables, keep)
    return {}
