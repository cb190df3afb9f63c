"""What the commands write, replace and refuse, and what they print."""

import errno
import json
import logging
import os
import resource
import stat
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import poe
from poe.cli import inputs, records, terminal
from poe.cli.advice import in_flags
from poe.cli.options import Study
from poe.fitting.estimator import model_of
from poe.support.advice import advice, worded
from poe.support.files import staged
from tests.commands import COMMAND, contents, facts, run

pytestmark = pytest.mark.usefixtures("folder")
QUICK = ("--dim", 2, "--no-report", "--jobs", 1)
ALWAYS = {"embedding.csv", "model.poe", "map.png", "summary.json"}
OUT = Path("out")
ESCAPES = "\x1b]0;title\x07\x9b31m\u202e"


def everything(place=Path()):
    return {path: path.is_file() and path.read_bytes() for path in place.rglob("*")}


def refused(line, cause="is an input"):
    before, result = everything(), run(*line.split(), status=2)
    assert cause in result.stderr
    assert everything() == before
    assert "read as" not in result.stderr  # No work was begun.


@pytest.mark.parametrize(
    "link", [None, os.symlink, os.link], ids=["itself", "symlink", "hard link"]
)
@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("fit {}", "embedding.csv"),
        ("fit {} --distances", "distances.csv"),
        ("fit answers.csv --names {}", "summary.json"),
        ("fit answers.csv --features e={}:linear", "embedding.csv"),
        ("fit answers.csv --labels {}", "intervals.csv"),
        ("fit answers.csv --groups {}", "group_maps.csv"),
        ("fit answers.csv --properties {}", "explained.csv"),
        ("fit answers.csv --method mlds --levels {}", "scale.csv"),
        ("compare {}", "comparison.csv"),
        ("compare answers.csv --features e={}", "comparison.csv"),
        ("ask --count 9 --items {}", "ask.html"),
        ("ask answers.csv --count 9 --instructions {}", "ask.html"),
        ("ask answers.csv --count 9 --features e={}", "ask.html"),
    ],
)
def test_no_input_is_written_over(line, name, link):
    OUT.mkdir()
    (given := OUT / name).write_text("mine")
    if link:
        link(given.resolve(), given := "other.csv")
    refused(f"{line.format(given)} -o out")


def test_files_in_a_folder_of_inputs_are_inputs():
    OUT.mkdir()
    Image.new("RGB", (4, 4)).save("out/map.png")
    refused("fit answers.csv --images out -o out")
    refused("fit answers.csv --features look=out -o new/../out")
    os.rename("out/map.png", "out/embedding.csv")
    os.symlink("out", "alias")
    refused("fit out -o alias")


def test_transform_keeps_its_features_and_model():
    run("fit", "answers.csv", "--method", "ordinal", "--features", "e=place.csv", *QUICK)
    os.link("place.csv", "linked.csv")
    Path("names.txt").write_text("a")
    for output in ("place.csv", "linked.csv", "out/model.poe", "names.txt"):
        refused(f"transform out --features e=place.csv --names names.txt -o {output}")
    refused("fit answers.csv --features e=out/embedding.csv")


def test_a_stale_file_that_is_an_input_is_not_removed():
    run("fit", "answers.csv", "--distances", *QUICK)
    refused("fit answers.csv --features e=out/distances.csv")


def test_an_input_may_have_the_name_of_a_file_that_is_not_written():
    os.rename("answers.csv", "distances.csv")
    run("fit", "distances.csv", "-o", ".", *QUICK)
    assert len(pd.read_csv("distances.csv")) == 1500


def test_only_what_an_earlier_fit_wrote_is_removed():
    OUT.mkdir()
    mine = dict.fromkeys(("report.html", "intervals.csv", "scale.csv"), b"mine")
    for name, content in mine.items():
        (OUT / name).write_bytes(content)
    extras = ("--distances", "--properties", "place.csv", "--raters", "weights")
    written = facts("fit", "answers.csv", *extras, *QUICK)["outputs"]
    assert {"distances.csv", "explained.csv", "explained.png", "rater_weights.csv"} < set(written)
    assert set(written) <= {name for names in records.FIT_FILES.values() for name in names}
    Path("out/distances.csv").write_text("edited")
    assert "'distances.csv' from an earlier fit" in run("fit", "answers.csv", *QUICK).stderr
    assert {
        name: content for name, content in contents(OUT).items() if name not in ALWAYS
    } == mine | {"distances.csv": b"edited"}


