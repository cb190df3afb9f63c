"""Kernel weights are judged on left-out items, whatever junk, copies or units the kernels have."""

import html
import json
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct
from sklearn.metrics.pairwise import rbf_kernel

import poe
from benchmarks import designs, kernel_weights
from poe.datasets import simulate_answers
from poe.direct.kernel_weights.left_out import OwnDistances
from poe.direct.kernel_weights.trial import KernelTrial
from poe.study.comparing.method_choice import choose_method
from tests.commands import facts, run

RNG = np.random.default_rng(0)
NAMES = [f"item{number:03}" for number in range(120)]
TRUTH = pd.DataFrame(RNG.normal(size=(120, 3)), NAMES).rename_axis("item")
TABLES = {
    "strong": TRUTH[[0, 1]] + 0.3 * RNG.normal(size=(120, 2)),
    "weak": TRUTH[[2]] + 0.6 * RNG.normal(size=(120, 1)),
}
GOOD = {name: poe.Kernel(table) for name, table in TABLES.items()}
JUNK = kernel_weights.junk_for(NAMES)
ANSWERS = simulate_answers(TRUTH[:90], 3000, noise=0.3, random_state=0)
UNSEEN = simulate_answers(TRUTH[90:], 2000, random_state=1)


def weights_of(kernels, answers=ANSWERS):
    return KernelTrial.of(kernels, answers, 1).shares


@pytest.fixture(scope="module")
def importance():
    return poe.kernel_importance(GOOD | JUNK, ANSWERS)


def estimator(name, kernels):
    if name == "oenn":
        pytest.importorskip("torch")
        return poe.OENN(3, alpha=1e-3, max_iter=60, kernels=kernels, random_state=0)
    return {"mkpoe": poe.MKPOE, "ordinal": poe.OrdinalEmbedding}[name](
        kernels=kernels, random_state=0
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["mkpoe", "ordinal", "oenn"])
def test_junk_of_any_rank_changes_nothing(name, tmp_path):
    clean, spoilt = (estimator(name, kernels).fit(ANSWERS) for kernels in (GOOD, JUNK | GOOD))
    spoilt.save(tmp_path / "model.poe")
    spoilt = poe.load(tmp_path / "model.poe")
    new = {name: table[90:] for name, table in TABLES.items()}
    assert spoilt.kernel_weights_ == pytest.approx(
        clean.kernel_weights_ | dict.fromkeys(JUNK, 0), abs=1e-9
    )
    assert spoilt.score(UNSEEN) == pytest.approx(clean.score(UNSEEN), abs=1e-3)
    assert spoilt.transform(new) == pytest.approx(clean.transform(new), abs=1e-4)
    with_junk = spoilt.transform({"weak": new["weak"], "junk 2": RNG.normal(size=(30, 2))})
    assert with_junk == pytest.approx(clean.transform({"weak": new["weak"]}), abs=1e-4)


def test_the_network_keeps_features_that_only_its_layers_can_use():
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 90)
    answers = simulate_answers(np.sin(2 * angles), 1000, noise=0.2, random_state=0)
    kernels = {"circle": poe.Kernel(np.column_stack([np.cos(angles), np.sin(angles)]), "linear")}
    trial = KernelTrial.of(
        kernels | {"junk": poe.Kernel(RNG.normal(size=(90, 2)), "linear")}, answers, 1
    )
    assert trial.relevant == []
    assert trial.for_a_network().shares == {"circle": 1, "junk": 0}


def test_a_copy_splits_its_originals_weight_in_any_order():
    plain = weights_of(GOOD)
    kernels = {"copy": poe.Kernel(1000 * TABLES["strong"] + 5)} | GOOD
    for order in (kernels, dict(reversed(kernels.items()))):
        halves = {"strong": plain["strong"] / 2, "copy": plain["strong"] / 2, "weak": plain["weak"]}
        assert weights_of(order) == pytest.approx(halves, abs=0.005)


def test_a_kernel_with_a_copy_is_not_said_to_matter_less():
    found = poe.kernel_importance(GOOD | {"copy": GOOD["strong"]}, ANSWERS)
    assert found["gain"]["weak"] > found["gain_high"]["strong"]
    assert "The kernel 'weak' matters more" not in found.attrs["conclusion"]
    assert "The kernels 'strong' and 'copy' are much alike" in found.attrs["conclusion"]


