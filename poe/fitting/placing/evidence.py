"""Weigh the views by the marginal likelihood of a map."""

import numpy as np
from scipy import linalg

from poe.compute import geometry
from poe.likelihood.objective import Setting
from poe.likelihood.observations import Observations
from poe.likelihood.priors import KernelFactor, Weights

# Limits on the share of a map that is free of the features. Features that explain less than a tenth
# of a map may do so by chance.
LEAST_FREE = 0.01
MOST_FREE = 0.9
_MOST_ITEMS = 500  # A few weights need no more, and the cost grows with the cube.
_MOST_ROUNDS = 100
_SETTLED = 1e-3  # The rounds stop when no share moves by this much.
# Of the variance. Later axes have been flattened by the penalty, and say little.
_LEADING_SHARE = 0.9


def weights_from_answers(
    factors: list[KernelFactor],
    observations: Observations,
    setting: Setting,
    points: np.ndarray,
    start: Weights,
) -> Weights:
    """From a map that was fitted under ``setting``, in Laplace's approximation.

    Near the map, the answers act as noisy measurements of each item's place: one Newton step from
    it, with the inverse of the curvature as their variance.
    """
    points = geometry.principal_axes(points).astype(np.float32)
    gradient, information = setting.objective(observations).evidence(points)
    variances = points.var(axis=0)
    explained = np.cumsum(variances) / (variances.sum() + 1e-30)
    n_axes = min(int(np.searchsorted(explained, _LEADING_SHARE)) + 1, len(explained))
    precision = information * explained[n_axes - 1] / n_axes + 1e-9
    measured = points - gradient / precision[:, None]
    most_trusted = np.argsort(-precision, kind="stable")[:_MOST_ITEMS]
    return _most_likely(
        factors,
        items=most_trusted,
        measured=measured[most_trusted, :n_axes],
        noise=1 / precision[most_trusted],
        start=start,
        axis_variance=float(points[:, :n_axes].var(axis=0).mean()),
    )


def weights_from_map(factors: list[KernelFactor], points: np.ndarray) -> Weights:
    """From a map that is taken as exact. The most trusted items come first."""
    most_trusted = np.arange(min(len(points), _MOST_ITEMS))
    return _most_likely(
        factors,
        items=most_trusted,
        measured=points[most_trusted],
        noise=np.zeros(len(most_trusted)),
        start=Weights.even(len(factors), 0.3),
        axis_variance=float(points.var(axis=0).mean()),
    )


def _most_likely(
    factors: list[KernelFactor],
    *,
    items: np.ndarray,
    measured: np.ndarray,
    noise: np.ndarray,
    start: Weights,
    axis_variance: float,
) -> Weights:
    """Maximise the likelihood of the measured columns under N(0, K + diag(noise)).

    K is a weighted sum of two kernels for each view and, for the free share, the identity. Its
    weights are found by multiplicative steps, each of which raises the likelihood.
    """
    if not axis_variance > 1e-12:
        return start
    measured = measured.astype(float)
    n_items, n_axes = measured.shape
    kernels = [_kernel(factor[items], weights) for factor in factors for weights in np.eye(2)]
    kernels.append(np.eye(n_items))
    flat_kernels = np.reshape(kernels, (len(kernels), -1))

    variances = axis_variance * np.append(start.shares, start.free).clip(0.01)
    shares = variances / variances.sum()
    for _ in range(_MOST_ROUNDS):
        covariance = (variances @ flat_kernels).reshape(n_items, -1) + np.diag(noise)
        cholesky = linalg.cho_factor(covariance, check_finite=False)
        inverse = linalg.cho_solve(cholesky, np.eye(n_items))
        pulls = inverse @ measured
        # For each kernel, these two are equal at the maximum.
        observed = flat_kernels @ (pulls @ pulls.T).ravel()
        expected = n_axes * flat_kernels @ inverse.ravel()
        steps = np.sqrt((observed.clip(0) + 1e-300) / (expected + 1e-300))
        variances = variances * steps.clip(1e-3, 1e3)
        variances[-1] = max(variances[-1], LEAST_FREE * variances.sum(), 1e-12)

        previous_shares = shares
        shares = variances / variances.sum()
        if np.abs(shares - previous_shares).max() < _SETTLED:
            break
    shares = shares.clip(1e-12)
    return Weights(shares=shares[:-1].reshape(-1, 2), free=float(shares[-1]))


def _kernel(view: KernelFactor, weights: np.ndarray) -> np.ndarray:
    factor = view.factor * view.column_scales(weights)
    return factor @ factor.T + np.diag(view.unknown)
