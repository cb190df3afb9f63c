"""The usual model in one compiled loop: the pair operator, the power law and a choice's likelihood.

It stands in on the host for those parts' array code, which has the formulas. A test compares the
two.
"""

from typing import Any

import numpy as np

from poe.compute.loops import IN_CACHE, measure, spread
from poe.compute.primitives import AHEAD, add_side_pulls, exp, log, prefetch, raised, squared_sides
from poe_graphs import compiled

# Added to each squared distance. It rounds the cusp where two items meet, on which items of a scale
# would catch as they pass each other. It is well below what one answer can resolve, as the noise on
# a score has variance pi^2 / 6.
SMOOTH = 0.1
FAR = 30.0  # Past this difference of scores, only the lapse matters.
TILE = 1024  # Pairs whose distances and slopes stay in the nearest cache together.
_WIDEST_TRIAD = 16  # Axes.


@compiled(inline=True)
def _look_ahead(
    packed: np.ndarray, shown: np.ndarray, corners: tuple[int, int, int], question: int
) -> None:
    later = np.uint64(question + AHEAD)
    prefetch(packed, np.uint32(shown[later, corners[0]]))
    prefetch(packed, np.uint32(shown[later, corners[1]]))
    prefetch(packed, np.uint32(shown[later, corners[2]]))


@compiled()
def _measure_triads(
    packed: np.ndarray, shown: np.ndarray, corners: np.ndarray, squares: np.ndarray
) -> None:
    """As :func:`measure`, for the sides ab, ac and perhaps bc.

    Questions beyond those of ``squares`` come next.
    """
    width = packed.shape[1]
    first, second, third = corners
    n_led = len(shown) - AHEAD if packed.size > IN_CACHE else 0
    for question in range(squares.shape[1]):
        a, b, c = shown[question, first], shown[question, second], shown[question, third]
        if question < n_led:
            _look_ahead(packed, shown, (first, second, third), question)
        if width == 2:
            sides = squared_sides(packed, a, b, c, 2)
        elif width == 4:
            sides = squared_sides(packed, a, b, c, 4)
        elif width == 8:
            sides = squared_sides(packed, a, b, c, 8)
        else:
            sides = squared_sides(packed, a, b, c, 16)
        squares[0, question] = sides[0]
        squares[1, question] = sides[1]
        if len(squares) == 3:
            squares[2, question] = sides[2]


@compiled()
def _spread_triads(
    packed: np.ndarray,
    shown: np.ndarray,
    corners: np.ndarray,
    slopes: np.ndarray,
    total: np.ndarray,
) -> None:
    """As :func:`spread`, for the sides ab, ac and perhaps bc."""
    width = packed.shape[1]
    first, second, third = corners
    n_led = len(shown) - AHEAD if packed.size > IN_CACHE else 0
    for question in range(slopes.shape[1]):
        a, b, c = shown[question, first], shown[question, second], shown[question, third]
        if question < n_led:
            _look_ahead(total, shown, (first, second, third), question)
        ab = slopes[0, question]
        ac = slopes[1, question]
        bc = slopes[2, question] if len(slopes) == 3 else slopes.dtype.type(0)
        forces = ab + ab, ac + ac, bc + bc
        if width == 2:
            add_side_pulls(total, forces, packed, a, b, c, 2)
        elif width == 4:
            add_side_pulls(total, forces, packed, a, b, c, 4)
        elif width == 8:
            add_side_pulls(total, forces, packed, a, b, c, 8)
        else:
            add_side_pulls(total, forces, packed, a, b, c, 16)


def power_law(squares: Any, power: float, factor: float, real: Any) -> tuple[Any, Any]:
    """The scores of noise.PowerLaw and their slopes, for one number or an array.

    ``real`` keeps the precision.
    """
    smoothed = squares + real(SMOOTH)
    stretched = factor * raised(smoothed, real(0.5) * power)
    return -stretched / power, real(-0.5) * stretched / smoothed


_power_law = compiled(vectorised=True, inline=True)(power_law)


