"""Matrix products on all cores. BLAS rounds differently for each number of its own threads, so it is
held to one, and the work is cut into pieces that depend on the shapes alone."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import scipy.linalg
from threadpoolctl import ThreadpoolController

from xpcluster.backend.arrays import HostArray, spans
from xpcluster.engine.cpu.threads import is_alone, run_all, thread_count

T = TypeVar("T")

WIDEST_FOR_ONE_THREAD = 1024  # of a square product; threads share a wider one
_PANEL = 128
_PENDING_VALUES = 1 << 22


class _Blas:
    """Depending on the library, its thread count belongs to the process or to each thread, and only the
    thread that set it may restore it. So callers take turns (each uses all cores), and every thread that
    works for one sets the limit too."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._holder: int | None = None
        self._limit = ExitStack()

    @cached_property
    def _libraries(self) -> Any:
        return ThreadpoolController().select(user_api="blas")

    @contextmanager
    def one_thread(self) -> Iterator[None]:
        if self._holder == threading.get_ident():
            yield
            return
        try:
            self._take_turn()
            yield
        finally:
            self._end_turn()

    @contextmanager
    def stepping_aside(self) -> Iterator[None]:
        """For waiting on other threads, which may want a turn."""
        had_turn = self._end_turn()
        try:
            yield
        finally:
            if had_turn:
                self._take_turn()

    def run_all(self, function: Callable[[slice], T], tasks: list[slice]) -> list[T]:
        def limited(task: slice) -> T:
            with self._libraries.limit(limits=1):
                return function(task)

        with self.one_thread():
            return run_all(limited if len(tasks) > 1 and not is_alone.get() else function, tasks)

    def run_aside(self, function: Callable[[], T]) -> T:
        """For one long call. The caller only waits, and so sees Ctrl-C; the call then ends unheeded."""
        aside = ThreadPoolExecutor(1, initializer=lambda: self._libraries.limit(limits=1))
        try:
            with self.one_thread():
                return aside.submit(function).result()
        finally:
            aside.shutdown(wait=False)

    def release_in_child(self) -> None:
        self._limit.close()
        self._turn, self._holder = threading.Lock(), None

    def _take_turn(self) -> None:
        self._turn.acquire()
        self._holder = threading.get_ident()
        if is_alone.get() and all(library.num_threads == 1 for library in self._libraries.lib_controllers):
            self._end_turn()  # with nothing to restore, as on a Dask worker, callers need not wait for each other
        else:
            self._limit.enter_context(self._libraries.limit(limits=1))

    def _end_turn(self) -> bool:
        if self._holder != threading.get_ident():
            return False
        try:
            self._limit.close()
        finally:
            self._holder = None
            self._turn.release()
        return True


blas = _Blas()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=blas.release_in_child)


def in_waves(function: Callable[[slice], T], blocks: list[slice], result_values: int) -> Iterator[T]:
    """`function` of each block, one block to a thread, with few results waiting at a time."""
    for wave in spans(len(blocks), max(_PENDING_VALUES // result_values, thread_count())):
        yield from blas.run_all(function, blocks[wave])


def multiply(left: HostArray, right: HostArray) -> HostArray:
    """For a wide `right`, which the threads share by columns."""
    result = np.empty((len(left), right.shape[1]), np.result_type(left, right))
    blas.run_all(
        lambda part: np.matmul(left, right[:, part], out=result[:, part]), list(spans(right.shape[1], 4 * _PANEL))
    )
    return result


def gram(vectors: HostArray) -> HostArray:
    result = np.empty((len(vectors), len(vectors)), vectors.dtype)

    def fill(panel: slice) -> None:
        result[panel, panel.start :] = products = vectors[panel] @ vectors[panel.start :].T
        result[panel.stop :, panel] = products[:, len(products) :].T

    blas.run_all(fill, list(spans(len(vectors), max(_PANEL, len(vectors) // 16))))
    return result


def eigh(matrix: HostArray, count: int | None = None) -> tuple[HostArray, HostArray]:
    if len(matrix) > WIDEST_FOR_ONE_THREAD and not is_alone.get():
        return blas.run_aside(lambda: np.linalg.eigh(matrix))
    with blas.one_thread():
        if count is None or 6 * count > len(matrix) or len(matrix) < 64:
            return np.linalg.eigh(matrix)
        return scipy.linalg.eigh(matrix, subset_by_index=(len(matrix) - count, len(matrix) - 1), check_finite=False)
