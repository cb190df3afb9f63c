"""The constraint graph as something to fit, draw and write out, and MK-POE's diagonal weights."""

import json

import networkx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import poe
from benchmarks import studies
from poe.datasets import simulate_answers
from tests.commands import contents, facts, run
from tests.designs import random_answers

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")
POINTS = np.random.default_rng(0).normal(size=(25, 2))
TRAIN, FRESH = (
    simulate_answers(POINTS, size, noise=0.3, random_state=size) for size in (1500, 5000)
)
KERNELS = {"place": poe.Kernel(POINTS)}


def edges(graph):
    return set(graph.to_networkx().edges)


def test_poe_on_the_cleaned_graph_is_poe_on_the_answers():
    cleaned = TRAIN.graph().break_cycles(random_state=0).reduce()
    model = poe.POE(random_state=0).fit(cleaned)
    assert edges(model.graph_) == edges(cleaned)
    assert model.embedding_ == pytest.approx(poe.POE(random_state=0).fit(TRAIN).embedding_)
    assert model.score(cleaned) == 1
    assert cleaned.weights.flags.writeable


@pytest.mark.parametrize(
    "model", [poe.POE(beta=0.2), poe.MKPOE(KERNELS, beta=0.2)], ids=["soft", "mkpoe"]
)
def test_a_graph_keeps_its_weights_and_margins(model):
    answers = poe.Comparisons.from_quadruplets(
        TRAIN, weights=np.arange(1500) % 3, margins=1 + np.arange(1500) % 2
    )
    assert (
        model.fit(answers.graph()).solve_report_.objective
        == model.fit(answers).solve_report_.objective
    )


@pytest.mark.parametrize(
    "name", ["soft", "mkpoe", "ordinal", pytest.param("oenn", marks=pytest.mark.slow)]
)
def test_settings_are_chosen_on_a_graphs_edges(name):
    if name == "oenn":
        pytest.importorskip("torch")
    model = {
        "soft": poe.POE(beta="auto"),
        "mkpoe": poe.MKPOE(KERNELS),
        "ordinal": poe.OrdinalEmbedding(),
        "oenn": poe.OENN(width=32),
    }[name]
    from_graph = model.set_params(random_state=0).fit(TRAIN.graph()).score(FRESH)
    assert from_graph == pytest.approx(model.fit(TRAIN).score(FRESH), abs=0.012)


def test_an_edge_and_its_reverse_are_held_out_together():
    for train, test in poe.AnswerKFold(3).split_answers(TRAIN.graph()):
        assert edges(train.graph()).isdisjoint((head, tail) for tail, head in edges(test.graph()))


def test_a_graph_takes_no_responses_and_needs_an_edge():
    with pytest.raises(ValueError, match="no y for ConstraintGraph"):
        poe.POE().fit(TRAIN.graph(), [1])
    with pytest.raises(ValueError, match="no comparisons"):
        poe.POE().fit(TRAIN[:1].graph().cyclic_core())


@given(st.integers(0, 24))
def test_an_items_part_is_the_answers_with_that_anchor(item):
    part = TRAIN.graph().around(item)
    assert edges(part) == edges(TRAIN[TRAIN.quadruplets[:, 0] == item].graph())
    assert len(part.pairs) == len(part.to_networkx())
    assert part.weights.sum() == np.sum(TRAIN.quadruplets[:, 0] == item)


@given(st.integers(0, 24), st.integers(2, 12))
def test_a_large_part_is_cut_to_some_pairs_and_all_the_edges_among_them(item, size):
    whole, part = (TRAIN.graph().around(item, most).to_networkx() for most in (None, size))
    assert 2 <= len(part) <= size
    assert set(part.edges) == set(whole.subgraph(part).edges)


