"""What the search chooses, on planted truths, on noise and on the real studies."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

import poe
from benchmarks import studies
from benchmarks.designs import KINDS, draw, simulate
from benchmarks.features import sample
from poe.datasets import simulate_answers
from tests.designs import counted, expanded

pytestmark = pytest.mark.filterwarnings("ignore:.*undecided")


def planted(n_items, dimension):
    return np.random.default_rng(dimension).normal(size=(n_items, dimension))


def fit_and_warnings(answers, **settings):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return poe.OrdinalEmbedding(**settings).fit(answers), " ".join(
            str(each.message) for each in caught
        )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_every_kind_of_question_recovers_a_plane_and_reports_its_accuracy_truly(kind):
    points = planted(25, 2)
    model = poe.OrdinalEmbedding(random_state=0).fit(simulate(kind, points, 900, 0.25, 1))
    assert model.n_components_ == 2
    assert poe.align(model, pd.DataFrame(points)).distance < 0.03
    fresh, reported = (
        model.evaluate(simulate(kind, points, 3000, 0.25, 2)),
        model.validation_.loc[2],
    )
    assert reported.question_accuracy == pytest.approx(
        fresh.accuracy, abs=3.5 * reported.question_standard_error
    )
    assert reported.chance == pytest.approx(fresh.chance, rel=0.2)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", ["rating", "ranking", "grid", "odd"])
@pytest.mark.slow
def test_random_answers_are_called_noise(kind, seed):
    with pytest.warns(poe.DataWarning, match="no structure"):
        model = poe.OrdinalEmbedding(random_state=seed).fit(
            simulate(kind, np.zeros((15, 1)), 105 + 200 * seed, 1, seed)
        )
    assert model.n_components_ == 1
    assert model.validation_.accuracy.max() < 0.68


def test_counted_and_expanded_answers_give_the_same_map():
    votes = counted(simulate_answers(planted(8, 2), 7000, noise=0.8, random_state=0))
    first, second = (
        poe.OrdinalEmbedding(random_state=0).fit(each) for each in (votes, expanded(votes))
    )
    assert first.n_components_ == 2
    assert first.has_structure_
    assert np.array_equal(first.embedding_, second.embedding_)
    assert first.validation_.equals(second.validation_)


def test_the_materials_study_is_the_same_counted_and_expanded(data):
    votes = studies.read("materials/train.csv")
    first, second = (
        poe.OrdinalEmbedding(random_state=0).fit(each) for each in (votes, expanded(votes))
    )
    assert np.array_equal(first.embedding_, second.embedding_)


@pytest.mark.parametrize("dimension", [7, 9, 11])
def test_every_dimension_up_to_twelve_can_be_chosen(dimension):
    answers = simulate_answers(planted(40, dimension), 20_000, noise=0.2, random_state=0)
    assert poe.OrdinalEmbedding(random_state=0).fit(answers).n_components_ == dimension


@pytest.mark.parametrize("power", [0.5, 1.0, 2.0])
def test_the_noise_law_is_learnt_and_a_line_stays_a_line(power):
    model = poe.OrdinalEmbedding(random_state=0).fit(
        simulate("triplet", planted(30, 1), 8000, 0.25, 0, power)
    )
    assert model.n_components_ == 1
    assert model.noise_power_ == power


def test_ties_are_evidence():
    points, gains = planted(30, 2), []
    for seed in range(3):
        answers = simulate("ties", points, 500, 0.4, seed)
        bare = poe.Comparisons.from_quadruplets(np.asarray(answers))
        fits = [poe.OrdinalEmbedding(2, random_state=0).fit(each) for each in (bare, answers)]
        gains.append(np.divide(*(poe.align(fit, pd.DataFrame(points)).distance for fit in fits)))
    assert np.mean(gains) > 1.2


@pytest.mark.slow
def test_accuracy_does_not_drop_with_the_number_of_items():
    scores = []
    for n_items in (2900, 3100, 12_000):
        points = np.random.default_rng(0).normal(size=(n_items, 5))
        model = poe.OrdinalEmbedding(random_state=0).fit(
            simulate_answers(points, 20 * n_items, noise=0.3, random_state=1)
        )
        scores.append(model.score(simulate_answers(points, 100_000, noise=0.3, random_state=2)))
        assert model.n_components_ == 5
    assert min(scores) > 0.77
    assert scores == pytest.approx([scores[0]] * 3, abs=0.01)


@pytest.mark.parametrize(("noise", "penalised"), [(0, False), (0.3, True)])
def test_only_consistent_answers_get_the_quick_layout(noise, penalised):
    answers = simulate_answers(planted(3100, 2), 90_000, noise=noise, random_state=0)
    assert (
        poe.OrdinalEmbedding(2, "soe", n_init=1, random_state=0).fit(answers).alpha_ > 0
    ) == penalised


def test_too_few_answers_get_a_warning(plane):
    with pytest.warns(poe.DataWarning, match="too few answers.*Nothing was tuned"):
        assert poe.OrdinalEmbedding().fit(plane[1][:25]).has_structure_ is None
    with pytest.warns(poe.DataWarning, match="too few answers.*beta was not tuned"):
        poe.MKPOE({"place": poe.Kernel(plane[0])}).fit(plane[1][:25])


def test_the_mlds_file_is_unfolded_for_every_seed(data):
    answers = studies.read("exports/mlds_quadruples.csv")
    for seed in range(20):
        model, warned = fit_and_warnings(answers, random_state=seed)
        assert model.n_components_ == 1
        assert not warned
        # The first four levels look alike, and may swap. Knoblauch and Maloney's scale for this
        # observer has the rest.
        scale = (model.embedding_[4:, 0] - model.embedding_[0, 0]) / (
            model.embedding_[-1, 0] - model.embedding_[0, 0]
        )
        assert scale == pytest.approx(
            np.array([0.5682, 1.4234, 2.0695, 2.6661, 3.5527, 4.4297, 5.5739]) / 5.5739, abs=0.09
        )


@pytest.mark.parametrize("seed", range(5))
def test_with_its_ids_shuffled_the_order_is_said_to_be_open(data, seed):
    frame, ids = (
        pd.read_csv(data / "exports/mlds_quadruples.csv"),
        np.random.default_rng(seed).permutation(11) + 1,
    )
    shuffled = frame.assign(
        **{column: ids[frame[column] - 1] for column in ("S1", "S2", "S3", "S4")}
    )
    model, warned = fit_and_warnings(poe.read_comparisons(shuffled), random_state=seed)
    assert "order of the items is open" in warned
    assert abs(spearmanr(model.embedding_[ids - 1, 0], range(11))[0]) > 0.9


def test_stimuli_are_in_counting_order_so_that_s2_comes_before_s10():
    names = np.array([f"s{number}" for number in range(1, 13)])
    numbered = poe.datasets.simulate_scaling(np.linspace(0, 6, 12), n_repeats=2, random_state=0)
    answers = poe.Comparisons.from_quadruplets(names[numbered.quadruplets])
    model, warned = fit_and_warnings(answers, random_state=0)
    assert not warned
    assert abs(spearmanr(model.to_frame().loc[names, "x1"], range(12))[0]) > 0.95


def test_the_reader_passes_on_the_order_of_named_stimuli(data):
    names = list("qwertyuiopa")
    model, warned = fit_and_warnings(
        studies.read("exports/mlds_quadruples.csv", names=names), random_state=0
    )
    assert not warned
    assert abs(spearmanr(model.to_frame().loc[names, "x1"], range(11))[0]) > 0.9


@pytest.mark.filterwarnings("ignore::poe.DataWarning")
@pytest.mark.parametrize(
    ("study", "released"),
    [
        ("aset400", 0.799),
        ("materials", 0.789),
        ("next", 0.864),
        ("most_central", 0.803),
        ("things", 0.719),
    ],
)
def test_default_settings_predict_real_answers_as_well_as_release_0_1(data, study, released):
    train, test = studies.held_out(study)
    result = poe.OrdinalEmbedding(random_state=0).fit(train).evaluate(test)
    # The release bent next's line into three dimensions, which gets 6 more of its 2,557 test
    # answers.
    assert result.row_accuracy >= released - (0.003 if study == "next" else 0.002)
    if study == "things":
        assert result.accuracy >= 0.59
        assert result.chance == pytest.approx(1 / 3)


def test_a_real_line_comes_out_in_the_order_of_its_hidden_smoothness(data):
    answers = studies.read("exports/next.csv")
    smoothness = np.array([int(name.lstrip("i")) for name in answers.items])
    disguise = np.random.default_rng(0).permutation(len(smoothness))
    model = poe.OrdinalEmbedding(random_state=0).fit(disguise[answers.quadruplets])
    assert model.n_components_ == 1
    assert abs(spearmanr(model.embedding_[disguise, 0], smoothness)[0]) > 0.98


def test_a_symmetric_matrix_of_noise_is_noise_and_has_no_ceiling():
    matrix = np.random.default_rng(1).random((15, 15))
    with pytest.warns(poe.DataWarning, match="^Left out: 15 rows naming an item twice.$"):
        answers = poe.Comparisons.from_ratings(
            list(np.ndindex(15, 15)), (matrix + matrix.T).ravel(), higher_is_closer=False
        )
    assert "no structure" in fit_and_warnings(answers, random_state=0)[1]
    assert poe.audit(answers, n_components=2).noise_ceiling is None
    assert answers.n_questions == 210


def test_many_raters_with_few_ratings_each_show_the_dimension():
    points, rng = planted(20, 2), np.random.default_rng(0)
    pairs = draw(rng, 20, 3000, 2)
    ratings = np.round(
        np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1)
        + rng.logistic(0, 0.4, 3000)
    )
    with pytest.warns(poe.DataWarning, match="from raters who gave no other rating"):
        answers = poe.Comparisons.from_ratings(
            pairs, ratings, higher_is_closer=False, raters=np.arange(3000) // 3
        )
    assert answers.n_questions + sum(answers.left_out.values()) == 3000
    assert poe.OrdinalEmbedding(random_state=0).fit(answers).n_components_ == 2


@pytest.mark.parametrize("size", [600, 6000])
def test_a_study_that_repeats_itself_gets_a_warning(size):
    rows = np.asarray(simulate_answers(planted(30, 2), size, noise=0.5, random_state=0))
    assert "comes 2 times" in fit_and_warnings(np.vstack([rows, rows]), n_components=2)[1]
    assert (
        "comes 3 times"
        in fit_and_warnings(poe.Comparisons.from_quadruplets(rows, weights=3), n_components=2)[1]
    )
    assert not fit_and_warnings(rows, n_components=2, random_state=0)[1]


@pytest.mark.filterwarnings("ignore::poe.DataWarning")
def test_with_few_answers_the_penalty_does_not_wander_to_nothing(data):
    answers = studies.read("materials/train.csv")
    for seed in (3, 7, 14):
        model = poe.OrdinalEmbedding(random_state=seed).fit(sample(answers, 300, seed))
        assert model.alpha_ > 0.05
        assert model.score(answers) > 0.6
