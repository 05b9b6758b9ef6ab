"""SIMD vectors for Numba kernels.

Numba's own vectoriser neither keeps a tile of sums in registers nor works across rows. These are
LLVM's generic 64-byte vectors, which it splits to fit the processor at hand. Offsets count elements
from the start of a C-ordered array, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

VECTOR_BYTES = 64
_INT = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def lanes_of(array: Any) -> int:
    return VECTOR_BYTES * 8 // array.dtype.bitwidth


def indices(values: Any) -> Any:
    values = list(values)
    return ir.Constant(ir.VectorType(_INT, len(values)), values)


def repeat(builder: Any, scalar: Any, count: int) -> Any:
    blank = ir.Constant(ir.VectorType(scalar.type, count), ir.Undefined)
    return builder.shuffle_vector(builder.insert_element(blank, scalar, _INT(0)), blank, indices([0] * count))


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def suffix(kind: Any) -> str:
    if isinstance(kind, ir.VectorType):
        return f"v{kind.count}{kind.element.intrinsic_name}"
    return kind.intrinsic_name


def _convert(builder: Any, vector: Any, element: Any) -> Any:
    if vector.type.element == element:
        return vector
    resize = builder.fpext if element == ir.DoubleType() else builder.fptrunc
    return resize(vector, ir.VectorType(element, vector.type.count))


def pointer_to(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


def _read(builder: Any, pointer: Any, kind: Any, available: Any) -> Any:
    """A whole vector, or its first `available` lanes and zeros."""
    pointer = builder.bitcast(pointer, kind.as_pointer())
    result = cgutils.alloca_once(builder, kind)
    is_whole = builder.icmp_signed(">=", available, available.type(kind.count))
    with builder.if_else(is_whole, likely=True) as (whole, part):
        with whole:
            builder.store(builder.load(pointer, align=1), result)
        with part:
            limit = repeat(builder, builder.trunc(available, _INT), kind.count)
            mask = builder.icmp_signed("<", indices(range(kind.count)), limit)
            name = f"llvm.masked.load.{suffix(kind)}.p0"
            builder.store(call(builder, name, kind, pointer, _INT(1), mask, kind(None)), result)
    return builder.load(result)


def _write(builder: Any, pointer: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=1)


@intrinsic
def lanes(_: Any, array: Any) -> Any:
    """How many of the array's values fill a vector."""
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, lanes_of(array))


@intrinsic
def has_room_for_eight_sums(_: Any) -> Any:
    """Whether a vector fits one register. Elsewhere eight vectors of sums would not all stay in registers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, _, features = context.codegen().magic_tuple()
        return context.get_constant(types.boolean, "+avx512bw" in features)

    return types.boolean(), emit


def zeros_of(dtype: Any, array: Any) -> Any:
    """The body of an intrinsic that gives zeros of this type, in as many lanes as the array's values fill."""
    vector = Vector(dtype, lanes_of(array))
    return vector(array), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def zeros(_: Any, array: Any) -> Any:
    return zeros_of(array.dtype, array)


@intrinsic
def wide_zeros(_: Any, array: Any) -> Any:
    """As many float64 lanes as `zeros(array)` has lanes."""
    return zeros_of(types.float64, array)


@intrinsic
def load(_: Any, like: Any, array: Any, offset: Any, available: Any) -> Any:
    """A vector of the same kind as `like`, with zeros after its first `available` values."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.VectorType(context.get_value_type(array.dtype), like.lanes)
        stored = _read(builder, pointer_to(context, builder, array, values[1], values[2]), kind, values[3])
        return _convert(builder, stored, values[0].type.element)

    return like(like, array, types.intp, types.intp), emit


@intrinsic
def store(_: Any, vector: Any, array: Any, offset: Any) -> Any:
    """Write a vector, or one number, in the array's type."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = pointer_to(context, builder, array, values[1], values[2])
        if isinstance(vector, Vector):
            _write(builder, pointer, _convert(builder, values[0], context.get_value_type(array.dtype)))
        else:
            builder.store(context.cast(builder, values[0], vector, array.dtype), pointer)

    return types.void(vector, array, types.intp), emit


