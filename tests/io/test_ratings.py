"""Ratings of pairs, in rows and as matrices."""

import numpy as np
import pandas as pd
import pytest
import scipy.io
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

import poe
from poe.cli.advice import in_flags
from tests.tables import rows_of


@pytest.mark.parametrize(
    "text",
    [
        ",a,b,c\na,0,1,3\nb,1,0,2\nc,3,2,0\n",
        "a;b;c\n0;1,0;3,5\n;0;2\n;;0\n",
        "a\t0\nb\t1\t0\nc\t3\t2\t0\n",
        '"a" "b" "c"\n"a" 0 1 3\n"b" 1 0 2\n"c" 3 2 0\n',
        "item,c,a,b\na,3,NA,1\nb,2,1,NA\nc,NA,3,2\n",
    ],
)
def test_matrices_as_people_lay_them_out(read, text):
    answers = read(text, kind="dissimilarity-matrix")
    assert rows_of(answers) == rows_of(["abbc", "abac", "bcac"])
    assert answers.n_questions == 3
    assert rows_of(
        poe.read_comparisons(poe.POE().fit(answers).distances(), kind="dissimilarity-matrix")
    ) == rows_of(answers)


def test_ratings_are_compared_within_each_rater_and_accounted_for(read):
    text = "subject,word1,word2,rating\nx,a,b,7\nx,a,c,2\ny,a,b,1\ny,b,c,3\ny,c,c,7\ny,a,c,\n"
    answers = read(text, kind="similarity")
    assert rows_of(answers) == rows_of(["abac", "bcab"])
    assert "4 of 6 rows used" in answers.reading


def test_a_triangle_as_r_prints_it_and_a_kind_that_the_file_contradicts(read):
    assert (
        "4 items. It starts: b and a are more alike than d and c"
        in read(",a,b,c\nb,1,,\nc,2,3,\nd,4,5,6\n", kind="dissimilarity-matrix").reading
    )
    with pytest.raises(ValueError, match="least like itself"):
        read("0,1,2\n1,0,3\n2,3,0\n", kind="similarity-matrix")


def test_a_matrix_may_have_a_title_and_capitals_along_its_top(read):
    plain = read(",a,b,c\na,0,1,2\nb,1,0,3\nc,2,3,0\n", kind="dissimilarity-matrix")
    titled = read("Pilot,,,\n\n,A,B,C\na,0,1,2\nb,1,0,3\nc,2,3,0\n", kind="dissimilarity-matrix")
    assert titled.to_frame().equals(plain.to_frame())
    assert "row 1 taken for a title" in titled.reading


LETTERS = ["ant", "bee, queen", "cat", "dog", "eel"]


DISTANCES = pdist(np.random.default_rng(0).normal(size=(5, 2)))


BY_NAME = pd.DataFrame(squareform(DISTANCES), LETTERS, LETTERS)


@pytest.mark.parametrize(
    "text",
    [
        '"x"\n' + "".join(f'"{name}"\n' for name in LETTERS),
        '"","x"\n' + "".join(f'"{number}","{name}"\n' for number, name in enumerate(LETTERS, 1)),
        '"x"\n' + "".join(f'"{number}" "{name}"\n' for number, name in enumerate(LETTERS, 1)),
        pd.Series(LETTERS).to_csv(),
        pd.Series(LETTERS).to_csv(index=False),
        pd.Series(LETTERS, name="Name").to_csv(index=False),
        "\n".join(LETTERS),
    ],
    ids=[
        "R",
        "R with row names",
        "write.table",
        "pandas",
        "pandas without an index",
        "a title",
        "plain",
    ],
)
def test_a_file_of_names_as_tools_write_it_moves_no_name(text, tmp_path):
    (names := tmp_path / "names.csv").write_text(text)
    found = poe.read_comparisons(squareform(DISTANCES), kind="dissimilarity-matrix", names=names)
    assert rows_of(found) == rows_of(poe.read_comparisons(BY_NAME, kind="dissimilarity-matrix"))
    assert np.asarray(poe.read_comparisons(np.array([[1, 2, 5], [3, 4, 5]]), names=names))[
        :, 0
    ].tolist() == [
        "ant",
        "cat",
    ]
    np.save(tmp_path / "features.npy", np.eye(5))
    assert poe.read_features(tmp_path / "features.npy", names=names).index.tolist() == LETTERS


