"""The report's map and controls, in real browsers.

What is measured is what the page drew, and not what it planned.
"""

import base64
import io
import itertools
import re
import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from pypdf import PdfReader

import poe
from poe.io.tables.cells import write_csv
from tests.commands import run

# The boxes of the dots, names and pictures by item, and both ends of every line. All are in the
# window's pixels.
DRAWN = """(() => {
  const all = (selector) => [...map.querySelectorAll(selector)];
  const box = (element) => {
    const { left, top, right, bottom } = element.getBoundingClientRect();
    return [left, top, right, bottom];
  };
  const boxes = (selector, nameOf) =>
    Object.fromEntries(all(selector).map((element) => [nameOf(element), box(element)]));
  const { left, top } = plotRectangle();
  const lines = all(".leaders")
    .flatMap((path) => path.getAttribute("d").split("M"))
    .map((line) => line.split(/[L,]/).map(Number))
    .filter((ends) => ends.length === 4)
    .map(([a, b, c, d]) => [a + left, b + top, c + left, d + top]);
  const nameOfSource = new Map(
    Object.entries(data.images).map(([item, { source }]) => [source, data.names[item]]),
  );
  return {
    lines,
    dots: boxes(".dots circle", (dot) => data.labels[dot.dataset.item]),
    names: boxes(".names text", (text) => text.textContent),
    pictures: boxes("image", (image) => nameOfSource.get(image.href.baseVal)),
  };
})()"""
NAMES = [f"red-paint-{number}" for number in range(1, 121)]


def middle(box):
    return np.reshape(box, (-1, 2, 2)).mean(axis=1)


def gap(point, box):
    return np.linalg.norm(
        np.maximum(np.maximum(np.subtract(box[:2], point), np.subtract(point, box[2:])), 0)
    )


def require_tied(boxes, drawn, reach=5):
    """Each box's nearest dot is its own, or a line runs from it to its own dot."""
    names = list(drawn["dots"])
    dots = middle(list(drawn["dots"].values()))
    for name, box in boxes.items():
        own = dots[names.index(name)]
        has_leader = any(
            np.linalg.norm(own - line[:2]) < 1.5 and gap(line[2:], box) < reach
            for line in drawn["lines"]
        )
        nearest = names[np.linalg.norm(dots - middle(box), axis=1).argmin()]
        assert has_leader or nearest == name, (name, box, own)


