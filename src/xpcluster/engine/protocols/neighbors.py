"""Finding each point's nearest neighbours.

A cluster is named by the number of one of its rows. Numbers, shares and distances are host arrays or
plain numbers. Distances are float64, and any of several equally near clusters may be given.
"""

from typing import Protocol

from xpcluster.backend.arrays import Array, HostArray
from xpcluster.distances import Distance

Found = tuple[HostArray, HostArray]  # neighbours and distances; −1 and infinity where there is none


class InRounds(Protocol):
    def nearest(self, clusters: HostArray) -> Found: ...

    def merge(self, kept: HostArray, gone: HostArray, shares: HostArray) -> None:
        """Disjoint pairs. `shares` are those of `gone` in each union, at most a half."""


class InOrder(Protocol):
    """A merged cluster is younger than all others; of two rows, the later is younger."""

    def all_nearest_older(self, rows: HostArray) -> Found:
        """Before any merge."""

    def nearest_older(self, cluster: int) -> tuple[int, float]: ...

    def merge_two(self, kept: int, gone: int, share: float) -> None: ...


class Centroids(InRounds, InOrder, Protocol):
    """Each cluster is one point. Ward's distance multiplies theirs by √(2 / (1/weight + 1/weight))."""

    def nearest_outside(self, rows: HostArray, groups: HostArray, limits: HostArray) -> Found:
        """The nearest row of another group, before any merge. `groups` has an entry for every row.

        Where none is nearer than its limit, the answer may be −1 and that limit.
        """


class Neighbors(Protocol):
    def centroids(self, distance: Distance, points: Array, ward_weights: HostArray | None) -> Centroids:
        """One cluster for each of `points`, which are rows and not yet images."""
