"""Holding BLAS to one thread, because it rounds differently for each number of its own threads."""

import math
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from xpcluster.backend.arrays import Place
from xpcluster.runtime.threads import is_alone, run_all, waves

T = TypeVar("T")
Task = TypeVar("Task")

_PENDING_VALUES = 1 << 22
_works_for_holder = ContextVar("works_for_holder", default=False)  # Such a thread must not wait for a turn.


class _Blas:
    """The limit on BLAS's threads.

    Depending on the library, the limit belongs to the process or to each thread, and only the thread that set it
    may restore it. So callers take turns (each uses all cores), and every thread that works for one sets it too.
    """

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._holder: int | None = None
        self._limit = ExitStack()

    @cached_property
    def _libraries(self) -> Any:
        import scipy.linalg  # noqa: F401  # It brings a BLAS of its own, which must be loaded to be found.

        return ThreadpoolController().select(user_api="blas")

    @contextmanager
    def one_thread(self) -> Iterator[None]:
        if self._holder == threading.get_ident() or _works_for_holder.get():
            yield
            return
        try:
            self._take_turn()
            yield
        finally:
            self._end_turn()

    @contextmanager
    def stepping_aside(self) -> Iterator[None]:
        """Gives up this thread's turn while it waits for other threads, which may want one."""
        had_turn = self._end_turn()
        try:
            yield
        finally:
            if had_turn:
                self._take_turn()

    def run_all(self, function: Callable[[Task], T], tasks: list[Task], cost: float = math.inf) -> list[T]:
        def limited(task: Task) -> T:
            token = _works_for_holder.set(True)
            try:
                with self._libraries.limit(limits=1):
                    return function(task)
            finally:
                _works_for_holder.reset(token)

        with self.one_thread():
            return run_all(limited if len(tasks) > 1 and not is_alone.get() else function, tasks, cost)

    def run_in(self, place: Place, function: Callable[[Task], T], tasks: list[Task], cost: float = math.inf) -> list[T]:
        """For work on the arrays of this place. A GPU is current only in the calling thread."""
        if not place.is_host:
            return list(map(function, tasks))
        return self.run_all(function, tasks, cost)

    def in_waves(self, function: Callable[[slice], T], blocks: list[slice], result_values: int) -> Iterator[T]:
        """Like `run_all`, but lazily, so that few results of `result_values` numbers each are held at a time."""
        for wave in waves(len(blocks), _PENDING_VALUES // result_values):
            yield from self.run_all(function, blocks[wave])

    def run_aside(self, function: Callable[[], T]) -> T:
        """Runs one long call in another thread, so that the caller sees Ctrl-C. Its result is then dropped."""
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
            self._end_turn()  # With no limit to restore, as on a Dask worker, callers need not take turns.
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
