"""The command that writes a batch, and the whole loop through its page in a real browser."""

import wave

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import poe
from poe.fitting.estimator import model_of
from poe.io.tables.cells import write_csv
from tests.commands import facts, run

NAMES = ["<script>alert(1)</script>", "=1+1", 'a "b", c; d', "Björk", "left", "none", *"ghijklmn"]
PLACE = dict(zip(NAMES, np.arange(len(NAMES)) ** 1.2))

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "items.txt").write_text("\n".join(NAMES), encoding="utf-8")


def best_options(kind, shown, count=1):
    """The positions among the options that a faultless rater picks."""
    places = np.array([PLACE[name] for name in shown])
    if kind == "quadruplet":
        return [int(abs(places[0] - places[1]) > abs(places[2] - places[3]))]
    if kind in ("odd-one-out", "most-central"):
        others = abs(np.roll(places, 1) - np.roll(places, 2))
        return [int(np.argmin(others) if kind == "odd-one-out" else np.argmax(others))]
    return np.argsort(abs(places[1:] - places[0]), kind="stable")[:count].tolist()


def fill_in(path, kind="triplet", careless=None):
    """Answer a questions.csv as in a spreadsheet, with one slip in ten."""
    frame, rng = (
        pd.read_csv(path, dtype=str, keep_default_na=False).replace("'=1+1", "=1+1"),
        np.random.default_rng(0),
    )
    columns = [title for title in frame if title not in ("rater", "purpose", "response")]
    for number, row in frame.iterrows():
        shown = row[columns].tolist()
        options = {
            "quadruplet": ["first", "second"],
            "odd-one-out": shown,
            "most-central": shown,
        }.get(kind, shown[1:])
        picks = best_options(kind, shown, {"k-of-n": 2, "ranking": 4}.get(kind, 1))
        if (careless and row["rater"] == careless) or (
            row["purpose"] != "check" and rng.random() < 0.1
        ):
            picks = rng.permutation(len(options))[: len(picks)]
        frame.loc[number, "response"] = (
            pd.Series([options[pick] for pick in picks]).to_json(orient="values")
            if len(picks) > 1
            else options[picks[0]]
        )
    write_csv(frame, path)
    return frame


@pytest.mark.parametrize(
    "kind", ["triplet", "quadruplet", "odd-one-out", "most-central", "k-of-n", "ranking"]
)
def test_a_filled_in_batch_is_read_with_no_options_and_leads_to_the_next(kind, no_warnings):
    assert (
        facts("ask", "--items", "items.txt", "--count", 500, "--kind", kind, "-o", "one")[
            "n_questions"
        ]
        == 500
    )
    fill_in("one/questions.csv", kind)
    answers = poe.read_comparisons("one/questions.csv")
    assert answers.n_questions == 490
    assert answers.left_out == {"for checking attention": 10}
    assert sorted(answers.items) == sorted(NAMES)
    assert answers.attention["passed"].tolist() == [True] * 10
    model = model_of(poe.OrdinalEmbedding(1, random_state=0).find_fit(answers))
    assert poe.align(model, pd.Series(PLACE).to_frame()).distance < 0.05
    second = facts("ask", "one/questions.csv", "--items", "items.txt", "--count", 100, "-o", "two")
    assert second["kind"] == kind
    assert second["purposes"] == {
        "chosen": 78,
        "random": 10,
        "repeat": 10,
        "check": 2,
    }


def test_accuracy_and_the_ceiling_are_those_of_the_random_share_and_only_the_careless_are_flagged():
    run("ask", "--items", "items.txt", "--count", 300, "--raters", 6, "-o", "one")
    fill_in("one/questions.csv", careless="r3")
    run("ask", "one/questions.csv", "--count", 1500, "--raters", 6, "-o", "two")
    second = fill_in("two/questions.csv", careless="r3")
    assert second["rater"].value_counts().tolist() == [250] * 6
    assert 0.4 < (second["response"] == second["left"]).mean() < 0.6
    both = "one/questions.csv", "two/questions.csv"
    summary, answers = facts("fit", *both), poe.read_comparisons(both)
    model, n_random = poe.load("out/model.poe"), np.sum(answers.purposes == "random")
    fair = model.score(answers[answers.purposes == "random"])
    assert summary["held_out_accuracy"] == pytest.approx(fair, abs=0.03)
    assert f"{n_random} random questions" in summary["held_out_sample"]
    assert facts("score", "out", *both)["n_questions"] == n_random
    ceiling = summary["audit"]["noise_ceiling"]
    assert ceiling["low"] < fair < ceiling["high"]
    assert summary["audit"]["flagged_raters"] == ["r3"]
    assert summary["dimension"] == 1


