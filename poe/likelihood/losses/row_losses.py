"""The published losses, which know only rows.

Questions of other kinds are flattened for them, and ties are not used. None has a scale of its own
to tune: the penalty sets the scale.

To add a loss, write a function like :func:`ckl`, and give it a line in OFFERED_ROW_LOSSES at the
end of this file. ``OrdinalEmbedding(loss="name")`` then takes it. The function is given the
squared distances a of the closer pairs, those b of the farther pairs, and the dimension. It returns
the loss of each row, and its slopes in a and in b. The arrays may be numpy's or torch's, so use
operators, ``clip``, and the functions of ``namespace(a)``.
"""

from collections.abc import Callable

import numpy as np

from poe.answers.questions import Block
from poe.compute.arrays import Array, namespace, sigmoid, softplus
from poe.compute.primitives import log
from poe.likelihood.losses.base import Lapse, Likelihood, Terms

RowTerms = tuple[Array, Array, Array]  # The losses, their slopes in a, and their slopes in b.
RowFormula = Callable[[Array, Array, int], RowTerms]

_SMOOTH = 1e-2  # Added under each square root, whose slope would be infinite where two items meet.
_CORNER = 0.1  # The width over which a hinge is rounded, so that it has a slope everywhere.


class RowLoss(Likelihood):
    """One of ROW_LOSSES, whose scores are the squared distances."""

    def __init__(self, name: str, dimension: int) -> None:
        self.formula = ROW_LOSSES[name]
        self.dimension = dimension

    def __call__(
        self, block: Block, scores: Array, counts: Array, lapse: Lapse, parameters: np.ndarray
    ) -> Terms:
        losses, slope_a, slope_b = self.formula(scores[0], scores[1], self.dimension)
        xp = namespace(scores)
        slopes = xp.empty_like(scores)
        xp.multiply(counts, slope_a, out=slopes[0])
        xp.multiply(counts, slope_b, out=slopes[1])
        return Terms(losses, slopes, lapse_slope=0.0)


def soe(a: Array, b: Array, dimension: int) -> RowTerms:
    """max(0, sqrt(a) + 1 - sqrt(b))^2 (Terada and von Luxburg, 2014)"""
    near = (a + _SMOOTH) ** 0.5
    far = (b + _SMOOTH) ** 0.5
    short = (near + 1 - far).clip(0)
    return short**2, short / near, -short / far


def ste(a: Array, b: Array, dimension: int) -> RowTerms:
    """-log(exp(-a) / (exp(-a) + exp(-b))) (van der Maaten and Weinberger, 2012)"""
    wrong = sigmoid(a - b)
    return softplus(a - b), wrong, -wrong


def tste(a: Array, b: Array, dimension: int) -> RowTerms:
    """As ste, with (1 + a / nu)^(-(nu + 1) / 2) in place of exp(-a).

    The degrees of freedom are nu = max(dimension - 1, 1).
    """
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
    """max(0, sqrt(a) + 1 - sqrt(b)) (Haghiri and others, 2019)"""
    near = (a + smooth) ** 0.5
    far = (b + smooth) ** 0.5
    losses, slope = _hinge(near + 1 - far, corner)
    return losses, slope / (2 * near), -slope / (2 * far)


def _hinge(short: Array, corner: float = _CORNER) -> tuple[Array, Array]:
    """Return max(0, short) with its corner rounded, and the slope of that."""
    slope = (short / corner).clip(0, 1)
    return slope * (short - slope * corner / 2), slope


# By the name that a user gives as ``OrdinalEmbedding(loss=...)``.
OFFERED_ROW_LOSSES: dict[str, RowFormula] = {
    "soe": soe,
    "ste": ste,
    "tste": tste,
    "ckl": ckl,
    "gnmds": gnmds,
}
# These cost nothing once a row has its margin, so quick stochastic passes can stand in for them.
MARGIN_LOSSES = ("soe", "oenn")
# "oenn" is the network's loss on codes, and only OENN asks for it.
ROW_LOSSES: dict[str, RowFormula] = {**OFFERED_ROW_LOSSES, "oenn": oenn}
