import numpy as np
import pytest
from scipy import optimize
from sklearn.exceptions import ConvergenceWarning

import poe
from benchmarks import studies
from poe.datasets import simulate_answers
from poe.likelihood.objective import LOSSES


@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_recovers_the_plane(loss, plane):
    assert (
        poe.align(poe.OrdinalEmbedding(2, loss, random_state=0).fit(plane[1]), plane[0]).distance
        < 0.02
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dimension", [1, 2, 4])
def test_the_planted_dimension_is_found(dimension, seed, no_warnings):
    answers = simulate_answers(
        np.random.default_rng(seed).normal(size=(50, dimension)), 8000, noise=0.3, random_state=seed
    )
    model = poe.OrdinalEmbedding(random_state=0).fit(answers)
    assert model.n_components_ == dimension
    assert model.has_structure_


@pytest.mark.parametrize("repeats", [1, 4], ids=["single rows", "rows repeated within trials"])
def test_noise_has_no_structure(repeats):
    rows = simulate_answers(np.zeros(30), 1500, noise=1, random_state=0).quadruplets
    answers = poe.Comparisons.from_quadruplets(
        rows.repeat(repeats, axis=0), trials=np.arange(1500).repeat(repeats)
    )
    with pytest.warns(poe.DataWarning, match="no structure"):
        model = poe.OrdinalEmbedding(random_state=0).fit(answers)
    assert model.has_structure_ is False
    assert abs(model.predict_proba(answers)[:, 1] - 0.5).mean() < 0.05


@pytest.mark.parametrize("loss", ["logistic", "soe", "ckl"])
def test_probabilities_are_calibrated(loss):
    points = np.random.default_rng(0).normal(size=(40, 2))
    model = poe.OrdinalEmbedding(2, loss, random_state=0).fit(
        simulate_answers(points, 8000, noise=0.5, random_state=0)
    )
    chances = model.predict_proba(simulate_answers(points, 50_000, noise=0.5, random_state=1))
    sure = chances.max(axis=1)
    right = chances.argmax(axis=1)
    for low in (0.5, 0.6, 0.7, 0.8, 0.9):
        band = (sure >= low) & (sure < low + 0.1)
        assert right[band].mean() == pytest.approx(sure[band].mean(), abs=0.03)


def test_the_final_fit_ends_where_scipy_can_gain_no_more():
    """Chance alone moves a log likelihood by a half for each coordinate.

    The fit may leave a thousandth of that.
    """
    answers = simulate_answers(
        np.random.default_rng(0).normal(size=(60, 3)), 1500, noise=0.05, random_state=0
    )
    model = poe.OrdinalEmbedding(3, alpha=0.003, n_init=1, noise_power=1, random_state=0).fit(
        answers
    )
    objective = model.fit_.problem.objective(answers)
    reached = model.embedding_.ravel()
    lowest = optimize.minimize(
        objective, reached, jac=True, method="L-BFGS-B", options={"ftol": 1e-13}
    ).fun
    assert objective(reached)[0] - lowest < 5e-4 * len(reached)


def test_new_items_are_placed_and_old_ones_stay(plane):
    points, answers = plane
    new = (answers.quadruplets >= 17).any(axis=1)
    model = poe.OrdinalEmbedding(2, random_state=0).fit(np.asarray(answers[~new]))
    before = model.embedding_.copy()
    placed = model.place(answers[new])
    assert placed.index.tolist() == ["item17", "item18", "item19"]
    assert np.array_equal(model.embedding_, before)
    truth = poe.align(points, model).coordinates
    assert np.abs(placed - truth.loc[placed.index]).max(axis=None) < 0.2 * before.std()
    with pytest.raises(ValueError, match="No answer links"):
        model.place([("x", "y", "z")])


@pytest.mark.parametrize(
    ("n_items", "loss"), [(300, "logistic"), (4000, "soe"), (4000, "logistic")]
)
def test_threads_do_not_change_the_result(n_items, loss):
    train, test = studies.unit_square(n_items, 140_000)
    one, three = (
        poe.OrdinalEmbedding(2, loss, "auto", 1, 0, n_jobs=jobs).fit(train) for jobs in (1, 3)
    )
    assert np.array_equal(one.embedding_, three.embedding_)
    assert one.score(test) > 0.96


def test_a_large_study_chooses_its_settings_and_keeps_trials_together():
    points = np.random.default_rng(0).random((3100, 2))
    rows = simulate_answers(points, 80_000, noise=0.02, random_state=0).quadruplets
    answers = poe.Comparisons.from_quadruplets(
        rows.repeat(2, axis=0), trials=np.arange(80_000).repeat(2), weights=np.tile([1, 2], 80_000)
    )
    model = poe.OrdinalEmbedding(random_state=0).fit(answers)
    fresh = model.score(simulate_answers(points, 50_000, noise=0.02, random_state=1))
    assert model.n_components_ == 2
    assert model.validation_.accuracy[2] == pytest.approx(fresh, abs=0.02)
    assert fresh > 0.92


def test_maps_that_the_answers_leave_open_get_a_warning():
    answers = simulate_answers(np.random.default_rng(0).random((30, 2)), 80, random_state=0)
    with pytest.warns(poe.DataWarning, match="Restarts|no structure"):
        assert (
            poe.OrdinalEmbedding(2, "soe", 0.0, random_state=0).fit(answers).restart_distance_ > 0.1
        )


@pytest.mark.parametrize(("n_items", "loss"), [(20, "logistic"), (4000, "logistic"), (4000, "soe")])
def test_stopping_short_gives_a_warning_at_any_size(n_items, loss):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = poe.OrdinalEmbedding(2, loss, max_iter=1, random_state=0).fit(
            studies.unit_square(n_items)[0]
        )
    assert (model.solve_report_.status, model.solve_report_.iterations) == ("stopped", 1)


def test_the_most_contradicted_answer_is_the_planted_one():
    rows = [
        *np.asarray(simulate_answers(np.arange(10.0), 400, random_state=0)).tolist(),
        [0, 9, 0, 1],
    ]
    assert poe.OrdinalEmbedding(1, random_state=0).fit(rows).contradicted(rows).iloc[
        0, :4
    ].tolist() == [0, 9, 0, 1]
