"""The values that the model and the solvers compute, against formulas in plain numpy, scipy and Clarabel.

A gradient check passes for any loss, right or wrong. So no expected value here comes from the code under test, and
each constant is written out again.
"""

import functools
import itertools
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, optimize, stats
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.special import expit, logit, softmax

import poe
from poe.model.information import Information
from poe.model.noise import PowerLaw
from poe.model.objective import Objective, Setting
from poe.model.observations import Observations
from poe.model.observers import DotObserver
from poe.model.priors import Prior, View, Weights
from poe.model.rater_weights import RaterObjective
from poe.model.spaces import FreeSpace
from poe.model.spread import beyond_curvature, spread_of
from poe.solvers import geometry
from poe.solvers.convex.certificate import best_stretch, certify
from poe.solvers.convex.constraints import Constraints
from poe.solvers.convex.kernel_problem import KernelProblem, Solution
from poe.solvers.factorisation import Factoriser
from poe.solvers.probit import Design
from poe_kernels import fit_feature_map

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")
N = 7
ITEMS, CENTRING = list(range(N)), np.eye(N) - 1 / N
POINTS = np.random.default_rng(0).normal(size=(N, 2))
POWER, PIVOT, LAPSE = 0.6, 2.0, 0.1
seeds = st.integers(0, 10**6)


def draw_items(n_questions, size, seed=0):
    """For each question, some different items in a random order."""
    return np.random.default_rng(seed).permuted(np.tile(ITEMS, (n_questions, 1)), axis=1)[:, :size]


def squares_of(points):
    return squareform(pdist(points, "sqeuclidean"))


def scores_of(squares, power=POWER):
    """s = -R (D / R)^p / p, where 0.1 is added to D^2 so that the slope is finite at 0."""
    return -PIVOT * (np.sqrt(squares + 0.1) / PIVOT) ** power / power


def objective_of(answers, dimension=2, *, loss="logistic", alpha=0.0, lapse=LAPSE, prior=None, penalty="pairs"):
    observations = Observations(answers.questions, N, loss)
    return Setting(dimension, alpha, PowerLaw(POWER, PIVOT), lapse, prior, penalty).objective(observations)


def value_of(answers, points=POINTS, parameters=(), **settings):
    return objective_of(answers, points.shape[1], **settings)(np.append(points, parameters))[0]


def with_guesses(chance, guess, lapse=LAPSE):
    return lapse * guess + (1 - lapse) * chance


def triplet_chances(points, rows, lapse=LAPSE):
    scores, (i, j, k) = scores_of(squares_of(points)), rows.T
    return with_guesses(expit(scores[i, j] - scores[i, k]), 1 / 2, lapse)


SCORES = scores_of(squares_of(POINTS))


# The noise law and the likelihoods.


@given(st.floats(0.25, 2), seeds)
def test_a_score_is_the_power_law_of_its_distance(power, seed):
    squares = np.append(np.random.default_rng(seed).exponential(9, 10), 0)
    assert PowerLaw(power, PIVOT).scores(squares)[0] == pytest.approx(scores_of(squares, power))


def test_the_pivot_is_the_root_mean_square_distance():
    assert PowerLaw.around(POINTS, POWER).pivot == pytest.approx(np.sqrt(squares_of(POINTS).mean() + 0.1))


CHOICES = {  # How many items are shown, the pairs with the one singled out first, and the sign of their scores.
    "triplets": (3, [(0, 1), (0, 2)], 1),
    "quadruplets": (4, [(0, 1), (2, 3)], 1),
    "odd_one_out": (3, [(0, 1), (0, 2), (1, 2)], 1),
    "most_central": (3, [(1, 2), (0, 1), (0, 2)], -1),
    "choices": (5, [(0, 1), (0, 2), (0, 3), (0, 4)], 1),
}


@pytest.mark.parametrize("kind", CHOICES)
@pytest.mark.parametrize("n_questions", [3, 400], ids=["question by question", "through the table of pairs"])
def test_a_choice_costs_minus_the_log_of_its_softmax(kind, n_questions):
    size, pairs, sign = CHOICES[kind]
    shown, counts = draw_items(n_questions, size), np.arange(n_questions) % 3 + 1
    columns = (shown[:, 0], shown[:, 1:].tolist(), shown[:, 1]) if kind == "choices" else (shown,)
    answers = getattr(poe.Comparisons, f"from_{kind}")(*columns, weights=counts, items=ITEMS)
    chances = softmax([sign * SCORES[shown[:, first], shown[:, second]] for first, second in pairs], axis=0)[0]
    assert value_of(answers) == pytest.approx(-counts @ np.log(with_guesses(chances, 1 / len(pairs))))


