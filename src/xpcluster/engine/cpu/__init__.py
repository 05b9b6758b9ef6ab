"""The engine for NumPy arrays: Numba kernels and BLAS, under a pool of threads."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from xpcluster.backend.arrays import HostArray, round_up, spans
from xpcluster.backend.checks import NotFiniteError
from xpcluster.distances import Distance
from xpcluster.distances.formulas import Joining, Squares
from xpcluster.engine.cpu import algebra, columns, gaussians, gradients, measures, projection, small_fits, small_trees
from xpcluster.engine.cpu.centroids import CpuCentroids
from xpcluster.engine.cpu.jit import read_only
from xpcluster.engine.cpu.matrix import CpuMatrix
from xpcluster.engine.cpu.sums import ClusterSums
from xpcluster.engine.cpu.threads import row_tasks, run_all
from xpcluster.engine.cpu.tracker import CpuTracker
from xpcluster.engine.neighbors import Centroids, InRounds
from xpcluster.engine.portable import PortableEngine
from xpcluster.engine.portable.matrix import square_matrix
from xpcluster.engine.protocol import Engine, Moments, Runs, SmallFits, Tracker

T = TypeVar("T")

_BLOCK_VALUES, _NARROW = 1 << 20, 24


class CpuEngine(PortableEngine):
    name = "cpu"

    def __init__(self, bound_bytes: float = np.inf) -> None:
        self._bound_bytes = bound_bytes

    def in_row_order(self, X: HostArray) -> HostArray:
        if X.flags.c_contiguous and X.flags.aligned:
            return X
        # Data frames come by columns. Blocks that fit the cache turn round several times faster.
        result, blocks = np.empty(X.shape, X.dtype), spans(len(X), max((1 << 16) // X.shape[1], 32))
        if X.flags.f_contiguous and X.flags.aligned and X.size > _BLOCK_VALUES:
            run_all(lambda rows: columns.turn_round(read_only(X.T), rows.start, result[rows]), row_tasks(X, 8))
        else:
            run_all(lambda rows: np.copyto(result[rows], X[rows]), list(blocks), 16 * X.size)
        return result

    def moments(self, X: HostArray, weights: HostArray | None) -> Moments:
        blocks = list(spans(len(X), max(_BLOCK_VALUES // X.shape[1], 64)))
        parts = run_all(lambda rows: _column_moments(X[rows], None if weights is None else weights[rows]), blocks)
        return reduce(Moments.merge, parts)

    def scatter(self, X: HostArray, precise: bool) -> Moments:
        d = X.shape[1]
        weight, mean, squares, _ = self.moments(X, None)
        if d <= _NARROW:
            products = run_all(lambda rows: _narrow_scatter(X[rows], mean), list(spans(len(X), 1 << 15)))
            return Moments(weight, mean, np.add.reduce(products))
        # Powers of two bring every column near 1, so that float32 products cannot overflow.
        spread = np.ldexp(1.0, np.frexp(np.sqrt(squares / weight))[1])
        dtype = np.dtype(np.float64 if precise else X.dtype)

        def centered(rows: slice) -> HostArray:
            return _standardized(X[rows], mean, 1 / spread, np.empty(X[rows].shape, dtype))

        if dtype == np.float64 and len(X) < d:  # few rows: the passes over the matrix are what takes time
            return Moments(weight, mean, self.gram((X - mean).T))
        matrix, blocks = np.zeros((d, d)), list(spans(len(X), min(max(_BLOCK_VALUES // d, 2048), 1 << 13)))
        if d > algebra.WIDEST_FOR_ONE_THREAD:
            parts: Iterable[HostArray] = (self.gram(centered(rows).T) for rows in blocks)
        else:
            parts = algebra.in_waves(lambda rows: (block := centered(rows)).T @ block, blocks, d * d)
        for part in parts:
            matrix += part
        matrix *= spread
        matrix *= spread[:, None]
        return Moments(weight, mean, matrix, float(np.finfo(dtype).eps))

    def standardize(self, X: HostArray, shift: HostArray, factor: HostArray) -> HostArray:
        result = np.empty(X.shape, X.dtype)
        run_all(lambda rows: _standardized(X[rows], shift, factor, result[rows]), row_tasks(X, 8))
        return result

    def project(self, X: HostArray, mean: HostArray, axes: HostArray, offset: HostArray | None = None) -> HostArray:
        return (projection.project if projection.suits(axes) else super().project)(X, mean, axes, offset)

    def multiply(self, left: HostArray, right: HostArray) -> HostArray:
        return algebra.multiply(left, right)

    def gram(self, vectors: HostArray) -> HostArray:
        return algebra.gram(vectors)

    def eigh(self, matrix: HostArray, count: int | None = None) -> tuple[HostArray, HostArray]:
        return algebra.eigh(matrix, count)

    def steady_algebra(self) -> AbstractContextManager[None]:
        return algebra.blas.one_thread()

    def group_sums(self, X: HostArray, weights: HostArray | None, centers: HostArray, labels: HostArray) -> HostArray:
        sums = ClusterSums(read_only(X), read_only(weights), np.array(centers, order="C"), np.array(labels))
        return sums.update(np.arange(len(X), dtype=np.int32)).sums

    def tracker(self, X: HostArray, weights: HostArray | None) -> Tracker:
        return CpuTracker(X, weights, bound_bytes=self._bound_bytes)

    def for_streams(self, bytes_per_row: float) -> Engine:
        return CpuEngine(bytes_per_row)

    def small_fits(self, X: HostArray, weights: HostArray | None, most_clusters: int) -> SmallFits | None:
        if X.size * most_clusters > small_fits.MOST_PRODUCTS:
            return None
        squares_fit = X.dtype == np.float64 or 1e-15 < np.ptp(X) < 1e15  # the kernel squares in the rows' type
        return small_fits.CpuSmallFits(X, weights) if squares_fit else None

    def take(self, X: HostArray, rows: HostArray) -> HostArray:
        result = np.empty((len(rows), X.shape[1]), X.dtype)
        # Any mode but "raise" writes straight to `out`.
        run_all(lambda span: X.take(rows[span], axis=0, out=result[span], mode="clip"), row_tasks(result, 8))
        return result

    def distances(self, distance: Distance, X: HostArray, Y: HostArray, precise: bool = True) -> HostArray:
        if distance.formula is None:
            return super().distances(distance, X, Y)
        dtype = np.float64 if precise or not distance.formula.degree else np.result_type(X, Y)
        return measures.distances(distance.formula, X, Y, bool(distance.is_symmetric), dtype)

    def own_distances(self, distance: Distance, X: HostArray, centers: HostArray, labels: HostArray) -> HostArray:
        if distance.formula is None:
            return super().own_distances(distance, X, centers, labels)
        return measures.own_distances(distance.formula, X, centers, labels)

    def closest(self, distance: Distance, X: HostArray, centers: HostArray) -> tuple[HostArray, HostArray]:
        if distance.formula is None or (isinstance(distance.formula, Squares) and X.dtype == centers.dtype):
            return super().closest(distance, X, centers)
        return measures.closest(distance.formula, X, centers)

    def run_sums(self, matrix: HostArray, rows: Runs, columns: Runs) -> tuple[HostArray, HostArray]:
        return measures.run_sums(matrix, rows, columns)

    def bounded_tracker(self, distance: Distance, X: HostArray, weights: HostArray | None) -> Tracker | None:
        if distance.formula is not None and distance.formula.degree == 1:
            return CpuTracker(X, weights, distance.formula, self._bound_bytes)
        return super().bounded_tracker(distance, X, weights)

    def gradient_sums(
        self, distance: Distance, X: HostArray, weights: HostArray | None, centers: HostArray, labels: HostArray
    ) -> HostArray:
        if distance.formula is None:
            return super().gradient_sums(distance, X, weights, centers, labels)
        return gradients.gradient_sums(distance.formula, X, weights, centers, labels)

    def centroids(self, distance: Distance, points: HostArray, ward_weights: HostArray | None) -> Centroids:
        if distance.formula is None or not distance.measures_gaps:
            return super().centroids(distance, points, ward_weights)
        return CpuCentroids(distance.formula, points, ward_weights)

    def matrix(self, distance: Distance, X: HostArray, joining: Joining) -> InRounds:
        if distance.formula is None:
            return CpuMatrix(square_matrix(self, distance, X), joining)
        matrix = self.distances(distance, X, X)
        np.fill_diagonal(matrix, np.inf)
        return CpuMatrix(matrix, joining)

    def small_tree(self, distance: Distance, X: HostArray, linkage: str, weights: HostArray | None) -> HostArray | None:
        return small_trees.small_tree(distance, X, linkage, weights)

    def separations(
        self, means: HostArray, covariances: HostArray, one: int, others: HostArray
    ) -> tuple[HostArray, HostArray]:
        return gaussians.separations(means, covariances, one, others)

    def _each_block(self, X: HostArray, function: Callable[[slice], T]) -> Iterator[T]:
        blocks = list(spans(len(X), max(_BLOCK_VALUES // 4 // X.shape[1], 256)))
        return algebra.in_waves(function, blocks, 64 * X.shape[1])

    def _centered(self, X: HostArray, mean: HostArray, dtype: Any) -> HostArray:
        return _standardized(X, mean, np.ones(len(mean)), np.empty(X.shape, dtype))


def _column_moments(X: HostArray, weights: HostArray | None) -> Moments:
    d, weight = X.shape[1], len(X) if weights is None else float(weights.sum())
    origin = X[0 if weights is None else weights.argmax()].astype(np.float64)
    sums = np.zeros((2, round_up(d, 16)))
    columns.add_moments(read_only(X), read_only(weights), origin, sums)
    return Moments.about(origin, weight, *sums[:, :d])


def _narrow_scatter(X: HostArray, mean: HostArray) -> HostArray:
    d = X.shape[1]
    sums = np.zeros((d, round_up(d, 8)))
    columns.add_products(read_only(X), mean, np.empty((4, sums.shape[1])), sums)
    return sums[:, :d]


def _standardized(X: HostArray, shift: HostArray, factor: HostArray, result: HostArray) -> HostArray:
    if not columns.standardize(read_only(X), read_only(shift), read_only(factor), result):
        raise NotFiniteError
    return result
