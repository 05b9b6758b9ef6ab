"""Distances between clusters that merge."""

import math

from xpcluster.backend.arrays import Array, HostArray, Place, block_rows, fill_where, namespace, spans
from xpcluster.backend.transfer import fetch
from xpcluster.distances import Distance
from xpcluster.distances.formulas import Joining
from xpcluster.engine.portable.pairwise import PortablePairwise
from xpcluster.engine.protocols.linkage import Clusters
from xpcluster.engine.protocols.neighbors import Found


class PortableLinkage(PortablePairwise):
    def cluster_matrix(self, distance: Distance, X: Array, joining: Joining) -> Clusters:
        return PortableClusterMatrix(self._all_distances(distance, X), joining)

    def small_tree(self, distance: Distance, X: Array, linkage: str, by_size: bool) -> HostArray | None:
        return None

    def separations(self, means: Array, covariances: Array, one: int, others: Array) -> tuple[Array, Array]:
        xp = namespace(means)
        squares, log_determinants = [], []
        for span in spans(others.shape[0], block_rows(means, 4 * means.shape[1] ** (covariances.ndim - 1))):
            gaps = xp.take(means, others[span], axis=0) - means[one, :]
            pooled = (xp.take(covariances, others[span], axis=0) + covariances[one, ...]) * 0.5
            if covariances.ndim == 2:
                squares.append(xp.sum(gaps * gaps / pooled, axis=1))
                log_determinants.append(xp.sum(xp.log(pooled), axis=1))
            else:
                squares.append(xp.sum(gaps * xp.linalg.solve(pooled, gaps[:, :, None])[:, :, 0], axis=1))
                log_determinants.append(xp.linalg.slogdet(pooled)[1])
        return xp.concat(squares), xp.concat(log_determinants)

    def _all_distances(self, distance: Distance, X: Array) -> Array:
        """The N × N matrix, with infinity on the diagonal. Each pair is measured once."""
        place, n = Place.of(X), X.shape[0]
        xp = place.xp
        matrix = place.empty((n, n), xp.float64)
        sides = list(spans(n, math.isqrt(block_rows(X, 1))))
        for index, rows in enumerate(sides):
            for columns in sides[index:]:
                block = self.distances(distance, X[rows, :], X[columns, :])
                if rows == columns:
                    block = fill_where(block, xp.eye(block.shape[0], dtype=xp.bool, device=place.device), math.inf)
                matrix[rows, columns] = block
                matrix[columns, rows] = block.T
        return matrix


class PortableClusterMatrix(Clusters):
    """Clusters as the rows of a full distance matrix. The column of an absorbed cluster holds infinity."""

    def __init__(self, matrix: Array, joining: Joining) -> None:
        self._matrix = matrix
        self._joining = joining
        self._place = Place.of(matrix)

    def nearest(self, clusters: HostArray) -> Found:
        xp, matrix = self._place.xp, self._matrix
        rows = self._place.put(clusters)
        columns, least = [], []
        for span in spans(len(clusters), block_rows(matrix, matrix.shape[0])):
            block = xp.take(matrix, rows[span], axis=0)
            columns.append(xp.argmin(block, axis=1))
            least.append(xp.min(block, axis=1))
        neighbors, distances = fetch(xp.concat(columns), xp.concat(least))
        return neighbors, distances

    def merge(self, survivors: HostArray, absorbed: HostArray, shares: HostArray) -> None:
        matrix = self._matrix
        for first, second, share in zip(survivors.tolist(), absorbed.tolist(), shares.tolist(), strict=True):
            matrix[first, :] = matrix[:, first] = self._joining.join(matrix[first, :], matrix[second, :], share, 0)
            matrix[:, second] = math.inf
