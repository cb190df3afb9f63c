"""Parquet, Arrow and tables in memory give what the same table gives as CSV."""

import sys
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest

import poe
from poe.io.features.properties import read_properties
from poe.io.tables.formats import arrow
from tests.commands import facts

pa = pytest.importorskip("pyarrow")
parquet = pytest.importorskip("pyarrow.parquet")

RNG = np.random.default_rng(0)
NAMES = np.array(["007", "7", "Björk", "cat", "dog", "hen"])
ROWS = np.array([RNG.choice(NAMES, 3, replace=False) for _ in range(24)])
STUDY = pd.DataFrame(ROWS, columns=["anchor", "closer", "farther"])
RATED = STUDY.assign(rater=["ann"] * 12 + ["bo b/c"] * 12)
VECTORS = RNG.normal(size=(6, 4)).astype(np.float32)


def write_stream(frame, path):
    table = pa.Table.from_pandas(frame)
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=5)


def rows_of(source, **options):
    return poe.read_comparisons(source, **options).to_frame().to_dict("list")


def saved(frame, folder):
    frame.to_parquet(folder / "table.parquet")
    return folder / "table.parquet"


@pytest.fixture
def expected(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "answers.csv"
    RATED.to_csv(path, index=False)
    return rows_of(path)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.parquet", pd.DataFrame.to_parquet),
        ("a.PQ", pd.DataFrame.to_parquet),
        ("a.feather", pd.DataFrame.to_feather),
        ("a.arrow", write_stream),
    ],
)
@pytest.mark.parametrize(
    "frame",
    [RATED, RATED.astype("category"), RATED.set_index("rater"), RATED.set_axis(np.arange(24) ** 2)],
    ids=["plain", "categorical", "named index", "filtered"],
)
def test_files(tmp_path, expected, name, write, frame):
    write(frame, tmp_path / name)
    assert rows_of(tmp_path / name) == expected


@pytest.mark.parametrize(
    "table",
    [
        pa.Table.from_pandas(RATED),
        pa.RecordBatch.from_pandas(RATED),
        RATED.set_index(["rater", "anchor"]),
        RATED.to_dict(),
        RATED.to_dict("list"),
        RATED.to_dict("series"),
        RATED.to_dict("records"),
        {title: pa.array(column) for title, column in RATED.items()},
        [namedtuple("Row", RATED.columns)(*row) for row in RATED.to_numpy()],
    ],
)
def test_tables_in_memory(expected, table):
    assert rows_of(table) == expected


def test_roles_in_order_pass_over_an_index():
    frame = STUDY.set_axis(list("abc"), axis=1).rename_axis("row")
    assert rows_of(frame, columns=["anchor", "closer", "farther"]) == rows_of(STUDY)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"anchor": ["a"], "closer": ["b", "c"]}, "'anchor' has 1 values, and 'closer' has 2"),
        ({"anchor": "a", "closer": "b", "farther": "c"}, "where a list should be"),
        ({"anchor": {0: "a"}, "closer": {1: "b"}}, "different rows"),
        ([{"anchor": "a"}, "answers.csv"], "Entry 1"),
        ({}, "empty"),
        (3, "Expected a path or a table"),
    ],
)
def test_faults_in_memory_are_named(table, cause):
    with pytest.raises(ValueError, match=cause):
        poe.read_comparisons(table)


@pytest.mark.parametrize("form", ["file", "columns", "records"])
def test_a_null_does_not_round_long_ids(tmp_path, form):
    a, b, c = (2**60 + number for number in range(3))
    columns = {"anchor": [a, b, c], "left": [b, a, a], "right": [c, c, b], "winner": [c, None, a]}
    parquet.write_table(pa.table(columns), tmp_path / "a.parquet")
    forms = {"file": tmp_path / "a.parquet", "columns": columns}
    with pytest.warns(poe.DataWarning, match="1 row unanswered"):
        rows = rows_of(forms.get(form, pa.table(columns).to_pylist()))
    assert list(map(int, rows["j"])) == [c, a]


def test_names_stored_as_bytes_beside_pictures(tmp_path):
    frame = STUDY.map(str.encode).assign(picture=b"\xff\xd8")
    assert rows_of(saved(frame, tmp_path)) == rows_of(STUDY)


def test_a_list_of_choices(tmp_path):
    frame = STUDY[["anchor"]].assign(choices=np.sort(ROWS[:, 1:]).tolist(), response=ROWS[:, 1])
    assert rows_of(saved(frame, tmp_path), columns=list(frame), coding="item") == rows_of(STUDY)


