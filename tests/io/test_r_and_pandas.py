"""Files with the row numbers and titles that R and pandas add."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform

import poe
from tests.tables import rows_of

pytestmark = pytest.mark.filterwarnings("error::poe.DataWarning")
NAMES = np.array(["pear", "fig", "plum", "date", "sour cherry", "lime", "kiwi", "yuzu"])
POINTS = np.random.default_rng(0).normal(size=(8, 2))
IDS = np.random.default_rng(1).permuted(np.tile(np.arange(8), (60, 1)), axis=1)
TRIPLETS = pd.DataFrame(NAMES[IDS[:, :3]], columns=["anchor", "positive", "negative"])


def as_in_r(values):
    frame = pd.DataFrame(values)
    return frame.rename(index=lambda row: row + 1, columns=lambda column: f"V{column + 1}")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "table.csv"


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize(
    "frame",
    [as_in_r(squareform(pdist(POINTS))), as_in_r(pdist(POINTS)), pd.DataFrame(pdist(POINTS))],
    ids=["R matrix", "R vector", "pandas vector"],
)
def test_distances_are_read_as_the_bare_matrix_is(frame, index, file):
    frame.to_csv(file, index=index)
    found, expected = (
        poe.read_comparisons(source, kind="dissimilarity-matrix", names=NAMES)
        for source in (file, squareform(pdist(POINTS)))
    )
    assert rows_of(found) == rows_of(expected)


@pytest.mark.parametrize("form", [list, np.array])
@pytest.mark.parametrize("names", [NAMES, np.arange(8)], ids=["words", "ids"])
def test_negatives_in_a_list_or_an_array(form, names, file):
    shown = names[IDS[:, :5]]
    negatives = [form(row) for row in shown[:, 2:].tolist()]
    pd.DataFrame({"anchor": shown[:, 0], "positive": shown[:, 1], "negatives": negatives}).to_csv(
        file, index=False
    )
    expected = [
        (row[0], row[1], row[0], other) for row in shown.astype(str).tolist() for other in row[2:]
    ]
    assert rows_of(poe.read_comparisons(file)) == rows_of(expected)


@pytest.mark.filterwarnings("error")
def test_lists_of_negatives_may_differ_in_length():
    shown = [row[: 4 + number % 3] for number, row in enumerate(NAMES[IDS].tolist())]
    table = pd.DataFrame(
        [(row[0], row[1], row[2:]) for row in shown], columns=["anchor", "positive", "negatives"]
    )
    expected = [(row[0], row[1], row[0], other) for row in shown for other in row[2:]]
    assert rows_of(poe.read_comparisons(table)) == rows_of(expected)


def test_a_first_row_that_could_be_pandas_header_is_refused_until_the_user_says(file):
    pd.DataFrame(IDS[:, :3]).to_csv(file, index=False)
    with pytest.raises(ValueError, match="header=True or header=False"):
        poe.read_comparisons(file)
    assert len(poe.read_comparisons(file, header=False)) == len(IDS) + 1
    assert len(poe.read_comparisons(file, header=True)) == len(IDS)


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
@pytest.mark.parametrize("kind", [None, "quadruplet", "odd-one-out"])
@pytest.mark.parametrize(
    ("names", "as_frame"),
    [(NAMES, pd.DataFrame), (np.arange(1, 9), pd.DataFrame), (np.arange(8), as_in_r)],
    ids=["pandas words", "pandas ids from 1", "R"],
)
def test_titles_that_only_number_the_columns_are_no_answer(names, as_frame, kind, ending, tmp_path):
    shown = names[IDS[:, : 4 if kind == "quadruplet" else 3]]
    write = as_frame(shown).to_csv if ending == "csv" else as_frame(shown).to_excel
    write(tmp_path / f"a.{ending}", index=False)
    found = poe.read_comparisons(tmp_path / f"a.{ending}", kind=kind)
    assert rows_of(found) == rows_of(poe.read_comparisons(shown, kind=kind))


@pytest.mark.parametrize("design", [itertools.combinations, itertools.permutations])
def test_a_list_of_all_questions_keeps_its_first(design, file):
    shown = list(design(range(8), 3))
    np.savetxt(file, shown, "%d", ",")
    assert len(poe.read_comparisons(file)) == len(shown)


@pytest.mark.parametrize("header", [False, None])
def test_a_first_answer_with_an_empty_first_cell_is_no_header(header, file):
    TRIPLETS.set_axis([""] + ["ok"] * 59).to_csv(file, header=False)
    roles = [None, "anchor", "closer", "farther"]
    found = poe.read_comparisons(file, columns=roles, header=header)
    assert rows_of(found) == rows_of(poe.read_comparisons(TRIPLETS))


@pytest.mark.parametrize(
    "frame", [as_in_r(POINTS), pd.DataFrame(POINTS, columns=["x", "y"])], ids=["R", "pandas"]
)
def test_names_are_given_to_numbered_rows_of_features(frame, file):
    frame.to_csv(file)
    np.testing.assert_allclose(poe.read_features(file, names=NAMES).loc[NAMES], POINTS)
    with pytest.raises(ValueError, match="8 rows, but there are 9 names"):
        poe.read_features(file, names=["fruit", *NAMES])


def test_lists_of_negatives_beside_blank_rows_bare_names_and_a_broken_list(file):
    lines = [
        "anchor,positive,negatives",
        "a,b,\"['c', 'd']\"",
        ",,",
        "b,c,a",
        "d,a,\"['b', 'c']\"",
        "c,d,['a']",
        "",
    ]
    file.write_text("\n".join(lines) + "\n")
    assert rows_of(poe.read_comparisons(file)) == rows_of(
        map(list, ["abac", "abad", "bcba", "dadb", "dadc", "cdca"])
    )
    file.write_text("\n".join([*lines[:-1], "a,c,['b"]))
    with pytest.raises(ValueError, match="row 7.*not a list"):
        poe.read_comparisons(file)
