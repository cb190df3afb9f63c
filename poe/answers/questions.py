"""Questions kept whole: what was shown, what the answer was, how often it was given and by whom.

Every question shows some items, which make some pairs, and its answer ranks those pairs by closeness.
"""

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
SINGLE_PAIR = (
    TWO_WAY,
    ODD_ONE_OUT,
    MOST_CENTRAL,
    CHOICE,
)  # The kinds whose answer singles out one pair.

_FEW_RATINGS, _MANY_RATERS = 20, 30
_HEAVIEST = 10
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
    """Questions of one kind that show the same number of items. Either all are undecided or none is.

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
        """Questions that single out one pair, so that the order of the items shown is the whole answer."""
        ranks = np.zeros(len(pairs_of(kind, shown.shape[1])), dtype=np.int32)
        if not undecided:
            ranks[slice(0, 1) if kind == MOST_CENTRAL else slice(1, None)] = 1
        return cls(kind, shown, np.broadcast_to(ranks, (len(shown), len(ranks))), undecided)

    @classmethod
    def of_grids(cls, shown: np.ndarray, n_chosen: int) -> "Block":
        """An anchor and its candidates, of which the first so many were chosen. With none, the answers are ties."""
        if shown.shape[1] == 3:
            return cls.of_choices(TWO_WAY, shown[:, [0, 1, 0, 2]], not n_chosen)
        if n_chosen <= 1:
            return cls.of_choices(CHOICE, shown, not n_chosen)
        ranks = np.where(np.arange(shown.shape[1] - 1) < n_chosen, 0, PASSED_OVER).astype(np.int32)
        return cls(GRID, shown, np.tile(ranks, (len(shown), 1)))

    @classmethod
    def of_rankings(cls, shown: np.ndarray, n_ranked: int) -> "Block":
        """An anchor and its candidates, of which the first so many are in order."""
        ranks = np.arange(shown.shape[1] - 1, dtype=np.int32)
        return cls(
            RANKING, shown, np.tile(np.where(ranks < n_ranked, ranks, PASSED_OVER), (len(shown), 1))
        )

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
        """A number for each act of judging: a rater's trial. None if every question is an act of its own."""
        kinds = [block.kind for block in self.blocks]
        if self.trials is not None:
            acts = number_acts(self.raters, self.trials)
        elif kinds == [RATING]:
            acts = self._acts_of_ratings()
        elif set(kinds) == {TWO_WAY}:
            rows = (
                self.blocks[0].shown
                if len(kinds) == 1
                else np.vstack([block.shown for block in self.blocks])
            )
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
        """Whether a count of c is c separate acts. It is not inside a larger trial, nor where weights are fractions."""
        if not self.are_counts or self.acts is None:
            return np.broadcast_to(self.are_counts, len(self))
        return np.bincount(self.acts)[self.acts] == 1

    @cached_property
    def are_counts(self) -> bool:
        """Whether the weights are whole numbers. Fractions say how much an answer matters, not how often it came."""
        counts = self.counts[:1] if is_constant(self.counts) else self.counts
        return bool(np.all(counts == np.round(counts)))

    @cached_property
    def unit(self) -> float:
        """What one independent answer weighs. Uneven importances are worth fewer answers than even ones (Kish)."""
        return 1.0 if self.are_counts else float(self.counts @ self.counts / self.counts.sum())

    @cached_property
    def usual_weight(self) -> float:
        """As ``unit``, but not swayed by a few heavy importances. Tolerances and first guesses go by it."""
        return (
            self.unit
            if self.are_counts
            else replace(self, counts=capped(self.counts[self.counts > 0])).unit
        )

    @property
    def n_effective_raters(self) -> float:
        """How many raters with equal shares of the answers these are worth. It is 0 if none is named."""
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
        together = (
            np.sum(~self.separable)
            if self.acts is None
            else len(np.unique(self.acts[~self.separable]))
        )
        return int(self.counts[self.separable].sum() + together)

    def codes(self, most: int | None = None) -> np.ndarray:
        """A code that questions share if they show the same items in the same roles, whatever the side or the answer.

        Such questions have the same pairs. So each item gets 64 random bits, and the code is the sum of the pairs'
        products. Two other questions share one about once in 2^62 times. ``most`` leaves out the later questions.
        """
        last_item = max(
            (max(by_slices(np.max, block.shown)) for block in self.blocks if len(block)), default=0
        )
        bits = np.random.PCG64(0).random_raw(last_item + 1) | np.uint64(1)

        def of_block(block: Block) -> np.ndarray:
            def of_rows(shown: np.ndarray) -> np.ndarray:
                own = bits.take(shown.T)
                return sum(own[first] * own[second] for first, second in block.pairs)  # type: ignore[return-value]

            return mapped(of_rows, block.shown[:most], cost=4)

        parts = [of_block(block) for block in self.blocks]
        return (parts[0] if len(parts) == 1 else np.concatenate([np.zeros(0, np.uint64), *parts]))[
            :most
        ]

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
        return np.concatenate(
            [np.zeros(0, dtype=bool), *(allowed[block.shown].all(axis=1) for block in self.blocks)]
        )

    def renumbered(self, place: np.ndarray) -> "Questions":
        """The questions over another list of items, in which item i has the position ``place[i]``."""
        place = place.astype(np.int32)
        return replace(
            self, blocks=tuple(replace(block, shown=place[block.shown]) for block in self.blocks)
        )

    def regrouped(self) -> "Questions":
        """The same questions in a fixed order of blocks, with blocks that are alike joined."""
        alike: dict[tuple[str, int, bool], list[tuple[Block, slice]]] = {}
        for block, span in self.spans():
            alike.setdefault((block.kind, block.shown.shape[1], block.undecided), []).append(
                (block, span)
            )
        if len(self.blocks) <= 1:
            return self
        blocks, order = [], []
        for (kind, _, undecided), group in sorted(alike.items()):
            shown, ranks = (
                np.concatenate(arrays)
                for arrays in zip(*((each.shown, each.ranks) for each, _ in group))
            )
            blocks.append(Block(kind, shown, ranks, undecided))
            order += [np.arange(span.start, span.stop) for _, span in group]
        columns = (self.counts, self.raters, self.trials)
        return Questions(
            tuple(blocks), *(pick(column, np.concatenate(order)) for column in columns)
        )

    def _acts_of_ratings(self) -> np.ndarray | None:
        """A rater's ratings of one pair belong together: they may be the two halves of a symmetric matrix.

        A rating is scored against its rater's others. So where many raters give few each, all of those go together.
        """
        pair = np.sort(self.blocks[0].shown, axis=1).astype(np.int64) @ [2**31, 1]
        if self.raters is not None:
            rater = number_labels(self.raters)
            brief = np.bincount(rater) <= _FEW_RATINGS
            pair[brief[rater] & (brief.sum() >= _MANY_RATERS)] = -1
        return number_acts(self.raters, pair)

    def __add__(self, other: "Questions") -> "Questions":
        if not len(self) or not len(other):
            return other if len(other) else self
        columns: list[Any] = [
            None if mine is None else np.concatenate([mine, theirs])
            for mine, theirs in [
                (self.counts, other.counts),
                (self.raters, other.raters),
                (self.trials, other.trials),
            ]
        ]
        return Questions(self.blocks + other.blocks, *columns)


