"""POE and MK-POE, against the papers' formulas and their programs written out in cvxpy."""

import functools
import itertools
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, optimize
from scipy.spatial.distance import pdist, squareform

import poe
from poe.sdp.certificate import best_stretch, certify
from poe.sdp.constraints import Constraints
from poe.sdp.problem import KernelProblem, KernelSolution

pytestmark = pytest.mark.filterwarnings("ignore::poe.DataWarning")
N = 7
ITEMS = list(range(N))
CENTRING = np.eye(N) - 1 / N
POINTS = np.random.default_rng(0).normal(size=(N, 2))
seeds = st.integers(0, 10**6)


def draw_items(n_questions, size, seed=0):
    """For each question, some different items in a random order."""
    return np.random.default_rng(seed).permuted(np.tile(ITEMS, (n_questions, 1)), axis=1)[:, :size]


def squares_of(points):
    return squareform(pdist(points, "sqeuclidean"))


# POE.

CHAIN = poe.Comparisons.from_quadruplets([(0, 1, 0, 2), (0, 2, 1, 2)], margins=[1, 2])


def consistent_answers(seed):
    rows = draw_items(15, 4, seed)
    squares = squares_of(POINTS)
    holds = squares[rows[:, 0], rows[:, 1]] < squares[rows[:, 2], rows[:, 3]]
    rows = np.unique(np.where(holds[:, None], rows, rows[:, ::-1]), axis=0)
    return rows, np.random.default_rng(seed).choice([0.5, 1.0, 3.0], len(rows))


def longest_paths(rows, margins):
    """(N, N): the largest sum of margins along a path from each pair, by Bellman and Ford."""
    heights = np.zeros((N, N))
    for _ in rows:
        for (i, j, k, l), margin in zip(rows, margins):
            heights[i, j] = heights[j, i] = max(heights[i, j], heights[k, l] + margin)
    return heights


def fit_poe(rows, margins, **settings):
    return poe.POE(**settings).fit(
        poe.Comparisons.from_quadruplets(rows, margins=margins, items=ITEMS)
    )


def test_a_chain_of_two_margins_hangs_from_the_papers_cap():
    """Three items and a diameter of 1 + 2 give the cap 13 * 4 = 52."""
    assert pdist(poe.POE().fit(CHAIN).embedding_, "sqeuclidean") == pytest.approx([49, 50, 52])


def test_the_tight_cap_puts_three_items_on_a_line():
    cap = optimize.brentq(lambda cap: np.sqrt(cap - 3) + np.sqrt(cap - 2) - np.sqrt(cap), 3, 52)
    assert poe.POE(cap="tight").fit(CHAIN).cap_ == pytest.approx(cap)


@given(seeds)
def test_each_squared_distance_is_the_papers_cap_less_the_longest_path(seed):
    rows, margins = consistent_answers(seed)
    heights = longest_paths(rows, margins)
    expected = (4 * N + 1) * (heights.max() + 1) - squareform(heights)
    assert pdist(fit_poe(rows, margins).embedding_, "sqeuclidean") == pytest.approx(expected)


@given(seeds)
def test_a_constant_shift_is_the_least_from_1_that_makes_the_depths_euclidean(seed):
    rows, margins = consistent_answers(seed)
    depths = longest_paths(rows[:, ::-1], margins)
    # This is the shift of Roth and others (2003).
    shift = max(-2 * linalg.eigvalsh(-CENTRING @ depths @ CENTRING / 2)[0], 1)
    found = pdist(fit_poe(rows, margins, solver="constant_shift").embedding_, "sqeuclidean")
    assert found == pytest.approx(squareform(depths) + shift)


@pytest.mark.parametrize(
    "share", [0.95, 1.0, 3.0], ids=["below the tight cap", "at it", "above it"]
)
def test_poe_reaches_the_optimum_of_the_slides_program(share):
    rows, margins = consistent_answers(0)
    cap = share * fit_poe(rows, margins, cap="tight").cap_
    A = cp.Variable((N, N), PSD=True)

    def d(i, j):
        return A[i, i] + A[j, j] - 2 * A[i, j]

    i, j, k, l = rows.T
    limits = [d(i, j) + margins <= d(k, l), d(*np.triu_indices(N, 1)) <= cap]
    optimum = cp.Problem(cp.Maximize(cp.trace(CENTRING @ A)), limits).solve(solver="CLARABEL")
    assert fit_poe(rows, margins, cap=cap).solve_report_.objective == pytest.approx(
        optimum, rel=1e-6
    )


# MK-POE.

