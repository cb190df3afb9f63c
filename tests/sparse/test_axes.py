"""Sparse axes, known properties and the table of distances."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import poe
from benchmarks import studies
from benchmarks.designs import KINDS, simulate
from benchmarks.meanings import matched_correlations, planted
from poe.fitting.estimator import fit_of
from poe.likelihood.noise import PowerLaw
from poe.likelihood.objective import Objective
from poe.likelihood.observations import Observations
from poe.likelihood.observers import DotObserver
from poe.likelihood.spaces import FreeSpace
from poe.sparse import factorisation

TRAITS = np.repeat(np.eye(3), 6, axis=0) * np.linspace(1, 2, 18)[:, None]


@pytest.fixture(scope="module", params=["dot", "distance"])
def fitted(request):
    truth, answers = planted(request.param, 3, 50, 4, 7000)
    return request.param, truth, answers, poe.SparseEmbedding(random_state=0).fit(answers[:12_000])


def test_planted_axes_their_number_and_their_kind_are_recovered(fitted):
    similarity, truth, _, model = fitted
    assert (model.similarity_, model.n_components_) == (similarity, 4)
    assert matched_correlations(truth, model.embedding_).min() > 0.88
    assert model.reproducibility_.min() > 0.85
    assert model.embedding_.min() == 0
    assert np.mean(model.embedding_ < 0.1 * model.embedding_.max(axis=0)) > 0.4
    assert model.top_items(3)["x2"].tolist() == model.to_frame()["x2"].nlargest(3).index.tolist()


def test_predictions_neighbours_and_distances_agree_and_are_saved(fitted, tmp_path):
    similarity, _, answers, original = fitted
    original.save(tmp_path / "model.poe")
    model = poe.load(tmp_path / "model.poe")
    test = answers[12_000:]
    axes = model.embedding_
    distances = model.distances()
    i, j, k, l = test.quadruplets.T
    closeness = 2 * axes @ axes.T if similarity == "dot" else -cdist(axes, axes, "sqeuclidean")
    assert model.decision_function(test) == pytest.approx(closeness[i, j] - closeness[k, l])
    assert model.decision_function(test) == pytest.approx(
        distances.values[k, l] ** 2 - distances.values[i, j] ** 2
    )
    assert model.neighbors(7, 3)["distance"].tolist() == pytest.approx(
        distances[7].drop(7).nsmallest(3).tolist()
    )
    assert model.evaluate(test) == original.evaluate(test)
    assert model.reproducibility_.equals(original.reproducibility_)
    assert model.predict_proba(test).max(axis=1).mean() == pytest.approx(
        model.score(test), abs=0.03
    )
    assert model.evaluate(test).accuracy == pytest.approx(
        fit_of(model).tested(test).held_out.question_accuracy, abs=0.04
    )
    with pytest.raises(ValueError, match="reproducibility_"):
        poe.bootstrap(model, answers)


def test_the_gradient_of_dot_products_matches_finite_differences():
    answers = simulate("ranking", TRAITS, 40, 0.3, 0)
    rng = np.random.default_rng(0)
    observations = Observations(answers.questions, 18, "logistic")
    objective = Objective(
        observations, 3, FreeSpace(0, observations.load), DotObserver(top=20.0), PowerLaw(2.0)
    )
    vector = rng.random(54)
    numeric = [
        (objective(vector + step)[0] - objective(vector - step)[0]) / 2e-5
        for step in 1e-5 * np.eye(54)
    ]
    assert objective(vector)[1] == pytest.approx(numeric, abs=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_it_takes_every_kind_of_question(kind):
    model = poe.SparseEmbedding(3, similarity="dot", random_state=0).fit(
        simulate(kind, TRAITS, 900, 0.3, 0, n_raters=3)
    )
    assert matched_correlations(TRAITS, model.embedding_).min() > 0.85


@pytest.mark.parametrize("size", [12, 600])
def test_noise_gives_a_warning_and_no_reproduced_axis(size):
    answers = poe.datasets.simulate_answers(np.zeros(30), size, noise=1, random_state=0)
    with pytest.warns(poe.DataWarning, match="no structure|too few"):
        model = poe.SparseEmbedding(random_state=0).fit(answers)
    assert np.isfinite(model.embedding_).all()
    assert size < 100 or model.reproducibility_.max() < 0.6


def test_features_place_new_items_on_the_axes():
    truth, answers = planted("dot", 1, 60, 3, 5000)
    early = answers[(answers.quadruplets < 50).all(axis=1)]
    hints = pd.DataFrame(truth @ np.triu(np.ones((3, 3))))
    early = poe.Comparisons.from_odd_one_out(early.questions.blocks[0].shown)
    model = poe.SparseEmbedding(
        3, kernels={"hints": poe.Kernel(hints[:50], "linear")}, random_state=0
    ).fit(early)
    placed = model.transform({"hints": hints[50:]})
    assert placed.min() >= 0
    assert matched_correlations(truth[50:], placed).min() > 0.9
    assert len(model.neighbors_of({"hints": hints[50:]}, 2)) == 20


def test_items_past_the_landmarks_are_placed_as_the_landmarks_are(monkeypatch):
    points = np.repeat(np.eye(3), 30, axis=0) + 0.1 * np.random.default_rng(0).normal(size=(90, 3))
    whole = factorisation.Factoriser(points, np.ones(90), 200).by_dot(3, np.random.default_rng(0))
    monkeypatch.setattr(factorisation, "_MOST_LANDMARKS", 45)
    part = factorisation.Factoriser(points, np.arange(90) % 2, 200).by_dot(
        3, np.random.default_rng(0)
    )
    assert matched_correlations(whole, part).min() > 0.99


def test_things_gives_axes_that_can_be_named(data):
    train, test = studies.held_out("things")
    model = poe.SparseEmbedding(random_state=0).fit(train)
    assert model.evaluate(test).accuracy >= 0.59
    themes = [
        ["lasagna", "burrito", "pancake"],
        ["wolf", "lizard", "goose"],
        ["car", "truck", "train"],
        ["jeans", "skirt", "blouse"],
        ["hammer", "chisel", "wrench"],
        ["teapot", "mug", "saucer"],
        ["leaf", "cactus", "branch"],
    ]
    assert len({model.to_frame().loc[theme].mean().idxmax() for theme in themes}) == 7
    assert model.n_components_ >= 8


@pytest.fixture(scope="module")
def points():
    return pd.DataFrame(
        np.random.default_rng(0).normal(size=(200, 3)), [f"item{number}" for number in range(200)]
    )


def test_a_propertys_direction_and_share_are_found_whatever_is_missing(points):
    noisy = points[0] - points[2] + np.random.default_rng(1).normal(size=200) * 2**0.5
    table = pd.DataFrame(
        {
            "noisy": noisy,
            "sparse": points[1][::4],
            "side": points[0].gt(0).map({True: "right", False: "left"}),
        }
    )
    found = poe.explain_axes(points, table[::-1])
    assert found.loc["noisy", ["r2", "x1", "x2", "x3"]].tolist() == pytest.approx(
        [0.5, 0.71, 0, -0.71], abs=0.15
    )
    assert found.loc["sparse", ["r2", "n_items", "x2"]].tolist() == pytest.approx(
        [1, 50, 1], abs=1e-3
    )
    assert found.loc["side=left", "x1"] < -0.98
    assert found.index[0] == "sparse"


def test_noise_is_not_explained_even_by_as_many_axes_as_items():
    rng = np.random.default_rng(0)
    found = poe.explain_axes(rng.normal(size=(40, 39)), rng.normal(size=(40, 100)))
    assert found["r2"].mean() < 0
    assert found["r2"].quantile(0.9) < 0.1


def test_properties_that_cannot_be_used_are_named(points):
    with pytest.warns(poe.DataWarning, match="'same'"):
        assert len(poe.explain_axes(points, points.assign(same=1))) == 3
    with pytest.raises(ValueError, match="none of the items"):
        poe.explain_axes(points, points.reset_index(drop=True))
    with pytest.raises(ValueError, match="'heavy'"):
        poe.explain_axes(points, pd.Series([*range(199), "heavy"], points.index))


def test_distances_are_square_and_named(plane):
    model = poe.OrdinalEmbedding(2, random_state=0).fit(plane[1])
    table = model.distances()
    assert table.index.tolist() == table.columns.tolist() == model.items_.tolist()
    assert table.loc["item03", "item11"] == pytest.approx(
        np.linalg.norm(model.embedding_[3] - model.embedding_[11])
    )
