import gc
import os
import shutil
import socket
import warnings

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

import poe
from benchmarks import studies

gc.set_threshold(200_000)  # As the commands do. Collecting among so many loaded libraries is slow.
matplotlib.use("agg")
settings.register_profile(
    "quick",
    max_examples=25,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """A test is slow if it needs real studies, a pretrained model, a browser or a work folder."""
    for item in items:
        if {"data", "pretrained", "open_page", "folder"} & set(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def data():
    if not studies.DATA.is_dir():
        pytest.skip("The real studies are not here. Point POE_DATA at them.")
    return studies.DATA


@pytest.fixture(scope="session")
def plane():
    """Twenty named points in the plane, and slightly noisy answers about them."""
    points = pd.DataFrame(
        np.random.default_rng(0).random((20, 2)), [f"item{number:02}" for number in range(20)]
    )
    return points, poe.datasets.simulate_answers(
        points, 1500, noise=0.02, n_raters=15, random_state=0
    )


@pytest.fixture(scope="session")
def pretrained(tmp_path_factory):
    """The default encoders, with a cache of their own.

    Without the extra or the models, the test is skipped.
    """
    pytest.importorskip("sentence_transformers")
    from PIL import Image

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("POE_CACHE", str(tmp_path_factory.mktemp("vectors")))
        try:
            poe.encode_images({"blank": Image.new("RGB", (8, 8))})
            poe.encode_text(["blank"])
        except ValueError as error:
            if not isinstance(error.__cause__, OSError):
                raise
            pytest.skip(f"The pretrained models cannot be downloaded: {error}")
        yield


@pytest.fixture(scope="module")
def open_page():
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed.")
    flags = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)

        def open_page(path, query="", script=None, **options):
            """A file with no network, or an address on a test's own server.

            ``script`` runs before each page.
            """
            usual = {
                "viewport": {"width": 1200, "height": 1200},
                "offline": not isinstance(path, str),
            }
            page = browser.new_context(**usual | options).new_page()
            trouble = []
            page.add_init_script(script or "")
            for event in ("pageerror", "dialog"):
                page.on(event, lambda what: trouble.append(what))

            def note_outside(request):
                if not request.url.startswith(("file:", "data:", "blob:")):
                    trouble.append(request.url)

            page.on("request", note_outside)
            page.goto((path if isinstance(path, str) else path.as_uri()) + query)
            page.wait_for_selector("body[data-ready]")
            return page, trouble

        yield open_page
        browser.close()


@pytest.fixture
def firefox(tmp_path):
    marionette = pytest.importorskip("marionette_driver.marionette")
    program = shutil.which("firefox-esr")
    if not program:
        pytest.skip("Firefox is not installed.")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    offline = {"network.dns.disabled": True, "network.captive-portal-service.enabled": False}
    browser = marionette.Marionette(
        bin=program,
        port=port,
        headless=True,
        prefs=offline,
        gecko_log=str(tmp_path / "log"),
        startup_timeout=120,
    )
    try:
        browser.start_session({"timeouts": {"implicit": 30_000}})
        yield browser
    finally:
        browser.cleanup()


@pytest.fixture
def no_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        yield


@pytest.fixture(autouse=True)
def close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


@pytest.fixture
def folder(tmp_path, plane, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plane[1].to_frame().to_csv("answers.csv", index=False)
    plane[0].rename_axis("item").to_csv("place.csv")
    return tmp_path


@pytest.fixture
def survey(plane):
    rows = plane[1].to_frame()
    rng = np.random.default_rng(0)
    swap = rng.random(len(rows)) < 0.5
    columns = {
        "Participant.ID": rows.rater,
        "Center": rows.i,
        "Left": rows.j.where(swap, rows.l),
        "Right": rows.l.where(swap, rows.j),
    }
    return pd.DataFrame(columns | {"Answer": rows.j, "rt": rng.lognormal(7, 0.4, len(rows))})


@pytest.fixture
def read(tmp_path):
    def read(content, name="answers.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return poe.read_comparisons(tmp_path / name, **options)

    return read
