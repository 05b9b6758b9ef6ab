"""Exact neighbour search among a set of points.

A point is named by its row number, and keeps that number when other points are removed. Numbers, weights and
distances are host arrays or plain numbers. Distances are float64.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from xpcluster.backend.arrays import Array, HostArray
from xpcluster.distances import Distance

Found = tuple[HostArray, HostArray]  # Neighbours and their distances; −1 and infinity where there is none.
MergeBatch = tuple[HostArray, HostArray, HostArray]  # Survivors, the clusters that they absorbed, and the heights.


class Pairs(NamedTuple):
    """Queries, by their positions among those asked, each with one neighbour and the distance to it."""

    queries: HostArray
    neighbors: HostArray
    distances: HostArray

    def select(self, mask: HostArray) -> "Pairs":
        return Pairs(self.queries[mask], self.neighbors[mask], self.distances[mask])


class Reached(NamedTuple):
    """Neighbours under the mutual reachability distance; −1 and infinity where there is none."""

    neighbors: HostArray
    reachabilities: HostArray
    distances: HostArray


class NeighborQueries(Protocol):
    """Queries about an index without weights, in which no point has been moved or removed.

    `queries` is a host vector of the numbers of indexed points, or a matrix of new points on the index's device that
    have not been through the distance's transform. An indexed point counts as its own neighbour. A radius includes
    its boundary. Of equally near points, the one with the lowest number comes first. A pair of points has the same
    distance, to the last bit, in every query.
    """

    def k_nearest(self, queries: Array, k: int) -> Found:
        """Two matrices with a row for each query: its k nearest points, the nearest first."""

    def within(self, queries: Array, radius: float) -> Iterator[Pairs]:
        """All pairs within the radius, in no particular order. A batch's size is at most linear in the points."""

    def weight_within(
        self, queries: Array, radius: float, weights: HostArray | None = None, enough: float = math.inf
    ) -> HostArray:
        """The total weight of the points within the radius of each query, or their count if there are no weights.

        The result is float64, and is capped at `enough`, so that a search can stop there. No weight may be negative.
        """

    def nearest_marked(self, queries: Array, is_marked: HostArray, radius: float = math.inf) -> Found:
        """For each query, the nearest of the marked points within the radius."""

    def nearest_reachable(self, points: HostArray, groups: HostArray, cores: HostArray, limits: HostArray) -> Reached:
        """For each of `points`, the point of another group with the least max(distance, core a, core b).

        `groups` has a number from 0 for every row, and `cores` a core distance. A point whose core distance is
        infinite is never found, nor is one whose reachability exceeds the query's entry in `limits`. Ties go to the
        least plain distance, and then to the lowest number. The index may remember `groups` and `cores`, so pass
        new arrays when they change.
        """


class NeighborIndex(NeighborQueries, Protocol):
    """Also answers queries about points that may be moved and removed. These may give any of equally near points.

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

    def ward_merges(self, heights: HostArray) -> Iterator[MergeBatch] | None:
        """A fast path for `Clusters.merge_rest` on an index with weights, or None if the engine has none."""


class Neighbors(Protocol):
    def neighbor_index(self, distance: Distance, points: Array, weights: HostArray | None = None) -> NeighborIndex:
        """An index of `points`, which have not been through the distance's transform. It never changes its input.

        Weights go with the Euclidean distance only. The distance between two points is then multiplied by the
        square root of the harmonic mean of their weights.
        """
