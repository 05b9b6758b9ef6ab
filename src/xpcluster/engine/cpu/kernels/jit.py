"""How the kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.engine.cpu.kernels.subroutines import compile_call, define
from xpcluster.runtime.loops import numba_function

# Kernels allocate nothing, so they do without reference counts, which would stand in every inner loop.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    return numba_function(function, **_OPTIONS | options)


def helper(function: Callable[..., Any]) -> Any:
    """A function that only kernels call. It is copied into each of them."""
    define(function, lambda *kinds: compile_call(function, kinds, inline=True))
    return function


def subroutine(function: Callable[..., Any]) -> Any:
    """A large function that only kernels call. LLVM may keep it apart, so that its loops have all the registers."""
    define(function, lambda *kinds: compile_call(function, kinds, inline=False))
    return function


def read_only(array: HostArray | None) -> HostArray:
    """Numba compiles anew for read-only arrays, so all input is passed as such. None becomes empty."""
    view = np.empty(0) if array is None else array.view()
    view.setflags(write=False)
    return view
