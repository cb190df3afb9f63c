"""A report gives one accuracy and one piece of advice, in few words, and names what it dropped."""

import itertools
import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import poe
from benchmarks.designs import simulate
from poe.report.summary import summarise
from poe.study.findings import investigate
from poe.study.meanings import Meanings
from poe.study.trust.completeness import is_complete
from poe.study.trust.more_answers import AdvisedMap, Need, advise
from tests.commands import facts, run

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")

POINTS = np.random.default_rng(0).normal(size=(20, 2))
# What a reader sees above the Details, with the map's names. A closed list shows one option.
VISIBLE_TEXT = """() => {
  document.querySelectorAll("option:not(:checked)").forEach((option) => option.remove());
  return document.body.innerText.split("\\nDetails\\n")[0];
}"""
ON_COLLECTING = re.compile(r"\b(collect|ask|enough answers|more raters)\b", re.IGNORECASE)


def figures_in(text):
    return set(re.findall(r"\d+\.\d%", text))


def above_details(folder):
    html = (folder / "report.html").read_text(encoding="utf-8")
    top = html.partition('<h2 id="details-section">')[0]
    return BeautifulSoup(top, "html.parser").body.text


def summary_in(folder):
    return json.loads((folder / "summary.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def artists(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("artists")
    return folder, run("fit", data / "aset400/answers.csv", "-o", folder)


def test_the_terminal_says_at_most_120_words_on_the_artists(artists):
    _, result = artists
    assert len(result.stdout.split() + result.stderr.split()) <= 120


@pytest.mark.parametrize(("width", "height"), [(1366, 768), (1280, 650)])
def test_the_artists_page_is_short_and_starts_with_the_map(artists, open_page, width, height):
    folder, _ = artists
    page, _ = open_page(folder / "report.html", viewport={"width": width, "height": height})
    assert page.locator("#map").bounding_box()["y"] < height / 2
    assert len(page.evaluate(VISIBLE_TEXT).split()) <= 350


def test_the_artists_get_one_accuracy_and_no_card_for_their_unknown_ceiling(artists):
    folder, result = artists
    summary = summary_in(folder)
    expected = {f"{summary[key]:.1%}" for key in ("held_out_question_accuracy", "held_out_chance")}
    assert figures_in(result.stdout) == expected
    assert figures_in(above_details(folder)) == expected
    assert summary["audit"]["noise_ceiling"] is None
    assert "ceiling" not in above_details(folder)


@pytest.fixture(scope="module")
def odd_ones(tmp_path_factory):
    """A study whose two measures differ, with one of two axes as features for all but 2 items."""
    folder = tmp_path_factory.mktemp("odd")
    rng = np.random.default_rng(0)
    points = rng.normal(size=(40, 2)) * [2, 1]
    triads = np.array([rng.choice(40, 3, replace=False) for _ in range(1500)])
    opposite = np.linalg.norm(points[triads[:, [1, 0, 0]]] - points[triads[:, [2, 2, 1]]], axis=2)
    odd = (opposite + 0.2 * rng.gumbel(size=opposite.shape)).argmin(axis=1)
    table = pd.DataFrame(triads, columns=["first", "second", "third"]).map("item{}".format)
    table.assign(odd=table.to_numpy()[np.arange(1500), odd]).to_csv(folder / "a.csv", index=False)
    names = pd.Index([f"item{number}" for number in range(2, 40)], name="item")
    pd.DataFrame({"x": points[2:, 0]}, names).to_csv(folder / "x.csv")

    reading = [
        folder / "a.csv",
        "--header",
        "--kind",
        "odd-one-out",
        "--columns",
        "first,second,third,response",
    ]
    options = ["--method", "mkpoe", "--set", "beta=0.1", "--missing", "drop", "--replicates", 0]
    features = f"x={folder / 'x.csv'}:linear"
    printed = run("fit", *reading, "--features", features, *options, "-o", folder / "out").stdout
    return reading, folder / "out", printed


def test_every_figure_beside_the_accuracy_is_on_whole_questions(odd_ones):
    _, folder, printed = odd_ones
    summary = summary_in(folder)
    seen = summary["held_out_question_accuracy"]
    unseen = summary["new_item_question_accuracy"]
    default = summary["default_fit"]["question_accuracy"]
    whole = summary["audit"]["question_ceilings"]["odd-one-out"]
    ceiling = {f"{whole[key]:.1%}" for key in ("estimate", "low", "high")}
    assert summary["held_out_accuracy"] > seen + 0.05
    # One feature places an unseen item as well as a seen one.
    assert unseen == pytest.approx(seen, abs=0.03)
    for text in (printed, above_details(folder)):
        assert figures_in(text) - ceiling == {f"{seen:.1%}", f"{unseen:.1%}", "33.3%"}
        assert f"predicts {100 * (default - seen):.1f} points more" in text


def test_items_without_features_are_named(odd_ones):
    _, folder, printed = odd_ones
    assert summary_in(folder)["dropped_items"] == {"without features": ["item0", "item1"]}
    for text in (printed, above_details(folder)):
        assert "Dropped 2 items without features: 'item0', 'item1'." in text


def test_check_and_score_give_one_accuracy_beside_guessing(odd_ones):
    reading, folder, _ = odd_ones
    checked = run("check", *reading, "--dim", 2).stdout
    assert re.search(r"predicts \d\d\.\d% of new answers, where guessing gets 33.3%", checked)
    others = [line for line in checked.splitlines() if not line.startswith("The noise ceiling")]
    assert len(figures_in(" ".join(others))) == 2
    assert len(checked.split()) < 60

    scored = facts("score", folder, *reading)
    printed = run("score", folder, *reading).stdout
    assert f"predicts {scored['question_accuracy']:.1%} of" in printed
    assert f"{scored['accuracy']:.1%}" not in printed
    assert scored["dropped_items"] == {"that the model cannot place": ["item0", "item1"]}


def test_items_that_no_usable_answer_names_are_named(read):
    rows = ["a,b,c,b", "b,c,a,c", "c,a,b,a", "a,b,skipped,", "twice,twice,a,a", "a,c,b,"]
    answers = read("\n".join(["anchor,left,right,answer", *rows, *rows[:3] * 5]))
    assert answers.dropped_items == {"with no usable answer": ["skipped", "twice"]}


def findings_of(answers):
    model = poe.OrdinalEmbedding(n_init=1, random_state=0, n_jobs=1).fit(answers)
    return investigate(Meanings.find(model, answers, None, None, 1, 0), answers, None, 1, 0)


@pytest.fixture(scope="module")
def ample():
    return findings_of(poe.datasets.simulate_answers(POINTS, 3000, noise=0.4, random_state=0))


def test_a_check_that_passed_says_nothing(ample):
    verdict = summarise(ample, [])["verdict"]
    assert verdict["grade"] == "sound"
    assert verdict["reason"].count(". ") == 0
    assert verdict["notes"] == []


def with_flat_curve(findings, **changes):
    curve = findings.audit.learning_curve.assign(accuracy=0.8)
    return replace(findings, audit=replace(findings.audit, learning_curve=curve, **changes))


def test_a_flat_curve_means_enough_only_if_no_check_needs_more_answers(ample):
    flat = with_flat_curve(ample)
    assert summarise(flat, [])["verdict"]["advice"].startswith("You have enough answers")
    for lacking in (
        replace(flat, uncertain=list(range(10))),
        replace(flat, halves=flat.halves._replace(agreement=0.2)),
    ):
        verdict = summarise(lacking, [])["verdict"]
        assert verdict["advice"].startswith("Collect more")
        assert not ON_COLLECTING.search(" ".join([verdict["reason"], *verdict["cautions"]]))


def test_a_complete_design_is_not_told_to_ask_new_questions():
    triads = np.array(list(itertools.permutations(range(7), 3)))
    first, second = np.linalg.norm(POINTS[triads[:, :1]] - POINTS[triads[:, 1:]], axis=2).T
    noise = np.random.default_rng(0).logistic(0, 0.3, len(triads))
    findings = findings_of(poe.Comparisons.from_triplets(triads[first + noise < second]))
    assert findings.audit.is_complete
    advice = summarise(replace(findings, uncertain=[0, 1, 2]), [])["verdict"]["advice"]
    assert advice.startswith("Give the same questions to more raters")
    assert "new questions" not in str(findings.audit)


@pytest.mark.parametrize("kind", ["triplet", "odd", "rating"])
@pytest.mark.parametrize(("n_items", "expected"), [(6, True), (60, False)])
def test_a_design_is_complete_once_every_set_of_items_was_shown(kind, n_items, expected):
    points = np.random.default_rng(0).normal(size=(n_items, 2))
    assert is_complete(simulate(kind, points, 1000, 0.3, 0)) == expected


def test_many_answers_to_a_few_questions_are_not_a_complete_design():
    few = np.asarray(poe.datasets.simulate_answers(POINTS[:8], 30, random_state=0))
    assert not is_complete(poe.Comparisons.from_quadruplets(np.tile(few, (50, 1))))


def test_the_terminal_counts_answers_as_the_page_does(odd_ones):
    reading, folder, printed = odd_ones
    assert "That gives 1,500 answers on 40 items." in run("check", *reading, "--dim", 2).stderr
    fitted = f"{summary_in(folder)['n_questions']:,} answers"
    assert f"from {fitted}" in printed
    assert f"Fitted to {fitted}" in above_details(folder)


def test_a_row_with_a_count_is_so_many_answers(read):
    answers = read("anchor,closer,farther,count\na,b,c,3\nb,c,a,4\n")
    assert "That gives 7 answers on 3 items." in answers.reading


def test_each_card_gives_guessing_and_the_interval_has_a_label(odd_ones):
    _, folder, _ = odd_ones
    text = above_details(folder)
    assert "points (95% interval); guessing gets 33.3%" in text
    assert "placed by features alone; guessing gets 33.3%" in text


def test_advice_gives_no_figure_from_the_curve_of_another_map(ample):
    flat = with_flat_curve(ample).audit
    curve = flat.learning_curve
    rising = replace(flat, learning_curve=curve.assign(accuracy=np.linspace(0.6, 0.9, len(curve))))
    other = AdvisedMap(is_local=False, has_features=True, has_own_curve=False)
    assert "four times" in advise(rising, Need.NOTHING, AdvisedMap(is_local=False))
    assert advise(rising, Need.NOTHING, other) == "Collect more with poe-embed ask."
    assert "to a map without features" in advise(flat, Need.NOTHING, other)


@pytest.fixture(scope="module")
def local_study(tmp_path_factory):
    """Questions about neighbours, and features for all but 2 items."""
    folder = tmp_path_factory.mktemp("local")
    rng = np.random.default_rng(0)
    points = rng.uniform(size=(40, 2))
    nearest = np.linalg.norm(points[:, None] - points, axis=2).argsort(axis=1)
    rows = [
        nearest[anchor, [0, *np.sort(rng.choice(np.arange(1, 11), 2, replace=False))]]
        for anchor in rng.integers(40, size=900)
    ]
    table = pd.DataFrame(rows, columns=["anchor", "closer", "farther"]).map("item{}".format)
    table.to_csv(folder / "a.csv", index=False)
    names = pd.Index([f"item{number}" for number in range(2, 40)], name="item")
    pd.DataFrame(points[2:], names, ["x", "y"]).to_csv(folder / "x.csv")
    return folder, ["fit", folder / "a.csv", "--features", f"x={folder / 'x.csv'}:linear"]


@pytest.mark.parametrize("options", [(), ("--method", "mkpoe", "--missing", "drop")])
def test_features_do_not_hide_that_long_distances_are_untested(local_study, options):
    folder, command = local_study
    printed = run(*command, *options, "--replicates", 0, "-o", folder / "out").stdout
    assert "long distances are untested" in printed
    assert "also about items drawn at random" in printed
    assert "Too few answers name" not in (folder / "out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("report", ["--report", "--no-report"])
def test_a_direct_fit_says_that_it_has_features_and_names_once_who_lacks_them(local_study, report):
    folder, command = local_study
    result = run(*command, report, "--replicates", 0, "-o", folder / "out")
    assert "by ordinal embedding with features." in result.stdout
    assert (result.stdout + result.stderr).count("features for 2 items") == 1
