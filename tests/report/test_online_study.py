"""The task page as participants use it, and what becomes of their answers."""

import json
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import poe
from poe.report.task_page import read_settings
from tests.commands import facts, run
from tests.raters import (
    HIDE_THE_TAB,
    NAMES,
    NO_STORAGE,
    PHONE,
    QUICK,
    answer,
    ask,
    rows_in,
    saved,
    shown,
)

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("items.txt").write_text("\n".join(NAMES))


@pytest.mark.parametrize("gap", [50, 320, 480])
def test_a_double_tap_answers_one_question(gap, open_page):
    page, trouble = open_page(ask(), "?rater=a", **PHONE)
    page.tap("#start")
    shown(page)
    box = page.locator("#options .face").first.bounding_box()
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 1"))
    for _ in range(2):
        page.touchscreen.tap(box["x"] + 9, box["y"] + 9)
        page.keyboard.press("2")
        page.clock.run_for(gap)
    assert "Question 2 of 12" in page.inner_text("#count")
    assert not trouble


def test_an_answer_that_is_taken_back_is_gone_from_every_copy(open_page, no_warnings):
    page, trouble = open_page(ask(), "?rater=a", QUICK)
    page.click("#start")
    *kept, (anchor, left, _, right) = answer(page, 3)
    saved(page, "saved/early.csv")
    page.click("#undo")
    assert shown(page) == [anchor, left, right]
    assert page.is_disabled("#undo")
    saved(page, "saved/between.csv")
    assert rows_in("saved") == sorted(kept)
    page.keyboard.press("ArrowRight")
    assert saved(page, "saved/after.csv")["undone"].tolist() == ["0", "0", "1"]
    assert rows_in("saved") == sorted([*kept, [anchor, right, anchor, left]])
    assert not trouble


@pytest.mark.parametrize("kind", ["k-of-n", "ranking"])
def test_several_picks_can_be_changed_until_they_are_confirmed(kind, open_page):
    page, _ = open_page(
        ask("--kind", kind, "--options", 5, "--choose", 2), "?rater=a", QUICK, **PHONE
    )
    page.tap("#start")
    _, *options = shown(page)
    for option in (0, 3, 4, 0, 1):
        page.locator("#options .face").nth(option).tap()
    assert "Question 1 " in page.inner_text("#count")
    page.tap("#confirm")
    assert json.loads(saved(page)["response"][0]) == [options[3], options[1]]
    assert poe.read_comparisons("saved.csv").questions.blocks[0].kind == kind


def test_a_second_person_does_not_go_on_as_the_first(open_page):
    page, trouble = open_page(ask("--raters", 2), "?rater=ann&list=r1", QUICK)
    page.click("#start")
    answer(page, 2)
    assert "Answering as ann, on list r1" in page.inner_text("footer")
    page.click("#leave")
    page.reload()
    page.fill("#rater", "bo")
    page.click("#start")
    answer(page, 1)
    assert saved(page)["rater"].tolist() == ["bo"]
    page.reload()
    assert page.is_hidden("#task")
    page.get_by_text("I am bo").click()
    page.get_by_text("Question 2 of 6").wait_for()
    assert not trouble


def test_an_answer_in_a_tab_that_is_behind_is_refused_in_words(open_page):
    page, _ = open_page(ask(), "?rater=a", QUICK)
    page.click("#start")
    rows = answer(page, 1)
    other = page.context.new_page()
    other.add_init_script(QUICK)
    other.goto(page.url)
    rows += answer(other, 2)
    page.wait_for_function("() => runOf('a').step === 3")
    assert len(saved(page)) == 3
    shown(page)
    page.keyboard.press("ArrowRight")
    assert page.is_visible("#overtaken")
    rows += answer(page, 1)
    assert page.is_hidden("#overtaken")
    saved(page)
    assert rows_in("saved.csv") == sorted(rows)


def test_a_wrong_list_can_be_corrected_and_its_answers_stay(open_page):
    page, _ = open_page(ask("--raters", 3), "?rater=ann&list=r1", QUICK)
    page.click("#start")
    answer(page, 1)
    page.click("#leave")
    page.fill("#rater", "ann")
    page.select_option("#list", "r2")
    page.click("#start")
    page.click("#same-person")
    answer(page, 4)
    assert saved(page)["list"].tolist() == ["r1"] + ["r2"] * 4
    [batch] = facts("check", "saved.csv")["batches"]
    assert batch["finished"] == ["ann"]
    assert batch["missing_lists"] == ["r3"]
    assert batch["unfinished_lists"] == ["r1"]


