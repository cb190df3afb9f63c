"""Soft POE and MK-POE's logistic loss: the problem, its bound, the choice of beta, and limits."""

import functools
import tracemalloc
from dataclasses import replace
from unittest import mock

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special
from sklearn.exceptions import ConvergenceWarning

import poe
from benchmarks import planted, studies
from benchmarks.designs import simulate
from poe.compute.lanczos import lowest_eigenvalue_limit
from poe.datasets import simulate_answers
from poe.fitting.estimator import model_of
from poe.sdp import certificate
from poe.sdp.beta import least_beta
from poe.sdp.certificate import certify
from poe.sdp.problem import Identity, KernelProblem, KernelSolution
from tests.commands import facts, run
from tests.designs import penalty_matrix

losses = pytest.mark.parametrize("loss", ["logistic", "hinge"])
penalties = pytest.mark.parametrize("penalty", ["pairs", "trace"])
POINTS = np.random.default_rng(0).normal(size=(30, 2))
TRAIN, FRESH = (
    simulate_answers(POINTS, size, noise=0.3, random_state=size) for size in (1500, 5000)
)


@functools.cache
def uneven(seed=0, n_items=9):
    """Different triplets and quadruplets, with weights and margins of their own."""
    rng = np.random.default_rng(seed)
    triplets = np.asarray(
        simulate_answers(rng.normal(size=(n_items, 3)), 70, noise=0.5, random_state=seed)
    )
    rows = np.vstack([triplets, [rng.permutation(n_items)[:4] for _ in range(15)]])
    rows = poe.Comparisons.from_quadruplets(rows).graph().quadruplets
    weights, margins = rng.uniform(0.2, 3, (2, len(rows)))
    return poe.Comparisons.from_quadruplets(rows, weights=weights, margins=margins)


def matrix_of(penalty, answers):
    return penalty_matrix(answers, 0.99, 0.01) if penalty == "pairs" else np.eye(len(answers.items))


def objective_of(points, answers, beta, loss, penalty="pairs"):
    i, j, k, l = points[answers.quadruplets.T]
    z = (np.sum((k - l) ** 2, axis=1) - np.sum((i - j) ** 2, axis=1)) / answers.margins
    losses = np.logaddexp(0, -z) if loss == "logistic" else (1 - z).clip(0)
    return (
        np.trace(points.T @ matrix_of(penalty, answers) @ points) + beta * answers.weights @ losses
    )


@functools.cache
def clarabel(answers, beta, loss, penalty="pairs"):
    """The optimum and the Gram matrix, from the problem as the manual states it."""
    A = cp.Variable((len(answers.items),) * 2, PSD=True)
    i, j, k, l = answers.quadruplets.T
    z = (A[k, k] + A[l, l] - 2 * A[k, l] - A[i, i] - A[j, j] + 2 * A[i, j]) / answers.margins
    cost = cp.trace(matrix_of(penalty, answers) @ A) + beta * answers.weights @ (
        cp.logistic(-z) if loss == "logistic" else cp.pos(1 - z)
    )
    return cp.Problem(cp.Minimize(cost)).solve(solver="CLARABEL"), A.value


def problem_of(answers, beta, loss, penalty="trace"):
    problem = replace(
        KernelProblem.of(answers.graph(), [Identity(len(answers.items))], loss, True), beta=beta
    )
    if penalty == "trace":
        return problem
    return replace(problem, gamma=0.01, springs=-matrix_of(penalty, answers)[*problem.pairs.T])


@losses
@penalties
@given(seed=st.integers(0, 1000), beta=st.sampled_from([0.01, 0.3, 1.0, 20.0]))
def test_the_objective_and_the_bound_enclose_clarabels_optimum(loss, penalty, seed, beta):
    answers = uneven(seed)
    model = model_of(poe.POE(beta=beta, loss=loss, penalty=penalty).find_fit(answers))
    report = model.solve_report_
    optimum = clarabel(answers, beta, loss, penalty)[0]
    assert report.status == "optimal"
    assert report.bound <= optimum * (1 + 1e-6)
    assert optimum * (1 - 1e-6) <= report.objective <= report.bound / (1 - 1e-3)


