"""The likelihoods, losses and priors, against formulas in plain numpy and scipy."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, optimize, stats
from scipy.spatial.distance import pdist, squareform
from scipy.special import expit, logit, softmax

import poe
from poe.likelihood.information import Information
from poe.likelihood.noise import PowerLaw
from poe.likelihood.objective import Objective, Setting
from poe.likelihood.observations import Observations
from poe.likelihood.observers import DotObserver
from poe.likelihood.priors import KernelFactor, Prior, Weights
from poe.likelihood.rater_weights import RaterObjective
from poe.likelihood.spaces import FreeSpace
from poe.likelihood.spread import beyond_curvature, spread_of

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")
N = 7
ITEMS = list(range(N))
CENTRING = np.eye(N) - 1 / N
POINTS = np.random.default_rng(0).normal(size=(N, 2))
POWER = 0.6
PIVOT = 2.0
LAPSE = 0.1
seeds = st.integers(0, 10**6)


def draw_items(n_questions, size, seed=0):
    """For each question, some different items in a random order."""
    return np.random.default_rng(seed).permuted(np.tile(ITEMS, (n_questions, 1)), axis=1)[:, :size]


def squares_of(points):
    return squareform(pdist(points, "sqeuclidean"))


def scores_of(squares, power=POWER):
    """s = -R (D / R)^p / p, where 0.1 is added to D^2 so that the slope is finite at 0."""
    return -PIVOT * (np.sqrt(squares + 0.1) / PIVOT) ** power / power


def objective_of(
    answers, dimension=2, *, loss="logistic", alpha=0.0, lapse=LAPSE, prior=None, penalty="pairs"
):
    observations = Observations(answers.questions, N, loss)
    return Setting(dimension, alpha, PowerLaw(POWER, PIVOT), lapse, prior, penalty).objective(
        observations
    )


def value_of(answers, points=POINTS, parameters=(), **settings):
    return objective_of(answers, points.shape[1], **settings)(np.append(points, parameters))[0]


def with_guesses(chance, guess, lapse=LAPSE):
    return lapse * guess + (1 - lapse) * chance


def triplet_chances(points, rows, lapse=LAPSE):
    scores = scores_of(squares_of(points))
    i, j, k = rows.T
    return with_guesses(expit(scores[i, j] - scores[i, k]), 1 / 2, lapse)


SCORES = scores_of(squares_of(POINTS))


# The noise law and the likelihoods.


@given(st.floats(0.25, 2), seeds)
def test_a_score_is_the_power_law_of_its_distance(power, seed):
    squares = np.append(np.random.default_rng(seed).exponential(9, 10), 0)
    assert PowerLaw(power, PIVOT).scores(squares)[0] == pytest.approx(scores_of(squares, power))


def test_the_pivot_is_the_root_mean_square_distance():
    assert PowerLaw.around(POINTS, POWER).pivot == pytest.approx(
        np.sqrt(squares_of(POINTS).mean() + 0.1)
    )


# How many items are shown, the pairs with the one singled out first, and the sign of their scores.
CHOICES = {
    "triplets": (3, [(0, 1), (0, 2)], 1),
    "quadruplets": (4, [(0, 1), (2, 3)], 1),
    "odd_one_out": (3, [(0, 1), (0, 2), (1, 2)], 1),
    "most_central": (3, [(1, 2), (0, 1), (0, 2)], -1),
    "choices": (5, [(0, 1), (0, 2), (0, 3), (0, 4)], 1),
}


@pytest.mark.parametrize("kind", CHOICES)
@pytest.mark.parametrize(
    "n_questions", [3, 400], ids=["question by question", "through the table of pairs"]
)
def test_a_choice_costs_minus_the_log_of_its_softmax(kind, n_questions):
    size, pairs, sign = CHOICES[kind]
    shown = draw_items(n_questions, size)
    counts = np.arange(n_questions) % 3 + 1
    columns = (shown[:, 0], shown[:, 1:].tolist(), shown[:, 1]) if kind == "choices" else (shown,)
    answers = getattr(poe.Comparisons, f"from_{kind}")(*columns, weights=counts, items=ITEMS)
    chances = softmax(
        [sign * SCORES[shown[:, first], shown[:, second]] for first, second in pairs], axis=0
    )[0]
    assert value_of(answers) == pytest.approx(
        -counts @ np.log(with_guesses(chances, 1 / len(pairs)))
    )


def test_a_tie_is_a_difference_of_scores_within_the_band():
    rows = draw_items(12, 3)
    responses = np.tile([1, -1, 0], 4)
    band = 0.7
    felt = stats.logistic(SCORES[rows[:, 0], rows[:, 1]] - SCORES[rows[:, 0], rows[:, 2]])
    chances = np.choose(
        responses + 1, [felt.cdf(-band), felt.cdf(band) - felt.cdf(-band), felt.sf(band)]
    )
    value = value_of(
        poe.Comparisons.from_responses(rows, responses, items=ITEMS), parameters=[np.log(band)]
    )
    assert value == pytest.approx(-np.log(with_guesses(chances, 1 / 3)).sum())


@pytest.mark.parametrize("n_ranked", [2, 4])
@pytest.mark.parametrize("lapse", [0.0, LAPSE])
def test_a_ranking_is_a_run_of_choices_each_with_its_own_guesses(n_ranked, lapse):
    shown = draw_items(6, 5)
    answers = poe.Comparisons.from_rankings(
        shown[:, 0], shown[:, 1 : n_ranked + 1].tolist(), shown[:, 1:].tolist(), items=ITEMS
    )
    scores = SCORES[shown[:, :1], shown[:, 1:]]
    chances = [
        with_guesses(softmax(scores[:, rank:], axis=1)[:, 0], 1 / (4 - rank), lapse)
        for rank in range(n_ranked)
    ]
    assert value_of(answers, lapse=lapse) == pytest.approx(-np.log(chances).sum())


@pytest.mark.parametrize("n_chosen", [2, 3])
def test_a_chosen_set_is_weighed_against_every_set_of_its_size(n_chosen):
    shown = draw_items(6, 6)
    answers = poe.Comparisons.from_choices(
        shown[:, 0], shown[:, 1:].tolist(), shown[:, 1 : n_chosen + 1].tolist(), items=ITEMS
    )
    scores = SCORES[shown[:, :1], shown[:, 1:]]
    totals = [scores[:, each].sum(axis=1) for each in itertools.combinations(range(5), n_chosen)]
    chances = with_guesses(softmax(totals, axis=0)[0], 1 / len(totals))
    assert value_of(answers) == pytest.approx(-np.log(chances).sum())


def test_ties_in_a_ranking_follow_davidsons_model():
    rankings = {0: [[1, 2], [3], [4, 5]], 6: [[2], [0, 3, 5], [1]], 3: [[4], [0], [6]]}
    tie = 0.6
    largest_tie = 3
    expected = 0.0

    def worth(anchor, tied):
        return tie ** (len(tied) - 1) * stats.gmean(np.exp(SCORES[anchor, list(tied)]))

    for anchor, ranking in rankings.items():
        for rank, tied in enumerate(ranking):
            left = list(itertools.chain(*ranking[rank:]))
            by_size = [
                list(itertools.combinations(left, size + 1))
                for size in range(min(largest_tie, len(left)))
            ]
            chance = worth(anchor, tied) / sum(
                worth(anchor, other) for other in itertools.chain(*by_size)
            )
            # A guess picks a size, and then a set of that size.
            expected -= np.log(with_guesses(chance, 1 / len(by_size) / len(by_size[len(tied) - 1])))
    answers = poe.Comparisons.from_rankings(list(rankings), list(rankings.values()), items=ITEMS)
    assert value_of(answers, parameters=[np.log(tie)]) == pytest.approx(expected)


def test_a_rating_is_an_ordered_logit_whose_guesses_follow_the_raters_habits():
    pairs = np.array(list(itertools.combinations(ITEMS, 2)))[::2]
    levels = np.array([0, 0, 0, 1, 2, 2, 0, 1, 1, 1, 1])
    raters = np.repeat([0, 1], [6, 5])
    cuts = np.array([[-np.inf, 2.5, 3.2, np.inf], [-np.inf, 3.0, np.inf, np.inf]])
    habits = np.array([[3 / 6, 1 / 6, 2 / 6], [1 / 5, 4 / 5, 0]])
    felt = stats.logistic(-SCORES[tuple(pairs.T)])
    chances = with_guesses(
        felt.cdf(cuts[raters, levels + 1]) - felt.cdf(cuts[raters, levels]), habits[raters, levels]
    )
    answers = poe.Comparisons.from_ratings(pairs, levels, higher_is_closer=False, raters=raters)
    value = value_of(answers, POINTS[answers.items], [2.5, np.log(3.2 - 2.5), 3.0])
    assert value == pytest.approx(-np.log(chances).sum())


@pytest.mark.parametrize(("n_ratings", "n_levels"), [(20, 11), (120, 30), (440, 100)])
def test_a_slider_keeps_a_level_for_every_four_ratings_from_11_to_100(n_ratings, n_levels):
    answers = poe.Comparisons.from_ratings(
        draw_items(n_ratings, 2), np.arange(n_ratings), higher_is_closer=False
    )
    assert len(objective_of(answers).start(POINTS)) - POINTS.size == n_levels - 1


def test_a_dot_observer_chooses_by_the_softmax_of_dot_products():
    axes = np.abs(POINTS)
    shown = draw_items(10, 3)
    observations = Observations(
        poe.Comparisons.from_odd_one_out(shown, items=ITEMS).questions, N, "logistic"
    )
    objective = Objective(
        observations, 2, FreeSpace(0.0, np.ones(N)), DotObserver(0.0, top=20.0), PowerLaw(2.0)
    )
    dots = axes @ axes.T
    i, j, k = shown.T
    chances = softmax([dots[i, j], dots[i, k], dots[j, k]], axis=0)[0]
    assert objective(axes.ravel())[0] == pytest.approx(-np.log(chances).sum())


# The published losses. The squared distances are a for the closer pair and b for the farther, in d
# dimensions.


def student_loss(a, b, d):
    near, far = stats.t(max(d - 1, 1)).pdf(np.sqrt([a, b]))
    return -np.log(near / (near + far))


def rounded_hinge(short):
    """Huber's, with a corner 0.1 wide."""
    return np.where(short > 0.1, short - 0.05, np.maximum(short, 0) ** 2 / 0.2)