def test_around_takes_quadruplets_and_names_a_mistake():
    graph = poe.Comparisons.from_quadruplets(
        [("cat", "dog", "bus", "car"), ("bus", "car", "dog", "ant")]
    ).graph()
    assert edges(graph.around("cat")) == {(("cat", "dog"), ("bus", "car"))}
    with pytest.raises(ValueError, match="'cats' is not an item.*Did you mean 'cat'"):
        graph.around("cats")
    with pytest.raises(ValueError, match="max_pairs"):
        graph.around("cat", 1)


@given(st.integers(0, 10**6))
def test_the_longest_path_is_as_long_as_networkxs(seed):
    acyclic = random_answers(seed).graph().break_cycles(random_state=0)
    path = acyclic.longest_path()
    assert path.margins.sum() == pytest.approx(
        networkx.dag_longest_path_length(acyclic.to_networkx(), "margin")
    )
    assert edges(path) <= edges(acyclic)
    assert len(networkx.dag_longest_path(path.to_networkx())) == len(path.pairs) == len(path) + 1


def test_a_graph_with_cycles_has_no_longest_path():
    with pytest.raises(ValueError, match="break_cycles"):
        TRAIN.graph().longest_path()


def test_the_hint_for_a_large_graph_draws_a_part_with_depth():
    graph = TRAIN.graph()
    with pytest.raises(poe.TooLargeError, match=r"graph\.around\(\d+\)") as refusal:
        poe.plot_graph(graph)
    part = eval(str(refusal.value).partition("as in ")[2].partition(" or ")[0])
    assert part.break_cycles().diameter() > 3
    assert sum(not text.get_text() for text in poe.plot_graph(part).texts) == len(part)


def test_an_arrow_is_led_round_a_box_in_its_way():
    graph = poe.Comparisons.from_triplets(
        [("a", "b", "c"), ("a", "c", "d"), ("a", "b", "d")]
    ).graph()
    bends = [
        text.arrow_patch.get_connectionstyle().rad
        for text in poe.plot_graph(graph).texts
        if not text.get_text()
    ]
    assert np.count_nonzero(bends) == 1


def test_a_long_chain_is_drawn_by_its_ends():
    chain = poe.Comparisons.from_triplets([(0, item, item + 1) for item in range(1, 200)]).graph()
    labels = [
        text.get_text() for text in poe.plot_graph(chain.longest_path()).texts if text.get_text()
    ]
    assert labels == [*map(str, range(1, 11)), "… 180 more pairs …", *map(str, range(191, 201))]


def test_every_artists_part_of_the_real_survey_is_small_enough_to_draw(data):
    graph = studies.read("aset400/answers.csv").graph()
    assert max(len(graph.around(item).pairs) for item in graph.items) <= 60
    assert (
        poe.plot_graph(graph.around("oasis"))
        .get_title()
        .startswith("Each box is a pair with oasis")
    )


def test_the_command_counts_each_step_as_networkx_does(folder, plane):
    found, answers = facts("graph", "answers.csv"), plane[1]
    dropped, reduced = (
        pd.read_csv("out/dropped.csv"),
        poe.read_comparisons("out/graph.csv").graph().to_networkx(),
    )
    acyclic = answers[~np.isin(np.arange(len(answers)), dropped["row"] - 2)].graph().to_networkx()
    assert (found["answers"], found["dropped_answers"]) == (1500, len(dropped))
    assert found["distinct"] == len({tuple(row) for row in np.asarray(answers).tolist()})
    assert found["acyclic"] == len(acyclic.edges)
    assert set(reduced.edges) == set(networkx.transitive_reduction(acyclic).edges)
    assert found["reduced"] == len(reduced.edges)
    assert found["diameter"] == networkx.dag_longest_path_length(acyclic, weight=None)
    assert (
        found["least_dropped"]
        <= facts("graph", "answers.csv", "--cycles", "exact", "-o", "exact")["dropped_answers"]
    )
    assert found == json.loads((folder / "out/graph.json").read_text())
    written = networkx.read_graphml("out/graph.graphml")
    pair = {node: (own["first"], own["second"]) for node, own in written.nodes(data=True)}
    assert {(pair[tail], pair[head]) for tail, head in written.edges} == set(reduced.edges)