@intrinsic
def value_at(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(pointer_to(context, builder, array, *values))

    return array.dtype(array, types.intp), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.bitcast(pointer_to(context, builder, array, *values), cgutils.voidptr_t)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _INT(0), _INT(3), _INT(1))

    return types.void(array, types.intp), emit


@intrinsic
def keep_order(_: Any) -> Any:
    """Stops LLVM from loading ahead of this point, which would push sums out of the registers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)

    return types.void(), emit


def _transposed(builder: Any, square: list[Any]) -> list[Any]:
    """The columns of a square of vectors."""
    side = len(square)
    for bit in (1 << level for level in range(side.bit_length() - 1)):
        # Swap this bit of the row's number with the same bit of the column's.
        pairs = [(square[i & ~bit], square[i | bit], i & bit) for i in range(side)]
        square = [
            builder.shuffle_vector(low, high, indices((j & ~bit | own) + side * bool(j & bit) for j in range(side)))
            for low, high, own in pairs
        ]
    return square


@intrinsic
def copy_transposed(_: Any, source: Any, start: Any, target: Any, corner: Any) -> Any:
    """Copy the square of side lanes / 2 at `start` in one matrix, transposed, to `corner` in another."""
    side = lanes_of(source) // 2

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def lines(kind: Any, array: Any, offset: Any) -> list[Any]:
            width = builder.extract_value(context.make_array(kind)(context, builder, array).shape, 1)
            offsets = [builder.add(offset, builder.mul(width, width.type(i))) for i in range(side)]
            return [pointer_to(context, builder, kind, array, offset) for offset in offsets]

        vector = ir.VectorType(context.get_value_type(source.dtype), side).as_pointer()
        square = [builder.load(builder.bitcast(line, vector), align=1) for line in lines(source, *values[:2])]
        for line, column in zip(lines(target, *values[2:]), _transposed(builder, square), strict=True):
            _write(builder, line, column)

    return types.void(source, types.intp, target, types.intp), emit


@intrinsic
def transpose_square(_: Any, X: Any, rows: Any, first: Any, lane: Any, column: Any, tile: Any) -> Any:
    """tile[column + j, lane + i] = X[rows[first + lane + i], column + j], for i and j below lanes / 2.

    Past the end of `rows` its last one is repeated, and past the last column come zeros.
    """
    side = lanes_of(X) // 2

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source, listed, first, lane, column, target = values
        kind, number = ir.VectorType(context.get_value_type(X.dtype), side), first.type
        width = builder.extract_value(context.make_array(X)(context, builder, source).shape, 1)
        last = builder.sub(context.make_array(rows)(context, builder, listed).nitems, number(1))
        square = []
        for i in range(side):
            item = builder.add(builder.add(first, lane), number(i))
            item = builder.select(builder.icmp_signed("<", item, last), item, last)
            row = builder.sext(builder.load(pointer_to(context, builder, rows, listed, item)), number)
            pointer = pointer_to(context, builder, X, source, builder.add(builder.mul(row, width), column))
            square.append(_read(builder, pointer, kind, builder.sub(width, column)))
        corner = builder.add(builder.mul(column, number(2 * side)), lane)
        for j, line in enumerate(_transposed(builder, square)):
            _write(builder, pointer_to(context, builder, tile, target, builder.add(corner, number(2 * side * j))), line)

    return types.void(X, rows, types.intp, types.intp, types.intp, tile), emit


def _on_lanes(kinds: Any, build: Callable[..., Any], result: Callable[[Any], Any] = lambda kind: kind) -> Any:
    """The body of an intrinsic on vectors or on plain floats. A number beside a vector stands for every lane."""
    common = next((kind for kind in kinds if isinstance(kind, Vector)), kinds[0])
    element = getattr(common, "dtype", common)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = []
        for kind, value in zip(kinds, values, strict=True):
            if not isinstance(kind, Vector):
                value = context.cast(builder, value, kind, element)
                value = repeat(builder, value, common.lanes) if isinstance(common, Vector) else value
            operands.append(value)
        return build(builder, *operands)

    return result(common)(*kinds), emit


def _lanewise(count: int, build: Callable[..., Any], result: Callable[[Any], Any] = lambda kind: kind) -> Any:
    """An intrinsic with so many arguments."""

    def resolve(*kinds: Any) -> Any:
        return _on_lanes(kinds, build, result)

    by_count: dict[int, Callable[..., Any]] = {
        1: lambda _, a: resolve(a),
        2: lambda _, a, b: resolve(a, b),
        3: lambda _, a, b, c: resolve(a, b, c),
        4: lambda _, a, b, c, d: resolve(a, b, c, d),
    }
    return intrinsic(by_count[count])


def _function(name: str) -> Any:
    return _lanewise(1, lambda builder, a: call(builder, f"llvm.{name}.{suffix(a.type)}", a.type, a))


def _on_bits(builder: Any, value: Any, *steps: tuple[str, int]) -> Any:
    """Float64 after integer operations on its bits."""
    whole = ir.VectorType(ir.IntType(64), value.type.count) if isinstance(value.type, ir.VectorType) else ir.IntType(64)
    bits = builder.bitcast(value, whole)
    for instruction, number in steps:
        bits = getattr(builder, instruction)(bits, ir.Constant(whole, number))
    return builder.bitcast(bits, value.type)


def _if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


def _lanes_not_above(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_unordered("<=", a, b), ir.IntType(a.type.count))
    return builder.zext(bits, ir.IntType(64))


def _fold(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    while (half := vector.type.count // 2) >= 1:
        low, high = (builder.shuffle_vector(vector, vector, indices(range(s, s + half))) for s in (0, half))
        vector = combine(low, high)
    return builder.extract_element(vector, _INT(0))


if_less = _lanewise(4, _if_less)
minimum = _lanewise(2, lambda builder, a, b: _if_less(builder, a, b, a, b))
maximum = _lanewise(2, lambda builder, a, b: _if_less(builder, b, a, a, b))
sqrt, absolute = _function("sqrt"), _function("fabs")
lanes_not_above = _lanewise(2, _lanes_not_above, lambda _: types.int64)  # a bit for each lane; NaN counts
add_lanes = _lanewise(1, lambda builder, a: _fold(builder, a, builder.fadd), lambda vector: vector.dtype)
greatest_lane = _lanewise(
    1, lambda builder, a: _fold(builder, a, lambda x, y: _if_less(builder, y, x, x, y)), lambda vector: vector.dtype
)
lane_numbers = _lanewise(1, lambda _, like: ir.Constant(like.type, [float(i) for i in range(like.type.count)]))

# Pieces of positive float64 numbers. An exponent is held as a float, plus EXPONENT_BASE.
EXPONENT_BASE = 2.0**52 + 1023
exponent = _lanewise(1, lambda builder, a: _on_bits(builder, a, ("lshr", 52), ("or_", (1023 + 52) << 52)))
mantissa = _lanewise(1, lambda builder, a: _on_bits(builder, a, ("and_", (1 << 52) - 1), ("or_", 1023 << 52)))
two_to_the = _lanewise(1, lambda builder, a: _on_bits(builder, a, ("shl", 52)))


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], cgutils.true_bit)


def _define_operator(symbol: Any, instruction: str) -> None:
    def build(builder: Any, a: Any, b: Any) -> Any:
        # "contract" lets a product and a sum become one fused instruction.
        return getattr(builder, instruction)(a, b, flags=["contract"])

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _on_lanes(signature.args, build)[1](context, builder, signature, values)

    @type_callable(symbol)
    def result_type(_: Any) -> Any:
        return lambda a, b: a if isinstance(a, Vector) else b if isinstance(b, Vector) else None

    for kinds in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(symbol, *kinds)(emit)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
