"""The verdict, and what it rests on: weights, raters, groups of items and halves of a study."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

import poe
from benchmarks import verdict
from benchmarks.calibration import Design
from poe.answers.purposes import count_batches
from poe.cli.advice import in_flags
from poe.likelihood.objective import Setting
from poe.likelihood.observations import Observations
from poe.likelihood.spread import spread_of
from poe.report.summary import summarise
from poe.study.findings import investigate
from poe.study.meanings import Meanings
from poe.study.trust import design
from poe.study.trust.halves import compare_halves
from tests.commands import run

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")


def verdict_on(name, seed=0):
    _, answers, model = (verdict.GOOD | verdict.POOR)[name](seed)
    n_replicates = None if isinstance(model, poe.OrdinalEmbedding) else 0
    return verdict.summary_of(model, answers, seed, n_replicates)["verdict"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "triplets, 2 dimensions",
        "12 raters who differ",
        "1 of 20 raters guesses",
        "soft POE",
        "hard negatives",
        "20 anchors among 100 items",
    ],
)
def test_a_good_map_is_sound(name):
    found = verdict_on(name)
    assert found["cautions"] == []
    assert found["grade"] == "sound"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "cause", "remedy"),
    [
        ("coin flips with counts", "better than guessing", "collect several times"),
        ("2 of 4 dimensions", "default fit, in 4 dimensions", "--dim 4"),
        ("hard POE on noisy answers", "points more", "soft-poe"),
        ("MK-POE on weak features", "too weak", "--method ordinal"),
        ("one rater gives nine tenths", "gave 91% of the answers", "from the other raters"),
        ("2 raters who see differently", "see them too differently", "--raters weights"),
        ("3 of 15 raters judge by another axis", "Raters 1", "--raters weights"),
        ("two camps of ten raters", "nobody's view", "--raters weights"),
        (
            "3 anchors among 100 items",
            "only 3 of the 100 items as their anchor",
            "other items as anchors",
        ),
        ("the same 4 choices for every anchor", "choices from only 4 of", "other items as choices"),
        ("soft POE on hard negatives", "layout is not the default fit's", "--method ordinal"),
        ("two groups of items that nothing links", "2 groups", "span the groups"),
    ],
)
def test_a_poor_map_is_not_sound_and_has_its_cause_and_remedy(name, cause, remedy):
    found = verdict_on(name)
    assert found["grade"] != "sound"
    texts = [in_flags(text, "fit") for text in [found["reason"], *found["cautions"]]]
    assert [text for text in texts if cause in text and remedy in text + found["advice"]]


def test_either_test_of_structure_alone_makes_a_map_unsound(plane):
    answers = plane[1]
    model = poe.OrdinalEmbedding(2, n_init=1, random_state=0, n_jobs=1).fit(answers)
    findings = investigate(Meanings.find(model, answers, None, None, 1, 0), answers, 0, 1, 0)
    at_chance = replace(findings, held_out=findings.held_out._replace(accuracy=0.5))
    failing_its_audit = replace(findings, audit=replace(findings.audit, has_structure=False))
    assert summarise(findings, [])["verdict"]["grade"] != "unsound"
    assert summarise(at_chance, [])["verdict"]["grade"] == "unsound"
    assert summarise(failing_its_audit, [])["verdict"]["grade"] == "unsound"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("data/glyphs/answers.csv", ["--dim", 2]),
        ("cases/one_busy_rater.csv", []),
        ("cases/noise_with_weights.csv", []),
        ("cases/two_islands.csv", []),
    ],
)
def test_the_terminal_the_page_and_the_summary_give_one_verdict(file, options, data, tmp_path):
    said = run("fit", data.parent / file, "-o", tmp_path, *options).stdout
    found = json.loads((tmp_path / "summary.json").read_text(encoding="utf-8"))["verdict"]
    box = BeautifulSoup(
        (tmp_path / "report.html").read_text(encoding="utf-8"), "html.parser"
    ).select_one("#verdict")
    assert box["class"] == [found["grade"]] != ["sound"]
    assert found["reason"] in said
    # Otherwise the reason is the accuracy, which has a card.
    assert (found["reason"] in box.text) == (found["grade"] == "unsound")
    for text in [found["headline"], *found["cautions"], found["advice"]]:
        assert text in said
        assert text in box.text


@pytest.mark.slow
@pytest.mark.parametrize("name", ["three_anchors", "near_neighbours", "hard_negatives"])
def test_of_the_cases_only_three_anchors_leave_the_map_open(name, data):
    audit = poe.audit(poe.read_comparisons(data.parent / f"cases/designs/{name}.csv"))
    assert audit.design.leaves_the_map_open == (name == "three_anchors")
    assert ("as their anchor" if name == "three_anchors" else "mostly about neighbours") in str(
        audit
    )
    assert json.loads(json.dumps(audit.to_dict()))["design"]["n_items"] == 100


def test_random_questions_recover_planted_points_as_well_as_other_random_ones():
    found = poe.audit(Design().study(0)[1]).design
    assert found.recovery == pytest.approx(found.recovery_at_random, abs=0.02)
    assert found.recovery > 0.9


@pytest.mark.parametrize(
    ("n_seldom", "advice"), [(20, "Hardly any name 20 of the 100"), (0, "span distant parts")]
)
def test_a_design_with_many_anchors_and_choices_is_told_what_else_it_lacks(n_seldom, advice):
    assert advice in design.Design(0.7, 0.95, 100, 70, 70, n_seldom, is_local=False).in_words()


@pytest.fixture(scope="module")
def fitted():
    answers = Design().study(0)[1]
    model = poe.OrdinalEmbedding(2, random_state=0).fit(answers)
    return answers, model, poe.posterior(model, answers)


def test_halves_agree_as_often_as_right_regions_say_and_less_with_shrunken_ones(fitted):
    answers, _, regions = fitted
    shrunken = replace(regions, own_covariances=regions.own_covariances / 4)
    assert compare_halves(regions, answers, 0, 1).agreement == pytest.approx(0.9, abs=0.08)
    # On two axes, a region holds the truth with chance 1 - 0.1 ** (its area over the right one's).
    assert compare_halves(shrunken, answers, 0, 1).agreement == pytest.approx(
        1 - 0.1**0.25, abs=0.15
    )


@pytest.mark.parametrize("scale", [1 / 2000, 1000.5])
@pytest.mark.parametrize("with_features", [False, True])
def test_the_scale_of_importances_changes_neither_the_regions_nor_the_thin_items(
    scale, with_features
):
    _, answers, kernels = Design(size=600, n_items=15, feature_noise=0.3).study(0)
    importances = np.random.default_rng(0).uniform(0.5, 1.5, len(answers))
    widths = []
    for weights in (importances, scale * importances):
        own = poe.Comparisons.from_quadruplets(np.asarray(answers), weights=weights)
        model = poe.OrdinalEmbedding(
            2, kernels=kernels if with_features else None, random_state=0
        ).fit(own)
        ends = poe.posterior(model, own).intervals()
        widths.append((ends["high"] - ends["low"]).mean() / model.embedding_[:, 0].std())
        assert not model.fit_.is_uncertain.any()
    assert widths[1] == pytest.approx(widths[0], rel=0.03)


@pytest.mark.parametrize("loss", ["logistic", "soe"])
def test_the_scale_of_importances_does_not_change_the_variances_of_a_few_answers(loss):
    truth, answers, _ = Design(size=150).study(0)
    spreads = []
    for scale in (0.001, 1000.5):
        questions = poe.Comparisons.from_quadruplets(
            np.asarray(answers), weights=np.full(150, scale)
        ).questions
        objective = Setting(2, 0.1 * scale).objective(Observations(questions, 30, loss))
        spreads.append(np.concatenate(spread_of(objective, truth.to_numpy(np.float32))))
    assert spreads[0] == pytest.approx(spreads[1], rel=1e-3)


@given(st.lists(st.integers(0, 6), min_size=2, max_size=8).filter(any))
def test_the_role_importance_never_gives_counts(weights):
    rows = pd.DataFrame(
        {
            "anchor": "a",
            "closer": "b",
            "farther": [f"c{n}" for n in range(len(weights))],
            "weight": weights,
        }
    )
    counted, weighed = (
        poe.read_comparisons(rows, columns=columns) for columns in (None, {"importance": "weight"})
    )
    assert (counted.n_questions, weighed.n_questions) == (sum(weights), np.count_nonzero(weights))
    assert weighed.weights / weighed.weights.sum() == pytest.approx(
        counted.weights / counted.weights.sum()
    )
    assert "are importances" in weighed.reading
    assert ("are counts" in counted.reading) == (set(weights) != {1})


@pytest.mark.parametrize(
    ("sizes", "by"), [([1000, 1000], "rater"), ([2000, 100, 100], "rater"), ([2000, 20], "row")]
)
def test_regions_hold_for_others_once_a_second_rater_has_given_some_answers(sizes, by):
    answers = verdict.by_raters(sizes)(0)[1]
    regions = poe.posterior(poe.OrdinalEmbedding(2, random_state=0).fit(answers), answers)
    assert regions.by == by
    assert ("others like them" if by == "rater" else "these 2 raters only") in regions.scope


@pytest.mark.slow
def test_careful_raters_with_a_view_of_their_own_are_not_taken_for_guessers():
    answers = verdict.by_raters([300] * 14, [1e6] + [0.3] * 13, n_others=2)(0)[1]
    audit = poe.audit(answers)
    assert audit.flagged_raters == [0]
    assert audit.raters.query("sees_differently").index.tolist() == [12, 13]
    lapses = poe.OrdinalEmbedding(raters="weights", random_state=0).fit(answers).rater_lapse_
    assert lapses[0] > 0.5
    assert lapses.drop(0).max() < 0.25


@pytest.fixture(scope="module")
def islands():
    """Groups of 15, 12 and 3 items."""
    _, answers, _ = Design(size=20_000).study(0)
    group = np.searchsorted([15, 27], np.arange(30), side="right")
    answers = answers[np.ptp(group[answers.quadruplets], axis=1) == 0]
    return answers, poe.OrdinalEmbedding(2, random_state=0).fit(answers), group


def test_items_that_no_answer_links_have_no_distance_and_are_never_neighbours(islands, tmp_path):
    answers, model, group = islands
    poe.posterior(model, answers).save(tmp_path / "regions.poe")
    regions = poe.load(tmp_path / "regions.poe")
    assert np.array_equal(regions.model.distances().isna(), group[:, None] != group)
    for source in (model, regions):
        assert sorted(source.neighbors(16, 20)["item"]) == [15, *range(17, 27)]
    assert regions.neighbors(28)["support"].tolist() == [1, 1]
    assert "no answer links" in poe.plot_distances(model).get_title("right")


@pytest.mark.slow
def test_the_page_and_the_paragraph_say_that_groups_are_unlinked(islands, tmp_path):
    answers, model, group = islands
    poe.write_report(model, answers, tmp_path / "report.html")
    page = BeautifulSoup((tmp_path / "report.html").read_text(encoding="utf-8"), "html.parser")
    shown = json.loads(page.select_one("#data").text)
    assert all(
        (group[others] == group[item]).all() for item, others in enumerate(shown["neighbours"])
    )
    assert shown["support"][28] is None  # Its list holds the whole of its group.
    assert [each["name"] for each in shown["classes"]] == [
        f"unlinked group {number}" for number in (1, 2, 3)
    ]
    assert len(page.select("#verdict li")) == 1 + (len(shown["thin"]) > 3)
    assert page.blockquote.text.startswith("[The verdict at the top has cautions")
    assert "3 groups (of 15, 12, 3) that no answer linked" in page.blockquote.text


def test_an_item_whose_region_holds_most_of_the_map_is_drawn_hollow(fitted):
    _, model, regions = fitted
    covariances = regions.own_covariances.copy()
    covariances[7] = 4 * np.cov(model.embedding_.T)
    wide = replace(regions, own_covariances=covariances)
    assert np.flatnonzero(wide.are_vague()).tolist() == [7]
    assert "1 with an uncertain place" in poe.plot_map(model, bootstrap=wide).get_title("right")


@pytest.mark.slow
def test_the_paragraph_gives_the_study_its_sources_and_only_what_was_used(tmp_path):
    answers = verdict.by_raters([250] * 12, [1e6] * 3 + [0.3] * 9)(1)[1]
    model = poe.OrdinalEmbedding(2, raters="weights", random_state=0).fit(answers)
    poe.write_report(model, answers, tmp_path / "report.html")
    page = BeautifulSoup((tmp_path / "report.html").read_text(encoding="utf-8"), "html.parser")
    assert model.with_raters_
    assert model.rater_weights_.eq(1).all(axis=None)
    assert "weights on the axes" not in page.blockquote.text
    assert "The study asked triplet questions" in page.blockquote.text
    assert "Stochastic triplet embedding" in page.select_one("#references").text
    assert page.select_one("#raters-section + p").text.startswith("The raters see the items alike")
    assert "four times" in page.select_one("#advice").text


@pytest.mark.parametrize(
    ("files", "count"),
    [
        (["answers-0a1b-ann.csv", "answers-0a1b-bo.csv", "later/answers-ff00-ann (1).csv"], 2),
        (["one/questions.csv", "two/questions.csv", "three/questions.csv"], 3),
        (["answers-0a1b-ann.csv", "renamed.csv", "renamed.csv"], None),
    ],
)
def test_batches_are_counted_only_where_the_files_tell(files, count):
    answers = poe.Comparisons.from_triplets([(1, 2, 3)] * 3)
    assert (
        count_batches(
            replace(answers, files=np.array(files, object), purposes=np.array(["random"] * 3))
        )
        == count
    )