ROW_LOSSES = {
    "oenn": lambda a, b, d: rounded_hinge(np.sqrt(a + 0.01) + 1 - np.sqrt(b + 0.01)),
    "soe": lambda a, b, d: np.maximum(np.sqrt(a + 0.01) + 1 - np.sqrt(b + 0.01), 0) ** 2,
    "ste": lambda a, b, d: -np.log(np.exp(-a) / (np.exp(-a) + np.exp(-b))),
    "tste": student_loss,
    "ckl": lambda a, b, d: -np.log((b + 1) / (a + b + 2)),
    "gnmds": lambda a, b, d: rounded_hinge(a + 1 - b),
}


@pytest.mark.parametrize("loss", ROW_LOSSES)
@pytest.mark.parametrize("dimension", [1, 2, 5])
def test_a_row_loss_is_its_papers_formula(loss, dimension):
    points = 0.7 * np.random.default_rng(1).normal(size=(N, dimension))
    rows = draw_items(200, 4)
    weights = np.arange(200) % 3 + 0.5
    squares = squares_of(points)
    i, j, k, l = rows.T
    value = value_of(
        poe.Comparisons.from_quadruplets(rows, weights=weights, items=ITEMS), points, loss=loss
    )
    assert value == pytest.approx(
        weights @ ROW_LOSSES[loss](squares[i, j], squares[k, l], dimension)
    )


