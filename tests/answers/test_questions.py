"""Questions stay whole through construction, reading, picking rows and splitting."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import poe
from benchmarks.designs import KINDS, simulate
from poe import Comparisons
from poe.answers.flattening import flatten

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")
POINTS = np.random.default_rng(0).normal(size=(9, 2))


def kinds(answers):
    found = {}
    for block in answers.questions.blocks:
        name = f"{block.kind}{' tie' * block.undecided}"
        found[name] = found.get(name, 0) + len(block)
    return found


def as_set(quadruplets):
    return sorted((*sorted(row[:2]), *sorted(row[2:])) for row in quadruplets.tolist())


def test_a_count_counts_and_the_rows_of_a_question_count_once():
    assert Comparisons.from_triplets([list("abc"), list("bca")], weights=[3, 4]).n_questions == 7
    assert Comparisons.from_triplets([list("abc"), list("bca")], weights=[0.5, 4]).n_questions == 2
    assert (
        Comparisons.from_odd_one_out(
            [list("abc"), list("bcd")], weights=[2, 1], trials=1
        ).n_questions
        == 3
    )
    assert Comparisons.from_rankings(["a"], [list("bcde")]).n_questions == 1
    assert (
        Comparisons.from_ratings(
            [list("ab"), list("ac"), list("bc")], [1, 2, 3], higher_is_closer=True
        ).n_questions
        == 3
    )


def test_the_real_studies_have_their_published_numbers_of_questions(data):
    artists = poe.read_comparisons(data / "aset400/answers.csv")
    assert artists.n_questions == len(set(zip(artists.raters, artists.trials)))
    assert (
        poe.read_comparisons(data / "things/odd_one_out.txt", kind="odd-one-out").n_questions
        == 127_304
    )
    votes = pd.read_csv(data / "materials/test.csv")["count"].sum()
    assert poe.read_comparisons(data / "materials/test.csv").n_questions == votes


@pytest.mark.parametrize("kind", ["triplet", "odd", "central", "choice", "grid", "ranking"])
def test_questions_are_recognised_in_their_own_shuffled_rows(kind):
    answers = simulate(kind, POINTS, 50, 0.5, 0, weights=np.arange(50) % 2 + 1)
    again = poe.read_comparisons(answers.to_frame().sample(frac=1, random_state=0))
    assert kinds(again) == kinds(answers)
    assert again.n_questions == 75
    assert as_set(flatten(again.questions).quadruplets) == as_set(answers.quadruplets)


@pytest.mark.parametrize(
    "rows",
    [
        ["abc", "def"],
        ["abc", "acb"],
        ["abc", "acd"],
        ["abc", "ade"],
        ["abc", "abc"],
        ["abc", "acd", "adb"],
    ],
    ids=["unrelated", "reversed", "a chain with a gap", "one anchor", "asked twice", "a cycle"],
)
def test_a_trial_that_is_no_one_question_keeps_its_rows_apart_but_in_one_fold(rows):
    answers = Comparisons.from_triplets(list(map(list, rows)), trials=7)
    assert kinds(answers) == {"two-way": len(rows)}
    assert answers.questions.n_acts == 1


@given(st.sampled_from(KINDS), st.integers(0, 10**6))
def test_the_questions_of_any_pick_imply_its_rows(kind, seed):
    answers, rng = simulate(kind, POINTS, 12, 0.5, seed), np.random.default_rng(seed)
    picked = answers[rng.permutation(len(answers))[: rng.integers(1, len(answers) + 1)]]
    implied, own = as_set(flatten(picked.questions).quadruplets), as_set(picked.quadruplets)
    assert set(own) <= set(implied) if kind == "rating" else implied == own


def test_ties_are_kept_and_go_with_their_raters_rows():
    rows = [list("abc"), list("bca"), list("cab"), list("acb"), list("abz")]
    with pytest.warns(poe.DataWarning, match="3 rows undecided.*learns from 2 undecided rows"):
        answers = Comparisons.from_responses(rows, [1, 0, 0, -1, 0], raters=list("ppqqq"))
    assert len(answers) == 2
    assert answers.items.tolist() == list("abc")
    assert answers.n_questions == 4
    for rater in "pq":
        own = answers[answers.raters == rater]
        assert kinds(own) == {"two-way tie": 1, "two-way": 1}
        assert set(own.questions.raters) == {rater}


def test_holding_out_an_item_holds_out_its_ties():
    answers = Comparisons.from_responses([list("abc"), list("abd"), list("dbc")], [-1, 0, 1])
    assert kinds(answers[:1]) == {"two-way": 1}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "ref,left,right,answer,count\na,b,c,b,2\nb,a,c,tie,3\nb,a,c,tie,\nb,b,c,tie,1",
            {"two-way": 1, "two-way tie": 1},
        ),
        (
            "item1,item2,item3,odd,count\na,b,c,c,2\nc,a,b,not sure,3",
            {"odd-one-out": 1, "odd-one-out tie": 1},
        ),
    ],
)
def test_the_reader_keeps_ties(tmp_path, text, expected):
    (tmp_path / "answers.csv").write_text(text)
    answers = poe.read_comparisons(tmp_path / "answers.csv")
    assert kinds(answers) == expected
    assert answers.n_questions == 5
    assert "1 undecided row, as ties" in answers.reading


def test_a_tie_inside_a_ranking_gives_no_row_between_its_members():
    answers = Comparisons.from_rankings(["p"], [["a", ["b", "c"], "d"]])
    assert sorted(j + l for _, j, _, l in np.asarray(answers)) == ["ab", "ac", "ad", "bd", "cd"]
    assert answers.questions.blocks[0].ranks.tolist() == [[0, 1, 1, 2]]


@pytest.mark.parametrize("missing", [np.nan, None, pd.NA, ""])
def test_a_missing_rating_is_unanswered(missing):
    with pytest.warns(poe.DataWarning, match="1 row unanswered"):
        answers = Comparisons.from_ratings(
            [list("ab"), list("ac"), list("bc")], [1, missing, 3], higher_is_closer=True
        )
    assert answers.n_questions == 2
    assert np.asarray(answers).tolist() == [list("bcab")]


def test_replacing_a_column_cannot_leave_stale_questions():
    answers = simulate("odd", POINTS, 10, 0.5, 0)
    assert replace(answers, weights=3 * answers.weights).n_questions == 30


@pytest.mark.parametrize("kind", KINDS)
def test_no_question_is_on_both_sides_of_a_split(kind):
    answers, tested = simulate(kind, POINTS, 36, 0.5, 0), 0

    def identities(part):
        questions = part.questions
        return (
            set(map(tuple, questions.blocks[0].shown.tolist()))
            if kind == "rating"
            else set(questions.trials)
        )

    splitter = poe.AnswerKFold(3)
    for (train, test), rows in zip(splitter.split_answers(answers), splitter.split(answers)):
        tested += test.n_questions
        assert train.n_questions + test.n_questions == answers.n_questions
        assert np.array_equal(test.quadruplets, answers[rows[1]].quadruplets)
        if kind != "triplet":
            assert identities(train).isdisjoint(identities(test))
            assert identities(answers[rows[0]]).isdisjoint(identities(answers[rows[1]]))
    assert tested == answers.n_questions


def test_a_count_stays_whole_as_do_a_fraction_and_a_larger_trial():
    votes = Comparisons.from_triplets([(0, 1, item) for item in range(2, 402)], weights=50)
    assert [test.weights.tolist() for _, test in poe.AnswerKFold(2).split_answers(votes)] == [
        [50] * 200
    ] * 2
    rows = [(item, item + 1, item + 2) for item in range(20)]
    for details in ({"weights": 2.5}, {"weights": 3, "trials": np.arange(20) // 2}):
        splits = poe.AnswerKFold(2).split_answers(Comparisons.from_triplets(rows, **details))
        assert all(len(train) == len(test) == 10 for train, test in splits)
