"""The penalties on the constraints, at a point and along a line.

Row r has g_r = d(closer) - d(farther) + e_r. With multiplier a, stiffness rho and ceiling beta w, the augmented
Lagrangian of its hinge has the slope clip(state, 0, ceiling), where state = a + rho g. A cap is a row whose farther
pair has distance 0 and whose e is -cap. A ``smooth`` penalty is the logistic loss, whose slope is
ceiling / (1 + exp(-state)), where state = g / e - 1 and rho = 1 / e.

Along a line X + t V, every g changes by g1 t + g2 t^2, so the line search is exact and cheap.

Each formula serves for whole tensors, and for one row in a compiled loop, where ``real`` keeps the precision.
"""

from typing import Any

import numpy as np
from numba.extending import register_jitable

from poe.compute.arrays import Array, is_on_host, total
from poe.compute.primitives import clip, exp
from poe.compute.slices import by_slices
from poe.compute.vectors import compiled_when_small, when_compiled
from poe_graphs import compiled

_formula = register_jitable(inline="always")


@_formula
def _slope_and_bend(state: Any, ceiling: Any, smooth: bool, real: Any) -> tuple[Any, Any]:
    """A penalty's slope, and the slope's derivative by the state."""
    if smooth:
        share = real(1) / (real(1) + exp(clip(-state, real(-40), real(40))))
        return ceiling * share, ceiling * share * (real(1) - share)
    slope = clip(state, real(0), ceiling)
    return slope, real(1) * (slope == state)


@_formula
def _moved(state: Any, stiffness: Any, g1: Any, g2: Any, t: Any) -> Any:
    return state + stiffness * t * (g1 + t * g2)


@_formula
def _on_the_line(
    state: Any, stiffness: Any, ceiling: Any, g1: Any, g2: Any, t: Any, smooth: bool, real: Any
) -> tuple[Any, Any]:
    """A penalty's first and second derivatives in t."""
    force, growth = _slope_and_bend(_moved(state, stiffness, g1, g2, t), ceiling, smooth, real)
    rate = g1 + (t + t) * g2
    return force * rate, (force + force) * g2 + growth * stiffness * rate * rate


@compiled(vectorised=True)
def _fill_slopes_and_bends(
    state: np.ndarray, ceiling: np.ndarray, slopes: np.ndarray, bends: np.ndarray, smooth: bool
) -> None:
    for row in range(len(state)):
        slopes[row], bends[row] = _slope_and_bend(
            state[row], ceiling[row], smooth, state.dtype.type
        )


def slopes_and_bends(state: Array, ceiling: Array, smooth: bool) -> tuple[Array, Array]:
    if not is_on_host(state):
        return _slope_and_bend(state, ceiling, smooth, float)
    slopes, bends = np.empty_like(state), np.empty_like(state)
    by_slices(
        lambda *rows: _fill_slopes_and_bends(*rows, smooth), state, ceiling, slopes, bends, cost=2
    )
    return slopes, bends


@compiled(vectorised=True)
def _sum_derivatives(
    state: np.ndarray,
    stiffness: np.ndarray,
    ceiling: np.ndarray,
    g1: np.ndarray,
    g2: np.ndarray,
    t: float,
    smooth: bool,
) -> tuple[float, float]:
    real = state.dtype.type
    at, slope, bend = real(t), real(0), real(0)
    for row in range(len(state)):
        first, second = _on_the_line(
            state[row], stiffness[row], ceiling[row], g1[row], g2[row], at, smooth, real
        )
        slope += first
        bend += second
    return slope, bend


@when_compiled(_sum_derivatives)
def _derivatives(
    state: Array, stiffness: Array, ceiling: Array, g1: Array, g2: Array, t: float, smooth: bool
) -> tuple[float, float]:
    rows = state, stiffness, ceiling, g1, g2
    if is_on_host(state):
        slopes, bends = zip(
            *by_slices(lambda *some: _sum_derivatives(*some, t, smooth), *rows, cost=2)
        )
        return sum(slopes), sum(bends)
    slopes, bends = _on_the_line(*rows, t, smooth, float)
    return float(total(slopes)), float(total(bends))


@compiled(vectorised=True)
def _move_each(
    state: np.ndarray, stiffness: np.ndarray, g1: np.ndarray, g2: np.ndarray, t: float
) -> None:
    at = state.dtype.type(t)
    for row in range(len(state)):
        state[row] = _moved(state[row], stiffness[row], g1[row], g2[row], at)


@when_compiled(_move_each)
def _move(state: Array, stiffness: Array, g1: Array, g2: Array, t: float) -> None:
    if is_on_host(state):
        by_slices(lambda *some: _move_each(*some, t), state, stiffness, g1, g2)
    else:
        state.copy_(_moved(state, stiffness, g1, g2, t))


@compiled_when_small(brief=False)
def advance(
    state: Array,
    stiffness: Array,
    ceiling: Array,
    smooth: bool,
    g1: Array,
    g2: Array,
    cost_linear: float,
    cost_square: float,
) -> float:
    """Find a minimum along the line by safeguarded Newton steps, move ``state`` there, and return its t."""
    t, low, high, first = 0.0, 0.0, np.inf, 0.0
    for turn in range(60):
        slope, bend = _derivatives(state, stiffness, ceiling, g1, g2, t, smooth)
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
    _move(state, stiffness, g1, g2, t)
    return t
