"""Cells that may not be the names they seem: titles, marks for missing values and stray quotes."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import poe
from poe.cli.advice import in_flags
from poe.io.features.properties import read_groups
from poe.io.tables.cells import write_csv
from poe.io.tables.names import read_names
from poe.io.tables.reading import read_table
from poe.io.tables.sources import only_source
from poe.io.tables.table import as_text
from tests.tables import rows_of

TREES = ["elm", "birch", "oak", "ash", "yew", "pine", "fir", "lime"]
ROLES = ["anchor", "closer", "farther"]


def study(names=TREES, n_rows=60, seed=0):
    rng = np.random.default_rng(seed)
    rows = [rng.choice(names, 3, replace=False).tolist() for _ in range(n_rows)]
    return pd.DataFrame(rows, columns=ROLES, dtype=object)


def as_rows(frame):
    return rows_of(frame.to_numpy()[:, [0, 1, 0, 2]].tolist())


@pytest.fixture
def named(tmp_path):
    """Read a study of the first trees by their ids, with these lines as the file of names."""

    def named(lines, n_asked, start=0, **options):
        (path := tmp_path / "names.txt").write_text("\n".join(lines))
        ids = study(np.arange(n_asked) + start).to_numpy(int)
        return rows_of(poe.read_comparisons(ids, names=path, **options))

    return named


@pytest.mark.parametrize("title", ["name", "Item names", "file_name", "x", "0"])
@pytest.mark.parametrize("n_asked", [8, 7, 5])
def test_a_usual_title_moves_no_name(named, title, n_asked):
    assert named([title, *TREES], n_asked) == as_rows(study(TREES[:n_asked]))


@pytest.mark.parametrize("n_asked", [8, 7, 5])
def test_any_other_title_is_refused_until_the_first_id_is_given(named, n_asked):
    with pytest.raises(ValueError, match="'tree' may be a title.*first_id=-1.*first_id=0"):
        named(["tree", *TREES], n_asked)
    assert named(["tree", *TREES], n_asked, first_id=-1) == as_rows(study(TREES[:n_asked]))
    as_item = ["tree", *TREES][:n_asked]
    assert named(["tree", *TREES], n_asked, first_id=0) == as_rows(study(as_item))


def test_a_title_that_sorts_first_or_heads_a_list_is_refused_too(named):
    with pytest.raises(ValueError, match="may be a title"):
        named(["Arboretum", *sorted(TREES)], 6)
    with pytest.raises(ValueError, match="may be a title"):
        poe.read_comparisons(study(range(8)).to_numpy(int), names=["tree", *TREES])


@pytest.mark.parametrize(
    ("names", "n_asked"),
    [
        (list("xyzw"), 3),
        ([f"v{number}" for number in range(1, 9)], 7),
        ([f"{tree}.png" for tree in TREES], 7),
        (sorted(TREES), 5),
        (["label", *TREES], 9),
        (["el\u2028m", "bi\x85rch", "oak"], 3),
    ],
)
def test_a_first_line_that_is_plainly_a_name_is_kept(named, names, n_asked):
    assert named(names, n_asked) == as_rows(study(names[:n_asked]))


@pytest.mark.parametrize("top", [["# my trees"], ["# my trees", "#", "# 2020", ""]])
def test_a_comment_moves_no_name(named, top):
    assert named([*top, *sorted(TREES)], 6) == as_rows(study(sorted(TREES)[:6]))


@pytest.mark.parametrize("title", ["#trees", "all my trees", "(trees)"])
def test_a_title_that_looks_unlike_the_sorted_names_is_refused(named, title):
    with pytest.raises(ValueError, match="may be a title"):
        named([title, *sorted(TREES)], 6)


@pytest.mark.parametrize(
    ("title", "form"),
    [
        (["id,name"], "{0},{1}"),
        ([], "{0},{1}"),
        (["Nummer;Baum"], "{0};{1}"),
        (["id name"], "{0} {1}"),
        (["name\tkind\tid"], "{1}\ttree\t{0}"),
    ],
)
@pytest.mark.parametrize("n_asked", [8, 6])
def test_a_table_of_names_is_read_by_its_ids(named, title, form, n_asked):
    lines = [form.format(TREES.index(tree) + 1, tree) for tree in sorted(TREES)]
    expected = as_rows(study(TREES[:n_asked]))
    assert named([*title, *lines], n_asked, start=1) == expected
    with pytest.raises(ValueError, match="no name for the id 0.*first_id=0"):
        named([*title, *lines], n_asked)
    assert named([*title, *lines], n_asked, first_id=0) == expected


@pytest.mark.parametrize("form", ["{0}00 Hz", "{0},5 kg", "Li, 199{0}", "#ff000{0}", "# {0}"])
def test_names_with_numbers_are_no_table_and_no_comment(named, form):
    names = [form.format(number) for number in range(1, 9)]
    assert named(names, 8) == as_rows(study(names))


def test_a_long_sorted_list_may_have_one_name_to_spare():
    names = sorted(first + second for first in TREES for second in "abcdefghijklmnop")
    ids = np.array([[0, 1, len(names) - 2]])
    assert poe.read_comparisons(ids, names=names).items.tolist() == ["asha", "ashb", "yewo"]


def test_the_title_of_a_list_of_items_is_no_item(tmp_path):
    (path := tmp_path / "items.csv").write_text("\n".join(["Item", *TREES]))
    assert read_names(path).tolist() == TREES


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("separator", [",", "\t", ";"])
@pytest.mark.parametrize(
    ("opened", "closed"),
    [((3, 0), (40, 0)), ((3, 2), (4, 2)), ((3, 1), (5, 0)), ((0, 0), (59, 2))],
)
def test_rows_between_stray_quotes_are_not_lost(read, ending, separator, opened, closed):
    frame = study()
    frame.iloc[opened] = '"' + frame.iloc[opened]
    frame.iloc[closed] += '"'
    text = ending.join(map(separator.join, [ROLES, *frame.to_numpy()]))
    with pytest.raises(ValueError, match=f"line {opened[0] + 2} .* line {closed[0] + 2},"):
        read(text)


def test_stray_quotes_in_a_column_that_is_not_used_lose_no_rows(read):
    notes = [{5: '"fast', 25: '24"'}.get(row, "") for row in range(60)]
    lines = map(",".join, [[*ROLES, "note"], *study().assign(note=notes).to_numpy()])
    with pytest.raises(ValueError, match="21 rows would be read as one"):
        read("\n".join(lines))


def test_true_cells_of_several_lines_are_read(read):
    frame = study([*TREES, "Hello\nred, green, blue", "one, two\nthree, four", 'a 12"\r\nrecord'])
    assert rows_of(read(frame.to_csv(index=False))) == as_rows(frame)


@pytest.mark.parametrize("without_note", [[0], [0, 1, 30]])
def test_first_rows_with_an_empty_note_are_no_title(read, without_note):
    frame = study().assign(note=["" if row in without_note else "ok" for row in range(60)])
    text = "Trees,spring 2020,final\n" * (len(without_note) == 1)
    text += frame.to_csv(index=False, header=False)
    assert rows_of(read(text, header=False, columns=[*ROLES, None])) == as_rows(frame)


@pytest.mark.parametrize("size", [6, 55])
def test_every_cell_of_a_ragged_triangle_is_read(tmp_path, size):
    rows = [[f"tree {number}", *map(str, range(number + 1))] for number in range(size)]
    (path := tmp_path / "triangle.csv").write_text("\n".join(map(",".join, rows)))
    found = read_table(only_source(path, None), None).cells.map(as_text).to_numpy()
    assert [list(filter(None, row)) for row in found] == rows


def with_mark(mark, places, names=TREES):
    """A study in which a mark stands for the item in each of these rows and columns."""
    frame = study(names)
    for place in places:
        frame.iloc[place] = mark
    return frame


IN_ONE_COLUMN = [(row, 1) for row in range(0, 60, 10)]
SCATTERED = [(4, 0), (17, 1), (33, 2), (50, 0)]


@pytest.mark.parametrize("mark", ["NA", "NULL", "nan", "None", "N/A", "<NA>", ".", "?", "-"])
@pytest.mark.parametrize("places", [IN_ONE_COLUMN, SCATTERED, [(7, 2)]])
def test_a_mark_for_a_missing_item_is_refused(read, mark, places):
    with pytest.raises(ValueError, match=f"row {places[0][0] + 2}.*seems to mark a missing item"):
        read(with_mark(mark, places).to_csv(index=False))


@pytest.mark.filterwarnings("ignore::poe.DataWarning")
def test_the_advice_on_a_mark_settles_it_either_way(read):
    frame = with_mark("NA", IN_ONE_COLUMN)
    text = frame.to_csv(index=False)
    with pytest.raises(ValueError, match="where_not={'closer': 'NA'}.*'NA': 'item'") as refusal:
        read(text)
    assert "--where 'closer!=NA'." in in_flags(str(refusal.value), "fit")
    complete = frame[frame["closer"] != "NA"]
    assert rows_of(read(text, where_not={"closer": "NA"})) == as_rows(complete)
    assert rows_of(read(text.replace("NA", '"NA"'))) == as_rows(frame)
    assert rows_of(read(text, coding={"NA": "item"})) == as_rows(frame)


@pytest.mark.parametrize(
    ("mark", "names"),
    [("missing", TREES), ("?", TREES), *((code, list("01234567")) for code in ("-1", "999"))],
)
def test_a_typed_mark_is_settled_either_way_in_memory_too(mark, names):
    frame = with_mark(mark, IN_ONE_COLUMN, names)
    with pytest.raises(ValueError, match="seems to mark a missing item, in 6 rows"):
        poe.read_comparisons(frame)
    without = poe.read_comparisons(frame, where_not={"closer": mark})
    assert rows_of(without) == as_rows(frame[frame["closer"] != mark])
    assert rows_of(poe.read_comparisons(frame, coding={mark: "item"})) == as_rows(frame)


@pytest.mark.parametrize(
    "names",
    [list("?-!,;:+*"), [*TREES, "missing"], range(-1, 3), range(-5, 6), range(90, 100)],
)
def test_a_name_that_only_looks_like_a_mark_is_read(read, names):
    frame = study(list(map(str, names)))
    assert rows_of(read(frame.to_csv(index=False))) == as_rows(frame)


@pytest.mark.parametrize("n_items", [30, 200])
def test_na_that_has_one_role_in_a_sparse_study_is_refused(read, n_items):
    frame = with_mark("NA", IN_ONE_COLUMN[:3], [f"s{n}" for n in range(n_items)])
    with pytest.raises(ValueError, match="missing item"):
        read(frame.to_csv(index=False))


def test_na_is_missing_among_numbers_or_bare_among_quoted_names(read):
    for text in ("anchor,closer,farther\n1,NA,3\n", '"anchor","closer","farther"\n"a",NA,"c"\n'):
        with pytest.raises(ValueError, match="missing item"):
            read(text)


def test_na_among_other_codes_need_not_have_every_role(read):
    frame = with_mark("NA", [(7, 1)], [first + second for first in "BCDEFG" for second in "HIJKLM"])
    assert rows_of(read(frame.to_csv(index=False))) == as_rows(frame)


def test_r_tells_an_item_called_na_from_a_missing_one(read):
    text = '"anchor","closer","farther","rt"\n"NA","K","Mg",NA\n'
    assert set(read(text).items) == {"NA", "K", "Mg"}
    with pytest.raises(ValueError, match="row 3, column 'closer': an empty cell"):
        read(text + '"K",NA,"Mg",2\n')


@pytest.mark.parametrize("n_rows", [5, 15, 60, 1000])
def test_an_item_called_na_that_is_shown_like_the_others_is_read(read, n_rows):
    for seed in range(5):
        frame = study(["NA", *TREES], n_rows, seed)
        is_closer = frame["closer"] == "NA"  # It lies far from all others, so it is never chosen.
        frame.loc[is_closer, ROLES[1:]] = frame.loc[is_closer, ["farther", "closer"]].to_numpy()
        assert rows_of(read(frame.to_csv(index=False))) == as_rows(frame)


def test_names_that_are_spelt_alike_or_as_dates_are_kept_with_a_note(read, no_warnings):
    frame = study(["a", "A", "b", "b.", "1-Mar"])
    answers = read(frame.to_csv(index=False))
    assert rows_of(answers) == as_rows(frame)
    assert "'A / a', 'b / b.'" in answers.reading
    assert "the date '1-Mar'" in answers.reading


def test_a_class_in_two_spellings_is_refused_until_the_columns_are_named(read):
    text = "item,class\na,Dog\nb,dog\nc,dog\nd,cat\ne,cat\n"
    with pytest.raises(ValueError, match="'Dog', 'dog'.*{'item': 'item', 'level1': 'class'}"):
        read(text, kind="labels")
    as_written = read(text, kind="labels", columns={"item": "item", "level1": "class"})
    assert rows_of(as_written) == rows_of(read(text.replace("Dog", "fox"), kind="labels"))


def test_classes_that_are_letters_differ_by_their_case(read):
    text = "item,class\np,A\nq,A\nr,a\ns,a\n"
    expected = read(text.replace("A", "b"), kind="labels")
    assert rows_of(read(text, kind="labels")) == rows_of(expected)


def test_a_group_of_raters_in_two_spellings_is_one_group(tmp_path):
    (path := tmp_path / "groups.csv").write_text("rater,group\nr1,Old\nr2,old\nr3,old\nr4,young\n")
    assert read_groups(path).tolist() == ["old", "old", "old", "young"]


pieces = st.sampled_from([*"'=+-@\",;\t\r\n\v\x85\u2028 a5", "NA", "\r\n"])
awkward_names = st.lists(pieces, min_size=1, max_size=6).map("".join).map(str.strip).filter(bool)


@given(st.lists(awkward_names, min_size=3, max_size=5, unique=True))
def test_every_name_stays_in_its_cell_and_comes_back(tmp_path_factory, names):
    frame = study(names, n_rows=6)
    path = tmp_path_factory.mktemp("written") / "answers.csv"
    write_csv(frame, path)
    _, *rows = csv.reader(io.StringIO(path.read_bytes().decode(), newline=""))
    assert np.shape(rows) == frame.shape
    assert not [cell for cell in np.ravel(rows) if cell[0] in "=@"]
    assert rows_of(poe.read_comparisons(path)) == as_rows(frame)


def test_a_line_break_in_a_title_comes_back(tmp_path):
    names = ["a\r=2+2", "b\nc", "=d", "e"]
    points = np.array([0.0, 1, 3, 7])
    distances = pd.DataFrame(abs(points - points[:, None]), pd.Index(names, name="item"), names)
    write_csv(distances.reset_index(), path := tmp_path / "distances.csv")
    assert set(poe.read_comparisons(path, kind="dissimilarity-matrix").items) == set(names)


def test_numbers_and_empty_cells_are_written_as_pandas_writes_them():
    frame = pd.DataFrame(
        {
            "name": ["a", None, 'b "c", d'],
            "mixed": [1, True, np.nan],
            "double": [0.1 + 0.2, np.nan, 1e-20],
            "single": np.array([0.1, np.inf, 3], dtype=np.float32),
            "whole": pd.array([1, None, -3], dtype="Int64"),
            "flag": [True, False, True],
            "kind": pd.Categorical(["x", None, "y"]),
        }
    )
    assert write_csv(frame) == frame.to_csv(index=False, lineterminator="\n")


@pytest.mark.parametrize("comment", [["# more"], ["", "# part 2", ""], ["#", "## more", "#"]])
@pytest.mark.parametrize("start", [0, 1])
def test_comments_among_the_names_move_none(named, comment, start):
    lines = [*TREES[:3], *comment, *TREES[3:6], *comment, *TREES[6:], "# end"]
    assert named(lines, 8, start) == as_rows(study(TREES))


def test_a_lone_hash_among_names_is_one(named):
    assert named(list("!#$%&"), 5) == as_rows(study(list("!#$%&")))


@pytest.mark.parametrize("comment", ["#more", "#"])
def test_a_comment_without_a_space_is_refused_until_the_first_id_is_given(named, comment):
    lines = [*TREES[:3], comment, *TREES[3:]]
    with pytest.raises(ValueError, match=f"'{comment}' may be no names"):
        named(lines, 8)
    assert named(lines, 8, first_id=0) == as_rows(study(lines[:8]))


@pytest.mark.parametrize(
    ("code", "others"), [("-1", TREES), ("-99", [*TREES, "311"]), ("999", TREES)]
)
def test_a_code_among_words_is_refused_however_evenly_it_is_shown(code, others):
    frame = study([*others, code])
    with pytest.raises(ValueError, match=f"'{code}' seems to mark a missing item"):
        poe.read_comparisons(frame)
    assert rows_of(poe.read_comparisons(frame, coding={code: "item"})) == as_rows(frame)


@pytest.mark.parametrize("numbers", [["311"], ["311", "112", "999"]])
def test_numbers_may_be_names_among_words(numbers):
    frame = study([*TREES, *numbers])
    assert rows_of(poe.read_comparisons(frame)) == as_rows(frame)
