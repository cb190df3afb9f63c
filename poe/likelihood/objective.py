"""The parts joined:   minimise  sum over questions of count * loss(scores(distances(X))) + the space's penalty."""

import math
from dataclasses import dataclass, field
from functools import cached_property, partial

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
from poe.likelihood.losses.choice import Choice
from poe.likelihood.losses.row_losses import ROW_LOSSES, RowLoss
from poe.likelihood.noise import NoLaw, PowerLaw
from poe.likelihood.observations import Batch, Observations
from poe.likelihood.observers import USUAL_LAPSE, Raters, SharedObserver
from poe.likelihood.priors import Prior
from poe.likelihood.shortcuts import PairTable
from poe.likelihood.spaces import FeatureSpace, FreeSpace

LOSSES = ("logistic", "soe", "ste", "tste", "ckl", "gnmds")  # Those that OrdinalEmbedding offers.
USUAL_INFORMATION = 0.1  # About an item, in one pair of one answer.
_NO_SPRINGS, _NO_PARAMETERS = np.empty((0, 0), dtype=np.float32), np.empty(0)


@dataclass(frozen=True, eq=False)
class Objective:
    """A function of one vector: the parameters of the space, then those of each likelihood."""

    observations: Observations
    dimension: int
    space: FreeSpace | FeatureSpace
    observer: SharedObserver
    noise_law: PowerLaw

    def __call__(self, vector: Array) -> tuple[float, Array]:
        """The value and the gradient."""
        return self.with_observers_gradient(vector)[:2]

    def with_observers_gradient(self, vector: Array) -> tuple[float, Array, Array]:
        """Also the gradient in any rows that the observer packs below the points."""
        of_space, n_items = self._of_space(vector), self.observations.n_items
        packed, parameters = (
            self.observer.pack(self.space.points(of_space)),
            self._of_likelihoods(vector),
        )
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
                block, _, raters = next(
                    each for each in self.observations.blocks if each[0].kind == kind
                )
                pairs = pairs_among(points, block.shown, block.pairs)
                squares = self.observer.squared_distances(self.observer.pack(points), pairs, raters)
                parts.append(likelihood.start(self.noise_law.scores(squares)[0]))
        return cast(namespace(points).concatenate(parts), points.dtype)

    def fitted_parameters(self, points: np.ndarray) -> np.ndarray:
        """The likelihoods' own parameters, such as a rater's thresholds, that best suit these coordinates."""
        first, packed = (
            self._of_likelihoods(self.start(points)).astype(float),
            self.observer.pack(points),
        )
        if not len(first):
            return first
        sizes = np.sqrt(self._of_likelihoods(self.step_sizes()))

        def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            value, _, by_parameters = self._loss(packed, first + sizes * scaled, with_springs=False)
            return value, sizes * by_parameters

        options = {"maxiter": 30, "ftol": 1e-5}
        return (
            first
            + sizes
            * optimize.minimize(loss, 0 * first, jac=True, method="L-BFGS-B", options=options).x
        )

    def step_sizes(self) -> Array:
        """A guess at the diagonal of the inverse Hessian."""
        of_items = self.observations.device.put(self.space.step_sizes().astype(np.float32))
        sizes = mapped(
            lambda some: repeat(some, self.dimension).reshape(len(some), -1),
            of_items,
            cost=self.dimension,
        )
        others = [
            like(1 / likelihood.curvature, sizes) for likelihood, _ in self.likelihoods.values()
        ]
        return namespace(sizes).concatenate([sizes.reshape(-1), *others])

    def evidence(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient of the answers' loss alone, and about how much each item's curvature is, summed over the axes.

        A score whose slope is g for one answer carries the information g (1 - g), as in a softmax.
        """
        device, n_items = self.observations.device, len(points)
        points = device.put(points)
        packed, parameters = self.observer.pack(points), self._of_likelihoods(self.start(points))
        gradient, information = packing.zeros_like(packed), device.put(np.zeros(n_items))
        for block, pairs, counts, raters, _ in self.observations.batches:
            likelihood, own = self.likelihoods[block.kind]
            squares = self.observer.squared_distances(packed, pairs, raters)
            scores, score_slopes = self.noise_law.scores(squares)
            slopes = likelihood(block, scores, counts, self.lapses(raters), parameters[own]).slopes
            self.observer.add_gradient(packed, pairs, slopes * score_slopes, gradient, raters)
            share = abs(slopes / counts).clip(0.02, 0.98)
            pairs.add_to_ends(
                counts * share * (1 - share) * 4 * squares * score_slopes**2, information
            )
        unit = self.observations.unit
        return to_host(gradient[:n_items, : self.dimension]) / unit, to_host(information) / unit

    def lapses(self, raters: Raters) -> Lapse:
        """For each question if its rater has their own, and otherwise the one that all share."""
        own = self.observer.lapse_of(raters)
        return self.observer.lapse if own is None else own

    def _of_space(self, vector: Array) -> Array:
        return vector[: self.observations.n_items * self.dimension].reshape(-1, self.dimension)

    def _of_likelihoods(self, vector: Array) -> np.ndarray:
        """Only likelihoods on the host have parameters."""
        return (
            vector[self.observations.n_items * self.dimension :]
            if self.observations.device.is_host
            else _NO_PARAMETERS
        )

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
        """Whether the penalty's springs are one more term in each batch's slopes, which saves a pass over the pairs."""
        observations, asked = self.observations, self.space.asked
        is_own = (
            asked is not None
            and asked is observations.asked
            and observations.has_springs_on_batches
        )
        return is_own and self.observer.is_plain

    def _loss(
        self, packed: Array, parameters: np.ndarray, with_springs: bool
    ) -> tuple[float, Array, np.ndarray]:
        """Of the answers, with its gradients in the packed points and in the likelihoods' parameters."""
        add_chunk = partial(self._add_chunk, packed, parameters, with_springs)
        by_points, results = packing.accumulate(add_chunk, len(self.observations.chunks), packed)
        (value, by_parameters), *others = results
        for loss, slopes in others:
            value, by_parameters = value + loss, by_parameters + slopes
        return value, by_points, by_parameters

    def _add_chunk(
        self,
        packed: Array,
        parameters: np.ndarray,
        with_springs: bool,
        number: int,
        by_points: Array,
    ) -> tuple[float, np.ndarray]:
        observations = self.observations
        if table := self.observer.is_plain and observations.pair_tables[number]:
            stiffness = observations.stiffness_of_tables[number] if with_springs else None
            return self._add_table(table, stiffness, packed, by_points), _NO_PARAMETERS
        value, by_parameters = 0.0, np.zeros(len(parameters))
        for place in range(len(observations.batches))[observations.chunks[number]]:
            batch = observations.batches[place]
            stiffness = observations.asked.springs[place].stiffness if with_springs else None
            likelihood, own = self.likelihoods[batch.block.kind]
            add = self._add_choices if self._are_usual(batch, likelihood) else self._add_batch
            loss, slopes = add(batch, stiffness, packed, parameters[own], by_points)
            value += loss
            by_parameters[own] += slopes
        return value, by_parameters

    def _add_batch(
        self,
        batch: Batch,
        stiffness: Array | None,
        packed: Array,
        parameters: np.ndarray,
        by_points: Array,
    ) -> tuple[float, np.ndarray | float]:
        """Add its gradient to ``by_points``. Return its loss, and the slopes in its likelihood's parameters."""
        block, pairs, counts, raters, _ = batch
        law = NoLaw() if self.observations.loss in ROW_LOSSES else self.noise_law
        likelihood = self.likelihoods[block.kind][0]
        squares = self.observer.squared_distances(packed, pairs, raters)
        scores, score_slopes = law.scores(squares)
        terms = likelihood(
            block, scores, cast(counts, packed.dtype), self.lapses(raters), parameters
        )
        value, slopes = float(total(counts * terms.losses)), terms.slopes * score_slopes
        if stiffness is not None:
            prices = self.space.alpha * stiffness
            value += float(total(prices * squares))
            slopes += prices
        self.observer.add_gradient(packed, pairs, slopes, by_points, raters)
        return value, terms.parameter_slopes

    def _are_usual(self, batch: Batch, likelihood: Likelihood) -> bool:
        """Whether one compiled loop can stand in for :meth:`_add_batch`."""
        is_choice = isinstance(likelihood, Choice) and not batch.block.undecided
        return is_choice and self.observer.is_plain and self.observations.device.is_host

    def _add_choices(
        self,
        batch: Batch,
        stiffness: Array | None,
        packed: Array,
        parameters: np.ndarray,
        by_points: Array,
    ) -> tuple[float, np.ndarray | float]:
        block, law = batch.block, self.noise_law
        sign, band, guess = Choice.constants(block, len(block.pairs), parameters)
        of_choice = sign, math.exp(band), self.observer.lapse, guess
        terms = np.array([law.power, law.factor, *of_choice, self.space.alpha], packed.dtype)
        questions = block.shown, block.pairs, batch.corners, cast(batch.counts, packed.dtype)
        loss, by_band = loops.choices(
            packed, *questions, terms, _or_no_springs(stiffness), by_points
        )
        return loss, band * by_band

    def _add_table(
        self, table: PairTable, stiffness: Array | None, packed: Array, by_points: Array
    ) -> float:
        law = self.noise_law
        terms = np.array(
            [law.power, law.factor, self.observer.lapse, self.space.alpha], packed.dtype
        )
        questions = table.ends, table.places, cast(table.counts, packed.dtype), table.tiles
        return loops.choices_by_pair(
            packed, *questions, terms, _or_no_springs(stiffness), by_points
        )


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

    def objective(self, observations: Observations, moving: np.ndarray | None = None) -> Objective:
        """In a free space, items that are not under the mask ``moving`` stay where they are."""
        curvature = (
            USUAL_INFORMATION
            * (observations.load + 0.05 * observations.load.mean())
            / self.dimension**0.5
        )
        if self.prior:
            space = FeatureSpace(self.alpha, curvature, self.prior)
            return Objective(observations, self.dimension, space, self.observer, self.noise_law)
        if not self.is_on_pairs or not self.alpha:
            asked = None
        elif moving is None:
            asked = observations.asked
        else:
            asked = AskedPairs.of_questions(observations.questions, observations.n_items, moving)
        free = FreeSpace(self.alpha, curvature, moving, asked, observations.device)
        return Objective(observations, self.dimension, free, self.observer, self.noise_law)


def _or_no_springs(stiffness: np.ndarray | None) -> np.ndarray:
    return _NO_SPRINGS if stiffness is None else stiffness
