"""The pair operator's compiled loops.

Each width that the compiler is told of becomes one vector operation, and it lifts the test of the
width out of the loop. So points are padded with axes of zeros: to 2, 4, 8 or a multiple of 16.
"""

import numpy as np

from poe.compute.primitives import AHEAD, add_pull, gap_products, prefetch, set_pull, squared_gap
from poe_graphs import compiled

IN_CACHE = 200_000  # Coordinates. A larger map is worth prefetching.
CACHE_LINE = 64  # Bytes.


@compiled(vectorised=True)
def measure(
    packed: np.ndarray, shown: np.ndarray, columns: np.ndarray, squares: np.ndarray
) -> None:
    """Fill in the (pairs, questions) squared distances."""
    width = packed.shape[1]
    n_led = len(shown) - AHEAD if packed.size > IN_CACHE else 0
    for pair in range(len(columns)):
        first = np.uint32(columns[pair, 0])
        second = np.uint32(columns[pair, 1])
        for question in range(len(shown)):
            i, j = shown[question, first], shown[question, second]
            if question < n_led:
                prefetch(packed, shown[np.uint64(question + AHEAD), first])
                prefetch(packed, shown[np.uint64(question + AHEAD), second])
            if width == 2:
                total = squared_gap(packed, i, j, 0, 2)
            elif width == 4:
                total = squared_gap(packed, i, j, 0, 4)
            elif width == 8:
                total = squared_gap(packed, i, j, 0, 8)
            elif width == 16:
                total = squared_gap(packed, i, j, 0, 16)
            else:
                _, total = gap_products(packed, packed, i, j, 16)
            squares[pair, question] = total


@compiled()
def spread(
    packed: np.ndarray,
    shown: np.ndarray,
    columns: np.ndarray,
    slopes: np.ndarray,
    total: np.ndarray,
) -> None:
    """Add to ``total`` the gradient that these slopes in the squared distances give."""
    width = packed.shape[1]
    n_led = len(shown) - AHEAD if packed.size > IN_CACHE else 0
    for pair in range(len(columns)):
        first = np.uint32(columns[pair, 0])
        second = np.uint32(columns[pair, 1])
        for question in range(len(shown)):
            i, j = shown[question, first], shown[question, second]
            force = slopes[pair, question] + slopes[pair, question]
            later = np.uint64(question + AHEAD)
            if question < n_led and slopes[pair, later]:
                for item in (shown[later, first], shown[later, second]):
                    prefetch(packed, item)
                    prefetch(total, item)
            if (n_led > 0 or width > 16) and not force:  # As for most rows under a hinge.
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


