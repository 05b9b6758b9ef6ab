"""The functions that formulas may call, for any array library. Each tuned engine has a module like it."""

from xpcluster.backend.arrays import Array, namespace


def _like(array: Array, value: Array | float) -> Array:
    return namespace(array).full_like(array[(slice(0, 1),) * array.ndim], value) if type(value) is float else value


def abs(x: Array) -> Array:
    return namespace(x).abs(x)


def sign(x: Array) -> Array:
    return namespace(x).sign(x)


def sqrt(x: Array) -> Array:
    return namespace(x).sqrt(x)


def log(x: Array) -> Array:
    return namespace(x).log(x)


def power(x: Array, exponent: float) -> Array:
    return x**exponent


def minimum(x: Array, y: Array | float) -> Array:
    return namespace(x).minimum(x, _like(x, y))


def maximum(x: Array, y: Array | float) -> Array:
    return namespace(x).maximum(x, _like(x, y))
