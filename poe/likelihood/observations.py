"""Questions, made ready once for many fits on one device."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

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
from poe.compute.packing import USUAL_ROW, into_chunks
from poe.compute.pairs import Pairs
from poe.compute.workers import run_chunks
from poe.likelihood.asked_pairs import Asked, AskedPairs, load_of
from poe.likelihood.losses.base import Likelihood
from poe.likelihood.losses.choice import Choice
from poe.likelihood.losses.ranking import Ranking
from poe.likelihood.losses.rating import Rating
from poe.likelihood.losses.row_losses import ROW_LOSSES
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
_FEW_ITEMS, _MANY_ITEMS = 2000, 50_000


class Batch(NamedTuple):
    """Questions that go through the pair operator together. On a GPU that is a whole block."""

    block: Block
    pairs: Pairs
    counts: Array
    raters: Any
    corners: np.ndarray  # Empty unless they are triads.


class Observations:
    """The questions, in batches.

    Attributes
    ----------
    blocks : each with its counts and raters
    chunks : slices of ``batches``, for threads to share out
    """

    def __init__(self, questions: Questions, n_items: int, loss: str, device: Device = CPU) -> None:
        self._as_asked = questions
        if loss in ROW_LOSSES:
            rows, weights = weighted_rows(questions)
            questions = Questions((Block.of_choices(TWO_WAY, rows),), weights)
        self.questions, self.n_items, self.loss, self.device = questions, n_items, loss, device
        self.likelihoods: dict[str, Likelihood] = {}
        self.blocks: list[tuple[Block, np.ndarray, Any]] = []
        for block, span in questions.spans():
            if block.kind == RATING:
                raters = (
                    np.zeros(len(block)) if questions.raters is None else questions.raters[span]
                )
                self.likelihoods[RATING] = rating = Rating(
                    block, number_labels(raters), questions.counts[span]
                )
                block = rating.block
            elif block.kind not in self.likelihoods:
                self.likelihoods[block.kind] = _likelihood_of(block.kind, questions)
            self.blocks.append((block, questions.counts[span], pick(questions.raters, span)))
        self.unit = questions.unit
        self.n_pairs = sum(len(block) * len(block.pairs) for block in questions.blocks)
        parts = [part for whole in self.blocks for part in self._in_batches(*whole)]
        self.batches = [self._batch(*part) for part in parts]
        self._asked = [
            Asked(block.shown, counts, batch.pairs)
            for (block, counts, _), batch in zip(parts, self.batches)
        ]
        self.chunks = into_chunks([each.pairs for each in self.batches], USUAL_ROW * n_items)

    @property
    def gains_from_threads(self) -> bool:
        """Whether several fits should run side by side. Short batches would only get in each other's way in Python."""
        return self.device.is_host and self.n_pairs >= _WORTH_A_THREAD + _WORTH_A_THREAD / 8 * len(
            self.blocks
        )

    @cached_property
    def load(self) -> np.ndarray:
        """For each item, the total count of the pairs that it is in."""
        return load_of(self._asked, self.n_items)

    @cached_property
    def has_springs_on_batches(self) -> bool:
        """The rows of a larger question repeat the pair that was chosen, so their pairs depend on the answers."""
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
            isinstance(each, Choice) and not each.share_of_ties
            for each in self.likelihoods.values()
        )
        return are_choices and self.loss not in ROW_LOSSES

    @cached_property
    def pair_tables(self) -> Sequence[PairTable | None]:
        """One for each chunk, where the questions are plain choices and their pairs are often repeated."""
        if not self.are_plain_choices or self.n_items > _FEW_ITEMS or not self.device.is_host:
            return [None] * len(self.chunks)
        runs = [self.batches[chunk] for chunk in self.chunks]
        return [
            PairTable.of([each.block for each in run], [each.counts for each in run], self.n_items)
            for run in runs
        ]

    @cached_property
    def stiffness_of_tables(self) -> list[np.ndarray | None]:
        """That of the springs on each table's pairs."""
        scales = self.asked.scales
        return [
            table and (table.uses * scales[table.ends].prod(axis=1))[None].astype(np.float32)
            for table in self.pair_tables
        ]

    def _in_batches(
        self, block: Block, counts: np.ndarray, raters: Any
    ) -> list[tuple[Block, np.ndarray, Any]]:
        def picked(questions: Any) -> tuple[Block, np.ndarray, Any]:
            return block[questions], pick(counts, questions), pick(raters, questions)

        if not self.device.is_host:
            return [(block, counts, raters)]
        # The other losses are seldom tuned, and so would gain less than a sorted copy costs.
        if self.n_items > _MANY_ITEMS and self.loss not in ROW_LOSSES:
            size = max((_LONG_BATCH if self.are_plain_choices else _BATCH) // len(block.pairs), 1)
            sweeps = number_sweeps(block, self.n_items)

            def of_sweep(number: int) -> list[tuple[Block, np.ndarray, Any]]:
                order = in_sweep(block, sweeps, number, self.n_items)
                return [picked(order[start : start + size]) for start in range(0, len(order), size)]

            return [part for parts in run_chunks(of_sweep, N_SWEEPS) for part in parts]
        size = max(_BATCH // len(block.pairs), 1)
        starts = range(0, len(block), size)
        if self.n_items > _FEW_ITEMS:
            return [picked(slice(start, start + size)) for start in starts]
        # Questions in a row that share an item wait on each other to add to its gradient. So mix them.
        mixed = [
            picked(start + np.random.default_rng(0).permutation(min(size, len(block) - start)))
            for start in starts
        ]
        return [(with_anchors_first(part), *others) for part, *others in mixed]  # type: ignore[misc]

    def _batch(self, block: Block, counts: np.ndarray, raters: Any) -> Batch:
        pairs = self.device.pairs(block.shown, block.pairs, self.n_items)
        if not self.device.is_host:
            return Batch(
                block, pairs, self.device.put(counts.astype(np.float32)), raters, np.empty(0)
            )
        own = self._even_counts[: len(counts)] if is_constant(counts) else counts.astype(np.float32)
        return Batch(replace(block, shown=pairs.shown), pairs, own, raters, corners_of(block))

    @cached_property
    def _even_counts(self) -> np.ndarray:
        """Batches whose counts are all the same share one array."""
        return np.full(
            min(len(self.questions), _LONG_BATCH), self.questions.counts[0], dtype=np.float32
        )


def only_for_the_host(questions: Questions, loss: str) -> str:
    """What a GPU cannot fit among these questions, or nothing."""
    for block in () if loss in ROW_LOSSES else questions.blocks:
        if block.kind not in SINGLE_PAIR:
            return f"{block.kind} questions under the logistic loss"
        if block.undecided:
            return "ties under the logistic loss"
    return ""


def bytes_on_a_gpu(questions: Questions, n_items: int, dimension: int) -> float:
    """Roughly, at the peak of a fit. That is while the pairs are sorted for an index."""
    n_pairs = sum(len(block) * len(block.pairs) for block in questions.blocks)
    return 110.0 * n_pairs + 150.0 * n_items * dimension


def _likelihood_of(kind: str, questions: Questions) -> Likelihood:
    own = [
        (block, questions.counts[span].sum())
        for block, span in questions.spans()
        if block.kind == kind
    ]
    if kind == RANKING:
        return Ranking.with_ties_of([block for block, _ in own])
    if kind == GRID:
        return Ranking()
    return Choice(
        sum(count for block, count in own if block.undecided), sum(count for _, count in own)
    )
