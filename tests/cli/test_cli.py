"""The command, as a user runs it."""

import json
import os
import resource
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import poe
from tests.commands import COMMAND, contents, facts, run
from tests.tables import with_clickers


def test_the_demo_recovers_its_sample(tmp_path):
    summary = facts("demo", "-o", tmp_path)
    assert summary == json.loads((tmp_path / "summary.json").read_text())
    assert summary["dimension"] == 2
    assert {"embedding.csv", "model.poe", "map.png", "report.html"} < set(contents(tmp_path))
    embedding = poe.read_features(tmp_path / "embedding.csv")
    truth = poe.read_features(tmp_path / "sample/truth.csv")
    assert poe.align(embedding, truth).distance < 0.02
    scored = facts("score", tmp_path / "model.poe", tmp_path / "sample/answers.csv")
    assert scored["accuracy"] == summary["training_accuracy"]
    nearest = facts("neighbors", tmp_path / "model.poe", "gloss06-c")["neighbors"][0]
    assert nearest["item"] in ("gloss05-c", "gloss07-c")
    assert nearest["support"] == 1


def test_the_artist_survey_becomes_a_map(data, tmp_path):
    options = ["--method", "poe", "--dim", "5", "--replicates", "0"]
    result = run("fit", data / "aset400/answers.csv", *options, "-o", tmp_path)
    frame = pd.read_csv(tmp_path / "embedding.csv", dtype={"item": str}, index_col="item")
    assert frame.shape == (400, 5)
    assert "311" in frame.index
    assert "54 rows naming an item twice" in result.stderr


def test_features_and_transform(folder):
    features = ["--features", "place=place.csv:linear", "--features", "own=:identity"]
    summary = facts("fit", "answers.csv", *features, "--set", "beta=0.5", "--replicates", 4)
    assert summary["method"] == "mkpoe"
    assert summary["beta"] == 0.5
    assert summary["kernel_weights"]["place"] > 0.5
    (folder / "place.csv").rename("new.csv")
    run("transform", "out/model.poe", "--features", "place=new.csv", "-o", "placed.csv")
    assert np.allclose(poe.read_features("placed.csv"), poe.read_features("out/embedding.csv"))
    assert "missing for 'place'" in run("transform", "out/model.poe", status=2).stderr


def test_a_seed_repeats_a_run_and_stale_files_go(folder):
    run("fit", "answers.csv", "--replicates", 5)
    first = contents(folder / "out")
    run("fit", "answers.csv", "--no-report", "--jobs", 1)
    second = contents(folder / "out")
    assert second["embedding.csv"] == first["embedding.csv"]
    assert set(second) == {"embedding.csv", "model.poe", "map.png", "summary.json"}


def test_flagged_raters_can_be_left_out(folder, survey):
    with_clickers(survey, np.random.default_rng(1)).to_csv("survey.csv")
    assert facts("check", "survey.csv")["flagged_raters"] == ["random", "left"]
    assert facts("fit", "survey.csv", "--drop-flagged", "--no-report")["left_out"] == {
        "from flagged raters": 300
    }


def test_the_saved_model_has_its_calibration_and_the_reports_uncertain_items(folder):
    with open("answers.csv", "a", encoding="utf-8") as file:
        first = pd.read_csv("answers.csv", nrows=1)
        first.assign(l="rare").to_csv(file, header=False, index=False)
    summary = facts("fit", "answers.csv", "--method", "poe", "--dim", 2, "--replicates", 4)
    assert "rare" in summary["uncertain_items"]
    for model in (poe.load("out/model.poe"), poe.load("out/bootstrap.poe").model):
        assert model.fit_.held_out.accuracy == summary["held_out_accuracy"]
        assert model.fit_.calibration is not None
        assert set(model.items_[model.fit_.uncertain_mask]) == set(summary["uncertain_items"])


def test_compare(folder):
    options = ["--method", "poe", "--method", "ordinal", "--folds", "2", "-o", "both"]
    table = facts("compare", "answers.csv", *options)["methods"]
    assert table["ordinal"]["test_error"] < 0.1
    assert set(contents(folder / "both")) == {
        "comparison.csv",
        "comparison.html",
        "comparison.json",
        "comparison.png",
        "comparison.svg",
    }


def test_the_options_in_a_message_work_as_printed(folder):
    table = (
        pd.read_csv("answers.csv")[["i", "j", "l"]].set_axis(["p", "q", "r"], axis=1).assign(y=1)
    )
    table.loc[::2, ["q", "r", "y"]] = table.loc[::2, ["r", "q", "y"]].assign(y=2).to_numpy()
    table.to_csv("coded.csv", index=False)
    [line] = [
        line
        for line in run("check", "coded.csv", status=2).stderr.splitlines()
        if line.startswith("  --")
    ]
    assert "--coding=1=left,2=right" in line
    assert facts("check", "coded.csv", *line.split())["n_items"] == 20


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("fit nothing.csv", "no file"),
        ("fit place.csv", "not a known layout"),
        ("fit answers.csv --dim 0", "at least 1"),
        ("fit answers.csv --method mds", "one of"),
        ("fit answers.csv --method mkpoe", "needs features"),
        ("fit answers.csv --method poe --features a=place.csv", "cannot use features"),
        ("fit answers.csv --features place.csv", "NAME=FILE"),
        ("fit answers.csv --features a=place.csv:gauss", "kind must be"),
        ("fit answers.csv --set colour=red", "colour"),
        ("fit answers.csv --images nowhere", "no folder"),
        ("fit answers.csv --labels place.csv", "two columns"),
        ("fit answers.csv -o place.csv", "is a file"),
        ("score answers.csv answers.csv", "not a whole poe-embed model"),
    ],
)
def test_a_mistake_is_one_message_and_status_2(folder, words, cause):
    result = run(*words.split(), status=2)
    assert cause in result.stderr
    assert not result.stdout
    assert not (folder / "out").exists()


@pytest.mark.slow
def test_a_full_disk_leaves_earlier_results_whole(folder):
    run("fit", "answers.csv", "--no-report")
    before = contents(folder / "out")

    def small_disk():  # Room for the coordinates and the model, but not for the map.
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    result = subprocess.run(
        [*COMMAND, "fit", "answers.csv", "--no-report", "--dim", "3"],
        preexec_fn=small_disk,
        # Python would keep a cut-off cache, and fail on it later.
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 2
    assert "Traceback" not in result.stderr
    assert contents(folder / "out") == before
    assert len(list((folder / "out").iterdir())) == 4


@pytest.mark.slow
def test_a_run_killed_while_it_writes_leaves_earlier_results_whole(folder):
    run("fit", "answers.csv", "--no-report")
    before = contents(folder / "out")
    with subprocess.Popen(
        [*COMMAND, "fit", "answers.csv", "--dim", "3", "--replicates", "0"]
    ) as process:
        while process.poll() is None and not list(folder.glob("out/.*/model.poe")):
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert contents(folder / "out") == before


@pytest.mark.slow
def test_ctrl_c_stops_a_long_run(folder):
    script = "import poe.cli; poe.cli.terminal._SECONDS_BETWEEN_LINES = 0; poe.cli.main()"
    command = [sys.executable, "-c", script, "fit", "answers.csv", "--replicates", "200000"]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if "Bootstrap" in line)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
        assert "Traceback" not in process.stderr.read()


def test_help_loads_no_heavy_library():
    heavy = {"numpy", "pandas", "matplotlib", "torch", "cvxpy"}
    script = f"import sys, poe.cli; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
