"""Estimates of a job's time and memory, from which ``backend="auto"`` chooses its device.

The rates are round figures. They ignore what has run before, so that a job keeps getting the same device.
"""

import os
from collections.abc import Callable
from typing import NamedTuple

from xpcluster.backend.arrays import Array
from xpcluster.backend.devices import gpu_attributes

STATE_BYTES = 64  # For each row: its labels, bounds and distances.
WORKING_COPIES = 2.2  # Times the rows' bytes: the rows themselves, and a tracker's copy or a result of their size.
# Temporary blocks take at most this many bytes, and at most this multiple of what the job's own arrays take.
_TEMPORARY_BYTES, _TEMPORARY_MULTIPLE = 1 << 29, 14

_CORES = os.cpu_count() or 1
_OPERATIONS_PER_CORE_SECOND = 25e9
_OPERATIONS_PER_GPU_PROCESSOR_SECOND = 60e9
_COPIED_BYTES_PER_SECOND = 10e9
_GPU_START_SECONDS = 3.0
_COPIES_IF_IT_FITS, _COPIES_IF_STREAMED = 2, 50


class Workload(NamedTuple):
    """What a job asks of its device. The default is a job too light to be worth moving."""

    operations: float = 0  # The CPU's multiply-adds for each value of X.
    extra_bytes: Callable[[int, int], float] | None = None  # For N rows and d columns, beyond `WORKING_COPIES`.
    in_float64: bool = False  # Whether a GPU does those operations in float64.
    streams: bool = True  # Whether it can take the rows a block at a time.
    in_own_library: bool = False  # Whether it calls a user's function, which expects the user's kind of array.
    sequential: str = ""  # The name of a job that would wait for a GPU at each of its N steps.

    def with_extra(self, extra_bytes: Callable[[int, int], float]) -> "Workload":
        own = self.extra_bytes
        return self._replace(extra_bytes=extra_bytes if own is None else lambda n, d: own(n, d) + extra_bytes(n, d))

    def n_bytes(self, X: Array) -> float:
        """The memory that the job needs with all of X on the device."""
        extra = 0 if self.extra_bytes is None else self.extra_bytes(*X.shape)
        return WORKING_COPIES * X.nbytes + STATE_BYTES * X.shape[0] + extra

    def peak_bytes(self, X: Array) -> float:
        """`n_bytes` and the temporary blocks."""
        n_bytes = self.n_bytes(X)
        return n_bytes + min(_TEMPORARY_BYTES, _TEMPORARY_MULTIPLE * n_bytes)

    def seconds_saved(self, X: Array, gpu: int | None = None, streamed: bool = False) -> float:
        """The time saved by moving the job to that GPU. With none named, the most that any GPU could save."""
        operations = X.nbytes / 4 * self.operations
        copying = (_COPIES_IF_STREAMED if streamed else _COPIES_IF_IT_FITS) * X.nbytes / _COPIED_BYTES_PER_SECOND
        saved = operations / (_OPERATIONS_PER_CORE_SECOND * _CORES) - copying - _GPU_START_SECONDS
        if gpu is None:
            return saved
        attributes = gpu_attributes(gpu)
        slowdown = attributes["SingleToDoublePrecisionPerfRatio"] if self.in_float64 else 1
        return saved - operations * slowdown / (
            _OPERATIONS_PER_GPU_PROCESSOR_SECOND * attributes["MultiProcessorCount"]
        )


LIGHT = Workload()


def usable_bytes(free_bytes: float) -> float:
    """What is left for a job's own arrays, after memory is set aside for the temporary blocks."""
    return max(free_bytes - _TEMPORARY_BYTES, free_bytes / (1 + _TEMPORARY_MULTIPLE))
