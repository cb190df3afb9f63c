"""The parts of the model, joined into the function that a fit minimises.

That is the sum over questions of count * loss(scores(distances(X))), plus the space's penalty.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import optimize

from poe.answers.questions import TWO_WAY
from poe.compute import packing
from poe.compute.arrays import Array, cast, like, namespace, repeat, to_host, total
from poe.compute.choosing import pairs_among
from poe.compute.slices import mapped
from poe.likelihood import loops
from poe.likelihood.asked_pairs import AskedPairs
from poe.likelihood.losses.base import Lapse, Likelihood
from poe.likelihood.losses.choice import Choice, ChoiceRule
from poe.likelihood.losses.row_losses import OFFERED_ROW_LOSSES, ROW_LOSSES, RowLoss
from poe.likelihood.noise import NoLaw, PowerLaw
from poe.likelihood.observations import Observations, QuestionBatch
from poe.likelihood.observers import USUAL_LAPSE, Raters, SharedObserver
from poe.likelihood.priors import Prior
from poe.likelihood.shortcuts import PairTable
from poe.likelihood.spaces import FeatureSpace, FreeSpace

LOSSES = ("logistic", *OFFERED_ROW_LOSSES)  # Those that OrdinalEmbedding offers.
USUAL_INFORMATION = 0.1  # About an item, in one pair of one answer.
_NO_SPRINGS = np.empty((0, 0), dtype=np.float32)
_NO_PARAMETERS = np.empty(0)


class PlacedLikelihood(NamedTuple):
    likelihood: Likelihood
    span: slice  # Of its own parameters, among those of all the likelihoods.


class ItemEvidence(NamedTuple):
    """What the answers alone say about each item, without the penalty."""

    gradient: np.ndarray  # (n, dimension), of their loss.
    information: np.ndarray  # (n,) Roughly the loss's curvature, summed over the axes.


@dataclass(frozen=True, eq=False)
class Objective:
    """A function of one vector: the parameters of the space, then those of each likelihood."""

    observations: Observations
    dimension: int
    space: FreeSpace | FeatureSpace
    observer: SharedObserver
    noise_law: PowerLaw

    def __call__(self, vector: Array) -> tuple[float, Array]:
        """Return the value and the gradient."""
        value, gradient, _ = self.with_observers_gradient(vector)
        return value, gradient

    def with_observers_gradient(self, vector: Array) -> tuple[float, Array, Array]:
        """Return also the gradient in any rows that the observer packs below the points."""
        n_items = self.observations.n_items
        of_space = self._of_space(vector)
        packed = self.observer.pack(self.space.points(of_space))
        parameters = self._of_likelihoods(vector)
        joins_springs = self._joins_springs
        value, by_points, by_parameters = self._loss(packed, parameters, joins_springs)
        if self.space.asked and not joins_springs:
            pulled = self.space.asked.laplacian_times(packed[:n_items])
            value += self.space.alpha * float(total(pulled * packed[:n_items]))
            by_points[:n_items] += 2 * self.space.alpha * pulled
        penalty, gradient = self.space.penalised(of_space, by_points[:n_items])
        gradient = cast(gradient.reshape(-1), vector.dtype)
        if len(parameters):
            gradient = np.concatenate([gradient, by_parameters], dtype=vector.dtype)
        return value + penalty, gradient, by_points[n_items:, : self.dimension]

    def points(self, vector: Array) -> Array:
        """The coordinates in a vector."""
        return self.space.points(self._of_space(vector))

    def start(self, points: Array) -> Array:
        """The vector of these coordinates, with parameters that suit them."""
        parts = [self.space.parameters(points).reshape(-1)]
        for kind, (likelihood, _) in self.likelihoods.items():
            if len(likelihood.curvature):
                parts.append(likelihood.start(self._first_scores(kind, points)))
        return cast(namespace(points).concatenate(parts), points.dtype)

    def fitted_parameters(self, points: np.ndarray) -> np.ndarray:
        """Fit the likelihoods' own parameters, such as a rater's thresholds, to these points."""
        first = self._of_likelihoods(self.start(points)).astype(float)
        if not len(first):
            return first
        packed = self.observer.pack(points)
        sizes = np.sqrt(self._of_likelihoods(self.step_sizes()))

        def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            value, _, by_parameters = self._loss(packed, first + sizes * scaled, with_springs=False)
            return value, sizes * by_parameters

        options = {"maxiter": 30, "ftol": 1e-5}
        result = optimize.minimize(loss, 0 * first, jac=True, method="L-BFGS-B", options=options)
        return first + sizes * result.x

    def step_sizes(self) -> Array:
        """A guess at the diagonal of the inverse Hessian."""
        of_items = self.observations.device.put(self.space.step_sizes().astype(np.float32))
        sizes = mapped(
            lambda part: repeat(part, self.dimension).reshape(len(part), -1),
            of_items,
            cost=self.dimension,
        )
        others = [
            like(1 / likelihood.curvature, sizes) for likelihood, _ in self.likelihoods.values()
        ]
        return namespace(sizes).concatenate([sizes.reshape(-1), *others])

    def evidence(self, points: np.ndarray) -> ItemEvidence:
        """Return what the answers say about each item, at these points.

        A score whose slope is g for one answer carries the information g (1 - g), as in a softmax.
        """
        device = self.observations.device
        n_items = len(points)
        points = device.put(points)
        packed = self.observer.pack(points)
        parameters = self._of_likelihoods(self.start(points))
        gradient = packing.zeros_like(packed)
        information = device.put(np.zeros(n_items))
        for block, pairs, counts, raters, _ in self.observations.batches:
            likelihood, span = self.likelihoods[block.kind]
            squares = self.observer.squared_distances(packed, pairs, raters)
            scores, score_slopes = self.noise_law.scores(squares)
            slopes = likelihood(block, scores, counts, self.lapses(raters), parameters[span]).slopes
            self.observer.add_gradient(packed, pairs, slopes * score_slopes, gradient, raters)
            share = abs(slopes / counts).clip(0.02, 0.98)
            pairs.add_to_ends(
                counts * share * (1 - share) * 4 * squares * score_slopes**2, information
            )
        unit = self.observations.unit
        return ItemEvidence(
            gradient=to_host(gradient[:n_items, : self.dimension]) / unit,
            information=to_host(information) / unit,
        )

    def lapses(self, raters: Raters) -> Lapse:
        """Return a lapse for each question if raters have their own, or else the shared one."""
        by_question = self.observer.lapse_of(raters)
        return self.observer.lapse if by_question is None else by_question

    def _first_scores(self, kind: str, points: Array) -> Array:
        """Return the scores of the first block of this kind."""
        first = next(counted for counted in self.observations.blocks if counted.block.kind == kind)
        pairs = pairs_among(points, first.block.shown, first.block.pairs)
        squares = self.observer.squared_distances(self.observer.pack(points), pairs, first.raters)
        return self.noise_law.scores(squares).values

    def _of_space(self, vector: Array) -> Array:
        return vector[: self.observations.n_items * self.dimension].reshape(-1, self.dimension)

    def _of_likelihoods(self, vector: Array) -> np.ndarray:
        """Only likelihoods on the host have parameters."""
        if not self.observations.device.is_host:
            return _NO_PARAMETERS
        return vector[self.observations.n_items * self.dimension :]

    @cached_property
    def likelihoods(self) -> dict[str, PlacedLikelihood]:
        """The likelihood for each kind of question."""
        if self.observations.loss in ROW_LOSSES:
            row_loss = RowLoss(self.observations.loss, self.dimension)
            return {TWO_WAY: PlacedLikelihood(row_loss, slice(0, 0))}
        placed = {}
        start = 0
        for kind, likelihood in self.observations.likelihoods.items():
            stop = start + len(likelihood.curvature)
            placed[kind] = PlacedLikelihood(likelihood, slice(start, stop))
            start = stop
        return placed

    @property
    def _joins_springs(self) -> bool:
        """Whether the penalty's springs are one more term in each batch's slopes.

        That saves a pass over the pairs.
        """
        asked = self.space.asked
        if asked is None or asked is not self.observations.asked:
            return False
        return self.observations.has_springs_on_batches and self.observer.is_plain

    def _loss(
        self, packed: Array, parameters: np.ndarray, with_springs: bool
    ) -> tuple[float, Array, np.ndarray]:
        """Return the answers' loss, and its gradients in the points and in the parameters."""
        add_chunk = partial(self._add_chunk, packed, parameters, with_springs)
        by_points, results = packing.accumulate(add_chunk, len(self.observations.chunks), packed)
        (value, by_parameters), *others = results
        for loss, slopes in others:
            value = value + loss
            by_parameters = by_parameters + slopes
        return value, by_points, by_parameters

    def _add_chunk(
        self,
        packed: Array,
        parameters: np.ndarray,
        with_springs: bool,
        number: int,
        by_points: Array,
    ) -> tuple[float, np.ndarray]:
        """Add a chunk's gradient to ``by_points``. Return its loss and its parameters' slopes."""
        observations = self.observations
        table = observations.pair_tables[number] if self.observer.is_plain else None
        if table is not None:
            stiffness = observations.stiffness_of_tables[number] if with_springs else None
            return self._add_table(table, stiffness, packed, by_points), _NO_PARAMETERS
        value = 0.0
        by_parameters = np.zeros(len(parameters))
        chunk = observations.chunks[number]
        for position, batch in enumerate(observations.batches[chunk], chunk.start or 0):
            stiffness = observations.asked.springs[position].stiffness if with_springs else None
            likelihood, span = self.likelihoods[batch.block.kind]
            add = self._add_choices if self._are_usual(batch, likelihood) else self._add_batch
            loss, slopes = add(batch, stiffness, packed, parameters[span], by_points)
            value += loss
            by_parameters[span] += slopes
        return value, by_parameters

    def _add_batch(
        self,
        batch: QuestionBatch,
        stiffness: Array | None,
        packed: Array,
        parameters: np.ndarray,
        by_points: Array,
    ) -> tuple[float, np.ndarray | float]:
        """Do as :meth:`_add_chunk` does, for one batch. This way serves any model and device."""
        block, pairs, counts, raters, _ = batch
        law = NoLaw() if self.observations.loss in ROW_LOSSES else self.noise_law
        likelihood = self.likelihoods[block.kind].likelihood
        squares = self.observer.squared_distances(packed, pairs, raters)
        scores, score_slopes = law.scores(squares)
        terms = likelihood(
            block, scores, cast(counts, packed.dtype), self.lapses(raters), parameters
        )
        value = float(total(counts * terms.losses))
        slopes = terms.slopes * score_slopes
        if stiffness is not None:
            prices = self.space.alpha * stiffness
            value += float(total(prices * squares))
            slopes += prices
        self.observer.add_gradient(packed, pairs, slopes, by_points, raters)
        return value, terms.parameter_slopes

    def _are_usual(self, batch: QuestionBatch, likelihood: Likelihood) -> bool:
        """Whether one compiled loop can stand in for :meth:`_add_batch`."""
        is_choice = isinstance(likelihood, Choice) and not batch.block.undecided
        return is_choice and self.observer.is_plain and self.observations.device.is_host

    def _add_choices(
        self,
        batch: QuestionBatch,
        stiffness: Array | None,
        packed: Array,
        parameters: np.ndarray,
        by_points: Array,
    ) -> tuple[float, np.ndarray | float]:
        """Do as :meth:`_add_batch` does, in one compiled loop."""
        block = batch.block
        law = self.noise_law
        sign, band, guess = ChoiceRule.of(block, len(block.pairs), parameters)
        odds = math.exp(band)
        constants = [
            law.power,
            law.factor,
            sign,
            odds,
            self.observer.lapse,
            guess,
            self.space.alpha,
        ]
        loss, by_band = loops.choices(
            packed,
            block.shown,
            block.pairs,
            batch.corners,
            cast(batch.counts, packed.dtype),
            np.array(constants, packed.dtype),
            _or_no_springs(stiffness),
            by_points,
        )
        return loss, band * by_band

    def _add_table(
        self, table: PairTable, stiffness: Array | None, packed: Array, by_points: Array
    ) -> float:
        """Do as :meth:`_add_choices` does, for a chunk whose pairs are in a table."""
        law = self.noise_law
        constants = [law.power, law.factor, self.observer.lapse, self.space.alpha]
        return loops.choices_by_pair(
            packed,
            table.ends,
            table.places,
            cast(table.counts, packed.dtype),
            table.tiles,
            np.array(constants, packed.dtype),
            _or_no_springs(stiffness),
            by_points,
        )


@dataclass(frozen=True)
class Setting:
    """What a search chooses.

    Without a prior from features, the penalty is on the asked "pairs" or on the "trace".
    """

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

    def objective(self, observations: Observations, moving: np.ndarray | None = None) -> Objective:
        """In a free space, items that are not under the mask ``moving`` stay where they are."""
        load = observations.load
        curvature = USUAL_INFORMATION * (load + 0.05 * load.mean()) / self.dimension**0.5
        space: FreeSpace | FeatureSpace
        if self.prior:
            space = FeatureSpace(self.alpha, curvature, self.prior)
        else:
            asked = self._penalised_pairs(observations, moving)
            space = FreeSpace(self.alpha, curvature, moving, asked, observations.device)
        return Objective(observations, self.dimension, space, self.observer, self.noise_law)

    def _penalised_pairs(
        self, observations: Observations, moving: np.ndarray | None
    ) -> AskedPairs | None:
        if not self.is_on_pairs or not self.alpha:
            return None
        if moving is None:
            return observations.asked
        return AskedPairs.of_questions(observations.questions, observations.n_items, moving)


def _or_no_springs(stiffness: np.ndarray | None) -> np.ndarray:
    return _NO_SPRINGS if stiffness is None else stiffness
