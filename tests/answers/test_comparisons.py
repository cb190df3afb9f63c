import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import poe
from poe import Comparisons


def triplets(answers):
    return sorted((i, j, l) for i, j, _, l in np.asarray(answers).tolist())


def test_ids_are_names_not_positions():
    answers = Comparisons.from_triplets(np.array([[10**9, 1, 5]]))
    assert answers.items.tolist() == [1, 5, 10**9]
    assert answers.quadruplets.tolist() == [[2, 0, 2, 1]]


def test_spellings_of_one_name_are_one_item():
    answers = Comparisons.from_triplets([("Björk", 12, "007"), ("Bjo\u0308rk ", "12.0", 7)])
    assert set(answers.items) == {"Björk", "12", "007", "7"}


def test_it_is_immutable_and_does_not_freeze_its_input():
    weights = np.ones(1)
    answers = Comparisons.from_triplets([(1, 2, 3)], weights=weights)
    weights[0] = 5
    assert answers.weights[0] == 1
    with pytest.raises(ValueError, match="read-only"):
        answers.quadruplets[0, 0] = 1
    with pytest.raises(AttributeError):
        answers.items = None


def test_a_slice_keeps_the_items_and_every_column():
    answers = Comparisons.from_triplets(
        [(1, 2, 3), (4, 5, 6)], weights=[1, 2], raters=["x", "y"], trials=[7, 8]
    )
    for part in (answers[np.array([1]), ...], answers[1:], answers[[False, True]], answers[1]):
        assert part.shape == (1, 4)
        assert len(part.items) == 6
        assert part.to_frame().iloc[0].tolist() == [4, 5, 4, 6, 2, 1, "y", 8]


def test_rows_that_say_nothing_are_counted():
    with pytest.warns(poe.DataWarning, match="3 rows naming an item twice"):
        answers = Comparisons.from_quadruplets(
            [(1, 2, 2, 1), (1, 1, 2, 3), (1, 2, 3, 3), (1, 2, 3, 4)], weights=[1, 2, 3, 4]
        )
    assert answers.weights.tolist() == [4]
    assert answers.left_out == {"naming an item twice": 3}


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        ([], {}, "empty"),
        ([(1, 2)], {}, "3 names"),
        ([(1, 2, 3), (1, np.nan, 3)], {}, "Row 1.*nan"),
        ([("a", None, "c")], {}, "None"),
        ([(1, 2, 3)], {"weights": [-1]}, "weight -1"),
        ([(1, 2, 3)], {"weights": [np.nan]}, "weight nan"),
        ([(1, 2, 3)], {"margins": 0}, "margin must be positive"),
        ([(1, 2, 3)], {"raters": ["a", "b"]}, "raters"),
        ([(1, 2, 3)], {"items": [1, 2]}, "Not in `items`: 3"),
        ([(1, 2, 3)], {"items": [1, 2, 3, 3]}, "once"),
        ("answers.csv", {}, "read_comparisons"),
    ],
)
def test_bad_input_names_its_cause(rows, options, cause):
    with pytest.raises(ValueError, match=cause):
        Comparisons.from_triplets(rows, **options)


def test_each_kind_of_question_gives_its_rows_in_one_trial():
    odd = Comparisons.from_odd_one_out([list("abx"), list("cdy")], raters=["p", "q"])
    assert triplets(odd[:2]) == [("a", "b", "x"), ("b", "a", "x")]
    assert odd.trials.tolist() == [0, 0, 1, 1]
    assert odd.raters.tolist() == list("ppqq")
    assert triplets(Comparisons.from_most_central([list("mab")])) == [
        ("a", "m", "b"),
        ("b", "m", "a"),
    ]
    assert triplets(Comparisons.from_choices(["p"], [list("abc")], [["a", "c"]])) == [
        ("p", "a", "b"),
        ("p", "c", "b"),
    ]
    assert triplets(Comparisons.from_rankings(["p"], [["c", "a"]], [list("abc")])) == [
        ("p", "a", "b"),
        ("p", "c", "a"),
        ("p", "c", "b"),
    ]
    with pytest.raises(ValueError, match="not a candidate"):
        Comparisons.from_choices(["p"], [list("ab")], ["z"])


def test_cblearn_responses():
    rows = [(0, 1, 2), (3, 4, 5), (6, 7, 8)]
    assert triplets(Comparisons.from_responses(rows, [True, False, True])) == [
        (0, 1, 2),
        (3, 5, 4),
        (6, 7, 8),
    ]
    with pytest.warns(poe.DataWarning, match="1 row undecided"):
        assert triplets(Comparisons.from_responses(rows, [1, -1, 0])) == [(0, 1, 2), (3, 5, 4)]
    for responses, cause in (([1, 0, 1], "ambiguous"), ([1, 2, 1], "True or False")):
        with pytest.raises(ValueError, match=cause):
            Comparisons.from_responses(rows, responses)


def test_ratings_are_compared_within_a_rater_and_ties_give_nothing():
    pairs = [("a", "b"), ("a", "c"), ("b", "c"), ("c", "d"), ("a", "d")]
    answers = Comparisons.from_ratings(
        pairs, [5, 2, 2, 1, 9], higher_is_closer=True, raters=list("pppqq")
    )
    assert sorted(map("".join, np.asarray(answers))) == ["abac", "abbc", "adcd"]


@given(st.integers(0, 10**6))
def test_a_taxonomy_gives_what_brute_force_gives(seed):
    paths = np.vstack(
        [[[0, 0], [0, 0], [1, 0]], np.random.default_rng(seed).integers(2, size=(6, 2))]
    )

    def depth(first, second):
        return int(np.cumprod(paths[first] == paths[second]).sum())

    expected = {
        (i, j, k): 2.0 ** (2 - depth(i, j))
        for i, j, k in itertools.permutations(range(9), 3)
        if depth(i, j) > depth(i, k)
    }
    answers = Comparisons.from_taxonomy(pd.DataFrame(paths))
    assert (
        dict(zip(map(tuple, answers.quadruplets[:, [0, 1, 3]].tolist()), answers.margins))
        == expected
    )
    assert set(triplets(Comparisons.from_taxonomy(pd.DataFrame(paths), max_rows=5))) < set(expected)


def test_labels():
    assert triplets(Comparisons.from_labels({"cat": "pet", "dog": "pet", "elk": "wild"})) == [
        ("cat", "dog", "elk"),
        ("dog", "cat", "elk"),
    ]
    with pytest.raises(poe.TooLargeError, match="max_rows"):
        Comparisons.from_labels(np.arange(100_000) % 10, max_rows=None)


def test_a_sample_of_rows_loses_no_rating_of_a_repeated_pair():
    pairs = [(first, second) for first in range(7) for second in range(first)] * 6
    answers = Comparisons.from_ratings(
        pairs, np.arange(126), higher_is_closer=True, max_rows=100, random_state=0
    )
    assert answers.n_questions == 126
