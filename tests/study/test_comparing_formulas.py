"""Standard errors and intervals of held-out accuracy, against textbook formulas."""

import itertools

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from scipy.special import expit
from sklearn.base import clone

import poe
from poe.answers.splitting import error_factor

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")
POINTS = np.random.default_rng(0).normal(size=(14, 2))


def distinct_triplets(count, noise=0.4, seed=0):
    """Noisy answers about POINTS. No two questions show the same three items."""
    rng, distances = np.random.default_rng(seed), squareform(pdist(POINTS))
    rows = rng.permuted(
        rng.permutation(list(itertools.combinations(range(len(POINTS)), 3)))[:count], axis=1
    )
    holds = rng.random(count) < expit(
        (distances[rows[:, 0], rows[:, 2]] - distances[rows[:, 0], rows[:, 1]]) / noise
    )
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
    assert found.standard_error == pytest.approx(
        stats.sem(credit(model, rows).reshape(40, 5).mean(axis=1), ddof=0)
    )


@pytest.mark.parametrize(("n_tested", "n_folds"), [(1, 5), (2, 5), (5, 5), (3, 10), (2, 2)])
def test_the_error_factor_is_that_of_folds_whose_luck_is_shared_in_pairs(n_tested, n_folds):
    """Each two folds share one piece of luck, which counts in the score of both."""
    luck = np.array(
        [np.isin(range(n_folds), pair) for pair in itertools.combinations(range(n_folds), 2)], float
    )
    covariance = (luck.T @ luck)[:n_tested, :n_tested]
    assert error_factor(n_tested, n_folds) == pytest.approx(
        np.sqrt(covariance.sum() / np.trace(covariance))
    )


@pytest.fixture(scope="module")
def compared(answers):
    """The result of ``compare``, and training errors and held-out credits from fits made here."""
    methods = {"one": poe.POE(1, random_state=0), "three": poe.POE(3, random_state=0)}
    folds = list(poe.AnswerKFold(4, random_state=0).split_answers(answers))
    trained = {}
    tested = {}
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
    assert result.table.loc["one", ["train_low", "train_high"]].tolist() == pytest.approx(
        list(expected)
    )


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
