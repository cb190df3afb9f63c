"""Weigh the views by the marginal likelihood of a map."""

import numpy as np
from scipy import linalg

from poe.compute import geometry
from poe.likelihood.objective import Setting
from poe.likelihood.observations import Observations
from poe.likelihood.priors import KernelFactor, Weights

LEAST_FREE = 0.01
MOST_FREE = 0.9  # Features that explain less than a tenth of a map may do so by chance.
_MOST_ITEMS = 500  # A few weights need no more, and the cost grows with the cube.
_MOST_ROUNDS, _SETTLED = 100, 2e-3
_LEADING_SHARE = (
    0.9  # Of the variance. Later axes have been flattened by the penalty, and say little.
)


def weights_from_answers(
    views: list[KernelFactor],
    observations: Observations,
    setting: Setting,
    points: np.ndarray,
    start: Weights,
) -> Weights:
    """From a map that was fitted under ``setting``, in Laplace's approximation.

    Near the map, the answers act as noisy measurements of each item's place: one Newton step from it, with the inverse
    of the curvature as their variance.
    """
    points = geometry.principal_axes(points).astype(np.float32)
    gradient, information = setting.objective(observations).evidence(points)
    shares = np.cumsum(points.var(axis=0)) / (points.var(axis=0).sum() + 1e-30)
    n_axes = min(int(np.searchsorted(shares, _LEADING_SHARE)) + 1, len(shares))
    precision = information * shares[n_axes - 1] / n_axes + 1e-9
    measured = (points - gradient / precision[:, None])[:, :n_axes]
    size = float(points[:, :n_axes].var(axis=0).mean())
    return _most_likely(
        views, measured, 1 / precision, np.argsort(-precision, kind="stable"), start, size
    )


def weights_from_map(views: list[KernelFactor], points: np.ndarray) -> Weights:
    """From a map that is taken as exact. The most trusted items come first."""
    size = float(points.var(axis=0).mean())
    return _most_likely(
        views,
        points,
        np.zeros(len(points)),
        np.arange(len(points)),
        Weights.even(len(views), 0.3),
        size,
    )


def _most_likely(
    views: list[KernelFactor],
    measured: np.ndarray,
    noise: np.ndarray,
    order: np.ndarray,
    start: Weights,
    size: float,
) -> Weights:
    """Maximise the likelihood of columns from N(0, K + diag(noise)), by multiplicative steps that each raise it."""
    if not size > 1e-12:
        return start
    items = order[:_MOST_ITEMS]
    measured, noise = measured[items].astype(float), noise[items]
    terms = [_kernel(view[items], weights) for view in views for weights in np.eye(2)] + [
        np.eye(len(items))
    ]
    stacked, variances = (
        np.reshape(terms, (len(terms), -1)),
        size * np.append(start.views, start.free).clip(0.01),
    )
    for _ in range(_MOST_ROUNDS):
        covariance = (variances @ stacked).reshape(len(items), -1) + np.diag(noise)
        inverse = linalg.cho_solve(
            linalg.cho_factor(covariance, check_finite=False), np.eye(len(items))
        )
        pulls = inverse @ measured
        observed, expected = (
            stacked @ (pulls @ pulls.T).ravel(),
            measured.shape[1] * stacked @ inverse.ravel(),
        )
        before = variances / variances.sum()
        variances = variances * np.sqrt((observed.clip(0) + 1e-300) / (expected + 1e-300)).clip(
            1e-3, 1e3
        )
        variances[-1] = max(variances[-1], LEAST_FREE * variances.sum(), 1e-12)
        if np.abs(variances / variances.sum() - before).max() < _SETTLED / 2:
            break
    shares = (variances / variances.sum()).clip(1e-12)
    return Weights(shares[:-1].reshape(-1, 2), float(shares[-1]))


def _kernel(view: KernelFactor, weights: np.ndarray) -> np.ndarray:
    factor = view.factor * view.column_scales(weights)
    return factor @ factor.T + np.diag(view.unknown)
