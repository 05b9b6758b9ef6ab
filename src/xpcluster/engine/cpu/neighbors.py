"""Exact neighbour search in a k-d tree, for distances that are a power of a norm of x − y."""

import math
from collections.abc import Iterator

import numpy as np

from xpcluster.backend.arrays import HostArray, cdiv, spans
from xpcluster.backend.checks import NotFiniteError
from xpcluster.distances import Distance
from xpcluster.distances.formulas import Formula
from xpcluster.engine.cpu.alignment import Alignment
from xpcluster.engine.cpu.fast_paths.ward_chain import Chain, merge_along
from xpcluster.engine.cpu.kernels import index
from xpcluster.engine.cpu.kernels.distances import aligned_empty
from xpcluster.engine.cpu.kernels.index import COORDINATES, LANES, SLOT_OF_POINT, STATE_SIZE, TAG, KdTree
from xpcluster.engine.cpu.kernels.kd_order import kd_order
from xpcluster.engine.cpu.neighbor_queries import CpuQueries
from xpcluster.engine.portable.neighbor_queries import total_for
from xpcluster.engine.portable.neighbors import PortableNeighbors
from xpcluster.engine.protocols.neighbors import Found, MergeBatch, NeighborIndex
from xpcluster.runtime.threads import run_all

_BOX_COLUMNS = 12
_QUERIES_TOGETHER = 64
_LEAST_FILL = 0.7  # The tree is rebuilt once a smaller share of its slots is in use.
_VALUES_PER_CALL = 1 << 29  # A kernel that may read so many values still ends soon enough for Ctrl-C.


class CpuNeighbors(PortableNeighbors):
    def neighbor_index(self, distance: Distance, points: HostArray, weights: HostArray | None = None) -> NeighborIndex:
        if distance.formula is None or not distance.measures_gaps:
            return super().neighbor_index(distance, points, weights)
        return CpuIndex(distance.formula, points, weights)


