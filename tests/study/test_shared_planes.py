"""Maps are aligned on all their axes, and only then cut to two."""

from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.spatial import procrustes
from scipy.stats import ortho_group

import poe
from poe.fitting.estimator import fit_of, model_of
from poe.study.alignment import shared_planes

SPREADS = np.linspace(2, 1, 8)


def principal_map(n_items):
    """Its axes are exactly uncorrelated, with the spreads above."""
    points = np.random.default_rng(0).normal(size=(n_items, len(SPREADS)))
    axes, _ = np.linalg.qr(points - points.mean(axis=0))
    return pd.DataFrame(axes * SPREADS)


def least_correlation(one, other):
    one, other = np.asarray(one), np.asarray(other)
    return min(np.corrcoef(one[:, axis], other[:, axis])[0, 1] for axis in range(2))


def test_a_planted_rotation_is_undone_whatever_the_order_of_the_items():
    truth = principal_map(100)
    turned = (truth @ ortho_group.rvs(8, random_state=0) + 5).iloc[::-1]
    planes = shared_planes({"turned": turned, "truth": truth}, reference="truth")
    pd.testing.assert_frame_equal(
        planes["turned"].coordinates.sort_index(), planes["truth"].coordinates, atol=1e-9
    )
    share = np.sum(SPREADS[:2] ** 2) / np.sum(SPREADS**2)
    assert planes["turned"].variance_share == pytest.approx(share)


@pytest.mark.parametrize("n_axes", [1, 2, 5, 8])
def test_the_plane_is_found_among_a_maps_shortest_axes(n_axes):
    truth = principal_map(100)
    maps = {"truth": truth.iloc[:, :n_axes], "other": truth * np.linspace(1, 4, 8)}
    planes = shared_planes(maps, reference="truth")
    first_axes = [plane.coordinates["x1"] for plane in planes.values()]
    assert np.corrcoef(*first_axes)[0, 1] == pytest.approx(1)


def test_hard_poe_on_coin_flips_is_not_turned_into_a_copy_of_the_reference():
    rng = np.random.default_rng(0)
    noise = poe.POE().fit([rng.permutation(100)[:3] for _ in range(600)]).to_frame()
    planes = shared_planes({"truth": principal_map(100), "noise": noise}, reference="truth")
    shown = [plane.coordinates.sort_index() for plane in planes.values()]
    assert least_correlation(*shown) < 0.5


def test_a_map_with_every_item_at_one_point_has_a_plane():
    truth = principal_map(20)
    assert shared_planes({"a": truth, "b": 0 * truth}, reference="a")["b"].variance_share == 0


@pytest.fixture(scope="module")
def comparison():
    answers = poe.datasets.simulate_answers(principal_map(30).to_numpy(), 1500, random_state=0)
    methods = {name: poe.OrdinalEmbedding(6, random_state=0) for name in ("a", "b")}
    return poe.compare(answers, methods, n_splits=2, n_jobs=1)


def turned(model):
    return model_of(fit_of(model).turned(ortho_group.rvs(6, random_state=0)))


def test_the_figure_draws_a_turned_map_as_it_draws_the_map(comparison):
    model = comparison.models["a"]
    planted = replace(comparison, models={"a": model, "b": turned(model)})
    panels = poe.plot_comparison(planted, Figure().subplots(1, 2))
    drawn = [panel.collections[0].get_offsets() for panel in panels]
    assert least_correlation(*drawn) == pytest.approx(1)


def test_a_map_gives_its_distance_as_drawn_and_on_all_axes(comparison):
    answers = poe.datasets.simulate_answers(principal_map(30).to_numpy(), 300, random_state=0)
    models = {"a": comparison.models["a"], "b": poe.POE().fit(answers)}
    panels = poe.plot_comparison(replace(comparison, models=models), Figure().subplots(1, 2))
    [second] = [panel for panel in panels if "Distance" in panel.get_xlabel()]
    _, _, as_drawn = procrustes(*(panel.collections[0].get_offsets() for panel in panels))
    on_all = poe.align(*models.values()).distance
    assert f"{as_drawn:.2f} as drawn, {on_all:.2f} on all axes" in second.get_xlabel()


@pytest.mark.parametrize("labels", [None, dict.fromkeys(range(30), "one class")])
def test_the_key_explains_colours_by_place_only_where_they_are_used(comparison, labels):
    panel, _ = poe.plot_comparison(comparison, labels=labels)
    assert ("colour" in panel.figure.get_supxlabel()) == (labels is None)
    plt.close(panel.figure.figure)


def test_a_phone_gets_figures_that_need_no_shrinking(comparison, open_page, tmp_path):
    poe.write_comparison(comparison, tmp_path / "comparison.html")
    page, _ = open_page(
        tmp_path / "comparison.html",
        viewport={"width": 390, "height": 844},
        script="addEventListener('load', () => (document.body.dataset.ready = true))",
    )
    zooms = page.evaluate("[...document.images].map((image) => image.width / image.naturalWidth)")
    assert len(zooms) == 2
    assert min(zooms) >= 1
    page.close()


def test_aligning_a_model_to_an_earlier_one_uses_all_the_axes(comparison):
    model = comparison.models["a"]
    assert turned(model).aligned_to(model).embedding_ == pytest.approx(model.embedding_, abs=1e-5)
