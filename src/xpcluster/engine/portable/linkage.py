"""Distances between clusters that merge."""

from xpcluster.backend.arrays import (
    Array,
    HostArray,
)
from xpcluster.distances import Distance
from xpcluster.distances.formulas import Joining
from xpcluster.engine.portable.gaussians import separations
from xpcluster.engine.portable.matrix import PortableMatrix, square_matrix
from xpcluster.engine.portable.pairwise import PortablePairwise
from xpcluster.engine.protocols.neighbors import InRounds


class PortableLinkage(PortablePairwise):
    def matrix(self, distance: Distance, X: Array, joining: Joining) -> InRounds:
        return PortableMatrix(square_matrix(self, distance, X), joining)

    def small_tree(self, distance: Distance, X: Array, linkage: str, weights: HostArray | None) -> HostArray | None:
        return None

    def separations(self, means: Array, covariances: Array, one: int, others: Array) -> tuple[Array, Array]:
        return separations(means, covariances, one, others)
