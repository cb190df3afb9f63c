"""What every estimator promises."""

import importlib.util
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score

import poe
from poe.likelihood.losses.row_losses import OFFERED_ROW_LOSSES
from tests import surface

NAMES = [f"item{number:02}" for number in range(20)]
needs_torch = pytest.mark.skipif(
    not importlib.util.find_spec("torch"), reason="torch is not installed."
)
pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")


LOSSES = list(OFFERED_ROW_LOSSES)
POE_OPTIONS = {
    "tight": {"cap": "tight"},
    "cap": {"cap": 1e4},
    "scs": {"solver": "scs"},
    "clarabel": {"solver": "clarabel"},
    "shift": {"solver": "constant_shift"},
    "cycles": {"cycles": "random"},
    "soft": {"beta": "auto"},
    "soft-hinge": {"beta": 0.3, "loss": "hinge"},
    "soft-rank": {"beta": 0.3, "n_components": 2},
}
SPARSE = ["sparse-dot", "sparse-distance", "sparse-kernels"]
SCALES = ["scale", "scale-separate"]
MKPOES = ["mkpoe", "sum", "diagonal", "variance", "rank", "logistic"]
NETWORKS = ["oenn", "oenn-features"]
CASES = [
    "poe",
    *POE_OPTIONS,
    "ordinal",
    "prior",
    "weights",
    *LOSSES,
    *MKPOES,
    *SPARSE,
    *SCALES,
    *NETWORKS,
]
SCALE = np.linspace(0, 1, 20) ** 0.7


@pytest.fixture(
    scope="module",
    params=[pytest.param(case, marks=[needs_torch] * (case in NETWORKS)) for case in CASES],
)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def estimator(case, plane):
    """The defaults search for their settings.

    Most of the options are given theirs, to save time.
    """
    kernels = {"place": poe.Kernel(plane[0]), "own": poe.Kernel(kind="identity")}
    return {
        "poe": poe.POE(),
        **{name: poe.POE(**options) for name, options in POE_OPTIONS.items()},
        "ordinal": poe.OrdinalEmbedding(),
        "prior": poe.OrdinalEmbedding(kernels=kernels),
        "weights": poe.OrdinalEmbedding(
            2, alpha=0.01, n_init=1, noise_power=1, raters="weights", n_jobs=1
        ),
        **{loss: poe.OrdinalEmbedding(2, loss, alpha=0.01, n_init=1, n_jobs=1) for loss in LOSSES},
        "sum": poe.MKPOE(kernels, beta=0.3, combine="sum"),
        "mkpoe": poe.MKPOE(kernels, beta=0.3, combine="separate", loss="hinge"),
        "diagonal": poe.MKPOE(kernels, diagonal=True, beta=0.3),
        "variance": poe.MKPOE(kernels, "variance", beta=3),
        "logistic": poe.MKPOE(kernels, beta=0.3, combine="separate", loss="logistic"),
        "rank": poe.MKPOE(kernels, beta=0.3, n_components=2),
        "sparse-dot": poe.SparseEmbedding(4, similarity="dot", n_jobs=1),
        "sparse-distance": poe.SparseEmbedding(3, similarity="distance", n_jobs=1),
        "sparse-kernels": poe.SparseEmbedding(
            3, kernels={"place": poe.Kernel(plane[0], "linear")}, n_jobs=1
        ),
        "scale": poe.DifferenceScale(n_replicates=20),
        "scale-separate": poe.DifferenceScale(n_replicates=20, raters="separate"),
        "oenn": poe.OENN(width=32),
        "oenn-features": poe.OENN(width=16, alpha=1e-3, kernels={"place": kernels["place"]}),
    }[case].set_params(random_state=0)


def scaling_study(spread, seed):
    """Three observers' triads on NAMES, a series ``spread`` times as long as their noise."""
    answers = poe.datasets.simulate_scaling(spread * SCALE, random_state=seed)
    raters = np.random.default_rng(seed).choice(["ann", "bo", "cy"], len(answers))
    return poe.Comparisons.from_quadruplets(np.array(NAMES)[answers.quadruplets], raters=raters)


