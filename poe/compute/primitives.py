"""Small operations for compiled loops, written so that they become vector instructions.

Other files compile these into their own loops, and their caches do not see an edit here. After one,
delete the ``__pycache__`` folders.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from poe.compute.arrays import namespace

_OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy", "forceinline": True}
_LOG_2 = np.float32(math.log(2))
_SERIES = tuple(np.float32(1 / math.factorial(power)) for power in range(6, -1, -1))  # Of e^r.
_ROOT_HALF_BITS = 0x3F3504F3  # sqrt(1/2), in single precision.
AHEAD = 24  # Rows by which a prefetch leads its use.
# Axes in one vector operation. A loop that takes so many at a time needs a multiple of that.
LANES = 8


# A formula that is written with these four serves twice: for one number in a compiled loop, and for
# whole arrays.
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
    def single(x: Any, exponent: Any) -> Any:
        """Three roots give any number of eighths, and take half the time."""
        eighths = np.int32(8 * exponent)
        one = np.float32(1)
        if eighths != 8 * exponent or not 0 < eighths <= 8:
            return exp(exponent * log(x))
        half = np.sqrt(x)
        quarter = np.sqrt(half)
        power = x if eighths & 8 else one
        power *= half if eighths & 4 else one
        power *= quarter if eighths & 2 else one
        power *= np.sqrt(quarter) if eighths & 1 else one
        return power

    def double(x: Any, exponent: Any) -> Any:
        return x**exponent

    return single if x == types.float32 else double


def clip(x: Any, low: Any, high: Any) -> Any:
    # torch takes no number for one limit beside a tensor for the other.
    return x.clip(low).clip(None, high)


@overload(clip, jit_options=_OPTIONS)
def _clip(x: Any, low: Any, high: Any) -> Any:
    def of_a_number(x: Any, low: Any, high: Any) -> Any:
        return min(max(x, low), high)

    return of_a_number


@overload(exp, jit_options=_OPTIONS)
def _exp(x: Any) -> Any:
    def single(x: Any) -> Any:  # 2^k e^r, with a Taylor series for the small remainder r.
        k = np.floor(x * np.float32(1 / _LOG_2) + np.float32(0.5))
        r = x - k * _LOG_2
        series = np.float32(0)
        for term in range(7):
            series = series * r + _SERIES[term]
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
    """Start to load a row that will be needed soon.

    In a large map, loops otherwise wait on memory at every item.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, row = arguments
        fields = context.make_array(points)(context, builder, array)
        start = cgutils.get_item_pointer(context, builder, points, fields, [row, row.type(0)])
        _prefetch(builder, start, 0)
        axes_in_a_line = row.type(512 // points.dtype.bitwidth)
        width = builder.extract_value(fields.shape, 1)
        with cgutils.for_range_slice(builder, axes_in_a_line, width, axes_in_a_line) as (axis, _):
            _prefetch(builder, builder.gep(start, [axis]), 0)
        return context.get_dummy_value()

    return types.void(points, types.intp), generate


def _prefetch(builder: Any, address: Any, offset: int) -> None:
    byte_pointer = ir.IntType(8).as_pointer()
    int32 = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [byte_pointer, int32, int32, int32])
    byte = builder.gep(builder.bitcast(address, byte_pointer), [int32(offset)])
    function = builder.module.declare_intrinsic("llvm.prefetch", [byte_pointer], kind)
    # The three flags say: for reading, into every level of the cache, as data.
    builder.call(function, [byte, int32(0), int32(3), int32(1)])


class _Lanes(NamedTuple):
    """Some entries of a row, as one LLVM vector."""

    address: Any
    values: Any


class _Matrix(NamedTuple):
    """A matrix that compiled code is given. Its methods write the instructions that load it."""

    context: Any
    builder: Any
    numba_type: Any
    array: Any

    def fields(self) -> Any:
        return self.context.make_array(self.numba_type)(self.context, self.builder, self.array)

    def vector_type(self, width: int) -> Any:
        return ir.VectorType(self.context.get_value_type(self.numba_type.dtype), width)

    def lanes(self, row: Any, first_axis: Any, width: int) -> _Lanes:
        """Load ``width`` entries of a row."""
        entry = cgutils.get_item_pointer(
            self.context, self.builder, self.numba_type, self.fields(), [row, first_axis]
        )
        address = self.builder.bitcast(entry, self.vector_type(width).as_pointer())
        return _Lanes(address, self.builder.load(address, align=4))

    def whole_row(self, row: Any, width: int) -> _Lanes:
        """Load a row of a contiguous array of just this width, which takes no multiplication."""
        rows = self.builder.bitcast(self.fields().data, self.vector_type(width).as_pointer())
        address = self.builder.gep(rows, [row])
        return _Lanes(address, self.builder.load(address, align=4))

    def gap(self, i: Any, j: Any, first_axis: Any, width: int) -> Any:
        """Row i less row j, over ``width`` axes."""
        first = self.lanes(i, first_axis, width).values
        second = self.lanes(j, first_axis, width).values
        return self.builder.fsub(first, second)

    def sides(self, rows: Iterable[Any], width: int) -> list[Any]:
        """a - b, a - c and b - c, for three whole rows."""
        a, b, c = (self.whole_row(row, width).values for row in rows)
        return [self.builder.fsub(a, b), self.builder.fsub(a, c), self.builder.fsub(b, c)]


