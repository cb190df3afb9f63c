"""One pair is singled out: a two-way choice, the odd one out, the most central, or one of n candidates.

    P(pair 1 is chosen) = 1 / (1 + e^band sum_{o > 1} exp(s_o - s_1))

With no band this is the softmax. With one, a pair has to lead by that much, and the answer is a tie if none does.
The most central item is the one outside the farthest pair, so there the scores change sign.
"""

import math

import numpy as np
from scipy.special import softmax

from poe.answers.questions import MOST_CENTRAL, Block
from poe.compute.arrays import Array, is_on_host, namespace, total
from poe.likelihood.loops import FAR, chosen
from poe.likelihood.losses.base import Lapse, Likelihood, Terms


class Choice(Likelihood):
    """If there are ties, its parameter is the log of the band."""

    def __init__(self, n_ties: float = 0.0, n_questions: float = 1.0) -> None:
        self.share_of_ties = n_ties / n_questions
        self.curvature = np.array([n_ties] if n_ties else [])

    def start(self, scores: np.ndarray) -> np.ndarray:
        # Two equal scores tie with the chance tanh(band / 2).
        return (
            np.log([2 * np.arctanh(min(self.share_of_ties, 0.9))])
            if self.share_of_ties
            else np.empty(0)
        )

    @staticmethod
    def constants(block: Block, n_pairs: int, parameters: np.ndarray) -> tuple[float, float, float]:
        """The sign of the scores, the band, and the chance of a guess among so many of the block's pairs."""
        band = (
            math.exp(min(max(float(parameters[0]), -FAR), math.log(FAR)))
            if len(parameters)
            else 0.0
        )
        return sign_of(block), band, 1 / (n_pairs + len(parameters))

    def __call__(
        self, block: Block, scores: Array, counts: Array, lapse: Lapse, parameters: np.ndarray
    ) -> Terms:
        sign, band, guess = self.constants(block, len(scores), parameters)
        terms = _tied if block.undecided else _decided_in_a_loop if is_on_host(scores) else decided
        return terms(sign, scores, counts, band, lapse, guess)


def sign_of(block: Block) -> float:
    """1 where the closest pair is singled out, and -1 where the farthest is."""
    return -1.0 if block.kind == MOST_CENTRAL else 1.0


def decided(
    sign: float, scores: Array, counts: Array, band: float, lapse: Lapse, guess: float
) -> Terms:
    """For answers that single out the first pair."""
    xp = namespace(scores)
    ratios = math.exp(band) * xp.exp((sign * (scores[1:] - scores[0])).clip(-FAR, FAR))
    rivals = ratios.sum(axis=0)
    share = 1 / (1 + rivals)
    chance = lapse * guess + (1 - lapse) * share
    rate = counts / chance * (1 - lapse) * share * share
    slopes = xp.concatenate([-rivals[None], ratios]) * (sign * rate)
    lapse_slope, band_slope = total(counts / chance * (share - guess)), total(rate * rivals)
    return Terms(-xp.log(chance), slopes, float(lapse_slope), band * float(band_slope))


def _decided_in_a_loop(
    sign: float, scores: np.ndarray, counts: np.ndarray, band: float, lapse: Lapse, guess: float
) -> Terms:
    real, losses, slopes = scores.dtype.type, np.empty_like(counts), np.empty_like(scores)
    law = real(sign), real(np.exp(band)), np.full(len(counts), lapse, real), real(guess)
    lapse_slope, band_slope = chosen(scores, counts, *law, losses, slopes)
    return Terms(losses, slopes, lapse_slope, band * band_slope)


def _tied(
    sign: float, scores: np.ndarray, counts: np.ndarray, band: float, lapse: Lapse, guess: float
) -> Terms:
    share, odds = softmax(sign * scores.astype(float), axis=0), np.exp(band)
    scale = share + odds * (1 - share)
    leads = share / scale  # The chance that each pair leads by the band.
    tie = np.maximum(1 - leads.sum(axis=0), 1e-12)
    chance = lapse * guess + (1 - lapse) * tie
    rate, by_share = counts * (1 - lapse) / chance, odds / scale**2
    slopes = sign * rate * share * (by_share - np.sum(share * by_share, axis=0))
    band_slope = -rate @ np.sum(leads * (1 - leads), axis=0)
    return Terms(
        -np.log(chance),
        slopes.astype(scores.dtype),
        float(counts @ ((tie - guess) / chance)),
        band * band_slope,
    )
