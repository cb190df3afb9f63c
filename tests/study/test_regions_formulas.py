"""Confidence regions, against textbook formulas and cases worked by hand."""

import itertools

import numpy as np
import pytest
from scipy import linalg, optimize, stats
from scipy.spatial.distance import pdist, squareform
from scipy.special import expit

import poe
from poe.study.regions.dependence import Dependence

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")
POINTS = np.random.default_rng(0).normal(size=(14, 2))


def distinct_triplets(count, noise=0.4, seed=0):
    """Noisy answers about POINTS. No two questions show the same three items."""
    rng = np.random.default_rng(seed)
    distances = squareform(pdist(POINTS))
    triples = rng.permutation(list(itertools.combinations(range(len(POINTS)), 3)))
    rows = rng.permuted(triples[:count], axis=1)
    anchor, closer, farther = rows.T
    gaps = distances[anchor, farther] - distances[anchor, closer]
    holds = rng.random(count) < expit(gaps / noise)
    return np.where(holds[:, None], rows, rows[:, [0, 2, 1]])


def quick_model(dimension=2):
    return poe.OrdinalEmbedding(dimension, alpha=0.05, n_init=1, noise_power=1.0, random_state=0)


@pytest.fixture(scope="module")
def answers():
    return poe.Comparisons.from_triplets(distinct_triplets(360))


@pytest.fixture(scope="module")
def model(answers):
    return quick_model().fit(answers)


@pytest.fixture(scope="module")
def five_raters():
    """A model of five raters who differ, and their answers. Each gave as many."""
    rng = np.random.default_rng(0)
    views = POINTS[:8] + 0.5 * rng.normal(size=(5, 8, 2))
    rows = [
        poe.datasets.simulate_answers(view, 150, noise=0.2, random_state=rng).quadruplets
        for view in views
    ]
    answers = poe.Comparisons.from_quadruplets(np.vstack(rows), raters=np.arange(5).repeat(150))
    return quick_model().fit(answers), answers


@pytest.fixture(scope="module")
def posterior(five_raters):
    return poe.posterior(*five_raters, level=0.8, n_jobs=1)


@pytest.fixture(scope="module")
def bootstrap(five_raters):
    return poe.bootstrap(*five_raters, 12, level=0.8, n_jobs=1, random_state=0)


def satterthwaite(variances, freedoms):
    """The degrees of freedom of a sum of variances."""
    return np.sum(variances) ** 2 / np.sum(np.square(variances) / freedoms)


def half_widths(regions):
    """Of the intervals on the second axis, in standard deviations."""
    ends = regions.intervals(1)
    return (ends["high"] - ends["low"]).to_numpy() / 2 / np.sqrt(regions.covariances[:, 1, 1])


def squared_radii(regions):
    """The squared Mahalanobis distances to the ends of the long axes, and then the short ones."""
    ellipses = regions.ellipses()
    inverses = np.linalg.inv(regions.covariances)
    angles = np.radians(ellipses["angle"].to_numpy()) + np.array([[0], [np.pi / 2]])
    radii = ellipses[["width", "height"]].to_numpy().T / 2
    ends = np.array([np.cos(angles), np.sin(angles)]) * radii
    return np.einsum("aen,nab,ben->en", ends, inverses, ends)


@pytest.mark.parametrize("ratio", [1.25, 2.0, 50.0])
def test_only_the_excess_variance_rests_on_the_number_of_raters(ratio):
    found = Dependence(ratio, np.arange(8), np.full(8, 1 / 8)).freedom
    assert found == pytest.approx(satterthwaite([1, ratio - 1], [np.inf, 7]))


def test_raters_with_unequal_shares_count_as_kishs_effective_number():
    counts = np.array([40, 20, 10, 10, 10, 5, 5])
    found = Dependence(3.0, np.arange(7).repeat(counts), counts / counts.sum())
    effective = counts.sum() ** 2 / np.sum(counts**2)
    assert found.freedom == pytest.approx(
        satterthwaite([1, found.ratio - 1], [np.inf, effective - 1])
    )