def test_answers_are_never_written_over(tmp_path):
    first = "ask", "--items", "items.txt", "--count", 60, "-o", "one"
    run(*first), run(*first)
    fill_in("one/questions.csv")
    before = (tmp_path / "one/questions.csv").read_bytes()
    for line in (first, ("ask", "one/questions.csv", "--count", 60, "-o", "one")):
        assert "would be replaced" in run(*line, status=2).stderr
    assert (tmp_path / "one/questions.csv").read_bytes() == before


def test_a_line_separator_in_a_name_is_not_taken_for_an_answer(tmp_path):
    names = [f"verse {number}\N{LINE SEPARATOR}goes on" for number in range(5)]
    (tmp_path / "verses.txt").write_text("\n".join(names), encoding="utf-8")
    run("ask", "--items", "verses.txt", "--count", 10, "-o", "one")
    assert facts("ask", "--items", "verses.txt", "--count", 12, "-o", "one")["n_questions"] == 12


def test_several_names_may_be_typed_with_semicolons_and_a_wrong_one_is_refused():
    frame = pd.DataFrame(
        [[*"abcd", "random", response] for response in ("d; b", "c", "cannot tell", "")]
    )
    frame.columns = ["anchor", "option1", "option2", "option3", "purpose", "response"]
    with pytest.warns(poe.DataWarning, match="1 row unanswered, 1 row undecided"):
        rows = np.asarray(poe.read_comparisons(frame))
    assert sorted("".join(row) for row in rows) == ["abac", "acab", "acad", "adac"]
    with pytest.raises(ValueError, match="'b; x' should name some"):
        poe.read_comparisons(frame.assign(response="b; x"))


def without_pauses(page):
    page.evaluate("() => { window.setTimeout = (callback) => callback(); }")


def shown_now(page):
    return page.evaluate("data.shown[run.order[run.answers.length]]")


@pytest.mark.parametrize("kind", ["triplet", "k-of-n"])
def test_ask_answer_fit_and_ask_again_in_a_browser(kind, tmp_path, open_page):
    count = 150 if kind == "triplet" else 40
    run(
        "ask",
        "--items",
        "items.txt",
        "--count",
        count,
        "--kind",
        kind,
        "--instructions",
        "<b>Be</b> quick.",
        "-o",
        "one",
    )
    page, trouble = open_page(tmp_path / "one/ask.html", "?rater=%3Dp%201")
    assert page.text_content("#instructions") == "<b>Be</b> quick."
    assert page.input_value("#rater") == "=p 1"
    without_pauses(page)
    page.click("#start")
    with page.expect_download() as download:
        for number in range(count):
            if number == 20:
                page.reload()
                page.get_by_text(f"Question 21 of {count}").wait_for()
                page.wait_for_function("() => shownAt !== null")
                without_pauses(page)
            shown = page.locator(".face").all_text_contents()
            for option in best_options(kind, shown, 1 if kind == "triplet" else 2):
                page.locator("#options .face").nth(
                    option
                ).click() if number < 5 else page.keyboard.press(str(option + 1))
            if kind == "k-of-n":
                page.keyboard.press("Enter")
    download.value.save_as("saved/answers.csv")
    answers = poe.read_comparisons("saved")
    assert set(answers.items) == set(NAMES)
    assert set(answers.raters) == {"=p 1"}
    assert (answers.seconds >= 0).all()
    assert answers.n_questions + len(answers.attention) == count
    assert answers.attention["passed"].all()
    assert not trouble
    assert "'=1+1" in (tmp_path / "saved/answers.csv").read_text(encoding="utf-8")
    run("fit", "saved", "--dim", 1, "--no-report")
    assert poe.align(poe.load("out/model.poe"), pd.Series(PLACE).to_frame()).distance < 0.05
    assert facts("ask", "saved", "--count", 50, "-o", "two")["purposes"]["chosen"] > 35


