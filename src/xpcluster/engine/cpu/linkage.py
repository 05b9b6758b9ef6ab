"""Distances between clusters that merge."""

import numpy as np

from xpcluster.backend.arrays import HostArray, spans
from xpcluster.distances import Distance
from xpcluster.distances.formulas import Joining
from xpcluster.engine.cpu.fast_paths import small_trees
from xpcluster.engine.cpu.kernels import gaussians
from xpcluster.engine.cpu.kernels.matrix import SCRATCH_VALUES, MergeLog, find_nearest, join_rows
from xpcluster.engine.portable.linkage import PortableLinkage
from xpcluster.engine.protocols.linkage import Clusters
from xpcluster.engine.protocols.neighbors import Found
from xpcluster.runtime.threads import run_all

_VALUES_PER_TASK = 1 << 18


class CpuLinkage(PortableLinkage):
    def cluster_matrix(self, distance: Distance, X: HostArray, joining: Joining) -> Clusters:
        if distance.formula is None:
            return CpuClusterMatrix(self._all_distances(distance, X), joining)
        matrix = self.distances(distance, X, X)
        np.fill_diagonal(matrix, np.inf)
        return CpuClusterMatrix(matrix, joining)

    def small_tree(self, distance: Distance, X: HostArray, linkage: str, by_size: bool) -> HostArray | None:
        return small_trees.small_tree(distance, X, linkage, by_size)

    def separations(
        self, means: HostArray, covariances: HostArray, one: int, others: HostArray
    ) -> tuple[HostArray, HostArray]:
        return gaussians.separations(means, covariances, one, others)


class CpuClusterMatrix(Clusters):
    """Clusters as the rows of a full distance matrix.

    Writing a column would touch one cache line for each value. So merges are written to a log, and a row catches
    up with the log only when it is read.
    """

    def __init__(self, matrix: HostArray, joining: Joining) -> None:
        n = len(matrix)
        self._matrix = matrix
        self._joining = joining
        self._log = MergeLog(np.empty(n, np.int32), np.empty(n, np.int32), np.empty(n), np.zeros(n, np.intp))
        self._n_merges = 0

    def nearest(self, clusters: HostArray) -> Found:
        neighbors = np.empty(len(clusters), np.intp)
        distances = np.empty(len(clusters))
        state = self._joining, self._matrix, self._log, self._n_merges

        def search(span: slice) -> None:
            find_nearest(*state, clusters[span], neighbors[span], distances[span], np.empty(SCRATCH_VALUES))

        run_all(search, self._tasks(len(clusters)))
        return neighbors, distances

    def merge(self, survivors: HostArray, absorbed: HostArray, shares: HostArray) -> None:
        log, first = self._log, self._n_merges
        self._n_merges += len(survivors)
        new = slice(first, self._n_merges)
        log.survivors[new] = survivors
        log.absorbed[new] = absorbed
        log.shares[new] = shares
        state = self._joining, self._matrix, log, first
        run_all(lambda span: join_rows(*state, first + span.start, first + span.stop), self._tasks(len(survivors)))

    def _tasks(self, n_rows: int) -> list[slice]:
        return list(spans(n_rows, _VALUES_PER_TASK // len(self._matrix)))
