"""Copying a host array to the current GPU."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cupy
import cupyx
import numpy as np

_BLOCK_BYTES = 16 << 20
_THREADS = 4


def upload(array: np.ndarray[Any, Any]) -> Any:
    if array.nbytes > _THREADS * _BLOCK_BYTES:
        return reserve(array.shape, array.dtype)(array)
    result = cupy.empty(array.shape, array.dtype)
    result.set(array)
    return result


def reserve(shape: tuple[int, ...], dtype: Any) -> Callable[[np.ndarray[Any, Any]], Any]:
    """A function that any thread may call once, to copy a C-ordered array while the GPU computes.

    It goes through small pinned blocks, filled by several threads: one cannot feed the bus.
    """
    result = cupy.empty(shape, dtype)
    is_free = cupy.cuda.get_current_stream().record()  # the pool may have handed out memory still in use there
    target, step = result.reshape(-1), _BLOCK_BYTES // result.itemsize

    def copy_every_nth_block(source: np.ndarray[Any, Any], first: int) -> None:
        with cupy.cuda.Device(result.device.id):
            pinned, stream = cupyx.empty_pinned(step, result.dtype), cupy.cuda.Stream(non_blocking=True)
            stream.wait_event(is_free)
            for start in range(first * step, source.size, _THREADS * step):
                block = pinned[: min(step, source.size - start)]
                block[...] = source[start : start + step]
                target[start : start + step].set(block, stream)
                stream.synchronize()

    def fill(array: np.ndarray[Any, Any]) -> Any:
        with ThreadPoolExecutor(_THREADS) as pool:
            list(pool.map(copy_every_nth_block, [array.reshape(-1)] * _THREADS, range(_THREADS)))
        return result

    return fill
