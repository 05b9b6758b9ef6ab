"""Clusters as the rows of a full distance matrix."""

import math

from xpcluster.backend.arrays import Array, HostArray, Place, block_rows, fill_where, spans
from xpcluster.backend.transfer import fetch
from xpcluster.distances import Distance
from xpcluster.distances.formulas import Joining
from xpcluster.engine.protocols.neighbors import Found
from xpcluster.engine.protocols.pairwise import Pairwise


def square_matrix(engine: Pairwise, distance: Distance, transformed: Array) -> Array:
    """All distances, with infinity on the diagonal. Each pair is measured once."""
    place, n = Place.of(transformed), transformed.shape[0]
    xp, matrix = place.xp, place.empty((n, n), place.xp.float64)
    sides = list(spans(n, math.isqrt(block_rows(transformed, 1))))
    for index, rows in enumerate(sides):
        for columns in sides[index:]:
            block = engine.distances(distance, transformed[rows, :], transformed[columns, :])
            if rows == columns:
                block = fill_where(block, xp.eye(block.shape[0], dtype=xp.bool, device=place.device), math.inf)
            matrix[rows, columns], matrix[columns, rows] = block, block.T
    return matrix


class PortableMatrix:
    """The columns of clusters that are gone hold infinity."""

    def __init__(self, matrix: Array, joining: Joining) -> None:
        self._matrix, self._joining, self._place = matrix, joining, Place.of(matrix)

    def nearest(self, clusters: HostArray) -> Found:
        xp, matrix, rows = self._place.xp, self._matrix, self._place.put(clusters)
        blocks = (
            xp.take(matrix, rows[span], axis=0) for span in spans(len(clusters), block_rows(matrix, matrix.shape[0]))
        )
        columns, distances = zip(*((xp.argmin(block, axis=1), xp.min(block, axis=1)) for block in blocks), strict=True)
        neighbors, least = fetch(xp.concat(columns), xp.concat(distances))
        return neighbors, least

    def merge(self, kept: HostArray, gone: HostArray, shares: HostArray) -> None:
        matrix = self._matrix
        for first, second, share in zip(kept.tolist(), gone.tolist(), shares.tolist(), strict=True):
            matrix[first, :] = matrix[:, first] = self._joining.join(matrix[first, :], matrix[second, :], share, 0)
            matrix[:, second] = math.inf
