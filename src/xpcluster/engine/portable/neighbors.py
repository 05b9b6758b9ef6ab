"""Finding each point's nearest neighbours."""

from xpcluster.backend.arrays import (
    Array,
    HostArray,
)
from xpcluster.distances import Distance
from xpcluster.engine.portable.centroids import PortableCentroids
from xpcluster.engine.portable.pairwise import PortablePairwise
from xpcluster.engine.protocols.neighbors import Centroids


class PortableNeighbors(PortablePairwise):
    def centroids(self, distance: Distance, points: Array, ward_weights: HostArray | None) -> Centroids:
        return PortableCentroids(self, distance, points, ward_weights)
