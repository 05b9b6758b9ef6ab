"""Running tasks on the current `distributed` client, or without one."""

import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import cycle
from typing import Any

import dask
from dask.delayed import Delayed

from xpcluster.runtime.blas import blas


class LocalScheduler:
    """Tasks are delayed calls. Trackers live in this process, so tasks run in its threads."""

    is_cluster = False

    def task(self, function: Callable[..., Any], *arguments: Any, home: str | None = None) -> Any:
        return dask.delayed(function, name="xpcluster", pure=False)(*arguments)

    def results(self, tasks: list[Any]) -> list[Any]:
        is_serial = dask.config.get("scheduler", None) in ("sync", "synchronous", "single-threaded")
        with blas.stepping_aside():
            return list(dask.compute(*tasks, scheduler="sync" if is_serial else "threads"))

    def stored(self, tasks: list[Any]) -> list[Any]:
        """Results that later tasks take as arguments."""
        return self.results(tasks)

    def finished(self, stored: list[Any]) -> list[Any]:
        return stored

    def homes(self, stored: list[Any]) -> list[Any]:
        """For each stored result, its worker and one of that worker's threads, if known."""
        return [None] * len(stored)

    def everywhere(self, function: Callable[..., None], *arguments: Any) -> None:
        function(*arguments)


class ClusterScheduler(LocalScheduler):
    """Tasks whose inputs are all on the workers start at once."""

    is_cluster = True

    def __init__(self, client: Any) -> None:
        self._client = client

    def task(self, function: Callable[..., Any], *arguments: Any, home: str | None = None) -> Any:
        inputs = (item for argument in arguments for item in (argument if isinstance(argument, list) else [argument]))
        if any(isinstance(item, Delayed) for item in inputs):
            return super().task(function, *arguments)
        near = {"workers": [home], "allow_other_workers": True} if home else {}
        return self._client.submit(function, *arguments, pure=False, **near)

    def results(self, tasks: list[Any]) -> list[Any]:
        with blas.stepping_aside():  # workers may be threads of this process
            return self._client.gather(self.stored(tasks))

    def stored(self, tasks: list[Any]) -> list[Any]:
        return self._client.compute(tasks) if isinstance(tasks[0], Delayed) else tasks

    def finished(self, stored: list[Any]) -> list[Any]:
        from distributed import wait

        with blas.stepping_aside(), self._client.as_current():
            wait(stored)
        return stored

    def homes(self, stored: list[Any]) -> list[Any]:
        holders = self._client.who_has(self.finished(stored))
        turns = {address: cycle(range(count)) for address, count in self._client.nthreads().items()}
        addresses = (min(turns.keys() & holders.get(future.key, ()), default=None) for future in stored)
        return [address and (address, next(turns[address])) for address in addresses]

    def everywhere(self, function: Callable[..., None], *arguments: Any) -> None:
        with suppress(OSError):  # the cluster is gone, and its memory with it
            self._client.run(function, *arguments, on_error="ignore")


def current_scheduler() -> LocalScheduler:
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    is_client = "distributed" in sys.modules and isinstance(client, sys.modules["distributed"].Client)
    return ClusterScheduler(client) if is_client else LocalScheduler()
