"""Number the distinct pairs and edges that rows name."""

from typing import NamedTuple

import numpy as np

from poe_graphs.compiled import compiled


class NumberedRows(NamedTuple):
    """The distinct pairs and edges of some rows, both in order, and each row's position among the
    edges.
    """

    pairs: np.ndarray
    edges: np.ndarray
    edge_of_row: np.ndarray


def number_rows(quadruplets: np.ndarray, n_items: int) -> NumberedRows:
    pairs, ends = number_pairs(quadruplets, n_items)
    edges, edge_of_row = _number_edges(ends, len(pairs))
    return NumberedRows(pairs, edges, edge_of_row)


def _numbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As np.unique with its inverse, but by a plain sort where each key has room for its own
    position.
    """
    bits = len(keys).bit_length()
    if not len(keys) or int(keys.max()).bit_length() + bits > 63:
        return np.unique(keys, return_inverse=True)
    packed = keys << bits
    packed |= np.arange(len(keys))
    packed.sort()
    return _unpacked(packed, bits)


@compiled()
def _unpacked(packed: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    number = np.empty(len(packed), np.int32)
    count = 0
    for entry in packed:  # The distinct keys overwrite the entries that have been read.
        if count == 0 or entry >> bits != packed[count - 1]:
            packed[count] = entry >> bits
            count += 1
        number[entry & ((1 << bits) - 1)] = count - 1
    return packed[:count], number


def number_pairs(quadruplets: np.ndarray, n_items: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct unordered pairs, (p, 2), and each row's two pairs as positions among them, (m,
    2).
    """
    first = quadruplets[:, ::2]
    second = quadruplets[:, 1::2]
    key = np.minimum(first, second).astype(np.int64) * n_items + np.maximum(first, second)
    distinct, number = _numbered(key.ravel())
    pairs = np.column_stack(np.divmod(distinct, n_items)).astype(np.int32)
    return pairs, number.reshape(-1, 2).astype(np.int32)


def _number_edges(ends: np.ndarray, n_pairs: int) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows of ``ends``, in order, and each row's position among them."""
    keys = ends[:, 0].astype(np.int64) * n_pairs + ends[:, 1]
    # In a large graph a key has no room for its position. So the closer pairs are sorted first.
    bits = len(keys).bit_length()
    packed = (ends[:, 0].astype(np.int64) << bits) | np.arange(len(keys))
    packed.sort()
    order = packed & ((1 << bits) - 1)
    in_order = keys[order]
    finish = np.argsort(in_order, kind="stable")  # This is quick on what is nearly sorted.
    order = order[finish]
    in_order = in_order[finish]
    is_new = np.diff(in_order, prepend=-1) != 0
    number = np.empty(len(keys), dtype=np.int32)
    number[order] = np.cumsum(is_new, dtype=np.int32) - 1
    edges = np.column_stack(np.divmod(in_order[is_new], max(n_pairs, 1))).astype(np.int32)
    return edges, number
