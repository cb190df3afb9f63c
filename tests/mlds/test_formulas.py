"""The probit model of difference scaling, against scipy."""

import itertools

import numpy as np
import pytest
from scipy import optimize, stats

from poe.mlds.probit import ProbitDesign

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")

QUADRUPLES = np.array(
    [*itertools.combinations(range(6), 4), (0, 1, 1, 2), (1, 3, 3, 4), (2, 3, 3, 5)]
)
SCALE = np.array([0, 0.9, 1.5, 1.9, 2.6, 2.8])
ASKED = np.full(len(QUADRUPLES), 9.0)
VOTES = np.random.default_rng(6).binomial(9, 0.4, len(QUADRUPLES)).astype(float)


def probits_of(scale):
    a, b, c, d = scale[QUADRUPLES.T]
    return (d - c) - (b - a)


def probit_log_likelihoods(probits):
    return VOTES * stats.norm.logcdf(probits) + (ASKED - VOTES) * stats.norm.logsf(probits)


def test_the_scales_likelihood_is_a_probit_of_the_difference_of_differences():
    [found] = ProbitDesign(QUADRUPLES, ASKED, 6).log_likelihoods(SCALE[None], VOTES[None])
    assert found == pytest.approx(probit_log_likelihoods(probits_of(SCALE)).sum())


def test_the_probits_slopes_and_curvatures_are_those_of_scipys_normal():
    low, middle, high = (
        probit_log_likelihoods(probits_of(SCALE) + step) for step in (-1e-3, 0, 1e-3)
    )
    [slopes], [curvatures] = ProbitDesign(QUADRUPLES, ASKED, 6).derivatives(
        SCALE[None], VOTES[None]
    )
    assert slopes == pytest.approx((high - low) / 2e-3, rel=1e-5)
    assert curvatures == pytest.approx((2 * middle - high - low) / 1e-6, rel=1e-5)


@pytest.mark.parametrize("precision", [0.01, 25.0])
def test_newtons_method_finds_the_mode_under_a_normal_prior_on_each_step(precision):
    def loss(steps):
        prior = stats.norm.logpdf(steps, scale=precision**-0.5)
        return -probit_log_likelihoods(probits_of(np.append(0, steps.cumsum()))).sum() - prior.sum()

    [found] = ProbitDesign(QUADRUPLES, ASKED, 6).solve(VOTES[None], precision, np.zeros(6)).scales
    assert np.diff(found) == pytest.approx(optimize.minimize(loss, np.zeros(5)).x, abs=1e-4)
