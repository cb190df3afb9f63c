"""The penalty on the asked pairs and the start from their graph.

Both are checked against the formula, planted points and tags.
"""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg
from scipy.spatial import KDTree

import poe
from benchmarks import planted, recovery, studies
from benchmarks.designs import KINDS, simulate
from benchmarks.planted import Planted
from poe.direct import dimension, graph_start
from poe.fitting.estimator import fit_of
from poe.likelihood.asked_pairs import LOOSE, AskedPairs
from poe.likelihood.objective import Setting
from poe.likelihood.observations import Observations
from tests.designs import penalty_matrix
from tests.surface import FIXTURES

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")
POINTS = np.random.default_rng(0).normal(size=(12, 2))


def direct_penalty(answers):
    """The diagonal that is added is LOOSE, or what a seldom-asked item lacks of the roughness."""
    laplacian = penalty_matrix(answers, 1, 0)
    least = 0 if asked_in(answers).is_local else asked_in(answers).roughness
    return laplacian + np.diag(np.maximum(least - laplacian.diagonal(), LOOSE))


def asked_in(answers):
    return AskedPairs.of_questions(answers.questions, len(answers.items))


def case(data, name):
    folder = data.parent / "cases/designs"
    return pd.read_csv(folder / f"{name}.truth.csv", index_col="item"), poe.read_comparisons(
        folder / f"{name}.csv"
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("loss", ["logistic", "soe"])
@pytest.mark.parametrize("size", [40, 600], ids=["question by question", "often repeated"])
def test_the_objective_has_the_penalty_of_the_formula(kind, loss, size):
    answers = simulate(kind, POINTS, size, 0.4, 0, frequencies=np.linspace(0.4, 1, 12))
    observations = Observations(answers.questions, 12, loss)
    matrix = direct_penalty(answers)
    penalised, plain = (Setting(2, alpha).objective(observations) for alpha in (3.0, 0.0))
    vector = plain.start(POINTS)
    value, gradient = penalised(vector)
    plain_value, plain_gradient = plain(vector)
    assert value - plain_value == pytest.approx(3 * np.trace(POINTS.T @ matrix @ POINTS), rel=1e-5)
    assert (gradient - plain_gradient)[:24] == pytest.approx(
        (6 * matrix @ POINTS).ravel(), abs=1e-4
    )


@pytest.mark.parametrize("kind", ["triplet", "odd", "choice", "ranking"])
def test_the_penalty_does_not_depend_on_the_answers(kind):
    one, other = (simulate(kind, points, 200, 0.1, 0) for points in (POINTS, POINTS[::-1]))
    assert not np.array_equal(one.quadruplets, other.quadruplets)
    assert asked_in(one).times(POINTS) == pytest.approx(asked_in(other).times(POINTS), abs=1e-5)


@given(st.integers(0, 1000), st.sampled_from([1e-3, 7.0]))
def test_the_scale_of_the_weights_does_not_change_the_penalty(seed, scale):
    rows = np.asarray(simulate("triplet", POINTS, 100, 0.4, seed))
    weights = np.random.default_rng(seed).uniform(0.1, 3, 100)
    one, other = (
        asked_in(poe.Comparisons.from_quadruplets(rows, weights=each * weights))
        for each in (1, scale)
    )
    assert one.times(POINTS) == pytest.approx(other.times(POINTS), abs=1e-5)


def test_the_priors_noise_has_the_penalty_as_its_covariance():
    answers = simulate("odd", POINTS, 30, 0.4, 0)
    draws = asked_in(answers).noise(20_000, np.random.default_rng(0))
    assert np.cov(draws) == pytest.approx(direct_penalty(answers), abs=0.05)


@pytest.mark.parametrize("ask", [planted.at_random, planted.near_neighbours, planted.in_sessions])
def test_the_roughness_is_near_the_second_eigenvalue_of_the_normalised_laplacian(ask):
    answers = Planted(ask).study(0)[1]
    laplacian = penalty_matrix(answers, 1, 0)
    second = linalg.eigvalsh(laplacian, np.diag(laplacian.diagonal()))[1]
    assert second - 1e-4 <= asked_in(answers).roughness < second + 0.1


@pytest.mark.parametrize("n_items", [100, 5000])
@pytest.mark.parametrize("ask", [planted.at_random, planted.by_popularity, planted.with_anchors(3)])
def test_questions_that_are_not_about_neighbours_give_no_start(ask, n_items):
    assert not asked_in(Planted(ask, n_items, answers_each=15).study(0)[1]).is_local


@pytest.mark.parametrize("n_items", [100, 5000])
def test_the_start_from_the_graph_is_unfolded_without_any_answer(n_items):
    truth, answers = Planted(planted.near_neighbours, n_items, noise=1e6).study(0)
    start = pd.DataFrame(graph_start.from_graph(asked_in(answers), 2))
    assert poe.align(start, truth).distance < 0.25


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "ask", [planted.near_neighbours, planted.hard_negatives], ids=["near", "hard"]
)
@pytest.mark.parametrize("noise", [0, 0.05])
def test_planted_points_are_recovered_from_local_questions(ask, noise, seed):
    truth, answers = Planted(ask, noise=noise).study(seed)
    assert planted.recovery(poe.OrdinalEmbedding(random_state=seed).fit(answers), truth) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "near neighbours, on a line",
        "near neighbours, odd one out",
        "near neighbours, 2,000 items",
        "hard negatives, 3 dimensions",
    ],
)
def test_other_local_designs_are_recovered_in_their_own_dimension(name):
    truth, answers = planted.DESIGNS[name].study(0)
    model = poe.OrdinalEmbedding(random_state=0).fit(answers)
    assert planted.recovery(model, truth) > 0.9
    assert model.n_components_ == truth.shape[1]