def test_a_recruited_rater_keeps_their_id_and_is_not_offered_to_the_next_person(open_page):
    path = ask("--raters", 3)
    page, _ = open_page(path, "?sona_id=555&list=r02", QUICK)
    page.click("#start")
    answer(page, 1)
    assert page.is_hidden("#leave")
    assert saved(page)["list"].tolist() == ["r2"]
    page.goto(f"{path.as_uri()}?list=r9")
    assert "no list called r9" in page.inner_text("#trouble")
    assert "555" not in page.inner_text("body")


def test_the_batch_id_covers_the_stimuli_and_every_setting():
    Path("consent.txt").write_text("Yes.")
    for shade, name in enumerate(["dark", "light"]):
        Path(name).mkdir()
        for item in "abcd":
            Image.new("L", (4, 4), 100 * shade + ord(item)).save(f"{name}/{item}.png")
    options = [
        [],
        ["--instructions", "a"],
        ["--instructions", "b"],
        ["--consent", "consent.txt"],
        ["--practice", 1],
    ]
    options += [["--submit", "jatos"], ["--submit", "jatos", "--finish", "https://lab.example"]]
    ids = [read_settings(ask(*each, items="dark"))[0] for each in options]
    assert len({*ids, read_settings(ask(items="light"))[0]}) == len(options) + 1
    assert read_settings(ask(items="dark"))[0] == ids[0]


@pytest.fixture
def sounds():
    soundfile = pytest.importorskip("soundfile")
    Path("sounds").mkdir()
    for name, subtype in [("a.wav", "DOUBLE"), ("b.aiff", "PCM_16"), ("c.wav", "IMA_ADPCM")]:
        soundfile.write(f"sounds/{name}", np.sin(np.arange(12_000) / 5) / 2, 16_000, subtype)
    return "sounds"


def test_a_sound_counts_once_it_has_played_and_space_plays_it_again(sounds, open_page):
    page, trouble = open_page(ask(items=sounds, count=3), "?rater=a", QUICK, **PHONE)
    page.tap("#start")
    shown(page)
    page.evaluate("document.querySelectorAll('.play').forEach((button) => button.click())")
    page.locator(".heard").wait_for()
    assert page.locator("#options .face").first.is_disabled()
    for count in (1, 2):
        page.keyboard.press("Space")
        page.locator(".heard").nth(count).wait_for()
    play, choose = (
        page.locator(f"#options {name}").first.bounding_box() for name in (".play", ".face")
    )
    assert choose["y"] - play["y"] - play["height"] >= 24
    page.keyboard.press("Space")
    assert page.locator(".playing").count() == 1
    page.locator("#options .face").first.tap()
    assert float(saved(page)["seconds"][0]) > 3 * 0.75
    assert not trouble


@pytest.mark.parametrize("size", [30, 5000])
def test_a_damaged_sound_is_refused_when_the_page_is_made(size, sounds):
    Path("sounds/a.wav").write_bytes(Path("sounds/a.wav").read_bytes()[:size])
    assert "a.wav could not be read" in run("ask", "--items", sounds, "--count", 3, status=2).stderr


@pytest.mark.parametrize(
    ("items", "n_options"), [("words.txt", 8), ("words.txt", 16), ("pictures", 8), ("pictures", 20)]
)
def test_on_a_phone_the_whole_question_is_in_view_and_no_word_is_broken(
    items, n_options, open_page
):
    Path("words.txt").write_text("\n".join(f"Rhododendron{number}" for number in range(24)))
    Path("pictures").mkdir()
    for number in range(24):
        Image.new("L", (300, 200), 10 * number).save(f"pictures/{number}.png")
    page, _ = open_page(ask("--options", n_options, items=items), "?rater=a", QUICK, **PHONE)
    page.tap("#start")
    shown(page)
    boxes = [each.bounding_box() for each in page.locator(".face, #confirm").all()]
    assert all(0 <= box["x"] <= 360 - box["width"] for box in boxes)
    assert all(0 <= box["y"] <= 640 - box["height"] for box in boxes)
    assert all(each.bounding_box()["height"] < 30 for each in page.locator(".face span").all())


def test_text_runs_in_its_own_direction_and_a_page_without_javascript_says_so(open_page):
    Path("hebrew.txt").write_text(
        "\n".join(f"שלום {number}!" for number in range(5)), encoding="utf-8"
    )
    path = ask(items="hebrew.txt")
    page, _ = open_page(path, "?rater=a", QUICK)
    page.click("#start")
    shown(page)
    assert (
        page.evaluate("getComputedStyle(document.querySelector('.face span')).direction") == "rtl"
    )
    plain = page.context.browser.new_page(java_script_enabled=False, offline=True)
    plain.goto(path.as_uri())
    assert "needs JavaScript" in plain.inner_text("body")


