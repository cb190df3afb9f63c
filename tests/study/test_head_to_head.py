"""The best SDP against the best network: the test, its words, and what the SDP proved."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import poe
from poe.fitting.estimator import fit_of
from poe.study.comparing.descriptions import name_of, proof_of
from poe.study.comparing.margins import Margin
from poe.study.comparing.result import conclusion
from poe.study.comparing.wording import notes_on
from poe.study.methods import METHODS
from tests.commands import run

pytestmark = [
    pytest.mark.filterwarnings("ignore::poe.DataWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
POINTS = np.random.default_rng(0).normal(size=(20, 3))
ANSWERS = poe.datasets.simulate_answers(POINTS, 900, noise=0.3, random_state=0)


def compared(answers, network_dimension):
    """The direct solver is quick and needs no torch, so one of its rows is marked as a network."""
    methods = {
        "poe": poe.POE(),
        "soft-poe": poe.POE(beta=0.3, random_state=0),
        "ordinal": poe.OrdinalEmbedding(3, random_state=0),
        "net": poe.OrdinalEmbedding(network_dimension, random_state=0),
    }
    result = poe.compare(answers, methods, n_splits=2, n_jobs=1)
    result.table.loc["net", "family"] = "network"
    return result


@pytest.fixture(scope="module")
def result():
    return compared(ANSWERS, network_dimension=1)


def with_margin(result, difference, low, high):
    differences = result.differences.copy()
    columns = ["difference", "low", "high"]
    differences.loc[("soft-poe", "net"), columns] = [difference, low, high]
    differences.loc[("net", "soft-poe"), columns] = [-difference, -high, -low]
    return replace(result, differences=differences)


def test_the_best_sdp_is_tested_against_the_network_itself(result):
    found = result.head_to_head
    accuracy = result.table["question_accuracy"]
    paired = result.differences.loc[("soft-poe", "net")]
    assert (found.sdp, found.network, found.outcome) == ("soft-poe", "net", "sdp")
    assert found.margin == pytest.approx(accuracy["soft-poe"] - accuracy["net"])
    assert (found.low, found.high) == (paired.low, paired.high)
    assert found.gap == result.models["soft-poe"].solve_report_.gap


@pytest.mark.parametrize(
    ("margin", "outcome", "sentence"),
    [
        (
            (0.02, 0.01, 0.03),
            "sdp",
            "In this test, {sdp} leads {network} by 2.0 points (95% interval 1.0 to 3.0).",
        ),
        (
            (-0.02, -0.03, -0.01),
            "network",
            "In this test, {network} leads {sdp} by 2.0 points (95% interval 1.0 to 3.0).",
        ),
        (
            (-0.02, -0.05, 0.01),
            "undecided",
            "These answers cannot tell whether {sdp} or {network} predicts better: "
            "the SDP's margin is -2.0 points (95% interval -5.0 to +1.0).",
        ),
    ],
)
def test_the_first_sentence_has_the_margin_the_times_and_the_proof(
    result, margin, outcome, sentence
):
    table = result.table.assign(seconds=[9.0, 0.5, 9.0, 12.0])
    planted = replace(with_margin(result, *margin), table=table)
    sdp = f"the best SDP (soft POE, 0.5 s, {table.proof['soft-poe']})"
    network = "the best network (net, 12 s, no proof)"
    assert planted.head_to_head.outcome == outcome
    assert conclusion(planted)[0] == sentence.format(sdp=sdp, network=network)


def test_a_method_of_neither_kind_is_named_if_it_is_ahead_of_both(result):
    table = result.table.assign(question_accuracy=[0.6, 0.8, 0.9, 0.7])
    behind = result.table.assign(question_accuracy=[0.6, 0.8, 0.75, 0.7])
    assert "the direct solver" in conclusion(replace(result, table=table))[-1]
    assert "the direct solver" not in " ".join(conclusion(replace(result, table=behind)))


def test_on_coin_flips_neither_leads_even_by_a_lucky_margin():
    rng = np.random.default_rng(0)
    noise = compared([rng.permutation(20)[:3] for _ in range(400)], network_dimension=2)
    lucky = replace(noise, differences=noise.differences.assign(difference=0.1, low=0.05, high=0.2))
    assert lucky.head_to_head.outcome == "guessing"
    assert "lead" not in str(lucky)


@pytest.mark.parametrize(
    ("failed", "opening"),
    [
        (["net"], "No network ran"),
        (["poe", "soft-poe"], "No SDP ran"),
        (["poe", "soft-poe", "net"], "No SDP and no network ran"),
    ],
)
def test_there_is_no_head_to_head_if_one_side_failed(result, failed, opening):
    table = result.table.copy()
    table.loc[failed, "question_accuracy"] = np.nan
    partial = replace(result, table=table)
    assert partial.head_to_head is None
    assert str(partial).startswith(opening)


def test_too_few_questions_give_no_head_to_head(result):
    assert replace(result, n_tested=5).head_to_head is None


def test_a_clear_interval_is_not_rounded_to_zero():
    assert Margin(0.004, 0.0002, 0.0078).in_points() == ("0.40", "0.02 to 0.78")


def test_a_note_that_methods_share_is_given_once():
    table = pd.DataFrame({"label": ["a", "b", "c", "d"], "note": ["Late.", "", "Late.", "Lost."]})
    assert notes_on(table) == {"a, c": "Late.", "d": "Lost."}


@pytest.mark.parametrize(
    ("estimator", "proof"),
    [
        (poe.POE(), "proved optimal"),
        (poe.POE(2), "not proved optimal, as axes were cut from its solution"),
        (poe.POE(solver="constant_shift"), "no proof"),
        (poe.POE(1, beta=0.3), "not proved optimal, as its dimension was fixed"),
        (poe.POE(beta=0.3, max_iter=1), "not proved optimal, as its solver stopped early"),
        (poe.OrdinalEmbedding(2), "no proof"),
    ],
)
def test_a_proof_is_claimed_only_for_the_map_that_was_proved(estimator, proof):
    assert proof_of(fit_of(estimator.set_params(random_state=0).fit(ANSWERS))) == proof


@pytest.mark.parametrize(
    ("gap", "shown"), [(0.00061, "0.07%"), (0.001, "0.1%"), (1e-12, "0.0001%")]
)
def test_the_gap_is_rounded_up(result, gap, shown):
    fit = fit_of(result.models["soft-poe"])
    planted = replace(fit, report=replace(fit.report, gap=gap))
    assert proof_of(planted) == f"proved within {shown} of its optimum"


def test_the_proof_for_a_sum_of_kernels_is_for_its_weights():
    kernels = {"a": poe.Kernel(POINTS[:, :2], "linear"), "b": poe.Kernel(POINTS[:, 2:], "linear")}
    model = poe.MKPOE(kernels, beta=0.3, random_state=0).fit(ANSWERS)
    assert proof_of(fit_of(model)).endswith("for its kernel weights")


def test_every_method_has_a_label_of_its_own():
    assert len({name_of(name, None).label for name in METHODS}) == len(METHODS)


def test_an_estimator_under_another_methods_name_is_not_passed_off_as_that_method(result):
    assert name_of("oenn", fit_of(result.models["poe"])).label == "oenn (SDP)"


def test_the_terminal_the_page_and_the_json_open_alike(tmp_path):
    pytest.importorskip("torch")
    ANSWERS.to_frame().to_csv(tmp_path / "answers.csv", index=False)
    out = tmp_path / "out"
    methods = ("--method", "poe", "--method", "oenn", "--dim", 3, "--folds", 2)
    settings = ("--set", "oenn.alpha=0.001", "--set", "oenn.max_iter=30")
    said = run("compare", tmp_path / "answers.csv", *methods, *settings, "-o", out).stdout

    record = json.loads((out / "comparison.json").read_text(encoding="utf-8"))
    page = BeautifulSoup((out / "comparison.html").read_text(encoding="utf-8"), "html.parser")
    opening = page.body.p.text
    assert "the best network (OENN, " in opening
    assert " ".join(said.split()).startswith(opening)
    assert record["conclusion"].startswith(opening)
    accuracy = {name: row["question_accuracy"] for name, row in record["methods"].items()}
    assert record["head_to_head"]["margin"] == pytest.approx(accuracy["poe"] - accuracy["oenn"])
    assert ">OENN (network)</text>" in (out / "comparison.svg").read_text(encoding="utf-8")
