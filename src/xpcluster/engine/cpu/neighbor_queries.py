"""The k nearest points, those within a radius, and the nearest under mutual reachability, in the k-d tree."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray, spans
from xpcluster.distances.formulas import Formula
from xpcluster.engine.cpu.alignment import Alignment
from xpcluster.engine.cpu.kernels import queries as kernels
from xpcluster.engine.cpu.kernels.index import FIRST_TAG, LANES, SLOT_OF_POINT, KdTree
from xpcluster.engine.cpu.kernels.queries import FLOOR, GROUP, LIMIT, NOBODY, WEIGHT, Batch, Targets
from xpcluster.engine.portable.copies import Copies
from xpcluster.engine.protocols.neighbors import Found, Pairs, Reached
from xpcluster.runtime.threads import run_all, waves

_QUERIES_TOGETHER = 128
_PAIRS_PER_QUERY = 256  # A task that lists more than this many runs again with larger arrays.
_PAIRS_AT_ONCE = 1 << 22  # The most that the tasks of one wave of listing could find.


class _Queries(NamedTuple):
    """Queries in the order of the tree, so that those of one task visit the same nodes."""

    points: HostArray
    aligned: HostArray
    rows: HostArray
    homes: HostArray
    positions: HostArray  # Where each stood among the queries as they were given.
    states: HostArray
    tags: HostArray


class CpuQueries:
    _formula: Formula
    _alignment: Alignment
    _tree: KdTree
    _order: HostArray  # The point in each slot.
    _last_reachable: tuple[HostArray, HostArray, Targets] | None = None
    _last_nearest: tuple[int, Targets] | None = None

    def k_nearest(self, queries: HostArray, k: int) -> Found:
        last = self._last_nearest
        if last is None or last[0] != k:
            last = self._last_nearest = k, self._targets(np.zeros(len(self._order)), k=k)
        return self._nearest(self._sorted(queries, math.inf), last[1], k)

    def within(self, queries: HostArray, radius: float) -> Iterator[Pairs]:
        asked, targets = self._sorted(queries, radius), self._all_targets

        def find(span: slice) -> Pairs:
            n = span.stop - span.start
            capacity, count = 0, n * _PAIRS_PER_QUERY
            while count > capacity:
                capacity = count
                cells, distances = np.empty((1, capacity), np.intp), np.empty((1, capacity))
                count = self._run(asked, span, targets, kernels.LIST, cells, distances)
            neighbors, items = np.divmod(cells[0, :count], n)
            return Pairs(asked.positions[span][items], neighbors, distances[0, :count].copy())

        n_points = len(self._order)
        per_task = min(max(_PAIRS_AT_ONCE // n_points, LANES), _QUERIES_TOGETHER)
        tasks = list(spans(len(queries), per_task))
        for wave in waves(len(tasks), _PAIRS_AT_ONCE // (per_task * n_points)):
            yield from run_all(find, tasks[wave])

    def weight_within(
        self, queries: HostArray, radius: float, weights: HostArray | None = None, enough: float = math.inf
    ) -> HostArray:
        values = np.ones(len(self._order)) if weights is None else np.asarray(weights, np.float64)[self._order]
        asked, targets = self._sorted(queries, radius), self._all_targets._replace(values=values)
        unused = np.empty((0, 0), np.intp), np.empty((0, 0))
        self._for_each_task(asked, lambda span: self._run(asked, span, targets, kernels.WEIGH, *unused, enough))
        totals = np.empty(len(queries))
        totals[asked.positions] = asked.states[:, WEIGHT]
        return np.minimum(totals, enough)

    def nearest_marked(self, queries: HostArray, is_marked: HostArray, radius: float = math.inf) -> Found:
        targets = self._targets(np.where(is_marked, 0.0, np.inf), k=1)
        neighbors, distances = self._nearest(self._sorted(queries, radius), targets, 1)
        return neighbors[:, 0], distances[:, 0]

    def nearest_reachable(self, points: HostArray, groups: HostArray, cores: HostArray, limits: HostArray) -> Reached:
        last = self._last_reachable
        if last is None or last[0] is not groups or last[1] is not cores:
            last = self._last_reachable = groups, cores, self._targets(cores, groups, k=1)
        asked = self._sorted(points, limits)
        asked.states[:, FLOOR] = cores[asked.rows]
        asked.tags[:] = _tags(groups[asked.rows])
        neighbors, distances = (found[:, 0] for found in self._nearest(asked, last[2], 1))
        return Reached(neighbors, np.maximum(distances, np.maximum(cores[points], cores[neighbors])), distances)

    @cached_property
    def _copies(self) -> Copies:
        return Copies(self._tree.points)

    @cached_property
    def _all_targets(self) -> Targets:
        return self._targets(np.zeros(len(self._order)))

    def _targets(self, cores: HostArray, groups: HostArray | None = None, k: int = 0) -> Targets:
        """With `k`, the copies of a point that cannot be among the k nearest are left out."""
        groups = np.zeros(len(cores), np.intp) if groups is None else groups
        cores = np.asarray(self._copies.without_spares(cores, groups, k) if k else cores, np.float64)[self._order]
        tags = np.where(cores < np.inf, _tags(groups[self._order]), np.float32(np.nan))
        with np.errstate(over="ignore"):  # Rounding keeps the order of core distances and limits, even at infinity.
            points = _filters(tags, tags, cores.astype(np.float32))
        tiles = _enclosing(points)
        return Targets(points, np.concatenate([tiles, _enclosing(tiles)]), cores)

    def _sorted(self, queries: HostArray, limits: HostArray | float) -> _Queries:
        tree, n = self._tree, len(queries)
        if queries.ndim == 1:
            points, aligned, rows = tree.points, tree.aligned, queries.astype(np.intp, copy=False)
            homes = tree.slots[SLOT_OF_POINT, rows] // LANES
        else:
            points = np.array(queries, np.float64, order="C")
            aligned, rows, homes = self._alignment.apply(points), np.arange(n), np.empty(n, np.intp)
            kernels.find_homes(self._formula, tree, aligned, np.empty(tree.tiles.shape[1], np.float32), homes)
        order = np.argsort(homes * n + np.arange(n))  # This is a stable sort, but faster.
        states = np.zeros((n, kernels.STATE_SIZE))
        states[:, LIMIT] = np.broadcast_to(limits, n)[order]
        return _Queries(points, aligned, rows[order], homes[order], order, states, np.zeros(n, np.float32))

    def _nearest(self, asked: _Queries, targets: Targets, k: int) -> Found:
        all_neighbors, all_distances = np.empty((len(asked.rows), k), np.intp), np.empty((len(asked.rows), k))

        def find(span: slice) -> None:
            positions = asked.positions[span]
            neighbors, distances = np.full((len(positions), k), NOBODY), np.full((len(positions), k), np.inf)
            self._run(asked, span, targets, kernels.NEAREST, neighbors, distances)
            all_neighbors[positions] = np.where(distances < np.inf, neighbors, -1)
            all_distances[positions] = distances

        self._for_each_task(asked, find)
        return all_neighbors, all_distances

    def _for_each_task(self, asked: _Queries, function: Callable[[slice], Any]) -> None:
        per_task = _QUERIES_TOGETHER * min(max((1 << 20) // self._tree.tiles.size, 1), 4)
        run_all(function, list(spans(len(asked.rows), per_task)))

    def _run(
        self,
        asked: _Queries,
        span: slice,
        targets: Targets,
        kind: int,
        neighbors: HostArray,
        distances: HostArray,
        enough: float = math.inf,
    ) -> int:
        rows = asked.rows[span]
        probes = np.empty((len(rows), self._tree.tiles.shape[1]), np.float32)
        probes[:, GROUP] = asked.tags[span]
        work = probes, asked.states[span], np.empty(len(rows), np.intp)
        batch = Batch(asked.points, asked.aligned, rows, asked.homes[span], *work, neighbors, distances)
        return kernels.search(self._formula, self._tree, targets, batch, kind, float(enough))


def _tags(groups: HostArray) -> HostArray:
    """No group's tag is 0, which is the tag of a query that belongs to none."""
    return (groups + FIRST_TAG).astype(np.int32).view(np.float32)


def _filters(least_groups: HostArray, greatest_groups: HostArray, least_cores: HostArray) -> HostArray:
    """The three vectors in runs of `LANES`. The last run is padded with entries that never count."""
    n = len(least_cores)
    padded = np.empty((3, n + -n % LANES), np.float32)
    padded[:, :n] = least_groups, greatest_groups, least_cores
    padded[:, n:] = [[np.nan], [np.nan], [np.inf]]
    return np.ascontiguousarray(padded.reshape(3, -1, LANES).transpose(1, 0, 2))


def _enclosing(filters: HostArray) -> HostArray:
    """The filters of the boxes round each run."""
    least_groups, greatest_groups, least_cores = np.ascontiguousarray(filters.transpose(1, 2, 0))
    return _filters(np.fmin.reduce(least_groups), np.fmax.reduce(greatest_groups), least_cores.min(axis=0))
