"""Finding an item and its neighbours: the page's search, double clicks, and the support."""

import time
import warnings
import wave

import numpy as np
import pandas as pd
import pytest

import poe
from tests.commands import facts, run

LONG = "a very long title that goes on and on, take"
TITLES = [
    *["r.e.m._", "remy zero", "extreme", "the remains", "Björk", "Sigur Rós", "Mø", "Straße"],
    *["AC/DC", "C", "C++", "!!!", "1.5", "15", "Кино", "Ёлка", "宇多田ヒカル", "방탄소년단"],
    *["Οδός", "فَيروز", f"{LONG} one", f"{LONG} two"],
]
TONES = [f"tone {number}" for number in range(11)]


def fitted(names):
    points = pd.DataFrame(np.random.default_rng(0).normal(size=(len(names), 2)), names)
    answers = poe.datasets.simulate_answers(points, 600, noise=0.2, random_state=0)
    return poe.OrdinalEmbedding(2, alpha=0.1, random_state=0).fit(answers), answers


@pytest.fixture(scope="module")
def titles_page(tmp_path_factory, open_page):
    """The map shows no folder or ending, and cuts the long titles."""
    path = tmp_path_factory.mktemp("titles") / "report.html"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The charts' font has no Korean or Japanese.
        poe.write_report(*fitted([f"songs/{title}.mp3" for title in TITLES]), path)
    page, trouble = open_page(path)
    yield page
    assert not trouble


@pytest.mark.parametrize(
    ("typed", "title"),
    [
        *[("rem", "r.e.m._"), ("R E M", "r.e.m._"), ("acdc", "AC/DC"), ("remyzero", "remy zero")],
        *[("bjork", "Björk"), ("ros sigur", "Sigur Rós"), ("mo", "Mø"), ("STRASSE", "Straße")],
        *[("c", "C"), ("c++", "C++"), ("!!", "!!!"), ("1.5", "1.5"), ("15", "15")],
        *[("кино", "Кино"), ("елка", "Ёлка"), ("ﾋｶﾙ", "宇多田ヒカル"), ("방탄", "방탄소년단")],
        *[("οδοσ", "Οδός"), ("فيروز", "فَيروز"), ("songs/Mø.mp3", "Mø")],
    ],
)
def test_search_ignores_punctuation_spaces_case_and_accents(titles_page, typed, title):
    titles_page.fill("#search", typed)
    assert titles_page.text_content("#details h3") == f"songs/{title}.mp3"


def test_search_finds_every_label_that_the_map_shows(titles_page):
    titles_page.fill("#search", "")
    titles_page.evaluate("draw()")
    labels = titles_page.locator("#map .names text").all_text_contents()
    assert any("…" in label for label in labels)
    for label in labels:
        titles_page.fill("#search", label.replace("…", "..."))
        titles_page.evaluate("draw()")
        assert titles_page.text_content('#map .names text[font-weight="bold"]') == label


def test_the_best_matches_come_first(titles_page):
    titles_page.fill("#search", "rem")
    others = titles_page.locator("#details li button").all_text_contents()
    assert others == ["remy zero", "the remains", "extreme"]


@pytest.mark.parametrize("typed", ["zzz", "?"])
def test_a_search_can_find_nothing(titles_page, typed):
    titles_page.fill("#search", typed)
    assert titles_page.text_content("#details h3") == "No matches"


@pytest.fixture(scope="module")
def bands(tmp_path_factory):
    """The report on a study from which two items were dropped."""
    path = tmp_path_factory.mktemp("bands") / "report.html"
    model, answers = fitted([f"velvet_underground_{number}" for number in range(12)] + ["warrant"])
    dropped = {"without features": ["<b>Coolio</b>", "war"]}
    poe.write_report(model, answers.annotated(dropped_items=dropped), path)
    return path


@pytest.mark.parametrize(
    ("typed", "heading", "name"),
    [("coolio", "Not on the map", "<b>Coolio</b>"), ("war", "1 match", "war")],
)
def test_a_search_says_why_an_item_was_dropped(bands, open_page, typed, heading, name):
    page, trouble = open_page(bands)
    page.fill("#search", typed)
    assert page.text_content("#details h3") == heading
    assert page.text_content("#details .dropped") == f"Dropped items without features: {name}"
    assert not trouble
    page.close()


