"""A random order for stochastic passes, in which threads never move one item at the same time.

The items of a large map are split into groups, and rows that name the same groups form a pile.
Blocks from piles with no group in common form a wave. A block also touches so little of the map
that it stays in the cache.
"""

from typing import NamedTuple

import numpy as np

from poe.answers.questions import is_constant
from poe.compute.workers import run_chunks
from poe_graphs import compiled

_BLOCK = 1 << 17  # Rows in one compiled call, between which Ctrl-C is heard.
_GROUPS = 16  # One bit each of a pile's number.
# Consecutive items in one group. Longer runs would follow an order in the ids; shorter share cache
# lines.
_RUN = 256
# Much of a smaller map stays in the cache anyway, and its blocks are too brief for threads.
_MANY_ITEMS = 400_000
_RANDOM_PILES = 256
_WIDEST_WAVE = 4


class RowBlock(NamedTuple):
    """Rows, with their weights as shares of the mean. Equal weights stay one number."""

    rows: np.ndarray
    shares: np.ndarray

    def take(self, chosen: np.ndarray) -> "RowBlock":
        shares = self.shares if len(self.shares) == 1 else self.shares[chosen]
        return RowBlock(self.rows.take(chosen, axis=0), shares)

    def span(self, start: int, stop: int) -> "RowBlock":
        shares = self.shares if len(self.shares) == 1 else self.shares[start:stop]
        return RowBlock(self.rows[start:stop], shares)


Wave = list[RowBlock]


def in_waves(
    rows: np.ndarray, weights: np.ndarray, n_items: int, rng: np.random.Generator, threads: int
) -> list[Wave]:
    """Every row once. No two blocks of a wave name the same item."""
    if is_constant(weights):
        shares = np.ones(1, dtype=np.float32)
    else:
        shares = (weights / weights.mean()).astype(np.float32)
    is_large = n_items >= _MANY_ITEMS
    if is_large:
        pile_of_rows = _groups_named(rows)
    else:
        pile_of_rows = rng.integers(_RANDOM_PILES, size=len(rows), dtype=np.uint16)
    dealt_rows, dealt_shares, starts = _deal(rows, shares, pile_of_rows)
    dealt = RowBlock(dealt_rows, dealt_shares)
    filled = np.flatnonzero(np.diff(starts))
    piles = {int(number): dealt.span(starts[number], starts[number + 1]) for number in filled}
    _shuffle_each(list(piles.values()), rng, threads)
    if not is_large:
        return [[block] for block in _blocks(dealt)]
    blocks = [(groups, block) for groups, pile in piles.items() for block in _blocks(pile)]
    return _without_shared_groups([blocks[number] for number in rng.permutation(len(blocks))])


def _blocks(pile: RowBlock) -> list[RowBlock]:
    return [pile.span(start, start + _BLOCK) for start in range(0, len(pile.rows), _BLOCK)]


def _shuffle_each(piles: list[RowBlock], rng: np.random.Generator, threads: int) -> None:
    seeds = rng.integers(2**63, size=len(piles))

    def shuffle(number: int) -> None:
        pile = piles[number]
        order = np.random.default_rng(seeds[number]).permutation(len(pile.rows))
        pile.rows[:], pile.shares[:] = pile.take(order)

    run_chunks(shuffle, len(piles), threads)


def _without_shared_groups(blocks: list[tuple[int, RowBlock]]) -> list[Wave]:
    """Put each block in the first wave that has room for it and none of its groups."""
    waves: list[Wave] = []
    taken: dict[int, int] = {}  # The groups of each wave that has room.
    for groups, block in blocks:
        suitable = (number for number, theirs in taken.items() if not groups & theirs)
        number = next(suitable, len(waves))
        if number == len(waves):
            waves.append([])
        waves[number].append(block)
        taken[number] = taken.get(number, 0) | groups
        if len(waves[number]) == _WIDEST_WAVE:
            del taken[number]
    return waves


@compiled()
def _groups_named(rows: np.ndarray) -> np.ndarray:
    groups = np.zeros(len(rows), dtype=np.uint16)
    for row in range(len(rows)):
        for column in range(4):
            groups[row] |= 1 << (np.uint32(rows[row, column]) // _RUN % _GROUPS)
    return groups


@compiled()
def _deal(
    rows: np.ndarray, shares: np.ndarray, pile: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows and their shares, sorted by pile, and where each pile starts."""
    starts = np.zeros(np.int64(pile.max()) + 2, dtype=np.int64)
    for number in pile:
        starts[np.int64(number) + 1] += 1
    starts = np.cumsum(starts)
    dealt = np.empty_like(rows)
    dealt_shares = shares.copy()
    ends = starts.copy()
    for row, number in enumerate(pile):
        for column in range(4):
            dealt[ends[number], column] = rows[row, column]
        if len(shares) > 1:
            dealt_shares[ends[number]] = shares[row]
        ends[number] += 1
    return dealt, dealt_shares, starts
