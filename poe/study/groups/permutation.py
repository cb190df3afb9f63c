"""Test whether groups of raters pull a shared map in different directions.

The raters are dealt among the groups many times, and nothing is refitted. One Newton step says how
far each rater's answers move each item, and those steps add up, so a group's map is the sum of its
raters' steps. They owe nothing to the labels, which makes the test exact.
"""

import math
from typing import NamedTuple

import numpy as np

from poe.answers.questions import Questions
from poe.likelihood.objective import Objective
from poe.study.groups.consistency import Consistency
from poe.study.regions.precision import Precision

# This is added to a group's share of an item, which its other answers move even if none names it.
_LEAST_SHARE = 0.01
_BATCH = 4_000_000  # Permutations times coordinates.
# Deals that split the raters alike must tie, although their sums are rounded differently.
_TIED = 1 - 1e-5


class PermutationOutcome(NamedTuple):
    """What the test found.

    Attributes
    ----------
    item_p_values
        They allow for testing every item. One that under two groups were asked about gets NaN.
    information
        In one answer of each rater.
    """

    p_value: float
    item_p_values: np.ndarray
    information: np.ndarray


class Pulls:
    """How each rater moves each item.

    ``rater`` numbers the rater of each of the objective's questions, from 0. In the subscripts, r
    is a rater, n an item, p a deal, and a and b are axes.
    """

    def __init__(
        self, objective: Objective, points: np.ndarray, rater: np.ndarray, n_jobs: int | None
    ) -> None:
        precision = Precision(objective, points)
        consistency = Consistency(objective, points, rater)
        gradients = consistency.gradients()
        self.points = points
        self.information = consistency.information

        self.loads = _loads(objective.observations.questions, rater, len(points))
        self.loads *= self.information[:, None].astype(np.float32)
        # The penalty keeps the gradients from adding up to 0. Each rater bears a share of that.
        self.shares = self.loads / (self.loads.sum(axis=0) + 1e-30)
        balanced = gradients - self.shares[:, :, None] * np.sum(gradients, axis=0)
        self.steps = precision.solve(balanced.astype(np.float32), n_jobs)

        covariances = precision.local_covariances
        # In these units a step is as long as it is surprising.
        self.roots = np.linalg.cholesky(np.linalg.inv(covariances.astype(float)))
        self.trust = 1 / np.trace(covariances, axis1=1, axis2=2)

    def test(
        self, group: np.ndarray, n_permutations: int, level: float, rng: np.random.Generator
    ) -> PermutationOutcome:
        """``group`` numbers the group of each rater."""
        # The first deal is the real one.
        deals = np.vstack([group, rng.permuted(np.tile(group, (n_permutations, 1)), axis=1)])
        met_by_group = [self.loads[group == number].any(axis=0) for number in np.unique(group)]
        is_tested = np.sum(met_by_group, axis=0) > 1

        statistics = self._statistics(deals, is_steady=is_tested)[:, is_tested]
        totals = statistics.sum(axis=1)
        p_value = float(np.mean(totals >= totals[0] * _TIED))
        item_p_values = np.full(len(self.points), np.nan)
        item_p_values[is_tested] = _step_down(statistics)

        # Items that move drag the alignment with them. So if some do, the rest are aligned alone,
        # and all are tested again.
        moves = item_p_values <= level
        if 0 < moves.sum() < is_tested.sum() / 2:
            statistics = self._statistics(deals, is_steady=is_tested & ~moves)[:, is_tested]
            item_p_values[is_tested] = _step_down(statistics)
        return PermutationOutcome(p_value, item_p_values, self.information)

    def _statistics(self, deals: np.ndarray, is_steady: np.ndarray) -> np.ndarray:
        """(deals, items): the sum of squares between groups, over that between raters.

        A rater who gave many answers still has a view of their own. So each counts by how little
        they stray, as in Welch's test, and a few such raters in one group do not make it differ.

        Where raters agree on an item by luck, the sum between raters is too small, above all if a
        few of them carry most of the weight. So it is taken to be no less than is usual for an item
        that is known so well.
        """
        steps = np.einsum("nab,rna->rnb", self.roots, self._aligned(is_steady))
        strays = np.einsum("rna,rna->r", steps, steps) / self.shares.sum(axis=1) + 1e-30
        weights = self.shares / strays[:, None]
        item_weights = weights.sum(axis=0) + 1e-30
        shares = (weights / item_weights).astype(np.float32)
        steps = steps / (strays[:, None] * item_weights)[:, :, None]
        steps = (steps - shares[:, :, None] * steps.sum(axis=0)).astype(np.float32)

        between = _between_groups(deals, steps, shares)
        within = np.einsum("rna,rna->n", steps, steps)
        usual_within = 0.0
        if is_steady.any():
            usual_within = np.mean((within * item_weights)[is_steady]) / item_weights
        return between / (np.maximum(within, usual_within) + 1e-30)

    def _aligned(self, is_steady: np.ndarray) -> np.ndarray:
        """The steps, less the shift, turn and scaling that best explain the steady items' ones."""
        weights = self.trust * is_steady / np.sum(self.trust * is_steady)
        centred = self.points - weights @ self.points
        # On the principal axes, each turn can be solved for alone.
        variances, axes = np.linalg.eigh(centred.T @ (weights[:, None] * centred))
        points = centred @ axes
        steps = self.steps @ axes

        steps -= np.einsum("n,rna->ra", weights, steps)[:, None]
        moments = (weights[:, None] * points).T @ steps
        turns = (moments - moments.transpose(0, 2, 1)) / (variances[:, None] + variances + 1e-30)
        scales = np.einsum("raa->r", moments) / (variances.sum() + 1e-30)
        return (steps - points @ turns - scales[:, None, None] * points) @ axes.T


