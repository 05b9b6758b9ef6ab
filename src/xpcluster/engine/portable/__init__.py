"""Each operation in the array API alone. This engine defines the answers, and runs on any library."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import reduce
from operator import add
from typing import Any, TypeVar

import numpy as np

from xpcluster.backend.arrays import (
    Array,
    HostArray,
    Place,
    as_float64,
    block_rows,
    in_common_type,
    in_row_order,
    namespace,
    spans,
    to_host,
)
from xpcluster.backend.checks import NotFiniteError, require_finite
from xpcluster.distances import Distance
from xpcluster.distances.formulas import Joining, Squares
from xpcluster.engine.neighbors import Centroids, InRounds
from xpcluster.engine.portable.centroids import PortableCentroids
from xpcluster.engine.portable.distances import pairwise
from xpcluster.engine.portable.gaussians import separations
from xpcluster.engine.portable.matrix import PortableMatrix, square_matrix
from xpcluster.engine.portable.sums import group_sums
from xpcluster.engine.portable.tiles import least_of_rows
from xpcluster.engine.portable.tracker import PortableTracker
from xpcluster.engine.protocol import Engine, Moments, Runs, SmallFits, Tracker

T = TypeVar("T")


class PortableEngine:
    name = "portable"

    def in_row_order(self, X: Array) -> Array:
        return in_row_order(X)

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

    def project(self, X: Array, mean: Array, axes: Array, offset: Array | None = None) -> Array:
        xp, result = namespace(X), Place.of(X).empty((X.shape[0], axes.shape[1]), X.dtype)

        def project_block(rows: slice) -> None:
            product = self._centered(X[rows, :], mean, X.dtype) @ axes
            result[rows, :] = product = product if offset is None else self._centered(product, -offset, X.dtype)
            require_finite(float(xp.max(product)) / 2 - float(xp.min(product)) / 2)

        for _ in self._each_block(X if X.shape[1] >= axes.shape[1] else result, project_block):
            pass
        return result

    def scatter_times(self, X: Array, mean: Array, vectors: Array) -> Array:
        xp = namespace(X)

        def multiply_block(rows: slice) -> Array:
            centered = self._centered(X[rows, :], mean, vectors.dtype)
            return xp.astype((centered @ vectors).T @ centered, xp.float64)

        return reduce(add, self._each_block(X, multiply_block)).T

    def multiply(self, left: Array, right: Array) -> Array:
        return left @ right

    def gram(self, vectors: Array) -> Array:
        return vectors @ vectors.T

    def eigh(self, matrix: Array, count: int | None = None) -> tuple[Array, Array]:
        return namespace(matrix).linalg.eigh(matrix)

    def steady_algebra(self) -> AbstractContextManager[None]:
        return nullcontext()

    def group_sums(self, X: Array, weights: Array | None, centers: Array, labels: Array) -> Array:
        return group_sums(X, weights, centers, labels)

    def nearest_sums(self, X: Array, weights: Array | None, centers: HostArray) -> tuple[HostArray, HostArray]:
        place, used = Place.of(X), np.arange(len(centers))
        own = place.put(centers)
        X, own = in_common_type(X, own)
        labels = self.tracker(X, None).nearest_labels(own)
        if X.shape[0] < len(centers):  # Few rows touch few centres.
            used, positions = np.unique(to_host(labels), return_inverse=True)
            own, labels = self.take(own, used), place.put(positions.astype(np.int32))
        return used, to_host(self.group_sums(X, weights, own, labels))

    def for_batches(self) -> Engine:
        return self

    def tracker(self, X: Array, weights: Array | None) -> Tracker:
        return PortableTracker(X, weights)

    def for_streams(self, bytes_per_row: float) -> Engine:
        return self

    def small_fits(self, X: Array, weights: Array | None, most_clusters: int) -> SmallFits | None:
        return None

    def take(self, X: Array, rows: HostArray) -> Array:
        return namespace(X).take(X, Place.of(X).put(rows), axis=0)

    def images(self, distance: Distance, X: Array) -> Array:
        if distance.transform is None:
            return distance.images(X)
        result = Place.of(X).empty((X.shape[0], distance.images(X[:1, :]).shape[1]), namespace(X).float64)

        def transform_block(rows: slice) -> None:
            result[rows, :] = distance.images(X[rows, :])

        for _ in self._each_block(X, transform_block):
            pass
        return result

    def distances(self, distance: Distance, X: Array, Y: Array, precise: bool = True) -> Array:
        if isinstance(formula := distance.formula, Squares):
            return formula.finish(pairwise(X, Y, precise), formula.p)
        return distance.between(X, Y)

    def own_distances(self, distance: Distance, X: Array, centers: Array, labels: Array) -> Array:
        xp, centers = namespace(X), as_float64(centers)
        return xp.concat(
            [
                distance.measure(as_float64(X[rows, :]), xp.take(centers, labels[rows], axis=0))
                for rows in spans(X.shape[0], block_rows(X, 4 * X.shape[1]))
            ]
        )

    def closest(self, distance: Distance, X: Array, centers: Array) -> tuple[Array, Array]:
        xp = namespace(X)
        if isinstance(formula := distance.formula, Squares):
            X, centers = in_common_type(X, centers)
            labels, squared = self.tracker(X, None).nearest(in_row_order(centers))
            return labels, formula.finish(squared, formula.p)
        labels, distances = least_of_rows(
            X, X.shape[0], centers.shape[0], lambda rows, some: self.distances(distance, X[rows, :], centers[some, :])
        )
        return xp.astype(labels, xp.int32), distances

    def bounded_tracker(self, distance: Distance, X: Array, weights: Array | None) -> Tracker | None:
        return self.tracker(X, weights) if isinstance(distance.formula, Squares) else None

    def gradient_sums(
        self, distance: Distance, X: Array, weights: Array | None, centers: Array, labels: Array
    ) -> Array:
        with self.steady_algebra():
            return group_sums(X, weights, centers, labels, distance)

    def run_sums(self, matrix: Array, rows: Runs, columns: Runs) -> tuple[Array, Array]:
        def members(runs: Runs) -> Array:
            return Place.of(matrix).put(
                (runs.numbers[:, None] == np.arange(runs.numbers[-1] + 1)) * runs.weights[:, None]
            )

        return matrix @ members(columns), matrix.T @ members(rows)

    def centroids(self, distance: Distance, points: Array, ward_weights: HostArray | None) -> Centroids:
        return PortableCentroids(self, distance, points, ward_weights)

    def matrix(self, distance: Distance, X: Array, joining: Joining) -> InRounds:
        return PortableMatrix(square_matrix(self, distance, X), joining)

    def small_tree(self, distance: Distance, X: Array, linkage: str, weights: HostArray | None) -> HostArray | None:
        return None

    def separations(self, means: Array, covariances: Array, one: int, others: Array) -> tuple[Array, Array]:
        return separations(means, covariances, one, others)

    def _each_block(self, X: Array, function: Callable[[slice], T]) -> Iterable[T]:
        """`function` of each bounded block of rows, in order."""
        return map(function, spans(X.shape[0], block_rows(X, X.shape[1])))

    def _centered(self, X: Array, mean: Array, dtype: Any) -> Array:
        xp = namespace(X)
        return xp.astype(xp.astype(X, xp.float64, copy=False) - mean, dtype, copy=False)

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
