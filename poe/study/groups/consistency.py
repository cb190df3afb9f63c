"""How consistent each rater is with a shared map, and how their answers pull on it once that is allowed for.

A noisy rater pulls every long distance in, whatever they see. Judged at their own noise and lapse, they do not.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from poe.answers.questions import Block
from poe.compute import packing
from poe.compute.choosing import pairs_among
from poe.likelihood.losses.base import Terms
from poe.likelihood.objective import Objective

_SHARPNESS = np.array([0.03, 0.08, 0.15, 0.25, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0])
_LAPSES = np.array([0.01, 0.05, 0.15, 0.3, 0.5, 0.7])


class Consistency:
    """Each rater's scores are multiplied by a sharpness, and they have a lapse, both by maximum likelihood.

    ``rater`` numbers the rater of each of the objective's questions, from 0.

    Attributes
    ----------
    information : (raters,)
        What one of their answers says about the map, where the average answer gives 1.
    """

    def __init__(self, objective: Objective, points: np.ndarray, rater: np.ndarray) -> None:
        self._objective, self._rater, self._n_raters = objective, rater, int(rater.max()) + 1
        self._packed, self._dimension = (
            objective.observer.pack(points.astype(float)),
            points.shape[1],
        )
        self._parameters = objective.fitted_parameters(points)
        grid = np.array(list(itertools.product(_SHARPNESS, _LAPSES)))
        losses = [self._losses(*np.tile(each, (self._n_raters, 1)).T) for each in grid]
        sharpness, lapses = grid[np.argmin(losses, axis=0)].T
        self._slopes: list[tuple[Block, np.ndarray, np.ndarray]] = []
        squares, totals = np.zeros((2, self._n_raters))
        for block, own, counts, terms, by_squares in self._terms(sharpness, lapses):
            slopes = terms.slopes * sharpness[own]
            self._slopes.append((block, own, slopes * by_squares))
            squares += np.bincount(
                own, np.sum(slopes**2, axis=0) / (counts + 1e-30), self._n_raters
            )
            totals += np.bincount(own, counts, self._n_raters)
        self.information = squares / totals / (squares.sum() / totals.sum() + 1e-30) + 1e-6

    def gradients(self) -> np.ndarray:
        """(raters, items, dimension), of each rater's loss."""
        gradients = np.zeros((self._n_raters, len(self._packed), self._dimension), dtype=np.float32)
        for block, own, slopes in self._slopes:
            order = np.argsort(own, kind="stable")
            for places in np.split(order, np.flatnonzero(np.diff(own[order])) + 1):
                total = packing.zeros_like(self._packed)
                pulls = np.ascontiguousarray(slopes[:, places])
                pairs = pairs_among(self._packed, block.shown[places], block.pairs)
                self._objective.observer.add_gradient(self._packed, pairs, pulls, total)
                gradients[own[places[0]]] += total[:, : self._dimension]
        return gradients

    def _losses(self, sharpness: np.ndarray, lapses: np.ndarray) -> np.ndarray:
        by_block = [
            np.bincount(own, counts * terms.losses, self._n_raters)
            for _, own, counts, terms, _ in self._terms(sharpness, lapses)
        ]
        return np.sum(by_block, axis=0)

    def _terms(
        self, sharpness: np.ndarray, lapses: np.ndarray
    ) -> Iterator[tuple[Block, np.ndarray, np.ndarray, Terms, np.ndarray]]:
        """For each block: its raters, its counts, its likelihood's terms, and the scores' slopes."""
        objective, observations = self._objective, self._objective.observations
        for (block, counts, _), (_, span) in zip(
            observations.blocks, observations.questions.spans()
        ):
            (likelihood, place), own, counts = (
                objective.likelihoods[block.kind],
                self._rater[span],
                counts * 1.0,
            )
            pairs = pairs_among(self._packed, block.shown, block.pairs)
            squares = objective.observer.squared_distances(self._packed, pairs)
            scores, by_squares = objective.noise_law.scores(squares)
            usual = scores.mean()  # Ratings have thresholds, around which the scores must stay.
            sharpened = usual + sharpness[own] * (scores - usual)
            terms = likelihood(
                block, sharpened, counts.astype(float), lapses[own], self._parameters[place]
            )
            yield block, own, counts, terms, by_squares
