"""The published losses, which know only rows. Questions of other kinds are flattened for them, and ties are not used.

Each takes the squared distances a of the closer pairs and b of the farther, and the dimension. It returns the loss of
each row and its slopes in a and in b. None has a scale of its own to tune: the penalty sets the scale.
"""

from collections.abc import Callable

import numpy as np

from poe.answers.questions import Block
from poe.compute.arrays import Array, namespace, sigmoid, softplus
from poe.compute.primitives import log
from poe.likelihood.losses.base import Lapse, Likelihood, Terms

RowTerms = tuple[Array, Array, Array]
_SMOOTH = 1e-2  # Added under each square root, whose slope would be infinite where two items meet.
_CORNER = 0.1  # The width over which a hinge is rounded, so that it has a slope everywhere.


class RowLoss(Likelihood):
    """One of ROW_LOSSES, whose scores are the squared distances."""

    def __init__(self, name: str, dimension: int) -> None:
        self.loss, self.dimension = ROW_LOSSES[name], dimension

    def __call__(
        self, block: Block, scores: Array, counts: Array, lapse: Lapse, parameters: np.ndarray
    ) -> Terms:
        losses, slope_a, slope_b = self.loss(scores[0], scores[1], self.dimension)
        xp = namespace(scores)
        slopes = xp.empty_like(scores)
        xp.multiply(counts, slope_a, out=slopes[0])
        xp.multiply(counts, slope_b, out=slopes[1])
        return Terms(losses, slopes, 0.0)


def soe(a: Array, b: Array, dimension: int) -> RowTerms:
    """max(0, sqrt(a) + 1 - sqrt(b))^2 (Terada and von Luxburg, 2014)"""
    near, far = (a + _SMOOTH) ** 0.5, (b + _SMOOTH) ** 0.5
    short = (near + 1 - far).clip(0)
    return short**2, short / near, -short / far


def ste(a: Array, b: Array, dimension: int) -> RowTerms:
    """-log(exp(-a) / (exp(-a) + exp(-b))) (van der Maaten and Weinberger, 2012)"""
    wrong = sigmoid(a - b)
    return softplus(a - b), wrong, -wrong


def tste(a: Array, b: Array, dimension: int) -> RowTerms:
    """As ste, with (1 + a / nu)^(-(nu + 1) / 2) in place of exp(-a), where nu = max(dimension - 1, 1)"""
    freedom = max(dimension - 1, 1)
    odds = (freedom + 1) / 2 * log((freedom + a) / (freedom + b))
    slope = (freedom + 1) / 2 * sigmoid(odds)
    return softplus(odds), slope / (freedom + a), -slope / (freedom + b)


def ckl(a: Array, b: Array, dimension: int) -> RowTerms:
    """-log((b + 1) / (a + b + 2)) (Tamuz and others, 2011)"""
    share = 1 / (a + b + 2)
    return -log((b + 1) * share), share, share - 1 / (b + 1)


def gnmds(a: Array, b: Array, dimension: int) -> RowTerms:
    """max(0, a + 1 - b) (Agarwal and others, 2007)"""
    losses, slope = _hinge(a + 1 - b)
    return losses, slope, -slope


def oenn(
    a: Array, b: Array, dimension: int, smooth: float = _SMOOTH, corner: float = _CORNER
) -> RowTerms:
    """max(0, sqrt(a) + 1 - sqrt(b)) (Haghiri and others, 2019). It is the network's loss on codes."""
    near, far = (a + smooth) ** 0.5, (b + smooth) ** 0.5
    losses, slope = _hinge(near + 1 - far, corner)
    return losses, slope / (2 * near), -slope / (2 * far)


def _hinge(short: Array, corner: float = _CORNER) -> tuple[Array, Array]:
    slope = (short / corner).clip(0, 1)
    return slope * (short - slope * corner / 2), slope


ROW_LOSSES: dict[str, Callable[[Array, Array, int], RowTerms]] = {
    loss.__name__: loss for loss in (soe, ste, tste, ckl, gnmds, oenn)
}
