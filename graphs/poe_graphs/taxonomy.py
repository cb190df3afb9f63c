"""Triplets that follow from the items' places in a tree of labels."""

import numpy as np


def count_taxonomy_triplets(groups: np.ndarray) -> int:
    """How many triplets :func:`taxonomy_triplets` can make."""
    return int(_Tree(groups).counts.sum())


def taxonomy_triplets(
    groups: np.ndarray, limit: int | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each (i, j, k) in which i and j meet lower in the tree than i and k, or a uniform sample of
    them.

    Parameters
    ----------
    groups : (n, depth) integers
        Each item's label at every level, broadest first.

    Returns
    -------
    triplets : (m, 3)
    levels : (m,)
        Where i and j meet: 0 within the narrowest label, 1 within its parent, and so on.
    """
    tree = _Tree(groups)
    ends = np.cumsum(tree.counts)
    total = int(ends[-1])
    if limit is None or limit >= total:
        numbers = np.arange(total)
    else:
        numbers = np.sort(rng.choice(total, limit, replace=False))
    # The triplets are numbered by level, then by anchor, then by the near item and the far one.
    cell = np.searchsorted(ends, numbers, side="right")
    level, anchor = np.divmod(cell, len(groups))
    starts = ends - tree.counts.ravel()
    near, far = np.divmod(numbers - starts[cell], len(groups) - tree.size[level + 1, anchor])
    # In tree order each group is a run of items. Count through the outer run, and jump over the
    # inner one.
    near += tree.first[level + 1, anchor]
    near += (near >= tree.first[level, anchor]) * tree.size[level, anchor]
    far += (far >= tree.first[level + 1, anchor]) * tree.size[level + 1, anchor]
    return tree.order[np.column_stack([anchor, near, far])], level


class _Tree:
    """For each level, from single items upwards, where each item's group starts in tree order, and
    its size.
    """

    def __init__(self, groups: np.ndarray) -> None:
        n_items, depth = groups.shape
        self.order = np.lexsort(groups.T[::-1])
        first = [np.arange(n_items)]
        size = [np.ones(n_items, dtype=np.int64)]
        for width in range(depth, 0, -1):
            _, starts, sizes = np.unique(
                groups[self.order, :width], axis=0, return_index=True, return_counts=True
            )
            first.append(np.repeat(starts, sizes))
            size.append(np.repeat(sizes, sizes))
        self.first = np.array(first)
        self.size = np.array(size)
        # (levels, anchors): the items that join the anchor at a level, times those still outside.
        self.counts = np.diff(self.size, axis=0) * (n_items - self.size[1:])