def test_a_row_loss_takes_an_odd_one_out_as_two_rows():
    shown = draw_items(10, 3)
    squares = squares_of(POINTS)
    i, j, odd = shown.T
    expected = sum(
        ROW_LOSSES["ste"](squares[i, j], squares[anchor, odd], 2).sum() for anchor in (i, j)
    )
    assert value_of(
        poe.Comparisons.from_odd_one_out(shown, items=ITEMS), loss="ste"
    ) == pytest.approx(expected)


# Penalties, priors and information.

ROWS = draw_items(60, 3)
TRIPLETS = poe.Comparisons.from_triplets(ROWS, items=ITEMS)


def test_the_plain_penalty_is_alpha_times_the_trace_of_the_gram_matrix():
    expected = -np.log(triplet_chances(POINTS, ROWS)).sum() + 0.3 * np.trace(POINTS @ POINTS.T)
    assert value_of(TRIPLETS, alpha=0.3, penalty="trace") == pytest.approx(expected)


@pytest.fixture(scope="module")
def prior_and_covariance():
    """Two factors. The covariance adds their kernels and squares, each with mean variance 1."""
    rng = np.random.default_rng(2)
    weights = np.array([[0.3, 0.1], [0.15, 0.25]])
    factors = []
    covariance = 0.2 * np.eye(N)
    for spectrum, (plain, squared) in zip(
        [np.array([0.7, 0.3]), np.array([0.5, 0.4, 0.1])], weights
    ):
        factor = linalg.orth(rng.normal(size=(N, len(spectrum)))) * np.sqrt(N * spectrum)
        K = factor @ factor.T
        covariance += plain * K + squared * K @ K * N / np.trace(K @ K)
        factors.append(KernelFactor(factor, spectrum, np.zeros(N)))
    return Prior(factors, Weights(weights, 0.2)), covariance


