"""Tables of class labels and taxonomies, as studies."""

import itertools

import numpy as np
import pandas as pd
import pytest

import poe
from tests.commands import facts, run

TREE = pd.DataFrame(
    [
        (f"{genus}{number}", family, genus)
        for family, genus in ["Aa", "Ab", "Bc", "Bd"]
        for number in range(3)
    ],
    columns=["item", "family", "genus"],
)


def rows_of(answers):
    return set(zip(*answers.items[answers.quadruplets[:, [0, 1, 3]]].T, answers.margins))


def by_definition(paths):
    """(i, j, k) wherever i shares more labels with j than with k.

    The margin doubles for each level above the last.
    """

    def shared(one, other):
        return sum(
            1
            for _ in itertools.takewhile(
                lambda pair: pair[0] == pair[1] != "", zip(paths[one], paths[other])
            )
        )

    triplets = itertools.permutations(paths, 3)
    return {
        (i, j, k, 2.0 ** (len(paths[i]) - shared(i, j)))
        for i, j, k in triplets
        if shared(i, j) > shared(i, k)
    }


def paths_of(table):
    return {item: labels for item, *labels in table.itertuples(index=False)}


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
        return poe.read_comparisons(tmp_path / "labels.csv", kind="labels", **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        TREE.to_csv(index=False),
        TREE.rename(columns={"item": "file"}).to_csv(),
        TREE.to_csv(index=False, header=False),
        TREE.to_csv(index=False, sep=";").replace("item;", "ITEM;").replace("\nb0", "\n;;\nb0"),
        "My animals\n\n" + TREE.to_csv(index=False, sep="\t"),
        TREE[["genus", "family", "item"]][::-1]
        .rename(columns={"item": "picture"})
        .to_csv(index=False),
    ],
    ids=["clean", "numbered", "no header", "semicolons", "title", "reversed"],
)
def test_a_taxonomy_gives_its_triplets_however_it_was_saved(read, text, no_warnings):
    assert rows_of(read(text)) == by_definition(paths_of(TREE))


def test_one_column_is_a_class_and_a_frame_may_have_its_items_as_the_index():
    answers = poe.read_comparisons(TREE.set_index("item")[["genus"]], kind="labels")
    assert rows_of(answers) == by_definition(paths_of(TREE[["item", "genus"]]))


def test_an_item_whose_labels_end_early_hangs_from_its_last_and_one_without_any_is_counted(read):
    ragged = TREE.copy()
    ragged.loc[[0, 1], "genus"] = ""
    with pytest.warns(poe.DataWarning, match="12 of 13 rows used; left out: 1 row without a label"):
        answers = read(ragged.to_csv(index=False) + "stray,NA,NA\n")
    assert rows_of(answers) == by_definition(paths_of(ragged))


def test_columns_that_do_not_nest_are_refused_until_they_are_named(read):
    text = TREE.assign(split=np.resize(["train", "test"], 12)).to_csv(index=False)
    with pytest.raises(ValueError, match="'split'.*columns="):
        read(text)
    for columns in (
        {"item": "item", "level2": "genus", "level1": "family"},
        ["item", "level1", "level2"],
    ):
        assert rows_of(read(text, columns=columns)) == by_definition(paths_of(TREE))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("item,class\na,x\nb,x\na,y\nc,y\n", "row 4.*'a' has two rows"),
        ("item,class\na,x\nb,y\nc,z\n", "no column of labels"),
        (TREE.to_csv(index=False).replace("a1,A", "a1,"), "row 3.*broader labels"),
    ],
)
def test_a_table_that_is_no_taxonomy_names_the_cause(read, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


@pytest.mark.slow
def test_the_commands_learn_a_space_from_labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, classes = (
        np.random.default_rng(0),
        pd.Series(np.arange(32) % 4, name="class").rename_axis("item"),
    )
    classes.map("c{}".format).to_csv("labels.csv")
    telling = np.eye(4)[classes] + 0.15 * rng.normal(size=(32, 4))
    for name, values in {"telling": telling, "junk": rng.normal(size=(32, 4))}.items():
        pd.DataFrame(values, classes.index).add_prefix("f").to_csv(f"{name}.csv")
    assert "--kind labels" in run("fit", "labels.csv", status=2).stderr
    study = (
        "labels.csv",
        "--kind",
        "labels",
        "--features",
        "telling=telling.csv",
        "--features",
        "junk=junk.csv",
    )
    summary = facts("fit", *study)
    assert summary["bootstrap"] is None
    assert summary["default_fit"] is None
    assert summary["kernel_weights"] == {"telling": 1, "junk": 0}
    assert summary["new_item_accuracy"] > 0.95
    assert summary["verdict"]["grade"] == "sound"
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "derived from the items" in page
    assert "Would more answers help" not in page
    assert "mean nothing" in facts("fit", *study[:3], "--replicates", 0)["verdict"]["cautions"][0]
    folds = ("--by", "item", "--folds", 2, "--repeats", 1)
    compared = facts("compare", *study, *folds, "--method", "mkpoe")["methods"]
    assert compared["mkpoe"]["question_accuracy"] > compared["raw-features"]["question_accuracy"]


def test_labels_go_to_mkpoe_even_if_an_encoder_made_the_features(tmp_path, monkeypatch):
    """The direct solver can meet every label without the features, and then places items badly."""
    soundfile = pytest.importorskip("soundfile")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("POE_CACHE", str(tmp_path / "cache"))
    (tmp_path / "sounds").mkdir()
    seconds = np.arange(4000) / 16_000
    pitches = {"a": 220, "b": 277, "c": 330, "d": 392}
    for item, genus in zip(TREE["item"], TREE["genus"]):
        tone = np.sin(2 * np.pi * (pitches[genus] + int(item[1])) * seconds)
        soundfile.write(f"sounds/{item}.wav", 0.5 * tone, 16_000)
    TREE.to_csv("labels.csv", index=False)

    run("fit", "labels.csv", "--kind", "labels", "--features", "pitch=sounds", "--no-report")
    assert isinstance(poe.load("out/model.poe"), poe.MKPOE)