def test_a_summary_cannot_claim_other_files():
    summary = facts("fit", "answers.csv", *QUICK)
    summary["outputs"]["../place.csv"] = records.checksum([Path("place.csv")])
    Path("out/summary.json").write_text(json.dumps(summary))
    run("fit", "answers.csv", *QUICK)
    assert Path("place.csv").exists()


def test_an_unanswered_batch_beside_its_pictures_may_be_replaced():
    OUT.mkdir()
    for name in "abcde":
        Image.new("RGB", (4, 4)).save(f"out/{name}.png")
    for count in (9, 8):
        run("ask", "--items", "out", "--count", count, "-o", "out")
    assert len(pd.read_csv("out/questions.csv")) == 8


def fail_once(monkeypatch, number, error):
    real, calls = Path.replace, iter(range(1000))

    def rename(source, target):
        if next(calls) == number:
            raise error
        return real(source, target)

    monkeypatch.setattr(Path, "replace", rename)


@pytest.mark.parametrize("error", [PermissionError(errno.EACCES, "in use"), KeyboardInterrupt()])
@pytest.mark.parametrize("number", range(6))
def test_whichever_rename_fails_everything_is_put_back(monkeypatch, number, error):
    OUT.mkdir()
    for name in ("a", "b", "stale"):
        (OUT / name).write_text(f"old {name}")
    before = everything(OUT)
    fail_once(monkeypatch, number, error)
    with pytest.raises(type(error)), staged(OUT, remove=["stale"]) as stage:
        for name in "abc":
            (stage / name).write_text("new")
    assert everything(OUT) == before


def test_a_file_that_is_open_elsewhere_leaves_one_run(monkeypatch):
    run("fit", "answers.csv", "--distances", *QUICK)
    before, real = everything(), Path.replace

    def rename(source, target):
        if OUT / "map.png" in (source, target):
            raise PermissionError(errno.EACCES, "in use")
        return real(source, target)

    monkeypatch.setattr(Path, "replace", rename)
    said = run("fit", "answers.csv", *QUICK, "--dim", 3, status=2).stderr
    assert "Cannot write to out/map.png" in said
    assert "Close any program" in said
    assert everything() == before


def test_results_are_made_with_the_permissions_of_their_folder():
    OUT.mkdir()
    OUT.chmod(0o2775)
    (OUT / "ordinary").mkdir()
    with staged(OUT) as stage:
        assert stage.stat().st_mode == (OUT / "ordinary").stat().st_mode
        assert stage.stat().st_mode & stat.S_ISGID


@pytest.mark.parametrize(
    "line", ["fit answers.csv", "compare answers.csv", "ask answers.csv --count 9", "demo"]
)
def test_a_place_that_cannot_be_written_is_noticed_first(monkeypatch, line):
    refused(f"{line} -o place.csv/out", "place.csv is a file")

    def mkdir(*_, **__):  # Permissions would not stop root.
        raise PermissionError(errno.EACCES, "denied")

    monkeypatch.setattr(Path, "mkdir", mkdir)
    refused(f"{line} -o new/out", "Cannot write to new/out: permission denied")


@pytest.fixture
def study():
    """Two raters' files have one stem, so they are named by path."""
    rows = pd.read_csv("answers.csv")[list("ijkl")]
    for number, name in enumerate(("d/one/s.csv", "d/two/s.csv.gz", "d/t.csv")):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        rows[number::3].to_csv(name, index=False)
    Path("d/notes.pdf").write_text("notes")
    return Path("d")


