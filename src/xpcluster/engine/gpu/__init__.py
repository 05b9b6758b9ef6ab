"""The engine for CuPy arrays: Triton kernels and cuBLAS."""

from collections.abc import Callable, Iterable
from functools import reduce
from operator import add
from typing import Any, TypeVar

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, copy_of, in_row_order, namespace, spans
from xpcluster.distances import Distance
from xpcluster.distances.formulas import Joining, Squares
from xpcluster.engine.gpu import columns, exact, gradients, small_fits
from xpcluster.engine.gpu.batches import BatchSums
from xpcluster.engine.gpu.centroids import GpuCentroids
from xpcluster.engine.gpu.halves import WIDEST_SCREEN
from xpcluster.engine.gpu.launch import power_of_two
from xpcluster.engine.gpu.matrix import GpuMatrix
from xpcluster.engine.gpu.passing import PassingGpuTracker
from xpcluster.engine.gpu.scatter import WORST_ERROR, half_scatter
from xpcluster.engine.gpu.sums import ClusterSums
from xpcluster.engine.gpu.tracker import GpuTracker
from xpcluster.engine.neighbors import Centroids, InRounds
from xpcluster.engine.portable import PortableEngine
from xpcluster.engine.portable.matrix import square_matrix
from xpcluster.engine.protocol import Engine, Moments, SmallFits, Tracker

T = TypeVar("T")

_BLOCK_BYTES = 1 << 27
# From this size, cuBLAS and a wait for the doubtful entries take less time than direct differences.
_PRODUCTS_FROM, _PRODUCTS_FROM_COLUMNS = 1 << 27, 32
_HALF_SCATTER_FROM = 1 << 17, 32  # rows and columns; float64 is quick enough below either


class GpuEngine(PortableEngine):
    name = "gpu"

    @staticmethod
    def try_out(place: Place) -> None:
        """Raises if Triton cannot compile and launch here."""
        mean = float(columns.moments(place.put(np.array([[1], [3]], np.float32)), None).mean[0])
        if mean != 2:
            raise RuntimeError(f"a kernel gives {mean} for the mean of 1 and 3")

    def moments(self, X: Array, weights: Array | None) -> Moments:
        return columns.moments(X, weights)

    def scatter(self, X: Array, precise: bool) -> Moments:
        xp = namespace(X)
        if not precise and X.dtype == xp.float32 and all(map(int.__ge__, X.shape, _HALF_SCATTER_FROM)):
            rounded = half_scatter(X)
            if rounded.rounding <= WORST_ERROR:
                return rounded
        moments = self.moments(X, None)
        blocks = (self._centered(X[rows, :], moments.mean, xp.float64) for rows in _blocks(X, 8))
        return moments._replace(scatter=reduce(add, (block.T @ block for block in blocks)))

    def standardize(self, X: Array, shift: Array, factor: Array) -> Array:
        result = Place.of(X).empty(X.shape, X.dtype)
        return columns.standardize(X, in_row_order(shift), in_row_order(factor), result, check=True)

    def group_sums(self, X: Array, weights: Array | None, centers: Array, labels: Array) -> Array:
        xp, mask = namespace(X), power_of_two(centers.shape[0]) - 1
        sums = ClusterSums(X, weights, xp.astype(labels, xp.int64), mask, in_row_order(centers), copy_of(centers))
        return sums.update().sums

    def tracker(self, X: Array, weights: Array | None) -> Tracker:
        return GpuTracker(X, weights) if X.shape[1] <= WIDEST_SCREEN else super().tracker(X, weights)

    def for_streams(self, bytes_per_row: float) -> Engine:
        return _PassingGpuEngine()

    def for_batches(self) -> Engine:
        return _BatchGpuEngine()

    def small_fits(self, X: Array, weights: Array | None, most_clusters: int) -> SmallFits | None:
        is_small = X.shape[0] * X.shape[1] * most_clusters <= small_fits.MOST_PRODUCTS
        return small_fits.GpuSmallFits(X, weights) if is_small else None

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

    def gradient_sums(
        self, distance: Distance, X: Array, weights: Array | None, centers: Array, labels: Array
    ) -> Array:
        if distance.formula is None:
            return super().gradient_sums(distance, X, weights, centers, labels)
        return gradients.gradient_sums(distance.formula, X, weights, centers, labels)

    def centroids(self, distance: Distance, points: Array, ward_weights: HostArray | None) -> Centroids:
        return GpuCentroids(self, distance, points, ward_weights)

    def matrix(self, distance: Distance, X: Array, joining: Joining) -> InRounds:
        return GpuMatrix(square_matrix(self, distance, X), joining)

    def _each_block(self, X: Array, function: Callable[[slice], T]) -> Iterable[T]:
        return map(function, _blocks(X, X.itemsize))

    def _centered(self, X: Array, mean: Array, dtype: Any) -> Array:
        result = Place.of(X).empty(X.shape, dtype)
        return columns.standardize(X, in_row_order(mean), namespace(X).ones_like(mean), result, check=False)


class _PassingGpuEngine(GpuEngine):
    def tracker(self, X: Array, weights: Array | None) -> Tracker:
        return PassingGpuTracker(GpuEngine(), X, weights)


class _BatchGpuEngine(GpuEngine):
    _batch_sums: BatchSums | None = None

    def nearest_sums(self, X: Array, weights: Array | None, centers: HostArray) -> tuple[HostArray, HostArray]:
        if weights is not None or X.shape[1] > WIDEST_SCREEN:
            return super().nearest_sums(X, weights, centers)
        if self._batch_sums is None:
            self._batch_sums = BatchSums(X, Place.of(X).put(centers))
        return np.arange(len(centers)), self._batch_sums(X, centers)


def _blocks(X: Array, value_bytes: int) -> Iterable[slice]:
    return spans(X.shape[0], max(_BLOCK_BYTES // (X.shape[1] * value_bytes) // 16 * 16, 16))
