"""Features where answers are few, or link few items; and which kernel explains them best."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import poe
from benchmarks.catalogue import study
from benchmarks.designs import simulate
from poe.fitting.estimator import model_of
from tests.commands import facts


def fit_without_warnings(estimator, answers):
    return model_of(estimator.find_fit(answers))


def with_features(features, kind="linear"):
    return poe.OrdinalEmbedding(kernels={"features": poe.Kernel(features, kind)}, random_state=0)


@pytest.mark.slow
@pytest.mark.filterwarnings("error::poe.DataWarning")
@pytest.mark.parametrize(("kind", "seed"), [("cosine", 0), ("linear", 1), ("cosine", 2)])
def test_features_link_triplets_that_share_no_items(kind, seed):
    features, train, known, unseen = study(4320, 3, 1440, 1.0, seed)
    model = with_features(features, kind).fit(train)
    assert model.score(unseen) > 0.85
    assert model.score(known) > 0.85


@pytest.mark.slow
def test_features_link_groups_that_their_own_answers_predict_well():
    gains = []
    for seed in range(4):
        features, train, known, _ = study(120, 6, 2000, 0.8, seed)
        plain = fit_without_warnings(poe.OrdinalEmbedding(random_state=0), train)
        gains.append(
            fit_without_warnings(with_features(features), train).score(known) - plain.score(known)
        )
    assert min(gains) > 0
    assert np.mean(gains) > 0.04


@pytest.mark.slow
def test_a_small_study_gives_features_a_weight_between_all_and_nothing():
    gains, n_between = {0.0: [], 0.9: []}, 0
    for signal, seed in [(signal, seed) for signal in gains for seed in range(8)]:
        features, train, known, _ = study(40, 40, 200, signal, seed)
        model = fit_without_warnings(with_features(features[:, :12]), train)
        gains[signal].append(
            model.score(known)
            - fit_without_warnings(poe.OrdinalEmbedding(random_state=0), train).score(known)
        )
        if model.fit_.features.is_unproven and model.has_structure_:
            n_between += 1
            notices = model.fit_.with_notices(train).notices
            assert any("may say next to nothing" in notice.text for notice in notices)
    assert n_between
    assert np.mean(gains[0.9]) > 0.05
    assert np.mean(gains[0.0]) > -0.015


@pytest.mark.slow
def test_the_report_of_a_listening_test_gives_one_accuracy_for_unseen_items(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    features, train, _, unseen = study(1800, 3, 600, 1.0, 0)
    pd.DataFrame(features[:, :8]).add_prefix("f").rename_axis("item").to_csv("features.csv")
    train.to_frame()[list("ijkl")].to_csv("answers.csv", index=False)
    summary = facts(
        "fit", "answers.csv", "--features", "audio=features.csv:linear", "--replicates", 0
    )
    # The answers about unseen items have no noise.
    assert 0.8 < summary["held_out_accuracy"] < poe.load("out/model.poe").score(unseen)
    assert "share no items" in summary["held_out_sample"]
    assert summary["new_item_accuracy"] is None
    assert not summary["warnings"]
    assert "The answers showed no structure" not in (tmp_path / "out/report.html").read_text(
        encoding="utf-8"
    )


POINTS = np.random.default_rng(0).normal(size=(50, 2))
NOISE = np.random.default_rng(1).normal(size=(50, 2))


def compared(answers, cv=None, n_repeats=1, **features):
    kernels = {
        name: poe.Kernel(values, "linear", standardize=False) for name, values in features.items()
    }
    model = poe.MKPOE(kernels, beta=0.1)
    return poe.compare_kernels(model, answers, cv, n_repeats=n_repeats, n_jobs=1)


@pytest.fixture(scope="module")
def odd_ones():
    answers = simulate("odd", POINTS, 400, 0.3, 0, repeats=5)
    twin = POINTS + 0.02 * NOISE
    return answers, compared(answers, n_repeats=2, true=POINTS, twin=twin, noise=NOISE)


def test_kernels_are_scored_on_whole_questions_between_chance_and_the_ceiling(odd_ones):
    answers, table = odd_ones
    shown, distances = answers.questions.blocks[0].shown, cdist(POINTS, POINTS)
    right = (
        np.argmin(
            [distances[shown[:, one], shown[:, other]] for one, other in [(0, 1), (0, 2), (1, 2)]],
            axis=0,
        )
        == 0
    )
    truth = table.loc["true"]
    assert truth.native_accuracy == pytest.approx(right.mean(), abs=0.01)
    assert truth.ceiling_low < right.mean() < truth.ceiling_high
    assert truth.learned_low < right.mean() < truth.learned_high
    assert table.learned_low["noise"] < table.learned_chance["noise"] < table.learned_high["noise"]


def test_the_conclusion_names_the_best_kernel_and_its_equals(odd_ones):
    table = odd_ones[1]
    assert table.learned_p_value["noise"] < 1e-6
    assert min(table.learned_p_value[["true", "twin"]]) > 0.05
    assert table.learned_behind_best["noise"] == pytest.approx(np.ptp(table.learned_accuracy[:3]))
    assert "cannot tell it apart from t" in table.attrs["conclusion"]
    assert "cannot tell whether noise beats chance" in table.attrs["conclusion"]


def test_the_plot_shows_the_tables_figures(odd_ones):
    table = odd_ones[1].sort_values("learned_accuracy", kind="stable")
    ax = poe.plot_kernel_comparison(table)
    assert [label.get_text() for label in ax.get_yticklabels()] == table.rename(
        {"sum": "(their even sum)", "all": "(all together)"}
    ).index.tolist()
    assert ax.containers[1][0].get_xdata().tolist() == table.learned_accuracy.tolist()
    plt.close()


def test_chance_allows_for_items_that_are_near_to_everything():
    far_out = POINTS * np.random.default_rng(0).lognormal(size=(50, 1))
    table = compared(
        simulate("triplet", far_out, 3000, 0.1, 0), names=np.eye(50) + 0.01 * NOISE[:, :1]
    )
    assert table.learned_accuracy["names"] > 0.55
    assert table.learned_chance["names"] == pytest.approx(table.learned_accuracy["names"], abs=0.02)
    assert table.attrs["conclusion"].count("cannot tell whether any kernel beats chance") == 2


@pytest.mark.parametrize("kind", ["triplet", "ranking", "rating"])
@pytest.mark.parametrize("cv", [None, poe.AnswerKFold(3)], ids=["items", "answers"])
def test_any_kind_of_question_and_of_fold_finds_the_true_kernel(kind, cv):
    table = compared(simulate(kind, POINTS, 500, 0.2, 0), cv, true=POINTS, noise=NOISE)
    assert "After learning, true is best" in table.attrs["conclusion"]
    assert table.ceiling.isna().all()


def test_too_few_questions_give_no_winner():
    table = compared(
        simulate("triplet", POINTS[:8], 25, 0.2, 0), poe.AnswerKFold(2), true=POINTS, noise=NOISE
    )
    assert table.learned_accuracy.isna().all()
    assert "Too few" in table.attrs["conclusion"]
