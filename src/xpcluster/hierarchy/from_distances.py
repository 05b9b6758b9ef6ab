"""Ward, centroid and median linkage from Euclidean distances alone, by the update of Lance and Williams."""

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, block_rows, spans, to_host
from xpcluster.distances import Distance
from xpcluster.engine.protocols.neighbors import Found
from xpcluster.runtime.memory import require_memory


class ImpliedCentroids:
    """Clusters for `merge_in_order`, held as the squared distances between their centres.

    With `weights`, the distance between two clusters is Ward's.
    """

    def __init__(self, distance: Distance, transformed: Array, weights: HostArray | None) -> None:
        self._place, n = Place.of(transformed), transformed.shape[0]
        xp = self._place.xp
        require_memory(
            self._place, 8 * n * n, f"A tree from the distances of {n:,} rows", "From rows it needs far less."
        )
        self._squares = self._place.empty((n, n), xp.float64)
        for rows in spans(n, block_rows(transformed, 4 * n)):
            self._squares[rows, :] = distance.between(transformed[rows, :], transformed) ** 2
        self._weights = None if weights is None else weights.astype(np.float64)
        self._births, self._next_birth = np.arange(n, dtype=np.float64), n

    def all_nearest_older(self, rows: HostArray) -> Found:
        neighbors, distances = zip(*map(self.nearest_older, rows.tolist()), strict=True)
        return np.array(neighbors), np.array(distances)

    def nearest_older(self, cluster: int) -> tuple[int, float]:
        older = np.flatnonzero(self._births < self._births[cluster])
        if not len(older):
            return -1, np.inf
        squares = to_host(self._squares[cluster, :])[older]
        if self._weights is not None:
            squares = squares * 2 / (1 / self._weights[older] + 1 / self._weights[cluster])
        best = int(squares.argmin())
        return int(older[best]), max(float(squares[best]), 0.0) ** 0.5

    def merge_two(self, kept: int, gone: int, share: float) -> None:
        squares = self._squares
        union = (1 - share) * squares[kept, :] + share * squares[gone, :] - share * (1 - share) * squares[kept, gone]
        squares[kept, :] = squares[:, kept] = union
        if self._weights is not None:
            self._weights[kept] += self._weights[gone]
        self._births[kept], self._births[gone] = self._next_birth, np.inf
        self._next_birth += 1
