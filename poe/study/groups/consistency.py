"""How consistent each rater is with a shared map, and how their answers pull on it given that.

A noisy rater pulls every long distance in, whatever they see. Judged at their own noise and lapse,
they do not.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from poe.answers.questions import Block
from poe.compute import packing
from poe.compute.choosing import pairs_among
from poe.likelihood.losses.base import Terms
from poe.likelihood.objective import Objective

# Each rater gets the likeliest pair of these.
_SHARPNESS = np.array([0.03, 0.08, 0.15, 0.25, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0])
_LAPSES = np.array([0.01, 0.05, 0.15, 0.3, 0.5, 0.7])


class _JudgedBlock(NamedTuple):
    """A block of questions, at its raters' own noise."""

    block: Block
    rater: np.ndarray
    counts: np.ndarray
    terms: Terms
    score_slopes: np.ndarray  # In the squared distances.


class _BlockSlopes(NamedTuple):
    """The slopes of a block's losses in its squared distances."""

    block: Block
    rater: np.ndarray
    slopes: np.ndarray


class Consistency:
    """Each rater has a sharpness, which multiplies their scores, and a lapse.

    Both are found by maximum likelihood. ``rater`` numbers the rater of each of the objective's
    questions, from 0.

    Attributes
    ----------
    information : (raters,)
        What one of their answers says about the map, where the average answer gives 1.
    """

    def __init__(self, objective: Objective, points: np.ndarray, rater: np.ndarray) -> None:
        self._objective = objective
        self._rater = rater
        self._n_raters = int(rater.max()) + 1
        self._packed = objective.observer.pack(points.astype(float))
        self._dimension = points.shape[1]
        self._parameters = objective.fitted_parameters(points)

        sharpness, lapses = self._likeliest_noise()
        self._slopes: list[_BlockSlopes] = []
        squared_slopes = np.zeros(self._n_raters)
        n_answers = np.zeros(self._n_raters)
        for judged in self._judged_blocks(sharpness, lapses):
            slopes = judged.terms.slopes * sharpness[judged.rater]
            self._slopes.append(
                _BlockSlopes(judged.block, judged.rater, slopes * judged.score_slopes)
            )
            by_question = np.sum(slopes**2, axis=0) / (judged.counts + 1e-30)
            squared_slopes += np.bincount(judged.rater, by_question, self._n_raters)
            n_answers += np.bincount(judged.rater, judged.counts, self._n_raters)
        average = squared_slopes.sum() / n_answers.sum() + 1e-30
        self.information = squared_slopes / n_answers / average + 1e-6

    def gradients(self) -> np.ndarray:
        """(raters, items, dimension), of each rater's loss."""
        gradients = np.zeros((self._n_raters, len(self._packed), self._dimension), dtype=np.float32)
        for block, rater, slopes in self._slopes:
            order = np.argsort(rater, kind="stable")
            where_rater_changes = np.flatnonzero(np.diff(rater[order])) + 1
            for questions in np.split(order, where_rater_changes):
                gradient = packing.zeros_like(self._packed)
                pulls = np.ascontiguousarray(slopes[:, questions])
                pairs = pairs_among(self._packed, block.shown[questions], block.pairs)
                self._objective.observer.add_gradient(self._packed, pairs, pulls, gradient)
                gradients[rater[questions[0]]] += gradient[:, : self._dimension]
        return gradients

    def _likeliest_noise(self) -> tuple[np.ndarray, np.ndarray]:
        """Each rater's sharpness, and their lapse."""
        grid = np.array(list(itertools.product(_SHARPNESS, _LAPSES)))
        losses = [self._losses_at(sharpness, lapse) for sharpness, lapse in grid]
        sharpness, lapses = grid[np.argmin(losses, axis=0)].T
        return sharpness, lapses

    def _losses_at(self, sharpness: float, lapse: float) -> np.ndarray:
        """Each rater's loss, if they all had this noise."""
        n_raters = self._n_raters
        blocks = self._judged_blocks(np.full(n_raters, sharpness), np.full(n_raters, lapse))
        by_block = [
            np.bincount(judged.rater, judged.counts * judged.terms.losses, n_raters)
            for judged in blocks
        ]
        return np.sum(by_block, axis=0)

    def _judged_blocks(self, sharpness: np.ndarray, lapses: np.ndarray) -> Iterator[_JudgedBlock]:
        objective = self._objective
        observations = objective.observations
        for counted, (_, span) in zip(observations.blocks, observations.questions.spans()):
            block = counted.block
            rater = self._rater[span]
            counts = counted.counts * 1.0
            pairs = pairs_among(self._packed, block.shown, block.pairs)
            squares = objective.observer.squared_distances(self._packed, pairs)
            scores, score_slopes = objective.noise_law.scores(squares)
            # Ratings have thresholds, around which the scores must stay.
            mean_score = scores.mean()
            sharpened = mean_score + sharpness[rater] * (scores - mean_score)

            likelihood, parameter_span = objective.likelihoods[block.kind]
            parameters = self._parameters[parameter_span]
            terms = likelihood(block, sharpened, counts.astype(float), lapses[rater], parameters)
            yield _JudgedBlock(block, rater, counts, terms, score_slopes)
