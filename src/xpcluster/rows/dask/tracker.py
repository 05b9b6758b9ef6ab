"""Trackers that stay on the workers, as a cache that may be lost at any time.

Sums depend in their last bits on every step of a run. So a worker that gets a chunk in mid-run takes those steps
again, and the result is the same as if nothing had happened. All else follows from the latest centres alone.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from operator import add
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, to_host
from xpcluster.distances import Distance
from xpcluster.engine.protocols.assignment import Clusters
from xpcluster.rows.block import Block, Column
from xpcluster.rows.tracker import RowTracker, block_tracker

if TYPE_CHECKING:
    from xpcluster.rows.dask.rows import DaskRows

Step = tuple[str, HostArray]  # a method and its argument
# Sums, what rounding has left out of them, and the moved rows; None if a tracker is too far behind.
Totals = tuple[HostArray, HostArray | float, int] | None


class _State(NamedTuple):
    name: str
    distance: Distance | None
    run: int
    n_steps: int


class DaskTracker(RowTracker):
    _rows: "DaskRows"
    _centers: HostArray

    def __init__(self, rows: "DaskRows", distance: Distance | None, name: str) -> None:
        super().__init__(rows, distance)
        self._name, self._run, self._steps = name, 0, list[Step]()

    def assign(self, centers: Array) -> Clusters:
        self._centers = np.array(centers)
        return self._step("assign", self._centers)

    def renumber(self, order: HostArray) -> Clusters:
        self._centers = self._centers[order]
        return self._step("renumber", order)

    def probe(self, centers: Array) -> Array:
        return self._rows.reduce(partial(_ask, self._state(), self._centers, "probe", [centers]), add)

    def labels(self) -> Column:
        return self._rows.column(partial(_ask, self._state(), self._centers, "labels", []))

    def distances(self, centers: Array) -> Column:
        return self._rows.column(partial(_ask, self._state(), self._centers, "distances", [centers]))

    def least_distances(self, centers: Array) -> Column:
        self.forget()
        return self._rows.column(partial(_least_distances, self._state(), centers))

    def forget(self) -> None:
        self._run, self._steps = self._run + 1, []

    def _state(self) -> _State:
        return _State(self._name, self._of_gradients, self._run, len(self._steps))

    def _step(self, method: str, argument: HostArray) -> Clusters:
        self._steps.append((method, argument))
        totals = self._rows.reduce_in_any_order(partial(_advance, self._state(), self._steps[-1:]), _add_totals)
        if totals is None:
            totals = self._rows.reduce_in_any_order(partial(_advance, self._state(), self._steps), _add_totals)
            self._rows.find_homes()
        assert totals is not None
        return Clusters.from_sums(self._centers, totals[0] + totals[1], totals[2])


def _add_totals(first: Totals, second: Totals) -> Totals:
    """With twice the digits of a float64, the order of the chunks does not show in the rounded sums."""
    if first is None or second is None:
        return None
    sums = first[0] + second[0]
    taken = sums - first[0]
    lost = (first[0] - (sums - taken)) + (second[0] - taken)
    return sums, first[1] + second[1] + lost, first[2] + second[2]


class _Cached:
    def __init__(self) -> None:
        self.lock, self.at = threading.Lock(), (-1, 0)  # the run, and how many of its steps were taken
        self.tracker: Any = None
        self.totals: Totals = None


_cache: dict[tuple[str, int], _Cached] = {}


def discard(names: list[str]) -> None:
    for key in [key for key in list(_cache) if key[0] in names]:
        _cache.pop(key, None)


@contextmanager
def _cached(state: _State, block: Block) -> Iterator[_Cached]:
    """It holds the chunk only meanwhile, so that Dask can spill or move it."""
    cached = _cache.setdefault((state.name, block.start), _Cached())
    with cached.lock:
        cached.tracker = cached.tracker or block_tracker(block, state.distance)
        cached.tracker.hold(block.values)
        try:
            yield cached
        finally:
            cached.tracker.hold(None)


def _advance(state: _State, last_steps: list[Step], block: Block) -> Totals:
    with _cached(state, block) as cached:
        n_missing = state.n_steps - (cached.at[1] if cached.at[0] == state.run else 0)
        if n_missing > len(last_steps):
            return None
        if n_missing == state.n_steps:
            cached.tracker.forget()
        cached.at = -1, 0  # in case a step fails
        for method, argument in last_steps[len(last_steps) - n_missing :]:
            clusters = getattr(cached.tracker, method)(block.place.put(argument) if method == "assign" else argument)
            cached.totals = to_host(clusters.sums).copy(), 0.0, clusters.n_moved
        cached.at = state.run, state.n_steps
        return cached.totals


def _ask(state: _State, centers: HostArray, method: str, arguments: list[HostArray], block: Block) -> Array:
    arguments = [block.place.put(argument) for argument in arguments]
    if (state.name, block.start) in _cache:  # Dask may compute a lost column again long after the fit
        with _cached(state, block) as cached:
            if cached.at == (state.run, state.n_steps):
                return getattr(cached.tracker, method)(*arguments)
    fresh = block_tracker(block, state.distance)
    fresh.assign(block.place.put(centers))
    return getattr(fresh, method)(*arguments)


def _least_distances(state: _State, centers: HostArray, block: Block) -> Array:
    with _cached(state, block) as cached:
        cached.at = -1, 0
        return cached.tracker.nearest(block.place.put(centers))[1]
