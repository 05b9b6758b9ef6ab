"""Host arrays that lie in nameless temporary files where memory would not hold them."""

import math
import mmap
import os
import shutil
import tempfile
from collections.abc import Iterable
from itertools import chain
from typing import IO, Any
from weakref import WeakSet

import numpy as np
import psutil

from xpcluster.backend.arrays import HOST, HostArray
from xpcluster.backend.memory import free_addresses, free_bytes, has_room

_ARRAYS_AT_ONCE = 4  # a job holds a few arrays of about one size

_maps: WeakSet[mmap.mmap] = WeakSet()


def suits_memory(n_bytes: int) -> bool:
    return has_room(HOST, _ARRAYS_AT_ONCE * n_bytes)


def suits_disk(n_bytes: int) -> bool:
    return can_map(n_bytes) and 1.25 * n_bytes < shutil.disk_usage(_folder()).free


def can_map(n_bytes: int) -> bool:
    return (addresses := free_addresses()) is None or 2 * n_bytes < addresses


def is_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def empty(shape: tuple[int, ...], dtype: Any) -> HostArray:
    if suits_memory(n_bytes := math.prod(shape) * np.dtype(dtype).itemsize):
        return np.empty(shape, dtype)
    with _file(n_bytes) as file:
        if hasattr(os, "posix_fallocate"):  # a full disk must not be met while writing to the map
            os.posix_fallocate(file.fileno(), 0, n_bytes)
        file.truncate(n_bytes)
        return _mapped(file, shape, dtype)


def stacked(blocks: Iterable[HostArray]) -> HostArray:
    """Blocks of one width and type, whose number is not known. They are never held twice."""
    blocks = iter(blocks)
    result, most = np.array(next(blocks), order="C"), free_bytes(HOST) // _ARRAYS_AT_ONCE
    for block in blocks:
        if result.nbytes + block.nbytes > most:
            return on_disk(chain([result, block], blocks), result.nbytes + block.nbytes)
        result.resize((len(result) + len(block), *result.shape[1:]), refcheck=False)
        result[len(result) - len(block) :] = block
    return result


def on_disk(blocks: Iterable[HostArray], expected_bytes: int) -> HostArray:
    with _file(expected_bytes) as file:
        n_rows = 0
        for block in blocks:
            try:
                file.write(np.ascontiguousarray(block).data)
                file.flush()
            except OSError as error:
                raise OSError(error.errno, f"{error.strerror}, for temporary rows; set TMPDIR", _folder()) from None
            n_rows += len(block)
        return _mapped(file, (n_rows, *block.shape[1:]), block.dtype)


def watched(array: HostArray) -> HostArray:
    """For a map that this package made, and that shares its pages with the file."""
    _maps.add(array.base)  # type: ignore[arg-type]
    return array


def drop_pages() -> None:
    """Out of the process; the system's cache may keep them."""
    for memory in list(_maps) if hasattr(mmap, "MADV_DONTNEED") else ():
        memory.madvise(mmap.MADV_DONTNEED)


def _mapped(file: IO[bytes], shape: tuple[int, ...], dtype: Any) -> HostArray:
    return np.asarray(watched(np.memmap(file, dtype, "r+", shape=shape)))


def _file(n_bytes: int) -> IO[bytes]:
    if not suits_disk(n_bytes):
        raise MemoryError(
            f"An array of {n_bytes:,} bytes fits neither in memory nor in a mapped file in {_folder()}. "
            "Point TMPDIR at a folder with more room, and lift any limit on address space (ulimit -v)."
        )
    return tempfile.TemporaryFile(dir=_folder())


def _folder() -> str:
    """Many systems keep /tmp in memory, and /var/tmp on a disk."""
    folder = tempfile.gettempdir()
    in_memory = any(part.mountpoint == folder and part.fstype == "tmpfs" for part in psutil.disk_partitions(all=True))
    return "/var/tmp" if in_memory and folder == "/tmp" and os.access("/var/tmp", os.W_OK) else folder
