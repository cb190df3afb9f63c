"""The inner loops of the low-rank solver: the penalties on the constraints, along a line and at a point.

Row r has g_r = d(closer) - d(farther) + e_r. With multiplier a, stiffness rho and ceiling beta w, the augmented
Lagrangian of its hinge has the slope clip(state, 0, ceiling), where state = a + rho g. A cap is a row whose farther
pair has distance 0 and whose e is -cap. A ``smooth`` penalty is the logistic loss, whose slope is
ceiling / (1 + exp(-state)), where state = g / e - 1 and rho = 1 / e.

Along a line X + t V, every g is quadratic in t, so the line search is exact and cheap.
"""

from typing import Any

import numpy as np

from poe.model.primitives import LANES, add_pull, exp, gap_products, prefetch
from poe_graphs import compiled

_AHEAD, _LINE = 8, 16  # Pairs by which a prefetch leads its use, and the entries that it loads.


@compiled(inline=True)
def _fetch(first: np.ndarray, second: np.ndarray, width: int, pairs: np.ndarray, pair: int) -> None:
    """Pairs are sorted by their first item, so only the rows of the second are far apart in memory."""
    start = pairs[min(pair + _AHEAD, len(pairs) - 1), 1] * np.int64(width)
    for place in range(start, start + width, _LINE):
        prefetch(first, place)
        prefetch(second, place)


@compiled(vectorised=True)
def pair_quadratics(X: np.ndarray, V: np.ndarray, pairs: np.ndarray, linear: np.ndarray, square: np.ndarray) -> None:
    """The coefficients of t and t^2 in each pair's squared distance."""
    flat_X, flat_V, width = X.reshape(-1), V.reshape(-1), X.shape[1]
    for pair in range(len(pairs)):
        _fetch(flat_X, flat_V, width, pairs, pair)
        cross, own = gap_products(X, V, pairs[pair, 0], pairs[pair, 1], LANES)
        linear[pair], square[pair] = 2 * cross, own


@compiled(vectorised=True)
def pull_pairs(X: np.ndarray, pairs: np.ndarray, pulls: np.ndarray, out: np.ndarray) -> None:
    """Add Lap X to ``out``, for the Laplacian whose weights are ``pulls``."""
    flat_X, flat_out, width = X.reshape(-1), out.reshape(-1), X.shape[1]
    for pair in range(len(pairs)):
        _fetch(flat_X, flat_out, width, pairs, pair)
        pull = pulls[pair]
        if pull != 0:
            i, j = pairs[pair, 0], pairs[pair, 1]
            for axis in range(0, X.shape[1], LANES):
                add_pull(out, pull, X, i, j, axis, LANES)


@compiled(vectorised=True, inline=True)
def _slope_and_bend(state: Any, ceiling: Any, smooth: bool, real: Any) -> tuple[Any, Any]:
    """A penalty's slope, and the slope's derivative by the state."""
    if smooth:
        share = real(1) / (real(1) + exp(min(max(-state, real(-40)), real(40))))
        return ceiling * share, ceiling * share * (real(1) - share)
    slope = min(max(state, real(0)), ceiling)
    return slope, real(1) if slope == state else real(0)


@compiled(vectorised=True)
def slopes_and_bends(state: np.ndarray, ceiling: np.ndarray, smooth: bool) -> tuple[np.ndarray, np.ndarray]:
    slopes, bends = np.empty_like(state), np.empty_like(state)
    for row in range(len(state)):
        slopes[row], bends[row] = _slope_and_bend(state[row], ceiling[row], smooth, state.dtype.type)
    return slopes, bends


@compiled()
def gather_pulls(edges: np.ndarray, slopes: np.ndarray, n_hinges: int, pulls: np.ndarray) -> None:
    """Each pair's share of the rows' slopes."""
    pulls[:] = 0
    for row in range(n_hinges):
        pulls[np.uint32(edges[row, 0])] += slopes[row]
        pulls[np.uint32(edges[row, 1])] -= slopes[row]
    for row in range(n_hinges, len(edges)):
        pulls[np.uint32(edges[row, 0])] = slopes[row]


@compiled(vectorised=True)
def advance(
    edges: np.ndarray,
    state: np.ndarray,
    stiffness: np.ndarray,
    ceiling: np.ndarray,
    smooth: bool,
    linear: np.ndarray,
    square: np.ndarray,
    cost_linear: float,
    cost_square: float,
) -> float:
    """Find a minimum along the line by safeguarded Newton steps, move ``state`` there, and return its t."""
    real = state.dtype.type
    g1, g2 = np.empty_like(state), np.empty_like(state)
    for row in range(len(edges)):
        closer, farther = np.uint32(edges[row, 0]), np.uint32(edges[row, 1])
        g1[row], g2[row] = linear[closer] - linear[farther], square[closer] - square[farther]
    t, low, high, first = 0.0, 0.0, np.inf, 0.0
    for turn in range(60):
        at, slope, bend = real(t), real(0), real(0)
        for row in range(len(state)):
            moved = state[row] + stiffness[row] * at * (g1[row] + at * g2[row])
            force, growth = _slope_and_bend(moved, ceiling[row], smooth, real)
            rate = g1[row] + (at + at) * g2[row]
            slope += force * rate
            bend += (force + force) * g2[row] + growth * stiffness[row] * rate * rate
        derivative, second = cost_linear + 2 * t * cost_square + slope, 2 * cost_square + bend
        if turn == 0:
            first = derivative
            if first >= 0:
                return 0.0
        elif abs(derivative) <= -0.02 * first:
            break
        low, high = (t, high) if derivative < 0 else (low, t)
        newton = t - derivative / second if second > 0 else np.inf
        reach = min(high, 4 * t if t > 0 else 1.0)
        t = newton if low < newton < reach else reach if reach < high else (low + high) / 2
    at = real(t)
    for row in range(len(state)):
        state[row] += stiffness[row] * at * (g1[row] + at * g2[row])
    return t