@settings(max_examples=5, deadline=None)
@given(st.floats(-9, 9))
def test_the_units_of_a_precomputed_kernel_do_not_matter(exponent):
    matrix = pd.DataFrame(rbf_kernel(TABLES["weak"]), NAMES, NAMES)
    plain, scaled = (
        GOOD | {"weak": poe.Kernel(factor * matrix, "precomputed")} for factor in (1, 10**exponent)
    )
    for settings_ in ({}, {"combine": "separate", "loss": "hinge"}):
        first, second = (
            poe.MKPOE(each, beta=0.1, **settings_).fit(ANSWERS[:600]) for each in (plain, scaled)
        )
        assert second.kernel_weights_ == pytest.approx(first.kernel_weights_, abs=0.01)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["mkpoe", "ordinal", "oenn"])
def test_it_is_said_plainly_when_no_kernel_helps(name):
    with pytest.warns(poe.DataWarning, match="cannot show that any kernel helps"):
        model = estimator(name, JUNK).fit(ANSWERS)
    assert model.kernel_weights_ == dict.fromkeys(JUNK, 0)


@pytest.mark.parametrize("kind", ["triplet", "odd", "ranking", "rating"])
def test_answers_of_pure_noise_give_no_kernel_any_weight(kind):
    kernels = {name: poe.Kernel(table.to_numpy()) for name, table in TABLES.items()}
    guesses = designs.simulate(
        kind, np.zeros((60, 1)), 1500, 1.0, 0, frequencies=RNG.lognormal(size=60)
    )
    found = poe.kernel_importance(kernels, guesses)
    assert not found.to_numpy().any()
    assert found.attrs["conclusion"].startswith("These answers cannot show that any kernel helps")


def test_the_table_has_the_estimators_weights_and_names_the_planted_winner(importance):
    assert importance.columns.tolist() == ["weight", "low", "high", "gain", "gain_low", "gain_high"]
    assert (
        importance["weight"].to_dict()
        == poe.MKPOE(GOOD | JUNK, beta=0.1).fit(ANSWERS).kernel_weights_
    )
    assert not importance.loc[list(JUNK)].to_numpy().any()
    assert (
        importance["low"]["strong"] < importance["weight"]["strong"] < importance["high"]["strong"]
    )
    assert importance["gain_low"]["strong"] > importance["gain_high"]["weak"]
    opening = "The kernel 'strong' matters more than 'weak'."
    assert importance.attrs["conclusion"].startswith(opening)


def test_the_gain_is_what_mkpoe_loses_on_unseen_items_without_the_kernel(importance):
    splits = list(poe.ItemKFold(5).split_answers(ANSWERS))

    def accuracy(*names):
        model = poe.MKPOE({name: GOOD[name] for name in names}, random_state=0)
        return np.mean([model.fit(train).score(test) for train, test in splits])

    assert accuracy("strong", "weak") - accuracy("weak") == pytest.approx(
        importance["gain"]["strong"], abs=0.03
    )
    assert accuracy("strong", "weak") - accuracy("strong") == pytest.approx(
        importance["gain"]["weak"], abs=0.03
    )


def test_an_item_is_left_out_as_a_refit_without_it_would_place_it():
    trial = KernelTrial.of({"strong": poe.Kernel(TABLES["strong"], "linear")}, ANSWERS, 1)
    regression, factor = trial.regression, trial.factors["strong"].factor
    ridge, found = 0.4, regression.separations(np.array([1.0, 0.4, 0.0]))
    n_items, scored = len(factor), regression.as_scored(np.array([1.0, 0.4, 0.0]))
    for row in range(0, 3000, 500):
        anchor, closer, _, farther = regression.rows[row]
        others, fold = np.arange(n_items) != anchor, regression.folds[row]
        points = regression.targets[:, fold]
        refit = GaussianProcessRegressor(DotProduct(1.4**0.5), alpha=ridge + 1.4e-3, optimizer=None)
        placed = refit.fit(factor[others], points[others]).predict(
            factor[[anchor, closer, farther]]
        )
        assert scored[row] == pytest.approx(np.diff(cdist(placed[:1], placed[1:])).item(), abs=1e-8)
        near, far = cdist(placed[:1], points[[closer, farther]])[0]
        assert found[row] == pytest.approx(far - near, abs=1e-8)


def test_rows_that_share_no_items_have_the_usual_standard_error():
    rows, values = np.arange(3000).reshape(-1, 3)[:, [0, 1, 0, 2]], RNG.normal(size=(1000, 1))
    predictor = OwnDistances(rows, rows[:, 0], np.ones(1000), np.empty(0), np.empty(0))
    assert predictor.covariance(values).item() == pytest.approx(values.var(ddof=1) / 1000, rel=3e-3)


