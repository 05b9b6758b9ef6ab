"""Clusters as points, in memory linear in their number."""

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, as_float64, fill_where
from xpcluster.backend.transfer import fetch, send
from xpcluster.distances import Distance
from xpcluster.engine.portable.pairwise import least_of_rows
from xpcluster.engine.protocols.neighbors import Found
from xpcluster.engine.protocols.pairwise import Pairwise


class PortableCentroids:
    """Points lie in order of age. With no assignment by index in the array API, a merge copies them."""

    def __init__(self, engine: Pairwise, distance: Distance, points: Array, ward_weights: HostArray | None) -> None:
        self._engine, self._distance, self._place = engine, distance, Place.of(points)
        self._points, self._weights = as_float64(points), None if ward_weights is None else ward_weights.copy()
        self._measured = engine.transformed(distance, self._points)
        self._clusters, self._positions = np.arange(points.shape[0]), np.arange(points.shape[0])

    def nearest(self, clusters: HostArray) -> Found:
        return self._find(self._positions[clusters], np.arange(len(self._clusters)), reach=0)

    def all_nearest_older(self, rows: HostArray) -> Found:
        return self._find(rows, self._positions, reach=len(self._clusters))

    def nearest_older(self, cluster: int) -> tuple[int, float]:
        count = len(self._clusters)
        neighbors, distances = self._find(self._positions[[cluster]], np.arange(count), reach=count)
        return int(neighbors[0]), float(distances[0])

    def nearest_outside(self, rows: HostArray, groups: HostArray, limits: HostArray) -> Found:
        return self._find(rows, groups, reach=0)

    def merge(self, kept: HostArray, gone: HostArray, shares: HostArray) -> None:
        xp, stays = self._place.xp, np.ones(len(self._clusters), bool)
        stays[self._positions[kept]] = stays[self._positions[gone]] = False
        *sides, others, parts = send(
            self._place, self._positions[kept], self._positions[gone], np.flatnonzero(stays), shares
        )
        first, second = (xp.take(self._points, side, axis=0) for side in sides)
        merged = first + (second - first) * parts[:, None]
        self._points = xp.concat([xp.take(self._points, others, axis=0), merged])
        if self._distance.transform is None:
            self._measured = self._points
        else:
            self._measured = xp.concat(
                [xp.take(self._measured, others, axis=0), self._distance.transformed_means(merged)]
            )
        self._clusters = np.concatenate([self._clusters[stays], kept])
        self._positions[self._clusters] = np.arange(len(self._clusters))
        if self._weights is not None:
            self._weights[kept] += self._weights[gone]

    def merge_two(self, kept: int, gone: int, share: float) -> None:
        self.merge(np.array([kept]), np.array([gone]), np.array([share]))

    def _find(self, queries: HostArray, tags: HostArray, reach: int) -> Found:
        """A query passes over the points whose tag is its own, or at most `reach` higher."""
        if self._weights is None:
            (asking, marks), halves = send(self._place, queries, tags), None
        else:
            asking, marks, halves = send(self._place, queries, tags, 0.5 / self._weights[self._clusters])
        positions, distances = self._search(asking, marks, reach, halves)
        return np.where(distances < np.inf, self._clusters[positions], -1), distances

    def _search(self, queries: Array, tags: Array, reach: int, halves: Array | None) -> Found:
        xp, transformed = self._place.xp, self._measured

        def tile(rows: slice, columns: slice) -> Array:
            asking = queries[rows]
            block = self._engine.distances(
                self._distance, xp.take(transformed, asking, axis=0), transformed[columns, :]
            )
            if halves is not None:
                block /= xp.sqrt(xp.take(halves, asking)[:, None] + halves[columns])
            own = xp.take(tags, asking)[:, None]
            return fill_where(block, (tags[columns] >= own) & (tags[columns] <= own + reach), np.inf)

        positions, distances = least_of_rows(transformed, queries.shape[0], transformed.shape[0], tile)
        positions, distances = fetch(positions, distances)
        return positions, distances
