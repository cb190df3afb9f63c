import numpy as np
import pandas as pd
import pytest

import poe

WIDE = "item,size,mass\nBjörk,1.5,2\n007,0,3\nNA,4,5\n"


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "features.csv").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return poe.read_features(tmp_path / "features.csv")

    return read


@pytest.mark.parametrize(
    "content",
    [
        WIDE.encode("cp1252"),
        WIDE.replace(",", ";").replace(".", ",").encode("utf-8-sig"),
        "Measured in May\n\n" + WIDE.replace("\n", "\r\n\r\n"),
        WIDE.replace("item", ""),
        WIDE.replace("item", "Artist").replace("ö", "o\u0308"),
        "size,Item,mass\n1.5,Björk,2\n0,007,3\n4,NA,5\n",
        "item,tag,plays\nBjörk,size,1.5\nBjörk,mass,2\n007,mass,3\nNA,size,4\nNA,mass,5\n",
        "item,feature,count\nBjörk,size,1\nBjörk,size,0.5\nBjörk,mass,2\n"
        "007,mass,3\nNA,size,4\nNA,mass,5\n",
    ],
)
def test_every_form_gives_the_same_features(read, content):
    assert read(content).to_dict("index") == {
        "Björk": {"size": 1.5, "mass": 2},
        "007": {"size": 0, "mass": 3},
        "NA": {"size": 4, "mass": 5},
    }


def test_a_large_long_table_stays_sparse(read, monkeypatch):
    monkeypatch.setattr("poe.io.tables.formats.arrays._MOST_DENSE_CELLS", 1)
    frame = read("item,tag\na,x\nb,y\nb,y\n")
    assert frame.sparse.to_dense().to_numpy().tolist() == [[1, 0], [0, 2]]
    assert poe.Kernel(frame).kind == "tfidf"


def test_items_that_are_all_numbers_keep_their_spelling(read):
    assert read("item,size\n007,1\n7,2\n").index.tolist() == ["007", "7"]


def test_texts(read):
    assert read('item,text\na,"Loud, fast\nrock"\n12.0,\n').to_dict() == {
        "a": "Loud, fast\nrock",
        "12": "",
    }


