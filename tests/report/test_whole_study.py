"""Simulated raters take a study in a browser, and it is read and fitted."""

import csv
import itertools
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import poe
from tests.commands import facts, run
from tests.raters import ask

pytestmark = pytest.mark.slow

KINDS = {
    "triplet": [],
    "quadruplet": [],
    "odd-one-out": [],
    "most-central": [],
    "k-of-n": ["--options", 4, "--choose", 2],
    "ranking": ["--options", 3],
}
AWKWARD = ["a\rb", "c\r\nd", "e\nf", 'g "h"', '"i', "j; k", "l, m", "=1+1", "'=2", "''=3", "[n]"]
NO_PAUSE = """{
  const wait = setTimeout;
  window.setTimeout = (then, time) => (time < 1000 ? queueMicrotask(then) : wait(then, time));
}"""
# One rater's whole list, judged from what is on the screen. Some answers are wrong at first, and
# are taken back once the service has them.
RATER = """async ({ rater, kind, nPicks, points }) => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const press = async (button) => {
    button.click();
    await null;
  };
  const until = async (isDone) => {
    while (!isDone()) await new Promise(requestAnimationFrame);
  };
  const distance = (a, b) => Math.hypot(...points[a].map((value, axis) => value - points[b][axis]));
  const choose = async (options) => {
    for (const option of options) await press(all("#options .face")[option]);
    if (nPicks > 1) await press(all("#confirm")[0]);
  };
  const switchTabs = async () => {
    Object.defineProperty(document, "hidden", { value: true, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
    await until(() => isSafe(run));
  };

  all("#rater")[0].value = rater;
  await press(all("#start")[0]);
  await until(() => !all("#task")[0].hidden);
  const given = [];
  while (!all("#task")[0].hidden) {
    const shown = all(".face span").map((span) => span.textContent);
    const [first, ...rest] = shown;
    let scores = rest.map((name) => distance(first, name));
    if (kind === "quadruplet") scores = [scores[0], distance(shown[2], shown[3])];
    if (kind === "odd-one-out" || kind === "most-central") {
      const sign = kind === "odd-one-out" ? 1 : -1;
      scores = shown.map((_, one) => sign * distance(shown[(one + 1) % 3], shown[(one + 2) % 3]));
    }
    const order = [...scores.keys()].sort((a, b) => scores[a] - scores[b]);
    if (given.length % 20 === 2) {
      await choose([...order].reverse().slice(0, nPicks));
      await switchTabs();
      await press(all("#undo")[0]);
      await switchTabs();
    }
    await choose(order.slice(0, nPicks));
    if (given.length % 20 === 2) await switchTabs();
    given.push([shown, order.slice(0, nPicks)]);
  }
  await until(() => all("#fate")[0].textContent.includes("are safe"));
  await press(all("#leave")[0]);
  return given;
}"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def meaning(kind, shown, picks):
    """The closer pair and the farther, for each comparison that an answer makes."""
    if kind == "quadruplet":
        pairs = [shown[:2], shown[2:]]
        return [(pairs[picks[0]], pairs[1 - picks[0]])]
    if kind in ("odd-one-out", "most-central"):
        picked = shown[picks[0]]
        others = [name for name in shown if name != picked]
        odd = [(others, [picked, other]) for other in others]
        return odd if kind == "odd-one-out" else [pairs[::-1] for pairs in odd]
    anchor, *options = shown
    passed = [option for option in range(len(options)) if option not in picks]
    wins = list(itertools.product(picks, passed))
    if kind == "ranking":
        wins += itertools.combinations(picks, 2)
    return [([anchor, options[winner]], [anchor, options[loser]]) for winner, loser in wins]


def take_study(open_page, services, kind, points, n_raters):
    """The comparisons that the raters made. Their files go to the folder answers."""
    services.n_conditions = n_raters
    page, _ = open_page(f"{services.address}/one/ask.html", script=NO_PAUSE)
    study = {"kind": kind, "nPicks": page.evaluate("data.toChoose")}
    study["points"] = {name: point.tolist() for name, point in points.iterrows()}
    made = Counter()
    for rater in map(str, range(1, n_raters + 1)):
        for shown, picks in page.evaluate(RATER, study | {"rater": rater}):
            for closer, farther in meaning(kind, shown, picks):
                made[rater, frozenset(closer), frozenset(farther)] += 1
    services.download("answers")
    return made


def comparisons_read():
    answers = poe.read_comparisons("answers")
    rows = np.asarray(answers).astype(str).tolist()
    return Counter(
        (str(rater), frozenset(row[:2]), frozenset(row[2:]))
        for rater, row in zip(answers.raters, rows, strict=True)
    )


def planted(names):
    return pd.DataFrame(np.random.default_rng(0).random((len(names), 2)), list(map(str, names)))


def ask_about_numbers(kind, n_items, n_raters, count, submit="datapipe:abc"):
    Path("items.txt").write_text("\n".join(map(str, range(n_items))))
    ask("--kind", kind, *KINDS[kind], "--raters", n_raters, "--submit", submit, count=count)
    return planted(range(n_items))


@pytest.mark.parametrize("kind", KINDS)
def test_with_numbers_for_names_every_answer_is_read_as_it_was_given(
    kind, open_page, services, no_warnings
):
    points = ask_about_numbers(kind, n_items=6, n_raters=2, count=12)
    made = take_study(open_page, services, kind, points, n_raters=2)
    assert comparisons_read() == made


@pytest.mark.parametrize(
    ("kind", "options", "submit"),
    [
        ("triplet", [], "jatos"),
        ("k-of-n", ["--options", 4, "--choose", 1], "datapipe:abc"),
        ("k-of-n", ["--options", 4, "--choose", 2], "datapipe:abc"),
    ],
)
def test_awkward_names_come_back_unchanged(kind, options, submit, open_page, services):
    # A file of names has one on each line, so these come from earlier answers.
    cells = [f"'{name}" if "=" in name else name for name in AWKWARD]
    earlier = {"anchor": cells, "closer": np.roll(cells, 1), "farther": np.roll(cells, 2)}
    pd.DataFrame(earlier).to_csv("earlier.csv", index=False, quoting=csv.QUOTE_ALL)
    settings = ["--kind", kind, *options, "--submit", submit, "--checks", 0, "--repeats", 0]
    run("ask", "earlier.csv", "--count", 60, *settings, "-o", "one")
    made = take_study(open_page, services, kind, planted(AWKWARD), n_raters=1)
    assert comparisons_read() == made


def test_twenty_raters_give_the_planted_map(open_page, services):
    points = ask_about_numbers("k-of-n", n_items=12, n_raters=20, count=120)
    made = take_study(open_page, services, "k-of-n", points, n_raters=20)
    assert comparisons_read() == made
    [batch] = facts("check", "answers")["batches"]
    assert len(batch["finished"]) == 20
    run("fit", "answers", "--dim", 2, "--no-report")
    assert poe.align(poe.load("out/model.poe"), points).distance < 0.05
