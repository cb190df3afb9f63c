"""From any map's distances to probabilities, by the likelihood of each question with a law fitted to held-out answers.

A pair's score is -slope D^power / power, where D is in units of the map's radius.

To average over the posterior of the items' places, a question's scores are divided by sqrt(1 + blur variance), which is
MacKay's approximation. The variance of an item's place is a share of the whole map's, and a question's
is the sum over the ends of two of its pairs.
"""

from dataclasses import astuple, dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize
from scipy.special import expit, log_ndtr, ndtr

from poe.answers.questions import GRID, RANKING, TWO_WAY, Block
from poe.compute.arrays import Array, beside, namespace, single, to_host
from poe.likelihood.losses.base import Lapse, Terms
from poe.likelihood.losses.choice import Choice
from poe.likelihood.losses.ranking import Ranking

_POWERS = (0.25, 2.0)  # From close to Weber's law, to squared distances.
_POWER_SPREAD = 0.4  # Of the prior around 1, which keeps a few answers from choosing an extreme.
_MOST_LAPSE = 0.6
_BLUR_ROUNDS = 3
_LOGITS_IN_A_PROBIT = 1.702
# For each block, its raters' own lapses, which stand in for the calibration's. None where they have none.
OwnLapses = list[np.ndarray | None]


@dataclass(frozen=True)
class Calibration:
    """``lapse`` is the share of answers that are guesses."""

    slope: float
    lapse: float
    power: float = 1.0
    blur: float = 0.0

    def log_losses(
        self,
        blocks: list[Block],
        squares: list[np.ndarray],
        variances: np.ndarray | None = None,
        lapses: OwnLapses | None = None,
    ) -> list[np.ndarray]:
        """Minus the log of each answer's chance, from (pairs, questions) squared distances in units of the radius."""
        found = []
        for block, each, own in zip(blocks, squares, lapses or [None] * len(blocks)):
            sharpness = beside(_sharpness(block, variances, self.blur), each)
            scores = single((1 - each ** (self.power / 2)) * (self.slope / self.power) * sharpness)
            ones, lapse = namespace(scores).ones_like(scores[0]), self.lapse if own is None else own
            found.append(to_host(_terms(block, scores, ones, lapse).losses).astype(float))
        return found

    def row_chances(
        self,
        rows: np.ndarray,
        squares: np.ndarray,
        variances: np.ndarray | None = None,
        lapses: np.ndarray | None = None,
    ) -> np.ndarray:
        """The chance that each row holds as written, from its two squared distances in units of the radius."""
        sharpness = _sharpness(Block.of_choices(TWO_WAY, rows), variances, self.blur)
        near, far = squares ** (self.power / 2)
        lapse = self.lapse if lapses is None else lapses
        return lapse / 2 + (1 - lapse) * expit(sharpness * self.slope * (far - near) / self.power)


class Probit(Calibration):
    """A difference scale's own law for two-way questions. Other kinds get the logistic law that is closest to it."""

    @classmethod
    def of(cls, radius: float) -> "Probit":
        """For a scale whose unit is the standard deviation of the noise."""
        return cls(_LOGITS_IN_A_PROBIT * radius, 0.0)

    def log_losses(
        self, blocks: list[Block], squares: list[np.ndarray], *_: Any
    ) -> list[np.ndarray]:
        return [
            -log_ndtr(self._probits(each)) if block.kind == TWO_WAY else logistic
            for block, each, logistic in zip(blocks, squares, super().log_losses(blocks, squares))
        ]

    def row_chances(self, rows: np.ndarray, squares: np.ndarray, *_: Any) -> np.ndarray:
        return ndtr(self._probits(squares))

    def _probits(self, squares: np.ndarray) -> np.ndarray:
        return (np.sqrt(squares[1]) - np.sqrt(squares[0])) * self.slope / _LOGITS_IN_A_PROBIT


class Calibrations(NamedTuple):
    """For whole questions, and for single rows. They differ if a question gives several rows."""

    questions: Calibration
    rows: Calibration

    @classmethod
    def from_numbers(cls, numbers: list[tuple[float, ...]] | None) -> "Calibrations | None":
        return None if numbers is None else cls(*(Calibration(*each) for each in numbers))

    def numbers(self) -> list[tuple[float, ...]]:
        """As a model keeps and saves them."""
        return [astuple(each) for each in self]


UNCALIBRATED = Calibrations(
    Calibration(1.0, 0.02), Calibration(1.0, 0.02)
)  # Cautious, for too few answers.