def pairs_of(kind: str, n_shown: int) -> np.ndarray:
    """(pairs, 2): which of the items shown make each pair of a question."""
    return np.array(
        _PAIRS.get(kind) or [[0, candidate] for candidate in range(1, n_shown)], dtype=np.int32
    )


def capped(weights: Array) -> Array:
    """With none above ten times the median, so that a few cannot decide a sum."""
    if not len(weights) or float(weights.max()) <= _HEAVIEST * float(weights.min()):
        return weights
    return weights.clip(None, _HEAVIEST * float(np.median(to_host(weights))))


def are_named(shown: np.ndarray, n_items: int) -> np.ndarray:
    """A mask of the items that some questions show."""
    is_named = np.zeros(n_items, dtype=bool)
    by_slices(lambda some: is_named.put(some, True), shown)
    return is_named


def number_acts(raters: np.ndarray | None, trials: np.ndarray | None) -> np.ndarray | None:
    """Number each distinct rater and trial from 0, or give None if there are no trials."""
    if trials is None:
        return None
    trial = number_labels(trials)
    return trial if raters is None else number_labels(number_labels(raters) * len(trial) + trial)


def number_labels(labels: np.ndarray) -> np.ndarray:
    """Number the distinct labels from 0, as they first appear."""
    return pd.factorize(labels, use_na_sentinel=False)[0]


def is_constant(values: np.ndarray) -> bool:
    """Whether an array is one entry, broadcast. Large studies keep their constant columns so, to save memory."""
    return len(values) > 0 and values.strides[0] == 0


def pick(values: Any, chosen: Any) -> Any:
    """``values[chosen]``, where a constant column stays one entry in memory and None stays None."""
    if values is None:
        return None
    if is_constant(values):
        is_mask = (
            isinstance(chosen, np.ndarray)
            and chosen.dtype == bool
            and chosen.shape == (len(values),)
        )
        size = (
            int(np.count_nonzero(chosen))
            if is_mask
            else len(np.broadcast_to(False, len(values))[chosen])
        )
        return np.broadcast_to(values[0], (size, *values.shape[1:]))
    if (
        values.ndim == 2
        and isinstance(chosen, np.ndarray)
        and chosen.shape == (len(values),)
        and chosen.dtype == bool
    ):
        # Seen as single entries, whole rows are copied several times faster, and with no list of their positions.
        rows = np.ascontiguousarray(values).view(f"V{values.itemsize * values.shape[1]}")[:, 0]
        return selected(rows, chosen).view(values.dtype).reshape(-1, values.shape[1])
    if isinstance(chosen, np.ndarray) and chosen.dtype.kind == "i":
        return values.take(chosen, axis=0)  # Quicker than indexing, for whole rows.
    return values[chosen]
