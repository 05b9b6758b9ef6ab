"""Means, scales and scatter matrices of columns."""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from xpcluster.backend.arrays import HostArray, cdiv, round_up, spans
from xpcluster.engine.cpu.kernels import algebra, columns
from xpcluster.engine.cpu.kernels.jit import read_only
from xpcluster.engine.cpu.linalg import BLOCK_VALUES, CpuLinalg, standardized
from xpcluster.engine.portable.statistics import PortableStatistics
from xpcluster.engine.protocols.statistics import Moments
from xpcluster.runtime.blas import blas
from xpcluster.runtime.threads import row_tasks, run_all

_NARROW = 24


class CpuStatistics(PortableStatistics, CpuLinalg):
    def moments(self, X: HostArray, weights: HostArray | None) -> Moments:
        blocks = list(spans(len(X), max(BLOCK_VALUES // X.shape[1], 64)))
        parts = run_all(lambda rows: _column_moments(X[rows], None if weights is None else weights[rows]), blocks)
        return reduce(Moments.merge, parts)

    def scatter(self, X: HostArray, precise: bool) -> Moments:
        d = X.shape[1]
        weight, mean, squares, _ = self.moments(X, None)
        if d <= _NARROW:
            products = run_all(lambda rows: _narrow_scatter(X[rows], mean), list(spans(len(X), 1 << 15)))
            return Moments(weight, mean, np.add.reduce(products))
        dtype = np.dtype(np.float64 if precise else X.dtype)
        if dtype == np.float64 and len(X) < d:  # With few rows, adding and scaling the matrix would take most time.
            return Moments(weight, mean, self.gram((X - mean).T))
        # Powers of two bring every column near 1, so that float32 products cannot overflow.
        spread = np.ldexp(1.0, np.frexp(np.sqrt(squares / weight))[1])

        def centered(rows: slice) -> HostArray:
            return standardized(X[rows], mean, 1 / spread, np.empty(X[rows].shape, dtype))

        # Even a few thousand rows give several blocks of equal size, for the threads to share.
        height = min(max(min(BLOCK_VALUES // d, cdiv(len(X), 4)), 2048), 1 << 13)
        matrix, blocks = np.zeros((d, d)), list(spans(len(X), height))
        if d > algebra.WIDEST_FOR_ONE_THREAD:
            parts: Iterable[HostArray] = (self.gram(centered(rows).T) for rows in blocks)
        else:
            parts = blas.in_waves(lambda rows: (block := centered(rows)).T @ block, blocks, d * d)
        for part in parts:
            matrix += part
        matrix *= spread
        matrix *= spread[:, None]
        return Moments(weight, mean, matrix, float(np.finfo(dtype).eps))

    def standardize(self, X: HostArray, shift: HostArray, factor: HostArray) -> HostArray:
        result = np.empty(X.shape, X.dtype)
        run_all(lambda rows: standardized(X[rows], shift, factor, result[rows]), row_tasks(X, 8))
        return result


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