def test_a_dropped_answer_has_its_file_its_row_there_and_its_rater(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ann.csv").write_text("anchor,closer,farther\na,b,c\na,b,c\n")
    (tmp_path / "bo.csv").write_text("anchor,closer,farther\na,a,b\n\nb,a,d\na,c,b\n")
    assert (
        "1 of the comparisons (25.0%), which is the least possible"
        in run("graph", "ann.csv", "bo.csv").stdout
    )
    assert pd.read_csv("out/dropped.csv")[["file", "row", "j", "rater"]].to_numpy().tolist() == [
        ["bo.csv", 5, "c", "bo"]
    ]


def test_names_stay_text_in_every_file(tmp_path):
    names = ["=1+1", "<b>&$\\x$", "bell\x07", "é"]
    rows = [names[:3], [names[0], names[2], names[1]], [names[0], names[1], names[3]], names[:3]]
    pd.DataFrame(rows, columns=["anchor", "closer", "farther"]).to_csv(
        tmp_path / "answers.csv", index=False
    )
    assert "\x07" not in run("graph", tmp_path / "answers.csv", "-o", tmp_path / "out").stdout
    assert "'=1+1" in (tmp_path / "out/dropped.csv").read_text(encoding="utf-8")
    assert set(poe.read_comparisons(tmp_path / "out/graph.csv").items) == set(names)
    assert names[1] in {
        own["first"]
        for _, own in networkx.read_graphml(tmp_path / "out/graph.graphml").nodes(data=True)
    }


def test_its_results_are_not_read_as_answers_and_no_other_file_is_lost(folder):
    (folder / "study").mkdir()
    (folder / "answers.csv").rename(folder / "study/answers.csv")
    assert facts("graph", "study", "-o", "study") == facts("graph", "study", "-o", "study")
    assert facts("fit", "study", "--method", "poe", "--no-report")["n_rows"] == 1500
    (folder / "study/dropped.csv").write_text("my notes")
    assert "dropped.kept.csv" in run("graph", "study/answers.csv", "-o", "study").stderr
    assert (folder / "study/dropped.kept.csv").read_text() == "my notes"
    before = contents(folder / "study")
    assert "is an input" in run("graph", "study/graph.csv", "-o", "study", status=2).stderr
    assert contents(folder / "study") == before


@pytest.mark.parametrize(
    ("words", "message"),
    [(["--around", "item2"], "Did you mean"), (["--cycles", "no"], "--cycles")],
)
def test_a_mistake_is_one_message_and_writes_nothing(folder, words, message):
    assert message in run("graph", "answers.csv", *words, status=2).stderr
    assert not (folder / "out").exists()


@pytest.mark.parametrize(
    ("words", "solved"),
    [
        (["--method", "poe"], "reduced"),
        (["--method", "soft-poe"], "distinct"),
        (["--features", "place=place.csv"], "distinct"),
        (["--features", "place=place.csv", "--set", "clean=true", "--set", "beta=1"], "reduced"),
    ],
)
def test_fit_has_the_same_counts_and_says_what_it_dropped(folder, words, solved):
    steps, printed = (
        facts("graph", "answers.csv", "-o", "graph"),
        run("fit", "answers.csv", *words, "--no-report").stdout,
    )
    graph = json.loads((folder / "out/summary.json").read_text())["graph"]
    for name in ("distinct", "acyclic", "reduced", "diameter"):
        assert graph[name] == steps[name]
    assert graph["solved"] == solved
    dropped = f"dropped {steps['dropped_answers']:,.0f} of 1,500 comparisons"
    assert (dropped in printed) == (solved == "reduced")
    assert len(poe.load("out/model.poe").graph_) == steps[solved]


def test_short_cycles_are_listed_by_graph_and_not_on_the_page_and_stay_in_the_json(folder):
    assert ") < (" in run("graph", "answers.csv").stdout
    assert facts("fit", "answers.csv", "--replicates", 0, "-o", "fit")["audit"]["cycles"]
    assert "Short cycles" not in (folder / "fit/report.html").read_text(encoding="utf-8")


def test_with_items_left_out_every_figure_is_for_the_part_that_was_fitted(folder, plane):
    plane[0][2:].rename_axis("item").to_csv("most.csv")
    summary = facts(
        "fit", "answers.csv", "--features", "most=most.csv", "--missing", "drop", "--replicates", 0
    )
    n_lost, audit = int((plane[1].quadruplets < 2).any(axis=1).sum()), summary["audit"]
    assert summary["left_out"] == {"naming an item without features": n_lost}
    assert (audit["n_items"], audit["n_rows"], audit["thin_items"], audit["groups"]) == (
        18,
        1500 - n_lost,
        [],
        [],
    )
    assert (audit["graph"]["reduced"], audit["graph"]["diameter"]) == (
        summary["graph"]["reduced"],
        summary["graph"]["diameter"],
    )
    assert f"We left out {n_lost} rows naming an item without" in (
        folder / "out/report.html"
    ).read_text(encoding="utf-8")


def test_the_text_for_a_paper_counts_the_questions_that_were_used_once_for_each_kind(folder):
    rng, rows = np.random.default_rng(0), []
    for trial in range(600):
        anchor, *options = rng.choice(25, 3 + trial % 4, replace=False)
        best, *others = sorted(
            options, key=lambda item: np.linalg.norm(POINTS[item] - POINTS[anchor])
        )
        rows += [(anchor, best, other, trial) for other in others]
    table = pd.DataFrame(rows, columns=["anchor", "closer", "farther", "trial"])
    table.to_csv("trials.csv", index=False)
    pd.DataFrame(POINTS, columns=["x", "y"])[2:].rename_axis("item").to_csv("most.csv")
    run("fit", "trials.csv", "--features", "most=most.csv", "--missing", "drop", "--replicates", 0)
    n_rows = table[table.iloc[:, :3].min(axis=1) >= 2].groupby("trial").size()
    page = (folder / "out/report.html").read_text(encoding="utf-8")
    assert (
        f"used came from {sum(n_rows > 1)} choice questions "
        "(which of 3 to 5 items is the most like a reference) and "
        f"{sum(n_rows == 1)} triplet questions (which of two items is more like a third)." in page
    )
    assert f"from {len(n_rows)} answers" in page


def test_a_useful_kernel_that_gets_no_axis_is_not_passed_off_as_useless(folder):
    pd.DataFrame(TRAIN.quadruplets[:, [0, 1, 3]], columns=["anchor", "closer", "farther"]).to_csv(
        "plane.csv", index=False
    )
    for name, values in zip(("across", "up"), POINTS.T):
        pd.DataFrame({name: values}).rename_axis("item").to_csv(f"{name}.csv")
    fit = (
        "fit",
        "plane.csv",
        "--features",
        "across=across.csv",
        "--features",
        "up=up.csv",
        "--replicates",
        0,
    )
    fit += "--set", "combine=separate", "--set", "loss=hinge"
    whole, held = facts(*fit, "--no-report"), facts(*fit, "--dim", 1)
    assert min(whole["kernel_weights"].values()) > 0.2
    assert sorted(held["kernel_weights"].values()) == [0, 1]
    assert not whole["warnings"]
    assert "raise --dim, or use --set combine=sum" in held["warnings"][0]
    page = (folder / "out/report.html").read_text(encoding="utf-8")
    assert "solved to a local optimum" in page
    assert "these depend on the number of axes" in page
    assert f"The default fit, in {held['default_fit']['dimension']} dimensions, predicts" in page
    summed = facts(*fit, "--dim", 1, "--set", "combine=sum", "--no-report")
    assert not summed["warnings"]
    assert "the bound is for that fixed sum" in summed["solve_report"]["notes"][-1]


def test_the_text_for_a_paper_says_what_hard_poe_dropped(folder):
    dropped = facts("fit", "answers.csv", "--method", "poe", "--replicates", 0)["graph"][
        "dropped_answers"
    ]
    assert f"we dropped {dropped:.0f} of the 1,500 comparisons" in (
        folder / "out/report.html"
    ).read_text(encoding="utf-8")


def test_a_costly_method_says_how_many_folds_it_was_tested_on(folder, plane, monkeypatch):
    monkeypatch.setattr("poe.fitting.recipes.QUICK", 0)
    monkeypatch.setattr("poe.fitting.recipes._ENOUGH_TO_TEST", 500)
    run("fit", "answers.csv", "--method", "poe", "--replicates", 0)
    assert "from 2 of the 5 folds" in (folder / "out/report.html").read_text(encoding="utf-8")


def test_a_map_from_weak_features_says_what_the_default_scores(folder, plane):
    plane[0].iloc[:, :1].rename_axis("item").to_csv("half.csv")
    printed = run(
        "fit",
        "answers.csv",
        "--features",
        "half=half.csv:linear",
        "--method",
        "mkpoe",
        "--replicates",
        0,
    ).stdout
    summary, default = (
        json.loads((folder / "out/summary.json").read_text()),
        facts("fit", "answers.csv", "-o", "plain"),
    )
    assert summary["method"] == "mkpoe"
    assert summary["default_fit"]["accuracy"] == pytest.approx(
        default["held_out_accuracy"], abs=0.015
    )
    assert summary["default_fit"]["accuracy"] > summary["held_out_accuracy"] + 0.1
    for text in (printed, (folder / "out/report.html").read_text(encoding="utf-8")):
        lead = 100 * summary["default_fit"]["question_lead"]
        assert f"predicts {lead:.1f} points more: use --method ordinal" in text


@pytest.mark.parametrize(
    "options", [{}, {"solver": "clarabel"}, {"objective": "variance", "cap": 30.0}], ids=str
)
def test_the_diagonal_weights_give_the_maps_distances_by_the_papers_formula(options):
    centred = POINTS - POINTS.mean(axis=0)
    grams = {
        name: np.outer(axis, axis) + 0.3 * (np.eye(25) - 1 / 25)
        for name, axis in zip("xy", centred.T)
    }
    grams = {name: K * 24 / np.trace(K) for name, K in grams.items()}  # As every kernel is scaled.
    kernels = {name: poe.Kernel(K, "precomputed") for name, K in grams.items()}
    model = poe.MKPOE(kernels, diagonal=True, beta=0.5, **options).fit(TRAIN[:300])
    weights = model.diagonal_weights_
    squares = sum((K[:, None] - K) ** 2 @ weights[name].to_numpy() for name, K in grams.items())
    assert weights.index.tolist() == model.items_.tolist()
    assert model.distances().to_numpy() ** 2 == pytest.approx(squares, rel=1e-5, abs=1e-6)


def test_the_diagonal_weights_are_written_drawn_and_saved(folder):
    printed = run(
        "fit",
        "answers.csv",
        "--features",
        "place=place.csv",
        "--set",
        "diagonal=true",
        "--set",
        "beta=0.1",
    ).stdout
    weights = poe.load("out/model.poe").diagonal_weights_
    assert pd.read_csv("out/diagonal_weights.csv", index_col="item").to_numpy() == pytest.approx(
        weights.to_numpy()
    )
    assert f"{np.count_nonzero(weights)} of 20 weights are not zero" in printed
    assert "Learned weights" in (folder / "out/report.html").read_text(encoding="utf-8")
    drawn = [
        label.get_text()
        for label in poe.plot_diagonal_weights(poe.load("out/model.poe")).get_xticklabels()
    ]
    assert drawn == weights.index[weights["place"] > 0].tolist()


def test_full_matrices_have_no_diagonal_weights():
    model = poe.MKPOE(KERNELS, beta=0.1).fit(TRAIN)
    assert not hasattr(model, "diagonal_weights_")
    with pytest.raises(ValueError, match="diagonal=True"):
        poe.plot_diagonal_weights(model)
