"""Sequential bookkeeping on the host: plain Python, which Numba compiles where it is installed."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

from xpcluster.runtime.progress import announce_compiling

P = ParamSpec("P")
T = TypeVar("T")


def numba_function(function: Callable[..., Any], **options: Any) -> Any:
    """Compiled at its first call, and cached on disk if there is a folder to write to."""
    import numba

    options["pipeline_class"] = _compiler()
    try:
        return numba.jit(cache=True, **options)(function)
    except RuntimeError:
        return numba.jit(**options)(function)


@cache
def _compiler() -> type:
    from numba.core.compiler import Compiler

    class AnnouncingCompiler(Compiler):
        """Numba uses it only for a function that is not in the cache."""

        def compile_extra(self, function: Callable[..., Any]) -> Any:
            announce_compiling()
            with _collector_paused():
                return super().compile_extra(function)

    return AnnouncingCompiler


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes so many objects that Python would search the whole program for garbage again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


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