def test_pictures_on_a_phone_with_a_dealt_list_and_a_save_half_way(tmp_path, open_page):
    (tmp_path / "pictures").mkdir()
    for number in range(6):
        Image.new("RGB", (300, 200), (40 * number, 0, 0)).save(
            f"pictures/red{number}.{'png' if number else 'tif'}"
        )
    run("ask", "--items", "pictures", "--count", 20, "--raters", 2, "--checks", 0, "-o", "one")
    phone = {"viewport": {"width": 360, "height": 640}, "has_touch": True}
    page, trouble = open_page(tmp_path / "one/ask.html", "?rater=someone&list=r2", **phone)
    page.tap("#start")
    page.wait_for_function("() => shownAt !== null")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert "red" not in page.inner_text("body")
    assert page.evaluate("[...document.images].map((image) => image.naturalWidth)") == [300] * 3
    anchor, left, right = shown_now(page)
    page.locator("#options .face").last.tap()
    page.wait_for_function("() => shownAt !== null")
    page.tap("#unsure")
    page.get_by_text("Question 3 of 10").wait_for()
    with page.expect_download() as download:
        page.tap("#save")
    download.value.save_as("answers.csv")
    with pytest.warns(poe.DataWarning, match="1 row undecided"):
        assert np.asarray(poe.read_comparisons("answers.csv")).tolist() == [
            [anchor, right, anchor, left]
        ]
    assert not trouble


def test_sounds_must_be_heard_before_an_answer_counts(tmp_path, open_page):
    (tmp_path / "sounds").mkdir()
    for number in range(4):
        with wave.open(f"sounds/tone{number}.wav", "wb") as file:
            file.setparams((1, 2, 8000, 0, "NONE", ""))
            file.writeframes(
                (9000 * np.sin(np.arange(800) * (number + 1) / 5)).astype("<i2").tobytes()
            )
    run("ask", "--items", "sounds", "--count", 4, "--kind", "odd-one-out", "-o", "one")
    page, trouble = open_page(tmp_path / "one/ask.html", "?rater=a")
    without_pauses(page)
    page.click("#start")
    page.keyboard.press("ArrowLeft")
    assert page.evaluate("run.answers.length") == 0
    for count in (1, 2, 3):
        page.keyboard.press("Space")
        page.locator(".heard").nth(count - 1).wait_for()
    page.keyboard.press("ArrowDown")
    assert page.evaluate("run.answers[0][0] === data.shown[run.order[0]][1]")
    assert not trouble


def test_an_answer_that_was_saved_twice_is_used_once(tmp_path):
    frame = poe.next_questions(None, 40, items=range(9), random_state=0)
    frame = frame.assign(rater="a", purpose=" Random", response="left", seconds=np.arange(40) / 8)
    for name, size in (("first", 10), ("last", 40), ("second", 25)):
        frame[:size].to_csv(tmp_path / f"{name}.csv", index=False)
    with pytest.warns(
        poe.DataWarning, match="40 of 75 rows used; left out: 35 rows saved in another file too"
    ):
        answers = poe.read_comparisons(sorted(tmp_path.glob("*.csv")))
    assert answers.purposes.tolist() == ["random"] * 40


def test_likely_slips_between_batches_are_named(tmp_path):
    (tmp_path / "ids.txt").write_text("\n".join(f"{number:03}" for number in range(1, 9)))
    run("ask", "--items", "ids.txt", "--count", 60, "-o", "one")
    pd.read_csv("one/questions.csv").assign(response="left").to_csv("answers.csv", index=False)
    assert (
        "leading zeros"
        in run(
            "ask", "answers.csv", "--items", "ids.txt", "--count", 9, "-o", "two", status=2
        ).stderr
    )
    warned = run("ask", "answers.csv", "--count", 9, "-o", "one").stderr
    assert "give --items" in warned
    assert "replaces another batch" in warned
    assert (
        "do not sort"
        in run("ask", "--items", "items.txt", "--ordered", "--count", 9, "-o", "three").stderr
    )


