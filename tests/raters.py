"""Make a task page, and answer on it as a rater would."""

from pathlib import Path

import numpy as np
import pandas as pd

import poe
from tests.commands import run

NAMES = [f"item{number:02}" for number in range(12)]
PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
# Every wait of the page is a twentieth as long, but for the one on a reply.
QUICK = """{
  const wait = setTimeout;
  window.setTimeout = (then, time) => wait(then, time === 15000 ? time : time / 20);
}"""
NO_STORAGE = """Object.defineProperty(window, "localStorage", {
  get() { throw new DOMException("", "SecurityError"); },
});"""
HIDE_THE_TAB = """Object.defineProperty(document, "hidden", { value: true });
document.dispatchEvent(new Event("visibilitychange"))"""


def ask(*options, count=12, items="items.txt", output="one"):
    plain = ["--checks", 0, "--repeats", 0]
    run("ask", "--items", items, "--count", count, *plain, *options, "-o", output)
    return Path(output, "ask.html").absolute()


def shown(page):
    page.wait_for_selector("#options .face:visible")
    return page.locator(".face").all_text_contents()


def answer(page, count):
    """Choose the left one so many times, and return the rows that this means."""
    rows = []
    for _ in range(count):
        anchor, left, right = shown(page)
        page.keyboard.press("ArrowLeft")
        rows.append([anchor, left, anchor, right])
    return rows


def saved(page, path="saved.csv"):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(path)
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def rows_in(source):
    return sorted(np.asarray(poe.read_comparisons(source)).tolist())
