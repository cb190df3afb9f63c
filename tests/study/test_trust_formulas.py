"""Forecasts, ceilings, p-values and intervals, against textbook formulas."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, optimize, stats
from scipy.spatial.distance import pdist, squareform
from scipy.special import expit

import poe
from poe.study.groups.permutation import _step_down, least_p_value
from poe.study.trust.ceiling import NoiseCeiling, Votes, ceiling_of
from poe.study.trust.forecast import _gains

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")
POINTS = np.random.default_rng(0).normal(size=(14, 2))
seeds = st.integers(0, 10**6)


def distinct_triplets(count, noise=0.4, seed=0):
    """Noisy answers about POINTS. No two questions show the same three items."""
    rng = np.random.default_rng(seed)
    distances = squareform(pdist(POINTS))
    rows = rng.permuted(
        rng.permutation(list(itertools.combinations(range(len(POINTS)), 3)))[:count], axis=1
    )
    holds = rng.random(count) < expit(
        (distances[rows[:, 0], rows[:, 2]] - distances[rows[:, 0], rows[:, 1]]) / noise
    )
    return np.where(holds[:, None], rows, rows[:, [0, 2, 1]])


def quick_model(dimension=2):
    return poe.OrdinalEmbedding(dimension, alpha=0.05, n_init=1, noise_power=1.0, random_state=0)


@pytest.fixture(scope="module")
def answers():
    return poe.Comparisons.from_triplets(distinct_triplets(360))


@pytest.fixture(scope="module")
def model(answers):
    return quick_model().fit(answers)


# The forecast.

# These sizes are in whole studies.
MEASURED = np.array([0.1, 0.2, 0.4, 0.6, 0.8])
AHEAD = np.array([1, 1.5, 2, 3, 4])


def power_curve(sizes):
    return 0.8 - 0.03 * sizes**-0.5


def test_the_forecast_continues_a_power_law_through_the_three_largest_sizes():
    accuracies = power_curve(MEASURED) - [0.1, 0.05, 0, 0, 0]
    assert _gains(accuracies, 0.9, False) == pytest.approx(power_curve(AHEAD) - accuracies[-1])


def test_a_likelihoods_forecast_is_the_mean_of_the_power_law_and_of_closing_the_gap():
    """With m answers, held-out accuracy is best - b / m, and training accuracy is best + b / m."""
    accuracies = power_curve(MEASURED)
    b = 0.04
    best = accuracies[-1] + b / 0.8
    expected = (power_curve(AHEAD) + best - b / AHEAD) / 2
    assert accuracies[-1] + _gains(accuracies, best + b / 0.8, True) == pytest.approx(expected)


def test_a_steep_curve_is_extended_only_half_way_to_one():
    assert _gains(np.array([0.5, 0.5, 0.5, 0.75, 0.9]), 0.9, False)[-1] == pytest.approx(0.05)


def test_a_falling_curve_forecasts_no_loss():
    assert _gains(np.array([0.7, 0.7, 0.7, 0.68, 0.66]), 0.6, True) == pytest.approx(np.zeros(5))


@pytest.fixture(scope="module")
def curve(model, answers):
    """The points that were measured, and those that are forecast."""
    table = poe.learning_curve(model, answers, n_jobs=1)
    return table[~table["forecast"]], table[table["forecast"]]


def test_a_measured_point_has_the_binomial_interval_with_its_variance_doubled(curve):
    last = curve[0].iloc[-1]
    expected = stats.norm.interval(
        0.95, last.accuracy, np.sqrt(2 * last.accuracy * (1 - last.accuracy) / 360)
    )
    assert [last.low, last.high] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("end", "share"), [("low", 0.6), ("high", 0.9)])
def test_a_forecasts_interval_adds_a_share_of_its_gain_in_quadrature(curve, end, share):
    measured, ahead = curve
    last = measured.iloc[-1]
    expected = np.sqrt(
        (last[end] - last.accuracy) ** 2 + (share * (ahead["accuracy"] - last.accuracy)) ** 2
    )
    assert abs(ahead[end] - ahead["accuracy"]).tolist() == pytest.approx(expected.tolist())


# The noise ceiling.


def ceiling_from(patterns):
    """From how many independent questions got each pattern of votes."""
    counts = np.repeat(list(patterns), list(patterns.values()), axis=0).astype(float)
    return ceiling_of(
        Votes(
            counts, np.full(len(counts), counts.shape[1]), np.tile(np.arange(len(counts)), (2, 1))
        )
    )


def mean_interval(values, times, n_votes):
    """Student's, with a floor under the variance for votes that happen to be all alike."""
    values = np.repeat(values, times)
    error = np.sqrt(stats.sem(values) ** 2 + 1 / (n_votes - 1) / len(values) ** 2)
    return stats.t.interval(0.95, len(values) - 1, values.mean(), error)


def test_agreement_is_the_share_of_pairs_of_answers_that_agree_with_each_answer_counted_once():
    """Of a question's pairs of answers, 1 in 1 agrees at 2 to 0, and 3 in 6 agree at 3 to 1."""
    assert ceiling_from({(2, 0): 30, (1, 3): 30}).agreement == pytest.approx(
        (2 * 1 + 4 * 3 / 6) / 6
    )


