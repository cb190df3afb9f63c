"""Click logs, many vectors, and what the default metric retrieves."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import linalg
from scipy.spatial.distance import cdist
from sklearn.preprocessing import normalize

import poe
from benchmarks.kernel_weights import answered
from tests.commands import facts

RNG = np.random.default_rng(0)
QUERIES = [f"q{number}" for number in range(200)]
DOCUMENTS = [f"d{number}" for number in range(300)]
TOPICS = pd.DataFrame(RNG.normal(size=(500, 3)), QUERIES + DOCUMENTS)


def clicks(queries, documents, count, noise):
    shown = np.column_stack(
        [RNG.choice(queries, count), [RNG.choice(documents, 2, False) for _ in range(count)]]
    )
    return TOPICS.index.to_numpy()[answered(TOPICS.to_numpy(), shown, noise, RNG)]


LOG = clicks(range(150), range(200, 420), 6000, 0.3)
NEW = clicks(range(150, 200), range(420, 500), 2000, 0)


@pytest.mark.slow
def test_a_click_log_is_fitted_with_no_doubt_about_its_queries(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(LOG, columns=["query", "positive", "negative"]).to_csv("clicks.csv", index=False)
    summary = facts("fit", "clicks.csv")
    assert summary["warnings"] == []
    assert summary["held_out_accuracy"] > 0.8


def test_copies_are_found_wherever_the_anchors_stand_among_the_items():
    with pytest.warns(poe.DataWarning, match="Every answer comes 2 times"):
        poe.OrdinalEmbedding(3, alpha=0.1, random_state=0).fit(np.vstack([LOG, LOG]))


@pytest.mark.parametrize(
    "spelling", ["{}.png", "stimuli/{}", "<img src='img/{}.jpg'>", "<b>{}</b>"]
)
def test_anchors_that_are_the_choices_written_another_way_are_refused_until_they_are_named(
    spelling,
):
    shown = pd.DataFrame(
        [RNG.choice(DOCUMENTS[:20], 3, False) for _ in range(60)],
        columns=["anchor", "closer", "farther"],
    )
    shown["anchor"] = shown["anchor"].map(spelling.format)
    with pytest.raises(ValueError, match="no anchor is ever a choice.*columns="):
        poe.read_comparisons(shown)
    answers = poe.read_comparisons(shown, columns={role: role for role in shown})
    assert set(answers.items) == set(shown.to_numpy().ravel())


def test_sounds_may_be_matched_to_pictures_of_the_same_name(no_warnings):
    names = np.random.default_rng(0).permuted(np.tile(DOCUMENTS[:9], (60, 1)), axis=1)[:, :3]
    files = np.char.add(names, [".wav", ".png", ".png"])
    shown = pd.DataFrame(files, columns=["anchor", "closer", "farther"])
    assert "are two items" in poe.read_comparisons(shown).reading


@pytest.mark.parametrize("estimator", [poe.MKPOE, poe.OrdinalEmbedding])
def test_queries_and_documents_with_features_of_their_own_share_one_padded_kernel(
    estimator, no_warnings
):
    of_queries = TOPICS.loc[QUERIES] @ RNG.normal(size=(3, 10)) + 0.2 * RNG.normal(size=(200, 10))
    of_documents = TOPICS.loc[DOCUMENTS] @ RNG.normal(size=(3, 24)) + 0.2 * RNG.normal(
        size=(300, 24)
    )
    padded = pd.DataFrame(linalg.block_diag(of_queries, of_documents), TOPICS.index)
    junk = pd.DataFrame(RNG.normal(size=(500, 8)), TOPICS.index)
    kernels = {"both": poe.Kernel(padded, "linear"), "junk": poe.Kernel(junk, "linear")}
    model = estimator(kernels=kernels, random_state=0).fit(LOG)
    assert model.kernel_weights_ == {"both": 1, "junk": 0}
    assert model.score(NEW) > 0.92
    found = model.neighbors_of(
        {"both": padded.loc[QUERIES[150:]]}, 1, among={"both": padded.loc[DOCUMENTS]}
    )
    best = np.argsort(cdist(TOPICS.loc[QUERIES[150:]], TOPICS.loc[DOCUMENTS]), axis=1)[:, :3]
    hits = [name in np.array(DOCUMENTS)[rows] for name, rows in zip(found["neighbor"], best)]
    assert np.mean(hits) > 0.6  # Guessing gets 0.01.
    assert model.to_linear().weights == pytest.approx(model.to_linear(keep=0).weights)


@pytest.mark.parametrize("estimator", [poe.MKPOE, poe.OrdinalEmbedding])
def test_by_default_a_query_still_finds_its_own_page(estimator):
    pages, junk = RNG.normal(size=(2, 1000, 48))
    queries = pages + 0.5 * RNG.normal(size=pages.shape)
    answers = poe.datasets.simulate_answers(pages[:150, :3], 3000, noise=0.3, random_state=0)
    kernels = {"text": poe.Kernel(pages[:150], "cosine"), "junk": poe.Kernel(junk[:150], "cosine")}
    model = estimator(kernels=kernels, random_state=0).fit(answers)
    asked = {
        "text": pd.DataFrame(queries[500:], range(1500, 2000)),
        "junk": RNG.normal(size=(500, 48)),
    }
    catalogue = {"text": pages, "junk": junk}
    distances = cdist(model.to_linear()(asked), model.to_linear()(catalogue))
    found = model.neighbors_of(asked, 1, among=catalogue)
    assert model.to_linear().views == ["text"]
    assert found["distance"].to_numpy() == pytest.approx(distances.min(axis=1))
    assert np.mean(found["neighbor"] == np.arange(500, 1000)) > 0.95
    by_learnt_axes = model.neighbors_of(asked, 1, among=catalogue, keep=0)
    assert np.mean(by_learnt_axes["neighbor"] == np.arange(500, 1000)) < 0.7


@pytest.mark.parametrize("kind", ["linear", "cosine"])
@pytest.mark.parametrize("shape", [(40, 100), (100, 12)], ids=["wide", "tall"])
@pytest.mark.parametrize("beside", [False, True], ids=["alone", "beside an rbf"])
def test_vectors_give_the_optimum_of_their_kernel_matrix(kind, shape, beside):
    vectors = RNG.normal(size=shape) + 1
    answers = poe.datasets.simulate_answers(vectors[:30, :2], 500, noise=0.3, random_state=0)
    prepared = normalize(vectors) if kind == "cosine" else vectors
    others = {"other": poe.Kernel(vectors[:, :3])} if beside else {}
    direct, by_matrix = (
        poe.MKPOE(
            {"sum": poe.Kernel.sum({"own": own} | others)}, beta=0.5, tol=1e-6, combine="separate"
        ).fit(answers)
        for own in (
            poe.Kernel(vectors, kind, standardize=False),
            poe.Kernel(prepared @ prepared.T, "precomputed"),
        )
    )
    unseen = poe.datasets.simulate_answers(vectors, 50, random_state=1)
    assert direct.solve_report_.objective == pytest.approx(
        by_matrix.solve_report_.objective, rel=1e-5
    )
    assert direct.decision_function(unseen) == pytest.approx(
        by_matrix.decision_function(unseen), rel=0.01, abs=0.02
    )


def test_many_vectors_are_solved_exactly_in_their_own_precision_and_saved_once(tmp_path):
    vectors = RNG.standard_normal((12_000, 200), dtype=np.float32)
    answers = answered(vectors[:, :2], np.arange(12_000).reshape(-1, 3), 0.2, RNG)
    single, double = (
        poe.MKPOE({"own": poe.Kernel(each, "cosine")}, beta=0.1)
        for each in (vectors, vectors.astype(float))
    )
    double.fit(answers)
    tracemalloc.start()
    single.fit(answers)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    single.save(tmp_path / "model.poe")
    assert single.solve_report_.status == "optimal"
    assert single.solve_report_.notes == ()
    assert single.solve_report_.objective == pytest.approx(double.solve_report_.objective, rel=1e-3)
    assert peak < 6 * vectors.nbytes
    assert (tmp_path / "model.poe").stat().st_size < 1.3 * vectors.nbytes
    np.testing.assert_allclose(
        poe.load(tmp_path / "model.poe").transform({"own": vectors}), single.embedding_, atol=1e-4
    )