@pytest.fixture(scope="module")
def study(case, plane):
    """The answers to fit."""
    if case in SCALES:
        return scaling_study(12, 0)
    if case == "weights":
        return poe.datasets.simulate_answers(
            plane[0], 1500, noise=0.02, n_raters=6, rater_stretch=0.4, random_state=0
        )
    return plane[1]


@pytest.fixture(scope="module")
def fitted(estimator, study):
    return clone(estimator).fit(study)


def squared_distances(fitted):
    """Between every two items, as the manual defines them for this model."""
    frame = fitted.to_frame()
    points = frame.to_numpy()
    if getattr(fitted, "similarity_", None) == "dot":
        squares = (
            2 * (np.sum(points**2, axis=1).max() - points @ points.T) * (1 - np.eye(len(points)))
        )
    else:
        squares = np.sum((points[:, None] - points) ** 2, axis=2)
    return pd.DataFrame(squares, frame.index, frame.index)


def test_it_learns_the_planted_order(case, fitted, plane):
    fresh = (
        scaling_study(1e6, 1)
        if case in SCALES
        else poe.datasets.simulate_answers(plane[0], 2000, random_state=1)
    )
    assert fitted.score(fresh) > 0.9
    assert fitted.items_.tolist() == NAMES


def test_it_has_the_members_that_the_reference_lists(case, fitted):
    options = {
        "kernels": case in ("prior", "sparse-kernels", "oenn-features"),
        "raters' weights": case == "weights",
    }
    options["diagonal"] = case == "diagonal"
    members = [
        member
        for owners, title, members in surface.reference_rows()
        if type(fitted).__name__ in owners
        and (
            not title.startswith("the same")
            or any(is_used and name in title for name, is_used in options.items())
        )
        for member in members
    ]
    assert "embedding_" in members
    assert [member for member in members if not hasattr(fitted, member)] == []


def test_it_shows_its_settings_and_the_references_members_and_nothing_else(fitted):
    listed = {member for _, _, members in surface.reference_rows() for member in members}
    shown = {name for name in dir(fitted) if not name.startswith("_")}
    routing = {
        "set_fit_request",
        "set_score_request",
        "set_transform_request",
    }  # scikit-learn adds these.
    assert shown - listed - set(fitted.get_params()) - set(dir(BaseEstimator)) <= routing


def test_a_warning_points_at_the_line_that_called():
    with pytest.warns(poe.DataWarning, match="no answer connects") as caught:
        poe.POE().fit([("a", "b", "c"), ("x", "y", "z")])
    assert caught[0].filename == __file__


def test_axes_are_centred_principal_and_in_order_or_else_as_the_reference_says(case, fitted):
    points = fitted.embedding_
    covariance = np.atleast_2d(np.cov(points.T))
    tolerance = 1e-7 * covariance.max()
    if case in SCALES:
        assert points.shape == (20, 1)
        assert points[0, 0] == 0
        assert points[-1, 0] > 0
    elif case in SPARSE:
        assert points.min() >= 0
        assert np.all(np.diff(points.sum(axis=0)) <= tolerance)
    elif case == "weights":
        assert fitted.with_raters_
        assert np.allclose(fitted.rater_weights_.mean(), 1)
        assert np.allclose(points.mean(axis=0), 0, atol=1e-6)
        assert np.all(np.diff(np.diag(covariance)) <= tolerance)
    else:
        assert np.allclose(points.mean(axis=0), 0, atol=1e-6)
        assert np.allclose(covariance, np.diag(np.diag(covariance)), atol=tolerance)
        assert np.all(np.diff(np.diag(covariance)) <= tolerance)


def test_predictions_follow_from_the_coordinates_row_for_row(case, fitted):
    rows = [NAMES[3:7], NAMES[9:5:-1], [NAMES[0], NAMES[1], NAMES[1], NAMES[0]]]
    if (
        case in SCALES
    ):  # The higher level's value minus the lower level's, whichever is named first.
        scale = fitted.scale_
        size = {(a, b): scale[max(a, b)] - scale[min(a, b)] for a in NAMES for b in NAMES}
    else:
        size = squared_distances(fitted).stack()
    expected = np.array([size[k, l] - size[i, j] for i, j, k, l in rows])
    assert fitted.decision_function(rows) == pytest.approx(expected, abs=1e-7)
    assert fitted.predict(rows).tolist() == (expected > 1e-7).tolist()


