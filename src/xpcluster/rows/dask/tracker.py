"""Trackers that stay on Dask's workers, as a cache that may be lost at any time.

The last bits of the sums depend on every step of a run. So a worker that gets a chunk in the middle of a run repeats
those steps, and the result is the same as if nothing had been lost. All else follows from the latest centres alone.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, to_host
from xpcluster.distances import Distance
from xpcluster.distances.built_in import SQUARED
from xpcluster.engine.protocols.assignment import Clusters, Sums
from xpcluster.rows.block import Block, Column
from xpcluster.rows.tracker import BlockTracker, block_tracker, probe_block

T = TypeVar("T")
Step = Callable[[BlockTracker, Place], Clusters]  # A call that changes a block's tracker.


class Chunks(Protocol):
    """What the tracker needs of `DaskRows`."""

    def reduce(self, function: Callable[..., T], combine: Callable[[T, T], T], *columns: Column) -> T: ...

    def reduce_in_any_order(self, function: Callable[[Block], T], combine: Callable[[T, T], T]) -> T: ...

    def column(self, function: Callable[..., Array], *columns: Column) -> Column: ...

    def find_homes(self) -> None: ...


class _Position(NamedTuple):
    """How far a tracker has come."""

    run: int
    n_steps: int


_NOWHERE = _Position(-1, 0)


class _Identity(NamedTuple):
    """What a worker needs to find a chunk's tracker, or to build it again."""

    name: str
    distance: Distance | None
    position: _Position


class _Totals(NamedTuple):
    packed_sums: HostArray
    rounding: HostArray | float  # What rounding has left out of those sums.
    n_moved: int


class DaskTracker:
    """A `RowTracker` whose blocks are on the workers."""

    _centers: HostArray

    def __init__(self, chunks: Chunks, distance: Distance | None, name: str) -> None:
        self.distance = distance or SQUARED
        self._chunks, self._gradient_distance, self._name = chunks, distance, name
        self._run = 0
        self._steps: list[Step] = []

    def assign(self, centers: Array) -> Clusters:
        own = self._centers = np.array(centers)
        return self._take(lambda tracker, place: tracker.assign(place.put(own)))

    def renumber(self, order: HostArray) -> Clusters:
        self._centers = self._centers[order]
        return self._take(lambda tracker, _: tracker.renumber(order))

    def probe(self, centers: Array) -> Sums:
        query = self._query(lambda tracker, place: probe_block(tracker, place.put(centers)))
        return self._chunks.reduce(query, Sums.plus)

    def labels(self) -> Column:
        return self._chunks.column(self._query(lambda tracker, _: tracker.labels()))

    def distances(self, centers: Array) -> Column:
        return self._chunks.column(self._query(lambda tracker, place: tracker.distances(place.put(centers))))

    def least_distances(self, centers: Array) -> Column:
        self.forget()
        return self._chunks.column(partial(_least_distances, self._identity(), centers))

    def forget(self) -> None:
        self._run += 1
        self._steps = []

    def _identity(self) -> _Identity:
        return _Identity(self._name, self._gradient_distance, _Position(self._run, len(self._steps)))

    def _query(self, call: Callable[[BlockTracker, Place], T]) -> Callable[[Block], T]:
        """A function of a block, for a call that leaves its tracker's labels as they are."""
        return partial(_ask, self._identity(), self._centers, call)

    def _take(self, step: Step) -> Clusters:
        self._steps.append(step)
        totals = self._chunks.reduce_in_any_order(partial(_advance, self._identity(), [step]), _add_totals)
        if totals is None:  # A chunk has moved to a worker that lacks the earlier steps.
            totals = self._chunks.reduce_in_any_order(partial(_advance, self._identity(), self._steps), _add_totals)
            self._chunks.find_homes()
        assert totals is not None
        return Clusters.from_sums(self._centers, Sums(totals.packed_sums + totals.rounding), totals.n_moved)


def _add_totals(first: _Totals | None, second: _Totals | None) -> _Totals | None:
    """Compensated summation has twice the digits of a float64, so the order of the chunks does not show."""
    if first is None or second is None:
        return None
    sums = first.packed_sums + second.packed_sums
    taken = sums - first.packed_sums
    lost = (first.packed_sums - (sums - taken)) + (second.packed_sums - taken)
    return _Totals(sums, first.rounding + second.rounding + lost, first.n_moved + second.n_moved)


@dataclass
class _Cached:
    lock: threading.Lock = field(default_factory=threading.Lock)
    position: _Position = _NOWHERE
    tracker: BlockTracker | None = None
    totals: _Totals | None = None


_cache: dict[tuple[str, int], _Cached] = {}  # By the tracker's name and the number of the chunk's first row.


def discard(names: list[str]) -> None:
    """Drops this process's share of the trackers with these names."""
    for key in [key for key in list(_cache) if key[0] in names]:
        _cache.pop(key, None)


@contextmanager
def _cached(identity: _Identity, block: Block) -> Iterator[tuple[_Cached, BlockTracker]]:
    """The tracker holds the chunk only within this context, so that Dask can spill or move it."""
    cached = _cache.setdefault((identity.name, block.start), _Cached())
    with cached.lock:
        tracker = cached.tracker = cached.tracker or block_tracker(block, identity.distance)
        tracker.hold(block.values)
        try:
            yield cached, tracker
        finally:
            tracker.hold(None)


def _advance(identity: _Identity, last_steps: list[Step], block: Block) -> _Totals | None:
    """Takes the steps that the chunk's tracker lacks. Returns None if it lacks more than `last_steps`."""
    run, n_steps = identity.position
    with _cached(identity, block) as (cached, tracker):
        n_missing = n_steps - (cached.position.n_steps if cached.position.run == run else 0)
        if n_missing > len(last_steps):
            return None
        if n_missing == n_steps:
            tracker.forget()
        cached.position = _NOWHERE  # In case a step fails.
        for step in last_steps[len(last_steps) - n_missing :]:
            clusters = step(tracker, block.place)
            cached.totals = _Totals(to_host(clusters.sums.packed).copy(), 0.0, clusters.n_moved)
        cached.position = identity.position
        return cached.totals


def _ask(identity: _Identity, centers: HostArray, call: Callable[[BlockTracker, Place], T], block: Block) -> T:
    # Dask may compute a lost column again long after the fit, and that must leave nothing in the cache.
    if (identity.name, block.start) in _cache:
        with _cached(identity, block) as (cached, tracker):
            if cached.position == identity.position:
                return call(tracker, block.place)
    fresh = block_tracker(block, identity.distance)
    fresh.assign(block.place.put(centers))
    return call(fresh, block.place)


def _least_distances(identity: _Identity, centers: HostArray, block: Block) -> Array:
    with _cached(identity, block) as (cached, tracker):
        cached.position = _NOWHERE
        return tracker.nearest(block.place.put(centers))[1]