@pytest.mark.parametrize("names", [[*LETTERS, "fox"], LETTERS[:4]])
@pytest.mark.parametrize("form", [squareform, np.asarray])
def test_a_matrix_needs_exactly_as_many_names_as_it_has_items(names, form):
    with pytest.raises(ValueError, match=f"matrix of 5 items, but there are {len(names)} names"):
        poe.read_comparisons(form(DISTANCES), kind="dissimilarity-matrix", names=names, first_id=0)


@pytest.mark.parametrize("name", ["a.npy", "column.csv", "row.csv", "titled.csv", "a.mat"])
def test_a_condensed_vector_is_the_matrix_that_scipy_makes_of_it(name, tmp_path):
    np.save(tmp_path / "a.npy", DISTANCES)
    np.savetxt(tmp_path / "column.csv", DISTANCES)
    np.savetxt(tmp_path / "row.csv", DISTANCES[None], delimiter=",")
    pd.Series(DISTANCES, name="d").to_csv(tmp_path / "titled.csv", index=False)
    scipy.io.savemat(tmp_path / "a.mat", {"d": DISTANCES[:, None]})
    found = poe.read_comparisons(tmp_path / name, kind="dissimilarity-matrix", names=LETTERS)
    assert rows_of(found) == rows_of(poe.read_comparisons(BY_NAME, kind="dissimilarity-matrix"))


def test_meadows_distances_have_a_row_for_each_rater(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"rdmutv": [DISTANCES, 9 - DISTANCES], "stimuli": LETTERS})
    found = poe.read_comparisons(tmp_path / "a.mat")
    assert rows_of(found[found.raters == "1"]) == rows_of(
        poe.read_comparisons(BY_NAME, kind="dissimilarity-matrix")
    )
    assert len(found) == 2 * 45


@pytest.mark.parametrize("name", ["a.npz", "a.mat", None])
def test_the_absent_cells_of_a_sparse_matrix_are_missing(name, tmp_path):
    some = sparse.csr_array(squareform(np.where(np.arange(10) % 3, DISTANCES, 0)))
    sparse.save_npz(tmp_path / "a.npz", some)
    scipy.io.savemat(tmp_path / "a.mat", {"D": some})
    found = poe.read_comparisons(tmp_path / name if name else some, kind="dissimilarity-matrix")
    assert (len(found), found.left_out) == (15, {"unanswered": 4})


def test_a_code_among_ratings_is_refused_and_can_be_explained(read):
    text = "first,second,rating\na,b,1\na,c,2\nb,c,-1\nb,d,3\n"
    with pytest.raises(ValueError, match="1 rating of -1, and the others run from 1 to 3"):
        read(text, kind="similarity")
    assert read(text, kind="similarity", coding={"-1": "unanswered"}).left_out == {"unanswered": 1}


def test_a_refusal_of_a_code_among_ratings_has_both_wordings():
    table = pd.DataFrame({"first": "a", "second": list("bcde"), "rating": [-1, 2, 3, 4]})
    with pytest.raises(ValueError, match=r"give coding=\{-1: 'unanswered'\}\.") as caught:
        poe.read_comparisons(table, kind="similarity")
    assert "give --coding=-1=unanswered." in in_flags(str(caught.value), "fit")


@pytest.mark.parametrize(
    ("kind", "said"),
    [
        ("similarity", "cat and dog are more alike than bus and eel."),
        ("dissimilarity", "bus and eel are more alike than cat and dog."),
    ],
)
def test_the_preview_shows_both_ends_of_one_raters_scale(read, kind, said):
    text = "rater,first,second,rating\nx,bus,cat,2\nx,bus,eel,1\nx,cat,dog,7\nx,dog,eel,4\n"
    text += "y,bus,dog,0\ny,cat,eel,9\n"
    assert read(text, kind=kind).reading.endswith(f"It starts: {said}")


def test_a_mark_for_a_missing_item_is_no_item(read):
    with pytest.raises(ValueError, match="'NA' seems to mark a missing item"):
        read("first,second,rating\n1,2,3\n1,3,4\n2,NA,5\n", kind="similarity")
