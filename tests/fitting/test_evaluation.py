"""Accuracy on whole questions, its chance level and its standard error."""

import itertools

import numpy as np
import pytest
from scipy.spatial import distance

import poe
from benchmarks.designs import KINDS, simulate
from poe.fitting.scoring import Scorer
from poe.likelihood.observers import SHARED
from tests.designs import counted, shown_items, standard_error

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")
POINTS = np.random.default_rng(0).normal(size=(20, 2))
CHANCES = {
    "triplet": 1 / 2,
    "ties": 1 / 2,
    "odd": 1 / 3,
    "central": 1 / 3,
    "choice": 1 / 5,
    "grid": 1 / 10,
    "ranking": 1 / 60,
    "rating": 1 / 2,
}


@pytest.fixture(scope="module")
def model():
    return poe.OrdinalEmbedding(2, random_state=0).fit(simulate("triplet", POINTS, 4000, 0.3, 0))


@pytest.mark.parametrize("kind", CHANCES)
def test_a_question_is_right_when_all_its_rows_are(model, kind):
    answers = simulate(kind, POINTS, 400, 0.3, 1)
    result = model.evaluate(answers)
    holds = model.predict(answers)
    assert result.chance == pytest.approx(CHANCES[kind])
    assert result.row_accuracy == model.score(answers)
    if kind == "rating":
        assert result.accuracy == pytest.approx(holds.mean(), abs=0.01)
        assert result.n_questions == 400
    else:
        trials = np.arange(len(holds)) if answers.trials is None else answers.trials
        whole = [holds[trials == trial].all() for trial in np.unique(trials)]
        assert result.accuracy == pytest.approx(np.mean(whole))
        assert result.n_questions == len(whole)
        assert result.standard_error == pytest.approx(standard_error(whole, shown_items(answers)))


def test_the_odd_one_is_the_one_outside_the_closest_pair(model):
    answers = simulate("odd", POINTS, 500, 0.3, 1)
    closest = [
        distance.pdist(model.embedding_[shown]).argmin()
        for shown in answers.questions.blocks[0].shown
    ]
    assert model.evaluate(answers).accuracy == pytest.approx(np.mean(np.equal(closest, 0)))


@pytest.mark.parametrize("kind", KINDS)
def test_a_map_with_every_item_at_one_point_scores_chance(kind):
    scorer = Scorer(simulate(kind, POINTS, 100, 0.3, 1).questions)
    assert scorer.correct(np.zeros((20, 2)), SHARED) == pytest.approx(scorer.chances)


def test_equal_distances_share_the_credit():
    scorer = Scorer(poe.Comparisons.from_rankings([0, 0], [[1, 2, 3, 4], [4, 1, 2, 3]]).questions)
    assert scorer.correct(np.array([[0.0], [1], [-1], [1], [5]]), SHARED) == pytest.approx(
        [1 / 6, 0]
    )


@pytest.mark.parametrize("kind", ["triplet", "rating", "ranking"])
@pytest.mark.slow
def test_the_standard_error_is_the_spread_between_studies(model, kind):
    rng = np.random.default_rng(0)
    results = []
    for seed in range(150):
        if kind == "rating":  # New pairs each time, as a standard error supposes.
            pairs = np.array(list(itertools.combinations(range(20), 2)))[rng.integers(190, size=60)]
            ratings = np.linalg.norm(
                POINTS[pairs[:, 0]] - POINTS[pairs[:, 1]], axis=1
            ) + rng.normal(size=60)
            results.append(
                model.evaluate(poe.Comparisons.from_ratings(pairs, ratings, higher_is_closer=False))
            )
        else:
            results.append(model.evaluate(simulate(kind, POINTS, 100, 0.3, seed)))
    spread = np.std([result.accuracy for result in results])
    assert np.mean([result.standard_error for result in results]) == pytest.approx(spread, rel=0.2)


def test_counts_change_nothing(model):
    answers = simulate("triplet", POINTS[:6], 2000, 0.3, 1)
    assert vars(model.evaluate(counted(answers))) == pytest.approx(vars(model.evaluate(answers)))


def test_the_log_loss_is_that_of_the_probabilities(model):
    answers = simulate("triplet", POINTS, 500, 0.3, 1)
    assert model.evaluate(answers).log_loss == pytest.approx(
        -np.log(model.predict_proba(answers)[:, 1]).mean(), rel=1e-5
    )
    every = [poe.Comparisons.from_odd_one_out([np.roll([3, 8, 11], shift)]) for shift in range(3)]
    assert sum(np.exp(-model.evaluate(each).log_loss) for each in every) == pytest.approx(
        1, abs=1e-5
    )


@pytest.mark.parametrize("as_booleans", [False, True])
def test_responses_are_honoured(model, as_booleans):
    rows = simulate("triplet", POINTS, 500, 0.05, 1).quadruplets[:, [0, 1, 3]]
    signs = np.random.default_rng(0).choice([1, -1], 500)
    shown = np.where(signs[:, None] > 0, rows, rows[:, [0, 2, 1]])
    y = signs > 0 if as_booleans else signs
    expected = model.score(rows)
    assert (
        model.score(shown, y)
        == model.score(poe.Comparisons.from_triplets(shown), y)
        == expected
        > 0.9
    )
    assert model.evaluate(shown, y).accuracy == expected
    assert np.array_equal(
        *(poe.POE(2, random_state=0).fit_transform(*given) for given in [(shown, y), (rows,)])
    )


@pytest.mark.filterwarnings("error::poe.DataWarning")
@pytest.mark.parametrize("columns", [[0, 1, 2], [0, 1, 0, 2]])
def test_two_anchors_are_not_taken_for_responses(model, columns):
    rows = np.array([(n % 2, 2 + n % 7, 2 + (n + 1) % 7) for n in range(28)])
    assert model.score(rows[:, columns]) == model.score(poe.Comparisons.from_triplets(rows))


def test_a_column_of_responses_is_not_taken_for_items(model):
    rows = simulate("triplet", POINTS, 50, 0.05, 1).quadruplets[:, [0, 1, 3]]
    signs = np.resize([1, -1], 50)
    for table in (
        np.column_stack([rows, signs]),
        np.column_stack([signs, rows]),
        np.column_stack([rows, signs]) * 1.0,
        np.column_stack([rows, signs > 0]),
        np.column_stack([rows, 1 + (signs > 0)]),
    ):
        for call in (poe.OrdinalEmbedding().fit, model.score):
            with pytest.raises(ValueError, match="look like responses"):
                call(table)
    assert poe.POE().fit([(-1, 0, 1), (0, 1, -1), (1, 0, -1)]).items_.tolist() == [-1, 0, 1]