class CpuIndex(CpuQueries):
    """The tree marks each point with a tag, by which a query skips it: its age or its group, as the query needs."""

    def __init__(self, formula: Formula, points: HostArray, weights: HostArray | None) -> None:
        n = len(points)
        self._formula = formula
        self._points = np.array(points, np.float64, order="C")
        self._alignment = Alignment(self._points, rotate=formula.degree == 2)
        self._aligned = self._alignment.apply(self._points)
        self._aligned[:, -1] = 1 if weights is None else weights
        self._is_weighted = weights is not None
        self._is_present = np.ones(n, bool)
        self._n_present = n
        self._tags = self._births = np.arange(n)  # A younger point has a higher birth number.
        self._next_birth = n
        self._build()
        self._single_query = np.empty(1, np.intp), np.empty(1, np.intp), np.empty(1), *self._work_space(1)

    def nearest(self, points: HostArray) -> Found:
        return self._search(points, self._births, np.full(len(points), np.inf), only_older=False)

    def nearest_older(self, points: HostArray) -> Found:
        return self._search(points, self._births, np.full(len(points), np.inf), only_older=True)

    def nearest_older_of_one(self, point: int) -> tuple[int, float]:
        if self._tags is not self._births:
            self._use_tags(self._births)
        query, neighbor, distance, probes, states, nodes = self._single_query
        query[0] = point
        distance[0] = math.inf
        index.search(self._formula, self._tree, True, query, neighbor, distance, probes, states, nodes)
        return neighbor.item(), distance.item()

    def nearest_in_other_group(self, points: HostArray, groups: HostArray, limits: HostArray) -> Found:
        neighbors, distances = self._search(points, groups, total_for(self._formula, limits), only_older=False)
        return neighbors, np.where(neighbors < 0, limits, distances)

    def move_toward(
        self, points: HostArray, targets: HostArray, fractions: HostArray, weights: HostArray | None = None
    ) -> None:
        if weights is not None:
            self._aligned[points, -1] = weights
        self._use_tags(self._births)
        index.move_all(self._tree, points, targets, fractions, self._births, self._next_birth)
        self._next_birth += len(points)

    def move_one_toward(self, point: int, target: int, fraction: float) -> None:
        if self._tags is not self._births:
            self._use_tags(self._births)
        self._births[point] = birth = self._next_birth
        self._next_birth = birth + 1
        index.move(self._tree, point, target, fraction, birth)

    def remove(self, points: HostArray) -> None:
        index.remove(self._tree, points, self._is_present)
        self._count_removed(len(points))

    def remove_one(self, point: int) -> None:
        slot = self._tree.slots.item(SLOT_OF_POINT, point)
        self._tree.tiles[slot // LANES, TAG, slot % LANES] = math.nan  # This costs less than a call of the kernel.
        self._is_present[point] = False
        self._n_present -= 1
        if LANES * LANES < self._n_present < self._rebuild_below:
            self._build()

    def ward_merges(self, heights: HostArray) -> Iterator[MergeBatch]:
        self._use_tags(self._births)
        chain, length = Chain.empty(len(heights)), 0
        while self._n_present > 1:
            most = min(self._n_present // 3 + LANES * LANES, self._n_present - 1)  # Then the tree is worth rebuilding.
            pairs, merged_at = np.empty((2, most), np.intp), np.empty(most)
            state = self._formula, self._tree, self._single_query, self._is_present, self._births, self._next_birth
            most_searches = _VALUES_PER_CALL // self._tree.tiles.size + 1
            count, length = merge_along(*state, heights, chain, length, pairs, merged_at, most_searches)
            if length < 0:
                raise NotFiniteError
            self._next_birth += count
            self._count_removed(count)
            yield pairs[0, :count], pairs[1, :count], merged_at[:count]

    def _count_removed(self, count: int) -> None:
        self._n_present -= count
        if LANES * LANES < self._n_present < self._rebuild_below:
            self._build()

    def _build(self) -> None:
        present = np.flatnonzero(self._is_present)
        n_columns = min(self._aligned.shape[1] - 1, _BOX_COLUMNS)
        self._order = present[kd_order(self._aligned[present, :n_columns], LANES)]
        self._rebuild_below = _LEAST_FILL * len(present)
        self._fill()

    def _use_tags(self, tags: HostArray) -> None:
        if tags is not self._tags:
            self._tags = tags
            self._order = self._order[self._is_present[self._order]]
            self._fill()

    def _fill(self) -> None:
        """Write the points into new tiles and boxes, in the current order and with the current tags."""
        n, d = self._points.shape
        n_tiles = cdiv(len(self._order), LANES)
        n_nodes = cdiv(n_tiles, LANES)
        tiles = _lane_array(n_tiles, COORDINATES + self._aligned.shape[1] - 1)
        tiles[-1] = 0
        tiles[-1, TAG] = np.nan
        boxes = _lane_array(n_nodes + cdiv(n_nodes, LANES), 2, COORDINATES + min(d, _BOX_COLUMNS))
        boxes[:, 0] = np.inf
        boxes[:, 1] = -np.inf
        slots = np.empty((2, n), np.intp)
        scale = self._alignment.scale
        self._tree = KdTree(self._points, self._aligned, tiles, boxes, slots, scale, n_nodes, self._is_weighted)
        index.fill(self._tree, self._order, self._tags)

    def _work_space(self, n_queries: int) -> tuple[HostArray, HostArray, HostArray]:
        probes = np.empty((n_queries, self._tree.tiles.shape[1]), np.float32)
        return probes, np.empty((n_queries, STATE_SIZE)), np.empty(n_queries, np.intp)

    def _search(self, points: HostArray, tags: HostArray, totals: HostArray, only_older: bool) -> Found:
        """`totals` are the formula's sums that a neighbour must beat."""
        self._use_tags(tags)
        tree = self._tree
        order = np.argsort(tree.slots[SLOT_OF_POINT, points])  # Queries that lie close together visit the same nodes.
        queries = points[order]
        distances = totals[order]
        neighbors = np.empty(len(order), np.intp)
        per_task = _QUERIES_TOGETHER * min(max((1 << 20) // tree.tiles.size, 1), 8)

        def search(span: slice) -> None:
            results = neighbors[span], distances[span]
            index.search(self._formula, tree, only_older, queries[span], *results, *self._work_space(per_task))

        run_all(search, list(spans(len(order), per_task)))
        found = np.empty_like(neighbors), np.empty_like(distances)
        found[0][order] = neighbors
        found[1][order] = distances
        return found


def _lane_array(*shape: int) -> HostArray:
    """An empty float32 array of this shape, with a last axis of `LANES` added."""
    return aligned_empty((math.prod(shape), LANES), np.float32).reshape(*shape, LANES)
