"""Distances between rows, by any formula."""

from xpcluster.backend.arrays import Array
from xpcluster.distances import Distance
from xpcluster.distances.formulas import Squares
from xpcluster.engine.gpu.kernels import exact
from xpcluster.engine.portable.pairwise import PortablePairwise

# From this size, cuBLAS and a wait for the doubtful entries take less time than direct differences.
_PRODUCTS_FROM, _PRODUCTS_FROM_COLUMNS = 1 << 27, 32


class GpuPairwise(PortablePairwise):
    def distances(self, distance: Distance, X: Array, Y: Array, precise: bool = True) -> Array:
        n_pairs, d = X.shape[0] * Y.shape[0], X.shape[1]
        by_products = (
            isinstance(distance.formula, Squares) and d >= _PRODUCTS_FROM_COLUMNS and n_pairs * d >= _PRODUCTS_FROM
        )
        if distance.formula is None or by_products:
            return super().distances(distance, X, Y, precise)
        return exact.pairwise(distance.formula, X, Y)

    def own_distances(self, distance: Distance, X: Array, centers: Array, labels: Array) -> Array:
        if distance.formula is None:
            return super().own_distances(distance, X, centers, labels)
        return exact.own_distances(distance.formula, X, centers, labels)
