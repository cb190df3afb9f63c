"""The information against finite differences, and regions against planted truths."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

import poe
from benchmarks import calibration, studies
from benchmarks.designs import KINDS, simulate
from poe.answers.coverage import appearances
from poe.datasets import simulate_answers
from poe.likelihood import lbfgs
from poe.likelihood.information import Information
from poe.likelihood.objective import Setting
from poe.likelihood.observations import Observations
from poe.study.regions import precision
from tests.commands import facts, run

pytestmark = pytest.mark.filterwarnings("ignore:.*undecided")


def objective_for(kind, size, noise=1.0):
    points = np.random.default_rng(0).normal(size=(7, 2)) * 2
    answers = simulate(kind, points, size, noise, 1, n_raters=size // 21 + 1)
    observations = Observations(answers.questions, 7, "logistic")
    return Setting(2, 0.0, lapse=1e-6).objective(observations), points


@pytest.mark.parametrize("kind", KINDS)
def test_the_information_is_the_hessian_at_the_best_fit_to_many_answers(kind):
    objective, points = objective_for(kind, 6000)
    points = lbfgs.minimise(objective, points, 1e-7, 500)[0].astype(float)
    vector = np.append(points, objective.fitted_parameters(points))
    steps = np.pad(1e-4 * np.eye(14), [(0, 0), (0, len(vector) - 14)])
    changes = [objective(vector + step)[1] - objective(vector - step)[1] for step in steps]
    hessian = np.array(changes)[:, :14] / 2e-4
    information = Information(objective, points)
    matrix = information.matrix()
    shift = np.random.default_rng(0).normal(size=(7, 2)).astype(np.float32)
    assert np.linalg.norm(matrix - hessian) < 0.1 * np.linalg.norm(hessian)
    assert information.times(shift).ravel() == pytest.approx(
        matrix @ shift.ravel(), abs=1e-3 * matrix.max()
    )
    assert information.blocks[3] == pytest.approx(matrix[6:8, 6:8])


@pytest.mark.parametrize("kind", ["triplet", "grid"])
def test_noise_has_the_information_as_its_covariance(kind):
    information = Information(*objective_for(kind, 100))
    rng = np.random.default_rng(0)
    covariance = np.cov([information.noise(rng).ravel() for _ in range(3000)], rowvar=False)
    assert np.linalg.norm(covariance - information.matrix()) < 0.1 * np.linalg.norm(covariance)


@pytest.mark.parametrize("feature_noise", [None, 0.3])
def test_conjugate_gradients_give_the_regions_of_the_dense_solve_on_any_workers(
    feature_noise, monkeypatch
):
    _, answers, kernels = calibration.Design(feature_noise=feature_noise).study(0)
    model = calibration.fit(answers, 0, 2, kernels)
    dense = poe.posterior(model, answers, 40)
    monkeypatch.setattr(precision, "_MOST_DENSE", 0)
    one, two = (poe.posterior(model, answers, 40, n_jobs=jobs) for jobs in (1, 2))
    assert np.array_equal(one.draws, two.draws)
    assert one.ellipses()["width"].to_numpy() == pytest.approx(
        dense.ellipses()["width"].to_numpy(), rel=0.1
    )


def coverage(design, n_seeds):
    """By method and item."""
    by_seed = np.array([calibration.covered(design, seed) for seed in range(n_seeds)])
    return by_seed[:, ::2].mean(axis=0)


@pytest.mark.filterwarnings("ignore::poe.DataWarning")
@pytest.mark.slow
def test_regions_cover_seldom_asked_items_and_the_rest():
    inside = coverage(calibration.UNEVEN, 12)
    is_rare = calibration.UNEVEN.is_rare
    assert (inside[:, is_rare].mean(axis=1) >= 0.85).all()
    assert inside[:, ~is_rare].mean(axis=1) == pytest.approx([0.9, 0.9], abs=0.05)


@pytest.mark.filterwarnings("ignore::poe.DataWarning")
@pytest.mark.slow
def test_regions_cover_seldom_asked_items_on_a_line():
    design = replace(calibration.UNEVEN, dimension=1)
    assert (coverage(design, 16)[:, design.is_rare].mean(axis=1) >= 0.85).all()


@pytest.mark.parametrize("difference", [{"stretch": 0.35}, {"shift": 0.35}])
@pytest.mark.slow
def test_regions_cover_with_five_raters_who_differ(difference):
    design = calibration.Design(size=3000, n_raters=5, **difference)
    assert (coverage(design, 6).mean(axis=1) >= 0.82).all()


@pytest.mark.parametrize(
    ("difference", "n_raters"), [({"stretch": 0.35}, 2), ({"shift": 0.35}, 3)], ids=str
)
@pytest.mark.slow
def test_regions_cover_with_very_few_raters_who_differ(difference, n_raters):
    design = calibration.Design(size=3000, n_raters=n_raters, **difference)
    assert (coverage(design, 16).mean(axis=1) >= 0.8).all()


def test_few_raters_who_are_alike_do_not_widen_the_regions(plane):
    named = simulate_answers(plane[0], 1500, noise=0.05, n_raters=2, random_state=0)
    model = calibration.fit(named, 0, 2)
    widths = []
    for answers in (named, poe.Comparisons.from_quadruplets(named)):
        found = poe.posterior(model, answers), poe.bootstrap(model, answers, 40, random_state=0)
        widths.append([regions.ellipses()["width"].mean() for regions in found])
    assert widths[0] == pytest.approx(widths[1], rel=0.2)


def test_with_few_raters_the_regions_hold_for_others_too(plane):
    answers = simulate_answers(
        plane[0], 900, noise=0.05, n_raters=3, rater_shift=0.1, random_state=0
    )
    model = calibration.fit(answers, 0, 2)
    for regions in (poe.posterior(model, answers), poe.bootstrap(model, answers, 5)):
        assert "among the 3 raters, and so hold for others" in regions.scope


@pytest.mark.filterwarnings("ignore::poe.DataWarning")
def test_on_a_real_study_regions_shrink_with_the_number_of_answers(data):
    answers = studies.read("aset400/answers.csv")
    model = calibration.fit(answers, 0, 8)
    for regions in (
        poe.posterior(model, answers, 60),
        poe.bootstrap(model, answers, 20, random_state=0),
    ):
        assert spearmanr(regions.ellipses()["width"], appearances(answers))[0] < -0.5


def test_a_large_study_gets_regions_from_a_few_draws():
    truth = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 2)))
    answers = simulate_answers(truth, 100_000, noise=0.4, random_state=0)
    regions = poe.posterior(calibration.fit(answers, 0, 2), answers, 4)
    assert 0.87 < regions.contains(truth).mean() < 0.97
    assert 0 < regions.neighbors(0, 50)["support"].mean() < 1


@pytest.mark.parametrize("n_answers", [0, 30])
def test_new_items_get_regions_and_honest_support(n_answers):
    inside, support, holds = np.mean(
        [calibration.newcomers_covered(n_answers, seed) for seed in range(4)], axis=0
    )
    assert inside > 0.8
    assert support == pytest.approx(holds, abs=0.1)


@pytest.mark.filterwarnings("ignore::poe.DataWarning")
@pytest.mark.parametrize("feature_noise", [None, 0.3])
def test_an_item_that_no_answer_names_has_the_largest_region(feature_noise):
    _, answers, kernels = calibration.Design(feature_noise=feature_noise).study(0)
    answers = answers[(answers.quadruplets != 4).all(axis=1)]
    model = calibration.fit(answers, 0, 2, kernels)
    for regions in (
        poe.posterior(model, answers),
        poe.bootstrap(model, answers, 40, random_state=0),
    ):
        assert regions.ellipses().eval("width * height").idxmax() == 4


def test_a_posterior_is_saved_whole_and_drawn_with_its_new_items(plane, tmp_path):
    model = calibration.fit(plane[1], 0, 2)
    regions = poe.posterior(model, plane[1]).with_placed(
        [("new", "item01", "item02"), ("item03", "new", "item04")]
    )
    regions.save(tmp_path / "regions.poe")
    again = poe.load(tmp_path / "regions.poe")
    assert isinstance(again, poe.Posterior)
    assert again.ellipses().equals(regions.ellipses())
    assert len(poe.plot_map(again.to_frame(), bootstrap=again).collections[0].get_paths()) == 21
    assert len(poe.plot_map(model, bootstrap=again).collections[0].get_paths()) == 20
    with pytest.raises(ValueError, match="use bootstrap"):
        poe.posterior(poe.POE(2).fit(plane[1]), plane[1])


@pytest.mark.parametrize("regions_of", [poe.posterior, poe.bootstrap])
def test_a_fit_gives_the_regions_of_its_model(plane, regions_of):
    model = calibration.fit(plane[1], 0, 2)
    of_model = regions_of(model, plane[1], 5, random_state=0)
    of_fit = regions_of(model.fit_, plane[1], 5, random_state=0)
    assert of_model.model is model
    assert isinstance(of_fit.model, poe.OrdinalEmbedding)
    assert np.array_equal(of_fit.replicates, of_model.replicates)


def test_probabilities_about_seldom_asked_items_are_not_overconfident():
    found = [
        calibration.accuracy_errors(replace(calibration.UNEVEN, size=1000), seed)[-2:]
        for seed in range(6)
    ]
    confidence, right = np.mean(found, axis=0)
    assert confidence == pytest.approx(right, abs=0.035)


def test_the_commands_use_the_posterior_for_known_and_new_items(plane, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plane[1].to_frame().to_csv("answers.csv", index=False)
    plane[0].rename_axis("item").to_csv("place.csv")
    plane[0][:1].set_axis(["new"]).rename_axis("item").to_csv("new.csv")
    summary = facts("fit", "answers.csv", "--method", "ordinal", "--features", "place=place.csv")
    assert summary["bootstrap"]["method"] == "posterior"
    assert isinstance(poe.load("out/bootstrap.poe"), poe.Bootstrap)
    assert summary["dimension"] == summary["audit"]["dimension"]
    nearest = facts("neighbors", "out", "--features", "place=new.csv", "--count", 3)["neighbors"][0]
    assert nearest["neighbor"] == "item00"
    assert nearest["support"] > 0.6
    run("transform", "out", "--features", "place=new.csv", "--intervals", "-o", "placed.csv")
    assert pd.read_csv("placed.csv").eval("x1_low < x1 < x1_high").all()
