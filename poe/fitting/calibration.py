"""From any map's distances to probabilities, by a law that is fitted to held-out answers.

A pair's score is -slope D^power / power, where D is in units of the map's radius.

To average over the posterior of the items' places, a question's scores are divided by sqrt(1 + blur
variance), which is MacKay's approximation. The variance of an item's place is a share of the whole
map's, and a question's is the sum over the ends of two of its pairs.
"""

from dataclasses import dataclass, field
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
# For each block, its raters' own lapses, which stand in for the calibration's. None where they have
# none.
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
        """Minus the log of each answer's chance.

        ``squares`` has (pairs, questions) squared distances, in units of the radius.
        """
        losses = []
        for block, of_block, own_lapses in zip(blocks, squares, lapses or [None] * len(blocks)):
            sharpness = beside(_sharpness(block, variances, self.blur), of_block)
            scale = self.slope / self.power
            scores = single((1 - of_block ** (self.power / 2)) * scale * sharpness)
            counts = namespace(scores).ones_like(scores[0])
            lapse = self.lapse if own_lapses is None else own_lapses
            losses.append(to_host(_terms(block, scores, counts, lapse).losses).astype(float))
        return losses

    def row_chances(
        self,
        rows: np.ndarray,
        squares: np.ndarray,
        variances: np.ndarray | None = None,
        lapses: np.ndarray | None = None,
    ) -> np.ndarray:
        """The chance that each row holds, from its two squared distances in units of the radius."""
        sharpness = _sharpness(Block.of_choices(TWO_WAY, rows), variances, self.blur)
        near, far = squares ** (self.power / 2)
        lapse = self.lapse if lapses is None else lapses
        return lapse / 2 + (1 - lapse) * expit(sharpness * self.slope * (far - near) / self.power)


class Probit(Calibration):
    """A difference scale's own law for two-way questions.

    Other kinds get the logistic law that is closest to it.
    """

    @classmethod
    def of(cls, radius: float) -> "Probit":
        """For a scale whose unit is the standard deviation of the noise."""
        return cls(_LOGITS_IN_A_PROBIT * radius, 0.0)

    def log_losses(
        self, blocks: list[Block], squares: list[np.ndarray], *_: Any
    ) -> list[np.ndarray]:
        return [
            -log_ndtr(self._probits(of_block)) if block.kind == TWO_WAY else logistic
            for block, of_block, logistic in zip(
                blocks, squares, super().log_losses(blocks, squares)
            )
        ]

    def row_chances(self, rows: np.ndarray, squares: np.ndarray, *_: Any) -> np.ndarray:
        return ndtr(self._probits(squares))

    def _probits(self, squares: np.ndarray) -> np.ndarray:
        return (np.sqrt(squares[1]) - np.sqrt(squares[0])) * self.slope / _LOGITS_IN_A_PROBIT


class Calibrations(NamedTuple):
    """For whole questions, and for single rows. They differ if a question gives several rows."""

    questions: Calibration
    rows: Calibration


