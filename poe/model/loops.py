"""The compiled loops of the shared observer, the power law and the likelihood of a choice, and all three in one.

They share a file because a compiled loop may call only those of its own. Each part's formula stands in that part's.
"""

import numpy as np

from poe.model.primitives import AHEAD, add_pull, add_side_pulls, exp, log, prefetch, squared_gap, squared_sides
from poe_graphs import compiled

# Added to each squared distance. It rounds the cusp where two items meet, on which items of a scale would catch as
# they pass each other. It is well below what one answer can resolve, as the noise on a score has variance pi^2 / 6.
SMOOTH = 0.1
FAR = 30.0  # Past this difference of scores, only the lapse matters.
_IN_CACHE = 200_000  # Coordinates. A larger map is worth prefetching.
TILE = 1024  # Pairs whose distances and slopes stay in the nearest cache together.
_WIDEST_TRIAD = 16  # Axes.
_CACHE_LINE = 64  # Bytes.


# Each width that the compiler is told of becomes one vector operation. It lifts the test of the width out of the loop.
@compiled()
def measure(packed: np.ndarray, shown: np.ndarray, pairs: np.ndarray, squares: np.ndarray) -> None:
    width, is_large = packed.shape[1], packed.size > _IN_CACHE
    for pair in range(len(pairs)):
        first, second = np.uint32(pairs[pair, 0]), np.uint32(pairs[pair, 1])
        for question in range(len(shown)):
            i, j = shown[question, first], shown[question, second]
            if is_large and question + AHEAD < len(shown):
                prefetch(packed, shown[question + AHEAD, first])
                prefetch(packed, shown[question + AHEAD, second])
            if width == 2:
                total = squared_gap(packed, i, j, 0, 2)
            elif width == 4:
                total = squared_gap(packed, i, j, 0, 4)
            elif width == 8:
                total = squared_gap(packed, i, j, 0, 8)
            else:
                total = squared_gap(packed, i, j, 0, 16)
                for axis in range(16, width, 16):
                    total += squared_gap(packed, i, j, axis, 16)
            squares[pair, question] = total


@compiled()
def spread(packed: np.ndarray, shown: np.ndarray, pairs: np.ndarray, slopes: np.ndarray, total: np.ndarray) -> None:
    width, is_large = packed.shape[1], packed.size > _IN_CACHE
    for pair in range(len(pairs)):
        first, second = np.uint32(pairs[pair, 0]), np.uint32(pairs[pair, 1])
        for question in range(len(shown)):
            i, j = shown[question, first], shown[question, second]
            force = slopes[pair, question] + slopes[pair, question]
            if is_large:
                if question + AHEAD < len(shown) and slopes[pair, question + AHEAD]:
                    for item in (shown[question + AHEAD, first], shown[question + AHEAD, second]):
                        prefetch(packed, item)
                        prefetch(total, item)
                if not force:  # As for most rows under a hinge.
                    continue
            if width == 2:
                add_pull(total, force, packed, i, j, 0, 2)
            elif width == 4:
                add_pull(total, force, packed, i, j, 0, 4)
            elif width == 8:
                add_pull(total, force, packed, i, j, 0, 8)
            else:
                add_pull(total, force, packed, i, j, 0, 16)
                for axis in range(16, width, 16):
                    add_pull(total, force, packed, i, j, axis, 16)


@compiled()
def _measure_triads(packed: np.ndarray, shown: np.ndarray, corners: np.ndarray, squares: np.ndarray) -> None:
    """As :func:`measure`, for the sides ab, ac and bc."""
    width, is_large, (first, second, third) = packed.shape[1], packed.size > _IN_CACHE, corners
    for question in range(len(shown)):
        a, b, c = shown[question, first], shown[question, second], shown[question, third]
        if is_large and question + AHEAD < len(shown):
            for corner in (first, second, third):
                prefetch(packed, shown[question + AHEAD, corner])
        if width == 2:
            sides = squared_sides(packed, a, b, c, 2)
        elif width == 4:
            sides = squared_sides(packed, a, b, c, 4)
        elif width == 8:
            sides = squared_sides(packed, a, b, c, 8)
        else:
            sides = squared_sides(packed, a, b, c, 16)
        squares[0, question], squares[1, question], squares[2, question] = sides