def test_features_make_the_penalty_a_mahalanobis_distance(prior_and_covariance):
    prior, covariance = prior_and_covariance
    objective = objective_of(TRIPLETS, alpha=0.3, prior=prior)
    penalty = objective(objective.start(POINTS))[0] + np.log(triplet_chances(POINTS, ROWS)).sum()
    assert penalty == pytest.approx(
        0.3 * np.trace(POINTS.T @ linalg.inv(covariance) @ POINTS), rel=1e-4
    )


def test_draws_from_the_prior_have_its_covariance(prior_and_covariance):
    prior, covariance = prior_and_covariance
    assert np.cov(prior.draw(100_000, np.random.default_rng(0))) == pytest.approx(
        covariance, abs=0.03
    )


def test_raising_the_free_share_scales_the_features_down_evenly(prior_and_covariance):
    prior, covariance = prior_and_covariance
    expected = 0.6 * np.eye(N) + (covariance - 0.2 * np.eye(N)) * 0.4 / 0.8
    assert prior.with_free_share_from(0.6).inverse_times(np.eye(N)) == pytest.approx(
        linalg.inv(expected)
    )


RATERS = np.repeat([0, 1, 2], [30, 20, 10])


def rater_objective(spread, lapses):
    answers = poe.Comparisons.from_triplets(ROWS, raters=RATERS, items=ITEMS)
    return RaterObjective(objective_of(answers), spread, np.array(lapses))


@pytest.mark.parametrize("spread", [0.2, 1.5])
def test_raters_see_indscal_distances_under_a_gamma_prior(spread):
    logs = np.random.default_rng(3).normal(size=(3, 2))
    lapses = [0.01, 0.2, 0.5]
    # Over the answers, each axis averages 1.
    weights = np.exp(logs) / np.exp(logs)[RATERS].mean(axis=0)
    chances = [
        triplet_chances(POINTS * weights[r] ** 0.5, ROWS[r == RATERS], lapses[r]) for r in range(3)
    ]
    # The log of a gamma with mean 1 and this spread.
    of_logs = stats.loggamma(spread**-2, loc=np.log(spread**2))
    expected = -np.log(np.concatenate(chances)).sum() + np.sum(
        of_logs.logpdf(0) - of_logs.logpdf(np.log(weights))
    )
    assert rater_objective(spread, lapses)(np.append(POINTS, logs))[0] == pytest.approx(expected)


def test_a_raters_lapse_is_its_posterior_mean_under_a_normal_prior_on_the_logit():
    logits = np.linspace(logit(0.004), logit(0.98), 16)
    spread = 1.5
    likelihoods = np.array(
        [
            [triplet_chances(POINTS, ROWS[r == RATERS], each).prod() for each in expit(logits)]
            for r in range(3)
        ]
    )
    centre = logit(LAPSE)
    for _ in range(10):  # The prior is centred on the median rater.
        posterior = likelihoods * stats.norm(centre, spread).pdf(logits)
        posterior /= posterior.sum(axis=1, keepdims=True)
        centre = np.median(posterior @ logits)
    found = rater_objective(1.0, [LAPSE] * 3).likely_lapses(
        np.vstack([POINTS, np.zeros((3, 2))]), spread
    )
    assert found == pytest.approx(posterior @ expit(logits), rel=1e-4)


def test_the_information_in_triplets_is_fishers():
    def chances(vector):
        return triplet_chances(vector.reshape(N, 2), ROWS, lapse=0)

    slopes = optimize.approx_fprime(POINTS.ravel(), chances)
    p = chances(POINTS)
    expected = slopes.T / (p * (1 - p)) @ slopes
    assert Information(objective_of(TRIPLETS, lapse=0.0), POINTS).matrix() == pytest.approx(
        expected, abs=5e-3
    )


def test_the_true_variance_is_the_one_that_shrinks_to_the_maps():
    """Each item is in 12 pairs. Under a row loss each gives 0.1, shared among the axes."""
    rows = (np.arange(N)[:, None] + [0, 1, 2]) % N
    objective = objective_of(
        poe.Comparisons.from_triplets(rows, weights=np.full(N, 3), items=ITEMS), loss="ste"
    )
    true = spread_of(objective, POINTS).axis_variances
    information = 12 * 0.1 / 2
    assert true**2 * information / (1 + true * information) == pytest.approx(
        np.mean(POINTS**2, axis=0)
    )


def test_only_an_item_with_a_few_answers_has_its_variance_raised_and_by_up_to_a_half():
    assert beyond_curvature(np.array([0, 0.25, 0.5, 1]), 2) == pytest.approx([1, 1.375, 1.5, 1])