@pytest.mark.parametrize("case", ["weights"], indirect=True)
def test_a_known_rater_is_predicted_by_their_own_weights(fitted):
    rows = [NAMES[3:7], NAMES[9:5:-1]]
    i, j, k, l = np.array([fitted.to_frame().loc[row] for row in rows]).transpose(1, 0, 2)
    weights = [fitted.rater_weights_.loc["r2"], [1, 1]]
    answers = poe.Comparisons.from_quadruplets(rows, raters=["r2", "stranger"])
    expected = np.sum(((k - l) ** 2 - (i - j) ** 2) * weights, axis=1)
    assert fitted.decision_function(answers) == pytest.approx(expected, rel=1e-5)


def test_probabilities_agree_with_the_predictions(case, fitted, study):
    if case in ("poe", *POE_OPTIONS, *MKPOES, *NETWORKS):
        return  # The reference promises them no probabilities.
    probabilities = fitted.predict_proba(study)
    assert np.allclose(probabilities.sum(axis=1), 1)
    assert np.array_equal(probabilities[:, 1] > 0.5, fitted.predict(study))
    assert fitted.evaluate(study).log_loss == pytest.approx(
        -np.log(probabilities[:, 1]).mean(), rel=1e-4
    )


def test_distances_follow_from_the_coordinates(fitted):
    assert np.allclose(
        fitted.distances().loc[NAMES, NAMES], squared_distances(fitted) ** 0.5, atol=1e-5
    )


def test_alignment_turns_the_map_or_is_refused(case, fitted, study):
    mirrored = -fitted.to_frame()
    if case in (*SPARSE, *SCALES, "weights"):
        with pytest.raises(ValueError, match="turn"):
            fitted.aligned_to(mirrored)
    else:
        turned = fitted.aligned_to(mirrored)
        size = np.abs(fitted.embedding_).max()
        assert np.allclose(turned.embedding_, mirrored, atol=1e-5 * size)
        assert np.allclose(
            turned.decision_function(study), fitted.decision_function(study), atol=1e-6 * size**2
        )


def test_evaluate_scores_whole_questions(fitted):
    answers = poe.Comparisons.from_odd_one_out(
        [np.roll(NAMES[start : start + 3], shift) for start in range(9) for shift in range(3)]
    )
    result = fitted.evaluate(answers)
    assert (result.accuracy, result.chance, result.n_questions) == pytest.approx((1 / 3, 1 / 3, 27))
    assert result.row_accuracy == fitted.score(answers) == 0.5


def test_score_is_weighted(fitted):
    first, second, third = NAMES[:3]
    both = poe.Comparisons.from_triplets(
        [(first, second, third), (first, third, second)], weights=[3, 1]
    )
    assert fitted.score(both) == 0.5 + np.sign(fitted.decision_function(both)[0]) / 4


def test_a_tie_counts_one_half():
    assert poe.POE().fit([("a", "b", "c"), ("d", "e", "a")]).score([("b", "d", "e")]) == 0.5


def test_a_seed_fixes_the_result_and_leaves_global_state_alone(estimator, fitted, study):
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    assert np.array_equal(clone(estimator).fit_transform(study), fitted.embedding_)
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


def test_the_report(case, fitted):
    report = fitted.solve_report_
    has_bound = case in ("poe", *POE_OPTIONS, *MKPOES) and case != "shift"
    exceptions = {
        "shift": "feasible",
        "rank": "converged",
        "soft-rank": "converged",
    } | dict.fromkeys(SCALES, "optimal")
    assert report.status == exceptions.get(case, "optimal" if has_bound else "converged")
    assert report.seconds > 0
    assert (report.bound is not None) == has_bound
    assert (report.gap is not None) == has_bound


@pytest.mark.parametrize("seed", [0, 3, 21])
def test_a_looser_tolerance_is_no_harder_to_reach(plane, seed):
    answers = poe.datasets.simulate_answers(
        plane[0], 1500, noise=0.02, n_raters=15, random_state=seed
    )
    kernels = {"place": poe.Kernel(plane[0]), "own": poe.Kernel(kind="identity")}
    model = poe.MKPOE(kernels, "variance", beta=30, tol=0.01, random_state=0).fit(answers)
    assert model.solve_report_.status == "optimal"


