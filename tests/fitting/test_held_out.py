"""Held-out figures are about unasked questions, and each model is scored by its own distances."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import poe
from benchmarks import held_out, studies
from benchmarks.designs import KINDS, draw, simulate
from benchmarks.people import answers_of
from poe.answers import splitting
from poe.datasets import simulate_answers
from tests.commands import facts
from tests.designs import counted, shown_items

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")
POINTS = np.random.default_rng(0).normal(size=(20, 2))


def coin_flips(n_questions=200, n_raters=20, seed=0):
    """Each question has an arbitrary answer, which every rater gives nine times in ten."""
    rng = np.random.default_rng(seed)
    rows = np.tile(draw(rng, 20, n_questions, 3), (n_raters, 1))
    responses = np.where(rng.random(len(rows)) < 0.9, 1, -1)
    return poe.Comparisons.from_responses(
        rows, responses, raters=np.arange(n_raters).repeat(n_questions)
    )


def splits(answers, **options):
    return list(poe.AnswerKFold(5, **options).split_answers(answers))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "rating"])
def test_all_the_answers_to_one_question_are_in_one_fold(kind):
    answers = simulate(kind, POINTS, 80, 1.0, 0, repeats=6)
    for train, test in splits(answers):
        assert set(shown_items(train)).isdisjoint(shown_items(test))
    assert sum(test.n_questions for _, test in splits(answers)) == answers.n_questions


def test_all_the_ratings_of_one_pair_are_in_one_fold():
    for train, test in splits(simulate("rating", POINTS, 570, 0.3, 0)):
        assert set(shown_items(train)).isdisjoint(shown_items(test))


@given(st.integers(0, 10_000), st.integers(1, 4), st.booleans())
def test_positions_keep_trials_and_questions_whole_and_never_test_what_training_asked(
    seed, per_trial, has_counts
):
    rng = np.random.default_rng(seed)
    rows = draw(rng, 30, 400, 3)[rng.integers(400, size=500)]
    rows = np.where(rng.random((500, 1)) < 0.5, rows, rows[:, [0, 2, 1]])
    trials = np.arange(500) // per_trial
    weights = rng.integers(1, 5, 500) if has_counts else None
    answers = poe.Comparisons.from_triplets(rows, trials=trials, weights=weights)
    assume(
        len(answers.questions) == 500
    )  # By chance, the rows of a trial can make up one larger question.
    questions = np.array([f"{anchor} {min(others)} {max(others)}" for anchor, *others in rows])
    for train, test in poe.AnswerKFold(4, random_state=seed).split(answers):
        assert len(test)
        assert set(questions[train]).isdisjoint(questions[test])
        assert set(trials[train]).isdisjoint(trials[test])


def test_a_question_is_the_same_on_either_side_but_not_with_another_anchor():
    rows = [
        (0, 1, 0, 2),
        (0, 2, 0, 1),
        (2, 0, 1, 0),
        (1, 0, 1, 2),
        (0, 1, 2, 3),
        (3, 2, 1, 0),
        (0, 2, 1, 3),
    ]
    assert splitting.number_questions(
        poe.Comparisons.from_quadruplets(rows).questions
    ).tolist() == [
        0,
        0,
        0,
        1,
        2,
        2,
        3,
    ]


def test_different_questions_have_different_codes():
    rows = [
        (anchor, *pair)
        for anchor in range(60)
        for pair in itertools.combinations(set(range(60)) - {anchor}, 2)
    ]
    assert len(set(poe.Comparisons.from_triplets(rows).questions.codes())) == len(rows)


def test_a_study_too_large_to_number_is_dealt_evenly_and_by_question(monkeypatch):
    monkeypatch.setattr(splitting, "_EVEN_BY_CHANCE", 100)
    answers = simulate("triplet", POINTS, 2000, 1.0, 0, repeats=3)
    for train, test in splits(answers):
        assert set(shown_items(train)).isdisjoint(shown_items(test))
        assert len(test) == pytest.approx(1200, rel=0.15)


def test_where_trials_share_all_their_questions_the_questions_stay_whole_and_it_is_said():
    rng = np.random.default_rng(0)
    rows = draw(np.random.default_rng(0), 20, 100, 3)
    answers = poe.Comparisons.from_triplets(
        np.vstack([rng.permutation(rows) for _ in range(10)]), trials=np.arange(1000) // 5
    )
    assert all(
        set(shown_items(train)).isdisjoint(shown_items(test)) for train, test in splits(answers)
    )
    assert "splits the trials" in poe.compare(answers, ["poe"]).protocol


def test_a_design_that_asks_everything_holds_out_repeats_and_says_so(tmp_path):
    answers = poe.datasets.simulate_scaling([0, 1, 2, 2.5, 3], n_repeats=40, random_state=0)
    assert "repeats are held out" in poe.compare(answers, ["mlds", "ordinal"]).protocol
    answers.to_frame().to_csv(tmp_path / "answers.csv", index=False)
    summary = facts(
        "fit",
        tmp_path / "answers.csv",
        "--method",
        "mlds",
        "--replicates",
        0,
        "-o",
        tmp_path / "out",
    )
    assert "repeats are held out" in summary["held_out_protocol"]
    assert "repeats are held out" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_there_a_count_is_divided_at_random():
    votes = poe.Comparisons.from_triplets(
        [(b, a, c) for a, b, c in itertools.combinations(range(14), 3)], weights=50
    )
    shares = np.array([test.weights for _, test in poe.AnswerKFold(2).split_answers(votes)])
    assert np.all(shares.sum(axis=0) == 50)
    assert shares[0].var() == pytest.approx(12.5, rel=0.2)


@pytest.mark.parametrize("form", [lambda answers: answers, counted], ids=["by rater", "counted"])
def test_arbitrary_answers_that_raters_agree_on_are_predicted_at_chance(form):
    model = poe.OrdinalEmbedding(random_state=0).fit(form(coin_flips()))
    figures = model.validation_.loc[model.n_components_]
    assert model.has_structure_ is False
    assert figures.accuracy == pytest.approx(0.5, abs=0.1)
    assert figures.standard_error > 0.4 / 200**0.5  # There are 200 questions, not 4,000.


def test_every_other_held_out_figure_is_at_chance_there_too():
    answers = coin_flips()
    table = poe.compare(answers, ["ordinal", "poe", "sparse"], n_components=3, n_splits=3).table
    assert (table.question_low < 0.5).all()
    assert not poe.learning_curve(poe.OrdinalEmbedding(3, random_state=0), answers)[
        "forecast"
    ].any()


def test_few_questions_are_too_few_however_many_answer_them():
    with pytest.warns(poe.DataWarning, match="too few answers.*different questions"):
        assert poe.OrdinalEmbedding().fit(coin_flips(20, 100)).has_structure_ is None


@pytest.mark.parametrize("by", ["rater", "row"])
def test_other_folds_say_when_they_test_questions_that_training_asked(by, recwarn):
    assert (
        "100% are to questions that training asked"
        in poe.compare(coin_flips(), ["poe"], by=by).protocol
    )
    for split in (poe.AnswerKFold(by=by).split, poe.AnswerKFold(by=by).split_answers):
        with pytest.warns(poe.DataWarning, match="questions that training asked"):
            list(split(coin_flips()))
    apart = simulate_answers(np.arange(200.0), 500, n_raters=10, random_state=0)
    assert "training asked" not in poe.compare(apart, ["poe"], by=by).protocol


@pytest.mark.slow
@pytest.mark.parametrize(
    "design", list(held_out.SHARED.values())[::2], ids=lambda design: design[0]
)
def test_the_reported_accuracy_is_that_on_fresh_questions(design):
    reported, _, fresh = np.mean(
        [held_out.reported_and_fresh(design, seed) for seed in range(100, 112)], axis=0
    )
    assert -0.03 < reported - fresh < 0.01


@pytest.mark.parametrize("name", ["shared_coin_flips.csv", "noise_with_weights.csv"])
def test_files_of_coin_flips_show_no_structure(data, name):
    model = poe.OrdinalEmbedding(random_state=0).fit(studies.read(f"../cases/{name}"))
    assert model.has_structure_ is False
    assert model.validation_.accuracy[model.n_components_] < 0.58


def test_twenty_raters_of_the_same_things_say_nothing_about_new_questions(data):
    answers = studies.read("things/repeated.csv", kind="odd-one-out")
    first = answers[np.isin(answers.raters, pd.unique(answers.raters)[:20])]
    model = poe.OrdinalEmbedding(random_state=0).fit(first)
    assert model.validation_.question_accuracy[model.n_components_] < 0.4


@pytest.mark.slow
def test_the_curve_of_dot_product_axes_is_by_dot_products():
    rng = np.random.default_rng(0)
    axes = rng.gamma(0.5, 1.5, (20, 3))
    rows = draw(rng, 20, 3000, 3)
    lead = np.sum(axes[rows[:, 0]] * (axes[rows[:, 1]] - axes[rows[:, 2]]), axis=1)
    answers = poe.Comparisons.from_responses(rows, lead + 0.3 * rng.logistic(size=3000) > 0)
    model = poe.SparseEmbedding(3, similarity="dot", random_state=0).fit(answers[:1000])
    curve = poe.learning_curve(model, answers[:1000]).query("not forecast")
    assert curve["accuracy"].iloc[-1] == pytest.approx(model.score(answers[1000:]), abs=0.04)


def differing_raters(seed, spread=1.0):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(25, 2)) * [1.4, 1]
    weights = np.exp(spread * rng.normal(size=(16, 2)))
    train, test = (
        answers_of(points * np.sqrt(weights)[:, None], [250] * 16, [0.3] * 16, rng)
        for _ in range(2)
    )
    return (
        pd.DataFrame(points),
        train,
        test,
        poe.OrdinalEmbedding(2, raters="weights", random_state=0).fit(train),
    )


def test_the_curve_of_raters_weights_is_by_their_weights():
    _, train, test, model = differing_raters(0, spread=1.5)
    assert model.score(test) > poe.OrdinalEmbedding(2, random_state=0).fit(train).score(test) + 0.03
    curve = poe.learning_curve(model, train).query("not forecast")
    assert curve["accuracy"].iloc[-1] == pytest.approx(model.score(test), abs=0.015)


@pytest.mark.slow
def test_regions_under_raters_weights_cover_nine_times_in_ten():
    shares = []
    for seed in range(16):
        points, train, _, model = differing_raters(seed)
        regions = poe.posterior(model, train), poe.bootstrap(model, train, 30, random_state=0)
        shares.append([each.contains(points).mean() for each in regions])
    assert np.mean(shares, axis=0) == pytest.approx([0.89, 0.89], abs=0.08)