# This is cautious, for too few answers.
UNCALIBRATED = Calibrations(Calibration(1.0, 0.02), Calibration(1.0, 0.02))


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
    """The calibration under which the answers are likeliest.

    The lapse is never less than one answer could show.

    ``weights`` has one entry for each question of the blocks. A ``power`` that is given stays
    fixed.
    """
    n_answers = max(float(weights.sum()), len(weights))
    shares = (weights / weights.sum()).astype(np.float32)
    block_ends = np.cumsum([len(block) for block in blocks])
    xp = namespace(squares[0])
    log_loss = _CalibrationLoss(
        blocks=blocks,
        log_distances=[xp.log(single(of_block) + 1e-12) / 2 for of_block in squares],
        shares=[beside(of_block, squares[0]) for of_block in np.split(shares, block_ends[:-1])],
        sharpnesses=[beside(_sharpness(block, variances, blur), squares[0]) for block in blocks],
        lapses=lapses or [None] * len(blocks),
        precision=1 / (_POWER_SPREAD**2 * n_answers),
        is_blurred=bool(blur),
        learns_power=power is None,
    )

    # Where all the distances are nearly equal, as POE's are, it takes a steep slope to tell them
    # apart at all.
    spread = max(float(xp.std(logs, correction=0)) for logs in log_loss.log_distances)
    steepness = max(0.1 / (spread + 1e-7), 1.0)
    log_slopes = np.log([1e-3, 1e4 * steepness])
    root_lapses = np.sqrt([min(1 / n_answers, 0.02), _MOST_LAPSE])
    bounds = np.array([log_slopes, root_lapses, _POWERS if power is None else (power, power)])
    if start is None or not start.slope > 0.5:
        start = Calibration(3.0 * steepness, 0.04)
    guess = np.clip([np.log(start.slope), np.sqrt(start.lapse), start.power], *bounds.T)
    options = {"ftol": 1e-6, "gtol": 3e-4}
    best = optimize.minimize(
        log_loss, guess, jac=True, bounds=bounds, method="L-BFGS-B", options=options
    )
    log_slope, root_lapse, best_power = best.x
    return Calibration(float(np.exp(log_slope)), float(root_lapse**2), float(best_power), blur)


@dataclass(eq=False)
class _CalibrationLoss:
    """The mean log loss and its gradient, in the log of the slope, the lapse's root and the power.

    In the root of the lapse, the curvature is about the same everywhere. Each list has an entry
    for each block, and ``precision`` is that of the prior on the power.
    """

    blocks: list[Block]
    log_distances: list[Array]
    shares: list[Array]
    sharpnesses: list[Array]
    lapses: OwnLapses
    precision: float
    is_blurred: bool
    learns_power: bool
    _last_power: float | None = None
    _last_unit_scores: list[Array] = field(default_factory=list)

    def __call__(self, guess: np.ndarray) -> tuple[float, np.ndarray]:
        log_slope, root_lapse, power = guess
        slope = float(np.exp(log_slope))
        power = float(power)
        value = self.precision * (power - 1) ** 2 / 2
        gradient = np.array([0, 0, self.precision * (power - 1)])
        for number, unit_scores in enumerate(self._unit_scores(power)):
            shares = self.shares[number]
            sharpness = self.sharpnesses[number]
            own_lapses = self.lapses[number]
            lapse = float(root_lapse**2) if own_lapses is None else own_lapses
            terms = _terms(self.blocks[number], slope * sharpness * unit_scores, shares, lapse)
            value += float((shares * terms.losses).sum())

            slopes = (terms.slopes * sharpness if self.is_blurred else terms.slopes).ravel()
            by_log_slope = slope * float(slopes @ unit_scores.ravel())
            gradient[0] += by_log_slope
            if own_lapses is None:
                gradient[1] += 2 * root_lapse * terms.lapse_slope
            if self.learns_power:
                logs = self.log_distances[number]
                by_logs = slope * float(slopes @ ((1 - power * unit_scores) * logs).ravel())
                gradient[2] -= (by_log_slope + by_logs) / power
        return value, gradient

    def _unit_scores(self, power: float) -> list[Array]:
        """(1 - D^power) / power. As tanh(x/2) (e^x + 1), e^x - 1 keeps its digits and is quick."""
        if power != self._last_power:
            xp = namespace(self.log_distances[0])
            self._last_unit_scores = [
                xp.tanh(power / 2 * logs) * (xp.exp(power * logs) + 1) / -power
                for logs in self.log_distances
            ]
            self._last_power = power
        return self._last_unit_scores


def calibrate_with_variances(
    blocks: list[Block],
    squares: list[np.ndarray],
    weights: np.ndarray,
    start: Calibration,
    variances: np.ndarray,
    dimension: int,
    lapses: OwnLapses,
) -> Calibration:
    """The blur follows from the slope, which is fitted under the blur. A few rounds settle both."""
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