def test_a_tie_is_a_difference_of_scores_within_the_band():
    rows, responses, band = draw_items(12, 3), np.tile([1, -1, 0], 4), 0.7
    felt = stats.logistic(SCORES[rows[:, 0], rows[:, 1]] - SCORES[rows[:, 0], rows[:, 2]])
    chances = np.choose(responses + 1, [felt.cdf(-band), felt.cdf(band) - felt.cdf(-band), felt.sf(band)])
    value = value_of(poe.Comparisons.from_responses(rows, responses, items=ITEMS), parameters=[np.log(band)])
    assert value == pytest.approx(-np.log(with_guesses(chances, 1 / 3)).sum())


@pytest.mark.parametrize("n_ranked", [2, 4])
@pytest.mark.parametrize("lapse", [0.0, LAPSE])
def test_a_ranking_is_a_run_of_choices_each_with_its_own_guesses(n_ranked, lapse):
    shown = draw_items(6, 5)
    answers = poe.Comparisons.from_rankings(
        shown[:, 0], shown[:, 1 : n_ranked + 1].tolist(), shown[:, 1:].tolist(), items=ITEMS
    )
    scores = SCORES[shown[:, :1], shown[:, 1:]]
    chances = [with_guesses(softmax(scores[:, rank:], axis=1)[:, 0], 1 / (4 - rank), lapse) for rank in range(n_ranked)]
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
    tie, largest_tie, expected = 0.6, 3, 0.0

    def worth(anchor, tied):
        return tie ** (len(tied) - 1) * stats.gmean(np.exp(SCORES[anchor, list(tied)]))

    for anchor, ranking in rankings.items():
        for rank, tied in enumerate(ranking):
            left = list(itertools.chain(*ranking[rank:]))
            by_size = [list(itertools.combinations(left, size + 1)) for size in range(min(largest_tie, len(left)))]
            chance = worth(anchor, tied) / sum(worth(anchor, other) for other in itertools.chain(*by_size))
            # A guess picks a size, and then a set of that size.
            expected -= np.log(with_guesses(chance, 1 / len(by_size) / len(by_size[len(tied) - 1])))
    answers = poe.Comparisons.from_rankings(list(rankings), list(rankings.values()), items=ITEMS)
    assert value_of(answers, parameters=[np.log(tie)]) == pytest.approx(expected)


def test_a_rating_is_an_ordered_logit_whose_guesses_follow_the_raters_habits():
    pairs = np.array(list(itertools.combinations(ITEMS, 2)))[::2]
    levels, raters = np.array([0, 0, 0, 1, 2, 2, 0, 1, 1, 1, 1]), np.repeat([0, 1], [6, 5])
    cuts = np.array([[-np.inf, 2.5, 3.2, np.inf], [-np.inf, 3.0, np.inf, np.inf]])
    habits = np.array([[3 / 6, 1 / 6, 2 / 6], [1 / 5, 4 / 5, 0]])
    felt = stats.logistic(-SCORES[tuple(pairs.T)])
    chances = with_guesses(felt.cdf(cuts[raters, levels + 1]) - felt.cdf(cuts[raters, levels]), habits[raters, levels])
    answers = poe.Comparisons.from_ratings(pairs, levels, higher_is_closer=False, raters=raters)
    value = value_of(answers, POINTS[answers.items], [2.5, np.log(3.2 - 2.5), 3.0])
    assert value == pytest.approx(-np.log(chances).sum())


@pytest.mark.parametrize(("n_ratings", "n_levels"), [(20, 11), (120, 30), (440, 100)])
def test_a_slider_keeps_a_level_for_every_four_ratings_from_11_to_100(n_ratings, n_levels):
    answers = poe.Comparisons.from_ratings(draw_items(n_ratings, 2), np.arange(n_ratings), higher_is_closer=False)
    assert len(objective_of(answers).start(POINTS)) - POINTS.size == n_levels - 1


