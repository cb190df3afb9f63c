"""scikit-learn's tools, called as its users call them, and input that once gave raw errors."""

import numpy as np
import pytest
import sklearn
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import poe

POINTS = np.random.default_rng(0).normal(size=(30, 2))
ANSWERS = poe.datasets.simulate_answers(POINTS, 600, noise=0.2, random_state=0)
ROWS = np.asarray(ANSWERS)
SIGNS = np.random.default_rng(1).choice([-1, 1], len(ROWS))
TURNED = np.where(SIGNS[:, None] > 0, ROWS, ROWS[:, [2, 3, 0, 1]])


def direct():
    return poe.OrdinalEmbedding(2, n_init=1, random_state=0)


def from_features(features=POINTS, kind="linear"):
    return poe.MKPOE({"own": poe.Kernel(features, kind)}, beta=0.1)


def test_a_row_with_an_unseen_item_counts_as_a_guess():
    names = np.char.add("item", ROWS.astype(str))
    model = direct().fit(names)
    strangers = np.array([["item0", "item1", "item0", "new"]] * 20)
    with pytest.warns(poe.DataWarning, match="only guess at 20 rows"):
        assert model.score(np.r_[names, strangers]) == pytest.approx(
            (600 * model.score(names) + 10) / 620
        )
    with pytest.raises(ValueError, match="new"):
        model.score(strangers)


@pytest.mark.filterwarnings("ignore::poe.DataWarning")
def test_a_search_works_when_every_fold_names_an_unseen_item():
    names = np.char.add("item", ROWS.astype(str))
    names[::100, 3] = [f"rare{number}" for number in range(6)]
    search = GridSearchCV(direct(), {"n_components": [1, 2]}, cv=3).fit(names)
    assert search.best_params_ == {"n_components": 2}
    assert search.best_score_ == pytest.approx(
        cross_val_score(direct(), ROWS, cv=3).mean(), abs=0.02
    )


def test_predict_warns_after_responses_of_minus_one():
    model = direct().fit(TURNED, SIGNS)
    with pytest.warns(poe.DataWarning, match="held -1"):
        assert model.predict(TURNED).dtype == bool
    assert model.score(TURNED, SIGNS) == model.score(ROWS)


def test_folds_by_item_use_the_responses():
    folds = poe.ItemKFold(2, random_state=0)
    turned = cross_val_score(from_features(), TURNED, SIGNS, cv=folds)
    assert turned == pytest.approx(cross_val_score(from_features(), ROWS, cv=folds), abs=0.02)
    assert turned.min() > 0.75  # With the responses ignored, it is a coin flip.


def test_pandas_output_leaves_text_kernels_as_they_are():
    texts = {item: f"word{item % 3} other{item % 5}" for item in range(30)}

    def placed():
        return (
            poe.MKPOE({"own": poe.Kernel(texts)}, beta=0.1)
            .fit(ANSWERS)
            .transform({"own": ["word1"]})
        )

    with sklearn.config_context(transform_output="pandas"):
        as_frame = placed()
    np.testing.assert_allclose(as_frame, placed())


def test_a_pipeline_scores_under_metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        assert make_pipeline(direct()).fit(ROWS).score(ROWS) == direct().fit(ROWS).score(ROWS)


def test_whole_sample_weights_are_repeats():
    counts = np.random.default_rng(2).integers(1, 4, len(ROWS))
    repeated = np.repeat(ROWS, counts, axis=0)
    model = from_features().fit(ROWS, sample_weight=counts)
    assert model.score(ROWS, sample_weight=counts) == pytest.approx(model.score(repeated))
    assert model.decision_function(ROWS) == pytest.approx(
        from_features().fit(repeated).decision_function(ROWS), abs=0.1
    )


@pytest.mark.parametrize("kind", ["linear", "rbf", "cosine"])
def test_features_too_small_to_square_are_refused(kind):
    with pytest.raises(ValueError, match="too small"):
        from_features(POINTS * 1e-200, kind).fit(ANSWERS)


def test_several_labels_for_an_item_are_refused():
    with pytest.raises(ValueError, match="label"):
        poe.Comparisons.from_labels({"a": ["x", "y"], "b": ["x"], "c": ["z"], "d": ["z"]})


@pytest.mark.parametrize("seed", range(8))
def test_noise_free_ratings_place_every_new_point(seed):
    points = np.random.default_rng(seed).normal(size=(41, 2))
    pairs = np.transpose(np.triu_indices(41, 1))
    distances = np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1)
    n_new = (pairs >= 30).sum(axis=1)
    old, new = (
        poe.Comparisons.from_ratings(
            pairs[n_new == count], distances[n_new == count], higher_is_closer=False
        )
        for count in (0, 1)
    )
    model = poe.OrdinalEmbedding(2, random_state=0).fit(old)
    to_truth = np.linalg.lstsq(np.c_[model.embedding_, np.ones(30)], points[:30])[0]
    errors = np.linalg.norm(np.c_[model.place(new), np.ones(11)] @ to_truth - points[30:], axis=1)
    assert errors.max() < 0.5
