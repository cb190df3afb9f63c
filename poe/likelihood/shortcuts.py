"""Layouts that make the usual model's gradient cheaper, for the questions that allow them.

The pairs of a triad share three items, which are then loaded once. And a study that asks about the
same pairs many times needs each pair's distance and score only once. A large map is read in an
order that the cache can follow.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from poe.answers.questions import MOST_CENTRAL, ODD_ONE_OUT, TWO_WAY, Block
from poe.compute.slices import mapped
from poe.likelihood.loops import TILE
from poe.likelihood.losses.choice import sign_of

N_SWEEPS = 16
_LEAST_USES = 3  # Of a pair on average, for a table to save more than looking pairs up in it costs.
# The columns a, b and c of the items shown, for which a question's pairs are ab, ac and perhaps bc.
_CORNERS = {TWO_WAY: (0, 1, 3), ODD_ONE_OUT: (0, 1, 2), MOST_CENTRAL: (1, 2, 0)}


def corners_of(block: Block) -> np.ndarray:
    """Return the three columns that make a triad, or none if some question is not a triad."""
    corners = _CORNERS.get(block.kind, ())
    if block.kind == TWO_WAY and not np.array_equal(block.shown[:, 0], block.shown[:, 2]):
        corners = ()  # Some are quadruplets.
    return np.array(corners, dtype=np.uint32)


def with_anchors_first(block: Block) -> Block:
    """Turn the pairs of each question, so that an item which they share is the first of both."""
    if block.kind != TWO_WAY:
        return block
    i, j, k, l = block.shown.T
    turn_first = (j == k) | (j == l)
    turn_second = (l == i) | (l == j)
    columns = [np.where(turn_first, j, i), np.where(turn_first, i, j)]
    columns += [np.where(turn_second, l, k), np.where(turn_second, k, l)]
    return replace(block, shown=np.column_stack(columns))


def number_sweeps(block: Block, n_items: int) -> np.ndarray:
    """Give each question a sweep.

    Within a sweep, the second item and the last each keep to a quarter of the map.
    """
    quarter = n_items // 4 + 1

    def sweeps_of(shown: np.ndarray) -> np.ndarray:
        return (shown[:, 1] // quarter * 4 + shown[:, -1] // quarter).astype(np.uint8)

    return mapped(sweeps_of, block.shown)


def in_sweep(block: Block, sweeps: np.ndarray, number: int, n_items: int) -> np.ndarray:
    """The questions of one sweep, in the order of their first items."""
    questions = np.flatnonzero(sweeps == number)
    # numpy sorts 16-bit keys in linear time.
    key = (block.shown[questions, 0] // (n_items // 4096 + 1)).astype(np.uint16)
    return questions[np.argsort(key, kind="stable")]


class PairTable(NamedTuple):
    """Choices, as references to their distinct pairs.

    They are cut into tiles, each of one block's questions.

    Attributes
    ----------
    ends : (distinct pairs, 2) items
    uses : (distinct pairs,)
        The total count of the questions that show each.
    places : (all pairs,)
        Rows of ``ends``. Each tile has a run of them, which is its (pairs, questions) array.
    counts : (questions,)
    tiles : (tiles, 3)
        The number of pairs in each question, the number of questions, and the sign of the scores.
    """

    ends: np.ndarray
    uses: np.ndarray
    places: np.ndarray
    counts: np.ndarray
    tiles: np.ndarray

    @classmethod
    def of(cls, blocks: list[Block], counts: list[np.ndarray], n_items: int) -> "PairTable | None":
        """Return None if pairs are too seldom repeated for a table to be quicker."""
        keys = []
        key_counts = []
        tiles = []
        for block, block_counts in zip(blocks, counts):
            first, second = block.shown.T[block.pairs.T].astype(np.int64)
            of_block = np.minimum(first, second) * n_items + np.maximum(first, second)
            size = max(TILE // len(block.pairs), 1)
            for start in range(0, len(block), size):
                tile = of_block[:, start : start + size]
                keys.append(tile.ravel())
                key_counts.append(np.tile(block_counts[start : start + size], len(tile)))
                tiles.append((*tile.shape, sign_of(block)))
        places, distinct = pd.factorize(np.concatenate(keys))
        if len(places) < _LEAST_USES * len(distinct):
            return None
        ends = np.column_stack(np.divmod(distinct, n_items)).astype(np.int32)
        ends.flags.writeable = False
        uses = np.bincount(places, np.concatenate(key_counts))
        return cls(
            ends=ends,
            uses=uses,
            places=places.astype(np.uint32),
            counts=np.concatenate(counts),
            tiles=np.array(tiles, dtype=np.int64),
        )

    def stiffness(self, scales: np.ndarray) -> np.ndarray:
        """Return (1, distinct pairs): each pair's uses times the scales of its two items."""
        return (self.uses * scales[self.ends].prod(axis=1))[None].astype(np.float32)
