"""Matrix products, eigenvectors, and the layout of rows."""

from contextlib import AbstractContextManager
from typing import Protocol

from xpcluster.backend.arrays import Array, HostArray


class Linalg(Protocol):
    def in_row_order(self, X: Array) -> Array:
        """Any matrix, laid out as the other operations need it; copied only if need be."""

    def project(self, X: Array, mean: Array, axes: Array, offset: Array | None = None) -> Array:
        """(X − mean) @ axes + offset, in X's type; `mean` and `offset` are float64."""

    def multiply(self, left: Array, right: Array) -> Array:
        """left @ right."""

    def gram(self, vectors: Array) -> Array:
        """vectors @ vectors.T."""

    def eigh(self, matrix: Array, count: int | None = None) -> tuple[Array, Array]:
        """As `linalg.eigh`, but all except the greatest `count` may be left out."""

    def steady_algebra(self) -> AbstractContextManager[None]:
        """Within it, the array library's own linear algebra gives the same bits for any number of threads."""

    def take(self, X: Array, rows: HostArray) -> Array:
        """Those rows of X."""
