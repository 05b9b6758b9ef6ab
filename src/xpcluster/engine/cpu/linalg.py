"""Matrix products, eigenvectors, and the layout of rows."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import product
from typing import Any, TypeVar

import numpy as np

from xpcluster.backend.arrays import HostArray, is_in_row_order, spans
from xpcluster.backend.checks import NotFiniteError
from xpcluster.engine.cpu.kernels import algebra, columns, projection
from xpcluster.engine.cpu.kernels.jit import read_only
from xpcluster.engine.portable.linalg import PortableLinalg
from xpcluster.runtime.blas import blas
from xpcluster.runtime.threads import row_tasks, run_all

T = TypeVar("T")

BLOCK_VALUES = 1 << 20
_FEW_VALUES = 1 << 16
_PRODUCT_COLUMNS = 1024


class CpuLinalg(PortableLinalg):
    def in_row_order(self, X: HostArray) -> HostArray:
        if is_in_row_order(X):
            return X
        # Data frames come by columns. Blocks that fit the cache are transposed several times faster.
        result, blocks = np.empty(X.shape, X.dtype), spans(len(X), max((1 << 16) // X.shape[1], 32))
        if X.flags.f_contiguous and X.flags.aligned and X.size > _FEW_VALUES:
            run_all(lambda rows: columns.transpose_rows(read_only(X.T), rows.start, result[rows]), row_tasks(X, 8))
        else:
            run_all(lambda rows: np.copyto(result[rows], X[rows]), list(blocks), 16 * X.size)
        return result

    def project(self, X: HostArray, mean: HostArray, axes: HostArray, offset: HostArray | None = None) -> HostArray:
        if projection.suits(X, axes):
            return projection.project(X, mean, axes, offset)
        d, k = axes.shape
        result = np.empty((len(X), k), X.dtype)
        added = read_only(np.zeros(k) if offset is None else np.ascontiguousarray(offset, np.float64))

        def project_block(block: tuple[slice, slice]) -> bool:
            rows, some = block
            np.matmul(self._centered(X[rows], mean, X.dtype), axes[:, some], out=result[rows, some])
            return columns.add_offset(added[some], some.start, result[rows])

        # A block of the result is still in the cache when the offset is added.
        height = _block_rows(max(d, min(k, _PRODUCT_COLUMNS)))
        if not all(blas.run_all(project_block, list(product(spans(len(X), height), spans(k, _PRODUCT_COLUMNS))))):
            raise NotFiniteError
        return result

    def multiply(self, left: HostArray, right: HostArray) -> HostArray:
        return algebra.multiply(left, right)

    def gram(self, vectors: HostArray) -> HostArray:
        return algebra.gram(vectors)

    def eigh(self, matrix: HostArray, count: int | None = None) -> tuple[HostArray, HostArray]:
        return algebra.eigh(matrix, count)

    def steady_algebra(self) -> AbstractContextManager[None]:
        return blas.one_thread()

    def take(self, X: HostArray, rows: HostArray) -> HostArray:
        result = np.empty((len(rows), X.shape[1]), X.dtype)
        # Any mode but "raise" writes straight to `out`.
        run_all(lambda span: X.take(rows[span], axis=0, out=result[span], mode="clip"), row_tasks(result, 8))
        return result

    def _each_block(self, X: HostArray, function: Callable[[slice], T]) -> Iterator[T]:
        blocks = list(spans(len(X), _block_rows(X.shape[1])))
        return blas.in_waves(function, blocks, 64 * X.shape[1])

    def _centered(self, X: HostArray, mean: HostArray, dtype: Any) -> HostArray:
        return standardized(X, mean, np.ones(len(mean)), np.empty(X.shape, dtype))


def _block_rows(n_columns: int) -> int:
    return max(BLOCK_VALUES // 4 // n_columns, 256)


def standardized(X: HostArray, shift: HostArray, factor: HostArray, result: HostArray) -> HostArray:
    if not columns.standardize(read_only(X), read_only(shift), read_only(factor), result):
        raise NotFiniteError
    return result
