"""Running kernels on all cores. Numba's own threads are unsafe after a fork or beside other threads."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

import joblib

from xpcluster.backend.arrays import HostArray, cdiv, spans

T = TypeVar("T")
R = TypeVar("R")

# The multiply-adds of a task that repays waking a thread, and of one that still ends soon enough for Ctrl-C.
_LEAST_TASK_COST, _MOST_TASK_COST = 4e6, 2e8
_LEAST_PASS_COST = 1 << 14  # Of one pass of a fit that repays a thread of its own.

# Whether this thread must do its work without the pool.
is_alone = ContextVar("is_alone", default=False)


@contextmanager
def in_one_thread() -> Iterator[None]:
    """For a caller that is itself one of as many threads as there are cores."""
    token = is_alone.set(True)
    try:
        yield
    finally:
        is_alone.reset(token)


def thread_count() -> int:
    return 1 if is_alone.get() else _cores()


@cache
def _cores() -> int:
    return max(min(int(os.environ.get("NUMBA_NUM_THREADS") or 1 << 30), joblib.cpu_count()), 1)


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_cores(), thread_name_prefix="xpcluster")


def row_tasks(X: HostArray, n_centers: int, share: float = 1) -> list[slice]:
    """Spans of rows for measuring a `share` of them against some centres.

    A span is long enough to repay waking a thread, and short enough for Ctrl-C and for an even load.
    """
    cost_per_row = share * (X.shape[1] + 8) * (n_centers + 8)
    if 0 < len(X) * cost_per_row < 1.5 * _LEAST_TASK_COST:
        return [slice(0, len(X))]
    shortest, longest = (int(cost / cost_per_row) + 16 for cost in (_LEAST_TASK_COST, _MOST_TASK_COST))
    even = len(X) // (thread_count() * (1 if len(X) < 16 * shortest else 8)) + 1
    return list(spans(len(X), min(max(even, shortest), longest)))


def stripes(length: int, n_parts: int) -> list[slice]:
    """Spans of `range(length)`: enough to keep all threads busy if each of `n_parts` tasks is divided by them."""
    return list(spans(length, cdiv(length, cdiv(thread_count(), n_parts))))


def threads_for_fits(n_fits: int, pass_cost: float) -> int:
    """How many threads share some small fits, whose passes take `pass_cost` multiply-adds each."""
    return min(n_fits, thread_count()) if pass_cost > _LEAST_PASS_COST else 1


def waves(n_tasks: int, most_results: int) -> Iterator[slice]:
    """Groups of tasks to run together. Each has at most `most_results`, unless that would leave threads idle."""
    return spans(n_tasks, max(most_results, thread_count()))


def run_all(function: Callable[[T], R], tasks: Sequence[T], cost: float = math.inf) -> list[R]:
    """`function` of each task, in order. The caller works too, and so sees Ctrl-C between tasks.

    `cost` is the multiply-adds of all tasks together. If it is small, no thread is woken.
    """
    if len(tasks) == 1 or cost < _LEAST_TASK_COST:
        return list(map(function, tasks))
    results: list[Any] = [None] * len(tasks)
    waiting = deque(range(len(tasks)))

    def work() -> None:
        while True:
            try:
                index = waiting.popleft()
            except IndexError:
                return
            results[index] = function(tasks[index])

    # The context carries NumPy's error settings.
    helpers = [_pool().submit(copy_context().run, work) for _ in range(min(thread_count(), len(tasks)) - 1)]
    try:
        work()
    finally:
        waiting.clear()
        for running in [helper for helper in helpers if not helper.cancel()]:
            running.result()
    return results


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