@pytest.mark.parametrize("output", ["d", "d/results"])
def test_a_fit_into_its_folder_of_answers_can_be_repeated(study, output):
    plain = poe.read_comparisons(study)
    first = facts("fit", study, "-o", output, "--distances", *QUICK)
    second = facts("fit", study, "-o", output, *QUICK)
    for key in ("reading", "inputs", "answers_sha256"):
        assert first[key] == second[key]
    assert first["outputs"]["embedding.csv"] == second["outputs"]["embedding.csv"]
    assert second["reading"].endswith("not tables: 'notes.pdf'.")
    assert inputs.read_study(Study([study])).to_frame().equals(plain.to_frame())
    assert facts("score", output, study)["n_rows"] == 1500


def test_a_comparison_into_its_folder_of_answers_can_be_repeated(study):
    line = f"compare {study} -o {study} --method ordinal --dim 2 --folds 2 --jobs 1".split()
    first, second = (facts(*line)["methods"]["ordinal"]["test_error"] for _ in range(2))
    assert first == second


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("fit answers.csv --dim 3 --no-report", "out"),
        ("transform out --features e=place.csv -o placed.csv", "placed.csv"),
        ("ask --items names.txt --count 9 -o batch", "batch"),
    ],
)
def test_a_full_disk_is_one_message_that_names_the_place(monkeypatch, line, named):
    run("fit", "answers.csv", "--method", "ordinal", "--features", "e=place.csv", *QUICK)
    Path("placed.csv").write_text("earlier")
    Path("names.txt").write_text("\n".join("abcde"))
    Path("batch").mkdir()
    before = everything()

    def fsync(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    said = run(*line.split(), status=2).stderr
    assert said.endswith(
        f"Error: Cannot write to {named}: the disk is full. Make room, or write elsewhere.\n"
    )
    assert said.count("Error") == 1
    assert everything() == before


@pytest.mark.slow
def test_no_room_for_what_is_printed_is_one_message():
    run("fit", "answers.csv", *QUICK)
    with open("printed.txt", "w") as file:
        result = subprocess.run(
            [*COMMAND, "neighbors", "out", "item00"],
            stdout=file,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50)),
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},  # Python would keep a cut-off cache.
        )
    assert result.returncode == 2
    assert "Exception" not in result.stderr
    assert result.stderr.splitlines()[-1].startswith("Error: Cannot write to standard output")


def test_control_characters_are_spelt_out_but_kept_in_files():
    name, file = f"a{ESCAPES}z", f"b{ESCAPES}.csv"
    pd.read_csv("answers.csv").replace({"item00": name, "r01": name}).to_csv(file, index=False)
    pd.read_csv("place.csv").replace({"item00": name}).rename(columns={"0": name}).to_csv(
        "place.csv", index=False
    )
    for line in (
        ("fit", file, "--method", "ordinal", "--features", f"{name}=place.csv", *QUICK),
        ("score", "out", file, "--contradicted", 50),
        ("neighbors", "out", "item01", "--count", 19),
        ("transform", "out", "--features", f"{name}=place.csv"),
        ("explain", "out", "place.csv"),
    ):
        result = run(*line)
        printed = result.stdout + result.stderr
        assert r"\x1b]0;title\x07\x9b31m\u202e" in printed, line
        assert not set(printed) & set("\x1b\x07\x9b\u202e"), line
    assert "\x1b" not in run("check", name, status=2).stderr
    assert name in [
        each["item"] for each in facts("neighbors", "out", "item01", "--count", 19)["neighbors"]
    ]
    assert name in poe.read_features("out/embedding.csv").index


def test_the_progress_line_has_no_control_characters(monkeypatch):
    shown = []
    monkeypatch.setattr(sys, "stdout", sys.stdout)
    monkeypatch.setattr("rich.status.Status.update", lambda _, text: shown.append(text.plain))
    with terminal.session():
        logging.getLogger("poe").info("Rater %s", "a\x1b[2J\nb")
    assert shown == [r"Rater a\x1b[2J\nb"]