@losses
@pytest.mark.parametrize(
    "options", [{}, {"n_components": 1}, {"solver": "scs"}, {"solver": "clarabel"}], ids=str
)
@penalties
def test_the_objective_is_the_formula_at_the_coordinates(loss, options, penalty):
    model = poe.POE(beta=1.0, loss=loss, penalty=penalty, **options).fit(uneven())
    expected = objective_of(model.embedding_, uneven(), 1.0, loss, penalty)
    assert model.solve_report_.objective == pytest.approx(expected, rel=1e-7)
    assert model.solve_report_.bound == pytest.approx(
        clarabel(uneven(), 1.0, loss, penalty)[0], rel=1e-3
    )


@losses
@pytest.mark.parametrize("solver", ["auto", "clarabel"])
def test_the_dimension_is_the_rank_of_clarabels_solution(loss, solver):
    answers = uneven(1, 14)
    gram = clarabel(answers, 0.6, loss)[1]
    model = poe.POE(beta=0.6, loss=loss, tol=1e-6, solver=solver).fit(answers)
    assert model.n_components_ == np.linalg.matrix_rank(gram, tol=1e-4) < 8
    assert model.embedding_ @ model.embedding_.T == pytest.approx(gram, abs=0.01)


@losses
@penalties
@pytest.mark.parametrize("most_to_decompose", [2000, 0], ids=["decomposed", "by Lanczos"])
@given(seed=st.integers(0, 1000))
def test_no_multipliers_prove_more_than_the_optimum(
    loss, penalty, most_to_decompose, seed, monkeypatch
):
    monkeypatch.setattr(certificate, "MOST_TO_DECOMPOSE", most_to_decompose)
    problem = problem_of(uneven(), 1.0, loss, penalty)
    rng = np.random.default_rng(seed)
    multipliers = problem.weights * rng.normal(
        rng.uniform(0, 1), rng.choice([0.01, 0.3, 2]), len(problem.edges)
    )
    proof = certify(problem, KernelSolution([rng.normal(size=(9, 2)) + 5], multipliers))
    assert proof.bound <= clarabel(uneven(), 1.0, loss, penalty)[0] <= proof.objective


def test_the_logistic_bound_is_the_entropy_of_the_scaled_probabilities():
    answers = uneven()
    graph = answers.graph()
    p = np.random.default_rng(0).uniform(0.2, 0.9, len(answers))
    closer, farther = (
        np.eye(9)[ends[:, 0]] - np.eye(9)[ends[:, 1]] for ends in graph.pairs[graph.edges.T]
    )
    pulls = 2.0 * graph.weights * p / graph.margins
    least = np.linalg.eigvalsh(closer.T * pulls @ closer - farther.T * pulls @ farther)[0]
    q = p / -least
    entropy = -special.xlogy(q, q) - special.xlogy(1 - q, 1 - q)
    bound = certify(
        problem_of(answers, 2.0, "logistic"), KernelSolution([np.zeros((9, 1))], pulls)
    ).bound
    assert least < -1
    assert bound == pytest.approx(2.0 * graph.weights @ entropy)


@losses
def test_the_plain_problem_is_mkpoe_on_the_identity_kernel(loss):
    soft = poe.POE(beta=0.2, loss=loss, tol=1e-5, penalty="trace").fit(TRAIN)
    kernel = poe.MKPOE({"own": poe.Kernel(kind="identity")}, beta=0.2, loss=loss, tol=1e-5).fit(
        TRAIN
    )
    assert soft.solve_report_.objective == pytest.approx(kernel.solve_report_.objective, rel=2e-5)


@pytest.mark.parametrize("solver", ["auto", "clarabel", "scs"])
def test_mkpoes_logistic_loss_reaches_the_optimum_in_the_papers_w(solver):
    answers = uneven()
    features = np.random.default_rng(0).normal(size=(2, 9, 3))
    centred = features - features.mean(axis=1, keepdims=True)
    centred *= np.sqrt(
        8 / np.sum(centred**2, axis=(1, 2), keepdims=True)
    )  # As every kernel is scaled.
    kernels = {name: poe.Kernel(each @ each.T, "precomputed") for name, each in zip("ab", centred)}
    i, j, k, l = answers.quadruplets.T
    z = 0
    cost = 0
    for F in centred:  # M = F' W F
        M = cp.Variable((3, 3), PSD=True)
        closer, farther = (
            cp.sum(cp.multiply(gap @ M, gap), axis=1) for gap in (F[i] - F[j], F[k] - F[l])
        )
        z = z + (farther - closer) / answers.margins
        cost = cost + 0.5 * cp.trace(M)
    optimum = cp.Problem(cp.Minimize(cost + 2.0 * answers.weights @ cp.logistic(-z))).solve(
        solver="CLARABEL"
    )
    report = (
        poe.MKPOE(
            kernels,
            beta=2.0,
            gamma=0.5,
            combine="separate",
            loss="logistic",
            solver=solver,
            tol=1e-4,
        )
        .fit(answers)
        .solve_report_
    )
    assert report.objective == pytest.approx(optimum, rel=1e-4)
    assert optimum * (1 - 1e-4) <= report.bound <= optimum * (1 + 1e-7)