def test_a_dot_observer_chooses_by_the_softmax_of_dot_products():
    axes, shown = np.abs(POINTS), draw_items(10, 3)
    observations = Observations(poe.Comparisons.from_odd_one_out(shown, items=ITEMS).questions, N, "logistic")
    objective = Objective(observations, 2, FreeSpace(0.0, np.ones(N)), DotObserver(0.0, top=20.0), PowerLaw(2.0))
    dots, (i, j, k) = axes @ axes.T, shown.T
    chances = softmax([dots[i, j], dots[i, k], dots[j, k]], axis=0)[0]
    assert objective(axes.ravel())[0] == pytest.approx(-np.log(chances).sum())


# The published losses, of the squared distances a of the closer pair and b of the farther, in d dimensions.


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
    points, rows = 0.7 * np.random.default_rng(1).normal(size=(N, dimension)), draw_items(200, 4)
    weights, squares, (i, j, k, l) = np.arange(200) % 3 + 0.5, squares_of(points), rows.T
    value = value_of(poe.Comparisons.from_quadruplets(rows, weights=weights, items=ITEMS), points, loss=loss)
    assert value == pytest.approx(weights @ ROW_LOSSES[loss](squares[i, j], squares[k, l], dimension))


def test_a_row_loss_takes_an_odd_one_out_as_two_rows():
    shown = draw_items(10, 3)
    squares, (i, j, odd) = squares_of(POINTS), shown.T
    expected = sum(ROW_LOSSES["ste"](squares[i, j], squares[anchor, odd], 2).sum() for anchor in (i, j))
    assert value_of(poe.Comparisons.from_odd_one_out(shown, items=ITEMS), loss="ste") == pytest.approx(expected)


# Penalties, priors and information.

ROWS = draw_items(60, 3)
TRIPLETS = poe.Comparisons.from_triplets(ROWS, items=ITEMS)


def test_the_plain_penalty_is_alpha_times_the_trace_of_the_gram_matrix():
    expected = -np.log(triplet_chances(POINTS, ROWS)).sum() + 0.3 * np.trace(POINTS @ POINTS.T)
    assert value_of(TRIPLETS, alpha=0.3, penalty="trace") == pytest.approx(expected)


@pytest.fixture(scope="module")
def prior_and_covariance():
    """Two views. The covariance is built from the kernels and their matrix squares, each with a mean variance of 1."""
    rng, weights = np.random.default_rng(2), np.array([[0.3, 0.1], [0.15, 0.25]])
    views, covariance = [], 0.2 * np.eye(N)
    for spectrum, (plain, squared) in zip([np.array([0.7, 0.3]), np.array([0.5, 0.4, 0.1])], weights):
        factor = linalg.orth(rng.normal(size=(N, len(spectrum)))) * np.sqrt(N * spectrum)
        K = factor @ factor.T
        covariance += plain * K + squared * K @ K * N / np.trace(K @ K)
        views.append(View(factor, spectrum, np.zeros(N)))
    return Prior(views, Weights(weights, 0.2)), covariance


def test_features_make_the_penalty_a_mahalanobis_distance(prior_and_covariance):
    prior, covariance = prior_and_covariance
    objective = objective_of(TRIPLETS, alpha=0.3, prior=prior)
    penalty = objective(objective.start(POINTS))[0] + np.log(triplet_chances(POINTS, ROWS)).sum()
    assert penalty == pytest.approx(0.3 * np.trace(POINTS.T @ linalg.inv(covariance) @ POINTS), rel=1e-4)


def test_draws_from_the_prior_have_its_covariance(prior_and_covariance):
    prior, covariance = prior_and_covariance
    assert np.cov(prior.draw(100_000, np.random.default_rng(0))) == pytest.approx(covariance, abs=0.03)


def test_raising_the_free_share_scales_the_features_down_evenly(prior_and_covariance):
    prior, covariance = prior_and_covariance
    expected = 0.6 * np.eye(N) + (covariance - 0.2 * np.eye(N)) * 0.4 / 0.8
    assert prior.with_free_share_from(0.6).inverse_times(np.eye(N)) == pytest.approx(linalg.inv(expected))


RATERS = np.repeat([0, 1, 2], [30, 20, 10])


def rater_objective(spread, lapses):
    answers = poe.Comparisons.from_triplets(ROWS, raters=RATERS, items=ITEMS)
    return RaterObjective(objective_of(answers), spread, np.array(lapses))


