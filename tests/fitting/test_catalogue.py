"""The metric as a matrix, and large catalogues."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

import poe
from poe.answers import naming
from poe.datasets import simulate_answers
from tests.commands import facts, run

RNG = np.random.default_rng(0)
NAMES = [f"track{number:03}" for number in range(300)]
TRUTH = pd.DataFrame(RNG.normal(size=(300, 2)), NAMES).rename_axis("item")
VIEWS = {
    name: (TRUTH @ RNG.normal(size=(2, width)) + RNG.normal(size=(300, width)) / 2 + 1).add_prefix(
        name
    )
    for name, width in (("audio", 12), ("text", 5))
}
VIEWS["audio"].iloc[:60, 3] = 0  # A unit that no judged item switches on.
VIEWS["text"].iloc[:, 0] = 1e5 + 100 * VIEWS["text"].iloc[:, 0]
NEW = {name: table[60:] for name, table in VIEWS.items()}
ANSWERS = simulate_answers(TRUTH[:60], 1200, noise=0.3, random_state=0)
MODELS = {
    "mkpoe": lambda kernels: poe.MKPOE(kernels, beta=0.1, combine="separate", loss="hinge"),
    "sum": lambda kernels: poe.MKPOE(kernels, beta=0.1, combine="sum", random_state=0),
    "diagonal": lambda kernels: poe.MKPOE(kernels, beta=0.1, diagonal=True),
    "identity": lambda kernels: poe.MKPOE(kernels | {"own": poe.Kernel(kind="identity")}, beta=0.1),
    "ordinal": lambda kernels: poe.OrdinalEmbedding(2, kernels=kernels, random_state=0),
}


def fitted(method="mkpoe", **kinds):
    return MODELS[method](
        {name: poe.Kernel(VIEWS[name][:60], kind) for name, kind in kinds.items()}
    ).fit(ANSWERS)


@pytest.fixture(scope="module")
def one_view():
    return fitted("ordinal", audio="cosine")


@pytest.fixture(scope="module")
def two_views():
    return fitted(audio="cosine", text="linear")


@pytest.mark.parametrize("kind", ["linear", "cosine"])
@pytest.mark.parametrize("method", MODELS)
def test_numpy_alone_gives_what_transform_does(method, kind, tmp_path):
    model, vectors = fitted(method, audio=kind), NEW["audio"].to_numpy()
    model.to_linear(keep=0).save(tmp_path / "metric")
    file = np.load(tmp_path / "metric", allow_pickle=False)
    assert file["normalize"] == (kind == "cosine")
    points = (normalize(vectors) if file["normalize"] else vectors) @ file["weights"] + file["bias"]
    assert points == pytest.approx(model.transform({"audio": vectors}), abs=1e-8)
    assert poe.LinearMap(**file)(vectors) == pytest.approx(points)


@pytest.mark.parametrize("method", ["mkpoe", "sum", "ordinal"])
def test_several_views_are_stacked_in_one_matrix(method, tmp_path):
    model = fitted(method, audio="cosine", text="linear")
    model.to_linear(keep=0).save(tmp_path / "metric.npz")
    file = np.load(tmp_path / "metric.npz")
    blocks = [
        normalize(NEW[name]) if unit else NEW[name]
        for name, unit in zip(file["views"], file["normalize"])
    ]
    assert np.hstack(blocks) @ file["weights"] + file["bias"] == pytest.approx(
        model.transform(NEW), abs=1e-7
    )
    assert poe.LinearMap(**file)(NEW) == pytest.approx(model.transform(NEW), abs=1e-7)


@pytest.mark.parametrize("kind", ["linear", "cosine"])
def test_the_matrix_gives_back_the_solvers_own_points(kind):
    model = fitted(audio=kind)
    assert model.to_linear(keep=0)(VIEWS["audio"][:60]) == pytest.approx(model.embedding_, abs=1e-8)


def test_an_aligned_model_exports_its_own_axes(one_view, two_views):
    for model in (one_view.aligned_to(TRUTH), two_views.aligned_to(TRUTH)):
        assert model.to_linear(keep=0)(NEW) == pytest.approx(model.transform(NEW), abs=1e-7)


def test_words_that_training_never_saw_are_no_part_of_a_length():
    tags = {
        name: {"low" if x < 0 else "high": 2, "dark" if y < 0 else "bright": 1}
        for name, (x, y) in TRUTH.iterrows()
    }
    tags[NAMES[-1]] |= {"rare": 5}
    model = poe.MKPOE({"tags": poe.Kernel(tags, "cosine")}, beta=0.1).fit(ANSWERS)
    metric, table = model.to_linear(keep=0), pd.DataFrame(tags).T.fillna(0.0)[60:]
    assert metric.columns == ["bright", "dark", "high", "low"]
    assert metric(table) == pytest.approx(
        model.transform({"tags": {name: tags[name] for name in NAMES[60:]}})
    )


@given(st.floats(0, 1))
def test_keep_mixes_the_two_squared_distances(one_view, keep):
    known, new = VIEWS["audio"][:60].to_numpy(), NEW["audio"].to_numpy()

    def squares(vectors):
        return pdist(one_view.transform({"audio": vectors}), "sqeuclidean"), pdist(
            normalize(vectors), "sqeuclidean"
        )

    (learnt, native), (usual_learnt, usual_native) = squares(new), np.mean(squares(known), axis=1)
    expected = (1 - keep) * learnt + keep * native * usual_learnt / usual_native
    assert pdist(one_view.to_linear(keep)(new), "sqeuclidean") == pytest.approx(
        expected, rel=1e-6, abs=1e-9
    )


def test_under_keep_the_views_count_equally_whatever_their_units(two_views):
    blocks = normalize(VIEWS["audio"][:60]), VIEWS["text"][:60]
    expected = sum(
        pdist(each, "sqeuclidean") / pdist(each, "sqeuclidean").mean() for each in blocks
    )
    found = pdist(
        two_views.to_linear(1)({name: table[:60] for name, table in VIEWS.items()}), "sqeuclidean"
    )
    assert found / found.mean() == pytest.approx(expected / 2)


def test_vectors_come_in_any_form(one_view):
    metric, table = one_view.to_linear(0.5), NEW["audio"]
    expected = metric(table.to_numpy())
    assert metric(table.iloc[:, ::-1]) == pytest.approx(expected)
    assert metric(sparse.csr_matrix(table)) == pytest.approx(expected)
    assert metric(table.iloc[0][::-1]) == pytest.approx(expected[0])
    assert metric(table.iloc[0].tolist()) == pytest.approx(expected[0])
    assert metric(table.to_numpy().reshape(4, 60, 12)) == pytest.approx(expected.reshape(4, 60, -1))
    assert metric(table.to_numpy(np.float32)).dtype == np.float32
    assert metric(np.zeros(12)) == pytest.approx(metric.bias)
    with pytest.raises(
        ValueError, match=r"Expected 12 features of 'audio', but got shape \(240, 5\)"
    ):
        metric(NEW["text"].to_numpy())


def test_views_in_different_orders_are_refused(two_views):
    with pytest.raises(ValueError, match="same order"):
        two_views.to_linear()(NEW | {"text": NEW["text"][::-1]})
    with pytest.raises(ValueError, match="mapping.*'audio', 'text'"):
        two_views.to_linear()(NEW["audio"])


def test_a_tensor_gives_a_tensor_and_passes_gradients(one_view, two_views):
    torch = pytest.importorskip("torch")
    metric = one_view.to_linear(0.5)
    vectors = torch.tensor(NEW["audio"].to_numpy()[:4], requires_grad=True)
    assert metric(vectors).detach().numpy() == pytest.approx(metric(NEW["audio"][:4]))
    assert torch.autograd.gradcheck(metric, vectors)
    assert metric(vectors.float()).dtype == torch.float32
    metric(zeros := torch.zeros(2, 12, requires_grad=True)).sum().backward()
    assert zeros.grad.isfinite().all()
    tensors = {name: torch.tensor(table.to_numpy()) for name, table in NEW.items()}
    assert two_views.to_linear(keep=0)(tensors).numpy() == pytest.approx(
        two_views.transform(tensors), abs=1e-7
    )


def test_what_is_no_matrix_is_refused_with_the_kernel_to_fit_with(one_view):
    with pytest.raises(ValueError, match="'text' is rbf.*'cosine'.*'linear'"):
        fitted(audio="cosine", text="rbf").to_linear()
    with pytest.raises(ValueError, match="fitted without features"):
        poe.OrdinalEmbedding(2, random_state=0).fit(ANSWERS).to_linear()
    for keep in (-0.1, 2, "half", np.nan):
        with pytest.raises(ValueError, match="keep must be a share from 0 to 1"):
            one_view.to_linear(keep)


@pytest.mark.parametrize("kind", ["cosine", "rbf"])
@pytest.mark.parametrize("method", ["mkpoe", "ordinal"])
def test_a_catalogue_is_placed_without_a_copy_or_a_kernel_of_its_size(method, kind):
    wide = TRUTH.to_numpy() @ RNG.normal(size=(2, 200)) + RNG.normal(size=(300, 200))
    model = MODELS[method]({"v": poe.Kernel(wide[:60], kind, NAMES[:60])}).fit(ANSWERS)
    catalogue = np.tile(wide.astype(np.float32), (200, 1))
    tracemalloc.start()
    points = model.transform({"v": catalogue})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < catalogue.nbytes / 2
    assert points[-300:] == pytest.approx(model.transform({"v": wide}), abs=1e-4)


def test_a_wrong_catalogue_is_caught_from_a_sample(one_view):
    with pytest.warns(poe.DataWarning, match="next to nothing of 2,000 items in a sample of 2,000"):
        one_view.transform({"audio": np.eye(12)[np.full(10_000, 3)]})


def test_a_catalogue_is_searched_as_scikit_learn_would(two_views):
    found = two_views.neighbors_of(
        {name: table[:7] for name, table in NEW.items()}, 5, among=NEW, keep=0
    )
    distances, places = NearestNeighbors(n_neighbors=5).fit(two_views.transform(NEW)).kneighbors()
    assert found["item"].tolist() == np.repeat(NAMES[60:67], 5).tolist()
    assert found["neighbor"].tolist() == NEW["audio"].index[places[:7].ravel()].tolist()
    assert found["distance"].to_numpy() == pytest.approx(distances[:7].ravel())


def test_a_query_with_fewer_views_than_the_catalogue_finds_its_own_copy(two_views):
    found = two_views.neighbors_of(
        {"audio": NEW["audio"].rename("copy of {}".format)}, 1, among=NEW
    )
    assert found["neighbor"].tolist() == NAMES[60:]


def test_the_copy_of_a_judged_item_finds_it(one_view):
    found = one_view.neighbors_of(
        {"audio": VIEWS["audio"].rename("copy of {}".format)}, 1, among=VIEWS
    )
    assert found["neighbor"].tolist() == NAMES


def test_a_stranger_is_noticed_among_vectors_that_all_point_one_way():
    vectors = VIEWS["audio"][:16].assign(constant=50.0)
    model = poe.MKPOE({"audio": poe.Kernel(vectors, "cosine")}, beta=0.1).fit(
        simulate_answers(TRUTH[:16], 300, random_state=0)
    )
    with pytest.warns(poe.DataWarning, match="next to nothing of 1 item: 'noise'"):
        model.transform(
            {
                "audio": pd.concat(
                    [vectors, vectors[:1].rename(lambda _: "noise").assign(audio0=-20.0)]
                )
            }
        )


def test_a_query_that_only_shares_a_number_with_an_item_can_find_it(one_view):
    vectors = NEW["audio"].to_numpy()
    found = one_view.neighbors_of({"audio": vectors[:1] + 0.01}, 500, among={"audio": vectors})
    assert found["neighbor"][0] == 0
    assert len(found) == len(vectors)


def test_the_commands_export_and_search(one_view, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    one_view.save("model.poe")
    NEW["audio"].to_csv("catalogue.csv")
    NEW["audio"][:2].rename("new {}".format).to_csv("queries.csv")
    assert facts("export", "model.poe", "-o", "metric.npz")["dimension"] == 12
    assert np.load("metric.npz")["weights"] == pytest.approx(one_view.to_linear(0.5).weights)
    assert ".npz file" in run("export", "model.poe", "-o", "model.poe", status=2).stderr

    def nearest(*arguments):
        rows = facts(
            "neighbors", "model.poe", *arguments, "--among", "audio=catalogue.csv", "--count", 1
        )["neighbors"]
        return [row["neighbor"] for row in rows]

    points = one_view.transform(NEW)
    assert nearest("--features", "audio=queries.csv") == NAMES[60:62]
    assert nearest(NAMES[60], "--keep", 0) == [
        NAMES[60 + cdist(points[:1], points)[0].argsort()[1]]
    ]
    mixed = one_view.to_linear()(NEW)
    assert nearest(NAMES[60]) == [NAMES[60 + cdist(mixed[:1], mixed)[0].argsort()[1]]]
    assert nearest(NAMES[0], "--keep", 0) == [
        NAMES[60 + cdist(one_view.embedding_[:1], points).argmin()]
    ]
    assert (
        "track999"
        in run(
            "neighbors", "model.poe", "track999", "--among", "audio=catalogue.csv", status=2
        ).stderr
    )
    fitted(audio="rbf").save("rbf.poe")
    assert "--features audio=FILE:cosine" in run("export", "rbf.poe", status=2).stderr


ENCODER = {"input": "text", "model": "net", "version": "a", "recipe": "0.3"}
# Release 0.2 recorded no edition, and release 0.3 could be asked for its vectors.
OLD_ENCODERS = [{"input": "text", "model": "net", "version": "a"}, ENCODER | {"recipe": "0.2"}]


def encoded_by(encoder):
    table = VIEWS["audio"].copy()
    table.attrs["encoder"] = encoder
    return table


@pytest.mark.parametrize(
    ("encoder", "change", "cause"),
    [
        (ENCODER, {"recipe": "0.2"}, r"as release 0.2 ran it.*model='net'\)"),
        (ENCODER, {"version": "b"}, "another version"),
        (ENCODER, {"model": "other", "version": "b"}, "from 'other'"),
        (OLD_ENCODERS[0], {"recipe": "0.2", "version": "b"}, "another version.*stored"),
        (OLD_ENCODERS[0], {"model": "other", "version": "b"}, "from 'other'"),
    ],
)
def test_vectors_that_were_made_in_another_way_are_refused(encoder, change, cause):
    model = poe.MKPOE({"audio": poe.Kernel(encoded_by(encoder))}, beta=0.1).fit(ANSWERS)
    assert json.loads(model.to_linear().encoders) == {"audio": encoder}
    for place in (model.transform, model.to_linear()):
        other = encoded_by(encoder | change)
        with pytest.raises(ValueError, match=cause):
            place({"audio": other})
        other.attrs.clear()  # As the message offers.
        assert len(place({"audio": other})) == len(other)


@pytest.fixture(
    scope="module",
    params=[("mkpoe", OLD_ENCODERS[0]), ("ordinal", OLD_ENCODERS[1])],
    ids=["no edition", "edition 0.2"],
)
def of_old_vectors(request, tmp_path_factory):
    """A model that was fitted to an old encoder's vectors, with its saved model and matrix."""
    method, encoder = request.param
    folder = tmp_path_factory.mktemp("old")
    model = MODELS[method]({"audio": poe.Kernel(encoded_by(encoder))}).fit(ANSWERS)
    model.save(folder / "model.poe")
    opened = poe.load(folder / "model.poe")
    opened.to_linear(keep=0).save(folder / "metric.npz")
    return model, opened, poe.LinearMap(**np.load(folder / "metric.npz"))


