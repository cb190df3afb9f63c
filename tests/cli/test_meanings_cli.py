"""Raters, groups, axes and scales on the command line and in the report."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import poe
from benchmarks.people import TwoGroups
from poe.io.features.properties import read_groups, read_levels, read_properties
from tests.commands import facts, run

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("folder")]
HOSTILE = "=<b>$x^$"


def page():
    return Path("out/report.html").read_text(encoding="utf-8").partition("<script")[0]


@pytest.mark.parametrize("dimension", [1, 2])
def test_raters_groups_properties_and_distances_are_written_and_stay_text(dimension):
    answers, groups = TwoGroups((5, 5), stretch=0.6, n_moved=1, n_items=12).study(0)
    names = np.array([HOSTILE, *"abcdefghijk"])
    rows = pd.DataFrame(names[answers.quadruplets], columns=list("ijkl"))
    rows.assign(rater=names[answers.raters]).to_csv("answers.csv", index=False)
    pd.DataFrame({"rater": names[:10], "group": groups.map({0: HOSTILE, 1: "b"})}).to_csv(
        "groups.csv", index=False
    )
    known = (
        poe.OrdinalEmbedding(dimension, random_state=0).fit(rows).to_frame()["x1"].rename(HOSTILE)
    )
    known.to_csv("known.csv")
    options = [
        "--raters",
        "weights",
        "--groups",
        "groups.csv",
        "--properties",
        "known.csv",
        "--distances",
    ]
    summary = facts("fit", "answers.csv", "--dim", dimension, *options)
    model = poe.load("out/model.poe")
    assert summary["held_out_accuracy"] == model.rater_validation_.loc["weights", "accuracy"]
    assert summary["groups"]["p_value"] == poe.load("out/group_comparison.poe").p_value
    assert summary["properties"] == facts("explain", "out", "known.csv")["properties"]
    assert np.allclose(
        poe.read_features("out/distances.csv").loc[model.items_, model.items_], model.distances()
    )
    assert all(
        title in page() for title in ("How raters differ", "How groups differ", "Known properties")
    )
    assert "<b>$" not in page()
    for path in Path("out").glob("*.csv"):
        assert not pd.read_csv(path, header=None, dtype=str).stack().str.startswith("=").any(), path


def test_sparse_axes_are_listed():
    printed = run("fit", "answers.csv", "--method", "sparse").stdout
    model = poe.load("out/model.poe")
    assert f"x1 (r = {model.reproducibility_['x1']:.2f}): '{model.top_items()['x1'][1]}'" in printed
    assert (
        pd.read_csv("out/top_items.csv").query("rank == 1 and value > 0")["item"].tolist()
        == model.top_items(1).iloc[0].tolist()
    )
    assert "What the axes mean" in page()
    assert facts("neighbors", "out", "item03")["neighbors"]


def test_a_difference_scale_is_written_and_other_methods_point_to_it():
    rows = np.asarray(
        poe.datasets.simulate_scaling(np.arange(8) * 0.6, n_repeats=6, random_state=0)
    )
    is_lower = rows[:, 0] < rows[:, 2]
    shown = np.where(is_lower[:, None], rows, rows[:, [2, 3, 0, 1]])[:, [0, 1, 3]]
    table = pd.DataFrame(shown, columns=["S1", "S2", "S3"]).assign(
        resp=1 * is_lower, Obs=np.arange(len(rows)) // 168
    )
    table.to_csv("answers.csv", index=False)
    Path("levels.txt").write_text("\n".join(str(level**2) for level in range(8)))
    options = [
        "--method",
        "mlds",
        "--raters",
        "separate",
        "--levels",
        "levels.txt",
        "--replicates",
        "99",
    ]
    scale = facts("fit", "answers.csv", *options)["scale"]
    assert [row["level"] for row in scale["levels"]] == [level**2 for level in range(8)]
    assert len(scale["by_rater"]) == 2
    assert scale["log_likelihood"] == pytest.approx(poe.DifferenceScale().fit(rows).log_likelihood_)
    assert "The perceptual scale" in page()
    assert len(pd.read_csv("out/scale_by_rater.csv")) == 16
    assert "--method mlds" in run("fit", "answers.csv").stdout
    assert "--method mlds" in page()


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["--raters", "separate"], "--method mlds"),
        (["--raters", "weights", "--method", "poe"], "--method ordinal"),
        (["--method", "mlds", "--dim", 2], "one dimension"),
        (["--method", "sparse", "--replicates", 20], "reproducibility"),
        (["--groups", "place.csv"], "rater and group"),
        (["--levels", "place.csv"], "--method mlds"),
    ],
)
def test_options_that_do_not_go_together_are_named(words, named):
    assert named in run("fit", "answers.csv", *words, status=2).stderr


@pytest.mark.parametrize(
    "text",
    [
        "rater,group\n7,a\n8,a\n9,b\n",
        "7,a\n8,a\n9,b\n",
        "Group;age;Subject\r\na;1;7\r\na;2;8\r\n\r\nb;3;9",
    ],
)
def test_groups_are_read_as_people_write_them(text):
    Path("groups.csv").write_text(text)
    assert read_groups("groups.csv").to_dict() == {"7": "a", "8": "a", "9": "b"}


def test_levels_and_properties_are_read_as_people_write_them():
    for text, expected in {
        "level\n0.5\n2\n": [0.5, 2],
        "stimulus;level\nb;2,5\na;1\n": {"b": 2.5, "a": 1},
    }.items():
        Path("levels.csv").write_text(text)
        assert pd.Series(read_levels("levels.csv")).equals(pd.Series(expected))
    Path("known.csv").write_text("size;item;kind\n1,5;a;x\nNA;b;\n3;c;y\n")
    known = read_properties("known.csv")
    assert known["size"].dropna().to_dict() == {"a": 1.5, "c": 3}
    assert known["kind"].count() == 2
