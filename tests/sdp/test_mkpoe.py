from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import pdist, squareform
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score

import poe
from benchmarks import studies
from poe.compute.devices import CPU
from poe.fitting.placing.views import Views
from poe.sdp import lagrangian, low_rank
from poe.sdp.certificate import certify
from poe.sdp.lapack import lowest_dense_eigenpairs

PAPERS = {"combine": "separate", "loss": "hinge"}
variants = pytest.mark.parametrize(
    ("objective", "diagonal"),
    [("margin", False), ("margin", True), ("variance", False), ("variance", True)],
)


def small(seed, n_items=12):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(n_items, 3))
    drawn = poe.datasets.simulate_answers(points, 120, noise=0.3, random_state=seed)
    answers = poe.Comparisons.from_quadruplets(
        drawn.quadruplets, weights=rng.integers(1, 4, 120), margins=rng.choice([1, 2], 120)
    )
    return answers, {
        "true": poe.Kernel(points, "linear"),
        "noise": poe.Kernel(rng.normal(size=(n_items, 4)), "rbf"),
    }


@variants
@pytest.mark.parametrize("seed", range(3))
def test_clarabels_optimum_lies_between_objective_and_bound(objective, diagonal, seed):
    answers, kernels = small(seed)
    ours, theirs = (
        poe.MKPOE(
            kernels,
            objective,
            diagonal,
            beta=0.3 * 4**seed,
            clean=seed == 1,
            solver=solver,
            random_state=0,
            **PAPERS,
        )
        .fit(answers)
        .solve_report_
        for solver in ("auto", "clarabel")
    )
    low, high = sorted([ours.objective, ours.bound])
    assert low - 1e-6 * abs(low) <= theirs.objective <= high + 1e-6 * abs(high)
    assert ours.gap <= 1e-3
    assert theirs.gap <= 1e-4


@variants
def test_the_objective_is_the_papers_formula_in_w(objective, diagonal):
    import cvxpy as cp

    answers, _ = small(0, n_items=7)
    features = np.random.default_rng(1).normal(size=(7, 9))
    centring = np.eye(7) - 1 / 7
    model = poe.MKPOE(
        {"k": poe.Kernel(features @ features.T, "precomputed")},
        objective,
        diagonal,
        2.0,
        0.5,
        tol=1e-5,
        cap=30.0,
        **PAPERS,
    ).fit(answers)
    K = centring @ features @ features.T @ centring
    K *= 6 / np.trace(K)
    W = cp.diag(cp.Variable(7, nonneg=True)) if diagonal else cp.Variable((7, 7), PSD=True)

    def d(first, second):
        return cp.sum(cp.multiply((K[first] - K[second]) @ W, K[first] - K[second]), axis=1)

    i, j, k, l = model.graph_.quadruplets.T
    cost = 0.5 * cp.trace(W @ K) + 2.0 * model.graph_.weights @ cp.pos(
        d(i, j) + model.graph_.margins - d(k, l)
    )
    capped = cp.Problem(cp.Maximize(cp.trace(K @ W @ K) - cost), [d(*np.triu_indices(7, 1)) <= 30])
    optimum = (cp.Problem(cp.Minimize(cost)) if objective == "margin" else capped).solve(
        solver="CLARABEL"
    )
    assert model.solve_report_.objective == pytest.approx(optimum, rel=3e-5)
    assert objective == "margin" or pdist(model.embedding_, "sqeuclidean").max() <= 30 * (1 + 1e-9)


@pytest.mark.parametrize("objective", ["margin", "variance"])
def test_the_certificate_rejects_a_spoilt_solution(objective):
    answers, kernels = small(0)
    model = poe.MKPOE(kernels, objective, **PAPERS)
    problem = model._pose(Views(kernels), answers, np.random.default_rng(0), CPU).problem
    solution, report = low_rank.solve(problem, 1e-3, 20_000)
    sign = 1 if objective == "margin" else -1
    for spoilt in (
        replace(solution, blocks=[block[::-1] for block in solution.blocks]),
        replace(solution, multipliers=np.roll(solution.multipliers, 1) * 3),
    ):
        proof = certify(problem, spoilt)
        assert proof.gap > 0.02
        assert sign * proof.bound <= sign * report.objective
        assert sign * proof.objective >= sign * report.bound


