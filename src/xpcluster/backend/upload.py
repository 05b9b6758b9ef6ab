"""Copying a host array to the current GPU."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cupy
import cupyx
import numpy as np

_BLOCK_BYTES = 16 << 20
_THREADS = 4


def upload(array: np.ndarray[Any, Any]) -> Any:
    """Large arrays go through small pinned blocks, filled by several threads: one cannot feed the bus."""
    result = cupy.empty(array.shape, array.dtype)
    if array.nbytes <= _THREADS * _BLOCK_BYTES:
        result.set(array)
        return result
    source, target = array.reshape(-1), result.reshape(-1)
    step = _BLOCK_BYTES // array.itemsize

    def copy_every_nth_block(first: int) -> None:
        with cupy.cuda.Device(result.device.id):
            pinned, stream = cupyx.empty_pinned(step, array.dtype), cupy.cuda.Stream(non_blocking=True)
            for start in range(first * step, source.size, _THREADS * step):
                block = pinned[: min(step, source.size - start)]
                block[...] = source[start : start + step]
                target[start : start + step].set(block, stream)
                stream.synchronize()

    cupy.cuda.get_current_stream().synchronize()  # the pool may have handed out memory still in use there
    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(copy_every_nth_block, range(_THREADS)))
    return result
