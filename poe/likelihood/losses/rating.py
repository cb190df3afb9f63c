"""Ratings and dissimilarities: each rater cuts the scores into levels, at thresholds of their own.

    P(level k) = sigmoid(threshold_k + s) - sigmoid(threshold_{k-1} + s),   level 0 being the closest

A lapse gives a level as often as that rater uses it.
"""

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from poe.answers.questions import Block
from poe.likelihood.losses.base import Lapse, Likelihood, Terms

# A rater with more levels than their ratings can pin down, as on a slider, has them merged by quantile.
_FEWEST_LEVELS, _MOST_LEVELS, _RATINGS_A_LEVEL = 11, 100, 4


class Rating(Likelihood):
    """There is one parameter for each level but a rater's last: the first threshold, then the log of each gap.

    Attributes
    ----------
    block : Block
        The ratings, with ranks that number the levels of all the raters in one run. Call the likelihood on this.
    """

    def __init__(self, block: Block, rater: np.ndarray, counts: np.ndarray) -> None:
        ranks = pd.Series(block.ranks[:, 0]).groupby(rater)
        allowed = np.clip(ranks.transform("size") // _RATINGS_A_LEVEL, _FEWEST_LEVELS, _MOST_LEVELS)
        quantile = (ranks.rank() - 0.5) * allowed // ranks.transform("size")
        level = np.where(
            ranks.transform("nunique") > allowed, quantile, ranks.rank("dense")
        ).astype(np.int64)
        keys, level = np.unique(rater * (_MOST_LEVELS + 1) + level, return_inverse=True)
        self.block = Block(block.kind, block.shown, level[:, None].astype(np.int32))
        self.rater, self.owner = (
            rater,
            keys // (_MOST_LEVELS + 1),
        )  # Of each rating, and of each level.
        self.is_first, self.is_last = (
            np.diff(self.owner, prepend=-1) != 0,
            np.diff(self.owner, append=-1) != 0,
        )
        used, total = np.bincount(level, counts), np.bincount(rater, counts)[self.owner]
        self.share = used / total
        self.curvature = np.where(self.is_first, total / 4, 2 * used)[~self.is_last]

    def start(self, scores: np.ndarray) -> np.ndarray:
        """Thresholds at the quantiles of a normal with the mean and variance of each rater's noisy scores."""
        by_rater = pd.Series(-scores[0], dtype=float).groupby(self.rater)
        centre, variance = (
            by_rater.mean().to_numpy()[self.owner],
            by_rater.var(ddof=0).to_numpy()[self.owner],
        )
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
        given = np.zeros(len(self.owner))
        given[~self.is_last] = parameters
        gaps = np.exp(given.clip(max=20))
        upper = np.where(
            self.is_last, np.inf, self._running_sum(np.where(self.is_first, given, gaps))
        )
        lower = np.where(self.is_first, -np.inf, np.roll(upper, 1))

        level = block.ranks[:, 0]
        high, low = expit(upper[level] + scores[0]), expit(lower[level] + scores[0])
        chance = lapse * self.share[level] + (1 - lapse) * np.maximum(high - low, 1e-300)
        rate = counts * (1 - lapse) / chance
        by_upper, by_lower = -rate * high * (1 - high), rate * low * (1 - low)
        by_threshold = np.bincount(level, by_upper, len(given)) + np.roll(
            np.bincount(level, by_lower, len(given)), -1
        )
        # A parameter moves its own threshold and every later one of its rater.
        later = (
            np.bincount(self.owner, by_threshold)[self.owner]
            - self._running_sum(by_threshold)
            + by_threshold
        )
        lapse_slope = float(counts @ ((high - low - self.share[level]) / chance))
        slopes = (by_upper + by_lower)[None].astype(scores.dtype)
        return Terms(
            -np.log(chance),
            slopes,
            lapse_slope,
            (later * np.where(self.is_first, 1, gaps))[~self.is_last],
        )

    def _running_sum(self, values: np.ndarray) -> np.ndarray:
        """Over each rater's levels."""
        total = np.cumsum(values)
        return total - (total - values)[self.is_first][self.owner]