def test_the_ceiling_is_above_the_accuracy_of_the_others_majority():
    """At 3 to 2, one of the three leaves a tie and earns a half, and the two earn nothing."""
    expected = mean_interval([1, 4 / 5, 1.5 / 5], [20, 12, 8], 5)[0]
    assert ceiling_from({(5, 0): 20, (1, 4): 12, (3, 2): 8}).low == pytest.approx(expected)


def test_the_ceiling_is_below_the_majoritys_own_share():
    assert ceiling_from({(20, 0): 20, (9, 11): 20}).high == pytest.approx(
        mean_interval([1, 0.55], [20, 20], 20)[1]
    )


@pytest.mark.parametrize("n_outcomes", [2, 3])
def test_the_ceiling_is_below_the_largest_chance_that_the_agreement_allows(n_outcomes):
    """That chance is largest when the other outcomes share the rest evenly."""
    _, agreement = mean_interval([1, 1 / 3], [100, 300], 3)
    unused = (0,) * (n_outcomes - 2)
    expected = optimize.brentq(
        lambda p: p**2 + (1 - p) ** 2 / (n_outcomes - 1) - agreement, 1 / n_outcomes, 1
    )
    assert ceiling_from({(3, 0, *unused): 100, (2, 1, *unused): 300}).high == pytest.approx(
        expected
    )


def test_the_ceiling_is_never_below_chance():
    assert ceiling_from({(1, 1, 0): 50, (2, 0, 0): 10}).low == pytest.approx(1 / 3)


def test_a_maps_accuracy_raises_the_ceilings_low_end_to_its_own():
    low = stats.norm.interval(0.95, 0.78, 0.01)[0]
    assert NoiseCeiling(0.8, 0.7, 0.9, 0.7, 50).given_reached(0.78, 0.01).low == pytest.approx(low)


# Groups.


@given(seeds)
def test_step_down_p_values_are_westfall_and_youngs(seed):
    rng = np.random.default_rng(seed)
    # The first row is observed, and the rest are permuted.
    statistics = rng.integers(1, 30, (40, 6)).astype(float)
    statistics[0] = rng.choice(np.arange(10, 33), 6, replace=False)
    left = list(np.argsort(-statistics[0]))
    expected = np.empty(6)
    so_far = 0.0
    while left:
        so_far = max(so_far, np.mean(statistics[:, left].max(axis=1) >= statistics[0, left[0]]))
        expected[left.pop(0)] = so_far
    assert _step_down(statistics) == pytest.approx(expected)


@pytest.mark.parametrize("sizes", [(3, 3), (2, 4), (2, 2, 2), (1, 2, 2)])
def test_the_least_p_value_is_one_in_the_number_of_ways_to_split_the_raters(sizes):
    group = np.arange(len(sizes)).repeat(sizes)
    splits = {np.equal.outer(deal, deal).tobytes() for deal in itertools.permutations(group)}
    assert least_p_value(group) == pytest.approx(1 / len(splits))


# Difference scales, and known properties.


@pytest.fixture(scope="module")
def scaled():
    """A scale of many answers, and the rows of its probit regression, without the first level."""
    answers = poe.datasets.simulate_scaling([0, 1, 1.7, 2.2, 2.5], n_repeats=200, random_state=0)
    model = poe.DifferenceScale(n_replicates=4000, confidence=0.8, random_state=0).fit(answers)
    a, b, c, d = np.eye(5)[np.sort(answers.quadruplets.reshape(-1, 2, 2)).reshape(-1, 4).T]
    return model, answers, ((d - c) - (b - a))[:, 1:]


def test_a_scales_probabilities_are_probits(scaled):
    model, answers, design = scaled
    assert model.predict_proba(answers)[:, 1] == pytest.approx(
        stats.norm.cdf(design @ model.scale_.iloc[1:])
    )


def test_with_many_answers_a_scales_intervals_are_walds(scaled):
    model, answers, design = scaled
    z = design @ model.scale_.iloc[1:].to_numpy()
    information = answers.weights * stats.norm.pdf(z) ** 2 / (stats.norm.cdf(z) * stats.norm.sf(z))
    errors = np.sqrt(np.diag(linalg.inv(design.T * information @ design)))
    widths = (model.intervals_["high"] - model.intervals_["low"]).to_numpy()[1:]
    assert widths == pytest.approx(2 * stats.norm.ppf(0.9) * errors, rel=0.05)


def test_sigmas_interval_is_the_inverse_of_that_of_the_last_level(scaled):
    last = scaled[0].intervals_.iloc[-1]
    assert scaled[0].sigma_interval_ == pytest.approx((1 / last["high"], 1 / last["low"]))


def test_with_many_items_a_propertys_r2_is_that_of_least_squares():
    rng = np.random.default_rng(0)
    place, noise = rng.normal(size=(2, 2000))
    found = poe.explain_axes(
        pd.DataFrame({"x1": place}), pd.DataFrame({"size": 3 * (place + noise)})
    )
    assert found["r2"].item() == pytest.approx(
        stats.linregress(place, place + noise).rvalue ** 2, abs=0.005
    )