def test_a_model_of_old_vectors_opens_whole_and_predicts(of_old_vectors):
    model, opened, _ = of_old_vectors
    with_unjudged_items = simulate_answers(TRUTH, 200, random_state=1)
    assert opened.kernels["audio"].encoder == model.kernels["audio"].encoder
    assert opened.decision_function(with_unjudged_items) == pytest.approx(
        model.decision_function(with_unjudged_items)
    )


def test_a_model_of_old_vectors_refuses_items_that_are_encoded_now(of_old_vectors):
    _, model, metric = of_old_vectors
    new = encoded_by(ENCODER)[60:]
    calls = [
        lambda: model.transform({"audio": new}),
        lambda: model.transform({"audio": poe.Kernel(new)}),
        lambda: model.transform({"audio": encoded_by(ENCODER | {"model": "b", "version": "b"})}),
        lambda: model.transform({"audio": "a folder"}),
        lambda: model.neighbors_of({"audio": new}),
        lambda: model.neighbors_of({"audio": NEW["audio"]}, among={"audio": new}),
        lambda: metric(new),
        lambda: metric(new.iloc[0]),
    ]
    for call in calls:
        with pytest.raises(ValueError, match="'audio' from 'net' as release 0.2.*fit again"):
            call()


def test_a_model_of_old_vectors_accepts_those_that_were_stored(of_old_vectors, no_warnings):
    fitted_model, model, metric = of_old_vectors
    expected = fitted_model.transform({"audio": NEW["audio"]})
    with_records = [encoded_by(encoder)[60:] for encoder in OLD_ENCODERS]
    for stored in (*with_records, NEW["audio"], NEW["audio"].to_numpy()):
        assert model.transform({"audio": stored}) == pytest.approx(expected)
        assert metric(stored) == pytest.approx(expected, abs=1e-7)


@given(
    st.lists(
        st.text("a1.0- \t\0\N{NO-BREAK SPACE}e\N{COMBINING ACUTE ACCENT}", max_size=4),
        min_size=1,
        max_size=3,
    )
)
def test_the_quick_way_to_match_names_changes_none(names):
    assert naming._keys(np.array(names, dtype=object)).tolist() == [
        naming.key(name) for name in names
    ]


@pytest.mark.parametrize("row", [0, 2])
def test_an_unnamed_query_finds_its_match_whatever_its_row(one_view, row):
    vectors = NEW["audio"].to_numpy()
    assert (
        one_view.neighbors_of({"audio": vectors[[row]]}, 1, among={"audio": vectors})["neighbor"][0]
        == row
    )
