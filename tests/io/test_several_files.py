"""Folders, downloads and exports that repeat each other."""

import gzip
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest

import poe
from poe.cli import inputs
from poe.cli.options import Study
from poe.io.tables import sources
from poe.io.tables.cells import write_csv
from poe.study.asking import progress
from tests.tables import rows_of, study

ROLES = ["anchor", "closer", "farther"]


def triplets_of(seed, size=12):
    rng = np.random.default_rng(seed)
    names = rng.permuted(np.tile(list("abcdefghi"), (size, 1)), axis=1)
    return pd.DataFrame(names[:, :3], columns=ROLES)


def as_bytes(table):
    return table.to_csv(index=False).encode()


def as_rows(*tables):
    return rows_of(pd.concat(tables)[["anchor", "closer", "anchor", "farther"]].to_numpy().tolist())


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, file in files.items():
            archive.writestr(name, file)
    return content.getvalue()


def saved(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def test_a_growing_export_counts_once_and_a_second_session_twice(tmp_path):
    table = (
        study(30)
        .set_axis(["anchor", "left", "right"], axis=1)
        .assign(response="left", rater="a", trial=range(30))
    )
    table[:20].to_csv(tmp_path / "1.csv")
    table[10:].reset_index(drop=True).to_csv(tmp_path / "2.csv")
    assert poe.read_comparisons(tmp_path).left_out == {"saved in another file too": 10}
    table.assign(response=["right"] + ["left"] * 29).to_csv(tmp_path / "2.csv")
    assert poe.read_comparisons(tmp_path).n_questions == 50


def test_a_folder_has_one_rater_in_each_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for name, content in {
            "p1.csv": "item1,item2,item3,odd\na,b,c,c\n",
            "p2.csv": "anchor,closer,farther\nb,c,d\n",
            "notes.docx": "",
            ".DS_Store": "",
        }.items():
            archive.writestr(name, content)
        archive.extractall(tmp_path / "folder")
    for source in ("all.zip", "folder"):
        answers = poe.read_comparisons(tmp_path / source)
        assert answers.raters.tolist() == ["p1", "p1", "p2"]
        assert answers.trials.tolist() == [
            1,
            1,
            2,
        ]
        assert "notes.docx" in answers.reading


def as_workbook(table):
    table.to_excel(content := io.BytesIO(), index=False)
    return content.getvalue()


COPIES = {
    "p1 - Copy.csv": as_bytes,
    "old/p1.csv": as_bytes,
    "p1.csv.gz": lambda table: gzip.compress(as_bytes(table)),
    "p1.xlsx": as_workbook,
    "p1.tsv": lambda table: table[ROLES[::-1]].to_csv(sep="\t", index=False).encode("utf-16"),
    "all.zip": lambda table: zipped({"p1.csv": as_bytes(table)}),
}


@pytest.mark.parametrize("name", COPIES)
def test_a_file_beside_its_copy_counts_once_however_short(tmp_path, name, no_warnings):
    one, other = triplets_of(1, size=3), triplets_of(2, size=3)
    files = {"p1.csv": as_bytes(one), "p2.csv": as_bytes(other), name: COPIES[name](one)}
    answers = poe.read_comparisons(saved(tmp_path, files))
    assert rows_of(answers) == as_rows(one, other)
    assert answers.raters.tolist() == ["p1"] * 3 + ["p2"] * 3
    assert answers.left_out == {"sent or saved more than once": 3}


@pytest.mark.parametrize(
    ("table", "name"),
    [
        (triplets_of(1, size=40), "backup.csv"),
        (triplets_of(1, size=4), "a (1).csv"),
        (triplets_of(1, size=4).assign(rater="ann"), "backup.csv"),
    ],
)
def test_a_renamed_copy_counts_once_and_is_named(tmp_path, table, name):
    with pytest.warns(poe.DataWarning, match="saved in another file too"):
        answers = poe.read_comparisons(
            saved(tmp_path, dict.fromkeys(["a.csv", name], as_bytes(table)))
        )
    assert rows_of(answers) == as_rows(table)
    assert name in answers.reading


@pytest.mark.parametrize("kind", ["similarity", "dissimilarity-matrix"])
def test_a_copy_of_ratings_counts_once(tmp_path, kind):
    points = np.random.default_rng(0).random(7)
    table = pd.DataFrame(abs(points[:, None] - points), list("abcdefg"), list("abcdefg"))
    if kind == "similarity":
        table = table.where(np.tri(7, k=-1) > 0).stack().dropna()
        table = table.rename_axis(["first", "second"]).rename("rating")
    saved(tmp_path, dict.fromkeys(["a.csv", "b.csv"], table.to_csv().encode()))
    alone = poe.read_comparisons(tmp_path / "a.csv", kind=kind)
    assert rows_of(poe.read_comparisons(tmp_path, kind=kind)) == rows_of(alone)


@pytest.mark.parametrize("names", [("ann.csv", "bob.csv"), ("ann/data.csv", "bob/data.csv")])
def test_two_raters_with_the_same_few_answers_both_count(tmp_path, names, no_warnings):
    table = triplets_of(1, size=5)
    answers = poe.read_comparisons(saved(tmp_path, dict.fromkeys(names, as_bytes(table))))
    assert rows_of(answers) == as_rows(table, table)
    assert "the same answers" in answers.reading


@pytest.mark.parametrize("title", ["rater", "seconds", "session"])
def test_a_column_tells_equal_answers_from_a_copy(tmp_path, title, no_warnings):
    table = triplets_of(1, size=40)
    files = {f"p{number}.csv": as_bytes(table.assign(**{title: number})) for number in (1, 2)}
    assert len(poe.read_comparisons(saved(tmp_path, files))) == 80


@pytest.mark.parametrize("name", ["p{}.csv", "data ({}).csv"])
def test_raters_who_agree_on_one_easy_list_all_count(tmp_path, name, no_warnings):
    rng = np.random.default_rng(0)
    questions = triplets_of(0, size=20).set_axis(["anchor", "left", "right"], axis=1)
    responses = rng.choice(["left", "right"], size=(12, 20), p=[0.95, 0.05])
    assert len(np.unique(responses, axis=0)) < 12
    files = {
        name.format(rater): as_bytes(questions.assign(response=response))
        for rater, response in enumerate(responses)
    }
    assert len(poe.read_comparisons(saved(tmp_path, files))) == 240


def test_two_downloads_of_one_list_count_once(tmp_path):
    questions = triplets_of(0, size=30).set_axis(["anchor", "left", "right"], axis=1)
    responses = np.random.default_rng(0).choice(["left", "right"], size=(8, 30), p=[0.88, 0.12])
    files = {
        f"{day}/p{rater}.csv": as_bytes(questions.assign(response=response))
        for day in ("monday", "friday")
        for rater, response in enumerate(responses)
    }
    assert len(poe.read_comparisons(saved(tmp_path, files))) == 240


def one_list(n_raters, size, shuffled=False):
    """Each rater's answers to the same questions, a tenth of them the other way round."""
    rng = np.random.default_rng(0)
    tables = []
    for _ in range(n_raters):
        table = triplets_of(0, size)
        slips = rng.random(size) < 0.1
        table.loc[slips, ROLES[1:]] = table.loc[slips, ROLES[:0:-1]].to_numpy()
        tables.append(table.sample(frac=1, random_state=rng) if shuffled else table)
    return tables


@pytest.mark.parametrize("size", [4, 30])
@pytest.mark.parametrize("is_one_list", [False, True])
@pytest.mark.parametrize("named", ["nowhere", "when merged", "throughout"])
def test_raters_files_beside_a_merged_one_count_once(
    tmp_path, named, is_one_list, size, no_warnings
):
    tables = one_list(5, size) if is_one_list else [triplets_of(seed, size) for seed in range(5)]
    with_raters = [table.assign(rater=f"p{rater}") for rater, table in enumerate(tables)]
    own = with_raters if named == "throughout" else tables
    merged = pd.concat(tables if named == "nowhere" else with_raters).sort_values("anchor")
    files = {f"p{rater}.csv": as_bytes(table) for rater, table in enumerate(own)}
    answers = poe.read_comparisons(saved(tmp_path, files | {"all.csv": as_bytes(merged)}))
    assert rows_of(answers) == as_rows(*tables)
    assert sorted(answers.raters) == [f"p{rater}" for rater in range(5) for _ in range(size)]


@pytest.mark.parametrize("named", [False, True])
def test_a_rater_who_came_after_the_merging_counts(tmp_path, named):
    tables = one_list(5, 30, shuffled=True)
    files = {f"p{rater}.csv": as_bytes(table) for rater, table in enumerate(tables)}
    merged = pd.concat(tables[:4]).assign(rater=np.repeat(["p0", "p1", "p2", "p3"], 30))
    files["all.csv"] = as_bytes(merged if named else merged[ROLES])
    assert rows_of(poe.read_comparisons(saved(tmp_path, files))) == as_rows(*tables)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("p0_autosave.csv", lambda table: table[:5]),
        ("tuesday.csv", lambda table: table[:20]),
        ("by_anchor.csv", lambda table: table.sort_values("anchor")),
    ],
)
def test_a_partial_or_sorted_copy_counts_once(tmp_path, name, change):
    tables = [triplets_of(seed, 30).assign(note=range(30)) for seed in range(3)]
    files = {f"p{rater}.csv": as_bytes(table) for rater, table in enumerate(tables)}
    with pytest.warns(poe.DataWarning, match="saved in another file too"):
        answers = poe.read_comparisons(saved(tmp_path, files | {name: as_bytes(change(tables[0]))}))
    assert rows_of(answers) == as_rows(*tables)


