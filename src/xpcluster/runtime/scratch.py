"""Host arrays that are mapped from nameless temporary files if memory would not hold them."""

import math
import mmap
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import IO, Any
from weakref import WeakSet, finalize

import numpy as np
import psutil

from xpcluster.backend.arrays import HOST, HostArray, spans
from xpcluster.runtime.memory import free_addresses, free_bytes, has_memory

_ARRAYS_AT_ONCE = 4  # a job holds a few arrays of about one size
_VALUES_AT_ONCE = 1 << 20

_maps: WeakSet[mmap.mmap] = WeakSet()


def suits_memory(n_bytes: int) -> bool:
    return has_memory(HOST, _ARRAYS_AT_ONCE * n_bytes)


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
    with _file(n_bytes) as file, _naming_the_folder():
        if hasattr(os, "posix_fallocate"):  # a full disk must not be met while writing to the map
            os.posix_fallocate(file.fileno(), 0, n_bytes)
        file.truncate(n_bytes)
        return _mapped(file, shape, dtype)


def filled(shape: tuple[int, ...], dtype: Any, part: Callable[[slice], HostArray]) -> HostArray:
    """`part` gives the values of a span of rows."""
    result = empty(shape, dtype)
    for span in spans(shape[0], _VALUES_AT_ONCE // max(math.prod(shape[1:]), 1)):
        result[span] = part(span)
    return result


def taken(array: HostArray, rows: HostArray) -> HostArray:
    return filled((len(rows), *array.shape[1:]), array.dtype, lambda span: array[rows[span]])


class Stack:
    """Blocks of rows whose number is not known. They are never held twice, and past `most_bytes` go to a file."""

    def __init__(self, n_columns: int, dtype: Any, most_bytes: int | None = None) -> None:
        self._held, self._n_rows = np.empty((0, n_columns), dtype), 0
        self._most = free_bytes(HOST) // _ARRAYS_AT_ONCE if most_bytes is None else most_bytes
        self._file: IO[bytes] | None = None

    def add(self, block: HostArray) -> None:
        self._n_rows, width = self._n_rows + len(block), self._held.shape[1]
        if self._file is None and self._held.nbytes + block.nbytes <= self._most:
            self._held.resize((self._n_rows, width), refcheck=False)
            self._held[self._n_rows - len(block) :] = block
            return
        if self._file is None:
            self._file = _file(self._held.nbytes + block.nbytes)
            finalize(self, self._file.close)
        with _naming_the_folder():
            for part in (self._held, block):
                self._file.write(np.ascontiguousarray(part, self._held.dtype).reshape(-1).view(np.uint8).data)
            self._file.flush()
        self._held = np.empty((0, width), self._held.dtype)

    def array(self) -> HostArray:
        shape = self._n_rows, self._held.shape[1]
        return self._held if self._file is None else _mapped(self._file, shape, self._held.dtype)


def watched(array: HostArray) -> HostArray:
    """Lets `drop_pages` release this array's pages. It must be a shared map that this package made."""
    _maps.add(array.base)  # type: ignore[arg-type]
    return array


def drop_pages() -> None:
    """Releases the mapped pages from this process. The system's cache may keep them."""
    for memory in list(_maps) if hasattr(mmap, "MADV_DONTNEED") else ():
        memory.madvise(mmap.MADV_DONTNEED)


def _mapped(file: IO[bytes], shape: tuple[int, ...], dtype: Any) -> HostArray:
    with _naming_the_folder():
        return np.asarray(watched(np.memmap(file, dtype, "r+", shape=shape)))


def _file(n_bytes: int) -> IO[bytes]:
    if not suits_disk(n_bytes):
        raise MemoryError(
            f"An array of {n_bytes:,} bytes fits neither in memory nor in a mapped file in {_folder()}. "
            "Point TMPDIR at a folder with more space, and lift any limit on address space (ulimit -v)."
        )
    return tempfile.TemporaryFile(dir=_folder())


@contextmanager
def _naming_the_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, f"{error.strerror}, for temporary rows; set TMPDIR", _folder()) from None


def _folder() -> str:
    return _on_disk(tempfile.gettempdir())


@cache
def _on_disk(folder: str) -> str:
    """Many systems keep /tmp in memory, and /var/tmp on a disk."""
    in_memory = any(part.mountpoint == folder and part.fstype == "tmpfs" for part in psutil.disk_partitions(all=True))
    return "/var/tmp" if in_memory and folder == "/tmp" and os.access("/var/tmp", os.W_OK) else folder