def calibrate(
    blocks: list[Block],
    squares: list[np.ndarray],
    weights: np.ndarray,
    start: Calibration | None = None,
    *,
    power: float | None = None,
    variances: np.ndarray | None = None,
    blur: float = 0.0,
    lapses: OwnLapses | None = None,
) -> Calibration:
    """The calibration under which the answers are likeliest. The lapse is never less than one answer could show.

    ``weights`` has one entry for each question of the blocks. A ``power`` that is given stays fixed.
    """
    n_answers = max(float(weights.sum()), len(weights))
    shares = np.split(
        (weights / weights.sum()).astype(np.float32),
        np.cumsum([len(block) for block in blocks])[:-1],
    )
    xp, shares = namespace(squares[0]), [beside(each, squares[0]) for each in shares]
    logs = [xp.log(single(each) + 1e-12) / 2 for each in squares]
    sharpnesses = [beside(_sharpness(block, variances, blur), squares[0]) for block in blocks]
    precision = 1 / (_POWER_SPREAD**2 * n_answers)

    @lru_cache(1)
    def stretched(exponent: float) -> list[Array]:
        """(1 - D^exponent) / exponent. As tanh(x / 2) (e^x + 1), e^x - 1 keeps its digits and is quick."""
        return [
            xp.tanh(exponent / 2 * each) * (xp.exp(exponent * each) + 1) / -exponent
            for each in logs
        ]

    def log_loss(guess: np.ndarray) -> tuple[float, np.ndarray]:
        slope, lapse, exponent = float(np.exp(guess[0])), float(guess[1] ** 2), float(guess[2])
        value, gradient = (
            precision * (exponent - 1) ** 2 / 2,
            np.array([0, 0, precision * (exponent - 1)]),
        )
        for block, log_distances, unit_scores, share, sharpness, own in zip(
            blocks, logs, stretched(exponent), shares, sharpnesses, lapses or [None] * len(blocks)
        ):
            terms = _terms(
                block, slope * sharpness * unit_scores, share, lapse if own is None else own
            )
            slopes = terms.slopes * sharpness if blur else terms.slopes
            by_slope = slope * float(slopes.ravel() @ unit_scores.ravel())
            value += float((share * terms.losses).sum())
            gradient[:2] += by_slope, 2 * guess[1] * terms.lapse_slope if own is None else 0
            if power is None:
                by_log = slope * float(
                    slopes.ravel() @ ((1 - exponent * unit_scores) * log_distances).ravel()
                )
                gradient[2] -= (by_slope + by_log) / exponent
        return value, gradient

    # In the root of the lapse, the curvature is about the same everywhere.
    roots = np.sqrt([min(1 / n_answers, 0.02), _MOST_LAPSE])
    # Where all the distances are nearly equal, as POE's are, it takes a steep slope to tell them apart at all.
    steepness = max(0.1 / (max(float(xp.std(each, correction=0)) for each in logs) + 1e-7), 1.0)
    bounds = np.array(
        [np.log([1e-3, 1e4 * steepness]), roots, _POWERS if power is None else (power, power)]
    )
    start = start if start and start.slope > 0.5 else Calibration(3.0 * steepness, 0.04)
    first = np.clip([np.log(start.slope), np.sqrt(start.lapse), start.power], *bounds.T)
    options = {"ftol": 1e-6, "gtol": 3e-4}
    best = optimize.minimize(
        log_loss, first, jac=True, bounds=bounds, method="L-BFGS-B", options=options
    )
    return Calibration(float(np.exp(best.x[0])), float(best.x[1] ** 2), float(best.x[2]), blur)


def calibrate_with_variances(
    blocks: list[Block],
    squares: list[np.ndarray],
    weights: np.ndarray,
    start: Calibration,
    variances: np.ndarray,
    dimension: int,
    lapses: OwnLapses,
) -> Calibration:
    """The blur follows from the slope, and the slope is fitted under the blur, so a few rounds settle both."""
    for _ in range(_BLUR_ROUNDS):
        blur = blur_of(start.slope, dimension)
        start = calibrate(
            blocks, squares, weights, start, variances=variances, blur=blur, lapses=lapses
        )
    return start


def blur_of(slope: float, dimension: int) -> float:
    """pi / 8 times the variance that a variance of 1 in one item's place gives a score."""
    return np.pi / 8 * slope**2 / dimension


def _sharpness(block: Block, variances: np.ndarray | None, blur: float) -> np.ndarray | float:
    if variances is None or not blur:
        return 1.0
    uses = np.bincount(block.pairs.ravel()) * 2 / len(block.pairs)
    return ((1 + blur * variances[block.shown] @ uses) ** -0.5).astype(np.float32)


def _terms(block: Block, scores: Array, counts: Array, lapse: Lapse) -> Terms:
    likelihood = Ranking() if block.kind in (GRID, RANKING) else Choice()
    return likelihood(block, scores, counts, lapse, np.empty(0))
