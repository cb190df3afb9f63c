"""Test whether groups of raters pull a shared map in different directions, by dealing the raters among the groups.

Nothing is refitted. One Newton step says how far each rater's answers move each item, and those steps add up, so a
group's map is the sum of its raters' steps. They owe nothing to the labels, which makes the test exact.
"""

import math
from typing import NamedTuple

import numpy as np

from poe.answers.questions import Questions
from poe.likelihood.objective import Objective
from poe.study.groups.consistency import Consistency
from poe.study.regions.precision import Precision

_NO_SHARE = (
    0.01  # Added to a group's share of an item, which its other answers move even if none names it.
)
_BATCH = 4_000_000  # Permutations times coordinates.


class Outcome(NamedTuple):
    """``item_p_values`` allow for testing every item. They are NaN for one that under two groups were asked about."""

    p_value: float
    item_p_values: np.ndarray
    information: np.ndarray  # In one answer of each rater.


class Pulls:
    """How each rater moves each item. ``rater`` numbers the rater of each of the objective's questions, from 0."""

    def __init__(
        self, objective: Objective, points: np.ndarray, rater: np.ndarray, n_jobs: int | None
    ) -> None:
        precision, questions = Precision(objective, points), objective.observations.questions
        consistency = Consistency(objective, points, rater)
        self.points, self.information, gradients = (
            points,
            consistency.information,
            consistency.gradients(),
        )
        self.loads = _loads(questions, rater, len(points)) * self.information[:, None].astype(
            np.float32
        )
        # The penalty keeps the gradients from adding up to 0. Each rater bears a share of that.
        self.shares = self.loads / (self.loads.sum(axis=0) + 1e-30)
        balanced = gradients - self.shares[:, :, None] * np.sum(gradients, axis=0)
        self.steps = precision.solve(balanced.astype(np.float32), n_jobs)
        # In these units a step is as long as it is surprising.
        self.roots = np.linalg.cholesky(np.linalg.inv(precision.local_covariances.astype(float)))
        self.trust = 1 / np.trace(precision.local_covariances, axis1=1, axis2=2)

    def test(
        self, group: np.ndarray, n_permutations: int, level: float, rng: np.random.Generator
    ) -> Outcome:
        """Items that move drag the alignment with them. So if some do, the rest are aligned alone and tested again."""
        deals = np.vstack([group, rng.permuted(np.tile(group, (n_permutations, 1)), axis=1)])
        is_tested = (
            np.sum([self.loads[group == each].any(axis=0) for each in np.unique(group)], axis=0) > 1
        )
        statistics = self._statistics(deals, is_tested)[:, is_tested]
        totals, item_p_values = statistics.sum(axis=1), np.full(len(self.points), np.nan)
        item_p_values[is_tested] = _step_down(statistics)
        moved = item_p_values <= level
        if 0 < moved.sum() < is_tested.sum() / 2:
            item_p_values[is_tested] = _step_down(
                self._statistics(deals, is_tested & ~moved)[:, is_tested]
            )
        return Outcome(
            float(np.mean(totals >= totals[0] * (1 - 1e-5))), item_p_values, self.information
        )

    def _statistics(self, deals: np.ndarray, steady: np.ndarray) -> np.ndarray:
        """(deals, items): the sum of squares between groups, over that between raters.

        A rater who gave many answers still has a view of their own. So each counts by how little they stray, as in
        Welch's test, and a few such raters in one group do not make it differ.

        Where raters agree on an item by luck, the sum between raters is too small, above all if a few of them carry
        most of the weight. So it is taken to be no less than is usual for an item that is known so well.
        """
        steps = np.einsum("nab,rna->rnb", self.roots, self._aligned(steady))
        strays = np.einsum("rna,rna->r", steps, steps) / self.shares.sum(axis=1) + 1e-30
        weights = self.shares / strays[:, None]
        total = weights.sum(axis=0) + 1e-30
        shares, steps = (
            (weights / total).astype(np.float32),
            steps / (strays[:, None] * total)[:, :, None],
        )
        steps = (steps - shares[:, :, None] * steps.sum(axis=0)).astype(np.float32)
        between, size = np.zeros((len(deals), steps.shape[1])), max(_BATCH // steps[0].size, 1)
        for start in range(0, len(deals), size):
            for label in range(deals.max() + 1):
                members = (deals[start : start + size] == label).astype(np.float32)
                sums = (members @ steps.reshape(len(steps), -1)).reshape(
                    len(members), *steps.shape[1:]
                )
                between[start : start + size] += np.einsum("pna,pna->pn", sums, sums) / (
                    members @ shares + _NO_SHARE
                )
        within = np.einsum("rna,rna->n", steps, steps)
        usual = np.mean((within * total)[steady]) / total if steady.any() else 0.0
        return between / (np.maximum(within, usual) + 1e-30)

    def _aligned(self, steady: np.ndarray) -> np.ndarray:
        """The steps, less the shift, turn and change of scale that best explain them on the ``steady`` items."""
        weights = self.trust * steady / np.sum(self.trust * steady)
        centred = self.points - weights @ self.points
        values, vectors = np.linalg.eigh(centred.T @ (weights[:, None] * centred))
        axes, steps = centred @ vectors, self.steps @ vectors
        steps -= np.einsum("n,rna->ra", weights, steps)[:, None]
        moments = (weights[:, None] * axes).T @ steps
        turns = (moments - moments.transpose(0, 2, 1)) / (values[:, None] + values + 1e-30)
        scales = np.einsum("raa->r", moments) / (values.sum() + 1e-30)
        return (steps - axes @ turns - scales[:, None, None] * axes) @ vectors.T


def least_p_value(group: np.ndarray) -> float:
    """The share of all deals that split the raters as the groups do."""
    sizes = np.bincount(group)
    same = sum(map(math.lgamma, sizes + 1)) + sum(map(math.lgamma, np.bincount(sizes) + 1))
    return math.exp(same - math.lgamma(len(group) + 1))


def _step_down(statistics: np.ndarray) -> np.ndarray:
    """Westfall and Young's p-values for the first row: each item is set against the largest of those not above it."""
    order = np.argsort(statistics[0], kind="stable")
    largest = np.maximum.accumulate(statistics[:, order], axis=1)
    p_values = np.empty(len(order))
    p_values[order] = np.maximum.accumulate(
        np.mean(largest >= largest[0] * (1 - 1e-5), axis=0)[::-1]
    )[::-1]
    return p_values


def _loads(questions: Questions, rater: np.ndarray, n_items: int) -> np.ndarray:
    """(raters, items): in how many of the pairs that each rater judged each item is."""
    loads = np.zeros((rater.max() + 1, n_items), dtype=np.float32)
    for block, span in questions.spans():
        for column in block.pairs.ravel():
            np.add.at(loads, (rater[span], block.shown[:, column]), questions.counts[span])
    return loads
