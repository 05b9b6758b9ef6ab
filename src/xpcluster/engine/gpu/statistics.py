"""Means, scales and scatter matrices of columns."""

from functools import reduce
from operator import add

from xpcluster.backend.arrays import Array, Place, in_row_order, namespace
from xpcluster.engine.gpu.kernels import columns
from xpcluster.engine.gpu.kernels.scatter import WORST_ERROR, half_scatter
from xpcluster.engine.gpu.linalg import GpuLinalg, row_blocks
from xpcluster.engine.portable.statistics import PortableStatistics
from xpcluster.engine.protocols.statistics import Moments

_HALF_SCATTER_FROM = 1 << 17, 32  # rows and columns; float64 is quick enough below either


class GpuStatistics(PortableStatistics, GpuLinalg):
    def moments(self, X: Array, weights: Array | None) -> Moments:
        return columns.moments(X, weights)

    def scatter(self, X: Array, precise: bool) -> Moments:
        xp = namespace(X)
        if not precise and X.dtype == xp.float32 and all(map(int.__ge__, X.shape, _HALF_SCATTER_FROM)):
            rounded = half_scatter(X)
            if rounded.rounding <= WORST_ERROR:
                return rounded
        moments = self.moments(X, None)
        blocks = (self._centered(X[rows, :], moments.mean, xp.float64) for rows in row_blocks(X, 8))
        return moments._replace(scatter=reduce(add, (block.T @ block for block in blocks)))

    def standardize(self, X: Array, shift: Array, factor: Array) -> Array:
        result = Place.of(X).empty(X.shape, X.dtype)
        return columns.standardize(X, in_row_order(shift), in_row_order(factor), result, check=True)
