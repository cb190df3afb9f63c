"""Raters who share a map, but weigh its axes differently and guess more or less often.

The distances are those of INDSCAL:

    D_r^2 = sum over axes a of w_ra (x_ia - x_ja)^2,  at the price (w_ra - log w_ra - 1) / spread^2

That is a gamma prior around 1. Under a normal prior on log w, a rater could afford a private axis,
and overfit it.

Over the answers, each axis's weights average 1. Otherwise they would grow, so that the map could
dodge its penalty.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit, softmax

from poe.answers import naming
from poe.compute.arrays import Array
from poe.compute.pairs import Pairs
from poe.compute.primitives import add_weighted_pull, weighted_square
from poe.likelihood.objective import USUAL_INFORMATION, Objective
from poe.likelihood.observations import Observations
from poe.likelihood.observers import Raters, SharedObserver
from poe_graphs import compiled

_LAPSE_LOGITS = np.linspace(logit(0.004), logit(0.98), 16)  # The grid for a lapse's posterior.
_LAPSE_ROUNDS = 10  # Of learning the centre of the lapses' prior.
_TURNS = 200  # Steps towards the raters' axes.


@dataclass(frozen=True, eq=False)
class RaterObserver(SharedObserver):
    """It packs the points, and below them each rater's weights. A gradient has the same rows."""

    names: pd.Index = field(kw_only=True)
    weights: np.ndarray = field(kw_only=True)  # (raters, dimension)
    lapses: np.ndarray = field(kw_only=True)

    def pack(self, points: np.ndarray) -> np.ndarray:
        """Spare axes weigh 1."""
        weights = np.ones((len(self.weights), points.shape[1]), dtype=points.dtype)
        weights[:, : self.weights.shape[1]] = self.weights
        return super().pack(np.vstack([points, weights]))

    def facing(self, raters: Raters) -> SharedObserver:
        """A rater whom it does not know sees the group's map, in which every weight is 1."""
        if raters is None:
            return SharedObserver(self.lapse)
        met = pd.unique(raters)
        rows = naming.find(met, self.names.to_numpy())  # A stranger gets -1, the row added last.
        weights = np.vstack([self.weights, np.ones_like(self.weights[0])])[rows]
        lapses = np.append(self.lapses, self.lapse)[rows]
        return replace(self, names=pd.Index(met), weights=weights, lapses=lapses)

    def knows(self, raters: np.ndarray) -> np.ndarray:
        """A mask of the entries that name one of its raters."""
        number, met = pd.factorize(raters, use_na_sentinel=False)
        return (naming.find(met, self.names.to_numpy()) >= 0)[number]

    def gradients(self, points: np.ndarray, ends: np.ndarray, raters: Raters = None) -> np.ndarray:
        weights = self.weights[self._places(raters), None].astype(points.dtype)
        return super().gradients(points, ends) * weights

    def lapse_of(self, raters: Raters) -> np.ndarray:
        return self.lapses[self._places(raters)]

    def squared_distances(
        self, packed: np.ndarray, pairs: Pairs, raters: Raters = None
    ) -> np.ndarray:
        squares = np.empty((len(pairs.columns), len(pairs.shown)), dtype=packed.dtype)
        _measure(packed, pairs.shown, pairs.columns, self._rows(packed, raters), squares)
        return squares

    def add_gradient(
        self, packed: Array, pairs: Pairs, slopes: Array, total: Array, raters: Raters = None
    ) -> None:
        _spread(packed, pairs.shown, pairs.columns, self._rows(packed, raters), slopes, total)

    def _places(self, raters: Any) -> np.ndarray:
        """Within a fit, raters are numbered by their places already."""
        return raters if isinstance(self.names, pd.RangeIndex) else self.names.get_indexer(raters)

    def _rows(self, packed: np.ndarray, raters: Raters) -> np.ndarray:
        return len(packed) - len(self.names) + self._places(raters)