@losses
def test_the_map_leaves_zero_at_the_least_beta(loss):
    least = least_beta(problem_of(uneven(), 1.0, loss))
    with pytest.warns(poe.DataWarning, match="Every item is at one point"):
        assert (
            poe.POE(beta=0.98 * least, loss=loss, penalty="trace").fit(uneven()).solve_report_.gap
            < 1e-6
        )
    assert (
        poe.POE(beta=1.05 * least, loss=loss, tol=1e-6, penalty="trace")
        .fit(uneven())
        .embedding_.any()
    )


@given(st.integers(0, 1000), st.sampled_from([1e-1, 1e-3]))
def test_the_lanczos_limit_is_below_the_lowest_eigenvalue_and_near_it(seed, precision):
    rng = np.random.default_rng(seed)
    matrix = sparse.random_array((300, 300), density=0.02, rng=rng) + sparse.diags_array(
        rng.normal(size=300)
    )
    matrix = sparse.csr_array(matrix + matrix.T)
    lowest = np.linalg.eigvalsh(matrix.toarray())[0]
    assert lowest - 1.01 * precision <= lowest_eigenvalue_limit(matrix.dot, 300, precision) < lowest


def test_the_lanczos_limit_allows_for_an_eigenvalue_that_it_has_not_reached():
    matrix = sparse.csr_array(
        sparse.diags_array(np.sqrt(np.linspace(0, 1, 200_000)))
    )  # They are sparse near 0.
    assert -0.2 < lowest_eigenvalue_limit(matrix.dot, 200_000, 0.2) < 0


@pytest.mark.parametrize("values", [[0, 0, 0], [-2, -2, -2], [-1, 0, 3]])
def test_the_lanczos_limit_of_a_matrix_with_few_eigenvalues(values):
    matrix = sparse.csr_array(sparse.diags_array(np.repeat(values, 20).astype(float)))
    assert lowest_eigenvalue_limit(matrix.dot, 60, 1e-3) == pytest.approx(min(values), abs=1.1e-3)


@losses
@pytest.mark.parametrize("ask", [planted.at_random, planted.near_neighbours])
def test_a_bound_from_lanczos_is_no_higher_than_the_exact_one_and_says_what_it_is(
    loss, ask, monkeypatch
):
    answers = planted.Planted(ask, 300, 3, answers_each=20, noise=0.3).study(0)[1]
    exact = poe.POE(beta=0.1, loss=loss, tol=1e-4).fit(answers).solve_report_
    monkeypatch.setattr(certificate, "MOST_TO_DECOMPOSE", 100)
    report = poe.POE(beta=0.1, loss=loss).fit(answers).solve_report_
    assert report.status == "optimal"
    assert report.bound <= exact.objective
    assert "probability" in str(report)
    assert "probability" not in str(exact)


@pytest.mark.slow
@losses
def test_no_square_matrix_is_formed_and_threads_change_nothing(loss):
    answers = simulate_answers(
        np.random.default_rng(0).normal(size=(6000, 2)), 70_000, noise=0.3, random_state=0
    )
    model = poe.POE(beta=0.1 if loss == "logistic" else 0.05, loss=loss, tol=1e-2, n_jobs=1).fit(
        answers
    )
    first = model.embedding_
    tracemalloc.start()
    model.set_params(n_jobs=2).fit(answers)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.solve_report_.status == "optimal"
    assert peak < 4 * 6000**2 / 2
    assert np.array_equal(model.embedding_, first)


def test_it_keeps_the_whole_graph_and_has_no_cap():
    model = poe.POE(beta=0.2).fit(TRAIN)
    assert len(model.graph_) == len(TRAIN.graph())
    assert not model.graph_.is_acyclic()
    assert (model.cap_, model.beta_) == (None, 0.2)
    assert model.set_params(beta=None).fit(TRAIN).beta_ is None


