"""Distances between clusters that merge."""

from xpcluster.backend.arrays import Array
from xpcluster.distances import Distance
from xpcluster.distances.formulas import Joining
from xpcluster.engine.gpu.matrix import GpuMatrix
from xpcluster.engine.portable.linkage import PortableLinkage
from xpcluster.engine.portable.matrix import square_matrix
from xpcluster.engine.protocols.neighbors import InRounds


class GpuLinkage(PortableLinkage):
    def matrix(self, distance: Distance, X: Array, joining: Joining) -> InRounds:
        return GpuMatrix(square_matrix(self, distance, X), joining)