@dataclass(frozen=True, eq=False)
class RaterObjective:
    """An objective whose raters have weights, with the prior standard deviation ``spread``.

    The raters are numbered from 0. Its "points" are the map, and below it the log weights.
    """

    shared: Objective
    spread: float
    lapses: np.ndarray

    @property
    def observations(self) -> Observations:
        return self.shared.observations

    def __call__(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        logs = self._logs(vector)
        value, gradient, by_weights = self._with(logs).with_observers_gradient(vector[: -logs.size])
        weights = np.exp(logs)
        penalty = float(np.sum(weights - logs - 1, dtype=float)) / self._variance
        by_logs = weights * by_weights + (weights - 1) / self._variance
        by_logs -= self._shares * weights * by_logs.sum(axis=0)
        return value + penalty, np.concatenate([gradient, by_logs.ravel()], dtype=vector.dtype)

    def points(self, vector: np.ndarray) -> np.ndarray:
        return np.vstack([self.shared.points(vector), self._logs(vector)])

    def start(self, points: np.ndarray) -> np.ndarray:
        item_points, logs = np.split(points, [self.observations.n_items])
        return np.concatenate([self.shared.start(item_points), logs.ravel()])

    def step_sizes(self) -> np.ndarray:
        dimension = self.shared.dimension
        total = self.observations.questions.counts.sum()
        curvature = USUAL_INFORMATION * total * self._shares / dimension
        sizes = 1 / (curvature + 1 / self._variance)
        return np.concatenate([self.shared.step_sizes(), sizes.repeat(dimension)], dtype=np.float32)

    def likely_lapses(self, points: np.ndarray, spread: float) -> np.ndarray:
        """Return the posterior mean of each rater's lapse.

        Under the prior, the lapses' logits are normal with this spread about a learnt centre.
        """
        losses = self._losses_by_lapse(points)
        centre = logit(self.shared.observer.lapse)
        for _ in range(_LAPSE_ROUNDS):
            prices = (_LAPSE_LOGITS[:, None] - centre) ** 2 / (2 * spread**2)
            posterior = softmax(-losses - prices, axis=0)
            centre = np.median(_LAPSE_LOGITS @ posterior)
        return expit(_LAPSE_LOGITS) @ posterior

    def _losses_by_lapse(self, points: np.ndarray) -> np.ndarray:
        """Return (lapses, raters): each rater's loss under each lapse of the grid."""
        item_points, logs = np.split(points, [self.observations.n_items])
        objective = self._with(logs)
        parameters = self.shared.fitted_parameters(item_points).astype(np.float32)
        packed = objective.observer.pack(item_points)
        losses = np.zeros((len(_LAPSE_LOGITS), len(logs)))
        for block, pairs, counts, raters, _ in self.observations.batches:
            likelihood, span = objective.likelihoods[block.kind]
            squares = objective.observer.squared_distances(packed, pairs, raters)
            scores = objective.noise_law.scores(squares).values
            for total, lapse in zip(losses, expit(_LAPSE_LOGITS)):
                terms = likelihood(block, scores, counts, lapse, parameters[span])
                by_rater = np.bincount(np.asarray(raters), counts * terms.losses, len(logs))
                total += by_rater / self.observations.unit
        return losses

    @cached_property
    def _shares(self) -> np.ndarray:
        """(raters, 1) Each rater's share of the answers."""
        questions = self.observations.questions
        counts = np.bincount(np.asarray(questions.raters), questions.counts, len(self.lapses))
        return (counts / counts.sum())[:, None]

    @property
    def _variance(self) -> float:
        return self.spread**2 / self.observations.unit

    def _logs(self, vector: np.ndarray) -> np.ndarray:
        """Return the log weights in a vector, shifted so that each axis's weights average 1."""
        logs = vector[-len(self.lapses) * self.shared.dimension :].reshape(len(self.lapses), -1)
        lowered = logs - logs.max(axis=0)
        return lowered - np.log(self._shares.T @ np.exp(lowered, dtype=float)).astype(logs.dtype)

    def _with(self, logs: np.ndarray) -> Objective:
        observer = RaterObserver(
            names=pd.RangeIndex(len(logs)), weights=np.exp(logs), lapses=self.lapses
        )
        return replace(self.shared, observer=observer)


def rotation_to_rater_axes(objective: Objective, points: np.ndarray, n_raters: int) -> np.ndarray:
    """Return the turn of a shared map onto the axes along which its raters differ most.

    From any other axes, a fit turns slowly. Each rater pulls on a full matrix of weights. The axes
    are those that make all these pulls most nearly diagonal.
    """
    pulls = _pulls_of_raters(objective, points, n_raters)
    _, rotation = np.linalg.eigh(np.einsum("rab,rbc->ac", pulls, pulls))
    damping = np.sum(pulls**2) / points.shape[1]  # It keeps each step uphill.
    for _ in range(_TURNS):
        turned = pulls @ rotation
        diagonals = np.einsum("ab,rab->rb", rotation, turned)
        uphill = np.einsum("rab,rb->ab", turned, diagonals)
        left, _, right = np.linalg.svd(uphill + (damping + 1e-30) * rotation)
        rotation = left @ right
    return rotation.astype(points.dtype)


def _pulls_of_raters(objective: Objective, points: np.ndarray, n_raters: int) -> np.ndarray:
    """Return (raters, dimension, dimension): the slopes of each rater's loss in their weights."""
    observer = objective.observer
    packed = observer.pack(points)
    parameters = objective.fitted_parameters(points).astype(np.float32)
    dimension = points.shape[1]
    pulls = np.zeros((n_raters, dimension, dimension))
    sizes = np.zeros(n_raters)
    for batch in objective.observations.batches:
        raters = np.asarray(batch.raters)
        likelihood, span = objective.likelihoods[batch.block.kind]
        squares = observer.squared_distances(packed, batch.pairs)
        scores, by_squares = objective.noise_law.scores(squares)
        terms = likelihood(batch.block, scores, batch.counts, observer.lapse, parameters[span])
        slopes = terms.slopes * by_squares
        _add_pulls(points, batch.pairs.shown, batch.pairs.columns, raters, slopes, pulls)
        sizes += np.bincount(raters, batch.counts, n_raters)
    # What all the raters share says nothing of the axes, and nor does a change of scale.
    pulls -= sizes[:, None, None] * pulls.sum(axis=0) / sizes.sum()
    pulls -= np.einsum("raa->r", pulls)[:, None, None] * np.eye(dimension) / dimension
    pulls /= np.sqrt(sizes + 1e-9)[:, None, None]
    return pulls


@compiled(vectorised=True)
def _measure(
    packed: np.ndarray, shown: np.ndarray, pairs: np.ndarray, rows: np.ndarray, squares: np.ndarray
) -> None:
    """Fill in the squared distances. Each question's weights are in its row of ``rows``."""
    width = packed.shape[1]
    for question in range(len(shown)):
        for pair in range(len(pairs)):
            i = shown[question, pairs[pair, 0]]
            j = shown[question, pairs[pair, 1]]
            row = rows[question]
            if width == 2:
                total = weighted_square(packed, i, j, row, 0, 2)
            elif width == 4:
                total = weighted_square(packed, i, j, row, 0, 4)
            elif width == 8:
                total = weighted_square(packed, i, j, row, 0, 8)
            else:
                total = weighted_square(packed, i, j, row, 0, 16)
                for axis in range(16, width, 16):
                    total += weighted_square(packed, i, j, row, axis, 16)
            squares[pair, question] = total


@compiled(vectorised=True)
def _spread(
    packed: np.ndarray,
    shown: np.ndarray,
    pairs: np.ndarray,
    rows: np.ndarray,
    slopes: np.ndarray,
    total: np.ndarray,
) -> None:
    """Add to ``total`` the gradient in the points and in the weights."""
    width = packed.shape[1]
    for question in range(len(shown)):
        for pair in range(len(pairs)):
            i = shown[question, pairs[pair, 0]]
            j = shown[question, pairs[pair, 1]]
            row = rows[question]
            if width == 2:
                add_weighted_pull(total, slopes[pair, question], packed, i, j, row, 0, 2)
            elif width == 4:
                add_weighted_pull(total, slopes[pair, question], packed, i, j, row, 0, 4)
            else:
                for axis in range(0, width, 8):
                    add_weighted_pull(total, slopes[pair, question], packed, i, j, row, axis, 8)


@compiled()
def _add_pulls(
    points: np.ndarray,
    shown: np.ndarray,
    pairs: np.ndarray,
    raters: np.ndarray,
    slopes: np.ndarray,
    pulls: np.ndarray,
) -> None:
    for question in range(len(shown)):
        for pair in range(len(pairs)):
            i, j = shown[question, pairs[pair, 0]], shown[question, pairs[pair, 1]]
            for a in range(points.shape[1]):
                pull = slopes[pair, question] * (points[i, a] - points[j, a])
                for b in range(points.shape[1]):
                    pulls[raters[question], a, b] += pull * (points[i, b] - points[j, b])
