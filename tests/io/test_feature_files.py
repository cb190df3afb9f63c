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
