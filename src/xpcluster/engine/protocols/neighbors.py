"""Exact neighbour search among a set of points.

A point is named by its row number, and keeps that number when other points are removed. Numbers, weights and
distances are host arrays or plain numbers. Distances are float64. Of several equally near points, any may be given.
"""

from typing import Protocol

from xpcluster.backend.arrays import Array, HostArray
from xpcluster.distances import Distance

Found = tuple[HostArray, HostArray]  # Neighbours and their distances; −1 and infinity where there is none.


class NeighborIndex(Protocol):
    """Answers queries about points that may be moved and removed.

    Each point has an age. At first the earlier rows are older, and a point that moves becomes the youngest.
    The methods for one point do what those for many do, with less overhead.
    """

    def nearest(self, points: HostArray) -> Found:
        """For each of `points`, the nearest other point."""

    def nearest_older(self, points: HostArray) -> Found:
        """For each of `points`, the nearest point that is older."""

    def nearest_older_of_one(self, point: int) -> tuple[int, float]: ...

    def nearest_in_other_group(self, points: HostArray, groups: HostArray, limits: HostArray) -> Found:
        """For each of `points`, the nearest point of another group.

        `groups` has a number from 0 for every row. The index may remember it, so pass a new array when the groups
        change. If nothing is nearer to a point than its entry in `limits`, the answer may be −1 and that limit.
        """

    def move_toward(
        self, points: HostArray, targets: HostArray, fractions: HostArray, weights: HostArray | None = None
    ) -> None:
        """Move each point that fraction of the way to its target, and give it a new weight if `weights` are given.

        No point may be listed twice. A move is stated this way, and not by coordinates, so that an index with a
        rotated copy of the points can update that copy in d operations instead of d².
        """

    def move_one_toward(self, point: int, target: int, fraction: float) -> None: ...

    def remove(self, points: HostArray) -> None: ...

    def remove_one(self, point: int) -> None: ...


class Neighbors(Protocol):
    def neighbor_index(self, distance: Distance, points: Array, weights: HostArray | None = None) -> NeighborIndex:
        """An index of `points`, which have not been through the distance's transform. It never changes its input.

        Weights go with the Euclidean distance only. The distance between two points is then multiplied by the
        square root of the harmonic mean of their weights.
        """
