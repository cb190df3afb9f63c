"""A tap or a key does what the rater meant, on any screen."""

import wave
from pathlib import Path

import numpy as np
import pytest

from tests.raters import NAMES, PHONE, QUICK, ask, saved, shown

pytestmark = pytest.mark.slow

SCREENS = [(320, 568), (375, 553), (390, 664), (390, 844), (667, 320), (1366, 650)]
FINGER = 44  # Pixels.
# Its left, top, right and bottom.
BOXES = """(buttons) => buttons.map((button) => {
  const box = button.getBoundingClientRect();
  return [box.left, box.top, box.right, box.bottom];
})"""
SPILLING = """(buttons) => buttons.filter((button) => {
  const contents = document.createRange();
  contents.selectNodeContents(button);
  return contents.getBoundingClientRect().width > button.clientWidth;
}).length"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("items.txt").write_text("\n".join(NAMES))
    Path("numbers.txt").write_text("\n".join(map(str, range(24))))
    Path("sounds").mkdir()
    for number in range(24):
        with wave.open(f"sounds/{number}.wav", "wb") as file:
            file.setparams((1, 2, 8000, 0, "NONE", ""))
            file.writeframes((9000 * np.sin(np.arange(400) / (number + 2))).astype("<i2").tobytes())


def on_each_screen(page):
    for width, height in SCREENS:
        page.set_viewport_size({"width": width, "height": height})
        page.evaluate("new Promise(requestAnimationFrame)")
        yield width, height


def boxes(page, selector):
    return np.array(page.locator(selector).evaluate_all(BOXES))


def gaps(first, second):
    """The distances between the edges of two sets of boxes."""
    before = second[None, :, :2] - first[:, None, 2:]
    after = first[:, None, :2] - second[None, :, 2:]
    return np.linalg.norm(np.maximum(before, after).clip(0), axis=2)


def hear_all(page):
    for number in range(page.locator(".play").count()):
        page.keyboard.press("Space")
        page.locator(".heard").nth(number).wait_for()


@pytest.mark.parametrize(
    ("items", "n_options"), [("sounds", 8), ("sounds", 20), ("numbers.txt", 20)]
)
def test_every_button_holds_its_words_and_has_room_for_a_finger(items, n_options, open_page):
    path = ask("--options", n_options, "--instructions", "By pitch.", items=items)
    page, _ = open_page(path, "?rater=a", QUICK, **PHONE)
    page.tap("#start")
    shown(page)
    buttons = "#anchor button, #options button"
    for screen in on_each_screen(page):
        places = boxes(page, buttons)
        assert (places[:, 2:] - places[:, :2]).min() >= FINGER, screen
        assert page.locator(buttons).evaluate_all(SPILLING) == 0, screen


@pytest.mark.parametrize("options", [["--options", 8], ["--kind", "ranking"], []])
def test_each_choose_is_nearest_to_its_own_play(options, open_page):
    page, _ = open_page(ask(*options, items="sounds"), "?rater=a", QUICK, **PHONE)
    page.tap("#start")
    shown(page)
    for screen in on_each_screen(page):
        between = gaps(boxes(page, "#options .face"), boxes(page, "#options .play"))
        assert between.argmin(axis=1).tolist() == list(range(len(between))), screen


def test_a_long_anchor_does_not_cover_the_options(open_page):
    Path("items.txt").write_text("\n".join(name + " and so on" * 150 for name in NAMES))
    page, _ = open_page(ask(), "?rater=a", QUICK, **PHONE)
    page.tap("#start")
    shown(page)
    page.evaluate("document.getElementById('options').scrollIntoView()")
    [(_, _, _, bottom)] = boxes(page, "#anchor")
    assert bottom < PHONE["viewport"]["height"] / 2


@pytest.mark.parametrize("key", ["Enter", "Space"])
def test_a_key_on_a_focused_button_presses_that_button(key, open_page):
    page, _ = open_page(ask("--options", 3, items="sounds"), "?rater=a", QUICK)
    page.click("#start")
    for press in ("Enter", None):
        shown(page)
        hear_all(page)
        page.keyboard.type("12")
        if press:
            page.keyboard.press(press)
    assert "Question 2 " in page.inner_text("#count")

    third = page.locator(".play").nth(2)
    third.evaluate("(button) => button.addEventListener('click', () => (button.id = 'pressed'))")
    third.press(key)
    assert page.locator("#pressed").count() == 1
    assert "Question 2 " in page.inner_text("#count")

    page.press("#undo", key)
    assert "Question 1 " in page.inner_text("#count")
    shown(page)
    hear_all(page)
    page.press("#unsure", key)
    assert saved(page)["response"].tolist() == ["cannot tell"]


def test_space_goes_on_through_the_sounds_after_a_click_on_play(open_page):
    page, _ = open_page(ask(items="sounds"), "?rater=a", QUICK)
    page.click("#start")
    page.locator(".play").first.click()
    for number in range(2):
        page.locator(".heard").nth(number).wait_for()
        page.keyboard.press("Space")
    page.locator(".heard").nth(2).wait_for()
    assert page.is_enabled("#unsure")


def test_undo_and_save_are_in_view_below_eight_sounds_on_a_small_phone(open_page):
    path = ask("--options", 8, "--instructions", "By pitch.", items="sounds", count=100)
    screen = {"viewport": {"width": 375, "height": 553}}
    page, _ = open_page(path, "?rater=a", QUICK, **PHONE | screen)
    page.tap("#start")
    shown(page)
    assert boxes(page, "footer button")[:, 3].max() <= 553