def test_the_sparse_reference_model_agrees():
    answers, kernels = small(0, n_items=48)
    kernels["noise"] = poe.Kernel(kind="identity")
    ours, theirs = (
        poe.MKPOE(kernels, beta=0.3, solver=solver, **PAPERS).fit(answers).solve_report_
        for solver in ("auto", "scs")
    )
    assert theirs.objective == pytest.approx(ours.objective, rel=2e-3)


@pytest.fixture(scope="module", params=[{}, PAPERS], ids=["default", "papers"])
def artists(request):
    sample = poe.datasets.simulate_artists()
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(412, 5)), sample.truth.index)
    features = sample.features | {"noise": noise}
    train, test = next(poe.ItemKFold(5).split(sample.answers))
    model = poe.MKPOE(
        {name: poe.Kernel(values) for name, values in features.items()},
        random_state=0,
        **request.param,
    )
    return model.fit(sample.answers[train]), features, sample.answers[test]


def test_unseen_items_are_placed_and_noise_gets_no_weight(artists):
    model, _, test = artists
    assert model.score(test) > 0.78
    assert sum(model.kernel_weights_.values()) == pytest.approx(1)
    assert model.kernel_weights_["noise"] < 0.1 < model.kernel_weights_["tags"]


def test_a_saved_model_places_a_batch_where_its_items_land_alone(artists, tmp_path):
    model, features, _ = artists
    model.save(tmp_path / "model.poe")
    again = poe.load(tmp_path / "model.poe")
    shuffled = features | {
        "noise": features["noise"].iloc[::-1, ::-1],
        "tags": features["tags"].iloc[:, ::-1],
    }
    batch = pd.DataFrame(again.transform(shuffled), features["tags"].index)
    assert np.allclose(batch.loc[model.items_], model.embedding_, atol=1e-7)
    for place in range(0, 412, 60):
        assert np.allclose(
            again.transform({name: values.iloc[[place]] for name, values in features.items()}),
            batch.iloc[place],
        )


def test_faults_in_new_features_are_named(artists):
    model, features, _ = artists
    for broken, cause in [
        (
            {"tags": features["tags"], "nois": features["noise"]},
            "missing for 'biographies', 'noise'.*'nois'",
        ),
        ({}, "missing for 'tags'"),
        (features | {"noise": features["noise"].iloc[1:]}, "artist001"),
        (features | {"noise": features["noise"] * np.nan}, "NaN"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.transform(broken)
    if model.kernel_weights_["noise"]:  # Without a weight, its columns are not read.
        with pytest.raises(ValueError, match="'noise'.*columns are missing"):
            model.transform(features | {"noise": features["noise"].iloc[:, 1:]})


def test_items_without_features_are_named_or_dropped(plane):
    kernels = {"place": poe.Kernel(plane[0].drop("item03"))}
    with pytest.raises(ValueError, match="'item03'.*missing='drop'"):
        poe.MKPOE(kernels).fit(plane[1])
    with pytest.warns(
        poe.DataWarning,
        match=f"{np.sum(np.asarray(plane[1]) == 'item03', axis=1).astype(bool).sum()} rows",
    ):
        assert len(poe.MKPOE(kernels, beta=1.0, missing="drop").fit(plane[1]).items_) == 19


@variants
def test_singular_duplicate_and_constant_features_work(objective, diagonal):
    answers, _ = small(0)
    twins = np.random.default_rng(0).normal(size=(6, 2)).repeat(2, axis=0)
    kernels = {
        "twins": poe.Kernel(twins),
        "flat": poe.Kernel(np.ones((12, 3)), "linear"),
        "zero": poe.Kernel(np.zeros((12, 3)), "cosine"),
    }
    model = poe.MKPOE(kernels, objective, diagonal, beta=3.0, **PAPERS).fit(answers)
    assert model.kernel_weights_ == {"twins": 1, "flat": 0, "zero": 0}
    assert np.allclose(model.embedding_[::2], model.embedding_[1::2], atol=1e-5)


@pytest.mark.parametrize("objective", ["margin", "variance"])
@pytest.mark.parametrize("gamma", [0.5, 1.0])
def test_a_high_beta_on_consistent_answers_meets_every_margin(plane, objective, gamma):
    answers = poe.datasets.simulate_answers(plane[0], 500, random_state=0)
    model = poe.MKPOE(
        {"own": poe.Kernel(kind="identity")}, objective, beta=1e4, gamma=gamma, **PAPERS
    ).fit(answers)
    assert model.solve_report_.gap <= 1e-3
    assert model.decision_function(answers).min() > 0.999


@pytest.mark.parametrize("seed", range(30))
def test_a_flat_objective_is_solved_once_every_margin_is_met(seed):
    """At gamma 1 the identity's price cancels its variance, so optimum and gradient are 0."""
    answers = poe.datasets.simulate_answers(
        np.random.default_rng(seed).random((20, 2)), 500, random_state=0
    )
    model = poe.MKPOE(
        {"own": poe.Kernel(kind="identity")}, "variance", beta=1e4, random_state=seed
    ).fit(answers)
    assert model.solve_report_.status == "optimal"
    assert model.solve_report_.objective == pytest.approx(0, abs=1e-6)


def test_stopping_short_gives_one_warning(plane):
    with pytest.warns(ConvergenceWarning, match="max_iter") as caught:
        poe.MKPOE({"place": poe.Kernel(plane[0])}, max_iter=3, random_state=0).fit(plane[1])
    assert len(caught) == 1


def test_many_items_go_through_landmarks():
    points = np.random.default_rng(0).random((3200, 2))
    train, test = studies.simulated(points, 20_000)
    model = poe.MKPOE({"place": poe.Kernel(points)}, beta=0.01, tol=0.05).fit(train)
    assert "landmark" in str(model.solve_report_)
    assert model.score(test) > 0.93
    assert np.allclose(model.transform({"place": points[:5]}), model.embedding_[:5], atol=1e-6)
    with pytest.raises(poe.TooLargeError, match="margin"):
        model.set_params(objective="variance").fit(train)


def test_the_kernel_table(plane):
    points, answers = plane
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(20, 2)), points.index)
    model = poe.MKPOE(
        {
            "true": poe.Kernel(points, "linear", standardize=False),
            "noise": poe.Kernel(noise, "linear"),
        },
        beta=1.0,
    )
    table = poe.compare_kernels(model, answers, poe.ItemKFold(3), n_repeats=1)
    assert table.index.tolist() == ["true", "noise", "sum", "all"]
    assert table.native["true"] > 0.95 > table.native["sum"] > table.native["noise"]
    assert table.learned["all"] > 0.95
    assert table.learned["all"] == pytest.approx(
        cross_val_score(model, answers, cv=poe.ItemKFold(3)).mean()
    )


