"""Each built-in distance's arithmetic, written once for NumPy, Numba and Triton.

A distance from a row x to a centre c is `finish` of the sum (or the greatest) of `term` over the
coordinates. `slope` is its derivative for one coordinate of c. Engines compile these functions with `m`
bound to their own maths, so they use only operators, `m`, and literal numbers.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple, TypeAlias

from xpcluster.distances import maths as m

Value: TypeAlias = Any  # numbers, in whatever form an engine holds them


def rebound(function: Callable[..., Any], **names: Any) -> Callable[..., Any]:
    """A copy of `function` that sees `names` as its globals."""
    copy = FunctionType(function.__code__, {**function.__globals__, **names}, function.__name__)
    copy.__qualname__ = function.__qualname__
    return copy


class _Parameter(NamedTuple):
    p: float = 0.0


class Formula(_Parameter):
    """A tuple, so that Numba compiles a kernel once for each subclass."""

    takes_greatest = False
    degree = 0  # for a norm of x − c, the power of it that the terms add up to
    term: Any
    slope: Any

    @staticmethod
    def finish(total: Value, p: Value) -> Value:
        return total


class Squares(Formula):
    degree = 2

    @staticmethod
    def term(x: Value, c: Value, p: Value) -> Value:
        gap = x - c
        return gap * gap

    @staticmethod
    def slope(x: Value, c: Value, distance: Value, p: Value) -> Value:
        return 2 * (c - x)


class HalfSquares(Squares):
    @staticmethod
    def finish(total: Value, p: Value) -> Value:
        return total * 0.5

    @staticmethod
    def slope(x: Value, c: Value, distance: Value, p: Value) -> Value:
        return c - x


class Euclidean(Squares):
    """Within `p` of a row the slope fades to zero, so that a gap of mere rounding does not become a unit vector."""

    @staticmethod
    def finish(total: Value, p: Value) -> Value:
        return m.sqrt(total)

    @staticmethod
    def slope(x: Value, c: Value, distance: Value, p: Value) -> Value:
        return (c - x) * (1 / m.maximum(distance, p + 1e-300))


class Manhattan(Formula):
    degree = 1

    @staticmethod
    def term(x: Value, c: Value, p: Value) -> Value:
        return m.abs(x - c)

    @staticmethod
    def slope(x: Value, c: Value, distance: Value, p: Value) -> Value:
        return m.sign(c - x)


class Chebyshev(Manhattan):
    takes_greatest = True

    @staticmethod
    def slope(x: Value, c: Value, distance: Value, p: Value) -> Value:
        return m.sign(c - x) * (1 + m.sign(m.abs(c - x) - distance))


class Minkowski(Formula):
    @staticmethod
    def term(x: Value, c: Value, p: Value) -> Value:
        return m.power(m.abs(x - c), p)

    @staticmethod
    def finish(total: Value, p: Value) -> Value:
        return m.power(total, 1 / p)

    @staticmethod
    def slope(x: Value, c: Value, distance: Value, p: Value) -> Value:
        return m.sign(c - x) * m.power(m.abs(c - x) * (1 / m.maximum(distance, 1e-300)), p - 1)


class Huber(Formula):
    @staticmethod
    def term(x: Value, c: Value, p: Value) -> Value:
        gap = m.abs(x - c)
        inner = m.minimum(gap, p)
        return inner * (gap - inner * 0.5)

    @staticmethod
    def slope(x: Value, c: Value, distance: Value, p: Value) -> Value:
        return m.maximum(m.minimum(c - x, p), -p)


class KullbackLeibler(Formula):
    @staticmethod
    def term(x: Value, c: Value, p: Value) -> Value:
        ratio = x / c
        return c * (ratio * m.log(m.maximum(ratio, 1e-300)) - (ratio - 1))

    @staticmethod
    def slope(x: Value, c: Value, distance: Value, p: Value) -> Value:
        return (c - x) / c


class ItakuraSaito(Formula):
    @staticmethod
    def term(x: Value, c: Value, p: Value) -> Value:
        ratio = x / c
        return (ratio - 1) - m.log(ratio)

    @staticmethod
    def slope(x: Value, c: Value, distance: Value, p: Value) -> Value:
        return (c - x) / c / c


class Joining(_Parameter):
    """How distances to two clusters give the distance to their union; `share` is the second one's."""

    join: Any


class Farthest(Joining):
    @staticmethod
    def join(first: Value, second: Value, share: Value, p: Value) -> Value:
        return m.maximum(first, second)


class Average(Joining):
    @staticmethod
    def join(first: Value, second: Value, share: Value, p: Value) -> Value:
        return first * (1 - share) + second * share