AGREED = triplets_of(0, size=20)


@pytest.mark.parametrize(
    "tables",
    [
        [AGREED, AGREED[::-1]],
        [AGREED, AGREED[:8]],
        [AGREED[:10]] * 4,
        [AGREED.assign(rater="ann"), AGREED[:10].assign(rater="ann")],
        [AGREED.assign(day="monday"), AGREED[:18].assign(day="friday")],
        [*one_list(12, 20), AGREED, AGREED[:16]],
    ],
    ids=["two orders", "one left early", "four agree", "a retest", "two days", "an easy list"],
)
def test_answers_that_people_may_share_all_count(tmp_path, tables, no_warnings):
    files = {f"p{number}.csv": as_bytes(table) for number, table in enumerate(tables)}
    assert rows_of(poe.read_comparisons(saved(tmp_path, files))) == as_rows(*tables)


def from_zenodo(tables):
    """With Psych-DS on. An archive ends between an original and the tables derived from it."""
    files = {}
    for number, table in enumerate(tables):
        files[f"data/raw/p-{number}.csv"] = as_bytes(table)
        files[f"data/subject-p{number}_data.csv"] = as_bytes(table)
        files[f"data/subject-p{number}_measure-mouseTrack_data.csv"] = b"trial_index,x\n0,3\n"
    names = list(files)
    return {
        "datapipe-batch-0001.zip": zipped({name: files[name] for name in names[:4]}),
        "datapipe-batch-0002.zip": zipped({name: files[name] for name in names[4:7]}),
        **{name.replace("/", "_"): files[name] for name in names[7:]},
        "dataset_description.json": b'{"name": "study"}',
        "MANIFEST.TXT": b"p-0.csv (text/csv) 262 bytes.\r\n",
    }


