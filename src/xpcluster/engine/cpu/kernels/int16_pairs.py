"""Vectors whose 32-bit lanes each hold a pair of 16-bit integers, for Numba kernels.

Processors multiply those at twice the rate of float32, and four times that of float64. A vector has as many
lanes as `zeros(buffer)`, where `buffer` is the array of floats whose memory holds it.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from xpcluster.engine.cpu.kernels.vectors import Vector, call, indices, lanes_of, pointer_to, repeat, suffix, zeros_of

_PAIR, _INT16 = ir.IntType(32), ir.IntType(16)


def _place(context: Any, builder: Any, buffer_type: Any, buffer: Any, number: Any) -> Any:
    kind = ir.VectorType(_PAIR, lanes_of(buffer_type))
    start = builder.bitcast(pointer_to(context, builder, buffer_type, buffer, number.type(0)), kind.as_pointer())
    return builder.gep(start, [number])


@intrinsic
def pair_zeros(_: Any, buffer: Any) -> Any:
    return zeros_of(types.int32, buffer)


@intrinsic
def store_pairs(_: Any, low: Any, high: Any, buffer: Any, number: Any) -> Any:
    """Round two vectors of floats, and keep them as the vector of pairs with this number."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind, floats = ir.VectorType(_PAIR, low.lanes), values[0].type
        first, second = (
            builder.fptosi(call(builder, f"llvm.rint.{suffix(floats)}", floats, v), kind) for v in values[:2]
        )
        pairs = builder.or_(builder.and_(first, kind(0xFFFF)), builder.shl(second, kind(16)))
        builder.store(pairs, _place(context, builder, buffer, *values[2:]), align=1)

    return types.void(low, high, buffer, types.intp), emit


@intrinsic
def load_pairs(_: Any, buffer: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_place(context, builder, buffer, *values), align=1)

    return Vector(types.int32, lanes_of(buffer))(buffer, types.intp), emit


@intrinsic
def add_products(_: Any, total: Any, pairs: Any, pair: Any) -> Any:
    """Each lane gains the products of its two integers with those of `pair`. LLVM knows this as one instruction."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count = 2 * total.lanes
        integers = (
            builder.bitcast(v, ir.VectorType(_INT16, count))
            for v in (values[1], repeat(builder, values[2], total.lanes))
        )
        products = builder.mul(*(builder.sext(side, ir.VectorType(_PAIR, count)) for side in integers))
        even, odd = (builder.shuffle_vector(products, products, indices(range(s, count, 2))) for s in (0, 1))
        return builder.add(values[0], builder.add(even, odd))

    return total(total, pairs, types.int32), emit


@intrinsic
def as_floats(_: Any, like: Any, total: Any) -> Any:
    return like(like, total), lambda _, builder, __, values: builder.sitofp(values[1], values[0].type)
