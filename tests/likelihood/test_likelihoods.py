"""The parts of the model, against finite differences, enumeration and scipy."""

import itertools
from dataclasses import replace

import numba
import numpy as np
import pytest
from scipy import optimize, stats
from scipy.special import softmax

import poe
from benchmarks.designs import KINDS, simulate
from poe.answers.questions import (
    CHOICE,
    GRID,
    MOST_CENTRAL,
    ODD_ONE_OUT,
    PASSED_OVER,
    RANKING,
    RATING,
    Block,
)
from poe.compute import primitives
from poe.compute.geometry import procrustes
from poe.likelihood import lbfgs
from poe.likelihood.losses.choice import Choice
from poe.likelihood.losses.ranking import Ranking
from poe.likelihood.losses.rating import Rating
from poe.likelihood.noise import PowerLaw
from poe.likelihood.objective import LOSSES, Setting
from poe.likelihood.observations import Observations
from poe.likelihood.observers import SharedObserver
from poe.likelihood.priors import KernelFactor, Prior, Weights

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")
POINTS = np.random.default_rng(0).normal(size=(8, 2))
SCORES = np.array([-0.3, -1.9, -0.8, -2.5])


def objective_of(kind, loss="logistic", dimension=3, size=60):
    details = {} if kind == "rating" else {"weights": np.arange(size) % 3 + 1}
    observations = Observations(simulate(kind, POINTS, size, 0.4, 0, **details).questions, 8, loss)
    return Setting(dimension, 0.3, PowerLaw(0.6, 2.0), 0.05).objective(observations)


def chance(likelihood, kind, scores, ranks=None, parameters=(), undecided=False, lapse=0.1):
    block = Block(
        kind,
        np.zeros((1, len(scores) + 1), dtype=np.int32),
        np.array([ranks or [0]], np.int32),
        undecided,
    )
    terms = likelihood(
        block, np.array(scores, dtype=float)[:, None], np.ones(1), lapse, np.array(parameters)
    )
    return np.exp(-terms.losses[0])


