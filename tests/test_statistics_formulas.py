"""Standard errors, intervals, bounds and p-values, against textbook formulas and cases worked by hand.

A test of coverage passes for a formula that is a little wrong. So no expected value here comes from the code under
test, and each constant is written out again. Where a standard error is checked, no question is asked twice.
"""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, optimize, stats
from scipy.spatial.distance import pdist, squareform
from scipy.special import expit, softmax
from sklearn.base import clone

import poe
from poe.analysis.ceiling import NoiseCeiling, Votes, ceiling_of
from poe.analysis.permutation import _step_down, least_p_value
from poe.answers.questions import ODD_ONE_OUT, Block
from poe.answers.splitting import error_factor
from poe.selection.calibration import Calibration, blur_of, calibrate
from poe.uncertainty.dependence import Dependence
from poe.uncertainty.forecast import _gains

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")
POINTS = np.random.default_rng(0).normal(size=(14, 2))
seeds = st.integers(0, 10**6)


def distinct_triplets(count, noise=0.4, seed=0):
    """Noisy answers about POINTS. No two questions show the same three items."""
    rng, distances = np.random.default_rng(seed), squareform(pdist(POINTS))
    rows = rng.permuted(rng.permutation(list(itertools.combinations(range(len(POINTS)), 3)))[:count], axis=1)
    holds = rng.random(count) < expit((distances[rows[:, 0], rows[:, 2]] - distances[rows[:, 0], rows[:, 1]]) / noise)
    return np.where(holds[:, None], rows, rows[:, [0, 2, 1]])


def quick_model(dimension=2):
    return poe.OrdinalEmbedding(dimension, alpha=0.05, n_init=1, noise_power=1.0, random_state=0)


def credit(model, answers):
    """For each row, 1 if it holds in the map, and a half if its distances are equal."""
    return (np.sign(model.decision_function(answers)) + 1) / 2


@pytest.fixture(scope="module")
def answers():
    return poe.Comparisons.from_triplets(distinct_triplets(360))


@pytest.fixture(scope="module")
def model(answers):
    return quick_model().fit(answers)


# Held-out accuracy.


def test_the_standard_error_of_independent_answers_is_binomial(model):
    rows = distinct_triplets(200, seed=1)
    share = credit(model, rows).mean()
    assert model.evaluate(rows).standard_error == pytest.approx(np.sqrt(share * (1 - share) / 200))