@pytest.mark.parametrize("spread", [0.2, 1.5])
def test_raters_see_indscal_distances_under_a_gamma_prior(spread):
    logs, lapses = np.random.default_rng(3).normal(size=(3, 2)), [0.01, 0.2, 0.5]
    weights = np.exp(logs) / np.exp(logs)[RATERS].mean(axis=0)  # Over the answers, each axis averages 1.
    chances = [triplet_chances(POINTS * weights[r] ** 0.5, ROWS[r == RATERS], lapses[r]) for r in range(3)]
    of_logs = stats.loggamma(spread**-2, loc=np.log(spread**2))  # The log of a gamma with mean 1 and this spread.
    expected = -np.log(np.concatenate(chances)).sum() + np.sum(of_logs.logpdf(0) - of_logs.logpdf(np.log(weights)))
    assert rater_objective(spread, lapses)(np.append(POINTS, logs))[0] == pytest.approx(expected)


def test_a_raters_lapse_is_its_posterior_mean_under_a_normal_prior_on_the_logit():
    logits, spread = np.linspace(logit(0.004), logit(0.98), 16), 1.5
    likelihoods = np.array(
        [[triplet_chances(POINTS, ROWS[r == RATERS], each).prod() for each in expit(logits)] for r in range(3)]
    )
    centre = logit(LAPSE)
    for _ in range(10):  # The prior is centred on the median rater.
        posterior = likelihoods * stats.norm(centre, spread).pdf(logits)
        posterior /= posterior.sum(axis=1, keepdims=True)
        centre = np.median(posterior @ logits)
    found = rater_objective(1.0, [LAPSE] * 3).likely_lapses(np.vstack([POINTS, np.zeros((3, 2))]), spread)
    assert found == pytest.approx(posterior @ expit(logits), rel=1e-4)


def test_the_information_in_triplets_is_fishers():
    def chances(vector):
        return triplet_chances(vector.reshape(N, 2), ROWS, lapse=0)

    slopes, p = optimize.approx_fprime(POINTS.ravel(), chances), chances(POINTS)
    expected = slopes.T / (p * (1 - p)) @ slopes
    assert Information(objective_of(TRIPLETS, lapse=0.0), POINTS).matrix() == pytest.approx(expected, abs=5e-3)


def test_the_true_variance_is_the_one_that_shrinks_to_the_maps():
    """Every item is in 12 pairs, and for a row loss each pair gives the information 0.1, shared among the axes."""
    rows = (np.arange(N)[:, None] + [0, 1, 2]) % N
    objective = objective_of(poe.Comparisons.from_triplets(rows, weights=np.full(N, 3), items=ITEMS), loss="ste")
    true, information = spread_of(objective, POINTS).axis_variances, 12 * 0.1 / 2
    assert true**2 * information / (1 + true * information) == pytest.approx(np.mean(POINTS**2, axis=0))


def test_only_an_item_with_a_few_answers_has_its_variance_raised_and_by_up_to_a_half():
    assert beyond_curvature(np.array([0, 0.25, 0.5, 1]), 2) == pytest.approx([1, 1.375, 1.5, 1])


# POE.

CHAIN = poe.Comparisons.from_quadruplets([(0, 1, 0, 2), (0, 2, 1, 2)], margins=[1, 2])


def consistent_answers(seed):
    rows, squares = draw_items(15, 4, seed), squares_of(POINTS)
    holds = squares[rows[:, 0], rows[:, 1]] < squares[rows[:, 2], rows[:, 3]]
    rows = np.unique(np.where(holds[:, None], rows, rows[:, ::-1]), axis=0)
    return rows, np.random.default_rng(seed).choice([0.5, 1.0, 3.0], len(rows))


def longest_paths(rows, margins):
    """(N, N): the largest sum of margins along a path from each pair, by Bellman and Ford's method."""
    heights = np.zeros((N, N))
    for _ in rows:
        for (i, j, k, l), margin in zip(rows, margins):
            heights[i, j] = heights[j, i] = max(heights[i, j], heights[k, l] + margin)
    return heights


def fit_poe(rows, margins, **settings):
    return poe.POE(**settings).fit(poe.Comparisons.from_quadruplets(rows, margins=margins, items=ITEMS))


def test_a_chain_of_two_margins_hangs_from_the_papers_cap():
    """Three items and a diameter of 1 + 2 give the cap 13 * 4 = 52."""
    assert pdist(poe.POE().fit(CHAIN).embedding_, "sqeuclidean") == pytest.approx([49, 50, 52])


