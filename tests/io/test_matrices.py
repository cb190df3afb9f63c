"""Triangles, diagonals and codes for no rating. All the ratings are simulated."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist, squareform

from poe.cli.advice import in_flags
from poe.cli.options import _parsed
from tests.tables import rows_of

pytestmark = pytest.mark.filterwarnings("ignore:.*rows used")

NAMES = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen"]
DISTANCES = squareform(pdist(np.random.default_rng(0).normal(size=(8, 2)))).round(3)
IN_ORDER = squareform(pdist(np.array([[0], [1.1], [2], [3.3], [4.1], [5.6], [6.3], [7.9]])))
EVEN = squareform(pdist(np.arange(8)[:, None]))
UNLIKE = "dissimilarity-matrix"


def implied(distances, names=None):
    """Every comparison of two pairs, by brute force."""
    names = names or [str(number) for number in range(len(distances))]
    pairs = [(i, j) for i in range(len(names)) for j in range(i)]
    rows = [(*p, *q) for p in pairs for q in pairs if distances[p] < distances[q]]
    return rows_of([[names[item] for item in row] for row in rows])


def triangle(values, form, *, diagonal=False, padding=""):
    """Its rows of cells. One without the diagonal has no row for the item with no ratings."""
    size = len(values)
    skip = 0 if diagonal else 1
    if form == "lower":
        rows = [list(values[i, : i + 1 - skip]) for i in range(skip, size)]
    else:
        rows = [list(values[i, i + skip :]) for i in range(size - skip)]
    if form == "upper":
        return [[padding] * (size - skip - len(row)) + row for row in rows]
    return [row + [padding] * (size - skip - len(row)) * bool(padding) for row in rows]


def as_text(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def beside(names, rows):
    return [[name, *row] for name, row in zip(names, rows, strict=True)]


def codings_offered(read, text, kind, **options):
    """As the command prints them, and then parses them."""
    with pytest.raises(ValueError, match="coding") as refusal:
        read(text, kind=kind, **options)
    printed = re.findall(r"--coding=(\S+)\.(?: |$)", in_flags(str(refusal.value), "fit"))
    return [_parsed("--coding", shlex.split(option)[0]) for option in printed]


FORMS = ["lower", "upper", "upper from the left"]


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("padding", ["", "0", "NA"])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", [UNLIKE, "similarity-matrix"])
def test_a_triangle_keeps_every_item(read, kind, form, padding, diagonal):
    values = DISTANCES if kind == UNLIKE else (9 - DISTANCES).round(3)
    text = as_text(triangle(values, form, diagonal=diagonal, padding=padding))
    assert rows_of(read(text, kind=kind)) == implied(DISTANCES)


def named_triangles(values):
    lower, upper, left = (triangle(values, form) for form in FORMS)
    return {
        "PHYLIP": [["", 8], *beside(NAMES, [[], *lower])],
        "PHYLIP, upper": [[8], *beside(NAMES, [*left, []])],
        "PHYLIP, square": [[8], *beside(NAMES, values)],
        "side": beside(NAMES, [[], *lower]),
        "side, upper": beside(NAMES, [*upper, []]),
        "top": [NAMES, *lower],
        "top, upper": [NAMES, *beside([""] * 7, upper)],
        "both": [["", *NAMES[:-1]], *beside(NAMES[1:], lower)],
        "both, upper": [["", *NAMES[1:]], *beside(NAMES[:-1], upper)],
        "both, a row short": [["", *NAMES], *beside(NAMES[1:], lower)],
        "both, a column short": [["", *NAMES[:-1]], *beside(NAMES, [[], *lower])],
        "a title": [["Pilot"], *beside(NAMES, triangle(values, "lower", diagonal=True))],
    }


@pytest.mark.parametrize("layout", named_triangles(DISTANCES))
@pytest.mark.parametrize("values", [DISTANCES, EVEN], ids=["scattered", "evenly spaced"])
def test_names_show_where_a_triangle_starts(read, layout, values):
    text = as_text(named_triangles(values)[layout], "\t")
    assert rows_of(read(text, kind=UNLIKE)) == implied(values, NAMES)


def test_the_numbers_that_pandas_adds_do_not_show_a_diagonal(read):
    text = pd.DataFrame(triangle(DISTANCES, "lower")).to_csv()
    assert rows_of(read(text, kind=UNLIKE)) == implied(DISTANCES)


NUMBERS = list(map(str, range(8)))
WITHOUT_WORDS = {
    "a spare column": np.tril(DISTANCES)[1:],
    "a spare row": np.tril(DISTANCES)[:, :-1],
    "a spare column, upper": np.triu(DISTANCES)[:-1],
    "a spare row, upper": np.triu(DISTANCES)[:, 1:],
    "a count": [[8], *triangle(DISTANCES, "lower", diagonal=True)],
    "PHYLIP": [[8], *beside(NUMBERS, [[], *triangle(DISTANCES, "lower")])],
    "PHYLIP, square": [[8], *beside(NUMBERS, DISTANCES)],
}


@pytest.mark.parametrize("layout", WITHOUT_WORDS)
def test_ratings_are_told_from_numbers_that_name_or_count(read, layout):
    assert rows_of(read(as_text(WITHOUT_WORDS[layout]), kind=UNLIKE)) == implied(DISTANCES)


def test_a_triangle_that_lacks_a_name_is_refused(read):
    with pytest.raises(ValueError, match="has 8 items, but it names 7"):
        read(as_text(beside(NAMES[1:], triangle(DISTANCES, "lower"))), kind=UNLIKE)


@pytest.mark.parametrize("values", [IN_ORDER, EVEN], ids=["in order", "evenly spaced"])
def test_neighbours_that_pass_for_a_diagonal_are_settled_either_way(read, values):
    text = as_text(triangle(values, "lower"))
    with_diagonal, without = codings_offered(read, text, UNLIKE)
    assert rows_of(read(text, kind=UNLIKE, coding=without)) == implied(values)
    assert len(read(text, kind=UNLIKE, coding=with_diagonal).items) == 7


def test_a_diagonal_that_was_rated_is_still_a_diagonal(read):
    values = 9 - DISTANCES + np.diag(np.linspace(0, 0.5, 8))
    text = as_text(triangle(values, "lower", diagonal=True))
    assert rows_of(read(text, kind="similarity-matrix")) == implied(DISTANCES)


@pytest.mark.parametrize(
    ("values", "wrong", "right"),
    [(DISTANCES, "similarity-matrix", UNLIKE), (9 - DISTANCES, UNLIKE, "similarity-matrix")],
)
def test_a_diagonal_that_contradicts_the_kind_is_settled_either_way(read, values, wrong, right):
    text = as_text(values)
    with pytest.raises(ValueError, match=f"kind='{right}'"):
        read(text, kind=wrong)
    [coding] = codings_offered(read, text, wrong)
    assert rows_of(read(text, kind=wrong, coding=coding)) == implied(-DISTANCES)


def test_a_square_table_that_is_no_matrix_is_refused(read):
    text = as_text(np.random.default_rng(0).random((12, 12)))
    [coding] = codings_offered(read, text, UNLIKE)
    assert read(text, kind=UNLIKE, coding=coding).n_questions == 12 * 11


@pytest.mark.parametrize("code", [-1, 99, -999, np.inf])
@pytest.mark.parametrize("form", ["square", "triangle", "vector"])
def test_a_code_in_a_matrix_is_settled_either_way(read, form, code):
    is_coded = squareform(np.arange(28) % 9 == 1)
    values = np.where(is_coded, code, DISTANCES)
    written = np.char.mod("%.3e", values)
    rows = {
        "square": written,
        "triangle": beside(map(str, range(8)), triangle(written, "lower", diagonal=True)),
        "vector": written[np.triu_indices(8, 1)][:, None],
    }
    text = as_text(rows[form])
    absent, present = codings_offered(read, text, UNLIKE)
    assert rows_of(read(text, kind=UNLIKE, coding=present)) == implied(values)
    values[is_coded] = np.nan
    assert rows_of(read(text, kind=UNLIKE, coding=absent)) == implied(values)


def in_rows(ratings):
    rows = [(f"a{number}", f"b{number}", rating) for number, rating in enumerate(ratings)]
    return as_text([("first", "second", "rating"), *rows])


SCALES = {
    "1 to 5": lambda rng, size: rng.integers(1, 6, size),
    "1 to 7": lambda rng, size: rng.integers(1, 8, size),
    "1 to 9": lambda rng, size: rng.integers(1, 10, size),
    "0 to 10": lambda rng, size: rng.integers(0, 11, size),
    "-3 to 3": lambda rng, size: rng.integers(-3, 4, size),
    "-1 to 1": lambda rng, size: rng.integers(-1, 2, size),
    "correlations": lambda rng, size: rng.normal(0.2, 0.6, size).clip(-1, 1).round(2),
    "slider": lambda rng, size: (100 * rng.beta(0.3, 0.5, size)).round(),
    "signed slider": lambda rng, size: rng.integers(-50, 51, size),
    "skewed": lambda rng, size: rng.lognormal(1, 1.5, size),
    "skewed counts": lambda rng, size: rng.lognormal(1, 1.5, size).round(),
}


@pytest.mark.parametrize("scale", SCALES)
def test_honest_scales_are_read(read, scale):
    rng = np.random.default_rng(0)
    for size in (10, 20, 40, 100):
        assert read(in_rows(SCALES[scale](rng, size)), kind="similarity").n_questions == size


@pytest.mark.parametrize(
    ("scale", "codes"),
    [
        ("1 to 5", [9]),
        ("1 to 5", [8]),
        ("1 to 5", [8, 9]),
        ("1 to 7", [9]),
        ("1 to 7", [97, 98, 99]),
        ("1 to 7", [-99, 99]),
        ("1 to 7", [-1, 999]),
        ("1 to 7", [77]),
        ("1 to 7", [-2]),
        ("1 to 7", ["refused"]),
        ("0 to 10", [-1]),
        ("-3 to 3", [-9]),
        ("correlations", [99]),
        ("slider", [-1]),
        ("slider", [999]),
        ("skewed", [-1]),
    ],
)
def test_codes_in_rows_are_found_together(read, scale, codes):
    text = in_rows([*SCALES[scale](np.random.default_rng(0), 100), *codes * 6])
    absent, *_ = codings_offered(read, text, "similarity")
    assert read(text, kind="similarity", coding=absent).left_out == {"unanswered": 6 * len(codes)}


@pytest.mark.parametrize(("top", "code", "count"), [(7, 9, 4), (5, 8, 4), (5, 9, 1), (7, 98, 1)])
def test_a_code_is_found_past_a_top_that_is_seldom_used(read, top, code, count):
    text = in_rows([*range(1, top)] * 10 + [top] * 3 + [code] * count + [99])
    absent, _ = codings_offered(read, text, "similarity", coding={99: "unanswered"})
    assert read(text, kind="similarity", coding=absent).left_out == {"unanswered": count + 1}


def test_a_lone_top_rating_on_a_scale_to_nine_is_read(read):
    assert read(in_rows([*range(1, 8)] * 10 + [9]), kind="similarity").n_questions == 71


def test_advice_keeps_the_codes_that_were_given(read):
    text = in_rows([1, 2, 3, 4, -1, 99])
    absent, _ = codings_offered(read, text, "similarity", coding={-1: "unanswered"})
    assert absent == {"-1": "unanswered", "99": "unanswered"}


@pytest.mark.parametrize(("separator", "point"), [(",", "."), (";", ","), ("\t", ",")])
@pytest.mark.parametrize("size", [8, 60])
def test_a_ragged_triangle_has_any_separator_and_length(read, size, separator, point):
    distances = squareform(np.random.default_rng(0).integers(1, 4, size * (size - 1) // 2) + 0.5)
    names = [f"red ant {number}" for number in range(size)]
    text = as_text(beside(names, [[], *triangle(distances, "lower")]), separator)
    answers = read(text.replace(".", point), kind=UNLIKE)
    assert sorted(answers.items) == sorted(names)
    assert answers.n_questions == size * (size - 1) // 2


@pytest.mark.parametrize("form", FORMS)
def test_decimal_commas_do_not_split_a_triangle(read, form):
    text = as_text(triangle(DISTANCES, form), ";").replace(".", ",")
    assert rows_of(read(text, kind=UNLIKE)) == implied(DISTANCES)