def test_the_standard_error_of_trials_is_that_of_their_means(model):
    rows = distinct_triplets(200, seed=1)
    found = model.evaluate(poe.Comparisons.from_triplets(rows, trials=np.arange(200) // 5))
    assert found.standard_error == pytest.approx(stats.sem(credit(model, rows).reshape(40, 5).mean(axis=1), ddof=0))


@pytest.mark.parametrize(("n_tested", "n_folds"), [(1, 5), (2, 5), (5, 5), (3, 10), (2, 2)])
def test_the_error_factor_is_that_of_folds_whose_luck_is_shared_in_pairs(n_tested, n_folds):
    """Each two folds share one piece of luck, which counts in the score of both."""
    luck = np.array([np.isin(range(n_folds), pair) for pair in itertools.combinations(range(n_folds), 2)], float)
    covariance = (luck.T @ luck)[:n_tested, :n_tested]
    assert error_factor(n_tested, n_folds) == pytest.approx(np.sqrt(covariance.sum() / np.trace(covariance)))


@pytest.fixture(scope="module")
def compared(answers):
    """The result of ``compare``, and from fits made here each method's training errors and held-out credits."""
    methods = {"one": poe.POE(1, random_state=0), "three": poe.POE(3, random_state=0)}
    folds, trained, tested = list(poe.AnswerKFold(4, random_state=0).split_answers(answers)), {}, {}
    for name, method in methods.items():
        fits = [(clone(method).fit(train), train, test) for train, test in folds]
        trained[name] = [1 - credit(fit, train).mean() for fit, train, _ in fits]
        tested[name] = np.concatenate([credit(fit, test) for fit, _, test in fits])
    return poe.compare(answers, methods, n_splits=4, n_jobs=1, random_state=0), trained, tested


def interval_over_folds(values):
    """When every fold is tested, the variance of the mean counts twice."""
    return stats.norm.interval(0.95, values.mean(), np.sqrt(2) * stats.sem(values, ddof=0))


def test_compare_gives_students_interval_for_the_training_error(compared):
    result, trained, _ = compared
    expected = stats.ttest_1samp(trained["one"], 0).confidence_interval(0.95)
    assert result.table.loc["one", ["train_low", "train_high"]].tolist() == pytest.approx(list(expected))


def test_compare_doubles_the_variance_of_the_held_out_accuracy(compared):
    result, _, tested = compared
    found = result.table.loc["one", ["question_low", "question_high"]].tolist()
    assert found == pytest.approx(interval_over_folds(tested["one"]), abs=1e-5)


def test_compare_doubles_the_variance_of_the_held_out_row_error(compared):
    result, _, tested = compared
    found = result.table.loc["one", ["test_low", "test_high"]].tolist()
    assert found == pytest.approx(interval_over_folds(1 - tested["one"]), abs=1e-5)


def test_compare_pairs_two_methods_question_by_question(compared):
    result, _, tested = compared
    found = result.differences.loc[("one", "three"), ["low", "high"]].tolist()
    assert found == pytest.approx(interval_over_folds(tested["one"] - tested["three"]), abs=1e-5)


# Calibration.

CALIBRATION = Calibration(slope=3.0, lapse=0.1, power=0.6, blur=0.8)
SQUARES = np.random.default_rng(1).exponential(2, (3, 20))


def calibrated_scores(squares, slope=3.0, power=0.6):
    return -slope * np.sqrt(squares) ** power / power


def test_a_calibrated_chance_is_a_logistic_of_the_scores_mixed_with_guesses():
    expected = 0.1 / 2 + 0.9 * softmax(calibrated_scores(SQUARES[:2]), axis=0)[0]
    assert CALIBRATION.row_chances(np.zeros((SQUARES.shape[1], 4), dtype=int), SQUARES[:2]) == pytest.approx(expected)


def test_a_rows_scores_shrink_with_the_variance_of_its_four_ends():
    rng = np.random.default_rng(2)
    rows, variances = rng.integers(6, size=(20, 4)), rng.random(6)
    scores = calibrated_scores(SQUARES[:2]) / np.sqrt(1 + 0.8 * variances[rows].sum(axis=1))
    expected = 0.1 / 2 + 0.9 * softmax(scores, axis=0)[0]
    assert CALIBRATION.row_chances(rows, SQUARES[:2], variances) == pytest.approx(expected, rel=1e-5)


def test_an_odd_one_outs_scores_shrink_with_the_variance_of_two_of_its_three_pairs():
    rng = np.random.default_rng(2)
    shown, variances = rng.integers(6, size=(20, 3)), rng.random(6)
    of_a_pair = 2 * variances[shown].mean(axis=1)
    chances = 0.1 / 3 + 0.9 * softmax(calibrated_scores(SQUARES) / np.sqrt(1 + 0.8 * 2 * of_a_pair), axis=0)[0]
    [found] = CALIBRATION.log_losses([Block.of_choices(ODD_ONE_OUT, shown)], [SQUARES], variances)
    assert found == pytest.approx(-np.log(chances), rel=1e-4)


@pytest.mark.parametrize(("slope", "dimension"), [(3.0, 1), (8.0, 4)])
def test_the_shrunk_chance_is_close_to_the_mean_over_uncertain_places(slope, dimension):
    """MacKay's approximation. Each of four ends has a tenth of the map's variance, shared among the axes."""
    logit = stats.norm(slope * (1.5 - 1.0), slope * np.sqrt(4 * 0.1 / dimension))
    calibration = Calibration(slope, 0.0, 1.0, blur_of(slope, dimension))
    [found] = calibration.row_chances(np.array([[0, 1, 2, 3]]), np.array([[1.0], [1.5]]) ** 2, np.full(4, 0.1))
    assert found == pytest.approx(logit.expect(expit, lb=-50, ub=50), abs=0.01)


def test_calibration_finds_the_mode_under_a_normal_prior_on_the_power():
    rng = np.random.default_rng(3)
    squares = rng.exponential(2, (3, 300))
    felt = calibrated_scores(squares, 6.0, 0.4) * (rng.random(300) > 0.2) + rng.gumbel(size=squares.shape)
    squares = np.take_along_axis(squares, np.argsort(-felt, axis=0), axis=0)

    def loss(guess):
        slope, lapse, power = guess
        chances = lapse / 3 + (1 - lapse) * softmax(calibrated_scores(squares, slope, power), axis=0)[0]
        return -np.log(chances).sum() - stats.norm.logpdf(power, 1, 0.4)

    expected = optimize.minimize(loss, [3, 0.1, 1], bounds=[(1, 20), (0.01, 0.6), (0.25, 2)], tol=1e-12).x
    found = calibrate([Block.of_choices(ODD_ONE_OUT, np.tile([0, 1, 2], (300, 1)))], [squares], np.ones(300))
    assert [found.slope, found.lapse, found.power] == pytest.approx(expected, rel=0.02)


# Confidence regions.


@pytest.fixture(scope="module")
def five_raters():
    """A model of five raters who differ, and their answers. Each gave as many."""
    rng = np.random.default_rng(0)
    views = POINTS[:8] + 0.5 * rng.normal(size=(5, 8, 2))
    rows = [poe.datasets.simulate_answers(view, 150, noise=0.2, random_state=rng).quadruplets for view in views]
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
    """The squared Mahalanobis distance of the ends of each ellipse's long axis, and then of its short one."""
    ellipses, inverses = regions.ellipses(), np.linalg.inv(regions.covariances)
    angles = np.radians(ellipses["angle"].to_numpy()) + np.array([[0], [np.pi / 2]])
    ends = np.array([np.cos(angles), np.sin(angles)]) * ellipses[["width", "height"]].to_numpy().T / 2
    return np.einsum("aen,nab,ben->en", ends, inverses, ends)


@pytest.mark.parametrize("ratio", [1.25, 2.0, 50.0])
def test_only_the_excess_variance_rests_on_the_number_of_raters(ratio):
    found = Dependence(ratio, np.arange(8), np.full(8, 1 / 8)).freedom
    assert found == pytest.approx(satterthwaite([1, ratio - 1], [np.inf, 7]))


def test_raters_with_unequal_shares_count_as_kishs_effective_number():
    counts = np.array([40, 20, 10, 10, 10, 5, 5])
    found = Dependence(3.0, np.arange(7).repeat(counts), counts / counts.sum())
    effective = counts.sum() ** 2 / np.sum(counts**2)
    assert found.freedom == pytest.approx(satterthwaite([1, found.ratio - 1], [np.inf, effective - 1]))


@pytest.mark.parametrize("counts", [[50, 50], [90, 5, 5], [40, 20, 10, 10, 10, 5, 5]], ids=str)
def test_the_widening_is_that_of_a_mean_over_raters_with_offsets_of_their_own(counts):
    """Each answer has noise of variance 1, and each rater an offset of variance 0.1."""
    counts, rng = np.array(counts), np.random.default_rng(0)
    shares = counts / counts.sum()
    totals = counts * rng.normal(0, 0.1**0.5, (200_000, len(counts))) + rng.normal(
        0, counts**0.5, (200_000, len(counts))
    )
    pulls = totals - shares * totals.sum(axis=1, keepdims=True)
    seen = np.mean(pulls**2, axis=0) @ (1 / (1 - shares)) / counts.sum()
    assert Dependence(seen, None, shares).ratio == pytest.approx(totals.sum(axis=1).var() / counts.sum(), rel=0.02)


def test_a_posterior_interval_is_students(posterior):
    freedom = satterthwaite([1, posterior.widening - 1], [np.inf, 4])
    assert freedom < 30  # Otherwise the normal quantile would do as well.
    assert half_widths(posterior) == pytest.approx(stats.t.ppf(0.9, freedom), rel=1e-5)


def test_a_posterior_ellipse_reaches_twice_the_f_quantile(posterior):
    freedom = satterthwaite([1, posterior.widening - 1], [np.inf, 4])
    assert squared_radii(posterior) == pytest.approx(freedom * ((1 - 0.8) ** (-2 / freedom) - 1), rel=1e-5)


def test_with_independent_answers_a_posterior_ellipse_reaches_the_chi_squared_quantile(model, answers):
    regions = poe.posterior(model, answers, level=0.8, n_jobs=1)
    assert squared_radii(regions) == pytest.approx(stats.chi2.ppf(0.8, 2), rel=1e-4)


def test_with_many_answers_the_posterior_has_the_inverse_of_fishers_information():
    """Compared on the logs of ratios of distances, which no alignment changes."""
    answers = poe.datasets.simulate_answers(POINTS[:8], 6000, noise=0.4, random_state=0)
    model, (i, j, k, l) = quick_model().fit(answers), answers.quadruplets.T

    def chances(vector):
        distances = np.sqrt(squareform(pdist(vector.reshape(8, 2), "sqeuclidean")) + 0.1)
        return model.lapse_ / 2 + (1 - model.lapse_) * expit(distances[k, l] - distances[i, j])

    def shape(vector):
        logs = np.log(pdist(vector.reshape(8, 2)))
        return logs - logs.mean()

    centre = model.embedding_.ravel()
    p, slopes, by_shape = chances(centre), *(optimize.approx_fprime(centre, each) for each in (chances, shape))
    expected = np.diag(by_shape @ linalg.pinvh(slopes.T / (p * (1 - p)) @ slopes, rtol=1e-8) @ by_shape.T)
    draws = poe.posterior(model, answers, 1000, n_jobs=1).draws
    assert np.median(np.var([shape(draw) for draw in draws], axis=0) / expected) == pytest.approx(1, abs=0.1)


def test_a_bootstrap_covariance_is_unbiased_in_the_replicates_and_in_the_raters(bootstrap):
    expected = [np.cov(places.T) * 5 / 4 for places in bootstrap.replicates.transpose(1, 0, 2)]
    assert bootstrap.covariances == pytest.approx(np.array(expected), rel=1e-5)


BOOTSTRAP_FREEDOM = 1 / (1 / 11 + 1 / 4)  # The relative variances from 12 replicates and from 5 raters add up.


def test_a_bootstrap_interval_is_students(bootstrap):
    assert half_widths(bootstrap) == pytest.approx(stats.t.ppf(0.9, BOOTSTRAP_FREEDOM), rel=1e-5)


def test_a_bootstrap_ellipse_reaches_hotellings_quantile(bootstrap):
    """With m degrees of freedom in p dimensions, T^2 / m has the beta prime distribution (p / 2, (m - p + 1) / 2)."""
    expected = BOOTSTRAP_FREEDOM * stats.betaprime.ppf(0.8, 1, (BOOTSTRAP_FREEDOM - 1) / 2)
    assert squared_radii(bootstrap) == pytest.approx(expected, rel=1e-5)


# The forecast.

MEASURED, AHEAD = np.array([0.1, 0.2, 0.4, 0.6, 0.8]), np.array([1, 1.5, 2, 3, 4])  # In whole studies.


def power_curve(sizes):
    return 0.8 - 0.03 * sizes**-0.5


def test_the_forecast_continues_a_power_law_through_the_three_largest_sizes():
    accuracies = power_curve(MEASURED) - [0.1, 0.05, 0, 0, 0]
    assert _gains(accuracies, 0.9, False) == pytest.approx(power_curve(AHEAD) - accuracies[-1])


def test_a_likelihoods_forecast_is_the_mean_of_the_power_law_and_of_closing_the_gap():
    """With m answers, the held-out accuracy is best - b / m and the training accuracy is best + b / m."""
    accuracies, b = power_curve(MEASURED), 0.04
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
    expected = stats.norm.interval(0.95, last.accuracy, np.sqrt(2 * last.accuracy * (1 - last.accuracy) / 360))
    assert [last.low, last.high] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("end", "share"), [("low", 0.6), ("high", 0.9)])
def test_a_forecasts_interval_adds_a_share_of_its_gain_in_quadrature(curve, end, share):
    last, ahead = curve[0].iloc[-1], curve[1]
    expected = np.sqrt((last[end] - last.accuracy) ** 2 + (share * (ahead["accuracy"] - last.accuracy)) ** 2)
    assert abs(ahead[end] - ahead["accuracy"]).tolist() == pytest.approx(expected.tolist())


# The noise ceiling.


def ceiling_from(patterns):
    """From how many independent questions got each pattern of votes."""
    counts = np.repeat(list(patterns), list(patterns.values()), axis=0).astype(float)
    return ceiling_of(Votes(counts, np.full(len(counts), counts.shape[1]), np.tile(np.arange(len(counts)), (2, 1))))


def mean_interval(values, times, n_votes):
    """Student's, with a floor under the variance for votes that happen to be all alike."""
    values = np.repeat(values, times)
    error = np.sqrt(stats.sem(values) ** 2 + 1 / (n_votes - 1) / len(values) ** 2)
    return stats.t.interval(0.95, len(values) - 1, values.mean(), error)


def test_agreement_is_the_share_of_pairs_of_answers_that_agree_with_each_answer_counted_once():
    """Of the pairs of answers to a question, 1 in 1 agrees at 2 to 0, and 3 in 6 agree at 3 to 1."""
    assert ceiling_from({(2, 0): 30, (1, 3): 30}).agreement == pytest.approx((2 * 1 + 4 * 3 / 6) / 6)


def test_the_ceiling_is_above_the_accuracy_of_the_others_majority():
    """At 3 to 2, one of the three leaves a tie and earns a half, and the two earn nothing."""
    expected = mean_interval([1, 4 / 5, 1.5 / 5], [20, 12, 8], 5)[0]
    assert ceiling_from({(5, 0): 20, (1, 4): 12, (3, 2): 8}).low == pytest.approx(expected)


def test_the_ceiling_is_below_the_majoritys_own_share():
    assert ceiling_from({(20, 0): 20, (9, 11): 20}).high == pytest.approx(mean_interval([1, 0.55], [20, 20], 20)[1])


@pytest.mark.parametrize("n_outcomes", [2, 3])
def test_the_ceiling_is_below_the_largest_chance_that_the_agreement_allows(n_outcomes):
    """That chance is largest when the other outcomes share the rest evenly."""
    agreement, unused = mean_interval([1, 1 / 3], [100, 300], 3)[1], (0,) * (n_outcomes - 2)
    expected = optimize.brentq(lambda p: p**2 + (1 - p) ** 2 / (n_outcomes - 1) - agreement, 1 / n_outcomes, 1)
    assert ceiling_from({(3, 0, *unused): 100, (2, 1, *unused): 300}).high == pytest.approx(expected)


def test_the_ceiling_is_never_below_chance():
    assert ceiling_from({(1, 1, 0): 50, (2, 0, 0): 10}).low == pytest.approx(1 / 3)


def test_a_maps_accuracy_raises_the_ceilings_low_end_to_its_own():
    low = stats.norm.interval(0.95, 0.78, 0.01)[0]
    assert NoiseCeiling(0.8, 0.7, 0.9, 0.7, 50).given_reached(0.78, 0.01).low == pytest.approx(low)


# Groups.


@given(seeds)
def test_step_down_p_values_are_westfall_and_youngs(seed):
    rng = np.random.default_rng(seed)
    statistics = rng.integers(1, 30, (40, 6)).astype(float)  # The first row is observed, and the rest are permuted.
    statistics[0] = rng.choice(np.arange(10, 33), 6, replace=False)
    left, expected, so_far = list(np.argsort(-statistics[0])), np.empty(6), 0.0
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
    """A scale fitted to many answers, and the rows of the probit regression, without the first level."""
    answers = poe.datasets.simulate_scaling([0, 1, 1.7, 2.2, 2.5], n_repeats=200, random_state=0)
    model = poe.DifferenceScale(n_replicates=4000, confidence=0.8, random_state=0).fit(answers)
    a, b, c, d = np.eye(5)[np.sort(answers.quadruplets.reshape(-1, 2, 2)).reshape(-1, 4).T]
    return model, answers, ((d - c) - (b - a))[:, 1:]


def test_a_scales_probabilities_are_probits(scaled):
    model, answers, design = scaled
    assert model.predict_proba(answers)[:, 1] == pytest.approx(stats.norm.cdf(design @ model.scale_.iloc[1:]))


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
    found = poe.explain_axes(pd.DataFrame({"x1": place}), pd.DataFrame({"size": 3 * (place + noise)}))
    assert found["r2"].item() == pytest.approx(stats.linregress(place, place + noise).rvalue ** 2, abs=0.005)
