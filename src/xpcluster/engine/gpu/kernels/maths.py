"""The maths of `distances.formulas`, for Triton."""

import triton
import triton.language as tl

from xpcluster.engine.gpu.kernels.kinds import Block


@triton.jit
def abs(x: Block) -> Block:
    return tl.abs(x)


@triton.jit
def sign(x: Block) -> Block:
    return (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


@triton.jit
def sqrt(x: Block) -> Block:
    return tl.sqrt(x)


@triton.jit
def log(x: Block) -> Block:
    return tl.log(x)


@triton.jit
def power(x: Block, exponent: Block) -> Block:
    return tl.where(x > 0, tl.exp(tl.log(x) * exponent), x)


@triton.jit
def minimum(x: Block, y: Block) -> Block:
    return tl.where(x > y, y, x)


@triton.jit
def maximum(x: Block, y: Block) -> Block:
    return tl.where(x < y, y, x)
