"""A choice singles out one pair of those shown.

It may be a two-way choice, the odd one out, the most central, or one of n candidates.

    P(pair 1 is chosen) = 1 / (1 + e^band sum_{o > 1} exp(s_o - s_1))

With no band this is the softmax. With one, a pair has to lead by that much, and the answer is a tie
if none does. The most central item is the one outside the farthest pair, so there the scores change
sign.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from poe.answers.questions import MOST_CENTRAL, Block
from poe.compute.arrays import Array, is_on_host, namespace, total
from poe.likelihood.loops import FAR, chosen
from poe.likelihood.losses.base import Lapse, Likelihood, Terms


class ChoiceRule(NamedTuple):
    """What a block's choices depend on, apart from their scores and the lapse."""

    sign: float  # Of the scores.
    band: float
    guess: float  # The chance that a guess gives any one answer.

    @classmethod
    def of(cls, block: Block, n_pairs: int, parameters: np.ndarray) -> "ChoiceRule":
        """The choice is among ``n_pairs`` of the block's pairs, and a tie if there is a band."""
        band = 0.0
        if len(parameters):
            log_band = min(max(float(parameters[0]), -FAR), math.log(FAR))
            band = math.exp(log_band)
        return cls(sign_of(block), band, guess=1 / (n_pairs + len(parameters)))


class Choice(Likelihood):
    """The likelihood of a choice. If there are ties, its parameter is the log of the band."""

    def __init__(self, n_ties: float = 0.0, n_questions: float = 1.0) -> None:
        self.share_of_ties = n_ties / n_questions
        self.curvature = np.array([n_ties] if n_ties else [])

    def start(self, scores: np.ndarray) -> np.ndarray:
        if not self.share_of_ties:
            return np.empty(0)
        # Two equal scores tie with the chance tanh(band / 2).
        band = 2 * np.arctanh(min(self.share_of_ties, 0.9))
        return np.log([band])

    def __call__(
        self, block: Block, scores: Array, counts: Array, lapse: Lapse, parameters: np.ndarray
    ) -> Terms:
        rule = ChoiceRule.of(block, len(scores), parameters)
        if block.undecided:
            return _tied(rule, scores, counts, lapse)
        if is_on_host(scores):
            return _decided_in_a_loop(rule, scores, counts, lapse)
        return _decided(rule, scores, counts, lapse)


def sign_of(block: Block) -> float:
    """1 where the closest pair is singled out, and -1 where the farthest is."""
    return -1.0 if block.kind == MOST_CENTRAL else 1.0


def _decided(rule: ChoiceRule, scores: Array, counts: Array, lapse: Lapse) -> Terms:
    """Return the terms of answers that single out the first pair."""
    sign, band, guess = rule
    xp = namespace(scores)
    ratios = math.exp(band) * xp.exp((sign * (scores[1:] - scores[0])).clip(-FAR, FAR))
    rivals = ratios.sum(axis=0)
    share = 1 / (1 + rivals)
    chance = lapse * guess + (1 - lapse) * share
    rate = counts / chance * (1 - lapse) * share * share
    slopes = xp.concatenate([-rivals[None], ratios]) * (sign * rate)
    lapse_slope = total(counts / chance * (share - guess))
    band_slope = total(rate * rivals)
    return Terms(-xp.log(chance), slopes, float(lapse_slope), band * float(band_slope))


def _decided_in_a_loop(
    rule: ChoiceRule, scores: np.ndarray, counts: np.ndarray, lapse: Lapse
) -> Terms:
    """Do as :func:`_decided` does, in one compiled loop."""
    real = scores.dtype.type
    odds = real(np.exp(rule.band))
    lapses = np.full(len(counts), lapse, real)
    losses = np.empty_like(counts)
    slopes = np.empty_like(scores)
    lapse_slope, band_slope = chosen(
        scores, counts, real(rule.sign), odds, lapses, real(rule.guess), losses, slopes
    )
    return Terms(losses, slopes, lapse_slope, rule.band * band_slope)


def _tied(rule: ChoiceRule, scores: np.ndarray, counts: np.ndarray, lapse: Lapse) -> Terms:
    """Return the terms of answers in which no pair led by the band."""
    sign, band, guess = rule
    share = softmax(sign * scores.astype(float), axis=0)
    odds = np.exp(band)
    scale = share + odds * (1 - share)
    leads = share / scale  # The chance that each pair leads by the band.
    tie = np.maximum(1 - leads.sum(axis=0), 1e-12)
    chance = lapse * guess + (1 - lapse) * tie
    rate = counts * (1 - lapse) / chance
    by_share = odds / scale**2
    slopes = sign * rate * share * (by_share - np.sum(share * by_share, axis=0))
    band_slope = -rate @ np.sum(leads * (1 - leads), axis=0)
    lapse_slope = float(counts @ ((tie - guess) / chance))
    return Terms(-np.log(chance), slopes.astype(scores.dtype), lapse_slope, band * band_slope)
