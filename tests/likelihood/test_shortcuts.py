"""The pair table and the triad loops, against the gradient that the model's parts give."""

import numpy as np
import pytest

import poe
from benchmarks.designs import simulate
from poe.compute import packing
from poe.likelihood import loops
from poe.likelihood.noise import PowerLaw
from poe.likelihood.objective import Setting
from poe.likelihood.observations import Observations
from poe.likelihood.observers import SharedObserver

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")


def answers_of(kind, n_items, size):
    rng = np.random.default_rng(0)
    weights = np.arange(size) % 3 + 1
    if kind != "quadruplet":
        return simulate(kind, rng.normal(size=(n_items, 2)), size, 0.4, 0, weights=weights)
    # Among few items, many of these share an item in any of the four ways, and some share none.
    every = (
        np.column_stack(np.triu_indices(n_items, 1))
        if n_items < 100
        else np.arange(n_items).reshape(-1, 2)
    )
    first = rng.integers(len(every), size=size)
    second = (first + rng.integers(1, len(every), size=size)) % len(every)
    rows = np.hstack([rng.permuted(every[first], axis=1), rng.permuted(every[second], axis=1)])
    return poe.Comparisons.from_quadruplets(rows, items=np.arange(n_items), weights=weights)


@pytest.mark.parametrize("kind", ["triplet", "quadruplet", "odd", "central", "choice"])
@pytest.mark.parametrize(("n_items", "has_table"), [(12, True), (1000, False), (13_000, False)])
@pytest.mark.parametrize("dimension", [1, 3, 8, 11, 20])
def test_every_layout_gives_the_gradient_of_the_parts(
    kind, n_items, has_table, dimension, monkeypatch
):
    size = 2500 if n_items < 2000 else 300
    observations = Observations(answers_of(kind, n_items, size).questions, n_items, "logistic")
    if kind != "quadruplet" or n_items != 1000:  # Those repeat their 500 pairs.
        assert (observations.pair_tables[0] is not None) == has_table
    objective = Setting(dimension, 0.3, PowerLaw(0.6, 2.0), 0.05).objective(observations)
    vector = objective.start(
        np.random.default_rng(1).normal(size=(n_items, dimension)).astype(np.float32)
    )
    value, gradient = objective(vector)
    monkeypatch.setattr(SharedObserver, "is_plain", False)
    by_parts = objective(vector.astype(float))
    assert value == pytest.approx(by_parts[0], rel=1e-5)
    np.testing.assert_allclose(
        gradient, by_parts[1], rtol=2e-3, atol=1e-4 * np.abs(by_parts[1]).max()
    )


def test_turning_a_question_keeps_its_loss():
    """Against the formula, since the parts too are given the questions with their anchors first."""
    answers = answers_of("quadruplet", 5, 200)
    points = np.random.default_rng(1).normal(size=(5, 3))
    objective = Setting(3, 0.0, PowerLaw(1.0, 1.0), 0.0).objective(
        Observations(answers.questions, 5, "logistic")
    )
    i, j, k, l = points[answers.quadruplets.T]
    near, far = (np.sqrt((gaps**2).sum(axis=1) + loops.SMOOTH) for gaps in (i - j, k - l))
    assert objective(points.ravel())[0] == pytest.approx(
        answers.weights @ np.logaddexp(0, near - far), rel=1e-5
    )


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (7, 5), (3, 17)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_padding_adds_only_zeros(shape, dtype):
    points = np.asfortranarray(np.random.default_rng(0).normal(size=shape).astype(dtype))
    points.flags.writeable = False
    seen = SharedObserver().pack(points)
    assert seen.dtype == dtype
    assert np.array_equal(seen[:, : shape[1]], points)
    assert not seen[:, shape[1] :].any()
    assert not len(seen) or packing.zeros_like(seen).ctypes.data % 64 == 0
