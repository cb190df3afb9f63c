"""Small operations for compiled loops, written so that they become vector instructions.

Other files compile these into their own loops, and their caches do not see an edit here. After one, delete the
``__pycache__`` folders.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from poe.compute.arrays import namespace

_OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy", "forceinline": True}
_LOG_2 = np.float32(math.log(2))
_SERIES = tuple(np.float32(1 / math.factorial(power)) for power in range(6, -1, -1))
_ROOT_HALF_BITS = 0x3F3504F3
AHEAD = 24  # Rows by which a prefetch leads its use.
LANES = (
    8  # Axes in one vector operation. A loop that takes so many at a time needs a multiple of that.
)


# A formula that is written with these four serves twice: for one number in a compiled loop, and for whole arrays.
def exp(x: Any) -> Any:
    """e^x, for x from -80 to 80."""
    return namespace(x).exp(x)


def log(x: Any) -> Any:
    """The natural logarithm of a positive number."""
    return namespace(x).log(x)


def raised(x: Any, exponent: Any) -> Any:
    """A power of a positive number."""
    return x**exponent


@overload(raised, jit_options=_OPTIONS)
def _raised(x: Any, exponent: Any) -> Any:
    def single(
        x: Any, exponent: Any
    ) -> Any:  # Three roots give any number of eighths, and take half the time.
        eighths, one = np.int32(8 * exponent), np.float32(1)
        if eighths != 8 * exponent or not 0 < eighths <= 8:
            return exp(exponent * log(x))
        half = np.sqrt(x)
        quarter = np.sqrt(half)
        large = (x if eighths & 8 else one) * (half if eighths & 4 else one)
        return (
            large * (quarter if eighths & 2 else one) * (np.sqrt(quarter) if eighths & 1 else one)
        )

    def double(x: Any, exponent: Any) -> Any:
        return x**exponent

    return single if x == types.float32 else double


def clip(x: Any, low: Any, high: Any) -> Any:
    return x.clip(low).clip(
        None, high
    )  # torch takes no number for one limit beside a tensor for the other.


@overload(clip, jit_options=_OPTIONS)
def _clip(x: Any, low: Any, high: Any) -> Any:
    def of_a_number(x: Any, low: Any, high: Any) -> Any:
        return min(max(x, low), high)

    return of_a_number


@overload(exp, jit_options=_OPTIONS)
def _exp(x: Any) -> Any:
    def single(x: Any) -> Any:  # 2^k e^r, with a Taylor series for the small remainder r.
        k = np.floor(x * np.float32(1 / _LOG_2) + np.float32(0.5))
        r, series = x - k * _LOG_2, np.float32(0)
        for place in range(7):
            series = series * r + _SERIES[place]
        return series * np.int32((np.int32(k) + 127) << 23).view(np.float32)

    def double(x: Any) -> Any:
        return math.exp(x)

    return single if x == types.float32 else double


@overload(log, jit_options=_OPTIONS)
def _log(x: Any) -> Any:
    def single(x: Any) -> Any:  # x = 2^k m with m near 1, and log m = 2 artanh((m - 1) / (m + 1)).
        bits = np.float32(x).view(np.int32)
        k = np.int32(np.int32(bits - _ROOT_HALF_BITS) >> 23)
        m = np.int32(bits - (k << 23)).view(np.float32)
        z = (m - np.float32(1)) / (m + np.float32(1))
        s = z * z
        series = np.float32(2) + s * (
            np.float32(2 / 3) + s * (np.float32(2 / 5) + s * np.float32(2 / 7))
        )
        return np.float32(k) * _LOG_2 + z * series

    def double(x: Any) -> Any:
        return math.log(x)

    return single if x == types.float32 else double


@intrinsic
def prefetch(_: Any, points: Any, row: Any) -> Any:
    """Start to load a row that will be needed soon. In a large map, loops otherwise wait on memory at every item."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts, whole = context.make_array(points)(context, builder, arguments[0]), arguments[1].type
        start = cgutils.get_item_pointer(context, builder, points, parts, [arguments[1], whole(0)])
        _prefetch(builder, start, 0)
        line, width = whole(512 // points.dtype.bitwidth), builder.extract_value(parts.shape, 1)
        with cgutils.for_range_slice(builder, line, width, line) as (axis, _):
            _prefetch(builder, builder.gep(start, [axis]), 0)
        return context.get_dummy_value()

    return types.void(points, types.intp), generate


def _prefetch(builder: Any, address: Any, offset: int) -> None:
    """For reading, into every level of the cache, as data."""
    byte_pointer, whole = ir.IntType(8).as_pointer(), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [byte_pointer, whole, whole, whole])
    place = builder.gep(builder.bitcast(address, byte_pointer), [whole(offset)])
    builder.call(
        builder.module.declare_intrinsic("llvm.prefetch", [byte_pointer], kind),
        [place, *map(whole, (0, 3, 1))],
    )


