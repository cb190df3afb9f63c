import importlib.util
import re
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

import poe
from poe.answers.coverage import compact
from tests.designs import random_answers


def slack(model):
    return model.decision_function(model.items_[model.graph_.quadruplets]) - model.graph_.margins


def mosek_is_licensed():
    try:
        import mosek

        mosek.Env().checkoutlicense(mosek.feature.pts)
    except Exception:
        return False
    return True


@given(st.integers(0, 10**6), st.sampled_from(["paper", "tight"]))
def test_the_closed_form_is_clarabels_optimum(seed, cap):
    answers = random_answers(seed, n_items=7)
    closed, solved = (
        poe.POE(cap=cap, solver=solver, random_state=0).fit(answers)
        for solver in ("auto", "clarabel")
    )
    assert closed.solve_report_.solver == "closed form"
    assert closed.solve_report_.objective == pytest.approx(np.sum(closed.embedding_**2), rel=1e-10)
    assert closed.solve_report_.objective == pytest.approx(solved.solve_report_.objective, rel=1e-6)
    assert slack(closed).min() > -1e-8
    assert pdist(closed.embedding_, "sqeuclidean").max() <= closed.cap_ * (1 + 1e-9)


@pytest.mark.parametrize(
    "solver",
    [
        "scs",
        pytest.param(
            "mosek", marks=pytest.mark.skipif(not mosek_is_licensed(), reason="No MOSEK licence.")
        ),
    ],
)
def test_other_solvers_meet_every_margin(solver):
    answers = random_answers(0, n_items=8)
    model = poe.POE(solver=solver, random_state=0).fit(answers)
    assert slack(model).min() > -1e-6
    assert model.solve_report_.objective == pytest.approx(
        poe.POE(random_state=0).fit(answers).solve_report_.objective, rel=1e-5
    )


@pytest.mark.skipif(mosek_is_licensed(), reason="MOSEK is licensed here.")
def test_mosek_without_a_licence_says_so():
    with pytest.raises(
        ValueError, match="licence" if importlib.util.find_spec("mosek") else "not installed"
    ):
        poe.POE(solver="mosek").fit(random_answers(0))


def test_a_cap_below_the_tight_one_is_solved_as_an_sdp(plane):
    answers = compact(plane[1][:60])
    tight = poe.POE(cap="tight", random_state=0).fit(answers)
    model = poe.POE(cap=0.9 * tight.cap_, random_state=0).fit(answers)
    assert model.solve_report_.solver == "clarabel"
    assert model.margins_met_ == 1
    assert pdist(model.embedding_, "sqeuclidean").max() <= model.cap_ * (1 + 1e-6)


@pytest.mark.parametrize("share", [0.5, 1.001])
def test_an_infeasible_cap_gives_one_that_works(plane, share):
    answers = plane[1][:400]
    diameter = poe.POE(random_state=0).fit(answers).graph_.diameter()
    with pytest.raises(ValueError, match="works") as error:
        poe.POE(cap=share * diameter, random_state=0).fit(answers)
    cap = float(re.search(r"cap=([\d.]+)", str(error.value))[1])
    assert poe.POE(cap=cap, random_state=0).fit(answers).margins_met_ == 1


@given(st.integers(0, 10**6))
def test_constant_shift_keeps_distances_within_the_slides_bounds(seed):
    model = poe.POE(solver="constant_shift", random_state=0).fit(random_answers(seed, n_items=8))
    distances = pdist(model.embedding_)
    assert slack(model).min() > -1e-8
    assert distances.min() >= 1 - 1e-9
    assert distances.max() <= np.sqrt(model.graph_.paper_cap())


@pytest.mark.parametrize("symmetric", [False, True])
def test_the_sparse_solver_finds_the_leading_axes(symmetric):
    points = np.random.default_rng(0).random((120, 3))
    answers = (
        poe.Comparisons.from_labels(np.arange(120) % 30)
        if symmetric
        else poe.datasets.simulate_answers(points, 6000, random_state=0)
    )
    few, every = (
        poe.POE(count, cap="tight", random_state=0).fit(answers).embedding_ for count in (8, None)
    )
    assert few.var(axis=0) == pytest.approx(every.var(axis=0)[:8], rel=1e-9)
    assert symmetric or np.allclose(few, every[:, :8], atol=1e-6)


def test_a_few_axes_need_no_square_matrix():
    answers = poe.datasets.simulate_answers(
        np.random.default_rng(0).random((4000, 2)), 40_000, random_state=0
    )
    poe.POE(2).fit(random_answers(0))
    tracemalloc.start()
    model = poe.POE(3).fit(answers)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * 4000**2
    assert model.margins_met_ < 1
    assert "meet" in str(model.solve_report_)


def test_jobs_past_the_limits_are_refused():
    answers = poe.Comparisons.from_triplets(np.arange(600_000).reshape(-1, 3))
    with pytest.raises(poe.TooLargeError, match="n_components"):
        poe.POE().fit(answers)
    with pytest.raises(poe.TooLargeError, match="closed form"):
        poe.POE(solver="clarabel").fit(np.arange(900).reshape(-1, 3))
