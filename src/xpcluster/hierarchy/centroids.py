"""Clusters as points, for Ward, centroid and median linkage. Memory is linear in their number."""

from xpcluster.backend.arrays import Array, HostArray
from xpcluster.distances import Distance
from xpcluster.engine.protocols.neighbors import Neighbors


class Centroids:
    """Each cluster is its centre, held in a neighbour index.

    The centre of a union lies on the line between the centres of its parts: it is the survivor's centre, moved
    toward the absorbed one by the absorbed cluster's share.
    """

    def __init__(self, engine: Neighbors, distance: Distance, points: Array) -> None:
        self._index = engine.neighbor_index(distance, points)
        # The queries are the index's own methods, which saves a Python call at each merge.
        self.nearest_older = self._index.nearest_older
        self.nearest_older_of_one = self._index.nearest_older_of_one

    def merge_two(self, survivor: int, absorbed: int, share: float) -> None:
        self._index.move_one_toward(survivor, absorbed, share)
        self._index.remove_one(absorbed)


class WardCentroids:
    """Centres with weights, of which many pairs merge at once. A union weighs as much as both its parts.

    The index multiplies a distance by √(2 w_A w_B / (w_A + w_B)), which makes it Ward's.
    """

    def __init__(self, engine: Neighbors, distance: Distance, points: Array, weights: HostArray) -> None:
        self._index = engine.neighbor_index(distance, points, weights)
        self._weights = weights.copy()
        self.nearest = self._index.nearest
        self.merge_rest = self._index.ward_merges

    def merge(self, survivors: HostArray, absorbed: HostArray, shares: HostArray) -> None:
        self._weights[survivors] = weights = self._weights[survivors] + self._weights[absorbed]
        self._index.move_toward(survivors, absorbed, shares, weights)
        self._index.remove(absorbed)
