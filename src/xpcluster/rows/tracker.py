"""One tracker over all blocks."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any

from xpcluster.backend.arrays import Array, HostArray
from xpcluster.distances import Distance
from xpcluster.distances.built_in import SQUARED
from xpcluster.engine.protocol import Clusters


class RowTracker:
    """As the engines' `Tracker`, but what it gives for each row comes as a column of the rows."""

    def __init__(self, trackers: Sequence[Any], distance: Distance = SQUARED) -> None:
        self._trackers, self.distance = trackers, distance

    def probe(self, centers: Array) -> Array:
        """For `GradientTracker`s."""
        return reduce(add, (tracker.probe(centers) for tracker in self._trackers))

    def assign(self, centers: Array) -> Clusters:
        return _merge([tracker.assign(centers) for tracker in self._trackers])

    def renumber(self, order: HostArray) -> Clusters:
        return _merge([tracker.renumber(order) for tracker in self._trackers])

    def labels(self) -> Sequence[Array]:
        return [tracker.labels() for tracker in self._trackers]

    def distances(self, centers: Array) -> Sequence[Array]:
        return [tracker.distances(centers) for tracker in self._trackers]

    def nearest(self, centers: Array) -> tuple[Sequence[Array], Sequence[Array]]:
        labels, distances = zip(*(tracker.nearest(centers) for tracker in self._trackers), strict=True)
        return labels, distances

    def nearest_labels(self, centers: Array) -> Sequence[Array]:
        return [tracker.nearest_labels(centers) for tracker in self._trackers]

    def forget(self) -> None:
        for tracker in self._trackers:
            tracker.forget()


def _merge(parts: list[Clusters]) -> Clusters:
    if len(parts) == 1:
        return parts[0]
    sums = reduce(add, (part.sums for part in parts))
    return Clusters.from_sums(parts[0].centers, sums, sum(part.n_moved for part in parts))
