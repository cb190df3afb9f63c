"""Maps in matplotlib: names and pictures that cannot be misread, and files for a paper."""

import itertools
import re
import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.offsetbox import AnnotationBbox
from PIL import Image

import poe
from poe.cli.figures import Look
from poe.io.features.images import read_thumbnails
from poe.io.tables.cells import write_csv
from poe.report.plots.colours import colour_classes
from poe.report.plots.names import naming_order, short_names
from tests.commands import facts, run


def clumps(n_items, seed=0):
    rng = np.random.default_rng(seed)
    centres = rng.normal(size=(5, 2))[rng.integers(5, size=n_items)]
    points = centres + 0.25 * rng.normal(size=(n_items, 2))
    return pd.DataFrame(points, [f"item {number}" for number in range(n_items)])


def drawn(points, size=(8, 6), **options):
    ax = poe.plot_map(points, Figure(size, layout="constrained").subplots(), **options)
    ax.figure.draw_without_rendering()
    return ax


def lines_on(ax):
    lines = [
        line
        for each in ax.collections
        if hasattr(each, "get_segments")
        for line in each.get_segments()
    ]
    return [ax.transData.transform(line) for line in lines]


@pytest.mark.parametrize(
    ("n_items", "size"), [(20, (8, 6)), (150, (8, 6)), (150, (3.5, 3)), (2000, (10, 8))]
)
def test_each_names_nearest_point_or_the_end_of_its_leader_is_its_own(n_items, size):
    points = clumps(n_items)
    ax = drawn(points, size)
    dots = ax.transData.transform(points)
    lines = lines_on(ax)
    assert len(ax.texts) >= 15
    for text in ax.texts:
        own = points.index.get_loc(text.get_text())
        box = text.get_window_extent()
        gaps = np.linalg.norm(np.maximum(np.maximum(box.min - dots, dots - box.max), 0), axis=1)
        is_nearest = (
            gaps.argmin() == np.linalg.norm(dots - (box.min + box.max) / 2, axis=1).argmin() == own
        )
        assert is_nearest or any(
            np.allclose(start, dots[own]) and box.padded(4).contains(*end) for start, end in lines
        )


