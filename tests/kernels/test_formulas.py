"""Kernels' widths and weights, against their formulas."""

import numpy as np
import pytest
from scipy import linalg, stats
from scipy.spatial.distance import cdist, pdist, squareform

import poe
from poe_kernels import fit_feature_map

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")


def squares_of(points):
    return squareform(pdist(points, "sqeuclidean"))


# Kernels.

COUNTS = (
    np.random.default_rng(5).poisson(0.6, (60, 12)).astype(float) + np.eye(12)[np.arange(60) % 12]
)


def fitted_kernel(kernel):
    terms = kernel.named_terms("view")
    factor = fit_feature_map(terms, dict.fromkeys(terms, np.arange(len(COUNTS)))).factor
    return factor @ factor.T


def centred_and_scaled(matrix):
    centring = np.eye(len(matrix)) - 1 / len(matrix)
    centred = centring @ matrix @ centring
    return centred * np.trace(centring) / np.trace(centred)


@pytest.mark.parametrize("bandwidth", [0.3, 4.0])
@pytest.mark.parametrize("standardize", [False, True])
def test_the_rbf_width_is_the_bandwidth_times_the_mean_squared_distance(bandwidth, standardize):
    squares = squares_of(stats.zscore(COUNTS) if standardize else COUNTS)
    found = fitted_kernel(poe.Kernel(COUNTS, "rbf", bandwidth=bandwidth, standardize=standardize))
    assert found == pytest.approx(
        centred_and_scaled(np.exp(-squares / (bandwidth * squares.mean()))), abs=1e-6
    )


def test_the_chi2_width_is_the_bandwidth_times_the_mean_distance_between_histograms():
    shares = COUNTS / COUNTS.sum(axis=1, keepdims=True)
    distances = np.sum(
        (shares[:, None] - shares) ** 2 / (shares[:, None] + shares + 1e-300), axis=2
    )
    expected = centred_and_scaled(np.exp(-distances / (3 * distances.mean())))
    assert fitted_kernel(poe.Kernel(COUNTS, "chi2", bandwidth=3.0)) == pytest.approx(
        expected, abs=1e-6
    )


def test_tfidf_of_a_corpus_drops_words_used_once_and_takes_the_power_one_and_a_half():
    weighted = np.log(1 + COUNTS) * (1 + np.log((1 + 60) / (1 + np.count_nonzero(COUNTS, axis=0))))
    values, vectors = linalg.eigh(centred_and_scaled(1 - cdist(weighted, weighted, "cosine")))
    expected = centred_and_scaled(vectors * values.clip(0) ** 1.5 @ vectors.T)
    with_rare_words = np.hstack([COUNTS, np.eye(60)[:, :5]])
    assert fitted_kernel(poe.Kernel(with_rare_words, "tfidf")) == pytest.approx(expected, abs=1e-6)
