"""Launching Triton kernels on CuPy arrays, or in Triton's interpreter on PyTorch's CPU tensors.

Triton's own launcher inspects every argument on every call, and ignores CuPy's current stream. A
`Launch` binds its arguments once, and runs on that stream.
"""

import threading
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import triton
from triton.compiler import ASTSource

from xpcluster.backend.arrays import Array, Place

_TYPE_NAMES = {"float16": "fp16", "float32": "fp32", "float64": "fp64", "int16": "i16", "int32": "i32", "int64": "i64"}
_compiling = threading.Lock()


def cdiv(value: int, step: int) -> int:
    return -(-value // step)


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


class Variant(NamedTuple):
    """All that a kernel's machine code depends on."""

    types: tuple[str, ...]
    aligned: tuple[bool, ...]
    constants: tuple[tuple[str, Any], ...]
    warps: int
    stages: int

    def compile(self, kernel: Any, target: Any = None) -> Any:
        signature = dict(zip(kernel.arg_names, self.types + ("constexpr",) * len(self.constants), strict=True))
        hints = {(index,): [["tt.divisibility", 16]] for index, aligned in enumerate(self.aligned) if aligned}
        source = ASTSource(kernel, signature, dict(self.constants), hints)
        return triton.compile(source, target, {"num_warps": self.warps, "num_stages": self.stages})


@cache
def _compiled(kernel: Any, variant: Variant, device: int) -> Any:
    with _compiling:
        compiled = variant.compile(kernel)
        while compiled.metadata.shared > _attributes(device)["MaxSharedMemoryPerBlockOptin"] and variant.stages > 1:
            variant = variant._replace(stages=variant.stages - 1)
            compiled = variant.compile(kernel)
        compiled[1, 1, 1]  # loads it, which two threads must not do at once
    return compiled


class Launch:
    """A kernel with its arguments: contiguous arrays and int32 numbers, then its constants by name."""

    def __init__(
        self, kernel: Any, programs: int, *arguments: Array | int, warps: int = 4, stages: int = 3, **constants: Any
    ) -> None:
        self.kernel, self._programs, self._arguments, self._constants = kernel, programs, arguments, constants
        first: Array = arguments[0]
        self._interpreted = hasattr(first, "data_ptr")
        types, aligned, self._values = [], [], []
        for argument in arguments:
            is_number = isinstance(argument, int)
            value = argument if is_number else self._address(argument)
            types.append("i32" if isinstance(argument, int) else _pointer_type(argument.dtype))
            aligned.append(not is_number and value % 16 == 0)
            self._values.append(value)
        self.variant = Variant(tuple(types), tuple(aligned), tuple(constants.items()), warps, stages)
        if not self._interpreted:
            from cupy.cuda import get_current_stream

            self._run = _compiled(kernel, self.variant, first.device.id)[programs, 1, 1]
            self._values += [constants[name] for name in kernel.arg_names[len(arguments) :]]
            self._stream = get_current_stream().ptr

    def _address(self, array: Array) -> int:
        return array.data_ptr() if self._interpreted else array.data.ptr

    def __call__(self) -> None:
        if self._interpreted:
            with _compiling, np.errstate(all="ignore"):  # the interpreter has one global state
                self.kernel[(self._programs,)](*self._arguments, **self._constants)
        else:
            self._run(*self._values, stream=self._stream)
