"""Matrix products, eigenvectors, and the layout of rows."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

from xpcluster.backend.arrays import (
    Array,
    HostArray,
    Place,
    block_rows,
    in_row_order,
    namespace,
    spans,
)
from xpcluster.backend.checks import require_finite

T = TypeVar("T")


class PortableLinalg:
    def in_row_order(self, X: Array) -> Array:
        return in_row_order(X)

    def project(self, X: Array, mean: Array, axes: Array, offset: Array | None = None) -> Array:
        xp, result = namespace(X), Place.of(X).empty((X.shape[0], axes.shape[1]), X.dtype)

        def project_block(rows: slice) -> None:
            product = self._centered(X[rows, :], mean, X.dtype) @ axes
            result[rows, :] = product = product if offset is None else self._centered(product, -offset, X.dtype)
            require_finite(float(xp.max(product)) / 2 - float(xp.min(product)) / 2)

        for _ in self._each_block(X if X.shape[1] >= axes.shape[1] else result, project_block):
            pass
        return result

    def multiply(self, left: Array, right: Array) -> Array:
        return left @ right

    def gram(self, vectors: Array) -> Array:
        return vectors @ vectors.T

    def eigh(self, matrix: Array, count: int | None = None) -> tuple[Array, Array]:
        return namespace(matrix).linalg.eigh(matrix)

    def steady_algebra(self) -> AbstractContextManager[None]:
        return nullcontext()

    def take(self, X: Array, rows: HostArray) -> Array:
        return namespace(X).take(X, Place.of(X).put(rows), axis=0)

    def _each_block(self, X: Array, function: Callable[[slice], T]) -> Iterable[T]:
        """`function` of each bounded block of rows, in order."""
        return map(function, spans(X.shape[0], block_rows(X, X.shape[1])))

    def _centered(self, X: Array, mean: Array, dtype: Any) -> Array:
        xp = namespace(X)
        return xp.astype(xp.astype(X, xp.float64, copy=False) - mean, dtype, copy=False)
