"""Comparing methods: unseen items, growing parts of a study, the conclusion and the page."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from scipy.spatial.distance import cdist

import poe
from poe.study.comparing import sizes
from poe.study.comparing.result import conclusion
from poe.study.methods import METHODS
from tests.commands import facts, run

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")
POINTS = np.random.default_rng(0).normal(size=(40, 2))
ANSWERS = poe.datasets.simulate_answers(POINTS, 2400, noise=0.3, random_state=0)
FEATURES = np.hstack([POINTS, np.random.default_rng(1).normal(size=(40, 3))])
KERNELS = {"mixed": poe.Kernel(FEATURES, "linear", standardize=False)}


def test_by_item_the_features_own_distances_are_scored_on_the_same_folds():
    result = poe.compare(ANSWERS, ["mkpoe"], kernels=KERNELS, by="item", n_splits=3, n_repeats=1)
    distances, right = cdist(FEATURES, FEATURES), []
    for _, test in poe.ItemKFold(3).split(ANSWERS):
        i, j, k, l = ANSWERS.quadruplets[test].T
        right += list(distances[i, j] < distances[k, l])
    assert result.table["question_accuracy"]["raw-features"] == pytest.approx(np.mean(right))
    assert result.differences.loc[("mkpoe", "raw-features"), "low"] > 0
    assert list(result.models) == ["mkpoe"]


@pytest.mark.slow
def test_by_item_every_method_that_can_place_items_runs():
    pytest.importorskip("torch")
    settings = {"oenn-features": {"alpha": 1e-3}}
    folds = {"by": "item", "n_splits": 2, "n_repeats": 1}
    table = poe.compare(ANSWERS, kernels=KERNELS, n_components=2, settings=settings, **folds).table
    ran = {"ordinal-features", "mkpoe", "mkpoe-diagonal", "oenn-features", "raw-features"}
    assert set(table.dropna(subset="question_accuracy").index) == ran
    assert table["note"][["ordinal", "soft-poe", "poe", "oenn"]].str.contains("cannot place").all()
    assert table["question_accuracy"]["oenn-features"] > 0.8


def test_the_header_counts_the_items_that_were_used():
    result = poe.compare(
        ANSWERS, ["ordinal", "mkpoe"], kernels={"some": poe.Kernel(FEATURES[:33])}, n_splits=2
    )
    assert result.protocol.startswith(
        f"{(ANSWERS.quadruplets.max(axis=1) < 33).sum():,} answers on 33 items."
    )
    assert len(result.models["ordinal"].items_) == 33


@pytest.fixture(scope="module")
def three():
    methods = {
        "direct": poe.OrdinalEmbedding(2),
        "<b>soft": poe.POE(beta="auto"),
        "hard": poe.POE(),
    }
    return poe.compare(
        ANSWERS,
        {name: each.set_params(random_state=0) for name, each in methods.items()},
        n_splits=3,
    )


def test_without_a_network_the_conclusion_says_so_and_tests_the_best_two(three):
    missing, best, margin = conclusion(three)
    accuracy = three.table["question_accuracy"].sort_values(ascending=False)
    assert missing.startswith("No network ran")
    assert f"of {accuracy.index[0]} (" in best
    assert f"predicts {accuracy.iloc[0]:.1%} of new answers" in best
    assert f"{100 * (accuracy.iloc[0] - accuracy.iloc[1]):.1f} points" in margin


@pytest.mark.parametrize("seed", range(3))
def test_on_coin_flips_no_method_is_called_best(seed):
    rng = np.random.default_rng(seed)
    rows = [rng.permutation(30)[:3] for _ in range(600)]
    result = poe.compare(rows, ["ordinal", "poe"], n_components=2, n_splits=3)
    assert "none can be called best" in str(result)


def test_with_a_handful_of_answers_no_method_is_ranked(tmp_path):
    result = poe.compare(ANSWERS[:12], ["ordinal", "poe"], n_splits=2)
    poe.write_comparison(result, tmp_path / "page.html")
    page = BeautifulSoup((tmp_path / "page.html").read_text(encoding="utf-8"), "html.parser")
    assert "cannot be ranked" in page.select_one("#conclusion").text
    assert [cell.text for cell in page.select("[data-title='Points behind']")] == ["", ""]


def test_the_conclusion_gives_the_margin_over_the_raw_features_and_what_did_not_run():
    exact = {"place": poe.Kernel(POINTS, "linear", standardize=False)}
    methods = ["mkpoe", "poe"]
    result = poe.compare(ANSWERS, methods, kernels=exact, by="item", n_splits=2, n_repeats=1)
    said = " ".join(conclusion(result))
    assert "of comparisons about unseen items" in said
    assert "The margin of MK-POE over the raw features is undecided" in said
    assert said.endswith("Not run: hard POE (SDP).")


def test_the_page_has_the_tables_figures_and_keeps_names_as_text(three, tmp_path):
    poe.write_comparison(three, tmp_path / "page.html")
    page = BeautifulSoup((tmp_path / "page.html").read_text(encoding="utf-8"), "html.parser")
    rows = {
        row.th.text: [cell.text for cell in row("td")] for row in page.select("#methods tr")[1:]
    }
    assert rows["<b>soft (SDP)"][0] == f"{three.table['question_accuracy']['<b>soft']:.1%}"
    shown_gap = float(re.findall(r"within (.*)%", rows["<b>soft (SDP)"][-1])[0]) / 100
    assert shown_gap / 2 < three.models["<b>soft"].solve_report_.gap <= shown_gap
    assert rows["hard (SDP)"][-1] == "proved optimal"
    assert rows["direct"][-1] == ""
    assert [image["src"][:14] for image in page("img")] == ["data:image/svg"] * 2
    assert [link["href"] for link in page("a", download=True)] == [i["src"] for i in page("img")]


@pytest.mark.parametrize("kind", ["triplets", "odd one out", "ratings"])
def test_parts_are_nested_and_hold_every_question_among_their_items(kind):
    rng = np.random.default_rng(0)
    shown = np.array([rng.permutation(40)[: 2 if kind == "ratings" else 3] for _ in range(1600)])
    if kind == "ratings":
        answers = poe.Comparisons.from_ratings(
            shown, rng.random(1600), higher_is_closer=True, raters=np.arange(1600) // 100
        )
    else:
        answers = (
            poe.Comparisons.from_triplets
            if kind == "triplets"
            else poe.Comparisons.from_odd_one_out
        )(shown)
    parts = list(sizes._parts(answers, rng, 2))
    assert [part.n_questions / 1600 for part in parts] == pytest.approx(
        [1 / 8, 1 / 4, 1 / 2], rel=0.25
    )
    assert set(parts[0].items) < set(parts[1].items) < set(parts[2].items)
    assert [part.n_questions for part in parts] == [
        np.isin(shown, part.items).all(axis=1).sum() for part in parts
    ]


def test_the_last_size_is_the_comparison_itself():
    table = poe.compare_sizes(ANSWERS, ["ordinal"], n_components=2, n_splits=2)
    whole = poe.compare(ANSWERS, ["ordinal"], n_components=2, n_splits=2).table
    assert list(table.columns[:5]) == ["method", "n_items", "n_questions", "accuracy", "seconds"]
    assert table["accuracy"].iloc[-1] == whole["question_accuracy"].item()
    assert table["n_items"].is_monotonic_increasing


def test_a_method_that_would_be_too_slow_is_left_out_with_the_reason():
    table = poe.compare_sizes(ANSWERS, ["poe"], n_splits=2, max_seconds=1e-6)
    assert table["accuracy"].notna().tolist() == [True, False, False, False]
    assert re.match(
        r"Not run. A fit of the part with \d+ items would take about .* the limit is 1e-06 s",
        table["note"][3],
    )


def test_time_is_expected_to_grow_as_it_has():
    so_far = pd.DataFrame({"n_questions": [100, 200], "seconds": [1.0, 4.0]})
    assert sizes._expected_seconds(so_far, 400) == pytest.approx(16)
    assert sizes._expected_seconds(so_far[:1], 400) == pytest.approx(4)


def test_a_study_too_small_for_parts_says_so():
    with pytest.warns(poe.DataWarning, match="too small"):
        assert len(poe.compare_sizes(ANSWERS[:60], ["poe"])) == 1


def test_the_command_writes_sizes_and_harms_no_file_of_the_users(folder):
    out = folder / "sized"
    line = ("compare", "answers.csv", "--method", "soft-poe", "--folds", 2, "-o", out)
    out.mkdir()
    (out / "sizes.csv").write_text("mine")
    assert "kept as sizes.kept.csv" in run(*line, "--sizes").stderr
    assert json.loads((out / "comparison.json").read_text())["sizes"][0]["method"] == "soft-poe"
    assert "Growing parts" in (out / "comparison.html").read_text(encoding="utf-8")
    assert "soft POE (SDP)" in (out / "sizes.svg").read_text(encoding="utf-8")
    run(*line)
    assert [path.read_text() for path in out.glob("sizes*")] == ["mine"]


def test_the_command_repeats_the_folds_of_items_as_often_as_it_is_told(tmp_path):
    pd.DataFrame(FEATURES).rename_axis("item").to_csv(tmp_path / "mixed.csv")
    ANSWERS.to_frame().to_csv(tmp_path / "planted.csv", index=False)
    study = (tmp_path / "planted.csv", "--features", f"mixed={tmp_path / 'mixed.csv'}:linear")
    method = ("--method", "mkpoe", "--set", "mkpoe.beta=0.3")
    said = facts("compare", *study, *method, "--by", "item", "--folds", 2, "--repeats", 2)
    assert said["n_repeats"] == 2


def test_a_note_names_a_setting_in_python_and_its_flag_in_the_command(folder):
    pytest.importorskip("torch")
    in_python = poe.compare(ANSWERS, ["sparse"], device="torch-cpu").table["note"]["sparse"]
    assert "device='torch-cpu' does not serve" in in_python
    line = ("compare", "answers.csv", "--method", "sparse", "--folds", 2, "--device", "torch-cpu")
    said = facts(*line, "--sizes")
    assert "--device torch-cpu does not serve" in said["methods"]["sparse"]["note"]
    assert "--device torch-cpu does not serve" in said["sizes"][0]["note"]


def test_the_docstring_names_every_method():
    assert [name for name in METHODS if f"``{name}``" not in poe.compare.__doc__] == []


def test_the_command_fits_a_network_on_features_and_places_items(folder):
    pytest.importorskip("torch")
    pd.DataFrame(FEATURES).rename_axis("item").to_csv(folder / "mixed.csv")
    ANSWERS.to_frame().to_csv(folder / "planted.csv", index=False)
    features = ("--features", "mixed=mixed.csv:linear")
    settings = ("--method", "oenn", "--dim", 2, "--set", "alpha=0.001", "--replicates", 0)
    said = run("fit", "planted.csv", *features, *settings, "-o", "network").stdout
    assert "(OENN) on features" in said
    assert "unseen items" in said
    assert "trained by Muon with a penalty of 0.001" in (folder / "network/report.html").read_text(
        encoding="utf-8"
    )
    assert (
        len(run("transform", "network", "--features", "mixed=mixed.csv").stdout.splitlines()) == 41
    )