def _row(
    context: Any, builder: Any, array_type: Any, array: Any, row: Any, first_axis: Any, width: int
) -> tuple[Any, Any]:
    """The address of ``width`` entries of a row, and their values."""
    parts = context.make_array(array_type)(context, builder, array)
    entry = cgutils.get_item_pointer(context, builder, array_type, parts, [row, first_axis])
    vector = ir.VectorType(context.get_value_type(array_type.dtype), width)
    address = builder.bitcast(entry, vector.as_pointer())
    return address, builder.load(address, align=4)


def _shuffled(builder: Any, vector: Any, places: Iterable[int]) -> Any:
    places = list(places)
    return builder.shuffle_vector(
        vector, vector, ir.VectorType(ir.IntType(32), len(places))(places)
    )


def _whole_row(
    context: Any, builder: Any, array_type: Any, array: Any, row: Any, width: int
) -> tuple[Any, Any]:
    """As :func:`_row`, for a contiguous array of just this width. The address then takes no multiplication."""
    data = context.make_array(array_type)(context, builder, array).data
    vector = ir.VectorType(context.get_value_type(array_type.dtype), width)
    address = builder.gep(builder.bitcast(data, vector.as_pointer()), [row])
    return address, builder.load(address, align=4)


def _total(builder: Any, vector: Any) -> Any:
    while (size := vector.type.count) > 1:
        halves = range(size // 2), range(size // 2, size)
        vector = builder.fadd(*(_shuffled(builder, vector, half) for half in halves))
    return builder.extract_element(vector, ir.IntType(32)(0))


def _squared_length(builder: Any, vector: Any) -> Any:
    return _total(builder, builder.fmul(vector, vector))


def _scaled(builder: Any, vector: Any, factor: Any) -> Any:
    factors = builder.insert_element(vector.type(ir.Undefined), factor, ir.IntType(32)(0))
    return builder.fmul(vector, _shuffled(builder, factors, [0] * vector.type.count))


def _sides(
    context: Any, builder: Any, array_type: Any, array: Any, rows: Any, width: int
) -> list[Any]:
    a, b, c = (_whole_row(context, builder, array_type, array, row, width)[1] for row in rows)
    return [builder.fsub(a, b), builder.fsub(a, c), builder.fsub(b, c)]


@intrinsic(prefer_literal=True)
def squared_gap(_: Any, points: Any, i: Any, j: Any, first_axis: Any, width: Any) -> Any:
    """|points[i] - points[j]|^2 over ``width`` axes, which must be a literal power of two."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, *rows, axis, _ = arguments
        gap = builder.fsub(
            *(
                _row(context, builder, points, array, row, axis, width.literal_value)[1]
                for row in rows
            )
        )
        return _squared_length(builder, gap)

    return points.dtype(points, types.intp, types.intp, types.intp, width), generate


@intrinsic(prefer_literal=True)
def gap_products(_: Any, X: Any, V: Any, i: Any, j: Any, width: Any) -> Any:
    """x'v and v'v, for x = X[i] - X[j] and v = V[i] - V[j]. The axes must be a multiple of the literal ``width``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zeros = ir.VectorType(context.get_value_type(X.dtype), width.literal_value)(None)
        sums = [cgutils.alloca_once_value(builder, zeros) for _ in range(2)]
        n_axes = builder.extract_value(
            context.make_array(X)(context, builder, arguments[0]).shape, 1
        )
        with cgutils.for_range_slice(
            builder, n_axes.type(0), n_axes, n_axes.type(width.literal_value)
        ) as (axis, _):
            x, v = (
                builder.fsub(
                    *(
                        _row(context, builder, X, array, row, axis, zeros.type.count)[1]
                        for row in arguments[2:4]
                    )
                )
                for array in arguments[:2]
            )
            for total, gap in zip(sums, (x, v)):
                builder.store(builder.fadd(builder.load(total), builder.fmul(gap, v)), total)
        return context.make_tuple(
            builder, signature.return_type, [_total(builder, builder.load(s)) for s in sums]
        )

    return types.UniTuple(X.dtype, 2)(X, X, types.intp, types.intp, width), generate


@intrinsic(prefer_literal=True)
def add_pull(
    _: Any, total: Any, force: Any, points: Any, i: Any, j: Any, first_axis: Any, width: Any
) -> Any:
    """Add force (points[i] - points[j]) to total[i], and take it from total[j], over ``width`` axes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, factor, array, *rows, axis, _ = arguments
        gap = builder.fsub(
            *(
                _row(context, builder, points, array, row, axis, width.literal_value)[1]
                for row in rows
            )
        )
        pull = _scaled(builder, gap, factor)
        for row, combine in zip(rows, (builder.fadd, builder.fsub)):
            address, before = _row(context, builder, total, sums, row, axis, width.literal_value)
            builder.store(combine(before, pull), address, align=4)
        return context.get_dummy_value()

    return types.void(
        total, points.dtype, points, types.intp, types.intp, types.intp, width
    ), generate


@intrinsic(prefer_literal=True)
def weighted_square(
    _: Any, points: Any, i: Any, j: Any, row: Any, first_axis: Any, width: Any
) -> Any:
    """As :func:`squared_gap`, where points[row] holds a weight for each axis."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, *rows, axis, _ = arguments
        x, y, weights = (
            _row(context, builder, points, array, each, axis, width.literal_value)[1]
            for each in rows
        )
        gap = builder.fsub(x, y)
        return _total(builder, builder.fmul(weights, builder.fmul(gap, gap)))

    return points.dtype(points, types.intp, types.intp, types.intp, types.intp, width), generate


@intrinsic(prefer_literal=True)
def add_weighted_pull(
    _: Any,
    total: Any,
    slope: Any,
    points: Any,
    i: Any,
    j: Any,
    row: Any,
    first_axis: Any,
    width: Any,
) -> Any:
    """Add to ``total`` the gradient of ``slope`` times :func:`weighted_square`, in all its three rows."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, factor, array, *rows, axis, _ = arguments
        x, y, weights = (
            _row(context, builder, points, array, each, axis, width.literal_value)[1]
            for each in rows
        )
        gap = builder.fsub(x, y)
        pull = _scaled(builder, gap, factor)
        force = builder.fmul(builder.fadd(pull, pull), weights)
        for each, term in zip(rows, (force, builder.fneg(force), builder.fmul(pull, gap))):
            address, before = _row(context, builder, total, sums, each, axis, width.literal_value)
            builder.store(builder.fadd(before, term), address, align=4)
        return context.get_dummy_value()

    return types.void(total, points.dtype, points, *[types.intp] * 4, width), generate


@intrinsic(prefer_literal=True)
def set_pull(
    _: Any,
    total: Any,
    points: Any,
    item: Any,
    links: Any,
    start: Any,
    stop: Any,
    first_axis: Any,
    width: Any,
) -> Any:
    """Set total[item] to the sum of weight (points[item] - points[neighbour]), over ``width`` axes.

    ``links`` is a vector of neighbours and one of weights, of which it takes the entries from ``start`` to ``stop``.
    The sum stays in registers. Rows are prefetched, so the neighbours need AHEAD more entries after the last.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, array, row, both, first, last, axis, _ = arguments
        tables = zip(links, cgutils.unpack_tuple(builder, both))
        neighbours, weights = (
            context.make_array(kind)(context, builder, table).data for kind, table in tables
        )

        size = min(
            width.literal_value, 16
        )  # LLVM is clumsy with a vector whose length is no power of two.
        axes = [
            builder.add(axis, axis.type(offset)) for offset in range(0, width.literal_value, size)
        ]

        def parts_of(item: Any) -> list[tuple[Any, Any]]:
            return [_row(context, builder, points, array, item, each, size) for each in axes]

        def neighbour(entry: Any) -> Any:
            return builder.zext(builder.load(builder.gep(neighbours, [entry])), entry.type)

        own = [values for _, values in parts_of(row)]
        pulls = [cgutils.alloca_once_value(builder, each.type(None)) for each in own]
        with cgutils.for_range_slice(builder, first, last, first.type(1)) as (entry, _):
            for address, _ in parts_of(
                neighbour(builder.add(entry, entry.type(AHEAD // min(len(axes), 2))))
            ):
                for offset in range(0, size * points.dtype.bitwidth // 8, 64):
                    _prefetch(builder, address, offset)
            weight = builder.load(builder.gep(weights, [entry]))
            for pull, mine, (_, theirs) in zip(pulls, own, parts_of(neighbour(entry))):
                term = _scaled(builder, builder.fsub(mine, theirs), weight)
                builder.store(builder.fadd(builder.load(pull), term), pull)
        for pull, each in zip(pulls, axes):
            builder.store(
                builder.load(pull), _row(context, builder, total, sums, row, each, size)[0], align=4
            )
        return context.get_dummy_value()

    return types.void(
        total, points, types.intp, links, types.intp, types.intp, types.intp, width
    ), generate


@intrinsic(prefer_literal=True)
def squared_sides(_: Any, points: Any, a: Any, b: Any, c: Any, width: Any) -> Any:
    """The squared distances ab, ac and bc between three rows. ``width`` is that of the points, as a literal."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sides = _sides(context, builder, points, arguments[0], arguments[1:4], width.literal_value)
        return context.make_tuple(
            builder, signature.return_type, [_squared_length(builder, side) for side in sides]
        )

    return types.UniTuple(points.dtype, 3)(
        points, types.intp, types.intp, types.intp, width
    ), generate


@intrinsic(prefer_literal=True)
def add_side_pulls(
    _: Any, total: Any, forces: Any, points: Any, a: Any, b: Any, c: Any, width: Any
) -> Any:
    """As :func:`add_pull` for each of the sides ab, ac and bc, with a tuple of their three forces."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, factors, array, *rows, _ = arguments
        sides = _sides(context, builder, points, array, rows, width.literal_value)
        ab, ac, bc = (
            _scaled(builder, *each) for each in zip(sides, cgutils.unpack_tuple(builder, factors))
        )
        pulls = builder.fadd(ab, ac), builder.fsub(bc, ab), builder.fneg(builder.fadd(ac, bc))
        for row, pull in zip(rows, pulls):
            address, before = _whole_row(context, builder, total, sums, row, width.literal_value)
            builder.store(builder.fadd(before, pull), address, align=4)
        return context.get_dummy_value()

    return types.void(
        total, types.UniTuple(points.dtype, 3), points, types.intp, types.intp, types.intp, width
    ), generate
