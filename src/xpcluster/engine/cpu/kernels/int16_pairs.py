"""Vectors of 32-bit words that each hold two 16-bit numbers, for Numba kernels.

Processors multiply those at twice the rate of float32, and four times that of float64. A vector has as many
lanes as `zeros(room)`, where `room` is the array of floats whose memory holds it.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from xpcluster.engine.cpu.kernels.vectors import Vector, call, indices, lanes_of, pointer_to, repeat, suffix

_WORD, _HALF = ir.IntType(32), ir.IntType(16)


def _place(context: Any, builder: Any, room_type: Any, room: Any, number: Any) -> Any:
    kind = ir.VectorType(_WORD, lanes_of(room_type))
    start = builder.bitcast(pointer_to(context, builder, room_type, room, number.type(0)), kind.as_pointer())
    return builder.gep(start, [number])


@intrinsic
def word_zeros(_: Any, room: Any) -> Any:
    vector = Vector(types.int32, lanes_of(room))
    return vector(room), lambda context, *_: context.get_value_type(vector)(None)


@intrinsic
def store_words(_: Any, low: Any, high: Any, room: Any, number: Any) -> Any:
    """Round two vectors of floats, and keep them as the vector of words with this number."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind, floats = ir.VectorType(_WORD, low.lanes), values[0].type
        first, second = (
            builder.fptosi(call(builder, f"llvm.rint.{suffix(floats)}", floats, v), kind) for v in values[:2]
        )
        words = builder.or_(builder.and_(first, kind(0xFFFF)), builder.shl(second, kind(16)))
        builder.store(words, _place(context, builder, room, *values[2:]), align=1)

    return types.void(low, high, room, types.intp), emit


@intrinsic
def load_words(_: Any, room: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_place(context, builder, room, *values), align=1)

    return Vector(types.int32, lanes_of(room))(room, types.intp), emit


@intrinsic
def add_products(_: Any, total: Any, words: Any, word: Any) -> Any:
    """Each lane gains the products of its two halves with those of `word`. LLVM knows this as one instruction."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count = 2 * total.lanes
        halves = (
            builder.bitcast(v, ir.VectorType(_HALF, count))
            for v in (values[1], repeat(builder, values[2], total.lanes))
        )
        products = builder.mul(*(builder.sext(side, ir.VectorType(_WORD, count)) for side in halves))
        even, odd = (builder.shuffle_vector(products, products, indices(range(s, count, 2))) for s in (0, 1))
        return builder.add(values[0], builder.add(even, odd))

    return total(total, words, types.int32), emit


@intrinsic
def as_floats(_: Any, like: Any, total: Any) -> Any:
    return like(like, total), lambda _, builder, __, values: builder.sitofp(values[1], values[0].type)