@pytest.mark.parametrize(
    ("n_items", "scale", "n_drawn"), [(5, 1, 5), (300, 1, 300), (450, 1, 400), (100, 3, None)]
)
def test_pictures_stand_apart_and_tied_to_their_points_and_any_left_out_are_counted(
    n_items, scale, n_drawn
):
    points = clumps(n_items)
    images = {
        name: Image.new("RGB", (8, 8), (place // 256, place % 256, 0))
        for place, name in enumerate(points.index)
    }
    ax = drawn(points, images=images, names=False, image_scale=scale)
    pictures = [each.offsetbox for each in ax.artists if isinstance(each, AnnotationBbox)]
    boxes = [picture.get_window_extent() for picture in pictures]
    dots = ax.transData.transform(points)
    lines = lines_on(ax)
    assert len(boxes) == n_drawn or (n_drawn is None and len(boxes) < n_items)
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    starts, ends = np.reshape(lines, (-1, 2, 2)).swapaxes(0, 1)
    for picture, box in zip(pictures, boxes):
        own = dots[picture.get_data()[0, 0, :2] @ np.array([256, 1])]
        assert box.contains(*own) or any(
            box.contains(*end) for end in ends[np.isclose(starts, own).all(axis=1)]
        )
    note = f"{n_items - len(boxes)} of {n_items} pictures are left out"
    assert (note in ax.get_title("right")) == (len(boxes) < n_items)


@pytest.mark.parametrize(("n_items", "size"), [(30, (8, 6)), (100, (10, 6)), (100, (3.5, 3))])
def test_the_picture_nearest_to_a_name_is_its_own(n_items, size):
    points = clumps(n_items)
    ax = drawn(points, size, images=dict.fromkeys(points.index, Image.new("RGB", (9, 6))))
    boxes = np.array([picture.offsetbox.get_window_extent().get_points() for picture in ax.artists])
    assert len(boxes) == n_items
    assert ax.texts
    for text in ax.texts:
        box = text.get_window_extent()
        gaps = np.maximum(np.maximum(boxes[:, 0] - box.max, box.min - boxes[:, 1]), 0)
        assert points.index[np.linalg.norm(gaps, axis=1).argmin()] == text.get_text()


def test_outliers_and_well_known_items_are_named_first():
    points = clumps(100).to_numpy(copy=True)
    points[7] = 30
    counts = np.full(100, 10)
    counts[50] = 500
    assert set(naming_order(points, counts)[:2]) == {7, 50}


@given(
    st.lists(st.text("ab_/.07", min_size=1, max_size=6), min_size=1, max_size=8, unique=True),
    st.integers(0, 40),
)
def test_short_names_are_short_and_stay_different(tails, length):
    names = [
        f"{folder}/{'long_name_' * length}{tail}.png" for folder in ("one", "two") for tail in tails
    ]
    short = short_names(names)
    assert max(map(len, short)) <= 28
    assert len(set(short)) == len(names)


@given(st.lists(st.text("ab_ \x01…", max_size=60), max_size=12, unique=True), st.integers(8, 30))
def test_any_names_stay_different_and_printable(names, most):
    short = short_names(names, most)
    assert len(set(short)) == len(names)
    assert all(len(name) <= most and name.isprintable() for name in short)


def test_names_keep_every_part_that_varies():
    parts = list(
        itertools.product(["aluminium", "velvet"], ["01", "02", "03"], ["grace", "uffizi"])
    )
    names = [
        f"set/rendered_object_{a}_roughness_{b}_illumination_{c}_view_frontal.png"
        for a, b, c in parts
    ]
    assert short_names(names) == [f"…{a}…{b}…{c}…" for a, b, c in parts]


def test_a_control_character_leaves_an_svg_valid(tmp_path):
    points = clumps(5).rename(index={"item 1": "bell\x07"})
    poe.save_figure(
        poe.plot_map(points, labels=dict.fromkeys(points.index, "esc\x1b")), tmp_path / "map.svg"
    )
    assert {"bell\\x07", "esc\\x1b"} <= {
        text.text for text in ET.parse(tmp_path / "map.svg").findall(".//{*}text")
    }


def test_long_class_names_leave_a_column_wide_map_its_width(plane):
    model = poe.OrdinalEmbedding(2, random_state=0).fit(plane[1])
    labels = {
        item: f"{number % 6}: a long description of this class, number {number % 6}"
        for number, item in enumerate(model.items_)
    }
    figure = Look(None, labels, 1.0).drawn(model, None, 3.5)
    [ax] = figure.axes
    figure.draw_without_rendering()
    assert ax.bbox.width / figure.dpi > 2.4
    assert ax.bbox.height / figure.dpi > 1.5
    assert figure.bbox.contains(*ax.get_legend().get_window_extent().min)


def with_pictures(points, pictured, size=(8, 6)):
    """The axes, and the box of each picture."""
    images = dict.fromkeys(pictured, Image.new("RGB", (9, 9)))
    ax = drawn(points, size, images=images, names=False)
    return ax, [picture.offsetbox.get_window_extent() for picture in ax.artists]


def test_no_dot_or_leader_is_drawn_over_a_picture():
    points = clumps(80)
    ax, boxes = with_pictures(points, points.index)
    assert len(boxes) == 80
    assert max(marks.zorder for marks in ax.collections) < min(each.zorder for each in ax.artists)


def test_pictures_keep_off_the_dots_of_items_that_have_none():
    points = clumps(80)
    with pytest.warns(poe.DataWarning, match="No image for 10 items"):
        ax, boxes = with_pictures(points, points.index[10:])
    bare_dots = ax.transData.transform(points[:10])
    assert not any(box.count_contains(bare_dots) for box in boxes)


@pytest.mark.parametrize("size", [(8, 6), (3.5, 3)])
def test_a_dense_cluster_is_no_hole_and_the_figure_says_that_pictures_moved(size):
    points = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)))
    points[:50] *= 0.2
    ax, boxes = with_pictures(points, points.index, size)
    dots = ax.transData.transform(points[:50])
    for dot in dots:
        assert any(box.padded(0.3 * box.width).contains(*dot) for box in boxes)
    assert "true places" in ax.get_title("right")


@pytest.mark.parametrize("seed", range(3))
def test_pictures_on_an_uneven_grid_stay_on_their_points(seed):
    grid = np.indices((11, 5)).reshape(2, -1).T * [1, 1.4]
    points = grid + np.random.default_rng(seed).uniform(-0.2, 0.2, (55, 2))
    ax = drawn(
        pd.DataFrame(points), images=dict.fromkeys(range(55), Image.new("RGB", (9, 9))), names=False
    )
    assert np.array([picture.xy for picture in ax.artists]) == pytest.approx(points, abs=0.2)


