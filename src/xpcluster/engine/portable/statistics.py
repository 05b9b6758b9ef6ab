"""Means, scales and scatter matrices of columns."""

from collections.abc import Callable
from functools import reduce
from operator import add

from xpcluster.backend.arrays import (
    Array,
    Place,
    block_rows,
    namespace,
    spans,
)
from xpcluster.backend.checks import NotFiniteError, require_finite
from xpcluster.engine.portable.linalg import PortableLinalg
from xpcluster.engine.protocols.statistics import Moments


class PortableStatistics(PortableLinalg):
    def moments(self, X: Array, weights: Array | None) -> Moments:
        return self._moments(X, weights, lambda left, right: namespace(X).sum(left * right, axis=0))

    def scatter(self, X: Array, precise: bool) -> Moments:
        return self._moments(X, None, lambda left, right: left.T @ right)

    def standardize(self, X: Array, shift: Array, factor: Array) -> Array:
        xp, result = namespace(X), Place.of(X).empty(X.shape, X.dtype)
        for rows in spans(X.shape[0], block_rows(X, X.shape[1])):
            result[rows, :] = xp.astype((xp.astype(X[rows, :], xp.float64) - shift) * factor, X.dtype)
            if not xp.all(xp.isfinite(result[rows, :])):
                raise NotFiniteError
        return result

    def scatter_times(self, X: Array, mean: Array, vectors: Array) -> Array:
        xp = namespace(X)

        def multiply_block(rows: slice) -> Array:
            centered = self._centered(X[rows, :], mean, vectors.dtype)
            return xp.astype((centered @ vectors).T @ centered, xp.float64)

        return reduce(add, self._each_block(X, multiply_block)).T

    def _moments(self, X: Array, weights: Array | None, products: Callable[[Array, Array], Array]) -> Moments:
        xp = namespace(X)

        def block_moments(rows: slice) -> Moments:
            block = xp.astype(X[rows, :], xp.float64)
            share = None if weights is None else weights[rows][:, None]
            weight = block.shape[0] if share is None else float(xp.sum(share))
            # Measured from a row that counts, a constant column gives exact zeros.
            origin = xp.asarray(block[0 if share is None else int(xp.argmax(share)), :], copy=True)
            block -= origin
            offset = xp.sum(block if share is None else block * share, axis=0) / (weight or 1)
            block -= offset
            scatter = products(block if share is None else block * share, block)
            require_finite(float(xp.max(scatter)))
            return Moments(weight, origin + offset, scatter)

        return reduce(Moments.merge, self._each_block(X, block_moments))
