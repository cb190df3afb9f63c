"""Which pairs the low-rank solver holds to the cap during a round. Distances are in caps.

The others may cross it meanwhile, and are then held in the next round. The certificate checks every
pair.
"""

import numpy as np

# Pairs are held from this far below the cap, plus so many times the overshoot.
_LEAST_REACH = 0.01
_OVERSHOOTS = 2
# What is left of an overshoot when the map is next measured. To forget it at once can start cycles.
_FADING = 0.6


def all_distances(X: np.ndarray) -> np.ndarray:
    precise = X.astype(float)
    gram = precise @ precise.T
    return np.add.outer(gram.diagonal(), gram.diagonal()) - 2 * gram


def recent_overshoot(distances: np.ndarray, earlier: float) -> float:
    """How far the map has lately passed the cap, which tells how much it still moves."""
    return max(float(distances.max()) - 1, _FADING * earlier)


def near_the_cap(
    distances: np.ndarray, overshoot: float, pairs: np.ndarray, multipliers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs to hold next and their multipliers, from those that were held.

    A map that is short of the cap has its longest pairs held, and one that is a point has all.
    """
    by_pair = np.zeros_like(distances)
    by_pair[pairs[:, 0], pairs[:, 1]] = multipliers
    reach = _LEAST_REACH + _OVERSHOOTS * overshoot
    is_pressed = by_pair > 0
    is_near = distances >= (1 - reach) * min(distances.max(), 1)
    is_near[0] = True  # Tied to one item, none can leave for infinity.
    # Those that pull stand together, so that the loop which skips the others is predictable.
    pressed = np.nonzero(is_pressed)
    others = np.nonzero(np.triu(is_near & ~is_pressed, 1))
    first, second = np.hstack([pressed, others])
    return np.column_stack([first, second]).astype(np.int32), by_pair[first, second]
