"""Bring the features that a user gives for new items into line with those of the fit."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from poe.answers import naming
from poe.support.checks import counted, listing, warn
from poe_kernels import Features, Similarity

# New items that are compared with every known one. That is enough to show a wrong file.
_MOST_CHECKED = 2000


class NewFeatures(NamedTuple):
    """Some items' features by table, in one order and in the training columns."""

    names: np.ndarray | None  # None if no view names its items.
    values: dict[str, Any]


def in_one_order(values: Mapping[str, Any], names: Mapping[str, np.ndarray]) -> NewFeatures:
    """Match the views that have ``names`` for their rows to the first that has."""
    values = dict(values)
    items = None
    if names:
        first, *others = names
        items = names[first]
        remedy = (
            "Every view must describe the same items. "
            "Place those that lack one in a call of their own."
        )
        for view in others:
            if not np.array_equal(names[view], items):
                # Each must hold every item of the other.
                naming.locate(names[view], items, f"in the features {first!r}", remedy)
                rows = naming.locate(items, names[view], f"in the features {view!r}", remedy)
                values[view] = values[view][rows]
    n_rows = {view: table.shape[0] for view, table in values.items()}
    if len(set(n_rows.values())) > 1:
        raise ValueError(f"Every view must have a row for each item, but they have {n_rows}.")
    return NewFeatures(items, values)


def warn_of_strangers(
    name: str, table: Features, values: Any, term: Similarity, known: Any
) -> None:
    """Of the items that a view knows next to nothing about.

    ``values`` is the table in the training columns, and ``known`` has features of fitted items.
    """
    n_items = values.shape[0]
    checked = np.arange(0, n_items, math.ceil(n_items / _MOST_CHECKED))
    n_filled = np.asarray((table.values[checked] != 0).sum(axis=1)).ravel()
    strangers = checked[term.are_unfamiliar(values[checked], n_filled, known)]
    if not len(strangers):
        return
    how_many = counted(strangers, "item")
    if len(checked) < n_items:
        how_many += f" in a sample of {len(checked):,}"
    names = strangers if table.items is None else table.items[strangers]
    warn(
        f"In the features {name!r}, the model knows next to nothing of {how_many}: "
        f"{listing(names)}. That view cannot tell them apart. "
        "Is it the right file, spelt and scaled as before?"
    )