@pytest.mark.parametrize(
    "name", ["part-0000{}-c000.snappy.parquet", "train-0000{}-of-00003.parquet"]
)
def test_parts_are_one_table_and_not_raters(tmp_path, name):
    for number, part in enumerate([STUDY[:10], STUDY[:0], STUDY[10:]]):
        part.to_parquet(tmp_path / name.format(number))
    (tmp_path / "_SUCCESS").touch()
    assert rows_of(tmp_path) == rows_of(STUDY)


def test_other_files_are_raters(tmp_path):
    STUDY[:10].to_parquet(tmp_path / "p01.parquet")
    STUDY[10:].to_feather(tmp_path / "p02.feather")
    assert rows_of(tmp_path)["rater"] == ["p01"] * 10 + ["p02"] * 14


def test_partitions_are_columns(tmp_path, expected):
    RATED.to_parquet(tmp_path / "study", partition_cols=["rater"])
    assert rows_of(tmp_path / "study") == expected


@pytest.mark.parametrize("index", [NAMES, pd.Index(NAMES, name="item"), np.arange(6) ** 2])
def test_a_matrix_with_its_index(tmp_path, index):
    distances = np.linalg.norm(VECTORS[:, None] - VECTORS, axis=2).astype(float)
    matrix = pd.DataFrame(distances, index, index)
    matrix.rename_axis(None).to_csv(tmp_path / "matrix.csv")
    options = {"kind": "dissimilarity-matrix"}
    assert rows_of(saved(matrix, tmp_path), **options) == rows_of(
        tmp_path / "matrix.csv", **options
    )


def test_vectors_in_parts(tmp_path):
    frame = pd.DataFrame({"id": NAMES, "embedding": list(VECTORS)})
    frame[:4].to_parquet(tmp_path / "part-0.parquet")
    frame[4:].to_parquet(tmp_path / "part-1.parquet")
    assert poe.read_features(tmp_path).equals(pd.DataFrame(VECTORS, NAMES))


def test_vectors_without_items_need_names(tmp_path):
    path = saved(pd.DataFrame({"embedding": list(VECTORS)}), tmp_path)
    with pytest.raises(ValueError, match="no names for its rows"):
        poe.read_features(path)
    assert poe.read_features(path, names=NAMES).equals(pd.DataFrame(VECTORS, NAMES))


def test_vectors_beside_numbers_under_a_stored_index(tmp_path):
    frame = pd.DataFrame({"size": [1, 2], "colour": [[0, 9], [8, 7]]}, [30, 10])
    assert poe.read_features(saved(frame, tmp_path)).to_dict("index") == {
        "30": {"size": 1, "colour_0": 0, "colour_1": 9},
        "10": {"size": 2, "colour_0": 8, "colour_1": 7},
    }


def test_lists_of_tags(tmp_path):
    frame = pd.DataFrame({"item": list("abc"), "tags": [["hard rock", "pop"], ["pop"], []]})
    assert poe.read_features(saved(frame, tmp_path)).to_dict("list") == {
        "hard rock": [1, 0, 0],
        "pop": [1, 1, 0],
    }


def test_properties(tmp_path):
    columns = {"legs": pd.array([4, None, 2]), "kind": pd.Categorical(["pet", "pet", None])}
    frame = pd.DataFrame(columns, ["cat", "eel", "hen"])
    frame.to_csv(tmp_path / "table.csv")
    assert read_properties(saved(frame, tmp_path)).equals(read_properties(tmp_path / "table.csv"))


def test_the_command_takes_a_folder_of_parts(tmp_path):
    RATED.to_parquet(tmp_path / "study.parquet", partition_cols=["rater"])
    assert facts("graph", tmp_path / "study.parquet", "-o", tmp_path / "out")["n_rows"] == 24


@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_feather])
def test_a_small_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch, write):
    monkeypatch.setattr(arrow, "MOST_UNPACKED", 1_000_000)
    path = tmp_path / f"a.{write.__name__[3:]}"
    write(pd.DataFrame({"anchor": ["a" * 1000] * 5000}), path)
    with pytest.raises(poe.TooLargeError, match="unpacks to over"):
        poe.read_comparisons(path)


@pytest.mark.parametrize("name", ["a.parquet", "a.feather"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(STUDY.to_parquet()[:-20])
    with pytest.raises(ValueError, match=f"{name} could not be read"):
        poe.read_comparisons(tmp_path / name)


def test_without_pyarrow_the_extra_is_named(tmp_path, monkeypatch):
    path = saved(STUDY, tmp_path)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(ImportError, match=r"table.parquet.*poe-embed\[arrow\]"):
        poe.read_comparisons(path)
