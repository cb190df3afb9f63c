"""Ratings and dissimilarities. Each rater cuts the scores into levels, at their own thresholds.

    P(level k) = sigmoid(threshold_k + s) - sigmoid(threshold_{k-1} + s),   level 0 being the
    closest

A lapse gives a level as often as that rater uses it.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from poe.answers.questions import Block
from poe.likelihood.losses.base import Lapse, Likelihood, Terms

# A rater with more levels than their ratings can pin down, as on a slider, has them merged by
# quantile.
_FEWEST_LEVELS = 11
_MOST_LEVELS = 100
_RATINGS_A_LEVEL = 4


class Rating(Likelihood):
    """The likelihood of a rating.

    There is one parameter for each level but a rater's last: the first threshold, and then the log
    of each gap.

    Attributes
    ----------
    block : Block
        The ratings, with ranks that number the levels of all the raters in one run. Call the
        likelihood on this.
    rater : (ratings,)
    owner : (levels,)
        The rater whose level it is.
    is_first, is_last : (levels,)
        Whether the level is its owner's first, or last.
    share : (levels,)
        How often its owner uses the level.
    """

    def __init__(self, block: Block, rater: np.ndarray, counts: np.ndarray) -> None:
        keys = rater * (_MOST_LEVELS + 1) + _levels_within_raters(block.ranks[:, 0], rater)
        keys, level = np.unique(keys, return_inverse=True)
        self.block = Block(block.kind, block.shown, level[:, None].astype(np.int32))
        self.rater = rater
        self.owner = keys // (_MOST_LEVELS + 1)
        self.is_first = np.diff(self.owner, prepend=-1) != 0
        self.is_last = np.diff(self.owner, append=-1) != 0
        used = np.bincount(level, counts)
        total = np.bincount(rater, counts)[self.owner]
        self.share = used / total
        self.curvature = np.where(self.is_first, total / 4, 2 * used)[~self.is_last]

    def start(self, scores: np.ndarray) -> np.ndarray:
        """Put the thresholds at the quantiles of a normal that fits each rater's noisy scores."""
        by_rater = pd.Series(-scores[0], dtype=float).groupby(self.rater)
        centre = by_rater.mean().to_numpy()[self.owner]
        variance = by_rater.var(ddof=0).to_numpy()[self.owner]
        below = self._running_sum(self.share).clip(1e-9, 1 - 1e-9)
        thresholds = centre + np.sqrt(variance + np.pi**2 / 3) * ndtri(below)
        gaps = np.log(np.diff(thresholds, prepend=0).clip(1e-6))
        return np.where(self.is_first, thresholds, gaps)[~self.is_last]

    def __call__(
        self,
        block: Block,
        scores: np.ndarray,
        counts: np.ndarray,
        lapse: Lapse,
        parameters: np.ndarray,
    ) -> Terms:
        by_level = np.zeros(len(self.owner))
        by_level[~self.is_last] = parameters
        gaps = np.exp(by_level.clip(max=20))
        thresholds = self._running_sum(np.where(self.is_first, by_level, gaps))
        upper = np.where(self.is_last, np.inf, thresholds)
        lower = np.where(self.is_first, -np.inf, np.roll(upper, 1))

        level = block.ranks[:, 0]
        high = expit(upper[level] + scores[0])
        low = expit(lower[level] + scores[0])
        chance = lapse * self.share[level] + (1 - lapse) * np.maximum(high - low, 1e-300)
        rate = counts * (1 - lapse) / chance
        by_upper = -rate * high * (1 - high)
        by_lower = rate * low * (1 - low)
        lapse_slope = float(counts @ ((high - low - self.share[level]) / chance))
        slopes = (by_upper + by_lower)[None].astype(scores.dtype)

        # A threshold is the upper end of its own level, and the lower end of the next.
        as_upper = np.bincount(level, by_upper, len(by_level))
        as_lower = np.bincount(level, by_lower, len(by_level))
        by_threshold = as_upper + np.roll(as_lower, -1)
        # A parameter moves its own threshold and every later one of its rater.
        of_owner = np.bincount(self.owner, by_threshold)[self.owner]
        from_here_on = of_owner - self._running_sum(by_threshold) + by_threshold
        by_parameter = from_here_on * np.where(self.is_first, 1, gaps)
        return Terms(-np.log(chance), slopes, lapse_slope, by_parameter[~self.is_last])

    def _running_sum(self, values: np.ndarray) -> np.ndarray:
        """The sum starts again at each rater's first level."""
        total = np.cumsum(values)
        return total - (total - values)[self.is_first][self.owner]


def _levels_within_raters(ranks: np.ndarray, rater: np.ndarray) -> np.ndarray:
    """Number each rater's levels in order, and merge them by quantile if they are too many."""
    by_rater = pd.Series(ranks).groupby(rater)
    n_ratings = by_rater.transform("size")
    n_allowed = np.clip(n_ratings // _RATINGS_A_LEVEL, _FEWEST_LEVELS, _MOST_LEVELS)
    quantile = (by_rater.rank() - 0.5) * n_allowed // n_ratings
    has_too_many = by_rater.transform("nunique") > n_allowed
    return np.where(has_too_many, quantile, by_rater.rank("dense")).astype(np.int64)
