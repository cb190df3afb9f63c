"""From distances to probabilities:   P(the row holds) = lapse + (1 - 2 lapse) sigmoid(slope * lead)."""

import numpy as np
from scipy import optimize
from scipy.special import expit

from poe.solvers.geometry import squared_distances


def leads(points: np.ndarray, quadruplets: np.ndarray, radius: float | None = None) -> np.ndarray:
    """By how much each row's second distance exceeds its first, in units of the map's radius."""
    near, far = (np.sqrt(squared_distances(points, pairs)) for pairs in (quadruplets[:, :2], quadruplets[:, 2:]))
    return (far - near) / (radius_of(points) if radius is None else radius)


def radius_of(points: np.ndarray) -> float:
    return float(np.sqrt(points.var(axis=0, dtype=float).sum())) or 1.0


def chances(lead: np.ndarray, slope: float, lapse: float) -> np.ndarray:
    return lapse + (1 - 2 * lapse) * expit(slope * lead)


def calibrate(lead: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The slope and lapse under which the rows are likeliest. The lapse is never less than one row could show."""
    share = weights / weights.sum()

    def surprise(guess: np.ndarray) -> tuple[float, np.ndarray]:
        slope, lapse = np.exp(guess)
        right = expit(slope * lead)
        chance = lapse + (1 - 2 * lapse) * right
        rates = [slope * (1 - 2 * lapse) * right * (1 - right) * lead, lapse * (1 - 2 * right)]
        return -share @ np.log(chance), -np.array(rates) @ (share / chance)

    bounds = np.log([(1e-3, 1e4), (min(0.5 / len(lead), 0.01), 0.3)])
    best = optimize.minimize(surprise, np.log([5, 0.02]), jac=True, bounds=bounds, method="L-BFGS-B")
    slope, lapse = np.exp(best.x)
    return float(slope), float(lapse)
