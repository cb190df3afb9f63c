"""Every estimator has calibrated probabilities, and so can place new items and choose questions."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import poe
from poe.datasets import simulate_answers

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")
POINTS = np.random.default_rng(0).normal(size=(32, 2))  # The last two items are new.
TRAIN, FRESH = (
    simulate_answers(POINTS[:30], size, noise=0.4, random_state=size) for size in (2500, 10_000)
)
KERNELS = {"place": poe.Kernel(POINTS[:30] + 0.2 * np.random.default_rng(1).normal(size=(30, 2)))}
ESTIMATORS = {
    "poe": poe.POE(random_state=0),
    "poe in two axes": poe.POE(2, random_state=0),
    "mkpoe": poe.MKPOE(KERNELS, random_state=0),
    "oenn": poe.OENN(width=32, random_state=0),
    "ordinal": poe.OrdinalEmbedding(random_state=0),
    "tste": poe.OrdinalEmbedding(2, "tste", random_state=0),
    "dot": poe.SparseEmbedding(4, similarity="dot", random_state=0),
    "distance": poe.SparseEmbedding(3, similarity="distance", random_state=0),
}


@pytest.fixture(scope="module", params=ESTIMATORS)
def model(request):
    if request.param == "oenn":
        pytest.importorskip("torch")
    return ESTIMATORS[request.param].fit(TRAIN)


def test_confidence_matches_accuracy_on_fresh_answers(model):
    holds = model.predict_proba(FRESH)[:, 1]
    confidence = np.maximum(holds, 1 - holds)
    is_right = (np.sign(holds - 0.5) + 1) / 2
    assert confidence.mean() == pytest.approx(is_right.mean(), abs=0.045)
    is_sure = confidence > np.median(confidence)
    assert confidence[is_sure].mean() == pytest.approx(is_right[is_sure].mean(), abs=0.06)


def test_the_log_loss_is_that_of_the_probabilities(model):
    assert model.evaluate(FRESH).log_loss == pytest.approx(
        -np.log(model.predict_proba(FRESH)[:, 1]).mean(), rel=1e-3
    )


def test_new_items_are_placed_among_their_true_neighbours(model):
    rows = np.asarray(simulate_answers(POINTS, 2000, noise=0.2, random_state=2))
    placed = model.place(rows[(rows >= 30).any(axis=1)])
    known = model.embedding_
    assert placed.shape == (2, model.n_components_)
    for item, point in placed.iterrows():
        is_dot = getattr(model, "similarity_", "") == "dot"
        distances = (
            -known @ point.to_numpy()
            if is_dot
            else np.linalg.norm(known - point.to_numpy(), axis=1)
        )
        true = np.linalg.norm(POINTS[:30] - POINTS[item], axis=1)
        # Two of POE's axes are a poor map, on which a quarter of its own items are under 0.7.
        least = 0.6 if model is ESTIMATORS["poe in two axes"] else 0.7
        assert pd.Series(distances).corr(pd.Series(true), "spearman") > least
    assert not hasattr(model, "similarity_") or (placed >= 0).all(axis=None)


def test_the_next_questions_are_closer_calls_than_random_ones(model):
    def gaps(rows):
        return np.abs(
            np.subtract(
                *(np.linalg.norm(POINTS[rows[:, 0]] - POINTS[rows[:, k]], axis=1) for k in (1, -1))
            )
        )

    chosen = poe.next_questions(TRAIN, 100, model=model, random_state=0).to_numpy()
    assert gaps(chosen).mean() < 0.6 * gaps(np.asarray(FRESH)).mean()


def test_a_difference_scale_keeps_its_probit_and_places_a_new_level():
    rows = np.asarray(
        poe.datasets.simulate_scaling([0, 1, 2, 3, 4.5, 5, 6], n_repeats=30, random_state=0)
    )
    about_new = (rows == 4).any(axis=1)
    model = poe.DifferenceScale(n_replicates=0).fit(rows[~about_new])
    probits = model.decision_function(rows[~about_new])
    assert model.predict_proba(rows[~about_new])[:, 1] == pytest.approx(ndtr(probits))
    assert model.place(rows[about_new]).loc[4, "x1"] == pytest.approx(3, abs=0.5)
    assert model.n_components_ == 1
    assert model.evaluate(poe.Comparisons.from_odd_one_out([(1, 2, 7)])).log_loss < np.log(3)


def test_a_plain_fit_solves_once_and_calibrates_once_when_asked(monkeypatch):
    calls = []
    fit = poe.POE._fit
    monkeypatch.setattr(
        poe.POE, "_fit", lambda self, answers: calls.append(1) or fit(self, answers)
    )
    model = poe.POE(random_state=0).fit(TRAIN)
    model.score(FRESH), model.predict(FRESH)
    assert len(calls) == 1
    model.predict_proba(FRESH), model.evaluate(FRESH)
    assert len(calls) == 6


def test_a_calibration_is_saved_once_it_is_made_and_a_pickle_can_still_make_one(tmp_path):
    model = poe.POE(random_state=0).fit(TRAIN)
    copy = pickle.loads(pickle.dumps(model))
    expected = model.predict_proba(FRESH)
    model.save(tmp_path / "model.poe")
    assert np.array_equal(poe.load(tmp_path / "model.poe").predict_proba(FRESH), expected)
    assert np.array_equal(copy.predict_proba(FRESH), expected)


def test_a_new_fit_forgets_the_old_calibration():
    model = poe.POE(random_state=0).fit(TRAIN[:300])
    model.predict_proba(FRESH)
    assert np.array_equal(
        model.fit(TRAIN).predict_proba(FRESH),
        poe.POE(random_state=0).fit(TRAIN).predict_proba(FRESH),
    )


@pytest.mark.parametrize("name", ["v1/poe", "v1/mkpoe", "v2/oenn"])
def test_a_model_saved_without_a_calibration_says_how_to_get_one(name):
    model = poe.load(Path(__file__).parents[1] / f"fixtures/{name}.poe")
    rows = [model.items_[:3].tolist()]
    for call in (model.predict_proba, model.place):
        with pytest.raises(ValueError, match="saved without a calibration.*fit it again"):
            call(rows)
    assert model.evaluate(rows).log_loss is None
    assert "saved without a calibration" in str(model.evaluate(rows))


def test_too_few_answers_to_calibrate_are_said_to_be():
    with pytest.warns(poe.DataWarning, match="not calibrated"):
        poe.POE().fit(TRAIN[:10]).predict_proba(TRAIN[:10])