PAIRS = np.column_stack(np.triu_indices(N, 1))
CAP = 12.0
EVERY_EDGE = list(itertools.combinations(range(len(PAIRS)), 2))
EDGES = np.random.default_rng(4).permutation(EVERY_EDGE)[:25]
WEIGHTS = np.arange(25) % 3 + 1.0
MARGINS = np.arange(25) % 2 + 1.0
UNSCALED = [CENTRING @ np.random.default_rng(rank).normal(size=(N, rank)) for rank in (2, 4)]
# They are scaled as every kernel is.
FEATURES = [table * np.sqrt((N - 1) / np.sum(table**2)) for table in UNSCALED]
KERNELS = [features @ features.T for features in FEATURES]
# F, with orthogonal columns and K = F F'.
FACTORS = [features @ linalg.svd(features)[2].T for features in FEATURES]


@dataclass(frozen=True)
class Variant:
    """One of MK-POE's problems, in the papers' W."""

    objective: str
    diagonal: bool
    gamma: float

    def __str__(self):
        return f"{self.objective}, {'diagonal' if self.diagonal else 'full'}, gamma {self.gamma}"

    @property
    def beta(self):
        """Large enough that W = 0 is not the optimum."""
        return 2 * self.gamma

    @property
    def problem(self):
        cap = CAP if self.objective == "variance" else None
        arrays = np.arange(N), Constraints(PAIRS, EDGES, N), WEIGHTS, MARGINS
        return KernelProblem(
            FACTORS, *arrays, diagonal=self.diagonal, gamma=self.gamma, beta=self.beta, cap=cap
        )

    def terms(self, Ws):
        """Every pair's squared distance, and the objective as a cost, without the slacks."""
        d, cost = 0, 0
        for K, W in zip(KERNELS, Ws):
            gaps = K[PAIRS[:, 0]] - K[PAIRS[:, 1]]
            d += cp.sum(cp.multiply(gaps @ W, gaps), axis=1)
            cost += self.gamma * cp.trace(W @ K) - (
                cp.trace(K @ W @ K) if self.objective == "variance" else 0
            )
        return d, cost

    @property
    def sign(self):
        """What turns the objective into a cost."""
        return 1 if self.objective == "margin" else -1


@functools.cache
def clarabel(variant):
    """The optimum, and the multipliers of the margins and of the caps."""
    # W has no effect outside the span of K, where the program would have no unique solution.
    spans = [linalg.orth(K) for K in KERNELS]
    full = [span @ cp.Variable((span.shape[1],) * 2, PSD=True) @ span.T for span in spans]
    d, cost = variant.terms(
        [cp.diag(cp.Variable(N, nonneg=True)) for _ in KERNELS] if variant.diagonal else full
    )
    slacks = cp.Variable(len(EDGES), nonneg=True)
    margins = d[EDGES[:, 0]] + MARGINS <= d[EDGES[:, 1]] + slacks
    caps = d <= CAP
    limits = [margins, caps] if variant.objective == "variance" else [margins]
    least = cp.Problem(cp.Minimize(cost + variant.beta * WEIGHTS @ slacks), limits).solve(
        solver="CLARABEL"
    )
    return (
        variant.sign * least,
        margins.dual_value,
        caps.dual_value if len(limits) > 1 else np.zeros(len(PAIRS)),
    )


def certificate_of(variant, multipliers, cap_multipliers, size=1.0):
    """For a point that is far from the optimum."""
    blocks = [
        size * np.random.default_rng(0).normal(size=(factor.shape[1], 2)) for factor in FACTORS
    ]
    return certify(variant.problem, KernelSolution(blocks, multipliers, PAIRS, cap_multipliers))


def wrong_multipliers(variant, rng):
    """The optimal ones, each times a common factor and one of its own. Some leave their range."""
    common, scatter = rng.choice([0.5, 1, 1.05, 1.5, 4]), rng.choice([0, 0.05, 1])
    return [each * common * rng.normal(1, scatter, len(each)) for each in clarabel(variant)[1:]]


VARIANTS = [
    Variant(*each)
    for each in itertools.product(["margin", "variance"], [False, True], [0.05, 20.0])
]
variants = pytest.mark.parametrize("variant", VARIANTS, ids=str)


@variants
def test_mkpoe_reaches_the_optimum_of_the_papers_program(variant):
    kernels = {str(number): poe.Kernel(K, "precomputed") for number, K in enumerate(KERNELS)}
    answers = poe.Comparisons.from_quadruplets(
        PAIRS[EDGES].reshape(-1, 4), weights=WEIGHTS, margins=MARGINS
    )
    model = poe.MKPOE(
        kernels,
        variant.objective,
        variant.diagonal,
        variant.beta,
        variant.gamma,
        tol=1e-4,
        cap=CAP,
        random_state=0,
    )
    model.set_params(combine="separate", loss="hinge")
    assert model.fit(answers).solve_report_.objective == pytest.approx(
        clarabel(variant)[0], rel=2e-4
    )


