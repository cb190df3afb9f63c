"""The pair operator, compiled and in torch, against its formulas. Then the threads' work."""

import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from poe.compute import pairs as compiled_pairs
from poe.compute import slices, workers
from poe.compute.arrays import to_host
from poe.compute.choosing import choose_device
from poe.compute.components import number_components
from poe.compute.pairs import BOTH_ENDS
from poe.compute.quasi_newton import Memory
from poe_graphs import number_rows

TRIAD = np.array([[0, 1], [0, 2], [1, 2]], dtype=np.int32)


@pytest.fixture(params=["scattered", "by item", "torch"])
def device(request, monkeypatch):
    if request.param == "torch":
        pytest.importorskip("torch")
        monkeypatch.setattr("poe.compute.torch_pairs._BAG", 8)
        return choose_device("torch-cpu", is_large=False)
    if request.param == "by item":
        monkeypatch.setattr(compiled_pairs, "_WORTH_AN_INDEX", 0)
        monkeypatch.setattr(compiled_pairs, "_MANY_PAIRS", 0)
        monkeypatch.setattr(slices, "LARGE", 20)
    return choose_device("cpu", is_large=False)


def uneven_questions(rng, n_items, size):
    """With a hub, repeated pairs, pairs of one item, and unasked items at either end."""
    shown = rng.integers(1, n_items - 1, size=(size, 3))
    shown[rng.random(size) < 0.5, 1] = 2
    return shown.astype(np.int32)


def laplacian_of(ends, weights, n_items):
    signs = np.eye(n_items)[ends[0]] - np.eye(n_items)[ends[1]]
    return signs.T @ (weights.ravel()[:, None] * signs)


@given(
    st.integers(0, 1000),
    st.sampled_from([1, 2, 3, 5, 8, 13, 20, 40, 70]),
    st.sampled_from([np.float32, float]),
)
def test_the_operator_gives_its_formulas(device, seed, width, real):
    rng = np.random.default_rng(seed)
    n_items = rng.integers(4, 30)
    size = rng.integers(1, 200)
    shown = uneven_questions(rng, n_items, size)
    X, V = rng.normal(size=(2, n_items, width)).astype(real)
    weights = (rng.normal(size=(3, size)) * (rng.random((3, size)) < 0.7)).astype(real)
    i, j = shown.T[TRIAD.T]
    pairs = device.pairs(shown, TRIAD, n_items)
    laplacian = laplacian_of([i.ravel(), j.ravel()], weights, n_items)
    times = pairs.laplacian(device.put(weights))
    tolerance = 1e-3 if real is np.float32 else 1e-10

    def check(found, expected):
        assert to_host(found).dtype == real
        np.testing.assert_allclose(to_host(found), expected, rtol=0, atol=tolerance)

    check(pairs.squares(device.put(X)), np.sum((X[i] - X[j]) ** 2, axis=2))
    linear, square = pairs.along(device.put(X), device.put(V))
    check(linear, 2 * np.sum((X[i] - X[j]) * (V[i] - V[j]), axis=2))
    check(square, np.sum((V[i] - V[j]) ** 2, axis=2))
    check(times(device.put(X)), laplacian @ X)
    check(times(device.put(X[:, 0])), laplacian @ X[:, 0])
    check(pairs.end_products(device.put(X[:, 0].copy())), X[i, 0] * X[j, 0])
    totals = device.put(np.zeros(n_items, dtype=real))
    pairs.add_to_ends(device.put(weights), totals)
    check(totals, sum(np.bincount(end.ravel(), weights.ravel(), n_items) for end in (i, j)))


def test_neighbours_in_a_very_wide_map_keep_their_distances(device):
    points = np.random.default_rng(0).normal(size=(1000, 8)).astype(np.float32)
    points[:, 0] = 10 * np.arange(1000)
    ends = np.column_stack([np.arange(999), np.arange(1, 1000)])
    pairs = device.pairs(ends, BOTH_ENDS, 1000)
    exact = np.sum(np.diff(points.astype(float), axis=0) ** 2, axis=1)
    assert to_host(pairs.squares(device.put(points)))[0] == pytest.approx(exact, rel=1e-5)
    assert to_host(pairs.along(device.put(points), device.put(points))[0])[0] == pytest.approx(
        2 * exact, rel=1e-5
    )