def test_consent_comes_before_any_record_and_practice_is_not_fitted(
    open_page, services, no_warnings
):
    Path("consent.txt").write_text("<b>You</b> may stop.")
    path = ask(
        "--consent", "consent.txt", "--practice", 2, "--raters", 2, "--submit", "datapipe:abc"
    )
    page, requests = open_page(path, "?PROLIFIC_PID=p1", QUICK, offline=False)
    assert "8 questions, which take about 1 minute.\n<b>You</b> may stop." in page.inner_text(
        "#consent"
    ).replace("\n\n", "\n")
    page.click("#decline")
    page.click("#reconsider")
    assert not requests
    assert page.evaluate("localStorage.length") == 0
    page.click("#agree")
    page.click("#start")
    page.get_by_text("Practice 1 of 2").wait_for()
    rows = answer(page, 8)[2:]
    page.get_by_text("are safe").wait_for()
    services.download("answers")
    assert rows_in("answers") == sorted(rows)
    assert poe.read_comparisons("answers").left_out["for practice"] == 2


@pytest.mark.parametrize("service", ["datapipe", "url"])
@pytest.mark.parametrize("script", ["", NO_STORAGE], ids=["storage", "no storage"])
def test_no_answer_is_lost_or_doubled_on_a_network_that_fails(
    service, script, open_page, services, no_warnings
):
    finish = f"{services.address}/credit?experiment_id=1&survey_code=XXXX"
    path = ask(
        "--submit",
        "datapipe:abc" if service == "datapipe" else f"{services.address}/save",
        "--finish",
        finish,
    )
    page, _ = open_page(path, "?sona_id=4711", QUICK + script, offline=False, **PHONE)
    services.faults += ["down", "login", "reply lost"]
    page.tap("#start")
    rows = answer(page, 11)
    page.wait_for_function("() => sentSteps(run) >= 10")
    services.faults += ["reply lost"]
    page.context.set_offline(True)
    with page.expect_download() as download:
        rows += answer(page, 1)
    assert "could not be sent" in page.inner_text("#fate")
    assert page.is_hidden("#finish")
    download.value.save_as("answers/emailed.csv")
    page.context.set_offline(False)
    page.wait_for_url("**/credit?experiment_id=1&survey_code=4711")
    services.download("stored")
    assert rows_in("stored") == rows_in(["stored", "answers"]) == sorted(rows)
    assert set(poe.read_comparisons("stored").raters) == {"4711"}


def test_the_page_reaches_its_own_service_and_no_other_address(open_page, services):
    fetch = "(url) => fetch(url, {mode: 'no-cors'}).then(() => true, () => false)"
    for options, allowed in [([], []), (["--submit", f"{services.address}/save?key=1"], ["save"])]:
        page, _ = open_page(ask(*options), offline=False)
        assert [
            name for name in ("save", "other") if page.evaluate(fetch, f"{services.address}/{name}")
        ] == allowed


def test_datapipe_is_sent_what_its_interface_asks_for(open_page):
    page, _ = open_page(ask("--submit", "datapipe:abc", count=3), "?PROLIFIC_PID=p1", QUICK)
    page.route(
        "**/*",
        lambda route: route.fulfill(
            status=400,
            json={"error": "OSF_FILE_EXISTS"},
            headers={"Access-Control-Allow-Origin": "*"},
        ),
    )
    page.click("#start")
    with page.expect_request("https://pipe.jspsych.org/api/data/") as request:
        answer(page, 3)
    assert request.value.post_data_json.keys() == {"experimentID", "filename", "data"}
    assert request.value.post_data_json["experimentID"] == "abc"
    page.get_by_text("are safe").wait_for()


