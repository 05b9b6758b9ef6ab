"""Ward, centroid and median linkage from Euclidean distances alone, by the update of Lance and Williams."""

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, block_rows, spans, to_host
from xpcluster.distances import Distance
from xpcluster.hierarchy.in_order import SearchedOneByOne
from xpcluster.runtime.memory import require_memory


class ImpliedCentroids(SearchedOneByOne):
    """Clusters for `merge_in_order`, held as the squared distances between their centres.

    With `weights`, the distance between two clusters is Ward's.
    """

    def __init__(self, distance: Distance, transformed: Array, weights: HostArray | None) -> None:
        self._place = Place.of(transformed)
        n = transformed.shape[0]
        xp = self._place.xp
        advice = "Pass the rows instead of their distances, which needs far less."
        require_memory(self._place, 8 * n * n, f"A tree from the distances of {n:,} rows", advice)
        self._squares = self._place.empty((n, n), xp.float64)
        for rows in spans(n, block_rows(transformed, 4 * n)):
            self._squares[rows, :] = distance.between(transformed[rows, :], transformed) ** 2
        self._weights = None if weights is None else weights.astype(np.float64)
        self._births = np.arange(n, dtype=np.float64)  # Higher for younger clusters, and infinite for absorbed ones.
        self._next_birth = n

    def nearest_older_of_one(self, cluster: int) -> tuple[int, float]:
        older = np.flatnonzero(self._births < self._births[cluster])
        if not len(older):
            return -1, np.inf
        squares = to_host(self._squares[cluster, :])[older]
        if self._weights is not None:
            squares = squares * 2 / (1 / self._weights[older] + 1 / self._weights[cluster])
        best = int(squares.argmin())
        return int(older[best]), max(float(squares[best]), 0.0) ** 0.5

    def merge_two(self, survivor: int, absorbed: int, share: float) -> None:
        squares = self._squares
        between = share * (1 - share) * squares[survivor, absorbed]
        union = (1 - share) * squares[survivor, :] + share * squares[absorbed, :] - between
        squares[survivor, :] = squares[:, survivor] = union
        if self._weights is not None:
            self._weights[survivor] += self._weights[absorbed]
        self._births[survivor] = self._next_birth
        self._births[absorbed] = np.inf
        self._next_birth += 1
