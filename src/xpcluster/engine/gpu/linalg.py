"""Matrix products, eigenvectors, and the layout of rows."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from xpcluster.backend.arrays import Array, Place, in_row_order, namespace, spans
from xpcluster.engine.gpu.kernels import columns
from xpcluster.engine.portable.linalg import PortableLinalg

T = TypeVar("T")
_BLOCK_BYTES = 1 << 27


class GpuLinalg(PortableLinalg):
    def _each_block(self, X: Array, function: Callable[[slice], T]) -> Iterable[T]:
        return map(function, row_blocks(X, X.itemsize))

    def _centered(self, X: Array, mean: Array, dtype: Any) -> Array:
        result = Place.of(X).empty(X.shape, dtype)
        return columns.standardize(X, in_row_order(mean), namespace(X).ones_like(mean), result, check=False)


def row_blocks(X: Array, value_bytes: int) -> Iterable[slice]:
    return spans(X.shape[0], max(_BLOCK_BYTES // (X.shape[1] * value_bytes) // 16 * 16, 16))
