"""The order of stochastic passes over a large map."""

import numpy as np
import pytest

from poe.compute.geometry import accuracy
from poe.direct import stochastic, waves

N_ITEMS = 6000


@pytest.fixture(params=["grouped", "random"])
def is_grouped(request, monkeypatch):
    monkeypatch.setattr(waves, "_BLOCK", 700)
    if request.param == "grouped":
        monkeypatch.setattr(waves, "_MANY_ITEMS", N_ITEMS)
    return request.param == "grouped"


def rows_of(design, size, rng):
    rows = rng.integers(N_ITEMS, size=(size, 4), dtype=np.int32)
    if design == "neighbours":
        rows[:, 1:] = (rows[:, :1] + rng.integers(1, 30, size=(size, 3))) % N_ITEMS
    if design == "one anchor":
        rows[:, 0] = 7
    if design != "quadruplets":
        rows[:, 2] = rows[:, 0]
    return rows


@pytest.mark.parametrize("design", ["triplets", "quadruplets", "neighbours", "one anchor"])
@pytest.mark.parametrize("size", [2, 900, 30_000])
def test_waves_hold_every_row_once_and_share_no_item(is_grouped, design, size):
    rng = np.random.default_rng(size)
    rows, weights = rows_of(design, size, rng), rng.uniform(0.5, 2, size)
    found = waves.in_waves(rows, weights, N_ITEMS, rng, 2)
    dealt = [
        (*row, share) for wave in found for block in wave for row, share in zip(*block, strict=True)
    ]
    given = [
        (*row, share) for row, share in zip(rows, (weights / weights.mean()).astype(np.float32))
    ]
    assert sorted(dealt) == sorted(given)
    for wave in found:
        items = np.concatenate([np.unique(block.rows) for block in wave])
        assert len(items) == len(set(items))
    if is_grouped and size == 30_000 and design != "one anchor":
        assert np.mean([len(wave) for wave in found]) > 2


def test_a_layout_finds_a_square_whose_ids_are_in_order_on_any_number_of_threads(
    is_grouped, monkeypatch
):
    monkeypatch.setattr(waves, "_BLOCK", 20_000)
    rng = np.random.default_rng(0)
    points, rows = rng.uniform(size=(N_ITEMS, 2)), rows_of("triplets", 240_000, rng)
    i, j, k, l = points[np.argsort(points[:, 0])][rows.T]
    are_wrong = np.linalg.norm(i - j, axis=1) > np.linalg.norm(k - l, axis=1)
    rows[are_wrong] = rows[are_wrong][:, [2, 3, 0, 1]]
    train, test, start = (
        rows[:200_000],
        rows[200_000:],
        rng.normal(size=(N_ITEMS, 3)).astype(np.float32),
    )
    alone, shared = (
        stochastic.lay_out(train, np.ones(len(train)), start, np.random.default_rng(1), threads)
        for threads in (1, 3)
    )
    np.testing.assert_array_equal(alone, shared)
    assert accuracy(alone, test, np.ones(len(test))) > 0.965
