"""Sparse axes and alignment, against the losses that they minimise."""

import numpy as np
import pytest
from scipy import optimize
from scipy.spatial.distance import cdist

from poe.compute import geometry
from poe.sparse.factorisation import Factoriser

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")

CLOUD = np.random.default_rng(7).normal(3, 2, size=(12, 2))
UNIT_CLOUD = (CLOUD - CLOUD.mean(axis=0)) / np.sqrt(CLOUD.var(axis=0).sum())


def best_nearby(loss, axes):
    """The least loss that scipy finds from these axes, without leaving the non-negative ones."""
    return optimize.minimize(
        lambda each: loss(each.reshape(axes.shape)), axes.ravel(), bounds=optimize.Bounds(0)
    ).fun


def test_dot_axes_fit_similarities_that_reach_zero_at_the_80th_percentile():
    distances = cdist(CLOUD, CLOUD)
    similarities = np.maximum(1 - distances / np.percentile(distances, 80), 0)

    def loss(axes):
        return np.sum((axes @ axes.T - similarities) ** 2)

    axes = Factoriser(CLOUD, np.ones(12), 500).by_dot(3, np.random.default_rng(0))
    assert loss(axes) == pytest.approx(best_nearby(loss, axes), rel=1e-4)


def test_distance_axes_fit_the_centred_inner_products_under_an_l1_penalty():
    def loss(axes):
        centred = axes - axes.mean(axis=0)
        return (
            np.sum((centred @ centred.T - UNIT_CLOUD @ UNIT_CLOUD.T) ** 2) / 4
            + 0.02 * 12 * axes.sum()
        )

    axes = Factoriser(CLOUD, np.ones(12), 500).by_distance(3, 0.02, np.random.default_rng(0))
    assert loss(axes) == pytest.approx(best_nearby(loss, axes), rel=1e-4)


def test_no_shift_turn_or_scaling_of_the_map_explains_an_aligned_draws_errors():
    rng = np.random.default_rng(0)
    weights = rng.uniform(0.1, 1, 12)
    draw = 5 - 3 * (CLOUD + rng.normal(size=CLOUD.shape))[:, ::-1]
    errors = geometry.aligned(draw, CLOUD, weights) - CLOUD
    x, y = CLOUD.T
    # Two shifts, a turn and a change of scale.
    motions = np.array([[x**0, 0 * x], [0 * x, x**0], [-y, x], [x, y]])
    assert np.einsum("man,n,na->m", motions, weights, errors) == pytest.approx(
        np.zeros(4), abs=1e-9
    )