def test_a_matrix_needs_its_names(tmp_path):
    np.save(tmp_path / "clip.npy", np.eye(2))
    with pytest.raises(ValueError, match="names"):
        poe.read_features(tmp_path / "clip.npy")
    with pytest.raises(ValueError, match="2 rows.*3 names"):
        poe.read_features(tmp_path / "clip.npy", names=list("abc"))
    (tmp_path / "names.txt").write_text("air conditioner\r\nNA\r\n")
    assert poe.read_features(tmp_path / "clip.npy").equals(
        pd.DataFrame(np.eye(2), ["air conditioner", "NA"])
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (WIDE + "x,NaN,1\n", "row 5, column 'size': 'NaN'"),
        (WIDE + "x,1,\n", "row 5, column 'mass': an empty cell"),
        (WIDE + ",1,1\n", "where an item should be"),
        (WIDE + "007,1,1\n", "two rows"),
        ("a,1,2\nb,3,4\n", "needs a header"),
        ("item;mass;size\na;1.200;1,5\nb;3;2\n", "row 2.*decimals or thousands"),
        (WIDE + "Total,5.5,10\n", "row 5 is the total"),
        ("size,mass\n1.5,2\n2,3\n", "needs a header"),
        ("item\na\n", "no features"),
    ],
)
def test_faults_are_named(read, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(content)


def test_a_column_of_remarks_is_left_out_with_a_warning(read):
    with pytest.warns(poe.DataWarning, match="'note' holds no numbers"):
        assert read("item,size,note\na,1,seen\nb,2,\n").to_dict() == {"size": {"a": 1, "b": 2}}


@pytest.mark.parametrize("amounts", [("3 kg", "4.5 kg"), ("45%", "5%"), ("$1,200.50", "$3")])
@pytest.mark.parametrize("others", ["", ",1"])
def test_numbers_with_a_unit_are_not_taken_for_text(read, amounts, others):
    rows = [f'{item},"{amount}"{others}' for item, amount in zip("ab", amounts)]
    with pytest.raises(ValueError, match="row 2, column 'amount'.*not a plain number"):
        read("\n".join(["item,amount" + others.replace("1", "size"), *rows]))


def test_one_typo_does_not_cost_a_column(read):
    with pytest.raises(ValueError, match="row 3, column 'mass': '2O'"):
        read("item,size,mass\na,1,10\nb,2,2O\nc,3,30\n")


def test_a_column_that_is_mostly_missing_is_not_text(read):
    with pytest.raises(ValueError, match="row 3, column 'size'"):
        read("item,size\na,1\nb,NA\nc,\n")


def test_true_and_false_are_numbers(read):
    found = read("item,size,flies\na,1,TRUE\nb,2,False\n")
    assert found["flies"].tolist() == [1, 0]


def test_counts_of_the_words_word_and_count_are_a_wide_table(read):
    assert read("item,cat,word,count\na,1,0,2\nb,0,3,1\n").to_numpy().tolist() == [
        [1, 0, 2],
        [0, 3, 1],
    ]


@pytest.mark.parametrize("as_cell", [list, np.array])
def test_vectors_that_pandas_wrote_as_text(read, as_cell):
    vectors = np.arange(60).reshape(2, 30) / 4 - 3
    frame = pd.DataFrame({"id": ["a", "b"], "vector": [as_cell(row.tolist()) for row in vectors]})
    assert read(frame.to_csv(index=False)).equals(pd.DataFrame(vectors, ["a", "b"]))


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("[1 ... 2]", "not a whole list"),
        ("", "not a whole list"),
        ("[1]", "length 1, and most have 2"),
        ("[1 nan]", "NaN"),
    ],
)
def test_a_faulty_vector_is_named(read, cell, cause):
    with pytest.raises(ValueError, match=f"row 4, column 'vector'.*{cause}"):
        read(f"item,vector\na,[1 2]\nb,[3 4]\nc,{cell}\n")


SIZES = pd.DataFrame({"size": [1.5, 0.0], "mass": [2.0, 3.0]}, ["Björk", "007"])


@pytest.mark.parametrize(
    "table",
    [
        SIZES,
        SIZES.rename_axis("artist"),
        SIZES.reset_index(names="artist"),
        SIZES.assign(item=SIZES.index).set_axis([9, 4]),
        SIZES.assign(item=SIZES.index).set_index("item", drop=False),
        SIZES.reset_index(names="item").to_dict("list"),
        SIZES.reset_index(names="item").to_dict("records"),
        SIZES.stack().rename_axis(["item", "feature"]).to_frame("count"),
    ],
)
def test_tables_in_memory(table):
    assert poe.read_features(table).to_dict() == SIZES.to_dict()


@pytest.mark.parametrize("content", [WIDE, "item,tag\na,x\nb,y\n", "item,text\na,Loud\nb,\n"])
def test_reading_a_result_again_changes_nothing(read, content):
    features = read(content)
    again = poe.read_features(features)
    assert again.equals(features)
    assert poe.Kernel(again).kind == poe.Kernel(features).kind


def test_a_frame_without_names_loses_no_column():
    frame = SIZES.reset_index(drop=True)
    assert poe.read_features(frame).equals(SIZES.set_axis(["0", "1"]))
    assert poe.read_features(frame, names=SIZES.index).equals(SIZES)


def test_the_callers_frame_is_left_as_it_was():
    frame = pd.DataFrame({"item": ["a", "b"], "flies": ["TRUE", "FALSE"]})
    earlier = frame.copy()
    poe.read_features(frame)
    assert frame.equals(earlier)


def test_a_dict_by_item_is_not_taken_for_columns():
    with pytest.raises(ValueError, match="keys are the items"):
        poe.read_features({"cat": [1, 2], "dog": [3, 4]})