def test_names_lose_only_what_they_share():
    kin = [f"stimuli/experiment_2/glossy_sphere_{number:02}.png" for number in (7, 8, 17)]
    assert short_names(kin) == ["glossy_sphere_07", "glossy_sphere_08", "glossy_sphere_17"]
    assert short_names(["1/2", "1/4"]) == ["1/2", "1/4"]
    assert short_names(["0.5", "1.5"]) == ["0.5", "1.5"]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A file of answers, in which the item called rare is asked about once."""
    path = tmp_path_factory.mktemp("figures") / "answers.csv"
    rows = (
        poe.datasets.simulate_answers(clumps(20) * 3, 1500, noise=0.2, random_state=0)
        .to_frame()
        .iloc[:, :4]
    )
    rows.loc[len(rows)] = ["rare", "item 1", "rare", "item 2"]
    write_csv(rows, path)
    return path


def test_a_figure_can_leave_out_names_and_regions(study, tmp_path):
    def text_of(*flags):
        figure = tmp_path / "map.svg"
        run("fit", study, "-o", tmp_path / "out", "--dim", 2, "--figure", figure, *flags)
        return " ".join(text.text or "" for text in ET.parse(figure).findall(".//{*}text"))

    nameless = text_of("--no-figure-names")
    without_regions = text_of("--no-figure-regions")
    assert "90% regions" in nameless
    assert "item " not in nameless
    assert "90% regions" not in without_regions
    assert "item " in without_regions


@pytest.mark.parametrize("flags", [[], ["--figure-regions"]])
def test_a_figure_of_pictures_has_regions_only_when_asked(study, tmp_path, flags):
    (tmp_path / "pictures").mkdir()
    for name in [*clumps(20).index, "rare"]:
        Image.new("RGB", (9, 9)).save(tmp_path / f"pictures/{name}.png")
    options = ["--dim", 2, "--images", tmp_path / "pictures", "--figure", tmp_path / "map.svg"]
    run("fit", study, "-o", tmp_path / "out", *options, *flags)
    assert ("90% regions" in (tmp_path / "map.svg").read_text(encoding="utf-8")) == bool(flags)


def test_a_figure_has_a_columns_width_and_real_fonts_and_thin_items_stand_out(study, tmp_path):
    files = [tmp_path / f"map.{form}" for form in ("pdf", "svg", "png")]
    flags = [part for file in files for part in ("--figure", file)]
    run("fit", study, "-o", tmp_path / "out", "--no-report", *flags)
    pdf = files[0].read_bytes()
    assert b"/Type3" not in pdf
    assert b"/FontFile2" in pdf
    width_in_points = float(re.search(rb"/MediaBox \[ 0 0 ([\d.]+)", pdf)[1])
    assert width_in_points * 25.4 / 72 == pytest.approx(89, abs=0.1)
    texts = {text.text: text.get("style") for text in ET.parse(files[1]).findall(".//{*}text")}
    assert "1 with an uncertain place" in " ".join(filter(None, texts))
    assert "italic" in texts.get("rare", "italic")
    assert Image.open(files[2]).width == 2102
    listed = run("neighbors", tmp_path / "out", "item 1", "--count", 20).stdout.splitlines()
    assert ["rare" in line for line in listed] == ["uncertain" in line for line in listed]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--figure", "map.jpg"], "must end in"),
        (["--figure", "out/map.png"], "own results"),
        (["--figure", "a.pdf", "--figure-width", "wide"], "millimetres"),
        (["--align-to", "far.csv"], "3 items in common"),
        (["--align-to", "far.csv", "--method", "sparse"], "cannot turn"),
    ],
)
def test_a_figure_that_cannot_be_made_is_refused_before_the_fit(
    study, tmp_path, monkeypatch, options, cause
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "far.csv").write_text("item,x1\na,1\nb,2\nc,3\n")
    assert cause in run("fit", study, "-o", "out", *options, status=2).stderr
    assert not (tmp_path / "out").exists()


def test_the_command_aligns_a_map_to_an_earlier_one(study, tmp_path):
    earlier = (
        poe.OrdinalEmbedding(2, random_state=0)
        .fit(poe.read_comparisons(study))
        .to_frame()
        .iloc[:-1]
    )
    earlier = pd.DataFrame(
        earlier.to_numpy() @ [[0.6, 0.8], [0.8, -0.6]], earlier.index, earlier.columns
    )
    write_csv(earlier.reset_index(), tmp_path / "earlier.csv")
    run("fit", study, "-o", tmp_path / "out", "--dim", 2, "--align-to", tmp_path / "earlier.csv")
    assert poe.read_features(tmp_path / "out/embedding.csv").corrwith(earlier).min() > 0.99
    assert poe.load(tmp_path / "out/bootstrap.poe").to_frame().corrwith(earlier).min() > 0.99


@pytest.mark.parametrize("kind", [poe.MKPOE, poe.OrdinalEmbedding])
def test_an_aligned_model_predicts_and_places_as_before(kind):
    points = clumps(30)
    answers = poe.datasets.simulate_answers(points, 1500, noise=0.1, random_state=0)
    new = {"place": points[:3] + 0.1}
    model = kind(kernels={"place": poe.Kernel(points, "linear")}, random_state=0).fit(answers)
    before = model.embedding_.copy()
    turned = model.aligned_to(-points)
    assert np.array_equal(model.embedding_, before)
    assert turned.decision_function(answers) == pytest.approx(
        model.decision_function(answers), abs=1e-6
    )
    rotation = np.linalg.lstsq(before, turned.embedding_)[0]
    assert turned.transform(new) == pytest.approx(model.transform(new) @ rotation, abs=1e-4)
    assert np.corrcoef(turned.to_frame()["x1"][points.index], points[0])[0, 1] < -0.98


def test_the_text_for_a_paper_names_who_was_left_out_and_its_counts_agree(tmp_path):
    rows = poe.datasets.simulate_answers(
        clumps(20) * 3, 2400, noise=0.1, n_raters=12, random_state=0
    ).to_frame()
    rows.loc[:199:2, ["j", "l"]] = rows.loc[:199:2, ["l", "j"]].to_numpy()
    write_csv(rows[["i", "j", "k", "l", "rater"]], tmp_path / "a.csv")
    summary = facts("fit", tmp_path / "a.csv", "-o", tmp_path / "out", "--drop-flagged")
    [rater] = summary["dropped_raters"]
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert f"left out 1 of 12 raters ({rater}) for low agreement, with their 200 rows" in page
    assert "from 2,200 answers by 11 raters" in page
    assert "2,200 answers on 20 items from 11 raters" in page


def test_fifteen_answers_get_a_banner_from_python_too(tmp_path):
    answers = poe.datasets.simulate_answers(clumps(6), 15, random_state=0)
    with pytest.warns(poe.DataWarning, match="too few answers to hold any out"):
        model = poe.OrdinalEmbedding(random_state=0).fit(answers)
    poe.write_report(model, answers, tmp_path / "report.html")
    top = (tmp_path / "report.html").read_text(encoding="utf-8").split('class="cards"')[0]
    assert "Do not trust this" in top
    assert "too few answers to hold any out" in top


def test_regions_of_another_map_get_a_warning():
    answers = poe.datasets.simulate_answers(clumps(12) * 3, 600, noise=0.2, random_state=0)
    model = poe.OrdinalEmbedding(2, random_state=0).fit(answers)
    with pytest.warns(poe.DataWarning, match="another map"):
        drawn(model.aligned_to(-model.to_frame()), bootstrap=poe.posterior(model, answers))


def test_a_class_keeps_its_colour_when_another_is_absent():
    labels = {"a": "circle", "b": "cross", "c": "square"}
    whole, part = (
        colour_classes(labels, np.array(list(items), dtype=object)) for items in ("abc", "bc")
    )
    assert {name: colour for name, (_, colour) in part.items()} == {
        name: whole[name][1] for name in ("cross", "square")
    }


def test_pictures_are_found_in_subfolders_and_not_outside_the_folder(tmp_path):
    for name in ("in/small/x.png", "in/large/x.png", "secret.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (len(name) + ("large" in name),) * 2).save(tmp_path / name)
    with pytest.warns(poe.DataWarning, match="secret"):
        found = read_thumbnails(
            tmp_path / "in",
            np.array(["small/x.png", "large\\x.png", "../secret.png"], dtype=object),
        )
    assert {place: image.width for place, image in found.items()} == {0: 14, 1: 15}


def test_items_at_one_place_are_all_named():
    points = pd.DataFrame(
        np.repeat([[0, 0], [1, 1]], 3, axis=0) + 1e-3 * np.arange(6)[:, None], list("abcdef")
    )
    assert len(drawn(points).texts) == 6


def test_numbered_classes_are_listed_in_counting_order():
    labels = {"a": "gloss 10", "b": "gloss 2", "c": "gloss 1.5", "d": "3", "e": "gloss 02"}
    listed = colour_classes(labels, np.array(list(labels), dtype=object))
    assert list(listed) == ["3", "gloss 1.5", "gloss 02", "gloss 2", "gloss 10"]