def drawn_on(page):
    page.evaluate("draw()")
    return page.evaluate(DRAWN)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Three clumps in ten dimensions. Twelve raters guess, and one item was asked about once."""
    folder = tmp_path_factory.mktemp("page")
    rng = np.random.default_rng(0)
    points = pd.DataFrame(
        rng.normal(size=(3, 2)).repeat(40, axis=0) * 2 + rng.normal(size=(120, 2)) * 0.6, NAMES
    )
    rows = poe.datasets.simulate_answers(
        points[:-1], 12_000, noise=0.1, n_raters=60, random_state=0
    ).to_frame()
    rows = rows.rename(columns={"i": "anchor", "j": "closer", "l": "farther"})[
        ["anchor", "closer", "farther", "rater"]
    ]
    flipped = np.flatnonzero(rng.random(2400) < 0.5)
    rows.loc[flipped, ["closer", "farther"]] = rows.loc[flipped, ["farther", "closer"]].to_numpy()
    rows.loc[len(rows)] = [NAMES[-1], NAMES[-2], NAMES[0], "r60"]
    write_csv(rows, folder / "answers.csv")
    write_csv(
        pd.DataFrame({"item": NAMES, "label": np.repeat(["one", "two", "three"], 40)}),
        folder / "labels.csv",
    )
    (folder / "pictures").mkdir()
    for number, name in enumerate(NAMES):
        Image.fromarray(rng.integers(255, size=(8, 8 + number % 3, 3), dtype=np.uint8)).save(
            folder / f"pictures/{name}.png"
        )
    options = ["--dim", 10, "--images", folder / "pictures", "--labels", folder / "labels.csv"]
    run("fit", folder / "answers.csv", "-o", folder / "out", *options)
    return folder / "out/report.html"


@pytest.fixture
def page(report, open_page):
    page, trouble = open_page(report, viewport={"width": 1200, "height": 1600})
    yield page
    assert not trouble
    page.close()


def test_every_name_is_tied_to_its_own_dot_at_any_zoom(page):
    page.uncheck("#images")
    for _ in range(3):
        drawn = drawn_on(page)
        assert len(drawn["names"]) >= min(30, len(drawn["dots"]) // 3)
        require_tied(drawn["names"], drawn)
        page.press("#map", "+")


def test_every_picture_is_drawn_apart_and_pointing_names_it(page):
    drawn = drawn_on(page)
    boxes = np.array(list(drawn["pictures"].values()))
    assert set(drawn["pictures"]) == set(NAMES)
    overlaps = (boxes[:, None, :2] < boxes[:, 2:]) & (boxes[:, None, 2:] > boxes[:, :2])
    assert overlaps.all(axis=2).sum() == len(NAMES)
    for name, box in drawn["pictures"].items():
        [own] = middle(drawn["dots"][name])
        assert gap(own, box) == 0 or any(
            np.linalg.norm(own - line[:2]) < 1.5 and gap(line[2:], box) == 0
            for line in drawn["lines"]
        )
    for name, box in list(drawn["pictures"].items())[::4]:
        page.mouse.move(*middle(box)[0])
        assert page.text_content("#tip") == page.text_content("#details h3") == name
    page.fill("#size", "2.5")
    larger = drawn_on(page)["pictures"]
    assert f"{120 - len(larger)} of 120 pictures are left out" in page.text_content("#note")


def gap_between(box, other):
    before, after = np.subtract(other[:2], box[2:]), np.subtract(box[:2], other[2:])
    return np.linalg.norm(np.maximum(np.maximum(before, after), 0))


@pytest.mark.parametrize("width", [1366, 390])
def test_the_picture_nearest_to_a_name_is_its_own(page, width):
    page.set_viewport_size({"width": width, "height": 768})
    n_checked = 0
    for pinned in ["", *NAMES[::50]]:
        page.fill("#search", pinned)
        drawn = drawn_on(page)
        pictures = drawn["pictures"]
        for name in drawn["names"].keys() - {pinned}:
            box = drawn["names"][name]
            assert min(pictures, key=lambda other: gap_between(box, pictures[other])) == name
            n_checked += 1
    assert n_checked > 0


def test_each_neighbour_is_listed_with_its_own_picture_and_stands_out_on_the_map(page, report):
    page.fill("#search", "red-paint-7")
    page.evaluate("draw()")
    sources = page.evaluate("data.names.map((name, item) => [name, data.images[item].source])")
    name_of = {source: name for name, source in sources}
    expected = poe.load(report.with_name("model.poe")).neighbors("red-paint-7")["item"].tolist()
    listed = page.eval_on_selector_all("#details td img", "(all) => all.map((img) => img.src)")
    assert [name_of[source] for source in listed] == expected
    unfaded = page.eval_on_selector_all(
        '#map image[opacity="1"]', "(all) => all.map((image) => image.href.baseVal)"
    )
    assert {name_of[source] for source in unfaded} == {"red-paint-7", *expected}


def test_a_map_of_pictures_has_regions_only_when_asked(page):
    def n_regions():
        page.evaluate("draw()")
        return page.get_attribute("#map .regions", "d").count("M")

    assert n_regions() == 0
    page.check("#regions")
    assert n_regions() == 120


def test_search_pins_the_exact_name_brings_it_into_view_and_lists_its_support(page, report):
    for key in "+++++":
        page.press("#map", key)
    page.fill("#search", "Red paint 1")
    drawn = drawn_on(page)
    assert page.text_content("#details h3") == "red-paint-1"
    assert "red-paint-1" in drawn["names"]
    other = next(box for name, box in drawn["pictures"].items() if name != "red-paint-1")
    page.mouse.move(*middle(other)[0])
    assert page.text_content("#details h3") == "red-paint-1"
    cells = np.reshape(page.locator("#details td").all_text_contents(), (-1, 3))
    expected = poe.load(report.with_name("bootstrap.poe")).neighbors("red-paint-1")
    assert [name.split(" ")[0] for name in cells[:, 0]] == expected["item"].tolist()
    assert cells[:, 1].astype(float) == pytest.approx(expected["distance"], rel=0.01)
    assert [int(text[:-1]) for text in cells[:, 2]] == pytest.approx(
        100 * expected["support"], abs=0.51
    )
    for name, picture in itertools.product(drawn["names"].values(), drawn["pictures"].values()):
        assert gap(middle(name)[0], picture) > 0
    assert page.evaluate("nearPinned().length") == 10
    assert page.locator("#map .near circle").count() == len({*expected["item"]} & {*drawn["dots"]})
    page.mouse.click(*middle(other)[0])
    assert drawn["pictures"][page.text_content("#details h3")] == other


def test_the_keyboard_pans_and_keeps_its_focus(page):
    before = page.evaluate("currentRanges()")
    page.press("#map", "ArrowRight")
    after = page.evaluate("draw().then(currentRanges)")
    assert after[0][0] > before[0][0]
    assert after[1] == pytest.approx(before[1], rel=0.01)
    assert page.evaluate("document.activeElement.id") == "map"
    page.fill("#search", "red-paint-7")
    page.locator("#details td button").first.press("Enter")
    assert page.evaluate("details.contains(document.activeElement)")


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()


def test_the_ticks_give_each_dots_coordinates_at_any_zoom_and_on_one_scale(page, report):
    truth = poe.load(report.with_name("model.poe")).to_frame()
    for _ in range(3):
        dots, slopes = drawn_on(page)["dots"], []
        for axis, name in enumerate("xy"):
            ticks = page.locator(f".{name}tick").all()
            places = [
                (box := tick.bounding_box())[name] + box[("width", "height")[axis]] / 2
                for tick in ticks
            ]
            line = np.polyfit(
                [float(tick.text_content().replace("−", "-")) for tick in ticks], places, 1
            )
            expected = np.polyval(line, truth.loc[list(dots)].iloc[:, axis])
            assert middle(list(dots.values()))[:, axis] == pytest.approx(expected, abs=1.5)
            slopes.append(line[0])
        assert slopes[0] == pytest.approx(-slopes[1], rel=0.01)
        page.click("#closer")


def test_a_drag_zooms_or_pans_without_pinning_and_a_double_click_shows_all(page):
    whole, plot = drawn_on(page)["dots"], page.locator("#map .plot").bounding_box()
    centre = np.array([plot["x"] + plot["width"] / 2, plot["y"] + plot["height"] / 2])
    name = min(whole, key=lambda name: np.linalg.norm(middle(whole[name]) - centre))
    [own] = middle(whole[name])
    drag(page, own - 40, own + 40)
    zoomed = drawn_on(page)["dots"]
    assert len(zoomed) < len(whole) / 2
    assert middle(zoomed[name])[0] == pytest.approx(centre, abs=10)
    page.check("#pan")
    drag(page, centre, centre + np.array([70, -30]))
    assert (middle(drawn_on(page)["dots"][name]) - middle(zoomed[name]))[0] == pytest.approx(
        [70, -30], abs=1
    )
    assert page.evaluate("state.pinned") is None
    page.mouse.dblclick(plot["x"] + 2, plot["y"] + 2)
    assert drawn_on(page)["dots"] == whole


def test_a_pinned_item_has_its_class_named_and_stays_put_while_the_buttons_zoom(page):
    page.fill("#search", "red-paint-100")
    before = drawn_on(page)["dots"]["red-paint-100"]
    assert page.text_content("#details .class") == "three"
    page.click("#closer")
    page.evaluate("draw()")
    page.keyboard.press("+")
    assert drawn_on(page)["dots"]["red-paint-100"] == pytest.approx(before, abs=1)
    page.keyboard.press("Escape")
    assert page.evaluate("state.pinned") is None


def test_a_hidden_class_loses_its_names_pictures_and_regions(page):
    page.check("#regions")
    page.get_by_role("button", name="one", exact=True).click()
    page.wait_for_function("() => state.hidden.length")
    drawn = drawn_on(page)
    assert not {*drawn["names"], *drawn["pictures"]} & set(NAMES[:40])
    assert len(drawn["pictures"]) == 80
    assert page.get_attribute("#map .regions", "d").count("M") == 80
    page.keyboard.press("Enter")  # The entry has kept the focus.
    assert len(drawn_on(page)["pictures"]) == 120


def test_any_axis_can_be_chosen_and_the_controls_match_the_map_after_back(page):
    page.select_option("#up", label="Axis 10")
    page.uncheck("#names")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_selector("body[data-ready]")
    assert not drawn_on(page)["names"]
    assert not page.is_checked("#names")
    assert page.input_value("#up") == "9"
    assert page.text_content(".ytitle").startswith("Axis 10")


def test_the_top_gives_every_doubt_and_all_the_flagged_raters_are_listed(page):
    top = page.text_content("#verdict")
    assert "with care" in top
    assert "of 120 items ha" in top
    assert "12 of 60 raters" in top
    rows = page.locator("#flagged-section + div tr").all_text_contents()[1:]
    assert len(rows) == 12
    assert all("low agreement" in row and "is usual" in row for row in rows)
    page.fill("#search", NAMES[-1])
    assert "Its place is uncertain" in page.text_content("#details")


def test_every_figure_downloads_as_svg_with_its_text(page):
    page.evaluate("document.querySelectorAll('details').forEach((part) => (part.open = true))")
    links = page.get_by_text("Download SVG").all()
    assert len(links) == page.locator("figure").count() + 1 > 3
    for link in links:
        with page.expect_download() as download:
            link.click()
        assert download.value.suggested_filename.endswith(".svg")
        assert ET.parse(download.value.path()).findall(".//{*}text")


def test_a_downloaded_map_explains_its_marks(page):
    with page.expect_download() as download:
        page.get_by_text("Download SVG").first.click()
    texts = [text.text for text in ET.parse(download.value.path()).findall(".//{*}text")]
    assert "Where a picture had to move, a line joins it to its dot." in texts
    assert "Items with an uncertain place are hollow." in texts


def test_it_fits_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    page.evaluate("document.querySelectorAll('details').forEach((part) => (part.open = true))")
    page.fill("#search", "red-paint-7")
    assert len(drawn_on(page)["pictures"]) == 120
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_no_dot_or_leader_of_a_picture_is_drawn_over_a_picture(page):
    page.uncheck("#names")
    assert drawn_on(page)["lines"]
    marks = page.locator("#map :is(image, .dots circle, .leaders:not([d='']))")
    tags = marks.evaluate_all("(marks) => marks.map((mark) => mark.tagName)")
    assert set(tags[tags.index("image") :]) == {"image"}
    assert "true places" in page.text_content("#note")


@pytest.mark.parametrize("width", [1200, 390])
def test_a_pinned_item_has_its_name_on_a_leader_and_a_region_of_its_own_colour(page, width):
    page.set_viewport_size({"width": width, "height": 900})
    for name in NAMES[::17]:
        page.fill("#search", name)
        drawn = drawn_on(page)
        assert any(gap(line[2:], drawn["names"][name]) < 5 for line in drawn["lines"])
    own, others = page.locator("#map .pinned-region"), page.locator("#map .regions")
    assert float(own.get_attribute("stroke-width")) > 2 * float(
        others.get_attribute("stroke-width")
    )
    assert own.get_attribute("stroke") != others.get_attribute("stroke")


def test_on_a_phone_a_tap_pins_a_swipe_scrolls_and_no_table_is_cut(report, open_page):
    page, trouble = open_page(
        report, viewport={"width": 390, "height": 800}, has_touch=True, is_mobile=True
    )
    page.locator("#map").scroll_into_view_if_needed()
    x, y = middle(drawn_on(page)["pictures"]["red-paint-7"])[0]
    page.touchscreen.tap(x, y)
    page.locator("#details h3", has_text="red-paint-7").wait_for(timeout=5000)
    ranges = page.evaluate("currentRanges()")
    top = page.evaluate("scrollY")
    touch = page.context.new_cdp_session(page)
    for kind, rise in [("touchStart", 0), *(("touchMove", 20 * step) for step in range(1, 8))]:
        touch.send(
            "Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y - rise}]}
        )
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function(f"() => scrollY > {top} + 60", timeout=5000)
    assert page.evaluate("currentRanges()") == ranges
    page.evaluate("document.querySelectorAll('details').forEach((part) => (part.open = true))")
    n_cut = """(boxes) => boxes.filter(
        (box) => box.scrollWidth > box.clientWidth || box.scrollHeight > box.clientHeight
    ).length"""
    assert page.eval_on_selector_all(".sheet", n_cut) == 0
    assert not trouble
    page.close()


def require_map_whole_on_one_page(printed, names):
    """Text that runs off the paper is not in the PDF."""
    pages = [page.extract_text() for page in PdfReader(io.BytesIO(printed)).pages]
    [own] = [text for text in pages if "Axis 1 (" in text]
    assert "Axis 2 (" in own
    assert set(names) | {"three"} <= set(re.findall(r"red-paint-\d+|three", own))


def test_the_map_prints_whole_on_one_page(page):
    page.uncheck("#images")
    names = drawn_on(page)["names"]
    require_map_whole_on_one_page(page.pdf(format="A4"), names)
    page.emulate_media(media="print")
    box = page.locator("#map").bounding_box()
    assert box["width"] <= 700
    assert box["height"] <= 900


@pytest.mark.slow
def test_it_works_in_firefox(report, firefox):
    browser = firefox

    def evaluate(expression):
        script = """const tag = document.createElement("script");
            window.done = arguments[1];
            tag.text = `draw().then(() => ${arguments[0]}).then(window.done)`;
            document.body.append(tag);"""
        return browser.execute_async_script(script, [expression], sandbox=None)

    browser.set_window_rect(width=1200, height=1600)
    browser.navigate(report.as_uri())
    browser.find_element("css selector", "body[data-ready]")
    assert set(evaluate(DRAWN)["pictures"]) == set(NAMES)
    browser.find_element("id", "images").click()
    browser.find_element("id", "search").send_keys("red paint 1")
    drawn = evaluate(DRAWN)
    require_tied(drawn["names"], drawn)
    assert len(drawn["names"]) > 30
    assert browser.find_element("css selector", "#details h3").text == "red-paint-1"
    printed = browser._send_message(
        "WebDriver:Print", {"page": {"width": 21, "height": 29.7}, "shrinkToFit": False}
    )
    require_map_whole_on_one_page(base64.b64decode(printed["value"]), drawn["names"])
    browser.navigate("about:blank")
    browser.go_back()
    browser.find_element("css selector", "body[data-ready]")
    assert not evaluate(DRAWN)["pictures"]
    assert not browser.find_element("id", "images").is_selected()


@pytest.mark.parametrize("given", ["--features", "--sounds", "sounds="])
def test_an_item_that_is_a_sound_can_be_played(given, tmp_path, open_page, monkeypatch):
    soundfile = pytest.importorskip("soundfile")
    monkeypatch.setenv("POE_CACHE", str(tmp_path))
    folder = tmp_path / "sounds"
    folder.mkdir()
    seconds = pd.Series(1 + np.arange(10) / 5, [f"tone {number}" for number in range(10)])
    for (name, length), ending in zip(seconds.items(), ["aiff", "wav", "flac", "ogg", "mp3"] * 2):
        soundfile.write(
            folder / f"{name}.{ending}",
            0.3 * np.sin(np.arange(16_000 * length) * length / 9),
            16_000,
        )
    answers = poe.datasets.simulate_answers(seconds.to_frame(), 200, noise=0.1, random_state=0)
    if given == "sounds=":
        model = poe.OrdinalEmbedding(2, random_state=0).fit(answers)
        poe.write_report(model, answers, tmp_path / "report.html", sounds=folder, n_replicates=0)
    else:
        write_csv(answers.to_frame()[list("ijkl")], tmp_path / "answers.csv")
        source = f"timbre={folder}" if given == "--features" else folder
        options = [given, source, "--dim", 2, "--replicates", 0]
        run("fit", tmp_path / "answers.csv", *options, "-o", tmp_path)
    page, trouble = open_page(tmp_path / "report.html")

    def require_playing(name):
        page.wait_for_function("() => !player.paused && player.currentTime > 0.02")
        assert page.evaluate("player.duration") == pytest.approx(seconds[name], abs=0.09)
        assert (
            page.locator('.play[aria-pressed="true"]').get_attribute("aria-label") == f"Play {name}"
        )

    page.mouse.click(*middle(drawn_on(page)["dots"]["tone 0"])[0])
    require_playing("tone 0")
    for name in seconds.index[1:5]:  # Its neighbours, in every other format.
        page.get_by_label(f"Play {name}").click()
        require_playing(name)
    page.get_by_label("Play tone 4").click()
    assert page.evaluate("player.paused")
    page.uncheck("#sounds")
    page.mouse.click(*middle(drawn_on(page)["dots"]["tone 9"])[0])
    assert page.inner_text("#details h3") == "tone 9"
    assert page.evaluate("player.paused") is True
    assert not trouble