def test_questions_that_share_no_items_find_the_planted_shares():
    points = RNG.normal(size=(4500, 2))
    answers = kernel_weights.answered(
        points * [3**0.5, 1], np.arange(4500).reshape(-1, 3), 0.4, RNG
    )
    kernels = {
        "wide": poe.Kernel(points[:, :1], "linear"),
        "narrow": poe.Kernel(points[:, 1:], "linear"),
    }
    found = poe.kernel_importance(
        kernels | {"junk": poe.Kernel(RNG.normal(size=(4500, 9)), "linear")}, answers
    )
    assert found["low"]["wide"] < 0.75 < found["high"]["wide"]
    assert found["high"]["wide"] - found["low"]["wide"] < 0.12
    assert found["weight"]["junk"] == 0


def test_a_kernel_that_needs_learning_is_measured_beside_one_that_is_exact():
    trial = KernelTrial.of(
        {"exact": poe.Kernel(TRUTH, "linear", standardize=False), "weak": GOOD["weak"]}, ANSWERS, 1
    )
    trial.relevance["weak"] = trial.relevance["weak"]._replace(is_ready=False)
    assert trial.judgment.measures_every_kernel
    assert trial.shares["exact"] > 0.9


def test_a_kernel_whose_items_never_meet_gets_no_weight():
    rows = ANSWERS.quadruplets
    apart = ANSWERS[(rows[:, [0, 1, 3]] < 5).sum(axis=1) < 3]
    assert weights_of(GOOD | {"few": poe.Kernel(TRUTH[:5])}, apart)["few"] == 0


def test_too_few_answers_leave_the_intervals_unknown():
    found = poe.kernel_importance(GOOD, ANSWERS[:12])
    assert found.drop(columns="weight").isna().all(axis=None)
    assert "too few" in found.attrs["conclusion"]


def test_an_item_may_lack_a_kernel_and_one_without_any_is_counted():
    patchy = {
        "strong": poe.Kernel(TABLES["strong"][:70]),
        "weak": poe.Kernel(TABLES["weak"][20:85]),
    }
    with pytest.warns(poe.DataWarning, match="rows naming 5 items without features"):
        found = poe.kernel_importance(patchy, ANSWERS)
    assert found["gain_low"]["strong"] > 0
    assert "The kernel 'strong' lacks 15 items" in found.attrs["conclusion"]


@pytest.mark.parametrize(("n_items", "scale"), [(16, 1.0), (30, 0.5)])
def test_among_few_items_one_kernel_does_not_hide_another(n_items, scale):
    n_kept = 0
    for seed in range(10):
        points = np.random.default_rng(seed).normal(size=(n_items, 4)) * [1, 1, scale, scale]
        kernels = {"first": poe.Kernel(points[:, :2]), "second": poe.Kernel(points[:, 2:])}
        answers = simulate_answers(points, 1500, noise=0.2, random_state=0)
        n_kept += len(KernelTrial.of(kernels, answers, 1).relevant) == 2
    assert n_kept >= 9


def test_the_plot_has_the_tables_intervals(importance):
    ax = poe.plot_kernel_weights(importance)
    ends = np.array(ax.containers[1][2][0].get_segments())[:, :, 0]
    assert ends == pytest.approx(importance.loc[["weak", "strong"], ["low", "high"]].to_numpy())
    separate = poe.MKPOE(GOOD, beta=0.1, diagonal=True).fit(ANSWERS[:300])
    assert poe.plot_kernel_weights(separate).get_xlabel() == "Share of the map's variance"
    plt.close("all")


@pytest.mark.parametrize(
    ("given_", "used"),
    [
        ({}, ("sum", "logistic")),
        ({"loss": "hinge"}, ("sum", "hinge")),
        ({"diagonal": True}, ("separate", "hinge")),
        ({"objective": "variance"}, ("separate", "hinge")),
    ],
)
def test_the_defaults_yield_to_the_settings_that_need_the_papers_problem(given_, used):
    model = poe.MKPOE(GOOD, beta=0.1, random_state=0, **given_).fit(ANSWERS[:200])
    assert (model.combine_, model.loss_) == used