def test_two_spellings_of_one_name_are_refused_with_the_reason(tmp_path):
    items = tmp_path / "numbers.txt"
    items.write_text("1\n1.0\n2\n3\n4\n")
    assert "1 and 1.0" in run("ask", "--items", items, "--count", 9, status=2).stderr


@pytest.mark.parametrize(("count", "n_lists"), [(600, 20), (100, 20), (20, None)])
def test_every_list_gets_an_attention_check(count, n_lists):
    run(
        "ask",
        "--items",
        "items.txt",
        "--count",
        count,
        *(["--raters", n_lists] if n_lists else []),
        "-o",
        "one",
    )
    frame = pd.read_csv("one/questions.csv")
    assert len(frame) == count
    assert (frame["purpose"] == "check").groupby(frame.get("rater", np.zeros(count))).any().all()


def test_lists_too_short_for_a_check_get_a_warning():
    assert (
        "Only 1 of the 20 lists"
        in run("ask", "--items", "items.txt", "--count", 40, "--raters", 20).stderr
    )


def test_ratings_lead_to_triplets_and_a_word_about_that():
    pairs = pd.DataFrame(
        [(a, b, abs(PLACE[a] - PLACE[b])) for a in NAMES[3:] for b in NAMES[3:] if a < b]
    )
    pairs.to_csv("ratings.csv", index=False, header=["first", "second", "rating"])
    result = run("ask", "ratings.csv", "--kind", "dissimilarity", "--count", 20)
    assert "Ratings cannot be asked for" in result.stderr
    assert "20 triplet questions" in result.stdout


def test_a_blank_table_of_questions_is_named_for_what_it_is():
    run("ask", "--items", "items.txt", "--count", 20, "-o", "one")
    assert (
        "stays blank if raters use the page" in run("check", "one/questions.csv", status=2).stderr
    )


def test_a_later_batch_takes_over_the_task_and_says_what_differs(tmp_path):
    from poe.report.task_page import PageSettings, read_settings

    (tmp_path / "consent.txt").write_text("I agree.</script>\nTruly.")
    first = (
        "--instructions",
        "By size.",
        "--consent",
        "consent.txt",
        "--practice",
        2,
        "--submit",
        "datapipe:abc",
    )
    run("ask", "--items", "items.txt", "--count", 60, "--raters", 3, *first, "-o", "one")
    frame = fill_in("one/questions.csv")
    later = "ask", "one/questions.csv", "--items", "items.txt", "--count", 30, "-o"
    assert "had --submit datapipe:abc, and this batch does not" in run(*later, "two").stderr
    assert read_settings(tmp_path / "two/ask.html")[1] == PageSettings(
        "By size.", "I agree.</script>\nTruly.", 2
    )
    assert (
        "differs from one/ask.html in --instructions"
        in run(*later, "three", "--instructions", "By age.").stderr
    )
    frame.loc[(frame["rater"] == "r3") | (frame.index < 5), "response"] = ""
    write_csv(frame, "moved.csv")
    assert "nothing is carried over" in run("ask", "moved.csv", "--count", 30, "-o", "four").stderr
    assert (
        "Unfinished: r1 (15 of 20). Lists with no answers: r3." in run("check", "moved.csv").stdout
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--submit", "datapipe"], "datapipe:ID, jatos or an address"),
        (["--submit", "https://lab.example; script-src *"], "datapipe:ID, jatos or an address"),
        (["--submit", "jatos", "--finish", "javascript:alert(1)"], "--finish takes an address"),
        (["--finish", "https://lab.example"], "--finish needs --submit"),
        (["--consent", "consent.txt"], "no file or folder called consent.txt"),
        (["--count", 1_000_000_000], "Ask for fewer"),
    ],
)
def test_a_wrong_option_of_the_page_is_refused(options, cause):
    assert cause in run("ask", "--items", "items.txt", "--count", 20, *options, status=2).stderr
