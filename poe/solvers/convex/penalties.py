"""The augmented Lagrangian of MK-POE's constraints, along a line and at a point.

Row r asks that g_r = d(closer) - d(farther) + e_r <= 0. A cap is a row whose farther pair has distance 0 and whose e
is -cap. With multiplier a, stiffness rho and ceiling beta w, its penalty has the slope clip(a + rho g, 0, ceiling).
``state`` holds a + rho g. Along a line X + t V, every g is quadratic in t, so the line search is exact and cheap.
"""

import numpy as np

from poe_graphs import compiled


@compiled(vectorised=True)
def pair_quadratics(X: np.ndarray, V: np.ndarray, pairs: np.ndarray, linear: np.ndarray, square: np.ndarray) -> None:
    """The coefficients of t and t^2 in each pair's squared distance."""
    for pair in range(len(pairs)):
        i, j = np.uint32(pairs[pair, 0]), np.uint32(pairs[pair, 1])
        cross = own = X.dtype.type(0)
        for axis in range(X.shape[1]):
            move = V[i, axis] - V[j, axis]
            cross += (X[i, axis] - X[j, axis]) * move
            own += move * move
        linear[pair], square[pair] = 2 * cross, own


@compiled(vectorised=True)
def gram_quadratics(XV: np.ndarray, VV: np.ndarray, pairs: np.ndarray, linear: np.ndarray, square: np.ndarray) -> None:
    """The same from X V' and V V', which is quicker when the pairs are all there are."""
    cross, own = np.diag(XV), np.diag(VV)
    for pair in range(len(pairs)):
        i, j = np.uint32(pairs[pair, 0]), np.uint32(pairs[pair, 1])
        linear[pair] = 2 * (cross[i] + cross[j] - XV[i, j] - XV[j, i])
        square[pair] = own[i] + own[j] - 2 * VV[i, j]


@compiled(vectorised=True)
def pull_pairs(X: np.ndarray, pairs: np.ndarray, pulls: np.ndarray, out: np.ndarray) -> None:
    """out = Lap X, for the Laplacian whose weights are ``pulls``."""
    out[:] = 0
    for pair in range(len(pairs)):
        pull = pulls[pair]
        if pull != 0:
            i, j = np.uint32(pairs[pair, 0]), np.uint32(pairs[pair, 1])
            for axis in range(X.shape[1]):
                out[i, axis] += pull * (X[i, axis] - X[j, axis])
            for axis in range(X.shape[1]):
                out[j, axis] += pull * (X[j, axis] - X[i, axis])


@compiled()
def fill_laplacian(pairs: np.ndarray, pulls: np.ndarray, out: np.ndarray) -> None:
    degree = np.zeros(len(out))
    for pair in range(len(pairs)):
        i, j = np.uint32(pairs[pair, 0]), np.uint32(pairs[pair, 1])
        out[i, j] = out[j, i] = -pulls[pair]
        degree[i] += pulls[pair]
        degree[j] += pulls[pair]
    for item in range(len(out)):
        out[item, item] = degree[item]


@compiled()
def gather_pulls(edges: np.ndarray, state: np.ndarray, ceiling: np.ndarray, pulls: np.ndarray) -> None:
    """Each pair's share of the rows' slopes."""
    pulls[:] = 0
    for row in range(len(edges)):
        slope = min(max(state[row], 0), ceiling[row])
        pulls[np.uint32(edges[row, 0])] += slope
        pulls[np.uint32(edges[row, 1])] -= slope


@compiled(vectorised=True)
def advance(
    edges: np.ndarray,
    state: np.ndarray,
    stiffness: np.ndarray,
    ceiling: np.ndarray,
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
            force, rate = min(max(moved, real(0)), ceiling[row]), g1[row] + (at + at) * g2[row]
            slope += force * rate
            bend += (force + force) * g2[row] + (stiffness[row] * rate * rate if force == moved else real(0))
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
