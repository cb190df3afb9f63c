"""A run loses no file that it did not write, or that has been edited since."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.commands import COMMAND, run

pytestmark = pytest.mark.usefixtures("folder")
OUT = Path("out")
FIT = "fit answers.csv --dim 2 --no-report --jobs 1"
ASK = "ask answers.csv --count 9"


def kept():
    return {path.name: path.read_bytes() for path in OUT.glob("*.kept*")}


@pytest.mark.parametrize(
    ("line", "names"),
    [
        (FIT, ["summary.json", "embedding.csv", "map.png", "model.poe"]),
        ("graph answers.csv", ["graph.csv", "dropped.csv"]),
        (ASK, ["ask.html"]),
    ],
)
def test_someone_elses_files_are_kept_under_other_names(line, names):
    OUT.mkdir()
    for name in names:
        (OUT / name).write_text(f"my {name}")
    said = run(*line.split(), "-o", OUT).stderr
    expected = {name.replace(".", ".kept."): f"my {name}".encode() for name in names}
    assert kept() == expected
    assert all(name in said for name in expected)
    assert not any((OUT / name).read_bytes().startswith(b"my ") for name in names)

    assert (
        ".kept" not in run(*line.split(), "-o", OUT, "--seed", 5).stderr
    )  # Its own files are replaced.
    assert kept() == expected


@pytest.mark.parametrize(("line", "name"), [(FIT, "embedding.csv"), (ASK, "ask.html")])
def test_each_edit_is_kept(line, name):
    edits = []
    run(*line.split(), "-o", OUT)
    for note in (b"first note", b"second note"):
        edits.append((OUT / name).read_bytes() + note)
        (OUT / name).write_bytes(edits[-1])
        run(*line.split(), "-o", OUT)
    assert [
        content for other, content in sorted(kept().items()) if other.startswith(Path(name).stem)
    ] == edits


def test_an_edited_summary_is_kept_and_the_files_that_it_lists_are_still_ours():
    run(*FIT.split())
    summary = json.loads((OUT / "summary.json").read_text()) | {"note": "the pilot"}
    (OUT / "summary.json").write_text(json.dumps(summary))
    run(*FIT.split(), "--seed", 5)
    assert {name: json.loads(content) for name, content in kept().items()} == {
        "summary.kept.json": summary
    }


def test_a_figure_from_an_earlier_fit_is_called_stale():
    assert "stale" not in run(*FIT.split(), "--figure", "paper.pdf").stderr
    assert "stale" not in run(*FIT.split(), "--figure", "paper.pdf").stderr
    assert "paper.pdf' is from the earlier fit" in run(*FIT.split(), "--seed", 5).stderr
    assert Path("paper.pdf").exists()


@pytest.mark.slow
def test_redirected_output_is_utf8_under_windows_usual_encoding():
    Path("names.csv").write_text(
        Path("answers.csv").read_text().replace("item", "音色"), encoding="utf-8"
    )
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    run(*FIT.replace("answers", "names").split())
    line = [*COMMAND, "neighbors", "out/model.poe", "音色01"]
    assert "音色" in subprocess.run(
        line, env=windows, capture_output=True, check=True
    ).stdout.decode("utf-8")


def test_a_count_past_the_limit_is_refused():
    assert "Ask for fewer" in run("ask", "answers.csv", "--count", 10**9, status=2).stderr
    assert not OUT.exists()


def test_a_figure_is_replaced_only_if_it_is_as_the_last_fit_drew_it():
    for seed in (0, 1):
        run(*FIT.split(), "--figure", "paper.svg", "--seed", seed)
    assert not Path("paper.kept.svg").exists()
    Path("paper.svg").write_text("retouched")
    assert "paper.kept.svg" in run(*FIT.split(), "--figure", "paper.svg").stderr
    assert Path("paper.kept.svg").read_text() == "retouched"
    assert "<svg" in Path("paper.svg").read_text()
