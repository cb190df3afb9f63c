"""The groups of items that pairs link, by union and find."""

from collections.abc import Iterable

import numpy as np

from poe.compute.pairs import as_read_only
from poe.compute.slices import by_slices
from poe_graphs import compiled


def number_components(
    parts: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]], n_items: int, n_in_pairs: int
) -> np.ndarray:
    """For each item, the first item of its group.

    Each part is the items that some questions show, the columns that make their pairs, and their
    counts. A count of 0 links nothing. The first questions usually link all the ``n_in_pairs``
    items that any does. The rest are then skipped.
    """
    parent = np.arange(n_items, dtype=np.int32)
    n_links = n_in_pairs - 1
    for shown, columns, counts in parts:
        if n_links > 0:
            linking = shown if _are_positive(counts) else shown[counts > 0]
            n_links = _link(as_read_only(linking), columns, parent, n_links)
    return _roots(parent)


def _are_positive(counts: np.ndarray) -> bool:
    is_one_entry_in_memory = counts.strides == (0,)
    return all(by_slices(np.all, counts[:1] if is_one_entry_in_memory else counts))


@compiled()
def _link(shown: np.ndarray, columns: np.ndarray, parent: np.ndarray, n_links: int) -> int:
    """Make at most so many links. Return how many are left to make."""
    for question in range(len(shown)):
        for pair in range(len(columns)):
            one = np.uint32(shown[question, columns[pair, 0]])
            other = np.uint32(shown[question, columns[pair, 1]])
            if parent[one] == parent[other]:  # As for nearly all, once one group has grown.
                continue
            one = _root(parent, one)
            other = _root(parent, other)
            if one != other:
                parent[max(one, other)] = min(one, other)
                n_links -= 1
        if n_links == 0:
            break
    return n_links


@compiled()
def _roots(parent: np.ndarray) -> np.ndarray:
    roots = np.empty(len(parent), dtype=np.int64)
    for item in range(len(parent)):
        roots[item] = item if parent[item] == item else roots[parent[item]]
    return roots


@compiled(inline=True)
def _root(parent: np.ndarray, item: np.uint32) -> np.uint32:
    while parent[item] != item:
        parent[item] = parent[parent[item]]
        item = np.uint32(parent[item])
    return item
