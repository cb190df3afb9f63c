"""Answers reach the service when raters change, pages reload and the network fails."""

from pathlib import Path

import pytest

import poe
from tests.raters import HIDE_THE_TAB, NAMES, NO_STORAGE, QUICK, answer, ask, rows_in, shown

pytestmark = pytest.mark.slow

# Even the wait for a reply is short.
IMPATIENT = """{
  const wait = setTimeout;
  window.setTimeout = (then, time) => wait(then, time / 50);
}"""
# The page does not send the rater on by itself.
STAY = """{
  const wait = setTimeout;
  window.setTimeout = (then, time) => (time === 5000 ? 0 : wait(then, time));
}"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("items.txt").write_text("\n".join(NAMES))


@pytest.fixture
def online(open_page, services):
    """Make a page that sends to a service, and open it."""

    def online(service, *options, count=6, script=QUICK):
        submit = {"datapipe": "datapipe:abc", "url": f"{services.address}/save"}.get(service)
        ask("--submit", submit or service, *options, count=count)
        page, _ = open_page(f"{services.address}/one/ask.html", script=script)
        page.on("dialog", lambda dialog: dialog.accept())
        return page

    return online


def start(page, rater):
    page.fill("#rater", rater)
    page.click("#start")


def wait_until_sent(page, rater):
    page.wait_for_function("(rater) => isSafe(runOf(rater))", arg=rater)


def stored_rows(services):
    services.download("stored")
    return rows_in("stored")


@pytest.mark.parametrize("change", ["change rater", "reload", "second tab"])
def test_on_jatos_no_rater_erases_another(change, online, services, no_warnings):
    page = online("jatos", script=QUICK + STAY)
    other = page
    if change == "second tab":
        other = page.context.new_page()
        other.add_init_script(QUICK + STAY)
        other.goto(page.url)
        other.wait_for_selector("body[data-ready]")
    start(page, "ann")
    rows = answer(page, 6)
    page.get_by_text("are safe").wait_for()
    page.click("#leave")
    if change == "reload":
        page.reload()
    start(other, "bo")
    rows += answer(other, 6)
    other.get_by_text("are safe").wait_for()
    assert stored_rows(services) == sorted(rows)


def test_on_jatos_a_reload_does_not_bring_back_the_rater_who_left(online, services):
    services.query = {"rater": "ann", "list": "r2"}
    page = online("jatos", "--raters", 2)
    page.click("#start")
    answer(page, 1)
    page.click("#leave")
    page.reload()
    page.wait_for_selector("body[data-ready]")
    assert page.is_hidden("#task")
    assert page.input_value("#rater") == ""
    assert page.input_value("#list") == ""


def test_the_next_rater_gets_a_list_in_turn_and_not_that_of_the_link(online, services):
    services.n_conditions = 3
    page = online("datapipe", "--raters", 3)
    page.goto(f"{page.url}?rater=ann&list=r3")
    page.click("#start")
    answer(page, 1)
    page.click("#leave")
    start(page, "bo")
    shown(page)
    assert "Answering as bo, on list r1" in page.inner_text("footer")


@pytest.mark.parametrize("service", ["datapipe", "jatos"])
def test_requests_that_hang_do_not_block_later_ones(service, online, services):
    # Two such uploads fill a browser's allowance for keepalive, and six use up its connections.
    Path("items.txt").write_text("\n".join(name + " long" * 400 for name in NAMES))
    services.faults += ["hang"] * 7
    page = online(service, count=3, script=IMPATIENT + STAY)
    start(page, "ann")
    rows = answer(page, 3)
    page.get_by_text("could not be sent").wait_for()
    page.get_by_text("are safe").wait_for()
    assert stored_rows(services) == sorted(rows)


@pytest.mark.parametrize("service", ["url", "jatos"])
def test_on_loading_the_page_sends_what_every_rater_left_unsent(service, online, services):
    page = online(service)
    services.refused = "rater"
    start(page, "ann")
    rows = answer(page, 6)
    page.click("#leave")
    start(page, "bo")
    rows += answer(page, 2)
    page.reload()
    page.locator("#unsent").wait_for()
    services.refused = None
    page.locator("#unsent").wait_for(state="hidden")
    assert stored_rows(services) == sorted(rows)
    assert set(poe.read_comparisons("stored").raters) == {"ann", "bo"}


@pytest.mark.parametrize("script", ["", NO_STORAGE], ids=["storage", "no storage"])
def test_the_study_does_not_end_by_itself_while_an_earlier_raters_answers_are_unsent(
    script, online, services
):
    page = online("jatos", count=3, script=QUICK + script)
    services.refused = '"ann"'
    start(page, "ann")
    rows = answer(page, 2)
    page.click("#leave")
    start(page, "bo")
    rows += answer(page, 3)
    page.get_by_text("are safe").wait_for()
    assert "keep this page open" in page.inner_text("#fate")
    assert page.is_visible("#finish")
    services.refused = None
    page.wait_for_url("**/end")
    assert stored_rows(services) == sorted(rows)


def test_finishing_first_saves_what_earlier_raters_could_not_send(online, services):
    page = online("jatos", count=3)
    services.refused = '"ann'
    rows = []
    for rater in ("ann", "anna"):
        start(page, rater)
        rows += answer(page, 2)
        page.click("#leave")
    start(page, "bo")
    answer(page, 3)
    with page.expect_download() as download:
        page.click("#finish")
    download.value.save_as("unsent.csv")
    assert rows_in("unsent.csv") == sorted(rows)
    assert download.value.suggested_filename in page.inner_text("#fate")
    assert services.n_ended == 0
    page.click("#finish")
    page.wait_for_url("**/end")


def test_a_failure_in_mid_study_is_shown_without_moving_the_question(online, services):
    page = online("url", count=12)
    services.refused = "rater"
    start(page, "ann")
    rows = answer(page, 6)
    with page.expect_download() as download:
        page.click("#save-unsent")
    download.value.save_as("unsent.csv")
    assert rows_in("unsent.csv") == sorted(rows)
    shown(page)
    place = page.locator("#options").bounding_box()
    services.refused = None
    page.locator("#unsent").wait_for(state="hidden")
    assert page.locator("#options").bounding_box() == place


def test_closing_asks_first_even_if_no_upload_has_failed_yet(online, services):
    page = online("url")
    services.refused = "rater"
    start(page, "ann")
    answer(page, 1)
    with page.expect_event("dialog") as dialog:
        page.reload()
    assert dialog.value.type == "beforeunload"


def test_a_second_person_with_the_same_id_cannot_take_or_undo_the_first_ones_run(online, services):
    page = online("url", count=3)
    start(page, "sam")
    rows = answer(page, 3)
    wait_until_sent(page, "sam")
    page.click("#leave")
    start(page, "sam")
    assert "already answered as sam" in page.inner_text("body")
    assert "are safe" not in page.inner_text("body")
    page.click("#other-id")
    start(page, "sam b")
    rows += answer(page, 3)
    wait_until_sent(page, "sam b")
    page.reload()
    start(page, "sam b")
    page.click("#same-person")
    page.wait_for_selector("body:not(.waiting) #done")
    page.keyboard.press("Backspace")
    assert page.is_visible("#done")
    assert stored_rows(services) == sorted(rows)


def test_a_page_that_is_left_sends_its_last_answers_though_an_upload_hangs(online, services):
    page = online("datapipe", count=12)
    services.faults += ["hang"]
    start(page, "ann")
    rows = answer(page, 7)
    page.evaluate(HIDE_THE_TAB)
    wait_until_sent(page, "ann")
    assert stored_rows(services) == sorted(rows)


def test_a_file_in_datapipes_queue_is_sent_once(online, services):
    services.is_storage_down = True
    page = online("datapipe", count=3)
    start(page, "ann")
    rows = answer(page, 3)
    page.get_by_text("are safe").wait_for()
    [text] = services.queued.values()
    Path("queued.csv").write_bytes(text.encode())
    assert rows_in("queued.csv") == sorted(rows)


def test_a_reply_that_is_not_datapipes_own_does_not_make_answers_safe(online, services):
    services.faults += ["web page"]
    page = online("datapipe", count=3)
    start(page, "ann")
    rows = answer(page, 3)
    page.get_by_text("are safe").wait_for()
    assert services.files
    assert stored_rows(services) == sorted(rows)
