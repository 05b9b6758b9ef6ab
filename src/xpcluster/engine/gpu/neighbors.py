"""Finding each point's nearest neighbours."""

from xpcluster.backend.arrays import Array, HostArray
from xpcluster.distances import Distance
from xpcluster.engine.gpu.centroids import GpuCentroids
from xpcluster.engine.portable.neighbors import PortableNeighbors
from xpcluster.engine.protocols.neighbors import Centroids


class GpuNeighbors(PortableNeighbors):
    def centroids(self, distance: Distance, points: Array, ward_weights: HostArray | None) -> Centroids:
        return GpuCentroids(self, distance, points, ward_weights)
