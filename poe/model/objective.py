"""The parts joined:   minimise  sum over questions of count * loss(scores(distances(X))) + the space's penalty."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from poe.answers.flattening import weighted_rows
from poe.answers.questions import GRID, RANKING, RATING, TWO_WAY, Block, Questions, is_constant, number_labels, pick
from poe.model import loops
from poe.model.asked_pairs import Asked, AskedPairs
from poe.model.likelihoods.base import Lapse, Likelihood
from poe.model.likelihoods.choice import Choice
from poe.model.likelihoods.ranking import Ranking
from poe.model.likelihoods.rating import Rating
from poe.model.likelihoods.row_losses import ROW_LOSSES, RowLoss
from poe.model.noise import NoLaw, PowerLaw
from poe.model.observers import USUAL_LAPSE, Raters, SharedObserver, as_read_only
from poe.model.priors import Prior
from poe.model.shortcuts import PairTable, corners_of, in_cache_order, with_anchors_first
from poe.model.spaces import FeatureSpace, FreeSpace
from poe.support.jobs import run_chunks

LOSSES = ("logistic", "soe", "ste", "tste", "ckl", "gnmds")  # Those that OrdinalEmbedding offers.
_BATCH = 40_000  # Pairs whose distances and slopes stay in the cache together.
USUAL_INFORMATION = 0.1  # About an item, in one pair of one answer.
_WORTH_A_THREAD = 4000  # Pairs.
_FEW_ITEMS, _MANY_ITEMS = 2000, 50_000
_MOST_CHUNKS = 8  # Each has a gradient of its own, and threads share them out.
_NO_SPRINGS = np.empty((0, 0), dtype=np.float32)


class Batch(NamedTuple):
    """Questions that go through the compiled loops together."""

    block: Block
    counts: np.ndarray
    raters: Any
    corners: np.ndarray  # Empty unless they are triads.


class Observations:
    """Questions, made ready once for many fits."""

    def __init__(self, questions: Questions, n_items: int, loss: str) -> None:
        self._as_asked = questions
        if loss in ROW_LOSSES:
            rows, weights = weighted_rows(questions)
            questions = Questions((Block.of_choices(TWO_WAY, rows),), weights)
        self.questions, self.n_items, self.loss = questions, n_items, loss
        self.likelihoods: dict[str, Likelihood] = {}
        self.blocks: list[tuple[Block, np.ndarray, Any]] = []  # With their counts and raters.
        for block, span in questions.spans():
            if block.kind == RATING:
                raters = np.zeros(len(block)) if questions.raters is None else questions.raters[span]
                self.likelihoods[RATING] = rating = Rating(block, number_labels(raters), questions.counts[span])
                block = rating.block
            elif block.kind not in self.likelihoods:
                self.likelihoods[block.kind] = _likelihood_of(block.kind, questions)
            self.blocks.append((block, questions.counts[span], pick(questions.raters, span)))
        self.unit = questions.unit
        self.n_pairs = sum(len(block) * len(block.pairs) for block in questions.blocks)
        batches = list(self._batches())
        # The chunks are fixed by the size of the problem, so that the sum does not depend on the number of threads.
        n_chunks = int(np.clip(self.n_pairs // max(2 * _BATCH, 16 * n_items), 1, _MOST_CHUNKS))
        n_chunks = 2 ** int(np.log2(n_chunks))
        self.chunks = [batches[number::n_chunks] for number in range(n_chunks)]

    @property
    def gains_from_threads(self) -> bool:
        """Short batches spend their time in Python, where threads only get in each other's way."""
        return self.n_pairs >= _WORTH_A_THREAD + _WORTH_A_THREAD / 8 * len(self.blocks)

    @cached_property
    def load(self) -> np.ndarray:
        """For each item, about how many pairs that were judged it is in."""
        load, step = np.zeros(self.n_items), self.n_pairs // (200 * self.n_items) + 1
        for block, counts, *_ in itertools.chain(*self.chunks):
            loops.add_load(block.shown, block.pairs, counts, step, load)
        return load

    @cached_property
    def asked(self) -> AskedPairs:
        """Under the default loss, it has springs for each batch of each chunk in turn."""
        if self.loss in ROW_LOSSES:  # Rows repeat the pair that was chosen, so their pairs depend on the answers.
            return AskedPairs.of_questions(self._as_asked, self.n_items)
        batches = itertools.chain(*self.chunks)
        return AskedPairs.of([Asked(each.block.shown, each.block.pairs, each.counts) for each in batches], self.n_items)

    @cached_property
    def stiffness(self) -> list[list[np.ndarray]]:
        """For each chunk, that of the springs on the pairs of each batch, or on those of its table."""
        springs, found = iter(self.asked.springs), []
        for chunk, table in zip(self.chunks, self.pair_tables):
            of_batches = [next(springs).stiffness for _ in chunk]
            if table is None:
                found.append(of_batches)
            else:
                of_table = table.uses * self.asked.scales[table.ends].prod(axis=1)
                found.append([of_table[None].astype(np.float32)])
        return found

    @cached_property
    def are_plain_choices(self) -> bool:
        """Whether the questions are all choices without ties, under the default loss."""
        are_choices = all(isinstance(each, Choice) and not each.share_of_ties for each in self.likelihoods.values())
        return are_choices and self.loss not in ROW_LOSSES

    @cached_property
    def pair_tables(self) -> Sequence[PairTable | None]:
        """One for each chunk, where the questions are plain choices and their pairs are often repeated."""
        if not self.are_plain_choices or self.n_items > _FEW_ITEMS:
            return [None] * len(self.chunks)
        return [
            PairTable.of([each.block for each in chunk], [each.counts for each in chunk], self.n_items)
            for chunk in self.chunks
        ]

    def _batches(self) -> Iterator[Batch]:
        for block, counts, raters in self.blocks:
            size = max(_BATCH // len(block.pairs), 1)
            constant = np.full(size, counts[0], dtype=np.float32) if is_constant(counts) else None
            # The other losses are seldom tuned, and so would gain less than the copy costs.
            is_sorted = self.n_items > _MANY_ITEMS and self.loss not in ROW_LOSSES
            order = in_cache_order(block, self.n_items) if is_sorted else None
            for start in range(0, len(block), size):
                span: Any = slice(start, start + size) if order is None else order[start : start + size]
                if self.n_items <= _FEW_ITEMS:
                    # Questions in a row that share an item wait on each other to add to its gradient. So mix them.
                    span = start + np.random.default_rng(0).permutation(min(size, len(block) - start))
                part = with_anchors_first(block[span]) if self.n_items <= _FEW_ITEMS else block[span]
                part = replace(part, shown=as_read_only(part.shown))
                own = counts[span].astype(np.float32) if constant is None else constant[: len(part)]
                yield Batch(part, own, pick(raters, span), corners_of(part))


@dataclass(frozen=True, eq=False)
class Objective:
    """A function of one vector: the parameters of the space, then those of each likelihood."""

    observations: Observations
    dimension: int
    space: FreeSpace | FeatureSpace
    observer: SharedObserver
    noise_law: PowerLaw
    threads: int = 1

    def __call__(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and the gradient."""
        return self.with_observers_gradient(vector)[:2]

    def with_observers_gradient(self, vector: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Also the gradient in any rows that the observer packs below the points."""
        points = self.points(vector)
        packed, parameters = self.observer.pack(points), vector[points.size :]
        parts = run_chunks(partial(self._of_chunk, packed, parameters), len(self.observations.chunks), self.threads)
        values, by_points, by_parameters = zip(*parts)
        total, stretching = sum(by_points[1:], by_points[0]), 0.0
        if self.space.asked and not self._joins_springs:
            stretching = self.space.asked.add_pulls(packed, self.space.alpha, total)
        penalty, gradient = self.space.penalised(self._of_space(vector), total[: len(points)])
        gradient = gradient.ravel().astype(vector.dtype, copy=False)
        if len(parameters):
            gradient = np.concatenate([gradient, sum(by_parameters)], dtype=vector.dtype)
        return sum(values) + stretching + penalty, gradient, total[len(points) :, : self.dimension]

    def points(self, vector: np.ndarray) -> np.ndarray:
        """The coordinates in a vector."""
        return self.space.points(self._of_space(vector))

    def start(self, points: np.ndarray) -> np.ndarray:
        """The vector of these coordinates, with parameters that suit them."""
        parts = [self.space.parameters(points).ravel()]
        for kind, (likelihood, _) in self.likelihoods.items():
            if len(likelihood.curvature):
                block, _, raters = next(each for each in self.observations.blocks if each[0].kind == kind)
                squares = self.observer.squared_distances(self.observer.pack(points), block.shown, block.pairs, raters)
                parts.append(likelihood.start(self.noise_law.scores(squares)[0]))
        return np.concatenate(parts, dtype=points.dtype)

    def fitted_parameters(self, points: np.ndarray) -> np.ndarray:
        """The likelihoods' own parameters, such as a rater's thresholds, that best suit these coordinates."""
        first, packed = self.start(points)[points.size :].astype(float), self.observer.pack(points)
        if not len(first):
            return first
        batches, sizes = list(itertools.chain(*self.observations.chunks)), np.sqrt(self.step_sizes()[points.size :])

        def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            value, _, by_parameters = self._sum(batches, packed, first + sizes * scaled)
            return value, sizes * by_parameters

        options = {"maxiter": 30, "ftol": 1e-5}
        return first + sizes * optimize.minimize(loss, 0 * first, jac=True, method="L-BFGS-B", options=options).x

    def step_sizes(self) -> np.ndarray:
        """A guess at the diagonal of the inverse Hessian."""
        others = [1 / likelihood.curvature for likelihood, _ in self.likelihoods.values()]
        return np.concatenate([self.space.step_sizes().repeat(self.dimension), *others], dtype=np.float32)

    def evidence(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient of the answers' loss alone, and about how much each item's curvature is, summed over the axes.

        A score whose slope is g for one answer carries the information g (1 - g), as in a softmax.
        """
        packed, parameters = self.observer.pack(points), self.start(points)[points.size :]
        gradient, information = loops.aligned_zeros(packed, packed.shape[1]), np.zeros(len(points))
        for block, counts, raters, _ in itertools.chain(*self.observations.chunks):
            likelihood, own = self.likelihoods[block.kind]
            squares = self.observer.squared_distances(packed, block.shown, block.pairs, raters)
            scores, score_slopes = self.noise_law.scores(squares)
            slopes = likelihood(block, scores, counts, self.lapses(raters), parameters[own]).slopes
            self.observer.add_gradient(packed, block.shown, block.pairs, slopes * score_slopes, gradient, raters)
            share = np.abs(slopes / counts).clip(0.02, 0.98)
            of_pairs = counts * share * (1 - share) * 4 * squares * score_slopes**2
            for end in block.pairs.T:
                information += np.bincount(block.shown[:, end].T.ravel(), of_pairs.ravel(), len(points))
        unit = self.observations.unit
        return gradient[: len(points), : self.dimension] / unit, information / unit

    def lapses(self, raters: Raters) -> Lapse:
        """For each question if its rater has their own, and otherwise the one that all share."""
        own = self.observer.lapse_of(raters)
        return self.observer.lapse if own is None else own

    def _of_space(self, vector: np.ndarray) -> np.ndarray:
        return vector[: self.observations.n_items * self.dimension].reshape(-1, self.dimension)

    @cached_property
    def likelihoods(self) -> dict[str, tuple[Likelihood, slice]]:
        """By kind of question, the likelihood and where its parameters are."""
        if self.observations.loss in ROW_LOSSES:
            return {TWO_WAY: (RowLoss(self.observations.loss, self.dimension), slice(0, 0))}
        placed, start = {}, 0
        for kind, likelihood in self.observations.likelihoods.items():
            placed[kind] = likelihood, slice(start, start + len(likelihood.curvature))
            start += len(likelihood.curvature)
        return placed

    @property
    def _joins_springs(self) -> bool:
        """Whether the compiled loop over the choices takes in the penalty's springs, to save a pass over the pairs."""
        is_one_loop = self.observer.is_plain and self.observations.are_plain_choices
        return is_one_loop and self.space.asked is not None and self.space.asked is self.observations.asked

    def _of_chunk(
        self, packed: np.ndarray, parameters: np.ndarray, number: int
    ) -> tuple[float, np.ndarray, np.ndarray]:
        table = self.observations.pair_tables[number] if self.observer.is_plain else None
        springs = self.observations.stiffness[number] if self._joins_springs else None
        if table is None:
            return self._sum(self.observations.chunks[number], packed, parameters, springs)
        by_points = loops.aligned_zeros(packed, packed.shape[1])
        law = self.noise_law
        terms = np.array([law.power, law.factor, self.observer.lapse, self.space.alpha], packed.dtype)
        counts = table.counts.astype(packed.dtype, copy=False)
        stiffness = springs[0] if springs else _NO_SPRINGS
        value = loops.choices_by_pair(
            packed, table.ends, table.places, counts, table.tiles, terms, stiffness, by_points
        )
        return value, by_points, np.empty(0)

    def _sum(
        self, batches: list[Batch], packed: np.ndarray, parameters: np.ndarray, springs: list[np.ndarray] | None = None
    ) -> tuple[float, np.ndarray, np.ndarray]:
        law = NoLaw() if self.observations.loss in ROW_LOSSES else self.noise_law
        value, by_parameters = 0.0, np.zeros(len(parameters))
        by_points = loops.aligned_zeros(packed, packed.shape[1])
        for (block, counts, raters, corners), stiffness in zip(batches, springs or itertools.repeat(_NO_SPRINGS)):
            likelihood, own = self.likelihoods[block.kind]
            if isinstance(likelihood, Choice) and self.observer.is_plain and not block.undecided:
                # The usual case, which is the same sum as below in one compiled call.
                sign, band, guess = likelihood.constants(block, len(block.pairs), parameters[own])
                of_law = self.noise_law.power, self.noise_law.factor
                of_choice = sign, math.exp(band), self.observer.lapse, guess
                constants = np.array([*of_law, *of_choice, self.space.alpha], packed.dtype)
                weights = counts.astype(packed.dtype, copy=False)
                loss, by_band = loops.choices(
                    packed, block.shown, block.pairs, corners, weights, constants, stiffness, by_points
                )
                value += loss
                if band:
                    by_parameters[own] += band * by_band
                continue
            scores, score_slopes = law.scores(self.observer.squared_distances(packed, block.shown, block.pairs, raters))
            terms = likelihood(
                block, scores, counts.astype(packed.dtype, copy=False), self.lapses(raters), parameters[own]
            )
            self.observer.add_gradient(packed, block.shown, block.pairs, terms.slopes * score_slopes, by_points, raters)
            value += float((counts * terms.losses).sum())
            by_parameters[own] += terms.parameter_slopes
        return value, by_points, by_parameters


@dataclass(frozen=True)
class Setting:
    """What a search chooses. Without a prior from features, the penalty is on the asked "pairs" or on the "trace"."""

    dimension: int
    alpha: float
    noise_law: PowerLaw = field(default_factory=PowerLaw)
    lapse: float = USUAL_LAPSE
    prior: Prior | None = field(default=None, repr=False)
    penalty: str = "pairs"

    @property
    def is_on_pairs(self) -> bool:
        return self.penalty == "pairs" and self.prior is None

    @property
    def observer(self) -> SharedObserver:
        return SharedObserver(self.lapse)

    def objective(self, observations: Observations, threads: int = 1, moving: np.ndarray | None = None) -> Objective:
        """In a free space, items that are not under the mask ``moving`` stay where they are."""
        curvature = USUAL_INFORMATION * (observations.load + 0.05 * observations.load.mean()) / self.dimension**0.5
        space: FreeSpace | FeatureSpace
        if self.prior:
            space = FeatureSpace(self.alpha, curvature, self.prior)
        elif not self.is_on_pairs or not self.alpha:
            space = FreeSpace(self.alpha, curvature, moving)
        elif moving is None:
            space = FreeSpace(self.alpha, curvature, asked=observations.asked)
        else:
            asked = AskedPairs.of_questions(observations.questions, observations.n_items, moving)
            space = FreeSpace(self.alpha, curvature, moving, asked)
        return Objective(observations, self.dimension, space, self.observer, self.noise_law, threads)


def _likelihood_of(kind: str, questions: Questions) -> Likelihood:
    own = [(block, questions.counts[span].sum()) for block, span in questions.spans() if block.kind == kind]
    if kind == RANKING:
        return Ranking.with_ties_of([block for block, _ in own])
    if kind == GRID:
        return Ranking()
    return Choice(sum(count for block, count in own if block.undecided), sum(count for _, count in own))