@pytest.mark.parametrize("width", [390, 800, 1366])
@pytest.mark.parametrize("typed", ["velvet", "warrant"])
def test_what_a_search_finds_is_on_the_screen_with_its_box(bands, open_page, width, typed):
    page, _ = open_page(bands, viewport={"width": width, "height": 600})
    page.fill("#search", typed)
    for selector in ("#search", "#details h3"):
        box = page.locator(selector).bounding_box()
        assert 0 <= box["y"] <= 600 - box["height"]
    page.close()


def test_an_uncertain_neighbours_name_breaks_only_between_words(bands, open_page):
    page, _ = open_page(bands, viewport={"width": 1366, "height": 768})
    page.evaluate("allItems.forEach((item) => thinItems.add(item))")
    page.fill("#search", "warrant")
    lines_of_words = """(labels) => labels.flatMap((label) => [...label.childNodes]).map((word) => {
      const range = new Range();
      range.selectNodeContents(word);
      return range.getClientRects().length;
    })"""
    assert max(page.locator("#details td button span").evaluate_all(lines_of_words)) == 1
    page.close()


def test_several_matches_do_not_cover_the_map_with_their_regions(titles_page):
    titles_page.fill("#search", "re")
    titles_page.evaluate("draw()")
    assert titles_page.locator("#map .marked circle").count() > 1
    assert titles_page.get_attribute("#map .pinned-region", "d") == ""


@pytest.fixture(scope="module")
def tones(tmp_path_factory):
    """A folder of results for eleven sounds, so that a list of ten holds all the others."""
    folder = tmp_path_factory.mktemp("tones")
    (folder / "sounds").mkdir()
    for name in TONES:
        with wave.open(str(folder / f"sounds/{name}.wav"), "wb") as sound:
            sound.setparams((1, 2, 8000, 0, "NONE", ""))
            sound.writeframes(bytes(16_000))
    model, answers = fitted(TONES)
    poe.write_report(model, answers, folder / "report.html", sounds=folder / "sounds")
    model.save(folder / "model.poe")
    poe.posterior(model, answers).save(folder / "bootstrap.poe")
    return folder


def double_tap(page, point):
    """The touches carry their own times, so a busy machine cannot make two single taps of them."""
    touch = page.context.new_cdp_session(page)
    start = time.time()
    for step, points in enumerate([[point], [], [point], []]):
        kind = "touchStart" if points else "touchEnd"
        event = {"type": kind, "touchPoints": points, "timestamp": start + 0.06 * step}
        touch.send("Input.dispatchTouchEvent", event)


@pytest.mark.parametrize("is_phone", [False, True])
def test_a_double_click_or_tap_on_a_sound_keeps_the_zoom(tones, open_page, is_phone):
    phone = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
    page, trouble = open_page(tones / "report.html", **(phone if is_phone else {}))
    page.fill("#search", "tone 3")
    page.evaluate("draw()")
    page.click("#closer")
    page.press("#map", "Escape")
    zoomed = page.evaluate("draw().then(currentRanges)")
    page.locator("#map").scroll_into_view_if_needed()
    item = page.evaluate("data.names.indexOf('tone 3')")
    dot = page.locator(f'#map circle[data-item="{item}"]').bounding_box()
    point = {"x": dot["x"] + dot["width"] / 2, "y": dot["y"] + dot["height"] / 2}
    page.evaluate("addEventListener('dblclick', () => (window.wasDouble = true))")
    if is_phone:
        double_tap(page, point)
    else:
        page.mouse.dblclick(**point)
    page.wait_for_function("() => window.wasDouble && player.played.length")
    assert page.text_content("#details h3") == "tone 3"
    assert page.evaluate("draw().then(currentRanges)") == zoomed
    assert not trouble
    page.close()


def test_the_page_gives_no_support_where_every_item_is_a_neighbour(tones, open_page, titles_page):
    page, _ = open_page(tones / "report.html")
    page.fill("#search", "tone 3")
    assert page.locator("#details th").all_text_contents() == ["Nearest", "Distance"]
    assert "neighbour's support" not in page.text_content("body")
    titles_page.fill("#search", "bjork")
    assert "Support" in titles_page.locator("#details th").all_text_contents()
    page.close()


@pytest.mark.parametrize(("count", "has_support"), [(9, True), (10, False), (50, False)])
def test_the_command_prints_no_support_where_every_item_is_a_neighbour(tones, count, has_support):
    command = ["neighbors", tones, "tone 3", "--count", count]
    assert ("support" in run(*command).stdout.lower()) == has_support
    assert "support" in facts(*command)["neighbors"][0]