@pytest.mark.parametrize(
    ("kind", "loss", "dimension"),
    [(kind, "logistic", 3) for kind in KINDS]
    + [("odd", loss, 3) for loss in LOSSES[1:]]
    + [("triplet", "logistic", dimension) for dimension in (1, 7, 12, 20)],
)
def test_gradients_match_finite_differences(kind, loss, dimension):
    objective = objective_of(kind, loss, dimension)
    rng = np.random.default_rng(1)
    vector = objective.start(rng.normal(size=(8, dimension)))
    vector += 0.1 * rng.normal(size=len(vector))
    assert (len(vector) > 8 * dimension) == (kind in ("ties", "tied ranking", "rating"))
    value, gradient = objective(vector)
    numeric = optimize.approx_fprime(vector, lambda each: objective(each)[0], 1e-7)
    assert gradient == pytest.approx(numeric, rel=1e-4, abs=1e-3)
    single = objective(vector.astype(np.float32))
    assert single[0] == pytest.approx(value, rel=1e-5)
    assert single[1] == pytest.approx(gradient, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("rank", [2, 20])
def test_the_prior_from_features_is_the_gaussian_that_it_claims(rank):
    rng = np.random.default_rng(0)
    factor = KernelFactor(
        rng.normal(size=(8, rank)), rng.dirichlet(np.ones(rank)), np.array([0.0] * 7 + [0.6])
    )
    prior = Prior([factor], Weights(np.array([[0.5, 0.3]]), 0.2))
    plain = objective_of("odd")
    columns = 0.5 + 0.3 * factor.spectrum / np.sum(factor.spectrum**2)
    covariance = factor.factor * columns @ factor.factor.T + np.diag(0.2 + 0.8 * factor.unknown)
    objective = Setting(3, 0.3, plain.noise_law, 0.05, prior).objective(plain.observations)
    points = rng.normal(size=(8, 3))
    vector = objective.start(points)
    penalty = 0.3 * np.sum(points * np.linalg.solve(covariance, points))
    unpenalised = Setting(3, 0.0, plain.noise_law, 0.05).objective(plain.observations)
    assert objective(vector)[0] == pytest.approx(unpenalised(points.ravel())[0] + penalty, 1e-5)
    assert objective(vector)[1] == pytest.approx(
        optimize.approx_fprime(vector, lambda each: objective(each)[0], 1e-7), rel=1e-3, abs=1e-3
    )
    # The last item, given the others.
    mean = covariance[-1, :-1] @ np.linalg.solve(covariance[:-1, :-1], points[:-1])
    assert factor.factor[-1] @ Prior([factor[np.arange(7)]], prior.weights).coefficients(
        points[:-1]
    ) == pytest.approx(mean)
    assert prior.left_out_errors(points)[-1] == pytest.approx(points[-1] - mean)


@pytest.mark.parametrize("kind", KINDS)
def test_the_slope_in_the_lapse_matches_finite_differences(kind):
    observations = objective_of(kind).observations
    for block, counts, _ in observations.blocks:
        likelihood = observations.likelihoods[block.kind]
        scores = np.random.default_rng(0).normal(size=block.ranks.T.shape)
        low, middle, high = (
            likelihood(block, scores, np.array(counts), lapse, likelihood.start(scores))
            for lapse in (0.0999, 0.1, 0.1001)
        )
        assert middle.lapse_slope == pytest.approx(
            counts @ (high.losses - low.losses) / 0.0002, rel=1e-4
        )


@pytest.mark.parametrize("kind", KINDS)
def test_the_optimiser_reaches_what_scipy_reaches(kind):
    objective = objective_of(kind, dimension=2, size=80)
    start = POINTS + 0.2 * np.random.default_rng(2).normal(size=POINTS.shape)
    points, report = lbfgs.minimise(objective, start, 1e-6, 2000)
    theirs = optimize.minimize(
        objective, objective.start(start), jac=True, method="L-BFGS-B", tol=1e-12
    )
    assert report.status == "converged"
    assert report.objective == pytest.approx(theirs.fun, rel=1e-4)
    assert procrustes(points, objective.points(theirs.x))[1] < 1e-3


def test_a_count_is_as_good_as_repeats():
    objective = objective_of("odd")
    questions = objective.observations.questions
    repeated = poe.Comparisons.from_odd_one_out(
        questions.blocks[0].shown.repeat(questions.counts.astype(int), axis=0)
    )
    vector = np.random.default_rng(0).normal(size=24)
    other = replace(objective, observations=Observations(repeated.questions, 8, "logistic"))
    assert other(vector)[0] == pytest.approx(objective(vector)[0])


@pytest.mark.parametrize(("kind", "sign"), [(ODD_ONE_OUT, 1), (CHOICE, 1), (MOST_CENTRAL, -1)])
def test_a_choice_is_a_softmax_and_a_tie_takes_the_rest(kind, sign):
    scores = SCORES[:3]
    assert chance(Choice(), kind, scores) == pytest.approx(
        0.1 / 3 + 0.9 * softmax(sign * scores)[0]
    )
    # With Gumbel noise, a tie is when no pair leads by the band.
    felt = np.sort(sign * scores + np.random.default_rng(0).gumbel(size=(400_000, 3)), axis=1)
    tie = chance(Choice(1, 5), kind, scores, parameters=[np.log(0.7)], undecided=True)
    assert tie == pytest.approx(0.1 / 4 + 0.9 * np.mean(felt[:, 2] - felt[:, 1] < 0.7), abs=0.003)
    wins = [
        chance(Choice(1, 5), kind, np.roll(scores, shift), parameters=[np.log(0.7)])
        for shift in range(3)
    ]
    assert sum(wins) + tie == pytest.approx(1)


def test_a_ranking_is_plackett_luce():
    expected = np.prod([softmax(SCORES[rank:])[0] for rank in range(2)])
    assert chance(
        Ranking(), RANKING, SCORES, [0, 1, PASSED_OVER, PASSED_OVER], lapse=0
    ) == pytest.approx(expected)


def test_the_chances_of_all_sets_and_of_all_tied_rankings_add_up_to_one():
    orders = [list(order) for order in itertools.permutations(range(4))]
    grids = [order for order in orders if order[0] < order[1] and order[2] < order[3]]
    ranks = [0, 0, PASSED_OVER, PASSED_OVER]
    assert sum(chance(Ranking(), GRID, SCORES[order], ranks) for order in grids) == pytest.approx(1)
    weak = {
        tuple(stats.rankdata(each, "dense") - 1) for each in itertools.product(range(4), repeat=4)
    }
    chances = [
        chance(Ranking(4, 1), RANKING, SCORES[np.argsort(each)], sorted(each), [-0.5])
        for each in weak
    ]
    assert len(weak) == 75
    assert sum(chances) == pytest.approx(1)


def test_a_tie_in_a_ranking_is_likeliest_between_equals():
    equal, apart = (
        chance(Ranking(2, 1), RANKING, [gap, -gap, -9], [0, 0, 1], [0.0]) for gap in (0, 2)
    )
    assert equal > 2 * apart


def test_ratings_follow_an_ordered_logit_for_each_rater():
    block = Block(RATING, np.zeros((5, 2), dtype=np.int32), np.array([[0], [1], [2], [0], [1]]))
    rating = Rating(block, np.array([0, 0, 0, 1, 1]), np.ones(5))
    distances = np.array([1.0, 2.0, 3.0, 1.0, 2.0])
    terms = rating(
        rating.block, -distances[None], np.ones(5), 0.0, np.array([1.5, np.log(0.5), 4.0])
    )
    upper = np.array([1.5, 2, np.inf, 4, np.inf])
    lower = np.array([-np.inf, 1.5, 2, -np.inf, 4])
    assert np.exp(-terms.losses) == pytest.approx(
        stats.logistic.cdf(upper - distances) - stats.logistic.cdf(lower - distances)
    )


def test_the_compiled_exp_and_log_keep_single_precision():
    both = numba.njit(
        lambda values: [(primitives.exp(value), primitives.log(np.exp(value))) for value in values]
    )
    values = np.linspace(-80, 80, 20_001, dtype=np.float32)
    exps, logs = np.transpose(both(values))
    assert exps == pytest.approx(np.exp(values.astype(float)), rel=1e-5)
    assert logs == pytest.approx(values, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("kind", ["ties", "odd", "central", "choice"])
@pytest.mark.parametrize("dimension", [1, 3, 17])
def test_the_joined_loop_gives_what_the_parts_give(kind, dimension, monkeypatch):
    rng = np.random.default_rng(0)
    answers = simulate(kind, rng.normal(size=(12, 2)), 700, 0.5, 0)
    objective = Setting(dimension, 0.3, PowerLaw(0.7, 2.0), 0.1).objective(
        Observations(answers.questions, 12, "logistic")
    )
    vector = objective.start(rng.normal(size=(12, dimension)))
    value, gradient = objective(vector)
    monkeypatch.setattr(SharedObserver, "is_plain", False)
    assert objective(vector)[0] == pytest.approx(value)
    assert objective(vector)[1] == pytest.approx(gradient, abs=1e-5)
