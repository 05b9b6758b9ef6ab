"""Triton's compiler and CUDA driver, with its interpreter behind them.

A launch gets raw addresses, as a real one does. Programs run last first, and every access is checked against the
arrays that were passed.
"""

import threading
from functools import cache
from types import SimpleNamespace

import numpy as np
import triton
import triton.language as tl
from triton.backends.nvidia import driver as nvidia
from triton.runtime import interpreter

from fake_gpu.array import exposed
from fake_gpu.cuda import get_current_stream
from fake_gpu.machine import machine

_lock = threading.Lock()  # The interpreter has one global state.
_allowed = SimpleNamespace(edges=None)


class _Compiled:
    metadata, packed_metadata, module = SimpleNamespace(shared=0), (), None

    def __init__(self, source, target, options):
        assert target.arch == int(machine.compute_capability)
        assert "enable_fp_fusion" in options, "Triton's default differs between its versions"
        self._kernel, self._types = source.fn, list(source.signature.values())

    def __getitem__(self, grid):
        """Loads the kernel on the current GPU."""
        self.function = triton.runtime.driver.active.get_current_device()

    def run(self, x, y, z, stream, function, packed_metadata, metadata, enter_hook, exit_hook, *values):
        assert isinstance(triton.runtime.driver.active, _Driver)
        assert (function, stream, y, z) == (machine.current, get_current_stream().ptr, 1, 1)
        machine.count("launches")
        pairs = list(zip(self._types, values, strict=True))
        with _lock, np.errstate(all="ignore"):
            _allowed.edges = _edges({value for kind, value in pairs if kind.startswith("*")})
            arguments, body = [_argument(kind, value) for kind, value in pairs], self._kernel.rewrite()
            interpreter.interpreter_builder.set_grid_dim(x, 1, 1)
            for program in reversed(range(x)):
                interpreter.interpreter_builder.set_grid_idx(program, 0, 0)
                body(*arguments)


class _Driver:
    """Whoever makes one must tell it the current device."""


def _argument(kind, value):
    if kind == "constexpr":
        return value
    element = tl.str_to_ty(kind, None)
    return tl.tensor(
        interpreter.TensorHandle(np.array([value], np.int32 if kind == "i32" else np.uint64), element), element
    )


def _edges(addresses):
    """The starts and ends, in turn, of the memory of the live arrays at these addresses."""
    spans = []
    for array in (reference() for reference in exposed.valuerefs()):
        if array is not None and array.size and (start := array.values.ctypes.data) in addresses:
            assert array.memory.device == machine.current
            spans.append((start, start + array.nbytes))
    edges = []
    for start, stop in sorted(spans):
        if edges and start <= edges[-1]:
            edges[-1] = max(edges[-1], stop)
        else:
            edges += [start, stop]
    return np.array(edges, np.uint64)


def _check_bounds(name, pointer_position, mask_position):
    access = getattr(interpreter.InterpreterBuilder, name)

    def checked(builder, *arguments):
        is_inside = _allowed.edges.searchsorted(arguments[pointer_position].data, side="right") & 1
        assert (is_inside >= arguments[mask_position].data.astype(bool)).all(), "an access is out of bounds"
        return access(builder, *arguments)

    setattr(interpreter.InterpreterBuilder, name, checked)


@cache
def install():
    triton.compile, nvidia.CudaDriver = _Compiled, _Driver
    _check_bounds("create_masked_load", 0, 1)
    _check_bounds("create_masked_store", 0, 2)
    _check_bounds("create_atomic_rmw", 1, 3)
    # The interpreter would patch the language again at every call of a helper, which takes most of its time.
    interpreter._patch_lang(SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
    interpreter._patch_lang = lambda function: None