@pytest.mark.parametrize("cap", ["paper", "tight"])
def test_poe_with_fewer_axes_keeps_the_leading_ones(cap, plane):
    whole, leading = (
        poe.POE(count, cap, random_state=0).fit_transform(plane[1]) for count in (None, 3)
    )
    assert np.allclose(leading, whole[:, :3], atol=1e-5 * np.abs(whole).max())


@pytest.mark.slow
def test_scikit_learn_carries_the_answers_whole(case, estimator, study):
    answers = (
        study[::2] if case in SCALES else study[:700]
    )  # The triads come in the order of their levels.
    assert (
        cross_val_score(
            estimator, answers, cv=poe.AnswerKFold(2, by="rater"), error_score="raise"
        ).min()
        > 0.7
    )
    if case in SCALES:  # A scale has no n_components. Levels in the wrong order must lose.
        grid = {"levels": [np.random.default_rng(0).permutation(20).tolist(), list(range(20))]}
        folds = poe.AnswerKFold(2)
        dimension = 1
    else:
        grid = {"n_components": [1, 2]}
        folds = 2
        dimension = 2
    search = GridSearchCV(estimator, grid, cv=folds, error_score="raise").fit(answers)
    assert search.best_params_ == {name: values[1] for name, values in grid.items()}
    assert search.best_estimator_.embedding_.shape == (20, dimension)


def test_a_saved_model_opens_whole(fitted, study, tmp_path):
    fitted.save(tmp_path / "model.poe")
    for again in (poe.load(tmp_path / "model.poe"), pickle.loads(pickle.dumps(fitted))):
        assert type(again) is type(fitted)
        assert vars(again).keys() == vars(fitted).keys()
        assert again.solve_report_ == fitted.solve_report_
        assert repr(again.get_params()) == repr(fitted.get_params())
        assert np.array_equal(again.decision_function(study), fitted.decision_function(study))


def test_mistakes_are_named(case, estimator, fitted, study):
    with pytest.raises(ValueError, match="item99"):
        fitted.score([("item00", "item01", "item99")])
    with pytest.raises(ValueError, match="did you mean 'item07'"):
        fitted.neighbors("Item07")
    setting = "confidence" if case in SCALES else "n_components"
    with pytest.raises(ValueError, match=setting):
        clone(estimator).set_params(**{setting: 0}).fit(study)
    with pytest.raises(ValueError, match="no y"):
        clone(estimator).fit(study, np.ones(len(study)))
    with pytest.raises(NotFittedError):
        clone(estimator).score(study)


def test_neighbours_are_the_nearest(fitted):
    expected = squared_distances(fitted)["item05"].drop("item05").nsmallest(3) ** 0.5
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
def test_the_smallest_studies_give_finite_maps(case, estimator, rows):
    rows = np.array(NAMES)[np.array(rows)]
    model = clone(estimator).set_params(
        **{"beta": "auto"} if case in MKPOES or "soft" in case else {}
    )
    answers = rows
    if case in ("weights", "scale-separate"):
        answers = poe.Comparisons.from_triplets(
            rows, raters=np.resize(["ann", "bo", "cy"], len(rows))
        )
    if case in SCALES:  # These questions do not follow MLDS's design, so they imply no order.
        model.set_params(levels={name: level for level, name in enumerate(NAMES)})
        if len(rows) <= 2 or NAMES[3] in rows:  # Too few kinds of question to fix every step.
            with pytest.raises(ValueError, match="cannot fix the whole scale"):
                model.fit(answers)
            return
    model.fit(answers)
    assert np.isfinite(model.embedding_).all()
    assert len(model.embedding_) == len(np.unique(rows))
    assert model.score(rows) >= (1 if len(rows) == 1 else 0.5)


def test_two_items_cannot_be_compared(estimator):
    with pytest.raises(ValueError, match="no comparisons"):
        clone(estimator).fit([("item00", "item01", "item00")])


@pytest.mark.parametrize("estimator_class", [poe.POE, poe.OrdinalEmbedding])
def test_unconnected_groups_get_a_warning(estimator_class):
    with pytest.warns(poe.DataWarning, match="2 groups"):
        estimator_class().fit([(1, 2, 3), (4, 5, 6)])