def _between_groups(deals: np.ndarray, steps: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """(deals, items): the sum over the groups of their total step squared, over their share."""
    n_raters, n_items, dimension = steps.shape
    between = np.zeros((len(deals), n_items))
    batch_size = max(_BATCH // (n_items * dimension), 1)
    for start in range(0, len(deals), batch_size):
        batch = slice(start, start + batch_size)
        for number in range(deals.max() + 1):
            members = (deals[batch] == number).astype(np.float32)
            sums = (members @ steps.reshape(n_raters, -1)).reshape(-1, n_items, dimension)
            group_shares = members @ shares + _LEAST_SHARE
            between[batch] += np.einsum("pna,pna->pn", sums, sums) / group_shares
    return between


def least_p_value(group: np.ndarray) -> float:
    """The share of all deals that split the raters as the groups do."""
    sizes = np.bincount(group)
    log_orders_within_groups = sum(map(math.lgamma, sizes + 1))
    log_orders_of_equal_groups = sum(map(math.lgamma, np.bincount(sizes) + 1))
    log_orders = math.lgamma(len(group) + 1)
    return math.exp(log_orders_within_groups + log_orders_of_equal_groups - log_orders)


def _step_down(statistics: np.ndarray) -> np.ndarray:
    """Westfall and Young's p-values for the first row.

    Each item is set against the largest of those that are not above it.
    """
    order = np.argsort(statistics[0], kind="stable")
    largest = np.maximum.accumulate(statistics[:, order], axis=1)
    shares_as_large = np.mean(largest >= largest[0] * _TIED, axis=0)
    # No item gets a lower p-value than one with a larger statistic.
    p_values = np.empty(len(order))
    p_values[order] = np.maximum.accumulate(shares_as_large[::-1])[::-1]
    return p_values


def _loads(questions: Questions, rater: np.ndarray, n_items: int) -> np.ndarray:
    """(raters, items): how many of the pairs that each rater judged have each item."""
    loads = np.zeros((rater.max() + 1, n_items), dtype=np.float32)
    for block, span in questions.spans():
        for column in block.pairs.ravel():
            np.add.at(loads, (rater[span], block.shown[:, column]), questions.counts[span])
    return loads
