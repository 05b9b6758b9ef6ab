"""Launching Triton kernels on CuPy arrays.

Triton's own launcher inspects every argument on every call, and ignores CuPy's current stream. A
`Launch` binds its arguments once, and runs on that stream.
"""

from functools import partial
from typing import Any

from xpcluster.backend.arrays import HostArray, Place
from xpcluster.backend.devices import gpu_attributes
from xpcluster.engine.gpu.kernels.compiler import Variant, load, with_driver

_POINTER_TYPES = {"e": "*fp16", "f": "*fp32", "d": "*fp64", "h": "*i16", "i": "*i32", "l": "*i64", "q": "*i64"}
_NO_HOOKS = None, None, None


def power_of_two(value: int, least: int = 1, most: int = 1 << 30) -> int:
    """The first that is no less than `value`, within limits."""
    return min(max(1 << (value - 1).bit_length(), least), most)


def processors(place: Place) -> int:
    return gpu_attributes(place.device.id)["MultiProcessorCount"]


class Launch:
    """A kernel with its arguments: contiguous arrays and int32 numbers, then its constants by name."""

    def __init__(
        self, kernel: Any, programs: int, *arguments: Any, warps: int = 4, stages: int = 3, **constants: Any
    ) -> None:
        values = [argument if type(argument) is int else argument.data.ptr for argument in arguments]
        kinds = [
            ("i32", False) if type(argument) is int else (_POINTER_TYPES[argument.dtype.char], value % 16 == 0)
            for argument, value in zip(arguments, values, strict=True)
        ]
        self.kernel, self.variant = kernel, Variant(tuple(kinds), tuple(constants.items()), warps, stages)
        self._arguments = arguments  # They must live for as long as their addresses are used.
        loaded = load(kernel, self.variant, arguments[0].device.id)
        where = programs, 1, 1, _current_stream().ptr, loaded.function, loaded.metadata
        self._run = partial(with_driver, loaded.launcher, *where, *_NO_HOOKS, *values, *loaded.constants)

    def __call__(self) -> None:
        self._run()


def _current_stream() -> Any:
    import cupy

    return cupy.cuda.get_current_stream()


class Mailbox:
    """Float64 host memory that kernels write to directly, as `array`. That saves a copy in each iteration."""

    def __init__(self, place: Place, shape: tuple[int, int]) -> None:
        import cupy
        import cupyx

        self._is_awaited = False
        self._host, self._wait = cupyx.empty_pinned(shape), _current_stream().synchronize
        memory = cupy.cuda.UnownedMemory(self._host.ctypes.data, self._host.nbytes, self._host, place.device.id)
        self.array = cupy.ndarray(shape, cupy.float64, cupy.cuda.MemoryPointer(memory, 0))

    def expect(self) -> None:
        """Call it before launching a kernel that writes here."""
        self._is_awaited = True

    def read(self) -> HostArray:
        if self._is_awaited:
            self._wait()
            self._is_awaited = False
        return self._host

    def __del__(self) -> None:
        if self._is_awaited:  # The memory must outlive a kernel that has yet to write to it.
            self._wait()