def test_a_count_is_so_many_repeats():
    repeated = TRAIN[np.arange(1500).repeat(3)]
    counted = poe.Comparisons.from_quadruplets(TRAIN, weights=3)
    first, second = (
        poe.POE(beta=0.05).fit(each).solve_report_.objective for each in (repeated, counted)
    )
    assert first == pytest.approx(second)


def test_fewer_axes_are_solved_for_and_keep_the_bound():
    whole, flat = (poe.POE(size, beta=1.0).fit(TRAIN) for size in (None, 2))
    assert whole.n_components_ > flat.n_components_ == 2
    assert flat.solve_report_.status == "converged"
    assert flat.solve_report_.bound == whole.solve_report_.bound
    assert flat.solve_report_.objective < objective_of(
        whole.embedding_[:, :2], TRAIN, 1.0, "logistic"
    )


@pytest.mark.slow
@losses
@pytest.mark.parametrize("kind", ["triplet", "odd", "grid"])
def test_the_chosen_beta_predicts_as_well_as_the_best_on_a_wide_grid(loss, kind):
    points = np.random.default_rng(1).normal(size=(50, 3))
    train = simulate(kind, points, 1500, 0.4, 0)
    fresh = simulate(kind, points, 10_000, 0.4, 1)
    model = poe.POE(beta="auto", loss=loss, random_state=0).fit(train)
    grid = [
        poe.POE(beta=model.beta_ * 2.0**step, loss=loss, tol=1e-2).fit(train)
        for step in (-1, 1, 2, 3)
    ]
    assert model.score(fresh) > max(each.score(fresh) for each in grid) - 0.005


@pytest.mark.parametrize("kernel", [None, "identity", "rbf"])
def test_the_search_goes_past_the_plateau_before_the_weak_axes(kernel):
    """Two clusters take one axis, which alone scores 0.75.

    Nothing improves until beta is several times higher.
    """
    points = np.column_stack(
        [np.arange(40) % 2 * 2, 0.3 * np.random.default_rng(0).normal(size=(40, 2))]
    )
    train, fresh = (
        simulate_answers(points, 30_000, noise=0.3, random_state=seed) for seed in (0, 1)
    )
    kernels = {
        "k": poe.Kernel(points, "rbf", standardize=False)
        if kernel == "rbf"
        else poe.Kernel(kind="identity")
    }
    model = (
        poe.MKPOE(kernels, random_state=0)
        if kernel
        else poe.POE(beta="auto", loss="hinge", random_state=0)
    )
    assert (
        model.fit(train).score(fresh)
        > poe.OrdinalEmbedding(random_state=0).fit(train).score(fresh) - 0.008
    )


def test_an_item_that_no_answer_names_stays_at_the_centre():
    answers = poe.Comparisons.from_quadruplets(TRAIN, items=range(31))
    with pytest.warns(poe.DataWarning, match="No answer names 1 item"):
        model = poe.POE(beta="auto", random_state=0).fit(answers)
    assert (
        np.linalg.norm(model.embedding_[30])
        < 0.05 * np.linalg.norm(model.embedding_, axis=1).mean()
    )


def test_pure_noise_is_said_to_be():
    with pytest.warns(poe.DataWarning, match="no structure"):
        poe.POE(beta="auto", random_state=0).fit(
            simulate_answers(POINTS, 1500, noise=1e6, random_state=0)
        )


def test_too_few_answers_leave_beta_untuned_and_say_so():
    with pytest.warns(poe.DataWarning, match="beta was not tuned"):
        assert poe.POE(beta="auto").fit([("a", "b", "c")]).score([("a", "b", "c")]) == 1


def test_a_solve_that_stops_short_warns_and_still_has_a_bound():
    with pytest.warns(ConvergenceWarning, match="Raise max_iter or tol"):
        report = poe.POE(beta=1.0, max_iter=2, tol=1e-6).fit(uneven()).solve_report_
    assert report.bound < clarabel(uneven(), 1.0, "logistic")[0] < report.objective


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"beta": 1, "cap": "tight"}, "cap='tight' is for the hard problem"),
        ({"beta": "auto", "cap": 50}, "cap=50 is for the hard problem"),
        ({"beta": 1, "cycles": "exact"}, "cycles='exact' is for the hard problem"),
        (
            {"beta": 1, "solver": "constant_shift"},
            "solver='constant_shift' is for the hard problem",
        ),
        ({"beta": 0}, "beta must be"),
        ({"beta": 1e300}, "beta must be at most"),
        ({"beta": "best"}, "beta must be"),
        ({"beta": 1, "loss": "soe"}, "loss must be"),
        ({"beta": 1, "penalty": "none"}, "penalty must be"),
        ({"beta": 1, "tol": -1}, "tol must be"),
    ],
)
def test_settings_that_have_no_meaning_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        poe.POE(**settings).fit(TRAIN)