def test_lists_go_in_turn_and_check_says_who_is_missing_or_unfinished(open_page, services):
    options = ["--submit", "datapipe:abc", "--raters", 4, "--instructions", "By size."]
    path = ask(*options, count=32)
    services.n_conditions = 4
    for rater, count in [("p1", 8), ("p2", 2), ("p3", 8)]:
        page, _ = open_page(path, f"?STUDY_ID=s&PROLIFIC_PID={rater}", QUICK, offline=False)
        page.click("#start")
        answer(page, count)
        if count < 8:  # They change to another tab, and never come back.
            page.evaluate(HIDE_THE_TAB)
        page.wait_for_function("() => isSafe(run)")
    services.download("answers")
    Path("answers/dataset_description.json").write_text('{"name": "study"}')
    printed = run("check", "answers").stdout
    assert (
        "2 raters finished. Unfinished: p2 (2 of 8). "
        "Lists with no answers: r4. Lists that were begun" in printed
    )
    assert (
        "Carried over"
        in run("ask", "answers", "--items", "items.txt", "--count", 9, "-o", "two").stderr
    )


def test_without_a_counter_the_ids_spread_evenly_over_the_lists(open_page, services):
    page, _ = open_page(ask("--raters", 4))
    lists = page.evaluate(
        "Promise.all(Array.from({length: 2000}, (_, id) => listFor(String(10000 + 4 * id))))"
    )
    assert all(420 < count < 580 for count in Counter(lists).values())
    page, _ = open_page(
        ask("--raters", 4, "--submit", "datapipe:abc"),
        "?PROLIFIC_PID={{%PROLIFIC_PID%}}",
        offline=False,
    )
    assert page.input_value("#rater") == ""
    assert len(set(page.evaluate("Promise.all([...'abcdefghijkl'].map(listFor))"))) > 1


def test_someone_who_starts_over_without_storage_counts_once(open_page, services):
    page, _ = open_page(
        ask("--submit", "datapipe:abc"), "?PROLIFIC_PID=p1", QUICK + NO_STORAGE, offline=False
    )
    page.click("#start")
    answer(page, 5)
    page.wait_for_function("() => isSafe(run)")
    assert "cannot keep your progress" in page.inner_text("#trouble")
    page.reload()
    page.click("#start")
    rows = answer(page, 12)
    page.get_by_text("are safe").wait_for()
    services.download("answers")
    with pytest.warns(poe.DataWarning, match="5 rows answered again after starting over"):
        assert rows_in("answers") == sorted(rows)


def test_jatos_gets_the_answers_and_its_exports_are_read_as_they_are(
    open_page, services, no_warnings
):
    ask("--submit", "jatos", "--raters", 2, count=14)
    pages, rows = [], []
    # All have the batch session from before anyone's turn.
    for rater in ("p1", "p2", "left at once"):
        services.query = {"PROLIFIC_PID": rater}
        pages.append(open_page(f"{services.address}/one/ask.html", script=QUICK)[0])
    for page, rater in zip(pages, ("p1", "p2")):
        page.on("dialog", lambda dialog: dialog.accept())
        services.query = {"PROLIFIC_PID": rater}
        page.click("#start")
        rows += answer(page, 6)
        page.reload()
        rows += answer(page, 1)
        page.wait_for_url("**/end")
    assert services.n_ended == 2
    Path("jatos_results_data.txt").write_bytes(
        "".join(f"{each}\n" for each in services.results).encode()
    )
    with zipfile.ZipFile("jatos_results.jrzip", "w") as archive:
        archive.writestr(
            "metadata.json", '{"apiVersion": "1.0.1", "data": [{"studyId": 1, "studyResults": []}]}'
        )
        for number, text in enumerate(services.results):
            archive.writestr(f"study_result_{number}/comp-result_{number}/data.txt", text)
    assert rows_in("jatos_results_data.txt") == rows_in("jatos_results.jrzip") == sorted(rows)
    assert sorted(poe.read_comparisons("jatos_results.jrzip").progress["list"]) == ["r1", "r2"]


def test_the_main_path_works_in_firefox(firefox, services):
    Path("consent.txt").write_text("Yes.")
    ask(
        "--submit",
        "datapipe:abc",
        "--consent",
        "consent.txt",
        "--finish",
        f"{services.address}/end?id={{id}}",
        count=6,
    )
    firefox.navigate(f"{services.address}/one/ask.html?PROLIFIC_PID=p1")

    def press(selector):
        firefox.find_element("css selector", f"body[data-ready]:not(.waiting) {selector}").click()

    for selector in ("#agree", "#start", "#options .face", "#undo"):
        press(selector)
    rows = []
    for _ in range(6):
        anchor, left, right = (
            each.text for each in firefox.find_elements("css selector", "body:not(.waiting) .face")
        )
        press("#options .face")
        rows.append([anchor, left, anchor, right])
    firefox.find_element("xpath", "//body[text()='end']")
    assert firefox.get_url().endswith("/end?id=p1")
    services.download("answers")
    assert rows_in("answers") == sorted(rows)