@compiled(vectorised=True)
def power_scores(
    squares: np.ndarray, power: float, factor: float, scores: np.ndarray, slopes: np.ndarray
) -> None:
    for pair in range(len(squares)):
        scores[pair], slopes[pair] = _power_law(squares[pair], power, factor, squares.dtype.type)


@compiled(vectorised=True)
def chosen(
    scores: np.ndarray,
    counts: np.ndarray,
    sign: float,
    odds: float,
    lapses: np.ndarray,
    guess: float,
    losses: np.ndarray,
    slopes: np.ndarray,
) -> tuple[float, float]:
    """Fill in the losses and slopes. Return the slopes in the lapse and in the band."""
    real = scores.dtype.type
    size = len(counts)
    rivals = np.zeros(size, dtype=scores.dtype)
    for pair in range(1, len(scores)):
        for question in range(size):
            lead = sign * (scores[pair, question] - scores[0, question])
            ratio = odds * exp(min(max(lead, real(-FAR)), real(FAR)))
            slopes[pair, question] = ratio
            rivals[question] += ratio
    lapse_slope = band_slope = real(0)
    for question in range(size):
        share = real(1) / (real(1) + rivals[question])
        lapse = lapses[question]
        chance = lapse * guess + (real(1) - lapse) * share
        losses[question] = -log(chance)
        weight = counts[question] / chance
        rate = weight * (real(1) - lapse) * share * share
        lapse_slope += weight * (share - guess)
        band_slope += rate * rivals[question]
        slopes[0, question] = -sign * rate * rivals[question]
        rivals[question] = sign * rate  # The array is used again, for the other slopes' factor.
    for pair in range(1, len(scores)):
        for question in range(size):
            slopes[pair, question] *= rivals[question]
    return lapse_slope, band_slope