@pytest.mark.parametrize("form", ["zip", "folder", "zip in a folder", "list"])
def test_a_download_gives_each_rater_once(tmp_path, form, no_warnings):
    tables = [triplets_of(seed) for seed in range(4)]
    files = from_zenodo(tables)
    saved(tmp_path, {"download.zip": zipped(files)} if "zip" in form else files)
    given = {"zip": tmp_path / "download.zip", "list": sorted(tmp_path.iterdir())}
    answers = poe.read_comparisons(given.get(form, tmp_path))
    assert rows_of(answers) == as_rows(*tables)
    assert len(set(answers.raters)) == 4


def test_archives_are_read_in_a_folder_that_gets_results(tmp_path):
    tables = [triplets_of(seed) for seed in range(4)]
    saved(tmp_path, from_zenodo(tables))
    answers = inputs.read_study(Study([tmp_path]), output=tmp_path / "map")
    assert rows_of(answers) == as_rows(*tables)


def test_a_psych_ds_table_without_its_original_is_read(tmp_path):
    one, other = triplets_of(1), triplets_of(2)
    files = {"data/raw/p1.csv": as_bytes(one), "data/subject-p2_data.csv": as_bytes(other)}
    assert rows_of(poe.read_comparisons(saved(tmp_path, files))) == as_rows(one, other)