@given(st.integers(0, 1000))
def test_a_tally_is_a_weighted_count(device, seed):
    rng = np.random.default_rng(seed)
    owners = uneven_questions(rng, 20, rng.integers(1, 100))[:, 1]
    values = rng.normal(size=len(owners))
    assert to_host(device.tally(owners, 20)(device.put(values))) == pytest.approx(
        np.bincount(owners, values, 20)
    )


def test_a_device_numbers_rows_as_the_graph_does(device):
    rows = np.random.default_rng(0).integers(12, size=(500, 4), dtype=np.int32)
    for found, expected in zip(device.number_rows(rows, 12), number_rows(rows, 12), strict=True):
        assert found.dtype == expected.dtype
        assert np.array_equal(found, expected)


def test_the_direction_is_that_of_the_bfgs_formula(device):
    rng = np.random.default_rng(0)
    guess = rng.uniform(0.5, 2, 30)
    hessian = np.cov(rng.normal(size=(30, 60)))
    memory = Memory(device.put(guess), 3)
    steps = rng.normal(size=(5, 30))
    for step in steps:
        memory.add(
            0.5, device.put(2 * step), device.put(np.ones(30)), device.put(1 + hessian @ step)
        )
    # Along this step the function curves down.
    memory.add(1.0, device.put(steps[0]), device.put(steps[0]), device.put(-steps[0]))
    last = hessian @ steps[-1]
    inverse = np.diag(guess) * (steps[-1] @ last) / (last @ (guess * last))
    for step in steps[-3:]:
        change = hessian @ step
        left = np.eye(30) - np.outer(step, change) / (step @ change)
        inverse = left @ inverse @ left.T + np.outer(step, step) / (step @ change)
    gradient = rng.normal(size=30)
    assert to_host(memory.direction(device.put(gradient))) == pytest.approx(-inverse @ gradient)


@given(st.integers(0, 1000))
def test_components_are_those_of_scipy(seed):
    rng = np.random.default_rng(seed)
    ends = rng.integers(40, size=(rng.integers(1, 120), 2))
    counts = (rng.random(len(ends)) < 0.8).astype(float)
    linked = ends[counts > 0]
    parts = [(ends[some], BOTH_ENDS, counts[some]) for some in slices.cut(len(ends), 3)]
    found = number_components(parts, 40, len(np.unique(linked)))
    groups = connected_components(
        sparse.coo_array((np.ones(len(linked)), linked.T), (40, 40)), directed=False
    )[1]
    assert found.tolist() == [groups.tolist().index(group) for group in groups]


@pytest.mark.parametrize("n_chunks", [1, 2, 7, 16])
def test_chunks_are_added_in_one_order_on_any_number_of_threads(n_chunks):
    def work(number):
        time.sleep(0.002 * (number % 2 == 0))  # So that with threads, a later chunk is done first.
        return f"[{number}]"

    sums = set()
    for threads in (1, 2, 5):
        with workers.using_threads(threads):
            sums.add(workers.sum_chunks(work, n_chunks, "({}+{})".format))
    [order] = sums
    assert all(order.count(f"[{number}]") == 1 for number in range(n_chunks))


def test_sliced_array_code_gives_the_whole_arrays_result(monkeypatch):
    monkeypatch.setattr(slices, "LARGE", 20)
    rng = np.random.default_rng(0)
    tall = rng.normal(size=(37, 5))
    other = rng.normal(size=(37, 3))
    small = rng.normal(size=(5, 2))
    with workers.using_threads(3):
        assert slices.product(tall, small) == pytest.approx(tall @ small)
        assert slices.inner_products(tall, other) == pytest.approx(tall.T @ other)
        assert slices.column_variances(tall) == pytest.approx(tall.var(axis=0))
        assert np.array_equal(slices.joined([tall[:, :0], tall, other]), np.hstack([tall, other]))
        assert np.array_equal(slices.selected(tall, other[:, 0] > 0), tall[other[:, 0] > 0])
        drawn = slices.normal(rng, (4000, 5))
    assert len(np.unique(drawn)) > 0.99 * drawn.size
    assert drawn.std() == pytest.approx(1, abs=0.02)