@variants
@pytest.mark.parametrize("size", [0.05, 3.0], ids=["small", "past the cap"])
def test_the_certificate_values_any_point_by_the_papers_formula(variant, size):
    proof = certificate_of(variant, *clarabel(variant)[1:], size)
    roots = [linalg.pinv(factor).T @ block for factor, block in zip(FACTORS, proof.solution.blocks)]
    d, cost = (each.value for each in variant.terms([root @ root.T for root in roots]))
    slacks = np.maximum(d[EDGES[:, 0]] + MARGINS - d[EDGES[:, 1]], 0)
    assert proof.objective == pytest.approx(variant.sign * (cost + variant.beta * WEIGHTS @ slacks))


def test_a_point_past_the_cap_is_shrunk_to_meet_it():
    variant = Variant("variance", False, 0.05)
    blocks = certificate_of(variant, *clarabel(variant)[1:], size=3.0).solution.blocks
    points = np.hstack([factor @ block for factor, block in zip(FACTORS, blocks)])
    assert squares_of(points).max() == pytest.approx(CAP)


@variants
def test_the_optimal_multipliers_prove_the_optimum(variant):
    optimum, *multipliers = clarabel(variant)
    assert certificate_of(variant, *multipliers).bound == pytest.approx(optimum, rel=1e-5)


@variants
def test_negative_multipliers_count_as_zero(variant):
    optimum, *multipliers = clarabel(variant)
    negative = [np.where(each < 1e-7, -1.0, each) for each in multipliers]
    assert certificate_of(variant, *negative).bound == pytest.approx(optimum, rel=1e-5)


@variants
def test_wrong_multipliers_never_prove_more_than_the_optimum(variant):
    rng = np.random.default_rng(0)
    optimum = clarabel(variant)[0]
    bounds = np.array(
        [certificate_of(variant, *wrong_multipliers(variant, rng)).bound for _ in range(40)]
    )
    assert np.max(variant.sign * (bounds - optimum)) <= 1e-6 * abs(optimum)


@variants
def test_the_bound_is_the_dual_value_of_the_multipliers_once_they_are_made_feasible(variant):
    rng = np.random.default_rng(1)
    incidence = np.eye(N)[PAIRS[:, 0]] - np.eye(N)[PAIRS[:, 1]]
    a = variant.beta * WEIGHTS * rng.uniform(0.5, 1, len(EDGES))
    mu = (
        rng.uniform(0, 0.01, len(PAIRS))
        if variant.objective == "variance"
        else np.zeros(len(PAIRS))
    )
    closer, farther = incidence[EDGES[:, 0]], incidence[EDGES[:, 1]]
    laplacian = closer.T * a @ closer - farther.T * a @ farther + incidence.T * mu @ incidence

    def least_slope(shrink, reward):
        """Of the Lagrangian, in any direction that W may take. Below 0, that is unbounded."""
        slopes = [variant.gamma * K + shrink * K @ laplacian @ K - reward * K @ K for K in KERNELS]
        if variant.diagonal:
            return min(np.diag(each).min() for each in slopes)
        return min(linalg.eigvalsh(F.T @ each @ F)[0] for F, each in zip(FACTORS, slopes))

    if variant.objective == "margin":
        expected = optimize.brentq(lambda shrink: least_slope(shrink, 0), 0, 1) * a @ MARGINS
    else:
        t = optimize.brentq(lambda t: least_slope(1, 1 - t), 0, 1e4)
        expected = CAP * mu.sum() - a @ MARGINS + t * CAP * (N - 1) / 2
    assert certificate_of(variant, a, mu).bound == pytest.approx(expected)


@variants
def test_the_gap_is_relative_to_the_larger_of_objective_and_bound(variant):
    _, objective, bound, gap = certificate_of(variant, *clarabel(variant)[1:])
    assert gap == pytest.approx(abs(objective - bound) / max(abs(objective), abs(bound)))


def test_near_zero_the_variance_gap_is_relative_to_a_ten_thousandth_of_the_most_variance():
    arrays = np.arange(N), Constraints(PAIRS, EDGES, N), WEIGHTS, MARGINS
    problem = KernelProblem(FACTORS, *arrays, diagonal=False, gamma=1e3, beta=1e-6, cap=CAP)
    proof = certify(
        problem,
        KernelSolution(
            [np.zeros((factor.shape[1], 1)) for factor in FACTORS], np.zeros(len(EDGES))
        ),
    )
    simplex = np.sqrt(CAP / 2) * CENTRING
    assert proof.gap == pytest.approx(1e-6 * WEIGHTS @ MARGINS / (1e-4 * np.sum(simplex**2)))


@given(seeds)
def test_the_best_stretch_is_no_dearer_than_any_other(seed):
    rng = np.random.default_rng(seed)
    complexity, separations = rng.exponential(2), rng.normal(0.7, 0.6, len(MARGINS))

    def cost(stretch):
        return stretch * complexity + WEIGHTS @ np.maximum(MARGINS - stretch * separations, 0)

    corners = np.append(MARGINS / separations, 1)  # The cost is linear between them.
    least = min(map(cost, corners[corners >= 1]))
    assert cost(best_stretch(complexity, separations, MARGINS, WEIGHTS)) == pytest.approx(least)