@compiled(vectorised=True)
def choices(
    packed: np.ndarray,
    shown: np.ndarray,
    pairs: np.ndarray,
    corners: np.ndarray,
    counts: np.ndarray,
    constants: np.ndarray,
    stiffness: np.ndarray,
    total: np.ndarray,
) -> tuple[float, float]:
    """Add the gradient of some choices' loss to ``total``.

    Return that loss, and its slope in the band.

    ``corners`` is empty unless the questions are triads. ``constants`` holds the power and factor
    of the noise law, and then the sign, odds, lapse and guess of the choice, and a price. Unless
    ``stiffness`` is empty, the loss includes the springs' energy at that price, which here is only
    one more term in each pair's slope.
    """
    power, factor, sign, odds, lapse, guess, price = constants
    size = max(TILE // len(pairs), 16)
    as_triads = len(corners) > 0 and packed.shape[1] <= _WIDEST_TRIAD
    spare = np.empty((4, len(pairs) * size), dtype=packed.dtype)
    lapses = np.full(size, lapse, dtype=packed.dtype)
    losses = np.empty(size, dtype=packed.dtype)
    value = 0.0
    band_slope = 0.0
    for start in range(0, len(shown), size):
        tile = shown[start : start + size]
        weights = counts[start : start + size]
        length = len(pairs) * len(tile)
        shape = (len(pairs), len(tile))
        squares = spare[0][:length]
        scores = spare[1][:length]
        by_squares = spare[2][:length]
        slopes = spare[3][:length]
        slopes_by_pair = slopes.reshape(shape)

        # Go from the points to the losses.
        if as_triads:
            _measure_triads(packed, shown[start:], corners, squares.reshape(shape))
        else:
            measure(packed, tile, pairs, squares.reshape(shape))
        power_scores(squares, power, factor, scores, by_squares)
        _, by_band = chosen(
            scores.reshape(shape), weights, sign, odds, lapses, guess, losses, slopes_by_pair
        )
        band_slope += by_band

        # Carry the slopes back to the points, with those of the springs.
        for pair in range(length):
            slopes[pair] *= by_squares[pair]
        for pair in range(len(stiffness)):
            springs = stiffness[pair][start : start + size]
            value += price * _weighted_sum(springs, squares[pair * len(tile) :])
            _add_multiple(slopes[pair * len(tile) :], price, springs)
        if as_triads:
            _spread_triads(packed, shown[start:], corners, slopes_by_pair, total)
        else:
            spread(packed, tile, pairs, slopes_by_pair, total)
        value += _weighted_sum(weights, losses)
    return value, band_slope


@compiled(vectorised=True)
def choices_by_pair(
    packed: np.ndarray,
    ends: np.ndarray,
    places: np.ndarray,
    counts: np.ndarray,
    tiles: np.ndarray,
    constants: np.ndarray,
    stiffness: np.ndarray,
    total: np.ndarray,
) -> float:
    """As :func:`choices`, for a PairTable, without ties.

    ``constants`` holds the power, factor, lapse and price.
    """
    real = packed.dtype.type
    both_ends = np.arange(2, dtype=np.int32).reshape(1, 2)
    power, factor, lapse, price = constants
    of_pairs = np.zeros((4, len(ends)), dtype=packed.dtype)
    squares = of_pairs[0]
    all_scores = of_pairs[1]
    by_squares = of_pairs[2]
    all_slopes = of_pairs[3]
    measure(packed, ends, both_ends, squares.reshape(1, -1))
    power_scores(squares, power, factor, all_scores, by_squares)

    room = TILE
    for tile in range(len(tiles)):  # An array's own max is slow to compile.
        room = max(room, tiles[tile, 0])
    spare = np.empty((3, room), dtype=packed.dtype)
    lapses = np.full(room, lapse, dtype=packed.dtype)
    value = 0.0
    first_place = 0
    first_question = 0
    for tile in range(len(tiles)):
        n_pairs, size, sign = tiles[tile]
        length = n_pairs * size
        shape = (n_pairs, size)
        rows = places[first_place : first_place + length]
        weights = counts[first_question : first_question + size]
        scores = spare[0][:length]
        slopes = spare[1][:length]
        losses = spare[2]
        for pair in range(length):
            scores[pair] = all_scores[rows[pair]]
        chosen(
            scores.reshape(shape),
            weights,
            real(sign),
            real(1),
            lapses,
            real(1 / n_pairs),
            losses,
            slopes.reshape(shape),
        )
        for pair in range(length):
            all_slopes[rows[pair]] += slopes[pair]
        value += _weighted_sum(weights, losses)
        first_place += length
        first_question += size

    for pair in range(len(ends)):
        all_slopes[pair] *= by_squares[pair]
    for row in range(len(stiffness)):
        value += price * _weighted_sum(stiffness[row], squares)
        _add_multiple(all_slopes, price, stiffness[row])
    spread(packed, ends, both_ends, all_slopes.reshape(1, -1), total)
    return value


@compiled(vectorised=True)
def _add_multiple(total: np.ndarray, factor: float, values: np.ndarray) -> None:
    for place in range(len(values)):
        total[place] += factor * values[place]


@compiled(vectorised=True)
def _weighted_sum(weights: np.ndarray, values: np.ndarray) -> float:
    total = values.dtype.type(0)
    for place in range(len(weights)):
        total += weights[place] * values[place]
    return total


@compiled(vectorised=True)
def penalise(
    points: np.ndarray, prices: np.ndarray, by_points: np.ndarray, gradient: np.ndarray
) -> float:
    """Return the sum of price |x|^2, and fill in its gradient plus ``by_points``.

    ``by_points`` may have spare axes.
    """
    total = 0.0
    for item in range(len(points)):
        factor = points.dtype.type(2 * prices[item])
        square = 0.0
        for axis in range(points.shape[1]):
            square += np.float64(points[item, axis]) ** 2
            gradient[item, axis] = by_points[item, axis] + factor * points[item, axis]
        total += prices[item] * square
    return total


@compiled(brief=True)
def penalised(
    points: np.ndarray, prices: np.ndarray, by_points: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return the sum and the gradient of :func:`penalise`, for a small map."""
    gradient = np.empty_like(points)
    return penalise(points, prices, by_points, gradient), gradient