def test_files_of_one_name_are_all_read(tmp_path):
    one, other = triplets_of(1), triplets_of(2)
    with zipfile.ZipFile(tmp_path / "both.zip", "w") as archive:
        archive.writestr("data.csv", as_bytes(one))
        with pytest.warns(UserWarning, match="Duplicate name"):
            archive.writestr("data.csv", as_bytes(other))
    assert rows_of(poe.read_comparisons(tmp_path / "both.zip")) == as_rows(one, other)
    saved(tmp_path, {"1.zip": zipped({"data.csv": as_bytes(one)})})
    saved(tmp_path, {"2.zip": zipped({"data.csv": as_bytes(other)})})
    assert len(set(poe.read_comparisons([tmp_path / "1.zip", tmp_path / "2.zip"]).raters)) == 2


def test_archives_in_archives_share_the_limits(tmp_path, monkeypatch):
    content = zipped({"a.csv": as_bytes(triplets_of(0, size=500))})
    saved(tmp_path, {"wide.zip": zipped({f"{number}.zip": content for number in range(4)})})
    for _ in range(4):
        content = zipped({"inner.zip": content})
    with pytest.raises(poe.TooLargeError, match="more than 4 deep"):
        poe.read_comparisons(saved(tmp_path, {"deep.zip": content}) / "deep.zip")
    monkeypatch.setattr(sources.require_small, "__defaults__", (10_000,))
    with pytest.raises(poe.TooLargeError, match="wide.zip unpacks"):
        poe.read_comparisons(tmp_path / "wide.zip")


@pytest.mark.parametrize(("name", "opened"), [("p2.xls", "p2.csv"), ("old.7z", "old/p2.csv")])
def test_a_file_that_may_hold_answers_is_not_passed_over(tmp_path, name, opened):
    saved(tmp_path, {"p1.csv": as_bytes(triplets_of(1)), name: b"binary"})
    with pytest.raises(ValueError, match=f"'{name}', which may have answers"):
        poe.read_comparisons(tmp_path)
    assert len(poe.read_comparisons(saved(tmp_path, {opened: as_bytes(triplets_of(2))}))) == 24


def test_a_damaged_inner_archive_is_named(tmp_path):
    files = {"p1.csv": as_bytes(triplets_of(1)), "batch.zip": zipped({"p2.csv": "a"})[:-9]}
    with pytest.raises(ValueError, match="batch.zip could not be read"):
        poe.read_comparisons(saved(tmp_path, {"all.zip": zipped(files)}))


def from_page(rater, rows, columns):
    table = pd.DataFrame(rows, columns=[*columns, "response"])
    table = table.assign(rater=rater, purpose="random", seconds=1.5, undone=0)
    table = table.assign(question=table.index + 1, list=rater, list_size=len(rows), n_lists=2)
    return write_csv(table.assign(started="2026-10-01T09:00:00.000Z", batch="b1")).encode()


@pytest.mark.parametrize(
    ("columns", "row", "expected"),
    [
        (["first", "second", "third"], "2311", ["2321", "3231"]),
        (["anchor", "left", "right"], "3211", ["3132"]),
    ],
)
def test_the_pages_responses_are_names_though_they_look_like_positions(
    tmp_path, columns, row, expected
):
    answers = poe.read_comparisons(saved(tmp_path, {"a.csv": from_page("r1", [[*row]], columns)}))
    assert rows_of(answers) == rows_of([list(row) for row in expected])