@compiled()
def _spread_triads(
    packed: np.ndarray, shown: np.ndarray, corners: np.ndarray, slopes: np.ndarray, total: np.ndarray
) -> None:
    width, is_large, (first, second, third) = packed.shape[1], packed.size > _IN_CACHE, corners
    for question in range(len(shown)):
        a, b, c = shown[question, first], shown[question, second], shown[question, third]
        if is_large and question + AHEAD < len(shown):
            for corner in (first, second, third):
                prefetch(total, shown[question + AHEAD, corner])
        ab, ac, bc = slopes[0, question], slopes[1, question], slopes[2, question]
        forces = ab + ab, ac + ac, bc + bc
        if width == 2:
            add_side_pulls(total, forces, packed, a, b, c, 2)
        elif width == 4:
            add_side_pulls(total, forces, packed, a, b, c, 4)
        elif width == 8:
            add_side_pulls(total, forces, packed, a, b, c, 8)
        else:
            add_side_pulls(total, forces, packed, a, b, c, 16)


@compiled(vectorised=True)
def power_scores(squares: np.ndarray, power: float, factor: float, scores: np.ndarray, slopes: np.ndarray) -> None:
    real = squares.dtype.type
    for pair in range(len(squares)):
        smoothed = squares[pair] + real(SMOOTH)
        stretched = factor * exp(real(0.5) * power * log(smoothed))
        scores[pair], slopes[pair] = -stretched / power, real(-0.5) * stretched / smoothed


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
    real, size = scores.dtype.type, len(counts)
    rivals = np.zeros(size, dtype=scores.dtype)
    for pair in range(1, len(scores)):
        for question in range(size):
            ratio = odds * exp(min(max(sign * (scores[pair, question] - scores[0, question]), real(-FAR)), real(FAR)))
            slopes[pair, question] = ratio
            rivals[question] += ratio
    lapse_slope = band_slope = real(0)
    for question in range(size):
        share, lapse = real(1) / (real(1) + rivals[question]), lapses[question]
        chance = lapse * guess + (real(1) - lapse) * share
        losses[question], weight = -log(chance), counts[question] / chance
        rate = weight * (real(1) - lapse) * share * share
        lapse_slope += weight * (share - guess)
        band_slope += rate * rivals[question]
        slopes[0, question], rivals[question] = -sign * rate * rivals[question], sign * rate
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
    terms: np.ndarray,
    stiffness: np.ndarray,
    total: np.ndarray,
) -> tuple[float, float]:
    """Add the gradient of some choices' loss to ``total``. Return that loss, and its slope in the band.

    ``corners`` is empty unless the questions are triads. ``terms`` holds the power and factor of the noise law, and
    then the sign, odds, lapse and guess of the choice, and a price. Unless ``stiffness`` is empty, the loss includes
    what :func:`stretched` gives at that price, which here is only one more term in each pair's slope.
    """
    power, factor, sign, odds, lapse, guess, price = terms
    size, as_triads = max(TILE // len(pairs), 16), len(corners) > 0 and packed.shape[1] <= _WIDEST_TRIAD
    spare = np.empty((4, max(len(pairs), 3) * size), dtype=packed.dtype)
    lapses = np.full(size, lapse, dtype=packed.dtype)
    losses, value, band_slope = np.empty(size, dtype=packed.dtype), 0.0, 0.0
    for start in range(0, len(shown), size):
        some, weights = shown[start : start + size], counts[start : start + size]
        length, shape = len(pairs) * len(some), (len(pairs), len(some))
        squares, scores, by_squares, slopes = spare[0][:length], spare[1][:length], spare[2][:length], spare[3][:length]
        if as_triads:
            _measure_triads(packed, some, corners, spare[0][: 3 * len(some)].reshape(3, -1))
        else:
            measure(packed, some, pairs, squares.reshape(shape))
        power_scores(squares, power, factor, scores, by_squares)
        by_scores = slopes.reshape(shape)
        band_slope += chosen(scores.reshape(shape), weights, sign, odds, lapses, guess, losses, by_scores)[1]
        for pair in range(length):
            slopes[pair] *= by_squares[pair]
        for pair in range(len(stiffness)):
            own = stiffness[pair][start : start + size]
            value += price * _weighted_sum(own, squares[pair * len(some) :])
            _add_multiple(slopes[pair * len(some) :], price, own)
        if as_triads:
            spare[3][length : 3 * len(some)] = 0  # A triplet does not ask about its third side.
            _spread_triads(packed, some, corners, spare[3][: 3 * len(some)].reshape(3, -1), total)
        else:
            spread(packed, some, pairs, by_scores, total)
        value += _weighted_sum(weights, losses)
    return value, band_slope


@compiled(vectorised=True)
def choices_by_pair(
    packed: np.ndarray,
    ends: np.ndarray,
    places: np.ndarray,
    counts: np.ndarray,
    tiles: np.ndarray,
    terms: np.ndarray,
    stiffness: np.ndarray,
    total: np.ndarray,
) -> float:
    """As :func:`choices`, for a PairTable, without ties. ``terms`` holds the power, factor, lapse and price."""
    real, both_ends = packed.dtype.type, np.arange(2, dtype=np.int32).reshape(1, 2)
    power, factor, lapse, price = terms
    of_pairs = np.zeros((4, len(ends)), dtype=packed.dtype)
    squares, all_scores, by_squares, all_slopes = of_pairs[0], of_pairs[1], of_pairs[2], of_pairs[3]
    measure(packed, ends, both_ends, squares.reshape(1, -1))
    power_scores(squares, power, factor, all_scores, by_squares)

    room = TILE
    for tile in range(len(tiles)):  # An array's own max is slow to compile.
        room = max(room, tiles[tile, 0])
    spare, lapses = np.empty((3, room), dtype=packed.dtype), np.full(room, lapse, dtype=packed.dtype)
    value, first_place, first_question = 0.0, 0, 0
    for tile in range(len(tiles)):
        n_pairs, size, sign = tiles[tile]
        length, shape = n_pairs * size, (n_pairs, size)
        own, weights = places[first_place : first_place + length], counts[first_question : first_question + size]
        scores, slopes, losses = spare[0][:length], spare[1][:length], spare[2]
        for pair in range(length):
            scores[pair] = all_scores[own[pair]]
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
            all_slopes[own[pair]] += slopes[pair]
        value += _weighted_sum(weights, losses)
        first_place, first_question = first_place + length, first_question + size

    for pair in range(len(ends)):
        all_slopes[pair] *= by_squares[pair]
    for row in range(len(stiffness)):
        value += price * _weighted_sum(stiffness[row], squares)
        _add_multiple(all_slopes, price, stiffness[row])
    spread(packed, ends, both_ends, all_slopes.reshape(1, -1), total)
    return value


@compiled(vectorised=True)
def stretched(
    packed: np.ndarray, shown: np.ndarray, pairs: np.ndarray, stiffness: np.ndarray, price: float, total: np.ndarray
) -> float:
    """Return price * sum of stiffness * squared distance, and add its gradient to ``total``."""
    size = max(TILE // len(pairs), 16)
    spare, value = np.empty((2, len(pairs) * size), dtype=packed.dtype), 0.0
    for start in range(0, len(shown), size):
        some = shown[start : start + size]
        length, shape = len(pairs) * len(some), (len(pairs), len(some))
        squares, slopes = spare[0][:length], spare[1][:length]
        for pair in range(len(pairs)):
            for question in range(len(some)):
                slopes[pair * len(some) + question] = price * stiffness[pair, start + question]
        measure(packed, some, pairs, squares.reshape(shape))
        spread(packed, some, pairs, slopes.reshape(shape), total)
        value += _weighted_sum(slopes, squares)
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


@compiled()
def add_load(shown: np.ndarray, pairs: np.ndarray, counts: np.ndarray, step: int, load: np.ndarray) -> None:
    """Add each pair's count to its two items, from every so many questions."""
    for question in range(0, len(shown), step):
        for column in range(shown.shape[1] if question + step * AHEAD < len(shown) else 0):
            prefetch(load, shown[question + step * AHEAD, column])
        for column in pairs.flat:
            load[shown[question, column]] += step * counts[question]


@compiled(vectorised=True, brief=True)
def penalised(points: np.ndarray, prices: np.ndarray, by_points: np.ndarray) -> tuple[float, np.ndarray]:
    """The sum of price |x|^2 in double precision, and its gradient plus ``by_points``, which may have spare axes."""
    total, gradient = 0.0, np.empty_like(points)
    for item in range(len(points)):
        factor, square = points.dtype.type(2 * prices[item]), 0.0
        for axis in range(points.shape[1]):
            square += np.float64(points[item, axis]) ** 2
            gradient[item, axis] = by_points[item, axis] + factor * points[item, axis]
        total += prices[item] * square
    return total, gradient


@compiled(brief=True)
def aligned_zeros(points: np.ndarray, width: int) -> np.ndarray:
    """For as many items. It starts on a cache line, so that reading a row touches as few lines as it can."""
    spare = np.zeros(len(points) * width + _CACHE_LINE // points.itemsize, dtype=points.dtype)
    start = -np.int64(spare.ctypes.data) % _CACHE_LINE // points.itemsize
    return spare[start : start + len(points) * width].reshape(len(points), width)


@compiled(brief=True)
def padded(points: np.ndarray) -> np.ndarray:
    """With axes of zeros added, to fill whole registers."""
    dimension = points.shape[1]
    width = 2 if dimension <= 2 else 4 if dimension <= 4 else 8 if dimension <= 8 else -(-dimension // 16) * 16
    packed = aligned_zeros(points, width)
    for item in range(len(points)):
        for axis in range(dimension):
            packed[item, axis] = points[item, axis]
    return packed
