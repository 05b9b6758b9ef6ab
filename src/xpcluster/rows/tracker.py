"""Trackers over all blocks of some rows. Each block has a tracker of its own, and their sums are added."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Protocol, TypeAlias, TypeVar

from xpcluster.backend.arrays import Array, HostArray
from xpcluster.distances import Distance
from xpcluster.distances.built_in import SQUARED
from xpcluster.engine.protocols.assignment import Clusters, Sums, Tracker
from xpcluster.rows.block import Block, Column
from xpcluster.rows.gradient_tracker import GradientTracker

T = TypeVar("T")
BlockTracker: TypeAlias = Tracker | GradientTracker


class RowTracker(Protocol):
    """Like an engine's `Tracker`, but for all blocks. What it gives for each row comes as a `Column`."""

    distance: Distance

    def assign(self, centers: Array) -> Clusters: ...

    def renumber(self, order: HostArray) -> Clusters: ...

    def probe(self, centers: Array) -> Sums:
        """The gradient sums that these centres would have if no row moved. The tracker must have a distance."""

    def labels(self) -> Column: ...

    def distances(self, centers: Array) -> Column: ...

    def least_distances(self, centers: Array) -> Column:
        """Each row's distance to the nearest of any centres. Forgets the last `assign`."""

    def forget(self) -> None: ...


def block_tracker(block: Block, distance: Distance | None) -> BlockTracker:
    """The tracker for k-means, or the one that follows the gradients of `distance`."""
    if distance is None:
        return block.engine.tracker(block.values, block.weights)
    return GradientTracker(block.engine, distance, block.values, block.weights)


def probe_block(tracker: BlockTracker, centers: Array) -> Sums:
    assert isinstance(tracker, GradientTracker), "Only a tracker with a distance has gradients."
    return tracker.probe(centers)


class MemoryTracker:
    """A `RowTracker` for blocks that stay in memory. Each call of `each_block` starts a pass over them."""

    def __init__(self, each_block: Callable[[], Iterator[Block]], distance: Distance | None) -> None:
        self.distance = distance or SQUARED
        self._each_block, self._gradient_distance = each_block, distance
        self._trackers: dict[int, BlockTracker] = {}  # By the number of the block's first row.

    def assign(self, centers: Array) -> Clusters:
        return _merge(self._each(lambda tracker: tracker.assign(centers)))

    def renumber(self, order: HostArray) -> Clusters:
        return _merge(self._each(lambda tracker: tracker.renumber(order)))

    def probe(self, centers: Array) -> Sums:
        return reduce(Sums.plus, self._each(lambda tracker: probe_block(tracker, centers)))

    def labels(self) -> Column:
        return [tracker.labels() for tracker in self._trackers.values()]

    def distances(self, centers: Array) -> Column:
        return self._each(lambda tracker: tracker.distances(centers))

    def least_distances(self, centers: Array) -> Column:
        return self._each(lambda tracker: tracker.nearest(centers)[1])

    def forget(self) -> None:
        for tracker in self._trackers.values():
            tracker.forget()

    def _each(self, call: Callable[[BlockTracker], T]) -> list[T]:
        if not self._trackers:
            distance = self._gradient_distance
            self._trackers = {block.start: block_tracker(block, distance) for block in self._each_block()}
        return [call(tracker) for tracker in self._trackers.values()]


class StreamingTracker(MemoryTracker):
    """For blocks that are in memory only while a pass reaches them."""

    def _each(self, call: Callable[[BlockTracker], T]) -> list[T]:
        results = []
        for block in self._each_block():
            if block.start not in self._trackers:
                self._trackers[block.start] = block_tracker(block, self._gradient_distance)
            tracker = self._trackers[block.start]
            tracker.hold(block.values)
            try:
                results.append(call(tracker))
            finally:
                tracker.hold(None)
        return results


def _merge(parts: list[Clusters]) -> Clusters:
    if len(parts) == 1:
        return parts[0]
    sums = reduce(Sums.plus, (part.sums for part in parts))
    return Clusters.from_sums(parts[0].centers, sums, sum(part.n_moved for part in parts))