@pytest.mark.parametrize("counts", [[50, 50], [90, 5, 5], [40, 20, 10, 10, 10, 5, 5]], ids=str)
def test_the_widening_is_that_of_a_mean_over_raters_with_offsets_of_their_own(counts):
    """Each answer has noise of variance 1, and each rater an offset of variance 0.1."""
    counts = np.array(counts)
    rng = np.random.default_rng(0)
    shares = counts / counts.sum()
    size = (200_000, len(counts))
    totals = counts * rng.normal(0, 0.1**0.5, size) + rng.normal(0, counts**0.5, size)
    pulls = totals - shares * totals.sum(axis=1, keepdims=True)
    seen = np.mean(pulls**2, axis=0) @ (1 / (1 - shares)) / counts.sum()
    assert Dependence(seen, None, shares).ratio == pytest.approx(
        totals.sum(axis=1).var() / counts.sum(), rel=0.02
    )


def test_a_posterior_interval_is_students(posterior):
    freedom = satterthwaite([1, posterior.widening - 1], [np.inf, 4])
    assert freedom < 30  # Otherwise the normal quantile would do as well.
    assert half_widths(posterior) == pytest.approx(stats.t.ppf(0.9, freedom), rel=1e-5)


def test_a_posterior_ellipse_reaches_twice_the_f_quantile(posterior):
    freedom = satterthwaite([1, posterior.widening - 1], [np.inf, 4])
    assert squared_radii(posterior) == pytest.approx(
        freedom * ((1 - 0.8) ** (-2 / freedom) - 1), rel=1e-5
    )


def test_with_independent_answers_a_posterior_ellipse_reaches_the_chi_squared_quantile(
    model, answers
):
    regions = poe.posterior(model, answers, level=0.8, n_jobs=1)
    assert squared_radii(regions) == pytest.approx(stats.chi2.ppf(0.8, 2), rel=1e-4)


def test_with_many_answers_the_posterior_has_the_inverse_of_fishers_information():
    """Compared on the logs of ratios of distances, which no alignment changes."""
    answers = poe.datasets.simulate_answers(POINTS[:8], 6000, noise=0.4, random_state=0)
    model = quick_model().fit(answers)
    i, j, k, l = answers.quadruplets.T

    def chances(vector):
        distances = np.sqrt(squareform(pdist(vector.reshape(8, 2), "sqeuclidean")) + 0.1)
        return model.lapse_ / 2 + (1 - model.lapse_) * expit(distances[k, l] - distances[i, j])

    def shape(vector):
        logs = np.log(pdist(vector.reshape(8, 2)))
        return logs - logs.mean()

    centre = model.embedding_.ravel()
    p = chances(centre)
    slopes = optimize.approx_fprime(centre, chances)
    by_shape = optimize.approx_fprime(centre, shape)
    information = slopes.T / (p * (1 - p)) @ slopes
    expected = np.diag(by_shape @ linalg.pinvh(information, rtol=1e-8) @ by_shape.T)
    draws = poe.posterior(model, answers, 1000, n_jobs=1).draws
    variances = np.var([shape(draw) for draw in draws], axis=0)
    assert np.median(variances / expected) == pytest.approx(1, abs=0.1)


def test_a_bootstrap_covariance_is_unbiased_in_the_replicates_and_in_the_raters(bootstrap):
    expected = [np.cov(places.T) * 5 / 4 for places in bootstrap.replicates.transpose(1, 0, 2)]
    assert bootstrap.covariances == pytest.approx(np.array(expected), rel=1e-5)


# The relative variances from 12 replicates and from 5 raters add up.
BOOTSTRAP_FREEDOM = 1 / (1 / 11 + 1 / 4)


def test_a_bootstrap_interval_is_students(bootstrap):
    assert half_widths(bootstrap) == pytest.approx(stats.t.ppf(0.9, BOOTSTRAP_FREEDOM), rel=1e-5)


def test_a_bootstrap_ellipse_reaches_hotellings_quantile(bootstrap):
    """With m degrees of freedom in p dimensions, T^2 / m is beta prime (p/2, (m - p + 1)/2)."""
    expected = BOOTSTRAP_FREEDOM * stats.betaprime.ppf(0.8, 1, (BOOTSTRAP_FREEDOM - 1) / 2)
    assert squared_radii(bootstrap) == pytest.approx(expected, rel=1e-5)
