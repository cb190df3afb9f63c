"""Questions kept whole: what was shown, what the answer was, how often it was given and by whom.

Every question shows some items, which make some pairs, and its answer ranks those pairs by
closeness.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from poe.answers.siblings import infer_trials
from poe.compute.arrays import Array, to_host
from poe.compute.slices import by_slices, mapped, selected

# The kinds of question, and the order in which each holds the items shown.
TWO_WAY = "two-way"  # The closer pair, then the farther.
ODD_ONE_OUT = "odd-one-out"  # The odd one last.
MOST_CENTRAL = "most-central"  # The central one first.
CHOICE = "one-of-n"  # The anchor, the candidate chosen, then the rest.
GRID = "k-of-n"  # The anchor, the candidates chosen, then the rest.
RANKING = "ranking"  # The anchor, then the candidates from the most like it.
RATING = "rating"  # The pair. Its rank is among the ratings of its rater.
# The kinds whose answer singles out one pair.
SINGLE_PAIR = (TWO_WAY, ODD_ONE_OUT, MOST_CENTRAL, CHOICE)

# If many raters each give few ratings, all the ratings of such a rater are one act of judging.
_FEW_RATINGS = 20
_MANY_RATERS = 30
_HEAVIEST = 10  # The cap on a weight, as a multiple of the median.
PASSED_OVER = np.iinfo(np.int32).max  # The rank of a candidate that was not chosen.

# Which of the items shown make each pair. Where one pair is singled out, it comes first.
_PAIRS = {
    TWO_WAY: [[0, 1], [2, 3]],
    ODD_ONE_OUT: [[0, 1], [0, 2], [1, 2]],
    MOST_CENTRAL: [[1, 2], [0, 1], [0, 2]],
    RATING: [[0, 1]],
}


@dataclass(frozen=True, eq=False)
class Block:
    """Questions of one kind that show the same number of items.

    Either all are undecided or none is.

    Attributes
    ----------
    shown : (q, items shown) positions in the list of items
    ranks : (q, pairs)
        0 is the closest. Pairs that the answer does not put in order have the same rank.
    undecided : bool
        Whether the answers are ties, such as "cannot tell".
    """

    kind: str
    shown: np.ndarray
    ranks: np.ndarray
    undecided: bool = False

    @classmethod
    def of_choices(cls, kind: str, shown: np.ndarray, undecided: bool = False) -> "Block":
        """Questions that single out one pair, so that the order of the items shown is the whole
        answer.
        """
        ranks = np.zeros(len(pairs_of(kind, shown.shape[1])), dtype=np.int32)
        if not undecided:
            # A most-central singles out the farthest pair, and the other kinds the closest.
            farther = slice(0, 1) if kind == MOST_CENTRAL else slice(1, None)
            ranks[farther] = 1
        return cls(kind, shown, np.broadcast_to(ranks, (len(shown), len(ranks))), undecided)

    @classmethod
    def of_grids(cls, shown: np.ndarray, n_chosen: int) -> "Block":
        """An anchor and its candidates, of which the first so many were chosen.

        With none, the answers are ties.
        """
        if shown.shape[1] == 3:
            return cls.of_choices(TWO_WAY, shown[:, [0, 1, 0, 2]], undecided=not n_chosen)
        if n_chosen <= 1:
            return cls.of_choices(CHOICE, shown, undecided=not n_chosen)
        ranks = np.where(np.arange(shown.shape[1] - 1) < n_chosen, 0, PASSED_OVER).astype(np.int32)
        return cls(GRID, shown, np.tile(ranks, (len(shown), 1)))

    @classmethod
    def of_rankings(cls, shown: np.ndarray, n_ranked: int) -> "Block":
        """An anchor and its candidates, of which the first so many are in order."""
        ranks = np.arange(shown.shape[1] - 1, dtype=np.int32)
        ranks[ranks >= n_ranked] = PASSED_OVER
        return cls(RANKING, shown, np.tile(ranks, (len(shown), 1)))

    @cached_property
    def pairs(self) -> np.ndarray:
        """(pairs, 2) columns of ``shown``."""
        return pairs_of(self.kind, self.shown.shape[1])

    def __len__(self) -> int:
        return len(self.shown)

    def __getitem__(self, questions: Any) -> "Block":
        return replace(self, shown=pick(self.shown, questions), ranks=pick(self.ranks, questions))


@dataclass(frozen=True, eq=False)
class Questions:
    """The questions of a study. The arrays have one entry for each, block after block.

    Attributes
    ----------
    counts : (q,)
        How many times the answer was given.
    raters, trials : (q,) names, or None
    """

    blocks: tuple[Block, ...]
    counts: np.ndarray
    raters: np.ndarray | None = None
    trials: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.counts)

    def spans(self) -> Iterator[tuple[Block, slice]]:
        """Each block, and where its questions stand in the arrays."""
        start = 0
        for block in self.blocks:
            yield block, slice(start, start + len(block))
            start += len(block)

    def for_each(self, of_blocks: Sequence[Any]) -> np.ndarray:
        """One value for each question, from one for each block."""
        return np.repeat(of_blocks, [len(block) for block in self.blocks])

    @cached_property
    def acts(self) -> np.ndarray | None:
        """A number for each act of judging: a rater's trial.

        None if every question is an act of its own.
        """
        kinds = [block.kind for block in self.blocks]
        if self.trials is not None:
            acts = number_acts(self.raters, self.trials)
        elif kinds == [RATING]:
            acts = self._acts_of_ratings()
        elif set(kinds) == {TWO_WAY}:
            rows = _joined([block.shown for block in self.blocks])
            rater = None if self.raters is None else number_labels(self.raters)
            acts = number_acts(rater, infer_trials(rows, self.counts, rater))
        else:
            acts = None
        return None if acts is None or acts.max(initial=-1) + 1 == len(self) else acts

    @property
    def has_inferred_trials(self) -> bool:
        """Whether these are rows of larger answers, whose trials were not given."""
        return self.trials is None and self.acts is not None and self.blocks[0].kind == TWO_WAY

    @cached_property
    def separable(self) -> np.ndarray:
        """Whether a count of c is c separate acts.

        It is not inside a larger trial, nor where weights are fractions.
        """
        if not self.are_counts or self.acts is None:
            return np.broadcast_to(self.are_counts, len(self))
        return np.bincount(self.acts)[self.acts] == 1

    @cached_property
    def are_counts(self) -> bool:
        """Whether the weights are whole numbers.

        Fractions say how much an answer matters, not how often it came.
        """
        counts = self.counts[:1] if is_constant(self.counts) else self.counts
        return bool(np.all(counts == np.round(counts)))

    @cached_property
    def unit(self) -> float:
        """What one independent answer weighs.

        Uneven importances are worth fewer answers than even ones (Kish).
        """
        return 1.0 if self.are_counts else float(self.counts @ self.counts / self.counts.sum())

    @cached_property
    def usual_weight(self) -> float:
        """As ``unit``, but not swayed by a few heavy importances.

        Tolerances and first guesses go by it.
        """
        if self.are_counts:
            return self.unit
        return replace(self, counts=capped(self.counts[self.counts > 0])).unit

    @property
    def n_effective_raters(self) -> float:
        """How many raters with equal shares of the answers these are worth.

        It is 0 if none is named.
        """
        if self.raters is None:
            return 0.0
        totals = np.bincount(number_labels(self.raters), self.counts)
        return float(totals.sum() ** 2 / (totals @ totals))

    @cached_property
    def n_asked(self) -> int:
        """How many questions were answered."""
        return int(self.counts.sum() if self.are_counts else np.count_nonzero(self.counts))

    @property
    def has_rows(self) -> bool:
        """Whether any answer is more than a tie."""
        return not all(block.undecided for block in self.blocks)

    @cached_property
    def n_acts(self) -> int:
        """How many independent acts of judging there are."""
        if self.separable.all():
            return int(self.counts.sum())
        if self.acts is None:
            n_other_acts = int(np.sum(~self.separable))
        else:
            n_other_acts = len(np.unique(self.acts[~self.separable]))
        return int(self.counts[self.separable].sum() + n_other_acts)

    def codes(self, most: int | None = None) -> np.ndarray:
        """A code that questions share if they show the same items in the same roles, whatever the
        side or the answer.

        Such questions have the same pairs. So each item gets 64 random bits, and the code is the
        sum of the pairs' products. Two other questions share one about once in 2^62 times. ``most``
        leaves out the later questions.
        """
        if not self.blocks:
            return np.zeros(0, np.uint64)
        last_items = [max(by_slices(np.max, block.shown)) for block in self.blocks if len(block)]
        bits = np.random.PCG64(0).random_raw(max(last_items, default=0) + 1) | np.uint64(1)
        parts = [_codes_of(block.shown[:most], block.pairs, bits) for block in self.blocks]
        return _joined(parts)[:most]

    def where(self, kept: np.ndarray) -> "Questions":
        """The questions under a mask."""
        if kept.all():
            return self
        blocks = tuple(block[kept[span]] for block, span in self.spans() if kept[span].any())
        return Questions(
            blocks, pick(self.counts, kept), pick(self.raters, kept), pick(self.trials, kept)
        )

    def with_counts(self, counts: np.ndarray) -> "Questions":
        """The same questions with other counts, less those whose count is 0."""
        return replace(self, counts=counts).where(counts > 0)

    def naming_only(self, allowed: np.ndarray) -> np.ndarray:
        """A mask of the questions whose items are all under this mask."""
        masks = [allowed[block.shown].all(axis=1) for block in self.blocks]
        return np.concatenate([np.zeros(0, dtype=bool), *masks])

    def renumbered(self, position: np.ndarray) -> "Questions":
        """The questions over another list of items, in which item i is at ``position[i]``."""
        position = position.astype(np.int32)
        blocks = tuple(replace(block, shown=position[block.shown]) for block in self.blocks)
        return replace(self, blocks=blocks)

    def regrouped(self) -> "Questions":
        """The same questions in a fixed order of blocks, with blocks that are alike joined."""
        if len(self.blocks) <= 1:
            return self
        alike = defaultdict(list)
        for block, span in self.spans():
            alike[block.kind, block.shown.shape[1], block.undecided].append((block, span))
        blocks = []
        positions = []
        for (kind, _, undecided), group in sorted(alike.items()):
            shown = np.concatenate([block.shown for block, _ in group])
            ranks = np.concatenate([block.ranks for block, _ in group])
            blocks.append(Block(kind, shown, ranks, undecided))
            positions += [np.arange(span.start, span.stop) for _, span in group]
        order = np.concatenate(positions)
        return Questions(
            tuple(blocks),
            pick(self.counts, order),
            pick(self.raters, order),
            pick(self.trials, order),
        )

    def _acts_of_ratings(self) -> np.ndarray | None:
        """A rater's ratings of one pair belong together: they may be the two halves of a symmetric
        matrix.

        A rating is scored against its rater's others. So where many raters give few each, all of
        those go together.
        """
        pair = np.sort(self.blocks[0].shown, axis=1).astype(np.int64) @ [2**31, 1]
        if self.raters is not None:
            rater = number_labels(self.raters)
            brief = np.bincount(rater) <= _FEW_RATINGS
            pair[brief[rater] & (brief.sum() >= _MANY_RATERS)] = -1
        return number_acts(self.raters, pair)

    def __add__(self, other: "Questions") -> "Questions":
        if not len(other):
            return self
        if not len(self):
            return other
        return Questions(
            blocks=self.blocks + other.blocks,
            counts=np.concatenate([self.counts, other.counts]),
            raters=_joined_labels(self.raters, other.raters),
            trials=_joined_labels(self.trials, other.trials),
        )


def pairs_of(kind: str, n_shown: int) -> np.ndarray:
    """(pairs, 2): which of the items shown make each pair of a question."""
    with_anchor = [[0, candidate] for candidate in range(1, n_shown)]
    return np.array(_PAIRS.get(kind, with_anchor), dtype=np.int32)


def capped(weights: Array) -> Array:
    """The weights with none above ten times the median, so that a few cannot decide a sum."""
    if not len(weights) or float(weights.max()) <= _HEAVIEST * float(weights.min()):
        return weights
    return weights.clip(None, _HEAVIEST * float(np.median(to_host(weights))))


def are_named(shown: np.ndarray, n_items: int) -> np.ndarray:
    """A mask of the items that some questions show."""
    is_named = np.zeros(n_items, dtype=bool)
    by_slices(lambda part: is_named.put(part, True), shown)
    return is_named


def number_acts(raters: np.ndarray | None, trials: np.ndarray | None) -> np.ndarray | None:
    """Number each distinct rater and trial from 0, or give None if there are no trials."""
    if trials is None:
        return None
    trial = number_labels(trials)
    return trial if raters is None else number_labels(number_labels(raters) * len(trial) + trial)


def number_labels(labels: np.ndarray) -> np.ndarray:
    """Number the distinct labels from 0, as they first appear."""
    numbers, _ = pd.factorize(labels, use_na_sentinel=False)
    return numbers


def is_constant(values: np.ndarray) -> bool:
    """Whether an array is one entry, broadcast.

    Large studies keep their constant columns so, to save memory.
    """
    return len(values) > 0 and values.strides[0] == 0


def pick(values: Any, chosen: Any) -> Any:
    """``values[chosen]``, where a constant column stays one entry in memory and None stays None."""
    if values is None:
        return None
    is_array = isinstance(chosen, np.ndarray)
    is_mask = is_array and chosen.dtype == bool and chosen.shape == (len(values),)
    if is_constant(values):
        if is_mask:
            size = int(np.count_nonzero(chosen))
        else:
            size = len(np.broadcast_to(False, len(values))[chosen])
        return np.broadcast_to(values[0], (size, *values.shape[1:]))
    if is_mask and values.ndim == 2:
        # Seen as single entries, whole rows are copied several times faster, and with no list of
        # their positions.
        rows = np.ascontiguousarray(values).view(f"V{values.itemsize * values.shape[1]}")[:, 0]
        return selected(rows, chosen).view(values.dtype).reshape(-1, values.shape[1])
    if is_array and chosen.dtype.kind == "i":
        return values.take(chosen, axis=0)  # Quicker than indexing, for whole rows.
    return values[chosen]


def _codes_of(shown: np.ndarray, pairs: np.ndarray, bits: np.ndarray) -> np.ndarray:
    """For each question, the sum over its pairs of the product of their two items' bits."""

    def of_rows(rows: np.ndarray) -> np.ndarray:
        of_items = bits.take(rows.T)
        return np.asarray(sum(of_items[first] * of_items[second] for first, second in pairs))

    return mapped(of_rows, shown, cost=4)


def _joined(parts: list[np.ndarray]) -> np.ndarray:
    """The arrays end to end, with no copy of a lone one."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _joined_labels(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    return None if first is None or second is None else np.concatenate([first, second])
