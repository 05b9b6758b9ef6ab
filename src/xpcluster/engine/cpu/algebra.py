"""Matrix products on all cores. BLAS rounds differently for each number of its own threads, so it is
held to one, and the work is cut into pieces that depend on the shapes alone."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from xpcluster.backend.arrays import HostArray, spans
from xpcluster.engine.cpu.threads import run_all, thread_count

T = TypeVar("T")

WIDEST_FOR_ONE_THREAD = 1024  # of a square product; threads share a wider one
_PANEL = 128
_PENDING_VALUES = 1 << 22


class _BlasLimit:
    """BLAS has one thread count for the whole process, so overlapping calls share one counted limit."""

    def __init__(self) -> None:
        self._lock, self._holders = threading.Lock(), 0
        self._controller: Any = None
        self._limit: Any = None

    @contextmanager
    def one_thread(self) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                self._controller = self._controller or ThreadpoolController()
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._limit.restore_original_limits()

    def release_in_child(self) -> None:
        if self._holders:
            self._limit.restore_original_limits()
        self._lock, self._holders = threading.Lock(), 0


blas = _BlasLimit()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=blas.release_in_child)


def in_waves(function: Callable[[slice], T], blocks: list[slice], result_values: int) -> Iterator[T]:
    """`function` of each block, one block to a thread, with few results waiting at a time."""
    for wave in spans(len(blocks), max(_PENDING_VALUES // result_values, thread_count())):
        with blas.one_thread():
            results = run_all(function, blocks[wave])
        yield from results


def multiply(left: HostArray, right: HostArray) -> HostArray:
    """For a wide `right`, which the threads share by columns."""
    result = np.empty((len(left), right.shape[1]), np.result_type(left, right))
    with blas.one_thread():
        run_all(
            lambda part: np.matmul(left, right[:, part], out=result[:, part]), list(spans(right.shape[1], 4 * _PANEL))
        )
    return result


def gram(vectors: HostArray) -> HostArray:
    result = np.empty((len(vectors), len(vectors)), vectors.dtype)

    def fill(panel: slice) -> None:
        result[panel, panel.start :] = products = vectors[panel] @ vectors[panel.start :].T
        result[panel.stop :, panel] = products[:, len(products) :].T

    with blas.one_thread():
        run_all(fill, list(spans(len(vectors), max(_PANEL, len(vectors) // 16))))
    return result
