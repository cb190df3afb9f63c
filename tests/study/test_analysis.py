"""Folds, alignment, the comparison of methods and the bootstrap."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import procrustes

import poe
from benchmarks.designs import simulate
from poe.datasets import simulate_answers


def test_folds_keep_trials_and_raters_together():
    rows = np.random.default_rng(0).permuted(np.tile(np.arange(9), (60, 1)), axis=1)[:, :3]
    answers = poe.Comparisons.from_odd_one_out(rows, raters=np.arange(60) % 6)
    for by, units in (("trial", answers.trials), ("rater", answers.raters)):
        splits = list(poe.AnswerKFold(3, by=by).split(answers))
        assert sorted(np.concatenate([test for _, test in splits])) == list(range(120))
        assert all(set(units[train]).isdisjoint(units[test]) for train, test in splits)
    with pytest.raises(ValueError, match="fewer folds"):
        next(poe.AnswerKFold(7, by="rater").split(answers))


def test_item_folds_follow_the_papers_protocol(plane):
    answers, folds = plane[1], {name: place % 3 for place, name in enumerate(plane[0].index[:-1])}
    rows = [(i, j, l) for i, j, _, l in np.asarray(answers).tolist()]
    for number, (train, test) in enumerate(poe.ItemKFold(folds=folds).split(answers)):
        held = [
            [folds[item] == number for item in row] if set(row) <= set(folds) else None
            for row in rows
        ]
        assert train.tolist() == [place for place, marks in enumerate(held) if marks == [False] * 3]
        assert test.tolist() == [
            place
            for place, (i, j, l) in enumerate(rows)
            if held[place] == [True, False, False] and (i, l, j) not in rows
        ]


def test_alignment_is_by_name_and_matches_scipy(plane):
    target = plane[0]
    source = (target + 0.05 * np.random.default_rng(0).normal(size=target.shape)) @ np.array(
        [[0, 3], [3, 0]]
    ) + 7
    result = poe.align(source.iloc[::-1], target.iloc[2:])
    assert result.distance == pytest.approx(procrustes(target.iloc[2:], source.iloc[2:])[2])
    assert np.abs(result.coordinates.loc[target.index].to_numpy() - target.to_numpy()).max() < 0.2


@pytest.mark.slow
def test_compare_uses_the_same_folds_as_scikit_learn_would(plane):
    from sklearn.model_selection import cross_val_score

    result = poe.compare(plane[1], ["ordinal", "poe"], n_components=2, n_splits=3)
    scores = cross_val_score(poe.POE(2, random_state=0), plane[1], cv=poe.AnswerKFold(3))
    expected = 1 - np.average(
        scores, weights=[len(test) for _, test in poe.AnswerKFold(3).split(plane[1])]
    )
    assert result.table.test_error["poe"] == pytest.approx(expected)
    assert (result.table.test_low < result.table.test_error).all()
    assert (result.table.dimension == 2).all()
    assert (
        result.distances.loc["poe", "ordinal"]
        == poe.align(*list(result.models.values())[::-1]).distance
    )


def test_compare_scores_whole_questions_unless_rows_are_split(plane):
    answers = simulate("odd", plane[0].to_numpy(), 600, 0.05, 0)
    whole, split = (
        poe.compare(answers, ["poe"], n_components=2, by=by).table.iloc[0]
        for by in ("trial", "row")
    )
    assert whole.chance == pytest.approx(1 / 3)
    assert whole.question_accuracy < 1 - whole.test_error
    assert not whole.note
    assert (split.chance, split.question_accuracy) == pytest.approx((0.5, 1 - split.test_error))
    assert "by row" in split.note


def test_a_method_that_cannot_run_is_listed_with_the_reason(plane):
    kernels = {"place": poe.Kernel(plane[0])}
    folds = {"by": "item", "n_splits": 3, "n_repeats": 1}
    by_item = poe.compare(plane[1], ["poe", "mkpoe"], kernels=kernels, **folds)
    assert "cannot place" in by_item.table.note["poe"]
    assert list(by_item.models) == ["mkpoe"]
    large = poe.compare(np.arange(3300).reshape(-1, 3), {"sdp": poe.POE(solver="scs")})
    assert "limit" in str(large)
    assert large.table.test_error.isna().all()


@pytest.mark.parametrize(("dimension", "n_raters"), [(1, None), (2, 40)])
@pytest.mark.slow
def test_regions_cover_the_truth_nine_times_in_ten(dimension, n_raters):
    inside = []
    for seed in range(10):
        truth = pd.DataFrame(np.random.default_rng(seed).normal(size=(25, dimension)))
        answers = simulate_answers(truth, 3000, noise=0.4, n_raters=n_raters, random_state=seed)
        model = poe.OrdinalEmbedding(dimension, random_state=seed).fit(answers)
        inside.append(poe.bootstrap(model, answers, 50, random_state=seed).contains(truth).mean())
    assert 0.84 < np.mean(inside) < 0.96


def test_raters_are_resampled_before_trials_and_trials_before_rows(plane):
    rows, model = np.asarray(plane[1]), poe.OrdinalEmbedding(2, random_state=0).fit(plane[1])
    number = np.arange(len(rows))
    for details, expected in [
        ({"raters": number % 12, "trials": number}, "rater"),
        ({"raters": "one", "trials": number // 2}, "trial"),
        ({}, "row"),
    ]:
        assert (
            poe.bootstrap(model, poe.Comparisons.from_quadruplets(rows, **details), 2).by
            == expected
        )


@pytest.mark.parametrize("method", ["ordinal", "poe", "mkpoe"])
def test_replicates_do_not_depend_on_the_workers_and_survive_saving(plane, method, tmp_path):
    model = {
        "ordinal": poe.OrdinalEmbedding(2),
        "poe": poe.POE(2),
        "mkpoe": poe.MKPOE({"place": poe.Kernel(plane[0])}, beta=0.3),
    }[method].fit(plane[1])
    one, three = (
        poe.bootstrap(model, plane[1], 12, n_jobs=jobs, random_state=0) for jobs in (1, 3)
    )
    three.save(tmp_path / "bootstrap.poe")
    again = poe.load(tmp_path / "bootstrap.poe")
    assert np.array_equal(one.replicates, again.replicates)
    assert one.ellipses().equals(again.ellipses())


def test_a_neighbours_support_is_its_share_of_the_replicates():
    model = poe.OrdinalEmbedding(1, random_state=0).fit(
        simulate_answers(np.array([0.0, 1, 3, 7]), 200, random_state=0)
    )
    replicates = np.array([[0, 1, 3, 7], [0, 1, 3, 7], [0, 2, 1, 7], [0, 9, 3, 7]], dtype=float)[
        :, :, None
    ]
    regions = poe.Bootstrap(model, replicates, "row", 200, 0.9)
    assert regions.neighbors(0, 1)["support"].tolist() == [0.5]
    assert regions.neighbors(0, 2)["support"].tolist() == [0.75, 1]


@pytest.mark.filterwarnings("ignore::poe.DataWarning")
def test_the_audit_does_not_round_away_a_fractional_weight():
    answers = poe.Comparisons.from_triplets(
        [list("abc"), list("acb"), list("bad")], weights=[0.3, 0.4, 0.5]
    )
    assert "drops 0.3 answers of 1.2 (25.0%)" in str(poe.audit(answers))
