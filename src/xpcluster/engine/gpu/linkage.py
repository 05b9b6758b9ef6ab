"""Distances between clusters that merge."""

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, cdiv, to_host
from xpcluster.backend.transfer import send
from xpcluster.distances import Distance
from xpcluster.distances.formulas import Joining
from xpcluster.engine.gpu.kernels import matrix_kernels as kernels
from xpcluster.engine.gpu.kernels import tiles
from xpcluster.engine.gpu.kernels.launch import Launch
from xpcluster.engine.portable.linkage import PortableLinkage
from xpcluster.engine.protocols.linkage import Clusters
from xpcluster.engine.protocols.neighbors import Found


class GpuLinkage(PortableLinkage):
    def cluster_matrix(self, distance: Distance, X: Array, joining: Joining) -> Clusters:
        return GpuClusterMatrix(self._all_distances(distance, X), joining)


class GpuClusterMatrix(Clusters):
    """Clusters as the rows of a full distance matrix. The column of an absorbed cluster holds infinity."""

    def __init__(self, matrix: Array, joining: Joining) -> None:
        self._matrix = matrix
        self._joining = joining
        self._place = Place.of(matrix)
        self._is_active = np.ones(matrix.shape[0], bool)

    def nearest(self, clusters: HostArray) -> Found:
        place, count, tile = self._place, len(clusters), tiles.LEAST_OF_ROWS
        results = place.empty((2, count), place.xp.float64)
        arrays = self._matrix, place.put(clusters, place.xp.int64), results
        Launch(kernels.least_of_rows, cdiv(count, tile["ROWS"]), *arrays, count, len(self._is_active), **tile)()
        neighbors, distances = to_host(results)
        return neighbors.astype(np.intp), distances

    def merge(self, survivors: HostArray, absorbed: HostArray, shares: HostArray) -> None:
        """The rows of each pair are joined first, and then their columns."""
        active_before = np.flatnonzero(self._is_active)
        self._is_active[absorbed] = False
        active_after = np.flatnonzero(self._is_active)
        *pairs, for_rows, for_columns = send(self._place, survivors, absorbed, shares, active_before, active_after)
        tile = tiles.JOIN_LINES
        for by_columns, others in ((False, for_rows), (True, for_columns)):
            Launch(
                kernels.join_lines, cdiv(len(survivors), tile["PAIRS"]) * cdiv(len(others), tile["OTHERS"]),
                self._matrix, *pairs, others, len(survivors), len(others), len(self._is_active),
                JOIN=self._joining.join, BY_COLUMNS=by_columns, **tile,
            )()  # fmt: skip
