"""Rows that came from one answer are held out together, also where their trials were dropped."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import poe
from benchmarks import planted, studies
from benchmarks.designs import simulate
from poe.answers.splitting import tallied

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")
ORDERS = {
    "as answered": lambda rows: np.arange(len(rows)),
    "shuffled": lambda rows: np.random.default_rng(0).permutation(len(rows)),
    "by anchor": lambda rows: np.argsort(rows[:, 0], kind="stable"),
    "sorted": lambda rows: np.lexsort(rows.T[::-1]),
    "by the farther item": lambda rows: np.lexsort([rows[:, 3], rows[:, 0]]),
}


def flattened(answers, order="as answered"):
    rows = answers.quadruplets[ORDERS[order](answers.quadruplets)]
    return poe.Comparisons.from_triplets(answers.items[rows[:, [0, 1, 3]]], items=answers.items)


def points(n_items):
    return np.random.default_rng(1).normal(size=(n_items, 4))


def held_out_accuracy(answers):
    model = poe.OrdinalEmbedding(n_init=1, random_state=0).fit(answers)
    return model.validation_.loc[model.n_components_, "accuracy"], model


@pytest.mark.parametrize("kind", ["odd", "central", "choice", "grid", "ranking"])
@pytest.mark.parametrize("order", ["as answered", "shuffled"])
def test_no_answer_is_split_among_inferred_trials(kind, order):
    whole = simulate(kind, points(3000), 300, 0.5, 0)
    inferred = flattened(whole, order).questions.acts
    true = whole.trials[ORDERS[order](whole.quadruplets)]
    assert len(set(zip(true, inferred))) == 300
    assert inferred.max() + 1 > 290


@pytest.mark.parametrize("order", ORDERS)
@given(
    seed=st.integers(0, 1000),
    n_items=st.sampled_from([8, 30, 300]),
    noise=st.sampled_from([0.01, 1e6]),
)
def test_random_triplets_have_no_trials_in_any_order(order, seed, n_items, noise):
    answers = poe.datasets.simulate_answers(
        points(n_items), 20 * n_items, noise=noise, random_state=seed
    )
    assert flattened(answers, order).questions.acts is None


@pytest.mark.parametrize("order", ["shuffled", "sorted"])
@pytest.mark.parametrize("ask", [planted.near_neighbours, planted.hard_negatives])
def test_plain_questions_about_neighbours_have_no_trials(ask, order):
    assert flattened(planted.Planted(ask).study(0)[1], order).questions.acts is None


@pytest.mark.parametrize("change", ["without duplicates", "a sample"])
@pytest.mark.parametrize("noise", [0.6, 1e6])
def test_picks_that_lost_some_rows_and_their_order_are_still_held_out_together(change, noise):
    whole = simulate("choice", points(60), 900, noise, 0)
    rows = whole.quadruplets[:, [0, 1, 3]]
    rows = (
        np.unique(rows, axis=0)
        if change == "without duplicates"
        else rows[ORDERS["shuffled"](rows)[:2900]]
    )
    accuracy, model = held_out_accuracy(poe.Comparisons.from_triplets(rows))
    assert accuracy < model.score(simulate("choice", points(60), 5000, noise, 1)) + 0.025


@pytest.mark.parametrize("size", [600, 4000])
def test_a_log_of_separate_questions_does_not_lose_whole_queries_to_one_fold(size):
    rng = np.random.default_rng(0)
    queries, documents = (
        rng.integers(40, size=(size, 1)),
        rng.permuted(np.tile(np.arange(15), (size, 1)), axis=1),
    )
    rows = np.hstack([queries, 40 + 15 * queries + documents[:, :2]])
    assert poe.Comparisons.from_triplets(rows).questions.acts is None


def test_rows_that_are_given_trials_of_their_own_are_never_grouped():
    picks = [
        (anchor, 100 + anchor, 200 + 4 * anchor + other)
        for anchor in range(50)
        for other in range(4)
    ]
    assert poe.Comparisons.from_triplets(picks).questions.has_inferred_trials
    assert (
        tallied(poe.Comparisons.from_triplets(picks, trials=np.arange(200)).questions).acts is None
    )


def test_repeats_of_a_question_are_not_taken_for_one_answer():
    assert (
        flattened(simulate("triplet", points(50), 300, 0.01, 0, repeats=3)).questions.acts is None
    )


@pytest.mark.parametrize(
    ("kind", "n_items", "size"),
    [("odd", 30, 1500), ("choice", 30, 1000), ("choice", 100, 1000), ("ranking", 100, 500)],
)
@pytest.mark.parametrize("order", ["as answered", "shuffled"])
def test_flattened_answers_report_the_accuracy_that_their_trials_would(kind, n_items, size, order):
    whole = simulate(kind, points(n_items), size, 0.6, 0)
    assert held_out_accuracy(flattened(whole, order))[0] == pytest.approx(
        held_out_accuracy(whole)[0], abs=0.015
    )


@pytest.mark.parametrize("order", ["as answered", "shuffled", "sorted"])
@pytest.mark.parametrize("n_negatives", [1, 2])
def test_random_pairs_that_recur_show_no_structure(order, n_negatives):
    rng = np.random.default_rng(0)
    shown = np.array([rng.permutation(150)[:6] for _ in range(200)])
    rows = [
        (each[0], closer, farther)
        for each in shown
        for closer in each[1:4]
        for farther in each[4:][:n_negatives]
    ]
    accuracy, model = held_out_accuracy(flattened(poe.Comparisons.from_triplets(rows), order))
    assert accuracy < 0.58
    assert not model.has_structure_


def test_the_folds_keep_inferred_trials_and_all_the_answers_to_one_question_together():
    answers = flattened(simulate("choice", points(40), 200, 0.6, 0, repeats=3), "as answered")
    question = np.arange(len(answers)) // 12
    for train, test in poe.AnswerKFold(5, random_state=0).split(answers):
        assert not set(question[train]) & set(question[test])


@pytest.mark.parametrize(
    ("study", "order"),
    [("aset400", "as answered"), ("things", "as answered"), ("things", "shuffled")],
)
def test_a_flattened_real_study_reports_its_test_accuracy(study, order, data):
    train, test = studies.held_out(study)
    accuracy, model = held_out_accuracy(flattened(train, order))
    assert accuracy == pytest.approx(model.score(test), abs=0.015)


def test_raters_tell_the_trials_of_a_shuffled_dense_study(data):
    train, test = studies.held_out("aset400")
    order = ORDERS["shuffled"](train.quadruplets)
    accuracy, model = held_out_accuracy(
        poe.Comparisons.from_quadruplets(train[order], raters=train.raters[order])
    )
    assert accuracy == pytest.approx(model.score(test), abs=0.015)


def test_the_case_of_reused_pairs_shows_no_structure(data):
    accuracy, model = held_out_accuracy(
        poe.read_comparisons(data.parent / "cases/designs/reused_pairs.csv")
    )
    assert accuracy < 0.55
    assert not model.has_structure_