@compiled(vectorised=True)
def follow(
    X: np.ndarray,
    V: np.ndarray,
    shown: np.ndarray,
    first: int,
    second: int,
    linear: np.ndarray,
    square: np.ndarray,
) -> None:
    """Fill in the coefficients of t and t^2 in two columns' squared distances, along X + t V."""
    n_led = len(shown) - AHEAD if X.size > IN_CACHE // 2 else 0
    one = np.uint32(first)
    other = np.uint32(second)
    for question in range(len(shown)):
        i, j = shown[question, one], shown[question, other]
        if question < n_led:
            prefetch(X, shown[np.uint64(question + AHEAD // 2), other])
            prefetch(V, shown[np.uint64(question + AHEAD // 2), other])
        if X.shape[1] == 8:
            x_dot_v, v_dot_v = gap_products(X, V, i, j, 8)
        else:
            x_dot_v, v_dot_v = gap_products(X, V, i, j, 16)
        linear[question] = 2 * x_dot_v
        square[question] = v_dot_v


@compiled(vectorised=True)
def pull_on_items(
    packed: np.ndarray,
    first: int,
    starts: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    total: np.ndarray,
) -> None:
    """Fill in the rows of Lap X from item ``first`` on. Their neighbours begin at ``starts``."""
    links = (neighbours, weights)
    width = packed.shape[1]
    for row in range(len(starts) - 1):
        item = first + row
        start = starts[row]
        stop = starts[row + 1]
        for axis in range(0, width, 64):
            if width - axis >= 64:
                set_pull(total, packed, item, links, start, stop, axis, 64)
            elif width - axis == 48:
                set_pull(total, packed, item, links, start, stop, axis, 48)
            elif width - axis == 32:
                set_pull(total, packed, item, links, start, stop, axis, 32)
            elif width - axis == 16:
                set_pull(total, packed, item, links, start, stop, axis, 16)
            else:
                set_pull(total, packed, item, links, start, stop, axis, 8)


@compiled(vectorised=True)
def pull_on_line(
    line: np.ndarray,
    first: int,
    starts: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    total: np.ndarray,
) -> None:
    """As :func:`pull_on_items`, for one vector."""
    for row in range(len(starts) - 1):
        value = line[first + row]
        pull = line.dtype.type(0)
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            pull += weights[entry] * (value - line[np.uint32(neighbours[entry])])
        total[first + row] = pull


@compiled()
def add_to_ends(
    shown: np.ndarray, columns: np.ndarray, values: np.ndarray, total: np.ndarray
) -> None:
    for question in range(len(shown)):
        for pair in range(len(columns)):
            total[np.uint32(shown[question, columns[pair, 0]])] += values[pair, question]
            total[np.uint32(shown[question, columns[pair, 1]])] += values[pair, question]


@compiled()
def multiply_ends(
    shown: np.ndarray, columns: np.ndarray, factors: np.ndarray, products: np.ndarray
) -> None:
    for pair in range(len(columns)):
        first = np.uint32(columns[pair, 0])
        second = np.uint32(columns[pair, 1])
        for question in range(len(shown)):
            i, j = np.uint32(shown[question, first]), np.uint32(shown[question, second])
            products[pair, question] = factors[i] * factors[j]


@compiled()
def gather(values: np.ndarray, places: np.ndarray, result: np.ndarray) -> None:
    for entry in range(len(places)):
        result[entry] = values[np.uint32(places[entry])]


@compiled()
def gather_gaps(
    values: np.ndarray, first: np.ndarray, second: np.ndarray, result: np.ndarray
) -> None:
    for entry in range(len(first)):
        result[entry] = values[np.uint32(first[entry])] - values[np.uint32(second[entry])]


@compiled()
def add_to_owners(owners: np.ndarray, values: np.ndarray, total: np.ndarray) -> None:
    for entry in range(len(owners)):
        total[np.uint32(owners[entry])] += values[entry]


@compiled(vectorised=True)
def move_into(total: np.ndarray, part: np.ndarray) -> None:
    """Add the part, and leave zeros in its place."""
    for entry in range(len(total)):
        total[entry] += part[entry]
        part[entry] = 0


@compiled()
def copy_padded(points: np.ndarray, packed: np.ndarray) -> None:
    for item in range(len(points)):
        for axis in range(packed.shape[1]):
            packed[item, axis] = points[item, axis] if axis < points.shape[1] else 0


@compiled(brief=True)
def padded(points: np.ndarray, width: int) -> np.ndarray:
    packed = aligned_zeros(points, width)
    copy_padded(points, packed)
    return packed


@compiled(brief=True)
def aligned_zeros(points: np.ndarray, width: int) -> np.ndarray:
    """Return aligned zeros for as many items as the points have, in their precision."""
    spare = np.zeros(len(points) * width + CACHE_LINE, dtype=points.dtype)
    return aligned(spare, len(points), width)


@compiled(brief=True)
def aligned(spare: np.ndarray, n_items: int, width: int) -> np.ndarray:
    """A matrix within a longer vector.

    It starts on a cache line, so that a row touches as few lines as it can.
    """
    start = -np.int64(spare.ctypes.data) % CACHE_LINE // spare.itemsize
    return spare[start : start + n_items * width].reshape(n_items, width)