def test_the_tight_cap_puts_three_items_on_a_line():
    cap = optimize.brentq(lambda cap: np.sqrt(cap - 3) + np.sqrt(cap - 2) - np.sqrt(cap), 3, 52)
    assert poe.POE(cap="tight").fit(CHAIN).cap_ == pytest.approx(cap)


@given(seeds)
def test_each_squared_distance_is_the_papers_cap_less_the_longest_path(seed):
    rows, margins = consistent_answers(seed)
    heights = longest_paths(rows, margins)
    expected = (4 * N + 1) * (heights.max() + 1) - squareform(heights)
    assert pdist(fit_poe(rows, margins).embedding_, "sqeuclidean") == pytest.approx(expected)


@given(seeds)
def test_a_constant_shift_is_the_least_from_1_that_makes_the_depths_euclidean(seed):
    rows, margins = consistent_answers(seed)
    depths = longest_paths(rows[:, ::-1], margins)
    shift = max(-2 * linalg.eigvalsh(-CENTRING @ depths @ CENTRING / 2)[0], 1)  # Roth and others (2003).
    found = pdist(fit_poe(rows, margins, solver="constant_shift").embedding_, "sqeuclidean")
    assert found == pytest.approx(squareform(depths) + shift)


@pytest.mark.parametrize("share", [0.95, 1.0, 3.0], ids=["below the tight cap", "at it", "above it"])
def test_poe_reaches_the_optimum_of_the_slides_program(share):
    rows, margins = consistent_answers(0)
    cap, A = share * fit_poe(rows, margins, cap="tight").cap_, cp.Variable((N, N), PSD=True)

    def d(i, j):
        return A[i, i] + A[j, j] - 2 * A[i, j]

    i, j, k, l = rows.T
    limits = [d(i, j) + margins <= d(k, l), d(*np.triu_indices(N, 1)) <= cap]
    optimum = cp.Problem(cp.Maximize(cp.trace(CENTRING @ A)), limits).solve(solver="CLARABEL")
    assert fit_poe(rows, margins, cap=cap).solve_report_.objective == pytest.approx(optimum, rel=1e-6)


# MK-POE.

PAIRS, CAP = np.column_stack(np.triu_indices(N, 1)), 12.0
EDGES = np.random.default_rng(4).permutation(list(itertools.combinations(range(len(PAIRS)), 2)))[:25]
WEIGHTS, MARGINS = np.arange(25) % 3 + 1.0, np.arange(25) % 2 + 1.0
FEATURES = [CENTRING @ np.random.default_rng(rank).normal(size=(N, rank)) for rank in (2, 4)]
FEATURES = [each * np.sqrt((N - 1) / np.sum(each**2)) for each in FEATURES]  # As every kernel is scaled.
KERNELS = [features @ features.T for features in FEATURES]
# F, with orthogonal columns and K = F F'.
FACTORS = [features @ linalg.svd(features)[2].T for features in FEATURES]


@dataclass(frozen=True)
class Variant:
    """One of MK-POE's problems, in the papers' W."""

    objective: str
    diagonal: bool
    gamma: float

    def __str__(self):
        return f"{self.objective}, {'diagonal' if self.diagonal else 'full'}, gamma {self.gamma}"

    @property
    def beta(self):
        """Large enough that W = 0 is not the optimum."""
        return 2 * self.gamma

    @property
    def problem(self):
        cap = CAP if self.objective == "variance" else None
        arrays = np.arange(N), Constraints(PAIRS, EDGES, N), WEIGHTS, MARGINS
        return KernelProblem(FACTORS, *arrays, diagonal=self.diagonal, gamma=self.gamma, beta=self.beta, cap=cap)

    def terms(self, Ws):
        """Every pair's squared distance, and the objective before the slacks are charged, with the sign of a cost."""
        d, cost = 0, 0
        for K, W in zip(KERNELS, Ws):
            gaps = K[PAIRS[:, 0]] - K[PAIRS[:, 1]]
            d += cp.sum(cp.multiply(gaps @ W, gaps), axis=1)
            cost += self.gamma * cp.trace(W @ K) - (cp.trace(K @ W @ K) if self.objective == "variance" else 0)
        return d, cost

    @property
    def sign(self):
        """What turns the objective into a cost."""
        return 1 if self.objective == "margin" else -1


