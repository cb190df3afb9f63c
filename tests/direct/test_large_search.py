"""The shorter searches: of very large studies, and of beta under a cap."""

import numpy as np
import pytest

import poe
from benchmarks.designs import simulate
from poe.direct import search
from poe.likelihood import objective, observations
from poe.sdp import beta


@pytest.mark.parametrize(("dimension", "tried"), [(2, [1, 2, 3, 4, 5, 6, 8]), (5, [4, 5, 6, 8])])
def test_a_pruned_search_finds_the_planted_dimension_and_predicts_as_well(
    dimension, tried, monkeypatch
):
    points = np.random.default_rng(0).normal(size=(300, dimension))
    train, test = (
        poe.datasets.simulate_answers(points, 30_000, noise=0.1, random_state=seed)
        for seed in (1, 2)
    )
    whole = poe.OrdinalEmbedding(random_state=0).fit(train)
    monkeypatch.setattr(search, "_VERY_MANY", 1000)
    pruned = poe.OrdinalEmbedding(random_state=0).fit(train)
    assert pruned.n_components_ == dimension
    assert pruned.validation_.index.tolist() == tried
    assert pruned.score(test) == pytest.approx(whole.score(test), abs=0.002)


@pytest.mark.parametrize("has_hub", [False, True])
def test_a_very_large_search_unfolds_noisy_answers_that_are_sorted_by_item(has_hub, monkeypatch):
    rng = np.random.default_rng(0)
    points, triplets = rng.normal(size=(2000, 3)), rng.integers(1, 2000, size=(60_000, 3))
    triplets[: 20_000 * has_hub, 1] = 0
    triplets = triplets[np.argsort(triplets[:, 0])]
    gaps = np.linalg.norm(
        points[triplets[:, :1]] - points[triplets[:, 1:]], axis=2
    ) * rng.lognormal(0, 0.2, (60_000, 2))
    rows = np.where(gaps[:, :1] < gaps[:, 1:], triplets, triplets[:, [0, 2, 1]])
    rows = rows[(rows != np.roll(rows, 1, axis=1)).all(axis=1)]
    monkeypatch.setattr(search, "_VERY_MANY", 1000)
    model = poe.OrdinalEmbedding(3, n_init=1, random_state=0).fit(
        poe.Comparisons.from_triplets(rows, items=range(2000))
    )
    # A cloud gets a half.
    assert model.score(poe.datasets.simulate_answers(points, 20_000, random_state=1)) > 0.8


@pytest.mark.parametrize("kind", ["triplet", "odd", "tied ranking", "rating"])
def test_reading_a_large_map_in_cache_order_changes_no_value_or_gradient(kind, monkeypatch):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(100, 2))
    questions = simulate(kind, points, 3000, 0.2, 0).questions
    questions = questions.with_counts(rng.uniform(0.5, 2, len(questions)))

    def value_and_gradient():
        function = objective.Setting(2, 0.1).objective(
            observations.Observations(questions, 100, "logistic")
        )
        return function(function.start(points))

    monkeypatch.setattr(observations, "_FEW_ITEMS", 0)
    value, gradient = value_and_gradient()
    monkeypatch.setattr(observations, "_MANY_ITEMS", 0)
    sorted_value, sorted_gradient = value_and_gradient()
    assert sorted_value == pytest.approx(value, rel=1e-6)
    assert sorted_gradient == pytest.approx(gradient, abs=1e-4)


@pytest.mark.filterwarnings("ignore:The answers show no structure")
def test_the_lowest_betas_are_tried_where_the_first_step_is_too_high(monkeypatch):
    """Few noisy answers in one dimension, whose every other axis is noise."""
    points = np.random.default_rng(0).normal(size=(20, 1))
    answers = poe.datasets.simulate_answers(points, 300, noise=2.0, random_state=0)
    chosen = poe.POE(beta="auto", random_state=0).fit(answers).beta_
    monkeypatch.setattr(beta, "_FIRST_MULTIPLE", 1.5)
    assert chosen == pytest.approx(poe.POE(beta="auto", random_state=0).fit(answers).beta_, rel=0.1)


def test_a_very_large_study_of_noise_shows_no_structure(monkeypatch):
    monkeypatch.setattr(search, "_VERY_MANY", 1000)
    rows = np.random.default_rng(0).permuted(np.tile(np.arange(50), (3000, 1)), axis=1)[:, :3]
    with pytest.warns(poe.DataWarning, match="structure"):
        assert not poe.OrdinalEmbedding(random_state=0).fit(rows).has_structure_


@pytest.mark.parametrize("seed", range(2))
def test_the_brief_search_under_a_cap_places_new_items_as_well_as_a_full_one(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(120, 3))
    kernels = {"view": poe.Kernel(np.c_[points, rng.normal(size=(120, 12))], "rbf")}
    train = poe.datasets.simulate_answers(points[:80], 1500, noise=0.3, random_state=seed)
    test = np.asarray(poe.datasets.simulate_answers(points[80:], 3000, random_state=seed)) + 80
    brief, on_two = (
        poe.MKPOE(kernels, "variance", random_state=0, n_jobs=jobs).fit(train) for jobs in (1, 2)
    )
    assert on_two.beta_ == brief.beta_
    monkeypatch.setattr(beta, "_STEPS_UNDER_A_CAP", 10_000)
    monkeypatch.setattr(beta, "_CAPPED_PLATEAU", 32)
    assert (
        brief.score(test)
        > poe.MKPOE(kernels, "variance", random_state=0).fit(train).score(test) - 0.01
    )