def test_a_function_gives_the_map_of_its_matrix_and_cannot_be_saved(tmp_path):
    matrix = pd.DataFrame(rbf_kernel(TABLES["strong"]), NAMES, NAMES)
    by_function, by_matrix = (
        poe.MKPOE({"own": kernel}, beta=0.1).fit(ANSWERS)
        for kernel in (
            poe.Kernel(TABLES["strong"], kind=rbf_kernel),
            poe.Kernel(matrix, "precomputed"),
        )
    )
    placed = pickle.loads(pickle.dumps(by_function)).transform({"own": TABLES["strong"][90:]})
    assert placed == pytest.approx(by_matrix.transform({"own": matrix[90:]}), abs=1e-3)
    path = tmp_path / "model.poe"
    path.write_text("earlier")
    with pytest.raises(ValueError, match="pickle.*'precomputed'"):
        by_function.save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (cdist, "indefinite"),
        (lambda first, second: first @ second[0], "shape"),
        (lambda first, second: first @ second.T * np.nan, "NaN"),
        (lambda first, second: first[:, :1] @ second[:, 1:].T, "not symmetric"),
    ],
)
def test_a_function_that_is_no_kernel_is_refused(function, cause):
    with pytest.raises(ValueError, match=cause):
        poe.MKPOE({"own": poe.Kernel(TABLES["strong"], function)}).fit(ANSWERS)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ANSWERS.to_frame().to_csv("answers.csv", index=False)
    junk = pd.DataFrame(np.random.default_rng(1).normal(size=(120, 20)), TRUTH.index)
    for name, table in (TABLES | {"junk": junk, "exact": TRUTH}).items():
        table.add_prefix("f").to_csv(f"{name}.csv")
    return tmp_path


def features(*names):
    return [word for name in names for word in ("--features", f"{name}={name}.csv")]


@pytest.mark.parametrize("method", ["mkpoe", "mkpoe-diagonal", "ordinal"])
def test_the_terminal_the_page_and_the_paragraph_give_the_intervals(folder, importance, method):
    options = (
        "--method",
        method,
        "--replicates",
        0,
        *(["--set", "beta=0.05"] if "mkpoe" in method else []),
    )
    printed = run("fit", "answers.csv", *features("strong", "weak", "junk"), *options).stdout
    page = (folder / "out/report.html").read_text(encoding="utf-8")
    strong = importance.loc["strong"]
    weight = f"{strong.weight:.0%} ({strong.low:.0%} to {strong.high:.0%})"
    gain = f"{100 * strong.gain:.1f} ({100 * strong.gain_low:.1f} to {100 * strong.gain_high:.1f})"
    paragraph = page.partition("<blockquote>")[2].partition("</blockquote>")[0]
    for text in (printed, page.partition("<blockquote>")[0], paragraph):
        assert weight in text
        assert gain in text
        assert "'strong' matters more than 'weak'" in html.unescape(text)
        assert ("share of the map" in text) == (method == "mkpoe-diagonal")
    summary = json.loads((folder / "out/summary.json").read_text())
    assert summary["kernel_importance"]["kernels"]["strong"] == pytest.approx(strong.to_dict())


@pytest.mark.parametrize(
    ("name", "method"), [("weak", "ordinal"), ("junk", "ordinal"), ("exact", "mkpoe")]
)
def test_features_never_make_the_default_map_worse(folder, name, method):
    summary = facts("fit", "answers.csv", *features(name), "--no-report")
    fresh = simulate_answers(TRUTH[:90], 5000, random_state=2)
    assert summary["method"] == method
    assert summary["method_choice"].startswith(
        "We took MK-POE" if method == "mkpoe" else "We took the direct solver"
    )
    assert (
        poe.load("out/model.poe").score(fresh)
        > poe.OrdinalEmbedding(random_state=0).fit(ANSWERS).score(fresh) - 0.01
    )


def test_choosing_a_method_fits_neither_of_the_estimators_that_it_is_given():
    mkpoe = poe.MKPOE(GOOD, beta=0.1)
    direct = poe.OrdinalEmbedding(2, kernels=GOOD, random_state=0)
    choice = choose_method(mkpoe, direct, ANSWERS[:600], seed=0, n_jobs=1)
    assert np.array_equal(choice.model.embedding_, choice.fit.points)
    assert not hasattr(mkpoe, "fit_")
    assert not hasattr(direct, "fit_")


@pytest.mark.slow
def test_the_intervals_cover_and_equal_kernels_are_seldom_ranked():
    found = np.array(
        [
            kernel_weights.importance_in(kernel_weights.Design(60, 1200), seed)
            for seed in range(500, 530)
        ]
    )
    _, low, high, gain, gain_low, gain_high, _, has_winner = found.T
    assert np.mean((low < 0.5) & (high > 0.5)) > 0.85
    assert np.mean((gain_low < gain.mean()) & (gain_high > gain.mean())) > 0.8
    assert np.median(high - low) < 0.45
    assert has_winner.mean() < 0.15


def test_junk_costs_unseen_artists_nothing(data):
    kernels, splits = kernel_weights.real_studies()["aset400"]
    model = poe.MKPOE(kernels | kernel_weights.junk_for(kernels["tags"].items), random_state=0)
    scores = []
    for train, test in splits:
        scores.append(model.fit(train).score(test))
        assert model.kernel_weights_["tags"] + model.kernel_weights_["listeners"] == pytest.approx(
            1
        )
    assert np.mean(scores) >= kernel_weights.UNSEEN_ARTISTS
