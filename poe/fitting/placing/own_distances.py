"""Mix the vectors' own distances into a learnt metric.

A learnt metric forgets whatever the answers did not ask about, so some of that is kept:

    d = (1 - keep) d_learnt + keep d_own

Both are squared distances, scaled to the same mean on the fitted items. The views count equally.
Junk does not count, and nor does a table in which queries and documents have columns of their own.
"""

import numbers
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from poe.fitting.placing.factors import terms_of
from poe.fitting.placing.placer import Placer
from poe.fitting.placing.views import Views
from poe.support.advice import advice
from poe.support.checks import refuse
from poe_kernels import NORMALISING_KINDS, column_moments, sample_positions

KEEP = 0.5
_MOST_ITEMS = 3000  # To scale by.
_LEAST_SIDE = 0.01  # A smaller share of the items is only a few strays.


@dataclass(frozen=True, eq=False)
class OwnVectors:
    """One view's vectors, as they enter the mixture. ``mean`` is theirs before the ``scale``."""

    columns: np.ndarray
    has_unit_length: bool
    mean: np.ndarray | float = 0.0
    scale: float = 1.0

    def __call__(self, values: Any) -> Any:
        vectors = values[:, self.columns].astype(float)
        if self.has_unit_length:
            vectors = normalize(vectors, copy=False)
        return self.scale * vectors


def require_keep(keep: Any) -> None:
    is_number = isinstance(keep, numbers.Real) and not isinstance(keep, bool)
    if not (is_number and 0 <= float(keep) <= 1):
        refuse("keep", keep, "a share from 0 to 1")


def columns_read(placer: Placer, name: str) -> np.ndarray:
    """The columns of a table that make up its vectors.

    One that a cosine kernel ignores, such as a word that training never saw, is no part of the
    length.
    """
    maps = placer.maps(frozenset(placer.views.tables))
    term = terms_of(maps).get(name)
    if term and term.kind in NORMALISING_KINDS:
        return term.columns
    return np.arange(placer.views.tables[name].values.shape[1])


def own_vectors(placer: Placer, tables: Collection[str], keep: float) -> dict[str, OwnVectors]:
    """For those of these tables that count, scaled against the map that all of them give."""
    values = _fitted_features(placer, tables)
    learnt_variance = placer.as_unseen(values).var(axis=0).sum() or 1.0
    useful = [name for name in placer.useful_views.tables if name in tables]
    mixed = [name for name in useful if not _is_padded(values[name])]

    by_table = {}
    for name in mixed:
        is_normalised = placer.views.leaves[name].kind in NORMALISING_KINDS
        unscaled = OwnVectors(columns_read(placer, name), has_unit_length=is_normalised)
        mean, variances = column_moments(unscaled(values[name]))
        wanted_variance = keep * learnt_variance / len(mixed)
        own_variance = variances.sum()
        scale = np.sqrt(wanted_variance / own_variance) if own_variance else 0.0
        by_table[name] = replace(unscaled, mean=mean, scale=float(scale))
    return by_table


def _fitted_features(placer: Placer, tables: Collection[str]) -> dict[str, Any]:
    """Of the fitted items that are in all these tables, or of a sample if they are many."""
    views = Views({name: placer.views.leaves[name] for name in tables})
    items = placer.items[placer.order]
    items = items[views.has_all(items)]
    if not len(items):
        fault = advice("No fitted item has every view, so {keep} has nothing to be scaled by.")
        raise ValueError(fault + advice(" Use {keep=0}."))
    return views.stored(items[sample_positions(len(items), _MOST_ITEMS)])


def _is_padded(values: Any) -> bool:
    """Whether the items fall into sides that share no column.

    From one side, the distance to an item of another is then only that item's length.
    """
    n_items = values.shape[0]
    is_filled = sparse.csr_array(values != 0)
    # The nodes of this graph are the items, and then the columns.
    links = sparse.block_array([[None, is_filled], [is_filled.T, None]])
    _, components = sparse.csgraph.connected_components(links, directed=False)
    sizes = np.bincount(components[:n_items])
    n_sides = int(np.sum(sizes > max(_LEAST_SIDE * n_items, 1)))
    return n_sides > 1
