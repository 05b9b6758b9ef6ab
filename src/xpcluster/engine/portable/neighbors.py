"""Exact neighbour search by brute force, in tiles of bounded size."""

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, as_float64, fill_where
from xpcluster.backend.transfer import fetch, send
from xpcluster.distances import Distance
from xpcluster.engine.portable.neighbor_queries import PortableQueries
from xpcluster.engine.portable.pairwise import PortablePairwise, least_of_rows
from xpcluster.engine.protocols.neighbors import Found, NeighborIndex
from xpcluster.engine.protocols.pairwise import Pairwise

_NO_MOVES: tuple[HostArray, ...] = np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0)


class PortableNeighbors(PortablePairwise):
    def neighbor_index(self, distance: Distance, points: Array, weights: HostArray | None = None) -> NeighborIndex:
        return PortableIndex(self, distance, points, weights)


class PortableIndex(PortableQueries):
    """The points are stored from the oldest to the youngest. A point's slot is its position in that order.

    The array API has no assignment by index, so a change copies all points. Moves and removals therefore wait
    for the next query, and are then made together, with one copy and one upload.
    """

    def __init__(self, engine: Pairwise, distance: Distance, points: Array, weights: HostArray | None) -> None:
        n = points.shape[0]
        self._coordinates = as_float64(points)
        super().__init__(engine, distance, self._coordinates)
        self._weights = None if weights is None else weights.copy()
        self._point_in_slot = np.arange(n)
        self._slot_of_point = np.arange(n)
        self._is_present = np.ones(n, bool)
        self._pending_moves = _NO_MOVES
        self._has_changed = False

    def nearest(self, points: HostArray) -> Found:
        return self._query(points, groups=None, only_older=False)

    def nearest_older(self, points: HostArray) -> Found:
        return self._query(points, groups=None, only_older=True)

    def nearest_older_of_one(self, point: int) -> tuple[int, float]:
        neighbors, distances = self.nearest_older(np.array([point]))
        return int(neighbors[0]), float(distances[0])

    def nearest_in_other_group(self, points: HostArray, groups: HostArray, limits: HostArray) -> Found:
        return self._query(points, groups, only_older=False)

    def move_toward(
        self, points: HostArray, targets: HostArray, fractions: HostArray, weights: HostArray | None = None
    ) -> None:
        self._apply_changes()
        self._pending_moves = points.copy(), targets.copy(), fractions.copy()
        self._has_changed = True
        if self._weights is not None and weights is not None:
            self._weights[points] = weights

    def move_one_toward(self, point: int, target: int, fraction: float) -> None:
        self.move_toward(np.array([point]), np.array([target]), np.array([fraction]))

    def remove(self, points: HostArray) -> None:
        self._is_present[points] = False
        self._has_changed = True

    def remove_one(self, point: int) -> None:
        self.remove(np.array([point]))

    def ward_merges(self, heights: HostArray) -> None:
        return None

    def _apply_changes(self) -> None:
        if not self._has_changed:
            return
        is_wanted = self._is_present[self._pending_moves[0]]
        moved, targets, fractions = (part[is_wanted] for part in self._pending_moves)
        slots = self._slot_of_point
        stays = self._is_present[self._point_in_slot]
        stays[slots[moved]] = False
        self._copy_points(*send(self._place, np.flatnonzero(stays), slots[moved], slots[targets], fractions))
        self._point_in_slot = np.concatenate([self._point_in_slot[stays], moved])
        slots[self._point_in_slot] = np.arange(len(self._point_in_slot))
        self._pending_moves = _NO_MOVES
        self._has_changed = False

    def _copy_points(self, unchanged: Array, moved: Array, targets: Array, fractions: Array) -> None:
        """Store the points of the `unchanged` slots, followed by the moved ones."""
        xp = self._place.xp
        starts = xp.take(self._coordinates, moved, axis=0)
        ends = starts + (xp.take(self._coordinates, targets, axis=0) - starts) * fractions[:, None]
        self._coordinates = xp.concat([xp.take(self._coordinates, unchanged, axis=0), ends])
        if self._distance.transform is None:
            self._transformed = self._coordinates
        else:
            others = xp.take(self._transformed, unchanged, axis=0)
            self._transformed = xp.concat([others, self._distance.transformed_means(ends)])

    def _query(self, points: HostArray, groups: HostArray | None, only_older: bool) -> Found:
        self._apply_changes()
        count = len(self._point_in_slot)
        vectors = [self._slot_of_point[points], np.arange(count) if groups is None else groups[self._point_in_slot]]
        if self._weights is not None:
            vectors.append(0.5 / self._weights[self._point_in_slot])
        queries, tags, *inverse_weights = send(self._place, *vectors)
        slots, distances = self._search(queries, tags, count if only_older else 0, *inverse_weights)
        return np.where(distances < np.inf, self._point_in_slot[slots], -1), distances

    def _search(self, queries: Array, tags: Array, skipped_above: int, inverse_weights: Array | None = None) -> Found:
        """The nearest slot to each of the slots in `queries`, and its distance.

        Each slot has a tag: its group, or its rank by age. A query skips the slots that have its own tag or one at
        most `skipped_above` higher. `inverse_weights` holds 1 / (2 w) for each slot.
        """
        xp, X = self._place.xp, self._transformed

        def tile(rows: slice, columns: slice) -> Array:
            slots = queries[rows]
            block = self._engine.distances(self._distance, xp.take(X, slots, axis=0), X[columns, :])
            if inverse_weights is not None:
                block /= xp.sqrt(xp.take(inverse_weights, slots)[:, None] + inverse_weights[columns])
            own = xp.take(tags, slots)[:, None]
            return fill_where(block, (tags[columns] >= own) & (tags[columns] <= own + skipped_above), np.inf)

        nearest, distances = fetch(*least_of_rows(X, queries.shape[0], X.shape[0], tile))
        return nearest, distances