@pytest.mark.parametrize("name", ["near_neighbours", "hard_negatives"])
def test_the_cases_are_recovered(name, data):
    truth, answers = case(data, name)
    assert planted.recovery(poe.OrdinalEmbedding(random_state=0).fit(answers), truth) > 0.9


@pytest.mark.slow
def test_the_network_recovers_planted_points_from_local_questions():
    pytest.importorskip("torch")
    truth, answers = Planted(planted.near_neighbours).study(0)
    assert planted.recovery(poe.OENN(random_state=0).fit(answers), truth) > 0.9


@pytest.mark.slow
def test_the_network_chooses_its_dimension():
    pytest.importorskip("torch")
    assert (
        poe.OENN(random_state=0)
        .fit(Planted(planted.at_random, dimension=5).study(0)[1])
        .n_components_
        == 5
    )


@pytest.mark.parametrize(
    "model", [poe.OrdinalEmbedding(), poe.POE(beta="auto")], ids=["default", "soft POE"]
)
def test_neighbouring_artists_share_tags_that_the_fit_never_saw(model, data):
    found = recovery.on_artists(model.set_params(random_state=0))
    assert found.accuracy >= 0.802
    assert found.shared_tags >= 0.18
    assert found.correlation > 0


def test_a_fold_in_the_true_dimension_does_not_pass_for_the_need_of_another(monkeypatch):
    def folded(search, wide, fewest=1, project=dimension._project):
        found = project(search, wide, fewest)
        begin = [[np.abs(each - each.mean(axis=0))] for each in found[1].points]
        return [found[0], search.judged(found[1].setting, begin, found[1]), *found[2:]]

    monkeypatch.setattr(dimension, "_project", folded)
    truth, answers = Planted(planted.near_neighbours, noise=0).study(0)
    model = poe.OrdinalEmbedding(noise_power=1, random_state=0).fit(answers)
    assert model.n_components_ == 2
    assert planted.recovery(model, truth) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_quadruplets_of_near_pairs_are_recovered_and_not_taken_for_a_series(seed):
    rng = np.random.default_rng(seed)
    points = rng.random((80, 2))
    first = rng.integers(80, size=(4000, 2))
    second = KDTree(points).query(points, 9)[1][first, rng.integers(1, 9, (4000, 2))]
    lengths = np.linalg.norm(points[first] - points[second], axis=2)
    pairs = np.take_along_axis(
        np.stack([first, second], axis=2), np.argsort(lengths)[:, :, None], axis=1
    )
    model = poe.OrdinalEmbedding(random_state=0).fit(
        poe.Comparisons.from_quadruplets(pairs.reshape(-1, 4))
    )
    assert planted.recovery(model, pd.DataFrame(points)) > 0.9


def test_a_new_item_is_drawn_to_those_that_it_was_asked_with_and_not_to_the_centre():
    truth, answers = Planted(planted.near_neighbours).study(0)
    outermost = np.argsort(-np.linalg.norm(truth, axis=1))[5]
    names_it = (answers.quadruplets == outermost).any(axis=1)
    model = poe.OrdinalEmbedding(2, alpha=0.05, random_state=0).fit(np.asarray(answers[~names_it]))
    row = np.asarray(answers[answers.quadruplets[:, 0] == outermost])[0]
    both_ways = np.array([row, row[[2, 3, 0, 1]]])  # They say nothing about how far away it is.
    middle = model.to_frame().loc[row[[1, 3]]].mean()
    assert model.place(both_ways).iloc[0].to_numpy() == pytest.approx(
        middle, abs=0.02 * np.linalg.norm(middle)
    )


def test_an_item_that_no_answer_names_has_a_region_the_size_of_the_map():
    answers = poe.Comparisons.from_quadruplets(
        simulate("triplet", POINTS, 600, 0.4, 0), items=range(13)
    )
    model = poe.OrdinalEmbedding(2, random_state=0).fit(answers)
    variance = np.trace(poe.posterior(model, answers).covariances[12])
    assert 0.5 < variance / model.embedding_.var(axis=0).sum() < 4


@pytest.mark.parametrize("seed", range(3))
def test_groups_that_nothing_links_stay_together_and_get_questions_that_link_them(seed):
    answers = simulate("triplet", np.random.default_rng(seed).normal(size=(60, 2)), 8000, 0.3, seed)
    answers = answers[np.ptp(answers.quadruplets // 30, axis=1) == 0]
    model = poe.OrdinalEmbedding(2, random_state=seed).fit(answers)
    offset = model.embedding_[:30].mean(axis=0) - model.embedding_[30:].mean(axis=0)
    assert np.linalg.norm(offset) < model.embedding_.std()
    chosen = poe.next_questions(answers, 100, model=model, random_state=seed).to_numpy(int)
    assert np.mean(np.ptp(chosen // 30, axis=1) > 0) > 0.5


def test_models_saved_with_the_plain_penalty_are_refitted_with_it():
    assert poe.load(FIXTURES / "v3/soft_poe.poe").penalty == "trace"
    direct = fit_of(poe.load(FIXTURES / "v3/direct.poe"))
    assert direct.recipe().problem.setting.penalty == "trace"
    ordinal = fit_of(poe.load(FIXTURES / "v4/ordinal.poe"))
    assert ordinal.recipe().problem.setting.penalty == "pairs"


def test_the_shapes_of_next_lie_on_a_line_at_every_seed(data):
    answers = studies.read("exports/next.csv")
    assert {
        poe.OrdinalEmbedding(random_state=seed).fit(answers).n_components_ for seed in (0, 1, 2, 12)
    } == {1}
