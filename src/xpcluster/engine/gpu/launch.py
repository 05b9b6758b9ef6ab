"""Launching Triton kernels on CuPy arrays, or in Triton's interpreter on PyTorch's CPU tensors.

Triton's own launcher inspects every argument on every call, and ignores CuPy's current stream. A
`Launch` binds its arguments once, and runs on that stream.
"""

import threading
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import triton
from triton.compiler import ASTSource

from xpcluster.backend.arrays import HostArray, Place, to_host
from xpcluster.distances.formulas import rebound
from xpcluster.engine.gpu import maths

_TYPE_NAMES = {"float16": "fp16", "float32": "fp32", "float64": "fp64", "int16": "i16", "int32": "i32", "int64": "i64"}
_lock = threading.Lock()


def power_of_two(value: int, least: int = 1, most: int = 1 << 30) -> int:
    """The first that is no less than `value`, within limits."""
    return min(max(1 << (value - 1).bit_length(), least), most)


def processors(place: Place) -> int:
    return _attributes(place.device.id)["MultiProcessorCount"] if place.is_cupy else 1


@cache
def _attributes(device: int) -> dict[str, int]:
    return Place.gpu(device).device.attributes


@cache
def _pointer_type(dtype: Any) -> str:
    return "*" + _TYPE_NAMES[str(dtype).removeprefix("torch.")]


@cache
def _jitted(function: Any) -> Any:
    return triton.jit(rebound(function, m=maths, tl=triton.language, Value=triton.language.tensor))


def _for_triton(constants: dict[str, Any]) -> dict[str, Any]:
    """A constant may be one of a formula's functions."""
    return {name: _jitted(value) if callable(value) else value for name, value in constants.items()}


class Variant(NamedTuple):
    """All that a kernel's machine code depends on."""

    kinds: tuple[tuple[str, bool], ...]  # each argument's type, and whether it is aligned to 16 bytes
    constants: tuple[tuple[str, Any], ...]
    warps: int
    stages: int

    def compile(self, kernel: Any, target: Any = None) -> Any:
        types = [name for name, _ in self.kinds] + ["constexpr"] * len(self.constants)
        signature = dict(zip(kernel.arg_names, types, strict=True))
        hints = {(index,): [["tt.divisibility", 16]] for index, (_, aligned) in enumerate(self.kinds) if aligned}
        source = ASTSource(kernel, signature, _for_triton(dict(self.constants)), hints)
        return triton.compile(source, target, {"num_warps": self.warps, "num_stages": self.stages})


@cache
def _compiled(kernel: Any, variant: Variant, device: int) -> Any:
    with _lock:
        compiled = variant.compile(kernel)
        while compiled.metadata.shared > _attributes(device)["MaxSharedMemoryPerBlockOptin"] and variant.stages > 1:
            variant = variant._replace(stages=variant.stages - 1)
            compiled = variant.compile(kernel)
        compiled[1, 1, 1]  # loads it, which two threads must not do at once
    return compiled


class Launch:
    """A kernel with its arguments: contiguous arrays and int32 numbers, then its constants by name."""

    def __init__(
        self, kernel: Any, programs: int, *arguments: Any, warps: int = 4, stages: int = 3, **constants: Any
    ) -> None:
        interpreted = hasattr(arguments[0], "data_ptr")
        values = [
            argument if type(argument) is int else argument.data_ptr() if interpreted else argument.data.ptr
            for argument in arguments
        ]
        kinds = [
            ("i32", False) if type(argument) is int else (_pointer_type(argument.dtype), value % 16 == 0)
            for argument, value in zip(arguments, values, strict=True)
        ]
        self.kernel, self.variant = kernel, Variant(tuple(kinds), tuple(constants.items()), warps, stages)
        self._arguments = arguments  # kept alive for as long as their addresses are used
        if interpreted:
            # Kernels know nothing of strides, and only here does it cost no speed to look.
            assert all(type(argument) is int or argument.is_contiguous() for argument in arguments)
            self._run = partial(_interpret, kernel[(programs,)], *arguments, **_for_triton(constants))
        else:
            compiled = self._compiled = _compiled(kernel, self.variant, arguments[0].device.id)  # likewise
            where = programs, 1, 1, _current_stream().ptr, compiled.function, compiled.packed_metadata
            no_hooks, last = (None, None, None), map(_for_triton(constants).get, kernel.arg_names[len(arguments) :])
            self._run = partial(compiled.run, *where, *no_hooks, *values, *last)

    def __call__(self) -> None:
        self._run()


def _interpret(launch: Any, *arguments: Any, **constants: Any) -> None:
    with _lock, np.errstate(all="ignore"):  # the interpreter has one global state
        launch(*arguments, **constants)


def _current_stream() -> Any:
    import cupy

    return cupy.cuda.get_current_stream()


class Mailbox:
    """Float64 host memory that kernels write to directly, as `array`. That saves a copy in each iteration."""

    def __init__(self, place: Place, shape: tuple[int, int]) -> None:
        if not place.is_cupy:
            self.array = place.empty(shape, place.xp.float64)
            self._host, self._wait = to_host(self.array), lambda: None
            return
        import cupy
        import cupyx

        self._host, self._wait = cupyx.empty_pinned(shape), _current_stream().synchronize
        memory = cupy.cuda.UnownedMemory(self._host.ctypes.data, self._host.nbytes, self._host, place.device.id)
        self.array = cupy.ndarray(shape, cupy.float64, cupy.cuda.MemoryPointer(memory, 0))

    def read(self) -> HostArray:
        self._wait()
        return self._host

    def __del__(self) -> None:
        if hasattr(self, "array"):  # else there was no memory to pin
            self._wait()  # after Ctrl-C a kernel may have yet to write here
