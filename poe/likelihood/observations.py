"""Questions, made ready once for many fits on one device."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from poe.answers.flattening import is_flat, weighted_rows
from poe.answers.questions import (
    GRID,
    RANKING,
    RATING,
    SINGLE_PAIR,
    TWO_WAY,
    Block,
    Questions,
    is_constant,
    number_labels,
    pick,
)
from poe.compute.arrays import Array
from poe.compute.devices import CPU, Device
from poe.compute.packing import USUAL_ROW
from poe.compute.pairs import Pairs, into_chunks
from poe.compute.workers import run_chunks
from poe.likelihood.asked_pairs import Asked, AskedPairs, load_of
from poe.likelihood.losses.base import Likelihood
from poe.likelihood.losses.choice import Choice
from poe.likelihood.losses.ranking import Ranking
from poe.likelihood.losses.rating import Rating
from poe.likelihood.losses.row_losses import ROW_LOSSES
from poe.likelihood.observers import Raters
from poe.likelihood.shortcuts import (
    N_SWEEPS,
    PairTable,
    corners_of,
    in_sweep,
    number_sweeps,
    with_anchors_first,
)

_BATCH = 40_000  # Pairs whose distances and slopes stay in the cache together.
_LONG_BATCH = 200_000  # For the compiled loop of a large study, which cuts its own tiles.
_WORTH_A_THREAD = 4000  # Pairs.
_FEW_ITEMS = 2000  # Up to so many, questions often share items and repeat pairs.
_MANY_ITEMS = 50_000  # Past so many, the map is read in an order that the cache can follow.


class CountedBlock(NamedTuple):
    """A block of questions, with the count and the rater of each."""

    block: Block
    counts: np.ndarray
    raters: Raters

    def picked(self, questions: slice | np.ndarray) -> "CountedBlock":
        return CountedBlock(
            self.block[questions], pick(self.counts, questions), pick(self.raters, questions)
        )


class QuestionBatch(NamedTuple):
    """Questions that go through the pair operator together. On a GPU that is a whole block."""

    block: Block
    pairs: Pairs
    counts: Array
    raters: Raters
    corners: np.ndarray  # Empty unless they are triads.


class Observations:
    """The questions, in batches.

    Attributes
    ----------
    blocks : list of CountedBlock
    batches : list of QuestionBatch
    chunks : list of slice
        Runs of ``batches``, for threads to share out.
    """

    def __init__(self, questions: Questions, n_items: int, loss: str, device: Device = CPU) -> None:
        self._as_asked = questions
        if loss in ROW_LOSSES:
            rows, weights = weighted_rows(questions)
            questions = Questions((Block.of_choices(TWO_WAY, rows),), weights)
        self.questions = questions
        self.n_items = n_items
        self.loss = loss
        self.device = device
        self.likelihoods: dict[str, Likelihood] = {}
        self.blocks: list[CountedBlock] = []
        for block, span in questions.spans():
            self._add_block(block, questions.counts[span], pick(questions.raters, span))
        self.unit = questions.unit
        self.n_pairs = _count_pairs(questions)

        parts = [part for whole in self.blocks for part in self._in_parts(whole)]
        self.batches = [self._batch(part) for part in parts]
        self._asked = [
            Asked(part.block.shown, part.counts, batch.pairs)
            for part, batch in zip(parts, self.batches)
        ]
        self.chunks = into_chunks([batch.pairs for batch in self.batches], USUAL_ROW * n_items)

    @property
    def gains_from_threads(self) -> bool:
        """Whether several fits should run side by side.

        Short batches would only get in each other's way in Python.
        """
        least_pairs = _WORTH_A_THREAD + _WORTH_A_THREAD / 8 * len(self.blocks)
        return self.device.is_host and self.n_pairs >= least_pairs

    @cached_property
    def load(self) -> np.ndarray:
        """For each item, the total count of the pairs that it is in."""
        return load_of(self._asked, self.n_items)

    @cached_property
    def has_springs_on_batches(self) -> bool:
        """Whether the batches hold the very pairs that were asked about.

        The rows of a larger question repeat the chosen pair, so their pairs depend on the answers.
        """
        return self.loss not in ROW_LOSSES or is_flat(self._as_asked)

    @cached_property
    def asked(self) -> AskedPairs:
        if self.has_springs_on_batches:
            return AskedPairs.of(self._asked, self.load)
        return AskedPairs.of_questions(self._as_asked, self.n_items, device=self.device)

    @cached_property
    def are_plain_choices(self) -> bool:
        """Whether the questions are all choices without ties, under the default loss."""
        are_choices = all(
            isinstance(likelihood, Choice) and not likelihood.share_of_ties
            for likelihood in self.likelihoods.values()
        )
        return are_choices and self.loss not in ROW_LOSSES

    @cached_property
    def pair_tables(self) -> Sequence[PairTable | None]:
        """A table for each chunk of plain choices whose pairs are often repeated, or else None."""
        if not self.are_plain_choices or self.n_items > _FEW_ITEMS or not self.device.is_host:
            return [None] * len(self.chunks)
        tables = []
        for chunk in self.chunks:
            blocks = [batch.block for batch in self.batches[chunk]]
            counts = [batch.counts for batch in self.batches[chunk]]
            tables.append(PairTable.of(blocks, counts, self.n_items))
        return tables

    @cached_property
    def stiffness_of_tables(self) -> list[np.ndarray | None]:
        """The stiffness of the springs on each table's pairs."""
        scales = self.asked.scales
        return [None if table is None else table.stiffness(scales) for table in self.pair_tables]

    def _add_block(self, block: Block, counts: np.ndarray, raters: Raters) -> None:
        """Keep the block, and see that its kind has a likelihood."""
        if block.kind == RATING:
            labels = np.zeros(len(block)) if raters is None else raters
            rating = Rating(block, number_labels(labels), counts)
            self.likelihoods[RATING] = rating
            block = rating.block
        elif block.kind not in self.likelihoods:
            self.likelihoods[block.kind] = _likelihood_of(block.kind, self.questions)
        self.blocks.append(CountedBlock(block, counts, raters))

    def _in_parts(self, whole: CountedBlock) -> list[CountedBlock]:
        """Cut a block into a part for each batch, in the order that suits the size of the map."""
        if not self.device.is_host:
            return [whole]
        # The other losses are seldom tuned, and so would gain less than a sorted copy costs.
        if self.n_items > _MANY_ITEMS and self.loss not in ROW_LOSSES:
            return self._in_sweeps(whole)
        size = max(_BATCH // len(whole.block.pairs), 1)
        starts = range(0, len(whole.block), size)
        if self.n_items > _FEW_ITEMS:
            return [whole.picked(slice(start, start + size)) for start in starts]
        # Questions in a row that share an item wait on each other to add to its gradient. So mix
        # them.
        parts = []
        for start in starts:
            n_questions = min(size, len(whole.block) - start)
            mixed = whole.picked(start + np.random.default_rng(0).permutation(n_questions))
            parts.append(mixed._replace(block=with_anchors_first(mixed.block)))
        return parts

    def _in_sweeps(self, whole: CountedBlock) -> list[CountedBlock]:
        n_pairs = _LONG_BATCH if self.are_plain_choices else _BATCH
        size = max(n_pairs // len(whole.block.pairs), 1)
        sweeps = number_sweeps(whole.block, self.n_items)

        def of_sweep(number: int) -> list[CountedBlock]:
            order = in_sweep(whole.block, sweeps, number, self.n_items)
            starts = range(0, len(order), size)
            return [whole.picked(order[start : start + size]) for start in starts]

        return [part for parts in run_chunks(of_sweep, N_SWEEPS) for part in parts]

    def _batch(self, part: CountedBlock) -> QuestionBatch:
        block, counts, raters = part
        pairs = self.device.pairs(block.shown, block.pairs, self.n_items)
        if not self.device.is_host:
            counts = self.device.put(counts.astype(np.float32))
            return QuestionBatch(block, pairs, counts, raters, corners=np.empty(0))
        if is_constant(counts):
            counts = self._even_counts[: len(counts)]
        else:
            counts = counts.astype(np.float32)
        corners = corners_of(block)
        return QuestionBatch(replace(block, shown=pairs.shown), pairs, counts, raters, corners)

    @cached_property
    def _even_counts(self) -> np.ndarray:
        """Batches whose counts are all the same share one array."""
        longest = min(len(self.questions), _LONG_BATCH)
        return np.full(longest, self.questions.counts[0], dtype=np.float32)


def only_for_the_host(questions: Questions, loss: str) -> str:
    """Name what a GPU cannot fit among these questions. The text is empty if it can fit all."""
    if loss in ROW_LOSSES:
        return ""
    for block in questions.blocks:
        if block.kind not in SINGLE_PAIR:
            return f"{block.kind} questions under the logistic loss"
        if block.undecided:
            return "ties under the logistic loss"
    return ""


def bytes_on_a_gpu(questions: Questions, n_items: int, dimension: int) -> float:
    """Estimate the peak of a fit, which comes while the pairs are sorted for an index."""
    return 110.0 * _count_pairs(questions) + 150.0 * n_items * dimension


def _count_pairs(questions: Questions) -> int:
    return sum(len(block) * len(block.pairs) for block in questions.blocks)


def _likelihood_of(kind: str, questions: Questions) -> Likelihood:
    if kind == RANKING:
        return Ranking.with_ties_of([block for block in questions.blocks if block.kind == kind])
    if kind == GRID:
        return Ranking()
    n_ties = 0
    n_questions = 0
    for block, span in questions.spans():
        if block.kind == kind:
            count = questions.counts[span].sum()
            n_questions += count
            if block.undecided:
                n_ties += count
    return Choice(n_ties, n_questions)
