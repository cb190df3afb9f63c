"""Names stay text in the figures and the page, which also hold up for a scale and a crowd."""

import itertools
import json
import re
from dataclasses import replace
from unittest import mock

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from matplotlib.backends import backend_agg
from matplotlib.figure import Figure
from PIL import Image

import poe
from poe.io.tables.cells import write_csv
from poe.report import references
from tests.commands import run
from tests.tables import with_clickers

AWKWARD = ["<script>alert(1)</script>", "=1+1", "$x^$", "Björk", "<b>&amp;</b>"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    points = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 3)), AWKWARD + list("abcdefg"))
    write_csv(
        poe.datasets.simulate_answers(points, 1500, noise=0.2, random_state=0).to_frame(),
        folder / "answers.csv",
    )
    write_csv(pd.DataFrame({"item": points.index, "label": AWKWARD[:3] * 4}), folder / "labels.csv")
    for name in "abc":
        Image.new("RGB", (20, 30), "red").save(folder / f"{name}.png")
    stimuli = ["--images", folder, "--labels", folder / "labels.csv"]
    run("fit", folder / "answers.csv", "-o", folder, "--dim", 3, "--replicates", 10, *stimuli)
    return folder


def test_the_page_works_offline_and_names_stay_text(results, open_page):
    page, trouble = open_page(results / "report.html")
    assert page.locator(".legend text").all_text_contents() == sorted(AWKWARD[:3])
    assert page.locator("#map image").count()
    for name in AWKWARD:
        page.fill("#search", name.replace("ö", "o"))
        assert page.text_content("#details h3") == name
        page.get_by_text(name, exact=True).and_(page.locator(".names text")).wait_for()
    page.fill("#search", "")
    page.select_option("#up", "2")
    page.locator(".ytitle", has_text="Axis 3").wait_for()
    page.evaluate("draw()")  # Wait until the drawing has settled.
    dot = page.locator(".dots [data-item='0']").bounding_box()
    page.mouse.move(dot["x"] + dot["width"] / 2, dot["y"] + dot["height"] / 2)
    page.locator("#details h3", has_text="$x^$").wait_for()
    assert page.text_content("#tip") == "$x^$"
    before = np.ptp(page.evaluate("currentRanges()")[0])
    page.get_by_label("Zoom in").click()
    assert np.ptp(page.evaluate("draw().then(currentRanges)")[0]) < 0.9 * before
    assert not trouble


@pytest.mark.parametrize(("n_items", "dimension"), [(10, 1), (10_000, 2)])
@pytest.mark.slow
def test_a_scale_and_a_crowd(n_items, dimension, tmp_path, open_page):
    answers = poe.datasets.simulate_answers(
        np.random.default_rng(0).random((n_items, dimension)), 25 * n_items, random_state=0
    )
    poe.write_report(
        poe.OrdinalEmbedding(dimension, "soe", random_state=0).fit(answers),
        answers,
        tmp_path / "report.html",
    )
    page, trouble = open_page(tmp_path / "report.html")
    page.fill("#search", str(n_items - 1))
    assert page.text_content("#details h3") == str(n_items - 1)
    assert not trouble
    assert ("rather than 200" in page.text_content("body")) == (n_items > 10)


def words_of(path):
    """The page's text, without the table that repeats the command."""
    page = BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")
    for element in page.select("script, style, code"):
        element.decompose()
    return page.text


def test_writing_a_report_leaves_the_model_as_it_was(plane, tmp_path):
    _, answers = plane
    model = poe.POE(n_components=2, random_state=0).fit(answers)
    fit = model.fit_
    poe.write_report(model, answers, tmp_path / "report.html", n_replicates=3)
    assert model.fit_ is fit
    assert model.fit_.held_out is None


@pytest.mark.filterwarnings("ignore::poe.DataWarning")
def test_advice_is_in_flags_for_the_command_and_in_settings_for_python(survey, tmp_path):
    with_clickers(survey, np.random.default_rng(1)).to_csv(tmp_path / "survey.csv")
    options = ["--method", "poe", "--replicates", 0, "-o", tmp_path]
    printed = run("fit", tmp_path / "survey.csv", *options).stdout
    verdict = json.loads((tmp_path / "summary.json").read_text(encoding="utf-8"))["verdict"]
    for text in (printed, str(verdict), words_of(tmp_path / "report.html")):
        assert "use --method ordinal, or --method soft-poe" in text
        assert "--drop-flagged leaves them out" in text

    answers = poe.read_comparisons(tmp_path / "survey.csv")
    model = poe.load(tmp_path / "model.poe")
    poe.write_report(model, answers, tmp_path / "python.html", n_replicates=0)
    words = words_of(tmp_path / "python.html")
    assert "use OrdinalEmbedding" in words
    assert "a fit to the other raters' answers leaves them out" in words
    assert re.findall(r"--[a-z-]+", words) == []


def test_the_csv_is_safe_in_a_spreadsheet_and_reads_back(results):
    assert "\n'=1+1," in (results / "embedding.csv").read_text(encoding="utf-8")
    assert set(AWKWARD) < set(poe.read_features(results / "embedding.csv").index)


def test_every_figure_draws_on_the_axes_given_with_names_as_text(results):
    model, answers = poe.load(results / "model.poe"), poe.read_comparisons(results / "answers.csv")
    kernels = poe.MKPOE({"$x^$": poe.Kernel(model.to_frame())}, beta=1.0).fit(answers)
    for draw, subject in [
        (poe.plot_map, model),
        (poe.plot_scale, model),
        (poe.plot_spectrum, model),
        (poe.plot_distances, model),
        (poe.plot_dimensions, model),
        (poe.plot_kernel_weights, kernels),
        (poe.plot_graph, answers[:25].graph()),
    ]:
        ax = plt.subplots()[1]
        assert draw(subject, ax) is ax
        ax.figure.canvas.draw()  # It raises if $x^$ is taken for mathematics.


def test_labels_do_not_pile_up():
    points = pd.DataFrame(
        np.random.default_rng(0).normal(size=(300, 2)),
        [f"artist number {place}" for place in range(300)],
    )
    ax = poe.plot_map(points)
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert len(boxes) > 50
    assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))


def test_the_bitmaps_made_outside_pyplot_do_not_grow_with_the_labels():
    made = []
    for n_items in (5, 200):
        points = pd.DataFrame(np.random.default_rng(0).normal(size=(n_items, 2)))
        with mock.patch.object(backend_agg, "RendererAgg", wraps=backend_agg.RendererAgg) as bitmap:
            poe.plot_map(points, Figure().subplots())
        made.append(bitmap.call_count)
    assert made[0] == made[1] > 0


@pytest.mark.parametrize("length", [8, 10, 12])
def test_the_heat_maps_names_stay_inside_the_figure(length):
    names = [f"{place:02}{'n' * length}" for place in range(60)]
    figure = Figure((6, 4.6), dpi=150, layout="constrained")
    ax = poe.plot_distances(
        pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), names), figure.subplots()
    )
    figure.draw_without_rendering()
    assert min(name.get_window_extent().x0 for name in ax.get_yticklabels()) >= 0


@pytest.mark.parametrize(("loss", "source"), [("ckl", "Tamuz et al., 2011"), ("a new loss", None)])
def test_a_loss_is_credited_only_to_its_own_paper(loss, source):
    answers = poe.datasets.simulate_answers(range(8), 100, random_state=0)
    fit = poe.OrdinalEmbedding(1, loss="ckl", alpha=1, random_state=0).find_fit(answers)
    assert references.of_method(replace(fit, settings=replace(fit.settings, loss=loss))) == source
