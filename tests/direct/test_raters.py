"""Raters' own weights and lapses, and comparisons of groups."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import poe
from benchmarks import studies
from benchmarks.designs import KINDS, simulate
from benchmarks.people import (
    TwoGroups,
    answers_of,
    group_findings,
    things_with_raters,
    with_shuffled_raters,
)
from poe.io.features.properties import read_groups
from poe.likelihood.objective import Setting
from poe.likelihood.observations import Observations
from poe.likelihood.rater_weights import RaterObjective
from poe.study.groups.permutation import _step_down, least_p_value

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")


@pytest.fixture(scope="module")
def planted():
    """Fourteen raters with weights on three axes, two who guess, and fresh answers from all."""
    rng = np.random.default_rng(0)
    points = rng.normal(size=(25, 3)) * [1.4, 1.0, 0.8]
    weights = np.exp(0.8 * rng.normal(size=(16, 3)))
    views = points * np.sqrt(weights)[:, None]
    noises = [0.25] * 14 + [1e6] * 2
    train, test = (answers_of(views, [600] * 16, noises, rng) for _ in range(2))
    model = poe.OrdinalEmbedding(raters="weights", random_state=0).fit(train)
    return points, weights, train, test, model


def test_planted_weights_axes_and_guessers_are_recovered(planted):
    points, weights, _, _, model = planted
    assert model.with_raters_
    assert model.n_components_ == 3
    across = np.abs(np.corrcoef(points.T, model.embedding_.T)[:3, 3:])
    assert across.max(axis=1).min() > 0.98  # The axes themselves, and not a turn of them.
    found = np.log(model.rater_weights_.to_numpy()[:14, across.argmax(axis=1)])
    assert (
        min(np.corrcoef(np.log(weights[:14, axis]), found[:, axis])[0, 1] for axis in range(3))
        > 0.85
    )
    assert model.rater_lapse_[:14].max() < 0.15
    assert model.rater_lapse_[14:].min() > 0.6
    assert model.rater_weights_.mean().tolist() == pytest.approx([1, 1, 1])


def test_the_gain_that_it_reports_is_the_gain_on_fresh_answers(planted):
    _, _, train, test, model = planted
    own = model.evaluate(test)
    shared = poe.OrdinalEmbedding(random_state=0).fit(train).evaluate(test)
    reported = model.rater_validation_.loc["weights"]
    assert own.accuracy - shared.accuracy > 0.02
    assert own.log_loss < shared.log_loss - 0.05
    assert reported.gain == pytest.approx(
        own.accuracy - shared.accuracy, abs=2.5 * reported.gain_standard_error
    )
    assert own.log_loss == pytest.approx(-np.log(model.predict_proba(test)[:, 1]).mean(), rel=1e-4)


def test_predictions_use_a_known_raters_weights_and_the_groups_view_for_others(planted):
    *_, test, model = planted
    rows = np.asarray(test[:50])
    i, j, k, l = model.embedding_[rows.T]
    for rater, weights in (
        ("3", model.rater_weights_.loc[3].to_numpy()),
        ("stranger", 1),
        (None, 1),
    ):
        answers = poe.Comparisons.from_quadruplets(rows, raters=rater and [rater] * 50)
        assert model.decision_function(answers) == pytest.approx(
            (weights * ((k - l) ** 2 - (i - j) ** 2)).sum(axis=1)
        )
    guessed = model.predict_proba(poe.Comparisons.from_quadruplets(rows, raters=[15] * 50))
    assert np.abs(guessed - 0.5).max() < 0.2 < np.abs(model.predict_proba(rows) - 0.5).mean()


def test_it_is_saved_whole(planted, tmp_path):
    *_, test, model = planted
    model.save(tmp_path / "model.poe")
    again = poe.load(tmp_path / "model.poe")
    assert again.evaluate(test) == model.evaluate(test)
    assert again.rater_weights_.equals(model.rater_weights_)
    assert again.rater_validation_.equals(model.rater_validation_)
    assert again.rater_lapse_.equals(model.rater_lapse_)


@pytest.mark.parametrize("kind", KINDS)
def test_the_gradient_matches_finite_differences(kind):
    rng = np.random.default_rng(1)
    points = rng.normal(size=(8, 3))
    questions = simulate(kind, rng.normal(size=(8, 2)), 90, 0.5, 0, n_raters=3).questions
    raters = (
        np.arange(len(questions)) % 3
        if questions.raters is None
        else pd.factorize(questions.raters)[0]
    )
    observations = Observations(
        type(questions)(questions.blocks, questions.counts, raters), 8, "logistic"
    )
    objective = RaterObjective(
        Setting(3, 0.3).objective(observations), 0.7, np.array([0.02, 0.2, 0.6])
    )
    vector = objective.start(np.vstack([points, 0.5 * rng.normal(size=(3, 3))]))
    numeric = [
        (objective(vector + step)[0] - objective(vector - step)[0]) / 2e-5
        for step in 1e-5 * np.eye(len(vector))
    ]
    assert objective(vector)[1] == pytest.approx(numeric, abs=1e-4)


def alike_raters(kind, seed):
    answers = simulate(
        kind, np.random.default_rng(seed).normal(size=(12, 2)), 600, 0.4, seed, n_raters=4
    )
    if answers.raters is None:
        return poe.Comparisons.from_quadruplets(answers, raters=answers.trials % 4)
    return answers


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ties", "odd", "ranking", "rating"])
def test_raters_who_are_alike_seldom_get_weights_and_otherwise_exactly_the_shared_fit(kind):
    n_with_weights = 0
    for seed in range(8):
        answers = alike_raters(kind, seed)
        model = poe.OrdinalEmbedding(2, raters="weights", random_state=seed).fit(answers)
        n_with_weights += model.with_raters_
        if not model.with_raters_:
            assert (model.rater_weights_ == 1).all(axis=None)
            assert np.array_equal(
                model.embedding_, poe.OrdinalEmbedding(2, random_state=seed).fit(answers).embedding_
            )
    # The rule's 1.5 standard errors are passed by chance one time in fifteen.
    assert n_with_weights <= 1


def test_features_place_new_items_on_the_raters_axes(planted):
    points, _, train, test, _ = planted
    early = train[(train.quadruplets < 22).all(axis=1)]
    model = poe.OrdinalEmbedding(
        3, raters="weights", kernels={"own": poe.Kernel(points, "linear")}, random_state=0
    )
    late = test[(test.quadruplets >= 22).any(axis=1) & (test.raters < 14)]
    assert model.fit(early).with_raters_
    assert model.score(late) > model.score(np.asarray(late)) + 0.02 > 0.8


def test_real_raters_differ_and_the_gain_vanishes_when_they_are_shuffled(data):
    glyphs = studies.read("glyphs/answers.csv")
    gains = []
    for answers in (glyphs, with_shuffled_raters(glyphs, 0)):
        train, test = next(poe.AnswerKFold(3, random_state=0).split_answers(answers))
        shared, own = (
            poe.OrdinalEmbedding(raters=view, random_state=0).fit(train)
            for view in ("shared", "weights")
        )
        gains.append(own.score(test) - shared.score(test))
    assert gains[0] > 0.02
    assert gains[1] == 0


def test_weights_cost_nothing_on_things(data):
    train, test = next(poe.AnswerKFold(5, random_state=0).split_answers(things_with_raters()))
    shared, own = (
        poe.OrdinalEmbedding(16, raters=view, random_state=0).fit(train)
        for view in ("shared", "weights")
    )
    assert own.evaluate(test).accuracy >= shared.evaluate(test).accuracy


def test_mistakes_about_raters_are_named(plane):
    with pytest.raises(ValueError, match="name no raters"):
        poe.OrdinalEmbedding(raters="weights").fit(np.asarray(plane[1]))
    with pytest.raises(ValueError, match="'logistic'"):
        poe.OrdinalEmbedding(loss="soe", raters="weights").fit(plane[1])
    tiny = poe.OrdinalEmbedding(raters="weights").fit(plane[1][::100])
    assert not tiny.with_raters_
    assert tiny.rater_validation_.empty
    assert not hasattr(poe.OrdinalEmbedding(2).fit(plane[1]), "rater_weights_")


def test_a_squeezed_axis_is_found_and_measured(tmp_path):
    answers, groups = TwoGroups(squeeze=0.4).study(0)
    result = poe.compare_groups(
        answers, groups.map({0: "wide", 1: "narrow"}).to_dict(), random_state=0
    )
    assert result.p_value < 0.01
    assert result.distance > 2 * result.chance_distance
    assert result.items["moves"].any()
    assert result.sizes == {"wide": 10, "narrow": 10}
    assert "differently" in str(result)
    assert result.distance == pytest.approx(poe.align(*result.models.values()).distance)
    result.save(tmp_path / "groups.poe")
    assert str(poe.load(tmp_path / "groups.poe")) == str(result)
    assert poe.load(tmp_path / "groups.poe").items.equals(result.items)


def test_the_items_that_move_are_named_and_no_others():
    answers, groups = TwoGroups(n_moved=2, stretch=0.1).study(1)
    result = poe.compare_groups(answers, groups, model=poe.OrdinalEmbedding(2), random_state=0)
    assert sorted(result.items.query("moves").index) == [0, 1]


@pytest.mark.parametrize(
    "design", [TwoGroups((6, 6), (80, 80), n_items=12), TwoGroups((4, 10), (300, 40), n_items=12)]
)
@pytest.mark.slow
def test_raters_who_differ_do_not_make_their_groups_differ(design):
    differ, _, moves = np.sum([group_findings(design, seed) for seed in range(80)], axis=0)
    assert differ <= 10
    assert moves <= 10


def test_three_groups_one_of_which_never_met_an_item():
    answers, _ = TwoGroups(n_items=12).study(0)
    answers = answers[(answers.raters % 3 > 0) | (answers.quadruplets > 0).all(axis=1)]
    with pytest.warns(poe.DataWarning, match="1 rater with none"):
        result = poe.compare_groups(
            answers, {str(rater): rater % 3 for rater in range(19)}, random_state=0
        )
    assert result.maps[0].loc[0].isna().all()
    assert result.items.notna().all(axis=None)
    assert result.p_value > 0.05


def test_groups_that_cannot_be_compared_are_refused_or_warned_of():
    answers, groups = TwoGroups((2, 2), n_items=8).study(0)
    with pytest.warns(poe.DataWarning, match="cannot be below 0.33"):
        assert poe.compare_groups(answers, groups, random_state=0).p_value > 0.3
    with pytest.raises(ValueError, match="at least two raters"):
        poe.compare_groups(answers, dict(enumerate("aaab")))
    with pytest.raises(ValueError, match="none of the raters"):
        poe.compare_groups(answers, {"ann": 1, "bob": 2})
    assert least_p_value(np.repeat([0, 1], [3, 4])) == pytest.approx(1 / 35)


@given(st.integers(0, 1000))
def test_corrected_p_values_lie_between_the_plain_ones_and_those_against_the_largest(seed):
    statistics = np.random.default_rng(seed).exponential(size=(50, 6))
    corrected = _step_down(statistics)
    assert np.all(corrected >= np.mean(statistics >= statistics[0], axis=0))
    assert np.all(
        corrected <= np.mean(statistics.max(axis=1)[:, None] >= statistics[0] * (1 - 1e-5), axis=0)
    )


def test_a_group_that_is_only_noisier_does_not_differ_and_a_warning_explains_its_distance():
    design = TwoGroups(noises=(0.15, 1.0), stretch=0, shift=0)
    assert sum(group_findings(design, seed)[0] for seed in range(15)) <= 1
    with pytest.warns(poe.DataWarning, match="raters of 1 agree with the shared map much less"):
        poe.compare_groups(
            *design.study(0), model=poe.OrdinalEmbedding(2), n_permutations=9, random_state=0
        )


def test_groups_are_drawn_on_the_axes_of_a_fitted_model():
    answers, groups = TwoGroups().study(0)
    model = poe.OrdinalEmbedding(2, random_state=0).fit(answers)
    quarter_turn = np.array([[0, -1], [1, 0]])
    model = model.with_fit(model.fit_.turned(quarter_turn))
    for frame in poe.compare_groups(
        answers, groups, model=model, n_permutations=9, random_state=0
    ).maps.values():
        assert frame.corrwith(model.to_frame()).min() > 0.9


def test_raters_who_differ_only_in_lapses_keep_the_principal_axes():
    rng = np.random.default_rng(3)
    answers = answers_of([rng.normal(size=(20, 2))] * 12, [300] * 12, [1e6] * 4 + [0.02] * 8, rng)
    model = poe.OrdinalEmbedding(2, raters="weights", random_state=0).fit(answers)
    assert model.with_raters_
    assert model.rater_weights_.eq(1).all(axis=None)
    assert abs(model.to_frame().corr().iloc[0, 1]) < 1e-3
    assert poe.plot_raters(model).get_xlabel() == "Lapse rate"


def test_na_is_no_group(tmp_path):
    path = tmp_path / "groups.csv"
    path.write_text("rater,group\nr1,old\nr2,NA\nr3,young\n")
    assert read_groups(path).to_dict() == {"r1": "old", "r3": "young"}
