"""First designs and chosen questions."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import chisquare, spearmanr

import poe
from benchmarks import asking, calibration
from benchmarks.designs import simulate
from poe.datasets import simulate_answers
from poe.likelihood.objective import Setting
from poe.likelihood.observations import Observations
from poe.study.asking import designs, gains
from poe.study.asking.tasks import KINDS, Task, task_for
from poe.study.regions.precision import Precision

POINTS = np.random.default_rng(0).normal(size=(30, 2))


@pytest.fixture(scope="module")
def study():
    answers = simulate_answers(POINTS, 900, noise=0.3, random_state=0)
    return answers, calibration.fit(answers, 0)


@given(st.sampled_from(KINDS), st.integers(9, 60), st.floats(1, 12), st.integers(0, 99))
@example(kind="ranking", n_items=9, multiple=1.0, seed=0)
def test_a_first_design_is_balanced_and_connected(kind, n_items, multiple, seed):
    # The task that next_questions asks by default. A ranking shows fewer items than Task(kind).
    task = task_for(kind, n_options=None, n_chosen=None, answers=None, candidates=None)
    count = int(multiple * designs.fewest_to_connect(task, n_items))
    design = poe.next_questions(None, count, items=range(n_items), kind=kind, random_state=seed)
    rows = design.to_numpy()
    graph = nx.Graph(pair for row in rows for pair in itertools.combinations(row, 2))
    assert rows.shape == (count, task.width)
    assert len(graph) == n_items
    assert nx.is_connected(graph)
    assert np.ptp(np.bincount(rows.ravel())) <= 1 + (multiple < 2)
    assert all(len(set(row)) == len(row) for row in rows)


def test_a_first_design_shares_out_the_anchors_and_repeats_nothing():
    design = poe.next_questions(
        None, 500, items=[f"item{number}" for number in range(25)], random_state=0
    )
    assert np.ptp(design["anchor"].value_counts()) <= 5
    assert len({(anchor, frozenset(sides)) for anchor, *sides in design.to_numpy()}) == 500


def test_random_questions_are_uniform():
    rows = designs.at_random(Task(), 5, 30_000, np.random.default_rng(0))
    counts = np.unique(rows, axis=0, return_counts=True)[1]
    assert len(counts) == 60
    assert chisquare(counts).pvalue > 0.01


def test_a_series_gets_the_design_of_the_published_mlds_study(data):
    published = pd.read_csv(data / "exports/mlds_quadruples.csv")[["S1", "S2", "S3", "S4"]]
    design = poe.next_questions(None, 330, items=range(1, 12), kind="quadruplet", ordered=True)
    assert set(map(tuple, design.to_numpy())) == set(map(tuple, np.sort(published, axis=1)))


def test_later_batches_of_a_series_keep_to_its_design():
    first = poe.next_questions(None, 240, items=range(10), ordered=True, random_state=0)
    gaps = (first["right"] ** 0.5 + first["left"] ** 0.5 - 2 * first["anchor"] ** 0.5).to_numpy()
    answers = poe.Comparisons.from_responses(
        first, gaps + 0.2 * np.random.default_rng(0).logistic(size=240) > 0
    )
    assert poe.next_questions(answers, 150, random_state=0).eval("left < anchor < right").all()


def test_gains_follow_the_formula_with_the_matrices_written_out(study, monkeypatch):
    monkeypatch.setattr(gains, "_DRAWS", 4000)
    answers, model = study
    rng = np.random.default_rng(0)
    task = Task()
    objective = Setting(2, 0.5, lapse=1e-6).objective(
        Observations(answers.questions, 30, "logistic")
    )
    points = model.embedding_
    pool = designs.at_random(task, 30, 200, rng)
    usual = designs.at_random(task, 30, 3000, rng)

    def logits(flat, rows):
        moved = flat.reshape(30, 2)
        near, far = (
            np.sqrt(np.sum((moved[rows[:, 0]] - moved[rows[:, side]]) ** 2, axis=1) + 0.1)
            for side in (1, 2)
        )
        return far - near

    def slopes(rows):
        before = logits(points.ravel(), rows)
        changes = [logits(points.ravel() + step, rows) - before for step in 1e-6 * np.eye(60)]
        return np.array(changes).T / 1e-6

    def information(rows):
        chance = expit(logits(points.ravel(), rows))
        return slopes(rows).T * chance * (1 - chance) @ slopes(rows)

    prior = np.diag(np.tile(1 / Precision(objective, points).variances, 30))
    S = np.linalg.inv(information(answers.quadruplets[:, [0, 1, 3]]) + prior)
    g = slopes(pool)
    v = np.einsum("qa,ab,qb->q", g, S, g)
    p = expit(logits(points.ravel(), pool) / np.sqrt(1 + np.pi * v / 8))
    h = p * (1 - p)
    expected = h * np.einsum("qa,ab,qb->q", g, S @ information(usual) @ S, g) / (1 + h * v)
    found = gains.gains_of(task.block(pool), task.block(usual), objective, points, rng, 1).gain
    assert spearmanr(found, expected)[0] > 0.99
    assert found == pytest.approx(expected, rel=0.15)


@pytest.mark.slow
def test_chosen_questions_beat_twice_as_many_random_ones_on_a_line():
    chosen, at_random = (
        np.mean([asking.accuracies(asking.line, *way, seed) for seed in range(3)])
        for way in ((True, (4000,)), (False, (8000,)))
    )
    assert chosen >= at_random


@pytest.mark.parametrize(
    ("kind", "columns"),
    [("odd", "first second third"), ("grid", "anchor option1 option2 option3 option4 option5")],
)
def test_the_kind_follows_the_answers_and_a_batch_is_spread(kind, columns):
    batch = poe.next_questions(simulate(kind, POINTS, 600, 0.3, 0), 90, random_state=0)
    uses = np.bincount(batch.to_numpy().ravel(), minlength=30)
    assert batch.columns.tolist() == columns.split()
    assert uses.max() < 3 * uses.mean()
    assert np.mean(uses > 0) > 0.9


def test_chosen_quadruplets_are_close_calls_and_the_same_on_any_workers(study):
    one, two = (
        poe.next_questions(
            study[0], 100, kind="quadruplet", model=study[1], n_jobs=jobs, random_state=0
        )
        for jobs in (1, 2)
    )
    at_random = designs.at_random(Task("quadruplet"), 30, 1000, np.random.default_rng(0))
    chosen, usual = (
        study[1].predict_proba(rows).max(axis=1).mean() for rows in (one.to_numpy(), at_random)
    )
    assert one.equals(two)
    assert chosen < usual - 0.08


def test_new_items_are_brought_in_and_features_make_their_questions_close_calls():
    answers = simulate_answers(POINTS[:26], 1200, noise=0.3, random_state=0)
    gaps = []
    for kernels in (None, {"hints": poe.Kernel(POINTS, "linear")}):
        rows = poe.next_questions(
            answers, 150, items=range(30), kernels=kernels, random_state=0
        ).to_numpy()
        assert np.mean(rows >= 26) > 2 * 4 / 30
        anchor, left, right = POINTS[rows[(rows >= 26).any(axis=1)].T]
        gaps.append(
            np.mean(
                abs(np.linalg.norm(anchor - left, axis=1) - np.linalg.norm(anchor - right, axis=1))
            )
        )
    assert gaps[1] < 0.8 * gaps[0]


@pytest.mark.parametrize("has_answers", [False, True])
def test_candidates_keep_their_index_and_columns(study, has_answers):
    frame = (
        poe.next_questions(None, 300, items=range(30), random_state=1)
        .astype(str)
        .assign(note="kept")
    )
    frame.index = [f"q{number}" for number in range(300)]
    picked = poe.next_questions(
        study[0] if has_answers else None, 100, candidates=frame, random_state=0
    )
    assert picked.index.is_unique
    assert picked.equals(frame.loc[picked.index])
    assert len(picked) == 100


def test_noise_gets_a_balanced_batch():
    batch = poe.next_questions(
        simulate("triplet", np.zeros((20, 1)), 200, 1, 0), 200, items=[20], random_state=0
    )
    uses = np.bincount(batch.to_numpy().ravel())
    assert uses.argmax() == 20
    assert uses.min() > 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "give the names of the items"),
        ({"items": "abc"}, "list of names"),
        ({"items": ["a", "b"]}, "only 2"),
        (
            {"items": range(9), "kind": "k-of-n", "n_options": 4, "n_chosen": 4},
            "cannot choose 4 of 4",
        ),
        ({"items": range(99), "ordered": True}, "up to 40 levels"),
        ({"candidates": pd.DataFrame([list("abc")])}, "only 1 candidates"),
        ({"candidates": pd.DataFrame([list("aab"), list("abc")] * 3)}, "names an item twice"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        poe.next_questions(None, 5, **arguments)


def test_one_new_item_does_not_take_over_a_batch(study):
    rows = poe.next_questions(study[0], 300, items=["new"], model=study[1], random_state=0)
    assert 45 < (rows == "new").to_numpy().sum() <= 100