def test_aloi_as_it_is(data):
    train, test, kernels = studies.aloi(2000)
    assert poe.MKPOE(kernels, diagonal=True, beta=1.0).fit(train).score(test) > 0.96


def test_landmarks_stand_in_for_a_smooth_kernel_but_not_for_one_like_the_identity():
    points = np.random.default_rng(0).normal(size=(150, 2))
    train, test = (
        poe.datasets.simulate_answers(points, 3000, noise=0.2, random_state=seed) for seed in (0, 1)
    )
    exact, rough, narrow = (
        poe.MKPOE(
            {"place": poe.Kernel(points, "rbf", bandwidth=width)}, beta=0.1, n_landmarks=count
        ).fit(train)
        for width, count in ((1.0, "auto"), (1.0, 40), (0.002, 40))
    )
    assert "40 landmark" in str(rough.solve_report_)
    assert "landmark" not in f"{exact.solve_report_}{narrow.solve_report_}"
    assert rough.solve_report_.objective == pytest.approx(exact.solve_report_.objective, rel=0.01)
    assert rough.score(test) == pytest.approx(exact.score(test), abs=0.005)


@pytest.mark.parametrize("depth", [4, 1], ids=["as it is", "when that misses axes"])
def test_the_solver_proves_the_same_optimum_without_forming_the_dual(monkeypatch, depth):
    monkeypatch.setattr("poe.compute.krylov._DEPTH", depth)
    features = np.random.default_rng(0).normal(size=(2, 200, 8))
    answers = poe.datasets.simulate_answers(features[:, :, 0].T, 4000, noise=0.3, random_state=0)
    model = poe.MKPOE(
        {name: poe.Kernel(each, "rbf") for name, each in zip("ab", features)}, beta=0.1, **PAPERS
    )
    formed = model.fit(answers).solve_report_
    monkeypatch.setattr("poe.sdp.new_axes._KRYLOV_FROM", 0)
    unformed = model.fit(answers).solve_report_
    assert unformed.status == "optimal"
    assert unformed.objective == pytest.approx(formed.objective, rel=2e-3)
    assert unformed.iterations < 6 * formed.iterations


