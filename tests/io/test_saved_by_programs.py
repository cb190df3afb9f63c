"""Files as pandas, NumPy and a shell's cat write them."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest

import poe
from tests.tables import rows_of

ROLES = ["anchor", "closer", "farther"]
IDS = np.random.default_rng(0).permuted(np.tile(np.arange(8), (40, 1)), axis=1)[:, :3]
NAMED = pd.DataFrame(np.array(list("abcdefgh"))[IDS], columns=ROLES)
SIZES = pd.DataFrame({"legs": [4, 2, 6], "mass": [4.5, 2.5, 0.5]}, index=["cat", "hen", "ant"])


def as_rows(triplets):
    return rows_of(np.asarray(triplets).astype(str)[:, [0, 1, 0, 2]].tolist())


@pytest.mark.parametrize("orient", ["columns", "index", "split", "records", "table", "values"])
@pytest.mark.parametrize("table", [NAMED, pd.DataFrame(IDS, columns=ROLES)[::-2]])
def test_answers_in_each_json_shape_of_pandas(tmp_path, table, orient):
    table.to_json(tmp_path / "a.json", orient=orient)
    assert rows_of(poe.read_comparisons(tmp_path / "a.json")) == as_rows(table)


def test_answers_in_json_with_a_list_for_each_column(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(NAMED.to_dict("list")))
    assert rows_of(poe.read_comparisons(tmp_path / "a.json")) == as_rows(NAMED)


@pytest.mark.parametrize("shape", ["dict", "list"])
def test_nested_columns_are_not_taken_for_one_answer(tmp_path, shape):
    columns = NAMED.to_dict(shape)
    for document in ({"ann": columns, "bob": columns}, columns | {"rater": "ann"}, [columns]):
        (tmp_path / "a.json").write_text(json.dumps(document))
        with pytest.raises(ValueError, match="whole columns nested"):
            poe.read_comparisons(tmp_path / "a.json")


@pytest.mark.parametrize("orient", ["columns", "index", "split", "records", "table"])
def test_features_in_each_json_shape_of_pandas(tmp_path, orient):
    SIZES.assign(item=SIZES.index).reset_index(drop=True).to_json(
        tmp_path / "a.json", orient=orient
    )
    assert poe.read_features(tmp_path / "a.json").to_dict() == SIZES.to_dict()


@pytest.mark.parametrize("orient", ["columns", "index"])
@pytest.mark.parametrize("table", [SIZES, SIZES.set_axis([0, 1], axis=1)])
def test_json_that_may_be_turned_either_way_is_refused(tmp_path, table, orient):
    table.to_json(tmp_path / "a.json", orient=orient)
    with pytest.raises(ValueError, match="may be its columns or its rows"):
        poe.read_features(tmp_path / "a.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_joined_files_with_byte_order_marks(tmp_path, encoding):
    halves = [half.to_csv(index=False).encode(encoding) for half in (NAMED[:20], NAMED[20:])]
    (tmp_path / "a.csv").write_bytes(b"".join(halves))
    with pytest.warns(poe.DataWarning, match="40 of 41 rows"):
        assert rows_of(poe.read_comparisons(tmp_path / "a.csv")) == as_rows(NAMED)


@pytest.mark.parametrize("options", [{}, {"header": True}, {"columns": ROLES}])
@pytest.mark.parametrize("triplets", [NAMED.to_numpy(), IDS + 1])
def test_joined_files_with_numbers_for_titles(tmp_path, triplets, options):
    halves = [pd.DataFrame(half).to_csv(index=False) for half in (triplets[:20], triplets[20:])]
    (tmp_path / "a.csv").write_text("".join(halves))
    assert rows_of(poe.read_comparisons(tmp_path / "a.csv", **options)) == as_rows(triplets)


@pytest.mark.parametrize("columns", [None, ROLES])
def test_an_answer_may_equal_the_numbers_of_the_columns(tmp_path, columns):
    triplets = np.vstack([IDS, [0, 1, 2]])
    pd.DataFrame(triplets).to_csv(tmp_path / "a.csv", index=False)
    answers = poe.read_comparisons(tmp_path / "a.csv", header=True, columns=columns)
    assert rows_of(answers) == as_rows(triplets)


@pytest.mark.parametrize("fmt", ["%d", "%.18e"])
@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
@pytest.mark.parametrize("header", ["farther anchor closer", "farther,anchor,closer"])
def test_numpys_header(tmp_path, header, delimiter, fmt):
    np.savetxt(tmp_path / "a.txt", IDS[:, [2, 0, 1]], fmt, delimiter, header=header)
    assert rows_of(poe.read_comparisons(tmp_path / "a.txt")) == as_rows(IDS)


def test_numpys_header_of_unknown_titles(tmp_path):
    np.savetxt(tmp_path / "a.txt", IDS, "%d", header="p q r")
    answers = poe.read_comparisons(tmp_path / "a.txt", kind="triplet", header=True)
    assert rows_of(answers) == as_rows(IDS)


def test_a_number_sign_may_head_a_column(tmp_path):
    NAMED.rename_axis("#").to_csv(tmp_path / "a.txt", sep=" ")
    assert rows_of(poe.read_comparisons(tmp_path / "a.txt")) == as_rows(NAMED)


def test_a_table_of_something_else_in_an_archive(tmp_path):
    people = "participant_id\tage\tsex\ns1\t22\tF\ns2\t31\tM\n"
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("data.csv", NAMED.to_csv(index=False))
        archive.writestr("participants.tsv", people)
    assert rows_of(poe.read_comparisons(tmp_path / "all.zip")) == as_rows(NAMED)
    with zipfile.ZipFile(tmp_path / "all.zip", "a") as archive:
        archive.writestr("ages.tsv", people)
    with pytest.raises(ValueError, match=r"(?s)ages.tsv is not .* give only the files that do"):
        poe.read_comparisons(tmp_path / "all.zip")


def test_saved_row_numbers_are_no_feature(tmp_path):
    SIZES.reset_index(names="item").to_csv(tmp_path / "once.csv")
    pd.read_csv(tmp_path / "once.csv").to_csv(tmp_path / "twice.csv")
    for path in tmp_path.iterdir():
        assert poe.read_features(path).to_dict() == SIZES.to_dict()
        assert poe.read_features(pd.read_csv(path)).to_dict() == SIZES.to_dict()


def test_an_index_of_ids_in_a_range_names_the_items():
    features = poe.read_features(SIZES.set_axis(range(100, 103)))
    assert features.to_dict() == SIZES.set_axis(["100", "101", "102"]).to_dict()


@pytest.mark.parametrize(("title", "items"), [("artist", list("abc")), ("track_id", [7, 9, 8])])
def test_a_slice_of_a_frame_keeps_its_column_of_items(title, items):
    frame = SIZES.set_axis(items).reset_index(names=title)
    assert poe.read_features(frame[1:]).index.tolist() == list(map(str, items[1:]))


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
@pytest.mark.parametrize("triplets", [IDS, NAMED.to_numpy()])
@pytest.mark.parametrize(
    "comments",
    [
        {"header": "farther anchor closer\nseed 1"},
        {"header": "my study\n\nfarther,anchor,closer\nseed 1 2"},
        {"header": "columns: farther anchor closer"},
        {"header": "farther, anchor, closer", "footer": "end of data\nseed 1"},
    ],
)
def test_numpys_comments_are_no_answers(tmp_path, comments, triplets, delimiter, no_warnings):
    np.savetxt(tmp_path / "a.txt", triplets[:, [2, 0, 1]], "%s", delimiter, **comments)
    assert rows_of(poe.read_comparisons(tmp_path / "a.txt")) == as_rows(triplets)


@pytest.mark.parametrize("header", ["triplets from pilot", "seeds 1 2"])
def test_a_comment_that_may_be_titles_or_prose(tmp_path, header):
    np.savetxt(tmp_path / "a.txt", IDS, "%d", header=header)
    with pytest.raises(ValueError, match="comment at its top.*header=False"):
        poe.read_comparisons(tmp_path / "a.txt")
    assert rows_of(poe.read_comparisons(tmp_path / "a.txt", header=False)) == as_rows(IDS)


def test_titles_among_prose_are_not_passed_over(tmp_path):
    np.savetxt(tmp_path / "a.txt", IDS, "%d", header="the order is anchor farther closer")
    with pytest.raises(ValueError, match="one title for each column"):
        poe.read_comparisons(tmp_path / "a.txt")


def test_a_name_or_a_text_may_start_like_a_comment(tmp_path):
    triplets = pd.concat([NAMED, pd.DataFrame([["# 5", "a", "b"]], columns=ROLES)])
    triplets.to_csv(tmp_path / "a.csv", index=False)
    assert rows_of(poe.read_comparisons(tmp_path / "a.csv")) == as_rows(triplets)
    (tmp_path / "b.csv").write_text('item,text\na,"one\n# two\nthree"\n')
    assert poe.read_features(tmp_path / "b.csv")["a"] == "one\n# two\nthree"


@pytest.mark.parametrize("delimiter", [" ", ","])
@pytest.mark.parametrize("comments", ["# ", ""])
@pytest.mark.parametrize("header", ["mass legs", ""])
def test_names_for_features_without_a_column_of_items(tmp_path, header, comments, delimiter):
    sizes = SIZES[["mass", "legs"]]
    header = header.replace(" ", delimiter)
    np.savetxt(tmp_path / "a.csv", sizes, delimiter=delimiter, header=header, comments=comments)
    with pytest.raises(ValueError, match="names="):
        poe.read_features(tmp_path / "a.csv")
    with pytest.raises(ValueError, match="3 rows, but there are 2 names"):
        poe.read_features(tmp_path / "a.csv", names=["cat", "hen"])
    expected = sizes if header else sizes.set_axis(["0", "1"], axis=1)
    assert poe.read_features(tmp_path / "a.csv", names=SIZES.index).to_dict() == expected.to_dict()


def test_whole_numbers_in_front_are_a_feature_only_if_they_cannot_be_ids(tmp_path):
    SIZES.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(ValueError, match="a feature, or the ids"):
        poe.read_features(tmp_path / "a.csv", names=SIZES.index)
    assert list(poe.read_features(tmp_path / "a.csv", names=["2", "4", "6"])) == ["mass"]
    sizes = SIZES.assign(legs=[4, 2, 4])
    sizes.to_csv(tmp_path / "a.csv", index=False)
    assert poe.read_features(tmp_path / "a.csv", names=SIZES.index).to_dict() == sizes.to_dict()


def test_saved_row_numbers_are_no_feature_behind_an_index_of_items(tmp_path):
    SIZES.reset_index(names="item")[::-1].to_csv(tmp_path / "a.csv")
    frame = pd.read_csv(tmp_path / "a.csv").set_index("item")
    assert poe.read_features(frame).to_dict() == SIZES.to_dict()


def test_the_advice_on_json_keeps_the_index(tmp_path):
    SIZES.to_json(tmp_path / "a.json")
    with pytest.raises(ValueError, match=r"reset_index\(\).to_json"):
        poe.read_features(tmp_path / "a.json")
    SIZES.reset_index().to_json(tmp_path / "a.json", orient="records")
    assert poe.read_features(tmp_path / "a.json").to_dict() == SIZES.to_dict()


def test_a_row_of_features_that_lacks_its_first_is_no_header(tmp_path):
    (tmp_path / "a.csv").write_text("size,mass\n,2.5\n0.5,3.5\n1.5,4.5\n")
    with pytest.raises(ValueError, match="row 2 starts with an empty cell"):
        poe.read_features(tmp_path / "a.csv", names=SIZES.index)


@pytest.mark.parametrize("delimiter", [" ", ","])
def test_numpys_header_names_the_items_of_a_matrix(tmp_path, delimiter):
    points = np.array([0, 1.5, 4.25, 9])
    header = "from the pilot\n" + delimiter.join("abcd")
    np.savetxt(tmp_path / "a.txt", abs(points[:, None] - points), "%.2f", delimiter, header=header)
    answers = poe.read_comparisons(tmp_path / "a.txt", kind="dissimilarity-matrix")
    assert answers.items.tolist() == list("abcd")
