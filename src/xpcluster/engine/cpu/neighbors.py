"""Finding each point's nearest neighbours."""

from xpcluster.backend.arrays import HostArray
from xpcluster.distances import Distance
from xpcluster.engine.cpu.centroids import CpuCentroids
from xpcluster.engine.portable.neighbors import PortableNeighbors
from xpcluster.engine.protocols.neighbors import Centroids


class CpuNeighbors(PortableNeighbors):
    def centroids(self, distance: Distance, points: HostArray, ward_weights: HostArray | None) -> Centroids:
        if distance.formula is None or not distance.measures_gaps:
            return super().centroids(distance, points, ward_weights)
        return CpuCentroids(distance.formula, points, ward_weights)