@pytest.mark.parametrize(
    ("objective", "beta"), [("margin", 1.0), ("variance", 0.1), ("variance", 1.0)]
)
@pytest.mark.parametrize("seed", range(2))
def test_a_general_optimiser_cannot_improve_on_a_map_of_few_axes(objective, beta, seed):
    features = np.random.default_rng(seed).normal(size=(16, 6))
    features -= features.mean(axis=0)
    features *= np.sqrt(15 / np.sum(features**2))  # As every kernel is scaled.
    answers = poe.datasets.simulate_answers(features, 90, noise=0.5, random_state=seed)
    kernels = {"k": poe.Kernel(features @ features.T, "precomputed")}
    cap = 300.0
    model = poe.MKPOE(
        kernels, objective, beta=beta, n_components=2, cap=cap, random_state=0, **PAPERS
    ).fit(answers)
    features = features[model.items_]
    i, j, k, l = model.graph_.quadruplets.T
    weights = model.graph_.weights

    def shortfalls(axes):
        distances = squareform(pdist(features @ axes.reshape(6, 2), "sqeuclidean"))
        return 1 + distances[i, j] - distances[k, l]

    def cost(unknowns):
        axes, slacks = unknowns[:12], unknowns[12:]
        variance = np.sum((features @ axes.reshape(6, 2)) ** 2) if objective == "variance" else 0
        return axes @ axes + beta * weights @ slacks - variance

    def room(unknowns):
        axes, slacks = unknowns[:12], unknowns[12:]
        under_cap = (
            cap - pdist(features @ axes.reshape(6, 2), "sqeuclidean")
            if objective == "variance"
            else []
        )
        return np.concatenate([slacks, slacks - shortfalls(axes), under_cap])

    axes = np.linalg.lstsq(features, model.embedding_)[0].ravel()
    ours = np.append(axes, shortfalls(axes).clip(0))
    polished = minimize(
        cost,
        ours,
        method="SLSQP",
        constraints={"type": "ineq", "fun": room},
        options={"maxiter": 40},
    )
    assert abs(cost(ours)) == pytest.approx(abs(model.solve_report_.objective))
    assert room(ours).min() > -1e-6
    assert room(polished.x).min() > -1e-2
    assert polished.fun > cost(ours) - 0.005 * abs(cost(ours))


@pytest.mark.parametrize("cap", [3.0, "paper"])
def test_every_pair_ends_within_the_cap_although_few_are_held_to_it(cap, monkeypatch):
    near_the_cap = lagrangian.near_the_cap
    n_held = []

    def watched(*arguments):
        pairs, multipliers = near_the_cap(*arguments)
        n_held.append(len(pairs))
        return pairs, multipliers

    monkeypatch.setattr(lagrangian, "near_the_cap", watched)
    features = np.random.default_rng(0).normal(size=(80, 4))
    answers = poe.datasets.simulate_answers(features, 800, noise=0.3, random_state=0)
    model = poe.MKPOE(
        {"k": poe.Kernel(features, "linear")}, "variance", beta=0.01, cap=cap, random_state=0
    )
    ours = model.fit(answers).solve_report_
    distances = pdist(model.embedding_, "sqeuclidean")
    theirs = model.set_params(solver="clarabel").fit(answers).solve_report_
    assert n_held[-1] < len(distances) / 10
    assert distances.max() == pytest.approx(pdist(model.embedding_, "sqeuclidean").max(), rel=1e-3)
    assert ours.objective <= theirs.objective * (1 + 1e-6) <= ours.bound * (1 + 2e-6)
    assert ours.gap <= 1e-3


@pytest.mark.parametrize(("real", "error"), [(np.float32, 1e-4), (np.float64, 1e-12)])
@pytest.mark.parametrize(("size", "count"), [(0, 1), (1, 1), (2, 1), (5, 5), (40, 16), (130, 3)])
@pytest.mark.parametrize("has_ties", [False, True])
def test_the_lowest_eigenpairs_are_numpys(real, error, size, count, has_ties):
    rng = np.random.default_rng(size)
    rotation = np.linalg.qr(rng.normal(size=(size, size)))[0]
    spectrum = rng.integers(-1, 2, size) if has_ties else rng.normal(size=size)
    matrix = (rotation * spectrum @ rotation.T).astype(real)
    original = matrix.copy()
    values, vectors = lowest_dense_eigenpairs(matrix, count)
    assert values == pytest.approx(np.sort(spectrum)[:count], abs=error)
    assert matrix @ vectors == pytest.approx(vectors * values, abs=error)
    assert vectors.T @ vectors == pytest.approx(np.eye(len(values)), abs=error)
    assert np.array_equal(matrix, original)
    assert vectors.dtype == real
