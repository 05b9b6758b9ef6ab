"""The maths of `distances.formulas`, for vectors and plain numbers.

LLVM takes the logarithms of a vector one lane at a time, so `log` and `exp` are series here, for float64.
"""

import math
from typing import Any

from xpcluster.engine.cpu.kernels import vectors
from xpcluster.engine.cpu.kernels.jit import helper
from xpcluster.engine.cpu.kernels.vectors import EXPONENT_BASE, exponent, if_less, mantissa, two_to_the

abs, sqrt, minimum, maximum = vectors.absolute, vectors.sqrt, vectors.minimum, vectors.maximum

_LN2, _LN2_HEAD, _LN2_TAIL = math.log(2), 0.6931471803691238, 1.9082149292705877e-10
_ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))


@helper
def sign(x: Any) -> Any:
    return if_less(x, 0.0, -1.0, if_less(0.0, x, 1.0, 0.0))


@helper
def _polynomial(x: Any, coefficients: Any) -> Any:
    total = x * coefficients[0] + coefficients[1]
    for i in range(2, len(coefficients)):
        total = total * x + coefficients[i]
    return total


@helper
def log(x: Any) -> Any:
    fraction = mantissa(x)
    twos = (exponent(x) - EXPONENT_BASE) + if_less(fraction, 2**0.5, 0.0, 1.0)
    fraction = if_less(fraction, 2**0.5, fraction, fraction * 0.5)
    ratio = (fraction - 1) / (fraction + 1)
    return twos * _LN2 + ratio * _polynomial(ratio * ratio, _ATANH_SERIES)


@helper
def exp(x: Any) -> Any:
    x = minimum(maximum(x, -709.0), 710.0)  # the exponent's bits then give 0 and infinity
    shifted = x * (1 / _LN2) + EXPONENT_BASE  # rounds to a whole number
    twos = shifted - EXPONENT_BASE
    return _polynomial((x - twos * _LN2_HEAD) - twos * _LN2_TAIL, _EXP_SERIES) * two_to_the(shifted)


@helper
def power(x: Any, p: float) -> Any:
    return if_less(0.0, x, exp(log(x) * p), x)
