"""Clusters as the rows of a full distance matrix."""

import math

from xpcluster.backend.arrays import Array, HostArray, Place, block_rows, spans, to_host
from xpcluster.distances import Distance
from xpcluster.distances.formulas import Joining
from xpcluster.engine.neighbors import Found
from xpcluster.engine.portable.tiles import least_of_rows
from xpcluster.engine.protocol import Engine


def square_matrix(engine: Engine, distance: Distance, images: Array) -> Array:
    """All distances, with infinity on the diagonal. Each pair is measured once."""
    place, n = Place.of(images), images.shape[0]
    xp, matrix = place.xp, place.empty((n, n), place.xp.float64)
    sides = list(spans(n, math.isqrt(block_rows(images, 1))))
    for index, rows in enumerate(sides):
        for columns in sides[index:]:
            block = engine.distances(distance, images[rows, :], images[columns, :])
            if rows == columns:
                block[xp.eye(block.shape[0], dtype=xp.bool, device=place.device)] = xp.inf
            matrix[rows, columns], matrix[columns, rows] = block, block.T
    return matrix


class PortableMatrix:
    """The columns of clusters that are gone hold infinity."""

    def __init__(self, matrix: Array, joining: Joining) -> None:
        self._matrix, self._joining, self._place = matrix, joining, Place.of(matrix)

    def nearest(self, clusters: HostArray) -> Found:
        matrix, rows = self._matrix, self._place.put(clusters)
        columns, distances = least_of_rows(
            matrix,
            len(clusters),
            matrix.shape[0],
            lambda some, span: self._place.xp.take(matrix[:, span], rows[some], axis=0),
        )
        return to_host(columns), to_host(distances)

    def merge(self, kept: HostArray, gone: HostArray, shares: HostArray) -> None:
        matrix = self._matrix
        for first, second, share in zip(kept.tolist(), gone.tolist(), shares.tolist(), strict=True):
            matrix[first, :] = matrix[:, first] = self._joining.join(matrix[first, :], matrix[second, :], share, 0)
            matrix[:, second] = math.inf
