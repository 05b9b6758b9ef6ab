"""Distances between clusters that merge."""

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.distances import Distance
from xpcluster.distances.formulas import Joining
from xpcluster.engine.cpu.fast_paths import small_trees
from xpcluster.engine.cpu.kernels import gaussians
from xpcluster.engine.cpu.matrix import CpuMatrix
from xpcluster.engine.portable.linkage import PortableLinkage
from xpcluster.engine.portable.matrix import square_matrix
from xpcluster.engine.protocols.neighbors import InRounds


class CpuLinkage(PortableLinkage):
    def matrix(self, distance: Distance, X: HostArray, joining: Joining) -> InRounds:
        if distance.formula is None:
            return CpuMatrix(square_matrix(self, distance, X), joining)
        matrix = self.distances(distance, X, X)
        np.fill_diagonal(matrix, np.inf)
        return CpuMatrix(matrix, joining)

    def small_tree(self, distance: Distance, X: HostArray, linkage: str, weights: HostArray | None) -> HostArray | None:
        return small_trees.small_tree(distance, X, linkage, weights)

    def separations(
        self, means: HostArray, covariances: HostArray, one: int, others: HostArray
    ) -> tuple[HostArray, HostArray]:
        return gaussians.separations(means, covariances, one, others)
