"""The ceiling, the dimension, copies and the learning curve, on planted truths and real studies."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import poe
from benchmarks import calibration, studies
from benchmarks.designs import draw, simulate
from benchmarks.features import sample
from poe.answers.copies import describe_copies
from poe.datasets import simulate_answers
from poe.study.trust.ceiling import _predicted_by_the_others

POINTS = np.random.default_rng(0).normal(size=(30, 2))


@given(st.lists(st.integers(0, 3), min_size=2, max_size=12))
def test_the_lower_bound_is_leave_one_out_accuracy(votes):
    scores = []
    for place, vote in enumerate(votes):
        others = np.bincount(np.delete(votes, place), minlength=4)
        scores.append((others[vote] == others.max()) / np.sum(others == others.max()))
    counts = np.sort(np.bincount(votes, minlength=4))[None, ::-1]
    assert _predicted_by_the_others(counts)[0] == pytest.approx(np.mean(scores))


@pytest.mark.parametrize("kind", ["two-way", "odd-one-out"])
@pytest.mark.parametrize(("n_questions", "repeats"), [(60, 2), (30, 20)])
@pytest.mark.slow
def test_the_ceiling_covers_in_small_studies_and_does_not_run_low(kind, n_questions, repeats):
    inside, _, error = np.mean(
        [calibration.ceiling_covered(kind, n_questions, repeats, 0.1, seed) for seed in range(25)],
        0,
    )
    assert inside >= 0.92
    assert abs(error) < 0.025


@pytest.mark.parametrize("kind", ["central", "choice", "grid"])
@pytest.mark.slow
def test_each_kind_has_a_ceiling_that_the_true_map_stays_under(kind):
    audit = poe.audit(simulate(kind, POINTS, 150, 0.4, 0, repeats=6), n_components=2)
    [ceiling] = audit.question_ceilings.values()
    truth = poe.POE(2).fit(simulate("triplet", POINTS, 300, 0, 0))
    truth = truth.with_fit(replace(truth.fit_, points=POINTS))
    best = truth.evaluate(simulate(kind, POINTS, 20_000, 0.4, 1))
    assert ceiling.low < best.accuracy < ceiling.high
    assert ceiling.n_questions <= 150
    assert audit.noise_ceiling.low < best.row_accuracy < audit.noise_ceiling.high


def test_repeats_that_are_only_the_hard_questions_give_no_number():
    rows = draw(np.random.default_rng(0), 30, 3000, 3)
    rng = np.random.default_rng(1)

    def gaps(rows):
        anchor, closer, farther = POINTS[rows.T]
        return np.linalg.norm(anchor - farther, axis=1) - np.linalg.norm(anchor - closer, axis=1)

    rows = np.vstack([rows, rows[abs(gaps(rows)) < 0.3]])
    holds = gaps(rows) + 0.3 * rng.logistic(size=len(rows)) > 0
    audit = poe.audit(np.where(holds[:, None], rows, rows[:, [0, 2, 1]]))
    assert audit.noise_ceiling is None
    assert "not a fair sample" in str(audit)


def test_the_real_line_has_one_dimension_and_too_few_repeats(data):
    answers = studies.read("exports/next.csv")
    # People bend the line a little, and on a few deals of the folds that bend is a clear gain.
    assert [calibration.fit(answers, seed).n_components_ for seed in range(10)].count(1) >= 8
    audit = poe.audit(answers, random_state=1)
    assert audit.dimension == audit.dimension_range[0] == 1
    assert audit.noise_ceiling is None
    assert "too few repeats" in audit.ceiling_note


def test_the_repeated_things_questions_have_a_ceiling_of_their_own(data):
    frame = pd.read_csv(data / "things/repeated.csv")
    majority = frame.groupby(list(np.sort(frame[["item1", "item2", "item3"]]).T))["odd"].agg(
        lambda odd: odd.value_counts(normalize=True).max()
    )
    audit = poe.audit(studies.read("things/repeated.csv"), n_components=2)
    ceiling = audit.question_ceilings["odd-one-out"]
    assert ceiling.n_questions == 440
    assert majority.mean() - 0.01 < ceiling.estimate <= majority.mean()
    assert ceiling.high - ceiling.low < 0.05
    assert audit.noise_ceiling.estimate > ceiling.high


@pytest.mark.filterwarnings("ignore::poe.DataWarning")
@pytest.mark.parametrize(("seed", "size"), [(62, 600), (318, 100)])
def test_noise_on_which_the_search_is_lucky_has_no_structure(seed, size):
    answers = simulate("triplet", np.zeros((20 if size == 600 else 15, 1)), size, 1, seed)
    assert calibration.fit(answers, seed).has_structure_ is False


def test_a_thin_pilot_is_told_what_more_answers_would_buy():
    points = np.random.default_rng(0).normal(size=(40, 3))
    audit = poe.audit(simulate_answers(points, 600, noise=0.3, random_state=0))
    now, *_, later = audit.learning_curve.query("forecast")["accuracy"]
    assert "enough" not in str(audit)
    assert "four times" in str(audit)
    assert later > now + 0.02


@pytest.mark.filterwarnings("ignore::poe.DataWarning")
def test_noise_gets_no_forecast_and_a_few_answers_no_curve():
    noise = simulate("odd", np.zeros((20, 1)), 500, 1, 0)
    assert not poe.learning_curve(poe.OrdinalEmbedding(random_state=0), noise)["forecast"].any()
    with pytest.raises(ValueError, match="at least 30"):
        poe.learning_curve(poe.OrdinalEmbedding(), noise[:20])


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (poe.OrdinalEmbedding(2), "odd"),
        (poe.OrdinalEmbedding(2), "triplet"),
        (poe.POE(2), "triplet"),
    ],
)
def test_the_forecast_matches_a_larger_simulated_study(model, kind):
    model = model.set_params(random_state=0)
    curve = poe.learning_curve(model, simulate(kind, POINTS, 1500, 0.3, 0)).set_index("n_questions")
    reached = (
        model.fit(simulate(kind, POINTS, 4500, 0.3, 1))
        .evaluate(simulate(kind, POINTS, 20_000, 0.3, 2))
        .accuracy
    )
    assert curve.low[4500] < reached < curve.high[4500]
    assert curve.index.is_monotonic_increasing


def test_the_forecast_for_a_real_study_is_within_two_points(data):
    train, test = studies.held_out("materials")
    curve = poe.learning_curve(
        poe.OrdinalEmbedding(random_state=0), sample(train, 4000, 0)
    ).set_index("n_questions")
    assert curve.accuracy[12_000] == pytest.approx(
        calibration.fit(sample(train, 12_000, 1), 0).score(test), abs=0.02
    )


def test_answers_that_were_pasted_twice_are_warned_of_and_give_no_ceiling():
    rows = simulate("triplet", np.zeros((20, 1)), 300, 1, 0).to_frame()
    answers = poe.read_comparisons(pd.concat([rows, rows], ignore_index=True)[list("ijkl")])
    with pytest.warns(poe.DataWarning, match="comes 2 times"):
        assert poe.audit(answers, n_components=1).noise_ceiling is None
    with pytest.warns(poe.DataWarning, match="comes 2 times"):
        poe.POE(2).fit(answers)


@pytest.mark.parametrize("kind", ["triplet", "odd"])
@pytest.mark.parametrize("copied", [slice(100), slice(500, None)])
def test_a_part_that_was_pasted_twice_is_found(kind, copied):
    answers = simulate(kind, POINTS, 1000, 0.4, 0)
    rows = np.arange(len(answers))
    assert describe_copies(answers) is None
    assert "comes twice" in describe_copies(answers[np.append(rows, rows[copied])])


@pytest.mark.parametrize("noise", [0.1, 0.5])
def test_raters_who_answer_one_list_are_not_copies(noise):
    answers = simulate("triplet", POINTS, 300, noise, 0, repeats=12)
    assert describe_copies(answers[np.arange(len(answers)).reshape(-1, 12).T.ravel()]) is None
    assert describe_copies(answers) is None


def test_the_forecast_starts_from_the_accuracy_that_is_reported():
    answers = simulate("triplet", POINTS[:8], 120, 0.3, 0)
    model = calibration.fit(answers, 0)
    curve = poe.audit(answers).learning_curve
    reported = model.validation_.question_accuracy[model.n_components_]
    assert curve["accuracy"][4] == reported
    assert (curve.query("forecast")["accuracy"] >= reported).all()
