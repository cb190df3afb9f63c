"""The losses of direct embedding.

Each takes the squared distances a of the closer pairs and b of the farther, and the dimension. It returns the loss of
each row and its slopes in a and in b. None has a scale of its own to tune: the L2 penalty sets the scale.
"""

from collections.abc import Callable

import numpy as np

Terms = tuple[np.ndarray, np.ndarray, np.ndarray]
LAPSE = 0.01  # The chance that even the plainest question is answered wrongly.
_SMOOTH = 1e-2  # Added under each square root, whose slope would be infinite where two items meet.
_CORNER = 0.1  # The width over which GNMDS's hinge is rounded, for the same reason.


def logistic(a: np.ndarray, b: np.ndarray, dimension: int) -> Terms:
    """-log(lapse + (1 - 2 lapse) sigmoid(sqrt(b) - sqrt(a)))"""
    near, far = np.sqrt(a + _SMOOTH), np.sqrt(b + _SMOOTH)
    right = _sigmoid(far - near)
    chance = LAPSE + (1 - 2 * LAPSE) * right
    slope = (0.5 - LAPSE) * right * (1 - right) / chance
    return -np.log(chance), slope / near, -slope / far


def soe(a: np.ndarray, b: np.ndarray, dimension: int) -> Terms:
    """max(0, sqrt(a) + 1 - sqrt(b))^2 (Terada and von Luxburg, 2014)"""
    near, far = np.sqrt(a + _SMOOTH), np.sqrt(b + _SMOOTH)
    short = np.maximum(near + 1 - far, 0)
    return short**2, short / near, -short / far


def ste(a: np.ndarray, b: np.ndarray, dimension: int) -> Terms:
    """-log(exp(-a) / (exp(-a) + exp(-b))) (van der Maaten and Weinberger, 2012)"""
    wrong = _sigmoid(a - b)
    return _softplus(a - b), wrong, -wrong


def tste(a: np.ndarray, b: np.ndarray, dimension: int) -> Terms:
    """As ste, with (1 + a / nu)^(-(nu + 1) / 2) in place of exp(-a), where nu = max(dimension - 1, 1)"""
    freedom = max(dimension - 1, 1)
    odds = (freedom + 1) / 2 * np.log((freedom + a) / (freedom + b))
    slope = (freedom + 1) / 2 * _sigmoid(odds)
    return _softplus(odds), slope / (freedom + a), -slope / (freedom + b)


def ckl(a: np.ndarray, b: np.ndarray, dimension: int) -> Terms:
    """-log((b + 1) / (a + b + 2)) (Tamuz and others, 2011)"""
    share = 1 / (a + b + 2)
    return -np.log((b + 1) * share), share, share - 1 / (b + 1)


def gnmds(a: np.ndarray, b: np.ndarray, dimension: int) -> Terms:
    """max(0, a + 1 - b) (Agarwal and others, 2007)"""
    short = a + 1 - b
    slope = np.clip(short / _CORNER, 0, 1)
    return slope * (short - slope * _CORNER / 2), slope, -slope


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.clip(-x, -30, 30)))  # In single precision this is several times quicker than expit.


def _softplus(x: np.ndarray) -> np.ndarray:
    return np.maximum(x, 0) + np.log(1 + np.exp(-np.minimum(np.abs(x), 30)))


LOSSES: dict[str, Callable[[np.ndarray, np.ndarray, int], Terms]] = {
    loss.__name__: loss for loss in (logistic, soe, ste, tste, ckl, gnmds)
}
