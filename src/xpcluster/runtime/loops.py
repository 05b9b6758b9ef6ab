"""Sequential bookkeeping on the host: plain Python, which Numba compiles where it is installed."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def numba_function(function: Callable[..., Any], **options: Any) -> Any:
    """Compiled at its first call, and cached on disk if there is a folder to write to."""
    import numba

    try:
        return numba.jit(cache=True, **options)(function)
    except RuntimeError:
        return numba.jit(**options)(function)


def compiled_loop(function: Callable[P, T]) -> Callable[P, T]:
    """For a function of NumPy arrays and numbers that calls no other function of ours."""

    @cache
    def best() -> Callable[P, T]:
        try:
            return numba_function(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
        except ImportError:
            return function

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        return best()(*arguments, **options)

    return call