@functools.cache
def clarabel(variant):
    """The optimum, and the multipliers of the margins and of the caps."""
    # W has no effect outside the span of K, where it would leave the program without a unique solution.
    spans = [linalg.orth(K) for K in KERNELS]
    full = [span @ cp.Variable((span.shape[1],) * 2, PSD=True) @ span.T for span in spans]
    d, cost = variant.terms([cp.diag(cp.Variable(N, nonneg=True)) for _ in KERNELS] if variant.diagonal else full)
    slacks = cp.Variable(len(EDGES), nonneg=True)
    margins, caps = d[EDGES[:, 0]] + MARGINS <= d[EDGES[:, 1]] + slacks, d <= CAP
    limits = [margins, caps] if variant.objective == "variance" else [margins]
    least = cp.Problem(cp.Minimize(cost + variant.beta * WEIGHTS @ slacks), limits).solve(solver="CLARABEL")
    return variant.sign * least, margins.dual_value, caps.dual_value if len(limits) > 1 else np.zeros(len(PAIRS))


def certificate_of(variant, multipliers, cap_multipliers, size=1.0):
    """For a point that is far from the optimum."""
    blocks = [size * np.random.default_rng(0).normal(size=(factor.shape[1], 2)) for factor in FACTORS]
    return certify(variant.problem, Solution(blocks, multipliers, PAIRS, cap_multipliers))


def wrong_multipliers(variant, rng):
    """The optimal ones, each scaled by a common factor and a factor of its own. Some leave their range."""
    common, scatter = rng.choice([0.5, 1, 1.05, 1.5, 4]), rng.choice([0, 0.05, 1])
    return [each * common * rng.normal(1, scatter, len(each)) for each in clarabel(variant)[1:]]


VARIANTS = [Variant(*each) for each in itertools.product(["margin", "variance"], [False, True], [0.05, 20.0])]
variants = pytest.mark.parametrize("variant", VARIANTS, ids=str)


@variants
def test_mkpoe_reaches_the_optimum_of_the_papers_program(variant):
    kernels = {str(number): poe.Kernel(K, "precomputed") for number, K in enumerate(KERNELS)}
    answers = poe.Comparisons.from_quadruplets(PAIRS[EDGES].reshape(-1, 4), weights=WEIGHTS, margins=MARGINS)
    model = poe.MKPOE(
        kernels, variant.objective, variant.diagonal, variant.beta, variant.gamma, tol=1e-4, cap=CAP, random_state=0
    )
    model.set_params(combine="separate", loss="hinge")
    assert model.fit(answers).solve_report_.objective == pytest.approx(clarabel(variant)[0], rel=2e-4)


@variants
@pytest.mark.parametrize("size", [0.05, 3.0], ids=["small", "past the cap"])
def test_the_certificate_values_any_point_by_the_papers_formula(variant, size):
    proof = certificate_of(variant, *clarabel(variant)[1:], size)
    roots = [linalg.pinv(factor).T @ block for factor, block in zip(FACTORS, proof.solution.blocks)]
    d, cost = (each.value for each in variant.terms([root @ root.T for root in roots]))
    slacks = np.maximum(d[EDGES[:, 0]] + MARGINS - d[EDGES[:, 1]], 0)
    assert proof.objective == pytest.approx(variant.sign * (cost + variant.beta * WEIGHTS @ slacks))


def test_a_point_past_the_cap_is_shrunk_to_meet_it():
    variant = Variant("variance", False, 0.05)
    blocks = certificate_of(variant, *clarabel(variant)[1:], size=3.0).solution.blocks
    points = np.hstack([factor @ block for factor, block in zip(FACTORS, blocks)])
    assert squares_of(points).max() == pytest.approx(CAP)


@variants
def test_the_optimal_multipliers_prove_the_optimum(variant):
    optimum, *multipliers = clarabel(variant)
    assert certificate_of(variant, *multipliers).bound == pytest.approx(optimum, rel=1e-5)


@variants
def test_negative_multipliers_count_as_zero(variant):
    optimum, *multipliers = clarabel(variant)
    negative = [np.where(each < 1e-7, -1.0, each) for each in multipliers]
    assert certificate_of(variant, *negative).bound == pytest.approx(optimum, rel=1e-5)


@variants
def test_wrong_multipliers_never_prove_more_than_the_optimum(variant):
    rng, optimum = np.random.default_rng(0), clarabel(variant)[0]
    bounds = np.array([certificate_of(variant, *wrong_multipliers(variant, rng)).bound for _ in range(40)])
    assert np.max(variant.sign * (bounds - optimum)) <= 1e-6 * abs(optimum)


