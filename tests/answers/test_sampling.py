"""A result that rests on a sample of the rows says so, once. The ratings are simulated."""

import warnings
from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import poe
from poe.answers.flattening import sample_of
from poe.answers.sampling import LabelsSampled, RatingsSampled, RowsSampled
from poe.support.notice import notice_of

POINTS = np.random.default_rng(0).normal(size=(8, 2))
PAIRS = list(combinations(range(8), 2))
N_IMPLIED = 28 * 27 // 2


def rated(max_rows):
    return poe.Comparisons.from_ratings(
        PAIRS, pdist(POINTS), higher_is_closer=False, max_rows=max_rows, random_state=0
    )


def samples_told_by(function, *arguments):
    with warnings.catch_warnings(record=True, action="always") as caught:
        function(*arguments)
    notices = [notice_of(warning.message) for warning in caught]
    return [notice for notice in notices if isinstance(notice, RowsSampled)]


@pytest.mark.parametrize("beta", [None, 1.0], ids=["hard", "soft"])
def test_a_fit_to_sampled_rows_says_so_once(beta):
    told = samples_told_by(poe.POE(2, beta=beta).fit, rated(100))
    assert told == [RatingsSampled(100, N_IMPLIED)]


def test_a_graph_of_some_sampled_rows_says_so():
    assert samples_told_by(rated(100)[:50].graph) == [RatingsSampled(100, N_IMPLIED)]


def test_nothing_is_said_if_every_row_is_kept():
    assert not samples_told_by(poe.POE(2).fit, rated(N_IMPLIED))


def test_nothing_is_said_by_a_fit_to_the_ratings_themselves():
    model = poe.OrdinalEmbedding(2, alpha=1.0, n_init=1, random_state=0)
    assert not samples_told_by(model.fit, rated(100))


def test_only_unequal_ratings_by_one_rater_are_counted():
    answers = poe.Comparisons.from_ratings(
        PAIRS[:6], [1, 1, 2, 1, 2, 3], higher_is_closer=True, raters=list("xxxyyy")
    )
    assert sample_of(answers.questions, 4) == RatingsSampled(4, 2 + 3)


def test_a_fit_to_sampled_labels_says_so():
    answers = poe.Comparisons.from_labels(list("aaaabbbb"), max_rows=50, random_state=0)
    assert samples_told_by(poe.POE(2).fit, answers) == [LabelsSampled(50, 8 * 3 * 4)]


def test_the_reading_of_a_large_matrix_tells_of_the_sample():
    distances = np.random.default_rng(0).permutation(55 * 54 // 2)
    answers = poe.read_comparisons(distances, kind="dissimilarity-matrix")
    assert f"drawn at random from the {1485 * 1484 // 2:,} that" in answers.reading
