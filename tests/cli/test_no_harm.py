"""A run loses no file that it did not write, or that has been edited since."""

import hashlib
import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.commands import COMMAND, contents, run

pytestmark = pytest.mark.usefixtures("folder")
OUT = Path("out")
FIT = "fit answers.csv --dim 2 --no-report --jobs 1"
COMPARE = "compare answers.csv --method ordinal --dim 2 --folds 2 --jobs 1"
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

    # Its own files are replaced.
    assert ".kept" not in run(*line.split(), "-o", OUT, "--seed", 5).stderr
    assert kept() == expected


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_the_fit_of_a_release_before_0_3_is_someone_elses(version):
    replaced = ["embedding.csv", "model.poe", "map.png"]
    untouched = ["report.html", "bootstrap.poe", "intervals.csv"]
    old = {name: f"old {name}".encode() for name in replaced + untouched}
    summary = {"version": version, "method": "ordinal", "dimension": 2, "command": "", "inputs": {}}
    summary |= {"audit": {}, "bootstrap": {"replicates": 9}}
    if version == "0.2.0":
        summary["outputs"] = {name: hashlib.sha256(old[name]).hexdigest() for name in old}
    old["summary.json"] = json.dumps(summary).encode()
    OUT.mkdir()
    for name, content in old.items():
        (OUT / name).write_bytes(content)

    for seed in (0, 1):
        run(*FIT.split(), "--seed", seed)
        assert kept() == {
            name.replace(".", ".kept."): old[name] for name in [*replaced, "summary.json"]
        }
        for name in untouched:
            assert contents(OUT)[name] == old[name]


def test_the_comparison_of_a_release_before_0_3_is_someone_elses():
    table = b"method,test_error\nordinal,0.2\n"
    OUT.mkdir()
    (OUT / "comparison.csv").write_bytes(table)
    (OUT / "comparison.png").write_bytes(b"old figure")
    run(*COMPARE.split(), "-o", OUT)
    assert kept() == {"comparison.kept.csv": table, "comparison.kept.png": b"old figure"}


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