def test_the_reading_of_the_pages_file_doubts_nothing_that_the_page_wrote(tmp_path):
    columns = ["anchor", "left", "right", "trial_type", "mood"]
    file = from_page("r1", [["a", "b", "c", "poe", "good", "b"]], columns)
    reading = poe.read_comparisons(saved(tmp_path, {"a.csv": file})).reading
    assert "more like the anchor; ignoring 'mood'." in reading


def test_raters_in_an_inner_archive_have_finished(tmp_path):
    files = {
        f"{rater}.csv": from_page(rater, [list("abcb")], ["anchor", "left", "right"])
        for rater in ("r1", "r2")
    }
    download = {"batch.zip": zipped({"r1.csv": files["r1.csv"]}), "r2.csv": files["r2.csv"]}
    answers = poe.read_comparisons(saved(tmp_path, {"download.zip": zipped(download)}))
    [batch] = progress.by_batch(answers.progress)
    assert batch["finished"] == ["r1", "r2"]
    assert batch["missing_lists"] == []


@pytest.mark.parametrize("picked", [["'=x", "=y"], ["=x", "'@z"], ["'=x"], ["=x"]])
def test_picked_names_may_start_like_a_guarded_formula(tmp_path, picked):
    options = ["=x", "'=x", "=y", "'@z"]
    response = json.dumps(picked) if len(picked) > 1 else picked[0]
    columns = ["anchor", "option1", "option2", "option3", "option4"]
    saved(tmp_path, {"a.csv": from_page("r1", [["q", *options, response]], columns)})
    others = [name for name in options if name not in picked]
    expected = [["q", near, "q", far] for near in picked for far in others]
    assert rows_of(poe.read_comparisons(tmp_path)) == rows_of(expected)


def test_a_table_in_which_most_rows_repeat_an_item_is_refused_until_its_roles_are_given():
    table = study(100, n_items=30).set_axis(ROLES, axis=1)
    table.loc[30:, "farther"] = table["closer"]
    with pytest.raises(ValueError, match="70 of 100 answers name an item twice.*columns="):
        poe.read_comparisons(table)
    assert len(poe.read_comparisons(table, columns={role: role for role in ROLES})) == 30


@pytest.mark.parametrize("is_one_list", [False, True])
@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        lambda merged: merged.drop([3, 70, 150]),
        lambda merged: merged[:150],
        lambda merged: merged.drop_duplicates(ROLES),
    ],
    ids=["cleaned", "early", "distinct"],
)
def test_a_merged_file_that_differs_from_its_parts_is_refused(tmp_path, change, named, is_one_list):
    tables = one_list(3, 60) if is_one_list else [triplets_of(seed, 60) for seed in range(3)]
    files = {f"p{rater}.csv": as_bytes(table) for rater, table in enumerate(tables)}
    merged = pd.concat(tables, ignore_index=True).assign(rater=np.repeat(["p0", "p1", "p2"], 60))
    files["all.csv"] = as_bytes(change(merged if named else merged[ROLES]))
    with pytest.raises(ValueError, match="all.csv seems to be merged from"):
        poe.read_comparisons(saved(tmp_path, files))


def test_one_rater_may_answer_the_lists_of_all_the_others(tmp_path, no_warnings):
    whole, other = one_list(2, 180)
    tables = [whole, other[:60], other[60:120], other[120:]]
    files = {f"p{rater}.csv": as_bytes(table) for rater, table in enumerate(tables)}
    assert rows_of(poe.read_comparisons(saved(tmp_path, files))) == as_rows(*tables)


def test_short_autosaves_of_one_list_are_no_raters(tmp_path):
    tables = one_list(3, 60)
    files = {f"p{rater}.csv": as_bytes(table) for rater, table in enumerate(tables)}
    files |= {f"p0_autosave{size}.csv": as_bytes(tables[0][:size]) for size in (5, 10)}
    with pytest.warns(poe.DataWarning, match="saved in another file too"):
        assert rows_of(poe.read_comparisons(saved(tmp_path, files))) == as_rows(*tables)