@pytest.mark.parametrize("settings", [{"diagonal": True}, {"objective": "variance"}], ids=str)
def test_mkpoe_has_the_logistic_loss_only_for_full_margin_problems(settings):
    with pytest.raises(ValueError, match="only the hinge loss"):
        poe.MKPOE({"place": poe.Kernel(POINTS)}, loss="logistic", **settings).fit(TRAIN)


def test_a_loss_without_a_beta_changes_nothing_and_says_so():
    with pytest.warns(poe.DataWarning, match="loss has no effect"):
        model = poe.POE(2, loss="hinge", random_state=0).fit(TRAIN)
    assert np.array_equal(model.embedding_, poe.POE(2, random_state=0).fit(TRAIN).embedding_)


def test_memory_alone_limits_the_items(monkeypatch):
    rows = np.arange(300_000).reshape(-1, 3)
    monkeypatch.setattr("poe.support.checks.free_memory", lambda: 1e9)
    with pytest.raises(
        poe.TooLargeError, match="Soft POE on 300,000 items needs about .* GB of memory"
    ):
        poe.POE(beta=0.1).fit(rows)
    monkeypatch.setattr("poe.support.checks.free_memory", lambda: 1e11)
    monkeypatch.setattr(
        "poe.sdp.low_rank.solve", mock.Mock(side_effect=RuntimeError("The solve began"))
    )
    with pytest.raises(RuntimeError, match="The solve began"):
        poe.POE(beta=0.1).fit(rows)


def test_past_the_limits_it_refuses():
    with pytest.raises(poe.TooLargeError, match="'scs' on 1,200 items"):
        poe.POE(beta="auto", solver="scs").fit(np.arange(1200).reshape(-1, 3))


def test_two_leading_axes_show_the_demos_grid_where_the_hard_problem_shows_a_ring():
    sample = poe.datasets.simulate_objects()
    soft, hard = (
        poe.POE(beta=beta, random_state=0).fit(sample.answers).to_frame() for beta in ("auto", None)
    )
    assert poe.align(soft.iloc[:, :2], sample.truth).distance < 0.02
    assert poe.align(hard.iloc[:, :2], sample.truth).distance > 0.05


def test_a_learning_curve_does_not_collapse_at_small_shares():
    curve = poe.learning_curve(poe.POE(beta="auto", random_state=0), TRAIN).query("not forecast")
    assert curve["accuracy"].min() > 0.6


def test_the_command_fits_it_and_states_the_problem(tmp_path):
    TRAIN.to_frame().to_csv(tmp_path / "answers.csv", index=False)
    summary = facts(
        "fit",
        tmp_path / "answers.csv",
        "--method",
        "soft-poe",
        "--replicates",
        5,
        "-o",
        tmp_path / "out",
    )
    assert summary["method"] == "soft-poe"
    assert summary["beta"] == poe.load(tmp_path / "out/model.poe").beta_
    assert summary["held_out_accuracy"] == pytest.approx(
        poe.load(tmp_path / "out/model.poe").score(FRESH), abs=0.03
    )
    assert "relative duality gap of" in (tmp_path / "out/report.html").read_text(encoding="utf-8")
    message = run(
        "fit", tmp_path / "answers.csv", "--method", "soft-poe", "--set", "cap=tight", status=2
    ).stderr
    assert "--set cap=tight is for the hard problem" in message


def test_real_answers_are_predicted_nearly_as_well_as_by_the_default(data):
    behind = [
        poe.OrdinalEmbedding(random_state=0).fit(train).score(test)
        - poe.POE(beta="auto", random_state=0).fit(train).score(test)
        for train, test in map(studies.held_out, studies.REAL)
    ]
    assert np.mean(behind) < 0.005
    assert max(behind) < 0.012


@pytest.mark.parametrize("seed", range(4))
def test_mkpoes_search_goes_past_the_plateau_of_materials(data, seed):
    train, test = studies.held_out("materials")
    assert (
        poe.MKPOE({"own": poe.Kernel(kind="identity")}, random_state=seed).fit(train).score(test)
        > 0.782
    )