@variants
def test_the_bound_is_the_dual_value_of_the_multipliers_once_they_are_made_feasible(variant):
    rng, incidence = np.random.default_rng(1), np.eye(N)[PAIRS[:, 0]] - np.eye(N)[PAIRS[:, 1]]
    a, mu = variant.beta * WEIGHTS * rng.uniform(0.5, 1, len(EDGES)), rng.uniform(0, 0.01, len(PAIRS))
    mu *= variant.objective == "variance"
    closer, farther = incidence[EDGES[:, 0]], incidence[EDGES[:, 1]]
    laplacian = closer.T * a @ closer - farther.T * a @ farther + incidence.T * mu @ incidence

    def least_slope(shrink, reward):
        """Of the Lagrangian, in any direction that W may take. It is bounded if this is not negative."""
        slopes = [variant.gamma * K + shrink * K @ laplacian @ K - reward * K @ K for K in KERNELS]
        if variant.diagonal:
            return min(np.diag(each).min() for each in slopes)
        return min(linalg.eigvalsh(F.T @ each @ F)[0] for F, each in zip(FACTORS, slopes))

    if variant.objective == "margin":
        expected = optimize.brentq(lambda shrink: least_slope(shrink, 0), 0, 1) * a @ MARGINS
    else:
        t = optimize.brentq(lambda t: least_slope(1, 1 - t), 0, 1e4)
        expected = CAP * mu.sum() - a @ MARGINS + t * CAP * (N - 1) / 2
    assert certificate_of(variant, a, mu).bound == pytest.approx(expected)


@variants
def test_the_gap_is_relative_to_the_larger_of_objective_and_bound(variant):
    _, objective, bound, gap = certificate_of(variant, *clarabel(variant)[1:])
    assert gap == pytest.approx(abs(objective - bound) / max(abs(objective), abs(bound)))


def test_near_zero_the_variance_gap_is_relative_to_a_ten_thousandth_of_the_most_variance():
    arrays = np.arange(N), Constraints(PAIRS, EDGES, N), WEIGHTS, MARGINS
    problem = KernelProblem(FACTORS, *arrays, diagonal=False, gamma=1e3, beta=1e-6, cap=CAP)
    proof = certify(problem, Solution([np.zeros((factor.shape[1], 1)) for factor in FACTORS], np.zeros(len(EDGES))))
    simplex = np.sqrt(CAP / 2) * CENTRING
    assert proof.gap == pytest.approx(1e-6 * WEIGHTS @ MARGINS / (1e-4 * np.sum(simplex**2)))


@given(seeds)
def test_the_best_stretch_is_no_dearer_than_any_other(seed):
    rng = np.random.default_rng(seed)
    complexity, separations = rng.exponential(2), rng.normal(0.7, 0.6, len(MARGINS))

    def cost(stretch):
        return stretch * complexity + WEIGHTS @ np.maximum(MARGINS - stretch * separations, 0)

    corners = np.append(MARGINS / separations, 1)  # The cost is linear between them.
    least = min(map(cost, corners[corners >= 1]))
    assert cost(best_stretch(complexity, separations, MARGINS, WEIGHTS)) == pytest.approx(least)


# Kernels.

COUNTS = np.random.default_rng(5).poisson(0.6, (60, 12)).astype(float) + np.eye(12)[np.arange(60) % 12]


def fitted_kernel(kernel):
    terms = kernel.named_terms("view")
    factor = fit_feature_map(terms, dict.fromkeys(terms, np.arange(len(COUNTS))))[1]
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
    assert found == pytest.approx(centred_and_scaled(np.exp(-squares / (bandwidth * squares.mean()))), abs=1e-6)


def test_the_chi2_width_is_the_bandwidth_times_the_mean_distance_between_histograms():
    shares = COUNTS / COUNTS.sum(axis=1, keepdims=True)
    distances = np.sum((shares[:, None] - shares) ** 2 / (shares[:, None] + shares + 1e-300), axis=2)
    expected = centred_and_scaled(np.exp(-distances / (3 * distances.mean())))
    assert fitted_kernel(poe.Kernel(COUNTS, "chi2", bandwidth=3.0)) == pytest.approx(expected, abs=1e-6)


