"""One tracker over all blocks."""

from functools import reduce
from operator import add
from typing import TYPE_CHECKING, Any

from xpcluster.backend.arrays import Array, HostArray
from xpcluster.distances import Distance
from xpcluster.distances.built_in import SQUARED
from xpcluster.engine.gradient_tracker import GradientTracker
from xpcluster.engine.protocols.assignment import Clusters
from xpcluster.rows.block import Block, Column

if TYPE_CHECKING:
    from xpcluster.rows.base import Rows


def block_tracker(block: Block, distance: Distance | None) -> Any:
    if distance is None:
        return block.engine.tracker(block.values, block.weights)
    return GradientTracker(block.engine, distance, block.values, block.weights)


class RowTracker:
    """As the engines' `Tracker`, but what it gives for each row comes as a column of the rows."""

    def __init__(self, rows: "Rows", distance: Distance | None) -> None:
        self._rows, self._of_gradients, self.distance = rows, distance, distance or SQUARED
        self._trackers: dict[int, Any] = {}  # by first row

    def assign(self, centers: Array) -> Clusters:
        return _merge(self._each("assign", centers))

    def renumber(self, order: HostArray) -> Clusters:
        return _merge(self._each("renumber", order))

    def probe(self, centers: Array) -> Array:
        """For gradients."""
        return reduce(add, self._each("probe", centers))

    def labels(self) -> Column:
        return [tracker.labels() for tracker in self._trackers.values()]

    def distances(self, centers: Array) -> Column:
        return self._each("distances", centers)

    def least_distances(self, centers: Array) -> Column:
        """To any centres. Forgets the last `assign`."""
        return [distances for _, distances in self._each("nearest", centers)]

    def forget(self) -> None:
        for tracker in self._trackers.values():
            tracker.forget()

    def _each(self, method: str, argument: Any) -> list[Any]:
        if not self._trackers:
            self._trackers = dict(self._rows.map(lambda block: (block.start, block_tracker(block, self._of_gradients))))
        return [getattr(tracker, method)(argument) for tracker in self._trackers.values()]


class StreamingTracker(RowTracker):
    """For blocks that are there only while a pass reaches them."""

    def _each(self, method: str, argument: Any) -> list[Any]:
        def call(block: Block) -> Any:
            if block.start not in self._trackers:
                self._trackers[block.start] = block_tracker(block, self._of_gradients)
            tracker = self._trackers[block.start]
            tracker.hold(block.values)
            try:
                return getattr(tracker, method)(argument)
            finally:
                tracker.hold(None)

        return list(self._rows.map(call))


def _merge(parts: list[Clusters]) -> Clusters:
    if len(parts) == 1:
        return parts[0]
    sums = reduce(add, (part.sums for part in parts))
    return Clusters.from_sums(parts[0].centers, sums, sum(part.n_moved for part in parts))
