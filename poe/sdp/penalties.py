"""The penalties on the constraints, at a point and along a line.

Row r has g_r = d(closer) - d(farther) + e_r. With multiplier a, stiffness rho and ceiling beta w,
the augmented Lagrangian of its hinge has the slope clip(state, 0, ceiling), where
state = a + rho g. A cap is a row whose farther pair has distance 0 and whose e is -cap. A
``smooth`` penalty is the logistic loss, whose slope is ceiling / (1 + exp(-state)), where
state = g / e - 1 and rho = 1 / e.

Along a line X + t V, every g changes by g1 t + g2 t^2, so the line search is exact and cheap.

Each formula serves for whole tensors, and for one row in a compiled loop, where ``real`` keeps the
precision.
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

_MOST_NEWTON_STEPS = 60
# The line search ends when the slope has fallen to this share of what it was at the start.
_FLAT_ENOUGH = 0.02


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
    slopes = np.empty_like(state)
    bends = np.empty_like(state)

    def fill(*rows: np.ndarray) -> None:
        _fill_slopes_and_bends(*rows, smooth)

    by_slices(fill, state, ceiling, slopes, bends, cost=2)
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
    at = real(t)
    slope = real(0)
    bend = real(0)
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
    """The first and second derivatives in t of the sum of the penalties."""
    if is_on_host(state):

        def of_rows(*rows: np.ndarray) -> tuple[float, float]:
            return _sum_derivatives(*rows, t, smooth)

        slopes, bends = zip(*by_slices(of_rows, state, stiffness, ceiling, g1, g2, cost=2))
        return sum(slopes), sum(bends)
    slopes, bends = _on_the_line(state, stiffness, ceiling, g1, g2, t, smooth, float)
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
        by_slices(lambda *rows: _move_each(*rows, t), state, stiffness, g1, g2)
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
    """Find a minimum along the line, move ``state`` there, and return its t.

    The objective is the penalties plus cost_linear t + cost_square t^2. Newton's steps are kept
    between ``low`` and ``high``, where it is known to fall and to rise.
    """
    t = 0.0
    low = 0.0
    high = np.inf
    first_slope = 0.0
    for step in range(_MOST_NEWTON_STEPS):
        of_penalties, their_bend = _derivatives(state, stiffness, ceiling, g1, g2, t, smooth)
        slope = cost_linear + 2 * t * cost_square + of_penalties
        bend = 2 * cost_square + their_bend
        if step == 0:
            first_slope = slope
            if first_slope >= 0:
                return 0.0
        elif abs(slope) <= -_FLAT_ENOUGH * first_slope:
            break

        if slope < 0:
            low = t
        else:
            high = t
        newton = t - slope / bend if bend > 0 else np.inf
        reach = min(high, 4 * t if t > 0 else 1.0)
        if low < newton < reach:
            t = newton
        elif reach < high:
            t = reach
        else:
            t = (low + high) / 2
    _move(state, stiffness, g1, g2, t)
    return t