def test_tfidf_of_a_corpus_drops_words_used_once_and_takes_the_power_one_and_a_half():
    weighted = np.log(1 + COUNTS) * (1 + np.log((1 + 60) / (1 + np.count_nonzero(COUNTS, axis=0))))
    values, vectors = linalg.eigh(centred_and_scaled(1 - cdist(weighted, weighted, "cosine")))
    expected = centred_and_scaled(vectors * values.clip(0) ** 1.5 @ vectors.T)
    with_rare_words = np.hstack([COUNTS, np.eye(60)[:, :5]])
    assert fitted_kernel(poe.Kernel(with_rare_words, "tfidf")) == pytest.approx(expected, abs=1e-6)


# Difference scaling.

QUADRUPLES = np.array([*itertools.combinations(range(6), 4), (0, 1, 1, 2), (1, 3, 3, 4), (2, 3, 3, 5)])
SCALE = np.array([0, 0.9, 1.5, 1.9, 2.6, 2.8])
ASKED = np.full(len(QUADRUPLES), 9.0)
VOTES = np.random.default_rng(6).binomial(9, 0.4, len(QUADRUPLES)).astype(float)


def probits_of(scale):
    a, b, c, d = scale[QUADRUPLES.T]
    return (d - c) - (b - a)


def probit_log_likelihoods(probits):
    return VOTES * stats.norm.logcdf(probits) + (ASKED - VOTES) * stats.norm.logsf(probits)


def test_the_scales_likelihood_is_a_probit_of_the_difference_of_differences():
    [found] = Design(QUADRUPLES, ASKED, 6).log_likelihoods(SCALE[None], VOTES[None])
    assert found == pytest.approx(probit_log_likelihoods(probits_of(SCALE)).sum())


def test_the_probits_slopes_and_curvatures_are_those_of_scipys_normal():
    low, middle, high = (probit_log_likelihoods(probits_of(SCALE) + step) for step in (-1e-3, 0, 1e-3))
    [slopes], [curvatures] = Design(QUADRUPLES, ASKED, 6).derivatives(SCALE[None], VOTES[None])
    assert slopes == pytest.approx((high - low) / 2e-3, rel=1e-5)
    assert curvatures == pytest.approx((2 * middle - high - low) / 1e-6, rel=1e-5)


@pytest.mark.parametrize("precision", [0.01, 25.0])
def test_newtons_method_finds_the_mode_under_a_normal_prior_on_each_step(precision):
    def loss(steps):
        prior = stats.norm.logpdf(steps, scale=precision**-0.5)
        return -probit_log_likelihoods(probits_of(np.append(0, steps.cumsum()))).sum() - prior.sum()

    [found] = Design(QUADRUPLES, ASKED, 6).solve(VOTES[None], precision, np.zeros(6)).scales
    assert np.diff(found) == pytest.approx(optimize.minimize(loss, np.zeros(5)).x, abs=1e-4)


# Sparse axes, and alignment.

CLOUD = np.random.default_rng(7).normal(3, 2, size=(12, 2))
UNIT_CLOUD = (CLOUD - CLOUD.mean(axis=0)) / np.sqrt(CLOUD.var(axis=0).sum())


def best_nearby(loss, axes):
    """The least loss that scipy finds from these axes, without leaving the non-negative ones."""
    return optimize.minimize(lambda each: loss(each.reshape(axes.shape)), axes.ravel(), bounds=optimize.Bounds(0)).fun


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
        return np.sum((centred @ centred.T - UNIT_CLOUD @ UNIT_CLOUD.T) ** 2) / 4 + 0.02 * 12 * axes.sum()

    axes = Factoriser(CLOUD, np.ones(12), 500).by_distance(3, 0.02, np.random.default_rng(0))
    assert loss(axes) == pytest.approx(best_nearby(loss, axes), rel=1e-4)


def test_no_shift_turn_or_scaling_of_the_map_explains_an_aligned_draws_errors():
    rng = np.random.default_rng(0)
    weights, draw = rng.uniform(0.1, 1, 12), 5 - 3 * (CLOUD + rng.normal(size=CLOUD.shape))[:, ::-1]
    errors, (x, y) = geometry.aligned(draw, CLOUD, weights) - CLOUD, CLOUD.T
    motions = np.array([[x**0, 0 * x], [0 * x, x**0], [-y, x], [x, y]])  # Two shifts, a turn and a change of scale.
    assert np.einsum("man,n,na->m", motions, weights, errors) == pytest.approx(np.zeros(4), abs=1e-9)
