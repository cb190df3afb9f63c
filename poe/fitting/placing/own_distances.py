"""Mix the vectors' own distances into a learnt metric, which forgets whatever the answers did not ask about.

    d = (1 - keep) d_learnt + keep d_own

Both are squared distances, scaled to the same mean on the fitted items. The views count equally. Junk does not count,
and nor does a table in which queries and documents have columns of their own.
"""

import numbers
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from poe.fitting.placing.placer import Placer
from poe.fitting.placing.views import Views, terms_of
from poe.support.advice import advice
from poe.support.checks import refuse
from poe_kernels import choose_landmarks, column_moments

KEEP = 0.5
_MOST_ITEMS = 3000  # To scale by.
_A_SIDE = 0.01  # The least share of the items that is more than a few strays.


@dataclass(frozen=True, eq=False)
class OwnVectors:
    """One view's vectors, as they enter the mixture."""

    columns: np.ndarray
    has_unit_length: bool
    mean: Any = 0.0
    scale: float = 1.0

    def __call__(self, values: Any) -> Any:
        vectors = values[:, self.columns].astype(float)
        if self.has_unit_length:
            vectors = normalize(vectors, copy=False)
        return self.scale * vectors


def require_keep(keep: Any) -> None:
    if isinstance(keep, bool) or not isinstance(keep, numbers.Real) or not 0 <= float(keep) <= 1:
        refuse("keep", keep, "a share from 0 to 1")


def columns_read(placer: Placer, name: str) -> np.ndarray:
    """A column that a cosine kernel ignores, such as a word that training never saw, is no part of the length."""
    term = terms_of(placer.maps(frozenset(placer.views.tables))).get(name)
    if term and term.kind == "cosine":
        return term.columns
    return np.arange(placer.views.tables[name].values.shape[1])


def own_vectors(placer: Placer, tables: Collection[str], keep: float) -> dict[str, OwnVectors]:
    """For those of these tables that count, scaled against the map that all of these tables give."""
    views, fitted = placer.views, placer.items[placer.order]
    fitted = fitted[Views({name: views.leaves[name] for name in tables}).has_all(fitted)]
    if not len(fitted):
        raise ValueError(
            advice(
                "No fitted item has every view, so {keep} has nothing to be scaled by. Use {keep=0}."
            )
        )
    values = views.stored(fitted[choose_landmarks(len(fitted), _MOST_ITEMS)], tables)
    learnt_variance = placer.as_unseen(values).var(axis=0).sum() or 1.0
    useful = [
        name
        for name in placer.useful_views.tables
        if name in tables and not _is_padded(values[name])
    ]

    found = {}
    for name in useful:
        plain = OwnVectors(columns_read(placer, name), views.leaves[name].kind == "cosine")
        mean, variances = column_moments(plain(values[name]))
        scale = np.sqrt(keep * learnt_variance / len(useful) / (variances.sum() or np.inf))
        found[name] = replace(plain, mean=mean, scale=float(scale))
    return found


def _is_padded(values: Any) -> bool:
    """Whether the items fall into sides that share no column. From one side, a distance is then only a length."""
    is_filled = sparse.csr_array(values != 0)
    links = sparse.block_array([[None, is_filled], [is_filled.T, None]])
    groups = sparse.csgraph.connected_components(links, directed=False)[1][: values.shape[0]]
    return int(np.sum(np.bincount(groups) > max(_A_SIDE * len(groups), 1))) > 1
