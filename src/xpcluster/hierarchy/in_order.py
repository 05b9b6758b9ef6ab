"""Merging the closest pair, one pair at a time. Linkages whose heights can fall need this.

Each cluster remembers its nearest older cluster. A union is younger than all others, so the clusters older than a
given one can only disappear. A distance once found therefore stays a lower bound, and needs checking only when it
is the least of all.
"""

import heapq
from abc import ABC, abstractmethod
from typing import Protocol

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.backend.checks import NotFiniteError
from xpcluster.engine.protocols.neighbors import Found
from xpcluster.hierarchy.merges import Merges
from xpcluster.runtime.progress import Progress


class AgedClusters(Protocol):
    """Clusters that each go by the number of one of their rows. At first, the earlier rows are older."""

    def nearest_older(self, clusters: HostArray, /) -> Found: ...

    def nearest_older_of_one(self, cluster: int, /) -> tuple[int, float]:
        """The nearest older cluster and its distance; −1 and infinity if there is none."""

    def merge_two(self, survivor: int, absorbed: int, share: float) -> None:
        """The union takes the survivor's number and is the youngest. `share` is the absorbed cluster's part of it."""


class SearchedOneByOne(ABC):
    """A base for clusters that have no faster way to search for many than for each in turn."""

    @abstractmethod
    def nearest_older_of_one(self, cluster: int) -> tuple[int, float]: ...

    def nearest_older(self, clusters: HostArray) -> Found:
        neighbors, distances = zip(*map(self.nearest_older_of_one, clusters.tolist()), strict=True)
        return np.array(neighbors), np.array(distances)


def merge_in_order(clusters: AgedClusters, n: int, weights: HostArray | None, progress: Progress) -> Merges:
    """All n − 1 merges. Without `weights`, both sides have equal shares in a union."""
    sizes = [1.0] * n if weights is None else weights.tolist()
    versions = [0] * n  # The number of the merge that formed each cluster, or −1 once it is absorbed.
    queue = []  # Each entry is a distance, a cluster and its version, and its neighbour and that one's version.
    for rows in progress.batches("neighbours", np.arange(1, n), n):
        neighbors, distances = clusters.nearest_older(rows)
        found = zip(distances.tolist(), rows.tolist(), neighbors.tolist(), strict=True)
        queue += [(distance, row, 0, neighbor, 0) for distance, row, neighbor in found]
    heapq.heapify(queue)
    merges: list[tuple[int, int, float]] = []
    while len(merges) < n - 1:
        if not queue or queue[0][0] == np.inf:
            raise NotFiniteError
        height, cluster, version, neighbor, neighbor_version = heapq.heappop(queue)
        if versions[cluster] != version:
            continue
        if versions[neighbor] == neighbor_version:
            progress.show("merges", len(merges), n - 1)
            cluster, absorbed = (cluster, neighbor) if sizes[cluster] >= sizes[neighbor] else (neighbor, cluster)
            sizes[cluster] += sizes[absorbed]
            clusters.merge_two(cluster, absorbed, 0.5 if weights is None else sizes[absorbed] / sizes[cluster])
            merges.append((cluster, absorbed, height))
            versions[cluster] = len(merges)
            versions[absorbed] = -1
        neighbor, distance = clusters.nearest_older_of_one(cluster)
        if neighbor >= 0:
            heapq.heappush(queue, (distance, cluster, versions[cluster], neighbor, versions[neighbor]))
    return Merges(*map(np.array, zip(*merges, strict=True)))