def _add_to(builder: Any, lanes: _Lanes, term: Any) -> None:
    builder.store(builder.fadd(lanes.values, term), lanes.address, align=4)


def _add_to_variable(builder: Any, variable: Any, term: Any) -> None:
    builder.store(builder.fadd(builder.load(variable), term), variable)


def _shuffled(builder: Any, vector: Any, lanes: Iterable[int]) -> Any:
    lanes = list(lanes)
    mask = ir.VectorType(ir.IntType(32), len(lanes))(lanes)
    return builder.shuffle_vector(vector, vector, mask)


def _total(builder: Any, vector: Any) -> Any:
    while vector.type.count > 1:
        size = vector.type.count
        low = _shuffled(builder, vector, range(size // 2))
        high = _shuffled(builder, vector, range(size // 2, size))
        vector = builder.fadd(low, high)
    return builder.extract_element(vector, ir.IntType(32)(0))


def _squared_length(builder: Any, vector: Any) -> Any:
    return _total(builder, builder.fmul(vector, vector))


def _scaled(builder: Any, vector: Any, factor: Any) -> Any:
    factors = builder.insert_element(vector.type(ir.Undefined), factor, ir.IntType(32)(0))
    return builder.fmul(vector, _shuffled(builder, factors, [0] * vector.type.count))


@intrinsic(prefer_literal=True)
def squared_gap(_: Any, points: Any, i: Any, j: Any, first_axis: Any, width: Any) -> Any:
    """|points[i] - points[j]|^2 over ``width`` axes, which must be a literal power of two."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, i, j, axis, _ = arguments
        gap = _Matrix(context, builder, points, array).gap(i, j, axis, width.literal_value)
        return _squared_length(builder, gap)

    return points.dtype(points, types.intp, types.intp, types.intp, width), generate


@intrinsic(prefer_literal=True)
def gap_products(_: Any, X: Any, V: Any, i: Any, j: Any, width: Any) -> Any:
    """x'v and v'v, for x = X[i] - X[j] and v = V[i] - V[j].

    The number of axes must be a multiple of the literal ``width``.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        points_array, direction_array, i, j, _ = arguments
        points = _Matrix(context, builder, X, points_array)
        direction = _Matrix(context, builder, X, direction_array)
        size = width.literal_value
        zeros = points.vector_type(size)(None)
        x_dot_v = cgutils.alloca_once_value(builder, zeros)
        v_dot_v = cgutils.alloca_once_value(builder, zeros)
        n_axes = builder.extract_value(points.fields().shape, 1)
        with cgutils.for_range_slice(builder, n_axes.type(0), n_axes, n_axes.type(size)) as (
            axis,
            _,
        ):
            x = points.gap(i, j, axis, size)
            v = direction.gap(i, j, axis, size)
            _add_to_variable(builder, x_dot_v, builder.fmul(x, v))
            _add_to_variable(builder, v_dot_v, builder.fmul(v, v))
        totals = [_total(builder, builder.load(lanes)) for lanes in (x_dot_v, v_dot_v)]
        return context.make_tuple(builder, signature.return_type, totals)

    return types.UniTuple(X.dtype, 2)(X, X, types.intp, types.intp, width), generate


@intrinsic(prefer_literal=True)
def add_pull(
    _: Any, total: Any, force: Any, points: Any, i: Any, j: Any, first_axis: Any, width: Any
) -> Any:
    """Add force (points[i] - points[j]) to total[i] and take it from total[j], on some axes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total_array, factor, array, i, j, axis, _ = arguments
        sums = _Matrix(context, builder, total, total_array)
        size = width.literal_value
        gap = _Matrix(context, builder, points, array).gap(i, j, axis, size)
        pull = _scaled(builder, gap, factor)
        _add_to(builder, sums.lanes(i, axis, size), pull)
        address, before = sums.lanes(j, axis, size)
        builder.store(builder.fsub(before, pull), address, align=4)
        return context.get_dummy_value()

    signature = types.void(total, points.dtype, points, types.intp, types.intp, types.intp, width)
    return signature, generate


@intrinsic(prefer_literal=True)
def weighted_square(
    _: Any, points: Any, i: Any, j: Any, row: Any, first_axis: Any, width: Any
) -> Any:
    """As :func:`squared_gap`, where points[row] holds a weight for each axis."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, i, j, row, axis, _ = arguments
        matrix = _Matrix(context, builder, points, array)
        gap = matrix.gap(i, j, axis, width.literal_value)
        weights = matrix.lanes(row, axis, width.literal_value).values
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
    """Add to three rows of ``total`` the gradient of ``slope`` times :func:`weighted_square`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total_array, factor, array, i, j, row, axis, _ = arguments
        sums = _Matrix(context, builder, total, total_array)
        matrix = _Matrix(context, builder, points, array)
        size = width.literal_value
        gap = matrix.gap(i, j, axis, size)
        weights = matrix.lanes(row, axis, size).values
        pull = _scaled(builder, gap, factor)
        force = builder.fmul(builder.fadd(pull, pull), weights)
        _add_to(builder, sums.lanes(i, axis, size), force)
        _add_to(builder, sums.lanes(j, axis, size), builder.fneg(force))
        _add_to(builder, sums.lanes(row, axis, size), builder.fmul(pull, gap))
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
    """Set total[item] to the sum of weight (points[item] - points[neighbour]), on ``width`` axes.

    ``links`` is a vector of neighbours and one of weights, of which it takes the entries from
    ``start`` to ``stop``. The sum stays in registers. Rows are prefetched, so the neighbours need
    AHEAD more entries after the last.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total_array, array, item, link_arrays, first, last, first_axis, _ = arguments
        sums = _Matrix(context, builder, total, total_array)
        matrix = _Matrix(context, builder, points, array)
        neighbours, weights = (
            context.make_array(numba_type)(context, builder, vector).data
            for numba_type, vector in zip(links, cgutils.unpack_tuple(builder, link_arrays))
        )

        # LLVM is clumsy with a vector whose length is no power of two.
        size = min(width.literal_value, 16)
        offsets = range(0, width.literal_value, size)
        axes = [builder.add(first_axis, first_axis.type(offset)) for offset in offsets]
        lead = AHEAD // min(len(axes), 2)

        def lanes_of(row: Any) -> list[_Lanes]:
            return [matrix.lanes(row, axis, size) for axis in axes]

        def neighbour(entry: Any) -> Any:
            return builder.zext(builder.load(builder.gep(neighbours, [entry])), entry.type)

        of_item = lanes_of(item)
        pulls = [cgutils.alloca_once_value(builder, matrix.vector_type(size)(None)) for _ in axes]
        with cgutils.for_range_slice(builder, first, last, first.type(1)) as (entry, _):
            for later in lanes_of(neighbour(builder.add(entry, entry.type(lead)))):
                for offset in range(0, size * points.dtype.bitwidth // 8, 64):
                    _prefetch(builder, later.address, offset)
            weight = builder.load(builder.gep(weights, [entry]))
            for pull, mine, theirs in zip(pulls, of_item, lanes_of(neighbour(entry))):
                gap = builder.fsub(mine.values, theirs.values)
                _add_to_variable(builder, pull, _scaled(builder, gap, weight))
        for pull, axis in zip(pulls, axes):
            builder.store(builder.load(pull), sums.lanes(item, axis, size).address, align=4)
        return context.get_dummy_value()

    position = types.intp
    return types.void(total, points, position, links, position, position, position, width), generate


@intrinsic(prefer_literal=True)
def squared_sides(_: Any, points: Any, a: Any, b: Any, c: Any, width: Any) -> Any:
    """The squared distances ab, ac and bc between three rows.

    ``width`` is that of the points, as a literal.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, *rows, _ = arguments
        sides = _Matrix(context, builder, points, array).sides(rows, width.literal_value)
        squares = [_squared_length(builder, side) for side in sides]
        return context.make_tuple(builder, signature.return_type, squares)

    three_numbers = types.UniTuple(points.dtype, 3)
    return three_numbers(points, types.intp, types.intp, types.intp, width), generate


@intrinsic(prefer_literal=True)
def add_side_pulls(
    _: Any, total: Any, forces: Any, points: Any, a: Any, b: Any, c: Any, width: Any
) -> Any:
    """As :func:`add_pull` for each of the sides ab, ac and bc, with a tuple of their forces."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total_array, force_tuple, array, *rows, _ = arguments
        sums = _Matrix(context, builder, total, total_array)
        sides = _Matrix(context, builder, points, array).sides(rows, width.literal_value)
        factors = cgutils.unpack_tuple(builder, force_tuple)
        ab, ac, bc = (_scaled(builder, side, factor) for side, factor in zip(sides, factors))
        pulls = [builder.fadd(ab, ac), builder.fsub(bc, ab), builder.fneg(builder.fadd(ac, bc))]
        for row, pull in zip(rows, pulls):
            _add_to(builder, sums.whole_row(row, width.literal_value), pull)
        return context.get_dummy_value()

    three_numbers = types.UniTuple(points.dtype, 3)
    signature = types.void(total, three_numbers, points, types.intp, types.intp, types.intp, width)
    return signature, generate
