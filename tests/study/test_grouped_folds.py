"""scikit-learn's ``groups``, in both splitters."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.model_selection import cross_validate

import poe

RNG = np.random.default_rng(0)
TRIPLETS = np.array([RNG.choice(40, 3, replace=False) for _ in range(600)])
ANSWERS = poe.Comparisons.from_triplets(TRIPLETS, raters=np.arange(600) // 30)
SESSIONS = np.array([f"s{number}" for number in np.arange(600) // 60])


def folds_of(splits):
    fold = pd.concat([pd.Series(number, test) for number, (_, test) in enumerate(splits)])
    return fold.sort_index()


def is_whole(fold, labels):
    return fold.groupby(labels).nunique().max() == 1


@pytest.mark.parametrize(
    "splitter",
    [*(poe.AnswerKFold(3, by=by) for by in ("trial", "rater", "row")), poe.ItemKFold(3)],
    ids=repr,
)
def test_no_group_is_on_both_sides(splitter):
    splits = list(splitter.split(ANSWERS, groups=SESSIONS))
    assert len(splits) == 3
    for train, test in splits:
        assert len(test) > 0
        assert not set(SESSIONS[train]) & set(SESSIONS[test])


def test_every_row_is_tested_once():
    fold = folds_of(poe.AnswerKFold(4).split(TRIPLETS, groups=SESSIONS.tolist()))
    assert fold.index.tolist() == list(range(600))


def test_groups_that_share_an_answer_stay_together():
    answers = poe.read_comparisons(
        TRIPLETS[:, [0, 1, 2, 0]],
        kind="odd-one-out",
        columns=["first", "second", "third", "response"],
        coding="item",
    )
    groups = np.arange(len(answers)) // 3  # Each answer has two rows.
    fold = folds_of(poe.AnswerKFold(3).split(answers, groups=groups))
    assert is_whole(fold, groups)
    assert is_whole(fold, np.arange(len(answers)) // 2)


def test_by_rater_keeps_raters_whole_too():
    fold = folds_of(poe.AnswerKFold(3, by="rater").split(ANSWERS, groups=np.arange(600) // 10))
    assert is_whole(fold, np.arange(600) // 30)


def test_the_answers_to_one_question_stay_together_where_the_groups_allow():
    once = np.arange(1800).reshape(600, 3)
    twice = np.vstack([once, once[:, [0, 2, 1]]])
    fold = folds_of(poe.AnswerKFold(3).split(twice, groups=np.arange(1200) // 50))
    assert is_whole(fold, np.tile(np.arange(600), 2))


def test_groups_that_all_get_the_same_questions_are_held_out_with_a_warning():
    groups = np.repeat(np.arange(4), 100)
    with pytest.warns(poe.DataWarning, match="100% are to questions that training asked"):
        fold = folds_of(poe.AnswerKFold(4).split(np.tile(TRIPLETS[:100], (4, 1)), groups=groups))
    assert is_whole(fold, groups)


def test_groups_by_anchor_cost_folds_of_items_nothing():
    plain = poe.ItemKFold(4).split(ANSWERS)
    grouped = poe.ItemKFold(4).split(ANSWERS, groups=TRIPLETS[:, 0])
    assert [[rows.tolist() for rows in split] for split in grouped] == [
        [rows.tolist() for rows in split] for split in plain
    ]


@pytest.mark.parametrize("is_routed", [False, True])
def test_scikit_learn_hands_the_groups_on(is_routed):
    class Idle(sklearn.base.BaseEstimator):
        def fit(self, X):
            return self

        def score(self, X):
            return 0.0

    given = {"params": {"groups": SESSIONS}} if is_routed else {"groups": SESSIONS}
    with sklearn.config_context(enable_metadata_routing=is_routed):
        result = cross_validate(
            Idle(), ANSWERS, cv=poe.AnswerKFold(2), return_indices=True, **given
        )
    first, second = result["indices"]["test"]
    assert not set(SESSIONS[first]) & set(SESSIONS[second])


@pytest.mark.parametrize("splitter", [poe.AnswerKFold(3), poe.ItemKFold(3)], ids=repr)
@pytest.mark.parametrize(
    ("groups", "cause"),
    [
        (SESSIONS[1:], "each of the 600 rows"),
        (np.arange(600) % 2, "as many groups, but there are 2"),
        ([*SESSIONS[1:], None], "no label for row 599"),
    ],
)
def test_bad_groups_are_refused(splitter, groups, cause):
    with pytest.raises(ValueError, match=cause):
        next(splitter.split(ANSWERS, groups=groups))
