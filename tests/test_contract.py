"""What every estimator promises."""

import importlib.util
import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score

import poe

NAMES = [f"item{number:02}" for number in range(20)]
needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="torch is not installed.")
pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")


@pytest.fixture(
    scope="module",
    params=["poe", "ordinal", "prior", "mkpoe", "sum", "diagonal", pytest.param("oenn", marks=needs_torch)],
)
def estimator(request, plane):
    kernels = {"place": poe.Kernel(plane[0]), "own": poe.Kernel(kind="identity")}
    return {
        "poe": poe.POE(random_state=0),
        "ordinal": poe.OrdinalEmbedding(random_state=0),
        "prior": poe.OrdinalEmbedding(kernels=kernels, random_state=0),
        "sum": poe.MKPOE(kernels, beta=0.3, combine="sum", random_state=0),
        "mkpoe": poe.MKPOE(kernels, beta=0.3, random_state=0),
        "diagonal": poe.MKPOE(kernels, diagonal=True, beta=0.3, random_state=0),
        "oenn": poe.OENN(width=32, random_state=0),
    }[request.param]


@pytest.fixture(scope="module")
def fitted(estimator, plane):
    return clone(estimator).fit(plane[1])


def test_it_learns_the_planted_order(fitted, plane):
    assert fitted.score(poe.datasets.simulate_answers(plane[0], 2000, random_state=1)) > 0.9
    assert fitted.items_.tolist() == NAMES


def test_axes_are_centred_principal_and_in_order(fitted):
    covariance = np.cov(fitted.embedding_.T)
    tolerance = 1e-7 * covariance.max()
    assert np.allclose(fitted.embedding_.mean(axis=0), 0, atol=1e-6)
    assert np.allclose(covariance, np.diag(np.diag(covariance)), atol=tolerance)
    assert np.all(np.diff(np.diag(covariance)) <= tolerance)


def test_predictions_follow_from_the_coordinates_row_for_row(fitted):
    rows = [NAMES[3:7], NAMES[9:5:-1], [NAMES[0], NAMES[1], NAMES[1], NAMES[0]]]
    i, j, k, l = np.array([fitted.to_frame().loc[row] for row in rows]).transpose(1, 0, 2)
    expected = np.sum((k - l) ** 2 - (i - j) ** 2, axis=1)
    assert fitted.decision_function(rows) == pytest.approx(expected, abs=1e-7)
    assert fitted.predict(rows).tolist() == (expected > 1e-7).tolist()


def test_evaluate_scores_whole_questions(fitted):
    answers = poe.Comparisons.from_odd_one_out(
        [np.roll(NAMES[start : start + 3], shift) for start in range(9) for shift in range(3)]
    )
    result = fitted.evaluate(answers)
    assert (result.accuracy, result.chance, result.n_questions) == pytest.approx((1 / 3, 1 / 3, 27))
    assert result.row_accuracy == fitted.score(answers) == 0.5


def test_score_is_weighted(fitted):
    first, second, third = NAMES[:3]
    both = poe.Comparisons.from_triplets([(first, second, third), (first, third, second)], weights=[3, 1])
    assert fitted.score(both) == 0.5 + np.sign(fitted.decision_function(both)[0]) / 4


def test_a_tie_counts_one_half():
    assert poe.POE().fit([("a", "b", "c"), ("d", "e", "a")]).score([("b", "d", "e")]) == 0.5


def test_a_seed_fixes_the_result_and_leaves_global_state_alone(estimator, fitted, plane):
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    assert np.array_equal(clone(estimator).fit_transform(plane[1]), fitted.embedding_)
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


def test_the_report(fitted):
    report, convex = fitted.solve_report_, isinstance(fitted, poe.POE | poe.MKPOE)
    assert report.status == ("optimal" if convex else "converged") and report.seconds > 0
    assert (report.bound is None) == (report.gap is None) == (not convex)


def test_scikit_learn_carries_the_answers_whole(estimator, plane):
    answers = plane[1][:700]
    assert cross_val_score(estimator, answers, cv=poe.AnswerKFold(2, by="rater"), error_score="raise").min() > 0.7
    search = GridSearchCV(estimator, {"n_components": [1, 2]}, cv=2, error_score="raise").fit(answers)
    assert search.best_params_ == {"n_components": 2} and search.best_estimator_.embedding_.shape == (20, 2)


def test_a_saved_model_opens_whole(fitted, plane, tmp_path):
    fitted.save(tmp_path / "model.poe")
    for again in (poe.load(tmp_path / "model.poe"), pickle.loads(pickle.dumps(fitted))):
        assert type(again) is type(fitted) and vars(again).keys() == vars(fitted).keys()
        assert again.solve_report_ == fitted.solve_report_ and repr(again.get_params()) == repr(fitted.get_params())
        assert np.array_equal(again.decision_function(plane[1]), fitted.decision_function(plane[1]))


def test_mistakes_are_named(estimator, fitted, plane):
    with pytest.raises(ValueError, match="item99"):
        fitted.score([("item00", "item01", "item99")])
    with pytest.raises(ValueError, match="did you mean 'item07'"):
        fitted.neighbors("Item07")
    with pytest.raises(ValueError, match="n_components"):
        clone(estimator).set_params(n_components=0).fit(plane[1])
    with pytest.raises(ValueError, match="no y"):
        clone(estimator).fit(plane[1], np.ones(1500))
    with pytest.raises(NotFittedError):
        clone(estimator).score(plane[1])


def test_neighbours_are_the_nearest(fitted):
    frame = fitted.to_frame()
    expected = ((frame - frame.loc["item05"]) ** 2).sum(axis=1).drop("item05").nsmallest(3) ** 0.5
    assert fitted.neighbors("item05", 3)["distance"].tolist() == pytest.approx(expected.tolist())


@pytest.mark.parametrize(
    "rows",
    [
        [(0, 1, 2)],
        [(0, 1, 2), (0, 2, 1)],
        [(0, 1, 2), (0, 2, 1), (1, 0, 2), (1, 2, 0)] * 20,
        [(0, 1, 2), (1, 0, 2)] * 30 + [(3, 0, 1)],
    ],
    ids=["one comparison", "one contradiction", "wholly contradictory", "an item seen once"],
)
def test_the_smallest_studies_give_finite_maps(estimator, rows):
    rows = np.array(NAMES)[np.array(rows)]
    model = clone(estimator).set_params(**{"beta": "auto"} if isinstance(estimator, poe.MKPOE) else {}).fit(rows)
    assert np.isfinite(model.embedding_).all() and len(model.embedding_) == len(np.unique(rows))
    assert model.score(rows) >= (1 if len(rows) == 1 else 0.5)


def test_two_items_cannot_be_compared(estimator):
    with pytest.raises(ValueError, match="no comparisons"):
        clone(estimator).fit([("item00", "item01", "item00")])


@pytest.mark.parametrize("estimator_class", [poe.POE, poe.OrdinalEmbedding])
def test_unconnected_groups_get_a_warning(estimator_class):
    with pytest.warns(poe.DataWarning, match="2 groups"):
        estimator_class().fit([(1, 2, 3), (4, 5, 6)])