@pytest.mark.parametrize(
    ("command", "message", "shown"),
    [
        ("check", advice("Choose one with {sheet=}."), "Choose one with --sheet."),
        ("check", advice("Or pass {header=False}."), "Or pass --no-header."),
        ("fit", advice("Go on with {missing=drop}."), "Go on with --missing drop."),
        (
            "check",
            "Add:\n  --coding=1=left" + worded("   or   coding={'1': 'left'}", ""),
            "Add:\n  --coding=1=left",
        ),
        (
            "fit",
            advice("Raise {max_iter} or {alpha}."),
            "Raise max_iter (--set max_iter=...) or alpha (--set alpha=...).",
        ),
        ("compare", advice("Raise {max_iter}."), "Raise max_iter (--set METHOD.max_iter=...)."),
        ("check", advice("Raise {max_iter}."), "Raise max_iter (fit --set max_iter=...)."),
        (
            "fit",
            advice("Lower {n_components}, or use fewer answers."),
            "Lower --dim, or use fewer answers.",
        ),
        ("score", advice("Lower {n_components}."), "Lower fit --dim."),
        (
            "fit",
            advice("Use {solver=auto}, or use {method=ordinal}."),
            "Use --set solver=auto, or use --method ordinal.",
        ),
        (
            "fit",
            advice("{cap} works, as does {cap=tight}.", cap=8),
            "--set cap=8 works, as does --set cap=tight.",
        ),
        ("score", advice("Fit it with {kernels}."), "Fit it with --features."),
        ("fit", advice("Lower {n_draws}, as in {n_draws=5}."), "Lower n_draws, as in n_draws=5."),
    ],
)
def test_advice_names_flags(command, message, shown):
    assert in_flags(message, command) == shown


@pytest.mark.parametrize(
    "message",
    [
        "No image for 2 items: 'Raise alpha', 'use cap=3'.",
        "There is no file or folder called beta=0.5.",
        "max_iter.csv has no usable comparisons.",
        "Try --set loss=soe.",
    ],
)
def test_the_names_of_items_and_files_are_not_taken_for_advice(message):
    assert in_flags(message, "fit") == message


@pytest.mark.filterwarnings("default::sklearn.exceptions.ConvergenceWarning")
def test_real_warnings_and_errors_name_flags():
    assert "--set max_iter=..." in run("fit", "answers.csv", "--set", "max_iter=1", *QUICK).stderr
    assert "Error: --dim must be" in run("fit", "answers.csv", "--dim", 0, status=2).stderr
    assert "Error: --folds must be" in run("compare", "answers.csv", "--folds", 1, status=2).stderr
    assert (
        "give --features NAME=FILE."
        in run("fit", "answers.csv", "--method", "mkpoe", status=2).stderr
    )


@pytest.mark.parametrize("features", [(), ("--features", "e=place.csv")])
def test_score_offers_to_drop_answers_about_unknown_items(features):
    run("fit", "answers.csv", "--method", "ordinal", *features, *QUICK)
    pd.read_csv("answers.csv").replace({"item00": "stranger"}).to_csv("new.csv", index=False)
    said = run("score", "out", "new.csv", status=2).stderr
    assert "'stranger'" in said
    assert said.count("--missing drop") == 1
    assert facts("score", "out", "new.csv", "--missing", "drop")["n_rows"] < 1500


@pytest.mark.parametrize(("medium", "ending"), [("images", "png"), ("text", "txt")])
def test_a_model_of_old_vectors_is_refused_before_anything_is_encoded(monkeypatch, medium, ending):
    vectors = poe.read_features("place.csv")
    vectors.attrs["encoder"] = {"input": medium, "model": "net", "version": "a"}
    model = poe.OrdinalEmbedding(2, kernels={"e": poe.Kernel(vectors)}, random_state=0)
    model_of(model.find_fit(poe.read_comparisons("answers.csv"))).save("old.poe")
    Path("new").mkdir()
    for name in "abc":
        Path(f"new/{name}.{ending}").write_text("never opened")
    monkeypatch.setattr(f"poe.io.features.encoders.encode_{medium}", None)
    assert "and fit again" in run("transform", "old.poe", "--features", "e=new", status=2).stderr
    assert len(facts("transform", "old.poe", "--features", "e=place.csv")["items"]) == len(vectors)
